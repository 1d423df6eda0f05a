//! Gives accesses at offsets too large for a displacement a nearer base to share.
//!
//! Such accesses are grouped by base and sorted. The lowest offset becomes a new base, and another
//! starts whenever the remaining distance stops fitting. A new base goes directly after the old
//! one, so it runs speculatively and has no flags.
//!
//! Needs: the CFG. Invalidates: all analyses, when the edge after an `invoke` is split. Cost: one
//! sort. Gives up on: constant bases, and bases with only one distinct offset.

use gepard_analysis::{Address, Analyses, Base};
use gepard_edit::{Changed, cfg};
use gepard_ir::{AddressMode, Builder, Context, Flags, Function, Op, Target, Value};

use crate::emit::{MemoryAccess, tidy};

/// An access whose offset does not fit.
struct Far {
    base: Value,
    offset: i64,
    access: MemoryAccess,
    /// Whether the base is the result of an `invoke` whose normal successor has other predecessors.
    needs_edge: bool,
}

/// Rebases accesses at large constant offsets.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    target: &dyn Target,
) -> Changed {
    if !target.splits_large_offsets() {
        return Changed::NO;
    }
    let mut far = far_accesses(func, cx, analyses, target);
    far.sort_by_key(|far| (far.base, far.offset));
    let mut changed = Changed::NO;
    for group in far
        .chunk_by(|a, b| a.base == b.base)
        .filter(|group| group[0].offset != group[group.len() - 1].offset)
    {
        if let Some(place) = place_after(func, analyses, &group[0]) {
            rebase(func, cx, target, group, place);
            changed += Changed(group.len() as u32);
        }
    }
    tidy(func, cx, changed)
}

fn far_accesses(
    func: &Function,
    cx: &Context,
    analyses: &mut Analyses,
    target: &dyn Target,
) -> Vec<Far> {
    let cfg = analyses.cfg(func);
    let far = |inst| {
        let access = MemoryAccess::of(func, inst)?;
        let Address { base: Base::Value(base), offset, .. } =
            Address::with_constant_offset(func, cx, access.address(func))
        else {
            return None;
        };
        if offset == 0
            || func.is_constant(base)
            || access.folds(func, target, AddressMode::offset(offset))
        {
            return None;
        }
        let is_join = |block| cfg.predecessors(func.successors(block)[0]).len() > 1;
        let needs_edge =
            matches!(func.op(base), Op::Invoke(_)) && func.block_of(base).is_some_and(is_join);
        Some(Far { base, offset, access, needs_edge })
    };
    cfg.rpo().iter().flat_map(|&block| func.insts(block)).filter_map(far).collect()
}

/// The first instruction before which the base is available.
fn place_after(func: &mut Function, analyses: &mut Analyses, far: &Far) -> Option<Value> {
    let Some(block) = func.block_of(far.base) else { return func.insertion_point(func.entry()) };
    match (func.op(far.base), func.successors(block)) {
        (Op::Phi, _) => func.insertion_point(block),
        (Op::Invoke(_), &[normal, _]) if far.needs_edge => {
            analyses.invalidate();
            let edge = cfg::split_edge(func, block, normal);
            func.insertion_point(edge)
        }
        (Op::Invoke(_), &[normal, _]) => func.insertion_point(normal),
        _ => func.next_inst(far.base),
    }
}

/// Rewrites a group of accesses, which share a base and are sorted by offset.
fn rebase(func: &mut Function, cx: &Context, target: &dyn Target, group: &[Far], place: Value) {
    let mut nearer: Option<(Value, i64)> = None;
    for &Far { base, offset, access, .. } in group {
        let fits = |func: &Function, start: i64| {
            access.folds(func, target, AddressMode::offset(offset.wrapping_sub(start)))
        };
        let (pointer, start) =
            nearer.filter(|&(_, start)| fits(func, start)).unwrap_or_else(|| {
                let start = Some(target.preferred_base_offset(offset))
                    .filter(|&start| fits(func, start))
                    .unwrap_or(offset);
                (Builder::before(func, cx, place).offset(Flags::NONE, base, start), start)
            });
        nearer = Some((pointer, start));

        let address = Builder::before(func, cx, access.inst).offset(
            Flags::NONE,
            pointer,
            offset.wrapping_sub(start),
        );
        func.set_operand(access.inst, access.operand, address);
    }
}
