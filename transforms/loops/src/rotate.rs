//! Rotation: a loop that tests at its top becomes a guard and a loop that tests at its bottom.
//!
//! The header is copied into the preheader and the original joins the latch. That saves a jump per
//! iteration, and makes the body certain to run once the loop is entered, which is what lets loads
//! and stores move out of it.
//!
//! Needs: loops. Invalidates: everything. Cost: one sweep over what the headers dominate.
//! Gives up on: several latches, a latch that exits already, and large headers.

use gepard_analysis::{Analyses, Flow, Loop};
use gepard_edit::cfg::{merge_blocks, split_edge};
use gepard_edit::clone::{CloneMap, clone_inst};
use gepard_edit::{Changed, Eagerness, Rewriter, speculate};
use gepard_ir::{Block, Context, Function, Op, Value};

use crate::canonicalize::{prepare, settle};
use crate::metadata::move_loop_metadata;
use crate::region::{Regions, copyable_size};

/// The largest header that is worth copying.
const MAX_HEADER_SIZE: u32 = 16;

struct Rotation {
    preheader: Block,
    header: Block,
    /// The header's successor in the loop, which becomes the header.
    body: Block,
    latch: Block,
    exit: Block,
}

/// Rotates every loop that leaves from its header and not from its latch.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    eagerness: Eagerness,
) -> Changed {
    prepare(func, cx, analyses);
    let flow = analyses.loops(func);
    let limit = if eagerness == Eagerness::Force { u32::MAX } else { MAX_HEADER_SIZE };
    let rotations: Vec<Rotation> =
        flow.loops.iter().filter_map(|id| plan(func, cx, flow, id, limit)).collect();
    rotations.iter().for_each(|rotation| hoist_invariants(func, cx, rotation));
    Regions::new(func, rotations.iter().map(|rotation| std::slice::from_ref(&rotation.header)))
        .close(func, flow);
    let mut map = CloneMap::default();
    rotations.iter().for_each(|rotation| rotate(func, cx, rotation, &mut map));
    settle(analyses, Changed(rotations.len() as u32))
}

fn plan(
    func: &Function,
    cx: &Context,
    Flow { cfg, loops, .. }: Flow<'_>,
    id: Loop,
    limit: u32,
) -> Option<Rotation> {
    let (preheader, header, latch) =
        (loops.preheader(cfg, id)?, loops.header(id), loops.latch(cfg, id)?);
    let ends_with = |block, op| func.op(func.terminator(block)) == op;
    let &[first, second] = cfg.successors(header) else { return None };
    let (body, exit) = if loops.contains(id, first) { (first, second) } else { (second, first) };
    let has_shape = ends_with(header, Op::Branch)
        && ends_with(latch, Op::Jump)
        && ends_with(preheader, Op::Jump);
    let is_simple = !loops.contains(id, exit)
        && cfg.predecessors(body).len() == 1
        && loops.headed_by(exit).is_none();
    (has_shape && is_simple).then_some(())?;
    copyable_size(func, cx, &[header], limit).map(|_| Rotation {
        preheader,
        header,
        body,
        latch,
        exit,
    })
}

/// Moves out what the header computes the same each time. Copied, it would become a phi that looks
/// variable.
fn hoist_invariants(
    func: &mut Function,
    cx: &Context,
    &Rotation { preheader, header, .. }: &Rotation,
) {
    let (entry, mut walk) = (func.terminator(preheader), func.walk(header));
    while let Some(inst) = walk.next(func) {
        let is_invariant =
            || func.operands(inst).all(|operand| func.block_of(operand) != Some(header));
        if func.op(inst).is_computation() && is_invariant() && func.is_speculatable(cx, inst) {
            speculate(func, cx, inst, entry);
        }
    }
}

fn rotate(func: &mut Function, cx: &Context, rotation: &Rotation, map: &mut CloneMap) {
    let &Rotation { preheader, header, body, latch, exit } = rotation;
    let (entry, test) = (func.terminator(preheader), func.terminator(header));
    copy_header(func, cx, rotation, map);
    let condition = func.resolve(map.value(func.operand(test, 0)));
    let targets = [func.successors(header)[0], func.successors(header)[1]];
    let enters_for_sure =
        func.as_int(condition).is_some_and(|holds| targets[usize::from(holds == 0)] == body);
    for target in [body].into_iter().chain((!enters_for_sure).then_some(exit)) {
        func.edit_phis(target, |func, phi| {
            let value =
                func.incoming_from(phi, header).expect("a phi has an operand for each edge");
            func.add_incoming(phi, map.value(value), preheader);
        });
    }
    if enters_for_sure {
        func.set_successors(preheader, &[body]);
    } else {
        func.set_terminator(preheader, Op::Branch, &[condition], &targets);
        func.set_location(entry, func.location(test));
        split_edge(func, preheader, body);
    }
    move_loop_metadata(func, cx, func.terminator(latch), test);
    func.edit_phis(header, |func, phi| func.retain_incoming(phi, |_, source| source == latch));
    merge_blocks(func, latch, header);
}

/// Puts the first iteration of the header at the end of the preheader.
fn copy_header(
    func: &mut Function,
    cx: &Context,
    &Rotation { preheader, header, .. }: &Rotation,
    map: &mut CloneMap,
) {
    map.clear();
    let (entry, mut walk) = (func.terminator(preheader), func.walk(header));
    while let Some(inst) = walk.next(func).filter(|&inst| !func.op(inst).is_terminator()) {
        let copy = match func.op(inst) {
            Op::Phi => {
                func.incoming_from(inst, preheader).expect("a phi has an operand for each edge")
            }
            _ => copy_simplified(func, cx, inst, entry, map),
        };
        map.set_value(inst, copy);
    }
}

fn copy_simplified(
    func: &mut Function,
    cx: &Context,
    inst: Value,
    before: Value,
    map: &CloneMap,
) -> Value {
    let copy = clone_inst(func, cx, inst, map);
    func.insert_before(before, copy);
    Rewriter::new(func, cx).simplify(copy).unwrap_or(copy)
}
