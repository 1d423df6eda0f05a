//! Whether accesses may be done for several iterations at once.
//!
//! The vector loop does each access for all lanes before the next. That is wrong only if the later
//! of two accesses, one of them a store, meets in some iteration what the earlier meets a few
//! iterations after.

use gepard_analysis::scev::{Expr, Sign};
use gepard_analysis::{Alias, Aliases, Location};
use gepard_edit::expand::Expander;
use gepard_ir::{BinOp, Flags, IntPredicate, Value};

use super::plan::{Plan, Stream};
use crate::region::in_any_iteration;

/// The most accesses in a loop.
const MAX_STREAMS: usize = 32;
/// The most tests before a loop.
const MAX_CHECKS: usize = 12;

/// A test that is made before the loop.
#[derive(Clone, Copy, PartialEq)]
enum Check {
    /// Two streams move in step. The later leads by this many bytes, which must be none or a whole
    /// vector of elements.
    Lead { bytes: Expr, element_size: u64 },
    /// Two stretches, each from a first address up to an end, must not meet.
    Apart([Expr; 2], [Expr; 2]),
}

pub struct Dependences {
    /// The most lanes that the distances known at compile time allow.
    pub max_lanes: u64,
    checks: Vec<Check>,
}

impl Dependences {
    pub fn new(editor: &mut Expander<'_>, aliases: &mut Aliases, plan: &Plan) -> Option<Self> {
        let mut found = Some(Self { max_lanes: u64::MAX, checks: Vec::new() })
            .filter(|_| plan.streams.len() <= MAX_STREAMS)?;
        for (position, &later) in plan.streams.iter().enumerate() {
            for &earlier in plan.streams[position + 1..]
                .iter()
                .filter(|earlier| earlier.is_store || later.is_store)
            {
                if may_conflict(editor, aliases, earlier, later)? {
                    found.add_pair(editor, plan, earlier, later)?;
                }
            }
        }
        (found.checks.len() <= MAX_CHECKS).then_some(found)
    }

    pub fn check_count(&self) -> usize {
        self.checks.len()
    }

    fn add_pair(
        &mut self,
        editor: &mut Expander<'_>,
        plan: &Plan,
        earlier: Stream,
        later: Stream,
    ) -> Option<()> {
        (editor.exprs().ty(earlier.start) == editor.exprs().ty(later.start)).then_some(())?;
        let check = if earlier.step == later.step {
            let (mut scev, element_size) = (editor.scev(), later.step.unsigned_abs());
            let distance = scev.sub(later.start, earlier.start);
            let bytes = scev.scale(distance, later.step.signum());
            if let Some(lead) = scev.as_signed(bytes) {
                self.max_lanes = self.max_lanes.min(if lead > 0 {
                    lead as u64 / element_size
                } else {
                    u64::MAX
                });
                return Some(());
            }
            Check::Lead { bytes, element_size }
        } else {
            Check::Apart(extent(editor, plan, earlier), extent(editor, plan, later))
        };
        if !self.checks.contains(&check) {
            self.checks.push(check);
        }
        Some(())
    }

    /// The condition under which a loop of this many lanes is right; `None` if it always is.
    pub fn expand(&self, editor: &mut Expander<'_>, lanes: u32, at: Value) -> Option<Value> {
        let passed: Vec<Value> =
            self.checks.iter().map(|&check| expand_check(editor, check, lanes, at)).collect();
        passed.into_iter().reduce(|a, b| editor.before(at).binary(BinOp::And, Flags::NONE, a, b))
    }
}

/// Whether `earlier` may meet what `later` touched some iterations before.
fn may_conflict(
    editor: &Expander<'_>,
    aliases: &mut Aliases,
    earlier: Stream,
    later: Stream,
) -> Option<bool> {
    let (func, cx) = (&*editor.func, editor.cx);
    let first = in_any_iteration(Location::of(func, cx, earlier.inst)?);
    if !earlier.is_store {
        return Some(aliases.may_clobber(func, cx, later.inst, &first));
    }
    let second = in_any_iteration(Location::of(func, cx, later.inst)?);
    Some(aliases.alias(func, cx, &first, &second) != Alias::No)
}

/// The lowest address that a stream touches, and the one after the highest. No object wraps around
/// the address space.
fn extent(editor: &mut Expander<'_>, plan: &Plan, stream: Stream) -> [Expr; 2] {
    let (size, mut scev) = (editor.cx.store_size(stream.element) as i64, editor.scev());
    let bits = scev.bits(stream.start);
    let count = scev.extend_on_entry(Sign::Unsigned, plan.old.count, bits, plan.old.id);
    let distance = scev.scale(count, stream.step);
    let last = scev.add(stream.start, distance);
    let (low, high) = if stream.step < 0 { (last, stream.start) } else { (stream.start, last) };
    [low, scev.offset(high, size)]
}

fn expand_check(editor: &mut Expander<'_>, check: Check, lanes: u32, at: Value) -> Value {
    match check {
        Check::Lead { bytes, element_size } => {
            // A lead of 0 wraps to the top, where the streams that trail are.
            let less_one = editor.scev().offset(bytes, -1);
            let less_one = editor.expand(less_one, at);
            let mut builder = editor.before(at);
            let least = builder
                .int(builder.func.ty(less_one), (u64::from(lanes) * element_size - 1) as i64);
            builder.icmp(IntPredicate::Uge, less_one, least)
        }
        Check::Apart(a, b) => {
            let [[a_low, a_end], [b_low, b_end]] =
                [a, b].map(|ends| ends.map(|end| editor.expand(end, at)));
            let mut builder = editor.before(at);
            let (below, above) = (
                builder.icmp(IntPredicate::Ule, a_end, b_low),
                builder.icmp(IntPredicate::Ule, b_end, a_low),
            );
            builder.binary(BinOp::Or, Flags::NONE, below, above)
        }
    }
}
