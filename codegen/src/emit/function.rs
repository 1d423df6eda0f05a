//! Walks a finished machine function once, feeding an encoder or a printer.

use cranelift_entity::EntityRef;
use gepard_ir::{Block, Context, Function, GlobalId, Md, Signature, Type};

use super::assembly::{FRAME_POINTER_COPIES, Snippet, loses_frame_pointer, substitute};
use super::except::{ExceptionTable, Region};
use super::names::Names;
use super::printer::FunctionNames;
use super::unwind::UnwoundBy;
use super::writer::{Reference, Relation};
use crate::mir::{CallMarks, DebugVariable, MachineFunction, OperandList, Unwind};
use crate::x86::code_model::avoids_plt;
use crate::x86::expand::expand;
use crate::x86::frame::on_stack_pointer;
use crate::x86::{Access, Address, Cfi, Form, Inst, Label, Op, Props, Reg, RelocTarget, Size};
use crate::{Cause, Warning};

/// The code of one function, which no longer depends on its IR.
pub struct CompiledFunction {
    pub(super) symbol: GlobalId,
    pub(super) body: Body,
    pub(super) start: Label,
    pub(super) end: Label,
    pub(super) align_log2: u8,
    pub(super) unwound_by: UnwoundBy,
    /// The bytes and alignment of each constant.
    pub(super) constants: Vec<(Box<[u8]>, u32)>,
    pub(super) jump_tables: Vec<Box<[Label]>>,
    pub(super) exceptions: Option<ExceptionTable>,
    /// The `!DILocation` of the code from each of these points on.
    pub(super) locations: Vec<(Label, Md)>,
    pub(super) variables: Vec<DebugVariable>,
    /// The blocks whose address is taken, sorted by the index of their name.
    pub(super) addressed_blocks: Vec<(gepard_ir::Label, Label)>,
    pub(crate) warnings: Vec<Warning>,
}

impl CompiledFunction {
    pub(crate) fn symbol(&self) -> GlobalId {
        self.symbol
    }

    /// The instructions as text, if they were compiled for [`Format::Assembly`](crate::Format).
    pub fn assembly(&self) -> Option<&[u8]> {
        self.body.is_text.then_some(&self.body.bytes)
    }

    /// Where `blockaddress` points; anywhere if the block is gone.
    pub(super) fn block_address(&self, label: gepard_ir::Label) -> Label {
        let found =
            self.addressed_blocks.binary_search_by_key(&label.0.index(), |entry| entry.0.0.index());
        found.map_or(self.start, |index| self.addressed_blocks[index].1)
    }
}

/// What a [`Sink`] produces.
#[derive(Default)]
pub(super) struct Body {
    /// Whether `bytes` is assembly text rather than machine code.
    pub is_text: bool,
    /// False if some inline assembly could not be encoded.
    pub is_complete: bool,
    /// The alignment that padding within machine code relies on.
    pub align_log2: u8,
    pub bytes: Vec<u8>,
    /// The offset of each block and point in `bytes`; [`Body::UNBOUND`] for a block that was left
    /// out.
    pub points: Vec<u32>,
    /// In text only the anchors matter: they tell which symbols are used.
    pub fixups: Vec<Fixup>,
    /// The unwind notes of machine code, with their offsets.
    pub unwind_notes: Vec<(u32, Cfi)>,
}

impl Body {
    pub const UNBOUND: u32 = u32::MAX;
}

/// Four bytes of machine code that await an address.
#[derive(Clone, Copy)]
pub(super) struct Fixup {
    pub offset: u32,
    pub anchor: RelocTarget,
    pub relation: Relation,
    pub addend: i64,
}

impl Fixup {
    /// The reference that this is in the code of `function`.
    #[inline]
    pub fn to(&self, names: Names<'_>, function: &CompiledFunction) -> Reference {
        let target = names.place_of(function.symbol, self.anchor);
        Reference { target, relation: self.relation, addend: self.addend, size: 4 }
    }
}

/// Takes instructions. Labels beyond the function's blocks name other points in its code.
pub(super) trait Sink {
    fn bind(&mut self, label: Label);
    /// Whether nothing has been written since `label` was bound.
    fn is_at(&self, label: Label) -> bool;
    fn align(&mut self, log2: u8);
    /// Takes a hardware instruction.
    fn inst(&mut self, inst: &Inst);
    fn bytes(&mut self, bytes: &[u8]);
    fn unwind_note(&mut self, note: Cfi);
    /// Takes inline assembly, which may add labels to the function.
    fn assembly(&mut self, cx: &Context, snippet: &Snippet, label_count: &mut usize);
    fn finish(self) -> Body;
}

