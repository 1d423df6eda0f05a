//! Loop-invariant code motion, and promotion of memory to registers.
//!
//! One walk in loop order moves each instruction to the preheader of the outermost loop that it may
//! leave. What cannot trap may always leave; a load needs memory that the loop does not write, and
//! an address that is safe to read or that the first iteration is sure to read anyway.
//!
//! Hoisting costs a register for the whole loop. So what folds into its user, such as a constant
//! offset or a comparison, moves only when that user does, and nothing moves out of the rarely run
//! parts of a large loop.
//!
//! Needs: loops and aliasing. Invalidates: everything, if promotion splits an exit edge.
//! Cost: linear, times the depth that an instruction climbs. Gives up on: memory in loops with very
//! many accesses.

mod promote;
mod summary;

use gepard_analysis::{Aliases, Analyses, Flow, Location, Loop, is_dereferenceable};
use gepard_edit::size::inst_size;
use gepard_edit::{Changed, Eagerness, speculate};
use gepard_ir::{Attr, Block, Context, EntityRef, Function, Op, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::summary::Summary;
use crate::Scratch;
use crate::canonicalize::{prepare, settle};
use crate::region::is_inside;

/// The most writers in a loop that a load is checked against.
const MAX_WRITERS: usize = 48;
/// The most blocks of a loop whose conditional parts are worth a register.
const MAX_SMALL_LOOP: usize = 24;

/// Hoists what is invariant, then keeps in registers what a loop stores to a fixed address.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
    eagerness: Eagerness,
) -> Changed {
    prepare(func, cx, analyses);
    let flow = analyses.loops(func);
    if flow.loops.is_empty() {
        return Changed::NO;
    }
    scratch.aliases.begin_editing(func);
    let summary = Summary::new(func, cx, flow);
    let aliases = &mut scratch.aliases;
    let mut motion = Motion {
        func,
        cx,
        flow,
        aliases,
        summary: &summary,
        waiting: FxHashMap::default(),
        eagerness,
    };
    let hoisted: Changed = flow.loops.order().iter().map(|&block| motion.hoist_from(block)).sum();
    let (promoted, exit_stores) = motion.promote_all();
    let split = promote::place_stores(func, cx, flow, exit_stores);
    settle(analyses, split);
    hoisted + promoted
}

struct Motion<'a> {
    func: &'a mut Function,
    cx: &'a Context,
    flow: Flow<'a>,
    aliases: &'a mut Aliases,
    summary: &'a Summary,
    /// The preheader that each invariant which has stayed could move to.
    waiting: FxHashMap<Value, Block>,
    eagerness: Eagerness,
}

