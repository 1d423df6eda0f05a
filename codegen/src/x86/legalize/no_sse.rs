//! Floats and vectors that are only moved about, in a function that must not touch the vector
//! registers.
//!
//! Each load, store, phi, select, freeze and change of sign is done on an integer of the same bits,
//! between `bitcast`s. Those then cancel, and selection never asks for a vector register. If
//! something computes with the value they stay, and the function is refused.

use gepard_ir::{BinOp, CastOp, EntityRef, Flags, Intrinsic, Op, Position, Type, Value};

use super::Legalizer;
use super::build::Values;
use crate::Cause;
use crate::x86::value_registers::FP80;

/// Whether a type lives in vector registers, and `bitcast` can make an integer of it.
fn needs_vector_register(ty: Type) -> bool {
    (ty.is_vector() && !ty.scalar().is_pointer()) || (ty.is_float() && ty != FP80)
}

fn changes_sign(op: Op) -> bool {
    matches!(op, Op::FNeg | Op::Intrinsic(Intrinsic::FAbs | Intrinsic::CopySign, ..))
}

impl Legalizer<'_> {
    pub(super) fn move_floats_as_integers(&mut self) -> Result<(), Cause> {
        // The members of an aggregate are added at the end, and get their turn there.
        let mut next = 0;
        while next < self.b.func.value_bound() {
            let inst = Value::new(next);
            if self.b.func.block_of(inst).is_some() {
                self.move_as_integer(inst)?;
            }
            next += 1;
        }
        for inst in self.b.func.all_insts().collect::<Vec<_>>() {
            self.cancel_bit_casts(inst);
        }
        Ok(())
    }

    fn move_as_integer(&mut self, inst: Value) -> Result<(), Cause> {
        let op = self.b.func.op(inst);
        let moved = match op {
            Op::Store(_) => self.ty(self.b.func.operand(inst, 0)),
            Op::Select if self.ty(self.b.func.operand(inst, 0)) != Type::I1 => return Ok(()),
            Op::Load(_) | Op::Phi | Op::Select | Op::Freeze => self.ty(inst),
            _ if changes_sign(op) && self.ty(inst).is_float() => self.ty(inst),
            _ => return Ok(()),
        };
        if moved.is_aggregate() {
            return self.legalize(inst);
        }
        if !needs_vector_register(moved) {
            return Ok(());
        }
        self.check_type(moved)?;
        (self.b.position, self.b.location) = (Position::Before(inst), self.b.func.location(inst));
        let bits = match op {
            Op::Phi => self.integer_phi(inst),
            _ if changes_sign(op) => self.integer_sign(inst),
            _ => self.integer_twin(inst, moved),
        };
        if matches!(op, Op::Store(_)) {
            self.b.func.remove(inst);
        } else {
            let result = self.of_bits(bits, moved);
            self.b.func.replace(inst, result);
        }
        Ok(())
    }

    /// Does `inst` again with integers in place of the type `moved`.
    fn integer_twin(&mut self, inst: Value, moved: Type) -> Value {
        let mut operands: Values = self.b.func.operands(inst).collect();
        for operand in &mut operands {
            if self.ty(*operand) == moved {
                *operand = self.bits_of(*operand);
            }
        }
        let ty = if self.ty(inst) == moved { self.integer_like(moved) } else { Type::VOID };
        self.b.inst(self.b.func.op(inst), ty, Flags::NONE, &operands)
    }

    /// The bits of the result of `fneg`, `fabs` or `copysign`.
    fn integer_sign(&mut self, inst: Value) -> Value {
        let (ty, top) = (self.integer_like(self.ty(inst)), self.bits(inst) - 1);
        let (sign_bit, other_bits) =
            (self.power_of_two(ty, top, 0), self.power_of_two(ty, top, -1));
        if self.b.func.op(inst) == Op::FNeg {
            let bits = self.bits_of(self.b.func.operand(inst, 0));
            return self.op(BinOp::Xor, bits, sign_bit);
        }
        let args = self.args(inst);
        let bits = self.bits_of(args[0]);
        let magnitude = self.op(BinOp::And, bits, other_bits);
        let Some(&model) = args.get(1) else { return magnitude };
        let model = self.bits_of(model);
        let sign = self.op(BinOp::And, model, sign_bit);
        self.op(BinOp::Or, magnitude, sign)
    }

    /// Makes the integer twin of `phi`, and leaves the builder after the block's phis.
    fn integer_phi(&mut self, phi: Value) -> Value {
        let block = self.b.block();
        let mut incoming: Vec<_> = self.b.func.incoming(phi).collect();
        for (value, from) in &mut incoming {
            self.b.position = Position::Before(self.b.func.terminator(*from));
            *value = self.bits_of(*value);
        }
        self.b.position = Position::Before(phi);
        let twin = self.b.phi(self.integer_like(self.ty(phi)), &incoming);
        let first = self.b.func.first_non_phi(block);
        let is_pad = self.b.func.op(first).is_pad();
        self.b.position =
            Position::Before(self.b.func.next_inst(first).filter(|_| is_pad).unwrap_or(first));
        twin
    }

    /// Replaces a `bitcast` to an integer by the integer or constant that its operand was made
    /// from.
    fn cancel_bit_casts(&mut self, inst: Value) {
        let is_bit_cast = |value| self.b.func.op(value) == Op::Cast(CastOp::BitCast);
        let ty = self.ty(inst);
        if !ty.is_int() || !is_bit_cast(inst) {
            return;
        }
        let mut source = self.b.func.operand(inst, 0);
        while is_bit_cast(source) {
            source = self.b.func.operand(source, 0);
        }
        let cast = |known| {
            gepard_ir::fold::fold(
                self.shapes.cx,
                Op::Cast(CastOp::BitCast),
                ty,
                Flags::NONE,
                &[known],
            )
        };
        if self.ty(source) == ty {
            self.b.func.replace(inst, source);
        } else if let Some(bits) = self.b.func.as_constant(source).and_then(cast) {
            let bits = self.b.constant(bits);
            self.b.func.replace(inst, bits);
        }
    }
}
