// SPDX-License-Identifier: GPL-2.0

//! A burst becomes a table: one GetTable in place of many path queries that wait for the window.
//!
//! Queries that differ only in their DGID form a *burst*. Once a burst is so large that a record
//! for every port of the subnet costs the SA less, its requests are withdrawn and the table is
//! asked for. Whoever the table does not answer asks for its own path after all.
//!
//! An SA that keeps up never lets that many wait. So a burst that grows fast enough is held back
//! for a moment, to see how large it gets.

mod growth;

use super::{
    context::{Context, Waiter},
    operation::Outcome,
    queries::Queries,
    Action, Counter, Host, Id,
};
use crate::{
    cache::{Caller, Owner, Question},
    engine::{Contact, Terms, TimeLimit},
    mad::{Method, Records, Reply, Request},
    memory::Map,
    port::Snapshot,
    record::{Mask, PathRecord as Path},
    time::{Instant, Millis},
    Error, Gid, Guid, Lid,
};
use growth::{Gathering, Growth};

/// A Get costs the SA at least as much as this many records of a table.
const RECORDS_PER_GET: u32 = 8;
/// Fewer waiting destinations than this take the window two round trips, as a table does.
const SMALLEST: u32 = 64;
/// How many kinds of query can burst at once.
const KINDS: usize = 4;
/// How long queries wait for the table, beside a few round trips.
const PATIENCE: Millis = Millis(4_000);
/// How long to do without tables after one has failed. A locked-down SA ignores them.
const RESPITE: Millis = Millis(3_600_000);

/// A query in a burst: the burst's slot, the destination, and the query.
pub(super) type Member = (u8, Guid, Id);

#[derive(Clone, Copy, Default)]
struct Burst {
    /// The query of each member, less its DGID.
    record: Path,
    mask: Mask,
    destinations: u32,
    growth: Growth,
}

enum Phase<H: Host> {
    /// The requests of the members from this one on have yet to be withdrawn.
    Withdrawing(Member),
    /// More members may come.
    Gathering,
    /// A path to this LID would show that the subnet is too large.
    Sizing(Lid),
    Asking,
    /// The records from this position on have yet to be handed out.
    Answering(Records<H>, usize, u64),
    /// The members from this one on have yet to ask for themselves.
    Releasing(Member),
}

pub(super) struct Bursts<H: Host> {
    slots: [Burst; KINDS],
    members: H::Map<Member, ()>,
    /// The burst that is becoming a table.
    active: Option<(u8, Phase<H>)>,
    /// The subnet has LIDs at least up to this one.
    highest_lid: Lid,
    /// How many records the last table had.
    last_table: Option<u32>,
    not_before: Instant,
    /// The SM that has given paths since a table failed, and so was not just dead.
    refuser: Option<Lid>,
    gathering: Gathering,
}

impl<H: Host> Default for Bursts<H> {
    fn default() -> Self {
        Self {
            slots: Default::default(),
            members: Default::default(),
            active: None,
            highest_lid: Lid(0),
            last_table: None,
            not_before: Instant(0),
            refuser: None,
            gathering: Gathering::default(),
        }
    }
}

fn first_of(slot: u8) -> Member {
    (slot, Guid(0), Id(0))
}

impl<H: Host> Bursts<H> {
    pub(super) fn port_changed(&mut self, port: &Snapshot) {
        (self.highest_lid, self.last_table) = (port.lid, None);
        self.gathering = Gathering::default();
        if port.sa().is_ok() && self.refuser != Some(port.sm_lid) {
            self.not_before = Instant(0);
        }
        // A request that is out goes to the new SA by itself.
        if let Some((slot, phase @ Phase::Answering(..))) = &mut self.active {
            *phase = Phase::Releasing(first_of(*slot));
        }
    }

    /// Notes a LID to which the SM at `sm_lid` has given a path.
    pub(super) fn saw(&mut self, lid: Lid, sm_lid: Lid) {
        self.highest_lid = self.highest_lid.max(lid);
        self.refuser = Some(sm_lid);
    }

