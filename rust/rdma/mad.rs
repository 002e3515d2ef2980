// SPDX-License-Identifier: GPL-2.0

//! MAD agents: for the SA class with the kernel's RMPP, and for single MADs of the CM's class.
//! Nothing here waits for reclaim.

mod received;

use crate::{
    ah::{AhAttr, RawAh},
    alloc::{NOWAIT, RAW_NOWAIT},
    bindings,
    client::Attached,
    worker::Wake,
};
use core::ptr::{self, NonNull};
use kernel::{
    error::{from_err_ptr, to_result},
    new_spinlock,
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{Arc, SpinLock},
    time::{Delta, Instant, Monotonic},
};

pub use received::Received;

/// The size of the common, RMPP and SA headers.
pub const HEADER_LEN: usize = bindings::IB_MGMT_SA_HDR as usize;
const DATA_LEN: usize = bindings::IB_MGMT_SA_DATA as usize;
/// How many unsolicited MADs can be queued. Further MADs are dropped, and their sender retries.
const MAX_UNSOLICITED: usize = 1024;

/// Where a MAD goes.
#[derive(Clone)]
pub struct Peer {
    ah: Arc<RawAh>,
    qpn: u32,
    pkey_index: u16,
}

/// A MAD to send.
pub struct Outgoing<'a> {
    /// The common, RMPP and SA headers.
    pub header: &'a [u8; HEADER_LEN],
    /// At most one MAD's worth of data.
    pub data: &'a [u8],
    /// How long to wait for a reply. Zero means that no reply is expected.
    pub timeout_ms: u32,
    /// Comes back in [`Event::Ended`].
    pub tag: u32,
}

/// What an agent has to report.
pub enum Event {
    /// A send has completed. Each successful [`Agent::post`] gives exactly one such event.
    Ended {
        /// From [`Outgoing::tag`].
        tag: u32,
        /// The reply, or `ETIMEDOUT`, or why the MAD was not sent. `ENODATA` if no reply was
        /// expected.
        reply: Result<Received>,
        /// The time from posting to completion.
        elapsed: Delta,
    },
    /// An unsolicited MAD arrived, with the method that the agent listens for.
    Request(Received),
}

/// A posted send, or an unsolicited MAD.
///
/// # Invariants
///
/// `buffer` is valid while the value is in [`Queues::posted`].
struct Item {
    buffer: *mut bindings::ib_mad_send_buf,
    /// Keeps the address handle alive during the send. `None` for an unsolicited MAD.
    peer: Option<Peer>,
    tag: u32,
    at: Instant<Monotonic>,
    elapsed: Delta,
    mad: Result<Received>,
}

// SAFETY: The pointer is dereferenced only under the agent's lock, and any thread can free a send
// buffer. The other fields are `Send`.
unsafe impl Send for Item {}

/// An item's node moves from `posted` to `ready`, so completing a send allocates nothing.
#[derive(Default)]
struct Queues {
    posted: RBTree<usize, Item>,
    ready: RBTree<usize, Item>,
    serial: usize,
    /// `ready` holds `unsolicited` received MADs and `ended` completed sends.
    unsolicited: usize,
    ended: usize,
    /// How many completed sends can wait without a wake-up.
    slack: usize,
}

impl Queues {
    fn is_due(&self) -> bool {
        self.ended > self.slack
    }
}

#[pin_data]
struct AgentContext {
    /// ib_mad calls its handlers in process context only.
    #[pin]
    queues: SpinLock<Queues>,
    owner: Arc<dyn Wake>,
}

/// An agent on a port's general services QP. Dropping it sleeps.
///
/// # Examples
///
/// ```
/// use rdma::mad::{Agent, Event, Outgoing, Peer, HEADER_LEN};
///
/// fn ask(agent: &mut Agent, sa: &Peer, header: &[u8; HEADER_LEN], data: &[u8]) -> Result {
///     agent.post(sa, &Outgoing { header, data, timeout_ms: 1000, tag: 7 })
/// }
///
/// /// Runs when the agent has woken its owner.
/// fn collect(agent: &mut Agent) {
///     while let Some(event) = agent.next_event() {
///         if let Event::Ended { tag, reply: Ok(reply), .. } = event {
///             pr_info!("LID {} answered request {}\n", reply.slid(), tag);
///         }
///     }
/// }
/// ```
///
/// # Invariants
///
/// `raw` is registered, with `shared` as its context.
pub struct Agent {
    raw: NonNull<bindings::ib_mad_agent>,
    shared: Arc<AgentContext>,
    device: Attached,
}

