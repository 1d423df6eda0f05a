//! The SLP vectorizer (superword-level parallelism; Larsen and Amarasinghe, 2000), in the bottom-up
//! form that LLVM has: alike operations of straight-line code are done at once in vector lanes.
//!
//! ```text
//! p[0] = a[0] * k + x
//! p[1] = a[1] * k + y      =>      p[0..2] = a[0..2] * splat(k) + <x, y>
//! ```
//!
//! 1. A *seed* is a *bundle* of scalars, one for each lane, that would be useful as a vector:
//!    the values of adjacent stores, the lanes of a vector that is put together, the terms of a
//!    reduction, or phis of a loop (`seeds.rs`).
//! 2. From the seed a tree of bundles grows towards the operands, for as long as the lanes stay
//!    alike. At its leaves, vectors are loaded or put together from scalars (`tree.rs`).
//! 3. If that costs less than the scalars that it makes dead (`cost.rs`), it is emitted (`emit.rs`).
//!
//! There is no scheduler. Each vector instruction takes the place of the last scalar of its bundle. A user
//! outside the tree gets its lane from the vector if it comes later, and otherwise keeps its scalar.
//! The scalars that are left dead are for `dce` to remove.
//!
//! Needs: loops, users and alias analysis. Keeps every edge. Cost: linear, since trees and the
//! distances that accesses move are capped. Gives up on: pointers, `freeze`, bundles that span
//! blocks, and numbers of lanes that are no power of two.

mod cost;
mod emit;
mod seeds;
mod tree;

use gepard_analysis::{Aliases, Analyses, Cfg, Loops, Uses};
use gepard_edit::debug::MemoryVariables;
use gepard_edit::lanes::{lane_bits, register_bits};
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{Attr, Context, EntityRef, Function, Processor, Target, Value};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use self::seeds::{ReductionSeed, Seed};
use self::tree::Tree;

/// The most lanes of a vector.
const MAX_LANES: usize = 32;
/// The fewest terms of a reduction that are put in a vector. Fewer would not repay adding up its
/// lanes.
const MIN_REDUCTION_LANES: usize = 4;

/// A scalar for each lane.
type Bundle = SmallVec<[Value; 4]>;

/// Vectorizes straight-line code.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    target: &dyn Target,
    eagerness: Eagerness,
    scratch: &mut crate::Scratch,
) -> Changed {
    let attrs = cx.function_attrs(func.symbol());
    let processor = attrs.processor(cx);
    if !processor.allows_implicit_vectors() || attrs.has(Attr::StrictFp) {
        return Changed::NO;
    }
    let seeds = seeds::find(func, cx, eagerness);
    if seeds.is_empty() {
        return Changed::NO;
    }
    scratch.aliases.begin_editing(func);
    let flow = analyses.loops(func);
    let mut vectorizer = Vectorizer {
        cfg: flow.cfg,
        loops: flow.loops,
        uses: Uses::new(func),
        order: number_instructions(func),
        func,
        cx,
        target,
        processor,
        eagerness,
        aliases: &mut scratch.aliases,
        replaced: FxHashSet::default(),
        variables: MemoryVariables::default(),
    };
    let mut changed = Changed::NO;
    for seed in seeds {
        changed += match seed {
            Seed::Stores(stores) => vectorizer.try_slices(&stores, Vectorizer::try_stores),
            Seed::Inserts(inserts) => vectorizer.try_inserts(&inserts).into(),
            Seed::Phis(phis) => vectorizer.try_slices(&phis, Vectorizer::try_phis),
            Seed::Reduction(root) => vectorizer.try_reduction(root),
        };
    }
    vectorizer.variables.finish(func, cx);
    changed
}

/// For each instruction, a number that rises along its block.
fn number_instructions(func: &Function) -> Vec<u32> {
    let mut order = vec![0; func.value_bound()];
    for (number, inst) in (1..).zip(func.all_insts()) {
        order[inst.index()] = number;
    }
    order
}

struct Vectorizer<'a> {
    func: &'a mut Function,
    cx: &'a Context,
    target: &'a dyn Target,
    processor: &'a Processor,
    eagerness: Eagerness,
    cfg: &'a Cfg,
    loops: &'a Loops,
    aliases: &'a mut Aliases,
    /// The users before any tree was emitted. One that is missing only keeps a scalar alive.
    uses: Uses,
    /// Only the instructions from before the pass have a place, so no other joins a bundle.
    order: Vec<u32>,
    /// The scalars that earlier trees have left dead.
    replaced: FxHashSet<Value>,
    variables: MemoryVariables,
}

