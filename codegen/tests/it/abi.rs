//! Where values of unusual types are passed, against LLVM, and what happens where Gepard cannot
//! follow it.

use gepard_codegen::{Format, Options};

use crate::native::{Folder, check_against_clang, check_with_c, compile, has_tool};

/// Separated by semicolons.
const TYPES: &str = "
    <3 x float>; <3 x i32>; <3 x double>; <3 x i64>; <3 x i8>; <3 x i16>; <3 x half>; <3 x bfloat>;
    <3 x ptr>; <3 x i1>; <3 x i24>;

    <1 x i8>; <1 x i16>; <1 x i24>; <1 x i64>; <1 x i128>; <1 x half>; <1 x float>; <1 x double>;
    <1 x fp128>; <1 x x86_fp80>;

    <2 x i8>; <2 x float>; <2 x half>; <2 x i128>; <2 x fp128>; <4 x double>; <16 x float>;
    <5 x i8>; <5 x i16>; <5 x float>; <5 x double>; <9 x i8>; <7 x i32>; <9 x half>; <17 x i8>;
    <12 x float>; <8 x i1>; <2 x i4>; <4 x i6>; <2 x i24>; <16 x i4>;
    <8 x i64>; <16 x double>; <64 x i8>; <32 x half>; <16 x i1>;

    half; bfloat; fp128; x86_fp80; i24; i65; i128; i136; i256;

    { float, float, float }; { double, double, double, double }; [5 x double]; { half, half, half };
    [3 x fp128]; { <4 x float>, <4 x float>, float }; { x86_fp80, <3 x i8> };
    { <3 x i16>, <3 x double> }; { i8, i16, i32 }; { i128, i64 }";

/// Without mask registers LLVM returns these packed in memory, which Gepard does not follow.
const LONG_MASKS: &str = "; <32 x i1>; <64 x i1>";

/// The parameters before and after the interesting ones.
struct Surroundings {
    before: &'static str,
    after: &'static str,
}

const SURROUNDINGS: [Surroundings; 2] = [
    Surroundings { before: "", after: "" },
    // A variadic function with one register of each kind left.
    Surroundings {
        before: "i64, i64, i64, i64, i64, double, double, double, double, double, double, double, ",
        after: ", ...",
    },
];

/// Runs each case, and prints the names of those where the two halves of `out` differ.
const MAIN: &str = r#"
    #include <stdio.h>
    #include <string.h>
    extern struct { void (*run)(char *, char *); const char *name; } cases[];
    int main(void) {
      _Alignas(128) char in[256], out[512];
      for (int i = 0; i < 256; i++) in[i] = 0x80 + i * 37 % 113;
      for (int i = 0; cases[i].run; i++) {
        memset(out, 0, 512);
        cases[i].run(in, out);
        if (memcmp(out, out + 256, 256)) printf("%s\n", cases[i].name);
      }
    }"#;

/// `@pick{number}`, which returns `%a` if `%n` equals `%d`, and `%b` otherwise.
fn callee(number: usize, ty: &str, Surroundings { before, after }: &Surroundings) -> String {
    format!(
        "define {ty} @pick{number}({before}{ty} %a, i64 %n, {ty} %b, double %d{after}) #0 {{
           %converted = sitofp i64 %n to double
           %same = fcmp oeq double %converted, %d
           %r = select i1 %same, {ty} %a, {ty} %b
           ret {ty} %r
         }}\n"
    )
}

/// `@run{number}`, which asks `@pick{number}` for each of two values. It stores what came back in
/// the first half of `%out`, and what should have in the second.
fn caller(number: usize, ty: &str, Surroundings { before, after }: &Surroundings) -> String {
    let params = format!("{before}{ty}, i64, {ty}, double{after}");
    let name = format!("{ty} ({params})");
    let name_bytes = name.len() + 1;
    let zeros = before.replace(',', " zeroinitializer,");
    let pick =
        |n| format!("call {name} @pick{number}({zeros}{ty} %a, i64 {n}, {ty} %b, double 7.0)");
    let [pick_a, pick_b] = [7, 8].map(pick);
    format!(
        r#"@name{number} = private constant [{name_bytes} x i8] c"{name}\00"
           declare {ty} @pick{number}({params})
           define void @run{number}(ptr %in, ptr %out) #0 {{
             %in.b = getelementptr i8, ptr %in, i64 128
             %out.b = getelementptr i8, ptr %out, i64 128
             %wanted.a = getelementptr i8, ptr %out, i64 256
             %wanted.b = getelementptr i8, ptr %out.b, i64 256
             %a = load {ty}, ptr %in
             %b = load {ty}, ptr %in.b
             %got.a = {pick_a}
             store {ty} %got.a, ptr %out
             store {ty} %a, ptr %wanted.a
             %got.b = {pick_b}
             store {ty} %got.b, ptr %out.b
             store {ty} %b, ptr %wanted.b
             ret void
           }}
        "#
    )
}

/// The two sides of a call, for every type in all its surroundings.
struct Modules {
    callees: String,
    callers: String,
}

