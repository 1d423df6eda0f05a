//! The control flow around a vector loop: what LLVM's `LoopVectorize` calls the loop skeleton.
//! [`vectorize`](crate::vectorize) has the diagram.
//!
//! A new loop that does several iterations at a time goes in front of the original *scalar loop*,
//! which stays to do the remainder. Partial unrolling uses the same skeleton, with copies of the
//! scalar body in `vector.body`.
//!
//! There are three steps:
//!
//! 1. [`IterationSplit::expand`] computes, in the preheader, how many iterations the vector loop
//!    gets and whether it is entered. This needs scalar evolution, so it is done for all loops of
//!    the function before any edge changes.
//! 2. [`Skeleton::create`] adds the empty blocks, and the caller fills them.
//! 3. [`Skeleton::connect`] adds the branches, and the phis that let the scalar loop resume.
//!
//! # Exits
//!
//! The vector loop has none of the scalar loop's exit tests. There are two cases:
//!
//! - The scalar loop exits only at its latch, and every value that it hands to the exit is one
//!   that a header phi would get next. `middle.block` has all of those, so it can go straight to
//!   the exit, and the vector loop may do every iteration.
//! - Otherwise a *scalar epilogue is required*. The vector loop is given only iterations that
//!   reach the back edge, and so take no exit. The scalar loop runs at least the last iteration,
//!   takes whichever exit is due, and computes the values that are used after the loop.
//!
//! An *early exit* has no count, so the vector loop has to test it. If any lane would take it, the
//! vector loop is abandoned, and the scalar loop repeats the iterations of that last round.

use gepard_analysis::Flow;
use gepard_analysis::scev::Sign;
use gepard_edit::cfg::{incoming_value, split_edge};
use gepard_edit::expand::Expander;
use gepard_ir::{
    BinOp, Block, Builder, Context, Flags, Function, IntPredicate, Op, Position, Type, Value,
};
use smallvec::SmallVec;

use crate::counted_loop::CountedLoop;
use crate::metadata::{Done, mark_done};
use crate::queries::is_inside;

/// The narrowest type of the vector loop's index, in bits. Its increment always fits.
const MIN_INDEX_BITS: u32 = 8;
/// The widest, which is the widest that scalar evolution handles.
const MAX_INDEX_BITS: u32 = 64;

/// How the iterations are divided between the vector loop and the scalar loop. The values are in
/// the preheader.
#[derive(Clone, Copy)]
pub struct IterationSplit {
    /// How many scalar iterations one vector iteration does. A power of two.
    group_size: u32,
    /// How many iterations the vector loop may do: the trip count, or one less if a scalar epilogue
    /// is required.
    available: Value,
    /// How many it does: `available` rounded down to a multiple of `group_size`. LLVM's `n.vec`.
    pub vector_trip_count: Value,
    /// Whether that is not 0, and the run-time checks have passed.
    enters_vector_loop: Value,
    /// The exit that `middle.block` may go to; `None` if a scalar epilogue is required.
    exit: Option<Block>,
}

