//! Turns what older versions of LLVM wrote into today's IR, for text and bitcode alike.

use crate::{
    Attr, Attribute, Captures, CastOp, Compound, Constant, ConstantExpr, Context, DebugKind, MemoryEffects, MemoryKind,
    ModRef, Op, Type,
};

/// What `nocapture` meant.
pub(super) const NO_CAPTURE: Attribute = Attribute::Captures { other: Captures::empty(), result: Captures::empty() };

/// Replaces `readonly`, `argmemonly` and the like among a function's attributes by one `memory`.
pub(super) fn function_attributes(cx: &Context, list: &mut Vec<Attribute>) {
    let only = |kind| MemoryEffects::NONE.with(kind, ModRef::all());
    let meaning = |attribute: Attribute| match attribute {
        Attribute::Flag(Attr::ReadNone) => Some(MemoryEffects::NONE),
        Attribute::Flag(Attr::ReadOnly) => Some(MemoryEffects::everywhere(ModRef::READ)),
        Attribute::Flag(Attr::WriteOnly) => Some(MemoryEffects::everywhere(ModRef::WRITE)),
        Attribute::Other(name, None) => match cx.bytes(name) {
            b"argmemonly" => Some(only(MemoryKind::Argument)),
            b"inaccessiblememonly" => Some(only(MemoryKind::Inaccessible)),
            b"inaccessiblemem_or_argmemonly" => Some(only(MemoryKind::Argument).union(only(MemoryKind::Inaccessible))),
            _ => None,
        },
        _ => None,
    };
    if let Some(effects) = list.iter().copied().filter_map(meaning).reduce(MemoryEffects::intersection) {
        list.retain(|&attribute| meaning(attribute).is_none() && !matches!(attribute, Attribute::Memory(_)));
        list.push(Attribute::Memory(effects));
    }
}

impl DebugKind {
    /// The record that replaces a call of the intrinsic with this name.
    pub(super) fn of_intrinsic(name: &[u8]) -> Option<Self> {
        match name.strip_prefix(b"llvm.dbg.")? {
            b"declare" | b"addr" => Some(Self::Declare),
            b"value" => Some(Self::Value),
            b"assign" => Some(Self::Assign),
            b"label" => Some(Self::Label),
            _ => None,
        }
    }
}

impl Context {
    /// A constant expression. Those that only changed the type of a typed pointer become their operand.
    pub(super) fn expression(&self, ty: Type, expr: ConstantExpr) -> Constant {
        let changes_nothing = match expr.op {
            Op::Cast(CastOp::BitCast) => expr.operands.len() == 1,
            Op::Gep(_) => expr.in_range.is_none() && expr.operands[1..].iter().all(|&index| self.is_zero(index)),
            _ => false,
        };
        match expr.operands[0] {
            operand if changes_nothing && operand.ty() == ty => operand,
            _ => self.compound_constant(ty, Compound::Expr(expr)),
        }
    }
}
