//! Partial unrolling: a short counted loop gets a companion that does several iterations per test.
//!
//! Needs: loops and their counts. Invalidates: everything. Cost: linear in the copies.
//! Gives up on: bodies that branch, other than to leave the loop.

use gepard_analysis::{Analyses, Loop, LoopHints};
use gepard_edit::clone::{CloneMap, clone_inst};
use gepard_edit::expand::{Expander, advance};
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{Builder, Context, Function, Op, Value};
use smallvec::SmallVec;

use crate::canonicalize::{prepare, settle};
use crate::fast_path::{FastPath, Shares, Straight};
use crate::region::close_loops;
use crate::{Scratch, prefers_small_code};

/// The most that the copies may come to: beyond that, the loop's own overhead is not noticed.
const MAX_SIZE: u32 = 32;
/// The most copies.
const MAX_COPIES: u32 = 4;
/// A loop that cannot go round this often is left alone.
const MIN_ITERATIONS: u64 = 16;

struct Unrolling {
    old: Straight,
    copies: u32,
    /// The constant step of each phi that has one.
    steps: SmallVec<[Option<i64>; 4]>,
}

/// Unrolls the short innermost loops.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
    eagerness: Eagerness,
) -> Changed {
    prepare(func, cx, analyses);
    let flow = analyses.loops(func);
    let mut editor = Expander::new(func, cx, flow, &mut scratch.scev);
    let chosen: Vec<Loop> =
        flow.loops.iter().filter(|&id| plan(&mut editor, id, eagerness).is_some()).collect();
    // Closing renames what one loop takes from another, so the plans are made afresh.
    close_loops(func, flow, chosen.iter().copied());
    let mut editor = Expander::new(func, cx, flow, &mut scratch.scev);
    let plans: Vec<Unrolling> =
        chosen.iter().filter_map(|&id| plan(&mut editor, id, eagerness)).collect();
    let shares: Vec<Shares> =
        plans.iter().map(|plan| plan.old.share_out(&mut editor, plan.copies, None)).collect();
    plans.iter().zip(shares).for_each(|(plan, shares)| unroll(func, cx, plan, shares));
    scratch.tidy(func, cx, eagerness, settle(analyses, Changed(plans.len() as u32)))
}

fn plan(editor: &mut Expander<'_>, id: Loop, eagerness: Eagerness) -> Option<Unrolling> {
    let hints = LoopHints::of(editor.func, editor.cx, editor.flow, id);
    let is_forced = eagerness == Eagerness::Force || hints.contains(LoopHints::UNROLL);
    (!hints.contains(LoopHints::NO_UNROLL)).then_some(())?;
    let old = Straight::of(editor, id, if is_forced { u32::MAX } else { MAX_SIZE / 2 })?;
    let calls = old.body.iter().any(|&inst| matches!(editor.func.op(inst), Op::Call(..)));
    if !is_forced
        && (calls || old.max_count < MIN_ITERATIONS || prefers_small_code(editor.func, editor.cx))
    {
        return None;
    }
    let mut scev = editor.scev();
    let steps = old
        .phis
        .iter()
        .map(|&phi| scev.affine(phi, id).and_then(|affine| scev.as_signed(affine.step)))
        .collect();
    Some(Unrolling {
        copies: 1 << (MAX_SIZE / old.size.max(1)).clamp(2, MAX_COPIES).ilog2(),
        old,
        steps,
    })
}

fn unroll(
    func: &mut Function,
    cx: &Context,
    Unrolling { old, copies, steps }: &Unrolling,
    shares: Shares,
) {
    let path = FastPath::begin(func, cx, old, shares);
    let mut builder = Builder::at_end(func, cx, path.body);
    let new_phi = |&phi: &Value| {
        builder.phi(builder.func.ty(phi), &[(old.start(builder.func, phi), path.ahead)])
    };
    let phis: SmallVec<[Value; 4]> = old.phis.iter().map(new_phi).collect();
    let (mut carried, mut map) = (phis.clone(), CloneMap::default());
    for done in 1..=i64::from(*copies) {
        old.phis.iter().zip(&carried).for_each(|(&phi, &value)| map.set_value(phi, value));
        for &inst in &old.body {
            let copy = clone_inst(builder.func, cx, inst, &map);
            builder.func.append(path.body, copy);
            map.set_value(inst, copy);
        }
        // A counter is an offset from its phi, not a chain of steps, so that addresses can absorb
        // it.
        for (position, &phi) in phis.iter().enumerate() {
            carried[position] = match steps[position] {
                Some(step) => {
                    let ty = builder.func.ty(phi);
                    let amount = builder.int(
                        if ty.is_pointer() { cx.layout().index_type(ty) } else { ty },
                        step.wrapping_mul(done),
                    );
                    advance(&mut builder, phi, amount)
                }
                None => map.value(old.next(builder.func, old.phis[position])),
            };
        }
    }
    phis.iter().zip(&carried).for_each(|(&phi, &next)| func.add_incoming(phi, next, path.body));
    path.finish(func, cx, old, &carried);
}
