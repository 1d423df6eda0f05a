//! Data, symbols, sections and unwinding, in both formats.

use gepard_codegen::{Format, Options};
use object::{Object, ObjectSection, ObjectSymbol};

use crate::native::{Folder, check_against_clang, check_with_c, compile, configurations};

#[test]
fn initializers_have_the_layout_of_their_types() {
    check_with_c(
        r#"
        @record = global { i8, i32, [3 x i16], i128, x86_fp80, <3 x i8>, <10 x i1>, i24 } {
          i8 1, i32 2, [3 x i16] [i16 3, i16 undef, i16 5], i128 -2,
          x86_fp80 0xK3FFFC000000000000000, <3 x i8> <i8 6, i8 7, i8 8>,
          <10 x i1> <i1 1, i1 0, i1 1, i1 0, i1 0, i1 0, i1 0, i1 0, i1 0, i1 1>, i24 -3 }
        @text = private unnamed_addr constant [8 x i8] c"a\22\5C\0A1\FFz\00"
        @pointers = constant [2 x ptr] [
          ptr getelementptr (i8, ptr @text, i64 4), ptr getelementptr (i32, ptr @record, i64 1)]
        @distance = constant i32 trunc (
          i64 sub (i64 ptrtoint (ptr @text to i64), i64 ptrtoint (ptr @distance to i64)) to i32)
        @sparse = global <{ i8, [5000 x i8], i8 }> <{ i8 1, [5000 x i8] zeroinitializer, i8 9 }>"#,
        r#"
        extern struct {
          char a; int b; short c[3]; __int128 d; long double e; char f[4]; short g; int h;
        } record;
        extern void *const pointers[];
        extern const int distance;
        extern char sparse[];
        int main(void) {
          printf("%d %d %d %d ", record.a, record.b, record.c[0], record.c[2]);
          printf("%d %Lg ", record.d == -2, record.e);
          printf("%d %#x %#x ", record.f[2], record.g, record.h);
          printf("%c %d ", *(char *)pointers[0], *(int *)pointers[1]);
          printf("%.3s %d", (char *)&distance + distance, sparse[5001]);
        }"#,
        "1 2 3 5 1 1.5 8 0x205 0xfffffd 1 2 a\"\\ 9",
    );
}

#[test]
fn huge_zeros_take_no_room() {
    let ir = "@a = global [1099511627776 x i8] zeroinitializer
        @b = constant [1000000000 x i32] zeroinitializer";
    for options in configurations() {
        assert!(compile(ir, &options).unwrap().len() < 1000);
    }
}

#[test]
fn what_no_linker_can_do_is_refused() {
    let cases = [
        (
            "@a = global { i8, [4000000000 x i8] } { i8 1, [4000000000 x i8] zeroinitializer }",
            "more than 2 GiB",
        ),
        ("@a = global i32 1, section \".bss.a\"", "other than zeros"),
        (
            "@a = global i64 add (i64 ptrtoint (ptr @a to i64), i64 ptrtoint (ptr @a to i64))",
            "cannot compute",
        ),
        (
            "@b = external global i8
            @a = global i64 sub (i64 ptrtoint (ptr @a to i64), i64 ptrtoint (ptr @b to i64))",
            "difference",
        ),
    ];
    for (ir, cause) in cases {
        let message = compile(ir, &Options::default()).unwrap_err().to_string();
        assert!(message.contains("`a`") && message.contains(cause), "{message}");
    }
}

const SYMBOLS: &str = r#"
    $group = comdat any
    $other = comdat any
    @plain = global i32 1, align 64
    @weak = weak global i32 2
    @hidden = hidden constant i32 3
    @protected = protected global i32 0
    @tentative = common global [3 x i64] zeroinitializer, align 16
    @local = internal global ptr @optional
    @optional = extern_weak global i32
    @unused = external hidden global i32
    @group = linkonce_odr global i32 4, comdat
    @member = linkonce_odr constant ptr @group, comdat($other)
    @thread = thread_local global i32 5
    @thread_zero = thread_local global i32 0
    @in_section = constant i8 6, section "mine"
    @beside_it = global i8 7, section "mine"
    @kept = internal global i8 8
    @llvm.used = appending global [1 x ptr] [ptr @kept], section "llvm.metadata"
    @inside = alias i8, getelementptr (i8, ptr @plain, i64 2)
    @"odd alias" = alias i8, getelementptr (i8, ptr @"a b;c#d,(e)", i64 1)
    @"odd user" = internal global [3 x ptr] [ptr @"odd user", ptr @"odd import", ptr @"odd option"]
    @"odd import" = external global i8
    @"odd option" = extern_weak global i8
    @elsewhere = available_externally constant i32 9
    @"a b;c#d,(e)" = global ptr @"q\22uo\5Cte"
    @"q\22uo\5Cte" = global ptr @"1st"
    @"1st" = global ptr @"$money"
    @"$money" = global ptr @"caf\C3\A9"
    @"caf\C3\A9" = global ptr @rax
    @rax = global ptr @"line\0Abreak"
    @"line\0Abreak" = private global ptr @0
    @0 = private global ptr @"\01raw"
    @"\01raw" = global i8 0"#;

