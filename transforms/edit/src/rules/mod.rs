//! Peephole rules, and the [`Rewriter`] that applies them.
//!
//! A rule is a function that returns the value to use in place of the current instruction: an old
//! one, a new one, or the instruction itself after [`Rewriter::becomes`]. Rules know no use counts,
//! so none leaves more instructions on the path to its result than it found. All move in one
//! direction, and the depth of their calls is capped.
//!
//! The form that they move towards: constants on the right, strict comparisons with constants,
//! `add` for `sub` of a constant, shifts for powers of two, and one index per `getelementptr`,
//! constant ones counting bytes.

/// Tries rules in order. Tests learn from it which rules exist and which have fired.
macro_rules! first_of {
    ($rewriter:expr, $pattern:expr; $($rule:ident),+ $(,)?) => {{
        let pattern = $pattern;
        None$(.or_else(|| {
            let result = $rule($rewriter, pattern);
            #[cfg(test)]
            crate::rules::exhaustive::note(concat!(module_path!(), "::", stringify!($rule)), result.is_some());
            result
        }))+
    }};
}

mod address;
mod aggregate;
mod arithmetic;
mod bitwise;
mod cast;
mod compare;
#[cfg(test)]
mod exhaustive;
mod float;
mod intrinsic;
mod select;
mod shift;

use gepard_analysis::{DomTree, KnownBits, known_bits, mask, sign_extend};
use gepard_ir::{
    BinOp, Builder, CastOp, ConstKind, Constant, Context, Flags, Function, IntPredicate, Intrinsic,
    Op, Type, Value, fold,
};
use smallvec::SmallVec;

use crate::{Changed, Numbering};

/// How deeply the instructions that rules build are simplified in turn.
const MAX_DEPTH: u32 = 4;
/// How often one instruction may change in place.
const MAX_STEPS: u32 = 8;

/// Simplifies instructions one at a time. It works best if operands are simplified before their
/// users.
pub struct Rewriter<'a> {
    /// The function being edited.
    pub func: &'a mut Function,
    /// Its module's context.
    pub cx: &'a Context,
    /// How many rewrites there have been.
    pub changed: Changed,
    /// The instruction being simplified, before which new ones go.
    current: Value,
    depth: u32,
    numbering: Option<(&'a mut Numbering, &'a DomTree)>,
}

/// A binary operation taken apart.
#[derive(Clone, Copy)]
struct Binary {
    op: BinOp,
    flags: Flags,
    ty: Type,
    x: Value,
    y: Value,
}

/// A binary operation on a scalar integer of up to 64 bits and a constant.
#[derive(Clone, Copy)]
struct WithConstant {
    op: BinOp,
    flags: Flags,
    ty: Type,
    bits: u32,
    x: Value,
    c: u64,
}

/// An integer comparison taken apart.
#[derive(Clone, Copy)]
struct Compare {
    predicate: IntPredicate,
    x: Value,
    y: Value,
}

impl<'a> Rewriter<'a> {
    /// A rewriter for [`Self::simplify`]. It has no position to [`emit`](Self::emit) at.
    #[inline]
    pub fn new(func: &'a mut Function, cx: &'a Context) -> Self {
        Self::before(func, cx, cranelift_entity::packed_option::ReservedValue::reserved_value())
    }

    /// A rewriter that emits before `inst`.
    #[inline]
    pub fn before(func: &'a mut Function, cx: &'a Context, inst: Value) -> Self {
        Self { func, cx, changed: Changed::NO, current: inst, depth: 0, numbering: None }
    }

    /// Also replaces computations by equal ones above them. Instructions must then come in the
    /// preorder of `dom`.
    #[must_use]
    pub fn with_numbering(self, numbering: &'a mut Numbering, dom: &'a DomTree) -> Self {
        Self { numbering: Some((numbering, dom)), ..self }
    }

    /// Makes new instructions go before `inst`.
    #[inline]
    pub fn move_to(&mut self, inst: Value) {
        self.current = inst;
    }

    /// Brings an instruction of a reachable block into canonical form. The block need not be
    /// finished.
    ///
    /// If another value can stand for it, that value replaces it and is returned. Phis and
    /// terminators stay as they are.
    #[inline]
    pub fn simplify(&mut self, inst: Value) -> Option<Value> {
        let replacement = self.find_replacement(inst)?;
        self.replace(inst, replacement);
        Some(replacement)
    }

    /// The value of an operation, which is added only if no simpler value will do.
    pub fn emit(&mut self, op: Op, ty: Type, flags: Flags, operands: &[Value]) -> Value {
        let inst = self.builder().inst(op, ty, flags, operands);
        self.simplify_new(inst)
    }

