//! Prologues and epilogues, with their notes for the unwinder.
//!
//! Each is a small block of its own that is slipped into the layout, so no other instruction moves.

use super::Shape;
use crate::frame::shrink_wrap;
use crate::mir::{MachineBlock, MachineFunction, OperandList};
use crate::x86::{Address, Cfi, Cond, Inst, Label, Op, Props, Reg, Size};

/// A frame of more guard pages than this is probed by a loop.
const UNROLLED_PROBES: i32 = 4;

pub(super) fn insert(func: &mut MachineFunction, shape: &Shape, old_layout: &mut Vec<Label>) {
    if shape.pushed_bytes() == 8 && shape.lowered == 0 && shape.stored.is_empty() {
        return copy_returns(func, |_| true);
    }
    if func.frame.probe_size.is_some_and(|page| shape.lowered as u32 >= page) {
        // Probing may need a register, and only at the entry is one sure to be free.
        shrink_wrap::withdraw(func);
    }
    copy_returns(func, |block| block.frameless);
    std::mem::swap(old_layout, &mut func.layout);
    func.layout.clear();
    let mut writer = Writer { func, shape, depth: 8, noted: Noted::Nothing };
    for &block in old_layout.iter() {
        let (mut body, frameless) = (block, writer.func.blocks[block].frameless);
        let is_first = block == writer.func.frame.prologue;
        writer.describe(!frameless && !is_first);
        if is_first {
            // The prologue takes over the label, and the block's own instructions get another.
            body = writer
                .func
                .blocks
                .push(MachineBlock { align_log2: 0, ..writer.func.blocks[block] });
            writer.start(block);
            writer.prologue();
        }
        writer.func.end_block();
        writer.func.layout.push(body);
        let last = writer.func.block_insts(body).last();
        if let Some(&exit) =
            last.filter(|last| !frameless && matches!(last.op, Op::Ret | Op::TailCall))
        {
            writer.func.blocks[body].insts.end -= 1;
            writer.epilogue(exit);
        }
    }
}

/// Replaces each jump to a return that `is_bare` by the return.
fn copy_returns(func: &mut MachineFunction, is_bare: impl Fn(&MachineBlock) -> bool) {
    for (&block, next) in func.layout.iter().zip(func.layout.iter().skip(1).map(Some).chain([None]))
    {
        let Some(last) = func.blocks[block].insts.range().last() else { continue };
        let Some(to) = func.insts[last]
            .jump_target()
            .filter(|to| Some(to) != next && is_bare(&func.blocks[*to]))
        else {
            continue;
        };
        if let Some(&first) = func
            .block_insts(to)
            .iter()
            .find(|inst| !inst.has(Props::NOTE))
            .filter(|inst| inst.op == Op::Ret)
        {
            func.insts[last] = first;
        }
    }
}

/// What the unwind notes so far say of the frame.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Noted {
    Nothing,
    /// The stack pointer is back at the return address, and the saved registers still lie below it.
    Popped,
    Whole,
}

struct Writer<'a> {
    func: &'a mut MachineFunction,
    shape: &'a Shape,
    /// How far `rsp` is below the call frame address.
    depth: i32,
    noted: Noted,
}

