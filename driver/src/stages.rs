//! Takes a module through the stages of a pipeline.
//!
//! Reading a body joins the first stage, and generating its code joins the last, so that a function
//! goes through as much as it can while it is in cache. Without passes, no more than one body per
//! thread is in memory at a time.

use std::num::NonZeroUsize;

use gepard_analysis::References;
use gepard_codegen::{Compiler, SparseBytes};
use gepard_inline::dead_globals::Needed;
use gepard_inline::{Refusal, Visit};
use gepard_ir::{
    Attr, Bodies, BodyReader, Context, Function, GlobalId, Module, ReadOptions, read_lazily, verify,
};

use crate::activity::OnFunction;
use crate::pipeline::{Stage, Step};
use crate::steps::{Subject, Worker};
use crate::threads::{PerThread, Threads};
use crate::{Error, Input, Observer, Options, Pass, Pipeline, Report, Workspace, passes};

pub(crate) fn optimize(input: Input<'_>, options: &Options) -> Result<(Module, Report), Error> {
    Runner::with(options, |runner| runner.optimize(input))
}

pub(crate) fn observe(
    input: Input<'_>,
    options: &Options,
    observer: &mut dyn Observer,
) -> Result<Module, Error> {
    let options = Options { threads: NonZeroUsize::MIN, ..options.clone() };
    let (module, _) = Runner::with(&options, |runner| {
        runner.workers.get().observer = Some(observer);
        runner.optimize(input)
    })?;
    Ok(module)
}

/// What one thread has allocated to compile, for the next module with the same options.
#[derive(Default)]
pub(crate) struct Buffers {
    workspace: Option<Box<Workspace>>,
    compiler: Option<Box<Compiler>>,
}

/// `adapt` sees the module's symbols before any pass does. An error leaves `buffers` empty.
pub(crate) fn compile(
    input: Input<'_>,
    options: &Options,
    adapt: fn(&mut Context),
    buffers: &mut Buffers,
) -> Result<(SparseBytes, Report), Error> {
    let (stages, last_steps) = match &options.pipeline.stages[..] {
        [stages @ .., Stage::Functions(steps)] => (stages, &steps[..]),
        stages => (stages, &[][..]),
    };
    let codegen = options.for_codegen();
    let Buffers { workspace, mut compiler } = std::mem::take(buffers);
    let runner = Runner::new(options, workspace)?;
    let mut unit = runner.open(input, options.print_after.is_empty())?;
    gepard_codegen::check_target(&unit.module.cx)?;
    adapt(&mut unit.module.cx);
    runner.obey_always_inline(&mut unit)?;
    runner.run_stages(&mut unit, stages)?;
    if let Some(error) = unit.not_inlined.take() {
        return Err(error);
    }

    let compilers =
        runner.threads.each(|| compiler.take().unwrap_or_else(|| Box::new(Compiler::new(codegen))));
    let mut sweep = runner.sweep(&mut unit);
    let compiled = sweep.map(&sweep.functions(), |mut func, cx, worker| {
        if !gepard_codegen::needs_code(cx, func.symbol()) {
            return Ok(None);
        }
        worker.run_steps(last_steps, Subject::Alone(&mut func, cx))?;
        Ok(Some(worker.phase("(generate code)", || compilers.get().compile(&mut func, cx))?))
    })?;
    let compiled: Vec<_> = compiled.into_iter().flatten().collect();
    let join = || {
        gepard_codegen::join_with_warnings(sweep.cx, &compiled, &codegen, &options.include_folders)
    };
    let (output, warnings) = runner.workers.get().phase("(join output)", join)?;
    runner.workers.get().report.warnings = warnings;
    runner.workers.get().report.ran_assembler =
        gepard_codegen::needs_assembler(sweep.cx, &compiled, &codegen);
    drop(sweep);
    let (report, workspace) = runner.finish();
    *buffers = Buffers { workspace: Some(workspace), compiler: compilers.into_iter().next() };
    Ok((output, report))
}

/// A module whose bodies may still lie unread in the input.
struct Unit<'a> {
    module: Box<Module>,
    unread: Option<Bodies<'a>>,
    /// The first `alwaysinline` that could not be obeyed. IR may keep such a call, but code may
    /// not.
    not_inlined: Option<Error>,
}

struct Runner<'o> {
    options: &'o Options,
    threads: Threads,
    workers: PerThread<Worker<'o>>,
}

impl<'o> Runner<'o> {
    fn with<R>(
        options: &'o Options,
        run: impl FnOnce(&Self) -> Result<R, Error>,
    ) -> Result<(R, Report), Error> {
        let runner = Self::new(options, None)?;
        let result = run(&runner)?;
        Ok((result, runner.finish().0))
    }

