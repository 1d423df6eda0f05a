//! A table that gives equal items one index, and that threads may grow while others read it.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};
use std::sync::{Mutex, PoisonError};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// Reading an item takes no lock; looking one up by content does.
pub(crate) struct Interner<T> {
    items: boxcar::Vec<T>,
    by_content: Mutex<HashTable<HashedIndex>>,
}

/// An item's index with its hash, so that growing the table hashes nothing again.
#[derive(Clone, Copy)]
struct HashedIndex {
    hash: u64,
    index: u32,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { items: boxcar::Vec::new(), by_content: Mutex::default() }
    }
}

impl<T: Clone> Clone for Interner<T> {
    fn clone(&self) -> Self {
        let by_content = self.by_content.lock().unwrap_or_else(PoisonError::into_inner);
        Self { items: self.items.clone(), by_content: Mutex::new(by_content.clone()) }
    }
}

impl<T> Interner<T> {
    #[inline]
    pub fn get(&self, index: u32) -> &T {
        &self.items[index as usize]
    }

    pub fn get_mut(&mut self, index: u32) -> &mut T {
        self.items.get_mut(index as usize).expect("ids come from this table")
    }

    pub fn len(&self) -> u32 {
        self.items.count() as u32
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        self.items.iter().map(|(index, item)| (index as u32, item))
    }

    /// Adds an item that equals no other, whatever it holds.
    pub fn push_distinct(&self, item: T) -> u32 {
        self.items.push(item) as u32
    }

    /// The index of the item equal to `key`, which `make` builds if it is new.
    pub fn intern<K: Hash + Eq + ?Sized>(&self, key: &K, make: impl FnOnce() -> T) -> u32
    where
        T: Borrow<K>,
    {
        self.find_or_enter(key, || self.push_distinct(make()))
    }

    /// The index of the item equal to `key`, or else the one that `add` gives, which then stands
    /// for `key`.
    pub fn find_or_enter<K: Hash + Eq + ?Sized>(&self, key: &K, add: impl FnOnce() -> u32) -> u32
    where
        T: Borrow<K>,
    {
        let hash = FxBuildHasher.hash_one(key);
        let mut table = self.by_content.lock().unwrap_or_else(PoisonError::into_inner);
        let is_key =
            |entry: &HashedIndex| entry.hash == hash && self.get(entry.index).borrow() == key;
        let entry = table.entry(hash, is_key, |entry| entry.hash);
        entry.or_insert_with(|| HashedIndex { hash, index: add() }).get().index
    }
}