impl Motion<'_> {
    fn hoist_from(&mut self, block: Block) -> Changed {
        let Some(home) = self.flow.loops.loop_of(block) else { return Changed::NO };
        let is_worthwhile = self.is_hot(block, home);
        let (mut walk, mut changed) = (self.func.walk(block), Changed::NO);
        let mut is_certain = self.summary.is_certain(block);
        while let Some(inst) = walk.next(self.func) {
            let op = self.func.op(inst);
            let is_memory = matches!(op, Op::Load(_) | Op::Call(..));
            if (op.is_computation() || is_memory && is_worthwhile)
                && self.has_invariant_operands(inst, home)
            {
                let is_lazy = !is_memory
                    && self.func.is_speculatable(self.cx, inst)
                    && (!is_worthwhile || self.is_folded(inst));
                match self.destination(inst, home, is_certain) {
                    Some((preheader, _)) if is_lazy => _ = self.waiting.insert(inst, preheader),
                    Some((preheader, is_certain)) => {
                        self.hoist(inst, preheader, is_certain);
                        changed.bump();
                    }
                    None => {}
                }
            }
            is_certain &= self.summary.stop(block) != Some(inst);
        }
        changed
    }

    fn is_hot(&self, block: Block, id: Loop) -> bool {
        let is_small = self.flow.loops.blocks(id).len() <= MAX_SMALL_LOOP
            && !self.summary.calls(self.flow, id);
        self.eagerness == Eagerness::Force
            || is_small
            || self.flow.dom.dominates(block, self.summary.facts[id.index()].bottleneck)
    }

    fn is_folded(&self, inst: Value) -> bool {
        let is_test = matches!(self.func.op(inst), Op::ICmp(_) | Op::FCmp(_));
        self.eagerness == Eagerness::Profitable && (is_test || inst_size(self.func, inst) == 0)
    }

    /// Whether a value is, or could be, computed before a loop.
    fn is_invariant(&self, value: Value, id: Loop) -> bool {
        !is_inside(self.func, self.flow, id, value)
            || self.waiting.get(&value).is_some_and(|&place| !self.flow.loops.contains(id, place))
    }

    fn has_invariant_operands(&self, inst: Value, id: Loop) -> bool {
        self.func.operands(inst).all(|operand| self.is_invariant(operand, id))
    }

    /// The outermost preheader that an instruction may move to, and whether it was sure to run from
    /// there.
    fn destination(
        &mut self,
        inst: Value,
        home: Loop,
        mut is_certain: bool,
    ) -> Option<(Block, bool)> {
        let (mut found, mut around) = (None, Some(home));
        while let Some(id) = around
            && let Some(preheader) = self.summary.facts[id.index()].preheader
            && self.has_invariant_operands(inst, id)
            && self.may_leave(inst, id, is_certain)
        {
            found = Some((preheader, is_certain));
            is_certain &=
                self.summary.is_certain(preheader) && self.summary.stop(preheader).is_none();
            around = self.flow.loops.parent(id).filter(|&outer| self.is_hot(preheader, outer));
        }
        found
    }

    fn may_leave(&mut self, inst: Value, id: Loop, is_certain: bool) -> bool {
        let (func, cx, writers) = (&*self.func, self.cx, self.summary.writers(self.flow, id));
        match (func.op(inst), func.call_site(cx, inst)) {
            (Op::Load(access), _) => {
                let may_run = access.is_plain() && (is_certain || self.is_safe_to_read(inst));
                let Some(location) = Location::of(func, cx, inst).filter(|_| may_run) else {
                    return false;
                };
                let clobbers =
                    |&writer: &Value| self.aliases.may_clobber(func, cx, writer, &location);
                writers.len() <= MAX_WRITERS && !writers.iter().any(clobbers)
            }
            (Op::Call(..), Some(call)) => {
                let is_pure = !func.has_side_effects(cx, inst)
                    && !call.has(Attr::Convergent)
                    && call.signature.bundles.is_empty();
                is_pure && is_certain && (writers.is_empty() || call.memory().overall().is_empty())
            }
            _ => is_certain || func.is_speculatable(cx, inst),
        }
    }

    /// Whether the memory of a load or store may be read where it was not.
    fn is_safe_to_read(&self, inst: Value) -> bool {
        let (location, access) =
            (Location::of(self.func, self.cx, inst), self.func.op(inst).access());
        location.zip(access).is_some_and(|(Location { pointer, size, .. }, (access, _))| {
            size.is_some_and(|size| {
                is_dereferenceable(self.func, self.cx, pointer, size, access.align)
            })
        })
    }

    /// Moves an instruction to the end of a preheader, after those of its operands that were
    /// waiting.
    fn hoist(&mut self, inst: Value, preheader: Block, was_certain: bool) {
        let id = self
            .flow
            .loops
            .headed_by(self.flow.cfg.successors(preheader)[0])
            .expect("it is a preheader");
        let mut pending: SmallVec<[Value; 8]> = SmallVec::from_slice(&[inst]);
        while let Some(&next) = pending.last() {
            if let Some(operand) = self
                .func
                .operands(next)
                .find(|&operand| is_inside(self.func, self.flow, id, operand))
            {
                pending.push(operand);
                continue;
            }
            pending.pop();
            let end = self.func.terminator(preheader);
            if next == inst && was_certain {
                self.func.move_before(end, next);
            } else {
                speculate(self.func, self.cx, next, end);
            }
        }
    }
}
