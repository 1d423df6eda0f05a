//! What branches, switches and `llvm.assume` calls say about values in the code that they dominate.
//!
//! This is the job of LLVM's `PredicateInfo`, `isImpliedCondition` and parts of `LazyValueInfo`.
//! There are three layers:
//!
//! | To learn | Use |
//! |---|---|
//! | whether a comparison holds, or a value's range, at one place | [`ConditionsAt`] |
//! | the same throughout a function, in one walk of the dominator tree | [`Conditions`] |
//! | the [`Fact`]s that one edge or assumption implies | [`edge_facts`], [`assume_facts`] |
//!
//! ```
//! use gepard_analysis::conditions::ConditionsAt;
//! use gepard_analysis::{Analyses, Range};
//! use gepard_ir::IntPredicate;
//!
//! let module = gepard_ir::parse(
//!     "define void @f(i8 %char, i64 %index, i64 %length) {
//!        %digit = add i8 %char, -48
//!        %is_digit = icmp ult i8 %digit, 10
//!        %in_bounds = icmp ult i64 %index, %length
//!        %both = select i1 %is_digit, i1 %in_bounds, i1 false
//!        br i1 %both, label %then, label %else
//!      then:
//!        ret void
//!      else:
//!        ret void
//!      }",
//! )
//! .unwrap();
//! let func = module.functions().next().unwrap();
//! let then = func.successors(func.entry())[0];
//!
//! let here = ConditionsAt::block(func, &module.cx, &mut Analyses::default(), then);
//! assert_eq!(here.range(func.param(0)), Some(Range::inclusive(8, 48, 57)));
//! assert_eq!(here.compare(IntPredicate::Uge, func.param(1), func.param(2)), Some(false));
//! ```
//!
//! # What an answer means
//!
//! - **Poison.** An answer holds unless a value that it is about is poison. That is enough to
//!   replace a comparison by its result. It says nothing about a `freeze` of the value.
//! - **`undef`.** To branch on a condition that could go either way is undefined behaviour. So a
//!   fact holds for every choice of `undef` in its operands, and hence at each of their uses.
//! - **Pointers.** Two pointers that compare equal may differ in provenance, so one must not
//!   replace the other.
//! - **Floats.** The negation of `a < b` is "unordered or `a >= b`", which allows NaNs. Floats that
//!   compare equal need not have the same bits, since `0.0 == -0.0`.
//! - **Dead code.** Where the facts contradict each other, any answer may be given.
//!
//! Needs: dominators. Cost: constant for each edge and each query, since every search has a cap.
//! Gives up on: disjunctions, what holds on each of several edges into a block, vectors, and the
//! ranges of integers above 64 bits. A comparison with a variable does not pass on its range.

mod facts;
mod query;
mod table;
mod unsigned_order;

pub use self::facts::{
    BoolFact, Decomposition, Fact, FactList, Invertible, assume_facts, dominating_edge, edge_facts,
    implies,
};
pub use self::query::ConditionsAt;
pub use self::table::Conditions;
