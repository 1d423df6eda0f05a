//! The simplifier.

use insta::assert_snapshot;

use crate::{first_return, simplified};

#[test]
fn a_branch_decides_the_tests_below_it() {
    let text = simplified(
        "define i1 @f(i32 %x, i32 %y) {
           %small = icmp ult i32 %x, 10
           %less = icmp slt i32 %x, %y
           %both = select i1 %small, i1 %less, i1 false
           br i1 %both, label %yes, label %no
         yes:
           %a = icmp ne i32 %x, 12
           %b = icmp sge i32 %y, %x
           %r = and i1 %a, %b
           ret i1 %r
         no:
           ret i1 %small
         }",
    );
    assert_snapshot!(text, @r"
    define i1 @f(i32 %x, i32 %y) {
      %small = icmp ult i32 %x, 10
      %less = icmp slt i32 %x, %y
      %both = select i1 %small, i1 %less, i1 false
      br i1 %both, label %yes, label %no

    yes:
      ret i1 true

    no:
      ret i1 %small
    }
    ");
}

#[test]
fn equal_computations_keep_only_the_flags_that_both_had() {
    let text = simplified(
        "define i8 @f(i8 %x, i8 %y) {
           %a = add nsw nuw i8 %x, %y
           %b = add nuw i8 %y, %x
           %r = mul i8 %a, %b
           ret i8 %r
         }",
    );
    assert_snapshot!(text, @r"
    define i8 @f(i8 %x, i8 %y) {
      %a = add nuw i8 %x, %y
      %r = mul i8 %a, %a
      ret i8 %r
    }
    ");
}

#[test]
fn a_load_is_forwarded_past_a_merge_only_if_no_path_writes_it() {
    let side_stores_to = |target: &str| {
        simplified(&format!(
            "define i32 @f(ptr %p, ptr %q, ptr noalias %own, i1 %c) {{
               store i32 1, ptr %p
               br i1 %c, label %side, label %join
             side:
               store i32 2, ptr {target}
               br label %join
             join:
               %r = load i32, ptr %p
               ret i32 %r
             }}"
        ))
    };
    assert_snapshot!(side_stores_to("%own"), @r"
    define i32 @f(ptr %p, ptr %q, ptr noalias %own, i1 %c) {
      store i32 1, ptr %p, align 4
      br i1 %c, label %side, label %join

    side:
      store i32 2, ptr %own, align 4
      br label %join

    join:
      ret i32 1
    }
    ");
    assert_snapshot!(side_stores_to("%q"), @"unchanged");
}

#[test]
fn a_switch_without_a_default_between_two_cases_is_a_branch() {
    let text = simplified(
        "define i8 @f(i8 %x) {
           %wide = zext i8 %x to i64
           switch i64 %wide, label %never [ i64 3, label %a  i64 5, label %b ]
         a:
           ret i8 1
         b:
           ret i8 2
         never:
           unreachable
         }",
    );
    assert_snapshot!(text, @r"
    define i8 @f(i8 %x) {
      %1 = icmp eq i8 %x, 5
      br i1 %1, label %b, label %a

    a:
      ret i8 1

    b:
      ret i8 2
    }
    ");
}

#[test]
fn hints_become_weights_and_answers() {
    let text = simplified(
        "define i64 @f(i1 %c) {
           %a = alloca [12 x i8]
           %hinted = call i1 @llvm.expect.i1(i1 %c, i1 false)
           br i1 %hinted, label %yes, label %no
         yes:
           %inside = getelementptr i8, ptr %a, i64 4
           %size = call i64 @llvm.objectsize.i64.p0(ptr %inside, i1 false, i1 true, i1 false)
           ret i64 %size
         no:
           ret i64 0
         }",
    );
    assert_snapshot!(text, @r"
    define i64 @f(i1 %c) {
      br i1 %c, label %yes, label %no, !prof !0

    yes:
      ret i64 8

    no:
      ret i64 0
    }
    ");
}

