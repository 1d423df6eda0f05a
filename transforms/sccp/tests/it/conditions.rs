//! What branches, switches and assumptions tell about the values that they test.

use crate::{expect, sccp};

/// Whether `inner` is decided, and how, where `%c` is true. `outer` defines `%c`, and `inner`
/// defines `%r`.
#[track_caller]
fn decided(outer: &str, inner: &str) -> Option<bool> {
    let output = sccp(&format!(
        "define i8 @f(i8 %x, i8 %y, ptr %p, double %d) {{
          {outer}
          br i1 %c, label %inside, label %outside
        inside:
          {inner}
          %answer = select i1 %r, i8 11, i8 22
          ret i8 %answer
        outside:
          ret i8 0
        }}"
    ));
    [true, false]
        .into_iter()
        .find(|&holds| output.contains(if holds { "ret i8 11" } else { "ret i8 22" }))
}

#[test]
fn a_comparison_bounds_both_its_operands() {
    assert_eq!(decided("%c = icmp ult i8 %x, 10", "%r = icmp sgt i8 %x, 9"), Some(false));
    assert_eq!(decided("%c = icmp ult i8 %x, 10", "%r = icmp sgt i8 %x, 8"), None);
    assert_eq!(decided("%c = icmp ult i8 %x, %y", "%r = icmp ne i8 %y, 0"), Some(true));
}

#[test]
fn a_conjunction_gives_both_facts_and_a_disjunction_neither() {
    let parts = "%a = icmp sge i8 %x, 0 \n %b = icmp slt i8 %x, 5 \n";
    let inner = "%r = icmp ult i8 %x, 5";
    assert_eq!(decided(&format!("{parts} %c = and i1 %a, %b"), inner), Some(true));
    assert_eq!(decided(&format!("{parts} %c = select i1 %a, i1 %b, i1 false"), inner), Some(true));
    assert_eq!(decided(&format!("{parts} %c = or i1 %a, %b"), inner), None);
}

#[test]
fn a_fact_reaches_back_through_a_sum_or_an_extension() {
    assert_eq!(
        decided("%n = add i8 %x, -48 \n %c = icmp ult i8 %n, 10", "%r = icmp ugt i8 %x, 47"),
        Some(true)
    );
    assert_eq!(
        decided("%w = sext i8 %x to i32 \n %c = icmp eq i32 %w, -1", "%r = icmp eq i8 %x, 255"),
        Some(true)
    );
}

#[test]
fn a_frozen_condition_tells_nothing() {
    assert_eq!(
        decided("%t = icmp ult i8 %x, 10 \n %c = freeze i1 %t", "%r = icmp ult i8 %x, 20"),
        None
    );
}

#[test]
fn a_pointer_stays_non_null_while_it_stays_in_bounds() {
    let test = |flags| {
        format!("%q = getelementptr {flags} i8, ptr %p, i8 %x \n %r = icmp eq ptr %q, null")
    };
    assert_eq!(decided("%c = icmp ne ptr %p, null", &test("inbounds")), Some(false));
    assert_eq!(decided("%c = icmp ne ptr %p, null", &test("")), None);
}

#[test]
fn a_float_equal_to_zero_may_have_either_sign() {
    let inner = "%bits = bitcast double %d to i64 \n %r = icmp slt i64 %bits, 0";
    assert_eq!(decided("%c = fcmp oeq double %d, 2.0", inner), Some(false));
    assert_eq!(decided("%c = fcmp oeq double %d, 0.0", inner), None);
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
    expect(&output, &["@use(i1 %before)", "@use(i1 true)"], &[]);
}

#[test]
fn a_switch_keeps_only_the_cases_in_range() {
    let output = sccp(
        r#"define i8 @f(i8 %x) {
        entry:
          %low = urem i8 %x, 3
          switch i8 %low, label %join [ i8 0, label %join  i8 7, label %join  i8 1, label %one  i8 2, label %two ], !prof !0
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
    expect(&output, &["unreachable", "phi i8 [ 9, %entry ], [ 2, %one ]"], &["i8 7"]);
}
