//! Calls and intrinsics: hints to the optimizer are consumed, and small memory intrinsics become a
//! load and a store.

use gepard_analysis::{ObjectSize, Range, Sign, checked_operation, known_bits};
use gepard_edit::branch::{edge_taken, set_branch_weights};
use gepard_edit::cfg;
use gepard_edit::object_size::Query;
use gepard_ir::{
    Attr, BinOp, Block, ConstKind, Constant, Constrained, Context, Flags, Function, IntPredicate,
    Intrinsic, KnownMd, MemoryEffects, ModRef, Op, Tail, Type, Value, fold,
};
use smallvec::{SmallVec, smallvec};

use super::{Simplifier, Stage};
use crate::branch_weights::{LIKELY_WEIGHT, UNLIKELY_WEIGHT};
use crate::bytes;
use crate::memory_intrinsic::MemoryIntrinsic;

/// The most operations between `llvm.expect` and the branch that it predicts. Front ends put only
/// a few casts and comparisons there.
const MAX_EXPECT_DISTANCE: u32 = 4;
/// How many instructions after an `llvm.*.with.overflow` are searched for a use of its flag. Front
/// ends extract both members at once.
const MAX_FLAG_DISTANCE: usize = 8;

impl Simplifier<'_> {
    pub(super) fn visit_call(&mut self, inst: Value) {
        self.propagate_last_argument(inst);
        let (func, cx) = (&*self.rw.func, self.rw.cx);
        let Some(call) = func.call_site(cx, inst) else { return };
        let effects = call.memory();
        // A `musttail` call must stay directly before its `ret`.
        let is_must_tail = matches!(func.op(inst), Op::Call(_, Tail::Required));
        let may_merge = || !call.has(Attr::Convergent) && !call.has(Attr::NoMerge);
        if call.has(Attr::NoReturn) && !is_must_tail {
            if let Some(next) = func.next_inst(inst) {
                self.make_unreachable(next);
            }
        } else if effects == MemoryEffects::NONE && !is_must_tail && may_merge() {
            if let Some(earlier) = self.rw.equal_above(inst) {
                self.rw.replace(inst, earlier);
            }
        } else if effects.overall().contains(ModRef::WRITE) {
            self.memory.ssa.add_def(inst);
        }
    }

    /// Replaces the last argument with a constant that a dominating branch has shown it to equal.
    /// That argument is the length of `memcmp` and similar functions, which can then be expanded.
    fn propagate_last_argument(&mut self, call: Value) {
        let index = self.rw.func.operand_count(call) - 1;
        let argument = self.rw.func.operand(call, index);
        let range = self.conditions.tested_range(self.rw.func, self.rw.cx, argument);
        if let Some(constant) = range.and_then(Range::as_constant) {
            let constant = self.rw.func.constant(constant);
            self.rw.func.set_operand(call, index, constant);
            self.rw.changed.bump();
        }
    }

    /// Ends the block with `unreachable` in place of `first` and what follows it.
    fn make_unreachable(&mut self, first: Value) {
        if self.rw.func.op(first) != Op::Unreachable {
            cfg::end_with_unreachable(self.rw.func, first);
            self.rw.changed.bump();
        }
    }

    pub(super) fn visit_intrinsic(&mut self, block: Block, inst: Value, intrinsic: Intrinsic) {
        use Intrinsic::*;
        match intrinsic {
            LifetimeStart | LifetimeEnd => self.memory.ssa.add_def(inst),
            Assume => self.visit_assume(inst),
            DoNothing => self.rw.remove(inst),
            Expect | ExpectWithProbability => self.visit_expect(block, inst),
            IsConstant => self.visit_is_constant(inst),
            Ctlz | Cttz => {
                self.mark_zero_as_poison(inst);
                self.rw.simplify(inst);
            }
            UAddSat => self.visit_saturating(inst, BinOp::Add),
            USubSat => self.visit_saturating(inst, BinOp::Sub),
            ObjectSize => self.visit_object_size(inst),
            MemCpy | MemMove | MemSet => self.visit_memory_intrinsic(inst),
            _ if intrinsic.is_computation() => _ = self.rw.simplify(inst),
            Trap | UbsanTrap => self.visit_call(inst),
            Other if let Some(result) = self.folded_constrained(inst) => {
                let result = self.rw.func.constant(result);
                self.rw.replace(inst, result);
            }
            _ => self.memory.visit_other(&self.rw, inst),
        }
    }

    /// The result of a constrained floating-point operation that need not run. Front ends leave even
    /// the conversion of a literal, as in `x * 2`, to these.
    fn folded_constrained(&self, inst: Value) -> Option<Constant> {
        let (func, cx) = (&*self.rw.func, self.rw.cx);
        fold::fold_constrained(func, cx, &Constrained::of(func, cx, inst)?, func.ty(inst))
    }

    pub(super) fn visit_extract_value(&mut self, inst: Value) {
        let replacement = self.rw.simplify(inst);
        if replacement.is_none() {
            self.drop_overflow_check(inst);
        }
    }

    /// Replaces the result of an `llvm.*.with.overflow` by plain arithmetic, which other passes
    /// understand, if the flag seems to be unused. A wrong guess only repeats the operation.
    fn drop_overflow_check(&mut self, extract: Value) {
        let func = &*self.rw.func;
        let checked = func.operand(extract, 0);
        let Op::Intrinsic(intrinsic, ..) = func.op(checked) else { return };
        let Some((op, _)) = checked_operation(intrinsic) else { return };
        if func.as_int(func.operand(extract, 1)) != Some(0) {
            return;
        }
        let following =
            std::iter::successors(func.next_inst(checked), |&inst| func.next_inst(inst));
        let users = following
            .take(MAX_FLAG_DISTANCE)
            .filter(|&inst| func.operands(inst).any(|operand| operand == checked));
        if users.eq([extract]) {
            let [_callee, left, right] = func.unpack(checked);
            self.rw.move_to(extract);
            let unchecked = self.rw.binary(op, Flags::NONE, left, right);
            self.rw.replace(extract, unchecked);
        }
    }

    fn visit_is_constant(&mut self, inst: Value) {
        let operand = self.rw.func.as_constant(self.rw.func.operand(inst, 1));
        if let Some(Constant::Int(..) | Constant::Float(..) | Constant::Zero(_)) = operand {
            self.replace_by_int(inst, 1);
            return;
        }
        let replacement = self.rw.simplify(inst);
        if replacement.is_none() && self.stage == Stage::Final {
            self.replace_by_int(inst, 0);
        }
    }

    /// Sets the `is_zero_poison` flag of a `ctlz` or `cttz` whose operand is not zero, which saves
    /// the back end a conditional move.
    fn mark_zero_as_poison(&mut self, count: Value) {
        let (func, cx) = (&*self.rw.func, self.rw.cx);
        let [_callee, number, is_zero_poison] = func.unpack(count);
        if func.as_int(is_zero_poison) != Some(0) {
            return;
        }
        let range = self.conditions.tested_range(func, cx, number);
        let is_nonzero = range.is_some_and(|range| !range.contains(0))
            || known_bits(func, cx, number).is_some_and(|known| known.ones() != 0);
        if is_nonzero {
            let flag = self.rw.int(Type::I1, 1);
            self.rw.func.set_operand(count, 2, flag);
            self.rw.changed.bump();
        }
    }

    /// Unsigned arithmetic that the conditions keep from saturating becomes the plain kind, which
    /// scalar evolution can follow.
    fn visit_saturating(&mut self, inst: Value, op: BinOp) {
        let (func, cx) = (&*self.rw.func, self.rw.cx);
        let [_callee, left, right] = func.unpack(inst);
        let left_range = self.conditions.range(func, cx, left);
        let right_range = self.conditions.range(func, cx, right);
        let ranges = left_range.zip(right_range);
        if ranges.and_then(|(left, right)| left.overflows(op, Sign::Unsigned, right)) == Some(false)
        {
            self.rw.move_to(inst);
            let plain = self.rw.binary(op, Flags::NUW, left, right);
            self.rw.replace(inst, plain);
        } else {
            self.rw.simplify(inst);
        }
    }

    /// An assumption is used in this walk and then dropped. If it stayed, it would keep its
    /// operands alive and its block from folding. Only an unsigned order of two variables waits for
    /// the final stage, since it may remove a bounds check that inlining has yet to bring near.
    fn visit_assume(&mut self, inst: Value) {
        let condition = self.rw.func.operand(inst, 1);
        if self.rw.func.as_int(condition) == Some(0) {
            self.make_unreachable(inst);
            return;
        }
        let func = &*self.rw.func;
        self.conditions.learn_assume(func, self.rw.cx, inst);
        let orders_variables = func.op(condition) == Op::ICmp(IntPredicate::Ult)
            && func.operands(condition).all(|operand| !func.is_constant(operand));
        if self.stage == Stage::Final || !orders_variables {
            self.rw.remove(inst);
        }
    }

    /// `llvm.expect` becomes weights on the branch that it decides (LLVM's `lower-expect`).
    fn visit_expect(&mut self, block: Block, expect: Value) {
        let (func, cx) = (&mut *self.rw.func, self.rw.cx);
        let terminator = func.terminator(block);
        let value = func.operand(expect, 1);
        if matches!(func.op(terminator), Op::Branch | Op::Switch)
            && !func.is_constant(value)
            && cx.attached(func.attachments(terminator), KnownMd::Prof).is_none()
            && let Some(outcome) = expected_value(func, cx, expect, func.operand(terminator, 0), 0)
            && let Some(edge) = edge_taken(func, terminator, outcome)
        {
            let weights = expected_weights(func, expect, edge, func.successors(block).len());
            set_branch_weights(func, cx, terminator, Some(&weights));
        }
        self.rw.replace(expect, value);
    }

    fn visit_object_size(&mut self, inst: Value) {
        let (func, cx) = (&mut *self.rw.func, self.rw.cx);
        let query = Query::of(func, inst);
        let aliases = &mut self.memory.aliases;
        let size = ObjectSize::through_memory(func, cx, self.cfg, aliases, query.pointer);
        let answer = match self.stage {
            Stage::Early => query.exact_answer(func, cx, self.cfg, size.as_ref()),
            Stage::Final => Some(query.final_answer(func, cx, self.cfg, size.as_ref())),
        };
        if let Some(answer) = answer {
            self.rw.replace(inst, answer);
        }
    }

    /// Removes a memory intrinsic that does nothing, and expands one that fits a register.
    fn visit_memory_intrinsic(&mut self, inst: Value) {
        let Some(intrinsic) = MemoryIntrinsic::of(self.rw.func, inst) else {
            self.memory.ssa.add_def(inst);
            return;
        };
        let does_nothing = intrinsic.size == Some(0)
            || intrinsic.destination == intrinsic.source
            || self.rw.func.op(intrinsic.source) == Op::Const(ConstKind::Poison);
        if does_nothing {
            self.rw.remove(inst);
        } else if let Some(size @ (1 | 2 | 4 | 8)) = intrinsic.size {
            self.expand_to_store(intrinsic, bytes::integer_of(size));
            self.rw.remove(inst);
        } else {
            self.memory.ssa.add_def(inst);
        }
    }

    fn expand_to_store(&mut self, intrinsic: MemoryIntrinsic, ty: Type) {
        self.rw.move_to(intrinsic.inst);
        let value = if intrinsic.is_copy {
            let align = intrinsic.source_align(self.rw.func, self.rw.cx);
            self.rw.builder().load(ty, intrinsic.source, align)
        } else {
            bytes::repeat(&mut self.rw, intrinsic.source, ty)
        };
        let align = intrinsic.destination_align(self.rw.func, self.rw.cx);
        let store = self.rw.builder().store(value, intrinsic.destination, align);
        // The walk is already past the new instructions.
        if intrinsic.is_copy {
            self.visit_load(value);
        }
        self.memory.visit_store(&mut self.rw, store);
    }
}

