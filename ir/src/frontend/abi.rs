//! How C passes and returns values: "Parameter Passing" in the System V psABI for x86-64.
//!
//! The back end places scalars by itself. What is left to a front end is to classify each eightbyte
//! of an aggregate, and to count registers, because an aggregate goes into them as a whole or not
//! at all.
//!
//! ```text
//! struct { int a, b; double c; }    INTEGER, SSE    passed as i64, double
//! struct { char a[17]; }            MEMORY          passed as ptr byval([17 x i8])
//! ```
//!
//! Gives up on: bit-fields, vectors, over-aligned types and `_Complex long double`, which no
//! [`Type`] describes.

use smallvec::{SmallVec, smallvec};

use super::types::{Member, Members};
use super::{ErrorKind, ModuleBuilder, Signature, Type};
use crate::{self as ir, Align, Attr, AttrSet, Attribute, Sig, TypeAttr};

/// The unit of classification, and the alignment of every argument on the stack.
pub(super) const EIGHTBYTE: Align = Align::from_log2(3);
/// Anything larger than two eightbytes is passed in memory.
const MAX_BYTES: usize = 16;

/// The psABI's class of an eightbyte, other than MEMORY.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AbiClass {
    /// NO_CLASS
    Padding,
    Integer,
    Sse,
    SseUp,
    X87,
    X87Up,
}

/// The class of each eightbyte; `None` is the class MEMORY.
type Classes = Option<[AbiClass; 2]>;

/// What an aggregate contributes at each offset into an argument. With these, no classification
/// recurses.
pub(super) type ClassTable = [Classes; MAX_BYTES];

/// The class of an eightbyte that two members share; `None` is MEMORY.
fn merge(a: AbiClass, b: AbiClass) -> Option<AbiClass> {
    use AbiClass::*;
    match (a, b) {
        _ if a == b => Some(a),
        (Padding, other) | (other, Padding) => Some(other),
        (Integer, _) | (_, Integer) => Some(Integer),
        (X87 | X87Up, _) | (_, X87 | X87Up) => None,
        _ => Some(Sse),
    }
}

/// The part of a value that one register holds.
#[derive(Clone, Copy)]
pub(super) struct RegisterPart {
    pub ty: ir::Type,
    pub offset: u64,
}

pub(super) type RegisterParts = SmallVec<[RegisterPart; 2]>;

/// A number of registers of each class.
#[derive(Clone, Copy)]
pub(super) struct RegisterCounts {
    pub general: usize,
    pub vector: usize,
}

impl RegisterCounts {
    /// All that carry arguments.
    pub const ARGUMENTS: Self = Self { general: 6, vector: 8 };

    pub fn needed_for(parts: &[RegisterPart]) -> Self {
        let general = parts.iter().filter(|part| part.ty.is_int()).count();
        Self { general, vector: parts.len() - general }
    }

    fn checked_sub(self, other: Self) -> Option<Self> {
        Some(Self {
            general: self.general.checked_sub(other.general)?,
            vector: self.vector.checked_sub(other.vector)?,
        })
    }
}

/// How one argument or result travels.
pub(super) enum PassMode {
    /// As one IR value.
    Scalar,
    /// As one IR value for each register.
    Registers(RegisterParts),
    /// Behind a `byval` or `sret` pointer.
    Memory,
}

/// A function or call as the IR sees it.
pub(super) struct LoweredSignature {
    pub sig: Sig,
    pub result: PassMode,
    pub args: SmallVec<[PassMode; 4]>,
}

impl ModuleBuilder {
    pub(super) fn classify_members(&self, members: &Members, size: u64) -> ClassTable {
        if size > MAX_BYTES as u64 {
            return [None; MAX_BYTES];
        }
        // An array of empty elements may be of any length.
        let count = if size == 0 { 0 } else { members.count() };
        let members: SmallVec<[Member; 8]> =
            (0..count).map(|index| self.nth_member(members, index)).collect();
        std::array::from_fn(|start| self.classify_members_at(&members, start as u64))
    }

    fn classify_members_at(&self, members: &[Member], start: u64) -> Classes {
        let mut low = AbiClass::Padding;
        let mut high = AbiClass::Padding;
        for member in members {
            let [member_low, member_high] = self.classify(member.ty, start + member.offset)?;
            low = merge(low, member_low)?;
            high = merge(high, member_high)?;
        }
        // The psABI's "post merger cleanup", for an upper half that has lost its lower one.
        match high {
            AbiClass::X87Up if low != AbiClass::X87 => None,
            AbiClass::SseUp if low != AbiClass::Sse => Some([low, AbiClass::Sse]),
            _ => Some([low, high]),
        }
    }

    /// The classes of an argument that holds nothing but a `ty` at `offset`.
    fn classify(&self, ty: Type, offset: u64) -> Classes {
        use AbiClass::*;
        let layout = self.layout(ty);
        if layout.size == 0 {
            return Some([Padding; 2]);
        }
        if offset + layout.size > MAX_BYTES as u64 {
            return None;
        }
        if let Some(aggregate) = self.aggregate_data(ty) {
            return aggregate.classes[offset as usize];
        }
        if !offset.is_multiple_of(layout.align.bytes()) {
            return None;
        }
        let class = match ty {
            Type::I128 | Type::U128 => return Some([Integer; 2]),
            Type::F80 => return Some([X87, X87Up]),
            Type::F128 => return Some([Sse, SseUp]),
            Type::F32 | Type::F64 => Sse,
            _ => Integer,
        };
        Some(if offset < EIGHTBYTE.bytes() { [class, Padding] } else { [Padding, class] })
    }

