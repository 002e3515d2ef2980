// SPDX-License-Identifier: GPL-2.0

//! Generic netlink families whose operations run in parallel, in every network namespace.

mod answer;
mod backlog;
mod deferred;
mod message;

use crate::{alloc::RAW_NOWAIT, bindings, errno::EOPNOTSUPP, Device};
use answer::Progress;
use backlog::Backlog;
use core::{marker::PhantomData, mem::ManuallyDrop, ptr};
use kernel::{
    error::{from_result, to_result},
    prelude::*,
    types::Opaque,
};
use message::SkBuff;

pub use message::{ExtAck, Message, Request};

/// The policy for one attribute of a request.
#[derive(Clone, Copy)]
#[expect(missing_docs)]
pub enum Kind {
    Flag,
    U8,
    U16,
    U32,
    U64,
    /// Text with a NUL, and at most this many bytes before it.
    Text(u16),
    /// At most this many bytes.
    Bytes(u16),
}

/// The messages of a dump.
pub trait Dump: Send {
    /// Writes the first message at or after `position`, and returns the position to continue from,
    /// or `None` at the end. If the message does not fit, this is called again with the same
    /// position.
    fn fill(
        &self,
        request: &Request<'_>,
        position: usize,
        message: &mut Message<'_>,
    ) -> Result<Option<usize>>;
}

/// The handler of an operation. Any handler may sleep briefly, but only a privileged operation's
/// handler may sleep for long. [`Dump::fill`] must never sleep for long.
#[derive(Clone, Copy)]
pub enum Handler {
    /// Writes one reply. An empty reply is not sent.
    Do(fn(&Request<'_>, &mut Message<'_>) -> Result<(), ExtAck>),
    /// Starts a dump.
    Dump(fn(&Request<'_>) -> Result<KBox<dyn Dump>, ExtAck>),
}

/// An operation of a family.
pub struct Operation {
    /// The command number.
    pub command: u32,
    /// Whether the operation needs `CAP_NET_ADMIN`. A privileged handler runs outside generic
    /// netlink's lock, as the sender returns to user space, and holds a module reference. Requests
    /// from the kernel are still served under the lock.
    pub privileged: bool,
    /// The attributes that a request may have, in groups. A request with any other attribute is
    /// rejected.
    pub attributes: &'static [&'static [(u32, Kind)]],
    /// The handler.
    pub handler: Handler,
}

impl Operation {
    fn attributes(&self) -> impl Iterator<Item = &(u32, Kind)> {
        self.attributes.iter().copied().flatten()
    }

    fn policy_len(&self) -> usize {
        // A policy of one element would mean `maxattr` 0: netlink would accept any attribute and
        // parse none.
        (self.attributes()).fold(2, |len, &(id, _)| len.max(id as usize + 1))
    }
}

/// A family with one multicast group.
///
/// # Examples
///
/// ```
/// use rdma::genl::{Family, Handler, Kind, Message, Operation, ExtAck, Request};
///
/// struct Echo;
///
/// fn echo(request: &Request<'_>, reply: &mut Message<'_>) -> Result<(), ExtAck> {
///     let number: u32 = request.get(1)?.ok_or(ExtAck(EINVAL, Some(c"no number")))?;
///     Ok(reply.put(1, &number)?)
/// }
///
/// impl Family for Echo {
///     const NAME: &'static CStr = c"echo";
///     const VERSION: u32 = 1;
///     const GROUP: &'static CStr = c"events";
///     const OPERATIONS: &'static [Operation] = &[Operation {
///         command: 1,
///         privileged: false,
///         attributes: &[&[(1, Kind::U32)]],
///         handler: Handler::Do(echo),
///     }];
/// }
/// ```
pub trait Family: 'static {
    /// The family's name.
    const NAME: &'static CStr;
    /// The family's version.
    const VERSION: u32;
    /// The name of the multicast group.
    const GROUP: &'static CStr;
    /// The family's operations.
    const OPERATIONS: &'static [Operation];
}

#[pin_data]
#[repr(C)]
struct RawFamily {
    #[pin]
    raw: Opaque<bindings::genl_family>,
    #[pin]
    backlog: Backlog,
    _operations: KVec<bindings::genl_ops>,
    _policies: KVec<KVec<bindings::nla_policy>>,
    _group: KBox<bindings::genl_multicast_group>,
}

/// The registration of a family. Dropping it waits for the handlers that run under generic
/// netlink's lock. Deferred handlers and dumps cannot be waited for, and only hold a module
/// reference. So the family's memory is freed only if the module is unloading, and is leaked
/// otherwise.
///
/// # Invariants
///
/// `family` is registered if `registered` is set. `family.raw` points into its other fields.
pub struct Registration<F: Family> {
    family: ManuallyDrop<Pin<KBox<RawFamily>>>,
    module: &'static ThisModule,
    registered: bool,
    _family: PhantomData<fn(F)>,
}

// SAFETY: Any thread can unregister a family, and the pointers lead only into its own fields.
unsafe impl<F: Family> Send for Registration<F> {}
// SAFETY: A shared reference only multicasts, for which netlink does its own locking.
unsafe impl<F: Family> Sync for Registration<F> {}

