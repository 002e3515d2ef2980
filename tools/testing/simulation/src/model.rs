// SPDX-License-Identifier: GPL-2.0

//! One port's client, with models of all that surrounds it, on a virtual clock.
//!
//! A [`Rig`] stands where the module's worker does, and decides as little. It checks the invariants
//! at each call and each action, so they hold for whatever a test or a schedule does with it.

mod calls;
mod groups;
mod layer;
mod link;
mod local_service;
mod oracle;
mod rig;
mod subnet;

pub use groups::mgid;
#[cfg(test)]
pub use groups::Groups;
pub use local_service::{stock_query, Ulp};
pub use rig::Rig;
pub use subnet::{host_of, Sm, Subnet};

use sa::time::Jitter;

pub struct Dice(pub Jitter);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(Jitter::new(seed))
    }

    pub fn below(&mut self, limit: u64) -> u64 {
        self.0.draw() % limit
    }

    pub fn one_in(&mut self, count: u64) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.below(N as u64) as usize]
    }
}
