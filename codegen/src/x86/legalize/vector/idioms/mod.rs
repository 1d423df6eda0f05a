//! Finds the instructions that front ends spell as several operations of plain IR.
//!
//! ```text
//! %wide = mul (sext %a), (sext %b)
//! %r    = trunc (ashr %wide, 16)        =>    %r = pmulhw %a, %b
//! ```
//!
//! This runs before the sweep, which would take the inner operations apart. It goes from the last
//! instruction to the first, so that the largest pattern wins. A match becomes simpler IR, or a
//! machine operation on whole vectors, which the sweep then repeats for each register.
//!
//! Cost: linear, since each pattern has a bounded depth. Constrained floating point is still
//! a call here, so no pattern matches it.

mod floats;
mod integers;
mod masks;
mod tests_for_zero;

use gepard_ir::{BinOp, CastOp, EntityRef, Flags, Intrinsic, Op, Type, Value};

use super::tidy::remove_dead_code;
use super::types_of;
use crate::x86::legalize::legalizer::{Legalizer, Values};
use crate::x86::legalize::types::check_type;
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::vector_layout::{CHUNK_BYTES, element_bits, lane_count};
use crate::x86::{Op as X86, Props, Size};

/// A vector's lanes as the results of a `shufflevector`.
struct Shuffle {
    sources: [Value; 2],
    mask: Vec<Option<u32>>,
}

impl Shuffle {
    /// Whether each lane that is not poison comes from where `pattern` says.
    fn follows(&self, pattern: impl Fn(u32) -> u32) -> bool {
        (0..).zip(&self.mask).all(|(lane, from)| from.is_none_or(|from| from == pattern(lane)))
    }
}

impl Legalizer<'_> {
    /// If vector code is to be optimized, combines its idioms. Tells whether it is.
    pub(in crate::x86::legalize) fn combine_vector_idioms(&mut self) -> bool {
        let func = self.func();
        let is_vector = |index| func.ty(Value::new(index)).is_vector();
        if !self.options.optimize || !(0..func.value_bound()).any(is_vector) {
            return false;
        }
        // A constant that only a debug record mentions must not change the code.
        let used = || func.all_insts().flat_map(|inst| func.operands(inst).chain([inst]));
        let types = || used().map(|value| func.ty(value));
        if !types().any(Type::is_vector) {
            return false;
        }
        // The sweep reports these.
        if !self.regs.processor.has_vector_registers()
            || types().any(|ty| ty.is_vector() && check_type(self.regs, ty).is_err())
        {
            return false;
        }

        let mut use_counts = vec![0u32; func.value_bound()];
        let mut candidates = Vec::new();
        for inst in func.all_insts() {
            for operand in func.operands(inst) {
                use_counts[operand.index()] += 1;
            }
            if func.op(inst).is_computation() {
                candidates.push(inst);
            }
        }
        for &inst in candidates.iter().rev() {
            self.insert_before(inst);
            if let Some(simpler) = self.idiom(inst, &use_counts) {
                self.b.func.replace(inst, simpler);
            }
        }
        remove_dead_code(self.b.func);
        self.first_added = Value::new(self.func().value_bound());
        self.vectors.is_tidied_later = true;
        true
    }

    fn idiom(&mut self, inst: Value, use_counts: &[u32]) -> Option<Value> {
        let func = self.func();
        let op = func.op(inst);
        if let Op::ICmp(predicate) = op {
            return self.comparison_idiom(inst, predicate);
        }
        if !func.ty(inst).is_vector() {
            return if op == Op::Cast(CastOp::BitCast) { self.bits_of_lane(inst) } else { None };
        }
        let has_layout = |ty: Type| !ty.is_vector() || self.try_layout(ty).is_some();
        if !types_of(func, inst).all(has_layout) {
            return None;
        }
        match op {
            Op::Cast(CastOp::Trunc) if func.ty(inst).scalar() == Type::I1 => self.low_bits(inst),
            Op::Cast(CastOp::Trunc) => self.truncation_idiom(inst),
            Op::Binary(BinOp::Mul) => self.widening_product(inst),
            Op::Binary(BinOp::Add) => self.multiply_add(inst).or_else(|| self.horizontal(inst)),
            Op::Binary(op @ (BinOp::FAdd | BinOp::FSub)) => {
                self.horizontal(inst).or_else(|| self.contraction(inst, op, use_counts))
            }
            Op::Binary(BinOp::Sub) | Op::Intrinsic(Intrinsic::SAddSat | Intrinsic::SSubSat, ..) => {
                self.horizontal(inst)
            }
            Op::Intrinsic(Intrinsic::FMulAdd, ..) => self.unfused_difference(inst),
            Op::Select => self.select_idiom(inst),
            Op::ShuffleVector => self.alternating_sum(inst).or_else(|| self.pack_of_clamped(inst)),
            Op::InsertElement => {
                self.masked_lowest_lane(inst).or_else(|| self.lowest_lane_operation(inst))
            }
            _ => None,
        }
    }

    /// `op` on vectors that are held in the same registers as `ty`. `None` if the processor lacks
    /// it. Three operands are `a`, `rm` and `b`.
    fn on_vectors(&mut self, op: X86, ty: Type, operands: &[Value]) -> Option<Value> {
        let sources = if operands.len() == 2 { SourceSlots::ARm } else { SourceSlots::ARmB };
        let machine = MachineOp { op, size: Size::S128, sources, imm: 0 };
        self.supports(op).then(|| self.b.inst(machine.pack(), ty, Flags::NONE, operands))
    }

    /// Repeats the result of [`Self::on_vectors`] for each register.
    pub(super) fn split_idiom(&mut self, inst: Value) -> Value {
        let machine = MachineOp::of(self.func(), inst).expect("it is a machine operation");
        let ty = self.ty(inst);
        let operands: Values = self.func().operands(inst).collect();
        if machine.sources == SourceSlots::Test {
            return self.split_test(machine, [operands[0], operands[1]]);
        }
        if machine.op.row().has(Props::SIZED) {
            let register = self.register(operands[0], 0);
            return self.emit(machine, ty, &[register, operands[1]]);
        }
        let mut results = Values::new();
        for index in 0..self.member_count(ty) {
            let mut sources = operands.clone();
            for source in &mut sources {
                *source = self.register(*source, index);
            }
            results.push(self.emit_same_size(machine.op, machine.sources, 0, &sources));
        }
        self.join_registers(ty, &results)
    }
}

