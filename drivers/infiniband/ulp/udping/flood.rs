// SPDX-License-Identifier: GPL-2.0

//! Floods: datagrams of the path's MTU, each sent until the peer has confirmed it.
//!
//! They go in rounds of up to [`WINDOW`]. The last of a round asks for a receipt, which lists those
//! that came whole. The next round repeats the others.

use crate::peer::Peer;
use core::fmt;
use ibsa::Sa;
use kernel::{
    new_condvar, new_mutex,
    prelude::*,
    sync::{atomic::Relaxed, CondVar, Mutex},
    time::msecs_to_jiffies,
};
use rdma::{
    clock,
    errno::{EDESTADDRREQ, EMSGSIZE, ETIMEDOUT},
    ud::{Datagram, Sender},
};
use sa::cache::Address;
use zerocopy::{
    byteorder::network_endian::{U16, U32, U64},
    FromBytes, IntoBytes,
};
use zerocopy_derive::Immutable;

/// The datagrams of a round, each of which has a bit in the receipt.
pub(crate) const WINDOW: u32 = u64::BITS;
const MAX_MTU: usize = 4096;
const RECEIPT_TIMEOUT_MS: u32 = 1000;
/// After so many rounds in a row with nothing confirmed, a flood fails. That outlasts an SM's
/// restart.
const PATIENCE: u32 = 120;

/// The datagram at position `n` of its round carries these bytes, from the `n`th on.
static PATTERN: [u8; MAX_MTU + WINDOW as usize] = {
    let (mut bytes, mut at) = ([0; MAX_MTU + WINDOW as usize], 0);
    while at < bytes.len() {
        bytes[at] = (at % 251) as u8;
        at += 1;
    }
    bytes
};

/// The start of a flood's datagram, and all of a receipt.
#[derive(Clone, Copy, Default, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct Header {
    round: U32,
    position: u8,
    wants_receipt: u8,
    /// Of the whole datagram.
    length: U16,
    /// In a receipt, the positions that came.
    arrived: U64,
}

impl Header {
    /// Returns what follows the header.
    fn body(&self) -> Option<&'static [u8]> {
        let length = usize::from(self.length.get()).checked_sub(size_of::<Self>())?;
        PATTERN.get(self.position.into()..)?.get(..length)
    }
}

/// What is known of one round.
#[derive(Clone, Copy, Default)]
struct Round {
    number: u32,
    arrived: u64,
}

/// What a flood did.
#[derive(Default)]
pub(crate) struct Summary {
    confirmed: u64,
    posted: u64,
    mtu: usize,
    milliseconds: u64,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (confirmed, repeated) = (self.confirmed, self.posted.saturating_sub(self.confirmed));
        let (mtu, ms) = (self.mtu, self.milliseconds);
        write!(
            f,
            "{confirmed} datagrams of {mtu} bytes arrived in {ms} ms, {repeated} repeated"
        )
    }
}

/// Both ends of a port's floods.
#[pin_data]
pub(crate) struct Floods {
    /// The round that last came in. Another sender's ends it, and its datagrams are then repeated.
    #[pin]
    incoming: Mutex<Round>,
    /// The port's own round, which is empty until its receipt comes.
    #[pin]
    outgoing: Mutex<Round>,
    #[pin]
    receipt: CondVar,
    /// The datagram that is being sent. Its lock admits one flood at a time.
    #[pin]
    datagram: Mutex<KVec<u8>>,
}

