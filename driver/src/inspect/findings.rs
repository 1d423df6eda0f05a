//! The results of analyses in one shape, and the three ways to write them.
//!
//! Every name has been through a [`SlotTracker`], so it is printable ASCII. Each format then adds
//! its own escapes.

use std::fmt::{self, Display, Formatter};

use gepard_analysis::Analyses;
use gepard_ir::{Module, SlotTracker};
use petgraph::Incoming;
use petgraph::dot::{Config, Dot};
use petgraph::graph::{DiGraph, NodeIndex};
use serde_json::json;

use super::section::{Fill, Inspected, PictureNode, Section, Stroke};
use super::selection::Selection;
use super::{calls, control_flow, values};
use crate::Error;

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

/// The results of some analyses of a module. [`Display`] writes them as text.
pub struct Findings {
    functions: Vec<FunctionFindings>,
    call_graph: Option<Section>,
}

struct FunctionFindings {
    name: String,
    sections: Vec<(Analysis, Section)>,
}

impl Findings {
    /// Runs `analyses` on the selected functions of a verified module.
    pub fn new(
        module: &Module,
        analyses: &[Analysis],
        selection: &Selection,
    ) -> Result<Self, Error> {
        let cx = &module.cx;
        let selected = selection.functions(module)?;
        let mut slots = SlotTracker::new(cx);
        let mut cache = Analyses::default();
        let mut functions = Vec::new();
        for &func in &selected {
            let inspected =
                Inspected { func, cx, flow: cache.loops(func), names: slots.enter(func) };
            let section = |&analysis| Some((analysis, inspected.section(analysis)?));
            let sections: Vec<_> = analyses.iter().filter_map(section).collect();
            if !sections.is_empty() {
                functions.push(FunctionFindings { name: slots.symbol(func.symbol()), sections });
            }
        }
        let call_graph = analyses
            .contains(&Analysis::CallGraph)
            .then(|| calls::graph(module, &selected, &slots));
        Ok(Self { functions, call_graph })
    }

    /// One JSON object: `functions` has an object for each function, with a list under the name of
    /// each analysis.
    pub fn to_json(&self) -> String {
        let entry = |depth, analysis: Analysis, section: &Section| {
            format!("{}: {}", json!(analysis.name()), enclose(depth, "[]", &section.records))
        };
        let function = |FunctionFindings { name, sections }: &FunctionFindings| {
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
        let mut all = DiGraph::<PictureNode, Stroke>::new();
        for (title, Section { picture, .. }) in self.sections() {
            let title = all.add_node(PictureNode { lines: vec![title], fill: Fill::Title });
            let moved = |node: NodeIndex| NodeIndex::new(title.index() + 1 + node.index());
            for node in picture.node_weights() {
                all.add_node(node.clone());
            }
            for edge in picture.raw_edges() {
                all.add_edge(moved(edge.source()), moved(edge.target()), edge.weight);
            }
            for root in picture.externals(Incoming) {
                all.add_edge(title, moved(root), Stroke::Faint);
            }
        }
        let config = [Config::EdgeNoLabel, Config::GraphContentOnly];
        let content = Dot::with_attr_getters(
            &all,
            &config,
            &|_, edge| edge.weight().to_string(),
            &|_, (_, node)| node.style(),
        );
        let defaults = "node [ shape = box, fontname = monospace, fontsize = 10 ]";
        format!("digraph {{\n    {defaults}\n{content}}}\n")
    }

    /// Every section, with its title.
    fn sections(&self) -> impl Iterator<Item = (String, &Section)> {
        let of_functions =
            self.functions.iter().flat_map(|FunctionFindings { name: function, sections }| {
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
    if items.is_empty() {
        return brackets.into();
    }
    let (open, close) = brackets.split_at(1);
    let indent = "  ".repeat(depth);
    let lines = items.join(&format!(",\n{indent}  "));
    format!("{open}\n{indent}  {lines}\n{indent}{close}")
}

impl Inspected<'_, '_> {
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
            for line in &section.lines {
                writeln!(f, "  {line}")?;
            }
        }
        Ok(())
    }
}