fn name(text: &CStr) -> Result<[u8; bindings::GENL_NAMSIZ as usize]> {
    let mut name = [0; bindings::GENL_NAMSIZ as usize];
    let text = text.to_bytes_with_nul();
    name.get_mut(..text.len())
        .ok_or(EINVAL)?
        .copy_from_slice(text);
    Ok(name)
}

fn policy(operation: &Operation) -> Result<KVec<bindings::nla_policy>> {
    let unknown = bindings::nla_policy::default();
    let mut policy = KVec::from_elem(unknown, operation.policy_len(), GFP_KERNEL)?;
    for &(id, kind) in operation.attributes() {
        let (kind, len) = match kind {
            Kind::Flag => (bindings::NLA_FLAG, 0),
            Kind::U8 => (bindings::NLA_U8, 0),
            Kind::U16 => (bindings::NLA_U16, 0),
            Kind::U32 => (bindings::NLA_U32, 0),
            Kind::U64 => (bindings::NLA_U64, 0),
            Kind::Text(len) => (bindings::NLA_NUL_STRING, len),
            Kind::Bytes(len) => (bindings::NLA_BINARY, len),
        };
        *policy.get_mut(id as usize).ok_or(EINVAL)? = bindings::nla_policy {
            type_: kind as u8,
            len,
            ..Default::default()
        };
    }
    Ok(policy)
}

impl<F: Family> Registration<F> {
    /// Registers the family. A dump or a privileged request holds `module` while it is under way.
    /// As in C, registering or dropping a family inside a handler deadlocks.
    pub fn new(module: &'static ThisModule) -> Result<Self> {
        let mut operations = KVec::new();
        let mut policies = KVec::new();
        for operation in F::OPERATIONS {
            let policy = policy(operation)?;
            let mut raw = bindings::genl_ops {
                cmd: operation.command.try_into()?,
                flags: if operation.privileged {
                    bindings::GENL_ADMIN_PERM as u8
                } else {
                    0
                },
                policy: policy.as_ptr(),
                maxattr: policy.len() as u32 - 1,
                ..Default::default()
            };
            match operation.handler {
                Handler::Do(_) => raw.doit = Some(Self::serve),
                Handler::Dump(_) => {
                    raw.start = Some(Self::start);
                    raw.dumpit = Some(Self::dump);
                    raw.done = Some(Self::done);
                }
            }
            operations.push(raw, GFP_KERNEL)?;
            policies.push(policy, GFP_KERNEL)?;
        }
        let mut group = KBox::new(bindings::genl_multicast_group::default(), GFP_KERNEL)?;
        group.name = name(F::GROUP)?;
        let mut family = bindings::genl_family {
            name: name(F::NAME)?,
            version: F::VERSION,
            ops: operations.as_ptr(),
            n_ops: operations.len().try_into()?,
            mcgrps: &*group,
            n_mcgrps: 1,
            module: module.as_ptr(),
            ..Default::default()
        };
        family.set_netnsok(1);
        family.set_parallel_ops(1);
        let family = pin_init!(RawFamily {
            raw: Opaque::new(family),
            backlog <- Backlog::new(module),
            _operations: operations,
            _policies: policies,
            _group: group,
        });

        let mut this = Self {
            family: ManuallyDrop::new(KBox::pin_init(family, GFP_KERNEL)?),
            module,
            registered: false,
            _family: PhantomData,
        };
        // SAFETY: The family and all that it points to are on the heap, and outlive the
        // registration.
        to_result(unsafe { bindings::rdma_helper_genl_register_family(this.family.raw.get()) })?;
        this.registered = true;
        Ok(this)
    }

