//! Loop-invariant code motion, like LLVM's `LICM`: hoisting, and then scalar promotion.
//!
//! One walk over the blocks in loop order hoists each invariant instruction to the preheader of the
//! outermost loop that it may leave:
//!
//! | Instruction | May leave a loop if |
//! |---|---|
//! | one that cannot trap | always |
//! | one that can, such as a division | it is guaranteed to execute |
//! | a load | nothing there clobbers it, and it is guaranteed to execute or dereferenceable |
//! | a call that only reads | nothing there writes, and it is guaranteed to execute |
//!
//! An instruction is *guaranteed to execute* if the loop's first iteration is sure to reach it.
//!
//! A hoisted value takes a register for the whole loop. So what folds into its user, such as a
//! constant offset or a comparison, is *deferred*: it moves only if that user does. The same goes
//! for all that is in the conditional parts of a large loop.
//!
//! Needs: loops and alias analysis. Invalidates: everything, if promotion splits an exit edge.
//! Cost: linear, times the number of loops that an instruction leaves.
//! Gives up on: memory in loops with very many accesses.

mod effects;
mod promote;

use gepard_analysis::{Aliases, Analyses, Flow, Location, Loop, is_dereferenceable};
use gepard_edit::size::inst_size;
use gepard_edit::{Changed, Eagerness, speculate};
use gepard_ir::{Attr, Block, Context, Function, Op, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::effects::LoopEffects;
use crate::Scratch;
use crate::canonicalize::{invalidate_if_changed, prepare_loops};
use crate::queries::is_inside;

/// The most instructions that write memory in a loop that a load is hoisted out of. Each load is
/// compared with all of them, so this bounds compile time.
const MAX_WRITERS: usize = 48;
/// The most blocks in a loop that counts as small. A larger one is assumed to have no register to
/// spare for code that only some iterations run.
const MAX_SMALL_LOOP_BLOCKS: usize = 24;

/// Hoists what is invariant, then keeps in registers what a loop stores to an invariant address.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
    eagerness: Eagerness,
) -> Changed {
    prepare_loops(func, cx, analyses);
    let flow = analyses.loops(func);
    if flow.loops.is_empty() {
        return Changed::NO;
    }
    scratch.aliases.begin_editing(func);
    let effects = LoopEffects::new(func, cx, flow);
    let mut licm = Licm {
        func,
        cx,
        flow,
        aliases: &mut scratch.aliases,
        effects: &effects,
        deferred: FxHashMap::default(),
        eagerness,
    };
    let mut changed = Changed::NO;
    for &block in flow.loops.order() {
        changed += licm.hoist_from(block);
    }
    // Stores on exit edges may need new blocks, so they are placed when the analyses are done with.
    let mut exit_stores = Vec::new();
    for id in flow.loops.iter() {
        changed += licm.promote_in_loop(id, &mut exit_stores);
    }
    let split_edges = promote::place_exit_stores(func, cx, flow, exit_stores);
    invalidate_if_changed(analyses, split_edges);
    changed
}

struct Licm<'a> {
    func: &'a mut Function,
    cx: &'a Context,
    flow: Flow<'a>,
    aliases: &'a mut Aliases,
    effects: &'a LoopEffects,
    /// The invariants that move only if a user does, each with the preheader that it could move to.
    deferred: FxHashMap<Value, Block>,
    eagerness: Eagerness,
}

/// Whether an instruction would have run anyway, once the place that it is moved to is reached.
#[derive(Clone, Copy, PartialEq)]
enum Execution {
    Guaranteed,
    Speculative,
}

/// Where an instruction can be hoisted to.
struct Destination {
    preheader: Block,
    execution: Execution,
}

