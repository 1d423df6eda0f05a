//! Scalar promotion, like LLVM's `promoteLoopAccessesToScalars`: memory that a loop accesses only
//! through one invariant pointer lives in a register while the loop runs.
//!
//! ```text
//! loop { *p = *p + x }     =>     v = *p; loop { v = v + x }; *p = v
//! ```
//!
//! The loads can always be replaced. The stores are sunk to the exits only if every way out of the
//! loop passes one, so that no thread sees a write that the program did not make. They also stay if
//! a write of another type may follow them and reuse the bytes, since that write must remain the
//! last.

use std::iter::successors;

use gepard_analysis::{Flow, Location, Loop};
use gepard_edit::cfg::{can_split_edge, split_edge};
use gepard_edit::debug::{MemoryVariables, may_lag_across_calls};
use gepard_edit::ssa::SsaRepair;
use gepard_edit::{Changed, only_tbaa};
use gepard_ir::{
    Align, Attachments, Block, Builder, Context, Function, KnownMd, ModRef, Op, Type, Value,
};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::{Destination, Execution, Licm};
use crate::queries::{accessed_type, is_inside, is_plain_load};

/// The most accesses in a loop that is considered. Each location is compared with all of them, so
/// this bounds compile time.
const MAX_ACCESSES: usize = 64;
/// The most locations that are promoted in one loop. Each takes a register throughout it.
const MAX_PROMOTIONS: u32 = 8;
/// The most exit edges that a store is sunk to. Each gets a copy of it.
const MAX_EXITS: usize = 6;

/// An edge out of a loop: the exiting block and the exit block.
type ExitEdge = (Block, Block);

/// Memory that one loop accesses only by plain loads and stores of one type through one pointer.
struct PromotableLocation {
    pointer: Value,
    ty: Type,
    /// The least alignment of the accesses.
    align: Align,
    /// The `!tbaa` that they all have, if it is the same.
    tbaa: Attachments,
    /// The loads and stores, in loop order.
    accesses: SmallVec<[Value; 4]>,
    /// The stores that, in loop order, follow every write which may reuse the bytes for another
    /// type.
    last_stores: SmallVec<[Value; 4]>,
}

/// A store that is to be put on an exit edge.
pub struct ExitStore {
    /// The loop that it is sunk out of.
    id: Loop,
    preheader: Block,
    edge: ExitEdge,
    value: Value,
    pointer: Value,
    align: Align,
    tbaa: Attachments,
}

