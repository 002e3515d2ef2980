// SPDX-License-Identifier: GPL-2.0

//! KUnit cases for datagrams, which a port sends to itself. They need an active InfiniBand port.

use super::{AddressHandle, Datagram, Depths, QueuePair, Sender, MAX_PAYLOAD, MULTICAST_QPN};
use crate::{
    ah::{AhAttr, Route},
    client::{Attached, Client, Registration},
    errno::{EDESTADDRREQ, EMSGSIZE},
    gid,
    irq_lock::IrqLock,
    need_adapter, new_irq_lock, rcu, Port,
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Full, Relaxed},
        Arc,
    },
    time::{delay::fsleep, Delta},
};

const QKEY: u32 = 7;
const DEPTH: u32 = 8;
/// A queue pair that no test has. A low number could be the sender's own, which would echo.
const NOBODY: u32 = MULTICAST_QPN - 1;

static FOUND: rcu::Cell<Attached> = rcu::Cell::new();

/// Lends the tests an adapter.
struct Lab {
    device: Attached,
    _client: Registration<Lab>,
}

impl Client for Lab {
    const NAME: &'static CStr = c"rdma_ud_tests";
    type Data = ();

    fn add(device: Attached) -> Result {
        if device.port(1)?.has_sa() {
            FOUND.set(Some(rcu::Prepared::new(device, GFP_KERNEL)?));
        }
        Ok(())
    }
}

/// What a queue pair has received.
#[derive(Default, Clone, Copy, PartialEq, Debug)]
struct Seen {
    datagrams: usize,
    /// Counts only the bytes that equal the first byte of their payload.
    bytes: usize,
    with_grh: usize,
}

type Tally = Arc<IrqLock<Seen>>;

impl Lab {
    fn new() -> Result<Self> {
        let _client = Registration::new()?;
        let device = FOUND.get(&rcu::read_lock()).cloned();
        FOUND.set(None);
        let device = device.ok_or(ENODEV)?;
        Ok(Self { device, _client })
    }

    fn port(&self) -> Result<Port<'_>> {
        self.device.port(1)
    }

    fn queue_pair(
        &self,
        depths: Depths,
        receiver: impl Fn(&Sender, &Datagram<'_>) + Send + Sync + 'static,
    ) -> Result<QueuePair> {
        let receiver = KBox::new(receiver, GFP_KERNEL)?;
        QueuePair::with_depths(self.device.clone(), 1, 0, QKEY, depths, receiver)
    }

    fn counter(&self) -> Result<(QueuePair, Tally)> {
        let tally: Tally = Arc::pin_init(new_irq_lock!(Seen::default()), GFP_KERNEL)?;
        let own = tally.clone();
        let depths = Depths {
            send: DEPTH,
            receive: 8 * DEPTH,
        };
        let qp = self.queue_pair(depths, move |_, datagram| {
            let is_right = |byte: &&u8| datagram.payload.first() == Some(byte);
            let bytes = datagram.payload.iter().filter(is_right).count();
            own.with(|seen| {
                seen.datagrams += 1;
                seen.bytes += bytes;
                seen.with_grh += usize::from(datagram.gids().is_some());
            });
        })?;
        Ok((qp, tally))
    }

    fn echo_server(&self) -> Result<QueuePair> {
        self.queue_pair(Depths::default(), |sender, datagram| {
            let _ = sender.reply(datagram, datagram.payload);
        })
    }

    fn to_itself(&self, grh: bool) -> Result<AhAttr<'_>> {
        let port = self.port()?;
        let mut attr = AhAttr::zeroed();
        attr.set_port(port, 0, 0);
        attr.set_lid(port.query()?.lid, 0, false);
        if grh {
            let source = gid::Entry::at(port, 0)?;
            let route = Route {
                dgid: source.gid(),
                flow_label: 0,
                hop_limit: 1,
                traffic_class: 0,
            };
            attr.set_grh(source, route);
        }
        Ok(attr)
    }
}

fn soon(condition: impl Fn() -> bool) -> bool {
    (0..3000).any(|_| {
        condition() || {
            fsleep(Delta::from_millis(10));
            false
        }
    })
}

fn sees(tally: &Tally, datagrams: usize, bytes: usize, with_grh: usize) -> bool {
    let expected = Seen {
        datagrams,
        bytes,
        with_grh,
    };
    soon(|| tally.with(|seen| *seen) == expected)
}

/// Fills the send queue from atomic context, and returns how many sends that took.
fn fill(sender: &Sender, ah: &AddressHandle, qpn: u32) -> usize {
    let _no_completions = sender.queue.control.lock();
    let _atomic = rcu::read_lock();
    let is_full = |_| sender.post(ah, qpn, &[1]) == Err(EAGAIN);
    (0..1000).position(is_full).unwrap_or(0)
}

#[kunit_tests(rust_rdma_ud)]
mod datagrams {
    use super::*;

