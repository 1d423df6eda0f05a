use gepard_scalar::{dse, gvn, library_calls, memcpy};

use crate::{assert_counts, check};

#[test]
fn a_store_is_dead_unless_something_between_may_see_it() {
    let cases = [
        ("", 1),
        ("%v = load i32, ptr %own", 1),
        ("%v = load i32, ptr %q", 2),
        ("call void @may_throw()", 2),
    ];
    for (between, stores) in cases {
        let text = check(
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
        );
        assert_counts(&text, &[("store", stores)]);
    }
}

#[test]
fn a_load_of_what_the_last_iteration_stored_leaves_the_loop() {
    for (other, phis) in [("%own", 2), ("%q", 1)] {
        let text = check(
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
        );
        assert_counts(&text, &[("phi", phis), ("load", 1)]);
    }
}

#[test]
fn a_copy_of_a_copy_reads_the_original_while_that_is_unchanged() {
    for (between, from_original) in [("", 2), ("store i8 0, ptr %from", 1)] {
        let text = check(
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
        );
        assert_counts(&text, &[("%from, i64 24", from_original)]);
    }
}

#[test]
fn a_call_fills_the_destination_only_if_nobody_can_watch() {
    for (attributes, copies) in
        [("noalias writable dead_on_unwind", 0), ("noalias writable", 1), ("writable", 1)]
    {
        let text = check(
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
        );
        assert_counts(&text, &[("memcpy", copies)]);
    }
}

#[test]
fn a_moved_alloca_becomes_its_destination() {
    for (after, allocas) in [("", 1), ("call void @use(ptr %a)", 2)] {
        let text = check(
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
        );
        assert_counts(&text, &[("alloca", allocas)]);
    }
}

#[test]
fn library_calls_are_expanded_unless_builtins_are_off() {
    for (attributes, calls) in [("", 0), ("\"no-builtins\"", 2)] {
        let text = check(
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
        );
        assert_counts(&text, &[("call ", calls)]);
    }
}

#[test]
fn a_copy_of_a_constant_that_is_only_read_is_the_constant() {
    let allocas_left = |between: &str| {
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
        check(memcpy::run, &ir).matches("alloca").count()
    };
    assert_eq!(allocas_left(""), 0);
    assert_eq!(allocas_left("store i8 0, ptr %copy"), 1);
    assert_eq!(
        allocas_left("call void @llvm.memmove.p0.p0.i64(ptr %at, ptr %copy, i64 1, i1 false)"),
        1
    );
}

/// The interpreter does not look into `sprintf`, so only the text is checked.
#[test]
fn sprintf_of_one_string_is_a_copy() {
    for (format, calls) in [("%s", 0), ("%d", 1)] {
        let mut module = gepard_ir::parse(format!(
            r#"@format = constant [3 x i8] c"{format}\00"
               declare i32 @sprintf(ptr, ptr, ...)
               define i32 @f(ptr %to, ptr %text) {{
                 %length = call i32 (ptr, ptr, ...) @sprintf(ptr %to, ptr @format, ptr %text)
                 ret i32 %length
               }}"#
        ))
        .unwrap();
        let (functions, cx) = module.functions_mut();
        functions
            .into_iter()
            .for_each(|func| _ = library_calls::run(func, cx, &mut Default::default()));
        gepard_ir::verify(&module).unwrap();
        let copy = "(ptr %to, ptr %text, i64 %2,";
        assert_counts(
            &module.to_string(),
            &[("@sprintf(ptr %to", calls), ("@strlen(ptr %text", 1 - calls), (copy, 1 - calls)],
        );
    }
}