impl Licm<'_> {
    /// Promotes the locations that a loop stores to, and adds the sunk stores to `exit_stores`.
    ///
    /// Outer loops must go first, so that none misses a store that an inner one has yet to place.
    pub(super) fn promote_in_loop(
        &mut self,
        id: Loop,
        exit_stores: &mut Vec<ExitStore>,
    ) -> Changed {
        let Some(preheader) = self.effects.preheader(id) else { return Changed::NO };
        if self.effects.accesses(self.flow, id).len() > MAX_ACCESSES {
            return Changed::NO;
        }
        let mut promoted = Changed::NO;
        let mut tried_pointers: SmallVec<[Value; 8]> = SmallVec::new();
        for &store in self.effects.writers(self.flow, id) {
            // An earlier promotion may have removed it.
            if !matches!(self.func.op(store), Op::Store(_)) || self.func.block_of(store).is_none() {
                continue;
            }
            let pointer = self.func.operand(store, 1);
            if !self.is_invariant(pointer, id) || tried_pointers.contains(&pointer) {
                continue;
            }
            tried_pointers.push(pointer);
            if let Some(location) = self.promotable_location(store, id) {
                promoted += self.promote(&location, id, preheader, exit_stores);
            }
            if promoted.0 == MAX_PROMOTIONS {
                break;
            }
        }
        promoted
    }

    /// The location that `store` writes, if nothing else in the loop interferes with it.
    fn promotable_location(&mut self, store: Value, id: Loop) -> Option<PromotableLocation> {
        let mut location = self.accesses_of_same_pointer(store, id)?;
        let func = &*self.func;
        let cx = self.cx;
        let memory = Location { tags: location.tbaa, ..Location::of(func, cx, store)? };
        for &inst in self.effects.accesses(self.flow, id) {
            if !is_inside(func, self.flow, id, inst) {
                continue;
            }
            if location.accesses.contains(&inst) {
                if matches!(func.op(inst), Op::Store(_)) {
                    location.last_stores.push(inst);
                }
                continue;
            }
            let access = self.aliases.access(func, cx, inst, &memory);
            if access.contains(ModRef::READ) {
                // A load of the same bytes is harmless only if TBAA shows that it cannot read what
                // these stores write.
                if !is_plain_load(func, inst) || location.tbaa == Attachments::NONE {
                    return None;
                }
                let read = Location::of(func, cx, inst)?;
                if self.aliases.may_clobber(func, cx, store, &read) {
                    return None;
                }
            }
            if access.contains(ModRef::WRITE) {
                if self.aliases.may_clobber(func, cx, inst, &memory) {
                    return None;
                }
                // It has another type, so no load sees it. But it may reuse the bytes, and no store
                // may be sunk past it.
                location.last_stores.clear();
            }
        }
        Some(location)
    }

    /// Collects the loads and stores of a loop that use the same pointer as `store`. `None` if one
    /// is volatile or atomic, or has another type.
    fn accesses_of_same_pointer(&self, store: Value, id: Loop) -> Option<PromotableLocation> {
        let func = &*self.func;
        let cx = self.cx;
        let ty = accessed_type(func, store);
        if ty.is_aggregate() {
            return None;
        }
        let (store_access, _) = func.op(store).access()?;
        let mut location = PromotableLocation {
            pointer: func.operand(store, 1),
            ty,
            align: store_access.align,
            tbaa: only_tbaa(cx, func.attachments(store)),
            accesses: SmallVec::new(),
            last_stores: SmallVec::new(),
        };
        let tbaa_of = |inst| cx.attached(func.attachments(inst), KnownMd::Tbaa);
        for &inst in self.effects.accesses(self.flow, id) {
            // It may have been hoisted or removed.
            if !is_inside(func, self.flow, id, inst) {
                continue;
            }
            let access = match func.op(inst) {
                Op::Load(access) if func.operand(inst, 0) == location.pointer => access,
                Op::Store(access) if func.operand(inst, 1) == location.pointer => access,
                _ => continue,
            };
            if !access.is_plain() || accessed_type(func, inst) != ty {
                return None;
            }
            location.align = location.align.min(access.align);
            if tbaa_of(inst) != tbaa_of(store) {
                location.tbaa = Attachments::NONE;
            }
            location.accesses.push(inst);
        }
        Some(location)
    }

    fn promote(
        &mut self,
        location: &PromotableLocation,
        id: Loop,
        preheader: Block,
        exit_stores: &mut Vec<ExitStore>,
    ) -> Changed {
        let exits = self.exits_to_sink_to(location, id);
        let has_loads =
            location.accesses.iter().any(|&inst| matches!(self.func.op(inst), Op::Load(_)));
        let is_possible =
            if has_loads { self.can_load_in_preheader(location, id) } else { exits.is_some() };
        if !is_possible {
            return Changed::NO;
        }

        // The pointer is invariant, but may have been deferred.
        if is_inside(self.func, self.flow, id, location.pointer) {
            let destination = Destination { preheader, execution: Execution::Speculative };
            self.hoist(location.pointer, destination);
        }
        // Without loads the initial value is never seen, since every exit follows a store.
        let mut initial = self.func.poison(location.ty);
        if has_loads {
            let preheader_end = self.func.terminator(preheader);
            let mut builder = Builder::before(self.func, self.cx, preheader_end);
            initial = builder.load(location.ty, location.pointer, location.align);
            self.func.set_attachments(initial, location.tbaa);
        }
        let mut variable = SsaRepair::new(location.ty);
        variable.define(preheader, initial);
        self.replace_loads(location, &mut variable);

        if let Some(exits) = exits {
            let &PromotableLocation { pointer, align, tbaa, .. } = location;
            for edge @ (exiting, _) in exits {
                let value = variable.value_at_end(self.func, self.flow.cfg, exiting);
                exit_stores.push(ExitStore { id, preheader, edge, value, pointer, align, tbaa });
            }
            for &access in &location.accesses {
                self.func.remove(access);
            }
        }
        Changed(1)
    }

    /// The loop's distinct exit edges, if the location's stores may be sunk to them.
    fn exits_to_sink_to(
        &self,
        location: &PromotableLocation,
        id: Loop,
    ) -> Option<SmallVec<[ExitEdge; MAX_EXITS]>> {
        let Flow { cfg, dom, loops } = self.flow;
        let mut exits: SmallVec<[ExitEdge; MAX_EXITS]> =
            loops.exit_edges(cfg, id).take(MAX_EXITS + 1).collect();
        if exits.is_empty()
            || exits.len() > MAX_EXITS
            || self.effects.has_implicit_exits(self.flow, id)
            || (self.effects.has_calls(self.flow, id)
                && !may_lag_across_calls(self.func, self.cx, location.pointer))
        {
            return None;
        }
        for &(exiting, exit) in &exits {
            let precedes_exit = |&store: &Value| dom.dominates(self.block_of(store), exiting);
            if !can_split_edge(self.func, exiting, exit)
                || !location.last_stores.iter().any(precedes_exit)
            {
                return None;
            }
        }
        exits.sort_unstable();
        exits.dedup();
        Some(exits)
    }

    /// Whether the location is dereferenceable, or the loop is guaranteed to access it anyway.
    fn can_load_in_preheader(&self, location: &PromotableLocation, id: Loop) -> bool {
        location.accesses.iter().any(|&access| {
            let block = self.block_of(access);
            let is_guaranteed = self.flow.loops.loop_of(block) == Some(id)
                && self.effects.is_guaranteed_to_finish(block);
            is_guaranteed || self.is_dereferenceable(access)
        })
    }

    /// Makes the location's stores define `variable`, and its loads read it.
    fn replace_loads(&mut self, location: &PromotableLocation, variable: &mut SsaRepair) {
        for &access in &location.accesses {
            if let Op::Store(_) = self.func.op(access) {
                variable.define(self.block_of(access), self.func.operand(access, 0));
            }
        }
        let mut last_store: Option<Value> = None;
        for &access in &location.accesses {
            if let Op::Store(_) = self.func.op(access) {
                last_store = Some(access);
                continue;
            }
            let block = self.block_of(access);
            let value = match last_store {
                Some(store) if self.block_of(store) == block => self.func.operand(store, 0),
                _ => variable.value_at_start(self.func, self.flow.cfg, block),
            };
            self.func.replace(access, value);
        }
    }

    fn block_of(&self, access: Value) -> Block {
        self.func.block_of(access).expect("the access is in the loop")
    }
}

