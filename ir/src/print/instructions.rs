//! Bodies and their instructions.

use super::Printer;
use crate::{
    Access, Attachments, Block, Constant, DebugArg, DebugRecord, Function, Op, Ordering, Sig,
    SyncScope, Tail, Type, Value,
};

impl Printer<'_> {
    pub fn body(&mut self, func: &Function) {
        self.put(" {\n");
        for block in func.blocks() {
            let is_entry = func.prev_block(block).is_none();
            if !is_entry || func.block_name(block).is_some() {
                self.put_if(!is_entry, "\n");
                self.block_label(block);
            }
            for inst in func.insts(block) {
                if func.has_debug_records() {
                    func.debug_records(inst)
                        .iter()
                        .for_each(|record| self.debug_record(func, record));
                }
                self.put("  ");
                self.instruction(func, inst);
                self.put("\n");
            }
        }
        self.put("}");
    }

    #[inline]
    fn value(&mut self, func: &Function, value: Value) {
        match func.as_constant(value) {
            Some(constant) => self.constant(constant),
            None => self.local(value),
        }
    }

    pub fn typed(&mut self, func: &Function, value: Value) {
        self.ty(func.ty(value));
        self.put(" ");
        self.value(func, value);
    }

    #[inline]
    fn typed_list(&mut self, func: &Function, values: impl Iterator<Item = Value>) {
        self.list(values, |p, value| p.typed(func, value));
    }

    fn target(&mut self, before: &str, block: Option<&Block>) {
        if let Some(&block) = block {
            self.put(before);
            self.put("label ");
            self.block_name(block);
        }
    }

    fn target_list(&mut self, blocks: &[Block]) {
        self.put(" [");
        self.list(blocks, |p, block| p.target("", Some(block)));
        self.put("]");
    }

    pub fn instruction(&mut self, func: &Function, inst: Value) {
        let (op, ty) = (func.op(inst), func.ty(inst));
        if ty != Type::VOID {
            self.local(inst);
            self.put(" = ");
        }
        if let Op::Call(_, tail) | Op::Intrinsic(_, _, tail) = op
            && tail != Tail::Unmarked
        {
            self.word(tail.keyword());
        }
        self.operation(op, func.flags(inst));
        if op.is_terminator() {
            self.terminator(func, inst)
        } else {
            self.operands(func, inst)
        }
        if let Some(location) = func.location(inst) {
            self.put(", !dbg ");
            self.numbered_node(location);
        }
        if func.attachments(inst) != Attachments::NONE {
            self.attachments(func.attachments(inst), ", ");
        }
    }

    /// What follows the keyword and flags of an instruction that is no terminator.
    fn operands(&mut self, func: &Function, inst: Value) {
        let (op, ty, mut operands) = (func.op(inst), func.ty(inst), func.operands(inst));
        match op {
            Op::Load(access)
            | Op::Store(access)
            | Op::AtomicRmw(_, access)
            | Op::CmpXchg { access, .. } => {
                self.memory_access(func, inst, access);
            }
            Op::Call(sig, _) | Op::Intrinsic(_, sig, _) => self.call(func, inst, sig),
            Op::Binary(_) | Op::ICmp(_) | Op::FCmp(_) => {
                operands.next().into_iter().for_each(|left| self.typed(func, left));
                self.put(", ");
                self.list(operands, |p, right| p.value(func, right));
            }
            Op::Gep(element) => {
                self.ty(element);
                self.put(", ");
                self.typed_list(func, operands);
            }
            Op::Cast(_) | Op::VaArg => {
                self.typed_list(func, operands);
                self.put(if op == Op::VaArg { ", " } else { " to " });
                self.ty(ty);
            }
            Op::Phi => {
                self.ty(ty);
                self.put_if(operands.len() > 0, " ");
                self.list(func.incoming(inst), |p, (value, block)| {
                    p.put("[ ");
                    p.value(func, value);
                    p.put(", ");
                    p.block_name(block);
                    p.put(" ]");
                });
            }
            Op::ExtractValue | Op::InsertValue => {
                self.typed_list(
                    func,
                    operands.by_ref().take(if op == Op::InsertValue { 2 } else { 1 }),
                );
                self.put(", ");
                self.list(operands.filter_map(|index| func.as_int(index)), Self::number);
            }
            Op::Alloca { element, align, in_alloca, swift_error } => {
                self.put_if(in_alloca, "inalloca ");
                self.put_if(swift_error, "swifterror ");
                self.ty(element);
                for count in operands
                    .filter(|&count| func.as_constant(count) != Some(Constant::Int(Type::I32, 1)))
                {
                    self.put(", ");
                    self.typed(func, count);
                }
                self.put(", align ");
                self.number(align.bytes());
                if let Some(space @ 1..) = ty.address_space() {
                    self.put(",");
                    self.address_space(space);
                }
            }
            Op::Machine(number) => {
                self.ty(ty);
                self.put(&format!(" {number:#010x}("));
                self.typed_list(func, operands);
                self.put(")");
            }
            Op::Fence(ordering, scope) => self.atomicity(ordering, scope),
            Op::LandingPad { cleanup } => {
                self.ty(ty);
                self.put_if(cleanup, " cleanup");
                for clause in operands {
                    self.put(if func.ty(clause).is_array() { " filter " } else { " catch " });
                    self.typed(func, clause);
                }
            }
            Op::CatchPad | Op::CleanupPad => {
                self.token("within ", func, operands.next());
                self.put(" [");
                self.typed_list(func, operands);
                self.put("]");
            }
            _ => self.typed_list(func, operands),
        }
    }

    fn token(&mut self, before: &str, func: &Function, token: Option<Value>) {
        self.put(before);
        token.into_iter().for_each(|token| self.value(func, token));
    }

    #[inline]
    fn memory_access(&mut self, func: &Function, inst: Value, access: Access) {
        let op = func.op(inst);
        self.put_if(
            access.ordering.is_some() && matches!(op, Op::Load(_) | Op::Store(_)),
            "atomic ",
        );
        self.put_if(matches!(op, Op::CmpXchg { weak: true, .. }), "weak ");
        self.put_if(access.volatile, "volatile ");
        match op {
            Op::AtomicRmw(update, _) => self.word(update.keyword()),
            Op::Load(_) => {
                self.ty(func.ty(inst));
                self.put(", ");
            }
            _ => {}
        }
        self.typed_list(func, func.operands(inst));
        if let Some(ordering) = access.ordering {
            self.put(" ");
            self.atomicity(ordering, access.scope);
        }
        if let Op::CmpXchg { failure, .. } = op {
            self.put(" ");
            self.put(failure.keyword());
        }
        self.put(", align ");
        self.number(access.align.bytes());
    }

    fn atomicity(&mut self, ordering: Ordering, scope: SyncScope) {
        if scope != SyncScope::SYSTEM {
            self.applied("syncscope", |p| {
                super::names::quote(&mut p.out, p.cx.sync_scope_name(scope))
            });
            self.put(" ");
        }
        self.put(ordering.keyword());
    }

    fn call(&mut self, func: &Function, inst: Value, sig: Sig) {
        let (signature, mut operands) = (self.cx.signature(sig), func.operands(inst));
        let Some(callee) = operands.next() else { return };
        let (variadic, space) =
            (signature.types(self.cx).variadic, func.ty(callee).address_space().unwrap_or(0));
        self.convention_and_result_attrs(signature);
        if space != 0 || self.cx.layout().program_address_space != 0 {
            self.word(&format!("addrspace({space})"));
        }
        self.ty(if variadic { signature.ty } else { func.ty(inst) });
        self.put(" ");
        match func.op(inst) {
            // Legalization adds intrinsics without declaring them.
            Op::Intrinsic(which, ..) if func.as_global(callee).is_none() => {
                self.put(&format!("@llvm.{}", which.keyword()));
            }
            _ => self.value(func, callee),
        }
        self.put("(");
        let bundled: usize =
            signature.bundles.iter().map(|bundle| bundle.operand_count as usize).sum();
        let count = operands.len().saturating_sub(bundled);
        self.list(operands.by_ref().take(count).enumerate(), |p, (index, arg)| {
            p.ty(func.ty(arg));
            p.put(" ");
            p.attrs(signature.param(index));
            p.value(func, arg);
        });
        let must_tail = matches!(
            func.op(inst),
            Op::Call(_, Tail::Required) | Op::Intrinsic(_, _, Tail::Required)
        );
        self.close_parameters(
            count,
            must_tail && self.cx.signature_of(func.symbol()).types(self.cx).variadic,
        );
        self.group(signature.function);
        if !signature.bundles.is_empty() {
            self.put(" [ ");
            self.list(&signature.bundles, |p, bundle| {
                p.string(bundle.tag);
                p.applied("", |p| {
                    p.typed_list(func, operands.by_ref().take(bundle.operand_count as usize))
                });
            });
            self.put(" ]");
        }
    }

    fn terminator(&mut self, func: &Function, inst: Value) {
        let mut operands = func.operands(inst);
        let targets = func.block_of(inst).map_or(&[][..], |block| func.successors(block));
        let others = targets.get(1..).unwrap_or_default();
        match func.op(inst) {
            Op::Jump => self.target("", targets.first()),
            Op::Ret if operands.len() == 0 => self.put("void"),
            Op::Unreachable => drop(self.out.pop()),
            Op::Switch => {
                self.typed_list(func, operands.by_ref().take(1));
                self.target(", ", targets.first());
                self.put(" [");
                for (case, target) in operands.zip(others) {
                    self.put("\n    ");
                    self.typed(func, case);
                    self.target(", ", Some(target));
                }
                self.put("\n  ]");
            }
            Op::IndirectBr => {
                self.typed_list(func, operands);
                self.put(",");
                self.target_list(targets);
            }
            op @ (Op::Invoke(sig) | Op::CallBr(sig)) => {
                self.call(func, inst, sig);
                self.target(" to ", targets.first());
                if op == Op::Invoke(sig) {
                    self.target(" unwind ", others.first())
                } else {
                    self.target_list(others)
                }
            }
            Op::CatchSwitch { has_unwind_target } => {
                let (handlers, unwind) =
                    targets.split_at(targets.len().saturating_sub(has_unwind_target.into()));
                self.token("within ", func, operands.next());
                self.target_list(handlers);
                self.unwind_target(unwind.first());
            }
            op @ (Op::CatchRet | Op::CleanupRet) => {
                self.token("from ", func, operands.next());
                if op == Op::CatchRet {
                    self.target(" to ", targets.first())
                } else {
                    self.unwind_target(targets.first())
                }
            }
            _ => {
                self.typed_list(func, operands);
                targets.iter().for_each(|target| self.target(", ", Some(target)));
            }
        }
    }

    fn unwind_target(&mut self, target: Option<&Block>) {
        self.put_if(target.is_none(), " unwind to caller");
        self.target(" unwind ", target);
    }

    fn debug_record(&mut self, func: &Function, record: &DebugRecord) {
        self.put("    #");
        self.put(record.kind.keyword());
        self.put("(");
        for arg in &record.args {
            match arg {
                &DebugArg::Node(md) => self.metadata(md),
                &DebugArg::Value(value) => self.debug_value(func, value),
                DebugArg::List(values) => {
                    self.applied("!DIArgList", |p| p.list(values, |p, &v| p.debug_value(func, v)))
                }
            }
            self.put(", ");
        }
        self.numbered_node(record.location);
        self.put(")\n");
    }

    fn debug_value(&mut self, func: &Function, value: Value) {
        let value = func.resolve(value);
        match func.as_constant(value) {
            Some(constant) => self.surviving_constant(constant),
            None => self.typed(func, value),
        }
    }
}
