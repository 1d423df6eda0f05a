//! The ratios of the programs as bars: one panel for each measure, with a line where LLVM stands.

use crate::builds::{Ratios, labels};

const PANELS: [(&str, &str); 4] = [
    ("Compile speed", "longer is better"),
    ("Compiler's memory", "shorter is better"),
    ("Run time", "shorter is better"),
    ("Code size", "shorter is better"),
];
const NAMES_WIDTH: usize = 140;
const PANEL_WIDTH: usize = 190;
const LONGEST_BAR: f64 = 130.0;
const HEADING_HEIGHT: usize = 50;
const FOOTER_HEIGHT: usize = 26;
const ROW_HEIGHT: usize = 24;

const STYLE: &str = "
svg { font: 12px system-ui, sans-serif; background: #fff; fill: #22252a }
.note { fill: #686d76; font-size: 11px } .mean, .title { font-weight: bold }
rect { fill: #e8b04f } .mean rect { fill: #b36d00 } line { stroke: #686d76; stroke-dasharray: 3 2 }
@media (prefers-color-scheme: dark) {
  svg { background: #15181d; fill: #d8dce3 } .note { fill: #8d95a3 }
  rect { fill: #a8782a } .mean rect { fill: #f0b450 } line { stroke: #b5bcc8 }
}";

/// An SVG document. The last row is the summary.
pub fn draw(rows: &[(&str, Ratios)]) -> String {
    let left = |panel| NAMES_WIDTH + panel * PANEL_WIDTH;
    let width = left(PANELS.len());
    let bottom = HEADING_HEIGHT + rows.len() * ROW_HEIGHT;
    let height = bottom + FOOTER_HEIGHT;
    let scales: Ratios = std::array::from_fn(|panel| {
        LONGEST_BAR / rows.iter().map(|(_, ratios)| ratios[panel]).fold(1.0, f64::max)
    });
    let mut parts = vec![format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"
 viewBox="0 0 {width} {height}" role="img">
<title>Gepard as a multiple of LLVM</title><style>{STYLE}</style>"#
    )];
    for (position, &(name, ratios)) in rows.iter().enumerate() {
        let class = if position + 1 == rows.len() { "mean" } else { "" };
        let top = HEADING_HEIGHT + position * ROW_HEIGHT;
        parts.push(format!(r#"<g class="{class}" transform="translate(0 {top})">"#));
        parts.push(format!(
            r#"<text x="{}" y="16" text-anchor="end">{name}</text>"#,
            NAMES_WIDTH - 10
        ));
        for (panel, label) in labels(ratios).into_iter().enumerate() {
            let (x, length) = (left(panel), ratios[panel] * scales[panel]);
            // A label stays clear of LLVM's line.
            let end = x as f64 + length.max(scales[panel]) + 5.0;
            parts.push(format!(r#"<rect x="{x}" y="4" width="{length:.1}" height="16" rx="2"/>"#));
            parts.push(format!(r#"<text x="{end:.1}" y="16">{label}</text>"#));
        }
        parts.push("</g>".into());
    }
    for (panel, (title, note)) in PANELS.into_iter().enumerate() {
        let (x, llvm, below) = (left(panel), left(panel) as f64 + scales[panel], bottom + 16);
        parts.push(format!(
            r#"<text class="title" x="{x}" y="22">{title}</text>
<text class="note" x="{x}" y="38">{note}</text>
<line x1="{llvm:.1}" x2="{llvm:.1}" y1="{HEADING_HEIGHT}" y2="{bottom}"/>
<text class="note" x="{llvm:.1}" y="{below}" text-anchor="middle">LLVM = 1</text>"#
        ));
    }
    parts.join("\n") + "\n</svg>\n"
}
