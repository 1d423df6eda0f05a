//! Which object a pointer points into, and who else can reach that object.

use gepard_ir::{
    Align, Attr, Attributes, Captures, Context, EntityRef, Function, GlobalId, Intrinsic, ModRef,
    Op, TypeAttr, Value, refill,
};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::freshness::{Change, Freshness};
use crate::{Address, Base, underlying_base};

/// The most phis and selects that one search for an object looks through.
const MAX_MERGES: usize = 6;
/// The most operands of such a phi.
const MAX_PHI_OPERANDS: usize = 8;

/// Where a pointer comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Object {
    /// An `alloca` or a `byval` parameter: memory that ends with the function.
    Stack(Value),
    /// The result of a `noalias` call.
    Fresh(Value),
    /// A `noalias` parameter.
    Exclusive(Value),
    /// A variable or a function.
    Global(GlobalId),
    /// Any other parameter.
    Argument(Value),
    /// The result of a load or of any other call, which can only point to what has escaped.
    Foreign(Value),
    /// Anything else.
    Unknown(Value),
}

impl Object {
    /// The pointer to an object that nothing else can reach until that pointer escapes.
    fn as_private(self) -> Option<Value> {
        if let Self::Stack(value) | Self::Fresh(value) | Self::Exclusive(value) = self {
            Some(value)
        } else {
            None
        }
    }
}

#[derive(Default)]
pub(super) struct Objects {
    freshness: Freshness,
    of_merge: FxHashMap<Value, Object>,
    /// What may be done through escaped copies of each value; empty until first needed.
    escapes: Vec<ModRef>,
    pending: Vec<Value>,
}

impl Objects {
    /// Forgets everything, and goes on under `freshness`.
    pub fn reset(&mut self, freshness: Freshness) {
        self.freshness = freshness;
        self.of_merge.clear();
        self.escapes.clear();
    }

    /// Must precede every look into `of_merge` or `escapes`.
    #[inline]
    fn drop_stale_facts(&mut self, func: &Function, cx: &Context) {
        if self.freshness.update(func, cx) != Change::None {
            self.reset(self.freshness);
        }
    }

    pub fn of(&mut self, func: &Function, cx: &Context, pointer: Value) -> Object {
        match underlying_base(func, cx, pointer) {
            Base::Value(merge) if matches!(func.op(merge), Op::Phi | Op::Select) => {
                self.drop_stale_facts(func, cx);
                let search = || common_object(func, cx, merge).unwrap_or(Object::Unknown(merge));
                *self.of_merge.entry(merge).or_insert_with(search)
            }
            base => classify(func, cx, base, pointer),
        }
    }

    pub fn are_distinct(&mut self, func: &Function, cx: &Context, a: Object, b: Object) -> bool {
        use Object::*;
        match (a, b) {
            (Unknown(_), _) | (_, Unknown(_)) => false,
            (Foreign(_), other) | (other, Foreign(_)) => self.exposure(func, cx, other).is_empty(),
            (Global(_), Global(_)) => true,
            _ => a.as_private().or(b.as_private()).is_some(),
        }
    }

    pub fn exposure(&mut self, func: &Function, cx: &Context, object: Object) -> ModRef {
        let Some(pointer) = object.as_private() else { return ModRef::all() };
        self.drop_stale_facts(func, cx);
        if self.escapes.is_empty() {
            self.find_escapes(func, cx);
        }
        self.escapes.get(pointer.index()).copied().unwrap_or(ModRef::all())
    }

    pub fn expose(&mut self, pointer: Value) {
        if let Some(escapes) = self.escapes.get_mut(pointer.index()) {
            *escapes = ModRef::all();
        }
    }

    fn find_escapes(&mut self, func: &Function, cx: &Context) {
        refill(&mut self.escapes, func.value_bound(), ModRef::empty());
        for inst in func.all_insts() {
            match func.op(inst) {
                Op::Load(_) | Op::ICmp(_) | Op::Binary(_) | Op::Jump | Op::Branch => {}
                Op::Gep(_) | Op::Phi | Op::Select => {}
                Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, ..) => {}
                Op::Store(access) if !access.volatile => {
                    self.escape(func, func.operand(inst, 0), ModRef::all())
                }
                // Any later call may jump back, and so lead to code that reads and writes every
                // object.
                _ if func.call_site(cx, inst).is_some_and(|call| call.returns_twice()) => {
                    return self.escapes.fill(ModRef::all());
                }
                _ => self.escape_operands(func, cx, inst),
            }
        }
    }

    fn escape_operands(&mut self, func: &Function, cx: &Context, inst: Value) {
        for (index, operand) in func.operands(inst).enumerate() {
            let is_public = || matches!(func.op(operand), Op::Load(_) | Op::Const(_));
            if !func.ty(operand).scalar().is_pointer()
                || self.escapes[operand.index()].is_all()
                || is_public()
            {
                continue;
            }
            let call =
                func.call_site(cx, inst).filter(|call| (1..=call.args().len()).contains(&index));
            let captures = call.map_or(Captures::all(), |call| call.arg_captures(index - 1));
            if captures.contains(Captures::PROVENANCE) {
                self.escape(func, operand, ModRef::all());
            } else if captures.contains(Captures::READ_PROVENANCE) {
                self.escape(func, operand, ModRef::READ);
            }
        }
    }

    /// Marks `value` and every pointer that it is derived from.
    fn escape(&mut self, func: &Function, value: Value, access: ModRef) {
        if !func.ty(value).scalar().is_pointer() {
            return;
        }
        self.pending.push(value);
        while let Some(pointer) = self.pending.pop() {
            if !self.escapes[pointer.index()].contains(access) {
                self.escapes[pointer.index()] |= access;
                match func.op(pointer) {
                    Op::Gep(_) => self.pending.push(func.operand(pointer, 0)),
                    Op::Phi | Op::Select => self.pending.extend(func.operands(pointer)),
                    _ => {}
                }
            }
        }
    }
}

