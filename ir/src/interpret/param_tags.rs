//! Checks `noalias` and `captures` on the pointer parameters of defined functions.
//!
//! Both speak of the pointers that are *based on* a parameter. So each call gives such a parameter
//! a new tag, which every pointer computed from it keeps, through integers and memory too. A tag's
//! parent is that of the argument, so the tags form a forest:
//!
//! ```text
//! call @f(ptr noalias %a)              %p in @f has tag 1
//!   call @g(ptr captures(none) %p)     %q in @g has tag 2, with parent 1
//!     store i8 0, ptr %q               based on %q and on %p
//! ```
//!
//! - `noalias`: until the call ends, each byte records how it was accessed through the parameter
//!   and how otherwise. To have both, and a write among them, is undefined.
//! - `captures`: when the call ends, the tag keeps only the permissions that the attribute names.
//!
//! Gives up on: what an unknown external function accesses, and `free`, neither of which counts
//! as an access here; `address_is_null`, for a test against null is always allowed; and the
//! difference between `ret:` and other captures.

use std::cell::RefCell;
use std::num::NonZeroU32;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Object, Scalar, Stop};
use crate::{Captures, ModRef};

/// One parameter of one call. A tag is greater than its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ParamTag(NonZeroU32);

impl ParamTag {
    fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// The attributes of a parameter, from the call and the function together.
#[derive(Clone, Copy)]
pub(super) struct PointerAttrs {
    pub is_noalias: bool,
    pub captures: Captures,
}

struct TagData {
    /// The argument's innermost tag that was active when this one was made.
    parent: Option<ParamTag>,
    /// The nearest of this tag and its ancestors that does not capture the address.
    hides_address: Option<ParamTag>,
    allowed_during_call: ModRef,
    allowed_after_call: ModRef,
    /// Whether the call is still running.
    is_active: bool,
}

/// What is left of a pointer's tag, given that some calls have ended.
struct Permission {
    /// The nearest of the tag and its ancestors that is active.
    based_on: Option<ParamTag>,
    allowed: ModRef,
}

/// How a byte has been accessed during a call with a `noalias` parameter.
#[derive(Clone, Copy)]
struct ByteAccesses {
    through_parameter: ModRef,
    otherwise: ModRef,
}

impl ByteAccesses {
    const NONE: Self = Self { through_parameter: ModRef::empty(), otherwise: ModRef::empty() };

    fn violate_noalias(self) -> bool {
        !self.through_parameter.is_empty()
            && !self.otherwise.is_empty()
            && (self.through_parameter | self.otherwise).contains(ModRef::WRITE)
    }
}

/// A `noalias` parameter of a running call.
struct NoAliasParam {
    tag: ParamTag,
    object: Object,
    /// By address. It is a cell because reads, which only borrow the interpreter, add to it too.
    accesses: RefCell<FxHashMap<u64, ByteAccesses>>,
}

#[derive(Default)]
pub(super) struct ParamTags {
    tags: Vec<TagData>,
    /// The tags of the running calls, outermost first.
    active: Vec<ParamTag>,
    /// The `noalias` ones among them.
    noalias: Vec<NoAliasParam>,
}

impl ParamTags {
    /// The value of a parameter whose argument is `pointer`.
    pub fn retag(&mut self, pointer: &Scalar, attrs: PointerAttrs) -> Result<Scalar, Stop> {
        let Some(object) = pointer.origin else { return Ok(pointer.clone()) };
        let number = u32::try_from(self.tags.len() + 1).ok().and_then(NonZeroU32::new);
        let tag = ParamTag(number.ok_or(Stop::Unsupported("a run with this many calls"))?);

        let inherited = self.permission(pointer);
        let mut allowed_after_call = inherited.allowed;
        if !attrs.captures.contains(Captures::PROVENANCE) {
            allowed_after_call -= ModRef::WRITE;
        }
        if !attrs.captures.contains(Captures::READ_PROVENANCE) {
            allowed_after_call -= ModRef::READ;
        }
        let hides_address = if attrs.captures.contains(Captures::ADDRESS) {
            self.hiding_address(pointer)
        } else {
            Some(tag)
        };
        self.tags.push(TagData {
            parent: inherited.based_on,
            hides_address,
            allowed_during_call: inherited.allowed,
            allowed_after_call,
            is_active: true,
        });
        self.active.push(tag);
        if attrs.is_noalias {
            self.noalias.push(NoAliasParam { tag, object, accesses: RefCell::default() });
        }
        Ok(Scalar { param_tag: Some(tag), ..pointer.clone() })
    }

    pub fn active_count(&self) -> usize {
        self.active.len()
    }

    /// Ends the calls of all but the `kept` outermost tags.
    pub fn deactivate(&mut self, kept: usize) {
        for tag in self.active.drain(kept..).rev() {
            self.tags[tag.index()].is_active = false;
            self.noalias.pop_if(|param| param.tag == tag);
        }
    }

    /// Whether `captures` lets the program learn how two addresses relate.
    pub fn may_compare(&self, a: &Scalar, b: &Scalar) -> bool {
        self.hiding_address(a) == self.hiding_address(b)
    }

    fn hiding_address(&self, pointer: &Scalar) -> Option<ParamTag> {
        self.tags[pointer.param_tag?.index()].hides_address
    }

    fn permission(&self, pointer: &Scalar) -> Permission {
        let mut allowed = ModRef::all();
        let mut based_on = pointer.param_tag;
        while let Some(tag) = based_on {
            let data = &self.tags[tag.index()];
            if data.is_active {
                allowed &= data.allowed_during_call;
                break;
            }
            allowed &= data.allowed_after_call;
            based_on = data.parent;
        }
        Permission { based_on, allowed }
    }

    /// Records an access to these addresses, and fails if an attribute forbids it.
    pub fn access(
        &self,
        pointer: &Scalar,
        addresses: Range<u64>,
        kind: ModRef,
    ) -> Result<(), Stop> {
        let Permission { mut based_on, allowed } = self.permission(pointer);
        if !allowed.contains(kind) {
            return Err(Stop::Undefined(
                "an access through a pointer that `captures` did not let a call keep",
            ));
        }
        for param in self.noalias.iter().rev() {
            if pointer.origin != Some(param.object) {
                continue;
            }
            // Parameters and ancestors both come in descending order, so one climb serves all.
            while let Some(tag) = based_on
                && tag > param.tag
            {
                based_on = self.tags[tag.index()].parent;
            }
            let mut accesses = param.accesses.borrow_mut();
            for address in addresses.clone() {
                let byte = accesses.entry(address).or_insert(ByteAccesses::NONE);
                if based_on == Some(param.tag) {
                    byte.through_parameter |= kind;
                } else {
                    byte.otherwise |= kind;
                }
                if byte.violate_noalias() {
                    return Err(Stop::Undefined(
                        "memory that changes is reached both by a `noalias` pointer and not",
                    ));
                }
            }
        }
        Ok(())
    }
}
