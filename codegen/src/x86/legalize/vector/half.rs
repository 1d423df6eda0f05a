//! `half` with F16C, which converts it to and from `float`. Arithmetic is done in `float`, as it is
//! [for scalars](crate::x86::legalize::float).

use gepard_ir::{BinOp, CastOp, FloatPredicate, Op, Type, Value};

use crate::x86::legalize::legalizer::{Legalizer, Values};
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::value_registers::HALF;
use crate::x86::vector_layout::{CHUNK_BYTES, lane_count, register_type, vector_of};
use crate::x86::{Op as X86, Size};

/// The immediate with which `vcvtps2ph` rounds as MXCSR says.
const CURRENT_ROUNDING: u8 = 4;

impl Legalizer<'_> {
    /// `fpext` or `fptrunc` between a scalar `half` and a `float`.
    pub(in crate::x86::legalize) fn convert_scalar_half(
        &mut self,
        source: Value,
        to: Type,
    ) -> Option<Value> {
        let op = match (self.ty(source), to) {
            _ if !self.supports(X86::Vcvtph2ps) => return None,
            (HALF, Type::F32) => CastOp::FpExt,
            (Type::F32, HALF) => CastOp::FpTrunc,
            _ => return None,
        };
        // The other lanes are converted too, so in a strict function they must be harmless.
        let lanes = vector_of(self.ty(source), 4);
        let others = if self.is_strict() { self.zero(lanes) } else { self.b.func.poison(lanes) };
        let vector = self.b.insert_lane(others, source, 0);
        self.begin_vector_rewrite();
        let converted = self.convert_halves(op, vector, vector_of(to, 4))?;
        Some(self.emit_copy(converted, to))
    }

    /// `fpext` from a vector of `half`, or `fptrunc` to one.
    pub(super) fn convert_halves(&mut self, op: CastOp, source: Value, to: Type) -> Option<Value> {
        let from = self.ty(source);
        match (from.scalar(), to.scalar()) {
            _ if !self.supports(X86::Vcvtph2ps) => None,
            (HALF, Type::F32) => Some(self.widening_conversion(X86::Vcvtph2ps, source, to)),
            (HALF, Type::F64) => {
                let floats = self.as_floats(source);
                Some(self.b.cast(op, floats, to))
            }
            (Type::F32, HALF) => {
                let size = self.layout(from).size;
                let machine = MachineOp {
                    op: X86::Vcvtps2ph,
                    size,
                    sources: SourceSlots::A,
                    imm: CURRENT_ROUNDING,
                };
                let piece = register_type(Size::holding(CHUNK_BYTES.max(size.bytes() / 2)));
                let mut pieces = Values::new();
                for register in self.registers(source) {
                    pieces.push(self.emit(machine, piece, &[register]));
                }
                Some(self.join_pieces(to, pieces, size.bytes() / 2))
            }
            _ => None,
        }
    }

    fn as_floats(&mut self, halves: Value) -> Value {
        self.b.cast(CastOp::FpExt, halves, vector_of(Type::F32, lane_count(self.ty(halves))))
    }

    /// The operands of `inst` as floats, if the processor converts them.
    fn operands_as_floats(&mut self, inst: Value) -> Option<[Value; 2]> {
        let operands = self.func().unpack(inst);
        self.supports(X86::Vcvtph2ps).then(|| operands.map(|operand| self.as_floats(operand)))
    }

    pub(super) fn half_binary(&mut self, inst: Value, op: BinOp) -> Option<Value> {
        let [a, b] = self.operands_as_floats(inst)?;
        let result = self.binary(op, a, b);
        Some(self.b.cast(CastOp::FpTrunc, result, self.ty(inst)))
    }

    pub(super) fn compare_halves(
        &mut self,
        inst: Value,
        predicate: FloatPredicate,
    ) -> Option<Value> {
        let [a, b] = self.operands_as_floats(inst)?;
        let flags = self.func().flags(inst);
        Some(self.b.inst(Op::FCmp(predicate), self.ty(inst), flags, &[a, b]))
    }
}
