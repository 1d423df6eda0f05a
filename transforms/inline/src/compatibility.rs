//! Whether one function's code keeps its meaning and its protections inside another.

use gepard_ir::{
    Attr, AttrSet, Attribute, Attributes, CallSite, Context, Function, GlobalId, Op, TypeAttr,
    Value,
};
use rustc_hash::FxHashMap;

use crate::obstacle::Obstacle;
use crate::schedule::Callee;

/// The stack protectors, weakest first.
const PROTECTORS: [Attr; 3] = [Attr::Ssp, Attr::SspStrong, Attr::SspReq];

/// How a caller's target features compare with those of a callee that it may inline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Features {
    Same,
    /// The callee's own calls may become inlinable.
    More,
}

/// Verdicts by the attributes of caller and callee. Valid for one context.
#[derive(Default)]
pub(crate) struct Compatibility(FxHashMap<(AttrSet, AttrSet), Option<Features>>);

impl Compatibility {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// `None` unless `callee` may take the place of a call for which [`check_call`] holds, with no
    /// attribute overruled.
    pub fn allows(
        &mut self,
        func: &Function,
        cx: &Context,
        site: CallSite<'_>,
        callee: Callee<'_>,
    ) -> Option<Features> {
        let (outer, inner) = (
            cx.signature_of(func.symbol()).function,
            cx.signature_of(callee.body.symbol()).function,
        );
        if forbids_endless_loop(cx.attrs(outer), site, callee) {
            return None;
        }
        let features = *self.0.entry((outer, inner)).or_insert_with(|| {
            let (outer, inner) = (cx.attrs(outer), cx.attrs(inner));
            compare_features(cx, outer, inner).filter(|_| attributes_agree(cx, outer, inner))
        });
        // Features decide the registers in which a wide vector is passed.
        features
            .filter(|&features| features == Features::Same || !callee.summary.passes_wide_vectors)
    }
}

/// Whether `callee` can take the place of `call` at all.
pub(crate) fn check_call(
    func: &Function,
    cx: &Context,
    call: Value,
    site: CallSite<'_>,
    callee: Callee<'_>,
) -> Result<(), Obstacle> {
    let (outer, inner) = (cx.function(func.symbol()), cx.function(callee.body.symbol()));
    if let (Op::Invoke(_), Some(block)) = (func.op(call), func.block_of(call))
        && !matches!(func.op(func.first_non_phi(func.successors(block)[1])), Op::LandingPad { .. })
    {
        return Err(Obstacle::Funclets);
    }
    let is_plain_arg = |index| {
        let special = |attrs: &&Attributes| {
            attrs.has(Attr::SwiftError)
                || attrs
                    .type_of(TypeAttr::InAlloca)
                    .or(attrs.type_of(TypeAttr::Preallocated))
                    .is_some()
        };
        let copied_here =
            func.ty(site.arg(index)).address_space() == Some(cx.layout().alloca_address_space);
        !site.arg_attrs(index).iter().any(special)
            && (copied_here || site.arg_type_of(index, TypeAttr::ByVal).is_none())
    };
    if !site.signature.bundles.is_empty()
        || site.signature.convention != cx.signature(inner.sig).convention
        || !(0..site.args().len()).all(is_plain_arg)
    {
        return Err(Obstacle::SpecialCall);
    }
    let has_other_collector = inner.gc.is_some() && inner.gc != outer.gc;
    if has_other_collector
        || callee.summary.has_landing_pads && inner.personality != outer.personality
    {
        return Err(Obstacle::OtherRuntime);
    }
    Ok(())
}

/// How the features compare for an `alwaysinline` callee, whose code is simply compiled with those
/// of its new host.
pub(crate) fn overrule_features(
    func: &Function,
    cx: &Context,
    callee: Callee<'_>,
) -> Result<Features, Obstacle> {
    let (outer, inner) =
        (cx.function_attrs(func.symbol()), cx.function_attrs(callee.body.symbol()));
    let has_wide_registers = |attrs: &Attributes| attrs.processor(cx).has(gepard_ir::Features::AVX);
    if callee.summary.passes_wide_vectors && has_wide_registers(outer) != has_wide_registers(inner)
    {
        return Err(Obstacle::WideVectors);
    }
    Ok(compare_features(cx, outer, inner).unwrap_or(Features::More))
}

