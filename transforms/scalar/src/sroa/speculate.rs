//! Frees slots whose address is only chosen by a phi or select and then loaded from: it loads first
//! and chooses after.

use gepard_analysis::{Uses, is_dereferenceable, visit_gep};
use gepard_edit::Changed;
use gepard_ir::{Align, Block, Builder, Constant, Context, Flags, Function, Op, Value};
use smallvec::SmallVec;

use super::survey::{Escape, Survey};

/// How far after a phi a load may be.
const MAX_DISTANCE: usize = 32;
/// The most operands of a phi, and the most loads through it.
const MAX_CHOICES: usize = 16;

/// A load at a constant offset from a phi or select.
#[derive(Clone, Copy)]
struct Load {
    inst: Value,
    offset: i64,
    align: Align,
}

pub fn load_before_merging(func: &mut Function, cx: &Context, survey: &Survey) -> Changed {
    if !survey.is_blocked_by_merges() {
        return Changed::NO;
    }
    let mut changed = Changed::NO;
    for &merge in &survey.merges {
        if let Some(address) = only_choice(func, cx, survey, merge) {
            func.replace(merge, address);
            changed.bump();
        }
    }
    let uses = Uses::new(func);
    let is_blocked = |choice| {
        survey.slot_of(choice).is_some_and(|slot| survey.slots[slot].escape == Escape::Merged)
    };
    for &merge in &survey.merges {
        if func.block_of(merge).is_none()
            || func.operand_count(merge) > MAX_CHOICES
            || !func.operands(merge).any(is_blocked)
        {
            continue;
        }

        let Some(loads) = loads_through(func, cx, &uses, merge) else { continue };
        if loads.iter().all(|&load| can_hoist(func, cx, merge, load)) {
            loads.iter().for_each(|&load| hoist(func, cx, merge, load));
            uses.users(merge).iter().for_each(|&user| func.remove(user));
            func.remove(merge);
            changed.bump();
        }
    }
    changed
}

/// The address that `merge` is sure to choose.
fn only_choice(func: &mut Function, cx: &Context, survey: &Survey, merge: Value) -> Option<Value> {
    let is_select = func.op(merge) == Op::Select;
    if let Some(truth) = is_select.then(|| func.as_int(func.operand(merge, 0))).flatten() {
        return Some(func.operand(merge, if truth == 1 { 1 } else { 2 }));
    }
    let is_open = |&choice: &Value| {
        choice != merge && !func.as_constant(choice).is_some_and(Constant::is_undefined)
    };
    let targets = || {
        func.operands(merge)
            .skip(is_select.into())
            .filter(is_open)
            .map(|choice| survey.target_of(choice))
    };
    let (slot, offset) =
        targets().next()?.filter(|&first| targets().all(|other| other == Some(first)))?;
    let alloca =
        Some(survey.slots[slot].alloca).filter(|&alloca| func.ty(alloca) == func.ty(merge))?;
    Some(Builder::before(func, cx, func.next_inst(alloca)?).offset(
        Flags::NONE,
        alloca,
        offset.into(),
    ))
}

/// The loads that are all that `merge` is used for.
fn loads_through(
    func: &Function,
    cx: &Context,
    uses: &Uses,
    merge: Value,
) -> Option<SmallVec<[Load; 4]>> {
    let mut loads = SmallVec::new();
    for user in uses.users(merge) {
        let mut is_constant = true;
        let (offset, readers) = match visit_gep(func, cx, *user, |_| is_constant = false) {
            Some(offset) => (offset, uses.users(*user)),
            None => (0, std::slice::from_ref(user)),
        };
        for &inst in readers {
            let Op::Load(access) = func.op(inst) else { return None };
            let is_simple = is_constant && access.is_plain() && cx.has_fixed_size(func.ty(inst));
            loads.push((is_simple && loads.len() < MAX_CHOICES).then_some(Load {
                inst,
                offset,
                align: access.align,
            })?);
        }
    }
    Some(loads)
}

fn can_hoist(func: &Function, cx: &Context, merge: Value, load: Load) -> bool {
    let is_harmless = |pointer| {
        let end =
            u64::try_from(load.offset).map(|offset| offset + cx.store_size(func.ty(load.inst)));
        end.is_ok_and(|end| is_dereferenceable(func, cx, pointer, end, Align::ONE))
    };
    if func.op(merge) == Op::Select {
        // `std::clamp` chooses twice.
        let is_harmless_choice = |choice| match func.op(choice) {
            Op::Select => func.operands(choice).skip(1).all(is_harmless),
            _ => is_harmless(choice),
        };
        return func.operands(merge).skip(1).all(is_harmless_choice);
    }
    let before = std::iter::successors(func.prev_inst(load.inst), |&inst| func.prev_inst(inst));
    let is_first_to_run = func.block_of(load.inst) == func.block_of(merge)
        && before.enumerate().all(|(distance, inst)| {
            distance < MAX_DISTANCE && !func.may_write(cx, inst) && func.always_continues(cx, inst)
        });
    let can_load_in = |(pointer, source): (Value, Block)| match func.op(func.terminator(source)) {
        Op::Jump => true,
        Op::Branch | Op::Switch => is_harmless(pointer),
        _ => false,
    };
    is_first_to_run && func.incoming(merge).all(can_load_in)
}

fn hoist(func: &mut Function, cx: &Context, merge: Value, load: Load) {
    let ty = func.ty(load.inst);
    // The stated alignment holds only for the pointer that is chosen.
    let load_before = |func: &mut Function, next: Value, pointer: Value| {
        let mut builder = Builder::before(func, cx, next);
        let address = builder.offset(Flags::NONE, pointer, load.offset);
        let is_aligned = is_dereferenceable(builder.func, cx, address, 0, load.align)
            || builder.func.op(next) == Op::Jump;
        builder.load(ty, address, if is_aligned { load.align } else { Align::ONE })
    };
    let chosen = if func.op(merge) == Op::Select {
        let [condition, yes, no] = func.unpack(merge);
        // An inner select is now loaded through even where it is not chosen, so its condition must
        // not be poison.
        for inner in [yes, no] {
            if func.op(inner) == Op::Select {
                let condition = func.operand(inner, 0);
                let frozen = Builder::before(func, cx, inner).freeze(condition);
                func.set_operand(inner, 0, frozen);
            }
        }
        let (yes, no) = (load_before(func, load.inst, yes), load_before(func, load.inst, no));
        Builder::before(func, cx, load.inst).select(condition, yes, no)
    } else {
        let mut loaded: SmallVec<[(Value, Block); 4]> = SmallVec::new();
        for (pointer, source) in func.incoming(merge).collect::<SmallVec<[_; 4]>>() {
            let earlier = loaded.iter().find(|edge| edge.1 == source).map(|edge| edge.0);
            loaded.push((
                earlier.unwrap_or_else(|| load_before(func, func.terminator(source), pointer)),
                source,
            ));
        }
        Builder::before(func, cx, load.inst).phi(ty, &loaded)
    };
    func.replace(load.inst, chosen);
}
