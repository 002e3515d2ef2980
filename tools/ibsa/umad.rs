// SPDX-License-Identifier: GPL-2.0

//! MADs through `/dev/infiniband/umad*`, as `include/uapi/rdma/ib_user_mad.h` defines it.

use crate::{port::Port, sysfs};
use anyhow::{Context, Result};
use rustix::{
    event::{poll, PollFd, PollFlags},
    io::retry_on_intr,
    ioctl::{ioctl, opcode, Opcode, Updater},
};
use sa::{
    ah::{Attributes, NextHop},
    mad::MAD_LEN,
    Gid, Lid,
};
use std::{
    fs::File,
    io::{self, Read, Write},
    time::Duration,
};
use zerocopy::{
    byteorder::big_endian::{U16, U32},
    FromBytes, FromZeros, IntoBytes,
};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

/// How much longer than its timeout to wait for the end of a request. ib_mad reports none if the
/// adapter fails to send.
const GRACE: Duration = Duration::from_secs(1);

const GSI_QKEY: u32 = 0x8001_0000;

/// `struct ib_user_mad_reg_req2`. With no class, the agent receives only replies.
#[derive(FromBytes)]
#[repr(C, align(8))]
struct Registration {
    id: u32,
    qpn: u32,
    class_to_oui: [u8; 28],
    rmpp_version: u8,
    reserved: [u8; 3],
}

/// Where a MAD goes or came from: the second half of `struct ib_user_mad_hdr`.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Address {
    qpn: U32,
    qkey: U32,
    lid: U16,
    sl: u8,
    path_bits: u8,
    grh_present: u8,
    gid_index: u8,
    hop_limit: u8,
    traffic_class: u8,
    gid: [u8; 16],
    flow_label: U32,
    pkey_index: u16,
    reserved: [u8; 6],
}

impl Address {
    /// Returns the address of a directed-route SMP.
    pub fn directed() -> Self {
        Self {
            lid: Lid::PERMISSIVE.0.into(),
            ..Self::new_zeroed()
        }
    }

    /// Returns the address of QP1 at `lid`, on SL 0.
    pub fn at(lid: Lid, pkey_index: u16) -> Self {
        Self {
            qpn: 1.into(),
            qkey: GSI_QKEY.into(),
            lid: lid.0.into(),
            pkey_index,
            ..Self::new_zeroed()
        }
    }

    /// Returns the address of a queue pair, unless the port's tables lack the source GID.
    pub fn new(to: &Attributes, qpn: u32, pkey_index: u16, tables: &sysfs::Tables) -> Option<Self> {
        let NextHop::Lid {
            dlid, path_bits, ..
        } = to.next_hop
        else {
            return None;
        };
        let mut address = Self {
            qpn: qpn.into(),
            sl: to.sl,
            path_bits,
            ..Self::at(Lid(dlid.try_into().ok()?), pkey_index)
        };
        if let Some(grh) = &to.grh {
            address.grh_present = 1;
            address.gid_index = tables.gid_index(grh.sgid)?;
            address.hop_limit = grh.hop_limit;
            address.traffic_class = grh.traffic_class;
            address.gid = grh.dgid.to_bytes();
            address.flow_label = grh.flow_label.into();
        }
        Some(address)
    }

    pub fn lid(&self) -> Lid {
        Lid(self.lid.get())
    }

    /// Returns the GID, or zero without a GRH.
    pub fn gid(&self) -> Gid {
        match self.grh_present {
            0 => Gid::ZERO,
            _ => Gid::from_bytes(self.gid),
        }
    }
}

/// `struct ib_user_mad_hdr`.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    id: u32,
    status: u32,
    timeout_ms: u32,
    retries: u32,
    length: u32,
    address: Address,
}

/// What an agent sends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Traffic {
    /// SMPs, on QP0.
    Subnet,
    /// Requests to the SA, whose RMPP transfers ib_mad splits and joins.
    Sa,
    /// Any other class of QP1.
    General,
}

