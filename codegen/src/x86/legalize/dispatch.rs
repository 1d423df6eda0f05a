//! Chooses the rewrite for each instruction.

use gepard_analysis::ObjectSize;
use gepard_edit::object_size::Query;
use gepard_ir::{
    Align, BinOp, CastOp, ConstKind, Context, EntityRef, FloatPredicate, Function, Intrinsic, Op,
    Ordering, Type, Value,
};

use super::legalizer::Outcome::{Kept, Removed, Replaced};
use super::legalizer::{Legalizer, Outcome};
use super::library::may_be_comparison;
use super::operations::SignOp;
use super::types::check_type;
use crate::Cause;
use crate::x86::machine_op::MachineOp;
use crate::x86::value_registers::{is_sse_float, is_wide, is_word, width};

/// The fast path: whether a few comparisons show that `value` is legal. Many other values are legal
/// too, and [`Legalizer::legalize`] keeps them.
#[inline(always)]
pub(super) fn is_obviously_legal(func: &Function, cx: &Context, value: Value) -> bool {
    let ty = func.ty(value);
    let first_type = || func.ty(func.operand(value, 0));
    let is_scalar = |ty| is_word(ty) || is_sse_float(ty);
    let is_one_move = |ty| is_scalar(ty) && width(ty).div_ceil(8).is_power_of_two();
    match func.op(value) {
        Op::Load(_) => is_one_move(ty),
        Op::Store(access) => is_one_move(first_type()) && access.ordering != Some(Ordering::SeqCst),
        Op::Jump | Op::Branch | Op::Ret | Op::Unreachable => true,
        Op::Const(ConstKind::Int | ConstKind::Float) => true,
        Op::Const(ConstKind::Zero | ConstKind::Undef | ConstKind::Poison) => is_scalar(ty),
        Op::Gep(element) => {
            ty == Type::PTR
                && (is_scalar(element) || cx.has_fixed_size(element))
                && func.operands(value).skip(1).all(|index| is_word(func.ty(index)))
        }
        Op::Alloca { element, in_alloca: false, .. } => {
            func.block_of(value) == Some(func.entry())
                && func.as_int(func.operand(value, 0)) == Some(1)
                && is_scalar(element)
        }
        Op::Binary(op) => is_scalar(ty) && op != BinOp::FRem,
        Op::ICmp(_) | Op::Switch => is_word(first_type()),
        Op::Cast(CastOp::UiToFp | CastOp::FpToUi) => false,
        Op::Cast(_) => is_scalar(ty) && is_scalar(first_type()),
        Op::Call(..) => ty == Type::VOID || (is_scalar(ty) && !may_be_comparison(func, value)),
        Op::Param(_) | Op::Phi | Op::Select | Op::Freeze | Op::FNeg | Op::ExtractValue => {
            is_scalar(ty)
        }
        Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, ..) => true,
        _ => false,
    }
}

