//! Alias analysis, as load forwarding shows it.

use crate::simplified;

/// Whether a value stored with `address` is known after `between`.
fn survives(setup: &str, address: &str, between: &str) -> bool {
    let text = simplified(&format!(
        r#"@g = global i32 0
           declare void @unknown()
           declare void @keep(ptr)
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
    let at = |offset| format!("%n = getelementptr i8, ptr %p, i64 {offset}\nstore i16 2, ptr %n, align 1");
    assert!(survives("", "%p", &at(4)) && survives("", "%p", &at(-2)));
    assert!(!survives("", "%p", &at(3)) && !survives("", "%p", &at(-1)));
    let field = |index| format!("%n = getelementptr [2 x i32], ptr %p, i64 %j, i64 {index}\nstore i32 2, ptr %n");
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
    let with_tag =
        |tag| survives("%m = load ptr, ptr %q", "@g, !tbaa !6", &format!("store i32 2, ptr %m, !tbaa !{tag}"));
    assert_eq!([4, 5, 6, 7].map(with_tag), [false, false, false, true]);
}
