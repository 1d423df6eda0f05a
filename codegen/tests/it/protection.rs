//! Flags and metadata that protect a program are honoured or refused.

use gepard_codegen::{Format, Options};

use crate::native::{check_with_c, compile};

/// The assembly of `ir` with one module flag, or the error.
pub fn outcome(ir: &str, flag: &str, options: Options) -> String {
    let ir = format!("{ir}\n!llvm.module.flags = !{{!0}}\n!0 = !{{i32 1, {flag}}}");
    let output = compile(&ir, &Options { format: Format::Assembly, ..options });
    output.map_or_else(|error| error.to_string(), |text| String::from_utf8(text).unwrap())
}

const TRACKING: &str = r#"!"cf-protection-branch", i32 1"#;
/// How the prefix `notrack` is printed.
const NO_TRACK: &str = ".byte 62";

#[test]
fn indirect_branches_land_on_endbr64_or_are_not_tracked() {
    let declarations = "declare i32 @personality(...)\n declare void @other()\n declare i32 @setjmp(ptr) returns_twice
        declare i32 @_setjmp(ptr)";
    let table = "switch i32 %n, label %a [ i32 0, label %b i32 1, label %c i32 2, label %d i32 3, label %e ]
        a: ret i32 9\n b: ret i32 7\n c: ret i32 1\n d: ret i32 5\n e: ret i32 2";
    for (attributes, body, landings, untracked) in [
        ("", "ret i32 0", 1, 0),
        ("nocf_check", "ret i32 0", 0, 0),
        ("naked", r#"call void asm sideeffect "ret", ""() unreachable"#, 1, 0),
        (
            "",
            "call void @other()\n %r = call i32 @setjmp(ptr null)\n call void @other()\n ret i32 %r",
            2,
            0,
        ),
        // `-fno-builtin` leaves the attribute off.
        ("", "%r = call i32 @_setjmp(ptr null)\n ret i32 %r", 2, 0),
        (
            "",
            "%to = load ptr, ptr @label\n indirectbr ptr %to, [label %there]\n there: ret i32 1",
            2,
            0,
        ),
        (
            "personality ptr @personality",
            "invoke void @other() to label %a unwind label %b\n a: ret i32 0\n b: landingpad { ptr, i32 } cleanup\n ret i32 1",
            2,
            0,
        ),
        ("", table, 1, 1),
        (
            "",
            "%p = inttoptr i32 %n to ptr\n call void %p() nocf_check\n call void %p()\n ret i32 0",
            1,
            1,
        ),
        (
            "",
            "%p = inttoptr i32 %n to ptr\n %r = musttail call i32 %p(i32 0) nocf_check\n ret i32 %r",
            1,
            1,
        ),
        ("", "call void @other() nocf_check\n ret i32 0", 1, 0),
    ] {
        let label = if body.contains("@label") {
            "@label = global ptr blockaddress(@f, %there)"
        } else {
            ""
        };
        let ir =
            format!("{declarations}\n{label}\ndefine i32 @f(i32 %n) {attributes} {{\n{body}\n}}");
        for optimize in [false, true] {
            let text = outcome(&ir, TRACKING, Options { optimize, ..Options::default() });
            assert_eq!(text.matches("endbr64").count(), landings, "{text}");
            assert_eq!(text.matches(NO_TRACK).count(), untracked, "{text}");
            assert!(text.contains(".note.gnu.property"), "{text}");
        }
    }
}

#[test]
fn a_failed_check_traps_with_its_kind() {
    for (kind, encoding) in
        [(0, "67 0f b9 00"), (21, "67 0f b9 40 15"), (-1, "67 0f b9 80 ff 00 00 00")]
    {
        let ir = format!("define void @f() {{ call void @llvm.ubsantrap(i8 {kind})\n ret void }}");
        let c = r#"void f(void);
            int main(void) {
                unsigned char *volatile code = (unsigned char *)f;
                for (int i = 0; i < LENGTH; i++) printf(i ? " %02x" : "%02x", code[i]);
            }"#;
        check_with_c(&ir, &c.replace("LENGTH", &encoding.split(' ').count().to_string()), encoding);
    }
}

#[test]
fn the_trap_function_takes_the_place_of_each_trap() {
    let ir = r#"
        define void @checked() {
          call void @llvm.debugtrap() "trap-func-name"="on_break"
          call void @llvm.ubsantrap(i8 200) "trap-func-name"="on_check"
          unreachable
        }
        define void @plain() {
          call void @llvm.trap() "trap-func-name"="on_trap"
          unreachable
        }"#;
    let c = r#"#include <stdlib.h>
        void checked(void), plain(void);
        void on_break(void) { printf("break "); }
        void on_check(unsigned kind) { printf("%u ", kind); plain(); }
        void on_trap(void) { printf("trap"); exit(0); }
        int main(void) { checked(); }"#;
    check_with_c(ir, c, "break 200 trap");
}

#[test]
fn calls_marked_nomerge_keep_their_return_addresses() {
    for (on_callee, on_calls, calls) in [("", "", 1), ("nomerge", "", 2), ("", "nomerge", 2)] {
        let ir = format!(
            "declare void @fail() {on_callee}
            declare void @done()
            define void @f(i1 %a, i1 %b) {{
              br i1 %a, label %first, label %test
            test:
              br i1 %b, label %second, label %end
            first:
              call void @fail() {on_calls}
              br label %end
            second:
              call void @fail() {on_calls}
              br label %end
            end:
              call void @done()
              call void @done()
              ret void
            }}"
        );
        let text = outcome(&ir, TRACKING, Options { optimize: true, ..Options::default() });
        assert_eq!(text.matches("call fail").count(), calls, "{text}");
    }
}

#[test]
fn the_function_sanitizer_finds_its_words_before_the_entry() {
    let ir = "define void @f() !func_sanitize !0 { ret void }\n!0 = !{i32 11, i32 22}";
    let c = r#"void f(void); int main(void) { int *volatile p = (int *)f; printf("%d %d", p[-2], p[-1]); }"#;
    check_with_c(ir, c, "11 22");
}
