// SPDX-License-Identifier: GPL-2.0

//! The send queue of a connection: it works through its requests in order, and retries.

use super::{
    header::{self, next_psn, Header},
    Connection,
};
use crate::{
    bindings::{self, ib_wc_status},
    buffer::Buffer,
    layout::MAX_FRAGMENT,
    memory::{FastRegistration, Place, Remote},
    queue_pair::QpContext,
    resources::Resources,
    ring::Ring,
};
use kernel::{
    prelude::*,
    time::{Instant, Monotonic},
};

/// 268 ms. Hardware has a minimum timeout too, and the `wire` daemon is slower than any fabric.
const MIN_TIMEOUT: u8 = 16;
const RETRY_FOR_EVER: u8 = 7;

/// What the last fragment of a send carries besides its data.
#[derive(Clone, Copy)]
pub(crate) enum Extra {
    None,
    Immediate(u32),
    /// A key of the peer's, to invalidate.
    Invalidate(u32),
}

#[derive(Clone, Copy)]
pub(crate) enum Operation {
    Send(Extra),
    /// With immediate data, if there is some.
    Write(Remote, Option<u32>),
    Read(Remote),
    Register(FastRegistration),
    Invalidate(u32),
}

pub(crate) struct Request {
    pub(crate) operation: Operation,
    pub(crate) buffer: Buffer,
    pub(crate) signaled: bool,
}

impl Request {
    fn completion(&self, context: &QpContext) -> bindings::ib_wc {
        let opcode = match self.operation {
            Operation::Send(_) => bindings::IB_WC_SEND,
            Operation::Write(..) => bindings::IB_WC_RDMA_WRITE,
            Operation::Read(_) => bindings::IB_WC_RDMA_READ,
            Operation::Register(_) => bindings::IB_WC_REG_MR,
            Operation::Invalidate(_) => bindings::IB_WC_LOCAL_INV,
        };
        bindings::ib_wc {
            byte_len: self.buffer.len() as u32,
            ..context.completion(self.buffer.id, opcode)
        }
    }
}

#[derive(Clone, Copy)]
struct Wait {
    since: Instant<Monotonic>,
    microseconds: i64,
    /// This is the pause after an RNR NAK, not a wait for a response.
    is_pause: bool,
}

/// How far the oldest request has got.
#[derive(Default)]
struct Progress {
    /// The bytes that the peer has acknowledged.
    offset: usize,
    wait: Option<Wait>,
    retries: u8,
    rnr_retries: u8,
}

pub(super) struct Requester {
    queue: Ring<Request>,
    progress: Progress,
}

impl Requester {
    pub(super) fn new(size: usize) -> Result<Self> {
        Ok(Self {
            queue: Ring::new(size)?,
            progress: Progress::default(),
        })
    }

    /// Ends the oldest request. A consumer that lets its completion queue overflow loses
    /// completions.
    fn complete(&mut self, context: &QpContext, status: ib_wc_status) {
        self.progress = Progress::default();
        let is_heard = |request: &Request| request.signaled || status != bindings::IB_WC_SUCCESS;
        let request = self.queue.pop().filter(is_heard);
        if let Some(request) = request.filter(|_| context.state != bindings::IB_QPS_RESET) {
            let _ = context.send_cq.push(bindings::ib_wc {
                status,
                ..request.completion(context)
            });
        }
    }

    pub(super) fn flush(&mut self, context: &QpContext) {
        while !self.queue.is_empty() {
            self.complete(context, bindings::IB_WC_WR_FLUSH_ERR);
        }
    }

    fn wait(&mut self, microseconds: i64, is_pause: bool) {
        self.progress.wait = Some(Wait {
            since: Instant::now(),
            microseconds,
            is_pause,
        });
    }
}

/// The RNR timer's codes go 10, 20, 30, 40, 60, 80, 120 and so on, and 0 comes last (IBA table 45).
fn rnr_microseconds(code: u32) -> i64 {
    match code % 32 {
        0 => 655_360,
        1 => 10,
        code => (10 * i64::from(2 + code % 2)) << (code / 2 - 1),
    }
}

impl Connection {
    pub(crate) fn post_send(
        &mut self,
        context: &mut QpContext,
        resources: &mut Resources,
        request: Request,
    ) -> Result {
        self.requester.queue.push(request)?;
        self.advance(context, resources);
        Ok(())
    }

    fn fail(&mut self, context: &mut QpContext, status: ib_wc_status) {
        self.requester.complete(context, status);
        self.set_state(context, bindings::IB_QPS_ERR);
    }

    /// Works until the queue is empty or has to wait.
    fn advance(&mut self, context: &mut QpContext, resources: &mut Resources) {
        while self.requester.progress.wait.is_none() {
            let Some(request) = self.requester.queue.front() else {
                return;
            };
            let (done, failure) = match request.operation {
                Operation::Register(new) => {
                    (resources.regions.register(new), bindings::IB_WC_MW_BIND_ERR)
                }
                Operation::Invalidate(key) => (
                    resources.regions.invalidate(context.domain, key),
                    bindings::IB_WC_MW_BIND_ERR,
                ),
                _ => (
                    self.send_fragment(context, resources),
                    bindings::IB_WC_LOC_PROT_ERR,
                ),
            };
            if done.is_err() {
                self.fail(context, failure);
            } else if self.requester.progress.wait.is_none() {
                self.requester.complete(context, bindings::IB_WC_SUCCESS);
            }
        }
    }

