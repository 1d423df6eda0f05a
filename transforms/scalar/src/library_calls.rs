//! Simplifies calls of the C library (LLVM's `SimplifyLibCalls` and `PartiallyInlineLibCalls`).
//!
//! ```text
//! strlen("abc")        3
//! strcpy(p, "abc")     llvm.memcpy(p, "abc", 4)
//! memcmp(p, q, 8)      loads and a comparison
//! sqrt(x)              llvm.sqrt(x), and the call only if x < 0
//! pow(x, 2)            x * x, and the call only if that is out of range
//! ```
//!
//! Needs: nothing. Changes edges for `sqrt` and `pow`. Cost: linear.
//! Gives up on: calls that are `nobuiltin` or `strictfp`, callees that the module defines, and
//! everything under `-fno-builtin`.

use std::cell::OnceCell;

use gepard_analysis::{Analyses, LibraryFunction, Uses, constant_string};
use gepard_edit::branch::set_branch_weights;
use gepard_edit::memcmp::{ResultUse, SmallMemcmp};
use gepard_edit::{Changed, Rewriter, cfg};
use gepard_ir::{
    Align, Attr, BinOp, Builder, CastOp, Constant, Context, Flags, FloatPredicate, Function,
    Intrinsic, Op, Tail, Type, Value,
};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::branch_weights::{LIKELY_WEIGHT, UNLIKELY_WEIGHT};

/// A call that may be simplified.
struct LibraryCall {
    inst: Value,
    function: LibraryFunction,
    /// What is used of the result. It is worked out for `memcmp` and `bcmp` only.
    result_use: ResultUse,
}

/// Folds and expands library calls.
pub fn run(func: &mut Function, cx: &Context, _: &mut Analyses) -> Changed {
    let calls = find_calls(func, cx);
    end_variables_that_lose_their_sign(func, &calls);
    let mut rw = Rewriter::new(func, cx);
    let mut changed = Changed::NO;
    for call in calls {
        rw.move_to(call.inst);
        if let Some(value) = simplify_call(&mut rw, &call) {
            rw.replace(call.inst, value);
            changed.bump();
        }
    }
    changed
}

/// Collects the calls before any is changed, while the use lists are current.
fn find_calls(func: &Function, cx: &Context) -> SmallVec<[LibraryCall; 8]> {
    let uses = OnceCell::new();
    let mut calls = SmallVec::new();
    for inst in func.all_insts() {
        let Op::Call(_, Tail::Unmarked | Tail::Allowed) = func.op(inst) else { continue };
        let Some(function) = LibraryFunction::called_by(func, cx, inst) else { continue };
        let Some(site) = func.call_site(cx, inst) else { continue };
        if site.has(Attr::StrictFp) || !site.signature.bundles.is_empty() {
            continue;
        }
        let result_use = match SmallMemcmp::of(func, inst, function) {
            Some(_) if function == LibraryFunction::Bcmp => ResultUse::Equality,
            Some(_) => ResultUse::of(func, uses.get_or_init(|| Uses::new(func)).users(inst)),
            None => ResultUse::Ordering,
        };
        calls.push(LibraryCall { inst, function, result_use });
    }
    calls
}

/// A test for equality gives 1 where `memcmp` gave -1, which a debugger must not show.
fn end_variables_that_lose_their_sign(func: &mut Function, calls: &[LibraryCall]) {
    let equalities = calls.iter().filter(|call| call.result_use == ResultUse::Equality);
    let results: FxHashSet<Value> = equalities.map(|call| call.inst).collect();
    if !results.is_empty() {
        func.end_variables_of(|value| results.contains(&value));
    }
}

