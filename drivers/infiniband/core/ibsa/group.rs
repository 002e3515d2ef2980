// SPDX-License-Identifier: GPL-2.0

//! ibsa's place in the netlink group to which the kernel's own SA client offers its path queries.

use crate::{memory::now, params};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};
use rdma::{
    local_service::Listener,
    rcu::{self, Prepared, Word},
    worker::Wake,
};
use sa::{
    local_service::{Role, Server},
    time::Instant,
};

/// The socket's room for each query of `queue_limit`, in bytes. The default holds some 30,000
/// offers, which take memory only while they wait.
const ROOM: u32 = 512;

static GROUP: rcu::Cell<Arc<Group>> = rcu::Cell::new();

struct State {
    role: Role,
    member: bool,
    closed: bool,
}

#[pin_data]
pub(crate) struct Group {
    pub(crate) listener: Listener,
    owner: Arc<dyn Wake>,
    /// Its holder takes no other lock of ibsa's.
    #[pin]
    state: Mutex<State>,
    /// When the owner is to call [`Self::review`].
    due: Word,
}

impl Group {
    /// Makes the socket, which wakes `owner` for each offer. It joins with the first review.
    pub(crate) fn open(owner: Arc<dyn Wake>) -> Result<Arc<Self>> {
        let state = State {
            role: Role::default(),
            member: false,
            closed: false,
        };
        let capacity = params::queue_limit().saturating_mul(ROOM).min(1 << 30);
        let listener = Listener::new(capacity, owner.clone())?;
        let due = Word::new(Instant::NEVER.0);
        let group = pin_init!(Self { listener, owner, state <- new_mutex!(state), due });
        let group: Arc<Self> = Arc::pin_init(group, GFP_KERNEL)?;
        GROUP.set(Some(Prepared::new(group.clone(), GFP_KERNEL)?));
        Ok(group)
    }

    /// Leaves for good. No offer is queued after this returns.
    pub(crate) fn close(&self) {
        GROUP.set(None);
        self.state.lock().closed = true;
        self.review(|_| {});
    }

    pub(crate) fn due(&self) -> Instant {
        Instant(self.due.get())
    }

    /// Joins or leaves as the role says after `change`, and returns who serves. May sleep.
    pub(crate) fn review(&self, change: impl FnOnce(&mut Role)) -> Server {
        let mut state = self.state.lock();
        change(&mut state.role);
        let enabled = params::local_service() && !state.closed;
        // Without the memory to look, it is safer to stand aside for a moment.
        let others = self.listener.others_listen().unwrap_or(true);
        let (mut server, mut due) = state.role.decide(enabled, others, now());
        if state.member != (server == Server::Ibsa) {
            // Only the first join needs memory.
            match self.listener.listen(!state.member) {
                Ok(()) => state.member = !state.member,
                Err(_) => (server, due) = (Server::Paused, Some(now().after(Role::POLL))),
            }
        }
        let (before, due) = (self.due(), due.unwrap_or(Instant::NEVER));
        self.due.set(due.0);
        if due < before {
            self.owner.wake();
        }
        server
    }
}

fn get() -> Option<Arc<Group>> {
    GROUP.get(&rcu::read_lock()).cloned()
}

/// Acts on a write to the parameter `local_service`. May sleep.
pub(crate) fn switched() {
    get().inspect(|group| _ = group.review(Role::resume));
}

/// Returns who serves, and how many offers found no room. May sleep.
pub(crate) fn status() -> (Server, u32) {
    let of = |group: Arc<Group>| (group.review(|_| {}), group.listener.overruns());
    get().map_or((Server::Off, 0), of)
}
