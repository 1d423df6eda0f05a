//! The types of C, and their layout on x86-64 Linux.

use super::abi::ClassTable;
use super::{ErrorKind, ModuleBuilder, Owner, Result};
use crate::{self as ir, Align, FloatKind};

/// The bytes in a process's address space.
const MAX_SIZE: u64 = 1 << 47;
/// The most characters of an element's name in that of its array. Without a limit, the names of
/// nested arrays would take quadratic room.
const MAX_ELEMENT_NAME: usize = 60;

/// The type of a value. Unlike those of the IR, integers are signed or unsigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Type {
    /// The result of a function that returns nothing.
    Void,
    /// One byte in memory.
    Bool,
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    U128,
    F32,
    F64,
    /// `long double`
    F80,
    /// `_Float128`
    F128,
    /// The address of anything.
    Ptr,
    /// A struct, union or array, from a [`ModuleBuilder`].
    Aggregate(Aggregate),
}

/// A struct, union or array type of one module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Aggregate {
    owner: Owner,
    index: u32,
}

impl Type {
    /// Whether this is one of `I8` to `I128`.
    pub fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64 | Self::I128)
    }

    /// Whether this is a signed or unsigned integer, which `Bool` is not.
    pub fn is_integer(self) -> bool {
        self.is_signed()
            || matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64 | Self::U128)
    }

    /// Whether this is one of `F32` to `F128`.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64 | Self::F80 | Self::F128)
    }

    /// Whether this is neither `Void` nor an aggregate.
    pub fn is_scalar(self) -> bool {
        !matches!(self, Self::Void | Self::Aggregate(_))
    }

    /// The type of the IR value that stands for a value of this type. An aggregate is a pointer to
    /// a private copy.
    pub(super) fn ir_type(self) -> ir::Type {
        match self {
            Self::Void => ir::Type::VOID,
            Self::Bool => ir::Type::I1,
            Self::I8 | Self::U8 => ir::Type::I8,
            Self::I16 | Self::U16 => ir::Type::I16,
            Self::I32 | Self::U32 => ir::Type::I32,
            Self::I64 | Self::U64 => ir::Type::I64,
            Self::I128 | Self::U128 => ir::Type::I128,
            Self::F32 => ir::Type::F32,
            Self::F64 => ir::Type::F64,
            Self::F80 => ir::Type::float(FloatKind::X86Fp80),
            Self::F128 => ir::Type::float(FloatKind::Fp128),
            Self::Ptr | Self::Aggregate(_) => ir::Type::PTR,
        }
    }
}

/// The result and parameters of a function that follows the C calling convention.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    /// [`Type::Void`] if there is none.
    pub result: Type,
    /// The named parameters.
    pub params: Vec<Type>,
    /// Whether further arguments may follow, as for `printf`.
    pub variadic: bool,
}

impl Signature {
    /// A function of exactly these parameters.
    pub fn new(result: Type, params: &[Type]) -> Self {
        Self { result, params: params.into(), variadic: false }
    }

    /// A function of these parameters and `...`.
    pub fn variadic(result: Type, params: &[Type]) -> Self {
        Self { variadic: true, ..Self::new(result, params) }
    }
}

/// The size and alignment of a type.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub size: u64,
    pub align: Align,
}

impl Layout {
    const EMPTY: Self = Self { size: 0, align: Align::ONE };
}

pub(super) struct AggregateData {
    name: String,
    pub members: Members,
    pub layout: Layout,
    pub classes: ClassTable,
}

#[derive(Clone, Copy)]
pub(super) struct Member {
    pub ty: Type,
    pub offset: u64,
}

pub(super) enum Members {
    Struct(Vec<Member>),
    Union(Vec<Type>),
    Array { element: Type, length: u64 },
}

impl Members {
    pub fn count(&self) -> u64 {
        match self {
            Self::Struct(fields) => fields.len() as u64,
            Self::Union(members) => members.len() as u64,
            Self::Array { length, .. } => *length,
        }
    }
}

impl ModuleBuilder {
    /// A new struct, laid out as in C. Its name appears only in errors.
    pub fn struct_type(&mut self, name: &str, fields: &[Type]) -> Result<Type> {
        self.lay_out_struct(name, fields, Align::MAX)
    }

    /// A new struct without padding, as with `__attribute__((packed))`.
    pub fn packed_struct_type(&mut self, name: &str, fields: &[Type]) -> Result<Type> {
        self.lay_out_struct(name, fields, Align::ONE)
    }

    /// A new union.
    pub fn union_type(&mut self, name: &str, members: &[Type]) -> Result<Type> {
        let mut whole = Layout::EMPTY;
        for &member in members {
            let Layout { size, align } = self.checked_layout(member, "a member")?;
            whole = Layout { size: whole.size.max(size), align: whole.align.max(align) };
        }
        self.add_aggregate(name.into(), Members::Union(members.into()), whole)
    }

    /// An array. Those of one element type and length are one type. Unlike in C, it is passed by
    /// value.
    pub fn array_type(&mut self, element: Type, length: u64) -> Result<Type> {
        if let Some(&known) = self.arrays.get(&(element, length)) {
            return Ok(known);
        }
        let Layout { size, align } = self.checked_layout(element, "an element")?;
        let name = format!("[{:.MAX_ELEMENT_NAME$}; {length}]", self.type_name(element));
        let layout = Layout { size: size.saturating_mul(length), align };
        let array = self.add_aggregate(name, Members::Array { element, length }, layout)?;
        self.arrays.insert((element, length), array);
        Ok(array)
    }

