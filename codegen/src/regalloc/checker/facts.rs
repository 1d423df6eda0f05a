//! The checker's abstract state: which values are known to be in which registers and slots.

use crate::mir::{Reg, RegSet, StackSlot};

/// Somewhere that a value can be kept.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Storage {
    Reg(Reg),
    /// A spill slot that shares no other's memory.
    Slot(StackSlot),
}

/// The low `bytes` of the virtual register `value` are in `storage`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Holding {
    pub storage: Storage,
    pub value: Reg,
    pub bytes: u32,
}

/// What is true at one point on every path. A register may hold several values, if they are equal.
#[derive(Clone, Default)]
pub(super) struct KnownContents(Vec<Holding>);

impl KnownContents {
    /// How many bytes of `value` are known to be in `storage`.
    pub fn bytes_of(&self, storage: Storage, value: Reg) -> u32 {
        self.holdings_of(value).find(|it| it.storage == storage).map_or(0, |it| it.bytes)
    }

    pub fn holdings_of(&self, value: Reg) -> impl Iterator<Item = &Holding> {
        self.0.iter().filter(move |holding| holding.value == value)
    }

    pub fn add(&mut self, holding: Holding) {
        self.0.push(holding);
    }

    /// Forgets what is in `storage`.
    pub fn overwrite(&mut self, storage: Storage) {
        self.0.retain(|holding| holding.storage != storage);
    }

    pub fn clobber(&mut self, regs: RegSet) {
        self.0.retain(|it| !matches!(it.storage, Storage::Reg(reg) if regs.contains(reg)));
    }

    /// Forgets where the old instances of `values` are, because a loop is defining them again.
    pub fn redefine(&mut self, values: &[Reg]) {
        self.0.retain(|holding| !values.contains(&holding.value));
    }

    pub fn copy(&mut self, to: Storage, from: Storage, bytes: u32) {
        let copied = self.copied(to, from, bytes);
        self.overwrite(to);
        self.0.extend(copied);
    }

    pub fn exchange(&mut self, a: Storage, b: Storage, bytes: u32) {
        let into_b = self.copied(b, a, bytes);
        self.copy(a, b, bytes);
        self.overwrite(b);
        self.0.extend(into_b);
    }

    /// What would be known of `to` after a copy.
    fn copied(&self, to: Storage, from: Storage, bytes: u32) -> Vec<Holding> {
        let held = self.0.iter().filter(|holding| holding.storage == from);
        held.map(|it| Holding { storage: to, value: it.value, bytes: it.bytes.min(bytes) })
            .collect()
    }

    /// Keeps only what `other` knows too. Returns whether anything was lost.
    pub fn intersect(&mut self, other: &KnownContents) -> bool {
        let mut changed = false;
        for holding in &mut self.0 {
            let bytes = other.bytes_of(holding.storage, holding.value);
            if bytes < holding.bytes {
                holding.bytes = bytes;
                changed = true;
            }
        }
        self.0.retain(|holding| holding.bytes > 0);
        changed
    }
}
