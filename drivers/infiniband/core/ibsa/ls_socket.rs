// SPDX-License-Identifier: GPL-2.0

//! ibsa's socket in the netlink group to which the kernel's own SA client sends its path queries.

use crate::{memory::now, params};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};
use rdma::{
    local_service::{Listener, Message, Receiver, Sender},
    rcu::{self, Prepared, Word},
    worker::Wake,
};
use sa::{
    local_service::{Disposition, Extension, KernelWait, Reply, Role, Server},
    time::Instant,
};

/// The socket's room for each query of `queue_limit`, in bytes. The default holds some 30,000
/// requests, which take memory only while they wait.
const ROOM: u32 = 512;

static SOCKET: rcu::Cell<Arc<LsSocket>> = rcu::Cell::new();

#[derive(Default)]
struct State {
    role: Role,
    member: bool,
    /// The module is neither coming nor going.
    open: bool,
}

#[pin_data]
pub(crate) struct LsSocket {
    listener: Listener,
    owner: Arc<dyn Wake>,
    /// Its holder takes no other lock of ibsa's.
    #[pin]
    state: Mutex<State>,
    /// Held while the wait is set, so that the settings of two ports keep their order.
    #[pin]
    wait: Mutex<KernelWait>,
    /// When the owner is to call [`Self::review`].
    due: Word,
}

impl LsSocket {
    /// Makes the socket, outside the group. It lasts until [`withdraw`].
    pub(crate) fn publish(receiver: Arc<dyn Receiver>, owner: Arc<dyn Wake>) -> Result<Arc<Self>> {
        let capacity = params::queue_limit().saturating_mul(ROOM).min(1 << 30);
        let listener = Listener::new(capacity, receiver)?;
        let socket = pin_init!(Self {
            listener,
            owner,
            state <- new_mutex!(State::default()),
            wait <- new_mutex!(KernelWait::default()),
            due: Word::new(Instant::NEVER.0),
        });
        let socket: Arc<Self> = Arc::pin_init(socket, GFP_KERNEL)?;
        SOCKET.set(Some(Prepared::new(socket.clone(), GFP_KERNEL)?));
        Ok(socket)
    }

    /// Lets the socket join the group, or has it leave. After that no message comes.
    pub(crate) fn set_open(&self, open: bool) {
        self.state.lock().open = open;
        self.review(|_| {});
    }

    pub(crate) fn due(&self) -> Instant {
        Instant(self.due.get())
    }

    /// Joins or leaves as the role says after `change`, and returns who serves. May sleep.
    pub(crate) fn review(&self, change: impl FnOnce(&mut Role)) -> Server {
        let mut state = self.state.lock();
        change(&mut state.role);
        let enabled = params::local_service() && state.open;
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
        let before = self.due();
        let due = due.unwrap_or(Instant::NEVER);
        self.due.set(due.0);
        if due < before {
            self.owner.wake();
        }
        server
    }

    /// Returns whether a message is another listener's to answer. Even a decline would take it from
    /// that listener. May sleep.
    pub(crate) fn yields(&self, message: &Message) -> bool {
        message.is_shared() && self.review(|_| {}) == Server::Other
    }
}

/// One worker's way to ib_core. A ULP's callback runs within a reply, and may sleep.
pub(crate) struct Replier {
    pub(crate) socket: Arc<LsSocket>,
    sender: Sender,
    extension: Extension,
}

impl Replier {
    pub(crate) fn new(socket: Arc<LsSocket>) -> Result<Self> {
        Ok(Self {
            socket,
            sender: Sender::new(Reply::LONGEST as u16)?,
            extension: Extension::default(),
        })
    }

    pub(crate) fn reply(&mut self, sequence: u32, disposition: &Disposition) {
        let reply = Reply::to(sequence, disposition);
        // Should this ever fail, the kernel asks the SA when its wait is over.
        let _ = self.sender.send(&self.socket.listener, reply.as_bytes());
    }

    /// Has the kernel wait long enough for a request that it made at `oldest`. Returns when to call
    /// this again.
    pub(crate) fn extend_wait(&mut self, oldest: Option<Instant>) -> Option<Instant> {
        let before = self.extension;
        self.extension = before.review(oldest, now());
        if self.extension != before {
            let mut wait = self.socket.wait.lock();
            if let Some(timeout) = wait.change(before, self.extension) {
                let request = Reply::set_timeout(timeout);
                let _ = self.sender.send(&self.socket.listener, request.as_bytes());
            }
        }
        oldest.map(|oldest| self.extension.deadline(oldest))
    }
}

/// Returns the socket, unless the module is coming or going.
pub(crate) fn get() -> Option<Arc<LsSocket>> {
    SOCKET.get(&rcu::read_lock()).cloned()
}

pub(crate) fn withdraw() {
    SOCKET.set(None);
}

/// Acts on a write to the parameter `local_service`. May sleep.
pub(crate) fn switched() {
    get().inspect(|socket| _ = socket.review(Role::resume));
}

/// Returns who serves, and how many requests found no room. May sleep.
pub(crate) fn status() -> (Server, u32) {
    let of = |socket: Arc<LsSocket>| (socket.review(|_| {}), socket.listener.overruns());
    get().map_or((Server::Off, 0), of)
}
