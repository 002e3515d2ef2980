// SPDX-License-Identifier: GPL-2.0

//! ibsim: its process, its console, and the datagrams of its `include/ibsim.h`.

use crate::{packet::PERMISSIVE_LID, topology::Topology};
use anyhow::{ensure, Context, Result};
use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram},
    },
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};
use zerocopy::{
    big_endian::{U16, U32, U64},
    FromZeros, IntoBytes,
};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

pub struct Ibsim {
    process: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Ibsim {
    /// Starts it on `topology`, of which `text` is ibsim's copy.
    pub fn start(topology: &Topology, text: &str) -> Result<Self> {
        const FILE: &str = "/run/wire.topology";
        fs::write(FILE, text).context(FILE)?;
        let (nodes, switches, ports) = topology.size();
        // Left without its console, ibsim would spin for ever.
        let mut process = Command::new("setpriv")
            .args(["--pdeathsig", "KILL", "ibsim", "-s"])
            .args([
                format!("-N{nodes}"),
                format!("-S{switches}"),
                format!("-P{ports}"),
            ])
            .arg(FILE)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot run setpriv")?;
        let (input, output) = process
            .stdin
            .take()
            .zip(process.stdout.take())
            .context("no pipes")?;
        let mut ibsim = Self {
            process,
            input,
            output: BufReader::new(output),
        };
        ibsim.read_to_prompt()?;
        // The first prompt comes before the sockets exist.
        ibsim.console("")?;
        Ok(ibsim)
    }

    fn read_to_prompt(&mut self) -> Result<String> {
        let mut text = Vec::new();
        loop {
            ensure!(
                self.output.read_until(b' ', &mut text)? > 0,
                "ibsim has ended"
            );
            if let Some(output) = text.strip_suffix(b"sim> ") {
                return Ok(String::from_utf8_lossy(output).into_owned());
            }
        }
    }

    pub fn console(&mut self, line: &str) -> Result<String> {
        ensure!(
            line.len() < 126 && !line.contains('\n'),
            "ibsim takes one line of 125 bytes"
        );
        self.input.write_all(format!("{line}\n").as_bytes())?;
        let output = self.read_to_prompt()?;
        // Complaints are single lines, and have no other mark.
        let complains = output.starts_with("# ") && output.lines().count() == 1;
        ensure!(
            !complains && !output.ends_with("unknown - skipped\n"),
            "ibsim: {}",
            output.trim()
        );
        Ok(output)
    }

    pub fn stop(&mut self) -> Result<()> {
        self.process.kill()?;
        self.process.wait()?;
        Ok(())
    }
}

/// `struct sim_request`.
#[repr(C)]
#[derive(Clone, FromBytes, Immutable, IntoBytes)]
pub struct Smp {
    pub dlid: U16,
    _after_dlid: u16,
    pub slid: U16,
    _after_slid: u16,
    _qpns: [U32; 2],
    /// Not 0 if ibsim hands back a packet that it could not deliver.
    pub lost: U32,
    _padding: u32,
    length: U64,
    pub mad: [u8; 256],
}

impl Smp {
    pub fn new(dlid: u16, mad: [u8; 256]) -> Self {
        // ibsim routes the response by the source LID, and puts in the host's own for 0.
        let slid = if dlid == PERMISSIVE_LID { dlid } else { 0 };
        Self {
            dlid: dlid.into(),
            slid: slid.into(),
            length: 256.into(),
            mad,
            ..Self::new_zeroed()
        }
    }
}

/// `struct sim_ctl`.
#[repr(C)]
#[derive(FromBytes, Immutable, IntoBytes)]
struct Control {
    magic: u32,
    client: u32,
    request: u32,
    length: u32,
    data: [u8; 64],
}

#[derive(Clone, Copy)]
pub enum Request {
    Connect = 1,
    PortInfo = 8,
    SetIsSm = 9,
    Pkeys = 10,
}

/// A connection to one host of the simulated fabric.
pub struct Client {
    id: u32,
    control: UnixDatagram,
    packets: Listener,
}

pub struct Listener(UnixDatagram);

impl Listener {
    pub fn next(&self) -> Result<Smp> {
        let mut smp = Smp::new_zeroed();
        self.0.recv(smp.as_mut_bytes())?;
        Ok(smp)
    }
}

/// ibsim's socket names include their NUL.
fn address(name: &str) -> Result<SocketAddr> {
    Ok(SocketAddr::from_abstract_name(format!("sim:{name}\0"))?)
}

impl Client {
    pub fn connect(node: &str) -> Result<Self> {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        let name = NEXT.fetch_add(1, Ordering::Relaxed);
        ensure!(
            node.len() < 32,
            "ibsim cannot attach to a host with so long a name: {node}"
        );
        let control = UnixDatagram::bind_addr(&address(&format!("ctl{name}"))?)?;
        control.connect_addr(&address("ctl")?)?;
        control.set_read_timeout(Some(Duration::from_secs(60)))?;
        let packets = Listener(UnixDatagram::bind_addr(&address(&format!("in{name}"))?)?);
        let mut client = Self {
            id: 0,
            control,
            packets,
        };
        let info = [[name, 0, 0].as_bytes(), node.as_bytes()].concat();
        let reply = client
            .ask(Request::Connect, &info)
            .context("there can be 10 ports in all")?;
        client.id.as_mut_bytes().copy_from_slice(&reply[..4]);
        client
            .packets
            .0
            .connect_addr(&address(&format!("out{}", client.id))?)?;
        Ok(client)
    }

    pub fn ask(&self, request: Request, data: &[u8]) -> Result<[u8; 64]> {
        let mut control = Control {
            magic: 0xdead_beef,
            client: self.id,
            request: request as u32,
            length: 64,
            data: [0; 64],
        };
        control.data[..data.len()].copy_from_slice(data);
        self.control.send(control.as_bytes())?;
        self.control.recv(control.as_mut_bytes())?;
        ensure!(control.request == request as u32, "ibsim refused");
        Ok(control.data)
    }

    pub fn send(&self, smp: &Smp) -> Result<()> {
        self.packets.0.send(smp.as_bytes())?;
        Ok(())
    }

    pub fn listener(&self) -> Result<Listener> {
        Ok(Listener(self.packets.0.try_clone()?))
    }
}
