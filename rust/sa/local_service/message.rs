// SPDX-License-Identifier: GPL-2.0

//! The messages of `RDMA_NL_LS`, as `<rdma/rdma_netlink.h>` lays them out. All but GIDs and the
//! PathRecord are in host order.

use crate::{
    record::{Mask, PathRecord as Path, Record},
    time::Millis,
    Gid, PKey,
};
use zerocopy::{FromBytes, IntoBytes as _};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

/// `RDMA_NL_GET_TYPE(RDMA_NL_LS, op)`.
const RESOLVE: u16 = 4 << 10;
const SET_TIMEOUT: u16 = RESOLVE | 1;
const IP_RESOLVE: u16 = RESOLVE | 2;

const NLM_F_REQUEST: u16 = 1;
const LS_F_ERR: u16 = 0x100;

const ATTRIBUTE_PATH_RECORD: u16 = 1;
const ATTRIBUTE_TIMEOUT: u16 = 2;
const ATTRIBUTE_SERVICE_ID: u16 = 3;
const ATTRIBUTE_DGID: u16 = 4;
const ATTRIBUTE_SGID: u16 = 5;
const ATTRIBUTE_TCLASS: u16 = 6;
const ATTRIBUTE_PKEY: u16 = 7;
const ATTRIBUTE_QOS_CLASS: u16 = 8;
const ATTRIBUTE_MANDATORY: u16 = 1 << 13;

/// `LS_RESOLVE_PATH_USE_ALL`, which ib_core sends for a reversible path.
const USE_ALL: u8 = 0;
const USE_UNIDIRECTIONAL: u8 = 1;

/// `IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL`: the one record, for every use.
const FOR_EVERY_USE: u32 = 0b10_1011;

/// `struct nlmsghdr`.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct NetlinkHeader {
    len: u32,
    kind: u16,
    flags: u16,
    sequence: u32,
    port_id: u32,
}

impl NetlinkHeader {
    fn of<T>(kind: u16, flags: u16, sequence: u32) -> Self {
        Self {
            len: size_of::<T>() as u32,
            kind,
            flags,
            sequence,
            port_id: 0,
        }
    }
}

/// `struct nlattr`.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct AttributeHeader {
    len: u16,
    kind: u16,
}

impl AttributeHeader {
    /// Returns the header of the only attribute of a `T`.
    fn filling<T>(kind: u16) -> Self {
        let len = size_of::<T>().saturating_sub(size_of::<NetlinkHeader>()) as u16;
        Self { len, kind }
    }
}

/// `struct rdma_ls_resolve_header`, with its padding.
#[derive(FromBytes)]
#[repr(C)]
struct ResolveHeader {
    device: [u8; 64],
    port: u8,
    path_use: u8,
    _padding: [u8; 2],
}

/// What ib_core asks of the service.
#[derive(Debug, PartialEq, Eq)]
pub enum Message {
    /// A path query.
    Resolve(ResolveRequest),
    /// A request for the GID behind an IP gateway. ib_core ignores an error reply to it.
    IpResolve,
}

/// A path query.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResolveRequest {
    /// The netlink sequence number, which the reply repeats.
    pub sequence: u32,
    /// The PathRecord and component mask that ib_sa would send to the SA, if the message determines
    /// them exactly.
    pub query: Option<(Path, Mask)>,
}

/// The port that a path query is made on.
#[derive(Debug, PartialEq, Eq)]
pub struct PortName {
    /// The name of the adapter, padded with NULs.
    pub device: [u8; 64],
    /// The number of its port.
    pub number: u8,
}

/// Returns the header of a request, and its body unless that is cut short.
fn split(message: &[u8]) -> Option<(NetlinkHeader, Option<&[u8]>)> {
    let (header, _) = NetlinkHeader::read_from_prefix(message).ok()?;
    let body = message.get(size_of::<NetlinkHeader>()..header.len as usize);
    (header.flags & NLM_F_REQUEST != 0).then_some((header, body))
}

impl Message {
    /// Reads a message, unless it is not a request that the service knows.
    pub fn parse(message: &[u8]) -> Option<Self> {
        let (header, body) = split(message)?;
        let parts = body.and_then(|body| ResolveHeader::read_from_prefix(body).ok());
        match header.kind {
            RESOLVE => Some(Self::Resolve(ResolveRequest {
                sequence: header.sequence,
                query: parts
                    .and_then(|(first, attributes)| parse_query(first.path_use, attributes)),
            })),
            IP_RESOLVE => Some(Self::IpResolve),
            _ => None,
        }
    }
}

impl PortName {
    /// Parses only the device name and port number of a path query.
    pub fn of(message: &[u8]) -> Option<Self> {
        let (_, body) = split(message).filter(|(header, _)| header.kind == RESOLVE)?;
        let (first, _) = ResolveHeader::read_from_prefix(body?).ok()?;
        Some(Self {
            device: first.device,
            number: first.port,
        })
    }
}

