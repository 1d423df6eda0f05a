//! The integer operations for which AVX-512 has an instruction and AVX2 has none.

use gepard_ir::{BinOp, Intrinsic, Value};

use crate::x86::Op as X86;
use crate::x86::legalize::legalizer::Legalizer;
use crate::x86::vector_layout::VectorLayout;

/// The variants of an instruction for lanes of 8, 16, 32 and 64 bits.
type Variants = [Option<X86>; 4];

const COUNT_ONES: Variants =
    [Some(X86::Vpopcntb), Some(X86::Vpopcntw), Some(X86::Vpopcntd), Some(X86::Vpopcntq)];
const COUNT_LEADING_ZEROS: Variants = [None, None, Some(X86::Vplzcntd), Some(X86::Vplzcntq)];

impl Legalizer<'_> {
    fn supported_variant(&self, layout: VectorLayout, variants: Variants) -> Option<X86> {
        layout.pick(variants).filter(|&op| self.evex_size(op, layout.size).is_some())
    }

    pub(super) fn avx512_binary(&mut self, inst: Value, op: BinOp) -> Option<Value> {
        use X86::*;
        let ty = self.ty(inst);
        let [a, b] = self.func().unpack(inst);
        let layout = self.packed_layout(ty)?;
        let count = self.splat_constant(b).and_then(|count| count.as_int());
        if let (BinOp::AShr, Some(count)) = (op, count) {
            let op = self.supported_variant(layout, [None, None, None, Some(Vpsraq)])?;
            // A larger count gives poison.
            let count = count.min(63) as u32;
            return Some(self.map_registers(ty, [a], |this, [a]| this.emit_shift(op, a, count)));
        }
        let variants = match op {
            BinOp::Mul => [None, None, None, Some(Vpmullq)],
            _ if count.is_some() => return None,
            BinOp::Shl => [None, Some(Vpsllvw), None, None],
            BinOp::LShr => [None, Some(Vpsrlvw), None, None],
            BinOp::AShr => [None, Some(Vpsravw), None, Some(Vpsravq)],
            _ => return None,
        };
        let op = self.supported_variant(layout, variants)?;
        Some(self.map_binary(op, a, b))
    }

    pub(super) fn avx512_integer_intrinsic(
        &mut self,
        inst: Value,
        which: Intrinsic,
    ) -> Option<Value> {
        use X86::*;
        let ty = self.ty(inst);
        let layout = self.packed_layout(ty)?;
        let args = self.args(inst);
        let for_64_bits = |op| [None, None, None, Some(op)];
        let variants = match which {
            Intrinsic::SMax => for_64_bits(Vpmaxsq),
            Intrinsic::SMin => for_64_bits(Vpminsq),
            Intrinsic::UMax => for_64_bits(Vpmaxuq),
            Intrinsic::UMin => for_64_bits(Vpminuq),
            Intrinsic::Abs => for_64_bits(Vpabsq),
            Intrinsic::CtPop => COUNT_ONES,
            Intrinsic::Ctlz => COUNT_LEADING_ZEROS,
            Intrinsic::Cttz => return self.count_trailing_zeros(layout, args[0]),
            Intrinsic::FShl | Intrinsic::FShr if args[0] == args[1] && layout.lane_bits >= 32 => {
                return self.avx512_rotate(which, layout, args[0], args[2]);
            }
            Intrinsic::FShl | Intrinsic::FShr => {
                return self.avx512_funnel_shift(which, layout, [args[0], args[1], args[2]]);
            }
            _ => return None,
        };
        let op = self.supported_variant(layout, variants)?;
        Some(if op.row().has_source_a() {
            self.map_binary(op, args[0], args[1])
        } else {
            self.map_unary(op, ty, args[0])
        })
    }

    /// Sets the trailing zeros, clears all other bits, and counts either kind.
    fn count_trailing_zeros(&mut self, layout: VectorLayout, vector: Value) -> Option<Value> {
        let ty = self.ty(vector);
        let count_ones = self.supported_variant(layout, COUNT_ONES);
        let op = count_ones.or(self.supported_variant(layout, COUNT_LEADING_ZEROS))?;
        let ones = self.int(ty, -1);
        let less_one = self.map_binary(
            layout.pick([X86::Paddb, X86::Paddw, X86::Paddd, X86::Paddq]),
            vector,
            ones,
        );
        let trailing = self.map_binary(X86::Pandn, vector, less_one);
        let counts = self.map_unary(op, ty, trailing);
        if count_ones.is_some() {
            return Some(counts);
        }
        let width = self.int(ty, layout.lane_bits.into());
        Some(self.binary(BinOp::Sub, width, counts))
    }

    /// How far a funnel shift by `counts` moves each lane to the left, if that is one constant. A
    /// shift to the right by nothing gives the whole width.
    fn constant_left_count(&self, which: Intrinsic, counts: Value) -> Option<u8> {
        let bits = u64::from(self.bits(counts));
        let count = self.splat_constant(counts)?.as_int()? % bits;
        Some(if which == Intrinsic::FShl { count } else { bits - count } as u8)
    }

    fn avx512_rotate(
        &mut self,
        which: Intrinsic,
        layout: VectorLayout,
        vector: Value,
        counts: Value,
    ) -> Option<Value> {
        use X86::*;
        if let Some(count) = self.constant_left_count(which, counts) {
            let op = self.supported_variant(layout, [None, None, Some(Vprold), Some(Vprolq)])?;
            return Some(self.map_registers(self.ty(vector), [vector], |this, [register]| {
                this.emit_unary_imm(op, register, count)
            }));
        }
        let variants = match which {
            Intrinsic::FShl => [None, None, Some(Vprolvd), Some(Vprolvq)],
            _ => [None, None, Some(Vprorvd), Some(Vprorvq)],
        };
        let op = self.supported_variant(layout, variants)?;
        Some(self.map_binary(op, vector, counts))
    }

    fn avx512_funnel_shift(
        &mut self,
        which: Intrinsic,
        layout: VectorLayout,
        [high, low, counts]: [Value; 3],
    ) -> Option<Value> {
        use X86::*;
        let ty = self.ty(high);
        if let Some(count) = self.constant_left_count(which, counts) {
            let op = self
                .supported_variant(layout, [None, Some(Vpshldw), Some(Vpshldd), Some(Vpshldq)])?;
            if u32::from(count) == layout.lane_bits {
                return Some(low);
            }
            return Some(self.map_registers(ty, [high, low], |this, [high, low]| {
                this.emit_binary_imm(op, high, low, count)
            }));
        }
        // The result takes the place of the half that is kept.
        let (variants, kept, other) = match which {
            Intrinsic::FShl => ([None, Some(Vpshldvw), Some(Vpshldvd), Some(Vpshldvq)], high, low),
            _ => ([None, Some(Vpshrdvw), Some(Vpshrdvd), Some(Vpshrdvq)], low, high),
        };
        let op = self.supported_variant(layout, variants)?;
        Some(self.map_registers(ty, [kept, counts, other], |this, [kept, counts, other]| {
            this.emit_ternary(op, kept, counts, other)
        }))
    }
}
