//! DWARF 4 from debug metadata: lines, inlined calls, variables in the frame, globals and types.
//!
//! All of a module becomes one compilation unit. Its debugging information entries refer to code by
//! labels, so they are the same in both output formats. Only the line table differs: for text, GNU
//! as builds it from `.loc` directives.
//!
//! | File | Its job |
//! |---|---|
//! | `node.rs` | reads metadata |
//! | `unit.rs` | the unit under construction |
//! | `entries.rs` | entries for types, namespaces, functions and variables |
//! | `locations.rs` | where variables are |
//! | `scopes.rs` | the blocks and inlined calls of one function |
//! | `lines.rs` | the line table |
//!
//! The verifier does not judge debug metadata, so whatever makes no sense here is left out rather
//! than reported.
//!
//! Gives up on: variables that live in registers or in pieces.

#![expect(non_upper_case_globals, reason = "gimli spells its constants as the standard does")]

mod entries;
mod lines;
mod locations;
mod node;
mod scopes;
mod unit;

use gepard_ir::{Context, GlobalId, KnownMd, MdKind};
use gimli::SectionId;
use gimli::constants::DW_AT_ranges;
use gimli::write::{AttributeValue, Range, RangeList, Sections};
use object::elf::{SHF_STRINGS, SHT_PROGBITS};

use self::node::DebugNode;
use self::unit::UnitBuilder;
use super::compiled::CompiledFunction;
use super::dwarf_buffer::DwarfBuffer;
use super::reference::OutputSymbol;
use super::section::Section;
use super::streamer::{LineRow, Streamer};
use crate::{Cause, Error};

/// The debug information of one module, built function by function.
pub(super) struct DebugInfo<'a> {
    /// The module's `!DICompileUnit`s. There are several after linking.
    source_units: Vec<DebugNode<'a>>,
    unit: UnitBuilder<'a>,
    /// The code of each function so far.
    code_ranges: Vec<Range>,
}

impl<'a> DebugInfo<'a> {
    /// `None` if the module asks for none.
    pub fn new(cx: &'a Context) -> Option<DebugInfo<'a>> {
        let source_units: Vec<_> = cx
            .named_nodes("llvm.dbg.cu")
            .iter()
            .filter_map(|&unit| DebugNode::new(cx, unit))
            .filter(|unit| !unit.has_word("emissionKind", "NoDebug"))
            .collect();
        let unit = UnitBuilder::new(cx, *source_units.first()?);
        Some(DebugInfo { source_units, unit, code_ranges: Vec::new() })
    }

    /// Describes a function. If `out` builds the line table, this returns the rows for it.
    pub fn describe_function(
        &mut self,
        function: &CompiledFunction,
        out: &mut dyn Streamer<'_>,
    ) -> Vec<LineRow> {
        let unit = &mut self.unit;
        let cx = unit.cx;
        let attached = cx.attached(cx.global(function.symbol).attachments, KnownMd::Dbg);
        let Some(subprogram) = attached.and_then(|md| DebugNode::new(cx, md)) else {
            return Vec::new();
        };
        let begin = unit.code_address(function, function.start);
        let end = unit.code_address(function, function.end);
        self.code_ranges.push(Range::StartEnd { begin, end });
        scopes::describe(unit, function, subprogram);

        let rows = lines::rows(unit, function, subprogram);
        unit.declare_new_files(out);
        if out.builds_line_table() {
            return rows.into_iter().map(|(_, row)| row).collect();
        }
        lines::add_sequence(unit, function, begin, &rows);
        Vec::new()
    }

    /// Describes the module's variables and types, and writes all sections. `defined` are the
    /// symbols that the output defines.
    pub fn finish(mut self, defined: &[GlobalId], out: &mut dyn Streamer<'_>) -> Result<(), Error> {
        self.describe_globals(defined);
        let mut unit = self.unit;
        unit.fill_entries();
        if !self.code_ranges.is_empty() {
            let ranges = unit.dwarf.unit.ranges.add(RangeList(self.code_ranges));
            unit.set(unit.root(), DW_AT_ranges, AttributeValue::RangeListRef(ranges));
        }

        let mut sections = Sections::new(DwarfBuffer::default());
        unit.dwarf.write(&mut sections).map_err(|error| {
            Error::Module(Cause::unsupported(format!("this debug information ({error})")))
        })?;
        unit.declare_new_files(out);
        // gimli offers no iterator over the sections.
        sections.for_each_mut(|id, buffer| {
            if buffer.is_empty() {
                return Ok(());
            }
            out.switch_to(match id {
                SectionId::DebugStr => Section::mergeable(id.name(), SHF_STRINGS, 1),
                _ => Section::new(id.name(), SHT_PROGBITS, 0),
            });
            out.label(OutputSymbol::DebugSection(id));
            if id != SectionId::DebugLine || !out.builds_line_table() {
                buffer.write_to(out, &unit.symbols);
            }
            Ok(())
        })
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
