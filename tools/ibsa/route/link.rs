// SPDX-License-Identifier: GPL-2.0

//! How fast a port runs.

use sa::record::PortInfo;

/// The speed of one lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Speed {
    Sdr,
    Ddr,
    /// Also FDR10, which no SA record tells apart.
    Qdr,
    Fdr,
    Edr,
    Hdr,
    Ndr,
    Xdr,
}

impl Speed {
    /// Returns the name, the nominal Mb/s, and the Mb/s that the line code leaves for data.
    const fn facts(self) -> (&'static str, u32, u32) {
        match self {
            Self::Sdr => ("SDR", 2_500, 2_000),
            Self::Ddr => ("DDR", 5_000, 4_000),
            Self::Qdr => ("QDR", 10_000, 8_000),
            Self::Fdr => ("FDR", 14_000, 13_636),
            Self::Edr => ("EDR", 25_000, 25_000),
            Self::Hdr => ("HDR", 50_000, 50_000),
            Self::Ndr => ("NDR", 100_000, 100_000),
            Self::Xdr => ("XDR", 200_000, 200_000),
        }
    }

    /// Returns the usual abbreviation.
    pub const fn name(self) -> &'static str {
        self.facts().0
    }
}

/// The width and speed that a port runs at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    /// The number of lanes.
    pub width: u8,
    /// The speed of each.
    pub speed: Speed,
}

impl Link {
    /// Reads the link of `port`, unless its width or speed is unknown.
    ///
    /// `capabilities` says which speed fields are valid. It is port 0 on a switch, whose other
    /// ports have no capability mask, and `port` itself elsewhere.
    pub fn of(port: &PortInfo, capabilities: &PortInfo) -> Option<Self> {
        let width = match port.width_active() {
            1 => 1,
            2 => 4,
            4 => 8,
            8 => 12,
            16 => 2,
            _ => return None,
        };
        let valid = |field, valid| if valid { field } else { 0 };
        let extended = valid(port.speed_ext_active(), capabilities.has_extended_speeds());
        let extended2 = valid(
            port.speed_ext2_active(),
            capabilities.has_extended_speeds2(),
        );
        let speed = match (extended2, extended, port.speed_active()) {
            (0, 0, 1) => Speed::Sdr,
            (0, 0, 2) => Speed::Ddr,
            (0, 0, 4) => Speed::Qdr,
            (0, 1, _) => Speed::Fdr,
            (0, 2, _) => Speed::Edr,
            (0, 4, _) => Speed::Hdr,
            (0, 8, _) => Speed::Ndr,
            (1, _, _) => Speed::Xdr,
            _ => return None,
        };
        Some(Self { width, speed })
    }

    /// Returns the nominal rate, which is what rate codes and people name.
    pub const fn mbps(self) -> u32 {
        self.speed.facts().1.saturating_mul(self.width as u32)
    }

    /// Returns the rate of data, which is what makes a bottleneck. 8b/10b coding costs a fifth up
    /// to QDR, so 12x QDR (nominally 120 Gb/s) is slower than 4x EDR (100 Gb/s).
    pub const fn data_mbps(self) -> u32 {
        self.speed.facts().2.saturating_mul(self.width as u32)
    }

    /// Returns the slowest of `links`.
    pub fn slowest(links: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        links
            .into_iter()
            .flatten()
            .min_by_key(|link| link.data_mbps())
    }
}
