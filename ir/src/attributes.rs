//! Attributes of functions, calls, parameters and variables. Those that no pass reads are carried
//! as text.

use std::borrow::Borrow;
use std::sync::OnceLock;

use crate::{Align, Constant, Context, Name, Processor, Type};

keyword_enum! {
    /// An attribute without arguments.
    pub enum Attr {
        AllocAlign = "allocalign",
        AllocPtr = "allocptr",
        AlwaysInline = "alwaysinline",
        Builtin = "builtin",
        Cold = "cold",
        Convergent = "convergent",
        DeadOnReturn = "dead_on_return",
        DeadOnUnwind = "dead_on_unwind",
        Hot = "hot",
        ImmArg = "immarg",
        InlineHint = "inlinehint",
        InReg = "inreg",
        MinSize = "minsize",
        MustProgress = "mustprogress",
        Naked = "naked",
        Nest = "nest",
        NoAlias = "noalias",
        NoBuiltin = "nobuiltin",
        NoCallback = "nocallback",
        NoCfCheck = "nocf_check",
        NoDuplicate = "noduplicate",
        NoFree = "nofree",
        NoImplicitFloat = "noimplicitfloat",
        NoInline = "noinline",
        NoMerge = "nomerge",
        NonLazyBind = "nonlazybind",
        NonNull = "nonnull",
        NoRecurse = "norecurse",
        NoRedZone = "noredzone",
        NoReturn = "noreturn",
        NoSync = "nosync",
        NoUndef = "noundef",
        NoUnwind = "nounwind",
        NullPointerIsValid = "null_pointer_is_valid",
        OptNone = "optnone",
        OptSize = "optsize",
        PresplitCoroutine = "presplitcoroutine",
        ReadNone = "readnone",
        ReadOnly = "readonly",
        Returned = "returned",
        ReturnsTwice = "returns_twice",
        SignExt = "signext",
        Speculatable = "speculatable",
        Ssp = "ssp",
        SspReq = "sspreq",
        SspStrong = "sspstrong",
        StrictFp = "strictfp",
        SwiftAsync = "swiftasync",
        SwiftError = "swifterror",
        SwiftSelf = "swiftself",
        UwTable = "uwtable",
        WillReturn = "willreturn",
        Writable = "writable",
        WriteOnly = "writeonly",
        ZeroExt = "zeroext",
    }
}

const _: () = assert!(Attr::ALL.len() <= 64, "a set keeps them in one word");

keyword_enum! {
    /// An attribute whose argument is a type.
    pub enum TypeAttr {
        ByRef = "byref",
        ByVal = "byval",
        ElementType = "elementtype",
        InAlloca = "inalloca",
        Preallocated = "preallocated",
        StructRet = "sret",
    }
}

bitflags::bitflags! {
    /// Whether memory may be read and whether it may be written.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct ModRef: u8 {
        /// It may be read.
        const READ = 1;
        /// It may be written.
        const WRITE = 2;
    }

    /// What a callee may keep of a pointer.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Captures: u8 {
        /// Whether it is null.
        const ADDRESS_IS_NULL = 1;
        /// Its integer value.
        const ADDRESS = 3;
        /// The right to read through it.
        const READ_PROVENANCE = 4;
        /// The right to read and write through it.
        const PROVENANCE = 12;
    }
}

keyword_enum! {
    /// A class of memory in the `memory` attribute.
    pub enum MemoryKind {
        Argument = "argmem",
        Inaccessible = "inaccessiblemem",
        Errno = "errnomem",
        Other = "other",
        Target0 = "target_mem0",
        Target1 = "target_mem1",
    }
}

/// What a call may do to each [`MemoryKind`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MemoryEffects(
    // One `ModRef` for each kind, the first kind lowest.
    u16,
);

impl MemoryEffects {
    const BITS_PER_KIND: u32 = 2;
    /// The lowest bit of each kind. Multiplying by it copies an access to all of them.
    const EACH_KIND: u16 = 0b01_01_01_01_01_01;

    /// Touches no memory.
    pub const NONE: Self = Self::everywhere(ModRef::empty());
    /// May read and write anything.
    pub const ANY: Self = Self::everywhere(ModRef::all());

    /// The same access to every kind.
    pub const fn everywhere(access: ModRef) -> Self {
        Self(Self::EACH_KIND * access.bits() as u16)
    }

    /// These effects with the access to one kind replaced.
    pub const fn with(self, kind: MemoryKind, access: ModRef) -> Self {
        let shift = Self::BITS_PER_KIND * kind as u32;
        let others = self.0 & !((ModRef::all().bits() as u16) << shift);
        Self(others | (access.bits() as u16) << shift)
    }

    /// The access to one kind.
    #[inline]
    pub const fn on(self, kind: MemoryKind) -> ModRef {
        ModRef::from_bits_truncate((self.0 >> (Self::BITS_PER_KIND * kind as u32)) as u8)
    }

    /// The access to all kinds together.
    #[inline]
    pub fn overall(self) -> ModRef {
        let part = |access| {
            if self.0 & Self::everywhere(access).0 == 0 { ModRef::empty() } else { access }
        };
        part(ModRef::READ) | part(ModRef::WRITE)
    }

