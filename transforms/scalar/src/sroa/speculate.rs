//! Speculates loads through a phi or `select` of addresses, so that the allocas behind it no longer
//! escape.
//!
//! ```text
//! %p = select %c, %a, %b          %x = load %a
//! %v = load %p              =>    %y = load %b
//!                                 %v = select %c, %x, %y
//! ```
//!
//! For a phi, the loads go to the ends of the predecessors.

use gepard_analysis::{Uses, is_dereferenceable};
use gepard_edit::Changed;
use gepard_ir::{Align, Block, Builder, Constant, Context, Flags, Function, Op, Value};
use smallvec::SmallVec;

use super::uses::{AllocaUses, Escape, constant_gep_offset};
use crate::walk::insts_before;

/// The most instructions before a load in its phi's block. Each must be checked for writes.
const MAX_DISTANCE: usize = 32;
/// The most operands of a phi. With the next limit it bounds the number of new loads.
const MAX_OPERANDS: usize = 16;
/// The most loads through one phi or `select`.
const MAX_LOADS: usize = 16;

/// A load at a constant offset from a phi or `select`.
#[derive(Clone, Copy)]
struct MergedLoad {
    inst: Value,
    offset: i64,
    align: Align,
}

pub fn speculate_loads(func: &mut Function, cx: &Context, allocas: &AllocaUses) -> Changed {
    if !allocas.has_merged_address() {
        return Changed::NO;
    }
    let mut changed = Changed::NO;
    for &merge in &allocas.merges {
        if let Some(address) = fold_trivial_merge(func, cx, allocas, merge) {
            func.replace(merge, address);
            changed.bump();
        }
    }

    let uses = Uses::new(func);
    let would_be_freed = |pointer| {
        allocas.alloca_of(pointer).is_some_and(|id| allocas.allocas[id].escape == Escape::Merged)
    };
    for &merge in &allocas.merges {
        if func.block_of(merge).is_none()
            || func.operand_count(merge) > MAX_OPERANDS
            || !func.operands(merge).any(would_be_freed)
        {
            continue;
        }
        let Some(loads) = loads_through(func, cx, &uses, merge) else { continue };
        if !loads.iter().all(|&load| can_speculate(func, cx, merge, load)) {
            continue;
        }
        for &load in &loads {
            let value = match func.op(merge) {
                Op::Select => speculate_through_select(func, cx, merge, load),
                _ => speculate_through_phi(func, cx, merge, load),
            };
            func.replace(load.inst, value);
        }
        for &user in uses.users(merge) {
            func.remove(user);
        }
        func.remove(merge);
        changed.bump();
    }
    changed
}

/// The one address that `merge` gives, if its condition is constant or its operands all agree.
fn fold_trivial_merge(
    func: &mut Function,
    cx: &Context,
    allocas: &AllocaUses,
    merge: Value,
) -> Option<Value> {
    let mut first_pointer = 0;
    if func.op(merge) == Op::Select {
        let [condition, if_true, if_false] = func.unpack(merge);
        if let Some(truth) = func.as_int(condition) {
            return Some(if truth == 1 { if_true } else { if_false });
        }
        first_pointer = 1;
    }
    let mut common = None;
    for pointer in func.operands(merge).skip(first_pointer) {
        if pointer == merge || func.as_constant(pointer).is_some_and(Constant::is_undefined) {
            continue;
        }
        let pointee = allocas.pointee_of(pointer)?;
        if common.is_some_and(|common| common != pointee) {
            return None;
        }
        common = Some(pointee);
    }
    let (id, offset) = common?;
    let alloca = allocas.allocas[id].inst;
    if func.ty(alloca) != func.ty(merge) {
        return None;
    }
    // No operand need dominate the merge, so the address is computed afresh beside the alloca.
    let after_alloca = func.next_inst(alloca)?;
    Some(Builder::before(func, cx, after_alloca).offset(Flags::NONE, alloca, offset.into()))
}