impl IterationSplit {
    /// Emits the split at the end of the preheader of `scalar`, which must be in LCSSA form.
    ///
    /// `checks_pass` is a further condition for entering the vector loop.
    pub fn expand(
        expander: &mut Expander<'_>,
        scalar: &CountedLoop,
        group_size: u32,
        checks_pass: Option<Value>,
    ) -> Self {
        let exit = exit_for_middle_block(expander.func, expander.flow, scalar);
        let at = expander.func.terminator(scalar.preheader);

        // The index has the width of an address where possible, so that it need not be extended.
        let count_bits = expander.exprs().bits(scalar.backedge_taken_count);
        let address_bits = expander.cx.layout().index_bits(Type::PTR);
        let bits = address_bits.clamp(count_bits.max(MIN_INDEX_BITS), MAX_INDEX_BITS);
        let mut scev = expander.scev();
        let backedges =
            scev.extend_on_entry(Sign::Unsigned, scalar.backedge_taken_count, bits, scalar.id);
        // If the trip count wraps to 0, the scalar loop does all the work.
        let available = if exit.is_some() { scev.offset(backedges, 1) } else { backedges };
        let available = expander.expand(available, at);

        let mut builder = expander.before(at);
        let mask = builder.int(Type::int(bits), -i64::from(group_size));
        let zero = builder.int(Type::int(bits), 0);
        let vector_trip_count = builder.binary(BinOp::And, Flags::NONE, available, mask);
        let mut enters_vector_loop = builder.icmp(IntPredicate::Ne, vector_trip_count, zero);
        if let Some(checks_pass) = checks_pass {
            // If the loop exits before its first access, the address that is checked may be poison.
            // The vector trip count is then 0, so any frozen result will do.
            let checks_pass = builder.freeze(checks_pass);
            enters_vector_loop =
                builder.binary(BinOp::And, Flags::NONE, enters_vector_loop, checks_pass);
        }
        Self { group_size, available, vector_trip_count, enters_vector_loop, exit }
    }
}

/// The most iterations of `scalar` that a vector loop can be given. `scalar` must be in LCSSA form,
/// or the result may be one too high.
pub fn max_available_iterations(func: &Function, flow: Flow<'_>, scalar: &CountedLoop) -> u64 {
    if exit_for_middle_block(func, flow, scalar).is_some() {
        scalar.max_backedge_taken_count.saturating_add(1)
    } else {
        scalar.max_backedge_taken_count
    }
}

/// The exit block of `scalar`, unless a scalar epilogue is required.
fn exit_for_middle_block(func: &Function, flow: Flow<'_>, scalar: &CountedLoop) -> Option<Block> {
    let mut exit_edges = flow.loops.exit_edges(flow.cfg, scalar.id);
    let (exiting, exit) = exit_edges.next()?;
    let has_other_exits = exit_edges.next().is_some();
    if exiting != scalar.latch || has_other_exits || !scalar.early_exits.is_empty() {
        return None;
    }
    // In LCSSA form, these phis are the only users of the loop's values.
    for exit_phi in func.phis(exit) {
        let live_out = incoming_value(func, exit_phi, scalar.latch);
        let is_invariant = !is_inside(func, flow, scalar.id, live_out);
        let is_carried =
            scalar.phis.iter().any(|&phi| scalar.backedge_value(func, phi) == live_out);
        if !is_invariant && !is_carried {
            return None;
        }
    }
    Some(exit)
}

/// The blocks of a vector loop that is being built. They have no terminators yet.
pub struct Skeleton {
    /// `vector.ph`, for what is computed once before the vector loop.
    pub vector_preheader: Block,
    /// `vector.body`, the whole of the vector loop.
    pub vector_body: Block,
    /// `middle.block`, for what is computed once after it.
    pub middle_block: Block,
    /// How many scalar iterations are done when `vector.body` begins: `{0, +, group_size}`.
    pub index: Value,
    /// An `i1` in `vector.body` that abandons the vector loop, if there are early exits.
    pub takes_early_exit: Option<Value>,
    split: IterationSplit,
}

impl Skeleton {
    /// Adds the three blocks after the preheader of `scalar`.
    pub fn create(
        func: &mut Function,
        cx: &Context,
        scalar: &CountedLoop,
        split: IterationSplit,
    ) -> Self {
        let vector_preheader = func.add_block_after(scalar.preheader);
        let vector_body = func.add_block_after(vector_preheader);
        let middle_block = func.add_block_after(vector_body);
        let ty = func.ty(split.vector_trip_count);
        let zero = func.int(ty, 0);
        let index = Builder::at_end(func, cx, vector_body).phi(ty, &[(zero, vector_preheader)]);
        Self { vector_preheader, vector_body, middle_block, index, takes_early_exit: None, split }
    }