    /// `sizeof`
    pub fn size_of(&self, ty: Type) -> Result<u64> {
        Ok(self.checked_layout(ty, "the type")?.size)
    }

    /// `alignof`
    pub fn align_of(&self, ty: Type) -> Result<u64> {
        Ok(self.checked_layout(ty, "the type")?.align.bytes())
    }

    /// The type and byte offset of a member of a struct, union or array.
    pub fn member(&self, ty: Type, index: u64) -> Result<(Type, u64)> {
        let member = self.find_member(ty, index)?;
        Ok((member.ty, member.offset))
    }

    pub(super) fn find_member(
        &self,
        ty: Type,
        index: u64,
    ) -> std::result::Result<Member, ErrorKind> {
        let members = self.members(ty)?;
        if index >= members.count() {
            return Err(ErrorKind::NoSuchMember { ty: self.type_name(ty), index });
        }
        Ok(self.nth_member(members, index))
    }

    pub(super) fn nth_member(&self, members: &Members, index: u64) -> Member {
        match *members {
            Members::Struct(ref fields) => fields[index as usize],
            Members::Union(ref types) => Member { ty: types[index as usize], offset: 0 },
            Members::Array { element, .. } => {
                Member { ty: element, offset: index * self.layout(element).size }
            }
        }
    }

    fn members(&self, ty: Type) -> std::result::Result<&Members, ErrorKind> {
        self.check_owner(ty)?;
        match self.aggregate_data(ty) {
            Some(data) => Ok(&data.members),
            None => Err(self.mismatch("the type", "an aggregate", ty)),
        }
    }

    /// Checks that `count` members are given for a struct or array.
    pub(super) fn check_member_count(
        &self,
        ty: Type,
        count: usize,
    ) -> std::result::Result<(), ErrorKind> {
        match self.members(ty)? {
            Members::Union(_) => Err(self.mismatch("the type", "a struct or array", ty)),
            members if members.count() == count as u64 => Ok(()),
            members => Err(ErrorKind::MemberCount {
                ty: self.type_name(ty),
                expected: members.count(),
                found: count as u64,
            }),
        }
    }

    fn lay_out_struct(&mut self, name: &str, fields: &[Type], max_align: Align) -> Result<Type> {
        let mut whole = Layout::EMPTY;
        let mut placed = Vec::with_capacity(fields.len());
        for &field in fields {
            let Layout { size, align } = self.checked_layout(field, "a field")?;
            let align = align.min(max_align);
            let offset = align.round_up(whole.size);
            // The size saturates, and `add_aggregate` then refuses it.
            whole = Layout { size: (offset + size).min(MAX_SIZE), align: whole.align.max(align) };
            placed.push(Member { ty: field, offset });
        }
        self.add_aggregate(name.into(), Members::Struct(placed), whole)
    }

    fn add_aggregate(
        &mut self,
        name: String,
        members: Members,
        Layout { size, align }: Layout,
    ) -> Result<Type> {
        if size >= MAX_SIZE {
            return Err(ErrorKind::TooLarge.into());
        }
        let layout = Layout { size: align.round_up(size), align };
        let classes = self.classify_members(&members, layout.size);
        let index = self.aggregates.len() as u32;
        self.aggregates.push(AggregateData { name, members, layout, classes });
        Ok(Type::Aggregate(Aggregate { owner: self.owner, index }))
    }

    /// `None` for anything but an aggregate of this module.
    pub(super) fn aggregate_data(&self, ty: Type) -> Option<&AggregateData> {
        match ty {
            Type::Aggregate(Aggregate { owner, index }) if owner == self.owner => {
                Some(&self.aggregates[index as usize])
            }
            _ => None,
        }
    }

    pub(super) fn check_owner(&self, ty: Type) -> std::result::Result<(), ErrorKind> {
        match ty {
            Type::Aggregate(aggregate) if aggregate.owner != self.owner => {
                Err(ErrorKind::OtherModule("type"))
            }
            _ => Ok(()),
        }
    }

    /// The layout of a type that the user gave.
    pub(super) fn checked_layout(
        &self,
        ty: Type,
        role: &str,
    ) -> std::result::Result<Layout, ErrorKind> {
        self.check_owner(ty)?;
        if ty == Type::Void {
            Err(self.mismatch(role, "a scalar or aggregate", ty))
        } else {
            Ok(self.layout(ty))
        }
    }

    pub(super) fn layout(&self, ty: Type) -> Layout {
        let cx = &self.module.cx;
        match self.aggregate_data(ty) {
            Some(data) => data.layout,
            None => Layout { size: cx.size_of(ty.ir_type()), align: cx.align_of(ty.ir_type()) },
        }
    }

    /// The IR type of the memory that holds a value. Members are reached by byte offsets, so an
    /// aggregate needs no more.
    pub(super) fn stored_type(&self, ty: Type) -> ir::Type {
        match ty {
            Type::Bool => ir::Type::I8,
            Type::Aggregate(_) => self.module.cx.array_type(ir::Type::I8, self.layout(ty).size),
            _ => ty.ir_type(),
        }
    }

    pub(super) fn type_name(&self, ty: Type) -> String {
        match self.aggregate_data(ty) {
            Some(data) => data.name.clone(),
            None => format!("{ty:?}"),
        }
    }

    #[cold]
    pub(super) fn mismatch(&self, role: &str, expected: &str, found: Type) -> ErrorKind {
        match self.check_owner(found) {
            Ok(()) => ErrorKind::TypeMismatch {
                role: role.into(),
                expected: expected.into(),
                found: self.type_name(found),
            },
            Err(foreign) => foreign,
        }
    }
}
