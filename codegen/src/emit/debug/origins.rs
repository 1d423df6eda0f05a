//! The *abstract* entries of inlined functions, which hold what all copies have in common.
//!
//! ```text
//! DW_TAG_subprogram  g, inlined            DW_TAG_inlined_subroutine   origin g, addresses
//!   DW_TAG_formal_parameter  x, int          DW_TAG_formal_parameter   origin x, location
//!   DW_TAG_lexical_block                     DW_TAG_lexical_block      origin, addresses
//!     DW_TAG_variable  i, int                  DW_TAG_variable         origin i, location
//! ```
//!
//! A debugger shows the variables that a copy leaves out as optimized out.

use gimli::constants::*;

use super::tree::{Entry, Value};
use super::unit::{AbstractParameter, UnitBuilder};
use crate::debug::node::{DebugNode, MAX_DEPTH};

impl<'a> UnitBuilder<'a> {
    /// The variables that a subprogram lists, with the parameters first and in order. Notes that
    /// their blocks need entries.
    pub(super) fn retained_variables(&mut self, subprogram: DebugNode<'a>) -> Vec<DebugNode<'a>> {
        let retained = subprogram.list("retainedNodes");
        let mut variables: Vec<_> = retained.filter(|it| it.kind() == b"DILocalVariable").collect();
        variables.sort_by_cached_key(|variable| variable.parameter_position().unwrap_or(u32::MAX));
        for scope in variables.iter().filter_map(|variable| variable.declaring_scope()) {
            self.blocks_with_variables.insert(scope.md);
        }
        variables
    }

    /// The abstract entry of a subprogram, which is made with those of its variables if it is new.
    pub(super) fn abstract_subprogram(&mut self, subprogram: DebugNode<'a>) -> Option<Entry> {
        if let Some(&entry) = self.abstract_origins.get(&subprogram.md) {
            return Some(entry);
        }
        let parent = subprogram.enclosing().and_then(|scope| self.entry(scope));
        let entry = self.unshared_entry(parent.unwrap_or(Entry::ROOT), subprogram)?;
        self.tree.set(entry, DW_AT_inline, Value::Byte(DW_INL_inlined.0));
        self.abstract_origins.insert(subprogram.md, entry);

        let mut parameters = Vec::new();
        for variable in self.retained_variables(subprogram) {
            let origin = self.abstract_local(variable);
            if let (Some(position), Some(entry)) = (variable.parameter_position(), origin) {
                parameters.push(AbstractParameter { position, entry });
            }
        }
        parameters.reverse();
        self.abstract_parameters.insert(subprogram.md, parameters);
        Some(entry)
    }

    /// The abstract entry of a variable or block, whose subprogram has one.
    pub(super) fn abstract_local(&mut self, node: DebugNode<'a>) -> Option<Entry> {
        if let Some(&entry) = self.abstract_origins.get(&node.md) {
            return Some(entry);
        }
        // Go outwards to a scope that has an entry.
        let mut missing = vec![node];
        let mut scope = node;
        let mut parent = None;
        for _ in 0..MAX_DEPTH {
            scope = scope.node("scope")?;
            parent = self.abstract_origins.get(&scope.md).copied();
            if parent.is_some() || scope.kind() == b"DISubprogram" {
                break;
            }
            if self.blocks_with_variables.contains(scope.md) {
                missing.push(scope);
            }
        }

        let mut entry = parent?;
        for &node in missing.iter().rev() {
            entry = match node.kind() {
                b"DILexicalBlock" => self.tree.add(entry, DW_TAG_lexical_block),
                _ => self.unshared_entry(entry, node)?,
            };
            self.abstract_origins.insert(node.md, entry);
        }
        Some(entry)
    }
}
