//! Marks global variables with local linkage as `constant` if nothing can write them, like a part
//! of LLVM's `globalopt`. Loads from constant addresses in them are folded, and others can move past
//! any store.
//!
//! Cost: one sweep over the module if it has a writable local variable at all, and one more to fold.
//! Gives up on: a variable whose address is stored, merged by a phi or passed to a function that
//! may write through it.

use gepard_edit::{Changed, Rewriter};
use gepard_ir::{Attr, Context, Function, GlobalId, GlobalKind, Module, Op, Value};

use crate::symbol_uses::SymbolUses;

/// Marks the local variables that are only read as `constant`.
pub fn run(module: &mut Module) -> Changed {
    if !module.cx.globals().into_iter().any(|id| is_candidate(&module.cx, id)) {
        return Changed::NO;
    }
    let uses = SymbolUses::compute(module);
    let changed = mark(&mut module.cx, &uses);
    if changed.any() {
        let (functions, cx) = module.functions_mut();
        for func in functions {
            fold_loads(func, cx);
        }
    }
    changed
}

fn fold_loads(func: &mut Function, cx: &Context) {
    if cx.function_attrs(func.symbol()).has(Attr::OptNone) {
        return;
    }
    let has_constant_address = |&inst: &Value| {
        matches!(func.op(inst), Op::Load(_)) && func.is_constant(func.operand(inst, 0))
    };
    let loads: Vec<Value> = func.all_insts().filter(has_constant_address).collect();
    let mut rewriter = Rewriter::new(func, cx);
    for load in loads {
        rewriter.simplify(load);
    }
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
