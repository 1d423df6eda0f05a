//! A table whose entries are scoped by dominance, like LLVM's `ScopedHashTable`.
//!
//! A pass that visits blocks in dominator-tree preorder calls [`ScopedMap::enter`] at each block.
//! The table then holds exactly what was inserted in the dominators of that block.
//!
//! Cost: constant for a lookup and for an insertion, including its later undoing.

use gepard_ir::EntityRef;

/// A map from dense ids to items, in which an insertion is undone when a preorder walk of the
/// dominator tree leaves the subtree of the block that made it.
///
/// An insertion shadows the older items of its key and does not remove them.
///
/// ```
/// use gepard_analysis::ScopedMap;
/// use gepard_ir::{EntityRef, Value};
///
/// let x = Value::new(0);
/// let mut map = ScopedMap::default();
/// map.enter(0); // the entry block
/// map.insert(x, "entry");
/// map.enter(1); // a child of it
/// map.insert(x, "then");
/// assert_eq!(map.all(x).collect::<Vec<_>>(), ["then", "entry"]);
/// map.enter(1); // that child's sibling
/// assert_eq!(map.get(x), Some("entry"));
/// ```
pub struct ScopedMap<K, T> {
    /// For each key, the position of its newest entry in `entries`, or [`NO_ENTRY`].
    newest: Vec<u32>,
    /// Every insertion in scope, oldest first. It is also the undo log.
    entries: Vec<Insertion<K, T>>,
    /// For each block on the path from the root, the length of `entries` when it was entered.
    scope_starts: Vec<u32>,
}

/// A position past the end of any list, so that one bounds check also tests for it.
const NO_ENTRY: u32 = u32::MAX;

struct Insertion<K, T> {
    key: K,
    /// The position of the entry that this one shadows, or [`NO_ENTRY`].
    shadowed: u32,
    item: T,
}

impl<K, T> Default for ScopedMap<K, T> {
    fn default() -> Self {
        Self { newest: Vec::new(), entries: Vec::new(), scope_starts: Vec::new() }
    }
}

impl<K: EntityRef, T: Copy> ScopedMap<K, T> {
    /// Empties the table but keeps its memory. The time is proportional to the entries in scope.
    pub fn clear(&mut self) {
        self.undo_down_to(0);
        self.scope_starts.clear();
    }

    /// Opens the scope of a block at `depth` in the dominator tree, where the root is at 0. This
    /// closes the scopes at that depth and below, since their blocks do not dominate it.
    ///
    /// An item that holds only along an edge goes in a scope one deeper than the edge's source.
    #[inline]
    pub fn enter(&mut self, depth: u32) {
        if let Some(&start) = self.scope_starts.get(depth as usize) {
            self.undo_down_to(start as usize);
            self.scope_starts.truncate(depth as usize);
        }
        self.scope_starts.push(self.entries.len() as u32);
    }

    #[inline]
    fn undo_down_to(&mut self, len: usize) {
        for entry in self.entries[len..].iter().rev() {
            self.newest[entry.key.index()] = entry.shadowed;
        }
        self.entries.truncate(len);
    }

    /// Gives `key` a new item until the current scope closes.
    #[inline]
    pub fn insert(&mut self, key: K, item: T) {
        if key.index() >= self.newest.len() {
            self.grow_for(key);
        }
        let position = self.entries.len() as u32;
        let shadowed = std::mem::replace(&mut self.newest[key.index()], position);
        self.entries.push(Insertion { key, shadowed, item });
    }

    #[cold]
    fn grow_for(&mut self, key: K) {
        self.newest.resize((key.index() + 1).next_power_of_two(), NO_ENTRY);
    }

    /// The newest item of `key`.
    #[inline]
    pub fn get(&self, key: K) -> Option<T> {
        Some(self.newest_entry(key)?.item)
    }

    /// All items of `key` that are in scope, newest first.
    #[inline]
    pub fn all(&self, key: K) -> impl Iterator<Item = T> {
        let shadowed = |entry: &&Insertion<K, T>| self.entries.get(entry.shadowed as usize);
        std::iter::successors(self.newest_entry(key), shadowed).map(|entry| entry.item)
    }

    #[inline]
    fn newest_entry(&self, key: K) -> Option<&Insertion<K, T>> {
        let position = *self.newest.get(key.index())?;
        self.entries.get(position as usize)
    }
}
