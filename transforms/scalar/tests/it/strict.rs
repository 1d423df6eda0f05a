//! What is done to strict floating point, and what is not.

use crate::{first_return, simplify_final, verify_only};

/// What `simplify` makes of a constrained call on constants: `%r` if it must run.
fn folded(ty: &str, call: &str, rounding: &str, exceptions: &str) -> String {
    let ir = format!(
        r#"define {ty} @f() strictfp {{
             %r = call {ty} @llvm.experimental.constrained.{call},
                 metadata !"round.{rounding}", metadata !"fpexcept.{exceptions}") strictfp
             ret {ty} %r
           }}"#
    );
    first_return(&verify_only(simplify_final, &ir)).replace(&format!("ret {ty} "), "")
}

#[test]
fn only_exact_operations_fold_in_any_environment() {
    let strictly = |ty, call| folded(ty, call, "dynamic", "strict");
    assert_eq!(strictly("float", "sitofp.f32.i32(i32 2"), "2.000000e+00");
    assert_eq!(strictly("double", "fdiv.f64(double 1.0, double 4.0"), "2.500000e-01");
    assert_eq!(strictly("float", "fptrunc.f32.f64(double 0.5"), "5.000000e-01");

    assert_eq!(strictly("float", "sitofp.f32.i32(i32 16777217"), "%r");
    assert_eq!(strictly("float", "uitofp.f32.i32(i32 -1"), "%r");
    assert_eq!(strictly("float", "fptrunc.f32.f64(double 0.1"), "%r");
    assert_eq!(strictly("double", "fdiv.f64(double 1.0, double 3.0"), "%r");
    assert_eq!(strictly("double", "fdiv.f64(double 1.0, double 0.0"), "%r");
    // Rounding down makes this `-0.0`.
    assert_eq!(strictly("double", "fsub.f64(double 1.0, double 1.0"), "%r");
}

#[test]
fn an_inexact_operation_folds_if_it_rounds_to_nearest_and_need_not_raise() {
    let third = |rounding, exceptions| {
        folded("double", "fdiv.f64(double 1.0, double 3.0", rounding, exceptions)
    };
    assert_eq!(third("tonearest", "maytrap"), "0x3FD5555555555555");
    assert_eq!(third("tonearest", "strict"), "%r");
    assert_eq!(third("upward", "ignore"), "%r");
}

#[test]
fn a_strict_call_on_floats_is_neither_merged_nor_deleted() {
    let calls_left = |ty: &str, attribute: &str| {
        let ir = format!(
            "declare {ty} @pure({ty}) nounwind willreturn memory(none)
             define void @f({ty} %x, ptr %p) {attribute} {{
               %first = call {ty} @pure({ty} %x) {attribute}
               %unused = call {ty} @pure({ty} %first) {attribute}
               %again = call {ty} @pure({ty} %x) {attribute}
               store volatile {ty} %first, ptr %p
               store volatile {ty} %again, ptr %p
               ret void
             }}"
        );
        verify_only(simplify_final, &ir).matches("@pure").count()
    };
    assert_eq!(calls_left("double", "strictfp"), 3);
    assert_eq!(calls_left("i64", "strictfp"), 1);
    assert_eq!(calls_left("double", ""), 1);
}
