//! Every pass on loops whose induction variables are narrow enough to wrap all the time.

use gepard_edit::Eagerness;
use gepard_ir::IntPredicate;
use gepard_testkit::{Random, Verdict, refines};

use crate::Pass::*;

const LOOPS: u64 = 80;

/// `variable` in `percent` of all cases, and otherwise a small constant.
fn variable_or_constant(random: &mut Random, variable: &str, percent: u64) -> String {
    if random.chance(percent) { variable.to_owned() } else { random.between(-4, 3).to_string() }
}

/// A loop with up to two tests of an induction variable. Nothing keeps its flags true, and a run
/// that does not end soon traps.
fn arbitrary_loop(random: &mut Random) -> String {
    let bits = random.pick(&[3, 3, 4, 4, 4, 8]);
    let ty = format!("i{bits}");
    let too_many = (2 + (1 << bits)).min(70);
    let start = variable_or_constant(random, "%a", 60);
    let step = variable_or_constant(random, "%s", 15);
    let limit = variable_or_constant(random, "%n", 75);
    let other_limit = variable_or_constant(random, "%s", 60);
    let test = random.pick(IntPredicate::ALL).keyword();
    let other_test = random.pick(IntPredicate::ALL).keyword();
    let any_test = random.pick(IntPredicate::ALL).keyword();
    let guard = random.pick(&[
        format!("{test} {ty} {start}, {limit}"),
        format!("{any_test} {ty} %a, %n"),
        "eq i1 0, 0".into(),
    ]);
    let step = format!(
        "{} {} {ty} %i, {step}",
        random.pick(&["add", "add", "sub"]),
        random.pick(&["", "nsw", "nuw", "nuw nsw"])
    );
    let tested = random.pick(&["%i", "%next", "%next"]);
    let other_tested = random.pick(&["%i", "%next"]);
    let (early, late) = random.pick(&[
        ("true", "%first"),
        ("true", "%first"),
        ("%second", "%first"),
        ("%first", "true"),
        ("true", "%both"),
    ]);
    let early = if early == "true" {
        "br label %latch".into()
    } else {
        format!("br i1 {early}, label %latch, label %exit")
    };
    let extension = random.pick(&["sext", "zext", "zext nneg"]);
    format!(
        "define i32 @f({ty} %a, {ty} %n, {ty} %s) {progress} {{
         entry:
           %enters = icmp {guard}
           br i1 %enters, label %loop, label %skip
         loop:
           %i = phi {ty} [ {start}, %entry ], [ %next, %latch ]
           %trips = phi i16 [ 0, %entry ], [ %trips.next, %latch ]
           %hash = phi i32 [ 0, %entry ], [ %hash.next, %latch ]
           %trips.next = add i16 %trips, 1
           %left = sub i16 {too_many}, %trips
           %traps = udiv i16 1, %left
           %next = {step}
           %wide = {extension} {ty} {shown} to i32
           %hash.next = xor i32 %hash, %wide
           %first = icmp {test} {ty} {tested}, {limit}
           %second = icmp {other_test} {ty} {other_tested}, {other_limit}
           %both = select i1 %first, i1 %second, i1 false
           {early}
         latch:
           br i1 {late}, label %loop, label %exit
         exit:
           %count = zext i16 %trips to i32
           %high = shl i32 %hash, 16
           %result = or i32 %count, {hash}
           ret i32 %result
         skip:
           ret i32 -1
         }}",
        progress = random.maybe(40, "mustprogress"),
        shown = random.pick(&["%i", "%next"]),
        hash = random.pick(&["%high", "0"]),
    )
}

#[test]
fn counts_hold_where_induction_variables_wrap() {
    let passes = [IndVars, Lftr, Unroll, UnrollPartly, Vectorize];
    let mut fired = passes.map(|_| 0);
    let mut unjudged = 0;
    for seed in 0..LOOPS {
        let mut ir = arbitrary_loop(&mut Random::new(seed));
        let module = gepard_ir::parse(&ir).unwrap();
        if refines(&module, &module, "f", 10).unwrap() == Verdict::Inconclusive {
            ir += "\n; unjudged: this loop's flags seldom hold, or it seldom ends";
            unjudged += 1;
        }
        for (pass, fired) in passes.into_iter().zip(&mut fired) {
            if pass.check(Eagerness::Force, &ir).fired {
                *fired += 1;
            }
        }
    }
    assert!(fired.iter().all(|&count| count >= LOOPS / 20), "{fired:?}");
    assert!(unjudged <= LOOPS / 4, "{unjudged} of {LOOPS} loops cannot be judged");
}
