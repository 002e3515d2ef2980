// SPDX-License-Identifier: GPL-2.0

//! ibsa's socket in `RDMA_NL_GROUP_LS`, the netlink group to which ib_sa sends its path queries.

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

/// Bytes of receive buffer for each query of `queue_limit`. By default the buffer holds about
/// 30,000 requests. Only queued requests take memory.
const BYTES_PER_QUERY: u32 = 512;

static SOCKET: rcu::Cell<Arc<LsSocket>> = rcu::Cell::new();

#[derive(Default)]
struct GroupState {
    role: Role,
    member: bool,
    /// The module has finished loading, and is not unloading.
    open: bool,
}

#[pin_data]
pub(crate) struct LsSocket {
    listener: Listener,
    owner: Arc<dyn Wake>,
    /// No other lock of ibsa's is taken under this mutex.
    #[pin]
    state: Mutex<GroupState>,
    /// Held while ib_sa's local service timeout is set, so that updates from two ports stay in
    /// order.
    #[pin]
    wait: Mutex<KernelWait>,
    /// When `owner` must next call [`Self::review`].
    due: Word,
}

impl LsSocket {
    /// Creates the socket without joining the group. [`get`] returns it until [`withdraw`].
    pub(crate) fn publish(receiver: Arc<dyn Receiver>, owner: Arc<dyn Wake>) -> Result<Arc<Self>> {
        let capacity = params::queue_limit()
            .saturating_mul(BYTES_PER_QUERY)
            .min(1 << 30);
        let listener = Listener::new(capacity, receiver)?;
        let socket = pin_init!(Self {
            listener,
            owner,
            state <- new_mutex!(GroupState::default()),
            wait <- new_mutex!(KernelWait::default()),
            due: Word::new(Instant::NEVER.0),
        });
        let socket: Arc<Self> = Arc::pin_init(socket, GFP_KERNEL)?;
        SOCKET.set(Some(Prepared::new(socket.clone(), GFP_KERNEL)?));
        Ok(socket)
    }

    /// Allows the socket to join the group, or makes it leave. No message arrives after leaving.
    pub(crate) fn set_open(&self, open: bool) {
        self.state.lock().open = open;
        self.review(|_| {});
    }

    pub(crate) fn due(&self) -> Instant {
        Instant(self.due.get())
    }

    /// Applies `change` to the role, then joins or leaves the group as the role requires. Returns
    /// who serves ib_sa now. May sleep.
    pub(crate) fn review(&self, change: impl FnOnce(&mut Role)) -> Server {
        let mut state = self.state.lock();
        change(&mut state.role);
        let enabled = params::local_service() && state.open;
        // If the check fails for lack of memory, assume another listener until the next poll.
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

    /// Returns whether another listener must answer `message`. ibsa then stays silent, because
    /// ib_sa acts on the first reply, even if that declines. May sleep.
    pub(crate) fn yields(&self, message: &Message) -> bool {
        message.is_shared() && self.review(|_| {}) == Server::Other
    }
}

/// Sends one worker's replies to ib_sa. The ULP's callback runs inside the send, and may sleep.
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
        // If the send fails, ib_sa asks the SA itself after its local service timeout.
        let _ = self.sender.send(&self.socket.listener, reply.as_bytes());
    }

    /// Extends ib_sa's local service timeout to cover a request made at `oldest`. Returns when to
    /// call this again.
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

/// Returns the socket, unless the module is loading or unloading.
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

/// Returns who serves ib_sa, and how many requests overran the receive buffer. May sleep.
pub(crate) fn status() -> (Server, u32) {
    let of = |socket: Arc<LsSocket>| (socket.review(|_| {}), socket.listener.overruns());
    get().map_or((Server::Off, 0), of)
}
