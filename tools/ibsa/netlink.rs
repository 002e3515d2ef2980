// SPDX-License-Identifier: GPL-2.0

//! A blocking client of one generic netlink family.

use anyhow::{bail, Context, Result};
use netlink_packet_core::{
    DoneBuffer, Emitable, ErrorBuffer, NetlinkBuffer, NLMSG_DONE, NLMSG_ERROR, NLM_F_ACK,
    NLM_F_DUMP, NLM_F_REQUEST,
};
use netlink_packet_generic::{GenlBuffer, GenlHeader};
use netlink_sys::{protocols::NETLINK_GENERIC, Socket};
use std::{fmt, io};

mod attribute;
mod controller;
pub mod nldev;

pub use attribute::{Attribute, Attributes, Value};
use controller::Description;

const HEADER_LEN: usize = size_of::<libc::nlmsghdr>();
const ACK_MESSAGE: Attribute<String> = Attribute::new(1, "MSG");

/// The kernel's "no".
#[derive(Clone, Debug)]
pub struct Refusal {
    pub errno: i32,
    /// What the extended ack says.
    pub message: Option<String>,
}

impl Refusal {
    /// Returns the errno behind `error`, if the kernel gave one.
    pub fn errno_of(error: &anyhow::Error) -> Option<i32> {
        error.downcast_ref::<Self>().map(|refusal| refusal.errno)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.message {
            Some(message) => f.write_str(message),
            None => io::Error::from_raw_os_error(self.errno).fmt(f),
        }
    }
}

impl std::error::Error for Refusal {}

/// What a multicast group delivers.
pub enum Notification {
    Message(Attributes),
    /// The socket's buffer was full, and messages were lost.
    Overrun,
    /// The family is no more.
    Unregistered,
}

enum Message<'a> {
    Data { family: u16, payload: &'a [u8] },
    End(Result<(), Refusal>),
}

impl<'a> Message<'a> {
    fn parse(message: &NetlinkBuffer<&'a [u8]>) -> Result<Self> {
        let payload = message.payload();
        let (code, extended_ack) = match message.message_type() {
            NLMSG_DONE => {
                let done = DoneBuffer::new_checked(payload)?;
                (done.code(), done.extended_ack())
            }
            NLMSG_ERROR => {
                // Of the request, a capped ack repeats only the header.
                let error = ErrorBuffer::new_checked(payload)?;
                let extended_ack = error.payload().get(HEADER_LEN..).unwrap_or_default();
                (error.code().map_or(0, i32::from), extended_ack)
            }
            family => return Ok(Self::Data { family, payload }),
        };
        Ok(Self::End(match code {
            0 => Ok(()),
            _ => Err(Refusal {
                errno: code.saturating_abs(),
                message: Attributes::parse(extended_ack)?.get(ACK_MESSAGE),
            }),
        }))
    }
}

/// A socket that speaks to one family.
pub struct Family {
    socket: Socket,
    id: u16,
    version: u8,
    description: Description,
}

impl Family {
    /// Finds the family `name`. Fails with `ENOENT` if the kernel has none.
    pub fn open(name: &str, version: u8) -> Result<Self> {
        let mut socket = Socket::new(NETLINK_GENERIC).context("cannot open a netlink socket")?;
        socket.bind_auto()?;
        socket.set_ext_ack(true)?;
        socket.set_cap_ack(true)?;
        let question = controller::question(name);
        send(&socket, controller::ID, NLM_F_ACK, &question)?;
        let mut description = None;
        replies(&socket, &mut |payload| {
            Description::parse(payload).map(|parsed| description = Some(parsed))
        })?;
        let description = description.context("the kernel did not describe the netlink family")?;
        Ok(Self {
            socket,
            id: description.id()?,
            version,
            description,
        })
    }

