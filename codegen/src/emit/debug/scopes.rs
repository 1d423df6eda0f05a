//! Describes one function's code: which parts belong to which lexical block or inlined call, and
//! which variables each of those has. This is the job of LLVM's `LexicalScopes`.
//!
//! ```text
//! DW_TAG_subprogram  f                    the whole function
//!   DW_TAG_lexical_block                  the code whose locations are in that block
//!     DW_TAG_variable  i
//!     DW_TAG_inlined_subroutine  g        the code whose locations are `inlinedAt` this call
//! ```
//!
//! Cost: the number of changes of scope times the depth of inlining, which is capped.

use gepard_ir::{Context, Location, Md};
use gimli::constants::*;
use gimli::write::{AttributeValue, Expression, Range, RangeList, UnitEntryId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::node::{DebugNode, location};
use super::unit::{MAX_DEPTH, UnitBuilder};
use crate::emit::compiled::{CodeFormat, CompiledFunction};
use crate::mir::{DebugVariable, Label};

/// The most scopes that are followed outwards from one location, which ends cycles in bad metadata.
/// It is more than [`MAX_DEPTH`], since most blocks get no entry.
const MAX_SCOPE_CHAIN: usize = 4 * MAX_DEPTH;

/// The index of the function's own scope.
const ROOT: usize = 0;

/// One copy of a scope of the source.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ScopeKey {
    scope: Md,
    /// The call that this copy was inlined into.
    inlined_at: Option<Md>,
}

impl ScopeKey {
    fn of(location: &Location) -> ScopeKey {
        ScopeKey { scope: location.scope, inlined_at: location.inlined_at }
    }
}

#[derive(Clone, Copy)]
struct LabelRange {
    start: Label,
    end: Label,
}

/// A scope that has an entry.
struct LexicalScope {
    parent: usize,
    entry: UnitEntryId,
    /// Its code, with that of the scopes inside it.
    ranges: Vec<LabelRange>,
}

struct ScopeTree<'a, 'b> {
    cx: &'a Context,
    unit: &'b mut UnitBuilder<'a>,
    function: &'b CompiledFunction,
    scopes: Vec<LexicalScope>,
    /// Indices into `scopes`. A scope that needs no entry maps to the one around it.
    by_key: FxHashMap<ScopeKey, usize>,
    /// Only these lexical blocks need an entry.
    blocks_with_variables: FxHashSet<Md>,
}

/// Adds the entries for `function`, whose `!DISubprogram` is `subprogram`.
pub(super) fn describe<'a>(
    unit: &mut UnitBuilder<'a>,
    function: &CompiledFunction,
    subprogram: DebugNode<'a>,
) {
    let cx = unit.cx;
    let Some(entry) = function_entry(unit, subprogram) else { return };
    let whole = LabelRange { start: function.start, end: function.end };
    let root_key = ScopeKey { scope: subprogram.md, inlined_at: None };
    let in_frame = function.variables.iter().filter_map(|it| DebugNode::new(cx, it.description));
    let variables = in_frame.chain(subprogram.list("retainedNodes"));
    let mut tree = ScopeTree {
        cx,
        unit,
        function,
        scopes: vec![LexicalScope { parent: ROOT, entry, ranges: vec![whole] }],
        by_key: FxHashMap::from_iter([(root_key, ROOT)]),
        blocks_with_variables: variables.filter_map(declaring_scope).collect(),
    };
    tree.collect_ranges();
    tree.add_variables(subprogram);
    for scope in &tree.scopes {
        set_ranges(tree.unit, function, scope);
    }
}

/// The entry for a function with code.
fn function_entry<'a>(
    unit: &mut UnitBuilder<'a>,
    subprogram: DebugNode<'a>,
) -> Option<UnitEntryId> {
    let mut entry = unit.entry(subprogram)?;
    // A specialized copy of a function shares its metadata, but needs an entry of its own.
    if unit.has_attribute(entry, DW_AT_frame_base)
        && let Some(parent) = unit.dwarf.unit.get(entry).parent()
    {
        entry = unit.unshared_entry(parent, subprogram).unwrap_or(entry);
    }
    let mut frame_base = Expression::new();
    frame_base.op(DW_OP_call_frame_cfa);
    unit.set(entry, DW_AT_frame_base, AttributeValue::Exprloc(frame_base));
    Some(entry)
}

/// The block or subprogram that declares a variable.
fn declaring_scope(variable: DebugNode<'_>) -> Option<Md> {
    let mut scope = variable;
    for _ in 0..MAX_DEPTH {
        scope = scope.node("scope")?;
        // This kind only changes the file, and is no scope of the language.
        if scope.kind() != b"DILexicalBlockFile" {
            return Some(scope.md);
        }
    }
    None
}

