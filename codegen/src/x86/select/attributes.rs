//! What a function's attributes ask of its code. Those that protect a program are honoured or
//! refused, never dropped.

use gepard_ir::{Attr, Attribute, Context, Features, Function};

use crate::Cause;
use crate::mir::MachineFunction;
use crate::x86::features;
use crate::x86::stack_layout::ALLOCA_STEP;

/// The size of the stack's guard region in bytes, unless `"stack-probe-size"` gives another.
const DEFAULT_GUARD_SIZE: u64 = 4096;
/// Probes are at most this many bytes apart, so that the distance fits a 32-bit immediate.
const MAX_PROBE_INTERVAL: u64 = 1 << 30;

/// The attributes that selection itself must honour. The others go into the machine function.
pub(super) struct SelectionAttributes {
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

/// Sets the properties of `machine` that the attributes of `func` decide, and returns the rest.
pub(super) fn apply(
    func: &Function,
    cx: &Context,
    machine: &mut MachineFunction,
) -> Result<SelectionAttributes, Cause> {
    let attrs = cx.function_attrs(func.symbol());
    let frame = &mut machine.frame;
    let mut allows_tail_calls = true;
    let mut probes_stack = false;
    let mut guard_size = DEFAULT_GUARD_SIZE;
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
        match key {
            b"frame-pointer" => match value {
                b"all" | b"reserved" => frame.frame_pointer = true,
                b"none" => {}
                _ => frame.frame_pointer_unless_leaf = true,
            },
            b"stackrealign" => frame.force_realign = true,
            b"probe-stack" => probes_stack = true,
            b"stack-probe-size" => guard_size = parse_number(value).unwrap_or(DEFAULT_GUARD_SIZE),
            b"disable-tail-calls" if value == b"true" => allows_tail_calls = false,
            _ if is_unsupported(key, value) => {
                let name = String::from_utf8_lossy(key);
                return Err(Cause::unsupported(format!("the attribute `{name}`")));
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
    frame.probe_size = probes_stack.then(|| probe_interval(guard_size));
    frame.red_zone = !attrs.has(Attr::NoRedZone);
    frame.naked = attrs.has(Attr::Naked);
    let processor = attrs.processor(cx);
    features::check(cx, processor)?;
    machine.features = processor.features();
    machine.vex = machine.features.contains(Features::AVX);
    machine.optimize_size = attrs.has(Attr::OptSize) || attrs.has(Attr::MinSize);
    Ok(SelectionAttributes { allows_tail_calls })
}

/// Whether an attribute asks for instrumentation or protection that Gepard cannot give.
fn is_unsupported(key: &[u8], value: &[u8]) -> bool {
    match key {
        // Nearly every function has these, so they skip the search below.
        b"target-cpu"
        | b"target-features"
        | b"tune-cpu"
        | b"min-legal-vector-width"
        | b"no-trapping-math"
        | b"stack-protector-buffer-size" => false,
        b"patchable-function-entry" | b"patchable-function-prefix" => value != b"0",
        b"function-instrument" => value != b"xray-never",
        b"zero-call-used-regs" => value != b"skip",
        b"no_caller_saved_registers" => true,
        _ => NEEDS_A_PASS.iter().any(|start| key.starts_with(start.as_bytes())),
    }
}

/// The value of a string attribute as a number.
pub(super) fn parse_number(value: &[u8]) -> Option<u64> {
    str::from_utf8(value).ok()?.parse().ok()
}

/// The distance between probes: at most the size of the guard, and a multiple of the step of a
/// dynamic `alloca`.
fn probe_interval(guard_size: u64) -> u32 {
    let interval = guard_size.clamp(ALLOCA_STEP.into(), MAX_PROBE_INTERVAL) as u32;
    interval - interval % ALLOCA_STEP
}
