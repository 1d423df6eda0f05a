//! An instruction together with what the table says about its form.

use crate::x86::table::{Encoding, Immediate, RegField, RmSize};
use crate::x86::{Form, Inst, Props, RegClass, Row, Size};

/// An instruction, with its row and encoding looked up.
#[derive(Clone, Copy)]
pub(in crate::x86) struct Described<'a> {
    pub inst: &'a Inst,
    pub form: Form,
    pub row: &'a Row,
    pub encoding: &'a Encoding,
}

impl Described<'_> {
    #[inline(always)]
    pub fn has(self, props: Props) -> bool {
        self.row.has(props)
    }

    /// The size of the widest vector that the instruction works on.
    #[inline(always)]
    pub fn vector_size(self) -> Size {
        if self.has(Props::ONLY_128) { Size::S128 } else { self.inst.size.max(Size::S128) }
    }

    /// The size of the register that is the index of the address.
    #[inline(always)]
    pub fn index_size(self) -> Size {
        if !self.has(Props::VECTOR_INDEX) {
            return Size::S64;
        }
        let divisor = if self.has(Props::HALF_INDEX) { 2 } else { 1 };
        vector_holding(self.vector_size().bytes() / divisor)
    }

    /// How many lanes a broadcast element fills.
    pub fn broadcast_lanes(self) -> u32 {
        self.row.rm_bytes(self.inst.size) / u32::from(self.row.evex.element_bytes)
    }

    /// Whether W is set in a REX, VEX or EVEX prefix.
    #[inline(always)]
    pub fn is_wide(self) -> bool {
        self.encoding.wide || (self.inst.size == Size::S64 && self.has(Props::SIZED))
    }

    /// Whether no operand shows the vector size of this VEX or EVEX instruction, so that AT&T
    /// syntax needs a suffix.
    #[inline(always)]
    pub fn hides_vector_size(self) -> bool {
        let only_memory_has_it = if self.has(Props::NARROWS) {
            self.register_size(RegField::Reg, RegClass::Vector) == Size::S128
        } else {
            self.has(Props::MASK_REG)
        };
        only_memory_has_it
            && self.encoding.slot_in(RegField::Vvvv).is_none()
            && self.form.has_address()
            && !self.has(Props::ONLY_128 | Props::VECTOR_INDEX)
            && !self.inst.is_broadcast()
    }

    /// Whether this is the 8-bit variant of an integer instruction.
    #[inline(always)]
    pub fn is_byte_form(self) -> bool {
        self.inst.size == Size::S8 && self.encoding.has_byte_form
    }

    /// The value of the immediate, without the bits that its encoding drops.
    #[inline(always)]
    pub fn immediate(self) -> i64 {
        let inst = self.inst;
        match (self.encoding.immediate, inst.size) {
            (Immediate::Quad, _) => inst.imm64(),
            (Immediate::Byte, _) => (inst.imm as u8).into(),
            (Immediate::TwoBytes, _) => (inst.imm as u16).into(),
            (_, Size::S8) => (inst.imm as i8).into(),
            (_, Size::S16) => (inst.imm as i16).into(),
            _ => inst.imm.into(),
        }
    }

    /// The size under which assembly text names the register in `field`: `eax` or `rax`, `xmm0` or
    /// `ymm0`.
    #[inline(always)]
    pub fn register_size(self, field: RegField, class: RegClass) -> Size {
        if class == RegClass::Vector {
            let whole = self.vector_size().bytes();
            return vector_holding(match field {
                RegField::Rm if self.form != Form::Imm => self.row.rm_bytes(self.inst.size),
                // Only a gather's mask is as narrow as the result.
                RegField::Vvvv if !self.has(Props::VECTOR_INDEX) => whole,
                _ if self.has(Props::NARROWS_TWICE) => whole / 4,
                _ if self.has(Props::NARROWS) => whole / 2,
                _ => whole,
            });
        }
        if class == RegClass::Mask {
            return Size::S64;
        }
        match (field, self.row.rm_size) {
            // The only implied general register is `cl`.
            (RegField::Implied, _) => Size::S8,
            _ if self.encoding.wide || self.has(Props::DEFAULT_64) => Size::S64,
            (RegField::Rm | RegField::Opcode, RmSize::Bytes(bytes)) if !self.has(Props::VECTOR) => {
                Size::holding(bytes.into())
            }
            _ if self.has(Props::SIZED) => self.inst.size,
            _ => Size::S32,
        }
    }
}

/// The size of the smallest vector register that has `bytes`.
#[inline(always)]
fn vector_holding(bytes: u32) -> Size {
    Size::holding(bytes).max(Size::S128)
}

/// Evaluates `$body` with `$name` as the [`Described`] for `$inst`.
///
/// Most code consists of moves and `lea`. Each of those forms gets its own copy of the body, in
/// which the row is a constant, so all that the body asks of the table is answered when Gepard is
/// compiled. This is why the functions that take a `Described` are `#[inline(always)]`.
macro_rules! with_description {
    ($inst:expr, |$name:ident| $body:expr) => {
        with_description!($inst, $name, $body, Mov Mem, Mov MemReg, Mov Reg, Mov Imm, Lea Mem)
    };
    ($inst:expr, $name:ident, $body:expr, $($op:ident $form:ident),*) => {{
        use $crate::x86::table::Encoding;
        use $crate::x86::{Form, Op, Row};
        let inst = $inst;
        match (inst.op, inst.form()) {
            $((Op::$op, Form::$form) => {
                const ROW: Row = *Op::$op.row();
                const ENCODING: Encoding = *ROW.encoding(Form::$form).unwrap();
                let $name = Described { inst, form: Form::$form, row: &ROW, encoding: &ENCODING };
                $body
            })*
            (_, form) => {
                let Some(encoding) = inst.encoding() else {
                    unreachable!("{inst:?} has no encoding")
                };
                let $name = Described { inst, form, row: inst.row(), encoding };
                $body
            }
        }
    }};
}

pub(super) use with_description;
