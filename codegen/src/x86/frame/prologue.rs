//! Prologues and epilogues, with their call frame information (CFI) for the unwinder.
//!
//! ```text
//! push rbx        CFA = rsp + 16, rbx at CFA - 16
//! sub rsp, 32     CFA = rsp + 48
//! ...
//! add rsp, 32     CFA = rsp + 16
//! pop rbx         CFA = rsp + 8
//! ret
//! ```
//!
//! Each is a small block of its own that is added to the layout, so no other instruction moves. CFI
//! applies in the order of the layout, not along edges. So a block that follows an epilogue, or a
//! frameless block, starts with directives that describe its own state again.

use super::{EH_RETURN_HANDLER, EH_RETURN_STACK, FrameLayout, SavedVector, WORD};
use crate::frame::shrink_wrap;
use crate::mir::{CallMarks, Cfi, Label, MachineBlock, MachineFunction, OperandList, Reg};
use crate::x86::target;
use crate::x86::{Address, Cond, Inst, Op, Size};

/// The most pages that are probed without a loop. It trades the size of the code against a branch.
const MAX_UNROLLED_PROBES: i32 = 4;

/// Adds the prologue and the epilogues. `old_layout` is a buffer.
pub(super) fn insert(func: &mut MachineFunction, frame: &FrameLayout, old_layout: &mut Vec<Label>) {
    let has_frame = frame.depth_of_body() != WORD;
    if !has_frame {
        duplicate_returns(func, |_| true);
        return;
    }
    if func.frame.probe_size.is_some_and(|page| frame.allocated as u32 >= page) {
        // Probing may need a register, and only at the entry is one sure to be free.
        shrink_wrap::undo(func);
    }
    duplicate_returns(func, |block| block.frameless);

    std::mem::swap(old_layout, &mut func.layout);
    func.layout.clear();
    let mut writer = FrameWriter { func, frame, depth: WORD, described: CfiState::Frameless };
    for &block in old_layout.iter() {
        writer.add_block(block);
    }
}

/// Replaces each jump to a bare return by the return itself, if `needs_no_epilogue` accepts the
/// block of that return.
fn duplicate_returns(
    func: &mut MachineFunction,
    needs_no_epilogue: impl Fn(&MachineBlock) -> bool,
) {
    for (position, &block) in func.layout.iter().enumerate() {
        let Some(last) = func.blocks[block].insts.range().last() else { continue };
        let Some(to) = func.insts[last].jump_target() else { continue };
        let falls_through = func.layout.get(position + 1) == Some(&to);
        if falls_through || !needs_no_epilogue(&func.blocks[to]) {
            continue;
        }
        let first = func.block_code(to).next().copied();
        if let Some(ret) = first.filter(target::is_return) {
            func.insts[last] = ret;
        }
    }
}

/// What the CFI written so far says about the frame.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CfiState {
    Frameless,
    Built,
    /// After an epilogue: `rsp` is back at the return address, but the saved registers are still
    /// said to lie below it.
    Popped,
}

struct FrameWriter<'a> {
    func: &'a mut MachineFunction,
    frame: &'a FrameLayout,
    /// The distance from the CFA down to `rsp`.
    depth: i32,
    described: CfiState,
}

