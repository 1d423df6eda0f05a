//! The attributes and metadata that `docs/attributes.md` lists as obeyed or refused, apart from the
//! defences.

use gepard_codegen::{Format, Options};

use crate::native::{Folder, check_with_c, compile, configurations, has_tool};

/// The assembly of `ir` without optimization and with it.
fn assembly(ir: &str) -> [String; 2] {
    [false, true].map(|optimize| {
        let options =
            Options { optimize, format: Format::Assembly, check: true, ..Options::default() };
        String::from_utf8(compile(ir, &options).unwrap()).unwrap()
    })
}

#[test]
fn what_waits_for_a_pass_or_a_linker_feature_is_refused_by_name() {
    let mut cases = vec![
        (
            "`!kcfi_type`".into(),
            "define void @f() !kcfi_type !1 { ret void }\n!1 = !{i32 7}".into(),
        ),
        (
            "`!associated`".into(),
            "@a = global i8 0\n@b = global i8 1, !associated !1\n!1 = !{ptr @a}".into(),
        ),
        ("`!exclude`".into(), "@a = global i8 1, section \"notes\", !exclude !1\n!1 = !{}".into()),
        (
            "`!pcsections`".into(),
            "define void @f() { ret void, !pcsections !1 }\n!1 = !{!\"returns\"}".into(),
        ),
        ("`partition`".into(), "@a = global i8 1, partition \"part\"".into()),
    ];
    for attribute in [
        "sanitize_address",
        "safestack",
        "shadowcallstack",
        "speculative_load_hardening",
        "fn_ret_thunk_extern",
        r#""split-stack""#,
        r#""zero-call-used-regs"="some""#,
        r#""patchable-function"="another-kind""#,
        r#""function-instrument"="xray-always""#,
    ] {
        let name = attribute.split('=').next().unwrap().trim_matches('"');
        cases.push((format!("`{name}`"), format!("define void @f() {attribute} {{ ret void }}")));
    }
    for (refused, ir) in cases {
        let error = compile(&ir, &Options::default()).expect_err(&ir).to_string();
        assert!(error.ends_with(&format!("{refused} is not supported")), "{error}");
    }
}

#[test]
fn function_attributes_shape_the_code() {
    let local = "%a = alloca i64\n store volatile i64 1, ptr %a";
    let thread_local = "%p = call ptr @llvm.threadlocal.address.p0(ptr @t)\n store i8 1, ptr %p";
    let switch = "switch i32 %n, label %a
          [ i32 0, label %b i32 1, label %c i32 2, label %d i32 3, label %e ]
        a: ret void\n b: ret void\n c: ret void\n d: ret void\n e:";
    // The text is there either with the attribute or without it, but not both.
    for (attribute, body, text, is_wanted) in [
        ("noredzone", local, "-8(%rsp)", false),
        (r#""frame-pointer"="all""#, "", "movq %rsp,%rbp", true),
        (r#""frame-pointer"="reserved""#, "", "movq %rsp,%rbp", true),
        (r#""frame-pointer"="non-leaf""#, "notail call void @g()", "movq %rsp,%rbp", true),
        (r#""stackrealign""#, "notail call void @g()", "andq $-16,%rsp", true),
        ("alignstack(64)", "notail call void @g()", "andq $-64,%rsp", true),
        (r#""no-jump-tables"="true""#, switch, "jmp *", false),
        (r#""indirect-tls-seg-refs""#, thread_local, "%fs:0", true),
        (r#""implicit-section-name"="chosen""#, "", ".section \"chosen\"", true),
    ] {
        for (attribute, is_expected) in [(attribute, is_wanted), ("", !is_wanted)] {
            let ir = format!(
                "@t = thread_local global i8 0
                declare void @g()
                define void @f(i32 %n) {attribute} {{\n{body}\n ret void\n}}"
            );
            for code in assembly(&ir) {
                assert_eq!(
                    code.contains(text),
                    is_expected,
                    "`{text}` with `{attribute}` in\n{code}"
                );
            }
        }
    }
}

#[test]
fn a_leaf_leaves_its_callers_frame_pointer_alone() {
    let loads: String =
        (0..15).map(|index| format!("%v{index} = load volatile i64, ptr @g\n")).collect();
    let stores: String =
        (0..15).map(|index| format!("store volatile i64 %v{index}, ptr @g\n")).collect();
    let leaf = |mode| {
        assembly(&format!(
            r#"@g = global i64 0
            define void @f() "frame-pointer"="{mode}" {{ {loads} {stores} ret void }}"#
        ))
    };
    assert!(leaf("none")[1].contains("%rbp"));
    for code in leaf("non-leaf") {
        assert!(!code.contains("%rbp"), "{code}");
    }
}

#[test]
fn alignstack_places_a_byval_argument() {
    let ir = "define i64 @f(ptr byval(i64) %a, ptr byval(i64) alignstack(32) %b) {
          %second = load i64, ptr %b
          ret i64 %second
        }";
    let c = r#"struct words { long w[5]; }; long f(struct words);
        int main(void) { printf("%ld", f((struct words){ 0, 8, 16, 24, 32 })); }"#;
    check_with_c(ir, c, "32");
}

#[test]
fn nontemporal_stores_bypass_the_cache_where_they_can() {
    for (store, mnemonic) in [
        ("i32 7, ptr %p", "movnti"),
        ("ptr %p, ptr %p", "movnti"),
        ("<4 x i32> %v, ptr %p, align 16", "movntps"),
        ("<4 x i32> %v, ptr %p, align 4", "movups"),
        ("i8 7, ptr %p", "movb"),
        ("atomic i32 7, ptr %p release, align 4", "movl"),
    ] {
        let ir = format!(
            "define void @f(ptr %p, <4 x i32> %v) {{
              store {store}, !nontemporal !0
              ret void
            }}
            !0 = !{{i32 1}}"
        );
        for code in assembly(&ir) {
            assert!(
                code.contains(mnemonic) && code.contains("movnt") == mnemonic.starts_with("movnt"),
                "{code}"
            );
        }
    }
}

#[test]
fn an_absolute_symbol_does_not_move_with_the_code() {
    let ir = "@number = external hidden global i8, !absolute_symbol !0
        define i64 @get() { ret i64 ptrtoint (ptr @number to i64) }
        !0 = !{i64 0, i64 256}";
    let c = r#"__asm__(".globl number; number = 42"); long get(void);
        int main(void) { printf("%ld", get()); }"#;
    check_with_c(ir, c, "42");
}

#[test]
fn libraries_and_command_lines_are_recorded() {
    let ir = r#"declare i32 @helper()
        define i32 @main() {
          %status = call i32 @helper()
          ret i32 %status
        }
        !llvm.dependent-libraries = !{!0, !1}
        !llvm.commandline = !{!2}
        !0 = !{!"m"}
        !1 = !{!"helper"}
        !2 = !{!"cc -O2 main.c"}"#;
    let folder = Folder::new();
    folder
        .write("helper.c", "int helper(void) { return 0; }")
        .run("cc -c helper.c && ar rc libhelper.a helper.o");
    for options in configurations() {
        let recorded =
            folder.object("module", ir, &options).run("readelf -p .GCC.command.line module.o");
        assert!(recorded.contains("cc -O2 main.c"), "{recorded}");
        folder.run("cc module.o libhelper.a && ./a.out");
        if has_tool("ld.lld") {
            folder.run("cc -fuse-ld=lld -L. module.o && ./a.out");
        }
    }
}
