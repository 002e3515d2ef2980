// SPDX-License-Identifier: GPL-2.0

//! A peer that is watched, and the one address handle that is kept for it.

use core::fmt;
use ibsa::{Handle, OwnedAh, Sa};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex,
    },
};
use rdma::{
    errno::EINPROGRESS,
    ud::{AddressHandle, Sender},
};
use sa::{
    cache::{Address, Destination},
    Gid, PKey,
};

pub(crate) struct Peer {
    pub(crate) gid: Gid,
    /// It follows the path. Whoever sends needs to know nothing of a change.
    pub(crate) ah: AddressHandle,
    /// How many datagrams of floods it has confirmed.
    pub(crate) confirmed: Atomic<u64>,
    path: Arc<Mutex<Result<OwnedAh>>>,
    _watch: Handle,
}

impl Peer {
    pub(crate) fn new(sa: &Sa<'_>, sender: &Sender, gid: Gid) -> Result<Arc<Self>> {
        let mut destination = Destination::new(Address::Gid(gid));
        destination.scope.pkey = Some(PKey::DEFAULT);
        let ah = sender.empty_ah()?;
        let path: Arc<Mutex<_>> = Arc::pin_init(new_mutex!(Err(EINPROGRESS)), GFP_KERNEL)?;
        let last = path.clone();
        let _watch = sa.watch_ah(&destination, &ah, move |news| {
            *last.lock() = news.map(|path| path.to_owned());
        })?;
        let peer = Self {
            gid,
            ah,
            confirmed: Atomic::new(0),
            path,
            _watch,
        };
        Ok(Arc::new(peer, GFP_KERNEL)?)
    }

    /// Writes a line about it.
    pub(crate) fn describe(&self, port: rdma::Port<'_>, out: &mut impl fmt::Write) -> Result {
        let (gid, confirmed) = (self.gid, self.confirmed.load(Relaxed));
        write!(out, "{gid} confirmed {confirmed}, ")?;
        let path = *self.path.lock();
        match path.and_then(|path| path.on(port)) {
            Ok(path) => {
                let (lid, _) = path.attr.lid().unwrap_or_default();
                let mtu = path.mtu.bytes().unwrap_or_default();
                Ok(writeln!(out, "LID {lid}, MTU {mtu}")?)
            }
            Err(error) => Ok(writeln!(out, "no path: {error:?}")?),
        }
    }
}
