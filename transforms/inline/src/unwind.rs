//! Inlining at an `invoke`: whatever leaves the copy by unwinding must still reach the caller's
//! handler.
//!
//! Calls that may unwind become invokes of the caller's pad. The callee's own pads gain that pad's
//! clauses, so that the unwinder stops at them, and each `resume` jumps to the code after the
//! caller's pad.

use gepard_edit::cfg::split_block;
use gepard_edit::clone::{CloneMap, clone_inst};
use gepard_ir::{Block, Compound, Context, Flags, Function, Op, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Where an `invoke` unwound to.
pub(crate) struct Catcher {
    pad: Block,
    /// What the phis of the pad took on that edge.
    phi_values: SmallVec<[Value; 4]>,
}

impl Catcher {
    /// Describes the unwind edge of the `invoke` that ends `block`.
    pub fn of(func: &mut Function, block: Block) -> Self {
        let (pad, mut phi_values) = (func.successors(block)[1], SmallVec::new());
        func.edit_phis(pad, |func, phi| {
            phi_values.extend(func.find_incoming(phi, block).map(|index| func.operand(phi, index)));
        });
        Self { pad, phi_values }
    }
}

/// For each pad of the caller that a `resume` has needed, the block after it.
///
/// That block starts with one phi for each phi of the pad, and one for the exception.
#[derive(Default)]
pub(crate) struct Handlers(FxHashMap<Block, Block>);

impl Handlers {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Leads to `catcher` all that unwinds out of the blocks from `first`, which is no pad, up to
    /// `end`.
    pub fn catch_between(
        &mut self,
        func: &mut Function,
        cx: &Context,
        first: Block,
        end: Block,
        catcher: &Catcher,
    ) {
        let blocks: Vec<Block> =
            std::iter::successors(Some(first), |&block| func.next_block(block))
                .take_while(|&b| b != end)
                .collect();
        for block in blocks {
            let (pad, terminator) = (func.first_non_phi(block), func.terminator(block));
            if matches!(func.op(pad), Op::LandingPad { .. }) {
                add_clauses(func, pad, func.first_non_phi(catcher.pad));
            }
            if func.op(terminator) == Op::Resume {
                self.resume_in_handler(func, cx, block, catcher);
            }
            // Backwards, so that each split moves only what no earlier split has.
            let calls: SmallVec<[Value; 4]> =
                func.insts_reversed(block).filter(|&inst| may_throw(func, cx, inst)).collect();
            calls.into_iter().for_each(|call| make_invoke(func, block, call, catcher));
        }
    }

    fn resume_in_handler(
        &mut self,
        func: &mut Function,
        cx: &Context,
        block: Block,
        catcher: &Catcher,
    ) {
        let handler =
            *self.0.entry(catcher.pad).or_insert_with(|| open_handler(func, cx, catcher.pad));
        let exception = func.operand(func.terminator(block), 0);
        func.set_terminator(block, Op::Jump, &[], &[handler]);
        add_edge(func, block, handler, catcher.phi_values.iter().copied().chain([exception]));
    }
}

/// Splits a pad's block after the pad, so that ordinary edges can join there.
fn open_handler(func: &mut Function, cx: &Context, pad_block: Block) -> Block {
    let rest = func.insertion_point(pad_block).expect("a landing pad is no terminator");
    let handler = split_block(func, rest);
    let defined: SmallVec<[Value; 4]> =
        func.insts(pad_block).filter(|&inst| func.op(inst) != Op::Jump).collect();
    // There are no use lists, so each value's own id moves down to become the phi, and a new one
    // takes its place.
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

fn may_throw(func: &Function, cx: &Context, inst: Value) -> bool {
    let Some(site) = func.call_site(cx, inst).filter(|_| matches!(func.op(inst), Op::Call(..)))
    else {
        return false;
    };
    match func.as_constant(site.callee()).and_then(|callee| cx.as_compound(callee)) {
        Some(Compound::Asm(asm)) => asm.unwinds,
        _ => site.may_unwind(),
    }
}

fn make_invoke(func: &mut Function, block: Block, call: Value, catcher: &Catcher) {
    let next = split_block(func, func.next_inst(call).expect("a call is no terminator"));
    func.remove(func.terminator(block));
    func.set_op(call, Op::Invoke(func.op(call).sig().expect("it is a call")));
    func.set_successors(block, &[next, catcher.pad]);
    add_edge(func, block, catcher.pad, catcher.phi_values.iter().copied());
}

fn add_edge(func: &mut Function, from: Block, to: Block, mut values: impl Iterator<Item = Value>) {
    func.edit_phis(to, |func, phi| {
        func.add_incoming(phi, values.next().expect("one value for each phi"), from)
    });
}
