//! The intrinsics that legalization leaves, each sent to the file that knows its instructions.

use gepard_ir::{Intrinsic, Op, Type, Value};

use super::Selection;
use super::condition::Test;
use crate::Cause;
use crate::mir::Frame;
use crate::x86::features::Features;
use crate::x86::legalize::is_overflow;
use crate::x86::value_registers::FP80;
use crate::x86::{Address, Inst, Op as X86, Reg, Size};

impl Selection<'_> {
    pub(super) fn intrinsic(&mut self, inst: Value, which: Intrinsic) -> Result<(), Cause> {
        use Intrinsic::*;
        let func = self.func;
        let arg = |index: usize| func.operand(inst, index + 1);
        let result = match which {
            SMax | SMin | UMax | UMin => self.extremum(which, arg(0), arg(1)),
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
                self.number_reg(id.into())
            }
            StackSave => self.op(Inst::new(X86::Mov, Size::S64).rm(Reg::RSP)),
            FrameAddress => self.frame_address(func.as_int(arg(0)).unwrap_or(0)),
            ReturnAddress => {
                let holder = match func.as_int(arg(0)).unwrap_or(0) {
                    0 => Address::slot(Frame::incoming()).offset(-8),
                    depth => Address::new(self.frame_address(depth), 8),
                };
                self.op(Inst::new(X86::Mov, Size::S64).mem(holder))
            }
            AddressOfReturnAddress => {
                self.fixed_address(Address::slot(Frame::incoming()).offset(-8))
            }
            ReadCycleCounter => {
                let (low, high) = self.op_pair(Inst::new(X86::Rdtsc, Size::S32));
                let high = self.op_imm(X86::Shl, Size::S64, high, 32);
                self.op_regs(X86::Or, Size::S64, high, low)
            }
            _ => return self.intrinsic_statement(inst, which),
        };
        self.define(inst, result);
        Ok(())
    }

    /// The intrinsics whose result is not one part.
    fn intrinsic_statement(&mut self, inst: Value, which: Intrinsic) -> Result<(), Cause> {
        use Intrinsic::*;
        let func = self.func;
        let arg = |index: usize| func.operand(inst, index + 1);
        match which {
            MemCpy | MemCpyInline | MemMove | MemSet | MemSetInline => {
                self.block_operation(inst, which)
            }
            LifetimeStart | LifetimeEnd => {
                let slot = func
                    .operands(inst)
                    .next_back()
                    .and_then(|object| self.survey[object].slot.expand());
                self.code.lifetimes.extend(
                    slot.filter(|_| self.optimize).map(|slot| (slot, which == LifetimeStart)),
                );
            }
            _ if is_overflow(which) => self.with_overflow_bit(inst, which),
            Sqrt => self.x87_square_root(inst),
            Other => self.other_intrinsic(inst)?,
            VaStart => self.va_start(arg(0))?,
            VaCopy => {
                let (to, from) = (self.address(arg(0)), self.address(arg(1)));
                self.copy_block(to, from, 24);
            }
            VaEnd | InvariantEnd => {}
            StackRestore => {
                let saved = self.reg(arg(0));
                self.machine.frame.moves_stack_pointer = true;
                self.push(Inst::new(X86::Mov, Size::S64).dst(Reg::RSP).rm(saved));
            }
            Prefetch if func.as_int(arg(3)) == Some(0) => {}
            Prefetch => {
                let for_writing = func.as_int(arg(1)) == Some(1) && self.has(Features::PREFETCHW);
                let by_locality =
                    [X86::Prefetchnta, X86::Prefetcht2, X86::Prefetcht1, X86::Prefetcht0];
                let op = if for_writing {
                    X86::Prefetchw
                } else {
                    by_locality[func.as_int(arg(2)).unwrap_or(3) as usize & 3]
                };
                let address = self.address(arg(0));
                self.push(Inst::new(op, Size::S8).mem(address));
            }
            // Legalization has ended the block after these.
            Trap | UbsanTrap => {}
            DebugTrap => self.push(Inst::new(X86::Int3, Size::S64)),
            _ => return Err(self.unknown_intrinsic(inst)),
        }
        Ok(())
    }

    /// `unreachable`, which is also the instruction that traps for a trap before it.
    pub(super) fn unreachable(&mut self, inst: Value) {
        let func = self.func;
        let check = func
            .prev_inst(inst)
            .filter(|&last| matches!(func.op(last), Op::Intrinsic(Intrinsic::UbsanTrap, ..)));
        match check.and_then(|trap| func.as_int(func.operand(trap, 1))) {
            Some(kind) => self.push(Inst::new(X86::CheckFailed, Size::S64).with_imm(kind as i32)),
            None => self.push(Inst::new(X86::Ud2, Size::S64)),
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
            return self.target_intrinsic(inst, name).ok_or_else(|| self.unknown_intrinsic(inst));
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
        let (result, overflowed) = self.overflowing(inst, which);
        self.define_reg(self.demanded_part(inst, 0), result);
        if self.demanded_part(inst, 1) != Reg::NONE {
            let bit = self.test_as_value(Test::Is(overflowed));
            self.define_reg(self.demanded_part(inst, 1), bit);
        }
    }

    /// The frame pointer of this function, or of the one `depth` calls up.
    fn frame_address(&mut self, depth: u64) -> Reg {
        self.machine.frame.frame_pointer = true;
        let mut frame = self.op(Inst::new(X86::Mov, Size::S64).rm(Reg::RBP));
        for _ in 0..depth.min(1 << 16) {
            let outer = self.new_reg(Type::PTR);
            self.push(Inst::load(Size::S64, outer, Address::new(frame, 0)));
            frame = outer;
        }
        frame
    }
}
