//! DWARF 4 or 5, from debug metadata and from what [`crate::debug`] has found out about each
//! function: lines, scopes, variables, calls, globals and types.
//!
//! All of a module becomes one compilation unit. Its debugging information entries refer to code by
//! labels, so they are the same in both output formats. Only the line table differs: for text, GNU
//! as builds it from `.loc` directives.
//!
//! | File | Its job |
//! |---|---|
//! | `buffer.rs` | the bytes of a section |
//! | `tree.rs` | the entries, and their encoding |
//! | `tables.rs`, `lines.rs` | strings, addresses and lists; the line table |
//! | `unit.rs` | the unit under construction |
//! | `entries.rs` | entries for types, namespaces, functions and variables |
//! | `globals.rs` | where global variables are |
//! | `origins.rs` | what the copies of an inlined function share |
//! | `function.rs` | the scopes, variables and calls of one function |
//!
//! The verifier does not judge debug metadata, so whatever makes no sense here is left out rather
//! than reported.
//!
//! Gives up on: macros, labels, and global variables that are split into pieces.

#![expect(non_upper_case_globals, reason = "gimli spells its constants as the standard does")]

mod buffer;
mod entries;
mod function;
mod globals;
mod lines;
mod origins;
mod tables;
mod tree;
mod unit;

use gepard_ir::{Context, GlobalId, KnownMd, MdKind};
use gimli::constants::DW_AT_ranges;

use self::tree::Entry;
use self::unit::UnitBuilder;
use super::compiled::CompiledFunction;
use super::streamer::{LineRow, Streamer};
use crate::debug::node::DebugNode;
use crate::debug::output::Scope;

/// The debug information of one module, built function by function.
pub(super) struct DebugInfo<'a> {
    /// The module's `!DICompileUnit`s. There are several after linking.
    source_units: Vec<DebugNode<'a>>,
    unit: UnitBuilder<'a>,
    /// The functions so far.
    functions: Vec<&'a CompiledFunction>,
}

impl<'a> DebugInfo<'a> {
    /// `None` if the module asks for none. `defined` are the symbols that the output defines.
    pub fn new(cx: &'a Context, defined: &[GlobalId]) -> Option<DebugInfo<'a>> {
        let source_units: Vec<_> = cx
            .named_nodes("llvm.dbg.cu")
            .iter()
            .filter_map(|&unit| DebugNode::new(cx, unit))
            .filter(|unit| !unit.has_word("emissionKind", "NoDebug"))
            .collect();
        let unit = UnitBuilder::new(cx, *source_units.first()?, defined);
        Some(DebugInfo { source_units, unit, functions: Vec::new() })
    }

    /// Describes a function. If `out` builds the line table, this returns the rows for it.
    pub fn describe_function(
        &mut self,
        function: &'a CompiledFunction,
        out: &mut dyn Streamer<'_>,
    ) -> Vec<LineRow> {
        let unit = &mut self.unit;
        let Some(info) = &function.debug else { return Vec::new() };
        let subprogram = DebugNode::new(unit.cx, info.scopes[Scope::FUNCTION].key.scope)
            .expect("a function is described by its subprogram");
        self.functions.push(function);
        function::describe(unit, function, info, subprogram);

        let rows = unit.lines.rows(function, subprogram, &info.lines);
        if out.builds_line_table() {
            unit.lines.declare_new_files(out);
            return rows;
        }
        unit.lines.add_sequence(function, &rows);
        Vec::new()
    }

    /// Describes the module's variables and types, and writes all sections.
    pub fn finish(mut self, defined: &[GlobalId], out: &mut dyn Streamer<'_>) {
        self.describe_globals(defined);
        let mut unit = self.unit;
        function::resolve_callees(&mut unit);
        unit.fill_entries();
        if !self.functions.is_empty() {
            let lists = &mut unit.range_lists;
            unit.tree.set(Entry::ROOT, DW_AT_ranges, lists.begin());
            for function in self.functions {
                lists.absolute_range(function, function.start.into(), function.end.into());
            }
            lists.end();
        }
        unit.write(out);
    }

    /// Adds entries for what no function refers to.
    fn describe_globals(&mut self, defined: &[GlobalId]) {
        let cx = self.unit.cx;
        for &id in defined {
            let global = cx.global(id);
            if global.as_variable().is_none() {
                continue;
            }
            for &(kind, md) in cx.attachments(global.attachments) {
                if kind == MdKind::Known(KnownMd::Dbg)
                    && let Some(description) = DebugNode::new(cx, md)
                {
                    self.unit.describe_global(description, Some(id));
                }
            }
        }
        for source_unit in &self.source_units {
            // These include the variables that were optimized away.
            for description in source_unit.list("globals") {
                self.unit.describe_global(description, None);
            }
            for label in ["enums", "retainedTypes", "imports"] {
                for node in source_unit.list(label) {
                    if node.is_worth_listing() {
                        self.unit.entry(node);
                    }
                }
            }
        }
    }
}
