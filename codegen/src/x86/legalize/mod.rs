//! Legalization: rewrites what x86-64 has no instruction for as simpler IR, or as calls of the
//! runtime library.
//!
//! One pass over the values tests each with a few comparisons, which is all that a typical function
//! costs. A rewrite may use operations that are illegal themselves, as long as they are simpler;
//! those are rewritten in turn.
//!
//! The result is not valid IR: it takes values of several [parts](crate::x86::value_registers)
//! apart with `extractvalue`, and the intrinsics that it adds have no callee.

mod build;
pub(crate) mod constants;
mod float;
mod integer;
mod library;
mod memory;
mod named;
mod no_sse;
mod probe;
mod second_return;
mod segment;
mod trap;
mod vector;
mod wide;

use gepard_analysis::Uses;
use gepard_edit::object_size::Query;
use gepard_ir::{
    BinOp, Builder, CastOp, ConstKind, Context, EntityRef, FloatKind, FloatPredicate, Function,
    Intrinsic, Op, Ordering, Position, Type, TypeKind, Value,
};
use rustc_hash::FxHashMap;

pub(crate) use self::float::{asks_for_order, rounding_mode};
pub(crate) use self::integer::is_overflow;
use crate::Cause;
use crate::x86::value_registers::{
    MAX_PARTS, ValueRegisters, is_sse_float, is_wide, is_word, width,
};
use crate::x86::zmm;

/// The code of a product grows with the square of its width.
const MAX_PRODUCT_BITS: u32 = 16_384;
/// The most instructions that one may become.
const MAX_EXPANSION: usize = 2_000_000;

/// What legalization needs to know besides the function.
#[derive(Clone, Copy)]
pub(crate) struct Options {
    /// Whether to make rewrites that only gain speed.
    pub optimize: bool,
    /// The size of the guard page, if the stack must be touched page by page as it grows.
    pub probe_size: Option<u32>,
}

/// Makes every instruction of `func` one that selection has code for.
pub(crate) fn run(
    func: &mut Function,
    shapes: ValueRegisters<'_>,
    options: Options,
) -> Result<(), Cause> {
    second_return::keep_live_values(func, shapes.cx);
    let (bound, entry) = (func.value_bound(), func.entry());
    let mut legalizer = Legalizer {
        b: Builder::at_end(func, shapes.cx, entry),
        shapes,
        options,
        uses: None,
        first_added: Value::new(bound),
        assembled: FxHashMap::default(),
        vectors: Default::default(),
        argument_align: None,
    };
    if !shapes.processor.has_vector_registers() {
        legalizer.move_floats_as_integers()?;
    }
    let mut has_odd_constants = false;
    for value in (0..legalizer.b.func.value_bound()).map(Value::new) {
        if is_common(legalizer.b.func, shapes.cx, value) {
            continue;
        }
        match legalizer.b.func.as_constant(value) {
            Some(constant) => {
                zmm::check_constant(legalizer.b.func, shapes.cx, value, constant)?;
                has_odd_constants |= !legalizer.is_plain(constant);
            }
            None => legalizer.legalize_fully(value)?,
        }
    }
    if has_odd_constants { legalizer.expand_constants() } else { Ok(()) }
}

/// Whether a value is legal at a glance. Many others are legal too.
#[inline(always)]
fn is_common(func: &Function, cx: &Context, value: Value) -> bool {
    let (ty, first) = (func.ty(value), || func.ty(func.operand(value, 0)));
    let is_scalar = |ty| is_word(ty) || is_sse_float(ty);
    let is_addressable = |ty| is_scalar(ty) && width(ty).div_ceil(8).is_power_of_two();
    match func.op(value) {
        Op::Load(_) => is_addressable(ty),
        Op::Store(access) => is_addressable(first()) && access.ordering != Some(Ordering::SeqCst),
        Op::Jump
        | Op::Branch
        | Op::Ret
        | Op::Unreachable
        | Op::Const(ConstKind::Int | ConstKind::Float) => true,
        Op::Gep(element) => {
            ty == Type::PTR
                && (is_scalar(element) || cx.has_fixed_size(element))
                && func.operands(value).skip(1).all(|index| is_word(func.ty(index)))
        }
        Op::Alloca { .. }
            if func.block_of(value) == Some(func.entry())
                && func.as_int(func.operand(value, 0)) == Some(1) =>
        {
            matches!(func.op(value), Op::Alloca { element, in_alloca: false, .. } if is_scalar(element))
        }
        Op::Binary(op) => is_scalar(ty) && op != BinOp::FRem,
        Op::ICmp(_) | Op::Switch => is_word(first()),
        Op::Cast(CastOp::UiToFp | CastOp::FpToUi) => false,
        Op::Cast(_) => is_scalar(ty) && is_scalar(first()),
        Op::Call(..) => {
            ty == Type::VOID || (is_scalar(ty) && !library::may_be_comparison(func, value))
        }
        Op::Const(ConstKind::Zero | ConstKind::Undef | ConstKind::Poison) => is_scalar(ty),
        Op::Param(_) | Op::Phi | Op::Select | Op::Freeze | Op::FNeg | Op::ExtractValue => {
            is_scalar(ty)
        }
        Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, ..) => true,
        _ => false,
    }
}

