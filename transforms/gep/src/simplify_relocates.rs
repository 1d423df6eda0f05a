//! Recomputes a derived pointer from its relocated base after a GC statepoint, so that there is one
//! pointer fewer to report. This is `simplifyOffsetableRelocate` in LLVM's `CodeGenPrepare`.
//!
//! ```text
//! %field = gep %object, 12
//! %token = statepoint [gc-live %object, %field]
//! %new.object = relocate %token, %object
//! %new.field = relocate %token, %field        =>     %new.field = gep %new.object, 12
//! ```
//!
//! The derived pointer must be one `getelementptr` on that base, with small constant indices. Both
//! relocations must belong to one statepoint and be in one block. The old base is stale after the
//! statepoint, and is never used.
//!
//! Needs: the CFG, for relocations after a landing pad. Changes no edge. Cost: linear.

use gepard_analysis::Analyses;
use gepard_edit::Changed;
use gepard_ir::{Builder, Context, Flags, Function, Intrinsic, Op, Target, Value};
use rustc_hash::FxHashMap;

use crate::access::constant_offset;

/// The operands of `llvm.experimental.gc.relocate`: the callee, the token, and the positions of the
/// base and the derived pointer in the statepoint's `gc-live` bundle.
const RELOCATE_OPERANDS: usize = 4;

/// A call of `llvm.experimental.gc.relocate`, with the pointers that it names as they were before
/// the statepoint.
#[derive(Clone, Copy)]
struct GcRelocate {
    inst: Value,
    token: Value,
    base: Value,
    derived: Value,
}

/// The first relocation in a block of a base pointer itself.
struct RelocatedBase {
    inst: Value,
    /// Whether it comes before the relocation that the walk has reached.
    is_available: bool,
}

/// Replaces relocations of derived pointers by offsets from the relocated base.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    target: &dyn Target,
) -> Changed {
    if cx.function(func.symbol()).gc.is_none() {
        return Changed::NO;
    }
    let mut changed = Changed::NO;
    let mut next_block = Some(func.entry());
    while let Some(block) = next_block {
        let relocates: Vec<_> =
            func.insts(block).filter_map(|inst| GcRelocate::of(func, cx, analyses, inst)).collect();
        changed += simplify(func, cx, target, &relocates);
        next_block = func.next_block(block);
    }
    changed
}

impl GcRelocate {
    fn of(func: &Function, cx: &Context, analyses: &mut Analyses, inst: Value) -> Option<Self> {
        if !matches!(func.op(inst), Op::Intrinsic(Intrinsic::GcRelocate, ..))
            || func.operand_count(inst) != RELOCATE_OPERANDS
        {
            return None;
        }
        let [_callee, token, base_position, derived_position] = func.unpack(inst);
        // On the unwind edge of an invoked statepoint, the landing pad serves as the token.
        let statepoint = if let Op::LandingPad { .. } = func.op(token) {
            let &[invoking] = analyses.cfg(func).predecessors(func.block_of(token)?) else {
                return None;
            };
            func.terminator(invoking)
        } else {
            token
        };
        let base = live_pointer(func, cx, statepoint, func.as_int(base_position)?)?;
        let derived = live_pointer(func, cx, statepoint, func.as_int(derived_position)?)?;
        Some(Self { inst, token, base, derived })
    }
}

/// One operand of a statepoint's `gc-live` bundle.
fn live_pointer(func: &Function, cx: &Context, statepoint: Value, position: u64) -> Option<Value> {
    let call = func.call_site(cx, statepoint)?;
    // The operands of the bundles follow the callee and the arguments.
    let mut first_operand = 1 + call.args().len();
    for bundle in &call.signature.bundles {
        if cx.bytes(bundle.tag) == b"gc-live" {
            if position >= bundle.operand_count.into() {
                return None;
            }
            return Some(func.operand(statepoint, first_operand + position as usize));
        }
        first_operand += bundle.operand_count as usize;
    }
    None
}

/// Simplifies the relocations of one block, which are given in order.
fn simplify(
    func: &mut Function,
    cx: &Context,
    target: &dyn Target,
    relocates: &[GcRelocate],
) -> Changed {
    let mut relocated_bases = FxHashMap::default();
    for &GcRelocate { inst, token, base, derived } in relocates {
        if base == derived {
            let first = RelocatedBase { inst, is_available: false };
            relocated_bases.entry((token, base)).or_insert(first);
        }
    }
    let mut changed = Changed::NO;
    for &GcRelocate { inst, token, base, derived } in relocates {
        let Some(new_base) = relocated_bases.get_mut(&(token, base)) else { continue };
        if new_base.inst == inst {
            new_base.is_available = true;
        }
        let Some(offset) = small_offset(func, cx, target, base, derived) else { continue };
        if func.ty(new_base.inst) != func.ty(inst) {
            continue;
        }
        if !new_base.is_available {
            func.move_before(inst, new_base.inst);
            new_base.is_available = true;
        }
        let recomputed = Builder::before(func, cx, inst).offset(Flags::NONE, new_base.inst, offset);
        func.replace(inst, recomputed);
        changed.bump();
    }
    changed
}

/// The bytes from `base` to `derived`, if that is one `getelementptr` with small constant indices.
fn small_offset(
    func: &Function,
    cx: &Context,
    target: &dyn Target,
    base: Value,
    derived: Value,
) -> Option<i64> {
    let offset = constant_offset(func, cx, derived)?;
    if derived == base || func.operand(derived, 0) != base {
        return None;
    }
    let is_small =
        |index| func.as_int(index).is_some_and(|index| index <= target.max_relocate_index());
    func.operands(derived).skip(1).all(is_small).then_some(offset)
}
