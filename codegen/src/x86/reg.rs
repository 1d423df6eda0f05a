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
    /// `xmm0` to `xmm15`, and the `ymm` registers that contain them.
    Vector,
}

/// The integer inside a [`RegSet`]. It needs a bit for every register of every class.
pub type RegSetBits = u32;

impl RegClass {
    /// Every class, in the order of declaration.
    pub const ALL: [RegClass; 2] = [RegClass::General, RegClass::Vector];

    /// The number of registers in the class.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            RegClass::General => 16,
            RegClass::Vector => 16,
        }
    }

    /// The letter before the number of a virtual register in a dump.
    pub(crate) const fn virtual_prefix(self) -> char {
        match self {
            RegClass::General => 'v',
            RegClass::Vector => 'x',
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
    /// The registers that the System V C convention preserves.
    pub const C_CALLEE_SAVED: RegSet =
        RegSet::of(&[Reg::RBX, Reg::RBP, Reg::R12, Reg::R13, Reg::R14, Reg::R15]);
}

/// The DWARF numbers of the general registers, in encoding order.
const DWARF_GENERAL: [u16; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
const DWARF_XMM0: u16 = 17;

impl Reg {
    /// The vector register `xmm{number}`.
    #[inline]
    pub const fn xmm(number: usize) -> Reg {
        Reg::physical(RegClass::Vector.first_index() + number)
    }

    /// The four bits that name a physical register in an encoding; zero for [`Reg::NONE`].
    #[inline]
    pub const fn number(self) -> u8 {
        // Each class starts at a multiple of 16.
        self.bits() as u8 & 0xf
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
        for (size, names) in Size::ALL.into_iter().zip(&NAMES) {
            if let Some(number) = names.iter().position(|known| known.eq_ignore_ascii_case(name)) {
                let reg = if size >= Size::S128 { Reg::xmm(number) } else { Reg::physical(number) };
                return Some((reg, size));
            }
        }
        None
    }

    /// The psABI's DWARF number of a physical register.
    pub fn dwarf_number(self) -> u16 {
        match self.class() {
            RegClass::General => DWARF_GENERAL[usize::from(self.number())],
            RegClass::Vector => DWARF_XMM0 + u16::from(self.number()),
        }
    }
}

/// The names of the registers, by [`Size`] and then by [`Reg::number`].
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
