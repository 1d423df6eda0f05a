//! How C passes and returns values: "Parameter Passing" in the System V psABI for x86-64.
//!
//! The back end places scalars by itself. What is left to a front end is to classify each eightbyte
//! of an aggregate, and to count registers, because an aggregate goes into them as a whole or not
//! at all.
//!
//! Gives up on: bit-fields, vectors, over-aligned types and `_Complex long double`, which no
//! [`Type`] describes.

use smallvec::SmallVec;

use super::types::Members;
use super::{ErrorKind, ModuleBuilder, Signature, Type};
use crate::{self as ir, Align, Attr, AttrSet, Attribute, Sig, TypeAttr};

pub(super) const GENERAL_REGISTERS: usize = 6;
pub(super) const VECTOR_REGISTERS: usize = 8;
/// The alignment of every argument on the stack.
pub(super) const EIGHTBYTE: Align = Align::from_log2(3);
/// Anything larger is passed in memory.
const MAX_BYTES: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Padding,
    Integer,
    Sse,
    SseUp,
    X87,
    X87Up,
}

/// The class of each eightbyte; `None` is the class MEMORY.
type Classes = Option<[Class; 2]>;

/// What an aggregate contributes at each offset into an argument. With these, no classification
/// recurses.
pub(super) type ClassTable = [Classes; MAX_BYTES];

fn merge(a: Class, b: Class) -> Option<Class> {
    match (a, b) {
        _ if a == b => Some(a),
        (Class::Padding, other) | (other, Class::Padding) => Some(other),
        (Class::Integer, _) | (_, Class::Integer) => Some(Class::Integer),
        (Class::X87 | Class::X87Up, _) | (_, Class::X87 | Class::X87Up) => None,
        _ => Some(Class::Sse),
    }
}

/// The part of a value that one register holds.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub ty: ir::Type,
    pub offset: u64,
}

pub(super) type Pieces = SmallVec<[Piece; 2]>;

/// How many general and how many vector registers these pieces take.
pub(super) fn registers_for(pieces: &[Piece]) -> (usize, usize) {
    let general = pieces.iter().filter(|piece| piece.ty.is_int()).count();
    (general, pieces.len() - general)
}

/// How one argument or result travels.
pub(super) enum Passing {
    /// As one IR value.
    Scalar,
    /// As one IR value for each register.
    Pieces(Pieces),
    /// Behind a `byval` or `sret` pointer.
    Memory,
}

/// A function or call as the IR sees it.
pub(super) struct Lowered {
    pub sig: Sig,
    pub result: Passing,
    pub args: SmallVec<[Passing; 4]>,
}

impl ModuleBuilder {
    pub(super) fn classify_members(&self, members: &Members, size: u64) -> ClassTable {
        let placed: SmallVec<[(Type, u64); 8]> = match members {
            _ if size > MAX_BYTES as u64 => return [None; MAX_BYTES],
            _ if size == 0 => SmallVec::new(),
            Members::Struct(fields) => fields[..].into(),
            Members::Union(members) => members.iter().map(|&member| (member, 0)).collect(),
            &Members::Array(element, length) => {
                (0..length).map(|index| (element, index * size / length)).collect()
            }
        };
        std::array::from_fn(|start| {
            let merged =
                placed.iter().try_fold([Class::Padding; 2], |[low, high], &(member, offset)| {
                    let more = self.classify(member, start as u64 + offset)?;
                    Some([merge(low, more[0])?, merge(high, more[1])?])
                });
            match merged? {
                [low, Class::X87Up] if low != Class::X87 => None,
                [low, Class::SseUp] if low != Class::Sse => Some([low, Class::Sse]),
                classes => Some(classes),
            }
        })
    }

    /// The classes of an argument that holds nothing but a `ty` at `offset`.
    fn classify(&self, ty: Type, offset: u64) -> Classes {
        let layout = self.layout(ty);
        let class = match ty {
            _ if layout.size == 0 => Class::Padding,
            _ if offset + layout.size > MAX_BYTES as u64 => return None,
            Type::Aggregate(_) => return self.description(ty)?.classes[offset as usize],
            _ if !offset.is_multiple_of(layout.align.bytes()) => return None,
            Type::I128 | Type::U128 => return Some([Class::Integer; 2]),
            Type::F80 => return Some([Class::X87, Class::X87Up]),
            Type::F128 => return Some([Class::Sse, Class::SseUp]),
            Type::F32 | Type::F64 => Class::Sse,
            _ => Class::Integer,
        };
        Some(if offset < 8 { [class, Class::Padding] } else { [Class::Padding, class] })
    }

