// SPDX-License-Identifier: GPL-2.0

//! The lab's virtual fabric: a daemon that switches packets between `simhca` adapters, and the
//! command that controls it. `Documentation/wire.rst` describes both.
//!
//! One lock guards the fabric. Each adapter and each connection to ibsim has a thread that blocks
//! in a read and then carries the packet all the way, so a packet never changes threads.

#[path = "../../../../rust/rdma/provider/layout.rs"]
#[expect(dead_code, reason = "the kernel uses the rest")]
mod layout;
#[path = "../../../../drivers/infiniband/sw/simhca/message.rs"]
mod message;

mod adapters;
mod bystander;
mod capture;
mod cli;
mod commands;
mod control;
mod device;
mod fabric;
mod fault;
mod filter;
mod forge;
mod forwarding;
mod function;
mod host;
mod ibsim;
mod log;
mod packet;
mod performance;
mod smp;
mod topology;

use clap::Parser;
use cli::Command;
use std::process::ExitCode;

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Start(_) => control::start(),
        Command::Serve(options) => control::serve(&options),
        _ => control::request(),
    };
    result.map_or_else(
        |error| {
            eprintln!("wire: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
