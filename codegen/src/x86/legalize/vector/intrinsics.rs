//! The generic intrinsics on vectors, and reductions.

use gepard_ir::{BinOp, CastOp, Flags, IntPredicate, Intrinsic, Type, Value};

use super::arithmetic::for_floats;
use crate::x86::Op as X86;
use crate::x86::features::Features;
use crate::x86::legalize::{Legalizer, rounding_mode};
use crate::x86::vector_layout::{VectorLayout, is_mask, lane_count, vector_of};

/// How a reduction joins two values.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Step {
    Binary(BinOp),
    Intrinsic(Intrinsic),
}

pub(super) fn reduction_step(which: Intrinsic) -> Option<Step> {
    use Intrinsic::*;
    Some(match which {
        ReduceAdd => Step::Binary(BinOp::Add),
        ReduceMul => Step::Binary(BinOp::Mul),
        ReduceAnd => Step::Binary(BinOp::And),
        ReduceOr => Step::Binary(BinOp::Or),
        ReduceXor => Step::Binary(BinOp::Xor),
        ReduceFAdd => Step::Binary(BinOp::FAdd),
        ReduceFMul => Step::Binary(BinOp::FMul),
        ReduceSMax => Step::Intrinsic(SMax),
        ReduceSMin => Step::Intrinsic(SMin),
        ReduceUMax => Step::Intrinsic(UMax),
        ReduceUMin => Step::Intrinsic(UMin),
        ReduceFMax => Step::Intrinsic(MaxNum),
        ReduceFMin => Step::Intrinsic(MinNum),
        ReduceFMaximum => Step::Intrinsic(Maximum),
        ReduceFMinimum => Step::Intrinsic(Minimum),
        _ => return None,
    })
}

/// The instruction for an integer intrinsic, and the extension that it came with.
fn integer_instruction(which: Intrinsic, shape: VectorLayout) -> Option<(X86, Features)> {
    use X86::*;
    let (sse2, ssse3, sse41) = (Features::empty(), Features::SSSE3, Features::SSE41);
    let by_width: &[_] = match which {
        Intrinsic::SMax => &[(Pmaxsb, sse41), (Pmaxsw, sse2), (Pmaxsd, sse41)],
        Intrinsic::SMin => &[(Pminsb, sse41), (Pminsw, sse2), (Pminsd, sse41)],
        Intrinsic::UMax => &[(Pmaxub, sse2), (Pmaxuw, sse41), (Pmaxud, sse41)],
        Intrinsic::UMin => &[(Pminub, sse2), (Pminuw, sse41), (Pminud, sse41)],
        Intrinsic::Abs => &[(Pabsb, ssse3), (Pabsw, ssse3), (Pabsd, ssse3)],
        Intrinsic::SAddSat => &[(Paddsb, sse2), (Paddsw, sse2)],
        Intrinsic::UAddSat => &[(Paddusb, sse2), (Paddusw, sse2)],
        Intrinsic::SSubSat => &[(Psubsb, sse2), (Psubsw, sse2)],
        Intrinsic::USubSat => &[(Psubusb, sse2), (Psubusw, sse2)],
        _ => &[],
    };
    by_width.get(shape.pick([0, 1, 2, 3])).copied()
}

