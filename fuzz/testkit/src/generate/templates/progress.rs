//! Loops that may never end, beside and around loops that must make progress.
//!
//! An endless loop comes back to the same state after a few rounds, so that the interpreter can
//! prove it endless.

use super::{Template, template};
use crate::generate::syntax::{I1, I8, I64, Label, Val};
use crate::generate::writer::Generator;

pub const TEMPLATES: &[Template] = &[
    template(
        spin,
        1,
        &[
            "loop-deletion",
            "loop-simplify",
            "loop-rotate",
            "loop-unswitch",
            "loop-unroll",
            "simplify-cfg",
        ],
    ),
    template(spin_in_callee, 1, &["infer-attributes", "inline", "loop-deletion"]),
];

/// Numbers of metadata nodes start here, clear of those that other templates fix.
const FIRST_NODE: u32 = 5000;
/// The counter of a loop wraps after this many rounds.
const PERIOD: i64 = 4;

/// Whether a loop may run for ever.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Always,
    Sometimes,
}

/// What a round does that the world outside could notice.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    None,
    /// No progress, in the sense of `mustprogress`.
    Store,
    Volatile,
    Call,
}

impl Ending {
    fn random(g: &mut Generator) -> Self {
        g.pick(&[Self::Always, Self::Sometimes, Self::Sometimes])
    }
}

impl Effect {
    fn random(g: &mut Generator) -> Self {
        if g.chance(70) { Self::None } else { g.pick(&[Self::Store, Self::Volatile, Self::Call]) }
    }

    fn is_progress(self) -> bool {
        matches!(self, Self::Volatile | Self::Call)
    }
}

/// Whether `mustprogress` is true of such a loop.
fn makes_progress(ending: Ending, effect: Effect) -> bool {
    ending == Ending::Always || effect.is_progress()
}

/// The attachment for the back edges of a new loop that must progress.
fn must_progress(g: &mut Generator) -> String {
    let node = FIRST_NODE + g.fresh_number();
    g.declare(format!(r#"!{node} = distinct !{{!{node}, !{{!"llvm.loop.mustprogress"}}}}"#));
    format!(", !llvm.loop !{node}")
}

/// A loop that only waits, and may wait for ever.
fn spin(g: &mut Generator) {
    let ending = Ending::random(g);
    let effect = Effect::random(g);
    write_loop(g, ending, effect);
}

/// A call whose result may be unused. A `mustprogress` caller promises nothing of its callee's
/// loops.
fn spin_in_callee(g: &mut Generator) {
    let ending = Ending::random(g);
    let effect = Effect::random(g);
    let percent = if makes_progress(ending, effect) { 60 } else { 0 };
    let attrs = g.maybe(percent, "mustprogress");
    let callee = g.signature(I64, &[I64]);
    let linkage = g.pick(&["internal", ""]);
    let mut callee = g.define(callee, linkage, attrs, |g, params| {
        g.offer_as_used(params[0]);
        write_loop(g, ending, effect);
        params[0]
    });
    if g.chance(50) {
        let inner = callee;
        let outer = g.signature(I64, &[I64]);
        callee = g.define(outer, linkage, "mustprogress", |g, params| g.call(&inner, params));
    }
    let argument = g.variable(I64);
    let result = g.call(&callee, &[argument]);
    if g.chance(40) {
        g.offer(result);
    }
}

/// A loop that ends when a flag is set, or when its counter meets a goal that may be out of its
/// reach.
fn write_loop(g: &mut Generator, ending: Ending, effect: Effect) {
    let ends = match ending {
        Ending::Always => g.opaque(Val::int(I1, 1)),
        Ending::Sometimes => inst!(g, I1, "or {:#}, {}", g.condition(), g.condition()),
    };
    let mut goal = None;
    if g.chance(40) {
        let reachable = g.between(0, PERIOD - 1);
        goal = Some(inst!(g, I8, "select {ends:#}, i8 {reachable}, i8 {PERIOD}"));
    }
    let never = g.opaque(Val::int(I1, 0));
    let side = g.condition();
    let place = g.writable_place(1);
    let has_hints = makes_progress(ending, effect) && g.chance(60);
    let hints = if has_hints { must_progress(g) } else { String::new() };
    let header = g.block(&[I8]);
    let exit = g.block(&[]);
    let counter = enter_loop(g, header);
    let incremented = inst!(g, I8, "add {counter:#}, 1");
    let next = inst!(g, I8, "and {incremented:#}, {}", PERIOD - 1);
    let is_done = match goal {
        Some(goal) => inst!(g, I1, "icmp eq {counter:#}, {goal}"),
        None => ends,
    };
    g.leave_if(is_done, exit, &[]);
    match effect {
        Effect::None => {}
        Effect::Store => g.store(counter, place),
        Effect::Volatile => emit!(g, "store volatile {counter:#}, {:#}", g.shared_region().base),
        Effect::Call => g.observe_integer(counter),
    }
    let back_edge = BackEdge { header, next, hints, never };
    if g.chance(50) {
        let other = g.block(&[]);
        g.leave_if(side, other, &[]);
        g.aside(other, |g| back_edge.write(g));
    }
    back_edge.write(g);
    g.enter(exit);
}

/// Goes on in the header of a loop, and returns its counter, which starts at zero.
///
/// The loop leaves the checksum alone, so that nothing after it needs it.
fn enter_loop(g: &mut Generator, header: Label) -> Val {
    let checksum = g.body.checksum;
    g.jump(header, &[Val::int(I8, 0)]);
    let counter = g.enter_unsealed(header)[0];
    g.body.checksum = checksum;
    counter
}

struct BackEdge {
    header: Label,
    next: Val,
    hints: String,
    /// A condition that is false, though no pass can tell.
    never: Val,
}

impl BackEdge {
    /// Ends the round, most often with an inner loop that must progress. Its exit may be the very
    /// back edge.
    fn write(&self, g: &mut Generator) {
        if g.chance(75) {
            let inner = g.block(&[I8]);
            let hints = must_progress(g);
            let counter = enter_loop(g, inner);
            let next = inst!(g, I8, "add {counter:#}, 1");
            // A pass that folds, unswitches or unrolls the inner loop must not leave its hints to
            // the outer one.
            let goes_on = match g.below(4) {
                0 => Val::int(I1, 0),
                1 => inst!(g, I1, "icmp ult {next:#}, {}", g.between(1, 3)),
                _ => self.never,
            };
            g.edge(inner, &[next]);
            if g.chance(60) {
                let outer = g.edge(self.header, &[self.next]);
                emit!(g, "br {goes_on:#}, {inner:#}, {outer:#}{hints}");
                return;
            }
            let after = g.block(&[]);
            g.edge(after, &[]);
            emit!(g, "br {goes_on:#}, {inner:#}, {after:#}{hints}");
            g.enter(after);
        }
        let outer = g.edge(self.header, &[self.next]);
        emit!(g, "br {outer:#}{}", self.hints);
    }
}
