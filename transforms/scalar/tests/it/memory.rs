//! The passes that remove or redirect accesses to memory, and library calls.

use gepard_scalar::{dse, gvn, library_calls, memcpy};
use insta::assert_snapshot;

use crate::{check, verify_only};

#[test]
fn a_store_is_dead_unless_something_between_may_see_it() {
    let with_between = |between: &str| {
        check(
            dse::run,
            &format!(
                "declare void @may_throw() memory(none)
                 define void @f(ptr %p, ptr %q, ptr noalias %own) {{
                   store i16 1, ptr %p
                   {between}
                   store i32 2, ptr %p
                   ret void
                 }}"
            ),
        )
    };
    assert_snapshot!(with_between(""), @r"
    define void @f(ptr %p, ptr %q, ptr noalias %own) {
      store i32 2, ptr %p, align 4
      ret void
    }
    ");
    assert_snapshot!(with_between("%v = load i32, ptr %own"), @r"
    define void @f(ptr %p, ptr %q, ptr noalias %own) {
      %v = load i32, ptr %own, align 4
      store i32 2, ptr %p, align 4
      ret void
    }
    ");
    assert_snapshot!(with_between("%v = load i32, ptr %q"), @"unchanged");
    assert_snapshot!(with_between("call void @may_throw()"), @"unchanged");
}

#[test]
fn a_load_of_what_the_last_iteration_stored_leaves_the_loop() {
    let also_storing_to = |other: &str| {
        check(
            gvn::run,
            &format!(
                "define void @f(ptr %p, ptr %q, ptr noalias %own) {{
                 entry:
                   br label %loop
                 loop:
                   %i = phi i8 [ 0, %entry ], [ %next, %loop ]
                   %old = load i8, ptr %p
                   %new = add i8 %old, %i
                   store i8 %new, ptr %p
                   store i8 %i, ptr {other}
                   %next = add i8 %i, 1
                   %again = icmp ult i8 %next, 4
                   br i1 %again, label %loop, label %done
                 done:
                   ret void
                 }}"
            ),
        )
    };
    assert_snapshot!(also_storing_to("%own"), @r"
    define void @f(ptr %p, ptr %q, ptr noalias %own) {
    entry:
      %0 = load i8, ptr %p, align 1
      br label %loop

    loop:
      %1 = phi i8 [ %0, %entry ], [ %new, %loop ]
      %i = phi i8 [ 0, %entry ], [ %next, %loop ]
      %new = add i8 %1, %i
      store i8 %new, ptr %p, align 1
      store i8 %i, ptr %own, align 1
      %next = add i8 %i, 1
      %again = icmp ult i8 %next, 4
      br i1 %again, label %loop, label %done

    done:
      ret void
    }
    ");
    assert_snapshot!(also_storing_to("%q"), @"unchanged");
}

#[test]
fn a_copy_of_a_copy_reads_the_original_while_that_is_unchanged() {
    let with_between = |between: &str| {
        check(
            memcpy::run,
            &format!(
                "define void @f(ptr noalias %to, ptr %from) {{
                   %t = alloca [24 x i8]
                   call void @llvm.memcpy.p0.p0.i64(ptr %t, ptr %from, i64 24, i1 false)
                   {between}
                   call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %t, i64 24, i1 false)
                   ret void
                 }}"
            ),
        )
    };
    assert_snapshot!(with_between(""), @r"
    define void @f(ptr noalias %to, ptr %from) {
      %t = alloca [24 x i8], align 1
      call void @llvm.memcpy.p0.p0.i64(ptr %t, ptr %from, i64 24, i1 false)
      call void @llvm.memcpy.p0.p0.i64(ptr align 1 %to, ptr align 1 %from, i64 24, i1 false)
      ret void
    }
    ");
    assert_snapshot!(with_between("store i8 0, ptr %from"), @"unchanged");
}

