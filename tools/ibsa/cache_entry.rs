// SPDX-License-Identifier: GPL-2.0

//! An entry of the module's path cache.

use crate::{netlink::Attributes, uapi};
use anyhow::{Context, Result};
use sa::{
    record::{Mask, PathRecord, Record},
    Gid, Lid, PKey,
};

/// A query, and what the SA answered.
#[derive(Clone, Copy)]
pub struct CacheEntry {
    pub query: PathRecord,
    pub mask: Mask,
    /// The path, or the errno of the SA's refusal.
    pub answer: Result<PathRecord, u32>,
    /// An index into [`uapi::CONFIRMERS`].
    pub confirmed_by: Option<u8>,
    pub age_ms: u32,
    /// The seconds that are left of a hold.
    pub hold_s: Option<u32>,
    pub hits: u32,
    pub stale: bool,
}

impl CacheEntry {
    pub fn new(message: &Attributes) -> Result<Self> {
        let query = PathRecord::read(&message.need(uapi::RECORD)?);
        Ok(Self {
            query: query.context("the module sent a truncated record")?,
            mask: Mask(message.need(uapi::MASK)?),
            answer: match message.get(uapi::PATH) {
                Some(path) => Ok(path),
                None => Err(message.need(uapi::ERROR)?),
            },
            confirmed_by: message.get(uapi::CONFIRMED_BY),
            age_ms: message.need(uapi::AGE_MS)?,
            hold_s: message.get(uapi::HOLD_S),
            hits: message.need(uapi::HITS)?,
            stale: message.has(uapi::STALE),
        })
    }

    fn asked<T>(&self, field: Mask, value: T) -> Option<T> {
        self.mask.has(field).then_some(value)
    }

    pub fn dgid(&self) -> Option<Gid> {
        self.asked(PathRecord::DGID, self.query.dgid)
    }

    pub fn dlid(&self) -> Option<Lid> {
        self.asked(PathRecord::DLID, self.query.dlid)
    }

    pub fn sgid(&self) -> Option<Gid> {
        self.asked(PathRecord::SGID, self.query.sgid)
    }

    pub fn pkey(&self) -> Option<PKey> {
        self.asked(PathRecord::PKEY, self.query.pkey)
    }

    pub fn service_id(&self) -> Option<u64> {
        self.asked(PathRecord::SERVICE_ID, self.query.service_id)
    }

    pub fn qos_class(&self) -> Option<u16> {
        self.asked(PathRecord::QOS_CLASS, self.query.qos_class)
    }
}
