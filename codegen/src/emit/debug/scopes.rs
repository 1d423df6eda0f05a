//! Describes one function's code: which parts belong to which block or inlined call, and where its
//! variables are.
//!
//! Cost: the number of changes of scope times the depth of inlining, which is capped.

use cranelift_entity::EntityRef;
use gepard_ir::{Location, Md};
use gimli::constants::*;
use gimli::write::{AttributeValue, Expression, Range, RangeList, UnitEntryId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::node::{Node, location};
use super::{DebugInfo, MAX_DEPTH};
use crate::CompiledFunction;
use crate::emit::writer::Place;
use crate::mir::DebugVariable;
use crate::x86::Label;

/// A scope of the source, and the call that it was inlined into.
type Key = (Md, Option<Md>);

/// The function itself.
const ROOT: usize = 0;

struct Scope {
    parent: usize,
    entry: UnitEntryId,
    ranges: Vec<(Label, Label)>,
}

struct Scopes<'a, 'b> {
    info: &'b mut DebugInfo<'a>,
    function: &'b CompiledFunction,
    scopes: Vec<Scope>,
    /// A scope that needs no entry maps to the one around it.
    by_key: FxHashMap<Key, usize>,
    blocks_with_variables: FxHashSet<Md>,
}

pub(super) fn describe<'a>(
    info: &mut DebugInfo<'a>,
    function: &CompiledFunction,
    subprogram: Node<'a>,
) {
    let Some(mut entry) = info.entry(subprogram) else { return };
    // A specialized copy of a function shares its metadata.
    if info.dwarf.unit.get(entry).get(DW_AT_frame_base).is_some() {
        let parent = info.dwarf.unit.get(entry).parent();
        entry = parent.and_then(|parent| info.copy_in(parent, subprogram)).unwrap_or(entry);
    }
    let mut frame = Expression::new();
    frame.op(DW_OP_call_frame_cfa);
    info.set(entry, DW_AT_frame_base, AttributeValue::Exprloc(frame));
    let root = Scope { parent: ROOT, entry, ranges: vec![(function.start, function.end)] };
    let by_key = FxHashMap::from_iter([((subprogram.md, None), ROOT)]);
    let in_frame =
        function.variables.iter().filter_map(|variable| Node::new(info.cx, variable.description));
    let blocks_with_variables =
        in_frame.chain(subprogram.list("retainedNodes")).filter_map(block_of).collect();
    let mut scopes = Scopes { info, function, scopes: vec![root], by_key, blocks_with_variables };
    scopes.collect_ranges();
    scopes.place_variables(subprogram);
    for scope in std::mem::take(&mut scopes.scopes) {
        scopes.set_ranges(&scope);
    }
}

/// The block or subprogram that declares a variable.
fn block_of(variable: Node<'_>) -> Option<Md> {
    let mut scopes =
        std::iter::successors(variable.node("scope"), |scope| scope.node("scope")).take(MAX_DEPTH);
    scopes.find(|scope| scope.kind() != b"DILexicalBlockFile").map(|scope| scope.md)
}

impl<'a, 'b> Scopes<'a, 'b> {
    fn collect_ranges(&mut self) {
        let (cx, function) = (self.info.cx, self.function);
        let key = |md| location(cx, md).map(|at| (at.scope, at.inlined_at));
        let mut runs =
            function.locations.chunk_by(|a, b| key(a.1) == key(b.1)).map(|run| run[0]).peekable();
        while let Some((start, md)) = runs.next() {
            let end = runs.peek().map_or(function.end, |next| next.0);
            let mut index = key(md).map_or(ROOT, |key| self.scope(key));
            while index != ROOT {
                let scope = &mut self.scopes[index];
                match scope.ranges.last_mut() {
                    Some(last) if last.1 == start => last.1 = end,
                    _ => scope.ranges.push((start, end)),
                }
                index = scope.parent;
            }
        }
    }

    /// The scope for `key`, made along with those around it if it is new.
    fn scope(&mut self, key: Key) -> usize {
        let (cx, mut index, mut missing) = (self.info.cx, ROOT, Vec::new());
        let mut next = Some(key);
        while let Some(key @ (md, call)) = next.filter(|_| missing.len() < 4 * MAX_DEPTH) {
            if let Some(&known) = self.by_key.get(&key) {
                index = known;
                break;
            }
            let Some(node) = Node::new(cx, md) else { break };
            let inlined_at = call.and_then(|call| location(cx, call));
            missing.push((key, node, inlined_at));
            next = match node.kind() {
                b"DISubprogram" => inlined_at.map(|at| (at.scope, at.inlined_at)),
                _ => node.md_of("scope").map(|outer| (outer, call)),
            };
        }
        for (key, node, inlined_at) in missing.into_iter().rev() {
            if let Some(entry) = self.add_entry(self.scopes[index].entry, node, inlined_at) {
                self.scopes.push(Scope { parent: index, entry, ranges: Vec::new() });
                index = self.scopes.len() - 1;
            }
            self.by_key.insert(key, index);
        }
        index
    }

