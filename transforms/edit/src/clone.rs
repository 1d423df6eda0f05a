//! Copies of blocks within one function.

use gepard_ir::{Attachments, Attr, Block, Context, Function, KnownMd, MdKind, Op, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// What each original became. Anything without an entry stands for itself.
#[derive(Default)]
pub struct CloneMap {
    values: FxHashMap<Value, Value>,
    blocks: FxHashMap<Block, Block>,
}

impl CloneMap {
    /// Forgets all copies.
    pub fn clear(&mut self) {
        self.values.clear();
        self.blocks.clear();
    }

    /// The copy of a value.
    #[inline]
    pub fn value(&self, original: Value) -> Value {
        self.values.get(&original).copied().unwrap_or(original)
    }

    /// The copy of a block.
    #[inline]
    pub fn block(&self, original: Block) -> Block {
        self.blocks.get(&original).copied().unwrap_or(original)
    }

    /// Makes `copy` stand for `original`. [`clone_blocks`] does not copy an instruction that has an
    /// entry.
    #[inline]
    pub fn set_value(&mut self, original: Value, copy: Value) {
        self.values.insert(original, copy);
    }
}

/// Whether `inst` may exist twice in its function.
pub fn can_clone(func: &Function, cx: &Context, inst: Value) -> bool {
    let op = func.op(inst);
    let is_unique = matches!(
        op,
        Op::IndirectBr
            | Op::CallBr(_)
            | Op::CatchRet
            | Op::CleanupRet
            | Op::Call(_, gepard_ir::Tail::Required)
    );
    let forbids = |call: gepard_ir::CallSite| {
        call.has(Attr::NoDuplicate) || call.has(Attr::Convergent) || call.returns_twice()
    };
    !is_unique && func.ty(inst) != Type::TOKEN && !func.call_site(cx, inst).is_some_and(forbids)
}

/// Whether a block and all that it holds may exist twice.
pub fn can_clone_block(func: &Function, cx: &Context, block: Block) -> bool {
    func.label(block).is_none() && func.insts(block).all(|inst| can_clone(func, cx, inst))
}

/// The attachments that are still true of a copy: alias scopes describe one activation of the code,
/// not two.
pub fn attachments_of_copy(cx: &Context, original: Attachments) -> Attachments {
    if original == Attachments::NONE {
        return original;
    }
    cx.filter_attachments(original, |kind, _| {
        !matches!(kind, MdKind::Known(KnownMd::AliasScope | KnownMd::NoAlias))
    })
}

/// A copy of an instruction, in no block yet, with the operands of the original passed through
/// `map`.
pub fn clone_inst(func: &mut Function, cx: &Context, inst: Value, map: &CloneMap) -> Value {
    let (op, ty, flags) = (func.op(inst), func.ty(inst), func.flags(inst));
    let operands: SmallVec<[Value; 8]> =
        func.operands(inst).map(|operand| map.value(operand)).collect();
    let copy = func.create(op, ty, flags, if op == Op::Phi { &[] } else { &operands });
    if op == Op::Phi {
        func.reserve_incoming(copy, operands.len());
        for (index, &value) in operands.iter().enumerate() {
            func.add_incoming(copy, value, map.block(func.incoming_block(inst, index)));
        }
    }
    func.set_attachments(copy, attachments_of_copy(cx, func.attachments(inst)));
    func.set_location(copy, func.location(inst));
    copy
}

/// Copies `blocks`, in which definitions come before their uses other than in phis, to follow the
/// block `after`.
///
/// Edges and operands within the set lead to the copies. Edges into the set stay with the
/// originals, though copied phis still name them; edges out of it are copied, but see
/// [`add_exit_edges`].
pub fn clone_blocks(
    func: &mut Function,
    cx: &Context,
    blocks: &[Block],
    mut after: Block,
    map: &mut CloneMap,
) {
    for &block in blocks {
        after = func.add_block_after(after);
        map.blocks.insert(block, after);
    }
    let mut phis: SmallVec<[(Value, Value); 8]> = SmallVec::new();
    for &block in blocks {
        let (target, mut walk) = (map.block(block), func.walk(block));
        while let Some(inst) = walk.next(func) {
            if map.values.contains_key(&inst) {
                continue;
            }
            let copy = clone_inst(func, cx, inst, map);
            func.append(target, copy);
            map.set_value(inst, copy);
            phis.extend((func.op(inst) == Op::Phi).then_some((inst, copy)));
        }
        let successors: SmallVec<[Block; 4]> =
            func.successors(block).iter().map(|&next| map.block(next)).collect();
        func.set_successors(target, &successors);
    }
    for (phi, copy) in phis {
        (0..func.operand_count(phi))
            .for_each(|index| func.set_operand(copy, index, map.value(func.operand(phi, index))));
    }
}

/// Adds to the phis outside `blocks` the edges that come from their copies.
pub fn add_exit_edges(func: &mut Function, blocks: &[Block], map: &CloneMap) {
    for &block in blocks {
        for index in 0..func.successors(block).len() {
            let exit = func.successors(block)[index];
            if !map.blocks.contains_key(&exit) {
                func.edit_phis(exit, |func, phi| {
                    let value =
                        func.incoming_from(phi, block).expect("a phi has an operand for each edge");
                    func.add_incoming(phi, map.value(value), map.block(block));
                });
            }
        }
    }
}
