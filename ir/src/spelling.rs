//! Spellings that the reader and the printer share.

use crate::{BinOp, CallConv, Captures, CastOp, Flags, FloatKind, ModRef, Op};

/// The calling conventions that have a keyword, by LLVM's number.
const CONVENTIONS: &[(u16, &str)] = &[
    (0, "ccc"),
    (8, "fastcc"),
    (9, "coldcc"),
    (10, "ghccc"),
    (13, "anyregcc"),
    (14, "preserve_mostcc"),
    (15, "preserve_allcc"),
    (16, "swiftcc"),
    (17, "cxx_fast_tlscc"),
    (18, "tailcc"),
    (19, "cfguard_checkcc"),
    (20, "swifttailcc"),
    (21, "preserve_nonecc"),
    (64, "x86_stdcallcc"),
    (65, "x86_fastcallcc"),
    (66, "arm_apcscc"),
    (67, "arm_aapcscc"),
    (68, "arm_aapcs_vfpcc"),
    (69, "msp430_intrcc"),
    (70, "x86_thiscallcc"),
    (71, "ptx_kernel"),
    (72, "ptx_device"),
    (75, "spir_func"),
    (76, "spir_kernel"),
    (77, "intel_ocl_bicc"),
    (78, "x86_64_sysvcc"),
    (79, "win64cc"),
    (80, "x86_vectorcallcc"),
    (81, "hhvmcc"),
    (82, "hhvm_ccc"),
    (83, "x86_intrcc"),
    (84, "avr_intrcc"),
    (85, "avr_signalcc"),
    (87, "amdgpu_vs"),
    (88, "amdgpu_gs"),
    (89, "amdgpu_ps"),
    (90, "amdgpu_cs"),
    (91, "amdgpu_kernel"),
    (92, "x86_regcallcc"),
    (93, "amdgpu_hs"),
    (95, "amdgpu_ls"),
    (96, "amdgpu_es"),
    (97, "aarch64_vector_pcs"),
    (98, "aarch64_sve_vector_pcs"),
    (100, "amdgpu_gfx"),
    (102, "aarch64_sme_preservemost_from_x0"),
    (103, "aarch64_sme_preservemost_from_x2"),
    (104, "amdgpu_cs_chain"),
    (105, "amdgpu_cs_chain_preserve"),
    (106, "m68k_rtdcc"),
    (107, "graalcc"),
    (110, "riscv_vector_cc"),
    (111, "aarch64_sme_preservemost_from_x1"),
    (124, "amdgpu_gfx_whole_wave"),
    (125, "cheriot_compartmentcallcc"),
    (126, "cheriot_compartmentcalleecc"),
    (127, "cheriot_librarycallcc"),
];

impl CallConv {
    /// The spelling in LLVM's text, if there is one other than `cc N`.
    pub fn keyword(self) -> Option<&'static str> {
        CONVENTIONS.iter().find(|&&(number, _)| number == self.0).map(|&(_, keyword)| keyword)
    }

    /// The convention that is spelled `word`.
    pub fn from_keyword(word: &[u8]) -> Option<Self> {
        let &(number, _) = CONVENTIONS.iter().find(|(_, keyword)| keyword.as_bytes() == word)?;
        Some(Self(number))
    }
}

/// In printed order; a word that covers several flags comes before them.
pub(crate) const FLAGS: [(Flags, &str); 16] = [
    (Flags::INBOUNDS, "inbounds"),
    (Flags::NUSW, "nusw"),
    (Flags::NUW, "nuw"),
    (Flags::NSW, "nsw"),
    (Flags::EXACT, "exact"),
    (Flags::DISJOINT, "disjoint"),
    (Flags::NNEG, "nneg"),
    (Flags::SAMESIGN, "samesign"),
    (Flags::FAST, "fast"),
    (Flags::REASSOC, "reassoc"),
    (Flags::NNAN, "nnan"),
    (Flags::NINF, "ninf"),
    (Flags::NSZ, "nsz"),
    (Flags::ARCP, "arcp"),
    (Flags::CONTRACT, "contract"),
    (Flags::AFN, "afn"),
];

/// In printed order; a word that covers another comes before it.
pub(crate) const CAPTURES: [(Captures, &str); 4] = [
    (Captures::ADDRESS, "address"),
    (Captures::ADDRESS_IS_NULL, "address_is_null"),
    (Captures::PROVENANCE, "provenance"),
    (Captures::READ_PROVENANCE, "read_provenance"),
];

/// In the order of their bits in bitcode.
pub(crate) const SANITIZER_KEYWORDS: [&str; 4] =
    ["no_sanitize_address", "no_sanitize_hwaddress", "sanitize_memtag", "sanitize_address_dyninit"];

/// Indexed by the bits of a [`ModRef`].
pub(crate) const ACCESSES: [&str; ModRef::all().bits() as usize + 1] =
    ["none", "read", "write", "readwrite"];

