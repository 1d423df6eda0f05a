//! Which parameters and results are needed, found in one sweep over the module.

use cranelift_entity::SecondaryMap;
use gepard_ir::{
    Attr, AttrSet, Attribute, Constant, Context, EntityRef, Function, GlobalId, Module, Op, Type,
    TypeAttr, Value,
};

use crate::census::Census;
use crate::is_passed_as_is;

/// A parameter or a result.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub is_needed: bool,
    pub passed: Passed,
}

/// What the calls so far pass for a parameter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Passed {
    Nothing,
    Always(Constant),
    Various,
}

/// Each local function has a run of slots: its result, then its parameters.
#[derive(Default)]
pub(super) struct Needs {
    first_slot: SecondaryMap<GlobalId, Option<usize>>,
    slots: Vec<Slot>,
    /// Each `(to, from)` where a slot is only passed on to another.
    flows: Vec<(usize, usize)>,
    /// The calls of local functions, by caller.
    pub calls: Vec<(GlobalId, Value)>,
}

impl Needs {
    pub fn find(module: &Module) -> Self {
        let (cx, mut needs) = (&module.cx, Self::default());
        let locals: Vec<GlobalId> = module
            .functions()
            .map(Function::symbol)
            .filter(|&id| cx.global(id).linkage.is_local())
            .collect();
        if locals.is_empty() {
            return needs;
        }
        locals.iter().for_each(|&id| needs.add_slots(cx, id));
        let census = Census::take_with(module, |func, inst| needs.scan(func, cx, inst));
        for id in locals.into_iter().filter(|&id| !can_change(cx, &census, id)) {
            let range = needs.range(cx, id);
            needs.slots[range].fill(Slot { is_needed: true, passed: Passed::Various });
        }
        needs.spread();
        needs
    }

    fn add_slots(&mut self, cx: &Context, id: GlobalId) {
        let signature = cx.signature_of(id);
        let param = |attrs| Slot {
            is_needed: is_part_of_convention(cx, attrs),
            passed: if is_passed_as_is(cx, attrs) { Passed::Nothing } else { Passed::Various },
        };
        self.first_slot[id] = Some(self.slots.len());
        self.slots.push(Slot {
            is_needed: signature.types(cx).result == Type::VOID,
            passed: Passed::Various,
        });
        self.slots.extend(
            (0..signature.types(cx).params.len()).map(|index| param(signature.param(index))),
        );
    }

    fn range(&self, cx: &Context, id: GlobalId) -> std::ops::Range<usize> {
        self.first_slot[id]
            .map_or(0..0, |first| first..first + 1 + cx.signature_of(id).types(cx).params.len())
    }

    /// The local function that `inst` calls.
    #[inline]
    fn callee(&self, func: &Function, inst: Value) -> Option<GlobalId> {
        let is_call = matches!(func.op(inst), Op::Call(..) | Op::Invoke(_));
        is_call
            .then(|| func.as_global(func.operand(inst, 0)))?
            .filter(|&id| self.first_slot[id].is_some())
    }

    #[inline]
    fn scan(&mut self, func: &Function, cx: &Context, inst: Value) {
        let own = self.first_slot[func.symbol()];
        // The operands of a call line up with the slots of its callee, apart from the first.
        let targets = self.callee(func, inst).map_or(0..0, |callee| self.range(cx, callee));
        if !targets.is_empty() {
            self.calls.push((func.symbol(), inst));
        }
        for (position, operand) in func.operands(inst).enumerate() {
            let from = match func.op(operand) {
                Op::Param(_) => own.map(|own| own + 1 + operand.index()),
                _ => self.callee(func, operand).and_then(|callee| self.first_slot[callee]),
            };
            let param = targets.clone().nth(position).filter(|_| position > 0);
            if let Some(param) = param.filter(|_| param != from) {
                self.slots[param].passed =
                    match (self.slots[param].passed, func.as_constant(operand)) {
                        (Passed::Nothing, Some(constant)) => Passed::Always(constant),
                        (Passed::Always(earlier), Some(constant)) if earlier == constant => {
                            Passed::Always(constant)
                        }
                        _ => Passed::Various,
                    };
            }
            let Some(from) = from else { continue };
            match if matches!(func.op(inst), Op::Ret) { own } else { param } {
                Some(to) => self.flows.push((to, from)),
                None => self.slots[from].is_needed = true,
            }
        }
    }

    /// Makes all needed that flows into something needed. A constant then takes the place of its
    /// parameter.
    fn spread(&mut self) {
        let Self { slots, flows, .. } = self;
        flows.sort_unstable();
        let mut pending: Vec<usize> =
            (0..slots.len()).filter(|&slot| slots[slot].is_needed).collect();
        while let Some(slot) = pending.pop() {
            let into_slot = flows[flows.partition_point(|flow| flow.0 < slot)..]
                .iter()
                .take_while(|flow| flow.0 == slot);
            pending.extend(
                into_slot
                    .map(|flow| flow.1)
                    .filter(|&from| !std::mem::replace(&mut slots[from].is_needed, true)),
            );
        }
        slots
            .iter_mut()
            .for_each(|slot| slot.is_needed &= !matches!(slot.passed, Passed::Always(_)));
    }

    /// The slots of a function, if any of them is not needed.
    pub fn narrowed(&self, cx: &Context, id: GlobalId) -> Option<&[Slot]> {
        Some(&self.slots[self.range(cx, id)])
            .filter(|slots| slots.iter().any(|slot| !slot.is_needed))
    }
}

fn can_change(cx: &Context, census: &Census, id: GlobalId) -> bool {
    let names_params = |attr: &Attribute| matches!(*attr, Attribute::Other(name, _) if cx.bytes(name) == b"allocsize");
    census.knows_all_callers(cx, id)
        && !census.usage(id).has_tied_signature
        && !cx.signature_of(id).types(cx).variadic
        && !cx.function_attrs(id).list().iter().any(names_params)
}

/// Whether a parameter with these attributes matters even if it is unused.
fn is_part_of_convention(cx: &Context, attrs: AttrSet) -> bool {
    let is_special = |attr: &Attribute| {
        matches!(
            attr,
            Attribute::Typed(TypeAttr::InAlloca | TypeAttr::Preallocated, _)
                | Attribute::Flag(Attr::SwiftError)
        )
    };
    cx.attrs(attrs).list().iter().any(is_special)
}
