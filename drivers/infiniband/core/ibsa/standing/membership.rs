// SPDX-License-Identifier: GPL-2.0

//! A multicast membership that joins again by itself.

use super::{Handle, Label, Standing};
use crate::{
    ah::{ah_from_member, find_source, Ah, Source},
    errno,
    ffi::records::{member_from_c, member_to_c},
    memory::{jitter, now},
    port::{Local, Port, Sa},
    query::Mailbox,
    registry,
};
use kernel::{prelude::*, sync::Arc};
use rdma::{
    alloc::NOIO,
    client::Attached,
    gid::Kind,
    multicast::{self, News},
    worker::Wake,
};
use sa::{
    multicast::{Join, Rejoin, Setback},
    record::McMemberRecord,
    time::{Instant, Millis},
    Gid,
};

type Callback = KBox<dyn FnMut(Result<(&McMemberRecord, &Ah<'_>)>) + Send>;

struct Stirrer(Arc<Port>);

impl Wake for Stirrer {
    fn wake(&self) {
        self.0.stir();
    }
}

struct Membership {
    attempt: Option<multicast::Join>,
    /// Whether the attempt is the second, after the layer misjudged the first.
    corrected: bool,
    join: Join,
    rejoin: Rejoin,
    epoch: u32,
    stirrer: Arc<Stirrer>,
    device: Attached,
    callback: Callback,
}

impl Membership {
    /// Starts an attempt. `granted` is the group as an attempt just before found it.
    fn start(
        &mut self,
        at: Local<'_, '_>,
        granted: Option<multicast::Record>,
    ) -> Result<(), Setback> {
        (self.attempt, self.corrected) = (None, granted.is_some());
        at.snapshot.sa().map_err(|_| Setback::PortDown)?;
        let known =
            granted.or_else(|| multicast::known_group(at.link, self.join.mgid().to_bytes()));
        let (record, mask) = self.join.request(
            at.snapshot.base_gid,
            known.as_ref().map(member_from_c).as_ref(),
        )?;
        find_source(at.link, record.port_gid, Kind::IB).map_err(|_| Setback::UnknownSource)?;
        let attempt = multicast::Join::new(
            &self.device,
            at.link.number(),
            member_to_c(&record),
            mask.0,
            self.stirrer.clone(),
        );
        self.attempt = Some(attempt.map_err(errno::to_setback)?);
        Ok(())
    }

    /// Returns the group once the port is a member, and nothing while it is still joining.
    fn take(&mut self, at: Local<'_, '_>, news: News) -> Result<Option<McMemberRecord>, Setback> {
        match news {
            News::Joined(group) => self.enter(at, member_from_c(&group)).map(Some),
            News::Mismatch(_) if self.corrected => Err(Setback::Refused),
            // The layer compares rate codes as numbers, even those that the SA has just chosen.
            News::Mismatch(group) => self.start(at, Some(group)).map(|()| None),
            News::Failed(error) => Err(errno::to_setback(error)),
        }
    }

    /// Tells the owner of the group, if it will do.
    fn enter(
        &mut self,
        at: Local<'_, '_>,
        group: McMemberRecord,
    ) -> Result<McMemberRecord, Setback> {
        self.join.accepts(&group)?;
        if group.port_gid.guid != self.join.source_or(at.snapshot.base_gid).guid {
            return Err(Setback::SourceInUse);
        }
        let ah = Ah {
            pkey_index: at
                .link
                .pkey_index(group.pkey.0)
                .ok_or(Setback::WrongPartition)?,
            attr: ah_from_member(at.link, &group, Source::Find(Kind::IB))
                .map_err(|_| Setback::UnknownSource)?,
            mtu: group.mtu,
            packet_lifetime: group.packet_lifetime,
            stale: false,
        };
        self.rejoin.joined();
        (self.callback)(Ok((&group, &ah)));
        Ok(group)
    }

    fn fail(&mut self, setback: Setback) -> Error {
        self.attempt = None;
        let error = errno::of_setback(setback);
        if self.rejoin.failed(setback, now()) {
            (self.callback)(Err(error));
        }
        error
    }
}

impl Standing for Membership {
    fn review(&mut self, at: Local<'_, '_>, label: &mut Label) -> Option<Instant> {
        let mgid = self.join.mgid();
        if core::mem::replace(&mut self.epoch, at.snapshot.epoch) != at.snapshot.epoch {
            self.rejoin.port_changed(now());
        }
        let news = self.attempt.as_ref().and_then(multicast::Join::take_news);
        if let Some(state) = news.and_then(|news| self.take(at, news).transpose()) {
            let state = state.map_err(|setback| self.fail(setback));
            *label = Label::Membership { mgid, state };
        } else if self.rejoin.begin(now()) {
            if let Err(setback) = self.start(at, None) {
                let state = Err(self.fail(setback));
                *label = Label::Membership { mgid, state };
            }
        }
        self.rejoin.deadline()
    }

    fn end(&mut self) {
        (self.callback)(Err(ENODEV));
    }
}

impl Sa<'_> {
    /// Is a member of a group for as long as the handle lasts. May sleep.
    ///
    /// `callback` gets the group and its attributes after each join, and otherwise why the port is
    /// no member for now. Joining is tried again, with backoff, after all but `ENODEV`.
    pub fn join(
        &self,
        join: &Join,
        callback: impl FnMut(Result<(&McMemberRecord, &Ah<'_>)>) + Send + 'static,
    ) -> Result<Handle> {
        self.join_boxed(join, KBox::new(callback, NOIO)?)
    }

    #[inline(never)]
    fn join_boxed(&self, join: &Join, callback: Callback) -> Result<Handle> {
        join.validate().map_err(|_| EINVAL)?;
        let listed = registry::search(0, |listing| Arc::ptr_eq(&listing.port, &self.port));
        let membership = Membership {
            attempt: None,
            corrected: false,
            join: *join,
            rejoin: Rejoin::new(jitter()),
            epoch: self.snapshot().epoch,
            stirrer: Arc::new(Stirrer(self.port.clone()), NOIO)?,
            device: listed.ok_or(ENODEV)?.1.device,
            callback,
        };
        let label = Label::Membership {
            mgid: join.mgid(),
            state: Err(rdma::errno::EINPROGRESS),
        };
        self.enrol(KBox::new(membership, NOIO)?, label)
    }

    /// Joins for an operator, until [`Self::leave`]. A first attempt that fails is the last.
    pub(crate) fn join_and_hold(&self, join: &Join, timeout: Millis) -> Result<McMemberRecord> {
        let mailbox = Mailbox::new(GFP_KERNEL)?;
        let sender = mailbox.clone();
        let mut handle = self.join(join, move |news| sender.put(news.map(|(group, _)| *group)))?;
        mailbox.filled.wait_at_most(timeout.0)?;
        let group = mailbox.take().ok_or(EINTR)??;

        let mut entries = self.port.roster.entries.lock();
        if entries.held(group.mgid).is_some() {
            drop(entries);
            return Err(EEXIST);
        }
        if let Some(entry) = handle
            .key
            .take()
            .and_then(|key| entries.by_key.get_mut(&key))
        {
            entry.held = true;
        }
        Ok(group)
    }

    pub(crate) fn leave(&self, mgid: Gid) -> Result {
        let key = self.port.roster.entries.lock().held(mgid).ok_or(ENOENT)?;
        self.port.release(key);
        Ok(())
    }
}

impl super::Entries {
    fn held(&self, group: Gid) -> Option<u64> {
        let mut held = self.by_key.iter().filter(|(_, entry)| entry.held);
        held.find(
            |(_, entry)| matches!(entry.label, Label::Membership { mgid, .. } if mgid == group),
        )
        .map(|(key, _)| *key)
    }
}
