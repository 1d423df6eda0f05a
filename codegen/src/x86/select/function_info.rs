//! The side tables of selection, and the pass that fills them before it starts.
//!
//! The pass counts the uses of each value, and gives each instruction a *side-effect color*, as
//! Cranelift does. The color changes at each block and after each side effect. So a load may be
//! folded into a later instruction if both have the same color:
//!
//! ```text
//! %a = load i32, ptr %p        color 1    cannot be folded into the `add`
//! store i32 0, ptr %q          color 1
//! %b = load i32, ptr %r        color 2    can be folded
//! %c = add i32 %a, %b          color 2
//! ```

use std::cell::RefCell;
use std::ops::{Index, IndexMut};

use cranelift_entity::packed_option::PackedOption;
use gepard_ir::{
    Attr, Block, CallConv, Cfg, Context, EntityRef, Function, Intrinsic, Op, Tail, Type, Value,
};
use rustc_hash::FxHashMap;

use super::carry::CarryReaders;
use super::parts::{PartOf, PartSource};
use crate::mir::{Handler, Label, MachineFunction, Reg, StackSlot};

/// Phis with more incoming edges than this get a hash table, since to search one from each of its
/// predecessors takes quadratic time.
const MAX_SEARCHED_PHI: usize = 8;

/// The alignment of a stack slot is capped at this many bytes, so that it fits 32 bits.
const MAX_SLOT_ALIGN: u64 = 1 << 31;

/// How one value is used, and where its users find it.
#[derive(Clone, Copy)]
pub(super) struct UseInfo {
    /// The register of a value of one part, once a user has asked for it.
    pub reg: Reg,
    /// Where the registers of a value of several parts start in [`FunctionInfo::part_regs`], once a
    /// user has asked for one of them.
    pub first_part_reg: u32,
    /// The stack slot of a static `alloca`.
    pub slot: PackedOption<StackSlot>,
    /// Two instructions have the same color if they are in one block with no side effect between
    /// them.
    pub color: u32,
    /// The number of uses in the IR. It saturates.
    pub use_count: u8,
    /// Whether some use is not as an address.
    pub used_as_data: bool,
    /// Whether a phi uses it.
    pub feeds_phi: bool,
    /// Whether the instruction needs code even if its result is not used.
    pub has_effect: bool,
}

impl UseInfo {
    pub const NO_PARTS: u32 = u32::MAX;
    /// The color that no instruction has.
    pub const NO_COLOR: u32 = 0;

    /// Whether an instruction that has been selected reads it from a register.
    #[inline]
    pub fn is_used(&self) -> bool {
        self.reg != Reg::NONE || self.first_part_reg != Self::NO_PARTS
    }
}

impl Default for UseInfo {
    fn default() -> Self {
        Self {
            reg: Reg::NONE,
            first_part_reg: Self::NO_PARTS,
            slot: None.into(),
            color: 0,
            use_count: 0,
            used_as_data: false,
            feeds_phi: false,
            has_effect: false,
        }
    }
}

/// The side tables of one function. Indexing it by a value gives that value's [`UseInfo`].
#[derive(Default)]
pub(super) struct FunctionInfo {
    values: Vec<UseInfo>,
    /// The machine block of each reachable IR block.
    labels: Vec<PackedOption<Label>>,
    /// The incoming values of the long phis, by phi and predecessor.
    long_phis: FxHashMap<(Value, Block), Value>,
    /// The registers of parts; [`Reg::NONE`] for those that are not used.
    pub part_regs: Vec<Reg>,
    /// A cache for long chains of `insertvalue`.
    pub part_sources: RefCell<FxHashMap<PartOf, PartSource>>,
    /// Who reads the carry of each link that is yet to be selected.
    pub carry_readers: FxHashMap<Value, CarryReaders>,
    /// The clauses of each landing pad met so far.
    pub handlers: FxHashMap<Block, Handler>,
    /// The blocks whose address is taken.
    pub address_taken_blocks: FxHashMap<gepard_ir::Label, Block>,
    pub contents: Contents,
    /// Whether the function may depend on floating-point exceptions.
    pub is_strict: bool,
    pub calls: Vec<Value>,
}

/// Which of the instructions that affect its frame or its tail calls a function has.
#[derive(Default)]
pub(super) struct Contents {
    pub has_allocas: bool,
    pub has_va_start: bool,
    pub has_musttail: bool,
    pub invokes_tailcc: bool,
}

impl FunctionInfo {
    /// Fills the tables, and gives `machine` a block for each reachable block and a slot for each
    /// static `alloca`.
    pub fn compute(
        &mut self,
        func: &Function,
        cx: &Context,
        cfg: &Cfg,
        machine: &mut MachineFunction,
    ) {
        self.reset(func);
        self.is_strict = cx.function_attrs(func.symbol()).has(Attr::StrictFp);
        let mut color = UseInfo::NO_COLOR;
        for block in func.blocks().filter(|&block| cfg.is_reachable(block)) {
            let label = machine.new_block();
            self.labels[block.index()] = label.into();
            if func.has_labels() && func.label(block).is_some() {
                machine.blocks[label].address_of = Some(block.index() as u32);
            }
            color += 1;
            for inst in func.insts(block) {
                let has_effect = self.visit(func, cx, inst, machine);
                let info = &mut self[inst];
                info.color = color;
                info.has_effect = has_effect;
                if has_effect && !matches!(func.op(inst), Op::Intrinsic(Intrinsic::FakeUse, ..)) {
                    color += 1;
                }
            }
        }
    }

