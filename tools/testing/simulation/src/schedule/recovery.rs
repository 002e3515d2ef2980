// SPDX-License-Identifier: GPL-2.0

//! The end of each schedule: all comes right once the faults end, and an idle port holds nothing.

use super::Schedule;
use crate::{
    heap::{FAILURES, HELD},
    model::Sm,
};
use sa::{
    cache::{Address, Destination},
    client::{Event, NoticeMode},
    notice::CACHE_TRAPS,
    record::PathRecord,
};

fn require(holds: bool, otherwise: impl Into<String>) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| otherwise.into())
}

impl Schedule {
    pub(super) fn recover(&mut self) {
        let rig = &mut self.rig;
        rig.log(format_args!("the faults end"));
        FAILURES.set(0);
        // Without an event, so that the client has to find out.
        (rig.up, rig.subnet.sm, rig.link.faults, rig.link.loses) = (true, Sm::Running, 0, None);
        // Aliases that are not cached would use up the NodeRecords that a port may ask for.
        rig.resize_cache(1_000);
        let to = Destination::new(Address::Gid(rig.subnet.gid(5)));
        rig.watch(to);
        // The longest pause is that between two trials of an SA that ignored a kind of request.
        let mut state = Ok(());
        for _ in 0..40 {
            self.rig.run(10_000);
            state = self
                .check_watches()
                .and_then(|()| self.check_registrations());
            if state.is_ok() {
                break;
            }
        }
        state.unwrap_or_else(|fault| panic!("{fault}"));
        let id = self.rig.resolve(
            Destination::new(Address::Gid(self.rig.subnet.gid(6))),
            10_000,
        );
        while self.rig.owners.waiting.contains_key(&id) {
            self.rig.run(500);
        }
        assert!(
            self.rig.owners.answers[&id].0.is_ok(),
            "the port does not recover"
        );
    }

    fn check_watches(&self) -> Result<(), String> {
        let (rig, subnet) = (&self.rig, &self.rig.subnet);
        require(rig.owners.waiting.is_empty(), "a query never completed")?;
        require(rig.kernel.waiting() == 0, "a request never got a reply")?;
        for (&id, watch) in &rig.owners.watches {
            let to = rig.watched(id);
            let (asked, mask) = to.scope.query(rig.client.port().base_gid, Some(to.address));
            let told = watch.told.last().and_then(|news| news.ok());
            let unmarked = |path| PathRecord {
                flow_label: 0,
                ..path
            };
            let right = told.map(|found| (unmarked(found.path), found.stale))
                == subnet
                    .path(&asked, mask)
                    .map(|path| (unmarked(path), false));
            require(
                right && !watch.told.is_empty(),
                format!("a watch stays wrong: {id:?}"),
            )?;
            let plain = told
                .filter(|found| found.path.hop_limit == 0 && found.path.dgid.guid.0 & 0xf000 == 0);
            let needless = plain.is_some_and(|found| found.attributes.grh.is_some());
            require(
                !needless || subnet.locked || subnet.function,
                format!("a needless GRH outlasts renewals: {id:?}"),
            )?;
        }
        Ok(())
    }

    /// Checks that the SA has what callers hold, and no more.
    fn check_registrations(&self) -> Result<(), String> {
        let (rig, subnet) = (&self.rig, &self.rig.subnet);
        let kept = self.kept_aliases();
        for (guid, (id, adds)) in &self.aliases {
            let done = rig.owners.answers[id].0.is_ok();
            require(
                kept.contains(guid) == (*adds && done) || !(*adds || done),
                "an alias is not as its caller was told",
            )?;
        }
        let held = subnet.slots.iter().filter(|guid| guid.0 != 0);
        require(held.eq(&kept), "the SA does not have the port's aliases")?;
        let own = CACHE_TRAPS
            .iter()
            .filter(|_| rig.config.notices == NoticeMode::Cache);
        let mut wanted = own.chain(rig.owners.subscribers.values());
        require(
            subnet.function || wanted.all(|trap| subnet.traps.contains(trap)),
            "the SA lacks a subscription",
        )?;
        for (id, (join, told)) in &rig.owners.members {
            let group = subnet.groups.by_mgid.get(&join.mgid());
            let truth = group.map(|group| (group.record.mlid, rig.client.port().base_gid));
            let believed = told
                .and_then(Result::ok)
                .map(|group| (group.mlid, group.port_gid));
            let listed = group.map_or(!join.can_create(), |group| {
                group.own & join.join_state().0 != 0
            });
            require(
                told.is_some() && believed == truth && listed,
                format!("a membership stays wrong: {id:?}"),
            )?;
        }
        Ok(())
    }

    pub(super) fn wind_down(&mut self) {
        let (rig, owners) = (&self.rig, &self.rig.owners);
        let known = rig.subnet.hosts;
        let ids = owners
            .watches
            .keys()
            .chain(owners.subscribers.keys())
            .chain(owners.members.keys());
        let ids: Vec<_> = ids.copied().collect();
        let rig = &mut self.rig;
        ids.into_iter().for_each(|id| rig.release(id));
        rig.handle(Event::Leaving);
        rig.run(15_000);
        let subnet = &rig.subnet;
        assert!(rig.client.has_left(), "the port cannot leave");
        assert!(
            subnet.slots.iter().all(|guid| guid.0 == 0),
            "an alias is left at the SA"
        );
        assert!(
            subnet.groups.by_mgid.values().all(|group| group.own == 0),
            "a membership is left at the SA"
        );
        // A failed removal is not repeated, and what may be a virtual function removes nothing.
        let may_stay = self.faulty || subnet.function || subnet.locked;
        assert!(
            subnet.traps.is_empty() || may_stay,
            "a subscription is left at the SA"
        );
        // Paths stay for their peers to confirm, and cost an idle port nothing else.
        rig.run(120_000);
        assert!(
            rig.client.deadline().is_none(),
            "an idle port has a deadline"
        );
        rig.invalidate(None);
        rig.run(90_000);
        // Base GUIDs are kept for good, at 14 or more to an entry.
        assert!(
            HELD.get() <= 1 + usize::from(known) / 14,
            "an idle port holds memory: {}",
            HELD.get()
        );
    }
}
