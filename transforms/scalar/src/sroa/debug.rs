//! Follows the variables of the source out of memory.
//!
//! A promoted alloca's `#dbg_declare` goes. Each SSA variable that holds a part of the declared
//! variable gets a `#dbg_value` wherever it is written, and after each of its phis.
//!
//! ```text
//! #dbg_declare(%pair, !p, ())
//! store i32 %a, %pair           =>    #dbg_value(%a, !p, (fragment 0, 32))
//! store i32 %b, %pair + 4             #dbg_value(%b, !p, (fragment 32, 32))
//! ```
//!
//! No phi is made for a debugger's sake. Where a dead variable has none, the records on the ways
//! into the join differ, which makes it unknown.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use gepard_ir::debug::{Expression, Fragment, variable_bits};
use gepard_ir::{Context, DebugArg, DebugKind, DebugRecord, Function, Md, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::partition::{Partition, Partitioning, Storage};
use super::uses::AllocaUses;
use crate::variables::{SsaVariable, SsaVariables};

/// Says that an SSA variable holds a variable of the source, or a part of one.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Binding {
    holder: SsaVariable,
    variable: Md,
    expression: Md,
    location: Md,
}

/// What each SSA variable holds of the source's variables.
#[derive(Default)]
pub struct Bindings {
    /// Ordered by holder.
    list: Vec<Binding>,
    of_holder: SecondaryMap<SsaVariable, Range<u32>>,
}

impl Bindings {
    /// Takes over from the declarations of the allocas that are promoted, and ends the variables
    /// that point into those.
    pub fn collect(
        &mut self,
        func: &mut Function,
        cx: &Context,
        uses: &AllocaUses,
        partitioning: &Partitioning,
    ) {
        self.list.clear();
        self.of_holder.clear();
        func.retain_debug_records(|func, record| {
            let promoted_pointee = |&value: &Value| {
                uses.pointee_of(func.resolve(value)).filter(|&(alloca, _)| uses.is_promoted(alloca))
            };
            let Some((alloca, offset)) = record.value.values().iter().find_map(promoted_pointee)
            else {
                return true;
            };
            if record.kind != DebugKind::Declare {
                record.end(func);
                return true;
            }
            if let Ok(offset) = u64::try_from(offset) {
                self.bind(cx, record, offset, partitioning.partitions_of(alloca));
            }
            false
        });
        self.list.sort_by_key(|binding| binding.holder);
        self.list.dedup();
        let mut start = 0;
        for group in self.list.chunk_by(|a, b| a.holder == b.holder) {
            let end = start + group.len() as u32;
            self.of_holder[group[0].holder] = start..end;
            start = end;
        }
    }

    /// Binds the partitions of an alloca to a variable that is declared `offset` bytes into it.
    fn bind(&mut self, cx: &Context, declare: &DebugRecord, offset: u64, partitions: &[Partition]) {
        let &DebugRecord { variable, location, .. } = declare;
        let mut expression = Expression::of(cx, declare.expression);
        let is_plain = expression.is_identity();
        let start = offset.saturating_add(expression.strip_offset(cx));
        let partitions =
            &partitions[partitions.partition_point(|it| u64::from(it.start) < start)..];
        if !expression.is_identity() {
            // The alloca holds the variable's address.
            if let Some(&Partition { start: own, storage: Storage::Variable(holder, ty), .. }) =
                partitions.first()
                && u64::from(own) == start
                && ty.is_pointer()
                && expression.strip_first(cx, "DW_OP_deref")
            {
                expression.push(cx, "DW_OP_deref", &[]);
                let expression = expression.intern(cx);
                self.list.push(Binding { holder, variable, expression, location });
            }
            return;
        }

        let whole = || Some(Fragment { offset: 0, size: variable_bits(cx, variable)? });
        let Some(declared) = expression.fragment.or_else(whole) else { return };
        for partition in partitions {
            let offset = 8 * (u64::from(partition.start) - start);
            if offset >= declared.size {
                break;
            }
            let Storage::Variable(holder, ty) = partition.storage else { continue };
            let own_size = 8 * u64::from(partition.end - partition.start);
            // A `long double` is the whole of its variable, although it leaves the padding out.
            let is_padded = partitions.len() == 1 && ty.is_float() && !own_size.is_power_of_two();
            let room = declared.size - offset;
            let size = if is_padded { room.min(8 * cx.size_of(ty)) } else { room.min(own_size) };
            let expression = if size == declared.size && is_plain {
                declare.expression
            } else {
                let mut part = expression.clone();
                if size < declared.size {
                    part.fragment = Some(Fragment { offset: declared.offset + offset, size });
                }
                part.intern(cx)
            };
            self.list.push(Binding { holder, variable, expression, location });
        }
    }

