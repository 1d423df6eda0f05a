//! The entries for one function's code: its scopes, their variables, and its calls.
//!
//! ```text
//! DW_TAG_subprogram  f                    the whole function
//!   DW_TAG_lexical_block                  the code whose locations are in that block
//!     DW_TAG_variable  i
//!     DW_TAG_inlined_subroutine  g        the code whose locations are `inlinedAt` this call
//!   DW_TAG_call_site
//! ```

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, SecondaryMap};
use gepard_ir::{GlobalId, Md};
use gimli::constants::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::buffer::{ADDRESS_BYTES, Buffer};
use super::tables::ListBase;
use super::tree::{Entry, Value};
use super::unit::UnitBuilder;
use crate::debug::encode::push_register;
use crate::debug::node::{DebugNode, location};
use crate::debug::output::{
    CallSite, Expression, FunctionDebugInfo, LocatedVariable, Scope, ScopeRange, VariableLocation,
};
use crate::emit::compiled::{CodeFormat, CompiledFunction};
use crate::emit::names::SymbolNames;
use crate::emit::reference::{OutputSymbol, Reference, RelocKind};

/// Adds the entries for `function`, whose `!DISubprogram` is `subprogram`.
pub(super) fn describe<'a>(
    unit: &mut UnitBuilder<'a>,
    function: &CompiledFunction,
    info: &FunctionDebugInfo,
    subprogram: DebugNode<'a>,
) {
    let Some(entry) = function_entry(unit, subprogram) else { return };
    unit.functions[function.symbol] = entry.into();
    let retained = unit.retained_variables(subprogram);
    for variable in &info.variables {
        unit.blocks_with_variables.insert(info.scopes[variable.scope].key.scope);
    }
    let base = ListBase { function, address: unit.addresses.add(function) };
    let entries = SecondaryMap::with_capacity(info.scopes.len());
    let mut writer = FunctionWriter { unit, base, info, entries };
    writer.entries[Scope::FUNCTION] = entry.into();
    let whole = ScopeRange { scope: Scope::FUNCTION, start: function.start, end: function.end };
    writer.set_ranges(entry, &[whole]);
    for ranges in info.scope_ranges.chunk_by(|a, b| a.scope == b.scope).skip(1) {
        writer.add_scope(ranges);
    }
    writer.add_own_variables(&retained);
    writer.add_inlined_variables();
    if let Some(calls) = &info.calls {
        writer.add_calls(entry, calls);
    }
}

/// The entry for a function with code.
fn function_entry<'a>(unit: &mut UnitBuilder<'a>, subprogram: DebugNode<'a>) -> Option<Entry> {
    let mut entry = unit.entry(subprogram)?;
    // A specialized copy of a function shares its metadata, but needs an entry of its own.
    if unit.tree.has(entry, DW_AT_frame_base) {
        entry = unit.unshared_entry(unit.tree.parent(entry), subprogram)?;
    }
    let frame_base = unit.tree.expression(|out| _ = out.byte(DW_OP_call_frame_cfa.0));
    unit.tree.set(entry, DW_AT_frame_base, frame_base);
    Some(entry)
}

/// Tells each call site its callee, once all functions have their entries. One without code here
/// gets a declaration, by which a debugger finds it.
pub(super) fn resolve_callees(unit: &mut UnitBuilder<'_>) {
    let names = SymbolNames::new(unit.cx);
    let attribute = unit.by_version(DW_AT_call_origin, DW_AT_abstract_origin);
    for (site, callee) in std::mem::take(&mut unit.calls) {
        if unit.functions[callee].is_none() {
            let entry = unit.tree.add(Entry::ROOT, DW_TAG_subprogram);
            let name = names.linker_name(callee);
            unit.set_string(entry, DW_AT_name, &name);
            unit.set_string(entry, DW_AT_linkage_name, &name);
            unit.tree.set(entry, DW_AT_declaration, Value::Flag);
            unit.tree.set(entry, DW_AT_external, Value::Flag);
            unit.functions[callee] = entry.into();
        }
        unit.tree.set(site, attribute, Value::Entry(unit.functions[callee].unwrap()));
    }
}

struct FunctionWriter<'a, 'b> {
    unit: &'b mut UnitBuilder<'a>,
    base: ListBase<'b>,
    info: &'b FunctionDebugInfo,
    /// For each scope with code, its entry, or that of the scope around it if it needs none.
    entries: SecondaryMap<Scope, PackedOption<Entry>>,
}

