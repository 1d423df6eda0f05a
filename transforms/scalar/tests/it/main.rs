//! Each test runs a pass through `gepard_testkit::check`, which verifies the result and compares
//! its behaviour.

mod aliasing;
mod attributes;
mod control;
mod memory;
mod object_sizes;
mod simplify;
mod sroa;

use gepard_analysis::Analyses;
use gepard_edit::Changed;
use gepard_ir::{Context, Function};
use gepard_scalar::Scratch;

fn check(
    pass: impl Fn(&mut Function, &Context, &mut Analyses, &mut Scratch) -> Changed,
    ir: &str,
) -> String {
    gepard_testkit::check(
        |func, cx| _ = pass(func, cx, &mut Analyses::default(), &mut Scratch::default()),
        ir,
    )
}

fn simplified(ir: &str) -> String {
    use gepard_scalar::simplify::{Stage, run};
    check(|func, cx, analyses, scratch| run(func, cx, analyses, Stage::Final, scratch), ir)
}

/// Asserts how often each piece of text occurs.
#[track_caller]
fn assert_counts(text: &str, expected: &[(&str, usize)]) {
    for &(piece, count) in expected {
        assert_eq!(text.matches(piece).count(), count, "`{piece}` in\n{text}");
    }
}
