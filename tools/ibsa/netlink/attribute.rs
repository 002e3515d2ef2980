// SPDX-License-Identifier: GPL-2.0

//! Attributes whose number fixes their type.

use anyhow::{ensure, Context, Result};
use netlink_packet_core::{DefaultNla, Emitable, NlasIterator};
use sa::{record::*, Gid, Guid, Lid, PKey, Rate};
use std::{
    ffi::OsString,
    marker::PhantomData,
    os::unix::ffi::{OsStrExt, OsStringExt},
};
use zerocopy::IntoBytes;

/// What an attribute can hold.
pub trait Value: Sized {
    fn encode(&self) -> Vec<u8>;
    fn decode(bytes: &[u8]) -> Option<Self>;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Value for $type {
            fn encode(&self) -> Vec<u8> {
                self.to_ne_bytes().into()
            }

            fn decode(bytes: &[u8]) -> Option<Self> {
                bytes.try_into().ok().map(Self::from_ne_bytes)
            }
        }
    )*};
}

macro_rules! wrappers {
    ($($type:ident($inner:ty)),*) => {$(
        impl Value for $type {
            fn encode(&self) -> Vec<u8> {
                self.0.encode()
            }

            fn decode(bytes: &[u8]) -> Option<Self> {
                <$inner>::decode(bytes).map(Self)
            }
        }
    )*};
}

macro_rules! arrays {
    ($($type:ty),*) => {$(
        impl Value for Vec<$type> {
            fn encode(&self) -> Vec<u8> {
                self.iter().flat_map(Value::encode).collect()
            }

            fn decode(bytes: &[u8]) -> Option<Self> {
                bytes.chunks(size_of::<$type>()).map(Value::decode).collect()
            }
        }
    )*};
}

macro_rules! records {
    ($($type:ty),*) => {$(
        impl Value for $type {
            fn encode(&self) -> Vec<u8> {
                self.emit().as_bytes().into()
            }

            fn decode(bytes: &[u8]) -> Option<Self> {
                Self::read(bytes)
            }
        }
    )*};
}

integers!(u8, u16, u32, u64);
wrappers!(Lid(u16), PKey(u16), Guid(u64), Rate(u8));
arrays!(u64, Gid);
records!(PathRecord, McMemberRecord, ClassPortInfo, Notice);

impl Value for () {
    fn encode(&self) -> Vec<u8> {
        Vec::new()
    }

    fn decode(_: &[u8]) -> Option<Self> {
        Some(())
    }
}

impl Value for Vec<u8> {
    fn encode(&self) -> Vec<u8> {
        self.clone()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        Some(bytes.into())
    }
}

impl Value for String {
    fn encode(&self) -> Vec<u8> {
        [self.as_bytes(), &[0]].concat()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        Some(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next()?).into())
    }
}

/// An adapter's name need not be UTF-8.
impl Value for OsString {
    fn encode(&self) -> Vec<u8> {
        [self.as_bytes(), &[0]].concat()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        Some(Self::from_vec(
            bytes.split(|&byte| byte == 0).next()?.into(),
        ))
    }
}

impl Value for Gid {
    fn encode(&self) -> Vec<u8> {
        self.to_bytes().into()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(Self::from_bytes)
    }
}

/// An attribute that holds a `T`.
pub struct Attribute<T> {
    number: u16,
    name: &'static str,
    holds: PhantomData<T>,
}

impl<T> Attribute<T> {
    pub const fn new(number: u16, name: &'static str) -> Self {
        Self {
            number,
            name,
            holds: PhantomData,
        }
    }
}

/// The attributes of a message.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attributes(Vec<(u16, Vec<u8>)>);

impl Attributes {
    /// The most bytes that one attribute holds.
    pub const MAX_VALUE: usize = u16::MAX as usize - 4;

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        NlasIterator::new(bytes)
            .map(|nla| Ok(nla.map(|nla| (nla.kind(), nla.value().into()))?))
            .collect::<Result<_>>()
            .map(Self)
    }

    pub fn emit(&self) -> Result<Vec<u8>> {
        let mut nlas = Vec::new();
        for (number, value) in &self.0 {
            ensure!(
                value.len() <= Self::MAX_VALUE,
                "the request is too large for netlink"
            );
            nlas.push(DefaultNla::new(*number, value.clone()));
        }
        let mut bytes = vec![0; nlas.as_slice().buffer_len()];
        nlas.as_slice().emit(&mut bytes);
        Ok(bytes)
    }

    /// Adds an attribute, unless `value` is `None`.
    pub fn with<T: Value>(mut self, attribute: Attribute<T>, value: impl Into<Option<T>>) -> Self {
        self.0
            .extend(value.into().map(|value| (attribute.number, value.encode())));
        self
    }

    /// Adds a flag, if it is set.
    pub fn with_flag(self, attribute: Attribute<()>, set: bool) -> Self {
        self.with(attribute, set.then_some(()))
    }

    pub fn get<T: Value>(&self, attribute: Attribute<T>) -> Option<T> {
        let (_, value) = self
            .0
            .iter()
            .find(|(number, _)| *number == attribute.number)?;
        T::decode(value)
    }

    pub fn has<T: Value>(&self, attribute: Attribute<T>) -> bool {
        self.get(attribute).is_some()
    }

    /// Returns an attribute that the family promises.
    pub fn need<T: Value>(&self, attribute: Attribute<T>) -> Result<T> {
        let name = attribute.name;
        self.get(attribute).with_context(|| {
            format!("the module's reply lacks {name}; use a command and a module of one version")
        })
    }

    /// Returns the values, in their order.
    pub fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().map(|(_, value)| value.as_slice())
    }
}
