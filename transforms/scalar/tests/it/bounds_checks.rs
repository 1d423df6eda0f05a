//! Comparisons that follow from relations between values, and arithmetic whose checks are not needed.

use insta::assert_snapshot;

use crate::{first_return, simplified};

/// What is left of `icmp ult %index, %length` where `guard` is known to hold.
fn checked(guard: &str, index: &str) -> String {
    first_return(&simplified(&format!(
        "define i1 @f(i8 noundef %length, i8 noundef %other, i8 noundef %i) {{
           %even = shl i8 %i, 1
           %odd = add i8 %even, 1
           %next = add i8 %i, 1
           %guard = icmp {guard}
           br i1 %guard, label %then, label %else
         then:
           %index = {index}
           %fits = icmp ult i8 %index, %length
           ret i1 %fits
         else:
           ret i1 false
         }}"
    )))
}

#[test]
fn a_length_that_is_not_zero_has_a_last_and_a_middle_element() {
    assert_eq!(checked("ne i8 %length, 0", "add i8 %length, -1"), "ret i1 true");
    assert_eq!(checked("ne i8 %length, 0", "lshr i8 %length, 1"), "ret i1 true");
    assert_eq!(checked("ne i8 %length, 0", "add i8 %length, -2"), "ret i1 %fits");
    assert_eq!(checked("ne i8 %other, 0", "lshr i8 %length, 1"), "ret i1 %fits");
}

#[test]
fn equal_lengths_share_their_bounds() {
    assert_eq!(checked("eq i8 %other, %length", "urem i8 %i, %other"), "ret i1 true");
}

#[test]
fn a_bound_on_a_successor_holds_only_if_that_has_not_wrapped() {
    assert_eq!(checked("ult i8 %odd, %length", "shl i8 %i, 1"), "ret i1 true");
    assert_eq!(checked("ult i8 %next, %length", "add i8 %i, 0"), "ret i1 %fits");
}

#[test]
fn a_phi_of_a_constant_and_of_what_equals_it_is_that_constant() {
    let ir = |tested: i32| {
        format!(
            "define i32 @f(i32 %x, ptr %p) {{
             entry:
               %differs = icmp ne i32 %x, {tested}
               br i1 %differs, label %set, label %join
             set:
               store i32 1, ptr %p, align 1
               br label %join
             join:
               %now = phi i32 [ %x, %entry ], [ 1, %set ]
               ret i32 %now
             }}"
        )
    };
    assert_eq!(first_return(&simplified(&ir(1))), "ret i32 1");
    assert_eq!(simplified(&ir(2)), crate::UNCHANGED);
}

#[test]
fn checks_that_nothing_reads_or_that_cannot_fail_go() {
    assert_snapshot!(simplified(
        "define i8 @f(i8 %x) {
           %pair = call { i8, i1 } @llvm.sadd.with.overflow.i8(i8 %x, i8 3)
           %sum = extractvalue { i8, i1 } %pair, 0
           %is.small = icmp ult i8 %x, 200
           br i1 %is.small, label %small, label %large
         small:
           %next = call i8 @llvm.uadd.sat.i8(i8 %x, i8 1)
           ret i8 %next
         large:
           %clamped = call i8 @llvm.uadd.sat.i8(i8 %sum, i8 1)
           ret i8 %clamped
         }"
    ), @r"
    define i8 @f(i8 %x) {
      %1 = add i8 %x, 3
      %is.small = icmp ult i8 %x, -56
      br i1 %is.small, label %small, label %large

    small:
      %2 = add nuw i8 %x, 1
      ret i8 %2

    large:
      %clamped = call i8 @llvm.uadd.sat.i8(i8 %1, i8 1)
      ret i8 %clamped
    }
    ");
}
