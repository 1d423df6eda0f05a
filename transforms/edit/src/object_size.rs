//! Answers `llvm.objectsize`, with a constant or with code that computes the size at run time.
//!
//! That code shadows each pointer on the way from the allocation with two integers: the size of its
//! object, and its offset in it. Each is computed beside its pointer, so a `select` gets two
//! selects and a phi two phis. A load that may read several stores gets phis where the paths from
//! those meet.
//!
//! Needs: an [`ObjectSize`]. Changes no edge. Cost: linear in its steps, which are capped; with
//! such a load, in the edges.

use gepard_analysis::{Bound, Cfg, Derivation, ObjectSize};
use gepard_ir::{BinOp, Builder, CastOp, Context, Flags, Function, IntPredicate, Op, Type, Value};
use rustc_hash::FxHashMap;

use crate::ssa::SsaRepair;

/// The operands of a call of `llvm.objectsize`.
#[derive(Clone, Copy)]
pub struct Query {
    call: Value,
    /// The pointer that is asked about.
    pub pointer: Value,
    bound: Bound,
    /// Whether a null pointer has no bytes after it, rather than an unknown number.
    null_is_empty: bool,
    /// Whether the answer need not be a constant.
    is_dynamic: bool,
}

impl Query {
    /// Reads a call of `llvm.objectsize`.
    pub fn of(func: &Function, call: Value) -> Self {
        let is_set = |index| func.as_int(func.operand(call, index)) != Some(0);
        let bound = if is_set(2) { Bound::Lower } else { Bound::Upper };
        Self {
            call,
            pointer: func.operand(call, 1),
            bound,
            null_is_empty: !is_set(3),
            is_dynamic: is_set(4),
        }
    }

    /// The answer, if it is exact, so that no later knowledge could improve it.
    pub fn exact_answer(
        self,
        func: &mut Function,
        cx: &Context,
        size: Option<&ObjectSize>,
    ) -> Option<Value> {
        let is_null = func.ty(self.pointer) == Type::PTR
            && func.as_constant(self.pointer).is_some_and(|c| cx.is_zero(c));
        if is_null && self.null_is_empty {
            return self.constant(func, cx, 0);
        }
        let size = size?;
        if let Some(bytes) = size.exact_bytes_after(func, cx) {
            return self.constant(func, cx, bytes);
        }
        let ty = cx.layout().index_type(func.ty(self.pointer));
        if !self.is_dynamic || func.ty(self.call) != ty {
            return None;
        }
        let mut shadows =
            Shadows { func, cx, size, ty, made: FxHashMap::default(), unfinished: Vec::new() };
        let Shadow { size, offset } = shadows.of(self.pointer);
        shadows.finish();
        let mut builder = Builder::before(func, cx, self.call);
        if builder.func.as_int(offset) == Some(0) {
            return Some(size);
        }
        // As an unsigned number, a negative offset is past the end too.
        let (is_outside, none) =
            (builder.icmp(IntPredicate::Ult, size, offset), builder.int(ty, 0));
        let rest = builder.binary(BinOp::Sub, Flags::NONE, size, offset);
        Some(builder.select(is_outside, none, rest))
    }

    /// The best answer that can be given now.
    pub fn final_answer(
        self,
        func: &mut Function,
        cx: &Context,
        size: Option<&ObjectSize>,
    ) -> Value {
        self.exact_answer(func, cx, size).unwrap_or_else(|| self.bounded_answer(func, cx, size))
    }

    /// The best answer that is a constant.
    pub fn bounded_answer(
        self,
        func: &mut Function,
        cx: &Context,
        size: Option<&ObjectSize>,
    ) -> Value {
        let bounded = size.and_then(|size| size.bytes_after(func, cx, self.bound));
        bounded.and_then(|bytes| self.constant(func, cx, bytes)).unwrap_or_else(|| {
            let unknown = if self.bound == Bound::Upper { -1 } else { 0 };
            func.constant(cx.int(func.ty(self.call), unknown))
        })
    }

    /// `None` if the result's type is too narrow.
    fn constant(self, func: &mut Function, cx: &Context, bytes: u64) -> Option<Value> {
        let (ty, bytes) = (func.ty(self.call), i64::try_from(bytes).ok()?);
        (bytes.unbounded_shr(ty.int_bits()?) == 0).then(|| func.constant(cx.int(ty, bytes)))
    }
}

/// The size of the object that a pointer points into, and the pointer's offset in it.
#[derive(Clone, Copy)]
struct Shadow {
    size: Value,
    offset: Value,
}

struct Shadows<'a> {
    func: &'a mut Function,
    cx: &'a Context,
    size: &'a ObjectSize,
    /// The type of sizes and offsets.
    ty: Type,
    made: FxHashMap<Value, Shadow>,
    /// The phis and loads whose shadows still lack their operands.
    unfinished: Vec<Value>,
}

