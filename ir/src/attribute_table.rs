//! Every attribute of LLVM 14 to 22: its name, where it may stand, and what it may describe.

bitflags::bitflags! {
    /// Where an attribute may stand, and what type the value there needs.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub(crate) struct Usage: u8 {
        const FUNCTION = 1;
        const PARAMETER = 1 << 1;
        const RESULT = 1 << 2;
        /// A pointer or a vector of them.
        const POINTER = 1 << 3;
        /// An integer or a vector of them.
        const INTEGER = 1 << 4;
    }
}

const FUNCTION: Usage = Usage::FUNCTION;
const PARAMETER: Usage = Usage::PARAMETER;
const VALUE: Usage = PARAMETER.union(Usage::RESULT);
const POINTER_PARAMETER: Usage = PARAMETER.union(Usage::POINTER);
const POINTER: Usage = VALUE.union(Usage::POINTER);
const INTEGER: Usage = VALUE.union(Usage::INTEGER);

/// In the order of their codes in bitcode, which start at 1.
pub(crate) const ATTRIBUTES: [(&str, Usage); 105] = [
    ("align", POINTER),
    ("alwaysinline", FUNCTION),
    ("byval", POINTER_PARAMETER),
    ("inlinehint", FUNCTION),
    ("inreg", VALUE),
    ("minsize", FUNCTION),
    ("naked", FUNCTION),
    ("nest", POINTER_PARAMETER),
    ("noalias", POINTER),
    ("nobuiltin", FUNCTION),
    ("nocapture", POINTER_PARAMETER),
    ("noduplicate", FUNCTION),
    ("noimplicitfloat", FUNCTION),
    ("noinline", FUNCTION),
    ("nonlazybind", FUNCTION),
    ("noredzone", FUNCTION),
    ("noreturn", FUNCTION),
    ("nounwind", FUNCTION),
    ("optsize", FUNCTION),
    ("readnone", POINTER_PARAMETER),
    ("readonly", POINTER_PARAMETER),
    ("returned", PARAMETER),
    ("returns_twice", FUNCTION),
    ("signext", INTEGER),
    ("alignstack", VALUE.union(FUNCTION)),
    ("ssp", FUNCTION),
    ("sspreq", FUNCTION),
    ("sspstrong", FUNCTION),
    ("sret", POINTER_PARAMETER),
    ("sanitize_address", FUNCTION),
    ("sanitize_thread", FUNCTION),
    ("sanitize_memory", FUNCTION),
    ("uwtable", FUNCTION),
    ("zeroext", INTEGER),
    ("builtin", FUNCTION),
    ("cold", FUNCTION),
    ("optnone", FUNCTION),
    ("inalloca", POINTER_PARAMETER),
    ("nonnull", POINTER),
    ("jumptable", FUNCTION),
    ("dereferenceable", POINTER),
    ("dereferenceable_or_null", POINTER),
    ("convergent", FUNCTION),
    ("safestack", FUNCTION),
    ("argmemonly", FUNCTION),
    ("swiftself", PARAMETER),
    ("swifterror", POINTER_PARAMETER),
    ("norecurse", FUNCTION),
    ("inaccessiblememonly", FUNCTION),
    ("inaccessiblemem_or_argmemonly", FUNCTION),
    ("allocsize", FUNCTION),
    ("writeonly", POINTER_PARAMETER),
    ("speculatable", FUNCTION),
    ("strictfp", FUNCTION),
    ("sanitize_hwaddress", FUNCTION),
    ("nocf_check", FUNCTION),
    ("optforfuzzing", FUNCTION),
    ("shadowcallstack", FUNCTION),
    ("speculative_load_hardening", FUNCTION),
    ("immarg", PARAMETER),
    ("willreturn", FUNCTION),
    ("nofree", PARAMETER.union(FUNCTION)),
    ("nosync", FUNCTION),
    ("sanitize_memtag", FUNCTION),
    ("preallocated", POINTER_PARAMETER.union(FUNCTION)),
    ("nomerge", FUNCTION),
    ("null_pointer_is_valid", FUNCTION),
    ("noundef", VALUE),
    ("byref", POINTER_PARAMETER),
    ("mustprogress", FUNCTION),
    ("nocallback", FUNCTION),
    ("hot", FUNCTION),
    ("noprofile", FUNCTION),
    ("vscale_range", FUNCTION),
    ("swiftasync", PARAMETER),
    ("nosanitize_coverage", FUNCTION),
    ("elementtype", POINTER_PARAMETER),
    ("disable_sanitizer_instrumentation", FUNCTION),
    ("nosanitize_bounds", FUNCTION),
    ("allocalign", PARAMETER.union(Usage::INTEGER)),
    ("allocptr", POINTER_PARAMETER),
    ("allockind", FUNCTION),
    ("presplitcoroutine", FUNCTION),
    ("fn_ret_thunk_extern", FUNCTION),
    ("skipprofile", FUNCTION),
    ("memory", FUNCTION),
    ("nofpclass", VALUE),
    ("optdebug", FUNCTION),
    ("writable", POINTER_PARAMETER),
    ("coro_only_destroy_when_complete", FUNCTION),
    ("dead_on_unwind", POINTER_PARAMETER),
    ("range", INTEGER),
    ("sanitize_numerical_stability", FUNCTION),
    ("initializes", POINTER_PARAMETER),
    ("hybrid_patchable", FUNCTION),
    ("sanitize_realtime", FUNCTION),
    ("sanitize_realtime_blocking", FUNCTION),
    ("coro_elide_safe", FUNCTION),
    ("noext", VALUE),
    ("nodivergencesource", FUNCTION),
    ("sanitize_type", FUNCTION),
    ("captures", POINTER_PARAMETER),
    ("dead_on_return", POINTER_PARAMETER),
    ("sanitize_alloc_token", FUNCTION),
    ("nocreateundeforpoison", FUNCTION),
];

/// `None` for an attribute that is newer than the table.
pub(crate) fn usage(name: &[u8]) -> Option<Usage> {
    ATTRIBUTES.iter().find(|(known, _)| known.as_bytes() == name).map(|&(_, usage)| usage)
}
