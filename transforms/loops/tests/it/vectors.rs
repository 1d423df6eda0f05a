//! The vectorizer.

use insta::assert_snapshot;

use crate::Pass::Vectorize;
use crate::{block, counted};

/// `to[i + shift] = from[i] + 1` on 16-bit integers.
fn increment(from: &str, to: &str, shift: i32) -> String {
    counted(&format!(
        "%from = getelementptr i16, ptr {from}, i64 %i
         %v = load i16, ptr %from, align 1
         %w = add i16 %v, 1
         %j = add i64 %i, {shift}
         %to = getelementptr i16, ptr {to}, i64 %j
         store i16 %w, ptr %to, align 1"
    ))
}

#[test]
fn accesses_with_one_stride_get_a_distance_check() {
    assert_snapshot!(block(&Vectorize.fires(&increment("%p", "%q", 0)), "entry"), @r"
    %n = and i64 %m, 15
    %0 = ptrtoint ptr %q to i64
    %1 = ptrtoint ptr %p to i64
    %2 = sub i64 %0, %1
    %3 = add i64 %2, -1
    %4 = icmp uge i64 %3, 15
    %5 = trunc i64 %m to i4
    %6 = zext i4 %5 to i64
    %7 = add i64 %6, 1
    %8 = and i64 %7, -8
    %9 = icmp ne i64 %8, 0
    %10 = freeze i1 %4
    %11 = and i1 %9, %10
    br i1 %11, label %12, label %25
    ");
}

#[test]
fn accesses_with_different_strides_are_checked_to_be_disjoint() {
    let ir = increment("%p", "%q", 0).replace("add i64 %i, 0", "sub i64 15, %i");
    assert_snapshot!(block(&Vectorize.fires(&ir), "entry"), @r"
    %n = and i64 %m, 15
    %0 = trunc i64 %m to i4
    %1 = zext i4 %0 to i64
    %2 = shl i64 %1, 1
    %3 = getelementptr i8, ptr %p, i64 %2
    %4 = getelementptr i8, ptr %3, i64 2
    %5 = mul i64 %1, -2
    %6 = getelementptr i8, ptr %q, i64 %5
    %7 = getelementptr i8, ptr %6, i64 30
    %8 = getelementptr i8, ptr %q, i64 32
    %9 = icmp ule ptr %4, %7
    %10 = icmp ule ptr %8, %p
    %11 = or i1 %9, %10
    %12 = add i64 %1, 1
    %13 = and i64 %12, -8
    %14 = icmp ne i64 %13, 0
    %15 = freeze i1 %11
    %16 = and i1 %14, %15
    br i1 %16, label %17, label %33
    ");
}

#[test]
fn accesses_that_cannot_alias_need_no_check() {
    assert_snapshot!(block(&Vectorize.fires(&increment("%p", "%own", 0)), "entry"), @r"
    %n = and i64 %m, 15
    %0 = trunc i64 %m to i4
    %1 = zext i4 %0 to i64
    %2 = add i64 %1, 1
    %3 = and i64 %2, -8
    %4 = icmp ne i64 %3, 0
    br i1 %4, label %5, label %18
    ");
    assert!(Vectorize.pays(&increment("%p", "%own", 0)));
}

#[test]
fn a_known_distance_limits_the_vf() {
    assert!(Vectorize.fires(&increment("%p", "%p", 0)).contains("<8 x i16>"));
    assert!(Vectorize.fires(&increment("%p", "%p", -1)).contains("<8 x i16>"));
    assert!(Vectorize.fires(&increment("%p", "%p", 3)).contains("<2 x i16>"));
    Vectorize.holds_back(&increment("%p", "%p", 1));
}

#[test]
fn a_reverse_access_reverses_the_lanes() {
    let ir = increment("%p", "%own", 0).replace("add i64 %i, 0", "sub i64 15, %i");
    assert!(Vectorize.fires(&ir).contains("<i32 7, i32 6"));
}

fn reduce(update: &str) -> String {
    counted(&format!(
        "%at = getelementptr i32, ptr %p, i64 %i\n%v = load i32, ptr %at, align 1\n{update}"
    ))
}

#[test]
fn integers_are_reduced() {
    for op in ["add nsw", "sub", "mul", "and", "or", "xor"] {
        Vectorize.fires(&reduce(&format!("%s.next = {op} i32 %s, %v")));
    }
    for op in ["smin", "smax", "umin", "umax"] {
        let declaration = format!("\ndeclare i32 @llvm.{op}.i32(i32, i32)");
        Vectorize.fires(
            &(reduce(&format!("%s.next = call i32 @llvm.{op}.i32(i32 %v, i32 %s)")) + &declaration),
        );
    }
    Vectorize.fires(&reduce(
        "%big = icmp sgt i32 %v, 9\n%t = add i32 %s, 1\n%s.next = select i1 %big, i32 %t, i32 %s",
    ));
}

#[test]
fn a_running_total_that_is_read_is_no_reduction() {
    Vectorize.holds_back(&reduce("%s.next = add i32 %s, %v\nstore i32 %s.next, ptr %at, align 1"));
    Vectorize.holds_back(&reduce("%s.next = sub i32 %v, %s"));
    Vectorize.holds_back(&reduce("%t = mul i32 %s, 3\n%s.next = add i32 %t, %v"));
}

#[test]
fn floats_keep_their_order_without_reassoc() {
    let sum = |flags| {
        let ir = reduce(&format!(
            "%low = and i32 %v, 7
             %f = sitofp i32 %low to float
             %s.next = fadd {flags} float %s, %f"
        ));
        ir.replace("phi i32 [ %x", "phi float [ 0.0")
            .replace("ret i32", "ret float")
            .replace("define i32", "define float")
    };
    Vectorize.holds_back(&sum("nnan nsz"));
    Vectorize.fires(&sum("reassoc"));
}

#[test]
fn an_early_exit_is_left_to_the_scalar_epilogue() {
    let guard = "%ok = icmp ult i64 %i, %m
                 br i1 %ok, label %go, label %fail
                 fail:
                 ret i32 -1
                 go:
                 %from =";
    assert_snapshot!(Vectorize.fires(&increment("%p", "%own", 0).replace("%from =", guard)), @r"
    define i32 @f(ptr %p, ptr %q, ptr noalias %own, i64 noundef %m, i32 %x, i1 %c) {
    entry:
      %n = and i64 %m, 15
      %0 = trunc i64 %m to i4
      %1 = zext i4 %0 to i64
      %2 = call i64 @llvm.umin.i64(i64 %m, i64 %1)
      %3 = and i64 %2, -8
      %4 = icmp ne i64 %3, 0
      br i1 %4, label %5, label %17

    5:
      br label %6

    6:
      %7 = phi i64 [ 0, %5 ], [ %12, %6 ]
      %8 = getelementptr [2 x i8], ptr %p, i64 %7
      %9 = load <8 x i16>, ptr %8, align 1
      %10 = add <8 x i16> %9, splat (i16 1)
      %11 = getelementptr [2 x i8], ptr %own, i64 %7
      store <8 x i16> %10, ptr %11, align 1
      %12 = add nuw i64 %7, 8
      %13 = icmp ne i64 %12, %3
      br i1 %13, label %6, label %14, !llvm.loop !0

    14:
      %15 = trunc i64 %3 to i32
      %16 = add i32 %x, %15
      br label %17

    17:
      %18 = phi i64 [ 0, %entry ], [ %3, %14 ]
      %19 = phi i32 [ %x, %entry ], [ %16, %14 ]
      br label %loop

    loop:
      %i = phi i64 [ %i.next, %latch ], [ %18, %17 ]
      %s = phi i32 [ %s.next, %latch ], [ %19, %17 ]
      %ok = icmp ult i64 %i, %m
      br i1 %ok, label %go, label %fail

    fail:
      ret i32 -1

    go:
      %from = getelementptr i16, ptr %p, i64 %i
      %v = load i16, ptr %from, align 1
      %w = add i16 %v, 1
      %j = add i64 %i, 0
      %to = getelementptr i16, ptr %own, i64 %j
      store i16 %w, ptr %to, align 1
      br label %latch

    latch:
      %s.next = add i32 %s, 1
      %i.next = add nuw nsw i64 %i, 1
      %more = icmp ult i64 %i, %n
      br i1 %more, label %loop, label %exit, !llvm.loop !1

    exit:
      %20 = phi i32 [ %s.next, %latch ]
      ret i32 %20
    }
    ");
}

#[test]
fn an_induction_variable_that_is_stored_is_widened() {
    let ir = counted(
        "%t = trunc i64 %i to i16
         %to = getelementptr i16, ptr %p, i64 %i
         store i16 %t, ptr %to, align 1",
    );
    assert!(Vectorize.fires(&ir).contains("<i16 0, i16 1, i16 2"));
}

#[test]
fn division_by_a_constant_needs_a_small_dividend_or_a_power_of_two() {
    let dividing = |mask: i32, division: &str| {
        counted(&format!(
            "%element = getelementptr i32, ptr %own, i64 %i
             %any = load i32, ptr %element
             %dividend = and i32 %any, {mask}
             %quotient = {division}
             store i32 %quotient, ptr %element"
        ))
    };
    for (mask, division, stays) in [
        (4095, "sdiv i32 %dividend, 9", false),
        (65535, "udiv i32 %dividend, 255", false),
        (-1, "sdiv i32 %dividend, 4", false),
        (-1, "udiv i32 %dividend, 9", true),
    ] {
        let text = Vectorize.fires(&dividing(mask, division));
        assert_eq!(text.contains("div <"), stays, "{text}");
    }
}

#[test]
fn lanes_keep_their_order_if_every_access_is_reverse() {
    let text = Vectorize.fires(&counted(
        "%back = sub i64 15, %i
         %element = getelementptr i32, ptr %own, i64 %back
         %old = load i32, ptr %element
         %new = xor i32 %old, 5
         store i32 %new, ptr %element",
    ));
    assert!(
        text.contains("xor <4 x i32>") && !text.contains("<i32 3, i32 2, i32 1, i32 0>"),
        "{text}"
    );
}

#[test]
fn a_step_of_a_reduction_is_not_widened_as_an_induction() {
    Vectorize.fires(&counted(
        "%term = trunc i64 %i to i32
         %less = sub i32 %s, %term
         %s.next = add i32 %less, %term",
    ));
}

#[test]
fn the_vf_leaves_room_for_a_required_epilogue() {
    let bytes = increment("%p", "%own", 0).replace("i16", "i8");
    assert!(Vectorize.fires(&bytes).contains("<16 x i8>"));
    // Only the scalar loop has the last `%w`, so the vector loop gets 15 iterations at most.
    let with_live_out = bytes.replace("ret i32 %s.next", "%r = zext i8 %w to i32\nret i32 %r");
    assert!(Vectorize.fires(&with_live_out).contains("<8 x i8>"));
}

#[test]
fn a_shift_count_loaded_from_an_invariant_address_is_uniform() {
    let shift = "%count = load i16, ptr %q, align 1\n%w = shl i16 %v, %count";
    assert!(Vectorize.pays(&increment("%p", "%own", 0).replace("%w = add i16 %v, 1", shift)));
}