/// Gives `caller` what the code of an `alwaysinline` callee needs around it, and takes away what
/// would be untrue of it.
///
/// A caller with no stack protector has been exempted on purpose, perhaps because it sets the
/// secret, and stays so.
pub(crate) fn adopt_attributes(cx: &mut Context, caller: GlobalId, callee: GlobalId) {
    let (outer, inner) = (cx.function_attrs(caller), cx.function_attrs(callee));
    let (mut added, mut dropped) = (Vec::new(), Vec::new());
    for &attribute in inner.list() {
        let is_needed = attribute == Attribute::Flag(Attr::StrictFp)
            || must_be_kept(cx, attribute) && !must_be_shared(cx, attribute);
        let has_same_key = |own: &Attribute| match (*own, attribute) {
            (Attribute::String(own, _), Attribute::String(key, _)) => own == key,
            _ => *own == attribute,
        };
        if is_needed && !outer.list().iter().any(has_same_key) {
            added.push(attribute);
        }
    }
    if let (Some(own), Some(wanted)) = (protection(outer), protection(inner))
        && own < wanted
    {
        dropped.push(Attribute::Flag(PROTECTORS[own]));
        added.push(Attribute::Flag(PROTECTORS[wanted]));
    }
    if outer.has(Attr::MustProgress)
        && !inner.has(Attr::MustProgress)
        && !inner.has(Attr::WillReturn)
    {
        dropped.push(Attribute::Flag(Attr::MustProgress));
    }
    if !added.is_empty() || !dropped.is_empty() {
        cx.edit_signature(caller, |cx, signature| {
            signature.function = cx.edit_attrs(signature.function, |list| {
                list.retain(|attribute| !dropped.contains(attribute));
                list.extend(added);
            });
        });
    }
}

/// The position of a function's stack protector in [`PROTECTORS`].
fn protection(attrs: &Attributes) -> Option<usize> {
    PROTECTORS.iter().rposition(|&level| attrs.has(level))
}

/// Whether a loop that the callee may run for ever would be undefined behaviour in the caller.
fn forbids_endless_loop(outer: &Attributes, site: CallSite<'_>, callee: Callee<'_>) -> bool {
    outer.has(Attr::MustProgress)
        && !site.has(Attr::MustProgress)
        && !site.will_return()
        && callee.summary.heads_cycle.contains(&true)
}

fn attributes_agree(cx: &Context, outer: &Attributes, inner: &Attributes) -> bool {
    let is_kept =
        |attribute: &Attribute| !must_be_kept(cx, *attribute) || outer.list().contains(attribute);
    let is_shared =
        |attribute: &Attribute| !must_be_shared(cx, *attribute) || inner.list().contains(attribute);
    protection(inner) <= protection(outer)
        && inner.list().iter().all(is_kept)
        && outer.list().iter().all(is_shared)
}

/// Whether code that has this attribute may only go where it holds too.
fn must_be_kept(cx: &Context, attribute: Attribute) -> bool {
    match attribute {
        Attribute::Flag(Attr::NullPointerIsValid | Attr::NoImplicitFloat) => true,
        Attribute::String(key, _) if cx.bytes(key).starts_with(b"no-builtin") => true,
        Attribute::String(key, _)
            if matches!(cx.bytes(key), b"probe-stack" | b"stack-probe-size") =>
        {
            true
        }
        Attribute::String(key, value) if cx.bytes(key) == b"no-jump-tables" => {
            cx.bytes(value) == b"true"
        }
        _ => must_be_shared(cx, attribute),
    }
}

/// Whether this attribute changes what the code of its function means.
fn must_be_shared(cx: &Context, attribute: Attribute) -> bool {
    match attribute {
        Attribute::Flag(flag) => flag == Attr::StrictFp,
        Attribute::String(key, _) => {
            cx.bytes(key).starts_with(b"denormal-fp-math") || cx.bytes(key) == b"use-soft-float"
        }
        Attribute::Other(keyword, _) => {
            let keyword = cx.bytes(keyword);
            keyword.starts_with(b"sanitize_")
                || matches!(
                    keyword,
                    b"safestack" | b"shadowcallstack" | b"speculative_load_hardening"
                )
        }
        _ => false,
    }
}

fn compare_features(cx: &Context, outer: &Attributes, inner: &Attributes) -> Option<Features> {
    let (outer, inner) = (outer.processor(cx), inner.processor(cx));
    if !outer.includes(inner) {
        return None;
    }
    Some(if inner.includes(outer) { Features::Same } else { Features::More })
}