#[test]
fn a_call_fills_the_destination_only_if_nobody_can_watch() {
    let with_destination = |attributes: &str| {
        check(
            memcpy::run,
            &format!(
                "define void @make(ptr sret([24 x i8]) captures(none) %out) {{
                   call void @llvm.memset.p0.i64(ptr %out, i8 1, i64 24, i1 false)
                   ret void
                 }}
                 define void @f(ptr {attributes} dereferenceable(24) %to) {{
                   %t = alloca [24 x i8], align 1
                   call void @make(ptr sret([24 x i8]) %t)
                   call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %t, i64 24, i1 false)
                   ret void
                 }}"
            ),
        )
    };
    assert_snapshot!(with_destination("noalias writable dead_on_unwind"), @r"
    define void @make(ptr sret([24 x i8]) captures(none) %out) {
      call void @llvm.memset.p0.i64(ptr %out, i8 1, i64 24, i1 false)
      ret void
    }
    define void @f(ptr noalias writable dead_on_unwind dereferenceable(24) %to) {
      %t = alloca [24 x i8], align 1
      call void @make(ptr sret([24 x i8]) %to)
      ret void
    }
    ");
    assert_snapshot!(with_destination("noalias writable"), @"unchanged");
    assert_snapshot!(with_destination("writable"), @"unchanged");
}

