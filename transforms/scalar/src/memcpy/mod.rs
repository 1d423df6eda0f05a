//! Takes out the temporaries that values are copied through.
//!
//! - A load or copy from bytes that were just copied reads the original; from bytes just filled,
//!   the constant.
//! - A call that fills a temporary, which is then copied, fills the destination itself.
//! - An alloca that is copied to another as its life ends becomes that other.
//! - An alloca that only ever holds a copy of a constant becomes that constant.
//!
//! Temporaries that are left unread are for dead code elimination to remove.
//!
//! Needs: dominators and users. Keeps every edge. Cost: linear, since each search has a cap.
//! Gives up on: sizes that are not constant, searches that reach a join, and temporaries beside
//! `setjmp`.

mod forward;
mod temporaries;

use gepard_analysis::{Analyses, Uses};
use gepard_edit::Changed;
use gepard_ir::{Context, Function, Op, Value};

use self::forward::Forwarder;
use self::temporaries::Temporaries;
use crate::transfer::Transfer;

/// The most instructions that a backward search passes.
const MAX_DISTANCE: usize = 48;

/// The memory that [`run`] reuses.
#[derive(Default)]
pub(crate) struct Scratch {
    uses: Uses,
    /// Transfers of constant size, in the dominator tree's preorder.
    transfers: Vec<Value>,
    /// Whether the users of an alloca are no longer those in `uses`.
    is_stale: Vec<bool>,
    /// Whether a transfer writes at a constant offset from a value.
    is_written: Vec<bool>,
}

/// Forwards copies and removes temporaries.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut crate::Scratch,
) -> Changed {
    let crate::Scratch {
        memcpy: Scratch { uses, transfers, is_stale, is_written }, aliases, ..
    } = scratch;
    let is_sized_transfer =
        |func: &Function, inst| Transfer::of(func, inst).is_some_and(|t| t.size.is_some());
    if !func.all_insts().any(|inst| is_sized_transfer(func, inst)) {
        return Changed::NO;
    }
    let (cfg, dom) = analyses.dominators(func);
    transfers.clear();
    transfers.extend(
        dom.preorder()
            .iter()
            .flat_map(|&b| func.insts(b))
            .filter(|&inst| is_sized_transfer(func, inst)),
    );
    let mut changed = Changed::NO;
    let is_alloca = |value| matches!(func.op(value), Op::Alloca { .. });
    let has_temporary = |[_, to, from]: [Value; 3]| {
        is_alloca(from) || is_alloca(to) && func.is_constant(from) && func.ty(from).is_pointer()
    };
    // After a `longjmp`, what comes "before" a copy can run after it.
    if transfers.iter().any(|&inst| has_temporary(func.unpack(inst)))
        && !func.calls_returns_twice(cx)
    {
        aliases.begin_editing(func);
        uses.compute(func);
        gepard_ir::refill(is_stale, func.value_bound(), false);
        let mut temporaries = Temporaries { func, cx, dom, uses, aliases, is_stale };
        changed += transfers
            .iter()
            .map(|&inst| {
                temporaries
                    .read_constant(inst)
                    .or_else(|| temporaries.remove(inst))
                    .is_some()
                    .into()
            })
            .sum();
    }
    aliases.begin_editing(func);
    gepard_ir::refill(is_written, func.value_bound(), false);
    changed + Forwarder { func, cx, cfg, aliases, is_written }.run(dom)
}