    #[inline]
    fn records(&self, holder: SsaVariable, value: Value) -> impl Iterator<Item = DebugRecord> {
        let Range { start, end } = self.of_holder[holder];
        self.list[start as usize..end as usize].iter().map(move |binding| {
            DebugRecord::of_value(value, binding.variable, binding.expression, binding.location)
        })
    }

    /// Says that `holder` has `value` from the instruction `next` on.
    #[inline]
    pub fn describe_write(
        &self,
        func: &mut Function,
        holder: SsaVariable,
        value: Value,
        next: Value,
    ) {
        if self.list.is_empty() {
            return;
        }
        for record in self.records(holder, value) {
            func.add_debug_record(next, record);
        }
    }

    /// Adds the records of the phis, once all are made.
    pub fn describe_phis(&self, func: &mut Function, variables: &SsaVariables) {
        if self.list.is_empty() {
            return;
        }
        let mut starts = FxHashMap::default();
        for (holder, phi) in variables.phis() {
            let block = func.block_of(phi).expect("the phi is in a block");
            if let Some(start) = *starts.entry(block).or_insert_with(|| func.insertion_point(block))
            {
                func.prepend_debug_records(start, self.records(holder, phi));
            }
        }
    }
}

/// Replaces LLVM's assignment tracking by plain records. A variable whose writes all still stand
/// where its `#dbg_assign`s do is declared in its memory. Any other has the values of its records.
pub fn lower_assignments(func: &mut Function, cx: &Context) {
    if func.all_debug_records().all(|record| record.assignment.is_none()) {
        return;
    }
    let id_of = |inst| cx.attached_by_name(func.attachments(inst), "DIAssignID");
    // The variables whose memory may be out of date, and the record that comes with each `alloca`.
    let mut displaced = FxHashSet::default();
    let mut declared = FxHashSet::default();
    let mut declaring_ids = FxHashSet::default();
    for inst in func.all_insts() {
        let write = func.prev_inst(inst);
        for record in func.debug_records(inst).filter(|record| record.assigns()) {
            let key = (record.variable, record.location);
            match record.assignment.as_deref() {
                Some(assignment) if write.and_then(id_of) == Some(assignment.id) => {
                    let is_of_alloca =
                        write.map(DebugArg::Value).as_ref() == Some(&assignment.address);
                    if is_of_alloca && Expression::of(cx, assignment.expression).is_identity() {
                        declared.insert(key);
                        declaring_ids.insert(assignment.id);
                    }
                }
                _ => _ = displaced.insert(record.variable),
            }
        }
    }
    func.retain_debug_records(|_, record| {
        let is_in_memory = declared.contains(&(record.variable, record.location))
            && !displaced.contains(&record.variable);
        let Some(assignment) = record.assignment.take() else { return true };
        if !is_in_memory {
            record.kind = DebugKind::Value;
            return true;
        }
        record.kind = DebugKind::Declare;
        record.value = assignment.address;
        declaring_ids.contains(&assignment.id)
    });
}
