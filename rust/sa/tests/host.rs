// SPDX-License-Identifier: GPL-2.0

//! A client's environment on the host: its two hash tables, and what ib_core knows of the port.

use crate::heap::{allocate, step, Array, Tree, HELD};
use sa::{
    cache::{self, Cached, Entry, Freshness, MaxAge, PathKey, Table, TableReader, View},
    client::{Client, Config, Counter, Host, Observation, PathEvent},
    lookup,
    memory::Memory,
    record::McMemberRecord,
    time::Jitter,
    Error, Gid, PKey,
};
use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

/// The seed of every table's hash.
pub const SEED: u64 = 7;

pub struct Item<T>(T);

impl<T> AsRef<T> for Item<T> {
    fn as_ref(&self) -> &T {
        &self.0
    }
}

struct Buckets<T>(BTreeMap<u32, Vec<Item<T>>>);

impl<T> Drop for Buckets<T> {
    fn drop(&mut self) {
        HELD.set(HELD.get() - self.0.values().map(Vec::len).sum::<usize>());
    }
}

impl<'a> TableReader<'a> for &'a Buckets<Entry> {
    type Item = Item<Entry>;

    fn candidates(&self, hash: u32) -> impl Iterator<Item = &'a Item<Entry>> {
        self.0.get(&hash).into_iter().flatten()
    }
}

/// A hash table that a writer shares with readers.
#[derive(Clone)]
pub struct Hashed<T>(Rc<RefCell<Buckets<T>>>);

impl<T> Default for Hashed<T> {
    fn default() -> Self {
        Self(Rc::new(RefCell::new(Buckets(BTreeMap::new()))))
    }
}

impl<T: Cached> Table<T> for Hashed<T> {
    fn find(&self, hash: u32, wanted: impl FnMut(&T) -> bool) -> Option<T> {
        step();
        let buckets = self.0.borrow();
        buckets.0.get(&hash)?.iter().map(|item| item.0).find(wanted)
    }

    fn insert(&mut self, hash: u32, entry: T) -> Result<(), Error> {
        allocate()?;
        self.remove(hash, &entry);
        HELD.set(HELD.get() + 1);
        let mut buckets = self.0.borrow_mut();
        let bucket = buckets.0.entry(hash).or_default();
        bucket.reserve_exact(1);
        bucket.push(Item(entry));
        Ok(())
    }

    fn remove(&mut self, hash: u32, entry: &T) {
        step();
        let mut buckets = self.0.borrow_mut();
        if let Some(mut bucket) = buckets.0.remove(&hash) {
            let before = bucket.len();
            bucket.retain(|item| !entry.replaces(&item.0));
            HELD.set(HELD.get() + bucket.len() - before);
            if !bucket.is_empty() {
                buckets.0.insert(hash, bucket);
            }
        }
    }
}

/// What ib_core knows of a port.
#[derive(Default)]
pub struct Core {
    pub gids: Vec<Gid>,
    /// The groups that its multicast layer has joined.
    pub groups: Vec<McMemberRecord>,
    pub is_dispatching_event: bool,
    /// The port is only a limited member of its partitions.
    pub is_limited: bool,
    /// How many paths peers have confirmed, how many peers were silent, and how many paths wrong.
    pub findings: [usize; 3],
}

/// A port's host. Its clones share everything.
#[derive(Clone, Default)]
pub struct Machine {
    pub core: Rc<RefCell<Core>>,
    pub paths: Hashed<Entry>,
    pub identities: Hashed<lookup::Entry>,
}

impl Machine {
    /// The P_Key table.
    const PKEYS: [PKey; 2] = [PKey::DEFAULT, PKey(0x8002)];

    pub fn client(&self, config: Config, seed: u64) -> Client<Self> {
        let tables = (self.paths.clone(), self.identities.clone());
        Client::new(self.clone(), tables, SEED, config, Jitter::new(seed))
    }
}

impl Memory for Machine {
    type Map<K: Ord + Copy, V> = Tree<K, V>;
    type List<T> = Array<T>;
}

impl Host for Machine {
    type Paths = Hashed<Entry>;
    type Identities = Hashed<lookup::Entry>;

    fn find_path(
        &self,
        question: &PathKey,
        view: &View,
        max_age: MaxAge,
    ) -> Option<(Entry, Freshness)> {
        step();
        let buckets = self.paths.0.borrow();
        cache::find(&&*buckets, question, view, max_age).map(|(item, worth)| (item.0, worth))
    }

    fn is_dispatching_event(&self) -> bool {
        self.core.borrow().is_dispatching_event
    }

    fn is_infiniband(&self) -> bool {
        true
    }

    fn receives_reports(&self) -> bool {
        true
    }

    fn gid(&self, index: u8) -> Option<Gid> {
        self.core.borrow().gids.get(usize::from(index)).copied()
    }

    fn has_gid(&self, gid: Gid) -> bool {
        self.core.borrow().gids.contains(&gid)
    }

    fn pkey_index(&self, pkey: PKey) -> Option<u16> {
        let mut table = (0..).zip(Self::PKEYS);
        Some(table.find(|(_, own)| own.same_partition(pkey))?.0)
    }

    fn is_full_member(&self, pkey: PKey) -> bool {
        self.pkey_index(pkey).is_some() && !self.core.borrow().is_limited
    }

    fn known_group(&self, mgid: Gid) -> Option<McMemberRecord> {
        let core = self.core.borrow();
        core.groups.iter().find(|group| group.mgid == mgid).copied()
    }

    fn observe(&self, observation: Observation<'_>) {
        let index = match observation {
            Observation::Count(Counter::PeerConfirmed, _) => 0,
            Observation::Path(PathEvent::PeerSilent, _) => 1,
            Observation::Path(PathEvent::FoundWrong, _) => 2,
            _ => return,
        };
        self.core.borrow_mut().findings[index] += 1;
    }
}
