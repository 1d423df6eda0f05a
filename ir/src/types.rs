//! Types. Scalars and vectors are spelled out in the id itself; the rest live in the [`Context`].

use std::borrow::Borrow;
use std::fmt;
use std::sync::OnceLock;

use crate::layout::TypeLayout;
use crate::{Context, Name};

keyword_enum! {
    /// A floating-point format.
    pub enum FloatKind {
        Half = "half",
        BFloat = "bfloat",
        Float = "float",
        Double = "double",
        X86Fp80 = "x86_fp80",
        Fp128 = "fp128",
        PpcFp128 = "ppc_fp128",
    }
}

impl FloatKind {
    /// The width of the encoding.
    pub const fn bits(self) -> u32 {
        match self {
            Self::Half | Self::BFloat => 16,
            Self::Float => 32,
            Self::Double => 64,
            Self::X86Fp80 => 80,
            Self::Fp128 | Self::PpcFp128 => 128,
        }
    }
}

/// A type. Equal types have equal ids.
//
// scalar or interned: 0 | tag:3 | payload:28
// vector:             1 | scalable:1 | element tag:2 | lanes:16 | element payload:12
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Type(u32);

const TAG_SHIFT: u32 = 28;
const PAYLOAD: u32 = (1 << TAG_SHIFT) - 1;
const VECTOR: u32 = 1 << 31;
const SCALABLE: u32 = 1 << 30;
const LANES_SHIFT: u32 = 12;
const ELEMENT_PAYLOAD: u32 = (1 << LANES_SHIFT) - 1;
/// The bits of a vector that are its element's own id.
const ELEMENT: u32 = 3 << TAG_SHIFT | ELEMENT_PAYLOAD;

mod tag {
    pub const SPECIAL: u32 = 0;
    pub const INT: u32 = 1;
    pub const FLOAT: u32 = 2;
    pub const POINTER: u32 = 3;
    pub const ARRAY: u32 = 4;
    pub const STRUCT: u32 = 5;
    pub const FUNCTION: u32 = 6;
    pub const TARGET: u32 = 7;
}

/// What a [`Type`] says without a context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeKind {
    /// `void`
    Void,
    /// `label`
    Label,
    /// `metadata`
    Metadata,
    /// `token`
    Token,
    /// `x86_amx`
    X86Amx,
    /// An integer of this many bits.
    Int(u32),
    /// A float of this format.
    Float(FloatKind),
    /// A pointer into this address space.
    Pointer(u32),
    /// `<4 x i32>`
    Vector {
        /// The type of a lane.
        element: Type,
        /// The number of lanes, or its factor if the vector is scalable.
        lanes: u32,
        /// Whether the lanes are multiplied by `vscale`.
        scalable: bool,
    },
    /// See [`TypeData::Array`].
    Array,
    /// See [`TypeData::Struct`] and [`TypeData::Named`].
    Struct,
    /// See [`TypeData::Function`].
    Function,
    /// See [`TypeData::Target`].
    Target,
}

impl Type {
    /// `void`
    pub const VOID: Self = Self::tagged(tag::SPECIAL, 0);
    /// `label`
    pub const LABEL: Self = Self::tagged(tag::SPECIAL, 1);
    /// `metadata`
    pub const METADATA: Self = Self::tagged(tag::SPECIAL, 2);
    /// `token`
    pub const TOKEN: Self = Self::tagged(tag::SPECIAL, 3);
    /// `x86_amx`
    pub const X86_AMX: Self = Self::tagged(tag::SPECIAL, 4);
    /// `i1`
    pub const I1: Self = Self::int(1);
    /// `i8`
    pub const I8: Self = Self::int(8);
    /// `i16`
    pub const I16: Self = Self::int(16);
    /// `i32`
    pub const I32: Self = Self::int(32);
    /// `i64`
    pub const I64: Self = Self::int(64);
    /// `i128`
    pub const I128: Self = Self::int(128);
    /// `float`
    pub const F32: Self = Self::float(FloatKind::Float);
    /// `double`
    pub const F64: Self = Self::float(FloatKind::Double);
    /// `ptr`, in address space 0.
    pub const PTR: Self = Self::pointer(0);
}

