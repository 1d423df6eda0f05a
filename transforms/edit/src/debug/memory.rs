//! Variables that live in memory, while that memory is out of date.

use gepard_analysis::{Base, underlying_base};
use gepard_ir::{Context, DebugArg, DebugKind, DebugRecord, Function, Op, Value};
use rustc_hash::FxHashMap;

/// Hides variables from debuggers while a pass keeps their memory from being written as the source
/// writes it. One of these serves one run of a pass on one function.
#[derive(Default)]
pub struct MemoryVariables {
    /// For each object, the records that put variables in it. It is filled when first needed.
    by_object: Option<FxHashMap<Value, Vec<DebugRecord>>>,
    /// The objects whose declarations have to give way to records that have a place.
    hidden: Vec<Value>,
}

impl MemoryVariables {
    /// Ends the variables in the object that `pointer` points into, directly before `next`.
    #[inline]
    pub fn hide(&mut self, func: &mut Function, cx: &Context, pointer: Value, next: Value) {
        let Some(object) = self.object(func, cx, pointer) else { return };
        self.hidden.push(object);
        for mut record in self.records_of(object).iter().cloned() {
            if record.kind == DebugKind::Declare {
                record.make_positional(cx);
            }
            record.end(func);
            func.add_debug_record(next, record);
        }
    }

    /// Undoes [`Self::hide`] directly before `next`, where this pass has brought the memory up to
    /// date. A variable that an earlier pass has hidden anywhere stays hidden.
    pub fn show(&mut self, func: &mut Function, cx: &Context, object: Value, next: Value) {
        let mut records = self.records_of(object).to_vec();
        records.retain(|record| record.kind == DebugKind::Declare);
        for record in &mut records {
            record.make_positional(cx);
        }
        func.prepend_debug_records(next, records);
    }

    /// The object that `pointer` points into, if a variable is in it.
    #[inline]
    pub fn object(&mut self, func: &Function, cx: &Context, pointer: Value) -> Option<Value> {
        if !func.has_debug_records() {
            return None;
        }
        let Base::Value(object) = underlying_base(func, cx, pointer) else { return None };
        let by_object = self.by_object.get_or_insert_with(|| find_variables(func, cx));
        by_object.contains_key(&object).then_some(object)
    }

    /// Must be called after the last [`Self::hide`].
    ///
    /// An older record that puts a variable in a hidden object might run while that is out of date,
    /// so it ends the variable instead. Only a declaration in the entry block is known to come first.
    pub fn finish(mut self, func: &mut Function, cx: &Context) {
        if self.hidden.is_empty() {
            return;
        }
        self.hidden.sort_unstable();
        let entry = func.entry();
        for inst in func.all_insts().collect::<Vec<_>>() {
            let is_in_entry = func.block_of(inst) == Some(entry);
            func.retain_debug_records_before(inst, |func, record| {
                if self.is_older_record_of_hidden(func, cx, record) {
                    let is_declaration = record.kind == DebugKind::Declare;
                    if is_declaration {
                        record.make_positional(cx);
                    }
                    if !is_declaration || !is_in_entry {
                        record.end(func);
                    }
                }
                true
            });
        }
    }

    fn is_older_record_of_hidden(
        &self,
        func: &Function,
        cx: &Context,
        record: &DebugRecord,
    ) -> bool {
        object_of(func, cx, record).is_some_and(|object| {
            self.hidden.binary_search(&object).is_ok() && self.records_of(object).contains(record)
        })
    }

    fn records_of(&self, object: Value) -> &[DebugRecord] {
        self.by_object.as_ref().and_then(|all| all.get(&object)).map_or(&[], Vec::as_slice)
    }
}

/// Whether a write through `pointer` may be dropped or delayed although a call comes first.
///
/// A debugger that stops in the callee shows the variables of every frame, and any pointer might lead
/// to one. Only this function's allocas can be hidden; globals are known to lag. The answer is the same
/// without debug information, which must not change the code.
pub fn may_lag_across_calls(func: &Function, cx: &Context, pointer: Value) -> bool {
    match underlying_base(func, cx, pointer) {
        Base::Global(_) => true,
        Base::Value(object) => matches!(func.op(object), Op::Alloca { .. }),
    }
}

fn find_variables(func: &Function, cx: &Context) -> FxHashMap<Value, Vec<DebugRecord>> {
    let mut by_object: FxHashMap<Value, Vec<DebugRecord>> = FxHashMap::default();
    for record in func.all_debug_records() {
        if let Some(object) = object_of(func, cx, record)
            && record.is_in_memory(cx)
        {
            let records = by_object.entry(object).or_default();
            if records.last() != Some(record) {
                records.push(record.clone());
            }
        }
    }
    by_object
}

/// The object that the value of a record points into.
fn object_of(func: &Function, cx: &Context, record: &DebugRecord) -> Option<Value> {
    let DebugArg::Value(pointer) = record.value else { return None };
    let pointer = func.resolve(pointer);
    if !func.ty(pointer).is_pointer() {
        return None;
    }
    let Base::Value(object) = underlying_base(func, cx, pointer) else { return None };
    Some(object)
}