    /// A builder at the current position, which simplifies nothing.
    #[inline]
    pub fn builder(&mut self) -> Builder<'_> {
        Builder::before(self.func, self.cx, self.current)
    }

    /// A binary operation, simplified.
    pub fn binary(&mut self, op: BinOp, flags: Flags, x: Value, y: Value) -> Value {
        self.emit(Op::Binary(op), self.func.ty(x), flags, &[x, y])
    }

    /// An `icmp`, simplified.
    pub fn icmp(&mut self, predicate: IntPredicate, x: Value, y: Value) -> Value {
        self.emit(Op::ICmp(predicate), self.func.ty(x).comparison(), Flags::NONE, &[x, y])
    }

    /// A conversion, simplified; `value` itself if it has type `to`.
    pub fn cast(&mut self, op: CastOp, value: Value, to: Type) -> Value {
        if self.func.ty(value) == to {
            value
        } else {
            self.emit(Op::Cast(op), to, Flags::NONE, &[value])
        }
    }

    /// A `select`, simplified.
    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.emit(Op::Select, self.func.ty(if_true), Flags::NONE, &[condition, if_true, if_false])
    }

    /// The complement of an integer, simplified.
    pub fn not(&mut self, value: Value) -> Value {
        let ones = self.int(self.func.ty(value), u64::MAX);
        self.binary(BinOp::Xor, Flags::NONE, value, ones)
    }

    /// The value that `value` is the complement of.
    #[inline]
    pub fn as_not(&self, value: Value) -> Option<Value> {
        self.as_with_constant(value, BinOp::Xor)
            .filter(|not| not.c == mask(not.bits))
            .map(|not| not.x)
    }

    fn simplify_new(&mut self, inst: Value) -> Value {
        self.depth += 1;
        let replacement = if self.depth <= MAX_DEPTH { self.find_replacement(inst) } else { None };
        self.depth -= 1;
        replacement.inspect(|_| self.func.remove(inst)).unwrap_or(inst)
    }

    #[inline]
    fn find_replacement(&mut self, inst: Value) -> Option<Value> {
        match self.func.op(inst) {
            Op::Load(access) if !access.volatile => {
                let address = self.func.as_constant(self.func.operand(inst, 0))?;
                Some(self.func.constant(fold::load(self.cx, address, self.func.ty(inst))?))
            }
            op if op.is_computation() => {
                let outer = std::mem::replace(&mut self.current, inst);
                let replacement = self.rewrite_current();
                self.current = outer;
                replacement
            }
            _ => None,
        }
    }

    fn rewrite_current(&mut self) -> Option<Value> {
        let inst = self.current;
        for _ in 0..MAX_STEPS {
            match self.fold_current().or_else(|| self.apply_rules()) {
                Some(value) if value == inst => self.changed.bump(),
                Some(value) => return Some(value),
                None => break,
            }
        }
        self.equal_above(inst)
    }

    /// With numbering, an earlier instruction that equals `inst`, whose result must depend on
    /// nothing but its operands.
    #[inline]
    pub fn equal_above(&mut self, inst: Value) -> Option<Value> {
        let (numbering, dom) = self.numbering.as_mut()?;
        numbering.find_or_add(self.func, dom, inst)
    }

    /// Replaces and removes an instruction, and counts that.
    #[inline]
    pub fn replace(&mut self, inst: Value, replacement: Value) {
        self.func.replace(inst, replacement);
        self.changed.bump();
    }

    /// Removes an instruction without a result, and counts that.
    #[inline]
    pub fn remove(&mut self, inst: Value) {
        self.func.remove(inst);
        self.changed.bump();
    }

    #[inline]
    fn fold_current(&mut self) -> Option<Value> {
        let (func, inst) = (&*self.func, self.current);
        if !func.operands(inst).all(|operand| func.is_constant(operand)) {
            return None;
        }
        let operands: SmallVec<[Constant; 4]> =
            func.operands(inst).filter_map(|x| func.as_constant(x)).collect();
        let folded = fold::fold_in(
            func,
            self.cx,
            func.op(inst),
            func.ty(inst),
            func.flags(inst),
            &operands,
        )?;
        Some(self.func.constant(folded))
    }

    fn apply_rules(&mut self) -> Option<Value> {
        let inst = self.current;
        match self.func.op(inst) {
            Op::Gep(element) => address::simplify(self, element),
            Op::ICmp(_) => compare::simplify(self, self.as_compare(inst)?),
            Op::Cast(op) => cast::simplify(self, op),
            Op::Binary(op) if op.is_float() => {
                float::simplify_binary(self, self.as_binary(inst, op)?)
            }
            Op::Binary(op) => arithmetic::simplify(self, self.as_binary(inst, op)?),
            Op::FCmp(predicate) => float::simplify_comparison(self, predicate),
            Op::FNeg => float::simplify_negation(self),
            Op::Select => select::simplify(self),
            Op::Freeze => select::simplify_freeze(self),
            Op::ExtractValue => aggregate::simplify_extract_value(self),
            Op::InsertValue => aggregate::simplify_insert_value(self),
            Op::InsertElement => aggregate::simplify_insert_lane(self),
            Op::ExtractElement => aggregate::simplify_extract_lane(self),
            Op::Intrinsic(intrinsic, ..) => intrinsic::simplify(self, intrinsic),
            _ => None,
        }
    }

    /// Turns the current instruction into another of the same type.
    fn becomes(&mut self, op: Op, flags: Flags, operands: &[Value]) -> Option<Value> {
        self.func.rewrite(self.current, op, flags, operands);
        Some(self.current)
    }

    fn becomes_with_constant(
        &mut self,
        op: BinOp,
        flags: Flags,
        x: Value,
        c: u64,
    ) -> Option<Value> {
        let c = self.int(self.func.ty(x), c);
        self.becomes(Op::Binary(op), flags, &[x, c])
    }

    fn becomes_compare(&mut self, predicate: IntPredicate, x: Value, y: Value) -> Option<Value> {
        self.becomes(Op::ICmp(predicate), Flags::NONE, &[x, y])
    }

    fn becomes_compare_with(&mut self, predicate: IntPredicate, x: Value, c: u64) -> Option<Value> {
        let c = self.int(self.func.ty(x), c);
        self.becomes_compare(predicate, x, c)
    }

    /// An intrinsic whose result has the type of its first argument, simplified.
    pub fn intrinsic(&mut self, intrinsic: Intrinsic, args: &[Value]) -> Value {
        let ty = self.func.ty(args[0]);
        let call = self.builder().intrinsic(intrinsic, ty, args);
        self.simplify_new(call)
    }

    /// The type of the current instruction.
    #[inline]
    fn ty(&self) -> Type {
        self.func.ty(self.current)
    }

    /// The low bits of `value`; for a type of over 64 bits, `value` sign-extended.
    #[inline]
    pub fn int(&mut self, ty: Type, value: u64) -> Value {
        self.func.constant(self.cx.int(ty, value as i64))
    }

    /// `true` or `false`, in every lane of the current instruction's type.
    fn truth(&mut self, value: bool) -> Option<Value> {
        Some(self.int(self.ty(), value.into()))
    }

    #[inline]
    fn is_zero(&self, value: Value) -> bool {
        self.func.as_constant(value).is_some_and(|constant| self.cx.is_zero(constant))
    }

    #[inline]
    fn is_poison(&self, value: Value) -> bool {
        self.func.op(value) == Op::Const(ConstKind::Poison)
    }

    fn known_bits(&self, value: Value) -> Option<KnownBits> {
        known_bits(self.func, self.cx, value)
    }

    #[inline]
    fn as_binary(&self, value: Value, op: BinOp) -> Option<Binary> {
        matches!(self.func.op(value), Op::Binary(found) if found == op).then(|| {
            let [x, y] = self.func.unpack(value);
            Binary { op, flags: self.func.flags(value), ty: self.func.ty(value), x, y }
        })
    }

    #[inline]
    fn as_with_constant(&self, value: Value, op: BinOp) -> Option<WithConstant> {
        self.with_constant(self.as_binary(value, op)?)
    }

    #[inline]
    fn with_constant(&self, Binary { op, flags, ty, x, y }: Binary) -> Option<WithConstant> {
        Some(WithConstant { op, flags, ty, x, c: self.func.as_int(y)?, bits: ty.int_bits()? })
    }

    /// A shift by a constant that is less than the width.
    #[inline]
    fn as_shift(&self, value: Value, op: BinOp) -> Option<WithConstant> {
        self.as_with_constant(value, op).filter(|shift| shift.c < shift.bits.into())
    }

    #[inline]
    fn as_compare(&self, value: Value) -> Option<Compare> {
        let Op::ICmp(predicate) = self.func.op(value) else { return None };
        let [x, y] = self.func.unpack(value);
        Some(Compare { predicate, x, y })
    }

    /// The operand of a conversion of this kind.
    #[inline]
    fn as_cast(&self, value: Value, op: CastOp) -> Option<Value> {
        matches!(self.func.op(value), Op::Cast(found) if found == op)
            .then(|| self.func.operand(value, 0))
    }

    /// The kind and operand of a `zext` or `sext`.
    #[inline]
    fn as_extension(&self, value: Value) -> Option<(CastOp, Value)> {
        let Op::Cast(op @ (CastOp::ZExt | CastOp::SExt)) = self.func.op(value) else { return None };
        Some((op, self.func.operand(value, 0)))
    }
}

impl Binary {
    /// The operands in both orders.
    fn orders(self) -> [(Value, Value); 2] {
        [(self.x, self.y), (self.y, self.x)]
    }

    /// The operand beside `value`.
    fn other(self, value: Value) -> Option<Value> {
        self.orders().into_iter().find(|order| order.0 == value).map(|order| order.1)
    }
}

/// `flag` if `condition` holds.
#[inline]
fn flag_if(condition: bool, flag: Flags) -> Flags {
    if condition { flag } else { Flags::NONE }
}
