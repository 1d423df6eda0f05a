//! Load forwarding during the walk.
//!
//! Each address remembers the value last loaded or stored there, and the state of memory at that
//! time. States form a graph of writes and merges, as in memory SSA. A later load may reuse the
//! value if no write on any way back to that state can touch the address. A load from a new address
//! costs no search.

use cranelift_entity::{PrimaryMap, entity_impl};
use gepard_analysis::{Aliases, DomTree, Location, ScopedMap};
use gepard_edit::Rewriter;
use gepard_ir::{Attachments, Block, Builder, EntityRef, Function, Op, Type, Value, refill};
use smallvec::SmallVec;

use super::phis::siblings;
use crate::bytes;
use crate::forwarding::{share_type_tag, shown_by, type_tag, weaken_promises};
use crate::transfer::is_lifetime_marker;

/// The most writes and merged paths that one search passes.
const MAX_STEPS: usize = 48;
/// The most addresses among which a load is forwarded through a choice.
const MAX_CHOICES: usize = 4;
/// How many such choices may lie behind one another.
const MAX_NESTING: u32 = 2;

/// A version of memory. One that comes later in the walk has a greater number.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct State(u32);
entity_impl!(State);

#[derive(Clone, Copy)]
enum Origin {
    /// The function's entry, or a block with an edge that the walk has yet to see.
    Unknown,
    Write(Value, State),
    /// A range of `Memory::merged`.
    Merge(u32, u32),
}

/// The load or store that last showed what an address holds.
#[derive(Clone, Copy)]
struct Witness {
    inst: Value,
    state: State,
    /// The latest state in which a load took the value, and that load's type and attachments. Its
    /// search covered only its own bytes, trusted its type tag and ignored lifetime markers, so it
    /// vouches only for loads like itself.
    reused: (State, (Type, Attachments)),
}

impl Witness {
    fn new(inst: Value, state: State) -> Self {
        Self { inst, state, reused: (state, (Type::VOID, Attachments::NONE)) }
    }
}

#[derive(Default)]
pub struct Memory {
    aliases: Aliases,
    witnesses: ScopedMap<Value, Witness>,
    /// Each state, with the number of the last search that passed it.
    states: PrimaryMap<State, (Origin, u32)>,
    merged: Vec<State>,
    at_end: Vec<State>,
    current: State,
    searches: u32,
    pending: Vec<State>,
}

impl Memory {
    pub fn reset(&mut self, func: &Function) {
        self.aliases.begin_editing(func);
        self.witnesses.clear();
        self.states.clear();
        self.merged.clear();
        self.searches = 0;
        refill(&mut self.at_end, func.block_bound(), State(0));
    }

    pub fn aliases(&mut self) -> &mut Aliases {
        &mut self.aliases
    }

    /// Starts a block at this depth of the dominator tree; `sources` are its predecessors if all
    /// have been left.
    #[inline]
    pub fn enter(&mut self, depth: u32, sources: Option<impl Iterator<Item = Block>>) {
        self.witnesses.enter(depth);
        let start = self.merged.len();
        for state in sources.into_iter().flatten().map(|source| self.at_end[source.index()]) {
            if self.merged[start..].last() != Some(&state) {
                self.merged.push(state);
            }
        }
        match self.merged.len() - start {
            0 => self.advance(Origin::Unknown),
            1 => self.current = self.merged.remove(start),
            _ => self.advance(Origin::Merge(start as u32, self.merged.len() as u32)),
        }
    }

    #[inline]
    pub fn leave(&mut self, block: Block) {
        self.at_end[block.index()] = self.current;
    }

    #[inline]
    fn advance(&mut self, origin: Origin) {
        self.current = self.states.push((origin, 0));
    }

    /// Passes any instruction other than a plain load or store.
    #[inline]
    pub fn note_effects(&mut self, rw: &Rewriter<'_>, inst: Value) {
        if rw.func.may_write(rw.cx, inst) {
            self.note_write(inst);
        }
    }

    #[inline]
    pub fn note_write(&mut self, inst: Value) {
        self.advance(Origin::Write(inst, self.current));
    }

