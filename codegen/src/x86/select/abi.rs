//! Where arguments and results go: the System V psABI, and LLVM's variations on it.
//!
//! Front ends have already classified C structs, so the leaves of a first-class aggregate are
//! placed one by one.

use gepard_ir::Attribute::{self, Flag, Typed};
use gepard_ir::{Attr, Attributes, CallConv, Context, FunctionType, Signature, Type, TypeAttr};
use smallvec::SmallVec;

use super::repack::{Repacking, widest_register};
use crate::Cause;
use crate::x86::stack_layout::byval_align;
use crate::x86::value_registers::{BFLOAT, FP80, HALF, ValueRegisters, is_sse_float};
use crate::x86::{Reg, RegClass, RegSet, Size};

pub(super) const C_ARGUMENTS: [Reg; 6] = [Reg::RDI, Reg::RSI, Reg::RDX, Reg::RCX, Reg::R8, Reg::R9];
pub(super) const VECTOR_ARGUMENTS: usize = 8;
/// How many x87 registers can hold a result.
const X87_RESULTS: usize = 2;

/// A calling convention.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub(super) enum Convention {
    #[default]
    C,
    /// The callee pops its arguments, so that it can hand on more or fewer of them in a tail call.
    Tail,
    PreserveMost,
    PreserveNone,
}

impl Convention {
    pub fn of(cx: &Context, signature: &Signature) -> Result<Self, Cause> {
        match signature.convention {
            CallConv::C | CallConv::FAST | CallConv::COLD | CallConv::X86_64_SYSV => Ok(Self::C),
            CallConv::TAIL => Ok(if signature.types(cx).variadic { Self::C } else { Self::Tail }),
            CallConv::PRESERVE_MOST => Ok(Self::PreserveMost),
            CallConv::PRESERVE_NONE => Ok(Self::PreserveNone),
            CallConv::PRESERVE_ALL => {
                Err(Cause::unsupported("the calling convention `preserve_allcc`"))
            }
            CallConv::WIN64 => Err(Cause::unsupported("the calling convention `win64cc`")),
            CallConv(number) => {
                Err(Cause::unsupported(format!("the calling convention `cc {number}`")))
            }
        }
    }

    fn arguments(self) -> &'static [Reg] {
        const MANY: [Reg; 12] = {
            let [rdi, rsi, rdx, rcx, r8, r9] = C_ARGUMENTS;
            [Reg::R12, Reg::R13, Reg::R14, Reg::R15, rdi, rsi, rdx, rcx, r8, r9, Reg::R11, Reg::RAX]
        };
        if self == Self::PreserveNone { &MANY } else { &C_ARGUMENTS }
    }

    /// The registers that a callee preserves, unless they carry its results.
    pub fn callee_saved(self) -> RegSet {
        match self {
            Self::C | Self::Tail => RegSet::C_CALLEE_SAVED,
            Self::PreserveMost => RegSet::GENERAL.without(Reg::RSP).without(Reg::R11),
            Self::PreserveNone => RegSet::of(&[Reg::RBP]),
        }
    }

    /// How many bytes a callee pops whose stack arguments take `stack`. With the return address,
    /// they keep `rsp` aligned.
    pub fn popped(self, stack: u32) -> Result<i32, Cause> {
        if self != Self::Tail {
            return Ok(0);
        }
        let popped = u16::try_from((u64::from(stack) + 8).next_multiple_of(16) - 8);
        popped
            .map(i32::from)
            .map_err(|_| Cause::unsupported("`tailcc` with 64 KiB of stack arguments"))
    }

    pub fn clobbers(self) -> RegSet {
        (RegSet::GENERAL | RegSet::VECTOR).without(Reg::RSP) - self.callee_saved()
    }
}

/// Where one part of an argument or result is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Reg(Reg),
    /// At this offset among the stack arguments, or in the memory for a result.
    Memory(u32),
    /// On the x87 stack: a `float`, a `double`, or the first part of an `x86_fp80`.
    X87,
    /// The second part of an `x86_fp80` there.
    X87Rest,
}

/// The type and place of each part of a value.
pub(super) type Places = SmallVec<[(Type, Place); 4]>;

/// How one argument is passed.
pub(super) enum Passing {
    /// The common case of [`Self::Parts`].
    Single(Place),
    /// The places of its [pieces](super::repack).
    Parts(Places),
    /// A copy of this many bytes behind the pointer, at this offset among the stack arguments.
    Copy { offset: u32, bytes: u64 },
}

/// Whether an attribute makes a pointer argument go anywhere but in the next register.
pub(super) fn changes_passing(attribute: &Attribute) -> bool {
    matches!(
        attribute,
        Typed(TypeAttr::ByVal | TypeAttr::InAlloca | TypeAttr::Preallocated, _)
            | Flag(Attr::Nest | Attr::SwiftSelf | Attr::SwiftError | Attr::SwiftAsync)
    )
}

