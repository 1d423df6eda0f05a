//! Inline assembly: picks a register, memory or an immediate for each constraint. Emission handles
//! the text.

use gepard_ir::fold::symbol_offset;
use gepard_ir::{Attr, Block, CallSite, Constant, InlineAsm, Type, TypeAttr, Value};

use super::Selection;
use super::abi::parts_in_memory;
use super::condition::Test;
use super::constraints::{self, Constraint, Immediates, Kind, X87Place};
use super::x87_operands::X87Operands;
use crate::Cause;
use crate::mir::{Operand, Role, Span, Weight};
use crate::x86::legalize::constants::without_casts;
use crate::x86::value_registers::{FP80, width};
use crate::x86::{Address, Cond, Inst, Op as X86, Reg, RegClass, RegSet, RelocTarget, Size};
use crate::x86::{AsmBase, AsmMemory, AsmOperand, Assembly};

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
    /// The outputs that the assembly itself writes behind a pointer.
    memory_outputs: Vec<MemoryOutput>,
    x87: X87Operands,
}

#[derive(Clone, Copy)]
struct MemoryOutput {
    /// That of its constraint.
    position: usize,
    pointer: Value,
    bytes: u64,
}

impl Plan {
    fn add_register(&mut self, reg: Reg, role: Role, allowed: RegSet) -> u8 {
        // A clobbered register holds no operand, unless that is the only one allowed.
        let allowed = if allowed.len() == 1 { allowed } else { allowed - self.clobbers };
        self.registers.push(Operand {
            reg,
            role,
            allowed: allowed & RegSet::of_class(reg.class()),
        });
        self.registers.len() as u8 - 1
    }

    /// The position of the base of a memory operand. Operands with the same base share it.
    fn add_base(&mut self, reg: Reg) -> u8 {
        if let Some(&known) =
            self.bases.iter().find(|&&position| self.registers[usize::from(position)].reg == reg)
        {
            return known;
        }
        let position = self.add_register(reg, Role::Use, RegSet::GENERAL.without(Reg::RSP));
        self.bases.push(position);
        position
    }

    fn memory_output(&self, position: Option<usize>) -> Option<MemoryOutput> {
        self.memory_outputs.iter().find(|output| Some(output.position) == position).copied()
    }

    /// Whether the `allowed` registers might run out if every operand took one, and the frame two
    /// more.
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
        let source = self
            .inline_assembly(&call)
            .ok_or_else(|| Cause::unsupported("`callbr` of a function"))?;
        let successors = self.func.successors(self.block);
        let onward = self.edge(successors[0].into(), Weight::Guessed(1.0));
        for &target in &successors[1..] {
            let edge = self.edge(target.into(), Weight::Guessed(0.1));
            self.code.edges.push(edge);
        }
        self.assembly(inst, &call, source, &successors[1..])?;
        if self.code.latest().is_some_and(|latest| latest.op != X86::InlineAsm) {
            return Err(Cause::unsupported(
                "`callbr` with an output that is not in a register of its type",
            ));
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

        let site = self.push_with_operands(
            Inst::new(X86::InlineAsm, Size::S64),
            &plan.registers,
            plan.clobbers.without(Reg::RSP),
        );
        let labels = labels.iter().map(|&block| self.survey.label(block));
        self.machine.operand_lists[site].labels = Span::append(&mut self.machine.labels, labels);
        self.machine.operand_lists[site].assembly = self.machine.assembly.len() as u32;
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
        plan.outputs.into_iter().try_for_each(|(ty, origin, destination)| {
            self.deliver(inst, ty, origin, destination)
        })?;
        for _ in 0..plan.x87.left_over() {
            self.push(Inst::new(X86::Fpop, Size::S64));
        }
        Ok(())
    }

