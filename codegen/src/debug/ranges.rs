//! The location of each variable during the [walk](super::locate), and its ranges so far.
//!
//! A variable that reads a value *watches* it. When the value leaves the place that was chosen for
//! it, or gets one after having had none, its watchers become stale.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap, entity_impl};
use gepard_ir::Context;

use super::encode::ExpressionWriter;
use super::node::DebugNode;
use super::output::{
    CodePoint, Expression, FunctionDebugInfo, LocatedVariable, LocationRange, Scope,
    VariableLocation,
};
use super::scopes::ScopeTree;
use super::state::{Observer, Place, Places, State};
use crate::mir::{Binding, DebugTables, Label, MachineFunction, Span, TrackedValue, Variable};

/// How often locations may be worked out, for each instruction and variable of the function. After
/// that, a variable that becomes stale is unknown for the rest of the function.
const UPDATES_PER_ITEM: usize = 16;

/// The most fragments that one location is put together from. It keeps an expression within the
/// 64 KiB that DWARF 4 allows.
const MAX_PIECES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Watch(u32);
entity_impl!(Watch);

/// A member of the list of a value's watchers.
struct WatchData {
    variable: Variable,
    next: PackedOption<Watch>,
}

#[derive(Clone, Copy, Default)]
struct ValueState {
    /// Where its watchers were told that it is.
    place: PackedOption<Place>,
    watchers: PackedOption<Watch>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Freshness {
    Fresh,
    /// It is in [`Ranges::stale`], or waits for its scope to open.
    Stale,
    /// It is never looked at again.
    Abandoned,
}

struct VariableState {
    located: LocatedVariable,
    freshness: Freshness,
    /// The next variable that waits for the same scope.
    next_waiting: PackedOption<Variable>,
    /// The start and the expression of its current range.
    current: Option<(CodePoint, Expression)>,
    /// How many locations it has had, where being unknown counts as one.
    location_count: u32,
}

#[derive(Default)]
pub(super) struct Ranges {
    variables: PrimaryMap<Variable, VariableState>,
    values: SecondaryMap<TrackedValue, ValueState>,
    watches: PrimaryMap<Watch, WatchData>,
    /// The changes to the state that have not been looked at.
    moved_values: Vec<TrackedValue>,
    changed_bindings: Vec<Binding>,
    stale: Vec<Variable>,
    /// For each closed scope, the first of its stale variables.
    waiting: SecondaryMap<Scope, PackedOption<Variable>>,
    finished: Vec<(Variable, LocationRange)>,
    updates_left: usize,
}

impl Observer for Ranges {
    #[inline]
    fn value_moved(&mut self, value: TrackedValue) {
        if self.values[value].watchers.is_some() {
            self.moved_values.push(value);
        }
    }

    #[inline]
    fn binding_changed(&mut self, binding: Binding) {
        self.changed_bindings.push(binding);
    }
}

impl Ranges {
    /// Starts on a function, with all its variables stale.
    pub fn reset(&mut self, func: &MachineFunction, cx: &Context, scopes: &mut ScopeTree) {
        self.variables.clear();
        self.values.clear();
        self.watches.clear();
        self.moved_values.clear();
        self.changed_bindings.clear();
        self.stale.clear();
        self.waiting.clear();
        self.finished.clear();
        self.updates_left = UPDATES_PER_ITEM * (func.insts.len() + func.debug.variables.len());
        for (variable, data) in &func.debug.variables {
            let node = DebugNode::new(cx, data.description);
            let scope = node.and_then(|it| scopes.scope_of_variable(cx, it, data.inlined_at));
            self.variables.push(VariableState {
                located: LocatedVariable {
                    description: data.description,
                    scope: scope.unwrap_or(Scope::FUNCTION),
                    position: node.and_then(DebugNode::parameter_position),
                    location: VariableLocation::Nowhere,
                },
                freshness: if scope.is_some() { Freshness::Fresh } else { Freshness::Abandoned },
                next_waiting: None.into(),
                current: None,
                location_count: 0,
            });
            self.make_stale(variable);
        }
    }

    /// Whether any variable may be stale.
    #[inline]
    pub fn has_news(&self) -> bool {
        self.moved_values.len() + self.changed_bindings.len() + self.stale.len() != 0
    }

    #[inline]
    fn make_stale(&mut self, variable: Variable) {
        let state = &mut self.variables[variable];
        if state.freshness == Freshness::Fresh {
            state.freshness = Freshness::Stale;
            self.stale.push(variable);
        }
    }

    /// Finds the variables that the changes to the state concern.
    pub fn find_stale(&mut self, tables: &DebugTables, state: &State) {
        while let Some(binding) = self.changed_bindings.pop() {
            self.make_stale(tables.bindings[binding].variable);
        }
        while let Some(value) = self.moved_values.pop() {
            let place = self.values[value].place.expand();
            if place.is_some_and(|place| state.value_in(place) == Some(value)) {
                continue;
            }
            let mut next = std::mem::take(&mut self.values[value]).watchers;
            while let Some(watch) = next.expand() {
                next = self.watches[watch].next;
                self.make_stale(self.watches[watch].variable);
            }
        }
    }

