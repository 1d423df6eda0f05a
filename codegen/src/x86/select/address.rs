//! Addressing modes: `base + index * scale + displacement`, from chains of `getelementptr`.
//!
//! ```text
//! %row   = getelementptr [4 x i16], ptr %table, i64 %i
//! %field = getelementptr i8, ptr %row, i64 6
//! load i16, ptr %field                                     movzwl 6(%table,%i,8)
//! ```
//!
//! A chain is first summed up as an [`AddressExpr`], which commits to no register, and only then
//! given registers. Constant offsets fold from any block. A variable index folds only from the
//! block of the access: elsewhere it has usually been hoisted out of a loop, and to fold it would
//! keep two registers live in place of one.

use gepard_analysis::{Index, visit_gep};
use gepard_ir::fold::symbol_offset;
use gepard_ir::{BinOp, Flags, Intrinsic, Op, Type, Value};
use smallvec::SmallVec;

use super::Selection;
use crate::mir::{Access, Reg, RelocTarget};
use crate::x86::legalize::constants::{is_direct, is_near};
use crate::x86::{Address, Op as X86, Segment, Size};

/// An index is scaled by 1, 2, 4 or 8.
pub(super) const MAX_INDEX_SHIFT: u32 = 3;

/// How many `getelementptr` instructions fold into one address. It keeps selection linear.
const MAX_FOLDED_GEPS: usize = 6;

/// How many operations on an index fold into one address: enough for an addition and a shift.
const MAX_FOLDED_INDEX_OPS: usize = 2;

/// Displacements stay below this many bytes, which leaves room to add the offset of a part.
const MAX_DISPLACEMENT: u64 = 1 << 30;

/// LLVM's numbers for the address spaces that are relative to a segment register.
const GS_ADDRESS_SPACE: u32 = 256;
const FS_ADDRESS_SPACE: u32 = 257;

type Indices = SmallVec<[Index; 3]>;

/// `base + indices[0] + indices[1] + ... + offset`
struct AddressExpr {
    base: Value,
    indices: Indices,
    offset: i64,
}

impl AddressExpr {
    fn of(base: Value) -> Self {
        Self { base, indices: Indices::new(), offset: 0 }
    }
}

fn displacement(offset: i64) -> Option<i32> {
    (offset.unsigned_abs() < MAX_DISPLACEMENT).then_some(offset as i32)
}

fn segment_of(pointer: Type) -> Segment {
    match pointer.address_space() {
        Some(GS_ADDRESS_SPACE) => Segment::Gs,
        Some(FS_ADDRESS_SPACE) => Segment::Fs,
        _ => Segment::None,
    }
}

fn is_hardware_scale(scale: i64) -> bool {
    matches!(scale, 1 | 2 | 4 | 8)
}