#[test]
fn a_landing_pad_that_only_resumes_goes() {
    let with_cleanup = |cleanup: &str| {
        simplified(&format!(
            "declare void @work()
             declare i32 @__gxx_personality_v0(...)
             define void @f(ptr %p) personality ptr @__gxx_personality_v0 {{
               invoke void @work() to label %done unwind label %pad
             pad:
               %exception = landingpad {{ ptr, i32 }} cleanup
               {cleanup}
               resume {{ ptr, i32 }} %exception
             done:
               ret void
             }}"
        ))
    };
    assert_snapshot!(with_cleanup(""), @r"
    define void @f(ptr %p) personality ptr @__gxx_personality_v0 {
      call void @work()
      ret void
    }
    ");
    assert_snapshot!(with_cleanup("store i8 0, ptr %p"), @"unchanged");
}

#[test]
fn dead_cycles_and_unread_allocas_go() {
    let text = simplified(
        "define void @f(i8 %n) {
         entry:
           %log = alloca [256 x i8]
           br label %loop
         loop:
           %i = phi i8 [ 0, %entry ], [ %next, %loop ]
           %sum = phi i8 [ 0, %entry ], [ %more, %loop ]
           %more = add i8 %sum, %i
           %index = zext i8 %i to i64
           %slot = getelementptr i8, ptr %log, i64 %index
           store i8 %more, ptr %slot
           %next = add i8 %i, 1
           %again = icmp ult i8 %next, %n
           br i1 %again, label %loop, label %done
         done:
           ret void
         }",
    );
    assert_snapshot!(text, @r"
    define void @f(i8 %n) {
    entry:
      br label %loop

    loop:
      %i = phi i8 [ 0, %entry ], [ %next, %loop ]
      %next = add i8 %i, 1
      %again = icmp ult i8 %next, %n
      br i1 %again, label %loop, label %done

    done:
      ret void
    }
    ");
}

#[test]
fn one_operation_with_excess_precision_is_narrowed_but_two_are_not() {
    let text = simplified(
        "define float @f(float %a, float %b, ptr %p) {
           %x = fpext float %a to double
           %y = fpext float %b to double
           %product = fmul nnan ninf double %x, %y
           %once = fptrunc double %product to float
           store float %once, ptr %p
           %sum = fadd double %product, %y
           %twice = fptrunc double %sum to float
           ret float %twice
         }",
    );
    assert_snapshot!(text, @r"
    define float @f(float %a, float %b, ptr %p) {
      %x = fpext float %a to double
      %y = fpext float %b to double
      %product = fmul nnan ninf double %x, %y
      %once = fmul nnan float %a, %b
      store float %once, ptr %p, align 4
      %sum = fadd double %product, %y
      %twice = fptrunc double %sum to float
      ret float %twice
    }
    ");
}

#[test]
fn tests_of_a_floats_class_add_up() {
    let text = simplified(
        "define i1 @f(double %x) {
           %is_nan = call i1 @llvm.is.fpclass.f64(double %x, i32 3)
           br i1 %is_nan, label %nan, label %number
         number:
           %is_infinite = call i1 @llvm.is.fpclass.f64(double %x, i32 516)
           br i1 %is_infinite, label %infinite, label %rest
         rest:
           %is_finite = call i1 @llvm.is.fpclass.f64(double %x, i32 504)
           ret i1 %is_finite
         infinite:
           %is_positive = call i1 @llvm.is.fpclass.f64(double %x, i32 960)
           ret i1 %is_positive
         nan:
           %is_zero = call i1 @llvm.is.fpclass.f64(double %x, i32 96)
           ret i1 %is_zero
         }",
    );
    assert_snapshot!(text, @r"
    define i1 @f(double %x) {
      %is_nan = call i1 @llvm.is.fpclass.f64(double %x, i32 3)
      br i1 %is_nan, label %nan, label %number

    number:
      %is_infinite = call i1 @llvm.is.fpclass.f64(double %x, i32 516)
      br i1 %is_infinite, label %infinite, label %rest

    rest:
      ret i1 true

    infinite:
      %is_positive = call i1 @llvm.is.fpclass.f64(double %x, i32 960)
      ret i1 %is_positive

    nan:
      ret i1 false
    }
    ");
}

#[test]
fn branches_on_floats_leave_one_order() {
    let text = simplified(
        "define i1 @f(double %x, double %y) {
           %less = fcmp olt double %x, %y
           %not_below = fcmp oge double %x, %y
           br i1 %not_below, label %above, label %rest
         rest:
           %unordered = fcmp uno double %y, %x
           br i1 %unordered, label %nan, label %below
         below:
           %r = fcmp ogt double %y, %x
           ret i1 %r
         nan:
           ret i1 %less
         above:
           %equal = fcmp oeq double %x, %y
           ret i1 %equal
         }",
    );
    assert_snapshot!(text, @r"
    define i1 @f(double %x, double %y) {
      %less = fcmp olt double %x, %y
      %not_below = fcmp oge double %x, %y
      br i1 %not_below, label %above, label %rest

    rest:
      %unordered = fcmp uno double %y, %x
      br i1 %unordered, label %nan, label %below

    below:
      ret i1 true

    nan:
      ret i1 %less

    above:
      %equal = fcmp oeq double %x, %y
      ret i1 %equal
    }
    ");
}

#[test]
fn a_narrow_load_vouches_for_no_wider_one() {
    let text = simplified(
        "define i32 @f(ptr %p, i64 %x) {
           store i64 %x, ptr %p
           %third = getelementptr i8, ptr %p, i64 2
           store i8 0, ptr %third
           %byte = load i8, ptr %p
           %word = load i32, ptr %p
           ret i32 %word
         }",
    );
    assert_snapshot!(text, @r"
    define i32 @f(ptr %p, i64 %x) {
      store i64 %x, ptr %p, align 8
      %third = getelementptr i8, ptr %p, i64 2
      store i8 0, ptr %third, align 1
      %word = load i32, ptr %p, align 4
      ret i32 %word
    }
    ");
}

#[test]
fn a_phi_of_zero_is_no_extension_of_a_phi_of_undef() {
    let text = simplified(
        "define i64 @f(i1 %c, i32 %x, ptr %p) {
         entry:
           br i1 %c, label %then, label %join
         then:
           store volatile i8 0, ptr %p
           %extended = zext i32 %x to i64
           br label %join
         join:
           %narrow = phi i32 [ %x, %then ], [ undef, %entry ]
           %wide = phi i64 [ %extended, %then ], [ 0, %entry ]
           store i32 %narrow, ptr %p
           ret i64 %wide
         }",
    );
    assert_snapshot!(text, @"unchanged");
}

