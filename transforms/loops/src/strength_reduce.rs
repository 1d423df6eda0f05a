//! Strength reduction of addresses, guided by the target's address modes. It is a small, greedy
//! counterpart of LLVM's `LoopStrengthReduce`.
//!
//! Accesses whose addresses are recurrences a constant apart form a *group*. A group whose
//! addresses take arithmetic in each iteration is rebuilt so that they take none:
//!
//! ```text
//! a[i + k], 4-byte elements    =>    [base + 4 * i]    base = a + 4 * k is in the preheader
//! a[i], 12-byte elements       =>    [p]               p is a new induction variable, += 12
//! ```
//!
//! The first form needs an induction variable that the loop already has, and a scale that the
//! target supports. Either form costs one register for the group.
//!
//! Increments are also sunk to their first use, so that an induction variable and its next value
//! can share a register, and they take over from their narrow twins.
//!
//! Needs: loops and scalar evolution. Changes no edge. Cost: a bounded amount per access.
//! Gives up on: loops that contain calls or other loops, where a register is worth more than the
//! arithmetic.

use gepard_analysis::scev::Expr;
use gepard_analysis::{Address, Analyses, Base, Flow, Loop, LoopHints};
use gepard_edit::dead::remove_dead_code;
use gepard_edit::expand::Expander;
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{AddressMode, BinOp, CastOp, Context, Flags, Function, Op, Target, Value};
use smallvec::SmallVec;

use crate::canonicalize::prepare_loops;
use crate::queries::{accessed_type, is_inside, loop_insts};
use crate::{Scratch, fold_new_instructions};

/// The most groups in a loop that is rewritten. Each takes a register, and more would spill.
const MAX_GROUPS: usize = 10;
/// The most instructions that the base of a group may add to the preheader. They run even when the
/// loop turns out to be short.
const MAX_BASE_COST: u32 = 16;
/// Past how many instructions an increment may be sunk. It keeps long blocks linear.
const MAX_SINK_DISTANCE: usize = 64;

/// Accesses at constant offsets from one recurrence.
struct AddressGroup {
    address: Expr,
    uses: SmallVec<[AddressUse; 4]>,
}

/// A load, store or atomic update in a group.
#[derive(Clone, Copy)]
struct AddressUse {
    access: Value,
    /// Which operand is the address.
    operand: usize,
    /// Bytes from the group's address.
    offset: i64,
}

/// Rewrites the addresses in every loop.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
    target: &dyn Target,
    eagerness: Eagerness,
) -> Changed {
    prepare_loops(func, cx, analyses);
    let flow = analyses.loops(func);
    let first_new = func.value_bound();
    let mut expander = Expander::new(func, cx, flow, &mut scratch.scev);
    let mut changed = Changed::NO;
    let mut has_new_pointers = false;
    for id in flow.loops.iter() {
        if eagerness == Eagerness::Profitable && !is_worth_registers(&expander, id) {
            continue;
        }
        if expander.preheader_and_latch(id).is_none() || expander.induction_variables(id).is_empty()
        {
            continue;
        }
        let Some(groups) = find_groups(&mut expander, id, target) else { continue };
        for group in &groups {
            let is_free = group.uses.iter().all(|&used| is_folded(&expander, id, used, target));
            if is_free || !expander.is_affordable(group.address, MAX_BASE_COST) {
                continue;
            }
            if !has_suitable_iv(&mut expander, id, group, target) {
                expander.add_induction_variable(group.address);
                has_new_pointers = true;
            }
            rewrite_addresses(&mut expander, group);
            changed.bump();
        }
    }
    if eagerness == Eagerness::Profitable {
        fold_new_instructions(func, cx, first_new);
    }
    // LFTR can move an exit test to a new pointer only once the old addresses are gone.
    if has_new_pointers || (changed.any() && eagerness == Eagerness::Force) {
        remove_dead_code(func, cx, &mut scratch.dead);
    }
    for id in flow.loops.iter() {
        sink_increments(func, flow, id);
    }
    changed
}

