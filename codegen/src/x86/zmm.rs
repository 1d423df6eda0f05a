//! Refuses the calls that would pass a vector in a `zmm` register.
//!
//! With AVX-512, that is where other compilers put a vector of over 256 bits. Gepard passes it in
//! several `ymm` registers instead. That is right only if Gepard compiles both sides of the call,
//! which is certain only for a direct call of a local function whose address is never taken.
//!
//! Below, a *zmm vector* is a parameter or result that belongs in a `zmm` register.

use gepard_analysis::References;
use gepard_ir::{
    CallSite, Compound, Constant, Context, Features, Function, FunctionType, GlobalId, Type, Value,
};

use crate::x86::Size;
use crate::x86::value_registers::{MAX_PARTS, MemoryField, ValueRegisters};
use crate::x86::vector_layout::VectorLayout;
use crate::{Cause, Error};

/// Refuses a function with a zmm vector if other objects can call it.
pub(crate) fn check_definition(cx: &Context, function: GlobalId) -> Result<(), Cause> {
    match zmm_vector_of_function(cx, function) {
        Some(vector) if !cx.global(function).linkage.is_local() => {
            Err(refusal(cx, vector, "in the signature of a function that is not `static`"))
        }
        _ => Ok(()),
    }
}

/// Refuses a call with a zmm vector, unless it goes straight to a local function.
#[inline]
pub(crate) fn check_call(regs: ValueRegisters<'_>, call: &CallSite<'_>) -> Result<(), Cause> {
    let cx = regs.cx;
    if !regs.processor.has(Features::AVX512F)
        || call.target().is_some_and(|callee| cx.global(callee).linkage.is_local())
    {
        return Ok(());
    }
    match zmm_vector_of_type(regs, call.signature.types(cx)) {
        Some(vector) => {
            Err(refusal(cx, vector, "in an indirect call or that of an external function"))
        }
        None => Ok(()),
    }
}

/// Refuses a constant of `func` that takes the address of a local function with a zmm vector.
/// `value` is the constant as a value of `func`.
#[inline]
pub(crate) fn check_constant(
    func: &Function,
    cx: &Context,
    value: Value,
    constant: Constant,
) -> Result<(), Cause> {
    if let Constant::Global(_, symbol) = constant {
        return match zmm_vector_of_local_function(cx, symbol) {
            Some(vector) if !is_only_called(func, value) => {
                Err(address_refusal(cx, vector, symbol))
            }
            _ => Ok(()),
        };
    }
    match cx.as_compound(constant) {
        Some(Compound::Aggregate(_) | Compound::Expr(_) | Compound::Splat(_)) => {
            check_addresses_in(cx, constant)
        }
        _ => Ok(()),
    }
}

/// Refuses an initializer or an alias that takes the address of a local function with a zmm vector.
/// `compiled` lists the functions in the output.
pub(crate) fn check_data(
    cx: &Context,
    mut compiled: impl Iterator<Item = GlobalId>,
) -> Result<(), Error> {
    if compiled.all(|function| zmm_vector_of_local_function(cx, function).is_none()) {
        return Ok(());
    }
    for symbol in cx.globals() {
        for constant in cx.global(symbol).constants() {
            check_addresses_in(cx, constant)
                .map_err(|cause| Error::Symbol { name: cx.display_name(symbol).into(), cause })?;
        }
    }
    Ok(())
}

/// Whether every use of `value` in `func` is as a callee.
fn is_only_called(func: &Function, value: Value) -> bool {
    for inst in func.all_insts() {
        let first_non_callee = if func.op(inst).sig().is_some() { 1 } else { 0 };
        if func.operands(inst).skip(first_non_callee).any(|operand| operand == value) {
            return false;
        }
    }
    true
}

fn check_addresses_in(cx: &Context, constant: Constant) -> Result<(), Cause> {
    let mut result = Ok(());
    References::default().in_constant(cx, constant, &mut |symbol| {
        if let Some(vector) = zmm_vector_of_local_function(cx, symbol) {
            result = Err(address_refusal(cx, vector, symbol));
        }
    });
    result
}

#[inline]
fn zmm_vector_of_local_function(cx: &Context, symbol: GlobalId) -> Option<Type> {
    let global = cx.global(symbol);
    if global.linkage.is_local() && global.as_function().is_some() {
        zmm_vector_of_function(cx, symbol)
    } else {
        None
    }
}

#[inline]
fn zmm_vector_of_function(cx: &Context, function: GlobalId) -> Option<Type> {
    let processor = cx.function_attrs(function).processor(cx);
    if !processor.has(Features::AVX512F) {
        return None;
    }
    zmm_vector_of_type(ValueRegisters { cx, processor }, cx.signature_of(function).types(cx))
}

/// The first zmm vector of a function type, for a processor with AVX-512.
fn zmm_vector_of_type(regs: ValueRegisters<'_>, function: &FunctionType) -> Option<Type> {
    // A variadic function takes such arguments on the stack.
    let params: &[Type] = if function.variadic { &[] } else { &function.params };
    for &ty in params.iter().chain([&function.result]) {
        // Legalization refuses these types, and listing their leaves could take very long.
        if ty.is_scalable()
            || (ty.is_aggregate()
                && (!regs.cx.has_fixed_size(ty) || regs.cx.size_of(ty) > 64 * MAX_PARTS))
        {
            continue;
        }
        for MemoryField { ty: leaf, .. } in regs.leaves(ty) {
            if leaf.is_vector()
                && let Some(layout) = VectorLayout::of(leaf, regs.processor)
                && layout.bytes() > Size::S256.bytes()
            {
                return Some(leaf);
            }
        }
    }
    None
}

fn address_refusal(cx: &Context, vector: Type, function: GlobalId) -> Cause {
    let name = cx.display_name(function);
    refusal(cx, vector, &format!("in the signature of `{name}`, whose address is taken,"))
}

fn refusal(cx: &Context, vector: Type, place: &str) -> Cause {
    Cause::unsupported(format!("the 512-bit vector `{}` {place}", cx.show(vector)))
}
