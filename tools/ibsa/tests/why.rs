// SPDX-License-Identifier: GPL-2.0

//! The verdict of `ibsa why`, above all where facts compete or are missing.

use ibsa_tool::{
    counters::Counters,
    route::{Link, Speed},
    why::{
        facts::*,
        report::{self, Cause},
        verdict::judge,
    },
};
use sa::{record::PathRecord, Guid, Lid, Mtu, PKey, Rate};

const BLUE: u16 = 0x0010;
const FULL: u16 = 0x8000;

fn link(width: u8) -> Option<Link> {
    let speed = Speed::Edr;
    Some(Link { width, speed })
}

fn place(name: &str) -> Place {
    Place {
        name: name.into(),
        lid: Lid(1),
        port: 1,
    }
}

fn route(end: RouteEnd) -> Route {
    let cable = |(from, to)| Cable {
        from: place(from),
        to: place(to),
        link: link(4),
        expected: None,
    };
    Route {
        cables: [("a", "leaf"), ("leaf", "b")].map(cable).into(),
        end,
        live: true,
    }
}

fn path() -> PathRecord {
    PathRecord {
        dlid: Lid(8),
        pkey: PKey(BLUE | FULL),
        mtu: Mtu(4),
        rate: Rate(16),
        ..PathRecord::default()
    }
}

fn keys(keys: &[u16]) -> Vec<PKey> {
    keys.iter().copied().map(PKey).collect()
}

/// Two full members of one partition, as `change` leaves them.
fn facts(change: impl FnOnce(&mut Facts, &mut Remote)) -> Facts {
    let mut remote = Remote {
        name: "b".into(),
        guid: Some(Guid(2)),
        lid: Lid(8),
        is_router: false,
        pkeys: Ok(keys(&[0x7fff, BLUE | FULL])),
        path: Some(path()),
        has_other_path: true,
        qos_is_off: true,
        cached: Vec::new(),
        ipoib: Vec::new(),
        there: route(RouteEnd::Arrives),
        back: Some(route(RouteEnd::Arrives)),
        pings: Ok((24, 24)),
        counters: Ok(Vec::new()),
        ip: None,
    };
    let mut facts = Facts {
        port: LocalPort {
            device: "mlx5_0".into(),
            number: 1,
            state: 4,
            disabled: false,
            has_link: false,
            lid: Lid(4),
            sm_lid: Lid(1),
            pkeys: keys(&[0x7fff, BLUE | FULL]),
        },
        pkey: Some(PKey(BLUE)),
        sa: Sa::Answers(Sought::Needless),
        stalled: Vec::new(),
    };
    change(&mut facts, &mut remote);
    if let Sa::Answers(sought @ Sought::Needless) = &mut facts.sa {
        *sought = Sought::Found(remote.into());
    }
    facts
}

fn cause(change: impl FnOnce(&mut Facts, &mut Remote)) -> Cause {
    judge(&facts(change)).cause()
}

fn remedy(change: impl FnOnce(&mut Facts, &mut Remote)) -> String {
    judge(&facts(change)).root().unwrap().2.into()
}

fn cached(kept: Option<PathRecord>) -> Vec<Cached> {
    vec![Cached {
        address: "fe80::2".into(),
        age_ms: 1000,
        kept,
        present: Some(path()),
    }]
}

fn moved() -> Option<PathRecord> {
    let dlid = Lid(12);
    Some(PathRecord { dlid, ..path() })
}

fn degrade(remote: &mut Remote) {
    let cable = &mut remote.there.cables[1];
    (cable.link, cable.expected) = (link(1), link(4));
}

#[test]
fn a_healthy_peer_passes_every_step_and_has_no_remedy() {
    let report = judge(&facts(|_, _| {})).describe();
    assert_eq!(report["cause"], "none");
    assert!(report["remedy"].is_null());
    let steps = report["steps"].as_array().unwrap();
    assert!(steps.iter().all(|step| step["result"] == "ok"));
    let names = "port sm sa source destination partition path cache route return ping counters";
    assert!(steps.iter().map(|step| &step["step"]).eq(names.split(' ')));
}

