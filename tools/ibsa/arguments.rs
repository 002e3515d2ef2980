// SPDX-License-Identifier: GPL-2.0

//! The command line. Help, man pages and completions are all made from these definitions.

use crate::{
    address::{self, number},
    destination::{Destination, List},
    options::{Options, Scope},
    output::escape,
};
use clap::{
    error::{ContextValue, ErrorKind},
    Args, CommandFactory, Parser, Subcommand, ValueEnum,
};
use sa::{Gid, Guid, Mtu, PKey, Rate, Selector};
use std::{ffi::OsString, path::PathBuf};

const NOTES: &str = "\
A DEST is a LID (12 or 0xc), the GUID of a port or a node (0x0002c90300a1b2c3 or \
0002:c903:00a1:b2c3), a GID (fe80::2:c903:a1:b2c3), an IPoIB address (192.0.2.7, 2001:db8::7 or \
fe80::202:c903:a1:b2c3%ib0), an IPoIB hardware address, or a name: one of the node-name-map, a \
host name, or a node description or its host part, in either case. Lists such as node[01-64] and \
a,b are taken too, and so are ADDRESS@o2ib, server:/path and host:port.

Without the module, ports, ping, why, path, multipath, lookup, trace and fabric use ib_umad.

Anybody may run ports, stats, monitor and the lists of cache, mcast and alias. Whatever reaches \
the fabric or changes state needs CAP_NET_ADMIN.

The exit status is 0 on success, 1 if anything failed and 2 for a wrong command line.";

/// Show what the kernel knows of an InfiniBand fabric, and ask its SA
#[derive(Parser)]
#[command(name = "ibsa", version, after_help = NOTES)]
pub struct Arguments {
    #[command(flatten)]
    pub options: Options,
    #[command(subcommand)]
    pub command: Command,
}

/// Escapes the words of the command line that a usage error repeats.
fn with_plain_words(mut error: clap::Error) -> clap::Error {
    let context = Vec::from_iter(error.context().map(|(kind, value)| (kind, value.clone())));
    for (kind, value) in context {
        let plain = match value {
            ContextValue::String(word) => ContextValue::String(escape(&word)),
            ContextValue::StyledStrs(tips) => {
                let tips = tips.iter().map(|tip| escape(&tip.to_string()).into());
                ContextValue::StyledStrs(tips.collect())
            }
            other => other,
        };
        error.insert(kind, plain);
    }
    error
}

