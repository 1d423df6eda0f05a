//! Which calls in tail position become jumps.

use gepard_codegen::{Format, Options};

use crate::native::{check_with_c, compile};

const DECLARATIONS: &str = "
    declare void @g()
    declare i64 @word()
    declare zeroext i8 @byte()
    declare double @real()
    declare x86_fp80 @long()
    declare { ptr, i64 } @pair()
    declare [5 x i64] @large()
    declare ptr @same(i32, ptr returned)
    declare void @fill(ptr sret([5 x i64]))
    declare void @copy(ptr byval([5 x i64]))
    declare void @seven(i64, i64, i64, i64, i64, i64, i64)
    declare i32 @printf(ptr, ...)
    declare i32 @setjmp(ptr)
    declare win64cc void @windows(i64)
    declare preserve_nonecc void @careless()";
const SIX_PARAMS: &str = "i64, i64, i64, i64, i64, i64";
const SIX_ARGS: &str = "i64 1, i64 2, i64 3, i64 4, i64 5, i64 6";

/// The assembly of a function, whose header and lines are separated by semicolons.
fn assembly(function: &str) -> String {
    let function = function.replace("SIX_PARAMS", SIX_PARAMS).replace("SIX_ARGS", SIX_ARGS);
    let (header, body) = function.split_once("; ").unwrap();
    let ir = format!("{DECLARATIONS}\ndefine {header} {{\n{}\n}}", body.replace("; ", "\n"));
    let options =
        Options { optimize: true, format: Format::Assembly, check: true, ..Options::default() };
    String::from_utf8(compile(&ir, &options).unwrap()).unwrap()
}

fn jumps(function: &str) -> bool {
    assembly(function).lines().any(|line| line.starts_with("\tjmp ") && !line.contains(".LB"))
}

#[test]
fn these_calls_become_jumps() {
    for function in [
        // The result needs no code.
        "void @f(); call i64 @word(); ret void",
        "i32 @f(); call void @g(); ret i32 undef",
        "i8 @f(); %r = call i64 @word(); %t = trunc i64 %r to i8; ret i8 %t",
        "ptr @f(); %r = call i64 @word(); %p = inttoptr i64 %r to ptr; ret ptr %p",
        "zeroext i8 @f(); %r = call i8 @byte(); ret i8 %r",
        "ptr @f(); %r = call { ptr, i64 } @pair(); %p = extractvalue { ptr, i64 } %r, 0; ret ptr %p",
        "{ i64, i64 } @f(); %r = call i64 @word(); %s = insertvalue { i64, i64 } poison, i64 %r, 0
         ret { i64, i64 } %s",
        "x86_fp80 @f(); %r = call x86_fp80 @long(); ret x86_fp80 %r",
        "[5 x i64] @f(); %r = call [5 x i64] @large(); ret [5 x i64] %r",
        "void @f(ptr sret([5 x i64]) %p); call void @fill(ptr sret([5 x i64]) %p); ret void",
        "ptr @f(ptr %p); call ptr @same(i32 0, ptr %p); ret ptr %p",
        "ptr @f(ptr %p, i64 %n); call void @llvm.memset.p0.i64(ptr %p, i8 0, i64 %n, i1 0); ret ptr %p",
        // The return is some blocks away.
        "i32 @f(i1 %c); entry:; br i1 %c, label %a, label %exit; a:; %r = call i64 @word()
         br label %b; b:; %t = trunc i64 %r to i32; br label %exit
         exit:; %p = phi i32 [0, %entry], [%t, %b]; ret i32 %p",
        "i64 @f(); %r = call i64 @word(); br label %exit; exit:; ret i64 %r",
        // Arguments and callees.
        "void @f(SIX_PARAMS, i64 %x); call void @seven(SIX_ARGS, i64 7); ret void",
        "void @f(ptr byval([5 x i64]) %p); tail call void @copy(ptr byval([5 x i64]) %p); ret void",
        "void @f(ptr %p); call i32 (ptr, ...) @printf(ptr %p, double 1.0); ret void",
        "void @f(ptr %p, ...); call void %p(); ret void",
        "win64cc void @f(); call win64cc void @windows(i64 1); ret void",
        "preserve_nonecc void @f(); call void @g(); ret void",
        "preserve_nonecc void @f(); call preserve_nonecc void @careless(); ret void",
        // The frame.
        "void @f(); %x = alloca i64; store volatile i64 0, ptr %x; tail call void @g(); ret void",
        "void @f(i64 %n); %top = call ptr @llvm.stacksave.p0(); %x = alloca i8, i64 %n
         store volatile i8 0, ptr %x; tail call void @g()
         call void @llvm.stackrestore.p0(ptr %top); ret void",
        "double @f(double %a); %x = alloca i64; store volatile i64 0, ptr %x
         %r = frem double %a, 3.0; ret double %r",
        "void @f() sspreq; call void @g(); ret void",
    ] {
        assert!(jumps(function), "{}", assembly(function));
    }
}

