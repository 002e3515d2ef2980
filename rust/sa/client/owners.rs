// SPDX-License-Identifier: GPL-2.0

//! Finding out whether a path needs a GRH, that is, whether either end is an alias.

use super::{
    context::{Context, Waiter},
    operation::Task,
    Host,
};
use crate::{
    cache::{Destination, Owner, Owners, Resolution},
    engine::{Terms, TimeLimit},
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
        lid => Owner::request(lid),
    }
}

/// Has `waiter` wait for the NodeRecord at `lid`, on `terms`, and returns whether it does.
fn ask<H: Host>(cx: &mut Context<H>, lid: Lid, waiter: Waiter, terms: Terms) -> bool {
    // Long enough for the attempts that show an SA to ignore the request.
    let least = Millis(if lid == ALL { 10_000 } else { 3_000 });
    let own = Terms {
        optional: true,
        bound: true,
        ..cx.own_terms(cx.engine.latency().percent(1600).max(least))
    };
    let limit = match (terms.limit, own.limit) {
        (TimeLimit::Until(one), TimeLimit::Until(other)) => TimeLimit::Until(one.min(other)),
        _ => own.limit,
    };
    let kept = cx.engine.is_waiting(Waiter::Owner(lid))
        || cx.ask(Waiter::Owner(lid), request(lid), own).is_ok();
    kept && cx.ask(waiter, request(lid), Terms { limit, ..own }).is_ok()
}

/// Returns whether the SA ignores NodeRecord requests. Now and then that is put to a test, which
/// nobody waits for.
fn is_futile<H: Host>(cx: &mut Context<H>, lid: Lid) -> bool {
    let request = request(lid);
    let futile = cx.engine.ignores(&request);
    if futile && cx.engine.claim_trial(&request, cx.now) {
        let terms = Terms {
            bound: true,
            ..cx.own_terms(Millis(3_000))
        };
        // A trial that cannot be made is made later.
        let _ = cx.ask(Waiter::Owner(lid), request, terms);
    }
    futile
}

/// Has `waiter` wait until the port knows whether it is a virtual function, unless it does already
/// or cannot find out. Returns whether it waits. [`own_port_asked`] follows the wait.
pub(super) fn ask_own_port<H: Host>(cx: &mut Context<H>, waiter: Waiter, terms: Terms) -> bool {
    let (own, lid) = (cx.owners.own(), cx.port.lid);
    let asks = !own.is_known()
        && lid.is_unicast()
        && !is_futile(cx, lid)
        && (own == Owner::UNASKED
            || cx.engine.is_waiting(Waiter::Owner(lid))
            || cx.owners.claim_record(lid, cx.now))
        && ask(cx, lid, waiter, terms);
    if !asks {
        own_port_asked(cx);
    }
    asks
}

/// Settles the port's own base GUID with whatever has been learnt.
pub(super) fn own_port_asked<H: Host>(cx: &mut Context<H>) {
    cx.owners.own_untold();
}

fn ask_peer<H: Host>(cx: &mut Context<H>, lid: Lid, waiter: Waiter, terms: Terms) -> bool {
    let is_out = |cx: &Context<H>, lid| cx.engine.is_waiting(Waiter::Owner(lid));
    if is_futile(cx, lid) {
        false
    } else if is_out(cx, lid) || (!is_out(cx, ALL) && cx.owners.claim_record(lid, cx.now)) {
        ask(cx, lid, waiter, terms)
    } else {
        (is_out(cx, ALL) || cx.owners.claim_table(&cx.port, cx.now)) && ask(cx, ALL, waiter, terms)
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
pub(super) struct OwnerSearch {
    asked: Asked,
    pub(super) far: Owner,
}

impl OwnerSearch {
    /// Starts with what is known of the far end.
    pub(super) fn new(far: Owner) -> Self {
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
        let (waiter, terms) = (task.waiter(tag), task.terms());
        self.far = cx.owners.or_known(self.far, path);
        let settle = |cx: &Context<H>, near, far| {
            let attributes = destination.attributes(path, Owners { near, far }, &cx.port)?;
            Some(Resolution {
                path: *path,
                attributes,
                stale: false,
            })
        };
        if self.asked == Asked::Nothing && settle(cx, Owner::UNASKED, self.far).is_none() {
            self.asked = Asked::OwnPort;
            if ask_own_port(cx, waiter, terms) {
                return None;
            }
        }
        if let Some(resolution) = settle(cx, cx.owners.own(), self.far) {
            return Some(resolution);
        }
        if core::mem::replace(&mut self.asked, Asked::Peer) != Asked::Peer
            && ask_peer(cx, path.dlid, waiter, terms)
        {
            return None;
        }
        self.far = Owner::UNTOLD;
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
            Asked::Peer if !cx.owners.or_known(self.far, path).is_known() => {
                self.far = Owner::told(path.dlid, reply);
            }
            Asked::OwnPort => own_port_asked(cx),
            _ => {}
        }
    }
}
