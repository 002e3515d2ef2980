// SPDX-License-Identifier: GPL-2.0

//! Finding out whether a path needs a GRH because either end is an alias GUID.

use super::{
    context::{Context, WaiterKey},
    operation::Task,
    Host,
};
use crate::{
    cache::{BaseGuid, Destination, EndGuids, Resolution},
    engine::{RequestOptions, TimeLimit},
    lookup,
    mad::{Reply, Request},
    record::PathRecord,
    time::Millis,
    Error, Lid,
};

/// A pseudo-LID that stands for the table of all NodeRecords.
const ALL: Lid = Lid(0);

fn request(lid: Lid) -> Request {
    match lid {
        ALL => lookup::all_nodes(),
        lid => BaseGuid::request(lid),
    }
}

/// Makes `waiter` wait for the NodeRecord of `lid`. Returns whether `waiter` now waits.
fn ask<H: Host>(cx: &mut Context<H>, lid: Lid, waiter: WaiterKey, options: RequestOptions) -> bool {
    // Allow time for several attempts to time out. The engine learns from those timeouts that an SA
    // ignores NodeRecord requests.
    let least = Millis(if lid == ALL { 10_000 } else { 3_000 });
    let own = RequestOptions {
        optional: true,
        bound: true,
        ..cx.own_options(cx.engine.latency().percent(1600).max(least))
    };
    let limit = match (options.limit, own.limit) {
        (TimeLimit::Until(one), TimeLimit::Until(other)) => TimeLimit::Until(one.min(other)),
        _ => own.limit,
    };
    // Add a second waiter, so that the reply is cached even if the caller gives up first.
    let kept = cx.engine.is_waiting(WaiterKey::BaseGuid(lid))
        || cx.ask(WaiterKey::BaseGuid(lid), request(lid), own).is_ok();
    kept && cx
        .ask(waiter, request(lid), RequestOptions { limit, ..own })
        .is_ok()
}

/// Returns whether the SA ignores NodeRecord requests. If so, occasionally sends one in the
/// background, to see whether the SA has started to answer.
fn sa_ignores_node_records<H: Host>(cx: &mut Context<H>, lid: Lid) -> bool {
    let request = request(lid);
    let futile = cx.engine.ignores(&request);
    if futile && cx.engine.claim_trial(&request, cx.now) {
        let options = RequestOptions {
            bound: true,
            ..cx.own_options(Millis(3_000))
        };
        // If this fails, a later call tests again.
        let _ = cx.ask(WaiterKey::BaseGuid(lid), request, options);
    }
    futile
}

/// Makes `waiter` wait for the port's own NodeRecord, which shows whether the port is a virtual
/// function. Returns false if the answer is known or cannot be requested. Otherwise the waiter must
/// call [`finish_own_lookup`] when its wait ends.
pub(super) fn ask_own_port<H: Host>(
    cx: &mut Context<H>,
    waiter: WaiterKey,
    options: RequestOptions,
) -> bool {
    let own = cx.base_guids.own();
    let lid = cx.port.lid;
    let asks = !own.is_known()
        && lid.is_unicast()
        && !sa_ignores_node_records(cx, lid)
        && (own == BaseGuid::NOT_REQUESTED
            || cx.engine.is_waiting(WaiterKey::BaseGuid(lid))
            || cx.base_guids.claim_record(lid, cx.now))
        && ask(cx, lid, waiter, options);
    if !asks {
        finish_own_lookup(cx);
    }
    asks
}

/// Ends the lookup of the port's own base GUID, which becomes `UNAVAILABLE` unless it was learnt.
pub(super) fn finish_own_lookup<H: Host>(cx: &mut Context<H>) {
    cx.base_guids.own_untold();
}

/// Makes `waiter` wait for the NodeRecord of a destination, or for the table of all NodeRecords if
/// single requests have hit their rate limit. Returns whether `waiter` now waits.
fn ask_destination<H: Host>(
    cx: &mut Context<H>,
    lid: Lid,
    waiter: WaiterKey,
    options: RequestOptions,
) -> bool {
    let is_outstanding = |cx: &Context<H>, lid| cx.engine.is_waiting(WaiterKey::BaseGuid(lid));
    if sa_ignores_node_records(cx, lid) {
        false
    } else if is_outstanding(cx, lid)
        || (!is_outstanding(cx, ALL) && cx.base_guids.claim_record(lid, cx.now))
    {
        ask(cx, lid, waiter, options)
    } else {
        (is_outstanding(cx, ALL) || cx.base_guids.claim_table(&cx.port, cx.now))
            && ask(cx, ALL, waiter, options)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Asked {
    Nothing,
    OwnPort,
    Peer,
}

/// The NodeRecord requests that decide whether one path needs a GRH.
#[derive(Clone, Copy, Debug)]
pub(super) struct BaseGuidSearch {
    asked: Asked,
    pub(super) far: BaseGuid,
}

impl BaseGuidSearch {
    /// Starts a search. `far` is the destination's base GUID, which may still be unknown.
    pub(super) fn new(far: BaseGuid) -> Self {
        Self {
            asked: Asked::Nothing,
            far,
        }
    }

    /// Returns the path with its AH attributes, or `None` while the query waits for a NodeRecord
    /// under `tag`.
    pub(super) fn advance<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        (task, tag): (&Task, u32),
        destination: &Destination,
        path: &PathRecord,
    ) -> Option<Resolution> {
        let waiter = task.waiter(tag);
        let options = task.options();
        self.far = cx.base_guids.or_known(self.far, path);
        let settle = |cx: &Context<H>, near, far| {
            destination.resolve(*path, EndGuids { near, far }, &cx.port, false, || true)
        };
        if self.asked == Asked::Nothing && settle(cx, BaseGuid::NOT_REQUESTED, self.far).is_none() {
            self.asked = Asked::OwnPort;
            if ask_own_port(cx, waiter, options) {
                return None;
            }
        }
        if let Some(resolution) = settle(cx, cx.base_guids.own(), self.far) {
            return Some(resolution);
        }
        if core::mem::replace(&mut self.asked, Asked::Peer) != Asked::Peer
            && ask_destination(cx, path.dlid, waiter, options)
        {
            return None;
        }
        self.far = BaseGuid::UNAVAILABLE;
        Some(Resolution::with_grh(*path, &cx.port, false))
    }

    /// Handles the outcome of the NodeRecord request that the search waited for.
    pub(super) fn on_reply<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        path: &PathRecord,
        reply: Result<Reply<'_>, Error>,
    ) {
        match self.asked {
            Asked::Peer if !cx.base_guids.or_known(self.far, path).is_known() => {
                self.far = BaseGuid::told(path.dlid, reply);
            }
            Asked::OwnPort => finish_own_lookup(cx),
            _ => {}
        }
    }
}
