//! How a module uses each of its symbols, which decides what may be tracked across functions.

use cranelift_entity::SecondaryMap;
use gepard_analysis::{Base, References, underlying_base};
use gepard_ir::{
    Attr, Captures, ConstKind, Constant, Context, Function, GlobalId, Intrinsic, Module, Op, Tail,
    Type, Value,
};

/// What is done with one symbol.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    /// Its address goes where it cannot be followed, so that anything may be done with it.
    pub escapes: bool,
    /// The variable is stored to.
    pub is_written: bool,
    /// The variable is used other than by a plain load or store of the whole of it.
    pub is_used_in_parts: bool,
    /// The function makes or receives a `musttail` call, which ties its signature to another.
    pub has_tied_signature: bool,
}

impl Usage {
    /// Whether the variable is stored to, and only ever touched by plain loads and stores of the
    /// whole of it.
    pub fn is_written_whole(self) -> bool {
        self.is_written && !self.escapes && !self.is_used_in_parts
    }
}

/// The usage of every symbol.
pub(crate) struct Census {
    usage: SecondaryMap<GlobalId, Usage>,
    references: References,
}

impl Census {
    pub fn take(module: &Module) -> Self {
        Self::take_with(module, |_, _| {})
    }

    /// Also shows each instruction to `visit`, while it is in the cache.
    pub fn take_with(module: &Module, mut visit: impl FnMut(&Function, Value)) -> Self {
        let (cx, mut census) =
            (&module.cx, Self { usage: SecondaryMap::new(), references: References::default() });
        for id in cx.globals() {
            census.usage[id].escapes |= !cx.global(id).linkage.is_local();
            cx.global(id).constants().for_each(|constant| census.escape(cx, constant));
        }
        for func in module.functions() {
            func.all_insts().for_each(|inst| {
                census.instruction(func, cx, inst);
                visit(func, inst);
            });
        }
        census
    }

    pub fn usage(&self, id: GlobalId) -> Usage {
        self.usage[id]
    }

    /// Whether all callers of a defined function are direct calls in the module, and its parameters
    /// are ordinary values.
    pub fn knows_all_callers(&self, cx: &Context, function: GlobalId) -> bool {
        !self.usage[function].escapes && !cx.function_attrs(function).has(Attr::Naked)
    }

    fn escape(&mut self, cx: &Context, constant: Constant) {
        self.references.in_constant(cx, constant, &mut |id| self.usage[id].escapes = true);
    }

    #[inline]
    fn instruction(&mut self, func: &Function, cx: &Context, inst: Value) {
        for (position, operand) in func.operands(inst).enumerate() {
            if !matches!(
                func.op(operand),
                Op::Const(ConstKind::Global | ConstKind::Compound) | Op::Gep(_)
            ) {
                continue;
            }
            match (underlying_base(func, cx, operand), func.as_constant(operand)) {
                (Base::Global(id), _) if self.usage[id].escapes => {}
                (Base::Global(id), _) if cx.global(id).as_function().is_some() => {
                    self.use_function(func, cx, inst, position, id)
                }
                (Base::Global(id), _) => self.use_variable(func, cx, inst, position, id),
                (_, Some(constant)) => self.escape(cx, constant),
                _ => {}
            }
        }
        if let Op::Call(_, Tail::Required) = func.op(inst) {
            self.usage[func.symbol()].has_tied_signature = true;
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
        usage.has_tied_signature |= matches!(func.op(inst), Op::Call(_, Tail::Required));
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
                usage.is_used_in_parts |= !is_whole(func.ty(inst))
            }
            Op::Store(access) if access.is_plain() && position == 1 => {
                usage.is_written = true;
                usage.is_used_in_parts |= !is_whole(func.ty(func.operand(inst, 0)));
            }
            // The users of this address are traced back to the variable in their turn, unless the
            // chain is too long.
            Op::Gep(_)
                if func.ty(inst).is_pointer()
                    && underlying_base(func, cx, inst) == Base::Global(id) =>
            {
                usage.is_used_in_parts = true
            }
            Op::ICmp(_) => usage.is_used_in_parts = true,
            _ if only_reads_argument(func, cx, inst, position) => usage.is_used_in_parts = true,
            _ => usage.escapes = true,
        }
    }
}

/// Whether `inst` is a call that reads through one of its operands at most, and keeps nothing of
/// it.
fn only_reads_argument(func: &Function, cx: &Context, inst: Value, position: usize) -> bool {
    let (Some(call), Some(index)) = (func.call_site(cx, inst), position.checked_sub(1)) else {
        return false;
    };
    let is_copied = index == 1
        && matches!(func.op(inst), Op::Intrinsic(Intrinsic::MemCpy | Intrinsic::MemMove, ..));
    index < call.args().len()
        && !call.is_volatile()
        && (is_copied
            || call.arg_has(index, Attr::ReadOnly) && call.arg_captures(index) == Captures::empty())
}