/// Builds the value that replaces a call.
fn simplify_call(rw: &mut Rewriter<'_>, call: &LibraryCall) -> Option<Value> {
    use LibraryFunction::*;
    let args: SmallVec<[Value; 4]> = rw.func.operands(call.inst).skip(1).collect();
    match call.function {
        Strlen => {
            let length = constant_string(rw.func, rw.cx, args[0])?.len();
            Some(rw.int(rw.func.ty(call.inst), length as u64))
        }
        Strcmp => {
            let left = constant_string(rw.func, rw.cx, args[0])?;
            let right = constant_string(rw.func, rw.cx, args[1])?;
            Some(rw.builder().int(Type::I32, left.cmp(&right) as i64))
        }
        Strcpy => {
            let length = constant_string(rw.func, rw.cx, args[1])?.len() as u64;
            rw.builder().memcpy((args[0], Align::ONE), (args[1], Align::ONE), length + 1);
            Some(args[0])
        }
        Sprintf => simplify_sprintf(rw, &args),
        Memcmp | Bcmp => expand_memcmp(rw, call),
        Memcpy | Memmove | Memset => Some(to_intrinsic(rw, call.function, &args)),
        MemcpyChk | MemmoveChk | MemsetChk if check_cannot_fail(rw.func, args[2], args[3]) => {
            Some(to_intrinsic(rw, call.function.unchecked(), &args))
        }
        Sqrt | Sqrtf => expand_sqrt(rw, call.inst, args[0]),
        Pow | Powf => simplify_pow(rw, call.inst, args[0], args[1]),
        _ => None,
    }
}

/// `sprintf` of plain text, or of one `%s`, is a copy.
fn simplify_sprintf(rw: &mut Rewriter<'_>, args: &[Value]) -> Option<Value> {
    let &[destination, format, ref values @ ..] = args else { return None };
    let size_type = rw.cx.layout().index_type(Type::PTR);
    let (source, length) = match (&constant_string(rw.func, rw.cx, format)?[..], values) {
        (b"%s", &[string]) if rw.func.ty(string) == Type::PTR => {
            let strlen = LibraryFunction::Strlen.declare(rw.cx, rw.func.symbol())?;
            (string, rw.builder().call(strlen, &[string]))
        }
        (text, []) if !text.contains(&b'%') => (format, rw.int(size_type, text.len() as u64)),
        _ => return None,
    };
    let one = rw.int(size_type, 1);
    let not_volatile = rw.int(Type::I1, 0);
    let with_terminator = rw.binary(BinOp::Add, Flags::NUW, length, one);
    let operands = [destination, source, with_terminator, not_volatile];
    rw.builder().intrinsic(Intrinsic::MemCpy, Type::VOID, &operands);
    Some(rw.builder().resize(CastOp::ZExt, length, Type::I32))
}

fn expand_memcmp(rw: &mut Rewriter<'_>, call: &LibraryCall) -> Option<Value> {
    let memcmp = SmallMemcmp::of(rw.func, call.inst, call.function)?;
    let block = rw.func.block_of(call.inst)?;
    let previous = rw.func.prev_inst(call.inst);
    let result = memcmp.expand(&mut rw.builder(), call.result_use)?;

    // Simplify the new instructions, which folds the loads from a constant string.
    let mut next = match previous {
        Some(previous) => rw.func.next_inst(previous),
        None => rw.func.first_inst(block),
    };
    while let Some(inst) = next
        && inst != call.inst
    {
        next = rw.func.next_inst(inst);
        rw.simplify(inst);
    }
    Some(rw.func.resolve(result))
}

/// Whether a `_chk` function is sure to accept a length. An object size of -1 means unknown.
fn check_cannot_fail(func: &Function, length: Value, object_size: Value) -> bool {
    let fits = match (func.as_int(length), func.as_int(object_size)) {
        (Some(length), Some(object_size)) => length <= object_size,
        _ => false,
    };
    fits || func.as_signed(object_size) == Some(-1)
}

/// Builds the intrinsic for `memcpy`, `memmove` or `memset`, and returns the destination.
fn to_intrinsic(rw: &mut Rewriter<'_>, function: LibraryFunction, args: &[Value]) -> Value {
    let (intrinsic, source) = match function {
        LibraryFunction::Memcpy => (Intrinsic::MemCpy, args[1]),
        LibraryFunction::Memmove => (Intrinsic::MemMove, args[1]),
        _ => (Intrinsic::MemSet, rw.cast(CastOp::Trunc, args[1], Type::I8)),
    };
    let not_volatile = rw.int(Type::I1, 0);
    rw.builder().intrinsic(intrinsic, Type::VOID, &[args[0], source, args[2], not_volatile]);
    args[0]
}

