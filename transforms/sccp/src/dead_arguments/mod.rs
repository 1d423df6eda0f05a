//! Dead argument elimination, like LLVM's `deadargelim`: removes the unused parameters and results
//! of local functions.
//!
//! A parameter or result is live if an instruction uses it, other than by passing it on to a dead
//! parameter or result. So a value that is only handed down a chain of calls, or around a
//! recursion, is dead too.
//!
//! If every call passes the same literal constant for a parameter, the constant moves into the body
//! and the parameter is removed. That is the commonest finding of [`ipsccp`](crate::ipsccp), at a
//! small part of its cost.
//!
//! Cost: linear. Gives up on: functions whose address is taken, variadic ones, and both ends of a
//! `musttail` call.

mod liveness;

use gepard_edit::Changed;
use gepard_ir::{
    Attachments, Attr, AttrSet, Attribute, Context, Flags, Function, Module, Op, Signature, Type,
    Value,
};

use self::liveness::{ArgumentValue, FunctionSlots, SlotLiveness};
use crate::CallInModule;
use crate::memory_effects::{is_address, with_other_memory};

/// Removes dead parameters and results from the functions whose callers are all known.
pub fn run(module: &mut Module) -> Changed {
    let liveness = SlotLiveness::compute(module);
    let Module { cx, bodies } = module;
    let mut changed = Changed::NO;

    // The calls go first, because the slots of a function are found by its old signature.
    for &CallInModule { caller, call } in &liveness.calls {
        let func = bodies[caller].as_mut().expect("a caller has a body");
        if let Some(callee) = func.as_global(func.operand(call, 0))
            && let Some(slots) = liveness.with_dead_slots(cx, callee)
        {
            rewrite_call(func, cx, call, slots);
            changed.bump();
        }
    }
    for id in cx.globals() {
        if let Some(slots) = liveness.with_dead_slots(cx, id)
            && let Some(func) = &mut bodies[id]
        {
            rewrite_body(func, slots);
            cx.edit_signature(id, |cx, signature| *signature = live_part(cx, signature, slots));
            changed.bump();
        }
    }
    changed
}

/// The signature of a function or call without its dead parameters and result.
fn live_part(cx: &Context, signature: &Signature, slots: FunctionSlots<'_>) -> Signature {
    let types = signature.types(cx);
    let keeps_result = slots.result.is_live;

    let mut param_types = Vec::new();
    let mut param_attrs = Vec::new();
    let mut function_attrs = signature.function;
    for (index, slot) in slots.params.iter().enumerate() {
        if slot.is_live {
            param_types.push(types.params[index]);
            param_attrs.push(cx.edit_attrs(signature.param(index), |list| {
                list.retain(|&attr| keeps_result || attr != Attribute::Flag(Attr::Returned));
            }));
        } else if matches!(slot.argument, ArgumentValue::Always(constant) if is_address(constant)) {
            function_attrs = with_other_memory(cx, function_attrs);
        }
    }

    let result_type = if keeps_result { types.result } else { Type::VOID };
    Signature {
        ty: cx.function_type(result_type, &param_types, false),
        function: function_attrs,
        result: if keeps_result { signature.result } else { AttrSet::EMPTY },
        params: param_attrs.into_iter().collect(),
        ..signature.clone()
    }
}

fn rewrite_body(func: &mut Function, slots: FunctionSlots<'_>) {
    if !slots.result.is_live {
        let terminators: Vec<Value> = func.blocks().map(|block| func.terminator(block)).collect();
        for terminator in terminators {
            if func.op(terminator) == Op::Ret {
                func.set_operands(terminator, &[]);
            }
        }
    }
    for (param, slot) in func.params().zip(slots.params) {
        if let ArgumentValue::Always(constant) = slot.argument {
            let constant = func.constant(constant);
            func.replace_uses(param, constant);
        }
    }
    func.retain_params(|index| slots.params[index].is_live);
}

fn rewrite_call(func: &mut Function, cx: &Context, call: Value, slots: FunctionSlots<'_>) {
    // The callee comes before the arguments, and the operands of bundles after them.
    let mut operands = vec![func.operand(call, 0)];
    for (index, operand) in func.operands(call).skip(1).enumerate() {
        if slots.params.get(index).is_none_or(|slot| slot.is_live) {
            operands.push(operand);
        }
    }
    func.set_operands(call, &operands);

    let op = func.op(call);
    let signature = cx.signature(op.sig().expect("a call has a signature"));
    func.set_op(call, op.with_sig(cx.sig(live_part(cx, signature, slots))));

    if !slots.result.is_live {
        // Only debug records, and uses that are about to be removed, still refer to the result.
        let poison = func.poison(func.ty(call));
        func.replace_uses(call, poison);
        func.set_type(call, Type::VOID);
        func.set_flags(call, Flags::NONE);
        func.set_attachments(call, Attachments::NONE);
    }
}
