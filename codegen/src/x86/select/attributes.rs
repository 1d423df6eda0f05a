//! What a function's attributes ask of its code. Those that protect a program are honoured or
//! refused, never dropped.

use gepard_ir::{Attr, Attribute, Context, Function};

use crate::Cause;
use crate::mir::MachineFunction;
use crate::x86::features::{self, Features};
use crate::x86::stack_layout::ALLOCA_STEP;

/// The size of the stack's guard region, unless `"stack-probe-size"` gives another.
const DEFAULT_GUARD_SIZE: u64 = 4096;
const MAX_PROBE_INTERVAL: u64 = 1 << 30;

/// The demands that selection itself must meet. The others go straight into the machine function.
pub(super) struct Demands {
    pub allows_tail_calls: bool,
}

/// The beginnings of attributes that wait for an instrumenting or hardening pass, which Gepard does
/// not have.
const NEEDS_A_PASS: [&str; 11] = [
    "sanitize_",
    "safestack",
    "shadowcallstack",
    "speculative_load_hardening",
    "split-stack",
    "instrument-function-",
    "fentry-call",
    "function-instrument",
    "xray-instruction-threshold",
    "patchable-function",
    "fn_ret_thunk_extern",
];

impl Demands {
    pub fn read(
        func: &Function,
        cx: &Context,
        machine: &mut MachineFunction,
    ) -> Result<Self, Cause> {
        let attrs = cx.function_attrs(func.symbol());
        let frame = &mut machine.frame;
        let mut allows_tail_calls = true;
        let (mut is_probed, mut guard_size) = (false, None);
        for attribute in attrs.list() {
            let (key, value) = match *attribute {
                Attribute::String(key, value) => (cx.bytes(key), cx.bytes(value)),
                Attribute::Other(key, _) => (cx.bytes(key), &[][..]),
                Attribute::StackAlign(align) => {
                    frame.force_realign = true;
                    frame.reserve_outgoing(0, align.bytes() as u32);
                    continue;
                }
                _ => continue,
            };
            match (key, value) {
                (b"target-cpu" | b"target-features", _) => {}
                (
                    b"min-legal-vector-width"
                    | b"no-trapping-math"
                    | b"stack-protector-buffer-size"
                    | b"tune-cpu",
                    _,
                ) => {}
                (b"frame-pointer", b"all" | b"reserved") => frame.frame_pointer = true,
                (b"frame-pointer", b"none") => {}
                (b"frame-pointer", _) => frame.frame_pointer_unless_leaf = true,
                (b"stackrealign", _) => frame.force_realign = true,
                (b"probe-stack", _) => is_probed = true,
                (b"stack-probe-size", _) => guard_size = number(value),
                (b"disable-tail-calls", b"true") => allows_tail_calls = false,
                (b"patchable-function-entry" | b"patchable-function-prefix", b"0") => {}
                (b"function-instrument", b"xray-never") => {}
                (b"zero-call-used-regs", b"skip") => {}
                (b"zero-call-used-regs" | b"no_caller_saved_registers", _) => {
                    return Err(refusal(key));
                }
                _ if NEEDS_A_PASS.iter().any(|start| key.starts_with(start.as_bytes())) => {
                    return Err(refusal(key));
                }
                _ => {}
            }
        }
        if attrs.has(Attr::PresplitCoroutine) {
            return Err(Cause::unsupported(
                "a coroutine that has not been split (`presplitcoroutine`)",
            ));
        }
        if cx.function(func.symbol()).gc.is_some() {
            return Err(Cause::unsupported("a garbage-collection strategy (`gc`)"));
        }
        frame.probe_size =
            is_probed.then(|| probe_interval(guard_size.unwrap_or(DEFAULT_GUARD_SIZE)));
        (frame.red_zone, frame.naked) = (!attrs.has(Attr::NoRedZone), attrs.has(Attr::Naked));
        features::check(cx, attrs.processor(cx))?;
        machine.vex = attrs.processor(cx).has(Features::AVX);
        machine.optimize_size = attrs.has(Attr::OptSize) || attrs.has(Attr::MinSize);
        Ok(Self { allows_tail_calls })
    }
}

/// The value of a string attribute as a number.
pub(super) fn number(value: &[u8]) -> Option<u64> {
    str::from_utf8(value).ok()?.parse().ok()
}

/// The distance between probes: at most the size of the guard, and a multiple of the step of a
/// dynamic `alloca`.
fn probe_interval(guard_size: u64) -> u32 {
    let interval = guard_size.clamp(ALLOCA_STEP.into(), MAX_PROBE_INTERVAL) as u32;
    interval - interval % ALLOCA_STEP
}

fn refusal(key: &[u8]) -> Cause {
    Cause::unsupported(format!("the attribute `{}`", String::from_utf8_lossy(key)))
}
