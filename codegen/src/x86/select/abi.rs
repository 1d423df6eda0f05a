//! Where arguments and results go: the System V psABI, and LLVM's variations on it.
//!
//! Front ends have already classified C structs, so the leaves of a first-class aggregate are
//! placed one by one, each in the next free register of its class or else on the stack:
//!
//! ```text
//! define { i64, double } @f(ptr %a, { double, i32 } %b, x86_fp80 %c)
//!          rax  xmm0        rdi       xmm0    rsi       0(%rsp) at the call
//! ```

use gepard_ir::Attribute::{self, Flag, Typed};
use gepard_ir::{Attr, Attributes, FunctionType, Type, TypeAttr};
use smallvec::{SmallVec, smallvec};

use super::convention::Convention;
use super::repack::{Repacking, widest_register};
use super::win64::{SHADOW_SPACE_BYTES, Words};
use crate::Cause;
use crate::mir::{Reg, RegClass, RegSet};
use crate::x86::Size;
use crate::x86::stack_layout::{STACK_ALIGN, WORD_BYTES, byval_align};
use crate::x86::value_registers::{BFLOAT, FP80, HALF, is_sse_float, is_word};
use crate::x86::value_registers::{LeafParts, MemoryField, RegType, ValueRegisters};

/// How many vector registers, from `xmm0` on, carry arguments.
pub(super) const VECTOR_ARGUMENTS: usize = 8;
/// How many x87 registers can hold a result.
const X87_RESULTS: usize = 2;
/// The most bytes of stack arguments, which keeps them in reach of 32-bit displacements.
const MAX_STACK_BYTES: u32 = 1 << 30;

/// Where one part of an argument or result is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Location {
    Reg(Reg),
    /// At this offset among the stack arguments, or in the memory for a result.
    Memory(u32),
    /// On the x87 stack: a `float`, a `double`, or the first part of an `x86_fp80`.
    X87,
    /// The second part of an `x86_fp80` there.
    X87Rest,
}

/// One part of an argument or result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct PlacedPart {
    pub ty: Type,
    pub location: Location,
}

pub(super) type PlacedParts = SmallVec<[PlacedPart; 4]>;

/// How one argument is passed.
#[derive(PartialEq, Eq)]
pub(super) enum Passing {
    /// The common case of [`Self::Parts`].
    Single(Location),
    /// The locations of its [pieces](super::repack).
    Parts(PlacedParts),
    /// A copy of this many bytes behind the pointer, at this offset among the stack arguments.
    ByVal { offset: u32, bytes: u64 },
    /// Under `win64cc`, the words for its pieces.
    Words(Words),
    /// Under `win64cc`, a pointer to a copy of this many bytes behind the pointer.
    ByValReference { pointer: Location, bytes: u64, align: u32 },
}

impl Passing {
    /// Whether the caller passes the address of a copy in its own frame.
    pub fn is_by_reference(&self) -> bool {
        match self {
            Self::Words(words) => words.iter().any(|word| word.referenced.is_some()),
            Self::ByValReference { .. } => true,
            Self::Single(_) | Self::Parts(_) | Self::ByVal { .. } => false,
        }
    }

    pub fn uses_stack(&self) -> bool {
        self.locations().iter().any(|location| matches!(location, Location::Memory(_)))
    }

    pub fn registers(&self) -> RegSet {
        let mut registers = RegSet::EMPTY;
        for location in self.locations() {
            if let Location::Reg(reg) = location {
                registers.insert(reg);
            }
        }
        registers
    }

    fn locations(&self) -> SmallVec<[Location; 4]> {
        match *self {
            Self::Single(pointer) | Self::ByValReference { pointer, .. } => smallvec![pointer],
            Self::ByVal { offset, .. } => smallvec![Location::Memory(offset)],
            Self::Parts(ref parts) => parts.iter().map(|part| part.location).collect(),
            Self::Words(ref words) => words.iter().map(|word| word.location).collect(),
        }
    }
}

/// Whether an attribute makes a pointer argument go anywhere but in the next register.
pub(super) fn changes_passing(attribute: &Attribute) -> bool {
    matches!(
        attribute,
        Typed(TypeAttr::ByVal | TypeAttr::InAlloca | TypeAttr::Preallocated, _)
            | Flag(Attr::Nest | Attr::SwiftSelf | Attr::SwiftError | Attr::SwiftAsync)
    )
}

