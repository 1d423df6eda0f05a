//! Finds arithmetic on numbers of several words, and makes each word's step a *link*: a call of
//! `uadd.with.overflow` or `usub.with.overflow` whose third argument is an `i1` to add or subtract
//! too. That is LLVM's `UADDO_CARRY`. Selection makes it `adc` or `sbb`, and keeps the carry from
//! one link to the next in the flags.
//!
//! | Source | Spelling | File |
//! |---|---|---|
//! | `_addcarry_u64` | `llvm.x86.addcarry.64` | here |
//! | `__builtin_addc`, `carrying_add` | two additions, of which either may overflow | `two_steps` |
//! | `(u128)a + b + carry` | a sum of 128 bits, whose upper word is the carry | `double_width` |
//! | the last word | `a + b + carry` | `last_word` |
//!
//! This runs before the sweep, which would take the sums of 128 bits apart. Cost: a scan of the
//! values, and a few walks over a function that has a carry. Gives up on: a carry that is not known
//! to be 0 or 1.

mod bits;
mod double_width;
mod last_word;
mod state;
mod two_steps;

use gepard_ir::{BinOp, CastOp, EntityRef, Function, IntPredicate, Intrinsic, Op, Type, Value};
use rustc_hash::FxHashMap;

use self::bits::Carry;
use self::state::{CarryChains, Link};
use super::legalizer::Legalizer;
use super::vector::remove_dead_code;

impl Legalizer<'_> {
    pub(super) fn combine_carry_chains(&mut self) {
        let func = self.func();
        let mut values = (0..func.value_bound()).map(Value::new);
        if !self.options.optimize || !values.any(|value| may_hold_carry(func, value)) {
            return;
        }
        CarryChains::new(self).run();
    }

    /// A call of `llvm.x86.addcarry` or `llvm.x86.subborrow` as a link, whose carry is whether the
    /// first argument is not zero. `None` if it is any other call, or is declared falsely.
    pub(super) fn x86_carry_intrinsic(&mut self, call: Value) -> Option<Value> {
        CarryChains::new(self).x86_intrinsic(call)
    }
}

/// Whether `value` is of a kind that every chain has.
#[inline]
fn may_hold_carry(func: &Function, value: Value) -> bool {
    match func.op(value) {
        Op::Cast(CastOp::ZExt) if func.ty(value) == Type::I128 => true,
        Op::Cast(CastOp::ZExt) => {
            let source = func.operand(value, 0);
            func.ty(source) == Type::I1
                && match func.op(source) {
                    Op::ICmp(predicate) => {
                        matches!(predicate, IntPredicate::Ult | IntPredicate::Ugt)
                    }
                    _ => true,
                }
        }
        Op::Intrinsic(Intrinsic::Other, ..) => func.ty(value).is_struct(),
        _ => false,
    }
}

impl<'l, 'a> CarryChains<'l, 'a> {
    fn new(legalizer: &'l mut Legalizer<'a>) -> Self {
        Self { legalizer, wide_sums: FxHashMap::default(), superseded: FxHashMap::default() }
    }

    fn run(&mut self) {
        let insts: Vec<Value> = self.func().all_insts().collect();
        let mut has_links = false;
        let mut may_have_last_word = false;
        for &inst in &insts {
            // An earlier link may have replaced it.
            if self.func().block_of(inst).is_none() {
                continue;
            }
            if let Some(replacement) = self.rewrite(inst) {
                self.legalizer.b.func.replace(inst, replacement);
                has_links = true;
            } else {
                may_have_last_word |= self.adds_flag(inst);
            }
        }
        if has_links {
            self.forward_superseded_results(&insts);
            remove_dead_code(self.legalizer.b.func);
        }
        if may_have_last_word {
            self.link_last_words();
            remove_dead_code(self.legalizer.b.func);
        }
    }