impl Type {
    /// The widest integer type.
    pub const MAX_INT_BITS: u32 = 1 << 23;
    /// The highest address space.
    pub const MAX_ADDRESS_SPACE: u32 = (1 << 24) - 1;
    /// The most lanes in a vector.
    pub const MAX_LANES: u32 = u16::MAX as u32;
    /// The widest integer, and the highest address space, of a vector's element.
    pub const MAX_LANE_BITS: u32 = ELEMENT_PAYLOAD;

    #[inline]
    const fn tagged(tag: u32, payload: u32) -> Self {
        Self(tag << TAG_SHIFT | payload)
    }

    /// Vectors give a number above every tag.
    #[inline]
    const fn tag(self) -> u32 {
        self.0 >> TAG_SHIFT
    }

    #[inline]
    const fn payload(self) -> u32 {
        self.0 & PAYLOAD
    }

    /// The integer type of 1 to [`Self::MAX_INT_BITS`] bits.
    #[inline]
    pub const fn int(bits: u32) -> Self {
        debug_assert!(bits >= 1 && bits <= Self::MAX_INT_BITS);
        Self::tagged(tag::INT, bits)
    }

    /// The floating-point type of this format.
    #[inline]
    pub const fn float(kind: FloatKind) -> Self {
        Self::tagged(tag::FLOAT, kind as u32)
    }

    /// The pointer type of an address space.
    #[inline]
    pub const fn pointer(address_space: u32) -> Self {
        debug_assert!(address_space <= Self::MAX_ADDRESS_SPACE);
        Self::tagged(tag::POINTER, address_space)
    }

    /// A vector of integers, floats or pointers; `None` for other elements and past the limits.
    #[inline]
    pub const fn vector(element: Self, lanes: u32) -> Option<Self> {
        let fits_in_lane = element.0 & !ELEMENT == 0 && element.tag() != tag::SPECIAL;
        if !fits_in_lane || lanes == 0 || lanes > Self::MAX_LANES {
            return None;
        }
        Some(Self(VECTOR | lanes << LANES_SHIFT | element.0))
    }

    /// `<vscale x lanes x element>`, within the limits of [`Self::vector`].
    pub fn scalable_vector(element: Self, lanes: u32) -> Option<Self> {
        Self::vector(element, lanes).map(|vector| Self(vector.0 | SCALABLE))
    }

    /// The type taken apart for a `match`.
    #[inline]
    pub fn kind(self) -> TypeKind {
        const SPECIAL: [TypeKind; 5] = [
            TypeKind::Void,
            TypeKind::Label,
            TypeKind::Metadata,
            TypeKind::Token,
            TypeKind::X86Amx,
        ];
        match self.tag() {
            tag::SPECIAL => SPECIAL[self.payload() as usize],
            tag::INT => TypeKind::Int(self.payload()),
            tag::FLOAT => TypeKind::Float(FloatKind::ALL[self.payload() as usize]),
            tag::POINTER => TypeKind::Pointer(self.payload()),
            tag::ARRAY => TypeKind::Array,
            tag::STRUCT => TypeKind::Struct,
            tag::FUNCTION => TypeKind::Function,
            tag::TARGET => TypeKind::Target,
            _ => TypeKind::Vector {
                element: self.scalar(),
                lanes: self.payload() >> LANES_SHIFT,
                scalable: self.is_scalable(),
            },
        }
    }

    /// Whether this is a scalar integer.
    #[inline]
    pub const fn is_int(self) -> bool {
        self.tag() == tag::INT
    }

    /// Whether this is a scalar float.
    #[inline]
    pub const fn is_float(self) -> bool {
        self.tag() == tag::FLOAT
    }

    /// Whether this is a scalar pointer.
    #[inline]
    pub const fn is_pointer(self) -> bool {
        self.tag() == tag::POINTER
    }

    /// Whether this is a vector, fixed or scalable.
    #[inline]
    pub const fn is_vector(self) -> bool {
        self.0 & VECTOR != 0
    }

