//! Finds, renames and removes one incoming edge of a phi in amortized constant time, so that
//! editing every edge of a wide join is linear and not quadratic.
//!
//! A short phi is simply searched. For a long one, the function keeps a hint of where each block's
//! edge was last seen. Other edits need not keep hints right, since each is checked when used.

use super::operands::Span;
use super::{Block, Function, Value};

/// Phis with more edges than this get hints, and do not keep the order of their edges. It trades a
/// linear search against hashing.
const SHORT_PHI: usize = 32;
/// How many edges on either side of a hint are searched. Edges from one block, such as the cases of
/// a switch, tend to lie side by side.
const NEARBY: usize = 4;

impl Function {
    /// The position in a phi of an edge from `block`.
    pub fn find_incoming(&mut self, phi: Value, block: Block) -> Option<usize> {
        let count = self.operand_count(phi);
        let is_wanted = |&index: &usize| self.incoming_block(phi, index) == block;
        if count <= SHORT_PHI {
            return (0..count).find(is_wanted);
        }
        if let Some(&hint) = self.edge_hints.get(&(phi, block)) {
            let hint = hint as usize;
            let mut nearby = hint.saturating_sub(NEARBY)..count.min(hint + NEARBY);
            if let Some(index) = nearby.find(is_wanted) {
                return Some(index);
            }
        }
        self.search_long_phi(phi, block)
    }

    /// Searches backwards, since new edges are at the end, and leaves hints for the edges it
    /// passes.
    fn search_long_phi(&mut self, phi: Value, block: Block) -> Option<usize> {
        let count = self.operand_count(phi);
        for index in (0..count).rev() {
            self.leave_hint(phi, index);
            if self.incoming_block(phi, index) == block {
                // Going as far again doubles the hinted part each time, so that a series of
                // searches for ever earlier edges takes linear time in all.
                let distance = count - index;
                for earlier in index.saturating_sub(distance)..index {
                    self.leave_hint(phi, earlier);
                }
                return Some(index);
            }
        }
        None
    }

    /// Remembers the position of one edge, if the phi is long.
    fn leave_hint(&mut self, phi: Value, index: usize) {
        if self.operand_count(phi) > SHORT_PHI {
            self.edge_hints.insert((phi, self.incoming_block(phi, index)), index as u32);
        }
    }

    /// Lets one edge of a phi come from `new` instead of `old`.
    pub fn rename_incoming(&mut self, phi: Value, old: Block, new: Block) {
        if let Some(index) = self.find_incoming(phi, old) {
            self.set_incoming_block(phi, index, new);
            self.leave_hint(phi, index);
        }
    }

    /// Removes from a phi one edge from `block`.
    pub fn remove_incoming(&mut self, phi: Value, block: Block) {
        let Some(index) = self.find_incoming(phi, block) else { return };
        let span = self.record(phi).span();
        for list in [span.values(), span.blocks()] {
            let list = &mut self.pool[list];
            if span.count <= SHORT_PHI {
                list.copy_within(index + 1.., index);
            } else {
                // The last edge fills the gap.
                list[index] = list[span.count - 1];
            }
        }
        self.leave_hint(phi, index);
        self.record_mut(phi).set_span(Span { count: span.count - 1, ..span });
    }
}
