//! Address modes: `base + index * scale + displacement`, from chains of `getelementptr`.
//!
//! Constant offsets fold from anywhere. A variable index folds only within its block, since
//! elsewhere it has usually been hoisted on purpose; `sink-addresses` brings back those that were
//! not.

use gepard_analysis::{Index, visit_gep};
use gepard_ir::fold::symbol_offset;
use gepard_ir::{BinOp, Flags, Intrinsic, Op, Type, Value};
use smallvec::SmallVec;

use super::Selection;
use crate::x86::legalize::constants::{is_direct, is_near};
use crate::x86::{Access, Address, Inst, Op as X86, Reg, RelocTarget, Segment, Size};

/// How many `getelementptr` instructions fold into one address.
const MAX_STEPS: usize = 6;

/// A pointer taken apart, before any register is demanded.
struct Sum {
    base: Value,
    indices: SmallVec<[Index; 3]>,
    offset: i64,
}

/// `offset` as a displacement that leaves room to add the position of a part.
fn displacement(offset: i64) -> Option<i32> {
    (offset.unsigned_abs() < 1 << 30).then_some(offset as i32)
}

fn segment_of(pointer: Type) -> Segment {
    match pointer.address_space() {
        Some(256) => Segment::Gs,
        Some(257) => Segment::Fs,
        _ => Segment::None,
    }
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
        if sum.indices.is_empty()
            && self.func.ty(pointer) == Type::PTR
            && !matches!(self.func.op(sum.base), Op::Intrinsic(..))
        {
            return self.base_address(sum.base, sum.offset, false);
        }
        if let Some(address) = self.thread_local_access(&sum) {
            return address;
        }
        Address { segment: segment_of(self.func.ty(pointer)), ..self.add_up(sum) }
    }

    /// The operand for an access through `pointer` that needs at most one register, and shares it
    /// with its neighbours.
    pub(super) fn address_without_index(&mut self, pointer: Value) -> Address {
        let (mut base, mut offset, mut indices) = (pointer, 0i64, SmallVec::new());
        for _ in 0..MAX_STEPS {
            if !matches!(self.func.op(base), Op::Gep(_)) {
                break;
            }
            let total = offset.wrapping_add(self.step(base, &mut indices));
            if !indices.is_empty() || !is_near(total) {
                break;
            }
            (base, offset) = (self.func.operand(base, 0), total);
        }
        Address {
            segment: segment_of(self.func.ty(pointer)),
            ..self.base_address(base, offset, false)
        }
    }

    /// An access at a constant offset into a thread-local variable goes through `fs` directly.
    fn thread_local_access(&mut self, sum: &Sum) -> Option<Address> {
        let Op::Intrinsic(Intrinsic::ThreadLocalAddress, ..) = self.func.op(sum.base) else {
            return None;
        };
        if self
            .cx
            .function_attrs(self.func.symbol())
            .string(self.cx, "indirect-tls-seg-refs")
            .is_some()
        {
            return None;
        }
        let variable = self.func.as_global(self.func.operand(sum.base, 1));
        let variable = variable.filter(|_| sum.indices.is_empty() && is_near(sum.offset))?;
        Some(self.thread_relative(variable)?.offset(sum.offset as i32))
    }

    /// `getelementptr` as a value.
    pub(super) fn pointer_sum(&mut self, gep: Value) -> Reg {
        let mut sum = Sum { base: self.func.operand(gep, 0), indices: SmallVec::new(), offset: 0 };
        sum.offset = self.step(gep, &mut sum.indices);
        self.fold_steps(&mut sum);
        let address = self.add_up(sum);
        self.address_value(address)
    }

    /// The number that `address` stands for.
    pub(super) fn address_value(&mut self, address: Address) -> Reg {
        let Address { base, index, shift, disp, .. } = address;
        match (base.is_register(), index != Reg::NONE) {
            (false, false) => self.fixed_address(address),
            (true, _) if base == Reg::RSP => self.op(Inst::new(X86::Lea, Size::S64).mem(address)),
            (true, false) if disp == 0 => base,
            // The allocator makes a `lea` of these where that saves a copy.
            (true, false) => self.op_imm(X86::Add, Size::S64, base, disp),
            (true, true) if shift == 0 && disp == 0 => {
                self.op_regs(X86::Add, Size::S64, base, index)
            }
            _ => self.op(Inst::new(X86::Lea, Size::S64).mem(address)),
        }
    }

    /// Appends the variable indices of a `getelementptr`, and returns its constant offset.
    #[inline]
    fn step(&self, gep: Value, indices: &mut SmallVec<[Index; 3]>) -> i64 {
        let func = self.func;
        // Bytes and fields are nearly all that there is, before and after optimization.
        let constant = match (func.op(gep), func.operand_count(gep)) {
            (Op::Gep(Type::I8), 2) => func.as_signed(func.operand(gep, 1)),
            (Op::Gep(ty), 3) if ty.is_struct() && func.as_int(func.operand(gep, 1)) == Some(0) => {
                func.as_int(func.operand(gep, 2))
                    .map(|field| self.cx.field_offsets(ty)[field as usize] as i64)
            }
            _ => None,
        };
        constant
            .or_else(|| visit_gep(func, self.cx, gep, |index| indices.push(index)))
            .expect("legalization refuses the others")
    }

    #[inline]
    fn fold_steps(&self, sum: &mut Sum) {
        for _ in 0..MAX_STEPS {
            if !matches!(self.func.op(sum.base), Op::Gep(_)) {
                return;
            }
            let (base, earlier) = (self.func.operand(sum.base, 0), sum.indices.len());
            let offset = sum.offset.wrapping_add(self.step(sum.base, &mut sum.indices));
            if displacement(offset).is_none()
                || !self.is_worth_folding(sum.base, base, sum.indices.split_at(earlier))
            {
                return sum.indices.truncate(earlier);
            }
            (sum.base, sum.offset) = (base, offset);
        }
    }

    /// Whether to use `base` and the `added` indices in place of `gep`, in an address that has the
    /// `earlier` ones.
    #[inline]
    fn is_worth_folding(
        &self,
        gep: Value,
        base: Value,
        (earlier, added): (&[Index], &[Index]),
    ) -> bool {
        let info = &self.survey[gep];
        let is_free = match added {
            // A pointer that is computed anyway replaces its base, which should then not be kept
            // alive.
            [] => return !info.used_as_data || self.outlives_offsets(base),
            [only] => {
                earlier.is_empty() && is_scale(only.scale) && self.func.ty(only.value) == Type::I64
            }
            _ => false,
        };
        self.func.block_of(gep) == Some(self.block)
            && (info.uses == 1 || (is_free && !info.used_as_data))
    }

    /// Whether a pointer costs no register, or is likely to keep its register whatever is derived
    /// from it.
    fn outlives_offsets(&self, base: Value) -> bool {
        let info = &self.survey[base];
        info.slot.is_some()
            || self.func.is_constant(base)
            || (info.uses > 1 && !matches!(self.func.op(base), Op::Phi))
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
                address =
                    Address::new(self.address_value(Address { disp: 0, ..address }), address.disp);
            }
            address = address.indexed(reg, shift);
        }
        address
    }

    /// Moves additions and shifts of an index into `offset` and the scale, and returns the new
    /// offset.
    fn peel(&self, index: &mut Index, mut offset: i64) -> i64 {
        for _ in 0..2 {
            let Op::Binary(op) = self.func.op(index.value) else { break };
            let is_sum = op == BinOp::Add || self.func.flags(index.value).contains(Flags::DISJOINT);
            let is_local = self.func.block_of(index.value) == Some(self.block);
            let is_replaced =
                self.survey[index.value].uses == 1 || (is_sum && self.outlives_sum(index.value));
            let peeled =
                index.peel(self.func, 64).filter(|_| self.func.ty(index.value) == Type::I64);
            let Some((inner, bytes)) = peeled.filter(|_| is_local && is_replaced) else { break };
            let total = offset.wrapping_add(bytes);
            if !is_near(total) || (is_scale(index.scale) && !is_scale(inner.scale)) {
                break;
            }
            (*index, offset) = (inner, total);
        }
        offset
    }

    /// Whether the variable operand of `sum` is needed for other things, and `sum` is not the next
    /// value of a counter.
    fn outlives_sum(&self, sum: Value) -> bool {
        self.survey[self.func.operand(sum, 0)].uses > 1 && !self.survey[sum].feeds_phi
    }

    /// `base + offset`, in a form that leaves room for an index if one is to come.
    #[inline]
    fn base_address(&mut self, base: Value, offset: i64, indexed: bool) -> Address {
        let Some(disp) = displacement(offset) else {
            let (base, offset) = (self.reg(base), self.number_reg(offset));
            return Address::new(self.op_regs(X86::Add, Size::S64, base, offset), 0);
        };
        if let Some(slot) = self.survey[base].slot.expand().filter(|_| is_near(offset)) {
            return Address::slot(slot).offset(disp);
        }
        if self.entry.has_copies
            && let Some(copy) = self.copied_param_address(base).filter(|_| is_near(offset))
        {
            return copy.offset(disp);
        }
        if let Some((id, start)) =
            self.func.as_constant(base).and_then(|base| symbol_offset(self.cx, base))
            && is_near(offset)
            && is_direct(self.cx, id)
        {
            let (anchor, disp) =
                (RelocTarget::Symbol(id.into(), Access::Direct), disp + start as i32);
            let base =
                if indexed { self.fixed_address(Address::new(anchor, 0)) } else { anchor.into() };
            return Address::new(base, disp);
        }
        Address::new(self.reg(base), disp)
    }

    /// A register and a shift that together give the bytes of `index`.
    fn scaled(&mut self, index: Index) -> (Reg, u8) {
        let reg = if index.unsigned {
            self.zero_extended(index.value)
        } else {
            self.sign_extended(index.value, Size::S64)
        };
        let shift = index.scale.trailing_zeros().min(3);
        match index.scale >> shift {
            1 => (reg, shift as u8),
            factor @ (3 | 5 | 9) => (self.multiply_by(Size::S64, reg, factor), shift as u8),
            _ => (self.multiply_by(Size::S64, reg, index.scale), 0),
        }
    }
}
