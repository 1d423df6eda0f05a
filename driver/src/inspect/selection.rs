//! Choosing functions by name.

use gepard_ir::{Function, Module, SlotTracker};
use wildmatch::WildMatch;

use crate::Error;

/// Patterns for the names of functions. The default has none, and selects every function.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    patterns: Vec<String>,
}

impl Selection {
    /// A pattern is a name, in which `*` stands for any text and `?` for one character, or the IR's
    /// own spelling of a name, such as `@main`, `@0` or `@"a\22b"`.
    pub fn new(patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { patterns: patterns.into_iter().map(Into::into).collect() }
    }

    /// The selected bodies, in the order of the module. A pattern that matches none is an error.
    pub(super) fn functions<'a>(&self, module: &'a Module) -> Result<Vec<&'a Function>, Error> {
        if self.patterns.is_empty() {
            return Ok(module.functions().collect());
        }
        let slots = SlotTracker::new(&module.cx);
        let globs: Vec<_> = self.patterns.iter().map(|text| WildMatch::new(text)).collect();
        let mut has_matched = vec![false; globs.len()];
        let mut selected = Vec::new();
        for func in module.functions() {
            let name = module.cx.display_name(func.symbol());
            let spelling = slots.symbol(func.symbol());
            let mut is_selected = false;
            for (position, glob) in globs.iter().enumerate() {
                if glob.matches(&name) || glob.matches(&spelling) {
                    has_matched[position] = true;
                    is_selected = true;
                }
            }
            if is_selected {
                selected.push(func);
            }
        }
        match has_matched.iter().position(|matched| !matched) {
            Some(position) => Err(Error::NoSuchFunction(self.patterns[position].clone())),
            None => Ok(selected),
        }
    }
}
