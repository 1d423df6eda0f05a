//! The constraint string of inline assembly, as LangRef's "Inline Asm Constraint String" describes
//! it.
//!
//! ```text
//! =&r,=*m,0,ri,~{rcx}
//! ```
//!
//! That is an early-clobber output in a register, an output in memory behind a pointer, an input
//! tied to the first output, an input in a register or as an immediate, and a clobber.

use crate::Cause;
use crate::mir::{Reg, RegSet};
use crate::x86::Cond;

/// What a constraint stands for.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub(super) enum ConstraintKind {
    #[default]
    Input,
    Output,
    Clobber,
    Label,
}

/// One constraint: everything that any of its letters allows.
#[derive(Clone, Copy, Default)]
pub(super) struct Constraint<'t> {
    /// How it is spelled.
    pub text: &'t str,
    pub kind: ConstraintKind,
    /// Whether an output is written before the inputs are read.
    pub early: bool,
    /// Whether the argument is the address of the operand.
    pub indirect: bool,
    pub registers: RegSet,
    pub memory: bool,
    pub immediates: Immediates,
    /// The constraint of the output that an input shares its register with.
    pub tied: Option<usize>,
    pub x87: Option<X87Place>,
    /// The condition that an output is left in.
    pub flag: Option<Cond>,
}

bitflags::bitflags! {
    /// The constants that a constraint takes.
    #[derive(Clone, Copy, Default)]
    pub(super) struct Immediates: u16 {
        /// `n`
        const NUMBER = 1 << 0;
        /// `s`
        const SYMBOL = 1 << 1;
        /// `I`
        const SHIFT_32 = 1 << 2;
        /// `J`
        const SHIFT_64 = 1 << 3;
        /// `K`
        const SIGNED_8 = 1 << 4;
        /// `L`
        const MASK = 1 << 5;
        /// `M`
        const SCALE_SHIFT = 1 << 6;
        /// `N`
        const PORT = 1 << 7;
        /// `O`
        const SHIFT_128 = 1 << 8;
        /// `e`
        const SIGNED_32 = 1 << 9;
        /// `Z`
        const UNSIGNED_32 = 1 << 10;
    }
}

impl Immediates {
    /// The number to print for a constant that lies in one of the ranges, given its bits extended
    /// in both ways.
    pub fn in_range(self, signed: i64, unsigned: u64) -> Option<i64> {
        let fits_signed = (self.contains(Self::SIGNED_8) && i8::try_from(signed).is_ok())
            || (self.contains(Self::SIGNED_32) && i32::try_from(signed).is_ok());
        if fits_signed {
            return Some(signed);
        }
        let maxima = [
            (Self::SCALE_SHIFT, 3),
            (Self::SHIFT_32, 31),
            (Self::SHIFT_64, 63),
            (Self::SHIFT_128, 127),
            (Self::PORT, 255),
            (Self::UNSIGNED_32, u32::MAX.into()),
        ];
        let fits_unsigned =
            maxima.into_iter().any(|(range, maximum)| self.contains(range) && unsigned <= maximum)
                || (self.contains(Self::MASK) && matches!(unsigned, 0xff | 0xffff | 0xffff_ffff));
        fits_unsigned.then_some(unsigned as i64)
    }
}

/// Where on the x87 stack an operand may be.
#[derive(Clone, Copy)]
pub(super) enum X87Place {
    Depth(u8),
    Anywhere,
}

pub(super) const X87_REGISTERS: u8 = 8;

const ALLOCATABLE: RegSet = RegSet::GENERAL.without(Reg::RSP);
/// The eight registers of 32-bit x86.
const LEGACY: RegSet = RegSet(0xff);
const WITH_HIGH_BYTE: RegSet = RegSet::of(&[Reg::RAX, Reg::RBX, Reg::RCX, Reg::RDX]);

/// A constraint has a letter or a register that Gepard does not know.
struct UnknownConstraint;

/// How many alternatives a constraint string has. `=r|m,m|r` means `=r,m` or `=m,r`, but never
/// `=m,m`.
pub(super) fn count_alternatives(text: &str) -> usize {
    text.split(',').map(|entry| entry.split('|').count()).max().unwrap_or(1)
}

/// The constraints of one alternative.
pub(super) fn parse(text: &str, alternative: usize) -> Result<Vec<Constraint<'_>>, Cause> {
    let mut constraints = Vec::new();
    for entry in text.split(',').filter(|entry| !entry.is_empty()) {
        let Ok(constraint) = Constraint::parse(entry, alternative) else {
            return Err(Cause::unsupported(format!("the assembly constraint `{entry}`")));
        };
        constraints.push(constraint);
    }
    Ok(constraints)
}