/// What became of an instruction.
enum Outcome {
    /// It is legal, perhaps after a change in place.
    Kept,
    Replaced(Value),
    /// It had no result, and other instructions do its work.
    Removed,
}

use Outcome::{Kept, Removed, Replaced};

/// The legalization of one function. Each file of this module adds the rewrites for one family of
/// instructions.
struct Legalizer<'a> {
    /// Stands before the instruction being rewritten.
    b: Builder<'a>,
    shapes: ValueRegisters<'a>,
    options: Options,
    /// The users of the original instructions, found when first asked for.
    uses: Option<Uses>,
    /// Values from this one on come from legalization itself.
    first_added: Value,
    /// The largest alignment of a `byval` argument, once a dynamic `alloca` has asked.
    argument_align: Option<u32>,
    /// The members of the long values that were put together here.
    assembled: FxHashMap<Value, build::Values>,
    vectors: vector::Vectors,
}

impl Legalizer<'_> {
    /// Legalizes `value`, and all that this adds.
    fn legalize_fully(&mut self, value: Value) -> Result<(), Cause> {
        let added = self.b.func.value_bound();
        self.legalize(value)?;
        self.legalize_from(added, MAX_EXPANSION)
    }

    fn legalize_from(&mut self, first: usize, most: usize) -> Result<(), Cause> {
        let mut next = first;
        while next < self.b.func.value_bound() {
            if self.b.func.value_bound() - first > most {
                return Err(Cause::unsupported(format!(
                    "an operation that takes over {most} instructions"
                )));
            }
            let value = Value::new(next);
            if !is_common(self.b.func, self.shapes.cx, value) && !self.b.func.is_constant(value) {
                self.legalize(value)?;
            }
            next += 1;
        }
        Ok(())
    }

    fn legalize(&mut self, value: Value) -> Result<(), Cause> {
        let func = &*self.b.func;
        if func.block_of(value).is_none() {
            return if matches!(func.op(value), Op::Param(_)) {
                self.check_type(func.ty(value))
            } else {
                Ok(())
            };
        }
        // A pad's operands are lists of symbols, not values.
        let operands = func.operands(value).filter(|_| !func.op(value).is_pad());
        operands.chain([value]).try_for_each(|each| self.check_type(func.ty(each)))?;
        (self.b.position, self.b.location) = (Position::Before(value), func.location(value));
        match self.rewrite(value)? {
            Kept => {}
            Replaced(new) => self.b.func.replace(value, new),
            Removed => self.b.func.remove(value),
        }
        Ok(())
    }

    /// Refuses a type that no register can hold.
    fn check_type(&self, ty: Type) -> Result<(), Cause> {
        if is_word(ty) || is_sse_float(ty) || ty == Type::VOID {
            return Ok(());
        }
        let cx = self.shapes.cx;
        if ty.is_scalable() || (ty.is_aggregate() && !cx.has_fixed_size(ty)) {
            return Err(Cause::unsupported(format!("the type `{}`", cx.show(ty))));
        }
        // Counting takes time in proportion to the size, so that is looked at first.
        if (ty.is_aggregate() && cx.size_of(ty) > 64 * MAX_PARTS)
            || self.shapes.count(ty) > MAX_PARTS
        {
            return Err(Cause::unsupported(format!(
                "a value of type `{}`, which needs over {MAX_PARTS} registers,",
                cx.show(ty)
            )));
        }
        let is_supported = |leaf: Type| match leaf.scalar().kind() {
            TypeKind::Float(FloatKind::PpcFp128) | TypeKind::X86Amx | TypeKind::Target => false,
            TypeKind::Pointer(_)
                if cx.layout().pointer_bits(leaf.scalar()) != 64
                    || cx.layout().index_bits(leaf.scalar()) != 64 =>
            {
                false
            }
            _ => true,
        };
        match self.shapes.leaves(ty).into_iter().find(|leaf| !is_supported(leaf.0)) {
            Some((leaf, _)) => Err(Cause::unsupported(format!("the type `{}`", cx.show(leaf)))),
            None => Ok(()),
        }
    }

    fn rewrite(&mut self, inst: Value) -> Result<Outcome, Cause> {
        let func = &*self.b.func;
        let (op, ty) = (func.op(inst), func.ty(inst));
        let first = func.operands(inst).next().map_or(Type::VOID, |first| func.ty(first));
        let has_vectors =
            || func.operands(inst).chain([inst]).any(|value| func.ty(value).is_vector());
        Ok(match op {
            Op::Call(..) => self.inline_library_call(inst),
            Op::Invoke(_)
            | Op::CallBr(_)
            | Op::Phi
            | Op::Freeze
            | Op::ExtractValue
            | Op::InsertValue => Kept,
            Op::Load(access) if ty.is_aggregate() || !ty.is_vector() => self.load(inst, access),
            Op::Store(access) if first.is_aggregate() || !first.is_vector() => {
                self.store(inst, access)
            }
            Op::Select if !ty.is_vector() && !self.shapes.is_single(ty) => {
                Replaced(self.select_members(inst))
            }
            Op::Intrinsic(Intrinsic::Other, ..) => self.named_intrinsic(inst)?,
            _ if has_vectors() => self.vector(inst)?,
            Op::Gep(element) => self.pointer_sum(inst, element)?,
            Op::Alloca { element, align, .. } => self.alloca(inst, element, align)?,
            Op::AtomicRmw(op, access) => self.atomic_update(inst, op, access),
            Op::CmpXchg { .. } => self.compare_exchange(inst),
            Op::VaArg => Replaced(self.next_argument(inst)?),
            Op::Switch if is_wide(first) => self.wide_switch(inst),
            Op::ICmp(predicate) if is_wide(first) => self.wide_compare(inst, predicate),
            Op::FCmp(predicate @ (FloatPredicate::True | FloatPredicate::False)) => {
                Replaced(self.int(Type::I1, (predicate == FloatPredicate::True).into()))
            }
            Op::FCmp(predicate) => self.float_compare(inst, predicate),
            Op::Binary(op) if op.is_float() => self.float_binary(inst, op),
            Op::Binary(BinOp::Mul) if width(ty) > MAX_PRODUCT_BITS => {
                return Err(Cause::unsupported(format!(
                    "multiplication at over {MAX_PRODUCT_BITS} bits"
                )));
            }
            Op::Binary(op) => self.wide_binary(inst, op),
            Op::FNeg => self.float_sign(inst, None),
            Op::Cast(op) if ty.is_float() || first.is_float() => self.float_cast(inst, op),
            Op::Cast(op) if is_wide(ty) || is_wide(first) => Replaced(self.wide_cast(inst, op)),
            Op::Intrinsic(which, ..) => self.intrinsic(inst, which)?,
            _ => Kept,
        })
    }

    /// `select` of an aggregate or of a scalar of several parts.
    fn select_members(&mut self, inst: Value) -> Value {
        let (ty, [condition, if_true, if_false]) = (self.ty(inst), self.b.func.unpack(inst));
        self.assemble(ty, |this, index| {
            let (if_true, if_false) = (this.member(if_true, index), this.member(if_false, index));
            this.b.select(condition, if_true, if_false)
        })
    }

    fn intrinsic(&mut self, inst: Value, which: Intrinsic) -> Result<Outcome, Cause> {
        use Intrinsic::*;
        let (ty, args) = (self.ty(inst), self.args(inst));
        Ok(match which {
            Expect | ExpectWithProbability | LaunderInvariantGroup | StripInvariantGroup => {
                Replaced(args[0])
            }
            IsConstant => {
                let is_number = self
                    .b
                    .func
                    .as_constant(args[0])
                    .is_some_and(|c| self.shapes.cx.as_bits(c).is_some());
                Replaced(self.int(ty, is_number.into()))
            }
            ObjectSize => {
                let size = gepard_analysis::ObjectSize::of(self.b.func, self.b.cx, args[0]);
                Replaced(Query::of(self.b.func, inst).bounded_answer(
                    self.b.func,
                    self.b.cx,
                    size.as_ref(),
                ))
            }
            InvariantStart => Replaced(self.b.func.poison(ty)),
            PtrMask => {
                let address = self.b.cast(CastOp::PtrToInt, args[0], Type::I64);
                let masked = self.op(BinOp::And, address, args[1]);
                Replaced(self.b.cast(CastOp::IntToPtr, masked, ty))
            }
            LoadRelative => {
                let entry = self.advance(args[0], args[1]);
                let distance = self.b.load(Type::I32, entry, gepard_ir::Align::ONE);
                Replaced(self.advance(args[0], distance))
            }
            Trap | UbsanTrap | DebugTrap => self.trap(inst, which),
            MemCpy | MemCpyInline | MemMove | MemSet | MemSetInline => {
                self.block_operation(inst, which)?
            }
            _ if which as u8 <= UShlSat as u8 => self.integer_intrinsic(inst, which),
            _ if which as u8 <= ModF as u8 => self.float_intrinsic(inst, which),
            _ => Kept,
        })
    }

    /// The instructions that used `inst` before legalization.
    fn users(&mut self, inst: Value) -> &[Value] {
        self.uses.get_or_insert_with(|| Uses::new(self.b.func)).users(inst)
    }
}
