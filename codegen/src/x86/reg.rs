//! Physical and virtual registers, and sets of physical ones.

use std::fmt;
use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Sub, SubAssign};

use super::Size;

/// The register file that a value lives in.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum RegClass {
    /// `rax` to `r15`.
    General,
    /// `xmm0` to `xmm15`, and the `ymm` registers that contain them.
    Vector,
}

/// What a register slot of an instruction holds: a physical register, a virtual one, or nothing.
///
/// The base slot of an address may hold an [`Anchor`](super::Anchor) instead, which is neither
/// physical nor virtual.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(pub(super) u32);

const FIRST_VIRTUAL: u32 = 64;
pub(super) const FIRST_ANCHOR: u32 = 1 << 31;

impl Reg {
    pub const RAX: Reg = Reg(0);
    pub const RCX: Reg = Reg(1);
    pub const RDX: Reg = Reg(2);
    pub const RBX: Reg = Reg(3);
    pub const RSP: Reg = Reg(4);
    pub const RBP: Reg = Reg(5);
    pub const RSI: Reg = Reg(6);
    pub const RDI: Reg = Reg(7);
    pub const R8: Reg = Reg(8);
    pub const R9: Reg = Reg(9);
    pub const R10: Reg = Reg(10);
    pub const R11: Reg = Reg(11);
    pub const R12: Reg = Reg(12);
    pub const R13: Reg = Reg(13);
    pub const R14: Reg = Reg(14);
    pub const R15: Reg = Reg(15);
    pub const XMM0: Reg = Reg(16);
}

impl Reg {
    /// An empty slot.
    pub const NONE: Reg = Reg(32);
    /// How many physical registers there are.
    pub const PHYSICAL_COUNT: usize = 32;

    /// The physical register with this [`physical_index`](Self::physical_index).
    #[inline]
    pub const fn physical(index: usize) -> Reg {
        debug_assert!(index < Self::PHYSICAL_COUNT);
        Reg(index as u32)
    }

    /// The vector register `xmm{number}`.
    #[inline]
    pub const fn xmm(number: usize) -> Reg {
        Reg::physical(16 + number)
    }

    /// The virtual register `index`. Both classes share one numbering.
    #[inline]
    pub const fn new_virtual(index: usize, class: RegClass) -> Reg {
        Reg(FIRST_VIRTUAL + ((index as u32) << 1 | class as u32))
    }

    /// Whether this is one of the 32 machine registers.
    #[inline]
    pub const fn is_physical(self) -> bool {
        self.0 < Self::PHYSICAL_COUNT as u32
    }

    /// Whether this register awaits allocation.
    #[inline]
    pub const fn is_virtual(self) -> bool {
        self.0.wrapping_sub(FIRST_VIRTUAL) < FIRST_ANCHOR - FIRST_VIRTUAL
    }

    /// Whether this is a physical or virtual register, rather than nothing or an anchor.
    #[inline]
    pub const fn is_register(self) -> bool {
        self.0 < FIRST_ANCHOR && self.0 != Self::NONE.0
    }

    /// 0 to 15 for the general registers in encoding order, 16 to 31 for the vector registers.
    #[inline]
    pub const fn physical_index(self) -> usize {
        debug_assert!(self.is_physical());
        self.0 as usize
    }

    /// The dense index of a virtual register.
    #[inline]
    pub const fn virtual_index(self) -> usize {
        debug_assert!(self.is_virtual());
        ((self.0 - FIRST_VIRTUAL) >> 1) as usize
    }

    /// The class of a physical or virtual register.
    #[inline]
    pub const fn class(self) -> RegClass {
        let bit = if self.is_physical() { self.0 >> 4 } else { self.0 & 1 };
        if bit == 0 { RegClass::General } else { RegClass::Vector }
    }

    /// The four bits that name a physical register in an encoding; zero for an empty slot.
    #[inline]
    pub const fn number(self) -> u8 {
        self.0 as u8 & 15
    }

    /// The name of a physical register when it holds `size` bits, without a `%`.
    pub fn name(self, size: Size) -> &'static str {
        let names = match self.class() {
            RegClass::General => &NAMES[(size as usize).min(Size::S64 as usize)],
            RegClass::Vector => &NAMES[(size as usize).max(Size::S128 as usize)],
        };
        names[self.number() as usize]
    }

    /// The physical register called `name`, and the size that the name implies.
    pub fn from_name(name: &str) -> Option<(Reg, Size)> {
        Size::ALL.into_iter().zip(&NAMES).find_map(|(size, names)| {
            let number = names.iter().position(|known| known.eq_ignore_ascii_case(name))?;
            Some((if size >= Size::S128 { Reg::xmm(number) } else { Reg::physical(number) }, size))
        })
    }

    /// The psABI's DWARF number of a physical register.
    pub fn dwarf_number(self) -> u16 {
        match self.physical_index() {
            index @ 0..8 => [0, 2, 1, 3, 7, 6, 4, 5][index],
            index @ 8..16 => index as u16,
            index => index as u16 + 1,
        }
    }
}

