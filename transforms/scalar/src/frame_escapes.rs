//! Escape analysis for tail calls: which calls cannot reach the memory in their caller's frame.
//!
//! The *locals* of a function are its `alloca`s and `byval` parameters. A callee can reach one that
//! it is passed a pointer into, or one whose address has escaped earlier and whose lifetime has not
//! ended since.
//!
//! ```text
//! lifetime.start(%x)
//! call @keep(%x)          is passed %x, and lets it escape
//! call @f()               may reach %x
//! lifetime.end(%x)
//! call @g()               cannot
//! ```
//!
//! A sweep in reverse postorder finds the locals that each pointer may be based on, and sums up
//! each block's effect. A forward data-flow analysis then gives the state at the start of each
//! block. LLVM's `markTails` does the same, but without lifetimes.
//!
//! Needs: the CFG. Cost: linear. Gives up on: the lifetimes of all but the first 63 locals, and on
//! pointers that pass through a long chain of back edges.

use gepard_ir::{
    Block, Captures, Cfg, Context, EntityRef, Function, Intrinsic, Op, TypeAttr, Value,
};

/// How often the sweep is repeated because a loop's phi turned out to point to more locals.
const MAX_SWEEPS: usize = 4;

/// A set of locals, with one bit for each.
type Locals = u64;

/// The bit that stands for all locals that have none of their own, and for the parts of the frame
/// that intrinsics expose. It is always live.
const OTHER_LOCALS: Locals = 1 << (Locals::BITS - 1);

/// What may hold at some point of the function.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct State {
    /// The locals whose address has escaped.
    escaped: Locals,
    /// Those of them that are live.
    exposed: Locals,
}

/// What a run of instructions does to the [`State`].
#[derive(Clone, Copy, Default)]
struct Transfer {
    escapes: Locals,
    starts: Locals,
    /// The locals whose last lifetime marker is an end.
    ends: Locals,
}

impl Transfer {
    fn start_lifetime(&mut self, locals: Locals) {
        self.starts |= locals;
        self.ends &= !locals;
    }

    fn apply(self, State { escaped, exposed }: State) -> State {
        // A local keeps its address from one lifetime to the next.
        let revived = escaped & self.starts;
        State {
            escaped: escaped | self.escapes,
            exposed: (exposed | revived | self.escapes) & !self.ends,
        }
    }
}

/// Whether the function has any locals.
pub(crate) fn has_locals(func: &Function, cx: &Context) -> bool {
    let is_alloca = |index| matches!(func.op(Value::new(index)), Op::Alloca { .. });
    (0..func.value_bound()).any(is_alloca) || func.params().any(|param| is_byval(func, cx, param))
}

fn is_byval(func: &Function, cx: &Context, param: Value) -> bool {
    let attrs = || cx.attrs(cx.signature_of(func.symbol()).param(param.index()));
    func.ty(param).is_pointer() && attrs().type_of(TypeAttr::ByVal).is_some()
}

/// The result of the analysis for one function.
pub(crate) struct FrameEscapes<'a> {
    func: &'a Function,
    cx: &'a Context,
    /// The locals that each value may point into.
    pointees: Vec<Locals>,
    local_count: u32,
    /// The state at the start of each block; `None` if it is unreachable.
    on_entry: Vec<Option<State>>,
}

impl<'a> FrameEscapes<'a> {
    /// `None` if the analysis gives up.
    pub fn new(func: &'a Function, cx: &'a Context, cfg: &Cfg) -> Option<Self> {
        let mut analysis = Self {
            func,
            cx,
            pointees: vec![0; func.value_bound()],
            local_count: 0,
            on_entry: vec![None; func.block_bound()],
        };
        for param in func.params().filter(|&param| is_byval(func, cx, param)) {
            analysis.add_local(param);
        }
        let mut transfers = vec![Transfer::default(); func.block_bound()];
        for _ in 0..MAX_SWEEPS {
            for &block in cfg.rpo() {
                transfers[block.index()] = analysis.sweep(block);
            }
            if analysis.phis_are_complete(cfg) {
                analysis.propagate(cfg, &transfers);
                return Some(analysis);
            }
        }
        None
    }

    /// Whether `call` may read or write a local. It takes time in proportion to the call's block.
    pub fn may_reach_locals(&self, call: Value) -> bool {
        let func = self.func;
        let (Some(block), Some(site)) = (func.block_of(call), func.call_site(self.cx, call)) else {
            return true;
        };
        let Some(on_entry) = self.on_entry[block.index()] else { return true };
        // A `byval` argument is copied before the callee runs.
        let is_copied = |position: usize| {
            position > 0 && site.arg_type_of(position - 1, TypeAttr::ByVal).is_some()
        };
        for (position, operand) in func.operands(call).enumerate() {
            if self.pointees[operand.index()] != 0 && !is_copied(position) {
                return true;
            }
        }
        let mut transfer = Transfer::default();
        for inst in func.insts(block).take_while(|&inst| inst != call) {
            self.add_effect(inst, &mut transfer);
        }
        transfer.apply(on_entry).exposed != 0
    }

