// SPDX-License-Identifier: GPL-2.0

//! One port's queue pair, and the ways in which it gets an address handle from ibsa.

use crate::{
    echo::{Echo, Inbox, Message, TIMEOUT},
    flood::{Floods, Summary, Target, WINDOW},
    peer::Peer,
};
use core::fmt;
use ibsa::{FoundPath, Handle, Sa, Source};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};
use rdma::{
    ah::AhAttr,
    client::Attached,
    gid::Kind,
    ud::{AddressHandle, Datagram, Depths, QueuePair, Sender, MULTICAST_QPN},
};
use sa::{
    cache::{Address, Destination, Scope},
    multicast::Join,
    multipath::Choice,
    record::McMemberRecord,
    Gid, PKey,
};

const QKEY: u32 = 0x1b5a;
/// A flood's round fits the receive queue, with room to spare for pings and receipts.
const DEPTHS: Depths = Depths {
    send: WINDOW / 2,
    receive: WINDOW + 16,
};

/// What a membership's callback changes.
struct Link {
    /// None once the adapter is going.
    queue_pair: Option<QueuePair>,
    /// The group, or why the port is no member.
    group: Result<McMemberRecord>,
}

#[pin_data]
pub(crate) struct Endpoint {
    /// Dropped first, so that its callback is over before the rest goes.
    #[pin]
    membership: Mutex<Option<(Gid, Handle)>>,
    link: Arc<Mutex<Link>>,
    sender: Sender,
    inbox: Arc<Inbox>,
    floods: Arc<Floods>,
    #[pin]
    peers: Mutex<KVVec<Arc<Peer>>>,
    /// A primary path and an alternate.
    #[pin]
    pair: Mutex<KVVec<FoundPath>>,
    /// One ping at a time.
    #[pin]
    turn: Mutex<()>,
    pub(crate) device: Attached,
    pub(crate) number: u32,
}

