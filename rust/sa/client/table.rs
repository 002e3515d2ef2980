// SPDX-License-Identifier: GPL-2.0

//! A table beside a burst: one GetTable, which answers many path queries that wait for the window.
//!
//! The queries go on asking one by one, and whichever answer comes first counts. So a table that
//! is slow, lost or ignored delays nobody. These rules keep tables from hurting the SM:
//!
//! - A table names no P_Key, or OpenSM would log an error for each port outside the partition. So
//!   there is none while QoS is on, since a policy may match on the P_Key.
//! - It must cost the SA less than the requests that have yet to be sent.
//! - A burst first earns it, by a random number of single answers, up to the table's own cost. When
//!   thousands of hosts want one, tables thus reach the SA no faster than it works off its queue.
//! - After one that answered nobody, there is none for an hour.

use super::{
    burst::{Answering, Phase, RECORDS_PER_GET},
    context::{Context, Waiter},
    operation::Outcome,
    path::TABLE,
    paths::SaAnswer,
    queries::Queries,
    Action, Host,
};
use crate::{
    cache::{BaseGuid, Scope},
    engine::{RequestOptions, SaState, TimeLimit},
    mad::{Method, Records, Reply, Request},
    record::PathRecord as Path,
    time::Millis,
    Error, Lid,
};

/// How long the port waits for a table.
const PATIENCE: Millis = Millis(60_000);
/// How long it does without tables after one that answered nobody.
const RESPITE: Millis = Millis(3_600_000);
/// How many records one step hands out. Members go on asking one by one between two steps.
const STEP: usize = 64;

/// Does without tables for a while, or until there is another SM.
fn rest<H: Host>(cx: &mut Context<H>) -> Phase<H> {
    cx.burst.respite = (cx.now.after(RESPITE), cx.port.sm_lid);
    Phase::Idle
}

/// Returns for how many destinations no request has been sent yet, at least.
fn unsent<H: Host>(cx: &Context<H>) -> u32 {
    cx.burst
        .destinations
        .saturating_sub(cx.engine.outstanding())
}

fn is_worth_a_table<H: Host>(cx: &Context<H>) -> bool {
    let cost = cx.burst.cost(&cx.port);
    unsent(cx) >= cost
        && cx.burst.answered > cost.saturating_mul(cx.burst.chance.into()) / 256
        && (cx.now >= cx.burst.respite.0 || cx.port.sm_lid != cx.burst.respite.1)
        && cx.sa_has_qos() == Some(false)
        && cx.engine.sa_state() == SaState::Answering
        && !cx.engine.ignores(&crate::lookup::all_nodes())
}

pub(super) fn is_due<H: Host>(cx: &Context<H>) -> bool {
    match cx.burst.phase {
        Phase::Idle => is_worth_a_table(cx),
        Phase::Sizing(_) | Phase::Asking => cx.burst.destinations == 0,
        Phase::Answering(_) => true,
    }
}

/// Takes a step: a request, or a few records of the table.
pub(super) fn poll<H: Host>(cx: &mut Context<H>, queries: &mut Queries<H>) -> Option<Action<H>> {
    is_due(cx).then_some(())?;
    cx.burst.phase = match core::mem::replace(&mut cx.burst.phase, Phase::Idle) {
        Phase::Idle if cx.burst.last_table.is_some() => ask_for_table(cx),
        // The LIDs that one host has seen may all be low ones.
        Phase::Idle => {
            let ports = unsent(cx).saturating_mul(RECORDS_PER_GET);
            ask_for_lid(cx, ports.saturating_mul(1 << cx.port.lmc.get()))
        }
        Phase::Sizing(_) => {
            cx.engine.withdraw(Waiter::Burst);
            Phase::Idle
        }
        Phase::Asking => {
            cx.engine.withdraw(Waiter::Burst);
            rest(cx)
        }
        answering => (0..STEP).fold(answering, |phase, _| match phase {
            Phase::Answering(table) => answer(cx, queries, table),
            over => over,
        }),
    };
    Some(Action::Continue)
}

