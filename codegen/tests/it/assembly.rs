//! Inline and module assembly, and the intrinsics that stand for single instructions.

use gepard_codegen::{Compiler, Error, Format, Options, join_with_warnings, needs_assembler};

use crate::native::{Folder, check_against_clang, check_with_c, compile, configurations, has_tool};

const USUAL: &str = include_str!("programs/usual_assembly.c");

#[test]
fn the_usual_snippets_work() {
    check_against_clang("usual.c", USUAL, "");
}

#[test]
fn the_usual_snippets_need_no_assembler() {
    if has_tool("clang-22") {
        let object =
            compile(&Folder::new().clang("usual.c", USUAL, "-O2"), &Options::default()).unwrap();
        // GNU as starts every object with these three sections, whether it needs them or not.
        assert!(!object.windows(6).any(|name| name == b"\0.bss\0"));
    }
}

#[test]
fn operands_may_be_in_the_registers_of_avx512() {
    if !is_x86_feature_detected!("avx512vl") {
        eprintln!("skipped: the processor lacks AVX-512");
        return;
    }
    for flags in ["-mavx512f", "-march=x86-64-v4"] {
        check_against_clang("evex.c", include_str!("programs/evex_assembly.c"), flags);
    }
}

#[test]
fn intel_syntax_and_dialect_alternatives() {
    check_with_c(
        r#"
        @factor = dso_local global i64 3
        define i64 @f(i64 %x, ptr %p) {
          %a = call i64 asm inteldialect
              "lea $0, [$1 + $1*2 + $$4] // triple\0Aadd $0, qword ptr $2",
              "=&r,r,*m"(i64 %x, ptr elementtype(i64) %p)
          %b = call i64 asm inteldialect
              "imul $0, qword ptr [rip + ${2:c}]\0A$(addq $3, $0$|add $0, $3$)",
              "=r,0,i,i"(i64 %a, ptr @factor, i64 5)
          ret i64 %b
        }"#,
        "long f(long, long *); int main(void) { long cell = 100; printf(\"%ld\", f(2, &cell)); }",
        "335",
    );
}

#[test]
fn unknown_assembly_goes_through_gnu_as_beside_encoded_functions() {
    let source = r#"
        #include <cstdio>
        asm(".text\n.globl seven\nseven: mov $7, %eax\nret");
        extern "C" int seven();
        thread_local int counter = 3;
        __attribute__((noinline)) static int odd(int x) {
          asm(".pushsection .rodata\n5: .long 30\n.popsection\n"
              ".rept 2\nadd 5b(%%rip), %0\n.endr" : "+r"(x));
          if (x > 60) throw x;
          return x;
        }
        __attribute__((noinline)) int pick(int x) {
          switch (x) {
            case 1: return odd(1);
            case 2: return seven();
            case 3: return counter++;
            case 4: return odd(0);
            case 5: return puts("five");
          }
          return x * 1.5;
        }
        int main() {
          for (int x = 1; x < 7; x++) {
            try { printf("%d\n", pick(x)); } catch (int thrown) { printf("caught %d\n", thrown); }
          }
        }"#;
    check_against_clang("mixed.cpp", source, "-g -fPIC");
}

