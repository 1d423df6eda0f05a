//! Recognizes landing pads that do nothing, so that their invokes can become calls.

use gepard_ir::{Block, Context, Function, Intrinsic, Op, Value};
use smallvec::{SmallVec, smallvec};

/// The most instructions between a landing pad and its `resume`. It bounds the cost for each pad,
/// and ends the search in a loop.
const MAX_PAD_LENGTH: usize = 64;

/// Whether unwinding to `pad` is the same as unwinding past it: it only resumes with the exception
/// that it received, or leads to `unreachable`.
pub fn is_empty_cleanup(func: &Function, cx: &Context, pad: Block) -> bool {
    let landing_pad = func.first_non_phi(pad);
    if !matches!(func.op(landing_pad), Op::LandingPad { .. }) {
        return false;
    }
    let mut path: SmallVec<[Block; 4]> = smallvec![pad];
    let mut inst = landing_pad;
    for _ in 0..MAX_PAD_LENGTH {
        inst = match func.next_inst(inst) {
            Some(next) => next,
            // The only terminator that the search passes is a jump.
            None => {
                let next = func.successors(path[path.len() - 1])[0];
                path.push(next);
                func.first_non_phi(next)
            }
        };
        match func.op(inst) {
            Op::Unreachable => return true,
            Op::Resume => {
                let has_clauses = func.operand_count(landing_pad) > 0;
                return !has_clauses && resumes_same_exception(func, &path, inst, landing_pad);
            }
            Op::Jump | Op::Intrinsic(Intrinsic::LifetimeEnd, ..) => {}
            _ if func.has_side_effects(cx, inst) => return false,
            _ => {}
        }
    }
    false
}

/// Whether `resume` gets the value of `landing_pad` along `path`. Front ends often take that pair
/// apart and put it together again, first member 0 and then member 1.
fn resumes_same_exception(
    func: &Function,
    path: &[Block],
    resume: Value,
    landing_pad: Value,
) -> bool {
    let mut aggregate = translate_phis(func, path, func.operand(resume, 0));
    for expected_index in [1, 0] {
        if func.op(aggregate) != Op::InsertValue {
            return aggregate == landing_pad;
        }
        let [rest, member, index] = func.unpack(aggregate);
        let member = translate_phis(func, path, member);
        let is_same_member =
            func.op(member) == Op::ExtractValue && func.unpack(member) == [landing_pad, index];
        if !is_same_member || func.as_int(index) != Some(expected_index) {
            return false;
        }
        aggregate = translate_phis(func, path, rest);
    }
    true
}

/// What `value` is when control has come along `path`, looking through the phis on it.
fn translate_phis(func: &Function, path: &[Block], mut value: Value) -> Value {
    for edge in path.windows(2).rev() {
        if func.op(value) == Op::Phi && func.block_of(value) == Some(edge[1]) {
            value = func.incoming_from(value, edge[0]).unwrap_or(value);
        }
    }
    value
}
