//! Instruction selection by maximal munch: greedy tree matching, from uses back to definitions.
//!
//! Blocks are visited in postorder and instructions from last to first, so every use is seen before
//! its definition. A use either *folds* an operand into its own machine instruction, or asks for it
//! in a virtual register, which marks it as *used*. An instruction gets code only if it has a side
//! effect or is used, so one that all its users folded never appears. Cranelift lowers this way.
//!
//! ```text
//! IR, selected from the bottom up             machine instructions
//! %p = getelementptr i32, ptr %a, i64 %i      none: it is not used
//! %x = load i32, ptr %p                       none: it is not used
//! %s = add i32 %x, %y                         v0 = Add.32 v1 [v2+v3*4]   folds %x and %p
//! ret i32 %s                                  Ret use v0{rax}            marks %s as used
//! ```
//!
//! | Files | Their job |
//! |---|---|
//! | `attributes`, `function_info`, `schedule` | what comes before the walk |
//! | `values`, `parts`, `extend`, `constants`, `address` | IR values as machine operands |
//! | `block_code`, `flags` | collecting the instructions, and dropping the redundant ones |
//! | `integer`, `bits`, `divide`, `carry`, `wide`, `float`, `x87`, `vector` | arithmetic |
//! | `memory`, `atomic` | memory accesses |
//! | `condition`, `branch`, `switch` | comparisons and control flow |
//! | `abi`, `repack` | where arguments and results go |
//! | `entry`, `variadic`, `call`, `tail_call`, `exceptions` | both sides of a call |
//! | `intrinsic`, `x86_intrinsics` | intrinsics |
//! | `assembly`, `constraints`, `x87_operands` | inline assembly |
//! | `protector`, `variables` | the stack protector, and variables for debuggers |
//!
//! Needs: a legal function (see [`crate::x86::legalize`]). Cost: linear, since every pattern has a
//! bounded depth. Gives up on: moving a load past any side effect or into another block.

mod abi;
mod address;
mod assembly;
mod atomic;
mod attributes;
mod bits;
mod block_code;
mod branch;
mod call;
mod carry;
mod condition;
mod constants;
mod constraints;
mod convention;
mod divide;
mod entry;
mod exceptions;
mod extend;
mod flags;
mod float;
mod function_info;
mod integer;
mod intrinsic;
mod masks;
mod memory;
mod mmx_operands;
mod parts;
mod protector;
mod repack;
mod schedule;
mod switch;
mod tail_call;
mod tail_result;
mod unwinder;
mod values;
mod variables;
mod variadic;
mod vector;
mod wide;
mod win64;
mod x86_intrinsics;
mod x87;
mod x87_operands;
mod zeroing;

use gepard_edit::instrument::{self, HookAttributes};
use gepard_ir::{Block, CastOp, Cfg, Context, EntityRef, Features, Function, Op, Type, Value};
use smallvec::SmallVec;

use self::attributes::SelectionAttributes;
use self::block_code::BlockCode;
use self::call::OrdinaryAttrs;
use self::entry::FunctionAbi;
use self::exceptions::funclets_unsupported;
use self::function_info::FunctionInfo;
use self::protector::Protector;
use self::variables::VariableInfo;
use crate::Cause;
use crate::mir::{Label, MachineFunction, Reg, RegClass, StackSlot};
use crate::x86::code_model::avoids_plt;
use crate::x86::value_registers::{FP80, RegType, ValueRegisters, is_wide, working_size};
use crate::x86::{Inst, Op as X86, Size};

/// Turns IR functions into machine functions, and keeps its buffers between them.
#[derive(Default)]
pub(crate) struct Selector {
    cfg: Cfg,
    info: FunctionInfo,
    code: BlockCode,
}

/// How to select one function.
#[derive(Clone, Copy)]
pub(crate) struct SelectOptions {
    /// Whether to look for the patterns that cost time to find.
    pub optimize: bool,
}

/// What selection reads from a function before legalization rewrites it.
pub(crate) struct SelectionPlan {
    attributes: SelectionAttributes,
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
        let attributes = attributes::apply(func, cx, machine)?;
        if attributes.has_hooks {
            // The second kind is still to be added if no inliner has run.
            instrument::add_hooks(func, cx, HookAttributes::AFTER_INLINING);
            instrument::add_hooks(func, cx, HookAttributes::BEFORE_INLINING);
        }
        Ok(Self { attributes, protector: Protector::plan(func, cx)? })
    }
}

