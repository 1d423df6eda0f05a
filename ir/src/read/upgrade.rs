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
    let mut new = old.clone();
    let mut params = types.params.to_vec();
    params.remove(dropped);
    new.ty = cx.function_type(types.result, &params, types.variadic);
    // The list of attributes may be shorter than that of the types; this extends it.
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

/// Whether a constant holds an expression that LLVM 22 allows only as an instruction.
fn is_outdated(cx: &Context, constant: Constant) -> bool {
    cx.as_compound(constant).is_some_and(|compound| {
        matches!(compound, Compound::Expr(expr) if !expr.op.can_be_constant())
            || compound.operands().iter().any(|&operand| is_outdated(cx, operand))
    })
}

/// Folds an outdated constant as far as possible, and leaves any other as it is.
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
        if let Some(form) = callbr_with_label_constraints(func, cx, inst) {
            func.set_op(inst, form.op);
            func.set_operands(inst, &form.operands);
        }
    }
    if keeps_lifetimes {
        return;
    }
    // One marker could not be upgraded. The others of its slot would mislead, so all of them go.
    for inst in insts {
        if let Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, ..) = func.op(inst)
        {
            func.remove(inst);
        }
    }
}

/// What an old call becomes.
struct UpgradedCall {
    op: Op,
    operands: Vec<Value>,
}

/// Today's form of a `callbr` from LLVM 14, which passes the addresses of its labels as its last
/// arguments. Later versions have a constraint `!i` for each instead. `None` for anything else.
fn callbr_with_label_constraints(
    func: &mut Function,
    cx: &Context,
    call: Value,
) -> Option<UpgradedCall> {
    let Op::CallBr(sig) = func.op(call) else { return None };
    let mut operands: Vec<Value> = func.operands(call).collect();
    let compound = |value: Value| cx.as_compound(func.as_constant(value)?);
    let Compound::Asm(asm) = compound(*operands.first()?)? else { return None };
    let mut signature = cx.signature(sig).clone();
    let types = cx.as_function_type(signature.ty)?;
    // Every successor but the first is a label.
    let label_count = func.successors(func.block_of(call)?).len().checked_sub(1)?;
    let kept = types.params.len().checked_sub(label_count)?;
    if operands.len() != types.params.len() + 1 || asm.label_count(cx) != 0 {
        return None;
    }
    let labels = operands.split_off(kept + 1);
    if !labels.iter().all(|&label| matches!(compound(label), Some(Compound::BlockAddress(..)))) {
        return None;
    }

    // The labels' constraints are the last before the clobbers.
    let mut constraints: Vec<&[u8]> =
        cx.bytes(asm.constraints).split(|&byte| byte == b',').collect();
    let from_last = constraints.iter_mut().rev().filter(|entry| !entry.starts_with(b"~"));
    for constraint in from_last.take(label_count) {
        *constraint = b"!i";
    }
    let asm = InlineAsm { constraints: cx.name(constraints.join(&b',')), ..asm.clone() };
    operands[0] = func.constant(cx.compound_constant(func.ty(operands[0]), Compound::Asm(asm)));
    signature.ty = cx.function_type(types.result, &types.params[..kept], types.variadic);
    signature.params.truncate(kept);
    Some(UpgradedCall { op: Op::CallBr(cx.sig(signature)), operands })
}

/// Drops from a call the argument that its intrinsic no longer takes.
///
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
        // A lifetime marker has lost its size, and must now name the `alloca` itself.
        let Some(slot) = slot_at(func, operands[1]) else { return false };
        operands[1] = slot;
    } else if let Some(align) = number.and_then(Align::from_bytes) {
        // A masked access now has its alignment as an attribute of the pointer.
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
fn slot_at(func: &Function, mut pointer: Value) -> Option<Value> {
    /// Front ends write one or two. The body is not verified yet, so a chain may be a cycle.
    const MAX_CASTS: usize = 16;
    for _ in 0..MAX_CASTS {
        match func.op(pointer) {
            Op::Alloca { .. } => return Some(pointer),
            Op::Cast(CastOp::BitCast) => {}
            Op::Gep(_) if func.operands(pointer).skip(1).all(|i| func.as_int(i) == Some(0)) => {}
            _ => return None,
        }
        pointer = func.operand(pointer, 0);
    }
    None
}

/// Turns the outdated constant expressions among the operands into instructions.
fn expand_operands(func: &mut Function, cx: &Context, inst: Value) {
    // A phi must take the same value on all edges from one block.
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

/// Builds the instructions that compute an outdated constant.
fn expand(builder: &mut Builder<'_>, constant: Constant) -> Value {
    let cx = builder.cx;
    let ty = constant.ty();
    match cx.as_compound(constant).filter(|_| is_outdated(cx, constant)) {
        Some(Compound::Expr(expr)) => {
            let operands: Vec<Value> =
                expr.operands.iter().map(|&operand| expand(builder, operand)).collect();
            builder.inst(expr.op, ty, expr.flags, &operands)
        }
        Some(Compound::Aggregate(members)) => {
            let mut whole = builder.func.poison(ty);
            for (index, &member) in (0..).zip(members) {
                let member = expand(builder, member);
                whole = if ty.is_vector() {
                    builder.insert_lane(whole, member, index)
                } else {
                    builder.insert_value(whole, member, index)
                };
            }
            whole
        }
        _ => builder.constant(constant),
    }
}
