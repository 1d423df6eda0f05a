//! Calls: direct, indirect, recursive and throwing, with arguments in registers, on the stack and
//! in memory.

use super::control::{any_code, pick_of_type};
use super::{Template, template};
use crate::generate::Feature::Exceptions;
use crate::generate::flow::BlockCall;
use crate::generate::memory::Region;
use crate::generate::syntax::{I1, I32, I64, Label, PTR, Ty, Val};
use crate::generate::writer::{Callee, Generator};

const CALLS: &[&str] = &["inline", "inline-small", "infer-attributes"];

pub const TEMPLATES: &[Template] = &[
    template(call, 12, CALLS),
    template(indirect_call, 2, CALLS),
    template(always_inline_call, 3, &["always-inline", "inline"]),
    template(recursion, 2, &["inline", "infer-attributes", "tail-recursion"]),
    template(tail_call, 2, CALLS),
    template(sibling_call, 3, CALLS),
    template(last_call_with_locals, 3, &["mark-tail-calls"]),
    template(byval_parameter, 3, &["inline", "sroa", "memcpy"]),
    template(noalias_parameter, 2, &["inline", "gvn", "licm"]),
    template(unused_function, 1, &["dead-globals"]),
    template(invoke, 10, CALLS).needing(Exceptions),
];

/// What a pointer parameter points to: so many writable bytes, without alignment.
const POINTEE_BYTES: u64 = 16;
/// A function is called from a further place only if that runs fewer instructions than this.
const MAX_REUSE_COST: u64 = 1000;

/// The conventions that an internal function may have in place of C's.
const OTHER_CONVENTIONS: &[&str] =
    &["fastcc", "fastcc", "win64cc", "win64cc", "preserve_mostcc", "preserve_allcc"];

fn pointee(base: Val) -> Region {
    Region::unaligned(base, POINTEE_BYTES)
}

fn any_signature(g: &mut Generator) -> Callee {
    // The longest lists use up the argument registers.
    let count = g.pick(&[0, 1, 1, 2, 2, 3, 4, 8, 14]);
    let result = g.any_type();
    let types = g.draw_many(count, |g| if g.chance(25) { PTR } else { g.any_type() });
    let mut callee = g.signature(result, &types);
    for param in &mut callee.params {
        let attrs = match param.ty {
            Ty::Ptr => g.pick(&["", "", "noundef", "nonnull", "dereferenceable(16)"]),
            Ty::Int(..32) => g.pick(&["", "signext", "zeroext"]),
            Ty::Int(_) => g.maybe(30, "noundef"),
            _ => "",
        };
        param.attrs = attrs.into();
    }
    callee
}

fn offer_params(g: &mut Generator, params: &[Val]) {
    for &param in params {
        if param.ty == PTR {
            g.offer_region(pointee(param));
        } else {
            g.offer(param);
        }
    }
}

/// Defines a function made of any templates. `prologue` comes first.
pub fn define_function(
    g: &mut Generator,
    callee: Callee,
    linkage: &str,
    prologue: impl FnOnce(&mut Generator, &[Val]),
) -> Callee {
    let attrs = g.pick(&["", "", "", "noinline", "noinline", "alwaysinline"]);
    g.define(callee, linkage, attrs, |g, params| {
        g.scoped(|g| {
            offer_params(g, params);
            prologue(g, params);
            g.any_templates(4);
        });
        if g.chance(20) {
            g.observe(g.body.checksum);
        }
        g.convert(g.body.checksum, g.body.result)
    })
}

/// A call of an `alwaysinline` function that holds what would otherwise keep it from being inlined.
fn always_inline_call(g: &mut Generator) {
    let callee = g.signature(I64, &[I64]);
    let argument = g.value(I64);
    let linkage = g.pick(&["internal", "internal", "", "weak", "linkonce_odr"]);
    let obstacle = g.pick(&["", "", "", "sspstrong", "noimplicitfloat", "\"no-builtins\""]);
    let attrs = format!("alwaysinline {obstacle}");
    let callee = g.define(callee, linkage, &attrs, |g, params| {
        g.scoped(|g| {
            g.offer(params[0]);
            if g.chance(50) {
                let extra = inst!(g, I64, "and i64 {}, 31", params[0]);
                let bytes = inst!(g, I64, "add i64 {extra}, {POINTEE_BYTES}");
                let base = inst!(g, PTR, "alloca i8, i64 {bytes}");
                emit!(g, "store [{POINTEE_BYTES} x i8] zeroinitializer, ptr {base}, align 1");
                g.offer_region(pointee(base));
            }
            g.any_templates(3);
        });
        g.convert(g.body.checksum, I64)
    });
    let result = g.call(&callee, &[argument]);
    g.offer(result);
}

