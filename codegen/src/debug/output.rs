//! The debug information of one compiled function. It refers to the code by labels.

use cranelift_entity::{PrimaryMap, entity_impl};
use gepard_ir::{Location, Md};

use crate::mir::{Label, Span, Symbol};

/// The lines, scopes, variables and calls of a function.
#[derive(Default)]
pub(crate) struct FunctionDebugInfo {
    /// In the order of the code.
    pub lines: Vec<LineChange>,
    /// The first is the function's own. Each other comes after its parent.
    pub scopes: PrimaryMap<Scope, ScopeData>,
    /// The code of the scopes, sorted by scope and then by address.
    pub scope_ranges: Vec<ScopeRange>,
    /// Sorted by scope. Within one, the parameters come first and in order.
    pub variables: Vec<LocatedVariable>,
    pub location_ranges: Vec<LocationRange>,
    /// `None` unless every tail call is among them.
    pub calls: Option<Vec<CallSite>>,
    pub arguments: Vec<CallArgument>,
    /// The bytes of every [`Expression`].
    pub expression_bytes: Vec<u8>,
}

/// The code from `label` on comes from this place in the source.
#[derive(Clone, Copy)]
pub(crate) struct LineChange {
    pub label: Label,
    /// The `!DIFile`.
    pub file: Option<Md>,
    pub line: u32,
    pub column: u32,
}

/// A lexical block, an inlined call or the function itself.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Scope(u32);
entity_impl!(Scope);

impl Scope {
    pub const FUNCTION: Scope = Scope(0);
}

/// Names one copy of a scope of the source.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ScopeKey {
    pub scope: Md,
    /// The call that this copy was inlined into.
    pub inlined_at: Option<Md>,
}

impl ScopeKey {
    pub fn of(location: &Location) -> ScopeKey {
        ScopeKey { scope: location.scope, inlined_at: location.inlined_at }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ScopeData {
    pub key: ScopeKey,
    pub parent: Scope,
    /// Whether it is a function, rather than a block of one.
    pub is_subprogram: bool,
}

/// A run of code that belongs to a scope or to those inside it.
#[derive(Clone, Copy)]
pub(crate) struct ScopeRange {
    pub scope: Scope,
    pub start: Label,
    pub end: Label,
}

/// A variable whose scope has code.
#[derive(Clone, Copy)]
pub(crate) struct LocatedVariable {
    /// The `!DILocalVariable`.
    pub description: Md,
    pub scope: Scope,
    /// Its position among the parameters, counted from 1.
    pub position: Option<u32>,
    pub location: VariableLocation,
}

#[derive(Clone, Copy)]
pub(crate) enum VariableLocation {
    Nowhere,
    /// It holds for all of the scope.
    Fixed(Expression),
    /// Its part of [`FunctionDebugInfo::location_ranges`], by rising address. They may reach beyond
    /// the scope, where no debugger reads them.
    Ranges(Span),
}

/// An address in the code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct CodePoint {
    pub label: Label,
    /// 0, or -1 for the last byte of a call. Debuggers look there for the variables of a caller.
    pub offset: i8,
}

impl From<Label> for CodePoint {
    fn from(label: Label) -> CodePoint {
        CodePoint { label, offset: 0 }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct LocationRange {
    pub start: CodePoint,
    pub end: CodePoint,
    pub expression: Expression,
}

/// A DWARF expression.
#[derive(Clone, Copy)]
pub(crate) struct Expression {
    /// Its part of [`FunctionDebugInfo::expression_bytes`].
    pub bytes: Span,
    pub symbol: Option<SymbolAddress>,
}

/// Eight bytes of an expression that the linker fills in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct SymbolAddress {
    /// From the start of the expression.
    pub position: u16,
    pub symbol: Symbol,
    pub addend: i32,
}

pub(crate) struct CallSite {
    /// The label after the instruction.
    pub return_address: Label,
    pub callee: Option<Symbol>,
    pub is_tail_call: bool,
    /// Its part of [`FunctionDebugInfo::arguments`].
    pub arguments: Span,
}

/// What a call passes in one register, in terms that hold for as long as the callee runs.
pub(crate) struct CallArgument {
    /// DWARF's number for it.
    pub register: u16,
    pub value: Expression,
}
