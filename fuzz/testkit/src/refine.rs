//! Translation validation by testing: does the target *refine* the source?
//!
//! The source is the code before a pass, and the target the code after it. Both run in the
//! interpreter on the same arguments. The target may be more defined than the source, and must
//! otherwise do the same:
//!
//! | The source | The target |
//! |---|---|
//! | is undefined, runs out of fuel, or branches on a free choice | may do anything |
//! | gives what is or may be poison | may give any value |
//! | gives bits that are a free choice, as in `undef` | may give other bits, but no poison |
//! | gives certain bits | gives the same |
//! | is endless | is endless too, or runs out of fuel |
//!
//! That holds of the result, of the arguments of each event (such as a call of an external
//! function), and of the memory that the world outside can see at each event and at the end.
//! In memory, a byte without any certain bit may also become poison.

use gepard_ir::interpret::{
    Byte, Datum, Event, Execution, Interpreter, Options, Scalar, Snapshot, State, Stop,
};
use gepard_ir::{ApInt, Attr, GlobalId, Module};

use crate::arguments::{Aliasing, Arguments, integer_constants};

/// How many instructions the source may run: enough for a test's loops, yet quick to use up.
const SOURCE_FUEL: u64 = 20_000;
/// The target may run so many instructions for each of the source's, and [`SOURCE_FUEL`] more,
/// since a pass may expand one operation into many.
const TARGET_STEPS_PER_STEP: u64 = 10;

/// What a comparison that found no mismatch is worth. Of several, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// The source's run was undefined, too long or not the only one possible, so the target may do
    /// anything. Or the target reached something that the interpreter does not support.
    Inconclusive,
    /// The target did as the source did.
    Agrees,
}

/// How the target misbehaves.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Mismatch(pub String);

impl Mismatch {
    /// The same, with where it happened in front.
    fn within(self, context: &str) -> Self {
        Self(format!("{context}: {self}"))
    }
}

/// Runs the function `name` of both modules on `trials` lists of arguments, and compares.
///
/// # Panics
/// If either module lacks the function.
pub fn refines(
    source: &Module,
    target: &Module,
    name: &str,
    trials: u64,
) -> Result<Verdict, Mismatch> {
    let function = find(source, name);
    if source.cx.function_attrs(function).has(Attr::NullPointerIsValid) {
        // The interpreter has no memory at null.
        return Ok(Verdict::Inconclusive);
    }
    let constants = match source.body(function) {
        Some(func) => integer_constants(func, &source.cx),
        None => Vec::new(),
    };
    let subject = Subject { source, name, constants };
    let mut verdict = Verdict::Inconclusive;
    for seed in 0..trials {
        let Some(before) = subject.call(source, source_options(seed)) else { continue };
        if !is_conclusive(&before.run) {
            continue;
        }
        let Some(after) = subject.call(target, target_options(&before.run, seed)) else { continue };
        match compare(&before.run, &after.run) {
            Ok(trial) => verdict = verdict.max(trial),
            Err(mismatch) => {
                let place = stop_location(target, &after.run);
                return Err(Mismatch(format!("@{name} with {}: {mismatch}{place}", after.args)));
            }
        }
    }
    Ok(verdict)
}

fn find(module: &Module, name: &str) -> GlobalId {
    module.cx.lookup(name).expect("the function is in both modules")
}

/// The function under test.
struct Subject<'a> {
    source: &'a Module,
    name: &'a str,
    /// The integers that it mentions in the source.
    constants: Vec<ApInt>,
}

struct Call {
    args: Datum,
    run: Execution,
}

impl Subject<'_> {
    /// Runs its version in `module` on the arguments that the options' seed stands for. `None` if
    /// the interpreter cannot represent those.
    fn call(&self, module: &Module, options: Options) -> Option<Call> {
        let cx = &module.cx;
        let function = find(module, self.name);
        // The source's attributes say what a caller may pass. A pass cannot narrow that.
        let source_signature = self.source.cx.signature_of(find(self.source, self.name));
        let mut arguments = Arguments::new(options.seed, &self.constants);
        let mut no_observer = ();
        let mut interpreter = Interpreter::new(module, options, &mut no_observer);
        let mut args = Vec::new();
        for (index, &ty) in cx.signature_of(function).types(cx).params.iter().enumerate() {
            let aliasing = Aliasing::of(self.source.cx.attrs(source_signature.param(index)));
            args.push(arguments.make(&mut interpreter, cx, ty, aliasing).ok()?);
        }
        let run = interpreter.run(function, args.clone());
        Some(Call { args: args.into_iter().collect(), run })
    }
}

pub(crate) fn source_options(seed: u64) -> Options {
    Options { fuel: SOURCE_FUEL, speculative_loads: true, seed, ..Options::default() }
}

/// The target follows its choices, since each of its executions must be allowed, and it has its
/// objects where the source had them.
pub(crate) fn target_options(source: &Execution, seed: u64) -> Options {
    Options {
        fuel: TARGET_STEPS_PER_STEP * source.steps + SOURCE_FUEL,
        follow_choices: true,
        addresses: source.addresses.clone(),
        ..source_options(seed)
    }
}