/// The type of each piece in which a leaf is passed, and how many there are.
fn pieces(shapes: ValueRegisters<'_>, leaf: Type) -> (Type, u32) {
    match Repacking::of(shapes, leaf) {
        Some(repacking) => (repacking.passed.piece, repacking.passed.count),
        None => shapes.leaf_parts(leaf),
    }
}

/// The type and offset of each part of a `ty` that lies in memory.
pub(super) fn parts_in_memory(shapes: ValueRegisters<'_>, ty: Type) -> SmallVec<[(Type, u32); 4]> {
    let mut parts = SmallVec::new();
    for (leaf, offset) in shapes.leaves(ty) {
        let (part, count) = shapes.leaf_parts(leaf);
        // A short vector has less room in memory than its register takes.
        let part = if count == 1 { leaf } else { part };
        let stride = shapes.cx.size_of(part) as u32;
        parts.extend((0..count).map(|index| (part, offset + index * stride)));
    }
    parts
}

/// Gives out the places of one call's arguments, in order.
#[derive(Clone, Default)]
pub(super) struct Arguments {
    /// The general registers still free.
    pub general: &'static [Reg],
    /// How many vector registers are taken.
    pub vectors: usize,
    /// The bytes of stack taken; saturates.
    pub stack: u32,
    /// The alignment that those need.
    pub align: u32,
    is_variadic: bool,
}

impl Arguments {
    pub fn new(convention: Convention, types: &FunctionType) -> Self {
        Self {
            general: convention.arguments(),
            vectors: 0,
            stack: 0,
            align: 16,
            is_variadic: types.variadic,
        }
    }

    /// Places the next argument, which has these attributes on the call and on the callee.
    #[inline]
    pub fn place(
        &mut self,
        shapes: ValueRegisters<'_>,
        ty: Type,
        attrs: [&Attributes; 2],
    ) -> Result<Passing, Cause> {
        if ty.is_pointer()
            && let Some(passing) = self.place_special(shapes, attrs)?
        {
            return Ok(passing);
        }
        if !ty.is_vector() && shapes.is_single(ty) {
            return Ok(Passing::Single(self.place_part(shapes, ty)));
        }
        let mut places = Places::new();
        for (leaf, _) in shapes.leaves(ty) {
            let (part, count) = pieces(shapes, leaf);
            if let Some(align) = self.alignment_if_on_stack(shapes, ty, leaf) {
                let step = shapes.cx.size_of(part) as u32;
                let start = self.take_stack((count * step).next_multiple_of(align).into(), align);
                places.extend(
                    (0..count)
                        .map(|index| (part, Place::Memory(start.saturating_add(index * step)))),
                );
            } else {
                places.extend((0..count).map(|_| (part, self.place_part(shapes, part))));
            }
        }
        Ok(Passing::Parts(places))
    }

    /// The alignment of a leaf of `argument` that goes on the stack as a whole, whatever registers
    /// are free.
    fn alignment_if_on_stack(
        &self,
        shapes: ValueRegisters<'_>,
        argument: Type,
        leaf: Type,
    ) -> Option<u32> {
        if leaf.scalar() == FP80 || (argument == Type::I128 && self.general.len() < 2) {
            return Some(16);
        }
        // The save area has room for `xmm` only. LLVM treats the named arguments alike, although
        // the psABI does not.
        let (piece, count) = pieces(shapes, leaf);
        if self.is_variadic && shapes.register(piece).1 == Size::S256 {
            return Some((32 * count.next_power_of_two()).min(widest_register(shapes)));
        }
        None
    }

    fn place_special(
        &mut self,
        shapes: ValueRegisters<'_>,
        attrs: [&Attributes; 2],
    ) -> Result<Option<Passing>, Cause> {
        for attribute in attrs
            .iter()
            .flat_map(|attrs| attrs.list())
            .filter(|attribute| changes_passing(attribute))
        {
            let refused = match *attribute {
                Typed(TypeAttr::ByVal, ty) => {
                    let bytes = shapes.cx.size_of(ty);
                    let offset = self.take_stack(bytes.max(1), byval_align(shapes.cx, ty, attrs));
                    return Ok(Some(Passing::Copy { offset, bytes }));
                }
                Flag(Attr::Nest) => return Ok(Some(Passing::Single(Place::Reg(Reg::R10)))),
                Typed(kind, _) => kind.keyword(),
                Flag(flag) => flag.keyword(),
                _ => continue,
            };
            return Err(Cause::unsupported(format!("an argument marked `{refused}`")));
        }
        Ok(None)
    }

    #[inline]
    pub fn place_part(&mut self, shapes: ValueRegisters<'_>, part: Type) -> Place {
        let (class, size) = shapes.register(part);
        match class {
            RegClass::General if let Some(&reg) = self.general.split_off_first() => Place::Reg(reg),
            RegClass::Vector if self.vectors < VECTOR_ARGUMENTS => {
                self.vectors += 1;
                Place::Reg(Reg::xmm(self.vectors - 1))
            }
            _ => Place::Memory(self.take_stack(size.bytes().into(), size.bytes())),
        }
    }