impl Shadows<'_> {
    fn of(&mut self, pointer: Value) -> Shadow {
        if let Some(&shadow) = self.made.get(&pointer) {
            return shadow;
        }
        // Only in unreachable code can a pointer come from itself with no phi between.
        let poison = self.func.poison(self.ty);
        self.made.insert(pointer, Shadow { size: poison, offset: poison });
        let shadow = match self.size.derivation(pointer) {
            Derivation::Object { allocation, offset } => {
                let mut size = self.int(allocation.unit as i64);
                for &count in &allocation.counts {
                    size = self.scaled(pointer, CastOp::ZExt, count, size);
                }
                Shadow { size, offset: self.int(*offset) }
            }
            Derivation::Offset { from, bytes, indices } => {
                let (Shadow { size, offset }, bytes) = (self.of(*from), self.int(*bytes));
                let mut offset = self.sum(pointer, offset, bytes);
                for index in indices {
                    let scale = self.int(index.scale);
                    let bytes = self.scaled(pointer, CastOp::SExt, index.value, scale);
                    offset = self.sum(pointer, offset, bytes);
                }
                Shadow { size, offset }
            }
            Derivation::Choice(choices) if self.func.op(pointer) == Op::Select => {
                let (condition, yes, no) =
                    (self.func.operand(pointer, 0), self.of(choices[0]), self.of(choices[1]));
                let mut builder = Builder::before(self.func, self.cx, pointer);
                let mut choose =
                    |yes, no| if yes == no { yes } else { builder.select(condition, yes, no) };
                Shadow { size: choose(yes.size, no.size), offset: choose(yes.offset, no.offset) }
            }
            Derivation::Choice(_) => {
                self.unfinished.push(pointer);
                let mut builder = Builder::before(self.func, self.cx, pointer);
                Shadow { size: builder.phi(self.ty, &[]), offset: builder.phi(self.ty, &[]) }
            }
            // What was stored may come from this very load, so two copies stand in until that has
            // its shadow.
            Derivation::Stored { .. } => {
                self.unfinished.push(pointer);
                let mut builder = Builder::before(self.func, self.cx, pointer);
                let mut copy = || builder.inst(Op::Freeze, self.ty, Flags::NONE, &[poison]);
                Shadow { size: copy(), offset: copy() }
            }
        };
        self.made.insert(pointer, shadow);
        shadow
    }

    fn finish(&mut self) {
        while let Some(pointer) = self.unfinished.pop() {
            match self.size.derivation(pointer) {
                Derivation::Stored { writers, pointers } => {
                    self.finish_load(pointer, writers, pointers)
                }
                _ => self.finish_phi(pointer),
            }
        }
    }

    fn finish_phi(&mut self, phi: Value) {
        let shadow = self.made[&phi];
        for index in 0..self.func.operand_count(phi) {
            let (incoming, source) =
                (self.of(self.func.operand(phi, index)), self.func.incoming_block(phi, index));
            self.func.add_incoming(shadow.size, incoming.size, source);
            self.func.add_incoming(shadow.offset, incoming.offset, source);
        }
    }

    fn finish_load(&mut self, load: Value, writers: &[Value], pointers: &[Value]) {
        let (mut size, mut offset) = (SsaRepair::new(self.ty), SsaRepair::new(self.ty));
        for (&writer, &pointer) in writers.iter().zip(pointers) {
            let stored = self.of(pointer);
            let block = self.func.block_of(writer).expect("the search found it in a block");
            size.define(block, stored.size);
            offset.define(block, stored.offset);
        }
        // The caller may have removed edges since it last looked at the graph.
        let (cfg, shadow) = (Cfg::new(self.func), self.made[&load]);
        size.rewrite_use(self.func, &cfg, shadow.size, 0);
        offset.rewrite_use(self.func, &cfg, shadow.offset, 0);
    }

    fn int(&mut self, number: i64) -> Value {
        self.func.constant(self.cx.int(self.ty, number))
    }

    fn sum(&mut self, before: Value, a: Value, b: Value) -> Value {
        match (self.func.as_signed(a), self.func.as_signed(b)) {
            (Some(a), Some(b)) => self.int(a.wrapping_add(b)),
            (Some(0), _) => b,
            (_, Some(0)) => a,
            _ => Builder::before(self.func, self.cx, before).binary(BinOp::Add, Flags::NONE, a, b),
        }
    }

    fn scaled(&mut self, before: Value, extension: CastOp, count: Value, factor: Value) -> Value {
        let mut builder = Builder::before(self.func, self.cx, before);
        let count = builder.resize(extension, count, self.ty);
        if builder.func.as_int(factor) == Some(1) {
            count
        } else {
            builder.binary(BinOp::Mul, Flags::NONE, count, factor)
        }
    }
}