impl Selector {
    /// Fills `machine` with the instructions of `func`, which has been legalized.
    pub fn select(
        &mut self,
        func: &mut Function,
        value_regs: ValueRegisters<'_>,
        SelectOptions { optimize }: SelectOptions,
        plan: SelectionPlan,
        machine: &mut MachineFunction,
    ) -> Result<(), Cause> {
        let cx = value_regs.cx;
        self.code.clear();
        self.cfg.compute(func);
        self.info.compute(func, cx, &self.cfg, machine);
        if optimize {
            schedule::sink_increments(func, &self.cfg, &mut self.info);
        }

        let ir_block_count = machine.blocks.len();
        let mut selection = Selection {
            func,
            cx,
            value_regs,
            optimize,
            avoids_plt: avoids_plt(cx),
            machine,
            info: &mut self.info,
            code: &mut self.code,
            abi: FunctionAbi::default(),
            ordinary_attrs: OrdinaryAttrs::default(),
            protector: plan.protector.as_ref(),
            x87_scratch: None,
            variables: VariableInfo::default(),
            block: func.entry(),
            color: 0,
        };
        selection.plan_abi(&plan.attributes)?;
        for &block in self.cfg.rpo().iter().rev() {
            selection.select_block(block)?;
        }
        selection.clobber_partly_preserved_vectors();
        selection.describe_variables();
        selection.refuse_forbidden_registers()?;
        restore_block_order(machine, ir_block_count);
        Ok(())
    }
}

/// Lists the blocks in the order of the IR, which -O0 keeps. Each is followed by those that
/// selection added for it.
///
/// The first `ir_block_count` labels are those of the IR's blocks.
fn restore_block_order(machine: &mut MachineFunction, ir_block_count: usize) {
    struct OwnedBlock {
        owner: Label,
        block: Label,
    }
    let mut order = SmallVec::<[OwnedBlock; 32]>::with_capacity(machine.filled.len());
    let mut owner = machine.entry();
    // An added block is filled just before the IR block that it was added for.
    for &block in machine.filled.iter().rev() {
        if block.index() < ir_block_count {
            owner = block;
        }
        order.push(OwnedBlock { owner, block });
    }
    order.sort_by_key(|entry| entry.owner);
    machine.filled.clear();
    machine.filled.extend(order.iter().map(|entry| entry.block));
}

/// The state of selecting one function. Each file of this module adds the methods for one family of
/// instructions.
struct Selection<'a> {
    func: &'a Function,
    cx: &'a Context,
    value_regs: ValueRegisters<'a>,
    /// Whether to look for the patterns that cost time to find.
    optimize: bool,
    /// Whether calls of other modules' functions go through the GOT: `-fno-plt`.
    avoids_plt: bool,
    machine: &'a mut MachineFunction,
    info: &'a mut FunctionInfo,
    code: &'a mut BlockCode,
    abi: FunctionAbi,
    ordinary_attrs: OrdinaryAttrs,
    protector: Option<&'a Protector>,
    /// The slot through which values reach the x87 stack, once one has.
    x87_scratch: Option<StackSlot>,
    variables: VariableInfo<'a>,
    /// The block being selected.
    block: Block,
    /// The [side-effect color](function_info::UseInfo::color) of the instruction being selected.
    color: u32,
}

