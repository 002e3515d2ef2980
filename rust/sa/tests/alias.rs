// SPDX-License-Identifier: GPL-2.0

//! Alias GUIDs.

use crate::fabric::reply;
use sa::{
    alias::*,
    mad::{Method, Reply},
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

fn forgotten(list: &[Alias]) -> Aliases {
    let mut aliases = Aliases::new(Jitter::new(0));
    list.iter()
        .for_each(|&alias| aliases.set(alias, Standing::Registered));
    assert_eq!(aliases.deadline(), None);
    aliases.reset(Instant(0));
    aliases
}

#[test]
fn aliases_are_restored_after_a_reset_and_one_that_fails_holds_up_no_other() {
    let mut aliases = forgotten(&[THIRD, NINTH]);
    for (alias, success) in [(THIRD, false), (NINTH, true), (THIRD, true)] {
        let now = aliases.deadline().unwrap();
        assert_eq!([aliases.poll(now), aliases.poll(now)], [Some(alias), None]);
        aliases.restored(alias, success, now);
        assert!(success || aliases.deadline() > Some(now));
    }
    assert_eq!(aliases.deadline(), None);
}

#[test]
fn a_restoration_from_before_another_reset_does_not_count() {
    let mut aliases = forgotten(&[NINTH]);
    aliases.poll(Instant(500)).unwrap();
    aliases.reset(Instant(501));
    aliases.restored(NINTH, true, Instant(502));
    assert_eq!(aliases.find(NINTH.guid), Some((NINTH, Standing::Restoring)));
}

#[test]
fn a_restoration_counts_while_a_caller_tries_the_same_guid_in_another_slot() {
    let mut aliases = forgotten(&[NINTH]);
    aliases.set(Alias { index: 1, ..NINTH }, Standing::Reserved);
    aliases.poll(Instant(500)).unwrap();
    aliases.restored(NINTH, true, Instant(501));
    assert_eq!(aliases.deadline(), None);
}
