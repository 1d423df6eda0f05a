//! Dead code elimination by mark and sweep, like LLVM's `adce` without control dependence.
//!
//! Everything is assumed dead until an instruction with a side effect needs it, so cycles of phis
//! are removed too. A write into an `alloca` does not count as a side effect: it is live only if
//! something else needs that `alloca`.
//!
//! Needs: nothing. Keeps every edge. Cost: linear.
//! Gives up on: branches, which always stay, and writes through a phi or select of addresses.

use gepard_analysis::{Base, underlying_base};
use gepard_ir::{Context, EntityRef, Function, Intrinsic, Op, Value, refill};

use crate::Changed;

/// How often the writes into allocas are gone through. A live alloca makes its writes live, and
/// their operands may make further allocas live. The limit keeps the pass linear: writes that are
/// still undecided after it are kept.
const MAX_ROUNDS: usize = 4;

/// The memory that [`remove_dead_code`] reuses from one function to the next.
#[derive(Default)]
pub struct Scratch {
    /// Whether each value is known to be live.
    live: Vec<bool>,
    /// Live values whose operands have yet to be marked.
    worklist: Vec<Value>,
    /// Instructions that were not known to be live when the walk passed them.
    candidates: Vec<Value>,
    alloca_writes: Vec<AllocaWrite>,
}

/// An instruction whose only effect is to write into an `alloca`.
#[derive(Clone, Copy)]
struct AllocaWrite {
    inst: Value,
    alloca: Value,
}

/// Removes every instruction that no side effect depends on.
pub fn remove_dead_code(func: &mut Function, cx: &Context, scratch: &mut Scratch) -> Changed {
    refill(&mut scratch.live, func.value_bound(), false);
    for block in func.blocks() {
        // Users come first, so that most values are known to be live when they are met.
        for inst in func.insts_reversed(block) {
            if scratch.is_live(inst) {
                continue;
            }
            if let Some(alloca) = written_alloca(func, cx, inst) {
                scratch.alloca_writes.push(AllocaWrite { inst, alloca });
            } else if func.has_side_effects(cx, inst) {
                scratch.mark_live(func, inst);
            } else {
                scratch.candidates.push(inst);
            }
        }
    }
    scratch.mark_writes_to_live_allocas(func);
    let mut changed = Changed::NO;
    for &inst in &scratch.candidates {
        if !scratch.is_live(inst) {
            func.remove(inst);
            changed.bump();
        }
    }
    scratch.candidates.clear();
    changed
}

impl Scratch {
    #[inline]
    fn is_live(&self, value: Value) -> bool {
        self.live[value.index()]
    }

    /// Marks `root` and all that it depends on.
    #[inline]
    fn mark_live(&mut self, func: &Function, root: Value) {
        if self.is_live(root) {
            return;
        }
        self.live[root.index()] = true;
        let mut next = Some(root);
        while let Some(inst) = next {
            for operand in func.operands(inst) {
                let is_live = &mut self.live[operand.index()];
                if !*is_live {
                    *is_live = true;
                    self.worklist.push(operand);
                }
            }
            next = self.worklist.pop();
        }
    }

    /// Marks the writes into live allocas, and makes the others candidates for removal.
    fn mark_writes_to_live_allocas(&mut self, func: &Function) {
        let mut undecided = std::mem::take(&mut self.alloca_writes);
        for round in 0..=MAX_ROUNDS {
            let count_before = undecided.len();
            // Alternating the direction settles a chain of copies quickly, whichever way it runs.
            undecided.reverse();
            undecided.retain(|write| {
                let is_needed = self.is_live(write.alloca) || round == MAX_ROUNDS;
                if is_needed {
                    self.mark_live(func, write.inst);
                }
                !is_needed
            });
            if undecided.len() == count_before {
                break;
            }
        }
        self.candidates.extend(undecided.drain(..).map(|write| write.inst));
        self.alloca_writes = undecided;
    }
}

/// The alloca that `inst` writes, if that is all it does.
#[inline]
fn written_alloca(func: &Function, cx: &Context, inst: Value) -> Option<Value> {
    let address = match func.op(inst) {
        Op::Store(access) if access.is_plain() => func.operand(inst, 1),
        Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, ..) => {
            func.operands(inst).next_back()?
        }
        Op::Intrinsic(Intrinsic::MemCpy | Intrinsic::MemMove | Intrinsic::MemSet, ..) => {
            // The operands are the callee, destination, source, length and volatile flag.
            let is_volatile = func.operand(inst, 4);
            if func.as_int(is_volatile) != Some(0) {
                return None;
            }
            func.operand(inst, 1)
        }
        _ => return None,
    };
    let Base::Value(base) = underlying_base(func, cx, address) else { return None };
    matches!(func.op(base), Op::Alloca { .. }).then_some(base)
}