    #[test]
    fn a_payload_of_the_mtu_is_echoed_with_and_without_a_grh() -> Result {
        need_adapter!();
        let lab = Lab::new()?;
        let (qp, tally) = lab.counter()?;
        let server = lab.echo_server()?;
        let mtu = lab.port()?.max_mtu()?;
        let qpn = server.sender().qpn();
        let payload = KVec::from_elem(0x5a, mtu, GFP_KERNEL)?;
        assert!(mtu > MAX_PAYLOAD);
        for (round, grh) in [(1, false), (2, true)] {
            let ah = qp.sender().create_ah(&lab.to_itself(grh)?)?;
            qp.sender().post(&ah, qpn, &payload)?;
            assert!(sees(&tally, round, round * mtu, grh.into()));
        }
        Ok(())
    }

    #[test]
    fn the_chosen_number_of_sends_is_in_flight_without_sleeping() -> Result {
        need_adapter!();
        let lab = Lab::new()?;
        let (qp, tally) = lab.counter()?;
        let sender = qp.sender();
        let depth = DEPTH as usize;
        let ah = sender.create_ah(&lab.to_itself(false)?)?;
        assert_eq!(fill(sender, &ah, sender.qpn()), depth);
        sender.wait_for_room(30_000)?;
        sender.send(&ah, sender.qpn(), &[1])?;
        assert!(sees(&tally, depth + 1, depth + 1, 0));
        assert_eq!(sender.failures(), 0);
        Ok(())
    }

    #[test]
    fn every_clone_of_a_handle_follows_a_change() -> Result {
        need_adapter!();
        let lab = Lab::new()?;
        let (qp, tally) = lab.counter()?;
        let sender = qp.sender();
        let ah = qp.sender().empty_ah()?;
        let clone = ah.clone();
        let post = |len| sender.post(&clone, sender.qpn(), [1; 513].get(..len).ok_or(E2BIG)?);
        assert!(post(1) == Err(EDESTADDRREQ));
        ah.set(&lab.to_itself(false)?, 256)?;
        assert!(post(257) == Err(EMSGSIZE));
        post(256)?;
        ah.set(&lab.to_itself(true)?, 512)?;
        assert!(post(513) == Err(EMSGSIZE));
        post(512)?;
        ah.clear();
        assert!(post(1) == Err(EDESTADDRREQ));
        assert!(sees(&tally, 2, 768, 1));
        Ok(())
    }

    #[test]
    fn bad_arguments_are_refused() -> Result {
        need_adapter!();
        let lab = Lab::new()?;
        for (send, receive) in [(0, 1), (1, 0), (u32::MAX, 1), (1, u32::MAX)] {
            let made = lab.queue_pair(Depths { send, receive }, |_, _| {});
            assert!(made.err() == Some(EINVAL));
        }
        let qp = lab.echo_server()?;
        let other = lab.echo_server()?;
        let sender = qp.sender();
        let ah = qp.sender().create_ah(&lab.to_itself(false)?)?;
        assert!(other.sender().post(&ah, NOBODY, &[1]) == Err(EINVAL));
        assert!(sender.post(&ah, NOBODY, &[]) == Err(EINVAL));
        assert!(sender.post(&ah, MULTICAST_QPN + 1, &[1]) == Err(EINVAL));
        assert!(ah.set(&AhAttr::zeroed(), 256) == Err(EINVAL));
        assert!(ah.mtu() == Err(EDESTADDRREQ));
        Ok(())
    }

    #[test]
    fn what_is_kept_outlives_the_queue_pair_and_the_client() -> Result {
        need_adapter!();
        let lab = Lab::new()?;
        let qp = lab.echo_server()?;
        let sender = qp.sender().clone();
        let attr = lab.to_itself(true)?;
        let ah = sender.create_ah(&attr)?;
        let kept = attr.to_owned();
        assert_eq!(fill(&sender, &ah, NOBODY), Depths::default().send as usize);
        drop(qp);
        assert!(ah.set(&attr, 256) == Err(ENODEV));
        drop(attr);
        // This would wait for ever if anything kept still held the adapter.
        drop(lab);
        assert!(sender.post(&ah, NOBODY, &[1]) == Err(ENODEV));
        assert!(sender.wait_for_room(1) == Err(ENODEV));
        assert!(sender.empty_ah().err() == Some(ENODEV));

        need_adapter!();
        let lab = Lab::new()?;
        assert!(kept.on(lab.port()?)?.grh() == lab.to_itself(true)?.clone().grh());
        Ok(())
    }

    #[test]
    fn a_queue_pair_goes_while_its_receiver_sends() -> Result {
        need_adapter!();
        let lab = Lab::new()?;
        let sent = Arc::new(Atomic::new(0u32), GFP_KERNEL)?;
        let own = sent.clone();
        let qp = lab.queue_pair(Depths::default(), move |sender, datagram| {
            if let Ok(ah) = sender.ah_back_to(datagram) {
                while sender.send(&ah, NOBODY, &[1]).is_ok() {
                    own.fetch_add(1, Full);
                }
            }
        })?;
        let ah = qp.sender().create_ah(&lab.to_itself(true)?)?;
        qp.sender().post(&ah, qp.sender().qpn(), &[1])?;
        assert!(soon(|| sent.load(Relaxed) > 2));
        drop(qp);
        assert!(ah.mtu() == Err(ENODEV));
        Ok(())
    }
}
