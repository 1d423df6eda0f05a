//! SSA construction for many variables at once (Cytron and others, 1991), with phis made only on
//! demand.
//!
//! A variable that no block reads before writing it needs no phi. For the others, the iterated
//! dominance frontier of the writes gives the joins, cut off at the variable's scope: a block that
//! writes it first and dominates all its accesses. A join becomes a phi only once something reads
//! it, which prunes the result without a liveness analysis. Only a variable with many joins gets
//! one, and less is spent on it than on those joins.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, entity_impl};
use gepard_analysis::{Cfg, DomTree, Frontiers};
use gepard_ir::{Block, Constant, EntityRef, Flags, Function, Op, Type, Value, refill};
use rustc_hash::FxHashSet;

/// When a variable's joins reach this many edges, and at each doubling, its liveness is looked for.
const MANY_EDGES: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Variable(u32);
entity_impl!(Variable);

#[derive(Clone, Copy, PartialEq, Eq)]
struct Join(u32);
entity_impl!(Join);

#[derive(Clone, Copy, PartialEq, Eq)]
struct Access(u32);
entity_impl!(Access);

/// Linked lists of blocks.
type Accesses = PrimaryMap<Access, (Block, PackedOption<Access>)>;

fn blocks_of(accesses: &Accesses, last: PackedOption<Access>) -> impl Iterator<Item = Block> {
    std::iter::successors(last.expand(), |&access| accesses[access].1.expand())
        .map(|access| accesses[access].0)
}

/// What a variable holds.
#[derive(Clone, Copy)]
enum Content {
    Undefined,
    Value(Value),
    Join(Join),
}

struct VariableData {
    ty: Type,
    content: Content,
    /// The block of the first access, if that is a write.
    scope: PackedOption<Block>,
    last_access: PackedOption<Block>,
    /// The blocks that write it.
    writes: PackedOption<Access>,
    /// The blocks that read it before writing it.
    early_reads: PackedOption<Access>,
}

/// A place where a variable may need a phi.
struct JoinData {
    variable: Variable,
    block: Block,
    next_in_block: PackedOption<Join>,
    phi: PackedOption<Value>,
    /// Its part of `Variables::incoming`, as far as that is filled.
    start: u32,
    end: u32,
}

/// First told of every access, then walked; both in the dominator tree's preorder.
#[derive(Default)]
pub struct Variables {
    variables: PrimaryMap<Variable, VariableData>,
    accesses: Accesses,
    joins: PrimaryMap<Join, JoinData>,
    first_join: Vec<PackedOption<Join>>,
    incoming: Vec<(Content, Block)>,
    /// Joins whose phi has no operands yet.
    unfilled: Vec<Join>,
    /// What each assignment replaced, and how many there were when each block on the path was
    /// entered.
    undo: Vec<(Variable, Content)>,
    path: Vec<usize>,
    pending: Vec<Block>,
}

impl Variables {
    pub fn clear(&mut self) {
        self.variables.clear();
        self.accesses.clear();
        self.joins.clear();
        self.incoming.clear();
        self.undo.clear();
        self.path.clear();
    }

    pub fn declare(&mut self, ty: Type) -> Variable {
        let (scope, last_access, writes, early_reads) = Default::default();
        let content = Content::Undefined;
        self.variables.push(VariableData { ty, content, scope, last_access, writes, early_reads })
    }

    #[inline]
    pub fn note_read(&mut self, variable: Variable, block: Block) {
        let data = &mut self.variables[variable];
        if std::mem::replace(&mut data.last_access, block.into()) != block.into() {
            data.early_reads = self.accesses.push((block, data.early_reads)).into();
        }
    }

    #[inline]
    pub fn note_write(&mut self, variable: Variable, block: Block) {
        let data = &mut self.variables[variable];
        if data.last_access.is_none() {
            data.scope = block.into();
        }
        data.last_access = block.into();
        if data.writes.expand().is_none_or(|last| self.accesses[last].0 != block) {
            data.writes = self.accesses.push((block, data.writes)).into();
        }
    }

    pub fn place_phis(&mut self, cfg: &Cfg, dom: &DomTree) {
        refill(&mut self.first_join, cfg.block_bound(), None.into());
        let mut frontiers = None;
        for variable in self.variables.keys() {
            let data = &self.variables[variable];
            let Some(last_access) =
                data.last_access.expand().filter(|_| data.early_reads.is_some())
            else {
                continue;
            };
            let scope = data.scope.expand().filter(|&scope| dom.dominates(scope, last_access));
            self.pending.extend(
                blocks_of(&self.accesses, data.writes).filter(|&block| Some(block) != scope),
            );
            let (first, mut many, mut live) = (self.incoming.len(), MANY_EDGES, None);
            while let Some(block) = self.pending.pop() {
                for &join in frontiers.get_or_insert_with(|| Frontiers::new(cfg, dom)).of(block) {
                    if scope.is_some_and(|scope| !dom.strictly_dominates(scope, join)) {
                        continue;
                    }
                    while live.is_none()
                        && self.incoming.len() - first + cfg.predecessors(join).len() >= many
                    {
                        (live, many) = (self.live_blocks(cfg, variable, many / 8), 2 * many);
                    }
                    if live.as_ref().is_none_or(|live| live.contains(&join)) {
                        self.add_join(cfg, variable, join);
                    }
                }
            }
        }
    }

