//! SSA construction for many variables at once (Cytron and others, 1991), as in LLVM's `mem2reg`.
//!
//! Use this to promote a whole set of variables whose reads and writes are all known. To repair one
//! value after cloning or moving code, use `gepard_edit::ssa::SsaRepair`: it needs no dominators,
//! and visits only the blocks between a use and its definitions.
//!
//! The caller makes two walks, both in the dominator tree's preorder:
//!
//! 1. It reports each access with `note_read` and `note_write`. Then `place_phis` finds the phi
//!    sites: the iterated dominance frontier of each variable's writes.
//! 2. It renames, with `enter`, `read`, `write` and `leave`. Then `fill_phis` completes the phis.
//!
//! Four things keep the number of phis down without a full liveness analysis:
//!
//! - A variable that no block reads before writing it gets no site.
//! - If one block writes a variable first and dominates all its accesses, no site lies outside the
//!   blocks that it dominates.
//! - A site becomes a phi only once something reads it.
//! - For a variable with many sites, liveness is computed, at a fraction of the cost of the sites.
//!
//! Even so, SSA form is quadratic where many variables meet in a join with many predecessors. The
//! caller can set a budget, and keep in memory the variables that do not fit it.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, entity_impl};
use gepard_analysis::{Cfg, DomTree, Frontiers, ScopedMap};
use gepard_ir::{Block, Constant, EntityRef, Flags, Function, Op, Type, Value, refill};
use rustc_hash::FxHashSet;

/// Liveness is tried once a variable's phi sites have this many incoming edges, and again at each
/// doubling. Below this, unused sites cost less than the analysis would.
const LIVENESS_THRESHOLD_EDGES: usize = 128;
/// Each try may take one step for this many edges, so failed tries add little to the sites' cost.
const EDGES_PER_LIVENESS_STEP: usize = 8;
/// A variable is *costly* if its phi sites have more incoming edges than this for each block that
/// accesses it. Each edge may take a copy, so memory would serve it better.
const MAX_EDGES_PER_ACCESS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SsaVariable(u32);
entity_impl!(SsaVariable);

/// A block where a variable may need a phi.
#[derive(Clone, Copy, PartialEq, Eq)]
struct PhiSite(u32);
entity_impl!(PhiSite);

/// A node of a list in [`BlockLists`].
#[derive(Clone, Copy, PartialEq, Eq)]
struct ListNode(u32);
entity_impl!(ListNode);

/// The newest node of a list, if it has any.
type BlockList = PackedOption<ListNode>;

/// Linked lists of blocks that share one allocation.
#[derive(Default)]
struct BlockLists {
    nodes: PrimaryMap<ListNode, (Block, BlockList)>,
}

impl BlockLists {
    #[inline]
    fn push(&mut self, list: &mut BlockList, block: Block) {
        *list = self.nodes.push((block, *list)).into();
    }

    /// The blocks of a list, newest first.
    #[inline]
    fn iter(&self, list: BlockList) -> impl Iterator<Item = Block> {
        let mut next = list;
        std::iter::from_fn(move || {
            let (block, rest) = self.nodes[next.expand()?];
            next = rest;
            Some(block)
        })
    }
}

/// The definition of a variable that reaches some point.
#[derive(Clone, Copy)]
enum ReachingDef {
    Undefined,
    Value(Value),
    Phi(PhiSite),
}

struct VariableData {
    ty: Type,
    /// The block of the first access, if that is a write.
    first_write: PackedOption<Block>,
    last_access: PackedOption<Block>,
    /// The blocks that write it.
    writes: BlockList,
    /// The blocks that read it before writing it.
    upward_exposed_reads: BlockList,
    /// How many blocks access it.
    access_count: u32,
    is_costly: bool,
}

struct PhiSiteData {
    variable: SsaVariable,
    block: Block,
    next_in_block: PackedOption<PhiSite>,
    /// The phi, once something has read the site.
    phi: PackedOption<Value>,
    /// Its part of `SsaVariables::incoming`, as far as that is filled.
    start: u32,
    end: u32,
}

/// A set of variables on their way to SSA form.
#[derive(Default)]
pub struct SsaVariables {
    variables: PrimaryMap<SsaVariable, VariableData>,
    lists: BlockLists,
    sites: PrimaryMap<PhiSite, PhiSiteData>,
    /// The newest site of each block.
    first_site: Vec<PackedOption<PhiSite>>,
    /// What reaches each site from each predecessor.
    incoming: Vec<(ReachingDef, Block)>,
    /// The sites whose phi has no operands yet.
    unfilled: Vec<PhiSite>,
    /// During renaming, each variable's definition. A variable without an entry is undefined.
    current: ScopedMap<SsaVariable, ReachingDef>,
    worklist: Vec<Block>,
    max_edges: usize,
    is_over_budget: bool,
}

/// Some costly variables have not been given their phi sites.
#[derive(Debug)]
pub struct OverBudget;

