//! Edits `!llvm.loop`, which belongs on the terminator of a loop's latch.

use gepard_ir::{Context, Function, KnownMd, Md, MdKind, Metadata, Type, Value};

const LOOP: MdKind = MdKind::Known(KnownMd::Loop);

/// Moves the `!llvm.loop` of the terminator `from`, if it has one, to the terminator `to`.
pub fn move_loop_metadata(func: &mut Function, cx: &Context, from: Value, to: Value) {
    if let Some(node) = cx.attached(func.attachments(from), KnownMd::Loop) {
        set_loop_metadata(func, cx, from, None);
        set_loop_metadata(func, cx, to, Some(node));
    }
}

/// Replaces or removes the `!llvm.loop` of a terminator.
pub fn set_loop_metadata(func: &mut Function, cx: &Context, terminator: Value, node: Option<Md>) {
    let mut attachments = cx.attachments(func.attachments(terminator)).to_vec();
    attachments.retain(|&(kind, _)| kind != LOOP);
    if let Some(node) = node {
        attachments.push((LOOP, node));
    }
    func.set_attachments(terminator, cx.intern_attachments(&attachments));
}

/// What has been done to a loop, and must not be done again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Done {
    Unrolled,
    /// Such a loop is not unrolled either.
    Vectorized,
}

/// Marks the loop whose latch ends with `terminator`.
pub fn mark_done(func: &mut Function, cx: &Context, terminator: Value, done: Done) {
    let string = |text: &str| Some(cx.intern_metadata(Metadata::String(cx.name(text))));
    let tuple =
        |operands: &[Option<Md>]| Some(cx.intern_metadata(Metadata::Tuple(operands.into())));

    // A loop's node is distinct, and its first operand is the node itself.
    let node = cx.reserve_metadata(true);
    let mut operands = vec![Some(node)];
    if let Some(old) = cx.attached(func.attachments(terminator), KnownMd::Loop) {
        operands.extend(cx.tuple(old).iter().skip(1));
    }
    operands.push(tuple(&[string("llvm.loop.unroll.disable")]));
    if done == Done::Vectorized {
        let one = cx.intern_metadata(Metadata::Constant(cx.int(Type::I32, 1)));
        operands.push(tuple(&[string("llvm.loop.isvectorized"), Some(one)]));
    }
    cx.define_metadata(node, Metadata::Tuple(operands.into()));
    set_loop_metadata(func, cx, terminator, Some(node));
}
