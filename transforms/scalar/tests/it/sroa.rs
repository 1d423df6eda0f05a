//! Scalar replacement of aggregates.

use insta::assert_snapshot;

use crate::{UNCHANGED, check};

fn split(ir: &str) -> String {
    check(gepard_scalar::sroa::run, ir)
}

#[test]
fn a_variable_gets_phis_only_where_it_is_read() {
    let text = split(
        "define i32 @f(i8 %n) {
         entry:
           %i = alloca i8
           %scratch = alloca i32
           store i8 0, ptr %i
           br label %loop
         loop:
           %old = load i8, ptr %i
           %wide = zext i8 %old to i32
           store i32 %wide, ptr %scratch
           %new = add i8 %old, 1
           store i8 %new, ptr %i
           %more = icmp ult i8 %new, %n
           br i1 %more, label %loop, label %done
         done:
           %last = load i32, ptr %scratch
           ret i32 %last
         }",
    );
    assert_snapshot!(text, @r"
    define i32 @f(i8 %n) {
    entry:
      br label %loop

    loop:
      %0 = phi i8 [ 0, %entry ], [ %new, %loop ]
      %wide = zext i8 %0 to i32
      %new = add i8 %0, 1
      %more = icmp ult i8 %new, %n
      br i1 %more, label %loop, label %done

    done:
      ret i32 %wide
    }
    ");
}

#[test]
fn fields_travel_along_a_chain_of_copies() {
    let text = split(
        "define ptr @f(ptr %p, double %x) {
           %a = alloca [16 x i8], align 8
           %b = alloca [16 x i8], align 8
           %c = alloca [24 x i8], align 8
           store double %x, ptr %a
           %a.8 = getelementptr i8, ptr %a, i64 8
           store ptr %p, ptr %a.8
           %c.8 = getelementptr i8, ptr %c, i64 8
           call void @llvm.memcpy.p0.p0.i64(ptr %b, ptr %a, i64 16, i1 false)
           call void @llvm.memcpy.p0.p0.i64(ptr %c.8, ptr %b, i64 16, i1 false)
           %c.16 = getelementptr i8, ptr %c, i64 16
           %r = load ptr, ptr %c.16
           ret ptr %r
         }",
    );
    assert_snapshot!(text, @r"
    define ptr @f(ptr %p, double %x) {
      ret ptr %p
    }
    ");
}