    /// Returns the first member for a destination.
    fn member_for(&self, slot: u8, guid: Guid) -> Option<Member> {
        let found = self.members.key_from(&(slot, guid, Id(0)));
        found.filter(|member| (member.0, member.1) == (slot, guid))
    }

    /// Takes in a query that is about to ask, if it `overlaps` others or a table may answer it.
    /// Returns its membership, and whether it is to wait for the table.
    pub(super) fn join(
        &mut self,
        id: Id,
        (record, mask): (&Path, Mask),
        overlaps: bool,
        now: Instant,
    ) -> Option<(Member, bool)> {
        (overlaps || self.active.is_some()).then_some(())?;
        let (guid, mask) = (record.dgid.guid, mask.without(Path::DGID) | Path::NUMB_PATH);
        let record = Path {
            dgid: Gid::ZERO,
            numb_path: 1,
            ..*record
        };
        let active = self.active.as_ref().map(|(slot, _)| usize::from(*slot));
        let alike = |burst: &Burst| burst.mask == mask && burst.record == record;
        let vacant = |&(at, burst): &(usize, &Burst)| burst.destinations == 0 && Some(at) != active;
        let at = (self.slots.iter().position(alike))
            .or_else(|| Some(self.slots.iter().enumerate().find(vacant)?.0))?;
        let waits = match &self.active {
            // A table that has arrived is from before the query.
            Some((_, Phase::Answering(..) | Phase::Releasing(_))) if Some(at) == active => {
                return None
            }
            _ => Some(at) == active,
        };
        let member = (at as u8, guid, id);
        let new = self.member_for(member.0, guid).is_none();
        self.members.insert(member, ()).ok()?;
        let burst = self.slots.get_mut(at)?;
        if !alike(burst) {
            (burst.record, burst.mask, burst.growth) = (record, mask, Growth::default());
        }
        if new {
            burst.destinations = burst.destinations.saturating_add(1);
            burst.growth.note(now);
        }
        Some((member, waits))
    }

    pub(super) fn leave(&mut self, member @ (slot, guid, _): Member) {
        let last = self.members.remove(&member).is_some() && self.member_for(slot, guid).is_none();
        if let Some(burst) = self.slots.get_mut(usize::from(slot)) {
            burst.destinations = burst.destinations.saturating_sub(last.into());
        }
    }

    fn forget_growth(&mut self, slot: u8) {
        if let Some(burst) = self.slots.get_mut(usize::from(slot)) {
            burst.growth = Growth::default();
        }
    }

    fn burst(&self, slot: u8) -> Burst {
        let burst = self.slots.get(usize::from(slot));
        burst.copied().unwrap_or_default()
    }

    /// Returns from how many destinations on a table is cheaper, by what is known of the subnet.
    fn break_even(&self, port: &Snapshot) -> u32 {
        let ports = u32::from(self.highest_lid.0) >> port.lmc.get();
        (self.last_table.unwrap_or(ports).div_ceil(RECORDS_PER_GET)).max(SMALLEST)
    }
}

/// Returns a burst that is to become a table now, or to be held back.
fn ripe<H: Host>(cx: &Context<H>) -> Option<u8> {
    let enough = cx.bursts.break_even(&cx.port);
    let is_ripe = |burst: &Burst| {
        burst.destinations >= enough
            || (burst.growth.count() >= SMALLEST
                && cx.bursts.gathering.may_begin(cx.now)
                && gathers_until(cx, burst).is_some_and(|end| end > cx.now))
    };
    let slot = cx.bursts.slots.iter().position(is_ripe)?;
    let open = cx.now >= cx.bursts.not_before
        && cx.engine.contact() == Contact::Answering
        && !cx.engine.ignores(&crate::lookup::all_nodes());
    open.then_some(slot as u8)
}

