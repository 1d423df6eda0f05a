//! Blocks with parameters, which become phis, and structured control flow on top of them.
//!
//! The checksum is a hidden parameter of every block.

use std::fmt;

use super::syntax::{I1, I32, I64, Label, Ty, Val, list};
use super::writer::Generator;

/// The most iterations of all enclosing loops together.
const MAX_REPEATS: u64 = 300;

/// Gets the counter and the carried values, and gives their next ones.
type LoopBody<'a> = dyn FnMut(&mut Generator, Val, &[Val]) -> Vec<Val> + 'a;

#[derive(Default)]
pub struct BlockText {
    /// The checksum comes last, unless it is the same on every edge.
    params: Vec<Val>,
    edges: Vec<(Label, Vec<Val>)>,
    pub text: String,
}

impl fmt::Display for BlockText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, param) in self.params.iter().enumerate() {
            let incoming =
                self.edges.iter().map(|(from, args)| format!("[ {}, {from} ]", args[index]));
            writeln!(f, "  {param} = phi {} {}", param.ty, list(incoming))?;
        }
        f.write_str(&self.text)
    }
}

impl Generator {
    /// A new block with parameters of these types.
    pub fn block(&mut self, types: &[Ty]) -> Label {
        let params = types.iter().chain(&[I64]).map(|&ty| self.fresh(ty)).collect();
        self.body.blocks.push(BlockText { params, ..BlockText::default() });
        Label(self.body.blocks.len() - 1)
    }

    /// Notes an edge from the current block, whose terminator must name the returned label once for
    /// it.
    pub fn edge(&mut self, to: Label, args: &[Val]) -> Label {
        let args = [args, &[self.body.sum]].concat();
        self.body.blocks[to.0].edges.push((self.body.current, args));
        to
    }

    /// Goes on writing in a block that may get more edges. Returns its parameters.
    pub fn enter_open(&mut self, block: Label) -> Vec<Val> {
        let mut params = self.body.blocks[block.0].params.clone();
        self.body.sum = params.pop().expect("the checksum is a parameter");
        self.body.current = block;
        // Now and then, the order of the text is not that of control flow.
        let last = self.body.order.len();
        let position = if self.chance(10) { 1 + self.below(last as u64) as usize } else { last };
        self.body.order.insert(position, block);
        params
    }

    /// Goes on writing in a block that has all its edges, at least one. Returns its parameters.
    pub fn enter(&mut self, block: Label) -> Vec<Val> {
        let params = self.enter_open(block);
        let text = &mut self.body.blocks[block.0];
        let sum = text.edges[0].1[params.len()];
        if text.edges.iter().all(|(_, args)| args[params.len()] == sum) {
            text.params.pop();
            self.body.sum = sum;
        }
        params
    }

    /// Goes on writing in a block without parameters that gets no edges.
    pub fn enter_unreachable(&mut self, block: Label) {
        self.body.blocks[block.0].params = vec![self.body.sum];
        self.enter_open(block);
        self.body.blocks[block.0].params.clear();
    }

    /// Writes a block that has all its edges and that `write` ends, then goes back to the current
    /// one.
    pub fn aside(&mut self, block: Label, write: impl FnOnce(&mut Self)) {
        let (current, sum, scope) = (self.body.current, self.body.sum, self.body.scope.clone());
        self.enter(block);
        write(self);
        (self.body.current, self.body.sum, self.body.scope) = (current, sum, scope);
    }

    pub fn jump(&mut self, to: Label, args: &[Val]) {
        emit!(self, "br {:#}", self.edge(to, args));
    }

    pub fn branch(
        &mut self,
        condition: Val,
        (yes, yes_args): (Label, &[Val]),
        (no, no_args): (Label, &[Val]),
    ) {
        emit!(
            self,
            "br {condition:#}, {:#}, {:#}",
            self.edge(yes, yes_args),
            self.edge(no, no_args)
        );
    }

