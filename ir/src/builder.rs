//! Adds instructions at a position, working out their types. It folds nothing and checks nothing:
//! the verifier does.

use smallvec::SmallVec;

use crate::{
    Access, Align, Attribute, BinOp, Block, CastOp, Constant, Context, Flags, FloatPredicate,
    Function, GlobalId, IntPredicate, Intrinsic, Md, Op, Sig, Signature, Tail, Type, Value,
};

/// Where a [`Builder`] puts instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// Directly before this instruction.
    Before(Value),
    /// After all that this block holds.
    End(Block),
}

/// Adds instructions to a function.
pub struct Builder<'a> {
    /// The function being built.
    pub func: &'a mut Function,
    /// Its module's context.
    pub cx: &'a Context,
    /// Where the next instruction goes.
    pub position: Position,
    /// The source location of the next instruction.
    pub location: Option<Md>,
}

impl<'a> Builder<'a> {
    /// Builds before `inst`, at its source location.
    #[inline]
    pub fn before(func: &'a mut Function, cx: &'a Context, inst: Value) -> Self {
        Self { location: func.location(inst), func, cx, position: Position::Before(inst) }
    }

    /// Builds at the end of an unfinished block.
    #[inline]
    pub fn at_end(func: &'a mut Function, cx: &'a Context, block: Block) -> Self {
        Self { func, cx, position: Position::End(block), location: None }
    }

    /// The block being added to.
    #[inline]
    pub fn block(&self) -> Block {
        match self.position {
            Position::Before(inst) => self.func.block_of(inst).expect("the position is in a block"),
            Position::End(block) => block,
        }
    }

    /// Adds any instruction.
    #[inline]
    pub fn inst(&mut self, op: Op, ty: Type, flags: Flags, operands: &[Value]) -> Value {
        let inst = self.func.create(op, ty, flags, operands);
        match self.position {
            Position::Before(next) => self.func.insert_before(next, inst),
            Position::End(block) => self.func.append(block, inst),
        }
        self.func.set_location(inst, self.location);
        inst
    }

    /// An integer constant of any width, or a vector of it.
    #[inline]
    pub fn int(&mut self, ty: Type, value: i64) -> Value {
        self.func.constant(self.cx.int(ty, value))
    }

    /// Any constant.
    #[inline]
    pub fn constant(&mut self, constant: Constant) -> Value {
        self.func.constant(constant)
    }

    /// `add`, `fmul` and the like.
    #[inline]
    pub fn binary(&mut self, op: BinOp, flags: Flags, left: Value, right: Value) -> Value {
        self.inst(Op::Binary(op), self.func.ty(left), flags, &[left, right])
    }

    /// `icmp`
    #[inline]
    pub fn icmp(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Value {
        self.inst(Op::ICmp(predicate), self.func.ty(left).comparison(), Flags::NONE, &[left, right])
    }

    /// `fcmp`
    pub fn fcmp(&mut self, predicate: FloatPredicate, left: Value, right: Value) -> Value {
        self.inst(Op::FCmp(predicate), self.func.ty(left).comparison(), Flags::NONE, &[left, right])
    }

    /// `zext`, `bitcast` and the like; `value` itself if it has type `to`.
    #[inline]
    pub fn cast(&mut self, op: CastOp, value: Value, to: Type) -> Value {
        if self.func.ty(value) == to {
            value
        } else {
            self.inst(Op::Cast(op), to, Flags::NONE, &[value])
        }
    }

    /// Truncates an integer to `to`, or widens it with `extend`.
    pub fn resize(&mut self, extend: CastOp, value: Value, to: Type) -> Value {
        let narrows = to.scalar().int_bits() < self.func.ty(value).scalar().int_bits();
        self.cast(if narrows { CastOp::Trunc } else { extend }, value, to)
    }

    /// `select`
    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.inst(Op::Select, self.func.ty(if_true), Flags::NONE, &[condition, if_true, if_false])
    }

