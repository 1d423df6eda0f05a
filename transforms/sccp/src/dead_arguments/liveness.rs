//! Finds the live parameters and results of local functions, in one sweep over the module.
//!
//! A *slot* is one parameter or the result of a function. The sweep marks a slot live if its value
//! has a real use. If the value is only passed on to another slot, it records that flow. Liveness
//! then spreads backwards along the flows.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use gepard_ir::{
    Attr, AttrSet, Attribute, Constant, Context, EntityRef, Function, GlobalId, Module, Op, Type,
    TypeAttr, Value,
};

use crate::symbol_uses::SymbolUses;
use crate::{CallInModule, is_passed_as_is};

/// What is known of a parameter or a result.
#[derive(Clone, Copy)]
pub(super) struct SignatureSlot {
    pub is_live: bool,
    pub argument: ArgumentValue,
}

/// What the calls seen so far pass for a parameter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ArgumentValue {
    NoCalls,
    Always(Constant),
    Varies,
}

impl ArgumentValue {
    /// Takes in one more call, which passes this constant, or `None` for anything else.
    fn join(self, passed: Option<Constant>) -> Self {
        match (self, passed) {
            (Self::NoCalls, Some(constant)) => Self::Always(constant),
            (Self::Always(earlier), Some(constant)) if earlier == constant => self,
            _ => Self::Varies,
        }
    }
}

/// The slots of one function.
#[derive(Clone, Copy)]
pub(super) struct FunctionSlots<'a> {
    pub result: SignatureSlot,
    pub params: &'a [SignatureSlot],
}

/// The value of slot `from` is passed on to slot `to`. These sort by `to`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SlotFlow {
    to: usize,
    from: usize,
}

/// The liveness of every slot of every local function.
#[derive(Default)]
pub(super) struct SlotLiveness {
    /// The position in `slots` of each local function's result. Its parameters follow.
    result_slot: SecondaryMap<GlobalId, Option<usize>>,
    slots: Vec<SignatureSlot>,
    flows: Vec<SlotFlow>,
    /// The calls of local functions.
    pub calls: Vec<CallInModule>,
}

impl SlotLiveness {
    pub fn compute(module: &Module) -> Self {
        let cx = &module.cx;
        let mut liveness = Self::default();
        let locals: Vec<GlobalId> = module
            .functions()
            .map(Function::symbol)
            .filter(|&id| cx.global(id).linkage.is_local())
            .collect();
        if locals.is_empty() {
            return liveness;
        }
        for &id in &locals {
            liveness.add_slots(cx, id);
        }

        // One sweep serves both analyses, while each instruction is in the cache.
        let mut uses = SymbolUses::outside_bodies(cx);
        for func in module.functions() {
            for inst in func.all_insts() {
                uses.add_instruction(func, cx, inst);
                liveness.add_instruction(func, cx, inst);
            }
        }

        for id in locals {
            if !can_change_signature(cx, &uses, id) {
                let fixed = SignatureSlot { is_live: true, argument: ArgumentValue::Varies };
                let positions = liveness.positions(cx, id);
                liveness.slots[positions].fill(fixed);
            }
        }
        liveness.propagate();
        liveness
    }

