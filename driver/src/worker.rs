//! Runs single passes, with all that the options hang on them: timing, printing, observing,
//! verifying and bisecting.

use std::io::Write;
use std::time::{Duration, Instant};

use gepard_edit::Changed;
use gepard_edit::debug::tidy_records;
use gepard_inline::{Callees, Visit};
use gepard_ir::{Attr, Context, Function, Module, verify, verify_function};

use crate::pipeline::{Step, StepSet};
use crate::{Error, Observer, Options, Pass, Report, Run, Workspace, activity};

/// The function that a stage is working on.
pub(crate) enum CurrentFunction<'a> {
    Alone(&'a mut Function, &'a Context),
    AfterCallees(&'a mut Visit, Callees<'a>),
}

impl<'a> CurrentFunction<'a> {
    fn function(&mut self) -> &mut Function {
        match self {
            Self::Alone(func, _) => func,
            Self::AfterCallees(visit, _) => &mut visit.func,
        }
    }

    fn cx(&self) -> &'a Context {
        match self {
            Self::Alone(_, cx) => cx,
            Self::AfterCallees(_, callees) => callees.cx(),
        }
    }
}

/// Whether `--opt-bisect` lets a pass run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Bisect {
    Run,
    Skip,
}

/// One thread's means of running passes.
pub(crate) struct Worker<'a> {
    options: &'a Options,
    pub workspace: Box<Workspace>,
    pub report: Report,
    pub observer: Option<&'a mut dyn Observer>,
    /// How many runs of passes have come up; counted only for bisecting.
    turns: usize,
}

impl<'a> Worker<'a> {
    pub fn new(options: &'a Options, spare: Option<Box<Workspace>>) -> Self {
        let workspace =
            spare.unwrap_or_else(|| Box::new(Workspace::new(options.pipeline.eagerness)));
        Self { options, workspace, report: Report::default(), observer: None, turns: 0 }
    }

    /// Takes one function through the steps of a stage.
    pub fn run_steps(
        &mut self,
        steps: &[Step],
        mut current: CurrentFunction<'_>,
    ) -> Result<(), Error> {
        let cx = current.cx();
        let symbol = current.function().symbol();
        let is_optnone = cx.function_attrs(symbol).has(Attr::OptNone);
        if !steps.is_empty() {
            self.workspace.target = self.options.target_for(cx);
        }
        let mut fired = StepSet::default();
        let at_start = current.function().revision();
        for (position, &Step { pass, triggers, filter }) in steps.iter().enumerate() {
            let is_due = triggers.is_none_or(|triggers| triggers.intersects(fired));
            // A bottom-up pass still sees an `optnone` function, for its `alwaysinline` calls.
            if !is_due || (is_optnone && matches!(pass.run, Run::Function(_))) {
                continue;
            }
            if filter
                .is_some_and(|may_pay| !may_pay(current.function(), &mut self.workspace.analyses))
            {
                continue;
            }
            let turn = self.next_turn(pass, || format!("@{}", cx.display_name(symbol)));
            if turn == Bisect::Skip {
                continue;
            }
            let before = current.function().revision();
            let changed = self.measure(pass.name, |workspace| match (pass.run, &mut current) {
                (Run::BottomUp(run), CurrentFunction::AfterCallees(visit, callees)) => {
                    run(visit, *callees, workspace)
                }
                (Run::Function(run), current) => run(current.function(), cx, workspace),
                _ => unreachable!("a stage holds only passes that it can run"),
            });
            let func = current.function();
            if changed.any() {
                fired.insert(position);
            }
            // A pass does not count every edit as a rewrite, but each may affect a debug record.
            if func.revision() != before {
                func.salvage_debug_values(cx);
            }
            self.print_after(pass, || func.to_text(cx));
            if let Some(observer) = &mut self.observer {
                observer.after_function_pass(pass, func, cx);
            }
            if self.options.verify_each {
                verify_function(func, cx)
                    .map_err(|error| Error::BrokenBy { pass: pass.name, error })?;
            }
        }
        let func = current.function();
        if func.revision() != at_start && !is_optnone && func.has_debug_records() {
            tidy_records(func, cx, &mut self.workspace.analyses);
        }
        Ok(())
    }

    /// Shows the observer the signatures that a bottom-up stage has inferred.
    pub fn finish_bottom_up(&mut self, steps: &[Step], module: &mut Module) {
        if let Some(observer) = &mut self.observer
            && let Some(step) = steps.iter().rfind(|step| matches!(step.pass.run, Run::BottomUp(_)))
        {
            observer.after_module_pass(step.pass, module);
        }
    }

    pub fn run_module_pass(
        &mut self,
        pass: &'static Pass,
        module: &mut Module,
    ) -> Result<(), Error> {
        let Run::Module(run) = pass.run else {
            unreachable!("a stage holds only passes that it can run")
        };
        match self.next_module_turn(pass) {
            Bisect::Run => self.change_module(pass, module, run),
            Bisect::Skip => Ok(()),
        }
    }

    /// Counts a turn of a pass on the whole module, and says whether it is to run.
    pub fn next_module_turn(&mut self, pass: &Pass) -> Bisect {
        self.next_turn(pass, || "the module".into())
    }

    /// Does the work of a pass whose turn is to run.
    pub fn change_module(
        &mut self,
        pass: &'static Pass,
        module: &mut Module,
        run: impl FnOnce(&mut Module, &mut Workspace) -> Changed,
    ) -> Result<(), Error> {
        self.workspace.target = self.options.target_for(&module.cx);
        self.measure(pass.name, |workspace| run(module, workspace));
        self.print_after(pass, || module.to_string());
        if let Some(observer) = &mut self.observer {
            observer.after_module_pass(pass, module);
        }
        if self.options.verify_each {
            verify(module).map_err(|error| Error::BrokenBy { pass: pass.name, error })?;
        }
        Ok(())
    }

    fn next_turn(&mut self, pass: &Pass, subject: impl FnOnce() -> String) -> Bisect {
        let Some(limit) = self.options.bisect else { return Bisect::Run };
        self.turns += 1;
        let turn = if self.turns <= limit { Bisect::Run } else { Bisect::Skip };
        let verdict = if turn == Bisect::Run { "run" } else { "skipped" };
        self.log(&format!("bisect: {} {} on {}: {verdict}\n", self.turns, pass.name, subject()));
        turn
    }

    fn print_after(&self, pass: &Pass, text: impl FnOnce() -> String) {
        if self.options.print_after.iter().any(|wanted| wanted.name == pass.name) {
            self.log(&format!("; after {}\n{}\n", pass.name, text()));
        }
    }

    /// A log that cannot be written is no reason to fail a build.
    fn log(&self, text: &str) {
        if self.observer.is_none() {
            let _ = std::io::stderr().write_all(text.as_bytes());
        }
    }

    fn measure(
        &mut self,
        name: &'static str,
        run: impl FnOnce(&mut Workspace) -> Changed,
    ) -> Changed {
        let start = self.options.time_passes.then(Instant::now);
        let changed = activity::in_step(name, || run(&mut self.workspace));
        self.report.record(name, start.map_or(Duration::ZERO, |start| start.elapsed()), changed);
        changed
    }

    /// Runs something that is no turn of a pass, and books its time under `name`.
    pub fn phase<R>(&mut self, name: &'static str, run: impl FnOnce() -> R) -> R {
        let start = self.options.time_passes.then(Instant::now);
        let result = activity::in_step(name, run);
        if let Some(start) = start {
            self.report.record_time(name, start.elapsed());
        }
        result
    }
}
