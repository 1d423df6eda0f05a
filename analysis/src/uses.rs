//! Def-use lists. The IR keeps none, so a pass that needs them builds this table: a counting sort
//! of all operands by value, in two sweeps.

use gepard_ir::{EntityRef, Function, Value, refill};

/// The users of every value, as they were when the table was computed.
#[derive(Clone, Default)]
pub struct Uses {
    /// Where each value's users start, with one more entry at the end.
    starts: Vec<u32>,
    users: Vec<Value>,
}

impl Uses {
    /// The uses in a function.
    pub fn new(func: &Function) -> Self {
        let mut uses = Self::default();
        uses.compute(func);
        uses
    }

    /// Becomes the uses in a function, reusing the memory.
    pub fn compute(&mut self, func: &Function) {
        // Count the uses of value `v` at `v + 2`. The running sum then leaves the start of its list
        // at `v + 1`.
        let starts = refill(&mut self.starts, func.value_bound() + 2, 0);
        for block in func.blocks() {
            for inst in func.insts(block) {
                for operand in func.operands(inst) {
                    starts[operand.index() + 2] += 1;
                }
            }
        }
        let mut total = 0;
        for start in starts.iter_mut() {
            total += *start;
            *start = total;
        }
        // Filling the list moves that entry to its end, which is the start of the list of `v + 1`.
        let users = refill(&mut self.users, total as usize, Value::new(0));
        for block in func.blocks() {
            for inst in func.insts(block) {
                for operand in func.operands(inst) {
                    let next = &mut starts[operand.index() + 1];
                    users[*next as usize] = inst;
                    *next += 1;
                }
            }
        }
    }

    /// The instructions that use a value, in written order, once per use. A value newer than the
    /// table has none.
    #[inline]
    pub fn users(&self, value: Value) -> &[Value] {
        match self.starts.get(value.index()..value.index() + 2) {
            Some(&[start, end]) => &self.users[start as usize..end as usize],
            _ => &[],
        }
    }

    /// The user of a value that has exactly one use.
    #[inline]
    pub fn only_user(&self, value: Value) -> Option<Value> {
        if let [user] = *self.users(value) { Some(user) } else { None }
    }
}
