// SPDX-License-Identifier: GPL-2.0

//! What must hold of each parser for any bytes. The property tests and the fuzz targets share it.

use crate::{
    fabric::{self, gid, path_to, port, OWN, SM},
    heap::{Array, Heap},
};
use sa::{
    alias::Alias,
    cache::{Address, PathKey, Scope},
    engine::{Engine, Limits, NextStep, RequestOptions, SendResult, TimeLimit},
    local_service::{Message, PortName, ResolveRequest},
    lookup::{self, Inquiry},
    mad::{Attribute, Method, Reply, Request, HEADER_LEN},
    multipath::{failover_pair, Choice, Search},
    notice::{Admission, Outdated, Report, ReportFilter},
    record::*,
    time::{Instant, Jitter},
    Error, Guid, Lid, Status,
};
use std::fmt::Debug;
use zerocopy::IntoBytes;

/// Any bytes of the right length are a record, which comes back from the wire unchanged.
pub fn record(bytes: &[u8]) {
    fn check<R: Record + Debug + PartialEq>(bytes: &[u8]) {
        let record = R::read(bytes);
        assert_eq!(record.is_some(), bytes.len() >= size_of::<R::Wire>());
        assert_eq!(
            record
                .as_ref()
                .and_then(|record| R::read(record.emit().as_bytes())),
            record
        );
    }
    check::<ClassPortInfo>(bytes);
    check::<GuidInfoRecord>(bytes);
    check::<InformInfo>(bytes);
    check::<McMemberRecord>(bytes);
    check::<NodeRecord>(bytes);
    check::<Notice>(bytes);
    check::<PathRecord>(bytes);
    check::<PortInfoRecord>(bytes);
}

/// Returns one request of each kind.
fn requests() -> [Request; 6] {
    let multi = MultiPathRecord {
        sources: &[OWN],
        destinations: &[gid(3)],
        numb_path: 1,
        scope: Scope::default(),
    };
    [
        Scope::default().request(OWN, Some(Address::Gid(gid(3)))),
        Scope::default().request(OWN, None),
        multi.request().unwrap(),
        Request::new(Method::GET, &ClassPortInfo::default(), Mask::NONE),
        ALIAS.register(Lid(8)),
        Request::new(Method::GET_TABLE, &NodeRecord::default(), Mask::NONE),
    ]
}

const ALIAS: Alias = Alias {
    index: 1,
    guid: Guid(9),
};

/// Returns as many bytes as there are `changes`, each a difference from `valid`. A fuzzer that
/// starts from nothing would rarely get past a header.
fn changed(valid: Vec<u8>, changes: &[u8]) -> Vec<u8> {
    let valid = valid.into_iter().chain(std::iter::repeat(0));
    changes
        .iter()
        .zip(valid)
        .map(|(change, byte)| change ^ byte)
        .collect()
}

/// The first byte chooses a request, and the rest changes its reply. The engine accepts only a
/// success that matches, takes no record from outside it, and follows no impossible redirection.
pub fn reply(bytes: &[u8]) {
    let Some((&choice, changes)) = bytes.split_first() else {
        return;
    };
    let requests = requests();
    let request = &requests[usize::from(choice) % requests.len()];
    let mad = &changed(fabric::reply(request, Status::OK, &[path_to(3)]), changes);
    let mut engine = Engine::<(), Heap>::new(Limits::DEFAULT, Jitter::new(0));
    engine.restart(port(SM).sa().ok());
    let options = RequestOptions::new(TimeLimit::Until(Instant(1_000)));
    engine
        .submit(request.clone(), (), options, Instant(0))
        .unwrap();
    let post = engine.poll_transmit(Instant(0)).unwrap();
    let verdict = engine.complete(post.tid, SendResult::Reply { sender: SM, mad }, Instant(1));
    assert!(engine.redirected_to().is_none_or(Lid::is_unicast));
    let NextStep::Finished(_, Ok(reply)) = verdict else {
        return;
    };
    assert_eq!(mad[..6], [1, 3, 2, request.method().reply().0, 0, 0]);
    assert!(reply.wire_records().map(<[u8]>::len).sum::<usize>() <= mad.len() - HEADER_LEN);
    if let Some(Ok(path)) = PathKey::of(request).map(|question| question.answer_in(&reply)) {
        assert!(path.dgid.guid == gid(3).guid && path.slid.is_unicast());
    }
    assert!(ALIAS
        .granted(&reply)
        .into_iter()
        .all(|guid| guid == ALIAS.guid));
}

/// A Report that parses is acknowledged under its own TID, and acted on once.
pub fn report(changes: &[u8]) {
    let request = Request::new(Method::REPORT, &Notice::read(&[0; 80]).unwrap(), Mask::NONE);
    let mad = &changed(
        [request.header(0).as_bytes(), &[0x80, 0, 0, 0, 0, 64]].concat(),
        changes,
    );
    let Ok(report) = Report::parse(mad) else {
        return;
    };
    let acknowledgement = report.acknowledgment();
    assert_eq!(
        (acknowledgement.method, acknowledgement.tid.as_bytes()),
        (0x86, &mad[8..16])
    );
    assert!(Outdated::by(&report.notice).is_none() || report.notice.is_generic);
    let mut gate = ReportFilter::new();
    let verdicts = [Lid(7), SM, SM].map(|sender| gate.admit(&report, sender, &[SM], Instant(0)));
    assert_eq!(
        verdicts,
        [Admission::Foreign, Admission::Fresh, Admission::Duplicate]
    );
}

