// SPDX-License-Identifier: GPL-2.0

//! Management datagrams of the SA class: their header, requests and replies.

use crate::{
    memory::{List, Memory},
    record::{Mask, PathRecord, Record},
    time::mix,
    Error, Status,
};
use zerocopy::{
    byteorder::big_endian::{U16, U32, U64},
    FromBytes as _, FromZeros as _, IntoBytes as _,
};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

/// The size of a MAD.
pub const MAD_LEN: usize = 256;
/// The size of the common, RMPP and SA headers together.
pub const HEADER_LEN: usize = size_of::<Header>();
/// The room for records in one MAD.
pub const DATA_LEN: usize = MAD_LEN - HEADER_LEN;

/// The base version of InfiniBand MADs.
pub const BASE_VERSION: u8 = 1;
/// The management class of Subnet Administration.
pub const CLASS: u8 = 3;
/// The version of that class.
pub const CLASS_VERSION: u8 = 2;

const RMPP_VERSION: u8 = 1;
const RMPP_TYPE_DATA: u8 = 1;
const RMPP_FLAG_ACTIVE: u8 = 1;

/// A MAD's method (IBA 13.4.5, and 15.2.2 for the SA's own methods).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Method(pub u8);

impl Method {
    /// Reads the one record that matches.
    pub const GET: Self = Self(0x01);
    /// Creates or changes a record.
    pub const SET: Self = Self(0x02);
    /// Carries a notice from the SA to a subscriber.
    pub const REPORT: Self = Self(0x06);
    /// Reads every record that matches.
    pub const GET_TABLE: Self = Self(0x12);
    /// Reads the paths that a MultiPathRecord describes.
    pub const GET_MULTI: Self = Self(0x14);
    /// Removes a record.
    pub const DELETE: Self = Self(0x15);

    /// Returns the method of the reply.
    pub const fn reply(self) -> Self {
        match self {
            Self::SET => Self(Self::GET.0 | 0x80),
            _ => Self(self.0 | 0x80),
        }
    }

    /// Returns whether the reply holds any number of records.
    pub const fn returns_table(self) -> bool {
        matches!(self, Self::GET_TABLE | Self::GET_MULTI)
    }

    /// Returns whether the SA's state stays as it is, so that one reply can serve many callers.
    pub const fn only_reads(self) -> bool {
        matches!(self, Self::GET | Self::GET_TABLE | Self::GET_MULTI)
    }
}

/// A MAD's attribute ID: the kind of record that it carries (IBA 13.4.8 and 15.2.5).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Attribute(pub u16);

#[expect(missing_docs)] // The names are the specification's.
impl Attribute {
    pub const CLASS_PORT_INFO: Self = Self(0x01);
    pub const NOTICE: Self = Self(0x02);
    pub const INFORM_INFO: Self = Self(0x03);
    pub const NODE_RECORD: Self = Self(0x11);
    pub const PORT_INFO_RECORD: Self = Self(0x12);
    pub const SWITCH_INFO_RECORD: Self = Self(0x14);
    pub const LINEAR_FORWARDING_TABLE_RECORD: Self = Self(0x15);
    pub const LINK_RECORD: Self = Self(0x20);
    pub const GUID_INFO_RECORD: Self = Self(0x30);
    pub const SERVICE_RECORD: Self = Self(0x31);
    pub const PATH_RECORD: Self = Self(0x35);
    pub const MC_MEMBER_RECORD: Self = Self(0x38);
    pub const MULTI_PATH_RECORD: Self = Self(0x3a);

    /// Returns the attribute of the reply to a request for this attribute.
    pub const fn answered_with(self) -> Self {
        match self {
            Self::MULTI_PATH_RECORD => Self::PATH_RECORD,
            _ => self,
        }
    }
}

/// The headers of an SA MAD on the wire: common (IBA 13.4.3), RMPP (13.6.2.1) and SA (15.2.1.1).
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
#[expect(missing_docs)] // The names are the specification's.
pub struct Header {
    pub base_version: u8,
    pub class: u8,
    pub class_version: u8,
    pub method: u8,
    pub status: U16,
    pub class_specific: U16,
    pub tid: U64,
    pub attribute: U16,
    pub reserved: U16,
    pub attribute_modifier: U32,
    pub rmpp_version: u8,
    pub rmpp_type: u8,
    pub rmpp_time_flags: u8,
    pub rmpp_status: u8,
    pub rmpp_segment: U32,
    pub rmpp_length: U32,
    pub sm_key: U64,
    /// The distance between the records of a table, in units of eight bytes.
    pub attribute_offset: U16,
    pub sa_reserved: U16,
    pub component_mask: U64,
}