    /// Sends a request, and passes each reply to `take`. The kernel's "no" is a [`Refusal`].
    pub fn request(
        &self,
        command: u8,
        dump: bool,
        with: &Attributes,
        take: &mut dyn FnMut(Attributes) -> Result<()>,
    ) -> Result<()> {
        let header = GenlHeader {
            cmd: command,
            version: self.version,
        };
        let mut payload = vec![0; header.buffer_len()];
        header.emit(&mut payload);
        payload.extend(with.emit()?);
        let flags = if dump { NLM_F_DUMP } else { NLM_F_ACK };
        send(&self.socket, self.id, flags, &payload)?;
        replies(&self.socket, &mut |payload| take(attributes(payload)?))
    }

    /// Joins a multicast group. The socket is then good for [`Self::listen`] only.
    pub fn subscribe(&self, name: &str) -> Result<()> {
        let group = (self.description.group(name))
            .with_context(|| format!("the module has no multicast group {name}"))?;
        self.socket.add_membership(controller::ID.into())?;
        Ok(self.socket.add_membership(group).map_err(|error| Refusal {
            errno: error.raw_os_error().unwrap_or(libc::EIO),
            message: None,
        })?)
    }

    /// Waits for notifications.
    pub fn listen(&self) -> Result<Vec<Notification>> {
        let datagram = match receive(&self.socket, 0) {
            Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => {
                return Ok(vec![Notification::Overrun])
            }
            datagram => datagram?,
        };
        let notification = |message| match message {
            Message::Data { family, payload } if family == self.id => {
                Some(attributes(payload).map(Notification::Message))
            }
            // The controller also tells of other families, which need not be understood.
            Message::Data { payload, .. } => Description::parse(payload)
                .is_ok_and(|news| news.removes(self.id))
                .then_some(Ok(Notification::Unregistered)),
            Message::End(_) => None,
        };
        let messages = split(&datagram)?.into_iter();
        messages.filter_map(notification).collect()
    }
}

fn attributes(payload: &[u8]) -> Result<Attributes> {
    Attributes::parse(GenlBuffer::new_checked(payload)?.payload())
}

fn send(socket: &Socket, family: u16, flags: u16, payload: &[u8]) -> Result<()> {
    let mut bytes = [&[0; HEADER_LEN], payload].concat();
    let length = bytes.len().try_into()?;
    let mut header = NetlinkBuffer::new(&mut bytes);
    header.set_length(length);
    header.set_message_type(family);
    header.set_flags(NLM_F_REQUEST | flags);
    socket.send(&bytes, 0)?;
    Ok(())
}

/// Reads the replies to the request that was just sent.
fn replies(socket: &Socket, take: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
    // The kernel works inside `send` and `recv`, so there is nothing to wait for. It does not
    // answer a request that a signal ended with EINTR, and waiting then would never end.
    let mut taken = Ok(());
    loop {
        let datagram = match receive(socket, libc::MSG_DONTWAIT) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                bail!(Refusal {
                    errno: libc::EINTR,
                    message: None
                })
            }
            datagram => datagram?,
        };
        for message in split(&datagram)? {
            match message {
                Message::Data { payload, .. } => {
                    // The rest is still read, or the next request would get it.
                    taken = taken.and_then(|()| take(payload));
                }
                Message::End(outcome) => return taken.and(Ok(outcome?)),
            }
        }
    }
}

fn receive(socket: &Socket, flags: libc::c_int) -> io::Result<Vec<u8>> {
    // Netlink makes no datagram of a dump larger than 32 KiB, and ibsa's messages are small.
    let mut datagram = Vec::with_capacity(1 << 16);
    socket.recv(&mut datagram, flags)?;
    Ok(datagram)
}

fn split(mut datagram: &[u8]) -> Result<Vec<Message<'_>>> {
    let mut messages = Vec::new();
    while !datagram.is_empty() {
        let message = NetlinkBuffer::new_checked(datagram)?;
        messages.push(Message::parse(&message)?);
        let length = (message.length() as usize).next_multiple_of(4);
        datagram = datagram.get(length..).unwrap_or_default();
    }
    Ok(messages)
}
