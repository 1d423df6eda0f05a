//! The checks that a [`FunctionBuilder`] makes before it builds an instruction, and the errors that
//! they give.
//!
//! Types and ownership are checked at once. Dominance can be checked only in the finished graph, so
//! each use of a value from another block is recorded until then.

use std::fmt::Display;

use super::debug::FilePosition;
use super::types::Layout;
use super::{Error, ErrorKind, FunctionBuilder, Owner, Result, Type, Value};
use crate::{self as ir, Cfg, DomTree};

/// A set of types that an operand may have.
#[derive(Clone, Copy)]
pub(super) enum TypeClass {
    Integer,
    IntegerOrBool,
    IntegerOrFloat,
    Scalar,
    NotVoid,
}

impl TypeClass {
    pub fn contains(self, ty: Type) -> bool {
        match self {
            Self::Integer => ty.is_integer(),
            Self::IntegerOrBool => ty.is_integer() || ty == Type::Bool,
            Self::IntegerOrFloat => ty.is_integer() || ty.is_float(),
            Self::Scalar => ty.is_scalar(),
            Self::NotVoid => ty != Type::Void,
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Integer => "an integer",
            Self::IntegerOrBool => "an integer or `Bool`",
            Self::IntegerOrFloat => "an integer or float",
            Self::Scalar => "a scalar",
            Self::NotVoid => "a value",
        }
    }
}

pub(super) struct CrossBlockUse {
    defined: ir::Block,
    used: ir::Block,
    position: Option<FilePosition>,
}

impl FunctionBuilder<'_> {
    /// Checks that a handle comes from this builder. `what` names its kind.
    pub(super) fn check_owner(&self, owner: Owner, what: &'static str) -> Result {
        if owner != self.owner {
            return Err(self.error(ErrorKind::OtherFunction(what)));
        }
        Ok(())
    }

    /// `role` says in an error what the value is for.
    pub(super) fn check_type(&self, role: impl Display, value: Value, ty: Type) -> Result {
        if value.ty == ty {
            return Ok(());
        }
        self.check_owner(value.owner, "value")?;
        let expected = format!("`{}`", self.module.type_name(ty));
        Err(self.mismatch(&role.to_string(), &expected, value.ty))
    }

    pub(super) fn check_class(&self, role: &str, value: Value, class: TypeClass) -> Result {
        self.check_owner(value.owner, "value")?;
        if !class.contains(value.ty) {
            return Err(self.mismatch(role, class.description(), value.ty));
        }
        Ok(())
    }

    pub(super) fn checked_layout(&self, ty: Type) -> Result<Layout> {
        self.with_context(self.module.checked_layout(ty, "the type"))
    }

    /// Checks that an instruction with these operands can come next. It records their uses, so it
    /// must be the last check.
    pub(super) fn begin_inst(&mut self, operands: &[Value]) -> Result {
        for operand in operands {
            self.check_owner(operand.owner, "value")?;
        }
        if self.is_terminated() {
            return Err(self.error(ErrorKind::AfterTerminator(self.block_name(self.current))));
        }
        for operand in operands {
            if operand.block != self.current && operand.block != self.func.entry() {
                self.cross_block_uses.push(CrossBlockUse {
                    defined: operand.block,
                    used: self.current,
                    position: self.locations.position,
                });
            }
        }
        Ok(())
    }

    /// Checks that every reachable block has a terminator.
    pub(super) fn check_terminators(&self, cfg: &Cfg) -> Result {
        for &block in cfg.rpo() {
            if !self.has_terminator(block) {
                let position = if block == self.current { self.locations.position } else { None };
                return Err(
                    self.error_at(ErrorKind::Unterminated(self.block_name(block)), position)
                );
            }
        }
        Ok(())
    }

    /// Checks that every reachable use is dominated by its definition.
    pub(super) fn check_dominance(&self, cfg: &Cfg, dominators: &DomTree) -> Result {
        for &CrossBlockUse { defined, used, position } in &self.cross_block_uses {
            if !cfg.is_reachable(used) {
                continue;
            }
            if !cfg.is_reachable(defined) || !dominators.dominates(defined, used) {
                let defined = self.block_name(defined);
                let used = self.block_name(used);
                return Err(self.error_at(ErrorKind::NotDominated { defined, used }, position));
            }
        }
        Ok(())
    }

    /// Adds the function and the source location to an error from the module.
    pub(super) fn with_context<T>(&self, outcome: std::result::Result<T, ErrorKind>) -> Result<T> {
        outcome.map_err(|kind| self.error(kind))
    }

    pub(super) fn mismatch(&self, role: &str, expected: &str, found: Type) -> Error {
        self.error(self.module.mismatch(role, expected, found))
    }

    pub(super) fn error(&self, kind: ErrorKind) -> Error {
        self.error_at(kind, self.locations.position)
    }

    #[cold]
    fn error_at(&self, kind: ErrorKind, position: Option<FilePosition>) -> Error {
        let location = position.map(|position| self.module.sources.describe(position));
        Error::in_function(kind, self.module.name(self.func.symbol()), location)
    }

    fn block_name(&self, block: ir::Block) -> String {
        match self.func.block_name(block) {
            Some(name) => String::from_utf8_lossy(name).into(),
            None => block.to_string(),
        }
    }
}
