//! Store-to-load forwarding, and removal of redundant loads and stores, as in LLVM's EarlyCSE with
//! Memory SSA.
//!
//! A dominator-scoped table gives each address its available value: the one last loaded or stored
//! there, with the version of memory at that time. A later load reuses the value if the clobber
//! walk finds no write to the address since that version. A load from a new address needs no walk.
//!
//! ```text
//! store %v, %p                 store %v, %p
//! store 0, %other        =>    store 0, %other      (does not alias %p)
//! %x = load %p                 ; %x is %v
//! ```
//!
//! [`MemorySsa`] is built during the simplifier's sweep, so it has no dead edges or removed stores.

use gepard_analysis::{
    Aliases, ClobberQuery, DomTree, LifetimeMarkers, Location, MemoryAccess, MemorySsa, ScopedMap,
};
use gepard_edit::Rewriter;
use gepard_ir::{Attachments, Block, Builder, Constant, Function, Op, Type, Value};
use smallvec::SmallVec;

use super::phis::candidate_phis;
use crate::bytes;
use crate::forwarding::{accessed_value, combine_metadata, tbaa_tag};

/// The most operands of a phi or `select` of addresses that a load is forwarded through. Each
/// address costs a clobber walk.
const MAX_MERGE_OPERANDS: usize = 4;
/// How deeply such phis or selects may nest. `std::clamp` has two levels.
const MAX_MERGE_DEPTH: u32 = 2;

/// The load or store that last showed what an address holds.
#[derive(Clone, Copy)]
struct AvailableValue {
    access: Value,
    /// The version of memory just after it.
    version: MemoryAccess,
    /// The latest version in which a load reused the value. The next walk can stop there, but only
    /// for a load of the same kind: the earlier walk covered only its own load's bytes, trusted its
    /// TBAA tag and ignored lifetime markers.
    reused_in: MemoryAccess,
    reused_by: LoadKind,
}

impl AvailableValue {
    fn new(access: Value, version: MemoryAccess) -> Self {
        Self { access, version, reused_in: version, reused_by: LoadKind::NONE }
    }
}

/// All that a clobber walk for a load depends on, but for the address.
#[derive(Clone, Copy, PartialEq, Eq)]
struct LoadKind {
    ty: Type,
    metadata: Attachments,
}

impl LoadKind {
    const NONE: Self = Self { ty: Type::VOID, metadata: Attachments::NONE };

    #[inline]
    fn of(func: &Function, load: Value) -> Self {
        Self { ty: func.ty(load), metadata: func.attachments(load) }
    }
}

/// What the simplifier knows about the contents of memory.
#[derive(Default)]
pub struct AvailableValues {
    pub aliases: Aliases,
    pub ssa: MemorySsa,
    by_address: ScopedMap<Value, AvailableValue>,
}

impl AvailableValues {
    pub fn reset(&mut self, func: &Function) {
        self.aliases.begin_editing(func);
        self.ssa.reset(func);
        self.by_address.clear();
    }

    /// Starts a block at this depth of the dominator tree.
    #[inline]
    pub fn enter_scope(&mut self, depth: u32) {
        self.by_address.enter(depth);
    }

    /// Records any instruction other than a plain load or store.
    #[inline]
    pub fn visit_other(&mut self, rw: &Rewriter<'_>, inst: Value) {
        if rw.func.may_write(rw.cx, inst) {
            self.ssa.add_def(inst);
        }
    }

    /// Replaces a plain load if its value is available, and otherwise makes it available.
    #[inline]
    pub fn visit_load(&mut self, rw: &mut Rewriter<'_>, dom: &DomTree, load: Value) {
        let address = rw.func.operand(load, 0);
        let current = self.ssa.current();
        if let Some(available) = self.by_address.get(address)
            && can_supply(rw, available.access, load)
            && self.is_valid_for_load(rw, available, load)
        {
            let reused_by = LoadKind::of(rw.func, load);
            self.by_address
                .insert(address, AvailableValue { reused_in: current, reused_by, ..available });
            forward(rw, available.access, load);
            return;
        }
        self.by_address.insert(address, AvailableValue::new(load, current));
        if matches!(rw.func.op(address), Op::Select | Op::Phi) {
            let merged = self.merge_available_values(rw, dom, load, address, 0);
            if let Some(merged) = merged {
                rw.replace(load, merged);
            }
        }
    }

    /// Removes a plain store that changes nothing, and otherwise makes its value available.
    #[inline]
    pub fn visit_store(&mut self, rw: &mut Rewriter<'_>, store: Value) {
        let [value, address] = rw.func.unpack(store);
        let stores_poison = matches!(rw.func.as_constant(value), Some(Constant::Poison(_)));
        if stores_poison || self.is_redundant_store(rw, store, value, address) {
            rw.remove(store);
            return;
        }
        self.ssa.add_def(store);
        self.by_address.insert(address, AvailableValue::new(store, self.ssa.current()));
    }

    fn is_valid_for_load(
        &mut self,
        rw: &Rewriter<'_>,
        available: AvailableValue,
        load: Value,
    ) -> bool {
        let is_same_kind = LoadKind::of(rw.func, load) == available.reused_by;
        let since = if is_same_kind { available.reused_in } else { available.version };
        if since == self.ssa.current() {
            return true;
        }
        let Some(location) = Location::of(rw.func, rw.cx, load) else { return false };
        self.is_unchanged(rw, location, LifetimeMarkers::Ignore, since)
    }