impl Legalizer<'_> {
    /// Legalizes the values from index `first` on, including those that doing so adds. Fails if
    /// they become more than `limit`.
    pub(super) fn legalize_added(&mut self, first: usize, limit: usize) -> Result<(), Cause> {
        let mut next = first;
        while next < self.func().value_bound() {
            if self.func().value_bound() - first > limit {
                return Err(Cause::unsupported(format!(
                    "an operation that takes over {limit} instructions"
                )));
            }
            let value = Value::new(next);
            if !is_obviously_legal(self.func(), self.cx(), value) && !self.func().is_constant(value)
            {
                self.legalize(value)?;
            }
            next += 1;
        }
        Ok(())
    }

    /// Checks the types of a parameter or instruction, and rewrites the instruction once. What the
    /// rewrite adds may still be illegal.
    pub(super) fn legalize(&mut self, value: Value) -> Result<(), Cause> {
        let func = self.func();
        if let Op::Param(_) = func.op(value) {
            return check_type(self.regs, func.ty(value));
        }
        if func.block_of(value).is_none() {
            // The instruction has been removed.
            return Ok(());
        }
        // A landing pad's operands are lists of symbols, which never get into registers.
        if !func.op(value).is_pad() {
            for operand in func.operands(value) {
                check_type(self.regs, func.ty(operand))?;
            }
        }
        check_type(self.regs, func.ty(value))?;

        self.insert_before(value);
        match self.rewrite(value)? {
            Kept => {}
            Replaced(new) => self.b.func.replace(value, new),
            Removed => self.b.func.remove(value),
        }
        Ok(())
    }

    fn rewrite(&mut self, inst: Value) -> Result<Outcome, Cause> {
        let func = self.func();
        let ty = func.ty(inst);
        let first_type = func.operands(inst).next().map_or(Type::VOID, |first| func.ty(first));
        let outcome = match func.op(inst) {
            // These work on values of any type.
            Op::Call(..) => self.inline_library_call(inst),
            Op::Invoke(_) | Op::CallBr(_) | Op::Phi => Kept,
            Op::Freeze => {
                self.pass_on_wide_mask(inst);
                Kept
            }
            Op::ExtractValue | Op::InsertValue | Op::MachineAccess(_) => Kept,
            // Only an idiom without a write mask may still span several registers.
            Op::Machine(_) if inst >= self.first_added || MachineOp::of(func, inst).is_none() => {
                Kept
            }
            // Those of the input only lengthen lifetimes for debuggers.
            Op::Intrinsic(Intrinsic::FakeUse, ..) if inst < self.first_added => Removed,
            Op::Intrinsic(Intrinsic::FakeUse, ..) => Kept,
            Op::Intrinsic(Intrinsic::Other, ..) => self.named_intrinsic(inst)?,

            // Vectors, unless they are inside an aggregate.
            _ if has_vector(func, inst) => self.vector(inst)?,

            Op::Load(access) => self.load(inst, access),
            Op::Store(access) => self.store(inst, access),
            Op::Select if !self.regs.is_single(ty) => Replaced(self.select_members(inst)),
            Op::Gep(element) => self.gep(inst, element)?,
            Op::Alloca { element, align, .. } => self.alloca(inst, element, align)?,
            Op::AtomicRmw(op, access) => self.atomic_rmw(inst, op, access),
            Op::CmpXchg { access, .. } => self.compare_exchange(inst, access),
            Op::VaArg => Replaced(self.va_arg(inst)?),
            Op::Switch if is_wide(first_type) => self.wide_switch(inst),
            Op::ICmp(predicate) if is_wide(first_type) => self.wide_compare(inst, predicate),
            Op::FCmp(FloatPredicate::True) => Replaced(self.bool(true)),
            Op::FCmp(FloatPredicate::False) => Replaced(self.bool(false)),
            Op::FCmp(predicate) => self.float_compare(inst, predicate),
            Op::Binary(op) if op.is_float() => self.float_binary(inst, op),
            Op::Binary(op) => self.wide_binary(inst, op)?,
            Op::FNeg => self.float_sign(inst, SignOp::Negate),
            Op::Cast(op) if ty.is_float() || first_type.is_float() => self.float_cast(inst, op),
            Op::Cast(op) if is_wide(ty) || is_wide(first_type) => {
                Replaced(self.wide_cast(inst, op))
            }
            Op::Intrinsic(which, ..) => self.scalar_intrinsic(inst, which)?,
            _ => Kept,
        };
        Ok(outcome)
    }

    #[rustfmt::skip]
    fn scalar_intrinsic(&mut self, inst: Value, which: Intrinsic) -> Result<Outcome, Cause> {
        use Intrinsic::*;
        let outcome = match which {
            Abs | SMax | SMin | UMax | UMin | SCmp | UCmp
            | BitReverse | BSwap | CtPop | Ctlz | Cttz | FShl | FShr
            | SAddOverflow | UAddOverflow | SSubOverflow | USubOverflow
            | SMulOverflow | UMulOverflow
            | SAddSat | UAddSat | SSubSat | USubSat | SShlSat | UShlSat => {
                self.integer_intrinsic(inst, which)
            }
            FAbs | CopySign | Sqrt | Fma | FMulAdd | Canonicalize | IsFpClass
            | MinNum | MaxNum | Minimum | Maximum | MinimumNum | MaximumNum
            | Floor | Ceil | Trunc | Rint | NearbyInt | Round | RoundEven
            | LRound | LLRound | LRint | LLRint | FpToSiSat | FpToUiSat
            | Sin | Cos | Tan | ASin | ACos | ATan | ATan2 | SinH | CosH | TanH | SinCos
            | Pow | PowI | Exp | Exp2 | Exp10 | Log | Log2 | Log10 | LdExp | FrExp | ModF => {
                self.float_intrinsic(inst, which)
            }
            MemCpy | MemCpyInline | MemMove | MemSet | MemSetInline => {
                self.memory_intrinsic(inst, which)?
            }
            Trap | UbsanTrap | DebugTrap => self.trap(inst, which),
            _ => self.other_intrinsic(inst, which),
        };
        Ok(outcome)
    }

    /// The intrinsics that only the optimizer cares about, and those on pointers.
    fn other_intrinsic(&mut self, inst: Value, which: Intrinsic) -> Outcome {
        let ty = self.ty(inst);
        let args = self.args(inst);
        let result = match which {
            Intrinsic::Expect
            | Intrinsic::ExpectWithProbability
            | Intrinsic::LaunderInvariantGroup
            | Intrinsic::StripInvariantGroup => args[0],
            Intrinsic::IsConstant => {
                let constant = self.func().as_constant(args[0]);
                self.bool(constant.is_some_and(|constant| self.cx().as_bits(constant).is_some()))
            }
            Intrinsic::ObjectSize => {
                let size = ObjectSize::of(self.b.func, self.b.cx, args[0]);
                let query = Query::of(self.b.func, inst);
                query.bounded_answer(self.b.func, self.b.cx, size.as_ref())
            }
            Intrinsic::InvariantStart => self.b.func.poison(ty),
            Intrinsic::PtrMask => {
                let address = self.bitcast_to_integer(args[0]);
                let masked = self.binary(BinOp::And, address, args[1]);
                self.bitcast_from_integer(masked, ty)
            }
            Intrinsic::LoadRelative => {
                let entry = self.pointer_add(args[0], args[1]);
                let distance = self.b.load(Type::I32, entry, Align::ONE);
                self.pointer_add(args[0], distance)
            }
            _ => return Kept,
        };
        Replaced(result)
    }
}

/// Whether the result or an operand of `inst` is a vector.
fn has_vector(func: &Function, inst: Value) -> bool {
    func.ty(inst).is_vector() || func.operands(inst).any(|operand| func.ty(operand).is_vector())
}
