//! Memory SSA (Novillo, 2007; LLVM's `MemorySSA`): SSA form for all of memory as one variable.
//!
//! Each instruction that may write memory defines a new version of it, and a phi merges versions
//! where paths meet. A walk up this graph visits only writes, and asks alias analysis which of them
//! may clobber a location.
//!
//! ```text
//! entry:  store 1, %p          1 = Def(LiveOnEntry)
//!         br %c, then, join
//! then:   store 2, %q          2 = Def(1)
//!         br join
//! join:                        3 = Phi(1, 2)
//!         load %p              defined by 3; clobbered by 1, if %p and %q do not alias
//! ```
//!
//! Blocks are visited in one forward sweep, and no dominance frontiers are needed. A block whose
//! predecessors have all been visited gets a phi only if their versions differ. Any other block,
//! such as a loop header, always gets one.
//!
//! Needs: the control flow graph. Cost: linear to build, and a constant per walk.
//! Gives up on: walks across a loop's phi, since an alias query must not span a back edge.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, entity_impl};
use gepard_ir::{Block, Context, EntityRef, Function, Intrinsic, Op, Value, refill};

use crate::{Aliases, Cfg, DomTree, Location};

/// The most accesses that one walk visits. It keeps a pass that walks from every load linear, at
/// the price of missing a store that lies further back.
const MAX_WALK_STEPS: usize = 48;

/// A version of memory: a definition or a phi. [`MemorySsa::kind`] says which.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct MemoryAccess(u32);
entity_impl!(MemoryAccess, "memory");

impl MemoryAccess {
    /// Memory as it is when the function is entered.
    pub const LIVE_ON_ENTRY: Self = Self(0);
}

/// What makes a version of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryAccessKind {
    /// The function's entry.
    LiveOnEntry,
    /// An instruction that may write memory.
    Def {
        /// The instruction.
        inst: Value,
        /// The version before it.
        previous: MemoryAccess,
    },
    /// The start of a block. What comes in from a predecessor is that block's
    /// [`MemorySsa::at_end`].
    Phi(Block),
}

/// Whether `llvm.lifetime.start` and `llvm.lifetime.end` count as writes in a walk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LifetimeMarkers {
    /// They do. This is right for removing a store that writes what memory already holds.
    Clobber,
    /// They do not. This is right for forwarding to a load: after a marker the bytes are undefined,
    /// so the load may as well give the old ones.
    Ignore,
}

/// What a walk looks for: the writes that may change a location.
#[derive(Clone, Copy, Debug)]
pub struct ClobberQuery {
    /// The memory that is asked about.
    pub location: Location,
    /// Whether lifetime markers count.
    pub lifetime_markers: LifetimeMarkers,
}

/// A [`MemoryAccessKind`] with what the walk needs to know about phis.
#[derive(Clone, Copy)]
enum Definition {
    LiveOnEntry,
    Write {
        inst: Value,
        previous: MemoryAccess,
    },
    /// A phi of forward edges. Its operands are `MemorySsa::phi_operands[start..end]`.
    Phi {
        block: Block,
        start: u32,
        end: u32,
    },
    /// A phi with an edge from a block that is visited later. Walks stop here.
    LoopPhi(Block),
}

struct AccessData {
    definition: Definition,
    /// The number of the last walk that visited it, which saves clearing a visited set.
    last_walk: u32,
}

/// The Memory SSA form of one function.
///
/// [`Self::new`] builds it for a function as it stands; build it again after adding or moving a
/// write or changing an edge. A pass that edits the function as it goes can instead build it along
/// the way, starting with [`Self::reset`].
///
/// ```
/// use gepard_analysis::{
///     Aliases, Analyses, ClobberQuery, LifetimeMarkers, Location, MemoryAccessKind, MemorySsa,
/// };
///
/// let module = gepard_ir::parse(
///     "define i32 @f(ptr noalias %p, ptr %q, i1 %c) {
///        store i32 1, ptr %p
///        br i1 %c, label %then, label %join
///      then:
///        store i32 2, ptr %q
///        br label %join
///      join:
///        %x = load i32, ptr %p
///        ret i32 %x
///      }",
/// )?;
/// let (func, cx) = (module.functions().next().unwrap(), &module.cx);
/// let mut analyses = Analyses::default();
/// let (cfg, dom) = analyses.dominators(func);
/// let mut ssa = MemorySsa::new(func, cx, cfg);
///
/// // The load reads the version that merges the two paths.
/// let join = func.blocks().last().unwrap();
/// let load = func.first_inst(join).unwrap();
/// let version = ssa.defining_access(load).unwrap();
/// assert_eq!(ssa.kind(version), MemoryAccessKind::Phi(join));
///
/// // The walk passes the store to %q and finds the one to %p.
/// let query = ClobberQuery {
///     location: Location::of(func, cx, load).unwrap(),
///     lifetime_markers: LifetimeMarkers::Ignore,
/// };
/// let clobber = ssa.clobbering_access(func, cx, dom, &mut Aliases::default(), &query, version);
/// let MemoryAccessKind::Def { inst, .. } = ssa.kind(clobber) else { panic!() };
/// assert_eq!(func.first_inst(func.entry()), Some(inst));
/// # Ok::<(), gepard_ir::ReadError>(())
/// ```
#[derive(Default)]
pub struct MemorySsa {
    accesses: PrimaryMap<MemoryAccess, AccessData>,
    phi_operands: Vec<MemoryAccess>,
    /// The version at the end of each block.
    at_end: Vec<MemoryAccess>,
    /// The version before each instruction. Only [`Self::compute`] fills it.
    before_inst: Vec<PackedOption<MemoryAccess>>,
    /// The version at the point that construction has reached.
    current: MemoryAccess,
    walk_count: u32,
    worklist: Vec<MemoryAccess>,
}

