// SPDX-License-Identifier: GPL-2.0

//! Generic netlink families whose operations run in parallel, in every network namespace.

mod message;

use crate::{
    alloc::RAW_NOWAIT,
    bindings,
    errno::{EMSGSIZE, EOPNOTSUPP},
    Device,
};
use core::{marker::PhantomData, mem::ManuallyDrop, ptr};
use kernel::{
    error::{from_result, to_result},
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
    types::Opaque,
};
use message::Buffer;

pub use message::{Message, Refusal, Request};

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

/// What serves an operation. It may sleep.
#[derive(Clone, Copy)]
pub enum Handler {
    /// Writes one reply. If that stays empty, none is sent.
    Do(fn(&Request<'_>, &mut Message<'_>) -> Result<(), Refusal>),
    /// Starts a dump.
    Dump(fn(&Request<'_>) -> Result<KBox<dyn Dump>, Refusal>),
}

/// An operation of a family.
pub struct Operation {
    /// Its number.
    pub command: u32,
    /// Whether it takes `CAP_NET_ADMIN`.
    pub privileged: bool,
    /// The attributes that a request may have, in groups. Any other gets it refused.
    pub attributes: &'static [&'static [(u32, Kind)]],
    /// What serves it.
    pub handler: Handler,
}

/// A family with one multicast group.
///
/// # Examples
///
/// ```
/// use rdma::genl::{Family, Handler, Kind, Message, Operation, Refusal, Request};
///
/// struct Echo;
///
/// fn echo(request: &Request<'_>, reply: &mut Message<'_>) -> Result<(), Refusal> {
///     let number: u32 = request.get(1)?.ok_or(Refusal(EINVAL, Some(c"no number")))?;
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

#[repr(C)]
struct RawFamily {
    raw: Opaque<bindings::genl_family>,
    /// Whether a dump was ever started.
    dumped: Atomic<bool>,
}

/// The registration of a family. Dropping it waits for the requests under way.
///
/// # Invariants
///
/// `family` is registered if `registered` is set. It points into the other fields.
pub struct Registration<F: Family> {
    family: ManuallyDrop<Pin<KBox<RawFamily>>>,
    module: &'static ThisModule,
    registered: bool,
    _operations: KVec<bindings::genl_ops>,
    _policies: KVec<KVec<bindings::nla_policy>>,
    _group: KBox<bindings::genl_multicast_group>,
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
    let attributes = || operation.attributes.iter().copied().flatten();
    // A policy of one element would count as none: any attribute would pass, and none be parsed.
    let last = attributes().fold(1, |last, &(id, _)| last.max(id as usize));
    let mut policy = KVec::from_elem(bindings::nla_policy::default(), last + 1, GFP_KERNEL)?;
    for &(id, kind) in attributes() {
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

/// A dump that is under way, and how far it has got.
type Progress = (KBox<dyn Dump>, usize);

impl<F: Family> Registration<F> {
    /// Registers the family. A dump that is under way holds a reference to `module`.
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
        let group = KBox::new(
            bindings::genl_multicast_group {
                name: name(F::GROUP)?,
                flags: 0,
            },
            GFP_KERNEL,
        )?;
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
        let family = RawFamily {
            raw: Opaque::new(family),
            dumped: Atomic::new(false),
        };

        let mut this = Self {
            family: ManuallyDrop::new(KBox::pin(family, GFP_KERNEL)?),
            module,
            registered: false,
            _operations: operations,
            _policies: policies,
            _group: group,
            _family: PhantomData,
        };
        // SAFETY: The family and all that it points to are on the heap, and outlast it.
        to_result(unsafe { bindings::genl_register_family(this.family.raw.get()) })?;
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
                bindings::genlmsg_multicast_allns(family, buffer.into_raw(), 0, 0)
            } else {
                bindings::rdma_helper_genlmsg_multicast_to_device_net(
                    family,
                    device.as_raw(),
                    buffer.into_raw(),
                )
            }
        })
    }

    fn handler(request: &Request<'_>) -> Option<Handler> {
        let found = F::OPERATIONS
            .iter()
            .find(|operation| operation.command == request.command().into());
        found.map(|operation| operation.handler)
    }

    /// # Safety
    ///
    /// Only generic netlink calls this, as a `doit` of this family.
    unsafe extern "C" fn serve(_: *mut bindings::sk_buff, info: *mut bindings::genl_info) -> c_int {
        from_result(|| {
            // SAFETY: Generic netlink passes a request to this family, and leaves it alone during
            // the call.
            let request = unsafe { Request::from_raw(info, F::OPERATIONS) };
            let Some(Handler::Do(handler)) = Self::handler(&request) else {
                return Err(EOPNOTSUPP);
            };
            let buffer = Buffer::new(bindings::GFP_KERNEL)?;
            // SAFETY: Only the reply uses the new buffer, and it ends or is dropped before that
            // goes.
            let mut reply = unsafe { request.begin_reply(buffer.as_raw(), 0)? };
            handler(&request, &mut reply).map_err(|refusal| request.refuse(refusal))?;
            if reply.is_empty() {
                return Ok(0);
            }
            reply.end();
            // SAFETY: `into_raw` gave up the buffer, which the function consumes, and `info` is
            // live.
            Ok(unsafe { bindings::rdma_helper_genlmsg_reply(buffer.into_raw(), info) })
        })
    }

    /// # Safety
    ///
    /// `callback` is that of a dump of this family, and nothing else uses it during `'a`.
    unsafe fn parts<'a>(
        callback: *mut bindings::netlink_callback,
    ) -> (Request<'a>, &'a mut *mut Progress) {
        // SAFETY: The caller guarantees exclusive use of the callback. Generic netlink keeps the
        // request in `data`, and leaves the scratch area, which starts out zeroed, to the family.
        unsafe {
            let info = &raw mut (*(*callback).data.cast::<bindings::genl_dumpit_info>()).info;
            (
                Request::from_raw(info, F::OPERATIONS),
                &mut *(&raw mut (*callback).__bindgen_anon_1).cast(),
            )
        }
    }

    /// # Safety
    ///
    /// Only generic netlink calls this, as a `start` of this family.
    unsafe extern "C" fn start(callback: *mut bindings::netlink_callback) -> c_int {
        from_result(|| {
            // SAFETY: The callback is that of a new dump of this family, and netlink runs one step
            // of a dump at a time.
            let (request, progress) = unsafe { Self::parts(callback) };
            // SAFETY: The request's family is the first field of a `repr(C)` `RawFamily`, and
            // unregistering waits for this call.
            let family = unsafe { &*request.family().cast::<RawFamily>() };
            family.dumped.store(true, Relaxed);
            let Some(Handler::Dump(handler)) = Self::handler(&request) else {
                return Err(EOPNOTSUPP);
            };
            let dump = handler(&request).map_err(|refusal| request.refuse(refusal))?;
            *progress = KBox::into_raw(KBox::new((dump, 0), GFP_KERNEL)?);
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
        // SAFETY: Netlink runs one step of a dump at a time. `start` has left its box in the
        // scratch area, and only `done` frees it.
        let (request, (dump, position)) = unsafe {
            let (request, progress) = Self::parts(callback);
            (request, &mut **progress)
        };
        // Netlink takes `EMSGSIZE` for "call again", unless the buffer is empty.
        from_result(|| loop {
            // SAFETY: Netlink lends the buffer to this call, and the message of the last turn is
            // gone.
            let mut message = unsafe { request.begin_reply(skb, bindings::NLM_F_MULTI as c_int) }
                .map_err(|_| EMSGSIZE)?;
            let Some(next) = dump.fill(&request, *position, &mut message)? else {
                return Ok(0);
            };
            message.end();
            *position = next;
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
        // Unregistering does not end a dump, which reads the family even after its `done`. It only
        // holds the module. So unless that is going, a family that was dumped must be leaked.
        // SAFETY: The pointer is null or the module that `self.module` is a static of.
        let going = unsafe { bindings::rdma_helper_module_is_going(self.module.as_ptr()) };
        if going || !self.family.dumped.load(Relaxed) {
            // SAFETY: The field is not used again, and neither a request nor a dump can reach it.
            unsafe { ManuallyDrop::drop(&mut self.family) };
        }
    }
}
