//! Calls: direct, indirect, recursive and throwing, with arguments in registers, on the stack and
//! in memory.

use super::control::{arm, offer_all};
use super::{Template, template};
use crate::generate::Feature::Exceptions;
use crate::generate::memory::Region;
use crate::generate::syntax::{I1, I32, I64, PTR, Ty, Val};
use crate::generate::writer::{Callee, Generator};

const CALLS: &[&str] = &["inline", "infer-attributes"];

pub const TEMPLATES: &[Template] = &[
    template(call, 12, CALLS),
    template(indirect_call, 2, CALLS),
    template(demanded_call, 3, &["always-inline", "inline"]),
    template(recursion, 2, &["inline", "infer-attributes", "tail-recursion"]),
    template(tail_call, 2, CALLS),
    template(struct_in_memory, 3, &["inline", "sroa", "memcpy"]),
    template(exclusive_pointer, 2, &["inline", "gvn", "licm"]),
    template(unused_function, 1, &["dead-globals"]),
    template(invoke, 10, CALLS).needing(Exceptions),
];

/// What a pointer parameter points to: so many writable bytes, without alignment.
const POINTEE_BYTES: u64 = 16;

fn pointee(base: Val) -> Region {
    Region { base, size: POINTEE_BYTES, align: 1, writable: true }
}

fn signature(g: &mut Generator) -> Callee {
    let (count, result) = (g.pick(&[0, 1, 1, 2, 2, 3, 4, 8, 14]), g.any_type());
    let types: Vec<_> = (0..count).map(|_| if g.chance(25) { PTR } else { g.any_type() }).collect();
    let mut callee = g.signature(result, &types);
    for (ty, attrs) in &mut callee.params {
        *attrs = match ty {
            Ty::Ptr => g.pick(&["", "", "noundef", "nonnull", "dereferenceable(16)"]),
            Ty::Int(..32) => g.pick(&["", "signext", "zeroext"]),
            Ty::Int(_) => g.maybe(30, "noundef"),
            _ => "",
        }
        .into();
    }
    callee
}

/// Defines a function made of any templates. `prologue` comes first.
pub fn define(
    g: &mut Generator,
    callee: Callee,
    linkage: &str,
    prologue: &mut dyn FnMut(&mut Generator, &[Val]),
) -> Callee {
    let (attrs, result) =
        (g.pick(&["", "", "", "noinline", "noinline", "alwaysinline"]), callee.result);
    g.define(callee, linkage, attrs, &mut |g, params| {
        g.scoped(|g| {
            for &param in params {
                if param.ty == PTR {
                    g.body.scope.regions.push(pointee(param))
                } else {
                    g.offer(param)
                }
            }
            prologue(g, params);
            g.any_templates(4);
        });
        if g.chance(20) {
            g.observe(g.body.sum);
        }
        g.convert(g.body.sum, result)
    })
}

/// A call of an `alwaysinline` function that holds what would otherwise keep it from being inlined.
fn demanded_call(g: &mut Generator) {
    let (callee, argument) = (g.signature(I64, &[I64]), g.value(I64));
    let linkage = g.pick(&["internal", "internal", "", "weak", "linkonce_odr"]);
    let attrs = format!(
        "alwaysinline {}",
        g.pick(&["", "", "", "sspstrong", "noimplicitfloat", "\"no-builtins\""])
    );
    let callee = g.define(callee, linkage, &attrs, &mut |g, params| {
        g.scoped(|g| {
            g.offer(params[0]);
            if g.chance(50) {
                let extra = inst!(g, I64, "and i64 {}, 31", params[0]);
                let bytes = inst!(g, I64, "add i64 {extra}, {POINTEE_BYTES}");
                let base = inst!(g, PTR, "alloca i8, i64 {bytes}");
                emit!(g, "store [{POINTEE_BYTES} x i8] zeroinitializer, ptr {base}, align 1");
                g.body.scope.regions.push(pointee(base));
            }
            g.any_templates(3);
        });
        g.convert(g.body.sum, I64)
    });
    let result = g.call(&callee, &[argument]);
    g.offer(result);
}

fn define_any(g: &mut Generator, mut callee: Callee) -> Callee {
    let linkage =
        g.pick(&["internal", "internal", "internal", "", "dso_local", "weak", "linkonce_odr"]);
    if linkage == "internal" && g.chance(30) {
        callee.convention = "fastcc";
    }
    define(g, callee, linkage, &mut |_, _| {})
}

