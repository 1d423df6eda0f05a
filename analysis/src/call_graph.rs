//! The direct calls between the functions that a module defines.

use cranelift_entity::SecondaryMap;
use gepard_ir::{GlobalId, Module};
use petgraph::graph::{DiGraph, NodeIndex};

/// One node per body, in the order of the module, and one edge per direct call.
pub struct CallGraph {
    graph: DiGraph<GlobalId, ()>,
    nodes: SecondaryMap<GlobalId, Option<NodeIndex>>,
}

impl CallGraph {
    /// The call graph of a module.
    pub fn new(module: &Module) -> Self {
        let (mut graph, mut nodes) = (DiGraph::new(), SecondaryMap::new());
        module.functions().for_each(|func| nodes[func.symbol()] = Some(graph.add_node(func.symbol())));
        for (caller, func) in module.functions().enumerate() {
            func.all_insts().filter(|&inst| func.op(inst).sig().is_some()).for_each(|call| {
                if let Some(callee) = func.as_global(func.operand(call, 0)).and_then(|id| nodes[id]) {
                    graph.add_edge(NodeIndex::new(caller), callee, ());
                }
            });
        }
        Self { graph, nodes }
    }

    /// The graph itself, for petgraph's algorithms.
    pub fn graph(&self) -> &DiGraph<GlobalId, ()> {
        &self.graph
    }

    /// The defined function that each call in `caller` names.
    pub fn callees(&self, caller: GlobalId) -> impl Iterator<Item = GlobalId> + '_ {
        self.nodes[caller].into_iter().flat_map(|node| self.graph.neighbors(node)).map(|node| self.graph[node])
    }

    /// The strongly connected components, callees before their callers.
    pub fn components(&self) -> Vec<Vec<GlobalId>> {
        // Unlike petgraph's version of Tarjan's algorithm, this one does not recurse.
        let components = petgraph::algo::kosaraju_scc(&self.graph);
        components.into_iter().map(|nodes| nodes.into_iter().map(|node| self.graph[node]).collect()).collect()
    }
}
