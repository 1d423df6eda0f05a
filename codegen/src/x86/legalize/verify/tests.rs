//! What the checker refuses. What it accepts is tested by every test that compiles a function.

use gepard_ir::{Builder, Flags, Module, Op, Type, Value};

use super::verify;
use crate::x86::legalize::{LegalizeOptions, run};
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::value_registers::ValueRegisters;
use crate::x86::{Op as X86, Size};

/// A module whose one function has these parameters, instructions and `target-features`.
fn module(params: &str, insts: &str, features: &str) -> Module {
    let ir = format!(
        r#"@tls = thread_local global i32 0
           define void @f({params}) "target-features"="{features}" {{
             {insts}
             ret void
           }}"#
    );
    gepard_ir::parse(ir).unwrap_or_else(|error| panic!("{error}"))
}

/// Lets `edit` change the function, with a builder before its `ret`. Returns the checker's error.
fn error_after(mut module: Module, edit: impl FnOnce(&mut Builder<'_>)) -> Option<String> {
    let (mut functions, cx) = module.functions_mut();
    let func = functions.pop().unwrap();
    let ret = func.terminator(func.entry());
    edit(&mut Builder::before(func, cx, ret));
    let regs = ValueRegisters { cx, processor: cx.function_attrs(func.symbol()).processor(cx) };
    verify(func, regs).err().map(|cause| cause.to_string())
}

fn legalize(b: &mut Builder<'_>) {
    let cx = b.cx;
    let regs = ValueRegisters { cx, processor: cx.function_attrs(b.func.symbol()).processor(cx) };
    run(b.func, regs, LegalizeOptions { optimize: true, probe_size: None }).unwrap();
}

#[track_caller]
fn assert_mentions(error: Option<String>, expected: &str) {
    let error = error.unwrap_or_else(|| panic!("no error, where `{expected}` was expected"));
    assert!(error.contains(expected), "`{error}` does not mention `{expected}`");
}

#[test]
fn illegal_operations_are_refused_until_they_are_legalized() {
    let params = "i128 %w, i64 %n, i24 %odd, double %d, half %h, <4 x i32> %v, ptr %p";
    for insts in [
        "%r = xor i128 %w, %w",
        "%r = icmp eq i128 %w, 1",
        "%r = select i1 true, i128 %w, i128 0",
        "%r = getelementptr i8, ptr %p, i128 %w",
        "%r = cmpxchg ptr %p, i128 %w, i128 0 seq_cst seq_cst",
        "%r = frem double %d, %d",
        "%r = fadd half %h, %h",
        "%r = uitofp i64 %n to double",
        "%r = load i24, ptr %p",
        "store { i8, i8 } zeroinitializer, ptr %p",
        "store atomic double %d, ptr %p seq_cst, align 8",
        "%r = atomicrmw or ptr %p, i64 1 seq_cst\n store i64 %r, ptr %p",
        "%r = va_arg ptr %p, i32",
        "%r = call i64 @llvm.ctpop.i64(i64 %n)",
        "%r = call double @llvm.floor.f64(double %d)",
        "%r = call i24 @llvm.sadd.sat.i24(i24 %odd, i24 1)",
        "%r = add <4 x i32> %v, %v",
        "%r = load <8 x i32>, ptr %p",
        "%r = shufflevector <4 x i32> %v, <4 x i32> %v, <4 x i32> zeroinitializer",
        "%r = load i32, ptr @tls",
    ] {
        assert_mentions(error_after(module(params, insts, ""), |_| {}), "selection");
        assert_eq!(error_after(module(params, insts, ""), legalize), None, "{insts}");
    }
}

#[test]
fn a_type_without_registers_is_refused() {
    let module = module("ptr %p", "%r = load ppc_fp128, ptr %p", "");
    assert_mentions(error_after(module, |_| {}), "the type `ppc_fp128`");
}

#[test]
fn ssa_form_is_checked() {
    let module = module(
        "<4 x i32> %v, ptr %p",
        "%r = add <4 x i32> %v, %v\n store <4 x i32> %r, ptr %p",
        "",
    );
    let error = error_after(module, |b| {
        legalize(b);
        let sum = b.func.first_inst(b.func.entry()).unwrap();
        let ret = b.func.terminator(b.func.entry());
        b.func.move_before(ret, sum);
    });
    assert_mentions(error, "not defined on every path");
}

/// The error for one machine operation on all the parameters, which gives the type of the first.
fn machine_error(op: X86, size: Size, params: &str, features: &str) -> Option<String> {
    error_after(module(params, "", features), |b| {
        let operands: Vec<Value> = b.func.params().collect();
        let machine = MachineOp { op, size, sources: SourceSlots::ARm, imm: 0 };
        b.inst(machine.pack(), b.func.ty(operands[0]), Flags::NONE, &operands);
    })
}

#[test]
fn a_machine_operation_needs_its_feature() {
    let xmm = "<4 x i32> %a, <4 x i32> %b";
    assert_mentions(machine_error(X86::Pmulld, Size::S128, xmm, ""), "SSE41");
    assert_eq!(machine_error(X86::Pmulld, Size::S128, xmm, "+sse4.1"), None);

    let ymm = "<8 x i32> %a, <8 x i32> %b";
    assert_mentions(machine_error(X86::Paddd, Size::S256, ymm, "+avx"), "AVX2");
    assert_eq!(machine_error(X86::Paddd, Size::S256, ymm, "+avx2"), None);
    assert_eq!(machine_error(X86::Addps, Size::S256, ymm, "+avx"), None);
}

#[test]
fn a_machine_operation_needs_the_right_operands() {
    for (op, params, features, expected) in [
        (X86::Paddd, "<4 x i32> %a", "", "takes 2 operands"),
        (X86::Paddd, "<4 x i32> %a, i32 %b", "", "needs a Vector register"),
        (X86::Pinsrw, "<4 x i32> %a, <4 x i32> %b", "", "needs a General register"),
        (X86::Paddd, "<8 x i32> %a, <8 x i32> %b", "", "single registers"),
        (X86::Paddd, "<8 x i32> %a, <8 x i32> %b", "+avx2", "too wide"),
        (X86::Pshufd, "<4 x i32> %a, <4 x i32> %b", "", "no form with these operands"),
        (X86::Vfmadd231ps, "<4 x i32> %a, <4 x i32> %b", "+fma", "no form with these operands"),
        (X86::Vpermd, "<4 x i32> %a, <4 x i32> %b", "+avx2", "does not exist at 128 bits"),
    ] {
        assert_mentions(machine_error(op, Size::S128, params, features), expected);
    }
}

#[test]
fn only_legalized_ir_may_contain_a_machine_operation() {
    let mut module = module(
        "<4 x i32> %v, ptr %p",
        "%r = add <4 x i32> %v, %v\n store <4 x i32> %r, ptr %p",
        "",
    );
    let (mut functions, cx) = module.functions_mut();
    let func = functions.pop().unwrap();
    let entry = func.entry();
    legalize(&mut Builder::at_end(func, cx, entry));
    let error = gepard_ir::verify_function(func, cx).err().map(|error| error.to_string());
    assert_mentions(error, "only legalized IR");
    // No reader takes what the printer shows.
    let text = func.to_text(cx);
    assert!(text.contains("= machine <4 x i32> 0x"), "{text}");
    assert!(gepard_ir::parse(text.replace("#0", "")).is_err());
}

#[test]
fn register_parts_must_exist_and_have_their_type() {
    let extract = |ty, index| {
        error_after(module("i128 %w", "", ""), |b| {
            let operands = [b.func.params().next().unwrap(), b.int(Type::I32, index)];
            b.inst(Op::ExtractValue, ty, Flags::NONE, &operands);
        })
    };
    assert_eq!(extract(Type::I64, 1), None);
    assert_mentions(extract(Type::I64, 2), "has 2 register parts");
    assert_mentions(extract(Type::I32, 0), "is a `i64`");

    let insert_into_two_xmm = |part: &str| {
        error_after(module(&format!("<8 x i32> %whole, {part} %part"), "", ""), |b| {
            let params: Vec<Value> = b.func.params().collect();
            b.insert_value(params[0], params[1], 1);
        })
    };
    assert_eq!(insert_into_two_xmm("<2 x double>"), None);
    assert_mentions(insert_into_two_xmm("<8 x i32>"), "is a `<16 x i8>`");
    assert_mentions(insert_into_two_xmm("i64"), "is a `<16 x i8>`");
}
