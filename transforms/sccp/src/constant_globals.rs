//! Makes the local variables that nothing can write constant, so that loads from them fold and
//! cross any store.
//!
//! Cost: one sweep over the module, if it has a writable local variable at all.
//! Gives up on: a variable whose address is stored, merged by a phi or passed to a function that
//! may write through it.

use gepard_edit::Changed;
use gepard_ir::{Context, GlobalId, GlobalKind, Module};

use crate::census::Census;

/// Marks the local variables that are only read as `constant`.
pub fn run(module: &mut Module) -> Changed {
    if !module.cx.globals().into_iter().any(|id| is_candidate(&module.cx, id)) {
        return Changed::NO;
    }
    let census = Census::take(module);
    mark(&mut module.cx, &census)
}

pub(crate) fn mark(cx: &mut Context, census: &Census) -> Changed {
    let mut changed = Changed::NO;
    for id in cx.globals() {
        let is_unchanging =
            is_candidate(cx, id) && !census.usage(id).escapes && !census.usage(id).is_written;
        if is_unchanging && let GlobalKind::Variable(variable) = &mut cx.global_mut(id).kind {
            variable.constant = true;
            changed.bump();
        }
    }
    changed
}

/// A variable in a section of its own may be written by code that knows only the section.
fn is_candidate(cx: &Context, id: GlobalId) -> bool {
    let global = cx.global(id);
    let is_writable = global
        .as_variable()
        .is_some_and(|variable| !variable.constant && !variable.externally_initialized);
    is_writable && global.linkage.is_local() && global.section.is_none()
}
