//! The table of passes, and the pipeline of each level. Timing, printing, verifying and bisecting all hang off it.

use crate::pass::{Pass, Run};
use crate::pipeline::{Entry, Level, after, always};

/// Every pass that `-passes=` can name.
pub static PASSES: &[Pass] = &[
    Pass {
        name: "compact",
        summary: "renumber a function densely, which speeds up the passes after it",
        run: Run::Function(|func, _, w| {
            func.compact();
            w.analyses.invalidate();
            gepard_edit::Changed::NO
        }),
    },
    // gepard-scalar

    // gepard-sccp

    // gepard-inline
    Pass {
        name: "inline",
        summary: "replace calls by the bodies of their callees, bottom-up",
        run: Run::BottomUp(|v, callees, w| {
            gepard_inline::inline_calls(
                &mut v.func,
                callees,
                &mut v.progress,
                &mut w.analyses,
                &mut w.inline,
                w.eagerness,
            )
        }),
    },
    Pass {
        name: "infer-attributes",
        summary: "work out what functions read, write, capture and throw",
        run: Run::BottomUp(|v, callees, w| {
            gepard_inline::infer_attributes(&v.func, callees.cx(), &mut v.progress, &mut w.analyses)
        }),
    },
    Pass {
        name: "dead-globals",
        summary: "remove the functions and variables that nothing needs",
        run: Run::Module(|module, _| gepard_inline::dead_globals::run(module)),
    },
    // gepard-loops

    // gepard-gep
];

/// The passes of a level.
///
/// A run of function passes takes one function through all of them while it is in cache. A run that reaches a
/// bottom-up pass visits callees first from there on.
pub(crate) fn entries(level: Level) -> Vec<Entry> {
    match level {
        Level::O0 => Vec::new(),
        Level::O1 | Level::O2 => [CLEAN, INLINE, FINISH].concat(),
    }
}

/// On each needed function as it is read: undo the front end's verbosity.
const CLEAN: &[Entry] = &[always("compact"), always("dead-globals")];

/// Callees first: only what makes a function smaller for its callers, since its code may be copied many times.
const INLINE: &[Entry] =
    &[always("inline"), after(&["inline"], "compact"), always("infer-attributes"), always("dead-globals")];

/// Once on each function that is left, directly before its code is generated.
const FINISH: &[Entry] = &[];