/// The return of `%r`, which `test` defines, in a block where `%known` holds.
fn given(known: &str, test: &str) -> String {
    let text = simplified(&format!(
        "define i1 @f(i8 %i, i8 %end, i8 %length) {{
           {known}
           br i1 %known, label %yes, label %no
         yes:
           {test}
           ret i1 %r
         no:
           ret i1 false
         }}"
    ));
    first_return(&text)
}

#[test]
fn orders_chain() {
    let known = "%inside = icmp ult i8 %i, %end
                 %fits = icmp ule i8 %end, %length
                 %known = and i1 %inside, %fits";
    assert_snapshot!(given(known, "%r = icmp ult i8 %i, %length"), @"ret i1 true");
    let next_is =
        |predicate| format!("%next = add i8 %i, 1  %r = icmp {predicate} i8 %next, %length");
    assert_snapshot!(given(known, &next_is("ugt")), @"ret i1 false");
    assert_snapshot!(given(known, &next_is("ult")), @"unchanged");
    let difference_is_less = "%less = sub i8 %i, %end  %r = icmp ult i8 %less, %length";
    assert_snapshot!(given(known, difference_is_less), @"unchanged");
    assert_snapshot!(given(known, "%r = icmp slt i8 %i, %length"), @"unchanged");
}

