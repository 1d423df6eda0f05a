//! Terminators, and the edges between machine blocks.

use gepard_ir::{BinOp, Block, Intrinsic, KnownMd, Op, Value};
use smallvec::SmallVec;

use super::Selection;
use super::condition::Test;
use crate::Cause;
use crate::mir::{Edge, Span, Weight};
use crate::x86::{Cond, Inst, Label, Op as X86, Size};

/// How deep a tree of `and` and `or` is taken apart into separate branches.
const MAX_SPLIT_DEPTH: u32 = 3;

/// Where a branch goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Target {
    /// A successor of the IR block being selected, whose phis need their values.
    Successor(Block),
    /// A block that selection added.
    Side(Label),
}

impl From<Block> for Target {
    fn from(block: Block) -> Self {
        Self::Successor(block)
    }
}

impl From<Label> for Target {
    fn from(label: Label) -> Self {
        Self::Side(label)
    }
}

/// The odds of each of two like conditions whose conjunction or disjunction has these.
fn odds_of_each(odds: f32, is_and: bool) -> f32 {
    let turned = |odds: f32| if is_and { odds } else { odds.recip() };
    turned(turned(odds) + (turned(odds) * (1.0 + turned(odds))).sqrt())
}

impl Selection<'_> {
    /// Selects the end of the block, and returns the first instruction that this covers.
    pub(super) fn terminator(&mut self, inst: Value) -> Result<Value, Cause> {
        let (func, successors) = (self.func, self.func.successors(self.block));
        match func.op(inst) {
            Op::Jump if self.leads_to_throw(inst) => {
                self.leave(|this| this.jump(successors[0].into(), Weight::EVEN))
            }
            Op::Jump if let Some(call) = self.tail_call_through(inst, successors[0])? => {
                return Ok(call);
            }
            Op::Jump => self.jump(successors[0].into(), Weight::EVEN),
            Op::Branch => {
                let odds = self.stated_odds(inst);
                self.branch(
                    func.operand(inst, 0),
                    [successors[0].into(), successors[1].into()],
                    odds,
                    0,
                );
            }
            Op::Ret => {
                let value = func.operands(inst).next();
                if let Some(call) = self.call_before(inst)
                    && self.tail_call(call, value)?
                {
                    return Ok(call);
                }
                self.ret(value);
            }
            Op::Switch => self.switch(inst),
            Op::IndirectBr => self.indirect_branch(inst),
            Op::Invoke(_) => self.invoke(inst)?,
            Op::CallBr(_) => self.assembly_with_labels(inst)?,
            Op::Resume => {
                let exception = self.part_reg(func.operand(inst, 0), 0);
                self.leave(|this| {
                    this.call_runtime("_Unwind_Resume", &[exception]);
                    this.push(Inst::new(X86::Ud2, Size::S64));
                });
            }
            Op::Unreachable => self.unreachable(inst),
            _ => return Err(Cause::unsupported("exception handling with funclets")),
        }
        Ok(inst)
    }

    fn is_silent_at_exit(&self, inst: Value) -> bool {
        matches!(
            self.func.op(inst),
            Op::Intrinsic(
                Intrinsic::LifetimeEnd | Intrinsic::Assume | Intrinsic::NoAliasScopeDecl,
                ..
            )
        )
    }

    /// The call after which nothing happens before `terminator`.
    fn call_before(&self, terminator: Value) -> Option<Value> {
        let earlier = std::iter::successors(self.func.prev_inst(terminator), |&inst| {
            self.func.prev_inst(inst)
        });
        let last = earlier.take(8).find(|&inst| !self.is_silent_at_exit(inst))?;
        matches!(self.func.op(last), Op::Call(..)).then_some(last)
    }

    /// Makes a tail call of the call before `jump` if `target` does nothing but return its result.
    fn tail_call_through(&mut self, jump: Value, target: Block) -> Result<Option<Value>, Cause> {
        let (func, ret) = (self.func, self.func.terminator(target));
        if !self.entry.allows_sibling_calls || !matches!(func.op(ret), Op::Ret) {
            return Ok(None);
        }
        let returned = func.operands(ret).next();
        let phi = returned.filter(|&value| {
            matches!(func.op(value), Op::Phi) && func.block_of(value) == Some(target)
        });
        let does_more = func
            .insts(target)
            .take(8)
            .find(|&inst| Some(inst) != phi && !self.is_silent_at_exit(inst))
            != Some(ret);
        let Some(call) = self.call_before(jump).filter(|_| !does_more) else { return Ok(None) };
        let returned = phi.map(|phi| self.survey.incoming(func, phi, self.block)).or(returned);
        Ok(self.tail_call(call, returned)?.then_some(call))
    }

    /// An edge to `target`, with the values of its phis demanded.
    #[inline]
    pub(super) fn edge(&mut self, target: Target, weight: Weight) -> Edge {
        let block = match target {
            Target::Side(to) => return Edge { to, weight, args: Span::default() },
            Target::Successor(block) => block,
        };
        if self.func.phis(block).next().is_none() {
            return self.edge(self.survey.label(block).into(), weight);
        }
        let mut args = SmallVec::new();
        for phi in self.func.phis(block) {
            if self.survey[phi].uses > 0 {
                let (value, ty) =
                    (self.survey.incoming(self.func, phi, self.block), self.func.ty(phi));
                if self.shapes.is_single(ty) {
                    args.push(self.reg_or_undefined(value));
                } else {
                    self.all_regs(value, &mut args);
                }
            }
        }
        Edge {
            to: self.survey.label(block),
            weight,
            args: Span::append(&mut self.machine.reg_lists, args),
        }
    }

    pub(super) fn jump_along(&mut self, edge: Edge) {
        self.push(Inst::jump(edge.to));
        self.code.edges.push(edge);
    }

    pub(super) fn jump(&mut self, target: Target, weight: Weight) {
        let edge = self.edge(target, weight);
        self.jump_along(edge);
    }

    pub(super) fn branch_if(&mut self, cond: Cond, target: Target, weight: Weight) {
        let edge = self.edge(target, weight);
        self.push(Inst::branch(cond, edge.to));
        self.code.edges.push(edge);
    }

    /// The odds that a branch is taken, if a profile or the programmer gives them.
    fn stated_odds(&self, branch: Value) -> Option<f32> {
        self.cx.attached(self.func.attachments(branch), KnownMd::Prof)?;
        match [0, 1].map(|index| Weight::of_successor(self.func, self.cx, branch, index)) {
            [Weight::Known(taken), Weight::Known(other)] => {
                Some((taken.max(1e-3) / other.max(1e-3)).clamp(1e-6, 1e6))
            }
            _ => None,
        }
    }

    pub(super) fn branch(
        &mut self,
        condition: Value,
        targets: [Target; 2],
        odds: Option<f32>,
        depth: u32,
    ) {
        let (bare, inverts) = self.bare_condition(condition);
        let ([if_true, if_false], odds) = if inverts {
            ([targets[1], targets[0]], odds.map(f32::recip))
        } else {
            (targets, odds)
        };
        if let Some(decided) = self.func.as_int(bare).or((if_true == if_false).then_some(1)) {
            return self.jump(if decided == 1 { if_true } else { if_false }, Weight::EVEN);
        }
        // A frozen condition may have poison in it, which is harmless: registers hold some value or
        // other.
        if let Some((is_and, [first, second])) =
            self.junction(bare).filter(|_| depth < MAX_SPLIT_DEPTH)
        {
            let (undecided, odds) =
                (self.machine.new_block(), odds.map(|odds| odds_of_each(odds, is_and)));
            let targets =
                if is_and { [undecided.into(), if_false] } else { [if_true, undecided.into()] };
            self.side_block(undecided, |this| {
                this.branch(second, [if_true, if_false], odds, depth + 1)
            });
            return self.branch(first, targets, odds, depth + 1);
        }
        let likely = odds.map_or_else(|| Weight::of_condition(self.func, bare), Weight::Known);
        let unlikely =
            if matches!(likely, Weight::Known(_)) { Weight::Known(1.0) } else { Weight::EVEN };
        let ((taken, weight), (other, rest), conds): (_, _, &[Cond]) = match self.test(bare) {
            Test::Is(cond) => ((if_true, likely), (if_false, unlikely), &[cond]),
            Test::UnorderedOrUnequal => {
                ((if_true, likely), (if_false, unlikely), &[Cond::Ne, Cond::P])
            }
            Test::OrderedEqual => ((if_false, unlikely), (if_true, likely), &[Cond::Ne, Cond::P]),
        };
        let edge = self.edge(taken, weight);
        conds.iter().for_each(|&cond| self.push(Inst::branch(cond, edge.to)));
        self.code.edges.push(edge);
        self.jump(other, rest);
    }

    /// The operands of a conjunction (true) or disjunction (false) that is better as two branches.
    fn junction(&self, condition: Value) -> Option<(bool, [Value; 2])> {
        let attachments = self.func.attachments(self.func.terminator(self.block));
        let is_unpredictable = self.cx.attached(attachments, KnownMd::Unpredictable).is_some();
        if !self.optimize || !self.is_private(condition) || is_unpredictable {
            return None;
        }
        match self.func.op(condition) {
            Op::Binary(op @ (BinOp::And | BinOp::Or)) => {
                Some((op == BinOp::And, self.func.unpack(condition)))
            }
            Op::Select => match self.func.unpack(condition) {
                [first, second, no] if self.func.as_int(no) == Some(0) => {
                    Some((true, [first, second]))
                }
                [first, yes, second] if self.func.as_int(yes) == Some(1) => {
                    Some((false, [first, second]))
                }
                _ => None,
            },
            _ => None,
        }
    }

    fn indirect_branch(&mut self, inst: Value) {
        let mut targets = gepard_edit::cfg::distinct_successors(self.func, self.block);
        targets.retain(|target| self.func.label(*target).is_some());
        if targets.is_empty() {
            return self.push(Inst::new(X86::Ud2, Size::S64));
        }
        let address = self.reg_or_memory(self.func.operand(inst, 0));
        self.push(Inst::new(X86::Jmp, Size::S64).source(address));
        for target in targets {
            let edge = self.edge(target.into(), Weight::EVEN);
            self.code.edges.push(edge);
        }
    }
}
