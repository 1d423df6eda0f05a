//! The `llvm.x86.*` intrinsics that legalization leaves: those on scalars, and those that have fixed
//! registers.
//!
//! [`lookup`] maps a name to a [`Recipe`], which says how the arguments become the operands of an
//! instruction. A few rare intrinsics, which the opcode table cannot express, become inline
//! assembly. The system instructions are listed in [`signatures`]. The verifier does not know the
//! types of any of these intrinsics, so a false declaration is caught here.
//!
//! Gives up on: AMX and XOP.

mod lookup;
mod signatures;
mod system;

use gepard_ir::{InlineAsm, Name, Type, Value};

use self::lookup::Recipe;
use super::Selection;
use crate::mir::{Operand, Reg, RegClass, RegSet, Role};
use crate::x86::{Address, AsmOperand, Assembly, Cond, Inst, Op, Props, Size, Slot};

/// Gepard knows no intrinsic with this name and these operands.
pub(super) struct NoSuchIntrinsic;

type Lowered<T = ()> = Result<T, NoSuchIntrinsic>;

/// An argument in a register, with its value if that is a known integer.
#[derive(Clone, Copy)]
struct Argument {
    reg: Reg,
    constant: Option<u64>,
}

/// The size of the integer operands of the intrinsic with this name.
fn integer_size(name: &str) -> Size {
    if name.ends_with("64") {
        Size::S64
    } else if name.ends_with("16") {
        Size::S16
    } else {
        Size::S32
    }
}

impl Selection<'_> {
    /// Selects a call of `llvm.x86.{name}`.
    pub(super) fn x86_intrinsic(&mut self, inst: Value, name: &str) -> Lowered {
        let func = self.func;
        let result = func.ty(inst);
        if result.is_vector() && !self.is_one_register(result) {
            return Err(NoSuchIntrinsic);
        }
        let result_parts = self.value_regs.parts(result);
        let values = func.operands(inst).skip(1);
        let mut vector_size = Size::S128;
        for ty in values.clone().map(|value| func.ty(value)).chain(result_parts.iter().copied()) {
            if !self.is_one_register(ty) {
                return Err(NoSuchIntrinsic);
            }
            if ty.is_vector() {
                vector_size = vector_size.max(self.reg_size(ty));
            }
        }

        let results: Vec<_> = result_parts.into_iter().map(|part| self.new_reg(part)).collect();
        if let Some(signature) = signatures::find(name, integer_size(name)) {
            self.system_intrinsic(inst, signature, &results)?;
            self.define_parts(inst, &results);
            return Ok(());
        }

        let recipe = lookup::find(name).ok_or(NoSuchIntrinsic)?;
        let mut arguments = Vec::new();
        for value in values {
            arguments.push(Argument { reg: self.reg(value), constant: func.as_int(value) });
        }
        let mut lowering = IntrinsicLowering {
            selection: self,
            arguments: &arguments,
            results: &results,
            integer_size: integer_size(name),
            vector_size,
        };
        lowering.follow(recipe)?;
        self.define_parts(inst, &results);
        Ok(())
    }

    /// Whether `ty` is a scalar in one register, or a vector that fills one.
    fn is_one_register(&self, ty: Type) -> bool {
        self.value_regs.is_single(ty)
            && (!ty.is_vector() || self.cx.store_size(ty) >= Size::S128.bytes().into())
    }
}

/// The state of selecting one call of an intrinsic.
struct IntrinsicLowering<'a, 'b> {
    selection: &'a mut Selection<'b>,
    arguments: &'a [Argument],
    results: &'a [Reg],
    /// The size of integer operands, which the name gives.
    integer_size: Size,
    /// The size of the widest vector.
    vector_size: Size,
}

