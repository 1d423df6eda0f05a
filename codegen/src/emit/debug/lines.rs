//! The line table, which maps addresses to files, lines and columns.

use gimli::write::{Address, FileId};

use super::node::{DebugNode, location};
use super::unit::UnitBuilder;
use crate::emit::compiled::CompiledFunction;
use crate::emit::streamer::LineRow;

/// The highest line number that GNU as takes.
const MAX_LINE: u32 = i32::MAX as u32;

/// The rows for a function, each with gimli's id of its file.
pub(super) fn rows(
    unit: &mut UnitBuilder<'_>,
    function: &CompiledFunction,
    subprogram: DebugNode<'_>,
) -> Vec<(FileId, LineRow)> {
    // The prologue belongs to the line that opens the function's body.
    let mut scope = subprogram.md;
    let mut file = unit.file_of_scope(scope);
    let prologue = LineRow {
        label: function.start,
        file: file.number,
        line: subprogram.int("scopeLine").or(subprogram.int("line")).unwrap_or(0) as u32,
        column: 0,
        ends_prologue: false,
    };
    let mut rows = vec![(file.id, prologue)];
    for change in &function.locations {
        let Some(location) = location(unit.cx, change.location) else { continue };
        // Code without a line stays with the line before it, as GNU as would leave it.
        if location.line == 0 {
            continue;
        }
        if location.scope != scope {
            scope = location.scope;
            file = unit.file_of_scope(scope);
        }
        let row = LineRow {
            label: change.label,
            file: file.number,
            line: location.line.min(MAX_LINE),
            column: location.column,
            ends_prologue: rows.len() == 1,
        };
        rows.push((file.id, row));
    }
    rows
}

/// Adds the rows of a function, which is machine code at `address`, to the unit's line program.
pub(super) fn add_sequence(
    unit: &mut UnitBuilder<'_>,
    function: &CompiledFunction,
    address: Address,
    rows: &[(FileId, LineRow)],
) {
    let program = &mut unit.dwarf.unit.line_program;
    program.begin_sequence(Some(address));
    for &(file, row) in rows {
        let state = program.row();
        state.address_offset = function.code.offset_of(row.label).into();
        state.file = file;
        state.line = row.line.into();
        state.column = row.column.into();
        state.prologue_end = row.ends_prologue;
        program.generate_row();
    }
    program.end_sequence(function.code.offset_of(function.end).into());
}
