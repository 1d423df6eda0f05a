//! Phis: those that merge one value, those that repeat another, and those of structs.

use gepard_analysis::is_never_poison;
use gepard_edit::Rewriter;
use gepard_ir::{Block, Builder, Constant, EntityRef, Flags, Function, Op, Type, Value, fold};
use smallvec::SmallVec;

use super::Simplifier;

/// The most members of a struct whose phi becomes one phi per member.
const MAX_MEMBERS: u64 = 4;

/// How many phis of a block are compared with one that may repeat them.
const MAX_SIBLINGS: usize = 8;

/// The phis of a block that may stand in for another. One with flags may be poison where its
/// operand is not.
pub(super) fn siblings(func: &Function, block: Block) -> impl Iterator<Item = Value> {
    func.phis(block).take(MAX_SIBLINGS).filter(|&phi| func.flags(phi) == Flags::NONE)
}

impl Simplifier<'_> {
    pub(super) fn drop_dead_incoming(&mut self, block: Block) {
        let (blocks, dom) = (&*self.blocks, self.dom);
        let is_ahead =
            |source| (dom.preorder_index(block)..u32::MAX).contains(&dom.preorder_index(source));
        self.rw.func.edit_phis(block, |func, phi| {
            func.retain_incoming(phi, |_, source| {
                blocks[source.index()].is_live || is_ahead(source)
            });
        });
    }

    pub(super) fn visit_phi(&mut self, block: Block, phi: Value) {
        if let Some(value) = self.only_value(block, phi).or_else(|| self.rw.equal_above(phi)) {
            self.rw.replace(phi, value);
        } else if self.rw.func.ty(phi).is_struct() {
            self.split_struct_phi(block, phi);
        } else {
            self.convert_sibling(block, phi);
        }
    }

    /// The one value that a phi merges, apart from itself and from undefined ones that may stand
    /// for it.
    fn only_value(&mut self, block: Block, phi: Value) -> Option<Value> {
        let func = &*self.rw.func;
        let (mut only, mut undefined) = (None, None);
        for operand in func.operands(phi).filter(|&operand| operand != phi) {
            match func.as_constant(operand) {
                Some(Constant::Undef(_)) => undefined = Some(operand),
                Some(Constant::Poison(_)) => undefined = undefined.or(Some(operand)),
                _ if only.replace(operand).is_some_and(|earlier| earlier != operand) => {
                    return None;
                }
                _ => {}
            }
        }
        let Some(value) = only else { return undefined };
        let home = func.block_of(value);
        let Some(undefined) = undefined else {
            // In a dead cycle the value may come from further on.
            return home
                .is_none_or(|home| home != block && self.blocks[home.index()].is_live)
                .then_some(value);
        };
        let is_available = home.is_none_or(|home| {
            self.dom.strictly_dominates(home, block) && !func.op(value).is_terminator()
        });
        let is_poison = matches!(func.as_constant(undefined), Some(Constant::Poison(_)));
        (is_available && (is_poison || is_never_poison(func, self.rw.cx, value))).then_some(value)
    }

    /// A phi that repeats another with each operand converted becomes a conversion of that one.
    /// Threading leaves these.
    fn convert_sibling(&mut self, block: Block, phi: Value) -> Option<()> {
        let (func, cx) = (&*self.rw.func, self.rw.cx);
        let first = func.operands(phi).find(|&operand| !func.is_constant(operand))?;
        let (op @ Op::Cast(_), ty) = (func.op(first), func.ty(phi)) else { return None };
        let is_converted = |((value, source), (plain, own_source))| match func.as_constant(plain) {
            _ if source != own_source => false,
            // Folding would choose one value for an `undef`, which the sibling goes on choosing
            // afresh.
            Some(plain) if cx.as_bits(plain).is_none() && !cx.is_zero(plain) => false,
            Some(plain) => fold::fold(cx, op, ty, Flags::NONE, &[plain])
                .is_some_and(|c| Some(c) == func.as_constant(value)),
            None => func.op(value) == op && func.operand(value, 0) == plain,
        };
        let is_source = |&other: &Value| {
            other != phi
                && func.ty(other) == func.ty(func.operand(first, 0))
                && func.incoming(phi).zip(func.incoming(other)).all(is_converted)
        };
        let (sibling, after) =
            (siblings(func, block).find(is_source)?, func.insertion_point(block)?);
        let converted =
            Builder::before(self.rw.func, cx, after).inst(op, ty, Flags::NONE, &[sibling]);
        self.rw.replace(phi, converted);
        Some(())
    }

    /// A phi of structs that are built member by member becomes a struct of phis. Inlined returns
    /// leave these behind.
    fn split_struct_phi(&mut self, block: Block, phi: Value) -> Option<()> {
        let (func, cx) = (&mut *self.rw.func, self.rw.cx);
        let (ty, after) = (func.ty(phi), func.insertion_point(block)?);
        let count = cx.member_count(ty).filter(|count| (1..=MAX_MEMBERS).contains(count))?;
        let is_built = |value| func.op(value) == Op::InsertValue || func.is_constant(value);
        let has_room = |(value, source): (Value, Block)| match *func.successors(source) {
            [_] => func.op(func.terminator(source)) == Op::Jump,
            [a, b] => a != b && matches!(func.op(func.terminator(source)), Op::Branch | Op::Invoke(_)),
            _ => false,
        } && value != func.terminator(source);
        if !func.operands(phi).any(is_built) || !func.incoming(phi).all(has_room) {
            return None;
        }
        let incoming: SmallVec<[(Value, Block); 4]> = func.incoming(phi).collect();
        // These instructions are out of the walk's order, so they must not be numbered.
        let mut rw = Rewriter::new(func, cx);
        let mut whole = rw.func.poison(ty);
        for index in 0..count {
            let (member_type, index) = (cx.member_type(ty, index)?, rw.int(Type::I32, index));
            let mut edges = incoming.clone();
            for (value, source) in &mut edges {
                rw.move_to(rw.func.terminator(*source));
                *value = rw.emit(Op::ExtractValue, member_type, Flags::NONE, &[*value, index]);
            }
            rw.move_to(after);
            let member = rw.builder().phi(member_type, &edges);
            whole = rw.builder().inst(Op::InsertValue, ty, Flags::NONE, &[whole, member, index]);
        }
        self.rw.replace(phi, whole);
        Some(())
    }
}
