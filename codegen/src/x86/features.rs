//! Refuses the processors and target features that code cannot be generated for.
//! [`gepard_ir::Processor`] reads them from a function's attributes.

use gepard_ir::{Context, Processor};

use crate::Cause;

/// The prefixes of the features that ask for a defence against speculative execution.
const HARDENING_PREFIXES: [&str; 4] = ["retpoline", "lvi-", "seses", "harden-sls"];

/// Refuses an unknown processor, since its features decide how vectors are passed. Also refuses the
/// defences that Gepard lacks, since code without them would only seem to be safe.
pub(crate) fn check(cx: &Context, processor: &Processor) -> Result<(), Cause> {
    if let Some(model) = processor.unknown_model() {
        let model = String::from_utf8_lossy(cx.bytes(model));
        return Err(Cause::unsupported(format!("the unknown processor `{model}` in `target-cpu`")));
    }
    for &feature in processor.other_features() {
        let feature = String::from_utf8_lossy(cx.bytes(feature));
        if HARDENING_PREFIXES.iter().any(|prefix| feature.starts_with(prefix)) {
            return Err(Cause::unsupported(format!("the target feature `+{feature}`")));
        }
    }
    Ok(())
}
