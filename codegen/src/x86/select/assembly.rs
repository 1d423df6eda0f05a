//! Inline assembly: picks a register, memory or an immediate for each constraint. Emission handles
//! the text.
//!
//! The constraints are planned in order, and each emits whatever its input needs. The assembly
//! itself is one instruction with an operand list. After it, each output is moved from where the
//! assembly left it to where it belongs.

use gepard_ir::fold::symbol_offset;
use gepard_ir::{Block, CallSite, Constant, Features, InlineAsm, Type, TypeAttr, Value};

use super::Selection;
use super::abi::parts_in_memory;
use super::condition::FlagTest;
use super::constraints::{self, Constraint, ConstraintKind, Immediates, X87Place};
use super::x87_operands::X87Operands;
use crate::Cause;
use crate::mir::{Operand, OperandList, Reg, RegClass, RegSet, RelocTarget, Role, Span, Weight};
use crate::x86::legalize::constants::without_casts;
use crate::x86::value_registers::{FP80, Member, MemoryField, RegType, width};
use crate::x86::{Address, Cond, Inst, Op as X86, Size};
use crate::x86::{AsmBase, AsmMemory, AsmOperand, Assembly};

/// The most constraints of one piece of assembly. Each may take two operands, whose positions must
/// fit a byte.
const MAX_CONSTRAINTS: usize = 120;

/// The weight of the edge to each label of `asm goto`, against 1 for falling through.
const LABEL_WEIGHT: f32 = 0.1;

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

struct AsmOutput {
    ty: Type,
    origin: Origin,
    destination: Destination,
}

/// The operands of one piece of assembly, as they are decided.
#[derive(Default)]
struct OperandPlan {
    registers: Vec<Operand>,
    /// The positions of the registers that memory operands are relative to.
    bases: Vec<u8>,
    /// What `$0`, `$1` and so on stand for.
    substitutes: Vec<AsmOperand>,
    /// How many inputs and outputs there will be.
    operand_count: usize,
    clobbers: RegSet,
    outputs: Vec<AsmOutput>,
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

impl OperandPlan {
    /// Returns the position of the new operand.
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
            self.add_edge(target.into(), Weight::Guessed(LABEL_WEIGHT));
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
        let without_mmx = super::mmx_operands::rewrite(self.cx, source)?;
        let source = without_mmx.as_ref().unwrap_or(source);
        let text = String::from_utf8_lossy(self.cx.bytes(source.constraints));
        let constraints = self.choose_alternative(call, &text)?;
        if constraints.len() > MAX_CONSTRAINTS {
            let what = format!("assembly with over {MAX_CONSTRAINTS} constraints");
            return Err(Cause::unsupported(what));
        }
        let mut plan = self.plan_operands(inst, call, &constraints)?;
        for input in plan.x87.pushed() {
            self.x87_push_float(input);
        }

        let assembly = Assembly { source: source.clone(), operands: plan.substitutes };
        let list = self.emit_assembly(assembly, &plan.registers, plan.clobbers.without(Reg::RSP));
        let labels = labels.iter().map(|&block| self.info.label(block));
        self.machine.operand_lists[list].labels = Span::append(&mut self.machine.labels, labels);
        self.machine.frame.calls_returns_twice |= call.returns_twice();
        if source.align_stack {
            self.machine.frame.red_zone = false;
            self.machine.frame.force_realign = true;
        }

        // Flags are read before anything changes them, and the x87 stack is popped from the top.
        plan.outputs.sort_by_key(|output| match output.origin {
            Origin::Flag(_) => 0,
            Origin::X87(depth) => 1 + u32::from(depth),
            _ => u32::MAX,
        });
        for output in plan.outputs {
            self.deliver(inst, output)?;
        }
        for _ in 0..plan.x87.left_over() {
            self.emit(Inst::new(X86::Fpop, Size::S64));
        }
        Ok(())
    }

