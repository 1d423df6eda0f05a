//! What `gepard analyze` and `--report` show: the analyses of a module, and the history of its
//! functions.
//!
//! ```
//! use gepard::inspect::{Analysis, Findings, Selection};
//!
//! let module = gepard::ir::parse("define i8 @low(i8 %x) { %y = and i8 %x, 7  ret i8 %y }")?;
//! let findings = Findings::new(&module, &[Analysis::Ranges], &Selection::default())?;
//! assert!(findings.to_string().contains("%y: 0..=7"));
//! # Ok::<(), gepard::Error>(())
//! ```

mod calls;
mod control_flow;
mod findings;
mod history;
mod page;
mod section;
mod selection;
mod stable_names;
mod values;

pub use findings::{Analysis, Findings};
pub use history::{FunctionHistory, History, Turn};
pub use selection::Selection;
