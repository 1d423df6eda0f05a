//! Takes a module through the stages of a pipeline.
//!
//! Reading a body joins the first stage, and generating its code joins the last, so that a function
//! goes through as much as it can while it is in cache. Without passes, no more than one body per
//! thread is in memory at a time.

use std::num::NonZeroUsize;

use gepard_analysis::References;
use gepard_codegen::{Compiler, SparseBytes};
use gepard_edit::instrument::{self, HookAttributes};
use gepard_inline::dead_globals::Needed;
use gepard_inline::{Refusal, Visit};
use gepard_ir::{
    Attr, Bodies, BodyReader, Context, Function, GlobalId, Module, ReadOptions, read_lazily, verify,
};

use crate::activity::OnFunction;
use crate::pipeline::{Stage, Step};
use crate::threads::{PerThread, Threads};
use crate::worker::{Bisect, CurrentFunction, Worker};
use crate::{Error, Input, Observer, Options, Pass, Pipeline, Report, Workspace, levels};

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
    // The last function passes run on each function directly before its code is generated.
    let (stages, last_steps) = match &options.pipeline.stages[..] {
        [stages @ .., Stage::Functions(steps)] => (stages, &steps[..]),
        stages => (stages, &[][..]),
    };
    let codegen = options.for_codegen();
    let Buffers { workspace, mut compiler } = std::mem::take(buffers);
    let runner = Runner::new(options, workspace)?;
    let names = if options.print_after.is_empty() { LocalNames::Discard } else { LocalNames::Keep };
    let mut lazy = runner.open(input, names)?;
    gepard_codegen::check_target(&lazy.module.cx)?;
    adapt(&mut lazy.module.cx);
    runner.instrument(&mut lazy)?;
    runner.obey_always_inline(&mut lazy)?;
    runner.run_stages(&mut lazy, stages)?;
    if let Some(error) = lazy.not_inlined.take() {
        return Err(error);
    }

    let compilers = runner
        .threads
        .per_thread(|| compiler.take().unwrap_or_else(|| Box::new(Compiler::new(codegen))));
    let mut source = runner.body_source(&mut lazy);
    let compiled = source.map(&source.functions(), |mut func, cx, worker| {
        if !gepard_codegen::needs_code(cx, func.symbol()) {
            return Ok(None);
        }
        worker.run_steps(last_steps, CurrentFunction::Alone(&mut func, cx))?;
        let code = worker.phase("(generate code)", || compilers.get().compile(&mut func, cx))?;
        Ok(Some(code))
    })?;
    let compiled: Vec<_> = compiled.into_iter().flatten().collect();
    let join = || {
        gepard_codegen::join_with_warnings(source.cx, &compiled, &codegen, &options.include_folders)
    };
    let (output, warnings) = runner.workers.get().phase("(join output)", join)?;
    runner.workers.get().report.warnings = warnings;
    runner.workers.get().report.ran_assembler =
        gepard_codegen::needs_assembler(source.cx, &compiled, &codegen);
    drop(source);
    let (report, workspace) = runner.finish();
    *buffers = Buffers { workspace: Some(workspace), compiler: compilers.into_iter().next() };
    Ok((output, report))
}

/// A module whose bodies may still lie unread in the input.
struct LazyModule<'a> {
    module: Box<Module>,
    unread: Option<Bodies<'a>>,
    /// The first `alwaysinline` that could not be obeyed. IR may keep such a call, but code may
    /// not.
    not_inlined: Option<Error>,
}

/// What the reader does with the names of values and blocks, which generated code has no use for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LocalNames {
    Keep,
    Discard,
}