    fn send_fragment(&mut self, context: &QpContext, resources: &mut Resources) -> Result {
        let request = self.requester.queue.front().ok_or(EINVAL)?;
        let offset = self.requester.progress.offset;
        let left = request.buffer.len() - offset;
        let size = left.min(MAX_FRAGMENT);
        let is_last = size == left;
        let at = |remote: Remote| (remote.address.wrapping_add(offset as u64), remote.key);
        let (opcode, (address, key), immediate) = match request.operation {
            Operation::Write(to, Some(data)) if is_last => {
                (header::WRITE_LAST_IMMEDIATE, at(to), data)
            }
            Operation::Write(to, _) => (header::WRITE, at(to), 0),
            Operation::Read(from) => (header::READ, at(from), 0),
            _ if !is_last => (header::SEND, (0, 0), 0),
            Operation::Send(Extra::Invalidate(key)) => (header::SEND_LAST_INVALIDATE, (0, key), 0),
            Operation::Send(Extra::Immediate(data)) => (header::SEND_LAST_IMMEDIATE, (0, 0), data),
            _ => (header::SEND_LAST, (0, 0), 0),
        };
        let header = Header {
            opcode,
            psn: self.attributes.sq_psn,
            address,
            key,
            value: size as u32,
            immediate,
            total: request.buffer.len() as u32,
        };
        let length = if opcode == header::READ { 0 } else { size };
        let data = resources.fragment.get_mut(..length).ok_or(EINVAL)?;
        resources
            .regions
            .read(Place::Local(&request.buffer, offset), data)?;
        self.transmit(context, resources, header, length);
        let microseconds = match self.attributes.timeout % 32 {
            0 => i64::MAX,
            exponent => (4096 << exponent.max(MIN_TIMEOUT)) / 1000,
        };
        self.requester.wait(microseconds, false);
        Ok(())
    }

    pub(super) fn take_response(
        &mut self,
        context: &mut QpContext,
        resources: &mut Resources,
        response: &Header,
        data: &[u8],
    ) {
        let progress = &mut self.requester.progress;
        if response.psn != self.attributes.sq_psn || progress.wait.is_none() {
            return;
        }
        match response.opcode {
            header::ACK => match self.take_ack(context, resources, data) {
                Ok(()) => self.advance(context, resources),
                Err(status) => self.fail(context, status),
            },
            header::RNR_NAK => {
                let limit = self.attributes.rnr_retry;
                if limit != RETRY_FOR_EVER && progress.rnr_retries >= limit {
                    return self.fail(context, bindings::IB_WC_RNR_RETRY_EXC_ERR);
                }
                progress.retries = 0;
                progress.rnr_retries = progress.rnr_retries.saturating_add(1);
                self.requester.wait(rnr_microseconds(response.value), true);
            }
            header::NAK if response.value != bindings::IB_WC_SUCCESS => {
                self.fail(context, response.value)
            }
            _ => self.fail(context, bindings::IB_WC_BAD_RESP_ERR),
        }
    }

    fn take_ack(
        &mut self,
        context: &QpContext,
        resources: &Resources,
        data: &[u8],
    ) -> Result<(), ib_wc_status> {
        let request = self
            .requester
            .queue
            .front()
            .ok_or(bindings::IB_WC_BAD_RESP_ERR)?;
        let length = request.buffer.len();
        let offset = self.requester.progress.offset;
        let size = (length - offset).min(MAX_FRAGMENT);
        if let Operation::Read(_) = request.operation {
            if data.len() != size {
                return Err(bindings::IB_WC_BAD_RESP_ERR);
            }
            // SAFETY: The buffer belongs to an RDMA read.
            unsafe {
                resources
                    .regions
                    .write(Place::Local(&request.buffer, offset), data)
            }
            .map_err(|_| bindings::IB_WC_LOC_PROT_ERR)?;
        }
        self.attributes.sq_psn = next_psn(self.attributes.sq_psn);
        self.requester.progress = Progress {
            offset: offset + size,
            ..Progress::default()
        };
        if offset + size == length {
            self.requester.complete(context, bindings::IB_WC_SUCCESS);
        }
        Ok(())
    }

    /// Sends the fragment again if its time is up, and returns whether the queue still waits.
    pub(crate) fn expire(&mut self, context: &mut QpContext, resources: &mut Resources) -> bool {
        let progress = &mut self.requester.progress;
        let is_over = |wait: &mut Wait| wait.since.elapsed().as_nanos() / 1000 >= wait.microseconds;
        if let Some(wait) = progress.wait.take_if(is_over) {
            progress.retries += u8::from(!wait.is_pause);
            if progress.retries > self.attributes.retry_cnt % 8 {
                self.fail(context, bindings::IB_WC_RETRY_EXC_ERR);
            }
            self.advance(context, resources);
        }
        self.requester.progress.wait.is_some()
    }
}
