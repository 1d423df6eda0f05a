//! Flags and metadata that protect a program are honoured or refused.

use gepard_codegen::{Format, Options};

use crate::native::{check_with_c, compile};

/// The assembly of `ir` with one module flag, or the error.
fn outcome(ir: &str, flag: &str) -> String {
    let ir = format!("{ir}\n!llvm.module.flags = !{{!0}}\n!0 = !{{i32 1, {flag}}}");
    let output = compile(&ir, &Options { format: Format::Assembly, ..Options::default() });
    output.map_or_else(|error| error.to_string(), |text| String::from_utf8(text).unwrap())
}

#[test]
fn the_stack_guard_is_where_the_module_says() {
    for (flag, expected, times) in [
        (r#"!"stack-protector-guard", !"tls""#, "%fs:40", 2),
        (r#"!"stack-protector-guard-reg", !"gs""#, "%gs:40", 2),
        (r#"!"stack-protector-guard-offset", i32 -8"#, "%fs:-8", 2),
        (r#"!"stack-protector-guard", !"global""#, "is not supported", 1),
        (r#"!"stack-protector-guard-symbol", !"secret""#, "is not supported", 1),
    ] {
        let text = outcome("define void @f() sspreq { ret void }", flag);
        assert_eq!(text.matches(expected).count(), times, "{text}");
    }
}

#[test]
fn what_linkers_and_checks_rely_on_is_never_dropped() {
    let tracked = |ir| outcome(ir, r#"!"cf-protection-branch", i32 1"#);
    assert!(tracked("define void @f() { ret void }").contains("endbr64"));
    assert!(!tracked("define void @f() nocf_check { ret void }").contains("endbr64"));
    for (ir, refused) in [
        ("define void @f(ptr %p) { call void %p() nocf_check\n ret void }", "`nocf_check`"),
        ("define void @f() !kcfi_type !1 { ret void }\n!1 = !{i32 7}", "`!kcfi_type`"),
        ("@a = global i8 0\n@b = global i8 1, !associated !1\n!1 = !{ptr @a}", "`!associated`"),
        ("@a = global i8 1, section \"notes\", !exclude !1\n!1 = !{}", "`!exclude`"),
    ] {
        assert!(tracked(ir).ends_with(&format!("{refused} is not supported")), "{ir}");
    }
}

#[test]
fn the_function_sanitizer_finds_its_words_before_the_entry() {
    let ir = "define void @f() !func_sanitize !0 { ret void }\n!0 = !{i32 11, i32 22}";
    let c = r#"void f(void); int main(void) { int *volatile p = (int *)f; printf("%d %d", p[-2], p[-1]); }"#;
    check_with_c(ir, c, "11 22");
}