/// The one object that all choices of a phi or select point into.
fn common_object(func: &Function, cx: &Context, merge: Value) -> Option<Object> {
    let (mut merges, mut next, mut common): (SmallVec<[Value; MAX_MERGES]>, _, _) =
        (smallvec![merge], 0, None);
    while let Some(&merge) = merges.get(next) {
        next += 1;
        if next > MAX_MERGES || func.operand_count(merge) > MAX_PHI_OPERANDS {
            return None;
        }
        for choice in func.operands(merge).skip(usize::from(func.op(merge) == Op::Select)) {
            match underlying_base(func, cx, choice) {
                Base::Value(inner) if merges.contains(&inner) => {}
                Base::Value(inner) if matches!(func.op(inner), Op::Phi | Op::Select) => {
                    merges.push(inner)
                }
                base => {
                    let object = classify(func, cx, base, choice);
                    common = Some(common.is_none_or(|common| common == object).then_some(object)?);
                }
            }
        }
    }
    common
}

/// The object at `base`, which `pointer` is derived from.
fn classify(func: &Function, cx: &Context, base: Base, pointer: Value) -> Object {
    let symbol = |id| {
        let global = cx.global(id);
        let is_object = global.as_variable().is_some() || global.as_function().is_some();
        if is_object { Object::Global(id) } else { Object::Unknown(pointer) }
    };
    let value = match base {
        Base::Global(id) => return symbol(id),
        Base::Value(value) => value,
    };
    match func.op(value) {
        Op::Alloca { .. } => Object::Stack(value),
        Op::Load(_) => Object::Foreign(value),
        Op::Param(_) => match param_attrs(func, cx, value) {
            Some(attrs) if attrs.type_of(TypeAttr::ByVal).is_some() => Object::Stack(value),
            Some(attrs) if attrs.has(Attr::NoAlias) => Object::Exclusive(value),
            _ => Object::Argument(value),
        },
        Op::Intrinsic(Intrinsic::ThreadLocalAddress, ..) => {
            func.as_global(func.operand(value, 1)).map_or(Object::Unknown(value), symbol)
        }
        Op::Call(..) | Op::Invoke(_) => match func.call_site(cx, value) {
            Some(call) if call.result_attrs().iter().any(|attrs| attrs.has(Attr::NoAlias)) => {
                Object::Fresh(value)
            }
            _ => Object::Foreign(value),
        },
        _ => Object::Unknown(value),
    }
}

pub(super) fn param_attrs<'a>(
    func: &Function,
    cx: &'a Context,
    value: Value,
) -> Option<&'a Attributes> {
    let Op::Param(index) = func.op(value) else { return None };
    Some(cx.attrs(cx.signature_of(func.symbol()).param(index as usize)))
}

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
    let Some((size, base_align)) = extent(func, cx, address.base) else { return false };
    let lies_within = u64::try_from(address.offset).is_ok_and(|offset| {
        offset.checked_add(bytes).is_some_and(|end| end <= size)
            && base_align.at_offset(offset) >= align
    });
    lies_within && !may_step_to_poison(func, pointer)
}

/// Whether the `getelementptr`s that lead to `pointer` may give poison although their sum is in
/// bounds.
///
/// An index over empty elements adds nothing but may be poison itself, and a step may leave the
/// object before another comes back.
fn may_step_to_poison(func: &Function, mut pointer: Value) -> bool {
    let (mut has_flags, mut only_advances) = (false, true);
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
        Base::Global(_) => extent(func, cx, base).map(|(size, _)| size),
        Base::Value(value) => func.static_alloca_size(cx, value),
    }
}

/// The size and alignment of what is sure to lie at `base`.
fn extent(func: &Function, cx: &Context, base: Base) -> Option<(u64, Align)> {
    let value = match base {
        Base::Global(id) => {
            let global = cx.global(id);
            let exists =
                global.as_variable().is_some() && global.linkage != gepard_ir::Linkage::ExternWeak;
            let align = || global.align.unwrap_or_else(|| cx.align_of(global.value_type));
            return (exists && cx.has_fixed_size(global.value_type))
                .then(|| (cx.size_of(global.value_type), align()));
        }
        Base::Value(value) => value,
    };
    if let Op::Alloca { align, .. } = func.op(value) {
        return Some((func.static_alloca_size(cx, value)?, align));
    }
    let attrs = param_attrs(func, cx, value)?;
    let pointee = attrs.type_of(TypeAttr::ByVal).or(attrs.type_of(TypeAttr::StructRet));
    let size = pointee
        .filter(|&ty| cx.has_fixed_size(ty))
        .map_or(attrs.dereferenceable(), |ty| cx.size_of(ty));
    Some((size, attrs.align().unwrap_or(Align::ONE)))
}
