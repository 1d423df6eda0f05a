//! Findings about blocks and edges.

use gepard_analysis::{Flow, Loop, PostDomTree};
use gepard_ir::{Block, EntityRef};
use petgraph::graph::{DiGraph, NodeIndex};
use serde_json::json;

use super::section::{Fill, Inspected, PictureNode, Section, Stroke, list};

/// A loop nested deeper than this lists only the exits of its own blocks, which keeps the output
/// linear.
const MAX_DEPTH_WITH_ALL_EXITS: u32 = 32;

/// A picture with a box for each block, which analyses add lines and edges to.
pub(super) struct BlockPicture {
    graph: DiGraph<PictureNode, Stroke>,
    nodes: Vec<NodeIndex>,
}

impl BlockPicture {
    pub fn new(Inspected { func, flow, names, .. }: Inspected<'_, '_>) -> Self {
        let mut graph = DiGraph::new();
        let mut nodes = vec![NodeIndex::end(); func.block_bound()];
        for block in func.blocks() {
            let fill = if flow.cfg.is_reachable(block) { Fill::Plain } else { Fill::Faint };
            nodes[block.index()] =
                graph.add_node(PictureNode { lines: vec![names.block(block)], fill });
        }
        Self { graph, nodes }
    }

    pub fn node(&mut self, block: Block) -> &mut PictureNode {
        &mut self.graph[self.nodes[block.index()]]
    }

    /// Adds a line to the box of a block.
    pub fn note(&mut self, block: Block, line: &str) {
        self.node(block).lines.extend(line.lines().map(|line| format!("  {line}")));
    }

    fn connect(&mut self, from: Block, to: Block, stroke: Stroke) {
        self.graph.add_edge(self.nodes[from.index()], self.nodes[to.index()], stroke);
    }

    /// Adds the edges of the function. `can_run` is given a block and the position of one of its
    /// successors.
    pub fn with_edges_where(
        mut self,
        Inspected { func, flow, .. }: Inspected<'_, '_>,
        can_run: impl Fn(Block, usize) -> bool,
    ) -> DiGraph<PictureNode, Stroke> {
        for from in func.blocks() {
            for (position, &to) in flow.cfg.successors(from).iter().enumerate() {
                let stroke = if !flow.cfg.is_reachable(from) || !can_run(from, position) {
                    Stroke::Faint
                } else if flow.cfg.is_retreating(from, to) {
                    Stroke::Back
                } else {
                    Stroke::Solid
                };
                self.connect(from, to, stroke);
            }
        }
        self.graph
    }

    pub fn with_edges(self, inspected: Inspected<'_, '_>) -> DiGraph<PictureNode, Stroke> {
        self.with_edges_where(inspected, |_, _| true)
    }
}

pub(super) fn blocks(inspected: Inspected<'_, '_>) -> Section {
    let Inspected { func, flow, names, .. } = inspected;
    let mut section = Section::default();
    let mut picture = BlockPicture::new(inspected);
    for block in func.blocks() {
        let name = names.block(block);
        let reachable = flow.cfg.is_reachable(block);
        let successors: Vec<_> =
            flow.cfg.successors(block).iter().map(|&target| names.block(target)).collect();
        let instructions: Vec<_> = func.insts(block).map(|inst| names.instruction(inst)).collect();
        let line = format!(
            "{name}{}{}",
            list(" -> ", &successors),
            if reachable { "" } else { " (unreachable)" }
        );
        let record = json!({
            "block": name,
            "reachable": reachable,
            "successors": successors,
            "instructions": instructions,
        });
        section.state(0, line, record);
        for text in &instructions {
            for line in text.lines() {
                section.remark(1, line);
            }
            picture.note(block, text);
        }
    }
    section.picture = picture.with_edges(inspected);
    section
}

pub(super) fn dominators(inspected: Inspected<'_, '_>) -> Section {
    tree(inspected, "dominator", |block| inspected.flow.dom.idom(block))
}

pub(super) fn post_dominators(inspected: Inspected<'_, '_>) -> Section {
    let post_dominators = PostDomTree::new(inspected.flow.cfg);
    tree(inspected, "post-dominator", |block| post_dominators.ipdom(block))
}

