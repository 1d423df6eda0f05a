//! Loops, checks, flags and cheaper forms.

use insta::assert_snapshot;

use crate::{block_after, sccp};

/// What becomes of `body`, which defines `%r`. There `%small` is below 16, `%word` fits 32 bits,
/// and `%x` is anything.
#[track_caller]
fn improved(body: &str) -> String {
    let output = sccp(&format!(
        "define i64 @f(i64 %x, i64 %y) {{
          %small = lshr i64 %y, 60
          %word = lshr i64 %x, 32
          {body}
          ret i64 %r
        }}"
    ));
    block_after(&output, "%word =")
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
    assert_snapshot!(output, @r"
    define void @f() {
    entry:
      br label %loop

    loop:
      %i = phi i32 [ 0, %entry ], [ %next, %latch ]
      br label %latch

    latch:
      %next = add nuw nsw i32 %i, 1
      %more = icmp slt i32 %next, 100
      br i1 %more, label %loop, label %exit

    exit:
      ret void
    }
    ");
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
    assert_snapshot!(output, @r"
    define i64 @f(i8 %n) {
    entry:
      br label %loop

    loop:
      %i = phi i8 [ 0, %entry ], [ %next, %body ]
      %more = icmp slt i8 %i, %n
      br i1 %more, label %body, label %exit

    body:
      %next = add nuw nsw i8 %i, 1
      br label %loop

    exit:
      %r = zext nneg i8 %i to i64
      ret i64 %r
    }
    ");
}

#[test]
fn flags_appear_only_where_no_operand_breaks_them() {
    assert_snapshot!(improved("%r = add i64 %small, %word"), @r"
    %r = add nuw nsw i64 %small, %word
    ret i64 %r
    ");
    assert_snapshot!(improved("%r = sub i64 %small, %word"), @r"
    %r = sub nsw i64 %small, %word
    ret i64 %r
    ");
    assert_snapshot!(improved("%r = shl i64 %word, 32"), @r"
    %r = shl nuw i64 %word, 32
    ret i64 %r
    ");
    assert_snapshot!(improved("%r = add i64 %small, %x"), @r"
    %r = add i64 %small, %x
    ret i64 %r
    ");
}

#[test]
fn divisions_become_unsigned_and_narrow() {
    assert_snapshot!(improved("%d = add i64 %small, 1 \n %r = sdiv i64 %word, %d"), @r"
    %d = add nuw nsw i64 %small, 1
    %1 = trunc i64 %word to i32
    %2 = trunc i64 %d to i32
    %3 = udiv i32 %1, %2
    %4 = zext i32 %3 to i64
    ret i64 %4
    ");
    assert_snapshot!(improved("%r = srem i64 %word, 10"), @r"
    %r = urem i64 %word, 10
    ret i64 %r
    ");
    assert_snapshot!(improved("%r = urem i64 %small, 16"), @"ret i64 %small");
}

#[test]
fn a_narrow_signed_division_must_not_overflow() {
    let output =
        improved("%n = ashr i64 %x, 32 \n %d = xor i64 %small, -1 \n %r = sdiv i64 %n, %d");
    assert_snapshot!(output, @r"
    %n = ashr i64 %x, 32
    %d = xor i64 %small, -1
    %r = sdiv i64 %n, %d
    ret i64 %r
    ");
}

#[test]
fn masks_and_clamps_without_effect_are_removed() {
    assert_snapshot!(improved("%r = and i64 %small, 31"), @"ret i64 %small");
    assert_snapshot!(improved("%r = and i64 %small, 7"), @r"
    %r = and i64 %small, 7
    ret i64 %r
    ");
    let clamped = "%r = call i64 @llvm.umin.i64(i64 %small, i64 15)";
    assert_snapshot!(improved(clamped), @"ret i64 %small");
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
    assert_snapshot!(checked("umul"), @r"
    %1 = mul nuw i64 %word, %word
    %2 = insertvalue { i64, i1 } { i64 poison, i1 false }, i64 %1, 0
    %value = extractvalue { i64, i1 } %2, 0
    ret i64 %value
    ");
    assert_snapshot!(checked("smul"), @r"
    %pair = call { i64, i1 } @llvm.smul.with.overflow.i64(i64 %word, i64 %word)
    %overflows = extractvalue { i64, i1 } %pair, 1
    %value = extractvalue { i64, i1 } %pair, 0
    %r = select i1 %overflows, i64 0, i64 %value
    ret i64 %r
    ");
}
