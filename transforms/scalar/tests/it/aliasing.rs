//! Alias analysis, as load forwarding shows it.

use gepard_scalar::gvn;
use insta::assert_snapshot;

use crate::{check, first_return, simplified, verify_only};

/// Stores 1 to `address`, runs `between`, and returns a load from the address. The result is the
/// `ret`: of 1 if the load was forwarded. If `between` may clobber it, the `ret` is of `%r`, or the
/// function is unchanged.
fn reload(setup: &str, address: &str, between: &str) -> String {
    let text = simplified(&format!(
        r#"@g = global i32 0
           declare void @unknown()
           declare ptr @find()
           declare void @keep(ptr)
           declare i32 @_setjmp(ptr)
           declare noalias ptr @allocate()
           declare void @fill(ptr captures(none)) memory(argmem: write)
           define i32 @f(ptr %p, ptr %q, ptr noalias %own, i64 %i, i64 %j) {{
             %a = alloca i32
             {setup}
             store i32 1, ptr {address}
             {between}
             %r = load i32, ptr {address}
             ret i32 %r
           }}
           !0 = !{{!"root"}}
           !1 = !{{!"char", !0, i64 0}}
           !2 = !{{!"int", !1, i64 0}}
           !3 = !{{!"pair", !2, i64 0, !2, i64 4}}
           !4 = !{{!1, !1, i64 0}}
           !5 = !{{!2, !2, i64 0}}
           !6 = !{{!3, !2, i64 0}}
           !7 = !{{!3, !2, i64 4}}"#
    ));
    first_return(&text)
}

#[test]
fn distinct_objects_do_not_alias() {
    assert_snapshot!(reload("", "%a", "store i32 2, ptr %p"), @"ret i32 1");
    assert_snapshot!(reload("", "%own", "store i32 2, ptr @g"), @"ret i32 1");
    assert_snapshot!(reload("", "@g", "store i32 2, ptr %p"), @"ret i32 %r");
    assert_snapshot!(reload("", "%p", "store i32 2, ptr %q"), @"ret i32 %r");
}

#[test]
fn offsets_and_strides_keep_accesses_apart() {
    let at = |offset| {
        format!("%n = getelementptr i8, ptr %p, i64 {offset}\nstore i16 2, ptr %n, align 1")
    };
    assert_snapshot!(reload("", "%p", &at(4)), @"ret i32 1");
    assert_snapshot!(reload("", "%p", &at(3)), @"ret i32 %r");
    assert_snapshot!(reload("", "%p", &at(-2)), @"ret i32 1");
    assert_snapshot!(reload("", "%p", &at(-1)), @"ret i32 %r");
    let field = |index| {
        format!("%n = getelementptr [2 x i32], ptr %p, i64 %j, i64 {index}\nstore i32 2, ptr %n")
    };
    let first = "%m = getelementptr [2 x i32], ptr %p, i64 %i, i64 0";
    assert_snapshot!(reload(first, "%m", &field(1)), @"ret i32 1");
    assert_snapshot!(reload(first, "%m", &field(0)), @"ret i32 %r");
}

#[test]
fn calls_reach_what_has_escaped_and_what_they_are_given() {
    assert_snapshot!(reload("call void @fill(ptr %a)", "%a", "call void @unknown()"), @"ret i32 1");
    assert_snapshot!(reload("call void @keep(ptr %a)", "%a", "call void @unknown()"), @"unchanged");
    assert_snapshot!(reload("", "@g", "call void @fill(ptr %a)"), @"ret i32 1");
    assert_snapshot!(reload("", "%a", "call void @fill(ptr %a)"), @"unchanged");
}

