//! Loops, checks, flags and cheaper forms.

use crate::{expect, sccp};

/// The function that returns `%r`, where `%small` is below 16, `%word` fits 32 bits, and `%x` is
/// anything.
#[track_caller]
fn improved(body: &str) -> String {
    sccp(&format!(
        "define i64 @f(i64 %x, i64 %y) {{
          %small = lshr i64 %y, 60
          %word = lshr i64 %x, 32
          {body}
          ret i64 %r
        }}"
    ))
}

#[test]
fn a_counter_keeps_the_bound_of_its_exit_test() {
    let output = sccp(
        "declare void @out_of_bounds()
        define void @f() {
        entry:
          br label %loop
        loop:
          %i = phi i32 [ 0, %entry ], [ %next, %latch ]
          %inside = icmp ult i32 %i, 100
          br i1 %inside, label %latch, label %fail
        fail:
          call void @out_of_bounds()
          unreachable
        latch:
          %next = add i32 %i, 1
          %more = icmp slt i32 %next, 100
          br i1 %more, label %loop, label %exit
        exit:
          ret void
        }",
    );
    expect(&output, &["add nuw nsw i32 %i, 1"], &["fail"]);
}

#[test]
fn a_counter_below_an_unknown_limit_is_not_negative() {
    let output = sccp(
        "define i64 @f(i8 %n) {
        entry:
          br label %loop
        loop:
          %i = phi i8 [ 0, %entry ], [ %next, %body ]
          %more = icmp slt i8 %i, %n
          br i1 %more, label %body, label %exit
        body:
          %next = add i8 %i, 1
          br label %loop
        exit:
          %r = sext i8 %i to i64
          ret i64 %r
        }",
    );
    expect(&output, &["zext nneg i8 %i"], &[]);
}

#[test]
fn flags_appear_only_where_no_operand_breaks_them() {
    expect(&improved("%r = add i64 %small, %word"), &["add nuw nsw"], &[]);
    expect(&improved("%r = sub i64 %small, %word"), &["sub nsw"], &["nuw"]);
    expect(&improved("%r = shl i64 %word, 32"), &["shl nuw i64"], &[]);
    expect(&improved("%r = add i64 %small, %x"), &["add i64"], &[]);
}

#[test]
fn divisions_become_unsigned_and_narrow() {
    expect(&improved("%d = add i64 %small, 1 \n %r = sdiv i64 %word, %d"), &["udiv i32"], &[]);
    expect(&improved("%r = srem i64 %word, 10"), &["urem i64"], &[]);
    expect(&improved("%r = urem i64 %small, 16"), &["ret i64 %small"], &[]);
}

#[test]
fn a_narrow_signed_division_must_not_overflow() {
    let output =
        improved("%n = ashr i64 %x, 32 \n %d = xor i64 %small, -1 \n %r = sdiv i64 %n, %d");
    expect(&output, &["sdiv i64"], &[]);
}

#[test]
fn idle_masks_and_clamps_go() {
    expect(&improved("%r = and i64 %small, 31"), &["ret i64 %small"], &[]);
    expect(&improved("%r = and i64 %small, 7"), &["ret i64 %r"], &[]);
    expect(&improved("%r = call i64 @llvm.umin.i64(i64 %small, i64 15)"), &["ret i64 %small"], &[]);
}

#[test]
fn an_overflow_check_that_cannot_fail_goes() {
    let checked = |name: &str| {
        improved(&format!(
            "%pair = call {{ i64, i1 }} @llvm.{name}.with.overflow.i64(i64 %word, i64 %word)
             %overflows = extractvalue {{ i64, i1 }} %pair, 1
             %value = extractvalue {{ i64, i1 }} %pair, 0
             %r = select i1 %overflows, i64 0, i64 %value"
        ))
    };
    expect(&checked("umul"), &["mul nuw i64"], &["with.overflow", "select"]);
    expect(&checked("smul"), &["with.overflow", "select"], &[]);
}
