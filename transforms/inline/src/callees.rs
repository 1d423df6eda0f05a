//! What the inliner knows about the other functions of the module.

use std::sync::OnceLock;

use cranelift_entity::SecondaryMap;
use gepard_analysis::CallGraph;
use gepard_ir::{Attr, Context, Function, GlobalId, Module};

use crate::cost::MAX_ANALYZED_SIZE;
use crate::obstacle::Obstacle;
use crate::summary::CalleeSummary;

/// The most values in a function that may be small enough to inline. Values include parameters,
/// constants and instructions that cost nothing, so there are assumed to be two per unit of size.
const MAX_CANDIDATE_VALUES: usize = 2 * MAX_ANALYZED_SIZE as usize;

/// The functions of the lower levels, which no longer change.
#[derive(Clone, Copy)]
pub struct Callees<'a> {
    pub(crate) module: &'a Module,
    pub(crate) records: &'a FunctionRecords,
}

/// A finished function that can be inlined.
#[derive(Clone, Copy)]
pub(crate) struct InlinableCallee<'a> {
    pub body: &'a Function,
    pub summary: &'a CalleeSummary,
    pub callers: Callers,
    pub history: InlineHistory,
}

pub(crate) type FunctionRecords = SecondaryMap<GlobalId, FunctionRecord>;

#[derive(Clone, Default)]
pub(crate) struct FunctionRecord {
    pub callers: Callers,
    /// `None` until the function's level is finished.
    pub history: Option<InlineHistory>,
    /// Computed by the first caller that needs it, on whichever thread.
    summary: OnceLock<Result<Box<CalleeSummary>, Obstacle>>,
}

/// How a function is used in its module, before any inlining.
#[derive(Clone, Copy, Default)]
pub(crate) struct Callers {
    /// The number of direct calls.
    pub call_count: u32,
    pub is_address_taken: bool,
    /// Whether it may call itself, directly or through others.
    pub is_in_cycle: bool,
    /// The function that contains the last of the calls.
    last: Option<GlobalId>,
}

impl Callers {
    /// The function that contains the only use, if that is a call.
    pub fn sole_caller(self) -> Option<GlobalId> {
        self.last.filter(|_| self.call_count == 1 && !self.is_address_taken)
    }
}

/// When a function was finished, and how deeply others were inlined into it.
#[derive(Clone, Copy)]
pub(crate) struct InlineHistory {
    pub level: usize,
    pub depth: InlineDepth,
}

/// How many times the most-copied code in a function has been inlined on its way there.
#[derive(Clone, Copy, Default)]
pub(crate) struct InlineDepth {
    pub total: u32,
    /// The same, counting only chains of `alwaysinline` callees.
    pub mandatory: u32,
}

/// A record for each function, with its callers counted.
pub(crate) fn count_callers(module: &Module, graph: &CallGraph) -> FunctionRecords {
    let mut records = FunctionRecords::with_capacity(module.cx.global_bound());
    for &id in graph.graph().node_weights() {
        records[id].callers.is_address_taken = graph.is_address_taken(id);
        for callee in graph.callees(id) {
            let callers = &mut records[callee].callers;
            callers.call_count += 1;
            callers.last = Some(id);
            callers.is_in_cycle |= callee == id;
        }
    }
    records
}

impl<'a> Callees<'a> {
    /// The context of the module.
    pub fn cx(self) -> &'a Context {
        &self.module.cx
    }

    pub(crate) fn callers(self, id: GlobalId) -> Callers {
        self.records[id].callers
    }

    /// A quick test that spares most functions their [`CalleeSummary`].
    pub(crate) fn may_be_profitable(self, id: GlobalId) -> bool {
        let record = &self.records[id];
        record.history.is_some() && is_inline_candidate(self.module, id, record.callers)
    }

    /// The function as a callee, or why it cannot be inlined anywhere. `None` if it has no body, or
    /// its level is not finished.
    pub(crate) fn get(self, id: GlobalId) -> Option<Result<InlinableCallee<'a>, Obstacle>> {
        let record = &self.records[id];
        let history = record.history?;
        let body = self.module.body(id)?;
        let summary =
            record.summary.get_or_init(|| CalleeSummary::of(body, self.cx()).map(Box::new));
        Some(match summary {
            Ok(summary) => Ok(InlinableCallee { body, summary, callers: record.callers, history }),
            Err(obstacle) => Err(*obstacle),
        })
    }

    /// Whether a function is `alwaysinline`, and was finished in a level below `level`.
    pub(crate) fn is_always_inline_below(self, id: GlobalId, level: usize) -> bool {
        self.records[id].history.is_some_and(|history| history.level < level)
            && is_always_inline(self.cx(), id)
    }
}

pub(crate) fn is_always_inline(cx: &Context, id: GlobalId) -> bool {
    cx.function_attrs(id).has(Attr::AlwaysInline)
}

/// Whether a function is small enough, or has another reason, to be considered for inlining at all.
///
/// It goes by the number of values, which is known without reading a body that has long left the
/// cache.
pub(crate) fn is_inline_candidate(module: &Module, id: GlobalId, callers: Callers) -> bool {
    let attrs = module.cx.function_attrs(id);
    if attrs.has(Attr::AlwaysInline) {
        return true;
    }
    let values = module.body(id).map_or(0, Function::value_bound);
    !attrs.has(Attr::NoInline)
        && (values <= MAX_CANDIDATE_VALUES || callers.sole_caller().is_some())
}
