//! Keeps one pointer live across an `indirectbr` instead of two, like
//! `tryUnmergingGEPsAcrossIndirectBr` in LLVM's `CodeGenPrepare`.
//!
//! The edges of an `indirectbr` cannot be split, so every value that is live across them is costly.
//! If both `base` and an *anchor* at a constant offset from it are live out of the block, the other
//! addresses are computed from the anchor instead, and `base` dies:
//!
//! ```text
//!        %anchor = gep %base, 24                      %anchor = gep %base, 24
//!        indirectbr ...                     =>        indirectbr ...
//! one:   use %anchor                           one:   use %anchor
//! two:   %other = gep %base, 4                 two:   %other = gep %anchor, -20
//! ```
//!
//! The difference is taken in bytes, at the index width. Neither address keeps a flag: the anchor
//! may be poison on a path that never used it, and the new offset may be negative.
//! `sink-addresses` would undo this pass, so it must not run after it.
//!
//! Needs: use lists. Changes no edge. Cost: linear.
//! Gives up on: a base with any other use outside its block.

use gepard_analysis::{Uses, wrap_offset};
use gepard_edit::Changed;
use gepard_ir::{Block, Context, Flags, Function, Op, Target, Value};

use crate::access::constant_offset;
use crate::emit::rewrite_as_offset;

/// The addresses in other blocks that are to be computed from an anchor.
struct Unmerging {
    anchor: Value,
    rebased: Vec<OffsetGep>,
}

/// A `getelementptr`, and its distance in bytes from some pointer.
struct OffsetGep {
    gep: Value,
    offset: i64,
}

/// Rebases addresses on an anchor that is live across an `indirectbr` anyway.
pub fn run(func: &mut Function, cx: &Context, target: &dyn Target) -> Changed {
    let blocks: Vec<Block> =
        func.blocks().filter(|&block| func.op(func.terminator(block)) == Op::IndirectBr).collect();
    if blocks.is_empty() {
        return Changed::NO;
    }
    let uses = Uses::new(func);
    let mut changed = Changed::NO;
    for block in blocks {
        let mut walk = func.walk(block);
        while let Some(base) = walk.next(func) {
            let Some(Unmerging { anchor, rebased }) = plan(func, cx, target, &uses, base) else {
                continue;
            };
            func.set_flags(anchor, Flags::NONE);
            for OffsetGep { gep, offset } in rebased {
                rewrite_as_offset(func, cx, gep, anchor, offset);
                changed.bump();
            }
        }
    }
    changed
}

fn plan(
    func: &Function,
    cx: &Context,
    target: &dyn Target,
    uses: &Uses,
    base: Value,
) -> Option<Unmerging> {
    let is_in_other_block = |user: Value| func.block_of(user) != func.block_of(base);
    let is_free_immediate = |offset: i64| target.immediate_cost(offset) == 0;
    let as_offset_from_base = |gep: Value| {
        let offset = constant_offset(func, cx, gep)?;
        let qualifies = func.operand(gep, 0) == base && is_free_immediate(offset);
        qualifies.then_some(OffsetGep { gep, offset })
    };

    let is_live_out = |inst: Value| uses.users(inst).iter().any(|&user| is_in_other_block(user));
    let users = uses.users(base).iter().copied();
    let anchor = users
        .clone()
        .filter(|&user| user != base && !is_in_other_block(user) && is_live_out(user))
        .find_map(as_offset_from_base)?;

    // The base dies only if every one of its users in other blocks can be rebased.
    let index_bits = cx.layout().index_bits(func.ty(base));
    let mut rebased = Vec::new();
    for user in users.filter(|&user| is_in_other_block(user)) {
        let OffsetGep { gep, offset } = as_offset_from_base(user)?;
        let offset = wrap_offset(offset.wrapping_sub(anchor.offset), index_bits);
        if !is_free_immediate(offset) {
            return None;
        }
        rebased.push(OffsetGep { gep, offset });
    }
    if rebased.is_empty() {
        return None;
    }
    Some(Unmerging { anchor: anchor.gep, rebased })
}
