//! Whether a value is sure to be neither poison nor undef at some point, so that it may be given a
//! new use there.
//!
//! Needs: dominators, to learn from what ran before that point. Cost: a constant.
//! Gives up on: whatever lies beyond its caps.

use gepard_ir::{Attr, CastOp, ConstKind, Context, Function, KnownMd, Op, Value};
use smallvec::{SmallVec, smallvec};

use crate::Flow;

/// How many earlier instructions are searched for one that poison would make undefined.
const MAX_EARLIER_INSTS: usize = 96;
/// How many operations poison is followed through.
const MAX_DEPTH: u32 = 4;
/// How many values [`is_never_poison`] looks at.
const MAX_VISITS: usize = 8;
/// How many operands [`may_reread_undef`] looks at.
const MAX_READS: usize = 128;

/// Whether a short look above `value` shows it to be neither poison nor `undef`, wherever it is
/// used.
pub fn is_never_poison(func: &Function, cx: &Context, value: Value) -> bool {
    let mut pending: SmallVec<[Value; MAX_VISITS]> = smallvec![value];
    for _ in 0..MAX_VISITS {
        match pending.pop() {
            None => return true,
            Some(value) if is_defined_itself(func, cx, value) => {}
            Some(value) if adds_no_poison(func, value) => pending.extend(func.operands(value)),
            Some(_) => return false,
        }
    }
    pending.is_empty()
}

/// Whether the arithmetic that gives `value` may read twice something that is `undef`, and so get
/// two different numbers.
///
/// Algebra that cancels or merges those reads then describes only some of the results that `value`
/// can have.
pub fn may_reread_undef(func: &Function, cx: &Context, value: Value) -> bool {
    let mut pending: SmallVec<[Value; 8]> = smallvec![value];
    let mut read: SmallVec<[Value; 8]> = SmallVec::new();
    for _ in 0..MAX_READS {
        let Some(next) = pending.pop() else { return false };
        match func.op(next) {
            _ if is_defined_itself(func, cx, next) => {}
            // A minimum or maximum reads each operand once, even when it is spelled with a
            // comparison.
            Op::Select if is_extreme(func, next) => pending.extend(func.operands(next).skip(1)),
            Op::Binary(_) | Op::Cast(_) | Op::Gep(_) | Op::ICmp(_) | Op::Select => {
                pending.extend(func.operands(next))
            }
            Op::Intrinsic(intrinsic, ..) if intrinsic.is_computation() => {
                pending.extend(func.operands(next).skip(1))
            }
            Op::ExtractValue => pending.push(func.operand(next, 0)),
            Op::Phi => {
                for incoming in func.operands(next) {
                    let is_step = matches!(func.op(incoming), Op::Binary(_) | Op::Gep(_))
                        && func.operand(incoming, 0) == next;
                    if !is_step {
                        pending.push(incoming);
                        continue;
                    }
                    // Each iteration reads the step anew.
                    pending.extend(func.operands(incoming).skip(1).flat_map(|step| [step, step]));
                }
            }
            _ if read.contains(&next) => return true,
            _ => read.push(next),
        }
    }
    true
}

/// Whether a `select` chooses between the two values that its condition compares.
fn is_extreme(func: &Function, select: Value) -> bool {
    let [test, a, b] = func.unpack(select);
    matches!(func.op(test), Op::ICmp(_)) && [[a, b], [b, a]].contains(&func.unpack(test))
}

/// Whether `value` is defined whatever its operands are.
fn is_defined_itself(func: &Function, cx: &Context, value: Value) -> bool {
    match func.op(value) {
        Op::Const(ConstKind::Int | ConstKind::Float | ConstKind::Zero | ConstKind::Global) => true,
        Op::Freeze | Op::Alloca { .. } => true,
        Op::Param(index) => {
            cx.attrs(cx.signature_of(func.symbol()).param(index as usize)).has(Attr::NoUndef)
        }
        Op::Load(_) => cx.attached(func.attachments(value), KnownMd::NoUndef).is_some(),
        _ => func
            .call_site(cx, value)
            .is_some_and(|call| call.result_attrs().iter().any(|a| a.has(Attr::NoUndef))),
    }
}