    /// Passes a plain load, and replaces it if its value is known.
    #[inline]
    pub fn load(&mut self, rw: &mut Rewriter<'_>, dom: &DomTree, load: Value) {
        let address = rw.func.operand(load, 0);
        let witness = self
            .witnesses
            .get(address)
            .filter(|&w| can_supply(rw, w.inst, load) && self.holds(rw, w, load));
        let Some(witness) = witness else {
            self.witnesses.insert(address, Witness::new(load, self.current));
            if matches!(rw.func.op(address), Op::Select | Op::Phi)
                && let Some(content) = self.chosen_content(rw, dom, load, address, 0)
            {
                rw.replace(load, content);
            }
            return;
        };
        self.witnesses
            .insert(address, Witness { reused: (self.current, kind_of(rw.func, load)), ..witness });
        forward(rw, witness.inst, load);
    }

    /// What `load` would read through a phi or `select` of addresses, as a choice among their known
    /// contents.
    ///
    /// That is what is left of `std::max` and its kin, which return references.
    fn chosen_content(
        &mut self,
        rw: &mut Rewriter<'_>,
        dom: &DomTree,
        load: Value,
        choice: Value,
        depth: u32,
    ) -> Option<Value> {
        let (op, count) = (rw.func.op(choice), rw.func.operand_count(choice));
        let home = rw
            .func
            .block_of(choice)
            .filter(|_| (2..=MAX_CHOICES).contains(&count) && depth < MAX_NESTING)?;
        // A phi may speak of an earlier iteration, and its operands must exist before it.
        let is_settled = |func: &Function, value| {
            let is_above =
                |block| dom.strictly_dominates(block, home) && !func.op(value).is_terminator();
            op == Op::Select || func.block_of(value).is_none_or(is_above)
        };
        let mut contents: SmallVec<[Value; MAX_CHOICES]> = SmallVec::new();
        for index in usize::from(op == Op::Select)..count {
            let pointer = Some(rw.func.operand(choice, index))
                .filter(|&pointer| is_settled(rw.func, pointer))?;
            let content = self.known_content(rw, load, pointer).or_else(|| {
                (rw.func.op(pointer) == op)
                    .then(|| self.chosen_content(rw, dom, load, pointer, depth + 1))?
            });
            contents.push(content.filter(|&content| is_settled(rw.func, content))?);
        }
        if op == Op::Select {
            rw.move_to(load);
            return Some(rw.select(rw.func.operand(choice, 0), contents[0], contents[1]));
        }
        let sources = rw.func.incoming(choice).map(|(_, source)| source);
        let (incoming, ty): (SmallVec<[_; MAX_CHOICES]>, _) =
            (contents.into_iter().zip(sources).collect(), rw.func.ty(load));
        let twin =
            siblings(rw.func, home).find(|&phi| rw.func.incoming(phi).eq(incoming.iter().copied()));
        Some(twin.unwrap_or_else(|| Builder::before(rw.func, rw.cx, choice).phi(ty, &incoming)))
    }

    /// What `load` would read if its address were `pointer`.
    fn known_content(
        &mut self,
        rw: &mut Rewriter<'_>,
        load: Value,
        pointer: Value,
    ) -> Option<Value> {
        let witness = self.witnesses.get(pointer)?;
        let content = rw.func.resolve(shown_by(rw.func, witness.inst));
        let location =
            Location { pointer, tags: Attachments::NONE, ..Location::of(rw.func, rw.cx, load)? };
        (rw.func.ty(content) == rw.func.ty(load)
            && self.is_unchanged(rw, &location, witness.state, true))
        .then_some(())?;
        if matches!(rw.func.op(witness.inst), Op::Load(_)) {
            weaken_promises(rw.func, rw.cx, witness.inst, Attachments::NONE);
            share_type_tag(rw.func, rw.cx, witness.inst, load);
        }
        Some(content)
    }