/// Scopes.
impl<'a> FunctionWriter<'a, '_> {
    fn add_scope(&mut self, ranges: &[ScopeRange]) {
        let scope = ranges[0].scope;
        let Some(parent) = self.entries[self.info.scopes[scope].parent].expand() else { return };
        let data = self.info.scopes[scope];
        if !data.is_subprogram && !self.unit.blocks_with_variables.contains(data.key.scope) {
            self.entries[scope] = parent.into();
        } else if let Some(entry) = self.scope_entry(parent, scope) {
            self.entries[scope] = entry.into();
            self.set_ranges(entry, ranges);
        }
    }

    fn scope_entry(&mut self, parent: Entry, scope: Scope) -> Option<Entry> {
        let unit = &mut *self.unit;
        let data = self.info.scopes[scope];
        let Some(call) = data.key.inlined_at else {
            return Some(unit.tree.add(parent, DW_TAG_lexical_block));
        };
        let node = DebugNode::new(unit.cx, data.key.scope)?;
        if !data.is_subprogram {
            let origin = unit.abstract_local(node)?;
            let entry = unit.tree.add(parent, DW_TAG_lexical_block);
            unit.tree.set(entry, DW_AT_abstract_origin, Value::Entry(origin));
            return Some(entry);
        }
        let call = location(unit.cx, call)?;
        let origin = unit.abstract_subprogram(node)?;
        let entry = unit.tree.add(parent, DW_TAG_inlined_subroutine);
        let file =
            unit.lines.file(DebugNode::new(unit.cx, call.scope).and_then(|it| it.md("file")));
        unit.tree.set(entry, DW_AT_abstract_origin, Value::Entry(origin));
        unit.tree.set(entry, DW_AT_call_file, Value::Unsigned(file.into()));
        unit.tree.set(entry, DW_AT_call_line, Value::Unsigned(call.line.into()));
        unit.tree.set(entry, DW_AT_call_column, Value::Unsigned(call.column.into()));
        Some(entry)
    }

    /// Gives the entry of a scope its addresses.
    fn set_ranges(&mut self, entry: Entry, ranges: &[ScopeRange]) {
        let UnitBuilder { tree, range_lists, .. } = self.unit;
        let CompiledFunction { symbol, code, .. } = self.base.function;
        if let &[ScopeRange { start, end, .. }] = ranges {
            let length = match code.format {
                CodeFormat::Text => Value::Distance(*symbol, start, end),
                CodeFormat::Binary => {
                    Value::Unsigned((code.offset_of(end) - code.offset_of(start)).into())
                }
            };
            tree.set(entry, DW_AT_high_pc, length);
            tree.set(entry, DW_AT_low_pc, Value::Address(*symbol, start));
            return;
        }
        tree.set(entry, DW_AT_ranges, range_lists.begin());
        for range in ranges {
            range_lists.range(self.base, range.start.into(), range.end.into());
        }
        range_lists.end();
    }
}

