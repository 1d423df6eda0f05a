//! Instruction selection: greedy tree matching over the whole function, from uses back to
//! definitions.
//!
//! Blocks are visited in postorder and instructions from last to first, so every use is seen before
//! its definition. A use either folds an operand into its own machine instruction or *demands* it
//! in a register. An instruction gets code only if it has an effect or was demanded, so whatever
//! all its users folded simply never appears.
//!
//! Needs: a legal function (see [`crate::x86::legalize`]). Cost: linear, since every pattern has a
//! bounded depth. Gives up on: moving a load past any write or into another block.

mod abi;
mod address;
mod assembly;
mod atomic;
mod attributes;
mod bits;
mod branch;
mod call;
mod code;
mod condition;
mod constants;
mod constraints;
mod divide;
mod entry;
mod float;
mod integer;
mod intrinsic;
mod memory;
mod protector;
mod repack;
mod schedule;
mod survey;
mod switch;
mod target;
mod values;
mod variables;
mod vector;
mod wide;
mod x87;
mod x87_operands;

use gepard_ir::{Block, CastOp, Cfg, Context, EntityRef, Function, Op, Type, Value};
use smallvec::SmallVec;

use self::attributes::Demands;
use self::code::Code;
use self::entry::Entry;
use self::protector::Protector;
use self::survey::Survey;
use crate::Cause;
use crate::mir::MachineFunction;
use crate::x86::code_model;
use crate::x86::features::Features;
use crate::x86::value_registers::{FP80, ValueRegisters, is_wide};
use crate::x86::{Inst, Label, Op as X86, Reg, Size};

/// Turns IR functions into machine functions, and keeps its buffers between them.
#[derive(Default)]
pub(crate) struct Selector {
    cfg: Cfg,
    survey: Survey,
    code: Code,
}

/// What selection reads from a function before legalization rewrites it.
pub(crate) struct SelectionPlan {
    demands: Demands,
    protector: Option<Protector>,
}

impl SelectionPlan {
    /// Also empties `machine`, and sets the properties that the function's attributes decide.
    pub fn new(
        func: &mut Function,
        cx: &Context,
        machine: &mut MachineFunction,
    ) -> Result<Self, Cause> {
        machine.clear();
        let demands = Demands::read(func, cx, machine)?;
        Ok(Self { demands, protector: Protector::plan(func, cx)? })
    }
}

impl Selector {
    /// Fills `machine` with the instructions of `func`, which has been legalized.
    pub fn select(
        &mut self,
        func: &mut Function,
        shapes: ValueRegisters<'_>,
        optimize: bool,
        plan: SelectionPlan,
        machine: &mut MachineFunction,
    ) -> Result<(), Cause> {
        let SelectionPlan { demands, protector } = plan;
        let cx = shapes.cx;
        self.code.clear();
        self.cfg.compute(func);
        self.survey.take(func, cx, &self.cfg, machine);
        if optimize {
            schedule::delay_steps(func, &self.cfg, &mut self.survey);
        }

        let written_blocks = machine.blocks.len();
        let mut selection = Selection {
            func,
            cx,
            shapes,
            optimize,
            avoids_plt: code_model::avoids_plt(cx),
            machine,
            survey: &mut self.survey,
            code: &mut self.code,
            entry: Entry::default(),
            protector: protector.as_ref(),
            block: func.entry(),
            epoch: 0,
        };
        selection.plan_entry(&demands)?;
        self.cfg.rpo().iter().rev().try_for_each(|&block| selection.select_block(block))?;
        selection.describe_variables();
        selection.refuse_forbidden_registers()?;
        restore_written_order(machine, written_blocks);
        Ok(())
    }
}

/// Lists the blocks as the input did, each followed by those that selection added for it: the order
/// that -O0 keeps.
///
/// The first `written` labels are those of the input's blocks.
fn restore_written_order(machine: &mut MachineFunction, written: usize) {
    let mut owner = machine.entry();
    let with_owner = |&block: &Label| {
        owner = if block.index() < written { block } else { owner };
        (owner, block)
    };
    let mut order: SmallVec<[_; 32]> = machine.filled.iter().rev().map(with_owner).collect();
    order.sort_by_key(|pair| pair.0);
    machine.filled.iter_mut().zip(order).for_each(|(place, (_, block))| *place = block);
}

/// The selection of one function. Each file of this module adds the methods for one family of
/// instructions.
struct Selection<'a> {
    func: &'a Function,
    cx: &'a Context,
    shapes: ValueRegisters<'a>,
    /// Whether to look for patterns that cost time to find.
    optimize: bool,
    avoids_plt: bool,
    machine: &'a mut MachineFunction,
    survey: &'a mut Survey,
    code: &'a mut Code,
    entry: Entry,
    protector: Option<&'a Protector>,
    /// The block being selected.
    block: Block,
    /// The [epoch](survey::Info::epoch) of the instruction being selected.
    epoch: u32,
}

