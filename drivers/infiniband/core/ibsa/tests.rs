// SPDX-License-Identifier: GPL-2.0

//! KUnit suites. `ibsa_api` is skipped without an InfiniBand adapter, and otherwise needs an SA.

use crate::{
    ah::{ah_from_path, Source},
    api::{resolve_ah, Mailbox, Sa},
    errno, records, registry,
    stats::Stats,
};
use kernel::prelude::*;
use rdma::{
    gid::Kind,
    rcu::{self, Keyed, Prepared, Table},
};
use sa::{
    cache::{Address, Destination, Scope},
    record::{Mask, McMemberRecord, PathRecord},
    time::Millis,
    Gid, Guid, Lid, Mtu, PKey, Rate, Selector, Status,
};

const TIMEOUT: Millis = Millis(20_000);

struct Number(u64);

impl Keyed for Number {
    // Runs of eight collide.
    fn hash(&self, _: u64) -> u64 {
        (self.0 / 8).wrapping_mul(0x9e37)
    }
}

fn numbers(count: u64) -> Result<Pin<KBox<Table<Number>>>> {
    let table = KBox::pin_init(Table::new(), GFP_KERNEL)?;
    for number in 0..count {
        table
            .lock()
            .insert(Prepared::new(Number(number), GFP_KERNEL)?, |_| false)?;
    }
    Ok(table)
}

fn has(table: &Table<Number>, number: u64) -> bool {
    table
        .read(&rcu::read_lock())
        .candidates(Number(number).hash(0))
        .any(|found| found.0 == number)
}

#[kunit_tests(ibsa_parts)]
mod parts {
    use super::*;

    #[test]
    fn a_table_keeps_its_values_through_growth_and_removal() -> Result {
        let table = numbers(3_000)?;
        let removed = table.lock().remove_all(|number| number.0 % 3 == 0);
        assert_eq!(removed, 1_000);
        assert!((0..3_000).all(|number| has(&table, number) == (number % 3 != 0)));
        Ok(())
    }

    #[test]
    fn an_insertion_replaces_only_its_equal() -> Result {
        let table = numbers(8)?;
        table
            .lock()
            .insert(Prepared::new(Number(5), GFP_KERNEL)?, |old| old.0 == 5)?;
        let count = table.lock().count();
        assert_eq!(count, 8);
        assert!((0..8).all(|number| has(&table, number)));
        Ok(())
    }

    #[test]
    fn no_two_statuses_of_the_sa_share_an_errno() {
        let errors: [_; 8] = core::array::from_fn(|code| {
            errno::of(sa::Error::Refused(Status(
                (code as u16).wrapping_add(1) << 8,
            )))
        });
        assert!(errors
            .iter()
            .all(|error| errors.iter().filter(|other| *other == error).count() == 1));
    }

    #[test]
    fn a_latency_bucket_includes_its_bound() -> Result {
        let stats = Stats::new()?;
        [0, 16, 17, 32, 33, u32::MAX]
            .into_iter()
            .for_each(|microseconds| stats.round_trip(microseconds));
        let buckets = stats.latency();
        assert!(buckets.starts_with(&[2, 2, 1, 0]) && buckets.ends_with(&[0, 1]));
        Ok(())
    }

    #[test]
    fn a_membership_survives_its_c_struct() {
        let member = McMemberRecord {
            mgid: Gid::new(0xff12 << 48, Guid(1)),
            port_gid: Gid::new(0xfe80 << 48, Guid(2)),
            qkey: 0x0102_0304,
            mlid: Lid(0xc001),
            mtu: Mtu(4),
            pkey: PKey(0x82b4),
            rate_selector: Selector::Less,
            rate: Rate(16),
            flow_label: 0x1_2345,
            sl: 7,
            join_state: 8,
            ..McMemberRecord::default()
        };
        let raw = records::member_to_c(&member);
        assert_eq!(raw.mlid.to_ne_bytes(), [0xc0, 0x01]);
        assert_eq!(records::member_from_c(&raw), member);
    }
}