impl Vectorizer<'_> {
    /// Tries slices of `candidates`: from each start, the longest that fits a register, and then
    /// halves of that.
    fn try_slices(
        &mut self,
        candidates: &[Value],
        try_slice: fn(&mut Self, &[Value]) -> bool,
    ) -> Changed {
        let scalar = self.func.operand(candidates[0], 0);
        let lanes_per_register = (self.register_bits() / lane_bits(self.func.ty(scalar))) as usize;
        let mut changed = Changed::NO;
        let mut rest = candidates;
        while rest.len() >= 2 {
            let longest = rest.len().min(lanes_per_register).min(MAX_LANES);
            let mut lengths = (1..=longest.max(1).ilog2()).rev().map(|log| 1 << log);
            let done = lengths.find(|&length| try_slice(self, &rest[..length]));
            changed += Changed::from(done.is_some());
            rest = &rest[done.unwrap_or(1)..];
        }
        changed
    }

    /// `stores` are adjacent, from the lowest address up.
    fn try_stores(&mut self, stores: &[Value]) -> bool {
        let values: Bundle = stores.iter().map(|&store| self.func.operand(store, 0)).collect();
        if !seeds::is_promising(self.func, &values, self.eagerness) {
            return false;
        }
        let tree = Tree::grow(self, values, stores);
        // One store takes the place of all.
        let saving = stores.len() as u32 - 1;
        let Some(outside_uses) = self.outside_uses_if_profitable(&tree, stores, saving as i32)
        else {
            return false;
        };
        if !self.can_sink_to_last(stores, &[]) {
            return false;
        }
        self.emit_stores(&tree, &outside_uses, stores);
        true
    }

    /// `inserts` fill one lane each, from the first to the last.
    fn try_inserts(&mut self, inserts: &[Value]) -> bool {
        let (&last, earlier) = inserts.split_last().expect("a vector has lanes");
        let is_only_a_step = |&insert: &Value| self.uses.users(insert).len() == 1;
        if !earlier.iter().all(is_only_a_step) || self.place(last).is_none() {
            return false;
        }
        let lanes: Bundle = inserts.iter().map(|&insert| self.func.operand(insert, 1)).collect();
        let saving = cost::lane_cost(self.func.ty(lanes[0])) * earlier.len() as u32;
        let tree = Tree::grow(self, lanes, &[]);
        if !tree.node(Tree::ROOT).kind.is_vectorized() {
            return false;
        }
        let Some(outside_uses) = self.outside_uses_if_profitable(&tree, inserts, saving as i32)
        else {
            return false;
        };
        let vector = self.emit_tree(&tree, &outside_uses, last);
        self.func.replace(last, vector);
        self.replaced.extend(earlier);
        true
    }

    fn try_phis(&mut self, phis: &[Value]) -> bool {
        let tree = Tree::grow(self, phis.into(), &[]);
        if !tree.has_vector_root() {
            return false;
        }
        let Some(outside_uses) = self.outside_uses_if_profitable(&tree, &[], 0) else {
            return false;
        };
        self.emit_tree(&tree, &outside_uses, phis[0]);
        true
    }

    fn try_reduction(&mut self, root: Value) -> Changed {
        let Some(mut reduction) = ReductionSeed::of(self, root) else { return Changed::NO };
        let alike = reduction.move_alike_terms_first(self.func);
        let longest = alike.clamp(1, MAX_LANES);
        for log in (MIN_REDUCTION_LANES.ilog2()..=longest.ilog2()).rev() {
            let lanes = 1 << log;
            let tree = Tree::grow(self, reduction.terms[..lanes].into(), &[]);
            let Some(saving) = self.reduction_saving(&reduction, lanes) else { continue };
            if tree.has_vector_root()
                && let Some(outside_uses) =
                    self.outside_uses_if_profitable(&tree, &reduction.operations, saving)
            {
                self.emit_reduction(&tree, &outside_uses, &reduction, lanes);
                return Changed(1);
            }
        }
        Changed::NO
    }

    fn register_bits(&self) -> u32 {
        register_bits(self.target, self.processor, self.eagerness)
    }

    /// The place of an instruction in its block; `None` if it has none, is new, or has been replaced.
    fn place(&self, value: Value) -> Option<u32> {
        let is_current = self.func.block_of(value).is_some() && !self.replaced.contains(&value);
        self.order.get(value.index()).copied().filter(|_| is_current)
    }

    /// The first of some instructions of one block.
    fn first_of(&self, insts: &[Value]) -> Value {
        *insts.iter().min_by_key(|&&inst| self.place(inst)).expect("a bundle has lanes")
    }

    /// The last of some instructions of one block.
    fn last_of(&self, insts: &[Value]) -> Value {
        *insts.iter().max_by_key(|&&inst| self.place(inst)).expect("a bundle has lanes")
    }
}
