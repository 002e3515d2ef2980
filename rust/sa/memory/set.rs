// SPDX-License-Identifier: GPL-2.0

//! An ordered set of numbers, at a quarter of the memory of a map with a node for each.

use super::{Map, Memory};
use crate::Error;

/// With its key and the links of a red-black tree, a leaf fills 256 bytes.
const CAPACITY: usize = 27;

/// Numbers in ascending order. A leaf in a set is never empty.
#[derive(Clone, Copy)]
struct Leaf {
    len: usize,
    numbers: [u64; CAPACITY],
}

impl Leaf {
    fn of(numbers: &[u64]) -> Self {
        Self {
            len: numbers.len().min(CAPACITY),
            numbers: core::array::from_fn(|index| numbers.get(index).copied().unwrap_or(0)),
        }
    }

    fn numbers(&self) -> &[u64] {
        self.numbers.get(..self.len).unwrap_or_default()
    }
}

/// An ordered set of numbers.
pub struct Set<M: Memory> {
    /// Each leaf's key is an upper bound: at least its own numbers, and below those of later
    /// leaves.
    leaves: M::Map<u64, Leaf>,
}

impl<M: Memory> Default for Set<M> {
    fn default() -> Self {
        Self {
            leaves: Default::default(),
        }
    }
}

impl<M: Memory> Set<M> {
    /// Adds a number. Does nothing if the set contains it.
    pub fn insert(&mut self, number: u64) -> Result<(), Error> {
        let bound = self.leaves.key_from(&number);
        let Some((bound, leaf)) = bound.zip(bound.and_then(|key| self.leaves.get_mut(&key))) else {
            return self.leaves.insert(u64::MAX, Leaf::of(&[number]));
        };
        let Err(position) = leaf.numbers().binary_search(&number) else {
            return Ok(());
        };
        if let Some(tail @ [.., _]) = leaf.numbers.get_mut(position..=leaf.len) {
            tail.rotate_right(1);
            tail.iter_mut().take(1).for_each(|slot| *slot = number);
            leaf.len = leaf.len.saturating_add(1);
            return Ok(());
        }
        let full = leaf.numbers;
        self.split(bound, &full)?;
        self.insert(number)
    }

    fn split(&mut self, bound: u64, full: &[u64; CAPACITY]) -> Result<(), Error> {
        const HALF: usize = CAPACITY / 2;
        self.leaves.insert(full[HALF], Leaf::of(&full[..=HALF]))?;
        if let Some(upper) = self.leaves.get_mut(&bound) {
            *upper = Leaf::of(&full[HALF + 1..]);
        }
        Ok(())
    }

    /// Removes a number, if it is there.
    pub fn remove(&mut self, number: u64) {
        let bound = self.leaves.key_from(&number);
        let Some((bound, leaf)) = bound.zip(bound.and_then(|key| self.leaves.get_mut(&key))) else {
            return;
        };
        let position = leaf.numbers().binary_search(&number).ok();
        if let Some(tail @ [_, ..]) = position.and_then(|at| leaf.numbers.get_mut(at..leaf.len)) {
            tail.rotate_left(1);
            leaf.len = leaf.len.saturating_sub(1);
        }
        if leaf.len == 0 {
            self.leaves.remove(&bound);
        }
    }

    /// Returns the least number that is not below `number`.
    pub fn first_from(&self, number: u64) -> Option<u64> {
        let bound = self.leaves.key_from(&number)?;
        let numbers = self.leaves.get(&bound)?.numbers();
        let found = numbers.get(numbers.partition_point(|&other| other < number));
        found
            .copied()
            .or_else(|| self.first_from(bound.checked_add(1)?))
    }

    /// Returns whether the set contains `number`.
    pub fn contains(&self, number: u64) -> bool {
        self.first_from(number) == Some(number)
    }
}