    /// The blocks at whose start a variable is live, unless finding them takes more than `steps`.
    #[cold]
    fn live_blocks(
        &self,
        cfg: &Cfg,
        variable: Variable,
        mut steps: usize,
    ) -> Option<FxHashSet<Block>> {
        let data = &self.variables[variable];
        let mut list = |last| {
            let blocks: Vec<Block> = blocks_of(&self.accesses, last).take(steps + 1).collect();
            steps = steps.checked_sub(blocks.len())?;
            Some(blocks)
        };
        let (mut pending, written) =
            (list(data.early_reads)?, FxHashSet::from_iter(list(data.writes)?));
        let mut live: FxHashSet<Block> = pending.iter().copied().collect();
        while let Some(sources) = pending.pop().map(|block| cfg.predecessors(block)) {
            steps = steps.checked_sub(sources.len())?;
            pending.extend(
                sources.iter().filter(|&&source| !written.contains(&source) && live.insert(source)),
            );
        }
        Some(live)
    }

    fn add_join(&mut self, cfg: &Cfg, variable: Variable, block: Block) {
        let next_in_block = self.first_join[block.index()];
        if next_in_block.expand().is_none_or(|newest| self.joins[newest].variable != variable) {
            let start = self.incoming.len() as u32;
            self.incoming.resize(
                start as usize + cfg.predecessors(block).len(),
                (Content::Undefined, block),
            );
            let join =
                JoinData { variable, block, next_in_block, phi: None.into(), start, end: start };
            self.first_join[block.index()] = self.joins.push(join).into();
            self.pending.push(block);
        }
    }

    /// Gives each variable what it holds at the start of `block`.
    #[inline]
    pub fn enter(&mut self, dom: &DomTree, block: Block) {
        if let Some(&kept) = self.path.get(dom.depth(block) as usize) {
            self.undo
                .drain(kept..)
                .rev()
                .for_each(|(variable, old)| self.variables[variable].content = old);
            self.path.truncate(dom.depth(block) as usize);
        }
        self.path.push(self.undo.len());
        let mut next = self.first_join[block.index()];
        while let Some(join) = next.expand() {
            self.assign(self.joins[join].variable, Content::Join(join));
            next = self.joins[join].next_in_block;
        }
    }

    /// Hands what each variable holds to the joins after `block`.
    #[inline]
    pub fn leave(&mut self, func: &Function, block: Block) {
        for successor in func.successors(block) {
            let mut next = self.first_join[successor.index()];
            while let Some(join) = next.expand().map(|join| &mut self.joins[join]) {
                self.incoming[join.end as usize] = (self.variables[join.variable].content, block);
                (join.end, next) = (join.end + 1, join.next_in_block);
            }
        }
    }

    #[inline]
    fn assign(&mut self, variable: Variable, content: Content) {
        self.undo
            .push((variable, std::mem::replace(&mut self.variables[variable].content, content)));
    }

    #[inline]
    pub fn write(&mut self, variable: Variable, value: Value) {
        self.assign(variable, Content::Value(value));
    }

    #[inline]
    pub fn forget(&mut self, variable: Variable) {
        self.assign(variable, Content::Undefined);
    }

    #[inline]
    pub fn read(&mut self, func: &mut Function, variable: Variable) -> Value {
        let VariableData { ty, content, .. } = self.variables[variable];
        self.value_of(func, content, ty)
    }

    #[inline]
    fn value_of(&mut self, func: &mut Function, content: Content, ty: Type) -> Value {
        match content {
            Content::Value(value) => value,
            Content::Undefined => func.constant(Constant::Undef(ty)),
            Content::Join(join) => self.joins[join].phi.expand().unwrap_or_else(|| {
                let phi = func.create(Op::Phi, ty, Flags::NONE, &[]);
                func.prepend(self.joins[join].block, phi);
                self.joins[join].phi = phi.into();
                self.unfilled.push(join);
                phi
            }),
        }
    }

    /// Gives the phis their operands, which may call for further phis.
    pub fn fill_phis(&mut self, func: &mut Function) {
        while let Some(join) = self.unfilled.pop() {
            let JoinData { phi, start, end, .. } = self.joins[join];
            let phi = phi.expect("a join is queued when its phi is made");
            func.reserve_incoming(phi, (end - start) as usize);
            for index in start..end {
                let (content, source) = self.incoming[index as usize];
                let value = self.value_of(func, content, func.ty(phi));
                func.add_incoming(phi, value, source);
            }
        }
    }
}
