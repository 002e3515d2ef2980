// SPDX-License-Identifier: GPL-2.0

//! The protocol: a request is echoed with the source address that it arrived with.

use core::fmt;
use ibsa::Sa;
use kernel::{
    new_condvar, new_mutex,
    prelude::*,
    sync::{CondVar, Mutex},
    time::msecs_to_jiffies,
};
use rdma::ud::{Datagram, Sender};
use sa::{
    cache::{Address, Destination},
    time::Millis,
    Gid, Lid,
};
use zerocopy::{byteorder::network_endian::U32, FromBytes, IntoBytes};
use zerocopy_derive::Immutable;

pub(crate) const TIMEOUT: Millis = Millis(5_000);

#[derive(Clone, Copy, Default, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub(crate) struct Message {
    sequence: U32,
    /// Zero in a request.
    slid: U32,
    /// Zero without a GRH.
    sgid: [u8; 16],
}

/// An answer, and the LID that it came from.
pub(crate) struct Echo(Message, u32);

impl fmt::Display for Echo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "echo from LID {}, which saw LID {} and ",
            self.1,
            self.0.slid.get()
        )?;
        match Gid::from_bytes(self.0.sgid) {
            Gid::ZERO => write!(f, "no GRH"),
            gid => write!(f, "GID {gid}"),
        }
    }
}

#[derive(Default)]
struct Round {
    sequence: u32,
    first: Option<Echo>,
}

/// Answers requests, and keeps the first echo of the port's own latest one.
#[pin_data]
pub(crate) struct Inbox {
    #[pin]
    round: Mutex<Round>,
    #[pin]
    echoed: CondVar,
}

impl Inbox {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self { round <- new_mutex!(Round::default()), echoed <- new_condvar!() })
    }

    /// Has `send` send a request, and waits for its echo.
    pub(crate) fn exchange(&self, send: impl FnOnce(&[u8]) -> Result) -> Result<Echo> {
        let mut round = self.round.lock();
        *round = Round {
            sequence: round.sequence.wrapping_add(1),
            first: None,
        };
        let request = Message {
            sequence: round.sequence.into(),
            ..Message::default()
        };
        drop(round);
        send(request.as_bytes())?;

        let mut round = self.round.lock();
        if round.first.is_none() {
            let _ = self
                .echoed
                .wait_interruptible_timeout(&mut round, msecs_to_jiffies(TIMEOUT.0));
        }
        round.first.take().ok_or(rdma::errno::ETIMEDOUT)
    }

    pub(crate) fn receive(
        &self,
        port: rdma::Port<'_>,
        sender: &Sender,
        datagram: &Datagram<'_>,
    ) -> Result {
        let mut message = Message::read_from_bytes(datagram.payload).map_err(|_| EINVAL)?;
        if message.slid.get() != 0 {
            let mut round = self.round.lock();
            if round.sequence == message.sequence.get() {
                round.first.get_or_insert(Echo(message, datagram.slid()));
                self.echoed.notify_all();
            }
            return Ok(());
        }

        let (sgid, dgid) = datagram.gids().unwrap_or_default();
        (message.slid, message.sgid) = (datagram.slid().into(), sgid);
        if !Gid::from_bytes(dgid).is_multicast() {
            return sender.reply(datagram, message.as_bytes());
        }
        // A group's datagram comes to its sender too, and its SL need not suit the way back.
        let (sa, slid) = (Sa::of(port)?, Lid(datagram.slid() as u16));
        if sa.snapshot().owns(slid) {
            return Ok(());
        }
        let path = sa.resolve_ah_wait(&Destination::new(Address::Lid(slid)), TIMEOUT)?;
        sender.send(
            &sender.create_ah(&path.attr)?,
            datagram.qpn(),
            message.as_bytes(),
        )
    }
}
