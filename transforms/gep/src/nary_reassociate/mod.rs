//! N-ary reassociation, like LLVM's `NaryReassociate`: regroups an expression so that it reuses a
//! value that has already been computed.
//!
//! ```text
//! %ac = %a + %c                         %ac = %a + %c
//! %abc = (%a + %b) + %c         =>      %abc = %ac + %b
//!
//! %row = &p[%i]                         %row = &p[%i]
//! %cell = &p[%i + %j]           =>      %cell = &row[%j]
//! ```
//!
//! Products, minima and maxima are treated like sums. A walk down the dominator tree records each
//! value under its scalar-evolution expression, so `%a + %c` is found however it is written.
//!
//! A reused value gains a use, so it loses the flags that could make it poison where the replaced
//! value was not. One that equals its expression only because an `undef` cancels is not reused.
//!
//! Needs: dominators, loops and use lists. Changes no edge. Cost: a few linear walks.

mod associative;
mod poison;

use gepard_analysis::scev::{Evolution, Expr, Scev, Sign};
use gepard_analysis::{Analyses, Flow, Index, Uses, may_reread_undef, visit_gep};
use gepard_edit::{Changed, Eagerness, dead};
use gepard_ir::{
    AddressMode, BinOp, Block, Builder, CastOp, Context, Flags, Function, Op, Target, Type, Value,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::associative::AssociativeOp;

/// The most walks over a function. One rewrite can make another possible; the limit keeps the pass
/// linear.
const MAX_ROUNDS: usize = 4;

/// Reassociates wherever that lets an earlier value be reused.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    target: &dyn Target,
    eagerness: Eagerness,
) -> Changed {
    let flow = analyses.loops(func);
    let mut total = Changed::NO;
    for _ in 0..MAX_ROUNDS {
        let mut reassociator = Reassociator {
            uses: Uses::new(func),
            first_new_value: func.value_bound(),
            func,
            cx,
            flow,
            target,
            eagerness,
            scev: Scev::default(),
            seen: FxHashMap::default(),
        };
        reassociator.scev.begin_editing(reassociator.func);
        let mut changed = Changed::NO;
        for &block in flow.dom.preorder() {
            changed += reassociator.visit_block(block);
        }
        if !changed.any() {
            break;
        }
        dead::remove_dead_code(func, cx, &mut dead::Scratch::default());
        total += changed;
    }
    total
}

/// The state of one round.
struct Reassociator<'a> {
    func: &'a mut Function,
    cx: &'a Context,
    flow: Flow<'a>,
    target: &'a dyn Target,
    eagerness: Eagerness,
    uses: Uses,
    scev: Scev,
    /// For each expression, a stack of the values seen so far that have it. Those that no longer
    /// dominate the walk are popped when the stack is next looked at.
    seen: FxHashMap<Expr, Vec<Value>>,
    /// The index of the first value made in this round.
    first_new_value: usize,
}

