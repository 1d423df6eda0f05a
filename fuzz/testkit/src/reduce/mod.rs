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

/// What every accepted candidate lowers. An earlier field outweighs the later ones.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Size {
    instructions: usize,
    /// The operands that are not constants.
    variable_uses: usize,
    characters: usize,
}

fn size(module: &Module, text: &str) -> Size {
    let mut variable_uses = 0;
    for func in module.functions() {
        let operands = func.all_insts().flat_map(|inst| func.operands(inst));
        variable_uses += operands.filter(|&operand| !func.is_constant(operand)).count();
    }
    Size { instructions: instruction_count(module), variable_uses, characters: text.len() }
}

/// A reduction in progress, for callers that run the test themselves.
pub struct Reducer {
    best: Module,
    size: Size,
    /// The index of the current edit. A round goes through all [`EDITS`].
    edit: usize,
    /// How many sites to edit at once.
    chunk: usize,
    /// The end of the sites that are yet to try. Going backwards keeps their numbers valid.
    end: usize,
    /// Whether what an edit leaves dead goes with it. Dead code may be what fails, so stalled
    /// rounds keep it.
    tidies: bool,
    /// Whether a candidate of this round was accepted.
    has_progressed: bool,
    /// The hashes of the texts that were proposed or found invalid.
    tried: FxHashSet<u64>,
}

impl Reducer {
    /// Starts from a module that is interesting.
    pub fn new(module: Module) -> Self {
        let size = size(&module, &module.to_string());
        let sites = EDITS[0].sites(&module);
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
            let has_changed = EDITS[self.edit].apply(&mut edited, sites);
            if !has_changed {
                continue;
            }
            if self.tidies {
                tidy::remove_dead_parts(&mut edited);
            }
            let text = edited.to_string();
            if size(&edited, &text) >= self.size {
                continue;
            }
            let is_new = self.tried.insert(FxBuildHasher.hash_one(&text));
            if is_new && let Ok(candidate) = gepard_ir::parse(&text) {
                return Some(candidate);
            }
        }
    }

    /// The next chunk of sites to edit; `None` once a round has found nothing, even with dead
    /// code kept.
    fn next_sites(&mut self) -> Option<Range<usize>> {
        while self.end == 0 {
            if self.chunk > 1 {
                self.chunk = self.chunk.div_ceil(2);
            } else {
                let ends_round = self.edit + 1 == EDITS.len();
                if ends_round {
                    if !self.has_progressed && !self.tidies {
                        return None;
                    }
                    self.tidies = self.has_progressed;
                    self.has_progressed = false;
                }
                self.edit = (self.edit + 1) % EDITS.len();
                self.chunk = EDITS[self.edit].first_chunk(&self.best);
            }
            self.end = EDITS[self.edit].sites(&self.best);
        }
        let sites = self.end.saturating_sub(self.chunk)..self.end;
        self.end = sites.start;
        Some(sites)
    }
}