/// The forest that `parent_of` makes of the reachable blocks, in preorder. `key` is what a parent
/// is called.
fn tree(
    inspected: Inspected<'_, '_>,
    key: &str,
    parent_of: impl Fn(Block) -> Option<Block>,
) -> Section {
    let Inspected { func, flow, names, .. } = inspected;
    let mut children = vec![Vec::new(); func.block_bound()];
    let mut pending = Vec::new();
    for &block in flow.cfg.rpo().iter().rev() {
        match parent_of(block) {
            Some(parent) => children[parent.index()].push(block),
            None => pending.push((block, 0)),
        }
    }
    let mut section = Section::default();
    let mut picture = BlockPicture::new(inspected);
    while let Some((block, depth)) = pending.pop() {
        let name = names.block(block);
        let parent = parent_of(block).map(|parent| names.block(parent));
        let line = format!("{name}{}", list(" <- ", parent.as_slice()));
        section.state(depth, line, json!({ "block": name, key: parent, "depth": depth }));
        for &child in children[block.index()].iter().rev() {
            picture.connect(block, child, Stroke::Solid);
        }
        pending.extend(children[block.index()].iter().map(|&child| (child, depth + 1)));
    }
    section.picture = picture.graph;
    section
}

pub(super) fn loops(inspected: Inspected<'_, '_>) -> Section {
    let loops = inspected.flow.loops;
    let mut section = Section::default();
    let mut picture = BlockPicture::new(inspected);
    let mut own_blocks = vec![Vec::new(); loops.len()];
    for &block in loops.order() {
        if let Some(id) = loops.loop_of(block) {
            own_blocks[id.index()].push(block);
            picture.node(block).fill = Fill::Shade(loops.depth(id));
        }
    }
    for &header in loops.order() {
        if let Some(id) = loops.headed_by(header) {
            describe_loop(inspected, id, &own_blocks[id.index()], &mut section, &mut picture);
        }
    }
    section.picture = picture.with_edges(inspected);
    section
}

/// `own_blocks` are those that lie in no inner loop.
fn describe_loop(
    inspected: Inspected<'_, '_>,
    id: Loop,
    own_blocks: &[Block],
    section: &mut Section,
    picture: &mut BlockPicture,
) {
    let Inspected { flow: Flow { cfg, loops, .. }, names, .. } = inspected;
    let depth = loops.depth(id);
    let header = names.block(loops.header(id));
    let parent = loops.parent(id).map(|outer| names.block(loops.header(outer)));
    let blocks: Vec<_> = own_blocks.iter().map(|&block| names.block(block)).collect();
    let preheader = loops.preheader(cfg, id).map(|block| names.block(block));
    let latches: Vec<_> = loops.latches(cfg, id).map(|block| names.block(block)).collect();

    let sources = if depth <= MAX_DEPTH_WITH_ALL_EXITS { loops.blocks(id) } else { own_blocks };
    let mut exits = Vec::new();
    for &from in sources {
        for &to in cfg.successors(from) {
            if !loops.contains(id, to) {
                exits.push([names.block(from), names.block(to)]);
            }
        }
    }

    let kind = if loops.is_reducible(id) { "loop" } else { "irreducible loop" };
    let record = json!({
        "header": header,
        "parent": parent,
        "depth": depth,
        "reducible": loops.is_reducible(id),
        "blocks": blocks,
        "preheader": preheader,
        "latches": latches,
        "exits": exits,
    });
    section.state(depth as usize - 1, format_args!("{kind} {header}, depth {depth}"), record);
    let exit_texts: Vec<_> = exits.iter().map(|edge| edge.join(" -> ")).collect();
    let details = [
        list("blocks ", &blocks),
        list("preheader ", preheader.as_slice()),
        list("latches ", &latches),
        list("exits ", &exit_texts),
    ];
    for line in details {
        if !line.is_empty() {
            section.remark(depth as usize, line);
        }
    }
    picture.note(loops.header(id), &format!("{kind}, depth {depth}"));
}
