// SPDX-License-Identifier: GPL-2.0

//! The daemon's life, and the socket that commands reach it by.
//!
//! A request is the working directory and the arguments, separated by NULs. A reply is a byte that
//! is 0 for success, and then the output or the error.

use crate::{
    adapters,
    cli::{Add, Command, Start},
    commands,
    fabric::{Fabric, Shared},
};
use anyhow::{bail, ensure, Context, Result};
use clap::Parser;
use std::{
    env,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Write},
    net::Shutdown,
    os::unix::{
        net::{UnixListener, UnixStream},
        process::CommandExt,
    },
    path::Path,
    process::{self, Stdio},
    thread,
};

const SOCKET: &str = "/run/wire.sock";
const LOG: &str = "/run/wire.log";
const DEFAULT_ADAPTERS: usize = 3;

pub fn start() -> Result<()> {
    ensure!(
        UnixStream::connect(SOCKET).is_err(),
        "the daemon runs already"
    );
    let mut daemon = process::Command::new(env::current_exe()?)
        .arg("serve")
        .args(env::args_os().skip(2))
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(File::create(LOG).context(LOG)?)
        .process_group(0)
        .spawn()?;
    let ready = daemon.stdout.take().context("no pipe to the daemon")?;
    if BufReader::new(ready).read_line(&mut String::new())? == 0 {
        daemon.wait()?;
        bail!(
            "the daemon did not start:\n{}",
            fs::read_to_string(LOG)?.trim_end()
        );
    }
    Ok(())
}

pub fn serve(options: &Start) -> Result<()> {
    let fabric = Fabric::start(&options.topology)?;
    let count = match options.nodes.len() {
        0 => fabric
            .lock()
            .topology
            .linked_hosts()
            .count()
            .clamp(1, DEFAULT_ADAPTERS),
        count => count,
    };
    for index in 0..count {
        let nodes = options.nodes.get(index).cloned().into_iter().collect();
        adapters::add(
            &fabric,
            &Add {
                name: format!("sim{index}"),
                nodes,
                ..Add::default()
            },
        )?;
    }
    // A daemon that was killed leaves its socket behind.
    let _ = fs::remove_file(SOCKET);
    let listener = UnixListener::bind(SOCKET).context(SOCKET)?;
    println!("ready");
    for stream in listener.incoming() {
        let fabric = fabric.clone();
        // Removing an adapter can wait for packets that only a later command releases.
        thread::spawn(move || {
            if let Err(error) = stream.and_then(|stream| answer(&fabric, stream)) {
                eprintln!("wire: a command was cut off: {error}");
            }
        });
    }
    Ok(())
}

fn answer(fabric: &Shared, mut stream: UnixStream) -> io::Result<()> {
    let request = io::read_to_string(&stream)?;
    let Some((folder, arguments)) = request.split_once('\0') else {
        return Ok(());
    };
    let command = Command::try_parse_from(arguments.split('\0'));
    let stop = matches!(command, Ok(Command::Stop));
    let result = command
        .map_err(anyhow::Error::from)
        .and_then(|command| commands::run(fabric, command, Path::new(folder)));
    let reply = result.map_or_else(|error| format!("\x01{error:#}"), |text| format!("\0{text}"));
    let sent = stream.write_all(reply.as_bytes());
    if stop {
        let _ = fs::remove_file(SOCKET);
        process::exit(0);
    }
    sent
}

/// Has the daemon run this process's command line.
pub fn request() -> Result<()> {
    let mut stream =
        UnixStream::connect(SOCKET).context("cannot reach the daemon; see `wire start`")?;
    let mut words = vec![env::current_dir().unwrap_or_default().display().to_string()];
    words.extend(env::args_os().map(|word| word.to_string_lossy().into_owned()));
    stream.write_all(words.join("\0").as_bytes())?;
    stream.shutdown(Shutdown::Write)?;
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply)?;
    match reply.split_first() {
        Some((0, output)) => match io::stdout().write_all(output) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            result => Ok(result?),
        },
        Some((_, error)) => bail!("{}", String::from_utf8_lossy(error)),
        None => bail!("the daemon did not answer; see {LOG}"),
    }
}
