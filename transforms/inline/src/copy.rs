//! Replaces one call by a copy of its callee, like LLVM's `InlineFunction` with
//! `CloneAndPruneFunctionInto`.
//!
//! It simplifies as it copies. An instruction that folds is never created, and neither are the
//! blocks that a folded branch skips.
//!
//! ```text
//! head:  ...                       head:  ...
//!        %r = call @f(...)    =>          (the callee's entry block)
//!        ...                              (its other live blocks; each `ret` jumps to tail)
//!                                  tail:  %r = phi of the returned values
//!                                         ...
//! ```
//!
//! A callee that is a single block is copied in place, without a split.

use gepard_edit::cfg::{invoke_to_call, split_block};
use gepard_edit::clone::attachments_of_copy;
use gepard_ir::{
    Align, Attr, Block, Builder, Constant, Context, DebugRecord, EntityRef, Flags, Function,
    Intrinsic, Op, Position, Tail, Type, TypeAttr, Value, fold, refill,
};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::callees::InlinableCallee;
use crate::debug::InlinedAt;
use crate::live_blocks::LiveBlocks;
use crate::unwind::{ResumeTargets, UnwindEdge};

/// A call that came with an inlined body.
pub(crate) struct CopiedCall {
    pub call: Value,
    /// Whether its callee or an argument has become a constant.
    pub has_new_constant: bool,
    /// Whether its callee has.
    pub has_become_direct: bool,
}

/// Inlines calls. Its tables are reused from one to the next.
#[derive(Default)]
pub(crate) struct Copier {
    /// The copy of each value of the callee.
    values: Vec<Option<Value>>,
    /// The copy of each of its live blocks.
    blocks: Vec<Option<Block>>,
    live: LiveBlocks,
    /// The phis of the callee whose copies have no operands yet.
    unfinished_phis: Vec<Value>,
    /// Each value that the copy returns, and the block that returns it.
    returned: Vec<(Value, Block)>,
    /// The new allocas that were given a `lifetime.start`, and need a `lifetime.end`.
    started_allocas: Vec<Value>,
    calls: Vec<CopiedCall>,
    resume_targets: ResumeTargets,
}

impl Copier {
    /// Must be called before the first call of each caller is inlined.
    pub fn start_function(&mut self) {
        self.resume_targets.clear();
    }

    /// Inlines `callee` at `call`, and returns the calls in the copy.
    pub fn inline(
        &mut self,
        func: &mut Function,
        cx: &Context,
        call: Value,
        callee: InlinableCallee<'_>,
    ) -> &[CopiedCall] {
        refill(&mut self.values, callee.body.value_bound(), None);
        self.started_allocas.clear();
        self.calls.clear();

        // An `invoke` becomes a call in a block of its own, so that only the calls of the copy are
        // later made to unwind to its pad.
        let mut unwind_edge = None;
        if let Op::Invoke(_) = func.op(call) {
            let block = split_block(func, call);
            unwind_edge = Some(UnwindEdge::of(func, block));
            invoke_to_call(func, cx, block);
        }
        let head = func.block_of(call).expect("the call is in a block");
        let after_call = func.next_inst(call).expect("a call is not a terminator");
        let inlined_at = InlinedAt::new(cx, func.location(call));
        let site_tail = if let Op::Call(_, tail) = func.op(call) { tail } else { Tail::Unmarked };
        let is_strict = cx.function_attrs(func.symbol()).has(Attr::StrictFp);
        let mut copy = BodyCopy {
            tables: self,
            builder: Builder::before(func, cx, call),
            callee,
            inlined_at,
            pending_records: Vec::new(),
            keeps_tail: matches!(site_tail, Tail::Allowed | Tail::Required),
            keeps_musttail: site_tail == Tail::Required,
            is_strict,
        };

        // Dynamic allocas must be freed where the callee returned, or a loop around the call would
        // exhaust the stack.
        let mut saved_stack = None;
        if callee.summary.has_dynamic_allocas {
            let ty = Type::pointer(cx.layout().alloca_address_space);
            saved_stack = Some(copy.builder.intrinsic(Intrinsic::StackSave, ty, &[]));
        }
        copy.bind_params(call);
        let fits_in_place = callee.summary.is_single_block(callee.body)
            && unwind_edge.is_none()
            && site_tail != Tail::Required;
        let result = if fits_in_place {
            copy.copy_single_block(call)
        } else {
            let tail = split_block(copy.builder.func, call);
            let result = copy.copy_all_blocks(head, tail);
            if let Some(edge) = unwind_edge {
                self.resume_targets.redirect_unwinding(func, cx, head, tail, &edge);
            }
            result
        };

        let mut builder = Builder::before(func, cx, after_call);
        for &alloca in &self.started_allocas {
            builder.intrinsic(Intrinsic::LifetimeEnd, Type::VOID, &[alloca]);
        }
        if let Some(saved_stack) = saved_stack {
            builder.intrinsic(Intrinsic::StackRestore, Type::VOID, &[saved_stack]);
        }
        match result {
            Some(result) => func.replace(call, result),
            None => func.remove(call),
        }
        &self.calls
    }
}

