//! The results of analyses in one shape, and the three ways to write them.
//!
//! Every name has been through a [`Speller`], so it is printable ASCII. Each format then adds its
//! own escapes.

use std::fmt::{self, Display, Formatter};

use gepard_analysis::{Analyses, Flow};
use gepard_ir::{Context, Function, Locals, Module, Speller};
use petgraph::Incoming;
use petgraph::dot::{Config, Dot};
use petgraph::graph::{DiGraph, NodeIndex};
use serde_json::{Value as Json, json};

use super::{Selection, calls, control_flow, values};
use crate::Error;

/// Text shows no deeper nesting than this, which keeps its size linear.
const MAX_INDENT: usize = 24;
/// Where the lines of a Graphviz label wrap.
const LABEL_WIDTH: usize = 100;

/// Something that [`Findings`] can show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Analysis {
    /// The blocks, with their instructions and successors
    Cfg,
    /// The dominator tree
    Dominators,
    /// The post-dominator tree
    PostDominators,
    /// The loop forest
    Loops,
    /// How often loops run, and how values change in them
    Scev,
    /// The ranges and known bits of integers
    Ranges,
    /// What the SCCP solver proves about values and blocks
    Lattice,
    /// The direct calls between defined functions
    CallGraph,
}

impl Analysis {
    /// Its name on the command line, and its key in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cfg => "cfg",
            Self::Dominators => "dominators",
            Self::PostDominators => "post-dominators",
            Self::Loops => "loops",
            Self::Scev => "scev",
            Self::Ranges => "ranges",
            Self::Lattice => "lattice",
            Self::CallGraph => "call-graph",
        }
    }
}

/// A function, with what every analysis of it needs.
#[derive(Clone, Copy)]
pub(super) struct Subject<'s, 'a> {
    pub func: &'s Function,
    pub cx: &'s Context,
    pub flow: Flow<'s>,
    pub names: Locals<'s, 'a>,
}

/// What one analysis says: a list of facts, and a picture of them.
#[derive(Default)]
pub(super) struct Section {
    lines: Vec<String>,
    /// As text, which takes far less memory than a tree.
    records: Vec<String>,
    pub picture: DiGraph<Node, Stroke>,
}

/// A box in a picture.
#[derive(Clone, Default)]
pub(super) struct Node {
    pub lines: Vec<String>,
    pub fill: Fill,
}

#[derive(Clone, Copy, Default)]
pub(super) enum Fill {
    #[default]
    Plain,
    /// Darker the higher the number, which starts at 1.
    Shade(u32),
    /// Never runs, or was not selected.
    Faint,
    Title,
}

#[derive(Clone, Copy)]
pub(super) enum Stroke {
    Solid,
    /// Closes a cycle.
    Back,
    Faint,
}

impl Section {
    /// Adds a fact, as a line of text and as a JSON object.
    pub fn state(&mut self, depth: usize, line: impl Display, record: Json) {
        self.remark(depth, line);
        self.records.push(record.to_string());
    }

    /// Adds a line that only the text needs.
    pub fn remark(&mut self, depth: usize, line: impl Display) {
        self.lines.push(format!("{:1$}{line}", "", 2 * depth.min(MAX_INDENT)));
    }
}

/// The results of some analyses of a module. [`Display`] writes them as text.
pub struct Findings {
    functions: Vec<(String, Vec<(Analysis, Section)>)>,
    call_graph: Option<Section>,
}

impl Findings {
    /// Runs `analyses` on the selected functions of a verified module.
    pub fn new(
        module: &Module,
        analyses: &[Analysis],
        selection: &Selection,
    ) -> Result<Self, Error> {
        let (cx, selected) = (&module.cx, selection.functions(module)?);
        let (mut speller, mut cache) = (Speller::new(cx), Analyses::default());
        let mut functions = Vec::new();
        for &func in &selected {
            cache.invalidate();
            let subject = Subject { func, cx, flow: cache.loops(func), names: speller.enter(func) };
            let section = |&analysis| Some((analysis, subject.section(analysis)?));
            let sections: Vec<_> = analyses.iter().filter_map(section).collect();
            if !sections.is_empty() {
                functions.push((speller.symbol(func.symbol()), sections));
            }
        }
        let call_graph = analyses
            .contains(&Analysis::CallGraph)
            .then(|| calls::graph(module, &selected, &speller));
        Ok(Self { functions, call_graph })
    }