#[test]
fn a_link_without_a_manager_is_not_a_port_that_is_down() {
    let unmanaged = |state| {
        cause(|facts, _| {
            (facts.port.state, facts.sa) = (state, Sa::Unasked);
        })
    };
    use Cause::{NoSm, PortDown};
    assert_eq!([1, 2, 3, 4].map(unmanaged), [PortDown, NoSm, NoSm, NoSm]);
    let disabled = remedy(|facts, _| (facts.port.state, facts.port.disabled) = (1, true));
    assert!(disabled.contains("ibportstate -C mlx5_0 -P 1 -D 0 1 enable"));
}

#[test]
fn silence_means_no_sm_only_if_an_smp_shows_that() {
    let silent = |manager| cause(|facts, _| facts.sa = Sa::Silent(manager));
    assert_eq!(silent(Manager::Gone("m".into())), Cause::NoSm);
    let cut_off = Manager::CutOff(Break::NoLink(place("leaf")));
    assert_eq!(silent(cut_off), Cause::NoSm);
    assert_eq!(silent(Manager::Running("m".into())), Cause::SaSilent);
    assert_eq!(silent(Manager::Unseen("no SMP".into())), Cause::SaSilent);
}

#[test]
fn a_port_that_may_be_hidden_is_not_called_absent() {
    let sought = |sought| cause(|facts, _| facts.sa = Sa::Answers(sought));
    assert_eq!(sought(Sought::Hidden("no SMP".into())), Cause::Unknown);
    let absent = Sought::Absent(Absence::NotInSubnet);
    assert_eq!(sought(absent), Cause::UnknownDestination);
}

#[test]
fn one_full_member_of_a_partition_that_both_are_in_is_needed() {
    let tables: [&[u16]; 4] = [&[], &[BLUE], &[BLUE | FULL], &[BLUE, BLUE | FULL]];
    for own in tables {
        for theirs in tables {
            let expected = match (own, theirs) {
                ([], _) => Cause::SourceNotMember,
                (_, []) => Cause::DestinationNotMember,
                ([BLUE], [BLUE]) => Cause::LimitedMembership,
                _ => Cause::None,
            };
            for asked in [BLUE, BLUE | FULL] {
                let found = cause(|facts, remote| {
                    facts.pkey = Some(PKey(asked));
                    facts.port.pkeys = keys(&[&[0xffff], own].concat());
                    remote.pkeys = Ok(keys(&[&[0xffff], theirs].concat()));
                    remote.path = remote.path.filter(|_| expected == Cause::None);
                });
                assert_eq!(found, expected, "{own:x?} {theirs:x?}");
            }
        }
    }
}

#[test]
fn without_a_partition_any_will_do() {
    let with = |theirs| {
        cause(|facts, remote| {
            (facts.pkey, remote.path) = (None, None);
            remote.pkeys = Ok(keys(theirs));
        })
    };
    assert_eq!(with(&[0x7fff, 0x8020]), Cause::LimitedMembership);
    assert_eq!(with(&[0x8020]), Cause::DestinationNotMember);
    assert_eq!(with(&[0x7fff, BLUE]), Cause::SaRefuses);
}

#[test]
fn unread_pkeys_give_a_verdict_only_where_no_other_is_left() {
    let unread = |own, has_other_path, qos_is_off| {
        cause(|facts, remote| {
            facts.port.pkeys = keys(&[0xffff, own]);
            (remote.pkeys, remote.path) = (Err("no SMP".into()), None);
            (remote.has_other_path, remote.qos_is_off) = (has_other_path, qos_is_off);
        })
    };
    assert_eq!(unread(BLUE | FULL, true, true), Cause::DestinationNotMember);
    assert_eq!(unread(BLUE, true, true), Cause::Unknown);
    assert_eq!(unread(BLUE | FULL, false, true), Cause::Unknown);
    assert_eq!(unread(BLUE | FULL, true, false), Cause::Unknown);
    let with_path = cause(|_, remote| remote.pkeys = Err("no SMP".into()));
    assert_eq!(with_path, Cause::None);
}

