//! Where global variables are.

use gepard_ir::GlobalId;
use gepard_ir::debug::{Expression, Inexpressible};
use gimli::constants::*;

use super::buffer::ADDRESS_BYTES;
use super::unit::UnitBuilder;
use crate::debug::encode::push_plain_term;
use crate::debug::lower::lower;
use crate::debug::node::DebugNode;
use crate::emit::reference::{OutputSymbol, Reference, RelocKind};
use crate::mir::{Meaning, Term};

impl<'a> UnitBuilder<'a> {
    /// Describes a `!DIGlobalVariableExpression`, whose storage is `symbol` if it still has any.
    pub(super) fn describe_global(&mut self, description: DebugNode<'a>, symbol: Option<GlobalId>) {
        let cx = self.cx;
        let Some(variable) = description.node("var") else { return };
        // The compiler's own variables, such as string literals, have no names to ask for.
        if variable.string("name").is_none() || variable.is_virtual_table() {
            return;
        }
        let Some(entry) = self.entry(variable) else { return };
        let expression =
            description.md("expr").map(|it| Expression::of(cx, it)).unwrap_or_default();
        let mut terms = Vec::new();
        let Ok(meaning) = lower(cx, &expression, &mut terms, |_, _| Err(Inexpressible)) else {
            return;
        };
        // Without storage, only a constant value can be shown.
        let is_constant = matches!(terms.first(), Some(Term::Number(_)));
        if expression.fragment.is_some() || (symbol.is_none() && !is_constant) {
            return;
        }

        let location = self.tree.expression(|out| {
            if let Some(id) = symbol {
                let is_thread_local = cx.global(id).thread_local.is_some();
                let (operation, kind) = if is_thread_local {
                    (DW_OP_const8u, RelocKind::DtpOff)
                } else {
                    (DW_OP_addr, RelocKind::Absolute)
                };
                out.byte(operation.0);
                out.reference(Reference::new(OutputSymbol::Global(id), kind, ADDRESS_BYTES));
                if is_thread_local {
                    out.byte(DW_OP_GNU_push_tls_address.0);
                }
            }
            for term in terms {
                push_plain_term(&mut out.bytes, term);
            }
            if meaning == Meaning::Value {
                out.byte(DW_OP_stack_value.0);
            }
        });
        self.tree.set(entry, DW_AT_location, location);
    }
}