impl Selection<'_> {
    fn has(&self, features: Features) -> bool {
        self.value_regs.processor.has(features)
    }

    /// Whether the processor has a scalar instruction, according to the opcode table.
    fn supports(&self, op: X86) -> bool {
        self.has(op.required_features(Size::S64))
    }

    fn select_block(&mut self, block: Block) -> Result<(), Cause> {
        let func = self.func;
        self.block = block;
        let terminator = func.terminator(block);
        self.begin(terminator);
        let first_covered = self.terminator(terminator)?;
        self.note_assignments(first_covered);
        let mut next = func.prev_inst(first_covered);
        while let Some(inst) = next {
            let info = &self.info[inst];
            if info.has_effect || info.is_used() {
                if matches!(func.op(inst), Op::Phi) {
                    break;
                }
                self.begin(inst);
                self.select_inst(inst)?;
            }
            self.note_assignments(inst);
            next = func.prev_inst(inst);
        }
        if block == func.entry() {
            self.receive_params();
        }
        self.declare_block_params(block);
        self.finish_block(self.info.label(block));
        Ok(())
    }

    /// Makes the code that has been collected into the block `label`.
    fn finish_block(&mut self, label: Label) {
        self.code.flush(label, self.machine);
        if self.optimize {
            flags::drop_redundant_tests(self.machine, label);
        }
    }

    /// Starts on the machine instructions of `inst`.
    #[inline]
    fn begin(&mut self, inst: Value) {
        self.color = self.info[inst].color;
        self.code.begin_group(self.func.location(inst));
    }

    fn select_inst(&mut self, inst: Value) -> Result<(), Cause> {
        let func = self.func;
        let ty = func.ty(inst);
        let operand_type = || func.ty(func.operand(inst, 0));
        match func.op(inst) {
            Op::Store(access) if access.ordering.is_some() && operand_type().is_vector() => {
                self.atomic_vector_store(inst);
            }
            Op::Store(access) => self.store(inst, access),
            Op::MachineAccess(_) if ty == Type::VOID => self.machine_store(inst),
            Op::Call(..) => self.call(inst)?,
            Op::LandingPad { .. } => self.landing_pad(inst)?,
            Op::Intrinsic(which, ..) => self.intrinsic(inst, which)?,
            Op::Binary(op) if ty == FP80 => self.x87_binary(inst, op),
            Op::Binary(op) if is_wide(ty) => self.wide_binary(inst, op),
            Op::Cast(op) if ty == FP80 || operand_type() == FP80 => self.x87_cast(inst, op),
            Op::AtomicRmw(op, _) => self.atomic_update(inst, op),
            Op::CmpXchg { .. } => self.compare_exchange(inst),
            Op::Fence(ordering, scope) => self.fence(ordering, scope),
            Op::CatchPad | Op::CleanupPad => return Err(funclets_unsupported()),
            op => {
                let result = self.compute(inst, op);
                self.define(inst, result);
            }
        }
        Ok(())
    }

    /// Selects an instruction whose result takes one register, and returns that.
    #[inline]
    fn compute(&mut self, inst: Value, op: Op) -> Reg {
        match op {
            Op::Load(access) if access.ordering.is_some() && self.func.ty(inst).is_vector() => {
                self.atomic_vector_load(inst)
            }
            Op::Load(_) => self.load(self.func.ty(inst), self.func.operand(inst, 0)),
            Op::Gep(_) => self.gep_as_value(inst),
            Op::Binary(op) if op.is_float() => self.float_binary(inst, op),
            Op::Binary(op) => self.integer_binary(inst, op),
            Op::FNeg => self.negate_float(inst),
            Op::ICmp(_) | Op::FCmp(_) => self.condition_as_value(inst),
            Op::Cast(op) => self.cast(inst, op),
            Op::Select => self.select(inst),
            Op::ExtractValue | Op::InsertValue => self.part_reg(inst, 0),
            Op::Freeze => self.reg(self.func.operand(inst, 0)),
            Op::Machine(_) | Op::MachineAccess(_) => self.machine_inst(inst),
            Op::Alloca { element, align, .. } => self.dynamic_alloca(inst, element, align),
            _ => unreachable!("legalization leaves no other operation"),
        }
    }

    fn cast(&mut self, inst: Value, op: CastOp) -> Reg {
        let source = self.func.operand(inst, 0);
        let to = self.func.ty(inst);
        match op {
            CastOp::ZExt | CastOp::IntToPtr => self.zero_extended(source),
            CastOp::SExt => self.sign_extended(source, working_size(to)),
            CastOp::Trunc | CastOp::PtrToInt | CastOp::PtrToAddr | CastOp::AddrSpaceCast => {
                self.reg(source)
            }
            CastOp::BitCast => self.bitcast(source, to),
            CastOp::FpExt | CastOp::FpTrunc => self.float_to_float(source, to),
            CastOp::FpToSi | CastOp::FpToUi => self.float_to_int(op, source, to),
            CastOp::SiToFp | CastOp::UiToFp => self.int_to_float(op, source, to),
        }
    }

    fn bitcast(&mut self, source: Value, to: Type) -> Reg {
        let RegType { class, size } = self.value_regs.register(to);
        if class == self.value_regs.register(self.func.ty(source)).class {
            return self.reg(source);
        }
        if let Some(pointer) = self.foldable_load(source)
            && self.memory_size(to) >= Size::S32
        {
            return self.load(to, pointer);
        }
        let source = self.reg(source);
        self.move_to_other_class(source, size)
    }

    /// Moves 32 or 64 bits from a general register to a vector register, or back.
    fn move_to_other_class(&mut self, source: Reg, size: Size) -> Reg {
        if source.class() == RegClass::General {
            let op = if size == Size::S64 { X86::MovqToVector } else { X86::MovdToVector };
            self.emit_vector(Inst::new(op, size).rm(source))
        } else {
            let op = if size == Size::S64 { X86::MovqFromVector } else { X86::MovdFromVector };
            self.emit_gpr(Inst::new(op, size).a(source))
        }
    }

    /// Code for kernels must not touch the vector or x87 registers, and Gepard has no software
    /// floating point.
    fn refuse_forbidden_registers(&self) -> Result<(), Cause> {
        if !self.value_regs.processor.has_vector_registers()
            && self.machine.regs.iter().any(|reg| reg.name.class() == RegClass::Vector)
        {
            return Err(Cause::unsupported("floating point or vector code with SSE2 disabled"));
        }
        let has_x87 = self.has(Features::X87) && !self.has(Features::SOFT_FLOAT);
        if self.x87_scratch.is_some() && !has_x87 {
            return Err(Cause::unsupported("`long double` arithmetic with the x87 disabled"));
        }
        Ok(())
    }
}
