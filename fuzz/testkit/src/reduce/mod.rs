//! Shrinking of any module, by delta debugging (Zeller and Hildebrandt, 2002) over a list of edits.
//!
//! Each edit is tried on all its sites at once, then on halves, and so on down to single sites. A
//! candidate counts only if it is smaller and if its text reads back as valid IR, so the result
//! fails in the same way from a file.

mod edits;
mod tidy;

use std::hash::BuildHasher;
use std::ops::Range;

use gepard_ir::Module;
use rustc_hash::{FxBuildHasher, FxHashSet};

use self::edits::EDITS;

/// The smallest module found for which `is_interesting` holds, as it must for `module`.
pub fn reduce(module: Module, mut is_interesting: impl FnMut(&Module) -> bool) -> Module {
    let mut reducer = Reducer::new(module);
    while let Some(candidate) = reducer.propose() {
        if is_interesting(&candidate) {
            reducer.accept(candidate);
        }
    }
    reducer.best
}

/// How many instructions a module has.
pub fn instruction_count(module: &Module) -> usize {
    module.functions().map(|func| func.all_insts().count()).sum()
}

/// What every accepted candidate lowers: instructions, then uses of variables, then characters.
type Size = (usize, usize, usize);

fn size(module: &Module, text: &str) -> Size {
    let uses = |func: &gepard_ir::Function| {
        func.all_insts()
            .flat_map(|inst| func.operands(inst))
            .filter(|&operand| !func.is_constant(operand))
            .count()
    };
    (instruction_count(module), module.functions().map(uses).sum(), text.len())
}

/// A reduction in progress, for callers that run the test themselves.
pub struct Reducer {
    best: Module,
    size: Size,
    edit: usize,
    /// How many sites to edit at once, and the end of those yet to try. Going backwards keeps their
    /// numbers valid.
    chunk: usize,
    end: usize,
    /// Whether what an edit leaves dead goes with it. Dead code may be what fails, so stalled
    /// rounds keep it.
    tidies: bool,
    has_progressed: bool,
    tried: FxHashSet<u64>,
}

impl Reducer {
    /// Starts from a module that is interesting.
    pub fn new(module: Module) -> Self {
        let (size, sites) = (size(&module, &module.to_string()), EDITS[0].sites(&module));
        let tried = FxHashSet::default();
        Self {
            best: module,
            size,
            edit: 0,
            chunk: sites,
            end: sites,
            tidies: true,
            has_progressed: false,
            tried,
        }
    }

    /// The smallest interesting module so far.
    pub fn best(&self) -> &Module {
        &self.best
    }

    /// Notes that the last candidate is interesting.
    pub fn accept(&mut self, candidate: Module) {
        self.size = size(&candidate, &candidate.to_string());
        self.best = candidate;
        self.has_progressed = true;
    }

    /// The next smaller module to try; `None` once no edit helps.
    pub fn propose(&mut self) -> Option<Module> {
        loop {
            let sites = self.next_sites()?;
            let mut edited = self.best.clone();
            if !EDITS[self.edit].apply(&mut edited, sites) {
                continue;
            }
            if self.tidies {
                tidy::remove_dead_parts(&mut edited);
            }
            let text = edited.to_string();
            if size(&edited, &text) < self.size
                && self.tried.insert(FxBuildHasher.hash_one(&text))
                && let Ok(candidate) = gepard_ir::parse(&text)
            {
                return Some(candidate);
            }
        }
    }

    fn next_sites(&mut self) -> Option<Range<usize>> {
        while self.end == 0 {
            if self.chunk > 1 {
                self.chunk = self.chunk.div_ceil(2);
            } else {
                self.next_edit()?;
                self.chunk = EDITS[self.edit].first_chunk(&self.best);
            }
            self.end = EDITS[self.edit].sites(&self.best);
        }
        let end = self.end;
        self.end = end.saturating_sub(self.chunk);
        Some(self.end..end)
    }

    fn next_edit(&mut self) -> Option<()> {
        if self.edit + 1 == EDITS.len() {
            if !self.has_progressed && !self.tidies {
                return None;
            }
            self.tidies = std::mem::take(&mut self.has_progressed);
        }
        self.edit = (self.edit + 1) % EDITS.len();
        Some(())
    }
}
