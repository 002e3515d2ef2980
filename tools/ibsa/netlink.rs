// SPDX-License-Identifier: GPL-2.0

//! A blocking client of one generic netlink family.

use anyhow::{bail, Context, Result};
use netlink_packet_core::{
    DoneBuffer, ErrorBuffer, NetlinkBuffer, NLMSG_DONE, NLMSG_ERROR, NLM_F_ACK, NLM_F_DUMP,
    NLM_F_REQUEST,
};
use netlink_sys::{protocols::NETLINK_GENERIC, Socket};
use std::{fmt, io};

mod attribute;

pub use attribute::{Attribute, Attributes, Value};

const HEADER_LEN: usize = size_of::<libc::nlmsghdr>();
const GENL_HEADER_LEN: usize = size_of::<libc::genlmsghdr>();

/// The family that names the others. Its number is also that of its multicast group.
const CONTROLLER: u16 = libc::GENL_ID_CTRL as u16;
const FAMILY_ID: Attribute<u16> = Attribute::new(1, "FAMILY_ID");
const FAMILY_NAME: Attribute<String> = Attribute::new(2, "FAMILY_NAME");
const GROUPS: Attribute<Vec<u8>> = Attribute::new(7, "MCAST_GROUPS");
const GROUP_NAME: Attribute<String> = Attribute::new(1, "MCAST_GRP_NAME");
const GROUP_ID: Attribute<u32> = Attribute::new(2, "MCAST_GRP_ID");
const ACK_MESSAGE: Attribute<String> = Attribute::new(1, "MSG");

/// The kernel's "no".
#[derive(Debug)]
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

enum Message {
    Data {
        family: u16,
        command: u8,
        attributes: Attributes,
    },
    End(Result<(), Refusal>),
}

impl Message {
    fn parse(message: &NetlinkBuffer<&[u8]>) -> Result<Self> {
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
            family => {
                let (header, attributes) = payload
                    .split_first_chunk::<GENL_HEADER_LEN>()
                    .context("a netlink message is truncated")?;
                let attributes = Attributes::parse(attributes)?;
                return Ok(Self::Data {
                    family,
                    command: header[0],
                    attributes,
                });
            }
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
    groups: Attributes,
}

impl Family {
    /// Finds the family `name`. Fails with `ENOENT` if the kernel has none.
    pub fn open(name: &str, version: u8) -> Result<Self> {
        let mut socket = Socket::new(NETLINK_GENERIC).context("cannot open a netlink socket")?;
        socket.bind_auto()?;
        socket.set_ext_ack(true)?;
        socket.set_cap_ack(true)?;
        let controller = Self {
            socket,
            id: CONTROLLER,
            version: 1,
            groups: Attributes::default(),
        };
        let question = Attributes::default().with(FAMILY_NAME, name.to_owned());
        let mut replies = controller.request(libc::CTRL_CMD_GETFAMILY as u8, false, &question)?;
        let family = replies.pop().unwrap_or_default();
        Ok(Self {
            id: family.need(FAMILY_ID)?,
            version,
            groups: Attributes::parse(&family.get(GROUPS).unwrap_or_default())?,
            ..controller
        })
    }

    /// Sends a request and returns all its replies. The kernel's "no" is a [`Refusal`].
    pub fn request(&self, command: u8, dump: bool, with: &Attributes) -> Result<Vec<Attributes>> {
        let genl_header: [u8; GENL_HEADER_LEN] = [command, self.version, 0, 0];
        let mut bytes = [&[0; HEADER_LEN][..], &genl_header, &with.emit()?].concat();
        let length = bytes.len().try_into()?;
        let mut header = NetlinkBuffer::new(&mut bytes);
        header.set_length(length);
        header.set_message_type(self.id);
        header.set_flags(NLM_F_REQUEST | if dump { NLM_F_DUMP } else { NLM_F_ACK });
        self.socket.send(&bytes, 0)?;

        // The kernel works inside `send` and `recv`, so there is nothing to wait for. It does not
        // answer a request that a signal ended with EINTR, and waiting then would never end.
        let mut replies = Vec::new();
        loop {
            let datagram = match self.receive(libc::MSG_DONTWAIT) {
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
                    Message::Data { attributes, .. } => replies.push(attributes),
                    Message::End(outcome) => return Ok(outcome.map(|()| replies)?),
                }
            }
        }
    }

    /// Joins a multicast group. The socket is then good for [`Self::listen`] only.
    pub fn subscribe(&self, name: &str) -> Result<()> {
        for group in self.groups.values() {
            let group = Attributes::parse(group)?;
            if group.need(GROUP_NAME)? == name {
                self.socket.add_membership(CONTROLLER.into())?;
                return self
                    .socket
                    .add_membership(group.need(GROUP_ID)?)
                    .map_err(|error| {
                        let errno = error.raw_os_error().unwrap_or(libc::EIO);
                        Refusal {
                            errno,
                            message: None,
                        }
                        .into()
                    });
            }
        }
        bail!("the module has no multicast group {name}")
    }

    /// Waits for notifications.
    pub fn listen(&self) -> Result<Vec<Notification>> {
        let datagram = match self.receive(0) {
            Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => {
                return Ok(vec![Notification::Overrun])
            }
            datagram => datagram?,
        };
        let notification = |message| match message {
            Message::Data {
                family, attributes, ..
            } if family == self.id => Some(Notification::Message(attributes)),
            Message::Data {
                command,
                attributes,
                ..
            } => {
                let gone = i32::from(command) == libc::CTRL_CMD_DELFAMILY;
                (gone && attributes.get(FAMILY_ID) == Some(self.id))
                    .then_some(Notification::Unregistered)
            }
            Message::End(_) => None,
        };
        Ok(split(&datagram)?
            .into_iter()
            .filter_map(notification)
            .collect())
    }

    fn receive(&self, flags: libc::c_int) -> io::Result<Vec<u8>> {
        // Netlink makes no datagram of a dump larger than 32 KiB, and ibsa's messages are small.
        let mut datagram = Vec::with_capacity(1 << 16);
        self.socket.recv(&mut datagram, flags)?;
        Ok(datagram)
    }
}

fn split(mut datagram: &[u8]) -> Result<Vec<Message>> {
    let mut messages = Vec::new();
    while !datagram.is_empty() {
        let message = NetlinkBuffer::new_checked(datagram)?;
        messages.push(Message::parse(&message)?);
        let length = (message.length() as usize).next_multiple_of(4);
        datagram = datagram.get(length..).unwrap_or_default();
    }
    Ok(messages)
}
