// SPDX-License-Identifier: GPL-2.0

//! One port's queue pair, and the three ways in which it gets an address handle from ibsa.

use crate::echo::{Echo, Inbox, TIMEOUT};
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
    ud::{Datagram, QueuePair, Sender, MULTICAST_QPN},
};
use sa::{
    cache::{Destination, Scope},
    multicast::Join,
    multipath::Choice,
    record::McMemberRecord,
    Gid, PKey,
};

const QKEY: u32 = 0x1b5a;

/// What a membership's callback changes.
struct Link {
    queue_pair: QueuePair,
    /// The group, or why the port is no member.
    group: Result<McMemberRecord>,
}

#[pin_data]
pub(crate) struct Endpoint {
    /// Dropped first, so that its callback is over before the rest goes.
    #[pin]
    membership: Mutex<Option<(Gid, Handle)>>,
    link: Arc<Mutex<Link>>,
    inbox: Arc<Inbox>,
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
        let (own_inbox, own_device) = (inbox.clone(), device.clone());
        let receiver = move |sender: &Sender, datagram: &Datagram<'_>| {
            // Datagrams may be lost, so a failure needs no report.
            let _ = own_device
                .port(number)
                .and_then(|port| own_inbox.receive(port, sender, datagram));
        };
        let pkey_index = port.pkey_index(PKey::DEFAULT.0).unwrap_or(0);
        let queue_pair = QueuePair::new(
            device.clone(),
            number,
            pkey_index,
            QKEY,
            KBox::new(receiver, GFP_KERNEL)?,
        )?;
        let link = Arc::pin_init(
            new_mutex!(Link {
                queue_pair,
                group: Err(ENOENT)
            }),
            GFP_KERNEL,
        )?;
        let endpoint = pin_init!(Self {
            membership <- new_mutex!(None),
            link,
            inbox,
            pair <- new_mutex!(KVVec::new()),
            turn <- new_mutex!(()),
            device: device.clone(),
            number,
        });
        Arc::pin_init(endpoint, GFP_KERNEL)
    }

    pub(crate) fn qpn(&self) -> u32 {
        self.link.lock().queue_pair.sender().qpn()
    }

    fn sa(&self) -> Result<Sa<'_>> {
        Sa::of(self.device.port(self.number)?)
    }

    fn ping_with(&self, attr: &AhAttr<'_>, qpn: u32) -> Result<Echo> {
        let _turn = self.turn.lock();
        self.inbox.exchange(|request| {
            let link = self.link.lock();
            let sender = link.queue_pair.sender();
            let ah = sender.create_ah(attr)?;
            sender.send(&ah, qpn, request)
        })
    }

    /// Pings over the path that the SA gives.
    pub(crate) fn ping(&self, destination: &Destination, qpn: u32) -> Result<Echo> {
        let ah = self.sa()?.resolve_ah_wait(destination, TIMEOUT)?;
        self.ping_with(&ah.attr, qpn)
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
            link.queue_pair.detach(old.to_bytes());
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
                    link.queue_pair
                        .attach(mgid.to_bytes(), group.mlid.0)
                        .map(|()| *group)
                });
            },
        )?;
        *membership = Some((mgid, handle));
        Ok(())
    }
}
