//! Comparisons and the masks that they make.
//!
//! A comparison yields lanes as wide as its operands', which is also what most of its users want.
//! So each mask remembers that wide form; the narrow one that its type prescribes gets code only if
//! a phi, call or store needs it.

use gepard_ir::{BinOp, CastOp, EntityRef, FloatPredicate, IntPredicate, Op, Type, Value};

use super::arithmetic::for_floats;
use crate::x86::Op as X86;
use crate::x86::features::Features;
use crate::x86::legalize::Legalizer;
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::vector_layout::{VectorLayout, integers_like, is_mask, lane_count};

impl Legalizer<'_> {
    /// A mask as integers of all ones or all zeros, at whatever width costs nothing.
    pub(super) fn wide_mask(&mut self, mask: Value) -> Value {
        if let Some(&wide) = self.vectors.wide_masks.get(&self.b.func.resolve(mask)) {
            return self.b.func.resolve(wide);
        }
        let ty = integers_like(self.ty(mask), self.shape(self.ty(mask)).lane_bits);
        let lanes = self.relabelled(mask, ty);
        if !self.receives_masks() {
            return lanes;
        }
        let (zero, low_bits) = (self.int(ty, 0), self.op_imm(BinOp::And, lanes, 1));
        self.op(BinOp::Sub, zero, low_bits)
    }

    /// Whether masks come from other functions. LLVM's code defines only the lowest bit of their
    /// lanes.
    fn receives_masks(&mut self) -> bool {
        let func = &*self.b.func;
        let brings_mask = |value| {
            matches!(func.op(value), Op::Param(_) | Op::Call(..) | Op::Invoke(_) | Op::CallBr(_))
                && self.check_type(func.ty(value)).is_ok()
                && self.shapes.leaves(func.ty(value)).iter().any(|leaf| is_mask(leaf.0))
        };
        let search = || (0..self.first_added.index()).map(Value::new).any(brings_mask);
        let found = self.vectors.receives_masks.unwrap_or_else(search);
        *self.vectors.receives_masks.insert(found)
    }

    /// A mask as integers of all ones or all zeros, of 8, 16, 32 or 64 bits.
    pub(super) fn mask_at(&mut self, mask: Value, lane_bits: u32) -> Value {
        let (cx, ty) = (self.shapes.cx, integers_like(self.ty(mask), lane_bits));
        let extend = |constant| {
            gepard_ir::fold::fold(cx, Op::Cast(CastOp::SExt), ty, Default::default(), &[constant])
        };
        if let Some(constant) = self.b.func.as_constant(mask).and_then(extend) {
            return self.b.constant(constant);
        }
        let wide = self.wide_mask(mask);
        self.resize_mask(wide, ty)
    }

    /// The mask that integers of all ones or all zeros stand for.
    pub(super) fn narrow_mask(&mut self, wide: Value) -> Value {
        let ty = self.ty(wide).comparison();
        let narrow = self.resize_mask(wide, integers_like(ty, self.shape(ty).lane_bits));
        let mask = self.relabelled(narrow, ty);
        self.vectors.wide_masks.insert(mask, wide);
        mask
    }

    /// Several masks at the width of the first that is no constant.
    pub(super) fn masks_alike<const N: usize>(&mut self, masks: [Value; N]) -> [Value; N] {
        let model =
            masks.into_iter().find(|&mask| !self.b.func.is_constant(mask)).unwrap_or(masks[0]);
        let model = self.wide_mask(model);
        masks.map(|mask| self.mask_at(mask, self.bits(model)))
    }

    pub(super) fn mask_binary(&mut self, inst: Value, op: BinOp) -> Option<Value> {
        let op = match op {
            BinOp::And | BinOp::Mul => BinOp::And,
            BinOp::Xor | BinOp::Add | BinOp::Sub => BinOp::Xor,
            BinOp::Or => BinOp::Or,
            _ => return None,
        };
        let [a, b] = self.masks_alike(self.b.func.unpack(inst));
        let wide = self.op(op, a, b);
        Some(self.narrow_mask(wide))
    }

    pub(super) fn select_lanes(&mut self, inst: Value) -> Value {
        let (ty, operands) = (self.ty(inst), self.b.func.unpack(inst));
        let [mask, if_true, if_false] = operands;
        let operands = if is_mask(ty) {
            self.masks_alike(operands)
        } else {
            [self.mask_at(mask, self.shape(ty).lane_bits), if_true, if_false]
        };
        let chosen = self.each_register(self.ty(operands[1]), operands, |this, [mask, a, b]| {
            this.blend(mask, a, b)
        });
        if is_mask(ty) { self.narrow_mask(chosen) } else { chosen }
    }

    pub(super) fn compare_integers(
        &mut self,
        inst: Value,
        predicate: IntPredicate,
    ) -> Option<Value> {
        use IntPredicate::*;
        let mut operands = self.b.func.unpack(inst);
        if is_mask(self.ty(operands[0])) {
            operands = self.masks_alike(operands);
        }
        let [a, b] = operands;
        let shape = Some(self.shape(self.ty(a))).filter(|shape| shape.is_packed)?;
        let is_inverted = matches!(predicate.signed(), Ne | Sge | Sle);
        let predicate = if is_inverted { predicate.inverse() } else { predicate };
        let operands = if predicate.signed() == Slt { [b, a] } else { [a, b] };
        let wide = self.each_register(
            integers_like(self.ty(a), shape.lane_bits),
            operands,
            |this, operands| {
                let holds = match predicate {
                    Eq => this.equal_lanes(shape, operands),
                    Sgt | Slt => this.greater_lanes(shape, operands),
                    _ => {
                        let biased = operands.map(|side| {
                            this.binary_splat(
                                X86::Pxor,
                                side,
                                shape.lane_bits,
                                1 << (shape.lane_bits - 1),
                            )
                        });
                        this.greater_lanes(shape, biased)
                    }
                };
                if is_inverted { this.binary_splat(X86::Pxor, holds, 8, 0xff) } else { holds }
            },
        );
        Some(self.narrow_mask(wide))
    }

    fn equal_lanes(&mut self, shape: VectorLayout, [a, b]: [Value; 2]) -> Value {
        use X86::*;
        if shape.lane_bits < 64 || self.has(Features::SSE41) {
            return self.binary(shape.pick([Pcmpeqb, Pcmpeqw, Pcmpeqd, Pcmpeqq]), a, b);
        }
        let halves = self.binary(Pcmpeqd, a, b);
        let exchanged = self.unary(Pshufd, halves, 0b10_11_00_01);
        self.binary(Pand, halves, exchanged)
    }

    fn greater_lanes(&mut self, shape: VectorLayout, [a, b]: [Value; 2]) -> Value {
        use X86::*;
        if shape.lane_bits < 64 || self.has(Features::SSE42) {
            return self.binary(shape.pick([Pcmpgtb, Pcmpgtw, Pcmpgtd, Pcmpgtq]), a, b);
        }
        // Where the high halves are equal, the borrow out of the low halves fills the high half of
        // `b - a`.
        let (borrow, equal) = (self.binary(Psubq, b, a), self.binary(Pcmpeqd, a, b));
        let (by_low, by_high) = (self.binary(Pand, borrow, equal), self.binary(Pcmpgtd, a, b));
        let high = self.binary(Por, by_low, by_high);
        self.unary(Pshufd, high, 0b11_11_01_01)
    }

    pub(super) fn compare_floats(
        &mut self,
        inst: Value,
        predicate: FloatPredicate,
    ) -> Option<Value> {
        use FloatPredicate::*;
        /// The predicates that SSE tests, in the order of their codes.
        const CODES: [FloatPredicate; 8] = [Oeq, Olt, Ole, Uno, Une, Uge, Ugt, Ord];
        let [a, b] = self.b.func.unpack(inst);
        let instruction = for_floats(self.ty(a), [X86::Cmpps, X86::Cmppd])?;
        let code = |predicate| CODES.iter().position(|&known| known == predicate);
        let (code, operands) = match (code(predicate), code(predicate.swapped()), predicate) {
            (Some(code), ..) => (code, [a, b]),
            (_, Some(code), _) => (code, [b, a]),
            (.., One | Ueq) => {
                let (op, tests) = if predicate == One {
                    (BinOp::And, [Une, Ord])
                } else {
                    (BinOp::Or, [Oeq, Uno])
                };
                let [first, second] = tests.map(|test| self.b.fcmp(test, a, b));
                return Some(self.op(op, first, second));
            }
            _ => return Some(self.int(self.ty(inst), -i64::from(predicate == True))),
        };
        let ty = integers_like(self.ty(a), self.bits(a));
        let wide = self.each_register(ty, operands, |this, [a, b]| {
            this.binary_imm(instruction, a, b, code as u8)
        });
        Some(self.narrow_mask(wide))
    }

    /// The lanes of a mask as the bits of an integer.
    pub(super) fn mask_to_integer(&mut self, mask: Value) -> Value {
        let (ty, mut wide) = (Type::int(lane_count(self.ty(mask))), self.wide_mask(mask));
        if self.bits(wide) == 16 {
            wide = self.mask_at(mask, 8);
        }
        let shape = self.shape(self.ty(wide));
        let op = shape.pick([X86::Pmovmskb, X86::Pmovmskb, X86::Movmskps, X86::Movmskpd]);
        let pieces =
            if self.has(Features::AVX2) { self.registers(wide) } else { self.chunks(wide) };
        let size = self.size_of(pieces[0]);
        let zero = self.int(ty, 0);
        (0..).step_by((size.bytes() / shape.lane_bytes()) as usize).zip(pieces).fold(
            zero,
            |whole, (first_lane, piece)| {
                let signs = self.machine(
                    MachineOp { op, size, sources: SourceSlots::Rm, imm: 0 },
                    Type::I32,
                    &[piece],
                );
                let signs = self.resize(signs, ty, false);
                let signs = self.op_imm(BinOp::Shl, signs, first_lane);
                self.op(BinOp::Or, whole, signs)
            },
        )
    }

    /// The bits of an integer of 2 to 64 bits as the lanes of a mask: each lane tests one bit of
    /// the byte that holds it.
    pub(super) fn integer_to_mask(&mut self, integer: Value) -> Value {
        let (cx, lanes) = (self.shapes.cx, self.bits(integer));
        let word = self.resize(integer, Type::I64, false);
        let bytes =
            self.b.cast(CastOp::BitCast, word, crate::x86::vector_layout::vector_of(Type::I8, 8));
        let spread = self.b.shuffle(
            bytes,
            bytes,
            &(0..lanes).map(|lane| Some(lane / 8)).collect::<Vec<_>>(),
        );
        let bits: Vec<_> =
            (0..lanes).map(|lane| gepard_ir::Constant::int(Type::I8, 1 << (lane % 8))).collect();
        let bits = self.b.constant(cx.aggregate(self.ty(spread), &bits));
        let tested = self.op(BinOp::And, spread, bits);
        self.b.icmp(IntPredicate::Eq, tested, bits)
    }
}
