//! N-ary reassociation: `(a + b) + c` becomes `(a + c) + b` when `a + c` has been computed already.
//!
//! The same goes for products, minima and maxima, and for addresses, where `&p[i + j]` becomes a
//! step from `&p[i]`. A walk down the dominator tree keeps the earlier values under their scalar
//! evolution, so any spelling of `a + c` is found.
//!
//! A reused value gains a use, so it loses the flags that could make it poison where the replaced
//! one was not. One that equals its expression only because an `undef` cancels is not reused.
//!
//! Needs: dominators, loops and uses. Changes no edge. Cost: a few linear walks.

use gepard_analysis::scev::{Expr, MinMax, Scev, Sign};
use gepard_analysis::{
    Analyses, Flow, Index, Uses, may_reread_undef, poisoning_operands, visit_gep,
};
use gepard_edit::{Changed, Eagerness, dead};
use gepard_ir::{
    AddressMode, BinOp, Block, Builder, CastOp, Context, EntityRef, Flags, Function, Op, Target,
    Type, Value,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// How many times a function is walked: one rewrite can open the way for another.
const MAX_ROUNDS: usize = 4;
/// How many values are looked at to learn what makes one poison.
const MAX_ANCESTORS: usize = 24;

/// Reassociates wherever that lets an earlier value be reused.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    target: &dyn Target,
    eagerness: Eagerness,
) -> Changed {
    let (flow, mut total) = (analyses.loops(func), Changed::NO);
    for _ in 0..MAX_ROUNDS {
        let (uses, scev, earlier, first_new) =
            (Uses::new(func), Scev::default(), FxHashMap::default(), func.value_bound());
        let mut walk = Walk { func, cx, flow, target, eagerness, uses, scev, earlier, first_new };
        walk.scev.begin_editing(walk.func);
        let changed: Changed = flow.dom.preorder().iter().map(|&block| walk.visit(block)).sum();
        if !changed.any() {
            break;
        }
        dead::remove_dead_code(func, cx, &mut Default::default());
        total += changed;
    }
    total
}

/// An associative and commutative operation on integers.
#[derive(Clone, Copy, PartialEq)]
enum Join {
    Binary(BinOp),
    MinMax(MinMax),
}

impl Join {
    fn of(func: &Function, inst: Value) -> Option<(Self, [Value; 2])> {
        match func.op(inst) {
            Op::Binary(op @ (BinOp::Add | BinOp::Mul)) => {
                Some((Self::Binary(op), func.unpack(inst)))
            }
            Op::Intrinsic(intrinsic, ..) => Some((
                Self::MinMax(MinMax::of_intrinsic(intrinsic)?),
                [func.operand(inst, 1), func.operand(inst, 2)],
            )),
            Op::Select => {
                let [test, if_true, if_false] = func.unpack(inst);
                let Op::ICmp(predicate) = func.op(test) else { return None };
                let picks =
                    [(predicate, [if_true, if_false]), (predicate.swapped(), [if_false, if_true])];
                let (predicate, _) =
                    picks.into_iter().find(|&(_, order)| func.unpack(test) == order)?;
                Some((Self::MinMax(MinMax::picking(predicate)?), [if_true, if_false]))
            }
            _ => None,
        }
    }

    /// What trees of this operation join, sorted and with repeats; `None` if they are too large.
    fn terms(self, func: &Function, roots: &[Value]) -> Option<SmallVec<[Value; 8]>> {
        let (mut pending, mut terms) =
            (SmallVec::<[Value; 8]>::from_slice(roots), SmallVec::<[Value; 8]>::new());
        for _ in 0..MAX_ANCESTORS {
            let Some(value) = pending.pop() else {
                terms.sort_unstable();
                return Some(terms);
            };
            match Self::of(func, value) {
                Some((join, operands)) if join == self => pending.extend(operands),
                _ => terms.push(value),
            }
        }
        None
    }
}

struct Walk<'a> {
    func: &'a mut Function,
    cx: &'a Context,
    flow: Flow<'a>,
    target: &'a dyn Target,
    eagerness: Eagerness,
    uses: Uses,
    scev: Scev,
    /// The values met so far that have each expression. Those that no longer dominate are dropped
    /// when next looked at.
    earlier: FxHashMap<Expr, Vec<Value>>,
    /// The index of the first value that this walk has made.
    first_new: usize,
}

