//! Tail recursion becomes a loop.
//!
//! A function that returns the result of calling itself jumps back to its start instead, with phis
//! for its parameters. If that result first goes through one associative operation, as in `n *
//! factorial(n - 1)`, an accumulator collects the other operands and every remaining return applies
//! it.
//!
//! Needs: nothing. Changes edges. Cost: linear.
//! Gives up on: functions with stack memory, which each activation owns, and with `noalias`
//! parameters.

use gepard_analysis::Analyses;
use gepard_edit::{Changed, cfg};
use gepard_ir::{Attr, BinOp, Block, Builder, Context, Flags, Function, Op, Tail, TypeAttr, Value};
use smallvec::SmallVec;

/// The most instructions between a call and the end of its block.
const MAX_DISTANCE: usize = 8;

/// A recursive call whose result is returned.
#[derive(Clone, Copy)]
struct Site {
    call: Value,
    /// The operation on the way, and its other operand.
    accumulation: Option<(BinOp, Value)>,
}

/// Turns tail-recursive calls into jumps.
pub fn run(func: &mut Function, cx: &Context, analyses: &mut Analyses) -> Changed {
    let calls: SmallVec<[_; 4]> =
        func.blocks().filter_map(|block| Some((block, last_call(func, cx, block)?))).collect();
    let mut sites: SmallVec<[Site; 4]> =
        calls.into_iter().filter_map(|(block, call)| site(func, cx, block, call)).collect();
    if sites.is_empty() || !can_reuse_activation(func, cx) {
        return Changed::NO;
    }
    let operation = sites.iter().find_map(|site| site.accumulation).map(|(op, _)| op);
    sites.retain(|site| site.accumulation.is_none_or(|(op, _)| Some(op) == operation));
    make_loop(func, cx, &sites, operation);
    analyses.invalidate();
    Changed(sites.len() as u32)
}

/// The recursive call that is the last effect of a block.
fn last_call(func: &Function, cx: &Context, block: Block) -> Option<Value> {
    matches!(func.op(func.terminator(block)), Op::Ret | Op::Jump).then_some(())?;
    let mut earlier = func.insts_reversed(block).skip(1).take(MAX_DISTANCE);
    let call = earlier.find(|&inst| !func.op(inst).is_computation())?;
    let Op::Call(_, Tail::Unmarked | Tail::Allowed) = func.op(call) else { return None };
    func.as_global(func.operand(call, 0)).filter(|&callee| callee == func.symbol())?;
    let is_plain = |site: &gepard_ir::CallSite<'_>| {
        site.target().is_some()
            && site.signature.convention == cx.signature_of(func.symbol()).convention
    };
    func.call_site(cx, call)
        .filter(|site| is_plain(site) && site.signature.bundles.is_empty())
        .map(|_| call)
}

fn site(func: &mut Function, cx: &Context, block: Block, call: Value) -> Option<Site> {
    let returned = returned_after(func, block)?;
    let accumulation = match returned.filter(|&value| value != call) {
        Some(value) => Some(accumulation(func, value, call)?),
        None => None,
    };
    // Whatever else follows the call is going to run before it.
    let between = func.insts_reversed(block).skip(1).take_while(|&inst| inst != call);
    let is_independent = |inst| {
        func.is_speculatable(cx, inst)
            && func.operands(inst).all(|x| x != call && Some(x) != returned)
    };
    between
        .filter(|&inst| Some(inst) != returned)
        .all(is_independent)
        .then_some(Site { call, accumulation })
}

/// What is returned straight after `block`; `Some(None)` for nothing.
fn returned_after(func: &mut Function, block: Block) -> Option<Option<Value>> {
    let Some(&exit) = func.successors(block).first() else {
        return Some(func.operands(func.terminator(block)).next());
    };
    let ret = Some(func.first_non_phi(exit)).filter(|&first| func.op(first) == Op::Ret)?;
    let returned = func.operands(ret).next();
    match returned.filter(|&value| func.block_of(value) == Some(exit)) {
        Some(phi) => func.find_incoming(phi, block).map(|index| Some(func.operand(phi, index))),
        None => Some(returned),
    }
}

