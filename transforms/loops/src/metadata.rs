//! Keeps `!llvm.loop` on the branch that closes its loop.

use gepard_ir::{Context, Function, KnownMd, Md, MdKind, Metadata, Value};

const LOOP: MdKind = MdKind::Known(KnownMd::Loop);

/// Makes the terminator `to` describe the loop that `from` described.
pub fn move_loop_metadata(func: &mut Function, cx: &Context, from: Value, to: Value) {
    if let Some(node) = cx.attached(func.attachments(from), KnownMd::Loop) {
        set_loop_metadata(func, cx, from, None);
        set_loop_metadata(func, cx, to, Some(node));
    }
}

pub fn set_loop_metadata(func: &mut Function, cx: &Context, terminator: Value, node: Option<Md>) {
    let others = cx
        .attachments(func.attachments(terminator))
        .iter()
        .copied()
        .filter(|&(kind, _)| kind != LOOP);
    let all: Vec<_> = others.chain(node.map(|node| (LOOP, node))).collect();
    func.set_attachments(terminator, cx.intern_attachments(&all));
}

/// Says of the loop that `terminator` closes that it is not to be unrolled or vectorized again.
pub fn mark_finished(func: &mut Function, cx: &Context, terminator: Value) {
    let string = |text: &str| Some(cx.intern_metadata(Metadata::String(cx.name(text))));
    let one = cx.intern_metadata(Metadata::Constant(cx.int(gepard_ir::Type::I32, 1)));
    let tuple =
        |operands: &[Option<Md>]| Some(cx.intern_metadata(Metadata::Tuple(operands.into())));
    let added = [
        tuple(&[string("llvm.loop.unroll.disable")]),
        tuple(&[string("llvm.loop.isvectorized"), Some(one)]),
    ];
    let old = cx.attached(func.attachments(terminator), KnownMd::Loop);
    let kept = old.iter().flat_map(|&old| cx.tuple(old).iter().skip(1)).copied();
    let node = cx.reserve_metadata(true);
    cx.define_metadata(
        node,
        Metadata::Tuple([Some(node)].into_iter().chain(kept).chain(added).collect()),
    );
    set_loop_metadata(func, cx, terminator, Some(node));
}
