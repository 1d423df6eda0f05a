//! Copies for constant arguments.

use gepard_edit::Eagerness::{self, Force, Profitable};
use insta::assert_snapshot;

use crate::block_after;

#[track_caller]
fn specialize(eagerness: Eagerness, ir: &str) -> String {
    gepard_testkit::check_module(
        |module| _ = gepard_sccp::function_specialization::run(module, eagerness),
        ir,
    )
}

/// A function that triples its argument, called once with a constant and once without.
fn triple(linkage: &str, attributes: &str) -> String {
    format!(
        "define {linkage} i32 @triple(i32 %x) {attributes} {{
          %triple = mul i32 %x, 3
          ret i32 %triple
        }}
        define i32 @f(i32 %x) {{
          %known = call i32 @triple(i32 5)
          %other = call i32 @triple(i32 %x)
          %r = xor i32 %other, %known
          ret i32 %r
        }}"
    )
}

#[test]
fn the_result_of_a_redirected_call_is_solved_again() {
    let output = specialize(Force, &triple("internal", ""));
    assert_snapshot!(output, @r"
    define internal i32 @triple(i32 %x) {
      %triple = mul i32 %x, 3
      ret i32 %triple
    }
    define i32 @f(i32 %x) {
      %known = call i32 @triple.specialized.1(i32 5)
      %other = call i32 @triple(i32 %x)
      %r = xor i32 %other, 15
      ret i32 %r
    }
    define internal i32 @triple.specialized.1(i32 %x) {
      ret i32 15
    }
    ");
}

#[test]
fn some_functions_are_never_copied() {
    let caller = |eagerness, linkage, attributes| {
        block_after(&specialize(eagerness, &triple(linkage, attributes)), "define i32 @f")
    };
    let unchanged = caller(Force, "weak", "");
    assert_snapshot!(unchanged, @r"
    %known = call i32 @triple(i32 5)
    %other = call i32 @triple(i32 %x)
    %r = xor i32 %other, %known
    ret i32 %r
    ");
    assert_eq!(caller(Force, "internal", "alwaysinline"), unchanged);
    assert_eq!(caller(Force, "internal", "optsize"), unchanged);
    // It is small enough to be left to the inliner.
    assert_eq!(caller(Profitable, "internal", ""), unchanged);
}

/// A large function with one cheap mode, whose other modes all cost the same.
fn modes() -> String {
    let steps: String = (0..120).map(|i| format!("%v{} = xor i32 %v{i}, %x\n", i + 1)).collect();
    format!(
        "define i32 @work(i32 %mode, i32 %x) {{
        entry:
          %is_cheap = icmp eq i32 %mode, 0
          br i1 %is_cheap, label %cheap, label %costly
        cheap:
          ret i32 %x
        costly:
          %v0 = add i32 %x, %mode
          {steps}
          ret i32 %v120
        }}
        define i32 @f(i32 %x) {{
          %a = call i32 @work(i32 0, i32 %x)
          %b = call i32 @work(i32 1, i32 %a)
          ret i32 %b
        }}"
    )
}

#[test]
fn only_a_copy_that_saves_enough_is_made() {
    let output = specialize(Profitable, &modes());
    assert_snapshot!(block_after(&output, "define i32 @f"), @r"
    %a = call i32 @work.specialized.1(i32 0, i32 %x)
    %b = call i32 @work(i32 1, i32 %a)
    ret i32 %b
    ");
}

#[test]
fn a_recursive_copy_calls_itself() {
    let output = specialize(
        Force,
        "declare void @step()
        define void @repeat(ptr %action, i2 %n) {
        entry:
          %done = icmp eq i2 %n, 0
          br i1 %done, label %exit, label %again
        again:
          call void %action()
          %rest = sub i2 %n, 1
          call void @repeat(ptr %action, i2 %rest)
          br label %exit
        exit:
          ret void
        }
        define void @f(i2 %n) {
          call void @repeat(ptr @step, i2 %n)
          ret void
        }",
    );
    assert_snapshot!(output, @r"
    define void @repeat(ptr %action, i2 %n) {
    entry:
      %done = icmp eq i2 %n, 0
      br i1 %done, label %exit, label %again

    again:
      call void %action()
      %rest = sub nuw i2 %n, 1
      call void @repeat(ptr %action, i2 %rest)
      br label %exit

    exit:
      ret void
    }
    define void @f(i2 %n) {
      call void @repeat.specialized.1(ptr @step, i2 %n)
      ret void
    }
    define internal void @repeat.specialized.1(ptr %action, i2 %n) {
    entry:
      %done = icmp eq i2 %n, 0
      br i1 %done, label %exit, label %again

    again:
      call void @step()
      %rest = sub nuw i2 %n, 1
      call void @repeat.specialized.1(ptr @step, i2 %rest)
      br label %exit

    exit:
      ret void
    }
    ");
}
