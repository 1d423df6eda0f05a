//! `check` accepts a sound pass and names what an unsound one changes.

use gepard_ir::{Context, Flags, Function, Op, Value};
use gepard_testkit::check;

fn first(func: &Function, accept: impl Fn(Op) -> bool) -> Value {
    func.all_insts().find(|&inst| accept(func.op(inst))).unwrap()
}

const SUM: &str = "define i8 @f(i8 %x) {\n  %y = add nuw i8 %x, 100\n  ret i8 %y\n}\n";

#[test]
fn dropping_a_flag_is_sound() {
    let pass = |func: &mut Function, _: &Context| {
        func.set_flags(first(func, Op::is_computation), Flags::NONE);
    };
    assert_eq!(check(pass, SUM), SUM.replace("nuw ", ""));
}

#[test]
#[should_panic(expected = "becomes poison")]
fn adding_a_flag_is_not() {
    check(|func, _| func.set_flags(first(func, Op::is_computation), Flags::NSW), SUM);
}

#[test]
#[should_panic(expected = "changed behaviour")]
fn pointer_arguments_may_alias() {
    let forward = |func: &mut Function, _: &Context| {
        let stored = func.operand(first(func, |op| matches!(op, Op::Store(_))), 0);
        func.replace(first(func, |op| matches!(op, Op::Load(_))), stored);
    };
    check(
        forward,
        "define i8 @f(ptr %p, ptr %q) {
           store i8 1, ptr %p
           store i8 2, ptr %q
           %v = load i8, ptr %p
           ret i8 %v
         }",
    );
}

#[test]
#[should_panic(expected = "event 0")]
fn an_external_function_sees_memory() {
    let drop_store = |func: &mut Function, _: &Context| {
        func.remove(first(func, |op| matches!(op, Op::Store(_))));
    };
    check(
        drop_store,
        "declare void @g(ptr)
         define void @f(ptr %p) {
           store i8 1, ptr %p
           call void @g(ptr %p)
           store i8 2, ptr %p
           ret void
         }",
    );
}

#[test]
#[should_panic(expected = "invalid IR")]
fn the_result_is_verified() {
    check(|func, _| func.remove(func.terminator(func.entry())), SUM);
}

const UNDEFINED: &str = "define i8 @g(i8 %x) {\n  %y = add nuw i8 %x, 1\n  unreachable\n}\n";

#[test]
#[should_panic(expected = "nothing was judged")]
fn a_check_that_judges_nothing_fails() {
    check(|_, _| {}, UNDEFINED);
}

#[test]
#[should_panic(expected = "no run of @g")]
fn another_function_does_not_vouch_for_one_that_changed() {
    check(
        |func, _| func.set_flags(first(func, Op::is_computation), Flags::NONE),
        &format!("{SUM}{UNDEFINED}"),
    );
}

#[test]
fn a_test_may_opt_out_with_a_reason() {
    assert_eq!(
        check(|_, _| {}, &format!("; unjudged: every run is undefined\n{UNDEFINED}")),
        UNDEFINED
    );
}

#[test]
#[should_panic(expected = "nothing was judged")]
fn but_not_without_one() {
    check(|_, _| {}, &format!("; unjudged:\n{UNDEFINED}"));
}
