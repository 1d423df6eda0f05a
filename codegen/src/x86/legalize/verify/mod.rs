//! The checker of legalized IR, which `--verify-each` and the fuzzer run (compare Go's
//! `checkLower`). It is the definition of what selection accepts, and deliberately does not ask the
//! rewrites what they consider legal.
//!
//! Legalized IR is in SSA form and obeys the ordinary rules, with these differences:
//!
//! - It may contain [machine operations](crate::x86::machine_op) that the function's processor has.
//! - `extractvalue` and `insertvalue` also apply to the register parts of a value that is not an
//!   aggregate.
//! - There, and in `select`, a vector may stand for any other that needs the same one register.
//! - An intrinsic need not be declared.
//! - It contains only the operations, types and constants that selection has code for.

#[cfg(test)]
mod tests;

use gepard_analysis::Uses;
use gepard_ir::{
    Access, BinOp, CastOp, Features, Flags, FloatPredicate, Function, Intrinsic, Op, Ordering,
    RmwOp, Type, Value, verify_legalized,
};

use super::constants::constant_to_expand;
use super::types::check_type;
use crate::Cause;
use crate::x86::machine_op::MachineOp;
use crate::x86::value_registers::{
    FP80, FP128, LeafParts, ValueRegisters, is_sse_float, is_word, width,
};
use crate::x86::vector_layout::VectorLayout;
use crate::x86::{Op as X86, RegClass, Size};

/// `Err` holds the rule that an instruction breaks.
type Check = Result<(), String>;

/// Checks that `func` is legalized IR for its processor.
pub(crate) fn verify(func: &Function, regs: ValueRegisters<'_>) -> Result<(), Cause> {
    if let Err(error) = verify_legalized(func, regs.cx, has_own_typing_rules) {
        return Err(Cause::Legalization(error.to_string()));
    }
    let checker = LegalityChecker { func, regs, uses: Uses::new(func) };
    for inst in func.all_insts() {
        if let Err(rule) = checker.instruction(inst) {
            return Err(Cause::Legalization(format!("at `{}`: {rule}", func.show(regs.cx, inst))));
        }
    }
    Ok(())
}

/// Whether the types of `inst` are checked here, and not by the IR's verifier.
fn has_own_typing_rules(func: &Function, inst: Value) -> bool {
    match func.op(inst) {
        Op::Machine(_) | Op::MachineAccess(_) | Op::Intrinsic(..) => true,
        Op::Select => func.ty(inst).is_vector(),
        Op::ExtractValue | Op::InsertValue => {
            func.operands(inst).next().is_some_and(|whole| !func.ty(whole).is_aggregate())
        }
        _ => false,
    }
}

/// Returns from the enclosing function with an error unless the condition holds.
macro_rules! require {
    ($condition:expr, $($rule:tt)+) => {
        if !$condition {
            return Err(format!($($rule)+));
        }
    };
}

mod machine;

/// Whether `ty` is held in one general register.
fn is_general(ty: Type) -> bool {
    is_word(ty) || ty.is_pointer()
}

/// Whether SSE or the x87 computes with `ty`.
fn is_hardware_float(ty: Type) -> bool {
    is_sse_float(ty) || ty == FP80
}

struct LegalityChecker<'a> {
    func: &'a Function,
    regs: ValueRegisters<'a>,
    uses: Uses,
}

impl LegalityChecker<'_> {
    fn instruction(&self, inst: Value) -> Check {
        let func = self.func;
        if let Err(cause) = check_type(self.regs, func.ty(inst)) {
            return Err(cause.to_string());
        }
        for index in 0..func.operand_count(inst) {
            let is_complex = constant_to_expand(func, self.regs, inst, index).is_some();
            require!(!is_complex, "selection cannot compute the constant in operand {index}");
        }
        if let Some((machine, evex)) = MachineOp::unpack(func.op(inst)) {
            return self.machine_operation(inst, machine, evex);
        }
        match func.op(inst) {
            Op::ExtractValue | Op::InsertValue if has_own_typing_rules(func, inst) => {
                return self.register_part(inst);
            }
            Op::Select if has_own_typing_rules(func, inst) => self.vector_select(inst)?,
            Op::Intrinsic(which, ..) => self.intrinsic_types(inst, which)?,
            _ => {}
        }
        require!(self.is_selectable(inst), "selection has no code for this operation");
        Ok(())
    }

    fn operand_type(&self, inst: Value, index: usize) -> Type {
        self.func.ty(self.func.operand(inst, index))
    }

    fn has(&self, features: Features) -> bool {
        self.regs.processor.has(features)
    }

    /// Whether the function's processor has `op` on anything smaller than a `ymm` register.
    fn supports(&self, op: X86) -> bool {
        self.has(op.required_features(Size::S128))
    }
}

