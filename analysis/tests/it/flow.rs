//! Control-flow analyses on generated graphs, against petgraph and against their definitions.

use std::collections::{BTreeSet, HashSet};

use gepard_analysis::{Cfg, CfgGraph, DomTree, Frontiers, GraphFlow, Loops, PostDomTree};
use gepard_ir::{Block, EntityRef};
use petgraph::Direction;
use petgraph::algo::{
    connected_components, dijkstra, dominators, has_path_connecting, kosaraju_scc,
};
use petgraph::dot::Dot;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{
    EdgeCount, IntoEdgeReferences, IntoEdgesDirected, IntoNodeIdentifiers, NodeFiltered,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

type Graph = DiGraph<(), ()>;

/// Any graph: irreducible, with parallel edges, self-loops and unreachable nodes.
fn graphs() -> impl Strategy<Value = Graph> {
    (1..24u32).prop_flat_map(|count| {
        prop::collection::vec(prop::collection::vec(0..count, 0..4), count as usize).prop_map(
            |targets| {
                let mut graph = Graph::new();
                let nodes: Vec<_> = targets.iter().map(|_| graph.add_node(())).collect();
                for (&from, targets) in nodes.iter().zip(targets) {
                    graph.extend_with_edges(
                        targets.into_iter().map(|to| (from, nodes[to as usize])),
                    );
                }
                graph
            },
        )
    })
}

fn analyze(graph: &Graph) -> (Cfg, DomTree) {
    let flow = GraphFlow::new(graph, NodeIndex::new(0));
    (flow.flow().cfg.clone(), flow.flow().dom.clone())
}

/// The blocks that `start` reaches through blocks that `allowed` accepts.
fn reach(cfg: &Cfg, start: Block, allowed: impl Fn(Block) -> bool) -> BTreeSet<Block> {
    let (mut seen, mut stack) = (BTreeSet::new(), vec![start]);
    while let Some(block) = stack.pop() {
        if allowed(block) && seen.insert(block) {
            stack.extend(cfg.successors(block));
        }
    }
    seen
}

/// The definition of the forest: each cycle-holding component is a loop, and what is left of it
/// without its header holds the loops inside.
fn loops_by_definition(cfg: &Cfg) -> BTreeSet<(Block, BTreeSet<Block>)> {
    let (mut found, mut regions) =
        (BTreeSet::new(), vec![cfg.rpo().iter().copied().collect::<BTreeSet<_>>()]);
    while let Some(region) = regions.pop() {
        let edges =
            region.iter().flat_map(|&from| cfg.successors(from).iter().map(move |&to| (from, to)));
        let inside = edges
            .filter(|(_, to)| region.contains(to))
            .map(|(from, to)| (from.as_u32(), to.as_u32()));
        let graph = Graph::from_edges(inside);
        for component in kosaraju_scc(&graph)
            .into_iter()
            .filter(|c| c.len() > 1 || graph.contains_edge(c[0], c[0]))
        {
            let mut blocks: BTreeSet<_> =
                component.iter().map(|node| Block::new(node.index())).collect();
            let header = *blocks.iter().min_by_key(|&&block| cfg.search_index(block)).unwrap();
            found.insert((header, blocks.clone()));
            blocks.remove(&header);
            regions.push(blocks);
        }
    }
    found
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn dominators_agree_with_petgraph(graph in graphs()) {
        let (cfg, dom) = analyze(&graph);
        let oracle = dominators::simple_fast(&graph, NodeIndex::new(0));
        for node in graph.node_indices() {
            let block = Block::new(node.index());
            prop_assert_eq!(dom.idom(block).map(Block::index), oracle.immediate_dominator(node).map(NodeIndex::index));
            let expected: BTreeSet<_> = oracle.dominators(node).into_iter().flatten().map(NodeIndex::index).collect();
            let found = (0..graph.node_count()).filter(|&other| dom.dominates(Block::new(other), block)).collect();
            prop_assert_eq!(&expected, &found);
            prop_assert_eq!(cfg.is_reachable(block), !expected.is_empty());
            prop_assert!(dom.children(block).all(|child| dom.idom(child) == Some(block)));
            prop_assert_eq!(dom.children(block).count(), cfg.rpo().iter().filter(|&&b| dom.idom(b) == Some(block)).count());
        }
    }

    #[test]
    fn petgraph_runs_on_our_graph(graph in graphs()) {
        let (cfg, dom) = analyze(&graph);
        let theirs = dominators::simple_fast(CfgGraph(&cfg), cfg.entry());
        for block in (0..graph.node_count()).map(Block::new) {
            prop_assert_eq!(theirs.immediate_dominator(block), dom.idom(block));
            prop_assert_eq!(has_path_connecting(CfgGraph(&cfg), cfg.entry(), block, None), cfg.is_reachable(block));
        }
    }

    #[test]
    fn petgraph_sees_every_edge_of_our_graph(graph in graphs()) {
        let (cfg, _) = analyze(&graph);
        let ours = CfgGraph(&cfg);
        let edges: HashSet<_> = ours.edge_references().collect();
        prop_assert_eq!((edges.len(), ours.edge_count()), (graph.edge_count(), graph.edge_count()));
        let incoming = ours.node_identifiers().flat_map(|block| ours.edges_directed(block, Direction::Incoming));
        prop_assert_eq!(incoming.collect::<HashSet<_>>(), edges);
        prop_assert_eq!(connected_components(ours), connected_components(&graph));
        prop_assert_eq!(format!("{:?}", Dot::new(ours)).matches("->").count(), graph.edge_count());
        let distances = dijkstra(ours, cfg.entry(), None, |_| 1);
        for (node, distance) in dijkstra(&graph, NodeIndex::new(0), None, |_| 1) {
            prop_assert_eq!(distances[&Block::new(node.index())], distance);
        }
    }

    #[test]
    fn a_graph_with_holes_is_answered_in_its_terms(graph in graphs()) {
        let holed = NodeFiltered::from_fn(&graph, |node| node.index() % 5 != 3);
        let entry = NodeIndex::new(0);
        let (ours, theirs) = (GraphFlow::new(&holed, entry), dominators::simple_fast(&holed, entry));
        for node in holed.node_identifiers() {
            prop_assert_eq!(ours.immediate_dominator(node), theirs.immediate_dominator(node));
            prop_assert!(ours.loop_of(node).is_none_or(|id| ours.loop_nodes(id).any(|member| member == node)));
        }
    }

    #[test]
    fn frontiers_meet_their_definition(graph in graphs()) {
        let (cfg, dom) = analyze(&graph);
        let frontiers = Frontiers::new(&cfg, &dom);
        for &block in cfg.rpo() {
            let ends_at = |&join: &Block| {
                !dom.strictly_dominates(block, join) && cfg.predecessors(join).iter().any(|&p| dom.dominates(block, p))
            };
            prop_assert_eq!(frontiers.of(block), cfg.rpo().iter().copied().filter(ends_at).collect::<Vec<_>>());
            let iterated = frontiers.iterated(&[block]);
            prop_assert!(iterated.iter().chain([&block]).all(|&b| frontiers.of(b).iter().all(|j| iterated.contains(j))));
        }
    }

    #[test]
    fn post_dominators_cut_every_way_out(graph in graphs()) {
        let (cfg, _) = analyze(&graph);
        let post = PostDomTree::new(&cfg);
        let can_end = |blocks: BTreeSet<Block>| blocks.iter().any(|&block| cfg.successors(block).is_empty());
        let all_end = cfg.rpo().iter().all(|&block| can_end(reach(&cfg, block, |_| true)));
        for &a in cfg.rpo() {
            prop_assert!(post.post_dominates(a, a));
            for &b in cfg.rpo() {
                let cuts = !can_end(reach(&cfg, b, |block| block != a));
                prop_assert!(!post.post_dominates(a, b) || cuts);
                prop_assert!(!all_end || !cuts || post.post_dominates(a, b));
            }
        }
    }

    #[test]
    fn loops_meet_their_definition(graph in graphs()) {
        let (cfg, dom) = analyze(&graph);
        let loops = Loops::new(&cfg, &dom);
        let found = loops.iter().map(|id| (loops.header(id), loops.blocks(id).iter().copied().collect())).collect();
        prop_assert_eq!(loops_by_definition(&cfg), found);
        for id in loops.iter() {
            let dominated = loops.blocks(id).iter().all(|&block| dom.dominates(loops.header(id), block));
            prop_assert_eq!(loops.is_reducible(id), dominated);
            prop_assert_eq!(loops.is_innermost(id), loops.iter().all(|other| loops.parent(other) != Some(id)));
        }
        for &block in cfg.rpo() {
            let around = loops.iter().filter(|&id| loops.contains(id, block));
            prop_assert_eq!(loops.block_depth(block) as usize, around.count());
        }
    }
}

#[test]
fn deep_nests_need_no_stack() {
    const DEPTH: u32 = 100_000;
    let forward = (0..2 * DEPTH).map(|node| (node, node + 1));
    let (cfg, dom) = analyze(&Graph::from_edges(
        forward.chain((0..DEPTH).map(|level| (2 * DEPTH - 1 - level, level))),
    ));
    assert_eq!(Loops::new(&cfg, &dom).block_depth(Block::from_u32(DEPTH)), DEPTH);
}