/// The pieces in which a leaf is passed.
pub(super) fn passed_pieces(value_regs: ValueRegisters<'_>, leaf: Type) -> LeafParts {
    match Repacking::of(value_regs, leaf) {
        Some(Repacking { passed, .. }) => LeafParts { ty: passed.piece, count: passed.count },
        None => value_regs.leaf_parts(leaf),
    }
}

/// The parts of a `ty` that lies in memory.
pub(super) fn parts_in_memory(
    value_regs: ValueRegisters<'_>,
    ty: Type,
) -> SmallVec<[MemoryField; 4]> {
    let mut fields = SmallVec::new();
    for leaf in value_regs.leaves(ty) {
        let parts = value_regs.leaf_parts(leaf.ty);
        // A short vector has less room in memory than its register takes.
        let ty = if parts.count == 1 { leaf.ty } else { parts.ty };
        let stride = value_regs.cx.size_of(ty) as u32;
        for index in 0..parts.count {
            fields.push(MemoryField { ty, offset: leaf.offset + index * stride });
        }
    }
    fields
}

/// Gives out the locations of one call's arguments, in order.
#[derive(Clone, Default)]
pub(super) struct ArgumentAssigner {
    /// The general registers that are still free.
    pub free_general: &'static [Reg],
    /// How many vector registers are taken.
    pub used_vectors: usize,
    /// The bytes of stack taken; saturates.
    pub stack_bytes: u32,
    /// The alignment that those need.
    pub stack_align: u32,
    pub convention: Convention,
    is_variadic: bool,
}

impl ArgumentAssigner {
    pub fn new(convention: Convention, types: &FunctionType) -> Self {
        Self {
            free_general: convention.argument_registers(),
            used_vectors: 0,
            stack_bytes: if convention == Convention::Win64 { SHADOW_SPACE_BYTES } else { 0 },
            stack_align: STACK_ALIGN,
            convention,
            is_variadic: types.variadic,
        }
    }

    /// Places the next argument, which has these attributes on the call and on the callee.
    #[inline]
    pub fn assign(
        &mut self,
        value_regs: ValueRegisters<'_>,
        ty: Type,
        attrs: [&Attributes; 2],
    ) -> Result<Passing, Cause> {
        if ty.is_pointer()
            && let Some(attribute) =
                attrs.iter().flat_map(|attrs| attrs.list()).find(|it| changes_passing(it))
        {
            return self.assign_special_pointer(value_regs, attribute, attrs);
        }
        if self.convention == Convention::Win64 {
            return Ok(self.assign_words(value_regs, ty));
        }
        if !ty.is_vector() && value_regs.is_single(ty) {
            return Ok(Passing::Single(self.assign_part(value_regs, ty)));
        }
        let mut parts = PlacedParts::new();
        for leaf in value_regs.leaves(ty) {
            let LeafParts { ty: piece, count } = passed_pieces(value_regs, leaf.ty);
            if let Some(align) = self.alignment_if_on_stack(value_regs, ty, leaf.ty) {
                let stride = value_regs.cx.size_of(piece) as u32;
                let start = self.take_stack((count * stride).next_multiple_of(align).into(), align);
                for index in 0..count {
                    let location = Location::Memory(start.saturating_add(index * stride));
                    parts.push(PlacedPart { ty: piece, location });
                }
            } else {
                for _ in 0..count {
                    let location = self.assign_part(value_regs, piece);
                    parts.push(PlacedPart { ty: piece, location });
                }
            }
        }
        Ok(Passing::Parts(parts))
    }

    /// The alignment of a leaf of `argument` that goes on the stack as a whole, whatever registers
    /// are free.
    fn alignment_if_on_stack(
        &self,
        value_regs: ValueRegisters<'_>,
        argument: Type,
        leaf: Type,
    ) -> Option<u32> {
        if leaf.scalar() == FP80 || (argument == Type::I128 && self.free_general.len() < 2) {
            return Some(STACK_ALIGN);
        }
        // The save area has room for `xmm` only. LLVM treats the named arguments alike, although
        // the psABI does not.
        let pieces = passed_pieces(value_regs, leaf);
        let size = value_regs.register(pieces.ty).size;
        if self.is_variadic && size >= Size::S256 {
            let bytes = size.bytes() * pieces.count.next_power_of_two();
            return Some(bytes.min(widest_register(value_regs)));
        }
        None
    }

