// SPDX-License-Identifier: GPL-2.0

//! One port's client under a random schedule of calls, faults and changes of the fabric.

mod recovery;

use crate::{
    fabric::gid,
    heap::{Array, HELD},
    model::{mgid, stock_query, Dice, Rig, Sm, Subnet, Ulp},
    Tally,
};
use sa::{
    cache::{Address, Destination, Lifetimes, Scope},
    client::{Command, Config, Id, NoticeMode},
    engine::Limits,
    mad::Attribute,
    multicast::{Join, JoinState},
    multipath::{Choice, Search},
    record::{Mask, PathRecord as Path, Trap},
    time::Millis,
    Gid, Guid, Lid, PKey,
};
use std::collections::BTreeMap;

const STEPS: usize = 60;
/// Most calls are about the hosts from 3 to this one, so that they meet.
const LAST_PEER: u16 = 6;
/// How many watches or calls make a crowd.
const CROWD: u16 = 500;

struct Schedule {
    rig: Rig,
    dice: Dice,
    /// Whether the SA and the link may fail.
    faulty: bool,
    /// Whether allocations may.
    starving: bool,
    has_died: bool,
    /// The last call about each alias, and whether that was to add it.
    aliases: BTreeMap<Guid, (Id, bool)>,
}

/// Plays the schedule of `seed`, and panics if that breaks an invariant.
pub fn play(seed: u64, verbose: bool) -> Tally {
    let mut schedule = Schedule::new(seed, verbose);
    if schedule.rig.subnet.hosts > CROWD {
        schedule.crowd();
    }
    for _ in 0..STEPS {
        schedule.step();
    }
    schedule.recover();
    schedule.wind_down();
    schedule.rig.tally
}

impl Schedule {
    fn new(seed: u64, verbose: bool) -> Self {
        let mut dice = Dice::new(seed);
        let crowded = dice.one_in(32);
        let config = Config {
            limits: Limits {
                window: if crowded {
                    16
                } else {
                    dice.pick([1, 4, 16, 128])
                },
                jitter: dice.pick([0, 50, 50, 100]),
                ..Limits::DEFAULT
            },
            lifetimes: Lifetimes {
                path: Millis(20_000),
                negative: Millis(500),
                stale: Millis(10_000),
            },
            notices: dice.pick([NoticeMode::OnDemand, NoticeMode::Cache]),
            ..Config::DEFAULT
        };
        let mut subnet = Subnet::new(if crowded { CROWD + 3 } else { LAST_PEER });
        (subnet.qos, subnet.locked, subnet.function) =
            (dice.one_in(2), dice.one_in(6), dice.one_in(8));
        subnet.lash = dice.one_in(4);
        subnet.mute.extend(dice.one_in(3).then_some(4));
        // A request that is ignored would have a window of one to itself.
        subnet.locked &= config.limits.window > 1;
        let mut rig = Rig::new(subnet, config, seed, verbose);
        let faulty = !dice.one_in(4);
        rig.link.latency = Millis(dice.pick([1, 1, 5, 40]));
        rig.link.faults = if faulty {
            dice.pick([0, 10, 40, 90])
        } else {
            0
        };
        rig.owners.expect_answers = !faulty && config.limits.window >= 16;
        let subnet = &rig.subnet;
        rig.log(format_args!(
            "{config:?}, locked {}, function {}",
            subnet.locked, subnet.function
        ));
        Self {
            rig,
            faulty,
            starving: faulty && dice.one_in(3),
            dice,
            has_died: false,
            aliases: BTreeMap::new(),
        }
    }