    fn rewrite(&mut self, inst: Value) -> Option<Value> {
        let func = self.func();
        match func.op(inst) {
            Op::Binary(op @ (BinOp::Add | BinOp::Sub)) if func.ty(inst) == Type::I128 => {
                self.double_width_sum(inst, op)
            }
            // At most one of two steps overflows, so these all give the same.
            Op::Binary(BinOp::Or | BinOp::Xor | BinOp::Add) => {
                let [first, second] = func.unpack(inst);
                self.either_overflows(inst, [first, second])
            }
            Op::Select if func.ty(inst) == Type::I1 => {
                let [first, if_true, second] = func.unpack(inst);
                if func.as_int(if_true) != Some(1) {
                    return None;
                }
                self.either_overflows(inst, [first, second])
            }
            Op::ICmp(IntPredicate::Eq | IntPredicate::Ne) => self.test_of_carry(inst),
            Op::Intrinsic(Intrinsic::Other, ..) => self.x86_intrinsic(inst),
            // The next link must see through the pair that replaced an intrinsic.
            Op::ExtractValue if func.operand_count(inst) == 2 => {
                let [pair, index] = func.unpack(inst);
                if pair < self.legalizer.first_added || func.op(pair) != Op::InsertValue {
                    return None;
                }
                let index = func.as_int(index)? as u32;
                self.legalizer.insert_before(inst);
                Some(self.legalizer.member(pair, index))
            }
            _ => None,
        }
    }

    /// A comparison of a link's extended carry with zero as that carry or its complement, which a
    /// branch or `select` can read from the flags.
    fn test_of_carry(&mut self, inst: Value) -> Option<Value> {
        let [number, zero] = self.func().unpack(inst);
        if self.as_number(zero) != Some(0) {
            return None;
        }
        let Some(Carry::Bit(bit)) = self.as_carry(number) else { return None };
        if bit < self.legalizer.first_added {
            return None;
        }
        if self.func().op(inst) == Op::ICmp(IntPredicate::Ne) {
            return Some(bit);
        }
        self.legalizer.insert_before(inst);
        Some(self.legalizer.binary_imm(BinOp::Xor, bit, -1))
    }

    fn x86_intrinsic(&mut self, call: Value) -> Option<Value> {
        let cx = self.legalizer.cx();
        let callee = self.func().as_global(self.func().operand(call, 0))?;
        let (op, word) = match &*cx.display_name(callee) {
            "llvm.x86.addcarry.32" => (BinOp::Add, Type::I32),
            "llvm.x86.addcarry.64" => (BinOp::Add, Type::I64),
            "llvm.x86.subborrow.32" => (BinOp::Sub, Type::I32),
            "llvm.x86.subborrow.64" => (BinOp::Sub, Type::I64),
            _ => return None,
        };
        let [byte, a, b] = self.legalizer.args(call)[..] else { return None };
        let pair = self.func().ty(call);
        let has_results =
            cx.struct_body(pair).is_some_and(|body| body.fields[..] == [Type::I8, word]);
        if !has_results || [byte, a, b].map(|arg| self.func().ty(arg)) != [Type::I8, word, word] {
            return None;
        }

        self.legalizer.insert_before(call);
        let carry = match self.as_carry(byte) {
            Some(carry) => self.carry_bit(carry),
            None => self.legalizer.icmp_imm(IntPredicate::Ne, byte, 0),
        };
        let Link { result, carry } = self.link(op, a, b, carry);
        let carry = self.legalizer.zext_or_trunc(carry, Type::I8);
        Some(self.legalizer.join(pair, &[carry, result]))
    }

    fn func(&self) -> &Function {
        self.legalizer.func()
    }

    /// Adds the link for `a + b + carry` or `a - b - carry`.
    fn link(&mut self, op: BinOp, a: Value, b: Value, carry: Value) -> Link {
        let legalizer = &mut *self.legalizer;
        let pair = legalizer.cx().struct_type(&[legalizer.ty(a), Type::I1]);
        let call = legalizer.intrinsic(overflow_intrinsic(op), pair, &[a, b, carry]);
        Link { result: legalizer.member(call, 0), carry: legalizer.member(call, 1) }
    }

    /// The operands of `value` if it is an `op`.
    fn as_binary(&self, value: Value, op: BinOp) -> Option<[Value; 2]> {
        (self.func().op(value) == Op::Binary(op)).then(|| self.func().unpack(value))
    }

    /// The call whose result with this `index` is `value`, if it is the overflow intrinsic for `op`.
    fn as_checked_result(&self, value: Value, index: u64, op: BinOp) -> Option<Value> {
        let func = self.func();
        if func.op(value) != Op::ExtractValue || func.as_int(func.operand(value, 1)) != Some(index)
        {
            return None;
        }
        let call = func.operand(value, 0);
        matches!(func.op(call), Op::Intrinsic(which, ..) if which == overflow_intrinsic(op))
            .then_some(call)
    }
}

/// The intrinsic that reports the carry of `add` or the borrow of `sub`.
fn overflow_intrinsic(op: BinOp) -> Intrinsic {
    if op == BinOp::Add { Intrinsic::UAddOverflow } else { Intrinsic::USubOverflow }
}