/// Asks for a path to `lid`, at which a table would cease to pay, or for the table if no port can
/// have so high a LID.
fn ask_for_lid<H: Host>(cx: &mut Context<H>, lid: u32) -> Phase<H> {
    let dlid = u16::try_from(lid).map(Lid).ok();
    let Some(dlid) = dlid.filter(|dlid| dlid.is_unicast()) else {
        return ask_for_table(cx);
    };
    let record = Path {
        dlid,
        sgid: cx.port.base_gid,
        ..Path::default()
    };
    let request = Request::new(Method::GET, &record, Path::SGID | Path::DLID);
    send(cx, request, Phase::Sizing(dlid))
}

fn ask_for_table<H: Host>(cx: &mut Context<H>) -> Phase<H> {
    match is_worth_a_table(cx) {
        true => send(
            cx,
            Scope::default().request(cx.port.base_gid, None),
            Phase::Asking,
        ),
        false => Phase::Idle,
    }
}

fn send<H: Host>(cx: &mut Context<H>, request: Request, then: Phase<H>) -> Phase<H> {
    let options = RequestOptions {
        // The background has a place in the window of its own, so it does not queue behind the
        // burst.
        background: true,
        bound: true,
        since: u64::MAX,
        ..RequestOptions::new(TimeLimit::Until(cx.now.after(PATIENCE)))
    };
    match cx.ask(Waiter::Burst, request, options) {
        Ok(()) => then,
        Err(_) => rest(cx),
    }
}

/// Takes the outcome of the request for the size, or for the table.
pub(super) fn resume<H: Host>(cx: &mut Context<H>, outcome: Outcome<'_>) {
    cx.burst.phase = match (
        core::mem::replace(&mut cx.burst.phase, Phase::Idle),
        outcome.reply,
    ) {
        (_, Err(Error::Cancelled | Error::PortDown)) => Phase::Idle,
        (Phase::Sizing(lid), Ok(_)) => {
            // Doubling bounds the number of such requests.
            let twice = Lid(lid.0.saturating_mul(2)).min(Lid::LAST_UNICAST);
            cx.burst.saw(twice);
            Phase::Idle
        }
        // That LID may only lie in a rack that is switched off. Each step takes a round trip behind
        // a full window, which is time that the table loses, so the steps are large.
        (Phase::Sizing(lid), Err(Error::Refused(status))) if status.is_not_found() => {
            ask_for_lid(cx, u32::from(lid.0).saturating_mul(4))
        }
        (Phase::Asking, Ok(reply)) => match Records::new(&reply) {
            Ok(records) => {
                let (stride, data) = reply.parts();
                cx.burst.last_table = data.len().checked_div(stride).map(|count| count as u32);
                cx.burst.answered = 0;
                cx.burst.table_was_of_use = false;
                Phase::Answering(Answering {
                    records,
                    position: 0,
                    serial: outcome.serial,
                })
            }
            Err(_) => rest(cx),
        },
        _ => rest(cx),
    };
}

/// Caches the next record of the table, and shows it to one member.
fn answer<H: Host>(
    cx: &mut Context<H>,
    queries: &mut Queries<H>,
    mut table: Answering<H>,
) -> Phase<H> {
    let reply: Reply<'_> = table.records.slice(table.position, 1);
    let Ok(path) = reply.record::<Path>() else {
        return match cx.burst.table_was_of_use {
            true => Phase::Idle,
            false => rest(cx),
        };
    };
    let guid = path.dgid.guid;
    if let Some(question) = Scope::default().key_of_record(cx.port.base_gid, &path) {
        let said = SaAnswer {
            question,
            answer: Ok(path),
            serial: table.serial,
        };
        // Without memory, the next caller asks again.
        let _ = cx.store_path(&said, BaseGuid::UNASKED, Millis(0));
    }
    if let Some(id) = cx.burst.member_for(guid) {
        cx.burst.leave(guid, id);
        let outcome = Outcome {
            reply: Ok(reply),
            serial: table.serial,
            epoch: cx.port.epoch,
        };
        queries.resume(cx, id, TABLE, outcome);
    }
    if cx.burst.member_for(guid).is_none() {
        table.position = table.position.saturating_add(1);
    }
    Phase::Answering(table)
}
