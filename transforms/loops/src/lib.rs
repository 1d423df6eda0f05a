#![doc = include_str!("../README.md")]
//!
//! ## How the passes work together
//!
//! Each public module is one pass with a `run` function. A pass plans on one snapshot of the
//! control-flow analyses and then edits all its loops, so the analyses are computed once per pass
//! and not once per loop. Every pass first gives loops the preheaders that it needs, and does next
//! to nothing in a function without loops.
//!
//! The pipelines are in the `gepard` crate, and `docs/passes/loops.md` lists what each level runs.
//! They respect these dependences:
//!
//! - [`rotate`] lets [`licm`] hoist loads from the body, and moves the exit to the latch,
//!   where [`idioms`] needs it.
//! - [`indvars`] and [`idioms`] leave empty loops for [`delete`].
//! - [`strength_reduce`] leaves induction variables that only the exit test uses for [`lftr`].

pub mod canonicalize;
mod counted_loop;
mod debug;
pub mod delete;
pub mod forward;
pub mod idioms;
pub mod indvars;
mod lcssa;
pub mod lftr;
pub mod licm;
mod metadata;
mod queries;
pub mod rotate;
mod skeleton;
pub mod strength_reduce;
pub mod unroll;
pub mod unroll_partly;
pub mod unswitch;
pub mod vectorize;

use gepard_analysis::scev::Scev;
use gepard_analysis::{Aliases, Uses};
use gepard_edit::{Changed, Eagerness, Rewriter, dead};
use gepard_ir::{Attr, Context, EntityRef, Function, Value};

/// Memory that the passes reuse from one function to the next.
#[derive(Default)]
pub struct Scratch {
    scev: Scev,
    aliases: Aliases,
    uses: Uses,
    dead: dead::Scratch,
}

impl Scratch {
    /// Removes the dead code that a pass has left, if the user named that pass. An optimization
    /// level removes it once, after all loop passes. Returns `changed`.
    fn clean_up_if_forced(
        &mut self,
        func: &mut Function,
        cx: &Context,
        eagerness: Eagerness,
        changed: Changed,
    ) -> Changed {
        if changed.any() && eagerness == Eagerness::Force {
            dead::remove_dead_code(func, cx, &mut self.dead);
        }
        changed
    }
}

/// Folds the instructions that a pass has added, which are those from `first_new` on. After the last
/// passes of a level, that is much cheaper than simplifying the whole function.
fn fold_new_instructions(func: &mut Function, cx: &Context, first_new: usize) {
    let mut rewriter = Rewriter::new(func, cx);
    for inst in (first_new..rewriter.func.value_bound()).map(Value::new) {
        if rewriter.func.block_of(inst).is_some() {
            rewriter.simplify(inst);
        }
    }
}

/// Whether a function is to be optimized for size rather than speed.
fn prefers_small_code(func: &Function, cx: &Context) -> bool {
    let attrs = cx.function_attrs(func.symbol());
    attrs.has(Attr::OptSize) || attrs.has(Attr::MinSize) || attrs.has(Attr::Cold)
}