/// Whether a loop is innermost and makes no calls. A vector loop already has good addresses, and
/// its scalar remainder runs too few iterations to matter.
fn is_worth_registers(expander: &Expander<'_>, id: Loop) -> bool {
    let func = &*expander.func;
    let flow = expander.flow;
    if !flow.loops.is_innermost(id) {
        return false;
    }
    let hints = LoopHints::of(func, expander.cx, flow, id);
    let is_vectorized = hints.contains(LoopHints::NO_VECTORIZE | LoopHints::NO_UNROLL);
    let is_call = |inst| matches!(func.op(inst), Op::Call(..) | Op::Invoke(_));
    !is_vectorized && !loop_insts(func, flow, id).any(is_call)
}

/// Groups the accesses of a loop, but not those of its inner loops. `None` if the loop is to be
/// left alone.
fn find_groups(
    expander: &mut Expander<'_>,
    id: Loop,
    target: &dyn Target,
) -> Option<Vec<AddressGroup>> {
    let loops = expander.flow.loops;
    let mut groups: Vec<AddressGroup> = Vec::new();
    for &block in loops.blocks(id).iter().filter(|&&block| loops.loop_of(block) == Some(id)) {
        let mut walk = expander.func.walk(block);
        'accesses: while let Some(access) = walk.next(expander.func) {
            let Some((_, operand)) = expander.func.op(access).access() else { continue };
            let pointer = expander.func.operand(access, operand);
            let ty = accessed_type(expander.func, access);
            let space = expander.func.ty(pointer).address_space()?;
            let mut scev = expander.scev();
            let Some(address) = scev.seen_from(pointer, block) else { continue };
            if scev.affine_in(address, id).is_none() {
                continue;
            }

            let is_legal = |offset| target.is_legal_address(AddressMode::offset(offset), ty, space);
            for group in &mut groups {
                if let Some(offset) = scev.offset_between(address, group.address)
                    && is_legal(offset)
                {
                    group.uses.push(AddressUse { access, operand, offset });
                    continue 'accesses;
                }
            }
            if groups.len() == MAX_GROUPS {
                return None;
            }
            // A new group leaves its constant to the address mode, if that can hold it.
            let constant = scev.constant_part(address);
            let offset = if is_legal(constant) { constant } else { 0 };
            groups.push(AddressGroup {
                address: scev.offset(address, offset.wrapping_neg()),
                uses: SmallVec::from_slice(&[AddressUse { access, operand, offset }]),
            });
        }
    }
    Some(groups)
}

/// Whether the loop has an induction variable from which an address mode can compute all the
/// addresses of `group`.
fn has_suitable_iv(
    expander: &mut Expander<'_>,
    id: Loop,
    group: &AddressGroup,
    target: &dyn Target,
) -> bool {
    let bits = expander.exprs().bits(group.address);
    let space = expander.exprs().ty(group.address).address_space().unwrap_or(0);
    for iv in expander.reusable_induction_variables(id) {
        let Some(ratio) = expander.step_ratio(group.address, iv) else { continue };
        let Some(scale) = expander.exprs().as_signed(ratio) else { continue };
        // A variable of another width would have to be converted in each iteration.
        if expander.exprs().bits(iv.expr) != bits {
            continue;
        }
        let can_scale = |used: &AddressUse| {
            let mode = AddressMode::indexed(scale, used.offset);
            target.is_legal_address(mode, accessed_type(expander.func, used.access), space)
        };
        // A pointer has a ratio only if it is a constant distance from the group.
        if expander.exprs().ty(iv.expr).is_pointer() || group.uses.iter().all(can_scale) {
            return true;
        }
    }
    false
}

fn rewrite_addresses(expander: &mut Expander<'_>, group: &AddressGroup) {
    for &AddressUse { access, operand, offset } in &group.uses {
        let shared = expander.expand(group.address, access);
        let pointer = expander.before(access).offset(Flags::NONE, shared, offset);
        expander.func.set_operand(access, operand, pointer);
    }
}

