//! Reuse of earlier sums, products, extremes and addresses.

use gepard_analysis::Analyses;
use gepard_edit::Eagerness;
use gepard_ir::X86_64;

use crate::expect;

/// The result on a function in which `%early` is stored and `%late` is returned, both of type `ty`.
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
    let pass = gepard_gep::nary_reassociate::run;
    gepard_testkit::check(
        |func, cx| _ = pass(func, cx, &mut Analyses::default(), &X86_64, Eagerness::Profitable),
        &ir,
    )
}

#[test]
fn a_reused_product_loses_its_flags() {
    let output = reassociate(
        "i8",
        "%early = mul nsw i8 %c, %a",
        "%ab = mul i8 %a, %b\n%late = mul nuw i8 %ab, %c",
    );
    expect(&output, &["%early = mul i8", "mul i8 %early, %b"], &["%ab", "nuw"]);
}

#[test]
fn a_maximum_is_found_in_either_spelling() {
    let late =
        "%ab = call i8 @llvm.umax.i8(i8 %a, i8 %b)\n%late = call i8 @llvm.umax.i8(i8 %ab, i8 %c)";
    let output = reassociate(
        "i8",
        "%less = icmp ult i8 %a, %c\n%early = select i1 %less, i8 %c, i8 %a",
        late,
    );
    expect(&output, &["@llvm.umax.i8(i8 %early, i8 %b)"], &["%ab"]);
}

#[test]
fn an_inner_sum_that_is_needed_anyway_stays() {
    let late = "%ab = add i8 %a, %b\nstore volatile i8 %ab, ptr %p\n%late = add i8 %ab, %c";
    expect(&reassociate("i8", "%early = add i8 %a, %c", late), &["%late = add i8 %ab, %c"], &[]);
}

#[test]
fn a_value_with_poison_of_its_own_is_not_reused() {
    let early = "%z = load i8, ptr %p\n%az = add i8 %a, %z\n%azc = add i8 %az, %c\n%early = sub i8 %azc, %z";
    expect(
        &reassociate("i8", early, "%ab = add i8 %a, %b\n%late = add i8 %ab, %c"),
        &["%late = add i8 %ab, %c"],
        &[],
    );
}

#[test]
fn a_narrow_index_splits_only_if_it_cannot_wrap() {
    let row = |flags| {
        let late = format!(
            "%sum = add {flags} i8 %a, %b\n%late = getelementptr [3 x i8], ptr %p, i8 %sum"
        );
        reassociate("ptr", "%early = getelementptr inbounds [3 x i8], ptr %p, i8 %a", &late)
    };
    expect(&row("nsw"), &["getelementptr [3 x i8], ptr %early"], &["inbounds"]);
    expect(&row(""), &["inbounds", "%late = getelementptr [3 x i8], ptr %p"], &[]);
}

#[test]
fn a_value_in_which_undef_may_cancel_is_not_reused() {
    let reuses = |u| {
        let early =
            format!("%u = {u}\n%p1 = add i8 %a, %u\n%p2 = add i8 %p1, %c\n%early = sub i8 %p2, %u");
        let late = "%bit = and i8 %u, 1\n%sum = add i8 %a, %bit\n%late = add i8 %sum, %c";
        reassociate("i8", &early, late).contains("add i8 %early, %bit")
    };
    assert!(reuses("freeze i8 %b") && !reuses("load i8, ptr %p"));
}

#[test]
fn a_term_that_both_sums_read_twice_is_no_obstacle() {
    let early = "%ab = add i8 %a, %b\n%abb = add i8 %ab, %b\n%early = add i8 %abb, %c";
    let late = "%abbb = add i8 %abb, %b\n%late = add i8 %abbb, %c";
    expect(&reassociate("i8", early, late), &["add i8 %early, %b"], &[]);
}