/// Returns until when to wait for a burst's next member, if it grows fast enough for a table.
fn gathers_until<H: Host>(cx: &Context<H>, burst: &Burst) -> Option<Instant> {
    let enough = cx.bursts.break_even(&cx.port);
    burst.growth.ends(enough, cx.engine.latency())
}

/// Returns when to decide about the active burst, whose requests have been withdrawn.
fn decision<H: Host>(cx: &Context<H>, slot: u8) -> Instant {
    let burst = cx.bursts.burst(slot);
    let too_few = burst.destinations < cx.bursts.break_even(&cx.port);
    let end = gathers_until(cx, &burst).filter(|_| too_few);
    end.map_or(Instant(0), |end| end.min(cx.bursts.gathering.end()))
}

pub(super) fn deadline<H: Host>(cx: &Context<H>) -> Option<Instant> {
    match cx.bursts.active {
        Some((_, Phase::Sizing(_) | Phase::Asking)) => None,
        Some((slot, Phase::Gathering)) => Some(decision(cx, slot)),
        Some(_) => Some(Instant(0)),
        None => ripe(cx).map(|_| Instant(0)),
    }
}

/// Takes a step for one member, or for one record.
pub(super) fn poll<H: Host>(cx: &mut Context<H>, queries: &mut Queries<H>) -> Option<Action<H>> {
    deadline(cx).filter(|&due| due <= cx.now)?;
    let (slot, phase) = match cx.bursts.active.take() {
        Some(active) => active,
        None => {
            let slot = ripe(cx)?;
            cx.bursts.gathering.begin(cx.now);
            (slot, Phase::Withdrawing(first_of(slot)))
        }
    };
    let next = |cx: &Context<H>, from| cx.bursts.members.key_from(&from).filter(|of| of.0 == slot);
    let phase = match phase {
        Phase::Withdrawing(from) => Some(match next(cx, from) {
            Some((_, guid, id)) => {
                cx.engine.withdraw_unsent(Waiter::Query(id, 0));
                Phase::Withdrawing((slot, guid, Id(id.0.saturating_add(1))))
            }
            None => Phase::Gathering,
        }),
        Phase::Gathering => Some(ask(cx, slot)),
        Phase::Answering(table, position, serial) => Some(
            match answer(cx, queries, slot, table.slice(position, 1), serial) {
                Some(true) => Phase::Answering(table, position, serial),
                Some(false) => Phase::Answering(table, position.saturating_add(1), serial),
                None => Phase::Releasing(first_of(slot)),
            },
        ),
        Phase::Releasing(from) => {
            cx.bursts.forget_growth(slot);
            next(cx, from).map(|(_, guid, id)| {
                queries.wake(cx, id);
                Phase::Releasing((slot, guid, Id(id.0.saturating_add(1))))
            })
        }
        waiting => Some(waiting),
    };
    cx.bursts.active = phase.map(|phase| (slot, phase));
    Some(Action::Continue)
}

/// Asks for the table. But the LIDs that one host has seen may all be low ones. So unless the size
/// is known, it first asks for a path to the LID at which the table would cease to pay.
fn ask<H: Host>(cx: &mut Context<H>, slot: u8) -> Phase<H> {
    let destinations = cx.bursts.burst(slot).destinations;
    if destinations < cx.bursts.break_even(&cx.port) {
        return Phase::Releasing(first_of(slot));
    }
    if cx.bursts.last_table.is_some() {
        return ask_for_table(cx, slot);
    }
    let ports = destinations.saturating_mul(RECORDS_PER_GET);
    ask_for_lid(cx, slot, ports.saturating_mul(1 << cx.port.lmc.get()))
}

/// Asks for a path to `lid`, or for the table if no port can have so high a one.
fn ask_for_lid<H: Host>(cx: &mut Context<H>, slot: u8, lid: u32) -> Phase<H> {
    let dlid = u16::try_from(lid).map(Lid).ok();
    let Some(dlid) = dlid.filter(|dlid| dlid.is_unicast()) else {
        return ask_for_table(cx, slot);
    };
    let record = Path {
        dlid,
        sgid: cx.bursts.burst(slot).record.sgid,
        ..Path::default()
    };
    let request = Request::new(Method::GET, &record, Path::SGID | Path::DLID);
    send(cx, slot, request, Phase::Sizing(dlid))
}