impl Legalizer<'_> {
    pub(super) fn vector_intrinsic(&mut self, inst: Value, which: Intrinsic) -> Option<Value> {
        use Intrinsic::*;
        let (ty, args) = (self.ty(inst), self.args(inst));
        let shape = Some(args[0])
            .filter(|&first| self.ty(first) == ty)
            .map(|_| self.shape(ty))
            .filter(|shape| shape.is_packed)?;
        if let Some((op, _)) =
            integer_instruction(which, shape).filter(|&(_, needed)| self.has(needed))
        {
            return Some(if which == Abs {
                self.each_alone(op, args[0], 0)
            } else {
                self.lanewise(op, args[0], args[1])
            });
        }
        Some(match which {
            SMax | SMin | UMax | UMin | Abs => self.expand_integer_intrinsic(which, ty, &args),
            FShl | FShr => self.vector_funnel_shift(which == FShl, args[0], args[1], args[2])?,
            BSwap => self.swap_bytes(shape, args[0])?,
            FAbs | CopySign => self.vector_sign(inst, Some(which))?,
            Sqrt => self.each_alone(for_floats(ty, [X86::Sqrtps, X86::Sqrtpd])?, args[0], 0),
            Fma | FMulAdd if self.has(Features::FMA) => {
                let op = for_floats(ty, [X86::Vfmadd231ps, X86::Vfmadd231pd])?;
                self.each_register(ty, [args[0], args[1], args[2]], |this, [a, b, term]| {
                    this.ternary(op, term, b, a)
                })
            }
            FMulAdd => {
                let product = self.op(BinOp::FMul, args[0], args[1]);
                self.op(BinOp::FAdd, product, args[2])
            }
            MinNum | MaxNum => {
                let op = for_floats(
                    ty,
                    if which == MinNum {
                        [X86::Minps, X86::Minpd]
                    } else {
                        [X86::Maxps, X86::Maxpd]
                    },
                )?;
                // The instruction gives its second operand if either is NaN, which is right unless
                // that one is.
                let chosen = self.lanewise(op, args[1], args[0]);
                let is_nan = self.b.fcmp(gepard_ir::FloatPredicate::Uno, args[0], args[0]);
                if self.b.func.flags(inst).contains(Flags::NNAN) {
                    chosen
                } else {
                    self.b.select(is_nan, args[1], chosen)
                }
            }
            _ => {
                let mode = rounding_mode(which).filter(|_| self.has(Features::SSE41))?;
                self.each_alone(for_floats(ty, [X86::Roundps, X86::Roundpd])?, args[0], mode as u8)
            }
        })
    }

    fn each_alone(&mut self, op: X86, vector: Value, imm: u8) -> Value {
        self.each_register(self.ty(vector), [vector], |this, [register]| {
            this.unary(op, register, imm)
        })
    }

    /// Only by one constant: SSE cannot shift each lane by its own count.
    fn vector_funnel_shift(
        &mut self,
        is_left: bool,
        high: Value,
        low: Value,
        count: Value,
    ) -> Option<Value> {
        let bits = i64::from(self.bits(high));
        let count = (self.shapes.cx.as_splat(self.b.func.as_constant(count)?)?.as_int()?
            % bits as u64) as i64;
        if count == 0 {
            return Some(if is_left { high } else { low });
        }
        let left = if is_left { count } else { bits - count };
        let (high, low) =
            (self.op_imm(BinOp::Shl, high, left), self.op_imm(BinOp::LShr, low, bits - left));
        Some(self.op(BinOp::Or, high, low))
    }

    fn swap_bytes(&mut self, shape: VectorLayout, vector: Value) -> Option<Value> {
        let bytes = self.b.cast(CastOp::BitCast, vector, Type::vector(Type::I8, shape.bytes())?);
        let order: Vec<_> =
            (0..shape.bytes()).map(|byte| Some(byte ^ (shape.lane_bytes() - 1))).collect();
        let swapped = self.b.shuffle(bytes, bytes, &order);
        Some(self.b.cast(CastOp::BitCast, swapped, self.ty(vector)))
    }

    /// Halves the vector while the order of the lanes does not matter, then takes those that remain
    /// one by one.
    pub(super) fn reduce(&mut self, inst: Value, step: Step) -> Value {
        let (args, flags) = (self.args(inst), self.b.func.flags(inst));
        let (mut vector, start) = (args[args.len() - 1], (args.len() == 2).then_some(args[0]));
        if let (true, Step::Binary(op @ (BinOp::And | BinOp::Or))) =
            (is_mask(self.ty(vector)), step)
        {
            let bits = self.mask_to_integer(vector);
            return if op == BinOp::And {
                self.compare_imm(IntPredicate::Eq, bits, -1)
            } else {
                self.compare_imm(IntPredicate::Ne, bits, 0)
            };
        }
        let mut lanes = lane_count(self.ty(vector));
        while lanes.is_multiple_of(2)
            && lanes > 2
            && (start.is_none() || flags.contains(Flags::REASSOC))
        {
            lanes /= 2;
            let [low, high] = [0, lanes].map(|first| {
                self.b.shuffle(
                    vector,
                    vector,
                    &(first..first + lanes).map(Some).collect::<Vec<_>>(),
                )
            });
            vector = self.take_step(step, flags, vector_of(self.ty(inst), lanes), low, high);
        }
        let (first, rest) =
            start.map_or_else(|| (self.b.extract_lane(vector, 0), 1), |start| (start, 0));
        (rest..lanes).fold(first, |sum, index| {
            let lane = self.b.extract_lane(vector, index);
            self.take_step(step, flags, self.ty(inst), sum, lane)
        })
    }

    fn take_step(&mut self, step: Step, flags: Flags, ty: Type, a: Value, b: Value) -> Value {
        let result = match step {
            Step::Binary(op) => self.b.binary(op, Flags::NONE, a, b),
            Step::Intrinsic(which) => self.apply(which, ty, &[a, b]),
        };
        self.b.func.set_flags(result, flags);
        result
    }
}
