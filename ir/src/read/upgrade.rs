//! Turns what older versions of LLVM wrote into today's IR, for text and bitcode alike.

use smallvec::SmallVec;

use crate::verify::typing;
use crate::{
    Align, Attr, Attribute, Block, Builder, Captures, CastOp, Compound, Constant, ConstantExpr,
    Context, DebugKind, Function, FunctionType, GlobalKind, InlineAsm, Intrinsic, MemoryEffects,
    MemoryKind, ModRef, Op, Signature, Type, Value,
};

/// What `nocapture` meant.
pub(super) const NO_CAPTURE: Attribute =
    Attribute::Captures { other: Captures::empty(), result: Captures::empty() };

/// Replaces `readonly`, `argmemonly` and the like among a function's attributes by one `memory`.
pub(super) fn function_attributes(cx: &Context, list: &mut Vec<Attribute>) {
    let only = |kind| MemoryEffects::NONE.with(kind, ModRef::all());
    let meaning = |attribute: Attribute| match attribute {
        Attribute::Flag(Attr::ReadNone) => Some(MemoryEffects::NONE),
        Attribute::Flag(Attr::ReadOnly) => Some(MemoryEffects::everywhere(ModRef::READ)),
        Attribute::Flag(Attr::WriteOnly) => Some(MemoryEffects::everywhere(ModRef::WRITE)),
        Attribute::Other(name, None) => match cx.bytes(name) {
            b"argmemonly" => Some(only(MemoryKind::Argument)),
            b"inaccessiblememonly" => Some(only(MemoryKind::Inaccessible)),
            b"inaccessiblemem_or_argmemonly" => {
                Some(only(MemoryKind::Argument).union(only(MemoryKind::Inaccessible)))
            }
            _ => None,
        },
        _ => None,
    };
    if let Some(effects) =
        list.iter().copied().filter_map(meaning).reduce(MemoryEffects::intersection)
    {
        list.retain(|&attribute| {
            meaning(attribute).is_none() && !matches!(attribute, Attribute::Memory(_))
        });
        list.push(Attribute::Memory(effects));
    }
}

impl DebugKind {
    /// The record that replaces a call of the intrinsic with this name.
    pub(super) fn of_intrinsic(name: &[u8]) -> Option<Self> {
        match name.strip_prefix(b"llvm.dbg.")? {
            b"declare" | b"addr" => Some(Self::Declare),
            b"value" => Some(Self::Value),
            b"assign" => Some(Self::Assign),
            b"label" => Some(Self::Label),
            _ => None,
        }
    }
}

/// The parameter that LLVM 22 dropped from an intrinsic: the size of a lifetime, or the alignment
/// of a masked access.
fn dropped_parameter(which: Intrinsic, types: &FunctionType) -> Option<usize> {
    match (which, &*types.params) {
        (Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, [Type::I64, _]) => Some(0),
        (Intrinsic::MaskedLoad | Intrinsic::MaskedGather, [_, Type::I32, _, _]) => Some(1),
        (Intrinsic::MaskedStore | Intrinsic::MaskedScatter, [_, _, Type::I32, _]) => Some(2),
        _ => None,
    }
}

/// Today's form of a signature of an intrinsic, and which parameter it has lost.
pub(super) fn signature(
    cx: &Context,
    which: Intrinsic,
    old: &Signature,
) -> Option<(Signature, usize)> {
    let types = old.types(cx);
    let dropped = dropped_parameter(which, types)?;
    let (mut new, mut params) = (old.clone(), types.params.to_vec());
    params.remove(dropped);
    new.ty = cx.function_type(types.result, &params, types.variadic);
    new.param_mut(dropped);
    new.params.remove(dropped);
    Some((new, dropped))
}

/// Gives intrinsics today's parameters, and removes those that debug records have replaced.
pub(super) fn declarations(cx: &mut Context) {
    let mut replaced = Vec::new();
    for id in cx.globals() {
        let Some(function) = cx.global(id).as_function().filter(|function| !function.defined)
        else {
            continue;
        };
        let Some(which) = function.intrinsic else { continue };
        if let Some((new, _)) = signature(cx, which, cx.signature_of(id)) {
            cx.edit_signature(id, |_, signature| *signature = new);
        } else if DebugKind::of_intrinsic(cx.bytes(cx.global(id).name())).is_some() {
            replaced.push(id);
        }
    }
    if !replaced.is_empty() {
        cx.retain_globals(|id| !replaced.contains(&id));
    }
}

