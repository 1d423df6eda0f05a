//! Running an instruction where it did not run before.

use gepard_ir::{Context, Function, KnownMd, MdKind, Signature, Value};

/// Moves `inst` before `next`, and drops the metadata and attributes that held only where it was.
pub fn speculate(func: &mut Function, cx: &Context, inst: Value, next: Value) {
    func.move_before(next, inst);
    let is_type_tag = |kind, _| kind == MdKind::Known(KnownMd::Tbaa);
    func.set_attachments(inst, cx.filter_attachments(func.attachments(inst), is_type_tag));
    if let Some(signature) = func.op(inst).sig().map(|sig| cx.signature(sig))
        && (signature.result != Default::default() || !signature.params.is_empty())
    {
        let plain = cx.sig(Signature {
            result: Default::default(),
            params: Default::default(),
            ..signature.clone()
        });
        func.set_op(inst, func.op(inst).with_sig(plain));
    }
}
