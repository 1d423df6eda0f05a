//! Brings debug records into the form that the back end and the inliner count on.
//!
//! - A record whose value has moved below it is salvaged or ends its variable. If it can, it is
//!   repeated where the value is computed.
//! - A record that another overrides before any instruction runs is dropped. So is one of an inlined
//!   call of which no instruction is left. That keeps the records in proportion to the code.
//! - A declaration whose address is computed gets a place, since it holds only from there on.
//!
//! Needs: dominators. Changes no instruction. Cost: linear.

use gepard_analysis::{Analyses, Cfg, DomTree};
use gepard_ir::debug::{Fragment, fragment_of, salvage};
use gepard_ir::{
    Block, Context, DebugArg, DebugKind, DebugRecord, EntityRef, Function, Md, Metadata, Op, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// How many instructions a record may follow its value past. It keeps the cost linear.
const MAX_DISTANCE: usize = 64;

/// Tidies the debug records of a function.
pub fn tidy_records(func: &mut Function, cx: &Context, analyses: &mut Analyses) {
    if !func.has_debug_records() {
        return;
    }
    drop_records_of_vanished_calls(func, cx);
    let (cfg, dom) = analyses.dominators(func);
    let mut tidier = Tidier {
        cx,
        cfg,
        dom,
        is_passed: vec![false; func.value_bound()],
        counts: FxHashMap::default(),
    };
    for &block in cfg.rpo() {
        let mut walk = func.walk(block);
        while let Some(inst) = walk.next(func) {
            tidier.visit(func, block, inst);
            tidier.is_passed[inst.index()] = true;
        }
    }
}

fn inlined_at(cx: &Context, location: Md) -> Option<Md> {
    if let Metadata::Location(location) = cx.metadata(location) {
        location.inlined_at
    } else {
        None
    }
}

fn drop_records_of_vanished_calls(func: &mut Function, cx: &Context) {
    if func.all_debug_records().all(|record| inlined_at(cx, record.location).is_none()) {
        return;
    }
    let mut calls = FxHashSet::default();
    let mut previous = None;
    for location in func.all_insts().filter_map(|inst| func.location(inst)) {
        let mut next = inlined_at(cx, location);
        // Neighbours mostly come from the same call.
        if next == previous {
            continue;
        }
        previous = next;
        while let Some(call) = next {
            let is_new = calls.insert(call);
            next = if is_new { inlined_at(cx, call) } else { None };
        }
    }
    func.retain_debug_records(|_, record| {
        inlined_at(cx, record.location).is_none_or(|call| calls.contains(&call))
    });
}

/// What a record assigns to.
#[derive(PartialEq, Eq, Hash)]
struct Target {
    variable: Md,
    inlined_at: Option<Md>,
    fragment: Option<Fragment>,
}

impl Target {
    fn of(cx: &Context, record: &DebugRecord) -> Self {
        Self {
            variable: record.variable,
            inlined_at: inlined_at(cx, record.location),
            fragment: fragment_of(cx, record.expression),
        }
    }

    fn overlaps(&self, other: &Self) -> bool {
        let fragments_overlap = match (self.fragment, other.fragment) {
            (Some(a), Some(b)) => a.overlaps(b),
            _ => true,
        };
        self.variable == other.variable && self.inlined_at == other.inlined_at && fragments_overlap
    }
}

struct Tidier<'a> {
    cx: &'a Context,
    cfg: &'a Cfg,
    dom: &'a DomTree,
    /// Whether the walk, which is in reverse postorder, has passed each instruction.
    is_passed: Vec<bool>,
    /// How many records before the current instruction are still to assign each target.
    counts: FxHashMap<Target, u32>,
}

impl Tidier<'_> {
    #[inline]
    fn visit(&mut self, func: &mut Function, block: Block, inst: Value) {
        match func.debug_records(inst).take(2).count() {
            0 => return,
            1 => {}
            _ if may_repeat_a_variable(func, inst) => self.drop_overridden(func, inst),
            _ => {}
        }
        func.retain_debug_records_before(inst, |func, record| {
            if record.kind == DebugKind::Declare && !has_fixed_address(func, record) {
                record.make_positional(self.cx);
            }
            let is_available = |func: &Function, value| self.is_available(func, value, block);
            let values = record.value.values();
            if record.assigns() && !values.iter().all(|&v| is_available(func, func.resolve(v))) {
                self.repeat_at_definition(func, inst, record);
                salvage(func, self.cx, record, is_available);
            }
            true
        });
    }

    fn drop_overridden(&mut self, func: &mut Function, inst: Value) {
        let cx = self.cx;
        for record in func.debug_records(inst).filter(|record| record.assigns()) {
            *self.counts.entry(Target::of(cx, record)).or_default() += 1;
        }
        func.retain_debug_records_before(inst, |_, record| {
            if !record.assigns() {
                return true;
            }
            let target = Target::of(cx, record);
            let count = self.counts.remove(&target).expect("each record was counted");
            if count > 1 {
                self.counts.insert(target, count - 1);
            }
            count == 1
        });
    }

    /// Whether a value dominates the walk's position, which is in `block`.
    fn is_available(&self, func: &Function, value: Value, block: Block) -> bool {
        match func.block_of(value) {
            Some(home) => self.is_passed[value.index()] && self.dom.dominates(home, block),
            None => !func.op(value).is_instruction(),
        }
    }

    /// Repeats `record`, which belongs before `inst`, after the instruction that it mentions.
    /// There must be one way from here to there, on which nothing else assigns the variable.
    fn repeat_at_definition(&self, func: &mut Function, inst: Value, record: &DebugRecord) {
        let DebugArg::Value(value) = record.value else { return };
        let definition = func.resolve(value);
        if func.block_of(definition).is_none() || func.op(definition) == Op::Phi {
            return;
        }
        let Some(after_definition) = func.next_inst(definition) else { return };
        let target = Target::of(self.cx, record);
        let interferes = |other: &DebugRecord| {
            other.variable == record.variable && target.overlaps(&Target::of(self.cx, other))
        };
        let way_back = std::iter::successors(Some(definition), |&at| self.only_previous(func, at));
        let distance = way_back.clone().take(MAX_DISTANCE).position(|passed| passed == inst);
        let Some(distance) = distance else { return };
        if !way_back.take(distance + 1).any(|passed| func.debug_records(passed).any(interferes)) {
            func.prepend_debug_records(after_definition, [record.clone()]);
        }
    }

    /// The instruction that always runs directly before `inst`.
    fn only_previous(&self, func: &Function, inst: Value) -> Option<Value> {
        func.prev_inst(inst).or_else(|| match *self.cfg.predecessors(func.block_of(inst)?) {
            [only] => func.last_inst(only),
            _ => None,
        })
    }
}

/// A quick test that is false for most short lists of records.
fn may_repeat_a_variable(func: &Function, inst: Value) -> bool {
    let mut seen = 0u64;
    for record in func.debug_records(inst) {
        let bit = 1 << (record.variable.index() % u64::BITS as usize);
        if seen & bit != 0 {
            return true;
        }
        seen |= bit;
    }
    false
}

/// Whether a declaration's address is the same, and known, throughout a call.
fn has_fixed_address(func: &Function, record: &DebugRecord) -> bool {
    record.value.values().iter().all(|&address| {
        let address = func.resolve(address);
        let is_static = matches!(func.op(address), Op::Alloca { .. })
            && func.block_of(address) == Some(func.entry())
            && func.is_constant(func.operand(address, 0));
        is_static || !func.op(address).is_instruction()
    })
}