impl FrameWriter<'_> {
    /// Appends a block to the layout, with a prologue before it or an epilogue after it if need be.
    #[inline]
    fn add_block(&mut self, block: Label) {
        let frameless = self.func.blocks[block].frameless;
        let has_prologue = block == self.func.frame.prologue;
        let starts_with_frame = !frameless && !has_prologue;
        self.describe(if starts_with_frame { CfiState::Built } else { CfiState::Frameless });

        let mut body = block;
        if has_prologue {
            // The prologue takes over the label, and the block's own instructions get a new one.
            body = self.func.blocks.push(MachineBlock { align_log2: 0, ..self.func.blocks[block] });
            self.start_block(block);
            self.write_prologue();
        }
        self.func.end_block();
        self.func.layout.push(body);

        if !frameless
            && let Some(&last) = self.func.block_insts(body).last()
            && matches!(last.op, Op::Ret | Op::TailCall)
        {
            self.func.blocks[body].insts.end -= 1;
            self.write_epilogue(last);
        }
    }

    fn start_block(&mut self, block: Label) {
        self.func.start_block(block);
        self.func.layout.push(block);
    }

    fn start_new_block(&mut self) -> Label {
        let block = self.func.new_block();
        self.start_block(block);
        block
    }

    fn cfi(&mut self, directive: Cfi) {
        self.func.push(Inst::cfi(directive));
    }

    fn has_frame_pointer(&self) -> bool {
        self.frame.registers.has_frame_pointer
    }

    /// The bytes between two probes, if the function asks for them.
    fn probe_interval(&self) -> Option<i32> {
        self.func.frame.probe_size.map(|size| size as i32)
    }

    /// Appends an instruction that lowers `rsp` by `bytes`, or raises it if they are negative.
    fn move_stack_pointer(&mut self, inst: Inst, bytes: i32) {
        self.func.push(inst);
        self.depth += bytes;
        if !self.has_frame_pointer() {
            self.cfi(Cfi::DefCfaOffset(self.depth));
        }
    }

    fn describe_saved_registers(&mut self) {
        let mut depth = self.frame.depth_before_saved_registers();
        for reg in self.frame.pushed {
            depth += WORD;
            self.cfi(Cfi::Offset(reg, -depth));
        }
        for saved in &self.frame.saved_vectors {
            self.cfi(Cfi::Offset(saved.reg, -saved.depth));
        }
    }

    /// Makes the CFI describe the state in which the next block starts. The block before cannot
    /// fall into one with another state, so it does no harm to put a new block between them.
    fn describe(&mut self, state: CfiState) {
        if self.described == state {
            return;
        }
        self.start_new_block();
        if state == CfiState::Frameless {
            self.cfi(Cfi::DefCfaOffset(WORD));
            let vectors = self.frame.saved_vectors.iter().map(|saved| saved.reg);
            for reg in self.frame.pushed.iter().chain(vectors) {
                self.cfi(Cfi::Restore(reg));
            }
        } else if self.has_frame_pointer() {
            self.cfi(Cfi::DefCfa(Reg::RBP, self.frame.depth_of_first_push()));
        } else {
            self.cfi(Cfi::DefCfaOffset(self.frame.depth_of_body()));
        }
        if self.described == CfiState::Frameless {
            self.describe_saved_registers();
        }
        self.described = state;
    }

    fn write_prologue(&mut self) {
        let frame = self.frame;
        self.depth = WORD;
        self.open_gap();
        if self.has_frame_pointer() {
            self.func.push(push(Reg::RBP));
            self.depth += WORD;
            self.cfi(Cfi::DefCfaOffset(self.depth));
            self.cfi(Cfi::Offset(Reg::RBP, -self.depth));
            self.func.push(Inst::copy(Size::S64, Reg::RBP, Reg::RSP));
            self.cfi(Cfi::DefCfaRegister(Reg::RBP));
        }
        for reg in frame.pushed {
            self.move_stack_pointer(push(reg), WORD);
        }
        if !frame.saved_vectors.is_empty() {
            let bytes = frame.depth_after_saves() - self.depth;
            self.move_stack_pointer(on_stack_pointer(Op::Sub, bytes), bytes);
            // These go from the top down, so they also serve as probes.
            for &SavedVector { reg, size, depth } in &frame.saved_vectors {
                self.func.push(Inst::store(size, reg, Address::new(Reg::RSP, self.depth - depth)));
            }
        }
        self.describe_saved_registers();
        self.described = CfiState::Built;

        if let Some(align) = frame.registers.realignment {
            self.realign(align as i32);
        }
        self.allocate(frame.allocated);
        if let Some(base_pointer) = frame.registers.base_pointer {
            self.func.push(Inst::copy(Size::S64, base_pointer, Reg::RSP));
        }
    }

    /// Lowers `rsp` past the [gap](FrameLayout::gap). There is no frame pointer to unwind by yet.
    fn open_gap(&mut self) {
        let mut left = self.frame.gap;
        while left > 0 {
            let step = left.min(self.probe_interval().unwrap_or(left));
            self.func.push(on_stack_pointer(Op::Sub, step));
            self.depth += step;
            self.cfi(Cfi::DefCfaOffset(self.depth));
            if self.probe_interval().is_some() {
                self.func.push(probe());
            }
            left -= step;
        }
    }

    /// Rounds `rsp` down to a multiple of `align`.
    fn realign(&mut self, align: i32) {
        // Rounding down could step over a guard page, so first touch the pages that it can reach.
        if self.probe_interval().is_some_and(|page| align > page) {
            self.allocate(align);
            self.func.push(on_stack_pointer(Op::Add, align));
        }
        self.func.push(on_stack_pointer(Op::And, -align));
        if self.probe_interval().is_some() {
            self.func.push(probe());
        }
    }

    /// Lowers `rsp`, and touches each page on the way if the function asks for that.
    fn allocate(&mut self, mut bytes: i32) {
        if let Some(page) = self.probe_interval()
            && bytes >= page
        {
            let pages = bytes / page;
            if pages > MAX_UNROLLED_PROBES {
                self.probe_in_loop(pages * page, page);
            } else {
                for _ in 0..pages {
                    self.move_stack_pointer(on_stack_pointer(Op::Sub, page), page);
                    self.func.push(probe());
                }
            }
            bytes %= page;
        }
        match bytes {
            0 => {}
            // A push of anything is shorter than a subtraction.
            WORD => self.move_stack_pointer(push(Reg::RAX), WORD),
            _ => self.move_stack_pointer(on_stack_pointer(Op::Sub, bytes), bytes),
        }
    }

    /// Lowers `rsp` by `bytes`, a multiple of `page`, in a loop that touches each page.
    fn probe_in_loop(&mut self, bytes: i32, page: i32) {
        let limit = if self.receives(Reg::R11) { Reg::R10 } else { Reg::R11 };
        let bottom = Address::new(Reg::RSP, -bytes);
        self.func.push(Inst::new(Op::Lea, Size::S64).dst(limit).mem(bottom));
        self.depth += bytes;
        // `rsp` changes in the loop, so the CFA is described by the limit meanwhile.
        if !self.has_frame_pointer() {
            self.cfi(Cfi::DefCfa(limit, self.depth));
        }

        let again = self.start_new_block();
        self.func.push(on_stack_pointer(Op::Sub, page));
        self.func.push(probe());
        self.func.push(Inst::new(Op::Cmp, Size::S64).a(Reg::RSP).rm(limit));
        self.func.push(Inst::branch(Cond::Ne, again));

        self.start_new_block();
        if !self.has_frame_pointer() {
            self.cfi(Cfi::DefCfaRegister(Reg::RSP));
        }
    }

    /// Whether the function is passed something in `reg`.
    fn receives(&self, reg: Reg) -> bool {
        let receives = self.func.insts.iter().filter(|inst| target::is_receive(inst));
        let mut lists = receives.filter_map(OperandList::of);
        lists.any(|list| self.func.operands_of(list).iter().any(|operand| operand.reg == reg))
    }

    /// Writes an epilogue that ends in `exit`, which is a return or a tail call.
    fn write_epilogue(&mut self, mut exit: Inst) {
        let frame = self.frame;
        self.depth = frame.depth_of_body();
        self.start_new_block();

        // Bring `rsp` back to the last register saved.
        if frame.registers.realignment.is_some() || self.func.frame.moves_stack_pointer {
            self.depth = frame.depth_after_saves();
            let last_saved = Address::new(Reg::RBP, frame.depth_of_first_push() - self.depth);
            self.func.push(Inst::new(Op::Lea, Size::S64).dst(Reg::RSP).mem(last_saved));
        }
        for &SavedVector { reg, size, depth } in &frame.saved_vectors {
            self.func.push(Inst::load(size, reg, Address::new(Reg::RSP, self.depth - depth)));
        }
        let bytes = self.depth - frame.depth_after_pushes();
        if bytes != 0 {
            self.move_stack_pointer(on_stack_pointer(Op::Add, bytes), -bytes);
        }

        // Registers that are only saved for an exception handler may now hold results.
        let is_eh_return =
            self.func.operand_list_or_empty(&exit).marks.contains(CallMarks::EH_RETURN);
        let restored = if is_eh_return { frame.pushed } else { self.func.frame.callee_saved };
        let mut to_pop = frame.pushed;
        while let Some(reg) = to_pop.last() {
            let inst =
                if restored.contains(reg) { pop(reg) } else { on_stack_pointer(Op::Add, WORD) };
            self.move_stack_pointer(inst, -WORD);
            to_pop.remove(reg);
        }
        if self.has_frame_pointer() {
            self.func.push(pop(Reg::RBP));
            self.cfi(Cfi::DefCfa(Reg::RSP, WORD + frame.gap));
        }

        // Close the gap, as far as the return address, which a tail call may have moved.
        if frame.gap != 0 {
            let distance = frame.gap + self.func.operand_list_or_empty(&exit).stack_shift;
            if distance != 0 {
                self.func.push(on_stack_pointer(Op::Add, distance));
            }
            self.cfi(Cfi::DefCfaOffset(WORD));
        }
        if is_eh_return {
            // It is a jump, since a shadow stack would not have the handler's address.
            self.func.push(Inst::copy(Size::S64, Reg::RSP, EH_RETURN_STACK));
            let list = OperandList::of(&exit).expect("a return has an operand list");
            let jump = Inst::new(Op::TailCall, Size::S64).rm(EH_RETURN_HANDLER);
            exit = target::with_operand_list(jump, list);
        }
        self.func.push(exit);
        self.described = CfiState::Popped;
        self.func.end_block();
    }
}

/// `rsp = rsp op operand`.
pub(crate) fn on_stack_pointer(op: Op, operand: i32) -> Inst {
    Inst::new(op, Size::S64).dst(Reg::RSP).a(Reg::RSP).imm(operand)
}

fn push(reg: Reg) -> Inst {
    Inst::new(Op::Push, Size::S64).rm(reg)
}

fn pop(reg: Reg) -> Inst {
    Inst::new(Op::Pop, Size::S64).dst(reg)
}

/// Touches the top of the stack without changing it.
fn probe() -> Inst {
    Inst::new(Op::Or, Size::S64).imm_to_mem(0, Address::new(Reg::RSP, 0))
}