    pub fn open_scope(&mut self, scope: Scope) {
        let mut next = self.waiting[scope].take();
        while let Some(variable) = next {
            self.stale.push(variable);
            next = self.variables[variable].next_waiting.expand();
        }
    }

    /// Takes a stale variable whose scope is open.
    #[inline]
    pub fn next_stale(&mut self, scopes: &ScopeTree) -> Option<Variable> {
        loop {
            let variable = self.stale.pop()?;
            let state = &mut self.variables[variable];
            if scopes.is_open(state.located.scope) {
                state.freshness = Freshness::Fresh;
                return Some(variable);
            }
            state.next_waiting = self.waiting[state.located.scope];
            self.waiting[state.located.scope] = variable.into();
        }
    }

    /// Writes where a variable is now, and makes it watch the values that this depends on.
    pub fn describe(
        &mut self,
        variable: Variable,
        tables: &DebugTables,
        state: &State,
        places: &Places,
        mut writer: ExpressionWriter<'_>,
    ) -> Option<Expression> {
        if self.updates_left == 0 {
            self.variables[variable].freshness = Freshness::Abandoned;
            return None;
        }
        self.updates_left -= 1;
        let data = &tables.variables[variable];
        let mut bindings = data.bindings.range();
        let mut described_bits = 0;
        let mut is_known = false;
        for _ in 0..MAX_PIECES {
            let Some(binding) = state.next_in_force(bindings.start, bindings.end) else { break };
            bindings.start = binding.index() + 1;
            let binding = &tables.bindings[binding];
            if let Some(fragment) = binding.fragment
                && fragment.offset > described_bits
            {
                writer.piece(fragment.offset - described_bits);
            }
            let find = |value| Some(places.storage(self.watch(variable, value, state)?));
            is_known |=
                writer.location(&tables.terms[binding.terms.range()], binding.meaning, find);
            let Some(fragment) = binding.fragment else { return writer.finish() };
            writer.piece(fragment.size);
            described_bits = fragment.offset + fragment.size;
        }
        if !is_known {
            writer.discard();
            return None;
        }
        // gdb would show zeros for bits that no piece mentions.
        if let Some(bits) = data.bits
            && bits > described_bits
        {
            writer.piece(bits - described_bits);
        }
        writer.finish()
    }

    /// Adds a watcher to a value, and returns the value's place.
    #[inline]
    fn watch(&mut self, variable: Variable, value: TrackedValue, state: &State) -> Option<Place> {
        let watched = &mut self.values[value];
        if watched.watchers.is_none() {
            watched.place = state.find(value).into();
        }
        watched.watchers = self.watches.push(WatchData { variable, next: watched.watchers }).into();
        watched.place.expand()
    }

    /// Whether `new`, which is at the end of `bytes`, differs from the variable's location so far.
    /// If not, it is taken back.
    pub fn is_new_location(
        &mut self,
        variable: Variable,
        new: Option<Expression>,
        bytes: &mut Vec<u8>,
    ) -> bool {
        let state = &mut self.variables[variable];
        let is_new = match (state.current, new) {
            (Some((_, old)), Some(new)) => {
                old.symbol != new.symbol || bytes[old.bytes.range()] != bytes[new.bytes.range()]
            }
            (old, new) => old.is_some() != new.is_some(),
        };
        if is_new || state.location_count == 0 {
            state.location_count += 1;
        } else if let Some(new) = new {
            bytes.truncate(new.bytes.start as usize);
        }
        is_new
    }

    /// Ends the variable's current range at `point`, and starts one for `new`.
    pub fn start_range(&mut self, variable: Variable, point: CodePoint, new: Option<Expression>) {
        let state = &mut self.variables[variable];
        if let Some((start, expression)) = state.current {
            self.finished.push((variable, LocationRange { start, end: point, expression }));
        }
        state.current = new.map(|expression| (point, expression));
    }

    /// Ends all ranges at `end`, and writes the variables to `info`.
    pub fn finish(&mut self, end: Label, scopes: &ScopeTree, info: &mut FunctionDebugInfo) {
        for variable in self.variables.keys() {
            let state = &mut self.variables[variable];
            match state.current {
                Some((_, expression)) if state.location_count == 1 => {
                    state.located.location = VariableLocation::Fixed(expression);
                }
                _ => self.start_range(variable, end.into(), None),
            }
        }
        self.finished.sort_by_key(|&(variable, _)| variable);
        info.location_ranges.reserve_exact(self.finished.len());
        for group in self.finished.chunk_by(|a, b| a.0 == b.0) {
            let (variable, _) = group[0];
            let ranges = group.iter().map(|&(_, range)| range);
            self.variables[variable].located.location =
                VariableLocation::Ranges(Span::append(&mut info.location_ranges, ranges));
        }
        for state in self.variables.values() {
            if state.location_count != 0 && scopes.has_code(state.located.scope) {
                info.variables.push(state.located);
            }
        }
        info.variables.sort_by_key(|it| (it.scope, it.position.unwrap_or(u32::MAX)));
    }
}
