//! Proves that a value is neither poison nor `undef`, so that a pass may give it a new use.
//!
//! This is LLVM's `isGuaranteedNotToBeUndefOrPoison`. A value is *defined* if it is so by its own
//! nature, like a `freeze` or a `noundef` parameter, or if it is computed from defined values by an
//! operation that cannot create poison. At a given place it is also defined if poison in it would
//! already have been undefined behaviour:
//!
//! ```text
//! %sum = add nsw i32 %a, %b       may be poison here
//! %c = icmp eq i32 %sum, 0
//! br i1 %c, ...                   but not from here on
//! ```
//!
//! Needs: dominators, for the second kind of proof. Cost: constant, since every search has a cap.

use gepard_ir::{Attr, CastOp, ConstKind, Context, Function, Intrinsic, KnownMd, Op, Value};
use smallvec::{SmallVec, smallvec};

use crate::{DomTree, Flow};

/// How many dominating instructions are searched for one that poison would make undefined. The one
/// that matters is usually a nearby loop guard, and a failed search reads them all.
const MAX_EARLIER_INSTS: usize = 96;
/// How many levels of operands [`is_defined_at`] goes through. The work can double with each.
const MAX_DEPTH: u32 = 4;
/// How many values [`is_never_poison`] looks at. Rewrite rules call it, so it must be cheap.
const MAX_VISITS: usize = 8;
/// How many operands [`may_reread_undef`] looks at before it assumes the worst. It is enough for
/// the largest expressions of scalar evolution.
const MAX_READS: usize = 128;

/// Whether `value` is neither poison nor `undef` wherever it is used, judging by the few
/// instructions that compute it.
pub fn is_never_poison(func: &Function, cx: &Context, value: Value) -> bool {
    let mut pending: SmallVec<[Value; MAX_VISITS]> = smallvec![value];
    for _ in 0..MAX_VISITS {
        let Some(value) = pending.pop() else { return true };
        if is_always_defined(func, cx, value) {
            continue;
        }
        if can_create_poison(func, value) {
            return false;
        }
        pending.extend(func.operands(value));
    }
    pending.is_empty()
}

/// Whether the arithmetic that computes `value` may read the same `undef` twice.
///
/// Each read may see a different number: `%x - %x` can be anything if `%x` is `undef`. Algebra that
/// cancels or merges such reads describes only some of the results that `value` can have.
pub fn may_reread_undef(func: &Function, cx: &Context, value: Value) -> bool {
    let mut pending: SmallVec<[Value; 8]> = smallvec![value];
    // The leaves so far that may be `undef`.
    let mut leaves: SmallVec<[Value; 8]> = SmallVec::new();
    for _ in 0..MAX_READS {
        let Some(next) = pending.pop() else { return false };
        if is_always_defined(func, cx, next) {
            continue;
        }
        match func.op(next) {
            // A minimum or maximum reads each operand once, even when it is spelled with a
            // comparison.
            Op::Select if is_min_or_max(func, next) => pending.extend(func.operands(next).skip(1)),
            Op::Binary(_) | Op::Cast(_) | Op::Gep(_) | Op::ICmp(_) | Op::Select => {
                pending.extend(func.operands(next));
            }
            Op::Intrinsic(intrinsic, ..) if intrinsic.is_computation() => {
                pending.extend(func.operands(next).skip(1));
            }
            Op::ExtractValue => pending.push(func.operand(next, 0)),
            Op::Phi => {
                for incoming in func.operands(next) {
                    let is_increment = matches!(func.op(incoming), Op::Binary(_) | Op::Gep(_))
                        && func.operand(incoming, 0) == next;
                    if !is_increment {
                        pending.push(incoming);
                        continue;
                    }
                    // Each iteration reads the step again.
                    for step in func.operands(incoming).skip(1) {
                        pending.extend([step, step]);
                    }
                }
            }
            _ if leaves.contains(&next) => return true,
            _ => leaves.push(next),
        }
    }
    true
}

/// Whether a `select` chooses between the two values that its condition compares.
fn is_min_or_max(func: &Function, select: Value) -> bool {
    let [condition, a, b] = func.unpack(select);
    if !matches!(func.op(condition), Op::ICmp(_)) {
        return false;
    }
    let compared = func.unpack(condition);
    compared == [a, b] || compared == [b, a]
}

/// Whether `value` is defined whatever its operands are.
fn is_always_defined(func: &Function, cx: &Context, value: Value) -> bool {
    match func.op(value) {
        Op::Const(ConstKind::Int | ConstKind::Float | ConstKind::Zero | ConstKind::Global) => true,
        Op::Freeze | Op::Alloca { .. } => true,
        Op::Param(index) => {
            cx.attrs(cx.signature_of(func.symbol()).param(index as usize)).has(Attr::NoUndef)
        }
        Op::Load(_) => cx.attached(func.attachments(value), KnownMd::NoUndef).is_some(),
        _ => {
            let Some(call) = func.call_site(cx, value) else { return false };
            call.result_attrs().iter().any(|attrs| attrs.has(Attr::NoUndef))
        }
    }
}

