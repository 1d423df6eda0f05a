//! Rebuilds each address beside its access, in the form of one address mode, for a selector that
//! sees one block.
//!
//! An address is matched to `base + index * scale + displacement`, a few instructions deep, with
//! the target approving every step. If an absorbed instruction lies in another block, the mode is
//! spelled out before the access. Only arithmetic moves, so aliasing, volatility and atomic
//! ordering do not matter.
//!
//! Needs: dominators, use lists. Cost: linear. Gives up on: more than one index, vectors of
//! pointers, and phis of phis.

mod choices;
mod matcher;
mod mode;

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use gepard_analysis::{Analyses, DomTree, Uses};
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{BinOp, Block, Builder, CastOp, Context, Flags, Function, Op, Target, Type, Value};

use self::matcher::{MAX_DEPTH, Match, Matcher};
use self::mode::Mode;
use crate::emit::{MemoryAccess, constant_step, tidy};

/// Memory that one run leaves to the next.
#[derive(Default)]
pub struct Scratch {
    uses: Uses,
    /// Whether all users of a value can fold it, once that has been asked.
    folded_everywhere: SecondaryMap<Value, Option<bool>>,
    /// The last decision about each address.
    rebuilt: SecondaryMap<Value, Option<Rebuilt>>,
    /// The increment of each loop phi, once the walk has passed it.
    increments: SecondaryMap<Value, PackedOption<Value>>,
}

/// What stands for an address in the rest of one block. It lies before the first access that needed
/// it.
#[derive(Clone, Copy)]
struct Rebuilt {
    block: Block,
    access: Type,
    address: Value,
}

/// Moves address arithmetic to the accesses that can fold it.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
    target: &dyn Target,
    eagerness: Eagerness,
) -> Changed {
    if func.next_block(func.entry()).is_none() {
        return Changed::NO;
    }

    scratch.folded_everywhere.clear();
    scratch.rebuilt.clear();
    scratch.increments.clear();
    let (_, dom) = analyses.dominators(func);
    let mut sinker =
        Sinker { func, cx, dom, target, eagerness, scratch, has_uses: false, changed: Changed::NO };
    dom.preorder().iter().for_each(|&block| sinker.block(block));
    let changed = sinker.changed;
    tidy(func, cx, changed)
}

struct Sinker<'a> {
    func: &'a mut Function,
    cx: &'a Context,
    dom: &'a DomTree,
    target: &'a dyn Target,
    eagerness: Eagerness,
    scratch: &'a mut Scratch,
    /// Whether the use lists are those of this function. Many never need them.
    has_uses: bool,
    changed: Changed,
}

impl Sinker<'_> {
    fn block(&mut self, block: Block) {
        let mut walk = self.func.walk(block);
        while let Some(inst) = walk.next(self.func) {
            if let Some(access) = MemoryAccess::of(self.func, inst) {
                self.access(block, access);
            } else if let Some(phi) = self.incremented_phi(inst) {
                self.scratch.increments[phi] = inst.into();
            }
        }
    }

    fn access(&mut self, block: Block, access: MemoryAccess) {
        let old = access.address(self.func);
        if !self.may_move(block, old) {
            return;
        }
        if !std::mem::replace(&mut self.has_uses, true) {
            self.scratch.uses.compute(self.func);
        }
        let cached = self.scratch.rebuilt[old]
            .filter(|rebuilt| (rebuilt.block, rebuilt.access) == (block, access.ty));
        let address = cached.map_or_else(|| self.rebuild(block, access), |rebuilt| rebuilt.address);
        self.scratch.rebuilt[old] = Some(Rebuilt { block, access: access.ty, address });
        if address != old {
            self.func.set_operand(access.inst, access.operand, address);

            self.changed.bump();
        }
    }

    /// A quick look that rules out most addresses: is any arithmetic elsewhere, any choice made,
    /// any counter stepped?
    fn may_move(&self, block: Block, mut address: Value) -> bool {
        let func = &*self.func;
        // A selector that follows constant offsets into other blocks needs no help with them.
        let sinks_offsets =
            self.eagerness == Eagerness::Force || !self.target.folds_distant_offsets();
        if matches!(func.op(address), Op::Select | Op::Phi) {
            return true;
        }
        for _ in 0..MAX_DEPTH {
            let Op::Gep(_) = func.op(address) else { break };
            let is_distant = func.block_of(address) != Some(block);
            let mut indices =
                func.operands(address).skip(1).filter(|&index| !func.is_constant(index));
            let may_absorb = |index| {
                matches!(func.op(index), Op::Binary(_) | Op::Cast(_))
                    || self.scratch.increments[index].is_some()
            };
            if is_distant && sinks_offsets || indices.any(|index| is_distant || may_absorb(index)) {
                return true;
            }
            address = func.operand(address, 0);
        }
        func.op(address) == Op::Cast(CastOp::IntToPtr) || self.scratch.increments[address].is_some()
    }

    /// The address that an access should use.
    fn rebuild(&mut self, block: Block, access: MemoryAccess) -> Value {
        self.merge_choices(access);
        let address = access.address(self.func);
        let Match { mode, is_local } = self.matcher(access).run(address);
        match self.after_increment(block, access, &mode).or((!is_local).then_some(mode)) {
            Some(mode) => mode.emit(&mut Builder::before(self.func, self.cx, access.inst)),
            None => address,
        }
    }

    fn matcher(&mut self, access: MemoryAccess) -> Matcher<'_> {
        let Scratch { uses, folded_everywhere, .. } = &mut *self.scratch;
        Matcher {
            func: self.func,
            cx: self.cx,
            target: self.target,
            eagerness: self.eagerness,
            access,
            uses,
            folded_everywhere,
        }
    }

    /// The phi that `inst` adds a constant to and flows back into.
    fn incremented_phi(&self, inst: Value) -> Option<Value> {
        let is_step = matches!(self.func.op(inst), Op::Binary(BinOp::Add) | Op::Gep(_));
        let phi = is_step
            .then(|| self.func.operand(inst, 0))
            .filter(|&phi| self.func.op(phi) == Op::Phi)?;
        let flows_back =
            self.func.operand_count(phi) == 2 && self.func.unpack::<2>(phi).contains(&inst);
        (flows_back && self.step_of(inst).is_some()).then_some(phi)
    }

    fn step_of(&self, increment: Value) -> Option<i64> {
        match self.func.op(increment) {
            Op::Gep(_) => constant_step(self.func, self.cx, increment),
            _ => self.func.as_signed(self.func.operand(increment, 1)),
        }
    }

    /// The mode in terms of a loop's incremented counter, if that is there already: then the old
    /// value can die.
    fn after_increment(&mut self, block: Block, access: MemoryAccess, mode: &Mode) -> Option<Mode> {
        let (increment, shifted) = mode.registers().find_map(|phi| {
            let increment = self.scratch.increments[phi].expand()?;
            let shifted = mode.with_stepped(self.func, phi, increment, self.step_of(increment)?)?;
            let is_available = self.dom.dominates(self.func.block_of(increment)?, block);
            (is_available && shifted.is_legal(self.func, self.cx, self.target, access))
                .then_some((increment, shifted))
        })?;
        // The last increment of a loop may well be poison, which was harmless so far.
        self.func.set_flags(increment, Flags::NONE);
        Some(shifted)
    }
}
