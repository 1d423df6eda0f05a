//! The size of an object, from the variable, `alloca` or call that makes it.

use gepard_ir::fold::{extract, split_offset, symbol_offset};
use gepard_ir::{
    Attr, Attribute, CallSite, Constant, Context, Function, GlobalKind, Linkage, Op, Type,
    TypeAttr, Value,
};
use smallvec::{SmallVec, smallvec};

use super::Derivation;
use crate::Index;

/// The longest chain of aliases that is followed.
const MAX_ALIASES: usize = 8;
/// The longest constant string whose copy is measured.
const MAX_STRING: u64 = 4096;

/// The size of an object in bytes: a constant, times up to two unsigned integers that are known at
/// run time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    /// The constant.
    pub unit: u64,
    /// The integers.
    pub counts: SmallVec<[Value; 2]>,
}

impl Allocation {
    /// The object that an `alloca`, a `byval` or `sret` parameter, or a call gives the start of.
    ///
    /// A call must have `allocsize`, or be one of the C library's allocators.
    pub fn of(func: &Function, cx: &Context, pointer: Value) -> Option<Self> {
        let size_of = |ty| cx.has_fixed_size(ty).then(|| cx.size_of(ty));
        match func.op(pointer) {
            Op::Alloca { element, .. } => {
                Self::fixed(size_of(element)?).times(func, func.operand(pointer, 0))
            }
            Op::Param(index) => {
                let attrs = cx.attrs(cx.signature_of(func.symbol()).param(index as usize));
                size_of(attrs.type_of(TypeAttr::ByVal).or(attrs.type_of(TypeAttr::StructRet))?)
                    .map(Self::fixed)
            }
            _ => Self::of_call(func, cx, &func.call_site(cx, pointer)?),
        }
    }

    /// The variable that a constant address points into, and how far. Its definition must be the
    /// one that counts.
    pub(super) fn of_constant(cx: &Context, address: Constant) -> Option<(Self, i64)> {
        let (mut base, mut offset) = split_offset(cx, address);
        for _ in 0..MAX_ALIASES {
            let Constant::Global(_, id) = base else { return None };
            let global = cx.global(id);
            if !global.is_defined()
                || cx.is_interposable(id)
                || global.linkage == Linkage::Appending
            {
                return None;
            }
            match global.kind {
                GlobalKind::Variable(_) => {
                    return Some((Self::fixed(cx.size_of(global.value_type)), offset));
                }
                GlobalKind::Alias(target) => {
                    let (inner, further) = split_offset(cx, target);
                    (base, offset) = (inner, offset.checked_add(further)?);
                }
                _ => return None,
            }
        }
        None
    }

    pub(super) fn fixed(unit: u64) -> Self {
        Self { unit, counts: SmallVec::new() }
    }

    pub(super) fn times(mut self, func: &Function, count: Value) -> Option<Self> {
        match func.as_int(count) {
            Some(count) => self.unit = self.unit.checked_mul(count)?,
            None if func.ty(count).is_int() => self.counts.push(count),
            None => return None,
        }
        Some(self)
    }

    fn of_call(func: &Function, cx: &Context, call: &CallSite<'_>) -> Option<Self> {
        let positions: SmallVec<[usize; 2]> = match stated_size_arguments(cx, call) {
            Some(positions) => positions,
            None => match library_name(func, cx, call)? {
                b"malloc" | b"valloc" | b"_Znwm" | b"_Znam" => [0].as_slice().into(),
                b"realloc" | b"aligned_alloc" | b"memalign" => [1].as_slice().into(),
                b"calloc" => [0, 1].into(),
                b"reallocarray" => [1, 2].into(),
                b"strdup" => {
                    return Some(Self::fixed(string_length(func, cx, call.args().next()?)? + 1));
                }
                b"strndup" => {
                    let (length, limit) = (
                        string_length(func, cx, call.args().next()?)?,
                        func.as_int(call.args().nth(1)?)?,
                    );
                    return Some(Self::fixed(length.min(limit) + 1));
                }
                _ => return None,
            },
        };
        let mut allocation = Self::fixed(1);
        for position in positions {
            allocation = allocation.times(func, call.args().nth(position)?)?;
        }
        Some(allocation)
    }
}

/// The positions of the arguments that `allocsize` names, on the call or on its callee.
fn stated_size_arguments(cx: &Context, call: &CallSite<'_>) -> Option<SmallVec<[usize; 2]>> {
    let on_callee = call.target().map_or(&[][..], |callee| cx.function_attrs(callee).list());
    for attribute in cx.attrs(call.signature.function).list().iter().chain(on_callee) {
        if let Attribute::Other(keyword, Some(arguments)) = *attribute
            && cx.bytes(keyword) == b"allocsize"
        {
            return str::from_utf8(cx.bytes(arguments))
                .ok()?
                .split(',')
                .map(|position| position.trim().parse().ok())
                .collect();
        }
    }
    None
}

/// The name of the callee, if the call may be taken to mean the C library's function of that name.
pub(super) fn library_name<'a>(
    func: &Function,
    cx: &'a Context,
    call: &CallSite<'_>,
) -> Option<&'a [u8]> {
    let callee = cx.global(call.target()?);
    let (name, is_forbidden) =
        (cx.bytes(callee.name()), call.has(Attr::NoBuiltin) && !call.has(Attr::Builtin));
    (!callee.is_defined() && !is_forbidden && !crate::is_builtin_disabled(cx, func.symbol(), name))
        .then_some(name)
}

/// How the result comes from the destination, if the call is of one of the library's functions that
/// copy or fill.
pub(super) fn derive_from_destination(
    func: &Function,
    cx: &Context,
    call: &CallSite<'_>,
) -> Option<Derivation> {
    let name = library_name(func, cx, call)?;
    let from = call.args().next().filter(|&first| func.ty(first) == Type::PTR)?;
    match name.strip_prefix(b"__").and_then(|name| name.strip_suffix(b"_chk")).unwrap_or(name) {
        b"memcpy" | b"memmove" | b"memset" | b"strcpy" | b"strncpy" | b"strcat" | b"strncat" => {
            Some(Derivation::same_as(from))
        }
        b"mempcpy" => {
            let length = call
                .args()
                .nth(2)
                .filter(|&length| func.ty(length) == cx.layout().index_type(Type::PTR))?;
            Some(Derivation::Offset {
                from,
                bytes: 0,
                indices: smallvec![Index::signed(length, 1)],
            })
        }
        b"stpcpy" => {
            let bytes = string_length(func, cx, call.args().nth(1)?)? as i64;
            Some(Derivation::Offset { from, bytes, indices: SmallVec::new() })
        }
        _ => None,
    }
}

fn string_length(func: &Function, cx: &Context, pointer: Value) -> Option<u64> {
    let (symbol, start) = symbol_offset(cx, func.as_constant(pointer)?)?;
    let (content, start) = (cx.constant_value(symbol)?, u64::try_from(start).ok()?);
    for length in 0..MAX_STRING {
        if extract(cx, content, start + length, Type::I8)?.as_int()? == 0 {
            return Some(length);
        }
    }
    None
}
