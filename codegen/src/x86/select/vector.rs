//! Machine operations. Legalization has already chosen these instructions (see
//! [`crate::x86::machine_op`]), so all that is left is to give them registers, and to fold a load
//! or the broadcast of a load into their last source.

use gepard_ir::{Features, Op, Value};

use super::Selection;
use crate::mir::{Reg, RegClass, RelocTarget};
use crate::x86::machine_op::{MachineOp, OperandRole, SourceSlots};
use crate::x86::value_registers::RegType;
use crate::x86::{
    Address, Cond, Evex, Form, Inst, Masking, Op as X86, Props, Rounding, Size, Slot,
};

/// A machine operation with its operands sorted by what they are for.
struct Operation {
    machine: MachineOp,
    evex: Evex,
    /// By [`Slot`].
    sources: [Option<Value>; Slot::ALL.len()],
    write_mask: Option<Value>,
    pass_through: Option<Value>,
}

impl Operation {
    fn source(&self, slot: Slot) -> Option<Value> {
        self.sources[slot as usize]
    }

    /// Whether the write mask will need the slot of the address's index.
    fn leaves_no_index(&self) -> bool {
        let has_pass_through =
            self.pass_through.is_some() || self.machine.op.row().has(Props::DISTINCT_RESULT);
        let fills_b =
            self.source(Slot::B).is_some() || (has_pass_through && self.source(Slot::A).is_some());
        self.write_mask.is_some() && fills_b
    }
}

/// How a source can be read from memory in place.
#[derive(Clone, Copy)]
enum Folding {
    Load {
        pointer: Value,
    },
    /// The instruction becomes `op`, which has elements of the right size.
    Broadcast {
        pointer: Value,
        op: X86,
    },
}

