//! Operations on masks, the vectors of `i1`.
//!
//! A comparison yields a *wide mask*: integer lanes of all ones or all zeros, as wide as those of
//! its operands. That is also the form that most of its users want. So each mask remembers the wide
//! mask that it was made from, and users take that. The conversion to the mask's own layout stays
//! dead code, unless a phi, a call or a store needs it.
//!
//! With AVX-512, most masks never leave the `k` registers, and [`super::avx512`] takes their
//! operations. Those that come here convert from and to such registers.

use gepard_ir::fold::fold;
use gepard_ir::{BinOp, CastOp, Constant, EntityRef, Flags, IntPredicate, Op, Type, Value};

use crate::x86::legalize::legalizer::{Legalizer, Values};
use crate::x86::legalize::types::check_type;
use crate::x86::machine_op::SourceSlots;
use crate::x86::vector_layout::{VectorLayout, integers_like, is_mask, lane_count, vector_of};
use crate::x86::{Op as X86, Size};

impl Legalizer<'_> {
    /// `mask` as a wide mask, with lanes of whatever width costs least.
    pub(super) fn wide_mask(&mut self, mask: Value) -> Value {
        if let Some(&wide) = self.vectors.wide_masks.get(&self.func().resolve(mask)) {
            return self.func().resolve(wide);
        }
        let lane_bits = self.layout(self.ty(mask)).lane_bits;
        if self.has_avx512() {
            return self.mask_registers_to_wide(mask, lane_bits);
        }
        let ty = integers_like(self.ty(mask), lane_bits);
        let lanes = self.reinterpret(mask, ty);
        if !self.receives_masks() {
            return lanes;
        }
        // It may come from LLVM's code, which defines only the lowest bit of each lane.
        let low_bits = self.binary_imm(BinOp::And, lanes, 1);
        let zero = self.int(ty, 0);
        self.binary(BinOp::Sub, zero, low_bits)
    }

    /// Lets the users of a `freeze` take the wide mask of its operand. That is in a register, where
    /// each lane has some value or other.
    pub(in crate::x86::legalize) fn pass_on_wide_mask(&mut self, freeze: Value) {
        if let Some(&wide) = self.vectors.wide_masks.get(&self.func().operand(freeze, 0))
            && !self.func().is_constant(self.func().resolve(wide))
        {
            self.vectors.wide_masks.insert(freeze, wide);
        }
    }

    /// Whether a parameter of the function, or the result of one of its calls, holds a mask.
    fn receives_masks(&mut self) -> bool {
        if let Some(known) = self.vectors.receives_masks {
            return known;
        }
        let found = (0..self.first_added.index()).any(|index| self.brings_mask(Value::new(index)));
        self.vectors.receives_masks = Some(found);
        found
    }

    fn brings_mask(&self, value: Value) -> bool {
        let ty = self.ty(value);
        matches!(self.func().op(value), Op::Param(_) | Op::Call(..) | Op::Invoke(_) | Op::CallBr(_))
            && check_type(self.regs, ty).is_ok()
            && self.regs.leaves(ty).into_iter().any(|leaf| is_mask(leaf.ty))
    }

    /// `mask` as a wide mask with lanes of 8, 16, 32 or 64 bits.
    pub(super) fn wide_mask_of_width(&mut self, mask: Value, lane_bits: u32) -> Value {
        let ty = integers_like(self.ty(mask), lane_bits);
        if let Some(constant) = self.func().as_constant(mask)
            && let Some(wide) =
                fold(self.cx(), Op::Cast(CastOp::SExt), ty, Flags::NONE, &[constant])
        {
            return self.b.constant(wide);
        }
        if self.is_in_mask_registers(mask) {
            return self.mask_registers_to_wide(mask, lane_bits);
        }
        let wide = self.wide_mask(mask);
        self.resize_wide_mask(wide, ty)
    }

    /// A vector that has `mask` in the signs of its lanes, and anything in their other bits.
    fn mask_in_signs(&mut self, mask: Value) -> Value {
        match self.vectors.sign_sources.get(&self.func().resolve(mask)) {
            Some(&source) => self.func().resolve(source),
            None => self.wide_mask(mask),
        }
    }

    /// Likewise, with lanes of this width.
    pub(super) fn mask_in_signs_of_width(&mut self, mask: Value, lane_bits: u32) -> Value {
        match self.vectors.sign_sources.get(&self.func().resolve(mask)) {
            Some(&source) if self.bits(source) == lane_bits => self.func().resolve(source),
            _ => self.wide_mask_of_width(mask, lane_bits),
        }
    }

    /// Several masks as wide masks of one width: that of the first that is not a constant.
    pub(super) fn matching_wide_masks<const N: usize>(
        &mut self,
        mut masks: [Value; N],
    ) -> [Value; N] {
        let first_variable = masks.into_iter().find(|&mask| !self.func().is_constant(mask));
        let model = self.wide_mask(first_variable.unwrap_or(masks[0]));
        for mask in &mut masks {
            *mask = self.wide_mask_of_width(*mask, self.bits(model));
        }
        masks
    }

    /// The mask that a wide mask stands for.
    pub(super) fn narrow_mask(&mut self, wide: Value) -> Value {
        let ty = self.ty(wide).comparison();
        let mask = if self.has_avx512() {
            self.wide_to_mask_registers(wide)
        } else {
            let narrow = self.resize_wide_mask(wide, integers_like(ty, self.layout(ty).lane_bits));
            self.reinterpret(narrow, ty)
        };
        self.vectors.wide_masks.insert(mask, wide);
        mask
    }

    /// The mask of type `ty` that has these lanes.
    pub(super) fn build_mask(&mut self, ty: Type, lanes: &[Value]) -> Value {
        let bits = self.layout(ty).lane_bits;
        let mut wide_lanes = Vec::new();
        for &lane in lanes {
            wide_lanes.push(self.b.cast(CastOp::SExt, lane, Type::int(bits)));
        }
        let wide = self.build_vector(integers_like(ty, bits), &wide_lanes);
        self.narrow_mask(wide)
    }

    /// Arithmetic on `i1` is logic.
    pub(super) fn mask_binary(&mut self, inst: Value, op: BinOp) -> Option<Value> {
        let op = match op {
            BinOp::And | BinOp::Mul => BinOp::And,
            BinOp::Xor | BinOp::Add | BinOp::Sub => BinOp::Xor,
            BinOp::Or => BinOp::Or,
            _ => return None,
        };
        let [a, b] = self.matching_wide_masks(self.func().unpack(inst));
        let wide = self.binary(op, a, b);
        Some(self.narrow_mask(wide))
    }

    /// `select` with a mask as its condition.
    pub(super) fn select_lanes(&mut self, inst: Value) -> Value {
        let ty = self.ty(inst);
        let [mask, if_true, if_false] = self.func().unpack(inst);
        if is_mask(ty) {
            let [mask, if_true, if_false] = self.matching_wide_masks([mask, if_true, if_false]);
            let wide = self.blend_vectors(mask, if_true, if_false);
            return self.narrow_mask(wide);
        }
        let layout = self.layout(ty);
        if let Some(op) = self.blend_by_signs(layout)
            && self.vectors.sign_sources.contains_key(&mask)
        {
            let signs = self.mask_in_signs_of_width(mask, layout.lane_bits);
            return self.map_registers(ty, [if_false, if_true, signs], |this, [a, b, signs]| {
                this.emit_ternary(op, a, b, signs)
            });
        }
        let mask = self.wide_mask_of_width(mask, layout.lane_bits);
        self.blend_vectors(mask, if_true, if_false)
    }

    fn blend_vectors(&mut self, wide_mask: Value, if_true: Value, if_false: Value) -> Value {
        let layout = self.layout(self.ty(if_true));
        self.map_registers(
            self.ty(if_true),
            [wide_mask, if_true, if_false],
            |this, [mask, a, b]| this.emit_blend(layout, mask, a, b),
        )
    }

    /// The instruction that chooses each lane by its sign in a third register, if there is one.
    fn blend_by_signs(&self, layout: VectorLayout) -> Option<X86> {
        use X86::*;
        let variants = layout.pick([
            Some([Vpblendvb, Pblendvb]),
            None,
            Some([Vblendvps, Blendvps]),
            Some([Vblendvpd, Blendvpd]),
        ])?;
        variants.into_iter().find(|&op| self.may_use(op, layout.size))
    }

    /// Takes each lane from `if_true` where `mask` has all ones, and from `if_false` where it has
    /// all zeros.
    fn emit_blend(
        &mut self,
        layout: VectorLayout,
        mask: Value,
        if_true: Value,
        if_false: Value,
    ) -> Value {
        use X86::*;
        if let Some(opposite) = self.before_xor(mask, &[0xff]) {
            return self.emit_blend(layout, opposite, if_false, if_true);
        }
        if self.is_filled_with(if_false, &[0]) {
            return self.emit_binary(Andps, if_true, mask);
        }
        if self.is_filled_with(if_true, &[0]) {
            return self.emit_binary(Andnps, mask, if_false);
        }
        if self.is_filled_with(if_true, &[0xff]) {
            return self.emit_binary(Orps, if_false, mask);
        }
        if layout.size == Size::S512 {
            /// The truth table of `a ? b : rm`.
            const CHOICE: u8 = 0xca;
            return self.emit_same_size(
                Vpternlogd,
                SourceSlots::ARmB,
                CHOICE,
                &[mask, if_false, if_true],
            );
        }
        let by_bytes = self.blend_by_signs(VectorLayout { lane_bits: 8, ..layout });
        if let Some(op) = self.blend_by_signs(layout).or(by_bytes) {
            return self.emit_ternary(op, if_false, if_true, mask);
        }
        let from_true = self.emit_binary(Andps, if_true, mask);
        let from_false = self.emit_binary(Andnps, mask, if_false);
        self.emit_binary(Orps, from_true, from_false)
    }

    /// The lanes of a mask as the bits of an integer, by `pmovmskb` and its kin.
    pub(super) fn mask_to_integer(&mut self, mask: Value) -> Value {
        if self.is_in_mask_registers(mask) {
            return self.mask_registers_to_integer(mask);
        }
        let ty = Type::int(lane_count(self.ty(mask)));
        let mut wide = self.mask_in_signs(mask);
        // There is no such instruction for lanes of 16 bits. Packing them keeps their signs.
        if self.bits(wide) == 16 {
            wide = self.pack_halves(wide, X86::Packsswb);
        }
        let layout = self.layout(self.ty(wide));
        let op = match layout.lane_bits {
            8 => X86::Pmovmskb,
            32 => X86::Movmskps,
            _ => X86::Movmskpd,
        };
        let takes_ymm = self.supports_at(op, Size::S256);
        let size = layout.size.min(if takes_ymm { Size::S256 } else { Size::S128 });
        let mut pieces = Values::new();
        for offset in (0..layout.bytes()).step_by(size.bytes() as usize) {
            pieces.push(self.bytes_from(wide, offset, size.bytes()));
        }
        let lanes_per_piece = i64::from(size.bytes() / layout.lane_bytes());

        let mut result = self.int(ty, 0);
        for (index, piece) in pieces.into_iter().enumerate() {
            let signs = self.emit_conversion(op, size, Type::I32, piece);
            let signs = self.zext_or_trunc(signs, ty);
            let signs = self.binary_imm(BinOp::Shl, signs, index as i64 * lanes_per_piece);
            result = self.binary(BinOp::Or, result, signs);
        }
        result
    }

    /// The bits of an integer of 2 to 64 bits as the lanes of a mask. Each lane gets a copy of the
    /// byte that holds its bit, and tests that bit.
    pub(super) fn integer_to_mask(&mut self, integer: Value) -> Value {
        let mut source_bytes = Vec::new();
        let mut tested_bits = Vec::new();
        for lane in 0..self.bits(integer) {
            source_bytes.push(Some(lane / 8));
            tested_bits.push(Constant::int(Type::I8, 1 << (lane % 8)));
        }
        let word = self.zext_or_trunc(integer, Type::I64);
        let bytes = self.b.cast(CastOp::BitCast, word, vector_of(Type::I8, 8));
        let copies = self.b.shuffle(bytes, bytes, &source_bytes);
        let tested_bits = self.b.constant(self.cx().aggregate(self.ty(copies), &tested_bits));
        let masked = self.binary(BinOp::And, copies, tested_bits);
        self.b.icmp(IntPredicate::Eq, masked, tested_bits)
    }
}
