//! The intrinsics that read and set the floating-point environment.
//!
//! x86-64 has two environments: the x87's, and MXCSR for SSE. Both are set, and the rounding mode is
//! read from the x87's. Their instructions take only memory operands, so each goes through a stack
//! slot, which is laid out as the C library's `fenv_t` or `femode_t`.

use gepard_ir::{Align, Attr, Attribute, BinOp, Flags, Type, TypeAttr, Value};

use super::legalizer::Outcome::{Kept, Removed, Replaced};
use super::legalizer::{Legalizer, Outcome};

/// The size of a `fenv_t` in bits, and the offset of MXCSR in it in bytes.
const ENVIRONMENT_BITS: u32 = 256;
const ENVIRONMENT_MXCSR_OFFSET: i64 = 28;
/// A `femode_t` has the x87's control word in its low half and MXCSR from this bit on.
const MODE_MXCSR_SHIFT: i64 = 32;

/// Where the two bits of the rounding mode lie. Both registers number the modes alike.
const X87_ROUNDING_SHIFT: i64 = 10;
const MXCSR_ROUNDING_SHIFT: i64 = 13;
/// C's `FLT_ROUNDS` for each of the processor's rounding modes, two bits each, from the lowest: to
/// nearest is 1, down is 3, up is 2, and toward zero is 0.
const TO_FLT_ROUNDS: i64 = 0b00_10_11_01;
/// The inverse of [`TO_FLT_ROUNDS`].
const FROM_FLT_ROUNDS: i64 = 0b01_10_00_11;

/// The bits of MXCSR that record exceptions. The others are modes.
const MXCSR_STATUS: i64 = 0x3f;
/// The registers as a process starts: every exception masked, and rounding to nearest.
const DEFAULT_X87_CONTROL: i64 = 0x037f;
const DEFAULT_MXCSR: i64 = 0x1f80;

/// A register that holds floating-point modes.
#[derive(Clone, Copy)]
enum ControlRegister {
    X87,
    Mxcsr,
}

impl ControlRegister {
    fn ty(self) -> Type {
        match self {
            Self::X87 => Type::I16,
            Self::Mxcsr => Type::I32,
        }
    }
}

