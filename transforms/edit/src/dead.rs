//! Dead code removal by marking.
//!
//! Everything is dead until an instruction with an effect needs it, so cycles of phis go too. A
//! write into an `alloca` is no such effect: it lives only if something else needs that `alloca`.
//!
//! Needs: nothing. Keeps every edge. Cost: linear.
//! Gives up on: branches, which always stay, and writes through a phi or select of addresses.

use gepard_analysis::{Base, underlying_base};
use gepard_ir::{Context, EntityRef, Function, Intrinsic, Op, Value, refill};

use crate::Changed;

/// The memory of [`remove_dead_code`].
#[derive(Default)]
pub struct Scratch {
    marks: Vec<bool>,
    pending: Vec<Value>,
    /// Instructions that nothing had needed when the sweep passed them.
    doubtful: Vec<Value>,
    /// Writes into allocas, each with its alloca.
    local_writes: Vec<(Value, Value)>,
}

/// Rounds in which a live alloca revives its writes, whose operands may revive further allocas.
const MAX_ROUNDS: usize = 4;

impl Scratch {
    #[inline]
    fn is_live(&self, value: Value) -> bool {
        self.marks[value.index()]
    }

    #[inline]
    fn keep(&mut self, func: &Function, root: Value) {
        let was_live = std::mem::replace(&mut self.marks[root.index()], true);
        let mut next = Some(root).filter(|_| !was_live);
        while let Some(inst) = next {
            for operand in func.operands(inst) {
                if !std::mem::replace(&mut self.marks[operand.index()], true) {
                    self.pending.push(operand);
                }
            }
            next = self.pending.pop();
        }
    }

    fn keep_local_writes(&mut self, func: &Function) {
        let mut writes = std::mem::take(&mut self.local_writes);
        for round in 0..=MAX_ROUNDS {
            let waiting = writes.len();
            writes.reverse();
            writes.retain(|&(write, alloca)| {
                let is_needed = self.is_live(alloca) || round == MAX_ROUNDS;
                if is_needed {
                    self.keep(func, write);
                }
                !is_needed
            });
            if writes.len() == waiting {
                break;
            }
        }
        self.doubtful.extend(writes.drain(..).map(|(write, _)| write));
        self.local_writes = writes;
    }
}

/// Removes every instruction that no effect depends on.
pub fn remove_dead_code(func: &mut Function, cx: &Context, scratch: &mut Scratch) -> Changed {
    refill(&mut scratch.marks, func.value_bound(), false);
    for block in func.blocks() {
        // Users come first, so that most values are known to be live when they are met.
        for inst in func.insts_reversed(block) {
            if scratch.is_live(inst) {
                continue;
            } else if let Some(alloca) = written_alloca(func, cx, inst) {
                scratch.local_writes.push((inst, alloca));
            } else if func.has_side_effects(cx, inst) {
                scratch.keep(func, inst);
            } else {
                scratch.doubtful.push(inst);
            }
        }
    }
    scratch.keep_local_writes(func);
    let mut changed = Changed::NO;
    for inst in scratch.doubtful.drain(..).filter(|inst| !scratch.marks[inst.index()]) {
        func.remove(inst);
        changed.bump();
    }
    changed
}

/// The alloca that `inst` writes, if that is all it does.
#[inline]
fn written_alloca(func: &Function, cx: &Context, inst: Value) -> Option<Value> {
    let address = match func.op(inst) {
        Op::Store(access) if access.is_plain() => func.operand(inst, 1),
        Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, ..) => {
            func.operands(inst).next_back()?
        }
        Op::Intrinsic(Intrinsic::MemCpy | Intrinsic::MemMove | Intrinsic::MemSet, ..)
            if func.as_int(func.operand(inst, 4)) == Some(0) =>
        {
            func.operand(inst, 1)
        }
        _ => return None,
    };
    let Base::Value(base) = underlying_base(func, cx, address) else { return None };
    matches!(func.op(base), Op::Alloca { .. }).then_some(base)
}
