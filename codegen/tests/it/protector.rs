//! The stack protector: which functions get a canary, where their slots go, and where the canary is
//! checked.

use gepard_codegen::Options;

use crate::native::{check_against_clang, check_with_c};
use crate::protection::outcome;

/// How often a function with this body reads the secret, which must not depend on optimization.
fn reads_of_secret(attribute: &str, body: &str) -> usize {
    let ir = format!(
        "declare void @use(ptr)
        declare void @throw() noreturn
        declare void @abort() noreturn nounwind
        declare void @next(i1, i64)
        declare i32 @personality(...)
        define void @f(i1 %c, i64 %n) {attribute} personality ptr @personality {{\n{body}\n}}
        !1 = !{{i32 0}}"
    );
    let [quick, optimized] = [false, true].map(|optimize| {
        let text = outcome(
            &ir,
            r#"!"wchar_size", i32 4"#,
            Options { optimize, check: true, ..Options::default() },
        );
        assert!(text.contains("f:"), "{text}");
        text.matches("%fs:40").count()
    });
    assert_eq!(quick, optimized, "{body}");
    quick
}

#[test]
fn each_level_protects_what_may_be_overrun() {
    const LEVELS: [&str; 3] = ["ssp", "sspstrong", "sspreq"];
    for (weakest, body) in [
        ("ssp", "%a = alloca [8 x i8]"),
        ("ssp", "%a = alloca { i64, { [2 x [8 x i8]] } }"),
        ("ssp", "%a = alloca i8, i64 %n"),
        ("ssp", "%a = alloca i8, i64 100"),
        ("sspstrong", "%a = alloca i64\n call void @use(ptr %a)"),
        (
            "sspstrong",
            "%a = alloca i64\n %p = getelementptr i8, ptr %a, i64 4\n call void @use(ptr %p)",
        ),
        (
            "sspstrong",
            "%a = alloca i64\n %p = getelementptr i8, ptr %a, i64 %n\n store i8 0, ptr %p",
        ),
        (
            "sspstrong",
            "%a = alloca i64\n %p = getelementptr i8, ptr %a, i64 6\n store i32 0, ptr %p",
        ),
        (
            "sspstrong",
            "%a = alloca i64\n %p = getelementptr i8, ptr %a, i64 -1\n store i8 0, ptr %p",
        ),
        ("sspstrong", "%a = alloca i32\n store i64 0, ptr %a"),
        ("sspstrong", "%a = alloca ptr\n store ptr %a, ptr %a"),
        (
            "sspstrong",
            "%a = alloca i64\n %p = select i1 %c, ptr %a, ptr null\n call void @use(ptr %p)",
        ),
        (
            "sspstrong",
            "e: %a = alloca i64\n br label %b\n b: %p = phi ptr [%a, %e]\n call void @use(ptr %p)",
        ),
        ("sspreq", "%a = alloca i64\n %p = getelementptr i8, ptr %a, i64 4\n store i32 0, ptr %p"),
        (
            "sspreq",
            "%a = alloca i64\n call void @llvm.lifetime.start.p0(ptr %a)\n atomicrmw add ptr %a, i64 1 seq_cst",
        ),
        ("sspreq", "%a = alloca [99 x i8], !stack-protector !1\n call void @use(ptr %a)"),
    ] {
        let mut is_protected = false;
        for level in LEVELS {
            is_protected |= level == weakest;
            let reads = reads_of_secret(level, &format!("{body}\n ret void"));
            assert_eq!(reads, if is_protected { 2 } else { 0 }, "{level}: {body}");
        }
    }
}

#[test]
fn the_canary_is_checked_on_each_way_out() {
    let pad = "done: unreachable\n pad: %e = landingpad { ptr, i32 } cleanup";
    for (checks, body) in [
        (1, "call void @throw()\n unreachable".into()),
        (0, "call void @abort()\n unreachable".into()),
        (1, "musttail call void @next(i1 %c, i64 %n)\n ret void".into()),
        (1, "tail call void @next(i1 %c, i64 %n)\n ret void".into()),
        (1, format!("invoke void @throw() to label %done unwind label %pad\n {pad}\n unreachable")),
        (
            1,
            format!(
                "invoke void @use(ptr null) to label %done unwind label %pad\n {pad}\n resume {{ ptr, i32 }} %e"
            ),
        ),
        (
            2,
            String::from(
                "br i1 %c, label %a, label %b\n a: ret void\n b: call void @throw()\n unreachable",
            ),
        ),
    ] {
        assert_eq!(reads_of_secret("sspreq", &body), 1 + checks, "{body}");
    }
}

