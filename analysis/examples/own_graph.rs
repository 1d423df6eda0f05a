//! Finds the dominators and loops of a graph that has nothing to do with LLVM IR.

use gepard_analysis::GraphFlow;
use petgraph::graph::DiGraph;

fn main() {
    let mut graph = DiGraph::<&str, ()>::new();
    let [draft, review, revise, publish] =
        ["draft", "review", "revise", "publish"].map(|step| graph.add_node(step));
    graph.extend_with_edges([
        (draft, review),
        (review, revise),
        (revise, review),
        (review, publish),
    ]);

    let flow = GraphFlow::new(&graph, draft);
    for step in graph.node_indices() {
        if let Some(dominator) = flow.immediate_dominator(step) {
            println!("{} always comes after {}", graph[step], graph[dominator]);
        }
    }
    for id in flow.loops().iter() {
        println!("a loop: {:?}", flow.loop_nodes(id).map(|step| graph[step]).collect::<Vec<_>>());
    }
}