    /// Whether this is a scalable vector.
    #[inline]
    pub const fn is_scalable(self) -> bool {
        self.0 & (VECTOR | SCALABLE) == VECTOR | SCALABLE
    }

    /// Whether this is a struct.
    #[inline]
    pub const fn is_struct(self) -> bool {
        self.tag() == tag::STRUCT
    }

    /// Whether this is an array.
    #[inline]
    pub const fn is_array(self) -> bool {
        self.tag() == tag::ARRAY
    }

    /// Whether this is a struct or an array.
    #[inline]
    pub const fn is_aggregate(self) -> bool {
        self.is_struct() || self.is_array()
    }

    /// The width of a scalar integer.
    #[inline]
    pub fn int_bits(self) -> Option<u32> {
        self.is_int().then_some(self.payload())
    }

    /// The format of a scalar float.
    #[inline]
    pub fn float_kind(self) -> Option<FloatKind> {
        self.is_float().then(|| FloatKind::ALL[self.payload() as usize])
    }

    /// The address space of a scalar pointer.
    #[inline]
    pub fn address_space(self) -> Option<u32> {
        self.is_pointer().then_some(self.payload())
    }

    /// The lanes of a fixed vector.
    #[inline]
    pub fn lanes(self) -> Option<u32> {
        (self.0 & (VECTOR | SCALABLE) == VECTOR).then_some(self.payload() >> LANES_SHIFT)
    }

    /// A vector's element; any other type itself.
    #[inline]
    pub const fn scalar(self) -> Self {
        if self.is_vector() { Self(self.0 & ELEMENT) } else { self }
    }

    /// `scalar` in the shape of `self`: a vector with the same lanes, or a scalar. `None` past the
    /// limits.
    #[inline]
    pub fn with_scalar(self, scalar: Self) -> Option<Self> {
        if !self.is_vector() {
            return Some(scalar);
        }
        let fits_in_lane = Self::vector(scalar, 1).is_some();
        fits_in_lane.then_some(Self(self.0 & !ELEMENT | scalar.0))
    }

    /// The type of a comparison of two values of this type.
    #[inline]
    pub const fn comparison(self) -> Self {
        if self.is_vector() { Self(self.0 & !ELEMENT | Self::I1.0) } else { Self::I1 }
    }

    fn is_interned(self) -> bool {
        (tag::ARRAY..=tag::TARGET).contains(&self.tag())
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind() {
            TypeKind::Int(bits) => write!(f, "i{bits}"),
            kind if self.is_interned() => write!(f, "{kind:?}#{}", self.payload()),
            kind => write!(f, "{kind:?}"),
        }
    }
}

/// The fields of a struct.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StructBody {
    /// The field types, in order.
    pub fields: Box<[Type]>,
    /// Whether the fields lie without padding.
    pub packed: bool,
}

/// The result and parameter types of a function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FunctionType {
    /// The result, which may be `void`.
    pub result: Type,
    /// The fixed parameters.
    pub params: Box<[Type]>,
    /// Whether further arguments may follow.
    pub variadic: bool,
}

/// The description of a type that does not fit in its id.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TypeData {
    /// `[4 x i32]`
    Array {
        /// The type of each element.
        element: Type,
        /// The number of elements.
        length: u64,
    },
    /// A literal struct, equal to every other with the same body.
    Struct(StructBody),
    /// A struct that equals only itself; [`Context::struct_body`] has its fields.
    Named(Name),
    /// `i32 (ptr, ...)`
    Function(FunctionType),
    /// `target("name", types..., integers...)`, which only its target understands.
    Target {
        /// Its name.
        name: Name,
        /// Its type parameters.
        types: Box<[Type]>,
        /// Its integer parameters.
        integers: Box<[u32]>,
    },
}

#[derive(Clone)]
pub(crate) struct TypeEntry {
    data: TypeData,
    /// Set after creation, because a named struct may be mentioned before its definition.
    named_body: OnceLock<StructBody>,
    pub layout: OnceLock<TypeLayout>,
}

impl TypeEntry {
    fn new(data: TypeData) -> Self {
        Self { data, named_body: OnceLock::new(), layout: OnceLock::new() }
    }
}

