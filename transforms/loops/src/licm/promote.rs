//! Scalar promotion: memory that a loop touches only at one fixed address lives in a register while
//! the loop runs.
//!
//! The stores move to the exits only if no way out avoids them, so that no thread sees a write that
//! was not there. Otherwise they stay, and only the loads go. They also stay if a write of another
//! type may follow them and reuse the bytes, since that write must remain the last.

use gepard_analysis::{Aliases, Flow, Location, Loop};
use gepard_edit::Changed;
use gepard_edit::cfg::{can_split_edge, split_edge};
use gepard_edit::ssa::SsaRepair;
use gepard_ir::{
    Align, Attachments, Block, Builder, Context, EntityRef, Function, KnownMd, MdKind, ModRef, Op,
    Type, Value,
};
use smallvec::SmallVec;

use super::Motion;
use crate::region::is_inside;

/// The most accesses in a loop that is looked at.
const MAX_ACCESSES: usize = 64;
/// The most registers that one loop is given.
const MAX_PROMOTIONS: u32 = 8;
/// The most exits that each get a store.
const MAX_EXITS: usize = 6;

/// The plain loads and stores of one address in one loop, which nothing else there touches.
struct Cell {
    pointer: Value,
    ty: Type,
    align: Align,
    /// The `!tbaa` that all have in common.
    tags: Attachments,
    members: SmallVec<[Value; 4]>,
    /// The stores among the members that, in loop order, follow every write which may reuse the
    /// bytes for another type.
    last_stores: SmallVec<[Value; 4]>,
}

/// A store that is owed on an exit edge.
pub struct ExitStore {
    edge: (Block, Block),
    value: Value,
    pointer: Value,
    align: Align,
    tags: Attachments,
}

