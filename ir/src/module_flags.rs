//! The entries of `!llvm.module.flags`, each a tuple of a behaviour, a key and a value:
//!
//! ```text
//! !0 = !{i32 8, !"PIC Level", i32 2}
//! ```

use crate::{Constant, Context, Md, Metadata, Type};

/// The name of the list.
pub(crate) const LIST: &str = "llvm.module.flags";

// The positions in an entry.
const BEHAVIOUR: usize = 0;
pub(crate) const KEY: usize = 1;
pub(crate) const VALUE: usize = 2;
pub(crate) const ENTRY_LENGTH: usize = 3;

/// How the values of one key combine when modules are linked, with LLVM's numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FlagBehaviour {
    MustAgree = 1,
    WarnIfDifferent = 2,
    /// No value, but a demand on another flag. Only such an entry may repeat its key.
    Require = 3,
    Override = 4,
    Append = 5,
    AppendUnique = 6,
    Max = 7,
    Min = 8,
}

impl FlagBehaviour {
    /// `None` if the entry is malformed.
    pub fn of(cx: &Context, entry: Md) -> Option<Self> {
        use FlagBehaviour::*;
        let number = cx.tuple_constant(entry, BEHAVIOUR)?.as_int()?;
        let all = [MustAgree, WarnIfDifferent, Require, Override, Append, AppendUnique, Max, Min];
        all.into_iter().find(|&behaviour| behaviour as u64 == number)
    }
}

impl Context {
    /// The number that an entry of `!llvm.module.flags` holds; zero if there is none.
    pub fn module_flag(&self, name: &str) -> u64 {
        self.module_flag_entry(name)
            .and_then(|flag| self.tuple_constant(flag, VALUE)?.as_int())
            .unwrap_or(0)
    }

    /// Makes an entry of `!llvm.module.flags` hold a number. When modules are linked, the least one
    /// wins.
    pub fn set_module_flag(&mut self, name: &str, value: u32) {
        self.put_module_flag(FlagBehaviour::Min, name, value);
    }

    pub(crate) fn put_module_flag(&mut self, behaviour: FlagBehaviour, name: &str, value: u32) {
        let number = |value: u32| Metadata::Constant(Constant::int(Type::I32, value.into()));
        let parts = [number(behaviour as u32), Metadata::String(self.name(name)), number(value)];
        let new = self.intern_metadata(Metadata::Tuple(
            parts.map(|part| Some(self.intern_metadata(part))).into(),
        ));
        let old = self.module_flag_entry(name);
        let list = self.name(LIST);
        match self.named_metadata.iter_mut().find(|(name, _)| *name == list) {
            Some((_, flags)) => {
                flags.retain(|&flag| Some(flag) != old);
                flags.push(new);
            }
            None => self.named_metadata.push((list, vec![new])),
        }
    }

    /// The entry of `!llvm.module.flags` with this name: a tuple of its behaviour, name and value.
    pub fn module_flag_entry(&self, name: &str) -> Option<Md> {
        let mut flags = self.named_nodes(LIST).iter().copied();
        flags.find(|&flag| self.tuple_string(flag, KEY) == Some(name.as_bytes()))
    }
}
