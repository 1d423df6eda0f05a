//! The shape of a body: blocks, edges, phis, exception pads, and that definitions dominate their
//! uses.
//!
//! One sweep numbers the instructions in written order. An operand is plainly available if the
//! sweep has met it in the entry block or in the user's own block. Any other is a *distant use*,
//! which is left for the dominator tree.
//!
//! ```text
//! entry:  %a = ..
//! left:   %b = add %a, 1      %a is from the entry
//!         %c = add %b, 1      %b is from this block
//! join:   %d = add %c, 1      %c is a distant use: `left` must dominate `join`
//! ```

use std::borrow::Cow;

use cranelift_entity::EntityRef;

use super::Verifier;
use super::typing::{Rule, require};
use crate::{Attr, Block, Cfg, Constant, DomTree, Function, Op, Value, refill};

/// A broken rule, and the instruction that breaks it, if it is a single one.
pub(super) struct BodyError {
    pub inst: Option<Value>,
    pub cause: Cow<'static, str>,
}

impl From<&'static str> for BodyError {
    fn from(cause: &'static str) -> Self {
        Self { inst: None, cause: cause.into() }
    }
}

impl BodyError {
    fn at(inst: Value, cause: impl Into<Cow<'static, str>>) -> Self {
        Self { inst: Some(inst), cause: cause.into() }
    }
}

/// The position of a value that the sweep has not met.
const UNSEEN: u32 = u32::MAX;
/// The position of a parameter or checked constant, before every instruction.
const EVERYWHERE: u32 = 0;
const FIRST_INSTRUCTION: u32 = 1;

/// What the sweep learns of one body. Its memory serves the next.
#[derive(Default)]
pub(super) struct FlowState {
    /// Of each value, in written order.
    positions: Vec<u32>,
    distant_uses: Vec<DistantUse>,
    blocks_with_phis: Vec<Block>,
    has_unwinding: bool,
    cfg: Cfg,
    dominators: DomTree,
    /// By predecessor, for the block whose phis are being checked.
    incoming: Vec<IncomingEdges>,
}

#[derive(Clone, Copy)]
struct DistantUse {
    user: Value,
    operand_index: u32,
}

/// The positions of the values that are plainly available to an instruction.
#[derive(Clone, Copy)]
struct Available {
    /// All before this one are.
    entry_end: u32,
    /// So are all from this one on that the sweep has met.
    block_start: u32,
}

impl Available {
    #[inline(always)]
    fn contains(self, position: u32) -> bool {
        // Not `||`: which of the two holds is hard to predict.
        let is_from_entry = position < self.entry_end;
        let is_from_block = (self.block_start..UNSEEN).contains(&position);
        is_from_entry | is_from_block
    }
}

/// The edges from one predecessor, of which a `switch` may make several.
#[derive(Clone, Copy, Default)]
struct IncomingEdges {
    count: u32,
    /// What the last phi that named the predecessor says of them.
    latest: Option<PhiEntries>,
}

#[derive(Clone, Copy)]
struct PhiEntries {
    phi: Value,
    value: Value,
    count: u32,
}