fn modules(features: &str) -> Modules {
    let attributes = format!("attributes #0 = {{ \"target-features\"=\"{features}\" }}\n");
    let mut callees = attributes.clone();
    let mut callers = attributes;
    let mut cases = Vec::new();
    let masks = if features.contains("avx512") { LONG_MASKS } else { "" };
    for ty in [TYPES, masks].concat().split(';').map(str::trim) {
        for surroundings in &SURROUNDINGS {
            let number = cases.len();
            callees += &callee(number, ty, surroundings);
            callers += &caller(number, ty, surroundings);
            cases.push(format!("[2 x ptr] [ptr @run{number}, ptr @name{number}]"));
        }
    }
    cases.push("[2 x ptr] zeroinitializer".into());
    callers += &format!("@cases = constant [{} x [2 x ptr]] [{}]", cases.len(), cases.join(", "));
    Modules { callees, callers }
}

/// Links Gepard's callers with LLVM's callees, and the other way round.
fn check_types_against_llvm(features: &str) {
    if !has_tool("llc-22") {
        return;
    }
    let Modules { callees, callers } = modules(features);
    let folder = Folder::new();
    folder.write("main.c", MAIN).run("cc -c main.c");
    for (stem, ir) in [("llvm-callees", &callees), ("llvm-callers", &callers)] {
        folder.write(&format!("{stem}.ll"), ir);
        folder.run(&format!("llc-22 -O1 -relocation-model=pic -filetype=obj {stem}.ll"));
    }
    for optimize in [false, true] {
        let options = Options { optimize, check: true, ..Options::default() };
        folder.object("callees", &callees, &options).object("callers", &callers, &options);
        for objects in ["llvm-callees.o callers.o", "callees.o llvm-callers.o"] {
            let failures = folder.run(&format!("cc main.o {objects} && ./a.out"));
            assert_eq!(failures, "", "{objects} {options:?}");
        }
    }
}

#[test]
fn unusual_types_are_passed_as_llvm_passes_them_with_sse2() {
    check_types_against_llvm("");
}

#[test]
fn unusual_types_are_passed_as_llvm_passes_them_with_avx() {
    if is_x86_feature_detected!("avx") {
        check_types_against_llvm("+avx");
    }
}

#[test]
fn unusual_types_are_passed_as_llvm_passes_them_with_avx512() {
    if !is_x86_feature_detected!("avx512vl") {
        eprintln!("skipped: the processor lacks AVX-512");
        return;
    }
    check_types_against_llvm("+avx512f");
    check_types_against_llvm("+avx512bw,+avx512dq,+avx512vl");
    // Such a function has the registers of AVX-512, but passes nothing in `zmm`.
    check_types_against_llvm(
        r#"+avx512bw,+avx512vl" "prefer-vector-width"="256" "min-legal-vector-width"="256"#,
    );
}

#[test]
fn unnamed_wide_vectors_go_on_the_stack() {
    let source = r#"
        #include <stdarg.h>
        int printf(const char *, ...);
        typedef double four __attribute__((vector_size(32)));
        typedef double three __attribute__((ext_vector_type(3)));
        __attribute__((noinline)) void show(int count, ...) {
          va_list list;
          va_start(list, count);
          four a = va_arg(list, four);
          double b = va_arg(list, double), c = va_arg(list, long double);
          three d = va_arg(list, three);
          printf("%g %g %g %g %g\n", a[0], a[3], b, c, d[2]);
        }
        int main(void) { show(4, (four){1, 2, 3, 4}, 5.0, 6.0L, (three){7, 8, 9}); }"#;
    if is_x86_feature_detected!("avx") {
        check_against_clang("main.c", source, "-mavx");
    }
    if is_x86_feature_detected!("avx512f") {
        check_against_clang("main.c", &source.replace("size(32)", "size(64)"), "-mavx512f");
    }
}

fn error_of(ir: &str) -> Option<String> {
    compile(ir, &Options::default()).err().map(|error| error.to_string())
}

/// A module's assembly, with and without optimization.
fn assembly_texts(ir: &str) -> [String; 2] {
    [false, true].map(|optimize| {
        let format = Format::Assembly;
        let options = Options { optimize, format, check: true, ..Options::default() };
        String::from_utf8(compile(ir, &options).unwrap()).unwrap()
    })
}

