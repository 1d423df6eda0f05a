//! Helpers for replacing a load with the value of an earlier load or store.
//!
//! An earlier load that takes over a later one's users must not keep metadata that only its own
//! users could rely on (LLVM's `combineMetadataForCSE`).

use gepard_ir::{Attachments, Context, Function, KnownMd, Md, MdKind, Op, Value};

const TBAA: MdKind = MdKind::Known(KnownMd::Tbaa);

/// The value that a load gives or a store writes.
#[inline]
pub fn accessed_value(func: &Function, access: Value) -> Value {
    if matches!(func.op(access), Op::Store(_)) { func.operand(access, 0) } else { access }
}

/// The `!tbaa` of an access.
#[inline]
pub fn tbaa_tag(func: &Function, cx: &Context, access: Value) -> Option<Md> {
    cx.attached(func.attachments(access), KnownMd::Tbaa)
}

/// Prepares the access `kept` to supply the value of the load `replaced`. A store needs nothing.
///
/// `guaranteed` is the metadata that is known to hold for the value wherever the new users need it.
#[inline]
pub fn combine_metadata(
    func: &mut Function,
    cx: &Context,
    kept: Value,
    replaced: Value,
    guaranteed: Attachments,
) {
    if matches!(func.op(kept), Op::Load(_)) {
        drop_poison_metadata(func, cx, kept, guaranteed);
        generalize_tbaa(func, cx, kept, replaced);
    }
}

/// Drops the metadata that makes a load poison when violated, unless it is in `guaranteed`.
fn drop_poison_metadata(func: &mut Function, cx: &Context, load: Value, guaranteed: Attachments) {
    let own = func.attachments(load);
    // With `!noundef` a violation is undefined behaviour at the load itself, so it does not happen.
    if own == guaranteed || cx.attached(own, KnownMd::NoUndef).is_some() {
        return;
    }
    let is_kept = |kind, node| {
        let generates_poison =
            matches!(kind, MdKind::Known(KnownMd::Range | KnownMd::NonNull | KnownMd::Align));
        !generates_poison || cx.attachments(guaranteed).contains(&(kind, node))
    };
    func.set_attachments(load, cx.filter_attachments(own, is_kept));
}

/// Leaves `kept` a TBAA tag that is true of `replaced` as well, or none. Its own tag may be false
/// if it has been speculated.
fn generalize_tbaa(func: &mut Function, cx: &Context, kept: Value, replaced: Value) {
    let Some(own) = tbaa_tag(func, cx, kept) else { return };
    let common = match tbaa_tag(func, cx, replaced) {
        Some(other) if other == own => return,
        Some(other) if covers_field(cx, own, other) => Some(own),
        Some(other) if covers_field(cx, other, own) => Some(other),
        _ => None,
    };
    let mut metadata = cx.attachments(func.attachments(kept)).to_vec();
    metadata.retain(|&(kind, _)| kind != TBAA);
    if let Some(tag) = common {
        metadata.push((TBAA, tag));
    }
    func.set_attachments(kept, cx.intern_attachments(&metadata));
}

/// Whether `scalar` is the tag of a bare scalar type, and `field` that of a field of this type.
fn covers_field(cx: &Context, scalar: Md, field: Md) -> bool {
    match (cx.tuple(scalar), cx.tuple(field)) {
        ([base_type, access_type, _], [_, field_type, ..]) => {
            base_type == access_type && access_type == field_type
        }
        _ => false,
    }
}
