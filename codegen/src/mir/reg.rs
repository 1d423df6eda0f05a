//! Physical and virtual registers, sets of physical registers, and tables indexed by them.
//!
//! The target says which register classes there are and how many registers each has. Everything
//! here is derived from that. Physical registers are numbered class by class, from zero.

use std::fmt;
use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Index, IndexMut, Sub, SubAssign};

use crate::x86::target::{self, RegClass, RegSetBits};

impl RegClass {
    /// The number of classes.
    pub const COUNT: usize = RegClass::ALL.len();

    /// The number of registers in the largest class.
    pub const MAX_SIZE: usize = {
        let mut largest = 0;
        let mut index = 0;
        while index < RegClass::COUNT {
            if RegClass::ALL[index].size() > largest {
                largest = RegClass::ALL[index].size();
            }
            index += 1;
        }
        largest
    };

    /// The [`Reg::physical_index`] of the first register of the class.
    #[inline]
    pub const fn first_index(self) -> usize {
        registers_in_first_classes(self as usize)
    }
}

/// How many registers the first `classes` classes have together.
#[inline]
const fn registers_in_first_classes(classes: usize) -> usize {
    let mut total = 0;
    let mut index = 0;
    while index < RegClass::COUNT {
        if index < classes {
            total += RegClass::ALL[index].size();
        }
        index += 1;
    }
    total
}

/// A register operand: a physical register, a virtual register, or [nothing](Reg::NONE).
///
/// The base of an address may hold a [`RelocTarget`](super::RelocTarget) instead. In rising order,
/// the 32 bits are divided among the physical registers, `NONE`, the virtual registers and the
/// relocation targets.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(pub(super) u32);

/// How many low bits of a virtual register give its class. The bits above give its index.
const CLASS_BITS: u32 = RegClass::COUNT.next_power_of_two().ilog2();
const FIRST_VIRTUAL: u32 = 2 * Reg::NONE.0;
pub(super) const FIRST_RELOC_TARGET: u32 = 1 << 31;

impl Reg {
    /// The number of physical registers.
    pub const PHYSICAL_COUNT: usize = registers_in_first_classes(RegClass::COUNT);
    /// An absent operand. It is a power of two, so that it encodes as zero in a register field.
    pub const NONE: Reg = Reg(Reg::PHYSICAL_COUNT.next_power_of_two() as u32);

    /// The physical register with this [`physical_index`](Self::physical_index).
    #[inline]
    pub const fn physical(index: usize) -> Reg {
        debug_assert!(index < Self::PHYSICAL_COUNT);
        Reg(index as u32)
    }

    /// The virtual register `index`. All classes share one numbering.
    #[inline]
    pub const fn new_virtual(index: usize, class: RegClass) -> Reg {
        Reg(FIRST_VIRTUAL + ((index as u32) << CLASS_BITS | class as u32))
    }

    /// Whether this is a register of the machine.
    #[inline]
    pub const fn is_physical(self) -> bool {
        self.0 < Self::PHYSICAL_COUNT as u32
    }

    /// Whether this register awaits allocation.
    #[inline]
    pub const fn is_virtual(self) -> bool {
        self.0.wrapping_sub(FIRST_VIRTUAL) < FIRST_RELOC_TARGET - FIRST_VIRTUAL
    }

    /// Whether this is a physical or virtual register, rather than nothing or a relocation target.
    #[inline]
    pub const fn is_register(self) -> bool {
        self.0 < FIRST_RELOC_TARGET && self.0 != Self::NONE.0
    }

    /// This register, if it is physical. Hot tables store [`Reg::NONE`] rather than an `Option`,
    /// which would be twice the size.
    #[inline]
    pub const fn as_physical(self) -> Option<Reg> {
        if self.is_physical() { Some(self) } else { None }
    }

    /// The position of a physical register among those of all classes.
    #[inline]
    pub const fn physical_index(self) -> usize {
        debug_assert!(self.is_physical());
        self.0 as usize
    }

    /// The dense index of a virtual register.
    #[inline]
    pub const fn virtual_index(self) -> usize {
        debug_assert!(self.is_virtual());
        ((self.0 - FIRST_VIRTUAL) >> CLASS_BITS) as usize
    }

    /// The class of a physical or virtual register.
    #[inline]
    pub const fn class(self) -> RegClass {
        // The compiler unrolls this loop into one comparison for each class but the first.
        let mut index = RegClass::COUNT - 1;
        while index > 0 {
            let is_member = if self.is_physical() {
                self.0 >= registers_in_first_classes(index) as u32
            } else {
                self.0 % (1 << CLASS_BITS) == index as u32
            };
            if is_member {
                return RegClass::ALL[index];
            }
            index -= 1;
        }
        RegClass::ALL[0]
    }

