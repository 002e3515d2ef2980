// SPDX-License-Identifier: GPL-2.0

//! Which cached answer serves which query, and for how long.

use crate::fabric::{gid, path_to, reply, OWN};
use sa::{
    cache::*,
    engine::SaState,
    mad::Reply,
    record::{Mask, PathRecord as Path},
    time::*,
    *,
};

const ENDS: u64 = Path::DGID.0 | Path::SGID.0 | Path::NUMB_PATH.0;
const PLAIN: Mask = Mask(ENDS);
const IPOIB: Mask = Mask(ENDS | Path::PKEY.0 | Path::TRAFFIC_CLASS.0);
const SRP: Mask = Mask(ENDS | Path::PKEY.0 | Path::SERVICE_ID.0);
const RDMA_CM_V4: Mask = Mask(SRP.0 | Path::REVERSIBLE.0 | Path::QOS_CLASS.0);
const RDMA_CM_V6: Mask = Mask(SRP.0 | Path::REVERSIBLE.0 | Path::TRAFFIC_CLASS.0);
const ULPS: [Mask; 4] = [IPOIB, SRP, RDMA_CM_V4, RDMA_CM_V6];

const QOS_ON: View = View {
    now: Instant(0),
    epoch: 1,
    qos_off_in: 0,
    generations: Generations {
        positive: 0,
        negative: 0,
    },
    trust: Trust {
        generation: 0,
        sa_is_missed: false,
    },
    seed: 7,
    lifetimes: Lifetimes {
        path: Millis(8_000),
        negative: Millis(500),
        stale: Millis(2_000),
    },
};
const QOS_OFF: View = View {
    qos_off_in: 1,
    ..QOS_ON
};
const NO_PATH: Result<Path, Error> = Err(Error::Refused(Status::NO_RECORDS));

/// An entry under its hash.
struct Filed(u32, Entry);

impl AsRef<Entry> for Filed {
    fn as_ref(&self) -> &Entry {
        &self.1
    }
}

/// A table that finds an entry only under its exact hash: the least that a `TableReader` must do.
struct Table<'a>(&'a [Filed]);

impl<'a> TableReader<'a> for Table<'a> {
    type Item = Filed;

    fn candidates(&self, hash: u32) -> impl Iterator<Item = &'a Filed> {
        self.0.iter().filter(move |filed| filed.0 == hash)
    }
}

fn ask(mask: Mask, change: impl FnOnce(&mut Path)) -> PathKey {
    let mut record = Path {
        service_id: 1,
        numb_path: 1,
        ..path_to(3)
    };
    change(&mut record);
    PathKey::new(&record, mask).unwrap()
}

fn plain(mask: Mask) -> PathKey {
    ask(mask, |_| {})
}

fn store(question: PathKey, answer: Result<Path, Error>, view: &View) -> Filed {
    let entry = Entry::new(question, answer, view, 0).unwrap();
    Filed(entry.hash(view.seed), entry)
}

fn look(
    filed: &Filed,
    asked: PathKey,
    view: &View,
    max_age: MaxAge,
) -> Option<(Result<Path, Error>, Freshness)> {
    let (found, freshness) = find(&Table(std::slice::from_ref(filed)), &asked, view, max_age)?;
    Some((found.1.answer_to(&asked), freshness))
}

fn serves(stored: PathKey, asked: PathKey, view: &View) -> bool {
    look(
        &store(stored, Ok(path_to(3)), view),
        asked,
        view,
        MaxAge::Fresh,
    )
    .is_some()
}

#[test]
fn each_ulp_hits_its_own_query_and_misses_another_destination_or_source() {
    for (mask, view) in ULPS
        .into_iter()
        .flat_map(|mask| [(mask, &QOS_ON), (mask, &QOS_OFF)])
    {
        assert!(serves(plain(mask), plain(mask), view));
        assert!(!serves(
            plain(mask),
            ask(mask, |path| path.dgid = gid(4)),
            view
        ));
        assert!(!serves(
            plain(mask),
            ask(mask, |path| path.sgid = gid(4)),
            view
        ));
    }
}

