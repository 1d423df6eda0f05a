//! The direct calls between the functions that a module defines.

use cranelift_entity::SecondaryMap;
use gepard_ir::{Constant, Context, Function, GlobalId, Module};
use petgraph::graph::{DiGraph, NodeIndex};

use crate::References;

/// One node per body, in the order of the module, and one edge per direct call.
pub struct CallGraph {
    graph: DiGraph<GlobalId, ()>,
    nodes: SecondaryMap<GlobalId, Option<NodeIndex>>,
    address_taken: SecondaryMap<GlobalId, bool>,
}

impl CallGraph {
    /// The call graph of a module.
    pub fn new(module: &Module) -> Self {
        let cx = &module.cx;
        let mut calls = Self {
            graph: DiGraph::new(),
            nodes: SecondaryMap::new(),
            address_taken: SecondaryMap::new(),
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
        // Unlike petgraph's version of Tarjan's algorithm, this one does not recurse.
        let components = petgraph::algo::kosaraju_scc(&self.graph);
        components
            .into_iter()
            .map(|nodes| nodes.into_iter().map(|node| self.graph[node]).collect())
            .collect()
    }
}
