//! Loop rotation, like LLVM's `LoopRotate`: a `while` loop becomes a guard and a `do`-`while` loop.
//!
//! ```text
//! preheader:  br header                      preheader:  test; br body, exit
//! header:     test; br body, exit     =>     body:       ...
//! body:       ...                            latch:      test; br body, exit
//! latch:      br header
//! ```
//!
//! The header is copied into the preheader, and the original is merged into the latch. That saves a
//! jump per iteration. It also guarantees that the body runs once the loop is entered, which is
//! what lets LICM move loads and stores out of it.
//!
//! Needs: loops. Invalidates: everything. Cost: one sweep over what the headers dominate.
//! Gives up on: several latches, a latch that already exits, and large headers.

use gepard_analysis::{Analyses, Flow, Loop};
use gepard_edit::cfg::{incoming_value, jump_preheader, merge_blocks, split_edge};
use gepard_edit::clone::{CloneMap, clone_inst};
use gepard_edit::debug::{RecordCopier, repeat_records};
use gepard_edit::{Changed, Eagerness, Rewriter, speculate};
use gepard_ir::{Block, Context, Function, Op};

use crate::canonicalize::{invalidate_if_changed, prepare_loops};
use crate::lcssa::Regions;
use crate::metadata::move_loop_metadata;
use crate::queries::copyable_size;

/// The largest header that is copied, in instructions. It trades code size for the saved jump.
const MAX_HEADER_SIZE: u32 = 16;

/// The blocks of a loop that can be rotated.
struct Rotation {
    preheader: Block,
    header: Block,
    /// The header's successor in the loop, which becomes the new header.
    body: Block,
    latch: Block,
    /// The header's successor outside the loop.
    exit: Block,
}

/// Rotates every loop that exits from its header and not from its latch.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    eagerness: Eagerness,
) -> Changed {
    prepare_loops(func, cx, analyses);
    let flow = analyses.loops(func);
    let max_size = if eagerness == Eagerness::Force { u32::MAX } else { MAX_HEADER_SIZE };
    let rotations: Vec<Rotation> =
        flow.loops.iter().filter_map(|id| plan(func, cx, flow, id, max_size)).collect();
    for rotation in &rotations {
        rotation.hoist_invariants(func, cx);
        repeat_records(func, rotation.header, rotation.body);
        if flow.cfg.predecessors(rotation.exit).len() == 1 {
            repeat_records(func, rotation.header, rotation.exit);
        }
    }
    // Each value of a header is about to get a second definition, so its uses must go through phis.
    let headers = rotations.iter().map(|rotation| std::slice::from_ref(&rotation.header));
    Regions::new(func, headers).form_lcssa(func, flow);
    let mut map = CloneMap::default();
    for rotation in &rotations {
        rotation.rotate(func, cx, &mut map);
    }
    invalidate_if_changed(analyses, Changed(rotations.len() as u32))
}

fn plan(
    func: &Function,
    cx: &Context,
    flow: Flow<'_>,
    id: Loop,
    max_size: u32,
) -> Option<Rotation> {
    let Flow { cfg, loops, .. } = flow;
    let preheader = jump_preheader(func, flow, id)?;
    let header = loops.header(id);
    let latch = loops.latch(cfg, id)?;
    let terminator_op = |block| func.op(func.terminator(block));
    if terminator_op(header) != Op::Branch || terminator_op(latch) != Op::Jump {
        return None;
    }
    let &[first, second] = cfg.successors(header) else { return None };
    let (body, exit) = if loops.contains(id, first) { (first, second) } else { (second, first) };
    // A new edge into `body` or `exit` must not disturb another loop that either is the header of.
    if loops.contains(id, exit)
        || cfg.predecessors(body).len() != 1
        || loops.headed_by(exit).is_some()
    {
        return None;
    }
    copyable_size(func, cx, &[header], max_size)?;
    Some(Rotation { preheader, header, body, latch, exit })
}

impl Rotation {
    /// Hoists the header's invariant instructions. If they were copied, each would become a phi,
    /// and no longer look invariant.
    fn hoist_invariants(&self, func: &mut Function, cx: &Context) {
        let preheader_end = func.terminator(self.preheader);
        let mut walk = func.walk(self.header);
        while let Some(inst) = walk.next(func) {
            if func.op(inst).is_computation()
                && func.operands(inst).all(|operand| func.block_of(operand) != Some(self.header))
                && func.is_speculatable(cx, inst)
            {
                speculate(func, cx, inst, preheader_end);
            }
        }
    }

    fn rotate(&self, func: &mut Function, cx: &Context, map: &mut CloneMap) {
        let &Self { preheader, header, body, latch, exit } = self;
        let header_branch = func.terminator(header);
        self.copy_header(func, cx, map);

        // The preheader gets the header's branch as a guard, unless that is known to enter the
        // loop.
        let condition = func.resolve(map.value(func.operand(header_branch, 0)));
        let if_true = func.successors(header)[0];
        let if_false = func.successors(header)[1];
        let known_target = match func.as_int(condition) {
            Some(0) => Some(if_false),
            Some(_) => Some(if_true),
            None => None,
        };
        self.add_edge_from_preheader(func, body, map);
        if known_target == Some(body) {
            func.set_successors(preheader, &[body]);
        } else {
            self.add_edge_from_preheader(func, exit, map);
            let guard =
                func.set_terminator(preheader, Op::Branch, &[condition], &[if_true, if_false]);
            func.set_location(guard, func.location(header_branch));
            // The rotated loop needs a preheader again.
            split_edge(func, preheader, body);
        }

        // Only the latch still leads to the old header.
        move_loop_metadata(func, cx, func.terminator(latch), header_branch);
        func.edit_phis(header, |func, phi| func.retain_incoming(phi, |_, source| source == latch));
        merge_blocks(func, latch, header);
    }

    /// Puts the first iteration of the header at the end of the preheader, simplifying as it goes.
    fn copy_header(&self, func: &mut Function, cx: &Context, map: &mut CloneMap) {
        map.clear();
        let mut records = RecordCopier::default();
        let preheader_end = func.terminator(self.preheader);
        let mut walk = func.walk(self.header);
        while let Some(inst) = walk.next(func) {
            records.note(func, inst, self.preheader);
            if func.op(inst).is_terminator() {
                break;
            }
            let first_value = if func.op(inst) == Op::Phi {
                incoming_value(func, inst, self.preheader)
            } else {
                let copy = clone_inst(func, cx, inst, map);
                func.insert_before(preheader_end, copy);
                Rewriter::new(func, cx).simplify(copy).unwrap_or(copy)
            };
            map.set_value(inst, first_value);
        }
        records.copy(func, map);
    }

    /// Gives the phis of a successor of the header their operands from the header's copy.
    fn add_edge_from_preheader(&self, func: &mut Function, successor: Block, map: &CloneMap) {
        func.edit_phis(successor, |func, phi| {
            let value = incoming_value(func, phi, self.header);
            func.add_incoming(phi, map.value(value), self.preheader);
        });
    }
}
