//! Sizes, alignments and byte order, as the module's data layout string gives them.

use std::fmt;
use std::sync::LazyLock;

use smallvec::{SmallVec, smallvec};

use crate::{Context, Type, TypeData, TypeKind};

/// An alignment: a power of two of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Align(u8);

impl Align {
    /// No alignment.
    pub const ONE: Self = Self(0);
    /// The greatest alignment that IR can state.
    pub const MAX: Self = Self(32);

    /// `None` unless `bytes` is a power of two up to [`Self::MAX`].
    #[inline]
    pub const fn from_bytes(bytes: u64) -> Option<Self> {
        if bytes.is_power_of_two() && bytes <= Self::MAX.bytes() {
            Some(Self::from_log2(bytes.ilog2()))
        } else {
            None
        }
    }

    /// Two to the power of `log2` bytes, at most [`Self::MAX`].
    #[inline]
    pub const fn from_log2(log2: u32) -> Self {
        if log2 < Self::MAX.log2() { Self(log2 as u8) } else { Self::MAX }
    }

    /// The least alignment of `size` bytes or more.
    fn covering(size: u64) -> Self {
        Self::from_log2(size.next_power_of_two().ilog2())
    }

    /// The alignment in bytes.
    #[inline]
    pub const fn bytes(self) -> u64 {
        1 << self.0
    }

    /// How many low bits of an aligned address are zero.
    #[inline]
    pub const fn log2(self) -> u32 {
        self.0 as u32
    }

    /// The alignment that remains `offset` bytes after an aligned address.
    #[inline]
    pub fn at_offset(self, offset: u64) -> Self {
        self.min(Self::from_log2(offset.trailing_zeros()))
    }

    /// The next aligned offset from `offset` on; saturates.
    #[inline]
    pub fn round_up(self, offset: u64) -> u64 {
        offset.saturating_add(self.bytes() - 1) & !(self.bytes() - 1)
    }
}

/// A data layout string that cannot be read.
#[derive(Debug)]
pub struct LayoutError(String);

impl fmt::Display for LayoutError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "malformed data layout entry `{}`", self.0)
    }
}

impl std::error::Error for LayoutError {}

#[derive(Clone, Copy, Debug)]
struct PointerSpec {
    address_space: u32,
    bits: u32,
    index_bits: u32,
    align: Align,
}

/// Alignments by bit width, in ascending order of width.
type AlignTable = SmallVec<[(u32, Align); 6]>;

/// How a target lays out values in memory.
#[derive(Clone, Debug)]
pub struct DataLayout {
    text: Option<Box<str>>,
    big_endian: bool,
    /// The first entry is for address space 0, and serves every space without its own.
    pointers: SmallVec<[PointerSpec; 4]>,
    integers: AlignTable,
    floats: AlignTable,
    vectors: AlignTable,
    aggregates: Align,
    native_widths: SmallVec<[u32; 4]>,
    non_integral: SmallVec<[u32; 2]>,
    /// The address space of functions.
    pub program_address_space: u32,
    /// The address space of `alloca`.
    pub alloca_address_space: u32,
    /// The address space of global variables that passes create.
    pub global_address_space: u32,
}

impl Default for DataLayout {
    /// A module that states no layout has that of x86-64 Linux.
    fn default() -> Self {
        static PARSED: LazyLock<DataLayout> = LazyLock::new(|| DataLayout {
            text: None,
            ..DataLayout::parse(DataLayout::X86_64).expect("the constant is well-formed")
        });
        PARSED.clone()
    }
}

impl DataLayout {
    /// The layout string of x86-64 Linux.
    pub const X86_64: &str =
        "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128";

    /// Reads the string of `target datalayout`. An empty one leaves the layout to the target, as a
    /// missing one does.
    pub fn parse(text: &str) -> Result<Self, LayoutError> {
        if text.is_empty() {
            return Ok(Self { text: Some(text.into()), ..Self::default() });
        }
        // What the string does not mention has the defaults of LLVM, by which `i64` is aligned to
        // only 4 bytes.
        let natural = |bits: u32| (bits, Align::covering((bits / 8).into()));
        let mut layout = Self {
            text: Some(text.into()),
            big_endian: false,
            pointers: smallvec![PointerSpec {
                address_space: 0,
                bits: 64,
                index_bits: 64,
                align: Align::covering(8)
            }],
            integers: smallvec![natural(8), natural(16), natural(32), (64, Align::covering(4))],
            floats: AlignTable::new(),
            vectors: AlignTable::new(),
            aggregates: Align::ONE,
            native_widths: SmallVec::new(),
            non_integral: SmallVec::new(),
            program_address_space: 0,
            alloca_address_space: 0,
            global_address_space: 0,
        };
        for entry in text.split('-') {
            layout.apply(entry).map_err(|Malformed| LayoutError(entry.into()))?;
        }
        Ok(layout)
    }