impl Borrow<TypeData> for TypeEntry {
    fn borrow(&self) -> &TypeData {
        &self.data
    }
}

impl Context {
    /// The type that `data` describes. Each [`TypeData::Named`] makes a new, opaque struct.
    pub fn intern_type(&self, data: TypeData) -> Type {
        let tag = match data {
            TypeData::Named(_) => {
                return Type::tagged(tag::STRUCT, self.types.push_distinct(TypeEntry::new(data)));
            }
            TypeData::Array { .. } => tag::ARRAY,
            TypeData::Struct(_) => tag::STRUCT,
            TypeData::Function(_) => tag::FUNCTION,
            TypeData::Target { .. } => tag::TARGET,
        };
        Type::tagged(tag, self.types.intern(&data, || TypeEntry::new(data.clone())))
    }

    /// `[length x element]`
    pub fn array_type(&self, element: Type, length: u64) -> Type {
        self.intern_type(TypeData::Array { element, length })
    }

    /// The literal, unpacked struct of these fields.
    pub fn struct_type(&self, fields: &[Type]) -> Type {
        self.intern_type(TypeData::Struct(StructBody { fields: fields.into(), packed: false }))
    }

    /// `result (params...)`
    #[expect(clippy::fn_params_excessive_bools, reason = "it is a field of the type")]
    pub fn function_type(&self, result: Type, params: &[Type], variadic: bool) -> Type {
        self.intern_type(TypeData::Function(FunctionType {
            result,
            params: params.into(),
            variadic,
        }))
    }

    /// Gives an opaque named struct its fields, which must not contain it. Returns whether it was
    /// opaque.
    pub fn define_struct(&self, named: Type, body: StructBody) -> bool {
        self.type_entry(named).is_some_and(|entry| entry.named_body.set(body).is_ok())
    }

    #[inline]
    pub(crate) fn type_entry(&self, ty: Type) -> Option<&TypeEntry> {
        ty.is_interned().then(|| self.types.get(ty.payload()))
    }

    /// Every named struct, in order of creation.
    pub(crate) fn named_structs(&self) -> impl Iterator<Item = (Name, Type)> {
        self.types.iter().filter_map(|(index, entry)| match entry.data {
            TypeData::Named(name) => Some((name, Type::tagged(tag::STRUCT, index))),
            _ => None,
        })
    }

    /// The description of an array, struct, function or target type.
    #[inline]
    pub fn type_data(&self, ty: Type) -> Option<&TypeData> {
        self.type_entry(ty).map(|entry| &entry.data)
    }

    /// The fields of a struct that is not opaque.
    #[inline]
    pub fn struct_body(&self, ty: Type) -> Option<&StructBody> {
        let entry = self.type_entry(ty)?;
        match &entry.data {
            TypeData::Struct(body) => Some(body),
            _ => entry.named_body.get(),
        }
    }

    /// The parts of a function type.
    #[inline]
    pub fn as_function_type(&self, ty: Type) -> Option<&FunctionType> {
        match self.type_data(ty)? {
            TypeData::Function(function) => Some(function),
            _ => None,
        }
    }

    /// The element type and length of an array or fixed vector.
    #[inline]
    pub fn as_sequence(&self, ty: Type) -> Option<(Type, u64)> {
        match self.type_data(ty) {
            Some(&TypeData::Array { element, length }) => Some((element, length)),
            _ => ty.lanes().map(|lanes| (ty.scalar(), lanes.into())),
        }
    }

    /// How many members a struct, array or fixed vector has.
    pub fn member_count(&self, ty: Type) -> Option<u64> {
        match self.struct_body(ty) {
            Some(body) => Some(body.fields.len() as u64),
            None => self.as_sequence(ty).map(|(_, length)| length),
        }
    }

    /// The type of a member of a struct, array or fixed vector; `None` if there is no such member.
    pub fn member_type(&self, ty: Type, index: u64) -> Option<Type> {
        match self.struct_body(ty) {
            Some(body) => body.fields.get(usize::try_from(index).ok()?).copied(),
            None => {
                let (element, length) = self.as_sequence(ty)?;
                (index < length).then_some(element)
            }
        }
    }
}