    pub(super) fn emit_assembly(
        &mut self,
        assembly: Assembly,
        operands: &[Operand],
        clobbers: RegSet,
    ) -> OperandList {
        let list =
            self.emit_with_operands(Inst::new(X86::InlineAsm, Size::S64), operands, clobbers);
        self.machine.operand_lists[list].assembly = self.machine.assembly.len() as u32;
        self.machine.assembly.push(assembly);
        list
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
        let with_arguments = (constraints.iter().enumerate()).filter(|(_, constraint)| {
            constraint.kind == ConstraintKind::Input || constraint.indirect
        });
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
                None if constraint.indirect => {
                    has_register && constraint.kind == ConstraintKind::Output
                }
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
    ) -> Result<OperandPlan, Cause> {
        let mut clobbers = RegSet::EMPTY;
        let mut operand_count = 0;
        for constraint in constraints {
            match constraint.kind {
                ConstraintKind::Clobber => clobbers |= constraint.registers,
                ConstraintKind::Input | ConstraintKind::Output => operand_count += 1,
                ConstraintKind::Label => {}
            }
        }
        let mut plan = OperandPlan {
            clobbers,
            operand_count,
            x87: X87Operands::new(constraints)?,
            ..OperandPlan::default()
        };
        let result = self.func.ty(inst);
        let direct_outputs = constraints
            .iter()
            .filter(|entry| entry.kind == ConstraintKind::Output && !entry.indirect)
            .count();
        let mut args = call.args().enumerate();
        let mut next_output = 0;
        let mut next_label = 0;
        for (position, constraint) in constraints.iter().enumerate() {
            if let Some(output) = constraint.tied
                && (output >= position || constraints[output].kind != ConstraintKind::Output)
            {
                return Err(malformed("an input is tied to no output"));
            }
            let substitute = match constraint.kind {
                ConstraintKind::Clobber => continue,
                ConstraintKind::Label => {
                    next_label += 1;
                    AsmOperand::Label(next_label - 1)
                }
                ConstraintKind::Output if !constraint.indirect => {
                    let Member { ty, first_part } = if direct_outputs > 1 {
                        self.value_regs.member(result, next_output)
                    } else {
                        Member { ty: result, first_part: 0 }
                    };
                    next_output += 1;
                    self.plan_output(&mut plan, constraint, ty, Destination::Result(first_part))?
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
        plan: &mut OperandPlan,
        constraints: &[Constraint<'_>],
        position: usize,
        pointer: Value,
        ty: Type,
    ) -> Result<AsmOperand, Cause> {
        let constraint = &constraints[position];
        let bytes = self.bytes_of(ty);
        if let Some(output) = plan.memory_output(constraint.tied) {
            if pointer != output.pointer {
                let to = self.address_without_index(output.pointer);
                let from = self.address_without_index(pointer);
                self.copy_block(to, from, bytes.min(output.bytes));
            }
            return Ok(plan.substitutes[output.position]);
        }
        // An input that is a value spares a store if its output is in a register.
        let prefers_register =
            constraints.iter().any(|input| input.tied == Some(position) && !input.indirect)
                && self.register_class(ty, constraint.registers).is_some();
        if constraint.memory && !prefers_register {
            if constraint.kind == ConstraintKind::Output {
                plan.memory_outputs.push(MemoryOutput { position, pointer, bytes });
            }
            let address = self.address_without_index(pointer);
            return Ok(self.plan_memory(plan, address));
        }
        if constraint.kind != ConstraintKind::Output {
            return Err(Cause::unsupported("an indirect assembly input in a register"));
        }
        self.plan_output(plan, constraint, ty, Destination::Memory(pointer))
    }

    /// The class of the `allowed` registers of which one can hold a `ty`.
    fn register_class(&self, ty: Type, allowed: RegSet) -> Option<RegClass> {
        if !self.value_regs.is_single(ty) {
            return None;
        }
        let RegType { class: own, size } = self.value_regs.register(ty);
        let mask_size = if self.has(Features::AVX512BW) { Size::S64 } else { Size::S16 };
        let can_move_to = |class| match (own, class) {
            _ if class == own => true,
            (RegClass::General, RegClass::Mask) => {
                self.has(Features::AVX512F) && width(ty) <= 8 * mask_size.bytes()
            }
            (RegClass::General, _) | (_, RegClass::General) => size <= Size::S64,
            _ => false,
        };
        let is_allowed = |class| !(allowed.without(Reg::RSP) & RegSet::of_class(class)).is_empty();
        [own]
            .into_iter()
            .chain(RegClass::ALL)
            .find(|&class| is_allowed(class) && can_move_to(class))
    }

    /// The registers that `constraint` allows for a `ty`. Without AVX512VL, the instructions that
    /// reach the upper 16 vector registers work on 512 bits.
    fn allowed_registers(&self, constraint: &Constraint<'_>, ty: Type) -> RegSet {
        let is_free_choice = constraint.registers.len() > 1;
        if is_free_choice && !self.has(Features::AVX512VL) && self.reg_size(ty) < Size::S512 {
            return constraint.registers - RegSet::HIGH_VECTOR;
        }
        constraint.registers
    }

    /// A new register for a `ty`, of a class that `allowed` has, and the size that names it.
    fn operand_register(&mut self, ty: Type, allowed: RegSet) -> Result<(Reg, Size), Cause> {
        let Some(class) = self.register_class(ty, allowed) else {
            return Err(Cause::unsupported(
                "an assembly operand whose type does not fit its constraint",
            ));
        };
        let RegType { class: own, size } = self.value_regs.register(ty);
        let named =
            if own == RegClass::General { Size::holding(width(ty).div_ceil(8)) } else { size };
        Ok((self.machine.new_reg(class, size), named))
    }

    fn plan_memory(&mut self, plan: &mut OperandPlan, address: Address) -> AsmOperand {
        // A slot may be addressed from `rbp`, so assembly that changes that gets a register if it
        // can spare one.
        let avoids_frame = plan.clobbers.contains(Reg::RBP) && !plan.is_crowded(RegSet::GENERAL);
        let base = match address.base.reloc_target() {
            Some(RelocTarget::Symbol(symbol, _)) => AsmBase::Symbol(symbol),
            Some(RelocTarget::Slot(slot)) if !avoids_frame => AsmBase::Slot(slot),
            Some(target) => {
                AsmBase::Register(plan.add_base(self.fixed_address(Address::new(target, 0))))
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
    fn plan_slot(&mut self, plan: &mut OperandPlan, ty: Type) -> (Address, AsmOperand) {
        // An output is read back as a whole register.
        let bytes = self.bytes_of(ty).next_multiple_of(Size::S512.bytes().into());
        let align = self.cx.align_of(ty).bytes().clamp(16, 64) as u32;
        let slot = Address::slot(self.machine.frame.add_slot(bytes, align));
        (slot, self.plan_memory(plan, slot))
    }

    fn store_input(&mut self, input: Value, address: Address) {
        let ty = self.func.ty(input);
        for (index, part) in parts_in_memory(self.value_regs, ty).into_iter().enumerate() {
            let reg = if ty == Type::I1 {
                self.zero_extended(input)
            } else {
                self.part_reg(input, index as u32)
            };
            self.store_part(part.ty, reg, address.offset(part.offset as i32));
        }
    }

    fn plan_output(
        &mut self,
        plan: &mut OperandPlan,
        constraint: &Constraint<'_>,
        ty: Type,
        destination: Destination,
    ) -> Result<AsmOperand, Cause> {
        let (origin, substitute) = match *constraint {
            Constraint { flag: Some(cond), .. } => (Origin::Flag(cond), AsmOperand::Flags),
            Constraint { x87: Some(X87Place::Depth(depth)), registers: RegSet::EMPTY, .. } => {
                check_x87_type(ty)?;
                (Origin::X87(depth), AsmOperand::X87(depth))
            }
            Constraint { registers: RegSet::EMPTY, memory: true, .. }
                if self.value_regs.is_single(ty) =>
            {
                let (slot, substitute) = self.plan_slot(plan, ty);
                (Origin::Memory(slot), substitute)
            }
            Constraint { registers, early, .. } => {
                let (reg, size) = self.operand_register(ty, registers)?;
                let role = if early { Role::EarlyDef } else { Role::Def };
                let position = plan.add_register(reg, role, self.allowed_registers(constraint, ty));
                (Origin::Reg(reg), AsmOperand::Register(position, size))
            }
        };
        plan.outputs.push(AsmOutput { ty, origin, destination });
        Ok(substitute)
    }

    fn plan_input(
        &mut self,
        plan: &mut OperandPlan,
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
        let gets_register = self.value_regs.is_single(ty) && {
            let own_class = RegSet::of_class(self.value_regs.register(ty).class);
            !plan.is_crowded(constraint.registers & own_class)
        };
        if constraint.memory && !gets_register {
            let (address, substitute) = self.plan_slot(plan, ty);
            self.store_input(arg, address);
            return Ok(substitute);
        }
        let (model, size) = self.operand_register(ty, constraint.registers)?;
        let reg = self.input_register(arg, model.class());
        let allowed = self.allowed_registers(constraint, ty);
        Ok(AsmOperand::Register(plan.add_register(reg, Role::Use, allowed), size))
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
        self.move_to_class(reg, class, self.reg_size(self.func.ty(arg)))
    }

    fn plan_tied_input(
        &mut self,
        plan: &mut OperandPlan,
        output: usize,
        arg: Value,
    ) -> Result<AsmOperand, Cause> {
        if let Some(memory) = plan.memory_output(Some(output)) {
            let overflows =
                |part: &MemoryField| u64::from(part.offset) + self.bytes_of(part.ty) > memory.bytes;
            if parts_in_memory(self.value_regs, self.func.ty(arg)).iter().any(overflows) {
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
                if self.value_regs.is_single(self.func.ty(arg)) =>
            {
                let Operand { reg, allowed, role } = plan.registers[position as usize];
                if self.register_class(self.func.ty(arg), allowed).is_none()
                    && reg.class() == RegClass::Mask
                {
                    return Err(malformed("an input does not fit the mask that it is tied to"));
                }
                let mut input = self.input_register(arg, reg.class());
                if role == Role::EarlyDef && reg.class() == RegClass::General {
                    // Another input with the same value must not share the register.
                    input = self.emit_gpr(Inst::new(X86::Mov, Size::S64).rm(input));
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
    fn deliver(&mut self, inst: Value, output: AsmOutput) -> Result<(), Cause> {
        let AsmOutput { ty, origin, destination } = output;
        let reg = match (origin, destination) {
            (Origin::X87(_), Destination::Result(first)) => {
                self.x87_pop_float(ty, inst, first);
                return Ok(());
            }
            (Origin::X87(_), _) => {
                return Err(Cause::unsupported("an indirect assembly output on the x87 stack"));
            }
            (Origin::Flag(cond), _) => self.flags_as_value(FlagTest::Is(cond)),
            (Origin::Reg(reg), _) => reg,
            (Origin::Memory(slot), _) => {
                let reg = self.new_reg(ty);
                self.emit(Inst::load(self.reg_size(ty), reg, slot));
                reg
            }
        };
        let RegType { class, size } = self.value_regs.register(ty);
        let reg = self.move_to_class(reg, class, size);
        match destination {
            Destination::Result(first) => self.define_part(inst, first, reg),
            Destination::Memory(pointer) => {
                let address = self.address(pointer);
                self.emit(Inst::store(self.memory_size(ty), reg, address));
            }
        }
        Ok(())
    }
}
