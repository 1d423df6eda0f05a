//! Copies a function for calls that pass it constants, such as a flag, a struct or another
//! function.
//!
//! The module is solved as for [`ipsccp`](crate::ipsccp). Calls that pass the same constants form
//! one candidate, whose gain is measured by solving the callee alone with them. A chosen copy joins
//! the solved system; its other parameters inherit the states of the original's. States cannot
//! shrink, so the result of each redirected call, and all that depends on it, is forgotten and
//! solved again. A second round sees the calls in the copies. Then the module is rewritten as
//! `ipsccp` does.
//!
//! Cost: linear, since candidates and copies per function are capped. A copy has no debug
//! information. Gives up on: bodies that the linker may replace or that cannot exist twice,
//! functions that are to be inlined or kept small, undefined arguments, and the addresses of
//! variables that can change.

mod cost;

use gepard_edit::clone::can_clone_block;
use gepard_edit::{Changed, Eagerness};
use gepard_ir::fold::symbol_offset;
use gepard_ir::{
    Attachments, Attr, Constant, Context, Function, Global, GlobalId, Linkage, Module, Value,
    Visibility,
};
use rustc_hash::FxHashMap;

use self::cost::Estimator;
use crate::ipsccp::Propagation;
use crate::{Solver, is_passed_as_is};

/// How often the search is repeated, for the constants that earlier copies bring to light.
const ROUNDS: usize = 2;
/// How many sets of constants are weighed per function and round; those with the most calls come
/// first.
const MAX_CANDIDATES: usize = 8;

/// A function with a constant for some of its parameters.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Pattern {
    callee: GlobalId,
    args: Vec<Option<Constant>>,
}

/// A pattern and the calls, by caller, that fit it.
struct Candidate {
    pattern: Pattern,
    calls: Vec<(GlobalId, Value)>,
}

/// Specializes functions for constant arguments, and propagates constants through the module.
pub fn run(module: &mut Module, eagerness: Eagerness) -> Changed {
    let mut solver = Solver::default();
    solver.track_calls();
    let propagation = Propagation::solve(module, solver);
    let mut specializer = Specializer {
        module,
        propagation,
        estimator: Estimator::new(eagerness),
        copies: FxHashMap::default(),
    };
    let changed: Changed =
        (0..ROUNDS).map(|_| specializer.round()).take_while(|changed| changed.any()).sum();
    changed + specializer.propagation.apply(module)
}

struct Specializer<'a> {
    module: &'a mut Module,
    propagation: Propagation,
    estimator: Estimator,
    /// The copy that each pattern got, if any.
    copies: FxHashMap<Pattern, Option<GlobalId>>,
}