#[test]
fn tbaa_tells_fields_apart_but_not_from_their_own_type_or_from_bytes() {
    let with_tag = |tag| {
        reload(
            "%m = call ptr @find()",
            "@g, !tbaa !6",
            &format!("store i32 2, ptr %m, !tbaa !{tag}"),
        )
    };
    assert_snapshot!(with_tag(4), @"ret i32 %r");
    assert_snapshot!(with_tag(5), @"ret i32 %r");
    assert_snapshot!(with_tag(6), @"ret i32 %r");
    assert_snapshot!(with_tag(7), @"ret i32 1");
}

#[test]
fn nothing_outlasts_a_call_that_returns_twice() {
    let heap = "%h = call ptr @allocate()";
    assert_snapshot!(reload(heap, "%h", "call void @unknown()"), @"ret i32 1");
    assert_snapshot!(reload("", "%a", "call void @unknown()"), @"ret i32 1");

    let marked = "call void @unknown() returns_twice";
    assert_snapshot!(reload(heap, "%h", marked), @"ret i32 %r");
    assert_snapshot!(reload("", "%own", marked), @"ret i32 %r");
    assert_snapshot!(reload("", "%a", marked), @"unchanged");

    let known_by_name = "call i32 @_setjmp(ptr %p)";
    assert_snapshot!(reload(heap, "%h", known_by_name), @"ret i32 %r");
    assert_snapshot!(reload("", "%own", known_by_name), @"ret i32 %r");
    assert_snapshot!(reload("", "%a", known_by_name), @"unchanged");
}

/// A function of `%p` and `%q` in which the tags `!3` and `!4` are of unrelated types.
fn with_two_types(body: &str) -> String {
    format!(
        r#"define i32 @f(ptr %p, ptr %q) {{
             {body}
           }}
           !0 = !{{!"root"}}
           !1 = !{{!"one", !0, i64 0}}
           !2 = !{{!"other", !0, i64 0}}
           !3 = !{{!1, !1, i64 0}}
           !4 = !{{!2, !2, i64 0}}"#
    )
}

