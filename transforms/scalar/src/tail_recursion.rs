//! Tail recursion elimination (LLVM's `tailcallelim`): tail recursion becomes a loop.
//!
//! A function that returns the result of calling itself jumps back to its start instead, with phis
//! for its parameters. If that result first goes through one associative and commutative operation,
//! an accumulator collects the other operands, and every remaining return applies it.
//!
//! ```text
//! f(n):                                  f(n): acc = 1
//!   if n == 0: return 1          =>        loop: if n == 0: return acc * 1
//!   return n * f(n - 1)                          acc *= n; n -= 1
//! ```
//!
//! The activations then share one frame, so a call that may reach its caller's `alloca`s stays.
//!
//! Needs: the CFG, if there are `alloca`s. Changes edges. Cost: linear.
//! Gives up on: functions with dynamic `alloca`s or `byval` parameters.

use gepard_analysis::Analyses;
use gepard_edit::{Changed, cfg};
use gepard_ir::{
    Attr, Attributes, BinOp, Block, Builder, Context, Flags, Function, Intrinsic, Op, Tail, Type,
    TypeAttr, Value,
};
use smallvec::SmallVec;

use crate::frame_escapes::{FrameEscapes, has_locals};

/// The most instructions at the end of a block that are searched for a call. Every block of every
/// function pays for this search.
const MAX_DISTANCE: usize = 8;

/// A recursive call whose result is returned.
#[derive(Clone, Copy)]
struct TailCall {
    block: Block,
    call: Value,
    accumulation: Option<Accumulation>,
}

/// The operation between a recursive call and the return: `call op operand`.
#[derive(Clone, Copy)]
struct Accumulation {
    op: BinOp,
    operand: Value,
}

/// The phi that holds the operands of all pending operations, combined.
#[derive(Clone, Copy)]
struct Accumulator {
    op: BinOp,
    phi: Value,
}

/// What the function returns straight after some block.
#[derive(Clone, Copy, PartialEq)]
enum Returned {
    Void,
    Value(Value),
}

/// Turns tail-recursive calls into jumps.
pub fn run(func: &mut Function, cx: &Context, analyses: &mut Analyses) -> Changed {
    let mut tail_calls: SmallVec<[TailCall; 4]> = SmallVec::new();
    let mut next = Some(func.entry());
    while let Some(block) = next {
        if let Some(call) = last_recursive_call(func, cx, block) {
            tail_calls.extend(as_tail_call(func, cx, block, call));
        }
        next = func.next_block(block);
    }
    if tail_calls.is_empty() || !can_reuse_frame(func, cx) {
        return Changed::NO;
    }
    if has_locals(func, cx) {
        let Some(escapes) = FrameEscapes::new(func, cx, analyses.cfg(func)) else {
            return Changed::NO;
        };
        tail_calls.retain(|tail_call| !escapes.may_reach_locals(tail_call.call));
        if tail_calls.is_empty() {
            return Changed::NO;
        }
    }
    // There is one accumulator, so calls that need another operation stay.
    let op_of = |tail_call: &TailCall| tail_call.accumulation.map(|accumulation| accumulation.op);
    let accumulator_op = tail_calls.iter().find_map(op_of);
    tail_calls.retain(|tail_call| op_of(tail_call).is_none() || op_of(tail_call) == accumulator_op);
    make_loop(func, cx, &tail_calls, accumulator_op);
    Changed(tail_calls.len() as u32)
}

