//! The body of a function: its values, its blocks and the edges between them.

use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::debug::{Cursor, Spot};
use super::module::Callable;
use super::variables::Variables;
use super::{Error, ErrorKind, ModuleBuilder, Owner, Result, Type};
use crate::{self as ir, Builder, Cfg, DomTree, GlobalId, Op, Position};

/// A constant, a parameter, or the result of an instruction. It never changes.
///
/// A result can be used wherever control must have passed its instruction. Any other flow needs a
/// [`Variable`](super::Variable).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    owner: Owner,
    pub(super) raw: ir::Value,
    block: ir::Block,
    ty: Type,
}

impl Value {
    /// Its type.
    pub fn ty(self) -> Type {
        self.ty
    }
}

/// A run of instructions that ends in a jump, branch or return.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Block {
    owner: Owner,
    raw: ir::Block,
}

/// A use of a value from another block, which only the finished graph can judge.
struct DistantUse {
    defined: ir::Block,
    used: ir::Block,
    spot: Option<Spot>,
}

/// Builds the body of a function, which [`Self::finish`] then adds to the module.
///
/// Instructions go at the end of the current block. Blocks can be filled in any order.
#[must_use = "the body is lost without `finish`"]
pub struct FunctionBuilder<'m> {
    pub(super) module: &'m mut ModuleBuilder,
    pub(super) owner: Owner,
    pub(super) func: ir::Function,
    pub(super) callable: Rc<Callable>,
    pub(super) current: ir::Block,
    pub(super) params: Vec<Value>,
    pub(super) variables: Variables,
    pub(super) cursor: Cursor,
    distant_uses: Vec<DistantUse>,
}

impl<'m> FunctionBuilder<'m> {
    /// The IR's entry block is hidden: it holds stack slots and takes in parameters, so nothing may
    /// jump to it.
    pub(super) fn new(module: &'m mut ModuleBuilder, id: GlobalId, callable: Rc<Callable>) -> Self {
        let mut func = ir::Function::new(&module.module.cx, id);
        func.reserve(48, 8, 8);
        let mut builder = Self {
            module,
            owner: Owner::new(),
            current: func.add_block(),
            func,
            callable,
            params: Vec::new(),
            variables: Variables::default(),
            cursor: Cursor::default(),
            distant_uses: Vec::new(),
        };
        let start = builder.block("start").raw;
        builder.raw().jump(start);
        builder.receive_params();
        builder.current = start;
        builder
    }

    /// The module, to declare more in it.
    pub fn module(&mut self) -> &mut ModuleBuilder {
        self.module
    }

    /// A parameter, counting from 0.
    pub fn param(&self, index: usize) -> Result<Value> {
        self.params.get(index).copied().ok_or_else(|| self.error(ErrorKind::NoSuchParameter(index)))
    }

    /// A new, empty block. The name is for errors and for readers of the IR, and need not be
    /// unique.
    pub fn block(&mut self, name: &str) -> Block {
        let raw = self.func.add_block();
        self.func.set_block_name(raw, printable(name));
        Block { owner: self.owner, raw }
    }

    /// The block that instructions go into. At first it is the one that the function starts with.
    pub fn current_block(&self) -> Block {
        Block { owner: self.owner, raw: self.current }
    }

    /// Makes `block` the current block.
    pub fn switch_to(&mut self, block: Block) -> Result {
        self.current = self.target(block)?;
        Ok(())
    }

    /// Whether the current block has ended, so that nothing more can go into it.
    pub fn is_terminated(&self) -> bool {
        self.has_ended(self.current)
    }

    /// Ends the block by going to `target`.
    pub fn jump(&mut self, target: Block) -> Result {
        self.admit(&[])?;
        let target = self.target(target)?;
        self.raw().jump(target);
        Ok(())
    }

    /// Ends the block by choosing between two on a `Bool`.
    pub fn branch(&mut self, condition: Value, if_true: Block, if_false: Block) -> Result {
        let (if_true, if_false) = (self.target(if_true)?, self.target(if_false)?);
        self.expect("the condition", condition, Type::Bool)?;
        self.admit(&[condition])?;
        self.raw().branch(condition.raw, if_true, if_false);
        Ok(())
    }

    /// Ends the block by going to the case that equals an integer, or else to `default`.
    pub fn switch(&mut self, value: Value, cases: &[(i128, Block)], default: Block) -> Result {
        self.require("the value to switch on", value, "an integer", value.ty.is_integer())?;
        let (mut operands, mut targets) = (vec![value.raw], vec![self.target(default)?]);
        let mut seen = FxHashSet::default();
        for &(number, target) in cases {
            if !seen.insert(number) {
                return Err(self.error(ErrorKind::DuplicateCase(number)));
            }
            operands.push(self.int(value.ty, number)?.raw);
            targets.push(self.target(target)?);
        }
        self.admit(&[value])?;
        self.raw().terminate(Op::Switch, &operands, &targets);
        Ok(())
    }

    /// Ends a block that control never gets to the end of. Behaviour is undefined if it does.
    pub fn unreachable(&mut self) -> Result {
        self.admit(&[])?;
        self.raw().terminate(Op::Unreachable, &[], &[]);
        Ok(())
    }

    /// Ends the block with an instruction that stops the process with `SIGILL`.
    pub fn trap(&mut self) -> Result {
        self.admit(&[])?;
        self.raw().intrinsic(ir::Intrinsic::Trap, ir::Type::VOID, &[]);
        self.unreachable()
    }

