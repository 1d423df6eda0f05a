//! The helper of every pass's tests.

use gepard_ir::{Context, Function, Module};

use crate::refines;

/// How many lists of arguments each function is tried on.
const TRIALS: u64 = 40;

/// Runs `pass` on each function in `ir` and returns the text of the functions.
///
/// # Panics
/// If the result is invalid, or if the interpreter finds arguments on which a function behaves differently.
#[track_caller]
pub fn check(pass: impl Fn(&mut Function, &Context), ir: &str) -> String {
    let on_each = |module: &mut Module| {
        let (functions, cx) = module.functions_mut();
        functions.into_iter().for_each(|func| pass(func, cx));
    };
    run_checked(&on_each, ir, true)
}

/// Runs `pass` on the module in `ir` and returns the text of its functions.
///
/// # Panics
/// As [`check`]. Functions with local linkage may change in any way, so only the others are run directly.
#[track_caller]
pub fn check_module(pass: impl Fn(&mut Module), ir: &str) -> String {
    run_checked(&pass, ir, false)
}

#[track_caller]
fn run_checked(pass: &dyn Fn(&mut Module), ir: &str, runs_local_functions: bool) -> String {
    let source = gepard_ir::parse(ir).unwrap_or_else(|error| panic!("the test's IR is invalid: {error}"));
    let mut target = source.clone();
    pass(&mut target);
    if let Err(error) = gepard_ir::verify(&target) {
        panic!("the pass made invalid IR: {error}\n{target}");
    }
    for func in source.functions() {
        let (name, linkage) = (source.cx.display_name(func.symbol()), source.cx.global(func.symbol()).linkage);
        let remains = target.cx.lookup(&*name).is_some_and(|id| target.body(id).is_some());
        assert!(remains || linkage.is_discardable() || name.is_empty(), "the pass removed @{name}\n{target}");
        if remains
            && (runs_local_functions || !linkage.is_local())
            && let Err(mismatch) = refines(&source, &target, &name, TRIALS)
        {
            panic!("the pass changed behaviour: {mismatch}\n{target}");
        }
    }
    definitions(&target.to_string())
}

/// The lines from each `define` to its closing brace.
fn definitions(module: &str) -> String {
    let (mut text, mut is_inside) = (String::new(), false);
    for line in module.lines() {
        is_inside |= line.starts_with("define ");
        if is_inside {
            text.extend([line, "\n"]);
        }
        is_inside &= line != "}";
    }
    text
}
