//! Terminators, and the edges between machine blocks.
//!
//! A branch on `and` or `or` becomes two branches, as in C's short-circuit evaluation, so that no
//! condition has to leave the flags:
//!
//! ```text
//! %both = and i1 %a, %b                       br %a, second, no
//! br i1 %both, label %yes, label %no      second:
//!                                             br %b, yes, no
//! ```

use gepard_analysis::conditions::{BoolFact, Decomposition};
use gepard_ir::{Block, KnownMd, Op, Value};
use smallvec::SmallVec;

use super::Selection;
use super::condition::FlagTest;
use super::exceptions::funclets_unsupported;
use super::function_info::UseInfo;
use crate::Cause;
use crate::mir::{Edge, Label, Span, Weight};
use crate::x86::{Cond, Inst, Op as X86, Size};

/// How deep a tree of `and` and `or` is split into separate branches: into at most eight.
const MAX_SPLIT_DEPTH: u32 = 3;

/// A weight of zero in a profile counts as this, so that odds can be computed from it.
const MIN_PROFILE_WEIGHT: f32 = 1e-3;
/// The odds that a branch is taken, to one, stay within this factor of even. That keeps the
/// products of block frequencies in range.
const MAX_ODDS: f32 = 1e6;

/// Where a branch goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BranchTarget {
    /// A successor of the IR block being selected, whose phis need their values.
    Successor(Block),
    /// A block that selection added.
    Added(Label),
}

impl From<Block> for BranchTarget {
    fn from(block: Block) -> Self {
        Self::Successor(block)
    }
}

impl From<Label> for BranchTarget {
    fn from(label: Label) -> Self {
        Self::Added(label)
    }
}

/// A two-way branch.
#[derive(Clone, Copy)]
pub(super) struct Branch {
    pub condition: Value,
    pub if_true: BranchTarget,
    pub if_false: BranchTarget,
    /// The weight of the true edge divided by that of the false one, if a profile or the programmer
    /// gives them.
    pub odds: Option<f32>,
}

impl Branch {
    /// A branch that goes to `if_true` when `fact` holds, and otherwise to `if_false`.
    fn on(self, BoolFact { condition, truth }: BoolFact) -> Self {
        if truth {
            return Self { condition, ..self };
        }
        let odds = self.odds.map(f32::recip);
        Self { condition, if_true: self.if_false, if_false: self.if_true, odds }
    }
}

/// A condition that is split into two branches.
enum ShortCircuit {
    And([BoolFact; 2]),
    Or([BoolFact; 2]),
}

/// The odds of each of two equally likely conditions, given the odds that both hold. This is
/// `p = sqrt(P)`, with the probabilities written as odds.
fn odds_of_each(odds_of_both: f32) -> f32 {
    odds_of_both + (odds_of_both * (1.0 + odds_of_both)).sqrt()
}

