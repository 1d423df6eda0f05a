//! Blocks with parameters, which become phis, and structured control flow on top of them.
//!
//! A template makes a block with [`Generator::block`], passes arguments on each edge to it, and
//! gets the parameters when it enters the block. The checksum is a hidden last parameter:
//!
//! ```text
//! let join = g.block(&[I32]);           b1: br label %b3
//! g.jump(join, &[x]);     // in b1      b2: br label %b3
//! g.jump(join, &[y]);     // in b2      b3: %p = phi i32 [ %x, %b1 ], [ %y, %b2 ]
//! let p = g.enter(join)[0];                 %checksum = phi i64 ...
//! ```

use std::fmt;

use super::syntax::{I1, I32, I64, Label, Ty, Val, list};
use super::writer::Generator;

/// The most iterations of all enclosing loops together, which keeps runs short.
const MAX_REPEATS: u64 = 300;
/// How many blocks in a hundred go anywhere in the text, so that no pass can rely on its order.
const MISPLACED_BLOCK_PERCENT: u64 = 10;
/// How many values in a hundred go into the checksum although something uses them.
const EXTRA_USE_PERCENT: u64 = 30;

/// A block as it is being written.
#[derive(Default)]
pub struct BlockText {
    params: Vec<Val>,
    /// The phi of the checksum; `None` where that is the same on every edge.
    checksum: Option<Val>,
    incoming: Vec<IncomingEdge>,
    pub text: String,
}

struct IncomingEdge {
    from: Label,
    args: Vec<Val>,
    checksum: Val,
}

/// The target of a branch, with arguments for its parameters.
#[derive(Clone, Copy)]
pub struct BlockCall<'a> {
    pub block: Label,
    pub args: &'a [Val],
}

impl Label {
    pub fn with(self, args: &[Val]) -> BlockCall<'_> {
        BlockCall { block: self, args }
    }
}

/// A side of a conditional.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arm {
    Then,
    Else,
}

/// How often a loop runs.
#[derive(Clone, Copy)]
pub struct TripCount {
    pub value: Val,
    /// What `value` is at most.
    pub max: u64,
}

impl BlockText {
    fn phi(&self, result: Val, argument: impl Fn(&IncomingEdge) -> Val) -> String {
        let entry = |edge: &IncomingEdge| format!("[ {}, {} ]", argument(edge), edge.from);
        format!("  {result} = phi {} {}\n", result.ty, list(self.incoming.iter().map(entry)))
    }
}

impl fmt::Display for BlockText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, &param) in self.params.iter().enumerate() {
            f.write_str(&self.phi(param, |edge| edge.args[index]))?;
        }
        if let Some(checksum) = self.checksum {
            f.write_str(&self.phi(checksum, |edge| edge.checksum))?;
        }
        f.write_str(&self.text)
    }
}

fn types_of(values: &[Val]) -> Vec<Ty> {
    values.iter().map(|value| value.ty).collect()
}

/// `first`, and then `rest`.
pub fn prepend<T: Copy>(first: T, rest: &[T]) -> Vec<T> {
    [&[first], rest].concat()
}

impl Generator {
    /// A new block with parameters of these types.
    pub fn block(&mut self, types: &[Ty]) -> Label {
        let params = self.draw_each(types, Self::fresh);
        let checksum = Some(self.fresh(I64));
        self.body.blocks.push(BlockText { params, checksum, ..BlockText::default() });
        Label(self.body.blocks.len() - 1)
    }

    /// Notes an edge from the current block, whose terminator must name the returned label once for
    /// it.
    pub fn edge(&mut self, to: Label, args: &[Val]) -> Label {
        let body = &mut self.body;
        let edge =
            IncomingEdge { from: body.current, args: args.to_vec(), checksum: body.checksum };
        body.blocks[to.0].incoming.push(edge);
        to
    }

