//! The direct calls between the functions that a module defines.

use cranelift_entity::SecondaryMap;
use gepard_ir::{Constant, GlobalId, Module};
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
        let (mut graph, mut nodes) = (DiGraph::new(), SecondaryMap::<_, Option<NodeIndex>>::new());
        module
            .functions()
            .for_each(|func| nodes[func.symbol()] = Some(graph.add_node(func.symbol())));
        let (cx, mut references, mut address_taken) =
            (&module.cx, References::default(), SecondaryMap::new());
        let mut take_address = |id| address_taken[id] = true;
        for held in cx.globals().into_iter().flat_map(|id| cx.global(id).constants()) {
            references.in_constant(cx, held, &mut take_address);
        }
        for (caller, func) in module.functions().enumerate() {
            func.all_insts().for_each(|inst| {
                for (index, operand) in func.operands(inst).enumerate() {
                    match func.as_constant(operand) {
                        Some(Constant::Global(_, id))
                            if index > 0 || func.op(inst).sig().is_none() =>
                        {
                            take_address(id)
                        }
                        Some(Constant::Global(_, id)) => nodes[id].into_iter().for_each(|callee| {
                            _ = graph.add_edge(NodeIndex::new(caller), callee, ())
                        }),
                        Some(compound @ Constant::Compound(..)) => {
                            references.in_constant(cx, compound, &mut take_address)
                        }
                        _ => {}
                    }
                }
            });
        }
        Self { graph, nodes, address_taken }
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