impl Walk<'_> {
    fn visit(&mut self, block: Block) -> Changed {
        let (mut walk, mut changed) = (self.func.walk(block), Changed::NO);
        while let Some(inst) = walk.next(self.func) {
            let (op, joined) = (self.func.op(inst), Join::of(self.func, inst));
            if joined.is_none()
                && !matches!(op, Op::Gep(_) | Op::Binary(BinOp::Sub | BinOp::Shl | BinOp::Or))
            {
                continue;
            }
            let Some(expr) = self.scev.on(self.func, self.cx, self.flow).of(inst) else { continue };
            let better = match joined {
                Some((join, [a, b])) if self.func.ty(inst).is_int() => {
                    self.regroup(inst, join, a, b).or_else(|| self.regroup(inst, join, b, a))
                }
                _ => self.step_from_earlier(inst, expr),
            };
            if let Some(better) = better {
                self.scev.define(better, expr);
                self.func.replace(inst, better);
                changed.bump();
            }
            self.earlier.entry(expr).or_default().push(better.unwrap_or(inst));
        }
        changed
    }

    /// Rewrites `inst`, which is `inner` joined with `c`, if that makes `inner` die.
    fn regroup(&mut self, inst: Value, join: Join, inner: Value, c: Value) -> Option<Value> {
        let (_, [a, b]) = Join::of(self.func, inner).filter(|found| found.0 == join)?;
        let is_part_of_inst = |&user: &Value| {
            user == inst
                || self.uses.only_user(user) == Some(inst) && self.func.operand(inst, 0) == user
        };
        self.uses.users(inner).iter().all(is_part_of_inst).then_some(())?;
        let (block, ty) = (self.func.block_of(inst)?, self.func.ty(inst));
        [(a, b), (b, a)].into_iter().find_map(|(kept, left_over)| {
            let mut scev = self.scev.on(self.func, self.cx, self.flow);
            let (kept, c) = (scev.seen_from(kept, block)?, scev.seen_from(c, block)?);
            let wanted = match join {
                Join::Binary(BinOp::Add) => scev.add(kept, c),
                Join::Binary(_) => scev.mul(kept, c),
                Join::MinMax(op) => scev.min_max(op, kept, c),
            };
            (scev.of(inner) != Some(wanted)).then_some(())?;
            let reused = self.reuse(wanted, inst, |func, candidate| {
                let regrouped = join.terms(func, &[candidate, left_over]);
                regrouped.is_some() && regrouped == join.terms(func, &[inst])
            })?;
            let mut builder = Builder::before(self.func, self.cx, inst);
            Some(match join {
                Join::Binary(op) => builder.binary(op, Flags::NONE, reused, left_over),
                Join::MinMax(op) => builder.intrinsic(op.intrinsic(), ty, &[reused, left_over]),
            })
        })
    }

    /// Rewrites an address with an index `i + j` as an earlier address plus `j` elements.
    fn step_from_earlier(&mut self, gep: Value, address: Expr) -> Option<Value> {
        let mut indices: SmallVec<[Index; 4]> = SmallVec::new();
        let offset = visit_gep(self.func, self.cx, gep, |index| indices.push(index))?;
        let (ty, block) = (self.func.ty(gep), self.func.block_of(gep)?);
        let is_free = |index: &Index| {
            self.target.is_legal_address(AddressMode::indexed(index.scale, offset), Type::I8, 0)
        };
        if self.eagerness == Eagerness::Profitable && matches!(&*indices, [only] if is_free(only)) {
            return None;
        }
        let index_type = self.cx.layout().index_type(ty);
        indices.into_iter().find_map(|index| {
            let (sign, addends) = self.split_index(index.value, index_type)?;
            addends.into_iter().find_map(|addend| {
                let mut scev = self.scev.on(self.func, self.cx, self.flow);
                let elements = scev.extended(addend, sign, index_type.int_bits()?, block)?;
                let bytes = scev.scale(elements, index.scale);
                let wanted = scev.sub(address, bytes);
                let reused = self.reuse(wanted, gep, |_, _| false).filter(|_| index.scale > 0)?;
                let mut builder = Builder::before(self.func, self.cx, gep);
                let elements = builder.resize(sign.extension(), addend, index_type);
                Some(builder.gep(
                    builder.cx.array_type(Type::I8, index.scale as u64),
                    Flags::NONE,
                    reused,
                    &[elements],
                ))
            })
        })
    }

    /// The two addends of an index, and how to extend them. Below the index width, the sum must not
    /// overflow.
    fn split_index(&self, index: Value, index_type: Type) -> Option<(Sign, [Value; 2])> {
        let func = &*self.func;
        let (sign, sum) = match func.op(index) {
            Op::Cast(CastOp::ZExt) if !func.flags(index).contains(Flags::NNEG) => {
                (Sign::Unsigned, func.operand(index, 0))
            }
            Op::Cast(CastOp::ZExt | CastOp::SExt) => (Sign::Signed, func.operand(index, 0)),
            _ => (Sign::Signed, index),
        };
        let is_exact = func.ty(sum).int_bits() >= index_type.int_bits()
            || func.flags(sum).contains(sign.flag());
        (func.op(sum) == Op::Binary(BinOp::Add) && is_exact)
            .then(|| (sign, [func.operand(sum, 1), func.operand(sum, 0)]))
    }

    /// An earlier value that equals `wanted` wherever `replaced` is not poison.
    ///
    /// `is_regrouping` tells that a candidate reads just what `replaced` does, so that it cannot
    /// matter what is `undef`.
    fn reuse(
        &mut self,
        wanted: Expr,
        replaced: Value,
        is_regrouping: impl Fn(&Function, Value) -> bool,
    ) -> Option<Value> {
        let (func, Flow { dom, loops, .. }, block) =
            (&*self.func, self.flow, self.func.block_of(replaced)?);
        let candidates = self.earlier.get_mut(&wanted)?;
        while candidates
            .pop_if(|value| !func.block_of(*value).is_some_and(|home| dom.dominates(home, block)))
            .is_some()
        {}
        let is_current = |value| {
            func.block_of(value)
                .and_then(|home| loops.loop_of(home))
                .is_none_or(|id| loops.contains(id, block))
        };
        let candidate = candidates.last().copied().filter(|&value| is_current(value))?;
        if !is_regrouping(func, candidate) && may_reread_undef(func, self.cx, candidate) {
            return None;
        }
        let doubtful = self.doubtful_steps(candidate, &self.sources_of_poison(replaced))?;
        doubtful.into_iter().for_each(|inst| self.func.set_flags(inst, Flags::NONE));
        Some(candidate)
    }

    /// Values that are not poison unless `inst` is. What this walk has reused proves nothing: it
    /// has lost its flags.
    fn sources_of_poison(&self, inst: Value) -> SmallVec<[Value; MAX_ANCESTORS]> {
        let mut sources: SmallVec<[Value; MAX_ANCESTORS]> = SmallVec::from_slice(&[inst]);
        for position in 0..MAX_ANCESTORS {
            let Some(&value) = sources.get(position) else { break };
            let skipped = usize::from(value.index() >= self.first_new)
                * (1 + usize::from(self.func.op(value).sig().is_some()));
            let reused: SmallVec<[Value; 2]> = self.func.operands(value).take(skipped).collect();
            sources.extend(
                poisoning_operands(self.func, value).filter(|operand| !reused.contains(operand)),
            );
        }
        sources
    }

    /// The instructions between `safe` values and `candidate`, if without their flags it is sure to
    /// equal its expression.
    fn doubtful_steps(&self, candidate: Value, safe: &[Value]) -> Option<SmallVec<[Value; 4]>> {
        let (func, mut steps) = (&*self.func, SmallVec::<[Value; 4]>::from_slice(&[candidate]));
        let is_safe = |value: Value| {
            safe.contains(&value) || func.as_int(value).is_some() || func.as_global(value).is_some()
        };
        steps.retain(|&mut value| !is_safe(value));
        for position in 0..MAX_ANCESTORS {
            let Some(&step) = steps.get(position) else { return Some(steps) };
            // An extension has been moved past the flags of its operand, which therefore must stay.
            let is_extended = |operand: Value| {
                func.ty(operand).is_int()
                    && self.cx.layout().bits(func.ty(operand))
                        < self.cx.layout().bits(func.ty(step))
            };
            let is_total = match func.op(step) {
                Op::Binary(BinOp::Shl) => func
                    .as_int(func.operand(step, 1))
                    .is_some_and(|count| count < self.cx.layout().bits(func.ty(step))),
                Op::Binary(BinOp::Sub)
                | Op::Gep(_)
                | Op::ICmp(_)
                | Op::Cast(CastOp::Trunc | CastOp::SExt) => true,
                Op::Cast(CastOp::ZExt) => func.flags(step) == Flags::NONE,
                _ => Join::of(func, step).is_some(),
            };
            let is_condition =
                |operand| func.op(step) == Op::Select && operand == func.operand(step, 0);
            let mut unsafe_operands = func.operands(step).filter(|&operand| !is_safe(operand));
            (is_total
                && unsafe_operands
                    .clone()
                    .all(|operand| !is_extended(operand) || is_condition(operand)))
            .then_some(())?;
            steps.extend(unsafe_operands.by_ref());
        }
        None
    }
}