    /// Far more watches than a slow SA answers within a timeout, and then an invalidation of more
    /// than one step, with calls between its steps.
    fn crowd(&mut self) {
        let rig = &mut self.rig;
        let latency = std::mem::replace(&mut rig.link.latency, Millis(400));
        let mut crowd: Vec<_> = (3..3 + CROWD)
            .map(|host| rig.watch(Destination::new(Address::Gid(gid(host)))))
            .collect();
        rig.run(15_000);
        crowd.drain(..).for_each(|id| rig.release(id));
        rig.link.latency = latency;
        let to = |service| Destination {
            scope: Scope {
                service_id: Some(service),
                ..Scope::default()
            },
            ..Destination::new(Address::Gid(gid(3)))
        };
        crowd.extend((0..150).map(|service| rig.watch(to(service))));
        rig.run(2_000);
        rig.subnet.move_host(3);
        let mut invalidating = rig.begin_invalidation(Some(Address::Gid(gid(3))));
        while !rig.continue_invalidation(&mut invalidating) {
            rig.resolve(to(self.dice.below(150)), 1_000);
            crowd.push(rig.watch(to(self.dice.below(150))));
            (0..self.dice.below(4)).for_each(|_| _ = rig.step());
        }
        rig.run(2_000);
        crowd.into_iter().for_each(|id| rig.release(id));
    }

    fn step(&mut self) {
        match self.dice.below(13) {
            10.. => self.stock(),
            0 => self.upheaval(),
            1 | 2 => self.change(),
            3 | 4 => self.handle(),
            _ => self.query(),
        }
        // The worker may be behind when the next thing happens.
        (0..self.dice.below(4)).for_each(|_| _ = self.rig.step());
        let latency = self.rig.link.latency.0;
        self.rig.pass(
            self.dice
                .pick([0, 0, 0, latency, latency, 2 * latency, 10, 300, 2_000]),
        );
        let to = self.destination();
        self.rig.read(&to);
        let (owners, cached) = (
            self.rig.owners.count() + self.rig.kernel.waiting(),
            self.rig.client.cached(),
        );
        let bound = 200 + 30 * owners + 20 * usize::from(self.rig.subnet.hosts) + 2 * cached;
        assert!(
            HELD.get() <= bound + 8 * self.rig.outstanding(),
            "memory is not bounded: {}",
            HELD.get()
        );
    }

    /// Something happens to the port, the link or the SM.
    fn upheaval(&mut self) {
        let (rig, dice) = (&mut self.rig, &mut self.dice);
        match dice.below(12) {
            0 => {
                rig.up = false;
                rig.port_event();
            }
            // The driver loses the event.
            1 => rig.up = true,
            2 | 3 => {
                rig.up = true;
                rig.port_event();
            }
            4..=6 => {
                rig.subnet.fail_over();
                rig.subnet.move_host(3);
                (rig.up, rig.subnet.sm, rig.subnet.qos) = (true, Sm::Running, dice.one_in(2));
                if dice.one_in(3) {
                    rig.subnet.prefix = (0xfec0 << 48) + dice.below(2);
                }
                rig.port_event();
            }
            7..=9 if self.faulty => {
                rig.subnet.sm = dice.pick([Sm::Running, Sm::Silent, Sm::Dead]);
                // An SM that dies, answers and dies again within one call looks like one that lacks an attribute.
                if rig.subnet.sm == Sm::Dead && std::mem::replace(&mut self.has_died, true) {
                    rig.subnet.sm = Sm::Silent;
                }
            }
            10 if self.faulty => rig.link.loses = dice.pick([None, Some(Attribute::NODE_RECORD)]),
            _ => {}
        }
        rig.log(format_args!(
            "up {}, {:?}, loses {:x?}",
            rig.up, rig.subnet.sm, rig.link.loses
        ));
    }

