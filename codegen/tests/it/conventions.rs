//! What objects of Gepard and of LLVM must agree on, beyond what C can say.

use gepard_codegen::{Format, Options};

use crate::native::{Folder, check_with_c, compile, configurations, has_tool};

/// Links two modules with a C++ program: both compiled by Gepard, and each in turn by clang.
fn check_mixed(modules: [&str; 2], main: &str, expected: &str) {
    if !has_tool("clang-22") {
        return;
    }
    let folder = Folder::new();
    folder.write("main.cpp", main).write("a.ll", modules[0]).write("b.ll", modules[1]);
    folder.run(
        "clang++-22 -c main.cpp && for m in a b; do clang-22 -w -O0 -c $m.ll -o llvm-$m.o; done",
    );
    for options in configurations() {
        folder.object("a", modules[0], &options).object("b", modules[1], &options);
        for objects in ["a.o b.o", "llvm-a.o b.o", "a.o llvm-b.o"] {
            assert_eq!(
                folder.run(&format!("c++ main.o {objects} && ./a.out")),
                expected,
                "{objects} {options:?}"
            );
        }
    }
}

#[test]
fn tailcc_callees_pop_what_llvm_expects() {
    let few = r#"
        declare tailcc i64 @many(i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64)
        define tailcc i64 @few(i64 %n) {
          %done = icmp eq i64 %n, 0
          br i1 %done, label %stop, label %on
        stop:
          ret i64 42
        on:
          %r = tail call tailcc i64 @many(i64 1, i64 2, i64 3, i64 4, i64 5, i64 6, i64 %n, i64 8, i64 7, i64 0, i64 0, i64 0, i64 0)
          ret i64 %r
        }
        define tailcc i64 @some(i64 %a, i64 %b, i64 %c, i64 %d, i64 %e, i64 %f, i64 %g, i64 %h) "frame-pointer"="all" {
          %r = musttail call tailcc i64 @many(i64 1, i64 2, i64 3, i64 4, i64 5, i64 6, i64 %h, i64 %g, i64 %a, i64 0, i64 0, i64 0, i64 %b)
          ret i64 %r
        }"#;
    let many = r#"
        declare tailcc i64 @few(i64)
        declare tailcc i64 @some(i64, i64, i64, i64, i64, i64, i64, i64)
        declare void @fail_if(i64)
        declare i32 @__gxx_personality_v0(...)
        declare ptr @__cxa_begin_catch(ptr)
        declare void @__cxa_end_catch()
        define tailcc i64 @many(i64 %a, i64 %b, i64 %c, i64 %d, i64 %e, i64 %f, i64 %n, i64 %x, i64 %y, i64 %p, i64 %q, i64 %s, i64 %fails) {
          call void @fail_if(i64 %fails)
          %step = sub i64 %x, %y
          %less = sub i64 %n, %step
          %r = musttail call tailcc i64 @few(i64 %less)
          ret i64 %r
        }
        define i64 @start() {
          %first = call tailcc i64 @few(i64 1000000)
          %second = call tailcc i64 @some(i64 7, i64 0, i64 0, i64 0, i64 0, i64 0, i64 8, i64 100)
          %r = add i64 %first, %second
          ret i64 %r
        }
        define i64 @catches() "frame-pointer"="all" personality ptr @__gxx_personality_v0 {
          %r = invoke tailcc i64 @some(i64 7, i64 1, i64 0, i64 0, i64 0, i64 0, i64 8, i64 100) to label %done unwind label %pad
        done:
          ret i64 0
        pad:
          %caught = landingpad { ptr, i32 } catch ptr null
          %exception = extractvalue { ptr, i32 } %caught, 0
          call ptr @__cxa_begin_catch(ptr %exception)
          call void @__cxa_end_catch()
          %again = call i64 @start()
          ret i64 %again
        }"#;
    let main = r#"extern "C" { int printf(const char *, ...); long start(), catches(); void fail_if(long x) { if (x) throw x; } }
        int main(int count, char **) { printf("%ld", count > 1 ? catches() : start()); }"#;
    // LLVM's own code survives neither a `musttail` call with other arguments nor an exception.
    check_mixed([&few.replace("musttail", "tail"), &many.replace("musttail", "tail")], main, "84");
    let folder = Folder::new();
    folder.write("main.cpp", main).run("c++ -c main.cpp");
    for options in configurations() {
        assert_eq!(
            folder
                .object("a", few, &options)
                .object("b", many, &options)
                .run("c++ *.o && ./a.out throw"),
            "84"
        );
    }
}

