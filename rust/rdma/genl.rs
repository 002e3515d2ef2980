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
use message::Buffer;

pub use message::{ExtAck, Message, Request};

/// What an attribute of a request must look like.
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
    /// Writes the message at `position` or the first one after it, and returns where to go on.
    /// Returns none at the end. A message that did not fit is asked for again.
    fn fill(
        &self,
        request: &Request<'_>,
        position: usize,
        message: &mut Message<'_>,
    ) -> Result<Option<usize>>;
}

/// What serves an operation. It may sleep, but only that of a privileged operation may do so for
/// long. [`Dump::fill`] never may.
#[derive(Clone, Copy)]
pub enum Handler {
    /// Writes one reply. If that stays empty, none is sent.
    Do(fn(&Request<'_>, &mut Message<'_>) -> Result<(), ExtAck>),
    /// Starts a dump.
    Dump(fn(&Request<'_>) -> Result<KBox<dyn Dump>, ExtAck>),
}

/// An operation of a family.
pub struct Operation {
    /// Its number.
    pub command: u32,
    /// Whether it takes `CAP_NET_ADMIN`. Its handler then runs outside generic netlink's lock, on
    /// the sender's way back to user space, and holds the module. A sender in the kernel has no
    /// such way, and is served under the lock.
    pub privileged: bool,
    /// The attributes that a request may have, in groups. Any other gets it refused.
    pub attributes: &'static [&'static [(u32, Kind)]],
    /// What serves it.
    pub handler: Handler,
}

impl Operation {
    fn attributes(&self) -> impl Iterator<Item = &(u32, Kind)> {
        self.attributes.iter().copied().flatten()
    }

    fn policy_len(&self) -> usize {
        // A policy of one element would count as none: any attribute would pass, and none be
        // parsed.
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
    /// Its name.
    const NAME: &'static CStr;
    /// Its version.
    const VERSION: u32;
    /// The name of its group.
    const GROUP: &'static CStr;
    /// Its operations.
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
/// netlink's lock. The others, and dumps, hold the module. If that is not going, the family's
/// memory is therefore leaked.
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
    let (mut name, text) = (
        [0; bindings::GENL_NAMSIZ as usize],
        text.to_bytes_with_nul(),
    );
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
    pub fn new(module: &'static ThisModule) -> Result<Self> {
        let (mut operations, mut policies) = (KVec::new(), KVec::new());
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
        // SAFETY: The family and all that it points to are on the heap, and outlast it.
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
        let (family, buffer) = (self.family.raw.get(), Buffer::new(RAW_NOWAIT)?);
        // SAFETY: Only the message uses the new buffer until it ends, and a `Registration` that
        // `new` returned is registered.
        let mut message =
            unsafe { Message::begin(buffer.as_raw(), family, (0, 0), 0, command as u8)? };
        fill(&mut message)?;
        message.end();
        let _rcu = crate::rcu::read_lock();
        // SAFETY: Both functions take over the buffer. The access check only compares its
        // namespace, so one that no device is in passes exactly when devices are shared by all.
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

    /// Returns a request that is to be served at once. Gives `EINTR`, for which netlink sends no
    /// ack, if it has gone to the backlog.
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
        // when its module goes, which nothing then holds.
        match unsafe { family.backlog.take(&request, skb) } {
            Ok(false) => Ok(request),
            Ok(true) => Err(EINTR),
            Err(refusal) => Err(request.refuse(refusal)),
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
            answer::reply(&request, handler).map_err(|refusal| request.refuse(refusal))?;
            Ok(0)
        })
    }

    /// Returns the request of a dump, and the place of its progress.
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
            let dump = handler(&request).map_err(|refusal| request.refuse(refusal))?;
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
        // Unregistering ends neither the backlog nor a dump, which reads the family even after its
        // `done`, nor the controller's dump of the policies. Those only hold the module.
        // SAFETY: The pointer is null or the module that `self.module` is a static of.
        let going = unsafe { bindings::rdma_helper_module_is_going(self.module.as_ptr()) };
        if going || !self.registered {
            // SAFETY: The field is not used again, and neither a request nor a dump can reach it.
            unsafe { ManuallyDrop::drop(&mut self.family) };
        }
    }
}
