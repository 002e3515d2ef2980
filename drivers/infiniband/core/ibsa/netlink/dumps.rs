// SPDX-License-Identifier: GPL-2.0

//! Dumps of the module's state. No dump holds a reference to an adapter between two messages.

use super::arguments;
use crate::{
    api::Sa,
    attributes::{put_error, put_gid, put_port},
    cache::CacheSlot,
    errno,
    host::gid_at,
    ls_socket,
    memory::now,
    registry,
};
use ibsa_bindings as uapi;
use kernel::{prelude::*, sync::atomic::Relaxed};
use rdma::{
    genl::{Dump, ExtAck, Message, Request},
    rcu,
};
use sa::{
    cache::{Confirmer, Entry, Freshness, View},
    client::{Id, NoticeState},
    engine::SaState,
    local_service::Server,
    record::Record,
    time::Instant,
    Gid,
};

type Started = Result<KBox<dyn Dump>, ExtAck>;

/// Adds the remaining seconds of a prefetch hold, unless the hold has ended.
fn put_hold(message: &mut Message<'_>, end: Instant) -> Result {
    match end.since(now()).0.div_ceil(1000) {
        0 => Ok(()),
        seconds => message.put(uapi::IBSA_A_HOLD_S, &seconds),
    }
}

struct PortDump;

pub(super) fn ports(_: &Request<'_>) -> Started {
    Ok(KBox::new(PortDump, GFP_KERNEL)?)
}

impl Dump for PortDump {
    fn fill(
        &self,
        request: &Request<'_>,
        position: usize,
        message: &mut Message<'_>,
    ) -> Result<Option<usize>> {
        let Some((position, entry)) =
            registry::search(position, |entry| request.may_use(&entry.port_ref.device))
        else {
            return Ok(None);
        };
        describe_port(&Sa::of_entry(&entry)?, message)?;
        Ok(position.checked_add(1))
    }
}

fn describe_port(sa: &Sa<'_>, message: &mut Message<'_>) -> Result {
    let port = &sa.port;
    // Check the live port state: a link that comes up and waits for an SM raises no event, and
    // drivers can lose other events.
    if (sa.ib_port.query()).is_ok_and(|live| live.state != port.cache.state().attributes.state) {
        port.refresh(sa.ib_port, false);
    }
    let known = port.with_client(|client| {
        let capabilities = client.capabilities();
        let cached = client.cached() as u32;
        (client.sa_state(), capabilities, client.notices(), cached)
    });
    let (sa_state, capabilities, notices, cached) =
        known.unwrap_or((SaState::Silent, None, NoticeState::Unavailable, 0));
    let last_answer = port.with_client(|client| client.last_answer());
    let local = port.with_client(|client| client.local_requests());
    let waiting = port.queue.waiting().saturating_add(local.unwrap_or(0));
    let sa_state = match sa_state {
        SaState::Unconfirmed => uapi::IBSA_CONTACT_UNCONFIRMED,
        SaState::Answering => uapi::IBSA_CONTACT_ANSWERING,
        SaState::Silent => uapi::IBSA_CONTACT_SILENT,
    };
    let notices = match notices {
        NoticeState::Off => uapi::IBSA_NOTICES_OFF,
        NoticeState::Unavailable => uapi::IBSA_NOTICES_UNAVAILABLE,
        NoticeState::Pending => uapi::IBSA_NOTICES_PENDING,
        NoticeState::Subscribed => uapi::IBSA_NOTICES_SUBSCRIBED,
        NoticeState::Failed => uapi::IBSA_NOTICES_FAILED,
    };
    let (server, missed) = ls_socket::status();
    let server = match server {
        Server::Off => uapi::IBSA_SERVER_OFF,
        Server::Ibsa => uapi::IBSA_SERVER_IBSA,
        Server::Other => uapi::IBSA_SERVER_OTHER,
        Server::Paused => uapi::IBSA_SERVER_PAUSED,
    };
    let state = port.cache.state();
    put_port(message, sa.ib_port)?;
    message.put(uapi::IBSA_A_STATE, &state.attributes.state.0)?;
    put_gid(message, uapi::IBSA_A_GID, gid_at(sa.ib_port, 0))?;
    message.put(uapi::IBSA_A_LID, &state.attributes.lid)?;
    message.put(uapi::IBSA_A_LMC, &state.attributes.lmc)?;
    message.put(uapi::IBSA_A_SM_LID, &state.attributes.sm_lid)?;
    message.put(uapi::IBSA_A_SM_SL, &state.attributes.sm_sl)?;
    message.put_flag(uapi::IBSA_A_GRH, sa.ib_port.requires_grh())?;
    message.put_flag(uapi::IBSA_A_OPA, sa.ib_port.is_opa())?;
    message.put(uapi::IBSA_A_CONTACT, &(sa_state as u8))?;
    if let Some(capabilities) = capabilities {
        message.put(uapi::IBSA_A_CLASS_PORT_INFO, &capabilities.emit())?;
    }
    message.put(uapi::IBSA_A_NOTICES, &(notices as u8))?;
    message.put(uapi::IBSA_A_CACHED, &cached)?;
    message.put(uapi::IBSA_A_WAITING, &waiting)?;
    message.put(uapi::IBSA_A_COUNTERS, &port.cache.stats.counters(missed))?;
    message.put(uapi::IBSA_A_LOCAL_SERVICE, &(server as u8))?;
    message.put(uapi::IBSA_A_LATENCY, &port.cache.stats.latency())?;
    if let Ok(end) = port.with_client(|client| client.held_until()) {
        put_hold(message, end)?;
    }
    if let Ok(Some(then)) = last_answer {
        message.put(uapi::IBSA_A_LAST_REPLY_MS, &now().0.saturating_sub(then.0))?;
    }
    Ok(())
}

