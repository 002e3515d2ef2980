// SPDX-License-Identifier: GPL-2.0

//! `garble DEVICE` sends the module malformed requests, and fails if one is not refused as it should be.

use anyhow::{bail, ensure, Context, Result};
use ibsa_tool::{
    netlink::{Attribute, Attributes, Family, Refusal},
    uapi::{self, Operation},
};
use sa::{time::Jitter, Gid, Guid, Lid};

fn raw(number: u16) -> Attribute<Vec<u8>> {
    Attribute::new(number, "raw")
}

fn main() -> Result<()> {
    let device = std::env::args_os().nth(1).context("usage: garble DEVICE")?;
    let family = Family::open(uapi::FAMILY, uapi::VERSION)?;
    let port = || {
        Attributes::default()
            .with(uapi::DEVICE, device.clone())
            .with(uapi::PORT, 1)
    };
    let lid = || port().with(uapi::DLID, Lid(1));
    let nameless = Attributes::default().with(raw(1), b"no NUL".to_vec());

    let cases = [
        (
            Operation::PathGet,
            Attributes::default().with(uapi::DLID, Lid(1)),
            "needs a device",
        ),
        (Operation::PathGet, port(), "needs a destination"),
        (Operation::PathGet, nameless, "policy"),
        (
            Operation::PathGet,
            port().with(uapi::DLID, Lid(0xc000)),
            "no port can have",
        ),
        (
            Operation::PathGet,
            lid().with(uapi::DGID, Gid::new(1, Guid(1))),
            "not both",
        ),
        (
            Operation::PathGet,
            lid().with(uapi::TIMEOUT_MS, 0),
            "timeout",
        ),
        (
            Operation::PathGet,
            lid().with(uapi::QOS_CLASS, 0x1000),
            "out of range",
        ),
        (
            Operation::PathGet,
            lid().with(raw(999), vec![0]),
            "Unknown attribute",
        ),
        (
            Operation::PathGet,
            port().with(raw(4), vec![1; 15]),
            "length",
        ),
        (
            Operation::PathGet,
            port().with(raw(5), vec![1; 3]),
            "length",
        ),
        (
            Operation::MultipathGet,
            port().with(raw(38), vec![1; 17]),
            "ends within",
        ),
        (Operation::MultipathGet, port(), "no destinations"),
        (
            Operation::McastJoin,
            port().with(raw(40), vec![0xff; 51]),
            "whole MCMemberRecord",
        ),
        (Operation::TableGet, port(), "attribute ID"),
    ];
    for (operation, request, words) in cases {
        let Err(error) =
            family.request(operation as u8, operation.is_dump(), &request, &mut |_| {
                Ok(())
            })
        else {
            bail!("{operation:?} took a request that should fail with '{words}'");
        };
        ensure!(
            error.to_string().contains(words),
            "{operation:?}: '{error}' lacks '{words}'"
        );
    }

    // Any command, with noise in any attribute, must get an answer or a refusal.
    let (mut chance, mut refused) = (Jitter::new(1), 0);
    for round in 0..4_000u32 {
        let mut request = port().with(uapi::TIMEOUT_MS, 50);
        for _ in 0..chance.draw() % 3 {
            let length = [0, 1, 2, 4, 8, 16, 52, 201][chance.draw() as usize % 8];
            let noise: Vec<u8> = (0..length).map(|_| chance.draw() as u8).collect();
            request = request.with(raw(chance.draw() as u16 % 52), noise);
        }
        if let Err(error) = family.request(
            (round % 20) as u8,
            round / 20 % 2 == 0,
            &request,
            &mut |_| Ok(()),
        ) {
            ensure!(Refusal::errno_of(&error).is_some(), error);
            refused += 1;
        }
    }
    println!("{refused} of 4000 random requests were refused");
    Ok(())
}
