//! Refinement: whatever is certain of the source's behaviour holds for the target.

use gepard_ir::interpret::{
    Datum, Event, Execution, Interpreter, Options, Scalar, Snapshot, State, Stop,
};
use gepard_ir::{Attr, GlobalId, Module};

use crate::arguments::{Arguments, is_exclusive, landmarks};

/// How many instructions the source may run. The target gets several times as many.
const FUEL: u64 = 20_000;

/// What a comparison that found no mismatch is worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// The source's run was undefined, too long or not the only one possible, so the target may do
    /// anything.
    Inconclusive,
    /// The target did as the source did.
    Agrees,
}

/// How the target misbehaves.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Mismatch(pub String);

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
    let find = |module: &Module| module.cx.lookup(name).expect("the function is in both modules");
    let (cx, function) = (&source.cx, find(source));
    let landmarks = source.body(function).map(|func| landmarks(func, cx)).unwrap_or_default();
    let (signature, attrs) = (cx.signature_of(function), cx.function_attrs(function));
    let mut verdict = Verdict::Inconclusive;
    if attrs.has(Attr::NullPointerIsValid) {
        return Ok(verdict);
    }
    for seed in 0..trials {
        let mut shown = String::new();
        let mut run = |module: &Module, options| {
            let (mut observer, mut arguments) = ((), Arguments::new(seed, &landmarks));
            let mut run = Interpreter::new(module, options, &mut observer);
            let params =
                module.cx.signature_of(find(module)).types(&module.cx).params.iter().enumerate();
            let make = |(index, &ty)| {
                arguments.make(
                    &mut run,
                    &module.cx,
                    ty,
                    is_exclusive(cx.attrs(signature.param(index))),
                )
            };
            let args: Datum = params.map(make).collect::<Result<_, _>>().ok()?;
            shown = args.to_string();
            Some(run.run(find(module), args.members().to_vec()))
        };
        let Some(before) = run(source, source_options(seed)).filter(is_conclusive) else {
            continue;
        };
        let Some(after) = run(target, target_options(&before, seed)) else { continue };
        let located = |mismatch| {
            Mismatch(format!("@{name} with {shown}: {mismatch}{}", whereabouts(target, &after)))
        };
        verdict = verdict.max(compare(&before, &after).map_err(located)?);
    }
    Ok(verdict)
}

pub(crate) fn source_options(seed: u64) -> Options {
    Options { fuel: FUEL, speculative_loads: true, seed, ..Options::default() }
}

pub(crate) fn target_options(source: &Execution, seed: u64) -> Options {
    let (fuel, addresses) = (10 * source.steps + FUEL, source.addresses.clone());
    Options { fuel, follow_choices: true, addresses, ..source_options(seed) }
}

/// Whether a run is the program's only behaviour, apart from the bits that it marks as chosen.
pub(crate) fn is_conclusive(run: &Execution) -> bool {
    matches!(run.result, Ok(_) | Err(Stop::Unwound | Stop::Exited | Stop::Endless { .. }))
}

/// The instruction at which a run stopped, for the end of a message.
pub(crate) fn whereabouts(module: &Module, run: &Execution) -> String {
    let describe = |(function, inst): (GlobalId, _)| {
        let func = module.body(function)?;
        let name = String::from_utf8_lossy(func.value_name(inst).unwrap_or_default());
        Some(format!(" (at {:?} {name} in @{})", func.op(inst), module.cx.display_name(function)))
    };
    run.last.filter(|_| !is_conclusive(run)).and_then(describe).unwrap_or_default()
}

/// Compares two runs on the same arguments. The target's follows its choices and has the source's
/// addresses.
pub fn compare(source: &Execution, target: &Execution) -> Result<Verdict, Mismatch> {
    if !is_conclusive(source) || matches!(target.result, Err(Stop::Unsupported(_))) {
        return Ok(Verdict::Inconclusive);
    }
    for (index, (before, after)) in source.events.iter().zip(&target.events).enumerate() {
        compare_events(before, after)
            .map_err(|cause| Mismatch(format!("event {index}, {}: {cause}", before.name)))?;
    }
    let outcome = |run: &Execution| match &run.result {
        Ok(_) => "it returns".into(),
        Err(Stop::Endless { has_events: true }) => "events go on for ever".into(),
        Err(stop) => stop.to_string(),
    };
    match (&source.result, &target.result) {
        (Ok(before), Ok(after)) => {
            compare_data(before, after).map_err(|cause| Mismatch(format!("result: {cause}")))?
        }
        (Err(before), Err(after)) if before == after => {}
        // The target may have a counter that the source lacks, and so never repeat its state.
        (Err(Stop::Endless { .. }), Err(Stop::OutOfFuel)) => {}
        _ => {
            return Err(Mismatch(format!(
                "before, {}; after, {}",
                outcome(source),
                outcome(target)
            )));
        }
    }
    let has_all_events = match (&source.result, &target.result) {
        (Err(Stop::Endless { has_events: true }), Err(Stop::OutOfFuel)) => {
            target.events.len() >= source.events.len()
        }
        (Err(Stop::Endless { has_events: true }), _) => true,
        _ => source.events.len() == target.events.len(),
    };
    if !has_all_events {
        return Err(Mismatch(format!(
            "{} events become {}",
            source.events.len(),
            target.events.len()
        )));
    }
    // A function that exits has seen all the memory that it can, and nobody looks after an endless
    // run.
    if matches!(source.result, Ok(_) | Err(Stop::Unwound)) {
        compare_memory(&source.memory, &target.memory).map_err(Mismatch)?;
    }
    Ok(Verdict::Agrees)
}

fn compare_events(source: &Event, target: &Event) -> Result<(), String> {
    if source.name != target.name {
        return Err(format!("becomes {}", target.name));
    }
    source
        .args
        .iter()
        .zip(&target.args)
        .try_for_each(|(before, after)| compare_data(before, after))?;
    compare_memory(&source.memory, &target.memory)
}

fn compare_data(source: &Datum, target: &Datum) -> Result<(), String> {
    let is_allowed = |(before, after): (&Scalar, &Scalar)| {
        let differs = before.bits.xor(&after.bits).and(&before.certain());
        before.state >= State::MaybePoison || !after.is_poison() && differs.is_zero()
    };
    let agrees = source.scalars().into_iter().zip(target.scalars()).all(is_allowed);
    agrees.then_some(()).ok_or_else(|| format!("{source} becomes {target}"))
}

/// Snapshots of the same name are paired in order.
fn compare_memory(source: &[Snapshot], target: &[Snapshot]) -> Result<(), String> {
    let mut unpaired: Vec<_> = target.iter().collect();
    for snapshot in source {
        let Some(partner) = unpaired.iter().position(|other| other.name == snapshot.name) else {
            continue;
        };
        for (offset, (before, after)) in
            snapshot.bytes().iter().zip(unpaired.remove(partner).bytes()).enumerate()
        {
            // Storing what was loaded may turn `undef` into poison, as it does in LLVM.
            let is_spoilt = after.state == State::Poison && before.certain() != 0;
            if is_spoilt || (before.value ^ after.value) & before.certain() != 0 {
                let now = if is_spoilt { "poison".into() } else { after.value.to_string() };
                return Err(format!(
                    "byte {offset} of `{}`: {} becomes {now}",
                    snapshot.name, before.value
                ));
            }
        }
    }
    Ok(())
}
