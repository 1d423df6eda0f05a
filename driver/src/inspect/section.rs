//! What one analysis says about one function, in a shape that every output format can write.

use std::fmt::{self, Display, Formatter};

use gepard_analysis::Flow;
use gepard_ir::{Context, Function, Locals};
use petgraph::graph::DiGraph;
use serde_json::Value as Json;

/// Graphviz's darkest blue on which black text is still legible.
const DARKEST_SHADE: u32 = 6;
/// Text shows no deeper nesting than this, which keeps its size linear.
const MAX_INDENT: usize = 24;
/// Where the lines of a Graphviz label wrap.
const LABEL_WIDTH: usize = 100;

/// A function, with what every analysis of it needs.
#[derive(Clone, Copy)]
pub(super) struct Inspected<'s, 'a> {
    pub func: &'s Function,
    pub cx: &'s Context,
    pub flow: Flow<'s>,
    pub names: Locals<'s, 'a>,
}

/// What one analysis says: a list of facts, and a picture of them.
#[derive(Default)]
pub(super) struct Section {
    pub lines: Vec<String>,
    /// JSON objects, as text, which takes far less memory than a tree.
    pub records: Vec<String>,
    pub picture: DiGraph<PictureNode, Stroke>,
}

/// A box in a picture.
#[derive(Clone, Default)]
pub(super) struct PictureNode {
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

impl PictureNode {
    pub fn style(&self) -> String {
        match self.fill {
            Fill::Plain => String::new(),
            Fill::Shade(shade) => {
                format!(
                    "style = filled, fillcolor = \"/blues9/{}\" ",
                    (1 + shade).min(DARKEST_SHADE)
                )
            }
            Fill::Faint => "color = gray60, fontcolor = gray45 ".into(),
            Fill::Title => "shape = plaintext, fontsize = 13 ".into(),
        }
    }
}

/// The label. petgraph escapes quotes, backslashes and line ends, but Graphviz also decodes HTML
/// entities.
impl Display for PictureNode {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for line in &self.lines {
            for piece in line.as_bytes().chunks(LABEL_WIDTH) {
                writeln!(f, "{}", String::from_utf8_lossy(piece).replace('&', "&amp;"))?;
            }
        }
        Ok(())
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

/// `lead` and the items with commas between, or nothing if there are none.
pub(super) fn list(lead: &str, items: &[String]) -> String {
    if items.is_empty() { String::new() } else { format!("{lead}{}", items.join(", ")) }
}
