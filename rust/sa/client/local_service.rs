// SPDX-License-Identifier: GPL-2.0

//! Serving local service requests. A request that misses the cache becomes an ordinary path query.

use super::{
    context::Context, path, queries::Queries, Action, Answer, Command, Counter, Host, Id,
    Observation,
};
use crate::{
    cache::{Caller, Known, PathKey},
    local_service::{Disposition, ResolveRequest},
    time::{Instant, Millis},
};

fn counted<H: Host>(cx: &Context<H>, disposition: Disposition) -> Disposition {
    cx.count(match disposition {
        Disposition::Answer(_) => Counter::LocalServed,
        Disposition::Decline => Counter::LocalDeclined,
    });
    disposition
}

/// Returns the reply to a request, or `None` if the request has become a query. If the query cannot
/// be allocated, the request is declined.
pub(super) fn serve<H: Host>(
    cx: &mut Context<H>,
    queries: &mut Queries<H>,
    request: &ResolveRequest,
    made: Instant,
) -> Option<Disposition> {
    let disposition = decide(cx, queries, request, made)?;
    Some(counted(cx, disposition))
}

fn decide<H: Host>(
    cx: &mut Context<H>,
    queries: &mut Queries<H>,
    request: &ResolveRequest,
    made: Instant,
) -> Option<Disposition> {
    let decline = Some(Disposition::Decline);
    let Some((record, mask)) = request.query else {
        return decline;
    };
    // The request identifies its device only by name. If the SGID is not this port's, the request
    // is for another adapter that had the same name earlier.
    let is_own = record.sgid == cx.port.base_gid || cx.host.has_gid(record.sgid);
    let serves = is_own && cx.port.active && !cx.leaving && cx.host.is_infiniband();
    let Some(key) = PathKey::new(&record, mask).filter(|_| serves) else {
        return decline;
    };
    if let Some((entry, freshness)) = path::cached(cx, &key, Caller::of(&record, mask)) {
        let path = entry.answer_to(&key);
        let path = path.inspect(|_| cx.host.observe(Observation::Hit(&entry, freshness)));
        return Some(path.map_or(Disposition::Decline, Disposition::Answer));
    }
    // The netlink reply cannot carry the SA's error status, so ib_sa must ask the SA itself. If
    // ibsa asked first, each attempt to connect to a dead server would cost the SA two requests.
    let had_no_path = cx.cache.paths.has_negatives() && matches!(cx.known(&key), Known::NoPath);
    if had_no_path {
        let id = Id::of_relearning(record.dgid.guid);
        // If allocation fails, the peer's path stays uncached until a ULP next asks for it.
        let _ = queries.submit(cx, id, Command::Relearn(record, mask), Millis(0), made);
        return decline;
    }
    if queries.local() >= cx.config.queue_limit {
        return decline;
    }
    let id = Id::of_request(request.sequence);
    match queries.submit(cx, id, Command::Path(record, mask), Millis(0), made) {
        Ok(()) => {
            cx.count(Counter::Queries);
            None
        }
        Err(_) => decline,
    }
}

/// Turns the completion of a local service query into its reply. Other actions pass through.
pub(super) fn intercept<H: Host>(cx: &Context<H>, action: Action<H>) -> Action<H> {
    let Action::Complete(id, answer) = &action else {
        return action;
    };
    let disposition = match answer {
        Ok(Answer::Path(path)) => Disposition::Answer(*path),
        _ => Disposition::Decline,
    };
    match id.sequence() {
        Some(sequence) => Action::Reply(sequence, counted(cx, disposition)),
        None if id.is_relearning() => Action::Continue,
        None => action,
    }
}

/// Returns whether the port is being removed, and still has requests to hand back to ib_sa.
pub(super) fn is_due<H: Host>(cx: &Context<H>, queries: &Queries<H>) -> bool {
    cx.leaving && queries.local() > 0
}

pub(super) fn poll<H: Host>(cx: &mut Context<H>, queries: &mut Queries<H>) -> Option<Action<H>> {
    let (id, _) = queries.oldest_local().filter(|_| cx.leaving)?;
    queries.cancel(cx, id);
    Some(Action::Continue)
}