    /// What goes into each register if a value is returned in registers.
    fn result_pieces(&self, ty: Type) -> Option<Pieces> {
        let size = self.layout(ty).size;
        let whole = |ty: Type| Some(Pieces::from_slice(&[Piece { ty: ty.raw(), offset: 0 }]));
        let piece = |(class, offset): (Class, u64)| {
            let bytes = size.saturating_sub(offset).min(8);
            let ty = match class {
                Class::Padding => return None,
                Class::Integer => ir::Type::int(8 * bytes as u32),
                _ if bytes < 8 => ir::Type::F32,
                _ => ir::Type::F64,
            };
            Some(Piece { ty, offset })
        };
        match self.classify(ty, 0)? {
            [Class::X87, Class::X87Up] => whole(Type::F80),
            [Class::X87, _] => None,
            [_, Class::SseUp] => whole(Type::F128),
            classes => Some(classes.into_iter().zip([0, 8]).filter_map(piece).collect()),
        }
    }

    /// What goes into each register if an argument finds enough of them; `None` if it is always on
    /// the stack.
    pub(super) fn argument_pieces(&self, ty: Type) -> Option<Pieces> {
        self.result_pieces(ty)
            .filter(|pieces| pieces.iter().all(|piece| piece.ty != Type::F80.raw()))
    }

    /// Lowers a signature for a call that also has the variable arguments `more`.
    pub(super) fn lower(&self, signature: &Signature, more: &[Type]) -> Result<Lowered, ErrorKind> {
        let cx = &self.module.cx;
        let (mut params, mut attrs) = (SmallVec::<[ir::Type; 8]>::new(), SmallVec::new());
        let (result, result_type) = self.lower_result(signature.result)?;
        if let Passing::Memory = result {
            params.push(ir::Type::PTR);
            attrs.push(self.pointee_attrs(TypeAttr::StructRet, signature.result));
        }
        let mut free = (GENERAL_REGISTERS - params.len(), VECTOR_REGISTERS);
        let (mut args, mut fixed) = (SmallVec::new(), params.len());
        for (index, &ty) in signature.params.iter().chain(more).enumerate() {
            self.checked_layout(ty, "a parameter")?;
            let passing = self.lower_argument(ty, &mut free);
            match &passing {
                Passing::Scalar => attrs.push(self.extension(ty)),
                Passing::Memory => attrs.push(self.pointee_attrs(TypeAttr::ByVal, ty)),
                Passing::Pieces(pieces) => {
                    attrs.extend(pieces.iter().map(|_| AttrSet::EMPTY));
                    params.extend(pieces.iter().map(|piece| piece.ty));
                }
            }
            params.resize(attrs.len(), ty.raw());
            args.push(passing);
            if index < signature.params.len() {
                fixed = params.len();
            }
        }
        let plain =
            ir::Signature::new(cx.function_type(result_type, &params[..fixed], signature.variadic));
        let sig = cx.sig(ir::Signature {
            params: attrs,
            result: self.extension(signature.result),
            ..plain
        });
        Ok(Lowered { sig, result, args })
    }

    fn lower_result(&self, ty: Type) -> Result<(Passing, ir::Type), ErrorKind> {
        self.check_owner(ty)?;
        let Type::Aggregate(_) = ty else { return Ok((Passing::Scalar, ty.raw())) };
        let Some(pieces) = self.result_pieces(ty) else {
            return Ok((Passing::Memory, ir::Type::VOID));
        };
        let returned = match pieces[..] {
            [] => ir::Type::VOID,
            [only] => only.ty,
            [low, .., high] => self.module.cx.struct_type(&[low.ty, high.ty]),
        };
        Ok((Passing::Pieces(pieces), returned))
    }

    /// Takes the argument's registers out of those that are `free`, if all of them are there.
    fn lower_argument(&self, ty: Type, free: &mut (usize, usize)) -> Passing {
        let pieces = self.argument_pieces(ty).and_then(|pieces| {
            let (general, vector) = registers_for(&pieces);
            *free = (free.0.checked_sub(general)?, free.1.checked_sub(vector)?);
            Some(pieces)
        });
        if ty.is_scalar() {
            Passing::Scalar
        } else {
            pieces.map_or(Passing::Memory, Passing::Pieces)
        }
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