/// Matching.
impl Legalizer<'_> {
    /// The operands of `value` if it is an `op`.
    fn operands_of(&self, value: Value, op: Op) -> Option<[Value; 2]> {
        (self.func().op(value) == op).then(|| self.func().unpack(value))
    }

    fn as_binary(&self, value: Value, op: BinOp) -> Option<[Value; 2]> {
        self.operands_of(value, Op::Binary(op))
    }

    /// The first operand of `value` if it is an `op` with `number` in each lane of the second.
    fn with_splat(&self, value: Value, op: BinOp, number: i64) -> Option<Value> {
        let [a, b] = self.as_binary(value, op)?;
        (self.splat_number(b) == Some(number)).then_some(a)
    }

    fn splat_number(&self, value: Value) -> Option<i64> {
        self.splat_constant(value)?.as_signed()
    }

    fn as_cast(&self, value: Value, op: CastOp) -> Option<Value> {
        (self.func().op(value) == Op::Cast(op)).then(|| self.func().operand(value, 0))
    }

    /// The arguments of `value` if it calls `which`.
    fn as_intrinsic(&self, value: Value, which: Intrinsic) -> Option<Values> {
        let is_call = matches!(self.func().op(value), Op::Intrinsic(own, ..) if own == which);
        is_call.then(|| self.args(value))
    }

    fn as_shuffle(&self, value: Value) -> Option<Shuffle> {
        if self.func().op(value) != Op::ShuffleVector {
            return None;
        }
        let [a, b, _] = self.func().unpack(value);
        Some(Shuffle { sources: [a, b], mask: self.shuffle_mask(value) })
    }

    /// `phadd`, `haddps` and their kin.
    fn horizontal(&mut self, inst: Value) -> Option<Value> {
        use X86::*;
        let (func, ty) = (self.func(), self.ty(inst));
        let op = match (func.op(inst), ty.scalar()) {
            (Op::Binary(BinOp::Add), Type::I16) => Phaddw,
            (Op::Binary(BinOp::Add), Type::I32) => Phaddd,
            (Op::Binary(BinOp::Sub), Type::I16) => Phsubw,
            (Op::Binary(BinOp::Sub), Type::I32) => Phsubd,
            (Op::Binary(BinOp::FAdd), Type::F32) => Haddps,
            (Op::Binary(BinOp::FAdd), Type::F64) => Haddpd,
            (Op::Binary(BinOp::FSub), Type::F32) => Hsubps,
            (Op::Binary(BinOp::FSub), Type::F64) => Hsubpd,
            (Op::Intrinsic(Intrinsic::SAddSat, ..), Type::I16) => Phaddsw,
            (Op::Intrinsic(Intrinsic::SSubSat, ..), Type::I16) => Phsubsw,
            _ => return None,
        };
        let last = func.operand_count(inst) - 1;
        let even = self.as_shuffle(func.operand(inst, last - 1))?;
        let odd = self.as_shuffle(func.operand(inst, last))?;
        let fits = even.sources == odd.sources
            && self.ty(even.sources[0]) == ty
            && self.layout(ty).bytes().is_multiple_of(CHUNK_BYTES)
            && self.layout(ty).size <= Size::S256
            && even.follows(|lane| first_of_pair(ty, lane))
            && odd.follows(|lane| first_of_pair(ty, lane) + 1);
        if fits { self.on_vectors(op, ty, &even.sources) } else { None }
    }
}

/// Horizontal instructions and packs make each lane from a pair of neighbours. Each chunk takes the
/// pairs from that chunk of one source, and then those of the other. This is the first of the pair
/// for `lane`, numbered as in a `shufflevector` of two vectors of type `ty`.
fn first_of_pair(ty: Type, lane: u32) -> u32 {
    let per_chunk = 8 * CHUNK_BYTES / element_bits(ty);
    let (chunk, place) = (lane / per_chunk, 2 * (lane % per_chunk));
    place / per_chunk * lane_count(ty) + chunk * per_chunk + place % per_chunk
}
