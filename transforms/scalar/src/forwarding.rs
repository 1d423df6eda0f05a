//! What the passes that reuse a loaded or stored value share.

use gepard_ir::{Attachments, Context, Function, KnownMd, Md, MdKind, Op, Value};

/// The value that a load gives or a store writes.
#[inline]
pub fn shown_by(func: &Function, access: Value) -> Value {
    if matches!(func.op(access), Op::Store(_)) { func.operand(access, 0) } else { access }
}

/// Drops the promises of the load `kept` that make it poison when broken, unless its new users had
/// them in `shared`.
pub fn weaken_promises(func: &mut Function, cx: &Context, kept: Value, shared: Attachments) {
    let own = func.attachments(kept);
    if own != shared && cx.attached(own, KnownMd::NoUndef).is_none() {
        let makes_poison = |kind| {
            matches!(kind, MdKind::Known(KnownMd::Range | KnownMd::NonNull | KnownMd::Align))
        };
        let is_kept =
            |kind, node| !makes_poison(kind) || cx.attachments(shared).contains(&(kind, node));
        func.set_attachments(kept, cx.filter_attachments(own, is_kept));
    }
}

/// The `!tbaa` of an access.
#[inline]
pub fn type_tag(func: &Function, cx: &Context, access: Value) -> Option<Md> {
    cx.attached(func.attachments(access), KnownMd::Tbaa)
}

/// Leaves `kept` a type tag that is true of `load` as well. Its own may be false, if it runs
/// speculatively.
pub fn share_type_tag(func: &mut Function, cx: &Context, kept: Value, load: Value) {
    const TBAA: MdKind = MdKind::Known(KnownMd::Tbaa);
    let Some(own) = type_tag(func, cx, kept) else { return };
    let other = type_tag(func, cx, load);
    if other == Some(own) {
        return;
    }
    // The tag of a bare scalar covers every field of that type.
    let covers = |&(bare, field): &(Md, Md)| match (cx.tuple(bare), cx.tuple(field)) {
        ([outer, scalar, _], [_, field_type, ..]) => outer == scalar && scalar == field_type,
        _ => false,
    };
    let shared = other.and_then(|other| [(own, other), (other, own)].into_iter().find(covers));
    let mut list = cx.attachments(func.attachments(kept)).to_vec();
    list.retain(|&(kind, _)| kind != TBAA);
    list.extend(shared.map(|(bare, _)| (TBAA, bare)));
    func.set_attachments(kept, cx.intern_attachments(&list));
}
