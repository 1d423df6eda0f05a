//! The processor that a function is compiled for, read from its attributes.

use super::Features;
use super::models::{BASELINE, prefers_ymm};
use crate::{Attr, Attributes, Context, Name};

/// What `target-cpu`, `target-features`, `"use-soft-float"` and `noimplicitfloat` let a function's
/// code use.
///
/// [`Attributes::processor`] gives it. The names are read as those of x86-64; another target's are
/// all unknown.
#[derive(Clone, Debug)]
pub struct Processor {
    features: Features,
    unknown_model: Option<Name>,
    other_features: Vec<Name>,
    is_no_implicit_float: bool,
    uses_zmm: bool,
}

/// The width of a `ymm` register.
const YMM_BITS: u32 = 256;

impl Processor {
    pub(crate) fn read(cx: &Context, attrs: &Attributes) -> Self {
        let text = |key| String::from_utf8_lossy(attrs.string(cx, key).unwrap_or_default());
        let model = text("target-cpu");
        let model_features = Features::of_model(&model);
        let mut processor = Self {
            features: model_features.unwrap_or(BASELINE),
            unknown_model: model_features.is_none().then(|| cx.name(&*model)),
            other_features: Vec::new(),
            is_no_implicit_float: attrs.has(Attr::NoImplicitFloat),
            uses_zmm: false,
        };
        for entry in text("target-features").split(',') {
            if let Some(name) = entry.strip_prefix('+') {
                processor.enable(cx, name);
            } else if let Some(name) = entry.strip_prefix('-') {
                processor.disable(cx, name);
            }
        }
        if text("use-soft-float") == "true" {
            processor.features |= Features::SOFT_FLOAT;
        }
        processor.uses_zmm = processor.has(Features::AVX512F) && processor.wants_zmm(cx, attrs);
        processor
    }

    /// LLVM's `useAVX512Regs`.
    fn wants_zmm(&self, cx: &Context, attrs: &Attributes) -> bool {
        let text = |key| str::from_utf8(attrs.string(cx, key)?).ok();
        let bits = |key| text(key)?.parse::<u32>().ok();
        let is_required = bits("min-legal-vector-width").is_none_or(|bits| bits > YMM_BITS);
        if is_required || !self.has(Features::AVX512VL) {
            return true;
        }
        if let Some(preferred @ 1..) = bits("prefer-vector-width") {
            return preferred >= 2 * YMM_BITS;
        }
        let asks_for_less =
            |&name: &Name| matches!(cx.bytes(name), b"prefer-128-bit" | b"prefer-256-bit");
        let tuning = text("tune-cpu").or(text("target-cpu")).unwrap_or_default();
        !prefers_ymm(tuning) && !self.other_features.iter().any(asks_for_less)
    }

    fn enable(&mut self, cx: &Context, name: &str) {
        // Before LLVM 22, 512-bit registers were an option of AVX-512 and AVX10.
        let name = name.strip_suffix("-512").or(name.strip_suffix("-256")).unwrap_or(name);
        match Features::named(name) {
            Some(feature) => self.features = self.features.enable(feature),
            None if matches!(name, "64bit" | "evex512") => {}
            None => self.other_features.push(cx.name(name)),
        }
    }

    fn disable(&mut self, cx: &Context, name: &str) {
        match Features::named(name) {
            Some(feature) => self.features = self.features.disable(feature),
            None => self.other_features.retain(|&other| cx.bytes(other) != name.as_bytes()),
        }
    }

    /// The extensions that the code may use.
    #[inline]
    pub fn features(&self) -> Features {
        self.features
    }

    /// Whether the code may use all of these extensions.
    #[inline]
    pub fn has(&self, features: Features) -> bool {
        self.features.contains(features)
    }

    /// The `target-cpu`, if [`Features::of_model`] does not know it. It is then taken to have only
    /// the baseline.
    pub fn unknown_model(&self) -> Option<Name> {
        self.unknown_model
    }

    /// What `target-features` turns on besides [`Features`]: tuning, hardening, and names that are
    /// too new.
    pub fn other_features(&self) -> &[Name] {
        &self.other_features
    }

    /// Whether the code may touch the vector registers at all. That of kernels may not.
    #[inline]
    pub fn has_vector_registers(&self) -> bool {
        self.has(Features::SSE2) && !self.has(Features::SOFT_FLOAT)
    }

    /// Whether vectors of over 256 bits are held and passed in `zmm` registers. That takes AVX-512,
    /// and a `"min-legal-vector-width"` that requires them or a tuning that does not mind them.
    #[inline]
    pub fn uses_zmm(&self) -> bool {
        self.uses_zmm
    }

    /// Whether vector registers may also serve for what the input does without them, such as copies
    /// and loops.
    #[inline]
    pub fn allows_implicit_vectors(&self) -> bool {
        self.has_vector_registers() && !self.is_no_implicit_float
    }

    /// Whether this processor has every feature of `other`, known or not.
    pub fn includes(&self, other: &Self) -> bool {
        self.has(other.features)
            && (self.uses_zmm || !other.uses_zmm)
            && (other.unknown_model.is_none() || other.unknown_model == self.unknown_model)
            && other.other_features.iter().all(|name| self.other_features.contains(name))
    }
}
