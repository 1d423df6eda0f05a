//! Reuse of earlier sums, products, minima, maxima and addresses.

use gepard_analysis::Analyses;
use gepard_edit::Eagerness::Profitable;
use gepard_gep::nary_reassociate;
use gepard_ir::X86_64;
use insta::assert_snapshot;

use crate::{UNCHANGED, output_of};

/// The result on a function in which `%early` is stored and `%late` is returned, both of type `ty`.
#[track_caller]
fn reassociate(ty: &str, early: &str, late: &str) -> String {
    let ir = format!(
        "declare i8 @llvm.umax.i8(i8, i8)
         define {ty} @f(i8 %a, i8 %b, i8 %c, ptr %p, ptr %out) {{
           {early}
           store {ty} %early, ptr %out
           {late}
           ret {ty} %late
         }}"
    );
    output_of(
        |func, cx| nary_reassociate::run(func, cx, &mut Analyses::default(), &X86_64, Profitable),
        &ir,
    )
}

#[test]
fn a_reused_product_loses_its_flags() {
    let early = "%early = mul nsw i8 %c, %a";
    let late = "%ab = mul i8 %a, %b
                %late = mul nuw i8 %ab, %c";
    assert_snapshot!(reassociate("i8", early, late), @r"
    define i8 @f(i8 %a, i8 %b, i8 %c, ptr %p, ptr %out) {
      %early = mul i8 %c, %a
      store i8 %early, ptr %out, align 1
      %1 = mul i8 %early, %b
      ret i8 %1
    }
    ");
}

#[test]
fn a_maximum_is_found_in_either_spelling() {
    let early = "%less = icmp ult i8 %a, %c
                 %early = select i1 %less, i8 %c, i8 %a";
    let late = "%ab = call i8 @llvm.umax.i8(i8 %a, i8 %b)
                %late = call i8 @llvm.umax.i8(i8 %ab, i8 %c)";
    assert_snapshot!(reassociate("i8", early, late), @r"
    define i8 @f(i8 %a, i8 %b, i8 %c, ptr %p, ptr %out) {
      %less = icmp ult i8 %a, %c
      %early = select i1 %less, i8 %c, i8 %a
      store i8 %early, ptr %out, align 1
      %1 = call i8 @llvm.umax.i8(i8 %early, i8 %b)
      ret i8 %1
    }
    ");
}

#[test]
fn an_inner_sum_that_is_needed_anyway_stays() {
    let late = "%ab = add i8 %a, %b
                store volatile i8 %ab, ptr %p
                %late = add i8 %ab, %c";
    assert_eq!(reassociate("i8", "%early = add i8 %a, %c", late), UNCHANGED);
}

#[test]
fn a_value_with_poison_of_its_own_is_not_reused() {
    let early = "%z = load i8, ptr %p
                 %az = add i8 %a, %z
                 %azc = add i8 %az, %c
                 %early = sub i8 %azc, %z";
    let late = "%ab = add i8 %a, %b
                %late = add i8 %ab, %c";
    assert_eq!(reassociate("i8", early, late), UNCHANGED);
}

#[test]
fn a_narrow_index_splits_only_if_it_cannot_wrap() {
    let with_flags = |flags| {
        let early = "%early = getelementptr inbounds [3 x i8], ptr %p, i8 %a";
        let late = format!(
            "%sum = add {flags} i8 %a, %b
             %late = getelementptr [3 x i8], ptr %p, i8 %sum"
        );
        reassociate("ptr", early, &late)
    };
    assert_snapshot!(with_flags("nsw"), @r"
    define ptr @f(i8 %a, i8 %b, i8 %c, ptr %p, ptr %out) {
      %early = getelementptr [3 x i8], ptr %p, i8 %a
      store ptr %early, ptr %out, align 8
      %1 = sext i8 %b to i64
      %2 = getelementptr [3 x i8], ptr %early, i64 %1
      ret ptr %2
    }
    ");
    assert_eq!(with_flags(""), UNCHANGED);
}

#[test]
fn a_value_in_which_undef_may_cancel_is_not_reused() {
    let cancelling = |definition| {
        let early = format!(
            "%u = {definition}
             %p1 = add i8 %a, %u
             %p2 = add i8 %p1, %c
             %early = sub i8 %p2, %u"
        );
        let late = "%bit = and i8 %u, 1
                    %sum = add i8 %a, %bit
                    %late = add i8 %sum, %c";
        reassociate("i8", &early, late)
    };
    assert_eq!(cancelling("load i8, ptr %p"), UNCHANGED);
    assert_snapshot!(cancelling("freeze i8 %b"), @r"
    define i8 @f(i8 %a, i8 %b, i8 %c, ptr %p, ptr %out) {
      %u = freeze i8 %b
      %p1 = add i8 %a, %u
      %p2 = add i8 %p1, %c
      %early = sub i8 %p2, %u
      store i8 %early, ptr %out, align 1
      %bit = and i8 %u, 1
      %1 = add i8 %early, %bit
      ret i8 %1
    }
    ");
}

#[test]
fn a_term_that_both_sums_read_twice_is_no_obstacle() {
    let early = "%ab = add i8 %a, %b
                 %abb = add i8 %ab, %b
                 %early = add i8 %abb, %c";
    let late = "%abbb = add i8 %abb, %b
                %late = add i8 %abbb, %c";
    assert_snapshot!(reassociate("i8", early, late), @r"
    define i8 @f(i8 %a, i8 %b, i8 %c, ptr %p, ptr %out) {
      %ab = add i8 %a, %b
      %abb = add i8 %ab, %b
      %early = add i8 %abb, %c
      store i8 %early, ptr %out, align 1
      %1 = add i8 %early, %b
      ret i8 %1
    }
    ");
}