/// Addresses for the other selectors.
impl Selection<'_> {
    /// The operand for an access through `pointer`. This may emit arithmetic.
    #[inline]
    pub(super) fn address(&mut self, pointer: Value) -> Address {
        match self.info[pointer].slot.expand() {
            Some(slot) => Address::slot(slot),
            None => self.computed_address(pointer),
        }
    }

    fn computed_address(&mut self, pointer: Value) -> Address {
        let mut expr = AddressExpr::of(pointer);
        self.fold_geps(&mut expr);
        let is_plain = expr.indices.is_empty()
            && self.func.ty(pointer) == Type::PTR
            && !matches!(self.func.op(expr.base), Op::Intrinsic(..));
        if is_plain {
            return self.base_address(expr.base, expr.offset);
        }
        if let Some(address) = self.thread_local_access(&expr) {
            return address;
        }
        Address { segment: segment_of(self.func.ty(pointer)), ..self.addressing_mode(expr) }
    }

    /// The operand for an access through `pointer` that needs at most one register, which it shares
    /// with the other accesses at constant offsets from the same base.
    pub(super) fn address_without_index(&mut self, pointer: Value) -> Address {
        let mut expr = AddressExpr::of(pointer);
        for _ in 0..MAX_FOLDED_GEPS {
            if !matches!(self.func.op(expr.base), Op::Gep(_)) {
                break;
            }
            let offset = expr.offset.wrapping_add(self.split_gep(expr.base, &mut expr.indices));
            if !expr.indices.is_empty() || !is_near(offset) {
                break;
            }
            expr.base = self.func.operand(expr.base, 0);
            expr.offset = offset;
        }
        let address = self.base_address(expr.base, expr.offset);
        Address { segment: segment_of(self.func.ty(pointer)), ..address }
    }

    /// An access at a constant offset into a thread-local variable goes through `fs` directly.
    fn thread_local_access(&mut self, expr: &AddressExpr) -> Option<Address> {
        let Op::Intrinsic(Intrinsic::ThreadLocalAddress, ..) = self.func.op(expr.base) else {
            return None;
        };
        let attrs = self.cx.function_attrs(self.func.symbol());
        let is_forbidden = attrs.string(self.cx, "indirect-tls-seg-refs").is_some();
        if is_forbidden || !expr.indices.is_empty() || !is_near(expr.offset) {
            return None;
        }
        let variable = self.func.as_global(self.func.operand(expr.base, 1))?;
        Some(self.thread_relative(variable)?.offset(expr.offset as i32))
    }

    /// A `getelementptr` whose result is needed in a register.
    pub(super) fn gep_as_value(&mut self, gep: Value) -> Reg {
        let mut expr = AddressExpr::of(self.func.operand(gep, 0));
        expr.offset = self.split_gep(gep, &mut expr.indices);
        self.fold_geps(&mut expr);
        let address = self.addressing_mode(expr);
        self.address_as_value(address)
    }

    /// Computes `address` into a register.
    pub(super) fn address_as_value(&mut self, address: Address) -> Reg {
        let Address { base, index, shift, disp, .. } = address;
        let has_index = index != Reg::NONE;
        if !base.is_register() && !has_index {
            return self.fixed_address(address);
        }
        // An `add` where one will do. It becomes a `lea` later if that saves a copy.
        if base.is_register() && base != Reg::RSP {
            if !has_index {
                return if disp == 0 {
                    base
                } else {
                    self.emit_ri(X86::Add, Size::S64, base, disp)
                };
            }
            if shift == 0 && disp == 0 {
                return self.emit_rr(X86::Add, Size::S64, base, index);
            }
        }
        self.emit_lea(Size::S64, address)
    }
}

/// Matching.
impl Selection<'_> {
    /// Appends the variable indices of a `getelementptr`, and returns its constant offset.
    #[inline]
    fn split_gep(&self, gep: Value, indices: &mut Indices) -> i64 {
        let func = self.func;
        // Constant byte offsets and struct fields are nearly all that there is.
        match (func.op(gep), func.operand_count(gep)) {
            (Op::Gep(Type::I8), 2) if let Some(bytes) = func.as_signed(func.operand(gep, 1)) => {
                bytes
            }
            (Op::Gep(ty), 3)
                if ty.is_struct()
                    && func.as_int(func.operand(gep, 1)) == Some(0)
                    && let Some(field) = func.as_int(func.operand(gep, 2)) =>
            {
                self.cx.field_offsets(ty)[field as usize] as i64
            }
            _ => visit_gep(func, self.cx, gep, |index| indices.push(index))
                .expect("legalization refuses the others"),
        }
    }

    /// While the base of `expr` is a `getelementptr` that is worth folding, replaces it by its
    /// operands.
    #[inline]
    fn fold_geps(&self, expr: &mut AddressExpr) {
        for _ in 0..MAX_FOLDED_GEPS {
            let gep = expr.base;
            if !matches!(self.func.op(gep), Op::Gep(_)) {
                return;
            }
            let base = self.func.operand(gep, 0);
            let old_count = expr.indices.len();
            let offset = expr.offset.wrapping_add(self.split_gep(gep, &mut expr.indices));
            let (old, added) = expr.indices.split_at(old_count);
            if displacement(offset).is_none() || !self.is_worth_folding(gep, base, old, added) {
                expr.indices.truncate(old_count);
                return;
            }
            expr.base = base;
            expr.offset = offset;
        }
    }

    /// Whether to use `base` and the `added` indices in place of `gep`, in an address that already
    /// has the `old` ones.
    #[inline]
    fn is_worth_folding(&self, gep: Value, base: Value, old: &[Index], added: &[Index]) -> bool {
        let info = &self.info[gep];
        let needs_no_arithmetic = match added {
            // If `gep` needs a register anyway, it replaces its base, which should not be kept
            // alive for this access alone.
            [] => return !info.used_as_data || self.is_likely_live_anyway(base),
            [only] => {
                old.is_empty()
                    && is_hardware_scale(only.scale)
                    && self.func.ty(only.value) == Type::I64
            }
            _ => false,
        };
        self.func.block_of(gep) == Some(self.block)
            && (info.use_count == 1 || (needs_no_arithmetic && !info.used_as_data))
    }

    /// Whether a pointer costs no register, or is likely to keep its register whatever is derived
    /// from it. A phi is not: it is often an induction variable, which dies at its increment.
    fn is_likely_live_anyway(&self, base: Value) -> bool {
        let info = &self.info[base];
        info.slot.is_some()
            || self.func.is_constant(base)
            || (info.use_count > 1 && !matches!(self.func.op(base), Op::Phi))
    }

    /// Moves the additions and shifts of constants in an index into `offset` and its scale.
    fn fold_index_arithmetic(&self, index: &mut Index, offset: &mut i64) {
        for _ in 0..MAX_FOLDED_INDEX_OPS {
            if !self.is_foldable_index(index.value) {
                return;
            }
            let Some((inner, bytes)) = index.peel(self.func, 64) else { return };
            let total = offset.wrapping_add(bytes);
            let loses_scale = is_hardware_scale(index.scale) && !is_hardware_scale(inner.scale);
            if !is_near(total) || loses_scale {
                return;
            }
            *index = inner;
            *offset = total;
        }
    }

    /// Whether an address can use the first operand of `index` without keeping one more register
    /// alive.
    fn is_foldable_index(&self, index: Value) -> bool {
        let func = self.func;
        let Op::Binary(op) = func.op(index) else { return false };
        if func.ty(index) != Type::I64 || func.block_of(index) != Some(self.block) {
            return false;
        }
        let info = &self.info[index];
        let is_sum = op == BinOp::Add || func.flags(index).contains(Flags::DISJOINT);
        // The increment of an induction variable replaces its operand.
        let operand_stays_live = self.info[func.operand(index, 0)].use_count > 1 && !info.feeds_phi;
        info.use_count == 1 || (is_sum && operand_stays_live)
    }
}

