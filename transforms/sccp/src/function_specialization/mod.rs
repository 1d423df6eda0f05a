//! Function specialization: copies a function for calls that pass it constants, such as a flag, a
//! struct or another function.
//!
//! ```text
//! call @apply(ptr @double, i32 %x)    =>    call @apply.specialized.1(ptr @double, i32 %x)
//!                                           whose body calls @double directly
//! ```
//!
//! 1. The module is solved as for [`ipsccp`](crate::ipsccp).
//! 2. Calls that pass the same constants are grouped, and `cost` decides which groups get a copy.
//! 3. Each copy joins the solved system, and its calls are redirected. The result of such a call
//!    may now be more precise, but solving only lowers states. So that result, and all that depends
//!    on it, is reset and solved again.
//! 4. A second round looks at the calls in the copies.
//! 5. The module is rewritten as `ipsccp` does.
//!
//! Cost: linear, since candidates and copies per function are capped. A copy has no debug
//! information. Gives up on: bodies that the linker may replace or that cannot exist twice,
//! functions that are to be inlined or kept small, undefined arguments, and the addresses of
//! variables that can change.

mod cost;

use std::cmp::Reverse;

use gepard_edit::clone::can_clone_block;
use gepard_edit::{Changed, Eagerness};
use gepard_ir::fold::symbol_offset;
use gepard_ir::{
    Attachments, Attr, Constant, Context, Function, GlobalId, Linkage, Module, Value, Visibility,
};
use rustc_hash::FxHashMap;

use self::cost::SpecializationCosts;
use crate::ipsccp::SolvedModule;
use crate::{CallInModule, Solver, is_passed_as_is};

/// How many times the calls are searched. The second round finds the constants that the first
/// round's copies pass on, and each further one would cost another sweep of the module.
const ROUNDS: usize = 2;
/// How many sets of constants are evaluated per function and round, each by solving the function
/// once. Those with the most calls come first.
const MAX_CANDIDATES: usize = 8;

/// A function with a constant for some of its parameters.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Specialization {
    callee: GlobalId,
    args: Vec<Option<Constant>>,
}

/// The calls that could use one specialization.
struct CallGroup {
    specialization: Specialization,
    calls: Vec<CallInModule>,
}

/// Specializes functions for constant arguments, and propagates constants through the module.
pub fn run(module: &mut Module, eagerness: Eagerness) -> Changed {
    let mut solver = Solver::default();
    solver.track_calls();
    let solved = SolvedModule::solve(module, solver);
    let costs = SpecializationCosts::new(eagerness);
    let mut specializer = Specializer { module, solved, costs, copies: FxHashMap::default() };

    let mut changed = Changed::NO;
    for _ in 0..ROUNDS {
        let redirected = specializer.round();
        if !redirected.any() {
            break;
        }
        changed += redirected;
    }
    changed + specializer.solved.apply(module)
}

struct Specializer<'a> {
    module: &'a mut Module,
    solved: SolvedModule,
    costs: SpecializationCosts,
    /// The copy for each specialization that has been evaluated; `None` if it was rejected.
    copies: FxHashMap<Specialization, Option<GlobalId>>,
}

