//! Walks a finished machine function once, in layout order, and feeds it to a [`Sink`].
//!
//! On the way it drops jumps to the next block, lowers the pseudo-instructions that are left, adds
//! `endbr64` under `-fcf-protection`, and collects the labels that the exception table refers
//! to. This is the job of LLVM's `AsmPrinter`.

use cranelift_entity::{EntityRef, EntitySet};
use gepard_ir::{Attr, Block, Context, Function, Signature, Type};

use super::function_names::FunctionNames;
use super::sink::Sink;
use super::template::{FRAME_POINTER_PUSHES, clobbers_frame_pointer, substitute};
use crate::Cause;
use crate::emit::compiled::{
    AddressedBlock, CompiledFunction, PatchSite, PooledConstant, UnwoundBy,
};
use crate::emit::exception_table::{ExceptionTable, UnwindRange};
use crate::mir::{
    Access, CallMarks, DebugNote, EntryHooks, Label, MachineFunction, OperandList, Reg,
    RelocTarget, Unwind,
};
use crate::x86::code_model::avoids_plt;
use crate::x86::debug::as_debug_note;
use crate::x86::frame::on_stack_pointer;
use crate::x86::mc::encode::{ADDRESS_SIZE, NO_TRACK, OPERAND_SIZE, REX, REX_W, pad_with_nops};
use crate::x86::mc::expand::expand;
use crate::x86::{Address, Form, Inst, Op, Props, Size};

/// The logarithm of a function's alignment in bytes, unless it is optimized for size. Sixteen bytes
/// is what LLVM and GCC use.
const FUNCTION_ALIGN_LOG2: u8 = 4;

/// Writes `machine` to `sink`. `None` if the sink does not understand its inline assembly.
pub(super) fn emit_function(
    names: FunctionNames<'_>,
    source: &Function,
    machine: &MachineFunction,
    sink: impl Sink,
) -> Result<Option<CompiledFunction>, Cause> {
    let cx = names.module.cx;
    let emitter = FunctionEmitter {
        cx,
        names,
        source,
        machine,
        sink,
        tracks_branches: cx.module_flag("cf-protection-branch") != 0,
        unwound_by: UnwoundBy::of_function(cx, source.symbol()),
        label_count: machine.blocks.len() + machine.debug.label_count,
        snippet_count: 0,
        unwind_ranges: Vec::new(),
        patch_site: None,
    };
    emitter.run()
}

struct FunctionEmitter<'a, S> {
    cx: &'a Context,
    names: FunctionNames<'a>,
    source: &'a Function,
    machine: &'a MachineFunction,
    sink: S,
    /// Whether indirect branches must land on `endbr64`.
    tracks_branches: bool,
    unwound_by: UnwoundBy,
    /// The blocks, and the labels added so far.
    label_count: usize,
    /// The pieces of inline assembly so far.
    snippet_count: usize,
    /// Empty if the function has no landing pad.
    unwind_ranges: Vec<UnwindRange>,
    patch_site: Option<PatchSite>,
}

