//! Keeps `memory(...)` true when a pointer parameter becomes a symbol, whose memory that attribute
//! counts apart.

use gepard_ir::{
    AttrSet, Attribute, Constant, Context, GlobalId, MemoryEffects, MemoryKind, Module, Signature,
};
use rustc_hash::FxHashSet;

/// Whether memory may be reached through this constant.
pub(crate) fn is_address(constant: Constant) -> bool {
    constant.ty().scalar().is_pointer() && !constant.is_undefined()
}

/// Applies [`widened`] to some functions and to all calls of them.
pub(crate) fn widen_effects(module: &mut Module, functions: &FxHashSet<GlobalId>) {
    if functions.is_empty() {
        return;
    }
    for &id in functions {
        module.cx.edit_signature(id, |cx, signature| {
            signature.function = widened(cx, signature.function)
        });
    }
    let (callers, cx) = module.functions_mut();
    for func in callers {
        let update = |inst| {
            func.op(inst).sig().filter(|&sig| {
                cx.attrs(cx.signature(sig).function).memory() != MemoryEffects::ANY
            })?;
            let call = func
                .call_site(cx, inst)
                .filter(|call| call.target().is_some_and(|id| functions.contains(&id)))?;
            Some((
                inst,
                cx.sig(Signature {
                    function: widened(cx, call.signature.function),
                    ..call.signature.clone()
                }),
            ))
        };
        for (inst, sig) in func.all_insts().filter_map(update).collect::<Vec<_>>() {
            func.set_op(inst, func.op(inst).with_sig(sig));
        }
    }
}

/// Function attributes that allow on other memory whatever they allow through arguments.
pub(crate) fn widened(cx: &Context, attrs: AttrSet) -> AttrSet {
    cx.edit_attrs(attrs, |list| {
        for attribute in list {
            if let Attribute::Memory(effects) = attribute {
                *effects = effects.with(
                    MemoryKind::Other,
                    effects.on(MemoryKind::Other) | effects.on(MemoryKind::Argument),
                );
            }
        }
    })
}
