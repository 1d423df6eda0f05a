//! Finding, moving and removing one edge of a phi in constant time, so that editing each edge of a
//! wide join is linear.
//!
//! Positions in long phis are remembered as hints. Other edits need not keep them right, since each
//! is checked on use.

use super::operands::Span;
use super::{Block, Function, Value};

/// Phis with more edges than this get hints, and do not keep the order of their edges.
const SHORT_PHI: usize = 32;
/// How far from a hint to look. Edges from one block tend to lie side by side.
const NEARBY: usize = 4;

impl Function {
    /// The position in a phi of an edge from `block`.
    pub fn find_incoming(&mut self, phi: Value, block: Block) -> Option<usize> {
        let count = self.operand_count(phi);
        let near = |hint: &u32| {
            (*hint as usize).saturating_sub(NEARBY)..count.min(*hint as usize + NEARBY)
        };
        let mut likely = if count <= SHORT_PHI {
            0..count
        } else {
            self.edge_hints.get(&(phi, block)).map_or(0..0, near)
        };
        likely.find(|&index| self.incoming_block(phi, index) == block).or_else(|| {
            // New edges are at the end. Going as far again pays for the next search, if that is for
            // an earlier one.
            let found = (0..count).rev().find(|&index| self.note_position(phi, index) == block)?;
            (found.saturating_sub(count - found)..found)
                .for_each(|index| _ = self.note_position(phi, index));
            Some(found)
        })
    }

    fn note_position(&mut self, phi: Value, index: usize) -> Block {
        let block = self.incoming_block(phi, index);
        if self.operand_count(phi) > SHORT_PHI {
            self.edge_hints.insert((phi, block), index as u32);
        }
        block
    }

    /// Lets one edge of a phi come from `new` instead of `old`.
    pub fn rename_incoming(&mut self, phi: Value, old: Block, new: Block) {
        if let Some(index) = self.find_incoming(phi, old) {
            self.set_incoming_block(phi, index, new);
            self.note_position(phi, index);
        }
    }

    /// Removes from a phi one edge from `block`.
    pub fn remove_incoming(&mut self, phi: Value, block: Block) {
        let Some(index) = self.find_incoming(phi, block) else { return };
        let span = self.record(phi).span();
        for start in [span.start, span.start + span.capacity] {
            let rest = &mut self.pool[start + index..start + span.count];
            if span.count <= SHORT_PHI {
                rest.copy_within(1.., 0)
            } else {
                rest[0] = rest[rest.len() - 1]
            }
        }
        self.note_position(phi, index);
        self.record_mut(phi).set_span(Span { count: span.count - 1, ..span });
    }
}