    fn new(options: &'o Options, mut spare: Option<Box<Workspace>>) -> Result<Self, Error> {
        let threads = Threads::new(options.thread_count())?;
        Ok(Self { options, workers: threads.each(|| Worker::new(options, spare.take())), threads })
    }

    /// The report of all threads, and the workspace of one.
    fn finish(self) -> (Report, Box<Workspace>) {
        let mut workers = self.workers.into_iter();
        let Worker { mut report, workspace, .. } =
            workers.next().expect("the calling thread is a worker");
        workers.for_each(|worker| report.merge(&worker.report));
        (report, workspace)
    }

    fn optimize(&self, input: Input<'_>) -> Result<Module, Error> {
        let mut unit = self.open(input, false)?;
        self.run_stages(&mut unit, &self.options.pipeline.stages)?;
        self.read_rest(&mut unit)?;
        Ok(*unit.module)
    }

    fn open<'a>(&self, input: Input<'a>, discard_names: bool) -> Result<Unit<'a>, Error> {
        let layout = self.options.layout.clone();
        self.workers.get().phase("(read and verify)", || match input {
            Input::Bytes(bytes) => {
                let (cx, bodies) = read_lazily(bytes, &ReadOptions { discard_names, layout })?;
                Ok(Unit {
                    module: Box::new(Module { cx, ..Module::default() }),
                    unread: Some(bodies),
                    not_inlined: None,
                })
            }
            Input::Module(mut module) => {
                layout.into_iter().for_each(|layout| module.cx.set_layout(layout));
                verify(&module)?;
                Ok(Unit { module, unread: None, not_inlined: None })
            }
        })
    }

    /// A front end counts on `alwaysinline` at every level: there may be no definition to call, or
    /// another return address.
    fn obey_always_inline(&self, unit: &mut Unit<'_>) -> Result<(), Error> {
        if self.options.pipeline.inlines_and_prunes()
            || !unit.module.cx.mentions(Attr::AlwaysInline)
        {
            return Ok(());
        }
        self.run_stages(unit, &Pipeline::of_entries(passes::DEMANDED_INLINING).stages)
    }

    fn run_stages(&self, unit: &mut Unit<'_>, stages: &[Stage]) -> Result<(), Error> {
        stages.iter().try_for_each(|stage| match stage {
            Stage::Functions(steps) => self.run_on_all(unit, steps),
            Stage::Needed(steps, pass) => {
                let needed = self.run_on_needed(unit, steps, pass)?;
                self.prune(unit, &needed, pass)
            }
            Stage::BottomUp(steps) => self.run_bottom_up(unit, steps),
            Stage::Module(pass) => {
                let module = self.read_rest(unit)?;
                self.workers.get().run_module_pass(pass, module)
            }
            Stage::Verify => Ok(verify(self.read_rest(unit)?)?),
        })
    }

    fn read_rest<'u>(&self, unit: &'u mut Unit<'_>) -> Result<&'u mut Module, Error> {
        if unit.unread.is_some() {
            self.run_on_all(unit, &[])?;
        }
        Ok(&mut unit.module)
    }

    fn run_on_all(&self, unit: &mut Unit<'_>, steps: &[Step]) -> Result<(), Error> {
        let mut sweep = self.sweep(unit);
        let done = sweep.map(&sweep.functions(), |mut func, cx, worker| {
            worker.run_steps(steps, Subject::Alone(&mut func, cx))?;
            Ok(func)
        })?;
        done.into_iter().for_each(|func| sweep.put_back(func));
        drop(sweep);
        unit.unread = None;
        Ok(())
    }

    /// Finds what the module needs, and runs `steps` on each such function before looking at what
    /// it still mentions.
    fn run_on_needed(
        &self,
        unit: &mut Unit<'_>,
        steps: &[Step],
        pruner: &Pass,
    ) -> Result<Needed, Error> {
        let (mut needed, references) =
            (Needed::new(&unit.module.cx), self.threads.each(References::default));
        let mut sweep = self.sweep(unit);
        loop {
            let found: Vec<_> = std::iter::from_fn(|| needed.next(sweep.cx))
                .filter(|&id| has_body(sweep.cx, id))
                .collect();
            if found.is_empty() {
                return Ok(needed);
            }
            let done = sweep.map(&found, |mut func, cx, worker| {
                worker.run_steps(steps, Subject::Alone(&mut func, cx))?;
                let mut mentioned = Vec::new();
                worker.phase(pruner.name, || {
                    references.get().in_function(&func, cx, &mut |id| mentioned.push(id))
                });
                Ok((func, mentioned))
            })?;
            for (func, mentioned) in done {
                mentioned.into_iter().for_each(|id| needed.mark(id));
                sweep.put_back(func);
            }
        }
    }

    /// Removes what is not needed, having spent nothing on it beyond verifying. If bisecting skips
    /// that, it all stays.
    fn prune(
        &self,
        unit: &mut Unit<'_>,
        needed: &Needed,
        pass: &'static Pass,
    ) -> Result<(), Error> {
        let is_admitted = self.workers.get().admits_on_module(pass);
        let mut sweep = self.sweep(unit);
        let unneeded: Vec<_> =
            sweep.functions().into_iter().filter(|&id| !needed.contains(id)).collect();
        let kept = sweep.map(&unneeded, |func, _, _| Ok((!is_admitted).then_some(func)))?;
        kept.into_iter().flatten().for_each(|func| sweep.put_back(func));
        drop(sweep);
        unit.unread = None;
        if is_admitted {
            self.workers
                .get()
                .change_module(pass, &mut unit.module, |module, _| needed.sweep(module))?;
        }
        Ok(())
    }

    fn run_bottom_up(&self, unit: &mut Unit<'_>, steps: &[Step]) -> Result<(), Error> {
        self.read_rest(unit)?;
        let Unit { module, not_inlined, .. } = unit;
        let mut outcome = Ok(());
        gepard_inline::bottom_up(module, |wave, callees| {
            if outcome.is_ok() {
                let visit = |visit: &mut Visit| {
                    let _activity = OnFunction::new(callees.cx(), visit.func.symbol());
                    self.workers.get().run_steps(steps, Subject::AfterCallees(visit, callees))
                };
                outcome = self
                    .threads
                    .map(wave.iter_mut().collect(), |visit| visit.func.value_bound(), visit)
                    .map(drop);
            }
            if not_inlined.is_none() {
                *not_inlined = wave.iter().find_map(|visit| refusal_in(visit, callees.cx()));
            }
        });
        outcome.map(|()| self.workers.get().finish_bottom_up(steps, module))
    }

    fn sweep<'s>(&'s self, Unit { module, unread, .. }: &'s mut Unit<'_>) -> Sweep<'s, 'o> {
        let cx = &module.cx;
        let readers = unread.as_ref().map(|bodies| self.threads.each(|| bodies.reader(cx)));
        Sweep { runner: self, cx, bodies: &mut module.bodies, unread: unread.as_ref(), readers }
    }
}