    /// Passes a plain store, and removes it if it changes nothing.
    #[inline]
    pub fn store(&mut self, rw: &mut Rewriter<'_>, store: Value) {
        let [value, address] = rw.func.unpack(store);
        let witness = self.witnesses.get(address);
        // A store with another tag changes the type of the bytes, if nothing else.
        let is_repeat = |witness: Witness| {
            shown_by(rw.func, witness.inst) == value
                && type_tag(rw.func, rw.cx, witness.inst) == type_tag(rw.func, rw.cx, store)
                && self.holds(rw, witness, store)
        };
        if matches!(rw.func.as_constant(value), Some(gepard_ir::Constant::Poison(_)))
            || witness.is_some_and(is_repeat)
        {
            return rw.remove(store);
        }
        self.note_write(store);
        self.witnesses.insert(address, Witness::new(store, self.current));
    }

    /// Whether the bytes that `access` touches are as they were for the witness.
    fn holds(&mut self, rw: &Rewriter<'_>, witness: Witness, access: Value) -> bool {
        let (func, cx) = (&*rw.func, rw.cx);
        let (is_load, (reused, kind)) = (matches!(func.op(access), Op::Load(_)), witness.reused);
        let known = if is_load && kind_of(func, access) == kind { reused } else { witness.state };
        if known == self.current {
            return true;
        }
        let Some(mut location) = Location::of(func, cx, access) else { return false };
        // A store may follow one of any type to the same bytes.
        if !is_load {
            location.tags = Attachments::NONE;
        }
        self.is_unchanged(rw, &location, known, is_load)
    }

    /// Whether nothing has written `location` since the state `known`.
    fn is_unchanged(
        &mut self,
        rw: &Rewriter<'_>,
        location: &Location,
        known: State,
        is_load: bool,
    ) -> bool {
        let (func, cx) = (&*rw.func, rw.cx);
        self.searches += 1;
        self.pending.clear();
        self.pending.push(self.current);
        for _ in 0..MAX_STEPS {
            let Some(state) = self.pending.pop() else { return true };
            let (origin, search) = &mut self.states[state];
            if state == known || std::mem::replace(search, self.searches) == self.searches {
                continue;
            }
            match *origin {
                // After either marker the bytes are undefined, so a load may as well see the old
                // ones.
                Origin::Write(marker, before) if is_load && is_lifetime_marker(func, marker) => {
                    self.pending.push(before)
                }
                Origin::Write(write, _) if self.aliases.may_clobber(func, cx, write, location) => {
                    return false;
                }
                Origin::Write(_, before) => self.pending.push(before),
                Origin::Merge(start, end) if ((end - start) as usize) < MAX_STEPS => {
                    self.pending.extend(&self.merged[start as usize..end as usize]);
                }
                _ => break,
            }
        }
        self.aliases.is_constant(func, cx, location)
    }
}

#[inline]
fn kind_of(func: &Function, load: Value) -> (Type, Attachments) {
    (func.ty(load), func.attachments(load))
}

/// Whether the value of `load` is part of what `witness` shows at the same address.
#[inline]
fn can_supply(rw: &Rewriter<'_>, witness: Value, load: Value) -> bool {
    let (known, wanted) = (rw.func.ty(shown_by(rw.func, witness)), rw.func.ty(load));
    // One poison byte spoils all of a wider load.
    let covers = || match rw.func.op(witness) {
        Op::Store(_) => rw.cx.store_size(known) >= rw.cx.store_size(wanted),
        _ => rw.cx.layout().bits(known) == rw.cx.layout().bits(wanted) && !wanted.is_vector(),
    };
    known == wanted
        || [known, wanted].iter().all(|&ty| bytes::has_plain_bytes(rw.cx, ty)) && covers()
}

/// Replaces `load` by what `witness` shows.
fn forward(rw: &mut Rewriter<'_>, witness: Value, load: Value) {
    if matches!(rw.func.op(witness), Op::Load(_)) {
        weaken_promises(rw.func, rw.cx, witness, rw.func.attachments(load));
        share_type_tag(rw.func, rw.cx, witness, load);
    }
    rw.move_to(load);
    let (known, ty) = (shown_by(rw.func, witness), rw.func.ty(load));
    let value = if rw.func.ty(known) == ty { known } else { bytes::extract(rw, known, 0, ty) };
    rw.replace(load, value);
}
