//! The direct calls between the functions that a module defines.

use cranelift_entity::SecondaryMap;
use gepard_ir::{Constant, Context, Function, GlobalId, Module};
use petgraph::graph::{DiGraph, NodeIndex};
use smallvec::{SmallVec, smallvec};

use crate::References;

/// How many members of a table are taken for potential callees. That covers the vtable of a closure,
/// and keeps the work for each mention constant.
const MAX_TABLE_MEMBERS: usize = 8;

/// One node per body, in the order of the module, and one edge per direct call.
pub struct CallGraph {
    graph: DiGraph<GlobalId, ()>,
    nodes: SecondaryMap<GlobalId, Option<NodeIndex>>,
    address_taken: SecondaryMap<GlobalId, bool>,
    /// Each body with a symbol that is an operand in it, other than as a callee.
    mentions: Vec<(GlobalId, GlobalId)>,
}

impl CallGraph {
    /// The call graph of a module.
    pub fn new(module: &Module) -> Self {
        let cx = &module.cx;
        let mut calls = Self {
            graph: DiGraph::new(),
            nodes: SecondaryMap::new(),
            address_taken: SecondaryMap::new(),
            mentions: Vec::new(),
        };
        for func in module.functions() {
            calls.nodes[func.symbol()] = Some(calls.graph.add_node(func.symbol()));
        }
        let mut references = References::default();
        for held in cx.globals().into_iter().flat_map(|id| cx.global(id).constants()) {
            references.in_constant(cx, held, &mut |id| calls.address_taken[id] = true);
        }
        for func in module.functions() {
            calls.add_body(func, cx, &mut references);
        }
        calls
    }

    /// Adds an edge for each direct call in a body. Any other mention of a symbol takes its
    /// address.
    fn add_body(&mut self, func: &Function, cx: &Context, references: &mut References) {
        let caller = self.nodes[func.symbol()].expect("every body has a node");
        for inst in func.all_insts() {
            for (index, operand) in func.operands(inst).enumerate() {
                match func.as_constant(operand) {
                    Some(Constant::Global(_, id)) => {
                        let is_callee = index == 0 && func.op(inst).sig().is_some();
                        if !is_callee {
                            self.address_taken[id] = true;
                            self.mentions.push((func.symbol(), id));
                        } else if let Some(callee) = self.nodes[id] {
                            self.graph.add_edge(caller, callee, ());
                        }
                    }
                    Some(compound @ Constant::Compound(..)) => {
                        references
                            .in_constant(cx, compound, &mut |id| self.address_taken[id] = true);
                    }
                    _ => {}
                }
            }
        }
    }

    /// Whether the module mentions a symbol other than as the callee of a call.
    pub fn is_address_taken(&self, id: GlobalId) -> bool {
        self.address_taken[id]
    }

    /// The graph itself, for petgraph's algorithms.
    pub fn graph(&self) -> &DiGraph<GlobalId, ()> {
        &self.graph
    }

    /// The defined function that each call in `caller` names.
    pub fn callees(&self, caller: GlobalId) -> impl Iterator<Item = GlobalId> + '_ {
        self.nodes[caller]
            .into_iter()
            .flat_map(|node| self.graph.neighbors(node))
            .map(|node| self.graph[node])
    }

    /// The strongly connected components, callees before their callers.
    pub fn components(&self) -> Vec<Vec<GlobalId>> {
        components_of(&self.graph)
    }

    /// The calls that may appear once loads and arguments are constant-folded: each pairs a function
    /// with a defined one whose address it takes, itself or as a member of a small constant table.
    pub fn potential_calls(&self, cx: &Context) -> Vec<(GlobalId, GlobalId)> {
        let mut calls = Vec::new();
        for &(caller, mentioned) in &self.mentions {
            if self.nodes[mentioned].is_some() {
                calls.push((caller, mentioned));
            }
            for member in table_members(cx, mentioned).into_iter().flatten() {
                if let Constant::Global(_, callee) = member
                    && self.nodes[callee].is_some()
                {
                    calls.push((caller, callee));
                }
            }
        }
        calls
    }

    /// The same as [`Self::components`], in an order that also puts the callee of each of `extra_calls`
    /// before its caller, unless that call closes a cycle.
    pub fn components_heeding(&self, extra_calls: &[(GlobalId, GlobalId)]) -> Vec<Vec<GlobalId>> {
        let mut components = self.components();
        if extra_calls.is_empty() {
            return components;
        }
        let mut graph = self.graph.clone();
        for &(caller, callee) in extra_calls {
            if let (Some(caller), Some(callee)) = (self.nodes[caller], self.nodes[callee]) {
                graph.add_edge(caller, callee, ());
            }
        }
        let mut rank = SecondaryMap::<GlobalId, usize>::new();
        for (position, larger_component) in components_of(&graph).into_iter().enumerate() {
            for id in larger_component {
                rank[id] = position;
            }
        }
        // The sort is stable, so the direct calls decide within a larger component.
        components.sort_by_key(|component| rank[component[0]]);
        components
    }
}

fn components_of(graph: &DiGraph<GlobalId, ()>) -> Vec<Vec<GlobalId>> {
    // Unlike petgraph's version of Tarjan's algorithm, this one does not recurse.
    let components = petgraph::algo::kosaraju_scc(graph);
    components
        .into_iter()
        .map(|nodes| nodes.into_iter().map(|node| graph[node]).collect())
        .collect()
}

/// The first members of a constant variable, or its value if that is no aggregate.
fn table_members(cx: &Context, id: GlobalId) -> Option<SmallVec<[Constant; MAX_TABLE_MEMBERS]>> {
    let variable = cx.global(id).as_variable().filter(|variable| variable.constant)?;
    Some(match variable.initializer? {
        Constant::Compound(_, table) => {
            cx.compound(table).operands().iter().copied().take(MAX_TABLE_MEMBERS).collect()
        }
        value => smallvec![value],
    })
}