impl Header {
    /// Returns the header on the wire.
    pub fn to_bytes(self) -> [u8; HEADER_LEN] {
        zerocopy::transmute!(self)
    }

    /// Splits a MAD, or a whole reassembled transfer, into its header and its data.
    pub fn split(mad: &[u8]) -> Result<(Self, &[u8]), Error> {
        Self::read_from_prefix(mad).map_err(|_| Error::Malformed)
    }

    /// Returns whether this is an SA MAD of the version that this crate speaks.
    pub fn is_sa(&self) -> bool {
        (self.base_version, self.class, self.class_version) == (BASE_VERSION, CLASS, CLASS_VERSION)
    }

    /// Returns whether the MAD is part of an RMPP transfer.
    pub fn is_rmpp(&self) -> bool {
        self.rmpp_time_flags & RMPP_FLAG_ACTIVE != 0
    }
}

/// A request to the SA. Every request fits one MAD.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Request {
    method: Method,
    attribute: Attribute,
    mask: Mask,
    len: u8,
    data: [u8; DATA_LEN],
}

impl Request {
    /// Makes a request about the fields of `record` that `mask` names.
    pub fn new<R: Record>(method: Method, record: &R, mask: Mask) -> Self {
        const { assert!(size_of::<R::Wire>() <= DATA_LEN) };
        Self::truncating(method, R::ATTRIBUTE, record.emit().as_bytes(), mask)
    }

    /// Makes a request from a record in wire format, unless that exceeds [`DATA_LEN`].
    pub fn from_wire(
        method: Method,
        attribute: Attribute,
        wire: &[u8],
        mask: Mask,
    ) -> Option<Self> {
        (wire.len() <= DATA_LEN).then(|| Self::truncating(method, attribute, wire, mask))
    }

    fn truncating(method: Method, attribute: Attribute, wire: &[u8], mask: Mask) -> Self {
        let mut data = [0; DATA_LEN];
        data.iter_mut().zip(wire).for_each(|(to, from)| *to = *from);
        Self {
            method,
            attribute,
            mask,
            len: wire.len().min(DATA_LEN) as u8,
            data,
        }
    }

    /// Returns the method.
    #[inline]
    pub fn method(&self) -> Method {
        self.method
    }

    /// Returns the kind of record.
    #[inline]
    pub fn attribute(&self) -> Attribute {
        self.attribute
    }

    /// Returns the component mask.
    #[inline]
    pub fn mask(&self) -> Mask {
        self.mask
    }

    /// Returns the record in wire format.
    pub fn data(&self) -> &[u8] {
        self.data.get(..self.len.into()).unwrap_or_default()
    }

    /// Returns the record, if it is an `R`.
    pub fn record<R: Record>(&self) -> Option<R> {
        R::read(self.data()).filter(|_| self.attribute == R::ATTRIBUTE)
    }

    /// Returns a copy in which a PathRecord's ServiceID and QoS class are zero.
    pub(crate) fn without_service(&self) -> Self {
        let Some(mut path) = self.record::<PathRecord>() else {
            return self.clone();
        };
        path.service_id = 0;
        path.qos_class = 0;
        Self::new(self.method, &path, self.mask)
    }

    /// Returns a hash of the request.
    pub fn digest(&self, seed: u64) -> u64 {
        let kind = (u64::from(self.method.0) << 16) | u64::from(self.attribute.0);
        let words = self
            .data()
            .chunks_exact(8)
            .filter_map(|word| u64::read_from_bytes(word).ok());
        words.fold(mix(seed ^ kind) ^ self.mask.0, |digest, word| {
            mix(digest ^ word)
        })
    }

    /// Returns whether the request travels as an RMPP transfer, as a GetMulti does at any size.
    pub fn is_rmpp(&self) -> bool {
        self.method == Method::GET_MULTI
    }

    /// Returns the header for the transaction `tid`.
    pub fn header(&self, tid: u64) -> Header {
        let mut header = Header {
            base_version: BASE_VERSION,
            class: CLASS,
            class_version: CLASS_VERSION,
            method: self.method.0,
            tid: tid.into(),
            attribute: self.attribute.0.into(),
            component_mask: self.mask.0.into(),
            ..Header::new_zeroed()
        };
        if self.is_rmpp() {
            header.rmpp_version = RMPP_VERSION;
            header.rmpp_type = RMPP_TYPE_DATA;
            header.rmpp_time_flags = RMPP_FLAG_ACTIVE;
            header.attribute_offset = u16::from(self.len.div_ceil(8)).into();
        }
        header
    }
}

