//! The table of passes. Timing, printing, verifying and bisecting all hang off it.

use gepard_scalar::simplify::{self, Stage};

use crate::pass::{Pass, Run};

/// Every pass that `-passes=` can name.
pub static PASSES: &[Pass] = &[
    Pass {
        name: "compact",
        summary: "renumber a function densely, which speeds up the passes after it",
        run: Run::Function(|func, _, _| {
            let before = func.value_bound();
            func.compact();
            (func.value_bound() < before).into()
        }),
    },
    // gepard-scalar
    Pass {
        name: "sroa",
        summary: "split stack memory and turn it into SSA values",
        run: Run::Function(|func, cx, w| {
            gepard_scalar::sroa::run(func, cx, &mut w.analyses, &mut w.scalar)
        }),
    },
    Pass {
        name: "simplify",
        summary: "fold, rewrite and number values, forward loads, then run dce and simplify-cfg",
        run: Run::Function(|func, cx, w| {
            simplify::run(func, cx, &mut w.analyses, Stage::Final, &mut w.scalar)
        }),
    },
    Pass {
        name: "early-simplify",
        summary: "simplify, but leave open what inlining may still decide",
        run: Run::Function(|func, cx, w| {
            simplify::run(func, cx, &mut w.analyses, Stage::Early, &mut w.scalar)
        }),
    },
    Pass {
        name: "simplify-cfg",
        summary: "remove unreachable and empty blocks and idle landing pads, and merge blocks",
        run: Run::Function(|func, cx, w| {
            gepard_scalar::simplify_cfg::run(func, cx, &mut w.analyses, &mut w.scalar)
        }),
    },
    Pass {
        name: "dce",
        summary: "remove the instructions that no effect depends on",
        run: Run::Function(|func, cx, w| gepard_scalar::dce::run(func, cx, &mut w.scalar)),
    },
    Pass {
        name: "jump-threading",
        summary: "lead edges straight past the branches that they decide",
        run: Run::Function(|func, cx, w| {
            gepard_scalar::jump_threading::run(
                func,
                cx,
                &mut w.analyses,
                w.eagerness,
                &mut w.scalar,
            )
        }),
    },
    Pass {
        name: "if-convert",
        summary: "turn small conditionals into selects, minima and range tests",
        run: Run::Function(|func, cx, w| {
            gepard_scalar::if_convert::run(func, cx, &mut w.analyses, w.eagerness, &mut w.scalar)
        }),
    },
    Pass {
        name: "gvn",
        summary: "replace loads by the values that reach them across merges and around loops",
        run: Run::Function(|func, cx, w| {
            gepard_scalar::gvn::run(func, cx, &mut w.analyses, &mut w.scalar)
        }),
    },
    Pass {
        name: "dse",
        summary: "remove the writes that nothing can observe",
        run: Run::Function(|func, cx, w| {
            gepard_scalar::dse::run(func, cx, &mut w.analyses, &mut w.scalar)
        }),
    },
    Pass {
        name: "memcpy",
        summary: "take out the temporaries that values are copied through",
        run: Run::Function(|func, cx, w| {
            gepard_scalar::memcpy::run(func, cx, &mut w.analyses, &mut w.scalar)
        }),
    },
    Pass {
        name: "library-calls",
        summary: "fold and expand calls of the C library",
        run: Run::Function(|func, cx, w| {
            gepard_scalar::library_calls::run(func, cx, &mut w.analyses)
        }),
    },
    Pass {
        name: "switch-to-table",
        summary: "turn a switch that picks constants into a look-up",
        run: Run::Function(|func, cx, w| {
            gepard_scalar::switch_to_table::run(func, cx, &mut w.analyses)
        }),
    },
    Pass {
        name: "tail-recursion",
        summary: "turn tail recursion into a loop",
        run: Run::Function(|func, cx, w| {
            gepard_scalar::tail_recursion::run(func, cx, &mut w.analyses)
        }),
    },
    Pass {
        name: "mark-tail-calls",
        summary: "mark the calls before a return that cannot reach the caller's stack memory",
        run: Run::Function(|func, cx, w| {
            gepard_scalar::mark_tail_calls::run(func, cx, &mut w.analyses)
        }),
    },
    Pass {
        name: "sink",
        summary: "move instructions to the side of a branch that needs them",
        run: Run::Function(|func, cx, w| {
            gepard_scalar::sink::run(func, cx, &mut w.analyses, &mut w.scalar)
        }),
    },
    Pass {
        name: "reassociate",
        summary: "reorder chains of one operation so that the slowest operand goes in last",
        run: Run::Function(|func, cx, w| {
            gepard_scalar::reassociate::run(func, cx, w.eagerness, &mut w.scalar)
        }),
    },
    Pass {
        name: "slp-vectorize",
        summary: "do alike operations of straight-line code at once in vector lanes",
        run: Run::Function(|func, cx, w| {
            gepard_scalar::slp::run(func, cx, &mut w.analyses, w.target, w.eagerness, &mut w.scalar)
        }),
    },
    // gepard-sccp
    Pass {
        name: "sccp",
        summary: "propagate constants and ranges along the edges that can run",
        run: Run::Function(|func, cx, w| {
            gepard_sccp::sccp::run(func, cx, &mut w.analyses, &mut w.sccp)
        }),
    },
    Pass {
        name: "ipsccp",
        summary: "propagate constants and ranges through arguments, results and variables",
        run: Run::Module(|module, _| gepard_sccp::ipsccp::run(module)),
    },
    Pass {
        name: "function-specialization",
        summary: "copy functions for the constant arguments of their calls",
        run: Run::Module(|module, w| {
            gepard_sccp::function_specialization::run(module, w.eagerness)
        }),
    },
    Pass {
        name: "constant-globals",
        summary: "make the local variables that nothing can write constant",
        run: Run::Module(|module, _| gepard_sccp::constant_globals::run(module)),
    },
    Pass {
        name: "dead-arguments",
        summary: "remove the parameters and results of local functions that nothing needs",
        run: Run::Module(|module, _| gepard_sccp::dead_arguments::run(module)),
    },
    // gepard-inline
    Pass {
        name: "inline",
        summary: "replace calls by the bodies of their callees, bottom-up",
        run: Run::BottomUp(|visit, callees, w| {
            gepard_inline::inline_calls(
                &mut visit.func,
                callees,
                &mut visit.progress,
                &mut w.analyses,
                &mut w.inline,
                w.eagerness,
            )
        }),
    },
    Pass {
        name: "inline-small",
        summary: "inline with less growth than `inline` allows",
        run: Run::BottomUp(|visit, callees, w| {
            gepard_inline::inline_small_calls(
                &mut visit.func,
                callees,
                &mut visit.progress,
                &mut w.analyses,
                &mut w.inline,
                w.eagerness,
            )
        }),
    },
    Pass {
        name: "always-inline",
        summary: "inline only what is marked alwaysinline",
        run: Run::BottomUp(|visit, callees, w| {
            gepard_inline::inline_mandatory_calls(
                &mut visit.func,
                callees,
                &mut visit.progress,
                &mut w.analyses,
                &mut w.inline,
            )
        }),
    },
    Pass {
        name: "infer-attributes",
        summary: "work out what functions read, write, capture and throw",
        run: Run::BottomUp(|visit, callees, w| {
            gepard_inline::infer_attributes(
                &visit.func,
                callees.cx(),
                &mut visit.progress,
                &mut w.analyses,
            )
        }),
    },
    Pass {
        name: "dead-globals",
        summary: "remove the functions and variables that nothing needs",
        run: Run::Prune,
    },
    Pass {
        name: "library-attributes",
        summary: "tell what the functions of the C library read, write and capture",
        run: Run::Module(|module, _| gepard_inline::library_attributes::run(&mut module.cx)),
    },
    // gepard-loops
    Pass {
        name: "loop-simplify",
        summary: "give loops a preheader, one latch and exits of their own",
        run: Run::Function(|func, cx, w| {
            gepard_loops::canonicalize::run(func, cx, &mut w.analyses)
        }),
    },
    Pass {
        name: "loop-rotate",
        summary: "move the test of a loop from its top to its bottom",
        run: Run::Function(|func, cx, w| {
            gepard_loops::rotate::run(func, cx, &mut w.analyses, w.eagerness)
        }),
    },
    Pass {
        name: "licm",
        summary: "move invariant code out of loops, and promote their memory to registers",
        run: Run::Function(|func, cx, w| {
            gepard_loops::licm::run(func, cx, &mut w.analyses, &mut w.loops, w.eagerness)
        }),
    },
    Pass {
        name: "loop-unswitch",
        summary: "copy a loop for each outcome of an invariant branch",
        run: Run::Function(|func, cx, w| {
            gepard_loops::unswitch::run(func, cx, &mut w.analyses, w.eagerness)
        }),
    },
    Pass {
        name: "indvars",
        summary: "widen and merge induction variables, and compute their exit values",
        run: Run::Function(|func, cx, w| {
            gepard_loops::indvars::run(
                func,
                cx,
                &mut w.analyses,
                &mut w.loops,
                w.target,
                w.eagerness,
            )
        }),
    },
    Pass {
        name: "loop-idiom",
        summary: "turn loops that fill or copy into memset, memcpy and memmove",
        run: Run::Function(|func, cx, w| {
            gepard_loops::idioms::run(func, cx, &mut w.analyses, &mut w.loops, w.eagerness)
        }),
    },
    Pass {
        name: "loop-deletion",
        summary: "remove loops that end and have no effect",
        run: Run::Function(|func, cx, w| {
            gepard_loops::delete::run(func, cx, &mut w.analyses, &mut w.loops)
        }),
    },
    Pass {
        name: "loop-unroll",
        summary: "replace loops with a small constant trip count by copies of their body",
        run: Run::Function(|func, cx, w| {
            gepard_loops::unroll::run(func, cx, &mut w.analyses, &mut w.loops, w.eagerness)
        }),
    },
    Pass {
        name: "loop-forward",
        summary: "carry in a register what one iteration stores and the next loads",
        run: Run::Function(|func, cx, w| {
            gepard_loops::forward::run(func, cx, &mut w.analyses, &mut w.loops, w.eagerness)
        }),
    },
    Pass {
        name: "loop-vectorize",
        summary: "do several iterations of a counted loop at once in vector lanes",
        run: Run::Function(|func, cx, w| {
            gepard_loops::vectorize::run(
                func,
                cx,
                &mut w.analyses,
                &mut w.loops,
                w.target,
                w.eagerness,
            )
        }),
    },
    Pass {
        name: "loop-unroll-partial",
        summary: "do several iterations of a short counted loop per test",
        run: Run::Function(|func, cx, w| {
            gepard_loops::unroll_partly::run(func, cx, &mut w.analyses, &mut w.loops, w.eagerness)
        }),
    },
    Pass {
        name: "loop-reduce",
        summary: "fit the addresses in loops to the target's address modes",
        run: Run::Function(|func, cx, w| {
            gepard_loops::strength_reduce::run(
                func,
                cx,
                &mut w.analyses,
                &mut w.loops,
                w.target,
                w.eagerness,
            )
        }),
    },
    Pass {
        name: "lftr",
        summary: "end a loop by comparing one induction variable with a limit for equality",
        run: Run::Function(|func, cx, w| {
            gepard_loops::lftr::run(func, cx, &mut w.analyses, &mut w.loops, w.target, w.eagerness)
        }),
    },
    // gepard-gep
    Pass {
        name: "load-combine",
        summary: "combine loads of neighbouring integers into one wider load",
        run: Run::Function(|func, cx, w| {
            gepard_gep::load_combine::run(func, cx, w.target, w.eagerness)
        }),
    },
    Pass {
        name: "nary-reassociate",
        summary: "regroup sums, products, extremes and indices so that earlier ones are reused",
        run: Run::Function(|func, cx, w| {
            gepard_gep::nary_reassociate::run(func, cx, &mut w.analyses, w.target, w.eagerness)
        }),
    },
    Pass {
        name: "separate-offsets",
        summary: "pull constants out of indices, so that neighbouring accesses share a base",
        run: Run::Function(|func, cx, w| {
            gepard_gep::separate_offsets::run(func, cx, &mut w.analyses, w.target, w.eagerness)
        }),
    },
    Pass {
        name: "sink-addresses",
        summary: "rebuild each address beside its access as one address mode",
        run: Run::Function(|func, cx, w| {
            gepard_gep::sink_addresses::run(
                func,
                cx,
                &mut w.analyses,
                &mut w.sink_addresses,
                w.target,
                w.eagerness,
            )
        }),
    },
    Pass {
        name: "split-large-offsets",
        summary: "give accesses at large offsets a nearer base to share",
        run: Run::Function(|func, cx, w| {
            gepard_gep::split_large_offsets::run(func, cx, &mut w.analyses, w.target)
        }),
    },
    Pass {
        name: "unmerge-geps",
        summary: "keep one pointer alive across an indirect branch instead of two",
        run: Run::Function(|func, cx, w| gepard_gep::unmerge_geps::run(func, cx, w.target)),
    },
    Pass {
        name: "simplify-relocates",
        summary: "recompute derived pointers from their relocated base after a statepoint",
        run: Run::Function(|func, cx, w| {
            gepard_gep::simplify_relocates::run(func, cx, &mut w.analyses, w.target)
        }),
    },
];

impl Pass {
    /// The pass of [`PASSES`] with this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        PASSES.iter().find(|pass| pass.name == name)
    }
}