    /// Whether `address` already holds `value`.
    #[inline]
    fn is_redundant_store(
        &mut self,
        rw: &Rewriter<'_>,
        store: Value,
        value: Value,
        address: Value,
    ) -> bool {
        let (func, cx) = (&*rw.func, rw.cx);
        let Some(available) = self.by_address.get(address) else { return false };
        // A store with another TBAA tag changes the type of the bytes, if nothing else.
        if accessed_value(func, available.access) != value
            || tbaa_tag(func, cx, available.access) != tbaa_tag(func, cx, store)
        {
            return false;
        }
        if available.version == self.ssa.current() {
            return true;
        }
        let Some(location) = Location::of(func, cx, store) else { return false };
        // TBAA does not apply, since a store may follow one of any type to the same bytes.
        let location = Location { tags: Attachments::NONE, ..location };
        self.is_unchanged(rw, location, LifetimeMarkers::Clobber, available.version)
    }

    /// Whether nothing has written `location` since the version `since`.
    fn is_unchanged(
        &mut self,
        rw: &Rewriter<'_>,
        location: Location,
        lifetime_markers: LifetimeMarkers,
        since: MemoryAccess,
    ) -> bool {
        let query = ClobberQuery { location, lifetime_markers };
        let now = self.ssa.current();
        self.ssa.is_unchanged(rw.func, rw.cx, &mut self.aliases, &query, since, now)
    }

    /// Turns a load from a phi or `select` of addresses into a phi or `select` of their available
    /// values. Inlining `std::max` and similar functions, which return references, leaves these.
    fn merge_available_values(
        &mut self,
        rw: &mut Rewriter<'_>,
        dom: &DomTree,
        load: Value,
        merge: Value,
        depth: u32,
    ) -> Option<Value> {
        let op = rw.func.op(merge);
        let operand_count = rw.func.operand_count(merge);
        let block = rw.func.block_of(merge)?;
        if !(2..=MAX_MERGE_OPERANDS).contains(&operand_count) || depth >= MAX_MERGE_DEPTH {
            return None;
        }
        // For a phi, addresses and values must be defined above its block. Otherwise an address
        // might be that of an earlier iteration, or a value might not exist on its edge.
        let is_usable = |func: &Function, value| {
            let is_above =
                |home| dom.strictly_dominates(home, block) && !func.op(value).is_terminator();
            op == Op::Select || func.block_of(value).is_none_or(is_above)
        };
        let first_address = if op == Op::Select { 1 } else { 0 };
        let mut values: SmallVec<[Value; MAX_MERGE_OPERANDS]> = SmallVec::new();
        for index in first_address..operand_count {
            let address = rw.func.operand(merge, index);
            if !is_usable(rw.func, address) {
                return None;
            }
            let value = match self.take_value_at(rw, load, address) {
                Some(value) => value,
                None if rw.func.op(address) == op => {
                    self.merge_available_values(rw, dom, load, address, depth + 1)?
                }
                None => return None,
            };
            if !is_usable(rw.func, value) {
                return None;
            }
            values.push(value);
        }

        if op == Op::Select {
            rw.move_to(load);
            return Some(rw.select(rw.func.operand(merge, 0), values[0], values[1]));
        }
        let sources = rw.func.incoming(merge).map(|(_, source)| source);
        let incoming: SmallVec<[(Value, Block); MAX_MERGE_OPERANDS]> =
            values.into_iter().zip(sources).collect();
        let existing = candidate_phis(rw.func, block)
            .find(|&phi| rw.func.incoming(phi).eq(incoming.iter().copied()));
        if existing.is_some() {
            return existing;
        }
        let ty = rw.func.ty(load);
        Some(Builder::before(rw.func, rw.cx, merge).phi(ty, &incoming))
    }

    /// What `load` would read if its address were `pointer`, made ready for `load`'s users.
    fn take_value_at(
        &mut self,
        rw: &mut Rewriter<'_>,
        load: Value,
        pointer: Value,
    ) -> Option<Value> {
        let available = self.by_address.get(pointer)?;
        let value = rw.func.resolve(accessed_value(rw.func, available.access));
        let size = Location::of(rw.func, rw.cx, load)?.size;
        let location = Location { pointer, size, tags: Attachments::NONE };
        if rw.func.ty(value) != rw.func.ty(load)
            || !self.is_unchanged(rw, location, LifetimeMarkers::Ignore, available.version)
        {
            return None;
        }
        combine_metadata(rw.func, rw.cx, available.access, load, Attachments::NONE);
        Some(value)
    }
}

/// Whether the value of `load` can be extracted from that of `access`, at the same address.
#[inline]
fn can_supply(rw: &Rewriter<'_>, access: Value, load: Value) -> bool {
    let cx = rw.cx;
    let available = rw.func.ty(accessed_value(rw.func, access));
    let wanted = rw.func.ty(load);
    if available == wanted {
        return true;
    }
    if !bytes::has_plain_bytes(cx, available) || !bytes::has_plain_bytes(cx, wanted) {
        return false;
    }
    match rw.func.op(access) {
        Op::Store(_) => cx.store_size(available) >= cx.store_size(wanted),
        // One poison byte makes all of a loaded scalar poison, so no part or lane may come from it.
        _ => cx.layout().bits(available) == cx.layout().bits(wanted) && !wanted.is_vector(),
    }
}

/// Replaces `load` with the value of `access`, converted to its type.
fn forward(rw: &mut Rewriter<'_>, access: Value, load: Value) {
    combine_metadata(rw.func, rw.cx, access, load, rw.func.attachments(load));
    rw.move_to(load);
    let available = accessed_value(rw.func, access);
    let ty = rw.func.ty(load);
    let value =
        if rw.func.ty(available) == ty { available } else { bytes::extract(rw, available, 0, ty) };
    rw.replace(load, value);
}