    /// What goes into each register; `None` if a result of this type is returned in memory.
    fn result_parts(&self, ty: Type) -> Option<RegisterParts> {
        let whole = |ty: Type| Some(smallvec![RegisterPart { ty: ty.ir_type(), offset: 0 }]);
        let classes = match self.classify(ty, 0)? {
            [AbiClass::X87, AbiClass::X87Up] => return whole(Type::F80),
            [AbiClass::X87, _] => return None,
            [_, AbiClass::SseUp] => return whole(Type::F128),
            classes => classes,
        };
        let size = self.layout(ty).size;
        let mut parts = RegisterParts::new();
        for (class, offset) in classes.into_iter().zip([0, EIGHTBYTE.bytes()]) {
            let bytes = size.saturating_sub(offset).min(EIGHTBYTE.bytes());
            let ty = match class {
                AbiClass::Padding => continue,
                AbiClass::Integer => ir::Type::int(bytes as u32 * u8::BITS),
                _ if bytes < EIGHTBYTE.bytes() => ir::Type::F32,
                _ => ir::Type::F64,
            };
            parts.push(RegisterPart { ty, offset });
        }
        Some(parts)
    }

    /// What goes into each register if an argument finds enough of them; `None` if it is always on
    /// the stack.
    pub(super) fn argument_parts(&self, ty: Type) -> Option<RegisterParts> {
        let parts = self.result_parts(ty)?;
        let is_x87 = parts.iter().any(|part| part.ty == Type::F80.ir_type());
        if is_x87 { None } else { Some(parts) }
    }

    /// Lowers a signature for a call whose variable arguments have the types `variable`.
    pub(super) fn lower(
        &self,
        signature: &Signature,
        variable: &[Type],
    ) -> Result<LoweredSignature, ErrorKind> {
        let cx = &self.module.cx;
        // The IR's parameters, and the attributes of each.
        let mut types = SmallVec::<[ir::Type; 8]>::new();
        let mut attrs = SmallVec::new();
        let mut free = RegisterCounts::ARGUMENTS;
        let (result, result_type) = self.lower_result(signature.result)?;
        if let PassMode::Memory = result {
            types.push(ir::Type::PTR);
            attrs.push(self.pointee_attrs(TypeAttr::StructRet, signature.result));
            free.general -= 1;
        }
        let mut args = SmallVec::new();
        let mut fixed_count = types.len();
        for (index, &ty) in signature.params.iter().chain(variable).enumerate() {
            self.checked_layout(ty, "a parameter")?;
            let mode = self.lower_argument(ty, &mut free);
            match &mode {
                PassMode::Scalar => {
                    types.push(ty.ir_type());
                    attrs.push(self.extension(ty));
                }
                PassMode::Memory => {
                    types.push(ir::Type::PTR);
                    attrs.push(self.pointee_attrs(TypeAttr::ByVal, ty));
                }
                PassMode::Registers(parts) => {
                    for part in parts {
                        types.push(part.ty);
                        attrs.push(AttrSet::EMPTY);
                    }
                }
            }
            args.push(mode);
            if index < signature.params.len() {
                fixed_count = types.len();
            }
        }
        let ty = cx.function_type(result_type, &types[..fixed_count], signature.variadic);
        let sig = cx.sig(ir::Signature {
            params: attrs,
            result: self.extension(signature.result),
            ..ir::Signature::new(ty)
        });
        Ok(LoweredSignature { sig, result, args })
    }

    /// How a result travels, and the type that the IR's function returns.
    fn lower_result(&self, ty: Type) -> Result<(PassMode, ir::Type), ErrorKind> {
        self.check_owner(ty)?;
        let Type::Aggregate(_) = ty else { return Ok((PassMode::Scalar, ty.ir_type())) };
        let Some(parts) = self.result_parts(ty) else {
            return Ok((PassMode::Memory, ir::Type::VOID));
        };
        let returned = match parts[..] {
            [] => ir::Type::VOID,
            [only] => only.ty,
            [low, .., high] => self.module.cx.struct_type(&[low.ty, high.ty]),
        };
        Ok((PassMode::Registers(parts), returned))
    }

    /// Takes the argument's registers out of those that are `free`, if all of them are there.
    fn lower_argument(&self, ty: Type, free: &mut RegisterCounts) -> PassMode {
        let mut mode = PassMode::Memory;
        if let Some(parts) = self.argument_parts(ty)
            && let Some(left) = free.checked_sub(RegisterCounts::needed_for(&parts))
        {
            *free = left;
            mode = PassMode::Registers(parts);
        }
        if ty.is_scalar() { PassMode::Scalar } else { mode }
    }

    fn pointee_attrs(&self, kind: TypeAttr, ty: Type) -> AttrSet {
        let least = if kind == TypeAttr::ByVal { EIGHTBYTE } else { Align::ONE };
        let align = Attribute::Align(self.layout(ty).align.max(least));
        self.module.cx.attr_set(&[Attribute::Typed(kind, self.stored_type(ty)), align])
    }

    /// C compilers widen what is narrower than `int`, and clang relies on that.
    fn extension(&self, ty: Type) -> AttrSet {
        match ty {
            Type::I8 | Type::I16 => self.module.cx.attr_set(&[Attribute::Flag(Attr::SignExt)]),
            Type::Bool | Type::U8 | Type::U16 => {
                self.module.cx.attr_set(&[Attribute::Flag(Attr::ZeroExt)])
            }
            _ => AttrSet::EMPTY,
        }
    }
}
