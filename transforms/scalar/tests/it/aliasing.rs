//! Alias analysis, as load forwarding shows it.

use gepard_scalar::gvn;

use crate::{assert_counts, check, simplified};

/// Whether a value stored with `address` is known after `between`.
fn survives(setup: &str, address: &str, between: &str) -> bool {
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
    text.contains("ret i32 1")
}

#[test]
fn distinct_objects_do_not_alias() {
    assert!(survives("", "%a", "store i32 2, ptr %p"));
    assert!(survives("", "%own", "store i32 2, ptr @g"));
    assert!(!survives("", "@g", "store i32 2, ptr %p"));
    assert!(!survives("", "%p", "store i32 2, ptr %q"));
}

#[test]
fn offsets_and_strides_keep_accesses_apart() {
    let at = |offset| {
        format!("%n = getelementptr i8, ptr %p, i64 {offset}\nstore i16 2, ptr %n, align 1")
    };
    assert!(survives("", "%p", &at(4)) && survives("", "%p", &at(-2)));
    assert!(!survives("", "%p", &at(3)) && !survives("", "%p", &at(-1)));
    let field = |index| {
        format!("%n = getelementptr [2 x i32], ptr %p, i64 %j, i64 {index}\nstore i32 2, ptr %n")
    };
    let first = "%m = getelementptr [2 x i32], ptr %p, i64 %i, i64 0";
    assert!(survives(first, "%m", &field(1)) && !survives(first, "%m", &field(0)));
}

#[test]
fn calls_reach_what_has_escaped_and_what_they_are_given() {
    assert!(survives("call void @fill(ptr %a)", "%a", "call void @unknown()"));
    assert!(!survives("call void @keep(ptr %a)", "%a", "call void @unknown()"));
    assert!(survives("", "@g", "call void @fill(ptr %a)"));
    assert!(!survives("", "%a", "call void @fill(ptr %a)"));
}

#[test]
fn type_tags_tell_fields_apart_but_not_from_their_own_type_or_from_bytes() {
    let with_tag = |tag| {
        survives(
            "%m = call ptr @find()",
            "@g, !tbaa !6",
            &format!("store i32 2, ptr %m, !tbaa !{tag}"),
        )
    };
    assert_eq!([4, 5, 6, 7].map(with_tag), [false, false, false, true]);
}

#[test]
fn nothing_outlasts_a_call_that_returns_twice() {
    let heap = "%h = call ptr @allocate()";
    assert!(
        survives(heap, "%h", "call void @unknown()") && survives("", "%a", "call void @unknown()")
    );
    for twice in ["call void @unknown() returns_twice", "call i32 @_setjmp(ptr %p)"] {
        assert!(
            !survives(heap, "%h", twice)
                && !survives("", "%own", twice)
                && !survives("", "%a", twice)
        );
    }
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
    for (between, tag, stores) in [("", 3, 1), ("", 4, 2), ("store i32 2, ptr %q, !tbaa !4", 3, 3)]
    {
        let body = format!(
            "store i32 1, ptr %p, !tbaa !3\n{between}\nstore i32 1, ptr %p, !tbaa !{tag}\nret i32 0"
        );
        assert_counts(&simplified(&with_two_types(&body)), &[("store", stores)]);
    }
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
    for text in [simplified(&text), check(gvn::run, &text)] {
        assert_counts(&text, &[("%early", 0), ("%late = load", 1)]);
    }
    let merged = "%a = load i32, ptr %p, !tbaa !3\n%b = load i32, ptr %p, !tbaa !4\nret i32 %b";
    assert_counts(&simplified(&with_two_types(merged)), &[("load", 1), ("!tbaa", 0)]);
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
    assert_counts(&text, &[("store", 2)]);
}

#[test]
fn different_members_of_any_two_elements_are_apart() {
    let survives_store = |flags: &str, offset: u32| {
        let setup = format!(
            "%mine = getelementptr {flags} [12 x i8], ptr %p, i64 %i
             %element = getelementptr {flags} [12 x i8], ptr %p, i64 %j
             %other = getelementptr i8, ptr %element, i64 {offset}"
        );
        survives(&setup, "%mine", "store i32 2, ptr %other, align 1")
    };
    assert!(survives_store("inbounds", 4) && survives_store("inbounds", 8));
    assert!(
        !survives_store("inbounds", 2) && !survives_store("inbounds", 10) && !survives_store("", 4)
    );
}

#[test]
fn an_overlap_that_addresses_show_overrules_type_tags() {
    let survives_store_at = |base, index| {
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
        let mut module = gepard_ir::parse(ir).unwrap();
        let (mut functions, cx) = module.functions_mut();
        let stage = gepard_scalar::simplify::Stage::Final;
        gepard_scalar::simplify::run(
            functions[0],
            cx,
            &mut Default::default(),
            stage,
            &mut Default::default(),
        );
        module.to_string().contains("ret i32 1")
    };
    assert!(survives_store_at("%p", "%j") && !survives_store_at("%p", "%i"));
    assert!(survives_store_at("@many", "%j") && !survives_store_at("@one", "%j"));
}