impl Selection<'_> {
    /// Emits the instruction that `inst` names, and returns its result.
    pub(super) fn machine_inst(&mut self, inst: Value) -> Reg {
        let operation = self.operation(inst);
        if operation.machine.sources == SourceSlots::Test {
            let cond = self.test_vectors(operation);
            return self.emit_setcc(cond);
        }
        let RegType { class, size } = self.value_regs.register(self.func.ty(inst));
        let MachineOp { op, imm, .. } = operation.machine;
        if op == X86::Copy {
            let source = self.func.operand(inst, 0);
            let source_size = self.reg_size(self.func.ty(source));
            // A `ymm` or `zmm` register needs a copy, so that it no longer counts as one at a call.
            if class == RegClass::Vector && source_size == Size::S128 && size <= source_size {
                return self.reg(source);
            }
            let copied = size.min(source_size);
            let copy = Inst::new(op, copied).rm(self.reg(source));
            return self.emit_def(class, size, copy);
        }
        let machine = self.with_sources(operation);
        if op.row().has(Props::SECOND_RESULT) && imm == 1 {
            let second = self.machine.new_reg(class, size);
            self.emit_def(class, size, machine.b(second));
            return second;
        }
        self.emit_def(class, size, machine)
    }

    /// Emits a machine operation that has no result.
    pub(super) fn machine_store(&mut self, inst: Value) {
        let operation = self.operation(inst);
        let store = self.with_sources(operation);
        self.emit(store);
    }

    /// Sets the flags, and returns the condition under which the test gives 1.
    fn test_vectors(&mut self, mut operation: Operation) -> Cond {
        let cond = Cond::ALL[usize::from(operation.machine.imm)];
        operation.machine.imm = 0;
        let test = self.with_sources(operation);
        self.emit(test);
        cond
    }

    /// If `value` is a test of vectors that is only compared with `imm`, sets the flags from it, and
    /// returns the condition under which the two are equal.
    #[inline]
    pub(super) fn try_test_vectors(&mut self, value: Value, imm: i32) -> Option<Cond> {
        let is_test = MachineOp::of(self.func, value)?.sources == SourceSlots::Test;
        if !is_test || !matches!(imm, 0 | 1) || !self.is_single_use(value) {
            return None;
        }
        let cond = self.test_vectors(self.operation(value));
        Some(if imm == 1 { cond } else { cond.inverted() })
    }

    /// The one instruction that stores `value`, if that is only extracted from a vector to be stored.
    #[inline]
    pub(super) fn as_extracting_store(&mut self, value: Value, pointer: Value) -> Option<Inst> {
        let extracted = self.noop_source(value).unwrap_or(value);
        let MachineOp { op, size, sources, imm } = MachineOp::of(self.func, extracted)?;
        let op = if op == X86::MovqFromVector { X86::Movq } else { op };
        let fits = sources == SourceSlots::A
            && op.row().encoding(Form::MemReg).is_some()
            && self.cx.layout().bits(self.func.ty(value)) == u64::from(8 * op.row().rm_bytes(size))
            && (op != X86::Pextrw || self.has(Features::SSE41))
            && self.is_single_use(value)
            && self.is_single_use(extracted);
        if !fits {
            return None;
        }
        let vector = self.uncopied_reg(self.func.operand(extracted, 0));
        Some(Inst::new(op, size).with_imm(imm.into()).a(vector).to_mem(self.address(pointer)))
    }

    /// For a machine operation that gives an integer: how many low bits of its register may be set.
    pub(super) fn significant_bits(&self, value: Value) -> Option<u32> {
        let MachineOp { op, size, sources, .. } = MachineOp::of(self.func, value)?;
        Some(match op {
            _ if sources == SourceSlots::Test => 1,
            X86::Pmovmskb => size.bytes(),
            X86::Movmskps => size.bytes() / 4,
            X86::Movmskpd => size.bytes() / 8,
            X86::Pextrb | X86::Pextrw | X86::Pextrd | X86::MovdFromVector => {
                8 * op.row().rm_bytes(size)
            }
            _ => return None,
        })
    }

    fn operation(&self, inst: Value) -> Operation {
        let (machine, evex) =
            MachineOp::unpack(self.func.op(inst)).expect("it is a machine operation");
        let mut operation =
            Operation { machine, evex, sources: [None; _], write_mask: None, pass_through: None };
        let roles = machine.operand_roles(evex.masking);
        for (role, value) in roles.into_iter().zip(self.func.operands(inst)) {
            match role {
                OperandRole::Source(slot) => operation.sources[slot as usize] = Some(value),
                OperandRole::WriteMask => operation.write_mask = Some(value),
                OperandRole::PassThrough => operation.pass_through = Some(value),
            }
        }
        operation
    }

    /// The instruction with everything but its result.
    fn with_sources(&mut self, mut operation: Operation) -> Inst {
        let MachineOp { op, size, sources, imm } = operation.machine;
        let mut inst = Inst::new(op, size).with_imm(imm.into());
        if inst.commutes()
            && let [Some(a), Some(rm)] = [Slot::A, Slot::Rm].map(|slot| operation.source(slot))
        {
            let a_is_broadcast =
                matches!(self.folding(&operation, a), Some(Folding::Broadcast { .. }));
            let [a, rm] = if a_is_broadcast { [rm, a] } else { self.commuted_for_folding(a, rm) };
            operation.sources[Slot::A as usize] = Some(a);
            operation.sources[Slot::Rm as usize] = Some(rm);
        }
        for slot in [Slot::A, Slot::B] {
            if let Some(value) = operation.source(slot) {
                inst = inst.with(slot, self.uncopied_reg(value));
            }
        }
        inst = match operation.source(Slot::Rm) {
            None if sources == SourceSlots::AImm => inst.imm(imm.into()),
            None => inst,
            Some(pointer) if sources.form() != Form::Reg => {
                inst.with_address(sources.form(), self.accessed_address(&operation, pointer))
            }
            Some(value) => self.with_last_source(inst, &operation, value),
        };
        if operation.evex == Evex::NONE && !inst.has(Props::DISTINCT_RESULT) {
            return inst;
        }

        let mut pass_through = operation.pass_through.map_or(Reg::NONE, |value| self.reg(value));
        if inst.has(Props::DISTINCT_RESULT) {
            // A result that is tied to a register of its own shares none with another source.
            let tied = if pass_through == Reg::NONE { inst.reg(Slot::A) } else { pass_through };
            let size = inst.row().effective_size(size);
            let own = self.emit_def(RegClass::Vector, size, Inst::new(X86::Movaps, size).rm(tied));
            inst = if inst.has(Props::TIED) { inst.a(own) } else { inst.with_pass_through(own) };
            pass_through = Reg::NONE;
        }
        let Evex { masking, rounding } = operation.evex;
        let mask = operation.write_mask.map_or(Reg::NONE, |value| self.reg(value));
        debug_assert_eq!(mask == Reg::NONE, masking == Masking::None);
        inst.with_write_mask(masking, mask, pass_through).with_rounding(rounding)
    }

    /// A register that begins with `value`. An instruction can take a vector register of any size
    /// as it is.
    pub(super) fn uncopied_reg(&mut self, mut value: Value) -> Reg {
        while self.func.block_of(value) == Some(self.block)
            && MachineOp::of(self.func, value).is_some_and(|machine| machine.op == X86::Copy)
            && self.value_regs.register(self.func.ty(value)).class == RegClass::Vector
        {
            value = self.func.operand(value, 0);
        }
        self.reg(value)
    }

    /// `inst` with `value` as its `rm`: in memory if it can be folded.
    fn with_last_source(&mut self, inst: Inst, operation: &Operation, value: Value) -> Inst {
        match self.folding(operation, value) {
            None => inst.rm(self.uncopied_reg(value)),
            Some(Folding::Load { pointer }) => inst.mem(self.accessed_address(operation, pointer)),
            Some(Folding::Broadcast { pointer, op }) => {
                let mut folded = inst.mem(self.accessed_address(operation, pointer));
                folded.op = op;
                folded.broadcast()
            }
        }
    }

    /// The memory operand with which `operation` accesses `pointer`.
    fn accessed_address(&mut self, operation: &Operation, pointer: Value) -> Address {
        let Some(indices) = operation.source(Slot::Index) else {
            if operation.leaves_no_index() {
                return self.address_without_index(pointer);
            }
            return self.address(pointer);
        };
        let mut address = self.address_without_index(pointer);
        if self.int_constant(pointer) == Some(0) {
            address.base = Reg::NONE;
        } else if !matches!(address.base.reloc_target(), None | Some(RelocTarget::Slot(_))) {
            // An address that is relative to `rip` has no index.
            address = Address { base: self.reg(pointer), disp: 0, ..address };
        }
        address.indexed(self.reg(indices), operation.machine.imm.ilog2() as u8)
    }

    /// How `operation` can read `value` from memory, if at all.
    fn folding(&self, operation: &Operation, value: Value) -> Option<Folding> {
        let MachineOp { op, size, imm, .. } = operation.machine;
        let folded = Inst::new(op, size).with_imm(imm.into()).mem(Address::new(Reg::NONE, 0));
        if folded.encoding().is_none() || operation.evex.rounding != Rounding::Current {
            return None;
        }
        let load = self.before_moves(value);
        if let Some(pointer) = self.foldable_load(load) {
            return self.can_replace_load(folded, load).then_some(Folding::Load { pointer });
        }
        if !self.has(Features::AVX512F) || !self.is_single_use(value) {
            return None;
        }
        let element_bytes = broadcast_bytes(MachineOp::of(self.func, value)?)?;
        let load = self.before_moves(self.func.operand(value, 0));
        let pointer = self.foldable_load(load)?;
        let op = op.broadcasting(element_bytes)?;
        let fits = self.has(op.evex_features(size)?)
            && u64::from(element_bytes) <= self.cx.store_size(self.func.ty(load))
            && folded.memory_bytes() <= self.reg_size(self.func.ty(value)).bytes();
        fits.then_some(Folding::Broadcast { pointer, op })
    }

    /// The value that `register` begins with, if it only moves that to another kind of register.
    fn before_moves(&self, mut register: Value) -> Value {
        while self.is_single_use(register)
            && let Some(machine) = MachineOp::of(self.func, register)
            && matches!(machine.op, X86::Copy | X86::MovdToVector | X86::MovqToVector)
        {
            register = self.func.operand(register, 0);
        }
        register
    }

    /// Whether `folded` reads no more than `load` does, and needs no more alignment than `load` has.
    fn can_replace_load(&self, folded: Inst, load: Value) -> bool {
        let Op::Load(access) = self.func.op(load) else { return false };
        if u64::from(folded.memory_bytes()) > self.cx.store_size(self.func.ty(load)) {
            return false;
        }
        if folded.names_later_lane() {
            return false;
        }
        let register_bytes = u64::from(folded.size.max(Size::S128).bytes());
        !folded.needs_alignment(self.has(Features::AVX)) || access.align.bytes() >= register_bytes
    }
}

/// The size of the element with which `machine` fills a vector, if it does.
fn broadcast_bytes(machine: MachineOp) -> Option<u8> {
    match machine.op {
        X86::Vpbroadcastw | X86::VpbroadcastwGeneral => Some(2),
        X86::Vbroadcastss | X86::Vpbroadcastd | X86::VpbroadcastdGeneral => Some(4),
        X86::Vbroadcastsd | X86::Vpbroadcastq | X86::VpbroadcastqGeneral => Some(8),
        X86::Movddup if machine.size <= Size::S128 => Some(8),
        _ => None,
    }
}
