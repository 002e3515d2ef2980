// SPDX-License-Identifier: GPL-2.0

//! The local service (`RDMA_NL_LS`): answers ib_sa's path queries, and so serves unmodified ULPs.
//!
//! Each request goes straight from the socket to the worker of its port, which replies. So a ULP
//! callback that sleeps delays only its own port, as in ib_sa. Requests that name no port of ibsa
//! go to a fallback worker. Dispatching allocates no memory.

use crate::{
    ls_socket::{self, LsSocket, Replier},
    memory::now,
    port::Port,
    registry::{self, PortEntry},
};
use kernel::{prelude::*, sync::Arc};
use rdma::{
    irq_lock::IrqLock,
    local_service::{Message, Messages, Receiver},
    new_irq_lock, rcu,
    worker::{yield_now, Completion, Job, Queue, Wake, Worker},
};
use sa::local_service::{self, Disposition, PortName};

#[derive(Default)]
struct Inbox {
    messages: Messages,
    /// The socket has left the group, so no more messages arrive.
    closed: bool,
}

/// Receives the socket's messages, and routes each to a port or to the fallback worker.
#[pin_data]
struct Dispatcher {
    #[pin]
    worker: Worker<FallbackJob>,
    #[pin]
    inbox: IrqLock<Inbox>,
    /// Completes when the inbox is closed and empty.
    #[pin]
    drained: Completion,
}

impl Wake for Dispatcher {
    fn wake(&self) {
        self.worker.wake();
    }
}

/// Finds the port that a request names. Skips adapters of other network namespaces, which may have
/// the same name.
fn port_of<'a>(message: &Message, guard: &'a rcu::Guard) -> Option<&'a Port> {
    let PortName { device, number } = PortName::of(message.bytes())?;
    let name = CStr::from_bytes_until_nul(&device).ok()?;
    let is_named = |PortEntry { port_ref, .. }: &PortEntry| {
        port_ref.number == u32::from(number)
            && CStr::from_bytes_until_nul(&port_ref.device.name()) == Ok(name)
            && port_ref.device.is_in_initial_namespace()
    };
    registry::find_by(guard, &is_named)
}

impl Receiver for Dispatcher {
    fn receive(&self, message: Message) {
        let guard = rcu::read_lock();
        let stray = match port_of(&message, &guard) {
            Some(port) => port.queue_request(message).err(),
            None => Some(message),
        };
        if let Some(message) = stray {
            self.inbox.with(|inbox| inbox.messages.push(message));
            self.wake();
        }
    }
}

/// The socket and the fallback worker, which outlive every port.
pub(crate) struct Service {
    dispatcher: Arc<Dispatcher>,
    socket: Arc<LsSocket>,
}

impl Service {
    pub(crate) fn new() -> Result<Self> {
        let queue = Arc::new(Queue::new(c"ibsa_local")?, GFP_KERNEL)?;
        let dispatcher = pin_init!(Dispatcher {
            worker <- Worker::with_class(queue, rdma::lock_class!()),
            inbox <- new_irq_lock!(Inbox::default()),
            drained <- Completion::new(),
        });
        let dispatcher: Arc<Dispatcher> = Arc::pin_init(dispatcher, GFP_KERNEL)?;
        let socket = LsSocket::publish(dispatcher.clone(), dispatcher.clone())?;
        let replier = Replier::new(socket.clone()).inspect_err(|_| ls_socket::withdraw())?;
        dispatcher.worker.start(FallbackJob {
            dispatcher: dispatcher.clone(),
            replier,
        });
        Ok(Self { dispatcher, socket })
    }

    /// Joins the netlink group, so that ib_sa sends its queries here until the result is dropped.
    pub(crate) fn join(&self) -> GroupMembership {
        self.socket.set_open(true);
        GroupMembership(self.socket.clone())
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        ls_socket::withdraw();
        // Let the worker decline the remaining requests: ib_core takes replies only from a task
        // with `CAP_NET_ADMIN`, which rmmod may lack.
        self.dispatcher.inbox.with(|inbox| inbox.closed = true);
        self.dispatcher.wake();
        self.dispatcher.drained.wait();
        drop(self.dispatcher.worker.stop());
    }
}

/// Keeps the socket in the netlink group, except while another listener such as ibacm is there.
pub(crate) struct GroupMembership(Arc<LsSocket>);

impl Drop for GroupMembership {
    fn drop(&mut self) {
        self.0.set_open(false);
    }
}

/// Declines the requests that no port has taken, and polls for other listeners in the group.
struct FallbackJob {
    dispatcher: Arc<Dispatcher>,
    replier: Replier,
}

impl Job for FallbackJob {
    fn run(&mut self) -> Option<u32> {
        let socket = self.replier.socket.clone();
        if socket.due() <= now() {
            socket.review(|_| {});
        }
        let (mut messages, closed) = (self.dispatcher.inbox)
            .with(|inbox| (core::mem::take(&mut inbox.messages), inbox.closed));
        while let Some(message) = messages.pop() {
            match local_service::Message::parse(message.bytes()) {
                _ if socket.yields(&message) => {}
                Some(local_service::Message::Resolve(request)) => {
                    self.replier.reply(request.sequence, &Disposition::Decline)
                }
                Some(local_service::Message::IpResolve) => {
                    _ = socket.review(|role| role.pause(now()))
                }
                None => {}
            }
            yield_now();
        }
        if closed {
            self.dispatcher.drained.open();
        }
        socket.due().unless_never().map(|due| due.since(now()).0)
    }
}
