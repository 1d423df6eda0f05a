//! The order in which functions are optimized: bottom-up over the call graph's strongly connected
//! components (SCCs), like LLVM's CGSCC pass manager, but in *levels* that can run in parallel.
//!
//! A function's level is one above the highest level among its callees:
//!
//! ```text
//! level 2        main
//!               /    \
//! level 1    parse    |
//!            /   \    |
//! level 0  peek   report
//! ```
//!
//! Inside an SCC that cannot hold for every call. There, only calls of functions that might be
//! inlined count, and a depth-first search ignores those that still close a cycle. A call of an
//! `alwaysinline` function is ignored only in a cycle of such functions.
//!
//! A small function whose address a body takes, perhaps through a vtable, also comes first where
//! that closes no cycle. It can then be inlined if a call of it becomes direct.
//!
//! Cost: linear in the module.

use std::cmp::Reverse;

use cranelift_entity::SecondaryMap;
use gepard_analysis::CallGraph;
use gepard_ir::{Constant, Context, Function, GlobalId, Module, Sig, Value};

use crate::callees::{
    Callees, FunctionRecords, InlineDepth, InlineHistory, count_callers, is_always_inline,
    is_inline_candidate,
};
use crate::compatibility::adopt_attributes;
use crate::obstacle::Refusal;

/// A function of the level that is being optimized.
pub struct Visit {
    /// The body, which is out of its module until the level is finished.
    pub func: Box<Function>,
    /// What passes have learnt about it.
    pub progress: Progress,
}

/// What passes learn about a function during its [`Visit`], for its callers to use afterwards.
#[derive(Default)]
pub struct Progress {
    pub(crate) depth: InlineDepth,
    /// Its signature with the inferred attributes.
    pub(crate) sig: Option<Sig>,
    pub(crate) refusal: Option<Refusal>,
    /// The indirect calls that inlining has left; `None` before the inliner's first turn.
    pub(crate) indirect_calls: Option<Vec<Value>>,
}

impl Progress {
    /// The first call of an `alwaysinline` function that could not be inlined, recursion apart.
    pub fn refusal(&self) -> Option<Refusal> {
        self.refusal
    }
}

