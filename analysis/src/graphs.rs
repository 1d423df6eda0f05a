//! The bridge to petgraph: [`GraphFlow`] runs these analyses on any of its graphs, and [`CfgGraph`]
//! runs its algorithms on a function.

use std::iter::{Copied, Map};
use std::ops::Range;

use gepard_ir::{Block, Cfg, DomTree, EntityRef};
use petgraph::visit::{
    Data, EdgeCount, EdgeRef, GraphBase, GraphProp, GraphRef, IntoEdgeReferences, IntoEdges,
    IntoEdgesDirected, IntoNeighbors, IntoNeighborsDirected, IntoNodeIdentifiers,
    IntoNodeReferences, NodeCompactIndexable, NodeCount, NodeIndexable, Visitable,
};
use petgraph::{Directed, Direction};

use crate::{Flow, Loop, Loops};

/// The dominators and loops of any petgraph graph, in terms of its own nodes.
///
/// ```
/// use petgraph::graph::{DiGraph, node_index as node};
///
/// let graph = DiGraph::<(), ()>::from_edges([(0, 1), (1, 2), (2, 1), (2, 3)]);
/// let flow = gepard_analysis::GraphFlow::new(&graph, node(0));
/// assert_eq!(flow.immediate_dominator(node(3)), Some(node(2)));
/// let cycle = flow.loop_of(node(2)).unwrap();
/// assert!(flow.loop_nodes(cycle).eq([node(1), node(2)]));
/// ```
pub struct GraphFlow<G> {
    graph: G,
    cfg: Cfg,
    dom: DomTree,
    loops: Loops,
}

impl<G: IntoNeighbors + IntoNodeIdentifiers + NodeIndexable> GraphFlow<G> {
    /// Analyzes what can be reached from `entry`.
    ///
    /// # Panics
    /// If `entry` is no node of the graph, as petgraph's own algorithms do.
    pub fn new(graph: G, entry: G::NodeId) -> Self {
        let block = |node| Block::new(graph.to_index(node));
        // The indices may have holes, which become blocks without edges.
        let mut nodes = vec![None; graph.node_bound()];
        for node in graph.node_identifiers() {
            nodes[graph.to_index(node)] = Some(node);
        }
        let mut cfg = Cfg::default();
        cfg.compute_graph(nodes.len(), block(entry), |source, edges| {
            if let Some(node) = nodes[source.index()] {
                edges.extend(graph.neighbors(node).map(block));
            }
        });
        let dom = DomTree::new(&cfg);
        Self { graph, loops: Loops::new(&cfg, &dom), cfg, dom }
    }

    /// The nearest other node on every path from the entry to `node`; `None` for the entry and what
    /// it cannot reach.
    pub fn immediate_dominator(&self, node: G::NodeId) -> Option<G::NodeId> {
        self.dom.idom(self.block(node)).map(|block| self.node(block))
    }

    /// Whether `a` lies on every path from the entry to the reachable node `b`. A node dominates
    /// itself.
    pub fn dominates(&self, a: G::NodeId, b: G::NodeId) -> bool {
        self.dom.dominates(self.block(a), self.block(b))
    }

    /// The loop forest, which tells how loops nest and whether they are reducible.
    pub fn loops(&self) -> &Loops {
        &self.loops
    }

    /// The innermost loop around a node.
    pub fn loop_of(&self, node: G::NodeId) -> Option<Loop> {
        self.loops.loop_of(self.block(node))
    }

    /// The nodes of a loop and of those inside it. The header comes first.
    pub fn loop_nodes(&self, id: Loop) -> impl Iterator<Item = G::NodeId> + '_ {
        self.loops.blocks(id).iter().map(|&block| self.node(block))
    }

    /// The analyses themselves, from which [`Frontiers`](crate::Frontiers) and
    /// [`PostDomTree`](crate::PostDomTree) are made. They call a node its [`Self::block`].
    pub fn flow(&self) -> Flow<'_> {
        Flow { cfg: &self.cfg, dom: &self.dom, loops: &self.loops }
    }

    /// The block that stands for a node.
    pub fn block(&self, node: G::NodeId) -> Block {
        Block::new(self.graph.to_index(node))
    }

    /// The node that a block stands for.
    pub fn node(&self, block: Block) -> G::NodeId {
        self.graph.from_index(block.index())
    }
}

