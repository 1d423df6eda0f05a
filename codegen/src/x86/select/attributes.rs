//! What a function's attributes ask of its code. Those that protect a program are honoured or
//! refused, never dropped.

use gepard_ir::{Attr, Attribute, Context, Features, Function};

use super::convention::SavedRegisters;
use super::zeroing::ZeroingMode;
use crate::Cause;
use crate::mir::{EntryHooks, MachineFunction, PatchableNops};
use crate::x86::features;
use crate::x86::stack_layout::ALLOCA_STEP;

/// The size of the stack's guard region in bytes, unless `"stack-probe-size"` gives another.
const DEFAULT_GUARD_SIZE: u64 = 4096;
/// Probes are at most this many bytes apart, so that the distance fits a 32-bit immediate.
const MAX_PROBE_INTERVAL: u64 = 1 << 30;

/// The attributes that selection itself must honour. The others go into the machine function.
pub(super) struct SelectionAttributes {
    pub allows_tail_calls: bool,
    /// Whether a profiler's [hooks](gepard_edit::instrument) are to be called.
    pub has_hooks: bool,
    pub saved_registers: SavedRegisters,
    pub zeroing: Option<ZeroingMode>,
}

/// The beginnings of attributes that wait for an instrumenting or hardening pass, which Gepard does
/// not have.
const NEEDS_A_PASS: [&str; 8] = [
    "sanitize_",
    "safestack",
    "shadowcallstack",
    "speculative_load_hardening",
    "split-stack",
    "function-instrument",
    "xray-instruction-threshold",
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
    let mut wanted = SelectionAttributes {
        allows_tail_calls: true,
        has_hooks: false,
        saved_registers: SavedRegisters::ByConvention,
        zeroing: None,
    };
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
            b"disable-tail-calls" if value == b"true" => wanted.allows_tail_calls = false,
            b"no_caller_saved_registers" | b"no_callee_saved_registers" => {
                wanted.saved_registers = SavedRegisters::of_attribute(cx, attribute);
            }
            b"zero-call-used-regs" if value != b"skip" => {
                wanted.zeroing = Some(ZeroingMode::parse(value).ok_or_else(|| refusal(key))?);
            }
            _ if key.starts_with(b"instrument-function-") => wanted.has_hooks = true,
            _ if key == b"fentry-call" || key.starts_with(b"patchable-function") => {
                read_entry_hook(cx, key, value, &mut machine.entry_hooks)?;
            }
            _ if is_unsupported(key, value) => return Err(refusal(key)),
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
    if machine.frame.naked {
        wanted.zeroing = None;
    }
    // A section alone asks for nothing.
    machine
        .entry_hooks
        .patchable_nops
        .take_if(|nops| nops.before_entry == 0 && nops.after_entry == 0);
    Ok(wanted)
}

fn read_entry_hook(
    cx: &Context,
    key: &[u8],
    value: &[u8],
    hooks: &mut EntryHooks,
) -> Result<(), Cause> {
    let count = || {
        let count = parse_number(value).and_then(|count| u16::try_from(count).ok());
        count.ok_or_else(|| refusal(key))
    };
    let nops = hooks.patchable_nops.get_or_insert_with(PatchableNops::default);
    match key {
        b"fentry-call" => hooks.calls_fentry = value == b"true",
        b"patchable-function" if value == b"prologue-short-redirect" => {
            hooks.is_hot_patchable = true;
        }
        b"patchable-function-entry" => nops.after_entry = count()?,
        b"patchable-function-prefix" => nops.before_entry = count()?,
        b"patchable-function-entry-section" if value.is_empty() => {}
        b"patchable-function-entry-section" if !value.contains(&0) => {
            nops.section = Some(cx.name(value));
        }
        _ => return Err(refusal(key)),
    }
    Ok(())
}

fn refusal(key: &[u8]) -> Cause {
    Cause::unsupported(format!("the attribute `{}`", String::from_utf8_lossy(key)))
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
        b"function-instrument" => value != b"xray-never",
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
