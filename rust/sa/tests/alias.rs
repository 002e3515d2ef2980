// SPDX-License-Identifier: GPL-2.0

//! Alias GUIDs.

use crate::{fabric::reply, heap::Heap};
use sa::{
    alias::*,
    mad::{Method, Reply, Request},
    record::*,
    time::*,
    *,
};

const NINTH: Alias = Alias {
    index: 9,
    guid: Guid(0x99),
};
const THIRD: Alias = Alias {
    index: 3,
    guid: Guid(0x33),
};

#[test]
fn a_request_names_the_lid_the_block_and_one_slot() {
    for (request, method) in [
        (NINTH.register(Lid(8)), Method::SET),
        (NINTH.delete(Lid(8)), Method::DELETE),
    ] {
        let record: GuidInfoRecord = request.record().unwrap();
        assert_eq!(
            (request.method(), request.mask()),
            (method, Mask(0b10_0011))
        );
        assert_eq!(
            (record.lid, record.block, record.guids[1]),
            (Lid(8), 1, NINTH.guid)
        );
    }
}

#[test]
fn success_with_the_slot_unchanged_is_a_duplicate() {
    for (asked, block, slot, outcome) in [
        (0x99, 1, 0x99, Ok(Guid(0x99))),
        (0, 1, 0x77, Ok(Guid(0x77))),
        (0x99, 1, 0, Err(Error::Duplicate)),
        (0x99, 1, 0x77, Err(Error::Duplicate)),
        (0x99, 0, 0x99, Err(Error::Malformed)),
    ] {
        let alias = Alias {
            guid: Guid(asked),
            ..NINTH
        };
        let mut record = GuidInfoRecord {
            block,
            ..Default::default()
        };
        record.guids[1] = Guid(slot);
        let request = alias.register(Lid(8));
        let mad = reply(&request, Status::OK, &[record]);
        assert_eq!(
            alias.granted(&Reply::parse(&request, &mad).unwrap()),
            outcome
        );
    }
}

const OWN_LID: Lid = Lid(8);

fn forgotten(list: &[Alias]) -> Aliases<Heap> {
    let mut aliases = Aliases::default();
    for &alias in list {
        aliases.reserve(alias).unwrap();
        aliases.set(alias, AliasState::Registered);
    }
    assert_eq!(aliases.deadline(), None);
    aliases.port_changed(Instant(0), &mut Jitter::new(0));
    aliases
}

fn answer(aliases: &mut Aliases<Heap>, request: &Request, status: Status, now: Instant) {
    let mad = reply::<GuidInfoRecord>(request, status, &[request.record().unwrap()]);
    aliases.finish(Reply::parse(request, &mad), now, &mut Jitter::new(0));
}

#[test]
fn aliases_are_restored_after_a_reset_and_one_that_fails_holds_up_no_other() {
    let mut aliases = forgotten(&[THIRD, NINTH]);
    for (alias, status) in [
        (THIRD, Status::DENIED),
        (NINTH, Status::OK),
        (THIRD, Status::OK),
    ] {
        let now = aliases.deadline().unwrap();
        let request = aliases.begin(OWN_LID).unwrap();
        assert_eq!(
            (&request, aliases.deadline()),
            (&alias.register(OWN_LID), None)
        );
        answer(&mut aliases, &request, status, now);
        assert!(status == Status::OK || aliases.deadline() > Some(now));
    }
    assert_eq!((aliases.begin(OWN_LID), aliases.deadline()), (None, None));
}

#[test]
fn a_restoration_from_before_another_reset_does_not_count() {
    let mut aliases = forgotten(&[NINTH]);
    let request = aliases.begin(OWN_LID).unwrap();
    aliases.port_changed(Instant(501), &mut Jitter::new(0));
    answer(&mut aliases, &request, Status::OK, Instant(502));
    assert_eq!(
        aliases.find(NINTH.guid),
        Some((NINTH, AliasState::Restoring))
    );
}

#[test]
fn a_restoration_counts_while_a_caller_tries_the_same_guid_in_another_slot() {
    let mut aliases = forgotten(&[NINTH]);
    aliases.reserve(Alias { index: 1, ..NINTH }).unwrap();
    let request = aliases.begin(OWN_LID).unwrap();
    answer(&mut aliases, &request, Status::OK, Instant(501));
    assert_eq!(aliases.listed_from(0), Some((NINTH, false)));
}
