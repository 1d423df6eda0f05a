//! SCEV expansion. Each test replaces one stored value by the expansion of its expression.

use gepard_analysis::Analyses;
use gepard_analysis::scev::Scev;
use gepard_edit::dead::{Scratch, remove_dead_code};
use gepard_edit::expand::Expander;
use gepard_ir::{Context, Function, Op};
use insta::assert_snapshot;

/// Expands the value that the first store writes, and removes what is then dead.
#[track_caller]
fn expand_stored_value(ir: &str) -> String {
    let pass = |func: &mut Function, cx: &Context| {
        let store = func.all_insts().find(|&inst| matches!(func.op(inst), Op::Store(_))).unwrap();
        let stored = func.operand(store, 0);
        let mut analyses = Analyses::default();
        let mut scev = Scev::default();
        let flow = analyses.loops(func);
        let mut expander = Expander::new(func, cx, flow, &mut scev);
        let expr = expander.scev().of(stored).unwrap();
        let value = expander.expand(expr, store);
        func.set_operand(store, 0, value);
        remove_dead_code(func, cx, &mut Scratch::default());
    };
    gepard_testkit::check(pass, ir)
}

/// A loop over `%i` that stores `%value`, of type `ty`, which `body` defines.
fn in_loop(ty: &str, body: &str) -> String {
    format!(
        "define void @f(ptr %p, ptr %out, i64 noundef %a, i64 noundef %b) {{
         entry:
           br label %loop
         loop:
           %i = phi i64 [ 0, %entry ], [ %next, %loop ]
           {body}
           store volatile {ty} %value, ptr %out
           %next = add i64 %i, 1
           %more = icmp ult i64 %next, 4
           br i1 %more, label %loop, label %exit
         exit:
           ret void
         }}"
    )
}

#[test]
fn the_invariant_part_is_hoisted_and_the_constant_is_added_last() {
    let body = "%shifted = add nsw i64 %i, 5
                %product = mul nsw i64 %a, %b
                %value = add nsw i64 %shifted, %product";
    assert_snapshot!(expand_stored_value(&in_loop("i64", body)), @r"
    define void @f(ptr %p, ptr %out, i64 noundef %a, i64 noundef %b) {
    entry:
      %0 = mul i64 %a, %b
      br label %loop

    loop:
      %i = phi i64 [ 0, %entry ], [ %next, %loop ]
      %1 = add i64 %0, %i
      %2 = add i64 %1, 5
      store volatile i64 %2, ptr %out, align 8
      %next = add i64 %i, 1
      %more = icmp ult i64 %next, 4
      br i1 %more, label %loop, label %exit

    exit:
      ret void
    }
    ");
}

#[test]
fn an_address_is_derived_from_the_induction_variable_that_the_loop_has() {
    let body = "%index = add i64 %i, %a
                %value = getelementptr i32, ptr %p, i64 %index";
    assert_snapshot!(expand_stored_value(&in_loop("ptr", body)), @r"
    define void @f(ptr %p, ptr %out, i64 noundef %a, i64 noundef %b) {
    entry:
      %0 = shl i64 %a, 2
      %1 = getelementptr i8, ptr %p, i64 %0
      br label %loop

    loop:
      %i = phi i64 [ 0, %entry ], [ %next, %loop ]
      %2 = getelementptr [4 x i8], ptr %1, i64 %i
      store volatile ptr %2, ptr %out, align 8
      %next = add i64 %i, 1
      %more = icmp ult i64 %next, 4
      br i1 %more, label %loop, label %exit

    exit:
      ret void
    }
    ");
}

#[test]
fn a_recurrence_that_no_step_divides_gets_a_phi() {
    // `%i` steps by 2 and `%j` by 3, so `%value` steps by 5 and is a multiple of neither.
    let ir = "define void @f(ptr %out) {
        entry:
          br label %loop
        loop:
          %i = phi i8 [ 0, %entry ], [ %i.next, %loop ]
          %j = phi i8 [ 0, %entry ], [ %j.next, %loop ]
          %value = add i8 %i, %j
          store volatile i8 %value, ptr %out
          %i.next = add i8 %i, 2
          %j.next = add i8 %j, 3
          %more = icmp ult i8 %i.next, 8
          br i1 %more, label %loop, label %exit
        exit:
          ret void
        }";
    assert_snapshot!(expand_stored_value(ir), @r"
    define void @f(ptr %out) {
    entry:
      br label %loop

    loop:
      %i = phi i8 [ 0, %entry ], [ %i.next, %loop ]
      %0 = phi i8 [ 0, %entry ], [ %1, %loop ]
      store volatile i8 %0, ptr %out, align 1
      %i.next = add i8 %i, 2
      %1 = add i8 %0, 5
      %more = icmp ult i8 %i.next, 8
      br i1 %more, label %loop, label %exit

    exit:
      ret void
    }
    ");
}

/// Stores the result of one instruction. `attribute` is that of `%x`.
fn storing(attribute: &str, inst: &str) -> String {
    format!(
        "define void @f(i8 {attribute} %x, i8 %y, ptr %out) {{
           %value = {inst}
           store i8 %value, ptr %out
           ret void
         }}"
    )
}

#[test]
fn a_value_that_is_read_twice_is_frozen_unless_it_is_noundef() {
    assert_snapshot!(expand_stored_value(&storing("", "urem i8 %x, 10")), @r"
    define void @f(i8 %x, i8 %y, ptr %out) {
      %1 = freeze i8 %x
      %2 = udiv i8 %1, 10
      %3 = mul i8 %2, 10
      %4 = sub i8 %1, %3
      store i8 %4, ptr %out, align 1
      ret void
    }
    ");
    assert_snapshot!(expand_stored_value(&storing("noundef", "urem i8 %x, 10")), @r"
    define void @f(i8 noundef %x, i8 %y, ptr %out) {
      %1 = udiv i8 %x, 10
      %2 = mul i8 %1, 10
      %3 = sub i8 %x, %2
      store i8 %3, ptr %out, align 1
      ret void
    }
    ");
}

#[test]
fn a_division_by_a_variable_cannot_trap() {
    assert_snapshot!(expand_stored_value(&storing("", "udiv i8 %x, %y")), @r"
    define void @f(i8 %x, i8 %y, ptr %out) {
      %1 = freeze i8 %y
      %2 = call i8 @llvm.umax.i8(i8 %1, i8 1)
      %3 = udiv i8 %x, %2
      store i8 %3, ptr %out, align 1
      ret void
    }
    ");
}
