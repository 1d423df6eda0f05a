//! Edits of the control-flow graph that keep phis consistent with the edges, as in LLVM's
//! `BasicBlockUtils`.
//!
//! A phi has one operand for each incoming edge, so a block that a `switch` reaches through three
//! cases lists that predecessor three times.

use gepard_analysis::{Flow, Loop};
use gepard_ir::{
    Block, Builder, Cfg, Constant, Context, Flags, Function, KnownMd, MdKind, Op, Tail, Type, Value,
};
use smallvec::SmallVec;

use crate::Changed;

/// Up to this many parallel edges between two blocks are looked up in a phi one by one. More are
/// edited in one sweep over it, which keeps a large `switch` from taking quadratic time.
const MAX_EDGES_EDITED_SINGLY: usize = 4;
/// The length, in instructions, of the blocks that [`split_block_cheaply`] cuts a long tail into.
/// It bounds what each later split moves, at the price of a jump per piece until they are merged.
const TAIL_PIECE_LENGTH: usize = 256;

/// The value that `phi` takes on the edge from `from`, which must be a predecessor of its block.
#[inline]
pub fn incoming_value(func: &Function, phi: Value, from: Block) -> Value {
    func.incoming_from(phi, from).expect("a phi has an operand for each edge")
}

/// The preheader of a loop, if it ends with an unconditional jump. Only then is it sure that code
/// can be put at its end, and that its edge can be split.
#[inline]
pub fn jump_preheader(func: &Function, flow: Flow<'_>, id: Loop) -> Option<Block> {
    let preheader = flow.loops.preheader(flow.cfg, id);
    preheader.filter(|&block| func.op(func.terminator(block)) == Op::Jump)
}

/// Replaces `old` by `new` as an incoming block in the phis of `block`.
pub fn rename_predecessor(func: &mut Function, block: Block, old: Block, new: Block) {
    func.edit_phis(block, |func, phi| {
        for index in 0..func.operand_count(phi) {
            if func.incoming_block(phi, index) == old {
                func.set_incoming_block(phi, index, new);
            }
        }
    });
}

/// Updates the phis in the successors of `new`, which has taken over the terminator of `old`.
pub fn rename_in_successors(func: &mut Function, old: Block, new: Block) {
    for parallel_edges in sorted_successors(func, new).chunk_by(Block::eq) {
        let successor = parallel_edges[0];
        if parallel_edges.len() > MAX_EDGES_EDITED_SINGLY {
            rename_predecessor(func, successor, old, new);
            continue;
        }
        for _ in parallel_edges {
            func.edit_phis(successor, |func, phi| func.rename_incoming(phi, old, new));
        }
    }
}

fn sorted_successors(func: &Function, block: Block) -> SmallVec<[Block; 4]> {
    let mut successors = SmallVec::from_slice(func.successors(block));
    successors.sort_unstable();
    successors
}

/// The successors of a block, each once, in ascending order.
pub fn distinct_successors(func: &Function, block: Block) -> SmallVec<[Block; 4]> {
    let mut successors = sorted_successors(func, block);
    successors.dedup();
    successors
}

/// Makes every edge from `from` to `old` lead to `new`. The phis are the caller's to change.
pub fn redirect_edges(func: &mut Function, from: Block, old: Block, new: Block) {
    for successor in func.successors_mut(from) {
        if *successor == old {
            *successor = new;
        }
    }
}

/// Removes one edge from `from` from the phis of `to`. The terminator is the caller's to change.
pub fn forget_edge(func: &mut Function, from: Block, to: Block) {
    func.edit_phis(to, |func, phi| func.remove_incoming(phi, from));
}

/// Removes all edges out of `block` from the phis that they lead to, except one edge to `kept`.
fn forget_edges(func: &mut Function, block: Block, kept: Option<Block>) {
    for parallel_edges in sorted_successors(func, block).chunk_by(Block::eq) {
        let successor = parallel_edges[0];
        let kept_count = if kept == Some(successor) { 1 } else { 0 };
        if parallel_edges.len() <= MAX_EDGES_EDITED_SINGLY {
            for _ in kept_count..parallel_edges.len() {
                forget_edge(func, block, successor);
            }
            continue;
        }
        func.edit_phis(successor, |func, phi| {
            let mut seen = 0;
            func.retain_incoming(phi, |_, source| {
                if source != block {
                    return true;
                }
                seen += 1;
                seen <= kept_count
            });
        });
    }
}

