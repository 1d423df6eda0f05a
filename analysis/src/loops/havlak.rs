//! Finds loops by Havlak's algorithm (1997), with Ramalingam's correction (1999).
//!
//! Blocks are visited in reverse depth-first preorder, so inner headers come before outer ones. A
//! block with back edges is a header. Its loop is whatever a backward walk reaches from those edges
//! without leaving the header's subtree of the search. Union-find collapses each loop into its
//! header, so an outer loop's walk crosses an inner loop in one step.
//!
//! The correction keeps irreducible graphs from taking quadratic time. An edge becomes visible to
//! the walks only when the visit reaches the nearest common ancestor of its ends. A walk then never
//! meets an edge from outside the subtree, and follows each edge at most once.

use gepard_ir::{Block, Cfg, DomTree};

/// No node, or the end of a list of edges.
const NONE: u32 = u32::MAX;

/// A block, together with the loop that has been collapsed into it. Nodes are numbered in
/// depth-first preorder.
#[derive(Clone, Copy)]
pub(super) struct SearchNode {
    /// The header of the innermost loop around it, other than its own.
    header: u32,
    /// Its parent in the union-find forest.
    leader: u32,
    /// The list of edges to it from its own subtree.
    back_edges: u32,
    /// The list of other edges whose ends have it as their nearest common ancestor.
    hidden_edges: u32,
    /// The list of edges into it, or into its loop, that are visible so far.
    entries: u32,
    block_count: u32,
    /// The least and the greatest position of its blocks in the dominator tree's preorder.
    first_in_dom_tree: u32,
    last_in_dom_tree: u32,
}

impl SearchNode {
    pub fn is_header(&self) -> bool {
        self.back_edges != NONE
    }

    /// The header of the innermost loop around the block, other than the block's own loop.
    pub fn enclosing_header(&self, cfg: &Cfg) -> Option<Block> {
        cfg.search_tree().get(self.header as usize).map(|&(header, _)| header)
    }

    /// The size of the loop that it heads; 1 if it heads none.
    pub fn block_count(&self) -> u32 {
        self.block_count
    }

    /// Whether `block` dominates all of the loop.
    pub fn is_dominated_by(&self, dom: &DomTree, block: Block) -> bool {
        let first = dom.preorder_index(block);
        let end = first + dom.subtree(block).len() as u32;
        first <= self.first_in_dom_tree && self.last_in_dom_tree < end
    }
}

/// An edge between nodes, in a singly linked list.
#[derive(Clone, Copy)]
struct ListedEdge {
    from: u32,
    to: u32,
    next: u32,
}

/// The state of the algorithm, which keeps its memory between graphs.
#[derive(Clone, Default)]
pub(super) struct LoopFinder {
    nodes: Vec<SearchNode>,
    edges: Vec<ListedEdge>,
    /// The path from the entry to the node whose edges are being classified.
    ancestors: Vec<u32>,
    /// The lists of edges that the backward walk has yet to follow.
    pending: Vec<u32>,
}

impl LoopFinder {
    pub fn run(&mut self, cfg: &Cfg, dom: &DomTree) {
        self.classify_edges(cfg, dom);
        for node in (0..self.nodes.len() as u32).rev() {
            self.reveal_edges(node);
            self.collapse_loop(node);
        }
    }

    /// What has been found out about a reachable block.
    pub fn node(&self, cfg: &Cfg, block: Block) -> SearchNode {
        self.nodes[cfg.search_index(block) as usize]
    }

    /// Creates the nodes, and lists each edge at the nearest common ancestor of its ends.
    fn classify_edges(&mut self, cfg: &Cfg, dom: &DomTree) {
        self.nodes.clear();
        self.edges.clear();
        let ancestors = &mut self.ancestors;
        ancestors.clear();
        for (from, &(block, parent)) in (0..).zip(cfg.search_tree()) {
            let in_dom_tree = dom.preorder_index(block);
            self.nodes.push(SearchNode {
                header: NONE,
                leader: from,
                back_edges: NONE,
                hidden_edges: NONE,
                entries: NONE,
                block_count: 1,
                first_in_dom_tree: in_dom_tree,
                last_in_dom_tree: in_dom_tree,
            });
            while ancestors.last().is_some_and(|&top| top != parent) {
                ancestors.pop();
            }
            ancestors.push(from);
            for &target in cfg.successors(block) {
                let to = cfg.search_index(target);
                // A later target is a descendant. An earlier one lies in the subtree of the
                // deepest ancestor that does not come after it.
                let common = if to > from {
                    from
                } else {
                    ancestors[ancestors.partition_point(|&above| above <= to) - 1]
                };
                let node = &mut self.nodes[common as usize];
                let list = if common == to { &mut node.back_edges } else { &mut node.hidden_edges };
                self.edges.push(ListedEdge { from, to, next: *list });
                *list = self.edges.len() as u32 - 1;
            }
        }
    }

    /// Moves each edge that is hidden at `node` to the entries of its target.
    fn reveal_edges(&mut self, node: u32) {
        let mut edge = self.nodes[node as usize].hidden_edges;
        while let Some(&ListedEdge { to, next, .. }) = self.edges.get(edge as usize) {
            let target = self.find(to);
            let entries = &mut self.nodes[target as usize].entries;
            self.edges[edge as usize].next = *entries;
            *entries = edge;
            edge = next;
        }
    }

    /// Walks backwards from the back edges of `header`, and merges all that it meets into it.
    fn collapse_loop(&mut self, header: u32) {
        self.pending.push(self.nodes[header as usize].back_edges);
        while let Some(list) = self.pending.pop() {
            let Some(&ListedEdge { from, next, .. }) = self.edges.get(list as usize) else {
                continue;
            };
            self.pending.push(next);
            let member = self.find(from);
            if member != header {
                self.union(header, member);
                self.pending.push(self.nodes[member as usize].entries);
            }
        }
    }

    /// Adds `member`, with its own loop if it has one, to the loop of `header`.
    fn union(&mut self, header: u32, member: u32) {
        let part = &mut self.nodes[member as usize];
        part.header = header;
        part.leader = header;
        let part = *part;
        let whole = &mut self.nodes[header as usize];
        whole.block_count += part.block_count;
        whole.first_in_dom_tree = whole.first_in_dom_tree.min(part.first_in_dom_tree);
        whole.last_in_dom_tree = whole.last_in_dom_tree.max(part.last_in_dom_tree);
    }

    /// The node that `node` has been collapsed into. It halves the path on the way.
    fn find(&mut self, mut node: u32) -> u32 {
        loop {
            let leader = self.nodes[node as usize].leader;
            if leader == node {
                return node;
            }
            let above = self.nodes[leader as usize].leader;
            self.nodes[node as usize].leader = above;
            node = above;
        }
    }
}
