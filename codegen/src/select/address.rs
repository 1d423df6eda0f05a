//! Address modes: `base + index * scale + displacement`, from chains of `getelementptr`.
//!
//! Constant offsets fold from anywhere. A variable index folds only within its block, since elsewhere it has usually
//! been hoisted on purpose; `sink-addresses` brings back those that were not.

use gepard_analysis::{Index, visit_gep};
use gepard_ir::fold::symbol_offset;
use gepard_ir::{BinOp, Flags, Intrinsic, Op, Type, Value};
use smallvec::SmallVec;

use super::Selection;
use crate::legalize::constants::{is_direct, is_near};
use crate::x86::{Access, Address, Anchor, Inst, Op as X86, Reg, Segment, Size};

/// How many `getelementptr` instructions fold into one address.
const MAX_STEPS: usize = 6;

/// A pointer taken apart, before any register is demanded.
struct Sum {
    base: Value,
    indices: SmallVec<[Index; 3]>,
    offset: i64,
}

fn is_scale(scale: i64) -> bool {
    matches!(scale, 1 | 2 | 4 | 8)
}

impl Selection<'_> {
    /// The operand for an access through `pointer`. This may emit arithmetic.
    #[inline]
    pub(super) fn address(&mut self, pointer: Value) -> Address {
        match self.survey[pointer].slot.expand() {
            Some(slot) => Address::slot(slot),
            None => self.computed_address(pointer),
        }
    }

    fn computed_address(&mut self, pointer: Value) -> Address {
        let mut sum = Sum { base: pointer, indices: SmallVec::new(), offset: 0 };
        self.fold_steps(&mut sum);
        if let Some(address) = self.thread_local_access(&sum) {
            return address;
        }
        let segment = match self.func.ty(pointer).address_space() {
            Some(256) => Segment::Gs,
            Some(257) => Segment::Fs,
            _ => Segment::None,
        };
        Address { segment, ..self.add_up(sum) }
    }

    /// An access at a constant offset into a thread-local variable goes through `fs` directly.
    fn thread_local_access(&mut self, sum: &Sum) -> Option<Address> {
        let Op::Intrinsic(Intrinsic::ThreadLocalAddress, ..) = self.func.op(sum.base) else { return None };
        let variable = self.func.as_global(self.func.operand(sum.base, 1));
        let variable = variable.filter(|_| sum.indices.is_empty() && is_near(sum.offset))?;
        Some(self.thread_relative(variable)?.offset(sum.offset as i32))
    }

    /// `getelementptr` as a value.
    pub(super) fn pointer_sum(&mut self, gep: Value) -> Reg {
        let mut sum = self.step(gep);
        self.fold_steps(&mut sum);
        let address = self.add_up(sum);
        self.address_value(address)
    }

    /// The number that `address` stands for.
    pub(super) fn address_value(&mut self, address: Address) -> Reg {
        let Address { base, index, shift, disp, .. } = address;
        match (base.is_register(), index != Reg::NONE) {
            (false, false) => self.fixed_address(address),
            (true, false) if disp == 0 => base,
            // The allocator makes a `lea` of these where that saves a copy.
            (true, false) => self.op_imm(X86::Add, Size::S64, base, disp),
            (true, true) if shift == 0 && disp == 0 => self.op_regs(X86::Add, Size::S64, base, index),
            _ => self.op(Inst::new(X86::Lea, Size::S64).mem(address)),
        }
    }

    #[inline]
    fn step(&self, gep: Value) -> Sum {
        let mut indices = SmallVec::new();
        let offset = visit_gep(self.func, self.cx, gep, |index| indices.push(index));
        Sum { base: self.func.operand(gep, 0), indices, offset: offset.expect("legalization expands the others") }
    }

    #[inline]
    fn fold_steps(&self, sum: &mut Sum) {
        for _ in 0..MAX_STEPS {
            if !matches!(self.func.op(sum.base), Op::Gep(_)) {
                return;
            }
            let step = self.step(sum.base);
            if !self.is_worth_folding(sum, &step) {
                return;
            }
            (sum.base, sum.offset) = (step.base, sum.offset.wrapping_add(step.offset));
            sum.indices.extend(step.indices);
        }
    }

    /// Whether to use the terms of `step` in place of its result, which is the base of `sum`.
    #[inline]
    fn is_worth_folding(&self, sum: &Sum, step: &Sum) -> bool {
        let (gep, base) = (&self.survey[sum.base], &self.survey[step.base]);
        if i32::try_from(sum.offset.wrapping_add(step.offset)).is_err() {
            return false;
        }
        if step.indices.is_empty() {
            // A pointer that is computed anyway replaces its base, which should then not be kept alive.
            let is_free = base.slot.is_some() || self.func.is_constant(step.base);
            return is_free || !gep.used_as_data || (base.uses > 1 && !matches!(self.func.op(step.base), Op::Phi));
        }
        let fits = sum.indices.is_empty() && matches!(step.indices[..], [only] if is_scale(only.scale));
        let is_free = fits && self.func.ty(step.indices[0].value) == Type::I64;
        self.func.block_of(sum.base) == Some(self.block) && (gep.uses == 1 || (is_free && !gep.used_as_data))
    }

    fn add_up(&mut self, mut sum: Sum) -> Address {
        if self.optimize {
            sum.indices.iter_mut().for_each(|index| sum.offset = self.peel(index, sum.offset));
        }
        let mut address = self.base_address(sum.base, sum.offset, !sum.indices.is_empty());
        // The last index is the outermost, which is most likely to fit a scale.
        sum.indices.sort_by_key(|index| is_scale(index.scale));
        for index in sum.indices {
            let (reg, shift) = self.scaled(index);
            if address.index != Reg::NONE {
                address = Address::new(self.address_value(Address { disp: 0, ..address }), address.disp);
            }
            address = address.indexed(reg, shift);
        }
        address
    }

    /// Moves additions and shifts of an index into `offset` and the scale, and returns the new offset.
    fn peel(&self, index: &mut Index, mut offset: i64) -> i64 {
        for _ in 0..2 {
            let Op::Binary(op) = self.func.op(index.value) else { break };
            let is_sum = op == BinOp::Add || self.func.flags(index.value).contains(Flags::DISJOINT);
            let is_local = self.func.block_of(index.value) == Some(self.block);
            let is_replaced = self.survey[index.value].uses == 1 || (is_sum && self.outlives_sum(index.value));
            let peeled = index.peel(self.func, 64).filter(|_| self.func.ty(index.value) == Type::I64);
            let Some((inner, bytes)) = peeled.filter(|_| is_local && is_replaced) else { break };
            let total = offset.wrapping_add(bytes);
            if !is_near(total) || (is_scale(index.scale) && !is_scale(inner.scale)) {
                break;
            }
            (*index, offset) = (inner, total);
        }
        offset
    }

    /// Whether the variable operand of `sum` is needed for other things, and `sum` is not the next value of a counter.
    fn outlives_sum(&self, sum: Value) -> bool {
        self.survey[self.func.operand(sum, 0)].uses > 1 && !self.survey[sum].feeds_phi
    }

    /// `base + offset`, in a form that leaves room for an index if one is to come.
    #[inline]
    fn base_address(&mut self, base: Value, offset: i64, indexed: bool) -> Address {
        let Ok(disp) = i32::try_from(offset) else {
            let (base, offset) = (self.reg(base), self.number_reg(offset));
            return Address::new(self.op_regs(X86::Add, Size::S64, base, offset), 0);
        };
        if let Some(slot) = self.survey[base].slot.expand().filter(|_| is_near(offset)) {
            return Address::slot(slot).offset(disp);
        }
        if let Some((id, start)) = self.func.as_constant(base).and_then(|base| symbol_offset(self.cx, base))
            && is_near(offset)
            && is_direct(self.cx, id)
        {
            let (anchor, disp) = (Anchor::Symbol(id.into(), Access::Direct), disp + start as i32);
            let base = if indexed { self.fixed_address(Address::new(anchor, 0)) } else { anchor.into() };
            return Address::new(base, disp);
        }
        Address::new(self.reg(base), disp)
    }

    /// A register and a shift that together give the bytes of `index`.
    fn scaled(&mut self, index: Index) -> (Reg, u8) {
        let reg =
            if index.unsigned { self.zero_extended(index.value) } else { self.sign_extended(index.value, Size::S64) };
        let shift = index.scale.trailing_zeros().min(3);
        match index.scale >> shift {
            1 => (reg, shift as u8),
            factor @ (3 | 5 | 9) => (self.multiply_by(Size::S64, reg, factor), shift as u8),
            _ => (self.multiply_by(Size::S64, reg, index.scale), 0),
        }
    }
}
