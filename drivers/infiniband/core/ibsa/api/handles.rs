// SPDX-License-Identifier: GPL-2.0

//! What lasts until its owner releases it: watches, subscriptions and memberships.

use super::{
    mailbox::Mailbox,
    submit::{in_callback, new_id},
    Sa,
};
use crate::{
    ah::Ah,
    errno,
    host::Host,
    leases::{Lease, Origin},
    port::Port,
    queue::{HandleOwner, Listener},
};
use kernel::{prelude::*, rbtree::RBTreeNode, sync::Arc};
use rdma::{alloc::NOIO, ud::AddressHandle};
use sa::{
    cache::Destination,
    client::{Client, Failure, Id},
    multicast::{Join, JoinError},
    record::{McMemberRecord, Notice, Trap},
    time::Millis,
    Gid,
};

/// A watch, a subscription or a membership. It may outlive its adapter.
///
/// Dropping it ends that, and sleeps until its callback is not running. Within a callback, dropping
/// does not wait, so callbacks may drop any handle. A module that unloads waits for all its
/// callbacks.
#[must_use]
pub struct Handle {
    port: Arc<Port>,
    id: Option<Id>,
}

impl Handle {
    /// Ends it, and waits even within another port's callback: a caller in C frees the context.
    pub(crate) fn release(mut self) {
        self.id.take().inspect(|&id| self.port.release(id, true));
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // The callbacks of two ports could otherwise wait for each other.
        self.id.inspect(|&id| self.port.release(id, !in_callback()));
    }
}

type Start<'a> = &'a dyn Fn(&mut Client<Host>, Id) -> Result<(), Failure>;

impl Sa<'_> {
    #[inline(never)]
    fn enrol(&self, listener: Listener, origin: Origin, start: Start<'_>) -> Result<Handle> {
        let (id, port) = (new_id(), self.port.clone());
        let _lease = Lease::new(&port.leases, origin, id, NOIO)?;
        let mut owner = Some(RBTreeNode::new(
            id,
            Some(HandleOwner { listener, _lease }),
            NOIO,
        )?);
        // Under the machine's lock, so that a call which fails has run no callback.
        let started = port.with_client(|client| {
            start(client, id).map(|()| owner.take().map(|owner| port.queue.add_owner(owner)))
        });
        started?.map_err(errno::of_failure)?;
        Ok(Handle { port, id: Some(id) })
    }

    /// Keeps a destination resolved. May sleep.
    ///
    /// `callback` gets the first result, each that differs from the one before, and `ENODEV` last.
    pub fn watch_path(
        &self,
        destination: &Destination,
        callback: impl FnMut(Result<&Ah<'_>>) + Send + 'static,
    ) -> Result<Handle> {
        let origin = Origin::of(&callback);
        let listener = Listener::Watch(KBox::new(callback, NOIO)?);
        self.enrol(listener, origin, &|client, id| {
            client.watch(id, destination)
        })
    }

    /// Keeps an address handle on the path to a destination. May sleep.
    ///
    /// `callback` is that of [`Self::watch_path`], and runs once `handle` has changed. After an
    /// error the handle leads nowhere. The P_Key of a datagram is its queue pair's, so name that
    /// partition in the destination's scope.
    ///
    /// # Examples
    ///
    /// ```
    /// use ibsa::{Handle, Sa};
    /// use rdma::ud::{AddressHandle, Sender};
    /// use sa::{cache::{Address, Destination}, Gid, PKey};
    ///
    /// struct Peer {
    ///     ah: AddressHandle,
    ///     _watch: Handle,
    /// }
    ///
    /// fn add_peer(sa: &Sa<'_>, sender: &Sender, gid: Gid) -> Result<Peer> {
    ///     let mut destination = Destination::new(Address::Gid(gid));
    ///     destination.scope.pkey = Some(PKey::DEFAULT);
    ///     let ah = sender.empty_ah()?;
    ///     let _watch = sa.watch_ah(&destination, &ah, move |path| {
    ///         if let Err(error) = path {
    ///             pr_info!("no path to {gid:?}: {error:?}\n");
    ///         }
    ///     })?;
    ///     Ok(Peer { ah, _watch })
    /// }
    /// ```
    pub fn watch_ah(
        &self,
        destination: &Destination,
        handle: &AddressHandle,
        mut callback: impl FnMut(Result<&Ah<'_>>) + Send + 'static,
    ) -> Result<Handle> {
        let handle = handle.clone();
        self.watch_path(destination, move |path| {
            let applied = path.and_then(|ah| ah.apply_to(&handle).map(|()| ah));
            callback(applied.inspect_err(|_| handle.clear()));
        })
    }

    /// Hears of the generic notices with a trap number. The port subscribes in the background, and
    /// again after the SA has forgotten. May sleep.
    ///
    /// `callback` gets `EOVERFLOW` if notices were dropped, `EOPNOTSUPP` if the port turns out to
    /// be a virtual function, which no notice reaches, and `ENODEV` last.
    pub fn subscribe(
        &self,
        trap: Trap,
        callback: impl FnMut(Result<&Notice>) + Send + 'static,
    ) -> Result<Handle> {
        let origin = Origin::of(&callback);
        let listener = Listener::Subscription(KBox::new(callback, NOIO)?);
        self.enrol(listener, origin, &|client, id| client.subscribe(id, trap))
    }

    /// Is a member of a group for as long as the handle lasts. May sleep.
    ///
    /// `callback` gets the group and its attributes after each join, and otherwise why the port is
    /// no member for now. Joining is tried again, with backoff, after all but `ENODEV`.
    pub fn join(
        &self,
        join: &Join,
        callback: impl FnMut(Result<(&McMemberRecord, &Ah<'_>)>) + Send + 'static,
    ) -> Result<Handle> {
        let origin = Origin::of(&callback);
        let listener = Listener::Membership(KBox::new(callback, NOIO)?);
        self.enrol(listener, origin, &|client, id| client.join(id, join))
    }

    /// Joins for an operator, until [`Self::leave`]. It gives up at the first refusal, or after
    /// `timeout`.
    pub(crate) fn join_and_hold(&self, join: &Join, timeout: Millis) -> Result<McMemberRecord> {
        let mailbox = Mailbox::new(GFP_KERNEL)?;
        let sender = mailbox.clone();
        let passing =
            [JoinError::TimedOut, JoinError::NotReady, JoinError::Reset].map(errno::of_join_error);
        let mut handle = self.join(join, move |news| {
            if !news.is_err_and(|error| passing.contains(&error)) {
                sender.put(news.map(|(group, _)| *group));
            }
        })?;
        mailbox.filled.wait_at_most(timeout.0)?;
        let (group, id) = (mailbox.take().ok_or(EINTR)??, handle.id.ok_or(EINVAL)?);
        (self.port.with_client(|client| client.hold(id))?).map_err(errno::of_failure)?;
        handle.id = None;
        Ok(group)
    }

    pub(crate) fn leave(&self, mgid: Gid) -> Result {
        let id = self.port.with_client(|client| client.held(mgid))?;
        id.map(|id| self.port.release(id, true)).ok_or(ENOENT)
    }
}