/// Whether all that the loop computes of an address already folds into the access's address mode.
fn is_folded(expander: &Expander<'_>, id: Loop, used: AddressUse, target: &dyn Target) -> bool {
    let func = &*expander.func;
    let cx = expander.cx;
    let pointer = func.operand(used.access, used.operand);
    // Invariants and phis are in registers anyway.
    let is_in_register =
        |value| !is_inside(func, expander.flow, id, value) || func.op(value) == Op::Phi;
    let has_base_in_register = |address: &Address| match address.base {
        Base::Value(base) => is_in_register(base),
        _ => true,
    };
    // Each step looks through one more `getelementptr`.
    let steps = std::iter::successors(Some(Address::at(func, cx, pointer)), |address| {
        address.step(func, cx)
    });
    let Some(address) = steps.take(Address::MAX_INDICES).find(has_base_in_register) else {
        return false;
    };
    let mode = match *address.indices() {
        [] => AddressMode::offset(address.offset),
        [index] => {
            // An index such as `2 * i + 1` folds as a larger scale and offset.
            let (index, extra_offset) = if is_in_register(index.value) {
                (index, 0)
            } else {
                index.peel_all(func, address.index_bits)
            };
            let needs_extension = func.ty(index.value).int_bits() != Some(address.index_bits);
            if !is_in_register(index.value) || needs_extension {
                return false;
            }
            AddressMode::indexed(index.scale, address.offset.wrapping_add(extra_offset))
        }
        _ => return false,
    };
    let space = func.ty(pointer).address_space().unwrap_or(0);
    target.is_legal_address(mode, accessed_type(func, used.access), space)
}

/// Moves each `phi + constant` that the back edge carries down its block: to its first use, or else
/// to the exit test.
fn sink_increments(func: &mut Function, flow: Flow<'_>, id: Loop) {
    let Some(latch) = flow.loops.latch(flow.cfg, id) else { return };
    func.edit_phis(flow.loops.header(id), |func, phi| {
        let Some(increment) = func.incoming_from(phi, latch) else { return };
        let adds_constant = matches!(func.op(increment), Op::Binary(BinOp::Add) | Op::Gep(_))
            && func.operand(increment, 0) == phi
            && func.operands(increment).skip(1).all(|amount| func.is_constant(amount));
        if !adds_constant {
            return;
        }
        absorb_narrow_increment(func, phi, increment);
        let later = std::iter::successors(func.next_inst(increment), |&inst| func.next_inst(inst));
        let barrier =
            later.take(MAX_SINK_DISTANCE).find(|&inst| must_follow(func, inst, increment));
        if let Some(barrier) = barrier {
            func.move_before(barrier, increment);
        }
    });
}

/// Widening may leave `trunc(phi) + c` shortly before the `increment`, `phi + c`. This makes it a
/// truncation of that, which is free. Widening does not do so itself, because the passes after it
/// count the loop by the narrow sum's flags.
fn absorb_narrow_increment(func: &mut Function, phi: Value, increment: Value) {
    if func.op(increment) != Op::Binary(BinOp::Add) {
        return;
    }
    let Some(step) = func.as_signed(func.operand(increment, 1)) else { return };
    let is_truncated_phi =
        |value| func.op(value) == Op::Cast(CastOp::Trunc) && func.operand(value, 0) == phi;
    let is_narrow_increment = |&inst: &Value| {
        func.op(inst) == Op::Binary(BinOp::Add)
            && is_truncated_phi(func.operand(inst, 0))
            && func.as_signed(func.operand(inst, 1)) == Some(step)
    };
    let earlier = std::iter::successors(func.prev_inst(increment), |&inst| func.prev_inst(inst));
    if let Some(narrow) = earlier.take(MAX_SINK_DISTANCE).find(is_narrow_increment) {
        func.move_before(narrow, increment);
        // The wide sum may overflow where the narrow one does not.
        func.set_flags(increment, Flags::NONE);
        func.rewrite(narrow, Op::Cast(CastOp::Trunc), Flags::NONE, &[increment]);
    }
}

/// Whether `inst` has to stay after `increment`. A comparison is kept next to its branch, so that
/// the two fuse.
fn must_follow(func: &Function, inst: Value, increment: Value) -> bool {
    let is_terminator = |inst| func.op(inst).is_terminator();
    let is_exit_test =
        matches!(func.op(inst), Op::ICmp(_)) && func.next_inst(inst).is_some_and(is_terminator);
    is_exit_test || is_terminator(inst) || func.operands(inst).any(|operand| operand == increment)
}