    /// The slots of a function, if it is local and any of them is dead.
    pub fn with_dead_slots(&self, cx: &Context, id: GlobalId) -> Option<FunctionSlots<'_>> {
        let slots = &self.slots[self.positions(cx, id)];
        if slots.iter().all(|slot| slot.is_live) {
            return None;
        }
        Some(FunctionSlots { result: slots[0], params: &slots[1..] })
    }

    fn add_slots(&mut self, cx: &Context, id: GlobalId) {
        let signature = cx.signature_of(id);
        let types = signature.types(cx);
        self.result_slot[id] = Some(self.slots.len());
        // A `void` result counts as live, since there is nothing to remove.
        let is_void = types.result == Type::VOID;
        self.slots.push(SignatureSlot { is_live: is_void, argument: ArgumentValue::Varies });
        for index in 0..types.params.len() {
            let attrs = signature.param(index);
            let argument = if is_passed_as_is(cx, attrs) {
                ArgumentValue::NoCalls
            } else {
                ArgumentValue::Varies
            };
            self.slots.push(SignatureSlot { is_live: is_part_of_convention(cx, attrs), argument });
        }
    }

    /// The positions of a function's slots; empty unless it is local.
    fn positions(&self, cx: &Context, id: GlobalId) -> Range<usize> {
        let Some(result) = self.result_slot[id] else { return 0..0 };
        result..result + 1 + cx.signature_of(id).types(cx).params.len()
    }

    /// The local function that `inst` calls.
    #[inline]
    fn local_callee(&self, func: &Function, inst: Value) -> Option<GlobalId> {
        if !matches!(func.op(inst), Op::Call(..) | Op::Invoke(_)) {
            return None;
        }
        func.as_global(func.operand(inst, 0)).filter(|&id| self.result_slot[id].is_some())
    }

    /// The slot that a value comes out of: a parameter, or the result of the function that it
    /// calls.
    #[inline]
    fn source_slot(&self, func: &Function, value: Value) -> Option<usize> {
        match func.op(value) {
            Op::Param(_) => Some(self.result_slot[func.symbol()]? + 1 + value.index()),
            _ => self.result_slot[self.local_callee(func, value)?],
        }
    }

    #[inline]
    fn add_instruction(&mut self, func: &Function, cx: &Context, inst: Value) {
        let mut callee_slots = 0..0;
        if let Some(callee) = self.local_callee(func, inst) {
            callee_slots = self.positions(cx, callee);
            self.calls.push(CallInModule { caller: func.symbol(), call: inst });
        }
        for (position, operand) in func.operands(inst).enumerate() {
            let from = self.source_slot(func, operand);

            // The arguments of a call start at operand 1, and the parameters at slot 1.
            let is_argument = (1..callee_slots.len()).contains(&position);
            let param = is_argument.then_some(callee_slots.start + position);
            // A recursive call that passes a parameter to itself brings no new value.
            if let Some(param) = param
                && from != Some(param)
            {
                let slot = &mut self.slots[param];
                slot.argument = slot.argument.join(func.as_constant(operand));
            }

            let Some(from) = from else { continue };
            let is_returned = matches!(func.op(inst), Op::Ret);
            let to = if is_returned { self.result_slot[func.symbol()] } else { param };
            match to {
                Some(to) => self.flows.push(SlotFlow { to, from }),
                None => self.slots[from].is_live = true,
            }
        }
    }

    /// Makes every slot live that flows into a live one.
    fn propagate(&mut self) {
        let Self { slots, flows, .. } = self;
        flows.sort_unstable();
        let mut pending: Vec<usize> =
            (0..slots.len()).filter(|&slot| slots[slot].is_live).collect();
        while let Some(live) = pending.pop() {
            let first = flows.partition_point(|flow| flow.to < live);
            for flow in flows[first..].iter().take_while(|flow| flow.to == live) {
                if !slots[flow.from].is_live {
                    slots[flow.from].is_live = true;
                    pending.push(flow.from);
                }
            }
        }
        // A parameter that is always the same constant is dead once that has taken its place.
        for slot in slots {
            if let ArgumentValue::Always(_) = slot.argument {
                slot.is_live = false;
            }
        }
    }
}

fn can_change_signature(cx: &Context, uses: &SymbolUses, id: GlobalId) -> bool {
    // `allocsize` refers to parameters by position.
    let is_allocsize = |attr: &Attribute| match *attr {
        Attribute::Other(name, _) => cx.bytes(name) == b"allocsize",
        _ => false,
    };
    uses.knows_all_callers(cx, id)
        && !uses.of(id).is_in_musttail_call
        && !cx.signature_of(id).types(cx).variadic
        && !cx.function_attrs(id).list().iter().any(is_allocsize)
}

/// Whether a parameter with these attributes affects the calling convention, even if it is unused.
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