#[test]
fn a_vector_of_one_lane_is_passed_as_the_lane() {
    let params = "<1 x i8>, <1 x i64>, <1 x double>, <1 x ptr>, i64, i64, <1 x i1>, <1 x i32>, <1 x i64>, i64";
    let named: Vec<String> =
        params.split(", ").zip('a'..).map(|(ty, name)| format!("{ty} %{name}")).collect();
    let callee = format!(
        "define {{ <1 x i64>, <1 x i32> }} @callee({}) {{
           %wide = sext <1 x i8> %a to <1 x i64>
           %address = ptrtoint <1 x ptr> %d to <1 x i64>
           %whole = fptosi <1 x double> %c to <1 x i64>
           %last = insertelement <1 x i64> poison, i64 %j, i32 0
           %1 = add <1 x i64> %wide, %b
           %2 = add <1 x i64> %1, %address
           %3 = add <1 x i64> %2, %whole
           %4 = add <1 x i64> %3, %i
           %5 = add <1 x i64> %4, %last
           %chosen = select <1 x i1> %g, <1 x i32> %h, <1 x i32> zeroinitializer
           %half = insertvalue {{ <1 x i64>, <1 x i32> }} poison, <1 x i64> %5, 0
           %r = insertvalue {{ <1 x i64>, <1 x i32> }} %half, <1 x i32> %chosen, 1
           ret {{ <1 x i64>, <1 x i32> }} %r
         }}",
        named.join(", ")
    );
    let caller = format!(
        "declare {{ <1 x i64>, <1 x i32> }} @callee({params})
         define <1 x i64> @start(<1 x ptr> %p) {{
           %r = call {{ <1 x i64>, <1 x i32> }} @callee(<1 x i8> <i8 -1>, <1 x i64> <i64 21>, <1 x double> <double 300.0>,
             <1 x ptr> %p, i64 0, i64 0, <1 x i1> <i1 true>, <1 x i32> <i32 7>, <1 x i64> <i64 50000>, i64 600000)
           %sum = extractvalue {{ <1 x i64>, <1 x i32> }} %r, 0
           %chosen = extractvalue {{ <1 x i64>, <1 x i32> }} %r, 1
           %wide = zext <1 x i32> %chosen to <1 x i64>
           %total = add <1 x i64> %sum, %wide
           ret <1 x i64> %total
         }}"
    );
    let main = r#"extern "C" { int printf(const char *, ...); long start(long); } int main() { printf("%ld", start(4000)); }"#;
    check_mixed([&callee, &caller], main, "654327");
}

#[test]
fn short_vectors_in_a_large_result_keep_to_their_places() {
    let ir = "
        define { <2 x i8>, <2 x i16>, <2 x i32>, <1 x i32>, <1 x i32>, i32, i32 } @make() {
          ret { <2 x i8>, <2 x i16>, <2 x i32>, <1 x i32>, <1 x i32>, i32, i32 }
            { <2 x i8> <i8 1, i8 0>, <2 x i16> <i16 2, i16 0>, <2 x i32> <i32 3, i32 4>, <1 x i32> <i32 5>, <1 x i32> <i32 6>, i32 7, i32 0 }
        }";
    let c = r#"struct R { short a; int b, c, d, e, f, g, padding; } make(void);
        int main(void) { struct R r = make(); printf("%d%d%d%d%d%d%d", r.a, r.b, r.c, r.d, r.e, r.f, r.g); }"#;
    check_with_c(ir, c, "1234567");
}

#[test]
fn the_medium_code_model_reaches_past_two_gibibytes() {
    let ir = r#"
        @first = dso_local global [1500000000 x i8] zeroinitializer
        @second = internal global [1500000000 x i8] zeroinitializer
        @third = private global [1500000000 x i8] zeroinitializer
        @small = internal global i8 0
        define i32 @sum(i64 %index) {
          %at = getelementptr i8, ptr @third, i64 %index
          store volatile i8 1, ptr %at
          store volatile i8 2, ptr getelementptr (i8, ptr @second, i64 1499999999)
          store volatile i8 3, ptr @first
          store volatile i8 4, ptr @small
          %a = load volatile i8, ptr getelementptr (i8, ptr @third, i64 1499999999)
          %b = load volatile i8, ptr @small
          %c = add i8 %a, %b
          %r = zext i8 %c to i32
          ret i32 %r
        }
        !llvm.module.flags = !{!0}
        !0 = !{i32 1, !"Code Model", i32 3}"#;
    check_with_c(ir, r#"int sum(long); int main(void) { printf("%d", sum(1499999999)); }"#, "5");
}

#[test]
fn noimplicitfloat_keeps_copies_out_of_vector_registers() {
    let uses_vectors = |attribute: &str| {
        let ir = format!(
            "define void @f(ptr %to, ptr %from) {attribute} {{
               call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 96, i1 false)
               call void @llvm.memset.p0.i64(ptr %from, i8 0, i64 96, i1 false)
               ret void
             }}"
        );
        let options = Options { optimize: true, format: Format::Assembly, ..Options::default() };
        String::from_utf8(compile(&ir, &options).unwrap()).unwrap().contains("xmm")
    };
    assert!(uses_vectors("") && !uses_vectors("noimplicitfloat"));
}

#[test]
fn long_chains_of_insertions_and_long_blocks_keep_their_meaning() {
    let step = |i: usize| {
        format!(
            "%pair{next} = insertvalue [2 x i32] %pair{i}, i32 {i}, 1
             %kept{i} = extractvalue [2 x i32] %pair{next}, 0
             atomicrmw add ptr %p, i32 %kept{i} seq_cst
             atomicrmw umax ptr %p, i32 {i} seq_cst\n",
            next = i + 1
        )
    };
    let steps: String = (0..200).map(step).collect();
    let ir = format!(
        "define void @f(ptr %p, i32 %x) {{ %pair0 = insertvalue [2 x i32] poison, i32 %x, 0 {steps} ret void }}"
    );
    check_with_c(
        &ir,
        r#"void f(int *, int); int main(void) { int n = 0; f(&n, 3); printf("%d", n); }"#,
        "600",
    );
}