// SAFETY: ib_mad lets any thread post on an agent and unregister it.
unsafe impl Send for Agent {}

impl Agent {
    /// Registers an agent, which wakes `owner` when it has an event.
    ///
    /// The agent receives replies, and unsolicited MADs with the method `listen`. Only one agent on
    /// a port can listen for a method. ib_mad allows a listening agent 16 outstanding requests, and
    /// any other agent 128.
    pub fn new(
        device: Attached,
        port: u32,
        listen: Option<u8>,
        owner: Arc<dyn Wake>,
    ) -> Result<Self> {
        Self::register(
            device,
            port,
            listen,
            bindings::IB_MGMT_RMPP_VERSION as u8,
            owner,
        )
    }

    /// Registers an agent that only receives replies, and has no RMPP. ib_mad lets only agents
    /// without RMPP send MADs of the CM class.
    pub fn without_rmpp(device: Attached, port: u32, owner: Arc<dyn Wake>) -> Result<Self> {
        Self::register(device, port, None, 0, owner)
    }

    fn register(
        device: Attached,
        port: u32,
        listen: Option<u8>,
        rmpp_version: u8,
        owner: Arc<dyn Wake>,
    ) -> Result<Self> {
        let shared = pin_init!(AgentContext { queues <- new_spinlock!(Queues::default()), owner });
        let shared = Arc::pin_init(shared, GFP_KERNEL)?;
        let mut request = bindings::ib_mad_reg_req {
            mgmt_class: bindings::IB_MGMT_CLASS_SUBN_ADM as u8,
            mgmt_class_version: bindings::IB_SA_CLASS_VERSION as u8,
            ..Default::default()
        };
        if let Some(method) = listen.map(usize::from) {
            *request.method_mask.get_mut(method / 64).ok_or(EINVAL)? = 1 << (method % 64);
        }
        // SAFETY: The device is attached, the function checks the port and copies the request,
        // and `shared` is kept until the agent is unregistered.
        let raw = from_err_ptr(unsafe {
            bindings::ib_register_mad_agent(
                device.as_raw(),
                port,
                bindings::IB_QPT_GSI,
                if listen.is_some() {
                    &mut request
                } else {
                    ptr::null_mut()
                },
                rmpp_version,
                Some(Self::on_send),
                Some(Self::on_receive),
                Arc::as_ptr(&shared).cast_mut().cast(),
                0,
            )
        })?;
        Ok(Self {
            raw: NonNull::new(raw).ok_or(ENOMEM)?,
            shared,
            device,
        })
    }

    /// Creates an address handle for a destination, without sleeping.
    pub fn peer(&self, attr: &AhAttr<'_>, qpn: u32, pkey_index: u16) -> Result<Peer> {
        // SAFETY: The QP and its domain are ib_mad's, which keeps them until the clients that
        // registered after it, as ours did, have let go of the device.
        let ah = unsafe { RawAh::new(&self.device, (*(*self.raw.as_ptr()).qp).pd, attr)? };
        Ok(Peer {
            ah: Arc::new(ah, NOWAIT)?,
            qpn,
            pkey_index,
        })
    }

    /// Creates the destination for a response to `request`.
    pub fn sender_of(&self, request: &Received) -> Result<Peer> {
        let mut attr = AhAttr::zeroed();
        let (wc, grh) = request.origin();
        // SAFETY: The agent is registered, the device attached, and `request` keeps `wc` and `grh`.
        // The reference that the function leaves in `attr` is to an entry of this device.
        to_result(unsafe {
            let port = (*self.raw.as_ptr()).port_num.into();
            bindings::ib_init_ah_attr_from_wc(self.device.as_raw(), port, wc, grh, attr.as_raw())
        })?;
        self.peer(&attr, wc.src_qp, wc.pkey_index)
    }

    /// Returns the agent's `hi_tid`. ib_mad routes a reply by the upper 32 bits of its transaction
    /// ID, so every request must carry this value there.
    pub fn tid_prefix(&self) -> u32 {
        // SAFETY: By the type invariant the agent is registered, and its `hi_tid` is fixed then.
        unsafe { (*self.raw.as_ptr()).hi_tid }
    }