    /// Applies one entry: letters, then numbers separated by colons, as in `i64:64`.
    fn apply(&mut self, entry: &str) -> Result<(), Malformed> {
        let letter_count = entry.bytes().take_while(u8::is_ascii_alphabetic).count();
        let (letters, rest) = entry.split_at(letter_count);
        // Name mangling, the alignment of function pointers and the obsolete `s` affect no type.
        if matches!(letters, "m" | "Fi" | "Fn" | "s") {
            return Ok(());
        }
        let numbers =
            rest.split(':').map(parse_field).collect::<Result<SmallVec<[u32; 5]>, _>>()?;
        match (letters, &numbers[..]) {
            ("e" | "E", _) if rest.is_empty() => self.big_endian = letters == "E",
            ("S", &[bits]) if bits == 0 || in_bytes(bits).is_ok() => {}
            ("P", &[space]) => self.program_address_space = space,
            ("A", &[space]) => self.alloca_address_space = space,
            ("G", &[space]) => self.global_address_space = space,
            ("n", widths) if !widths.contains(&0) => self.native_widths = widths.into(),
            ("ni", [0, spaces @ ..]) if !spaces.contains(&0) => {
                self.non_integral.extend_from_slice(spaces);
            }
            ("a", &[0, abi, ..]) => self.aggregates = in_bytes(abi.max(8))?,
            ("i", &[bits @ (1..), abi, ..]) => {
                set_alignment(&mut self.integers, bits, in_bytes(abi)?);
            }
            ("f", &[bits @ (1..), abi, ..]) => {
                set_alignment(&mut self.floats, bits, in_bytes(abi)?);
            }
            ("v", &[bits @ (1..), abi, ..]) => {
                set_alignment(&mut self.vectors, bits, in_bytes(abi)?);
            }
            ("p", _) => self.set_pointer(&numbers)?,
            ("pu" | "pe" | "pue" | "peu", &[space, ..]) => {
                self.set_pointer(&numbers)?;
                self.non_integral.push(space);
            }
            _ => return Err(Malformed),
        }
        Ok(())
    }

    /// Applies `p<space>:<size>:<abi>[:<preferred>[:<index>]]`.
    fn set_pointer(&mut self, numbers: &[u32]) -> Result<(), Malformed> {
        let (address_space, bits, abi, index_bits) = match *numbers {
            [space, bits, abi, _, index_bits, ..] => (space, bits, abi, index_bits),
            [space, bits, abi, ..] => (space, bits, abi, bits),
            _ => return Err(Malformed),
        };
        if bits > Type::MAX_LANE_BITS || !(1..=bits).contains(&index_bits) {
            return Err(Malformed);
        }
        let spec = PointerSpec { address_space, bits, index_bits, align: in_bytes(abi)? };
        match self.pointers.iter_mut().find(|known| known.address_space == address_space) {
            Some(known) => *known = spec,
            None => self.pointers.push(spec),
        }
        Ok(())
    }

    /// The string that the module stated, if any.
    pub fn text(&self) -> Option<&str> {
        self.text.as_deref()
    }

    /// Whether data is laid out as C code for x86-64 expects. `i128` may be aligned to 8 bytes, as
    /// before LLVM 18.
    pub fn suits_x86_64(&self) -> bool {
        let is_natural =
            |&(bits, align): &(u32, Align)| align == Align::covering(bits.div_ceil(8).into());
        let is_old_i128 = |&(bits, align): &(u32, Align)| bits == 128 && align.bytes() == 8;
        let pointer = self.pointers[0];
        !self.big_endian
            && (pointer.bits, pointer.index_bits, pointer.align.bytes()) == (64, 64, 8)
            && self.integers.iter().all(|entry| is_natural(entry) || is_old_i128(entry))
            && self.floats.iter().chain(&self.vectors).all(is_natural)
            && self.aggregates == Align::ONE
    }

    /// Whether the most significant byte comes first.
    #[inline]
    pub fn is_big_endian(&self) -> bool {
        self.big_endian
    }

