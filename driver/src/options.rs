//! Everything that can be chosen about a run.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use gepard_ir::{Context, DataLayout, Target};

use crate::{Level, Pass, Pipeline};

/// How to optimize and compile.
#[derive(Clone)]
pub struct Options {
    /// The passes to run.
    pub pipeline: Pipeline,
    /// The machine that passes optimize for; `None` lets the module's triple choose.
    pub target: Option<&'static dyn Target>,
    /// How to generate code.
    pub codegen: gepard_codegen::Options,
    /// Where `.include` and `.incbin` in the module's assembly look for a file that is not in the
    /// current folder.
    pub include_folders: Vec<PathBuf>,
    /// Replaces the module's data layout.
    pub layout: Option<DataLayout>,
    /// How many threads work on functions. The output does not depend on it.
    pub threads: NonZeroUsize,
    /// Verifies after every pass and after legalization, and checks every register allocation.
    pub verify_each: bool,
    /// Fills in the times of the [`Report`](crate::Report).
    pub time_passes: bool,
    /// Prints what each of these passes leaves to standard error. It implies one thread.
    pub print_after: Vec<&'static Pass>,
    /// Skips all but the first so many runs of passes, and lists them on standard error. It implies
    /// one thread.
    pub bisect: Option<usize>,
}

impl Options {
    /// The defaults of a level: an object file, made on the calling thread.
    pub fn new(level: Level) -> Self {
        Self {
            pipeline: Pipeline::for_level(level),
            target: None,
            codegen: gepard_codegen::Options { optimize: level > Level::O0, ..Default::default() },
            include_folders: Vec::new(),
            layout: None,
            threads: NonZeroUsize::MIN,
            verify_each: false,
            time_passes: false,
            print_after: Vec::new(),
            bisect: None,
        }
    }

    pub(crate) fn target_for(&self, cx: &Context) -> &'static dyn Target {
        self.target.unwrap_or_else(|| cx.target())
    }

    pub(crate) fn for_codegen(&self) -> gepard_codegen::Options {
        gepard_codegen::Options { check: self.codegen.check || self.verify_each, ..self.codegen }
    }

    /// The threads to use, given that a log must come in order.
    pub(crate) fn thread_count(&self) -> usize {
        if self.bisect.is_some() || !self.print_after.is_empty() { 1 } else { self.threads.get() }
    }
}