/// Whether a run is the program's only behaviour, apart from the bits that it marks as chosen.
pub(crate) fn is_conclusive(run: &Execution) -> bool {
    matches!(run.result, Ok(_) | Err(Stop::Unwound | Stop::Exited | Stop::Endless { .. }))
}

/// The instruction at which a run went wrong, for the end of a message. Empty if it did not.
pub(crate) fn stop_location(module: &Module, run: &Execution) -> String {
    if !is_conclusive(run)
        && let Some((function, inst)) = run.last
        && let Some(func) = module.body(function)
    {
        let name = String::from_utf8_lossy(func.value_name(inst).unwrap_or_default());
        return format!(
            " (at {:?} {name} in @{})",
            func.op(inst),
            module.cx.display_name(function)
        );
    }
    String::new()
}

/// Compares two runs on the same arguments. The target's follows its choices and has the source's
/// addresses.
pub fn compare(source: &Execution, target: &Execution) -> Result<Verdict, Mismatch> {
    if !is_conclusive(source) || matches!(target.result, Err(Stop::Unsupported(_))) {
        return Ok(Verdict::Inconclusive);
    }
    for (index, (before, after)) in source.events.iter().zip(&target.events).enumerate() {
        compare_events(before, after)
            .map_err(|mismatch| mismatch.within(&format!("event {index}, {}", before.name)))?;
    }
    compare_endings(source, target)?;
    compare_event_counts(source, target)?;
    // A function that exits has seen all the memory that it can, and nobody looks after an endless
    // run.
    if matches!(source.result, Ok(_) | Err(Stop::Unwound)) {
        compare_memory(&source.memory, &target.memory)?;
    }
    Ok(Verdict::Agrees)
}

fn compare_endings(source: &Execution, target: &Execution) -> Result<(), Mismatch> {
    match (&source.result, &target.result) {
        (Ok(before), Ok(after)) => {
            compare_data(before, after).map_err(|mismatch| mismatch.within("result"))
        }
        (Err(before), Err(after)) if before == after => Ok(()),
        // The target may have a counter that the source lacks, and so never repeat its state.
        (Err(Stop::Endless { .. }), Err(Stop::OutOfFuel)) => Ok(()),
        _ => Err(Mismatch(format!("before, {}; after, {}", ending(source), ending(target)))),
    }
}

fn ending(run: &Execution) -> String {
    match &run.result {
        Ok(_) => "it returns".into(),
        Err(Stop::Endless { has_events: true }) => "events go on for ever".into(),
        Err(stop) => stop.to_string(),
    }
}

fn compare_event_counts(source: &Execution, target: &Execution) -> Result<(), Mismatch> {
    let before = source.events.len();
    let after = target.events.len();
    let agrees = match (&source.result, &target.result) {
        (Err(Stop::Endless { has_events: true }), Err(Stop::OutOfFuel)) => after >= before,
        // Both go on for ever, and either may be found out sooner.
        (Err(Stop::Endless { has_events: true }), _) => true,
        _ => before == after,
    };
    if !agrees {
        return Err(Mismatch(format!("{before} events become {after}")));
    }
    Ok(())
}

fn compare_events(source: &Event, target: &Event) -> Result<(), Mismatch> {
    if source.name != target.name {
        return Err(Mismatch(format!("becomes {}", target.name)));
    }
    for (before, after) in source.args.iter().zip(&target.args) {
        compare_data(before, after)?;
    }
    compare_memory(&source.memory, &target.memory)
}

fn compare_data(source: &Datum, target: &Datum) -> Result<(), Mismatch> {
    for (before, after) in source.scalars().into_iter().zip(target.scalars()) {
        if !scalar_refines(before, after) {
            return Err(Mismatch(format!("{source} becomes {target}")));
        }
    }
    Ok(())
}

fn scalar_refines(source: &Scalar, target: &Scalar) -> bool {
    let changed_bits = source.bits.xor(&target.bits).and(&source.certain());
    let may_be_poison = matches!(source.state, State::MaybePoison | State::Poison);
    may_be_poison || (!target.is_poison() && changed_bits.is_zero())
}

/// Snapshots of the same name are paired in order. One without a partner is not compared.
fn compare_memory(source: &[Snapshot], target: &[Snapshot]) -> Result<(), Mismatch> {
    let mut unpaired: Vec<&Snapshot> = target.iter().collect();
    for snapshot in source {
        let Some(position) = unpaired.iter().position(|other| other.name == snapshot.name) else {
            continue;
        };
        let partner = unpaired.remove(position);
        for (offset, (before, after)) in snapshot.bytes().iter().zip(partner.bytes()).enumerate() {
            compare_bytes(before, after).map_err(|mismatch| {
                mismatch.within(&format!("byte {offset} of `{}`", snapshot.name))
            })?;
        }
    }
    Ok(())
}

fn compare_bytes(source: &Byte, target: &Byte) -> Result<(), Mismatch> {
    // A byte without certain bits may become poison: storing what was loaded does that to `undef`,
    // as it does in LLVM.
    if target.state == State::Poison && source.certain() != 0 {
        return Err(Mismatch(format!("{} becomes poison", source.value)));
    }
    if (source.value ^ target.value) & source.certain() != 0 {
        return Err(Mismatch(format!("{} becomes {}", source.value, target.value)));
    }
    Ok(())
}