/// One line for each named symbol.
fn symbols(bytes: &[u8]) -> Vec<String> {
    let file = object::File::parse(bytes).unwrap();
    let mut lines = Vec::new();
    for symbol in file.symbols() {
        let name = symbol.name().unwrap();
        // The two formats give a group's own symbol different places, which nothing reads.
        if name.is_empty() || name == "other" {
            continue;
        }
        let mut line =
            format!("{name}: {:?} {}+{}", symbol.flags(), symbol.address(), symbol.size());
        if let Some(index) = symbol.section_index() {
            let section = file.section_by_index(index).unwrap();
            line +=
                &format!(" {} {:?} {}", section.name().unwrap(), section.flags(), section.align());
        }
        lines.push(line);
    }
    lines.sort();
    lines
}

#[test]
fn both_formats_define_the_same_symbols() {
    for data_sections in [false, true] {
        let [object, assembled] = [Format::Object, Format::Assembly].map(|format| {
            let options = Options { format, data_sections, ..Options::default() };
            symbols(&Folder::new().object("module", SYMBOLS, &options).read("module.o"))
        });
        assert_eq!(object, assembled);
        assert!(object.iter().any(|line| line.starts_with("raw:")));
        assert!(!object.iter().any(|line| line.contains("unused")));
    }
}

#[test]
fn code_reaches_symbols_with_odd_names() {
    let names = [
        "a b;c#d",
        "x,y",
        "(p)",
        "q\\22uo\\5Cte",
        "1st",
        "$money",
        "%rax",
        "rip",
        "a+b",
        "it's",
        "a:b",
        "*p",
        "{k}",
    ];
    // Each name gets a variable that holds 1, and a function that loads it, in each linkage.
    let mut definitions = String::new();
    let mut sum = String::from("%s0 = add i32 0, 0\n");
    let mut count = 0;
    for name in names {
        for linkage in ["", "private", "hidden"] {
            definitions += &format!(
                r#"@"{name}{linkage}" = {linkage} global i32 1
                define {linkage} i32 @"{name}{linkage}f"() {{
                  %v = load i32, ptr @"{name}{linkage}"
                  ret i32 %v
                }}
                "#
            );
            let next = count + 1;
            sum += &format!("%v{count} = call i32 @\"{name}{linkage}f\"()\n");
            sum += &format!("%s{next} = add i32 %s{count}, %v{count}\n");
            count = next;
        }
    }
    let ir = format!("{definitions}define i32 @sum() {{\n{sum}ret i32 %s{count}\n}}");
    let c = r#"int sum(void); int main(void) { printf("%d", sum()); }"#;
    check_with_c(&ir, c, &count.to_string());
}

#[test]
fn constructors_run_by_priority() {
    let mut ir = String::from(
        "declare i32 @putchar(i32)
        @llvm.global_ctors = appending global [3 x { i32, ptr, ptr }] [
          { i32, ptr, ptr } { i32 65535, ptr @c, ptr null },
          { i32, ptr, ptr } { i32 1000, ptr @b, ptr null },
          { i32, ptr, ptr } { i32 200, ptr @a, ptr null }]
        @llvm.global_dtors = appending global [1 x { i32, ptr, ptr }] [
          { i32, ptr, ptr } { i32 65535, ptr @d, ptr null }]\n",
    );
    for name in 'a'..='d' {
        ir += &format!(
            "define internal void @{name}() {{\ncall i32 @putchar(i32 {})\nret void\n}}\n",
            name as u8
        );
    }
    check_with_c(&ir, "int main(void) { putchar('-'); }", "abc-d");
}

