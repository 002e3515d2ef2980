// SPDX-License-Identifier: GPL-2.0

//! What keeps cached answers current: purges, the census of a table, and polling.

use crate::fabric::{gid, path_to, reply, OWN};
use sa::{cache::*, mad::Reply, poll::Poll, record::*, time::*, *};

const VIEW: View = View {
    now: Instant(0),
    epoch: 1,
    qos_off_in: 0,
    seed: 7,
    lifetimes: Lifetimes {
        path: Millis(8_000),
        negative: Millis(500),
        stale: Millis(0),
    },
};

fn entry(address: Address, answer: Result<PathRecord, Error>) -> Entry {
    Entry::new(
        Scope::default().question(OWN, address).unwrap(),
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

fn taken<const N: usize>(mut purge: Purge, entries: [Entry; N]) -> [bool; N] {
    entries.iter().for_each(|entry| purge.learn(entry));
    entries.map(|entry| purge.takes(&entry))
}

#[test]
fn a_purge_by_gid_takes_the_aliases_on_the_ports_lids() {
    let purge = Purge::of(Address::Gid(gid(3)), Lmc::new(2));
    assert_eq!(
        taken(purge, [by_gid(99, 11), by_gid(3, 8), by_gid(4, 12)]),
        [true, true, false]
    );
}

#[test]
fn a_thorough_purge_takes_what_it_cannot_rule_out() {
    let nobody = entry(
        Address::Lid(Lid(40)),
        Err(Error::Refused(Status::NO_RECORDS)),
    );
    let mut owned = by_gid(5, 20);
    owned.owner = Owner(gid(5).guid);
    let (purge, entries) = (
        Purge::of(Address::Gid(gid(3)), Lmc::new(0)),
        [nobody, by_gid(99, 11), owned],
    );
    assert_eq!(taken(purge, entries), [false; 3]);
    assert_eq!(taken(purge.thorough(), entries), [true, true, false]);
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
    let mut counts = vec![0; Census::LEN];
    let census = Census::new(&mut counts, paths.into_iter());
    assert_eq!(
        paths.map(|path| census.owner(&path)),
        [Owner(gid(3).guid), Owner::UNASKED, Owner::UNASKED]
    );
}

#[test]
fn the_node_record_at_a_lid_names_its_owner() {
    let told = |lid, status, port_guid| {
        let node = NodeRecord {
            lid: Lid(8),
            port_guid,
            ..Default::default()
        };
        let request = Owner::request(lid);
        let mad = reply(&request, status, &[node]);
        Owner::told(lid, Reply::parse(&request, &mad))
    };
    assert_eq!(told(Lid(9), Status(0), Guid(7)), Owner(Guid(7)));
    assert_eq!(told(Lid(9), Status(0), Guid(0)), Owner::UNTOLD);
    assert_eq!(told(Lid(4), Status(0), Guid(7)), Owner::UNTOLD);
    assert_eq!(told(Lid(9), Status::NO_RECORDS, Guid(7)), Owner::UNTOLD);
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
fn a_change_while_the_question_is_out_has_it_asked_again() {
    let mut poll = Poll::new(Jitter::new(1));
    assert!(poll.begin(Instant(0)));
    poll.hasten();
    assert!(!poll.begin(Instant(1)));
    poll.finish(Some(Millis(60_000)), Instant(2));
    assert!(poll.begin(Instant(2)));
}
