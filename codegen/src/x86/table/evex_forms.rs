//! What an EVEX prefix can add to an opcode, and which SSE and AVX opcodes can have one.
//!
//! The EVEX form has the prefix, map and opcode byte of the row's encodings, and takes a write
//! mask. The rest is written in these tokens:
//!
//! | Token | Meaning |
//! |---|---|
//! | `W` | EVEX.W is set, though the other forms do not set W |
//! | `b16`, `b32`, `b64` | the memory operand can be one element of that many bits, broadcast |
//! | `e8`, `e32` | it accesses as many elements of that many bits as the mask selects |
//! | `er` | it can take a direction of rounding |
//! | `er64` | so it can at an operand size of 64 bits; at 32 it is exact |
//! | `sae` | it can suppress exceptions |
//! | `nomask` | it takes no write mask |
//! | `vl` | it needs AVX512VL, though it exists only at 128 bits |

use bitflags::bitflags;
use gepard_ir::Features;

use super::encoding::split_token;
use super::{Op, Props, Row};
use crate::x86::inst::EvexFields;
use crate::x86::{Form, Rounding, Size};

bitflags! {
    /// The yes-or-no facts about an EVEX form.
    #[derive(Clone, Copy, PartialEq, Eq, Debug)]
    pub(crate) struct EvexOptions: u16 {
        /// The opcode has an EVEX form.
        const EXISTS = 1;
        const WIDE = 1 << 1;
        const BROADCAST = 1 << 2;
        /// A short displacement counts elements, not whole operands.
        const ELEMENTWISE = 1 << 3;
        const ROUNDING = 1 << 4;
        const EXACT_AT_32_BITS = 1 << 5;
        const NO_EXCEPTIONS = 1 << 6;
        const NO_MASK = 1 << 7;
        const NEEDS_VL = 1 << 8;
    }
}

/// The EVEX form of an opcode.
#[derive(Clone, Copy, Debug)]
pub(crate) struct EvexForm {
    /// What the processor must have to run it, apart from AVX512VL.
    pub(super) features: Features,
    pub options: EvexOptions,
    /// The size of an element, if it has `BROADCAST` or `ELEMENTWISE`.
    pub element_bytes: u8,
}

impl EvexForm {
    pub(super) const NONE: EvexForm =
        EvexForm { features: Features::empty(), options: EvexOptions::empty(), element_bytes: 0 };

    /// Parses the notation above.
    pub(super) const fn parse(features: Features, text: &str) -> EvexForm {
        let mut form = EvexForm { features, options: EvexOptions::EXISTS, element_bytes: 0 };
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            let (token, tail) = split_token(rest);
            rest = tail;
            let (option, element_bytes) = match token {
                b"W" => (EvexOptions::WIDE, 0),
                b"b16" => (EvexOptions::BROADCAST, 2),
                b"b32" => (EvexOptions::BROADCAST, 4),
                b"b64" => (EvexOptions::BROADCAST, 8),
                b"e8" => (EvexOptions::ELEMENTWISE, 1),
                b"e32" => (EvexOptions::ELEMENTWISE, 4),
                b"er" => (EvexOptions::ROUNDING, 0),
                b"er64" => (EvexOptions::ROUNDING.union(EvexOptions::EXACT_AT_32_BITS), 0),
                b"sae" => (EvexOptions::NO_EXCEPTIONS, 0),
                b"nomask" => (EvexOptions::NO_MASK, 0),
                b"vl" => (EvexOptions::NEEDS_VL, 0),
                _ => panic!("unknown token in an EVEX form"),
            };
            form.options = form.options.union(option);
            form.element_bytes += element_bytes;
        }
        form
    }
}

impl Row {
    /// Whether the opcode's own EVEX form exists in this form and size, and can have `fields`.
    pub(crate) fn allows_evex(&self, form: Form, size: Size, fields: EvexFields) -> bool {
        let has = |option| self.evex.options.contains(option);
        let size = self.effective_size(size);

        let is_masked = fields.mask_number != 0;
        // A gather or scatter records its progress in the mask.
        let has_vector_index = self.has(Props::VECTOR_INDEX);
        let mask_fits = if is_masked { !has(EvexOptions::NO_MASK) } else { !has_vector_index };
        let can_zero =
            is_masked && form != Form::MemReg && !has_vector_index && !self.has(Props::MASK_REG);
        let can_broadcast = has(EvexOptions::BROADCAST) && form == Form::Mem;

        // The direction takes the place of the vector length in the prefix.
        let has_room_for_rounding =
            form == Form::Reg && (size == Size::S512 || self.has(Props::ONLY_128));
        let is_exact = has(EvexOptions::EXACT_AT_32_BITS) && size == Size::S32;
        let rounding_fits = match fields.rounding {
            Rounding::Current => true,
            Rounding::NoExceptions => has_room_for_rounding && has(EvexOptions::NO_EXCEPTIONS),
            _ => has_room_for_rounding && has(EvexOptions::ROUNDING) && !is_exact,
        };
        self.evex_sizes().contains(&size)
            && mask_fits
            && (can_zero || !fields.zeroes)
            && (can_broadcast || !fields.broadcasts)
            && rounding_fits
    }
}