impl Writer<'_> {
    fn start(&mut self, block: Label) {
        self.func.start_block(block);
        self.func.layout.push(block);
    }

    fn start_new(&mut self) -> Label {
        let block = self.func.new_block();
        self.start(block);
        block
    }

    fn note(&mut self, note: Cfi) {
        self.func.push(Inst::cfi(note));
    }

    /// Appends an instruction that lowers `rsp` by `bytes`.
    fn descend(&mut self, inst: Inst, bytes: i32) {
        self.func.push(inst);
        self.depth += bytes;
        if !self.shape.pointers.has_frame_pointer {
            self.note(Cfi::DefCfaOffset(self.depth));
        }
    }

    fn note_saved(&mut self) {
        let first =
            self.shape.first_pushed() + if self.shape.pointers.has_frame_pointer { 8 } else { 0 };
        for (reg, depth) in self.shape.pushed.iter().zip((first..).step_by(8)) {
            self.note(Cfi::Offset(reg, -depth));
        }
    }

    /// Brings the notes in line with whether the next block has a frame. No block falls into one
    /// that differs.
    fn describe(&mut self, has_frame: bool) {
        let wanted = if has_frame { Noted::Whole } else { Noted::Nothing };
        if self.noted == wanted {
            return;
        }
        let shape = self.shape;
        self.start_new();
        if !has_frame {
            self.note(Cfi::DefCfaOffset(8));
            shape.pushed.iter().for_each(|reg| self.note(Cfi::Restore(reg)));
        } else if shape.pointers.has_frame_pointer {
            self.note(Cfi::DefCfa(Reg::RBP, shape.first_pushed()));
        } else {
            self.note(Cfi::DefCfaOffset(shape.pushed_bytes() + shape.lowered));
        }
        if self.noted == Noted::Nothing {
            self.note_saved();
        }
        self.noted = wanted;
    }

    fn prologue(&mut self) {
        let push = |reg| Inst::new(Op::Push, Size::S64).rm(reg);
        let shape = self.shape;
        self.open_gap();
        if shape.pointers.has_frame_pointer {
            self.func.push(push(Reg::RBP));
            self.depth += 8;
            self.note(Cfi::DefCfaOffset(self.depth));
            self.note(Cfi::Offset(Reg::RBP, -self.depth));
            self.func.push(Inst::copy(Size::S64, Reg::RBP, Reg::RSP));
            self.note(Cfi::DefCfaRegister(Reg::RBP));
        }
        shape.pushed.iter().for_each(|reg| self.descend(push(reg), 8));
        self.note_saved();
        self.noted = Noted::Whole;
        if let Some(align) = shape.pointers.realign {
            self.realign(align as i32);
        }
        self.lower(shape.lowered);
        if let Some(base) = shape.pointers.base {
            self.func.push(Inst::copy(Size::S64, base, Reg::RSP));
        }
        for &(reg, slot, size) in &shape.stored {
            self.func.push(Inst::store(size, reg, Address::slot(slot)));
        }
    }

    /// Lowers `rsp` past the [gap](Shape::gap), before there is a frame pointer to unwind by.
    fn open_gap(&mut self) {
        self.depth = 8;
        let mut left = self.shape.gap;
        while left > 0 {
            let step = left.min(self.guard_page().unwrap_or(left));
            self.func.push(on_stack_pointer(Op::Sub, step));
            self.depth += step;
            self.note(Cfi::DefCfaOffset(self.depth));
            if self.guard_page().is_some() {
                self.func.push(probe());
            }
            left -= step;
        }
    }

    fn guard_page(&self) -> Option<i32> {
        self.func.frame.probe_size.map(|size| size as i32)
    }

    fn realign(&mut self, align: i32) {
        let Some(page) = self.guard_page() else {
            return self.func.push(on_stack_pointer(Op::And, -align));
        };
        // Rounding down could step over a guard page, so the pages that it can reach are touched
        // first.
        if align > page {
            self.lower(align);
            self.func.push(on_stack_pointer(Op::Add, align));
        }
        self.func.push(on_stack_pointer(Op::And, -align));
        self.func.push(probe());
    }

    /// Lowers `rsp`, touching each guard page on the way if the function asks for that.
    fn lower(&mut self, mut bytes: i32) {
        if let Some(page) = self.guard_page().filter(|&page| bytes >= page) {
            let pages = bytes / page;
            if pages > UNROLLED_PROBES {
                self.probe_in_loop(pages * page, page);
            } else {
                for _ in 0..pages {
                    self.descend(on_stack_pointer(Op::Sub, page), page);
                    self.func.push(probe());
                }
            }
            bytes %= page;
        }
        match bytes {
            0 => {}
            8 => self.descend(Inst::new(Op::Push, Size::S64).rm(Reg::RAX), 8),
            _ => self.descend(on_stack_pointer(Op::Sub, bytes), bytes),
        }
    }

    fn probe_in_loop(&mut self, bytes: i32, page: i32) {
        let mut received = self
            .func
            .insts
            .iter()
            .filter(|inst| inst.op == Op::Receive)
            .filter_map(OperandList::of);
        let is_argument = received
            .any(|site| self.func.operands_of(site).iter().any(|operand| operand.reg == Reg::R11));
        let limit = if is_argument { Reg::R10 } else { Reg::R11 };
        let tracks_stack_pointer = !self.shape.pointers.has_frame_pointer;
        self.func
            .push(Inst::new(Op::Lea, Size::S64).dst(limit).mem(Address::new(Reg::RSP, -bytes)));
        self.depth += bytes;
        if tracks_stack_pointer {
            self.note(Cfi::DefCfa(limit, self.depth));
        }
        let again = self.start_new();
        self.func.push(on_stack_pointer(Op::Sub, page));
        self.func.push(probe());
        self.func.push(Inst::new(Op::Cmp, Size::S64).a(Reg::RSP).rm(limit));
        self.func.push(Inst::branch(Cond::Ne, again));
        self.start_new();
        if tracks_stack_pointer {
            self.note(Cfi::DefCfaRegister(Reg::RSP));
        }
    }

    fn epilogue(&mut self, exit: Inst) {
        let pop = |reg| Inst::new(Op::Pop, Size::S64).dst(reg);
        let shape = self.shape;
        self.depth = shape.pushed_bytes() + shape.lowered;
        self.start_new();
        for &(reg, slot, size) in &shape.stored {
            self.func.push(Inst::load(size, reg, Address::slot(slot)));
        }
        if shape.pointers.realign.is_some() || self.func.frame.moves_stack_pointer {
            let last_pushed = Address::new(Reg::RBP, shape.first_pushed() - shape.pushed_bytes());
            self.func.push(Inst::new(Op::Lea, Size::S64).dst(Reg::RSP).mem(last_pushed));
        } else if shape.lowered != 0 {
            self.descend(on_stack_pointer(Op::Add, shape.lowered), -shape.lowered);
        }
        for index in (0..16).rev().filter(|&index| shape.pushed.contains(Reg::physical(index))) {
            self.descend(pop(Reg::physical(index)), -8);
        }
        if shape.pointers.has_frame_pointer {
            self.func.push(pop(Reg::RBP));
            self.note(Cfi::DefCfa(Reg::RSP, 8 + shape.gap));
        }
        if shape.gap != 0 {
            let rise = shape.gap
                + OperandList::of(&exit)
                    .map_or(0, |site| self.func.operand_lists[site].stack_shift);
            if rise != 0 {
                self.func.push(on_stack_pointer(Op::Add, rise));
            }
            self.note(Cfi::DefCfaOffset(8));
        }
        self.func.push(exit);
        self.noted = Noted::Popped;
        self.func.end_block();
    }
}

pub(crate) fn on_stack_pointer(op: Op, operand: i32) -> Inst {
    Inst::new(op, Size::S64).dst(Reg::RSP).a(Reg::RSP).imm(operand)
}

/// Touches the top of the stack without changing it.
fn probe() -> Inst {
    Inst::new(Op::Or, Size::S64).imm_to_mem(0, Address::new(Reg::RSP, 0))
}
