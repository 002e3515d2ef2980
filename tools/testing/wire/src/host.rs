// SPDX-License-Identifier: GPL-2.0

//! A host of ibsim's fabric, and the adapter's port that is plugged in there.

use crate::{
    cli::{number, PortName},
    device::{Device, Event},
    function::Function,
    ibsim::{Client, Request, Smp},
    layout::{Envelope, PortState},
    packet::{be, put, PERMISSIVE_LID},
    smp::{self, Pending},
    topology::{Port, Topology},
};
use anyhow::Result;
use clap::{Args, ValueEnum};
use serde_json::{json, Value};
use std::{collections::HashMap, io::ErrorKind, net::Ipv6Addr, sync::Arc, thread, time::Duration};
use zerocopy::{FromZeros, IntoBytes};

const IS_SM: u32 = 1 << 1;
pub const SA_GUID: u64 = 0x0200_0000_0000_0002;

#[derive(Clone, Copy, ValueEnum)]
pub enum State {
    Down = 1,
    Init,
    Armed,
    Active,
}

#[derive(Args, Clone, Copy, Default)]
pub struct Override {
    #[arg(long)]
    state: Option<State>,
    #[arg(long, value_parser = number::<u16>)]
    lid: Option<u16>,
    #[arg(long, value_parser = clap::value_parser!(u8).range(0..=7))]
    lmc: Option<u8>,
    #[arg(long, value_parser = number::<u16>)]
    sm_lid: Option<u16>,
    #[arg(long, value_parser = clap::value_parser!(u8).range(0..=15))]
    sm_sl: Option<u8>,
}

impl Override {
    pub fn or(self, older: Self) -> Self {
        Self {
            state: self.state.or(older.state),
            lid: self.lid.or(older.lid),
            lmc: self.lmc.or(older.lmc),
            sm_lid: self.sm_lid.or(older.sm_lid),
            sm_sl: self.sm_sl.or(older.sm_sl),
        }
    }
}

pub struct Plug {
    pub device: Arc<Device>,
    pub gids: usize,
    pub grh_required: bool,
    /// The events that wait for the adapter to be registered. `None` once it is.
    early_events: Option<Vec<Event>>,
}

impl Plug {
    pub fn new(device: Arc<Device>, gids: usize, grh_required: bool) -> Self {
        Self {
            device,
            gids,
            grh_required,
            early_events: Some(Vec::new()),
        }
    }
}

pub struct Host {
    pub node: String,
    /// Its port in the topology.
    pub place: Port,
    pub node_guid: u64,
    pub client: Arc<Client>,
    /// Set if this is no port of its own, but a virtual function of one.
    pub function: Option<Function>,
    /// The port that is here, or was here last.
    pub name: PortName,
    pub plug: Option<Plug>,
    pub is_sm: bool,
    /// What the SM has set.
    pub configured: PortState,
    pub overridden: Override,
    /// What the kernel was told, and what packets are switched by.
    pub port: PortState,
    /// How many events were dispatched.
    pub events: u64,
    pub smps: HashMap<u64, Pending>,
}

impl Host {
    pub fn attach(topology: &Topology, place: Port, name: PortName) -> Result<Self> {
        let node = topology.name(place.0);
        let client = Client::connect(node)?;
        // Only an SMP gives the port's GUID.
        let mut get = [0; 256];
        put(&mut get, 0, &[1, smp::DIRECTED_ROUTE, 1, 1]);
        put(&mut get, 16, &smp::NODE_INFO.to_be_bytes());
        put(&mut get, 32, &[0xff; 4]);
        client.send(&Smp::new(PERMISSIVE_LID, get))?;
        let reply = client.listener()?.next()?;
        let node_info = &reply.mad[smp::DATA];

        let mut configured = PortState::new_zeroed();
        configured.guids[0] = topology.guid(place).unwrap_or(be(node_info, 20..28));
        // OpenSM's default. ibsim does not remember what an SM has set.
        configured.subnet_timeout = 18;
        Ok(Self {
            node: node.to_owned(),
            place,
            node_guid: be(node_info, 12..20),
            client: Arc::new(client),
            function: None,
            name,
            plug: None,
            is_sm: false,
            port: configured.clone(),
            configured,
            overridden: Override::default(),
            events: 0,
            smps: HashMap::new(),
        })
    }

