//! Diagnostics that attributes ask of the code generator: for calls that survive optimization, and
//! for large frames.
//!
//! C's `error` and `warning` attributes become `"dontcall-error"` and `"dontcall-warn"`. Their
//! callers hide behind conditions such as `__builtin_constant_p(n) && n > __builtin_object_size(p,
//! 0)`, which without optimization are decided only by legalization. So in a function with such a
//! call, branches that constants decide are folded first.
//!
//! Needs: a legalized function. Cost: one look at each declaration, and nothing more unless one has
//! such an attribute. Gives up on: constants that pass through memory or around a loop.

use gepard_edit::branch::edge_taken;
use gepard_edit::cfg::fold_to_jump;
use gepard_ir::fold::fold;
use gepard_ir::{Attribute, Block, Cfg, Constant, Context, Function, GlobalId, Op, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Cause, Warning};

const ERROR: &str = "dontcall-error";
const WARN: &str = "dontcall-warn";
const FRAME_LIMIT: &str = "warn-stack-size";

#[derive(Default)]
pub(crate) struct Diagnostics {
    /// The [identity](Context::identity) of the module that the next two fields describe.
    module: Option<u64>,
    marks_callees: bool,
    limits_frames: bool,
    /// Those of the current function.
    pub warnings: Vec<Warning>,
}

impl Diagnostics {
    pub fn begin_function(&mut self, cx: &Context) {
        self.warnings.clear();
        if self.module == Some(cx.identity()) {
            return;
        }
        *self = Self { module: Some(cx.identity()), ..Self::default() };
        let [error, warn, frame_limit] = [ERROR, WARN, FRAME_LIMIT].map(|key| cx.name(key));
        for id in cx.globals().into_iter().filter(|&id| cx.global(id).as_function().is_some()) {
            for attribute in cx.function_attrs(id).list() {
                if let Attribute::String(key, _) = *attribute {
                    self.marks_callees |= key == error || key == warn;
                    self.limits_frames |= key == frame_limit;
                }
            }
        }
    }

    /// Reports the calls of marked functions that can be reached, and cuts off those that cannot.
    pub fn check_calls(&mut self, func: &mut Function, cx: &Context) -> Result<(), Cause> {
        if !self.marks_callees
            || func.all_insts().all(|inst| marked_callee(func, cx, inst).is_none())
        {
            return Ok(());
        }
        let mut reported = FxHashSet::default();
        for block in fold_decided_branches(func, cx) {
            for id in func.insts(block).filter_map(|inst| marked_callee(func, cx, inst)) {
                let message = |key| {
                    Some(String::from_utf8_lossy(cx.function_attrs(id).string(cx, key)?).into())
                };
                let callee = cx.display_name(id).into();
                if let Some(message) = message(ERROR) {
                    return Err(Cause::ForbiddenCall { callee, message });
                }
                if reported.insert(id) {
                    let caller = cx.display_name(func.symbol()).into();
                    let message = message(WARN).unwrap_or_default();
                    self.warnings.push(Warning::DiscouragedCall { caller, callee, message });
                }
            }
        }
        Ok(())
    }

    pub fn check_frame(&mut self, cx: &Context, function: GlobalId, size: u64) {
        if !self.limits_frames {
            return;
        }
        let limit = cx.function_attrs(function).string(cx, FRAME_LIMIT);
        let limit = limit.and_then(|text| str::from_utf8(text).ok()?.parse().ok());
        if let Some(limit) = limit.filter(|&limit| size > limit) {
            self.warnings.push(Warning::LargeFrame {
                function: cx.display_name(function).into(),
                size,
                limit,
            });
        }
    }
}

fn marked_callee(func: &Function, cx: &Context, inst: Value) -> Option<GlobalId> {
    let callee = func.call_site(cx, inst)?.target()?;
    let attrs = cx.function_attrs(callee);
    (attrs.string(cx, ERROR).is_some() || attrs.string(cx, WARN).is_some()).then_some(callee)
}

/// Turns each branch whose condition follows from constants into a jump. Returns the blocks that
/// remain reachable.
fn fold_decided_branches(func: &mut Function, cx: &Context) -> Vec<Block> {
    let mut cfg = Cfg::default();
    cfg.compute(func);
    let mut known: FxHashMap<Value, Constant> = FxHashMap::default();
    let mut dead: FxHashSet<Block> =
        func.blocks().filter(|&block| !cfg.is_reachable(block)).collect();
    let mut entered = FxHashSet::from_iter([func.entry()]);
    let mut visited = FxHashSet::default();
    for &block in cfg.rpo() {
        visited.insert(block);
        // In an irreducible loop, a block may be entered from one that comes later.
        if !entered.contains(&block)
            && cfg
                .predecessors(block)
                .iter()
                .all(|from| visited.contains(from) || dead.contains(from))
        {
            dead.insert(block);
            continue;
        }
        for inst in func.insts(block) {
            if let Some(constant) = evaluate(func, cx, inst, &known, &dead) {
                known.insert(inst, constant);
            }
        }
        let terminator = func.terminator(block);
        if matches!(func.op(terminator), Op::Branch | Op::Switch)
            && let Some(condition) = constant_of(func, func.operand(terminator, 0), &known)
            && let Some(edge) = edge_taken(func, terminator, condition)
        {
            fold_to_jump(func, block, func.successors(block)[edge]);
        }
        entered.extend(func.successors(block));
    }
    cfg.compute(func);
    cfg.rpo().to_vec()
}

fn constant_of(
    func: &Function,
    value: Value,
    known: &FxHashMap<Value, Constant>,
) -> Option<Constant> {
    func.as_constant(value).or_else(|| known.get(&value).copied())
}

/// The integer that `inst` computes, if its operands decide it.
fn evaluate(
    func: &Function,
    cx: &Context,
    inst: Value,
    known: &FxHashMap<Value, Constant>,
    dead: &FxHashSet<Block>,
) -> Option<Constant> {
    let result = match func.op(inst) {
        Op::Phi => {
            let live = func.incoming(inst).filter(|(_, from)| !dead.contains(from));
            let mut constants = live.map(|(value, _)| constant_of(func, value, known));
            let first = constants.next()??;
            constants.all(|other| other == Some(first)).then_some(first)
        }
        op @ (Op::Binary(_) | Op::ICmp(_) | Op::Cast(_) | Op::Select) => {
            let operands = func.operands(inst).map(|operand| constant_of(func, operand, known));
            fold(cx, op, func.ty(inst), func.flags(inst), &operands.collect::<Option<Vec<_>>>()?)
        }
        _ => None,
    };
    result.filter(|constant| matches!(constant, Constant::Int(..)))
}
