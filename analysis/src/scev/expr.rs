//! Expressions and the table that interns them.
//!
//! Expressions are hash-consed, and `algebra` builds them only in canonical form. So comparing two
//! ids compares two expressions.

use std::hash::BuildHasher;

use cranelift_entity::{PrimaryMap, entity_impl};
use gepard_ir::{Block, Cfg, IntPredicate, Intrinsic, Type, Value};
use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use crate::range::{mask, sign_extend};
use crate::{Loop, Sign};

/// An expression in canonical form: equal ids mean equal values.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Expr(u32);
entity_impl!(Expr, "expr");

/// The least or the greatest of several integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MinMax {
    /// The unsigned minimum.
    UMin,
    /// The unsigned maximum.
    UMax,
    /// The signed minimum.
    SMin,
    /// The signed maximum.
    SMax,
}

impl MinMax {
    /// The operation that picks `a` whenever `a predicate b` holds; `None` for `eq` and `ne`.
    pub const fn picking(predicate: IntPredicate) -> Option<Self> {
        use IntPredicate::*;
        match predicate {
            Eq | Ne => None,
            Ult | Ule => Some(Self::UMin),
            Ugt | Uge => Some(Self::UMax),
            Slt | Sle => Some(Self::SMin),
            Sgt | Sge => Some(Self::SMax),
        }
    }

    /// The predicate for which `result predicate operand` holds with each operand.
    pub const fn predicate(self) -> IntPredicate {
        match self {
            Self::UMin => IntPredicate::Ule,
            Self::UMax => IntPredicate::Uge,
            Self::SMin => IntPredicate::Sle,
            Self::SMax => IntPredicate::Sge,
        }
    }

    /// The operation that an intrinsic performs.
    pub fn of_intrinsic(intrinsic: Intrinsic) -> Option<Self> {
        match intrinsic {
            Intrinsic::UMin => Some(Self::UMin),
            Intrinsic::UMax => Some(Self::UMax),
            Intrinsic::SMin => Some(Self::SMin),
            Intrinsic::SMax => Some(Self::SMax),
            _ => None,
        }
    }

    /// The intrinsic that performs it.
    pub const fn intrinsic(self) -> Intrinsic {
        match self {
            Self::UMin => Intrinsic::UMin,
            Self::UMax => Intrinsic::UMax,
            Self::SMin => Intrinsic::SMin,
            Self::SMax => Intrinsic::SMax,
        }
    }
}

/// A constant multiple of an expression, as part of a sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    /// The constant.
    pub factor: i64,
    /// What it multiplies.
    pub expr: Expr,
}

/// The outermost operation of an expression. Numbers are sign-extended from its width, and lists
/// are sorted by id.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ExprKind {
    /// An integer.
    Constant(i64),
    /// A value that is not analyzed further, like LLVM's `SCEVUnknown`.
    Opaque(Value),
    /// An opaque pointer as an integer.
    Address(Value),
    /// The low bits.
    Truncate(Expr),
    /// The same number in more bits.
    Extend(Sign, Expr),
    /// The operand, or any integer if that is poison.
    Frozen(Expr),
    /// A constant plus terms, none of which is a constant or a sum. In a pointer, exactly one term
    /// is a pointer.
    Sum(i64, SmallVec<[Term; 2]>),
    /// Two or more factors, none of which is a constant or a product.
    Product(SmallVec<[Expr; 4]>),
    /// An unsigned division. It never traps: a divisor of 0 counts as 1.
    Quotient(Expr, Expr),
    /// The least or greatest of two or more.
    MinMax(MinMax, SmallVec<[Expr; 4]>),
    /// The add recurrence `{start,+,step}<in_loop>`. The start is invariant in that loop. The step
    /// is too, or is itself a recurrence of it.
    Recurrence {
        /// The loop whose iterations it follows.
        in_loop: Loop,
        /// The value in the first iteration.
        start: Expr,
        /// What each iteration adds.
        step: Expr,
    },
}

