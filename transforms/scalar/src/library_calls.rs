//! Calls of the C library whose result is known, or that an instruction or two can replace.
//!
//! Needs: nothing. Changes edges for `sqrt` only. Cost: linear.
//! Gives up on: calls that are `nobuiltin`, callees that the module defines, and everything under
//! `-fno-builtin`.

use std::cell::OnceCell;

use gepard_analysis::{Analyses, Uses, is_builtin_disabled};
use gepard_edit::branch::set_branch_weights;
use gepard_edit::{Changed, Rewriter, cfg};
use gepard_ir::{
    Access, Align, Attr, BinOp, Builder, CastOp, Constant, Context, Flags, FloatPredicate,
    Function, IntPredicate, Intrinsic, Op, Signature, Tail, Type, Value, fold,
};
use smallvec::SmallVec;

use crate::bytes::integer_of;

/// The longest constant string that is read.
const MAX_STRING: i64 = 1024;

/// The most bytes that are compared for equality without a call.
const MAX_COMPARED: u64 = 32;

/// Folds and expands library calls.
pub fn run(func: &mut Function, cx: &Context, analyses: &mut Analyses) -> Changed {
    let uses = OnceCell::new();
    let calls: SmallVec<[(Value, Expansion); 8]> = func
        .all_insts()
        .filter_map(|inst| Some((inst, expansion(func, cx, &uses, inst)?)))
        .collect();
    let (mut rw, mut changed) = (Rewriter::new(func, cx), Changed::NO);
    let blocks = rw.func.block_bound();
    for (call, expand) in calls {
        rw.move_to(call);
        let args: SmallVec<[Value; 4]> = rw.func.operands(call).skip(1).collect();
        if let Some(value) = expand(&mut rw, call, &args) {
            rw.replace(call, value);
            changed.bump();
        }
    }
    if func.block_bound() != blocks {
        analyses.invalidate();
    }
    changed
}

