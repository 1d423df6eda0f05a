//! Loops that fill or copy memory become `memset`, `memcpy` or `memmove`.
//!
//! The store moves in front of the loop, which [`delete`](crate::delete) removes if nothing else is
//! left in it.
//!
//! Needs: loops, their counts, and aliasing. Changes no edge. Cost: quadratic in the accesses of a
//! loop, which are capped. Gives up on: stores with gaps between them, other address spaces, and
//! loops that can end anywhere but at the latch.

use gepard_analysis::scev::{Affine, Expr, Sign};
use gepard_analysis::{Aliases, Analyses, Location, Loop, Uses, is_builtin_disabled};
use gepard_edit::expand::Expander;
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{Constant, Context, Function, Intrinsic, ModRef, Op, Type, Value};
use smallvec::SmallVec;

use crate::Scratch;
use crate::canonicalize::prepare;
use crate::region::{in_any_iteration, is_inside, loop_insts};

/// The most instructions that touch memory in a loop that is looked at.
const MAX_ACCESSES: usize = 16;
/// A loop that cannot go round this often is cheaper than a call.
const MIN_ITERATIONS: u64 = 4;

/// What a store writes.
enum Source {
    /// The same byte everywhere.
    Byte(Value),
    /// What this load has just read, at an address that moves in step.
    Load(Value, Affine),
}

/// What it takes to tell who sees a store.
struct Memory<'a> {
    aliases: &'a mut Aliases,
    /// Computed when first needed, which is rare.
    uses: Option<Uses>,
}

/// Replaces the stores that fill or copy a stretch of memory.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
    eagerness: Eagerness,
) -> Changed {
    prepare(func, cx, analyses);
    let flow = analyses.loops(func);
    scratch.aliases.begin_editing(func);
    let mut memory = Memory { aliases: &mut scratch.aliases, uses: None };
    let (mut editor, mut changed) = (Expander::new(func, cx, flow, &mut scratch.scev), Changed::NO);
    for id in flow.loops.iter().filter(|&id| flow.loops.is_innermost(id)) {
        changed += replace_stores(&mut editor, &mut memory, id, eagerness).unwrap_or_default();
    }
    scratch.tidy(func, cx, eagerness, changed)
}

fn replace_stores(
    editor: &mut Expander<'_>,
    memory: &mut Memory<'_>,
    id: Loop,
    eagerness: Eagerness,
) -> Option<Changed> {
    let (func, cx, flow, (_, latch)) = (&*editor.func, editor.cx, editor.flow, editor.ends_of(id)?);
    flow.loops.exit_edges(flow.cfg, id).all(|(from, _)| from == latch).then_some(())?;
    let touches_memory = |&inst: &Value| !func.memory_access(cx, inst).is_empty();
    let accesses: SmallVec<[Value; MAX_ACCESSES]> =
        loop_insts(func, flow, id).filter(touches_memory).take(MAX_ACCESSES + 1).collect();
    let mut changed = Some(Changed::NO).filter(|_| accesses.len() <= MAX_ACCESSES)?;
    for &store in &accesses {
        let always_runs =
            editor.func.block_of(store).is_some_and(|block| flow.dom.dominates(block, latch));
        if always_runs && matches!(editor.func.op(store), Op::Store(access) if access.is_plain()) {
            changed +=
                replace_store(editor, memory, id, store, &accesses, eagerness).is_some().into();
        }
    }
    Some(changed)
}

fn replace_store(
    editor: &mut Expander<'_>,
    memory: &mut Memory<'_>,
    id: Loop,
    store: Value,
    accesses: &[Value],
    eagerness: Eagerness,
) -> Option<()> {
    let [value, pointer] = editor.func.unpack(store);
    let source = as_source(editor, id, value)?;
    let (ty, cx, to) = (editor.func.ty(value), editor.cx, editor.scev().affine(pointer, id)?);
    let step = editor
        .exprs()
        .as_signed(to.step)
        .filter(|step| step.unsigned_abs().checked_mul(8) == Some(cx.layout().bits(ty)))?;
    let count = editor.scev().count(id);
    if count.max? < MIN_ITERATIONS && eagerness == Eagerness::Profitable
        || !editor.scev().always_continues(id)
    {
        return None;
    }
    let intrinsic = choose_intrinsic(editor, memory, store, (to, step), &source, accesses)?;
    // The C library knows nothing of other address spaces, such as those behind segment registers.
    let is_ordinary = |access: Value| {
        Location::of(editor.func, cx, access)
            .is_some_and(|at| editor.func.ty(at.pointer) == Type::PTR)
    };
    let reads_ordinary = if let Source::Load(load, _) = source { is_ordinary(load) } else { true };
    if !is_ordinary(store) || !reads_ordinary || !may_call(editor.func, cx, intrinsic) {
        return None;
    }

    let mut scev = editor.scev();
    let bits = scev.bits(to.step);
    let steps = scev.extend_on_entry(Sign::Unsigned, count.exact?, bits, id);
    let (elements, fall) = (scev.offset(steps, 1), scev.scale(steps, step.min(0)));
    let mut operands: SmallVec<[Expr; 3]> =
        SmallVec::from_slice(&[scev.add(to.start, fall), scev.scale(elements, step.abs())]);
    if let Source::Load(_, from) = source {
        operands.push(scev.add(from.start, fall));
    }
    operands.iter().try_for_each(|&operand| editor.cost(operand).map(drop))?;
    let entry = editor.func.terminator(editor.ends_of(id)?.0);
    let operands: SmallVec<[Value; 3]> =
        operands.into_iter().map(|operand| editor.expand(operand, entry)).collect();
    let from = if let Source::Byte(byte) = source { byte } else { operands[2] };
    let volatile = editor.func.constant(Constant::bool(false));
    let call = editor.before(entry).intrinsic(
        intrinsic,
        Type::VOID,
        &[operands[0], from, operands[1], volatile],
    );
    editor.func.set_location(call, editor.func.location(store));
    editor.func.remove(store);
    // The load has no user left, and would find other bytes than those that its metadata speaks of.
    if let (Intrinsic::MemMove, Source::Load(load, _)) = (intrinsic, source) {
        editor.func.remove(load);
    }
    Some(())
}