/// The typing rules that are particular to legalized IR.
impl LegalityChecker<'_> {
    /// Whether a value of type `actual` may be used where `expected` is wanted.
    fn can_stand_for(&self, actual: Type, expected: Type) -> bool {
        let register_size = |ty: Type| {
            let layout = VectorLayout::of(ty, self.regs.processor)?;
            (layout.part_count() == 1).then_some(layout.size)
        };
        if actual == expected {
            return true;
        }
        actual.is_vector()
            && expected.is_vector()
            && register_size(actual).is_some_and(|size| register_size(expected) == Some(size))
    }

    /// `extractvalue` or `insertvalue` on something other than an aggregate.
    fn register_part(&self, inst: Value) -> Check {
        let func = self.func;
        let operands: Vec<Value> = func.operands(inst).collect();
        let whole = self.operand_type(inst, 0);
        let (part, index) = match (func.op(inst), &operands[..]) {
            (Op::ExtractValue, &[_, index]) => (inst, index),
            (Op::InsertValue, &[_, part, index]) if func.ty(inst) == whole => (part, index),
            _ => return Err("the operands or the type do not fit the instruction".into()),
        };
        let LeafParts { ty: part_type, count } = self.regs.leaf_parts(whole);
        let is_in_range = func.as_int(index).is_some_and(|index| index < count.into());
        require!(is_in_range, "the value has {count} register parts");
        require!(
            self.can_stand_for(func.ty(part), part_type),
            "each register part of the value is a `{}`",
            self.regs.cx.show(part_type)
        );
        Ok(())
    }

    fn vector_select(&self, inst: Value) -> Check {
        require!(self.func.operand_count(inst) == 3, "the number of operands is wrong");
        for index in [1, 2] {
            let fits = self.can_stand_for(self.operand_type(inst, index), self.func.ty(inst));
            require!(fits, "both choices must need the same register as the result");
        }
        Ok(())
    }

    /// An intrinsic has the types that the signature on its call states.
    fn intrinsic_types(&self, inst: Value, which: Intrinsic) -> Check {
        use Intrinsic::*;
        let call = self.func.call_site(self.regs.cx, inst).expect("an intrinsic is a call");
        let types = call.signature.types(self.regs.cx);
        require!(self.func.ty(inst) == types.result, "the result differs from the signature");
        require!(call.args().len() >= types.params.len(), "the number of arguments is wrong");
        // A length of over 64 bits has been narrowed.
        if matches!(which, MemCpy | MemCpyInline | MemMove | MemSet | MemSetInline) {
            return Ok(());
        }
        for (arg, &param) in call.args().zip(&types.params) {
            require!(self.func.ty(arg) == param, "an argument differs from the signature");
        }
        Ok(())
    }

    fn register_class(&self, value: Value) -> RegClass {
        self.regs.register(self.func.ty(value)).class
    }
}

