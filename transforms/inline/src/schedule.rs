//! The order in which functions are optimized: waves over the call graph, callees first.
//!
//! A function's wave is one past the last wave of its callees. Inside a strongly connected
//! component that cannot hold for every call, so only calls worth inlining count there, and a
//! depth-first search drops those that still close a cycle. A call of an `alwaysinline` function is
//! dropped only from a cycle of such functions. Cost: linear in the module.

use std::sync::OnceLock;

use cranelift_entity::SecondaryMap;
use gepard_analysis::CallGraph;
use gepard_ir::{Attr, Constant, Context, Function, GlobalId, Module, Sig};

use crate::compatibility::adopt_attributes;
use crate::cost::LARGEST_CANDIDATE;
use crate::obstacle::{Obstacle, Refusal};
use crate::summary::Summary;

/// A function whose turn it is.
pub struct Visit {
    /// The body, out of its module until the wave ends.
    pub func: Box<Function>,
    /// What passes have learnt about it.
    pub progress: Progress,
}

/// What passes learn about a function during its [`Visit`], for its callers to use afterwards.
#[derive(Default)]
pub struct Progress {
    /// How many levels of inlining have copied its oldest code.
    pub(crate) depth: u32,
    /// How many of those levels were demanded.
    pub(crate) demanded_depth: u32,
    /// Its signature with inferred attributes.
    pub(crate) sig: Option<Sig>,
    pub(crate) refusal: Option<Refusal>,
}

impl Progress {
    /// The first call of an `alwaysinline` function that could not be inlined, recursion apart.
    pub fn refusal(&self) -> Option<Refusal> {
        self.refusal
    }
}

/// What is known of a function whose wave is over.
#[derive(Clone, Copy)]
pub(crate) struct Finished {
    pub wave: usize,
    /// See [`Progress::depth`].
    pub depth: u32,
    /// See [`Progress::demanded_depth`].
    pub demanded_depth: u32,
}

/// How a function is used in its module before any inlining.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub calls: u32,
    pub address_taken: bool,
    /// The function that holds the last of the calls.
    pub caller: Option<GlobalId>,
}

impl Usage {
    pub fn sole_caller(self) -> Option<GlobalId> {
        self.caller.filter(|_| self.calls == 1 && !self.address_taken)
    }
}

#[derive(Clone, Default)]
struct Entry {
    usage: Usage,
    finished: Option<Finished>,
    summary: OnceLock<Result<Box<Summary>, Obstacle>>,
}

/// The functions of earlier waves.
#[derive(Clone, Copy)]
pub struct Callees<'a> {
    module: &'a Module,
    entries: &'a SecondaryMap<GlobalId, Entry>,
}

/// A frozen function that can be inlined.
#[derive(Clone, Copy)]
pub(crate) struct Callee<'a> {
    pub body: &'a Function,
    pub summary: &'a Summary,
    pub usage: Usage,
    pub finished: Finished,
}

impl<'a> Callees<'a> {
    /// The context of the module.
    pub fn cx(self) -> &'a Context {
        &self.module.cx
    }

    pub(crate) fn usage(self, id: GlobalId) -> Usage {
        self.entries[id].usage
    }

    /// A quick test that spares most functions their [`Summary`].
    pub(crate) fn may_pay(self, id: GlobalId) -> bool {
        self.entries[id].finished.is_some() && is_candidate(self.module, id, self.entries[id].usage)
    }

    /// `None` if the function has no body, or its wave is not over.
    pub(crate) fn get(self, id: GlobalId) -> Option<Result<Callee<'a>, Obstacle>> {
        let entry = &self.entries[id];
        let (finished, body) = (entry.finished?, self.module.body(id)?);
        let summary = entry.summary.get_or_init(|| Summary::of(body, self.cx()).map(Box::new));
        Some(match summary {
            Ok(summary) => Ok(Callee { body, summary, usage: entry.usage, finished }),
            Err(obstacle) => Err(*obstacle),
        })
    }

    /// Whether a function is `alwaysinline` and was finished before this wave.
    pub(crate) fn is_demanded_before(self, id: GlobalId, wave: usize) -> bool {
        self.entries[id].finished.is_some_and(|finished| finished.wave < wave)
            && is_always_inline(self.cx(), id)
    }
}

pub(crate) fn is_always_inline(cx: &Context, id: GlobalId) -> bool {
    cx.function_attrs(id).has(Attr::AlwaysInline)
}