impl Endpoint {
    pub(crate) fn new(device: &Attached, port: rdma::Port<'_>) -> Result<Arc<Self>> {
        let (inbox, number) = (Arc::pin_init(Inbox::new(), GFP_KERNEL)?, port.number());
        let floods = Arc::pin_init(Floods::new(), GFP_KERNEL)?;
        let (own_inbox, own_floods, own_device) = (inbox.clone(), floods.clone(), device.clone());
        let receiver = move |sender: &Sender, datagram: &Datagram<'_>| {
            // Datagrams may be lost, so a failure needs no report.
            let _ = own_device.port(number).and_then(|port| {
                match datagram.payload.len() == size_of::<Message>() {
                    true => own_inbox.receive(port, sender, datagram),
                    false => own_floods.receive(sender, datagram),
                }
            });
        };
        let pkey_index = port.pkey_index(PKey::DEFAULT.0).unwrap_or(0);
        let queue_pair = QueuePair::with_depths(
            device.clone(),
            number,
            pkey_index,
            QKEY,
            DEPTHS,
            KBox::new(receiver, GFP_KERNEL)?,
        )?;
        let sender = queue_pair.sender().clone();
        let link = Arc::pin_init(
            new_mutex!(Link {
                queue_pair: Some(queue_pair),
                group: Err(ENOENT)
            }),
            GFP_KERNEL,
        )?;
        let endpoint = pin_init!(Self {
            membership <- new_mutex!(None),
            link,
            sender,
            inbox,
            floods,
            peers <- new_mutex!(KVVec::new()),
            pair <- new_mutex!(KVVec::new()),
            turn <- new_mutex!(()),
            device: device.clone(),
            number,
        });
        Arc::pin_init(endpoint, GFP_KERNEL)
    }

    /// Makes every send fail, so that no command keeps the adapter from going.
    pub(crate) fn close(&self) {
        let queue_pair = self.link.lock().queue_pair.take();
        drop(queue_pair);
    }

    pub(crate) fn qpn(&self) -> u32 {
        self.sender.qpn()
    }

    fn sa(&self) -> Result<Sa<'_>> {
        Sa::of(self.device.port(self.number)?)
    }

    fn ping_through(&self, ah: &AddressHandle, qpn: u32) -> Result<Echo> {
        let _turn = self.turn.lock();
        (self.inbox).exchange(|request| self.sender.send(ah, qpn, request))
    }

    fn ping_with(&self, attr: &AhAttr<'_>, qpn: u32) -> Result<Echo> {
        self.ping_through(&self.sender.create_ah(attr)?, qpn)
    }

    /// Pings through the handle of a watched peer, or else over the path that the SA gives.
    pub(crate) fn ping(&self, destination: &Destination, qpn: u32) -> Result<Echo> {
        let is_plain = *destination == Destination::new(destination.address);
        if let (Address::Gid(gid), true) = (destination.address, is_plain) {
            if let Ok(peer) = self.peer(gid) {
                return self.ping_through(&peer.ah, qpn);
            }
        }
        let ah = self.sa()?.resolve_ah_wait(destination, TIMEOUT)?;
        self.ping_with(&ah.attr, qpn)
    }

    fn peer(&self, gid: Gid) -> Result<Arc<Peer>> {
        let peers = self.peers.lock();
        (peers.iter().find(|peer| peer.gid == gid).cloned()).ok_or(ENOENT)
    }

    /// Keeps an address handle for a peer from now on.
    pub(crate) fn watch(&self, gid: Gid) -> Result {
        let mut peers = self.peers.lock();
        if peers.iter().any(|peer| peer.gid == gid) {
            return Err(EEXIST);
        }
        Ok(peers.push(Peer::new(&self.sa()?, &self.sender, gid)?, GFP_KERNEL)?)
    }

    pub(crate) fn unwatch(&self, gid: Gid) -> Result {
        let mut peers = self.peers.lock();
        let index = peers.iter().position(|peer| peer.gid == gid);
        Ok(peers.remove(index.ok_or(ENOENT)?).map(drop)?)
    }

    pub(crate) fn describe_peers(&self, out: &mut impl fmt::Write) -> Result {
        let port = self.device.port(self.number)?;
        (self.peers.lock().iter()).try_for_each(|peer| peer.describe(port, out))
    }

    /// Gets `count` datagrams of the path's MTU to a watched peer.
    pub(crate) fn flood(&self, gid: Gid, qpn: u32, count: u64) -> Result<Summary> {
        let (sender, peer) = (&self.sender, self.peer(gid)?);
        let to = Target {
            sender,
            peer: &peer,
            qpn,
        };
        self.floods.flood(&self.sa()?, to, count)
    }

    /// Pings over every path, and reports each with its source and destination LID.
    pub(crate) fn ping_all(
        &self,
        gid: Gid,
        qpn: u32,
        mut report: impl FnMut(u16, u16, Echo) -> Result,
    ) -> Result {
        let sa = self.sa()?;
        for found in sa.multipath(
            &[],
            &[gid],
            Scope::default(),
            Choice::Each(0),
            false,
            TIMEOUT,
        )? {
            let path = found.path?;
            report(
                path.slid.0,
                path.dlid.0,
                self.ping_with(&found.ah(&sa)?.attr, qpn)?,
            )?;
        }
        Ok(())
    }

    /// Finds and keeps a primary path and an alternate, and reports the LIDs of each.
    pub(crate) fn find_pair(&self, gid: Gid, mut report: impl FnMut(u16, u16) -> Result) -> Result {
        let (sa, scope) = (self.sa()?, Scope::default());
        let pair = sa.multipath(&[], &[gid], scope, Choice::Failover, false, TIMEOUT)?;
        for found in &pair {
            let path = found.path?;
            report(path.slid.0, path.dlid.0)?;
        }
        *self.pair.lock() = pair;
        Ok(())
    }

    /// Pings over the primary path, and over the alternate if that fails. The SA is not asked.
    pub(crate) fn ping_pair(&self, qpn: u32) -> Result<Echo> {
        let (sa, mut echo) = (self.sa()?, Err(ENOENT));
        for found in self.pair.lock().iter() {
            echo = echo.or_else(|_| self.ping_with(&found.ah(&sa)?.attr, qpn));
        }
        echo
    }

    /// Pings the group that the port is in.
    pub(crate) fn ping_group(&self) -> Result<Echo> {
        let group = self.link.lock().group?;
        let attr = ibsa::ah_from_member(
            self.device.port(self.number)?,
            &group,
            Source::Find(Kind::IB),
        )?;
        self.ping_with(&attr, MULTICAST_QPN)
    }

    /// Leaves the port's group, and starts to join `mgid` if there is one.
    pub(crate) fn set_group(&self, mgid: Option<Gid>) -> Result {
        let mut membership = self.membership.lock();
        if let Some((old, handle)) = membership.take() {
            // This waits for the callback, so the link must not be locked yet.
            drop(handle);
            let mut link = self.link.lock();
            if let Some(queue_pair) = &mut link.queue_pair {
                queue_pair.detach(old.to_bytes());
            }
            link.group = Err(ENOENT);
        }
        let (Some(mgid), link) = (mgid, self.link.clone()) else {
            return Ok(());
        };
        // It runs again after each rejoin, which can bring another MLID.
        let handle = self.sa()?.join(
            &Join::new(mgid).or_create(QKEY, PKey::DEFAULT),
            move |news| {
                let mut link = link.lock();
                link.group = news.and_then(|(group, _)| {
                    (link.queue_pair.as_mut().ok_or(ENODEV)?)
                        .attach(mgid.to_bytes(), group.mlid.0)
                        .map(|()| *group)
                });
            },
        )?;
        *membership = Some((mgid, handle));
        Ok(())
    }
}
