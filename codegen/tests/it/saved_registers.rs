//! Which registers a function leaves as they were, clears, or shows to an unwinder.

use gepard_codegen::{Format, Options};

use crate::native::{check_against_clang, check_with_c, compile};

/// `report(f)` fills the registers with ones, calls `f`, and prints those that are not so any
/// more. `scramble` overwrites all that the C convention allows.
const REPORT: &str = r#"
    #define GENERAL "rax,rcx,rdx,rsi,rdi,r8,r9,r10,r11"
    #define VECTORS "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
    long after[9 + 2 * 16];
    void probe(void (*)(void));
    __asm__(".text; .globl scramble; scramble:\n"
            ".irp r," GENERAL "\n mov $5, %\\r\n .endr\n"
            ".irp n," VECTORS "\n movq %rax, %xmm\\n\n .endr\n ret\n"
            "probe: push %rbx; sub $32, %rsp; mov %rdi, %rbx\n"
            ".irp r," GENERAL "\n mov $-1, %\\r\n .endr\n"
            ".irp n," VECTORS "\n pcmpeqd %xmm\\n, %xmm\\n\n .endr\n"
            "call *%rbx; lea after(%rip), %rbx\n"
            ".irp r," GENERAL "\n mov %\\r, (%rbx); add $8, %rbx\n .endr\n"
            ".irp n," VECTORS "\n movups %xmm\\n, (%rbx); add $16, %rbx\n .endr\n"
            "add $32, %rsp; pop %rbx; ret");
    static void report(void (*f)(void)) {
      const char *names[] = {"ax", "cx", "dx", "si", "di", "r8", "r9", "r10", "r11"};
      probe(f);
      for (int i = 0; i < 9; i++)
        if (after[i] != -1) printf("%s%s ", names[i], after[i] ? "" : "=0");
      int changed = 0, cleared = 0;
      for (int i = 0; i < 16; i++) {
        changed |= ((after[9 + 2 * i] & after[10 + 2 * i]) != -1) << i;
        cleared |= !(after[9 + 2 * i] | after[10 + 2 * i]) << i;
      }
      printf("xmm %x, cleared %x\n", changed, cleared);
    }"#;

/// Runs `report` on a function for each definition, in which `@f` stands for its name.
fn check_reports(definitions: &[String], expected: &str) {
    let mut ir = String::from("declare void @scramble()\n");
    let mut calls = String::new();
    for (number, definition) in definitions.iter().enumerate() {
        ir += &format!("define {}\n", definition.replace("@f(", &format!("@f{number}(")));
        calls += &format!("void f{number}(void); report(f{number});");
    }
    check_with_c(&ir, &format!("{REPORT} int main(void) {{ {calls} }}"), expected);
}

#[test]
fn each_convention_keeps_its_registers() {
    let plain = "{ call void @scramble()\n ret void }";
    let realigned = "{ %fixed = alloca i8, align 64\n store volatile i8 0, ptr %fixed
        br label %on\n on: %dynamic = alloca i8, i64 9\n store volatile i8 0, ptr %dynamic
        call void @scramble()\n ret void }";
    let probed = "{ %large = alloca [99999 x i8]\n store volatile i8 0, ptr %large\n ret void }";
    check_reports(
        &[
            format!("win64cc void @f() {plain}"),
            format!("win64cc void @f() {realigned}"),
            format!("preserve_allcc void @f() {plain}"),
            format!(r#"void @f() "no_caller_saved_registers" {plain}"#),
            format!(r#"void @f() "no_caller_saved_registers" "probe-stack"="inline-asm" {probed}"#),
        ],
        "ax cx dx r8 r9 r10 r11 xmm 3f, cleared 0\n\
         ax cx dx r8 r9 r10 r11 xmm 3f, cleared 0\n\
         r11 xmm 0, cleared 0\n\
         xmm 0, cleared 0\n\
         xmm 0, cleared 0\n",
    );
}

#[test]
fn each_mode_of_zero_call_used_regs_clears_its_registers() {
    let modes = [
        "used-gpr-arg",
        "used-gpr",
        "used-arg",
        "used",
        "all-gpr-arg",
        "all-gpr",
        "all-arg",
        "all",
    ];
    let definitions = modes.map(|mode| {
        format!(
            r#"i32 @f() "zero-call-used-regs"="{mode}" {{
                 call void asm sideeffect "", "~{{rsi}},~{{r10}},~{{xmm1}},~{{xmm9}}"()
                 ret i32 7
               }}"#
        )
    });
    check_reports(
        &definitions,
        "ax si=0 xmm 0, cleared 0\n\
         ax si=0 r10=0 xmm 0, cleared 0\n\
         ax si=0 xmm 2, cleared 2\n\
         ax si=0 r10=0 xmm 202, cleared 202\n\
         ax cx=0 dx=0 si=0 di=0 r8=0 r9=0 xmm 0, cleared 0\n\
         ax cx=0 dx=0 si=0 di=0 r8=0 r9=0 r10=0 r11=0 xmm 0, cleared 0\n\
         ax cx=0 dx=0 si=0 di=0 r8=0 r9=0 xmm ff, cleared ff\n\
         ax cx=0 dx=0 si=0 di=0 r8=0 r9=0 r10=0 r11=0 xmm ffff, cleared ffff\n",
    );
}