#[test]
fn a_repeated_store_stays_if_the_bytes_may_have_changed_their_type() {
    let store_again = |between: &str, tag: u32| {
        simplified(&with_two_types(&format!(
            "store i32 1, ptr %p, !tbaa !3
             {between}
             store i32 1, ptr %p, !tbaa !{tag}
             ret i32 0"
        )))
    };
    assert_snapshot!(store_again("", 3), @r"
    define i32 @f(ptr %p, ptr %q) {
      store i32 1, ptr %p, align 4, !tbaa !0
      ret i32 0
    }
    ");
    assert_snapshot!(store_again("", 4), @"unchanged");
    assert_snapshot!(store_again("store i32 2, ptr %q, !tbaa !4", 3), @"unchanged");
}

#[test]
fn the_tag_of_a_speculative_load_says_nothing_of_other_loads() {
    let text = with_two_types(
        "store i32 1, ptr %p, !tbaa !3
         store i32 2, ptr %q, !tbaa !4
         br label %guess
       guess:
         %early = load i32, ptr %p, !tbaa !3
         br label %read
       read:
         %late = load i32, ptr %p, !tbaa !4
         %apart = icmp ne ptr %p, %q
         %r = select i1 %apart, i32 %early, i32 %late
         ret i32 %r",
    );
    assert_snapshot!(simplified(&text), @r"
    define i32 @f(ptr %p, ptr %q) {
      store i32 1, ptr %p, align 4, !tbaa !0
      store i32 2, ptr %q, align 4, !tbaa !1
      %late = load i32, ptr %p, align 4, !tbaa !1
      %apart = icmp ne ptr %p, %q
      %r = select i1 %apart, i32 1, i32 %late
      ret i32 %r
    }
    ");
    assert_snapshot!(check(gvn::run, &text), @r"
    define i32 @f(ptr %p, ptr %q) {
      store i32 1, ptr %p, align 4, !tbaa !0
      store i32 2, ptr %q, align 4, !tbaa !1
      br label %guess

    guess:
      br label %read

    read:
      %late = load i32, ptr %p, align 4, !tbaa !1
      %apart = icmp ne ptr %p, %q
      %r = select i1 %apart, i32 1, i32 %late
      ret i32 %r
    }
    ");

    let merged = "%a = load i32, ptr %p, !tbaa !3\n%b = load i32, ptr %p, !tbaa !4\nret i32 %b";
    assert_snapshot!(simplified(&with_two_types(merged)), @r"
    define i32 @f(ptr %p, ptr %q) {
      %a = load i32, ptr %p, align 4
      ret i32 %a
    }
    ");
}

#[test]
fn a_store_does_not_repeat_one_of_an_earlier_lifetime() {
    let text = simplified(
        "declare void @show(ptr)
         define void @f() {
           %a = alloca i8
           call void @llvm.lifetime.start.p0(ptr %a)
           store i8 5, ptr %a
           call void @llvm.lifetime.end.p0(ptr %a)
           call void @llvm.lifetime.start.p0(ptr %a)
           %old = load i8, ptr %a
           %new = or i8 %old, 5
           store i8 %new, ptr %a
           call void @show(ptr %a)
           ret void
         }",
    );
    assert_snapshot!(text, @r"
    define void @f() {
      %a = alloca i8, align 1
      call void @llvm.lifetime.start.p0(ptr %a)
      store i8 5, ptr %a, align 1
      call void @llvm.lifetime.end.p0(ptr %a)
      call void @llvm.lifetime.start.p0(ptr %a)
      store i8 5, ptr %a, align 1
      call void @show(ptr %a)
      ret void
    }
    ");
}

#[test]
fn different_members_of_any_two_elements_are_apart() {
    let after_store = |flags: &str, offset: u32| {
        let setup = format!(
            "%mine = getelementptr {flags} [12 x i8], ptr %p, i64 %i
             %element = getelementptr {flags} [12 x i8], ptr %p, i64 %j
             %other = getelementptr i8, ptr %element, i64 {offset}"
        );
        reload(&setup, "%mine", "store i32 2, ptr %other, align 1")
    };
    assert_snapshot!(after_store("inbounds", 4), @"ret i32 1");
    assert_snapshot!(after_store("inbounds", 8), @"ret i32 1");
    assert_snapshot!(after_store("inbounds", 2), @"ret i32 %r");
    assert_snapshot!(after_store("inbounds", 10), @"ret i32 %r");
    assert_snapshot!(after_store("", 4), @"ret i32 %r");
}

#[test]
fn an_overlap_that_addresses_show_overrules_tbaa() {
    let after_store_at = |base, index| {
        let ir = format!(
            r#"@one = global i32 0
               @many = global [4 x i32] zeroinitializer
               define i32 @f(ptr %p, i64 %i, i64 %j) {{
                 %whole = getelementptr i32, ptr {base}, i64 %i
                 %half = getelementptr [2 x i16], ptr {base}, i64 {index}, i64 1
                 store i32 1, ptr %whole, !tbaa !3
                 store i16 2, ptr %half, !tbaa !4
                 %r = load i32, ptr %whole, !tbaa !3
                 ret i32 %r
               }}
               !0 = !{{!"root"}}
               !1 = !{{!"int", !0, i64 0}}
               !2 = !{{!"short", !0, i64 0}}
               !3 = !{{!1, !1, i64 0}}
               !4 = !{{!2, !2, i64 0}}"#
        );
        // The tags may be false, so the interpreter has nothing to say.
        first_return(&verify_only(crate::simplify_final, &ir))
    };
    assert_snapshot!(after_store_at("%p", "%j"), @"ret i32 1");
    assert_snapshot!(after_store_at("%p", "%i"), @"ret i32 %r");
    assert_snapshot!(after_store_at("@many", "%j"), @"ret i32 1");
    assert_snapshot!(after_store_at("@one", "%j"), @"ret i32 %r");
}
