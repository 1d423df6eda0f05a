//! Pieces that a tree of `zext`, `shl` and `or` joins into one integer. If one is poison, so is the
//! result already.

use gepard_analysis::Uses;
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{BinOp, Builder, CastOp, Flags, Function, Intrinsic, Op, Value};
use smallvec::SmallVec;

use super::{Combiner, Piece, sort_by_address};

/// The most instructions in one tree.
const MAX_NODES: usize = 48;

/// An integer that is zero-extended, shifted left and `or`ed into the result.
#[derive(Clone, Copy)]
struct Leaf {
    value: Value,
    shift: i64,
}

/// A result as the `or` of its leaves.
#[derive(Default)]
struct Tree {
    /// The instructions between the result and the leaves. Nothing else uses them.
    inner: SmallVec<[Value; 16]>,
    loads: Vec<(Piece, Leaf)>,
    others: SmallVec<[Leaf; 4]>,
}

impl Combiner<'_> {
    pub(super) fn combine_joined(&mut self) -> Changed {
        let func = &*self.func;
        if !func.all_insts().any(|inst| is_shifted_load(func, inst)) {
            return Changed::NO;
        }
        let uses = Uses::new(func);
        let is_inner = |inst| {
            uses.only_user(inst).is_some_and(|user| {
                is_join(func, user) && func.block_of(user) == func.block_of(inst)
            })
        };
        let roots: Vec<Value> =
            func.all_insts().filter(|&inst| is_join(func, inst) && !is_inner(inst)).collect();
        // Outer trees come first, since they take in those beneath an extension or a shift.
        roots.into_iter().rev().map(|root| self.combine_tree(&uses, root)).sum()
    }

    fn combine_tree(&mut self, uses: &Uses, root: Value) -> Changed {
        let Some(Tree { inner, mut loads, others: mut leaves }) = self.tree(uses, root) else {
            return Changed::NO;
        };
        sort_by_address(&mut loads, |(piece, _)| piece);
        let (mut rest, mut changed) = (&loads[..], Changed::NO);
        while let Some(&(_, single)) = rest.first() {
            let (leaf, count) = self.combine_prefix(rest).unwrap_or((single, 1));
            changed += (count > 1).into();
            leaves.push(leaf);
            rest = &rest[count..];
        }
        if changed.any() {
            let joined = self.join(root, &leaves);
            self.func.replace_uses(root, joined);
            inner.iter().for_each(|&inst| self.func.remove(inst));
        }
        changed
    }

    fn tree(&self, uses: &Uses, root: Value) -> Option<Tree> {
        let (func, block) = (&*self.func, self.func.block_of(root)?);
        let bits = |value| func.ty(value).int_bits().map_or(0, i64::from);
        // With each operand goes the bit of the result at which a narrow type on the way cuts it
        // off.
        let (mut tree, mut pending) = (Tree::default(), SmallVec::<[(Leaf, i64); 8]>::new());
        pending.push((Leaf { value: root, shift: 0 }, bits(root)));
        while let Some((leaf @ Leaf { value, shift }, end)) = pending.pop() {
            let is_private = value == root
                || uses.only_user(value).is_some() && func.block_of(value) == Some(block);
            let amount = || {
                func.as_signed(func.operand(value, 1))
                    .filter(|amount| (0..bits(value)).contains(amount))
            };
            let (operand_count, further) = match func.op(value) {
                _ if !is_private || tree.inner.len() == MAX_NODES => (0, 0),
                _ if is_join(func, value) => (2, 0),
                Op::Cast(CastOp::ZExt) => (1, 0),
                Op::Binary(BinOp::Shl) => amount().map_or((0, 0), |amount| (1, amount)),
                _ => (0, 0),
            };
            let fits = shift + bits(value) <= end;
            if operand_count > 0 {
                tree.inner.push(value);
                let below = |operand| {
                    (Leaf { value: operand, shift: shift + further }, end.min(shift + bits(value)))
                };
                pending.extend(func.operands(value).take(operand_count).map(below));
            } else if let Some(piece) =
                Piece::of(func, self.cx, value).filter(|_| is_private && fits)
            {
                tree.loads.push((piece, leaf));
            } else if fits || end == bits(root) && shift < end {
                tree.others.push(leaf);
            } else {
                return None;
            }
        }
        Some(tree)
    }

    /// One leaf for the first few of `loads`, which are sorted by address, and how many it stands
    /// for.
    fn combine_prefix(&mut self, loads: &[(Piece, Leaf)]) -> Option<(Leaf, usize)> {
        let ascends = loads.get(1)?.1.shift > loads[0].1.shift;
        let swaps = ascends == self.cx.layout().is_big_endian();
        let continues = |(piece, leaf): &(Piece, Leaf), (next, next_leaf): &(Piece, Leaf)| {
            let step = if ascends { piece.bytes } else { -next.bytes };
            piece.precedes(next)
                && next_leaf.shift - leaf.shift == 8 * step
                && (!swaps || piece.bytes == 1 && next.bytes == 1)
        };
        if swaps && !self.target.has_byte_swap() && self.eagerness == Eagerness::Profitable {
            return None;
        }
        let run: SmallVec<[Piece; 8]> =
            loads.chunk_by(continues).next()?.iter().map(|&(piece, _)| piece).collect();
        let (mut value, count) = self.widen_prefix(&run)?;
        if swaps {
            let (next, ty) = (self.func.next_inst(value)?, self.func.ty(value));
            value =
                Builder::before(self.func, self.cx, next).intrinsic(Intrinsic::BSwap, ty, &[value]);
        }
        Some((Leaf { value, shift: loads[if ascends { 0 } else { count - 1 }].1.shift }, count))
    }

    /// Builds the `or` of the leaves before `root`.
    fn join(&mut self, root: Value, leaves: &[Leaf]) -> Value {
        let (ty, mut builder) = (self.func.ty(root), Builder::before(self.func, self.cx, root));
        let mut joined = None;
        for &Leaf { value, shift } in leaves {
            let (wide, amount) = (builder.cast(CastOp::ZExt, value, ty), builder.int(ty, shift));
            let placed = if shift == 0 {
                wide
            } else {
                builder.binary(BinOp::Shl, Flags::NONE, wide, amount)
            };
            joined =
                Some(joined.map_or(placed, |joined| {
                    builder.binary(BinOp::Or, Flags::NONE, joined, placed)
                }));
        }
        joined.expect("a tree has a leaf")
    }
}

fn is_join(func: &Function, inst: Value) -> bool {
    func.op(inst) == Op::Binary(BinOp::Or) && func.ty(inst).is_int()
}

/// Every tree that is worth a look has one of these.
fn is_shifted_load(func: &Function, inst: Value) -> bool {
    let source = |value, op| {
        Some(value).filter(|&value| func.op(value) == op).map(|value| func.operand(value, 0))
    };
    let loaded = source(inst, Op::Binary(BinOp::Shl))
        .and_then(|shifted| source(shifted, Op::Cast(CastOp::ZExt)));
    loaded.is_some_and(|loaded| matches!(func.op(loaded), Op::Load(_)))
}
