//! Removes the temporaries that values are copied through (LLVM's `memcpyopt`).
//!
//! - Forwarding (`forward.rs`): a load or copy from bytes that were just copied reads the original.
//!   From bytes that a `memset` just filled, it takes the constant.
//! - Call slot optimization (`temporaries.rs`): a call that fills a temporary, which is then
//!   copied, fills the destination itself.
//! - Stack move: an alloca that is copied to another as its lifetime ends becomes that other.
//! - An alloca that only ever holds a copy of a constant becomes that constant.
//!
//! ```text
//! call @make(sret %tmp)
//! memcpy(%result, %tmp)      =>    call @make(sret %result)
//! ```
//!
//! Temporaries that are left unread are for dead code elimination to remove.
//!
//! Needs: dominators and users. Keeps every edge. Cost: linear, since each search has a cap.
//! Gives up on: sizes that are not constant, searches that reach a block with several predecessors,
//! and temporaries in a function that calls `setjmp`.

mod forward;
mod temporaries;

use gepard_analysis::{Analyses, Uses};
use gepard_edit::Changed;
use gepard_ir::{Context, Function, Op, Value, refill};

use self::forward::Forwarder;
use self::temporaries::Temporaries;
use crate::memory_intrinsic::MemoryIntrinsic;

/// The most instructions that a search from a copy or load visits. It keeps the pass linear, at the
/// price of missing a write that lies further away.
const MAX_DISTANCE: usize = 48;

/// The memory that [`run`] reuses.
#[derive(Default)]
pub(crate) struct Scratch {
    uses: Uses,
    /// The memory intrinsics of constant size, in the dominator tree's preorder.
    intrinsics: Vec<Value>,
    has_stale_uses: Vec<bool>,
    is_intrinsic_destination: Vec<bool>,
}

/// Forwards copies and removes temporaries.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut crate::Scratch,
) -> Changed {
    let crate::Scratch { memcpy: scratch, aliases, .. } = scratch;
    let Scratch { uses, intrinsics, has_stale_uses, is_intrinsic_destination } = scratch;
    if !func.all_insts().any(|inst| is_sized_intrinsic(func, inst)) {
        return Changed::NO;
    }
    let (cfg, dom) = analyses.dominators(func);
    intrinsics.clear();
    for &block in dom.preorder() {
        intrinsics.extend(func.insts(block).filter(|&inst| is_sized_intrinsic(func, inst)));
    }

    let mut changed = Changed::NO;
    // After a `longjmp`, code that comes before a copy can run after it.
    if intrinsics.iter().any(|&inst| may_have_temporary(func, inst))
        && !func.calls_returns_twice(cx)
    {
        aliases.begin_editing(func);
        uses.compute(func);
        refill(has_stale_uses, func.value_bound(), false);
        let mut temporaries = Temporaries { func, cx, dom, uses, aliases, has_stale_uses };
        for &inst in intrinsics.iter() {
            changed += temporaries.try_remove_copy(inst);
        }
    }

    aliases.begin_editing(func);
    refill(is_intrinsic_destination, func.value_bound(), false);
    changed + Forwarder { func, cx, cfg, aliases, is_intrinsic_destination }.run(dom)
}

#[inline]
fn is_sized_intrinsic(func: &Function, inst: Value) -> bool {
    MemoryIntrinsic::of(func, inst).is_some_and(|intrinsic| intrinsic.size.is_some())
}

/// Whether a memory intrinsic copies from an alloca, or from a constant to an alloca.
fn may_have_temporary(func: &Function, inst: Value) -> bool {
    let [_callee, destination, source] = func.unpack(inst);
    let is_alloca = |value| matches!(func.op(value), Op::Alloca { .. });
    is_alloca(source)
        || (is_alloca(destination) && func.is_constant(source) && func.ty(source).is_pointer())
}