#[test]
fn fields_outside_the_mask_do_not_count() {
    assert_eq!(
        plain(IPOIB),
        ask(IPOIB, |path| (
            path.service_id,
            path.sl,
            path.dlid,
            path.numb_path
        ) = (9, 9, Lid(9), 9))
    );
}

#[test]
fn a_prefetched_path_serves_every_ulp_only_where_qos_is_off() {
    for pkey in [None, Some(PKey::DEFAULT)] {
        let stored = Scope {
            pkey,
            ..Scope::default()
        }
        .key_of_record(OWN, &path_to(3))
        .unwrap();
        for mask in ULPS {
            assert!(serves(stored, plain(mask), &QOS_OFF));
            // Given the P_Key, IPoIB adds nothing that a policy can match on.
            assert_eq!(
                serves(stored, plain(mask), &QOS_ON),
                pkey.is_some() && mask == IPOIB
            );
        }
    }
}

#[test]
fn a_table_row_from_another_source_or_partition_is_not_stored() {
    let scope = Scope {
        pkey: Some(PKey(0x8002)),
        ..Scope::default()
    };
    assert_eq!(scope.key_of_record(OWN, &path_to(3)), None);
    assert_eq!(Scope::default().key_of_record(gid(9), &path_to(3)), None);
}

#[test]
fn services_and_classes_share_an_entry_only_where_qos_is_off() {
    for other in [
        ask(RDMA_CM_V4, |path| path.service_id = 2),
        ask(RDMA_CM_V4, |path| path.qos_class = 2),
    ] {
        assert!(serves(plain(RDMA_CM_V4), other, &QOS_OFF));
        assert!(!serves(plain(RDMA_CM_V4), other, &QOS_ON));
    }
}

#[test]
fn service_id_zero_serves_no_other_after_qos_was_switched_on() {
    let view = View {
        epoch: 2,
        ..QOS_OFF
    };
    let zero = ask(SRP, |path| path.service_id = 0);
    assert!(serves(zero, zero, &view) && !serves(zero, plain(SRP), &view));
}

#[test]
fn an_sa_that_echoes_the_service_id_gets_an_entry_for_each() {
    let filed = store(
        plain(SRP),
        Ok(Path {
            service_id: 1,
            ..path_to(3)
        }),
        &QOS_OFF,
    );
    let hit = |id| {
        look(
            &filed,
            ask(SRP, |path| path.service_id = id),
            &QOS_OFF,
            MaxAge::Fresh,
        )
        .is_some()
    };
    assert_eq!([1, 2].map(hit), [true, false]);
}

#[test]
fn a_narrow_answer_serves_no_broader_query_and_a_broad_one_only_what_it_meets() {
    assert!(!serves(plain(IPOIB), plain(PLAIN), &QOS_OFF));
    assert!(!serves(
        plain(PLAIN),
        ask(IPOIB, |path| path.traffic_class = 4),
        &QOS_OFF
    ));
    assert!(!serves(
        plain(PLAIN),
        ask(IPOIB, |path| path.pkey = PKey(0x8002)),
        &QOS_OFF
    ));
    assert!(!serves(plain(PLAIN), plain(PLAIN | Path::SL), &QOS_OFF));
    let one_way = store(
        plain(PLAIN),
        Ok(Path {
            reversible: false,
            ..path_to(3)
        }),
        &QOS_OFF,
    );
    assert_eq!(
        look(&one_way, plain(RDMA_CM_V4), &QOS_OFF, MaxAge::Fresh),
        None
    );
}