/// The number of an agent within its [`Umad`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Agent(u32);

/// The end of a request.
pub struct Ended {
    pub agent: Agent,
    /// The lower half of the transaction ID. ib_umad owns the upper half.
    pub tid: u32,
    /// The sender and the whole MAD, or none after a timeout.
    pub reply: Option<(Address, Vec<u8>)>,
}

/// The umad file of a port. Its agents end with it.
pub struct Umad(File);

impl Umad {
    pub fn open(port: &Port) -> Result<Self> {
        let path = sysfs::umad_file(port).context("ib_umad is not loaded")?;
        let file = File::options().read(true).write(true).open(&path);
        let file = file.with_context(|| format!("cannot open {}", path.display()))?;
        Ok(Self(file))
    }

    #[expect(unsafe_code)] // No safe call registers an agent.
    pub fn register(&self, traffic: Traffic) -> io::Result<Agent> {
        const REGISTER_AGENT2: Opcode = opcode::read_write::<Registration>(0x1b, 4);
        let mut request = Registration {
            qpn: (traffic != Traffic::Subnet).into(),
            rmpp_version: (traffic == Traffic::Sa).into(),
            ..Registration::new_zeroed()
        };
        // SAFETY: IB_USER_MAD_REGISTER_AGENT2 reads and writes one `struct ib_user_mad_reg_req2`,
        // and keeps no pointer to it. `Registration` has its 40 bytes, and any value of them is
        // valid.
        unsafe { ioctl(&self.0, Updater::<REGISTER_AGENT2, _>::new(&mut request)) }?;
        Ok(Agent(request.id))
    }

    /// Sends a request up to `attempts` times within `timeout_ms`.
    pub fn send(
        &self,
        agent: Agent,
        to: Address,
        mad: &[u8],
        timeout_ms: u32,
        attempts: u32,
    ) -> io::Result<()> {
        let header = Header {
            id: agent.0,
            status: 0,
            // Zero would mean that no reply is due.
            timeout_ms: timeout_ms.div_ceil(attempts).max(1),
            retries: attempts - 1,
            length: 0,
            address: to,
        };
        (&self.0).write_all(&[header.as_bytes(), mad].concat())
    }

    /// Waits at most `limit` for the end of a request.
    pub fn receive(&self, limit: Duration) -> Result<Option<Ended>> {
        let limit = limit.try_into()?;
        let mut file = [PollFd::new(&self.0, PollFlags::IN)];
        if retry_on_intr(|| poll(&mut file, Some(&limit)))? == 0 {
            return Ok(None);
        }
        let mut bytes = vec![0; size_of::<Header>() + MAD_LEN];
        let header = |bytes: &[u8]| Header::read_from_prefix(bytes).ok().map(|(first, _)| first);
        let length = match (&self.0).read(&mut bytes) {
            // An RMPP transfer stays queued, and the header has its length.
            Err(error) if error.raw_os_error() == Some(libc::ENOSPC) => {
                bytes.resize(header(&bytes).map_or(0, |first| first.length as usize), 0);
                (&self.0).read(&mut bytes)
            }
            length => length,
        };
        bytes.truncate(length.context("cannot receive a MAD")?);
        let header = header(&bytes).context("ib_umad gave no header")?;
        bytes.drain(..size_of::<Header>());
        let tid = bytes.get(12..16).context("ib_umad gave no MAD")?;
        Ok(Some(Ended {
            agent: Agent(header.id),
            tid: u32::from_be_bytes(tid.try_into()?),
            reply: (header.status == 0).then_some((header.address, bytes)),
        }))
    }

    /// Waits for the end of a request that was sent with `timeout_ms`.
    pub fn await_end(&self, timeout_ms: u32) -> Result<Option<Ended>> {
        self.receive(Duration::from_millis(timeout_ms.into()) + GRACE)
    }
}