/// Calls `optimize` on each wave of a module's functions. The functions of one wave are independent
/// of each other.
pub fn bottom_up(module: &mut Module, mut optimize: impl FnMut(&mut [Visit], Callees<'_>)) {
    let graph = CallGraph::new(module);
    let mut entries = survey(module, &graph);
    for (number, wave) in waves(module, &graph, &entries).into_iter().enumerate() {
        for &id in &wave {
            for callee in graph.callees(id) {
                if is_always_inline(&module.cx, callee) {
                    adopt_attributes(&mut module.cx, id, callee);
                }
            }
        }
        let adopters: Vec<_> = wave
            .iter()
            .copied()
            .filter(|&id| adopt_personality(&mut module.cx, &graph, id))
            .collect();
        let take = |&id: &GlobalId| {
            Some(Visit { func: module.bodies[id].take()?, progress: Progress::default() })
        };
        let mut visits: Vec<Visit> = wave.iter().filter_map(take).collect();
        optimize(&mut visits, Callees { module, entries: &entries });

        for Visit { func, progress } in visits {
            let id = func.symbol();
            let declaration =
                module.cx.global_mut(id).as_function_mut().expect("a body belongs to a function");
            declaration.sig = progress.sig.unwrap_or(declaration.sig);
            entries[id].finished = Some(Finished {
                wave: number,
                depth: progress.depth,
                demanded_depth: progress.demanded_depth,
            });
            module.bodies[id] = Some(func);
        }
        for id in adopters {
            let unwinds = |func: &Function| {
                func.blocks().any(|block| func.op(func.first_non_phi(block)).is_pad())
            };
            // An `alwaysinline` function may leave calls for its own callers to inline.
            if !module.body(id).is_some_and(unwinds) && !is_always_inline(&module.cx, id) {
                set_personality(&mut module.cx, id, None);
            }
        }
    }
}

/// Gives a function without a personality that of a callee, since it cannot gain one while its wave
/// runs.
fn adopt_personality(cx: &mut Context, graph: &CallGraph, id: GlobalId) -> bool {
    let personality = |callee| cx.function(callee).personality;
    let demanded =
        graph.callees(id).filter(|&callee| is_always_inline(cx, callee)).find_map(personality);
    let wanted = demanded.or_else(|| graph.callees(id).find_map(personality));
    let adopts = wanted.is_some() && cx.function(id).personality.is_none();
    if adopts {
        set_personality(cx, id, wanted);
    }
    adopts
}

fn set_personality(cx: &mut Context, id: GlobalId, personality: Option<Constant>) {
    cx.global_mut(id).as_function_mut().expect("a body belongs to a function").personality =
        personality;
}

fn survey(module: &Module, graph: &CallGraph) -> SecondaryMap<GlobalId, Entry> {
    let mut entries = SecondaryMap::<GlobalId, Entry>::with_capacity(module.cx.global_bound());
    for &id in graph.graph().node_weights() {
        entries[id].usage.address_taken = graph.is_address_taken(id);
        for callee in graph.callees(id) {
            let usage = &mut entries[callee].usage;
            (usage.calls, usage.caller) = (usage.calls + 1, Some(id));
        }
    }
    entries
}

/// Whether a function is small enough, or has another reason, to be considered for inlining at all.
///
/// It goes by the number of values, which is known without reading a body that has long left the
/// cache.
fn is_candidate(module: &Module, id: GlobalId, usage: Usage) -> bool {
    let (attrs, values) =
        (module.cx.function_attrs(id), module.body(id).map_or(0, Function::value_bound));
    attrs.has(Attr::AlwaysInline)
        || !attrs.has(Attr::NoInline)
            && (values <= 2 * LARGEST_CANDIDATE as usize || usage.sole_caller().is_some())
}

fn waves(
    module: &Module,
    graph: &CallGraph,
    entries: &SecondaryMap<GlobalId, Entry>,
) -> Vec<Vec<GlobalId>> {
    let mut is_awaited = SecondaryMap::<GlobalId, bool>::new();
    let mut wave_of = SecondaryMap::<GlobalId, Option<usize>>::new();
    let (mut waves, mut stack) = (Vec::<Vec<GlobalId>>::new(), Vec::new());
    for mut component in graph.components() {
        if component.len() > 1 {
            component.sort_by_cached_key(|&id| {
                is_awaited[id] = is_candidate(module, id, entries[id].usage);
                // Whoever starts a search ends it, and so cannot be inlined into the rest of its
                // cycle.
                (!is_awaited[id], std::cmp::Reverse(module.body(id).map(Function::value_bound)))
            });
        }
        for root in component {
            if wave_of[root].is_none() {
                is_awaited[root] = false;
                stack.push((root, graph.callees(root)));
            }
            while let Some((id, callees)) = stack.last_mut() {
                // An `alwaysinline` function waits only for its kind, since any other callee may be
                // waiting for it.
                let is_demanded = |id| is_always_inline(&module.cx, id);
                let waits_for = |&callee: &GlobalId| {
                    is_awaited[callee] && (is_demanded(callee) || !is_demanded(*id))
                };
                if let Some(callee) = callees.find(waits_for) {
                    is_awaited[callee] = false;
                    stack.push((callee, graph.callees(callee)));
                    continue;
                }
                let wave = graph
                    .callees(*id)
                    .filter_map(|callee| wave_of[callee])
                    .max()
                    .map_or(0, |last| last + 1);
                waves.resize_with(waves.len().max(wave + 1), Vec::new);
                waves[wave].push(*id);
                wave_of[*id] = Some(wave);
                stack.pop();
            }
        }
    }
    waves
}