#[test]
fn faults_are_reported_with_their_text() {
    let cases = [
        ("frobnicate %rax", "frobnicate %rax"),
        ("nop $3", "an operand does not exist in `nop $3`"),
    ];
    for (template, expected) in cases {
        let ir = with_assembly("", template, "", "");
        let message = compile(&ir, &Options::default()).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn target_intrinsics_compute_what_clangs_code_does() {
    if !is_x86_feature_detected!("avx2")
        || !is_x86_feature_detected!("bmi2")
        || !is_x86_feature_detected!("aes")
    {
        return;
    }
    let sha = if is_x86_feature_detected!("sha") { "-msha" } else { "" };
    for processor in ["x86-64-v2", "x86-64-v3"] {
        let flags = format!("-march={processor} -maes -mpclmul {sha}");
        check_against_clang("intrinsics.c", include_str!("programs/intrinsics.c"), &flags);
    }
}

#[test]
fn labels_may_be_arguments_as_in_llvm_14() {
    let ir = r#"define i32 @pick(i32 %x) {
          %y = callbr i32 asm "cmpl $$1, $0; je ${2:l}; jg ${3:l}", "=r,0,i,i,~{flags}"(i32 %x,
              i8* blockaddress(@pick, %one), i8* blockaddress(@pick, %more))
              to label %less [label %one, label %more]
        less:
          ret i32 %y
        one:
          ret i32 10
        more:
          ret i32 20
        }"#;
    check_with_c(
        ir,
        r#"int pick(int); int main(void) { printf("%d %d %d", pick(-3), pick(1), pick(2)); }"#,
        "-3 10 20",
    );
}

#[test]
fn a_clobbered_frame_pointer_is_restored() {
    let ir = r#"define i64 @keep(i64 %x) "frame-pointer"="all" {
          %slot = alloca i64
          store volatile i64 %x, ptr %slot
          call void asm sideeffect "xorl %ebp, %ebp; incq $0",
              "=*m,~{rbp},~{flags}"(ptr elementtype(i64) %slot)
          %r = load volatile i64, ptr %slot
          ret i64 %r
        }"#;
    check_with_c(ir, r#"long keep(long); int main(void) { printf("%ld", keep(4)); }"#, "5");
}

#[test]
fn avx512_intrinsics_agree_with_scalar_code() {
    if !has_tool("clang-22")
        || !is_x86_feature_detected!("avx512vbmi2")
        || !is_x86_feature_detected!("vaes")
        || !is_x86_feature_detected!("vpclmulqdq")
    {
        return;
    }
    let folder = Folder::new();
    for options in configurations() {
        // LLVM's passes fold some of the intrinsics away, and give others constant operands.
        let level = if options.optimize { "-O1" } else { "-O0" };
        let flags = format!("-march=icelake-server {level} -fno-vectorize -fno-slp-vectorize");
        let ir = folder.clang("avx512.c", include_str!("programs/avx512.c"), &flags);
        assert_eq!(
            folder.object("module", &ir, &options).run("cc module.o && ./a.out"),
            "done\n",
            "{options:?}"
        );
    }
}

/// A function with one piece of assembly.
fn with_assembly(dialect: &str, template: &str, constraints: &str, arguments: &str) -> String {
    format!(
        r#"define void @f() {{
          call void asm sideeffect {dialect} "{template}", "{constraints}"({arguments})
          ret void
        }}"#
    )
}

fn as_text(ir: &str) -> Result<String, Error> {
    compile(ir, &Options { format: Format::Assembly, ..Options::default() })
        .map(|text| String::from_utf8(text).unwrap())
}

#[test]
fn a_constant_is_an_immediate_only_within_the_range_of_its_letter() {
    // The letter, a constant that it takes and how that is printed, and one that it does not take.
    let cases = [
        ("I", "i32 31", "31", "i32 32"),
        ("I", "i8 0", "0", "i8 -1"),
        ("J", "i64 63", "63", "i64 64"),
        ("K", "i32 -128", "-128", "i32 128"),
        ("K", "i8 200", "-56", "i16 200"),
        ("L", "i32 65535", "65535", "i32 256"),
        ("L", "i32 -1", "4294967295", "i64 -1"),
        ("M", "i32 3", "3", "i32 4"),
        ("N", "i8 200", "200", "i16 1016"),
        ("N", "i16 255", "255", "i16 -1"),
        ("O", "i32 127", "127", "i32 128"),
        ("e", "i64 -2147483648", "-2147483648", "i64 2147483648"),
        ("Z", "i64 4294967295", "4294967295", "i64 -1"),
        ("IK", "i32 -5", "-5", "i32 200"),
        ("n", "ptr inttoptr (i64 4096 to ptr)", "4096", "ptr @f"),
        ("s", "ptr @f", "f", "i32 1"),
    ];
    for (letter, inside, printed, outside) in cases {
        let compiled = |constraint: &str, argument| {
            as_text(&with_assembly("", "use $0.", constraint, argument))
        };
        assert!(
            compiled(letter, inside).unwrap().contains(&format!("use ${printed}.")),
            "{letter} {inside}"
        );
        let message = compiled(letter, outside).unwrap_err().to_string();
        assert!(
            message.contains(&format!("out of range for the constraint `{letter}`")),
            "{message}"
        );
        for constraint in [format!("{letter}{{dx}}"), format!("{letter}|r")] {
            assert!(
                compiled(&constraint, outside).unwrap().contains("use %"),
                "{constraint} {outside}"
            );
        }
    }
}

#[test]
fn operands_that_are_hard_to_place_work() {
    check_against_clang("constraints.c", include_str!("programs/constraints.c"), "");
}

#[test]
fn a_memory_operand_keeps_its_segment() {
    // The thread's control block starts with its own address.
    let ir = r#"define ptr @f() {
          %own = call ptr asm "movq $1, $0", "=r,*m"(ptr addrspace(257) elementtype(ptr) null)
          ret ptr %own
        }"#;
    check_with_c(
        ir,
        r#"void *f(void); int main(void) { printf("%d", f() == __builtin_thread_pointer()); }"#,
        "1",
    );
}