#[test]
fn an_unknown_processor_is_refused() {
    let error = error_of(r#"define void @f() "target-cpu"="znver99" { ret void }"#).unwrap();
    assert!(error.contains("unknown processor `znver99`"), "{error}");
}

#[test]
fn noimplicitfloat_still_receives_unnamed_floats() {
    let ir = "
        define i32 @sum(i32 %first, ...) noimplicitfloat {
          %list = alloca [3 x i64]
          call void @llvm.va_start.p0(ptr %list)
          %a = va_arg ptr %list, double
          %b = va_arg ptr %list, double
          %both = fadd double %a, %b
          %whole = fptosi double %both to i32
          %r = add i32 %whole, %first
          ret i32 %r
        }";
    check_with_c(
        ir,
        r#"int sum(int, ...); int main(void) { printf("%d", sum(100, 20.5, 2.5)); }"#,
        "123",
    );
    // A caller that passes no floats, as in a kernel, must not have its vector registers touched.
    for text in assembly_texts(ir) {
        let (before, _) = text.split_once("xmm").unwrap();
        assert!(before.contains("testb"), "{text}");
    }
}

/// The attributes that forbid the vector and x87 registers.
const WITHOUT_FLOAT_REGISTERS: [&str; 2] =
    [r#""target-features"="-sse,-x87""#, r#""use-soft-float"="true""#];

#[test]
fn floats_are_moved_without_vector_registers() {
    let c = r#"void copy(double *, double *, int);
        int main(void) {
          double from[] = {1, 2, 3, 4, 5, 6}, to[6];
          for (int i = 0; i < 2; i++) {
            copy(to, from, i);
            printf("%g%g%g%g%g%g ", to[0], to[1], to[2], to[3], to[4], to[5]);
          }
        }"#;
    for attribute in WITHOUT_FLOAT_REGISTERS {
        let ir = format!(
            "define void @copy(ptr %to, ptr %from, i1 %flag) {attribute} {{
             entry:
               call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 48, i1 false)
               %pair = load {{ double, <2 x float> }}, ptr %from
               %third = getelementptr double, ptr %to, i64 2
               store {{ double, <2 x float> }} %pair, ptr %third
               %quad = load fp128, ptr %from
               %fifth = getelementptr double, ptr %to, i64 4
               store fp128 %quad, ptr %fifth
               %first = load double, ptr %from
               br i1 %flag, label %other, label %join
             other:
               br label %join
             join:
               %merged = phi double [%first, %entry], [7.0, %other]
               %negated = fneg double %merged
               %absolute = call double @llvm.fabs.f64(double %negated)
               %signed = call double @llvm.copysign.f64(double %absolute, double %negated)
               %chosen = select i1 %flag, double %signed, double 8.0
               store double %chosen, ptr %to
               ret void
             }}"
        );
        check_with_c(&ir, c, "821212 -721212 ");
        for text in assembly_texts(&ir) {
            assert!(!text.contains("xmm"), "{text}");
        }
    }
}

#[test]
fn arithmetic_without_float_registers_is_refused() {
    for attribute in WITHOUT_FLOAT_REGISTERS {
        for ty in ["double", "x86_fp80"] {
            let ir = format!(
                "define void @f(ptr %p) {attribute} {{
                   %x = load {ty}, ptr %p
                   %y = fmul {ty} %x, %x
                   store {ty} %y, ptr %p
                   ret void
                 }}"
            );
            assert!(error_of(&ir).is_some_and(|error| error.contains("disabled")), "{ty}");
        }
    }
}

#[test]
fn a_byval_argument_stays_aligned_below_a_dynamic_alloca() {
    let ir = r#"declare void @take(ptr byval([8 x i64]) align 256, ptr, ptr)
        @original = global [8 x i64] zeroinitializer, align 256
        define void @f(i64 %n) {
          %plain = alloca i16, i64 %n
          %aligned = alloca i8, i64 %n, align 128
          call void @take(ptr byval([8 x i64]) align 256 @original, ptr %plain, ptr %aligned)
          ret void
        }"#;
    let c = r#"void f(long);
        struct copy { long words[8]; };
        static unsigned long low_bits;
        void take(struct copy copy, void *plain, void *aligned) {
            unsigned long arguments = (unsigned long)__builtin_frame_address(0) + 16;
            low_bits |= arguments % 256 | (unsigned long)aligned % 128;
        }
        int main(void) { for (long n = 1; n < 600; n += 37) f(n); printf("%lu", low_bits); }"#;
    check_with_c(ir, c, "0");
}

#[test]
fn preserve_none_passes_a_struct_in_memory_by_reference() {
    if !has_tool("clang-22") {
        return;
    }
    let ir = "declare preserve_nonecc i64 @theirs(ptr byval([3 x i64]) align 8, i64)
         define preserve_nonecc i64 @ours(ptr byval([3 x i64]) align 8 %s, i64 %n) {
           %r = call preserve_nonecc i64 @theirs(ptr byval([3 x i64]) align 8 %s, i64 %n)
           %first = load i64, ptr %s
           %sum = add i64 %r, %first
           ret i64 %sum
         }";
    let c = r#"#include <stdio.h>
           struct s { long a, b, c; };
           __attribute__((preserve_none)) long ours(struct s, long);
           __attribute__((preserve_none)) long theirs(struct s s, long n) { return s.c + n; }
           int main(void) { printf("%ld\n", ours((struct s){100, 2, 30}, 4)); }"#;
    let folder = Folder::new();
    folder.write("main.c", c).object("module", ir, &Options::default());
    assert_eq!(folder.run("clang-22 -O2 main.c module.o && ./a.out"), "134\n");
}