impl Motion<'_> {
    /// Outer loops go first, so they never meet the stores that inner ones still owe.
    pub(super) fn promote_all(&mut self) -> (Changed, Vec<ExitStore>) {
        let (mut changed, mut owed) = (Changed::NO, Vec::new());
        for id in self.flow.loops.iter() {
            let Some(preheader) = self.summary.facts[id.index()].preheader else { continue };
            let (accesses, mut tried) =
                (self.summary.accesses(self.flow, id), SmallVec::<[Value; 8]>::new());
            let budget = changed.0 + MAX_PROMOTIONS;
            for &store in self
                .summary
                .writers(self.flow, id)
                .iter()
                .filter(|_| accesses.len() <= MAX_ACCESSES)
            {
                let Op::Store(_) = self.func.op(store) else { continue };
                let pointer = self.func.operand(store, 1);
                if changed.0 < budget
                    && self.is_invariant(pointer, id)
                    && !tried.contains(&pointer)
                    && self.func.block_of(store).is_some()
                {
                    tried.push(pointer);
                    let cell = self.cell_of(store, id, accesses);
                    changed += cell
                        .and_then(|cell| self.promote(&cell, id, preheader, &mut owed))
                        .is_some()
                        .into();
                }
            }
        }
        (changed, owed)
    }

    fn cell_of(&mut self, store: Value, id: Loop, accesses: &[Value]) -> Option<Cell> {
        let (func, cx, [value, pointer]) = (&*self.func, self.cx, self.func.unpack(store));
        let (ty, align) = (
            Some(func.ty(value)).filter(|ty| !ty.is_aggregate())?,
            func.op(store).access()?.0.align,
        );
        let type_tag = |inst| cx.attached(func.attachments(inst), KnownMd::Tbaa);
        let tags = cx.filter_attachments(func.attachments(store), |kind, _| {
            kind == MdKind::Known(KnownMd::Tbaa)
        });
        let mut cell = Cell {
            pointer,
            ty,
            align,
            tags,
            members: SmallVec::new(),
            last_stores: SmallVec::new(),
        };
        let accesses =
            accesses.iter().copied().filter(|&inst| is_inside(func, self.flow, id, inst));
        for inst in accesses.clone() {
            let (access, accessed) = match func.op(inst) {
                Op::Load(access) if func.operand(inst, 0) == pointer => (access, func.ty(inst)),
                Op::Store(access) if func.operand(inst, 1) == pointer => {
                    (access, func.ty(func.operand(inst, 0)))
                }
                _ => continue,
            };
            if !access.is_plain() || accessed != ty {
                return None;
            }
            cell.align = cell.align.min(access.align);
            cell.tags =
                if type_tag(inst) == type_tag(store) { cell.tags } else { Attachments::NONE };
            cell.members.push(inst);
        }
        let location = Location { tags: cell.tags, ..Location::of(func, cx, store)? };
        for inst in accesses {
            if cell.members.contains(&inst) {
                if matches!(func.op(inst), Op::Store(_)) {
                    cell.last_stores.push(inst);
                }
                continue;
            }
            let access = self.aliases.access(func, cx, inst, &location);
            if access.contains(ModRef::READ)
                && !is_of_other_type(func, cx, self.aliases, inst, store, cell.tags)
            {
                return None;
            }
            if access.contains(ModRef::WRITE) {
                if self.aliases.may_clobber(func, cx, inst, &location) {
                    return None;
                }
                cell.last_stores.clear();
            }
        }
        Some(cell)
    }

    fn promote(
        &mut self,
        cell: &Cell,
        id: Loop,
        preheader: Block,
        owed: &mut Vec<ExitStore>,
    ) -> Option<()> {
        let (func, Flow { cfg, dom, loops }) = (&*self.func, self.flow);
        let block_of = |inst| func.block_of(inst).expect("a member is in the loop");
        let is_store = |inst: &&Value| matches!(func.op(**inst), Op::Store(_));
        let mut exits: SmallVec<[(Block, Block); MAX_EXITS]> =
            loops.exit_edges(cfg, id).take(MAX_EXITS + 1).collect();
        let is_stored_before = |&(from, to): &(Block, Block)| {
            can_split_edge(func, from, to)
                && cell.last_stores.iter().any(|&store| dom.dominates(block_of(store), from))
        };
        let sinks = (1..=MAX_EXITS).contains(&exits.len())
            && self.summary.always_continues(self.flow, id)
            && exits.iter().all(is_stored_before);
        let has_loads = cell.members.iter().any(|member| !is_store(&member));
        let is_certain = |block| {
            loops.loop_of(block) == Some(id)
                && self.summary.is_certain(block)
                && self.summary.stop(block).is_none()
        };
        let can_load = || {
            cell.members
                .iter()
                .any(|&inst| is_certain(block_of(inst)) || self.is_safe_to_read(inst))
        };
        (if has_loads { can_load() } else { sinks }).then_some(())?;

        if is_inside(self.func, self.flow, id, cell.pointer) {
            self.hoist(cell.pointer, preheader, false);
        }
        let mut variable = self.replace_loads(cell, preheader, has_loads);
        if sinks {
            exits.sort_unstable();
            exits.dedup();
            owed.extend(exits.into_iter().map(|edge| {
                let value = variable.value_at_end(self.func, cfg, edge.0);
                ExitStore { edge, value, pointer: cell.pointer, align: cell.align, tags: cell.tags }
            }));
            cell.members.iter().for_each(|&member| self.func.remove(member));
        }
        Some(())
    }

    fn replace_loads(&mut self, cell: &Cell, preheader: Block, has_loads: bool) -> SsaRepair {
        let (func, mut variable) = (&mut *self.func, SsaRepair::new(cell.ty));
        let mut first = func.poison(cell.ty);
        if has_loads {
            let entry = func.terminator(preheader);
            first = Builder::before(func, self.cx, entry).load(cell.ty, cell.pointer, cell.align);
            func.set_attachments(first, cell.tags);
        }
        variable.define(preheader, first);
        let members: SmallVec<[(Value, Block); 4]> =
            cell.members.iter().filter_map(|&m| Some((m, func.block_of(m)?))).collect();
        for &(store, block) in
            members.iter().filter(|member| matches!(func.op(member.0), Op::Store(_)))
        {
            variable.define(block, func.operand(store, 0));
        }
        let mut stored: Option<(Value, Block)> = None;
        for (member, block) in members {
            match (func.op(member), stored.filter(|stored| stored.1 == block)) {
                (Op::Store(_), _) => stored = Some((func.operand(member, 0), block)),
                (_, Some((value, _))) => func.replace(member, value),
                (_, None) => {
                    let value = variable.value_at_start(func, self.flow.cfg, block);
                    func.replace(member, value);
                }
            }
        }
        variable
    }
}

/// Whether type tags show that `reader` cannot see `store`, nor the other stores that share `tags`
/// with it.
fn is_of_other_type(
    func: &Function,
    cx: &Context,
    aliases: &mut Aliases,
    reader: Value,
    store: Value,
    tags: Attachments,
) -> bool {
    let is_plain_load = matches!(func.op(reader), Op::Load(access) if access.is_plain());
    is_plain_load
        && tags != Attachments::NONE
        && Location::of(func, cx, reader)
            .is_some_and(|read| !aliases.may_clobber(func, cx, store, &read))
}

/// Puts each store on its edge, and returns how many edges had to be split.
pub fn place_stores(
    func: &mut Function,
    cx: &Context,
    flow: Flow<'_>,
    mut stores: Vec<ExitStore>,
) -> Changed {
    let mut split = Changed::NO;
    // A store was sunk past those that were still in the loop, so it must stay behind them once
    // they follow it out.
    stores.reverse();
    stores.sort_by_key(|store| store.edge);
    for stores in stores.chunk_by(|a, b| a.edge == b.edge) {
        let (from, mut block) = stores[0].edge;
        if flow.cfg.predecessors(block).len() > 1 {
            block = split_edge(func, from, block);
            split.bump();
        }
        let at = func.first_non_phi(block);
        for &ExitStore { value, pointer, align, tags, .. } in stores {
            let store = Builder::before(func, cx, at).store(value, pointer, align);
            func.set_attachments(store, tags);
        }
    }
    split
}