    /// Something happens to a peer, a group, the cache or memory.
    fn change(&mut self) {
        let (host, address) = (self.peer(), self.address());
        let (rig, dice) = (&mut self.rig, &mut self.dice);
        let gid = rig.subnet.gid(host);
        match dice.below(14) {
            12 if host < 5 => {
                rig.log(format_args!("host {host} leaves or joins the partition"));
                rig.subnet.toggle_partition(host);
            }
            13 if rig.subnet.qos => {
                rig.log(format_args!("another policy"));
                rig.subnet.change_policy();
            }
            // Hosts 5 and 6 stay, so that any news of their going is false.
            0..=2 if host < 5 => {
                rig.log(format_args!("host {host} moves"));
                rig.subnet.move_host(host);
                rig.report(
                    rig.subnet
                        .lid(host)
                        .map_or(Trap::PORT_WENT, |_| Trap::PORT_CAME),
                    gid,
                );
            }
            3..=5 => rig.invalidate(Some(address)),
            6 if dice.one_in(2) => rig.invalidate(None),
            7 => rig.invalidate_unused(Address::Lid(Lid(4 * 4_000))),
            8 => rig.resize_cache(dice.pick([0, 1, 3, 1_000, 1_000])),
            9 => {
                let mgid = mgid(dice.below(2));
                rig.subnet.groups.toggle_other(mgid);
                if !rig.subnet.groups.by_mgid.contains_key(&mgid) {
                    rig.report(Trap::GROUP_DELETED, mgid);
                }
            }
            _ if self.starving => rig.starve(dice.0.draw() & dice.0.draw()),
            _ => {}
        }
    }

    /// A caller takes or releases a handle, or cancels a query.
    fn handle(&mut self) {
        let to = self.destination();
        let (rig, dice) = (&mut self.rig, &mut self.dice);
        let (join, owners) = (Join::new(mgid(dice.below(2))), &rig.owners);
        match dice.below(10) {
            0..=2 => _ = rig.watch(to),
            3 => {
                _ = rig.subscribe(dice.pick([
                    Trap::PORT_CAME,
                    Trap::PORT_WENT,
                    Trap::GROUP_DELETED,
                ]))
            }
            4 => _ = rig.join(join.or_create(1, PKey::DEFAULT)),
            5 => _ = rig.join(join.state(JoinState::SEND_ONLY)),
            6 | 7 => {
                let mut ids = owners
                    .watches
                    .keys()
                    .chain(owners.subscribers.keys())
                    .chain(owners.members.keys());
                if let Some(&id) = ids.nth(dice.below(6) as usize) {
                    rig.release(id);
                }
            }
            _ => {
                let mut ids = owners.waiting.keys().chain(owners.answers.keys().rev());
                if let Some(&id) = ids.nth(dice.below(3) as usize) {
                    rig.cancel(id);
                }
            }
        }
    }

    fn peer(&mut self) -> u16 {
        3 + self.dice.below((LAST_PEER - 2).into()) as u16
    }

    fn gid(&mut self) -> Gid {
        let number = self.peer() | self.dice.pick([0, 0, 0, Subnet::ALIAS]);
        Gid::new(self.rig.client.port().base_gid.prefix, gid(number).guid)
    }

    fn address(&mut self) -> Address {
        let host = self.peer();
        match self.rig.subnet.lid(host).filter(|_| self.dice.one_in(4)) {
            Some(lid) => Address::Lid(Lid(lid.0 + self.dice.below(2) as u16)),
            None => Address::Gid(self.gid()),
        }
    }

    fn destination(&mut self) -> Destination {
        let mut to = Destination::new(self.address());
        match self.dice.below(12) {
            0 => to.scope.pkey = Some(PKey(0x8002)),
            1 => to.scope.service_id = Some(self.dice.below(2)),
            2 => to.address = Address::Gid(Gid::new(Subnet::REMOTE, gid(3_000).guid)),
            _ => {}
        }
        to
    }

    fn query(&mut self) {
        let timeout = self.dice.pick([0, 30, 1_000, 1_000, 5_000]);
        let own = self.rig.client.port().base_gid;
        let command = match self.dice.below(24) {
            0..=6 => self.twin(own),
            7 => Command::Compatible(Scope::default().request(own, Some(self.address()))),
            8 | 9 => Command::Lookup(self.address()),
            10 => {
                let pkey = self
                    .dice
                    .pick([None, None, Some(PKey::DEFAULT), Some(PKey(0x8002))]);
                let scope = Scope {
                    pkey,
                    ..Scope::default()
                };
                Command::Prefetch(scope, None, Millis(self.dice.pick([0, 0, 60_000])))
            }
            11 => Command::LookupPrefetch,
            12 | 13 => {
                let sources = Array(vec![own; self.dice.pick([1, 2])]);
                let (peers, choice) = (
                    Array(vec![self.gid(), self.gid()]),
                    self.dice.pick([Choice::Each(2), Choice::Failover]),
                );
                Command::Multipath(
                    Search::new(sources, peers, Scope::default(), choice, false).unwrap(),
                )
            }
            14 | 15 => return self.alias(timeout),
            _ => return self.resolve(timeout),
        };
        self.rig.submit(command, timeout);
    }