#[test]
fn overlapping_accesses_agree_with_memory_in_both_byte_orders() {
    let store_then_load = |order: &str, (stored, at): (&str, u32), (loaded, from): (&str, u32)| {
        split(&format!(
            "target datalayout = \"{order}\"
             define {loaded} @f(i8 %byte, {stored} %x) {{
               %a = alloca i64
               call void @llvm.memset.p0.i64(ptr %a, i8 %byte, i64 8, i1 false)
               %to = getelementptr i8, ptr %a, i64 {at}
               store {stored} %x, ptr %to, align 1
               %from = getelementptr i8, ptr %a, i64 {from}
               %r = load {loaded}, ptr %from, align 1
               ret {loaded} %r
             }}"
        ))
    };
    assert_snapshot!(store_then_load("e", ("i32", 0), ("i8", 3)), @r"
    define i8 @f(i8 %byte, i32 %x) {
      %1 = zext i8 %byte to i24
      %2 = mul i24 %1, 65793
      %3 = zext i8 %byte to i32
      %4 = mul i32 %3, 16843009
      %5 = trunc i32 %x to i24
      %6 = lshr i32 %x, 24
      %7 = trunc i32 %6 to i8
      ret i8 %7
    }
    ");
    assert_snapshot!(store_then_load("E", ("i32", 0), ("i8", 3)), @r"
    define i8 @f(i8 %byte, i32 %x) {
      %1 = zext i8 %byte to i24
      %2 = mul i24 %1, 65793
      %3 = zext i8 %byte to i32
      %4 = mul i32 %3, 16843009
      %5 = lshr i32 %x, 8
      %6 = trunc i32 %5 to i24
      %7 = trunc i32 %x to i8
      ret i8 %7
    }
    ");

    // `check` compares the behaviour of all the other pairs.
    let accesses = [
        ("i8", 3),
        ("i16", 2),
        ("i32", 4),
        ("float", 0),
        ("i64", 0),
        ("double", 0),
        ("<2 x i32>", 0),
    ];
    for order in ["e", "E"] {
        for stored in accesses {
            for loaded in accesses {
                let text = store_then_load(order, stored, loaded);
                assert!(text != UNCHANGED && !text.contains("alloca"), "{text}");
            }
        }
    }
}

#[test]
fn a_long_array_beside_a_scalar_stays_in_memory() {
    let text = split(
        "define i32 @f(ptr noalias dereferenceable(68) %p) {
           %a = alloca { i32, [64 x i8] }
           call void @llvm.memcpy.p0.p0.i64(ptr %a, ptr %p, i64 68, i1 false)
           %old = load i32, ptr %a
           store i32 7, ptr %a
           call void @llvm.memcpy.p0.p0.i64(ptr %p, ptr %a, i64 68, i1 false)
           ret i32 %old
         }",
    );
    assert_snapshot!(text, @r"
    define i32 @f(ptr noalias dereferenceable(68) %p) {
      %a = alloca { i32, [64 x i8] }, align 4
      %1 = load i32, ptr %p, align 1
      %2 = getelementptr inbounds i8, ptr %a, i64 4
      %3 = getelementptr inbounds i8, ptr %p, i64 4
      call void @llvm.memcpy.p0.p0.i64(ptr align 1 %2, ptr align 1 %3, i64 64, i1 false)
      store i32 7, ptr %p, align 1
      %4 = getelementptr inbounds i8, ptr %p, i64 4
      %5 = getelementptr inbounds i8, ptr %a, i64 4
      call void @llvm.memcpy.p0.p0.i64(ptr align 1 %4, ptr align 1 %5, i64 64, i1 false)
      ret i32 %1
    }
    ");
}

#[test]
fn an_address_in_a_variable_or_a_select_is_freed() {
    let text = split(
        "define i32 @f(i32 %x, i32 %y, i1 %c) {
           %a = alloca i32
           %b = alloca i32
           %reference = alloca ptr
           store i32 %x, ptr %a
           store i32 %y, ptr %b
           store ptr %a, ptr %reference
           %p = load ptr, ptr %reference
           %chosen = select i1 %c, ptr %p, ptr %b
           %r = load i32, ptr %chosen
           ret i32 %r
         }",
    );
    assert_snapshot!(text, @r"
    define i32 @f(i32 %x, i32 %y, i1 %c) {
      %1 = select i1 %c, i32 %x, i32 %y
      ret i32 %1
    }
    ");
}

#[test]
fn a_call_that_only_reads_keeps_the_stores_and_one_that_writes_keeps_all() {
    let with_parameter = |attributes: &str| {
        split(&format!(
            "declare void @use(ptr {attributes})
             define i32 @f(i32 noundef %x) {{
               %a = alloca i32
               store i32 %x, ptr %a
               call void @use(ptr %a)
               %r = load i32, ptr %a
               ret i32 %r
             }}"
        ))
    };
    assert_snapshot!(with_parameter("readonly captures(none)"), @r"
    define i32 @f(i32 noundef %x) {
      %a = alloca i32, align 4
      store i32 %x, ptr %a, align 4
      call void @use(ptr %a)
      ret i32 %x
    }
    ");
    assert_snapshot!(with_parameter("captures(none)"), @"unchanged");
    assert_snapshot!(with_parameter("readonly"), @"unchanged");
}

#[test]
fn a_copy_keeps_the_bits_that_a_narrow_type_leaves_over() {
    let text = split(
        "define i1 @f(ptr %from, ptr %to, i1 %is_flag) {
           %a = alloca i8
           call void @llvm.memcpy.p0.p0.i64(ptr %a, ptr %from, i64 1, i1 false)
           call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %a, i64 1, i1 false)
           br i1 %is_flag, label %flag, label %other
         flag:
           %v = load i1, ptr %a
           ret i1 %v
         other:
           ret i1 false
         }",
    );
    assert_snapshot!(text, @r"
    define i1 @f(ptr %from, ptr %to, i1 %is_flag) {
      %1 = load i8, ptr %from, align 1
      store i8 %1, ptr %to, align 1
      br i1 %is_flag, label %flag, label %other

    flag:
      %2 = trunc i8 %1 to i1
      ret i1 %2

    other:
      ret i1 false
    }
    ");
}

/// A function that sets its variables one by one, and may jump to its end after each.
fn with_one_exit(variables: usize) -> String {
    let each = |line: &dyn Fn(usize) -> String| (0..variables).map(line).collect::<String>();
    let allocas = each(&|n| format!("%v{n} = alloca i32\nstore i32 0, ptr %v{n}\n"));
    let steps = each(&|n| {
        format!(
            "store i32 %x, ptr %v{n}
             %is{n} = icmp eq i32 %x, {n}
             br i1 %is{n}, label %end, label %after{n}
             after{n}:\n"
        )
    });
    let sum =
        each(&|n| format!("%l{n} = load i32, ptr %v{n}\n%s{} = add i32 %s{n}, %l{n}\n", n + 1));
    format!(
        "define i32 @f(i32 %x, i32 %s0) {{
           {allocas} {steps} br label %end
         end:
           {sum} ret i32 %s{variables}
         }}"
    )
}

#[test]
fn variables_stay_in_memory_if_their_phis_would_be_quadratic() {
    let promoted = |variables| check(gepard_scalar::sroa::run, &with_one_exit(variables));
    assert!(!promoted(30).contains("alloca"));
    assert!(!promoted(100).contains("phi"));
}