    /// Sends a message to the group, in the namespaces that may use `device`, without sleeping.
    pub fn notify(
        &self,
        device: &Device,
        command: u32,
        fill: impl FnOnce(&mut Message<'_>) -> Result,
    ) -> Result {
        let family = self.family.raw.get();
        let buffer = SkBuff::new(RAW_NOWAIT)?;
        // SAFETY: Only the message uses the new buffer until it ends, and a `Registration` that
        // `new` returned is registered.
        let mut message =
            unsafe { Message::begin(buffer.as_raw(), family, (0, 0), 0, command as u8)? };
        fill(&mut message)?;
        message.end();
        let _rcu = crate::rcu::read_lock();
        // SAFETY: Both functions take over the buffer. The access check only compares its
        // namespace, so a null namespace passes exactly when devices are shared by all.
        to_result(unsafe {
            if bindings::rdma_dev_access_netns(device.as_raw(), ptr::null()) {
                bindings::rdma_helper_genlmsg_multicast_allns(family, buffer.into_raw())
            } else {
                bindings::rdma_helper_genlmsg_multicast_to_device_net(
                    family,
                    device.as_raw(),
                    buffer.into_raw(),
                )
            }
        })
    }

    /// Returns the request if it must be served now. If the backlog has taken the request, fails
    /// with `EINTR`, for which netlink sends no ack.
    ///
    /// # Safety
    ///
    /// Generic netlink is handing this family the request `info`, which lies in `skb`, and leaves
    /// it alone during `'a`.
    unsafe fn admit<'a>(
        skb: *mut bindings::sk_buff,
        info: *const bindings::genl_info,
    ) -> Result<Request<'a>> {
        // SAFETY: The caller guarantees a request to this family that is unchanged during `'a`.
        let request = unsafe { Request::from_raw(info, F::OPERATIONS)? };
        // SAFETY: The request's family is the first field of a `repr(C)` `RawFamily`, and
        // unregistering waits for this call.
        let family = unsafe { &*request.family().cast::<RawFamily>() };
        // SAFETY: The caller guarantees the context. A family that was registered is freed only
        // when its module unloads, and so never while the module is held.
        match unsafe { family.backlog.take(&request, skb) } {
            Ok(false) => Ok(request),
            Ok(true) => Err(EINTR),
            Err(ext_ack) => Err(request.set_ext_ack(ext_ack)),
        }
    }

    /// # Safety
    ///
    /// Only generic netlink calls this, as a `doit` of this family.
    unsafe extern "C" fn serve(
        skb: *mut bindings::sk_buff,
        info: *mut bindings::genl_info,
    ) -> c_int {
        from_result(|| {
            // SAFETY: Generic netlink passes a request to this family and its buffer, and leaves
            // them alone during the call.
            let request = unsafe { Self::admit(skb, info)? };
            let Handler::Do(handler) = request.operation().handler else {
                return Err(EOPNOTSUPP);
            };
            answer::reply(&request, handler).map_err(|ext_ack| request.set_ext_ack(ext_ack))?;
            Ok(0)
        })
    }

    /// Returns the request of a dump, and the slot that holds the dump's [`Progress`].
    ///
    /// # Safety
    ///
    /// `callback` is that of a dump of this family, and nothing else uses it during `'a`.
    unsafe fn parts<'a>(
        callback: *mut bindings::netlink_callback,
    ) -> (bindings::genl_info, &'a mut *mut Progress) {
        let mut info = bindings::genl_info::default();
        // SAFETY: The caller guarantees exclusive use of the callback of a dump. Generic netlink
        // leaves the scratch area, which starts out zeroed, to the family.
        unsafe {
            bindings::rdma_helper_genl_info_dump(callback, &mut info);
            (info, &mut *(&raw mut (*callback).__bindgen_anon_1).cast())
        }
    }

    /// # Safety
    ///
    /// Only generic netlink calls this, as a `start` of this family.
    unsafe extern "C" fn start(callback: *mut bindings::netlink_callback) -> c_int {
        from_result(|| {
            // SAFETY: The callback is that of a new dump of this family, whose request lies in its
            // `skb`. Netlink runs one step of a dump at a time.
            let (info, progress) = unsafe { Self::parts(callback) };
            // SAFETY: `info` is that dump's request, and outlives `request`.
            let request = unsafe { Self::admit((*callback).skb, &info)? };
            let Handler::Dump(handler) = request.operation().handler else {
                return Err(EOPNOTSUPP);
            };
            let dump = handler(&request).map_err(|ext_ack| request.set_ext_ack(ext_ack))?;
            *progress = KBox::into_raw(KBox::new(Progress::new(dump), GFP_KERNEL)?);
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// Only generic netlink calls this, between a `start` that succeeded and its `done`.
    unsafe extern "C" fn dump(
        skb: *mut bindings::sk_buff,
        callback: *mut bindings::netlink_callback,
    ) -> c_int {
        // SAFETY: Netlink runs one step of a dump at a time, and lends the buffer to this call.
        // `start` has left its box in the scratch area, and only `done` frees it.
        from_result(|| unsafe {
            let (info, progress) = Self::parts(callback);
            Ok((**progress).fill(&Request::from_raw(&info, F::OPERATIONS)?, skb))
        })
    }

    /// # Safety
    ///
    /// Only generic netlink calls this, once after each `start` that succeeded.
    unsafe extern "C" fn done(callback: *mut bindings::netlink_callback) -> c_int {
        // SAFETY: `start` has left its box in the scratch area, and this is the dump's last step.
        drop(unsafe { KBox::from_raw(*Self::parts(callback).1) });
        0
    }
}

impl<F: Family> Drop for Registration<F> {
    fn drop(&mut self) {
        if self.registered {
            // SAFETY: By the type invariant the family is registered, since the flag is set.
            unsafe { bindings::genl_unregister_family(self.family.raw.get()) };
        }
        // Unregistering does not end deferred requests, dumps (which read the family even after
        // their `done`) or the controller's policy dumps. Each of those holds a module reference,
        // so freeing the family is safe only if the module is unloading.
        // SAFETY: The pointer is null or the module that `self.module` is a static of.
        let going = unsafe { bindings::rdma_helper_module_is_going(self.module.as_ptr()) };
        if going || !self.registered {
            // SAFETY: The field is not used again, and neither a request nor a dump can reach it.
            unsafe { ManuallyDrop::drop(&mut self.family) };
        }
    }
}
