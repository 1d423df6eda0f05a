//! The shape of a body: blocks, edges, phis, exception pads, and that definitions dominate their
//! uses.

use std::borrow::Cow;

use cranelift_entity::EntityRef;

use super::Verifier;
use super::typing::{Rule, require};
use crate::{Attr, Block, Cfg, Constant, DomTree, Function, Op, Value, refill};

/// A broken rule, and the instruction that breaks it.
type Fault = (Option<Value>, Cow<'static, str>);

/// The position of a value that the sweep has not met.
const UNSEEN: u32 = u32::MAX;
/// The position of a parameter or checked constant, before every instruction.
const EVERYWHERE: u32 = 0;

#[derive(Default)]
pub(super) struct Scratch {
    /// Of each value, in written order.
    positions: Vec<u32>,
    /// The uses that need dominators: an instruction and the index of its operand.
    distant_uses: Vec<(Value, u32)>,
    blocks_with_phis: Vec<Block>,
    has_unwinding: bool,
    cfg: Cfg,
    dominators: DomTree,
    edges: Vec<Edges>,
}

/// The edges from one predecessor, and what the latest phi says of them.
#[derive(Clone, Copy, Default)]
struct Edges {
    count: u32,
    listed: u32,
    latest: Option<(Value, Value)>,
}

fn at(inst: Value) -> impl Fn(&'static str) -> Fault {
    move |cause| (Some(inst), cause.into())
}

impl Verifier<'_> {
    pub(super) fn body(&mut self, func: &Function) -> Result<(), Fault> {
        if func.has_aliases() {
            let mut settled = func.clone();
            settled.resolve_aliases();
            return self.body(&settled);
        }
        let declared = self
            .cx
            .global(func.symbol())
            .as_function()
            .ok_or((None, "only a function has a body".into()))?;
        let params = &self.cx.signature(declared.sig).types(self.cx).params;
        let fits = func.params().map(|param| func.ty(param)).eq(params.iter().copied());
        require(fits, "the parameters differ from the function's type")
            .map_err(|cause| (None, cause.into()))?;
        require(func.blocks().next().is_some(), "a body needs a block")
            .map_err(|cause| (None, cause.into()))?;

        let flow = &mut self.flow;
        refill(&mut flow.positions, func.value_bound(), UNSEEN);
        if !self.cx.function_attrs(func.symbol()).has(Attr::Naked) {
            flow.positions[..params.len()].fill(EVERYWHERE);
        }
        flow.distant_uses.clear();
        flow.blocks_with_phis.clear();
        flow.has_unwinding = false;
        let (mut position, mut entry_end) = (EVERYWHERE + 1, EVERYWHERE + 1);
        for block in func.blocks() {
            self.block(func, block, &mut position, entry_end)?;
            if block == func.entry() {
                // The result of a terminator exists on one edge only.
                entry_end = position - 1;
            }
        }

        let flow = &mut self.flow;
        if flow.has_unwinding {
            check_unwinding(func, declared.personality.is_some())?;
        }
        if !flow.blocks_with_phis.is_empty() || !flow.distant_uses.is_empty() {
            flow.cfg.compute(func);
            flow.check_phis(func)?;
            flow.check_distant_uses(func)?;
        }
        Ok(())
    }

    #[inline]
    fn block(
        &mut self,
        func: &Function,
        block: Block,
        position: &mut u32,
        entry_end: u32,
    ) -> Result<(), Fault> {
        let last = func
            .last_inst(block)
            .ok_or_else(|| (None, format!("block {block} is empty").into()))?;
        let (start, mut next) = (*position, *position);
        let mut insts = func.insts(block).peekable();
        while let Some(phi) = insts.next_if(|&inst| matches!(func.op(inst), Op::Phi)) {
            self.visit(func, phi, next, entry_end, UNSEEN)?;
            next += 1;
        }
        if next > start {
            self.flow.blocks_with_phis.push(block);
        }
        let pad = insts.peek().copied().filter(|&inst| func.op(inst).is_pad());
        self.flow.has_unwinding |=
            pad.is_some() || matches!(func.op(last), Op::Invoke(_) | Op::CleanupRet | Op::Resume);
        require(func.op(last).is_terminator(), "a block ends with a terminator")
            .map_err(at(last))?;
        for inst in insts {
            self.visit(func, inst, next, entry_end, start)?;
            next += 1;
        }
        *position = next;
        for &target in func.successors(block) {
            require(func.has_block(target), "a target is not in the function").map_err(at(last))?;
            require(target != func.entry(), "nothing may jump to the entry block")
                .map_err(at(last))?;
        }
        Ok(())
    }

    /// Checks one instruction, for which the values before `entry_end` and from `local_start` on
    /// are available.
    #[inline(always)]
    fn visit(
        &mut self,
        func: &Function,
        inst: Value,
        position: u32,
        entry_end: u32,
        local_start: u32,
    ) -> Result<(), Fault> {
        let operands = func.unresolved(inst);
        for (index, &operand) in operands.iter().enumerate() {
            let defined = self.flow.positions[operand.index()];
            if (defined >= entry_end) & !(local_start..UNSEEN).contains(&defined) {
                self.distant_operand(func, inst, index, operand)
                    .map_err(|cause| (Some(inst), cause.into()))?;
            }
        }
        self.flow.positions[inst.index()] = position;
        self.instruction(func, inst, operands).map_err(|cause| (Some(inst), cause))
    }

    /// An operand that is not known to be available.
    #[inline(never)]
    fn distant_operand(
        &mut self,
        func: &Function,
        user: Value,
        index: usize,
        operand: Value,
    ) -> Rule {
        match func.as_constant(operand) {
            Some(_) if index == 0 && matches!(func.op(user), Op::Intrinsic(..)) => {}
            // The call itself checks an intrinsic or assembly as its callee, and no other use is
            // valid.
            Some(constant)
                if index == 0
                    && func.op(user).sig().is_some()
                    && self.is_only_callable(constant) => {}
            Some(Constant::Int(..)) => self.flow.positions[operand.index()] = EVERYWHERE,
            Some(constant) => {
                self.constant(constant)?;
                self.flow.positions[operand.index()] = EVERYWHERE;
            }
            None if func.op(operand).is_instruction() => {
                self.flow.distant_uses.push((user, index as u32))
            }
            None => return Err("a naked function cannot use its parameters"),
        }
        Ok(())
    }
}

