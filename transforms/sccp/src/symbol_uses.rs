//! How a module uses each of its symbols, like LLVM's `GlobalStatus`. This decides what may be
//! tracked across functions.
//!
//! Cost: one sweep over the module. Gives up on: an address that passes through a phi, a `select`
//! or memory, which counts as an escape.

use cranelift_entity::SecondaryMap;
use gepard_analysis::{Base, References, underlying_base};
use gepard_ir::{
    Attr, Captures, ConstKind, Constant, Context, Function, GlobalId, Intrinsic, Module, Op, Tail,
    Type, Value,
};

/// What is done with one symbol.
#[derive(Clone, Copy, Default)]
pub(crate) struct SymbolUsage {
    /// Its address goes where it cannot be followed, so anything may be done with it.
    pub escapes: bool,
    /// The variable is stored to.
    pub is_written: bool,
    /// The variable is used other than by a plain load or store of the whole of it.
    pub has_other_access: bool,
    /// The function makes or receives a `musttail` call, which ties its signature to another.
    pub is_in_musttail_call: bool,
}

impl SymbolUsage {
    /// Whether the variable is stored to, and only ever touched by plain loads and stores of the
    /// whole of it.
    pub fn is_written_whole(self) -> bool {
        self.is_written && !self.escapes && !self.has_other_access
    }
}

/// The usage of every symbol.
pub(crate) struct SymbolUses {
    usage: SecondaryMap<GlobalId, SymbolUsage>,
    references: References,
}

impl SymbolUses {
    pub fn compute(module: &Module) -> Self {
        let mut uses = Self::outside_bodies(&module.cx);
        for func in module.functions() {
            for inst in func.all_insts() {
                uses.add_instruction(func, &module.cx, inst);
            }
        }
        uses
    }

    /// The uses by other modules, initializers and aliases. The caller must go on to pass every
    /// instruction to [`Self::add_instruction`].
    pub fn outside_bodies(cx: &Context) -> Self {
        let mut uses = Self { usage: SecondaryMap::new(), references: References::default() };
        for id in cx.globals() {
            uses.usage[id].escapes |= !cx.global(id).linkage.is_local();
            for constant in cx.global(id).constants() {
                uses.escape(cx, constant);
            }
        }
        uses
    }

    pub fn of(&self, id: GlobalId) -> SymbolUsage {
        self.usage[id]
    }

    /// Whether all callers of a defined function are direct calls in the module, and its parameters
    /// are ordinary values.
    pub fn knows_all_callers(&self, cx: &Context, function: GlobalId) -> bool {
        !self.usage[function].escapes && !cx.function_attrs(function).has(Attr::Naked)
    }

    /// Marks every symbol that a constant mentions as escaping.
    fn escape(&mut self, cx: &Context, constant: Constant) {
        self.references.in_constant(cx, constant, &mut |id| self.usage[id].escapes = true);
    }

    #[inline]
    pub fn add_instruction(&mut self, func: &Function, cx: &Context, inst: Value) {
        for (position, operand) in func.operands(inst).enumerate() {
            // Most operands cannot be the address of a symbol.
            if !matches!(
                func.op(operand),
                Op::Const(ConstKind::Global | ConstKind::Compound) | Op::Gep(_)
            ) {
                continue;
            }
            match (underlying_base(func, cx, operand), func.as_constant(operand)) {
                (Base::Global(id), _) if self.usage[id].escapes => {}
                (Base::Global(id), _) if cx.global(id).as_function().is_some() => {
                    self.use_function(func, cx, inst, position, id);
                }
                (Base::Global(id), _) => self.use_variable(func, cx, inst, position, id),
                (_, Some(constant)) => self.escape(cx, constant),
                _ => {}
            }
        }
        if let Op::Call(_, Tail::Required) = func.op(inst) {
            self.usage[func.symbol()].is_in_musttail_call = true;
        }
    }

    fn use_function(
        &mut self,
        func: &Function,
        cx: &Context,
        inst: Value,
        position: usize,
        id: GlobalId,
    ) {
        let usage = &mut self.usage[id];
        let is_callee =
            position == 0 && func.call_site(cx, inst).is_some_and(|call| call.target() == Some(id));
        usage.escapes |= !is_callee || matches!(func.op(inst), Op::CallBr(_));
        usage.is_in_musttail_call |= matches!(func.op(inst), Op::Call(_, Tail::Required));
    }

    fn use_variable(
        &mut self,
        func: &Function,
        cx: &Context,
        inst: Value,
        position: usize,
        id: GlobalId,
    ) {
        let usage = &mut self.usage[id];
        let is_whole = |ty: Type| {
            func.as_global(func.operand(inst, position)).is_some() && ty == cx.global(id).value_type
        };
        match func.op(inst) {
            Op::Load(access) if access.is_plain() => {
                usage.has_other_access |= !is_whole(func.ty(inst));
            }
            Op::Store(access) if access.is_plain() && position == 1 => {
                usage.is_written = true;
                usage.has_other_access |= !is_whole(func.ty(func.operand(inst, 0)));
            }
            // The users of this address are traced back to the variable in their turn, unless the
            // chain is too long.
            Op::Gep(_)
                if func.ty(inst).is_pointer()
                    && underlying_base(func, cx, inst) == Base::Global(id) =>
            {
                usage.has_other_access = true;
            }
            Op::ICmp(_) => usage.has_other_access = true,
            _ if only_reads_argument(func, cx, inst, position) => usage.has_other_access = true,
            _ => usage.escapes = true,
        }
    }
}

/// Whether `inst` is a call that neither writes through its operand at `position` nor captures it.
fn only_reads_argument(func: &Function, cx: &Context, inst: Value, position: usize) -> bool {
    let Some(call) = func.call_site(cx, inst) else { return false };
    // Operand 0 is the callee, and the operands of bundles follow the arguments.
    if !(1..=call.args().len()).contains(&position) || call.is_volatile() {
        return false;
    }
    let index = position - 1;
    let is_source_of_copy = index == 1
        && matches!(func.op(inst), Op::Intrinsic(Intrinsic::MemCpy | Intrinsic::MemMove, ..));
    is_source_of_copy
        || (call.arg_has(index, Attr::ReadOnly) && call.arg_captures(index) == Captures::empty())
}
