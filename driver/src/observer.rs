//! A way to watch a pipeline at work.

use gepard_ir::{Context, Function, Module};

use crate::Pass;

/// What [`observe`](crate::observe) calls after each turn of a pass, in the order of the turns.
///
/// It may name values and blocks, and must change nothing else.
pub trait Observer: Send {
    /// A pass has run on one function.
    fn after_function_pass(&mut self, pass: &'static Pass, func: &mut Function, cx: &Context);

    /// A pass has run on the whole module. A bottom-up pass reports this too once it has seen every
    /// function, since only then is what it has inferred in their signatures.
    fn after_module_pass(&mut self, pass: &'static Pass, module: &mut Module);
}
