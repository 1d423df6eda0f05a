//! Keeps the `memory(...)` attribute true when a pointer parameter is replaced by a constant.
//!
//! A function that writes through its parameter is `memory(argmem: write)`. Once the parameter has
//! become `@g`, it writes other memory, and its attribute and those of its calls must allow that.

use gepard_ir::{
    AttrSet, Attribute, Constant, Context, Function, GlobalId, MemoryEffects, MemoryKind, Module,
    Signature, Value,
};
use rustc_hash::FxHashSet;

/// Whether memory may be reached through this constant.
pub(crate) fn is_address(constant: Constant) -> bool {
    constant.ty().scalar().is_pointer() && !constant.is_undefined()
}

/// Function attributes that allow on other memory whatever `attrs` allows through arguments.
pub(crate) fn with_other_memory(cx: &Context, attrs: AttrSet) -> AttrSet {
    cx.edit_attrs(attrs, |list| {
        for attribute in list {
            if let Attribute::Memory(effects) = attribute {
                let allowed = effects.on(MemoryKind::Other) | effects.on(MemoryKind::Argument);
                *effects = effects.with(MemoryKind::Other, allowed);
            }
        }
    })
}

/// Applies [`with_other_memory`] to some functions and to all calls of them.
pub(crate) fn allow_other_memory(module: &mut Module, functions: &FxHashSet<GlobalId>) {
    if functions.is_empty() {
        return;
    }
    for &id in functions {
        module.cx.edit_signature(id, |cx, signature| {
            signature.function = with_other_memory(cx, signature.function);
        });
    }
    let (callers, cx) = module.functions_mut();
    for func in callers {
        let calls: Vec<Value> = func
            .all_insts()
            .filter(|&inst| is_restricted_call(func, cx, inst, functions))
            .collect();
        for call in calls {
            let op = func.op(call);
            let old = cx.signature(op.sig().expect("a call has a signature"));
            let new = Signature { function: with_other_memory(cx, old.function), ..old.clone() };
            func.set_op(call, op.with_sig(cx.sig(new)));
        }
    }
}

/// Whether `inst` calls one of `functions`, and has a `memory` attribute of its own.
fn is_restricted_call(
    func: &Function,
    cx: &Context,
    inst: Value,
    functions: &FxHashSet<GlobalId>,
) -> bool {
    let Some(call) = func.call_site(cx, inst) else { return false };
    cx.attrs(call.signature.function).memory() != MemoryEffects::ANY
        && call.target().is_some_and(|callee| functions.contains(&callee))
}
