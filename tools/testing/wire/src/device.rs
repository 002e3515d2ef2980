// SPDX-License-Identifier: GPL-2.0

//! One adapter in `simhca.ko`.

use crate::{
    layout::{Envelope, Identity, PortState},
    message::{self, Header, READ_SIZE},
};
use anyhow::{Context, Result};
use clap::ValueEnum;
use std::{
    fs::File,
    io::{self, ErrorKind, Read, Write},
};
use zerocopy::{FromBytes, IntoBytes};

/// The port events of `enum ib_event_type`.
#[derive(Clone, Copy, ValueEnum)]
pub enum Event {
    PortActive = 9,
    PortError = 10,
    LidChange = 11,
    PkeyChange = 12,
    SmChange = 13,
    Reregister = 17,
    GidChange = 18,
}

/// What a port tells the daemon.
pub enum Sent<'a> {
    Packet(Envelope, &'a [u8]),
    IsSm(bool),
}

pub struct Device(File);

impl Device {
    pub fn create(identity: &Identity) -> Result<Self> {
        let file = File::options().read(true).write(true).open("/dev/simhca");
        let device = Self(file.context("cannot open /dev/simhca; is simhca loaded?")?);
        device.write(message::CREATE, 0, identity.as_bytes(), &[])?;
        Ok(device)
    }

    fn write(&self, kind: u16, port: u16, first: &[u8], rest: &[u8]) -> io::Result<()> {
        let header = Header {
            kind,
            port,
            length: (first.len() + rest.len()) as u32,
        };
        (&self.0).write_all(&[header.as_bytes(), first, rest].concat())
    }

    pub fn set_port(&self, port: u16, state: &PortState) -> io::Result<()> {
        self.write(message::SET_PORT, port, state.as_bytes(), &[])
    }

    pub fn register(&self) -> io::Result<()> {
        self.write(message::REGISTER, 0, &[], &[])
    }

    pub fn unregister(&self) -> io::Result<()> {
        self.write(message::UNREGISTER, 0, &[], &[])
    }

    pub fn dispatch(&self, port: u16, event: Event) -> io::Result<()> {
        self.write(message::EVENT, port, (event as u32).as_bytes(), &[])
    }

    pub fn flush_events(&self) -> io::Result<()> {
        self.write(message::FLUSH_EVENTS, 0, &[], &[])
    }

    pub fn receive(&self, port: u16, envelope: &Envelope, payload: &[u8]) -> io::Result<()> {
        self.write(message::PACKET, port, envelope.as_bytes(), payload)
    }

    /// Passes on what each port sends, until the adapter is unregistered.
    pub fn listen(&self, mut handle: impl FnMut(u16, Sent<'_>)) -> io::Result<()> {
        let mut buffer = vec![0; READ_SIZE];
        loop {
            let mut rest = match (&self.0).read(&mut buffer) {
                Ok(0) => return Ok(()),
                Ok(length) => &buffer[..length],
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return Err(error),
            };
            while let Ok((header, tail)) = Header::read_from_prefix(rest) {
                let body;
                (body, rest) = tail
                    .split_at_checked(header.length as usize)
                    .ok_or(ErrorKind::InvalidData)?;
                match (header.kind, Envelope::read_from_prefix(body)) {
                    (message::PACKET, Ok((envelope, payload))) => {
                        handle(header.port, Sent::Packet(envelope, payload));
                    }
                    (message::IS_SM, _) => handle(header.port, Sent::IsSm(body == [1])),
                    _ => return Err(ErrorKind::InvalidData.into()),
                }
            }
        }
    }
}