/// Recording accesses and placing phis.
impl SsaVariables {
    pub fn clear(&mut self) {
        self.variables.clear();
        self.lists.nodes.clear();
        self.sites.clear();
        self.incoming.clear();
        self.current.clear();
    }

    pub fn declare(&mut self, ty: Type) -> SsaVariable {
        self.variables.push(VariableData {
            ty,
            first_write: None.into(),
            last_access: None.into(),
            writes: None.into(),
            upward_exposed_reads: None.into(),
            access_count: 0,
            is_costly: false,
        })
    }

    #[inline]
    pub fn note_read(&mut self, variable: SsaVariable, block: Block) {
        let data = &mut self.variables[variable];
        if data.last_access != block.into() {
            data.last_access = block.into();
            data.access_count += 1;
            self.lists.push(&mut data.upward_exposed_reads, block);
        }
    }

    #[inline]
    pub fn note_write(&mut self, variable: SsaVariable, block: Block) {
        let data = &mut self.variables[variable];
        if data.last_access.is_none() {
            data.first_write = block.into();
        }
        data.access_count += u32::from(data.last_access != block.into());
        data.last_access = block.into();
        if self.lists.iter(data.writes).next() != Some(block) {
            self.lists.push(&mut data.writes, block);
        }
    }

    /// Finds the phi sites of every variable.
    pub fn place_phis(&mut self, cfg: &Cfg, dom: &DomTree) {
        self.place_phis_within(cfg, dom, usize::MAX).expect("no function exceeds that budget");
    }

    /// The same, if the sites have at most `max_edges` incoming edges in all, or no variable is
    /// [costly](Self::is_costly). After a failure the variables cannot be renamed.
    pub fn place_phis_within(
        &mut self,
        cfg: &Cfg,
        dom: &DomTree,
        max_edges: usize,
    ) -> Result<(), OverBudget> {
        self.max_edges = max_edges;
        self.is_over_budget = false;
        refill(&mut self.first_site, cfg.block_bound(), None.into());
        // Many functions need no frontiers at all.
        let mut frontiers = None;
        for variable in self.variables.keys() {
            let data = &self.variables[variable];
            let Some(last_access) = data.last_access.expand() else { continue };
            if data.upward_exposed_reads.is_none() {
                continue;
            }
            // Accesses came in preorder, so a block that dominates the first and the last dominates
            // them all.
            let scope =
                data.first_write.expand().filter(|&first| dom.dominates(first, last_access));
            self.worklist
                .extend(self.lists.iter(data.writes).filter(|&block| Some(block) != scope));
            if !self.worklist.is_empty() {
                let frontiers = frontiers.get_or_insert_with(|| Frontiers::new(cfg, dom));
                self.place_in_iterated_frontier(cfg, dom, frontiers, variable, scope);
            }
        }
        if self.is_over_budget { Err(OverBudget) } else { Ok(()) }
    }

    /// Whether a variable's phis are out of proportion to its accesses.
    pub fn is_costly(&self, variable: SsaVariable) -> bool {
        self.variables[variable].is_costly
    }

    /// Adds sites in the iterated dominance frontier of the blocks on the worklist, as far as
    /// `scope` strictly dominates them.
    fn place_in_iterated_frontier(
        &mut self,
        cfg: &Cfg,
        dom: &DomTree,
        frontiers: &Frontiers,
        variable: SsaVariable,
        scope: Option<Block>,
    ) {
        let first_edge = self.incoming.len();
        let mut threshold = LIVENESS_THRESHOLD_EDGES;
        let mut live_in = None;
        while let Some(block) = self.worklist.pop() {
            for &join in frontiers.of(block) {
                if scope.is_some_and(|scope| !dom.strictly_dominates(scope, join)) {
                    continue;
                }
                let edges = self.incoming.len() - first_edge + cfg.predecessors(join).len();
                while live_in.is_none() && edges >= threshold {
                    live_in =
                        self.live_in_blocks(cfg, variable, threshold / EDGES_PER_LIVENESS_STEP);
                    threshold *= 2;
                }
                if live_in.as_ref().is_some_and(|live_in| !live_in.contains(&join))
                    || self.has_site(variable, join)
                {
                    continue;
                }
                let data = &mut self.variables[variable];
                data.is_costly |= edges > MAX_EDGES_PER_ACCESS * data.access_count as usize;
                if data.is_costly && first_edge + edges > self.max_edges {
                    self.is_over_budget = true;
                    self.worklist.clear();
                    return;
                }
                self.add_site(cfg, variable, join);
            }
        }
    }

