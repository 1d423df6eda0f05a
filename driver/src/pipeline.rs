//! A list of passes, grouped into the stages in which they run.

use gepard_edit::Eagerness;

use crate::levels::{self, Filter, Level, ScheduledPass};
use crate::{Error, Pass, Run};

/// A set of steps, with one bit for each position in their stage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct StepSet(u128);

impl StepSet {
    /// A position beyond the bits is left out. Only a user's list is that long, and it has no
    /// triggers.
    pub fn insert(&mut self, position: usize) {
        self.0 |= 1u128.unbounded_shl(position as u32);
    }

    pub fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// A pass at its place in a stage.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub pass: &'static Pass,
    /// The earlier steps of which one must have changed the function; `None` to run regardless.
    pub triggers: Option<StepSet>,
    pub filter: Option<Filter>,
}

impl Step {
    fn is_inliner(&self) -> bool {
        matches!(self.pass.name, "inline" | "inline-small" | "always-inline")
    }
}

/// A part of a pipeline that is finished on the whole module before the next begins.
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
    /// The passes that run on single functions.
    fn steps(&self) -> &[Step] {
        match self {
            Self::Functions(steps) | Self::BottomUp(steps) | Self::Needed(steps, _) => steps,
            Self::Module(_) | Self::Verify => &[],
        }
    }

    /// The pass that runs on the whole module, after the steps.
    fn module_pass(&self) -> Option<&'static Pass> {
        match *self {
            Self::Needed(_, pass) | Self::Module(pass) => Some(pass),
            Self::Functions(_) | Self::BottomUp(_) | Self::Verify => None,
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
        Self::of_schedule(&levels::schedule(level))
    }

    pub(crate) fn of_schedule(schedule: &[ScheduledPass]) -> Self {
        let mut pipeline = Self::default();
        for &ScheduledPass { name, triggers, filter } in schedule {
            let pass = Pass::named(name).expect("levels name passes of the table");
            pipeline.add(pass, triggers, filter);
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
                _ => match Pass::named(name) {
                    Some(pass) => pipeline.push(pass),
                    None => return Err(Error::UnknownPass(name.into())),
                },
            }
        }
        Ok(pipeline)
    }

    /// Adds a pass at the end: one of the table's, or one's own.
    pub fn push(&mut self, pass: &'static Pass) {
        self.add(pass, &[], None);
    }

    /// Extends the last stage if that can run the pass, and otherwise opens a new one.
    fn add(&mut self, pass: &'static Pass, triggers: &[&str], filter: Option<Filter>) {
        let step = Step { pass, triggers: None, filter };
        match (self.stages.last_mut(), pass.run) {
            (Some(Stage::Functions(steps)), Run::Function(_))
            | (Some(Stage::BottomUp(steps)), Run::Function(_) | Run::BottomUp(_)) => {
                let triggers = trigger_steps(steps, pass, triggers);
                steps.push(Step { triggers, ..step });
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

    pub(crate) fn inlines(&self) -> bool {
        self.stages.iter().flat_map(Stage::steps).any(Step::is_inliner)
    }

    /// Whether it inlines, and then removes what is left of the functions that were inlined
    /// everywhere.
    pub(crate) fn inlines_and_prunes(&self) -> bool {
        let mut has_inlined = false;
        for stage in &self.stages {
            match stage {
                Stage::BottomUp(steps) if steps.iter().any(Step::is_inliner) => has_inlined = true,
                Stage::Needed(..) if has_inlined => return true,
                _ => {}
            }
        }
        false
    }

    /// The passes in order, repeats included.
    pub fn passes(&self) -> impl Iterator<Item = &'static Pass> + '_ {
        self.stages
            .iter()
            .flat_map(|stage| stage.steps().iter().map(|step| step.pass).chain(stage.module_pass()))
    }
}

/// Where `triggers` stand in `steps`, from the last turn of `pass` on.
fn trigger_steps(steps: &[Step], pass: &Pass, triggers: &[&str]) -> Option<StepSet> {
    if triggers.is_empty() {
        return None;
    }
    let last_turn = steps.iter().rposition(|step| step.pass.name == pass.name).unwrap_or(0);
    let mut found = StepSet::default();
    for (position, step) in steps.iter().enumerate().skip(last_turn) {
        if triggers.contains(&step.pass.name) {
            found.insert(position);
        }
    }
    Some(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_conditional_step_follows_a_trigger() {
        for level in [Level::O1, Level::O2] {
            let pipeline = Pipeline::for_level(level);
            let steps = pipeline.stages.iter().flat_map(Stage::steps);
            let triggered =
                steps.filter(|step| step.triggers.is_some_and(|set| set != StepSet::default()));
            let schedule = levels::schedule(level);
            let conditional = schedule.iter().filter(|pass| !pass.triggers.is_empty());
            assert!(triggered.map(|step| step.pass.name).eq(conditional.map(|pass| pass.name)));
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
