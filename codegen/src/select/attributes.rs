//! What a function's attributes ask of its code. Those that protect a program are honoured or refused, never dropped.

use gepard_ir::{Attr, Attribute, Context, Function};

use crate::Cause;
use crate::code_model::CodeModel;
use crate::features::{self, Features};
use crate::mir::MachineFunction;
use crate::x86::{Address, Reg, Segment};

/// The demands that selection itself must meet. The others go straight into the machine function.
pub(super) struct Demands {
    /// The strongest of `ssp`, `sspstrong` and `sspreq`.
    pub protector: Option<Attr>,
    pub allows_tail_calls: bool,
}

/// The beginnings of attributes that wait for an instrumenting or hardening pass, which Gepard does not have.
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
    pub fn read(func: &Function, cx: &Context, machine: &mut MachineFunction) -> Result<Self, Cause> {
        let attrs = cx.function_attrs(func.symbol());
        let (frame, mut allows_tail_calls, mut probe_size) = (&mut machine.frame, true, None);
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
                (b"min-legal-vector-width" | b"no-trapping-math" | b"stack-protector-buffer-size" | b"tune-cpu", _) => {
                }
                (b"frame-pointer", b"all") => frame.frame_pointer = true,
                (b"frame-pointer", b"none") => {}
                (b"frame-pointer", _) => frame.frame_pointer_unless_leaf = true,
                (b"stackrealign", _) => frame.force_realign = true,
                (b"probe-stack", _) => frame.probe_size = Some(4096),
                (b"stack-probe-size", _) => probe_size = str::from_utf8(value).ok().and_then(|size| size.parse().ok()),
                (b"disable-tail-calls", b"true") => allows_tail_calls = false,
                (b"patchable-function-entry", b"0") | (b"function-instrument", b"xray-never") => {}
                (b"zero-call-used-regs", b"skip") => {}
                (b"zero-call-used-regs" | b"no_caller_saved_registers", _) => return Err(refusal(key)),
                _ if NEEDS_A_PASS.iter().any(|start| key.starts_with(start.as_bytes())) => return Err(refusal(key)),
                _ => {}
            }
        }
        if attrs.has(Attr::PresplitCoroutine) {
            return Err(Cause::unsupported("a coroutine that has not been split (`presplitcoroutine`)"));
        }
        if cx.function(func.symbol()).gc.is_some() {
            return Err(Cause::unsupported("a garbage-collection strategy (`gc`)"));
        }
        frame.probe_size = frame.probe_size.map(|usual| probe_size.filter(|&size| size >= 64).unwrap_or(usual));
        (frame.red_zone, frame.naked) = (!attrs.has(Attr::NoRedZone), attrs.has(Attr::Naked));
        features::check(cx, attrs.processor(cx))?;
        machine.vex = attrs.processor(cx).has(Features::AVX);
        machine.optimize_size = attrs.has(Attr::OptSize) || attrs.has(Attr::MinSize);
        let protector = [Attr::SspReq, Attr::SspStrong, Attr::Ssp].into_iter().find(|&level| attrs.has(level));
        Ok(Self { protector: protector.filter(|_| !attrs.has(Attr::Naked)), allows_tail_calls })
    }
}

/// Where the stack protector's secret is: where the C library keeps it, unless the module's flags say otherwise.
pub(super) fn stack_guard(cx: &Context) -> Result<Address, Cause> {
    let text = |name| cx.tuple_string(cx.module_flag_entry(name)?, 2);
    let segment = match (text("stack-protector-guard"), text("stack-protector-guard-reg")) {
        _ if text("stack-protector-guard-symbol").is_some() => {
            return Err(Cause::unsupported("the module flag `stack-protector-guard-symbol`"));
        }
        (None | Some(b"tls"), None) if CodeModel::of(cx) == CodeModel::Kernel => Segment::Gs,
        (None | Some(b"tls"), None | Some(b"fs")) => Segment::Fs,
        (None | Some(b"tls"), Some(b"gs")) => Segment::Gs,
        _ => return Err(Cause::unsupported("a `stack-protector-guard` that is not relative to `fs` or `gs`")),
    };
    let offset =
        cx.module_flag_entry("stack-protector-guard-offset").and_then(|flag| cx.tuple_constant(flag, 2)?.as_int());
    Ok(Address {
        base: Reg::NONE,
        index: Reg::NONE,
        shift: 0,
        segment,
        disp: offset.map_or(0x28, |offset| offset as i32),
    })
}

fn refusal(key: &[u8]) -> Cause {
    Cause::unsupported(format!("the attribute `{}`", String::from_utf8_lossy(key)))
}