    /// A ULP asks the kernel's client for a path, or cancels a query there.
    fn stock(&mut self) {
        if self.dice.one_in(8) {
            return self.rig.kernel.cancel_nth(self.dice.below(2) as usize);
        }
        let port = self.dice.below(2) as u16;
        let ulp = self
            .dice
            .pick([Ulp::Ipoib, Ulp::Srp, Ulp::Cm(port), Ulp::CmDatagram(port)]);
        let pkey = PKey(self.dice.pick([0xffff, 0xffff, 0x8002]));
        let query = stock_query(ulp, self.rig.client.port().base_gid, self.gid(), pkey);
        let sleep = match self.faulty && self.dice.one_in(10) {
            true => self.dice.pick([5, 300, 3_000]),
            false => 0,
        };
        self.rig.request(query, sleep);
    }

    /// Asks with the mask of `ibsa_resolve_ah()`, IPoIB, SRP or rdma_cm.
    fn twin(&mut self, own: Gid) -> Command<crate::host::Machine> {
        let srp = Path::PKEY | Path::SERVICE_ID;
        let extra = [
            Mask::NONE,
            Path::PKEY | Path::TRAFFIC_CLASS,
            srp,
            srp | Path::REVERSIBLE | Path::QOS_CLASS,
        ];
        let asked = Path {
            dgid: self.gid(),
            sgid: own,
            numb_path: 1,
            reversible: true,
            pkey: PKey(self.dice.pick([0xffff, 0xffff, 0x7fff, 0x8002])),
            service_id: self.dice.below(2),
            ..Path::default()
        };
        Command::Path(
            asked,
            Path::DGID | Path::SGID | Path::NUMB_PATH | self.dice.pick(extra),
        )
    }

    fn resolve(&mut self, timeout: u32) {
        let to = self.destination();
        let cached = self.rig.read(&to).is_some_and(|found| !found.stale);
        let id = self.rig.resolve(to, timeout);
        if cached && !self.starving && self.dice.one_in(2) {
            let slept = self.rig.slept;
            self.rig.drain();
            let served = self
                .rig
                .owners
                .answers
                .get(&id)
                .is_some_and(|answer| answer.0.is_ok());
            assert!(
                served || self.rig.slept != slept,
                "a call whose path is cached was not served at once"
            );
        }
    }

    fn alias(&mut self, timeout: u32) {
        let guid = gid(self.dice.pick([0x1002, 0x2002])).guid;
        let last = self.aliases.get(&guid);
        if last.is_none_or(|(id, _)| !self.rig.owners.waiting.contains_key(id)) {
            let adds = !self.kept_aliases().contains(&guid);
            let command = if adds {
                Command::AddAlias(guid)
            } else {
                Command::DeleteAlias(guid)
            };
            self.aliases
                .insert(guid, (self.rig.submit(command, timeout), adds));
            // Chance alone would rarely hit the few milliseconds between the steps of such a call.
            if self.dice.one_in(3) {
                self.rig.pass(self.dice.below(30) as u32);
                self.rig.subnet.fail_over();
                self.rig.port_event();
            }
        }
    }

    fn kept_aliases(&self) -> Vec<Guid> {
        let client = &self.rig.client;
        let all = std::iter::successors(client.alias_from(0), |(alias, _)| {
            client.alias_from(alias.index + 1)
        });
        all.map(|(alias, _)| alias.guid).collect()
    }
}