    fn add_local(&mut self, local: Value) {
        if self.pointees[local.index()] == 0 {
            self.pointees[local.index()] = 1 << self.local_count.min(Locals::BITS - 1);
            self.local_count += 1;
        }
    }

    /// Finds what the pointers that `block` defines point into, and returns the block's effect.
    fn sweep(&mut self, block: Block) -> Transfer {
        let func = self.func;
        let mut transfer = Transfer::default();
        for inst in func.insts(block) {
            match func.op(inst) {
                Op::Alloca { .. } => self.add_local(inst),
                Op::Gep(_) | Op::Phi | Op::Select if func.ty(inst).scalar().is_pointer() => {
                    self.pointees[inst.index()] = self.pointees_of_operands(inst);
                }
                _ => {}
            }
            self.add_effect(inst, &mut transfer);
        }
        transfer
    }

    fn pointees_of_operands(&self, inst: Value) -> Locals {
        self.func.operands(inst).fold(0, |all, operand| all | self.pointees[operand.index()])
    }

    /// Whether the last sweep saw all that the back edges bring to the phis.
    fn phis_are_complete(&self, cfg: &Cfg) -> bool {
        let mut phis = cfg.rpo().iter().flat_map(|&block| self.func.phis(block));
        phis.all(|phi| self.pointees[phi.index()] == self.pointees_of_operands(phi))
    }

    fn add_effect(&self, inst: Value, transfer: &mut Transfer) {
        use Intrinsic::*;
        let func = self.func;
        match func.op(inst) {
            Op::Load(_) | Op::ICmp(_) | Op::Binary(_) | Op::Jump | Op::Branch => {}
            // These let their operands escape only if their result does.
            Op::Gep(_) | Op::Phi | Op::Select => {}
            Op::Store(_) => transfer.escapes |= self.pointees[func.operand(inst, 0).index()],
            Op::Intrinsic(LifetimeStart, ..) => {
                transfer.start_lifetime(self.pointees_of_operands(inst));
            }
            Op::Intrinsic(LifetimeEnd, ..) => {
                // Through a phi, the marker would end only one of several locals. An `alloca` in a
                // loop stands for several too.
                if let Some(object) = func.operands(inst).next_back()
                    && func.static_alloca_size(self.cx, object).is_some()
                {
                    transfer.ends |= self.pointees[object.index()] & !OTHER_LOCALS;
                }
            }
            Op::Intrinsic(VaStart | FrameAddress | AddressOfReturnAddress, ..) => {
                transfer.escapes |= OTHER_LOCALS;
            }
            _ => transfer.escapes |= self.captured_by(inst),
        }
    }

    /// The locals among the operands of `inst`, apart from those that a callee does not keep.
    fn captured_by(&self, inst: Value) -> Locals {
        let mut captured = 0;
        for (position, operand) in self.func.operands(inst).enumerate() {
            let pointees = self.pointees[operand.index()];
            if pointees == 0 {
                continue;
            }
            let captures = match self.func.call_site(self.cx, inst) {
                // Operand 0 is the callee, and bundle operands follow the arguments.
                Some(call) if (1..=call.args().len()).contains(&position) => {
                    call.arg_captures(position - 1)
                }
                _ => Captures::all(),
            };
            if captures.contains(Captures::READ_PROVENANCE) {
                captured |= pointees;
            }
        }
        captured
    }

    /// Solves for the state at the start of each block. A state only grows, so a block is visited
    /// at most once for each bit.
    fn propagate(&mut self, cfg: &Cfg, transfers: &[Transfer]) {
        self.on_entry[cfg.entry().index()] = Some(State::default());
        let mut worklist = vec![cfg.entry()];
        while let Some(block) = worklist.pop() {
            let before = self.on_entry[block.index()].expect("a block is queued once reached");
            let after = transfers[block.index()].apply(before);
            for &successor in cfg.successors(block) {
                let known = self.on_entry[successor.index()];
                let State { escaped, exposed } = known.unwrap_or_default();
                let joined =
                    State { escaped: escaped | after.escaped, exposed: exposed | after.exposed };
                if known != Some(joined) {
                    self.on_entry[successor.index()] = Some(joined);
                    worklist.push(successor);
                }
            }
        }
    }
}
