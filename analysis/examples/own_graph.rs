//! Finds the dominators and loops of a graph that has nothing to do with LLVM IR.

use gepard_analysis::{DomTree, Loops, cfg_from_graph};
use gepard_ir::{Block, EntityRef};
use petgraph::graph::{DiGraph, NodeIndex};

fn main() {
    let mut graph = DiGraph::<&str, ()>::new();
    let [draft, review, revise, publish] = ["draft", "review", "revise", "publish"].map(|step| graph.add_node(step));
    graph.extend_with_edges([(draft, review), (review, revise), (revise, review), (review, publish)]);

    let cfg = cfg_from_graph(&graph, draft);
    let dom = DomTree::new(&cfg);
    let loops = Loops::new(&cfg, &dom);

    let step = |block: Block| graph[NodeIndex::new(block.index())];
    for &block in dom.preorder() {
        if let Some(dominator) = dom.idom(block) {
            println!("{} always comes after {}", step(block), step(dominator));
        }
    }
    for id in loops.iter() {
        println!("a loop: {:?}", loops.blocks(id).iter().copied().map(step).collect::<Vec<_>>());
    }
}
