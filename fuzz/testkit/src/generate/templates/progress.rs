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

impl Effect {
    fn random(g: &mut Generator) -> Self {
        if g.chance(70) { Self::None } else { g.pick(&[Self::Store, Self::Volatile, Self::Call]) }
    }

    fn is_progress(self) -> bool {
        matches!(self, Self::Volatile | Self::Call)
    }
}

/// The attachment for the back edges of a new loop that must progress.
fn must_progress(g: &mut Generator) -> String {
    let node = FIRST_NODE + g.fresh_number();
    g.declare(format!(r#"!{node} = distinct !{{!{node}, !{{!"llvm.loop.mustprogress"}}}}"#));
    format!(", !llvm.loop !{node}")
}

fn spin(g: &mut Generator) {
    let (ending, effect) =
        (g.pick(&[Ending::Always, Ending::Sometimes, Ending::Sometimes]), Effect::random(g));
    write_loop(g, ending, effect);
}

/// A call whose result may be unused. A `mustprogress` caller promises nothing of its callee's
/// loops.
fn spin_in_callee(g: &mut Generator) {
    let (ending, effect) =
        (g.pick(&[Ending::Always, Ending::Sometimes, Ending::Sometimes]), Effect::random(g));
    let attrs = g.maybe(
        if ending == Ending::Always || effect.is_progress() { 60 } else { 0 },
        "mustprogress",
    );
    let (callee, linkage) = (g.signature(I64, &[I64]), g.pick(&["internal", ""]));
    let mut callee = g.define(callee, linkage, attrs, &mut |g, params| {
        g.body.scope.values.push((params[0], true));
        write_loop(g, ending, effect);
        params[0]
    });
    if g.chance(50) {
        let (inner, outer) = (callee, g.signature(I64, &[I64]));
        callee = g.define(outer, linkage, "mustprogress", &mut |g, params| g.call(&inner, params));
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
    let goal = g
        .chance(40)
        .then(|| inst!(g, I8, "select {ends:#}, i8 {}, i8 {PERIOD}", g.between(0, PERIOD - 1)));
    let (never, side, place) = (g.opaque(Val::int(I1, 0)), g.condition(), g.place(1, true));
    let may_promise = ending == Ending::Always || effect.is_progress();
    let hints = if may_promise && g.chance(60) { must_progress(g) } else { String::new() };
    // The loop leaves the checksum alone, so that nothing after it needs it.
    let (sum, header, exit) = (g.body.sum, g.block(&[I8]), g.block(&[]));
    g.jump(header, &[Val::int(I8, 0)]);
    let counter = g.enter_open(header)[0];
    g.body.sum = sum;
    let next = inst!(g, I8, "and {:#}, {}", inst!(g, I8, "add {counter:#}, 1"), PERIOD - 1);
    let is_done = goal.map_or(ends, |goal| inst!(g, I1, "icmp eq {counter:#}, {goal}"));
    g.leave_if(is_done, true, (exit, &[]));
    match effect {
        Effect::None => {}
        Effect::Store => g.store(counter, place),
        Effect::Volatile => emit!(g, "store volatile {counter:#}, {:#}", g.globals[0].base),
        Effect::Call => {
            let wide = g.convert(counter, I64);
            g.observe(wide);
        }
    }
    let back_edge = BackEdge { header, next, hints, never };
    if g.chance(50) {
        let other = g.block(&[]);
        g.leave_if(side, true, (other, &[]));
        g.aside(other, |g| back_edge.write(g));
    }
    back_edge.write(g);
    g.enter(exit);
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
            let (sum, inner, hints) = (g.body.sum, g.block(&[I8]), must_progress(g));
            g.jump(inner, &[Val::int(I8, 0)]);
            let counter = g.enter_open(inner)[0];
            g.body.sum = sum;
            let next = inst!(g, I8, "add {counter:#}, 1");
            // A pass that folds, unswitches or unrolls the inner loop must not leave its hints to
            // the outer one.
            let goes_on = match g.below(4) {
                0 => Val::int(I1, 0),
                1 => inst!(g, I1, "icmp ult {next:#}, {}", g.between(1, 3)),
                _ => self.never,
            };
            let again = g.edge(inner, &[next]);
            if g.chance(60) {
                return emit!(
                    g,
                    "br {goes_on:#}, {again:#}, {:#}{hints}",
                    g.edge(self.header, &[self.next])
                );
            }
            let after = g.block(&[]);
            emit!(g, "br {goes_on:#}, {again:#}, {:#}{hints}", g.edge(after, &[]));
            g.enter(after);
        }
        emit!(g, "br {:#}{}", g.edge(self.header, &[self.next]), self.hints);
    }
}