#[test]
fn the_sa_is_blamed_only_if_both_routes_are_seen_to_be_whole() {
    let back = |end| cause(|_, remote| (remote.path, remote.back) = (None, Some(route(end))));
    assert_eq!(back(RouteEnd::Arrives), Cause::SaRefuses);
    let circle = RouteEnd::Broken(Break::Loop("leaf".into()));
    assert_eq!(back(circle), Cause::RouteBroken);
    assert_eq!(back(RouteEnd::Hidden("no SMP".into())), Cause::Unknown);
    assert_eq!(back(RouteEnd::Unreadable("hung".into())), Cause::Unknown);
}

#[test]
fn a_hidden_route_is_not_called_healthy_and_hides_no_other_fault() {
    let hide = |remote: &mut Remote| {
        (remote.there, remote.back) = (route(RouteEnd::Hidden("no SMP".into())), None);
    };
    assert_eq!(cause(|_, remote| hide(remote)), Cause::Unknown);
    let outdated = cause(|_, remote| {
        hide(remote);
        remote.cached = cached(moved());
    });
    assert_eq!(outdated, Cause::OutdatedPath);
}

#[test]
fn a_cached_path_is_outdated_by_what_decides_delivery() {
    let after = |change: fn(&mut PathRecord)| {
        let mut kept = path();
        change(&mut kept);
        cause(|_, remote| remote.cached = cached(Some(kept)))
    };
    assert_eq!(after(|path| path.dlid = Lid(9)), Cause::OutdatedPath);
    assert_eq!(after(|path| path.sl = 1), Cause::OutdatedPath);
    assert_eq!(after(|path| path.mtu = Mtu(5)), Cause::OutdatedPath);
    assert_eq!(after(|path| path.rate = Rate(3)), Cause::OutdatedPath);
    assert_eq!(after(|path| path.pkey = PKey(0xffff)), Cause::OutdatedPath);
    assert_eq!(after(|path| path.pkey = PKey(BLUE)), Cause::None);
    let negative = cause(|_, remote| remote.cached = cached(None));
    assert_eq!(negative, Cause::OutdatedPath);
}

#[test]
fn a_slow_link_is_the_root_of_an_old_rate_but_not_of_an_old_lid() {
    let with = |kept| {
        cause(|_, remote| {
            degrade(remote);
            remote.cached = cached(kept);
        })
    };
    let rate = Rate(17);
    assert_eq!(
        with(Some(PathRecord { rate, ..path() })),
        Cause::DegradedLink
    );
    assert_eq!(with(moved()), Cause::OutdatedPath);
}

#[test]
fn the_remedy_restarts_ipoib_unless_its_path_is_seen_to_be_right() {
    let with = |kept: Option<PathRecord>, path| {
        let remedy = remedy(|_, remote| {
            let name = "ib0".into();
            (remote.cached, remote.ipoib) = (cached(kept), vec![Ipoib { name, path }]);
        });
        ["cache flush fe80::2", "ip link set ib0 down"].map(|words| remedy.contains(words))
    };
    let held = |dlid| IpoibPath::Held {
        kept: (Lid(dlid), 0),
        present: Some((Lid(8), 0)),
    };
    assert_eq!(with(moved(), held(12)), [true, true]);
    assert_eq!(with(moved(), IpoibPath::Unreadable), [true, true]);
    assert_eq!(with(moved(), held(8)), [true, false]);
    assert_eq!(with(Some(path()), held(12)), [false, true]);
}

