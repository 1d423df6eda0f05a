//! What branches, switches and assumptions tell about the values that they test.

use insta::assert_snapshot;

use crate::{block_after, sccp};

/// What is left of `inner`, which defines `%r`, in a block where `%c` is true. `outer` defines
/// `%c`.
#[track_caller]
fn where_true(outer: &str, inner: &str) -> String {
    let output = sccp(&format!(
        "define i1 @f(i8 %x, i8 %y, ptr %p, double %d) {{
          {outer}
          br i1 %c, label %inside, label %outside
        inside:
          {inner}
          ret i1 %r
        outside:
          ret i1 false
        }}"
    ));
    block_after(&output, "inside:")
}

#[test]
fn a_comparison_bounds_both_its_operands() {
    let below_ten = "%c = icmp ult i8 %x, 10";
    assert_snapshot!(where_true(below_ten, "%r = icmp sgt i8 %x, 9"), @"ret i1 false");
    assert_snapshot!(where_true(below_ten, "%r = icmp sgt i8 %x, 8"), @r"
    %r = icmp sgt i8 %x, 8
    ret i1 %r
    ");
    let below_y = "%c = icmp ult i8 %x, %y";
    assert_snapshot!(where_true(below_y, "%r = icmp ne i8 %y, 0"), @"ret i1 true");
}

#[test]
fn a_conjunction_gives_both_facts_and_a_disjunction_neither() {
    let parts = "%a = icmp sge i8 %x, 0 \n %b = icmp slt i8 %x, 5 \n";
    let inner = "%r = icmp ult i8 %x, 5";
    assert_snapshot!(where_true(&format!("{parts} %c = and i1 %a, %b"), inner), @"ret i1 true");
    let logical_and = format!("{parts} %c = select i1 %a, i1 %b, i1 false");
    assert_snapshot!(where_true(&logical_and, inner), @"ret i1 true");
    assert_snapshot!(where_true(&format!("{parts} %c = or i1 %a, %b"), inner), @r"
    %r = icmp ult i8 %x, 5
    ret i1 %r
    ");
}

#[test]
fn a_fact_reaches_back_through_a_sum_or_an_extension() {
    let is_digit = "%n = add i8 %x, -48 \n %c = icmp ult i8 %n, 10";
    assert_snapshot!(where_true(is_digit, "%r = icmp ugt i8 %x, 47"), @"ret i1 true");
    let is_all_ones = "%w = sext i8 %x to i32 \n %c = icmp eq i32 %w, -1";
    assert_snapshot!(where_true(is_all_ones, "%r = icmp eq i8 %x, 255"), @"ret i1 true");
}

#[test]
fn a_frozen_condition_tells_nothing() {
    let frozen = "%t = icmp ult i8 %x, 10 \n %c = freeze i1 %t";
    assert_snapshot!(where_true(frozen, "%r = icmp ult i8 %x, 20"), @r"
    %r = icmp ult i8 %x, 20
    ret i1 %r
    ");
}

#[test]
fn a_pointer_stays_non_null_while_it_stays_in_bounds() {
    let test = |flags| {
        format!("%q = getelementptr {flags} i8, ptr %p, i8 %x \n %r = icmp eq ptr %q, null")
    };
    assert_snapshot!(where_true("%c = icmp ne ptr %p, null", &test("inbounds")), @r"
    %q = getelementptr inbounds i8, ptr %p, i8 %x
    ret i1 false
    ");
    assert_snapshot!(where_true("%c = icmp ne ptr %p, null", &test("")), @r"
    %q = getelementptr i8, ptr %p, i8 %x
    %r = icmp eq ptr %q, null
    ret i1 %r
    ");
}

#[test]
fn a_float_equal_to_zero_may_have_either_sign() {
    let inner = "%bits = bitcast double %d to i64 \n %r = icmp slt i64 %bits, 0";
    assert_snapshot!(where_true("%c = fcmp oeq double %d, 2.0", inner), @"ret i1 false");
    assert_snapshot!(where_true("%c = fcmp oeq double %d, 0.0", inner), @r"
    %bits = bitcast double %d to i64
    %r = icmp slt i64 %bits, 0
    ret i1 %r
    ");
}

#[test]
fn an_assumption_holds_only_from_where_it_stands() {
    let output = sccp(
        "declare void @use(i1)
        define void @f(i8 %x) {
          %before = icmp ult i8 %x, 20
          call void @use(i1 %before)
          %c = icmp ult i8 %x, 10
          call void @llvm.assume(i1 %c)
          %after = icmp ult i8 %x, 20
          call void @use(i1 %after)
          ret void
        }",
    );
    assert_snapshot!(output, @r"
    define void @f(i8 %x) {
      %before = icmp ult i8 %x, 20
      call void @use(i1 %before)
      %c = icmp ult i8 %x, 10
      call void @llvm.assume(i1 %c)
      call void @use(i1 true)
      ret void
    }
    ");
}

#[test]
fn a_switch_keeps_only_the_cases_in_range() {
    let output = sccp(
        r#"define i8 @f(i8 %x) {
        entry:
          %low = urem i8 %x, 3
          switch i8 %low, label %join [
            i8 0, label %join
            i8 7, label %join
            i8 1, label %one
            i8 2, label %two
          ], !prof !0
        one:
          %next = add i8 %low, 1
          br label %join
        two:
          br label %join
        join:
          %r = phi i8 [ 9, %entry ], [ 9, %entry ], [ 9, %entry ], [ %next, %one ], [ %x, %two ]
          ret i8 %r
        }
        !0 = !{!"branch_weights", i32 1, i32 2, i32 3, i32 4, i32 5}"#,
    );
    assert_snapshot!(output, @r"
    define i8 @f(i8 %x) {
    entry:
      %low = urem i8 %x, 3
      switch i8 %low, label %0 [
        i8 0, label %join
        i8 1, label %one
        i8 2, label %two
      ], !prof !0

    0:
      unreachable

    one:
      br label %join

    two:
      br label %join

    join:
      %r = phi i8 [ 9, %entry ], [ 2, %one ], [ %x, %two ]
      ret i8 %r
    }
    ");
}