fn define_any(g: &mut Generator, mut callee: Callee) -> Callee {
    let linkage =
        g.pick(&["internal", "internal", "internal", "", "dso_local", "weak", "linkonce_odr"]);
    if linkage == "internal" && g.chance(30) {
        callee.convention = g.pick(OTHER_CONVENTIONS);
    }
    define_function(g, callee, linkage, |_, _| {})
}

fn arguments(g: &mut Generator, callee: &Callee) -> Vec<Val> {
    let mut args = Vec::new();
    for param in &callee.params {
        args.push(match param.ty {
            Ty::Ptr => g.writable_place(POINTEE_BYTES).base,
            ty => g.value(ty),
        });
    }
    args
}

/// A function that exists already, or a new one.
fn some_callee(g: &mut Generator) -> Callee {
    let mut known = g.callees.clone();
    known.retain(|callee| callee.cost * g.body.repeats < MAX_REUSE_COST);
    if !known.is_empty() && g.chance(50) {
        return g.pick(&known);
    }
    let callee = any_signature(g);
    let callee = define_any(g, callee);
    g.callees.push(callee.clone());
    callee
}

fn call(g: &mut Generator) {
    let callee = some_callee(g);
    let args = arguments(g, &callee);
    let result = g.call(&callee, &args);
    if g.chance(90) {
        g.offer(result);
    }
}

/// A call through a `select` of two functions with one signature.
fn indirect_call(g: &mut Generator) {
    let first = some_callee(g);
    let twin = Callee { symbol: g.fresh_symbol(), ..first.clone() };
    let second = define_function(g, twin, "internal", |_, _| {});
    let target =
        inst!(g, PTR, "select {:#}, ptr {}, ptr {}", g.condition(), first.symbol, second.symbol);
    let args = arguments(g, &first);
    let result = g.call_indirect(&first, target, &args);
    g.offer(result);
}

/// A function that calls itself until its first argument is zero, at times as its last act.
fn recursion(g: &mut Generator) {
    let ty = g.plain_type();
    let itself = g.signature(ty, &[I32, ty, PTR]);
    let max_depth = g.affordable(3);
    let linkage = g.pick(&["internal", ""]);
    let callee = g.define(itself.clone(), linkage, "", |g, params| {
        let depth = params[0];
        let value = params[1];
        let memory = pointee(params[2]);
        let base_case = g.block(&[]);
        let goes_on = inst!(g, I1, "icmp sgt {depth:#}, 0");
        g.leave_unless(goes_on, base_case, &[]);
        let args = g.repeated(max_depth, |g| {
            g.offer(value);
            g.offer_region(memory);
            g.any_templates(2);
            let passed = if g.chance(30) { g.local_region(POINTEE_BYTES) } else { memory };
            let next_depth = inst!(g, I32, "add {depth:#}, -1");
            [next_depth, g.variable(ty), passed.base]
        });
        let mut result = g.call(&itself, &args);
        if g.chance(50) {
            let op = g.pick(&["add", "mul", "sub"]);
            let checksum = g.convert(g.body.checksum, ty);
            result = inst!(g, ty, "{op} {result:#}, {checksum}");
        }
        emit!(g, "ret {result:#}");
        g.enter(base_case);
        let loaded = g.load(ty, memory);
        inst!(g, ty, "xor {value:#}, {loaded}")
    });
    let args = [g.bounded(I32, max_depth + 1), g.value(ty), g.writable_place(POINTEE_BYTES).base];
    let result = g.call(&callee, &args);
    g.offer(result);
}

/// A function that ends by calling another with its own arguments, some of them exchanged.
fn tail_call(g: &mut Generator) {
    let inner = some_callee(g);
    let outer = Callee { symbol: g.fresh_symbol(), ..inner.clone() };
    let linkage = g.pick(&["internal", "weak"]);
    let outer = g.define(outer, linkage, "", |g, params| {
        let args = g.draw_each(params, |g, param| pick_of_type(g, params, param.ty));
        let fits_register = matches!(inner.result, Ty::Int(..=64));
        let has_plain_convention = matches!(inner.convention, "" | "fastcc");
        let marker = if fits_register && has_plain_convention {
            g.pick(&["", "tail", "musttail"])
        } else {
            "tail"
        };
        let call = g.call_text(&inner, inner.symbol.address(), &args);
        inst!(g, inner.result, "{marker} call {call}")
    });
    let args = arguments(g, &outer);
    let result = g.call(&outer, &args);
    g.offer(result);
}

