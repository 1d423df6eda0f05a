//! Whether one function's code keeps its meaning and its hardening inside another: LLVM's
//! `areInlineCompatible` and `mergeAttributesForInlining`.

use gepard_ir::{
    Attr, AttrSet, Attribute, Attributes, CallSite, Context, Features, Function, GlobalId, Op,
    TypeAttr, Value,
};
use rustc_hash::FxHashMap;

use crate::callees::InlinableCallee;
use crate::obstacle::Obstacle;

/// The stack protectors, weakest first.
const PROTECTORS: [Attr; 3] = [Attr::Ssp, Attr::SspStrong, Attr::SspReq];

const MIN_VECTOR_WIDTH: &[u8] = b"min-legal-vector-width";

/// How a caller's target features compare with those of a callee that it may inline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CallerFeatures {
    Same,
    /// The callee's own calls may become inlinable.
    More,
}

/// The results of comparing the attributes of a caller and a callee. Valid for one context.
#[derive(Default)]
pub(crate) struct CompatibilityCache(FxHashMap<(AttrSet, AttrSet), Option<CallerFeatures>>);

impl CompatibilityCache {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// `None` if the attributes of `func` and `callee` forbid inlining that is not mandatory.
    pub fn check_attributes(
        &mut self,
        func: &Function,
        cx: &Context,
        site: CallSite<'_>,
        callee: InlinableCallee<'_>,
    ) -> Option<CallerFeatures> {
        let caller_set = cx.signature_of(func.symbol()).function;
        let callee_set = cx.signature_of(callee.body.symbol()).function;
        if forbids_endless_loop(cx.attrs(caller_set), site, callee) {
            return None;
        }
        let compare = || {
            let features = compare_features(cx, cx.attrs(caller_set), cx.attrs(callee_set))?;
            attributes_agree(cx, cx.attrs(caller_set), cx.attrs(callee_set)).then_some(features)
        };
        let features = (*self.0.entry((caller_set, callee_set)).or_insert_with(compare))?;
        // The features decide the registers in which a wide vector is passed.
        if features == CallerFeatures::More && callee.summary.passes_wide_vectors {
            return None;
        }
        Some(features)
    }
}

/// Whether `callee` can take the place of `call` at all.
pub(crate) fn check_call(
    func: &Function,
    cx: &Context,
    call: Value,
    site: CallSite<'_>,
    callee: InlinableCallee<'_>,
) -> Result<(), Obstacle> {
    let caller_decl = cx.function(func.symbol());
    let callee_decl = cx.function(callee.body.symbol());
    if let (Op::Invoke(_), Some(block)) = (func.op(call), func.block_of(call))
        && !matches!(func.op(func.first_non_phi(func.successors(block)[1])), Op::LandingPad { .. })
    {
        return Err(Obstacle::Funclets);
    }
    if !site.signature.bundles.is_empty()
        || site.signature.convention != cx.signature(callee_decl.sig).convention
        || !(0..site.args().len()).all(|index| is_plain_argument(func, cx, site, index))
    {
        return Err(Obstacle::SpecialCall);
    }
    let has_other_collector = callee_decl.gc.is_some() && callee_decl.gc != caller_decl.gc;
    let has_other_personality =
        callee.summary.has_landing_pads && callee_decl.personality != caller_decl.personality;
    if has_other_collector || has_other_personality {
        return Err(Obstacle::OtherRuntime);
    }
    Ok(())
}

/// Whether an argument can simply be bound to its parameter, or copied if it is `byval`.
fn is_plain_argument(func: &Function, cx: &Context, site: CallSite<'_>, index: usize) -> bool {
    let is_special = |attrs: &&Attributes| {
        attrs.has(Attr::SwiftError)
            || attrs.type_of(TypeAttr::InAlloca).is_some()
            || attrs.type_of(TypeAttr::Preallocated).is_some()
    };
    if site.arg_attrs(index).iter().any(is_special) {
        return false;
    }
    // The copy is an alloca, which must have the type of the argument.
    let address_space = func.ty(site.arg(index)).address_space();
    address_space == Some(cx.layout().alloca_address_space)
        || site.arg_type_of(index, TypeAttr::ByVal).is_none()
}

/// How the features compare for an `alwaysinline` callee, whose code is simply compiled with those
/// of the caller.
pub(crate) fn features_for_mandatory_call(
    func: &Function,
    cx: &Context,
    callee: InlinableCallee<'_>,
) -> Result<CallerFeatures, Obstacle> {
    let caller_attrs = cx.function_attrs(func.symbol());
    let callee_attrs = cx.function_attrs(callee.body.symbol());
    let has_wide_registers = |attrs: &Attributes| attrs.processor(cx).has(Features::AVX);
    if callee.summary.passes_wide_vectors
        && has_wide_registers(caller_attrs) != has_wide_registers(callee_attrs)
    {
        return Err(Obstacle::WideVectors);
    }
    Ok(compare_features(cx, caller_attrs, callee_attrs).unwrap_or(CallerFeatures::More))
}