    /// Goes on writing in a block that may get more edges, such as the header of a loop. Returns
    /// its parameters.
    pub fn enter_unsealed(&mut self, block: Label) -> Vec<Val> {
        let mut position = self.body.order.len();
        if self.chance(MISPLACED_BLOCK_PERCENT) {
            // The entry block stays first.
            position = self.count_between(1, position);
        }
        self.body.order.insert(position, block);
        self.body.current = block;
        let text = &self.body.blocks[block.0];
        if let Some(checksum) = text.checksum {
            self.body.checksum = checksum;
        }
        text.params.clone()
    }

    /// Goes on writing in a block that has all its edges, at least one. Returns its parameters.
    pub fn enter(&mut self, block: Label) -> Vec<Val> {
        let text = &mut self.body.blocks[block.0];
        let checksum = text.incoming[0].checksum;
        if text.incoming.iter().all(|edge| edge.checksum == checksum) {
            text.checksum = None;
            self.body.checksum = checksum;
        }
        self.enter_unsealed(block)
    }

    /// Goes on writing in a block without parameters that gets no edges.
    pub fn enter_unreachable(&mut self, block: Label) {
        self.body.blocks[block.0].checksum = None;
        self.enter_unsealed(block);
    }

    /// Writes a block that has all its edges and that `write` ends, then goes back to the current
    /// one.
    pub fn aside(&mut self, block: Label, write: impl FnOnce(&mut Self)) {
        let current = self.body.current;
        let checksum = self.body.checksum;
        let scope = self.body.scope.clone();
        self.enter(block);
        write(self);
        self.body.current = current;
        self.body.checksum = checksum;
        self.body.scope = scope;
    }

    pub fn jump(&mut self, to: Label, args: &[Val]) {
        self.edge(to, args);
        emit!(self, "br {to:#}");
    }

    pub fn branch(&mut self, condition: Val, yes: BlockCall<'_>, no: BlockCall<'_>) {
        let yes = self.edge(yes.block, yes.args);
        let no = self.edge(no.block, no.args);
        emit!(self, "br {condition:#}, {yes:#}, {no:#}");
    }

    /// Branches to `to` if `condition` holds, and otherwise goes on in a new block.
    pub fn leave_if(&mut self, condition: Val, to: Label, args: &[Val]) {
        let next = self.block(&[]);
        self.branch(condition, to.with(args), next.with(&[]));
        self.enter(next);
    }

    /// Goes on in a new block if `condition` holds, and otherwise branches to `to`.
    pub fn leave_unless(&mut self, condition: Val, to: Label, args: &[Val]) {
        let next = self.block(&[]);
        self.branch(condition, next.with(&[]), to.with(args));
        self.enter(next);
    }