    /// Sends a MAD of the SA's or the CM's class once, as an RMPP transfer if its header says so.
    pub fn post(&mut self, peer: &Peer, mad: &Outgoing<'_>) -> Result {
        const MGMT_CLASS: usize = 1;
        const RMPP_TYPE: usize = 25;
        const RMPP_FLAGS: usize = 26;
        // Restrict the class, because ib_mad trusts the header. It would answer a directed-route
        // SMP itself, with a work completion on its stack, which a `Received` would outlive.
        let classes = [bindings::IB_MGMT_CLASS_SUBN_ADM, bindings::IB_MGMT_CLASS_CM];
        if !classes.contains(&mad.header[MGMT_CLASS].into()) {
            return Err(EINVAL);
        }
        let rmpp = u32::from(mad.header[RMPP_FLAGS]) & bindings::IB_MGMT_RMPP_FLAG_ACTIVE != 0;
        // ib_mad takes any other type for its own ACK, STOP or ABORT. It frees such a buffer
        // without calling the send handler, so `posted` would keep a dangling pointer.
        if rmpp && u32::from(mad.header[RMPP_TYPE]) != bindings::IB_MGMT_RMPP_TYPE_DATA {
            return Err(EINVAL);
        }
        // SAFETY: `peer` keeps the handle, whose device never changes.
        let foreign = unsafe { (*peer.ah.as_raw()).device } != self.device.as_raw();
        if foreign || mad.data.len() > DATA_LEN || (rmpp && mad.data.is_empty()) {
            return Err(EINVAL);
        }
        let node = kernel::rbtree::RBTreeNodeReservation::new(NOWAIT)?;
        // SAFETY: By the type invariant the agent is registered, and the lengths fit one MAD.
        let buffer = from_err_ptr(unsafe {
            bindings::ib_create_send_mad(
                self.raw.as_ptr(),
                peer.qpn,
                peer.pkey_index,
                rmpp.into(),
                HEADER_LEN as c_int,
                if rmpp { mad.data.len() } else { DATA_LEN } as c_int,
                RAW_NOWAIT,
                bindings::IB_MGMT_BASE_VERSION as u8,
            )
        })?;

        let item = Item {
            buffer,
            peer: Some(peer.clone()),
            tag: mad.tag,
            at: Instant::now(),
            elapsed: Delta::ZERO,
            mad: Err(crate::errno::ENODATA),
        };
        let mut queues = self.shared.queues.lock();
        queues.serial = queues.serial.wrapping_add(1);
        let serial = queues.serial;
        queues.posted.insert(node.into_node(serial, item));
        drop(queues);

        // SAFETY: The buffer is ours until it is posted: `&mut self` keeps `abort_all` away. It
        // has room for the header and for the data, behind the header or in its one segment. The
        // item keeps the handle until the send is over.
        let status = unsafe {
            let header = (*buffer).mad.cast::<u8>();
            let data = if rmpp {
                bindings::ib_get_rmpp_segment(buffer, 1).cast()
            } else {
                header.add(HEADER_LEN)
            };
            header.copy_from_nonoverlapping(mad.header.as_ptr(), HEADER_LEN);
            data.copy_from_nonoverlapping(mad.data.as_ptr(), mad.data.len());
            (*buffer).ah = peer.ah.as_raw();
            (*buffer).timeout_ms = mad.timeout_ms.try_into().unwrap_or(c_int::MAX);
            (*buffer).context[0] = ptr::without_provenance_mut(serial);
            bindings::ib_post_send_mad(buffer, ptr::null_mut())
        };
        to_result(status).inspect_err(|_| {
            let item = self.shared.queues.lock().posted.remove_node(&serial);
            drop(item);
            // SAFETY: A buffer that failed to post is still ours, and no item names it any more.
            unsafe { bindings::ib_free_send_mad(buffer) };
        })
    }

    /// Cancels all outstanding sends. Each still gives its [`Event::Ended`].
    pub fn abort_all(&mut self) {
        for item in self.shared.queues.lock().posted.values() {
            // SAFETY: The item is in `posted`, and the function neither sleeps nor calls back.
            unsafe { bindings::ib_modify_mad(item.buffer, 0) };
        }
    }