    /// The integer widths that the target computes with directly.
    pub fn native_widths(&self) -> &[u32] {
        &self.native_widths
    }

    #[inline]
    fn pointer(&self, ty: Type) -> &PointerSpec {
        let space = ty.scalar().address_space().unwrap_or(0);
        self.pointers.iter().find(|spec| spec.address_space == space).unwrap_or(&self.pointers[0])
    }

    /// The width of a pointer type, or of the lanes of a vector of pointers.
    #[inline]
    pub fn pointer_bits(&self, pointer: Type) -> u32 {
        self.pointer(pointer).bits
    }

    /// The width at which `getelementptr` computes offsets from a pointer of this type.
    #[inline]
    pub fn index_bits(&self, pointer: Type) -> u32 {
        self.pointer(pointer).index_bits
    }

    /// The scalar integer type of [`Self::index_bits`].
    #[inline]
    pub fn index_type(&self, pointer: Type) -> Type {
        Type::int(self.index_bits(pointer))
    }

    /// Whether pointers of this type have no stable integer value.
    pub fn is_non_integral(&self, pointer: Type) -> bool {
        pointer.scalar().address_space().is_some_and(|space| self.non_integral.contains(&space))
    }

    /// The width of a scalar or vector, without padding; 0 for other types. Scalable vectors count
    /// `vscale` as 1.
    #[inline]
    pub fn bits(&self, ty: Type) -> u64 {
        let (scalar, lanes) = match ty.kind() {
            TypeKind::Vector { element, lanes, .. } => (element.kind(), lanes),
            kind => (kind, 1),
        };
        let bits = match scalar {
            TypeKind::Int(bits) => bits,
            TypeKind::Float(kind) => kind.bits(),
            TypeKind::Pointer(_) => self.pointer_bits(ty),
            _ => 0,
        };
        u64::from(bits) * u64::from(lanes)
    }

    #[inline]
    fn primitive_align(&self, ty: Type) -> Align {
        let bits = self.bits(ty);
        let exact = |table: &AlignTable| {
            table.iter().find(|&&(width, _)| u64::from(width) == bits).map(|&(_, align)| align)
        };
        let natural = || Align::covering(bits.div_ceil(8));
        match ty.kind() {
            TypeKind::Int(bits) => {
                // A width without an entry is aligned like the next wider one, or else the widest.
                let widest = self.integers[self.integers.len() - 1];
                let wider = self.integers.iter().find(|&&(width, _)| width >= bits);
                let &(_, align) = wider.unwrap_or(&widest);
                align
            }
            TypeKind::Pointer(_) => self.pointer(ty).align,
            TypeKind::Float(_) => exact(&self.floats).unwrap_or_else(natural),
            _ => exact(&self.vectors).unwrap_or_else(natural),
        }
    }
}

/// An entry of a layout string cannot be read.
struct Malformed;

/// One number of an entry; 0 if it is left out.
fn parse_field(field: &str) -> Result<u32, Malformed> {
    // A pointer entry may name its address space in parentheses, which changes no size.
    let digits = field.split_once('(').map_or(field, |(digits, _)| digits);
    match digits.parse() {
        Ok(number) if number <= Type::MAX_ADDRESS_SPACE => Ok(number),
        _ if digits.is_empty() => Ok(0),
        _ => Err(Malformed),
    }
}

/// An alignment that a layout string gives in bits.
fn in_bytes(bits: u32) -> Result<Align, Malformed> {
    if !bits.is_multiple_of(8) {
        return Err(Malformed);
    }
    Align::from_bytes((bits / 8).into()).ok_or(Malformed)
}

fn set_alignment(table: &mut AlignTable, bits: u32, align: Align) {
    match table.binary_search_by_key(&bits, |&(width, _)| width) {
        Ok(index) => table[index] = (bits, align),
        Err(index) => table.insert(index, (bits, align)),
    }
}

/// What is cached for each interned type.
#[derive(Clone)]
pub(crate) struct TypeLayout {
    size: u64,
    align: Align,
    /// See [`Context::has_fixed_size`].
    fixed: bool,
    /// See [`Context::is_sized`].
    sized: bool,
    /// Those of the fields, for a struct.
    offsets: Box<[u64]>,
}

impl Context {
    /// The module's data layout.
    #[inline]
    pub fn layout(&self) -> &DataLayout {
        &self.layout
    }

