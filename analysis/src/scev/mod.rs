//! SCEV-lite: integers and pointers as closed forms in the iteration numbers of loops.
//!
//! The method is chains of recurrences (Bachmann, Wang and Zima, 1994). `{a,+,s}<L>` is `a` in the
//! first iteration of `L` and grows by `s` in each later one.
//!
//! # Poison
//!
//! An expression is plain arithmetic modulo its width and carries no flags, so what one instruction
//! promises can never leak to another that happens to compute the same. The tie to the IR is one
//! rule:
//!
//! > A value is poison, or it equals its expression.
//!
//! So a value may always be replaced by code for its expression, but an instruction may stand for
//! its expression only if it is known not to be poison. Flags are read where they are written, as
//! facts about that one value.
//!
//! Needs: the graph, dominators and loops. Cost: nothing until asked; then a bounded amount per
//! value and loop. Gives up on: memory, vectors, widths above 64 bits, irreducible loops, and
//! expressions above a fixed size.

mod algebra;
mod bounds;
mod exits;
mod expr;
mod guards;
mod print;
mod values;
mod wrap;

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use gepard_ir::{Context, Function, Value};

pub use self::exits::{BackedgeTakenCount, Exit};
pub use self::expr::{Affine, Expr, ExprKind, Exprs, MinMax, Term};
pub use self::wrap::NoWrap;
pub use crate::Sign;
use crate::freshness::{Change, Freshness};
use crate::{Flow, Loop, Range};

/// How deeply questions about values, ranges and counts may call one another.
const MAX_DEPTH: u32 = 48;

/// What is known about one function so far. It holds no borrow, so a pass can edit the function
/// between questions.
///
/// It notices any edit, or another function, and starts afresh. After an edit, an earlier [`Expr`]
/// can still be read, but describes the old code and equals no new one. To keep both facts and
/// expressions across edits, see [`Self::begin_editing`].
#[derive(Default)]
pub struct Scev {
    freshness: Freshness,
    exprs: Exprs,
    of_value: SecondaryMap<Value, PackedOption<Expr>>,
    /// The values that got an expression while some phi was only a placeholder.
    provisional: Vec<Value>,
    /// The loops of those phis.
    unsettled: Vec<Loop>,
    ranges: SecondaryMap<Expr, Option<Range>>,
    wraps: SecondaryMap<Expr, Option<NoWrap>>,
    loops: SecondaryMap<Loop, LoopFacts>,
    guards: Vec<guards::Guard>,
    exits: Vec<Exit>,
    depth: u32,
}

#[derive(Clone, Default)]
struct LoopFacts {
    /// Its stretch of [`Scev::guards`].
    guards: Option<std::ops::Range<usize>>,
    /// Its stretch of [`Scev::exits`].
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
        self.ranges.clear();
        self.wraps.clear();
        self.loops.clear();
        self.guards.clear();
        self.exits.clear();
    }

    /// The expressions found so far.
    pub fn exprs(&self) -> &Exprs {
        &self.exprs
    }

    /// Says that a value which a pass has just made equals `expr`.
    pub fn define(&mut self, value: Value, expr: Expr) {
        self.of_value[value] = expr.into();
    }

    /// Lends the function, so that questions can be asked.
    pub fn on<'a>(
        &'a mut self,
        func: &'a Function,
        cx: &'a Context,
        flow: Flow<'a>,
    ) -> Evolution<'a> {
        self.drop_stale_facts(func, cx);
        Evolution { func, cx, flow, known: self }
    }
}

/// Answers questions about the values and loops of one function. It also offers all of [`Exprs`].
pub struct Evolution<'a> {
    func: &'a Function,
    cx: &'a Context,
    flow: Flow<'a>,
    known: &'a mut Scev,
}

impl Evolution<'_> {
    /// Runs `question` unless too many are open already.
    fn nested<T>(&mut self, question: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if self.known.depth >= MAX_DEPTH {
            return None;
        }
        self.known.depth += 1;
        let answer = question(self);
        self.known.depth -= 1;
        answer
    }

    /// Whether an expression that is available in a loop has one value from before the loop to its
    /// end.
    pub fn is_invariant(&self, expr: Expr, id: Loop) -> bool {
        self.rank(expr) < self.loop_rank(id)
    }

    /// `expr` as a recurrence of this loop with an invariant step.
    pub fn affine_in(&self, expr: Expr, id: Loop) -> Option<Affine> {
        self.as_affine(expr).filter(|affine| affine.in_loop == id)
    }

    /// `{start,+,step}<id>`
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
        &self.known.exprs
    }
}

impl std::ops::DerefMut for Evolution<'_> {
    fn deref_mut(&mut self) -> &mut Exprs {
        &mut self.known.exprs
    }
}
