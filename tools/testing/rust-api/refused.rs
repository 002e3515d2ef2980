// SPDX-License-Identifier: GPL-2.0

//! Unsound programs that must not compile. `//~` marks each line that gets an error, with its code.

#![forbid(unsafe_code)]
#![allow(dead_code)]

use kernel::{prelude::*, sync::Arc};
use rdma::{
    ah::OwnedAhAttr,
    client::Attached,
    event::{self, Event},
    gid,
    rcu::{self, Keyed, Table},
    worker::Job,
    Port,
};

/// Its registration or its worker could be leaked, and would outlive the borrow.
struct Borrower<'a>(&'a u32);

#[rustfmt::skip]
impl<'a> event::Handler for Borrower<'a> { //~ E0478
    fn event(&self, _: Port<'_>, _: Event) {}
}

#[rustfmt::skip]
impl<'a> Job for Borrower<'a> { //~ E0478
    fn run(&mut self) -> Option<u32> {
        None
    }
}

/// A function that keeps its argument could then be stored where one that does not is expected.
fn a_cell_is_invariant(cell: &rcu::Cell<fn(&u8)>) -> &rcu::Cell<fn(&'static u8)> {
    cell //~ E0308
}

struct Hook<F>(F);

impl<F: Send + Sync + 'static> Keyed for Hook<F> {
    fn hash(&self, _: u64) -> u64 {
        0
    }
}

fn a_table_is_invariant(table: &Table<Hook<fn(&u8)>>) -> &Table<Hook<fn(&'static u8)>> {
    table //~ E0308
}

fn a_value_ends_with_its_guard(cell: &rcu::Cell<u32>) -> Option<u32> {
    let guard = rcu::read_lock();
    let value = cell.get(&guard);
    drop(guard); //~ E0505
    value.copied()
}

fn a_value_ends_with_a_change(table: &Table<Hook<u32>>) -> Option<u32> {
    let mut writer = table.lock();
    let value = writer.read().candidates(0).next();
    writer.remove_all(|_| true); //~ E0502
    value.map(|hook| hook.0)
}

fn a_clone_of_attributes_goes_before_its_adapter(device: Attached, kept: OwnedAhAttr) -> Result {
    let _attr = kept.on(device.port(1)?)?.clone();
    drop(device); //~ E0505
    Ok(())
}

fn a_gid_entry_goes_before_its_adapter(device: Attached) -> Result {
    let _entry = gid::Entry::at(device.port(1)?, 0)?;
    drop(device); //~ E0505
    Ok(())
}

fn a_cell_holds_only_what_can_be_shared() -> rcu::Cell<Arc<core::cell::Cell<u32>>> {
    rcu::Cell::new() //~ E0277
}
