//! The vectorizer.

use crate::Pass::Vectorize;
use crate::counted;

/// `to[i + shift] = from[i] + 1` on 16-bit integers.
fn increment(from: &str, to: &str, shift: i32) -> String {
    counted(&format!(
        "%from = getelementptr i16, ptr {from}, i64 %i\n%v = load i16, ptr %from, align 1\n%w = add i16 %v, 1
         %j = add i64 %i, {shift}\n%to = getelementptr i16, ptr {to}, i64 %j\nstore i16 %w, ptr %to, align 1"
    ))
}

#[test]
fn pointers_that_may_overlap_are_compared() {
    assert!(Vectorize.fires(&increment("%p", "%q", 0)).contains("icmp uge"));
    assert!(!Vectorize.fires(&increment("%p", "%own", 0)).contains("icmp uge"));
    assert!(Vectorize.pays(&increment("%p", "%own", 0)));
}

#[test]
fn a_known_distance_limits_the_lanes() {
    assert!(Vectorize.fires(&increment("%p", "%p", 0)).contains("<8 x i16>"));
    assert!(Vectorize.fires(&increment("%p", "%p", -1)).contains("<8 x i16>"));
    assert!(Vectorize.fires(&increment("%p", "%p", 3)).contains("<2 x i16>"));
    Vectorize.holds_back(&increment("%p", "%p", 1));
}

#[test]
fn a_falling_address_reverses_the_lanes() {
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
            "%low = and i32 %v, 7\n%f = sitofp i32 %low to float\n%s.next = fadd {flags} float %s, %f"
        ));
        ir.replace("phi i32 [ %x", "phi float [ 0.0")
            .replace("ret i32", "ret float")
            .replace("define i32", "define float")
    };
    Vectorize.holds_back(&sum("nnan nsz"));
    Vectorize.fires(&sum("reassoc"));
}

#[test]
fn a_counted_side_exit_is_left_to_the_old_loop() {
    let guard = "%ok = icmp ult i64 %i, %m\nbr i1 %ok, label %go, label %fail\nfail:\nret i32 -1\ngo:\n%from =";
    Vectorize.fires(&increment("%p", "%own", 0).replace("%from =", guard));
}

#[test]
fn a_counter_becomes_a_sequence() {
    let ir = counted(
        "%t = trunc i64 %i to i16\n%to = getelementptr i16, ptr %p, i64 %i\nstore i16 %t, ptr %to, align 1",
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
fn lanes_keep_their_order_if_every_address_falls() {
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
fn a_step_of_a_reduction_is_no_sequence_even_if_it_counts() {
    Vectorize.fires(&counted(
        "%term = trunc i64 %i to i32
         %less = sub i32 %s, %term
         %s.next = add i32 %less, %term",
    ));
}
