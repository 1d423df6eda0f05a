//! A table for a walk in dominator-tree preorder, whose entries last for the blocks that their own
//! dominates.

use gepard_ir::{EntityRef, Function, Value};

/// A stack of items for each value.
pub struct ScopedMap<T> {
    /// For each value, one more than the position of its newest entry; 0 if it has none.
    newest: Vec<u32>,
    entries: Vec<Entry<T>>,
    /// How many entries there were when each block on the path from the root was entered.
    path: Vec<u32>,
}

struct Entry<T> {
    key: Value,
    older: u32,
    item: T,
}

impl<T> Default for ScopedMap<T> {
    fn default() -> Self {
        Self { newest: Vec::new(), entries: Vec::new(), path: Vec::new() }
    }
}

impl<T: Copy> ScopedMap<T> {
    /// Empties the table for a walk of `func`.
    pub fn reset(&mut self, func: &Function) {
        self.enter(0);
        self.path.clear();
        self.newest.resize(self.newest.len().max(func.value_bound()), 0);
    }

    /// Starts a block at this depth, which drops the entries of blocks that do not dominate it.
    #[inline]
    pub fn enter(&mut self, depth: u32) {
        if let Some(&kept) = self.path.get(depth as usize) {
            self.entries
                .drain(kept as usize..)
                .rev()
                .for_each(|entry| self.newest[entry.key.index()] = entry.older);
            self.path.truncate(depth as usize);
        }
        self.path.push(self.entries.len() as u32);
    }

    #[inline]
    pub fn push(&mut self, key: Value, item: T) {
        if key.index() >= self.newest.len() {
            self.newest.resize(2 * key.index() + 1, 0);
        }
        let older = std::mem::replace(&mut self.newest[key.index()], self.entries.len() as u32 + 1);
        self.entries.push(Entry { key, older, item });
    }

    #[inline]
    pub fn newest(&self, key: Value) -> Option<T> {
        self.all(key).next()
    }

    /// The items of a value, from the newest.
    #[inline]
    pub fn all(&self, key: Value) -> impl Iterator<Item = T> {
        let at = |number: u32| self.entries.get((number as usize).wrapping_sub(1));
        let first = self.newest.get(key.index()).and_then(|&number| at(number));
        std::iter::successors(first, move |entry| at(entry.older)).map(|entry| entry.item)
    }
}
