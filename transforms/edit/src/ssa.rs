//! SSA repair for one variable that has gained definitions.
//!
//! A query walks backwards to the definitions, supposes a phi in every block it crosses, and
//! strikes out those that merge one value only (Aycock and Horspool, 2000). What is left is
//! created.
//!
//! Needs: a current graph. Cost: linear in the blocks crossed, which later queries do not cross
//! again.

use gepard_ir::{Block, Cfg, Constant, Flags, Function, Op, Type, Value};
use rustc_hash::FxHashMap;

/// Sweeps over the crossed blocks before the remaining phis are accepted; each strikes out one more
/// level of loops.
const MAX_SWEEPS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Value(Value),
    /// Whatever the variable holds at the start of this block.
    Start(Block),
}

/// Finds or makes the value that a variable has at any point.
pub struct SsaRepair {
    ty: Type,
    at_end: FxHashMap<Block, Value>,
    at_start: FxHashMap<Block, Source>,
    crossed: Vec<Block>,
}

impl SsaRepair {
    /// A variable without definitions. On paths that pass none, it is poison.
    pub fn new(ty: Type) -> Self {
        Self {
            ty,
            at_end: FxHashMap::default(),
            at_start: FxHashMap::default(),
            crossed: Vec::new(),
        }
    }

    /// Says that the variable holds `value` at the end of `block`. All definitions come before the
    /// first query.
    pub fn define(&mut self, block: Block, value: Value) {
        self.at_end.insert(block, value);
    }

    /// Makes operand `index` of `user` read the variable. A user that is no phi must precede any
    /// definition in its block.
    pub fn rewrite_use(&mut self, func: &mut Function, cfg: &Cfg, user: Value, index: usize) {
        let value = match func.op(user) {
            Op::Phi => self.value_at_end(func, cfg, func.incoming_block(user, index)),
            _ => {
                self.value_at_start(func, cfg, func.block_of(user).expect("the user is in a block"))
            }
        };
        func.set_operand(user, index, value);
    }

    /// The variable's value when `block` is left.
    pub fn value_at_end(&mut self, func: &mut Function, cfg: &Cfg, block: Block) -> Value {
        self.at_end.get(&block).copied().unwrap_or_else(|| self.value_at_start(func, cfg, block))
    }

    /// The variable's value when `block` is entered.
    pub fn value_at_start(&mut self, func: &mut Function, cfg: &Cfg, block: Block) -> Value {
        if !self.at_start.contains_key(&block) {
            self.cross_from(func, cfg, block);
            for _ in 0..MAX_SWEEPS {
                if !self.strike_out_trivial_phis(cfg) {
                    break;
                }
            }
            self.create_phis(func, cfg);
        }
        self.value_of(Source::Start(block))
    }

    fn cross_from(&mut self, func: &mut Function, cfg: &Cfg, block: Block) {
        self.crossed.clear();
        let mut pending = vec![block];
        while let Some(block) = pending.pop() {
            if block == cfg.entry() || !cfg.is_reachable(block) {
                self.at_start
                    .insert(block, Source::Value(func.constant(Constant::Poison(self.ty))));
            } else if let std::collections::hash_map::Entry::Vacant(unseen) =
                self.at_start.entry(block)
            {
                unseen.insert(Source::Start(block));
                self.crossed.push(block);
                pending.extend(
                    cfg.predecessors(block)
                        .iter()
                        .filter(|source| !self.at_end.contains_key(source)),
                );
            }
        }
        self.crossed.sort_unstable_by_key(|&block| cfg.rpo_index(block));
    }

    fn strike_out_trivial_phis(&mut self, cfg: &Cfg) -> bool {
        let mut progress = false;
        for &block in &self.crossed {
            let own = Source::Start(block);
            let sources =
                cfg.predecessors(block).iter().filter(|&&source| cfg.is_reachable(source));
            let mut others = sources
                .map(|&source| self.follow(self.leaving(source)))
                .filter(|&source| source != own);
            if self.at_start[&block] == own
                && let Some(first) = others.next()
                && others.all(|other| other == first)
            {
                self.at_start.insert(block, first);
                progress = true;
            }
        }
        progress
    }

    fn create_phis(&mut self, func: &mut Function, cfg: &Cfg) {
        self.crossed.retain(|&block| self.at_start[&block] == Source::Start(block));
        for &block in &self.crossed {
            let phi = func.create(Op::Phi, self.ty, Flags::NONE, &[]);
            func.prepend(block, phi);
            self.at_start.insert(block, Source::Value(phi));
        }
        for &block in &self.crossed {
            let phi = self.value_of(Source::Start(block));
            for &source in cfg.predecessors(block) {
                func.add_incoming(phi, self.value_of(self.leaving(source)), source);
            }
        }
    }

    fn leaving(&self, block: Block) -> Source {
        self.at_end.get(&block).map_or(Source::Start(block), |&value| Source::Value(value))
    }

    fn follow(&self, mut source: Source) -> Source {
        while let Source::Start(block) = source
            && self.at_start[&block] != source
        {
            source = self.at_start[&block];
        }
        source
    }

    fn value_of(&self, source: Source) -> Value {
        match self.follow(source) {
            Source::Value(value) => value,
            Source::Start(_) => unreachable!("every supposed phi was struck out or created"),
        }
    }
}