/// Gives the phis of `to` an edge from `new`, with the same values as the edge from `like`.
pub fn copy_edge(func: &mut Function, like: Block, new: Block, to: Block) {
    func.edit_phis(to, |func, phi| {
        let index = func.find_incoming(phi, like).expect("a phi has an operand for each edge");
        func.add_incoming(phi, func.operand(phi, index), new);
    });
}

/// Replaces the branch or switch that ends `block` by a jump to one of its successors.
pub fn fold_to_jump(func: &mut Function, block: Block, target: Block) {
    forget_edges(func, block, Some(target));
    func.set_terminator(block, Op::Jump, &[], &[target]);
}

/// Replaces `inst` and all that follows it in its block by `unreachable`. It must be neither a phi
/// nor an exception pad.
pub fn end_with_unreachable(func: &mut Function, inst: Value) {
    let block = func.block_of(inst).expect("the instruction is in a block");
    forget_edges(func, block, None);
    let last_kept = func.prev_inst(inst);
    while let Some(last) = func.last_inst(block)
        && Some(last) != last_kept
    {
        discard(func, last);
    }
    func.set_terminator(block, Op::Unreachable, &[], &[]);
}

/// Removes an instruction that only unreachable code can still use.
fn discard(func: &mut Function, inst: Value) {
    let ty = func.ty(inst);
    if ty != Type::VOID {
        // A token cannot be poison; its only constant is `none`.
        let placeholder = if ty == Type::TOKEN { Constant::Zero(ty) } else { Constant::Poison(ty) };
        let placeholder = func.constant(placeholder);
        func.replace_uses(inst, placeholder);
    }
    func.remove(inst);
}

/// Turns the `invoke` that ends `block` into a call and a jump to its normal destination.
pub fn invoke_to_call(func: &mut Function, cx: &Context, block: Block) {
    let call = func.terminator(block);
    let Op::Invoke(sig) = func.op(call) else { return };
    let &[normal, _unwind] = func.successors(block) else { return };
    forget_edges(func, block, Some(normal));
    let callee = func.as_global(func.operand(call, 0));
    let op = match callee.and_then(|id| cx.global(id).as_function()?.intrinsic) {
        Some(intrinsic) => Op::Intrinsic(intrinsic, sig, Tail::Unmarked),
        None => Op::Call(sig, Tail::Unmarked),
    };
    func.set_op(call, op);
    // Branch weights have no meaning on a call.
    let is_kept = |kind, _| kind != MdKind::Known(KnownMd::Prof);
    func.set_attachments(call, cx.filter_attachments(func.attachments(call), is_kept));
    let location = func.location(call);
    Builder { location, ..Builder::at_end(func, cx, block) }.jump(normal);
}

/// Moves `first` and all that follows it to a new block, which its old block jumps to. It must be
/// neither a phi nor an exception pad. Its debug records stay, ahead of whatever is put in between.
pub fn split_block(func: &mut Function, first: Value) -> Block {
    let head = func.block_of(first).expect("the instruction is in a block");
    let tail = func.add_block_after(head);
    func.move_tail(first, tail);
    rename_in_successors(func, head, tail);
    let jump = func.set_terminator(head, Op::Jump, &[], &[tail]);
    func.set_location(jump, func.location(first));
    func.move_debug_records(first, jump);
    tail
}

/// [`split_block`] for a pass that walks forwards and may split one block many times. Moving the
/// whole tail each time would be quadratic, so a long tail is first cut into short blocks.
pub fn split_block_cheaply(func: &mut Function, first: Value) -> Block {
    let tail: SmallVec<[Value; 32]> =
        std::iter::successors(Some(first), |&inst| func.next_inst(inst)).collect();
    for piece in tail[1..].rchunks_exact(TAIL_PIECE_LENGTH) {
        split_block(func, piece[0]);
    }
    split_block(func, first)
}

