//! The refusal of calls that pass a vector in a `zmm` register.
//!
//! With AVX-512, that is where other compilers put a vector of over 256 bits. Gepard passes it as
//! several `ymm`, which is right only if both sides are its own: in a direct call of a local
//! function whose address is never taken.

use gepard_analysis::References;
use gepard_ir::{CallSite, Compound, Constant, Context, Function, GlobalId, Type, Value};

use crate::x86::features::Features;
use crate::x86::value_registers::{MAX_PARTS, ValueRegisters};
use crate::x86::vector_layout::VectorLayout;
use crate::{Cause, Error};

const YMM_BYTES: u32 = 32;

/// Refuses a function with such a signature that other objects can call.
pub(crate) fn check_definition(cx: &Context, function: GlobalId) -> Result<(), Cause> {
    match in_signature(cx, function) {
        Some(vector) if !cx.global(function).linkage.is_local() => {
            Err(refusal(cx, vector, "in the signature of a function that is not `static`"))
        }
        _ => Ok(()),
    }
}

/// Refuses such a call, unless it goes straight to a local function.
#[inline]
pub(crate) fn check_call(shapes: ValueRegisters<'_>, call: &CallSite<'_>) -> Result<(), Cause> {
    let cx = shapes.cx;
    if !shapes.processor.has(Features::AVX512F)
        || call.target().is_some_and(|id| cx.global(id).linkage.is_local())
    {
        return Ok(());
    }
    let types = call.signature.types(cx);
    match find(shapes, types.result, &types.params, types.variadic) {
        Some(vector) => {
            Err(refusal(cx, vector, "in an indirect call or that of an external function"))
        }
        None => Ok(()),
    }
}

/// Refuses a constant of `func` that is the address of such a local function, unless it is only
/// called.
#[inline]
pub(crate) fn check_constant(
    func: &Function,
    cx: &Context,
    value: Value,
    constant: Constant,
) -> Result<(), Cause> {
    let Constant::Global(_, symbol) = constant else {
        let may_hold_address = matches!(
            cx.as_compound(constant),
            Some(Compound::Aggregate(_) | Compound::Expr(_) | Compound::Splat(_))
        );
        return if may_hold_address { check_addresses(cx, constant) } else { Ok(()) };
    };
    let Some(vector) = in_local_signature(cx, symbol) else { return Ok(()) };
    for inst in func.all_insts() {
        let callees = usize::from(func.op(inst).sig().is_some());
        if func.operands(inst).skip(callees).any(|operand| operand == value) {
            return Err(address_refusal(cx, vector, symbol));
        }
    }
    Ok(())
}

/// Refuses an initializer or an alias that holds the address of such a function among those
/// `compiled`.
pub(crate) fn check_data(
    cx: &Context,
    mut compiled: impl Iterator<Item = GlobalId>,
) -> Result<(), Error> {
    if compiled.all(|function| in_local_signature(cx, function).is_none()) {
        return Ok(());
    }
    for symbol in cx.globals() {
        for constant in cx.global(symbol).constants() {
            check_addresses(cx, constant)
                .map_err(|cause| Error::Symbol { name: cx.display_name(symbol).into(), cause })?;
        }
    }
    Ok(())
}

fn check_addresses(cx: &Context, constant: Constant) -> Result<(), Cause> {
    let mut verdict = Ok(());
    References::default().in_constant(cx, constant, &mut |symbol| {
        if let Some(vector) = in_local_signature(cx, symbol) {
            verdict = Err(address_refusal(cx, vector, symbol));
        }
    });
    verdict
}

#[inline]
fn in_local_signature(cx: &Context, symbol: GlobalId) -> Option<Type> {
    let global = cx.global(symbol);
    if global.linkage.is_local() && global.as_function().is_some() {
        in_signature(cx, symbol)
    } else {
        None
    }
}

#[inline]
fn in_signature(cx: &Context, function: GlobalId) -> Option<Type> {
    let processor = cx.function_attrs(function).processor(cx);
    if !processor.has(Features::AVX512F) {
        return None;
    }
    let types = cx.signature_of(function).types(cx);
    find(ValueRegisters { cx, processor }, types.result, &types.params, types.variadic)
}

/// The first vector of a function type that belongs in `zmm`. A variadic function takes such
/// arguments on the stack.
fn find(
    shapes: ValueRegisters<'_>,
    result: Type,
    params: &[Type],
    is_variadic: bool,
) -> Option<Type> {
    let in_registers = if is_variadic { &[] } else { params };
    for &ty in in_registers.iter().chain([&result]) {
        // Legalization refuses the types that registers cannot hold.
        if ty.is_scalable()
            || (ty.is_aggregate()
                && (!shapes.cx.has_fixed_size(ty) || shapes.cx.size_of(ty) > 64 * MAX_PARTS))
        {
            continue;
        }
        for (leaf, _) in shapes.leaves(ty) {
            if leaf.is_vector()
                && VectorLayout::of(leaf, shapes.processor)
                    .is_some_and(|shape| shape.bytes() > YMM_BYTES)
            {
                return Some(leaf);
            }
        }
    }
    None
}

fn address_refusal(cx: &Context, vector: Type, function: GlobalId) -> Cause {
    refusal(
        cx,
        vector,
        &format!("in the signature of `{}`, whose address is taken,", cx.display_name(function)),
    )
}

fn refusal(cx: &Context, vector: Type, place: &str) -> Cause {
    Cause::unsupported(format!("the 512-bit vector `{}` {place}", cx.show(vector)))
}
