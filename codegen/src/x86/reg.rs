//! The registers of x86-64: their classes, names, encodings and DWARF numbers.
//!
//! This is the only place that says how many registers there are. [`Reg`], [`RegSet`] and the
//! allocator's tables take their sizes from [`RegClass`] and [`RegSetBits`].

use super::Size;
use crate::mir::{Reg, RegSet};

/// The register file that a value lives in.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum RegClass {
    /// `rax` to `r15`.
    General,
    /// `xmm0` to `xmm31`, and the `ymm` and `zmm` registers that contain them.
    Vector,
    /// `k0` to `k7`, which hold one bit for each lane of a vector.
    Mask,
}

/// The integer inside a [`RegSet`]. It needs a bit for every register of every class.
pub type RegSetBits = u64;

impl RegClass {
    /// Every class, in the order of declaration.
    pub const ALL: [RegClass; 3] = [RegClass::General, RegClass::Vector, RegClass::Mask];

    /// The number of registers in the class.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            RegClass::General => 16,
            RegClass::Vector => 32,
            RegClass::Mask => 8,
        }
    }

    /// The letter before the number of a virtual register in a dump.
    pub(crate) const fn virtual_prefix(self) -> char {
        match self {
            RegClass::General => 'v',
            RegClass::Vector => 'x',
            RegClass::Mask => 'm',
        }
    }
}

/// The general registers, in encoding order, and the first vector register.
impl Reg {
    pub const RAX: Reg = Reg::physical(0);
    pub const RCX: Reg = Reg::physical(1);
    pub const RDX: Reg = Reg::physical(2);
    pub const RBX: Reg = Reg::physical(3);
    pub const RSP: Reg = Reg::physical(4);
    pub const RBP: Reg = Reg::physical(5);
    pub const RSI: Reg = Reg::physical(6);
    pub const RDI: Reg = Reg::physical(7);
    pub const R8: Reg = Reg::physical(8);
    pub const R9: Reg = Reg::physical(9);
    pub const R10: Reg = Reg::physical(10);
    pub const R11: Reg = Reg::physical(11);
    pub const R12: Reg = Reg::physical(12);
    pub const R13: Reg = Reg::physical(13);
    pub const R14: Reg = Reg::physical(14);
    pub const R15: Reg = Reg::physical(15);
    pub const XMM0: Reg = Reg::xmm(0);
}

impl RegSet {
    /// Every general register, `rsp` included.
    pub const GENERAL: RegSet = RegSet::of_class(RegClass::General);
    /// Every vector register.
    pub const VECTOR: RegSet = RegSet::of_class(RegClass::Vector);
    /// `xmm0` to `xmm15`.
    pub const LOW_VECTOR: RegSet = RegSet(0xffff << RegClass::Vector.first_index());
    /// `xmm16` to `xmm31`, which only an EVEX prefix can name.
    pub const HIGH_VECTOR: RegSet = RegSet(RegSet::VECTOR.0 & !RegSet::LOW_VECTOR.0);
    /// Every mask register.
    pub const MASK: RegSet = RegSet::of_class(RegClass::Mask);
    /// The registers that the System V C convention preserves.
    pub const C_CALLEE_SAVED: RegSet =
        RegSet::of(&[Reg::RBX, Reg::RBP, Reg::R12, Reg::R13, Reg::R14, Reg::R15]);
}

/// The DWARF numbers of the general registers, in encoding order.
const DWARF_GENERAL: [u16; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
const DWARF_XMM0: u16 = 17;
const DWARF_XMM16: u16 = 67;
const DWARF_K0: u16 = 118;

impl Reg {
    /// The vector register `xmm{number}`.
    #[inline]
    pub const fn xmm(number: usize) -> Reg {
        Reg::physical(RegClass::Vector.first_index() + number)
    }

    /// The mask register `k{number}`.
    #[inline]
    pub const fn mask(number: usize) -> Reg {
        Reg::physical(RegClass::Mask.first_index() + number)
    }

    /// The low four bits of what names a physical register in an encoding; zero for [`Reg::NONE`].
    #[inline]
    pub const fn number(self) -> u8 {
        // Each class starts at a multiple of 16.
        self.bits() as u8 & 0xf
    }

    /// Whether this is one of [`RegSet::HIGH_VECTOR`], whose numbers have a fifth bit.
    #[inline]
    pub const fn is_high_vector(self) -> bool {
        self.bits() / 16 == Reg::xmm(16).bits() / 16
    }

    /// The name of a physical register when it holds `size` bits, without a `%`.
    pub const fn name(self, size: Size) -> &'static str {
        let number = self.physical_index() - self.class().first_index();
        match (self.class(), size) {
            (RegClass::General, Size::S8 | Size::S16 | Size::S32) => {
                GENERAL_NAMES[size as usize][number]
            }
            (RegClass::General, _) => GENERAL_NAMES[Size::S64 as usize][number],
            (RegClass::Vector, Size::S512) => ZMM_NAMES[number],
            (RegClass::Vector, Size::S256) => YMM_NAMES[number],
            (RegClass::Vector, _) => XMM_NAMES[number],
            (RegClass::Mask, _) => MASK_NAMES[number],
        }
    }

    /// The physical register called `name`, and the size that the name implies.
    pub fn from_name(name: &str) -> Option<(Reg, Size)> {
        let (class, sizes): (RegClass, &[Size]) =
            match name.as_bytes().first()?.to_ascii_lowercase() {
                b'x' => (RegClass::Vector, &[Size::S128]),
                b'y' => (RegClass::Vector, &[Size::S256]),
                b'z' => (RegClass::Vector, &[Size::S512]),
                b'k' => (RegClass::Mask, &[Size::S64]),
                _ => (RegClass::General, &[Size::S8, Size::S16, Size::S32, Size::S64]),
            };
        for &size in sizes {
            for reg in RegSet::of_class(class) {
                if reg.name(size).eq_ignore_ascii_case(name) {
                    return Some((reg, size));
                }
            }
        }
        None
    }

    /// The psABI's DWARF number of a physical register.
    pub fn dwarf_number(self) -> u16 {
        let number = u16::from(self.number());
        match self.class() {
            RegClass::General => DWARF_GENERAL[usize::from(number)],
            RegClass::Vector if self.is_high_vector() => DWARF_XMM16 + number,
            RegClass::Vector => DWARF_XMM0 + number,
            RegClass::Mask => DWARF_K0 + number,
        }
    }
}

/// The names of the general registers, by [`Size`] and then by [`Reg::number`].
#[rustfmt::skip]
static GENERAL_NAMES: [[&str; 16]; 4] = [
    ["al", "cl", "dl", "bl", "spl", "bpl", "sil", "dil", "r8b", "r9b", "r10b", "r11b", "r12b", "r13b", "r14b", "r15b"],
    ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di", "r8w", "r9w", "r10w", "r11w", "r12w", "r13w", "r14w", "r15w"],
    ["eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi",
     "r8d", "r9d", "r10d", "r11d", "r12d", "r13d", "r14d", "r15d"],
    ["rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"],
];

macro_rules! vector_names {
    ($stem:literal) => {
        vector_names!($stem: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31)
    };
    ($stem:literal: $($number:literal)*) => { [$(concat!($stem, $number)),*] };
}

static XMM_NAMES: [&str; 32] = vector_names!("xmm");
static YMM_NAMES: [&str; 32] = vector_names!("ymm");
static ZMM_NAMES: [&str; 32] = vector_names!("zmm");
static MASK_NAMES: [&str; 8] = ["k0", "k1", "k2", "k3", "k4", "k5", "k6", "k7"];
