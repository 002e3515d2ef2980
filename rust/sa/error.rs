// SPDX-License-Identifier: GPL-2.0

//! MAD status codes, and the errors of an SA request.

/// The status field of a MAD (IBA 13.4.7). The low five bits are common to all classes, and the
/// SA's own code is in the high byte.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Status(pub u16);

impl Status {
    /// The request was served.
    pub const OK: Self = Self(0);
    /// The SA is busy and discarded the request.
    pub const BUSY: Self = Self(0x0001);
    /// The reply is a ClassPortInfo with the address to send the request to.
    pub const REDIRECT: Self = Self(0x0002);
    /// The SA does not support this base or class version.
    pub const BAD_VERSION: Self = Self(0x0004);
    /// The SA does not support the method.
    pub const UNSUPPORTED_METHOD: Self = Self(0x0008);
    /// The SA does not support this combination of method and attribute.
    pub const UNSUPPORTED_ATTRIBUTE: Self = Self(0x000c);
    /// A field of the attribute or its modifier is invalid.
    pub const INVALID_FIELD: Self = Self(0x001c);
    /// The SA is out of resources.
    pub const NO_RESOURCES: Self = Self(0x0100);
    /// The SA considers the request invalid.
    pub const REQUEST_INVALID: Self = Self(0x0200);
    /// Nothing matches a Get.
    pub const NO_RECORDS: Self = Self(0x0300);
    /// More than one record matches a Get.
    pub const TOO_MANY_RECORDS: Self = Self(0x0400);
    /// The SA does not know a GID of the request.
    pub const INVALID_GID: Self = Self(0x0500);
    /// The component mask lacks a field that the request needs.
    pub const INSUFFICIENT_COMPONENTS: Self = Self(0x0600);
    /// The SA's policy forbids the request.
    pub const DENIED: Self = Self(0x0700);
    /// The SA suggests another priority.
    pub const PRIORITY_SUGGESTED: Self = Self(0x0800);

    /// Returns whether the busy bit is set, whatever else is.
    pub const fn is_busy(self) -> bool {
        self.0 & Self::BUSY.0 != 0
    }

    /// Returns whether the redirect bit is set, whatever else is.
    pub const fn is_redirect(self) -> bool {
        self.0 & Self::REDIRECT.0 != 0
    }

    /// Returns whether the requested record does not exist.
    pub const fn is_not_found(self) -> bool {
        matches!(self, Self::NO_RECORDS | Self::INVALID_GID)
    }

    /// Returns whether the SA would refuse the same request again, as long as nothing changes.
    pub const fn is_definite(self) -> bool {
        self.is_not_found()
            || matches!(
                self,
                Self::REQUEST_INVALID | Self::INSUFFICIENT_COMPONENTS | Self::DENIED
            )
    }
}

/// Why an SA request failed. It becomes an errno only at the module's boundary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The SA answered with this status.
    Refused(Status),
    /// No reply came before the caller's deadline.
    TimedOut,
    /// The reply is truncated, or does not match the request.
    Malformed,
    /// The reply is larger than the limit.
    Oversized,
    /// The adapter failed to send the request.
    Transport,
    /// Too many callers are waiting already.
    QueueFull,
    /// Memory ran out.
    NoMemory,
    /// Another port or slot has that GUID already.
    Duplicate,
    /// The caller cancelled the request.
    Cancelled,
    /// The port is not active.
    PortDown,
    /// The port knows of no subnet manager.
    NoSubnetManager,
    /// The adapter is going away.
    Removed,
}

impl Error {
    /// Returns whether the SA was unreachable or busy. A stale answer is then better than none.
    pub const fn is_silence(self) -> bool {
        matches!(
            self,
            Self::TimedOut | Self::NoSubnetManager | Self::Refused(Status::BUSY)
        )
    }
}
