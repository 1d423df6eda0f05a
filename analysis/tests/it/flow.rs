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
use proptest::test_runner::{RngSeed, TestRunner};

type Graph = DiGraph<(), ()>;

/// Any graph: irreducible, with parallel edges, self-loops and unreachable nodes.
fn graphs() -> impl Strategy<Value = Graph> {
    let successor_lists = (1..24u32).prop_flat_map(|count| {
        let successors = prop::collection::vec(0..count, 0..4);
        prop::collection::vec(successors, count as usize)
    });
    successor_lists.prop_map(|lists| {
        let mut graph = Graph::new();
        let nodes: Vec<_> = lists.iter().map(|_| graph.add_node(())).collect();
        for (&from, targets) in nodes.iter().zip(lists) {
            for to in targets {
                graph.add_edge(from, nodes[to as usize], ());
            }
        }
        graph
    })
}

/// Checks a property on generated graphs. If it panics, the graph is shrunk and shown.
fn for_many_graphs(property: impl Fn(Graph)) {
    let config = ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), ..Default::default() };
    let result = TestRunner::new(config).run(&graphs(), |graph| {
        property(graph);
        Ok(())
    });
    result.unwrap();
}

fn analyze(graph: &Graph) -> (Cfg, DomTree) {
    let flow = GraphFlow::new(graph, NodeIndex::new(0));
    (flow.flow().cfg.clone(), flow.flow().dom.clone())
}

/// The blocks that `start` reaches through blocks that `allowed` accepts.
fn reach(cfg: &Cfg, start: Block, allowed: impl Fn(Block) -> bool) -> BTreeSet<Block> {
    let mut seen = BTreeSet::new();
    let mut stack = vec![start];
    while let Some(block) = stack.pop() {
        if allowed(block) && !seen.contains(&block) {
            seen.insert(block);
            stack.extend(cfg.successors(block));
        }
    }
    seen
}