    /// One JSON object: `functions` has an object for each function, with a list under the name of
    /// each analysis.
    pub fn to_json(&self) -> String {
        let entry = |depth, analysis: Analysis, section: &Section| {
            format!("{}: {}", json!(analysis.name()), enclose(depth, "[]", &section.records))
        };
        let function = |(name, sections): &(String, Vec<(Analysis, Section)>)| {
            let mut entries = vec![format!("\"function\": {}", json!(name))];
            entries.extend(sections.iter().map(|(analysis, section)| entry(3, *analysis, section)));
            enclose(2, "{}", &entries)
        };
        let functions: Vec<_> = self.functions.iter().map(function).collect();
        let mut entries = vec![format!("\"functions\": {}", enclose(1, "[]", &functions))];
        entries
            .extend(self.call_graph.iter().map(|section| entry(1, Analysis::CallGraph, section)));
        enclose(0, "{}", &entries) + "\n"
    }

    /// One Graphviz graph, in which each analysis of each function hangs from a title.
    pub fn to_graphviz(&self) -> String {
        let mut all = DiGraph::<Node, Stroke>::new();
        for (title, Section { picture, .. }) in self.sections() {
            let title = all.add_node(Node { lines: vec![title], fill: Fill::Title });
            let moved = |node: NodeIndex| NodeIndex::new(title.index() + 1 + node.index());
            picture.node_weights().for_each(|node| _ = all.add_node(node.clone()));
            for edge in picture.raw_edges() {
                all.add_edge(moved(edge.source()), moved(edge.target()), edge.weight);
            }
            picture
                .externals(Incoming)
                .for_each(|root| _ = all.add_edge(title, moved(root), Stroke::Faint));
        }
        let config = [Config::EdgeNoLabel, Config::GraphContentOnly];
        let content = Dot::with_attr_getters(
            &all,
            &config,
            &|_, edge| edge.weight().to_string(),
            &|_, (_, node)| node.style(),
        );
        format!(
            "digraph {{\n    node [ shape = box, fontname = monospace, fontsize = 10 ]\n{content}}}\n"
        )
    }

    /// Every section, with its title.
    fn sections(&self) -> impl Iterator<Item = (String, &Section)> {
        let of_functions = self.functions.iter().flat_map(|(function, sections)| {
            sections.iter().map(move |(analysis, section)| {
                (format!("{} of {function}", analysis.name()), section)
            })
        });
        of_functions.chain(
            self.call_graph.iter().map(|section| (Analysis::CallGraph.name().to_owned(), section)),
        )
    }
}

/// Pieces of JSON between a pair of brackets, one to a line.
fn enclose(depth: usize, brackets: &str, items: &[String]) -> String {
    let ((open, close), indent) = (brackets.split_at(1), "  ".repeat(depth));
    match items {
        [] => brackets.into(),
        _ => {
            format!("{open}\n{indent}  {}\n{indent}{close}", items.join(&format!(",\n{indent}  ")))
        }
    }
}

impl Subject<'_, '_> {
    fn section(self, analysis: Analysis) -> Option<Section> {
        Some(match analysis {
            Analysis::Cfg => control_flow::blocks(self),
            Analysis::Dominators => control_flow::dominators(self),
            Analysis::PostDominators => control_flow::post_dominators(self),
            Analysis::Loops => control_flow::loops(self),
            Analysis::Scev => values::evolution(self),
            Analysis::Ranges => values::ranges(self),
            Analysis::Lattice => values::lattice(self),
            Analysis::CallGraph => return None,
        })
    }
}

impl Display for Findings {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (position, (title, section)) in self.sections().enumerate() {
            let gap = if position > 0 { "\n" } else { "" };
            writeln!(f, "{gap}{title}:{}", if section.lines.is_empty() { " none" } else { "" })?;
            section.lines.iter().try_for_each(|line| writeln!(f, "  {line}"))?;
        }
        Ok(())
    }
}

impl Node {
    fn style(&self) -> String {
        match self.fill {
            Fill::Plain => String::new(),
            Fill::Shade(shade) => {
                format!("style = filled, fillcolor = \"/blues9/{}\" ", (1 + shade).min(6))
            }
            Fill::Faint => "color = gray60, fontcolor = gray45 ".into(),
            Fill::Title => "shape = plaintext, fontsize = 13 ".into(),
        }
    }
}

/// The label. petgraph escapes quotes, backslashes and line ends, but Graphviz also decodes HTML
/// entities.
impl Display for Node {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut pieces = self.lines.iter().flat_map(|line| line.as_bytes().chunks(LABEL_WIDTH));
        pieces.try_for_each(|piece| {
            writeln!(f, "{}", String::from_utf8_lossy(piece).replace('&', "&amp;"))
        })
    }
}

/// The attributes of the edge.
impl Display for Stroke {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Solid => "",
            Self::Back => "color = firebrick, style = bold ",
            Self::Faint => "color = gray60, style = dashed ",
        })
    }
}
