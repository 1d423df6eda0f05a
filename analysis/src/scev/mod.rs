//! SCEV-lite: scalar evolution of integers and pointers, and the backedge-taken counts of loops.
//!
//! The method is chains of recurrences (Bachmann, Wang and Zima, 1994), as in LLVM's
//! `ScalarEvolution`. The add recurrence `{a,+,s}<L>` is `a` in the first iteration of the loop `L`
//! and grows by `s` in each later one:
//!
//! ```text
//! loop:
//!   %i    = phi i64 [ 0, %entry ], [ %next, %loop ]      {0,+,1}<%loop>
//!   %cell = getelementptr i32, ptr %p, i64 %i            {%p,+,4}<%loop>
//!   %next = add i64 %i, 1                                {1,+,1}<%loop>
//!   %done = icmp eq i64 %next, %n
//!   br i1 %done, label %exit, label %loop                backedge-taken count: %n - 1
//! ```
//!
//! [`Scev`] is the cache, and [`Scev::on`] gives the [`Evolution`] that answers queries.
//!
//! # Poison
//!
//! Unlike LLVM's, an expression is plain arithmetic modulo its width and carries no `nsw` or `nuw`.
//! So the flags of one instruction can never leak to another that computes the same. One rule ties
//! expressions to the IR:
//!
//! > A value is poison, or it equals its expression.
//!
//! A value may therefore always be replaced by code for its expression. The reverse, reusing an
//! instruction for its expression, needs a proof that the instruction is not poison.
//!
//! Needs: the graph, dominators and loops. Cost: nothing until asked; then a bounded amount per
//! value and loop. Gives up on: memory, vectors, widths above 64 bits, irreducible loops, and
//! expressions above a fixed size.

mod algebra;
mod bounds;
mod exit_test;
mod exits;
mod expr;
mod extend;
mod guards;
mod iteration;
mod no_wrap;
mod print;
mod termination;
mod values;

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use gepard_ir::{Context, Function, GlobalId, Value};
use rustc_hash::FxHashMap;

pub use self::exits::{BackedgeTakenCount, Exit};
pub use self::expr::{Affine, Expr, ExprKind, Exprs, MinMax, Term};
pub use self::no_wrap::NoWrap;
pub use crate::Sign;
use crate::freshness::{Change, Freshness};
use crate::{Flow, Loop, Range};

/// How deeply queries about values, ranges and counts may call one another. It keeps a long chain
/// of instructions from overflowing the stack.
const MAX_DEPTH: u32 = 48;

/// The cache of scalar evolution for one function. It holds no borrow, so a pass can edit the
/// function between queries.
///
/// It notices any edit, or another function, and starts afresh. After an edit, an earlier [`Expr`]
/// can still be read, but describes the old code and equals no new one. To keep both facts and
/// expressions across edits, see [`Self::begin_editing`].
#[derive(Default)]
pub struct Scev {
    freshness: Freshness,
    exprs: Exprs,
    of_value: SecondaryMap<Value, PackedOption<Expr>>,
    /// For each global variable, the address in it that stands for itself.
    anchors: FxHashMap<GlobalId, Value>,
    /// The loop of each header phi that is being analyzed, and so has a placeholder for its
    /// expression.
    loops_of_open_phis: Vec<Loop>,
    /// The values that got an expression meanwhile, which may mention a placeholder.
    provisional: Vec<Value>,
    ranges: SecondaryMap<Expr, Option<Range>>,
    no_wraps: SecondaryMap<Expr, Option<NoWrap>>,
    loops: SecondaryMap<Loop, LoopCache>,
    /// The guards of all loops, one loop after another.
    guards: Vec<guards::LoopGuard>,
    /// The exits of all loops, likewise.
    exits: Vec<Exit>,
    /// How many queries are in progress.
    depth: u32,
}

/// What has been computed about one loop.
#[derive(Clone, Default)]
struct LoopCache {
    /// Its positions in [`Scev::guards`], once they have been looked for.
    guards: Option<std::ops::Range<usize>>,
    /// Its positions in [`Scev::exits`], once it has been counted.
    exits: std::ops::Range<usize>,
    count: Option<BackedgeTakenCount>,
    is_being_counted: bool,
}