    pub fn virtual_function(&self, name: PortName, function: Function) -> Self {
        Self {
            node: self.node.clone(),
            place: self.place,
            node_guid: function.guid,
            client: self.client.clone(),
            function: Some(function),
            name,
            plug: None,
            is_sm: false,
            configured: PortState::new_zeroed(),
            overridden: Override::default(),
            port: PortState::new_zeroed(),
            events: 0,
            smps: HashMap::new(),
        }
    }

    pub fn plug_in(&mut self, plug: Plug) -> Result<()> {
        self.configured.guids[plug.gids..].fill(0);
        self.refresh()?;
        plug.device.set_port(self.name.number(), &self.port)?;
        self.plug = Some(plug);
        Ok(())
    }

    pub fn forget_early_events(&mut self) {
        if let Some(plug) = &mut self.plug {
            plug.early_events = Some(Vec::new());
        }
    }

    pub fn registered(&mut self) -> Result<()> {
        let events = self.plug.as_mut().and_then(|plug| plug.early_events.take());
        events
            .into_iter()
            .flatten()
            .try_for_each(|event| self.dispatch(event))
    }

    pub fn unplug(&mut self) -> Result<()> {
        self.plug = None;
        self.overridden = Override::default();
        self.set_is_sm(false)
    }

    pub fn set_is_sm(&mut self, is_sm: bool) -> Result<()> {
        self.is_sm = is_sm && self.function.is_none();
        self.refresh()
    }

    /// Reads the port from ibsim, which raises no events, and publishes it.
    pub fn refresh(&mut self) -> Result<()> {
        if self.function.is_some() {
            return self.publish(true);
        }
        let mut info = self.client.ask(Request::PortInfo, &[])?;
        // ibsim also forgets the bit when a link comes back.
        if (be(&info, 20..24) as u32 & IS_SM != 0) != self.is_sm {
            self.client
                .ask(Request::SetIsSm, u32::from(self.is_sm).as_bytes())?;
            info = self.client.ask(Request::PortInfo, &[])?;
        }
        let port = &mut self.configured;
        port.subnet_prefix = be(&info, 8..16);
        port.lid = be(&info, 16..18) as u16;
        port.sm_lid = be(&info, 18..20) as u16;
        port.capabilities = be(&info, 20..24) as u32 | smp::CAN_REREGISTER;
        port.width = info[31];
        port.state = info[32] & 0xf;
        port.physical_state = info[33] >> 4;
        port.lmc = info[34] & 7;
        port.speed = match u16::from(info[62] >> 4) {
            0 => (info[35] >> 4).into(),
            extended => extended << 4,
        };
        port.mtu = (info[36] >> 4).into();
        port.max_mtu = (info[41] & 0xf).into();
        let pkeys = self.client.ask(Request::Pkeys, &[])?;
        self.set_pkeys(0, &pkeys);
        self.publish(true)
    }

    pub fn set_pkeys(&mut self, block: usize, data: &[u8]) {
        for (pkey, bytes) in self
            .configured
            .pkeys
            .iter_mut()
            .skip(block * 32)
            .zip(data.chunks(2))
        {
            *pkey = be(bytes, 0..2) as u16;
        }
    }

    pub fn guids(&mut self) -> &mut [u64] {
        let slots = self.plug.as_ref().map_or(smp::GUID_CAP, |plug| plug.gids);
        &mut self.configured.guids[..slots]
    }

    pub fn fill_guids(&mut self) {
        let base = self.configured.guids[0] & 0xffff_ffff_ffff;
        for (slot, guid) in (0..).zip(self.guids()).filter(|(_, guid)| **guid == 0) {
            *guid = ((0xf200 + slot) << 48) | base;
        }
    }