impl Specializer<'_> {
    fn round(&mut self) -> Changed {
        let (mut candidates, mut changed) = (self.candidates(), Changed::NO);
        for id in self.module.cx.globals() {
            let Some(mut candidates) = candidates.remove(&id) else { continue };
            candidates.sort_by_key(|candidate| std::cmp::Reverse(candidate.calls.len()));
            candidates.truncate(MAX_CANDIDATES);
            self.make_copies(id, &candidates);
            changed += candidates.iter().map(|candidate| self.redirect(candidate)).sum();
        }
        self.propagation.solver.solve(&self.module.cx);
        changed
    }

    /// The candidates of each callee, in the order of their first calls.
    fn candidates(&self) -> FxHashMap<GlobalId, Vec<Candidate>> {
        let (mut by_callee, mut positions) =
            (FxHashMap::<_, Vec<Candidate>>::default(), FxHashMap::default());
        for func in self.module.functions() {
            let facts = self.propagation.solver.facts(func.symbol());
            for call in func
                .blocks()
                .filter(|&block| facts.is_reachable(block))
                .flat_map(|block| func.insts(block))
            {
                let Some(pattern) = self.pattern(func, call) else { continue };
                let candidates = by_callee.entry(pattern.callee).or_default();
                let position = *positions.entry(pattern).or_insert_with_key(|pattern| {
                    candidates.push(Candidate { pattern: pattern.clone(), calls: Vec::new() });
                    candidates.len() - 1
                });
                candidates[position].calls.push((func.symbol(), call));
            }
        }
        by_callee
    }

    /// The constants of a call that its callee does not know already.
    fn pattern(&self, caller: &Function, call: Value) -> Option<Pattern> {
        let (cx, solver) = (&self.module.cx, &self.propagation.solver);
        let body = self.module.body(caller.call_site(cx, call)?.target()?)?;
        let (callee, facts) = (body.symbol(), solver.facts(body.symbol()));
        let news = |(index, param)| {
            let constant = solver
                .constant_argument(caller, cx, call, index)
                .filter(|&constant| is_telling(cx, constant))?;
            let is_new = facts.constant(body, cx, param).is_none()
                && is_passed_as_is(cx, cx.signature_of(callee).param(index));
            is_new.then_some(constant)
        };
        let args = body.params().enumerate().map(news);
        args.clone().any(|arg| arg.is_some()).then(|| Pattern { callee, args: args.collect() })
    }

    fn make_copies(&mut self, callee: GlobalId, candidates: &[Candidate]) {
        let fresh = candidates
            .iter()
            .map(|candidate| &candidate.pattern)
            .filter(|pattern| !self.copies.contains_key(pattern));
        let (fresh, cx): (Vec<&Pattern>, _) = (fresh.collect(), &self.module.cx);
        let Some(body) =
            self.module.body(callee).filter(|body| !fresh.is_empty() && can_copy(body, cx))
        else {
            return;
        };
        let chosen =
            self.estimator.choose(body, cx, &self.propagation.solver.facts(callee), &fresh);
        self.copies.extend(fresh.iter().map(|&pattern| (pattern.clone(), None)));
        for pattern in chosen {
            let copy = self.copy(pattern);
            self.copies.insert(pattern.clone(), copy);
        }
    }

    fn copy(&mut self, Pattern { callee, args }: &Pattern) -> Option<GlobalId> {
        let id = declare_copy(&mut self.module.cx, *callee);
        let mut body = self.module.body(*callee)?.clone_as(id);
        strip_debug_info(&mut body);
        let (cx, Propagation { solver, analyses, .. }) = (&self.module.cx, &mut self.propagation);
        solver.fix_arguments(cx, id, *callee, args);
        solver.track_result(cx, id);
        analyses.invalidate();
        solver.add_function(&body, cx, analyses);
        self.module.define(body);
        Some(id)
    }

    fn redirect(&mut self, Candidate { pattern, calls }: &Candidate) -> Changed {
        let Some(&Some(copy)) = self.copies.get(pattern) else { return Changed::NO };
        let Module { cx, bodies } = &mut *self.module;
        for &(caller, call) in calls {
            let func = bodies[caller].as_mut().expect("a caller has a body");
            let callee = func.constant(cx.address_of(copy));
            func.set_operand(call, 0, callee);
            self.propagation.solver.redirect_call(cx, caller, call, copy);
        }
        Changed(calls.len() as u32)
    }
}

/// Whether knowing this argument can tell a callee anything.
fn is_telling(cx: &Context, constant: Constant) -> bool {
    let variable =
        symbol_offset(cx, constant).and_then(|(symbol, _)| cx.global(symbol).as_variable());
    !constant.is_undefined() && variable.is_none_or(|variable| variable.constant)
}

fn can_copy(func: &Function, cx: &Context) -> bool {
    use Attr::{AlwaysInline, MinSize, Naked, NoDuplicate, OptNone, OptSize, PresplitCoroutine};
    let attrs = cx.function_attrs(func.symbol());
    !cx.is_interposable(func.symbol())
        && ![AlwaysInline, MinSize, Naked, NoDuplicate, OptNone, OptSize, PresplitCoroutine]
            .iter()
            .any(|&attr| attrs.has(attr))
        && func.blocks().all(|block| can_clone_block(func, cx, block))
}

/// A local symbol like `original`, under a free name.
fn declare_copy(cx: &mut Context, original: GlobalId) -> GlobalId {
    let mut declare = |number: u32| {
        let name = cx.name(
            [cx.bytes(cx.global(original).name()), format!(".specialized.{number}").as_bytes()]
                .concat(),
        );
        let mut global: Global = cx.global(original).renamed(name);
        (global.linkage, global.visibility, global.dso_local) =
            (Linkage::Internal, Visibility::Default, true);
        (global.comdat, global.dll_storage, global.attachments) = (None, None, Attachments::NONE);
        cx.add_global(global)
    };
    (1..).find_map(&mut declare).expect("some name is free")
}

/// A subprogram describes one function only, so a copy cannot keep the locations that lie in it.
fn strip_debug_info(func: &mut Function) {
    for inst in func.all_insts().collect::<Vec<_>>() {
        func.set_location(inst, None);
        func.take_debug_records(inst);
    }
}