    /// Replaces the data layout, and with it every size and offset.
    pub fn set_layout(&mut self, layout: DataLayout) {
        self.edits += 1;
        self.layout = layout;
        for index in 0..self.types.len() {
            self.types.get_mut(index).layout.take();
        }
    }

    #[inline]
    fn cached_layout(&self, ty: Type) -> Option<&TypeLayout> {
        Some(self.type_entry(ty)?.layout.get_or_init(|| self.compute_layout(ty)))
    }

    fn compute_layout(&self, ty: Type) -> TypeLayout {
        if let Some(&TypeData::Array { element, length }) = self.type_data(ty) {
            let size = self.size_of(element).saturating_mul(length);
            return TypeLayout {
                size,
                align: self.align_of(element),
                fixed: self.has_fixed_size(element),
                sized: self.is_sized(element),
                offsets: [].into(),
            };
        }
        let Some(body) = self.struct_body(ty) else {
            return TypeLayout {
                size: 0,
                align: Align::ONE,
                fixed: false,
                sized: ty.kind() == TypeKind::Target,
                offsets: [].into(),
            };
        };
        let mut offsets = Vec::with_capacity(body.fields.len());
        let mut end = 0;
        let mut align = if body.packed { Align::ONE } else { self.layout.aggregates };
        for &field in &body.fields {
            let field_align = if body.packed { Align::ONE } else { self.align_of(field) };
            let offset = field_align.round_up(end);
            offsets.push(offset);
            end = offset.saturating_add(self.size_of(field));
            align = align.max(field_align);
        }
        let fixed = body.fields.iter().all(|&field| self.has_fixed_size(field));
        // A struct with a scalable vector has a size only if all its fields have that one type.
        let is_uniform = !body.fields.iter().any(|field| field.is_scalable())
            || body.fields.iter().all(|&field| field == body.fields[0]);
        let sized = is_uniform && body.fields.iter().all(|&field| self.is_sized(field));
        TypeLayout { size: align.round_up(end), align, fixed, sized, offsets: offsets.into() }
    }

    /// Whether values of the type take room in memory, though only the target may know how much.
    #[inline]
    pub fn is_sized(&self, ty: Type) -> bool {
        match self.cached_layout(ty) {
            Some(layout) => layout.sized,
            None => !matches!(ty, Type::VOID | Type::LABEL | Type::METADATA | Type::TOKEN),
        }
    }

    /// Whether [`Self::size_of`] is the type's true size: it holds nothing scalable, opaque or
    /// target-specific.
    #[inline]
    pub fn has_fixed_size(&self, ty: Type) -> bool {
        match self.cached_layout(ty) {
            Some(layout) => layout.fixed,
            None => !ty.is_scalable() && self.layout.bits(ty) > 0,
        }
    }

    /// The distance between neighbours in an array, in bytes; saturates.
    #[inline]
    pub fn size_of(&self, ty: Type) -> u64 {
        match self.cached_layout(ty) {
            Some(layout) => layout.size,
            None => self.layout.primitive_align(ty).round_up(self.layout.bits(ty).div_ceil(8)),
        }
    }

    /// How many bytes a load or store of this type touches.
    #[inline]
    pub fn store_size(&self, ty: Type) -> u64 {
        self.cached_layout(ty)
            .map_or_else(|| self.layout.bits(ty).div_ceil(8), |layout| layout.size)
    }

    /// The alignment that the ABI requires.
    #[inline]
    pub fn align_of(&self, ty: Type) -> Align {
        self.cached_layout(ty)
            .map_or_else(|| self.layout.primitive_align(ty), |layout| layout.align)
    }

    /// The byte offset of each field of a struct; empty for other types.
    #[inline]
    pub fn field_offsets(&self, ty: Type) -> &[u64] {
        self.cached_layout(ty).map_or(&[], |layout| &layout.offsets)
    }

    /// The type and byte offset of a member of a struct, array or fixed vector of whole-byte lanes.
    pub fn member(&self, ty: Type, index: u64) -> Option<(Type, u64)> {
        let member = self.member_type(ty, index)?;
        let offset = match ty.kind() {
            TypeKind::Struct => self.field_offsets(ty)[index as usize],
            TypeKind::Array => self.size_of(member).saturating_mul(index),
            _ if self.layout.bits(member).is_multiple_of(8) => self.layout.bits(member) / 8 * index,
            _ => return None,
        };
        Some((member, offset))
    }
}
