//! Removes the symbols that nothing needs, like LLVM's `GlobalDCE`.
//!
//! A search starts from the definitions that other modules may name, and marks all that they refer
//! to. A comdat is kept whole, because the linker may choose this copy of it for every module.
//!
//! Cost: linear in what stays.

use bitvec::prelude::*;
use gepard_analysis::References;
use gepard_edit::Changed;
use gepard_ir::{Context, EntityRef, GlobalId, Module, Name};
use rustc_hash::FxHashMap;

/// Removes unused declarations, and unused definitions that no other module relies on.
pub fn run(module: &mut Module) -> Changed {
    let mut needed = Needed::new(&module.cx);
    let mut references = References::default();
    while let Some(id) = needed.next(&module.cx) {
        if let Some(func) = module.body(id) {
            references.in_function(func, &module.cx, &mut |mentioned| needed.mark(mentioned));
        }
    }
    needed.sweep(module)
}

/// The search for needed symbols, for a caller that reads or cleans bodies only as they turn out to
/// be needed.
pub struct Needed {
    marked: BitVec,
    /// The marked symbols that [`Self::next`] has yet to return.
    pending: Vec<GlobalId>,
    /// The members of each comdat that has not been marked yet.
    comdats: FxHashMap<Name, Vec<GlobalId>>,
    references: References,
}

impl Needed {
    /// Starts from the definitions that must stay whether or not the module uses them.
    pub fn new(cx: &Context) -> Self {
        let mut needed = Self {
            marked: BitVec::new(),
            pending: Vec::new(),
            comdats: FxHashMap::default(),
            references: References::default(),
        };
        for id in cx.globals() {
            let global = cx.global(id);
            if global.is_defined() && !global.linkage.is_discardable() {
                needed.mark(id);
            }
            if let Some(comdat) = global.comdat {
                needed.comdats.entry(comdat.name).or_default().push(id);
            }
        }
        needed
    }

    /// Records that a symbol is needed.
    pub fn mark(&mut self, id: GlobalId) {
        mark(&mut self.marked, &mut self.pending, id);
    }

    /// A needed symbol that has not been returned before. What its body mentions is the caller's to
    /// mark.
    pub fn next(&mut self, cx: &Context) -> Option<GlobalId> {
        let id = self.pending.pop()?;
        let global = cx.global(id);
        let mut mark = |id| mark(&mut self.marked, &mut self.pending, id);
        for constant in global.constants() {
            self.references.in_constant(cx, constant, &mut mark);
        }
        if let Some(comdat) = global.comdat {
            for member in self.comdats.remove(&comdat.name).unwrap_or_default() {
                mark(member);
            }
        }
        Some(id)
    }

    /// Whether a symbol has been found to be needed.
    pub fn contains(&self, id: GlobalId) -> bool {
        self.marked.get(id.index()).is_some_and(|bit| *bit)
    }

    /// Removes every other symbol from the module.
    pub fn sweep(&self, module: &mut Module) -> Changed {
        let removed = module.cx.globals().into_iter().filter(|&id| !self.contains(id)).count();
        module.retain_globals(|id| self.contains(id));
        Changed(removed as u32)
    }
}

fn mark(marked: &mut BitVec, pending: &mut Vec<GlobalId>, id: GlobalId) {
    if marked.len() <= id.index() {
        marked.resize(id.index() + 1, false);
    }
    if !marked[id.index()] {
        marked.set(id.index(), true);
        pending.push(id);
    }
}
