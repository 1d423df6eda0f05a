//! The table in `.gcc_except_table` that tells a personality routine what to do at each call of a
//! function.
//!
//! The format is that of the Itanium C++ ABI as GCC writes it, which Rust's routine reads too:
//!
//! 1. a header, with the distance to the end of the types and the length of the call sites;
//! 2. the call sites: start, length, landing pad and first action;
//! 3. the actions: chains of selector values, positive for a type, negative for a filter and zero
//!    for a cleanup;
//! 4. the types, last first;
//! 5. the filters: lists of type numbers, each ending in zero.

use gepard_ir::{Constant, Context, GlobalId};
use gimli::constants::{
    DW_EH_PE_indirect, DW_EH_PE_omit, DW_EH_PE_pcrel, DW_EH_PE_sdata4, DW_EH_PE_uleb128,
};
use gimli::leb128::write::{signed, unsigned};
use rustc_hash::FxHashMap;

use super::unwind::LOCAL_POINTER;
use super::writer::{Place, Reference, Relation, Writer};
use crate::mir::{CaughtTypes, Clause, MachineFunction, Unwind};
use crate::x86::code_model::is_static_kernel;
use crate::x86::{Label, Symbol};
use crate::{Cause, CompiledFunction};

/// The encoding of a pointer that lies in a word elsewhere, so that read-only tables need no
/// relocation at load time.
pub(super) const INDIRECT_POINTER: u8 = DW_EH_PE_indirect.0 | DW_EH_PE_pcrel.0 | DW_EH_PE_sdata4.0;
pub(super) const CALL_SITE_ENCODING: u8 = DW_EH_PE_uleb128.0;

/// Code, up to the next region, in which all calls unwind to the same place.
#[derive(Clone, Copy)]
pub(super) struct Region {
    pub start: Label,
    pub unwind: Option<Unwind>,
}

pub(super) struct CallSite {
    pub start: Label,
    pub end: Label,
    pub pad: Option<Label>,
    /// One more than the offset of the first action; zero if the pad only cleans up.
    pub action: u32,
}

pub(super) struct ExceptionTable {
    pub personality: GlobalId,
    pub call_sites: Vec<CallSite>,
    actions: Actions,
}

#[derive(Default)]
struct Actions {
    records: Vec<u8>,
    /// Each record, by its selector and its successor.
    known: FxHashMap<(i64, u32), u32>,
    types: CaughtTypes,
    filters: Vec<u8>,
}

impl ExceptionTable {
    /// `None` if no call has a landing pad.
    pub fn new(
        cx: &Context,
        function: GlobalId,
        machine: &MachineFunction,
        regions: &[Region],
        end: Label,
    ) -> Result<Option<ExceptionTable>, Cause> {
        if regions.iter().all(|region| region.unwind.is_none()) {
            return Ok(None);
        }
        let Some(Constant::Global(_, personality)) = cx.function(function).personality else {
            return Err(Cause::unsupported("a personality that is not a symbol"));
        };
        let mut actions = Actions { types: machine.caught_types.clone(), ..Actions::default() };
        let ends = regions[1..].iter().map(|region| region.start).chain([end]);
        let call_sites = regions.iter().zip(ends).map(|(region, end)| CallSite {
            start: region.start,
            end,
            pad: region.unwind.map(|unwind| unwind.pad),
            action: region
                .unwind
                .map_or(0, |unwind| actions.chain(&machine.handlers[unwind.handler])),
        });
        Ok(Some(ExceptionTable { personality, call_sites: call_sites.collect(), actions }))
    }

    /// The bytes from the end of the call sites to the end of the types, if the header must say
    /// where that is.
    pub fn bytes_to_types_end(&self) -> Option<usize> {
        let (Actions { records, filters, .. }, types) = (&self.actions, self.actions.types.list());
        (!types.is_empty() || !filters.is_empty()).then(|| records.len() + 4 * types.len())
    }

    pub fn write<'a>(
        &self,
        function: &'a CompiledFunction,
        cx: &Context,
        out: &mut dyn Writer<'a>,
    ) {
        let (encoding, relation) = if is_static_kernel(cx) {
            (LOCAL_POINTER, Relation::Relative)
        } else {
            (INDIRECT_POINTER, Relation::Got)
        };
        let type_encoding =
            if self.bytes_to_types_end().is_some() { encoding } else { DW_EH_PE_omit.0 };
        out.label(Place::ExceptionTable(function.symbol));
        out.bytes(&[DW_EH_PE_omit.0, type_encoding]);
        out.call_sites(function, self);
        out.bytes(&self.actions.records);
        for caught in self.actions.types.list().iter().rev() {
            match *caught {
                Some(symbol) => {
                    out.reference(Reference::new(Place::Global(symbol.into()), relation, 4))
                }
                None => out.zeros(4),
            }
        }
        out.bytes(&self.actions.filters);
    }
}

impl Actions {
    /// Returns the [`CallSite::action`] for a landing pad's clauses.
    fn chain(&mut self, clauses: &[Clause]) -> u32 {
        if clauses.iter().all(|clause| *clause == Clause::Cleanup) {
            return 0;
        }
        let mut next = if clauses.contains(&Clause::Cleanup) { self.record(0, 0) } else { 0 };
        for clause in clauses.iter().rev() {
            let selector = match clause {
                Clause::Catch(caught) => self.types.id(*caught).into(),
                Clause::Filter(allowed) => self.filter(allowed),
                Clause::Cleanup => continue,
            };
            next = self.record(selector, next);
        }
        next
    }

    fn record(&mut self, selector: i64, next: u32) -> u32 {
        *self.known.entry((selector, next)).or_insert_with(|| {
            let action = self.records.len() as u32 + 1;
            push_signed(&mut self.records, selector);
            let to_next =
                if next == 0 { 0 } else { i64::from(next - 1) - self.records.len() as i64 };
            push_signed(&mut self.records, to_next);
            action
        })
    }

    fn filter(&mut self, allowed: &[Option<Symbol>]) -> i64 {
        let selector = -1 - self.filters.len() as i64;
        for &allowed in allowed {
            push_unsigned(&mut self.filters, self.types.id(allowed).into());
        }
        self.filters.push(0);
        selector
    }
}

pub(super) fn push_unsigned(out: &mut Vec<u8>, value: u64) {
    unsigned(out, value).expect("a vector takes any bytes");
}

fn push_signed(out: &mut Vec<u8>, value: i64) {
    signed(out, value).expect("a vector takes any bytes");
}
