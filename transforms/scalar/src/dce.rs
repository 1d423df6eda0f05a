//! Dead code elimination as a pass of its own. See [`gepard_edit::dead`].

use gepard_edit::Changed;
use gepard_edit::dead::remove_dead_code;
use gepard_ir::{Context, Function};

use crate::Scratch;

/// Removes the instructions that no side effect depends on. That includes dead cycles of phis, and
/// allocas that are only written.
pub fn run(func: &mut Function, cx: &Context, scratch: &mut Scratch) -> Changed {
    remove_dead_code(func, cx, &mut scratch.dead)
}
