//! The order in which functions are optimized: waves over the call graph, callees first.
//!
//! A function's wave is one past the last wave of its callees. Inside a strongly connected component that cannot hold
//! for every call, so only calls worth inlining count there, and a depth-first search drops those that still close a
//! cycle. Cost: linear in the module.

use std::sync::OnceLock;

use cranelift_entity::SecondaryMap;
use gepard_analysis::CallGraph;
use gepard_ir::{Attr, Constant, Context, Function, GlobalId, Module, Sig};

use crate::cost::LARGEST_CANDIDATE;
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
    /// Its signature with inferred attributes.
    pub(crate) sig: Option<Sig>,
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
    /// The [`Progress::depth`] of a function whose wave is over.
    finished: Option<u32>,
    summary: OnceLock<Option<Box<Summary>>>,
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
    pub depth: u32,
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

    pub(crate) fn get(self, id: GlobalId) -> Option<Callee<'a>> {
        let entry = &self.entries[id];
        let (depth, body) = (entry.finished?, self.module.body(id)?);
        let summary = entry.summary.get_or_init(|| Summary::of(body, self.cx()).map(Box::new)).as_deref()?;
        Some(Callee { body, summary, usage: entry.usage, depth })
    }
}

/// Calls `optimize` on each wave of a module's functions. The functions of one wave are independent of each other.
pub fn bottom_up(module: &mut Module, mut optimize: impl FnMut(&mut [Visit], Callees<'_>)) {
    let graph = CallGraph::new(module);
    let mut entries = survey(module, &graph);
    for wave in waves(module, &graph, &entries) {
        let adopters: Vec<_> =
            wave.iter().copied().filter(|&id| adopt_personality(&mut module.cx, &graph, id)).collect();
        let take = |&id: &GlobalId| Some(Visit { func: module.bodies[id].take()?, progress: Progress::default() });
        let mut visits: Vec<Visit> = wave.iter().filter_map(take).collect();
        optimize(&mut visits, Callees { module, entries: &entries });

        for Visit { func, progress } in visits {
            let id = func.symbol();
            let declaration = module.cx.global_mut(id).as_function_mut().expect("a body belongs to a function");
            declaration.sig = progress.sig.unwrap_or(declaration.sig);
            entries[id].finished = Some(progress.depth);
            module.bodies[id] = Some(func);
        }
        for id in adopters {
            let unwinds = |func: &Function| func.blocks().any(|block| func.op(func.first_non_phi(block)).is_pad());
            if !module.body(id).is_some_and(unwinds) {
                set_personality(&mut module.cx, id, None);
            }
        }
    }
}

/// Gives a function without a personality that of a callee, since it cannot gain one while its wave runs.
fn adopt_personality(cx: &mut Context, graph: &CallGraph, id: GlobalId) -> bool {
    let wanted = graph.callees(id).find_map(|callee| cx.function(callee).personality);
    let adopts = wanted.is_some() && cx.function(id).personality.is_none();
    if adopts {
        set_personality(cx, id, wanted);
    }
    adopts
}

fn set_personality(cx: &mut Context, id: GlobalId, personality: Option<Constant>) {
    cx.global_mut(id).as_function_mut().expect("a body belongs to a function").personality = personality;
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
/// It goes by the number of values, which is known without reading a body that has long left the cache.
fn is_candidate(module: &Module, id: GlobalId, usage: Usage) -> bool {
    let (attrs, values) = (module.cx.function_attrs(id), module.body(id).map_or(0, Function::value_bound));
    attrs.has(Attr::AlwaysInline)
        || !attrs.has(Attr::NoInline) && (values <= 2 * LARGEST_CANDIDATE as usize || usage.sole_caller().is_some())
}

fn waves(module: &Module, graph: &CallGraph, entries: &SecondaryMap<GlobalId, Entry>) -> Vec<Vec<GlobalId>> {
    let mut is_awaited = SecondaryMap::<GlobalId, bool>::new();
    let mut wave_of = SecondaryMap::<GlobalId, Option<usize>>::new();
    let (mut waves, mut stack) = (Vec::<Vec<GlobalId>>::new(), Vec::new());
    for mut component in graph.components() {
        if component.len() > 1 {
            component.sort_by_cached_key(|&id| {
                is_awaited[id] = is_candidate(module, id, entries[id].usage);
                // Whoever starts a search ends it, and so cannot be inlined into the rest of its cycle.
                (!is_awaited[id], std::cmp::Reverse(module.body(id).map(Function::value_bound)))
            });
        }
        for root in component {
            if wave_of[root].is_none() {
                is_awaited[root] = false;
                stack.push((root, graph.callees(root)));
            }
            while let Some((id, callees)) = stack.last_mut() {
                if let Some(callee) = callees.find(|&callee| is_awaited[callee]) {
                    is_awaited[callee] = false;
                    stack.push((callee, graph.callees(callee)));
                    continue;
                }
                let wave = graph.callees(*id).filter_map(|callee| wave_of[callee]).max().map_or(0, |last| last + 1);
                waves.resize_with(waves.len().max(wave + 1), Vec::new);
                waves[wave].push(*id);
                wave_of[*id] = Some(wave);
                stack.pop();
            }
        }
    }
    waves
}