    /// `freeze`
    pub fn freeze(&mut self, value: Value) -> Value {
        self.inst(Op::Freeze, self.func.ty(value), Flags::NONE, &[value])
    }

    /// A phi after the others of the current block, wherever the position is in it.
    pub fn phi(&mut self, ty: Type, incoming: &[(Value, Block)]) -> Value {
        let block = self.block();
        let phi = self.func.create(Op::Phi, ty, Flags::NONE, &[]);
        match self.func.phis(block).last() {
            Some(last) => self.func.insert_after(last, phi),
            None => self.func.prepend(block, phi),
        }
        self.func.reserve_incoming(phi, incoming.len());
        for &(value, from) in incoming {
            self.func.add_incoming(phi, value, from);
        }
        phi
    }

    /// `getelementptr` with a scalar result, or a vector one from a vector base.
    pub fn gep(&mut self, element: Type, flags: Flags, base: Value, indices: &[Value]) -> Value {
        let operands: SmallVec<[Value; 4]> =
            [base].into_iter().chain(indices.iter().copied()).collect();
        self.inst(Op::Gep(element), self.func.ty(base), flags, &operands)
    }

    /// `base` plus a constant number of bytes; `base` itself for 0.
    pub fn offset(&mut self, flags: Flags, base: Value, bytes: i64) -> Value {
        if bytes == 0 {
            return base;
        }
        let bytes = self.int(self.cx.layout().index_type(self.func.ty(base)), bytes);
        self.inst(Op::Gep(Type::I8), self.func.ty(base), flags, &[base, bytes])
    }

    /// `alloca` of one element.
    pub fn alloca(&mut self, element: Type, align: Align) -> Value {
        let one = self.int(Type::I32, 1);
        let space = self.cx.layout().alloca_address_space;
        self.inst(Op::alloca(element, align), Type::pointer(space), Flags::NONE, &[one])
    }

    /// A `load` that is neither volatile nor atomic.
    pub fn load(&mut self, ty: Type, address: Value, align: Align) -> Value {
        self.inst(Op::Load(Access::plain(align)), ty, Flags::NONE, &[address])
    }

    /// A `store` that is neither volatile nor atomic.
    pub fn store(&mut self, value: Value, address: Value, align: Align) -> Value {
        self.inst(Op::Store(Access::plain(align)), Type::VOID, Flags::NONE, &[value, address])
    }

    /// `extractvalue` of a direct member.
    pub fn extract_value(&mut self, aggregate: Value, index: u32) -> Value {
        let ty =
            self.cx.member_type(self.func.ty(aggregate), index.into()).expect("the member exists");
        let index = self.int(Type::I32, index.into());
        self.inst(Op::ExtractValue, ty, Flags::NONE, &[aggregate, index])
    }

    /// `insertvalue` of a direct member.
    pub fn insert_value(&mut self, aggregate: Value, member: Value, index: u32) -> Value {
        let index = self.int(Type::I32, index.into());
        self.inst(
            Op::InsertValue,
            self.func.ty(aggregate),
            Flags::NONE,
            &[aggregate, member, index],
        )
    }

    /// `extractelement` of a constant lane.
    pub fn extract_lane(&mut self, vector: Value, lane: u32) -> Value {
        let lane = self.int(Type::I64, lane.into());
        self.inst(Op::ExtractElement, self.func.ty(vector).scalar(), Flags::NONE, &[vector, lane])
    }

    /// `insertelement` into a constant lane.
    pub fn insert_lane(&mut self, vector: Value, element: Value, lane: u32) -> Value {
        let lane = self.int(Type::I64, lane.into());
        self.inst(Op::InsertElement, self.func.ty(vector), Flags::NONE, &[vector, element, lane])
    }