/// The threads and their workers, for one module.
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
        Ok(Self {
            options,
            workers: threads.per_thread(|| Worker::new(options, spare.take())),
            threads,
        })
    }

    /// The report of all threads, and the workspace of one.
    fn finish(self) -> (Report, Box<Workspace>) {
        let mut workers = self.workers.into_iter();
        let Worker { mut report, workspace, .. } =
            workers.next().expect("the calling thread is a worker");
        for worker in workers {
            report.merge(&worker.report);
        }
        (report, workspace)
    }

    fn optimize(&self, input: Input<'_>) -> Result<Module, Error> {
        let mut lazy = self.open(input, LocalNames::Keep)?;
        if self.options.pipeline.inlines() {
            self.instrument(&mut lazy)?;
        }
        self.run_stages(&mut lazy, &self.options.pipeline.stages)?;
        self.read_rest(&mut lazy)?;
        Ok(*lazy.module)
    }

    fn open<'a>(&self, input: Input<'a>, names: LocalNames) -> Result<LazyModule<'a>, Error> {
        let layout = self.options.layout.clone();
        self.workers.get().phase("(read and verify)", || match input {
            Input::Bytes(bytes) => {
                let discard_names = names == LocalNames::Discard;
                let (cx, bodies) = read_lazily(bytes, &ReadOptions { discard_names, layout })?;
                Ok(LazyModule {
                    module: Box::new(Module { cx, ..Module::default() }),
                    unread: Some(bodies),
                    not_inlined: None,
                })
            }
            Input::Module(mut module) => {
                if let Some(layout) = layout {
                    module.cx.set_layout(layout);
                }
                verify(&module)?;
                Ok(LazyModule { module, unread: None, not_inlined: None })
            }
        })
    }

    /// Adds the calls that `-finstrument-functions` asks for, before any function is inlined.
    fn instrument(&self, lazy: &mut LazyModule<'_>) -> Result<(), Error> {
        if HookAttributes::BEFORE_INLINING.are_mentioned(&lazy.module.cx) {
            instrument::run(self.read_rest(lazy)?);
        }
        Ok(())
    }

    /// A front end counts on `alwaysinline` at every level: there may be no definition to call, or
    /// another return address.
    fn obey_always_inline(&self, lazy: &mut LazyModule<'_>) -> Result<(), Error> {
        if self.options.pipeline.inlines_and_prunes()
            || !lazy.module.cx.mentions(Attr::AlwaysInline)
        {
            return Ok(());
        }
        self.run_stages(lazy, &Pipeline::of_schedule(levels::MANDATORY_INLINING).stages)
    }

    fn run_stages(&self, lazy: &mut LazyModule<'_>, stages: &[Stage]) -> Result<(), Error> {
        for stage in stages {
            match stage {
                Stage::Functions(steps) => self.run_on_all(lazy, steps)?,
                Stage::Needed(steps, pass) => {
                    let needed = self.run_on_needed(lazy, steps, pass)?;
                    self.prune(lazy, &needed, pass)?;
                }
                Stage::BottomUp(steps) => self.run_bottom_up(lazy, steps)?,
                Stage::Module(pass) => {
                    let module = self.read_rest(lazy)?;
                    self.workers.get().run_module_pass(pass, module)?;
                }
                Stage::Verify => verify(self.read_rest(lazy)?)?,
            }
        }
        Ok(())
    }

    fn read_rest<'u>(&self, lazy: &'u mut LazyModule<'_>) -> Result<&'u mut Module, Error> {
        if lazy.unread.is_some() {
            self.run_on_all(lazy, &[])?;
        }
        Ok(&mut lazy.module)
    }

    fn run_on_all(&self, lazy: &mut LazyModule<'_>, steps: &[Step]) -> Result<(), Error> {
        let mut source = self.body_source(lazy);
        let done = source.map(&source.functions(), |mut func, cx, worker| {
            worker.run_steps(steps, CurrentFunction::Alone(&mut func, cx))?;
            Ok(func)
        })?;
        for func in done {
            source.put_back(func);
        }
        drop(source);
        lazy.unread = None;
        Ok(())
    }

    /// Finds what the module needs, and runs `steps` on each such function before looking at what
    /// it still mentions.
    fn run_on_needed(
        &self,
        lazy: &mut LazyModule<'_>,
        steps: &[Step],
        pruner: &Pass,
    ) -> Result<Needed, Error> {
        let mut needed = Needed::new(&lazy.module.cx);
        let references = self.threads.per_thread(References::default);
        let mut source = self.body_source(lazy);
        loop {
            let mut found = Vec::new();
            while let Some(id) = needed.next(source.cx) {
                if has_body(source.cx, id) {
                    found.push(id);
                }
            }
            if found.is_empty() {
                return Ok(needed);
            }
            let done = source.map(&found, |mut func, cx, worker| {
                worker.run_steps(steps, CurrentFunction::Alone(&mut func, cx))?;
                let mut mentioned = Vec::new();
                worker.phase(pruner.name, || {
                    references.get().in_function(&func, cx, &mut |id| mentioned.push(id));
                });
                Ok((func, mentioned))
            })?;
            for (func, mentioned) in done {
                for id in mentioned {
                    needed.mark(id);
                }
                source.put_back(func);
            }
        }
    }

    /// Removes what is not needed, having spent nothing on it beyond verifying. If bisecting skips
    /// that, it all stays.
    fn prune(
        &self,
        lazy: &mut LazyModule<'_>,
        needed: &Needed,
        pass: &'static Pass,
    ) -> Result<(), Error> {
        let turn = self.workers.get().next_module_turn(pass);
        let mut source = self.body_source(lazy);
        let unneeded: Vec<_> =
            source.functions().into_iter().filter(|&id| !needed.contains(id)).collect();
        // Even a body that is dropped is read, so that an error in it is reported.
        let kept = source.map(&unneeded, |func, _, _| match turn {
            Bisect::Run => Ok(None),
            Bisect::Skip => Ok(Some(func)),
        })?;
        for func in kept.into_iter().flatten() {
            source.put_back(func);
        }
        drop(source);
        lazy.unread = None;
        if turn == Bisect::Run {
            self.workers
                .get()
                .change_module(pass, &mut lazy.module, |module, _| needed.sweep(module))?;
        }
        Ok(())
    }

    fn run_bottom_up(&self, lazy: &mut LazyModule<'_>, steps: &[Step]) -> Result<(), Error> {
        self.read_rest(lazy)?;
        let LazyModule { module, not_inlined, .. } = lazy;
        let mut outcome = Ok(());
        gepard_inline::bottom_up(module, |level, callees| {
            if outcome.is_ok() {
                let visit = |visit: &mut Visit| {
                    let _activity = OnFunction::new(callees.cx(), visit.func.symbol());
                    self.workers
                        .get()
                        .run_steps(steps, CurrentFunction::AfterCallees(visit, callees))
                };
                outcome = self
                    .threads
                    .map(level.iter_mut().collect(), |visit| visit.func.value_bound(), visit)
                    .map(drop);
            }
            if not_inlined.is_none() {
                *not_inlined = level.iter().find_map(|visit| refusal_in(visit, callees.cx()));
            }
        });
        outcome?;
        self.workers.get().finish_bottom_up(steps, module);
        Ok(())
    }

    fn body_source<'s>(&'s self, lazy: &'s mut LazyModule<'_>) -> BodySource<'s, 'o> {
        let LazyModule { module, unread, .. } = lazy;
        let cx = &module.cx;
        let readers = unread.as_ref().map(|bodies| self.threads.per_thread(|| bodies.reader(cx)));
        BodySource {
            runner: self,
            cx,
            bodies: &mut module.bodies,
            unread: unread.as_ref(),
            readers,
        }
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
struct BodySource<'s, 'o> {
    runner: &'s Runner<'o>,
    cx: &'s Context,
    bodies: &'s mut gepard_ir::BodyTable,
    unread: Option<&'s Bodies<'s>>,
    readers: Option<PerThread<BodyReader<'s>>>,
}

impl BodySource<'_, '_> {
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