fn refusal_in(visit: &Visit, cx: &Context) -> Option<Error> {
    let Refusal { callee, obstacle } = visit.progress.refusal()?;
    let name = |id| cx.display_name(id).into_owned();
    Some(Error::NotInlined { caller: name(visit.func.symbol()), callee: name(callee), obstacle })
}

fn has_body(cx: &Context, id: GlobalId) -> bool {
    cx.global(id).as_function().is_some_and(|function| function.defined)
}

/// Hands out bodies, from the module or straight from the input, while the context stays shared.
struct Sweep<'s, 'o> {
    runner: &'s Runner<'o>,
    cx: &'s Context,
    bodies: &'s mut gepard_ir::BodyTable,
    unread: Option<&'s Bodies<'s>>,
    readers: Option<PerThread<BodyReader<'s>>>,
}

impl Sweep<'_, '_> {
    fn functions(&self) -> Vec<GlobalId> {
        self.cx.globals().into_iter().filter(|&id| has_body(self.cx, id)).collect()
    }

    /// Takes the bodies of `ids` and gives each to `work`, on any thread.
    fn map<R: Send>(
        &mut self,
        ids: &[GlobalId],
        work: impl Fn(Box<Function>, &Context, &mut Worker<'_>) -> Result<R, Error> + Sync,
    ) -> Result<Vec<R>, Error> {
        let taken = ids.iter().map(|&id| (id, self.bodies[id].take())).collect();
        let Self { runner, cx, unread, readers, .. } = self;
        let weight = |(id, body): &(GlobalId, Option<Box<Function>>)| match *unread {
            Some(unread) => unread.size(*id),
            None => body.as_ref().map_or(0, |body| body.value_bound()),
        };
        runner.threads.map(taken, weight, |(id, body)| {
            let _activity = OnFunction::new(cx, id);
            let worker = &mut *runner.workers.get();
            let func = match &*readers {
                Some(readers) => {
                    Box::new(worker.phase("(read and verify)", || readers.get().read(id))?)
                }
                None => body.expect("a defined function has a body"),
            };
            work(func, cx, worker)
        })
    }

    fn put_back(&mut self, func: Box<Function>) {
        let symbol = func.symbol();
        self.bodies[symbol] = Some(func);
    }
}
