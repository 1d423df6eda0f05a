//! Control-flow clean-up.
//!
//! It folds branches on constants, turns invokes whose landing pad does nothing into calls, removes
//! unreachable blocks, leads edges past empty blocks, and merges blocks that always run together.
//! Phis are told of renamed predecessors once, at the end, so that wide joins cost no more than
//! narrow ones.
//!
//! Needs: nothing. Changes edges. Cost: linear.
//! Gives up on: an empty block with several predecessors in front of phis, and blocks whose address
//! is taken.

use cranelift_entity::packed_option::PackedOption;
use gepard_analysis::Analyses;
use gepard_edit::branch::known_successor;
use gepard_edit::{Changed, cfg};
use gepard_ir::{
    Block, Context, EntityRef, Function, Intrinsic, KnownMd, Metadata, Op, Value, refill,
};
use smallvec::SmallVec;

use crate::dce;

/// The most instructions and blocks between an idle landing pad and its `resume`.
const MAX_PAD_LENGTH: usize = 64;

#[derive(Clone, Copy, Default)]
struct BlockState {
    /// How many edges lead to it; the entry has one more.
    entries: u32,
    /// The block that has taken over its edges.
    heir: PackedOption<Block>,
    /// The block whose edges are being shortened, if that leads here.
    neighbour: PackedOption<Block>,
    /// For a landing pad: whether unwinding to it is the same as unwinding past it.
    is_idle_pad: Option<bool>,
}

/// The memory that [`run`] reuses.
#[derive(Default)]
pub(crate) struct Scratch {
    blocks: Vec<BlockState>,
    /// The reachable blocks, each after one of its predecessors.
    order: Vec<Block>,
    changed: Changed,
    has_dropped_operands: bool,
}

/// Simplifies the control flow graph.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut crate::Scratch,
) -> Changed {
    let state = &mut scratch.simplify_cfg;
    (state.changed, state.has_dropped_operands) = (Changed::NO, false);
    state.find_reachable(func, cx);
    let pruned = cfg::retain_blocks(func, |block| state.blocks[block.index()].entries > 0);
    for index in (0..state.order.len()).rev() {
        state.skip_empty_successors(func, cx, state.order[index]);
    }
    for index in 0..state.order.len() {
        state.absorb_successors(func, state.order[index]);
    }
    let changed = state.changed + pruned;
    if changed.any() {
        state.mend_phis(func);
        analyses.invalidate();
    }
    if state.has_dropped_operands { changed + dce::run(func, cx, scratch) } else { changed }
}

impl Scratch {
    fn state(&mut self, block: Block) -> &mut BlockState {
        &mut self.blocks[block.index()]
    }

    fn find_reachable(&mut self, func: &mut Function, cx: &Context) {
        refill(&mut self.blocks, func.block_bound(), BlockState::default())[func.entry().index()]
            .entries = 1;
        self.order.clear();
        self.order.push(func.entry());
        let mut next = 0;
        while let Some(&block) = self.order.get(next) {
            next += 1;
            self.fold_terminator(func, cx, block);
            for &successor in func.successors(block) {
                self.state(successor).entries += 1;
                if self.state(successor).entries == 1 {
                    self.order.push(successor);
                }
            }
        }
    }

    fn fold_terminator(&mut self, func: &mut Function, cx: &Context, block: Block) {
        let terminator = func.terminator(block);
        if let (Op::Invoke(_), &[_, pad]) = (func.op(terminator), func.successors(block)) {
            let is_idle =
                *self.state(pad).is_idle_pad.get_or_insert_with(|| is_idle_pad(func, cx, pad));
            if is_idle || func.call_site(cx, terminator).is_some_and(|call| !call.may_unwind()) {
                cfg::invoke_to_call(func, cx, block);
                self.changed.bump();
                self.has_dropped_operands = true;
            }
        } else if let Some(target) = known_successor(func, block) {
            cfg::fold_to_jump(func, block, target);
            self.changed.bump();
        }
    }

    fn skip_empty_successors(&mut self, func: &mut Function, cx: &Context, block: Block) {
        let Some(op) = func.last_inst(block).map(|last| func.op(last)) else { return };
        if !matches!(op, Op::Jump | Op::Branch | Op::Switch | Op::Invoke(_)) {
            return;
        }
        func.successors(block)
            .iter()
            .for_each(|&successor| self.state(successor).neighbour = block.into());
        for edge in 0..func.successors(block).len() {
            while self.skip_empty_successor(func, cx, block, edge, !matches!(op, Op::Invoke(_))) {}
        }
        if let (Op::Branch | Op::Switch, &[target, ref others @ ..]) = (op, func.successors(block))
            && others.iter().all(|&other| other == target)
            && !has_phis(func, target)
        {
            self.state(target).entries -= others.len() as u32;
            func.set_terminator(block, Op::Jump, &[], &[target]);
            self.changed.bump();
            self.has_dropped_operands = true;
        }
    }