/// # Building for a whole function, and reading
impl MemorySsa {
    /// The Memory SSA of the reachable blocks of `func`.
    pub fn new(func: &Function, cx: &Context, cfg: &Cfg) -> Self {
        let mut ssa = Self::default();
        ssa.compute(func, cx, cfg);
        ssa
    }

    /// As [`Self::new`], but reuses the memory.
    pub fn compute(&mut self, func: &Function, cx: &Context, cfg: &Cfg) {
        self.reset(func);
        self.before_inst.resize(func.value_bound(), None.into());
        let mut is_visited = vec![false; func.block_bound()];
        for &block in cfg.rpo() {
            let predecessors =
                cfg.predecessors(block).iter().copied().filter(|&source| cfg.is_reachable(source));
            if predecessors.clone().all(|source| is_visited[source.index()]) {
                self.enter_block(block, predecessors);
            } else {
                self.enter_loop_header(block);
            }
            for inst in func.insts(block) {
                self.before_inst[inst.index()] = self.current.into();
                if func.may_write(cx, inst) {
                    self.add_def(inst);
                }
            }
            self.leave_block(block);
            is_visited[block.index()] = true;
        }
    }

    /// What makes a version.
    pub fn kind(&self, access: MemoryAccess) -> MemoryAccessKind {
        match self.accesses[access].definition {
            Definition::LiveOnEntry => MemoryAccessKind::LiveOnEntry,
            Definition::Write { inst, previous } => MemoryAccessKind::Def { inst, previous },
            Definition::Phi { block, .. } | Definition::LoopPhi(block) => {
                MemoryAccessKind::Phi(block)
            }
        }
    }

    /// All versions, each after those that reach it along forward edges.
    pub fn accesses(&self) -> impl Iterator<Item = MemoryAccess> + use<> {
        self.accesses.keys()
    }

    /// The version that `inst` reads or overwrites. `None` unless [`Self::new`] or
    /// [`Self::compute`] saw the instruction in a reachable block.
    pub fn defining_access(&self, inst: Value) -> Option<MemoryAccess> {
        self.before_inst.get(inst.index())?.expand()
    }

    /// The version at the end of a reachable block.
    pub fn at_end(&self, block: Block) -> MemoryAccess {
        self.at_end[block.index()]
    }
}

/// # Building during a pass's own sweep
///
/// The pass enters each block, adds the writes that it keeps, and leaves the block. Writes that it
/// removes and edges that it proves dead then never become part of the graph.
impl MemorySsa {
    /// Empties the graph for a sweep over `func`.
    pub fn reset(&mut self, func: &Function) {
        self.accesses.clear();
        self.phi_operands.clear();
        self.before_inst.clear();
        self.walk_count = 0;
        refill(&mut self.at_end, func.block_bound(), MemoryAccess::LIVE_ON_ENTRY);
        self.push(Definition::LiveOnEntry);
    }

    /// Starts a block whose predecessors have all been left.
    #[inline]
    pub fn enter_block(&mut self, block: Block, predecessors: impl Iterator<Item = Block>) {
        let start = self.phi_operands.len();
        for predecessor in predecessors {
            let incoming = self.at_end[predecessor.index()];
            if self.phi_operands[start..].last() != Some(&incoming) {
                self.phi_operands.push(incoming);
            }
        }
        let end = self.phi_operands.len();
        match end - start {
            0 => self.current = MemoryAccess::LIVE_ON_ENTRY,
            1 => self.current = self.phi_operands.remove(start),
            _ => self.push(Definition::Phi { block, start: start as u32, end: end as u32 }),
        }
    }

    /// Starts a block that has a predecessor which the sweep has yet to reach.
    #[inline]
    pub fn enter_loop_header(&mut self, block: Block) {
        self.push(Definition::LoopPhi(block));
    }

