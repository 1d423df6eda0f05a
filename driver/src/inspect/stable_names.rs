//! Gives every value and block of a function a name that it keeps from pass to pass.
//!
//! The printer numbers what is unnamed, so removing one instruction would change every line after
//! it. Here the input's `%7` becomes `%v7`, or `%b7` for a block, and what passes add is numbered
//! on from there. No name is used twice.

use gepard_ir::{Block, EntityRef, Function, Type, Value};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
enum Local {
    Value(Value),
    Block(Block),
}

#[derive(Default)]
pub(super) struct StableNames {
    /// The last round in which each name was in use.
    last_seen: FxHashMap<Vec<u8>, u32>,
    round: u32,
    next_number: u32,
}

impl StableNames {
    /// Names whatever has no name, or one that something older has or had.
    pub fn assign(&mut self, func: &mut Function) {
        self.round += 1;
        let mut locals: Vec<_> = func.params().map(Local::Value).collect();
        for block in func.blocks() {
            locals.push(Local::Block(block));
            locals.extend(
                func.insts(block).filter(|&inst| func.ty(inst) != Type::VOID).map(Local::Value),
            );
        }
        // A copy has the name of its original, and a higher index.
        let mut by_age: Vec<_> = (0..locals.len()).collect();
        by_age.sort_by_key(|&position| locals[position].index());
        let mut unnamed = Vec::new();
        for position in by_age {
            let keeps_name = match locals[position].name(func) {
                Some(name) => self.claim(name),
                None => false,
            };
            if !keeps_name {
                unnamed.push(position);
            }
        }
        // New names are numbered in the order of the text.
        unnamed.sort_unstable();
        for position in unnamed {
            let local = locals[position];
            let name = self.invent(local, func);
            match local {
                Local::Value(value) => func.set_value_name(value, &name),
                Local::Block(block) => func.set_block_name(block, &name),
            }
        }
    }

    /// Takes a name if it is new, or was in use last round and is still free in this one.
    fn claim(&mut self, name: &[u8]) -> bool {
        match self.last_seen.get_mut(name) {
            Some(seen) if *seen + 1 == self.round => *seen = self.round,
            Some(_) => return false,
            None => _ = self.last_seen.insert(name.into(), self.round),
        }
        true
    }

    fn invent(&mut self, local: Local, func: &Function) -> Vec<u8> {
        let letter = if matches!(local, Local::Value(_)) { b'v' } else { b'b' };
        let is_invented =
            |name: &&[u8]| name[0] == letter && name[1..].iter().all(u8::is_ascii_digit);
        let chosen = local.name(func).filter(|name| !is_invented(name));
        let stem = chosen.map_or(vec![letter], |name| [name, b"."].concat());
        loop {
            let name = [&stem, self.next_number.to_string().as_bytes()].concat();
            self.next_number += 1;
            if !self.last_seen.contains_key(&name) {
                self.claim(&name);
                return name;
            }
        }
    }
}

impl Local {
    fn index(self) -> usize {
        match self {
            Self::Value(value) => value.index(),
            Self::Block(block) => block.index(),
        }
    }

    fn name(self, func: &Function) -> Option<&[u8]> {
        match self {
            Self::Value(value) => func.value_name(value),
            Self::Block(block) => func.block_name(block),
        }
        .filter(|name| !name.is_empty())
    }
}
