//! What debuggers are told about the variables of the source.
//!
//! A `#dbg_value` record is an assignment that takes no code: at any point, a variable has the
//! value of the last record that has run. A record of `poison` *ends* the variable, which is then
//! unknown until the next record. A `#dbg_declare` puts a variable in memory for all of its scope,
//! wherever the record stands.
//!
//! Records are no uses and no instructions, so they cannot change what a pass does. The edits of
//! [`Function`] keep them true:
//!
//! | Edit | What happens to records |
//! |---|---|
//! | an instruction is removed or moved | those before it stay where they are |
//! | an instruction is inserted before another | it goes after that one's records |
//! | a value is replaced | they follow it |
//! | a value is removed | [`salvage`] computes it from what is left, or ends the variable |
//! | a block is removed | the variables that it assigns end at its successors |

mod expression;
mod salvage;

pub use self::expression::{Expression, Fragment, fragment_of, variable_bits};
pub use self::salvage::{Inexpressible, Salvaged, salvage, salvaged};
use crate::{Context, Function, Md, Value};

keyword_enum! {
    /// The kind of a [`DebugRecord`].
    pub enum DebugKind {
        Value = "dbg_value",
        Declare = "dbg_declare",
        DeclareValue = "dbg_declare_value",
        Assign = "dbg_assign",
        Label = "dbg_label",
    }
}

/// An argument of a [`DebugRecord`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DebugArg {
    /// A value of the function. This does not count as a use, so the value may have been replaced
    /// or removed.
    Value(Value),
    /// `!DIArgList(...)`
    List(Box<[Value]>),
    /// A node. In the place of a value, it says that there is none.
    Node(Md),
}

impl DebugArg {
    /// The values that it mentions. They need [`Function::resolve`].
    #[inline]
    pub fn values(&self) -> &[Value] {
        match self {
            Self::Value(value) => std::slice::from_ref(value),
            Self::List(values) => values,
            Self::Node(_) => &[],
        }
    }

    /// The same, for editing.
    #[inline]
    pub fn values_mut(&mut self) -> &mut [Value] {
        match self {
            Self::Value(value) => std::slice::from_mut(value),
            Self::List(values) => values,
            Self::Node(_) => &mut [],
        }
    }
}

/// A note for debuggers, such as `#dbg_value(...)`, that takes effect before some instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DebugRecord {
    /// What it says.
    pub kind: DebugKind,
    /// The variable's value or, in a declaration, its address. A label has an empty list.
    pub value: DebugArg,
    /// The `!DILocalVariable` or `!DILabel`.
    pub variable: Md,
    /// The `!DIExpression` that is applied to the value.
    pub expression: Md,
    /// A `!DILocation`. Its `inlinedAt` tells apart the inlined copies of one variable.
    pub location: Md,
    /// The further arguments of a `#dbg_assign`.
    pub assignment: Option<Box<Assignment>>,
}

/// The write to memory that a `#dbg_assign` belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    /// The `!DIAssignID` that the writing instruction carries too.
    pub id: Md,
    /// Where it writes.
    pub address: DebugArg,
    /// The `!DIExpression` that is applied to the address.
    pub expression: Md,
}

impl DebugRecord {
    /// A `#dbg_value`.
    pub fn of_value(value: Value, variable: Md, expression: Md, location: Md) -> Self {
        let value = DebugArg::Value(value);
        Self { kind: DebugKind::Value, value, variable, expression, location, assignment: None }
    }

    /// The record with these arguments, in the order of the text; `None` if they do not suit `kind`.
    #[inline]
    pub fn from_args(
        cx: &Context,
        kind: DebugKind,
        args: &[DebugArg],
        location: Md,
    ) -> Option<Self> {
        use DebugArg::Node;
        let (value, variable, expression, rest) = match (kind, args) {
            (DebugKind::Label, &[Node(label)]) => {
                let empty = Expression::default().intern(cx);
                (DebugArg::List(Box::default()), label, empty, &[][..])
            }
            (DebugKind::Label, _) => return None,
            (_, [value, Node(variable), Node(expression), rest @ ..]) => {
                (value.clone(), *variable, *expression, rest)
            }
            _ => return None,
        };
        let assignment = match (kind, rest) {
            (DebugKind::Assign, &[Node(id), ref address, Node(expression)]) => {
                Some(Box::new(Assignment { id, address: address.clone(), expression }))
            }
            (DebugKind::Assign, _) | (_, [_, ..]) => return None,
            (_, []) => None,
        };
        Some(Self { kind, value, variable, expression, location, assignment })
    }

    /// Whether it gives its variable a value from here on, so that its place matters.
    #[inline]
    pub fn assigns(&self) -> bool {
        matches!(self.kind, DebugKind::Value | DebugKind::Assign)
    }

    /// Whether its value leads to the variable's address, rather than to the variable's value.
    pub fn is_in_memory(&self, cx: &Context) -> bool {
        let expression = Expression::of(cx, self.expression);
        let last = expression.operations(cx).last();
        self.kind == DebugKind::Declare || last.is_some_and(|(name, _)| name == b"DW_OP_deref")
    }

    /// All values that the record mentions.
    #[inline]
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        let address = self.assignment.iter_mut().flat_map(|write| write.address.values_mut());
        self.value.values_mut().iter_mut().chain(address)
    }

    /// Turns a `#dbg_assign` into the `#dbg_value` that it implies.
    #[inline]
    pub fn forget_assignment(&mut self) {
        if self.kind == DebugKind::Assign {
            self.kind = DebugKind::Value;
            self.assignment = None;
        }
    }

    /// Makes the record say that its variable is unknown.
    pub fn end(&mut self, func: &mut Function) {
        self.forget_assignment();
        for value in self.value.values_mut() {
            *value = func.poison(func.ty(func.resolve(*value)));
        }
    }

    /// Turns a `#dbg_declare` into a `#dbg_value` which says that the variable is in that memory
    /// from here on.
    pub fn make_positional(&mut self, cx: &Context) {
        let mut expression = Expression::of(cx, self.expression);
        expression.push(cx, "DW_OP_deref", &[]);
        self.kind = DebugKind::Value;
        self.expression = expression.intern(cx);
    }
}