impl Reassociator<'_> {
    fn scev(&mut self) -> Evolution<'_> {
        self.scev.on(self.func, self.cx, self.flow)
    }

    fn visit_block(&mut self, block: Block) -> Changed {
        let mut changed = Changed::NO;
        let mut walk = self.func.walk(block);
        while let Some(inst) = walk.next(self.func) {
            let associative = AssociativeOp::of(self.func, inst);
            // `sub`, `shl` and `or` are never rewritten, but may be the sum that is looked for.
            let is_of_interest = associative.is_some()
                || matches!(
                    self.func.op(inst),
                    Op::Gep(_) | Op::Binary(BinOp::Sub | BinOp::Shl | BinOp::Or)
                );
            if !is_of_interest {
                continue;
            }
            let Some(expr) = self.scev().of(inst) else { continue };
            let replacement = match associative {
                Some((op, [left, right])) if self.func.ty(inst).is_int() => self
                    .reassociate(inst, op, left, right)
                    .or_else(|| self.reassociate(inst, op, right, left)),
                _ => self.reassociate_gep(inst, expr),
            };
            if let Some(replacement) = replacement {
                self.scev.define(replacement, expr);
                self.func.replace(inst, replacement);
                changed.bump();
            }
            self.seen.entry(expr).or_default().push(replacement.unwrap_or(inst));
        }
        changed
    }

    /// With `inst = inner op c` and `inner = a op b`: emits `(a op c) op b` or `(b op c) op a`, if
    /// the part in parentheses exists and `inner` then dies.
    fn reassociate(
        &mut self,
        inst: Value,
        op: AssociativeOp,
        inner: Value,
        c: Value,
    ) -> Option<Value> {
        let (inner_op, [a, b]) = AssociativeOp::of(self.func, inner)?;
        // A minimum that is written as a `select` reads `inner` in its condition too.
        let belongs_to_inst = |&user: &Value| {
            user == inst
                || (self.uses.only_user(user) == Some(inst) && self.func.operand(inst, 0) == user)
        };
        if inner_op != op || !self.uses.users(inner).iter().all(belongs_to_inst) {
            return None;
        }
        for (paired, left_over) in [(a, b), (b, a)] {
            let Some(earlier) = self.find_earlier_pair(inst, op, inner, [paired, c]) else {
                continue;
            };
            // If the new tree has just the leaves of the old one, no `undef` is read more often.
            let new_leaves = op.leaves(self.func, &[earlier, left_over]);
            let has_same_leaves =
                new_leaves.is_some() && new_leaves == op.leaves(self.func, &[inst]);
            if !has_same_leaves && may_reread_undef(self.func, self.cx, earlier) {
                continue;
            }
            let Some(flagged) = self.flags_to_drop(earlier, inst) else { continue };
            self.drop_flags(&flagged);
            return Some(op.emit(
                &mut Builder::before(self.func, self.cx, inst),
                earlier,
                left_over,
            ));
        }
        None
    }

    /// An earlier value that equals `x op y`, unless that is what `inner` computes already.
    fn find_earlier_pair(
        &mut self,
        inst: Value,
        op: AssociativeOp,
        inner: Value,
        [x, y]: [Value; 2],
    ) -> Option<Value> {
        let block = self.func.block_of(inst)?;
        let mut scev = self.scev();
        let x = scev.seen_from(x, block)?;
        let y = scev.seen_from(y, block)?;
        let wanted = op.evaluate(&mut scev, x, y);
        if scev.of(inner) == Some(wanted) {
            return None;
        }
        self.find_earlier(wanted, block)
    }

    /// With `gep = &p[i + j]`, whose expression is `address`: emits `&earlier[j]`, if `&p[i]`
    /// exists.
    fn reassociate_gep(&mut self, gep: Value, address: Expr) -> Option<Value> {
        let mut indices: SmallVec<[Index; 4]> = SmallVec::new();
        let offset = visit_gep(self.func, self.cx, gep, |index| indices.push(index))?;
        // An address that fits an address mode as it is costs nothing.
        if self.eagerness == Eagerness::Profitable
            && let [index] = *indices
            && self.target.is_legal_address(AddressMode::indexed(index.scale, offset), Type::I8, 0)
        {
            return None;
        }
        let index_type = self.cx.layout().index_type(self.func.ty(gep));
        for index in indices {
            let Some((sign, addends)) = self.split_index(index.value, index_type) else { continue };
            for addend in addends {
                let part = Index { value: addend, unsigned: sign == Sign::Unsigned, ..index };
                if let Some(replacement) = self.index_from_earlier(gep, address, part) {
                    return Some(replacement);
                }
            }
        }
        None
    }

    /// Emits `gep` as `earlier + part`, if there is an earlier address that equals `gep - part`.
    fn index_from_earlier(&mut self, gep: Value, address: Expr, part: Index) -> Option<Value> {
        let block = self.func.block_of(gep)?;
        let index_type = self.cx.layout().index_type(self.func.ty(gep));
        let sign = if part.unsigned { Sign::Unsigned } else { Sign::Signed };
        let mut scev = self.scev();
        let elements = scev.extended(part.value, sign, index_type.int_bits()?, block)?;
        let bytes = scev.scale(elements, part.scale);
        let wanted = scev.sub(address, bytes);
        let earlier = self.find_earlier(wanted, block)?;
        if may_reread_undef(self.func, self.cx, earlier) {
            return None;
        }
        let flagged = self.flags_to_drop(earlier, gep)?;
        self.drop_flags(&flagged);
        // An element size can wrap to a negative scale if the index type is narrow.
        let element_size = u64::try_from(part.scale).ok()?;

        let mut builder = Builder::before(self.func, self.cx, gep);
        let elements = builder.resize(sign.extension(), part.value, index_type);
        let element = builder.cx.array_type(Type::I8, element_size);
        Some(builder.gep(element, Flags::NONE, earlier, &[elements]))
    }

    /// The two addends of an index, and how each is to be extended. A sum that is narrower than the
    /// index type must not overflow.
    fn split_index(&self, index: Value, index_type: Type) -> Option<(Sign, [Value; 2])> {
        let func = &*self.func;
        let (sign, sum) = match func.op(index) {
            Op::Cast(CastOp::ZExt) if !func.flags(index).contains(Flags::NNEG) => {
                (Sign::Unsigned, func.operand(index, 0))
            }
            Op::Cast(CastOp::ZExt | CastOp::SExt) => (Sign::Signed, func.operand(index, 0)),
            _ => (Sign::Signed, index),
        };
        let is_narrow = func.ty(sum).int_bits() < index_type.int_bits();
        let may_overflow = is_narrow && !func.flags(sum).contains(sign.flag());
        if func.op(sum) != Op::Binary(BinOp::Add) || may_overflow {
            return None;
        }
        let [left, right] = func.unpack(sum);
        Some((sign, [right, left]))
    }

    /// The latest value with the expression `wanted` that is available in `block`.
    fn find_earlier(&mut self, wanted: Expr, block: Block) -> Option<Value> {
        let Flow { dom, loops, .. } = self.flow;
        let candidates = self.seen.get_mut(&wanted)?;
        while let Some(&candidate) = candidates.last() {
            if let Some(defining_block) = self.func.block_of(candidate)
                && dom.dominates(defining_block, block)
            {
                // After its loop, a value no longer follows its expression.
                let is_after_its_loop =
                    loops.loop_of(defining_block).is_some_and(|id| !loops.contains(id, block));
                return (!is_after_its_loop).then_some(candidate);
            }
            // The walk is in preorder, so it will not dominate any later block either.
            candidates.pop();
        }
        None
    }

    fn flags_to_drop(&self, earlier: Value, replaced: Value) -> Option<SmallVec<[Value; 4]>> {
        poison::flags_to_drop(self.func, self.cx, earlier, replaced, self.first_new_value)
    }

    fn drop_flags(&mut self, insts: &[Value]) {
        for &inst in insts {
            self.func.set_flags(inst, Flags::NONE);
        }
    }
}