    /// Places a pointer that has an `attribute` which [changes its passing](changes_passing).
    fn assign_special_pointer(
        &mut self,
        value_regs: ValueRegisters<'_>,
        attribute: &Attribute,
        attrs: [&Attributes; 2],
    ) -> Result<Passing, Cause> {
        let refused = match *attribute {
            Typed(TypeAttr::ByVal, ty) => {
                let bytes = value_regs.cx.size_of(ty);
                let align = byval_align(value_regs.cx, ty, attrs);
                // Under `preserve_none`, LLVM gives any pointer a register while one is left.
                let has_register =
                    self.convention == Convention::PreserveNone && !self.free_general.is_empty();
                if self.convention == Convention::Win64 || has_register {
                    let pointer = self.assign_part(value_regs, Type::PTR);
                    return Ok(Passing::ByValReference { pointer, bytes, align });
                }
                let offset = self.take_stack(bytes.max(1), align);
                return Ok(Passing::ByVal { offset, bytes });
            }
            Flag(Attr::Nest) => return Ok(Passing::Single(Location::Reg(Reg::R10))),
            Typed(kind, _) => kind.keyword(),
            Flag(flag) => flag.keyword(),
            _ => unreachable!("no other attribute changes how an argument is passed"),
        };
        Err(Cause::unsupported(format!("an argument marked `{refused}`")))
    }

    /// Places one part in the next register of its class, or else on the stack.
    #[inline]
    pub fn assign_part(&mut self, value_regs: ValueRegisters<'_>, part: Type) -> Location {
        let RegType { class, size } = value_regs.register(part);
        let reg = if class == RegClass::General { self.take_general() } else { self.take_vector() };
        match reg {
            Some(reg) => Location::Reg(reg),
            None => Location::Memory(self.take_stack(size.bytes().into(), size.bytes())),
        }
    }

    #[inline]
    pub fn take_general(&mut self) -> Option<Reg> {
        self.free_general.split_off_first().copied()
    }

    fn take_vector(&mut self) -> Option<Reg> {
        if self.convention == Convention::Win64 {
            let position = self.used_positions();
            return self.take_general().map(|_| Reg::xmm(position));
        }
        if self.used_vectors == VECTOR_ARGUMENTS {
            return None;
        }
        self.used_vectors += 1;
        Some(Reg::xmm(self.used_vectors - 1))
    }

    /// Returns the offset of the next `bytes`, which are rounded up to whole words.
    fn take_stack(&mut self, bytes: u64, align: u32) -> u32 {
        let offset = u64::from(self.stack_bytes).next_multiple_of(align.max(WORD_BYTES).into());
        let end = offset.saturating_add(bytes).checked_next_multiple_of(WORD_BYTES.into());
        self.stack_bytes = end.and_then(|end| u32::try_from(end).ok()).unwrap_or(u32::MAX);
        self.stack_align = self.stack_align.max(align);
        offset as u32
    }

    /// Refuses arguments that 32-bit displacements cannot reach.
    pub fn check_size(&self) -> Result<(), Cause> {
        if self.stack_bytes > MAX_STACK_BYTES {
            return Err(crate::FinishError::FrameTooLarge.into());
        }
        Ok(())
    }
}

/// How many vector registers, from `xmm0` on, LLVM is willing to return a part of this type in.
fn vector_result_registers(part: Type) -> usize {
    match part {
        _ if part.is_vector() => 4,
        HALF | BFLOAT => 3,
        _ => 2,
    }
}

/// Where a function's result is.
#[derive(Clone, Default)]
pub(super) struct ResultLocations {
    pub parts: PlacedParts,
    /// Whether it does not fit in registers, so that the caller passes its address before the
    /// arguments.
    pub in_memory: bool,
    /// Whether `parts` lists its [pieces](super::repack), which differ from its parts.
    pub is_repacked: bool,
}