#[test]
fn limited_and_full_pkeys_name_one_partition_and_each_caller_gets_its_own_back() {
    let with = |pkey| ask(IPOIB, |path| path.pkey = PKey(pkey));
    let filed = store(
        with(0x82b4),
        Ok(Path {
            pkey: PKey(0x82b4),
            ..path_to(3)
        }),
        &QOS_ON,
    );
    let pkey =
        |pkey| look(&filed, with(pkey), &QOS_ON, MaxAge::Fresh).map(|hit| hit.0.unwrap().pkey.0);
    assert_eq!(
        [0x02b4, 0x82b4, 0x82b5].map(pkey),
        [Some(0x02b4), Some(0x82b4), None]
    );
    assert!(with(0x02b4).same(&with(0x82b4)) && !with(0x82b5).same(&with(0x82b4)));
}

fn answer(path: Path) -> Result<Path, Error> {
    let request = Scope::default().request(OWN, Some(Address::Gid(gid(3))));
    let mad = reply(&request, Status::OK, &[path]);
    PathKey::of(&request)
        .unwrap()
        .answer_in(&Reply::parse(&request, &mad)?)
}

#[test]
fn an_answer_under_another_prefix_is_stored_under_the_key_of_the_query() {
    let global = Path {
        dgid: Gid::new(0x2001 << 48, gid(3).guid),
        ..path_to(3)
    };
    let filed = store(plain(PLAIN), answer(global), &QOS_ON);
    assert_eq!(
        look(&filed, plain(PLAIN), &QOS_ON, MaxAge::Fresh),
        Some((Ok(global), Freshness::Fresh))
    );
}

#[test]
fn a_path_to_elsewhere_or_that_carries_nothing_is_not_cached() {
    let good = path_to(3);
    for path in [
        path_to(4),
        Path {
            sgid: gid(4),
            ..good
        },
        Path {
            dlid: Lid(0),
            ..good
        },
        Path {
            mtu: Mtu(0),
            ..good
        },
    ] {
        assert_eq!(answer(path), Err(Error::Malformed));
    }
    for error in [
        Error::Malformed,
        Error::TimedOut,
        Error::Refused(Status::NO_RESOURCES),
    ] {
        assert!(Entry::new(plain(PLAIN), Err(error), &QOS_ON, 0).is_none());
    }
}

#[test]
fn wildcards_groups_and_unknown_masks_have_no_key() {
    for mask in [
        Path::SGID,
        Path::DGID,
        PLAIN | Mask(1),
        PLAIN | Mask::bit(23),
    ] {
        assert_eq!(PathKey::new(&path_to(3), mask), None);
    }
    assert_eq!(
        PathKey::new(
            &Path {
                dgid: Gid::new(0xff12 << 48, Guid(1)),
                ..path_to(3)
            },
            PLAIN
        ),
        None
    );
}

fn worth(filed: &Filed, now: u64, epoch: u32, max_age: MaxAge) -> Option<Freshness> {
    look(
        filed,
        plain(PLAIN),
        &View {
            now: Instant(now),
            epoch,
            ..QOS_ON
        },
        max_age,
    )
    .map(|hit| hit.1)
}

#[test]
fn a_path_ages_then_serves_as_stale_for_a_bounded_time() {
    use Freshness::*;
    let filed = store(plain(PLAIN), Ok(path_to(3)), &QOS_ON);
    let worths =
        [6_999, 7_000, 8_000, 9_999, 10_000].map(|now| worth(&filed, now, 1, MaxAge::Stale));
    assert_eq!(
        worths,
        [Some(Fresh), Some(Aging), Some(Stale), Some(Stale), None]
    );
    assert_eq!(worth(&filed, 8_000, 1, MaxAge::Fresh), None);
}

#[test]
fn jitter_takes_up_to_a_quarter_off_a_lifetime() {
    let at = |now| {
        EntryAge::new(&QOS_ON, true, u8::MAX).freshness(
            &View {
                now: Instant(now),
                ..QOS_ON
            },
            true,
        )
    };
    assert_eq!([6_000, 6_010].map(at), [Freshness::Aging, Freshness::Stale]);
}

