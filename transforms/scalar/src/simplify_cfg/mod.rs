//! Control-flow clean-up: the structural part of LLVM's `simplifycfg`.
//!
//! It takes these steps, each once:
//!
//! 1. Find the reachable blocks and remove the others. On the way, fold branches on constants, and
//!    turn invokes that cannot unwind, or whose landing pad does nothing, into calls.
//! 2. Redirect edges past blocks that hold only a jump.
//! 3. Merge each block with a successor that has no other predecessor.
//! 4. Tell phis of their renamed predecessors. Doing that once, at the end, makes wide joins cost
//!    no more than narrow ones.
//!
//! Needs: nothing. Changes edges. Cost: linear.
//! Gives up on: an empty block with several predecessors in front of phis, and blocks whose address
//! is taken.

mod landing_pads;

use cranelift_entity::packed_option::PackedOption;
use gepard_analysis::Analyses;
use gepard_edit::branch::known_successor;
use gepard_edit::{Changed, cfg};
use gepard_ir::{Block, Context, EntityRef, Function, KnownMd, Metadata, Op, Value, refill};

use self::landing_pads::is_empty_cleanup;
use crate::dce;

#[derive(Clone, Copy, Default)]
struct BlockEdges {
    /// The number of edges into it. The entry block counts one more.
    predecessor_count: u32,
    /// If it has been removed, the block that took over its outgoing edges.
    replaced_by: PackedOption<Block>,
    /// The latest block that step 2 has seen to have an edge to it.
    known_predecessor: PackedOption<Block>,
    /// For a landing pad, the cached result of [`is_empty_cleanup`].
    is_empty_cleanup: Option<bool>,
    /// For an empty block, whether the variables that it assigns have been ended after it.
    has_ended_variables: bool,
}

/// The memory that [`run`] reuses.
#[derive(Default)]
pub(crate) struct Scratch {
    blocks: Vec<BlockEdges>,
    /// The reachable blocks in breadth-first order.
    order: Vec<Block>,
    changed: Changed,
    may_have_dead_code: bool,
}

/// Simplifies the control flow graph.
pub fn run(
    func: &mut Function,
    cx: &Context,
    _: &mut Analyses,
    scratch: &mut crate::Scratch,
) -> Changed {
    let state = &mut scratch.simplify_cfg;
    state.changed = Changed::NO;
    state.may_have_dead_code = false;
    state.find_reachable(func, cx);
    let pruned =
        cfg::retain_blocks(func, |block| state.blocks[block.index()].predecessor_count > 0);
    for index in (0..state.order.len()).rev() {
        state.bypass_empty_successors(func, cx, state.order[index]);
    }
    for index in 0..state.order.len() {
        state.merge_successors(func, state.order[index]);
    }
    let mut changed = state.changed + pruned;
    if changed.any() {
        state.update_phis(func);
    }
    if state.may_have_dead_code {
        changed += dce::run(func, cx, scratch);
    }
    changed
}

impl Scratch {
    fn edges(&mut self, block: Block) -> &mut BlockEdges {
        &mut self.blocks[block.index()]
    }

    fn find_reachable(&mut self, func: &mut Function, cx: &Context) {
        refill(&mut self.blocks, func.block_bound(), BlockEdges::default());
        self.edges(func.entry()).predecessor_count = 1;
        self.order.clear();
        self.order.push(func.entry());
        let mut next = 0;
        while let Some(&block) = self.order.get(next) {
            next += 1;
            self.fold_terminator(func, cx, block);
            for &successor in func.successors(block) {
                self.edges(successor).predecessor_count += 1;
                if self.edges(successor).predecessor_count == 1 {
                    self.order.push(successor);
                }
            }
        }
    }

    fn fold_terminator(&mut self, func: &mut Function, cx: &Context, block: Block) {
        let terminator = func.terminator(block);
        if let (Op::Invoke(_), &[_, pad]) = (func.op(terminator), func.successors(block)) {
            let cached = &mut self.edges(pad).is_empty_cleanup;
            let is_empty = *cached.get_or_insert_with(|| is_empty_cleanup(func, cx, pad));
            if is_empty || func.call_site(cx, terminator).is_some_and(|call| !call.may_unwind()) {
                cfg::invoke_to_call(func, cx, block);
                self.changed.bump();
                self.may_have_dead_code = true;
            }
        } else if let Some(target) = known_successor(func, block) {
            cfg::fold_to_jump(func, block, target);
            self.changed.bump();
        }
    }

    fn bypass_empty_successors(&mut self, func: &mut Function, cx: &Context, block: Block) {
        let Some(terminator) = func.last_inst(block) else { return };
        let op = func.op(terminator);
        if !matches!(op, Op::Jump | Op::Branch | Op::Switch | Op::Invoke(_)) {
            return;
        }
        for &successor in func.successors(block) {
            self.edges(successor).known_predecessor = block.into();
        }
        for edge in 0..func.successors(block).len() {
            self.bypass_empty_blocks_on_edge(func, cx, block, op, edge);
        }

        // A branch whose edges now all lead to one block becomes a jump.
        if let (Op::Branch | Op::Switch, &[target, ref others @ ..]) = (op, func.successors(block))
            && others.iter().all(|&other| other == target)
            && !has_phis(func, target)
        {
            self.edges(target).predecessor_count -= others.len() as u32;
            func.set_terminator(block, Op::Jump, &[], &[target]);
            self.changed.bump();
            self.may_have_dead_code = true;
        }
    }