/// Adds to `caller` the attributes that the code of an `alwaysinline` callee needs, and removes
/// those that would be untrue of that code.
///
/// A caller without a stack protector has been exempted on purpose, perhaps because it sets the
/// canary, and gets none.
pub(crate) fn adopt_attributes(cx: &mut Context, caller: GlobalId, callee: GlobalId) {
    let caller_attrs = cx.function_attrs(caller);
    let callee_attrs = cx.function_attrs(callee);
    let mut added = Vec::new();
    let mut dropped = Vec::new();
    for &attribute in callee_attrs.list() {
        let is_needed = caller_must_have(cx, attribute) && !must_match(cx, attribute);
        let has_same_key = |own: &Attribute| match (*own, attribute) {
            (Attribute::String(own, _), Attribute::String(key, _)) => own == key,
            _ => *own == attribute,
        };
        if is_needed && !caller_attrs.list().iter().any(has_same_key) {
            added.push(attribute);
        }
    }
    if let (Some(own), Some(wanted)) =
        (protector_level(caller_attrs), protector_level(callee_attrs))
        && own < wanted
    {
        dropped.push(Attribute::Flag(PROTECTORS[own]));
        added.push(Attribute::Flag(PROTECTORS[wanted]));
    }
    if caller_attrs.has(Attr::MustProgress)
        && !callee_attrs.has(Attr::MustProgress)
        && !callee_attrs.has(Attr::WillReturn)
    {
        dropped.push(Attribute::Flag(Attr::MustProgress));
    }
    if callee_attrs.processor(cx).uses_zmm() && !caller_attrs.processor(cx).uses_zmm() {
        // Without this attribute, every width is legal.
        for &attribute in caller_attrs.list() {
            if matches!(attribute, Attribute::String(key, _) if cx.bytes(key) == MIN_VECTOR_WIDTH) {
                dropped.push(attribute);
            }
        }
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
fn protector_level(attrs: &Attributes) -> Option<usize> {
    PROTECTORS.iter().rposition(|&level| attrs.has(level))
}

/// Whether a loop that the callee may run for ever would be undefined behaviour in the caller.
fn forbids_endless_loop(
    caller_attrs: &Attributes,
    site: CallSite<'_>,
    callee: InlinableCallee<'_>,
) -> bool {
    caller_attrs.has(Attr::MustProgress)
        && !site.has(Attr::MustProgress)
        && !site.will_return()
        && callee.summary.has_cycle()
}

fn attributes_agree(cx: &Context, caller_attrs: &Attributes, callee_attrs: &Attributes) -> bool {
    let is_missing_in_caller = |attribute: &Attribute| {
        caller_must_have(cx, *attribute) && !caller_attrs.list().contains(attribute)
    };
    let is_missing_in_callee = |attribute: &Attribute| {
        must_match(cx, *attribute) && !callee_attrs.list().contains(attribute)
    };
    protector_level(callee_attrs) <= protector_level(caller_attrs)
        && !callee_attrs.list().iter().any(is_missing_in_caller)
        && !caller_attrs.list().iter().any(is_missing_in_callee)
}

/// Whether a callee with this attribute may be inlined only into a caller that has it too.
fn caller_must_have(cx: &Context, attribute: Attribute) -> bool {
    match attribute {
        Attribute::Flag(Attr::NullPointerIsValid | Attr::NoImplicitFloat | Attr::StrictFp) => true,
        Attribute::String(key, _) if cx.bytes(key).starts_with(b"no-builtin") => true,
        Attribute::String(key, _)
            if matches!(cx.bytes(key), b"probe-stack" | b"stack-probe-size") =>
        {
            true
        }
        Attribute::String(key, value) if cx.bytes(key) == b"no-jump-tables" => {
            cx.bytes(value) == b"true"
        }
        _ => must_match(cx, attribute),
    }
}

/// Whether an attribute changes what code means or how it is instrumented, so that caller and
/// callee must either both have it or both lack it.
fn must_match(cx: &Context, attribute: Attribute) -> bool {
    match attribute {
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

/// `None` if the callee may use instructions that the caller may not.
fn compare_features(
    cx: &Context,
    caller_attrs: &Attributes,
    callee_attrs: &Attributes,
) -> Option<CallerFeatures> {
    let caller = caller_attrs.processor(cx);
    let callee = callee_attrs.processor(cx);
    if !caller.includes(callee) {
        return None;
    }
    Some(if callee.includes(caller) { CallerFeatures::Same } else { CallerFeatures::More })
}
