//! Pulls constants out of indices, so that neighbouring accesses share a base: `p[i + 1]` becomes
//! `&p[i]` plus a displacement.
//!
//! Each `getelementptr` with a variable index is split into variable terms and a constant. In
//! dominator order, the first with given terms waits for a second that it dominates; then the terms
//! are computed once, before the first. A narrow index splits only where it cannot wrap. The shared
//! base may lie outside the object, so nothing new has flags.
//!
//! Needs: dominators. Cost: linear. Gives up on: more than four terms, and neighbours where neither
//! dominates the other.

use gepard_analysis::{Address, Analyses, Base, Index};
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{AddressMode, Builder, Context, Flags, Function, Op, Target, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::emit::{add_index, tidy};

/// How many sums of two variables in one address are taken apart.
const MAX_SUMS: usize = 2;

/// The variable part of an address.
type Terms = (Base, SmallVec<[Index; 2]>);

/// The latest address with some terms that no other with these terms dominates.
#[derive(Clone, Copy)]
enum Leader {
    /// It is as it was, and has this constant part.
    Waiting(Value, i64),
    /// It has been split, and this is its variable part.
    Shared(Value),
}

/// Splits constant offsets from the addresses that then share a base; with [`Eagerness::Force`],
/// from all.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    target: &dyn Target,
    eagerness: Eagerness,
) -> Changed {
    let ((_, dom), mut leaders) =
        (analyses.dominators(func), FxHashMap::<Terms, Leader>::default());
    let mut splitter = Splitter { func, cx, changed: Changed::NO };
    for &block in dom.preorder() {
        let mut walk = splitter.func.walk(block);
        while let Some(gep) = walk.next(splitter.func) {
            let Some((terms, offset, is_buried)) = separate(splitter.func, cx, target, gep) else {
                continue;
            };
            let dominates = |leader: &Leader| {
                let (Leader::Waiting(first, _) | Leader::Shared(first)) = *leader;
                splitter.func.block_of(first).is_some_and(|first| dom.dominates(first, block))
            };
            let shared = match leaders.get(&terms).copied().filter(dominates) {
                Some(Leader::Shared(shared)) => splitter.rebase(gep, shared, offset),
                Some(Leader::Waiting(_, start)) if start == offset => continue,
                Some(Leader::Waiting(first, start)) => {
                    let shared = splitter.split(first, &terms, start);
                    splitter.rebase(gep, shared, offset)
                }
                None if is_buried && eagerness == Eagerness::Force => {
                    splitter.split(gep, &terms, offset)
                }
                None => {
                    leaders.insert(terms, Leader::Waiting(gep, offset));
                    continue;
                }
            };
            leaders.insert(terms, Leader::Shared(shared));
        }
    }
    tidy(splitter.func, cx, splitter.changed)
}

/// The variable and the constant part of a `getelementptr`, and whether some of the constant was
/// inside an index.
fn separate(
    func: &Function,
    cx: &Context,
    target: &dyn Target,
    gep: Value,
) -> Option<(Terms, i64, bool)> {
    let Op::Gep(_) = func.op(gep) else { return None };
    let step =
        Address::at(func, cx, gep).step(func, cx).filter(|step| !step.indices().is_empty())?;
    let mut address = Address::with_constant_offset(func, cx, func.operand(gep, 0));
    // `step` has absorbed a constant base already.
    let (own_offset, bits) = (
        step.offset.wrapping_sub(Address::at(func, cx, func.operand(gep, 0)).offset),
        step.index_bits,
    );
    let (mut pending, mut sums, mut buried) =
        (SmallVec::<[Index; 8]>::from(step.indices()), 0, 0i64);
    while let Some(index) = pending.pop() {
        let (index, bytes) = index.peel_all(func, bits);
        buried = buried.wrapping_add(bytes);
        // A sum in another block may be outside a loop that the address is in.
        let may_split = sums < MAX_SUMS && func.block_of(index.value) == func.block_of(gep);
        if may_split && let Some(summands) = index.summands(func, bits) {
            sums += 1;
            pending.extend(summands);
        } else if !address.add_index(index) {
            return None;
        }
    }
    address.add_offset(own_offset.wrapping_add(buried));
    let mut indices = SmallVec::<[Index; 2]>::from(address.indices());
    indices.sort_unstable_by_key(|index| (index.value, index.unsigned));
    let fits = target.is_legal_address(
        AddressMode::offset(address.offset),
        Type::I8,
        func.ty(gep).address_space()?,
    );
    (fits && !indices.is_empty()).then_some(((address.base, indices), address.offset, buried != 0))
}

struct Splitter<'a> {
    func: &'a mut Function,
    cx: &'a Context,

    changed: Changed,
}

impl Splitter<'_> {
    /// Computes the variable part of `gep` before it and steps from there. Returns that part.
    fn split(&mut self, gep: Value, (base, indices): &Terms, offset: i64) -> Value {
        let base = base.to_value(self.func, self.cx);
        let mut builder = Builder::before(self.func, self.cx, gep);
        let shared = indices
            .iter()
            .fold(base, |base, &index| add_index(&mut builder, Flags::NONE, base, index));
        self.rebase(gep, shared, offset)
    }

    /// Makes `gep` a constant step from `shared`, and returns `shared`.
    fn rebase(&mut self, gep: Value, shared: Value, offset: i64) -> Value {
        if offset == 0 {
            self.func.replace(gep, shared);
        } else {
            let offset = self
                .func
                .constant(self.cx.int(self.cx.layout().index_type(self.func.ty(gep)), offset));
            self.func.rewrite(gep, Op::Gep(Type::I8), Flags::NONE, &[shared, offset]);
        }
        self.changed.bump();
        shared
    }
}
