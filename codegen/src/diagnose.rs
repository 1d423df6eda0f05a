//! Diagnostics that attributes ask of the code generator: for calls that survive optimization, and
//! for large frames.
//!
//! C's `error` and `warning` attributes become `"dontcall-error"` and `"dontcall-warn"`. A call of
//! such a function is usually guarded, as in this check from a fortified `memcpy`:
//!
//! ```c
//! if (__builtin_constant_p(n) && n > __builtin_object_size(p, 0)) overflow_error();
//! ```
//!
//! Without optimization, only legalization turns those builtins into constants. So in a function
//! with such a call, constants are first propagated and the branches that they decide are folded.
//!
//! Needs: a legalized function. Cost: one look at each function of the module, and nothing more
//! unless one has such an attribute. Gives up on: constants that pass through memory or around a
//! loop.

use gepard_edit::branch::edge_taken;
use gepard_edit::cfg::fold_to_jump;
use gepard_ir::fold::fold;
use gepard_ir::{Attribute, Block, Cfg, Constant, Context, Function, GlobalId, Op, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Cause, Warning};

const DONTCALL_ERROR: &str = "dontcall-error";
const DONTCALL_WARN: &str = "dontcall-warn";
const FRAME_LIMIT: &str = "warn-stack-size";

#[derive(Default)]
pub(crate) struct Diagnostics {
    /// The [identity](Context::identity) of the module that the next two fields describe.
    module: Option<u64>,
    /// Whether any function must not be called.
    has_dontcall: bool,
    /// Whether any function limits the size of its frame.
    has_frame_limit: bool,
    /// The warnings about the current function.
    pub warnings: Vec<Warning>,
}

impl Diagnostics {
    pub fn begin_function(&mut self, cx: &Context) {
        self.warnings.clear();
        if self.module != Some(cx.identity()) {
            self.scan_module(cx);
        }
    }

    fn scan_module(&mut self, cx: &Context) {
        *self = Self { module: Some(cx.identity()), ..Self::default() };
        let dontcall = [cx.name(DONTCALL_ERROR), cx.name(DONTCALL_WARN)];
        let frame_limit = cx.name(FRAME_LIMIT);
        for symbol in cx.globals() {
            if cx.global(symbol).as_function().is_none() {
                continue;
            }
            for attribute in cx.function_attrs(symbol).list() {
                if let Attribute::String(key, _) = *attribute {
                    self.has_dontcall |= dontcall.contains(&key);
                    self.has_frame_limit |= key == frame_limit;
                }
            }
        }
    }

    /// Reports the reachable calls of `dontcall` functions, and cuts off the unreachable ones.
    pub fn check_calls(&mut self, func: &mut Function, cx: &Context) -> Result<(), Cause> {
        if !self.has_dontcall
            || func.all_insts().all(|inst| dontcall_callee(func, cx, inst).is_none())
        {
            return Ok(());
        }
        let mut cfg = Cfg::default();
        cfg.compute(func);
        BranchFolder::default().run(func, cx, &cfg);
        cfg.compute(func);

        let mut reported = FxHashSet::default();
        for &block in cfg.rpo() {
            for inst in func.insts(block) {
                let Some(callee) = dontcall_callee(func, cx, inst) else { continue };
                let is_first_call = reported.insert(callee);
                if is_first_call {
                    self.report_call(cx, func.symbol(), callee)?;
                }
            }
        }
        Ok(())
    }

    fn report_call(
        &mut self,
        cx: &Context,
        caller: GlobalId,
        callee: GlobalId,
    ) -> Result<(), Cause> {
        let attrs = cx.function_attrs(callee);
        let message = |key| Some(String::from_utf8_lossy(attrs.string(cx, key)?).into_owned());
        let callee = cx.display_name(callee).into();
        if let Some(message) = message(DONTCALL_ERROR) {
            return Err(Cause::ForbiddenCall { callee, message });
        }
        let caller = cx.display_name(caller).into();
        let message = message(DONTCALL_WARN).unwrap_or_default();
        self.warnings.push(Warning::DiscouragedCall { caller, callee, message });
        Ok(())
    }

