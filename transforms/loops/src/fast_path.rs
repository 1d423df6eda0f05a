//! The frame that vectorizing and partial unrolling share: a new loop that does several iterations
//! at a time, placed in front of the old one, which does the rest.
//!
//! ```text
//! preheader -> ahead -> body <-> body -> middle -> exit
//!     |                                    |
//!     +--------------> resume <------------+
//!                        |
//!                     old loop ----------------> exit
//! ```
//!
//! The new loop runs only iterations that take no exit, so it has none but its own. The edge from
//! `middle` to `exit` exists only if all that leaves the old loop is what its phis would get next.
//! Otherwise the old loop keeps at least its last iteration, and computes whatever leaves it.

use gepard_analysis::scev::{Expr, Sign};
use gepard_analysis::{Flow, Loop};
use gepard_edit::cfg::split_edge;
use gepard_edit::expand::Expander;
use gepard_ir::{
    BinOp, Block, Builder, Context, Flags, Function, IntPredicate, Op, Position, Type, Value,
};
use smallvec::SmallVec;

use crate::metadata::mark_finished;
use crate::region::{copyable_size, is_inside, loop_insts};

/// The most that working out the count may cost.
const MAX_COUNT_COST: u32 = 24;

/// A counted loop in which every instruction runs in every iteration that takes no exit.
pub struct Straight {
    pub id: Loop,
    pub preheader: Block,
    pub header: Block,
    pub latch: Block,
    pub phis: SmallVec<[Value; 4]>,
    /// The instructions other than phis and terminators.
    pub body: Vec<Value>,
    pub size: u32,
    /// The most back edges that can be taken.
    pub max_count: u64,
    pub count: Expr,
}

impl Straight {
    pub fn of(editor: &mut Expander<'_>, id: Loop, max_size: u32) -> Option<Self> {
        let (func, flow @ Flow { cfg, loops, .. }) = (&*editor.func, editor.flow);
        let ((preheader, latch), header) =
            (editor.ends_of(id).filter(|_| loops.is_innermost(id))?, loops.header(id));
        let is_link = |&block: &Block| {
            matches!(func.op(func.terminator(block)), Op::Jump | Op::Branch)
                && cfg.successors(block).iter().filter(|&&next| loops.contains(id, next)).count()
                    == 1
                && (block == header || func.phis(block).next().is_none())
        };
        loops.blocks(id).iter().all(is_link).then_some(())?;
        let size = copyable_size(func, editor.cx, loops.blocks(id), max_size)?;
        let count = editor.scev().count(id);
        let exact = count
            .exact
            .filter(|&exact| editor.cost(exact).is_some_and(|cost| cost <= MAX_COUNT_COST))?;
        editor.scev().always_continues(id).then_some(())?;
        let func = &*editor.func;
        let is_work = |&inst: &Value| func.op(inst) != Op::Phi && !func.op(inst).is_terminator();
        let (phis, body) =
            (func.phis(header).collect(), loop_insts(func, flow, id).filter(is_work).collect());
        Some(Self {
            id,
            preheader,
            header,
            latch,
            phis,
            body,
            size,
            max_count: count.max?,
            count: exact,
        })
    }

    /// What a phi of the header starts as.
    pub fn start(&self, func: &Function, phi: Value) -> Value {
        func.incoming_from(phi, self.preheader).expect("a phi has an operand for each edge")
    }

    /// What the back edge brings a phi of the header.
    pub fn next(&self, func: &Function, phi: Value) -> Value {
        func.incoming_from(phi, self.latch).expect("a phi has an operand for each edge")
    }

    /// The exit that the new loop may take. The loop must be closed.
    fn shared_exit(&self, func: &Function, flow: Flow<'_>) -> Option<Block> {
        let mut edges = flow.loops.exit_edges(flow.cfg, self.id);
        let (_, exit) =
            edges.next().filter(|&(from, _)| from == self.latch && edges.next().is_none())?;
        let is_at_hand = |value| {
            !is_inside(func, flow, self.id, value)
                || self.phis.iter().any(|&phi| self.next(func, phi) == value)
        };
        func.phis(exit).all(|phi| is_at_hand(self.next(func, phi))).then_some(exit)
    }

