//! A debugger for the interpreter. It stops at each call of [`OBSERVE`] and at the end of the
//! program, and notes what the debug records say of every variable in scope.
//!
//! No pass moves, adds or drops such a stop. So an optimized program must show at each what the
//! original does, or show nothing.

mod evaluate;

use std::collections::HashMap;

use gepard_ir::debug::{Fragment, fragment_of, variable_bits};
use gepard_ir::interpret::{Observer, View};
use gepard_ir::{
    Context, DebugKind, DebugRecord, Field, Function, Location, Md, Metadata, Module, Op, Value,
};

use self::evaluate::{Place, ShownByte, evaluate};
use crate::program::{ENTRY, INPUTS, OBSERVE, is_program, run_once};
use crate::refine::{is_conclusive, source_options, target_options};
use crate::{Mismatch, Verdict};

/// The most bytes of a variable that are looked at.
const MAX_BYTES: u64 = 256;
/// The most stops of one run that are compared.
const MAX_STOPS: usize = 200;

/// Checks that every value which the debug records of `target` show is the one that those of
/// `source` do. `target` must be what passes made of `source`, with the same metadata.
pub fn variables_agree(source: &Module, target: &Module) -> Result<Verdict, Mismatch> {
    let mut verdict = Verdict::Inconclusive;
    if !is_program(source) || !is_program(target) {
        return Ok(verdict);
    }
    for input in INPUTS {
        let mut before = Debugger::new(&source.cx);
        let run = run_once(source, input, source_options(0), &mut before);
        if !is_conclusive(&run) {
            continue;
        }
        let mut after = Debugger::new(&target.cx);
        run_once(target, input, target_options(&run, 0), &mut after);
        for (number, (truth, shown)) in before.stops.iter().zip(&after.stops).enumerate() {
            let compared = compare(&source.cx, truth, shown)
                .map_err(|cause| Mismatch(format!("on {input:?}, at stop {number}: {cause}")))?;
            verdict = verdict.max(compared);
        }
    }
    Ok(verdict)
}

/// The bytes of each variable, in the innermost call of its function.
type Stop = HashMap<Md, Vec<Option<ShownByte>>>;

fn compare(cx: &Context, truth: &Stop, shown: &Stop) -> Result<Verdict, String> {
    let mut verdict = Verdict::Inconclusive;
    let mut faults = Vec::new();
    for (&variable, bytes) in shown {
        let Some(true_bytes) = truth.get(&variable) else { continue };
        for (offset, pair) in true_bytes.iter().zip(bytes).enumerate() {
            let (Some(right), Some(seen)) = pair else { continue };
            if right.certain == 0 {
                continue;
            }
            verdict = Verdict::Agrees;
            if seen.is_poison || (right.value ^ seen.value) & right.certain != 0 {
                let seen = if seen.is_poison { "poison".into() } else { seen.value.to_string() };
                let name = name_of(cx, variable);
                faults.push(format!("byte {offset} of `{name}` is {}, not {seen}", right.value));
            }
        }
    }
    faults.into_iter().min().map_or(Ok(verdict), Err)
}

fn field<'a>(cx: &'a Context, node: Md, label: &str) -> Option<&'a Field> {
    let Metadata::Special(node) = cx.metadata(node) else { return None };
    node.field(cx, label)
}

fn name_of(cx: &Context, variable: Md) -> String {
    let Some(&Field::String(name)) = field(cx, variable, "name") else { return String::new() };
    String::from_utf8_lossy(cx.bytes(name)).into_owned()
}

fn as_location(cx: &Context, node: Md) -> Location {
    let Metadata::Location(location) = *cx.metadata(node) else { panic!("the IR is verified") };
    location
}

/// The subprogram that a scope lies in.
fn subprogram_of(cx: &Context, mut scope: Md) -> Md {
    while field(cx, scope, "unit").is_none()
        && let Some(&Field::Node(parent)) = field(cx, scope, "scope")
    {
        scope = parent;
    }
    scope
}