/// What selection has code for. Each instruction is known to be well typed.
impl LegalityChecker<'_> {
    fn is_selectable(&self, inst: Value) -> bool {
        let func = self.func;
        let ty = func.ty(inst);
        let first = || self.operand_type(inst, 0);
        match func.op(inst) {
            Op::Binary(op) if op.is_float() => is_hardware_float(ty) && op != BinOp::FRem,
            Op::Binary(BinOp::Add | BinOp::Sub) => ty.is_int(),
            Op::Binary(BinOp::Mul) => ty.is_int() && width(ty) <= 128,
            Op::Binary(_) => is_word(ty),
            Op::FNeg => ty.is_float() && ty != FP80,
            Op::ICmp(_) if is_general(first()) => true,
            Op::ICmp(predicate) => {
                first().is_int() && width(first()).is_multiple_of(64) && !predicate.is_equality()
            }
            Op::FCmp(FloatPredicate::True | FloatPredicate::False) => false,
            Op::FCmp(_) => is_hardware_float(first()),
            Op::Cast(op) => self.is_selectable_cast(op, first(), ty, func.flags(inst)),
            Op::Select => first() == Type::I1 && self.regs.is_single(ty),
            Op::Gep(_) => func.operands(inst).all(|operand| is_general(func.ty(operand))),
            Op::Alloca { .. } => {
                is_word(first()) || func.static_alloca_size(self.regs.cx, inst).is_some()
            }
            Op::Switch => is_word(first()),
            Op::Load(access) => self.is_one_move(ty, access),
            // A sequentially consistent store is an `xchg`, which needs a general register.
            Op::Store(access) if access.ordering == Some(Ordering::SeqCst) => is_general(first()),
            Op::Store(access) => self.is_one_move(first(), access),
            Op::AtomicRmw(RmwOp::Xchg | RmwOp::Add | RmwOp::Sub, _) => is_general(ty),
            Op::AtomicRmw(RmwOp::And | RmwOp::Or | RmwOp::Xor, _) => {
                is_general(ty) && self.uses.users(inst).is_empty()
            }
            Op::CmpXchg { access, .. } => match self.operand_type(inst, 1) {
                Type::I128 => access.align.bytes() >= 16 && self.supports(X86::LockCmpxchg16b),
                exchanged => is_general(exchanged),
            },
            Op::Intrinsic(which, ..) => self.is_selectable_intrinsic(inst, which),
            Op::AtomicRmw(..) | Op::VaArg => false,
            Op::ExtractElement | Op::InsertElement | Op::ShuffleVector => false,
            // Phis, calls, terminators and the like take values of any type.
            _ => true,
        }
    }

    fn is_selectable_cast(&self, op: CastOp, from: Type, to: Type, flags: Flags) -> bool {
        match op {
            CastOp::BitCast => {
                let is_single_scalar = |ty: Type| !ty.is_vector() && self.regs.is_single(ty);
                is_single_scalar(from) && is_single_scalar(to)
            }
            CastOp::FpExt | CastOp::FpTrunc => is_hardware_float(from) && is_hardware_float(to),
            CastOp::SiToFp => is_word(from) && is_hardware_float(to),
            CastOp::FpToSi => is_hardware_float(from) && is_word(to),
            // The unsigned conversions use the signed instructions at 64 bits.
            CastOp::UiToFp => {
                let fits = from != Type::I64 || flags.contains(Flags::NNEG);
                is_word(from) && fits && is_hardware_float(to)
            }
            CastOp::FpToUi => is_hardware_float(from) && is_word(to) && to != Type::I64,
            _ => is_general(from) && is_general(to),
        }
    }

    fn is_one_move(&self, ty: Type, access: Access) -> bool {
        let bytes = self.regs.cx.store_size(ty);
        if !ty.is_vector() {
            return (is_general(ty) && bytes.is_power_of_two())
                || is_sse_float(ty)
                || (ty == FP128 && access.ordering.is_none());
        }
        if access.ordering.is_some() {
            let is_aligned = access.align.bytes() >= 16;
            return ty.scalar() == Type::I64
                && bytes == 16
                && is_aligned
                && self.has(Features::AVX);
        }
        VectorLayout::of(ty, self.regs.processor).is_some_and(|layout| layout.is_packed)
            && self.regs.is_single(ty)
            && matches!(bytes, 4 | 8 | 16 | 32 | 64)
    }

    fn is_selectable_intrinsic(&self, inst: Value, which: Intrinsic) -> bool {
        use Intrinsic::*;
        let func = self.func;
        let args: Vec<Value> = func.operands(inst).skip(1).collect();
        let ty = args.first().map_or(Type::VOID, |&arg| func.ty(arg));
        let bits = ty.int_bits().unwrap_or(0);
        match which {
            Abs | SMax | SMin | UMax | UMin => is_word(ty),
            BSwap => matches!(bits, 16 | 32 | 64),
            CtPop => matches!(bits, 32 | 64) && self.supports(X86::Popcnt),
            Ctlz | Cttz | SMulOverflow | UMulOverflow => matches!(bits, 32 | 64),
            SAddOverflow | UAddOverflow | SSubOverflow | USubOverflow => {
                matches!(bits, 8 | 16 | 32 | 64)
            }
            FShl | FShr if matches!(bits, 8 | 16) => args.get(1) == args.first(),
            FShl | FShr => matches!(bits, 32 | 64),
            FAbs | CopySign => ty.is_float() && ty != FP80,
            Sqrt => is_hardware_float(ty),
            FMulAdd => is_sse_float(ty),
            Fma => is_sse_float(ty) && self.supports(X86::Vfmadd231sd),
            Floor | Ceil | Trunc | Rint | NearbyInt | RoundEven => {
                is_sse_float(ty) && self.supports(X86::Roundsd)
            }
            ThreadLocalAddress | EhTypeIdFor => true,
            _ if which.is_computation() => false,
            MemCpy | MemCpyInline | MemMove | MemSet | MemSetInline => {
                args.iter().all(|&arg| is_general(func.ty(arg)))
            }
            MaskedLoad | MaskedStore | MaskedGather | MaskedScatter | LoadRelative => false,
            InvariantStart | LaunderInvariantGroup | StripInvariantGroup => false,
            // Selection has code for the others, or refuses them with an error of its own.
            _ => true,
        }
    }
}