/// Whether an input shares its place with the output at this position.
pub(super) fn is_tied(constraints: &[Constraint<'_>], output: usize) -> bool {
    constraints.iter().any(|input| input.tied == Some(output))
}

impl<'t> Constraint<'t> {
    pub fn allows_registers(&self) -> bool {
        !self.registers.is_empty() || self.x87.is_some()
    }

    /// Whether an input that is not a suitable constant has nowhere to go.
    pub fn needs_immediate(&self) -> bool {
        !self.allows_registers() && !self.memory && self.tied.is_none()
    }

    /// The operand's place on the x87 stack, if it has no better one.
    pub fn x87_place(&self) -> Option<X87Place> {
        let is_in_memory = self.indirect && self.memory;
        self.x87.filter(|_| self.registers.is_empty() && !is_in_memory)
    }

    fn parse(entry: &'t str, alternative: usize) -> Result<Self, UnknownConstraint> {
        let codes = entry.trim_start_matches(['=', '~', '!', '&', '*', '%']);
        let modifiers = &entry[..entry.len() - codes.len()];
        // A constraint with fewer alternatives than the others, such as the tie of `+r,m`, repeats
        // its first.
        let first = codes.split('|').next().unwrap_or_default();
        let mut constraint = Self { text: entry, ..Self::default() };
        constraint.read(modifiers)?;
        constraint.read(codes.split('|').nth(alternative).unwrap_or(first))?;
        Ok(constraint)
    }

    /// Adds whatever the modifiers and codes in `rest` allow.
    fn read(&mut self, mut rest: &str) -> Result<(), UnknownConstraint> {
        while let Some(letter) = rest.chars().next() {
            let mut length = letter.len_utf8();
            match letter {
                '=' => self.kind = ConstraintKind::Output,
                '~' => self.kind = ConstraintKind::Clobber,
                '!' => self.kind = ConstraintKind::Label,
                '&' => self.early = true,
                '*' => self.indirect = true,
                '%' => {}
                '{' => {
                    length = rest.find('}').ok_or(UnknownConstraint)? + 1;
                    self.allow_named(&rest[1..length - 1])?;
                }
                '0'..='9' => {
                    length = rest.find(|next: char| !next.is_ascii_digit()).unwrap_or(rest.len());
                    self.tied = Some(rest[..length].parse().map_err(|_| UnknownConstraint)?);
                }
                '^' => {
                    length = "^Yz".len();
                    match rest.get(1..length).unwrap_or_default() {
                        "Yz" => self.registers.insert(Reg::XMM0),
                        "Yi" | "Yt" | "Y2" => self.registers |= RegSet::LOW_VECTOR,
                        "Yk" => self.registers |= RegSet::MASK,
                        "jr" | "jR" => self.registers |= ALLOCATABLE,
                        "Ws" => self.immediates |= Immediates::SYMBOL,
                        _ => return Err(UnknownConstraint),
                    }
                }
                _ => self.allow(letter)?,
            }
            rest = &rest[length..];
        }
        Ok(())
    }

    fn allow(&mut self, letter: char) -> Result<(), UnknownConstraint> {
        match letter {
            'r' | 'q' | 'l' | 'p' => self.registers |= ALLOCATABLE,
            'R' => self.registers |= ALLOCATABLE & LEGACY,
            'Q' => self.registers |= WITH_HIGH_BYTE,
            'a' | 'A' => self.registers.insert(Reg::RAX),
            'b' => self.registers.insert(Reg::RBX),
            'c' => self.registers.insert(Reg::RCX),
            'd' => self.registers.insert(Reg::RDX),
            'S' => self.registers.insert(Reg::RSI),
            'D' => self.registers.insert(Reg::RDI),
            'x' => self.registers |= RegSet::LOW_VECTOR,
            'v' => self.registers |= RegSet::VECTOR,
            'k' => self.registers |= RegSet::MASK,
            'f' => self.x87 = Some(X87Place::Anywhere),
            't' => self.x87 = Some(X87Place::Depth(0)),
            'u' => self.x87 = Some(X87Place::Depth(1)),
            'm' | 'o' | 'V' | '<' | '>' => self.memory = true,
            'i' => self.immediates |= Immediates::NUMBER | Immediates::SYMBOL,
            'n' | 'E' | 'F' => self.immediates |= Immediates::NUMBER,
            's' => self.immediates |= Immediates::SYMBOL,
            'I' => self.immediates |= Immediates::SHIFT_32,
            'J' => self.immediates |= Immediates::SHIFT_64,
            'K' => self.immediates |= Immediates::SIGNED_8,
            'L' => self.immediates |= Immediates::MASK,
            'M' => self.immediates |= Immediates::SCALE_SHIFT,
            'N' => self.immediates |= Immediates::PORT,
            'O' => self.immediates |= Immediates::SHIFT_128,
            'e' => self.immediates |= Immediates::SIGNED_32,
            'Z' => self.immediates |= Immediates::UNSIGNED_32,
            // Floating-point constants go where the constraint's other letters allow.
            'C' | 'G' => {}
            'g' => self.read("rmi")?,
            'X' => self.read("rxmi")?,
            _ => return Err(UnknownConstraint),
        }
        Ok(())
    }

    fn allow_named(&mut self, name: &str) -> Result<(), UnknownConstraint> {
        if let Some(condition) = name.strip_prefix("@cc") {
            self.flag = Some(condition_named(condition).ok_or(UnknownConstraint)?);
        } else if let Some(depth) = name.strip_prefix("st") {
            let depth =
                if depth.is_empty() { Ok(0) } else { depth.trim_matches(['(', ')']).parse() };
            let Ok(depth @ 0..X87_REGISTERS) = depth else { return Err(UnknownConstraint) };
            self.x87 = Some(X87Place::Depth(depth));
        } else if let Some(reg) = register_named(name) {
            self.registers.insert(reg);
        } else if self.kind != ConstraintKind::Clobber {
            // Memory, flags and registers that no value is ever kept in may be clobbered freely.
            return Err(UnknownConstraint);
        }
        Ok(())
    }
}

fn register_named(name: &str) -> Option<Reg> {
    let name = match name {
        "ah" | "bh" | "ch" | "dh" => name.replace('h', "x"),
        _ => name.to_owned(),
    };
    Reg::from_name(&name).map(|(reg, _)| reg)
}

fn condition_named(name: &str) -> Option<Cond> {
    let plain = |name| match name {
        "c" => Some(Cond::B),
        "z" => Some(Cond::E),
        _ => Cond::ALL.into_iter().find(|cond| cond.name() == name),
    };
    plain(name).or_else(|| plain(name.strip_prefix('n')?).map(Cond::inverted))
}