    /// Adds `scalar.ph` and all the branches.
    ///
    /// `resume_values` has one value for each header phi of `scalar`: what that phi holds once the
    /// vector loop's iterations are done. They must be available in `middle.block`. `done` says
    /// how the new loop was made.
    pub fn connect(
        self,
        func: &mut Function,
        cx: &Context,
        scalar: &CountedLoop,
        resume_values: &[Value],
        done: Done,
    ) {
        let scalar_preheader = split_edge(func, scalar.preheader, scalar.header);
        func.place_block_after(scalar_preheader, Some(self.middle_block));
        let vector_latch_branch = self.add_branches(func, cx, scalar, scalar_preheader);
        // One iteration of the vector loop is several of the source's, so no value would be right.
        func.end_variables_assigned_in(&scalar.blocks, self.vector_preheader);
        if let Some(exit) = self.split.exit {
            self.add_exit_values(func, scalar, exit, resume_values);
        }

        // The scalar loop starts where the vector loop stopped, or from the beginning if that was
        // bypassed.
        for (&phi, &resume_value) in scalar.phis.iter().zip(resume_values) {
            let entry_edge = if func.incoming_block(phi, 0) == scalar_preheader { 0 } else { 1 };
            let ty = func.ty(phi);
            let start = func.operand(phi, entry_edge);
            let incoming = [(start, scalar.preheader), (resume_value, self.middle_block)];
            let new_start = Builder::at_end(func, cx, scalar_preheader).phi(ty, &incoming);
            func.set_operand(phi, entry_edge, new_start);
        }
        mark_done(func, cx, vector_latch_branch, done);
        // The remainder is too short for any further work.
        mark_done(func, cx, func.terminator(scalar.latch), Done::Vectorized);
    }

    /// Terminates the preheader and the three new blocks. Returns the vector loop's own branch.
    fn add_branches(
        &self,
        func: &mut Function,
        cx: &Context,
        scalar: &CountedLoop,
        scalar_preheader: Block,
    ) -> Value {
        let IterationSplit { group_size, available, vector_trip_count, enters_vector_loop, exit } =
            self.split;
        let targets = [self.vector_preheader, scalar_preheader];
        func.set_terminator(scalar.preheader, Op::Branch, &[enters_vector_loop], &targets);

        let location = func.location(func.terminator(scalar.latch));
        let mut builder = Builder { location, ..Builder::at_end(func, cx, self.vector_preheader) };
        builder.jump(self.vector_body);

        builder.position = Position::End(self.vector_body);
        let step = builder.int(builder.func.ty(self.index), group_size.into());
        let next_index = builder.binary(BinOp::Add, Flags::NUW, self.index, step);
        let mut continues = builder.icmp(IntPredicate::Ne, next_index, vector_trip_count);
        if let Some(takes_early_exit) = self.takes_early_exit {
            let never = builder.int(Type::I1, 0);
            continues = builder.select(takes_early_exit, never, continues);
        }
        let latch_branch = builder.branch(continues, self.vector_body, self.middle_block);
        builder.func.add_incoming(self.index, next_index, self.vector_body);

        builder.position = Position::End(self.middle_block);
        if let Some(exit) = exit {
            let has_no_remainder = builder.icmp(IntPredicate::Eq, vector_trip_count, available);
            builder.branch(has_no_remainder, exit, scalar_preheader);
        } else {
            builder.jump(scalar_preheader);
        }
        latch_branch
    }

    /// Gives the phis of `exit` their operands for the edge from `middle.block`.
    fn add_exit_values(
        &self,
        func: &mut Function,
        scalar: &CountedLoop,
        exit: Block,
        resume_values: &[Value],
    ) {
        let backedge_values: SmallVec<[Value; 4]> =
            scalar.phis.iter().map(|&phi| scalar.backedge_value(func, phi)).collect();
        func.edit_phis(exit, |func, exit_phi| {
            let live_out = incoming_value(func, exit_phi, scalar.latch);
            let value = match backedge_values.iter().position(|&value| value == live_out) {
                Some(position) => resume_values[position],
                // It is loop-invariant.
                None => live_out,
            };
            func.add_incoming(exit_phi, value, self.middle_block);
        });
    }
}
