//! What the passes make is valid and refines their input.

use gepard_testkit::{Verdict, program};

use crate::{Case, Failure, Outcome, Passed};

pub fn check(case: &Case) -> Outcome {
    let source = case.module()?;
    let expected = program::run(&source, &mut ());
    let (target, report) = case.check.optimize(source)?;
    let verdict = program::refines(&expected, &target)
        .map_err(|mismatch| Failure::new("wrong result", mismatch))?;
    Ok(Passed { is_judged: verdict == Verdict::Agrees, report })
}
