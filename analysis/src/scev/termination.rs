//! Whether a loop may be assumed to end, and whether it can only end by one of its exits.

use gepard_ir::{Attr, Op, Value};

use super::Evolution;
use crate::{Loop, LoopHints};

/// The most instructions of a loop that a query reads. The answer for a larger loop is no, which
/// bounds the cost of asking about every loop of a deep nest.
const MAX_SEARCHED_INSTS: usize = 2000;

impl Evolution<'_> {
    /// Whether every instruction of a loop is guaranteed to transfer execution to its successor,
    /// and every loop inside it ends.
    pub fn always_continues(&self, id: Loop) -> bool {
        let loops = self.flow.loops;
        let mut inner_loops =
            loops.blocks(id)[1..].iter().filter_map(|&block| loops.headed_by(block));
        self.holds_for_all_insts(id, |inst| self.func.always_continues(self.cx, inst))
            && inner_loops.all(|inner| self.is_finite(inner))
    }

    /// Whether it would be undefined behaviour for a loop to run for ever.
    ///
    /// That is so in a `willreturn` function. Under `mustprogress` it is so unless the loop has an
    /// observable effect, such as a volatile access, since that counts as progress.
    pub fn is_finite(&self, id: Loop) -> bool {
        let attrs = self.cx.function_attrs(self.func.symbol());
        if attrs.has(Attr::WillReturn) {
            return true;
        }
        let must_progress = attrs.has(Attr::MustProgress)
            || LoopHints::of(self.func, self.cx, self.flow, id).contains(LoopHints::MUST_PROGRESS);
        must_progress && self.holds_for_all_insts(id, |inst| !self.may_be_observable(inst))
    }

    fn may_be_observable(&self, inst: Value) -> bool {
        let Self { func, cx, .. } = *self;
        match func.op(inst) {
            Op::Store(access) => !access.is_plain(),
            Op::Intrinsic(..) => {
                !func.always_continues(cx, inst)
                    || func.call_site(cx, inst).is_some_and(|call| call.is_volatile())
            }
            _ => func.may_write(cx, inst),
        }
    }

    fn holds_for_all_insts(&self, id: Loop, test: impl Fn(Value) -> bool) -> bool {
        let insts = self.flow.loops.blocks(id).iter().flat_map(|&block| self.func.insts(block));
        insts.enumerate().all(|(index, inst)| index < MAX_SEARCHED_INSTS && test(inst))
    }
}