    /// Warns if a frame of `size` bytes is larger than `function` allows.
    pub fn check_frame(&mut self, cx: &Context, function: GlobalId, size: u64) {
        if self.has_frame_limit
            && let Some(limit) = frame_limit(cx, function)
            && size > limit
        {
            let function = cx.display_name(function).into();
            self.warnings.push(Warning::LargeFrame { function, size, limit });
        }
    }
}

fn frame_limit(cx: &Context, function: GlobalId) -> Option<u64> {
    let text = cx.function_attrs(function).string(cx, FRAME_LIMIT)?;
    str::from_utf8(text).ok()?.parse().ok()
}

/// The function that `inst` calls, if it has a `dontcall` attribute.
fn dontcall_callee(func: &Function, cx: &Context, inst: Value) -> Option<GlobalId> {
    let callee = func.call_site(cx, inst)?.target()?;
    let attrs = cx.function_attrs(callee);
    let is_marked =
        attrs.string(cx, DONTCALL_ERROR).is_some() || attrs.string(cx, DONTCALL_WARN).is_some();
    is_marked.then_some(callee)
}

/// Conditional constant propagation on integers, in a single sweep in reverse postorder.
#[derive(Default)]
struct BranchFolder {
    /// The instructions that are known to compute a constant.
    known: FxHashMap<Value, Constant>,
    /// The blocks that are known never to run.
    dead: FxHashSet<Block>,
}

impl BranchFolder {
    /// Turns each branch whose condition follows from constants into a jump.
    fn run(&mut self, func: &mut Function, cx: &Context, cfg: &Cfg) {
        self.dead.extend(func.blocks().filter(|&block| !cfg.is_reachable(block)));
        let mut entered = FxHashSet::from_iter([func.entry()]);
        let mut visited = FxHashSet::default();
        for &block in cfg.rpo() {
            visited.insert(block);
            // In an irreducible loop, a block may yet be entered from one that comes later.
            let is_decided = |from| visited.contains(from) || self.dead.contains(from);
            if !entered.contains(&block) && cfg.predecessors(block).iter().all(is_decided) {
                self.dead.insert(block);
                continue;
            }
            for inst in func.insts(block) {
                if let Some(constant @ Constant::Int(..)) = self.evaluate(func, cx, inst) {
                    self.known.insert(inst, constant);
                }
            }
            let terminator = func.terminator(block);
            if matches!(func.op(terminator), Op::Branch | Op::Switch)
                && let Some(condition) = self.constant(func, func.operand(terminator, 0))
                && let Some(edge) = edge_taken(func, terminator, condition)
            {
                fold_to_jump(func, block, func.successors(block)[edge]);
            }
            entered.extend(func.successors(block));
        }
    }

    fn constant(&self, func: &Function, value: Value) -> Option<Constant> {
        func.as_constant(value).or_else(|| self.known.get(&value).copied())
    }

    /// The constant that `inst` computes, if its operands decide it.
    fn evaluate(&self, func: &Function, cx: &Context, inst: Value) -> Option<Constant> {
        match func.op(inst) {
            Op::Phi => {
                let mut result = None;
                for (value, from) in func.incoming(inst) {
                    if self.dead.contains(&from) {
                        continue;
                    }
                    let constant = self.constant(func, value)?;
                    if result.is_some_and(|earlier| earlier != constant) {
                        return None;
                    }
                    result = Some(constant);
                }
                result
            }
            op @ (Op::Binary(_) | Op::ICmp(_) | Op::Cast(_) | Op::Select) => {
                let mut operands = Vec::new();
                for operand in func.operands(inst) {
                    operands.push(self.constant(func, operand)?);
                }
                fold(cx, op, func.ty(inst), func.flags(inst), &operands)
            }
            _ => None,
        }
    }
}
