//! The intrinsics that legalization leaves, each sent to the file that knows its instructions.

use gepard_ir::{Intrinsic, Op, Value};
use smallvec::SmallVec;

use super::Selection;
use super::block_code::ResultPair;
use super::carry::is_link;
use super::entry::return_address_slot;
use super::integer::CheckedResult;
use super::x86_intrinsics::NoSuchIntrinsic;
use crate::Cause;
use crate::mir::{Access, Lifetime, Reg, RelocTarget};
use crate::x86::legalize::is_overflow;
use crate::x86::value_registers::FP80;
use crate::x86::{Address, Inst, Op as X86, Size};

/// `llvm.frameaddress` emits a load for each level, so its depth is capped at this many.
const MAX_FRAME_DEPTH: u64 = 1 << 16;

impl Selection<'_> {
    pub(super) fn intrinsic(&mut self, inst: Value, which: Intrinsic) -> Result<(), Cause> {
        use Intrinsic::*;
        let func = self.func;
        let arg = |index: usize| func.operand(inst, index + 1);
        let result = match which {
            SMax | SMin | UMax | UMin => self.min_or_max(which, arg(0), arg(1)),
            Abs => self.absolute(arg(0)),
            BSwap => self.swap_bytes(arg(0)),
            CtPop | Ctlz | Cttz => self.count_bits(inst, which),
            FShl | FShr => self.funnel_shift(which, arg(0), arg(1), arg(2)),
            Sqrt if func.ty(inst) == FP80 => return self.intrinsic_statement(inst, which),
            Sqrt | FAbs | CopySign | Fma | FMulAdd | Floor | Ceil | Trunc | Rint | NearbyInt
            | RoundEven => self.float_intrinsic(inst, which),
            ThreadLocalAddress => self.thread_local_address(arg(0)),
            EhTypeIdFor => {
                let caught =
                    func.as_constant(arg(0)).ok_or_else(|| self.unknown_intrinsic(inst))?;
                let id = self.machine.type_id(self.caught_type(caught)?);
                self.int_reg(id.into())
            }
            StackSave => self.emit_gpr(Inst::new(X86::Mov, Size::S64).rm(Reg::RSP)),
            FrameAddress => self.frame_address(func.as_int(arg(0)).unwrap_or(0)),
            ReturnAddress => {
                let address = match func.as_int(arg(0)).unwrap_or(0) {
                    0 => return_address_slot(),
                    // It lies just above the saved frame pointer.
                    depth => Address::new(self.frame_address(depth), 8),
                };
                self.load_word(address)
            }
            AddressOfReturnAddress => self.fixed_address(return_address_slot()),
            ReadCycleCounter => {
                let ResultPair { rax: low, rdx: high } =
                    self.emit_pair(Inst::new(X86::Rdtsc, Size::S32));
                self.join_halves([low, high])
            }
            _ => return self.intrinsic_statement(inst, which),
        };
        self.define(inst, result);
        Ok(())
    }

    /// The intrinsics whose result does not take exactly one register.
    fn intrinsic_statement(&mut self, inst: Value, which: Intrinsic) -> Result<(), Cause> {
        use Intrinsic::*;
        let func = self.func;
        let arg = |index: usize| func.operand(inst, index + 1);
        match which {
            MemCpy | MemCpyInline | MemMove | MemSet | MemSetInline => {
                self.memory_intrinsic(inst, which);
            }
            LifetimeStart => self.mark_lifetime(inst, Lifetime::Start),
            LifetimeEnd => self.mark_lifetime(inst, Lifetime::End),
            UAddOverflow | USubOverflow if is_link(func, inst) => self.link(inst, which),
            _ if is_overflow(which) => self.with_overflow_bit(inst, which),
            Sqrt => self.x87_square_root(inst),
            Other => self.other_intrinsic(inst)?,
            VaStart => self.va_start(arg(0))?,
            VaCopy => self.va_copy(arg(0), arg(1)),
            VaEnd | InvariantEnd => {}
            // Asking for its registers is what gives the operand code.
            FakeUse => self.append_regs(arg(0), &mut SmallVec::new()),
            StackRestore => {
                let saved = self.reg(arg(0));
                self.machine.frame.moves_stack_pointer = true;
                self.emit(Inst::new(X86::Mov, Size::S64).dst(Reg::RSP).rm(saved));
            }
            Prefetch => self.prefetch(inst),
            // Legalization has ended the block after these with an `unreachable`, which traps.
            Trap | UbsanTrap => {}
            DebugTrap => self.emit(Inst::new(X86::Int3, Size::S64)),
            _ => return Err(self.unknown_intrinsic(inst)),
        }
        Ok(())
    }

    /// Records a lifetime marker for stack coloring, which only runs when optimizing.
    fn mark_lifetime(&mut self, marker: Value, lifetime: Lifetime) {
        if self.optimize
            && let Some(object) = self.func.operands(marker).next_back()
            && let Some(slot) = self.info[object].slot.expand()
        {
            self.code.lifetimes.push((slot, lifetime));
        }
    }

    fn prefetch(&mut self, inst: Value) {
        let func = self.func;
        let [_, pointer, for_writing, locality, for_data] = func.unpack(inst);
        if func.as_int(for_data) == Some(0) {
            return self.prefetch_code(pointer, func.as_int(locality));
        }
        let op = match func.as_int(locality) {
            _ if func.as_int(for_writing) == Some(1) && self.supports(X86::Prefetchw) => {
                X86::Prefetchw
            }
            Some(0) => X86::Prefetchnta,
            Some(1) => X86::Prefetcht2,
            Some(2) => X86::Prefetcht1,
            _ => X86::Prefetcht0,
        };
        let address = self.address(pointer);
        self.emit(Inst::new(op, Size::S8).mem(address));
    }

    /// Processors prefetch code only into their nearest caches, and only relative to `rip`.
    fn prefetch_code(&mut self, pointer: Value, locality: Option<u64>) {
        let op = if locality == Some(3) { X86::Prefetchit0 } else { X86::Prefetchit1 };
        if !matches!(locality, Some(2 | 3)) || !self.supports(op) {
            return;
        }
        let address = self.address(pointer);
        if let Some(RelocTarget::Symbol(_, Access::Direct)) = address.base.reloc_target() {
            self.emit(Inst::new(op, Size::S8).mem(address));
        }
    }

    /// `unreachable` traps. After `llvm.ubsantrap`, the trap says which check failed.
    pub(super) fn unreachable(&mut self, inst: Value) {
        let func = self.func;
        if let Some(previous) = func.prev_inst(inst)
            && matches!(func.op(previous), Op::Intrinsic(Intrinsic::UbsanTrap, ..))
            && let Some(check) = func.as_int(func.operand(previous, 1))
        {
            self.emit(Inst::new(X86::CheckFailed, Size::S64).with_imm(check as i32));
        } else {
            self.emit(Inst::new(X86::Ud2, Size::S64));
        }
    }

    /// An intrinsic that the IR knows only by name.
    fn other_intrinsic(&mut self, inst: Value) -> Result<(), Cause> {
        let name = self
            .func
            .as_global(self.func.operand(inst, 0))
            .map(|id| self.cx.display_name(id))
            .unwrap_or_default();
        if let Some(name) = name.strip_prefix("llvm.x86.") {
            return self
                .x86_intrinsic(inst, name)
                .map_err(|NoSuchIntrinsic| self.unknown_intrinsic(inst));
        }
        if self.unwinder_intrinsic(inst, &name) {
            return Ok(());
        }
        if !name.starts_with("llvm.thread.pointer") {
            return Err(self.unknown_intrinsic(inst));
        }
        let pointer = self.thread_pointer();
        self.define(inst, pointer);
        Ok(())
    }

    pub(super) fn unknown_intrinsic(&self, inst: Value) -> Cause {
        let name = match (self.func.as_global(self.func.operand(inst, 0)), self.func.op(inst)) {
            (Some(id), _) => self.cx.display_name(id).into_owned(),
            (_, Op::Intrinsic(which, ..)) => format!("llvm.{}", which.keyword()),
            _ => String::new(),
        };
        Cause::unsupported(format!("the intrinsic `{name}`"))
    }

    fn with_overflow_bit(&mut self, inst: Value, which: Intrinsic) {
        let CheckedResult { result, overflows } = self.checked_arithmetic(inst, which);
        self.define_reg(self.used_part(inst, 0), result);
        if self.used_part(inst, 1) != Reg::NONE {
            let bit = self.emit_setcc(overflows);
            self.define_reg(self.used_part(inst, 1), bit);
        }
    }

    /// The frame pointer of this function, or of the one `depth` calls up.
    fn frame_address(&mut self, depth: u64) -> Reg {
        self.machine.frame.frame_pointer = true;
        let mut frame = self.emit_gpr(Inst::new(X86::Mov, Size::S64).rm(Reg::RBP));
        for _ in 0..depth.min(MAX_FRAME_DEPTH) {
            frame = self.load_word(Address::new(frame, 0));
        }
        frame
    }
}