impl Selection<'_> {
    fn has(&self, features: Features) -> bool {
        self.shapes.processor.has(features)
    }

    fn select_block(&mut self, block: Block) -> Result<(), Cause> {
        let func = self.func;
        self.block = block;
        let terminator = func.terminator(block);
        self.begin(terminator);
        let mut next = func.prev_inst(self.terminator(terminator)?);
        while let Some(inst) = next {
            let info = &self.survey[inst];
            if info.has_effect || info.is_demanded() {
                if matches!(func.op(inst), Op::Phi) {
                    break;
                }
                self.begin(inst);
                self.select_inst(inst)?;
            }
            next = func.prev_inst(inst);
        }
        if block == func.entry() {
            self.receive_params();
        }
        self.declare_phis(block);
        self.code.flush_block(self.survey.label(block), self.machine, self.optimize);
        Ok(())
    }

    /// Starts on the machine instructions of `inst`.
    #[inline]
    fn begin(&mut self, inst: Value) {
        self.epoch = self.survey[inst].epoch;
        self.code.begin_group(self.func.location(inst));
    }

    fn select_inst(&mut self, inst: Value) -> Result<(), Cause> {
        let (func, ty) = (self.func, self.func.ty(inst));
        match func.op(inst) {
            Op::Store(access)
                if access.ordering.is_some() && func.ty(func.operand(inst, 0)).is_vector() =>
            {
                self.atomic_vector_store(inst);
            }
            Op::Store(access) => self.store(inst, access),
            Op::Call(..) => self.call(inst)?,
            Op::LandingPad { .. } => self.landing_pad(inst)?,
            Op::Intrinsic(which, ..) => self.intrinsic(inst, which)?,
            Op::Binary(op) if ty == FP80 => self.x87_binary(inst, op),
            Op::Binary(op) if is_wide(ty) => self.wide_binary(inst, op),
            Op::Cast(op) if ty == FP80 || func.ty(func.operand(inst, 0)) == FP80 => {
                self.x87_cast(inst, op)
            }
            Op::AtomicRmw(op, _) => self.atomic_update(inst, op),
            Op::CmpXchg { .. } => self.compare_exchange(inst),
            Op::Fence(ordering, scope) => self.fence(ordering, scope),
            Op::CatchPad | Op::CleanupPad => {
                return Err(Cause::unsupported("exception handling with funclets"));
            }
            op => {
                let result = self.compute(inst, op);
                self.define(inst, result);
            }
        }
        Ok(())
    }

    /// Selects an instruction whose result is one part, and returns its register.
    #[inline]
    fn compute(&mut self, inst: Value, op: Op) -> Reg {
        match op {
            Op::Load(access) if access.ordering.is_some() && self.func.ty(inst).is_vector() => {
                self.atomic_vector_load(inst)
            }
            Op::Load(_) => self.load(self.func.ty(inst), self.func.operand(inst, 0)),
            Op::Gep(_) => self.pointer_sum(inst),
            Op::Binary(op) if op.is_float() => self.float_binary(inst, op),
            Op::Binary(op) => self.integer_binary(inst, op),
            Op::FNeg => self.negate_float(inst),
            Op::ICmp(_) | Op::FCmp(_) => self.condition_as_value(inst),
            Op::Cast(op) => self.cast(inst, op),
            Op::Select => self.choose(inst),
            Op::ExtractValue | Op::InsertValue => self.part_reg(inst, 0),
            Op::Freeze => self.reg(self.func.operand(inst, 0)),
            Op::Machine(_) => self.machine_inst(inst),
            Op::Alloca { element, align, .. } => self.dynamic_alloca(inst, element, align),
            _ => unreachable!("legalization leaves no other operation"),
        }
    }

    fn cast(&mut self, inst: Value, op: CastOp) -> Reg {
        let (source, to) = (self.func.operand(inst, 0), self.func.ty(inst));
        match op {
            CastOp::ZExt | CastOp::IntToPtr => self.zero_extended(source),
            CastOp::SExt => {
                self.sign_extended(source, crate::x86::value_registers::working_size(to))
            }
            CastOp::Trunc | CastOp::PtrToInt | CastOp::PtrToAddr | CastOp::AddrSpaceCast => {
                self.reg(source)
            }
            CastOp::BitCast => self.reinterpret(source, to),
            _ => self.float_conversion(op, source, to),
        }
    }

    /// The bits of `source` in the register file of `to`.
    fn reinterpret(&mut self, source: Value, to: Type) -> Reg {
        let ((class, size), (from, _)) =
            (self.shapes.register(to), self.shapes.register(self.func.ty(source)));
        if class == from {
            return self.reg(source);
        }
        if let Some(pointer) =
            self.foldable_load(source).filter(|_| self.memory_size(to) >= Size::S32)
        {
            return self.load(to, pointer);
        }
        let source = self.reg(source);
        self.change_file(source, size)
    }

    /// Moves 32 or 64 bits from a general register to a vector register, or back.
    fn change_file(&mut self, source: Reg, size: Size) -> Reg {
        let is_64 = size == Size::S64;
        if source.class() == crate::x86::RegClass::General {
            self.vector_op(
                Inst::new(if is_64 { X86::MovqToVector } else { X86::MovdToVector }, size)
                    .rm(source),
            )
        } else {
            self.op(Inst::new(if is_64 { X86::MovqFromVector } else { X86::MovdFromVector }, size)
                .a(source))
        }
    }

    /// Code for kernels must not touch the vector or x87 registers, and Gepard has no software
    /// floating point.
    fn refuse_forbidden_registers(&self) -> Result<(), Cause> {
        let is_vector =
            |reg: &crate::mir::VirtualReg| reg.name.class() == crate::x86::RegClass::Vector;
        if !self.shapes.processor.has_vector_registers() && self.machine.regs.iter().any(is_vector)
        {
            return Err(Cause::unsupported("floating point or vector code with SSE2 disabled"));
        }
        if self.entry.scratch.is_some()
            && (!self.has(Features::X87) || self.has(Features::SOFT_FLOAT))
        {
            return Err(Cause::unsupported("`long double` arithmetic with the x87 disabled"));
        }
        Ok(())
    }
}
