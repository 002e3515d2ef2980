// SPDX-License-Identifier: GPL-2.0

//! Finding out whether a path needs a GRH, that is, whether either end is an alias.

use super::{
    context::{Context, Waiter},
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

/// Stands for the table of all nodes, among the LIDs that are asked about.
const ALL: Lid = Lid(0);

fn request(lid: Lid) -> Request {
    match lid {
        ALL => lookup::all_nodes(),
        lid => BaseGuid::request(lid),
    }
}

/// Has `waiter` wait for the NodeRecord at `lid`, on `options`, and returns whether it does.
fn ask<H: Host>(cx: &mut Context<H>, lid: Lid, waiter: Waiter, options: RequestOptions) -> bool {
    // Long enough for the attempts that show an SA to ignore the request.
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
    let kept = cx.engine.is_waiting(Waiter::BaseGuid(lid))
        || cx.ask(Waiter::BaseGuid(lid), request(lid), own).is_ok();
    kept && cx
        .ask(waiter, request(lid), RequestOptions { limit, ..own })
        .is_ok()
}

/// Returns whether the SA ignores NodeRecord requests. Now and then that is put to a test, which
/// nobody waits for.
fn is_futile<H: Host>(cx: &mut Context<H>, lid: Lid) -> bool {
    let request = request(lid);
    let futile = cx.engine.ignores(&request);
    if futile && cx.engine.claim_trial(&request, cx.now) {
        let options = RequestOptions {
            bound: true,
            ..cx.own_options(Millis(3_000))
        };
        // A trial that cannot be made is made later.
        let _ = cx.ask(Waiter::BaseGuid(lid), request, options);
    }
    futile
}

/// Has `waiter` wait until the port knows whether it is a virtual function, unless it does already
/// or cannot find out. Returns whether it waits. [`own_port_asked`] follows the wait.
pub(super) fn ask_own_port<H: Host>(
    cx: &mut Context<H>,
    waiter: Waiter,
    options: RequestOptions,
) -> bool {
    let (own, lid) = (cx.base_guids.own(), cx.port.lid);
    let asks = !own.is_known()
        && lid.is_unicast()
        && !is_futile(cx, lid)
        && (own == BaseGuid::UNASKED
            || cx.engine.is_waiting(Waiter::BaseGuid(lid))
            || cx.base_guids.claim_record(lid, cx.now))
        && ask(cx, lid, waiter, options);
    if !asks {
        own_port_asked(cx);
    }
    asks
}

/// Settles the port's own base GUID with whatever has been learnt.
pub(super) fn own_port_asked<H: Host>(cx: &mut Context<H>) {
    cx.base_guids.own_untold();
}

fn ask_peer<H: Host>(
    cx: &mut Context<H>,
    lid: Lid,
    waiter: Waiter,
    options: RequestOptions,
) -> bool {
    let is_out = |cx: &Context<H>, lid| cx.engine.is_waiting(Waiter::BaseGuid(lid));
    if is_futile(cx, lid) {
        false
    } else if is_out(cx, lid) || (!is_out(cx, ALL) && cx.base_guids.claim_record(lid, cx.now)) {
        ask(cx, lid, waiter, options)
    } else {
        (is_out(cx, ALL) || cx.base_guids.claim_table(&cx.port, cx.now))
            && ask(cx, ALL, waiter, options)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Asked {
    Nothing,
    OwnPort,
    Peer,
}

/// The requests that settle whether one path needs a GRH.
#[derive(Clone, Copy, Debug)]
pub(super) struct BaseGuidSearch {
    asked: Asked,
    pub(super) far: BaseGuid,
}

impl BaseGuidSearch {
    /// Starts with what is known of the far end.
    pub(super) fn new(far: BaseGuid) -> Self {
        Self {
            asked: Asked::Nothing,
            far,
        }
    }

    /// Returns the path with its attributes, or none while the query waits under `tag`.
    pub(super) fn advance<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        (task, tag): (&Task, u32),
        destination: &Destination,
        path: &PathRecord,
    ) -> Option<Resolution> {
        let (waiter, options) = (task.waiter(tag), task.options());
        self.far = cx.base_guids.or_known(self.far, path);
        let settle = |cx: &Context<H>, near, far| {
            destination.resolve(*path, EndGuids { near, far }, &cx.port, false, || true)
        };
        if self.asked == Asked::Nothing && settle(cx, BaseGuid::UNASKED, self.far).is_none() {
            self.asked = Asked::OwnPort;
            if ask_own_port(cx, waiter, options) {
                return None;
            }
        }
        if let Some(resolution) = settle(cx, cx.base_guids.own(), self.far) {
            return Some(resolution);
        }
        if core::mem::replace(&mut self.asked, Asked::Peer) != Asked::Peer
            && ask_peer(cx, path.dlid, waiter, options)
        {
            return None;
        }
        self.far = BaseGuid::UNTOLD;
        Some(Resolution::with_grh(*path, &cx.port, false))
    }

    /// Takes the outcome of the request that the search waited for.
    pub(super) fn hear<H: Host>(
        &mut self,
        cx: &mut Context<H>,
        path: &PathRecord,
        reply: Result<Reply<'_>, Error>,
    ) {
        match self.asked {
            Asked::Peer if !cx.base_guids.or_known(self.far, path).is_known() => {
                self.far = BaseGuid::told(path.dlid, reply);
            }
            Asked::OwnPort => own_port_asked(cx),
            _ => {}
        }
    }
}
