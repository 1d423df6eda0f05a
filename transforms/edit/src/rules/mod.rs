//! Peephole rules, and the [`Rewriter`] that applies them: constant folding and the like of LLVM's
//! `InstSimplify` and `InstCombine`, one instruction at a time.
//!
//! A rule is a function that takes the current instruction, already taken apart by one of the
//! [`matchers`]. It returns `None` if it does not apply, and otherwise the value to use instead: an
//! old one, a new one, or the instruction itself after [`Rewriter::becomes`] has changed it in
//! place. Each module opens with a function that lists its rules in the order they are tried.
//!
//! Rules know no use counts, so none leaves more instructions on the path to its result than it
//! found. All move towards one canonical form: constants on the right, strict comparisons with
//! constants, `add` for `sub` of a constant, shifts for powers of two, and one index per
//! `getelementptr`, constant ones counting bytes.
//!
//! Cost: bounded for each instruction, by [`MAX_DEPTH`] and [`MAX_STEPS`].
//! Gives up on: phis, terminators and memory that is not constant. Most rules that read a constant
//! also give up on vectors and on integers of over 64 bits.

/// Tries each rule on `$matched` in order, and returns from the enclosing function with the result
/// of the first that applies. The exhaustive test learns from it which rules have fired.
macro_rules! try_rules {
    ($rewriter:expr, $matched:expr, [$($rule:path),+ $(,)?]) => {{
        let matched = $matched;
        $(
            let result = $rule($rewriter, matched);
            #[cfg(test)]
            crate::rules::exhaustive::record(
                concat!(module_path!(), "::", stringify!($rule)),
                result,
            );
            if result.is_some() {
                return result;
            }
        )+
    }};
}

mod address;
mod aggregate;
mod arithmetic;
mod binary;
mod bitwise;
mod cast;
mod compare;
#[cfg(test)]
mod exhaustive;
mod float;
mod intrinsic;
mod matchers;
mod select;
mod shift;

use cranelift_entity::packed_option::ReservedValue;
use gepard_analysis::DomTree;
use gepard_ir::{
    BinOp, Builder, CastOp, Constant, Context, Flags, Function, IntPredicate, Intrinsic, Op, Type,
    Value, fold,
};
use smallvec::SmallVec;

use crate::{Changed, Numbering};

/// How many levels deep the instructions that rules emit are simplified in turn. It bounds the
/// recursion; an instruction emitted below that is left as it is.
const MAX_DEPTH: u32 = 4;
/// How many times in a row one instruction may change in place. It guarantees an end even if two
/// rules undo each other.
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
    /// How many newly emitted instructions are being simplified, one within another.
    depth: u32,
    numbering: Option<(&'a mut Numbering, &'a DomTree)>,
}

