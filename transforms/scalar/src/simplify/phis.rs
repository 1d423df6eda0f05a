//! Phis: those that merge one value, those that duplicate another, and those of structs.

use gepard_analysis::conditions::{Fact, edge_facts};
use gepard_analysis::is_never_poison;
use gepard_edit::Rewriter;
use gepard_ir::{
    Block, Builder, Constant, Context, EntityRef, Flags, Function, IntPredicate, Op, Type, Value,
    fold,
};
use smallvec::SmallVec;

use super::Simplifier;

/// The most members of a struct whose phi is split. Each becomes a phi, and so takes a register.
const MAX_MEMBERS: u64 = 4;
/// How many phis of a block are searched for one that can be reused. It keeps the search linear in
/// a block with many phis.
const MAX_CANDIDATES: usize = 8;

/// The phis of a block that may stand in for another. One with flags may be poison where its
/// operand is not.
pub(super) fn candidate_phis(func: &Function, block: Block) -> impl Iterator<Item = Value> {
    func.phis(block).take(MAX_CANDIDATES).filter(|&phi| func.flags(phi) == Flags::NONE)
}

impl Simplifier<'_> {
    /// Removes the phi operands that come from blocks which are known to be dead.
    pub(super) fn drop_dead_incoming(&mut self, block: Block) {
        let position = self.dom.preorder_index(block);
        let may_run = |predecessor: Block| {
            let is_still_to_visit = self.cfg.is_reachable(predecessor)
                && self.dom.preorder_index(predecessor) >= position;
            self.blocks[predecessor.index()].is_live || is_still_to_visit
        };
        self.rw.func.edit_phis(block, |func, phi| {
            func.retain_incoming(phi, |_, predecessor| may_run(predecessor));
        });
    }

    pub(super) fn visit_phi(&mut self, block: Block, phi: Value) {
        let mut replacement = self.only_value(block, phi);
        if replacement.is_none() {
            replacement = self.tested_constant(block, phi).or_else(|| self.rw.equal_above(phi));
        }
        if replacement.is_none() {
            replacement = if self.rw.func.ty(phi).is_struct() {
                split_struct_phi(self.rw.func, self.rw.cx, block, phi)
            } else {
                cast_other_phi(self.rw.func, self.rw.cx, block, phi)
            };
        }
        if let Some(replacement) = replacement {
            self.rw.replace(phi, replacement);
        }
    }

    /// The constant of a phi whose other operand has been found equal to it on its edge. An `if` that
    /// stores a value unless it is there already leaves this.
    fn tested_constant(&self, block: Block, phi: Value) -> Option<Value> {
        let func = &*self.rw.func;
        if func.operand_count(phi) != 2 {
            return None;
        }
        let constant = func.operands(phi).find(|&operand| func.as_int(operand).is_some())?;
        let (other, source) = func.incoming(phi).find(|&(operand, _)| operand != constant)?;
        let &[if_true, _] = func.successors(source) else { return None };
        let equality = Fact::ICmp { predicate: IntPredicate::Eq, left: other, right: constant };
        edge_facts(func, source, usize::from(if_true != block))
            .contains(&equality)
            .then_some(constant)
    }

    /// The one value that a phi merges, apart from itself and from `undef` and poison, which may be
    /// refined to that value.
    fn only_value(&self, block: Block, phi: Value) -> Option<Value> {
        let func = &*self.rw.func;
        let mut only = None;
        // An `undef` operand if there is one, and otherwise a poison one.
        let mut undefined = None;
        for operand in func.operands(phi) {
            match func.as_constant(operand) {
                Some(Constant::Undef(_)) => undefined = Some(operand),
                Some(Constant::Poison(_)) => undefined = undefined.or(Some(operand)),
                _ if operand == phi => {}
                _ if only.is_some_and(|earlier| earlier != operand) => return None,
                _ => only = Some(operand),
            }
        }
        let Some(value) = only else { return undefined };
        let home = func.block_of(value);
        let Some(undefined) = undefined else {
            // In a dead cycle the value may come from further on.
            let is_above =
                home.is_none_or(|home| home != block && self.blocks[home.index()].is_live);
            return is_above.then_some(value);
        };
        // The value must also exist on the edges that had none, and poison does not refine `undef`.
        let dominates = home.is_none_or(|home| {
            self.dom.strictly_dominates(home, block) && !func.op(value).is_terminator()
        });
        let is_poison = matches!(func.as_constant(undefined), Some(Constant::Poison(_)));
        (dominates && (is_poison || is_never_poison(func, self.rw.cx, value))).then_some(value)
    }
}

