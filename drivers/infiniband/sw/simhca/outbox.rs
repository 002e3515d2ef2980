// SPDX-License-Identifier: GPL-2.0

//! What an adapter has sent, until the daemon reads it.

use crate::message::{self, Header, READ_SIZE};
use kernel::{
    iov::IovIterDest,
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};
use rdma_provider::{irq_lock::IrqLock, layout::Envelope, new_irq_lock, Doorbell, Link};
use zerocopy::IntoBytes;

/// How often the timeouts of connections are checked, in milliseconds.
const TICK: u32 = 20;

struct Buffer {
    bytes: KVVec<u8>,
    used: usize,
}

impl Buffer {
    fn new() -> Result<Self> {
        let mut bytes = KVVec::with_capacity(READ_SIZE, GFP_KERNEL)?;
        while bytes.len() < READ_SIZE {
            bytes.extend_from_slice(&[0; 4096], GFP_KERNEL)?;
        }
        Ok(Self { bytes, used: 0 })
    }
}

struct Pending {
    buffer: Buffer,
    closed: bool,
    /// A connection has sent a packet since the last read.
    has_reliable: bool,
}

struct Reading {
    buffer: Buffer,
    /// A connection may wait for a response.
    is_timing: bool,
}

/// Two buffers that change places at each read, so that sending never allocates.
#[pin_data]
pub(crate) struct Outbox {
    #[pin]
    pending: IrqLock<Pending>,
    #[pin]
    reading: Mutex<Reading>,
    #[pin]
    doorbell: Doorbell,
}

impl Outbox {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let pending = Pending {
            buffer: Buffer::new()?,
            closed: false,
            has_reliable: false,
        };
        let reading = Reading {
            buffer: Buffer::new()?,
            is_timing: false,
        };
        let outbox = pin_init!(Self {
            pending <- new_irq_lock!(pending),
            reading <- new_mutex!(reading),
            doorbell <- Doorbell::new(),
        });
        Arc::pin_init(outbox, GFP_KERNEL)
    }

    /// Appends a message that consists of `first` and `length` more bytes in `rest`.
    fn push(
        &self,
        (kind, port): (u16, u32),
        first: &[u8],
        length: usize,
        rest: &mut dyn Iterator<Item = &[u8]>,
    ) -> Result {
        let length = first.len() + length;
        let header = Header {
            kind,
            port: port as u16,
            length: length as u32,
        };
        self.pending.with(|Pending { buffer, .. }| {
            let end = buffer.used + size_of::<Header>() + length;
            let mut room = buffer.bytes.get_mut(buffer.used..end).ok_or(ENOSPC)?;
            for piece in Iterator::chain(
                [header.as_bytes(), first].into_iter(),
                rest.map(|piece| piece as &[u8]),
            ) {
                let (now, later) = room.split_at_mut_checked(piece.len()).ok_or(EINVAL)?;
                now.copy_from_slice(piece);
                room = later;
            }
            if core::mem::replace(&mut buffer.used, end) == 0 {
                self.doorbell.ring();
            }
            Ok(())
        })
    }

    /// Makes reads return nothing, once all has been read.
    pub(crate) fn close(&self) {
        self.pending.with(|pending| pending.closed = true);
        self.doorbell.ring();
    }

    /// Waits for messages. The reader is the adapter's clock too: `expire` is `Adapter::expire`.
    pub(crate) fn read(
        &self,
        destination: &mut IovIterDest<'_>,
        expire: impl Fn() -> bool,
    ) -> Result<usize> {
        if destination.len() < READ_SIZE {
            return Err(EINVAL);
        }
        let Reading {
            buffer: reading,
            is_timing,
        } = &mut *self.reading.try_lock().ok_or(EBUSY)?;
        loop {
            *is_timing = *is_timing && expire();
            let closed = self.pending.with(|pending| {
                core::mem::swap(&mut pending.buffer, reading);
                *is_timing |= core::mem::take(&mut pending.has_reliable);
                pending.closed
            });
            let used = core::mem::take(&mut reading.used);
            if used > 0 || closed {
                let copied = destination.copy_to_iter(&reading.bytes[..used]);
                return if copied == used {
                    Ok(used)
                } else {
                    Err(EFAULT)
                };
            }
            self.doorbell.wait(is_timing.then_some(TICK))?;
        }
    }
}

impl Link for Outbox {
    fn transmit(
        &self,
        port: u32,
        envelope: &Envelope,
        length: usize,
        pieces: &mut dyn Iterator<Item = &[u8]>,
    ) {
        if envelope.is_reliable() {
            self.pending.with(|pending| pending.has_reliable = true);
        }
        // A congested fabric loses datagrams too.
        let _ = self.push((message::PACKET, port), envelope.as_bytes(), length, pieces);
    }

    fn set_is_sm(&self, port: u32, is_sm: bool) -> Result {
        self.push(
            (message::IS_SM, port),
            &[is_sm.into()],
            0,
            &mut core::iter::empty(),
        )
    }
}
