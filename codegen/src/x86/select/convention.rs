//! The calling conventions, and the registers that each preserves.

use gepard_ir::{Attribute, Attributes, CallConv, Context, Features, Processor, Signature};

use crate::Cause;
use crate::mir::{Frame, Reg, RegSet};
use crate::x86::Size;
use crate::x86::stack_layout::{STACK_ALIGN, WORD_BYTES};

pub(super) const C_ARGUMENTS: [Reg; 6] = [Reg::RDI, Reg::RSI, Reg::RDX, Reg::RCX, Reg::R8, Reg::R9];
pub(super) const WIN64_ARGUMENTS: [Reg; 4] = [Reg::RCX, Reg::RDX, Reg::R8, Reg::R9];
/// The first of the vector registers that Microsoft's convention preserves.
const FIRST_WIN64_SAVED_VECTOR: usize = 6;

/// What a call of a C function may overwrite.
pub(super) const C_CLOBBERS: RegSet = RegSet(EVERY_REGISTER.0 & !RegSet::C_CALLEE_SAVED.0);
const EVERY_REGISTER: RegSet = RegSet::ALL.without(Reg::RSP);

/// A calling convention.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub(super) enum Convention {
    #[default]
    C,
    /// The callee pops its arguments, so that it can hand on more or fewer of them in a tail call.
    Tail,
    PreserveMost,
    PreserveAll,
    PreserveNone,
    /// [Microsoft's](super::win64).
    Win64,
}

/// Which registers a function saves, if an attribute overrides its convention.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub(super) enum SavedRegisters {
    #[default]
    ByConvention,
    /// `no_caller_saved_registers`.
    All,
    /// `no_callee_saved_registers`.
    None,
}

impl SavedRegisters {
    pub fn of_attribute(cx: &Context, attribute: &Attribute) -> Self {
        let Attribute::String(key, _) = *attribute else { return Self::ByConvention };
        match cx.bytes(key) {
            b"no_caller_saved_registers" => Self::All,
            b"no_callee_saved_registers" => Self::None,
            _ => Self::ByConvention,
        }
    }

    /// What the attributes on a call and on its callee ask for.
    pub fn of_call(cx: &Context, attrs: [&Attributes; 2]) -> Self {
        let attributes = attrs.into_iter().flat_map(Attributes::list);
        let mut stated = attributes.map(|attribute| Self::of_attribute(cx, attribute));
        stated.find(|&saved| saved != Self::ByConvention).unwrap_or_default()
    }
}

/// What a callee leaves as it was, apart from the registers that carry its results.
#[derive(Clone, Copy)]
pub(super) struct Preserved {
    pub registers: RegSet,
    /// How much of each vector register among them.
    pub vector_size: Size,
}

impl Preserved {
    /// What the function with this frame must leave as it was.
    pub fn of_frame(frame: &Frame) -> Self {
        Self { registers: frame.callee_saved, vector_size: frame.saved_vector_size }
    }

    pub fn clobbers(self) -> RegSet {
        EVERY_REGISTER - self.registers
    }

    pub fn has_vectors(self) -> bool {
        !(self.registers & RegSet::VECTOR).is_empty()
    }
}

impl Convention {
    pub fn of(cx: &Context, signature: &Signature) -> Result<Self, Cause> {
        match signature.convention {
            CallConv::C | CallConv::FAST | CallConv::COLD | CallConv::X86_64_SYSV => Ok(Self::C),
            CallConv::TAIL => Ok(if signature.types(cx).variadic { Self::C } else { Self::Tail }),
            CallConv::PRESERVE_MOST => Ok(Self::PreserveMost),
            CallConv::PRESERVE_ALL => Ok(Self::PreserveAll),
            CallConv::PRESERVE_NONE => Ok(Self::PreserveNone),
            CallConv::WIN64 => Ok(Self::Win64),
            CallConv(number) => {
                Err(Cause::unsupported(format!("the calling convention `cc {number}`")))
            }
        }
    }

    /// The general registers that carry arguments, in order.
    pub fn argument_registers(self) -> &'static [Reg] {
        const MANY: [Reg; 12] = {
            let [rdi, rsi, rdx, rcx, r8, r9] = C_ARGUMENTS;
            [Reg::R12, Reg::R13, Reg::R14, Reg::R15, rdi, rsi, rdx, rcx, r8, r9, Reg::R11, Reg::RAX]
        };
        match self {
            Self::PreserveNone => &MANY,
            Self::Win64 => &WIN64_ARGUMENTS,
            _ => &C_ARGUMENTS,
        }
    }

    /// What a callee preserves that is compiled for `processor`.
    #[inline]
    pub fn preserved(self, saved: SavedRegisters, processor: &Processor) -> Preserved {
        let most = RegSet::GENERAL.without(Reg::R11);
        let xmm_only = |registers| Preserved { registers, vector_size: Size::S128 };
        let widest = widest_vector(processor);
        let wanted = match (saved, self) {
            (SavedRegisters::All, _) => Preserved { registers: RegSet::ALL, vector_size: widest },
            (SavedRegisters::None, _) => xmm_only(RegSet::EMPTY),
            (_, Self::C | Self::Tail) => return xmm_only(RegSet::C_CALLEE_SAVED),
            (_, Self::PreserveMost) => xmm_only(most),
            (_, Self::PreserveAll) => Preserved {
                registers: most | RegSet::LOW_VECTOR,
                vector_size: widest.min(Size::S256),
            },
            (_, Self::PreserveNone) => xmm_only(RegSet::of(&[Reg::RBP])),
            (_, Self::Win64) => {
                let general = RegSet::C_CALLEE_SAVED.with(Reg::RSI).with(Reg::RDI);
                xmm_only(general | (RegSet::LOW_VECTOR - first_vectors(FIRST_WIN64_SAVED_VECTOR)))
            }
        };
        Preserved { registers: wanted.registers & registers_of(processor), ..wanted }
    }

    /// How many bytes a callee pops whose stack arguments take `stack_bytes`. With the return
    /// address, they keep `rsp` aligned.
    pub fn popped_bytes(self, stack_bytes: u32) -> Result<i32, Cause> {
        if self != Self::Tail {
            return Ok(0);
        }
        let return_address = u64::from(WORD_BYTES);
        let aligned =
            (u64::from(stack_bytes) + return_address).next_multiple_of(STACK_ALIGN.into());
        // The operand of `ret` has 16 bits.
        match u16::try_from(aligned - return_address) {
            Ok(popped) => Ok(popped.into()),
            Err(_) => Err(Cause::unsupported("`tailcc` with 64 KiB of stack arguments")),
        }
    }
}

/// `count` vector registers from `xmm0` on.
pub(super) fn first_vectors(count: usize) -> RegSet {
    (0..count).map(Reg::xmm).fold(RegSet::EMPTY, RegSet::with)
}

/// The registers that code for `processor` may use, apart from `rsp`.
pub(super) fn registers_of(processor: &Processor) -> RegSet {
    let general = RegSet::GENERAL.without(Reg::RSP);
    if !processor.has_vector_registers() {
        general
    } else if processor.has(Features::AVX512F) {
        EVERY_REGISTER
    } else {
        general | RegSet::LOW_VECTOR
    }
}

fn widest_vector(processor: &Processor) -> Size {
    if processor.has(Features::AVX512F) {
        Size::S512
    } else if processor.has(Features::AVX) {
        Size::S256
    } else {
        Size::S128
    }
}