/// Writes the item at or after a position, and returns that item's position.
type ItemWriter = fn(&Sa<'_>, usize, &mut Message<'_>) -> Result<Option<usize>>;

/// A dump of one port's items. The port is looked up again for each message.
struct PerPortDump(ItemWriter);

impl PerPortDump {
    fn start(self, request: &Request<'_>) -> Started {
        arguments::port(request)?;
        Ok(KBox::new(self, GFP_KERNEL)?)
    }
}

impl Dump for PerPortDump {
    fn fill(
        &self,
        request: &Request<'_>,
        position: usize,
        message: &mut Message<'_>,
    ) -> Result<Option<usize>> {
        let entry = arguments::port(request).map_err(|ext_ack| ext_ack.0)?;
        Ok(self.0(&entry.sa()?, position, message)?.and_then(|position| position.checked_add(1)))
    }
}

pub(super) fn cache(request: &Request<'_>) -> Started {
    PerPortDump(|sa, position, message| {
        let view = sa.port.cache.view(&sa.snapshot());
        let guard = rcu::read_lock();
        let alive = |entry: &Entry| match entry.freshness(&view) {
            Freshness::Dead => false,
            Freshness::Expired => entry.answer().is_ok(),
            _ => true,
        };
        (sa.port.cache.paths.search(position, &guard, &alive))
            .map(|(position, slot)| describe_entry(slot, &view, message).map(|()| position))
            .transpose()
    })
    .start(request)
}

fn describe_entry(slot: &CacheSlot<Entry>, view: &View, message: &mut Message<'_>) -> Result {
    let entry = &slot.entry;
    message.put(uapi::IBSA_A_MASK, &entry.key().mask().0)?;
    message.put(uapi::IBSA_A_RECORD, &entry.key().record().emit())?;
    match entry.answer() {
        Ok(path) => message.put(uapi::IBSA_A_PATH, &path.emit())?,
        Err(error) => put_error(message, errno::of(error))?,
    }
    message.put_flag(
        uapi::IBSA_A_STALE,
        matches!(entry.freshness(view), Freshness::Stale | Freshness::Expired),
    )?;
    let confirmer = match entry.stamp.by {
        Confirmer::Sa => uapi::IBSA_CONFIRMER_SA,
        Confirmer::Peer => uapi::IBSA_CONFIRMER_PEER,
        Confirmer::PeerAlone => uapi::IBSA_CONFIRMER_PEER_ALONE,
    };
    message.put(uapi::IBSA_A_CONFIRMED_BY, &(confirmer as u8))?;
    message.put(uapi::IBSA_A_AGE_MS, &entry.stamp.age(view.now).0)?;
    put_hold(message, entry.stamp.held_until())?;
    message.put(uapi::IBSA_A_HITS, &slot.hits.load(Relaxed))
}

pub(super) fn memberships(request: &Request<'_>) -> Started {
    PerPortDump(|sa, position, message| {
        let from = Id(position as u64);
        let Some((id, state)) = sa.port.with_client(|client| client.membership_from(from))? else {
            return Ok(None);
        };
        put_gid(message, uapi::IBSA_A_GID, state.mgid)?;
        message.put_flag(uapi::IBSA_A_HELD, state.held)?;
        match state.group {
            Some(Ok(member)) => message.put(uapi::IBSA_A_MEMBER, &member.emit())?,
            Some(Err(join_error)) => put_error(message, errno::of_join_error(join_error))?,
            None => put_error(message, rdma::errno::EINPROGRESS)?,
        }
        Ok(Some(id.0 as usize))
    })
    .start(request)
}

pub(super) fn aliases(request: &Request<'_>) -> Started {
    PerPortDump(|sa, position, message| {
        let Some((alias, restoring)) = sa
            .aliases()
            .find(|(alias, _)| usize::from(alias.index) >= position)
        else {
            return Ok(None);
        };
        put_gid(
            message,
            uapi::IBSA_A_GID,
            Gid::new(sa.snapshot().base_gid.prefix, alias.guid),
        )?;
        message.put(uapi::IBSA_A_SGID_INDEX, &alias.index)?;
        message.put_flag(uapi::IBSA_A_RESTORING, restoring)?;
        Ok(Some(alias.index.into()))
    })
    .start(request)
}