fn ask_for_table<H: Host>(cx: &mut Context<H>, slot: u8) -> Phase<H> {
    let Burst { record, mask, .. } = cx.bursts.burst(slot);
    let request = Request::new(Method::GET_TABLE, &record, mask);
    send(cx, slot, request, Phase::Asking)
}

fn send<H: Host>(cx: &mut Context<H>, slot: u8, request: Request, then: Phase<H>) -> Phase<H> {
    let deadline = cx
        .now
        .after(PATIENCE)
        .after(cx.engine.latency().percent(400));
    let terms = Terms {
        since: u64::MAX,
        ..Terms::new(TimeLimit::Until(deadline))
    };
    match cx.ask(Waiter::Burst, request, terms) {
        Ok(()) => then,
        Err(_) => give_up(cx, slot),
    }
}

fn give_up<H: Host>(cx: &mut Context<H>, slot: u8) -> Phase<H> {
    (cx.bursts.not_before, cx.bursts.refuser) = (cx.now.after(RESPITE), None);
    Phase::Releasing(first_of(slot))
}

/// Takes the outcome of the request for the size, or for the table.
pub(super) fn resume<H: Host>(cx: &mut Context<H>, Outcome { reply, serial }: Outcome<'_>) {
    let Some((slot, phase)) = cx.bursts.active.take() else {
        return;
    };
    let phase = match (phase, reply) {
        (Phase::Sizing(lid), Ok(_)) => {
            // Doubling bounds the number of such requests.
            let twice = Lid(lid.0.saturating_mul(2)).min(Lid::LAST_UNICAST);
            cx.bursts.saw(twice, cx.port.sm_lid);
            Phase::Gathering
        }
        // That LID may only lie in a rack that is switched off.
        (Phase::Sizing(lid), Err(Error::Refused(status))) if status.is_not_found() => {
            ask_for_lid(cx, slot, u32::from(lid.0).saturating_mul(2))
        }
        (Phase::Asking, Ok(reply)) => match Records::new(&reply) {
            Ok(table) => {
                let (stride, data) = reply.parts();
                cx.bursts.last_table = data.len().checked_div(stride).map(|count| count as u32);
                cx.bursts.gathering = Gathering::default();
                Phase::Answering(table, 0, serial)
            }
            Err(_) => give_up(cx, slot),
        },
        _ => give_up(cx, slot),
    };
    cx.bursts.active = Some((slot, phase));
}

/// Caches a record of the table, and hands it to one member. Returns whether more wait for it, and
/// none past the end of the table.
fn answer<H: Host>(
    cx: &mut Context<H>,
    queries: &mut Queries<H>,
    slot: u8,
    reply: Reply<'_>,
    serial: u64,
) -> Option<bool> {
    let Burst { record, mask, .. } = cx.bursts.burst(slot);
    let dgid = reply.record::<Path>().ok()?.dgid;
    let question = Question::new(&Path { dgid, ..record }, mask | Path::DGID);
    let checked = question.and_then(|asked| Some((asked, asked.answer_in(&reply).ok()?)));
    let Some((question, path)) = checked else {
        return Some(false);
    };
    if Caller::of(mask) != Caller::Datagram {
        // Without memory, the next caller asks again.
        let _ = cx.store_path(question, Ok(path), Owner::UNASKED, serial);
    }
    if let Some(member @ (.., id)) = cx.bursts.member_for(slot, dgid.guid) {
        cx.bursts.leave(member);
        if !cx.engine.is_waiting(Waiter::Query(id, 0)) {
            cx.count(Counter::FromTable);
        }
        let reply = Ok(reply);
        queries.resume(cx, id, 0, Outcome { reply, serial });
    }
    Some(cx.bursts.member_for(slot, dgid.guid).is_some())
}
