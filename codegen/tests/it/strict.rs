//! Strict floating point: the code for it, and what the fuzzer cannot learn from clang's build.

use gepard_codegen::Options;
use insta::assert_snapshot;

use crate::native::{Folder, compile, configurations};
use crate::selection::assembly;

/// Spells out the shorthand of these tests: `@strict.` for the prefix of the constrained intrinsics,
/// `DYNAMIC` and `STRICT` for their last arguments, and `if olt` for a predicate.
fn expand(ir: &str) -> String {
    let mut ir = ir
        .replace("@strict.", "@llvm.experimental.constrained.")
        .replace("DYNAMIC", r#"metadata !"round.dynamic", STRICT"#)
        .replace("STRICT", r#"metadata !"fpexcept.strict""#);
    for predicate in ["olt", "oeq"] {
        ir = ir.replace(&format!("if {predicate}"), &format!(r#"metadata !"{predicate}""#));
    }
    ir
}

/// Links a module with a C program and the mathematical library in every configuration, and checks
/// what they print.
fn check_with_libm(ir: &str, c: &str, expected: &str) {
    let folder = Folder::new();
    let headers = "#define _GNU_SOURCE\n#include <fenv.h>\n#include <stdio.h>";
    folder.write("main.c", format!("{headers}\n{c}")).run("cc -c main.c");
    for options in configurations() {
        let printed =
            folder.object("module", &expand(ir), &options).run("cc main.o module.o -lm && ./a.out");
        assert_eq!(printed, expected, "{options:?}");
    }
}

#[test]
fn an_operation_costs_what_the_ordinary_one_does_and_runs_even_if_unused() {
    assert_snapshot!(assembly(&expand("
        define double @folds_loads(double %x, ptr %p, ptr %q) strictfp {
          %a = load double, ptr %p
          %b = load double, ptr %q
          %product = call double @strict.fmul.f64(double %x, double %a, DYNAMIC)
          %sum = call double @strict.fadd.f64(double %product, double %b, DYNAMIC)
          ret double %sum
        }
        define void @unused(float %a, float %b, <4 x float> %v) strictfp {
          %less = call i1 @strict.fcmps.f32(float %a, float %b, if olt, STRICT)
          %quotient = call float @strict.fdiv.f32(float %a, float %b, DYNAMIC)
          %roots = call <4 x float> @strict.sqrt.v4f32(<4 x float> %v, DYNAMIC)
          ret void
        }")), @r"
    folds_loads: mulsd (%rdi),%xmm0; addsd (%rsi),%xmm0; ret;
    unused: xorl %eax,%eax; comiss %xmm0,%xmm1; seta %al; divss %xmm1,%xmm0; sqrtps %xmm2,%xmm0; ret;
    ");
}

#[test]
fn a_comparison_signals_as_asked_and_stays_before_a_call() {
    assert_snapshot!(assembly(&expand("
        declare void @clear_exceptions()
        define double @signaling(double %a, double %b) strictfp {
          %less = call i1 @strict.fcmps.f64(double %a, double %b, if olt, STRICT)
          %least = select i1 %less, double %a, double %b
          ret double %least
        }
        define double @quiet(double %a, double %b) strictfp {
          %less = call i1 @strict.fcmp.f64(double %a, double %b, if olt, STRICT)
          %least = select i1 %less, double %a, double %b
          ret double %least
        }
        define i32 @before_a_call(double %a, double %b) strictfp nounwind {
          %less = call i1 @strict.fcmps.f64(double %a, double %b, if olt, STRICT)
          call void @clear_exceptions() strictfp
          %chosen = select i1 %less, i32 3, i32 20
          ret i32 %chosen
        }")), @r"
    signaling: minsd %xmm1,%xmm0; ret;
    quiet: movq %xmm0,%rax; movq %xmm1,%rcx; ucomisd %xmm0,%xmm1; cmovaq %rax,%rcx; movq %rcx,%xmm0; ret;
    before_a_call: pushq %rbx; xorl %ebx,%ebx; comisd %xmm0,%xmm1; seta %bl; call clear_exceptions@PLT; movl $20,%eax; movl $3,%ecx; testb $1,%bl; cmovnel %ecx,%eax; popq %rbx; ret;
    ");
}

#[test]
fn a_strict_test_for_nan_makes_no_comparison_of_floats() {
    let compares = |attribute: &str| {
        let ir = format!(
            "define i1 @f(double %x) {attribute} {{
               %is_nan = call i1 @llvm.is.fpclass.f64(double %x, i32 3) {attribute}
               ret i1 %is_nan
             }}"
        );
        assembly(&ir).contains("ucomisd")
    };
    assert!(compares(""));
    assert!(!compares("strictfp"));
}

#[test]
fn vector_instructions_serve_only_without_padding_and_if_they_signal_alike() {
    let uses = |mnemonic: &str, features: &str, lanes: u32, intrinsic: &str| {
        let (ty, mask) = (format!("<{lanes} x float>"), format!("<{lanes} x i1>"));
        let ir = format!(
            r#"define {mask} @f({ty} %a, {ty} %b) strictfp "target-features"="{features}" {{
                 %r = call {mask} @strict.{intrinsic}.v{lanes}f32({ty} %a, {ty} %b, if olt, STRICT)
                 ret {mask} %r
               }}"#
        );
        assembly(&expand(&ir)).contains(mnemonic)
    };
    assert!(uses(" cmpps $1,", "", 4, "fcmps"));
    assert!(uses(" comiss ", "", 3, "fcmps"));
    assert!(uses(" ucomiss ", "", 4, "fcmp"));
    assert!(uses(" vcmpps $1,", "+avx", 4, "fcmps"));
    assert!(uses(" vcmpps $17,", "+avx", 4, "fcmp"));
}

#[test]
fn every_format_has_quiet_and_signaling_comparisons() {
    let mut ir = String::new();
    let mut table = Vec::new();
    for (ty, suffix, nan) in [
        ("half", "f16", "0xH7E00"),
        ("bfloat", "bf16", "0xR7FC0"),
        ("double", "f64", "0x7FF8000000000000"),
        ("x86_fp80", "f80", "0xK7FFFC000000000000000"),
        ("fp128", "f128", "0xL00000000000000007FFF800000000000"),
    ] {
        for (intrinsic, predicate) in
            [("fcmp", "olt"), ("fcmp", "oeq"), ("fcmps", "olt"), ("fcmps", "oeq")]
        {
            let name = format!("@{intrinsic}.{predicate}.{suffix}");
            ir += &format!(
                "define zeroext i1 {name}() strictfp {{
                   %r = call i1 @strict.{intrinsic}.{suffix}({ty} {nan}, {ty} {nan}, if {predicate}, STRICT)
                   ret i1 %r
                 }}\n"
            );
            table.push(format!("ptr {name}"));
        }
    }
    ir += &format!("@tests = constant [20 x ptr] [{}]", table.join(", "));
    let main = r#"
        extern _Bool (*tests[20])(void);
        int main(void) {
          for (int i = 0; i < 20; i++) {
            feclearexcept(FE_ALL_EXCEPT);
            _Bool holds = tests[i]();
            printf("%s", holds ? "true" : fetestexcept(FE_INVALID) ? "signals " : "quiet ");
          }
        }"#;
    check_with_libm(&ir, main, &"quiet quiet signals signals ".repeat(5));
}

#[test]
fn unsigned_zero_stays_positive_and_a_minimum_is_never_a_signaling_nan() {
    let ir = "
        define void @convert(ptr %p) strictfp {
          %words = load <4 x i32>, ptr %p, align 4
          %floats = call <4 x double> @strict.uitofp.v4f64.v4i32(<4 x i32> %words, DYNAMIC)
          store <4 x double> %floats, ptr %p, align 8
          ret void
        }
        define double @least(double %a, double %b) strictfp {
          %r = call double @strict.minimum.f64(double %a, double %b, STRICT)
          ret double %r
        }";
    let main = r#"
        void convert(void *);
        double least(double, double);
        int main(void) {
          double lanes[4] = {0};
          fesetround(FE_DOWNWARD);
          convert(lanes);
          printf("%g %g", lanes[0], least(0.0, -0.0));
          least(__builtin_nan(""), 1);
          printf(" %d", fetestexcept(FE_ALL_EXCEPT));
          union { double number; long bits; } result = {least(__builtin_nans(""), 1)};
          printf(" %d %lx", fetestexcept(FE_ALL_EXCEPT) == FE_INVALID, result.bits >> 48);
        }"#;
    check_with_libm(ir, main, "0 -0 0 1 7ff8");
}

#[test]
fn a_trap_of_the_x87_comes_before_the_next_store() {
    let ir = "
        define void @narrow(x86_fp80 %x, ptr %is_done) strictfp {
          %narrow = call float @strict.fptrunc.f32.f80(x86_fp80 %x, DYNAMIC)
          store volatile i32 1, ptr %is_done
          ret void
        }";
    let main = r#"
        #include <signal.h>
        #include <stdlib.h>
        void narrow(long double, volatile int *);
        static volatile int is_done;
        static void trapped(int signal) { printf("trapped %d", is_done); exit(0); }
        int main(void) {
          signal(SIGFPE, trapped);
          feenableexcept(FE_OVERFLOW);
          narrow(1e100L, &is_done);
        }"#;
    check_with_libm(ir, main, "trapped 0");
}

#[test]
fn the_environment_is_read_and_set_as_the_c_library_does() {
    let mut ir = String::new();
    for (subject, ty, suffix) in
        [("rounding", "i32", ""), ("fpmode", "i64", ".i64"), ("fpenv", "i256", ".i256")]
    {
        ir += &format!(
            "define void @get_{subject}(ptr %p) strictfp {{
               %value = call {ty} @llvm.get.{subject}{suffix}()
               store {ty} %value, ptr %p, align 4
               ret void
             }}
             define void @set_{subject}(ptr %p) strictfp {{
               %value = load {ty}, ptr %p, align 4
               call void @llvm.set.{subject}{suffix}({ty} %value)
               ret void
             }}\n"
        );
    }
    ir += "define void @reset_fpmode() strictfp { call void @llvm.reset.fpmode() ret void }
           define void @reset_fpenv() strictfp { call void @llvm.reset.fpenv() ret void }";
    let main = r#"
        void get_rounding(int *), set_rounding(int *), get_fpmode(femode_t *), set_fpmode(femode_t *),
            get_fpenv(fenv_t *), set_fpenv(fenv_t *), reset_fpmode(void), reset_fpenv(void);
        /* The rounding mode of the x87 and of SSE, the enabled traps, and the raised exceptions. */
        static void show(const char *step) {
          printf("%s: %d %d %d %d\n", step, fegetround() >> 10, __builtin_ia32_stmxcsr() >> 13,
                 fegetexcept(), fetestexcept(FE_ALL_EXCEPT));
        }
        int main(void) {
          femode_t modes; fenv_t environment;
          for (int mode = 0, read; mode < 4; mode++) {
            set_rounding(&mode); get_rounding(&read); printf("%d ", read); show("rounding");
          }
          feenableexcept(FE_OVERFLOW); feraiseexcept(FE_INVALID);
          get_fpmode(&modes); get_fpenv(&environment); show("saved");
          reset_fpmode(); show("default modes");
          fesetmode(&modes); show("modes by libc");
          reset_fpenv(); show("default");
          set_fpmode(&modes); show("modes");
          reset_fpenv(); set_fpenv(&environment); show("environment");
          reset_fpenv(); fesetenv(&environment); show("environment by libc");
        }"#;
    let expected = "\
        0 rounding: 3 3 0 0\n1 rounding: 0 0 0 0\n2 rounding: 2 2 0 0\n3 rounding: 1 1 0 0\n\
        saved: 1 1 8 1\n\
        default modes: 0 0 0 1\n\
        modes by libc: 1 1 8 1\n\
        default: 0 0 0 0\n\
        modes: 1 1 8 0\n\
        environment: 1 1 8 1\n\
        environment by libc: 1 1 8 1\n";
    check_with_libm(&ir, main, expected);
}

#[test]
fn ill_typed_calls_are_refused_by_name() {
    for (call, name) in [
        ("call i32 @strict.fadd.i32(i32 1, i32 2, DYNAMIC)", "constrained.fadd.i32"),
        ("call float @strict.fma.f32(float 1.0, DYNAMIC)", "constrained.fma.f32"),
        ("call i32 @strict.add.i32(i32 1, i32 2, DYNAMIC)", "constrained.add.i32"),
        ("call i32 @llvm.get.fpenv.i32()", "llvm.get.fpenv.i32"),
    ] {
        let ir = expand(&format!("define void @f() strictfp {{ %r = {call} ret void }}"));
        let error = compile(&ir, &Options::default()).unwrap_err().to_string();
        assert!(error.contains(name), "{error}");
    }
}
