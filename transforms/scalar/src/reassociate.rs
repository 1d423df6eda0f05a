//! Reassociation for latency: in a chain of one associative operation, the operand that is ready
//! last goes in last.
//!
//! `(late + a) + b` becomes `(a + b) + late`, so that the rest of the chain runs while `late` is
//! being computed. Applied down a block, that carries `late` to the end of its chain, at the price
//! of one register. Checksums, hashes and multi-word products wait for little else.
//!
//! Needs: users. Keeps every edge. Cost: linear.
//! Gives up on: floats, and chains that leave their block.

use std::cell::OnceCell;

use gepard_analysis::Uses;
use gepard_edit::size::inst_size;
use gepard_edit::{Changed, Eagerness, speculate};
use gepard_ir::{BinOp, Block, Context, EntityRef, Flags, Function, Intrinsic, Op, Value, refill};
use rustc_hash::FxHashSet;

/// The cycles of a load, and of a multiplication.
const SLOW: u32 = 4;
/// How late a phi that is not a counter is taken to be: the iteration before may still be working
/// on it.
const CARRIED: u32 = 16;
/// The fewest cycles of waiting that are worth a register.
const MIN_GAIN: u32 = 2;

/// The memory that [`run`] reuses.
#[derive(Default)]
pub(crate) struct Scratch {
    /// When each instruction is done, in cycles from the start of its block.
    finish: Vec<u32>,
}

/// Shortens the longest chains of dependent operations.
pub fn run(
    func: &mut Function,
    cx: &Context,
    eagerness: Eagerness,
    scratch: &mut crate::Scratch,
) -> Changed {
    let finish = refill(&mut scratch.reassociate.finish, func.value_bound(), 0);
    let min_gain = if eagerness == Eagerness::Force { 1 } else { MIN_GAIN };
    let mut chains = Chains {
        func,
        cx,
        finish,
        uses: OnceCell::new(),
        repurposed: FxHashSet::default(),
        min_gain,
    };
    let mut next = Some(chains.func.entry());
    while let Some(block) = next {
        let has_chain =
            chains.func.insts(block).any(|inst| links(chains.func, inst).next().is_some());
        let mut walk = chains.func.walk(block);
        while let Some(inst) = walk.next(chains.func).filter(|_| has_chain) {
            chains.postpone_operand(block, inst);
            chains.time(block, inst);
        }
        next = chains.func.next_block(block);
    }
    let Chains { func, repurposed, .. } = chains;
    func.drop_debug_records_of(|value| repurposed.contains(&value));
    Changed(repurposed.len() as u32)
}

struct Chains<'a> {
    func: &'a mut Function,
    cx: &'a Context,
    finish: &'a mut [u32],
    /// Rewrites change who uses a value, but not how many do.
    uses: OnceCell<Uses>,
    /// The inner operations, whose values are no longer those that debug records speak of.
    repurposed: FxHashSet<Value>,
    min_gain: u32,
}

impl Chains<'_> {
    fn ready(&self, block: Block, value: Value) -> u32 {
        if self.func.block_of(value) == Some(block) { self.finish[value.index()] } else { 0 }
    }

    fn time(&mut self, block: Block, inst: Value) {
        let func = &*self.func;
        let start =
            || func.operands(inst).map(|operand| self.ready(block, operand)).max().unwrap_or(0);
        self.finish[inst.index()] = match func.op(inst) {
            Op::Phi if func.operands(inst).any(|next| is_step(func, next, inst)) => 0,
            Op::Phi => CARRIED,
            Op::Load(_) | Op::Binary(BinOp::Mul) => start() + SLOW,
            _ => start() + inst_size(func, inst),
        };
    }

    fn postpone_operand(&mut self, block: Block, outer: Value) -> Option<()> {
        let (inner, [early, late], other) =
            links(self.func, outer).find_map(|(inner, mut terms, other)| {
                terms.sort_by_key(|&term| self.ready(block, term));
                let [early, late, own] =
                    [terms[0], terms[1], other].map(|term| self.ready(block, term));
                // An inner operation has no time if it is in another block or, in unreachable code,
                // further down.
                let pays =
                    self.ready(block, inner) >= late && late >= early.max(own) + self.min_gain;
                (pays && self.uses.get_or_init(|| Uses::new(self.func)).users(inner).len() == 1)
                    .then_some((inner, terms, other))
            })?;
        let (next, first) = (self.func.next_inst(outer)?, self.func.operand_count(outer) - 2);
        let func = &mut *self.func;
        for (inst, terms) in [(inner, [early, other]), (outer, [inner, late])] {
            terms
                .into_iter()
                .zip(first..)
                .for_each(|(term, index)| func.set_operand(inst, index, term));
            // What was promised of the old operands is not known of the new.
            func.set_flags(inst, Flags::NONE);
            speculate(func, self.cx, inst, next);
        }
        self.repurposed.insert(inner);
        self.time(block, inner);
        Some(())
    }
}

/// Each way to read `outer` as `(x op y) op z`: the inner operation, its operands, and `z`.
#[inline]
fn links(func: &Function, outer: Value) -> impl Iterator<Item = (Value, [Value; 2], Value)> {
    let orders = terms(func, outer).into_iter().flat_map(|[a, b]| [(a, b), (b, a)]);
    orders
        .filter(move |&(inner, z)| func.op(inner) == func.op(outer) && inner != z && inner != outer)
        .filter_map(|(inner, z)| Some((inner, terms(func, inner)?, z)))
}

/// The operands of an associative and commutative operation. A constant stays where it is, since it
/// costs nothing there.
#[inline]
fn terms(func: &Function, inst: Value) -> Option<[Value; 2]> {
    use Intrinsic::{SMax, SMin, UMax, UMin};
    let first = match func.op(inst) {
        Op::Binary(BinOp::Add | BinOp::Mul | BinOp::And | BinOp::Or | BinOp::Xor) => 0,
        Op::Intrinsic(SMin | SMax | UMin | UMax, ..) if func.operand_count(inst) == 3 => 1,
        _ => return None,
    };
    Some([func.operand(inst, first), func.operand(inst, first + 1)])
        .filter(|terms| !terms.iter().any(|&term| func.is_constant(term)))
}

fn is_step(func: &Function, next: Value, phi: Value) -> bool {
    let is_sum = matches!(func.op(next), Op::Gep(_) | Op::Binary(BinOp::Add));
    is_sum
        && func.operand(next, 0) == phi
        && func.operands(next).skip(1).all(|step| func.is_constant(step))
}
