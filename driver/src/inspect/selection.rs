//! Choosing functions by name.

use gepard_ir::{Function, Module, Speller};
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
        let speller = Speller::new(&module.cx);
        let mut patterns: Vec<_> =
            self.patterns.iter().map(|text| (text, WildMatch::new(text), false)).collect();
        let is_selected = |func: &&Function| {
            let (name, spelling) =
                (module.cx.display_name(func.symbol()), speller.symbol(func.symbol()));
            let matching = patterns
                .iter_mut()
                .filter(|(_, glob, _)| glob.matches(&name) || glob.matches(&spelling));
            matching.map(|(.., is_used)| *is_used = true).count() > 0 || self.patterns.is_empty()
        };
        let selected = module.functions().filter(is_selected).collect();
        match patterns.iter().find(|(.., is_used)| !is_used) {
            Some(&(text, ..)) => Err(Error::NoSuchFunction(text.clone())),
            None => Ok(selected),
        }
    }
}
