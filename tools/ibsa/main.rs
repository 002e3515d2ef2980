// SPDX-License-Identifier: GPL-2.0

//! The entry point of the `ibsa` command.

#![forbid(unsafe_code)]

use ibsa_tool::{arguments::Arguments, command, output::Output};
use std::{env, process::ExitCode};

fn main() -> ExitCode {
    let arguments = Arguments::read(env::args_os()).unwrap_or_else(|error| error.exit());
    let mut output = Output::new(arguments.options.json);
    if let Err(error) = command::run(arguments, &mut output) {
        output.fail(&error);
    }
    output.status()
}