impl Specializer<'_> {
    fn round(&mut self) -> Changed {
        let mut groups_by_callee = self.group_calls();
        let mut changed = Changed::NO;
        // Go in module order, so that the output does not depend on hashing.
        for callee in self.module.cx.globals() {
            let Some(mut groups) = groups_by_callee.remove(&callee) else { continue };
            groups.sort_by_key(|group| Reverse(group.calls.len()));
            groups.truncate(MAX_CANDIDATES);
            self.make_copies(callee, &groups);
            for group in &groups {
                changed += self.redirect(group);
            }
        }
        self.solved.solver.solve(&self.module.cx);
        changed
    }

    /// The groups of reachable calls of each callee, in the order of their first calls.
    fn group_calls(&self) -> FxHashMap<GlobalId, Vec<CallGroup>> {
        let mut by_callee = FxHashMap::<GlobalId, Vec<CallGroup>>::default();
        let mut positions = FxHashMap::<Specialization, usize>::default();
        for func in self.module.functions() {
            let facts = self.solved.solver.facts(func.symbol());
            let reachable = func.blocks().filter(|&block| facts.is_reachable(block));
            for inst in reachable.flat_map(|block| func.insts(block)) {
                let Some(specialization) = self.specialization_for(func, inst) else { continue };
                let call = CallInModule { caller: func.symbol(), call: inst };
                let groups = by_callee.entry(specialization.callee).or_default();
                if let Some(&position) = positions.get(&specialization) {
                    groups[position].calls.push(call);
                } else {
                    positions.insert(specialization.clone(), groups.len());
                    groups.push(CallGroup { specialization, calls: vec![call] });
                }
            }
        }
        by_callee
    }

    /// The constants that `call` passes and its callee does not know already, if there are any.
    fn specialization_for(&self, caller: &Function, call: Value) -> Option<Specialization> {
        let cx = &self.module.cx;
        let solver = &self.solved.solver;
        let body = self.module.body(caller.call_site(cx, call)?.target()?)?;
        let callee = body.symbol();
        let facts = solver.facts(callee);
        let new_constant = |(index, param)| {
            let constant = solver.constant_argument(caller, cx, call, index)?;
            let is_new = is_worth_specializing_on(cx, constant)
                && facts.constant(body, cx, param).is_none()
                && is_passed_as_is(cx, cx.signature_of(callee).param(index));
            is_new.then_some(constant)
        };
        // Most calls have none, so look before allocating.
        let args = body.params().enumerate().map(new_constant);
        if args.clone().all(|arg| arg.is_none()) {
            return None;
        }
        Some(Specialization { callee, args: args.collect() })
    }

    /// Evaluates the specializations of `callee` that are new, and copies it for the chosen ones.
    fn make_copies(&mut self, callee: GlobalId, groups: &[CallGroup]) {
        let cx = &self.module.cx;
        let Some(body) = self.module.body(callee) else { return };
        let candidates: Vec<&Specialization> = groups
            .iter()
            .map(|group| &group.specialization)
            .filter(|specialization| !self.copies.contains_key(specialization))
            .collect();
        if candidates.is_empty() || !can_copy(body, cx) {
            return;
        }
        let chosen = self.costs.choose(body, cx, &self.solved.solver.facts(callee), &candidates);
        for candidate in candidates {
            self.copies.insert(candidate.clone(), None);
        }
        for specialization in chosen {
            let copy = self.copy(specialization);
            self.copies.insert(specialization.clone(), Some(copy));
        }
    }

    /// Adds a copy of the callee to the module and to the solver.
    fn copy(&mut self, specialization: &Specialization) -> GlobalId {
        let original = specialization.callee;
        let copy = declare_copy(&mut self.module.cx, original);
        let mut body = self.module.body(original).expect("the callee has a body").clone_as(copy);
        strip_debug_info(&mut body);

        let cx = &self.module.cx;
        let SolvedModule { solver, analyses, .. } = &mut self.solved;
        solver.fix_arguments(cx, copy, original, &specialization.args);
        solver.track_result(cx, copy);
        analyses.invalidate();
        solver.add_function(&body, cx, analyses);
        self.module.define(body);
        copy
    }

    /// Sends the calls of a group to its copy, if it has one.
    fn redirect(&mut self, group: &CallGroup) -> Changed {
        let Some(&Some(copy)) = self.copies.get(&group.specialization) else { return Changed::NO };
        let Module { cx, bodies } = &mut *self.module;
        for &CallInModule { caller, call } in &group.calls {
            let func = bodies[caller].as_mut().expect("a caller has a body");
            let callee = func.constant(cx.address_of(copy));
            func.set_operand(call, 0, callee);
            self.solved.solver.redirect_call(cx, caller, call, copy);
        }
        Changed(group.calls.len() as u32)
    }
}

/// Nothing folds for an undefined argument, or for the address of a variable that can change.
fn is_worth_specializing_on(cx: &Context, constant: Constant) -> bool {
    let variable =
        symbol_offset(cx, constant).and_then(|(symbol, _)| cx.global(symbol).as_variable());
    !constant.is_undefined() && variable.is_none_or(|variable| variable.constant)
}

fn can_copy(func: &Function, cx: &Context) -> bool {
    use Attr::{AlwaysInline, MinSize, Naked, NoDuplicate, OptNone, OptSize, PresplitCoroutine};
    let attrs = cx.function_attrs(func.symbol());
    let forbidding =
        [AlwaysInline, MinSize, Naked, NoDuplicate, OptNone, OptSize, PresplitCoroutine];
    !cx.is_interposable(func.symbol())
        && !forbidding.into_iter().any(|attr| attrs.has(attr))
        && func.blocks().all(|block| can_clone_block(func, cx, block))
}

/// Declares a local symbol like `original`, under the first free name `NAME.specialized.N`.
fn declare_copy(cx: &mut Context, original: GlobalId) -> GlobalId {
    let mut number = 1;
    loop {
        let suffix = format!(".specialized.{number}");
        let name = cx.name([cx.bytes(cx.global(original).name()), suffix.as_bytes()].concat());
        let mut global = cx.global(original).renamed(name);
        global.linkage = Linkage::Internal;
        global.visibility = Visibility::Default;
        global.dso_local = true;
        global.comdat = None;
        global.dll_storage = None;
        global.attachments = Attachments::NONE;
        if let Some(copy) = cx.add_global(global) {
            return copy;
        }
        number += 1;
    }
}

/// A subprogram describes one function only, so a copy cannot keep the locations that lie in it.
fn strip_debug_info(func: &mut Function) {
    let insts: Vec<Value> = func.all_insts().collect();
    for inst in insts {
        func.set_location(inst, None);
        func.take_debug_records(inst);
    }
}