#[test]
fn a_name_from_the_fabric_cannot_drive_the_terminal() {
    let facts = facts(|_, remote| {
        (remote.name, remote.guid) = ("\x1b[2J\nCause:  none".into(), None);
        remote.pkeys = Ok(Vec::new());
    });
    let text = report::render(&judge(&facts).describe());
    assert!(!text.contains('\x1b'));
    let causes = Vec::from_iter(text.lines().filter(|line| line.starts_with("Cause")));
    assert_eq!(causes.len(), 1);
    assert!(causes[0].contains("destination_not_member"));
}

/// Reads PortCounters in which these bytes are set.
fn counters(bytes: &[(usize, u8)]) -> Counters {
    let mut data = [0; 24];
    bytes.iter().for_each(|&(at, value)| data[at] = value);
    Counters::parse(&data)
}

fn port_with(name: &str, before: &[(usize, u8)], after: &[(usize, u8)]) -> PortCounters {
    PortCounters {
        place: place(name),
        far: place("far"),
        readings: Some([counters(before), counters(after)]),
    }
}

#[test]
fn each_counter_is_read_from_its_place_in_ib_pma_portcounters() {
    let all = counters(&[
        (4, 1),
        (5, 2),
        (6, 3),
        (7, 4),
        (9, 5),
        (11, 99),
        (15, 6),
        (19, 0x78),
    ]);
    assert_eq!(all.0, [0x102, 3, 4, 5, 7, 8, 6]);
}

#[test]
fn errors_that_rise_outrank_discards_and_old_errors_are_no_fault() {
    let old = port_with("old", &[(5, 9)], &[(5, 9)]);
    assert_eq!(
        cause(|_, remote| remote.counters = Ok(vec![old.clone()])),
        Cause::None
    );
    let ports = vec![
        old,
        port_with("busy", &[], &[(15, 200)]),
        port_with("bad", &[], &[(9, 1)]),
    ];
    assert!(remedy(|_, remote| remote.counters = Ok(ports)).contains("between bad port 1"));
    let full = port_with("full", &[(19, 0xf0)], &[(19, 0xf0)]);
    assert!(remedy(|_, remote| remote.counters = Ok(vec![full])).contains("perfquery -R"));
}

#[test]
fn some_lost_pings_are_a_fault_and_all_lost_are_only_unchecked() {
    assert_eq!(
        cause(|_, remote| remote.pings = Ok((24, 20))),
        Cause::PacketLoss
    );
    let report = judge(&facts(|_, remote| remote.pings = Ok((24, 0)))).describe();
    assert_eq!(
        (&report["cause"], &report["unchecked"][0]),
        (&"none".into(), &"ping".into())
    );
}

#[test]
fn silent_agents_beyond_a_cable_show_that_it_loses_every_packet() {
    let silent = |facts: &mut Facts, remote: &mut Remote| {
        facts.port.pkeys[0] = PKey::DEFAULT;
        remote.pings = Ok((24, 0));
        remote.counters = Ok(vec![port_with("a", &[], &[]), port_with("leaf", &[], &[])]);
    };
    assert_eq!(cause(silent), Cause::PacketLoss);
    assert!(remedy(silent).contains("between leaf port 1 and b port 1"));
    let only_pings = cause(|facts, remote| {
        silent(facts, remote);
        remote
            .counters
            .as_mut()
            .unwrap()
            .push(port_with("b", &[], &[]));
    });
    assert_eq!(only_pings, Cause::None);
}

#[test]
fn a_saturated_counter_hides_no_other_fault_unless_pings_are_lost() {
    let with = |received| {
        cause(|_, remote| {
            remote.counters = Ok(vec![port_with("full", &[(19, 0xf0)], &[(19, 0xf0)])]);
            remote.cached = cached(moved());
            remote.pings = Ok((24, received));
        })
    };
    assert_eq!([24, 20].map(with), [Cause::OutdatedPath, Cause::BadLink]);
}