fn arguments(g: &mut Generator, callee: &Callee) -> Vec<Val> {
    callee
        .params
        .iter()
        .map(|&(ty, _)| if ty == PTR { g.place(POINTEE_BYTES, true).base } else { g.value(ty) })
        .collect()
}

fn some_callee(g: &mut Generator) -> Callee {
    let known: Vec<_> =
        g.callees.iter().filter(|callee| callee.cost * g.body.repeats < 1000).cloned().collect();
    if !known.is_empty() && g.chance(50) {
        return g.pick(&known);
    }
    let callee = signature(g);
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

fn indirect_call(g: &mut Generator) {
    let first = some_callee(g);
    let twin = Callee { symbol: g.fresh_symbol(), ..first.clone() };
    let second = define(g, twin, "internal", &mut |_, _| {});
    let target =
        inst!(g, PTR, "select {:#}, ptr {}, ptr {}", g.condition(), first.symbol, second.symbol);
    let args = arguments(g, &first);
    let result = inst!(g, first.result, "call {}", g.call_text(&first, target, &args));
    g.offer(result);
}

fn recursion(g: &mut Generator) {
    let ty = g.plain_type();
    let (callee, depth) = (g.signature(ty, &[I32, ty, PTR]), g.affordable(3));
    let (linkage, itself) = (g.pick(&["internal", ""]), callee.clone());
    let callee = g.define(callee, linkage, "", &mut |g, params| {
        let (done, goes_on) = (g.block(&[]), inst!(g, I1, "icmp sgt {:#}, 0", params[0]));
        g.leave_if(goes_on, false, (done, &[]));
        let args = g.repeated(depth, |g| {
            g.offer(params[1]);
            g.body.scope.regions.push(pointee(params[2]));
            g.any_templates(2);
            let pointer = if g.chance(30) { g.local_region(POINTEE_BYTES).base } else { params[2] };
            [inst!(g, I32, "add {:#}, -1", params[0]), g.variable(ty), pointer]
        });
        let mut result = g.call(&itself, &args);
        if g.chance(50) {
            result = inst!(
                g,
                ty,
                "{} {result:#}, {}",
                g.pick(&["add", "mul", "sub"]),
                g.convert(g.body.sum, ty)
            );
        }
        emit!(g, "ret {result:#}");
        g.enter(done);
        inst!(g, ty, "xor {:#}, {}", params[1], g.load(ty, pointee(params[2])))
    });
    let args = [g.bounded(I32, depth + 1), g.value(ty), g.place(POINTEE_BYTES, true).base];
    let result = g.call(&callee, &args);
    g.offer(result);
}

/// A function that ends by calling another with its own arguments, some of them exchanged.
fn tail_call(g: &mut Generator) {
    let inner = some_callee(g);
    let outer = Callee { symbol: g.fresh_symbol(), ..inner.clone() };
    let linkage = g.pick(&["internal", "weak"]);
    let outer = g.define(outer, linkage, "", &mut |g, params| {
        let alike = |param: &Val| {
            params.iter().copied().filter(|other| other.ty == param.ty).collect::<Vec<_>>()
        };
        let args: Vec<_> = params.iter().map(|param| g.pick(&alike(param))).collect();
        let marker = if matches!(inner.result, Ty::Int(..=64)) {
            g.pick(&["tail", "musttail"])
        } else {
            "tail"
        };
        inst!(
            g,
            inner.result,
            "{marker} call {}",
            g.call_text(&inner, inner.symbol.address(), &args)
        )
    });
    let args = arguments(g, &outer);
    let result = g.call(&outer, &args);
    g.offer(result);
}

/// A struct that is passed by value, which the callee may change without its caller seeing it.
fn struct_in_memory(g: &mut Generator) {
    let size = g.pick(&[16, 20, 24, 72]);
    let mut callee = g.signature(I64, &[I32, PTR, PTR]);
    callee.params[1].1 = format!("byval([{size} x i8]) align 8");
    let linkage = g.pick(&["internal", "weak"]);
    let callee = define(g, callee, linkage, &mut |g, params| {
        let (copy, value) = (Region { size, align: 8, ..pointee(params[1]) }, g.value(I32));
        let target = g.pick(&[copy, pointee(params[2])]);
        g.store(value, target);
        g.body.scope.regions.push(copy);
        let first = g.load(I64, copy);
        g.offer(first);
    });
    let source = Some(g.place(size, true)).filter(|place| place.align >= 8).unwrap_or(g.globals[0]);
    let other = if g.chance(50) { source } else { g.place(POINTEE_BYTES, true) };
    let args = [g.value(I32), source.base, other.base];
    let results = vec![g.call(&callee, &args), g.load(I64, source)];
    offer_all(g, results);
}

/// A `noalias` parameter, whose promise holds for one call and no longer.
fn exclusive_pointer(g: &mut Generator) {
    let mut callee = g.signature(I32, &[PTR, PTR]);
    callee.params[0].1 = g.pick(&["noalias", "noalias captures(none)"]).into();
    let callee = g.define(callee, "internal", "", &mut |g, params| {
        let [own, other] = [params[0], params[1]].map(pointee);
        let changed = inst!(g, I32, "add {:#}, {}", g.load(I32, other), g.load(I32, own));
        g.store(changed, own);
        g.store(Val::int(I32, 5), other);
        g.load(I32, own)
    });
    let mut regions = [0; 2].map(|_| g.local_region(POINTEE_BYTES).base);
    if g.chance(60) {
        regions = regions.map(|base| g.opaque(base));
    }
    for _ in 0..2 {
        let result = g.call(&callee, &regions);
        g.offer(result);
        regions.reverse();
    }
}

fn unused_function(g: &mut Generator) {
    let callee = signature(g);
    define_any(g, callee);
}

/// Invokes that share a landing pad, which handles the exception or cleans up and passes it on.
fn invoke(g: &mut Generator) {
    let callee = signature(g);
    let linkage = g.pick(&["internal", "internal", "weak"]);
    let callee = define(g, callee, linkage, &mut |g, _| {
        g.pick(&[maybe_throw, maybe_throw, cleaned_up_call, throwing_call])(g);
    });
    let ty = g.any_type();
    let (pad, join) = (g.block(&[ty]), g.block(&[ty]));
    let last = g.scoped(|g| {
        for _ in 0..g.between(1, 3) {
            let (args, state, next) = (arguments(g, &callee), g.value(ty), g.block(&[]));
            let call = g.call_text(&callee, callee.symbol.address(), &args);
            let result = inst!(
                g,
                callee.result,
                "invoke {call} to {:#} unwind {:#}",
                g.edge(next, &[]),
                g.edge(pad, &[state])
            );
            g.enter(next);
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
        arm(g, &[ty])
    });
    g.jump(join, &handled);
    let results = g.enter(join);
    offer_all(g, results);
}

fn landing_pad(g: &mut Generator) -> Val {
    g.declare("declare i32 @__gcc_personality_v0(...)".into());
    g.body.trailer = "personality ptr @__gcc_personality_v0";
    inst!(
        g,
        Ty::Struct(&[PTR, I32]),
        "landingpad {{ ptr, i32 }} {}",
        g.pick(&["cleanup", "cleanup catch ptr null"])
    )
}

fn maybe_throw(g: &mut Generator) {
    let (throws, condition) = (g.block(&[]), g.condition());
    g.leave_if(condition, true, (throws, &[]));
    g.aside(throws, |g| g.raise());
}

fn thrower(g: &mut Generator) -> Callee {
    let callee = g.signature(I32, &[I32]);
    define(g, callee, "internal", &mut |g, _| maybe_throw(g))
}

/// A call, perhaps through a pointer, that lets an exception pass.
fn throwing_call(g: &mut Generator) {
    let (callee, argument) = (thrower(g), g.value(I32));
    let target =
        if g.chance(50) { g.opaque(callee.symbol.address()) } else { callee.symbol.address() };
    let result = inst!(g, I32, "call {}", g.call_text(&callee, target, &[argument]));
    g.offer(result);
}

/// A call with a cleanup that runs when it throws.
fn cleaned_up_call(g: &mut Generator) {
    let callee = thrower(g);
    let (pad, next, argument) = (g.block(&[]), g.block(&[]), g.value(I32));
    let call = g.call_text(&callee, callee.symbol.address(), &[argument]);
    let result =
        inst!(g, I32, "invoke {call} to {:#} unwind {:#}", g.edge(next, &[]), g.edge(pad, &[]));
    g.enter(next);
    g.aside(pad, |g| {
        let exception = landing_pad(g);
        g.scoped(|g| g.any_templates(2));
        g.observe(g.body.sum);
        emit!(g, "resume {exception:#}");
    });
    g.offer(result);
}