/// The instruction computes the root. The library is called only to set `errno` for a negative
/// argument.
fn expand_sqrt(rw: &mut Rewriter<'_>, call: Value, x: Value) -> Option<Value> {
    let cx = rw.cx;
    let ty = rw.func.ty(call);
    let root = rw.intrinsic(Intrinsic::Sqrt, &[x]);
    if !rw.func.may_write(cx, call) {
        return Some(root);
    }
    let zero = rw.func.constant(cx.zero(ty));
    let is_negative = rw.builder().fcmp(FloatPredicate::Olt, x, zero);
    call_for_errno_if(rw, call, is_negative)?;
    Some(root)
}

/// Repeats `call`, which is about to be replaced, on a slow path where it would set `errno`.
fn call_for_errno_if(rw: &mut Rewriter<'_>, call: Value, fails: Value) -> Option<()> {
    let cx = rw.cx;
    let ty = rw.func.ty(call);
    let head = rw.func.block_of(call)?;
    let sig = rw.func.op(call).sig()?;
    let fails = rw.builder().freeze(fails);
    let operands: SmallVec<[Value; 3]> = rw.func.operands(call).collect();
    let rest = cfg::split_block_cheaply(rw.func, call);
    let slow_path = rw.func.add_block();
    let location = rw.func.location(call);
    let mut builder = Builder { location, ..Builder::at_end(rw.func, cx, slow_path) };
    // `notail` keeps this call from being expanded again.
    builder.inst(Op::Call(sig, Tail::Forbidden), ty, Flags::NONE, &operands);
    builder.jump(rest);
    let branch = rw.func.set_terminator(head, Op::Branch, &[fails], &[slow_path, rest]);
    set_branch_weights(rw.func, cx, branch, Some(&[UNLIKELY_WEIGHT, LIKELY_WEIGHT]));
    Some(())
}

/// `pow(x, 1)` is `x`, and `pow(x, 2)` is `x * x`.
fn simplify_pow(rw: &mut Rewriter<'_>, call: Value, x: Value, exponent: Value) -> Option<Value> {
    let exponent = match rw.func.as_constant(exponent)? {
        Constant::Float(Type::F32, bits) => f32::from_bits(bits as u32).into(),
        Constant::Float(_, bits) => f64::from_bits(bits),
        _ => return None,
    };
    if exponent != 2.0 {
        return (exponent == 1.0).then_some(x);
    }
    let x = rw.emit(Op::Freeze, rw.func.ty(x), Flags::NONE, &[x]);
    let square = rw.binary(BinOp::FMul, rw.func.flags(call), x, x);
    if rw.func.may_write(rw.cx, call) {
        let is_out_of_range = is_square_out_of_range(&mut rw.builder(), x, square);
        call_for_errno_if(rw, call, is_out_of_range)?;
    }
    Some(square)
}

/// Emits whether the square of `x` has overflowed or underflowed.
fn is_square_out_of_range(builder: &mut Builder<'_>, x: Value, square: Value) -> Value {
    let ty = builder.func.ty(x);
    let [zero, least_normal, infinity] = match ty {
        Type::F32 => [0.0, f32::MIN_POSITIVE, f32::INFINITY].map(|number| number.to_bits().into()),
        _ => [0.0, f64::MIN_POSITIVE, f64::INFINITY].map(f64::to_bits),
    }
    .map(|bits| builder.constant(Constant::Float(ty, bits)));
    let overflows = builder.fcmp(FloatPredicate::Oeq, square, infinity);
    let is_tiny = builder.fcmp(FloatPredicate::Olt, square, least_normal);
    let is_nonzero = builder.fcmp(FloatPredicate::One, x, zero);
    let underflows = builder.binary(BinOp::And, Flags::NONE, is_tiny, is_nonzero);
    builder.binary(BinOp::Or, Flags::NONE, overflows, underflows)
}
