// SPDX-License-Identifier: GPL-2.0

//! Answering a burst of queued path queries with one GetTable.
//!
//! The queries still send their own Gets, and the first answer counts. So a table that is slow,
//! lost or ignored delays nobody. These rules keep tables from overloading the SM:
//!
//! - The GetTable has no P_Key, or OpenSM would log an error for each port outside the partition.
//!   So tables are not used while QoS is on, since a policy may match on the P_Key.
//! - The table must cost the SA less than the Gets that are still queued.
//! - The SA must first answer a random number of the burst's Gets, up to the table's cost. So if
//!   thousands of hosts want a table, their GetTable requests arrive no faster than the SA answers
//!   Gets.
//! - After a table that fails or helps no query, the port requests no table for an hour.

use super::{
    burst::{ReceivedTable, TablePhase, RECORDS_PER_GET},
    context::{Context, WaiterKey},
    operation::Outcome,
    path::TABLE,
    paths::SaAnswer,
    queries::Queries,
    Action, Host,
};
use crate::{
    cache::{BaseGuid, Scope},
    engine::{RequestOptions, SaState, TimeLimit},
    mad::{Method, Records, Reply, Request},
    record::PathRecord as Path,
    time::Millis,
    Error, Lid,
};

/// How long the port waits for a table.
const TIMEOUT: Millis = Millis(60_000);
/// How long the port requests no table, after a table that failed or helped no query.
const SUSPENSION: Millis = Millis(3_600_000);
/// How many records one step hands out. Queries keep sending their Gets between steps.
const STEP: usize = 64;

/// Suspends tables for [`SUSPENSION`], or until the SM's LID changes.
fn suspend<H: Host>(cx: &mut Context<H>) -> TablePhase<H> {
    cx.burst.suspended_until = (cx.now.after(SUSPENSION), cx.port.sm_lid);
    TablePhase::Idle
}

/// Returns a lower bound on the number of destinations whose Get is still queued.
fn unsent<H: Host>(cx: &Context<H>) -> u32 {
    cx.burst
        .destinations
        .saturating_sub(cx.engine.outstanding())
}

fn table_pays_off<H: Host>(cx: &Context<H>) -> bool {
    let cost = cx.burst.cost(&cx.port);
    unsent(cx) >= cost
        && cx.burst.answered > cost.saturating_mul(cx.burst.chance.into()) / 256
        && (cx.now >= cx.burst.suspended_until.0 || cx.port.sm_lid != cx.burst.suspended_until.1)
        && cx.sa_has_qos() == Some(false)
        && cx.engine.sa_state() == SaState::Answering
        && !cx.engine.ignores(&crate::lookup::all_nodes())
}

pub(super) fn is_due<H: Host>(cx: &Context<H>) -> bool {
    match cx.burst.phase {
        TablePhase::Idle => table_pays_off(cx),
        TablePhase::Sizing(_) | TablePhase::Asking => cx.burst.destinations == 0,
        TablePhase::Answering(_) => true,
    }
}

/// Runs one step: sends or withdraws a request, or hands out a few records of the table.
pub(super) fn poll<H: Host>(cx: &mut Context<H>, queries: &mut Queries<H>) -> Option<Action<H>> {
    is_due(cx).then_some(())?;
    cx.burst.phase = match core::mem::replace(&mut cx.burst.phase, TablePhase::Idle) {
        TablePhase::Idle if cx.burst.last_table.is_some() => ask_for_table(cx),
        // Test the subnet's size first: the LIDs that this host has seen may all be low.
        TablePhase::Idle => {
            let ports = unsent(cx).saturating_mul(RECORDS_PER_GET);
            ask_for_lid(cx, ports.saturating_mul(1 << cx.port.lmc.get()))
        }
        TablePhase::Sizing(_) => {
            cx.engine.withdraw(WaiterKey::Burst);
            TablePhase::Idle
        }
        TablePhase::Asking => {
            cx.engine.withdraw(WaiterKey::Burst);
            suspend(cx)
        }
        answering => (0..STEP).fold(answering, |phase, _| match phase {
            TablePhase::Answering(table) => answer(cx, queries, table),
            over => over,
        }),
    };
    Some(Action::Continue)
}