    /// Redirects one edge of `block`, whose terminator is a `terminator_op`, past empty blocks. It
    /// goes on only while that removes them, which keeps it linear and ends it in an empty loop.
    fn bypass_empty_blocks_on_edge(
        &mut self,
        func: &mut Function,
        cx: &Context,
        block: Block,
        terminator_op: Op,
        edge: usize,
    ) {
        loop {
            let empty = func.successors(block)[edge];
            let Some(target) = forwarding_target(func, cx, empty) else { return };
            if empty == block {
                return;
            }
            // Phis can only have the empty block renamed to `block`. That needs the empty block to
            // disappear, and `block` not to be a predecessor already. Nor may `block` end in an
            // invoke, so that the edge has a place for copies of the invoke's result.
            let is_last_edge = self.edges(empty).predecessor_count == 1;
            if has_phis(func, target)
                && (!is_last_edge
                    || matches!(terminator_op, Op::Invoke(_))
                    || self.edges(target).known_predecessor == block.into())
            {
                return;
            }
            if func.has_debug_records() {
                self.keep_records_of_bypassed(func, block, empty, target);
            }
            func.successors_mut(block)[edge] = target;
            self.edges(target).known_predecessor = block.into();
            self.edges(empty).predecessor_count -= 1;
            self.changed.bump();
            if !is_last_edge {
                self.edges(target).predecessor_count += 1;
                return;
            }
            self.edges(empty).replaced_by = block.into();
            func.remove_block(empty);
        }
    }

    /// Prepares for the edge from `block` to lead past `empty` to `target`.
    fn keep_records_of_bypassed(
        &mut self,
        func: &mut Function,
        block: Block,
        empty: Block,
        target: Block,
    ) {
        let jump = func.terminator(empty);
        let is_last_edge = self.edges(empty).predecessor_count == 1;
        if func.debug_records(jump).next().is_none() {
            return;
        }
        if self.edges(target).predecessor_count == 1 {
            // All that reaches the target has passed them.
            func.move_debug_records(jump, func.first_non_phi(target));
        } else if func.successors(block).len() == 1 {
            let terminator = func.terminator(block);
            for record in func.debug_records(jump).cloned().collect::<Vec<_>>() {
                func.add_debug_record(terminator, record);
            }
            // Code that is put here later takes this line, which must not precede the records'.
            if func.op(terminator) == Op::Jump {
                func.set_location(terminator, func.location(jump));
            }
        } else if !self.edges(empty).has_ended_variables {
            func.end_variables_assigned_in(&[empty], target);
            self.edges(empty).has_ended_variables = true;
        }
        if is_last_edge {
            func.take_debug_records(jump);
        }
    }

    /// Appends to `block` the chain of successors that only it leads to.
    fn merge_successors(&mut self, func: &mut Function, block: Block) {
        if self.edges(block).predecessor_count == 1 {
            fold_single_entry_phis(func, block);
        }
        while let &[successor] = func.successors(block) {
            let jump = func.terminator(block);
            if func.op(jump) != Op::Jump
                || self.edges(successor).predecessor_count != 1
                || func.label(successor).is_some()
            {
                break;
            }
            fold_single_entry_phis(func, successor);
            func.move_tail(func.first_non_phi(successor), block);
            func.remove(jump);
            func.remove_block(successor);
            self.edges(successor).replaced_by = block.into();
            self.changed.bump();
        }
    }

    /// Renames each removed predecessor in a phi to the block that has its edges now.
    fn update_phis(&mut self, func: &mut Function) {
        for &block in &self.order {
            func.edit_phis(block, |func, phi| {
                for index in 0..func.operand_count(phi) {
                    let old = func.incoming_block(phi, index);
                    let mut new = old;
                    while let Some(next) = self.blocks[new.index()].replaced_by.expand() {
                        new = next;
                    }
                    if new != old {
                        // Path compression, for the next phi.
                        self.blocks[old.index()].replaced_by = new.into();
                        func.set_incoming_block(phi, index, new);
                    }
                }
            });
        }
    }
}

fn has_phis(func: &Function, block: Block) -> bool {
    func.phis(block).next().is_some()
}

/// Removes the phis of a block with one predecessor.
fn fold_single_entry_phis(func: &mut Function, block: Block) {
    func.edit_phis(block, |func, phi| func.replace(phi, func.operand(phi, 0)));
}

/// Where a block leads, if it holds only a jump and nothing else makes it worth keeping.
fn forwarding_target(func: &Function, cx: &Context, block: Block) -> Option<Block> {
    let jump = func.first_inst(block)?;
    if func.op(jump) != Op::Jump || has_loop_hints(func, cx, jump) || func.label(block).is_some() {
        return None;
    }
    let target = func.successors(block)[0];
    (target != block).then_some(target)
}

/// Whether a jump has `!llvm.loop` metadata other than source locations. Those do not count, since
/// debug information must not change the code.
fn has_loop_hints(func: &Function, cx: &Context, jump: Value) -> bool {
    let Some(node) = cx.attached(func.attachments(jump), KnownMd::Loop) else { return false };
    let is_hint = |&entry| entry != node && !matches!(cx.metadata(entry), Metadata::Location(_));
    cx.tuple(node).iter().flatten().any(is_hint)
}