    fn reset(&mut self, func: &Function) {
        self.values.clear();
        self.values.resize(func.value_bound(), UseInfo::default());
        self.labels.clear();
        self.labels.resize(func.block_bound(), None.into());
        self.long_phis.clear();
        self.part_regs.clear();
        self.part_sources.get_mut().clear();
        self.carry_readers.clear();
        self.handlers.clear();
        self.address_taken_blocks = func.labelled_blocks();
        self.contents = Contents::default();
        self.calls.clear();
    }

    /// Counts the operands of `inst` as uses, and returns whether it has a side effect.
    #[inline]
    fn visit(
        &mut self,
        func: &Function,
        cx: &Context,
        inst: Value,
        machine: &mut MachineFunction,
    ) -> bool {
        let mut operands = func.operands(inst);
        let has_effect = match func.op(inst) {
            Op::Load(access) => {
                self.count_address_use(func.operand(inst, 0));
                return !access.is_plain();
            }
            Op::Store(_) => {
                let [value, address] = func.unpack(inst);
                self.count_data_use(value);
                self.count_address_use(address);
                return true;
            }
            Op::Gep(_) => {
                self.count_address_use(operands.next().expect("a GEP has a base"));
                false
            }
            Op::Binary(_) | Op::ICmp(_) | Op::Cast(_) | Op::Branch => false,
            // These get no code, so their operands need none for their sake.
            Op::Jump | Op::Intrinsic(Intrinsic::Assume, ..) => return false,
            Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, ..) => return true,
            Op::Intrinsic(Intrinsic::FakeUse, ..) => return self.visit_fake_use(func, inst),
            _ => self.visit_rare(func, cx, inst, machine),
        };
        for operand in operands {
            self.count_data_use(operand);
        }
        has_effect
    }

    /// The operand of `llvm.fake.use` is a constrained operation, which must run although it may have
    /// no other use. Returns whether that takes a register.
    fn visit_fake_use(&mut self, func: &Function, inst: Value) -> bool {
        self.is_strict = true;
        let operation = func.operand(inst, 1);
        let is_comparison = matches!(func.op(operation), Op::FCmp(_));
        // A user that makes the comparison clears this again.
        self[operation].has_effect |= is_comparison;
        !is_comparison
    }

    #[inline]
    fn count_address_use(&mut self, value: Value) {
        let info = &mut self[value];
        info.use_count = info.use_count.saturating_add(1);
    }

    #[inline]
    fn count_data_use(&mut self, value: Value) {
        let info = &mut self[value];
        info.use_count = info.use_count.saturating_add(1);
        info.used_as_data = true;
    }

    /// Records what the less common operations need, and returns whether `inst` has a side effect.
    fn visit_rare(
        &mut self,
        func: &Function,
        cx: &Context,
        inst: Value,
        machine: &mut MachineFunction,
    ) -> bool {
        match func.op(inst) {
            Op::Phi => {
                for value in func.operands(inst) {
                    self[value].feeds_phi = true;
                }
                if func.operand_count(inst) > MAX_SEARCHED_PHI {
                    for (value, from) in func.incoming(inst) {
                        self.long_phis.insert((inst, from), value);
                    }
                }
                false
            }
            Op::Alloca { align, .. } => {
                self.contents.has_allocas = true;
                // A dynamic `alloca` moves the stack pointer.
                let Some(size) = func.static_alloca_size(cx, inst) else { return true };
                let align = align.bytes().min(MAX_SLOT_ALIGN) as u32;
                // Even an empty object needs an address of its own.
                self[inst].slot = machine.frame.add_slot(size.max(1), align).into();
                false
            }
            // One with a result only reads.
            Op::MachineAccess(_) => func.ty(inst) == Type::VOID,
            Op::Call(_, tail) => {
                self.contents.has_musttail |= tail == Tail::Required;
                self.calls.push(inst);
                true
            }
            Op::Invoke(sig) => {
                self.contents.invokes_tailcc |= cx.signature(sig).convention == CallConv::TAIL;
                true
            }
            Op::Intrinsic(
                Intrinsic::NoAliasScopeDecl | Intrinsic::DoNothing | Intrinsic::SideEffect,
                ..,
            ) => false,
            op => {
                self.contents.has_va_start |= matches!(op, Op::Intrinsic(Intrinsic::VaStart, ..));
                !op.is_computation()
            }
        }
    }

    /// The machine block of a reachable block.
    #[inline]
    pub fn label(&self, block: Block) -> Label {
        self.labels[block.index()].expect("the block is reachable")
    }

    /// The machine block of a block, if that is reachable.
    pub fn label_if_reachable(&self, block: Block) -> Option<Label> {
        self.labels[block.index()].expand()
    }

    /// The value that `phi` takes when entered from its predecessor `from`, in constant time.
    #[inline]
    pub fn incoming(&self, func: &Function, phi: Value, from: Block) -> Value {
        if func.operand_count(phi) > MAX_SEARCHED_PHI {
            return self.long_phis[&(phi, from)];
        }
        func.incoming_from(phi, from).expect("a phi lists every predecessor")
    }
}

impl Index<Value> for FunctionInfo {
    type Output = UseInfo;

    #[inline]
    fn index(&self, value: Value) -> &UseInfo {
        &self.values[value.index()]
    }
}

impl IndexMut<Value> for FunctionInfo {
    #[inline]
    fn index_mut(&mut self, value: Value) -> &mut UseInfo {
        &mut self.values[value.index()]
    }
}