/// One copy of a variable.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Instance {
    variable: Md,
    inlined_at: Option<Md>,
}

/// A part of a variable, and where it is.
struct Piece {
    fragment: Fragment,
    place: Place,
}

/// One running call.
#[derive(Default)]
struct Frame {
    /// That of the running instruction.
    location: Option<Md>,
    variables: HashMap<Instance, Vec<Piece>>,
}

struct Debugger<'a> {
    cx: &'a Context,
    frames: Vec<Frame>,
    stops: Vec<Stop>,
}

impl<'a> Debugger<'a> {
    fn new(cx: &'a Context) -> Self {
        Self { cx, frames: Vec::new(), stops: Vec::new() }
    }

    fn frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("a function is running")
    }

    fn apply(&mut self, func: &Function, record: &DebugRecord, view: &View<'_>) {
        let cx = self.cx;
        let whole =
            || Fragment { offset: 0, size: variable_bits(cx, record.variable).unwrap_or(0) };
        let fragment = fragment_of(cx, record.expression).unwrap_or_else(whole);
        let inlined_at = as_location(cx, record.location).inlined_at;
        let instance = Instance { variable: record.variable, inlined_at };
        let pieces = self.frame().variables.entry(instance).or_default();
        pieces.retain(|piece| !piece.fragment.overlaps(fragment));
        pieces.extend(evaluate(func, cx, record, view).map(|place| Piece { fragment, place }));
    }

    fn is_stop(&self, func: &Function, inst: Value) -> bool {
        let is_named = |symbol, name| self.cx.display_name(symbol) == name;
        match func.op(inst) {
            Op::Call(..) | Op::Invoke(_) => {
                func.as_global(func.operand(inst, 0)).is_some_and(|id| is_named(id, OBSERVE))
            }
            Op::Ret => self.frames.len() == 1 && is_named(func.symbol(), ENTRY),
            _ => false,
        }
    }

    fn look(&self, view: &View<'_>) -> Stop {
        let cx = self.cx;
        let mut stop = Stop::new();
        let mut subprograms = Vec::new();
        for frame in self.frames.iter().rev() {
            // A call without a location may hide the innermost call of any function.
            let Some(mut location) = frame.location.map(|node| as_location(cx, node)) else {
                break;
            };
            loop {
                let subprogram = subprogram_of(cx, location.scope);
                if !subprograms.contains(&subprogram) {
                    subprograms.push(subprogram);
                    for (instance, pieces) in &frame.variables {
                        if instance.inlined_at == location.inlined_at {
                            stop.insert(instance.variable, assemble(pieces, view));
                        }
                    }
                }
                let Some(call) = location.inlined_at else { break };
                location = as_location(cx, call);
            }
        }
        stop
    }
}

/// The bytes of a variable.
fn assemble(pieces: &[Piece], view: &View<'_>) -> Vec<Option<ShownByte>> {
    let mut bytes = Vec::new();
    for Piece { fragment, place } in pieces {
        let start = fragment.offset / 8;
        let end = (start + fragment.size / 8).min(MAX_BYTES);
        bytes.resize(bytes.len().max(end as usize), None);
        for offset in start..end {
            bytes[offset as usize] = place.byte(offset - start, view);
        }
    }
    bytes
}

impl Observer for Debugger<'_> {
    fn enter(&mut self, _: &Function) {
        self.frames.push(Frame::default());
    }

    fn leave(&mut self) {
        self.frames.pop();
    }

    /// C leaves open what the variables hold after a `longjmp`.
    fn return_again(&mut self, _: &Function, _: Value) {
        self.frame().variables.clear();
    }

    fn step(&mut self, func: &Function, inst: Value, view: &View<'_>) {
        if self.stops.len() == MAX_STOPS {
            return;
        }
        self.frame().location = func.location(inst);
        for record in func.debug_records(inst).filter(|record| record.kind != DebugKind::Label) {
            self.apply(func, record, view);
        }
        if self.is_stop(func, inst) {
            self.stops.push(self.look(view));
        }
    }
}
