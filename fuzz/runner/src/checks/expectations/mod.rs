//! Programs that check themselves, for what users count on and a refinement check cannot see.
//!
//! A compiler that ignores `alwaysinline`, knows no object's size, or makes the worst of undefined
//! old code still refines its input; and the interpreter has neither threads nor segments. So each
//! scenario here computes one thing in two ways, of which the optimizer can see through only one,
//! and the native program aborts if they differ.
//!
//! A case is a list of scenarios between blank lines. Each defines a function `@scenario.N`, and
//! what that needs.

mod calls;
mod frozen;
mod object_sizes;
mod old_code;
mod threads;

use gepard_testkit::Random;

use crate::case::compile;
use crate::scratch::{NO_ARGS, ScratchFolder};
use crate::{Case, Outcome, Passed};

/// How many scenarios share the cost of one link.
const SCENARIOS: usize = 24;

/// What all scenarios may use. The optimizer knows nothing of a `weak` function's body.
const PRELUDE: &str = r#"
declare void @abort()
declare ptr @malloc(i64)
declare ptr @calloc(i64, i64)
declare ptr @realloc(ptr, i64)
declare ptr @mempcpy(ptr, ptr, i64)
@zeros = constant [64 x i8] zeroinitializer
declare i32 @posix_memalign(ptr, i64, i64)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(i64, ptr)
declare i32 @__gcc_personality_v0(...)
declare i32 @_setjmp(ptr)
declare void @longjmp(ptr, i32)
define weak i64 @unknown(i64 %x) { ret i64 %x }
define weak void @escape(ptr %p) { ret void }
define weak ptr @allocate(i32 %tag, i64 %count, i64 %size) allocsize(1, 2) {
  %block = call ptr @calloc(i64 %count, i64 %size)
  ret ptr %block
}
define weak void @expect(i1 %holds) {
  br i1 %holds, label %good, label %bad
bad:
  call void @abort()
  unreachable
good:
  ret void
}
!0 = !{!"root"}
!1 = !{!"char", !0, i64 0}
!2 = !{!"whole", !1, i64 0}
!3 = !{!"part", !1, i64 0}
!4 = !{!2, !2, i64 0}
!5 = !{!3, !3, i64 0}
"#;

/// Writes a scenario, with `$` wherever its number goes.
type Scenario = fn(&mut Random) -> String;

/// The pipelines that cases run. The list has the passes that no level runs yet.
pub const PIPELINES: &[&str] = &[
    "O0",
    "O1",
    "O2",
    "O2",
    "sroa,ipsccp,function-specialization,early-simplify,inline,\
     sccp,gvn,licm,loop-idiom,dse,simplify",
];

/// A case for these passes.
pub fn generate(random: &mut Random, passes: &str) -> String {
    let mut kinds: Vec<Scenario> = vec![
        calls::forced_inlining,
        calls::hidden_jump,
        calls::jump_into_earlier_iteration,
        frozen::oversized_shifts,
        old_code::overflow,
        old_code::punning,
        threads::published_address,
        threads::segment_loop,
    ];
    // Object sizes are promised only when optimizing. They vary the most, so they count twice.
    if passes != "O0" {
        kinds.push(object_sizes::measurement);
        kinds.push(object_sizes::measurement);
    }
    let mut scenarios = Vec::new();
    for number in 0..SCENARIOS {
        let write_scenario = random.pick(&kinds);
        scenarios.push(write_scenario(random).replace('$', &number.to_string()));
    }
    scenarios.join("\n\n")
}

/// Builds and runs a program whose `main` calls each scenario.
pub fn check(folder: &ScratchFolder, case: &Case) -> Outcome {
    let text = String::from_utf8_lossy(&case.text);
    let mut calls = String::new();
    for rest in text.split("define void @scenario.").skip(1) {
        let number = rest.split('(').next().unwrap_or_default();
        calls += &format!("call void @scenario.{number}()\n");
    }
    let program = format!("{text}\n{PRELUDE}\ndefine i32 @main() {{\n{calls}ret i32 0\n}}");
    folder.write("expectations.o", compile(program.as_str(), &case.check.options()?)?)?;
    folder.run("cc -pthread -o expectations", &["expectations.o"])?;
    folder.run("timeout 10 ./expectations", NO_ARGS)?;
    Ok(Passed { is_judged: !calls.is_empty(), ..Passed::default() })
}