/// Appends `tail` to `head`, which ends with the only edge to it. The address of `tail` must not be
/// taken.
pub fn merge_blocks(func: &mut Function, head: Block, tail: Block) {
    func.edit_phis(tail, |func, phi| func.replace(phi, func.operand(phi, 0)));
    let jump = func.terminator(head);
    func.move_tail(func.first_non_phi(tail), head);
    func.remove(jump);
    func.remove_block(tail);
    rename_in_successors(func, tail, head);
}

/// Whether a block may be put on the edges from `from` to `to`.
pub fn can_split_edge(func: &Function, from: Block, to: Block) -> bool {
    !matches!(func.op(func.terminator(from)), Op::IndirectBr | Op::CallBr(_))
        && !func.op(func.first_non_phi(to)).is_pad()
}

/// Puts one new block on all the edges from `from` to `to`. See [`can_split_edge`].
pub fn split_edge(func: &mut Function, from: Block, to: Block) -> Block {
    split_predecessors(func, to, &[from])
}

/// Leads all edges from `sources` to `block` through one new block, which gets a phi wherever those
/// edges carry different values.
///
/// `sources` is in ascending order, as [`Cfg::predecessors`] gives it, and each satisfies
/// [`can_split_edge`].
pub fn split_predecessors(func: &mut Function, block: Block, sources: &[Block]) -> Block {
    debug_assert!(sources.is_sorted() && !sources.is_empty());
    let new_block = func.add_block_after(sources[sources.len() - 1]);
    for parallel_edges in sources.chunk_by(Block::eq) {
        redirect_edges(func, parallel_edges[0], block, new_block);
    }
    let mut moved: SmallVec<[(Value, Block); 4]> = SmallVec::new();
    func.edit_phis(block, |func, phi| {
        moved.clear();
        func.retain_incoming(phi, |value, source| {
            let is_moved = sources.binary_search(&source).is_ok();
            if is_moved {
                moved.push((value, source));
            }
            !is_moved
        });
        let merged = merge_values(func, new_block, func.ty(phi), &moved);
        func.add_incoming(phi, merged, new_block);
    });
    let jump = func.set_terminator(new_block, Op::Jump, &[], &[block]);
    func.set_location(jump, func.location(func.terminator(sources[0])));
    new_block
}

/// The value that all of `incoming` have, or else a phi of them at the end of `block`.
fn merge_values(func: &mut Function, block: Block, ty: Type, incoming: &[(Value, Block)]) -> Value {
    let (first, _) = incoming[0];
    if incoming.iter().all(|&(value, _)| value == first) {
        return first;
    }
    let phi = func.create(Op::Phi, ty, Flags::NONE, &[]);
    func.append(block, phi);
    for &(value, source) in incoming {
        func.add_incoming(phi, value, source);
    }
    phi
}

/// Removes the blocks that `cfg`, which must be current, cannot reach.
pub fn remove_unreachable_blocks(func: &mut Function, cfg: &Cfg) -> Changed {
    retain_blocks(func, |block| cfg.is_reachable(block))
}

/// Removes the blocks that `is_live` rejects. No live block may have an edge to one of them.
pub fn retain_blocks(func: &mut Function, is_live: impl Fn(Block) -> bool) -> Changed {
    let dead: Vec<Block> = func.blocks().filter(|&block| !is_live(block)).collect();
    // Each successor is visited once, however many dead blocks lead to it.
    let mut successors: Vec<Block> =
        dead.iter().flat_map(|&block| func.successors(block)).copied().collect();
    successors.sort_unstable();
    successors.dedup();
    for block in successors.into_iter().filter(|&block| is_live(block)) {
        func.edit_phis(block, |func, phi| func.retain_incoming(phi, |_, source| is_live(source)));
    }
    for &block in &dead {
        func.remove_dead_block(block);
    }
    Changed(dead.len() as u32)
}

/// Whether a block ends the function without returning, as a panic, an abort or a rethrow does.
pub fn never_returns(func: &Function, block: Block) -> bool {
    let is_dead_end =
        |block| matches!(func.op(func.terminator(block)), Op::Unreachable | Op::Resume);
    let is_invoke = matches!(func.op(func.terminator(block)), Op::Invoke(_));
    is_dead_end(block) || (is_invoke && is_dead_end(func.successors(block)[0]))
}