impl<'a> Rewriter<'a> {
    /// A rewriter for [`Self::simplify`]. It has no position to [`emit`](Self::emit) at.
    #[inline]
    pub fn new(func: &'a mut Function, cx: &'a Context) -> Self {
        Self::before(func, cx, Value::reserved_value())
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

    /// The instruction before which new ones go.
    #[inline]
    pub fn position(&self) -> Value {
        self.current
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

    /// An intrinsic whose result has the type of its first argument, simplified.
    pub fn intrinsic(&mut self, intrinsic: Intrinsic, args: &[Value]) -> Value {
        let ty = self.func.ty(args[0]);
        let call = self.builder().intrinsic(intrinsic, ty, args);
        self.simplify_new(call)
    }

    /// The low bits of `value`; for a type of over 64 bits, `value` sign-extended.
    #[inline]
    pub fn int(&mut self, ty: Type, value: u64) -> Value {
        self.func.constant(self.cx.int(ty, value as i64))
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

    /// Simplifies an instruction that has just been emitted, and so has no users yet.
    fn simplify_new(&mut self, inst: Value) -> Value {
        if self.depth == MAX_DEPTH {
            return inst;
        }
        self.depth += 1;
        let replacement = self.find_replacement(inst);
        self.depth -= 1;
        let Some(replacement) = replacement else { return inst };
        self.func.remove(inst);
        replacement
    }

    /// Another value that can stand for `inst`. Even if there is none, `inst` may have changed.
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

    /// Folds and applies rules until nothing changes, and then tries value numbering.
    fn rewrite_current(&mut self) -> Option<Value> {
        let inst = self.current;
        for _ in 0..MAX_STEPS {
            if let Some(constant) = self.fold_current() {
                return Some(self.func.constant(constant));
            }
            match self.apply_rules() {
                Some(value) if value == inst => self.changed.bump(),
                Some(value) => return Some(value),
                None => break,
            }
        }
        self.equal_above(inst)
    }

    /// The result of the current instruction, if all its operands are constants.
    #[inline]
    fn fold_current(&self) -> Option<Constant> {
        let func = &*self.func;
        let inst = self.current;
        if !func.operands(inst).all(|operand| func.is_constant(operand)) {
            return None;
        }
        let operands: SmallVec<[Constant; 4]> =
            func.operands(inst).filter_map(|operand| func.as_constant(operand)).collect();
        self.fold_with(inst, &operands)
    }

    /// What `inst` would compute from these operands.
    #[inline]
    fn fold_with(&self, inst: Value, operands: &[Constant]) -> Option<Constant> {
        let func = &*self.func;
        fold::fold_in(func, self.cx, func.op(inst), func.ty(inst), func.flags(inst), operands)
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
            Op::Binary(op) => binary::simplify(self, self.as_binary(inst, op)?),
            Op::FCmp(predicate) => float::simplify_comparison(self, predicate),
            Op::FNeg => float::simplify_negation(self),
            Op::Select => select::simplify(self, self.as_select(inst)?),
            Op::Freeze => select::simplify_freeze(self),
            op @ (Op::ExtractValue | Op::InsertValue | Op::ExtractElement | Op::InsertElement) => {
                aggregate::simplify(self, op)
            }
            Op::Intrinsic(intrinsic, ..) => intrinsic::simplify(self, intrinsic),
            _ => None,
        }
    }
}

/// What rules build their results with.
impl Rewriter<'_> {
    /// The type of the current instruction.
    #[inline]
    fn ty(&self) -> Type {
        self.func.ty(self.current)
    }

    /// The flags of the current instruction.
    #[inline]
    fn flags(&self) -> Flags {
        self.func.flags(self.current)
    }

    /// Turns the current instruction into another of the same type, and returns it.
    fn becomes(&mut self, op: Op, flags: Flags, operands: &[Value]) -> Value {
        self.func.rewrite(self.current, op, flags, operands);
        self.current
    }

    fn becomes_binary(&mut self, op: BinOp, flags: Flags, x: Value, y: Value) -> Value {
        self.becomes(Op::Binary(op), flags, &[x, y])
    }

    fn becomes_binary_const(&mut self, op: BinOp, flags: Flags, x: Value, c: u64) -> Value {
        let c = self.int(self.func.ty(x), c);
        self.becomes_binary(op, flags, x, c)
    }

    fn becomes_compare(&mut self, predicate: IntPredicate, x: Value, y: Value) -> Value {
        self.becomes(Op::ICmp(predicate), Flags::NONE, &[x, y])
    }

    fn becomes_compare_const(&mut self, predicate: IntPredicate, x: Value, c: u64) -> Value {
        let c = self.int(self.func.ty(x), c);
        self.becomes_compare(predicate, x, c)
    }

    fn becomes_cast(&mut self, op: CastOp, x: Value) -> Value {
        self.becomes(Op::Cast(op), Flags::NONE, &[x])
    }

    fn becomes_select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.becomes(Op::Select, Flags::NONE, &[condition, if_true, if_false])
    }
}