    /// Checks the whole body, resolves its variables, and adds it to the module.
    ///
    /// Blocks that nothing leads to are dropped, and need not have ended.
    pub fn finish(mut self) -> Result {
        let cfg = Cfg::new(&self.func);
        if let Some(&open) = cfg.rpo().iter().find(|&&block| !self.has_ended(block)) {
            let spot = self.cursor.spot.filter(|_| open == self.current);
            return Err(self.error_at(ErrorKind::Unterminated(self.block_name(open)), spot));
        }
        let dominators = DomTree::new(&cfg);
        let is_wrong = |it: &&DistantUse| {
            cfg.is_reachable(it.used)
                && !(cfg.is_reachable(it.defined) && dominators.dominates(it.defined, it.used))
        };
        if let Some(&DistantUse { defined, used, spot }) = self.distant_uses.iter().find(is_wrong) {
            let (defined, used) = (self.block_name(defined), self.block_name(used));
            return Err(self.error_at(ErrorKind::NotDominated { defined, used }, spot));
        }
        self.variables.resolve(&mut self.func, &self.module.module.cx, &cfg, &dominators);
        for block in
            self.func.blocks().filter(|&block| !cfg.is_reachable(block)).collect::<Vec<_>>()
        {
            self.func.remove_block(block);
        }
        self.func.resolve_aliases();
        self.locate_calls();
        self.module.module.define(self.func);
        Ok(())
    }

    fn has_ended(&self, block: ir::Block) -> bool {
        self.func.last_inst(block).is_some_and(|last| self.func.op(last).is_terminator())
    }

    fn block_name(&self, block: ir::Block) -> String {
        self.func
            .block_name(block)
            .map_or_else(|| block.to_string(), |name| String::from_utf8_lossy(name).into())
    }

    fn target(&self, block: Block) -> Result<ir::Block> {
        self.own(block.owner, "block").map(|()| block.raw)
    }

    pub(super) fn own(&self, owner: Owner, what: &'static str) -> Result {
        if owner == self.owner { Ok(()) } else { Err(self.error(ErrorKind::OtherFunction(what))) }
    }

    /// Checks that an instruction with these operands can come next. It is the last check before
    /// each is built.
    pub(super) fn admit(&mut self, operands: &[Value]) -> Result {
        operands.iter().try_for_each(|operand| self.own(operand.owner, "value"))?;
        if self.is_terminated() {
            return Err(self.error(ErrorKind::AfterTerminator(self.block_name(self.current))));
        }
        let distant = operands
            .iter()
            .filter(|operand| ![self.current, self.func.entry()].contains(&operand.block));
        let (used, spot) = (self.current, self.cursor.spot);
        self.distant_uses.extend(distant.map(|operand| DistantUse {
            defined: operand.block,
            used,
            spot,
        }));
        Ok(())
    }

    /// Checks that `value` has type `ty`.
    pub(super) fn expect(&self, role: impl std::fmt::Display, value: Value, ty: Type) -> Result {
        if value.ty == ty {
            return Ok(());
        }
        self.require(&role.to_string(), value, &format!("`{}`", self.module.type_name(ty)), false)
    }

    /// Reports that the type of `value` is not as `expected`, unless it `fits`.
    pub(super) fn require(&self, role: &str, value: Value, expected: &str, fits: bool) -> Result {
        self.own(value.owner, "value")?;
        if fits { Ok(()) } else { Err(self.error(self.module.mismatch(role, expected, value.ty))) }
    }

    /// Says in an error from the module where it came up.
    pub(super) fn here<T>(&self, outcome: std::result::Result<T, ErrorKind>) -> Result<T> {
        outcome.map_err(|kind| self.error(kind))
    }

    pub(super) fn error(&self, kind: ErrorKind) -> Error {
        self.error_at(kind, self.cursor.spot)
    }

    #[cold]
    fn error_at(&self, kind: ErrorKind, spot: Option<Spot>) -> Error {
        let location = spot.map(|spot| self.module.sources.describe(spot));
        Error::in_function(kind, self.module.name(self.func.symbol()), location)
    }

    /// The unchecked builder, at the end of the current block; in the hidden entry, before its
    /// jump.
    pub(super) fn raw(&mut self) -> Builder<'_> {
        let (position, location) = match self.func.last_inst(self.current) {
            Some(jump) if self.current == self.func.entry() => (Position::Before(jump), None),
            _ => (Position::End(self.current), self.cursor.node),
        };
        Builder { func: &mut self.func, cx: &self.module.module.cx, position, location }
    }

    /// Runs `build` on the hidden entry block.
    pub(super) fn on_entry<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let current = std::mem::replace(&mut self.current, self.func.entry());
        let built = build(self);
        self.current = current;
        built
    }

    /// A value that exists from this point of the current block on.
    pub(super) fn value(&self, raw: ir::Value, ty: Type) -> Value {
        Value { owner: self.owner, raw, block: self.current, ty }
    }

    /// A value that exists throughout the function.
    pub(super) fn lasting_value(&self, raw: ir::Value, ty: Type) -> Value {
        Value { block: self.func.entry(), ..self.value(raw, ty) }
    }
}

/// A local name, up to the first null byte, which the text of the IR cannot hold.
pub(super) fn printable(name: &str) -> &[u8] {
    name.split('\0').next().unwrap_or_default().as_bytes()
}