    /// What either may do.
    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// What both allow.
    pub const fn intersection(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// One attribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Attribute {
    /// A plain keyword.
    Flag(Attr),
    /// `byval(T)` and the like.
    Typed(TypeAttr, Type),
    /// `align N`
    Align(Align),
    /// `alignstack(N)`
    StackAlign(Align),
    /// `dereferenceable(N)`
    Dereferenceable(u64),
    /// `dereferenceable_or_null(N)`
    DereferenceableOrNull(u64),
    /// `memory(...)`
    Memory(MemoryEffects),
    /// `captures(...)`
    Captures {
        /// What escapes other than through the result.
        other: Captures,
        /// What escapes through the result.
        result: Captures,
    },
    /// `range(T low, high)`: from the first up to but excluding the second, wrapping.
    Range(Constant, Constant),
    /// Any other keyword, and the text between its parentheses if it has them.
    Other(Name, Option<Name>),
    /// `"key"="value"`; the value may be empty.
    String(Name, Name),
}

shared_id! {
    /// An interned set of [`Attributes`].
    pub struct AttrSet, "attrs";
}

impl AttrSet {
    /// The set without attributes.
    pub const EMPTY: Self = Self(0);
}

impl Default for AttrSet {
    fn default() -> Self {
        Self::EMPTY
    }
}

/// The attributes in one position, in the order they were written.
#[derive(Clone, Debug)]
pub struct Attributes {
    list: Box<[Attribute]>,
    /// One bit for each [`Attr`] in the list. This and the fields below are caches.
    flags: u64,
    memory: MemoryEffects,
    processor: OnceLock<Box<Processor>>,
}

impl Borrow<[Attribute]> for Attributes {
    fn borrow(&self) -> &[Attribute] {
        &self.list
    }
}

impl Attributes {
    fn new(list: &[Attribute]) -> Self {
        let mut set = Self {
            list: list.into(),
            flags: 0,
            memory: MemoryEffects::ANY,
            processor: OnceLock::new(),
        };
        for attribute in list {
            match *attribute {
                Attribute::Flag(flag) => set.flags |= 1 << flag as u32,
                Attribute::Memory(effects) => set.memory = effects,
                _ => {}
            }
        }
        set
    }

    /// Every attribute.
    #[inline]
    pub fn list(&self) -> &[Attribute] {
        &self.list
    }

    /// Whether a keyword is present.
    #[inline]
    pub fn has(&self, flag: Attr) -> bool {
        self.flags & 1 << flag as u32 != 0
    }

    /// The `memory` attribute; anything if there is none.
    #[inline]
    pub fn memory(&self) -> MemoryEffects {
        self.memory
    }

    /// The argument of `byval`, `sret` or the like.
    #[inline]
    pub fn type_of(&self, wanted: TypeAttr) -> Option<Type> {
        self.list.iter().find_map(|attribute| match *attribute {
            Attribute::Typed(kind, ty) if kind == wanted => Some(ty),
            _ => None,
        })
    }

    /// The `align` attribute.
    pub fn align(&self) -> Option<Align> {
        self.list.iter().find_map(|attribute| match *attribute {
            Attribute::Align(align) => Some(align),
            _ => None,
        })
    }

    /// The `alignstack` attribute.
    pub fn stack_align(&self) -> Option<Align> {
        self.list.iter().find_map(|attribute| match *attribute {
            Attribute::StackAlign(align) => Some(align),
            _ => None,
        })
    }

    /// The bytes that `dereferenceable` promises; 0 if there is none.
    pub fn dereferenceable(&self) -> u64 {
        let stated = self.list.iter().find_map(|attribute| match *attribute {
            Attribute::Dereferenceable(bytes) => Some(bytes),
            _ => None,
        });
        stated.unwrap_or(0)
    }

    /// The bounds of the `range` attribute.
    pub fn range(&self) -> Option<(Constant, Constant)> {
        self.list.iter().find_map(|attribute| match *attribute {
            Attribute::Range(low, high) => Some((low, high)),
            _ => None,
        })
    }

    /// What may escape in any way; everything if there is no `captures`.
    pub fn captures(&self) -> Captures {
        let stated = self.list.iter().find_map(|attribute| match *attribute {
            Attribute::Captures { other, result } => Some(other | result),
            _ => None,
        });
        stated.unwrap_or(Captures::all())
    }

    /// The processor that a function with these attributes is compiled for. It is worked out once
    /// for each set.
    #[inline]
    pub fn processor(&self, cx: &Context) -> &Processor {
        self.processor.get_or_init(|| Box::new(Processor::read(cx, self)))
    }

    /// The value of the string attribute `key`.
    pub fn string<'a>(&self, cx: &'a Context, key: &str) -> Option<&'a [u8]> {
        self.list.iter().find_map(|attribute| match *attribute {
            Attribute::String(name, value) if cx.bytes(name) == key.as_bytes() => {
                Some(cx.bytes(value))
            }
            _ => None,
        })
    }
}

impl Context {
    /// The set of these attributes.
    pub fn attr_set(&self, list: &[Attribute]) -> AttrSet {
        AttrSet(self.attributes.intern(list, || Attributes::new(list)))
    }

    /// The content of a set.
    #[inline]
    pub fn attrs(&self, set: AttrSet) -> &Attributes {
        self.attributes.get(set.0)
    }

    /// Whether any function or call that has been read so far may have this attribute.
    pub fn mentions(&self, flag: Attr) -> bool {
        self.attributes.iter().any(|(_, attrs)| attrs.has(flag))
    }

    /// Whether any function or call that has been read so far may have this string attribute.
    pub fn mentions_string(&self, key: &str) -> bool {
        self.attributes.iter().any(|(_, attrs)| attrs.string(self, key).is_some())
    }

    /// `set` after `edit` has changed its list.
    pub fn edit_attrs(&self, set: AttrSet, edit: impl FnOnce(&mut Vec<Attribute>)) -> AttrSet {
        let mut list = self.attrs(set).list().to_vec();
        edit(&mut list);
        self.attr_set(&list)
    }
}