impl ResultLocations {
    #[inline]
    pub fn of(value_regs: ValueRegisters<'_>, ty: Type) -> Self {
        if ty == Type::VOID {
            Self::default()
        } else if is_word(ty) {
            let in_rax = PlacedPart { ty, location: Location::Reg(Reg::RAX) };
            Self { parts: PlacedParts::from_slice(&[in_rax]), ..Self::default() }
        } else {
            Self::of_leaves(value_regs, ty)
        }
    }

    fn of_leaves(value_regs: ValueRegisters<'_>, ty: Type) -> Self {
        let leaves = value_regs.leaves(ty);
        let as_passed = |leaf| passed_pieces(value_regs, leaf);
        if let Some(parts) = Self::in_registers(value_regs, &leaves, as_passed) {
            let is_repacked =
                leaves.iter().any(|leaf| Repacking::of(value_regs, leaf.ty).is_some());
            return Self { parts, in_memory: false, is_repacked };
        }
        // LLVM would pack odd lanes bit by bit into memory. No C type becomes such a result, so it
        // stays as it is held.
        let as_held = |leaf| value_regs.leaf_parts(leaf);
        if Self::check_layout(value_regs, ty).is_err()
            && let Some(parts) = Self::in_registers(value_regs, &leaves, as_held)
        {
            return Self { parts, ..Self::default() };
        }
        let mut parts = PlacedParts::new();
        for MemoryField { ty, offset } in parts_in_memory(value_regs, ty) {
            parts.push(PlacedPart { ty, location: Location::Memory(offset) });
        }
        Self { parts, in_memory: true, is_repacked: false }
    }

    /// The psABI has two registers of each kind for results. LLVM adds `rcx`, more vector
    /// registers, and the x87 stack for a third and fourth `float` or `double`.
    fn in_registers(
        value_regs: ValueRegisters<'_>,
        leaves: &[MemoryField],
        split: impl Fn(Type) -> LeafParts,
    ) -> Option<PlacedParts> {
        let mut free_general = [Reg::RAX, Reg::RDX, Reg::RCX].into_iter();
        let mut used_vectors = 0;
        let mut parts = PlacedParts::new();
        for leaf in leaves {
            let LeafParts { ty, count } = split(leaf.ty);
            for index in 0..count {
                let location = if leaf.ty.scalar() == FP80 {
                    if index % 2 == 0 { Location::X87 } else { Location::X87Rest }
                } else if value_regs.register(ty).class == RegClass::General {
                    Location::Reg(free_general.next()?)
                } else if value_regs.register(ty).class == RegClass::Mask {
                    return None;
                } else if used_vectors < vector_result_registers(ty) {
                    used_vectors += 1;
                    Location::Reg(Reg::xmm(used_vectors - 1))
                } else if is_sse_float(ty) {
                    Location::X87
                } else {
                    return None;
                };
                parts.push(PlacedPart { ty, location });
            }
        }
        let on_x87_stack = parts.iter().filter(|part| part.location == Location::X87).count();
        (on_x87_stack <= X87_RESULTS).then_some(parts)
    }

    /// Refuses a result in memory whose vectors would lie there otherwise than in registers.
    pub fn check_layout(value_regs: ValueRegisters<'_>, ty: Type) -> Result<(), Cause> {
        let cx = value_regs.cx;
        for leaf in value_regs.leaves(ty) {
            // A mask register holds its lanes as memory does.
            if !leaf.ty.is_vector() || value_regs.register(leaf.ty).class == RegClass::Mask {
                continue;
            }
            let lane_bits = cx.layout().bits(leaf.ty.scalar());
            if !matches!(lane_bits, 8 | 16 | 32) && !lane_bits.is_multiple_of(64) {
                let vector = cx.show(leaf.ty);
                return Err(Cause::unsupported(format!(
                    "`{vector}` in a result too large for registers"
                )));
            }
        }
        Ok(())
    }

    /// Whether every part is in a general or vector register.
    pub fn are_all_registers(&self) -> bool {
        self.parts.iter().all(|part| matches!(part.location, Location::Reg(_)))
    }

    /// The registers that carry the result.
    pub fn registers(&self) -> RegSet {
        let mut registers = RegSet::EMPTY;
        if self.in_memory {
            registers.insert(Reg::RAX);
        }
        for part in &self.parts {
            if let Location::Reg(reg) = part.location {
                registers.insert(reg);
            }
        }
        registers
    }
}
