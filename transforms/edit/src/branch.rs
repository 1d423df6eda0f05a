//! Branches and switches: which edge a constant operand takes, and the weights of the edges.
//!
//! Successor 0 of a branch is the one for `true`. Successor 0 of a switch is the default, and every
//! other successor has the same index as its case has among the operands.

use gepard_ir::{Block, Constant, Context, Function, KnownMd, MdKind, Metadata, Op, Type, Value};
use smallvec::SmallVec;

/// The string that starts a `!prof` node of weights.
const BRANCH_WEIGHTS: &str = "branch_weights";

/// The only successor that the branch or switch ending `block` can take, because its operand is a
/// constant.
#[inline]
pub fn known_successor(func: &Function, block: Block) -> Option<Block> {
    let terminator = func.terminator(block);
    if !matches!(func.op(terminator), Op::Branch | Op::Switch) {
        return None;
    }
    let operand = func.as_constant(func.operand(terminator, 0))?;
    let edge = edge_taken(func, terminator, operand)?;
    Some(func.successors(block)[edge])
}

/// The index of the edge that a branch or switch takes if its operand is this constant.
pub fn edge_taken(func: &Function, terminator: Value, operand: Constant) -> Option<usize> {
    // That is undefined behaviour, so any edge will do.
    if let Constant::Undef(_) | Constant::Poison(_) = operand {
        return Some(0);
    }
    if func.op(terminator) == Op::Branch {
        return Some(if operand.as_int()? == 1 { 0 } else { 1 });
    }
    for (edge, case) in func.operands(terminator).enumerate().skip(1) {
        if func.as_constant(case) == Some(operand) {
            return Some(edge);
        }
    }
    // Anything but a plain integer, such as a constant expression, may still equal a case.
    matches!(operand, Constant::Int(..)).then_some(0)
}

/// The weight of each edge of a terminator, if it has `!prof` metadata with one for each.
pub fn branch_weights(
    func: &Function,
    cx: &Context,
    terminator: Value,
) -> Option<SmallVec<[u32; 4]>> {
    let node = cx.attached(func.attachments(terminator), KnownMd::Prof)?;
    if cx.tuple_string(node, 0)? != BRANCH_WEIGHTS.as_bytes() {
        return None;
    }
    // The string `!"expected"` may come before the numbers.
    let mut weights = SmallVec::new();
    for index in 1..cx.tuple(node).len() {
        if let Some(weight) = cx.tuple_constant(node, index).and_then(Constant::as_int) {
            weights.push(weight as u32);
        }
    }
    let edge_count = func.successors(func.block_of(terminator)?).len();
    (weights.len() == edge_count).then_some(weights)
}

/// Gives a terminator one weight per edge, or none.
pub fn set_branch_weights(
    func: &mut Function,
    cx: &Context,
    terminator: Value,
    weights: Option<&[u32]>,
) {
    const PROF: MdKind = MdKind::Known(KnownMd::Prof);
    let mut attachments =
        cx.filter_attachments(func.attachments(terminator), |kind, _| kind != PROF);
    if let Some(weights) = weights {
        let mut operands = Vec::with_capacity(1 + weights.len());
        operands.push(Some(cx.intern_metadata(Metadata::String(cx.name(BRANCH_WEIGHTS)))));
        for &weight in weights {
            let number = Constant::int(Type::I32, weight.into());
            operands.push(Some(cx.intern_metadata(Metadata::Constant(number))));
        }
        let node = cx.intern_metadata(Metadata::Tuple(operands.into()));
        attachments =
            cx.intern_attachments(&[cx.attachments(attachments), &[(PROF, node)]].concat());
    }
    func.set_attachments(terminator, attachments);
}

/// Exchanges the targets, and their weights, of the branch that ends `block`. The caller must
/// invert its condition.
pub fn swap_targets(func: &mut Function, cx: &Context, block: Block) {
    let branch = func.terminator(block);
    func.successors_mut(block).swap(0, 1);
    if let Some(weights) = branch_weights(func, cx, branch) {
        set_branch_weights(func, cx, branch, Some(&[weights[1], weights[0]]));
    }
}
