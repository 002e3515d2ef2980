// SPDX-License-Identifier: GPL-2.0

//! Searches for several paths, against an SA with OpenSM's limits.

use crate::{
    fabric::{gid, path_to, reply, OWN},
    heap::{Array, Heap},
};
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

fn describe(sources: &[Gid], destinations: &[Gid], choice: Choice) -> Option<Search<Heap>> {
    let (sources, destinations) = (Array(sources.to_vec()), Array(destinations.to_vec()));
    Search::new(sources, destinations, Scope::default(), choice, false)
}

fn search(sources: &[Gid], destinations: &[Gid], choice: Choice, capable: bool) -> Vec<Found> {
    let search = describe(sources, destinations, choice).unwrap();
    let mut all = Array::default();
    for pair in 0..search.pairs() {
        let request = search.request(pair).unwrap();
        assert_eq!(request.attribute(), Attribute::PATH_RECORD);
        let mad = opensm(&request, capable);
        search
            .take(pair, Reply::parse(&request, &mad), &mut all)
            .unwrap();
    }
    let advice = search.advice_request().and_then(|request| {
        Search::<Heap>::advice(&Reply::parse(&request, &opensm(&request, capable)).ok()?)
    });
    match choice {
        Choice::Failover => failover_pair(&all, advice).into_iter().flatten().collect(),
        Choice::Each(_) => all.0,
    }
}

/// An SA with MultiPathRecord, and one without.
const SAS: [bool; 2] = [true, false];

#[test]
fn path_records_answer_a_multipath_request_and_aliases_come_back_as_asked() {
    let found = search(&[gid(50)], &[gid(60), gid(61)], Choice::Each(1), true);
    let ends = found
        .iter()
        .map(|found| found.path.map(|path| (path.sgid, path.dgid)));
    assert!(ends.eq([Ok((gid(50), gid(60))), Ok((gid(50), gid(61)))]));
}

#[test]
fn a_failover_pair_of_two_sources_and_two_destinations_differs_in_both_ends() {
    for sa in SAS {
        let found = search(&[OWN, gid(1)], &[gid(3), gid(4)], Choice::Failover, sa);
        assert!(found[0].source != found[1].source && found[0].destination != found[1].destination);
    }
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
            let found = search(&[OWN], &destinations, Choice::Each(1), sa);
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
        let found = search(&[OWN, gid(1)], &destinations, Choice::Each(0), sa);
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
        let found = search(&[OWN], &destinations, Choice::Failover, sa);
        assert_eq!(
            (found.len(), found[1].destination),
            (2, destinations.len() - 1)
        );
        assert_ne!(found[0].path.unwrap(), found[1].path.unwrap());
    }
}

#[test]
fn an_unknown_alternate_leaves_two_paths_to_the_primary() {
    for sa in SAS {
        let found = search(&[OWN], &[gid(3), UNKNOWN], Choice::Failover, sa);
        assert!(found
            .iter()
            .map(|found| found.path.map(|path| path.dgid))
            .eq([Ok(gid(3)); 2]));
        assert_ne!(found[0].path, found[1].path);
    }
}

#[test]
fn without_a_second_path_the_reason_stands_in_for_the_alternate() {
    let found = search(&[OWN], &[gid(3), UNKNOWN], Choice::Each(1), true);
    assert_eq!(
        failover_pair(&found, None),
        [Some(found[0]), Some(found[1])]
    );
    assert_eq!(found[1].path, Err(Error::Refused(Status::INVALID_GID)));
}

#[test]
fn a_search_out_of_range_does_not_start() {
    for (count, choice) in [
        (0, Choice::Each(1)),
        (4097, Choice::Each(1)),
        (1, Choice::Each(128)),
        (3, Choice::Failover),
    ] {
        assert!(describe(&[OWN], &vec![gid(3); count], choice).is_none());
    }
}
