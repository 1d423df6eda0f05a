//! Makes a failing case small: first its list of passes, then its text.
//!
//! IR goes to the test kit's reducer. Everything else is a list of passes, paragraphs or lines,
//! which is shrunk by delta debugging (Zeller and Hildebrandt, 2002).

use gepard_testkit::reduce;

use crate::{Bench, Case, Counterexample, Failure, Kind};

/// A small case that fails in the same class as `case` does with `failure`, and how it fails.
pub fn shrink(bench: &Bench, case: Case, failure: Failure) -> Counterexample {
    let kind = case.check.kind;
    let mut shrinker = Shrinker { bench, case, failure };
    match kind {
        // A scenario means nothing with fewer lines, nor with fewer passes.
        Kind::Expectations => shrinker.drop_paragraphs(),
        // Each attempt takes seconds, and the failure names the line and the variable.
        Kind::Stepping => {}
        Kind::Linking | Kind::InlineAssembly | Kind::StrictFloats | Kind::CLoops => {
            shrinker.drop_passes();
            shrinker.drop_paragraphs();
            shrinker.drop_lines();
        }
        Kind::Reader | Kind::Abi | Kind::Structs => {
            shrinker.drop_passes();
            shrinker.drop_lines();
        }
        _ => {
            shrinker.drop_passes();
            shrinker.reduce_module();
        }
    }
    (shrinker.case, shrinker.failure)
}

struct Shrinker<'a> {
    bench: &'a Bench,
    /// The smallest failing case so far.
    case: Case,
    /// How that case fails.
    failure: Failure,
}

impl Shrinker<'_> {
    /// Goes on with `candidate` if it fails in the same class, and says whether it did.
    fn try_case(&mut self, candidate: Case) -> bool {
        match self.bench.check(&candidate) {
            Err(failure) if failure.class == self.failure.class => {
                self.case = candidate;
                self.failure = failure;
                true
            }
            _ => false,
        }
    }

    fn try_text(&mut self, text: impl Into<Vec<u8>>) -> bool {
        self.try_case(Case { check: self.case.check.clone(), text: text.into() })
    }

    fn drop_passes(&mut self) {
        let passes = self.case.check.passes.clone();
        drop_items(passes.split(',').collect(), |fewer| {
            let mut candidate = self.case.clone();
            candidate.check.passes = fewer.join(",");
            self.try_case(candidate)
        });
    }

    fn drop_paragraphs(&mut self) {
        let text = String::from_utf8_lossy(&self.case.text).into_owned();
        drop_items(text.split_inclusive("\n\n").collect(), |fewer| self.try_text(fewer.concat()));
    }

    fn drop_lines(&mut self) {
        let text = self.case.text.clone();
        let lines = text.split_inclusive(|&byte| byte == b'\n').collect();
        drop_items(lines, |fewer| self.try_text(fewer.concat()));
    }

    fn reduce_module(&mut self) {
        let Ok(module) = self.case.module() else {
            return self.drop_lines();
        };
        let smallest = reduce(module, |smaller| self.try_text(smaller.to_string()));
        self.case.text = smallest.to_string().into();
    }
}

/// Offers `accept` the list without each run of half its items, then of a quarter, and so on. A run
/// stays out once a list without it has been accepted.
fn drop_items<T: Copy>(mut items: Vec<T>, mut accept: impl FnMut(&[T]) -> bool) {
    let mut run_length = items.len() / 2;
    while run_length > 0 {
        // Going backwards keeps the positions of the runs that are still to be tried.
        for start in (0..items.len()).step_by(run_length).rev() {
            let end = items.len().min(start + run_length);
            let fewer = [&items[..start], &items[end..]].concat();
            if accept(&fewer) {
                items = fewer;
            }
        }
        run_length /= 2;
    }
}
