#![doc = include_str!("../README.md")]
//!
//! ## Order and cost
//!
//! Each module is one pass with a `run` function. A pass plans on one snapshot of the control-flow
//! analyses and edits all its loops together, so they are computed once per pass and not once per
//! loop. Every pass gives loops the preheaders that it needs, and returns at once from a function
//! without loops.
//!
//! The intended order is [`licm`], [`rotate`], [`licm`] again, [`unswitch`], [`indvars`],
//! [`idioms`], [`delete`], [`unroll`], [`forward`], [`vectorize`], [`unroll_partly`],
//! [`strength_reduce`] and [`lftr`], and then a general clean-up.

pub mod canonicalize;
pub mod delete;
mod fast_path;
pub mod forward;
pub mod idioms;
pub mod indvars;
pub mod lftr;
pub mod licm;
mod metadata;
mod region;
pub mod rotate;
pub mod strength_reduce;
pub mod unroll;
pub mod unroll_partly;
pub mod unswitch;
pub mod vectorize;

use gepard_analysis::scev::Scev;
use gepard_analysis::{Aliases, Uses};
use gepard_edit::{Changed, Eagerness, dead};
use gepard_ir::{Attr, Context, Function};

/// Memory that the passes reuse from one function to the next.
#[derive(Default)]
pub struct Scratch {
    scev: Scev,
    aliases: Aliases,
    uses: Uses,
    dead: dead::Scratch,
}

impl Scratch {
    /// Removes what a pass has left unused, and passes its count on. A pipeline does that once,
    /// after all loop passes.
    fn tidy(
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

/// Whether a function would rather be small than fast.
fn prefers_small_code(func: &Function, cx: &Context) -> bool {
    let attrs = cx.function_attrs(func.symbol());
    attrs.has(Attr::OptSize) || attrs.has(Attr::MinSize) || attrs.has(Attr::Cold)
}
