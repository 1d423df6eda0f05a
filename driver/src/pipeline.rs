//! A list of passes, grouped into the stages in which they run.

use gepard_edit::Eagerness;

use crate::{Error, Pass, Run, passes};

/// How hard to optimize.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// No passes, and the quickest code generation.
    O0,
    /// The cheapest passes that give most of the gain.
    O1,
    /// Every pass that earns its compile time.
    O2,
}

/// A line of a level's pipeline.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    name: &'static str,
    triggers: &'static [&'static str],
}

pub(crate) const fn always(name: &'static str) -> Entry {
    Entry { name, triggers: &[] }
}

/// Runs only on a function that one of `triggers` has changed in this stage, since `name` last had
/// its turn there.
pub(crate) const fn after(triggers: &'static [&'static str], name: &'static str) -> Entry {
    Entry { name, triggers }
}

/// A set of positions in a stage.
pub(crate) type Positions = u128;

#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub pass: &'static Pass,
    /// The earlier steps of which one must have changed the function; `None` to run regardless.
    pub triggers: Option<Positions>,
}

#[derive(Clone)]
pub(crate) enum Stage {
    /// On every function.
    Functions(Vec<Step>),
    /// On each function as it turns out to be needed. The pass, a [`Run::Prune`], then removes the
    /// others.
    Needed(Vec<Step>, &'static Pass),
    /// On every function, callees first.
    BottomUp(Vec<Step>),
    Module(&'static Pass),
    Verify,
}

impl Stage {
    /// The steps on single functions, and then the pass on the whole module.
    fn parts(&self) -> (&[Step], Option<&'static Pass>) {
        match *self {
            Self::Functions(ref steps) | Self::BottomUp(ref steps) => (steps, None),
            Self::Needed(ref steps, pass) => (steps, Some(pass)),
            Self::Module(pass) => (&[], Some(pass)),
            Self::Verify => (&[], None),
        }
    }
}

/// The passes to run, in order.
#[derive(Clone)]
pub struct Pipeline {
    pub(crate) stages: Vec<Stage>,
    pub(crate) eagerness: Eagerness,
}

/// No passes yet. Those that are pushed heed their size and profit thresholds.
impl Default for Pipeline {
    fn default() -> Self {
        Self { stages: Vec::new(), eagerness: Eagerness::Profitable }
    }
}

impl Pipeline {
    /// The pipeline of a level.
    pub fn for_level(level: Level) -> Self {
        Self::of_entries(&passes::entries(level))
    }

    pub(crate) fn of_entries(entries: &[Entry]) -> Self {
        let mut pipeline = Self::default();
        for &Entry { name, triggers } in entries {
            pipeline.add(Pass::named(name).expect("levels name passes of the table"), triggers);
        }
        pipeline
    }

    /// The passes of a comma-separated list, which ignore their size and profit thresholds.
    ///
    /// `verify` in the list checks the module at that point. `thresholds` anywhere in it makes all
    /// its passes heed theirs, as they do in a level.
    pub fn parse(list: &str) -> Result<Self, Error> {
        let mut pipeline = Self { stages: Vec::new(), eagerness: Eagerness::Force };
        for name in list.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            match name {
                "thresholds" => pipeline.eagerness = Eagerness::Profitable,
                // Input is always verified.
                "verify" if pipeline.stages.is_empty() => {}
                "verify" => pipeline.stages.push(Stage::Verify),
                _ => {
                    pipeline.push(Pass::named(name).ok_or_else(|| Error::UnknownPass(name.into()))?)
                }
            }
        }
        Ok(pipeline)
    }

    /// Adds a pass at the end: one of the table's, or one's own.
    pub fn push(&mut self, pass: &'static Pass) {
        self.add(pass, &[]);
    }

    fn add(&mut self, pass: &'static Pass, triggers: &[&str]) {
        let step = Step { pass, triggers: None };
        match (self.stages.last_mut(), pass.run) {
            (Some(Stage::Functions(steps)), Run::Function(_))
            | (Some(Stage::BottomUp(steps)), Run::Function(_) | Run::BottomUp(_)) => {
                steps.push(Step {
                    triggers: (!triggers.is_empty()).then(|| positions(steps, pass, triggers)),
                    ..step
                });
            }
            (Some(Stage::Functions(steps)), Run::Prune) => {
                let stage = Stage::Needed(std::mem::take(steps), pass);
                self.stages.pop();
                self.stages.push(stage);
            }
            (_, Run::Prune) => self.stages.push(Stage::Needed(Vec::new(), pass)),
            (_, Run::Function(_)) => self.stages.push(Stage::Functions(vec![step])),
            (_, Run::BottomUp(_)) => self.stages.push(Stage::BottomUp(vec![step])),
            (_, Run::Module(_)) => self.stages.push(Stage::Module(pass)),
        }
    }

    /// Whether it inlines, and then removes what is left of the functions that were inlined
    /// everywhere.
    pub(crate) fn inlines_and_prunes(&self) -> bool {
        let is_inliner = |step: &Step| matches!(step.pass.name, "inline" | "always-inline");
        let inlines =
            |stage: &Stage| matches!(stage, Stage::BottomUp(steps) if steps.iter().any(is_inliner));
        self.stages
            .iter()
            .skip_while(|stage| !inlines(stage))
            .any(|stage| matches!(stage, Stage::Needed(..)))
    }

    /// The passes in order, repeats included.
    pub fn passes(&self) -> impl Iterator<Item = &'static Pass> + '_ {
        self.stages
            .iter()
            .map(Stage::parts)
            .flat_map(|(steps, last)| steps.iter().map(|step| step.pass).chain(last))
    }
}

/// Where `triggers` stand in `steps`, from the last turn of `pass` on.
fn positions(steps: &[Step], pass: &Pass, triggers: &[&str]) -> Positions {
    let since = steps.iter().rposition(|step| step.pass.name == pass.name).unwrap_or(0);
    (since..steps.len())
        .filter(|&index| triggers.contains(&steps[index].pass.name))
        .map(|index| 1 << index)
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_conditional_step_follows_a_trigger() {
        for level in [Level::O1, Level::O2] {
            let pipeline = Pipeline::for_level(level);
            let steps = pipeline.stages.iter().flat_map(|stage| stage.parts().0);
            let triggered =
                steps.filter(|step| step.triggers.is_some_and(|positions| positions != 0));
            let conditional =
                passes::entries(level).into_iter().filter(|entry| !entry.triggers.is_empty());
            assert!(triggered.map(|step| step.pass.name).eq(conditional.map(|entry| entry.name)));
        }
    }

    #[test]
    fn a_list_heeds_thresholds_only_if_it_says_so() {
        assert_eq!(Pipeline::parse("licm").unwrap().eagerness, Eagerness::Force);
        assert_eq!(Pipeline::parse("thresholds,licm").unwrap().eagerness, Eagerness::Profitable);
    }

    #[test]
    fn pass_names_are_unique() {
        assert!(
            crate::PASSES.iter().all(|pass| std::ptr::eq(Pass::named(pass.name).unwrap(), pass))
        );
    }
}
