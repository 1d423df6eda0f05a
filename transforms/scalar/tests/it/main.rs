//! Each test runs a pass and shows its output as a snapshot. [`check`] also verifies the result and
//! compares its behaviour with the input's, which guards against a carelessly updated snapshot.

mod aliasing;
mod attributes;
mod bounds_checks;
mod control;
mod memory;
mod object_sizes;
mod simplify;
mod slp;
mod sroa;
mod strict;
mod tail_calls;

use std::cell::Cell;

use gepard_analysis::Analyses;
use gepard_edit::Changed;
use gepard_ir::{Context, Function};
use gepard_scalar::Scratch;
use gepard_scalar::simplify::Stage;

/// What [`check`] gives if the pass left every function exactly as it was.
const UNCHANGED: &str = "unchanged";

/// The functions of `ir` after `pass`, or [`UNCHANGED`].
fn check(
    pass: impl Fn(&mut Function, &Context, &mut Analyses, &mut Scratch) -> Changed,
    ir: &str,
) -> String {
    let has_changed = Cell::new(false);
    let run = |func: &mut Function, cx: &Context| {
        let before = func.to_text(cx);
        pass(func, cx, &mut Analyses::default(), &mut Scratch::default());
        if func.to_text(cx) != before {
            has_changed.set(true);
        }
    };
    let text = gepard_testkit::check(run, ir);
    if has_changed.get() { text } else { UNCHANGED.to_owned() }
}

/// The one function of `ir` after `pass`, for code that the interpreter cannot judge.
fn verify_only(
    pass: impl Fn(&mut Function, &Context, &mut Analyses, &mut Scratch) -> Changed,
    ir: &str,
) -> String {
    let mut module = gepard_ir::parse(ir).unwrap();
    let (mut functions, cx) = module.functions_mut();
    pass(functions[0], cx, &mut Analyses::default(), &mut Scratch::default());
    let text = functions[0].to_text(cx);
    gepard_ir::verify(&module).unwrap();
    text
}

fn simplify_final(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
) -> Changed {
    gepard_scalar::simplify::run(func, cx, analyses, Stage::Final, scratch)
}

fn simplified(ir: &str) -> String {
    check(simplify_final, ir)
}

/// The first `ret` of some output, for tests in which only the returned value matters.
fn first_return(text: &str) -> String {
    let ret = text.lines().map(str::trim).find(|line| line.starts_with("ret "));
    ret.unwrap_or(text).to_owned()
}
