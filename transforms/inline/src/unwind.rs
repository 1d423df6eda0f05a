//! Inlining at an `invoke`, like LLVM's `HandleInlinedLandingPad`. Whatever leaves the copy by
//! unwinding must still reach the caller's handler:
//!
//! - Calls that may unwind become invokes of the caller's landing pad.
//! - The callee's own pads gain the clauses of that pad, so that the unwinder stops at them.
//! - Each `resume` becomes a jump to the code after that pad.

use gepard_edit::cfg::split_block;
use gepard_edit::clone::{CloneMap, clone_inst};
use gepard_ir::{Block, Compound, Context, Flags, Function, Op, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The unwind edge of the `invoke` that is inlined.
pub(crate) struct UnwindEdge {
    pad: Block,
    /// What the phis of the pad took on that edge.
    phi_values: SmallVec<[Value; 4]>,
}

impl UnwindEdge {
    /// Describes the unwind edge of the `invoke` that ends `block`.
    pub fn of(func: &mut Function, block: Block) -> Self {
        let pad = func.successors(block)[1];
        let mut phi_values = SmallVec::new();
        func.edit_phis(pad, |func, phi| {
            if let Some(index) = func.find_incoming(phi, block) {
                phi_values.push(func.operand(phi, index));
            }
        });
        Self { pad, phi_values }
    }
}

/// For each landing pad of the caller that an inlined `resume` has needed, the block after it.
///
/// That block starts with one phi for each phi of the pad, and one for the exception.
#[derive(Default)]
pub(crate) struct ResumeTargets(FxHashMap<Block, Block>);

impl ResumeTargets {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Makes everything that unwinds out of the copy go where `edge` did. The copy is the blocks
    /// from `first`, which is not a pad, up to but not including `end` in the layout.
    pub fn redirect_unwinding(
        &mut self,
        func: &mut Function,
        cx: &Context,
        first: Block,
        end: Block,
        edge: &UnwindEdge,
    ) {
        let blocks: Vec<Block> =
            std::iter::successors(Some(first), |&block| func.next_block(block))
                .take_while(|&b| b != end)
                .collect();
        for block in blocks {
            let pad = func.first_non_phi(block);
            if matches!(func.op(pad), Op::LandingPad { .. }) {
                add_clauses(func, pad, func.first_non_phi(edge.pad));
            }
            if func.op(func.terminator(block)) == Op::Resume {
                self.replace_resume(func, cx, block, edge);
            }
            // Backwards, so that each split moves only what no earlier split has.
            let calls: SmallVec<[Value; 4]> = func
                .insts_reversed(block)
                .filter(|&inst| is_unwinding_call(func, cx, inst))
                .collect();
            for call in calls {
                call_to_invoke(func, block, call, edge);
            }
        }
    }

    fn replace_resume(
        &mut self,
        func: &mut Function,
        cx: &Context,
        block: Block,
        edge: &UnwindEdge,
    ) {
        let handler =
            *self.0.entry(edge.pad).or_insert_with(|| split_after_pad(func, cx, edge.pad));
        let exception = func.operand(func.terminator(block), 0);
        func.set_terminator(block, Op::Jump, &[], &[handler]);
        add_edge(func, block, handler, edge.phi_values.iter().copied().chain([exception]));
    }
}

/// Splits a pad's block after the pad, so that ordinary edges can join there.
fn split_after_pad(func: &mut Function, cx: &Context, pad_block: Block) -> Block {
    let rest = func.insertion_point(pad_block).expect("a landing pad is not a terminator");
    let handler = split_before_records(func, rest);
    let defined: SmallVec<[Value; 4]> =
        func.insts(pad_block).filter(|&inst| func.op(inst) != Op::Jump).collect();
    // The users of each of these must now read a phi, but there are no use lists to find them by.
    // So the value itself is turned into the phi, and a clone takes its old place.
    for value in defined {
        let substitute = clone_inst(func, cx, value, &CloneMap::default());
        func.insert_before(value, substitute);
        func.remove(value);
        func.rewrite(value, Op::Phi, Flags::NONE, &[]);
        func.insert_before(rest, value);
        func.add_incoming(value, substitute, pad_block);
    }
    handler
}

/// Splits a block before `first` and its debug records, which may mention what the head defines
/// only on its way out.
fn split_before_records(func: &mut Function, first: Value) -> Block {
    let head = func.block_of(first).expect("the instruction is in a block");
    let tail = split_block(func, first);
    func.move_debug_records(func.terminator(head), first);
    tail
}

/// Makes the landing pad `inner` also stop for all that `outer` does.
fn add_clauses(func: &mut Function, inner: Value, outer: Value) {
    let mut clauses: SmallVec<[Value; 4]> = func.operands(inner).collect();
    for clause in func.operands(outer) {
        if !clauses.contains(&clause) {
            clauses.push(clause);
        }
    }
    func.set_operands(inner, &clauses);
    if func.op(outer) == (Op::LandingPad { cleanup: true }) {
        func.set_op(inner, func.op(outer));
    }
}

fn is_unwinding_call(func: &Function, cx: &Context, inst: Value) -> bool {
    let Op::Call(..) = func.op(inst) else { return false };
    let Some(site) = func.call_site(cx, inst) else { return false };
    match func.as_constant(site.callee()).and_then(|callee| cx.as_compound(callee)) {
        Some(Compound::Asm(asm)) => asm.unwinds,
        _ => site.may_unwind(),
    }
}

/// Makes a call in `block` unwind along `edge`.
fn call_to_invoke(func: &mut Function, block: Block, call: Value, edge: &UnwindEdge) {
    let next =
        split_before_records(func, func.next_inst(call).expect("a call is not a terminator"));
    func.remove(func.terminator(block));
    func.set_op(call, Op::Invoke(func.op(call).sig().expect("it is a call")));
    func.set_successors(block, &[next, edge.pad]);
    add_edge(func, block, edge.pad, edge.phi_values.iter().copied());
}

/// Gives each phi of `to` the next of `values`, for a new edge from `from`.
fn add_edge(func: &mut Function, from: Block, to: Block, mut values: impl Iterator<Item = Value>) {
    func.edit_phis(to, |func, phi| {
        func.add_incoming(phi, values.next().expect("one value for each phi"), from);
    });
}
