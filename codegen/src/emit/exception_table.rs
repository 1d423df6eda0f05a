//! The language-specific data area (LSDA) in `.gcc_except_table`, which tells a personality routine
//! what to do at each call of a function.
//!
//! The format is that of the Itanium C++ ABI as GCC writes it, which Rust's routine reads too:
//!
//! 1. a header, with the distance to the end of the types and the length of the call sites;
//! 2. the call sites: start, length, landing pad and first action;
//! 3. the actions: chains of selector values, positive for a type, negative for a filter and zero
//!    for a cleanup;
//! 4. the types, last first;
//! 5. the filters: lists of type numbers, each ending in zero.
//!
//! This file builds the table, and `unwind.rs` writes it.

use gepard_ir::{Constant, Context, GlobalId};
use rustc_hash::FxHashMap;

use crate::Cause;
use crate::debug::encode::{push_sleb128, push_uleb128};
use crate::mir::{CaughtTypes, Clause, Label, MachineFunction, Symbol, Unwind};

/// The size of an entry in the table of types, in bytes.
pub(super) const TYPE_BYTES: u8 = 4;
/// The selector value of a cleanup.
const CLEANUP: i64 = 0;

/// Code in which all calls unwind to the same place. It ends where the next range starts.
#[derive(Clone, Copy)]
pub(crate) struct UnwindRange {
    pub start: Label,
    pub unwind: Option<Unwind>,
}

/// An action record, as one more than its offset among the records.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ActionId(pub u32);

impl ActionId {
    /// The end of a chain. For a call site: its landing pad, if it has one, only cleans up.
    const NONE: ActionId = ActionId(0);
}

/// An entry of the call-site table.
pub(super) struct CallSiteRecord {
    pub start: Label,
    pub end: Label,
    pub landing_pad: Option<Label>,
    pub first_action: ActionId,
}

pub(crate) struct ExceptionTable {
    pub(super) personality: GlobalId,
    pub(super) call_sites: Vec<CallSiteRecord>,
    /// The encoded action records.
    pub(super) actions: Vec<u8>,
    pub(super) types: CaughtTypes,
    /// The encoded filters.
    pub(super) filters: Vec<u8>,
}

/// The action records so far, by their selector and their successor. Chains share their tails.
type KnownActions = FxHashMap<(i64, ActionId), ActionId>;

impl ExceptionTable {
    /// The table for `ranges`, of which the last ends at `end`. `None` if no call has a landing
    /// pad.
    pub fn new(
        cx: &Context,
        function: GlobalId,
        machine: &MachineFunction,
        ranges: &[UnwindRange],
        end: Label,
    ) -> Result<Option<ExceptionTable>, Cause> {
        if ranges.iter().all(|range| range.unwind.is_none()) {
            return Ok(None);
        }
        let Some(Constant::Global(_, personality)) = cx.function(function).personality else {
            return Err(Cause::unsupported("a personality that is not a symbol"));
        };
        let mut table = ExceptionTable {
            personality,
            call_sites: Vec::with_capacity(ranges.len()),
            actions: Vec::new(),
            types: machine.caught_types.clone(),
            filters: Vec::new(),
        };
        let mut known = KnownActions::default();
        for (index, range) in ranges.iter().enumerate() {
            let first_action = match range.unwind {
                Some(unwind) => table.add_chain(&machine.handlers[unwind.handler], &mut known),
                None => ActionId::NONE,
            };
            table.call_sites.push(CallSiteRecord {
                start: range.start,
                end: ranges.get(index + 1).map_or(end, |next| next.start),
                landing_pad: range.unwind.map(|unwind| unwind.pad),
                first_action,
            });
        }
        Ok(Some(table))
    }

    /// The bytes from the end of the call sites to the end of the types. `None` if there are no
    /// types or filters, so that the header need not say where they are.
    pub(super) fn bytes_to_types_end(&self) -> Option<usize> {
        let type_count = self.types.list().len();
        if type_count == 0 && self.filters.is_empty() {
            return None;
        }
        Some(self.actions.len() + type_count * usize::from(TYPE_BYTES))
    }

    /// Adds the actions for a landing pad's clauses, and returns the first.
    fn add_chain(&mut self, clauses: &[Clause], known: &mut KnownActions) -> ActionId {
        if clauses.iter().all(|clause| *clause == Clause::Cleanup) {
            return ActionId::NONE;
        }
        // A record refers to its successor, so the chain is built backwards. A cleanup goes last.
        let mut next = ActionId::NONE;
        if clauses.contains(&Clause::Cleanup) {
            next = self.add_action(CLEANUP, next, known);
        }
        for clause in clauses.iter().rev() {
            let selector = match clause {
                Clause::Catch(caught) => self.types.id(*caught).into(),
                Clause::Filter(allowed) => self.add_filter(allowed),
                Clause::Cleanup => continue,
            };
            next = self.add_action(selector, next, known);
        }
        next
    }

    fn add_action(&mut self, selector: i64, next: ActionId, known: &mut KnownActions) -> ActionId {
        if let Some(&action) = known.get(&(selector, next)) {
            return action;
        }
        let action = ActionId(self.actions.len() as u32 + 1);
        push_sleb128(&mut self.actions, selector);
        // The link to the successor counts from its own position.
        let link = match next {
            ActionId::NONE => 0,
            ActionId(id) => i64::from(id - 1) - self.actions.len() as i64,
        };
        push_sleb128(&mut self.actions, link);
        known.insert((selector, next), action);
        action
    }

    /// Returns the filter's selector value, which is -1 less its offset.
    fn add_filter(&mut self, allowed: &[Option<Symbol>]) -> i64 {
        let selector = -1 - self.filters.len() as i64;
        for &allowed in allowed {
            push_uleb128(&mut self.filters, self.types.id(allowed).into());
        }
        self.filters.push(0);
        selector
    }
}
