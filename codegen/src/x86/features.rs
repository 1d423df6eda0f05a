//! The processors that code can be generated for. `gepard_ir` describes them.

pub(crate) use gepard_ir::Features;
use gepard_ir::{Context, Processor};

use crate::Cause;

/// How the features start that ask for a defence against speculative execution.
const HARDENING: [&str; 4] = ["retpoline", "lvi-", "seses", "harden-sls"];

/// Refuses an unknown processor, since its features decide how vectors are passed, and defences
/// that Gepard lacks, since code without them would only seem to be safe.
pub(crate) fn check(cx: &Context, processor: &Processor) -> Result<(), Cause> {
    let text = |name| String::from_utf8_lossy(cx.bytes(name));
    if let Some(model) = processor.unknown_model() {
        return Err(Cause::unsupported(format!(
            "the unknown processor `{}` in `target-cpu`",
            text(model)
        )));
    }
    for &name in processor.other_features() {
        let name = text(name);
        if HARDENING.iter().any(|start| name.starts_with(start)) {
            return Err(Cause::unsupported(format!("the target feature `+{name}`")));
        }
    }
    Ok(())
}
