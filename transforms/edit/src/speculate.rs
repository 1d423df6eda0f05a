//! Speculation: moving an instruction to where it may run although it did not before.

use gepard_ir::{Attachments, Context, Function, KnownMd, MdKind, Signature, Value};

/// Moves `inst` before `next`. Metadata such as `!noundef`, and the attributes of a call's
/// arguments and result, may have held only at the old place, so they are dropped.
pub fn speculate(func: &mut Function, cx: &Context, inst: Value, next: Value) {
    func.move_before(next, inst);
    func.set_attachments(inst, only_tbaa(cx, func.attachments(inst)));
    let Some(sig) = func.op(inst).sig() else { return };
    let signature = cx.signature(sig);
    if signature.result != Default::default() || !signature.params.is_empty() {
        let without_attributes = cx.sig(Signature {
            result: Default::default(),
            params: Default::default(),
            ..signature.clone()
        });
        func.set_op(inst, func.op(inst).with_sig(without_attributes));
    }
}

/// The `!tbaa` among some metadata, which stays true of an access that is moved or widened.
#[inline]
pub fn only_tbaa(cx: &Context, attachments: Attachments) -> Attachments {
    cx.filter_attachments(attachments, |kind, _| kind == MdKind::Known(KnownMd::Tbaa))
}