    /// The blocks at whose start a variable is live, unless finding them takes more than `steps`.
    #[cold]
    fn live_in_blocks(
        &self,
        cfg: &Cfg,
        variable: SsaVariable,
        mut steps: usize,
    ) -> Option<FxHashSet<Block>> {
        let data = &self.variables[variable];
        let mut worklist: Vec<Block> =
            self.lists.iter(data.upward_exposed_reads).take(steps + 1).collect();
        steps = steps.checked_sub(worklist.len())?;
        let writes: FxHashSet<Block> = self.lists.iter(data.writes).take(steps + 1).collect();
        steps = steps.checked_sub(writes.len())?;

        let mut live_in: FxHashSet<Block> = worklist.iter().copied().collect();
        while let Some(block) = worklist.pop() {
            steps = steps.checked_sub(cfg.predecessors(block).len())?;
            for &predecessor in cfg.predecessors(block) {
                if !writes.contains(&predecessor) && !live_in.contains(&predecessor) {
                    live_in.insert(predecessor);
                    worklist.push(predecessor);
                }
            }
        }
        Some(live_in)
    }

    /// Variables are placed one after another, so only the newest site can be this one's.
    fn has_site(&self, variable: SsaVariable, block: Block) -> bool {
        let newest = self.first_site[block.index()].expand();
        newest.is_some_and(|newest| self.sites[newest].variable == variable)
    }

    /// A site is a definition, so its frontier needs sites too.
    fn add_site(&mut self, cfg: &Cfg, variable: SsaVariable, block: Block) {
        let next_in_block = self.first_site[block.index()];
        let start = self.incoming.len();
        let edges = cfg.predecessors(block).len();
        self.incoming.resize(start + edges, (ReachingDef::Undefined, block));
        let start = start as u32;
        let site =
            PhiSiteData { variable, block, next_in_block, phi: None.into(), start, end: start };
        self.first_site[block.index()] = self.sites.push(site).into();
        self.worklist.push(block);
    }
}

/// Renaming.
impl SsaVariables {
    /// Gives each variable the definition that reaches the start of `block`.
    #[inline]
    pub fn enter(&mut self, dom: &DomTree, block: Block) {
        self.current.enter(dom.depth(block));
        let mut next = self.first_site[block.index()];
        while let Some(site) = next.expand() {
            self.current.insert(self.sites[site].variable, ReachingDef::Phi(site));
            next = self.sites[site].next_in_block;
        }
    }

    /// Hands the current definitions to the phi sites of `block`'s successors.
    #[inline]
    pub fn leave(&mut self, func: &Function, block: Block) {
        for successor in func.successors(block) {
            let mut next = self.first_site[successor.index()];
            while let Some(site) = next.expand() {
                let definition = self.reaching_def(self.sites[site].variable);
                let site = &mut self.sites[site];
                self.incoming[site.end as usize] = (definition, block);
                site.end += 1;
                next = site.next_in_block;
            }
        }
    }

    #[inline]
    pub fn write(&mut self, variable: SsaVariable, value: Value) {
        self.current.insert(variable, ReachingDef::Value(value));
    }

    #[inline]
    pub fn write_undef(&mut self, variable: SsaVariable) {
        self.current.insert(variable, ReachingDef::Undefined);
    }

    #[inline]
    pub fn read(&mut self, func: &mut Function, variable: SsaVariable) -> Value {
        self.materialize(func, self.reaching_def(variable), self.variables[variable].ty)
    }

    #[inline]
    fn reaching_def(&self, variable: SsaVariable) -> ReachingDef {
        self.current.get(variable).unwrap_or(ReachingDef::Undefined)
    }

    /// The value of a definition. The first read of a site creates its phi.
    #[inline]
    fn materialize(&mut self, func: &mut Function, definition: ReachingDef, ty: Type) -> Value {
        match definition {
            ReachingDef::Value(value) => value,
            ReachingDef::Undefined => func.constant(Constant::Undef(ty)),
            ReachingDef::Phi(site) => {
                if let Some(phi) = self.sites[site].phi.expand() {
                    return phi;
                }
                let phi = func.create(Op::Phi, ty, Flags::NONE, &[]);
                func.prepend(self.sites[site].block, phi);
                self.sites[site].phi = phi.into();
                self.unfilled.push(site);
                phi
            }
        }
    }

    /// The phis that have been made, each with its variable.
    pub fn phis(&self) -> impl Iterator<Item = (SsaVariable, Value)> {
        self.sites.values().filter_map(|site| Some((site.variable, site.phi.expand()?)))
    }

    /// Gives the phis their operands, which may create further phis.
    pub fn fill_phis(&mut self, func: &mut Function) {
        while let Some(site) = self.unfilled.pop() {
            let PhiSiteData { phi, start, end, .. } = self.sites[site];
            let phi = phi.expect("a site is queued when its phi is made");
            func.reserve_incoming(phi, (end - start) as usize);
            for index in start..end {
                let (definition, predecessor) = self.incoming[index as usize];
                let value = self.materialize(func, definition, func.ty(phi));
                func.add_incoming(phi, value, predecessor);
            }
        }
    }
}