impl Op {
    /// The instruction's name in LLVM's text.
    pub const fn keyword(self) -> &'static str {
        match self {
            Self::Param(_) => "parameter",
            Self::Const(_) => "constant",
            Self::Binary(op) => op.keyword(),
            Self::Cast(op) => op.keyword(),
            Self::FNeg => "fneg",
            Self::ICmp(_) => "icmp",
            Self::FCmp(_) => "fcmp",
            Self::Select => "select",
            Self::Freeze => "freeze",
            Self::Phi => "phi",
            Self::Gep(_) => "getelementptr",
            Self::ExtractValue => "extractvalue",
            Self::InsertValue => "insertvalue",
            Self::ExtractElement => "extractelement",
            Self::InsertElement => "insertelement",
            Self::ShuffleVector => "shufflevector",
            Self::Machine(_) | Self::MachineAccess(_) => "machine",
            Self::Alloca { .. } => "alloca",
            Self::Load(_) => "load",
            Self::Store(_) => "store",
            Self::AtomicRmw(..) => "atomicrmw",
            Self::CmpXchg { .. } => "cmpxchg",
            Self::Fence(..) => "fence",
            Self::VaArg => "va_arg",
            Self::Call(..) | Self::Intrinsic(..) => "call",
            Self::LandingPad { .. } => "landingpad",
            Self::CatchPad => "catchpad",
            Self::CleanupPad => "cleanuppad",
            Self::Ret => "ret",
            Self::Jump | Self::Branch => "br",
            Self::Switch => "switch",
            Self::IndirectBr => "indirectbr",
            Self::Invoke(_) => "invoke",
            Self::CallBr(_) => "callbr",
            Self::Resume => "resume",
            Self::CatchSwitch { .. } => "catchswitch",
            Self::CatchRet => "catchret",
            Self::CleanupRet => "cleanupret",
            Self::Unreachable => "unreachable",
        }
    }

    /// Whether LLVM 22 has a constant expression for the operation.
    pub const fn can_be_constant(self) -> bool {
        use CastOp::*;
        match self {
            Self::Cast(op) => {
                matches!(op, Trunc | PtrToInt | PtrToAddr | IntToPtr | BitCast | AddrSpaceCast)
            }
            Self::Binary(op) => matches!(op, BinOp::Add | BinOp::Sub | BinOp::Xor),
            Self::Gep(_) | Self::ExtractElement | Self::InsertElement | Self::ShuffleVector => true,
            _ => false,
        }
    }

    /// The flags that the operation may carry. Calls, phis and selects also need a floating-point
    /// result.
    #[inline]
    pub const fn allowed_flags(self) -> Flags {
        use BinOp::*;
        match self {
            Self::Binary(Add | Sub | Mul | Shl) | Self::Cast(CastOp::Trunc) => {
                Flags::NUW.union(Flags::NSW)
            }
            Self::Binary(UDiv | SDiv | LShr | AShr) => Flags::EXACT,
            Self::Binary(Or) => Flags::DISJOINT,
            Self::Cast(CastOp::ZExt | CastOp::UiToFp) => Flags::NNEG,
            Self::ICmp(_) => Flags::SAMESIGN,
            Self::Gep(_) => Flags::INBOUNDS.union(Flags::NUW),
            Self::Binary(FAdd | FSub | FMul | FDiv | FRem)
            | Self::Cast(CastOp::FpTrunc | CastOp::FpExt) => Flags::FAST,
            Self::FNeg
            | Self::FCmp(_)
            | Self::Select
            | Self::Phi
            | Self::Call(..)
            | Self::Intrinsic(..) => Flags::FAST,
            _ => Flags::NONE,
        }
    }
}

/// Text spells `half`, `bfloat` and `float` as the `double` of the same value, NaN payloads
/// included.
pub(crate) mod as_double {
    use rustc_apfloat::ieee::{BFloat, Double, Half, Single};
    use rustc_apfloat::{Float, FloatConvert, Status};

    use super::FloatKind;

    const FRACTION_BITS: u32 = 52;
    const FRACTION: u64 = (1 << FRACTION_BITS) - 1;

    /// The encoding in `kind` of a double; `None` unless it is exact.
    pub fn narrow(kind: FloatKind, double: u64) -> Option<u64> {
        match kind {
            FloatKind::Half => narrow_to::<Half>(double),
            FloatKind::BFloat => narrow_to::<BFloat>(double),
            FloatKind::Float => narrow_to::<Single>(double),
            FloatKind::Double => Some(double),
            _ => None,
        }
    }

    fn narrow_to<F: Float>(double: u64) -> Option<u64>
    where
        Double: FloatConvert<F>,
    {
        // Converting would quiet a signalling NaN.
        if f64::from_bits(double).is_nan() {
            let dropped = FRACTION_BITS + 1 - F::PRECISION as u32;
            let sign = (double >> 63) << (F::BITS - 1);
            let payload = (double & FRACTION) >> dropped;
            let encoding = sign | F::INFINITY.to_bits() as u64 | payload;
            return (double.trailing_zeros() >= dropped).then_some(encoding);
        }
        let narrowed = Double::from_bits(double.into()).convert(&mut false);
        (narrowed.status == Status::OK).then(|| narrowed.value.to_bits() as u64)
    }

    /// The double that spells a float.
    pub fn widen(float: u32) -> u64 {
        if !f32::from_bits(float).is_nan() {
            return f64::from(f32::from_bits(float)).to_bits();
        }
        let sign = u64::from(float >> 31) << 63;
        let payload =
            (u64::from(float) << (f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS)) & FRACTION;
        sign | f64::INFINITY.to_bits() | payload
    }
}