impl Scev {
    /// Forgets everything, but keeps the memory.
    pub fn clear(&mut self) {
        self.freshness = Freshness::Unused;
        self.exprs.clear();
        self.forget_facts();
    }

    /// Forgets everything, and from now on keeps what it learns of `func` across edits.
    ///
    /// The caller promises that its edits keep the edges and what each value computes, or that it
    /// asks nothing that they affect. The promise ends with [`Self::clear`] or another function.
    pub fn begin_editing(&mut self, func: &Function) {
        self.clear();
        self.freshness = Freshness::Trusted { func: func.revision() };
    }

    #[inline]
    fn drop_stale_facts(&mut self, func: &Function, cx: &Context) {
        match self.freshness.update(func, cx) {
            Change::None => return,
            Change::Edited => self.exprs.stop_sharing(),
            Change::OtherFunction => self.exprs.clear(),
        }
        self.forget_facts();
    }

    fn forget_facts(&mut self) {
        self.of_value.clear();
        self.anchors.clear();
        self.ranges.clear();
        self.no_wraps.clear();
        self.loops.clear();
        self.guards.clear();
        self.exits.clear();
    }

    /// The expressions found so far.
    pub fn exprs(&self) -> &Exprs {
        &self.exprs
    }

    /// Records that a value which a pass has just made equals `expr`.
    pub fn define(&mut self, value: Value, expr: Expr) {
        self.of_value[value] = expr.into();
    }

    /// Borrows the function and its loops for a series of queries.
    pub fn on<'a>(
        &'a mut self,
        func: &'a Function,
        cx: &'a Context,
        flow: Flow<'a>,
    ) -> Evolution<'a> {
        self.drop_stale_facts(func, cx);
        Evolution { func, cx, flow, cache: self }
    }
}

/// Answers queries about the values and loops of one function. It dereferences to [`Exprs`], which
/// builds and takes apart expressions.
pub struct Evolution<'a> {
    pub(crate) func: &'a Function,
    pub(crate) cx: &'a Context,
    pub(crate) flow: Flow<'a>,
    cache: &'a mut Scev,
}

impl Evolution<'_> {
    /// Runs a query that may recurse. Past [`MAX_DEPTH`] the answer is the default, which must mean
    /// "unknown": `None` or `false`.
    fn with_depth_limit<T: Default>(&mut self, query: impl FnOnce(&mut Self) -> T) -> T {
        if self.cache.depth >= MAX_DEPTH {
            return T::default();
        }
        self.cache.depth += 1;
        let answer = query(self);
        self.cache.depth -= 1;
        answer
    }

    /// Whether an expression is invariant in a loop. The expression must be available in that loop.
    pub fn is_invariant(&self, expr: Expr, id: Loop) -> bool {
        self.rank(expr) < self.loop_rank(id)
    }

    /// `expr` as an add recurrence of this loop with an invariant step.
    pub fn affine_in(&self, expr: Expr, id: Loop) -> Option<Affine> {
        self.as_affine(expr).filter(|affine| affine.in_loop == id)
    }

    /// The add recurrence `{start,+,step}<id>`.
    pub fn recurrence(&mut self, id: Loop, start: Expr, step: Expr) -> Expr {
        let rank = self.loop_rank(id);
        self.ranked_recurrence(id, rank, start, step)
    }

    fn loop_rank(&self, id: Loop) -> expr::Rank {
        expr::Rank::of_block(self.flow.cfg, Some(self.flow.loops.header(id)))
    }
}

impl std::ops::Deref for Evolution<'_> {
    type Target = Exprs;

    fn deref(&self) -> &Exprs {
        &self.cache.exprs
    }
}

impl std::ops::DerefMut for Evolution<'_> {
    fn deref_mut(&mut self) -> &mut Exprs {
        &mut self.cache.exprs
    }
}
