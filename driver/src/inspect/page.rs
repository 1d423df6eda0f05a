//! A [`History`] as one HTML page that needs nothing beside it.
//!
//! The page holds each version of a function as edits of the one before, and its script builds only
//! what is on screen, so size and speed stay in step with what the passes changed. Input reaches
//! the page only as JSON without a `<`, and the script puts it into text nodes alone.

use std::collections::BTreeMap;
use std::io::{self, Write};

use imara_diff::{Algorithm, Diff, InternedInput};
use serde_json::{Value as Json, json};

use super::history::{FunctionHistory, History};

impl History {
    /// Writes the page. `title` says what was compiled.
    pub fn write_html(&self, title: &str, sink: &mut dyn Write) -> io::Result<()> {
        let mut sink = io::BufWriter::new(sink);
        write!(
            sink,
            "{}<style>\n{}</style>\n",
            include_str!("page.html"),
            include_str!("page.css")
        )?;
        let entry =
            |function: &FunctionHistory| json!([function.name, function.input.lines().count()]);
        let functions: Vec<_> = self.functions.iter().map(entry).collect();
        let failure = self.failure.as_ref().map(ToString::to_string);
        let turns = self.functions.iter().flat_map(|function| &function.turns);
        let summaries: BTreeMap<_, _> =
            turns.map(|turn| (turn.pass.name, turn.pass.summary)).collect();
        let index = json!({
            "title": title,
            "failure": failure,
            "functions": functions,
            "summaries": summaries,
        });
        embed(&mut sink, "index", &index)?;
        for (number, function) in self.functions.iter().enumerate() {
            embed(&mut sink, &format!("function{number}"), &describe(function))?;
        }
        write!(sink, "<script>\n{}</script>\n", include_str!("page.js"))?;
        sink.flush()
    }
}

fn embed(sink: &mut impl Write, id: &str, data: &Json) -> io::Result<()> {
    let text = data.to_string().replace('<', "\\u003c");
    writeln!(sink, "<script type=\"application/json\" id=\"{id}\">{text}</script>")
}

fn describe(FunctionHistory { input, turns, assembly, .. }: &FunctionHistory) -> Json {
    let mut before = input.as_str();
    let mut turn_records = Vec::new();
    for turn in turns {
        let mut changes = Vec::new();
        if let Some(after) = &turn.text {
            changes = edits(before, after);
            before = after;
        }
        turn_records.push(json!({ "pass": turn.pass.name, "edits": changes }));
    }
    let (assembly, refusal) = match assembly {
        Some(Ok(text)) => (Some(text), None),
        Some(Err(error)) => (None, Some(error.to_string())),
        None => (None, None),
    };
    json!({ "input": input, "turns": turn_records, "assembly": assembly, "refusal": refusal })
}

/// For each change: its first line in `before`, how many lines it removes, and the text that it
/// adds.
fn edits(before: &str, after: &str) -> Vec<Json> {
    let lines = InternedInput::new(before, after);
    // This Myers bounds its search. Histogram is quadratic on a long function with changes all over
    // it.
    let mut diff = Diff::compute(Algorithm::Myers, &lines);
    diff.postprocess_lines(&lines);
    let edit = |hunk: imara_diff::Hunk| {
        let added: String =
            hunk.after.map(|line| lines.interner[lines.after[line as usize]]).collect();
        json!([hunk.before.start, hunk.before.len(), added])
    };
    diff.hunks().map(edit).collect()
}
