// SPDX-License-Identifier: GPL-2.0

//! What faults do to packets.

use crate::{
    cli::{Answer, Mangle, Redirection, Scope},
    fabric::Fabric,
    filter::Filter,
    forge::{self, Transfer},
    layout::Envelope,
    packet::{put, Packet, METHOD, RESPONSE, RMPP_ACK, SEGMENT, TID, WINDOW},
};
use std::{
    collections::HashMap,
    mem,
    thread::Thread,
    time::{Duration, Instant},
};

/// How long a packet waits for another to change places with.
const REORDER_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub enum Action {
    Drop,
    Duplicate,
    Delay(Duration),
    Hold,
    Reorder,
    Answer(Answer),
    Redirect(Redirection),
    Mangle(Mangle),
}

impl Action {
    fn name(&self) -> &'static str {
        match self {
            Self::Drop => "drop",
            Self::Duplicate => "duplicate",
            Self::Delay(_) => "delay",
            Self::Hold => "hold",
            Self::Reorder => "reorder",
            Self::Answer(Answer { status: 1, .. }) => "busy",
            Self::Answer(_) => "answer",
            Self::Redirect(_) => "redirect",
            Self::Mangle(_) => "mangle",
        }
    }
}

struct Late {
    packet: Packet,
    due: Instant,
    /// It goes earlier, behind the next packet that matches.
    behind: Option<Filter>,
}

/// A requester's host and a TID.
type Transaction = (usize, u64);

pub struct Faults {
    active: Vec<(Scope, Action)>,
    held: Vec<Packet>,
    late: Vec<Late>,
    redirections: Vec<Redirection>,
    /// The requests that went to a redirection's target, where their replies must come from.
    redirected: HashMap<Transaction, Redirection>,
    transfers: HashMap<Transaction, Transfer>,
    pub random: fastrand::Rng,
    /// The thread that delivers late packets.
    pub timer: Option<Thread>,
}

impl Default for Faults {
    fn default() -> Self {
        Self {
            active: Vec::new(),
            held: Vec::new(),
            late: Vec::new(),
            redirections: Vec::new(),
            redirected: HashMap::new(),
            transfers: HashMap::new(),
            random: fastrand::Rng::with_seed(1),
            timer: None,
        }
    }
}

impl Faults {
    pub fn add(&mut self, scope: Scope, action: Action) {
        if let Action::Redirect(target) = action {
            self.redirections.push(target);
        }
        self.active.push((scope, action));
    }

    /// The latest redirection whose target a packet is addressed to.
    pub fn redirection(&self, envelope: &Envelope) -> Option<Redirection> {
        let mut targets = self.redirections.iter().copied();
        targets.rfind(|target| (target.lid, target.qpn) == (envelope.dlid, envelope.dqpn))
    }

    /// The oldest fault that hits a packet.
    fn choose(&mut self, packet: &Packet) -> Option<(Action, Filter)> {
        let is_request = packet.is_sa_message() && packet.byte(METHOD) & RESPONSE == 0;
        let redirected = self.redirection(&packet.envelope).is_some();
        let (scope, action) = self.active.iter_mut().find(|(scope, action)| {
            let applies = match action {
                Action::Answer(_) => is_request,
                Action::Redirect(target) => {
                    is_request && !(redirected && target.lid == packet.envelope.dlid)
                }
                _ => true,
            };
            applies
                && scope.remaining != Some(0)
                && scope.filter.matches(packet)
                && scope
                    .percent
                    .is_none_or(|percent| self.random.u8(..100) < percent)
        })?;
        scope.remaining = scope.remaining.map(|count| count - 1);
        Some((action.clone(), scope.filter.clone()))
    }

    fn postpone(&mut self, packet: Packet, by: Duration, behind: Option<Filter>) {
        self.late.push(Late {
            packet,
            due: Instant::now() + by,
            behind,
        });
        self.wake_timer();
    }

    pub fn wake_timer(&self) {
        if let Some(timer) = &self.timer {
            timer.unpark();
        }
    }
}