    fn take_stack(&mut self, bytes: u64, align: u32) -> u32 {
        let offset = u64::from(self.stack).next_multiple_of(align.max(8).into());
        self.stack =
            u32::try_from(offset.saturating_add(bytes).saturating_add(7) & !7).unwrap_or(u32::MAX);
        self.align = self.align.max(align);
        offset as u32
    }

    /// Refuses arguments that 32-bit displacements cannot reach.
    pub fn check_size(&self) -> Result<(), Cause> {
        if self.stack > 1 << 30 { Err(crate::FinishError::FrameTooLarge.into()) } else { Ok(()) }
    }
}

/// How many vector registers, from `xmm0` on, LLVM is willing to return a part of this type in.
fn result_registers(part: Type) -> usize {
    match part {
        _ if part.is_vector() => 4,
        HALF | BFLOAT => 3,
        _ => 2,
    }
}

/// The places of a function's result.
#[derive(Clone, Default)]
pub(super) struct Results {
    pub places: Places,
    /// Whether it does not fit in registers, so that the caller passes its address before the
    /// arguments.
    pub in_memory: bool,
    /// Whether the places are those of its [pieces](super::repack), which differ from its parts.
    pub is_repacked: bool,
}

impl Results {
    #[inline]
    pub fn of(shapes: ValueRegisters<'_>, ty: Type) -> Self {
        if ty == Type::VOID {
            Self::default()
        } else if crate::x86::value_registers::is_word(ty) {
            Self { places: Places::from_slice(&[(ty, Place::Reg(Reg::RAX))]), ..Self::default() }
        } else {
            Self::of_leaves(shapes, ty)
        }
    }

    fn of_leaves(shapes: ValueRegisters<'_>, ty: Type) -> Self {
        let leaves = shapes.leaves(ty);
        let is_repacked = leaves.iter().any(|&(leaf, _)| Repacking::of(shapes, leaf).is_some());
        if let Some(places) = Self::in_registers(shapes, &leaves, pieces) {
            return Self { places, in_memory: false, is_repacked };
        }
        // LLVM would pack odd lanes bit by bit into memory. No C type becomes such a result, so it
        // stays as it is held.
        if Self::check_layout(shapes, ty).is_err()
            && let Some(places) =
                Self::in_registers(shapes, &leaves, |shapes, leaf| shapes.leaf_parts(leaf))
        {
            return Self { places, ..Self::default() };
        }
        let places = parts_in_memory(shapes, ty)
            .into_iter()
            .map(|(part, offset)| (part, Place::Memory(offset)));
        Self { places: places.collect(), in_memory: true, is_repacked: false }
    }

    /// The psABI has two registers of each kind for results. LLVM adds `rcx`, more vector
    /// registers, and the x87 stack for a third and fourth `float` or `double`.
    fn in_registers(
        shapes: ValueRegisters<'_>,
        leaves: &[(Type, u32)],
        split: fn(ValueRegisters<'_>, Type) -> (Type, u32),
    ) -> Option<Places> {
        let (mut general, mut vectors, mut x87) =
            ([Reg::RAX, Reg::RDX, Reg::RCX].into_iter(), 0, 0);
        let mut places = Places::new();
        for &(leaf, _) in leaves {
            let (part, count) = split(shapes, leaf);
            for index in 0..count {
                let place = if leaf.scalar() == FP80 {
                    if index % 2 == 0 { Place::X87 } else { Place::X87Rest }
                } else if shapes.register(part).0 == RegClass::General {
                    Place::Reg(general.next()?)
                } else if vectors < result_registers(part) {
                    vectors += 1;
                    Place::Reg(Reg::xmm(vectors - 1))
                } else if is_sse_float(part) {
                    Place::X87
                } else {
                    return None;
                };
                x87 += usize::from(place == Place::X87);
                places.push((part, place));
            }
        }
        (x87 <= X87_RESULTS).then_some(places)
    }

    /// Refuses a result in memory whose vectors would lie there otherwise than in registers.
    pub fn check_layout(shapes: ValueRegisters<'_>, ty: Type) -> Result<(), Cause> {
        let is_odd = |bits: u32| {
            if bits <= 64 { bits < 8 || !bits.is_power_of_two() } else { !bits.is_multiple_of(64) }
        };
        match shapes.leaves(ty).iter().find(|(leaf, _)| {
            leaf.is_vector() && is_odd(shapes.cx.layout().bits(leaf.scalar()) as u32)
        }) {
            Some(&(leaf, _)) => Err(Cause::unsupported(format!(
                "`{}` in a result too large for registers",
                shapes.cx.show(leaf)
            ))),
            None => Ok(()),
        }
    }

    /// The registers that carry the result.
    pub fn registers(&self) -> RegSet {
        let start = if self.in_memory { RegSet::of(&[Reg::RAX]) } else { RegSet::EMPTY };
        self.places
            .iter()
            .fold(start, |set, part| if let Place::Reg(reg) = part.1 { set.with(reg) } else { set })
    }
}