/// The definition of the forest: each cycle-holding component is a loop, and what is left of it
/// without its header holds the loops inside.
fn loops_by_definition(cfg: &Cfg) -> BTreeSet<(Block, BTreeSet<Block>)> {
    let mut found = BTreeSet::new();
    let mut regions = vec![cfg.rpo().iter().copied().collect::<BTreeSet<_>>()];
    while let Some(region) = regions.pop() {
        let edges =
            region.iter().flat_map(|&from| cfg.successors(from).iter().map(move |&to| (from, to)));
        let inside = edges
            .filter(|(_, to)| region.contains(to))
            .map(|(from, to)| (from.as_u32(), to.as_u32()));
        let graph = Graph::from_edges(inside);
        for component in kosaraju_scc(&graph) {
            let has_cycle = component.len() > 1 || graph.contains_edge(component[0], component[0]);
            if !has_cycle {
                continue;
            }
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

#[test]
fn dominators_agree_with_petgraph() {
    for_many_graphs(|graph| {
        let (cfg, dom) = analyze(&graph);
        let oracle = dominators::simple_fast(&graph, NodeIndex::new(0));
        for node in graph.node_indices() {
            let block = Block::new(node.index());
            assert_eq!(
                dom.idom(block).map(Block::index),
                oracle.immediate_dominator(node).map(NodeIndex::index)
            );
            let expected: BTreeSet<_> =
                oracle.dominators(node).into_iter().flatten().map(NodeIndex::index).collect();
            let found = (0..graph.node_count())
                .filter(|&other| dom.dominates(Block::new(other), block))
                .collect();
            assert_eq!(&expected, &found);
            assert_eq!(cfg.is_reachable(block), !expected.is_empty());
            assert!(dom.children(block).all(|child| dom.idom(child) == Some(block)));
            assert_eq!(
                dom.children(block).count(),
                cfg.rpo().iter().filter(|&&b| dom.idom(b) == Some(block)).count()
            );
        }
    });
}

#[test]
fn petgraph_runs_on_our_graph() {
    for_many_graphs(|graph| {
        let (cfg, dom) = analyze(&graph);
        let theirs = dominators::simple_fast(CfgGraph(&cfg), cfg.entry());
        for block in (0..graph.node_count()).map(Block::new) {
            assert_eq!(theirs.immediate_dominator(block), dom.idom(block));
            assert_eq!(
                has_path_connecting(CfgGraph(&cfg), cfg.entry(), block, None),
                cfg.is_reachable(block)
            );
        }
    });
}

#[test]
fn petgraph_sees_every_edge_of_our_graph() {
    for_many_graphs(|graph| {
        let (cfg, _) = analyze(&graph);
        let ours = CfgGraph(&cfg);
        let edges: HashSet<_> = ours.edge_references().collect();
        assert_eq!((edges.len(), ours.edge_count()), (graph.edge_count(), graph.edge_count()));
        let incoming = ours
            .node_identifiers()
            .flat_map(|block| ours.edges_directed(block, Direction::Incoming));
        assert_eq!(incoming.collect::<HashSet<_>>(), edges);
        assert_eq!(connected_components(ours), connected_components(&graph));
        assert_eq!(format!("{:?}", Dot::new(ours)).matches("->").count(), graph.edge_count());
        let distances = dijkstra(ours, cfg.entry(), None, |_| 1);
        for (node, distance) in dijkstra(&graph, NodeIndex::new(0), None, |_| 1) {
            assert_eq!(distances[&Block::new(node.index())], distance);
        }
    });
}

#[test]
fn a_graph_with_holes_is_answered_in_its_terms() {
    for_many_graphs(|graph| {
        let holed = NodeFiltered::from_fn(&graph, |node| node.index() % 5 != 3);
        let entry = NodeIndex::new(0);
        let ours = GraphFlow::new(&holed, entry);
        let theirs = dominators::simple_fast(&holed, entry);
        for node in holed.node_identifiers() {
            assert_eq!(ours.immediate_dominator(node), theirs.immediate_dominator(node));
            assert!(
                ours.loop_of(node)
                    .is_none_or(|id| ours.loop_nodes(id).any(|member| member == node))
            );
        }
    });
}

#[test]
fn frontiers_meet_their_definition() {
    for_many_graphs(|graph| {
        let (cfg, dom) = analyze(&graph);
        let frontiers = Frontiers::new(&cfg, &dom);
        for &block in cfg.rpo() {
            let ends_at = |&join: &Block| {
                !dom.strictly_dominates(block, join)
                    && cfg.predecessors(join).iter().any(|&p| dom.dominates(block, p))
            };
            assert_eq!(
                frontiers.of(block),
                cfg.rpo().iter().copied().filter(ends_at).collect::<Vec<_>>()
            );
            let iterated = frontiers.iterated(&[block]);
            assert!(
                iterated
                    .iter()
                    .chain([&block])
                    .all(|&b| frontiers.of(b).iter().all(|j| iterated.contains(j)))
            );
        }
    });
}

#[test]
fn post_dominators_cut_every_way_out() {
    for_many_graphs(|graph| {
        let (cfg, _) = analyze(&graph);
        let post = PostDomTree::new(&cfg);
        let can_end =
            |blocks: BTreeSet<Block>| blocks.iter().any(|&block| cfg.successors(block).is_empty());
        let all_end = cfg.rpo().iter().all(|&block| can_end(reach(&cfg, block, |_| true)));
        for &a in cfg.rpo() {
            assert!(post.post_dominates(a, a));
            for &b in cfg.rpo() {
                let cuts = !can_end(reach(&cfg, b, |block| block != a));
                assert!(!post.post_dominates(a, b) || cuts);
                assert!(!all_end || !cuts || post.post_dominates(a, b));
            }
        }
    });
}

#[test]
fn loops_meet_their_definition() {
    for_many_graphs(|graph| {
        let (cfg, dom) = analyze(&graph);
        let loops = Loops::new(&cfg, &dom);
        let found = loops
            .iter()
            .map(|id| (loops.header(id), loops.blocks(id).iter().copied().collect()))
            .collect();
        assert_eq!(loops_by_definition(&cfg), found);
        for id in loops.iter() {
            let dominated =
                loops.blocks(id).iter().all(|&block| dom.dominates(loops.header(id), block));
            assert_eq!(loops.is_reducible(id), dominated);
            assert_eq!(
                loops.is_innermost(id),
                loops.iter().all(|other| loops.parent(other) != Some(id))
            );
        }
        for &block in cfg.rpo() {
            let around = loops.iter().filter(|&id| loops.contains(id, block));
            assert_eq!(loops.block_depth(block) as usize, around.count());
        }
    });
}

#[test]
fn deep_nests_need_no_stack() {
    const DEPTH: u32 = 100_000;
    let forward = (0..2 * DEPTH).map(|node| (node, node + 1));
    let backward = (0..DEPTH).map(|level| (2 * DEPTH - 1 - level, level));
    let (cfg, dom) = analyze(&Graph::from_edges(forward.chain(backward)));
    assert_eq!(Loops::new(&cfg, &dom).block_depth(Block::from_u32(DEPTH)), DEPTH);
}
