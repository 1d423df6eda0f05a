//! Surgery on control flow that keeps phis right. The caller invalidates its analyses.

use gepard_ir::{Block, Builder, Cfg, Context, Flags, Function, KnownMd, MdKind, Op, Tail, Value};
use smallvec::SmallVec;

use crate::Changed;

/// More edges than this between two blocks are edited in one sweep over each phi, rather than
/// looked up one by one.
const FEW_EDGES: usize = 4;
/// The length of the pieces that [`split_block_cheaply`] cuts off.
const SHORT_BLOCK: usize = 256;

/// Makes the phis of `block` take from `new` all that they took from `old`.
pub fn rename_predecessor(func: &mut Function, block: Block, old: Block, new: Block) {
    func.edit_phis(block, |func, phi| {
        for index in 0..func.operand_count(phi) {
            if func.incoming_block(phi, index) == old {
                func.set_incoming_block(phi, index, new);
            }
        }
    });
}

/// Tells the phis after `new` that it now has the edges that `old` had.
pub fn rename_in_successors(func: &mut Function, old: Block, new: Block) {
    for edges in sorted_successors(func, new).chunk_by(Block::eq) {
        if edges.len() > FEW_EDGES {
            rename_predecessor(func, edges[0], old, new);
        } else {
            edges.iter().for_each(|&to| {
                func.edit_phis(to, |func, phi| func.rename_incoming(phi, old, new))
            });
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

/// Removes one edge from `from` from the phis of `to`. The terminator is the caller's to change.
pub fn forget_edge(func: &mut Function, from: Block, to: Block) {
    func.edit_phis(to, |func, phi| func.remove_incoming(phi, from));
}

/// Removes all edges out of `block` from the phis that they lead to, but for one edge to `kept`.
fn forget_edges(func: &mut Function, block: Block, kept: Option<Block>) {
    for edges in sorted_successors(func, block).chunk_by(Block::eq) {
        let is_kept = kept == Some(edges[0]);
        if edges.len() <= FEW_EDGES {
            edges[usize::from(is_kept)..].iter().for_each(|&to| forget_edge(func, block, to));
            continue;
        }
        func.edit_phis(edges[0], |func, phi| {
            let mut spare = is_kept;
            func.retain_incoming(phi, |_, source| source != block || std::mem::take(&mut spare));
        });
    }
}

/// Gives the phis of `to` an edge from `new` that carries what the edge from `like` does.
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

/// Replaces `inst`, which is neither phi nor pad, and all that follows it in its block by
/// `unreachable`.
pub fn end_with_unreachable(func: &mut Function, inst: Value) {
    let block = func.block_of(inst).expect("the instruction is in a block");
    forget_edges(func, block, None);
    let kept = func.prev_inst(inst);
    while let Some(last) = func.last_inst(block).filter(|&last| Some(last) != kept) {
        discard(func, last);
    }
    func.set_terminator(block, Op::Unreachable, &[], &[]);
}

/// Removes an instruction that only unreachable code can still use.
fn discard(func: &mut Function, inst: Value) {
    let ty = func.ty(inst);
    if ty != gepard_ir::Type::VOID {
        let nothing = func.constant(match ty {
            gepard_ir::Type::TOKEN => gepard_ir::Constant::Zero(ty),
            _ => gepard_ir::Constant::Poison(ty),
        });
        func.replace_uses(inst, nothing);
    }
    func.remove(inst);
}

/// Turns the `invoke` that ends `block` into a call and a jump.
pub fn invoke_to_call(func: &mut Function, cx: &Context, block: Block) {
    let (call, &[normal, _]) = (func.terminator(block), func.successors(block)) else { return };
    let Op::Invoke(sig) = func.op(call) else { return };
    forget_edges(func, block, Some(normal));
    let intrinsic =
        func.as_global(func.operand(call, 0)).and_then(|id| cx.global(id).as_function()?.intrinsic);
    func.set_op(
        call,
        intrinsic.map_or(Op::Call(sig, Tail::Unmarked), |which| {
            Op::Intrinsic(which, sig, Tail::Unmarked)
        }),
    );
    // Branch weights have no meaning on a call.
    func.set_attachments(
        call,
        cx.filter_attachments(func.attachments(call), |kind, _| {
            kind != MdKind::Known(KnownMd::Prof)
        }),
    );
    Builder { location: func.location(call), ..Builder::at_end(func, cx, block) }.jump(normal);
}

/// Moves `first`, which is neither phi nor pad, and all after it to a new block that its old block
/// jumps to.
pub fn split_block(func: &mut Function, first: Value) -> Block {
    let head = func.block_of(first).expect("the instruction is in a block");
    let tail = func.add_block_after(head);
    func.move_tail(first, tail);
    rename_in_successors(func, head, tail);
    let jump = func.set_terminator(head, Op::Jump, &[], &[tail]);
    func.set_location(jump, func.location(first));
    tail
}

/// [`split_block`] for passes that go forwards. A long rest is cut into pieces, so that the next
/// split moves little.
pub fn split_block_cheaply(func: &mut Function, first: Value) -> Block {
    let rest: SmallVec<[Value; 32]> =
        std::iter::successors(Some(first), |&inst| func.next_inst(inst)).collect();
    for piece in rest[1..].rchunks_exact(SHORT_BLOCK) {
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

/// Leads all edges from `sources` to `block` through one new block, with phis where they carry
/// different values.
///
/// `sources` is in ascending order, as [`Cfg::predecessors`] gives it, and each satisfies
/// [`can_split_edge`].
pub fn split_predecessors(func: &mut Function, block: Block, sources: &[Block]) -> Block {
    debug_assert!(sources.is_sorted() && !sources.is_empty());
    let funnel = func.add_block_after(sources[sources.len() - 1]);
    for source in sources.chunk_by(Block::eq).map(|run| run[0]) {
        func.successors_mut(source)
            .iter_mut()
            .filter(|target| **target == block)
            .for_each(|target| *target = funnel);
    }
    let mut moved: SmallVec<[(Value, Block); 4]> = SmallVec::new();
    func.edit_phis(block, |func, phi| {
        moved.clear();
        func.retain_incoming(phi, |value, source| {
            let moves = sources.binary_search(&source).is_ok();
            moved.extend(moves.then_some((value, source)));
            !moves
        });
        let mut merged = moved[0].0;
        if moved.iter().any(|edge| edge.0 != merged) {
            merged = func.create(Op::Phi, func.ty(phi), Flags::NONE, &[]);
            func.append(funnel, merged);
            moved.iter().for_each(|&(value, source)| func.add_incoming(merged, value, source));
        }
        func.add_incoming(phi, merged, funnel);
    });
    let jump = func.set_terminator(funnel, Op::Jump, &[], &[block]);
    func.set_location(jump, func.location(func.terminator(sources[0])));
    funnel
}

/// Removes the blocks that `cfg`, which must be current, cannot reach.
pub fn remove_unreachable_blocks(func: &mut Function, cfg: &Cfg) -> Changed {
    retain_blocks(func, |block| cfg.is_reachable(block))
}

/// Removes the blocks that `is_live` rejects, which no live block may lead to.
pub fn retain_blocks(func: &mut Function, is_live: impl Fn(Block) -> bool) -> Changed {
    let dead: Vec<Block> = func.blocks().filter(|&block| !is_live(block)).collect();
    let mut entered: Vec<Block> =
        dead.iter().flat_map(|&block| func.successors(block)).copied().collect();
    entered.sort_unstable();
    entered.dedup();
    for block in entered.into_iter().filter(|&block| is_live(block)) {
        func.edit_phis(block, |func, phi| func.retain_incoming(phi, |_, source| is_live(source)));
    }
    dead.iter().for_each(|&block| func.remove_block(block));
    Changed(dead.len() as u32)
}
