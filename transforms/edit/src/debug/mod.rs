//! What passes share to keep [debug records](gepard_ir::debug) true, beyond what the edits of a
//! function do by themselves.
//!
//! `docs/debug-records.md` says which pass needs what.
//! Hoisting and removing instructions needs no call. The driver salvages after each pass, and runs
//! [`tidy_records`] after each stage.

mod memory;
mod tidy;

use gepard_ir::{Block, DebugRecord, Function, Value};

pub use self::memory::{MemoryVariables, may_lag_across_calls};
pub use self::tidy::tidy_records;
use crate::clone::CloneMap;

/// Copies the debug records of instructions that are being copied. It does that at the end, since a
/// record may mention a value that has moved below it.
#[derive(Default)]
pub struct RecordCopier {
    places: Vec<Place>,
}

/// Where the copies of the records before `original` go: after `previous`, or else first in `block`.
struct Place {
    original: Value,
    block: Block,
    previous: Option<Value>,
}

impl RecordCopier {
    /// Notes that the copy of `original` is about to be put at the end of `block`, or before its
    /// terminator if it has one.
    #[inline]
    pub fn note(&mut self, func: &Function, original: Value, block: Block) {
        if func.has_debug_records() && func.debug_records(original).next().is_some() {
            let previous = func.insts_reversed(block).find(|&inst| !func.op(inst).is_terminator());
            self.places.push(Place { original, block, previous });
        }
    }

    /// Makes the copies, with their values passed through `map`. The blocks must be finished.
    pub fn copy(&mut self, func: &mut Function, map: &CloneMap) {
        for Place { original, block, previous } in self.places.drain(..) {
            let next = match previous {
                Some(previous) => func.next_inst(previous),
                None => func.first_inst(block),
            };
            let next = next.expect("a terminator follows");
            for mut record in func.debug_records(original).cloned().collect::<Vec<_>>() {
                record.forget_assignment();
                for value in record.values_mut() {
                    *value = map.value(func.resolve(*value));
                }
                func.add_debug_record(next, record);
            }
        }
    }
}

/// Repeats the assignments of `block` at the start of `successor`, which has no other predecessor.
///
/// That changes nothing by itself. But when `block` is then copied, and the uses in `successor` are
/// made to read phis, the variables are in those phis too.
pub fn repeat_records(func: &mut Function, block: Block, successor: Block) {
    let assignments = func.debug_records_in(block).filter(|record| record.assigns());
    let mut records: Vec<DebugRecord> = assignments.cloned().collect();
    for record in &mut records {
        record.forget_assignment();
    }
    if !records.is_empty()
        && let Some(start) = func.insertion_point(successor)
    {
        func.prepend_debug_records(start, records);
    }
}

/// Replaces each value in the records of a block by what `map` makes of it. `None` ends the
/// variable, and so does a value that has been removed, since its operands would escape `map`.
pub fn map_records(
    func: &mut Function,
    block: Block,
    map: impl Fn(&Function, Value) -> Option<Value>,
) {
    let mut walk = func.walk(block);
    while let Some(inst) = walk.next(func) {
        func.retain_debug_records_before(inst, |func, record| {
            let exists = |&value: &Value| !func.is_removed(value);
            let mut is_lost = false;
            for value in record.value.values_mut() {
                match map(func, func.resolve(*value)).filter(exists) {
                    Some(new) => *value = new,
                    None => is_lost = true,
                }
            }
            if is_lost {
                record.end(func);
            }
            true
        });
    }
}
