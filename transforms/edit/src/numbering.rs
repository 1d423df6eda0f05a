//! Value numbering for a walk in dominator-tree preorder.
//!
//! The table holds one instruction per expression. Once the walk has left the blocks that an entry
//! dominates it never returns to them, so a stale entry is simply overwritten and scopes need no
//! undoing.

use std::hash::{Hash, Hasher};
use std::mem::discriminant;

use gepard_analysis::DomTree;
use gepard_ir::{Function, Op, Value};
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use rustc_hash::FxHasher;

/// The computations seen so far.
#[derive(Default)]
pub struct Numbering {
    /// Each entry keeps its hash, since operands may be replaced while it is in the table.
    table: HashTable<(Value, u32)>,
}

impl Numbering {
    /// Empties the table and sizes it for a function.
    pub fn reset(&mut self, func: &Function) {
        let expected = func.value_bound() / 4;
        if self.table.capacity() > 64 * expected.max(16) {
            self.table = HashTable::new();
        }
        self.table.clear();
        self.table.reserve(expected, |entry| spread(entry.1));
    }

    /// An equal instruction that dominates `inst`, with its flags cut down to hold for both.
    /// Otherwise records `inst`.
    #[inline]
    pub fn find_or_add(
        &mut self,
        func: &mut Function,
        dom: &DomTree,
        inst: Value,
    ) -> Option<Value> {
        let hash = hash(func, inst);
        let is_equal = |&(known, known_hash): &(Value, u32)| {
            known_hash == hash && are_equal(func, known, inst)
        };
        let known = match self.table.entry(spread(hash), is_equal, |entry| spread(entry.1)) {
            Entry::Occupied(entry) => &mut entry.into_mut().0,
            Entry::Vacant(entry) => {
                entry.insert((inst, hash));
                return None;
            }
        };
        let blocks = func.block_of(*known).zip(func.block_of(inst));
        if *known == inst || !blocks.is_some_and(|(above, below)| dom.dominates(above, below)) {
            *known = inst;
            return None;
        }
        func.set_flags(*known, func.flags(*known) & func.flags(inst));
        if func.attachments(*known) != func.attachments(inst) {
            func.set_attachments(*known, gepard_ir::Attachments::NONE);
        }
        Some(*known)
    }
}

/// The table looks at both ends of a hash.
#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

/// The operation and operands of a commutative instruction or comparison, in one order for both
/// ways to write it.
#[inline]
fn ordered_pair(func: &Function, inst: Value) -> Option<(Op, [Value; 2])> {
    let (op, swapped) = match func.op(inst) {
        op @ Op::Binary(binary) if binary.is_commutative() => (op, op),
        op @ Op::ICmp(predicate) => (op, Op::ICmp(predicate.swapped())),
        _ => return None,
    };
    let [x, y] = func.unpack(inst);
    Some(if x <= y { (op, [x, y]) } else { (swapped, [y, x]) })
}

#[inline]
fn hash(func: &Function, inst: Value) -> u32 {
    let mut hasher = FxHasher::default();
    match ordered_pair(func, inst) {
        Some((op, pair)) => (discriminant(&op), pair[0], pair[1]).hash(&mut hasher),
        None => {
            (discriminant(&func.op(inst)), func.ty(inst)).hash(&mut hasher);
            func.operands(inst).for_each(|operand| operand.hash(&mut hasher));
            if func.op(inst) == Op::Phi {
                func.block_of(inst).hash(&mut hasher);
            }
        }
    }
    hasher.finish() as u32
}

fn are_equal(func: &Function, a: Value, b: Value) -> bool {
    match ordered_pair(func, a) {
        Some(pair) => ordered_pair(func, b) == Some(pair),
        None if func.op(a) != func.op(b) || func.ty(a) != func.ty(b) => false,
        None if func.op(a) == Op::Phi => {
            func.block_of(a) == func.block_of(b) && func.incoming(a).eq(func.incoming(b))
        }
        None => func.operands(a).eq(func.operands(b)),
    }
}