    /// Wakes the owner only once more than `slack` sends have completed. The default is zero. With
    /// any other value, the owner must poll for the remaining completions.
    pub fn set_slack(&mut self, slack: usize) {
        let mut queues = self.shared.queues.lock();
        queues.slack = slack;
        let due = queues.is_due();
        drop(queues);
        if due {
            self.shared.owner.wake();
        }
    }

    /// Takes the next event.
    pub fn next_event(&mut self) -> Option<Event> {
        let mut queues = self.shared.queues.lock();
        let (_, node) = queues.ready.cursor_front_mut()?.remove_current();
        let (_, item) = node.to_key_value();
        queues.unsolicited -= usize::from(item.peer.is_none());
        queues.ended -= usize::from(item.peer.is_some());
        drop(queues);
        match item.peer {
            Some(_) => Some(Event::Ended {
                tag: item.tag,
                reply: item.mad,
                elapsed: item.elapsed,
            }),
            None => item.mad.ok().map(Event::Request),
        }
    }

    /// # Safety
    ///
    /// Only ib_mad calls this, for an agent of this type. It hands over `wc`, and for a reply it
    /// lends the request as `buffer`.
    unsafe extern "C" fn on_receive(
        agent: *mut bindings::ib_mad_agent,
        buffer: *mut bindings::ib_mad_send_buf,
        wc: *mut bindings::ib_mad_recv_wc,
    ) {
        // SAFETY: The caller hands over `wc`. The agent's context is its `AgentContext`, which is
        // kept until unregistering has waited for this call.
        let (shared, received) = unsafe {
            (
                &*(*agent).context.cast::<AgentContext>(),
                Received::from_raw(wc),
            )
        };
        if !buffer.is_null() {
            // SAFETY: The caller lends the buffer: `on_send` frees it, and comes after this.
            let serial = unsafe { (*buffer).context[0] }.addr();
            if let Some(item) = shared.queues.lock().posted.get_mut(&serial) {
                item.mad = Ok(received);
            }
            return;
        }

        let mut queues = shared.queues.lock();
        queues.serial = queues.serial.wrapping_add(1);
        let item = Item {
            buffer,
            peer: None,
            tag: 0,
            at: Instant::now(),
            elapsed: Delta::ZERO,
            mad: Ok(received),
        };
        if queues.unsolicited < MAX_UNSOLICITED {
            if let Ok(node) = RBTreeNode::new(queues.serial, item, NOWAIT) {
                queues.ready.insert(node);
                queues.unsolicited += 1;
            }
        }
        drop(queues);
        shared.owner.wake();
    }

    /// # Safety
    ///
    /// Only ib_mad calls this, once for each buffer that an agent of this type posted.
    unsafe extern "C" fn on_send(
        agent: *mut bindings::ib_mad_agent,
        wc: *mut bindings::ib_mad_send_wc,
    ) {
        // SAFETY: `wc` is valid during the call. The agent's context is its `AgentContext`, and
        // unregistering waits until the buffer is freed, below.
        let (shared, buffer, status) = unsafe {
            (
                &*(*agent).context.cast::<AgentContext>(),
                (*wc).send_buf,
                (*wc).status,
            )
        };
        // SAFETY: The completion gives the buffer back to this agent, and it is not freed yet.
        let serial = unsafe { (*buffer).context[0] }.addr();
        let mut queues = shared.queues.lock();
        if let Some(item) = queues.posted.get_mut(&serial) {
            item.elapsed = item.at.elapsed();
            if item.mad.is_err() {
                item.mad = Err(match status {
                    bindings::IB_WC_SUCCESS => crate::errno::ENODATA,
                    bindings::IB_WC_RESP_TIMEOUT_ERR => crate::errno::ETIMEDOUT,
                    _ => EIO,
                });
            }
        }
        if let Some(node) = queues.posted.remove_node(&serial) {
            queues.ready.insert(node);
            queues.ended += 1;
        }
        let due = queues.is_due();
        drop(queues);
        if due {
            shared.owner.wake();
        }
        // SAFETY: The buffer is ours, and its item has left `posted`.
        unsafe { bindings::ib_free_send_mad(buffer) };
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        // SAFETY: By the type invariant the agent is registered. This cancels every send and waits
        // for the handlers, before `shared` and the attachment go.
        unsafe { bindings::ib_unregister_mad_agent(self.raw.as_ptr()) }
    }
}