impl ExprKind {
    /// The expressions that this one is made of.
    pub fn operands(&self) -> SmallVec<[Expr; 4]> {
        match *self {
            Self::Constant(_) | Self::Opaque(_) | Self::Address(_) => SmallVec::new(),
            Self::Truncate(operand) | Self::Extend(_, operand) | Self::Frozen(operand) => {
                SmallVec::from_slice(&[operand])
            }
            Self::Sum(_, ref terms) => terms.iter().map(|term| term.expr).collect(),
            Self::Product(ref operands) | Self::MinMax(_, ref operands) => operands.clone(),
            Self::Quotient(a, b) | Self::Recurrence { start: a, step: b, .. } => {
                SmallVec::from_slice(&[a, b])
            }
        }
    }
}

/// An add recurrence whose step is invariant: `start + step * iteration`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Affine {
    /// The loop whose iterations it follows.
    pub in_loop: Loop,
    /// The value in the first iteration.
    pub start: Expr,
    /// What each iteration adds.
    pub step: Expr,
}

/// How late in the function an expression becomes available.
///
/// The parts of one expression all dominate the place where it is used, so reverse postorder is
/// their dominance order, and invariance in a loop is one comparison with the rank of its header.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank(u32);

impl Rank {
    /// The rank of constants and parameters, which are available everywhere.
    pub const ALWAYS: Self = Self(0);

    pub fn of_block(cfg: &Cfg, block: Option<Block>) -> Self {
        block.map_or(Self::ALWAYS, |block| Self(cfg.rpo_index(block).saturating_add(1)))
    }
}

/// The type of an expression, and the width of its arithmetic: for a pointer, the index width.
#[derive(Clone, Copy)]
pub(super) struct ExprType {
    pub ty: Type,
    pub bits: u32,
}

impl ExprType {
    pub const fn int(bits: u32) -> Self {
        Self { ty: Type::int(bits), bits }
    }
}

struct ExprData {
    kind: ExprKind,
    expr_type: ExprType,
    rank: Rank,
    /// The number of nodes when it is written out as a tree.
    size: u32,
}

/// A table of expressions, and the algebra that builds them. The operands of an operation must
/// have the same width.
#[derive(Default)]
pub struct Exprs {
    nodes: PrimaryMap<Expr, ExprData>,
    index: HashTable<Expr>,
}

impl Exprs {
    pub(super) fn clear(&mut self) {
        self.nodes.clear();
        self.index.clear();
    }

    /// Keeps the present expressions readable, but never returns one again: their ranks may be
    /// outdated.
    pub(super) fn stop_sharing(&mut self) {
        self.index.clear();
    }

    /// The one expression of this kind and type. It ranks at least as late as `rank` and as its
    /// operands.
    pub(super) fn intern(&mut self, kind: ExprKind, expr_type: ExprType, mut rank: Rank) -> Expr {
        let Self { nodes, index } = self;
        let hash = FxBuildHasher.hash_one((&kind, expr_type.ty));
        let is_same = |data: &ExprData| data.expr_type.ty == expr_type.ty && data.kind == kind;
        if let Some(&found) = index.find(hash, |&expr| is_same(&nodes[expr])) {
            return found;
        }
        let mut size = 1u32;
        for operand in kind.operands() {
            rank = rank.max(nodes[operand].rank);
            size = size.saturating_add(nodes[operand].size);
        }
        let expr = nodes.push(ExprData { kind, expr_type, rank, size });
        index.insert_unique(hash, expr, |&expr| {
            FxBuildHasher.hash_one((&nodes[expr].kind, nodes[expr].expr_type.ty))
        });
        expr
    }

    /// An integer of `bits` bits that is made of other expressions.
    pub(super) fn compose(&mut self, kind: ExprKind, bits: u32) -> Expr {
        self.intern(kind, ExprType::int(bits), Rank::ALWAYS)
    }

    pub(super) fn expr_type(&self, expr: Expr) -> ExprType {
        self.nodes[expr].expr_type
    }

    pub(super) fn rank(&self, expr: Expr) -> Rank {
        self.nodes[expr].rank
    }

    /// A key that is greater for an expression which becomes available later in the function.
    pub fn lateness(&self, expr: Expr) -> u32 {
        self.rank(expr).0
    }