    /// The raw encoding, whose low bits the target turns into a register field.
    #[inline]
    pub(crate) const fn bits(self) -> u32 {
        self.0
    }
}

impl fmt::Debug for Reg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_physical() {
            f.write_str(target::register_name(*self))
        } else if self.is_virtual() {
            write!(f, "{}{}", self.class().virtual_prefix(), self.virtual_index())
        } else if let Some(target) = self.reloc_target() {
            target.fmt(f)
        } else {
            f.write_str("_")
        }
    }
}

/// A set of physical registers, with one bit for each [`Reg::physical_index`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, Default)]
pub struct RegSet(pub RegSetBits);

const _: () = assert!(Reg::PHYSICAL_COUNT <= RegSetBits::BITS as usize, "widen `RegSetBits`");

impl RegSet {
    /// No register.
    pub const EMPTY: RegSet = RegSet(0);
    /// Every physical register.
    pub const ALL: RegSet = RegSet::range(0, Reg::PHYSICAL_COUNT);

    /// The `count` registers from the index `first` on.
    const fn range(first: usize, count: usize) -> RegSet {
        RegSet(RegSetBits::MAX >> (RegSetBits::BITS as usize - count) << first)
    }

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
        const SETS: [RegSet; RegClass::COUNT] = {
            let mut sets = [RegSet::EMPTY; RegClass::COUNT];
            let mut index = 0;
            while index < RegClass::COUNT {
                let class = RegClass::ALL[index];
                sets[index] = RegSet::range(class.first_index(), class.size());
                index += 1;
            }
            sets
        };
        SETS[class as usize]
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

    /// The member with the highest index.
    #[inline]
    pub const fn last(self) -> Option<Reg> {
        if self.is_empty() { None } else { Some(Reg(self.0.ilog2())) }
    }

    /// The only member, if there is exactly one.
    #[inline]
    pub const fn only(self) -> Option<Reg> {
        if self.0.is_power_of_two() { self.first() } else { None }
    }

    /// The members, by rising index.
    #[inline]
    pub fn iter(self) -> Members {
        Members(self)
    }
}

/// An iterator over a copy of a [`RegSet`], so the set itself may change meanwhile.
#[derive(Clone)]
pub struct Members(RegSet);

impl Iterator for Members {
    type Item = Reg;

    #[inline]
    fn next(&mut self) -> Option<Reg> {
        let Members(set) = self;
        let lowest = set.first()?;
        set.0 &= set.0 - 1; // Clears the lowest bit.
        Some(lowest)
    }
}

impl IntoIterator for RegSet {
    type Item = Reg;
    type IntoIter = Members;

    #[inline]
    fn into_iter(self) -> Members {
        self.iter()
    }
}

macro_rules! set_operator {
    ($op:ident::$method:ident, $assign:ident::$in_place:ident, |$a:ident, $b:ident| $e:expr) => {
        impl $op for RegSet {
            type Output = RegSet;
            #[inline]
            fn $method(self, RegSet($b): RegSet) -> RegSet {
                let $a = self.0;
                RegSet($e)
            }
        }

        impl $assign for RegSet {
            #[inline]
            fn $in_place(&mut self, other: RegSet) {
                *self = self.$method(other);
            }
        }
    };
}

set_operator!(BitOr::bitor, BitOrAssign::bitor_assign, |a, b| a | b);
set_operator!(BitAnd::bitand, BitAndAssign::bitand_assign, |a, b| a & b);
set_operator!(Sub::sub, SubAssign::sub_assign, |a, b| a & !b);

impl fmt::Debug for RegSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}

/// A table with one entry for each physical register.
#[derive(Clone, Copy)]
pub struct PerReg<T>([T; Reg::PHYSICAL_COUNT]);

impl<T: Copy> PerReg<T> {
    /// The table in which every entry is `value`.
    pub const fn filled(value: T) -> Self {
        PerReg([value; Reg::PHYSICAL_COUNT])
    }
}

impl<T> Index<Reg> for PerReg<T> {
    type Output = T;

    #[inline]
    fn index(&self, reg: Reg) -> &T {
        &self.0[reg.physical_index()]
    }
}

impl<T> IndexMut<Reg> for PerReg<T> {
    #[inline]
    fn index_mut(&mut self, reg: Reg) -> &mut T {
        &mut self.0[reg.physical_index()]
    }
}

/// A table with one entry for each register class.
#[derive(Clone, Copy, Default)]
pub struct PerClass<T>([T; RegClass::COUNT]);

impl<T> Index<RegClass> for PerClass<T> {
    type Output = T;

    #[inline]
    fn index(&self, class: RegClass) -> &T {
        &self.0[class as usize]
    }
}

impl<T> IndexMut<RegClass> for PerClass<T> {
    #[inline]
    fn index_mut(&mut self, class: RegClass) -> &mut T {
        &mut self.0[class as usize]
    }
}
