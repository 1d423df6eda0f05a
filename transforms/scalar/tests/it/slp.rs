//! The SLP vectorizer, with its cost model on.

use gepard_edit::Eagerness;
use gepard_ir::X86_64;
use gepard_scalar::{dce, slp};
use insta::assert_snapshot;

use crate::{UNCHANGED, check};

fn vectorized(ir: &str) -> String {
    check(
        |func, cx, analyses, scratch| {
            let changed = slp::run(func, cx, analyses, &X86_64, Eagerness::Profitable, scratch);
            if changed.any() { dce::run(func, cx, scratch) } else { changed }
        },
        ir,
    )
}

/// `to[k] = from[k] * 3 + from[k]` on four words, with `between` after the first store.
fn four_words(to: &str, between: &str) -> String {
    let mut body = String::new();
    for lane in 0..4 {
        body += &format!(
            "%from{lane} = getelementptr i16, ptr %from, i64 {lane}
             %to{lane} = getelementptr i16, ptr {to}, i64 {lane}
             %x{lane} = load i16, ptr %from{lane}, align 1
             %triple{lane} = mul i16 %x{lane}, 3
             %sum{lane} = add i16 %triple{lane}, %x{lane}
             store i16 %sum{lane}, ptr %to{lane}, align 1
             {}\n",
            if lane == 0 { between } else { "" }
        );
    }
    format!(
        "declare void @may_not_return() memory(none)
         define void @f(ptr %from, ptr %other, ptr noalias %own) {{ {body} ret void }}"
    )
}

