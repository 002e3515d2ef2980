// SPDX-License-Identifier: GPL-2.0

//! ib_core's multicast layer, which has one errno for every refusal, and answers from its own record
//! of a group that the port is in.

use super::{rig::Happening, Rig, Sm};
use sa::{
    client::{Event, Id, JoinResult},
    multicast::JoinError,
    record::{Mask, McMemberRecord as Member},
    time::Millis,
};

/// A join that the layer has been given.
pub struct Attempt {
    record: Member,
    mask: Mask,
    /// What came of it. None while it is under way.
    joined: Option<bool>,
}

impl Rig {
    pub(super) fn layer_join(&mut self, id: Id, record: Member, mask: Mask) {
        let earlier = self.attempts.insert(
            id,
            Attempt {
                record,
                mask,
                joined: None,
            },
        );
        assert!(
            earlier.is_none(),
            "a membership joined twice without leaving"
        );
        let delay = match self.subnet.sm {
            Sm::Silent => Millis(3_000),
            _ => self.link.latency,
        };
        self.plan(delay, Happening::Layer(id));
    }

    pub(super) fn layer_answer(&mut self, id: Id) {
        let asked = self.attempts.get(&id).map(|attempt| attempt.record);
        let covers = |held: &Member| {
            asked
                .is_some_and(|asked| asked.mgid == held.mgid && asked.join_state == held.join_state)
        };
        let held = self
            .attempts
            .values()
            .filter(|other| other.joined == Some(true));
        let known = held.map(|other| other.record).find(covers);
        let Some(attempt) = self
            .attempts
            .get_mut(&id)
            .filter(|own| own.joined.is_none())
        else {
            return;
        };
        let result = match (known, self.subnet.sm) {
            (Some(group), _) => Ok(group),
            (_, Sm::Running) if self.up => (self.subnet.groups)
                .join(&attempt.record, attempt.mask)
                .map_err(|_| JoinError::Refused),
            (_, Sm::Dead) => Err(JoinError::Refused),
            _ => Err(JoinError::TimedOut),
        };
        attempt.joined = Some(result.is_ok());
        attempt.record = Member {
            join_state: attempt.record.join_state,
            ..result.unwrap_or(attempt.record)
        };
        self.handle(Event::Joined(
            id,
            result.map_or_else(JoinResult::Failed, JoinResult::Joined),
        ));
    }

    pub(super) fn layer_leave(&mut self, id: Id) {
        let attempt = self
            .attempts
            .remove(&id)
            .expect("a membership left without having joined");
        let Member {
            mgid, join_state, ..
        } = attempt.record;
        let others = self
            .attempts
            .values()
            .filter(|other| other.record.mgid == mgid && other.joined == Some(true));
        let kept = others.fold(0, |state, other| state | other.record.join_state);
        if attempt.joined == Some(true) {
            self.subnet.groups.leave(mgid, join_state & !kept);
        }
    }

    /// After a port event the layer takes it that the SA has forgotten every membership.
    pub(super) fn layer_reset(&mut self) {
        self.subnet.groups.forget_port();
        let joined = self
            .attempts
            .iter_mut()
            .filter(|(_, own)| own.joined == Some(true));
        let lost: Vec<_> = joined
            .map(|(&id, own)| {
                own.joined = Some(false);
                id
            })
            .collect();
        for id in lost {
            self.handle(Event::Joined(id, JoinResult::Failed(JoinError::Reset)));
        }
    }
}
