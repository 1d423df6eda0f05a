//! Inline assembly: picks a register, memory or an immediate for each constraint. Emission handles the text.

use gepard_ir::fold::symbol_offset;
use gepard_ir::{Attr, Block, CallSite, Constant, InlineAsm, Type, TypeAttr, Value};

use super::Selection;
use super::condition::Test;
use super::constraints::{self, Constraint, Immediates, Kind, X87Place};
use super::x87_operands::X87Operands;
use crate::Cause;
use crate::legalize::constants::without_casts;
use crate::mir::{AsmBase, AsmMemory, AsmOperand, Assembly, Operand, Role, Span, Weight};
use crate::parts::{FP80, width};
use crate::x86::{Address, Anchor, Cond, Inst, Op as X86, Reg, RegClass, RegSet, Size};

/// Where an output is when the assembly ends.
#[derive(Clone, Copy)]
enum Origin {
    Reg(Reg),
    Flag(Cond),
    X87(u8),
    Memory(Address),
}

/// Where an output belongs.
#[derive(Clone, Copy)]
enum Destination {
    /// In the call's result, from this part on.
    Result(u32),
    /// Behind this pointer.
    Memory(Value),
}

/// The operands of one piece of assembly, as they are decided.
#[derive(Default)]
struct Plan {
    registers: Vec<Operand>,
    /// The positions of the registers that memory operands are relative to.
    bases: Vec<u8>,
    substitutes: Vec<AsmOperand>,
    /// How many inputs and outputs there will be.
    operand_count: usize,
    clobbers: RegSet,
    outputs: Vec<(Type, Origin, Destination)>,
    x87: X87Operands,
}

impl Plan {
    fn add_register(&mut self, reg: Reg, role: Role, allowed: RegSet) -> u8 {
        // A clobbered register holds no operand, unless that is the only one allowed.
        let allowed = if allowed.len() == 1 { allowed } else { allowed - self.clobbers };
        self.registers.push(Operand { reg, role, allowed: allowed & RegSet::of_class(reg.class()) });
        self.registers.len() as u8 - 1
    }

    /// The position of the base of a memory operand. Operands with the same base share it.
    fn add_base(&mut self, reg: Reg) -> u8 {
        if let Some(&known) = self.bases.iter().find(|&&position| self.registers[usize::from(position)].reg == reg) {
            return known;
        }
        let position = self.add_register(reg, Role::Use, RegSet::GENERAL.without(Reg::RSP));
        self.bases.push(position);
        position
    }

    /// Whether the `allowed` registers might run out if every operand took one, and the frame two more.
    fn is_crowded(&self, allowed: RegSet) -> bool {
        let free = (allowed - self.clobbers).without(Reg::RSP).without(Reg::RBP);
        free.len() <= self.operand_count
    }
}

pub(super) fn malformed(what: &str) -> Cause {
    Cause::Assembly(what.into())
}

fn check_x87_type(ty: Type) -> Result<(), Cause> {
    match ty {
        Type::F32 | Type::F64 | FP80 => Ok(()),
        _ => Err(malformed("an operand on the x87 stack is not a floating-point number")),
    }
}