#[test]
fn a_shared_library_reaches_its_symbols_and_thread_locals() {
    let ir = "
        @dynamic = thread_local global i32 1
        @own = internal thread_local(localdynamic) global i32 20
        @initial = thread_local(initialexec) global i32 300
        @promised = dso_local global i32 4000
        define dso_local i32 @helper() {
          %v = load i32, ptr @promised
          ret i32 %v
        }
        define i32 @overridden() { ret i32 0 }
        define i32 @sum() {
          %a = load i32, ptr @dynamic
          %b = load i32, ptr @own
          %c = load i32, ptr @initial
          %d = call i32 @helper()
          %e = call i32 @overridden()
          %ab = add i32 %a, %b
          %cd = add i32 %c, %d
          %abcd = add i32 %ab, %cd
          %all = add i32 %abcd, %e
          ret i32 %all
        }";
    let folder = Folder::new();
    let main = r#"#include <stdio.h>
        int sum(void);
        int overridden(void) { return 50000; }
        int main(void) { printf("%d", sum()); }"#;
    folder.write("main.c", main);
    for options in configurations() {
        folder.object("module", ir, &options).run("cc -shared module.o -o libmodule.so");
        assert_eq!(folder.run("cc main.c ./libmodule.so && ./a.out"), "54321");
        assert_eq!(folder.run("cc main.c module.o -Wl,-z,muldefs -o linked && ./linked"), "54321");
    }
}

#[test]
fn the_linker_drops_unused_sections_but_not_retained_ones() {
    let ir = r#"
        @llvm.used = appending global [1 x ptr] [ptr @kept], section "llvm.metadata"
        @kept = internal global i8 1
        @spare = global i8 2
        define void @unused() { ret void }
        define i32 @main() { ret i32 0 }"#;
    for options in configurations() {
        let options = Options { function_sections: true, data_sections: true, ..options };
        let listed = Folder::new()
            .object("module", ir, &options)
            .run("cc module.o -Wl,--gc-sections && ./a.out && nm a.out");
        assert!(
            listed.contains(" kept") && !listed.contains(" spare") && !listed.contains(" unused"),
            "{listed}"
        );
    }
}

#[test]
fn branch_tracking_is_honoured_and_declared() {
    let ir = r#"
        define void @f() { ret void }
        !llvm.module.flags = !{!0, !1}
        !0 = !{i32 8, !"cf-protection-branch", i32 1}
        !1 = !{i32 8, !"cf-protection-return", i32 1}"#;
    for options in configurations() {
        let shown = Folder::new()
            .object("module", ir, &options)
            .run("readelf -n module.o && objdump -d module.o");
        assert!(shown.contains("IBT, SHSTK") && shown.contains("endbr64"), "{shown}");
    }
}

#[test]
fn branches_of_every_length_reach_their_targets() {
    // Each branch jumps over the next, so making one long pushes the one before it out of reach.
    let mut ir = String::from("define i32 @f(i32 %n, ptr %p) {\nbr label %b0\n");
    for block in 0..100 {
        let stores = format!("store volatile i32 {block}, ptr %p\n").repeat(8 + block % 4);
        let next = block + 1;
        let after_next = (block + 2).min(100);
        ir += &format!(
            "b{block}:
              {stores}
              %c{block} = icmp ult i32 %n, {block}
              br i1 %c{block}, label %b{after_next}, label %b{next}\n"
        );
    }
    ir += "b100:\n%v = load i32, ptr %p\nret i32 %v\n}";
    check_with_c(
        &ir,
        "int f(int, int *); int main(void) { int x; printf(\"%d %d\", f(0, &x), f(1, &x)); }",
        "99 98",
    );
}

#[test]
fn exceptions_reach_the_right_handlers() {
    check_against_clang("exceptions.cpp", include_str!("programs/exceptions.cpp"), "-std=c++14");
}

#[test]
fn a_function_that_is_only_available_may_be_in_a_shared_library() {
    let ir = "define available_externally dso_local i32 @puts(ptr %text) { ret i32 0 }
        define ptr @printer() { ret ptr @puts }";
    check_with_c(
        ir,
        r#"int (*printer(void))(const char *); int main(void) { printer()("found"); }"#,
        "found\n",
    );
}
