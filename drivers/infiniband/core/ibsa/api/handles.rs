// SPDX-License-Identifier: GPL-2.0

//! Path watches, notice subscriptions and multicast memberships, which last until released.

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
    queue::{HandleCallback, HandleOwner},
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
/// Dropping the handle ends the callbacks, and sleeps until a running callback has returned. A drop
/// inside a callback does not wait, so a callback may drop any handle. Module unload waits for all
/// of the module's callbacks.
#[must_use]
pub struct Handle {
    port: Arc<Port>,
    id: Option<Id>,
}

impl Handle {
    /// Like dropping, but waits even inside another port's callback, because a C caller frees the
    /// callback's context next.
    pub(crate) fn release(mut self) {
        self.id.take().inspect(|&id| self.port.release(id, true));
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // Do not wait inside a callback: the workers of two ports could deadlock on each other.
        self.id.inspect(|&id| self.port.release(id, !in_callback()));
    }
}

type Start<'a> = &'a dyn Fn(&mut Client<Host>, Id) -> Result<(), Failure>;

impl Sa<'_> {
    #[inline(never)]
    fn add_handle(
        &self,
        callback: HandleCallback,
        origin: Origin,
        start: Start<'_>,
    ) -> Result<Handle> {
        let id = new_id();
        let port = self.port.clone();
        let _lease = Lease::new(&port.leases, origin, id, NOIO)?;
        let mut owner = Some(RBTreeNode::new(
            id,
            Some(HandleOwner { callback, _lease }),
            NOIO,
        )?);
        // Add the owner under the state machine's lock, so that a failed call runs no callback.
        let started = port.with_client(|client| {
            start(client, id).map(|()| owner.take().map(|owner| port.queue.add_owner(owner)))
        });
        started?.map_err(errno::of_failure)?;
        Ok(Handle { port, id: Some(id) })
    }

    /// Keeps a destination resolved. May sleep.
    ///
    /// `callback` gets the first result, then every change, and finally `ENODEV` if the adapter is
    /// removed.
    pub fn watch_path(
        &self,
        destination: &Destination,
        callback: impl FnMut(Result<&Ah<'_>>) + Send + 'static,
    ) -> Result<Handle> {
        let origin = Origin::of(&callback);
        let callback = HandleCallback::Watch(KBox::new(callback, NOIO)?);
        self.add_handle(callback, origin, &|client, id| {
            client.watch(id, destination)
        })
    }

    /// Keeps an address handle pointed at the current path to a destination. May sleep.
    ///
    /// `callback` is as for [`Self::watch_path`], and runs after `handle` has been updated. An
    /// error clears `handle`. A datagram carries the P_Key of its queue pair, so set that partition
    /// in the destination's scope.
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

    /// Subscribes to the generic notices with a trap number. The port subscribes in the background,
    /// and again whenever the SA loses the subscription. May sleep.
    ///
    /// `callback` gets `EOVERFLOW` if notices were dropped, `EOPNOTSUPP` if the port turns out to
    /// be a virtual function, which receives no notices, and finally `ENODEV` if the adapter is
    /// removed.
    pub fn subscribe(
        &self,
        trap: Trap,
        callback: impl FnMut(Result<&Notice>) + Send + 'static,
    ) -> Result<Handle> {
        let origin = Origin::of(&callback);
        let callback = HandleCallback::Subscription(KBox::new(callback, NOIO)?);
        self.add_handle(callback, origin, &|client, id| client.subscribe(id, trap))
    }

    /// Joins a multicast group, and stays a member until the handle is dropped. May sleep.
    ///
    /// `callback` gets the member record and the address handle attributes after each successful
    /// join, or the reason why the port is not a member. After any error but `ENODEV`, the join is
    /// retried with backoff.
    pub fn join(
        &self,
        join: &Join,
        callback: impl FnMut(Result<(&McMemberRecord, &Ah<'_>)>) + Send + 'static,
    ) -> Result<Handle> {
        let origin = Origin::of(&callback);
        let callback = HandleCallback::Membership(KBox::new(callback, NOIO)?);
        self.add_handle(callback, origin, &|client, id| client.join(id, join))
    }

    /// Joins for a netlink request, and stays a member until [`Self::leave`]. Gives up at the first
    /// error that is not transient, or after `timeout`.
    pub(crate) fn join_and_hold(&self, join: &Join, timeout: Millis) -> Result<McMemberRecord> {
        let mailbox = Mailbox::new(GFP_KERNEL)?;
        let sender = mailbox.clone();
        let transient =
            [JoinError::TimedOut, JoinError::NotReady, JoinError::Reset].map(errno::of_join_error);
        let mut handle = self.join(join, move |news| {
            if !news.is_err_and(|error| transient.contains(&error)) {
                sender.put(news.map(|(group, _)| *group));
            }
        })?;
        mailbox.filled.wait_at_most(timeout.0)?;
        let group = mailbox.take().ok_or(EINTR)??;
        let id = handle.id.ok_or(EINVAL)?;
        (self.port.with_client(|client| client.hold(id))?).map_err(errno::of_failure)?;
        handle.id = None;
        Ok(group)
    }

    pub(crate) fn leave(&self, mgid: Gid) -> Result {
        let id = self.port.with_client(|client| client.held(mgid))?;
        id.map(|id| self.port.release(id, true)).ok_or(ENOENT)
    }
}