impl IntrinsicLowering<'_, '_> {
    fn follow(&mut self, recipe: Recipe) -> Lowered {
        let arguments = self.arguments;
        let result = self.results.first().copied().unwrap_or(Reg::NONE);
        match (recipe, arguments) {
            (Recipe::Plain(op, slots), _) => {
                self.emit(self.bind(op, slots, arguments)?.dst(result))
            }
            (Recipe::Memory(op, form, slots), [pointer, rest @ ..]) => {
                let inst = self.bind(op, slots, rest)?.dst(result);
                self.emit(inst.with_address(form, Address::new(pointer.reg, 0)))
            }
            (Recipe::Flag(op, slots, cond), _) => self.flag(self.bind(op, slots, arguments)?, cond),
            (Recipe::ClearVectors(text), []) => {
                self.emit_assembly(text, &[], RegSet::VECTOR);
                Ok(())
            }
            (Recipe::Assembly(text), _) => {
                let defs = self.results.iter().map(|&reg| Operand::fixed_def(reg, Reg::RAX));
                let uses = arguments.iter().map(|argument| Operand::any(argument.reg, Role::Use));
                self.emit_assembly(text, &defs.chain(uses).collect::<Vec<_>>(), RegSet::EMPTY);
                Ok(())
            }
            _ => Err(NoSuchIntrinsic),
        }
    }

    /// Adds an instruction, unless a false declaration gave it operands that it cannot have.
    fn emit(&mut self, inst: Inst) -> Lowered {
        if !inst.is_well_formed() {
            return Err(NoSuchIntrinsic);
        }
        self.selection.emit(inst);
        Ok(())
    }

    /// `op` with `arguments` in `slots`. If it takes an immediate, that is the last argument.
    fn bind(&self, op: Op, slots: &[Slot], mut arguments: &[Argument]) -> Lowered<Inst> {
        let size = if op.row().has(Props::SIZED) { self.integer_size } else { self.vector_size };
        let mut inst = Inst::new(op, size);
        if op.row().always_has_immediate() {
            let [rest @ .., Argument { constant: Some(imm), .. }] = arguments else {
                return Err(NoSuchIntrinsic);
            };
            inst.imm = (*imm as u8).into();
            arguments = rest;
        }
        if arguments.len() > slots.len() {
            return Err(NoSuchIntrinsic);
        }
        for (&slot, argument) in slots.iter().zip(arguments) {
            inst = inst.with(slot, argument.reg);
        }
        Ok(inst)
    }

    fn temporary(&mut self, size: Size) -> Reg {
        self.selection.machine.new_reg(RegClass::General, size)
    }

    /// `dst` becomes 1 if `cond` holds, and 0 otherwise.
    fn set_if(&mut self, dst: Reg, cond: Cond) -> Lowered {
        let zero = self.selection.int_reg(0);
        self.emit(Inst::new(Op::Setcc, Size::S8).dst(dst).a(zero).with_cond(cond))
    }

    /// The result is whether `cond` holds after `comparison`.
    fn flag(&mut self, comparison: Inst, cond: Cond) -> Lowered {
        let &[result] = self.results else { return Err(NoSuchIntrinsic) };
        self.emit(comparison)?;
        let is_float = matches!(
            comparison.op,
            Op::Comiss | Op::Comisd | Op::Ucomiss | Op::Ucomisd | Op::Vcomisbf16
        );
        // Unordered operands set the zero flag too, so equality also asks the parity flag.
        let (combine, parity_test) = match cond {
            Cond::E if is_float => (Op::And, Cond::Np),
            Cond::Ne if is_float => (Op::Or, Cond::P),
            _ => return self.set_if(result, cond),
        };
        let first = self.temporary(Size::S32);
        let second = self.temporary(Size::S32);
        self.set_if(first, cond)?;
        self.set_if(second, parity_test)?;
        self.emit(Inst::new(combine, Size::S32).dst(result).a(first).rm(second))
    }

    /// Emits inline assembly in which `$n` stands for `operands[n]`.
    fn emit_assembly(&mut self, text: &str, operands: &[Operand], clobbers: RegSet) {
        let mut substitutes = Vec::new();
        for (index, operand) in operands.iter().enumerate() {
            let size = self.selection.machine.size_of(operand.reg);
            substitutes.push(AsmOperand::Register(index as u8, size));
        }
        let source = InlineAsm {
            template: self.selection.cx.name(text),
            constraints: Name::EMPTY,
            side_effects: true,
            align_stack: false,
            intel_dialect: false,
            unwinds: false,
        };
        self.selection.emit_assembly(
            Assembly { source, operands: substitutes },
            operands,
            clobbers,
        );
    }
}