#[rustfmt::skip]
pub(super) static NAMES: [[&str; 16]; 6] = [
    ["al", "cl", "dl", "bl", "spl", "bpl", "sil", "dil", "r8b", "r9b", "r10b", "r11b", "r12b", "r13b", "r14b", "r15b"],
    ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di", "r8w", "r9w", "r10w", "r11w", "r12w", "r13w", "r14w", "r15w"],
    ["eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi",
     "r8d", "r9d", "r10d", "r11d", "r12d", "r13d", "r14d", "r15d"],
    ["rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"],
    ["xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7",
     "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15"],
    ["ymm0", "ymm1", "ymm2", "ymm3", "ymm4", "ymm5", "ymm6", "ymm7",
     "ymm8", "ymm9", "ymm10", "ymm11", "ymm12", "ymm13", "ymm14", "ymm15"],
];

impl fmt::Debug for Reg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_physical() {
            f.write_str(self.name(Size::S64))
        } else if self.is_virtual() {
            write!(
                f,
                "{}{}",
                if self.class() == RegClass::General { 'v' } else { 'x' },
                self.virtual_index()
            )
        } else if let Some(anchor) = self.anchor() {
            anchor.fmt(f)
        } else {
            f.write_str("_")
        }
    }
}

/// A set of physical registers, one bit for each [`Reg::physical_index`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, Default)]
pub struct RegSet(pub u32);

impl RegSet {
    /// No register.
    pub const EMPTY: RegSet = RegSet(0);
    /// Every general register, `rsp` included.
    pub const GENERAL: RegSet = RegSet(0xffff);
    /// Every vector register.
    pub const VECTOR: RegSet = RegSet(0xffff_0000);

    /// The set of these physical registers.
    pub const fn of(regs: &[Reg]) -> RegSet {
        match regs {
            [] => RegSet::EMPTY,
            [first, rest @ ..] => RegSet::of(rest).with(*first),
        }
    }

    /// Every register of a class.
    #[inline]
    pub const fn of_class(class: RegClass) -> RegSet {
        match class {
            RegClass::General => RegSet::GENERAL,
            RegClass::Vector => RegSet::VECTOR,
        }
    }

    /// This set and `reg`.
    #[inline]
    pub const fn with(self, reg: Reg) -> RegSet {
        RegSet(self.0 | 1 << reg.physical_index())
    }

    /// This set less `reg`.
    #[inline]
    pub const fn without(self, reg: Reg) -> RegSet {
        RegSet(self.0 & !(1 << reg.physical_index()))
    }

    /// Adds `reg`.
    #[inline]
    pub fn insert(&mut self, reg: Reg) {
        *self = self.with(reg);
    }

    /// Removes `reg`.
    #[inline]
    pub fn remove(&mut self, reg: Reg) {
        *self = self.without(reg);
    }

    /// Whether the physical register `reg` is a member.
    #[inline]
    pub const fn contains(self, reg: Reg) -> bool {
        self.0 >> reg.physical_index() & 1 != 0
    }

    /// Whether there is no member.
    #[inline]
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The number of members.
    #[inline]
    pub const fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// The member with the lowest index.
    #[inline]
    pub const fn first(self) -> Option<Reg> {
        if self.is_empty() { None } else { Some(Reg(self.0.trailing_zeros())) }
    }

    /// The members, by rising index.
    #[inline]
    pub fn iter(mut self) -> impl Iterator<Item = Reg> {
        std::iter::from_fn(move || self.first().inspect(|_| self.0 &= self.0 - 1))
    }
}

macro_rules! set_operator {
    ($trait:ident $method:ident, $assign_trait:ident $assign_method:ident, |$a:ident, $b:ident| $bits:expr) => {
        impl $trait for RegSet {
            type Output = RegSet;
            #[inline]
            fn $method(self, RegSet($b): RegSet) -> RegSet {
                let $a = self.0;
                RegSet($bits)
            }
        }

        impl $assign_trait for RegSet {
            #[inline]
            fn $assign_method(&mut self, other: RegSet) {
                *self = self.$method(other);
            }
        }
    };
}

set_operator!(BitOr bitor, BitOrAssign bitor_assign, |a, b| a | b);
set_operator!(BitAnd bitand, BitAndAssign bitand_assign, |a, b| a & b);
set_operator!(Sub sub, SubAssign sub_assign, |a, b| a & !b);

impl fmt::Debug for RegSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}
