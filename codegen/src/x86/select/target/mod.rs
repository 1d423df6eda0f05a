//! The `llvm.x86.*` intrinsics behind the SSE to AVX2, BMI, AES, SHA, CLMUL and CRC headers.
//!
//! A few rare ones, which the opcode table cannot express, become inline assembly.
//! Gives up on: MMX, AMX, what legalization leaves of AVX-512, and most system instructions.

mod recipes;

use gepard_ir::{InlineAsm, Name, Type, Value};

use self::recipes::{IN_ORDER, Recipe};
use super::Selection;
use crate::mir::{Operand, Role};
use crate::x86::{Address, Cond, Inst, Op, Props, Reg, RegClass, RegSet, Size, Slot};
use crate::x86::{AsmOperand, Assembly};

/// An argument in a register, with its value if that is a known integer.
#[derive(Clone, Copy)]
struct Argument {
    reg: Reg,
    constant: Option<u64>,
}

impl Selection<'_> {
    /// Selects a call of `llvm.x86.{name}`. `None` if there is no such intrinsic with these
    /// operands.
    pub(super) fn target_intrinsic(&mut self, inst: Value, name: &str) -> Option<()> {
        let (func, shapes) = (self.func, self.shapes);
        let recipe = recipes::find(name, self.machine.vex)?;
        let values = func.operands(inst).skip(1);
        let result = func.ty(inst);
        let parts = if result == Type::VOID { Default::default() } else { shapes.parts(result) };
        let types = values.clone().map(|value| func.ty(value)).chain(parts.iter().copied());
        let is_whole =
            |ty: Type| shapes.is_single(ty) && (!ty.is_vector() || shapes.cx.store_size(ty) >= 16);
        if !types.clone().all(is_whole) || (result.is_vector() && !is_whole(result)) {
            return None;
        }
        let vector = types
            .filter(|ty| ty.is_vector())
            .map(|ty| shapes.register(ty).1)
            .max()
            .unwrap_or(Size::S128);
        let general = match name.as_bytes() {
            [.., b'6', b'4'] => Size::S64,
            [.., b'1', b'6'] => Size::S16,
            _ => Size::S32,
        };
        let arguments: Vec<_> = values
            .map(|value| Argument { reg: self.reg(value), constant: func.as_int(value) })
            .collect();
        let results: Vec<_> = parts.into_iter().map(|part| self.new_reg(part)).collect();
        Lowering { selection: self, arguments: &arguments, results: &results, general, vector }
            .run(recipe)?;
        results.into_iter().zip(0..).for_each(|(reg, index)| self.define_part(inst, index, reg));
        Some(())
    }
}

struct Lowering<'a, 'b> {
    selection: &'a mut Selection<'b>,
    arguments: &'a [Argument],
    results: &'a [Reg],
    /// The size of integer operands, which the name gives.
    general: Size,
    /// The size of the widest vector.
    vector: Size,
}

impl Lowering<'_, '_> {
    fn run(mut self, recipe: Recipe) -> Option<()> {
        let (arguments, result) =
            (self.arguments, self.results.first().copied().unwrap_or(Reg::NONE));
        let inst = match (recipe, arguments) {
            (Recipe::Plain(op, slots), _) => self.bind(op, slots, arguments)?.dst(result),
            (Recipe::Memory(op, form, slots), [address, rest @ ..]) => self
                .bind(op, slots, rest)?
                .dst(result)
                .with_address(form, Address::new(address.reg, 0)),
            (Recipe::Flag(op, slots, cond), _) => {
                return self.flag(self.bind(op, slots, arguments)?, cond);
            }
            (Recipe::Shift(op), &[lanes, count]) => self.shift(op, count).dst(result).a(lanes.reg),
            (Recipe::LowLane(op), &[value]) => {
                self.bind(op, IN_ORDER, &[value, value])?.dst(result)
            }
            (Recipe::Carry(op), _) => return self.carry(op),
            (Recipe::Random(op), []) => return self.random(op),
            (Recipe::Counter(op), _) => return self.counter(op),
            (Recipe::Gather(mnemonic), _) => return self.gather(mnemonic),
            (Recipe::ClearVectors(text), []) => return self.assembly(text, &[], RegSet::VECTOR),
            (Recipe::Assembly(text), _) => {
                let defs = self.results.iter().map(|&reg| Operand::any(reg, Role::Def));
                let operands: Vec<_> =
                    defs.chain(arguments.iter().map(|a| Operand::any(a.reg, Role::Use))).collect();
                return self.assembly(text, &operands, RegSet::EMPTY);
            }
            _ => return None,
        };
        self.push(inst)
    }

    /// Adds an instruction, unless a false declaration gave it operands that it cannot have.
    fn push(&mut self, inst: Inst) -> Option<()> {
        inst.is_well_formed().then(|| self.selection.push(inst))
    }

    fn bind(&self, op: Op, slots: &[Slot], mut arguments: &[Argument]) -> Option<Inst> {
        let mut inst = Inst::new(
            op,
            if op.row().props.contains(Props::SIZED) { self.general } else { self.vector },
        );
        if op.row().always_has_immediate() {
            inst.imm = (arguments.split_off_last()?.constant? & 0xff) as i32;
        }
        let bound = slots
            .iter()
            .zip(arguments)
            .fold(inst, |inst, (&slot, argument)| inst.with(slot, argument.reg));
        (arguments.len() <= slots.len()).then_some(bound)
    }