impl Selection<'_> {
    /// `callbr`
    pub(super) fn assembly_with_labels(&mut self, inst: Value) -> Result<(), Cause> {
        let call = self.func.call_site(self.cx, inst).expect("`callbr` is a call");
        let source = self.inline_assembly(&call).ok_or_else(|| Cause::unsupported("`callbr` of a function"))?;
        let successors = self.func.successors(self.block);
        let onward = self.edge(successors[0].into(), Weight::Guessed(1.0));
        for &target in &successors[1..] {
            let edge = self.edge(target.into(), Weight::Guessed(0.1));
            self.code.edges.push(edge);
        }
        self.assembly(inst, &call, source, &successors[1..])?;
        if self.code.latest().is_some_and(|latest| latest.op != X86::InlineAsm) {
            return Err(Cause::unsupported("`callbr` with an output that is not in a register of its type"));
        }
        self.jump_along(onward);
        Ok(())
    }

    pub(super) fn assembly(
        &mut self,
        inst: Value,
        call: &CallSite<'_>,
        source: &InlineAsm,
        labels: &[Block],
    ) -> Result<(), Cause> {
        let text = String::from_utf8_lossy(self.cx.bytes(source.constraints));
        let constraints = self.choose_alternative(call, &text)?;
        if constraints.len() > 120 {
            return Err(Cause::unsupported("assembly with over 120 constraints"));
        }
        let mut plan = self.plan_operands(inst, call, &constraints)?;
        for input in plan.x87.pushed() {
            self.x87_push_float(input);
        }

        let site =
            self.push_site(Inst::new(X86::InlineAsm, Size::S64), &plan.registers, plan.clobbers.without(Reg::RSP));
        let labels = labels.iter().map(|&block| self.survey.label(block));
        self.machine.sites[site].labels = Span::append(&mut self.machine.labels, labels);
        self.machine.sites[site].assembly = self.machine.assembly.len() as u32;
        self.machine.assembly.push(Assembly { source: source.clone(), operands: plan.substitutes });
        self.machine.frame.calls_returns_twice |= call.has(Attr::ReturnsTwice);
        if source.align_stack {
            self.machine.frame.red_zone = false;
            self.machine.frame.force_realign = true;
        }

        // Flags are read before anything changes them, and the x87 stack is popped from the top.
        plan.outputs.sort_by_key(|output| match output.1 {
            Origin::Flag(_) => 0,
            Origin::X87(depth) => 1 + u32::from(depth),
            _ => u32::MAX,
        });
        plan.outputs
            .into_iter()
            .try_for_each(|(ty, origin, destination)| self.deliver(inst, ty, origin, destination))?;
        for _ in 0..plan.x87.left_over() {
            self.push(Inst::new(X86::Fpop, Size::S64));
        }
        Ok(())
    }

    /// The first of the alternatives that suit the arguments best. If none does, planning will say why of the first.
    fn choose_alternative<'t>(&self, call: &CallSite<'_>, text: &'t str) -> Result<Vec<Constraint<'t>>, Cause> {
        let mut best = constraints::parse(text, 0);
        for alternative in 1..constraints::count_alternatives(text) {
            let Ok(candidate) = constraints::parse(text, alternative) else { continue };
            let best_merit = best.as_ref().ok().and_then(|best| self.merit(call, best));
            if self.merit(call, &candidate) > best_merit {
                best = Ok(candidate);
            }
        }
        best
    }

    /// How many arguments can stay where they are, as immediates or in memory; `None` if one cannot be passed at all.
    fn merit(&self, call: &CallSite<'_>, constraints: &[Constraint<'_>]) -> Option<usize> {
        let with_arguments =
            constraints.iter().filter(|constraint| constraint.kind == Kind::Input || constraint.indirect);
        let mut merit = 0;
        for (constraint, arg) in with_arguments.zip(call.args()) {
            let stays =
                if constraint.indirect { constraint.memory } else { self.immediate_operand(constraint, arg).is_some() };
            let can_move = match constraint.tied {
                Some(output) => {
                    constraints.get(output).is_some_and(|output| !output.registers.is_empty() || output.x87.is_some())
                }
                None => !constraint.needs_immediate() && (!constraint.indirect || constraint.kind == Kind::Output),
            };
            if !stays && !can_move {
                return None;
            }
            merit += usize::from(stays);
        }
        Some(merit)
    }

    fn plan_operands(
        &mut self,
        inst: Value,
        call: &CallSite<'_>,
        constraints: &[Constraint<'_>],
    ) -> Result<Plan, Cause> {
        let clobbered = constraints.iter().filter(|constraint| constraint.kind == Kind::Clobber);
        let clobbers = clobbered.fold(RegSet::EMPTY, |set, clobber| set | clobber.registers);
        let operand_count = constraints.iter().filter(|entry| matches!(entry.kind, Kind::Input | Kind::Output)).count();
        let mut plan = Plan { clobbers, operand_count, x87: X87Operands::new(constraints)?, ..Plan::default() };
        let result = self.func.ty(inst);
        let direct_outputs = constraints.iter().filter(|entry| entry.kind == Kind::Output && !entry.indirect).count();
        let (mut args, mut outputs, mut labels) = (call.args().enumerate(), 0..direct_outputs as u32, 0..);
        for (position, constraint) in constraints.iter().enumerate() {
            if constraint.tied.is_some_and(|output| output >= position || constraints[output].kind != Kind::Output) {
                return Err(malformed("an input is tied to no output"));
            }
            let is_tied = constraints.iter().any(|input| input.tied == Some(position));
            let substitute = match constraint.kind {
                Kind::Clobber => continue,
                Kind::Label => AsmOperand::Label(labels.next().unwrap_or(0)),
                Kind::Output if !constraint.indirect => {
                    let index = outputs.next().unwrap_or(0);
                    let (ty, first) = if direct_outputs > 1 { self.shapes.member(result, index) } else { (result, 0) };
                    self.plan_output(&mut plan, constraint, ty, Destination::Result(first))?
                }
                _ => {
                    let (index, arg) =
                        args.next().ok_or_else(|| malformed("there are more constraints than arguments"))?;
                    let element = call.arg_type_of(index, TypeAttr::ElementType);
                    match (constraint.kind, element) {
                        _ if constraint.indirect
                            && constraint.memory
                            && (!is_tied || constraint.registers.is_empty()) =>
                        {
                            let address = self.address_without_index(arg);
                            self.plan_memory(&mut plan, address)
                        }
                        (Kind::Output, Some(ty)) => {
                            self.plan_output(&mut plan, constraint, ty, Destination::Memory(arg))?
                        }
                        _ if constraint.indirect => {
                            return Err(Cause::unsupported("an indirect assembly input in a register"));
                        }
                        _ => self.plan_input(&mut plan, constraint, arg)?,
                    }
                }
            };
            plan.substitutes.push(substitute);
        }
        Ok(plan)
    }

    /// A new register for a `ty`, of a class that `allowed` has, and the size that names it.
    fn operand_register(&mut self, ty: Type, allowed: RegSet) -> Result<(Reg, Size), Cause> {
        let ((own, size), is_single) = (self.shapes.register(ty), self.shapes.is_single(ty));
        let other = if own == RegClass::General { RegClass::Vector } else { RegClass::General };
        let class = if (allowed & RegSet::of_class(own)).is_empty() { other } else { own };
        if !is_single
            || (class != own && size > Size::S64)
            || (allowed.without(Reg::RSP) & RegSet::of_class(class)).is_empty()
        {
            return Err(Cause::unsupported("an assembly operand whose type does not fit its constraint"));
        }
        let named = if own == RegClass::General { Size::holding(width(ty).div_ceil(8)) } else { size };
        Ok((self.machine.new_reg(class, size), named))
    }

    fn plan_memory(&mut self, plan: &mut Plan, address: Address) -> AsmOperand {
        // A slot may be addressed from `rbp`, so assembly that changes that gets a register if it can spare one.
        let avoids_frame = plan.clobbers.contains(Reg::RBP) && !plan.is_crowded(RegSet::GENERAL);
        let base = match address.base.anchor() {
            Some(Anchor::Symbol(symbol, _)) => AsmBase::Symbol(symbol),
            Some(Anchor::Slot(slot)) if !avoids_frame => AsmBase::Slot(slot),
            Some(anchor) => AsmBase::Register(plan.add_base(self.fixed_address(Address::new(anchor, 0)))),
            None => AsmBase::Register(plan.add_base(address.base)),
        };
        AsmOperand::Memory(AsmMemory { segment: address.segment, base, offset: address.disp.into() })
    }

    /// A new slot for an operand that must be in memory.
    fn plan_slot(&mut self, plan: &mut Plan) -> (Address, AsmOperand) {
        let slot = Address::slot(self.machine.frame.add_slot(32, 16));
        (slot, self.plan_memory(plan, slot))
    }

    fn plan_output(
        &mut self,
        plan: &mut Plan,
        constraint: &Constraint<'_>,
        ty: Type,
        to: Destination,
    ) -> Result<AsmOperand, Cause> {
        let (origin, substitute) = match *constraint {
            Constraint { flag: Some(cond), .. } => (Origin::Flag(cond), AsmOperand::Flags),
            Constraint { x87: Some(X87Place::Depth(depth)), registers: RegSet::EMPTY, .. } => {
                check_x87_type(ty)?;
                (Origin::X87(depth), AsmOperand::X87(depth))
            }
            Constraint { registers: RegSet::EMPTY, memory: true, .. } if self.shapes.is_single(ty) => {
                let (slot, substitute) = self.plan_slot(plan);
                (Origin::Memory(slot), substitute)
            }
            Constraint { registers, early, .. } => {
                let (reg, size) = self.operand_register(ty, registers)?;
                let position = plan.add_register(reg, if early { Role::EarlyDef } else { Role::Def }, registers);
                (Origin::Reg(reg), AsmOperand::Register(position, size))
            }
        };
        plan.outputs.push((ty, origin, to));
        Ok(substitute)
    }

    fn plan_input(&mut self, plan: &mut Plan, constraint: &Constraint<'_>, arg: Value) -> Result<AsmOperand, Cause> {
        let ty = self.func.ty(arg);
        if let Some(output) = constraint.tied {
            return self.plan_tied_input(plan, output, arg);
        }
        if let Some(immediate) = self.immediate_operand(constraint, arg) {
            return Ok(immediate);
        }
        if constraint.needs_immediate() {
            return Err(Cause::Assembly(match self.func.as_constant(arg) {
                Some(constant) => {
                    format!(
                        "`{}` is out of range for the constraint `{}`",
                        self.cx.show_constant(constant),
                        constraint.text
                    )
                }
                None => format!("the operand of the constraint `{}` is not a constant", constraint.text),
            }));
        }
        if let Some(place) = constraint.x87_place() {
            check_x87_type(ty)?;
            return plan.x87.add_input(place, arg).map(AsmOperand::X87);
        }
        let gets_register = self.shapes.is_single(ty)
            && !plan.is_crowded(constraint.registers & RegSet::of_class(self.shapes.register(ty).0));
        if constraint.memory && !gets_register && self.cx.size_of(ty) <= 32 {
            let (mut address, substitute) = self.plan_slot(plan);
            for (part, index) in self.shapes.parts(ty).into_iter().zip(0..) {
                let reg = if ty == Type::I1 { self.zero_extended(arg) } else { self.part_reg(arg, index) };
                let size = self.shapes.register(part).1;
                self.push(Inst::store(size, reg, address));
                address = address.offset(size.bytes() as i32);
            }
            return Ok(substitute);
        }
        let (model, size) = self.operand_register(ty, constraint.registers)?;
        let reg = self.input_register(arg, model.class());
        Ok(AsmOperand::Register(plan.add_register(reg, Role::Use, constraint.registers), size))
    }

    /// `arg` as an immediate, if the constraint takes it as one.
    fn immediate_operand(&self, constraint: &Constraint<'_>, arg: Value) -> Option<AsmOperand> {
        let constant = without_casts(self.cx, self.func.as_constant(arg)?);
        if let Some((id, offset)) = symbol_offset(self.cx, constant) {
            // Position-independent code has few uses for an address as an immediate, so a register is better. But `X`
            // is the usual way to name a symbol.
            let takes_anything = constraint.registers.len() > RegSet::GENERAL.len();
            let is_wanted =
                constraint.immediates.contains(Immediates::SYMBOL) && (constraint.needs_immediate() || takes_anything);
            return is_wanted.then_some(AsmOperand::Symbol(id.into(), offset));
        }
        let (signed, unsigned) = match constant {
            Constant::Int(Type::I1, bit) => (bit as i64, bit),
            Constant::Int(_, bits) => (constant.as_signed()?, bits),
            Constant::Zero(ty) if ty.is_pointer() => (0, 0),
            _ => return None,
        };
        // Only `mov` takes 64 bits, so such a number goes elsewhere if it may.
        let is_usable = constraint.needs_immediate() || i32::try_from(signed).is_ok();
        if constraint.immediates.contains(Immediates::NUMBER) && is_usable {
            return Some(AsmOperand::Immediate(signed));
        }
        constraint.immediates.in_range(signed, unsigned).map(AsmOperand::Immediate)
    }

    fn input_register(&mut self, arg: Value, class: RegClass) -> Reg {
        let reg = if self.func.ty(arg) == Type::I1 { self.zero_extended(arg) } else { self.reg(arg) };
        if reg.class() == class { reg } else { self.change_file(reg, self.shapes.register(self.func.ty(arg)).1) }
    }

    fn plan_tied_input(&mut self, plan: &mut Plan, output: usize, arg: Value) -> Result<AsmOperand, Cause> {
        match plan.substitutes.get(output).copied() {
            Some(AsmOperand::Register(position, size)) if self.shapes.is_single(self.func.ty(arg)) => {
                let Operand { reg, allowed, role } = plan.registers[position as usize];
                let mut input = self.input_register(arg, reg.class());
                if role == Role::EarlyDef && reg.class() == RegClass::General {
                    // Another input with the same value must not share the register.
                    input = self.op(Inst::new(X86::Mov, Size::S64).rm(input));
                }
                let shared = plan.add_register(input, Role::Use, allowed);
                plan.registers[position as usize].role = Role::TiedDef(shared);
                Ok(AsmOperand::Register(shared, size))
            }
            Some(AsmOperand::X87(depth)) => {
                check_x87_type(self.func.ty(arg))?;
                plan.x87.add_input(X87Place::Depth(depth), arg).map(AsmOperand::X87)
            }
            _ => Err(Cause::unsupported("an assembly input tied to an output that is not in one register")),
        }
    }

    /// Moves an output from where the assembly left it to where it belongs.
    fn deliver(&mut self, inst: Value, ty: Type, origin: Origin, destination: Destination) -> Result<(), Cause> {
        let reg = match (origin, destination) {
            (Origin::X87(_), Destination::Result(first)) => {
                self.x87_pop_float(ty, inst, first);
                return Ok(());
            }
            (Origin::X87(_), _) => return Err(Cause::unsupported("an indirect assembly output on the x87 stack")),
            (Origin::Flag(cond), _) => self.test_as_value(Test::Is(cond)),
            (Origin::Reg(reg), _) => reg,
            (Origin::Memory(slot), _) => {
                let reg = self.new_reg(ty);
                self.push(Inst::load(self.shapes.register(ty).1, reg, slot));
                reg
            }
        };
        let (class, size) = self.shapes.register(ty);
        let reg = if reg.class() == class { reg } else { self.change_file(reg, size) };
        match destination {
            Destination::Result(first) => self.define_part(inst, first, reg),
            Destination::Memory(pointer) => {
                let address = self.address(pointer);
                self.push(Inst::store(self.memory_size(ty), reg, address));
            }
        }
        Ok(())
    }
}