/// The recursive call that is the last side effect of a block.
fn last_recursive_call(func: &Function, cx: &Context, block: Block) -> Option<Value> {
    if !matches!(func.op(func.terminator(block)), Op::Ret | Op::Jump) {
        return None;
    }
    let mut last_insts = func.insts_reversed(block).skip(1).take(MAX_DISTANCE);
    let call =
        last_insts.find(|&inst| !func.op(inst).is_computation() && !ends_lifetime(func, inst))?;
    let Op::Call(_, Tail::Unmarked | Tail::Allowed) = func.op(call) else { return None };
    if func.as_global(func.operand(call, 0)) != Some(func.symbol()) {
        return None;
    }
    let site = func.call_site(cx, call)?;
    let is_plain = site.target().is_some()
        && site.signature.convention == cx.signature_of(func.symbol()).convention
        && site.signature.bundles.is_empty();
    is_plain.then_some(call)
}

fn ends_lifetime(func: &Function, inst: Value) -> bool {
    matches!(func.op(inst), Op::Intrinsic(Intrinsic::LifetimeEnd, ..))
}

fn as_tail_call(func: &mut Function, cx: &Context, block: Block, call: Value) -> Option<TailCall> {
    let returned = returned_after(func, block)?;
    let accumulation = match returned {
        Returned::Value(value) if value != call => Some(as_accumulation(func, value, call)?),
        _ => None,
    };
    // Whatever else follows the call is going to run before it.
    let is_result = |value| value == call || Returned::Value(value) == returned;
    for inst in func.insts_reversed(block).skip(1).take_while(|&inst| inst != call) {
        if !is_result(inst)
            && !ends_lifetime(func, inst)
            && (!func.is_speculatable(cx, inst) || func.operands(inst).any(is_result))
        {
            return None;
        }
    }
    Some(TailCall { block, call, accumulation })
}

/// What is returned by `block`, or by a successor that does nothing else.
fn returned_after(func: &mut Function, block: Block) -> Option<Returned> {
    let successor = func.successors(block).first().copied();
    let ret = func.terminator(successor.unwrap_or(block));
    if func.op(ret) != Op::Ret {
        return None;
    }
    if let Some(successor) = successor {
        let mut last_insts = func.insts_reversed(successor).skip(1).take(MAX_DISTANCE + 1);
        let only_returns = match last_insts.find(|&inst| !ends_lifetime(func, inst)) {
            Some(inst) => func.op(inst) == Op::Phi,
            None => func.insts(successor).nth(MAX_DISTANCE + 1).is_none(),
        };
        if !only_returns {
            return None;
        }
    }
    let Some(mut value) = func.operands(ret).next() else { return Some(Returned::Void) };
    let is_phi_of_successor = successor.is_some() && func.block_of(value) == successor;
    if is_phi_of_successor {
        let index = func.find_incoming(value, block)?;
        value = func.operand(value, index);
    }
    Some(Returned::Value(value))
}

fn as_accumulation(func: &Function, returned: Value, call: Value) -> Option<Accumulation> {
    let Op::Binary(op) = func.op(returned) else { return None };
    // The commutative integer operations are all associative.
    if !op.is_commutative() || op.is_float() || func.block_of(returned) != func.block_of(call) {
        return None;
    }
    match func.unpack(returned) {
        [left, operand] if left == call && operand != call => Some(Accumulation { op, operand }),
        [operand, right] if right == call && operand != call => Some(Accumulation { op, operand }),
        _ => None,
    }
}

/// Whether all activations of the function can share one frame.
fn can_reuse_frame(func: &Function, cx: &Context) -> bool {
    let signature = cx.signature_of(func.symbol());
    let is_per_activation = |attrs: &Attributes| {
        let owns_memory = [TypeAttr::ByVal, TypeAttr::InAlloca, TypeAttr::Preallocated]
            .into_iter()
            .any(|kind| attrs.type_of(kind).is_some());
        owns_memory || attrs.has(Attr::SwiftError)
    };
    let needs_own_frame = |inst| match func.op(inst) {
        Op::Alloca { .. } => func.static_alloca_size(cx, inst).is_none(),
        Op::Call(_, Tail::Required) => true,
        _ => func.call_site(cx, inst).is_some_and(|call| call.returns_twice()),
    };
    !signature.types(cx).variadic
        && !cx.is_interposable(func.symbol())
        && cx.function_attrs(func.symbol()).string(cx, "disable-tail-calls") != Some(b"true")
        && !signature.params.iter().any(|&set| is_per_activation(cx.attrs(set)))
        && !func.all_insts().any(needs_own_frame)
}