#[test]
fn these_calls_stay() {
    for function in [
        // The result is not right.
        "i64 @f(); call i64 @word(); ret i64 0",
        "signext i8 @f(); %r = call i8 @byte(); ret i8 %r",
        "zeroext i1 @f(); %r = call i8 @byte(); %t = trunc i8 %r to i1; ret i1 %t",
        "i64 @f(); %r = call double @real(); %b = bitcast double %r to i64; ret i64 %b",
        "i64 @f(); %r = call { ptr, i64 } @pair(); %n = extractvalue { ptr, i64 } %r, 1; ret i64 %n",
        "void @f(); call x86_fp80 @long(); ret void",
        "void @f(); call [5 x i64] @large(); ret void",
        "void @f(ptr sret([5 x i64]) %p); call void @g(); ret void",
        "void @f(ptr sret([5 x i64]) %p, ptr %q); call void @fill(ptr sret([5 x i64]) %q); ret void",
        // There is no room for the arguments, or a register would be lost.
        "void @f(); call void @seven(SIX_ARGS, i64 7); ret void",
        "void @f(); call win64cc void @windows(i64 1); ret void",
        "win64cc void @f(); call void @g(); ret void",
        "void @f(); call preserve_nonecc void @careless(); ret void",
        "preserve_mostcc void @f(ptr %p); call preserve_mostcc void (...) %p(); ret void",
        "win64cc [5 x i64] @f(ptr %p); %r = call preserve_allcc [5 x i64] %p(); ret [5 x i64] %r",
        r#"void @f(ptr %p) "no_caller_saved_registers"; call void %p() "no_caller_saved_registers"
           ret void"#,
        r#"preserve_allcc void @f(<16 x i32> %v) "target-features"="+avx512f"; br label %b
           b:; tail call preserve_allcc void @f(<16 x i32> %v); ret void"#,
        // The frame is needed, or it is forbidden.
        "void @f(); %x = alloca i64; call i32 (ptr, ...) @printf(ptr %x); ret void",
        "void @f(ptr %p); call i32 @setjmp(ptr %p); tail call void @g(); ret void",
        r#"void @f() "stackrealign"; tail call void @g(); ret void"#,
        r#"void @f() "disable-tail-calls"="true"; tail call void @g(); ret void"#,
        "void @f(); notail call void @g(); ret void",
    ] {
        assert!(!jumps(function), "{}", assembly(function));
    }
}

#[test]
fn a_stack_argument_that_is_in_place_is_not_touched() {
    let text =
        assembly("void @f(SIX_PARAMS, i64 %x); call void @seven(SIX_ARGS, i64 %x); ret void");
    assert!(!text.contains("(%rsp)"), "{text}");
}

#[test]
fn stack_arguments_may_change_places() {
    let ir = format!(
        "declare void @show({SIX_PARAMS}, i64, i64, i64)
         declare void @pause()
         define void @rotate({SIX_PARAMS}, i64 %a, i64 %b, i64 %c) {{
           call void @pause()
           call void @show({SIX_ARGS}, i64 %b, i64 %a, i64 %c)
           ret void
         }}"
    );
    let c = r#"#define SIX long u, long v, long w, long x, long y, long z
        void rotate(SIX, long, long, long);
        void pause(void) {}
        void show(SIX, long a, long b, long c) { printf("%ld%ld%ld%ld", z, a, b, c); }
        int main(void) { rotate(0, 0, 0, 0, 0, 0, 7, 8, 9); }"#;
    check_with_c(&ir, c, "6879");
}

#[test]
fn arguments_are_loaded_before_others_overwrite_them() {
    let ir = format!(
        "declare void @show({SIX_PARAMS}, i64, i8 signext)
         define void @unpack(ptr byval([3 x i64]) %p) {{
           %first = load i8, ptr %p
           tail call void @show({SIX_ARGS}, i64 7, i8 signext %first)
           ret void
         }}"
    );
    let c = r#"struct triple { long a, b, c; };
        void unpack(struct triple);
        void show(long u, long v, long w, long x, long y, long z, long a, char b) { printf("%ld %d", a, b); }
        int main(void) { unpack((struct triple){-8}); }"#;
    check_with_c(&ir, c, "7 -8");
}
