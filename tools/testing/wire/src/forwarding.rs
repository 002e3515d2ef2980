// SPDX-License-Identifier: GPL-2.0

//! The switches' forwarding tables, as the SM has set them, and where they lead a packet.

use crate::{
    packet::be,
    topology::{Port, Topology},
};
use std::collections::{HashMap, HashSet};

const SWITCH_INFO: u16 = 0x12;
const LINEAR_TABLE: u16 = 0x19;
const MULTICAST_TABLE: u16 = 0x1b;

const NO_PORT: u8 = 0xff;
const FIRST_MLID: u16 = 0xc000;
/// No route that an SM can make is longer.
const MAX_HOPS: usize = 64;

#[derive(Clone, Default)]
struct Tables {
    /// LinearFDBTop: entries beyond it do not count.
    top: u16,
    unicast: Vec<u8>,
    /// For an MLID, a bit for each port.
    multicast: HashMap<u16, [u16; 16]>,
}

/// The tables of each node, by its index.
pub struct Forwarding(Vec<Tables>);

impl Forwarding {
    pub fn new(topology: &Topology) -> Self {
        Self(vec![Tables::default(); topology.size().0])
    }

    /// Takes the data of a switch's response to a Set.
    pub fn learn(&mut self, switch: usize, attribute: u16, modifier: u32, data: &[u8]) {
        let tables = &mut self.0[switch];
        match attribute {
            SWITCH_INFO => tables.top = be(data, 6..8) as u16,
            LINEAR_TABLE => {
                let start = (modifier & 0x3ff) as usize * data.len();
                let end = start + data.len();
                tables
                    .unicast
                    .resize(end.max(tables.unicast.len()), NO_PORT);
                tables.unicast[start..end].copy_from_slice(data);
            }
            MULTICAST_TABLE => {
                let (first, position) =
                    (FIRST_MLID + (modifier & 0x1ff) as u16 * 32, modifier >> 28);
                for (mlid, mask) in (first..=u16::MAX).zip(data.chunks(2)) {
                    tables.multicast.entry(mlid).or_default()[position as usize] =
                        be(mask, 0..2) as u16;
                }
            }
            _ => {}
        }
    }

    /// The port at which a packet ends, or why it is lost. `leave` gets each port that it leaves by.
    pub fn route(
        &self,
        topology: &Topology,
        from: Port,
        dlid: u16,
        mut leave: impl FnMut(Port),
    ) -> Result<Port, &'static str> {
        let mut exit = from;
        for _ in 0..MAX_HOPS {
            // A switch's own packets start at its port 0, which has no cable.
            let (node, entry) = match exit {
                (_, 0) => exit,
                _ => {
                    leave(exit);
                    topology.peer(exit).ok_or("dead-port")?
                }
            };
            if !topology.is_switch(node) {
                return Ok((node, entry));
            }
            let tables = &self.0[node];
            exit = match tables
                .unicast
                .get(usize::from(dlid))
                .filter(|_| dlid <= tables.top)
            {
                None | Some(&NO_PORT) => return Err("no-route"),
                Some(0) => return Ok((node, 0)),
                Some(&port) => (node, port),
            };
        }
        Err("loop")
    }

    /// The ports that a multicast packet enters. An adapter loops it back too.
    pub fn flood(&self, topology: &Topology, from: Port, mlid: u16) -> HashSet<Port> {
        let (mut entered, mut exits) = (HashSet::from([from]), vec![from]);
        while let Some(exit) = exits.pop() {
            let Some((node, entry)) = topology.peer(exit).filter(|&port| entered.insert(port))
            else {
                continue;
            };
            if let Some(masks) = self.0[node].multicast.get(&mlid) {
                let is_member =
                    |&port: &u8| masks[usize::from(port / 16)] & (1 << (port % 16)) != 0;
                let members = (1..NO_PORT).filter(is_member).filter(|&port| port != entry);
                exits.extend(members.map(|port| (node, port)));
            }
        }
        entered
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FABRIC: &[u8] = br#"
Switch 20 "left"
[1] "a"[1]
[2] "right"[2]
[19] "right"[3]
Switch 3 "right"
[1] "b"[1]
Ca 1 "a"
Ca 1 "b"
"#;
    const A: Port = (2, 1);
    const B: Port = (3, 1);

    /// LIDs 65 to 68 of `b`: over port 2, over port 19, in a loop, and beyond the top.
    fn routed() -> (Topology, Forwarding) {
        let topology = Topology::read(FABRIC).unwrap().0;
        let mut forwarding = Forwarding::new(&topology);
        for (switch, exits) in [[2, 19, 2, 2], [1, 1, 3, 1]].iter().enumerate() {
            let mut block = [NO_PORT; 64];
            block[1..5].copy_from_slice(exits);
            forwarding.learn(switch, LINEAR_TABLE, 1, &block);
            forwarding.learn(switch, SWITCH_INFO, 0, &[0, 0, 0, 0, 0, 0, 0, 67]);
        }
        (topology, forwarding)
    }

    #[test]
    fn a_packet_is_lost_at_a_dead_port_though_another_link_is_up() {
        let (mut topology, forwarding) = routed();
        topology.apply(r#"Unlink "left"[2]"#);
        let ends = [65, 66].map(|dlid| forwarding.route(&topology, A, dlid, drop));
        assert_eq!(ends, [Err("dead-port"), Ok(B)]);
    }

    #[test]
    fn a_packet_without_a_sound_route_is_lost() {
        let (topology, forwarding) = routed();
        let ends =
            [3, 64, 67, 68].map(|dlid| forwarding.route(&topology, A, dlid, drop).unwrap_err());
        assert_eq!(ends, ["no-route", "no-route", "loop", "no-route"]);
    }

    #[test]
    fn a_multicast_packet_follows_the_tree_of_its_mlid() {
        let (topology, mut forwarding) = routed();
        forwarding.learn(0, MULTICAST_TABLE, (1 << 28) | 1, &[0, 0, 0, 1 << 3]);
        forwarding.learn(1, MULTICAST_TABLE, 1, &[0, 0, 0, 0b1010]);
        assert!(forwarding.flood(&topology, A, 0xc021).contains(&B));
        assert!(!forwarding.flood(&topology, A, 0xc020).contains(&B));
    }
}
