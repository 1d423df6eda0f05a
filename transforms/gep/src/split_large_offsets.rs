//! Gives accesses whose offsets are too large for a displacement a nearer base to share. This is
//! `splitLargeGEPOffsets` in LLVM's `CodeGenPrepare`.
//!
//! ```text
//!                                    %near = gep %p, 40000
//! load (gep %p, 40000)       =>      load %near
//! load (gep %p, 40004)               load (gep %near, 4)
//! ```
//!
//! Such accesses are grouped by base and sorted by offset. The lowest offset gives the first new
//! base, and another begins whenever the distance from it no longer fits. A new base goes directly
//! after the definition of the old one. It thus runs speculatively, and has no flags.
//!
//! Needs: the CFG. Invalidates: everything, if the edge after an `invoke` is split. Cost: one sort.
//! Gives up on: constant bases, and bases with only one distinct offset.

use gepard_analysis::{Address, Analyses, Base, Cfg};
use gepard_edit::Changed;
use gepard_edit::cfg::split_edge;
use gepard_ir::{AddressMode, Builder, Context, Flags, Function, Op, Target, Value};

use crate::access::AccessInst;
use crate::emit::clean_up_if_changed;

/// An access at `base + offset`, where the offset does not fit a displacement.
struct FarAccess {
    base: Value,
    offset: i64,
    access: AccessInst,
    /// Whether the base is the result of an `invoke` whose normal destination has other
    /// predecessors, so that there is no place for a new base until that edge is split.
    needs_edge_split: bool,
}

/// A new base.
#[derive(Clone, Copy)]
struct NearBase {
    pointer: Value,
    /// Its distance in bytes from the old base.
    offset: i64,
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
    let cfg = analyses.cfg(func);
    let insts = cfg.rpo().iter().flat_map(|&block| func.insts(block));
    let mut far_accesses: Vec<FarAccess> =
        insts.filter_map(|inst| as_far_access(func, cx, cfg, target, inst)).collect();
    far_accesses.sort_by_key(|far| (far.base, far.offset));

    let mut changed = Changed::NO;
    for group in far_accesses.chunk_by(|a, b| a.base == b.base) {
        let lowest = &group[0];
        let highest = &group[group.len() - 1];
        if lowest.offset == highest.offset {
            continue;
        }
        if let Some(at) = position_after_base(func, analyses, lowest) {
            rebase(func, cx, target, group, at);
            changed += Changed(group.len() as u32);
        }
    }
    clean_up_if_changed(func, cx, changed)
}

fn as_far_access(
    func: &Function,
    cx: &Context,
    cfg: &Cfg,
    target: &dyn Target,
    inst: Value,
) -> Option<FarAccess> {
    let access = AccessInst::of(func, inst)?;
    let address = Address::with_constant_offset(func, cx, access.address(func));
    let Base::Value(base) = address.base else { return None };
    let offset = address.offset;
    if offset == 0
        || func.is_constant(base)
        || access.supports(func, target, AddressMode::offset(offset))
    {
        return None;
    }
    let continues_at_join = |block| cfg.predecessors(func.successors(block)[0]).len() > 1;
    let needs_edge_split = matches!(func.op(base), Op::Invoke(_))
        && func.block_of(base).is_some_and(continues_at_join);
    Some(FarAccess { base, offset, access, needs_edge_split })
}

/// The first instruction before which the base of `far` is available.
fn position_after_base(
    func: &mut Function,
    analyses: &mut Analyses,
    far: &FarAccess,
) -> Option<Value> {
    let Some(block) = func.block_of(far.base) else {
        // It is a parameter.
        return func.insertion_point(func.entry());
    };
    match (func.op(far.base), func.successors(block)) {
        (Op::Phi, _) => func.insertion_point(block),
        (Op::Invoke(_), &[normal, _]) if far.needs_edge_split => {
            analyses.invalidate();
            let on_edge = split_edge(func, block, normal);
            func.insertion_point(on_edge)
        }
        (Op::Invoke(_), &[normal, _]) => func.insertion_point(normal),
        _ => func.next_inst(far.base),
    }
}

/// Rewrites accesses that share a base and are sorted by offset. The new bases go before `at`.
fn rebase(func: &mut Function, cx: &Context, target: &dyn Target, group: &[FarAccess], at: Value) {
    let mut current: Option<NearBase> = None;
    for far in group {
        let is_in_reach = |base_offset: i64| {
            let displacement = far.offset.wrapping_sub(base_offset);
            far.access.supports(func, target, AddressMode::offset(displacement))
        };
        let near = match current {
            Some(near) if is_in_reach(near.offset) => near,
            _ => {
                // The target may prefer an offset that is cheaper to add.
                let preferred = target.preferred_base_offset(far.offset);
                let offset = if is_in_reach(preferred) { preferred } else { far.offset };
                let pointer = Builder::before(func, cx, at).offset(Flags::NONE, far.base, offset);
                NearBase { pointer, offset }
            }
        };
        current = Some(near);

        let displacement = far.offset.wrapping_sub(near.offset);
        let mut builder = Builder::before(func, cx, far.access.inst);
        let address = builder.offset(Flags::NONE, near.pointer, displacement);
        far.access.set_address(func, address);
    }
}
