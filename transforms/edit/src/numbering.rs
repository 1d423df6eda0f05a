//! Hash-based value numbering, for a walk in dominator-tree preorder: LLVM's `EarlyCSE` without the
//! scoped table.
//!
//! The table holds one instruction per expression. Once the walk has left the blocks that an entry
//! dominates it never returns to them, so a stale entry is simply overwritten and no scope has to
//! be popped.

use std::hash::{Hash, Hasher};
use std::mem::discriminant;

use gepard_analysis::DomTree;
use gepard_ir::{Attachments, Function, Op, Value};
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use rustc_hash::FxHasher;

/// The table is sized for one expression per this many values of a function. Many values are
/// constants, or instructions that are not numbered.
const VALUES_PER_EXPRESSION: usize = 4;
/// A table that is this many times larger than a function needs is freed rather than cleared, so
/// that one huge function does not make clearing slow for all that follow.
const MAX_OVERSIZE_FACTOR: usize = 64;
/// No function counts as needing fewer entries than this, so that a small table is never freed.
const MIN_ENTRIES: usize = 16;

/// The computations seen so far.
#[derive(Default)]
pub struct Numbering {
    table: HashTable<Numbered>,
}

/// An instruction with the hash that it had when it was added. Its operands may be replaced while
/// it is in the table, so the hash cannot be computed again.
struct Numbered {
    inst: Value,
    hash: u32,
}

impl Numbering {
    /// Empties the table and sizes it for a function.
    pub fn reset(&mut self, func: &Function) {
        let expected = func.value_bound() / VALUES_PER_EXPRESSION;
        if self.table.capacity() > MAX_OVERSIZE_FACTOR * expected.max(MIN_ENTRIES) {
            self.table = HashTable::new();
        }
        self.table.clear();
        self.table.reserve(expected, |entry| widen_hash(entry.hash));
    }

    /// Finds an equal instruction that dominates `inst`, and drops those of its flags and metadata
    /// that `inst` does not share. If there is none, records `inst`.
    #[inline]
    pub fn find_or_add(
        &mut self,
        func: &mut Function,
        dom: &DomTree,
        inst: Value,
    ) -> Option<Value> {
        let hash = hash(func, inst);
        let is_equal = |entry: &Numbered| entry.hash == hash && are_equal(func, entry.inst, inst);
        let rehash = |entry: &Numbered| widen_hash(entry.hash);
        let entry = match self.table.entry(widen_hash(hash), is_equal, rehash) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(Numbered { inst, hash });
                return None;
            }
        };
        let known = entry.inst;
        let dominates = match (func.block_of(known), func.block_of(inst)) {
            (Some(above), Some(below)) => known != inst && dom.dominates(above, below),
            _ => false,
        };
        if !dominates {
            entry.inst = inst;
            return None;
        }
        func.set_flags(known, func.flags(known) & func.flags(inst));
        if func.attachments(known) != func.attachments(inst) {
            func.set_attachments(known, Attachments::NONE);
        }
        Some(known)
    }
}

/// The table uses both the lowest and the highest bits of a 64-bit hash, so both halves get a copy.
#[inline]
fn widen_hash(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

/// The canonical form of a commutative operation or a comparison: the same for both orders of its
/// operands.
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
            for operand in func.operands(inst) {
                operand.hash(&mut hasher);
            }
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