    /// Branches to `target` if `condition` is as `when` says, and otherwise goes on in a new block.
    pub fn leave_if(&mut self, condition: Val, when: bool, target: (Label, &[Val])) {
        let next = (self.block(&[]), &[][..]);
        let (yes, no) = if when { (target, next) } else { (next, target) };
        self.branch(condition, yes, no);
        self.enter(next.0);
    }

    /// Runs `write`, then adds what it offered to the checksum and forgets it.
    pub fn scoped<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.body.scope.clone();
        let result = write(self);
        let mut inner = std::mem::replace(&mut self.body.scope, outer).values;
        let offered = inner.split_off(self.body.scope.values.len());
        self.body.scope.values = inner;
        for (value, is_used) in offered {
            if !is_used || self.chance(30) {
                self.check(value);
            }
        }
        result
    }

    /// `if condition { arm(true) } else { arm(false) }`, where each arm gives values of these
    /// types.
    pub fn diamond(
        &mut self,
        condition: Val,
        types: &[Ty],
        arm: &mut dyn FnMut(&mut Self, bool) -> Vec<Val>,
    ) -> Vec<Val> {
        let (yes, no, join) = (self.block(&[]), self.block(&[]), self.block(types));
        self.branch(condition, (yes, &[]), (no, &[]));
        for (block, is_true) in [(yes, true), (no, false)] {
            self.enter(block);
            let results = self.scoped(|g| arm(g, is_true));
            self.jump(join, &results);
        }
        self.enter(join)
    }

    /// `if condition { arm() } else { otherwise }`, without a block for the second.
    pub fn triangle(
        &mut self,
        condition: Val,
        otherwise: &[Val],
        arm: &mut dyn FnMut(&mut Self) -> Vec<Val>,
    ) -> Vec<Val> {
        let join = self.block(&otherwise.iter().map(|value| value.ty).collect::<Vec<_>>());
        self.leave_if(condition, false, (join, otherwise));
        let results = self.scoped(arm);
        self.jump(join, &results);
        self.enter(join)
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

    /// `for i in 0..count`, where `count` is at most `trips`, in any of the forms that front ends
    /// write.
    ///
    /// Returns the last of the values that it carries.
    pub fn for_loop(
        &mut self,
        (count, trips): (Val, u64),
        initial: &[Val],
        body: &mut LoopBody<'_>,
    ) -> Vec<Val> {
        let (ty, zero) = (count.ty, Val::int(count.ty, 0));
        let types: Vec<_> = initial.iter().map(|value| value.ty).collect();
        let (header, exit) = (self.block(&[&[ty], &types[..]].concat()), self.block(&types));
        let (is_rotated, less) = (self.chance(60), self.pick(&["slt", "slt", "ult", "ne"]));
        if is_rotated {
            let runs = inst!(self, I1, "icmp {less} {zero:#}, {count}");
            self.leave_if(runs, false, (exit, initial));
        }
        self.jump(header, &[&[zero], initial].concat());
        let params = self.enter_open(header);
        let (index, carried) = (params[0], &params[1..]);
        if !is_rotated {
            let more = inst!(self, I1, "icmp {less} {index:#}, {count}");
            self.leave_if(more, false, (exit, carried));
        }
        let results = self.repeated(trips, |g| body(g, index, carried));
        let next =
            inst!(self, ty, "add {} {index:#}, 1", self.pick(&["", "nsw", "nsw", "nuw nsw"]));
        let again = [&[next], &results[..]].concat();
        if is_rotated {
            let more = inst!(self, I1, "icmp {less} {next:#}, {count}");
            self.branch(more, (header, &again), (exit, &results));
        } else {
            self.jump(header, &again);
        }
        self.enter(exit)
    }

    /// A count for [`Self::for_loop`] of at most `wanted`, which is below 128.
    pub fn trip_count(&mut self, wanted: u64) -> (Val, u64) {
        let (ty, trips) = (self.pick(&[I32, I32, I64]), self.affordable(wanted));
        let count = if self.chance(30) {
            Val::int(ty, self.between(1, trips as i64))
        } else {
            self.bounded(ty, trips + 1)
        };
        (count, trips)
    }
}
