//! What the passes that reuse a loaded or stored value share.

use gepard_ir::{Attachments, Context, Function, KnownMd, MdKind, Op, Value};

/// The value that a load gives or a store writes.
#[inline]
pub fn shown_by(func: &Function, access: Value) -> Value {
    if matches!(func.op(access), Op::Store(_)) { func.operand(access, 0) } else { access }
}

/// Drops the promises of the load `kept` that make it poison when broken, unless its new users had them in `shared`.
pub fn weaken_promises(func: &mut Function, cx: &Context, kept: Value, shared: Attachments) {
    let own = func.attachments(kept);
    if own != shared && cx.attached(own, KnownMd::NoUndef).is_none() {
        let makes_poison = |kind| matches!(kind, MdKind::Known(KnownMd::Range | KnownMd::NonNull | KnownMd::Align));
        let is_kept = |kind, node| !makes_poison(kind) || cx.attachments(shared).contains(&(kind, node));
        func.set_attachments(kept, cx.filter_attachments(own, is_kept));
    }
}
