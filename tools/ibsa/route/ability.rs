// SPDX-License-Identifier: GPL-2.0

//! How fast a link could run.

use super::{Link, Speed};
use sa::record::{LinkModes, PortInfo};

/// The lanes behind each bit of a set of widths.
const WIDTHS: [u8; 5] = [1, 4, 8, 12, 2];

/// The speed behind each bit of [`speeds`].
const SPEEDS: [Speed; 8] = {
    use Speed::*;
    [Sdr, Ddr, Qdr, Fdr, Edr, Hdr, Ndr, Xdr]
};

/// Joins the three sets of speeds, as far as `capabilities` says that they are valid.
fn speeds(modes: LinkModes, capabilities: &PortInfo) -> u8 {
    let valid = |field: u8, valid| if valid { field } else { 0 };
    let extended = valid(modes.speeds_ext & 0xf, capabilities.has_extended_speeds());
    let extended2 = valid(modes.speeds_ext2 & 1, capabilities.has_extended_speeds2());
    (modes.speeds & 7) | (extended << 3) | (extended2 << 7)
}

fn members<T, const N: usize>(all: [T; N], set: u8) -> impl Iterator<Item = T> {
    let members = all.into_iter().zip(0..u8::BITS);
    members.filter_map(move |(member, bit)| (set.wrapping_shr(bit) & 1 != 0).then_some(member))
}

impl Link {
    /// Returns the best that both ends of a link support, if the link runs below that. A mode that
    /// neither end enables does not count, since somebody has chosen so.
    ///
    /// Each end is a port and its capabilities, as for [`Self::of`].
    pub fn could_be(ends: [(&PortInfo, &PortInfo); 2]) -> Option<Self> {
        let usable = |set: fn(LinkModes, &PortInfo) -> u8| {
            let [near, far] = ends.map(|(port, capabilities)| {
                [port.supported(), port.enabled()].map(|modes| set(modes, capabilities))
            });
            near[0] & far[0] & (near[1] | far[1])
        };
        let best = Self {
            width: members(WIDTHS, usable(|modes, _| modes.widths)).max()?,
            speed: members(SPEEDS, usable(speeds)).last()?,
        };
        let active = Self::slowest(ends.map(|(port, capabilities)| Self::of(port, capabilities)))?;
        (active.data_mbps() < best.data_mbps()).then_some(best)
    }
}