fn as_source(editor: &mut Expander<'_>, id: Loop, value: Value) -> Option<Source> {
    let (cx, ty) = (editor.cx, editor.func.ty(value));
    if ty.is_aggregate() || !cx.has_fixed_size(ty) {
        return None;
    }
    match (editor.func.op(value), is_inside(editor.func, editor.flow, id, value)) {
        (_, false) if ty == Type::I8 => Some(Source::Byte(value)),
        (_, false) => {
            let byte = repeated_byte(cx, editor.func.as_constant(value)?)?;
            Some(Source::Byte(editor.func.int(Type::I8, byte.into())))
        }
        (Op::Load(access), true) if access.is_plain() => {
            let pointer = editor.func.operand(value, 0);
            Some(Source::Load(value, editor.scev().affine(pointer, id)?))
        }
        _ => None,
    }
}

/// The byte that a constant consists of.
fn repeated_byte(cx: &Context, constant: Constant) -> Option<u8> {
    match constant {
        Constant::Int(ty, bits) | Constant::Float(ty, bits) => {
            let bytes = &bits.to_le_bytes()[..cx.store_size(ty) as usize];
            bytes.iter().all(|&byte| byte == bytes[0]).then_some(bytes[0])
        }
        _ => (cx.is_zero(constant) && constant.ty().scalar().address_space().unwrap_or(0) == 0)
            .then_some(0),
    }
}

/// What does the work of `store` at once, if nothing else in the loop could tell the difference.
fn choose_intrinsic(
    editor: &mut Expander<'_>,
    memory: &mut Memory<'_>,
    store: Value,
    (to, step): (Affine, i64),
    source: &Source,
    accesses: &[Value],
) -> Option<Intrinsic> {
    let (func, cx) = (&*editor.func, editor.cx);
    let mut is_touched = |own: Value, how: ModRef, by: &dyn Fn(Value) -> bool| {
        let whole = Location::of(func, cx, own).map(in_any_iteration);
        let mut others = accesses
            .iter()
            .copied()
            .filter(|&other| other != store && func.block_of(other).is_some() && by(other));
        whole.is_none_or(|whole| {
            others.any(|other| memory.aliases.access(func, cx, other, &whole).intersects(how))
        })
    };
    let &Source::Load(load, from) = source else {
        return (!is_touched(store, ModRef::all(), &|_| true)).then_some(Intrinsic::MemSet);
    };
    if from.step != to.step
        || is_touched(store, ModRef::all(), &|other| other != load)
        || is_touched(load, ModRef::WRITE, &|_| true)
    {
        return None;
    }
    if !is_touched(store, ModRef::READ, &|other| other == load) {
        return Some(Intrinsic::MemCpy);
    }
    // The load stays ahead of the store, and so sees only old bytes; but they are gone for any
    // other user of the load.
    let stays_ahead =
        editor.exprs().offset_between(from.start, to.start)?.signum() == step.signum();
    (stays_ahead
        && memory.uses.get_or_insert_with(|| Uses::new(func)).only_user(load) == Some(store))
    .then_some(Intrinsic::MemMove)
}

/// Whether the function may call the C library for this, and is not that very function.
fn may_call(func: &Function, cx: &Context, intrinsic: Intrinsic) -> bool {
    let is_library =
        matches!(cx.bytes(cx.global(func.symbol()).name()), b"memset" | b"memcpy" | b"memmove");
    !is_library && !is_builtin_disabled(cx, func.symbol(), intrinsic.keyword().as_bytes())
}
