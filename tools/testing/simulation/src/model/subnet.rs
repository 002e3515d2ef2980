// SPDX-License-Identifier: GPL-2.0

//! A subnet, and an SA that answers as OpenSM does.
//!
//! The low 12 bits of a GUID are the number of its host, and the next four are zero unless it is an
//! alias. Host 1 is a router, and host 2 is the one that asks. Each even host has an alias.

use super::groups::Groups;
use crate::fabric::{gid, path_to, port, reply, SM};
use sa::{
    cache::Address,
    mad::{Attribute, Method, Request},
    port::Snapshot,
    record::{PathRecord as Path, *},
    Gid, Guid, Lid, PKey, Rate, Status,
};
use std::collections::{BTreeMap, BTreeSet};

const ROUTER: u16 = 1;
const OWN_HOST: u16 = 2;

pub fn host_of(address: Address) -> u16 {
    match address {
        Address::Gid(gid) => gid.guid.0 as u16 & 0xfff,
        Address::Lid(lid) => (lid.0 / 4) & 0xfff,
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sm {
    Running,
    Silent,
    /// Its process is gone, so its host's ib_mad answers each Get and Set.
    Dead,
}

pub struct Subnet {
    pub hosts: u16,
    pub prefix: u64,
    pub sm_lid: Lid,
    pub sm: Sm,
    pub qos: bool,
    /// Adds to the SL of every path, while QoS is on.
    policy: u8,
    /// The routing engine gives no path SL 0, as LASH may.
    pub lash: bool,
    /// The hosts that drop probes, as mlx4's virtual functions do.
    pub mute: BTreeSet<u16>,
    /// The hosts that are only in the default partition, and the revision in which that changed.
    outsiders: BTreeMap<u16, (bool, u32)>,
    /// The hosts whose cable runs below the rate of the others.
    pub degraded: BTreeSet<u16>,
    pub packet_lifetime: u8,
    /// The SA ignores what takes trust, unless it comes with the SA_Key.
    pub locked: bool,
    /// The port that asks is a virtual function.
    pub function: bool,
    pub grh_required: bool,
    /// The SA's policy forbids every path.
    pub denies: bool,
    /// Rises with each change and each invalidation. A path has it in its flow label.
    pub revision: u32,
    /// The aliases that the port has registered.
    pub slots: [Guid; 8],
    pub traps: BTreeSet<Trap>,
    pub groups: Groups,
    /// How often a host has moved, and the revision of its last move. Every fourth takes it away.
    moves: BTreeMap<u16, (u16, u32)>,
    /// The revision in which all paths last changed.
    rerouted: u32,
}

impl Subnet {
    /// Marks a GUID as the alias that an even host has from the start.
    pub const ALIAS: u16 = 0x8000;
    /// The subnet behind the router.
    pub const REMOTE: u64 = 0x2001 << 48;

    pub fn new(hosts: u16) -> Self {
        Self {
            hosts,
            prefix: Gid::LINK_LOCAL,
            sm_lid: SM,
            sm: Sm::Running,
            qos: false,
            policy: 0,
            lash: false,
            mute: BTreeSet::new(),
            outsiders: BTreeMap::new(),
            degraded: BTreeSet::new(),
            packet_lifetime: 18,
            locked: false,
            function: false,
            grh_required: false,
            denies: false,
            revision: 1,
            slots: Default::default(),
            traps: BTreeSet::new(),
            groups: Groups::default(),
            moves: BTreeMap::new(),
            rerouted: 0,
        }
    }

    pub fn revise(&mut self) -> u32 {
        self.revision += 1;
        self.revision
    }

    pub fn gid(&self, number: u16) -> Gid {
        Gid::new(self.prefix, gid(number).guid)
    }

    /// Returns the base LID of a host that is there.
    pub fn lid(&self, host: u16) -> Option<Lid> {
        let moves = self.moves.get(&host).map_or(0, |moved| moved.0) % 4;
        ((1..=self.hosts).contains(&host) && moves != 3).then(|| Lid((host + 4096 * moves) * 4))
    }

    pub fn move_host(&mut self, host: u16) {
        let revision = self.revise();
        let moved = self.moves.entry(host).or_default();
        *moved = (moved.0 + 1, revision);
    }

    /// Returns the revision in which the paths to a host last changed.
    pub fn changed(&self, host: u16) -> u32 {
        self.moved(host).max(self.rerouted)
    }

    /// Returns the revision in which a host last got another LID, or joined or left a partition.
    pub fn moved(&self, host: u16) -> u32 {
        let moved = self.moves.get(&host).map_or(0, |moved| moved.1);
        moved.max(self.outsiders.get(&host).map_or(0, |outsider| outsider.1))
    }

    /// Takes a host out of every partition but the default one, or puts it back.
    pub fn toggle_partition(&mut self, host: u16) {
        let revision = self.revise();
        let outsider = self.outsiders.entry(host).or_default();
        *outsider = (!outsider.0, revision);
    }

    fn is_member(&self, host: u16, pkey: PKey) -> bool {
        pkey.same_partition(PKey::DEFAULT)
            || !self.outsiders.get(&host).is_some_and(|outsider| outsider.0)
    }

    /// Has the SM take up another QoS policy, of which no port hears.
    pub fn change_policy(&mut self) {
        self.policy ^= 1;
        self.reroute();
    }

    /// Notes that any path may have changed.
    pub fn reroute(&mut self) {
        self.rerouted = self.revise();
    }

    /// Returns whether a packet along `path` arrives at its DGID.
    pub fn carries(&self, path: &Path) -> bool {
        let host = host_of(Address::Lid(path.dlid));
        let is_there = match path.dgid.prefix {
            Self::REMOTE => host == ROUTER,
            prefix => prefix == self.prefix && self.guids(host).any(|guid| guid == path.dgid.guid),
        };
        is_there && self.lid(host) == Some(Lid(path.dlid.0 & !3)) && self.is_member(host, path.pkey)
    }

    /// Returns whether `address` has named a port at all times.
    pub fn was_always_there(&self, address: Address) -> bool {
        let remote = matches!(address, Address::Gid(gid) if gid.prefix == Self::REMOTE);
        !remote && self.moved(host_of(address)) == 0 && self.find(address).is_some()
    }

    /// Has another SM take over, which knows nothing of what the port has asked for.
    pub fn fail_over(&mut self) {
        (self.sm_lid, self.rerouted) = (Lid(self.sm_lid.0 % 3 + 1), self.revise());
        (self.slots, self.traps) = Default::default();
        self.groups.forget_port();
    }

    pub fn port(&self, active: bool) -> Snapshot {
        let base_gid = self.gid(OWN_HOST | if self.function { Self::ALIAS } else { 0 });
        Snapshot {
            active,
            base_gid,
            grh_required: self.grh_required,
            ..port(self.sm_lid)
        }
    }

    fn guids(&self, host: u16) -> impl Iterator<Item = Guid> + '_ {
        let has_alias = host % 2 == 0 && (host != OWN_HOST || self.function);
        let alias = has_alias.then_some(gid(host | Self::ALIAS).guid);
        let slots = self
            .slots
            .into_iter()
            .filter(move |guid| host == OWN_HOST && guid.0 != 0);
        alias.into_iter().chain(slots).chain([gid(host).guid])
    }

    /// Returns the GUID and the LID that a path to `address` has.
    fn find(&self, address: Address) -> Option<(Guid, Lid)> {
        let host = host_of(address);
        let (lid, mut guids) = (self.lid(host)?, self.guids(host));
        match address {
            Address::Gid(gid) => Some((guids.find(|&guid| guid == gid.guid)?, lid)),
            // OpenSM names the port by whichever of its GUIDs sorts first.
            Address::Lid(asked) if asked.0 & !3 == lid.0 => Some((guids.next()?, asked)),
            Address::Lid(_) => None,
        }
    }

    /// Answers a query for one path. A QoS policy matches on each field that it has.
    pub fn path(&self, asked: &Path, mask: Mask) -> Option<Path> {
        let is_local = |gid: Gid| [self.prefix, Gid::LINK_LOCAL].contains(&gid.prefix);
        let (dgid, dlid, hop_limit) = if asked.dgid.prefix == Self::REMOTE {
            (asked.dgid, self.lid(ROUTER)?, u8::MAX)
        } else {
            let (guid, dlid) = self.find(match mask.has(Path::DGID) {
                true => is_local(asked.dgid).then_some(Address::Gid(asked.dgid))?,
                false => Address::Lid(asked.dlid),
            })?;
            (Gid::new(self.prefix, guid), dlid, 0)
        };
        let (source, slid) = self
            .find(Address::Gid(asked.sgid))
            .filter(|_| is_local(asked.sgid))?;
        let pkey = if mask.has(Path::PKEY) {
            asked.pkey
        } else {
            PKey::DEFAULT
        };
        if !self.is_member(host_of(Address::Lid(dlid)), pkey) {
            return None;
        }
        let policy = self.policy
            + u8::from(mask.has(Path::PKEY))
            + u8::from(mask.has(Path::QOS_CLASS)) * 2
            + u8::from(mask.has(Path::SERVICE_ID)) * (4 << (asked.service_id & 1));
        Some(Path {
            dgid,
            dlid,
            sgid: Gid::new(self.prefix, source),
            slid,
            hop_limit,
            pkey,
            sl: match (self.qos, self.lash) {
                (true, _) => 1 + policy,
                (false, true) => 1 + (pkey.partition() as u8 & 3),
                (false, false) => 0,
            },
            rate: Rate(if self.degraded.contains(&host_of(Address::Lid(dlid))) {
                6
            } else {
                16
            }),
            packet_lifetime: self.packet_lifetime,
            flow_label: self.revision,
            ..path_to(1)
        })
    }

    fn paths(&self, asked: &Path, mask: Mask, table: bool) -> Vec<Path> {
        if mask.has(Path::DGID | Path::DLID) {
            let count = if table {
                asked.numb_path.clamp(1, 4)
            } else {
                1
            };
            let first = self.path(asked, mask);
            let nth = |n: u8| {
                first.map(|path| Path {
                    dlid: Lid(path.dlid.0 + u16::from(n)),
                    ..path
                })
            };
            return (0..count).filter_map(nth).collect();
        }
        let is_logged = |host| mask.has(Path::PKEY) && !self.is_member(host, asked.pkey);
        assert!(
            !(1..=self.hosts).any(is_logged),
            "a table made the SM log an error"
        );
        let guids = (1..=self.hosts).flat_map(|host| self.guids(host));
        let to = |guid| Path {
            dgid: Gid::new(self.prefix, guid),
            ..*asked
        };
        guids
            .filter_map(|guid| self.path(&to(guid), mask | Path::DGID))
            .collect()
    }

    /// Returns the hosts at `lid`, or all, with their base LIDs.
    fn hosts_at(&self, lid: Option<Lid>) -> impl Iterator<Item = (u16, Lid)> + '_ {
        let one = lid.map(|lid| host_of(Address::Lid(lid)));
        let hosts = one.map_or(1..=self.hosts, |host| host..=host);
        let present = hosts.filter_map(|host| Some((host, self.lid(host)?)));
        present.filter(move |(_, base)| lid.is_none_or(|lid| lid.0 & !3 == base.0))
    }

    fn nodes(&self, asked: &NodeRecord, mask: Mask) -> Vec<NodeRecord> {
        let hosts = self.hosts_at(mask.has(NodeRecord::LID).then_some(asked.lid));
        let nodes = hosts.map(|(host, lid)| NodeRecord {
            lid,
            port_guid: gid(host).guid,
            local_port: 1,
            node_type: NodeType::ADAPTER,
            ..Default::default()
        });
        nodes
            .filter(|node| !mask.has(NodeRecord::PORT_GUID) || node.port_guid == asked.port_guid)
            .collect()
    }

    fn ports(&self, asked: &PortInfoRecord, mask: Mask) -> Vec<PortInfoRecord> {
        let mut info = PortInfo::default();
        info.0[8..16].copy_from_slice(&self.prefix.to_be_bytes());
        info.0[34] = 2;
        let hosts = self.hosts_at(mask.has(PortInfoRecord::LID).then_some(asked.lid));
        hosts
            .map(|(_, lid)| PortInfoRecord {
                lid,
                port: 1,
                options: 0,
                info,
            })
            .collect()
    }

    fn change_slot(&mut self, asked: GuidInfoRecord, request: &Request) -> GuidInfoRecord {
        assert!(
            !self.function,
            "a virtual function wrote a slot that may be a neighbour's"
        );
        let named = |&slot: &u8| request.mask().has(GuidInfoRecord::slot_mask(slot));
        let slot = usize::from((0..8).find(named).unwrap());
        match request.method() {
            Method::DELETE => self.slots[slot] = Guid(0),
            _ if self.slots.contains(&asked.guids[slot]) => {}
            _ => self.slots[slot] = asked.guids[slot],
        }
        GuidInfoRecord {
            guids: self.slots,
            ..asked
        }
    }

    /// Returns the reply, if there is one.
    pub fn serve(&mut self, request: &Request, has_key: bool) -> Option<Vec<u8>> {
        let (method, mask) = (request.method(), request.mask());
        let takes_trust = match request.attribute() {
            Attribute::PATH_RECORD => !mask.has(Path::DGID | Path::DLID),
            Attribute::NODE_RECORD | Attribute::PORT_INFO_RECORD | Attribute::MULTI_PATH_RECORD => {
                true
            }
            _ => false,
        };
        match self.sm {
            Sm::Dead if [Method::GET, Method::SET].contains(&method) => {
                return Some(reply::<Path>(request, Status::UNSUPPORTED_ATTRIBUTE, &[]))
            }
            Sm::Running if has_key || !(self.locked && takes_trust) => {}
            _ => return None,
        }
        Some(match request.attribute() {
            Attribute::PATH_RECORD if self.denies => reply::<Path>(request, Status::DENIED, &[]),
            Attribute::PATH_RECORD => found(
                request,
                &self.paths(&request.record()?, mask, method.returns_table()),
            ),
            Attribute::NODE_RECORD => found(request, &self.nodes(&request.record()?, mask)),
            Attribute::PORT_INFO_RECORD => found(request, &self.ports(&request.record()?, mask)),
            Attribute::GUID_INFO_RECORD => {
                found(request, &[self.change_slot(request.record()?, request)])
            }
            // OpenSM leaves the routing engine's SL out of these.
            Attribute::MULTI_PATH_RECORD => found(request, &[path_to(3), path_to(4)]),
            Attribute::CLASS_PORT_INFO => {
                let info = ClassPortInfo {
                    capabilities: 1 << 10,
                    capabilities2: u32::from(self.qos) << 1,
                    ..Default::default()
                };
                found(request, &[info])
            }
            Attribute::INFORM_INFO => {
                let info: InformInfo = request.record()?;
                match info.subscribe {
                    true => self.traps.insert(info.trap),
                    false => self.traps.remove(&info.trap),
                };
                found(request, &[info])
            }
            Attribute::MC_MEMBER_RECORD => {
                let group = match method {
                    Method::SET => self.groups.join(&request.record()?, mask),
                    _ => self.groups.get(&request.record()?, mask),
                };
                reply(
                    request,
                    group.err().unwrap_or(Status::OK),
                    group.ok().as_slice(),
                )
            }
            _ => reply::<Path>(request, Status::UNSUPPORTED_ATTRIBUTE, &[]),
        })
    }
}

fn found<R: Record>(request: &Request, records: &[R]) -> Vec<u8> {
    match records.is_empty() && !request.method().returns_table() {
        true => reply(request, Status::NO_RECORDS, records),
        false => reply(request, Status::OK, records),
    }
}
