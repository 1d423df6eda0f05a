//! Findings about blocks and edges.

use gepard_analysis::{Flow, PostDomTree};
use gepard_ir::{Block, EntityRef};
use petgraph::graph::{DiGraph, NodeIndex};
use serde_json::json;

use super::findings::{Fill, Node, Section, Stroke, Subject};

/// A loop nested deeper than this lists only the exits of its own blocks, which keeps the output
/// linear.
const MAX_DEPTH_WITH_ALL_EXITS: u32 = 32;

/// A picture with a box for each block, which analyses add lines and edges to.
pub(super) struct BlockPicture {
    graph: DiGraph<Node, Stroke>,
    nodes: Vec<NodeIndex>,
}

impl BlockPicture {
    pub fn new(Subject { func, flow, names, .. }: Subject<'_, '_>) -> Self {
        let (mut graph, mut nodes) = (DiGraph::new(), vec![NodeIndex::end(); func.block_bound()]);
        for block in func.blocks() {
            let fill = if flow.cfg.is_reachable(block) { Fill::Plain } else { Fill::Faint };
            nodes[block.index()] = graph.add_node(Node { lines: vec![names.block(block)], fill });
        }
        Self { graph, nodes }
    }

    pub fn node(&mut self, block: Block) -> &mut Node {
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
        Subject { func, flow, .. }: Subject<'_, '_>,
        can_run: impl Fn(Block, usize) -> bool,
    ) -> DiGraph<Node, Stroke> {
        for from in func.blocks() {
            for (position, &to) in flow.cfg.successors(from).iter().enumerate() {
                let stroke = match flow.cfg.is_reachable(from) && can_run(from, position) {
                    false => Stroke::Faint,
                    true if flow.cfg.is_retreating(from, to) => Stroke::Back,
                    true => Stroke::Solid,
                };
                self.connect(from, to, stroke);
            }
        }
        self.graph
    }

    pub fn with_edges(self, subject: Subject<'_, '_>) -> DiGraph<Node, Stroke> {
        self.with_edges_where(subject, |_, _| true)
    }
}

pub(super) fn blocks(subject @ Subject { func, flow, names, .. }: Subject<'_, '_>) -> Section {
    let (mut section, mut picture) = (Section::default(), BlockPicture::new(subject));
    for block in func.blocks() {
        let (name, reachable) = (names.block(block), flow.cfg.is_reachable(block));
        let successors: Vec<_> =
            flow.cfg.successors(block).iter().map(|&target| names.block(target)).collect();
        let instructions: Vec<_> = func.insts(block).map(|inst| names.instruction(inst)).collect();
        let line = format!(
            "{name}{}{}",
            list(" -> ", &successors),
            if reachable { "" } else { " (unreachable)" }
        );
        let record = json!({ "block": name, "reachable": reachable, "successors": successors, "instructions": instructions });
        section.state(0, line, record);
        instructions.iter().flat_map(|text| text.lines()).for_each(|line| section.remark(1, line));
        instructions.iter().for_each(|text| picture.note(block, text));
    }
    section.picture = picture.with_edges(subject);
    section
}

pub(super) fn dominators(subject: Subject<'_, '_>) -> Section {
    tree(subject, "dominator", |block| subject.flow.dom.idom(block))
}

pub(super) fn post_dominators(subject: Subject<'_, '_>) -> Section {
    let post_dominators = PostDomTree::new(subject.flow.cfg);
    tree(subject, "post-dominator", |block| post_dominators.ipdom(block))
}

/// The forest that `parent_of` makes of the reachable blocks, in preorder. `key` is what a parent
/// is called.
fn tree(
    subject: Subject<'_, '_>,
    key: &str,
    parent_of: impl Fn(Block) -> Option<Block>,
) -> Section {
    let Subject { func, flow, names, .. } = subject;
    let (mut children, mut pending) = (vec![Vec::new(); func.block_bound()], Vec::new());
    for &block in flow.cfg.rpo().iter().rev() {
        match parent_of(block) {
            Some(parent) => children[parent.index()].push(block),
            None => pending.push((block, 0)),
        }
    }
    let (mut section, mut picture) = (Section::default(), BlockPicture::new(subject));
    while let Some((block, depth)) = pending.pop() {
        let (name, parent) =
            (names.block(block), parent_of(block).map(|parent| names.block(parent)));
        let line = format!("{name}{}", list(" <- ", parent.as_slice()));
        section.state(depth, line, json!({ "block": name, key: parent, "depth": depth }));
        children[block.index()]
            .iter()
            .rev()
            .for_each(|&child| picture.connect(block, child, Stroke::Solid));
        pending.extend(children[block.index()].iter().map(|&child| (child, depth + 1)));
    }
    section.picture = picture.graph;
    section
}

pub(super) fn loops(
    subject @ Subject { flow: Flow { cfg, loops, .. }, names, .. }: Subject<'_, '_>,
) -> Section {
    let (mut section, mut picture) = (Section::default(), BlockPicture::new(subject));
    let mut own_blocks = vec![Vec::new(); loops.len()];
    for (block, id) in
        loops.order().iter().filter_map(|&block| Some((block, loops.loop_of(block)?)))
    {
        own_blocks[id.index()].push(block);
        picture.node(block).fill = Fill::Shade(loops.depth(id));
    }
    for id in loops.order().iter().filter_map(|&block| loops.headed_by(block)) {
        let (header, depth, reducible) =
            (names.block(loops.header(id)), loops.depth(id), loops.is_reducible(id));
        let own = &own_blocks[id.index()];
        let blocks: Vec<_> = own.iter().map(|&block| names.block(block)).collect();
        let preheader = loops.preheader(cfg, id).map(|block| names.block(block));
        let latches: Vec<_> = loops.latches(cfg, id).map(|block| names.block(block)).collect();
        let sources = if depth <= MAX_DEPTH_WITH_ALL_EXITS { loops.blocks(id) } else { own };
        let edges =
            sources.iter().flat_map(|&from| cfg.successors(from).iter().map(move |&to| [from, to]));
        let exits = edges.filter(|&[_, to]| !loops.contains(id, to));
        let exits: Vec<_> = exits.map(|edge| edge.map(|block| names.block(block))).collect();
        let kind = if reducible { "loop" } else { "irreducible loop" };
        let details = [
            list("blocks ", &blocks),
            list("preheader ", preheader.as_slice()),
            list("latches ", &latches),
            list("exits ", &exits.iter().map(|edge| edge.join(" -> ")).collect::<Vec<_>>()),
        ];
        let record = json!({
            "header": header, "parent": loops.parent(id).map(|outer| names.block(loops.header(outer))), "depth": depth,
            "reducible": reducible, "blocks": blocks, "preheader": preheader, "latches": latches, "exits": exits,
        });
        section.state(depth as usize - 1, format_args!("{kind} {header}, depth {depth}"), record);
        details
            .iter()
            .filter(|line| !line.is_empty())
            .for_each(|line| section.remark(depth as usize, line));
        picture.note(loops.header(id), &format!("{kind}, depth {depth}"));
    }
    section.picture = picture.with_edges(subject);
    section
}

/// `lead` and the items with commas between, or nothing if there are none.
pub(super) fn list(lead: &str, items: &[String]) -> String {
    if items.is_empty() { String::new() } else { format!("{lead}{}", items.join(", ")) }
}
