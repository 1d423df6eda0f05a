//! Keeps one pointer alive across an `indirectbr` instead of two.
//!
//! The edges of an `indirectbr` cannot be split, so every value alive across them is costly. If
//! both `base` and an anchor `base + a` leave the block, outside uses `base + b` become `anchor +
//! (b - a)`, and the base dies.
//!
//! The difference is taken in bytes at the index width. Neither address keeps a flag: the anchor
//! may be poison on a path that never used it, and the new step may point backwards.
//! `sink-addresses` would undo this, so it runs first.
//!
//! Needs: use lists. Cost: linear. Gives up on: a base with any other use outside its block.

use gepard_analysis::{Uses, wrap_offset};
use gepard_edit::Changed;
use gepard_ir::{Block, Context, Flags, Function, Op, Target, Type, Value};

use crate::emit::constant_step;

/// Rebases addresses on an anchor that crosses an `indirectbr` anyway.
pub fn run(func: &mut Function, cx: &Context, target: &dyn Target) -> Changed {
    let blocks: Vec<Block> =
        func.blocks().filter(|&block| func.op(func.terminator(block)) == Op::IndirectBr).collect();
    if blocks.is_empty() {
        return Changed::NO;
    }
    let (uses, mut changed) = (Uses::new(func), Changed::NO);
    for block in blocks {
        let mut walk = func.walk(block);
        while let Some(base) = walk.next(func) {
            changed += plan(func, cx, target, &uses, base)
                .map_or(Changed::NO, |plan| unmerge(func, cx, &plan));
        }
    }
    changed
}

/// The addresses that are to step from an anchor, each with its distance from it.
struct Plan {
    anchor: Value,
    steps: Vec<(Value, i64)>,
}

fn plan(
    func: &Function,
    cx: &Context,
    target: &dyn Target,
    uses: &Uses,
    base: Value,
) -> Option<Plan> {
    let is_outside = |user: &Value| func.block_of(*user) != func.block_of(base);
    let is_cheap = |bytes: &i64| target.immediate_cost(*bytes) == 0;
    let step = |gep| {
        constant_step(func, cx, gep).filter(is_cheap).filter(|_| func.operand(gep, 0) == base)
    };
    let users = uses.users(base).iter().copied();
    let mut anchors =
        users.clone().filter(|user| !is_outside(user) && uses.users(*user).iter().any(is_outside));
    let (anchor, start) =
        anchors.find_map(|anchor| Some((anchor, step(anchor).filter(|_| anchor != base)?)))?;
    let index_bits = cx.layout().index_bits(func.ty(base));
    let distance = |gep| {
        Some((gep, Some(wrap_offset(step(gep)?.wrapping_sub(start), index_bits)).filter(is_cheap)?))
    };
    let steps: Vec<_> = users.filter(is_outside).map(distance).collect::<Option<_>>()?;
    (!steps.is_empty()).then_some(Plan { anchor, steps })
}

fn unmerge(func: &mut Function, cx: &Context, plan: &Plan) -> Changed {
    let index_type = cx.layout().index_type(func.ty(plan.anchor));
    func.set_flags(plan.anchor, Flags::NONE);
    for &(gep, bytes) in &plan.steps {
        let bytes = func.constant(cx.int(index_type, bytes));
        func.rewrite(gep, Op::Gep(Type::I8), Flags::NONE, &[plan.anchor, bytes]);
    }
    Changed(plan.steps.len() as u32)
}
