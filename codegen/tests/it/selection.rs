//! IR in, assembly out: the patterns that selection exists for, and what it refuses.

use gepard_codegen::{Format, Options};
use insta::assert_snapshot;

use crate::native::{check_against_clang, check_with_c, compile};

/// The optimized instructions of a module, one function on each line, without local labels and
/// directives.
pub fn assembly(ir: &str) -> String {
    let options =
        Options { optimize: true, format: Format::Assembly, check: true, ..Options::default() };
    let text = String::from_utf8(compile(ir, &options).unwrap()).unwrap();
    let mut symbols = Vec::<String>::new();
    for line in text.lines() {
        if line.trim().starts_with('.') {
            continue;
        }
        let Some(inst) = line.strip_prefix('\t') else {
            symbols.push(line.into());
            continue;
        };
        let inst = inst.trim().replace('\t', " ");
        let without_label = match inst.split_once(" .L") {
            Some((jump, _)) if jump.starts_with('j') => jump,
            _ => &inst,
        };
        *symbols.last_mut().unwrap() += &format!(" {without_label};");
    }
    // Variables have no instructions.
    symbols.retain(|symbol| symbol.ends_with(';'));
    symbols.join("\n")
}

#[test]
fn addresses_and_loads_fold_into_their_users() {
    assert_snapshot!(assembly("
        @table = internal global [8 x i32] zeroinitializer
        define i32 @element(ptr %base, i64 %i, i32 %x) {
          %next = add i64 %i, 1
          %at = getelementptr i32, ptr %base, i64 %next
          %loaded = load i32, ptr %at
          %sum = add i32 %loaded, %x
          ret i32 %sum
        }
        define void @bump() {
          %at = getelementptr i8, ptr @table, i64 12
          %old = load i32, ptr %at
          %new = add i32 %old, 5
          store i32 %new, ptr %at
          ret void
        }
        define i32 @not_past_a_store(ptr %p, ptr %q, i32 %x) {
          %loaded = load i32, ptr %p
          store i32 0, ptr %q
          %sum = xor i32 %loaded, %x
          ret i32 %sum
        }"), @r"
    element: movl %edx,%eax; addl 4(%rdi,%rsi,4),%eax; ret;
    bump: addl $5,table+12(%rip); ret;
    not_past_a_store: movl (%rdi),%eax; movl $0,(%rsi); xorl %edx,%eax; ret;
    ");
}

#[test]
fn conditions_stay_in_the_flags() {
    assert_snapshot!(assembly("
        define i64 @reuses(i64 %a, i64 %b, i64 %c) {
          %difference = sub i64 %a, %b
          %is_zero = icmp eq i64 %difference, 0
          %result = select i1 %is_zero, i64 %c, i64 %difference
          ret i64 %result
        }
        define i32 @counts(i32 %count, i64 %a, i64 %b) {
          %below = icmp ult i64 %a, %b
          %bit = zext i1 %below to i32
          %sum = add i32 %count, %bit
          ret i32 %sum
        }
        define i64 @checked(i64 %a, i64 %b) {
          %pair = call { i64, i1 } @llvm.sadd.with.overflow.i64(i64 %a, i64 %b)
          %sum = extractvalue { i64, i1 } %pair, 0
          %overflowed = extractvalue { i64, i1 } %pair, 1
          br i1 %overflowed, label %fail, label %done
        fail:
          call void @llvm.trap()
          unreachable
        done:
          ret i64 %sum
        }
        define zeroext i1 @has_bit(i64 %set, i64 %index) {
          %shifted = lshr i64 %set, %index
          %bit = and i64 %shifted, 1
          %has = icmp ne i64 %bit, 0
          ret i1 %has
        }"), @r"
    reuses: subq %rsi,%rdi; cmoveq %rdx,%rdi; movq %rdi,%rax; ret;
    counts: cmpq %rdx,%rsi; adcl $0,%edi; movl %edi,%eax; ret;
    checked: movq %rdi,%rax; addq %rsi,%rax; jo; ret; ud2;
    has_bit: btq %rsi,%rdi; movl $0,%eax; setb %al; ret;
    ");
}

#[test]
fn arithmetic_is_cheap() {
    assert_snapshot!(assembly("
        define i32 @tenth(i32 %x) {
          %result = udiv i32 %x, 10
          ret i32 %result
        }
        define i64 @times_45(i64 %x) {
          %result = mul i64 %x, 45
          ret i64 %result
        }
        define i64 @already_extended(i32 %x) {
          %shifted = lshr i32 %x, 3
          %result = zext i32 %shifted to i64
          ret i64 %result
        }
        define i64 @high_half(i64 %a, i64 %b) {
          %wide_a = zext i64 %a to i128
          %wide_b = zext i64 %b to i128
          %product = mul i128 %wide_a, %wide_b
          %high = lshr i128 %product, 64
          %result = trunc i128 %high to i64
          ret i64 %result
        }"), @r"
    tenth: movl %edi,%eax; movl $-858993459,%ecx; imulq %rcx,%rax; shrq $35,%rax; ret;
    times_45: leaq (%rdi,%rdi,4),%rax; leaq (%rax,%rax,8),%rax; ret;
    already_extended: shrl $3,%edi; movl %edi,%eax; ret;
    high_half: movq %rdi,%rax; mulq %rsi; movq %rdx,%rax; ret;
    ");
}

#[test]
fn the_result_of_a_32_bit_instruction_is_extended_for_free() {
    for operation in [
        "add i32 %a, %b",
        "mul i32 %a, 45",
        "shl i32 %a, %b",
        "urem i32 %a, %b",
        "sdiv i32 %a, 7",
        "select i1 %flag, i32 %a, i32 %b",
        "select i1 %flag, i32 1, i32 0",
        "sext i1 %flag to i32",
        "call i32 @llvm.smax.i32(i32 %a, i32 %b)",
        "call i32 @llvm.bswap.i32(i32 %a)",
        "call i32 @llvm.fshl.i32(i32 %a, i32 %b, i32 %b)",
        "call i32 @llvm.ctlz.i32(i32 %a, i1 false)",
        "call i32 @llvm.cttz.i32(i32 %a, i1 false)",
    ] {
        let code = assembly(&format!(
            "define void @f(i32 %a, i32 %b, i1 %flag, ptr %out) {{
               %narrow = {operation}
               %wide = zext i32 %narrow to i64
               store i64 %wide, ptr %out
               ret void
             }}"
        ));
        let before_store = code.rsplit("; ").nth(2).unwrap();
        assert!(!before_store.starts_with("movl"), "{operation}: {code}");
    }
}

#[test]
fn tzcnt_needs_bmi_only_if_it_must_count_zero() {
    assert_snapshot!(assembly(r#"
        define i32 @poison_for_zero(i32 %x) {
          %count = call i32 @llvm.cttz.i32(i32 %x, i1 true)
          ret i32 %count
        }
        define i32 @without_bmi(i32 %x) {
          %count = call i32 @llvm.cttz.i32(i32 %x, i1 false)
          ret i32 %count
        }
        define i32 @with_bmi(i32 %x) "target-features"="+bmi" {
          %count = call i32 @llvm.cttz.i32(i32 %x, i1 false)
          ret i32 %count
        }"#), @r"
    poison_for_zero: tzcntl %edi,%eax; ret;
    without_bmi: bsfl %edi,%eax; movl $32,%ecx; cmovel %ecx,%eax; ret;
    with_bmi: tzcntl %edi,%eax; ret;
    ");
}

#[test]
fn calls_become_jumps_or_moves() {
    assert_snapshot!(assembly("
        declare i32 @other(i32)
        define i32 @forwards(i32 %x) {
          %result = tail call i32 @other(i32 %x)
          ret i32 %result
        }
        define void @copies(ptr %to, ptr %from) {
          call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 23, i1 false)
          ret void
        }"), @r"
    forwards: jmp other@PLT;
    copies: movups (%rsi),%xmm0; movq 15(%rsi),%rax; movups %xmm0,(%rdi); movq %rax,15(%rdi); ret;
    ");
}

#[test]
fn unoptimized_blocks_keep_their_order() {
    let ir = "
        define void @wait(ptr %flag) {
          br label %test
        test:
          %value = load volatile i32, ptr %flag
          %busy = icmp ne i32 %value, 0
          br i1 %busy, label %body, label %exit
        body:
          store volatile i32 7, ptr %flag
          br label %test
        exit:
          ret void
        }";
    let text = compile(ir, &Options { format: Format::Assembly, ..Options::default() }).unwrap();
    let text = String::from_utf8(text).unwrap();
    let positions = ["testl", "$7", "\tret"].map(|mark| text.find(mark).unwrap());
    assert!(positions.is_sorted(), "{text}");
}

#[test]
fn a_computed_goto_jumps_through_its_table() {
    let ir = "
        @handlers = internal constant [2 x ptr]
          [ptr blockaddress(@run, %stop), ptr blockaddress(@run, %again)]
        define i64 @run(ptr %code) {
          br label %dispatch
        dispatch:
          %at = phi ptr [%code, %0], [%next, %again]
          %count = phi i64 [0, %0], [%more, %again]
          %opcode = load i64, ptr %at
          %entry = getelementptr ptr, ptr @handlers, i64 %opcode
          %handler = load ptr, ptr %entry
          indirectbr ptr %handler, [label %stop, label %again]
        again:
          %next = getelementptr i8, ptr %at, i64 8
          %more = add i64 %count, 1
          br label %dispatch
        stop:
          ret i64 %count
        }";
    assert!(assembly(ir).contains("jmp *("), "{}", assembly(ir));
    check_with_c(
        ir,
        r#"long run(long *); int main(void) { printf("%ld", run((long[]){1, 1, 1, 0})); }"#,
        "3",
    );
}

#[test]
fn a_computed_goto_cannot_reach_a_block_without_an_address() {
    let ir = "
        define void @f(ptr %p) {
          indirectbr ptr %p, [label %next]
        next:
          ret void
        }";
    assert_eq!(assembly(ir), "f: ud2;");
}

#[test]
fn the_first_set_lane_is_found() {
    let ir = "
        define i64 @first(ptr %p) {
          %lanes = load <8 x i16>, ptr %p, align 2
          %is_set = icmp ne <8 x i16> %lanes, zeroinitializer
          %first = call i64 @llvm.experimental.cttz.elts.i64.v8i1(<8 x i1> %is_set, i1 false)
          ret i64 %first
        }
        declare i64 @llvm.experimental.cttz.elts.i64.v8i1(<8 x i1>, i1)";
    let c = r#"long first(short *);
        int main(void) {
          printf("%ld %ld", first((short[8]){[5] = 2, 9}), first((short[8]){0}));
        }"#;
    check_with_c(ir, c, "5 8");
}

#[test]
fn a_half_is_read_without_the_bytes_after_it() {
    let code = assembly("define half @f(ptr %p) { %h = load half, ptr %p\n ret half %h }");
    assert_eq!(code, "f: movzwl (%rdi),%eax; movd %eax,%xmm0; ret;");
}

#[test]
fn a_large_thread_local_is_passed_by_value() {
    let ir = "
        @own = internal thread_local global { [99 x i32], i32 } { [99 x i32] zeroinitializer, i32 7 }
        declare void @show(ptr byval([100 x i32]))
        define i32 @start() {
          %own = call ptr @llvm.threadlocal.address.p0(ptr @own)
          call void @show(ptr byval([100 x i32]) %own)
          ret i32 0
        }";
    let c = r#"struct big { int at[100]; };
        void show(struct big copy) { printf("%d", copy.at[99]); }
        int start(void); int main(void) { return start(); }"#;
    check_with_c(ir, c, "7");
}

#[test]
fn c_programs_behave_as_clangs_build() {
    let source = include_str!("programs/scalar.c");
    check_against_clang("scalar.c", source, "-fstack-protector-strong -fstack-clash-protection");
    check_against_clang("scalar.c", source, "-fPIC -frounding-math");
}

#[test]
fn tailcc_calls_may_grow_their_arguments() {
    let ir = "
        define tailcc i64 @few(i64 %n) {
          %done = icmp eq i64 %n, 0
          br i1 %done, label %stop, label %on
        stop:
          ret i64 42
        on:
          %r = tail call tailcc i64 @many(i64 1, i64 2, i64 3, i64 4, i64 5, i64 6, i64 %n, i64 1)
          ret i64 %r
        }
        define tailcc i64 @many(i64 %a, i64 %b, i64 %c, i64 %d, i64 %e, i64 %f, i64 %n, i64 %step) {
          %less = sub i64 %n, %step
          %r = musttail call tailcc i64 @few(i64 %less)
          ret i64 %r
        }
        define i64 @start() {
          %r = call tailcc i64 @few(i64 10000000)
          ret i64 %r
        }";
    check_with_c(ir, r#"long start(void); int main(void) { printf("%ld", start()); }"#, "42");
}

#[test]
fn variadic_arguments_are_read_and_forwarded() {
    let ir = "
        declare i32 @printf(ptr, ...)
        define i32 @thunk(ptr %format, ...) {
          %r = musttail call i32 (ptr, ...) @printf(ptr %format, ...)
          ret i32 %r
        }
        define double @second(i32 %named, ...) {
          %list = alloca [24 x i8], align 8
          call void @llvm.va_start.p0(ptr %list)
          %skipped = va_arg ptr %list, double
          %r = va_arg ptr %list, double
          ret double %r
        }";
    let c = r#"int thunk(const char *, ...); double second(int, ...);
        int main(void) { thunk("%ld %g", 42L, second(0, 1.5, 2.5)); }"#;
    check_with_c(ir, c, "42 2.5");
}

#[test]
fn what_is_unsupported_is_named() {
    let refusals = [
        "target triple = \"aarch64-unknown-linux-gnu\"",
        "target triple = \"x86_64-pc-windows-msvc\"",
        "target datalayout = \"e-p:32:32\"",
        "define void @f() sanitize_address { ret void }",
        "define void @f() presplitcoroutine { ret void }",
        "define x86_regcallcc void @f() { ret void }",
        "define ppc_fp128 @f(ppc_fp128 %x) { ret ppc_fp128 %x }",
        "define void @f(ptr %p) { store ppc_fp128 zeroinitializer, ptr %p\n ret void }",
        "define void @f({ <vscale x 1 x i8> } %x) { ret void }",
        "define void @f(ptr %p) { store [9000 x i8] zeroinitializer, ptr %p\n ret void }",
        "declare void @llvm.instrprof.increment(ptr, i64, i32, i32)
         define void @f() { call void @llvm.instrprof.increment(ptr @f, i64 0, i32 1, i32 0)\n ret void }",
    ];
    let message = |ir| compile(ir, &Options::default()).unwrap_err().to_string();
    assert_snapshot!(refusals.map(message).join("\n"), @r"
    the target `aarch64-unknown-linux-gnu` is not supported: Gepard generates code for x86-64 Linux
    the target `x86_64-pc-windows-msvc` is not supported: Gepard generates code for x86-64 Linux
    the data layout `e-p:32:32` is not that of x86-64; an empty one, or none, stands for the right one
    in function `f`: the attribute `sanitize_address` is not supported
    in function `f`: a coroutine that has not been split (`presplitcoroutine`) is not supported
    in function `f`: the calling convention `cc 92` is not supported
    in function `f`: the type `ppc_fp128` is not supported
    in function `f`: the type `ppc_fp128` is not supported
    in function `f`: the type `{ <vscale x 1 x i8> }` is not supported
    in function `f`: a value of type `[9000 x i8]`, which needs over 4096 registers, is not supported
    in function `f`: the intrinsic `llvm.instrprof.increment` is not supported
    ");
}

#[test]
fn a_frozen_mask_keeps_the_width_of_its_comparison() {
    assert_snapshot!(assembly(r#"
        define <8 x i32> @blend(<8 x float> %a, <8 x float> %b, <8 x i32> %x, <8 x i32> %y) "target-cpu"="x86-64-v3" {
          %less = fcmp olt <8 x float> %a, %b
          %frozen = freeze <8 x i1> %less
          %chosen = select <8 x i1> %frozen, <8 x i32> %x, <8 x i32> %y
          ret <8 x i32> %chosen
        }"#), @r"
    blend: vcmpps $17,%ymm1,%ymm0,%ymm0; vblendvps %ymm0,%ymm2,%ymm3,%ymm0; ret;
    ");
}

#[test]
fn a_select_that_negates_its_condition_is_two_branches() {
    assert_snapshot!(assembly("
        define i32 @unless(i32 %a, i32 %b) {
          %stops = icmp eq i32 %a, 1
          %goes_on = icmp slt i32 %b, 2
          %both = select i1 %stops, i1 false, i1 %goes_on
          br i1 %both, label %yes, label %no
        yes:
          ret i32 7
        no:
          ret i32 8
        }"), @r"
    unless: cmpl $1,%edi; je; cmpl $2,%esi; jge; movl $7,%eax; ret; movl $8,%eax; ret;
    ");
}