impl Op {
    /// The opcode that does what this one does, and can broadcast an element of this size from
    /// memory.
    pub(crate) fn broadcasting(self, element_bytes: u8) -> Option<Op> {
        let op = match (self, element_bytes) {
            (Op::Pand, 8) => Op::Vpandq,
            (Op::Pandn, 8) => Op::Vpandnq,
            (Op::Por, 8) => Op::Vporq,
            (Op::Pxor, 8) => Op::Vpxorq,
            _ => self.row().evex_twin.unwrap_or(self),
        };
        let form = op.row().evex;
        let fits =
            form.options.contains(EvexOptions::BROADCAST) && form.element_bytes == element_bytes;
        fits.then_some(op)
    }
}

const F: Features = Features::AVX512F;
const BW: Features = Features::AVX512BW;
const DQ: Features = Features::AVX512DQ;

/// The features and the tokens of an EVEX form, and the opcodes that share them.
type SharedForm = (Features, &'static str, &'static [Op]);

/// The EVEX forms of the opcodes that also have a VEX form.
#[rustfmt::skip]
const FORMS: &[SharedForm] = {
    use Op::*;
    &[
        // Moves.
        (F, "", &[Movaps, Movups, MovupsZeroing, Movss, MovssMerge, Movsldup, Movshdup, Vbroadcastss, Vpbroadcastd]),
        (F, "W", &[Movapd, Movupd, Movsd, MovsdMerge, VmovddupWide, Vbroadcastsd, Vpbroadcastq]),
        (F, "W vl", &[Movddup]),
        (F, "nomask", &[MovdToVector, MovqToVector, MovdFromVector, MovqFromVector, Insertps, Extractps]),
        (F, "nomask", &[Movlps, Movhps, Movhlps, Movlhps, Movntps, Movntdq, Movntdqa]),
        (F, "W nomask", &[Movq]),
        (BW, "", &[Vpbroadcastb, Vpbroadcastw]),
        (BW, "nomask", &[Pinsrb, Pinsrw, Pextrb, Pextrw]),
        (DQ, "nomask", &[Pinsrd, Pinsrq, Pextrd, Pextrq]),

        // Floating point.
        (F, "er", &[Addss, Subss, Mulss, Divss, Sqrtss]),
        (F, "W er", &[Addsd, Subsd, Mulsd, Divsd, Sqrtsd, Cvtsd2ss]),
        (F, "b32 er", &[Addps, Subps, Mulps, Divps, Sqrtps, Cvtdq2ps, Cvtps2dq]),
        (F, "W b64 er", &[Addpd, Subpd, Mulpd, Divpd, Sqrtpd, Cvtpd2ps, Cvtpd2dq]),
        (F, "sae", &[Minss, Maxss, Cvtss2sd, Vcvtph2ps, Vcvtps2ph]),
        (F, "W sae", &[Minsd, Maxsd]),
        (F, "b32 sae", &[Minps, Maxps, Cvttps2dq, Cvtps2pd]),
        (F, "W b64 sae", &[Minpd, Maxpd, Cvttpd2dq]),
        (F, "nomask sae", &[Ucomiss, Comiss, Cvttss2si, Cvttsd2si]),
        (F, "W nomask sae", &[Ucomisd, Comisd]),
        (F, "nomask er", &[Cvtsi2ss, Cvtss2si, Cvtsd2si]),
        (F, "nomask er64", &[Cvtsi2sd]),
        (F, "b32", &[Cvtdq2pd]),
        (DQ, "b32", &[Andps, Andnps, Orps, Xorps]),
        (DQ, "W b64", &[Andpd, Andnpd, Orpd, Xorpd]),

        // Integers.
        (F, "b32", &[Paddd, Psubd, Pmulld, Pminsd, Pminud, Pmaxsd, Pmaxud, Pabsd, Vpsllvd, Vpsrlvd, Vpsravd]),
        (F, "W b64", &[Paddq, Psubq, Pmuldq, Pmuludq, Vpsllvq, Vpsrlvq]),
        (F, "", &[Pslld, Psrld, Psrad]),
        (F, "W", &[Psllq, Psrlq]),
        (F, "", &[Pmovsxbd, Pmovsxbq, Pmovsxwd, Pmovsxwq, Pmovsxdq]),
        (F, "", &[Pmovzxbd, Pmovzxbq, Pmovzxwd, Pmovzxwq, Pmovzxdq]),
        (BW, "", &[Paddb, Paddw, Paddsb, Paddsw, Paddusb, Paddusw, Psubb, Psubw, Psubsb, Psubsw, Psubusb, Psubusw]),
        (BW, "", &[Pmullw, Pmulhw, Pmulhuw, Pmulhrsw, Pmaddwd, Pmaddubsw, Pavgb, Pavgw, Pabsb, Pabsw]),
        (BW, "", &[Pminsb, Pminsw, Pminub, Pminuw, Pmaxsb, Pmaxsw, Pmaxub, Pmaxuw]),
        (BW, "", &[Psllw, Psrlw, Psraw, Pmovsxbw, Pmovzxbw]),
        (BW, "nomask", &[Pslldq, Psrldq, Psadbw]),

        // Shuffles.
        (F, "b32", &[Unpcklps, Unpckhps, Shufps, Punpckldq, Punpckhdq, Pshufd]),
        (F, "b32", &[Vpermd, Vpermps, Vpermilps, VpermilpsVar]),
        (F, "W b64", &[Unpcklpd, Unpckhpd, Shufpd, Punpcklqdq, Punpckhqdq]),
        (F, "W b64", &[Vpermq, Vpermpd, Vpermilpd, VpermilpdVar]),
        (BW, "", &[Punpcklbw, Punpcklwd, Punpckhbw, Punpckhwd, Packsswb, Packuswb]),
        (BW, "", &[Pshufb, Pshuflw, Pshufhw, Palignr]),
        (BW, "b32", &[Packssdw, Packusdw]),

        // Cryptography.
        (Features::AVX10_2.union(Features::SM4), "nomask", &[Vsm4key4, Vsm4rnds4]),
        (F.union(Features::VAES), "nomask", &[Aesenc, Aesenclast, Aesdec, Aesdeclast]),
        (F.union(Features::VPCLMULQDQ), "nomask", &[Pclmulqdq]),
        (F.union(Features::GFNI), "", &[Gf2p8mulb]),
        (F.union(Features::GFNI), "b64", &[Gf2p8affineqb, Gf2p8affineinvqb]),
    ]
};