/// A [`Cfg`] as a graph for petgraph's algorithms, without weights.
///
/// A block that a pass has removed stays as a node without edges until the function is compacted.
///
/// ```
/// use gepard_analysis::{Cfg, CfgGraph};
///
/// let ir = "define void @spin() { br label %again  again: br label %again }";
/// let module = gepard_ir::parse(ir)?;
/// let cfg = Cfg::new(module.functions().next().unwrap());
/// assert!(petgraph::algo::is_cyclic_directed(CfgGraph(&cfg)));
/// # Ok::<(), gepard_ir::ReadError>(())
/// ```
#[derive(Clone, Copy)]
pub struct CfgGraph<'a>(pub &'a Cfg);

/// An edge of a [`CfgGraph`], which is also its own id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CfgEdge {
    /// The block that it leaves.
    pub source: Block,
    /// The block that it enters.
    pub target: Block,
    /// Tells apart several edges between the same two blocks, counting from 0.
    pub repeat: u32,
}

type Edges<'a> = Box<dyn Iterator<Item = CfgEdge> + 'a>;

impl EdgeRef for CfgEdge {
    type EdgeId = Self;
    type NodeId = Block;
    type Weight = ();

    fn source(&self) -> Block {
        self.source
    }

    fn target(&self) -> Block {
        self.target
    }

    fn weight(&self) -> &() {
        &()
    }

    fn id(&self) -> Self {
        *self
    }
}

impl GraphBase for CfgGraph<'_> {
    type EdgeId = CfgEdge;
    type NodeId = Block;
}

impl GraphRef for CfgGraph<'_> {}

impl GraphProp for CfgGraph<'_> {
    type EdgeType = Directed;
}

impl Data for CfgGraph<'_> {
    type EdgeWeight = ();
    type NodeWeight = ();
}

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

impl<'a> IntoEdgeReferences for CfgGraph<'a> {
    type EdgeRef = CfgEdge;
    type EdgeReferences = Edges<'a>;

    fn edge_references(self) -> Edges<'a> {
        Box::new(self.node_identifiers().flat_map(move |block| self.edges(block)))
    }
}

impl<'a> IntoEdges for CfgGraph<'a> {
    type Edges = Edges<'a>;

    fn edges(self, block: Block) -> Edges<'a> {
        self.edges_directed(block, Direction::Outgoing)
    }
}

impl<'a> IntoEdgesDirected for CfgGraph<'a> {
    type EdgesDirected = Edges<'a>;

    fn edges_directed(self, block: Block, direction: Direction) -> Edges<'a> {
        let mut edges = Vec::new();
        let mut repeats = rustc_hash::FxHashMap::default();
        for other in self.neighbors_directed(block, direction) {
            let (source, target) = match direction {
                Direction::Outgoing => (block, other),
                Direction::Incoming => (other, block),
            };
            let repeat = repeats.entry(other).or_insert(0);
            edges.push(CfgEdge { source, target, repeat: *repeat });
            *repeat += 1;
        }
        Box::new(edges.into_iter())
    }
}

impl IntoNodeIdentifiers for CfgGraph<'_> {
    type NodeIdentifiers = Map<Range<usize>, fn(usize) -> Block>;

    fn node_identifiers(self) -> Self::NodeIdentifiers {
        (0..self.0.block_bound()).map(Block::new)
    }
}

impl IntoNodeReferences for CfgGraph<'_> {
    type NodeRef = (Block, ());
    type NodeReferences = Map<Self::NodeIdentifiers, fn(Block) -> (Block, ())>;

    fn node_references(self) -> Self::NodeReferences {
        self.node_identifiers().map(|block| (block, ()))
    }
}

impl NodeCount for CfgGraph<'_> {
    fn node_count(&self) -> usize {
        self.0.block_bound()
    }
}

impl EdgeCount for CfgGraph<'_> {
    fn edge_count(&self) -> usize {
        self.node_identifiers().map(|block| self.0.successors(block).len()).sum()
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

impl NodeCompactIndexable for CfgGraph<'_> {}

impl Visitable for CfgGraph<'_> {
    type Map = rustc_hash::FxHashSet<Block>;

    fn visit_map(&self) -> Self::Map {
        Self::Map::default()
    }

    fn reset_map(&self, map: &mut Self::Map) {
        map.clear();
    }
}