#[test]
fn a_moved_alloca_becomes_its_destination() {
    let with_after_copy = |after: &str| {
        check(
            memcpy::run,
            &format!(
                "declare void @use(ptr captures(none))
                 define void @f() {{
                   %a = alloca [24 x i8]
                   %b = alloca [24 x i8]
                   call void @llvm.lifetime.start.p0(ptr %a)
                   call void @llvm.memset.p0.i64(ptr %a, i8 1, i64 24, i1 false)
                   call void @use(ptr %a)
                   call void @llvm.memcpy.p0.p0.i64(ptr %b, ptr %a, i64 24, i1 false)
                   {after}
                   call void @llvm.lifetime.end.p0(ptr %a)
                   call void @use(ptr %b)
                   ret void
                 }}"
            ),
        )
    };
    assert_snapshot!(with_after_copy(""), @r"
    define void @f() {
      %a = alloca [24 x i8], align 1
      call void @llvm.memset.p0.i64(ptr %a, i8 1, i64 24, i1 false)
      call void @use(ptr %a)
      call void @use(ptr %a)
      ret void
    }
    ");
    assert_snapshot!(with_after_copy("call void @use(ptr %a)"), @"unchanged");
}

#[test]
fn library_calls_are_expanded_unless_builtins_are_off() {
    let with_attributes = |attributes: &str| {
        check(
            |func, cx, analyses, _| library_calls::run(func, cx, analyses),
            &format!(
                r#"@text = constant [12 x i8] c"hello world\00"
                   declare i64 @strlen(ptr)
                   declare i32 @memcmp(ptr, ptr, i64)
                   define i64 @f(ptr %p) {attributes} {{
                     %length = call i64 @strlen(ptr @text)
                     %order = call i32 @memcmp(ptr %p, ptr @text, i64 11)
                     %same = icmp eq i32 %order, 0
                     %r = select i1 %same, i64 0, i64 %length
                     ret i64 %r
                   }}"#
            ),
        )
    };
    assert_snapshot!(with_attributes(""), @r"
    define i64 @f(ptr %p) {
      %1 = load i64, ptr %p, align 1
      %2 = xor i64 %1, 8031924123371070824
      %3 = getelementptr inbounds i8, ptr %p, i64 3
      %4 = load i64, ptr %3, align 1
      %5 = xor i64 %4, 7236284524343095148
      %6 = or i64 %2, %5
      %7 = icmp ne i64 %6, 0
      %8 = zext i1 %7 to i32
      %same = icmp eq i32 %8, 0
      %r = select i1 %same, i64 0, i64 11
      ret i64 %r
    }
    ");
    assert_snapshot!(with_attributes(r#""no-builtins""#), @"unchanged");
}

#[test]
fn a_copy_of_a_constant_that_is_only_read_is_the_constant() {
    let with_between = |between: &str| {
        let ir = format!(
            "@table = constant [4 x i16] [i16 1, i16 2, i16 3, i16 4], align 2
             define i16 @f(i2 %i) {{
               %copy = alloca [4 x i16], align 2
               call void @llvm.memcpy.p0.p0.i64(ptr %copy, ptr @table, i64 8, i1 false)
               %index = zext i2 %i to i64
               %at = getelementptr i16, ptr %copy, i64 %index
               {between}
               %r = load i16, ptr %at
               ret i16 %r
             }}"
        );
        check(memcpy::run, &ir)
    };
    let overwrite = "call void @llvm.memmove.p0.p0.i64(ptr %at, ptr %copy, i64 1, i1 false)";
    assert_snapshot!(with_between(""), @r"
    define i16 @f(i2 %i) {
      %index = zext i2 %i to i64
      %at = getelementptr i16, ptr @table, i64 %index
      %r = load i16, ptr %at, align 2
      ret i16 %r
    }
    ");
    assert_snapshot!(with_between("store i8 0, ptr %copy"), @"unchanged");
    assert_snapshot!(with_between(overwrite), @r"
    define i16 @f(i2 %i) {
      %copy = alloca [4 x i16], align 2
      call void @llvm.memcpy.p0.p0.i64(ptr %copy, ptr @table, i64 8, i1 false)
      %index = zext i2 %i to i64
      %at = getelementptr i16, ptr %copy, i64 %index
      call void @llvm.memcpy.p0.p0.i64(ptr align 1 %at, ptr align 1 @table, i64 1, i1 false)
      %r = load i16, ptr %at, align 2
      ret i16 %r
    }
    ");
}

/// The interpreter does not look into `sprintf`, so only the text is checked.
#[test]
fn sprintf_of_one_string_is_a_copy() {
    let with_format = |format: &str| {
        verify_only(
            |func, cx, analyses, _| library_calls::run(func, cx, analyses),
            &format!(
                r#"@format = constant [3 x i8] c"{format}\00"
                   declare i32 @sprintf(ptr, ptr, ...)
                   define i32 @f(ptr %to, ptr %text) {{
                     %length = call i32 (ptr, ptr, ...) @sprintf(ptr %to, ptr @format, ptr %text)
                     ret i32 %length
                   }}"#
            ),
        )
    };
    assert_snapshot!(with_format("%s"), @r"
    define i32 @f(ptr %to, ptr %text) {
      %1 = call i64 @strlen(ptr %text)
      %2 = add nuw i64 %1, 1
      call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %text, i64 %2, i1 false)
      %3 = trunc i64 %1 to i32
      ret i32 %3
    }
    ");
    assert_snapshot!(with_format("%d"), @r"
    define i32 @f(ptr %to, ptr %text) {
      %length = call i32 (ptr, ptr, ...) @sprintf(ptr %to, ptr @format, ptr %text)
      ret i32 %length
    }
    ");
}

#[test]
fn an_ordered_memcmp_is_expanded_only_if_one_load_covers_it() {
    let with_length = |length: u32| {
        check(
            |func, cx, analyses, _| library_calls::run(func, cx, analyses),
            &format!(
                "declare i32 @memcmp(ptr, ptr, i64)
                 define i1 @f(ptr %p, ptr %q) {{
                   %order = call i32 @memcmp(ptr %p, ptr %q, i64 {length})
                   %is_less = icmp slt i32 %order, 0
                   ret i1 %is_less
                 }}"
            ),
        )
    };
    assert_snapshot!(with_length(0), @r"
    define i1 @f(ptr %p, ptr %q) {
      %is_less = icmp slt i32 0, 0
      ret i1 %is_less
    }
    ");
    assert_snapshot!(with_length(1), @r"
    define i1 @f(ptr %p, ptr %q) {
      %1 = load i8, ptr %p, align 1
      %2 = load i8, ptr %q, align 1
      %3 = call i32 @llvm.ucmp.i32.i8(i8 %1, i8 %2)
      %is_less = icmp slt i32 %3, 0
      ret i1 %is_less
    }
    ");
    assert_snapshot!(with_length(4), @r"
    define i1 @f(ptr %p, ptr %q) {
      %1 = load i32, ptr %p, align 1
      %2 = call i32 @llvm.bswap.i32(i32 %1)
      %3 = load i32, ptr %q, align 1
      %4 = call i32 @llvm.bswap.i32(i32 %3)
      %5 = call i32 @llvm.ucmp.i32.i32(i32 %2, i32 %4)
      %is_less = icmp slt i32 %5, 0
      ret i1 %is_less
    }
    ");
    assert_snapshot!(with_length(3), @"unchanged");
}
