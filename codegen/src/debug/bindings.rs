//! Numbers the bindings that selection finds.
//!
//! Equal ones get one number, so that blocks which assign the same agree. Those of one variable get
//! neighbouring numbers, so that they are one run of bits in a [state](super::state).

use cranelift_entity::EntityRef;

use crate::mir::{Assignment, Binding, BindingData, MachineFunction, Span, Term};

/// How many bindings the states of all blocks may have room for, for each instruction of the
/// function. The variables that come too late for that are never shown.
const STATE_BITS_PER_INST: usize = 2048;

/// The most fragments that one variable may be assigned in. Each assignment looks at those that are
/// in force.
const MAX_FRAGMENTS: usize = 256;

/// A binding that has no number yet.
pub(crate) type Draft = BindingData;

/// The bindings of all records, in the order in which they take effect within each.
pub(crate) struct Drafts {
    drafts: Vec<Draft>,
    /// The part of `drafts` for each assignment. The declarations come before them all.
    assignments: Vec<Span>,
    declared_count: usize,
    /// Whose bindings are being added; `None` for a declaration's.
    current: Option<Assignment>,
}

impl Drafts {
    pub fn new(assignment_count: usize) -> Drafts {
        Drafts {
            drafts: Vec::with_capacity(assignment_count),
            assignments: vec![Span::default(); assignment_count],
            declared_count: 0,
            current: None,
        }
    }

    /// Makes the next drafts those of an assignment. Until then they are declarations.
    pub fn begin_assignment(&mut self, assignment: Assignment) {
        self.current = Some(assignment);
        self.assignments[assignment.index()] = Span::new(self.drafts.len(), self.drafts.len());
    }

    pub fn push(&mut self, draft: Draft) {
        self.drafts.push(draft);
        match self.current {
            Some(assignment) => self.assignments[assignment.index()].end += 1,
            None => self.declared_count += 1,
        }
    }

    /// Fills the function's tables of bindings and assignments.
    pub fn finish(mut self, func: &mut MachineFunction) {
        let budget = STATE_BITS_PER_INST * func.insts.len() / func.blocks.len();
        let tables = &mut func.debug;
        for draft in &mut self.drafts {
            let bits = tables.variables[draft.variable].bits;
            let Some(fragment) = draft.fragment else { continue };
            // Debuggers refuse a variable with a piece beyond its end.
            let end = fragment.offset.checked_add(fragment.size);
            if fragment.size == 0 || end.is_none_or(|end| end > bits.unwrap_or(u64::MAX)) {
                draft.terms = Span::default();
            }
        }

        let key = |&index: &u32| sort_key(&self.drafts[index as usize], &tables.terms);
        let mut order: Vec<u32> = (0..self.drafts.len() as u32).collect();
        order.sort_unstable_by(|a, b| {
            let variable = |&index: &u32| self.drafts[index as usize].variable;
            variable(a).cmp(&variable(b)).then_with(|| key(a).cmp(&key(b)))
        });

        let mut numbers: Vec<Option<Binding>> = vec![None; self.drafts.len()];
        let draft = |&index: &u32| &self.drafts[index as usize];
        for group in order.chunk_by(|a, b| draft(a).variable == draft(b).variable) {
            let start = tables.bindings.len();
            let fragments = group.chunk_by(|a, b| draft(a).fragment == draft(b).fragment);
            if start + group.len() > budget || fragments.count() > MAX_FRAGMENTS {
                continue;
            }
            for equal in group.chunk_by(|a, b| key(a) == key(b)) {
                let binding = tables.bindings.push(*draft(&equal[0]));
                for &index in equal {
                    numbers[index as usize] = Some(binding);
                }
            }
            let variable = draft(&group[0]).variable;
            tables.variables[variable].bindings = Span::new(start, tables.bindings.len());
        }

        tables.declared.extend(numbers[..self.declared_count].iter().flatten());
        for span in &self.assignments {
            let bindings = numbers[span.range()].iter().flatten().copied();
            tables.assignments.push(Span::append(&mut tables.assigned, bindings));
        }
    }
}

/// Orders the drafts of one variable by their fragments, and is equal for those that say the same.
fn sort_key<'a>(draft: &Draft, terms: &'a [Term]) -> impl Ord + use<'a> {
    let fragment = draft.fragment.map(|fragment| (fragment.offset, fragment.size));
    (fragment, draft.meaning, &terms[draft.terms.range()])
}
