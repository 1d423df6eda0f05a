//! The bridge to petgraph, in both directions.

use std::iter::{Copied, Map};
use std::ops::Range;

use gepard_ir::{Block, Cfg, EntityRef};
use petgraph::Direction;
use petgraph::visit::{
    GraphBase, GraphRef, IntoNeighbors, IntoNeighborsDirected, IntoNodeIdentifiers, NodeCount, NodeIndexable, Visitable,
};

/// Any petgraph graph as a [`Cfg`], for dominators and loops. The node with index `i` becomes `Block::new(i)`.
pub fn cfg_from_graph<G: IntoNeighbors + IntoNodeIdentifiers + NodeIndexable>(graph: G, entry: G::NodeId) -> Cfg {
    let block = |node| Block::new(graph.to_index(node));
    let mut nodes = vec![None; graph.node_bound()];
    graph.node_identifiers().for_each(|node| nodes[graph.to_index(node)] = Some(node));
    let mut cfg = Cfg::default();
    cfg.compute_graph(nodes.len(), block(entry), |source, edges| {
        edges.extend(nodes[source.index()].into_iter().flat_map(|node| graph.neighbors(node)).map(block));
    });
    cfg
}

/// A [`Cfg`] as a graph for petgraph's algorithms.
#[derive(Clone, Copy)]
pub struct CfgGraph<'a>(pub &'a Cfg);

impl GraphBase for CfgGraph<'_> {
    type EdgeId = (Block, Block);
    type NodeId = Block;
}

impl GraphRef for CfgGraph<'_> {}

impl<'a> IntoNeighbors for CfgGraph<'a> {
    type Neighbors = Copied<std::slice::Iter<'a, Block>>;

    fn neighbors(self, block: Block) -> Self::Neighbors {
        self.0.successors(block).iter().copied()
    }
}

impl IntoNeighborsDirected for CfgGraph<'_> {
    type NeighborsDirected = Self::Neighbors;

    fn neighbors_directed(self, block: Block, direction: Direction) -> Self::Neighbors {
        match direction {
            Direction::Outgoing => self.neighbors(block),
            Direction::Incoming => self.0.predecessors(block).iter().copied(),
        }
    }
}

impl IntoNodeIdentifiers for CfgGraph<'_> {
    type NodeIdentifiers = Map<Range<usize>, fn(usize) -> Block>;

    fn node_identifiers(self) -> Self::NodeIdentifiers {
        (0..self.0.block_bound()).map(Block::new)
    }
}

impl NodeCount for CfgGraph<'_> {
    fn node_count(&self) -> usize {
        self.0.block_bound()
    }
}

impl NodeIndexable for CfgGraph<'_> {
    fn node_bound(&self) -> usize {
        self.0.block_bound()
    }

    fn to_index(&self, block: Block) -> usize {
        block.index()
    }

    fn from_index(&self, index: usize) -> Block {
        Block::new(index)
    }
}

impl Visitable for CfgGraph<'_> {
    type Map = rustc_hash::FxHashSet<Block>;

    fn visit_map(&self) -> Self::Map {
        Self::Map::default()
    }

    fn reset_map(&self, map: &mut Self::Map) {
        map.clear();
    }
}