impl<'a> ScopeTree<'a, '_> {
    /// Creates the scopes that have code, and finds their ranges.
    fn collect_ranges(&mut self) {
        let cx = self.cx;
        let function = self.function;
        let key_of = |md| location(cx, md).map(ScopeKey::of);
        let mut runs =
            function.locations.chunk_by(|a, b| key_of(a.location) == key_of(b.location)).peekable();
        while let Some(run) = runs.next() {
            let start = run[0].label;
            let end = runs.peek().map_or(function.end, |next| next[0].label);
            let Some(key) = key_of(run[0].location) else { continue };
            // The run belongs to its scope and to all those around it.
            let mut index = self.find_or_create(key);
            while index != ROOT {
                let scope = &mut self.scopes[index];
                match scope.ranges.last_mut() {
                    Some(last) if last.end == start => last.end = end,
                    _ => scope.ranges.push(LabelRange { start, end }),
                }
                index = scope.parent;
            }
        }
    }

    /// The index of the scope for `key`, which is created with those around it if it is new.
    fn find_or_create(&mut self, key: ScopeKey) -> usize {
        // Go outwards to a scope that is known.
        let mut index = ROOT;
        let mut missing = Vec::new();
        let mut next = Some(key);
        while let Some(key) = next
            && missing.len() < MAX_SCOPE_CHAIN
        {
            if let Some(&known) = self.by_key.get(&key) {
                index = known;
                break;
            }
            let Some(node) = DebugNode::new(self.cx, key.scope) else { break };
            missing.push((key, node));
            next = match node.kind() {
                b"DISubprogram" => self.call_of(key).map(ScopeKey::of),
                _ => node.md("scope").map(|scope| ScopeKey { scope, ..key }),
            };
        }

        for (key, node) in missing.into_iter().rev() {
            if let Some(entry) = self.add_scope_entry(self.scopes[index].entry, key, node) {
                self.scopes.push(LexicalScope { parent: index, entry, ranges: Vec::new() });
                index = self.scopes.len() - 1;
            }
            self.by_key.insert(key, index);
        }
        index
    }

    /// The location of the call that a scope was inlined into.
    fn call_of(&self, key: ScopeKey) -> Option<&'a Location> {
        location(self.cx, key.inlined_at?)
    }

    /// Adds the entry for a scope, if it needs one and there is room for its variables below it.
    fn add_scope_entry(
        &mut self,
        parent: UnitEntryId,
        key: ScopeKey,
        node: DebugNode<'a>,
    ) -> Option<UnitEntryId> {
        if self.unit.depth(parent) >= MAX_DEPTH - 1 {
            return None;
        }
        match node.kind() {
            b"DILexicalBlock" if self.blocks_with_variables.contains(&node.md) => {
                Some(self.unit.add_entry(parent, DW_TAG_lexical_block))
            }
            b"DISubprogram" => {
                let call = self.call_of(key)?;
                let unit = &mut *self.unit;
                let origin = unit.abstract_origin(node)?;
                let entry = unit.add_entry(parent, DW_TAG_inlined_subroutine);
                let file = unit.file_of_scope(call.scope);
                unit.set(entry, DW_AT_abstract_origin, AttributeValue::UnitRef(origin));
                unit.set(entry, DW_AT_call_file, AttributeValue::FileIndex(Some(file.id)));
                unit.set(entry, DW_AT_call_line, AttributeValue::Udata(call.line.into()));
                unit.set(entry, DW_AT_call_column, AttributeValue::Udata(call.column.into()));
                Some(entry)
            }
            _ => None,
        }
    }

    fn add_variables(&mut self, subprogram: DebugNode<'a>) {
        // Each `!DILocalVariable`, with its slot of the frame if it has one.
        let mut variables: Vec<(DebugNode<'a>, Option<&DebugVariable>)> = Vec::new();
        for variable in &self.function.variables {
            if let Some(node) = DebugNode::new(self.cx, variable.description) {
                variables.push((node, Some(variable)));
            }
        }
        // Those that optimization took out of memory are listed too. Otherwise a debugger would
        // show a global of the same name.
        let in_frame: FxHashSet<Md> = variables.iter().map(|(node, _)| node.md).collect();
        for node in subprogram.list("retainedNodes") {
            if node.kind() == b"DILocalVariable" && !in_frame.contains(&node.md) {
                variables.push((node, None));
            }
        }
        // Debuggers take the order of parameters from their entries.
        variables.sort_by_cached_key(|(node, _)| node.int("arg").unwrap_or(i128::MAX));

        for (node, variable) in variables {
            let Some(scope) = declaring_scope(node) else { continue };
            let inlined_at = variable.and_then(|it| location(self.cx, it.location)?.inlined_at);
            // A variable of a block or inlined call that has no code left must not appear in the
            // scope around it.
            let Some(&index) = self.by_key.get(&ScopeKey { scope, inlined_at }) else { continue };
            let Some(entry) = self.unit.unshared_entry(self.scopes[index].entry, node) else {
                continue;
            };
            // The type of a variable-length array refers to the variable that holds its length.
            self.unit.entries.insert(node.md, entry);
            if let Some(variable) = variable {
                self.unit.locate_in_frame(entry, variable);
            }
        }
    }
}

/// Gives the entry of a scope its addresses.
fn set_ranges(unit: &mut UnitBuilder<'_>, function: &CompiledFunction, scope: &LexicalScope) {
    if let [LabelRange { start, end }] = scope.ranges[..] {
        let low = unit.code_address(function, start);
        let high = unit.code_address(function, end);
        unit.set(scope.entry, DW_AT_low_pc, AttributeValue::Address(low));
        unit.set(scope.entry, DW_AT_high_pc, AttributeValue::Address(high));
        return;
    }
    let mut list = Vec::with_capacity(scope.ranges.len() + 1);
    match function.code.format {
        CodeFormat::Text => {
            for range in &scope.ranges {
                let begin = unit.code_address(function, range.start);
                let end = unit.code_address(function, range.end);
                list.push(Range::StartEnd { begin, end });
            }
        }
        // Known offsets spare two relocations for each range.
        CodeFormat::Binary => {
            list.push(Range::BaseAddress { address: unit.code_address(function, function.start) });
            for range in &scope.ranges {
                let begin = function.code.offset_of(range.start).into();
                let end = function.code.offset_of(range.end).into();
                if begin != end {
                    list.push(Range::OffsetPair { begin, end });
                }
            }
        }
    }
    let list = unit.dwarf.unit.ranges.add(RangeList(list));
    unit.set(scope.entry, DW_AT_ranges, AttributeValue::RangeListRef(list));
}
