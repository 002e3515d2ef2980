// SPDX-License-Identifier: GPL-2.0

//! Addresses and numbers, as people type them and as other tools print them.

use sa::{cache::Address, Gid, Guid, Lid, Mtu, PKey, Rate, Selector};
use std::{fmt, net::Ipv6Addr, str::FromStr};

pub(crate) const NOT_A_PORT: &str = "that is a multicast group, not a port";

/// A port, by one of its InfiniBand addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Gid(Gid),
    Guid(Guid),
    Lid(Lid),
}

impl Target {
    /// Takes a GID, unless no port can have it.
    pub fn of_gid(gid: Gid) -> Result<Self, String> {
        match gid.is_multicast() {
            true => Err(NOT_A_PORT.into()),
            false => nonzero(gid.guid).map(|_| Self::Gid(gid)),
        }
    }

    /// Returns the address of the port in the subnet with this prefix.
    pub fn address(self, prefix: u64) -> Address {
        match self {
            Self::Gid(gid) => Address::Gid(gid),
            Self::Guid(guid) => Address::Gid(Gid::new(prefix, guid)),
            Self::Lid(lid) => Address::Lid(lid),
        }
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        // The width tells a GUID from a LID, because a GUID can be a small number.
        let short = strip_hex(text).is_some_and(|digits| digits.len() <= 4);
        // A GUID in eight pairs of digits is IPv6 syntax too, but no subnet has such a prefix.
        if let (false, Some(guid)) = (short, read_guid(text)) {
            return nonzero(guid).map(Self::Guid);
        }
        if let Ok(address) = text.parse::<Ipv6Addr>() {
            return Self::of_gid(address.into());
        }
        let lid = read_number(text).ok_or(
            "expected a LID (12 or 0xc), a GUID (0x0002c90300a1b2c3 or 0002:c903:00a1:b2c3), \
             a GID (fe80::2:c903:a1:b2c3), an IP address, an IPoIB hardware address of 20 bytes \
             or a name",
        )?;
        match lid.try_into().map(Lid) {
            Ok(lid) if lid.is_unicast() => Ok(Self::Lid(lid)),
            _ => Err("a port's LID is from 1 to 49151 (0xbfff), and a GUID starts with 0x".into()),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gid(gid) => gid.fmt(f),
            Self::Guid(guid) => guid.fmt(f),
            Self::Lid(lid) => write!(f, "LID {lid}"),
        }
    }
}

fn strip_hex(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or(text.strip_prefix("0X"))
}

fn read_digits(digits: &str, radix: u32) -> Option<u64> {
    u64::from_str_radix(digits, radix)
        .ok()
        .filter(|_| !digits.starts_with('+'))
}

fn read_number(text: &str) -> Option<u64> {
    strip_hex(text).map_or_else(|| read_digits(text, 10), |digits| read_digits(digits, 16))
}

/// Reads `0x...`, or all 16 digits in one, four or eight groups.
pub(crate) fn read_guid(text: &str) -> Option<Guid> {
    if let Some(digits) = strip_hex(text) {
        return read_digits(digits, 16).map(Guid);
    }
    let groups: Vec<_> = text.split(':').collect();
    let even = groups.iter().all(|group| group.len() * groups.len() == 16);
    let guid = read_digits(&groups.concat(), 16).map(Guid);
    guid.filter(|_| even && matches!(groups.len(), 1 | 4 | 8))
}

fn nonzero(guid: Guid) -> Result<Guid, String> {
    (guid.0 != 0)
        .then_some(guid)
        .ok_or_else(|| "no port has the GUID 0".into())
}

/// Parses a GUID, or a GID for its GUID.
pub fn guid(text: &str) -> Result<Guid, String> {
    let text = text.trim();
    let of_gid = || {
        text.parse::<Ipv6Addr>()
            .ok()
            .map(|address| Gid::from(address).guid)
    };
    let guid = read_guid(text).or_else(of_gid);
    nonzero(guid.ok_or("expected a GUID, such as 0x0002c90300a1b2c3 or 0002:c903:00a1:b2c3")?)
}

/// Parses the GID of a multicast group.
pub fn mgid(text: &str) -> Result<Gid, String> {
    let gid = text.trim().parse::<Ipv6Addr>().ok().map(Gid::from);
    gid.filter(|gid| gid.is_multicast())
        .ok_or_else(|| "expected a GID that starts with ff, such as ff12:401b:ffff::1".into())
}

/// Parses a decimal or hexadecimal number from `MIN` to `MAX`.
pub fn number<T: TryFrom<u64>, const MIN: u64, const MAX: u64>(text: &str) -> Result<T, String> {
    read_number(text.trim())
        .filter(|number| (MIN..=MAX).contains(number))
        .and_then(|number| number.try_into().ok())
        .ok_or_else(|| format!("expected a number from {MIN} to {MAX}, in decimal or as 0x..."))
}

/// Parses a partition key.
pub fn pkey(text: &str) -> Result<PKey, String> {
    let pkey = PKey(number::<_, 0, 0xffff>(text)?);
    (pkey.partition() != 0)
        .then_some(pkey)
        .ok_or_else(|| "there is no partition 0".into())
}

/// Parses `best`, or a value with an optional `<`, `>` or `=` before it.
fn bound<T: Default>(text: &str, read: impl Fn(&str) -> Option<T>) -> Option<(Selector, T)> {
    let text = text.trim().to_ascii_lowercase();
    let (selector, value) = match text.split_at_checked(1) {
        _ if text == "best" => return Some((Selector::Best, T::default())),
        Some((">", value)) => (Selector::Greater, value),
        Some(("<", value)) => (Selector::Less, value),
        Some(("=", value)) => (Selector::Exactly, value),
        _ => (Selector::Exactly, text.as_str()),
    };
    Some((selector, read(value.trim())?))
}

/// Parses a bound on a rate in Gb/s, such as `100`, `>2.5` or `100 Gb/s`.
pub fn rate(text: &str) -> Result<(Selector, Rate), String> {
    let read = |text: &str| {
        let units = ["gb/s", "gb/sec", "gbps", "g"];
        let number = units
            .iter()
            .find_map(|unit| text.strip_suffix(unit))
            .unwrap_or(text);
        Rate::from_mbps((number.trim().parse::<f64>().ok()? * 1000.0) as u32)
    };
    bound(text, read).ok_or_else(|| {
        "expected an InfiniBand rate in Gb/s, as in 100, '>40', '<56' or best".into()
    })
}

/// Parses a bound on an MTU in bytes.
pub fn mtu(text: &str) -> Result<(Selector, Mtu), String> {
    bound(text, |text| Mtu::from_bytes(text.parse().ok()?)).ok_or_else(|| {
        "expected 256, 512, 1024, 2048 or 4096, with '<' or '>' before it if need be, or best"
            .into()
    })
}

/// Reads a time of up to 12 hours, such as `90s`, `10m` or `2h`. A bare number is seconds.
pub fn seconds(text: &str) -> Result<u32, String> {
    let units = [("s", 1), ("m", 60), ("min", 60), ("h", 3600), ("", 1)];
    let mut readings = units.into_iter().filter_map(|(unit, seconds)| {
        let count: u32 = text.trim().strip_suffix(unit)?.parse().ok()?;
        count.checked_mul(seconds)
    });
    let valid = readings.find(|seconds| (1..=43_200).contains(seconds));
    valid.ok_or_else(|| "expected a time from 1s to 12h, such as 90s, 10m or 2h".into())
}