/// Variables.
impl<'a> FunctionWriter<'a, '_> {
    fn is_inlined(&self, scope: Scope) -> bool {
        self.info.scopes[scope].key.inlined_at.is_some()
    }

    /// Adds the variables that were not inlined. Those of `retained` that no record mentions are
    /// listed too, or a debugger would show a global of the same name.
    fn add_own_variables(&mut self, retained: &[DebugNode<'a>]) {
        let info = self.info;
        let own = info.variables.iter().filter(|variable| !self.is_inlined(variable.scope));
        let mut variables: Vec<LocatedVariable> = own.copied().collect();
        let mentioned: FxHashSet<Md> = variables.iter().map(|it| it.description).collect();
        let own_scopes = info.scopes.iter().filter(|(_, data)| data.key.inlined_at.is_none());
        let scopes: FxHashMap<Md, Scope> =
            own_scopes.map(|(scope, data)| (data.key.scope, scope)).collect();
        for node in retained.iter().filter(|node| !mentioned.contains(&node.md)) {
            if let Some(&scope) = node.declaring_scope().and_then(|it| scopes.get(&it.md)) {
                let position = node.parameter_position();
                let location = VariableLocation::Nowhere;
                variables.push(LocatedVariable { description: node.md, scope, position, location });
            }
        }
        // Debuggers take the order of parameters from their entries.
        variables.sort_by_key(|variable| variable.position.unwrap_or(u32::MAX));

        for variable in variables {
            if let Some(parent) = self.entries[variable.scope].expand()
                && let Some(node) = DebugNode::new(self.unit.cx, variable.description)
                && let Some(entry) = self.unit.unshared_entry(parent, node)
            {
                // The type of a variable-length array refers to the variable that holds its length.
                self.unit.entries.insert(node.md, entry);
                self.set_location(entry, variable.location);
            }
        }
    }

    /// Adds the variables of inlined calls that have a location, and the parameters before those.
    fn add_inlined_variables(&mut self) {
        let info = self.info;
        let mut unlisted = Vec::new();
        for variables in info.variables.chunk_by(|a, b| a.scope == b.scope) {
            let scope = variables[0].scope;
            let Some(parent) = self.entries[scope].expand().filter(|_| self.is_inlined(scope))
            else {
                continue;
            };
            let parameters = self.unit.abstract_parameters.get(&info.scopes[scope].key.scope);
            unlisted.clear();
            unlisted.extend_from_slice(parameters.map_or(&[][..], Vec::as_slice));
            for variable in variables {
                if matches!(variable.location, VariableLocation::Nowhere) {
                    continue;
                }
                let node = DebugNode::new(self.unit.cx, variable.description);
                let Some(origin) = node.and_then(|node| self.unit.abstract_local(node)) else {
                    continue;
                };
                let position = variable.position.unwrap_or(0);
                while let Some(earlier) = unlisted.pop_if(|other| other.position <= position) {
                    if earlier.entry != origin {
                        self.add_copy(parent, earlier.entry);
                    }
                }
                let entry = self.add_copy(parent, origin);
                self.set_location(entry, variable.location);
            }
        }
    }

    fn add_copy(&mut self, parent: Entry, origin: Entry) -> Entry {
        let tree = &mut self.unit.tree;
        let entry = tree.add(parent, tree.tag(origin));
        tree.set(entry, DW_AT_abstract_origin, Value::Entry(origin));
        entry
    }

    fn set_location(&mut self, entry: Entry, location: VariableLocation) {
        let info = self.info;
        match location {
            VariableLocation::Nowhere => {}
            VariableLocation::Fixed(expression) => {
                if self.can_link(expression) {
                    self.set_expression(entry, DW_AT_location, expression);
                }
            }
            VariableLocation::Ranges(ranges) => {
                let list = self.unit.location_lists.begin();
                self.unit.tree.set(entry, DW_AT_location, list);
                for range in &info.location_ranges[ranges.range()] {
                    if self.can_link(range.expression)
                        && self.unit.location_lists.range(self.base, range.start, range.end)
                    {
                        let lists = &mut self.unit.location_lists;
                        lists.expression_length(range.expression.bytes.len());
                        write_expression(info, range.expression, &mut lists.contents);
                    }
                }
                self.unit.location_lists.end();
            }
        }
    }

    /// Whether any symbol in an expression is defined here, with the address that the program sees.
    /// Debug information must not make the linker look for one.
    #[inline]
    fn can_link(&self, expression: Expression) -> bool {
        expression.symbol.is_none_or(|address| {
            let id = GlobalId::new(address.symbol.index());
            let global = self.unit.cx.global(id);
            self.unit.defined.contains(id)
                && (global.dso_local || global.linkage.is_local())
                && global.thread_local.is_none()
                && !matches!(global.kind, gepard_ir::GlobalKind::IFunc(_))
        })
    }

    fn set_expression(&mut self, entry: Entry, name: DwAt, expression: Expression) {
        let value = self.unit.tree.expression(|out| write_expression(self.info, expression, out));
        self.unit.tree.set(entry, name, value);
    }
}

/// Calls.
impl FunctionWriter<'_, '_> {
    fn add_calls(&mut self, function: Entry, calls: &[CallSite]) {
        let unit = &*self.unit;
        let is_complete = unit.by_version(DW_AT_call_all_tail_calls, DW_AT_GNU_all_tail_call_sites);
        let site_tag = unit.by_version(DW_TAG_call_site, DW_TAG_GNU_call_site);
        let return_pc = unit.by_version(DW_AT_call_return_pc, DW_AT_low_pc);
        let is_tail_call = unit.by_version(DW_AT_call_tail_call, DW_AT_GNU_tail_call);
        let argument_tag =
            unit.by_version(DW_TAG_call_site_parameter, DW_TAG_GNU_call_site_parameter);
        let call_value = unit.by_version(DW_AT_call_value, DW_AT_GNU_call_site_value);

        self.unit.tree.set(function, is_complete, Value::Flag);
        for call in calls {
            let tree = &mut self.unit.tree;
            let site = tree.add(function, site_tag);
            tree.set(
                site,
                return_pc,
                Value::Address(self.base.function.symbol, call.return_address),
            );
            if call.is_tail_call {
                tree.set(site, is_tail_call, Value::Flag);
            }
            if let Some(callee) = call.callee {
                self.unit.calls.push((site, callee.into()));
            }
            for argument in &self.info.arguments[call.arguments.range()] {
                if !self.can_link(argument.value) {
                    continue;
                }
                let tree = &mut self.unit.tree;
                let entry = tree.add(site, argument_tag);
                let place = tree.expression(|out| push_register(&mut out.bytes, argument.register));
                tree.set(entry, DW_AT_location, place);
                self.set_expression(entry, call_value, argument.value);
            }
        }
    }
}

#[inline]
fn write_expression(info: &FunctionDebugInfo, expression: Expression, out: &mut Buffer) {
    if let Some(address) = expression.symbol {
        let target = OutputSymbol::Global(address.symbol.into());
        let addend = address.addend.into();
        let reference =
            Reference { target, kind: RelocKind::Absolute, addend, size: ADDRESS_BYTES };
        out.reference_at(out.len() + usize::from(address.position), reference);
    }
    out.slice(&info.expression_bytes[expression.bytes.range()]);
}
