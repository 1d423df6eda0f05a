//! The last word of a chain, which takes a carry and gives none: `a + b + carry`, or `a + carry`.

use gepard_ir::{BinOp, EntityRef, IntPredicate, Op, Type, Value};

use super::bits::Carry;
use super::state::CarryChains;

impl CarryChains<'_, '_> {
    /// Whether `inst` adds or subtracts a bit that can be had in the carry flag.
    pub(super) fn adds_flag(&self, inst: Value) -> bool {
        let is_flag = |term| self.as_carry(term).is_some_and(|carry| self.is_flag(carry, inst));
        self.word_operation(inst).is_some() && self.func().operands(inst).any(is_flag)
    }

    /// Goes from the last instruction to the first, so that a sum of three terms wins over a part of
    /// it.
    pub(super) fn link_last_words(&mut self) {
        let func = self.func();
        let insts: Vec<Value> = func.all_insts().collect();
        let mut use_counts = vec![0u32; func.value_bound()];
        for &inst in &insts {
            for operand in func.operands(inst) {
                use_counts[operand.index()] += 1;
            }
        }
        for &inst in insts.iter().rev() {
            let Some(op) = self.word_operation(inst) else { continue };
            let Some(terms) = self.terms_of_last_word(inst, op, &use_counts) else { continue };
            if let Some(([a, b], carry)) = self.split_off_carry(op, terms)
                && self.is_flag(carry, inst)
                && !self.is_selected_well(carry, b)
            {
                self.legalizer.insert_before(inst);
                let carry = self.carry_bit(carry);
                let link = self.link(op, a, b, carry);
                self.legalizer.b.func.replace(inst, link.result);
            }
        }
    }

    /// `add` or `sub`, if `inst` is one on 32 or 64 bits.
    fn word_operation(&self, inst: Value) -> Option<BinOp> {
        match (self.func().op(inst), self.func().ty(inst)) {
            (Op::Binary(op @ (BinOp::Add | BinOp::Sub)), Type::I32 | Type::I64) => Some(op),
            _ => None,
        }
    }

    /// `inst` as `a op b op c`, if one of them is a carry. The last is zero if it has only two terms.
    fn terms_of_last_word(
        &mut self,
        inst: Value,
        op: BinOp,
        use_counts: &[u32],
    ) -> Option<[Value; 3]> {
        let func = self.func();
        let [left, right] = func.unpack(inst);
        let inner = |value: Value, op| {
            let operands = self.as_binary(value, op)?;
            let is_only_here =
                use_counts[value.index()] == 1 && func.block_of(value) == func.block_of(inst);
            is_only_here.then_some(operands)
        };
        let on_the_left = inner(left, op).map(|[a, b]| [a, b, right]);
        let on_the_right = inner(right, BinOp::Add).map(|[b, c]| [left, b, c]);
        let has_carry = |&terms: &[Value; 3]| {
            matches!(self.split_off_carry(op, terms), Some((_, Carry::Bit(_))))
        };
        if let Some(terms) = on_the_left.into_iter().chain(on_the_right).find(has_carry) {
            return Some(terms);
        }
        if !self.adds_flag(inst) {
            return None;
        }
        Some([left, right, self.legalizer.int(self.func().ty(inst), 0)])
    }

    /// Whether an instruction in the block of `user` leaves `carry` in the carry flag.
    fn is_flag(&self, carry: Carry, user: Value) -> bool {
        let Carry::Bit(bit) = carry else { return false };
        let func = self.func();
        let is_overflow = |op| self.as_checked_result(bit, 1, op).is_some();
        let is_comparison = matches!(func.op(bit), Op::ICmp(IntPredicate::Ult | IntPredicate::Ugt));
        func.block_of(bit) == func.block_of(user)
            && (is_comparison || is_overflow(BinOp::Add) || is_overflow(BinOp::Sub))
    }

    /// Whether the sum only counts a comparison, for which selection has more patterns.
    fn is_selected_well(&self, carry: Carry, second_term: Value) -> bool {
        let func = self.func();
        matches!(carry, Carry::Bit(bit) if matches!(func.op(bit), Op::ICmp(_)))
            && func.as_int(second_term) == Some(0)
    }
}
