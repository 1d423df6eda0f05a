//! Floats and vectors that are only copied, in a function that must not touch the vector registers.
//!
//! Each load, store, phi, select, freeze and change of sign is done on an integer of the same
//! width, between `bitcast`s. Neighbouring casts then cancel, so selection never asks for a vector
//! register:
//!
//! ```text
//! %x = load double, ptr %p      =>     %x = load i64, ptr %p
//! store double %x, ptr %q              store i64 %x, ptr %q
//! ```
//!
//! Gives up on: values that something computes with. Their casts stay, and selection refuses the
//! function.

use gepard_ir::fold::fold;
use gepard_ir::{BinOp, CastOp, EntityRef, Flags, Op, Position, Type, Value};
use rustc_hash::FxHashMap;

use super::legalizer::{Legalizer, Values};
use super::operations::SignOp;
use super::types::check_type;
use crate::Cause;
use crate::x86::value_registers::FP80;

/// Whether a type lives in vector registers, and `bitcast` can make an integer of it.
fn needs_vector_register(ty: Type) -> bool {
    (ty.is_vector() && !ty.scalar().is_pointer()) || (ty.is_float() && ty != FP80)
}

impl Legalizer<'_> {
    pub(super) fn move_floats_as_integers(&mut self) -> Result<(), Cause> {
        // The bound grows: accesses of aggregates are split, and their members get a turn too.
        let mut next = 0;
        while next < self.func().value_bound() {
            let value = Value::new(next);
            if self.func().block_of(value).is_some() {
                self.move_as_integer(value)?;
            }
            next += 1;
        }
        let insts: Vec<Value> = self.func().all_insts().collect();
        for inst in insts {
            self.cancel_bitcasts(inst);
        }
        Ok(())
    }

    /// The type of the value that `inst` copies, if it does no more than that or change its sign.
    fn copied_type(&self, inst: Value) -> Option<Type> {
        let func = self.func();
        let ty = func.ty(inst);
        match func.op(inst) {
            Op::Store(_) => Some(func.ty(func.operand(inst, 0))),
            Op::Select if func.ty(func.operand(inst, 0)) != Type::I1 => None,
            // The result of an `invoke` exists only on the edge, where no cast can go.
            Op::Phi if func.incoming(inst).any(|(value, from)| value == func.terminator(from)) => {
                None
            }
            Op::Load(_) | Op::Phi | Op::Select | Op::Freeze => Some(ty),
            op if SignOp::of(op).is_some() && ty.is_float() => Some(ty),
            _ => None,
        }
    }

    fn move_as_integer(&mut self, inst: Value) -> Result<(), Cause> {
        let Some(ty) = self.copied_type(inst) else { return Ok(()) };
        if ty.is_aggregate() {
            return self.legalize(inst);
        }
        if !needs_vector_register(ty) {
            return Ok(());
        }
        check_type(self.regs, ty)?;
        self.insert_before(inst);
        let op = self.func().op(inst);
        let bits = match SignOp::of(op) {
            Some(sign_op) => self.change_sign_of_integer(inst, sign_op),
            None if op == Op::Phi => self.integer_phi(inst),
            None => self.repeat_on_integers(inst, ty),
        };
        if let Op::Store(_) = op {
            self.b.func.remove(inst);
        } else {
            let result = self.bitcast_from_integer(bits, ty);
            self.b.func.replace(inst, result);
        }
        Ok(())
    }

    /// A copy of `inst` with integers in place of the type `copied`.
    fn repeat_on_integers(&mut self, inst: Value, copied: Type) -> Value {
        let mut operands: Values = self.func().operands(inst).collect();
        for operand in &mut operands {
            if self.ty(*operand) == copied {
                *operand = self.bitcast_to_integer(*operand);
            }
        }
        let ty = if self.ty(inst) == copied { self.integer_like(copied) } else { Type::VOID };
        self.b.inst(self.func().op(inst), ty, Flags::NONE, &operands)
    }

    /// The bits of the result of `fneg`, `fabs` or `copysign`.
    fn change_sign_of_integer(&mut self, inst: Value, op: SignOp) -> Value {
        let ty = self.integer_like(self.ty(inst));
        let sign_position = self.bits(inst) - 1;
        let sign_bit = self.power_of_two(ty, sign_position);
        let bits = self.bitcast_to_integer(self.func().operand(inst, op.magnitude_operand()));
        if op == SignOp::Negate {
            return self.binary(BinOp::Xor, bits, sign_bit);
        }
        let other_bits = self.low_bits_set(ty, sign_position);
        let magnitude = self.binary(BinOp::And, bits, other_bits);
        if op == SignOp::Abs {
            return magnitude;
        }
        let sign_source = self.bitcast_to_integer(self.func().operand(inst, op.sign_operand()));
        let sign = self.binary(BinOp::And, sign_source, sign_bit);
        self.binary(BinOp::Or, magnitude, sign)
    }

    /// A phi of the bits of what `phi` merges. Leaves the builder after the block's phis.
    fn integer_phi(&mut self, phi: Value) -> Value {
        let block = self.b.block();
        let mut incoming: Vec<_> = self.func().incoming(phi).collect();
        // All edges from one predecessor must bring the same value.
        let mut casts = FxHashMap::default();
        for (value, from) in &mut incoming {
            if let Some(&cast) = casts.get(from) {
                *value = cast;
                continue;
            }
            self.b.position = Position::Before(self.func().terminator(*from));
            *value = self.bitcast_to_integer(*value);
            casts.insert(*from, *value);
        }
        self.b.position = Position::Before(phi);
        let integer_phi = self.b.phi(self.integer_like(self.ty(phi)), &incoming);

        // A landing pad must stay directly after the phis.
        let mut next = self.func().first_non_phi(block);
        if self.func().op(next).is_pad() {
            next = self.func().next_inst(next).unwrap_or(next);
        }
        self.b.position = Position::Before(next);
        integer_phi
    }

    /// If `inst` is a `bitcast` to an integer, replaces it by the integer or constant at the start
    /// of its chain of casts.
    fn cancel_bitcasts(&mut self, inst: Value) {
        const BITCAST: Op = Op::Cast(CastOp::BitCast);
        let func = self.func();
        let ty = func.ty(inst);
        if !ty.is_int() || func.op(inst) != BITCAST {
            return;
        }
        let mut source = func.operand(inst, 0);
        while func.op(source) == BITCAST {
            source = func.operand(source, 0);
        }
        if func.ty(source) == ty {
            self.b.func.replace(inst, source);
        } else if let Some(constant) = func.as_constant(source)
            && let Some(bits) = fold(self.cx(), BITCAST, ty, Flags::NONE, &[constant])
        {
            let bits = self.b.constant(bits);
            self.b.func.replace(inst, bits);
        }
    }
}