/// Folds the constant expressions that LLVM 22 no longer has. Those that do not fold stay, and are
/// refused.
pub(super) fn initializers(cx: &mut Context) {
    for id in cx.globals() {
        let Some(old) = cx.global(id).as_variable().and_then(|variable| variable.initializer)
        else {
            continue;
        };
        let new = refold(cx, old);
        if let GlobalKind::Variable(variable) = &mut cx.global_mut(id).kind {
            variable.initializer = Some(new);
        }
    }
}

fn is_outdated(cx: &Context, constant: Constant) -> bool {
    cx.as_compound(constant).is_some_and(|compound| {
        matches!(compound, Compound::Expr(expr) if !expr.op.can_be_constant())
            || compound.operands().iter().any(|&operand| is_outdated(cx, operand))
    })
}

fn refold(cx: &Context, constant: Constant) -> Constant {
    if is_outdated(cx, constant) { fold_deeply(cx, constant) } else { constant }
}

fn fold_deeply(cx: &Context, constant: Constant) -> Constant {
    let ty = constant.ty();
    match cx.as_compound(constant) {
        Some(Compound::Aggregate(members)) => {
            cx.aggregate(ty, &members.iter().map(|&m| refold(cx, m)).collect::<Vec<_>>())
        }
        Some(Compound::Expr(expr))
            if typing::computation(cx, expr.op, ty, &expr.operands[..]).is_ok() =>
        {
            let operands: Box<[Constant]> =
                expr.operands.iter().map(|&operand| fold_deeply(cx, operand)).collect();
            crate::fold::fold(cx, expr.op, ty, expr.flags, &operands).unwrap_or_else(|| {
                cx.compound_constant(ty, Compound::Expr(ConstantExpr { operands, ..expr.clone() }))
            })
        }
        _ => constant,
    }
}

/// Upgrades a body that is not verified yet, though each of its blocks has a terminator.
pub(super) fn body(func: &mut Function, cx: &Context) {
    let insts: Vec<Value> = func.all_insts().collect();
    let has_outdated = (0..func.value_bound() as u32)
        .any(|id| func.as_constant(Value::from_u32(id)).is_some_and(|c| is_outdated(cx, c)));
    let mut keeps_lifetimes = true;
    for &inst in &insts {
        if has_outdated {
            expand_operands(func, cx, inst);
        }
        keeps_lifetimes &= intrinsic_call(func, cx, inst);
        label_arguments(func, cx, inst);
    }
    // Some markers of a slot without the others would mislead.
    for inst in insts.into_iter().filter(|_| !keeps_lifetimes) {
        if let Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, ..) = func.op(inst)
        {
            func.remove(inst);
        }
    }
}

/// LLVM 14 passes the labels of `callbr` as its last arguments, where later versions have label
/// constraints.
fn label_arguments(func: &mut Function, cx: &Context, call: Value) -> Option<()> {
    let Op::CallBr(sig) = func.op(call) else { return None };
    let (operands, mut signature): (Vec<Value>, _) =
        (func.operands(call).collect(), cx.signature(sig).clone());
    let Compound::Asm(asm) = cx.as_compound(func.as_constant(*operands.first()?)?)? else {
        return None;
    };
    let (labels, types) = (
        func.successors(func.block_of(call)?).len().checked_sub(1)?,
        cx.as_function_type(signature.ty)?,
    );
    let kept = types
        .params
        .len()
        .checked_sub(labels)
        .filter(|_| types.params.len() + 1 == operands.len())?;
    let is_label = |&arg: &Value| {
        matches!(
            func.as_constant(arg).and_then(|arg| cx.as_compound(arg)),
            Some(Compound::BlockAddress { .. })
        )
    };
    (asm.label_count(cx) == 0 && operands[kept + 1..].iter().all(is_label)).then_some(())?;

    let mut constraints: Vec<&[u8]> =
        cx.bytes(asm.constraints).split(|&byte| byte == b',').collect();
    constraints
        .iter_mut()
        .rev()
        .filter(|entry| !entry.starts_with(b"~"))
        .take(labels)
        .for_each(|entry| *entry = b"!i");
    let asm =
        Compound::Asm(InlineAsm { constraints: cx.name(constraints.join(&b',')), ..asm.clone() });
    let callee = func.constant(cx.compound_constant(func.ty(operands[0]), asm));
    signature.ty = cx.function_type(types.result, &types.params[..kept], types.variadic);
    signature.params.truncate(kept);
    func.set_op(call, Op::CallBr(cx.sig(signature)));
    func.set_operands(call, &[&[callee], &operands[1..=kept]].concat());
    Some(())
}

