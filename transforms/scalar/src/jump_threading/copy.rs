//! Copies a threading path into one new block. SSA form is broken until `repair.rs` has run.

use gepard_edit::clone::{CloneMap, clone_inst};
use gepard_edit::debug::RecordCopier;
use gepard_edit::{Rewriter, cfg};
use gepard_ir::{Block, Context, Flags, Function, Op, Type, Value};
use smallvec::{SmallVec, smallvec};

use super::paths::ThreadedEdge;
use super::repair::CopiedDefinitions;

#[derive(Default)]
pub struct PathCopier {
    /// What each value of the current path is in its copy.
    map: CloneMap,
    pub definitions: CopiedDefinitions,
    records: RecordCopier,
}

impl PathCopier {
    /// Redirects edges that have the same path and target to one new block.
    pub fn copy_path(&mut self, func: &mut Function, cx: &Context, edges: &[ThreadedEdge]) {
        let ThreadedEdge { source, ref path, target, .. } = edges[0];
        let join = path[0];
        let copy = func.add_block_after(source);
        self.map.clear();

        // The first block's phis keep a choice among the threaded edges.
        func.edit_phis(join, |func, phi| {
            let value = merge_incoming(func, phi, edges, copy);
            self.define(func, copy, phi, value);
        });
        for edge in edges {
            func.successors_mut(edge.source)[edge.index] = copy;
            cfg::forget_edge(func, edge.source, join);
        }
        self.copy_body(func, cx, join, copy);

        // A later block's phis are their operands from the block before.
        for (&previous, &block) in path.iter().zip(&path[1..]) {
            func.edit_phis(block, |func, phi| {
                let incoming = func.incoming_from(phi, previous).expect("each edge has an operand");
                self.define(func, copy, phi, self.map.value(incoming));
            });
            self.copy_body(func, cx, block, copy);
        }
        self.terminate(func, copy, path[path.len() - 1], target);
        self.records.copy(func, &self.map);
    }

    /// Appends the instructions of `block` to `copy`, but for its phis and its terminator.
    fn copy_body(&mut self, func: &mut Function, cx: &Context, block: Block, copy: Block) {
        let terminator = func.terminator(block);
        let mut inst = func.first_non_phi(block);
        while inst != terminator {
            self.records.note(func, inst, copy);
            let mut clone = clone_inst(func, cx, inst, &self.map);
            func.append(copy, clone);
            // Only constants are folded. Other rules look through operands, which may name the
            // wrong definition until the repair.
            if func.operands(clone).all(|operand| func.is_constant(operand)) {
                clone = Rewriter::new(func, cx).simplify(clone).unwrap_or(clone);
            }
            self.define(func, copy, inst, clone);
            inst = func.next_inst(inst).unwrap_or(terminator);
        }
        self.records.note(func, terminator, copy);
    }

    /// Ends `copy` with a jump to `target`, or without one with the branch of the block `last`.
    fn terminate(&self, func: &mut Function, copy: Block, last: Block, target: Option<Block>) {
        let successors: SmallVec<[Block; 2]> = match target {
            Some(target) => smallvec![target],
            None => func.successors(last).into(),
        };
        for &successor in &successors {
            func.edit_phis(successor, |func, phi| {
                let index = func.find_incoming(phi, last).expect("each edge has an operand");
                func.add_incoming(phi, self.map.value(func.operand(phi, index)), copy);
            });
        }
        let original = func.terminator(last);
        let terminator = if target.is_some() {
            func.set_terminator(copy, Op::Jump, &[], &successors)
        } else {
            let condition = self.map.value(func.operand(original, 0));
            let branch = func.set_terminator(copy, Op::Branch, &[condition], &successors);
            func.set_attachments(branch, func.attachments(original));
            branch
        };
        func.set_location(terminator, func.location(original));
    }

    /// Records that `value` stands for `original` in `copy`.
    fn define(&mut self, func: &Function, copy: Block, original: Value, value: Value) {
        if func.ty(original) != Type::VOID {
            self.map.set_value(original, value);
            self.definitions.add(func, copy, original, value);
        }
    }
}

/// What `phi` is on the threaded edges: their common value, or a new phi in `copy`.
fn merge_incoming(func: &mut Function, phi: Value, edges: &[ThreadedEdge], copy: Block) -> Value {
    let incoming: SmallVec<[(Value, Block); 4]> = edges
        .iter()
        .filter_map(|edge| Some((func.incoming_from(phi, edge.source)?, edge.source)))
        .collect();
    let (first, _) = incoming[0];
    if incoming.iter().all(|&(value, _)| value == first) {
        return first;
    }
    let merged = func.create(Op::Phi, func.ty(phi), Flags::NONE, &[]);
    func.append(copy, merged);
    for (value, source) in incoming {
        func.add_incoming(merged, value, source);
    }
    merged
}
