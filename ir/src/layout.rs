//! Sizes, alignments and byte order, as the module's data layout string gives them.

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
#[derive(Debug, thiserror::Error)]
#[error("malformed data layout entry `{0}`")]
pub struct LayoutError(String);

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
        let natural = |bits: u32| (bits, Align::covering((bits / 8).into()));
        let mut layout = Self {
            text: Some(text.into()),
            big_endian: false,
            pointers: smallvec![PointerSpec {
                address_space: 0,
                bits: 64,
                index_bits: 64,
                align: Align(3)
            }],
            integers: smallvec![natural(8), natural(16), natural(32), (64, Align(2))],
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
            layout.apply(entry).ok_or_else(|| LayoutError(entry.into()))?;
        }
        Ok(layout)
    }

    fn apply(&mut self, entry: &str) -> Option<()> {
        let (letters, rest) =
            entry.split_at(entry.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(entry.len()));
        if matches!(letters, "m" | "Fi" | "Fn" | "s") {
            return Some(());
        }
        // A pointer entry may name its address space in parentheses, which changes no size.
        let field = |field: &str| match field.split('(').next()? {
            "" => Some(0),
            digits => digits.parse().ok().filter(|&number| number <= Type::MAX_ADDRESS_SPACE),
        };
        let numbers: SmallVec<[u32; 5]> = rest.split(':').map(field).collect::<Option<_>>()?;
        let align =
            |bits: u32| Align::from_bytes((bits / 8).into()).filter(|_| bits.is_multiple_of(8));
        match (letters, &numbers[..]) {
            ("e" | "E", _) if rest.is_empty() => self.big_endian = letters == "E",
            ("S", &[bits]) if bits == 0 || align(bits).is_some() => {}
            ("P", &[space]) => self.program_address_space = space,
            ("A", &[space]) => self.alloca_address_space = space,
            ("G", &[space]) => self.global_address_space = space,
            ("n", widths) if !widths.contains(&0) => self.native_widths = widths.into(),
            ("ni", [0, spaces @ ..]) if !spaces.contains(&0) => {
                self.non_integral.extend_from_slice(spaces)
            }
            ("a", &[0, abi, ..]) => self.aggregates = align(abi.max(8))?,
            ("i", &[bits @ (1..), abi, ..]) => set_alignment(&mut self.integers, bits, align(abi)?),
            ("f", &[bits @ (1..), abi, ..]) => set_alignment(&mut self.floats, bits, align(abi)?),
            ("v", &[bits @ (1..), abi, ..]) => set_alignment(&mut self.vectors, bits, align(abi)?),
            (
                "p" | "pu" | "pe" | "pue" | "peu",
                &[address_space, bits @ 1..=Type::MAX_LANE_BITS, abi, ..],
            ) => {
                let index_bits = Some(*numbers.get(4).unwrap_or(&bits))
                    .filter(|index| (1..=bits).contains(index))?;
                let spec = PointerSpec { address_space, bits, index_bits, align: align(abi)? };
                match self.pointers.iter_mut().find(|known| known.address_space == address_space) {
                    Some(known) => *known = spec,
                    None => self.pointers.push(spec),
                }
                if letters != "p" {
                    self.non_integral.push(address_space);
                }
            }
            _ => return None,
        }
        Some(())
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
        let mut integers = self.integers.iter();
        let pointer = self.pointers[0];
        !self.big_endian
            && (pointer.bits, pointer.index_bits, pointer.align.bytes()) == (64, 64, 8)
            && integers.all(|entry| is_natural(entry) || (entry.0 == 128 && entry.1.bytes() == 8))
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
            table.iter().find(|entry| u64::from(entry.0) == bits).map(|entry| entry.1)
        };
        let natural = || Align::covering(bits.div_ceil(8));
        match ty.kind() {
            TypeKind::Int(bits) => {
                let widest = self.integers[self.integers.len() - 1];
                self.integers.iter().find(|entry| entry.0 >= bits).unwrap_or(&widest).1
            }
            TypeKind::Pointer(_) => self.pointer(ty).align,
            TypeKind::Float(_) => exact(&self.floats).unwrap_or_else(natural),
            _ => exact(&self.vectors).unwrap_or_else(natural),
        }
    }
}

fn set_alignment(table: &mut AlignTable, bits: u32, align: Align) {
    match table.binary_search_by_key(&bits, |entry| entry.0) {
        Ok(index) => table[index].1 = align,
        Err(index) => table.insert(index, (bits, align)),
    }
}

/// What is cached for each interned type.
#[derive(Clone)]
pub(crate) struct Layout {
    size: u64,
    align: Align,
    fixed: bool,
    sized: bool,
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
    fn cached_layout(&self, ty: Type) -> Option<&Layout> {
        Some(self.type_entry(ty)?.layout.get_or_init(|| self.compute_layout(ty)))
    }

    fn compute_layout(&self, ty: Type) -> Layout {
        if let Some(&TypeData::Array { element, length }) = self.type_data(ty) {
            let size = self.size_of(element).saturating_mul(length);
            return Layout {
                size,
                align: self.align_of(element),
                fixed: self.has_fixed_size(element),
                sized: self.is_sized(element),
                offsets: [].into(),
            };
        }
        let Some(body) = self.struct_body(ty) else {
            return Layout {
                size: 0,
                align: Align::ONE,
                fixed: false,
                sized: ty.kind() == TypeKind::Target,
                offsets: [].into(),
            };
        };
        let (mut end, mut align) = (0, Align::ONE);
        let place = |&field: &Type| {
            let field_align = if body.packed { Align::ONE } else { self.align_of(field) };
            let offset = field_align.round_up(end);
            (end, align) = (offset.saturating_add(self.size_of(field)), align.max(field_align));
            offset
        };
        let offsets = body.fields.iter().map(place).collect();
        let align = if body.packed { align } else { align.max(self.layout.aggregates) };
        let fixed = body.fields.iter().all(|&field| self.has_fixed_size(field));
        // Scalable vectors have no place beside anything but their like.
        let is_uniform = !body.fields.iter().any(|field| field.is_scalable())
            || body.fields.iter().all(|&field| field == body.fields[0]);
        let sized = is_uniform && body.fields.iter().all(|&field| self.is_sized(field));
        Layout { size: align.round_up(end), align, fixed, sized, offsets }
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
            _ => Some(self.layout.bits(member)).filter(|bits| bits.is_multiple_of(8))? / 8 * index,
        };
        Some((member, offset))
    }
}
