// SPDX-License-Identifier: GPL-2.0

//! Searches for several paths, against an SA with OpenSM's limits.

use crate::fabric::{gid, path_to, reply, OWN};
use sa::{
    cache::Scope,
    mad::{Attribute, Reply, Request},
    multipath::*,
    record::PathRecord as Path,
    *,
};

const UNKNOWN: Gid = gid(999);
const UNREACHABLE: Gid = gid(998);

/// Has 16 paths for each pair, fills NumbPath in order, and fails a request with an unknown GID.
fn opensm(request: &Request, capable: bool) -> Vec<u8> {
    let data = request.data();
    let (sources, destinations, numb_path) = if request.attribute() == Attribute::PATH_RECORD {
        let asked: Path = request.record().unwrap();
        (vec![asked.sgid], vec![asked.dgid], asked.numb_path)
    } else if capable {
        let mut gids: Vec<_> = data[24..]
            .chunks(16)
            .map(|gid| Gid::from_bytes(gid.try_into().unwrap()))
            .collect();
        assert!(gids.len() <= 11 && gids.len() == usize::from(data[15] + data[16]));
        let destinations = gids.split_off(data[15].into());
        (gids, destinations, data[5])
    } else {
        return reply::<Path>(request, Status::UNSUPPORTED_ATTRIBUTE, &[]);
    };
    if destinations.contains(&UNKNOWN) {
        return reply::<Path>(request, Status::INVALID_GID, &[]);
    }
    let path = |sgid, dgid: Gid, n: u16| Path {
        sgid,
        dgid,
        slid: Lid(8 + n % 4),
        dlid: Lid((dgid.guid.0 as u16) * 4 + n / 4),
        ..path_to(3)
    };
    let mut paths: Vec<_> = match sources[..] {
        [one, other] => vec![
            path(one, destinations[0], 0),
            path(other, destinations[1], 5),
        ],
        _ => destinations
            .iter()
            .flat_map(|&dgid| (0..16).map(move |n| (dgid, n)))
            .map(|(dgid, n)| path(sources[0], dgid, n))
            .collect(),
    };
    paths.retain(|path| path.dgid != UNREACHABLE);
    paths.truncate(numb_path.into());
    reply(request, Status::OK, &paths)
}

/// Returns what was found, and in how many requests.
fn search(
    sources: &[Gid],
    destinations: &[Gid],
    choice: Choice,
    (multi, capable): (bool, bool),
) -> (Vec<Found>, usize) {
    let mut search = Search::new(sources, destinations, Scope::default(), choice, multi).unwrap();
    let (mut all, mut requests) = (Vec::new(), 0);
    while let Some(request) = search.request() {
        requests += 1;
        assert!(requests < 100);
        let mut report = |found| {
            all.push(found);
            Ok(())
        };
        search
            .advance(
                Reply::parse(&request, &opensm(&request, capable)),
                &mut report,
            )
            .unwrap();
    }
    (all, requests)
}

/// An SA with MultiPathRecord, one without, and one that only claims to have it.
const SAS: [(bool, bool); 3] = [(true, true), (false, false), (true, false)];

#[test]
fn path_records_answer_a_multipath_request_and_aliases_come_back_as_asked() {
    let (found, requests) = search(&[gid(50)], &[gid(60), gid(61)], Choice::Each(1), SAS[0]);
    let ends: Vec<_> = found
        .iter()
        .map(|found| found.path.map(|path| (path.sgid, path.dgid)))
        .collect();
    assert_eq!(
        (ends, requests),
        (vec![Ok((gid(50), gid(60))), Ok((gid(50), gid(61)))], 1)
    );
}

#[test]
fn twenty_destinations_with_one_unknown_give_nineteen_answers_and_one_error() {
    for (sa, position) in SAS
        .into_iter()
        .flat_map(|sa| (0..20).map(move |position| (sa, position)))
    {
        for (bad, status) in [
            (UNKNOWN, Status::INVALID_GID),
            (UNREACHABLE, Status::NO_RECORDS),
        ] {
            let mut destinations: Vec<_> = (3..23).map(gid).collect();
            destinations[position] = bad;
            let expected = destinations
                .iter()
                .map(|&gid| (gid != bad).then_some(gid).ok_or(Error::Refused(status)));
            let (found, _) = search(&[OWN], &destinations, Choice::Each(1), sa);
            assert!(found
                .iter()
                .map(|found| (found.destination, found.path.map(|path| path.dgid)))
                .eq(expected.enumerate()));
        }
    }
}

#[test]
fn numb_path_starves_no_destination() {
    let destinations: Vec<_> = (3..15).map(gid).collect();
    for sa in SAS {
        let (found, _) = search(&[OWN, gid(1)], &destinations, Choice::Each(0), sa);
        assert_eq!(found.len(), 2 * 12 * 16);
        assert!(found.iter().enumerate().all(
            |(n, found)| found.path.is_ok() && found.source * 12 + found.destination == n / 16
        ));
    }
}

#[test]
fn a_failover_pair_has_two_different_paths() {
    for (sa, destinations) in SAS.into_iter().flat_map(|sa| {
        [(sa, &[gid(3)][..]), (sa, &[gid(3), gid(4)])].map(|(sa, gids)| (sa, gids.to_vec()))
    }) {
        let (found, _) = search(&[OWN], &destinations, Choice::Failover, sa);
        assert_eq!(
            (found.len(), found[1].destination),
            (2, destinations.len() - 1)
        );
        assert_ne!(found[0].path.unwrap(), found[1].path.unwrap());
    }
}

#[test]
fn an_unknown_alternate_leaves_the_primary() {
    for sa in SAS {
        let (found, _) = search(&[OWN], &[gid(3), UNKNOWN], Choice::Failover, sa);
        assert!(found
            .iter()
            .map(|found| found.path.is_ok())
            .eq([true, false]));
    }
}

#[test]
fn a_search_out_of_range_does_not_start() {
    for (count, choice) in [
        (0, Choice::Each(1)),
        (4097, Choice::Each(1)),
        (1, Choice::Each(128)),
        (3, Choice::Failover),
    ] {
        assert!(
            Search::new(&[OWN], &vec![gid(3); count], Scope::default(), choice, true).is_none()
        );
    }
}