/// A function that ends by calling one with another prototype, and perhaps another convention and a
/// wider result. Some arguments are loaded from a `byval` parameter, which others may overwrite.
fn sibling_call(g: &mut Generator) {
    let inner = some_callee(g);
    let mut outer = any_signature(g);
    outer.result = match inner.result {
        Ty::Int(bits @ 2..) if g.chance(30) => Ty::Int(bits / 2),
        same => same,
    };
    if g.chance(30) {
        outer.convention = g.pick(OTHER_CONVENTIONS);
    }
    let byval = outer.params.iter().position(|param| param.ty == PTR).filter(|_| g.chance(50));
    if let Some(index) = byval {
        outer.params[index].attrs = format!("byval([{POINTEE_BYTES} x i8]) align 1");
    }
    let outer = g.define(outer, "internal", "noinline", |g, params| {
        offer_params(g, params);
        let mut args = arguments(g, &inner);
        for arg in &mut args {
            if let Some(index) = byval
                && matches!(arg.ty, Ty::Int(8 | 16 | 32 | 64))
            {
                *arg = g.load(arg.ty, pointee(params[index]));
            }
        }
        let result = g.call(&inner, &args);
        match g.body.result {
            ty if ty == result.ty => result,
            narrower => inst!(g, narrower, "trunc {result:#} to {narrower}"),
        }
    });
    let args = arguments(g, &outer);
    let result = g.call(&outer, &args);
    g.offer(result);
}

/// A function with a local that ends in a call, which may reach the local through an argument or
/// through a pointer in memory.
fn last_call_with_locals(g: &mut Generator) {
    // It has a frame of its own, which overwrites that of its caller if it is jumped to.
    let reader = g.signature(I64, &[PTR]);
    let reader = g.define(reader, "weak", "noinline", |g, params| {
        let scratch = g.local_region(POINTEE_BYTES);
        g.opaque(scratch.base);
        let target = inst!(g, PTR, "load ptr, ptr {}, align 1", params[0]);
        g.load(I64, pointee(target))
    });
    let outer = g.signature(I64, &[PTR, PTR]);
    let outer = g.define(outer, "weak", "", |g, params| {
        let local = g.local_region(POINTEE_BYTES);
        let value = g.value(I64);
        g.store(value, local);
        let own_cell = g.local_region(POINTEE_BYTES).base;
        let cell = g.pick(&[params[0], params[0], own_cell]);
        let chosen = inst!(g, PTR, "select {:#}, {:#}, {:#}", g.condition(), local.base, params[1]);
        let target = g.pick(&[params[1], params[1], local.base, chosen]);
        emit!(g, "store {target:#}, ptr {cell}, align 1");
        g.call(&reader, &[cell])
    });
    let args = [g.local_region(POINTEE_BYTES).base, g.local_region(POINTEE_BYTES).base];
    // The first argument ends up holding an address, so nothing may read it again.
    let result = g.call(&outer, &args);
    g.offer(result);
}

/// A struct that is passed by value, which the callee may change without its caller seeing it.
fn byval_parameter(g: &mut Generator) {
    let size = g.pick(&[16, 20, 24, 72]);
    let mut callee = g.signature(I64, &[I32, PTR, PTR]);
    callee.params[1].attrs = format!("byval([{size} x i8]) align 8");
    let linkage = g.pick(&["internal", "weak"]);
    let callee = define_function(g, callee, linkage, |g, params| {
        let copy = Region { size, align: 8, ..pointee(params[1]) };
        let value = g.value(I32);
        let target = g.pick(&[copy, pointee(params[2])]);
        g.store(value, target);
        g.offer_region(copy);
        g.offer_load(I64, copy);
    });
    let source = g.aligned_place(size, 8);
    let other = if g.chance(50) { source } else { g.writable_place(POINTEE_BYTES) };
    let args = [g.value(I32), source.base, other.base];
    let result = g.call(&callee, &args);
    g.offer(result);
    g.offer_load(I64, source);
}

