//! Address sinking, like `optimizeMemoryInst` in LLVM's `CodeGenPrepare`. It rebuilds each address
//! next to its access, in the shape of one address mode, for an instruction selector that sees only
//! one block at a time.
//!
//! ```text
//! entry:  %element = gep i32, %p, %i            entry:  br ...
//!         %field = gep i8, %element, 8    =>    use:    %0 = gep [4 x i8], %p, %i
//!         br ...                                        %1 = gep i8, %0, 8
//! use:    load %field                                   load %1        ; [p + 4 * i + 8]
//! ```
//!
//! For each access, in dominator-tree preorder:
//!
//! 1. If its address is a phi or select of similar addresses, `combine` turns it into one address
//!    with a phi or select of the part that differs.
//! 2. `matcher` folds the instructions behind the address into `base + index * scale + offset`, for
//!    as long as the target has such a mode and folding is profitable.
//! 3. If that reads an induction variable whose increment is already available, it reads the
//!    increment instead, so that the old value can die.
//! 4. If step 3 applied, or a folded instruction is in another block, the address is emitted before
//!    the access.
//!
//! Only arithmetic moves, so aliasing, volatility and atomic ordering do not matter.
//!
//! Needs: dominators and use lists. Changes no edge. Cost: linear.
//! Gives up on: more than one index, vectors of pointers, and phis of phis.

mod combine;
mod folded;
mod matcher;

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use gepard_analysis::{Analyses, DomTree, Uses};
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{BinOp, Block, Builder, CastOp, Context, Flags, Function, Op, Target, Type, Value};

use self::folded::FoldedAddress;
use self::matcher::{AddressMatch, MAX_DEPTH, Matcher};
use crate::access::{AccessInst, constant_offset};
use crate::emit::clean_up_if_changed;

/// Memory that the pass reuses from one function to the next.
#[derive(Default)]
pub struct Scratch {
    uses: Uses,
    /// The cache of [`Matcher::is_folded_by_all_users`].
    folded_by_all_users: SecondaryMap<Value, Option<bool>>,
    /// The latest replacement of each address.
    sunk: SecondaryMap<Value, Option<SunkAddress>>,
    /// The increment of each induction variable's phi, once the walk has passed it.
    increments: SecondaryMap<Value, PackedOption<Value>>,
}

/// What stands for an address in the rest of one block, for accesses of one type. It may be the
/// original address.
#[derive(Clone, Copy)]
struct SunkAddress {
    block: Block,
    access_type: Type,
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
    let has_one_block = func.next_block(func.entry()).is_none();
    if has_one_block {
        return Changed::NO;
    }
    scratch.folded_by_all_users.clear();
    scratch.sunk.clear();
    scratch.increments.clear();
    let (_, dom) = analyses.dominators(func);
    let mut sinker = AddressSinker {
        func,
        cx,
        dom,
        target,
        eagerness,
        scratch,
        are_uses_computed: false,
        changed: Changed::NO,
    };
    for &block in dom.preorder() {
        sinker.visit_block(block);
    }
    let changed = sinker.changed;
    clean_up_if_changed(func, cx, changed)
}

struct AddressSinker<'a> {
    func: &'a mut Function,
    cx: &'a Context,
    dom: &'a DomTree,
    target: &'a dyn Target,
    eagerness: Eagerness,
    scratch: &'a mut Scratch,
    /// Whether `scratch.uses` is that of this function. Many functions never need it.
    are_uses_computed: bool,
    changed: Changed,
}