/// Runs `test` on an active port, with the query for the path to itself.
fn on_a_port(test: impl FnOnce(&Sa<'_>, &PathRecord, Mask) -> Result) -> Result {
    rdma::need_adapter!();
    let (_, entry) =
        registry::search(0, |entry| entry.port.cache.state().snapshot.active).ok_or(ENODEV)?;
    let sa = Sa::of_entry(&entry)?;
    let own = sa.snapshot().base_gid;
    let (record, mask) = Scope::default().query(own, Some(Address::Gid(own)));
    test(&sa, &record, mask)
}

#[kunit_tests(ibsa_api)]
mod api {
    use super::*;

    #[test]
    fn a_path_from_the_sa_becomes_attributes() -> Result {
        on_a_port(|sa, record, mask| {
            let mailbox = Mailbox::new(GFP_KERNEL)?;
            let sender = mailbox.clone();
            let _query = sa.path(record, mask, TIMEOUT, GFP_KERNEL, move |path| {
                sender.put(path)
            })?;
            mailbox.filled.wait();
            let path = PathRecord {
                hop_limit: 1,
                ..mailbox.take().ok_or(ENOENT)??
            };
            let attr = ah_from_path(sa.ib_port, &(&path).into(), Source::Find(Kind::IB))?;
            assert_eq!(attr.lid(), Some((sa.snapshot().lid.0.into(), 0)));
            assert_eq!(
                attr.grh().map(|(index, route)| (index, route.dgid)),
                Some((0, record.dgid.to_bytes()))
            );
            Ok(())
        })
    }

    #[test]
    fn a_dropped_query_has_called_back() -> Result {
        on_a_port(|sa, record, mask| {
            for _ in 0..200 {
                let mailbox = Mailbox::new(GFP_KERNEL)?;
                let sender = mailbox.clone();
                drop(sa.path(record, mask, TIMEOUT, GFP_KERNEL, move |path| {
                    sender.put(path.map(drop))
                })?);
                assert!(matches!(mailbox.take(), Some(Ok(()) | Err(EINTR))));
            }
            Ok(())
        })
    }

    #[test]
    fn a_callback_cannot_wait_for_the_sa() -> Result {
        on_a_port(|sa, record, _| {
            let (_, entry) = registry::search(0, |_| true).ok_or(ENODEV)?;
            let mailbox = Mailbox::new(GFP_KERNEL)?;
            let address = Address::Gid(record.dgid);
            let sender = mailbox.clone();
            let _query =
                sa.resolve_ah_async(&Destination::new(address), TIMEOUT, GFP_KERNEL, move |_| {
                    sender.put(
                        Sa::of_entry(&entry)
                            .and_then(|sa| sa.lookup(address, TIMEOUT))
                            .err(),
                    );
                })?;
            mailbox.filled.wait();
            assert_eq!(mailbox.take(), Some(Some(rdma::errno::EDEADLK)));
            Ok(())
        })
    }

    #[test]
    fn a_hit_needs_no_sleep_and_ends_with_an_invalidation() -> Result {
        on_a_port(|sa, _, _| {
            let destination = Destination::new(Address::Lid(sa.snapshot().sm_lid));
            let waited = sa.resolve_ah_wait(&destination, TIMEOUT)?.attr.lid();
            let guard = rcu::read_lock();
            let hit = resolve_ah(sa.ib_port, &destination).map(|ah| ah.attr.lid());
            drop(guard);
            assert_eq!(hit, Ok(waited));
            assert!(sa.invalidate(Some(destination.address))? >= 1);
            assert_eq!(
                resolve_ah(sa.ib_port, &destination).err(),
                Some(rdma::errno::EINPROGRESS)
            );
            Ok(())
        })
    }

    #[test]
    fn a_watch_tells_the_first_path() -> Result {
        on_a_port(|sa, record, _| {
            let mailbox = Mailbox::new(GFP_KERNEL)?;
            let sender = mailbox.clone();
            let destination = Destination::new(Address::Gid(record.dgid));
            let _watch = sa.watch_path(&destination, move |ah| {
                sender.put(ah.map(|ah| ah.attr.lid()))
            })?;
            mailbox.filled.wait();
            assert_eq!(
                mailbox.take(),
                Some(Ok(Some((sa.snapshot().lid.0.into(), 0))))
            );
            Ok(())
        })
    }

    #[test]
    fn a_source_that_the_port_lacks_is_refused() -> Result {
        on_a_port(|sa, record, _| {
            let path = PathRecord {
                hop_limit: 1,
                sgid: Gid::new(1, Guid(1)),
                ..*record
            };
            assert_eq!(
                ah_from_path(sa.ib_port, &(&path).into(), Source::Find(Kind::IB)).err(),
                Some(ENOENT)
            );
            Ok(())
        })
    }
}
