//! IR in, IR out. Every result is also verified, and interpreted beside its input.

mod conditions;
mod dead_arguments;
mod generated;
mod interprocedural;
mod propagation;
mod ranges;
mod specialization;

use gepard_analysis::Analyses;
use gepard_ir::{Context, Function};

fn run_sccp(func: &mut Function, cx: &Context) {
    gepard_sccp::sccp::run(func, cx, &mut Analyses::default(), &mut Default::default());
}

#[track_caller]
fn sccp(ir: &str) -> String {
    gepard_testkit::check(run_sccp, ir)
}

/// Asserts that the output holds each of `present` and none of `absent`.
#[track_caller]
fn expect(output: &str, present: &[&str], absent: &[&str]) {
    present.iter().for_each(|text| assert!(output.contains(text), "no `{text}` in\n{output}"));
    absent.iter().for_each(|text| assert!(!output.contains(text), "`{text}` in\n{output}"));
}