impl AddressSinker<'_> {
    fn visit_block(&mut self, block: Block) {
        let mut walk = self.func.walk(block);
        while let Some(inst) = walk.next(self.func) {
            if let Some(access) = AccessInst::of(self.func, inst) {
                self.visit_access(block, access);
            } else if let Some(phi) = self.incremented_phi(inst) {
                self.scratch.increments[phi] = inst.into();
            }
        }
    }

    fn visit_access(&mut self, block: Block, access: AccessInst) {
        let old = access.address(self.func);
        if !self.may_change(block, old) {
            return;
        }
        if !self.are_uses_computed {
            self.scratch.uses.compute(self.func);
            self.are_uses_computed = true;
        }
        let address = match self.scratch.sunk[old] {
            Some(sunk) if sunk.block == block && sunk.access_type == access.ty => sunk.address,
            _ => self.sink(block, access),
        };
        self.scratch.sunk[old] = Some(SunkAddress { block, access_type: access.ty, address });
        if address != old {
            access.set_address(self.func, address);
            self.changed.bump();
        }
    }

    /// A quick filter that rules out most addresses without use lists.
    fn may_change(&self, block: Block, mut address: Value) -> bool {
        let func = &*self.func;
        if matches!(func.op(address), Op::Select | Op::Phi) {
            return true;
        }
        // A selector that follows constant offsets into other blocks needs no help with them.
        let sinks_offsets =
            self.eagerness == Eagerness::Force || !self.target.folds_distant_offsets();
        let has_increment = |value: Value| self.scratch.increments[value].is_some();
        for _ in 0..MAX_DEPTH {
            let Op::Gep(_) = func.op(address) else { break };
            let is_in_other_block = func.block_of(address) != Some(block);
            if is_in_other_block && sinks_offsets {
                return true;
            }
            for index in func.operands(address).skip(1).filter(|&index| !func.is_constant(index)) {
                let is_arithmetic = matches!(func.op(index), Op::Binary(_) | Op::Cast(_));
                if is_in_other_block || is_arithmetic || has_increment(index) {
                    return true;
                }
            }
            address = func.operand(address, 0);
        }
        func.op(address) == Op::Cast(CastOp::IntToPtr) || has_increment(address)
    }

    /// Steps 1 to 4. Returns the address that the access is to use.
    fn sink(&mut self, block: Block, access: AccessInst) -> Value {
        self.combine_phi_or_select(access);
        let address = access.address(self.func);
        let AddressMatch { folded, is_local } = self.matcher(access).match_address(address);
        let folded = match self.use_increment(block, access, &folded) {
            Some(post_increment) => post_increment,
            // The selector can do the same folding by itself.
            None if is_local => return address,
            None => folded,
        };
        folded.emit(&mut Builder::before(self.func, self.cx, access.inst))
    }

    fn matcher(&mut self, access: AccessInst) -> Matcher<'_> {
        Matcher {
            func: self.func,
            cx: self.cx,
            target: self.target,
            eagerness: self.eagerness,
            access,
            uses: &self.scratch.uses,
            folded_by_all_users: &mut self.scratch.folded_by_all_users,
        }
    }

    /// The phi that `inst` adds a constant to, and is itself an operand of.
    fn incremented_phi(&self, inst: Value) -> Option<Value> {
        let func = &*self.func;
        if !matches!(func.op(inst), Op::Binary(BinOp::Add) | Op::Gep(_)) {
            return None;
        }
        let phi = func.operand(inst, 0);
        let is_cycle = func.op(phi) == Op::Phi
            && func.operand_count(phi) == 2
            && func.operands(phi).any(|incoming| incoming == inst);
        (is_cycle && self.step_of(inst).is_some()).then_some(phi)
    }

    /// The constant that an `add` or a `getelementptr` adds.
    fn step_of(&self, increment: Value) -> Option<i64> {
        match self.func.op(increment) {
            Op::Gep(_) => constant_offset(self.func, self.cx, increment),
            _ => self.func.as_signed(self.func.operand(increment, 1)),
        }
    }

    /// Step 3: `p[i]` after `next = i + 1` becomes `p[next - 1]`.
    fn use_increment(
        &mut self,
        block: Block,
        access: AccessInst,
        folded: &FoldedAddress,
    ) -> Option<FoldedAddress> {
        for phi in folded.registers() {
            if let Some(increment) = self.scratch.increments[phi].expand()
                && let Some(increment_block) = self.func.block_of(increment)
                && self.dom.dominates(increment_block, block)
                && let Some(step) = self.step_of(increment)
                && let Some(adjusted) =
                    folded.in_terms_of_increment(self.func, phi, increment, step)
                && adjusted.is_legal(self.func, self.cx, self.target, access)
            {
                // The last increment of a loop may well be poison, which was harmless until now.
                self.func.set_flags(increment, Flags::NONE);
                return Some(adjusted);
            }
        }
        None
    }
}