impl Verifier<'_> {
    pub(super) fn body(&mut self, func: &Function) -> Result<(), BodyError> {
        if func.has_aliases() {
            let mut resolved = func.clone();
            resolved.resolve_aliases();
            return self.body(&resolved);
        }
        let declared = self.cx.global(func.symbol()).as_function();
        let declared = declared.ok_or("only a function has a body")?;
        let params = &self.cx.signature(declared.sig).types(self.cx).params;
        let fits = func.params().map(|param| func.ty(param)).eq(params.iter().copied());
        require!(fits, "the parameters differ from the function's type");
        require!(func.blocks().next().is_some(), "a body needs a block");

        let flow = &mut self.flow;
        refill(&mut flow.positions, func.value_bound(), UNSEEN);
        if !self.cx.function_attrs(func.symbol()).has(Attr::Naked) {
            flow.positions[..params.len()].fill(EVERYWHERE);
        }
        flow.distant_uses.clear();
        flow.blocks_with_phis.clear();
        flow.has_unwinding = false;
        let mut available =
            Available { entry_end: FIRST_INSTRUCTION, block_start: FIRST_INSTRUCTION };
        for block in func.blocks() {
            let block_end = self.block(func, block, available)?;
            if block == func.entry() {
                // Less the terminator, whose result exists on one edge only.
                available.entry_end = block_end - 1;
            }
            available.block_start = block_end;
        }

        let flow = &mut self.flow;
        if flow.has_unwinding {
            check_unwinding(func, declared.personality)?;
        }
        if !flow.blocks_with_phis.is_empty() || !flow.distant_uses.is_empty() {
            flow.cfg.compute(func);
            flow.check_phis(func)?;
            flow.check_distant_uses(func)?;
        }
        Ok(())
    }

    /// Returns the position after the block.
    #[inline]
    fn block(
        &mut self,
        func: &Function,
        block: Block,
        available: Available,
    ) -> Result<u32, BodyError> {
        let Some(last) = func.last_inst(block) else {
            return Err(BodyError { inst: None, cause: format!("block {block} is empty").into() });
        };
        let mut position = available.block_start;
        let mut insts = func.insts(block).peekable();
        // A phi uses its operands in the predecessors, so its own block offers it nothing.
        let available_to_phis = Available { block_start: UNSEEN, ..available };
        while let Some(phi) = insts.next_if(|&inst| matches!(func.op(inst), Op::Phi)) {
            self.visit(func, phi, position, available_to_phis)?;
            position += 1;
        }
        if position > available.block_start {
            self.flow.blocks_with_phis.push(block);
        }
        let is_pad = insts.peek().is_some_and(|&inst| func.op(inst).is_pad());
        self.flow.has_unwinding |=
            is_pad || matches!(func.op(last), Op::Invoke(_) | Op::CleanupRet | Op::Resume);
        require!(
            func.op(last).is_terminator(),
            BodyError::at(last, "a block ends with a terminator")
        );
        for inst in insts {
            self.visit(func, inst, position, available)?;
            position += 1;
        }
        for &target in func.successors(block) {
            require!(
                func.has_block(target),
                BodyError::at(last, "a target is not in the function")
            );
            require!(
                target != func.entry(),
                BodyError::at(last, "nothing may jump to the entry block")
            );
        }
        Ok(position)
    }

    /// Checks one instruction, and notes its position.
    #[inline(always)]
    fn visit(
        &mut self,
        func: &Function,
        inst: Value,
        position: u32,
        available: Available,
    ) -> Result<(), BodyError> {
        let operands = func.unresolved(inst);
        for (index, &operand) in operands.iter().enumerate() {
            if !available.contains(self.flow.positions[operand.index()]) {
                self.distant_operand(func, inst, index, operand)
                    .map_err(|cause| BodyError::at(inst, cause))?;
            }
        }
        self.flow.positions[inst.index()] = position;
        self.instruction(func, inst, operands).map_err(|cause| BodyError::at(inst, cause))
    }

    /// An operand that is not plainly available: a distant use, or a constant's first.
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
                self.flow.distant_uses.push(DistantUse { user, operand_index: index as u32 });
            }
            None => return Err("a naked function cannot use its parameters"),
        }
        Ok(())
    }
}

impl FlowState {
    fn check_phis(&mut self, func: &Function) -> Result<(), BodyError> {
        if !self.blocks_with_phis.is_empty() {
            refill(&mut self.incoming, func.block_bound(), IncomingEdges::default());
        }
        for &block in &self.blocks_with_phis {
            let predecessors = self.cfg.predecessors(block);
            for from in predecessors {
                self.incoming[from.index()].count += 1;
            }
            for phi in func.phis(block) {
                check_phi(func, phi, predecessors.len(), &mut self.incoming)
                    .map_err(|cause| BodyError::at(phi, cause))?;
            }
            for from in predecessors {
                self.incoming[from.index()].count = 0;
            }
        }
        Ok(())
    }

