//! Follows a loaded pointer back to whatever last wrote it on each path: a store, or
//! `posix_memalign`.

use gepard_ir::{Block, Context, Function, IntPredicate, Op, Value};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::{Allocation, Derivation};
use crate::{Aliases, Cfg, LibraryFunction, Location};

/// The most instructions and edges that one search visits, which keeps its cost constant.
const MAX_STEPS: usize = 256;

/// A point from which to search backwards.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct SearchPoint {
    block: Block,
    /// The first instruction to look at.
    last: Option<Value>,
    /// A call whose result the branches between here and the load have shown to be zero.
    zero: Option<Value>,
}

/// Finds the writers of the pointer that `load` reads. Fails if some path has none, or has another
/// write that may clobber it.
pub(super) fn derive(
    func: &Function,
    cx: &Context,
    cfg: &Cfg,
    aliases: &mut Aliases,
    load: Value,
) -> Option<Derivation> {
    let location = Location::of(func, cx, load)?;
    let mut pending =
        vec![SearchPoint { block: func.block_of(load)?, last: func.prev_inst(load), zero: None }];
    let mut seen = FxHashSet::default();
    let mut steps = 0;
    let mut writers: SmallVec<[Value; 2]> = SmallVec::new();
    'paths: while let Some(SearchPoint { block, last, zero }) = pending.pop() {
        for inst in std::iter::successors(last, |&inst| func.prev_inst(inst)) {
            steps += 1;
            let is_writer = match func.op(inst) {
                Op::Store(_) => {
                    func.operand(inst, 1) == location.pointer
                        && func.ty(func.operand(inst, 0)) == func.ty(load)
                }
                // `posix_memalign` writes the pointer only if it returns zero.
                _ => {
                    zero == Some(inst)
                        && aligned_allocation(func, cx, inst).is_some()
                        && func.operand(inst, 1) == location.pointer
                }
            };
            if is_writer {
                if !writers.contains(&inst) {
                    writers.push(inst);
                }
                continue 'paths;
            }
            if steps > MAX_STEPS || aliases.may_clobber(func, cx, inst, &location) {
                return None;
            }
        }
        steps += cfg.predecessors(block).len();
        if block == func.entry() || steps > MAX_STEPS {
            return None;
        }
        for &source in cfg.predecessors(block) {
            let point = SearchPoint {
                block: source,
                last: func.last_inst(source),
                zero: zero_on_edge(func, source, block).or(zero),
            };
            let is_new = seen.insert(point);
            if is_new {
                pending.push(point);
            }
        }
    }
    let written = |&writer: &Value| {
        if let Op::Store(_) = func.op(writer) { func.operand(writer, 0) } else { writer }
    };
    match writers[..] {
        [] => None,
        [only] => Some(Derivation::same_as(written(&only))),
        _ => Some(Derivation::Stored { pointers: writers.iter().map(written).collect(), writers }),
    }
}

/// The object that `inst` makes, if it is `posix_memalign(address, alignment, size)`.
pub(super) fn aligned_allocation(func: &Function, cx: &Context, inst: Value) -> Option<Allocation> {
    if LibraryFunction::called_by(func, cx, inst)? != LibraryFunction::PosixMemalign {
        return None;
    }
    let [_, _address, _alignment, size] = func.unpack(inst);
    Allocation::fixed(1).times(func, size)
}

/// The result of a call that is zero if this edge is taken.
fn zero_on_edge(func: &Function, from: Block, to: Block) -> Option<Value> {
    let branch = func.last_inst(from).filter(|&last| func.op(last) == Op::Branch)?;
    let &[if_true, if_false] = func.successors(from) else { return None };
    let test = func.operand(branch, 0);
    let if_zero = match func.op(test) {
        Op::ICmp(IntPredicate::Eq) => if_true,
        Op::ICmp(IntPredicate::Ne) => if_false,
        _ => return None,
    };
    let [left, right] = func.unpack(test);
    let is_zero_edge = if_zero == to && if_true != if_false && func.as_int(right) == Some(0);
    let is_call = func.op(left).sig().is_some();
    (is_zero_edge && is_call).then_some(left)
}
