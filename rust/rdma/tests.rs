// SPDX-License-Identifier: GPL-2.0

//! KUnit cases for the rules that keep this crate sound. Two cases need an adapter with an SA.

use crate::{
    ah::AhAttr,
    alloc::{may_sleep, NOIO, NOWAIT},
    bindings,
    client::{Attached, Client, Registration},
    counters::Counters,
    errno, mad, need_adapter,
    rcu::{self, Barrier, Cell, Prepared},
    worker::Wake,
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Full, Relaxed},
        Arc,
    },
    time::{delay::fsleep, Delta},
};

/// Sleeps in its drop, which the debug kernel reports in softirq context, and then counts itself.
struct Sleeper(Arc<Atomic<u32>>);

impl Drop for Sleeper {
    fn drop(&mut self) {
        fsleep(Delta::from_millis(30));
        self.0.fetch_add(1, Full);
    }
}

/// Empties a cell in its drop.
struct Emptier(Arc<Cell<Sleeper>>);

impl Drop for Emptier {
    fn drop(&mut self) {
        self.0.set(None);
    }
}

fn cell_of<T: Send + Sync + 'static>(value: T) -> Result<Cell<T>> {
    let cell = Cell::new();
    cell.set(Some(Prepared::new(value, GFP_KERNEL)?));
    Ok(cell)
}

/// A client that counts its adapters.
struct Counting;

static ADDED: Atomic<u32> = Atomic::new(0);

impl Client for Counting {
    const NAME: &'static CStr = c"rdma_counting";
    type Data = Attached;

    fn add(device: Attached) -> Result<Attached> {
        ADDED.fetch_add(1, Full);
        Ok(device)
    }
}

/// A client that posts a directed-route SMP on an agent of the SA class.
struct Misposter;

static MISPOST: rcu::Word = rcu::Word::new(0);

impl Wake for Misposter {
    fn wake(&self) {}
}

impl Client for Misposter {
    const NAME: &'static CStr = c"rdma_misposter";
    type Data = ();

    fn add(device: Attached) -> Result {
        let port = device.ports().find(|port| port.has_sa()).ok_or(ENODEV)?;
        let owner = Arc::new(Self, GFP_KERNEL)?;
        let mut agent = mad::Agent::new(device.clone(), port.number(), None, owner)?;
        let mut attr = AhAttr::zeroed();
        attr.set_port(port, 0, 0);
        attr.set_lid(1, 0, false);
        let peer = agent.peer(&attr, 1, 0)?;
        let mut header = [0; mad::HEADER_LEN];
        header[1] = bindings::IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE as u8;
        let mad = mad::Outgoing {
            header: &header,
            data: &[],
            timeout_ms: 0,
            tag: 0,
        };
        let errno = agent.post(&peer, &mad).err().map_or(0, Error::to_errno);
        MISPOST.set(errno.unsigned_abs().into());
        Ok(())
    }
}

#[kunit_tests(rust_rdma)]
mod rules {
    use super::*;

    #[test]
    fn a_replaced_value_may_sleep_in_its_drop() -> Result {
        let drops = Arc::new(Atomic::new(0), GFP_KERNEL)?;
        let cell = cell_of(Sleeper(drops.clone()))?;
        let guard = rcu::read_lock();
        cell.set(None);
        let early = drops.load(Relaxed);
        drop(guard);
        drop(Barrier);
        assert_eq!((early, drops.load(Relaxed)), (0, 1));
        Ok(())
    }

    #[test]
    fn a_barrier_waits_for_what_a_drop_lets_go_of() -> Result {
        let drops = Arc::new(Atomic::new(0), GFP_KERNEL)?;
        let inner = Arc::new(cell_of(Sleeper(drops.clone()))?, GFP_KERNEL)?;
        cell_of(Emptier(inner.clone()))?.set(None);
        drop(Barrier);
        assert_eq!(drops.load(Relaxed), 1);
        Ok(())
    }

    #[test]
    fn a_barrier_in_a_replaced_value_does_not_wait_for_itself() -> Result {
        let drops = Arc::new(Atomic::new(0), GFP_KERNEL)?;
        cell_of((Barrier, Sleeper(drops.clone())))?.set(None);
        drop(Barrier);
        assert_eq!(drops.load(Relaxed), 1);
        Ok(())
    }

    #[test]
    fn a_node_adds_sixteen_bytes() {
        assert_eq!(Prepared::<u64>::SIZE, 24);
        assert_eq!(Prepared::<Sleeper>::SIZE, 24);
    }

    #[test]
    fn a_client_has_one_registration_at_a_time_whatever_its_slot() -> Result {
        need_adapter!();
        let first = Registration::<Counting>::new()?;
        let adapters = ADDED.load(Relaxed);
        assert!(adapters > 0);
        assert!(Registration::<Counting>::new().err() == Some(EBUSY));
        drop(first);
        let _second = Registration::<Counting>::new()?;
        assert_eq!(ADDED.load(Relaxed), 2 * adapters);
        Ok(())
    }

    #[test]
    fn an_agent_posts_no_other_class() -> Result {
        need_adapter!();
        drop(Registration::<Misposter>::new()?);
        assert_eq!(MISPOST.get(), u64::from(bindings::EINVAL));
        Ok(())
    }

    #[test]
    fn counters_whose_size_wraps_are_refused() {
        assert!(Counters::<{ (1 << 61) + 1 }>::new().is_err());
    }

    #[test]
    fn flags_and_errors_are_the_kernels() {
        assert!(may_sleep(NOIO) && may_sleep(GFP_KERNEL));
        assert!(!may_sleep(NOWAIT) && !may_sleep(GFP_ATOMIC));
        assert!(GFP_KERNEL.contains(NOIO) && GFP_KERNEL != NOIO);
        assert!(errno::ETIMEDOUT == Error::from_errno(-110));
    }
}