    /// Leads one edge past an empty block. Returns whether that block is gone, so that it is worth
    /// trying again.
    fn skip_empty_successor(
        &mut self,
        func: &mut Function,
        cx: &Context,
        block: Block,
        edge: usize,
        may_reach_phis: bool,
    ) -> bool {
        let empty = func.successors(block)[edge];
        let Some(target) = forwarding_target(func, cx, empty).filter(|_| empty != block) else {
            return false;
        };
        let is_last_entry = self.state(empty).entries == 1;
        if has_phis(func, target)
            && (!is_last_entry || !may_reach_phis || self.state(target).neighbour == block.into())
        {
            return false;
        }
        func.successors_mut(block)[edge] = target;
        self.state(target).neighbour = block.into();
        self.state(empty).entries -= 1;
        self.changed.bump();
        if is_last_entry {
            self.state(empty).heir = block.into();
            func.remove_block(empty);
        } else {
            self.state(target).entries += 1;
        }
        is_last_entry
    }

    fn absorb_successors(&mut self, func: &mut Function, block: Block) {
        if self.state(block).entries == 1 {
            resolve_phis(func, block);
        }
        while let &[tail] = func.successors(block)
            && let jump = func.terminator(block)
            && func.op(jump) == Op::Jump
            && self.state(tail).entries == 1
            && func.label(tail).is_none()
        {
            resolve_phis(func, tail);
            func.move_tail(func.first_non_phi(tail), block);
            func.remove(jump);
            func.remove_block(tail);
            self.state(tail).heir = block.into();
            self.changed.bump();
        }
    }

    fn mend_phis(&mut self, func: &mut Function) {
        for &block in &self.order {
            func.edit_phis(block, |func, phi| {
                for index in 0..func.operand_count(phi) {
                    let old = func.incoming_block(phi, index);
                    let heirs = std::iter::successors(Some(old), |source| {
                        self.blocks[source.index()].heir.expand()
                    });
                    if let Some(new) = heirs.last().filter(|&new| new != old) {
                        self.blocks[old.index()].heir = new.into();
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
fn resolve_phis(func: &mut Function, block: Block) {
    func.edit_phis(block, |func, phi| func.replace(phi, func.operand(phi, 0)));
}

/// Where a block leads that holds only a jump, without loop hints.
fn forwarding_target(func: &Function, cx: &Context, block: Block) -> Option<Block> {
    let jump = func.first_inst(block).filter(|&first| func.op(first) == Op::Jump)?;
    let is_plain = !has_loop_hints(func, cx, jump) && func.label(block).is_none();
    Some(func.successors(block)[0]).filter(|&target| is_plain && target != block)
}

/// A loop's node that only says where it is in the source does not count: debug information must
/// not change the code.
fn has_loop_hints(func: &Function, cx: &Context, jump: Value) -> bool {
    let Some(node) = cx.attached(func.attachments(jump), KnownMd::Loop) else { return false };
    cx.tuple(node)
        .iter()
        .flatten()
        .any(|&entry| entry != node && !matches!(cx.metadata(entry), Metadata::Location(_)))
}

/// Whether a landing pad only goes on unwinding with the exception that it received, or is never
/// reached.
fn is_idle_pad(func: &Function, cx: &Context, pad: Block) -> bool {
    let landing = func.first_non_phi(pad);
    if !matches!(func.op(landing), Op::LandingPad { .. }) {
        return false;
    }
    let (mut path, mut inst): (SmallVec<[Block; 4]>, _) = (smallvec::smallvec![pad], landing);
    for _ in 0..MAX_PAD_LENGTH {
        inst = match func.next_inst(inst) {
            Some(next) => next,
            None => {
                let next = func.successors(path[path.len() - 1])[0];
                path.push(next);
                func.first_non_phi(next)
            }
        };
        match func.op(inst) {
            Op::Unreachable => return true,
            Op::Resume => {
                return func.operand_count(landing) == 0
                    && is_same_exception(func, &path, inst, landing);
            }
            Op::Jump | Op::Intrinsic(Intrinsic::LifetimeEnd, ..) => {}
            _ if func.has_side_effects(cx, inst) => return false,
            _ => {}
        }
    }
    false
}

/// Whether `resume` gets what `landing` gave, whole or member by member, along `path`.
fn is_same_exception(func: &Function, path: &[Block], resume: Value, landing: Value) -> bool {
    let along_path = |value| {
        path.windows(2).rev().fold(value, |value, edge| match func.op(value) {
            Op::Phi if func.block_of(value) == Some(edge[1]) => {
                func.incoming_from(value, edge[0]).unwrap_or(value)
            }
            _ => value,
        })
    };
    let mut whole = along_path(func.operand(resume, 0));
    for index in [1, 0] {
        if func.op(whole) != Op::InsertValue {
            return whole == landing;
        }
        let [rest, member, position] = func.unpack(whole);
        let member = along_path(member);
        let is_own =
            func.op(member) == Op::ExtractValue && func.unpack(member) == [landing, position];
        if !is_own || func.as_int(position) != Some(index) {
            return false;
        }
        whole = along_path(rest);
    }
    true
}
