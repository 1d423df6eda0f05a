//! Marks global variables with local linkage as `constant` if nothing can write them, like a part
//! of LLVM's `globalopt`. Loads from them then fold, and can move past any store.
//!
//! Cost: one sweep over the module, if it has a writable local variable at all.
//! Gives up on: a variable whose address is stored, merged by a phi or passed to a function that
//! may write through it.

use gepard_edit::Changed;
use gepard_ir::{Context, GlobalId, GlobalKind, Module};

use crate::symbol_uses::SymbolUses;

/// Marks the local variables that are only read as `constant`.
pub fn run(module: &mut Module) -> Changed {
    if !module.cx.globals().into_iter().any(|id| is_candidate(&module.cx, id)) {
        return Changed::NO;
    }
    let uses = SymbolUses::compute(module);
    mark(&mut module.cx, &uses)
}

/// [`run`], for a caller that has the uses already.
pub(crate) fn mark(cx: &mut Context, uses: &SymbolUses) -> Changed {
    let mut changed = Changed::NO;
    for id in cx.globals() {
        let is_read_only = is_candidate(cx, id) && !uses.of(id).escapes && !uses.of(id).is_written;
        if is_read_only && let GlobalKind::Variable(variable) = &mut cx.global_mut(id).kind {
            variable.constant = true;
            changed.bump();
        }
    }
    changed
}

/// Whether a symbol is a writable variable that only this module can refer to.
///
/// A variable in a section of its own may be written by code that knows only the section.
fn is_candidate(cx: &Context, id: GlobalId) -> bool {
    let global = cx.global(id);
    let is_writable = global
        .as_variable()
        .is_some_and(|variable| !variable.constant && !variable.externally_initialized);
    is_writable && global.linkage.is_local() && global.section.is_none()
}
