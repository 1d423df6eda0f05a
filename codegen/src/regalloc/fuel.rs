//! Limits on work, which keep allocation linear in the size of the function.
//!
//! Liveness, coalescing and global assignment are quadratic at worst. Each gets fuel in proportion
//! to the number of instructions. When it runs out the code gets worse, but stays correct.

use super::intervals::LiveIntervals;

/// Every function gets fuel for this many instructions more than it has, so that small functions
/// with unusually many values do not run out.
const BONUS_INSTRUCTIONS: usize = 2000;

/// How much work a step may still do. Each step has its own unit.
pub(super) struct Fuel(isize);

impl Fuel {
    pub fn per_instruction(amount: usize, live: &LiveIntervals) -> Fuel {
        Fuel((amount * (live.instruction_count() + BONUS_INSTRUCTIONS)) as isize)
    }

    #[inline]
    pub fn burn(&mut self, amount: usize) {
        self.0 -= amount as isize;
    }

    pub fn covers(&self, amount: usize) -> bool {
        self.0 >= amount as isize
    }

    #[inline]
    pub fn is_spent(&self) -> bool {
        self.0 < 0
    }
}
