// SPDX-License-Identifier: GPL-2.0

//! What keeps cached answers current: invalidation, base GUIDs, and polling.

use crate::{
    fabric::{gid, path_to, reply, OWN},
    heap::Heap,
    host::Hashed,
};
use sa::{cache::*, mad::Reply, poll::Poll, record::*, time::*, *};

const VIEW: View = View {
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
        stale: Millis(0),
    },
};

fn entry(address: Address, answer: Result<PathRecord, Error>) -> Entry {
    Entry::new(
        Scope::default().key(OWN, address).unwrap(),
        answer,
        &VIEW,
        0,
    )
    .unwrap()
}

fn by_gid(host: u16, dlid: u16) -> Entry {
    entry(
        Address::Gid(gid(host)),
        Ok(PathRecord {
            dlid: Lid(dlid),
            ..path_to(host)
        }),
    )
}

/// Returns the LIDs of the entries that go with `name`.
fn taken(name: Name, entries: &[Entry]) -> Vec<u16> {
    let mut store = Store::<_, _, Heap>::new(Hashed::default());
    for &entry in entries {
        store.insert(entry, &VIEW, usize::MAX).unwrap();
    }
    let taken = std::iter::from_fn(|| store.take(name.range(Lmc::new(2)), &VIEW));
    let lids: Vec<_> = taken.map(|(entry, _)| entry.dlid().0).collect();
    assert_eq!(store.count(), entries.len() - lids.len());
    lids
}

#[test]
fn a_lid_names_the_paths_to_all_lids_of_its_port_and_to_its_aliases() {
    let entries = [by_gid(99, 11), by_gid(3, 8), by_gid(4, 12)];
    assert_eq!(taken(Lid(9).into(), &entries), [8, 11]);
}

#[test]
fn a_base_guid_names_the_paths_to_its_aliases_once_it_is_known() {
    let mut owned = by_gid(98, 20);
    owned.base_guid = BaseGuid(gid(3).guid);
    assert_eq!(taken(gid(3).guid.into(), &[by_gid(99, 11), owned]), [20]);
}

#[test]
fn a_new_generation_drops_every_no_path_and_spares_the_paths() {
    let nobody = entry(
        Address::Lid(Lid(40)),
        Err(Error::Refused(Status::NO_RECORDS)),
    );
    let mut view = VIEW;
    view.generations.negative += 1;
    assert_eq!(
        [nobody, by_gid(3, 8)].map(|entry| entry.freshness(&view)),
        [Freshness::Dead, Freshness::Fresh]
    );
}

#[test]
fn only_a_path_with_a_lid_to_itself_leads_to_a_base_guid() {
    let paths = [
        path_to(3),
        path_to(4),
        PathRecord {
            dgid: gid(99),
            ..path_to(4)
        },
    ];
    let per_lid = PathsPerLid::<Heap>::new(paths.into_iter()).unwrap();
    assert_eq!(
        paths.map(|path| per_lid.base_guid(&path)),
        [
            BaseGuid(gid(3).guid),
            BaseGuid::NOT_REQUESTED,
            BaseGuid::NOT_REQUESTED
        ]
    );
}

#[test]
fn the_node_record_at_a_lid_gives_its_base_guid() {
    let told = |lid, status, port_guid| {
        let node = NodeRecord {
            lid: Lid(8),
            port_guid,
            ..Default::default()
        };
        let request = BaseGuid::request(lid);
        let mad = reply(&request, status, &[node]);
        BaseGuid::told(lid, Reply::parse(&request, &mad))
    };
    assert_eq!(told(Lid(9), Status(0), Guid(7)), BaseGuid(Guid(7)));
    assert_eq!(told(Lid(9), Status(0), Guid(0)), BaseGuid::UNAVAILABLE);
    assert_eq!(told(Lid(4), Status(0), Guid(7)), BaseGuid::UNAVAILABLE);
    assert_eq!(
        told(Lid(9), Status::NO_RECORDS, Guid(7)),
        BaseGuid::UNAVAILABLE
    );
}

#[test]
fn a_poll_backs_off_while_it_fails() {
    let (mut poll, mut now) = (Poll::new(Jitter::new(1)), Instant(0));
    for longest in [1, 2, 4, 8, 16, 32, 60, 60] {
        assert!(poll.begin(now) && !poll.begin(now));
        poll.finish(None, now);
        let due = poll.deadline().unwrap();
        assert!((longest * 500..=longest * 1000).contains(&due.since(now).0));
        now = due;
    }
}

#[test]
fn a_change_while_a_poll_is_outstanding_repeats_the_poll() {
    let mut poll = Poll::new(Jitter::new(1));
    assert!(poll.begin(Instant(0)));
    poll.hasten();
    assert!(!poll.begin(Instant(1)));
    poll.finish(Some(Millis(60_000)), Instant(2));
    assert!(poll.begin(Instant(2)));
}