    /// Adds an instruction that may write memory.
    #[inline]
    pub fn add_def(&mut self, inst: Value) {
        self.push(Definition::Write { inst, previous: self.current });
    }

    /// Ends the block that was entered last.
    #[inline]
    pub fn leave_block(&mut self, block: Block) {
        self.at_end[block.index()] = self.current;
    }

    /// The version at the point that the sweep has reached.
    #[inline]
    pub fn current(&self) -> MemoryAccess {
        self.current
    }

    #[inline]
    fn push(&mut self, definition: Definition) {
        self.current = self.accesses.push(AccessData { definition, last_walk: 0 });
    }
}

/// # The clobber walk
impl MemorySsa {
    /// Whether the location is known to hold the same bytes in version `later` as in `earlier`,
    /// which must dominate it.
    pub fn is_unchanged(
        &mut self,
        func: &Function,
        cx: &Context,
        aliases: &mut Aliases,
        query: &ClobberQuery,
        earlier: MemoryAccess,
        later: MemoryAccess,
    ) -> bool {
        let mut walk = ClobberWalk { func, cx, aliases, query, steps_left: MAX_WALK_STEPS };
        match self.walk_all_paths(&mut walk, earlier, later) {
            WalkResult::Unchanged => true,
            WalkResult::Clobbered => false,
            WalkResult::GaveUp => aliases.is_constant(func, cx, &query.location),
        }
    }

    /// The nearest version that dominates `start`, or is `start`, and may have changed the
    /// location.
    ///
    /// The location holds the same bytes in the result as in `start`. The result is a phi if the
    /// paths into a block have different clobbers, and wherever the walk stood if it gave up.
    pub fn clobbering_access(
        &mut self,
        func: &Function,
        cx: &Context,
        dom: &DomTree,
        aliases: &mut Aliases,
        query: &ClobberQuery,
        start: MemoryAccess,
    ) -> MemoryAccess {
        if aliases.is_constant(func, cx, &query.location) {
            return MemoryAccess::LIVE_ON_ENTRY;
        }
        let mut walk = ClobberWalk { func, cx, aliases, query, steps_left: MAX_WALK_STEPS };
        let mut access = start;
        while walk.steps_left > 0 {
            match self.accesses[access].definition {
                Definition::Write { inst, previous } if !walk.is_clobber(inst) => {
                    walk.steps_left -= 1;
                    access = previous;
                }
                // A phi can be passed if no path from its immediate dominator has a clobber.
                Definition::Phi { block, .. } => {
                    let Some(dominator) = dom.idom(block) else { break };
                    let above = self.at_end(dominator);
                    if self.walk_all_paths(&mut walk, above, access) != WalkResult::Unchanged {
                        break;
                    }
                    access = above;
                }
                _ => break,
            }
        }
        access
    }

    /// Searches depth first for a clobber on any path from `later` back to `earlier`.
    #[inline]
    fn walk_all_paths(
        &mut self,
        walk: &mut ClobberWalk<'_>,
        earlier: MemoryAccess,
        later: MemoryAccess,
    ) -> WalkResult {
        self.walk_count += 1;
        self.worklist.clear();
        self.worklist.push(later);
        while walk.steps_left > 0 {
            walk.steps_left -= 1;
            let Some(access) = self.worklist.pop() else { return WalkResult::Unchanged };
            let data = &mut self.accesses[access];
            if access == earlier || data.last_walk == self.walk_count {
                continue;
            }
            data.last_walk = self.walk_count;
            match data.definition {
                Definition::Write { inst, .. } if walk.is_clobber(inst) => {
                    return WalkResult::Clobbered;
                }
                Definition::Write { previous, .. } => self.worklist.push(previous),
                Definition::Phi { start, end, .. } if ((end - start) as usize) < MAX_WALK_STEPS => {
                    self.worklist.extend(&self.phi_operands[start as usize..end as usize]);
                }
                _ => break,
            }
        }
        WalkResult::GaveUp
    }
}

/// The state of one query.
struct ClobberWalk<'a> {
    func: &'a Function,
    cx: &'a Context,
    aliases: &'a mut Aliases,
    query: &'a ClobberQuery,
    steps_left: usize,
}

impl ClobberWalk<'_> {
    #[inline]
    fn is_clobber(&mut self, write: Value) -> bool {
        let is_ignored = self.query.lifetime_markers == LifetimeMarkers::Ignore
            && matches!(
                self.func.op(write),
                Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, ..)
            );
        !is_ignored && self.aliases.may_clobber(self.func, self.cx, write, &self.query.location)
    }
}

#[derive(PartialEq, Eq)]
enum WalkResult {
    Unchanged,
    Clobbered,
    /// The walk ran out of steps, or reached a loop's phi or the function's entry.
    GaveUp,
}