    fn temporary(&mut self, size: Size) -> Reg {
        self.selection.machine.new_reg(RegClass::General, size)
    }

    /// `dst` becomes 1 if `cond` holds, and 0 otherwise.
    fn set(&mut self, dst: Reg, cond: Cond) -> Option<()> {
        let zero = self.selection.machine.remat(
            RegClass::General,
            Size::S32,
            Inst::constant(Reg::NONE, 0),
        );
        self.push(Inst::new(Op::Setcc, Size::S8).dst(dst).a(zero).with_cond(cond))
    }

    fn flag(&mut self, comparison: Inst, cond: Cond) -> Option<()> {
        let &[result] = self.results else { return None };
        self.push(comparison)?;
        let is_float = matches!(comparison.op, Op::Comiss | Op::Comisd | Op::Ucomiss | Op::Ucomisd);
        // Unordered operands set the zero flag too.
        let (join, order) = match cond {
            Cond::E if is_float => (Op::And, Cond::Np),
            Cond::Ne if is_float => (Op::Or, Cond::P),
            _ => return self.set(result, cond),
        };
        let [first, second] = [self.temporary(Size::S32), self.temporary(Size::S32)];
        self.set(first, cond)?;
        self.set(second, order)?;
        self.push(Inst::new(join, Size::S32).dst(result).a(first).rm(second))
    }

    fn shift(&mut self, op: Op, count: Argument) -> Inst {
        let inst = Inst::new(op, self.vector);
        if let Some(count) = count.constant {
            return inst.imm(count.min(255) as i32);
        }
        inst.rm(self.selection.vector_op(Inst::new(Op::MovdToVector, Size::S128).rm(count.reg)))
    }

    fn carry(&mut self, op: Op) -> Option<()> {
        let (&[carry_in, left, right], &[carry_out, sum]) = (self.arguments, self.results) else {
            return None;
        };
        let inst = if carry_in.constant == Some(0) {
            Inst::new(if op == Op::Adc { Op::Add } else { Op::Sub }, self.general)
        } else {
            let unused = self.temporary(Size::S32);
            self.push(Inst::new(Op::Add, Size::S8).dst(unused).a(carry_in.reg).imm(-1))?;
            Inst::new(op, self.general)
        };
        self.push(inst.dst(sum).a(left.reg).rm(right.reg))?;
        self.set(carry_out, Cond::B)
    }

    fn random(&mut self, op: Op) -> Option<()> {
        let &[value, is_valid] = self.results else { return None };
        self.push(Inst::new(op, self.general).dst(value))?;
        self.set(is_valid, Cond::B)
    }

    fn counter(&mut self, op: Op) -> Option<()> {
        let (&result, extra) = self.results.split_first()?;
        let [low, high, shifted] = [(); 3].map(|()| self.temporary(Size::S64));
        let inst = Inst::new(op, Size::S64);
        if op == Op::Rdtsc {
            self.push(inst.dst(low).b(high))?;
        } else {
            let inputs =
                self.arguments.iter().map(|argument| Operand::fixed_use(argument.reg, Reg::RCX));
            let outputs = [low, high].into_iter().chain(extra.iter().copied()).zip([
                Reg::RAX,
                Reg::RDX,
                Reg::RCX,
            ]);
            let operands = inputs.chain(outputs.map(|(reg, to)| Operand::fixed_def(reg, to)));
            self.selection.push_with_operands(inst, &operands.collect::<Vec<_>>(), RegSet::EMPTY);
        }
        self.push(Inst::new(Op::Shl, Size::S64).dst(shifted).a(high).imm(32))?;
        self.push(Inst::new(Op::Or, Size::S64).dst(result).a(shifted).rm(low))
    }

    /// The instruction faults unless its three vectors are in different registers, so they get
    /// fixed ones.
    fn gather(&mut self, mnemonic: &str) -> Option<()> {
        let (&[old, base, index, mask, scale], &[result]) = (self.arguments, self.results) else {
            return None;
        };
        let vectors = [old, index, mask]
            .into_iter()
            .enumerate()
            .map(|(n, a)| Operand::fixed_use(a.reg, Reg::xmm(n)));
        let others = [Operand::any(base.reg, Role::Use), Operand::fixed_def(result, Reg::XMM0)];
        let text = format!("{mnemonic} $2, ($3,$1,{}), $0", scale.constant?);
        self.assembly(&text, &vectors.chain(others).collect::<Vec<_>>(), RegSet::of(&[Reg::xmm(2)]))
    }

    fn assembly(&mut self, text: &str, operands: &[Operand], clobbers: RegSet) -> Option<()> {
        let site = self.selection.push_with_operands(
            Inst::new(Op::InlineAsm, Size::S64),
            operands,
            clobbers,
        );
        let machine = &mut *self.selection.machine;
        let size = |operand: &Operand| machine.regs[operand.reg.virtual_index()].size;
        let named = operands
            .iter()
            .enumerate()
            .map(|(index, operand)| AsmOperand::Register(index as u8, size(operand)));
        let source = InlineAsm {
            template: self.selection.cx.name(text),
            constraints: Name::EMPTY,
            side_effects: true,
            align_stack: false,
            intel_dialect: false,
            unwinds: false,
        };
        let assembly = Assembly { source, operands: named.collect() };
        machine.operand_lists[site].assembly = machine.assembly.len() as u32;
        machine.assembly.push(assembly);
        Some(())
    }
}
