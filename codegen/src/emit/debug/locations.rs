//! Where variables are: DWARF expressions for globals and for slots of the frame.

use gepard_ir::GlobalId;
use gimli::Register;
use gimli::constants::*;
use gimli::write::{AttributeValue, Expression, UnitEntryId};

use super::node::DebugNode;
use super::unit::UnitBuilder;
use crate::emit::reference::OutputSymbol;
use crate::mir::DebugVariable;

impl<'a> UnitBuilder<'a> {
    /// Describes a `!DIGlobalVariableExpression`, whose storage is `symbol` if it still has any.
    pub(super) fn describe_global(&mut self, description: DebugNode<'a>, symbol: Option<GlobalId>) {
        let Some(variable) = description.node("var") else { return };
        // The compiler's own variables, such as string literals, have no names to ask for.
        if variable.string("name").is_none() || variable.is_virtual_table() {
            return;
        }
        let Some(entry) = self.entry(variable) else { return };
        let expression = description.node("expr");

        let mut address = Expression::new();
        match symbol {
            Some(id) if self.cx.global(id).thread_local.is_some() => {
                address.op_addr(self.symbols.thread_offset(id));
                address.op(DW_OP_GNU_push_tls_address);
            }
            Some(id) => address.op_addr(self.symbols.address(OutputSymbol::Global(id))),
            None => {
                // Without storage, only a constant value can be shown.
                let is_constant =
                    matches!(self.first_operation(expression), Some(DW_OP_constu | DW_OP_consts));
                if !is_constant || self.has_attribute(entry, DW_AT_location) {
                    return;
                }
            }
        }
        self.set_location(entry, address, expression);
    }

    /// Gives the entry of a local variable its place in the frame.
    pub(super) fn locate_in_frame(&mut self, entry: UnitEntryId, variable: &DebugVariable) {
        // A slot that was optimized away never got a register to be addressed from.
        let base = variable.address.base;
        if !base.is_physical() {
            return;
        }
        let mut address = Expression::new();
        address.op_breg(Register(base.dwarf_number()), variable.address.disp.into());
        if variable.is_indirect {
            address.op_deref();
        }
        self.set_location(entry, address, DebugNode::new(self.cx, variable.expression));
    }

    fn first_operation(&mut self, expression: Option<DebugNode<'a>>) -> Option<DwOp> {
        let (_, field) = expression?.fields().next()?;
        Some(DwOp(self.keywords.value(self.cx, field)? as u8))
    }

    /// Sets the location of `entry` to `start` followed by the `!DIExpression` `expression`.
    fn set_location(
        &mut self,
        entry: UnitEntryId,
        start: Expression,
        expression: Option<DebugNode<'a>>,
    ) {
        let location = match expression {
            Some(expression) => self.append_operations(start, expression),
            None => Some(start),
        };
        if let Some(location) = location {
            self.set(entry, DW_AT_location, AttributeValue::Exprloc(location));
        }
    }

    /// `None` if an operation is unknown, as LLVM's own are, or lacks its operand.
    fn append_operations(
        &mut self,
        mut out: Expression,
        expression: DebugNode<'a>,
    ) -> Option<Expression> {
        let mut fields = expression.fields();
        while let Some((_, operation)) = fields.next() {
            let operation = DwOp(self.keywords.value(self.cx, operation)?.try_into().ok()?);
            if let DW_OP_deref | DW_OP_plus | DW_OP_minus | DW_OP_mul | DW_OP_stack_value =
                operation
            {
                out.op(operation);
                continue;
            }
            let (_, operand) = fields.next()?;
            let operand = self.keywords.value(self.cx, operand)?;
            match operation {
                DW_OP_plus_uconst => out.op_plus_uconst(operand),
                DW_OP_constu => out.op_constu(operand),
                DW_OP_consts => out.op_consts(operand as i64),
                DW_OP_deref_size => out.op_deref_size(operand as u8),
                _ => return None,
            }
        }
        Some(out)
    }
}
