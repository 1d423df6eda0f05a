//! Generated programs show faults in synchronization, under fast-math flags and in calls of the C
//! library.

use gepard_ir::{Access, BinOp, Context, Flags, Function, Op, Ordering, Value};
use gepard_testkit::{Profile, Program, check, generate};

/// How many programs it may take to show a fault.
const PROGRAMS: u64 = 200;

/// Whether a program for the pass `focus` behaves differently after `edit` has seen each of its
/// instructions.
fn is_found(focus: &str, edit: impl Fn(&mut Function, &Context, Value)) -> bool {
    for seed in 0..PROGRAMS {
        let outcome = Program(generate(&Profile::for_pass(focus), seed)).survives(|module| {
            let (functions, cx) = module.functions_mut();
            for func in functions {
                for inst in func.all_insts().collect::<Vec<_>>() {
                    edit(func, cx, inst);
                }
            }
        });
        if let Err(mismatch) = outcome {
            assert!(!mismatch.0.contains("invalid IR"), "{mismatch}");
            return true;
        }
    }
    false
}

#[test]
fn a_lost_fence_is_found() {
    assert!(is_found("sink", |func, _, inst| {
        if matches!(func.op(inst), Op::Fence(..)) {
            func.remove(inst);
        }
    }));
}

#[test]
fn a_weakened_acquire_is_found() {
    assert!(is_found("sink", |func, _, inst| {
        if let Op::Load(access @ Access { ordering: Some(Ordering::Acquire), .. }) = func.op(inst) {
            func.set_op(inst, Op::Load(Access { ordering: Some(Ordering::Monotonic), ..access }));
        }
    }));
}

#[test]
fn a_fault_that_needs_reassoc_is_found() {
    assert!(is_found("reassociate", |func, _, inst| {
        if func.op(inst) == Op::Binary(BinOp::FSub) && func.flags(inst).contains(Flags::REASSOC) {
            func.set_op(inst, Op::Binary(BinOp::FAdd));
        }
    }));
}

#[test]
fn a_wrong_result_of_sprintf_is_found() {
    assert!(is_found("library-calls", |func, cx, inst| {
        let callee = func.call_site(cx, inst).and_then(|call| call.target());
        if callee.is_some_and(|callee| cx.display_name(callee) == "sprintf") {
            let zero = func.int(func.ty(inst), 0);
            func.replace(inst, zero);
        }
    }));
}

/// `(a + b) + c` becomes `(a + c) + b`.
fn regroup(func: &mut Function, _: &Context) {
    let sums: Vec<_> =
        func.all_insts().filter(|&inst| func.op(inst) == Op::Binary(BinOp::FAdd)).collect();
    let b = func.operand(sums[0], 1);
    let c = func.operand(sums[1], 1);
    func.set_operand(sums[0], 1, c);
    func.set_operand(sums[1], 1, b);
}

fn sum_of_three(flags: &str) -> String {
    format!(
        "define float @f(float %a, float %b, float %c) {{
           %first = fadd {flags} float %a, %b
           %second = fadd {flags} float %first, %c
           ret float %second
         }}"
    )
}

#[test]
fn reassoc_allows_regrouping() {
    check(regroup, &sum_of_three("reassoc"));
}

#[test]
#[should_panic(expected = "changed behaviour")]
fn nothing_else_does() {
    check(regroup, &sum_of_three("nnan ninf"));
}
