//! One sweep over the function before selection: who uses each value, and between which writes each
//! load lies.

use std::cell::RefCell;
use std::ops::{Index, IndexMut};

use cranelift_entity::packed_option::PackedOption;
use gepard_ir::{
    Block, CallConv, Cfg, Context, EntityRef, Function, Intrinsic, Op, Tail, Value, refill,
};
use rustc_hash::FxHashMap;

use super::values::Part;
use crate::mir::{Handler, MachineFunction};
use crate::x86::{Label, Reg, StackSlot};

/// Phis with more edges than this are searched through a hash table.
const SHORT_PHI: usize = 8;

/// What selection knows of one value.
#[derive(Clone, Copy)]
pub(super) struct Info {
    /// The register of a value of one part, once it has been demanded.
    pub reg: Reg,
    /// Where the registers of a value of several parts start in [`Survey::part_regs`], once one has
    /// been demanded.
    pub parts: u32,
    /// The home of a static `alloca`.
    pub slot: PackedOption<StackSlot>,
    /// Two instructions have the same epoch if they are in one block with no write to memory
    /// between them.
    pub epoch: u32,
    /// The number of uses; saturates.
    pub uses: u8,
    /// Whether some use is not as an address.
    pub used_as_data: bool,
    /// Whether a phi uses it.
    pub feeds_phi: bool,
    /// Whether the instruction needs code even if nothing demands its result.
    pub has_effect: bool,
}

impl Info {
    pub const NO_PARTS: u32 = u32::MAX;

    #[inline]
    pub fn is_demanded(&self) -> bool {
        self.reg != Reg::NONE || self.parts != Self::NO_PARTS
    }
}

/// The side tables of one function.
#[derive(Default)]
pub(super) struct Survey {
    values: Vec<Info>,
    labels: Vec<PackedOption<Label>>,
    long_phis: FxHashMap<(Value, Block), Value>,
    /// The registers of parts; [`Reg::NONE`] for those not demanded.
    pub part_regs: Vec<Reg>,
    /// Where some parts of values on long chains of `insertvalue` come from.
    pub origins: RefCell<FxHashMap<(Value, u32), Part>>,
    /// The clauses of each landing pad met so far.
    pub handlers: FxHashMap<Block, Handler>,
    /// The blocks whose address is taken.
    pub labelled: FxHashMap<gepard_ir::Label, Block>,
    pub has_allocas: bool,
    pub has_va_start: bool,
    pub has_musttail: bool,
    pub invokes_tailcc: bool,
    pub calls: Vec<Value>,
}

impl Survey {
    /// Fills the tables, and gives `machine` a block for each reachable block and a slot for each
    /// static `alloca`.
    pub fn take(
        &mut self,
        func: &Function,
        cx: &Context,
        cfg: &Cfg,
        machine: &mut MachineFunction,
    ) {
        let (reg, parts, slot) = (Reg::NONE, Info::NO_PARTS, None.into());
        let blank = Info {
            reg,
            parts,
            slot,
            epoch: 0,
            uses: 0,
            used_as_data: false,
            feeds_phi: false,
            has_effect: false,
        };
        refill(&mut self.values, func.value_bound(), blank);
        refill(&mut self.labels, func.block_bound(), None.into());
        self.long_phis.clear();
        self.part_regs.clear();
        self.origins.get_mut().clear();
        self.handlers.clear();
        self.labelled = func.labelled_blocks();
        (self.has_allocas, self.has_va_start, self.has_musttail, self.invokes_tailcc) =
            Default::default();
        self.calls.clear();

        let mut epoch = 0;
        for block in func.blocks().filter(|&block| cfg.is_reachable(block)) {
            let label = machine.new_block();
            self.labels[block.index()] = label.into();
            if func.has_labels() && func.label(block).is_some() {
                machine.blocks[label].address_of = Some(block.index() as u32);
            }
            epoch += 1;
            for inst in func.insts(block) {
                let has_effect = self.visit(func, cx, inst, machine);
                let info = &mut self[inst];
                (info.epoch, info.has_effect) = (epoch, has_effect);
                epoch += u32::from(has_effect);
            }
        }
    }

    /// Counts the operands of `inst`, and returns whether it has an effect.
    #[inline]
    fn visit(
        &mut self,
        func: &Function,
        cx: &Context,
        inst: Value,
        machine: &mut MachineFunction,
    ) -> bool {
        let (has_effect, address_operand) = match func.op(inst) {
            Op::Load(access) => {
                self.count_use(func.operand(inst, 0), false);
                return !access.is_plain();
            }
            Op::Store(_) => {
                let [value, address] = func.unpack(inst);
                self.count_use(value, true);
                self.count_use(address, false);
                return true;
            }
            Op::Jump => return false,
            Op::Gep(_) => (false, 0),
            Op::Binary(_) | Op::ICmp(_) | Op::Cast(_) | Op::Branch => (false, usize::MAX),
            Op::Intrinsic(Intrinsic::Assume, ..) => return false,
            Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, ..) => return true,
            _ => (self.visit_rare(func, cx, inst, machine), usize::MAX),
        };
        for (position, operand) in func.operands(inst).enumerate() {
            self.count_use(operand, position != address_operand);
        }
        has_effect
    }

    #[inline]
    fn count_use(&mut self, value: Value, as_data: bool) {
        let info = &mut self[value];
        info.uses = info.uses.saturating_add(1);
        info.used_as_data |= as_data;
    }

    fn visit_rare(
        &mut self,
        func: &Function,
        cx: &Context,
        inst: Value,
        machine: &mut MachineFunction,
    ) -> bool {
        match func.op(inst) {
            Op::Phi => {
                func.operands(inst).for_each(|value| self[value].feeds_phi = true);
                if func.operand_count(inst) > SHORT_PHI {
                    self.long_phis
                        .extend(func.incoming(inst).map(|(value, from)| ((inst, from), value)));
                }
                false
            }
            Op::Alloca { align, .. } => {
                // Even an empty object needs an address of its own.
                let slot = |size: u64| {
                    machine.frame.add_slot(size.max(1), align.bytes().min(1 << 31) as u32)
                };
                self[inst].slot = func.static_alloca_size(cx, inst).map(slot).into();
                self.has_allocas = true;
                self[inst].slot.is_none()
            }
            Op::Call(_, tail) => {
                self.has_musttail |= tail == Tail::Required;
                self.calls.push(inst);
                true
            }
            Op::Invoke(sig) => {
                self.invokes_tailcc |= cx.signature(sig).convention == CallConv::TAIL;
                true
            }
            Op::Intrinsic(
                Intrinsic::NoAliasScopeDecl | Intrinsic::DoNothing | Intrinsic::SideEffect,
                ..,
            ) => false,
            op => {
                self.has_va_start |= matches!(op, Op::Intrinsic(Intrinsic::VaStart, ..));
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
        if func.operand_count(phi) > SHORT_PHI {
            return self.long_phis[&(phi, from)];
        }
        func.incoming_from(phi, from).expect("a phi lists every predecessor")
    }
}

impl Index<Value> for Survey {
    type Output = Info;

    #[inline]
    fn index(&self, value: Value) -> &Info {
        &self.values[value.index()]
    }
}

impl IndexMut<Value> for Survey {
    #[inline]
    fn index_mut(&mut self, value: Value) -> &mut Info {
        &mut self.values[value.index()]
    }
}
