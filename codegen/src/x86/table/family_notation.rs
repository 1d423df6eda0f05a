//! The vocabulary in which `families.rs` is written.
//!
//! [`vex`] and [`evex`] make one row from a [`Shape`] and an encoding. The functions that return
//! arrays derive its siblings, in the regular ways in which the instruction set was extended.

use gepard_ir::Features;

use super::encoding::RegField::{Reg as InReg, Rm as InRm, Vvvv};
use super::encoding::{Encoding, OperandLayout, Prefix};
use super::evex_forms::{EvexForm, EvexOptions};
use super::notation::{BINARY, COMPARE, LOAD, RESULT_IN_VVVV, STORE, WITH_B, opcode, sse};
use super::row::{Props, RmSize, Row};
use crate::mir::Reg;
use crate::x86::Form;
use crate::x86::Slot::{B, Dst, Rm};

/// One line of `families.rs`.
pub(super) struct Family<'a> {
    pub names: &'static [&'static str],
    pub features: Features,
    /// One for each name.
    pub rows: &'a [Row],
}

/// The whole table: `rows`, then the members of the families.
pub(super) const fn all_rows<const COUNT: usize>(
    rows: &[Row],
    mut families: &[Family<'_>],
) -> [Row; COUNT] {
    let mut table = [opcode(""); COUNT];
    table.split_at_mut(rows.len()).0.copy_from_slice(rows);
    let mut next = rows.len();
    while let [family, rest @ ..] = families {
        assert!(family.names.len() == family.rows.len());
        let mut member = 0;
        while member < family.rows.len() {
            let row = family.rows[member];
            let features = row.features.union(family.features);
            table[next] = row.named(mnemonic_in(family.names[member])).needs(features, None);
            if row.has(Props::EVEX) {
                table[next].evex.features = features;
            }
            member += 1;
            next += 1;
        }
        families = rest;
    }
    table
}

/// What lies between the first and the second capital of an opcode's name: `permq` in `VpermqVar`.
const fn mnemonic_in(name: &'static str) -> &'static str {
    let (_, rest) = name.split_at(1);
    let mut length = 0;
    while length < rest.len() && !rest.as_bytes()[length].is_ascii_uppercase() {
        length += 1;
    }
    rest.split_at(length).0
}

/// The operands of an instruction.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    /// `dst = op rm`.
    Unary,
    /// `dst = a op rm`.
    Binary,
    /// `dst = a op rm`, in either order.
    Commutative,
    /// Operands 1, 2 and 3 of the manuals are `a` (tied), `b` and `rm`.
    Ternary,
    /// `dst = part of a`, or the same into memory.
    Extract,
    /// `dst = rm` rotated by the immediate.
    Rotate,
    /// Sets the flags from `a` and `rm`.
    ToFlags,
    /// The mask `dst = a op rm`.
    ToMask,
    /// The mask `dst = op rm`.
    UnaryToMask,
    /// `dst = op rm`, where `rm` is a mask.
    FromMask,
}

/// An instruction that has only a VEX form.
pub(super) const fn vex(shape: Shape, encoding: &str) -> Row {
    let row = sse("").avx();
    match shape {
        Shape::Unary => row.forms(encoding, LOAD),
        Shape::Binary => row.forms(encoding, BINARY),
        Shape::Commutative => row.forms(encoding, BINARY).is(Props::COMMUTES),
        Shape::Ternary => row.forms(encoding, WITH_B).is(Props::TIED),
        Shape::Extract => row.form(Form::Reg, encoding, STORE).stores(encoding),
        Shape::Rotate => row.forms(encoding, RESULT_IN_VVVV),
        Shape::ToFlags => row.forms(encoding, COMPARE).is(Props::WRITES_FLAGS),
        Shape::ToMask => row.forms(encoding, BINARY).is(Props::MASK_REG),
        Shape::UnaryToMask => row.forms(encoding, LOAD).is(Props::MASK_REG),
        Shape::FromMask => row.form(Form::Reg, encoding, LOAD).is(Props::MASK_RM),
    }
}

/// An instruction that has only an EVEX form, with the tokens of `evex_forms.rs`.
pub(super) const fn evex(shape: Shape, encoding: &str, tokens: &str) -> Row {
    vex(shape, encoding).only_evex(tokens)
}

/// A fused multiply-add on `float`s, with a VEX and an EVEX form.
pub(super) const fn fma(encoding: &str) -> Row {
    let mut row = vex(Shape::Ternary, encoding);
    row.evex = EvexForm::parse(Features::AVX512F, "b32 er");
    row
}

/// A load, a store and a copy of a whole vector, whose lanes a mask can choose.
pub(super) const fn masked_move(load: &str, store: &str) -> Row {
    evex(Shape::Unary, load, "").stores(store)
}

/// An instruction on mask registers.
pub(super) const fn mask_op(operands: OperandLayout, encoding: &str) -> Row {
    const PROPS: Props = Props::MASK_OP.union(Props::MASK_REG).union(Props::MASK_RM);
    sse("").avx().form(Form::Reg, encoding, operands).is(PROPS).is(Props::ONLY_128)
}

/// The register that a gather or scatter destroys as it goes. Fixing it is what makes the allocator
/// copy a mask that is needed later, and keep the other operands apart from it.
const SCRATCH_MASK: Reg = Reg::mask(7);
const SCRATCH_VECTOR: Reg = Reg::xmm(15);

/// Loads the lanes whose sign is set in the vector `b`, and takes the others from `a`.
pub(super) const fn vex_gather(encoding: &str) -> Row {
    let row = sse("").avx().form(Form::Mem, encoding, &[(InReg, Dst), (InRm, Rm), (Vvvv, B)]);
    row.is(Props::TIED).fix(B, SCRATCH_VECTOR).clobber(&[SCRATCH_VECTOR])
}

/// Loads the lanes that the write mask selects, and takes the others from `a`.
pub(super) const fn evex_gather(encoding: &str) -> Row {
    let row = evex(Shape::Unary, encoding, "").without(Form::Reg);
    row.is(Props::TIED).fix(B, SCRATCH_MASK).clobber(&[SCRATCH_MASK])
}

/// Stores the lanes of `a` that the write mask selects.
pub(super) const fn scatter(encoding: &str) -> Row {
    let row = evex(Shape::Extract, encoding, "").without(Form::Reg);
    row.fix(B, SCRATCH_MASK).clobber(&[SCRATCH_MASK])
}

/// Modifiers.
impl Row {
    pub(super) const fn named(mut self, mnemonic: &'static str) -> Row {
        self.mnemonic = mnemonic;
        self
    }

    pub(super) const fn only_evex(mut self, tokens: &str) -> Row {
        self.evex = EvexForm::parse(Features::empty(), tokens);
        self.is(Props::EVEX)
    }

    /// `rm` is this many times as large as the result: 2 or 4.
    pub(super) const fn narrows(self, factor: u8) -> Row {
        self.is(if factor == 4 {
            Props::NARROWS.union(Props::NARROWS_TWICE)
        } else {
            Props::NARROWS
        })
    }

    /// `rm`, a source or a result, is a chunk of 16 or 32 bytes of a wider vector.
    pub(super) const fn chunk(self, bytes: u8) -> Row {
        self.bytes(bytes).is(if bytes == 16 { Props::FROM_256 } else { Props::ONLY_512 })
    }

    /// `dst` and `b` are a pair of masks, the first of which has an even number.
    pub(super) const fn yields_mask_pair(self) -> Row {
        const PAIR: [Reg; 2] = [Reg::mask(6), Reg::mask(7)];
        self.fix(Dst, PAIR[0]).fix(B, PAIR[1]).clobber(&PAIR).is(Props::SECOND_RESULT)
    }

    /// This row with `change` made to each of its encodings.
    const fn with(mut self, change: Change) -> Row {
        let mut form = 0;
        while form < self.encodings.len() {
            if let Some(encoding) = &mut self.encodings[form] {
                change.apply(encoding);
            }
            form += 1;
        }
        self
    }

    /// The sibling with W set, whose elements are twice as large.
    const fn doubled(mut self) -> Row {
        self.evex.element_bytes *= 2;
        if let RmSize::Bytes(bytes) = self.rm_size {
            self.rm_size = RmSize::Bytes(2 * bytes);
        }
        self.with(Change::Wide)
    }

    /// The sibling that works on the lowest element, and takes the others from `a`.
    const fn on_lowest_element(mut self) -> Row {
        self.evex.options = self.evex.options.difference(EvexOptions::BROADCAST);
        let row = if self.has(Props::MASK_REG) { self } else { self.with(Change::AddSourceA) };
        row.scalar(self.evex.element_bytes).not(Props::COMMUTES)
    }
}

/// How the encodings of a sibling differ.
#[derive(Clone, Copy)]
enum Change {
    Wide,
    Prefix(Prefix),
    AddToOpcode(i8),
    /// A unary instruction becomes a binary one.
    AddSourceA,
}

impl Change {
    const fn apply(self, encoding: &mut Encoding) {
        match self {
            Change::Wide => encoding.wide = true,
            Change::Prefix(prefix) => encoding.prefix = prefix,
            Change::AddToOpcode(step) => {
                encoding.opcode = encoding.opcode.wrapping_add_signed(step);
            }
            Change::AddSourceA if encoding.operands.len() == LOAD.len() => {
                *encoding = encoding.with_operands(BINARY);
            }
            Change::AddSourceA => {}
        }
    }
}

/// `row`, and its sibling on elements of twice the size: `b` and `w`, `d` and `q`, or `ps` and `pd`.
pub(super) const fn pair(row: Row) -> [Row; 2] {
    [row, row.doubled()]
}

/// `row`, and its sibling at the next opcode byte.
pub(super) const fn and_next(row: Row) -> [Row; 2] {
    [row, row.with(Change::AddToOpcode(1))]
}

/// The packed `row`, and its scalar sibling at the next opcode byte.
pub(super) const fn and_scalar(row: Row) -> [Row; 2] {
    [row, row.on_lowest_element().with(Change::AddToOpcode(1))]
}

/// The packed `row`, and its scalar sibling with the prefix `F3`.
pub(super) const fn and_f3_scalar(row: Row) -> [Row; 2] {
    [row, row.on_lowest_element().with(Change::Prefix(Prefix::XF3))]
}

/// The `ps`, `pd`, `ss` and `sd` variants, given the first.
pub(super) const fn floats(row: Row) -> [Row; 4] {
    let [packed, scalar] = and_scalar(row);
    [packed, packed.doubled(), scalar, scalar.doubled()]
}

/// The variants that truncate, saturate as signed and saturate as unsigned, given the encoding of
/// the first. The result has a `factor`th of the size.
pub(super) const fn truncations(encoding: &str, factor: u8) -> [Row; 3] {
    let row = evex(Shape::Extract, encoding, "").widens(factor);
    [row, row.with(Change::AddToOpcode(-0x10)), row.with(Change::AddToOpcode(-0x20))]
}

/// The variants with 32-bit indices and 32- or 64-bit elements, then those with 64-bit indices.
pub(super) const fn by_index_and_element(row: Row) -> [Row; 4] {
    let row = row.is(Props::VECTOR_INDEX).bytes(4);
    let wide_index = row.with(Change::AddToOpcode(1));
    [row, row.doubled().is(Props::HALF_INDEX), wide_index.narrows(2), wide_index.doubled()]
}

/// The `b`, `w`, `d` and `q` variants of an instruction on masks, given the second.
pub(super) const fn mask_widths(row: Row) -> [Row; 4] {
    let byte = row.with(Change::Prefix(Prefix::X66));
    [
        byte.bytes(1).needs(Features::AVX512DQ, None),
        row.bytes(2),
        byte.with(Change::Wide).bytes(4).needs(Features::AVX512BW, None),
        row.with(Change::Wide).bytes(8).needs(Features::AVX512BW, None),
    ]
}