#[test]
fn a_bound_on_a_sum_bounds_what_else_is_made_from_its_term() {
    let known = "%before = add i8 %i, -1\n %known = icmp ult i8 %before, 10";
    let test = |bound| {
        format!("%low = and i8 %end, 7\n %sum = add i8 %low, %i\n %r = icmp ult i8 %sum, {bound}")
    };
    assert_snapshot!(given(known, &test(18)), @"ret i1 true");
    assert_snapshot!(given(known, &test(17)), @"unchanged");
}

#[test]
fn a_pointer_that_only_steps_in_bounds_is_not_null() {
    let with_flags = |flags: &str| {
        simplified(&format!(
            "define i1 @f(ptr nonnull %start, ptr %end) {{
             entry:
               br label %loop
             loop:
               %p = phi ptr [ %start, %entry ], [ %next, %loop ]
               %next = getelementptr {flags} i8, ptr %p, i64 1
               %more = icmp ult ptr %next, %end
               br i1 %more, label %loop, label %exit
             exit:
               %r = icmp eq ptr %p, null
               ret i1 %r
             }}"
        ))
    };
    assert_snapshot!(with_flags("inbounds"), @r"
    define i1 @f(ptr nonnull %start, ptr %end) {
    entry:
      br label %loop

    loop:
      %p = phi ptr [ %start, %entry ], [ %next, %loop ]
      %next = getelementptr inbounds i8, ptr %p, i64 1
      %more = icmp ult ptr %next, %end
      br i1 %more, label %loop, label %exit

    exit:
      ret i1 false
    }
    ");
    assert_snapshot!(with_flags(""), @"unchanged");
}