impl Licm<'_> {
    fn hoist_from(&mut self, block: Block) -> Changed {
        let Some(id) = self.flow.loops.loop_of(block) else { return Changed::NO };
        let is_worthwhile = self.is_worth_hoisting_from(block, id);
        let mut execution = if self.effects.is_guaranteed_to_start(block) {
            Execution::Guaranteed
        } else {
            Execution::Speculative
        };
        let mut changed = Changed::NO;
        let mut walk = self.func.walk(block);
        while let Some(inst) = walk.next(self.func) {
            let op = self.func.op(inst);
            let reads_memory = matches!(op, Op::Load(_) | Op::Call(..));
            let is_candidate = op.is_computation() || (reads_memory && is_worthwhile);
            if is_candidate
                && self.has_invariant_operands(inst, id)
                && let Some(destination) = self.destination(inst, id, execution)
            {
                let is_deferred = !reads_memory
                    && self.func.is_speculatable(self.cx, inst)
                    && (!is_worthwhile || self.folds_into_user(inst));
                if is_deferred {
                    self.deferred.insert(inst, destination.preheader);
                } else {
                    self.hoist(inst, destination);
                    changed.bump();
                }
            }
            if self.effects.first_implicit_exit(block) == Some(inst) {
                execution = Execution::Speculative;
            }
        }
        changed
    }

    /// Whether the invariants in `block` are worth a register throughout the loop: it runs in every
    /// iteration, or the loop is small and makes no calls.
    fn is_worth_hoisting_from(&self, block: Block, id: Loop) -> bool {
        let is_small = self.flow.loops.blocks(id).len() <= MAX_SMALL_LOOP_BLOCKS
            && !self.effects.has_calls(self.flow, id);
        self.eagerness == Eagerness::Force
            || is_small
            || self.flow.dom.dominates(block, self.effects.latch_dominator(id))
    }

    /// Whether instruction selection usually merges `inst` into its user, if both are in one block.
    fn folds_into_user(&self, inst: Value) -> bool {
        let is_comparison = matches!(self.func.op(inst), Op::ICmp(_) | Op::FCmp(_));
        self.eagerness == Eagerness::Profitable
            && (is_comparison || inst_size(self.func, inst) == 0)
    }

    /// Whether a value is computed outside a loop, or is deferred and could be.
    fn is_invariant(&self, value: Value, id: Loop) -> bool {
        !is_inside(self.func, self.flow, id, value)
            || self.deferred.get(&value).is_some_and(|&to| !self.flow.loops.contains(id, to))
    }

    fn has_invariant_operands(&self, inst: Value, id: Loop) -> bool {
        self.func.operands(inst).all(|operand| self.is_invariant(operand, id))
    }

    /// The outermost preheader that an instruction in the loop `innermost` may move to.
    fn destination(
        &mut self,
        inst: Value,
        innermost: Loop,
        mut execution: Execution,
    ) -> Option<Destination> {
        let mut destination = None;
        let mut next_loop = Some(innermost);
        while let Some(id) = next_loop
            && let Some(preheader) = self.effects.preheader(id)
            && self.has_invariant_operands(inst, id)
            && self.may_leave(inst, id, execution)
        {
            destination = Some(Destination { preheader, execution });
            // From here on, it is treated as if it stood at the end of this preheader.
            if !self.effects.is_guaranteed_to_finish(preheader) {
                execution = Execution::Speculative;
            }
            let parent = self.flow.loops.parent(id);
            next_loop = parent.filter(|&parent| self.is_worth_hoisting_from(preheader, parent));
        }
        destination
    }

    /// Whether an instruction with invariant operands may be hoisted out of a loop.
    fn may_leave(&mut self, inst: Value, id: Loop, execution: Execution) -> bool {
        let func = &*self.func;
        let cx = self.cx;
        let is_guaranteed = execution == Execution::Guaranteed;
        let writers = self.effects.writers(self.flow, id);
        match (func.op(inst), func.call_site(cx, inst)) {
            (Op::Load(access), _) => {
                let may_run_early =
                    access.is_plain() && (is_guaranteed || self.is_dereferenceable(inst));
                if !may_run_early || writers.len() > MAX_WRITERS {
                    return false;
                }
                let Some(location) = Location::of(func, cx, inst) else { return false };
                !writers.iter().any(|&writer| self.aliases.may_clobber(func, cx, writer, &location))
            }
            (Op::Call(..), Some(call)) => {
                let only_reads = !func.may_write(cx, inst)
                    && !call.may_unwind()
                    && !call.has(Attr::Convergent)
                    && call.signature.bundles.is_empty();
                // A call that never returns must not get ahead of a write.
                let ignores_writes =
                    call.memory().overall().is_empty() && !func.has_side_effects(cx, inst);
                only_reads && is_guaranteed && (writers.is_empty() || ignores_writes)
            }
            _ => is_guaranteed || func.is_speculatable(cx, inst),
        }
    }

    /// Whether the memory of a load or store may be read speculatively.
    fn is_dereferenceable(&self, inst: Value) -> bool {
        let Some((access, _)) = self.func.op(inst).access() else { return false };
        let Some(Location { pointer, size: Some(size), .. }) =
            Location::of(self.func, self.cx, inst)
        else {
            return false;
        };
        is_dereferenceable(self.func, self.cx, pointer, size, access.align)
    }

    /// Moves an instruction to the end of a preheader, after those of its operands that were
    /// deferred.
    fn hoist(&mut self, inst: Value, Destination { preheader, execution }: Destination) {
        let header = self.flow.cfg.successors(preheader)[0];
        let id = self.flow.loops.headed_by(header).expect("a preheader leads to a header");
        let preheader_end = self.func.terminator(preheader);
        // A depth-first walk, in which an instruction moves once all its operands have.
        let mut stack: SmallVec<[Value; 8]> = SmallVec::from_slice(&[inst]);
        while let Some(&top) = stack.last() {
            let is_in_loop = |&operand: &Value| is_inside(self.func, self.flow, id, operand);
            if let Some(operand) = self.func.operands(top).find(is_in_loop) {
                stack.push(operand);
                continue;
            }
            stack.pop();
            if top == inst && execution == Execution::Guaranteed {
                self.func.move_before(preheader_end, top);
            } else {
                speculate(self.func, self.cx, top, preheader_end);
            }
        }
    }
}