/// The opcodes that have no EVEX form, each with the one that does the same when it has no mask.
#[rustfmt::skip]
const TWINS: &[(Op, Op)] = {
    use Op::*;
    &[
        (VectorZero, Vpxord), (VectorOnes, Vpternlogd), (Movdqa, Vmovdqa64), (Movdqu, Vmovdqu64),
        (Pand, Vpandd), (Pandn, Vpandnd), (Por, Vpord), (Pxor, Vpxord),
        (Roundss, Vrndscaless), (Roundsd, Vrndscalesd), (Roundps, Vrndscaleps), (Roundpd, Vrndscalepd),
        (Vbroadcastf128, Vbroadcastf32x4), (Vinsertf128, Vinsertf32x4), (Vextractf128, Vextractf32x4),
        (Vbroadcasti128, Vbroadcasti32x4), (Vinserti128, Vinserti32x4), (Vextracti128, Vextracti32x4),
    ]
};

/// Fills in the EVEX columns from [`FORMS`] and [`TWINS`].
pub(super) const fn add_to<const COUNT: usize>(mut rows: [Row; COUNT]) -> [Row; COUNT] {
    let mut forms = FORMS;
    while let [(features, text, ops), rest @ ..] = forms {
        let form = EvexForm::parse(*features, text);
        let mut index = 0;
        while index < ops.len() {
            rows[ops[index] as usize].evex = form;
            index += 1;
        }
        forms = rest;
    }
    let mut twins = TWINS;
    while let [(op, twin), rest @ ..] = twins {
        rows[*op as usize].evex_twin = Some(*twin);
        twins = rest;
    }
    rows
}