#[test]
fn a_length_that_was_tested_for_is_passed_as_a_constant() {
    let text = simplified(
        "declare i32 @memcmp(ptr, ptr, i64)
         define i32 @f(ptr %a, ptr %b, i64 %length) {
           %is_four = icmp eq i64 %length, 4
           br i1 %is_four, label %yes, label %no
         yes:
           %order = call i32 @memcmp(ptr %a, ptr %b, i64 %length)
           ret i32 %order
         no:
           ret i32 1
         }",
    );
    assert_snapshot!(text, @r"
    define i32 @f(ptr %a, ptr %b, i64 %length) {
      %is_four = icmp eq i64 %length, 4
      br i1 %is_four, label %yes, label %no

    yes:
      %order = call i32 @memcmp(ptr %a, ptr %b, i64 4)
      ret i32 %order

    no:
      ret i32 1
    }
    ");
}

#[test]
fn counting_zeros_needs_no_answer_for_zero_below_a_test() {
    let text = simplified(
        "define i8 @f(i8 %x) {
           %is_small = icmp ult i8 %x, 4
           br i1 %is_small, label %small, label %large
         small:
           %leading = call i8 @llvm.ctlz.i8(i8 %x, i1 false)
           ret i8 %leading
         large:
           %trailing = call i8 @llvm.cttz.i8(i8 %x, i1 false)
           ret i8 %trailing
         }",
    );
    assert_snapshot!(text, @r"
    define i8 @f(i8 %x) {
      %is_small = icmp ult i8 %x, 4
      br i1 %is_small, label %small, label %large

    small:
      %leading = call i8 @llvm.ctlz.i8(i8 %x, i1 false)
      ret i8 %leading

    large:
      %trailing = call i8 @llvm.cttz.i8(i8 %x, i1 true)
      ret i8 %trailing
    }
    ");
}

#[test]
fn a_load_through_the_greater_of_two_references_is_the_greater_value() {
    let select = "%greater = select i1 %less, ptr %q, ptr %p";
    let phi = "br i1 %less, label %second, label %join
               second: br label %join
               join: %greater = phi ptr [ %p, %entry ], [ %q, %second ]";
    let load_through = |choice: &str, between: &str| {
        simplified(&format!(
            "define i8 @f(ptr %p, ptr %q, ptr %other) {{
             entry:
               %a = load i8, ptr %p
               %b = load i8, ptr %q
               %less = icmp slt i8 %a, %b
               {choice}
               {between}
               %r = load i8, ptr %greater
               ret i8 %r
             }}"
        ))
    };
    assert_snapshot!(load_through(select, ""), @r"
    define i8 @f(ptr %p, ptr %q, ptr %other) {
    entry:
      %a = load i8, ptr %p, align 1
      %b = load i8, ptr %q, align 1
      %0 = call i8 @llvm.smax.i8(i8 %a, i8 %b)
      ret i8 %0
    }
    ");
    assert_snapshot!(load_through(phi, ""), @r"
    define i8 @f(ptr %p, ptr %q, ptr %other) {
    entry:
      %a = load i8, ptr %p, align 1
      %b = load i8, ptr %q, align 1
      %less = icmp slt i8 %a, %b
      br i1 %less, label %second, label %join

    second:
      br label %join

    join:
      %0 = phi i8 [ %a, %entry ], [ %b, %second ]
      ret i8 %0
    }
    ");
    assert_snapshot!(load_through(select, "store i8 0, ptr %other"), @"unchanged");
}

#[test]
fn a_phi_that_rules_out_nan_stands_in_for_no_other() {
    let text = simplified(
        "define float @f(ptr %p, ptr %q, i1 %c, ptr %out) {
         entry:
           %a = load float, ptr %p
           %b = load float, ptr %q
           %a.bits = bitcast float %a to i32
           %b.bits = bitcast float %b to i32
           br i1 %c, label %second, label %join
         second:
           br label %join
         join:
           %number = phi nnan float [ %a, %entry ], [ %b, %second ]
           %bits = phi i32 [ %a.bits, %entry ], [ %b.bits, %second ]
           %chosen = phi ptr [ %p, %entry ], [ %q, %second ]
           %r = load float, ptr %chosen
           store volatile float %number, ptr %out
           store volatile i32 %bits, ptr %out
           ret float %r
         }",
    );
    assert_snapshot!(text, @r"
    define float @f(ptr %p, ptr %q, i1 %c, ptr %out) {
    entry:
      %a = load float, ptr %p, align 4
      %b = load float, ptr %q, align 4
      %a.bits = bitcast float %a to i32
      %b.bits = bitcast float %b to i32
      br i1 %c, label %second, label %join

    second:
      br label %join

    join:
      %number = phi nnan float [ %a, %entry ], [ %b, %second ]
      %bits = phi i32 [ %a.bits, %entry ], [ %b.bits, %second ]
      %0 = phi float [ %a, %entry ], [ %b, %second ]
      store volatile float %number, ptr %out, align 4
      store volatile i32 %bits, ptr %out, align 4
      ret float %0
    }
    ");
}

#[test]
fn a_constant_that_overflows_wraps() {
    let text = simplified(
        "; unjudged: the source gives poison
         define i32 @f() { %x = add nsw i32 2147483647, 1  ret i32 %x }",
    );
    assert_snapshot!(text, @r"
    define i32 @f() {
      ret i32 -2147483648
    }
    ");
}

#[test]
fn the_magnitude_of_the_least_integer_wraps() {
    let text = simplified(
        "; unjudged: the source gives poison
         define i32 @f() { %x = call i32 @llvm.abs.i32(i32 -2147483648, i1 true)  ret i32 %x }",
    );
    assert_snapshot!(text, @r"
    define i32 @f() {
      ret i32 -2147483648
    }
    ");
}