impl Scratch {
    fn check_phis(&mut self, func: &Function) -> Result<(), Fault> {
        if !self.blocks_with_phis.is_empty() {
            refill(&mut self.edges, func.block_bound(), Edges::default());
        }
        for &block in &self.blocks_with_phis {
            let predecessors = self.cfg.predecessors(block);
            predecessors.iter().for_each(|from| self.edges[from.index()].count += 1);
            for phi in func.phis(block) {
                require(
                    func.operand_count(phi) == predecessors.len(),
                    "a phi needs one entry for each incoming edge",
                )
                .and_then(|()| {
                    func.incoming(phi)
                        .try_for_each(|(value, from)| list(&mut self.edges, phi, value, from))
                })
                .map_err(at(phi))?;
            }
            predecessors.iter().for_each(|from| self.edges[from.index()].count = 0);
        }
        Ok(())
    }

    fn check_distant_uses(&mut self, func: &Function) -> Result<(), Fault> {
        let mut has_dominators = false;
        for &(user, index) in &self.distant_uses {
            let (value, is_phi) = (func.operand(user, index as usize), func.op(user) == Op::Phi);
            let block = func.block_of(user).expect("the sweep met it in a block");
            let used_in = if is_phi { func.incoming_block(user, index as usize) } else { block };
            if !self.cfg.is_reachable(used_in) {
                continue;
            }
            let home = func
                .block_of(value)
                .ok_or("an operand was removed from the function")
                .map_err(at(user))?;
            let normal = matches!(func.op(value), Op::Invoke(_)).then(|| func.successors(home)[0]);
            let dominates = if home == used_in {
                is_phi && normal.is_none_or(|normal| normal == block)
            } else if normal.is_none() && self.cfg.predecessors(used_in) == [home] {
                true
            } else {
                if !std::mem::replace(&mut has_dominators, true) {
                    self.dominators.compute(&self.cfg);
                }
                match normal {
                    Some(normal) => {
                        self.dominators.edge_dominates(&self.cfg, (home, normal), used_in)
                    }
                    None => self.dominators.dominates(home, used_in),
                }
            };
            require(dominates, "an operand is not defined on every path to this use")
                .map_err(at(user))?;
        }
        Ok(())
    }
}

/// Counts one entry of a phi against the edges.
fn list(edges: &mut [Edges], phi: Value, value: Value, from: Block) -> Rule {
    let edges =
        edges.get_mut(from.index()).ok_or("a phi names a block that is not in the function")?;
    match edges.latest.replace((phi, value)) {
        Some((same, other)) if same == phi => {
            require(other == value, "a phi has two values for one predecessor")?
        }
        _ => edges.listed = 0,
    }
    edges.listed += 1;
    require(edges.listed <= edges.count, "the blocks of a phi must be the predecessors of its own")
}

/// Pads are reached by unwinding, and by nothing else.
fn check_unwinding(func: &Function, has_personality: bool) -> Result<(), Fault> {
    let mut exception = None;
    for block in func.blocks() {
        let (first, last) = (func.first_non_phi(block), func.terminator(block));
        for inst in [first, last] {
            let op = func.op(inst);
            let needs_personality = op.is_pad() || op == Op::Resume;
            require(has_personality || !needs_personality, "the function needs a personality")
                .map_err(at(inst))?;
            let ty = match op {
                Op::LandingPad { .. } => func.ty(inst),
                Op::Resume => func.ty(func.operand(inst, 0)),
                _ => continue,
            };
            require(*exception.get_or_insert(ty) == ty, "a function's exceptions have one type")
                .map_err(at(inst))?;
        }
        let targets = func.successors(block);
        for (index, &target) in targets.iter().enumerate() {
            let op = func.op(func.first_non_phi(target));
            let fits = match func.op(last) {
                Op::Invoke(_) if index == 1 => op.is_pad() && op != Op::CatchPad,
                Op::CatchSwitch { has_unwind_target }
                    if !has_unwind_target || index + 1 < targets.len() =>
                {
                    op == Op::CatchPad
                }
                Op::CatchSwitch { .. } | Op::CleanupRet => {
                    matches!(op, Op::CleanupPad | Op::CatchSwitch { .. })
                }
                _ => !op.is_pad(),
            };
            require(fits, "unwinding, and nothing else, must lead to a pad of the right kind")
                .map_err(at(last))?;
        }
    }
    let first = func.first_non_phi(func.entry());
    require(!func.op(first).is_pad(), "the entry block cannot be a pad").map_err(at(first))
}