fn parse_query(path_use: u8, mut rest: &[u8]) -> Option<(Path, Mask)> {
    let mut record = Path {
        numb_path: 1,
        reversible: match path_use {
            USE_ALL => true,
            USE_UNIDIRECTIONAL => false,
            _ => return None,
        },
        ..Path::default()
    };
    let mut mask = Path::NUMB_PATH | Path::REVERSIBLE.when(record.reversible);
    while !rest.is_empty() {
        let (attribute, _) = AttributeHeader::read_from_prefix(rest).ok()?;
        let len = usize::from(attribute.len);
        let value = rest.get(size_of::<AttributeHeader>()..len)?;
        mask = mask | fill(&mut record, attribute.kind & !ATTRIBUTE_MANDATORY, value)?;
        rest = rest.get(len.next_multiple_of(4)..).unwrap_or_default();
    }
    (is_known(mask) && !record.dgid.is_multicast()).then_some((record, mask))
}

/// Sets the field that an attribute carries, and returns its component mask bit.
fn fill(record: &mut Path, attribute: u16, value: &[u8]) -> Option<Mask> {
    let gid = || value.try_into().ok().map(Gid::from_bytes);
    let short = || u16::read_from_bytes(value).ok();
    let field = match attribute {
        ATTRIBUTE_SERVICE_ID => {
            record.service_id = u64::read_from_bytes(value).ok()?;
            Path::SERVICE_ID
        }
        ATTRIBUTE_DGID => {
            record.dgid = gid()?;
            Path::DGID
        }
        ATTRIBUTE_SGID => {
            record.sgid = gid()?;
            Path::SGID
        }
        ATTRIBUTE_TCLASS => {
            record.traffic_class = u8::read_from_bytes(value).ok()?;
            Path::TRAFFIC_CLASS
        }
        ATTRIBUTE_PKEY => {
            record.pkey = PKey(short()?);
            Path::PKEY
        }
        // The record has twelve bits for it, and ib_core packs no more.
        ATTRIBUTE_QOS_CLASS => {
            record.qos_class = short()? & 0xfff;
            Path::QOS_CLASS
        }
        _ => return None,
    };
    Some(field)
}

/// Returns whether `mask` is that of IPoIB, SRP or rdma_cm. The netlink request omits LIDs,
/// selectors and other fields, so with any other mask ibsa cannot tell what else was asked for.
fn is_known(mask: Mask) -> bool {
    let ends = Path::DGID | Path::SGID | Path::PKEY | Path::NUMB_PATH;
    let ipoib = ends | Path::TRAFFIC_CLASS;
    let srp = ends | Path::SERVICE_ID;
    let cm = srp | Path::REVERSIBLE;
    [ipoib, srp, cm | Path::QOS_CLASS, cm | Path::TRAFFIC_CLASS].contains(&mask)
}

/// How the local service replies to a path query.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    /// The caller gets this path.
    Answer(Path),
    /// ib_sa asks the SA itself.
    Decline,
}

/// The reply that gives a path.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct PathReply {
    header: NetlinkHeader,
    attribute: AttributeHeader,
    flags: u32,
    reserved: u32,
    record: <Path as Record>::Wire,
}

#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct SetTimeout {
    header: NetlinkHeader,
    attribute: AttributeHeader,
    timeout: u32,
}

/// A message to ib_core.
pub struct Reply {
    bytes: [u8; Self::LONGEST],
    len: usize,
}

impl Reply {
    /// The size of the longest message.
    pub const LONGEST: usize = size_of::<PathReply>();

    fn of(message: &[u8]) -> Self {
        let mut bytes = [0; Self::LONGEST];
        let len = message.len().min(Self::LONGEST);
        if let Some((to, from)) = bytes.get_mut(..len).zip(message.get(..len)) {
            to.copy_from_slice(from);
        }
        Self { bytes, len }
    }

    /// Replies to the path query with this `sequence`.
    pub fn to(sequence: u32, disposition: &Disposition) -> Self {
        let Disposition::Answer(path) = disposition else {
            return Self::of(
                NetlinkHeader::of::<NetlinkHeader>(RESOLVE, LS_F_ERR, sequence).as_bytes(),
            );
        };
        let answer = PathReply {
            header: NetlinkHeader::of::<PathReply>(RESOLVE, 0, sequence),
            attribute: AttributeHeader::filling::<PathReply>(ATTRIBUTE_PATH_RECORD),
            flags: FOR_EVERY_USE,
            reserved: 0,
            record: path.emit(),
        };
        Self::of(answer.as_bytes())
    }

    /// Sets how long ib_sa waits for replies. This also applies to queries that already wait.
    pub fn set_timeout(timeout: Millis) -> Self {
        let request = SetTimeout {
            header: NetlinkHeader::of::<SetTimeout>(SET_TIMEOUT, NLM_F_REQUEST, 0),
            attribute: AttributeHeader::filling::<SetTimeout>(ATTRIBUTE_TIMEOUT),
            timeout: timeout.0,
        };
        Self::of(request.as_bytes())
    }

    /// Returns the message.
    pub fn as_bytes(&self) -> &[u8] {
        self.bytes.get(..self.len).unwrap_or_default()
    }
}