/// Lays out a path query as `ib_nl_make_request()` does.
pub fn resolve_request(reversible: bool, attributes: &[(u16, &[u8])]) -> Vec<u8> {
    let mut bytes = [0, 0x0001_1000, 77, 0u32].as_bytes().to_vec();
    bytes.extend(b"mlx5_0");
    bytes.resize(16 + 64, 0);
    bytes.extend([2, u8::from(!reversible), 0, 0]);
    for (kind, value) in attributes {
        bytes.extend([4 + value.len() as u16, kind | (1 << 13)].as_bytes());
        bytes.extend(*value);
        bytes.resize(bytes.len().next_multiple_of(4), 0);
    }
    let len = bytes.len() as u32;
    bytes[..4].copy_from_slice(&len.to_ne_bytes());
    bytes
}

/// The bytes change a path query of rdma_cm's. A reply would name the message's own sequence
/// number, and the service takes on only a query between two ports, on a port that the message
/// names.
pub fn kernel_message(changes: &[u8]) {
    let (dgid, sgid) = (gid(3).to_bytes(), OWN.to_bytes());
    let attributes: [(u16, &[u8]); 5] = [
        (3, &[1; 8]),
        (4, &dgid),
        (5, &sgid),
        (7, &[0xff; 2]),
        (8, &[0; 2]),
    ];
    let message = &changed(resolve_request(true, &attributes), changes);
    let port = PortName::of(message);
    let Some(Message::Resolve(ResolveRequest { sequence, query })) = Message::parse(message) else {
        return assert_eq!(port, None);
    };
    assert_eq!(sequence.as_bytes(), &message[8..12]);
    if let Some((record, mask)) = query {
        assert!(port.is_some() && PathKey::new(&record, mask).is_some());
        assert_eq!(record, record.masked(mask));
    }
}

/// Returns the table that `bytes` hold, as far as its records are whole.
fn table(attribute: Attribute, stride: usize, bytes: &[u8]) -> Reply<'_> {
    Reply::table(attribute, stride, &bytes[..bytes.len() / stride * stride]).unwrap()
}

/// The first byte chooses a search, the second which requests are refused, and the rest answers
/// the others. Each pair yields something, and only paths between the ends that it names.
pub fn multipath(bytes: &[u8]) {
    let [shape, refusals, records @ ..] = bytes else {
        return;
    };
    let (sources, destinations) = ([OWN, gid(1)], [gid(3), gid(4)]);
    let choice = [Choice::Each(0), Choice::Each(1), Choice::Failover][usize::from(shape >> 3) % 3];
    let (sources, destinations) = (
        &sources[..=usize::from(shape & 1)],
        &destinations[..=usize::from((shape >> 1) & 1)],
    );
    let lists = [sources, destinations].map(|gids| Array(gids.to_vec()));
    let [from, to] = lists;
    let search = Search::<Heap>::new(from, to, Scope::default(), choice, false).unwrap();
    let (mut all, paths) = (Array::default(), table(Attribute::PATH_RECORD, 64, records));
    for pair in 0..search.pairs() {
        let outcome = match (refusals >> pair) & 1 {
            0 => Ok(paths),
            _ => Err(Error::Refused(Status::INVALID_GID)),
        };
        let before = all.len();
        search.take(pair, outcome, &mut all).unwrap();
        assert!(all.len() > before);
    }
    assert_eq!(search.request(search.pairs()), None);
    for found in all.iter() {
        let ends = (
            sources[found.source].guid,
            destinations[found.destination].guid,
        );
        assert!(found
            .path
            .iter()
            .all(|path| (path.sgid.guid, path.dgid.guid) == ends));
    }
    if search.is_failover() {
        let advice = Search::<Heap>::advice(&paths).filter(|_| shape & 4 != 0);
        let pair = failover_pair(&all, advice);
        assert!(pair[0].is_some() && pair.iter().flatten().all(|found| all.contains(found)));
    }
}

/// The bytes are a table of nodes, and a table of ports. No identity has an impossible LID.
pub fn identity(bytes: &[u8]) {
    let nodes = table(Attribute::NODE_RECORD, 112, bytes);
    let ports = table(Attribute::PORT_INFO_RECORD, 72, bytes);
    let check = |identity: lookup::Identity| {
        assert_eq!(identity.lids().count(), 1 << identity.lmc.get());
        assert!(identity
            .lids()
            .all(|lid| lid.is_unicast() && identity.has(lid)));
        assert!(!identity.description.as_bytes().contains(&0));
    };
    let mut matcher = lookup::Matcher::<Heap>::default();
    matcher.add_nodes(&nodes).unwrap();
    let records = ports.records().unwrap();
    records
        .filter_map(|port| matcher.identify(&port))
        .for_each(check);
    let mut inquiry = Inquiry::Node(Address::Lid(Lid(8)));
    if let Ok(Some(identity)) = inquiry
        .advance(Ok(nodes))
        .and_then(|_| inquiry.advance(Ok(ports)))
    {
        check(identity);
    }
}
