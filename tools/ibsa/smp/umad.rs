// SPDX-License-Identifier: GPL-2.0

//! QP0 through `/dev/infiniband/umad*`, as `include/uapi/rdma/ib_user_mad.h` defines it.

use anyhow::{Context, Result};
use rustix::{
    event::{poll, PollFd, PollFlags},
    io::retry_on_intr,
    ioctl::{ioctl, opcode, Opcode, Updater},
};
use sa::{mad::MAD_LEN, Lid};
use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    time::Duration,
};
use zerocopy::{byteorder::big_endian::U16, FromZeros, IntoBytes};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

/// VL15 has no flow control, so an SMP can be lost on a sound fabric.
const ATTEMPTS: u32 = 3;

/// How much longer than ib_mad to wait for its word. It gives none if the adapter fails to send.
const GRACE: Duration = Duration::from_secs(1);

/// `struct ib_user_mad_reg_req2`. All zero asks for QP0, and for replies only.
#[derive(FromBytes)]
#[repr(C, align(8))]
struct Registration {
    id: u32,
    rest: [u8; 36],
}

/// `struct ib_user_mad`, with one MAD.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Packet {
    id: u32,
    status: u32,
    timeout_ms: u32,
    retries: u32,
    length: u32,
    qpn_qkey: [u8; 8],
    lid: U16,
    rest_of_address: [u8; 34],
    mad: [u8; MAD_LEN],
}

/// A MAD agent, which ends with its file.
pub(super) struct Agent {
    file: File,
    id: u32,
    timeout_ms: u32,
}

fn device_file(device: &str, port: u32) -> Option<PathBuf> {
    let says = |folder: &Path, file, value: &str| {
        fs::read_to_string(folder.join(file)).is_ok_and(|text| text.trim_end() == value)
    };
    let mut entries = fs::read_dir("/sys/class/infiniband_mad").ok()?.flatten();
    let entry = entries.find(|entry| {
        entry.file_name().as_encoded_bytes().starts_with(b"umad")
            && says(&entry.path(), "ibdev", device)
            && says(&entry.path(), "port", &port.to_string())
    })?;
    Some(Path::new("/dev/infiniband").join(entry.file_name()))
}

/// Returns the number of a new agent on a umad file.
#[expect(unsafe_code)] // No safe call registers one.
fn register(umad: &File) -> io::Result<u32> {
    const REGISTER_AGENT2: Opcode = opcode::read_write::<Registration>(0x1b, 4);
    let mut request = Registration::new_zeroed();
    // SAFETY: IB_USER_MAD_REGISTER_AGENT2 reads and writes one `struct ib_user_mad_reg_req2`, and
    // keeps no pointer to it. `Registration` has its 40 bytes, and any value of them is valid.
    unsafe { ioctl(umad, Updater::<REGISTER_AGENT2, _>::new(&mut request)) }?;
    Ok(request.id)
}

impl Agent {
    pub fn open(device: &str, port: u32, timeout_ms: u32) -> Result<Self> {
        let path = device_file(device, port).context("ib_umad is not loaded")?;
        let file = File::options().read(true).write(true).open(&path);
        let file = file.with_context(|| format!("cannot open {}", path.display()))?;
        let id = register(&file).context("the port has no QP0")?;
        Ok(Self {
            file,
            id,
            timeout_ms,
        })
    }

    /// Sends a directed-route request, and returns the reply unless there is none in time.
    pub fn exchange(&mut self, mad: [u8; MAD_LEN]) -> Result<Option<[u8; MAD_LEN]>> {
        let request = Packet {
            id: self.id,
            timeout_ms: self.timeout_ms.div_ceil(ATTEMPTS),
            retries: ATTEMPTS - 1,
            lid: Lid::PERMISSIVE.0.into(),
            mad,
            ..Packet::new_zeroed()
        };
        let sent = self.file.write_all(request.as_bytes());
        sent.context("the adapter sends no SMP")?;
        let limit = (Duration::from_millis(self.timeout_ms.into()) + GRACE).try_into()?;
        let mut reply = Packet::new_zeroed();
        loop {
            let mut file = [PollFd::new(&self.file, PollFlags::IN)];
            if retry_on_intr(|| poll(&mut file, Some(&limit)))? == 0 {
                return Ok(None);
            }
            let length = self.file.read(reply.as_mut_bytes())?;
            // The lower half of the TID is ours. Another is that of a request given up on.
            if reply.mad[12..16] == mad[12..16] {
                let whole = reply.status == 0 && length == size_of::<Packet>();
                return Ok(whole.then_some(reply.mad));
            }
        }
    }
}
