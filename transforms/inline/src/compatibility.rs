//! Whether one function's code keeps its meaning and its protections inside another.

use gepard_ir::{Attr, AttrSet, Attribute, Attributes, CallSite, Context, Function, Op, Tail, TypeAttr, Value};
use rustc_hash::FxHashMap;

use crate::schedule::Callee;

/// Verdicts by the attributes of caller and callee. Valid for one context.
#[derive(Default)]
pub(crate) struct Compatibility(FxHashMap<(AttrSet, AttrSet), bool>);

impl Compatibility {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Whether `callee` may take the place of `call`.
    pub fn allows(
        &mut self,
        func: &Function,
        cx: &Context,
        call: Value,
        site: CallSite<'_>,
        callee: Callee<'_>,
    ) -> bool {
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
        is_plain_call
            && site.signature.bundles.is_empty()
            && site.signature.convention == inner_sig.convention
            && (inner.gc.is_none() || inner.gc == outer.gc)
            && (!callee.summary.has_landing_pads || inner.personality == outer.personality)
            && (0..site.args().len()).all(is_plain_arg)
            && *self
                .0
                .entry((outer_sig.function, inner_sig.function))
                .or_insert_with(|| attributes_agree(cx, cx.attrs(outer_sig.function), cx.attrs(inner_sig.function)))
    }
}

fn attributes_agree(cx: &Context, outer: &Attributes, inner: &Attributes) -> bool {
    let protection =
        |attrs: &Attributes| [Attr::Ssp, Attr::SspStrong, Attr::SspReq].iter().rposition(|&a| attrs.has(a));
    let is_kept = |attribute: &Attribute| !must_be_kept(cx, *attribute) || outer.list().contains(attribute);
    let is_shared = |attribute: &Attribute| !must_be_shared(cx, *attribute) || inner.list().contains(attribute);
    protection(inner) <= protection(outer)
        && inner.list().iter().all(is_kept)
        && outer.list().iter().all(is_shared)
        && has_target_features(cx, outer, inner)
}

/// Whether code that has this attribute may only go where it holds too.
fn must_be_kept(cx: &Context, attribute: Attribute) -> bool {
    match attribute {
        Attribute::Flag(Attr::NullPointerIsValid | Attr::NoImplicitFloat) => true,
        Attribute::String(key, _) if cx.bytes(key).starts_with(b"no-builtin") || cx.bytes(key) == b"probe-stack" => {
            true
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
                || matches!(keyword, b"safestack" | b"shadowcallstack" | b"speculative_load_hardening")
        }
        _ => false,
    }
}

fn has_target_features(cx: &Context, outer: &Attributes, inner: &Attributes) -> bool {
    let features =
        |attrs: &Attributes| attrs.string(cx, "target-features").unwrap_or_default().split(|&byte| byte == b',');
    let cpu = inner.string(cx, "target-cpu");
    // A named processor implies features that the list may leave out.
    (cpu.is_none_or(|cpu| cpu == b"x86-64") || cpu == outer.string(cx, "target-cpu"))
        && features(inner)
            .filter(|feature| feature.starts_with(b"+"))
            .all(|needed| features(outer).any(|had| had == needed))
}
