//! IR in, IR out. Every result is also verified, and interpreted beside its input.

mod generated;
mod load_combine;
mod nary_reassociate;
mod rebasing;
mod sink_addresses;

use gepard_edit::Changed;
use gepard_ir::{Context, Function};

/// What [`output_of`] gives if the pass has left its input alone.
const UNCHANGED: &str = "unchanged";

/// The checked functions that `pass` makes of `ir`, or [`UNCHANGED`].
#[track_caller]
fn output_of(pass: impl Fn(&mut Function, &Context) -> Changed, ir: &str) -> String {
    let input = gepard_ir::parse(ir).unwrap().to_string();
    let output = gepard_testkit::check(|func, cx| _ = pass(func, cx), ir);
    if input.contains(&output) { UNCHANGED.to_owned() } else { output }
}