/// Puts each store on its edge, and returns how many edges had to be split.
pub fn place_exit_stores(
    func: &mut Function,
    cx: &Context,
    flow: Flow<'_>,
    mut stores: Vec<ExitStore>,
) -> Changed {
    let mut split_edges = Changed::NO;
    let mut variables = MemoryVariables::default();
    // Each loop in which the memory of a variable is out of date, and that memory.
    let mut outdated = FxHashSet::default();
    for store in &stores {
        outdated.extend(variables.object(func, cx, store.pointer).map(|object| (store.id, object)));
    }
    // Each store was sunk past those that were still in the loop at the time. So on one edge, a
    // store that was sunk later must come first.
    stores.reverse();
    stores.sort_by_key(|store| store.edge);
    for stores_on_edge in stores.chunk_by(|a, b| a.edge == b.edge) {
        let (exiting, mut exit) = stores_on_edge[0].edge;
        if flow.cfg.predecessors(exit).len() > 1 {
            exit = split_edge(func, exiting, exit);
            split_edges.bump();
        }
        let at = func.first_non_phi(exit);
        for &ExitStore { value, pointer, align, tbaa, .. } in stores_on_edge {
            let store = Builder::before(func, cx, at).store(value, pointer, align);
            func.set_attachments(store, tbaa);
        }
        for store in stores_on_edge {
            let Some(object) = variables.object(func, cx, store.pointer) else { continue };
            let mut outer_loops =
                successors(flow.loops.parent(store.id), |&id| flow.loops.parent(id));
            if !outer_loops.any(|id| outdated.contains(&(id, object))) {
                variables.show(func, cx, object, at);
            }
        }
    }
    for store in &stores {
        variables.hide(func, cx, store.pointer, func.terminator(store.preheader));
    }
    variables.finish(func, cx);
    split_edges
}
