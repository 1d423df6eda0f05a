//! Whether memory is known to exist at a pointer, so that a load from it can be speculated.

use gepard_ir::{Align, Context, Function, Linkage, Op, TypeAttr, Value};

use super::object::param_attrs;
use crate::{Address, Base};

/// Whether a load of `bytes` bytes with this alignment is harmless wherever in the function
/// `pointer` is available.
pub fn is_dereferenceable(
    func: &Function,
    cx: &Context,
    pointer: Value,
    bytes: u64,
    align: Align,
) -> bool {
    let address = Address::with_constant_offset(func, cx, pointer);
    let Some(extent) = Extent::at(func, cx, address.base) else { return false };
    let Ok(offset) = u64::try_from(address.offset) else { return false };
    let is_in_bounds = offset.checked_add(bytes).is_some_and(|end| end <= extent.size);
    is_in_bounds && extent.align.at_offset(offset) >= align && !may_be_poison_gep(func, pointer)
}

/// Whether the chain of `getelementptr`s that leads to `pointer` may give poison although its total
/// offset is in bounds.
///
/// An index over zero-sized elements adds nothing but may itself be poison. And an `inbounds` step
/// may leave the object before a later, negative one comes back.
fn may_be_poison_gep(func: &Function, mut pointer: Value) -> bool {
    let mut has_flags = false;
    let mut only_advances = true;
    while let Op::Gep(_) = func.op(pointer) {
        has_flags |= !func.flags(pointer).is_empty();
        for index in func.operands(pointer).skip(1) {
            let Some(count) = func.as_signed(index) else { return true };
            only_advances &= u32::try_from(count).is_ok();
        }
        pointer = func.operand(pointer, 0);
    }
    has_flags && !only_advances
}

/// The size of the global or stack variable that starts at `base`.
pub(super) fn variable_size(func: &Function, cx: &Context, base: Base) -> Option<u64> {
    match base {
        Base::Global(_) => Extent::at(func, cx, base).map(|extent| extent.size),
        Base::Value(value) => func.static_alloca_size(cx, value),
    }
}

/// The memory that is known to exist at a base pointer.
struct Extent {
    size: u64,
    align: Align,
}

impl Extent {
    fn at(func: &Function, cx: &Context, base: Base) -> Option<Self> {
        let value = match base {
            Base::Value(value) => value,
            Base::Global(id) => {
                let global = cx.global(id);
                let exists =
                    global.as_variable().is_some() && global.linkage != Linkage::ExternWeak;
                if !exists || !cx.has_fixed_size(global.value_type) {
                    return None;
                }
                let align = global.align.unwrap_or_else(|| cx.align_of(global.value_type));
                return Some(Self { size: cx.size_of(global.value_type), align });
            }
        };
        if let Op::Alloca { align, .. } = func.op(value) {
            return Some(Self { size: func.static_alloca_size(cx, value)?, align });
        }
        let attrs = param_attrs(func, cx, value)?;
        let size = match attrs.type_of(TypeAttr::ByVal).or(attrs.type_of(TypeAttr::StructRet)) {
            Some(pointee) if cx.has_fixed_size(pointee) => cx.size_of(pointee),
            _ => attrs.dereferenceable(),
        };
        Some(Self { size, align: attrs.align().unwrap_or(Align::ONE) })
    }
}