impl Arguments {
    /// Reads a command line, and takes the port's number out of `-C DEVICE/PORT`.
    pub fn read(words: impl IntoIterator<Item = OsString>) -> Result<Self, clap::Error> {
        let mut arguments = Self::try_parse_from(words).map_err(with_plain_words)?;
        let options = &mut arguments.options;
        let Some((device, port)) = options.device.as_deref().and_then(|c| c.split_once('/')) else {
            return Ok(arguments);
        };
        let wrong = |why: String| Self::command().error(ErrorKind::ValueValidation, escape(&why));
        let port = number::<u32, 0, 255>(port)
            .map_err(|why| wrong(format!("invalid port in '-C {device}/{port}': {why}")))?;
        if let Some(other) = options.port.filter(|&other| other != port) {
            return Err(wrong(format!(
                "'-C {device}/{port}' and '-P {other}' name different ports"
            )));
        }
        (options.device, options.port) = (Some(device.to_owned()), Some(port));
        Ok(arguments)
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// List the local ports, and what each knows of its SA
    Ports(Ports),
    /// Test the paths to ports, which need to run nothing for that
    Ping(Ping),
    /// Tell why a port cannot be reached, and what to do about it
    Why(Why),
    /// Show the path that the kernel uses to a port
    Path {
        #[command(flatten)]
        scope: Scope,
        /// Names, host lists, IPoIB addresses, LIDs, GUIDs or GIDs
        #[arg(required = true)]
        dest: Vec<List>,
    },
    /// Show the address handle attributes that a sender gets
    Ah {
        #[command(flatten)]
        scope: Scope,
        /// Have a GRH even where none is needed
        #[arg(long)]
        grh: bool,
        /// Names, host lists, IPoIB addresses, LIDs, GUIDs or GIDs
        #[arg(required = true)]
        dest: Vec<List>,
    },
    /// Find all paths between several sources and destinations
    Multipath(Multipath),
    /// List, join and leave multicast groups
    Mcast {
        #[command(subcommand)]
        action: Option<Mcast>,
    },
    /// List, add and delete alias GUIDs
    Alias {
        #[command(subcommand)]
        action: Option<Alias>,
    },
    /// Find out who is behind a name or an address
    Lookup(Lookup),
    /// Follow the route to a port, and show its bottleneck and its error counters
    Trace {
        /// Start at this port [default: the local one]
        #[arg(long, value_name = "SOURCE")]
        from: Option<Destination>,
        /// Compare with the SA's path in this partition
        #[arg(long, value_parser = address::pkey)]
        pkey: Option<PKey>,
        /// Names, host lists, IPoIB addresses, LIDs, GUIDs or GIDs
        #[arg(required = true)]
        dest: Vec<List>,
    },
    /// List, draw, save or compare the subnet's nodes and links
    Fabric(Fabric),
    /// Show, flush or fill the path cache
    Cache {
        #[command(subcommand)]
        action: Option<Cache>,
    },
    /// Show each port's counters and the SA's latency
    Stats {
        /// Print Prometheus's text format
        #[arg(long, conflicts_with = "json")]
        prometheus: bool,
    },
    /// Print port events, notices and invalidations as they happen
    Monitor {
        /// Exit after this many events
        #[arg(short = 'n', long, value_name = "N")]
        count: Option<usize>,
    },
    /// Print completions for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write the man pages into a folder
    #[command(hide = true)]
    Man { folder: PathBuf },
}

#[derive(Args)]
pub struct Ports {
    /// First ask the SA of each active port, and fail unless all answer
    #[arg(long)]
    pub ask: bool,
    /// Also show each port's P_Key table
    #[arg(long)]
    pub pkeys: bool,
}

#[derive(Args)]
pub struct Ping {
    /// Send this many pings to each destination
    #[arg(short, long, value_name = "N", default_value = "3")]
    #[arg(value_parser = number::<u32, 1, 10_000>)]
    pub count: u32,
    #[command(flatten)]
    pub scope: Scope,
    /// Names, host lists, IPoIB addresses, LIDs, GUIDs or GIDs
    #[arg(required = true)]
    pub dest: Vec<List>,
}

#[derive(Args)]
pub struct Why {
    #[command(flatten)]
    pub scope: Scope,
    /// The peer. An IP address also gives the local port and the partition
    pub dest: List,
}

#[derive(Args)]
pub struct Multipath {
    /// A source, which need not be this port; can be repeated [default: this port]
    #[arg(long, value_name = "SOURCE", conflicts_with = "sgid")]
    pub from: Vec<Destination>,
    /// Find at most this many paths for each pair [default: 127]
    #[arg(long, value_name = "N", value_parser = number::<u32, 1, 127>)]
    pub max_paths: Option<u32>,
    /// Find a primary and an alternate path, between one or two sources and destinations
    #[arg(long, conflicts_with = "max_paths")]
    pub failover: bool,
    /// Have a GRH even where none is needed
    #[arg(long)]
    pub grh: bool,
    #[command(flatten)]
    pub scope: Scope,
    /// Names, host lists, IPoIB addresses, LIDs, GUIDs or GIDs
    #[arg(required = true)]
    pub dest: Vec<List>,
}

#[derive(Subcommand)]
pub enum Mcast {
    /// List the memberships that ibsa holds (the default)
    #[command(alias = "show")]
    List,
    /// Be a member until "mcast leave", and join again when the SA forgets
    Join(Join),
    /// End a membership that "mcast join" made
    Leave {
        /// The group
        #[arg(value_parser = address::mgid)]
        mgid: Gid,
    },
}

#[derive(Args)]
pub struct Join {
    /// The group
    #[arg(value_parser = address::mgid)]
    pub mgid: Gid,
    /// Create the group with this Q_Key if there is none
    #[arg(long, value_parser = number::<u32, 0, 0xffff_ffff>)]
    pub qkey: Option<u32>,
    /// The group's partition [default for a new group: 0xffff]
    #[arg(long, value_parser = address::pkey)]
    pub pkey: Option<PKey>,
    /// The group's service level [default for a new group: 0]
    #[arg(long, value_parser = number::<u8, 0, 15>)]
    pub sl: Option<u8>,
    /// The group's rate in Gb/s, as in 100, '>40', '<56' or best
    #[arg(long, value_parser = address::rate)]
    pub rate: Option<(Selector, Rate)>,
    /// The group's MTU in bytes, as in 2048, '>1024', '<4096' or best
    #[arg(long, value_parser = address::mtu)]
    pub mtu: Option<(Selector, Mtu)>,
    /// Join under this alias of the port, a GUID or a GID
    #[arg(long, value_name = "ALIAS", value_parser = address::guid)]
    pub sgid: Option<Guid>,
    /// The kind of membership
    #[arg(long, default_value = "full")]
    pub state: Membership,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Membership {
    Full = 1,
    NonMember = 2,
    SendOnly = 4,
    SendOnlyFull = 8,
}

#[derive(Subcommand)]
pub enum Alias {
    /// List the aliases that ibsa keeps registered (the default)
    #[command(alias = "show")]
    List,
    /// Register an alias, and register it again when the SM forgets
    Add {
        /// The alias [default: one that the SM assigns]
        #[arg(value_parser = address::guid)]
        guid: Option<Guid>,
    },
    /// Take an alias from the port
    #[command(alias = "del")]
    Delete {
        /// The alias, as a GUID or a GID
        #[arg(value_parser = address::guid)]
        guid: Guid,
    },
}

#[derive(Args)]
pub struct Lookup {
    /// First have the kernel learn every port, with two requests
    #[arg(long)]
    pub prefetch: bool,
    /// Answer from a file of "ibnetdiscover --cache", without the module
    #[arg(long, value_name = "FILE", conflicts_with = "prefetch")]
    pub load_cache: Option<PathBuf>,
    /// Names, host lists, IPoIB addresses, LIDs, GUIDs or GIDs
    #[arg(required_unless_present = "prefetch")]
    pub dest: Vec<List>,
}

#[derive(Args)]
pub struct Fabric {
    /// Print a Graphviz graph
    #[arg(long, visible_alias = "graphviz", conflicts_with = "json")]
    pub dot: bool,
    /// Highlight the route to this port in the graph
    #[arg(
        long,
        value_name = "DEST",
        requires = "dot",
        conflicts_with = "load_cache"
    )]
    pub path: Option<Destination>,
    /// Save the fabric for "ibnetdiscover --load-cache", and print only its size
    #[arg(long, value_name = "FILE", conflicts_with = "dot")]
    pub cache: Option<PathBuf>,
    /// List what has changed since this file of "fabric --cache" or "ibnetdiscover --cache"
    #[arg(long, value_name = "FILE", conflicts_with_all = ["dot", "cache"])]
    pub diff: Option<PathBuf>,
    /// Read a file of "ibnetdiscover --cache", and not the SA
    #[arg(long, value_name = "FILE")]
    pub load_cache: Option<PathBuf>,
    /// Show progress even if standard error is no terminal
    #[arg(long)]
    pub progress: bool,
}

