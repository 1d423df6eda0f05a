//! Microsoft's x64 convention: `win64cc`, which is C's `ms_abi` and Rust's `extern "win64"`.
//!
//! Each argument takes one word. The first four are in registers, by position, and the caller
//! leaves their words on the stack free as the *shadow space*. What does not fit a word is copied,
//! and passed by reference:
//!
//! ```text
//! @f(i32 %a, double %b, <4 x float> %c, i64 %d, float %e)
//!    rcx     xmm1       (r8)            r9      32(%rsp) at the call
//! ```
//!
//! A variadic function stores the registers in the shadow space, so its `va_list` is just a pointer
//! that steps over words. For that, its callers pass each float in the general register too.
//!
//! Results go where they do under the System V psABI, as in LLVM.

use gepard_ir::{Type, Value};
use smallvec::SmallVec;

use super::Selection;
use super::abi::{ArgumentAssigner, Location, Passing, PlacedPart, passed_pieces};
use super::call::CallOperands;
use super::convention::WIN64_ARGUMENTS;
use super::entry::incoming_argument;
use super::values::Source;
use crate::mir::{Operand, Reg, RegClass};
use crate::x86::stack_layout::{STACK_ALIGN, WORD_BYTES};
use crate::x86::value_registers::{FP80, FP128, LeafParts, ValueRegisters};
use crate::x86::{Address, Inst, Size};

pub(super) const SHADOW_SPACE_BYTES: u32 = WIN64_ARGUMENTS.len() as u32 * WORD_BYTES;

/// One word of the argument list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Word {
    pub location: Location,
    /// The type of the [pieces](super::repack) that it stands for.
    piece: Type,
    /// How many pieces lie behind it, if it is a pointer to a copy. Otherwise it is one piece.
    pub referenced: Option<u32>,
}

pub(super) type Words = SmallVec<[Word; 2]>;

impl ArgumentAssigner {
    /// Places an argument that has no attribute which changes how it is passed.
    pub(super) fn assign_words(&mut self, value_regs: ValueRegisters<'_>, ty: Type) -> Passing {
        let mut words = Words::new();
        for leaf in value_regs.leaves(ty) {
            let LeafParts { ty: piece, count } = passed_pieces(value_regs, leaf.ty);
            // The two halves of a `long double` share a copy. Each piece of a vector has its own.
            let pieces_per_copy = if leaf.ty.scalar() == FP80 {
                Some(2)
            } else if piece.is_vector() || piece == FP128 {
                Some(1)
            } else {
                None
            };
            let passed = if pieces_per_copy.is_some() { Type::PTR } else { piece };
            for _ in 0..count / pieces_per_copy.unwrap_or(1) {
                let location = self.assign_part(value_regs, passed);
                words.push(Word { location, piece, referenced: pieces_per_copy });
            }
        }
        match words[..] {
            [Word { location, piece, referenced: None }] if piece == ty => {
                Passing::Single(location)
            }
            _ => Passing::Words(words),
        }
    }

    /// How many of the four register positions are taken.
    pub(super) fn used_positions(&self) -> usize {
        WIN64_ARGUMENTS.len() - self.free_general.len()
    }
}

impl Selection<'_> {
    pub(super) fn pass_words(
        &mut self,
        arg: Value,
        words: &[Word],
        stack: Address,
        operands: &mut CallOperands,
    ) {
        let mut pieces = self.pieces_to_pass(arg).into_iter();
        for &Word { location, piece, referenced } in words {
            let Some(count) = referenced else {
                let reg = pieces.next().expect("there is a piece for each word");
                let part = PlacedPart { ty: piece, location };
                self.pass_part(part, Source::Reg(reg), stack, operands);
                continue;
            };
            let size = self.reg_size(piece);
            let bytes = (count * size.bytes()).max(STACK_ALIGN);
            let copy = Address::slot(self.machine.frame.add_slot(bytes.into(), bytes));
            for (index, reg) in (0..count).zip(pieces.by_ref()) {
                self.emit(Inst::store(size, reg, copy.offset((index * size.bytes()) as i32)));
            }
            self.pass_address(copy, location, stack, operands);
        }
    }

    /// Passes the address of a copy in this frame.
    pub(super) fn pass_address(
        &mut self,
        copy: Address,
        location: Location,
        stack: Address,
        operands: &mut CallOperands,
    ) {
        let pointer = Source::Reg(self.fixed_address(copy));
        self.pass_part(PlacedPart { ty: Type::PTR, location }, pointer, stack, operands);
    }

    pub(super) fn receive_words(
        &mut self,
        param: Value,
        words: &[Word],
        operands: &mut CallOperands,
    ) {
        let pieces = self.pieces_to_receive(param);
        let mut remaining = pieces.iter().copied();
        for &Word { location, piece, referenced } in words {
            let Some(count) = referenced else {
                let used = remaining.next().expect("there is a piece for each word");
                self.receive_part(PlacedPart { ty: piece, location }, used, operands);
                continue;
            };
            let pointer = self.new_reg(Type::PTR);
            self.receive_part(PlacedPart { ty: Type::PTR, location }, pointer, operands);
            let size = self.reg_size(piece);
            for (index, used) in (0..count).zip(remaining.by_ref()) {
                if used != Reg::NONE {
                    let address = Address::new(pointer, (index * size.bytes()) as i32);
                    self.emit(Inst::load(size, used, address));
                }
            }
        }
        self.unpack_pieces(param, &pieces);
    }

    /// Passes each float among the `operands` of a variadic call in its general register too.
    pub(super) fn duplicate_floats(&mut self, operands: &mut CallOperands) {
        for index in 0..operands.len() {
            let operand = operands[index];
            if let Some(xmm) = operand.fixed()
                && xmm.class() == RegClass::Vector
            {
                let size = self.machine.size_of(operand.reg).min(Size::S64);
                let bits = self.move_to_other_class(operand.reg, size);
                let general = WIN64_ARGUMENTS[usize::from(xmm.number())];
                operands.push(Operand::fixed_use(bits, general));
            }
        }
    }

    /// Stores the registers that may hold unnamed arguments.
    pub(super) fn fill_shadow_space(&mut self, operands: &mut CallOperands) {
        let named = self.abi.after_named.used_positions();
        for (position, &register) in WIN64_ARGUMENTS.iter().enumerate().skip(named) {
            let argument = self.receive_unnamed_register(register, operands);
            let home = incoming_argument(position as u32 * WORD_BYTES);
            self.emit(Inst::store(Size::S64, argument, home));
        }
    }

    pub(super) fn win64_va_start(&mut self, list: Value) {
        let after_named = &self.abi.after_named;
        let offset = after_named.stack_bytes - after_named.free_general.len() as u32 * WORD_BYTES;
        let first_unnamed = self.fixed_address(incoming_argument(offset));
        let list = self.address(list);
        self.emit(Inst::store(Size::S64, first_unnamed, list));
    }
}