/// Calls `optimize` on each level of a module's functions, from the lowest up. The functions of one
/// level are independent of each other.
pub fn bottom_up(module: &mut Module, mut optimize: impl FnMut(&mut [Visit], Callees<'_>)) {
    let graph = CallGraph::new(module);
    let mut records = count_callers(module, &graph);
    let levels = sort_into_levels(module, &graph, &mut records);
    for (level, functions) in levels.into_iter().enumerate() {
        // The context is shared while a level runs, so declarations are changed before and after.
        let lent_personalities = prepare_declarations(&mut module.cx, &graph, &functions);
        let mut visits = Vec::with_capacity(functions.len());
        for id in functions {
            if let Some(func) = module.bodies[id].take() {
                visits.push(Visit { func, progress: Progress::default() });
            }
        }

        optimize(&mut visits, Callees { module, records: &records });

        for Visit { func, progress } in visits {
            let id = func.symbol();
            if let Some(sig) = progress.sig {
                let declaration = module.cx.global_mut(id).as_function_mut();
                declaration.expect("a body belongs to a function").sig = sig;
            }
            records[id].history = Some(InlineHistory { level, depth: progress.depth });
            module.bodies[id] = Some(func);
        }
        for id in lent_personalities {
            // An `alwaysinline` function may leave calls for its own callers to inline.
            if !module.body(id).is_some_and(has_pads) && !is_always_inline(&module.cx, id) {
                set_personality(&mut module.cx, id, None);
            }
        }
    }
}

/// Gives functions what they would need if their callees were inlined: the attributes of
/// `alwaysinline` callees, and a personality. Returns those that were given a personality.
fn prepare_declarations(
    cx: &mut Context,
    graph: &CallGraph,
    functions: &[GlobalId],
) -> Vec<GlobalId> {
    for &id in functions {
        for callee in graph.callees(id) {
            if is_always_inline(cx, callee) {
                adopt_attributes(cx, id, callee);
            }
        }
    }
    let mut lent_personalities = Vec::new();
    for &id in functions {
        if cx.function(id).personality.is_none()
            && let Some(personality) = personality_of_callees(cx, graph, id)
        {
            set_personality(cx, id, Some(personality));
            lent_personalities.push(id);
        }
    }
    lent_personalities
}

/// The personality of some callee, and if possible of an `alwaysinline` one.
fn personality_of_callees(cx: &Context, graph: &CallGraph, id: GlobalId) -> Option<Constant> {
    let personality = |callee| cx.function(callee).personality;
    let mut always_inline = graph.callees(id).filter(|&callee| is_always_inline(cx, callee));
    always_inline.find_map(personality).or_else(|| graph.callees(id).find_map(personality))
}

fn set_personality(cx: &mut Context, id: GlobalId, personality: Option<Constant>) {
    let declaration = cx.global_mut(id).as_function_mut().expect("a body belongs to a function");
    declaration.personality = personality;
}

fn has_pads(func: &Function) -> bool {
    func.blocks().any(|block| func.op(func.first_non_phi(block)).is_pad())
}

/// The functions of each level, from the lowest up. Also records which are in a cycle of calls.
fn sort_into_levels(
    module: &Module,
    graph: &CallGraph,
    records: &mut FunctionRecords,
) -> Vec<Vec<GlobalId>> {
    let mut potential_calls = graph.potential_calls(&module.cx);
    potential_calls.retain(|&(_, id)| is_inline_candidate(module, id, records[id].callers));
    let mut potential_callees: SecondaryMap<GlobalId, Vec<GlobalId>> = SecondaryMap::new();
    for &(caller, callee) in &potential_calls {
        potential_callees[caller].push(callee);
    }

    let mut levels: Vec<Vec<GlobalId>> = Vec::new();
    let mut level_of: SecondaryMap<GlobalId, Option<usize>> = SecondaryMap::new();
    // The inline candidates of the current SCC that the search has not reached yet.
    let mut is_unvisited_candidate: SecondaryMap<GlobalId, bool> = SecondaryMap::new();
    let mut stack = Vec::new();
    // The SCCs come callees first.
    for mut component in graph.components_heeding(&potential_calls) {
        if component.len() > 1 {
            for &id in &component {
                records[id].callers.is_in_cycle = true;
                is_unvisited_candidate[id] = is_inline_candidate(module, id, records[id].callers);
            }
            // The root of a search is finished last, and so cannot be inlined into the rest of its
            // cycle. Of the candidates, the largest is the one that would be missed least.
            component.sort_by_cached_key(|&id| {
                let size = module.body(id).map(Function::value_bound);
                (!is_unvisited_candidate[id], Reverse(size))
            });
        }
        for root in component {
            if level_of[root].is_some() {
                continue;
            }
            is_unvisited_candidate[root] = false;
            stack.push((root, graph.callees(root)));
            while let Some((id, remaining_callees)) = stack.last_mut() {
                let id = *id;
                // An `alwaysinline` function waits only for others of its kind, since any other
                // callee may have to inline it.
                let must_come_first = |&callee: &GlobalId| {
                    is_unvisited_candidate[callee]
                        && (is_always_inline(&module.cx, callee)
                            || !is_always_inline(&module.cx, id))
                };
                if let Some(callee) = remaining_callees.find(must_come_first) {
                    is_unvisited_candidate[callee] = false;
                    stack.push((callee, graph.callees(callee)));
                    continue;
                }
                stack.pop();
                // Callees without a level yet are the ignored ones.
                let callees = graph.callees(id).chain(potential_callees[id].iter().copied());
                let highest_callee = callees.filter_map(|callee| level_of[callee]).max();
                let level = highest_callee.map_or(0, |highest| highest + 1);
                if level == levels.len() {
                    levels.push(Vec::new());
                }
                levels[level].push(id);
                level_of[id] = Some(level);
            }
        }
    }
    levels
}