    fn add_entry(
        &mut self,
        parent: UnitEntryId,
        node: Node<'a>,
        call: Option<&Location>,
    ) -> Option<UnitEntryId> {
        let info = &mut *self.info;
        if info.depths.get(&parent) >= Some(&(MAX_DEPTH - 1)) {
            return None;
        }
        if node.kind() == b"DILexicalBlock" && self.blocks_with_variables.contains(&node.md) {
            return Some(info.add_entry(parent, DW_TAG_lexical_block));
        }
        let call = call.filter(|_| node.kind() == b"DISubprogram")?;
        let origin = info.origin(node)?;
        let entry = info.add_entry(parent, DW_TAG_inlined_subroutine);
        let (file, _) =
            info.file(Node::new(info.cx, call.scope).and_then(|scope| scope.md_of("file")));
        info.set(entry, DW_AT_abstract_origin, AttributeValue::UnitRef(origin));
        info.set(entry, DW_AT_call_file, AttributeValue::FileIndex(Some(file)));
        info.set(entry, DW_AT_call_line, AttributeValue::Udata(call.line.into()));
        info.set(entry, DW_AT_call_column, AttributeValue::Udata(call.column.into()));
        Some(entry)
    }

    fn place_variables(&mut self, subprogram: Node<'a>) {
        let cx = self.info.cx;
        let described = |variable: &'b DebugVariable| {
            Some((Node::new(cx, variable.description)?, Some(variable)))
        };
        let mut variables: Vec<_> = self.function.variables.iter().filter_map(described).collect();
        // Those that optimization took out of memory are listed too, lest a debugger show a global
        // of the same name.
        let placed: FxHashSet<Md> = variables.iter().map(|(node, _)| node.md).collect();
        let is_lost =
            |node: &Node<'_>| node.kind() == b"DILocalVariable" && !placed.contains(&node.md);
        variables.extend(subprogram.list("retainedNodes").filter(is_lost).map(|node| (node, None)));
        // Debuggers take the order of parameters from their entries.
        variables.sort_by_cached_key(|(node, _)| node.int("arg").unwrap_or(i128::MAX));
        for (node, variable) in variables {
            let call = variable.and_then(|variable| location(cx, variable.location)?.inlined_at);
            // A variable of a block or inlined call that has no code left must not appear in the
            // scope around it.
            let Some(&scope) = block_of(node).and_then(|block| self.by_key.get(&(block, call)))
            else {
                continue;
            };
            let Some(entry) = self.info.copy_in(self.scopes[scope].entry, node) else { continue };
            self.info.entries.insert(node.md, entry);
            if let Some(variable) = variable.filter(|variable| variable.address.base.is_physical())
            {
                let mut address = Expression::new();
                address.op_breg(
                    gimli::Register(variable.address.base.dwarf_number()),
                    variable.address.disp.into(),
                );
                if variable.is_indirect {
                    address.op_deref();
                }
                let location = self.info.locate(address, Node::new(cx, variable.expression));
                location
                    .into_iter()
                    .for_each(|location| self.info.set(entry, DW_AT_location, location));
            }
        }
    }

    fn set_ranges(&mut self, scope: &Scope) {
        let (info, function) = (&mut *self.info, self.function);
        let mut address = |label| info.places.address(Place::Point(function.symbol, label));
        let ranges = match scope.ranges[..] {
            [(start, end)] => {
                let [low, high] = [start, end].map(address).map(AttributeValue::Address);
                info.set(scope.entry, DW_AT_low_pc, low);
                return info.set(scope.entry, DW_AT_high_pc, high);
            }
            ref ranges if function.body.is_text => ranges
                .iter()
                .map(|&(start, end)| Range::StartEnd { begin: address(start), end: address(end) })
                .collect(),
            // Known offsets spare two relocations for each range.
            ref ranges => {
                let offsets = ranges
                    .iter()
                    .map(|&(start, end)| [start, end].map(|at| function.body.points[at.index()]));
                let pairs = offsets.filter(|[start, end]| start != end);
                let pairs = pairs
                    .map(|[start, end]| Range::OffsetPair { begin: start.into(), end: end.into() });
                [Range::BaseAddress { address: address(function.start) }]
                    .into_iter()
                    .chain(pairs)
                    .collect()
            }
        };
        let list = info.dwarf.unit.ranges.add(RangeList(ranges));
        info.set(scope.entry, DW_AT_ranges, AttributeValue::RangeListRef(list));
    }
}