/// Requests a path to `lid`, to see whether the subnet is too large for a table. If `lid` is beyond
/// the unicast range, requests the table instead.
fn ask_for_lid<H: Host>(cx: &mut Context<H>, lid: u32) -> TablePhase<H> {
    let dlid = u16::try_from(lid).map(Lid).ok();
    let Some(dlid) = dlid.filter(|dlid| dlid.is_unicast()) else {
        return ask_for_table(cx);
    };
    let record = Path {
        dlid,
        sgid: cx.port.base_gid,
        ..Path::default()
    };
    let request = Request::new(Method::GET, &record, Path::SGID | Path::DLID);
    send(cx, request, TablePhase::Sizing(dlid))
}

fn ask_for_table<H: Host>(cx: &mut Context<H>) -> TablePhase<H> {
    match table_pays_off(cx) {
        true => send(
            cx,
            Scope::default().request(cx.port.base_gid, None),
            TablePhase::Asking,
        ),
        false => TablePhase::Idle,
    }
}

fn send<H: Host>(cx: &mut Context<H>, request: Request, then: TablePhase<H>) -> TablePhase<H> {
    let options = RequestOptions {
        // The engine's window of outstanding requests has a slot reserved for background requests,
        // so this request does not queue behind the burst.
        background: true,
        bound: true,
        since: u64::MAX,
        ..RequestOptions::new(TimeLimit::Until(cx.now.after(TIMEOUT)))
    };
    match cx.ask(WaiterKey::Burst, request, options) {
        Ok(()) => then,
        Err(_) => suspend(cx),
    }
}

/// Handles the outcome of the Get that tests the subnet's size, or of the GetTable.
pub(super) fn resume<H: Host>(cx: &mut Context<H>, outcome: Outcome<'_>) {
    cx.burst.phase = match (
        core::mem::replace(&mut cx.burst.phase, TablePhase::Idle),
        outcome.reply,
    ) {
        (_, Err(Error::Cancelled | Error::PortDown)) => TablePhase::Idle,
        (TablePhase::Sizing(lid), Ok(_)) => {
            // The LID is in use. Assume that LIDs go twice as high, so that few such tests are
            // needed.
            let twice = Lid(lid.0.saturating_mul(2)).min(Lid::LAST_UNICAST);
            cx.burst.saw(twice);
            TablePhase::Idle
        }
        // This LID may just be in a rack that is switched off, so try a higher LID. Each test
        // delays the table by a round trip to an SA that is busy with the burst, so the steps are
        // large.
        (TablePhase::Sizing(lid), Err(Error::Refused(status))) if status.is_not_found() => {
            ask_for_lid(cx, u32::from(lid.0).saturating_mul(4))
        }
        (TablePhase::Asking, Ok(reply)) => match Records::new(&reply) {
            Ok(records) => {
                let (stride, data) = reply.parts();
                cx.burst.last_table = data.len().checked_div(stride).map(|count| count as u32);
                cx.burst.answered = 0;
                cx.burst.table_was_of_use = false;
                TablePhase::Answering(ReceivedTable {
                    records,
                    position: 0,
                    serial: outcome.serial,
                })
            }
            Err(_) => suspend(cx),
        },
        _ => suspend(cx),
    };
}

/// Caches the table's next record, and hands it to one query for that destination.
fn answer<H: Host>(
    cx: &mut Context<H>,
    queries: &mut Queries<H>,
    mut table: ReceivedTable<H>,
) -> TablePhase<H> {
    let reply: Reply<'_> = table.records.slice(table.position, 1);
    let Ok(path) = reply.record::<Path>() else {
        return match cx.burst.table_was_of_use {
            true => TablePhase::Idle,
            false => suspend(cx),
        };
    };
    let guid = path.dgid.guid;
    if let Some(key) = Scope::default().key_of_record(cx.port.base_gid, &path) {
        let sa_answer = SaAnswer {
            key,
            answer: Ok(path),
            serial: table.serial,
        };
        // Without memory, the next caller asks again.
        let _ = cx.store_path(&sa_answer, BaseGuid::NOT_REQUESTED, Millis(0));
    }
    if let Some(id) = cx.burst.member_for(guid) {
        cx.burst.leave(guid, id);
        let outcome = Outcome {
            reply: Ok(reply),
            serial: table.serial,
            epoch: cx.port.epoch,
        };
        queries.resume(cx, id, TABLE, outcome);
    }
    if cx.burst.member_for(guid).is_none() {
        table.position = table.position.saturating_add(1);
    }
    TablePhase::Answering(table)
}