#[test]
fn an_overrun_is_caught_before_a_throw() {
    let ir = "declare void @throw() noreturn
        define void @f(i64 %n) sspstrong {
          %text = alloca [16 x i8]
          call void @llvm.memset.p0.i64(ptr %text, i8 65, i64 %n, i1 true)
          call void @throw()
          unreachable
        }";
    let c = r#"#include <stdlib.h>
        void f(long);
        void throw(void) { static int calls; printf("thrown "); if (!calls++) f(24); exit(1); }
        void __stack_chk_fail(void) { printf("smashed"); exit(0); }
        int main(void) { f(16); }"#;
    check_with_c(ir, c, "thrown smashed");
}

#[test]
fn exceptions_pass_through_hardened_frames() {
    let flags = "-std=c++14 -w -fstack-protector-all -fstack-clash-protection -fcf-protection";
    check_against_clang("exceptions.cpp", include_str!("programs/exceptions.cpp"), flags);
}

#[test]
fn the_more_exposed_a_slot_the_higher_it_lies() {
    for attributes in
        ["ssp", "sspstrong", r#"sspreq "frame-pointer"="all""#, r#"sspstrong "stackrealign""#]
    {
        // The sizes run against the order. `%early` is dead in time to share with `%taken`.
        let ir = format!(
            r#"declare void @order(ptr, ptr, ptr, ptr)
            declare void @use(ptr)
            define void @f() {attributes} "stack-protector-buffer-size"="8" {{
              %text = alloca [8 x i8]
              %numbers = alloca [4 x i32]
              %small = alloca {{ i64, i64, i64, [2 x i8] }}
              %taken = alloca {{ ptr, i64, i64, i64, i64, i64 }}
              %early = alloca [48 x i8]
              call void @llvm.lifetime.start.p0(ptr %early)
              call void @use(ptr %early)
              call void @llvm.lifetime.end.p0(ptr %early)
              call void @llvm.lifetime.start.p0(ptr %taken)
              call void @order(ptr %text, ptr %numbers, ptr %small, ptr %taken)
              call void @llvm.lifetime.end.p0(ptr %taken)
              ret void
            }}"#
        );
        let c = r#"void f(void);
            void use(char *p) {}
            void order(char *a, char *b, char *c, char *d) { printf("%d%d%d", a > b, b > c, c > d); }
            int main(void) { f(); }"#;
        check_with_c(&ir, c, "111");
    }
}

#[test]
fn the_secret_is_where_the_module_says() {
    for (flag, expected, times) in [
        (r#"!"stack-protector-guard", !"tls""#, "%fs:40", 2),
        (r#"!"stack-protector-guard-reg", !"gs""#, "%gs:40", 2),
        (r#"!"stack-protector-guard-offset", i32 -8"#, "%fs:-8", 2),
        (r#"!"stack-protector-guard-symbol", !"secret""#, "%fs:(%r", 2),
        (r#"!"stack-protector-guard", !"sysreg""#, "is not supported", 1),
    ] {
        let text = outcome("define void @f() sspreq { ret void }", flag, Options::default());
        assert_eq!(text.matches(expected).count(), times, "{text}");
    }
}

#[test]
fn a_global_secret_is_read_from_its_symbol() {
    let ir = r#"declare void @change()
        declare void @next()
        define void @f() sspreq {
          call void @change()
          call void @next()
          ret void
        }
        !llvm.module.flags = !{!0}
        !0 = !{i32 1, !"stack-protector-guard", !"global"}"#;
    let c = r#"#include <stdlib.h>
        void f(void);
        long __stack_chk_guard = 5, step;
        void change(void) { __stack_chk_guard += step++; }
        void __stack_chk_fail(void) { printf("smashed"); exit(0); }
        void next(void) {}
        int main(void) { f(); printf("intact "); f(); }"#;
    check_with_c(ir, c, "intact smashed");
}