    /// The outermost operation.
    pub fn kind(&self, expr: Expr) -> &ExprKind {
        &self.nodes[expr].kind
    }

    /// An integer or pointer type.
    pub fn ty(&self, expr: Expr) -> Type {
        self.expr_type(expr).ty
    }

    /// The width of an integer, or the index width of a pointer.
    pub fn bits(&self, expr: Expr) -> u32 {
        self.expr_type(expr).bits
    }

    /// How many nodes it has when written as a tree.
    pub fn size(&self, expr: Expr) -> u32 {
        self.nodes[expr].size
    }

    /// The low `bits` bits of `value`.
    pub fn constant(&mut self, bits: u32, value: i64) -> Expr {
        self.compose(ExprKind::Constant(sign_extend(value as u64, bits)), bits)
    }

    /// A constant, sign-extended.
    pub fn as_signed(&self, expr: Expr) -> Option<i64> {
        if let ExprKind::Constant(value) = *self.kind(expr) { Some(value) } else { None }
    }

    /// A constant, zero-extended.
    pub fn as_unsigned(&self, expr: Expr) -> Option<u64> {
        self.as_signed(expr).map(|value| value as u64 & mask(self.bits(expr)))
    }

    /// A recurrence with an invariant step.
    pub fn as_affine(&self, expr: Expr) -> Option<Affine> {
        let ExprKind::Recurrence { in_loop, start, step } = *self.kind(expr) else { return None };
        (self.rank(step) < self.rank(expr)).then_some(Affine { in_loop, start, step })
    }

    /// The pointer that a pointer expression is an offset from, and whose provenance it has.
    pub fn base(&self, mut pointer: Expr) -> Option<Value> {
        loop {
            pointer = match *self.kind(pointer) {
                ExprKind::Opaque(value) if self.ty(pointer).is_pointer() => return Some(value),
                ref kind => {
                    kind.operands().into_iter().find(|&operand| self.ty(operand).is_pointer())?
                }
            };
        }
    }

    /// The values of the function that an expression mentions.
    pub fn leaves(&self, expr: Expr) -> SmallVec<[Value; 4]> {
        let mut leaves = SmallVec::new();
        let mut pending = SmallVec::<[Expr; 8]>::from_slice(&[expr]);
        while let Some(part) = pending.pop() {
            match *self.kind(part) {
                ExprKind::Opaque(value) | ExprKind::Address(value) => leaves.push(value),
                ref kind => pending.extend(kind.operands()),
            }
        }
        leaves
    }

    /// The constant that is added last: in a sum, or in the start of a recurrence.
    pub fn constant_part(&self, expr: Expr) -> i64 {
        match *self.kind(expr) {
            ExprKind::Constant(constant) | ExprKind::Sum(constant, _) => constant,
            ExprKind::Recurrence { start, .. } => self.constant_part(start),
            _ => 0,
        }
    }

    /// `a - b`, if the two have one type and differ only in their [constant
    /// parts](Self::constant_part).
    pub fn offset_between(&self, a: Expr, b: Expr) -> Option<i64> {
        use ExprKind::*;
        let is_only_term = |terms: &[Term], expr| terms == [Term { factor: 1, expr }];
        let difference = match (self.kind(a), self.kind(b)) {
            _ if a == b => 0,
            _ if self.ty(a) != self.ty(b) => return None,
            (Constant(x), Constant(y)) => x.wrapping_sub(*y),
            (Sum(x, terms), Sum(y, others)) if terms == others => x.wrapping_sub(*y),
            (Sum(x, terms), _) if is_only_term(terms, b) => *x,
            (_, Sum(y, terms)) if is_only_term(terms, a) => y.wrapping_neg(),
            (
                &Recurrence { in_loop: a_loop, start: a_start, step: a_step },
                &Recurrence { in_loop: b_loop, start: b_start, step: b_step },
            ) if a_loop == b_loop && a_step == b_step => self.offset_between(a_start, b_start)?,
            _ => return None,
        };
        Some(sign_extend(difference as u64, self.bits(a)))
    }
}
