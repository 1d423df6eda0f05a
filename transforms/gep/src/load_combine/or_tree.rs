//! Combines loads that a tree of `zext`, `shl` and `or` joins into one integer.
//!
//! The tree is flattened to `(zext a << i) | (zext b << j) | ...`. Among its leaves, loads that are
//! adjacent both in memory and in the result become one leaf. Then the tree is built anew.

use gepard_analysis::Uses;
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{BinOp, Builder, CastOp, Flags, Function, Intrinsic, Op, Value};
use smallvec::SmallVec;

use super::{LoadCombiner, NarrowLoad, WideLoad, sort_by_address};

/// The most interior nodes in one tree; what lies deeper counts as a leaf. It is enough for sixteen
/// bytes that each have a `zext`, a `shl` and an `or`.
const MAX_INTERIOR_NODES: usize = 48;

/// An integer that is zero-extended, shifted left by `shift` bits, and `or`ed into the result.
#[derive(Clone, Copy)]
struct Leaf {
    value: Value,
    shift: i64,
}

/// A leaf that is a load which nothing else uses.
#[derive(Clone, Copy)]
struct LoadLeaf {
    load: NarrowLoad,
    shift: i64,
}

/// A value as the `or` of its leaves.
#[derive(Default)]
struct OrTree {
    /// The root, and the instructions between it and the leaves. Nothing else uses the latter.
    interior: SmallVec<[Value; 16]>,
    loads: Vec<LoadLeaf>,
    other_leaves: SmallVec<[Leaf; 4]>,
}

/// A node that the walk down a tree has yet to visit.
struct Subtree {
    value: Value,
    shift: i64,
    /// The bit of the result from which on its bits are lost, because they are shifted out of some
    /// type on the way to the root.
    cutoff: i64,
}