fn make_loop(
    func: &mut Function,
    cx: &Context,
    tail_calls: &[TailCall],
    accumulator_op: Option<BinOp>,
) {
    // The old entry block becomes the loop's header, with a phi for each parameter.
    let header = func.entry();
    let entry = func.create_block();
    func.place_block_after(entry, None);
    let enter_loop = func.set_terminator(entry, Op::Jump, &[], &[header]);
    let allocas: SmallVec<[Value; 8]> =
        func.insts(header).filter(|&inst| matches!(func.op(inst), Op::Alloca { .. })).collect();
    for alloca in allocas {
        func.move_before(enter_loop, alloca);
    }
    let mut builder = Builder::before(func, cx, func.terminator(header));
    let params: SmallVec<[Value; 8]> = builder.func.params().collect();
    let mut phis: SmallVec<[Value; 8]> = SmallVec::new();
    for &param in &params {
        phis.push(builder.phi(builder.func.ty(param), &[]));
    }
    let mut accumulator = None;
    if let Some(op) = accumulator_op {
        let ty = builder.func.ty(tail_calls[0].call);
        let identity = builder.int(ty, identity_of(op));
        accumulator = Some(Accumulator { op, phi: builder.phi(ty, &[(identity, entry)]) });
    }
    let param_to_phi =
        |value: Value| params.binary_search(&value).map_or(value, |index| phis[index]);
    for inst in func.all_insts().collect::<Vec<_>>() {
        func.map_operands(inst, param_to_phi);
    }
    func.retain_debug_records(|func, record| {
        for value in record.values_mut() {
            *value = param_to_phi(func.resolve(*value));
        }
        true
    });
    for (&param, &phi) in params.iter().zip(&phis) {
        func.add_incoming(phi, param, entry);
    }

    // Each call becomes a back edge that carries its arguments.
    for &TailCall { block, call, accumulation } in tail_calls {
        if let Some(&exit) = func.successors(block).first() {
            cfg::forget_edge(func, block, exit);
        }
        for (index, &phi) in phis.iter().enumerate() {
            func.add_incoming(phi, func.operand(call, index + 1), block);
        }
        let jump = func.set_terminator(block, Op::Jump, &[], &[header]);
        if let Some(Accumulator { op, phi }) = accumulator {
            let next = match accumulation {
                Some(Accumulation { operand, .. }) => Builder::before(func, cx, jump).binary(
                    op,
                    Flags::NONE,
                    phi,
                    param_to_phi(operand),
                ),
                None => phi,
            };
            func.add_incoming(phi, next, block);
        }
        // Only the old accumulation, which is now dead, may still use the result.
        if func.ty(call) != Type::VOID {
            let poison = func.poison(func.ty(call));
            func.replace_uses(call, poison);
        }
        func.remove(call);
    }

    if let Some(accumulator) = accumulator {
        apply_at_returns(func, cx, accumulator);
    }
}

fn apply_at_returns(func: &mut Function, cx: &Context, Accumulator { op, phi }: Accumulator) {
    let terminators = func.blocks().map(|block| func.terminator(block));
    let returns: SmallVec<[Value; 4]> =
        terminators.filter(|&inst| func.op(inst) == Op::Ret).collect();
    for ret in returns {
        let last_operand = func.operand(ret, 0);
        let total = Builder::before(func, cx, ret).binary(op, Flags::NONE, phi, last_operand);
        func.set_operand(ret, 0, total);
    }
}

fn identity_of(op: BinOp) -> i64 {
    match op {
        BinOp::And => -1,
        BinOp::Mul => 1,
        _ => 0,
    }
}
