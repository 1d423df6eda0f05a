//! Follows a loaded pointer back to whatever last wrote it on each path: a store, or
//! `posix_memalign`.

use gepard_ir::{Block, Context, Function, IntPredicate, Op, Value};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::allocation::library_name;
use super::{Allocation, Derivation};
use crate::{Aliases, Cfg, Location};

/// The most instructions and edges that one search passes.
const MAX_STEPS: usize = 256;

/// A place to search backwards from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Path {
    block: Block,
    /// The last instruction that is yet to be passed.
    last: Option<Value>,
    /// A value that the branches between here and the load have shown to be zero.
    zero: Option<Value>,
}

pub(super) fn derive(
    func: &Function,
    cx: &Context,
    cfg: &Cfg,
    aliases: &mut Aliases,
    load: Value,
) -> Option<Derivation> {
    let location = Location::of(func, cx, load)?;
    let mut pending =
        vec![Path { block: func.block_of(load)?, last: func.prev_inst(load), zero: None }];
    let (mut seen, mut steps) = (FxHashSet::default(), 0);
    let mut writers: SmallVec<[Value; 2]> = SmallVec::new();
    'paths: while let Some(Path { block, last, zero }) = pending.pop() {
        for inst in std::iter::successors(last, |&inst| func.prev_inst(inst)) {
            steps += 1;
            let is_writer = match func.op(inst) {
                Op::Store(_) => {
                    func.operand(inst, 1) == location.pointer
                        && func.ty(func.operand(inst, 0)) == func.ty(load)
                }
                // It leaves the pointer alone when it fails.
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
            let path = Path {
                block: source,
                last: func.last_inst(source),
                zero: zero_on_edge(func, source, block).or(zero),
            };
            if seen.insert(path) {
                pending.push(path);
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
    let call = func
        .call_site(cx, inst)
        .filter(|call| library_name(func, cx, call) == Some(b"posix_memalign"))?;
    Allocation::fixed(1).times(func, call.args().nth(2)?)
}

/// The result of a call that is zero if this edge is taken.
fn zero_on_edge(func: &Function, from: Block, to: Block) -> Option<Value> {
    let branch = func.last_inst(from).filter(|&last| func.op(last) == Op::Branch)?;
    let (test, &[if_true, if_false]) = (func.operand(branch, 0), func.successors(from)) else {
        return None;
    };
    let if_zero = match func.op(test) {
        Op::ICmp(IntPredicate::Eq) => if_true,
        Op::ICmp(IntPredicate::Ne) => if_false,
        _ => return None,
    };
    let [left, right] = func.unpack(test);
    (if_zero == to
        && if_true != if_false
        && func.as_int(right) == Some(0)
        && func.op(left).sig().is_some())
    .then_some(left)
}