/// Given a call and its arguments, builds what stands for it.
type Expansion = fn(&mut Rewriter<'_>, Value, &[Value]) -> Option<Value>;

fn expansion(
    func: &Function,
    cx: &Context,
    uses: &OnceCell<Uses>,
    inst: Value,
) -> Option<Expansion> {
    let Op::Call(_, Tail::Unmarked | Tail::Allowed) = func.op(inst) else { return None };
    let callee = Some(cx.global(func.as_global(func.operand(inst, 0))?))
        .filter(|callee| !callee.is_defined())?;
    let name = cx.bytes(callee.name());
    let (ptr, size) = (Type::PTR, cx.layout().index_type(Type::PTR));
    let is_zero_test = |&user: &Value| {
        matches!(func.op(user), Op::ICmp(IntPredicate::Eq | IntPredicate::Ne))
            && func.as_int(func.operand(user, 1)) == Some(0)
    };
    let is_tested = || uses.get_or_init(|| Uses::new(func)).users(inst).iter().all(is_zero_test);
    let (expand, result, params): (Expansion, _, &[Type]) = match name {
        b"strlen" => (string_length, size, &[ptr]),
        b"strcmp" => (compare_strings, Type::I32, &[ptr, ptr]),
        b"memcmp" | b"bcmp"
            if func.operands(inst).next_back().is_some_and(|n| func.is_constant(n))
                && is_tested() =>
        {
            (test_bytes, Type::I32, &[ptr, ptr, size])
        }
        b"memcmp" | b"bcmp" => (compare_bytes, Type::I32, &[ptr, ptr, size]),
        b"strcpy" => (copy_string, ptr, &[ptr, ptr]),
        b"sprintf" => (format_string, Type::I32, &[ptr, ptr]),
        b"memcpy" | b"memmove" => (transfer, ptr, &[ptr, ptr, size]),
        b"memset" => (transfer, ptr, &[ptr, Type::I32, size]),
        b"__memcpy_chk" | b"__memmove_chk" => (transfer, ptr, &[ptr, ptr, size, size]),
        b"__memset_chk" => (transfer, ptr, &[ptr, Type::I32, size, size]),
        b"sqrt" => (square_root, Type::F64, &[Type::F64]),
        b"sqrtf" => (square_root, Type::F32, &[Type::F32]),
        b"pow" => (power, Type::F64, &[Type::F64; 2]),
        b"powf" => (power, Type::F32, &[Type::F32; 2]),
        _ => return None,
    };
    let call = func.call_site(cx, inst)?;
    let types = call.signature.types(cx);
    let is_forbidden =
        call.has(Attr::NoBuiltin) || call.has(Attr::StrictFp) || !call.signature.bundles.is_empty();
    let is_standard = types.result == result
        && *types.params == *params
        && types.variadic == name.ends_with(b"printf");
    (call.target().is_some()
        && is_standard
        && !is_forbidden
        && !is_builtin_disabled(cx, func.symbol(), name))
    .then_some(expand)
}

/// The bytes of a constant string, without its terminator.
fn constant_string(rw: &Rewriter<'_>, pointer: Value) -> Option<Vec<u8>> {
    let (start, mut text) = (rw.func.as_constant(pointer)?, Vec::new());
    for offset in 0..MAX_STRING {
        let (symbol, base) = fold::symbol_offset(rw.cx, start)?;
        let content = rw.cx.constant_value(symbol)?;
        match fold::extract(rw.cx, content, base.checked_add(offset)?.try_into().ok()?, Type::I8)?
            .as_int()?
        {
            0 => return Some(text),
            byte => text.push(byte as u8),
        }
    }
    None
}

fn string_length(rw: &mut Rewriter<'_>, call: Value, args: &[Value]) -> Option<Value> {
    let length = constant_string(rw, args[0])?.len();
    Some(rw.int(rw.func.ty(call), length as u64))
}

fn compare_strings(rw: &mut Rewriter<'_>, _: Value, args: &[Value]) -> Option<Value> {
    let order = constant_string(rw, args[0])?.cmp(&constant_string(rw, args[1])?);
    Some(rw.int(Type::I32, order as i64 as u64))
}

fn copy_string(rw: &mut Rewriter<'_>, _: Value, args: &[Value]) -> Option<Value> {
    let length = constant_string(rw, args[1])?.len() as u64;
    rw.builder().memcpy((args[0], Align::ONE), (args[1], Align::ONE), length + 1);
    Some(args[0])
}

/// `sprintf` of plain text, or of one string, is a copy.
fn format_string(rw: &mut Rewriter<'_>, _: Value, args: &[Value]) -> Option<Value> {
    let size = rw.cx.layout().index_type(Type::PTR);
    let (text, length) = match (&constant_string(rw, args[1])?[..], &args[2..]) {
        (b"%s", &[text]) if rw.func.ty(text) == Type::PTR => (text, measure(rw, text)?),
        (format, []) if !format.contains(&b'%') => (args[1], rw.int(size, format.len() as u64)),
        _ => return None,
    };
    let (one, volatile) = (rw.int(size, 1), rw.int(Type::I1, 0));
    let bytes = rw.binary(BinOp::Add, Flags::NUW, length, one);
    rw.builder().intrinsic(Intrinsic::MemCpy, Type::VOID, &[args[0], text, bytes, volatile]);
    Some(rw.builder().resize(CastOp::ZExt, length, Type::I32))
}

/// A call of `strlen`, unless the module means something else by that name.
fn measure(rw: &mut Rewriter<'_>, text: Value) -> Option<Value> {
    let cx = rw.cx;
    let ty = cx.function_type(cx.layout().index_type(Type::PTR), &[Type::PTR], false);
    let strlen = cx.declare_function("strlen", cx.sig(Signature::new(ty)));
    let is_standard = cx.global(strlen).as_function().is_some() && cx.signature_of(strlen).ty == ty;
    (is_standard
        && !cx.global(strlen).is_defined()
        && !is_builtin_disabled(cx, rw.func.symbol(), b"strlen"))
    .then(|| rw.builder().call(strlen, &[text]))
}

/// Bytes that fit a register compare as big-endian numbers.
fn compare_bytes(rw: &mut Rewriter<'_>, _: Value, args: &[Value]) -> Option<Value> {
    let size = match rw.func.as_int(args[2])? {
        0 => return Some(rw.int(Type::I32, 0)),
        size @ (1 | 2 | 4 | 8) => size,
        _ => return None,
    };
    let numbers = [args[0], args[1]].map(|pointer| {
        let number = load_word(rw, integer_of(size), pointer, 0);
        if size == 1 || rw.cx.layout().is_big_endian() {
            number
        } else {
            rw.intrinsic(Intrinsic::BSwap, &[number])
        }
    });
    Some(rw.builder().intrinsic(Intrinsic::UCmp, Type::I32, &numbers))
}

/// A `memcmp` whose result is only compared with zero.
fn test_bytes(rw: &mut Rewriter<'_>, _: Value, args: &[Value]) -> Option<Value> {
    let size = rw.func.as_int(args[2]).filter(|&size| size <= MAX_COMPARED)?;
    Some(if size == 0 { rw.int(Type::I32, 0) } else { differ(rw, args, size) })
}

/// 1 if the bytes differ and 0 if not, from words of which the last may overlap the one before.
fn differ(rw: &mut Rewriter<'_>, args: &[Value], size: u64) -> Value {
    let width = 1 << size.min(8).ilog2();
    let (ty, mut difference) = (integer_of(width), rw.int(integer_of(width), 0));
    for offset in (0..size).step_by(width as usize).map(|offset| offset.min(size - width)) {
        let [a, b] = [args[0], args[1]].map(|pointer| load_word(rw, ty, pointer, offset));
        let bits = rw.binary(BinOp::Xor, Flags::NONE, a, b);
        difference = rw.binary(BinOp::Or, Flags::NONE, difference, bits);
    }
    let zero = rw.int(ty, 0);
    let differs = rw.icmp(IntPredicate::Ne, difference, zero);
    rw.cast(CastOp::ZExt, differs, Type::I32)
}

fn load_word(rw: &mut Rewriter<'_>, ty: Type, pointer: Value, offset: u64) -> Value {
    let offset = rw.int(rw.cx.layout().index_type(Type::PTR), offset);
    let address = rw.emit(Op::Gep(Type::I8), Type::PTR, Flags::INBOUNDS, &[pointer, offset]);
    rw.emit(Op::Load(Access::plain(Align::ONE)), ty, Flags::NONE, &[address])
}

/// `memcpy`, `memmove` and `memset` become intrinsics, as do their checked forms where the check
/// cannot fail.
fn transfer(rw: &mut Rewriter<'_>, call: Value, args: &[Value]) -> Option<Value> {
    if let Some(&limit) = args.get(3) {
        let fits = rw
            .func
            .as_int(args[2])
            .zip(rw.func.as_int(limit))
            .is_some_and(|(size, limit)| size <= limit);
        (fits || rw.func.as_signed(limit) == Some(-1)).then_some(())?;
    }
    let name = rw.cx.bytes(rw.cx.global(rw.func.as_global(rw.func.operand(call, 0))?).name());
    let (intrinsic, from) = match name {
        b"memcpy" | b"__memcpy_chk" => (Intrinsic::MemCpy, args[1]),
        b"memmove" | b"__memmove_chk" => (Intrinsic::MemMove, args[1]),
        _ => (Intrinsic::MemSet, rw.cast(CastOp::Trunc, args[1], Type::I8)),
    };
    let volatile = rw.int(Type::I1, 0);
    rw.builder().intrinsic(intrinsic, Type::VOID, &[args[0], from, args[2], volatile]);
    Some(args[0])
}

/// The instruction computes the root; the library is called only to set `errno` for a negative
/// argument.
fn square_root(rw: &mut Rewriter<'_>, call: Value, args: &[Value]) -> Option<Value> {
    let (cx, ty, head) = (rw.cx, rw.func.ty(call), rw.func.block_of(call)?);
    let root = rw.intrinsic(Intrinsic::Sqrt, args);
    if !rw.func.may_write(cx, call) {
        return Some(root);
    }
    let zero = rw.func.constant(cx.zero(ty));
    let is_negative = rw.builder().fcmp(FloatPredicate::Olt, args[0], zero);
    let is_negative = rw.builder().freeze(is_negative);
    let (sig, callee) = (rw.func.op(call).sig()?, rw.func.operand(call, 0));
    let (rest, slow) = (cfg::split_block_cheaply(rw.func, call), rw.func.add_block());
    let mut builder =
        Builder { location: rw.func.location(call), ..Builder::at_end(rw.func, cx, slow) };
    // The marker keeps this call from being expanded again.
    builder.inst(Op::Call(sig, Tail::Forbidden), ty, Flags::NONE, &[callee, args[0]]);
    builder.jump(rest);
    let branch = rw.func.set_terminator(head, Op::Branch, &[is_negative], &[slow, rest]);
    set_branch_weights(rw.func, cx, branch, Some(&[1, 2000]));
    Some(root)
}

/// `pow(x, 1)` is `x`, and `pow(x, 2)` is `x * x` if the call need not report overflow.
fn power(rw: &mut Rewriter<'_>, call: Value, args: &[Value]) -> Option<Value> {
    let exponent = match rw.func.as_constant(args[1])? {
        Constant::Float(Type::F32, bits) => f32::from_bits(bits as u32).into(),
        Constant::Float(_, bits) => f64::from_bits(bits),
        _ => return None,
    };
    if exponent == 2.0 && !rw.func.may_write(rw.cx, call) {
        return Some(rw.binary(BinOp::FMul, rw.func.flags(call), args[0], args[0]));
    }
    (exponent == 1.0).then_some(args[0])
}