impl<S: Sink> FunctionEmitter<'_, S> {
    fn run(mut self) -> Result<Option<CompiledFunction>, Cause> {
        let machine = self.machine;
        let start = self.new_label();
        if !machine.handlers.is_empty() {
            self.unwind_ranges.push(UnwindRange { start, unwind: None });
        }
        let addressed_blocks = self.blocks()?;
        let end = self.new_label();

        let symbol = self.source.symbol();
        let exceptions = ExceptionTable::new(self.cx, symbol, machine, &self.unwind_ranges, end)?;
        let Some(code) = self.sink.finish() else { return Ok(None) };
        let least_align_log2 = if machine.optimize_size && !machine.entry_hooks.is_hot_patchable {
            0
        } else {
            FUNCTION_ALIGN_LOG2
        };
        let constants = machine.constants.iter().map(|(id, entry)| PooledConstant {
            bytes: machine.constant(id).into(),
            align: entry.align,
        });
        let jump_tables = machine.jump_tables.keys().map(|table| machine.jump_table(table).into());
        Ok(Some(CompiledFunction {
            symbol,
            start,
            end,
            align_log2: code.align_log2.max(least_align_log2),
            unwound_by: self.unwound_by,
            patch_site: self.patch_site,
            code,
            constants: constants.collect(),
            jump_tables: jump_tables.collect(),
            exceptions,
            debug: None,
            addressed_blocks,
            warnings: Vec::new(),
        }))
    }

    /// Writes all blocks, and returns those whose address is taken, sorted by name.
    fn blocks(&mut self) -> Result<Vec<AddressedBlock>, Cause> {
        let machine = self.machine;
        let needs_endbr = self.indirect_branch_targets();
        let mut addressed = Vec::new();
        for (position, &label) in machine.layout.iter().enumerate() {
            let block = &machine.blocks[label];
            if block.align_log2 != 0 {
                self.sink.align(block.align_log2);
            }
            self.sink.bind(label);
            if let Some(index) = block.address_of
                && let Some(name) = self.source.label(Block::new(index as usize))
            {
                addressed.push(AddressedBlock { name, label });
            }
            if needs_endbr.contains(label) {
                self.sink.inst(&Inst::new(Op::Endbr64, Size::S64));
            }
            if position == 0 && machine.entry_hooks != EntryHooks::default() {
                self.entry_hooks(machine.entry_hooks);
            }
            self.block(label, machine.layout.get(position + 1).copied())?;
        }
        addressed.sort_unstable_by_key(|block| block.name.0.index());
        Ok(addressed)
    }

    /// Writes what tracers and patchers need before the prologue.
    #[cold]
    fn entry_hooks(&mut self, hooks: EntryHooks) {
        /// A hot patch replaces the first instruction by a short jump.
        const SHORT_JUMP_BYTES: u16 = 2;

        let mut nop_bytes = if hooks.is_hot_patchable { SHORT_JUMP_BYTES } else { 0 };
        if let Some(nops) = hooks.patchable_nops {
            self.patch_site = Some(PatchSite { nops, label: self.new_label() });
            nop_bytes = nop_bytes.max(nops.after_entry);
        }
        if nop_bytes != 0 {
            let mut nops = Vec::new();
            pad_with_nops(&mut nops, nop_bytes.into());
            self.sink.bytes(&nops);
        }
        if hooks.calls_fentry {
            let signature = Signature::new(self.cx.function_type(Type::VOID, &[], false));
            let callee = self.cx.declare_function("__fentry__", self.cx.sig(signature));
            self.sink.inst(&Inst::call(Op::Call, callee.into()));
        }
    }

    /// A new label, bound here.
    fn new_label(&mut self) -> Label {
        let label = Label::new(self.label_count);
        self.label_count += 1;
        self.sink.bind(label);
        label
    }

    /// The blocks that need `endbr64`: the entry, landing pads, and those whose address is taken.
    fn indirect_branch_targets(&self) -> EntitySet<Label> {
        let machine = self.machine;
        let mut targets = EntitySet::new();
        if !self.tracks_branches {
            return targets;
        }
        if !self.cx.function_attrs(self.source.symbol()).has(Attr::NoCfCheck) {
            targets.insert(machine.entry());
        }
        for (label, block) in &machine.blocks {
            if block.address_of.is_some() {
                targets.insert(label);
            }
        }
        for unwind in machine.operand_lists.values().filter_map(|list| list.unwind) {
            targets.insert(unwind.pad);
        }
        targets
    }

    /// Writes a block, which `next` follows.
    fn block(&mut self, label: Label, next: Option<Label>) -> Result<(), Cause> {
        /// Every instruction that [`FunctionEmitter::special`] must see has one of these.
        const SPECIAL: Props = Props::NOTE.union(Props::OPERAND_LIST).union(Props::NO_FALL_THROUGH);

        let mut insts = self.machine.block_insts(label);
        if let (Some(next), [rest @ .., last]) = (next, insts)
            && *last == Inst::jump(next)
        {
            insts = rest;
        }
        for inst in insts {
            if inst.has(SPECIAL) {
                self.special(inst)?;
            } else {
                expand(inst, |inst| self.sink.inst(inst));
            }
        }
        Ok(())
    }

    /// Writes a call, a jump, or a pseudo-instruction for the unwinder or the debugger.
    fn special(&mut self, inst: &Inst) -> Result<(), Cause> {
        let machine = self.machine;
        let list = OperandList::of(inst).map(|list| &machine.operand_lists[list]);
        if let (Op::Call | Op::InlineAsm, Some(list)) = (inst.op, list) {
            self.enter_unwind_range(list.unwind);
        }
        let has_mark = |mark| list.is_some_and(|list| list.marks.contains(mark));
        if self.tracks_branches {
            let is_exempt_call = has_mark(CallMarks::NO_TRACK) && inst.form() != Form::Imm;
            if is_exempt_call || inst.op == Op::JmpTable {
                self.sink.bytes(&[NO_TRACK]);
            }
        }
        match inst.op {
            Op::Cfi if self.unwound_by == UnwoundBy::Nobody => {}
            Op::Cfi => self.sink.cfi(inst.cfi_note()),
            // Locations are left only in a function that has no subprogram.
            Op::Receive | Op::Location => {}
            Op::DebugNote => {
                if let Some(DebugNote::Label(label)) = as_debug_note(inst) {
                    self.sink.bind(label);
                }
            }
            Op::InlineAsm => self.inline_assembly(OperandList::new(inst.imm as usize))?,
            Op::CallTls => self.call_tls(inst),
            Op::CheckFailed => {
                // Trap handlers decode exactly `ud1l kind(%eax), %eax`.
                let kind = Address::new(Reg::RAX, inst.imm);
                self.sink.bytes(&[ADDRESS_SIZE]);
                self.sink.inst(&Inst::new(Op::Ud1, Size::S32).dst(Reg::RAX).mem(kind));
            }
            Op::Call => {
                self.sink.inst(inst);
                // `longjmp` comes back by an indirect jump.
                if self.tracks_branches && has_mark(CallMarks::RETURNS_TWICE) {
                    self.sink.inst(&Inst::new(Op::Endbr64, Size::S64));
                }
                // The callee popped its arguments, but the frame keeps room for them.
                if let Some(list) = list
                    && list.stack_shift > 0
                {
                    self.sink.inst(&on_stack_pointer(Op::Sub, list.stack_shift));
                }
            }
            _ => expand(inst, |inst| self.sink.inst(inst)),
        }
        Ok(())
    }

    fn inline_assembly(&mut self, list: OperandList) -> Result<(), Cause> {
        let saves_frame_pointer = clobbers_frame_pointer(self.machine, list);
        if saves_frame_pointer && !self.machine.operand_lists[list].labels.is_empty() {
            return Err(Cause::unsupported("`callbr` that clobbers the frame pointer"));
        }
        let snippet = substitute(self.names, self.machine, list, self.snippet_count)?;
        self.snippet_count += 1;

        let pushes = if saves_frame_pointer { FRAME_POINTER_PUSHES } else { 0 };
        for _ in 0..pushes {
            self.sink.inst(&Inst::new(Op::Push, Size::S64).rm(Reg::RBP));
        }
        self.label_count += self.sink.inline_assembly(self.cx, &snippet, self.label_count);
        for _ in 0..pushes {
            self.sink.inst(&Inst::new(Op::Pop, Size::S64).dst(Reg::RBP));
        }
        Ok(())
    }

    /// Starts a range of the exception table, if the coming call unwinds to another place than the
    /// last one.
    fn enter_unwind_range(&mut self, unwind: Option<Unwind>) {
        if self.unwind_ranges.last().is_some_and(|range| range.unwind != unwind) {
            let start = self.new_label();
            self.unwind_ranges.push(UnwindRange { start, unwind });
        }
    }

    /// Writes the psABI's call of `__tls_get_addr`.
    ///
    /// The linker recognizes these sequences byte for byte. That of the general dynamic model is
    /// padded with useless prefixes, to make room for what the linker may replace it by.
    fn call_tls(&mut self, inst: &Inst) {
        let cx = self.cx;
        let variable = inst.reloc_target().expect("a TLS call names its variable");
        let signature = Signature::new(cx.function_type(Type::PTR, &[Type::PTR], false));
        let callee = cx.declare_function("__tls_get_addr", cx.sig(signature)).into();

        let lea = Inst::new(Op::Lea, Size::S64).dst(Reg::RDI).mem(Address::new(variable, 0));
        let (call, call_padding): (Inst, &[u8]) = if avoids_plt(cx) {
            let got_entry = Address::new(RelocTarget::Symbol(callee, Access::Got), 0);
            (Inst::new(Op::Call, Size::S64).mem(got_entry), &[OPERAND_SIZE, REX | REX_W])
        } else {
            (Inst::call(Op::Call, callee), &[OPERAND_SIZE, OPERAND_SIZE, REX | REX_W])
        };

        let is_padded = matches!(variable, RelocTarget::Symbol(_, Access::TlsGd));
        if is_padded {
            self.sink.bytes(&[OPERAND_SIZE]);
        }
        self.sink.inst(&lea);
        if is_padded {
            self.sink.bytes(call_padding);
        }
        self.sink.inst(&call);
    }
}