/// Whether `inst` is defined if all its operands are.
fn adds_no_poison(func: &Function, inst: Value) -> bool {
    let is_total = match func.op(inst) {
        Op::Binary(op) if op.is_shift() => func
            .as_int(func.operand(inst, 1))
            .is_some_and(|c| Some(c) < func.ty(inst).int_bits().map(u64::from)),
        Op::Cast(op) => !matches!(op, CastOp::FpToSi | CastOp::FpToUi | CastOp::AddrSpaceCast),
        Op::Binary(_) | Op::ICmp(_) | Op::FCmp(_) | Op::Select | Op::Gep(_) => true,
        _ => false,
    };
    is_total && func.flags(inst).is_empty()
}

/// Whether `value` is a plain number or address whenever the instruction `at` runs without
/// undefined behaviour.
pub fn is_defined_at(
    func: &Function,
    cx: &Context,
    flow: Flow<'_>,
    value: Value,
    at: Value,
) -> bool {
    Search { func, cx, flow }.is_defined(value, at, 0)
}

/// The operands of an instruction that make it poison if any of them is.
pub fn poisoning_operands(func: &Function, inst: Value) -> impl Iterator<Item = Value> {
    let (skipped, count) = match func.op(inst) {
        Op::Binary(_) | Op::ICmp(_) | Op::Cast(_) | Op::Gep(_) => (0, usize::MAX),
        Op::Select => (0, 1),
        Op::Intrinsic(intrinsic, ..) if crate::scev::MinMax::of_intrinsic(intrinsic).is_some() => {
            (1, 2)
        }
        _ => (0, 0),
    };
    func.operands(inst).skip(skipped).take(count)
}

struct Search<'a> {
    func: &'a Function,
    cx: &'a Context,
    flow: Flow<'a>,
}

impl Search<'_> {
    fn is_defined(&self, value: Value, at: Value, depth: u32) -> bool {
        let (func, cx) = (self.func, self.cx);
        let by_itself = match func.op(value) {
            _ if is_defined_itself(func, cx, value) => true,
            Op::Const(_) => return false,
            _ if depth == MAX_DEPTH => false,
            Op::Phi => self.is_defined_by_induction(value, depth + 1),
            _ => {
                adds_no_poison(func, value)
                    && func.operands(value).all(|part| self.is_defined(part, at, depth + 1))
            }
        };
        by_itself || self.has_been_relied_on(value, at)
    }

    fn is_defined_by_induction(&self, phi: Value, depth: u32) -> bool {
        let func = self.func;
        let keeps_it_defined = |next| {
            adds_no_poison(func, next)
                && func.operands(next).all(|part| part == phi || func.as_int(part).is_some())
        };
        func.operand_count(phi) == 2
            && func.incoming(phi).all(|(next, from)| {
                keeps_it_defined(next) || self.is_defined(next, func.terminator(from), depth)
            })
    }

    /// Whether poison in `value` would have made `at`, or an instruction on every way to it,
    /// undefined.
    fn has_been_relied_on(&self, value: Value, at: Value) -> bool {
        let func = self.func;
        let earlier = |&inst: &Value| {
            let dominator = || Some(func.terminator(self.flow.dom.idom(func.block_of(inst)?)?));
            func.prev_inst(inst).or_else(dominator)
        };
        let since_definition =
            std::iter::successors(Some(at), earlier).take_while(|&inst| inst != value);
        since_definition.take(MAX_EARLIER_INSTS).any(|inst| {
            let relied_on = match func.op(inst) {
                Op::Branch | Op::Switch => Some(0),
                op => op.access().map(|(_, address)| address),
            };
            relied_on.is_some_and(|index| self.is_poisoned_by(func.operand(inst, index), value, 0))
        })
    }

    fn is_poisoned_by(&self, user: Value, value: Value, depth: u32) -> bool {
        user == value
            || depth < MAX_DEPTH
                && poisoning_operands(self.func, user)
                    .any(|part| self.is_poisoned_by(part, value, depth + 1))
    }
}
