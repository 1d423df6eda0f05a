//! What a pass is, and what it is given to work with.

use gepard_analysis::Analyses;
use gepard_edit::{Changed, Eagerness};
use gepard_inline::{Callees, Visit};
use gepard_ir::{Context, Function, Module, Target};

/// A named transformation.
pub struct Pass {
    /// Its name on the command line.
    pub name: &'static str,
    /// What it does, in one line.
    pub summary: &'static str,
    /// How to run it.
    pub run: Run,
}

/// What a pass works on.
#[derive(Clone, Copy)]
pub enum Run {
    /// One function, on any thread. Functions marked `optnone` are skipped.
    Function(fn(&mut Function, &Context, &mut Workspace) -> Changed),
    /// One function, on any thread, after the functions that it calls.
    BottomUp(fn(&mut Visit, Callees<'_>, &mut Workspace) -> Changed),
    /// The whole module.
    Module(fn(&mut Module, &mut Workspace) -> Changed),
    /// Removes the symbols that nothing needs. The function passes directly before it run only on
    /// what it keeps.
    Prune,
}

/// One thread's settings, cached analyses and reusable buffers.
pub struct Workspace {
    /// The machine to optimize for.
    pub target: &'static dyn Target,
    /// Whether size and profit thresholds apply.
    pub eagerness: Eagerness,
    /// The analyses of the current function.
    pub analyses: Analyses,
    pub(crate) loops: gepard_loops::Scratch,
    pub(crate) inline: gepard_inline::Scratch,
    pub(crate) scalar: gepard_scalar::Scratch,
    pub(crate) sccp: gepard_sccp::sccp::Scratch,
    pub(crate) sink_addresses: gepard_gep::sink_addresses::Scratch,
}

impl Workspace {
    pub(crate) fn new(eagerness: Eagerness) -> Self {
        Self {
            target: &gepard_ir::X86_64,
            eagerness,
            analyses: Analyses::default(),
            loops: Default::default(),
            inline: Default::default(),
            scalar: Default::default(),
            sccp: Default::default(),
            sink_addresses: Default::default(),
        }
    }
}