/// The state of inlining one call.
struct BodyCopy<'a> {
    tables: &'a mut Copier,
    /// Emits into the caller.
    builder: Builder<'a>,
    callee: InlinableCallee<'a>,
    inlined_at: InlinedAt,
    /// Debug records of the callee that wait for the next instruction to be created.
    pending_records: Vec<&'a DebugRecord>,
    /// Whether copied calls may stay `tail`. That promises not to access the frame, which is now
    /// the caller's, so it holds only if the inlined call promised the same.
    keeps_tail: bool,
    /// Whether copied calls stay `musttail`, which they do only in the place of another. Elsewhere
    /// the stack grows by one frame, as it did before.
    keeps_musttail: bool,
    /// Whether the caller is `strictfp`. Ordinary floating point must not get into such a function,
    /// where passes would move it past the code that changes the environment.
    is_strict: bool,
}

impl BodyCopy<'_> {
    /// Maps the callee's parameters to the arguments, or to copies of those that are `byval`.
    fn bind_params(&mut self, call: Value) {
        let cx = self.builder.cx;
        for param in self.callee.body.params() {
            let index = param.index();
            let site = self.builder.func.call_site(cx, call).expect("it is a call");
            let mut arg = site.arg(index);
            if let Some(ty) = site.arg_type_of(index, TypeAttr::ByVal) {
                let stated = site.arg_attrs(index).iter().filter_map(|attrs| attrs.align()).max();
                let align = cx.align_of(ty).max(stated.unwrap_or(Align::ONE));
                arg = self.copy_byval_argument(arg, ty, align);
                // The copy is in the caller's frame.
                self.keeps_tail = false;
            }
            self.tables.values[index] = Some(arg);
        }
    }

    fn copy_byval_argument(&mut self, pointer: Value, ty: Type, align: Align) -> Value {
        let one = self.builder.int(Type::I32, 1);
        let copy = self.add_alloca(Op::alloca(ty, align), self.builder.func.ty(pointer), one);
        self.start_lifetime(copy);
        self.builder.memcpy((copy, align), (pointer, Align::ONE), self.builder.cx.size_of(ty));
        copy
    }

    /// Adds a static alloca to the caller's entry block.
    fn add_alloca(&mut self, op: Op, ty: Type, count: Value) -> Value {
        let func = &mut *self.builder.func;
        let alloca = func.create(op, ty, Flags::NONE, &[count]);
        func.prepend(func.entry(), alloca);
        alloca
    }

    /// Limits an alloca's lifetime to that of the call. That lets it share a stack slot, and tells
    /// SROA that it has no contents from an earlier call.
    fn start_lifetime(&mut self, alloca: Value) {
        self.builder.intrinsic(Intrinsic::LifetimeStart, Type::VOID, &[alloca]);
        self.tables.started_allocas.push(alloca);
    }

    /// The caller's value for one of the callee's.
    fn mapped_value(&mut self, original: Value) -> Value {
        if let Some(copy) = self.tables.values[original.index()] {
            return copy;
        }
        let body = self.callee.body;
        let Some(constant) = body.as_constant(original) else {
            // An instruction that has not been copied, such as one that only a debug record names.
            return self.builder.func.poison(body.ty(original));
        };
        let copy = self.builder.constant(constant);
        self.tables.values[original.index()] = Some(copy);
        copy
    }

    /// The caller's block for one of the callee's, which is created when first asked for.
    fn mapped_block(&mut self, original: Block) -> Block {
        let copy = &mut self.tables.blocks[original.index()];
        *copy.get_or_insert_with(|| self.builder.func.create_block())
    }

    /// Copies the callee's only block before `call`, and returns its result.
    fn copy_single_block(&mut self, call: Value) -> Option<Value> {
        let body = self.callee.body;
        self.copy_block(body.entry());
        self.attach_pending_records(call);
        let result = body.operands(body.terminator(body.entry())).next()?;
        Some(self.mapped_value(result))
    }

    /// Copies the live blocks, and returns the result. The entry block is appended to `head`, and
    /// every return jumps to `tail`.
    fn copy_all_blocks(&mut self, head: Block, tail: Block) -> Option<Value> {
        let body = self.callee.body;
        self.builder.func.remove(self.builder.func.terminator(head));
        self.tables.live.start(self.callee);
        self.tables.returned.clear();
        refill(&mut self.tables.blocks, body.block_bound(), None);
        self.tables.blocks[body.entry().index()] = Some(head);
        // A block has a copy only if a copied terminator leads to it.
        for &block in &self.callee.summary.rpo {
            if let Some(copy) = self.tables.blocks[block.index()] {
                self.builder.position = Position::End(copy);
                self.copy_block(block);
                self.copy_terminator(block, tail);
            }
        }
        // The copies are laid out as the originals were.
        let mut previous = head;
        for block in body.blocks().skip(1) {
            if let Some(copy) = self.tables.blocks[block.index()] {
                self.builder.func.place_block_after(copy, Some(previous));
                previous = copy;
            }
        }
        while let Some(phi) = self.tables.unfinished_phis.pop() {
            self.copy_phi_operands(phi);
        }
        self.merge_returned_values(tail)
    }

    /// Copies all of a block but its terminator.
    fn copy_block(&mut self, block: Block) {
        let body = self.callee.body;
        let cx = self.builder.cx;
        for inst in body.insts(block) {
            self.builder.location = self.inlined_at.location(cx, body.location(inst));
            if body.has_debug_records() {
                self.pending_records.extend(body.debug_records(inst));
            }
            let copy = match body.op(inst) {
                op if op.is_terminator() => break,
                Op::Phi => self.copy_phi(block, inst),
                op @ Op::Alloca { .. } if body.static_alloca_size(cx, inst).is_some() => {
                    let count = self.mapped_value(body.operand(inst, 0));
                    let alloca = self.add_alloca(op, body.ty(inst), count);
                    if self.callee.summary.unmarked_allocas.binary_search(&inst).is_ok() {
                        self.start_lifetime(alloca);
                    }
                    alloca
                }
                // Copies lose their alias scopes.
                Op::Intrinsic(Intrinsic::NoAliasScopeDecl, ..) => continue,
                _ => self.copy_inst(inst),
            };
            self.tables.values[inst.index()] = Some(copy);
        }
    }

    /// Copies an instruction, or returns what it folds to.
    fn copy_inst(&mut self, inst: Value) -> Value {
        let body = self.callee.body;
        let cx = self.builder.cx;
        let mut op = body.op(inst);
        let ty = body.ty(inst);
        let flags = body.flags(inst);
        let mut operands: SmallVec<[Value; 8]> = SmallVec::new();
        let mut has_new_constant = false;
        for original in body.operands(inst) {
            let operand = self.mapped_value(original);
            has_new_constant |=
                self.builder.func.is_constant(operand) && !body.is_constant(original);
            operands.push(operand);
        }
        // The callee has already been simplified, so nothing else can fold.
        if has_new_constant
            && let Some(folded) = try_fold(self.builder.func, cx, op, ty, flags, &operands)
        {
            return folded;
        }

        if let Op::Call(_, tail) | Op::Intrinsic(_, _, tail) = &mut op {
            *tail = match *tail {
                Tail::Required if self.keeps_musttail => Tail::Required,
                Tail::Required | Tail::Allowed if self.keeps_tail => Tail::Allowed,
                Tail::Required | Tail::Allowed => Tail::Unmarked,
                other => other,
            };
        }
        let copy = if self.is_strict {
            self.add_strict_inst(op, ty, flags, &operands)
        } else {
            self.builder.inst(op, ty, flags, &operands)
        };
        let attachments = attachments_of_copy(cx, body.attachments(inst));
        let attachments = self.inlined_at.attachments(cx, attachments);
        self.builder.func.set_attachments(copy, attachments);
        if matches!(op, Op::Call(..) | Op::Invoke(_)) {
            let has_become_direct = has_new_constant && !body.is_constant(body.operand(inst, 0));
            self.tables.calls.push(CopiedCall { call: copy, has_new_constant, has_become_direct });
        }
        // Nothing may come before a pad.
        if !op.is_pad() {
            self.attach_pending_records(copy);
        }
        copy
    }

    /// Adds an instruction in the form that it has in a `strictfp` function.
    fn add_strict_inst(&mut self, op: Op, ty: Type, flags: Flags, operands: &[Value]) -> Value {
        if let Some(constrained) = self.builder.constrained(op, ty, operands) {
            return constrained;
        }
        let op = op.sig().map_or(op, |sig| op.with_sig(self.builder.cx.with_strict_fp(sig)));
        self.builder.inst(op, ty, flags, operands)
    }

    fn attach_pending_records(&mut self, next: Value) {
        for index in 0..self.pending_records.len() {
            let record = self.pending_records[index];
            let Some(mut copy) = self.inlined_at.record(self.builder.cx, record) else { continue };
            for value in copy.values_mut() {
                *value = self.mapped_value(self.callee.body.resolve(*value));
            }
            self.builder.func.add_debug_record(next, copy);
        }
        self.pending_records.clear();
    }

    /// The value that all live edges give a phi, or else a new phi without operands.
    fn copy_phi(&mut self, block: Block, phi: Value) -> Value {
        let body = self.callee.body;
        // Whether a back edge is live is not known yet.
        if !self.callee.summary.is_cycle_header[block.index()]
            && let Some(only) = self.only_live_incoming(block, phi)
        {
            return self.mapped_value(only);
        }
        self.tables.unfinished_phis.push(phi);
        self.builder.inst(Op::Phi, body.ty(phi), body.flags(phi), &[])
    }

    fn only_live_incoming(&self, block: Block, phi: Value) -> Option<Value> {
        let incoming = self.callee.body.incoming(phi);
        let mut live = incoming.filter(|&(_, from)| self.tables.live.is_edge_live(from, block));
        let (first, _) = live.next()?;
        live.all(|(value, _)| value == first).then_some(first)
    }

    fn copy_phi_operands(&mut self, phi: Value) {
        let body = self.callee.body;
        let block = body.block_of(phi).expect("the phi is in a block");
        let copy = self.mapped_value(phi);
        self.builder.func.reserve_incoming(copy, body.operand_count(phi));
        // A switch that has folded to a jump keeps only one of its edges to the block.
        let mut folded_predecessors = FxHashSet::default();
        for (value, from) in body.incoming(phi) {
            if !self.tables.live.is_edge_live(from, block) || folded_predecessors.contains(&from) {
                continue;
            }
            if self.tables.live.has_folded_terminator(from) {
                folded_predecessors.insert(from);
            }
            let value = self.mapped_value(value);
            let from = self.mapped_block(from);
            self.builder.func.add_incoming(copy, value, from);
        }
    }

    fn copy_terminator(&mut self, block: Block, tail: Block) {
        let body = self.callee.body;
        let terminator = body.terminator(block);
        // The condition of a branch or switch, or the value of a `ret`.
        let operand = body.operands(terminator).next().map(|operand| self.mapped_value(operand));
        let condition = operand.and_then(|value| self.builder.func.as_constant(value));
        let known_successor = self.tables.live.mark_successors(self.callee, block, condition);

        let copy = if let Some(successor) = known_successor {
            let successor = self.mapped_block(successor);
            self.builder.jump(successor)
        } else if self.keeps_musttail && follows_musttail_call(body, terminator) {
            self.builder.ret(operand)
        } else if body.op(terminator) == Op::Ret {
            if let Some(value) = operand {
                self.tables.returned.push((value, self.builder.block()));
            }
            self.builder.jump(tail)
        } else {
            let mut successors: SmallVec<[Block; 4]> = SmallVec::new();
            for &successor in body.successors(block) {
                successors.push(self.mapped_block(successor));
            }
            self.builder.func.set_successors(self.builder.block(), &successors);
            let copy = self.copy_inst(terminator);
            self.tables.values[terminator.index()] = Some(copy);
            copy
        };
        self.attach_pending_records(copy);
    }

    /// The result of the call, as `tail` sees it; `None` if it is `void`.
    fn merge_returned_values(&mut self, tail: Block) -> Option<Value> {
        let cx = self.builder.cx;
        let ty = cx.signature_of(self.callee.body.symbol()).types(cx).result;
        if ty == Type::VOID {
            return None;
        }
        Some(match self.tables.returned[..] {
            [] => self.builder.func.poison(ty),
            [(only, _)] => only,
            _ => Builder::at_end(self.builder.func, cx, tail).phi(ty, &self.tables.returned),
        })
    }
}

fn follows_musttail_call(func: &Function, terminator: Value) -> bool {
    func.prev_inst(terminator).is_some_and(|call| {
        matches!(func.op(call), Op::Call(_, Tail::Required) | Op::Intrinsic(_, _, Tail::Required))
    })
}

/// The value of an operation, if constants among its operands decide it.
fn try_fold(
    func: &mut Function,
    cx: &Context,
    op: Op,
    ty: Type,
    flags: Flags,
    operands: &[Value],
) -> Option<Value> {
    if let (Op::Select, &[condition, if_true, if_false]) = (op, operands) {
        return Some(if func.as_int(condition)? != 0 { if_true } else { if_false });
    }
    let mut constants: SmallVec<[Constant; 4]> = SmallVec::new();
    for &operand in operands {
        constants.push(func.as_constant(operand)?);
    }
    let folded = match op {
        Op::Load(access) if access.is_plain() => fold::load(cx, constants[0], ty)?,
        _ if op.is_computation() => fold::fold_in(func, cx, op, ty, flags, &constants)?,
        _ => return None,
    };
    Some(func.constant(folded))
}
