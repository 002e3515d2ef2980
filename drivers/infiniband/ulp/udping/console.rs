// SPDX-License-Identifier: GPL-2.0

//! `/dev/udping`: write one command, then read its answer from the same open file.
//!
//! ```text
//! DEVICE PORT qpn
//! DEVICE PORT ping GID|LID QPN [grh] [ALIAS]
//! DEVICE PORT ping-all GID QPN
//! DEVICE PORT pair GID
//! DEVICE PORT ping-pair QPN
//! DEVICE PORT watch GID
//! DEVICE PORT unwatch GID
//! DEVICE PORT peers
//! DEVICE PORT flood GID QPN COUNT
//! DEVICE PORT join MGID
//! DEVICE PORT ping-group
//! DEVICE PORT leave
//! ```

use crate::{endpoint::Endpoint, shared};
use core::{
    fmt,
    net::Ipv6Addr,
    str::{FromStr, SplitAsciiWhitespace},
};
use kernel::{
    fs::{File, Kiocb},
    iov::{IovIterDest, IovIterSource},
    miscdevice::{MiscDevice, MiscDeviceRegistration},
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};
use rdma::module::ModuleUse;
use sa::{
    cache::{Address, Destination},
    Gid, Lid,
};

struct Words<'a>(SplitAsciiWhitespace<'a>);

impl<'a> Words<'a> {
    fn word(&mut self) -> Result<&'a str> {
        self.0.next().ok_or(EINVAL)
    }

    fn parse<T: FromStr>(&mut self) -> Result<T> {
        self.word()?.parse().map_err(|_| EINVAL)
    }
}

fn gid(word: &str) -> Result<Gid> {
    word.parse::<Ipv6Addr>().map(Gid::from).map_err(|_| EINVAL)
}

#[derive(Default)]
struct Answer {
    text: KVec<u8>,
    read: i64,
}

impl fmt::Write for Answer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.text
            .extend_from_slice(text.as_bytes(), GFP_KERNEL)
            .map_err(|_| fmt::Error)
    }
}

fn find(name: &str, number: u32) -> Result<Arc<Endpoint>> {
    let named = |endpoint: &&Arc<Endpoint>| {
        let own = endpoint.device.name();
        own.split(|&byte| byte == 0).next() == Some(name.as_bytes()) && endpoint.number == number
    };
    shared()?
        .endpoints
        .lock()
        .iter()
        .find(named)
        .cloned()
        .ok_or(ENODEV)
}

fn run(mut words: Words<'_>, out: &mut impl fmt::Write) -> Result {
    let endpoint = find(words.word()?, words.parse()?)?;
    match words.word()? {
        "qpn" => Ok(writeln!(out, "{}", endpoint.qpn())?),
        "ping" => {
            let (peer, qpn) = (words.word()?, words.parse()?);
            let by_lid = peer.parse().map(|lid| Address::Lid(Lid(lid)));
            let mut destination =
                Destination::new(by_lid.or_else(|_| gid(peer).map(Address::Gid))?);
            for word in words.0 {
                match word {
                    "grh" => destination.force_grh = true,
                    alias => destination.scope.source = Some(gid(alias)?),
                }
            }
            Ok(writeln!(out, "{}", endpoint.ping(&destination, qpn)?)?)
        }
        "ping-all" => endpoint.ping_all(gid(words.word()?)?, words.parse()?, |slid, dlid, echo| {
            Ok(writeln!(out, "{slid} to {dlid}: {echo}")?)
        }),
        "pair" => endpoint.find_pair(gid(words.word()?)?, |slid, dlid| {
            Ok(writeln!(out, "{slid} to {dlid}")?)
        }),
        "ping-pair" => Ok(writeln!(out, "{}", endpoint.ping_pair(words.parse()?)?)?),
        "watch" => endpoint.watch(gid(words.word()?)?),
        "unwatch" => endpoint.unwatch(gid(words.word()?)?),
        "peers" => endpoint.describe_peers(out),
        "flood" => {
            let summary = endpoint.flood(gid(words.word()?)?, words.parse()?, words.parse()?)?;
            Ok(writeln!(out, "{summary}")?)
        }
        "join" => endpoint.set_group(Some(gid(words.word()?)?)),
        "ping-group" => Ok(writeln!(out, "{}", endpoint.ping_group()?)?),
        "leave" => endpoint.set_group(None),
        _ => Err(EINVAL),
    }
}

#[pin_data]
pub(crate) struct Console {
    #[pin]
    answer: Mutex<Answer>,
    _module: ModuleUse,
}

#[vtable]
impl MiscDevice for Console {
    type Ptr = Pin<KBox<Self>>;

    fn open(_: &File, _: &MiscDeviceRegistration<Self>) -> Result<Self::Ptr> {
        let _module = ModuleUse::new(shared()?.module)?;
        KBox::pin_init(
            pin_init!(Self { answer <- new_mutex!(Answer::default()), _module }),
            GFP_KERNEL,
        )
    }

    fn write_iter(kiocb: Kiocb<'_, Self::Ptr>, source: &mut IovIterSource<'_>) -> Result<usize> {
        let mut line = [0; 256];
        let line = line.get_mut(..source.len()).ok_or(EINVAL)?;
        if source.copy_from_iter(line) != line.len() {
            return Err(EFAULT);
        }
        let mut answer = Answer::default();
        let outcome = run(
            Words(core::str::from_utf8(line)?.split_ascii_whitespace()),
            &mut answer,
        );
        *kiocb.file().answer.lock() = answer;
        outcome.map(|()| line.len())
    }

    fn read_iter(kiocb: Kiocb<'_, Self::Ptr>, destination: &mut IovIterDest<'_>) -> Result<usize> {
        let Answer { text, read } = &mut *kiocb.file().get_ref().answer.lock();
        destination.simple_read_from_buffer(read, text)
    }
}
