//! Cloning of instructions and blocks within one function, like LLVM's `CloneBasicBlock` and
//! `RemapInstruction`.
//!
//! To copy a loop, put it in LCSSA form, call [`clone_blocks`] and then [`add_exit_edges`], and
//! give the copy of its header an edge to be entered by.

use gepard_ir::{
    Attachments, Attr, Block, Context, Function, KnownMd, MdKind, Op, Tail, Type, Value,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::cfg::incoming_value;
use crate::debug::RecordCopier;

/// Maps original values and blocks to their copies. Anything without an entry maps to itself.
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

/// Whether `inst` may be duplicated within its function.
pub fn can_clone(func: &Function, cx: &Context, inst: Value) -> bool {
    let must_be_unique = matches!(
        func.op(inst),
        Op::IndirectBr
            | Op::CallBr(_)
            | Op::CatchRet
            | Op::CleanupRet
            | Op::Call(_, Tail::Required)
    );
    // No phi may merge the copies of a token.
    if must_be_unique || func.ty(inst) == Type::TOKEN {
        return false;
    }
    let Some(call) = func.call_site(cx, inst) else { return true };
    !call.has(Attr::NoDuplicate) && !call.has(Attr::Convergent) && !call.returns_twice()
}

/// Whether a block may be duplicated: its address is not taken, and its instructions may be.
pub fn can_clone_block(func: &Function, cx: &Context, block: Block) -> bool {
    func.label(block).is_none() && func.insts(block).all(|inst| can_clone(func, cx, inst))
}

/// The metadata that a copy may keep. Alias scopes are dropped: what they say of one execution of
/// the code need not hold between the original and its copy.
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
    let op = func.op(inst);
    let operands: SmallVec<[Value; 8]> =
        func.operands(inst).map(|operand| map.value(operand)).collect();
    // A phi gets its operands together with their blocks.
    let plain_operands = if op == Op::Phi { &[] } else { &operands[..] };
    let copy = func.create(op, func.ty(inst), func.flags(inst), plain_operands);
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

/// Copies `blocks` with their debug records, and places the copies after the block `after`. In `blocks`, each definition
/// must come before its uses, except those in phis.
///
/// - Edges and operands within the set lead to the copies.
/// - Edges into the set still lead to the originals, although the copied phis list them too.
/// - Edges out of the set are copied; [`add_exit_edges`] adds them to the phis there.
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
    let mut records = RecordCopier::default();
    let mut copied_phis: SmallVec<[(Value, Value); 8]> = SmallVec::new();
    for &block in blocks {
        let target = map.block(block);
        let mut walk = func.walk(block);
        while let Some(inst) = walk.next(func) {
            records.note(func, inst, target);
            if map.values.contains_key(&inst) {
                continue;
            }
            let copy = clone_inst(func, cx, inst, map);
            func.append(target, copy);
            map.set_value(inst, copy);
            if func.op(inst) == Op::Phi {
                copied_phis.push((inst, copy));
            }
        }
        let successors: SmallVec<[Block; 4]> =
            func.successors(block).iter().map(|&next| map.block(next)).collect();
        func.set_successors(target, &successors);
    }
    // A phi may read a value that was copied after it.
    for (phi, copy) in copied_phis {
        for index in 0..func.operand_count(phi) {
            func.set_operand(copy, index, map.value(func.operand(phi, index)));
        }
    }
    records.copy(func, map);
}

/// Adds to the phis outside `blocks` the edges that come from their copies.
pub fn add_exit_edges(func: &mut Function, blocks: &[Block], map: &CloneMap) {
    for &block in blocks {
        for index in 0..func.successors(block).len() {
            let exit = func.successors(block)[index];
            if !map.blocks.contains_key(&exit) {
                func.edit_phis(exit, |func, phi| {
                    let value = incoming_value(func, phi, block);
                    func.add_incoming(phi, map.value(value), map.block(block));
                });
            }
        }
    }
}