/// What `value` is if the call `expect` gives its expected value.
fn expected_value(
    func: &Function,
    cx: &Context,
    expect: Value,
    value: Value,
    depth: u32,
) -> Option<Constant> {
    if value == expect {
        return func.as_constant(func.operand(expect, 2));
    }
    let op @ (Op::ICmp(_) | Op::Cast(_) | Op::Binary(_)) = func.op(value) else { return None };
    let mut operands: SmallVec<[Constant; 2]> = SmallVec::new();
    for operand in func.operands(value) {
        operands.push(match func.as_constant(operand) {
            Some(constant) => constant,
            None if depth < MAX_EXPECT_DISTANCE => {
                expected_value(func, cx, expect, operand, depth + 1)?
            }
            None => return None,
        });
    }
    fold::fold(cx, op, func.ty(value), func.flags(value), &operands)
}

/// The weights of a terminator's edges, of which `expect` predicts one.
fn expected_weights(
    func: &Function,
    expect: Value,
    expected_edge: usize,
    edge_count: usize,
) -> SmallVec<[u32; 4]> {
    let mut likely = LIKELY_WEIGHT;
    let mut unlikely = UNLIKELY_WEIGHT;
    // `llvm.expect.with.probability` has a third argument. The other edges share what is left.
    if let Some(argument) = func.operands(expect).nth(3)
        && let Some(Constant::Float(_, bits)) = func.as_constant(argument)
    {
        let probability = f64::from_bits(bits);
        let weight = |share: f64| (share * f64::from(LIKELY_WEIGHT)) as u32 + 1;
        let other_edges = edge_count.max(2) - 1;
        likely = weight(probability);
        unlikely = weight((1.0 - probability) / other_edges as f64);
    }
    let mut weights: SmallVec<[u32; 4]> = smallvec![unlikely; edge_count];
    weights[expected_edge] = likely;
    weights
}