pub(super) fn walk(
    names: FunctionNames<'_>,
    source: &Function,
    machine: &MachineFunction,
    sink: impl Sink,
) -> Result<CompiledFunction, Cause> {
    let tracks_branches = names.names.cx.module_flag("cf-protection-branch") != 0;
    Walk {
        names,
        source,
        machine,
        sink,
        tracks_branches,
        unwound_by: UnwoundBy::of_function(names.names.cx, source.symbol()),
        label_count: machine.blocks.len(),
        snippet_count: 0,
        regions: Vec::new(),
        locations: Vec::new(),
    }
    .run()
}

struct Walk<'a, S> {
    names: FunctionNames<'a>,
    source: &'a Function,
    machine: &'a MachineFunction,
    sink: S,
    /// Whether indirect branches must land on `endbr64`.
    tracks_branches: bool,
    unwound_by: UnwoundBy,
    label_count: usize,
    snippet_count: usize,
    /// Empty if the function has no landing pad.
    regions: Vec<Region>,
    locations: Vec<(Label, Md)>,
}

impl<S: Sink> Walk<'_, S> {
    fn run(mut self) -> Result<CompiledFunction, Cause> {
        let machine = self.machine;
        let start = self.point();
        if !machine.handlers.is_empty() {
            self.regions.push(Region { start, unwind: None });
        }
        let landings = self.indirect_branch_targets();
        let mut addressed_blocks = Vec::new();
        for (position, &label) in machine.layout.iter().enumerate() {
            let block = &machine.blocks[label];
            if block.align_log2 != 0 {
                self.sink.align(block.align_log2);
            }
            self.sink.bind(label);
            let name =
                block.address_of.and_then(|index| self.source.label(Block::new(index as usize)));
            addressed_blocks.extend(name.map(|name| (name, label)));
            if landings.get(label.index()) == Some(&true) {
                self.sink.inst(&Inst::new(Op::Endbr64, Size::S64));
            }
            self.block(label, machine.layout.get(position + 1).copied())?;
        }
        let end = self.point();
        addressed_blocks.sort_unstable_by_key(|entry| entry.0.0.index());
        let constant =
            |(id, entry): (_, &crate::mir::PoolEntry)| (machine.constant(id).into(), entry.align);
        let body = self.sink.finish();
        Ok(CompiledFunction {
            symbol: self.source.symbol(),
            start,
            end,
            align_log2: body.align_log2.max(if machine.optimize_size { 0 } else { 4 }),
            unwound_by: self.unwound_by,
            body,
            constants: machine.constants.iter().map(constant).collect(),
            jump_tables: machine
                .jump_tables
                .keys()
                .map(|table| machine.jump_table(table).into())
                .collect(),
            exceptions: ExceptionTable::new(
                self.names.names.cx,
                self.source.symbol(),
                machine,
                &self.regions,
                end,
            )?,
            locations: self.locations,
            variables: machine.variables.clone(),
            addressed_blocks,
            warnings: Vec::new(),
        })
    }

    /// A new label, bound here.
    fn point(&mut self) -> Label {
        let label = Label::new(self.label_count);
        self.label_count += 1;
        self.sink.bind(label);
        label
    }

    /// Which blocks need `endbr64`; empty if none does.
    fn indirect_branch_targets(&self) -> Vec<bool> {
        let machine = self.machine;
        if !self.tracks_branches {
            return Vec::new();
        }
        let mut targets: Vec<bool> =
            machine.blocks.values().map(|block| block.address_of.is_some()).collect();
        let is_exempt = self
            .names
            .names
            .cx
            .function_attrs(self.source.symbol())
            .has(gepard_ir::Attr::NoCfCheck);
        targets[machine.entry().index()] = !is_exempt;
        for unwind in machine.operand_lists.values().filter_map(|site| site.unwind) {
            targets[unwind.pad.index()] = true;
        }
        targets
    }

    fn block(&mut self, label: Label, next: Option<Label>) -> Result<(), Cause> {
        const SPECIAL: Props = Props::NOTE.union(Props::OPERAND_LIST).union(Props::NO_FALL_THROUGH);
        let insts = match self.machine.block_insts(label) {
            [rest @ .., last] if next.is_some_and(|next| *last == Inst::jump(next)) => rest,
            insts => insts,
        };
        for inst in insts {
            if !inst.has(SPECIAL) || self.special(inst)? {
                expand(inst, |inst| self.sink.inst(inst));
            }
        }
        Ok(())
    }

    /// Handles a note, call or jump. Returns whether the instruction itself is still to be written.
    fn special(&mut self, inst: &Inst) -> Result<bool, Cause> {
        const NO_TRACK: u8 = 0x3e;
        const ADDRESS_SIZE: u8 = 0x67;
        let tracks_branches = self.tracks_branches;
        let marks = OperandList::of(inst)
            .map_or(CallMarks::empty(), |site| self.machine.operand_lists[site].marks);
        if let (Op::Call | Op::InlineAsm, Some(site)) = (inst.op, OperandList::of(inst)) {
            self.enter_region(self.machine.operand_lists[site].unwind);
        }
        let is_untracked = inst.op == Op::JmpTable
            || (marks.contains(CallMarks::NO_TRACK) && inst.form() != Form::Imm);
        if tracks_branches && is_untracked {
            self.sink.bytes(&[NO_TRACK]);
        }
        match inst.op {
            Op::Cfi if self.unwound_by == UnwoundBy::Nobody => {}
            Op::Cfi => self.sink.unwind_note(inst.cfi_note()),
            Op::Receive => {}
            Op::Location => self.enter_location(Md::new(inst.imm as usize)),
            Op::InlineAsm => self.assembly(OperandList::new(inst.imm as usize))?,
            Op::CallTls => self.call_tls(inst),
            // Handlers decode exactly `ud1l kind(%eax), %eax`.
            Op::CheckFailed => {
                self.sink.bytes(&[ADDRESS_SIZE]);
                self.sink.inst(
                    &Inst::new(Op::Ud1, Size::S32)
                        .dst(Reg::RAX)
                        .mem(Address::new(Reg::RAX, inst.imm)),
                );
            }
            Op::Call => {
                self.sink.inst(inst);
                // `longjmp` comes back by an indirect jump.
                if tracks_branches && marks.contains(CallMarks::RETURNS_TWICE) {
                    self.sink.inst(&Inst::new(Op::Endbr64, Size::S64));
                }
                if let Some(popped @ 1..) =
                    OperandList::of(inst).map(|site| self.machine.operand_lists[site].stack_shift)
                {
                    self.sink.inst(&on_stack_pointer(Op::Sub, popped));
                }
            }
            _ => return Ok(true),
        }
        Ok(false)
    }

    fn assembly(&mut self, site: OperandList) -> Result<(), Cause> {
        let data = &self.machine.operand_lists[site];
        let loses_frame = loses_frame_pointer(self.machine, site);
        if loses_frame && !data.labels.is_empty() {
            return Err(Cause::unsupported("`callbr` that clobbers the frame pointer"));
        }
        let copies = if loses_frame { 0..FRAME_POINTER_COPIES } else { 0..0 };
        let snippet = substitute(self.names, self.machine, site, self.snippet_count)?;
        self.snippet_count += 1;
        copies.clone().for_each(|_| self.sink.inst(&Inst::new(Op::Push, Size::S64).rm(Reg::RBP)));
        self.sink.assembly(self.names.names.cx, &snippet, &mut self.label_count);
        copies.for_each(|_| self.sink.inst(&Inst::new(Op::Pop, Size::S64).dst(Reg::RBP)));
        Ok(())
    }

    fn enter_location(&mut self, location: Md) {
        match self.locations.last_mut() {
            Some(last) if last.1 == location => {}
            Some(last) if self.sink.is_at(last.0) => last.1 = location,
            _ => {
                let point = self.point();
                self.locations.push((point, location));
            }
        }
    }

    /// Starts a region of the exception table if the coming call unwinds elsewhere than the last
    /// one.
    fn enter_region(&mut self, unwind: Option<Unwind>) {
        if self.regions.last().is_some_and(|region| region.unwind != unwind) {
            let start = self.point();
            self.regions.push(Region { start, unwind });
        }
    }

    /// The linker recognizes these sequences byte for byte, and needs their padding to rewrite
    /// them.
    fn call_tls(&mut self, inst: &Inst) {
        let cx = self.names.names.cx;
        let anchor = inst.reloc_target().expect("a TLS call names its variable");
        let padded = matches!(anchor, RelocTarget::Symbol(_, Access::TlsGd));
        let resolver = cx.declare_function(
            "__tls_get_addr",
            cx.sig(Signature::new(cx.function_type(Type::PTR, &[Type::PTR], false))),
        );
        self.sink.bytes(if padded { &[0x66] } else { &[] });
        self.sink.inst(&Inst::new(Op::Lea, Size::S64).dst(Reg::RDI).mem(Address::new(anchor, 0)));
        if avoids_plt(cx) {
            let entry = Address::new(RelocTarget::Symbol(resolver.into(), Access::Got), 0);
            self.sink.bytes(if padded { &[0x66, 0x48] } else { &[] });
            self.sink.inst(&Inst::new(Op::Call, Size::S64).mem(entry));
        } else {
            self.sink.bytes(if padded { &[0x66, 0x66, 0x48] } else { &[] });
            self.sink.inst(&Inst::call(Op::Call, resolver.into()));
        }
    }
}