/// Whether `value` may be poison or `undef` even if all its operands are defined.
fn can_create_poison(func: &Function, value: Value) -> bool {
    if !func.flags(value).is_empty() {
        return true;
    }
    match func.op(value) {
        Op::Binary(op) if op.is_shift() => {
            match (func.as_int(func.operand(value, 1)), func.ty(value).int_bits()) {
                (Some(amount), Some(bits)) => amount >= u64::from(bits),
                _ => true,
            }
        }
        Op::Cast(op) => matches!(op, CastOp::FpToSi | CastOp::FpToUi | CastOp::AddrSpaceCast),
        Op::Binary(_) | Op::ICmp(_) | Op::FCmp(_) | Op::Select | Op::Gep(_) => false,
        _ => true,
    }
}

/// Whether `value` is neither poison nor `undef` whenever the instruction `at` runs without
/// undefined behaviour.
pub fn is_defined_at(
    func: &Function,
    cx: &Context,
    flow: Flow<'_>,
    value: Value,
    at: Value,
) -> bool {
    DefinednessProver { func, cx, dom: flow.dom }.is_defined(value, at, 0)
}

/// The operands through which poison propagates: if any of them is poison, so is `inst`.
pub fn poisoning_operands(func: &Function, inst: Value) -> impl Iterator<Item = Value> {
    use Intrinsic::{SMax, SMin, UMax, UMin};
    let positions = match func.op(inst) {
        Op::Binary(_) | Op::ICmp(_) | Op::Cast(_) | Op::Gep(_) => 0..func.operand_count(inst),
        // Only the condition: the arm that is not chosen may be poison.
        Op::Select => 0..1,
        Op::Intrinsic(UMin | UMax | SMin | SMax, ..) => 1..3,
        _ => 0..0,
    };
    positions.map(move |position| func.operand(inst, position))
}

struct DefinednessProver<'a> {
    func: &'a Function,
    cx: &'a Context,
    dom: &'a DomTree,
}

impl DefinednessProver<'_> {
    fn is_defined(&self, value: Value, at: Value, depth: u32) -> bool {
        if is_always_defined(self.func, self.cx, value) {
            return true;
        }
        if self.func.is_constant(value) {
            return false;
        }
        (depth < MAX_DEPTH && self.is_defined_by_operands(value, at, depth + 1))
            || self.is_poison_undefined_before(value, at)
    }

    fn is_defined_by_operands(&self, value: Value, at: Value, depth: u32) -> bool {
        let func = self.func;
        if func.op(value) == Op::Phi {
            return self.is_defined_by_induction(value, depth);
        }
        !can_create_poison(func, value)
            && func.operands(value).all(|operand| self.is_defined(operand, at, depth))
    }

    /// A phi is defined if each edge brings a defined value, on the assumption that the phi itself
    /// was defined the last time.
    fn is_defined_by_induction(&self, phi: Value, depth: u32) -> bool {
        let func = self.func;
        let is_safe_step = |next| {
            !can_create_poison(func, next)
                && func.operands(next).all(|part| part == phi || func.as_int(part).is_some())
        };
        func.operand_count(phi) == 2
            && func.incoming(phi).all(|(incoming, source)| {
                is_safe_step(incoming) || self.is_defined(incoming, func.terminator(source), depth)
            })
    }

    /// Whether poison in `value` would reach a branch or the address of an access, at `at` or in an
    /// instruction that dominates it.
    fn is_poison_undefined_before(&self, value: Value, at: Value) -> bool {
        let func = self.func;
        let mut inst = at;
        for _ in 0..MAX_EARLIER_INSTS {
            // Nothing above its definition can use the value.
            if inst == value {
                return false;
            }
            let must_be_defined = match func.op(inst) {
                Op::Branch | Op::Switch => Some(0),
                op => op.access().map(|(_, address_position)| address_position),
            };
            if let Some(position) = must_be_defined
                && self.is_poisoned_by(func.operand(inst, position), value, 0)
            {
                return true;
            }
            let Some(earlier) = self.dominating_inst(inst) else { return false };
            inst = earlier;
        }
        false
    }

    /// The nearest instruction that runs before `inst` on every path.
    fn dominating_inst(&self, inst: Value) -> Option<Value> {
        if let Some(previous) = self.func.prev_inst(inst) {
            return Some(previous);
        }
        let dominator = self.dom.idom(self.func.block_of(inst)?)?;
        Some(self.func.terminator(dominator))
    }

    /// Whether `user` is sure to be poison if `value` is.
    fn is_poisoned_by(&self, user: Value, value: Value, depth: u32) -> bool {
        if user == value {
            return true;
        }
        let mut operands = poisoning_operands(self.func, user);
        depth < MAX_DEPTH && operands.any(|operand| self.is_poisoned_by(operand, value, depth + 1))
    }
}