#[test]
fn after_a_port_event_only_a_resolver_gets_a_stale_path_and_only_until_the_sa_answers() {
    let filed = store(plain(PLAIN), Ok(path_to(3)), &QOS_ON);
    assert_eq!(worth(&filed, 1, 2, MaxAge::Younger(Millis(5_000))), None);
    for (sa_state, waits, served) in [
        (SaState::Silent, true, true),
        (SaState::Unconfirmed, false, true),
        (SaState::Unconfirmed, true, false),
        (SaState::Answering, false, false),
    ] {
        assert_eq!(
            worth(&filed, 1, 2, MaxAge::of_resolver(sa_state, waits)),
            served.then_some(Freshness::Stale)
        );
    }
}

#[test]
fn a_compatible_call_has_a_maximum_age_and_zero_takes_nothing() {
    let filed = store(plain(PLAIN), Ok(path_to(3)), &QOS_ON);
    let hit = |(now, limit)| worth(&filed, now, 1, MaxAge::Younger(Millis(limit))).is_some();
    assert_eq!(
        [(99, 100), (100, 100), (0, 0)].map(hit),
        [true, false, false]
    );
}

#[test]
fn a_moved_ports_new_lid_wins_over_the_stale_one_after_an_event_or_expiry() {
    let at = |lid, view| {
        store(
            plain(PLAIN),
            Ok(Path {
                dlid: Lid(lid),
                ..path_to(3)
            }),
            view,
        )
    };
    for later in &[
        View { epoch: 2, ..QOS_ON },
        View {
            now: Instant(8_000),
            ..QOS_ON
        },
    ] {
        let table = [at(245, &QOS_ON), at(246, later)];
        assert_eq!(
            find(&Table(&table), &plain(PLAIN), later, MaxAge::Stale)
                .unwrap()
                .0
                 .1
                .dlid(),
            Lid(246)
        );
    }
}

#[test]
fn no_path_is_remembered_briefly_never_as_stale_and_only_for_its_own_query() {
    let filed = store(plain(PLAIN), NO_PATH, &QOS_OFF);
    assert_eq!(
        look(&filed, plain(PLAIN), &QOS_OFF, MaxAge::Fresh),
        Some((NO_PATH, Freshness::Fresh))
    );
    assert_eq!(
        [(500, 1), (0, 2)].map(|(now, epoch)| worth(&filed, now, epoch, MaxAge::Stale)),
        [None; 2]
    );
    assert_eq!(look(&filed, plain(IPOIB), &QOS_OFF, MaxAge::Fresh), None);
}

#[test]
fn a_notice_finds_entries_by_gid_by_lid_and_without_a_path() {
    let by_lid = Scope::default().key(OWN, Address::Lid(Lid(12))).unwrap();
    for (question, answer) in [
        (plain(PLAIN), Ok(path_to(3))),
        (by_lid, Ok(path_to(3))),
        (plain(PLAIN), NO_PATH),
    ] {
        let Filed(_, entry) = store(question, answer, &QOS_ON);
        let names = |host| entry.names().contains(&gid(host).guid.into());
        assert!(names(3) && !names(4));
    }
}

#[test]
fn a_destination_has_the_key_of_the_request_that_it_causes() {
    for choice in 0..32 {
        let has = |bit: u32| choice & (1 << bit) != 0;
        let scope = Scope {
            source: has(0).then(|| gid(9)),
            pkey: has(1).then_some(PKey(0x8003)),
            service_id: has(2).then_some(7),
            qos_class: has(3).then_some(5),
        };
        let address = match has(4) {
            true => Address::Gid(gid(3)),
            false => Address::Lid(Lid(12)),
        };
        let destination = Destination {
            scope,
            ..Destination::new(address)
        };
        let asked = PathKey::of(&scope.request(OWN, Some(address)));
        assert_eq!(destination.key(OWN), Some(asked.unwrap()));
    }
}