    /// The first of the alternatives that suit the arguments best. If none does, planning will say
    /// why of the first.
    fn choose_alternative<'t>(
        &self,
        call: &CallSite<'_>,
        text: &'t str,
    ) -> Result<Vec<Constraint<'t>>, Cause> {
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

    /// How many arguments can stay where they are, as immediates or in memory; `None` if one cannot
    /// be passed at all.
    fn merit(&self, call: &CallSite<'_>, constraints: &[Constraint<'_>]) -> Option<usize> {
        let with_arguments = (constraints.iter().enumerate())
            .filter(|(_, constraint)| constraint.kind == Kind::Input || constraint.indirect);
        let mut merit = 0;
        for ((position, constraint), (index, arg)) in with_arguments.zip(call.args().enumerate()) {
            let ty = self.operand_type(call, index, arg);
            let has_register =
                self.register_class(ty, constraint.registers).is_some() || constraint.x87.is_some();
            let is_possible = match constraint.tied {
                Some(output) => constraints
                    .get(output)
                    .is_some_and(|output| output.indirect || output.allows_registers()),
                None if constraint.indirect && constraint.memory => {
                    // The input that is tied to it would have to be stored.
                    merit += usize::from(!constraints::is_tied(constraints, position));
                    true
                }
                None if constraint.indirect => has_register && constraint.kind == Kind::Output,
                None if self.immediate_operand(constraint, arg).is_some() => {
                    merit += 1;
                    true
                }
                None => has_register || constraint.memory,
            };
            if !is_possible {
                return None;
            }
        }
        Some(merit)
    }

    /// The type of an argument, or of what an indirect one points to. A struct of the size of an
    /// integer counts as that.
    fn operand_type(&self, call: &CallSite<'_>, index: usize, arg: Value) -> Type {
        let Some(element) = call.arg_type_of(index, TypeAttr::ElementType) else {
            return self.func.ty(arg);
        };
        match self.bytes_of(element) {
            bytes @ (1 | 2 | 4 | 8) if element.is_aggregate() => Type::int(8 * bytes as u32),
            _ => element,
        }
    }

    /// The size of an operand; 0 for an incomplete type.
    fn bytes_of(&self, ty: Type) -> u64 {
        if self.cx.has_fixed_size(ty) { self.cx.size_of(ty) } else { 0 }
    }

    fn plan_operands(
        &mut self,
        inst: Value,
        call: &CallSite<'_>,
        constraints: &[Constraint<'_>],
    ) -> Result<Plan, Cause> {
        let clobbered = constraints.iter().filter(|constraint| constraint.kind == Kind::Clobber);
        let clobbers = clobbered.fold(RegSet::EMPTY, |set, clobber| set | clobber.registers);
        let operand_count = constraints
            .iter()
            .filter(|entry| matches!(entry.kind, Kind::Input | Kind::Output))
            .count();
        let mut plan = Plan {
            clobbers,
            operand_count,
            x87: X87Operands::new(constraints)?,
            ..Plan::default()
        };
        let result = self.func.ty(inst);
        let direct_outputs = constraints
            .iter()
            .filter(|entry| entry.kind == Kind::Output && !entry.indirect)
            .count();
        let (mut args, mut outputs, mut labels) =
            (call.args().enumerate(), 0..direct_outputs as u32, 0..);
        for (position, constraint) in constraints.iter().enumerate() {
            if constraint.tied.is_some_and(|output| {
                output >= position || constraints[output].kind != Kind::Output
            }) {
                return Err(malformed("an input is tied to no output"));
            }
            let substitute = match constraint.kind {
                Kind::Clobber => continue,
                Kind::Label => AsmOperand::Label(labels.next().unwrap_or(0)),
                Kind::Output if !constraint.indirect => {
                    let index = outputs.next().unwrap_or(0);
                    let (ty, first) = if direct_outputs > 1 {
                        self.shapes.member(result, index)
                    } else {
                        (result, 0)
                    };
                    self.plan_output(&mut plan, constraint, ty, Destination::Result(first))?
                }
                _ => {
                    let (index, arg) = args
                        .next()
                        .ok_or_else(|| malformed("there are more constraints than arguments"))?;
                    if constraint.indirect {
                        let ty = self.operand_type(call, index, arg);
                        self.plan_indirect(&mut plan, constraints, position, arg, ty)?
                    } else {
                        self.plan_input(&mut plan, constraint, arg)?
                    }
                }
            };
            plan.substitutes.push(substitute);
        }
        Ok(plan)
    }

    /// Plans the constraint at `position`, whose operand is the `ty` behind `pointer`.
    fn plan_indirect(
        &mut self,
        plan: &mut Plan,
        constraints: &[Constraint<'_>],
        position: usize,
        pointer: Value,
        ty: Type,
    ) -> Result<AsmOperand, Cause> {
        let constraint = &constraints[position];
        let bytes = self.bytes_of(ty);
        if let Some(output) = plan.memory_output(constraint.tied) {
            if pointer != output.pointer {
                let (to, from) = (
                    self.address_without_index(output.pointer),
                    self.address_without_index(pointer),
                );
                self.copy_block(to, from, bytes.min(output.bytes));
            }
            return Ok(plan.substitutes[output.position]);
        }
        // An input that is a value spares a store if its output is in a register.
        let prefers_register =
            constraints.iter().any(|input| input.tied == Some(position) && !input.indirect)
                && self.register_class(ty, constraint.registers).is_some();
        if constraint.memory && !prefers_register {
            if constraint.kind == Kind::Output {
                plan.memory_outputs.push(MemoryOutput { position, pointer, bytes });
            }
            let address = self.address_without_index(pointer);
            return Ok(self.plan_memory(plan, address));
        }
        if constraint.kind != Kind::Output {
            return Err(Cause::unsupported("an indirect assembly input in a register"));
        }
        self.plan_output(plan, constraint, ty, Destination::Memory(pointer))
    }

    /// The class of the `allowed` registers of which one can hold a `ty`.
    fn register_class(&self, ty: Type, allowed: RegSet) -> Option<RegClass> {
        if !self.shapes.is_single(ty) {
            return None;
        }
        let (own, size) = self.shapes.register(ty);
        let other = if own == RegClass::General { RegClass::Vector } else { RegClass::General };
        let is_allowed = |class| !(allowed.without(Reg::RSP) & RegSet::of_class(class)).is_empty();
        [own, other]
            .into_iter()
            .find(|&class| is_allowed(class) && (class == own || size <= Size::S64))
    }

    /// A new register for a `ty`, of a class that `allowed` has, and the size that names it.
    fn operand_register(&mut self, ty: Type, allowed: RegSet) -> Result<(Reg, Size), Cause> {
        let Some(class) = self.register_class(ty, allowed) else {
            return Err(Cause::unsupported(
                "an assembly operand whose type does not fit its constraint",
            ));
        };
        let (own, size) = self.shapes.register(ty);
        let named =
            if own == RegClass::General { Size::holding(width(ty).div_ceil(8)) } else { size };
        Ok((self.machine.new_reg(class, size), named))
    }

    fn plan_memory(&mut self, plan: &mut Plan, address: Address) -> AsmOperand {
        // A slot may be addressed from `rbp`, so assembly that changes that gets a register if it
        // can spare one.
        let avoids_frame = plan.clobbers.contains(Reg::RBP) && !plan.is_crowded(RegSet::GENERAL);
        let base = match address.base.reloc_target() {
            Some(RelocTarget::Symbol(symbol, _)) => AsmBase::Symbol(symbol),
            Some(RelocTarget::Slot(slot)) if !avoids_frame => AsmBase::Slot(slot),
            Some(anchor) => {
                AsmBase::Register(plan.add_base(self.fixed_address(Address::new(anchor, 0))))
            }
            None => AsmBase::Register(plan.add_base(address.base)),
        };
        AsmOperand::Memory(AsmMemory {
            segment: address.segment,
            base,
            offset: address.disp.into(),
        })
    }

    /// A new slot for an operand that must be in memory.
    fn plan_slot(&mut self, plan: &mut Plan, ty: Type) -> (Address, AsmOperand) {
        // An output is read back as a whole register.
        let bytes = self.bytes_of(ty).next_multiple_of(Size::S256.bytes().into());
        let align = self.cx.align_of(ty).bytes().clamp(16, 64) as u32;
        let slot = Address::slot(self.machine.frame.add_slot(bytes, align));
        (slot, self.plan_memory(plan, slot))
    }

    fn store_input(&mut self, input: Value, address: Address) {
        for ((part, offset), index) in
            parts_in_memory(self.shapes, self.func.ty(input)).into_iter().zip(0..)
        {
            let reg = if self.func.ty(input) == Type::I1 {
                self.zero_extended(input)
            } else {
                self.part_reg(input, index)
            };
            self.store_part(part, reg, address.offset(offset as i32));
        }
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
            Constraint { registers: RegSet::EMPTY, memory: true, .. }
                if self.shapes.is_single(ty) =>
            {
                let (slot, substitute) = self.plan_slot(plan, ty);
                (Origin::Memory(slot), substitute)
            }
            Constraint { registers, early, .. } => {
                let (reg, size) = self.operand_register(ty, registers)?;
                let position = plan.add_register(
                    reg,
                    if early { Role::EarlyDef } else { Role::Def },
                    registers,
                );
                (Origin::Reg(reg), AsmOperand::Register(position, size))
            }
        };
        plan.outputs.push((ty, origin, to));
        Ok(substitute)
    }

    fn plan_input(
        &mut self,
        plan: &mut Plan,
        constraint: &Constraint<'_>,
        arg: Value,
    ) -> Result<AsmOperand, Cause> {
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
                None => {
                    format!("the operand of the constraint `{}` is not a constant", constraint.text)
                }
            }));
        }
        if let Some(place) = constraint.x87_place() {
            check_x87_type(ty)?;
            return plan.x87.add_input(place, arg).map(AsmOperand::X87);
        }
        let gets_register = self.shapes.is_single(ty)
            && !plan
                .is_crowded(constraint.registers & RegSet::of_class(self.shapes.register(ty).0));
        if constraint.memory && !gets_register {
            let (address, substitute) = self.plan_slot(plan, ty);
            self.store_input(arg, address);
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
            // Position-independent code has few uses for an address as an immediate, so a register
            // is better. But `X` is the usual way to name a symbol.
            let takes_anything = constraint.registers.len() > RegSet::GENERAL.len();
            let is_wanted = constraint.immediates.contains(Immediates::SYMBOL)
                && (constraint.needs_immediate() || takes_anything);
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
        let reg =
            if self.func.ty(arg) == Type::I1 { self.zero_extended(arg) } else { self.reg(arg) };
        if reg.class() == class {
            reg
        } else {
            self.change_file(reg, self.shapes.register(self.func.ty(arg)).1)
        }
    }

    fn plan_tied_input(
        &mut self,
        plan: &mut Plan,
        output: usize,
        arg: Value,
    ) -> Result<AsmOperand, Cause> {
        if let Some(memory) = plan.memory_output(Some(output)) {
            let parts = parts_in_memory(self.shapes, self.func.ty(arg));
            if parts
                .iter()
                .any(|&(part, offset)| u64::from(offset) + self.bytes_of(part) > memory.bytes)
            {
                return Err(malformed(
                    "an input is larger than the output in memory that it is tied to",
                ));
            }
            let address = self.address(memory.pointer);
            self.store_input(arg, address);
            return Ok(plan.substitutes[output]);
        }
        match plan.substitutes.get(output).copied() {
            Some(AsmOperand::Register(position, size))
                if self.shapes.is_single(self.func.ty(arg)) =>
            {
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
            _ => Err(Cause::unsupported(
                "an assembly input tied to an output that is not in one register",
            )),
        }
    }

    /// Moves an output from where the assembly left it to where it belongs.
    fn deliver(
        &mut self,
        inst: Value,
        ty: Type,
        origin: Origin,
        destination: Destination,
    ) -> Result<(), Cause> {
        let reg = match (origin, destination) {
            (Origin::X87(_), Destination::Result(first)) => {
                self.x87_pop_float(ty, inst, first);
                return Ok(());
            }
            (Origin::X87(_), _) => {
                return Err(Cause::unsupported("an indirect assembly output on the x87 stack"));
            }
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