    fn check_distant_uses(&mut self, func: &Function) -> Result<(), BodyError> {
        let mut has_dominators = false;
        for &DistantUse { user, operand_index } in &self.distant_uses {
            let index = operand_index as usize;
            let value = func.operand(user, index);
            let is_phi = func.op(user) == Op::Phi;
            let block = func.block_of(user).expect("the sweep met it in a block");
            let used_in = if is_phi { func.incoming_block(user, index) } else { block };
            if !self.cfg.is_reachable(used_in) {
                continue;
            }
            let Some(defined_in) = func.block_of(value) else {
                return Err(BodyError::at(user, "an operand was removed from the function"));
            };
            // The result of an `invoke` exists only beyond the edge to this block.
            let normal_target = match func.op(value) {
                Op::Invoke(_) => Some(func.successors(defined_in)[0]),
                _ => None,
            };
            let dominates = if defined_in == used_in {
                // The sweep has accepted what comes earlier, but a phi's use is at the very end.
                is_phi && normal_target.is_none_or(|normal| normal == block)
            } else if normal_target.is_none() && self.cfg.predecessors(used_in) == [defined_in] {
                true
            } else {
                if !has_dominators {
                    self.dominators.compute(&self.cfg);
                    has_dominators = true;
                }
                match normal_target {
                    Some(normal) => {
                        self.dominators.edge_dominates(&self.cfg, (defined_in, normal), used_in)
                    }
                    None => self.dominators.dominates(defined_in, used_in),
                }
            };
            require!(
                dominates,
                BodyError::at(user, "an operand is not defined on every path to this use")
            );
        }
        Ok(())
    }
}

/// A phi has as many entries as its block has incoming edges, and no more for a predecessor than
/// there are edges from it. So they match one to one.
fn check_phi(
    func: &Function,
    phi: Value,
    edge_count: usize,
    incoming: &mut [IncomingEdges],
) -> Rule {
    require!(func.operand_count(phi) == edge_count, "a phi needs one entry for each incoming edge");
    for (value, from) in func.incoming(phi) {
        let edges = incoming
            .get_mut(from.index())
            .ok_or("a phi names a block that is not in the function")?;
        let mut count = 1;
        if let Some(earlier) = edges.latest
            && earlier.phi == phi
        {
            require!(earlier.value == value, "a phi has two values for one predecessor");
            count += earlier.count;
        }
        edges.latest = Some(PhiEntries { phi, value, count });
        require!(count <= edges.count, "the blocks of a phi must be the predecessors of its own");
    }
    Ok(())
}

/// Pads are reached by unwinding, and by nothing else.
fn check_unwinding(func: &Function, personality: Option<Constant>) -> Result<(), BodyError> {
    /// The position of the unwind target among the successors of an `invoke`.
    const UNWIND_TARGET: usize = 1;
    let mut exception_type = None;
    for block in func.blocks() {
        let (first, last) = (func.first_non_phi(block), func.terminator(block));
        for inst in [first, last] {
            let op = func.op(inst);
            let needs_personality = op.is_pad() || op == Op::Resume;
            require!(
                personality.is_some() || !needs_personality,
                BodyError::at(inst, "the function needs a personality")
            );
            let ty = match op {
                Op::LandingPad { .. } => func.ty(inst),
                Op::Resume => func.ty(func.operand(inst, 0)),
                _ => continue,
            };
            let expected = *exception_type.get_or_insert(ty);
            require!(ty == expected, BodyError::at(inst, "a function's exceptions have one type"));
        }
        let targets = func.successors(block);
        for (index, &target) in targets.iter().enumerate() {
            let op = func.op(func.first_non_phi(target));
            let fits = match func.op(last) {
                Op::Invoke(_) if index == UNWIND_TARGET => op.is_pad() && op != Op::CatchPad,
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
            require!(
                fits,
                BodyError::at(
                    last,
                    "unwinding, and nothing else, must lead to a pad of the right kind"
                )
            );
        }
    }
    let first = func.first_non_phi(func.entry());
    require!(!func.op(first).is_pad(), BodyError::at(first, "the entry block cannot be a pad"));
    Ok(())
}