impl Legalizer<'_> {
    /// `llvm.{verb}.{subject}`. It is kept, for selection to refuse, if its type is not x86-64's.
    pub(super) fn environment_intrinsic(
        &mut self,
        inst: Value,
        verb: &str,
        subject: &str,
    ) -> Outcome {
        let args = self.args(inst);
        let ty = args.first().map_or(self.ty(inst), |&arg| self.ty(arg));
        let environment = Type::int(ENVIRONMENT_BITS);
        let is_getter = verb == "get";
        if is_getter == (self.ty(inst) == Type::VOID) {
            return Kept;
        }
        match (verb, subject, &args[..]) {
            ("get", "rounding", []) if ty == Type::I32 => return Replaced(self.get_rounding()),
            ("get", "fpmode", []) if ty == Type::I64 => return Replaced(self.get_modes()),
            ("get", "fpenv", []) if ty == environment => return Replaced(self.get_environment(ty)),
            ("set", "rounding", &[mode]) if ty == Type::I32 => self.set_rounding(mode),
            ("set", "fpmode", &[modes]) if ty == Type::I64 => self.set_modes(modes),
            ("set", "fpenv", &[saved]) if ty == environment => self.set_environment(saved),
            ("reset", "fpmode", []) => {
                let modes = DEFAULT_MXCSR << MODE_MXCSR_SHIFT | DEFAULT_X87_CONTROL;
                let modes = self.int(Type::I64, modes);
                self.set_modes(modes);
            }
            ("reset", "fpenv", []) => {
                let default = self.int(Type::I32, DEFAULT_MXCSR);
                self.write_control(ControlRegister::Mxcsr, default);
                // This also empties the x87 stack, which holds nothing between IR instructions.
                self.inline_asm("fninit", "", Type::VOID, &[], Attr::NoUnwind);
            }
            _ => return Kept,
        }
        Removed
    }

    fn get_rounding(&mut self) -> Value {
        let control = self.read_control(ControlRegister::X87);
        let mode = self.binary_imm(BinOp::LShr, control, X87_ROUNDING_SHIFT);
        self.translate_rounding(TO_FLT_ROUNDS, mode)
    }

    fn set_rounding(&mut self, flt_rounds: Value) {
        let mode = self.translate_rounding(FROM_FLT_ROUNDS, flt_rounds);
        for (register, shift) in [
            (ControlRegister::X87, X87_ROUNDING_SHIFT),
            (ControlRegister::Mxcsr, MXCSR_ROUNDING_SHIFT),
        ] {
            let field = self.binary_imm(BinOp::Shl, mode, shift);
            self.update_control(register, !(0b11 << shift), field);
        }
    }

    /// The entry of `table` for the low two bits of `mode`.
    fn translate_rounding(&mut self, table: i64, mode: Value) -> Value {
        let index = self.binary_imm(BinOp::And, mode, 0b11);
        let position = self.binary_imm(BinOp::Shl, index, 1);
        let table = self.int(Type::I32, table);
        let entry = self.binary(BinOp::LShr, table, position);
        self.binary_imm(BinOp::And, entry, 0b11)
    }

    fn get_modes(&mut self) -> Value {
        let [x87, mxcsr] = [ControlRegister::X87, ControlRegister::Mxcsr].map(|register| {
            let control = self.read_control(register);
            self.zext_or_trunc(control, Type::I64)
        });
        let mxcsr = self.binary_imm(BinOp::Shl, mxcsr, MODE_MXCSR_SHIFT);
        self.binary(BinOp::Or, x87, mxcsr)
    }

    /// Leaves the exception flags as they are.
    fn set_modes(&mut self, modes: Value) {
        self.write_control(ControlRegister::X87, modes);
        let mxcsr = self.binary_imm(BinOp::LShr, modes, MODE_MXCSR_SHIFT);
        let mxcsr = self.zext_or_trunc(mxcsr, Type::I32);
        let mxcsr = self.binary_imm(BinOp::And, mxcsr, !MXCSR_STATUS);
        self.update_control(ControlRegister::Mxcsr, MXCSR_STATUS, mxcsr);
    }

    fn get_environment(&mut self, ty: Type) -> Value {
        let slot = self.stack_temporary(ty);
        self.store_register("fnstenv", slot);
        // Storing the environment has masked every exception.
        self.load_register("fldcw", slot);
        let mxcsr = self.b.offset(Flags::NONE, slot, ENVIRONMENT_MXCSR_OFFSET);
        self.store_register("stmxcsr", mxcsr);
        self.b.load(ty, slot, Align::ONE)
    }

    fn set_environment(&mut self, saved: Value) {
        let slot = self.stack_temporary(self.ty(saved));
        self.b.store(saved, slot, Align::ONE);
        self.load_register("fldenv", slot);
        let mxcsr = self.b.offset(Flags::NONE, slot, ENVIRONMENT_MXCSR_OFFSET);
        self.load_register("ldmxcsr", mxcsr);
    }

    /// Keeps the bits of `register` that are in the mask `kept`, and sets those of `added`.
    fn update_control(&mut self, register: ControlRegister, kept: i64, added: Value) {
        let old = self.read_control(register);
        let rest = self.binary_imm(BinOp::And, old, kept);
        let new = self.binary(BinOp::Or, rest, added);
        self.write_control(register, new);
    }

    /// The contents of `register`, as an `i32`.
    fn read_control(&mut self, register: ControlRegister) -> Value {
        let slot = self.stack_temporary(register.ty());
        match register {
            ControlRegister::X87 => self.store_register("fnstcw", slot),
            ControlRegister::Mxcsr => self.store_register("stmxcsr", slot),
        }
        let contents = self.b.load(register.ty(), slot, Align::ONE);
        self.zext_or_trunc(contents, Type::I32)
    }

    /// Sets `register` to the low bits of `contents`.
    fn write_control(&mut self, register: ControlRegister, contents: Value) {
        let slot = self.stack_temporary(register.ty());
        let contents = self.zext_or_trunc(contents, register.ty());
        self.b.store(contents, slot, Align::ONE);
        match register {
            ControlRegister::X87 => self.load_register("fldcw", slot),
            ControlRegister::Mxcsr => self.load_register("ldmxcsr", slot),
        }
    }

    fn store_register(&mut self, mnemonic: &str, pointer: Value) {
        self.memory_instruction(mnemonic, "=*m", pointer);
    }

    fn load_register(&mut self, mnemonic: &str, pointer: Value) {
        self.memory_instruction(mnemonic, "*m", pointer);
    }

    /// Inline assembly of one instruction, whose only operand is the memory at `pointer`.
    fn memory_instruction(&mut self, mnemonic: &str, constraint: &str, pointer: Value) {
        let cx = self.cx();
        let template = format!("{mnemonic} $0");
        let call = self.inline_asm(&template, constraint, Type::VOID, &[pointer], Attr::NoUnwind);
        // An indirect constraint requires an element type, although nothing reads it.
        let op = self.func().op(call);
        let mut signature = cx.signature(op.sig().expect("it is a call")).clone();
        let attrs = cx.attr_set(&[Attribute::Typed(TypeAttr::ElementType, Type::I8)]);
        signature.params = [attrs].into_iter().collect();
        self.b.func.set_op(call, op.with_sig(cx.sig(signature)));
    }
}