/// The records of a successful reply.
#[derive(Clone, Copy, Debug)]
pub struct Reply<'a> {
    attribute: Attribute,
    /// The distance between records, in bytes. Not zero, and a divisor of the length of `data`.
    stride: usize,
    data: &'a [u8],
}

impl<'a> Reply<'a> {
    /// Checks that a MAD, or a whole reassembled transfer, answers `request` with success.
    pub fn parse(request: &Request, mad: &'a [u8]) -> Result<Self, Error> {
        let (header, data) = Header::split(mad)?;
        let attribute = request.attribute.answered_with();
        let status = Status(header.status.get());
        // An error reply may echo the request's attribute, even where a success has another.
        let echoes = status != Status::OK && header.attribute == request.attribute.0;
        if !header.is_sa()
            || header.method != request.method.reply().0
            || (header.attribute != attribute.0 && !echoes)
        {
            return Err(Error::Malformed);
        }
        if status != Status::OK {
            return Err(Error::Refused(status));
        }

        let stride = usize::from(header.attribute_offset.get()).saturating_mul(8);
        if !request.method.returns_table() {
            return match data.len() {
                0 => Err(Error::Malformed),
                len @ ..=DATA_LEN => Self::table(attribute, len, data),
                _ => Err(Error::Oversized),
            };
        }
        match (header.is_rmpp(), stride) {
            (true, _) => Self::table(attribute, stride, data),
            // Without RMPP nothing tells records from padding, so the table must be empty.
            (false, 0) => Self::table(attribute, 0, &[]),
            (false, _) => Err(Error::Malformed),
        }
    }

    /// Wraps records that lie `stride` bytes apart. An empty table may have a stride of zero.
    pub fn table(attribute: Attribute, stride: usize, data: &'a [u8]) -> Result<Self, Error> {
        if !data.is_empty() && data.len().checked_rem(stride) != Some(0) {
            return Err(Error::Malformed);
        }
        Ok(Self {
            attribute,
            stride: stride.max(1),
            data,
        })
    }

    /// Returns the kind of the records.
    pub fn attribute(&self) -> Attribute {
        self.attribute
    }

    /// Returns the distance between records, and all their bytes: what [`Self::table`] takes.
    pub fn parts(&self) -> (usize, &'a [u8]) {
        (self.stride, self.data)
    }

    /// Returns each record in wire format, with the padding behind it.
    pub fn wire_records(&self) -> core::slice::ChunksExact<'a, u8> {
        self.data.chunks_exact(self.stride)
    }

    /// Returns the bytes of each record that hold a key which the SA reveals only with the SA_Key.
    pub fn secret(&self) -> core::ops::Range<usize> {
        match self.attribute {
            // The M_Key, behind the LID, the port number and the options.
            Attribute::PORT_INFO_RECORD => 4..12,
            _ => 0..0,
        }
    }

    /// Returns the records, if they are whole `R`s.
    pub fn records<R: Record + 'a>(&self) -> Result<impl Iterator<Item = R> + Clone + 'a, Error> {
        let whole = self.data.is_empty() || self.stride >= size_of::<R::Wire>();
        if self.attribute != R::ATTRIBUTE || !whole {
            return Err(Error::Malformed);
        }
        Ok(self.wire_records().filter_map(R::read))
    }

    /// Returns the first record.
    pub fn record<R: Record + 'a>(&self) -> Result<R, Error> {
        self.records()?
            .next()
            .ok_or(Error::Refused(Status::NO_RECORDS))
    }
}

/// A copy of the records in a reply.
pub struct Records<M: Memory> {
    attribute: Attribute,
    stride: usize,
    data: M::List<u8>,
}

impl<M: Memory> Records<M> {
    /// Copies the records of `reply`.
    pub fn new(reply: &Reply<'_>) -> Result<Self, Error> {
        Ok(Self {
            attribute: reply.attribute,
            stride: reply.stride,
            data: List::copied(reply.data)?,
        })
    }

    /// Returns all records.
    pub fn reply(&self) -> Reply<'_> {
        self.slice(0, usize::MAX)
    }

    /// Returns up to `count` records, from index `first` on.
    pub fn slice(&self, first: usize, count: usize) -> Reply<'_> {
        let rest = self.data.get(first.saturating_mul(self.stride)..);
        let rest = rest.unwrap_or_default();
        Reply {
            attribute: self.attribute,
            stride: self.stride,
            data: (rest.get(..count.saturating_mul(self.stride))).unwrap_or(rest),
        }
    }
}