    /// `shufflevector`; `None` in the mask is a poison lane.
    pub fn shuffle(&mut self, first: Value, second: Value, mask: &[Option<u32>]) -> Value {
        let vector =
            |element| Type::vector(element, mask.len() as u32).expect("a mask within the limits");
        let lane = |lane: &Option<u32>| {
            lane.map_or(Constant::Poison(Type::I32), |i| Constant::int(Type::I32, i.into()))
        };
        let lanes: Vec<Constant> = mask.iter().map(lane).collect();
        let mask = self.constant(self.cx.aggregate(vector(Type::I32), &lanes));
        let ty = vector(self.func.ty(first).scalar());
        self.inst(Op::ShuffleVector, ty, Flags::NONE, &[first, second, mask])
    }

    /// `call` of any value.
    pub fn call_value(&mut self, sig: Sig, callee: Value, args: &[Value]) -> Value {
        let op = self.func.call_op(self.cx, callee, sig, Tail::Unmarked);
        let operands: SmallVec<[Value; 8]> =
            [callee].into_iter().chain(args.iter().copied()).collect();
        self.inst(op, self.cx.signature(sig).types(self.cx).result, Flags::NONE, &operands)
    }

    /// `call` of a function, with its convention and the attributes of its result and parameters.
    pub fn call(&mut self, function: GlobalId, args: &[Value]) -> Value {
        let sig = self.cx.sig(Signature {
            function: Default::default(),
            ..self.cx.signature_of(function).clone()
        });
        let callee = self.constant(self.cx.address_of(function));
        self.call_value(sig, callee, args)
    }

    /// `call` of an intrinsic, which is declared if need be.
    pub fn intrinsic(&mut self, intrinsic: Intrinsic, result: Type, args: &[Value]) -> Value {
        let params: SmallVec<[Type; 4]> = args.iter().map(|&arg| self.func.ty(arg)).collect();
        self.call(self.cx.declare_intrinsic(intrinsic, result, &params), args)
    }

    /// `llvm.memcpy` of a constant size between addresses of known alignment.
    pub fn memcpy(
        &mut self,
        (to, to_align): (Value, Align),
        (from, from_align): (Value, Align),
        bytes: u64,
    ) -> Value {
        self.memory_intrinsic(Intrinsic::MemCpy, [to, from], &[to_align, from_align], bytes)
    }

    /// `llvm.memset` of a constant size at an address of known alignment.
    pub fn memset(&mut self, (to, align): (Value, Align), byte: Value, bytes: u64) -> Value {
        self.memory_intrinsic(Intrinsic::MemSet, [to, byte], &[align], bytes)
    }

    /// A call that is not volatile, with an `align` attribute on each of its first arguments.
    fn memory_intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        [to, source]: [Value; 2],
        alignments: &[Align],
        bytes: u64,
    ) -> Value {
        let cx = self.cx;
        let size = self.int(cx.layout().index_type(self.func.ty(to)), bytes as i64);
        let volatile = self.constant(Constant::bool(false));
        let call = self.intrinsic(intrinsic, Type::VOID, &[to, source, size, volatile]);
        let op = self.func.op(call);
        let ty = cx.signature(op.sig().expect("it is a call")).ty;
        let params = alignments.iter().map(|&align| cx.attr_set(&[Attribute::Align(align)]));
        let sig = cx.sig(Signature { params: params.collect(), ..Signature::new(ty) });
        self.func.set_op(call, op.with_sig(sig));
        call
    }

    /// Ends the current block with any terminator that has no result.
    pub fn terminate(&mut self, op: Op, operands: &[Value], targets: &[Block]) -> Value {
        let inst = self.func.set_terminator(self.block(), op, operands, targets);
        self.func.set_location(inst, self.location);
        inst
    }

    /// `br` without a condition.
    pub fn jump(&mut self, target: Block) -> Value {
        self.terminate(Op::Jump, &[], &[target])
    }

    /// `br` with a condition.
    pub fn branch(&mut self, condition: Value, if_true: Block, if_false: Block) -> Value {
        self.terminate(Op::Branch, &[condition], &[if_true, if_false])
    }

    /// `ret`
    pub fn ret(&mut self, value: Option<Value>) -> Value {
        self.terminate(Op::Ret, value.as_slice(), &[])
    }
}
