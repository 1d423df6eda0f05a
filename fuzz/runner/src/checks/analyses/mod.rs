//! What the analyses claim holds in execution: dominance, post-dominance, ranges, known bits,
//! dominating conditions, aliasing, the closed forms of scalar evolution, and backedge-taken
//! counts.
//!
//! `claims` asks the analyses about each function. Then the interpreter runs the program, and
//! `auditor` compares each step with those answers.

mod auditor;
mod claims;
mod frame;

use gepard_testkit::program;

use self::auditor::Auditor;
use self::claims::Claims;
use crate::{Case, Outcome, Passed};

pub fn check(case: &Case) -> Outcome {
    let (module, _) = case.check.optimize(case.module()?)?;
    let claims =
        module.functions().map(|func| (func.symbol(), Claims::new(func, &module.cx))).collect();
    let mut auditor = Auditor::new(&module.cx, &claims);
    let runs = program::run(&module, &mut auditor);

    // Claims need not hold on the way to undefined behaviour.
    if runs.is_empty() || runs.iter().any(Option::is_none) {
        return Ok(Passed::not_judged());
    }
    match auditor.first_failure {
        Some(failure) => Err(failure),
        None => Ok(Passed::judged()),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use gepard_analysis::Range;

    use super::*;

    /// The class of the failure that an audit of a loop finds, after `falsify` has been at work.
    fn audit(falsify: impl FnOnce(&mut Claims)) -> Option<String> {
        let module = gepard_ir::parse(
            "define i64 @test(i64 %a, i64 %b, i64 %c) {
             entry:
               br label %loop
             loop:
               %i = phi i64 [ 0, %entry ], [ %next, %loop ]
               %next = add i64 %i, 1
               %more = icmp ult i64 %next, 5
               br i1 %more, label %loop, label %exit
             exit:
               ret i64 %next
             }",
        )
        .unwrap();
        let func = module.functions().next().unwrap();
        let mut claims = Claims::new(func, &module.cx);
        falsify(&mut claims);
        let claims = HashMap::from([(func.symbol(), claims)]);
        let mut auditor = Auditor::new(&module.cx, &claims);
        program::run(&module, &mut auditor);
        auditor.first_failure.map(|failure| failure.class)
    }

    #[test]
    fn false_claims_are_found() {
        assert_eq!(audit(|_| {}), None);

        let found = audit(|claims| {
            for value in claims.values.values_mut() {
                value.range = Some(Range::single(64, 0));
            }
        });
        assert_eq!(found.as_deref(), Some("wrong range"));

        let found = audit(|claims| {
            let count = claims.counts.values().next().unwrap().exact;
            for value in claims.values.values_mut() {
                value.closed_form = value.closed_form.and(count);
            }
        });
        assert_eq!(found.as_deref(), Some("wrong closed form"));

        let found = audit(|claims| claims.counts.values_mut().next().unwrap().max = Some(3));
        assert_eq!(found.as_deref(), Some("wrong trip count"));
    }
}