/// Giving an [`AddressExpr`] its registers.
impl Selection<'_> {
    /// Emits the arithmetic for whatever one addressing mode cannot do.
    fn addressing_mode(&mut self, mut expr: AddressExpr) -> Address {
        if self.optimize {
            for index in &mut expr.indices {
                self.fold_index_arithmetic(index, &mut expr.offset);
            }
        }
        let mut address = self.base_address(expr.base, expr.offset);
        let is_relative_to_rip =
            matches!(address.base.reloc_target(), Some(RelocTarget::Symbol(..)));
        if is_relative_to_rip && !expr.indices.is_empty() {
            // That mode has no index.
            address.base = self.fixed_address(Address::new(address.base, 0));
        }
        // The last index stays in the addressing mode, so it should be one that fits a scale.
        expr.indices.sort_by_key(|index| is_hardware_scale(index.scale));
        for index in expr.indices {
            let (reg, shift) = self.scaled_index(index);
            if address.index != Reg::NONE {
                let sum = self.address_as_value(Address { disp: 0, ..address });
                address = Address::new(sum, address.disp);
            }
            address = address.indexed(reg, shift);
        }
        address
    }

    /// `base + offset`, without a register if `base` is in the frame or is a nearby symbol.
    #[inline]
    fn base_address(&mut self, base: Value, offset: i64) -> Address {
        let Some(disp) = displacement(offset) else {
            let base = self.reg(base);
            let offset = self.int_reg(offset);
            return Address::new(self.emit_rr(X86::Add, Size::S64, base, offset), 0);
        };
        if is_near(offset) {
            if let Some(slot) = self.info[base].slot.expand() {
                return Address::slot(slot).offset(disp);
            }
            if self.abi.has_byval
                && let Some(copy) = self.byval_param_address(base)
            {
                return copy.offset(disp);
            }
            if let Some(constant) = self.func.as_constant(base)
                && let Some((id, start)) = symbol_offset(self.cx, constant)
                && is_direct(self.cx, id)
            {
                let symbol = RelocTarget::Symbol(id.into(), Access::Direct);
                return Address::new(symbol, disp + start as i32);
            }
        }
        Address::new(self.reg(base), disp)
    }

    /// A register and a shift that together give the bytes of `index`.
    fn scaled_index(&mut self, index: Index) -> (Reg, u8) {
        let reg = if index.unsigned {
            self.zero_extended(index.value)
        } else {
            self.sign_extended(index.value, Size::S64)
        };
        let shift = index.scale.trailing_zeros().min(MAX_INDEX_SHIFT);
        match index.scale >> shift {
            1 => (reg, shift as u8),
            // One `lea` multiplies by these.
            factor @ (3 | 5 | 9) => (self.multiply_by(Size::S64, reg, factor), shift as u8),
            _ => (self.multiply_by(Size::S64, reg, index.scale), 0),
        }
    }
}
