//! The body of a function: its values, its blocks and the edges between them.

use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::checks::{CrossBlockUse, TypeClass};
use super::debug::FunctionLocations;
use super::module::Callable;
use super::variables::Variables;
use super::{ErrorKind, ModuleBuilder, Owner, Result, Type};
use crate::{self as ir, Builder, Cfg, DomTree, GlobalId, Op, Position};

// Room for a small function, so that its tables need not grow several times.
const INITIAL_VALUES: usize = 48;
const INITIAL_CONSTANTS: usize = 8;
const INITIAL_BLOCKS: usize = 8;

/// A constant, a parameter, or the result of an instruction. It never changes.
///
/// A result can be used wherever control must have passed its instruction. Any other flow needs a
/// [`Variable`](super::Variable).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    pub(super) owner: Owner,
    pub(super) raw: ir::Value,
    /// Where it is defined; the entry block for one that exists throughout.
    pub(super) block: ir::Block,
    pub(super) ty: Type,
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
    pub(super) locations: FunctionLocations,
    pub(super) cross_block_uses: Vec<CrossBlockUse>,
}

impl<'m> FunctionBuilder<'m> {
    /// The IR's entry block is hidden: it holds stack slots and takes in parameters, so nothing may
    /// jump to it.
    pub(super) fn new(module: &'m mut ModuleBuilder, id: GlobalId, callable: Rc<Callable>) -> Self {
        let mut func = ir::Function::new(&module.module.cx, id);
        func.reserve(INITIAL_VALUES, INITIAL_CONSTANTS, INITIAL_BLOCKS);
        let mut builder = Self {
            module,
            owner: Owner::new(),
            current: func.add_block(),
            func,
            callable,
            params: Vec::new(),
            variables: Variables::default(),
            locations: FunctionLocations::default(),
            cross_block_uses: Vec::new(),
        };
        let start = builder.block("start").raw;
        builder.unchecked().jump(start);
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
        match self.params.get(index) {
            Some(&param) => Ok(param),
            None => Err(self.error(ErrorKind::NoSuchParameter(index))),
        }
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
        self.current = self.checked_block(block)?;
        Ok(())
    }

    /// Whether the current block has ended, so that nothing more can go into it.
    pub fn is_terminated(&self) -> bool {
        self.has_terminator(self.current)
    }

    /// Ends the block by going to `target`.
    pub fn jump(&mut self, target: Block) -> Result {
        self.begin_inst(&[])?;
        let target = self.checked_block(target)?;
        self.unchecked().jump(target);
        Ok(())
    }

    /// Ends the block by choosing between two on a `Bool`.
    pub fn branch(&mut self, condition: Value, if_true: Block, if_false: Block) -> Result {
        let if_true = self.checked_block(if_true)?;
        let if_false = self.checked_block(if_false)?;
        self.check_type("the condition", condition, Type::Bool)?;
        self.begin_inst(&[condition])?;
        self.unchecked().branch(condition.raw, if_true, if_false);
        Ok(())
    }

    /// Ends the block by going to the case that equals an integer, or else to `default`.
    pub fn switch(&mut self, value: Value, cases: &[(i128, Block)], default: Block) -> Result {
        self.check_class("the value to switch on", value, TypeClass::Integer)?;
        let mut operands = vec![value.raw];
        let mut targets = vec![self.checked_block(default)?];
        let mut seen = FxHashSet::default();
        for &(number, target) in cases {
            let is_new = seen.insert(number);
            if !is_new {
                return Err(self.error(ErrorKind::DuplicateCase(number)));
            }
            operands.push(self.int(value.ty, number)?.raw);
            targets.push(self.checked_block(target)?);
        }
        self.begin_inst(&[value])?;
        self.unchecked().terminate(Op::Switch, &operands, &targets);
        Ok(())
    }

    /// Ends a block that control never gets to the end of. Behaviour is undefined if it does.
    pub fn unreachable(&mut self) -> Result {
        self.begin_inst(&[])?;
        self.unchecked().terminate(Op::Unreachable, &[], &[]);
        Ok(())
    }

    /// Ends the block with an instruction that stops the process with `SIGILL`.
    pub fn trap(&mut self) -> Result {
        self.begin_inst(&[])?;
        self.unchecked().intrinsic(ir::Intrinsic::Trap, ir::Type::VOID, &[]);
        self.unreachable()
    }

    /// Checks the whole body, resolves its variables, and adds it to the module.
    ///
    /// Blocks that nothing leads to are dropped, and need not have ended.
    pub fn finish(mut self) -> Result {
        let cfg = Cfg::new(&self.func);
        self.check_terminators(&cfg)?;
        let dominators = DomTree::new(&cfg);
        self.check_dominance(&cfg, &dominators)?;
        self.variables.resolve(&mut self.func, &self.module.module.cx, &cfg, &dominators);
        let unreachable: Vec<_> =
            self.func.blocks().filter(|&block| !cfg.is_reachable(block)).collect();
        for block in unreachable {
            self.func.remove_block(block);
        }
        self.func.resolve_aliases();
        self.locate_calls();
        self.module.module.define(self.func);
        Ok(())
    }

    pub(super) fn has_terminator(&self, block: ir::Block) -> bool {
        self.func.last_inst(block).is_some_and(|last| self.func.op(last).is_terminator())
    }

    fn checked_block(&self, block: Block) -> Result<ir::Block> {
        self.check_owner(block.owner, "block")?;
        Ok(block.raw)
    }

    /// The unchecked builder, at the end of the current block; in the hidden entry, before its
    /// jump.
    pub(super) fn unchecked(&mut self) -> Builder<'_> {
        let (position, location) = match self.func.last_inst(self.current) {
            Some(jump) if self.current == self.func.entry() => (Position::Before(jump), None),
            _ => (Position::End(self.current), self.locations.current),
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
    pub(super) fn entry_value(&self, raw: ir::Value, ty: Type) -> Value {
        Value { block: self.func.entry(), ..self.value(raw, ty) }
    }
}

/// A local name, up to the first null byte, which the text of the IR cannot hold.
pub(super) fn printable(name: &str) -> &[u8] {
    name.split('\0').next().unwrap_or_default().as_bytes()
}
