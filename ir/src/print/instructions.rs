//! Bodies and their instructions.
//!
//! The verifier quotes the instruction that it refuses, so an operand or target may be missing.

use super::Printer;
use crate::{
    Access, Attachments, Block, Constant, DebugArg, DebugKind, DebugRecord, Function, Op, Ordering,
    Sig, SyncScope, Tail, Type, Value,
};

impl Printer<'_> {
    pub fn body(&mut self, func: &Function) {
        self.put(" {\n");
        for block in func.blocks() {
            let is_entry = func.prev_block(block).is_none();
            if !is_entry || func.block_name(block).is_some() {
                if !is_entry {
                    self.put("\n");
                }
                self.block_label(block);
            }
            for inst in func.insts(block) {
                if func.has_debug_records() {
                    for record in func.debug_records(inst) {
                        self.debug_record(func, record);
                    }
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
            self.terminator(func, inst);
        } else {
            self.operands(func, inst);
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
                if let Some(left) = operands.next() {
                    self.typed(func, left);
                }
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
                if operands.len() > 0 {
                    self.put(" ");
                }
                self.list(func.incoming(inst), |p, (value, block)| {
                    p.put("[ ");
                    p.value(func, value);
                    p.put(", ");
                    p.block_name(block);
                    p.put(" ]");
                });
            }
            Op::ExtractValue | Op::InsertValue => {
                let before_indices = if op == Op::InsertValue { 2 } else { 1 };
                self.typed_list(func, operands.by_ref().take(before_indices));
                self.put(", ");
                self.list(operands.filter_map(|index| func.as_int(index)), Self::number);
            }
            Op::Alloca { element, align, in_alloca, swift_error } => {
                if in_alloca {
                    self.put("inalloca ");
                }
                if swift_error {
                    self.put("swifterror ");
                }
                self.ty(element);
                for count in operands {
                    if func.as_constant(count) != Some(Constant::Int(Type::I32, 1)) {
                        self.put(", ");
                        self.typed(func, count);
                    }
                }
                self.put(", align ");
                self.number(align.bytes());
                if let Some(space @ 1..) = ty.address_space() {
                    self.put(",");
                    self.address_space(space);
                }
            }
            Op::Machine(number) | Op::MachineAccess(number) => {
                self.ty(ty);
                self.put(&format!(" {number:#010x}("));
                self.typed_list(func, operands);
                self.put(")");
            }
            Op::Fence(ordering, scope) => self.atomicity(ordering, scope),
            Op::LandingPad { cleanup } => {
                self.ty(ty);
                if cleanup {
                    self.put(" cleanup");
                }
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
        if let Some(token) = token {
            self.value(func, token);
        }
    }

    #[inline]
    fn memory_access(&mut self, func: &Function, inst: Value, access: Access) {
        let op = func.op(inst);
        if access.ordering.is_some() && matches!(op, Op::Load(_) | Op::Store(_)) {
            self.put("atomic ");
        }
        if matches!(op, Op::CmpXchg { weak: true, .. }) {
            self.put("weak ");
        }
        if access.volatile {
            self.put("volatile ");
        }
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
            self.with_arguments("syncscope", |p| {
                super::names::quote(&mut p.out, p.cx.sync_scope_name(scope));
            });
            self.put(" ");
        }
        self.put(ordering.keyword());
    }

    fn call(&mut self, func: &Function, inst: Value, sig: Sig) {
        let (signature, mut operands) = (self.cx.signature(sig), func.operands(inst));
        let Some(callee) = operands.next() else { return };
        let variadic = signature.types(self.cx).variadic;
        let space = func.ty(callee).address_space().unwrap_or(0);
        self.convention_and_result_attrs(signature);
        if self.must_state_code_address_space(space) {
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
        let count = operands.len().saturating_sub(signature.bundle_operand_count());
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
        // Such a call passes on its caller's variable arguments.
        if must_tail && self.cx.signature_of(func.symbol()).types(self.cx).variadic {
            self.ellipsis(count);
        }
        self.put(")");
        self.group(signature.function);
        if !signature.bundles.is_empty() {
            self.put(" [ ");
            self.list(&signature.bundles, |p, bundle| {
                p.string(bundle.tag);
                p.with_arguments("", |p| {
                    p.typed_list(func, operands.by_ref().take(bundle.operand_count as usize));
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
            Op::Unreachable => self.trim_space(),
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
            Op::Invoke(sig) => {
                self.call(func, inst, sig);
                self.target(" to ", targets.first());
                self.target(" unwind ", others.first());
            }
            Op::CallBr(sig) => {
                self.call(func, inst, sig);
                self.target(" to ", targets.first());
                self.target_list(others);
            }
            Op::CatchSwitch { has_unwind_target } => {
                let (handlers, unwind) = match targets.split_last() {
                    Some((last, handlers)) if has_unwind_target => (handlers, Some(last)),
                    _ => (targets, None),
                };
                self.token("within ", func, operands.next());
                self.target_list(handlers);
                self.unwind_target(unwind);
            }
            Op::CatchRet => {
                self.token("from ", func, operands.next());
                self.target(" to ", targets.first());
            }
            Op::CleanupRet => {
                self.token("from ", func, operands.next());
                self.unwind_target(targets.first());
            }
            _ => {
                self.typed_list(func, operands);
                for target in targets {
                    self.target(", ", Some(target));
                }
            }
        }
    }

    fn unwind_target(&mut self, target: Option<&Block>) {
        if target.is_none() {
            self.put(" unwind to caller");
        }
        self.target(" unwind ", target);
    }

    fn debug_record(&mut self, func: &Function, record: &DebugRecord) {
        self.put("    #");
        self.put(record.kind.keyword());
        self.put("(");
        if record.kind == DebugKind::Label {
            self.debug_arg(func, &DebugArg::Node(record.variable));
        } else {
            self.debug_arg(func, &record.value);
            self.debug_arg(func, &DebugArg::Node(record.variable));
            self.debug_arg(func, &DebugArg::Node(record.expression));
        }
        if let Some(assignment) = &record.assignment {
            self.debug_arg(func, &DebugArg::Node(assignment.id));
            self.debug_arg(func, &assignment.address);
            self.debug_arg(func, &DebugArg::Node(assignment.expression));
        }
        self.numbered_node(record.location);
        self.put(")\n");
    }

    /// An argument of a debug record, and the comma after it.
    fn debug_arg(&mut self, func: &Function, arg: &DebugArg) {
        match arg {
            &DebugArg::Node(md) => self.metadata(md),
            &DebugArg::Value(value) => self.debug_value(func, value),
            DebugArg::List(values) => self.with_arguments("!DIArgList", |p| {
                p.list(&values[..], |p, &v| p.debug_value(func, v));
            }),
        }
        self.put(", ");
    }

    fn debug_value(&mut self, func: &Function, value: Value) {
        let value = func.resolve(value);
        match func.as_constant(value) {
            Some(constant) => self.surviving_constant(constant),
            None => self.typed(func, value),
        }
    }
}