impl LoadCombiner<'_> {
    pub(super) fn combine_or_trees(&mut self) -> Changed {
        let func = &*self.func;
        // Most functions end here, without use lists.
        if !func.all_insts().any(|inst| is_shifted_load(func, inst)) {
            return Changed::NO;
        }
        let uses = Uses::new(func);
        let feeds_another_or = |inst| {
            uses.only_user(inst).is_some_and(|user| {
                is_integer_or(func, user) && func.block_of(user) == func.block_of(inst)
            })
        };
        let is_root = |&inst: &Value| is_integer_or(func, inst) && !feeds_another_or(inst);
        let roots: Vec<Value> = func.all_insts().filter(is_root).collect();
        // Outer trees come first, since they take in those beneath an extension or a shift.
        let mut changed = Changed::NO;
        for &root in roots.iter().rev() {
            changed += self.combine_tree(&uses, root);
        }
        changed
    }

    fn combine_tree(&mut self, uses: &Uses, root: Value) -> Changed {
        let Some(mut tree) = self.flatten(uses, root) else { return Changed::NO };
        sort_by_address(&mut tree.loads, |leaf| &leaf.load);
        let mut leaves = tree.other_leaves;
        let mut changed = Changed::NO;
        let mut loads = &tree.loads[..];
        while let Some(first) = loads.first() {
            if let Some((leaf, count)) = self.combine_first_loads(loads) {
                leaves.push(leaf);
                loads = &loads[count..];
                changed.bump();
            } else {
                leaves.push(Leaf { value: first.load.inst, shift: first.shift });
                loads = &loads[1..];
            }
        }
        if changed.any() {
            let new_root = self.rebuild(root, &leaves);
            self.func.replace_uses(root, new_root);
            for &inst in &tree.interior {
                self.func.remove(inst);
            }
        }
        changed
    }

    /// `None` if an outer tree has already replaced `root`, or if a flat tree would keep bits that
    /// the original loses.
    fn flatten(&self, uses: &Uses, root: Value) -> Option<OrTree> {
        let func = &*self.func;
        let block = func.block_of(root)?;
        let width = |value| func.ty(value).int_bits().map_or(0, i64::from);
        let mut tree = OrTree::default();
        let mut pending: SmallVec<[Subtree; 8]> = SmallVec::new();
        pending.push(Subtree { value: root, shift: 0, cutoff: width(root) });
        while let Some(Subtree { value, shift, cutoff }) = pending.pop() {
            let dies_with_tree = value == root
                || (uses.only_user(value).is_some() && func.block_of(value) == Some(block));
            let end = shift + width(value);

            if dies_with_tree
                && tree.interior.len() < MAX_INTERIOR_NODES
                && let Some(added_shift) = shift_of_interior_node(func, value)
            {
                tree.interior.push(value);
                let subtrees = if is_integer_or(func, value) { 2 } else { 1 };
                for operand in func.operands(value).take(subtrees) {
                    let shift = shift + added_shift;
                    pending.push(Subtree { value: operand, shift, cutoff: cutoff.min(end) });
                }
                continue;
            }

            let is_whole = end <= cutoff;
            // The flat tree cuts a leaf off at the top of the result, but nowhere else.
            let is_cut_off_by_result = cutoff == width(root) && shift < cutoff;
            if dies_with_tree
                && is_whole
                && let Some(load) = NarrowLoad::of(func, self.cx, value)
            {
                tree.loads.push(LoadLeaf { load, shift });
            } else if is_whole || is_cut_off_by_result {
                tree.other_leaves.push(Leaf { value, shift });
            } else {
                return None;
            }
        }
        Some(tree)
    }

    /// Emits one leaf for the first few of `loads`, which are sorted by address. Returns it, and
    /// how many it replaces.
    fn combine_first_loads(&mut self, loads: &[LoadLeaf]) -> Option<(Leaf, usize)> {
        let [first, second, ..] = loads else { return None };
        let is_little_endian_order = second.shift > first.shift;
        let needs_swap = is_little_endian_order == self.cx.layout().is_big_endian();
        if needs_swap && !self.target.has_byte_swap() && self.eagerness == Eagerness::Profitable {
            return None;
        }
        let continues_run = |leaf: &LoadLeaf, next: &LoadLeaf| {
            let bytes_up = if is_little_endian_order { leaf.load.bytes } else { -next.load.bytes };
            // A byte swap would also reverse the bytes within each load.
            let are_single_bytes = leaf.load.bytes == 1 && next.load.bytes == 1;
            leaf.load.is_followed_by(&next.load)
                && next.shift - leaf.shift == 8 * bytes_up
                && (!needs_swap || are_single_bytes)
        };
        let first_run = loads.chunk_by(continues_run).next()?;
        let run: SmallVec<[NarrowLoad; 8]> = first_run.iter().map(|leaf| leaf.load).collect();

        let WideLoad { mut value, count } = self.widen_prefix(&run)?;
        if needs_swap {
            let ty = self.func.ty(value);
            let after_load = self.func.next_inst(value)?;
            let mut builder = Builder::before(self.func, self.cx, after_load);
            value = builder.intrinsic(Intrinsic::BSwap, ty, &[value]);
        }
        let least_significant = if is_little_endian_order { first } else { &loads[count - 1] };
        Some((Leaf { value, shift: least_significant.shift }, count))
    }

    /// Emits the `or` of the leaves before `root`.
    fn rebuild(&mut self, root: Value, leaves: &[Leaf]) -> Value {
        let ty = self.func.ty(root);
        let mut builder = Builder::before(self.func, self.cx, root);
        let mut result = None;
        for leaf in leaves {
            let mut value = builder.cast(CastOp::ZExt, leaf.value, ty);
            let shift = builder.int(ty, leaf.shift);
            if leaf.shift != 0 {
                value = builder.binary(BinOp::Shl, Flags::NONE, value, shift);
            }
            if let Some(so_far) = result {
                value = builder.binary(BinOp::Or, Flags::NONE, so_far, value);
            }
            result = Some(value);
        }
        result.expect("a tree has a leaf")
    }
}

/// If `inst` can be an interior node of a tree: by how many bits it shifts what is beneath it.
fn shift_of_interior_node(func: &Function, inst: Value) -> Option<i64> {
    match func.op(inst) {
        Op::Binary(BinOp::Or) if func.ty(inst).is_int() => Some(0),
        Op::Cast(CastOp::ZExt) => Some(0),
        Op::Binary(BinOp::Shl) => {
            let width = i64::from(func.ty(inst).int_bits()?);
            func.as_signed(func.operand(inst, 1)).filter(|amount| (0..width).contains(amount))
        }
        _ => None,
    }
}

fn is_integer_or(func: &Function, inst: Value) -> bool {
    func.op(inst) == Op::Binary(BinOp::Or) && func.ty(inst).is_int()
}

/// Whether `inst` is `shl (zext (load ...)), ...`. Every tree that is worth flattening has one.
#[inline]
fn is_shifted_load(func: &Function, inst: Value) -> bool {
    if func.op(inst) != Op::Binary(BinOp::Shl) {
        return false;
    }
    let shifted = func.operand(inst, 0);
    func.op(shifted) == Op::Cast(CastOp::ZExt)
        && matches!(func.op(func.operand(shifted, 0)), Op::Load(_))
}