/// A `noalias` parameter, whose promise holds for one call and no longer.
fn noalias_parameter(g: &mut Generator) {
    let mut callee = g.signature(I32, &[PTR, PTR]);
    callee.params[0].attrs = g.pick(&["noalias", "noalias captures(none)"]).into();
    let callee = g.define(callee, "internal", "", |g, params| {
        let own = pointee(params[0]);
        let other = pointee(params[1]);
        let changed = inst!(g, I32, "add {:#}, {}", g.load(I32, other), g.load(I32, own));
        g.store(changed, own);
        g.store(Val::int(I32, 5), other);
        g.load(I32, own)
    });
    let mut first = g.local_region(POINTEE_BYTES).base;
    let mut second = g.local_region(POINTEE_BYTES).base;
    if g.chance(60) {
        first = g.opaque(first);
        second = g.opaque(second);
    }
    for args in [[first, second], [second, first]] {
        let result = g.call(&callee, &args);
        g.offer(result);
    }
}

/// A function that nothing calls.
fn unused_function(g: &mut Generator) {
    let callee = any_signature(g);
    define_any(g, callee);
}

/// Invokes that share a landing pad, which handles the exception or cleans up and passes it on.
fn invoke(g: &mut Generator) {
    let callee = any_signature(g);
    let linkage = g.pick(&["internal", "internal", "weak"]);
    let callee = define_function(g, callee, linkage, |g, _| match g.below(4) {
        0 | 1 => maybe_throw(g),
        2 => cleaned_up_call(g),
        _ => throwing_call(g),
    });
    let ty = g.any_type();
    let pad = g.block(&[ty]);
    let join = g.block(&[ty]);
    let last = g.scoped(|g| {
        for _ in 0..g.between(1, 3) {
            let args = arguments(g, &callee);
            let state = g.value(ty);
            let next = g.block(&[]);
            let result = write_invoke(g, &callee, &args, next, pad.with(&[state]));
            g.offer(result);
            g.any_templates(1);
        }
        g.value(ty)
    });
    g.jump(join, &[last]);
    let state = g.enter(pad)[0];
    landing_pad(g);
    let handled = g.scoped(|g| {
        g.offer(state);
        any_code(g, &[ty])
    });
    g.jump(join, &handled);
    let results = g.enter(join);
    g.offer_all(&results);
}

/// Ends the block with an `invoke`, and goes on in `normal`.
fn write_invoke(
    g: &mut Generator,
    callee: &Callee,
    args: &[Val],
    normal: Label,
    unwind: BlockCall<'_>,
) -> Val {
    let call = g.call_text(callee, callee.symbol.address(), args);
    g.edge(normal, &[]);
    let pad = g.edge(unwind.block, unwind.args);
    let result = inst!(g, callee.result, "invoke {call} to {normal:#} unwind {pad:#}");
    g.enter(normal);
    result
}

fn landing_pad(g: &mut Generator) -> Val {
    const EXCEPTION: Ty = Ty::Struct(&[PTR, I32]);
    g.declare("declare i32 @__gcc_personality_v0(...)");
    g.body.trailer = "personality ptr @__gcc_personality_v0";
    let clauses = g.pick(&["cleanup", "cleanup catch ptr null"]);
    inst!(g, EXCEPTION, "landingpad {EXCEPTION} {clauses}")
}

/// Throws an exception under some condition.
fn maybe_throw(g: &mut Generator) {
    let throws = g.block(&[]);
    let condition = g.condition();
    g.leave_if(condition, throws, &[]);
    g.aside(throws, |g| g.raise());
}

fn thrower(g: &mut Generator) -> Callee {
    let callee = g.signature(I32, &[I32]);
    define_function(g, callee, "internal", |g, _| maybe_throw(g))
}

/// A call, perhaps through a pointer, that lets an exception pass.
fn throwing_call(g: &mut Generator) {
    let callee = thrower(g);
    let argument = g.value(I32);
    let target = g.maybe_opaque(50, callee.symbol.address());
    let result = g.call_indirect(&callee, target, &[argument]);
    g.offer(result);
}

/// A call with a cleanup that runs when it throws.
fn cleaned_up_call(g: &mut Generator) {
    let callee = thrower(g);
    let pad = g.block(&[]);
    let next = g.block(&[]);
    let argument = g.value(I32);
    let result = write_invoke(g, &callee, &[argument], next, pad.with(&[]));
    g.aside(pad, |g| {
        let exception = landing_pad(g);
        g.scoped(|g| g.any_templates(2));
        g.observe(g.body.checksum);
        emit!(g, "resume {exception:#}");
    });
    g.offer(result);
}