fn accumulation(func: &Function, value: Value, call: Value) -> Option<(BinOp, Value)> {
    let Op::Binary(op) = func.op(value) else { return None };
    let [x, y] = func.unpack(value);
    let is_associative =
        op.is_commutative() && !op.is_float() && func.block_of(value) == func.block_of(call);
    (is_associative && (x == call) != (y == call)).then_some((op, if x == call { y } else { x }))
}

fn can_reuse_activation(func: &Function, cx: &Context) -> bool {
    let signature = cx.signature_of(func.symbol());
    let is_per_call = |attrs: &gepard_ir::Attributes| {
        let owns_memory = [TypeAttr::ByVal, TypeAttr::InAlloca, TypeAttr::Preallocated]
            .map(|kind| attrs.type_of(kind));
        attrs.has(Attr::NoAlias)
            || attrs.has(Attr::SwiftError)
            || owns_memory.iter().any(Option::is_some)
    };
    let needs_frame = |inst| match func.op(inst) {
        Op::Alloca { .. } | Op::Call(_, Tail::Required) => true,
        _ => func.call_site(cx, inst).is_some_and(|call| call.returns_twice()),
    };
    !signature.types(cx).variadic
        && !cx.is_interposable(func.symbol())
        && cx.function_attrs(func.symbol()).string(cx, "disable-tail-calls") != Some(b"true")
        && !signature.params.iter().any(|&set| is_per_call(cx.attrs(set)))
        && !func.all_insts().any(needs_frame)
}

fn make_loop(func: &mut Function, cx: &Context, sites: &[Site], operation: Option<BinOp>) {
    let (header, entry) = (func.entry(), func.create_block());
    func.place_block_after(entry, None);
    func.set_terminator(entry, Op::Jump, &[], &[header]);
    let mut builder = Builder::before(func, cx, func.terminator(header));
    let params: SmallVec<[Value; 8]> = builder.func.params().collect();
    let phis: SmallVec<[Value; 8]> =
        params.iter().map(|&param| builder.phi(builder.func.ty(param), &[])).collect();
    let accumulator = operation.map(|op| {
        let ty = builder.func.ty(sites[0].call);
        let neutral =
            builder.int(ty, if op == BinOp::And { -1 } else { (op == BinOp::Mul).into() });
        (op, builder.phi(ty, &[(neutral, entry)]))
    });
    let current = |value: Value| params.binary_search(&value).map_or(value, |index| phis[index]);
    for inst in func.all_insts().collect::<Vec<_>>() {
        func.map_operands(inst, current);
    }
    params.iter().zip(&phis).for_each(|(&param, &phi)| func.add_incoming(phi, param, entry));
    for site in sites {
        let block = func.block_of(site.call).expect("the call is in a block");
        func.successors(block)
            .first()
            .copied()
            .inspect(|&exit| cfg::forget_edge(func, block, exit));
        (1..).zip(&phis).for_each(|(index, &phi)| {
            func.add_incoming(phi, func.operand(site.call, index), block)
        });
        let jump = func.set_terminator(block, Op::Jump, &[], &[header]);
        if let Some((op, sum)) = accumulator {
            let mut builder = Builder::before(func, cx, jump);
            let next = site
                .accumulation
                .map_or(sum, |(_, term)| builder.binary(op, Flags::NONE, sum, current(term)));
            func.add_incoming(sum, next, block);
        }
        if func.ty(site.call) != gepard_ir::Type::VOID {
            let unused = func.poison(func.ty(site.call));
            func.replace_uses(site.call, unused);
        }
        func.remove(site.call);
    }
    let returns: SmallVec<[Value; 4]> =
        func.blocks().map(|b| func.terminator(b)).filter(|&t| func.op(t) == Op::Ret).collect();
    for (ret, (op, sum)) in returns.into_iter().filter_map(|ret| Some((ret, accumulator?))) {
        let last = func.operand(ret, 0);
        let total = Builder::before(func, cx, ret).binary(op, Flags::NONE, sum, last);
        func.set_operand(ret, 0, total);
    }
}
