//! Generated programs as a proptest strategy. Shrinking works on the IR itself, through the
//! [`Reducer`].

use std::fmt;

use gepard_ir::Module;
use proptest::prelude::any;
use proptest::strategy::{NewTree, Strategy, ValueTree};
use proptest::test_runner::TestRunner;

use crate::{Mismatch, Profile, Reducer, Verdict, generate, program};

/// A valid module with the entry point that [`program`] describes. `{:?}` prints its text.
#[derive(Clone)]
pub struct Program(pub Module);

impl Program {
    /// Checks that what `pass` makes of the program is valid and behaves the same.
    pub fn survives(&self, pass: impl FnOnce(&mut Module)) -> Result<Verdict, Mismatch> {
        let mut target = self.0.clone();
        pass(&mut target);
        gepard_ir::verify(&target).map_err(|error| Mismatch(format!("invalid IR: {error}")))?;
        program::refines(&program::run(&self.0, &mut ()), &target)
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n{}", self.0)
    }
}

/// Programs of this profile. Shrinking takes up to a few thousand steps, so raise proptest's
/// `max_shrink_iters`.
pub fn programs(profile: Profile) -> impl Strategy<Value = Program> {
    Programs(profile)
}

#[derive(Debug)]
struct Programs(Profile);

impl Strategy for Programs {
    type Tree = Shrinker;
    type Value = Program;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        let seed = any::<u64>().new_tree(runner)?.current();
        Ok(Shrinker { reducer: Reducer::new(generate(&self.0, seed)), candidate: None })
    }
}

struct Shrinker {
    reducer: Reducer,
    candidate: Option<Module>,
}

impl ValueTree for Shrinker {
    type Value = Program;

    fn current(&self) -> Program {
        Program(self.candidate.as_ref().unwrap_or(self.reducer.best()).clone())
    }

    /// Called when the current program fails.
    fn simplify(&mut self) -> bool {
        if let Some(candidate) = self.candidate.take() {
            self.reducer.accept(candidate);
        }
        self.complicate()
    }

    /// Called when the current program passes.
    fn complicate(&mut self) -> bool {
        self.candidate = None;
        while let Some(candidate) = self.reducer.propose() {
            if program::is_program(&candidate) {
                self.candidate = Some(candidate);
                return true;
            }
        }
        false
    }
}
