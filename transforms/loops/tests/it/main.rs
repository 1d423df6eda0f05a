//! Tests of the loop passes. Each runs the code before and after, so a test only has to say what
//! must have changed.

mod generated;
mod induction_variables;
mod memory;
mod shape;
mod vector_bodies;
mod vectors;

use std::cell::Cell;

use gepard_analysis::Analyses;
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{Context, Function, NarrowTarget, Target, X86_64};
use gepard_loops::*;

#[derive(Clone, Copy, Debug)]
enum Pass {
    Canonicalize,
    Rotate,
    Licm,
    Unswitch,
    IndVars,
    Idioms,
    Delete,
    Unroll,
    Forward,
    Vectorize,
    UnrollPartly,
    StrengthReduce,
    StrengthReduceNarrow,
    Lftr,
}

struct Outcome {
    text: String,
    /// Whether the pass reported a rewrite.
    fired: bool,
}

impl Pass {
    fn run(self, func: &mut Function, cx: &Context, eagerness: Eagerness) -> Changed {
        let analyses = &mut Analyses::default();
        let scratch = &mut Scratch::default();
        let target: &dyn Target =
            if let Self::StrengthReduceNarrow = self { &NarrowTarget } else { &X86_64 };
        match self {
            Self::Canonicalize => canonicalize::run(func, cx, analyses),
            Self::Rotate => rotate::run(func, cx, analyses, eagerness),
            Self::Licm => licm::run(func, cx, analyses, scratch, eagerness),
            Self::Unswitch => unswitch::run(func, cx, analyses, eagerness),
            Self::IndVars => indvars::run(func, cx, analyses, scratch, target, eagerness),
            Self::Idioms => idioms::run(func, cx, analyses, scratch, eagerness),
            Self::Delete => delete::run(func, cx, analyses, scratch),
            Self::Unroll => unroll::run(func, cx, analyses, scratch, eagerness),
            Self::Forward => forward::run(func, cx, analyses, scratch, eagerness),
            Self::Vectorize => vectorize::run(func, cx, analyses, scratch, target, eagerness),
            Self::UnrollPartly => unroll_partly::run(func, cx, analyses, scratch, eagerness),
            Self::StrengthReduce | Self::StrengthReduceNarrow => {
                strength_reduce::run(func, cx, analyses, scratch, target, eagerness)
            }
            Self::Lftr => lftr::run(func, cx, analyses, scratch, target, eagerness),
        }
    }

    /// Runs the pass, and checks its result.
    #[track_caller]
    fn check(self, eagerness: Eagerness, ir: &str) -> Outcome {
        let changed = Cell::new(Changed::NO);
        let pass =
            |func: &mut _, cx: &_| changed.set(changed.get() + self.run(func, cx, eagerness));
        let text = gepard_testkit::check(pass, ir);
        Outcome { text, fired: changed.get().any() }
    }

    /// What the pass makes of `ir`, which it must change.
    #[track_caller]
    fn fires(self, ir: &str) -> String {
        let Outcome { text, fired } = self.check(Eagerness::Force, ir);
        assert!(fired, "{self:?} left this alone:\n{text}");
        text
    }

    /// The pass must leave `ir` alone, however eager it is.
    #[track_caller]
    fn holds_back(self, ir: &str) {
        let Outcome { text, fired } = self.check(Eagerness::Force, ir);
        assert!(!fired, "{self:?} made this:\n{text}");
    }

    /// Whether the pass finds it worth changing `ir`.
    #[track_caller]
    fn pays(self, ir: &str) -> bool {
        self.check(Eagerness::Profitable, ir).fired
    }
}

/// `for (i = 0; i <= (m & 15); i++) body`, in which `%s` starts as `%x` and is returned after
/// becoming `%s.next`.
fn counted(body: &str) -> String {
    let carry = if body.contains("%s.next =") { "" } else { "%s.next = add i32 %s, 1" };
    format!(
        "declare void @opaque()
         define i32 @f(ptr %p, ptr %q, ptr noalias %own, i64 noundef %m, i32 %x, i1 %c) {{
         entry:
           %n = and i64 %m, 15
           br label %loop
         loop:
           %i = phi i64 [ 0, %entry ], [ %i.next, %latch ]
           %s = phi i32 [ %x, %entry ], [ %s.next, %latch ]
           {body}
           {join}
           {carry}
           %i.next = add nuw nsw i64 %i, 1
           %more = icmp ult i64 %i, %n
           br i1 %more, label %loop, label %exit
         exit:
           ret i32 %s.next
         }}",
        join = if body.contains("latch:") { "" } else { "br label %latch\nlatch:" }
    )
}

/// The text of the block with this label.
#[track_caller]
fn block<'a>(text: &'a str, label: &str) -> &'a str {
    let (_, rest) = text
        .split_once(&format!("\n{label}:"))
        .unwrap_or_else(|| panic!("no block {label}:\n{text}"));
    rest.split("\n\n").next().unwrap()
}
