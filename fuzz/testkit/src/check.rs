//! The helper of every pass's tests: parse, run the pass, verify, check refinement, and print.

use gepard_ir::{Context, Function, Module};

use crate::{Verdict, refines};

/// How many lists of arguments each function is tried on: enough to meet its edge cases, and few
/// enough for a unit test.
const TRIALS: u64 = 40;

/// The start of the comment with which a test says why its behaviour cannot be judged.
const OPT_OUT: &str = "; unjudged:";

/// Which functions must behave as before when they are called directly.
#[derive(Clone, Copy, PartialEq)]
enum Compared {
    AllFunctions,
    /// A module pass may change a local function together with its callers.
    NonLocalFunctions,
}

/// Runs `pass` on each function in `ir` and returns the text of the functions.
///
/// # Panics
/// If the result is invalid, or if the interpreter finds arguments on which a function behaves
/// differently.
///
/// Also if the comparison proves nothing: if no function has a run that can be judged, or one that
/// the pass changed has none. A test that means this says why, in a comment anywhere in `ir`:
/// `; unjudged: the loop never ends`.
#[track_caller]
pub fn check(pass: impl Fn(&mut Function, &Context), ir: &str) -> String {
    let on_each = |module: &mut Module| {
        let (functions, cx) = module.functions_mut();
        for func in functions {
            pass(func, cx);
        }
    };
    run_checked(&on_each, ir, Compared::AllFunctions)
}

/// Runs `pass` on the module in `ir` and returns the text of its functions.
///
/// # Panics
/// As [`check`]. Functions with local linkage may change in any way, so only the others are run
/// directly.
#[track_caller]
pub fn check_module(pass: impl Fn(&mut Module), ir: &str) -> String {
    run_checked(&pass, ir, Compared::NonLocalFunctions)
}

#[track_caller]
fn run_checked(pass: &dyn Fn(&mut Module), ir: &str, compared: Compared) -> String {
    let source =
        gepard_ir::parse(ir).unwrap_or_else(|error| panic!("the test's IR is invalid: {error}"));
    let mut target = source.clone();
    pass(&mut target);
    if let Err(error) = gepard_ir::verify(&target) {
        panic!("the pass made invalid IR: {error}\n{target}");
    }
    let must_judge = !opts_out(ir);
    let mut has_judged = false;
    for func in source.functions() {
        let name = source.cx.display_name(func.symbol());
        let linkage = source.cx.global(func.symbol()).linkage;
        let Some(result) = target.cx.lookup(&*name).and_then(|id| target.body(id)) else {
            assert!(
                linkage.is_discardable() || name.is_empty(),
                "the pass removed @{name}\n{target}"
            );
            continue;
        };
        if linkage.is_local() && compared == Compared::NonLocalFunctions {
            continue;
        }
        match refines(&source, &target, &name, TRIALS) {
            Ok(Verdict::Agrees) => has_judged = true,
            Ok(Verdict::Inconclusive) => {
                let has_changed = func.to_text(&source.cx) != result.to_text(&target.cx);
                if must_judge && has_changed {
                    fail_unjudged(&format!("@{name}, which the pass changed,"), &source);
                }
            }
            Err(mismatch) => panic!("the pass changed behaviour: {mismatch}\n{target}"),
        }
    }
    if must_judge && !has_judged {
        fail_unjudged("any function", &source);
    }
    definitions(&target.to_string())
}

/// Whether `ir` has the comment, with a reason.
fn opts_out(ir: &str) -> bool {
    ir.lines()
        .filter_map(|line| line.split_once(OPT_OUT))
        .any(|(_, reason)| !reason.trim().is_empty())
}

#[track_caller]
fn fail_unjudged(subject: &str, source: &Module) -> ! {
    panic!(
        "nothing was judged: no run of {subject} is defined, ends and can be interpreted. \
         Give it such a run, or add the comment `{OPT_OUT} REASON`\n{source}"
    );
}

/// The lines from each `define` to its closing brace.
fn definitions(module: &str) -> String {
    let mut text = String::new();
    let mut is_inside = false;
    for line in module.lines() {
        if line.starts_with("define ") {
            is_inside = true;
        }
        if is_inside {
            text.extend([line, "\n"]);
        }
        if line == "}" {
            is_inside = false;
        }
    }
    text
}
