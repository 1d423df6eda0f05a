//! The size of an object, from the variable, `alloca` or call that makes it.

use gepard_ir::fold::split_offset;
use gepard_ir::{
    Attribute, CallSite, Constant, Context, Function, GlobalKind, Linkage, Op, TypeAttr, Value,
};
use smallvec::SmallVec;

use crate::{AllocatedSize, LibraryFunction, constant_string};

/// The longest chain of global aliases that is followed. It bounds the cost of a query.
const MAX_ALIASES: usize = 8;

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
                let pointee =
                    attrs.type_of(TypeAttr::ByVal).or(attrs.type_of(TypeAttr::StructRet))?;
                Some(Self::fixed(size_of(pointee)?))
            }
            _ => Self::of_call(func, cx, pointer),
        }
    }

    /// The variable that a constant address points into, and the offset in it. Fails if the
    /// linker may replace or extend the variable's definition.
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
                    base = inner;
                    offset = offset.checked_add(further)?;
                }
                _ => return None,
            }
        }
        None
    }

    pub(super) fn fixed(unit: u64) -> Self {
        Self { unit, counts: SmallVec::new() }
    }

    /// Multiplies the size by an integer, which need not be a constant.
    pub(super) fn times(mut self, func: &Function, count: Value) -> Option<Self> {
        match func.as_int(count) {
            Some(count) => self.unit = self.unit.checked_mul(count)?,
            None if func.ty(count).is_int() => self.counts.push(count),
            None => return None,
        }
        Some(self)
    }

    fn of_call(func: &Function, cx: &Context, inst: Value) -> Option<Self> {
        let call = func.call_site(cx, inst)?;
        if let Some(positions) = allocsize_arguments(cx, &call) {
            return Self::product(func, &call, &positions);
        }
        let string_length = || Some(constant_string(func, cx, call.arg(0))?.len() as u64);
        match LibraryFunction::called_by(func, cx, inst)?.allocated_size()? {
            AllocatedSize::Product(positions) => Self::product(func, &call, positions),
            AllocatedSize::StringCopy => Some(Self::fixed(string_length()? + 1)),
            AllocatedSize::BoundedStringCopy => {
                let limit = func.as_int(call.arg(1))?;
                Some(Self::fixed(string_length()?.min(limit) + 1))
            }
        }
    }

    /// The product of some arguments of a call.
    fn product(func: &Function, call: &CallSite<'_>, positions: &[usize]) -> Option<Self> {
        let mut allocation = Self::fixed(1);
        for &position in positions {
            allocation = allocation.times(func, call.args().nth(position)?)?;
        }
        Some(allocation)
    }
}

/// The positions of the arguments that `allocsize` names, on the call or on its callee.
fn allocsize_arguments(cx: &Context, call: &CallSite<'_>) -> Option<SmallVec<[usize; 2]>> {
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