#[test]
fn clearing_spares_results_and_the_arguments_of_a_tail_call() {
    let ir = r#"
        define x86_fp80 @half(double %x, ptr %next) "zero-call-used-regs"="all" {
          %long = fpext double %x to x86_fp80
          %r = fmul x86_fp80 %long, 0xK3FFE8000000000000000
          ret x86_fp80 %r
        }
        define void @forward(double %x, ptr %format, ptr %next) "zero-call-used-regs"="all" {
          call i32 (ptr, ...) %next(ptr %format, double %x)
          ret void
        }"#;
    let c = r#"long double half(double); void forward(double, const char *, void *);
        int main(void) { forward(half(5), "%g", printf); }"#;
    check_with_c(ir, c, "2.5");
}

#[test]
fn a_caller_relies_on_no_more_than_is_preserved() {
    let source = r#"
        extern "C" int printf(const char *, ...);
        #define APART __attribute__((noinline))
        typedef double four __attribute__((vector_size(32)));
        volatile long one = 1;
        APART static void scramble() { asm volatile("vzeroall"); }
        APART __attribute__((ms_abi)) static long windows(long x) { printf("."); scramble(); return x + one; }
        APART __attribute__((preserve_all)) static void careful() { printf("."); one = one; }
        APART __attribute__((ms_abi)) static double sum(int count, ...) {
          __builtin_ms_va_list list;
          __builtin_ms_va_start(list, count);
          double total = 0;
          while (count--) total += __builtin_va_arg(list, double);
          return total;
        }
        int main() {
          four wide = four{1, 2, 3, 4} * (double)one;
          long a = one * 3, b = windows(a);
          careful();
          wide += wide;
          long c = windows(b);
          printf("%g %g %ld %ld %ld %g\n", wide[0], wide[3], a, b, c, sum(5, 1., 2., 3., 4., wide[2]));
        }"#;
    if is_x86_feature_detected!("avx") {
        check_against_clang("main.cpp", source, "-mavx");
    }
}

#[test]
fn the_unwind_table_says_where_vector_registers_are_saved() {
    let ir =
        r#"define win64cc void @f() { call void asm "", "~{rsi},~{xmm6},~{xmm7}"() ret void }"#;
    let options = Options { optimize: true, format: Format::Assembly, ..Options::default() };
    let text = String::from_utf8(compile(ir, &options).unwrap()).unwrap();
    let frame: Vec<_> =
        text.lines().filter(|it| it.contains("%") || it.contains("offset")).collect();
    insta::assert_snapshot!(frame.join("\n"), @"
    pushq %rsi
    .cfi_def_cfa_offset 16
    subq $32,%rsp
    .cfi_def_cfa_offset 48
    movups %xmm6,16(%rsp)
    movups %xmm7,(%rsp)
    .cfi_offset %rsi,-16
    .cfi_offset %xmm6,-32
    .cfi_offset %xmm7,-48
    movups 16(%rsp),%xmm6
    movups (%rsp),%xmm7
    addq $32,%rsp
    .cfi_def_cfa_offset 16
    popq %rsi
    .cfi_def_cfa_offset 8
    ");
}

#[test]
fn saving_and_clearing_need_only_the_foundation_of_avx512() {
    let ir = r#"
        declare void @g()
        define void @saves() #0 "no_caller_saved_registers" { call void @g() ret void }
        define void @clears() #0 "zero-call-used-regs"="all" { ret void }
        attributes #0 = { "target-features"="+avx512f" }"#;
    let options = Options { optimize: true, format: Format::Assembly, ..Options::default() };
    let text = String::from_utf8(compile(ir, &options).unwrap()).unwrap();
    for wanted in ["vmovups %zmm31,", "kmovw %k7,", "vpxord %zmm31,%zmm31,%zmm31", "kxorw %k7,"] {
        assert!(text.contains(wanted), "{wanted}: {text}");
    }
}

#[test]
fn eh_return_installs_what_the_unwinder_stored_in_its_frame() {
    let ir = "
        declare void @edit(ptr)
        define i64 @leave(ptr %handler) {
          call void @llvm.eh.unwind.init()
          %cfa = call ptr @llvm.eh.dwarf.cfa(i32 0)
          call void @edit(ptr %cfa)
          %stays = icmp eq ptr %handler, null
          br i1 %stays, label %return, label %unwind
        return:
          ret i64 1
        unwind:
          call void @llvm.eh.return.i64(i64 16, ptr %handler)
          unreachable
        }";
    // `edit` finds the saved `rax`, `rdx` and `r13` by their values, and adds one to each.
    let c = r#"long leave(void *), enter(void);
        void edit(long *cfa) { for (int i = -9; i < 0; i++) cfa[i] += cfa[i] == 0x5eed; }
        __asm__(".text; enter: push %r13; sub $16, %rsp\n"
                "mov $0x5eed, %eax; mov %rax, %rdx; mov %rax, %r13\n"
                "lea 1f(%rip), %rdi; call leave; ud2\n"
                "1: add %rdx, %rax; add %r13, %rax; pop %r13; ret");
        int main(void) { printf("%ld %ld", leave(0), enter() - 3 * 0x5eed); }"#;
    check_with_c(ir, c, "1 3");
}
