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

/// The lines of `output` after the one that starts with `start`, up to the end of that block.
#[track_caller]
fn block_after(output: &str, start: &str) -> String {
    let mut lines = output.lines().map(str::trim).skip_while(|line| !line.starts_with(start));
    assert!(lines.next().is_some(), "no `{start}` in\n{output}");
    let block: Vec<&str> = lines.take_while(|&line| !line.is_empty() && line != "}").collect();
    block.join("\n")
}
