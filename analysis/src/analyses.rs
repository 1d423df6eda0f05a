//! The control-flow analyses of one function, computed when first asked for.

use gepard_ir::{Cfg, DomTree, Function, Revision};

use crate::Loops;

/// The last analysis that is up to date. Each needs the ones before it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Computed {
    #[default]
    Cfg,
    Dominators,
    Loops,
}

/// A cache of a function's graph, dominators and loops.
///
/// It cannot go stale: each request checks [`Function::cfg_revision`], and recomputes if a block or
/// edge has changed or the function is another one. What a request returns is a snapshot, which
/// later edits do not update.
#[derive(Default)]
pub struct Analyses {
    /// The graph that the cache describes.
    revision: Option<Revision>,
    computed: Computed,
    cfg: Cfg,
    dom: DomTree,
    loops: Loops,
}

/// All three control-flow analyses of a function.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Flow<'a> {
    pub cfg: &'a Cfg,
    pub dom: &'a DomTree,
    pub loops: &'a Loops,
}

impl Analyses {
    /// Forgets everything, but keeps the memory. Nothing requires this: edits are noticed.
    #[inline]
    pub fn invalidate(&mut self) {
        self.revision = None;
    }

    /// The control flow graph.
    pub fn cfg(&mut self, func: &Function) -> &Cfg {
        let revision = Some(func.cfg_revision());
        if self.revision != revision {
            self.revision = revision;
            self.cfg.compute(func);
            self.computed = Computed::Cfg;
        }
        debug_assert!(
            self.cfg.block_bound() == func.block_bound()
                && func.blocks().all(|block| self.cfg.successors(block) == func.successors(block)),
            "edges changed without a new `Function::cfg_revision`"
        );
        &self.cfg
    }

    /// The graph and its dominators.
    pub fn dominators(&mut self, func: &Function) -> (&Cfg, &DomTree) {
        self.cfg(func);
        if self.computed < Computed::Dominators {
            self.dom.compute(&self.cfg);
            self.computed = Computed::Dominators;
        }
        (&self.cfg, &self.dom)
    }

    /// The graph, its dominators and its loops.
    pub fn loops(&mut self, func: &Function) -> Flow<'_> {
        self.dominators(func);
        if self.computed < Computed::Loops {
            self.loops.compute(&self.cfg, &self.dom);
            self.computed = Computed::Loops;
        }
        Flow { cfg: &self.cfg, dom: &self.dom, loops: &self.loops }
    }
}