impl Floods {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            incoming <- new_mutex!(Round::default()),
            outgoing <- new_mutex!(Round::default()),
            receipt <- new_condvar!(),
            datagram <- new_mutex!(KVec::new()),
        })
    }

    /// Takes a flood's datagram, or a receipt.
    pub(crate) fn receive(&self, sender: &Sender, datagram: &Datagram<'_>) -> Result {
        let (mut header, body) = Header::read_from_prefix(datagram.payload).map_err(|_| EINVAL)?;
        let number = header.round.get();
        if body.is_empty() {
            let mut round = self.outgoing.lock();
            if round.number == number {
                round.arrived = header.arrived.get();
                self.receipt.notify_all();
            }
            return Ok(());
        }
        let bit = 1u64.checked_shl(header.position.into());
        let bit = bit.filter(|_| header.body() == Some(body)).ok_or(EINVAL)?;
        let mut round = self.incoming.lock();
        if round.number != number {
            *round = Round { number, arrived: 0 };
        }
        round.arrived |= bit;
        header.arrived = round.arrived.into();
        match header.wants_receipt {
            0 => Ok(()),
            _ => sender.reply(datagram, header.as_bytes()),
        }
    }

    /// Gets `count` datagrams to the peer. Gives `EBUSY` while the port has another flood.
    pub(crate) fn flood(&self, sa: &Sa<'_>, to: Target<'_>, count: u64) -> Result<Summary> {
        let mut datagram = self.datagram.try_lock().ok_or(EBUSY)?;
        let (start, mut summary) = (clock::millis(), Summary::default());
        let (mut missing, mut silent_rounds) = (0u64, 0u32);
        while summary.confirmed < count {
            if missing == 0 {
                let window = (count - summary.confirmed).min(WINDOW.into());
                missing = u64::MAX >> (u64::from(WINDOW) - window);
            }
            let number = clock::random() as u32;
            *self.outgoing.lock() = Round { number, arrived: 0 };
            let has_path = match to.post_round(number, missing, &mut datagram, &mut summary) {
                Ok(()) => true,
                // The watch has lost the path, or has just found one with a smaller MTU.
                Err(EDESTADDRREQ | EMSGSIZE) => false,
                Err(error) => return Err(error),
            };
            let arrived = self.await_receipt()? & missing;
            missing &= !arrived;
            summary.confirmed += u64::from(arrived.count_ones());
            (to.peer.confirmed).fetch_add(u64::from(arrived.count_ones()), Relaxed);

            silent_rounds = if arrived == 0 { silent_rounds + 1 } else { 0 };
            if silent_rounds == PATIENCE {
                return Err(ETIMEDOUT);
            }
            // A LID can move with no notice. Asking ever more rarely spares the SA if the peer is
            // dead.
            if has_path && silent_rounds.is_power_of_two() {
                sa.invalidate(Some(Address::Gid(to.peer.gid)))?;
            }
        }
        summary.milliseconds = clock::millis().wrapping_sub(start);
        Ok(summary)
    }

    /// Returns the positions that the receipt lists, or none if it does not come.
    fn await_receipt(&self) -> Result<u64> {
        let (mut round, timeout) = (self.outgoing.lock(), msecs_to_jiffies(RECEIPT_TIMEOUT_MS));
        if round.arrived == 0 {
            let _ = self.receipt.wait_interruptible_timeout(&mut round, timeout);
        }
        match current!().signal_pending() {
            true => Err(EINTR),
            false => Ok(round.arrived),
        }
    }
}

/// Where a flood goes.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub(crate) sender: &'a Sender,
    pub(crate) peer: &'a Peer,
    pub(crate) qpn: u32,
}

impl Target<'_> {
    /// Posts the datagram of each position that is set in `missing`.
    fn post_round(
        self,
        round: u32,
        missing: u64,
        datagram: &mut KVec<u8>,
        summary: &mut Summary,
    ) -> Result {
        summary.mtu = self.peer.ah.mtu()?;
        for position in (0..WINDOW).filter(|position| missing >> position & 1 != 0) {
            let header = Header {
                round: round.into(),
                position: position as u8,
                wants_receipt: (missing >> position == 1).into(),
                length: u16::try_from(summary.mtu)?.into(),
                ..Header::default()
            };
            datagram.resize(summary.mtu, 0, GFP_KERNEL)?;
            let (head, body) = datagram
                .split_at_mut_checked(size_of::<Header>())
                .ok_or(EINVAL)?;
            head.copy_from_slice(header.as_bytes());
            body.copy_from_slice(header.body().ok_or(EINVAL)?);
            while let Err(error) = self.sender.post(&self.peer.ah, self.qpn, datagram) {
                if error != EAGAIN {
                    return Err(error);
                }
                self.sender.wait_for_room(PATIENCE * RECEIPT_TIMEOUT_MS)?;
            }
            summary.posted += 1;
        }
        Ok(())
    }
}