    /// Runs `write`, then adds what it offered to the checksum and forgets it.
    pub fn scoped<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.body.scope.clone();
        let outer_count = outer.values.len();
        let result = write(self);
        let mut inner = std::mem::replace(&mut self.body.scope, outer);
        let leaving = inner.values.split_off(outer_count);
        // These are the outer values, with the uses that `write` has marked.
        self.body.scope.values = inner.values;
        for offered in leaving {
            if !offered.is_used || self.chance(EXTRA_USE_PERCENT) {
                self.add_to_checksum(offered.value);
            }
        }
        result
    }

    /// `if condition { write(Then) } else { write(Else) }`, where each arm gives values of these
    /// types.
    pub fn diamond(
        &mut self,
        condition: Val,
        types: &[Ty],
        mut write: impl FnMut(&mut Self, Arm) -> Vec<Val>,
    ) -> Vec<Val> {
        let yes = self.block(&[]);
        let no = self.block(&[]);
        let join = self.block(types);
        self.branch(condition, yes.with(&[]), no.with(&[]));
        for (block, arm) in [(yes, Arm::Then), (no, Arm::Else)] {
            self.enter(block);
            let results = self.scoped(|g| write(g, arm));
            self.jump(join, &results);
        }
        self.enter(join)
    }

    /// `if condition { write() } else { otherwise }`, without a block for the second.
    pub fn triangle(
        &mut self,
        condition: Val,
        otherwise: &[Val],
        write: impl FnOnce(&mut Self) -> Vec<Val>,
    ) -> Vec<Val> {
        let join = self.block(&types_of(otherwise));
        self.leave_unless(condition, join, otherwise);
        let results = self.scoped(write);
        self.jump(join, &results);
        self.enter(join)
    }

    /// `if condition { write() }`.
    pub fn if_then(&mut self, condition: Val, write: impl FnOnce(&mut Self)) {
        self.triangle(condition, &[], |g| {
            write(g);
            Vec::new()
        });
    }

    /// Runs `write`, so many times in a hundred under some condition.
    pub fn maybe_conditional(&mut self, percent: u64, write: impl FnOnce(&mut Self)) {
        if self.chance(percent) {
            let condition = self.condition();
            self.if_then(condition, write);
        } else {
            write(self);
        }
    }

    /// `condition ? yes : no`, as a branch and a phi.
    pub fn phi_of(&mut self, condition: Val, yes: Val, no: Val) -> Val {
        self.triangle(condition, &[no], |_| vec![yes])[0]
    }

    /// How often a new loop may run: at most `wanted`, and at least once.
    pub fn affordable(&self, wanted: u64) -> u64 {
        wanted.min(MAX_REPEATS / self.body.repeats).max(1)
    }

    /// Runs `write`, in a scope, for code that runs up to `trips` times.
    pub fn repeated<T>(&mut self, trips: u64, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.body.repeats;
        self.body.repeats *= trips.max(1);
        let result = self.scoped(write);
        self.body.repeats = outer;
        result
    }

    /// `for i in 0..count`, in any of the forms that front ends write.
    ///
    /// `body` gets the induction variable and the loop-carried values, which start as `initial`,
    /// and gives their next ones. Returns the last of those.
    pub fn for_loop(
        &mut self,
        count: TripCount,
        initial: &[Val],
        body: impl FnOnce(&mut Self, Val, &[Val]) -> Vec<Val>,
    ) -> Vec<Val> {
        let ty = count.value.ty;
        let zero = Val::int(ty, 0);
        let types = types_of(initial);
        let header = self.block(&prepend(ty, &types));
        let exit = self.block(&types);
        let is_rotated = self.chance(60);
        let less = self.pick(&["slt", "slt", "ult", "ne"]);
        let is_in_range =
            |g: &mut Self, index: Val| inst!(g, I1, "icmp {less} {index:#}, {}", count.value);
        if is_rotated {
            let runs = is_in_range(self, zero);
            self.leave_unless(runs, exit, initial);
        }
        self.jump(header, &prepend(zero, initial));

        let params = self.enter_unsealed(header);
        let index = params[0];
        let carried = &params[1..];
        if !is_rotated {
            let goes_on = is_in_range(self, index);
            self.leave_unless(goes_on, exit, carried);
        }
        let results = self.repeated(count.max, |g| body(g, index, carried));

        let flags = self.pick(&["", "nsw", "nsw", "nuw nsw"]);
        let next = inst!(self, ty, "add {flags} {index:#}, 1");
        let again = prepend(next, &results);
        if is_rotated {
            let goes_on = is_in_range(self, next);
            self.branch(goes_on, header.with(&again), exit.with(&results));
        } else {
            self.jump(header, &again);
        }
        self.enter(exit)
    }

    /// A constant or a variable count of at most `wanted`, which is below 128.
    pub fn trip_count(&mut self, wanted: u64) -> TripCount {
        let ty = self.pick(&[I32, I32, I64]);
        let max = self.affordable(wanted);
        let value = if self.chance(30) {
            Val::int(ty, self.between(1, max as i64))
        } else {
            self.bounded(ty, max + 1)
        };
        TripCount { value, max }
    }
}