/// Builds a cast of another phi, if `phi` is that one with each operand cast. Jump threading leaves
/// these.
///
/// ```text
/// %a = phi [%x, l], [1, r]
/// %b = phi [zext %x, l], [1, r]    =>    %b = zext %a
/// ```
fn cast_other_phi(func: &mut Function, cx: &Context, block: Block, phi: Value) -> Option<Value> {
    let first_cast = func.operands(phi).find(|&operand| !func.is_constant(operand))?;
    let cast @ Op::Cast(_) = func.op(first_cast) else { return None };
    let ty = func.ty(phi);
    let source_type = func.ty(func.operand(first_cast, 0));
    let is_cast_of = |value, source| match func.as_constant(source) {
        // Folding would choose one value for an `undef`, which the other phi goes on choosing
        // afresh.
        Some(constant) if cx.as_bits(constant).is_none() && !cx.is_zero(constant) => false,
        Some(constant) => fold::fold(cx, cast, ty, Flags::NONE, &[constant])
            .is_some_and(|folded| Some(folded) == func.as_constant(value)),
        None => func.op(value) == cast && func.operand(value, 0) == source,
    };
    let is_source = |&other: &Value| {
        let mut edges = func.incoming(phi).zip(func.incoming(other));
        other != phi
            && func.ty(other) == source_type
            && edges.all(|((value, from), (source, other_from))| {
                from == other_from && is_cast_of(value, source)
            })
    };
    let source = candidate_phis(func, block).find(is_source)?;
    let after_phis = func.insertion_point(block)?;
    Some(Builder::before(func, cx, after_phis).inst(cast, ty, Flags::NONE, &[source]))
}

/// Builds a struct of phis for a phi of structs that are put together member by member. Inlined
/// returns leave these.
fn split_struct_phi(func: &mut Function, cx: &Context, block: Block, phi: Value) -> Option<Value> {
    let ty = func.ty(phi);
    let after_phis = func.insertion_point(block)?;
    let member_count = cx.member_count(ty)?;
    let is_built = |value| func.op(value) == Op::InsertValue || func.is_constant(value);
    if !(1..=MAX_MEMBERS).contains(&member_count)
        || !func.operands(phi).any(is_built)
        || !func.incoming(phi).all(|(value, predecessor)| can_extract_in(func, predecessor, value))
    {
        return None;
    }
    let incoming: SmallVec<[(Value, Block); 4]> = func.incoming(phi).collect();
    // The new instructions are out of the walk's order, so this rewriter does no value numbering.
    let mut rw = Rewriter::new(func, cx);
    let mut whole = rw.func.poison(ty);
    for index in 0..member_count {
        let member_type = cx.member_type(ty, index)?;
        let index = rw.int(Type::I32, index);
        let mut members = incoming.clone();
        for (value, predecessor) in &mut members {
            rw.move_to(rw.func.terminator(*predecessor));
            *value = rw.emit(Op::ExtractValue, member_type, Flags::NONE, &[*value, index]);
        }
        rw.move_to(after_phis);
        let member = rw.builder().phi(member_type, &members);
        whole = rw.builder().inst(Op::InsertValue, ty, Flags::NONE, &[whole, member, index]);
    }
    Some(whole)
}

/// Whether members of `value` can be extracted at the end of `predecessor`, for just one edge.
fn can_extract_in(func: &Function, predecessor: Block, value: Value) -> bool {
    let terminator = func.terminator(predecessor);
    let has_distinct_edges = match (func.op(terminator), func.successors(predecessor)) {
        (Op::Jump, _) => true,
        (Op::Branch | Op::Invoke(_), [first, second]) => first != second,
        _ => false,
    };
    has_distinct_edges && value != terminator
}