impl Selection<'_> {
    /// Selects the terminator `inst`. Returns the first instruction that this has covered, which is
    /// the call if it made a tail call.
    pub(super) fn terminator(&mut self, inst: Value) -> Result<Value, Cause> {
        let func = self.func;
        let successors = func.successors(self.block);
        match func.op(inst) {
            Op::Jump if self.leads_to_throw(inst) => {
                self.check_canary_then(|this| this.jump(successors[0].into(), Weight::EVEN));
            }
            Op::Jump => {
                if let Some(call) = self.try_tail_call()? {
                    return Ok(call);
                }
                self.jump(successors[0].into(), Weight::EVEN);
            }
            Op::Branch => self.branch(Branch {
                condition: func.operand(inst, 0),
                if_true: successors[0].into(),
                if_false: successors[1].into(),
                odds: self.profiled_odds(inst),
            }),
            Op::Ret => {
                if let Some(call) = self.try_tail_call()? {
                    return Ok(call);
                }
                self.ret(func.operands(inst).next());
            }
            Op::Switch => self.switch(inst),
            Op::IndirectBr => self.indirect_branch(inst),
            Op::Invoke(_) => self.invoke(inst)?,
            Op::CallBr(_) => self.assembly_with_labels(inst)?,
            Op::Resume => self.resume(inst),
            Op::Unreachable => {
                if let Some(call) = self.try_eh_return(inst)? {
                    return Ok(call);
                }
                self.unreachable(inst);
            }
            _ => return Err(funclets_unsupported()),
        }
        Ok(inst)
    }

    /// Gives the machine block a parameter for each part of each phi that has a use.
    pub(super) fn declare_block_params(&mut self, block: Block) {
        let mut params = SmallVec::new();
        for phi in self.func.phis(block) {
            if self.info[phi].use_count > 0 {
                self.append_regs(phi, &mut params);
            }
        }
        if !params.is_empty() {
            self.machine.set_params(self.info.label(block), params);
        }
    }

    /// An edge to `target`, with the incoming values of its phis as arguments.
    #[inline]
    pub(super) fn edge(&mut self, target: BranchTarget, weight: Weight) -> Edge {
        let block = match target {
            BranchTarget::Added(to) => return Edge { to, weight, args: Span::default() },
            BranchTarget::Successor(block) => block,
        };
        let to = self.info.label(block);
        if self.func.phis(block).next().is_none() {
            return Edge { to, weight, args: Span::default() };
        }
        let mut args = SmallVec::new();
        for phi in self.func.phis(block) {
            if self.info[phi].use_count == 0 {
                continue;
            }
            let value = self.info.incoming(self.func, phi, self.block);
            if self.value_regs.is_single(self.func.ty(phi)) {
                args.push(self.reg_or_undefined(value));
            } else {
                self.append_regs(value, &mut args);
            }
        }
        Edge { to, weight, args: Span::append(&mut self.machine.reg_lists, args) }
    }

    /// Declares a successor of the block being filled, and returns its label.
    #[inline]
    pub(super) fn add_edge(&mut self, target: BranchTarget, weight: Weight) -> Label {
        let edge = self.edge(target, weight);
        self.code.edges.push(edge);
        edge.to
    }

    pub(super) fn jump_along(&mut self, edge: Edge) {
        self.emit(Inst::jump(edge.to));
        self.code.edges.push(edge);
    }

    pub(super) fn jump(&mut self, target: BranchTarget, weight: Weight) {
        let edge = self.edge(target, weight);
        self.jump_along(edge);
    }

    pub(super) fn branch_if(&mut self, cond: Cond, target: BranchTarget, weight: Weight) {
        let label = self.add_edge(target, weight);
        self.emit(Inst::branch(cond, label));
    }

    /// The odds that a branch is taken, if it has `!prof` metadata.
    fn profiled_odds(&self, branch: Value) -> Option<f32> {
        self.cx.attached(self.func.attachments(branch), KnownMd::Prof)?;
        let weight = |index| Weight::of_successor(self.func, self.cx, branch, index);
        let (Weight::Known(taken), Weight::Known(other)) = (weight(0), weight(1)) else {
            return None;
        };
        let odds = taken.max(MIN_PROFILE_WEIGHT) / other.max(MIN_PROFILE_WEIGHT);
        Some(odds.clamp(1.0 / MAX_ODDS, MAX_ODDS))
    }

    /// Ends the block being filled with `branch`.
    pub(super) fn branch(&mut self, branch: Branch) {
        self.split_branch(branch, MAX_SPLIT_DEPTH);
    }

    fn split_branch(&mut self, branch: Branch, depth_left: u32) {
        let mut branch = branch.on(self.bare_condition(branch.condition));
        let condition = branch.condition;
        match self.func.as_int(condition) {
            Some(0) => return self.jump(branch.if_false, Weight::EVEN),
            Some(_) => return self.jump(branch.if_true, Weight::EVEN),
            None if branch.if_true == branch.if_false => {
                return self.jump(branch.if_true, Weight::EVEN);
            }
            None => {}
        }
        if depth_left == 0 {
            return self.branch_on_flags(branch);
        }
        let Some(short_circuit) = self.as_short_circuit(condition) else {
            return self.branch_on_flags(branch);
        };
        let undecided = self.machine.new_block();
        let (first, second) = match short_circuit {
            ShortCircuit::And([a, b]) => {
                branch.odds = branch.odds.map(odds_of_each);
                (Branch { if_true: undecided.into(), ..branch }.on(a), branch.on(b))
            }
            ShortCircuit::Or([a, b]) => {
                branch.odds = branch.odds.map(|odds| odds_of_each(odds.recip()).recip());
                (Branch { if_false: undecided.into(), ..branch }.on(a), branch.on(b))
            }
        };
        // The second branch may not run, so nothing that can raise an exception is folded into it.
        let color = self.color;
        if self.info.is_strict {
            self.color = UseInfo::NO_COLOR;
        }
        self.fill_new_block(undecided, |this| this.split_branch(second, depth_left - 1));
        self.color = color;
        self.split_branch(first, depth_left - 1);
    }

    fn branch_on_flags(&mut self, Branch { condition, if_true, if_false, odds }: Branch) {
        let true_weight = match odds {
            Some(odds) => Weight::Known(odds),
            None => Weight::of_condition(self.func, condition),
        };
        let false_weight = match true_weight {
            Weight::Known(_) => Weight::Known(1.0),
            Weight::Guessed(_) => Weight::EVEN,
        };
        match self.set_flags(condition) {
            FlagTest::Is(cond) => {
                self.branch_if(cond, if_true, true_weight);
                self.jump(if_false, false_weight);
            }
            FlagTest::UnorderedOrUnequal => {
                self.branch_if_floats_differ(if_true, true_weight);
                self.jump(if_false, false_weight);
            }
            FlagTest::OrderedEqual => {
                self.branch_if_floats_differ(if_false, false_weight);
                self.jump(if_true, true_weight);
            }
        }
    }

    fn branch_if_floats_differ(&mut self, target: BranchTarget, weight: Weight) {
        let label = self.add_edge(target, weight);
        self.emit(Inst::branch(Cond::Ne, label));
        self.emit(Inst::branch(Cond::P, label));
    }

    /// The operands of an `and` or `or`, in any form, that is better as two branches.
    fn as_short_circuit(&self, condition: Value) -> Option<ShortCircuit> {
        if !self.optimize || !self.is_single_use(condition) {
            return None;
        }
        let conjuncts = |truth| match (BoolFact { condition, truth }).decompose(self.func) {
            Some(Decomposition::Conjunction(facts)) => Some(facts),
            _ => None,
        };
        let negated = |fact: BoolFact| BoolFact { truth: !fact.truth, ..fact };
        let found = match conjuncts(true) {
            Some(facts) => ShortCircuit::And(facts),
            None => ShortCircuit::Or(conjuncts(false)?.map(negated)),
        };
        let attachments = self.func.attachments(self.func.terminator(self.block));
        let is_predictable = self.cx.attached(attachments, KnownMd::Unpredictable).is_none();
        is_predictable.then_some(found)
    }

    fn indirect_branch(&mut self, inst: Value) {
        let mut targets = gepard_edit::cfg::distinct_successors(self.func, self.block);
        // Only a block whose address is taken can be the target.
        targets.retain(|target| self.func.label(*target).is_some());
        if targets.is_empty() {
            return self.emit(Inst::new(X86::Ud2, Size::S64));
        }
        let address = self.reg_or_memory(self.func.operand(inst, 0));
        self.emit(Inst::new(X86::Jmp, Size::S64).source(address));
        for target in targets {
            self.add_edge(target.into(), Weight::EVEN);
        }
    }
}
