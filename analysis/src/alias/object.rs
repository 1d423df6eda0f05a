//! The underlying object of a pointer: the allocation that it points into.

use gepard_ir::{Attr, Attributes, Context, Function, GlobalId, Intrinsic, Op, TypeAttr, Value};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::{Base, underlying_base};

/// The most phis and selects that one search for an object looks through. With the next limit it
/// keeps the cost of a query constant; a pointer that needs more has an unknown object.
const MAX_MERGES: usize = 6;
/// The most operands of such a phi.
const MAX_PHI_OPERANDS: usize = 8;

/// What a pointer is based on, once offsets are stripped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnderlyingObject {
    /// An `alloca` or a `byval` parameter: memory that ends with the function.
    Stack(Value),
    /// The result of a `noalias` call, such as `malloc`.
    NoAliasCall(Value),
    /// A `noalias` parameter.
    NoAliasArgument(Value),
    /// A global variable or a function.
    Global(GlobalId),
    /// Any other parameter.
    Argument(Value),
    /// The result of a load or of any other call. It can point to a function-local object only if
    /// that has been captured.
    EscapeSource(Value),
    /// Anything else.
    Unknown(Value),
}

impl UnderlyingObject {
    /// The pointer to a function-local object: one that no other code can reach until that pointer
    /// is captured.
    pub(super) fn as_function_local(self) -> Option<Value> {
        match self {
            Self::Stack(value) | Self::NoAliasCall(value) | Self::NoAliasArgument(value) => {
                Some(value)
            }
            _ => None,
        }
    }
}

/// Caches the underlying objects of phis and selects.
#[derive(Default)]
pub(super) struct MergeObjects(FxHashMap<Value, UnderlyingObject>);

impl MergeObjects {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn of(&mut self, func: &Function, cx: &Context, merge: Value) -> UnderlyingObject {
        let search = || common_object(func, cx, merge).unwrap_or(UnderlyingObject::Unknown(merge));
        *self.0.entry(merge).or_insert_with(search)
    }
}

#[inline]
pub(super) fn is_merge(func: &Function, value: Value) -> bool {
    matches!(func.op(value), Op::Phi | Op::Select)
}

/// The one object that all incoming pointers of a phi or `select` point into.
fn common_object(func: &Function, cx: &Context, root: Value) -> Option<UnderlyingObject> {
    let mut merges: SmallVec<[Value; MAX_MERGES]> = smallvec![root];
    let mut visited = 0;
    let mut common = None;
    while let Some(&merge) = merges.get(visited) {
        visited += 1;
        if visited > MAX_MERGES || func.operand_count(merge) > MAX_PHI_OPERANDS {
            return None;
        }
        let first_pointer = if func.op(merge) == Op::Select { 1 } else { 0 };
        for pointer in func.operands(merge).skip(first_pointer) {
            match underlying_base(func, cx, pointer) {
                Base::Value(inner) if merges.contains(&inner) => {}
                Base::Value(inner) if is_merge(func, inner) => merges.push(inner),
                base => {
                    let object = classify(func, cx, base, pointer);
                    if common.is_some_and(|common| common != object) {
                        return None;
                    }
                    common = Some(object);
                }
            }
        }
    }
    common
}

/// The object at `base`, which `pointer` is derived from.
pub(super) fn classify(
    func: &Function,
    cx: &Context,
    base: Base,
    pointer: Value,
) -> UnderlyingObject {
    use UnderlyingObject::*;
    // An alias or an ifunc may be another name for any object.
    let classify_global = |id| {
        let global = cx.global(id);
        let is_object = global.as_variable().is_some() || global.as_function().is_some();
        if is_object { Global(id) } else { Unknown(pointer) }
    };
    let value = match base {
        Base::Global(id) => return classify_global(id),
        Base::Value(value) => value,
    };
    match func.op(value) {
        Op::Alloca { .. } => Stack(value),
        Op::Load(_) => EscapeSource(value),
        Op::Param(_) => match param_attrs(func, cx, value) {
            Some(attrs) if attrs.type_of(TypeAttr::ByVal).is_some() => Stack(value),
            Some(attrs) if attrs.has(Attr::NoAlias) => NoAliasArgument(value),
            _ => Argument(value),
        },
        Op::Intrinsic(Intrinsic::ThreadLocalAddress, ..) => {
            func.as_global(func.operand(value, 1)).map_or(Unknown(value), classify_global)
        }
        Op::Call(..) | Op::Invoke(_) => match func.call_site(cx, value) {
            Some(call) if call.result_attrs().iter().any(|attrs| attrs.has(Attr::NoAlias)) => {
                NoAliasCall(value)
            }
            _ => EscapeSource(value),
        },
        _ => Unknown(value),
    }
}

/// The attributes of `value`, if it is a parameter.
pub(super) fn param_attrs<'a>(
    func: &Function,
    cx: &'a Context,
    value: Value,
) -> Option<&'a Attributes> {
    let Op::Param(index) = func.op(value) else { return None };
    Some(cx.attrs(cx.signature_of(func.symbol()).param(index as usize)))
}