impl Fabric {
    pub fn send_through_faults(&mut self, mut packet: Packet) {
        self.follow_redirection(&mut packet);
        let waits = |late: &Late| {
            late.behind
                .as_ref()
                .is_some_and(|next| next.matches(&packet))
        };
        if let Some(index) = self.faults.late.iter().position(waits) {
            self.deliver_and_log(packet);
            let earlier = self.faults.late.remove(index);
            self.deliver(&earlier.packet);
            return;
        }
        let Some((action, filter)) = self.faults.choose(&packet) else {
            if !self.continue_transfer(&packet) {
                self.deliver_and_log(packet);
            }
            return;
        };
        self.log.record(packet.clone(), action.name());
        match action {
            Action::Drop => {}
            Action::Duplicate => {
                self.deliver(&packet);
                self.deliver(&packet);
            }
            Action::Delay(by) => self.faults.postpone(packet, by, None),
            Action::Hold => self.faults.held.push(packet),
            Action::Reorder => self.faults.postpone(packet, REORDER_WAIT, Some(filter)),
            Action::Answer(answer) => {
                self.acknowledge(&packet);
                match forge::answer(&packet, &answer) {
                    (header, Some(records)) => self.start_transfer(Transfer::new(header, records)),
                    (reply, None) => self.deliver_and_log(reply),
                }
            }
            Action::Redirect(target) => {
                self.acknowledge(&packet);
                self.deliver_and_log(forge::redirection(&packet, target));
            }
            Action::Mangle(mangle) => self.mangle(&packet, &mangle),
        }
    }

    fn acknowledge(&mut self, request: &Packet) {
        if request.rmpp_type().is_some() {
            self.deliver_and_log(forge::acknowledgement(request));
        }
    }

    fn mangle(&mut self, original: &Packet, mangle: &Mangle) {
        let mut packet = Packet {
            forged: true,
            ..original.clone()
        };
        for (offset, bytes) in &mangle.patch {
            put(&mut packet.payload, (*offset).into(), &bytes.0);
        }
        packet
            .payload
            .truncate(mangle.truncate.map_or(usize::MAX, usize::from));
        packet.envelope.slid = mangle.slid.unwrap_or(packet.envelope.slid);
        if let Some(dgid) = mangle.dgid {
            (packet.envelope.has_grh, packet.envelope.grh.dgid) = (1, dgid.octets());
        }
        match mangle.resize {
            Some(size) => self.start_transfer(Transfer::resized(packet, size)),
            None => self.deliver_and_log(packet),
        }
        if mangle.keep {
            self.deliver(original);
        }
    }

    /// Sends what is addressed to a redirection's target to the SM, and its replies from there.
    fn follow_redirection(&mut self, packet: &mut Packet) {
        let (tid, envelope) = (packet.field(TID), packet.envelope);
        if let (Some(from), Some(target)) = (&packet.from, self.faults.redirection(&envelope)) {
            packet.to = self.owner(from.host, self.hosts[from.host].configured.sm_lid);
            self.faults.redirected.insert((from.host, tid), target);
        } else if let Some(to) = packet.to.as_ref().filter(|_| packet.is_sa()) {
            if let Some(target) = self.faults.redirected.get(&(to.host, tid)) {
                (packet.envelope.slid, packet.envelope.sqpn) = (target.lid, target.qpn);
            }
        }
    }

    fn start_transfer(&mut self, mut transfer: Transfer) {
        let Some(first) = transfer.advance(1).pop() else {
            return;
        };
        if let Some(to) = &first.to {
            self.faults
                .transfers
                .insert((to.host, first.field(TID)), transfer);
        }
        self.deliver_and_log(first);
    }

    /// Takes the acknowledgements of forged transfers, which the real SA knows nothing of.
    fn continue_transfer(&mut self, ack: &Packet) -> bool {
        let from = ack
            .from
            .as_ref()
            .filter(|_| ack.rmpp_type() == Some(RMPP_ACK));
        let Some(key) = from.map(|from| (from.host, ack.field(TID))) else {
            return false;
        };
        let Some(mut transfer) = self.faults.transfers.remove(&key) else {
            return false;
        };
        self.log.record(ack.clone(), "answer");
        for segment in transfer.advance(ack.field(WINDOW) as usize) {
            self.deliver_and_log(segment);
        }
        if (ack.field(SEGMENT) as usize) < transfer.segments() {
            self.faults.transfers.insert(key, transfer);
        }
        true
    }

    /// Delivers the late packets whose time has come, and returns the time of the next.
    pub fn deliver_due(&mut self) -> Option<Instant> {
        let now = Instant::now();
        let due: Vec<_>;
        (due, self.faults.late) = mem::take(&mut self.faults.late)
            .into_iter()
            .partition(|late| late.due <= now);
        for late in due {
            self.deliver(&late.packet);
        }
        self.faults.late.iter().map(|late| late.due).min()
    }

    pub fn release(&mut self, reverse: bool) {
        self.faults
            .active
            .retain(|(_, action)| !matches!(action, Action::Hold));
        let mut held = mem::take(&mut self.faults.held);
        if reverse {
            held.reverse();
        }
        for packet in held {
            self.deliver(&packet);
        }
    }

    pub fn heal(&mut self) {
        self.release(false);
        for late in mem::take(&mut self.faults.late) {
            self.deliver(&late.packet);
        }
        self.links.get_mut().mend();
        self.faults.active.clear();
        self.faults.redirections.clear();
        self.faults.redirected.clear();
    }
}