#[test]
fn blocks_are_copied_and_filled_behind_a_segment() {
    let ir = "define void @f(ptr addrspace(257) %text, ptr %copy, i64 %none) {
          call void @llvm.memcpy.p257.p0.i64(ptr addrspace(257) %text, ptr %copy, i64 12, i1 false)
          call void @llvm.memset.p257.i64(ptr addrspace(257) %text, i8 45, i64 3, i1 false)
          call void @llvm.memset.p257.i64(ptr addrspace(257) %text, i8 0, i64 %none, i1 false)
          call void @llvm.memcpy.p0.p257.i64(ptr %copy, ptr addrspace(257) %text, i64 2, i1 true)
          ret void
        }";
    let main = r#"void f(long, char *, long); __thread char text[16];
        int main(void) {
          char copy[] = "abcdefghijklmno";
          f((long)text - (long)__builtin_thread_pointer(), copy, 0);
          printf("%s %s", text, copy);
        }"#;
    check_with_c(ir, main, "---defghijkl --cdefghijklmno");
}

#[test]
fn x87_operands_that_make_no_stack_are_refused() {
    let cases = [
        ("{st(1)}", "double 1.0", "the inputs on the x87 stack"),
        ("{st},{st(1)},~{st(1)}", "double 1.0, double 2.0", "the popped inputs on the x87 stack"),
        ("{st},{st}", "double 1.0, double 2.0", "the same x87 register"),
        ("f", "i64 1", "not a floating-point number"),
    ];
    for (constraints, arguments, expected) in cases {
        let message =
            as_text(&with_assembly("", "", constraints, arguments)).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn intel_syntax_has_numbers_with_a_radix_suffix() {
    let template = "1: use 10h, 0Fh, 0b1h, 101b, 11y, 17o, 17q, 10d, 10t, \
        0x1b, 0b11, 1b, a10h, \\2210h\\22; jmp 10b";
    let text = as_text(&with_assembly("inteldialect", template, "", "")).unwrap();
    assert!(
        text.contains(
            "use 16, 15, 177, 5, 3, 15, 15, 10, 10, 0x1b, 0b11, 1b, a10h, \"10h\"; jmp 10b"
        ),
        "{text}"
    );
}

#[test]
fn a_snippet_may_leave_intel_syntax_chosen() {
    let ir = r#"define i32 @f(i32 %x) {
          call void asm sideeffect ".intel_syntax noprefix", ""()
          ret i32 %x
        }"#;
    check_with_c(ir, r#"int f(int); int main(void) { printf("%d", f(4)); }"#, "4");
}

#[test]
fn aliases_and_short_forms_assemble_as_in_gnu_as() {
    let att = "shll %eax; sall %ecx; sarq (%rdi); xchgl (%rdi), %eax; imull $$3, %eax; int $$3; \
        movq $$0x123456789, %rax; push %rax; pop %rax; pushf; popf; setnle %al; cmovzl %ecx, %eax; \
        lock; decl 4*2-1(%rdi,%rcx); lock addw $$1, %fs:8; rep stosb; .byte -128, 255; .p2align 3; \
        1: jnz 1b; jmp 2f; 2: callq *%rax; retq";
    let intel = "movzx eax, byte ptr [rdi + rcx]; movsx rax, cx; movsxd rax, ecx; cdq; cqo; cdqe; \
        crc32 eax, cl; lea rax, [4*rcx + rdi - 10h]; mov rax, qword ptr fs:[0]; call rax";
    for (dialect, template) in [("", att), ("inteldialect", intel)] {
        let ir = with_assembly(dialect, template, "", "");
        let mut module = gepard_ir::parse(&ir).unwrap();
        let (mut functions, cx) = module.functions_mut();
        let options = Options::default();
        let compiled = [Compiler::new(options).compile(functions[0], cx).unwrap()];
        assert!(!needs_assembler(cx, &compiled, &options), "{template}");

        let [ours, theirs] = [Format::Object, Format::Assembly].map(|format| {
            let options = Options { format, ..options };
            Folder::new().object("module", &ir, &options).run("objdump -d module.o")
        });
        assert_eq!(ours, theirs);
    }
}

#[test]
fn what_an_assembler_would_diagnose_is_left_to_gnu_as() {
    let templates = [
        "movl %eax,",
        "movl (), %eax",
        "add $$0xffffffff, (%rax)",
        "movb $$256, %al",
        "addq $$0x80000000, %rax",
        "shll $$256, %eax",
        "crc32 (%rax), %ecx",
        ".byte 256",
        ".byte -256",
        "twice${:uid}: twice${:uid}: nop; twice${:uid}:",
    ];
    for template in templates {
        let mut module = gepard_ir::parse(with_assembly("", template, "", "")).unwrap();
        let (mut functions, cx) = module.functions_mut();
        let options = Options::default();
        let compiled = [Compiler::new(options).compile(functions[0], cx).unwrap()];
        // Either an error or a warning will do.
        if let Ok((_, warnings)) = join_with_warnings(cx, &compiled, &options, &[]) {
            assert!(!warnings.is_empty(), "{template}");
        }
    }
}
