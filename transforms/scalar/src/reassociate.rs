//! Reassociation to shorten the critical path: in a chain of one associative operation, the operand
//! that is ready last goes in last. LLVM does this in its machine combiner.
//!
//! ```text
//! %inner = add %late, %a           %inner = add %a, %b
//! %outer = add %inner, %b    =>    %outer = add %inner, %late
//! ```
//!
//! The rest of the chain then runs while `%late` is being computed. Applied down a block, this
//! carries `%late` to the end of its chain, at the price of one register. It matters for checksums,
//! hashes and multi-word products, which wait for little else.
//!
//! Needs: users. Keeps every edge. Cost: linear.
//! Gives up on: floats, and chains that leave their block.

use std::cell::OnceCell;

use gepard_analysis::Uses;
use gepard_edit::size::inst_size;
use gepard_edit::{Changed, Eagerness, speculate};
use gepard_ir::{BinOp, Block, Context, EntityRef, Flags, Function, Intrinsic, Op, Value, refill};
use rustc_hash::FxHashSet;

/// The assumed latency of a load or a multiplication, in cycles. That of any other instruction is
/// its size.
const LONG_LATENCY: u32 = 4;
/// When a phi other than an induction variable is assumed to be ready, in cycles. The previous
/// iteration may still be computing it, so it should go in after the block's own short chains.
const LOOP_CARRIED_LATENCY: u32 = 16;
/// The fewest saved cycles that are worth a register.
const MIN_GAIN: u32 = 2;

/// The memory that [`run`] reuses.
#[derive(Default)]
pub(crate) struct Scratch {
    ready_times: Vec<u32>,
}

/// Shortens the longest chains of dependent operations.
pub fn run(
    func: &mut Function,
    cx: &Context,
    eagerness: Eagerness,
    scratch: &mut crate::Scratch,
) -> Changed {
    let mut pass = Reassociator {
        ready_times: refill(&mut scratch.reassociate.ready_times, func.value_bound(), 0),
        func,
        cx,
        uses: OnceCell::new(),
        rewritten: FxHashSet::default(),
        min_gain: if eagerness == Eagerness::Force { 1 } else { MIN_GAIN },
    };
    let mut next = Some(pass.func.entry());
    while let Some(block) = next {
        pass.visit_block(block);
        next = pass.func.next_block(block);
    }
    let Reassociator { func, rewritten, .. } = pass;
    func.end_variables_of(|value| rewritten.contains(&value));
    Changed(rewritten.len() as u32)
}

struct Reassociator<'a> {
    func: &'a mut Function,
    cx: &'a Context,
    /// When each instruction's result is ready, in cycles from the start of its block.
    ready_times: &'a mut [u32],
    /// Rewrites change who uses a value, but not how many do.
    uses: OnceCell<Uses>,
    /// The inner operations, whose values are no longer those that debug records describe.
    rewritten: FxHashSet<Value>,
    min_gain: u32,
}

impl Reassociator<'_> {
    fn visit_block(&mut self, block: Block) {
        if !self.func.insts(block).any(|inst| has_chain(self.func, inst)) {
            return;
        }
        let mut walk = self.func.walk(block);
        while let Some(inst) = walk.next(self.func) {
            self.try_reassociate(block, inst);
            self.update_ready_time(block, inst);
        }
    }

    fn ready_time(&self, block: Block, value: Value) -> u32 {
        if self.func.block_of(value) == Some(block) { self.ready_times[value.index()] } else { 0 }
    }

    fn update_ready_time(&mut self, block: Block, inst: Value) {
        let func = &*self.func;
        let start = || {
            func.operands(inst).map(|operand| self.ready_time(block, operand)).max().unwrap_or(0)
        };
        self.ready_times[inst.index()] = match func.op(inst) {
            Op::Phi if func.operands(inst).any(|next| is_increment_of(func, next, inst)) => 0,
            Op::Phi => LOOP_CARRIED_LATENCY,
            Op::Load(_) | Op::Binary(BinOp::Mul) => start() + LONG_LATENCY,
            _ => start() + inst_size(func, inst),
        };
    }

    /// Turns `(early op late) op other` into `(early op other) op late`, if that saves enough.
    fn try_reassociate(&mut self, block: Block, outer: Value) {
        let Some([left, right]) = associative_operands(self.func, outer) else { return };
        for (inner, other) in [(left, right), (right, left)] {
            let Some([mut early, mut late]) = inner_operands(self.func, outer, inner, other) else {
                continue;
            };
            let time = |value| self.ready_time(block, value);
            if time(late) < time(early) {
                std::mem::swap(&mut early, &mut late);
            }
            // An inner operation has no time if it is in another block or, in unreachable code,
            // further down.
            let is_profitable = time(inner) >= time(late)
                && time(late) >= time(early).max(time(other)) + self.min_gain;
            if !is_profitable
                || self.uses.get_or_init(|| Uses::new(self.func)).users(inner).len() != 1
            {
                continue;
            }
            let Some(next) = self.func.next_inst(outer) else { return };
            self.rebuild_before(next, inner, [early, other]);
            self.rebuild_before(next, outer, [inner, late]);
            self.rewritten.insert(inner);
            self.update_ready_time(block, inner);
            return;
        }
    }

    /// Gives `inst` new operands and moves it before `next`. Its flags and metadata go, since they
    /// held of the old operands.
    fn rebuild_before(&mut self, next: Value, inst: Value, [left, right]: [Value; 2]) {
        // An intrinsic has its callee first.
        let first = self.func.operand_count(inst) - 2;
        self.func.set_operand(inst, first, left);
        self.func.set_operand(inst, first + 1, right);
        self.func.set_flags(inst, Flags::NONE);
        speculate(self.func, self.cx, inst, next);
    }
}

/// Whether `outer` has the form `(x op y) op z`, in either order.
#[inline]
fn has_chain(func: &Function, outer: Value) -> bool {
    let Some([left, right]) = associative_operands(func, outer) else { return false };
    inner_operands(func, outer, left, right).is_some()
        || inner_operands(func, outer, right, left).is_some()
}

/// The operands of `inner`, if it continues the chain of `outer`, whose operands are `inner` and
/// `other`.
#[inline]
fn inner_operands(func: &Function, outer: Value, inner: Value, other: Value) -> Option<[Value; 2]> {
    if func.op(inner) != func.op(outer) || inner == other || inner == outer {
        return None;
    }
    associative_operands(func, inner)
}

/// The operands of an associative and commutative operation, unless one is a constant. A constant
/// stays where it is, since it costs nothing there.
#[inline]
fn associative_operands(func: &Function, inst: Value) -> Option<[Value; 2]> {
    use Intrinsic::{SMax, SMin, UMax, UMin};
    let first = match func.op(inst) {
        Op::Binary(BinOp::Add | BinOp::Mul | BinOp::And | BinOp::Or | BinOp::Xor) => 0,
        Op::Intrinsic(SMin | SMax | UMin | UMax, ..) if func.operand_count(inst) == 3 => 1,
        _ => return None,
    };
    let left = func.operand(inst, first);
    let right = func.operand(inst, first + 1);
    (!func.is_constant(left) && !func.is_constant(right)).then_some([left, right])
}

/// Whether `next` is `phi` plus a constant.
fn is_increment_of(func: &Function, next: Value, phi: Value) -> bool {
    matches!(func.op(next), Op::Gep(_) | Op::Binary(BinOp::Add))
        && func.operand(next, 0) == phi
        && func.operands(next).skip(1).all(|step| func.is_constant(step))
}