    /// Works out in the preheader how many iterations a loop of `stride` at a time, a power of two,
    /// gets. No edge changes.
    ///
    /// `is_safe` is a further condition for entering that loop.
    pub fn share_out(
        &self,
        editor: &mut Expander<'_>,
        stride: u32,
        is_safe: Option<Value>,
    ) -> Shares {
        let (exit, entry) =
            (self.shared_exit(editor.func, editor.flow), editor.func.terminator(self.preheader));
        let bits = editor
            .cx
            .layout()
            .index_bits(Type::PTR)
            .clamp(editor.exprs().bits(self.count).max(8), 64);
        let mut scev = editor.scev();
        let count = scev.extend_on_entry(Sign::Unsigned, self.count, bits, self.id);
        // If this wraps to 0, the old loop does all the work.
        let available = scev.offset(count, exit.is_some().into());
        let available = editor.expand(available, entry);
        let mut builder = editor.before(entry);
        let [mask, zero] =
            [-i64::from(stride), 0].map(|number| builder.int(Type::int(bits), number));
        let taken = builder.binary(BinOp::And, Flags::NONE, available, mask);
        let mut is_entered = builder.icmp(IntPredicate::Ne, taken, zero);
        if let Some(is_safe) = is_safe {
            // An address that is never used may be poison, but only in a loop too short to be
            // entered.
            let is_safe = builder.freeze(is_safe);
            is_entered = builder.binary(BinOp::And, Flags::NONE, is_entered, is_safe);
        }
        Shares { stride, available, taken, is_entered, exit }
    }
}

/// How the iterations are divided between the two loops.
#[derive(Clone, Copy)]
pub struct Shares {
    stride: u32,
    available: Value,
    /// How many iterations the new loop does.
    pub taken: Value,
    is_entered: Value,
    exit: Option<Block>,
}

/// The blocks of a new loop, which have no terminators yet.
pub struct FastPath {
    pub ahead: Block,
    pub body: Block,
    pub middle: Block,
    /// How many iterations of the old loop are done when the body begins.
    pub index: Value,
    shares: Shares,
}

impl FastPath {
    pub fn begin(func: &mut Function, cx: &Context, old: &Straight, shares: Shares) -> Self {
        let ahead = func.add_block_after(old.preheader);
        let body = func.add_block_after(ahead);
        let (middle, ty) = (func.add_block_after(body), func.ty(shares.taken));
        let zero = func.int(ty, 0);
        Self {
            ahead,
            body,
            middle,
            index: Builder::at_end(func, cx, body).phi(ty, &[(zero, ahead)]),
            shares,
        }
    }

    /// Ties the blocks in. `results` are what the old loop's phis have come to, as `middle` sees
    /// them.
    pub fn finish(self, func: &mut Function, cx: &Context, old: &Straight, results: &[Value]) {
        let Self { ahead, body, middle, index, shares } = self;
        let resume = split_edge(func, old.preheader, old.header);
        func.place_block_after(resume, Some(middle));
        func.set_terminator(old.preheader, Op::Branch, &[shares.is_entered], &[ahead, resume]);
        let location = func.location(func.terminator(old.latch));
        let mut builder = Builder { location, ..Builder::at_end(func, cx, ahead) };
        builder.jump(body);

        builder.position = Position::End(body);
        let stride = builder.int(builder.func.ty(index), shares.stride.into());
        let next = builder.binary(BinOp::Add, Flags::NUW, index, stride);
        let goes_on = builder.icmp(IntPredicate::Ne, next, shares.taken);
        let back_edge = builder.branch(goes_on, body, middle);
        builder.func.add_incoming(index, next, body);

        builder.position = Position::End(middle);
        match shares.exit {
            Some(exit) => {
                let is_done = builder.icmp(IntPredicate::Eq, shares.taken, shares.available);
                builder.branch(is_done, exit, resume)
            }
            None => builder.jump(resume),
        };
        if let Some(exit) = shares.exit {
            let nexts: SmallVec<[Value; 4]> =
                old.phis.iter().map(|&phi| old.next(func, phi)).collect();
            func.edit_phis(exit, |func, phi| {
                let value = old.next(func, phi);
                func.add_incoming(
                    phi,
                    nexts.iter().position(|&next| next == value).map_or(value, |at| results[at]),
                    middle,
                );
            });
        }
        for (&phi, &result) in old.phis.iter().zip(results) {
            let edge = usize::from(func.incoming_block(phi, 0) != resume);
            let (ty, start) = (func.ty(phi), func.operand(phi, edge));
            let resumed = Builder::at_end(func, cx, resume)
                .phi(ty, &[(start, old.preheader), (result, middle)]);
            func.set_operand(phi, edge, resumed);
        }
        mark_finished(func, cx, back_edge);
        mark_finished(func, cx, func.terminator(old.latch));
    }
}
