//! Whether one function's code keeps its meaning and its protections inside another.

use gepard_ir::{Attr, AttrSet, Attribute, Attributes, CallSite, Context, Function, Op, Tail, TypeAttr, Value};
use rustc_hash::FxHashMap;

use crate::schedule::Callee;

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

    /// `None` unless `callee` may take the place of `call`.
    pub fn allows(
        &mut self,
        func: &Function,
        cx: &Context,
        call: Value,
        site: CallSite<'_>,
        callee: Callee<'_>,
    ) -> Option<Features> {
        let (outer, inner) = (cx.function(func.symbol()), cx.function(callee.body.symbol()));
        let (outer_sig, inner_sig) = (cx.signature(outer.sig), cx.signature(inner.sig));
        let is_plain_call = match func.op(call) {
            Op::Call(_, tail) => tail != Tail::Required,
            Op::Invoke(_) => {
                let pad = func.block_of(call).map(|block| func.first_non_phi(func.successors(block)[1]));
                pad.is_some_and(|pad| matches!(func.op(pad), Op::LandingPad { .. }))
            }
            _ => false,
        };
        let is_plain_arg = |index| {
            let special = |attrs: &&Attributes| {
                attrs.has(Attr::SwiftError)
                    || attrs.type_of(TypeAttr::InAlloca).or(attrs.type_of(TypeAttr::Preallocated)).is_some()
            };
            let copied_here = func.ty(site.arg(index)).address_space() == Some(cx.layout().alloca_address_space);
            !site.arg_attrs(index).iter().any(special)
                && (copied_here || site.arg_type_of(index, TypeAttr::ByVal).is_none())
        };
        let fits = is_plain_call
            && site.signature.bundles.is_empty()
            && site.signature.convention == inner_sig.convention
            && (inner.gc.is_none() || inner.gc == outer.gc)
            && (!callee.summary.has_landing_pads || inner.personality == outer.personality)
            && (0..site.args().len()).all(is_plain_arg)
            && !forbids_endless_loop(cx.attrs(outer_sig.function), site, callee);
        let features = *self.0.entry((outer_sig.function, inner_sig.function)).or_insert_with(|| {
            let (outer, inner) = (cx.attrs(outer_sig.function), cx.attrs(inner_sig.function));
            compare_features(cx, outer, inner).filter(|_| attributes_agree(cx, outer, inner))
        });
        // Features decide the registers in which a wide vector is passed.
        features.filter(|&features| fits && (features == Features::Same || !callee.summary.passes_wide_vectors))
    }
}

/// Whether a loop that the callee may run for ever would be undefined behaviour in the caller.
fn forbids_endless_loop(outer: &Attributes, site: CallSite<'_>, callee: Callee<'_>) -> bool {
    outer.has(Attr::MustProgress)
        && !site.has(Attr::MustProgress)
        && !site.will_return()
        && callee.summary.heads_cycle.contains(&true)
}

fn attributes_agree(cx: &Context, outer: &Attributes, inner: &Attributes) -> bool {
    let protection =
        |attrs: &Attributes| [Attr::Ssp, Attr::SspStrong, Attr::SspReq].iter().rposition(|&a| attrs.has(a));
    let is_kept = |attribute: &Attribute| !must_be_kept(cx, *attribute) || outer.list().contains(attribute);
    let is_shared = |attribute: &Attribute| !must_be_shared(cx, *attribute) || inner.list().contains(attribute);
    protection(inner) <= protection(outer) && inner.list().iter().all(is_kept) && outer.list().iter().all(is_shared)
}

/// Whether code that has this attribute may only go where it holds too.
fn must_be_kept(cx: &Context, attribute: Attribute) -> bool {
    match attribute {
        Attribute::Flag(Attr::NullPointerIsValid | Attr::NoImplicitFloat) => true,
        Attribute::String(key, _) if cx.bytes(key).starts_with(b"no-builtin") => true,
        Attribute::String(key, _) if matches!(cx.bytes(key), b"probe-stack" | b"stack-probe-size") => true,
        Attribute::String(key, value) if cx.bytes(key) == b"no-jump-tables" => cx.bytes(value) == b"true",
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
                || matches!(keyword, b"safestack" | b"shadowcallstack" | b"speculative_load_hardening")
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
