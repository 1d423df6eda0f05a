//! Where variables are: `!DIExpression`s, and the module's globals.

use gepard_ir::GlobalId;
use gimli::constants::*;
use gimli::write::{AttributeValue, Expression};

use super::DebugInfo;
use super::node::Node;
use crate::emit::writer::Place;

impl<'a> DebugInfo<'a> {
    /// `start` followed by the operations of `expression`, unless one of them is LLVM's own or
    /// there are none at all.
    pub(super) fn locate(
        &mut self,
        mut start: Expression,
        expression: Option<Node<'a>>,
    ) -> Option<AttributeValue> {
        let fields = expression.into_iter().flat_map(Node::fields);
        let mut values = fields.map(|(_, field)| self.keywords.value(self.cx, field));
        while let Some(value) = values.next() {
            match DwOp(value?.try_into().ok()?) {
                DW_OP_plus_uconst => start.op_plus_uconst(values.next()??),
                DW_OP_constu => start.op_constu(values.next()??),
                DW_OP_consts => start.op_consts(values.next()?? as i64),
                DW_OP_deref_size => start.op_deref_size(values.next()?? as u8),
                op @ (DW_OP_deref | DW_OP_plus | DW_OP_minus | DW_OP_mul | DW_OP_stack_value) => {
                    start.op(op)
                }
                _ => return None,
            }
        }
        (start.next_index() != 0).then_some(AttributeValue::Exprloc(start))
    }

    /// Describes a `!DIGlobalVariableExpression`, whose storage is `symbol` if it still has any.
    pub(super) fn global(&mut self, pair: Node<'a>, symbol: Option<GlobalId>) -> Option<()> {
        // The compiler's own variables, such as string literals, have no names to ask for.
        let variable = pair
            .node("var")
            .filter(|variable| variable.string("name").is_some() && !variable.is_virtual_table())?;
        let entry = self.entry(variable)?;
        let mut address = Expression::new();
        match symbol {
            Some(id) if self.cx.global(id).thread_local.is_some() => {
                address.op_addr(self.places.thread_offset(id));
                address.op(DW_OP_GNU_push_tls_address);
            }
            Some(id) => address.op_addr(self.places.address(Place::Global(id))),
            None if self.dwarf.unit.get(entry).get(DW_AT_location).is_some() => return None,
            None => {
                let (_, first) = pair.node("expr")?.fields().next()?;
                let first = DwOp(self.keywords.value(self.cx, first)? as u8);
                matches!(first, DW_OP_constu | DW_OP_consts).then_some(())?;
            }
        }
        let location = self.locate(address, pair.node("expr"))?;
        self.set(entry, DW_AT_location, location);
        Some(())
    }
}
