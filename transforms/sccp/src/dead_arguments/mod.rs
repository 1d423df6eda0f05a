//! Removes the parameters and results of local functions that nothing needs.
//!
//! A parameter or result is needed if an instruction uses it, other than by passing it on as an
//! argument or a result that is not needed itself. So a value that is only handed down a chain of
//! calls, or around a recursion, goes too. Nor is a parameter needed for which every call spells
//! out the same constant: the constant moves into the body. That is the commonest finding of
//! [`ipsccp`](crate::ipsccp), at a small part of its cost.
//!
//! Cost: linear. Gives up on: functions whose address is taken, variadic ones, and both ends of a
//! `musttail` call.

mod needs;

use gepard_edit::Changed;
use gepard_ir::{
    Attachments, Attr, AttrSet, Attribute, Context, Flags, Function, Module, Op, Signature, Type,
    Value,
};

use self::needs::{Needs, Passed, Slot};
use crate::effects::{is_address, widened};

/// Narrows the signatures of the functions whose callers are all known.
pub fn run(module: &mut Module) -> Changed {
    let (needs, Module { cx, bodies }, mut changed) = (Needs::find(module), module, Changed::NO);
    for &(caller, call) in &needs.calls {
        changed += bodies[caller]
            .as_mut()
            .and_then(|func| narrow_call(func, cx, &needs, call))
            .is_some()
            .into();
    }
    for id in cx.globals() {
        if let (Some(slots), Some(func)) = (needs.narrowed(cx, id), &mut bodies[id]) {
            narrow_body(func, slots);
            cx.edit_signature(id, |cx, signature| *signature = narrow(cx, signature, slots));
            changed.bump();
        }
    }
    changed
}

/// The signature of a function or call with only the needed slots.
fn narrow(cx: &Context, signature: &Signature, slots: &[Slot]) -> Signature {
    let (types, keeps_result) = (signature.types(cx), slots[0].is_needed);
    let names_memory = slots
        .iter()
        .any(|slot| matches!(slot.passed, Passed::Always(constant) if is_address(constant)));
    let kept = (0..types.params.len()).filter(|index| slots[index + 1].is_needed);
    let param_types: Vec<Type> = kept.clone().map(|index| types.params[index]).collect();
    let attrs = |index| {
        cx.edit_attrs(signature.param(index), |list| {
            list.retain(|&attr| keeps_result || attr != Attribute::Flag(Attr::Returned))
        })
    };
    Signature {
        ty: cx.function_type(
            if keeps_result { types.result } else { Type::VOID },
            &param_types,
            false,
        ),
        function: if names_memory { widened(cx, signature.function) } else { signature.function },
        result: if keeps_result { signature.result } else { AttrSet::EMPTY },
        params: kept.map(attrs).collect(),
        ..signature.clone()
    }
}

fn narrow_body(func: &mut Function, slots: &[Slot]) {
    if !slots[0].is_needed {
        let returns: Vec<Value> = func
            .blocks()
            .map(|block| func.terminator(block))
            .filter(|&last| func.op(last) == Op::Ret)
            .collect();
        returns.into_iter().for_each(|ret| func.set_operands(ret, &[]));
    }
    for (param, slot) in func.params().zip(&slots[1..]) {
        if let Passed::Always(constant) = slot.passed {
            let constant = func.constant(constant);
            func.replace_uses(param, constant);
        }
    }
    func.retain_params(|index| slots[index + 1].is_needed);
}

fn narrow_call(func: &mut Function, cx: &Context, needs: &Needs, inst: Value) -> Option<()> {
    let (sig, callee) = (func.op(inst).sig()?, func.as_global(func.operand(inst, 0))?);
    let slots = needs.narrowed(cx, callee)?;
    let is_kept = |&(position, _): &(usize, Value)| {
        position == 0 || slots.get(position).is_none_or(|slot| slot.is_needed)
    };
    let operands: Vec<Value> =
        func.operands(inst).enumerate().filter(is_kept).map(|(_, operand)| operand).collect();
    func.set_operands(inst, &operands);
    func.set_op(inst, func.op(inst).with_sig(cx.sig(narrow(cx, cx.signature(sig), slots))));
    if !slots[0].is_needed {
        // Only debug records, and uses that are about to go, still name the result.
        let nothing = func.poison(func.ty(inst));
        func.replace_uses(inst, nothing);
        func.set_type(inst, Type::VOID);
        func.set_flags(inst, Flags::NONE);
        func.set_attachments(inst, Attachments::NONE);
    }
    Some(())
}
