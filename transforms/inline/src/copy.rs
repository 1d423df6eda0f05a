//! Replaces one call by a copy of its callee, simplifying as it copies: what folds is never
//! created, and neither are the blocks that a folded branch skips.

use gepard_edit::cfg::{invoke_to_call, split_block};
use gepard_edit::clone::attachments_of_copy;
use gepard_ir::{
    Align, Block, Builder, Constant, Context, DebugRecord, EntityRef, Flags, Function, Intrinsic,
    Op, Position, Tail, Type, TypeAttr, Value, fold, refill,
};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::debug::InlinedAt;
use crate::live_code::LiveCode;
use crate::schedule::Callee;
use crate::unwind::{Catcher, Handlers};

/// A call that came with an inlined body.
pub(crate) struct CopiedCall {
    pub call: Value,
    /// Whether its callee or an argument has become a constant.
    pub gained_constant: bool,
    /// Whether its callee has.
    pub gained_callee: bool,
}

/// Tables that are reused from one call to the next.
#[derive(Default)]
pub(crate) struct Copier {
    values: Vec<Option<Value>>,
    blocks: Vec<Option<Block>>,
    live: LiveCode,
    /// Phis of the callee whose copies still lack their edges.
    phis: Vec<Value>,
    /// Each returned value, if there is one, and the copied block that returns it.
    returns: Vec<(Option<Value>, Block)>,
    /// Copied allocas that live as long as the call did.
    locals: Vec<Value>,
    calls: Vec<CopiedCall>,
    handlers: Handlers,
}

impl Copier {
    pub fn start_function(&mut self) {
        self.handlers.clear();
    }

    /// Inlines `callee` at `call`, and returns the calls in the copy.
    pub fn inline(
        &mut self,
        func: &mut Function,
        cx: &Context,
        call: Value,
        callee: Callee<'_>,
    ) -> &[CopiedCall] {
        refill(&mut self.values, callee.body.value_bound(), None);
        self.locals.clear();
        self.calls.clear();
        let catcher = matches!(func.op(call), Op::Invoke(_)).then(|| {
            // The copy gets blocks of its own, since the calls before it must go on unwinding past
            // the pad.
            let block = split_block(func, call);
            let catcher = Catcher::of(func, block);
            invoke_to_call(func, cx, block);
            catcher
        });
        let head = func.block_of(call).expect("the call is in a block");
        let after = func.next_inst(call).expect("a call is no terminator");
        let debug = InlinedAt::new(cx, func.location(call));
        let site_tail = if let Op::Call(_, tail) = func.op(call) { tail } else { Tail::Unmarked };
        let mut copy = Copy {
            tables: self,
            b: Builder::before(func, cx, call),
            callee,
            debug,
            notes: Vec::new(),
            keeps_tail_calls: matches!(site_tail, Tail::Allowed | Tail::Required),
            keeps_required_tail_calls: site_tail == Tail::Required,
        };
        // What the callee allocates must be freed where it returned, or a loop around the call
        // would exhaust the stack.
        let stack = Type::pointer(cx.layout().alloca_address_space);
        let saved_stack = callee
            .summary
            .has_dynamic_allocas
            .then(|| copy.b.intrinsic(Intrinsic::StackSave, stack, &[]));
        copy.bind_params(call);
        let result = if callee.summary.is_straight(callee.body)
            && catcher.is_none()
            && site_tail != Tail::Required
        {
            copy.straight_body(call)
        } else {
            let tail = split_block(copy.b.func, call);
            let result = copy.whole_body(head, tail);
            if let Some(catcher) = catcher {
                self.handlers.catch_between(func, cx, head, tail, &catcher);
            }
            result
        };
        for &local in &self.locals {
            Builder::before(func, cx, after).intrinsic(
                Intrinsic::LifetimeEnd,
                Type::VOID,
                &[local],
            );
        }
        if let Some(saved) = saved_stack {
            Builder::before(func, cx, after).intrinsic(
                Intrinsic::StackRestore,
                Type::VOID,
                &[saved],
            );
        }
        match result {
            Some(result) => func.replace(call, result),
            None => func.remove(call),
        }
        &self.calls
    }
}

struct Copy<'a> {
    tables: &'a mut Copier,
    b: Builder<'a>,
    callee: Callee<'a>,
    debug: InlinedAt,
    /// Debug records of the callee that wait for the next instruction to be created.
    notes: Vec<&'a DebugRecord>,
    /// `tail` promises not to touch the frame, which is now the caller's.
    keeps_tail_calls: bool,
    /// A `musttail` call stays one only in the place of another. Elsewhere the stack grows by one
    /// frame, as it did.
    keeps_required_tail_calls: bool,
}