    /// Tells the kernel the port's state and, with `events`, what has changed.
    pub fn publish(&mut self, events: bool) -> Result<()> {
        let (mut new, change) = (self.configured.clone(), self.overridden);
        new.state = change.state.map_or(new.state, |state| state as u8);
        new.lid = change.lid.unwrap_or(new.lid);
        new.lmc = change.lmc.unwrap_or(new.lmc);
        new.sm_lid = change.sm_lid.unwrap_or(new.sm_lid);
        new.sm_sl = change.sm_sl.unwrap_or(new.sm_sl);
        let was_active = self.is_active();
        let old = std::mem::replace(&mut self.port, new);
        let (Some(plug), new) = (&self.plug, &self.port) else {
            return Ok(());
        };
        plug.device.set_port(self.name.number(), new)?;
        let changes = [
            (was_active && !self.is_active(), Event::PortError),
            (
                (old.subnet_prefix, &old.guids) != (new.subnet_prefix, &new.guids),
                Event::GidChange,
            ),
            (old.pkeys != new.pkeys, Event::PkeyChange),
            ((old.lid, old.lmc) != (new.lid, new.lmc), Event::LidChange),
            (
                (old.sm_lid, old.sm_sl) != (new.sm_lid, new.sm_sl),
                Event::SmChange,
            ),
            (!was_active && self.is_active(), Event::PortActive),
        ];
        let mut changes = changes.into_iter().filter(|change| events && change.0);
        changes.try_for_each(|(_, event)| self.dispatch(event))
    }

    pub fn dispatch(&mut self, event: Event) -> Result<()> {
        match &mut self.plug {
            Some(Plug {
                early_events: Some(events),
                ..
            }) => events.push(event),
            Some(plug) => plug.device.dispatch(self.name.number(), event)?,
            None => {}
        }
        self.events += 1;
        Ok(())
    }

    pub fn is_active(&self) -> bool {
        self.port.state == State::Active as u8
    }

    pub fn has_lid(&self, lid: u16) -> bool {
        let mask = self.port.path_mask();
        let is_port = self.plug.is_some() && self.function.is_none();
        is_port && lid != 0 && lid | mask == self.port.lid | mask
    }

    /// The LID by which the switches know this port's `lid`, which differs if that is overridden.
    pub fn routed_lid(&self, lid: u16) -> u16 {
        self.configured.lid | (lid & self.port.path_mask() & self.configured.path_mask())
    }

    pub fn has_gid(&self, gid: [u8; 16]) -> bool {
        let (prefix, guid) = (be(&gid, 0..8), be(&gid, 8..16));
        (prefix == self.port.subnet_prefix || prefix == 0xfe80 << 48)
            && (guid != 0 && self.port.guids.contains(&guid) || self.is_sm && guid == SA_GUID)
    }

    /// Hands a packet to the adapter, or says why that failed.
    pub fn receive(&self, envelope: &Envelope, payload: &[u8]) -> Result<(), &'static str> {
        const EPERM: i32 = 1;
        let plug = self.plug.as_ref().ok_or("no-port")?;
        // ib_mad posts receives as fast as it gets a CPU, which should not decide a test.
        for _ in 0..200 {
            let Err(error) = plug.device.receive(self.name.number(), envelope, payload) else {
                return Ok(());
            };
            match error.kind() {
                ErrorKind::WouldBlock if envelope.dqpn <= 1 => {
                    thread::sleep(Duration::from_millis(1))
                }
                ErrorKind::NotConnected => return Err("bad-path"),
                ErrorKind::NotFound => return Err("no-qp"),
                ErrorKind::PermissionDenied if error.raw_os_error() == Some(EPERM) => {
                    return Err("bad-pkey")
                }
                ErrorKind::PermissionDenied => return Err("bad-qkey"),
                _ => break,
            }
        }
        Err("no-buffer")
    }

    pub fn describe(&self) -> Value {
        let port = &self.port;
        let states = ["down", "down", "init", "armed", "active"];
        let pkeys = port.pkeys.iter().filter(|pkey| *pkey & 0x7fff != 0);
        json!({
            "port": self.name.to_string(),
            "node": self.node,
            "guid": format!("{:#018x}", port.guids[0]),
            "gid": Ipv6Addr::from(port.gid(0)).to_string(),
            "state": states.get(usize::from(port.state)),
            "lid": port.lid,
            "lmc": port.lmc,
            "sm_lid": port.sm_lid,
            "sm_sl": port.sm_sl,
            "is_sm": self.is_sm,
            "pkeys": pkeys.map(|pkey| format!("{pkey:#06x}")).collect::<Value>(),
        })
    }
}