#[test]
fn adjacent_stores_become_one() {
    assert_snapshot!(vectorized(&four_words("%own", "")), @r"
    define void @f(ptr %from, ptr %other, ptr noalias %own) {
      %from0 = getelementptr i16, ptr %from, i64 0
      %to0 = getelementptr i16, ptr %own, i64 0
      %1 = load <4 x i16>, ptr %from0, align 1
      %2 = mul <4 x i16> %1, splat (i16 3)
      %3 = add <4 x i16> %2, %1
      store <4 x i16> %3, ptr %to0, align 1
      ret void
    }
    ");
    assert!(vectorized(&four_words("%from", "")).contains("store <4 x i16>"));
}

#[test]
fn a_store_does_not_pass_what_may_read_it_or_not_return() {
    assert_eq!(vectorized(&four_words("%other", "")), UNCHANGED);
    let interrupted = vectorized(&four_words("%own", "call void @may_not_return()"));
    assert!(interrupted.contains("store i16 %sum0"), "{interrupted}");
}

#[test]
fn a_load_does_not_pass_what_may_write_it() {
    let clobbered = vectorized(&four_words("%own", "store i16 0, ptr %other, align 1"));
    assert!(!clobbered.contains("load <4 x i16>"), "{clobbered}");
}

#[test]
fn sums_and_differences_alternate_on_swapped_lanes() {
    assert_snapshot!(vectorized(
        "define void @f(ptr %p, ptr noalias %out) {
           %p1 = getelementptr i8, ptr %p, i64 8
           %re = load double, ptr %p, align 1
           %im = load double, ptr %p1, align 1
           %a = fdiv double %re, 3.0
           %b = fdiv double %im, 5.0
           %difference = fsub double %a, %im
           %sum = fadd double %b, %re
           %x = fptosi double %difference to i32
           %y = fptosi double %sum to i32
           %out1 = getelementptr i8, ptr %out, i64 4
           store i32 %x, ptr %out, align 1
           store i32 %y, ptr %out1, align 1
           ret void
         }"
    ), @r"
    define void @f(ptr %p, ptr noalias %out) {
      %1 = load <2 x double>, ptr %p, align 1
      %2 = fdiv <2 x double> %1, <double 3.000000e+00, double 5.000000e+00>
      %3 = shufflevector <2 x double> %1, <2 x double> poison, <2 x i32> <i32 1, i32 0>
      %4 = fadd <2 x double> %2, %3
      %5 = fsub <2 x double> %2, %3
      %6 = shufflevector <2 x double> %4, <2 x double> %5, <2 x i32> <i32 2, i32 1>
      %7 = fptosi <2 x double> %6 to <2 x i32>
      store <2 x i32> %7, ptr %out, align 1
      ret void
    }
    ");
}

#[test]
fn a_chain_of_comparisons_is_reduced() {
    let mut body = String::new();
    for lane in 0..8 {
        body += &format!(
            "%p{lane} = getelementptr i32, ptr %p, i64 {lane}
             %x{lane} = load i32, ptr %p{lane}, align 1
             %is{lane} = icmp eq i32 %x{lane}, %wanted
             %any{} = or i1 %any{lane}, %is{lane}\n",
            lane + 1
        );
    }
    let ir = format!("define i1 @f(ptr %p, i32 %wanted, i1 %any0) {{ {body} ret i1 %any8 }}");
    assert_snapshot!(vectorized(&ir), @r"
    define i1 @f(ptr %p, i32 %wanted, i1 %any0) {
      %p0 = getelementptr i32, ptr %p, i64 0
      %1 = load <8 x i32>, ptr %p0, align 1
      %2 = insertelement <8 x i32> poison, i32 %wanted, i64 0
      %3 = shufflevector <8 x i32> %2, <8 x i32> poison, <8 x i32> zeroinitializer
      %4 = icmp eq <8 x i32> %1, %3
      %5 = call i1 @llvm.vector.reduce.or.v8i1(<8 x i1> %4)
      %6 = or i1 %5, %any0
      ret i1 %6
    }
    ");
}

#[test]
fn phis_become_one_and_later_users_extract_their_lanes() {
    assert_snapshot!(vectorized(
        "define i1 @f(i2 %n) {
         entry:
           br label %loop
         loop:
           %i = phi i2 [ 0, %entry ], [ %next, %loop ]
           %x = phi float [ 1.0, %entry ], [ %x.next, %loop ]
           %y = phi float [ 2.0, %entry ], [ %y.next, %loop ]
           %x.next = fdiv float %x, 3.0
           %y.next = fdiv float %y, 5.0
           %next = add i2 %i, 1
           %more = icmp ne i2 %i, %n
           br i1 %more, label %loop, label %exit
         exit:
           %less = fcmp olt float %x.next, %y.next
           ret i1 %less
         }"
    ), @r"
    define i1 @f(i2 %n) {
    entry:
      br label %loop

    loop:
      %i = phi i2 [ 0, %entry ], [ %next, %loop ]
      %0 = phi <2 x float> [ <float 1.000000e+00, float 2.000000e+00>, %entry ], [ %1, %loop ]
      %1 = fdiv <2 x float> %0, <float 3.000000e+00, float 5.000000e+00>
      %2 = extractelement <2 x float> %1, i64 0
      %3 = extractelement <2 x float> %1, i64 1
      %next = add i2 %i, 1
      %more = icmp ne i2 %i, %n
      br i1 %more, label %loop, label %exit

    exit:
      %less = fcmp olt float %2, %3
      ret i1 %less
    }
    ");
}

#[test]
fn a_vector_that_is_taken_apart_and_put_together_stays_whole() {
    let text = vectorized(
        "define <2 x float> @f(<2 x float> %a, <2 x float> %b) {
           %ax = extractelement <2 x float> %a, i32 0
           %bx = extractelement <2 x float> %b, i32 0
           %x = fadd float %ax, %bx
           %ay = extractelement <2 x float> %a, i32 1
           %by = extractelement <2 x float> %b, i32 1
           %y = fadd float %ay, %by
           %half = insertelement <2 x float> poison, float %x, i32 0
           %whole = insertelement <2 x float> %half, float %y, i32 1
           ret <2 x float> %whole
         }",
    );
    assert_snapshot!(text, @r"
    define <2 x float> @f(<2 x float> %a, <2 x float> %b) {
      %1 = fadd <2 x float> %a, %b
      ret <2 x float> %1
    }
    ");
}

#[test]
fn unrelated_values_are_not_worth_gathering() {
    let ir = "define void @f(ptr %p, i32 %a, i32 %b, i32 %c, i32 %d) {
                %x = add i32 %a, %b
                %y = add i32 %c, %d
                %p1 = getelementptr i8, ptr %p, i64 4
                store i32 %x, ptr %p, align 1
                store i32 %y, ptr %p1, align 1
                ret void
              }";
    assert_eq!(vectorized(ir), UNCHANGED);
}

#[test]
fn a_freeze_is_never_done_both_in_a_lane_and_as_a_scalar() {
    let ir = four_words("%own", "");
    assert!(vectorized(&ir).contains("<4 x i16>"));
    let mut frozen = ir;
    for lane in 0..4 {
        let freeze = format!("%frozen{lane} = freeze i16 %sum{lane}\nstore i16 %frozen{lane}");
        frozen = frozen.replace(&format!("store i16 %sum{lane}"), &freeze);
    }
    assert!(!vectorized(&frozen).contains("freeze <"));
}

#[test]
fn a_cycle_in_unreachable_code_is_left_alone() {
    let ir = "define void @f(ptr %p) {
                ret void
              dead:
                %a = fadd double %b, 1.0
                %b = fadd double %a, 2.0
                %q = getelementptr double, ptr %p, i64 1
                store double %a, ptr %p
                store double %b, ptr %q
                br label %dead
              }";
    assert_eq!(vectorized(ir), UNCHANGED);
}