impl Copy<'_> {
    fn bind_params(&mut self, call: Value) {
        let cx = self.b.cx;
        for param in self.callee.body.params() {
            let site = self.b.func.call_site(cx, call).expect("it is a call");
            let mut arg = site.arg(param.index());
            if let Some(ty) = site.arg_type_of(param.index(), TypeAttr::ByVal) {
                let stated =
                    site.arg_attrs(param.index()).iter().filter_map(|attrs| attrs.align()).max();
                let (align, one) =
                    (cx.align_of(ty).max(stated.unwrap_or(Align::ONE)), self.b.int(Type::I32, 1));
                let copy = self.local(Op::alloca(ty, align), self.b.func.ty(arg), one, true);
                self.b.memcpy((copy, align), (arg, Align::ONE), cx.size_of(ty));
                (arg, self.keeps_tail_calls) = (copy, false);
            }
            self.tables.values[param.index()] = Some(arg);
        }
    }

    /// Adds an alloca to the caller's frame. Markers let it share a slot, and tell SROA that it
    /// starts afresh.
    fn local(&mut self, op: Op, ty: Type, count: Value, needs_markers: bool) -> Value {
        let local = self.b.func.create(op, ty, Flags::NONE, &[count]);
        self.b.func.prepend(self.b.func.entry(), local);
        if needs_markers {
            self.b.intrinsic(Intrinsic::LifetimeStart, Type::VOID, &[local]);
            self.tables.locals.push(local);
        }
        local
    }

    fn value(&mut self, original: Value) -> Value {
        if let Some(copy) = self.tables.values[original.index()] {
            return copy;
        }
        let body = self.callee.body;
        let copy = self
            .b
            .constant(body.as_constant(original).unwrap_or(Constant::Poison(body.ty(original))));
        self.tables.values[original.index()] = body.is_constant(original).then_some(copy);
        copy
    }

    fn straight_body(&mut self, call: Value) -> Option<Value> {
        let (body, block) = (self.callee.body, self.callee.body.entry());
        self.copy_block(block);
        self.attach_notes(call);
        body.operands(body.terminator(block)).next().map(|result| self.value(result))
    }

    /// Copies the live blocks to between `head`, which the entry joins, and `tail`, which every
    /// return jumps to.
    fn whole_body(&mut self, head: Block, tail: Block) -> Option<Value> {
        let body = self.callee.body;
        self.b.func.remove(self.b.func.terminator(head));
        self.tables.live.start(self.callee);
        self.tables.returns.clear();
        refill(&mut self.tables.blocks, body.block_bound(), None)[body.entry().index()] =
            Some(head);
        for &block in &self.callee.summary.order {
            if let Some(copy) = self.tables.blocks[block.index()] {
                self.b.position = Position::End(copy);
                self.copy_block(block);
                self.copy_terminator(block, tail);
            }
        }
        let mut last = head;
        for copy in body.blocks().skip(1).filter_map(|block| self.tables.blocks[block.index()]) {
            self.b.func.place_block_after(copy, Some(last));
            last = copy;
        }
        while let Some(phi) = self.tables.phis.pop() {
            self.copy_edges(phi);
        }
        self.merge_results(tail)
    }

    /// Copies all of a block but its terminator.
    fn copy_block(&mut self, block: Block) {
        let body = self.callee.body;
        for inst in body.insts(block) {
            self.b.location = self.debug.location(self.b.cx, body.location(inst));
            if body.has_debug_records() {
                self.notes.extend(body.debug_records(inst));
            }
            let copy = match body.op(inst) {
                op if op.is_terminator() => break,
                Op::Phi => self.copy_phi(block, inst),
                op @ Op::Alloca { .. } if body.static_alloca_size(self.b.cx, inst).is_some() => {
                    let count = self.value(body.operand(inst, 0));
                    self.local(
                        op,
                        body.ty(inst),
                        count,
                        self.callee.summary.unmarked_allocas.binary_search(&inst).is_ok(),
                    )
                }
                Op::Intrinsic(Intrinsic::NoAliasScopeDecl, ..) => continue,
                _ => self.copy_inst(inst),
            };
            self.tables.values[inst.index()] = Some(copy);
        }
    }

    fn copy_inst(&mut self, inst: Value) -> Value {
        let (body, cx) = (self.callee.body, self.b.cx);
        let (mut op, ty, flags) = (body.op(inst), body.ty(inst), body.flags(inst));
        let operands: SmallVec<[Value; 8]> =
            body.operands(inst).map(|operand| self.value(operand)).collect();
        let func = &mut *self.b.func;
        let gained_constant = body
            .operands(inst)
            .zip(&operands)
            .any(|(old, &new)| func.is_constant(new) && !body.is_constant(old));
        if gained_constant && let Some(simpler) = simplify(func, cx, op, ty, flags, &operands) {
            return simpler;
        }
        if let Op::Call(_, tail) | Op::Intrinsic(_, _, tail) = &mut op {
            *tail = match *tail {
                Tail::Required if self.keeps_required_tail_calls => Tail::Required,
                Tail::Required | Tail::Allowed if self.keeps_tail_calls => Tail::Allowed,
                Tail::Required | Tail::Allowed => Tail::Unmarked,
                other => other,
            };
        }
        let copy = self.b.inst(op, ty, flags, &operands);
        let attachments =
            self.debug.attachments(cx, attachments_of_copy(cx, body.attachments(inst)));
        self.b.func.set_attachments(copy, attachments);
        if matches!(op, Op::Call(..) | Op::Invoke(_)) {
            let gained_callee = gained_constant && !body.is_constant(body.operand(inst, 0));
            self.tables.calls.push(CopiedCall { call: copy, gained_constant, gained_callee });
        }
        if !op.is_pad() {
            self.attach_notes(copy);
        }
        copy
    }

    fn attach_notes(&mut self, next: Value) {
        for note in std::mem::take(&mut self.notes) {
            if let Some(mut copy) = self.debug.record(self.b.cx, note) {
                copy.values_mut()
                    .for_each(|value| *value = self.value(self.callee.body.resolve(*value)));
                self.b.func.add_debug_record(next, copy);
            }
        }
    }

    fn copy_phi(&mut self, block: Block, phi: Value) -> Value {
        let body = self.callee.body;
        if !self.callee.summary.heads_cycle[block.index()] {
            let mut live =
                body.incoming(phi).filter(|&(_, from)| self.tables.live.is_edge_live(from, block));
            if let Some((only, _)) =
                live.next().filter(|first| live.all(|other| other.0 == first.0))
            {
                return self.value(only);
            }
        }
        self.tables.phis.push(phi);
        self.b.inst(Op::Phi, body.ty(phi), body.flags(phi), &[])
    }

    fn copy_edges(&mut self, phi: Value) {
        let (body, copy) = (self.callee.body, self.value(phi));
        let block = body.block_of(phi).expect("the phi is in a block");
        // A decided switch keeps one of its edges to the block.
        let mut decided = FxHashSet::default();
        self.b.func.reserve_incoming(copy, body.operand_count(phi));
        for (value, from) in body.incoming(phi) {
            if self.tables.live.is_edge_live(from, block) && !decided.contains(&from) {
                decided.extend(self.tables.live.is_decided(from).then_some(from));
                let (value, from) = (self.value(value), self.block(from));
                self.b.func.add_incoming(copy, value, from);
            }
        }
    }

    fn block(&mut self, original: Block) -> Block {
        *self.tables.blocks[original.index()].get_or_insert_with(|| self.b.func.create_block())
    }

    fn copy_terminator(&mut self, block: Block, tail: Block) {
        let (body, inst) = (self.callee.body, self.callee.body.terminator(block));
        let first = body.operands(inst).next().map(|operand| self.value(operand));
        let condition = first.and_then(|value| self.b.func.as_constant(value));
        let copy = match self.tables.live.leave(self.callee, block, condition) {
            Some(target) => {
                let target = self.block(target);
                self.b.jump(target)
            }
            None if self.keeps_required_tail_calls && follows_required_tail_call(body, inst) => {
                self.b.ret(first)
            }
            None if body.op(inst) == Op::Ret => {
                self.tables.returns.push((first, self.b.block()));
                self.b.jump(tail)
            }
            None => {
                let targets: SmallVec<[Block; 4]> =
                    body.successors(block).iter().map(|&next| self.block(next)).collect();
                self.b.func.set_successors(self.b.block(), &targets);
                let copy = self.copy_inst(inst);
                self.tables.values[inst.index()] = Some(copy);
                copy
            }
        };
        self.attach_notes(copy);
    }

    fn merge_results(&mut self, tail: Block) -> Option<Value> {
        let ty = self.b.cx.signature_of(self.callee.body.symbol()).types(self.b.cx).result;
        let edges: SmallVec<[_; 4]> =
            self.tables.returns.iter().filter_map(|&(value, from)| Some((value?, from))).collect();
        match edges[..] {
            _ if ty == Type::VOID => None,
            [] => Some(self.b.func.poison(ty)),
            [(only, _)] => Some(only),
            _ => Some(Builder::at_end(self.b.func, self.b.cx, tail).phi(ty, &edges)),
        }
    }
}

fn follows_required_tail_call(func: &Function, terminator: Value) -> bool {
    func.prev_inst(terminator).is_some_and(|call| {
        matches!(func.op(call), Op::Call(_, Tail::Required) | Op::Intrinsic(_, _, Tail::Required))
    })
}

/// The value of an operation whose operands decide it.
fn simplify(
    func: &mut Function,
    cx: &Context,
    op: Op,
    ty: Type,
    flags: Flags,
    operands: &[Value],
) -> Option<Value> {
    let constants: Option<SmallVec<[Constant; 4]>> =
        operands.iter().map(|&operand| func.as_constant(operand)).collect();
    let folded = match (op, constants) {
        (Op::Select, _) => {
            return func.as_int(operands[0]).map(|condition| operands[2 - condition as usize]);
        }
        (Op::Load(access), Some(address)) if access.is_plain() => fold::load(cx, address[0], ty)?,
        (_, Some(constants)) if op.is_computation() => {
            fold::fold_in(func, cx, op, ty, flags, &constants)?
        }
        _ => return None,
    };
    Some(func.constant(folded))
}
