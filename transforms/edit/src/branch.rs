//! What conditions decide, and the weights of branches.

use gepard_ir::{Block, Constant, Context, Function, KnownMd, MdKind, Metadata, Op, Type, Value};
use smallvec::SmallVec;

/// The only successor that the branch or switch ending `block` can take, because its operand is a
/// constant.
#[inline]
pub fn known_successor(func: &Function, block: Block) -> Option<Block> {
    let terminator = func.terminator(block);
    let operand = matches!(func.op(terminator), Op::Branch | Op::Switch)
        .then(|| func.operand(terminator, 0))?;
    Some(func.successors(block)[edge_taken(func, terminator, func.as_constant(operand)?)?])
}

/// The index of the edge that a branch or switch takes for an operand; any edge will do for `undef`
/// and poison.
pub fn edge_taken(func: &Function, terminator: Value, operand: Constant) -> Option<usize> {
    let mut cases = func.operands(terminator).skip(1);
    match (func.op(terminator), operand) {
        (_, Constant::Undef(_) | Constant::Poison(_)) => Some(0),
        (Op::Branch, Constant::Int(_, truth)) => Some(usize::from(truth == 0)),
        (_, Constant::Int(..)) => {
            Some(cases.position(|c| func.as_constant(c) == Some(operand)).map_or(0, |i| i + 1))
        }
        _ => cases.position(|case| func.as_constant(case) == Some(operand)).map(|index| index + 1),
    }
}

/// The weight of each edge of a terminator, if it has `branch_weights`.
pub fn branch_weights(
    func: &Function,
    cx: &Context,
    terminator: Value,
) -> Option<SmallVec<[u32; 4]>> {
    let node = cx.attached(func.attachments(terminator), KnownMd::Prof)?;
    let weights =
        (1..cx.tuple(node).len()).filter_map(|index| cx.tuple_constant(node, index)?.as_int());
    let weights: SmallVec<[u32; 4]> = weights.map(|weight| weight as u32).collect();
    let edges = func.successors(func.block_of(terminator)?).len();
    (cx.tuple_string(node, 0)? == b"branch_weights" && weights.len() == edges).then_some(weights)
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
        let numbers = weights
            .iter()
            .map(|&weight| Metadata::Constant(Constant::int(Type::I32, weight.into())));
        let operands = [Metadata::String(cx.name("branch_weights"))].into_iter().chain(numbers);
        let node = cx.intern_metadata(Metadata::Tuple(
            operands.map(|item| Some(cx.intern_metadata(item))).collect(),
        ));
        attachments =
            cx.intern_attachments(&[cx.attachments(attachments), &[(PROF, node)]].concat());
    }
    func.set_attachments(terminator, attachments);
}

/// Exchanges the targets, and their weights, of the branch that ends `block`. Its condition is the
/// caller's to invert.
pub fn swap_targets(func: &mut Function, cx: &Context, block: Block) {
    let branch = func.terminator(block);
    func.successors_mut(block).swap(0, 1);
    if let Some(weights) = branch_weights(func, cx, branch) {
        set_branch_weights(func, cx, branch, Some(&[weights[1], weights[0]]));
    }
}
