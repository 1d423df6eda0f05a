//! Removes the parameters and results of local functions that nothing needs.
//!
//! A parameter or result is needed if an instruction uses it, other than by passing it on as an argument or a result
//! that is not needed itself. So a value that is only handed down a chain of calls, or around a recursion, goes too.
//!
//! Cost: linear. Gives up on: functions whose address is taken, variadic ones, and both ends of a `musttail` call.

use cranelift_entity::SecondaryMap;
use gepard_edit::Changed;
use gepard_ir::{
    Attachments, Attr, AttrSet, Attribute, Context, EntityRef, Flags, Function, GlobalId, Module, Op, Signature, Type,
    TypeAttr, Value,
};

use crate::census::Census;

/// Narrows the signatures of the functions whose callers are all known.
pub fn run(module: &mut Module) -> Changed {
    let needs = Needs::find(module);
    let narrowed: Vec<GlobalId> =
        module.functions().map(Function::symbol).filter(|&id| needs.narrows(&module.cx, id)).collect();
    if narrowed.is_empty() {
        return Changed::NO;
    }
    let (functions, cx) = module.functions_mut();
    let changed = functions.into_iter().map(|func| rewrite_body(func, cx, &needs)).sum::<Changed>();
    for &id in &narrowed {
        let slots = needs.slots(&module.cx, id).expect("a narrowed function has slots");
        module.cx.edit_signature(id, |cx, signature| *signature = narrow(cx, signature, slots));
    }
    changed + Changed(narrowed.len() as u32)
}

/// Which results and parameters are needed. Each changeable function has a run of slots: its result, then its parameters.
#[derive(Default)]
struct Needs {
    first_slot: SecondaryMap<GlobalId, Option<usize>>,
    needed: Vec<bool>,
}

impl Needs {
    fn find(module: &Module) -> Self {
        let (cx, census, mut needs) = (&module.cx, Census::take(module), Self::default());
        for id in module.functions().map(Function::symbol).filter(|&id| can_change(cx, &census, id)) {
            let signature = cx.signature_of(id);
            needs.first_slot[id] = Some(needs.needed.len());
            needs.needed.push(signature.types(cx).result == Type::VOID);
            needs.needed.extend(
                (0..signature.types(cx).params.len()).map(|index| is_part_of_convention(cx, signature.param(index))),
            );
        }
        let mut flows = Vec::new();
        module.functions().for_each(|func| needs.scan(func, cx, &mut flows));
        needs.spread(flows);
        needs
    }

    /// The first slot of the changeable function that `inst` calls.
    fn callee_slot(&self, func: &Function, inst: Value) -> Option<usize> {
        func.op(inst).sig()?;
        self.first_slot[func.as_global(func.operand(inst, 0))?]
    }

    /// Marks what a function uses, and lists each `(to, from)` where it only passes one slot on to another.
    fn scan(&mut self, func: &Function, cx: &Context, flows: &mut Vec<(usize, usize)>) {
        let own = self.first_slot[func.symbol()];
        for inst in func.all_insts() {
            for (position, operand) in func.operands(inst).enumerate() {
                let from = match func.op(operand) {
                    Op::Param(_) => own.map(|own| own + 1 + operand.index()),
                    _ => self.callee_slot(func, operand),
                };
                let Some(from) = from else { continue };
                let is_argument = || func.call_site(cx, inst).is_some_and(|call| position <= call.args().len());
                let to = match func.op(inst) {
                    Op::Ret => own,
                    _ => self.callee_slot(func, inst).filter(|_| is_argument()).map(|callee| callee + position),
                };
                match to {
                    Some(to) => flows.push((to, from)),
                    None => self.needed[from] = true,
                }
            }
        }
    }

    fn spread(&mut self, mut flows: Vec<(usize, usize)>) {
        flows.sort_unstable();
        let mut pending: Vec<usize> = (0..self.needed.len()).filter(|&slot| self.needed[slot]).collect();
        while let Some(slot) = pending.pop() {
            let into_slot =
                flows[flows.partition_point(|flow| flow.0 < slot)..].iter().take_while(|flow| flow.0 == slot);
            pending
                .extend(into_slot.map(|flow| flow.1).filter(|&from| !std::mem::replace(&mut self.needed[from], true)));
        }
    }

    /// Whether the result and each parameter of a changeable function is needed.
    fn slots(&self, cx: &Context, id: GlobalId) -> Option<&[bool]> {
        Some(&self.needed[self.first_slot[id]?..][..=cx.signature_of(id).types(cx).params.len()])
    }

    fn narrows(&self, cx: &Context, id: GlobalId) -> bool {
        self.slots(cx, id).is_some_and(|slots| slots.contains(&false))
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
            Attribute::Typed(TypeAttr::InAlloca | TypeAttr::Preallocated, _) | Attribute::Flag(Attr::SwiftError)
        )
    };
    cx.attrs(attrs).list().iter().any(is_special)
}

/// The signature of a function or call with only the needed slots.
fn narrow(cx: &Context, signature: &Signature, slots: &[bool]) -> Signature {
    let (types, keeps_result) = (signature.types(cx), slots[0]);
    let kept = (0..types.params.len()).filter(|index| slots[index + 1]);
    let param_types: Vec<Type> = kept.clone().map(|index| types.params[index]).collect();
    let attrs = |index| {
        cx.edit_attrs(signature.param(index), |list| {
            list.retain(|&attr| keeps_result || attr != Attribute::Flag(Attr::Returned))
        })
    };
    Signature {
        ty: cx.function_type(if keeps_result { types.result } else { Type::VOID }, &param_types, false),
        result: if keeps_result { signature.result } else { AttrSet::EMPTY },
        params: kept.map(attrs).collect(),
        ..signature.clone()
    }
}

/// Narrows the calls in a function, and its own returns and parameters. Returns how many calls changed.
fn rewrite_body(func: &mut Function, cx: &Context, needs: &Needs) -> Changed {
    let own = needs.slots(cx, func.symbol()).filter(|slots| slots.contains(&false));
    let (mut changed, mut next) = (Changed::NO, Some(func.entry()));
    while let Some(block) = next {
        let mut walk = func.walk(block);
        while let Some(inst) = walk.next(func) {
            if func.op(inst) == Op::Ret && own.is_some_and(|slots| !slots[0]) {
                func.set_operands(inst, &[]);
            }
            changed += narrow_call(func, cx, needs, inst).is_some().into();
        }
        next = func.next_block(block);
    }
    if let Some(slots) = own {
        func.retain_params(|index| slots[index + 1]);
    }
    changed
}

fn narrow_call(func: &mut Function, cx: &Context, needs: &Needs, inst: Value) -> Option<()> {
    let (sig, callee) = (func.op(inst).sig()?, func.as_global(func.operand(inst, 0))?);
    let slots = needs.slots(cx, callee).filter(|slots| slots.contains(&false))?;
    let is_kept = |&(position, _): &(usize, Value)| position == 0 || slots.get(position) != Some(&false);
    let operands: Vec<Value> = func.operands(inst).enumerate().filter(is_kept).map(|(_, operand)| operand).collect();
    func.set_operands(inst, &operands);
    func.set_op(inst, func.op(inst).with_sig(cx.sig(narrow(cx, cx.signature(sig), slots))));
    if !slots[0] {
        // Only debug records, and uses that are about to go, still name the result.
        let nothing = func.poison(func.ty(inst));
        func.replace_uses(inst, nothing);
        func.set_type(inst, Type::VOID);
        func.set_flags(inst, Flags::NONE);
        func.set_attachments(inst, Attachments::NONE);
    }
    Some(())
}