#[derive(Subcommand)]
pub enum Cache {
    /// List every port's entries, with their ages and approximate hits (the default)
    #[command(alias = "list")]
    Show,
    /// Have every port forget its paths to some destinations, or to all
    Flush {
        /// Names, host lists, IPoIB addresses, LIDs, GUIDs or GIDs
        dest: Vec<List>,
    },
    /// Have every active port cache its paths to some destinations, or to all
    Prefetch(Prefetch),
}

#[derive(Args)]
pub struct Prefetch {
    #[command(flatten)]
    pub scope: Scope,
    /// Ask for the QoS of rdma_cm connections over IPv4 to these ports, as in 4420,987
    #[arg(
        long,
        value_name = "PORTS",
        value_delimiter = ',',
        conflicts_with = "service_id"
    )]
    #[arg(value_parser = number::<u16, 1, 0xffff>)]
    pub tcp_port: Vec<u16>,
    /// Have the peers confirm these paths, and not the SA, for so long, such as 90s, 10m or 2h,
    /// or until a flush
    #[arg(long, value_name = "TIME", value_parser = address::seconds)]
    pub hold: Option<u32>,
    /// Names, host lists, IPoIB addresses, LIDs, GUIDs or GIDs [default: every port]
    pub dest: Vec<List>,
}