/// The loads through `merge`, if it has no other use.
fn loads_through(
    func: &Function,
    cx: &Context,
    uses: &Uses,
    merge: Value,
) -> Option<SmallVec<[MergedLoad; 4]>> {
    let mut loads = SmallVec::new();
    for user in uses.users(merge) {
        let (offset, readers) = match func.op(*user) {
            Op::Gep(_) if uses.users(*user).is_empty() => continue,
            Op::Gep(_) => (constant_gep_offset(func, cx, *user)?, uses.users(*user)),
            _ => (0, std::slice::from_ref(user)),
        };
        for &inst in readers {
            let Op::Load(access) = func.op(inst) else { return None };
            if !access.is_plain() || !cx.has_fixed_size(func.ty(inst)) || loads.len() == MAX_LOADS {
                return None;
            }
            loads.push(MergedLoad { inst, offset, align: access.align });
        }
    }
    Some(loads)
}

fn can_speculate(func: &Function, cx: &Context, merge: Value, load: MergedLoad) -> bool {
    let is_safe_to_load = |pointer| {
        let Ok(offset) = u64::try_from(load.offset) else { return false };
        let end = offset + cx.store_size(func.ty(load.inst));
        is_dereferenceable(func, cx, pointer, end, Align::ONE)
    };
    if func.op(merge) == Op::Select {
        // `std::clamp` gives a `select` of selects.
        return func.operands(merge).skip(1).all(|pointer| match func.op(pointer) {
            Op::Select => func.operands(pointer).skip(1).all(is_safe_to_load),
            _ => is_safe_to_load(pointer),
        });
    }

    // The load must be able to move up to the phi.
    if func.block_of(load.inst) != func.block_of(merge) {
        return false;
    }
    for (distance, inst) in insts_before(func, load.inst).enumerate() {
        if distance >= MAX_DISTANCE || func.may_write(cx, inst) || !func.always_continues(cx, inst)
        {
            return false;
        }
    }
    // After a jump it was sure to run anyway. Before a branch it is speculative.
    func.incoming(merge).all(|(pointer, predecessor)| match func.op(func.terminator(predecessor)) {
        Op::Jump => true,
        Op::Branch | Op::Switch => is_safe_to_load(pointer),
        _ => false,
    })
}

fn speculate_through_select(
    func: &mut Function,
    cx: &Context,
    select: Value,
    load: MergedLoad,
) -> Value {
    let [condition, if_true, if_false] = func.unpack(select);
    // An inner select is now loaded through even where it is not chosen, so its condition must not
    // be poison.
    for inner in [if_true, if_false] {
        if func.op(inner) == Op::Select {
            let inner_condition = func.operand(inner, 0);
            let frozen = Builder::before(func, cx, inner).freeze(inner_condition);
            func.set_operand(inner, 0, frozen);
        }
    }
    let true_value = insert_load(func, cx, load, if_true, load.inst);
    let false_value = insert_load(func, cx, load, if_false, load.inst);
    Builder::before(func, cx, load.inst).select(condition, true_value, false_value)
}

fn speculate_through_phi(func: &mut Function, cx: &Context, phi: Value, load: MergedLoad) -> Value {
    let addresses: SmallVec<[(Value, Block); 4]> = func.incoming(phi).collect();
    let mut loaded: SmallVec<[(Value, Block); 4]> = SmallVec::new();
    for (pointer, predecessor) in addresses {
        // Several edges from one predecessor must carry the same value.
        let value = match loaded.iter().find(|&&(_, earlier)| earlier == predecessor) {
            Some(&(value, _)) => value,
            None => insert_load(func, cx, load, pointer, func.terminator(predecessor)),
        };
        loaded.push((value, predecessor));
    }
    let ty = func.ty(load.inst);
    Builder::before(func, cx, load.inst).phi(ty, &loaded)
}

/// Inserts a copy of `load` that reads through `pointer`, ahead of the instruction `before`.
fn insert_load(
    func: &mut Function,
    cx: &Context,
    load: MergedLoad,
    pointer: Value,
    before: Value,
) -> Value {
    let ty = func.ty(load.inst);
    let mut builder = Builder::before(func, cx, before);
    let address = builder.offset(Flags::NONE, pointer, load.offset);
    // The stated alignment holds only for the pointer that is chosen.
    let is_aligned = is_dereferenceable(builder.func, cx, address, 0, load.align)
        || builder.func.op(before) == Op::Jump;
    builder.load(ty, address, if is_aligned { load.align } else { Align::ONE })
}