/// Returns false for a lifetime marker that today's IR cannot express.
fn intrinsic_call(func: &mut Function, cx: &Context, call: Value) -> bool {
    let Op::Intrinsic(which, sig, _) = func.op(call) else { return true };
    let Some((mut new, dropped)) = signature(cx, which, cx.signature(sig)) else { return true };
    let mut operands: SmallVec<[Value; 5]> = func.operands(call).collect();
    if operands.len() != new.types(cx).params.len() + 2 {
        return true;
    }
    let number = func.as_int(operands.remove(dropped + 1));
    if dropped == 0 {
        let Some(slot) = slot_at(func, operands[1]) else { return false };
        operands[1] = slot;
    } else if let Some(align) = number.and_then(Align::from_bytes) {
        *new.param_mut(dropped - 1) = cx.edit_attrs(new.param(dropped - 1), |list| {
            list.retain(|attribute| !matches!(attribute, Attribute::Align(_)));
            list.push(Attribute::Align(align));
        });
    }
    func.set_op(call, func.op(call).with_sig(cx.sig(new)));
    func.set_operands(call, &operands);
    true
}

/// The `alloca` that `pointer` is, under the casts that typed pointers needed.
fn slot_at(func: &Function, pointer: Value) -> Option<Value> {
    const MOST_CASTS: usize = 16;
    let is_same = |value| match func.op(value) {
        Op::Gep(_) => func.operands(value).skip(1).all(|index| func.as_int(index) == Some(0)),
        op => op == Op::Cast(CastOp::BitCast),
    };
    let chain = std::iter::successors(Some(pointer), |&value| {
        is_same(value).then(|| func.operand(value, 0))
    });
    chain.take(MOST_CASTS).find(|&value| matches!(func.op(value), Op::Alloca { .. }))
}

/// Turns the outdated constant expressions among the operands into instructions.
fn expand_operands(func: &mut Function, cx: &Context, inst: Value) {
    let mut on_edges = rustc_hash::FxHashMap::<(Block, Constant), Value>::default();
    for index in 0..func.operand_count(inst) {
        let Some(constant) =
            func.as_constant(func.operand(inst, index)).filter(|&c| is_outdated(cx, c))
        else {
            continue;
        };
        let expand_before = |func: &mut Function, next| {
            expand(&mut Builder::before(func, cx, next), refold(cx, constant))
        };
        let value = if func.op(inst) == Op::Phi {
            let from = func.incoming_block(inst, index);
            *on_edges
                .entry((from, constant))
                .or_insert_with(|| expand_before(func, func.terminator(from)))
        } else {
            expand_before(func, inst)
        };
        func.set_operand(inst, index, value);
    }
}

fn expand(builder: &mut Builder<'_>, constant: Constant) -> Value {
    let (cx, ty) = (builder.cx, constant.ty());
    match cx.as_compound(constant).filter(|_| is_outdated(cx, constant)) {
        Some(Compound::Expr(expr)) => {
            let operands: Vec<Value> =
                expr.operands.iter().map(|&operand| expand(builder, operand)).collect();
            builder.inst(expr.op, ty, expr.flags, &operands)
        }
        Some(Compound::Aggregate(members)) => {
            members.iter().zip(0..).fold(builder.func.poison(ty), |whole, (&member, index)| {
                let member = expand(builder, member);
                if ty.is_vector() {
                    builder.insert_lane(whole, member, index)
                } else {
                    builder.insert_value(whole, member, index)
                }
            })
        }
        _ => builder.constant(constant),
    }
}
