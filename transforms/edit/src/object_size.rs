//! Lowers `llvm.objectsize` to a constant, or to code that computes the size at run time, like
//! LLVM's `ObjectSizeOffsetEvaluator`.
//!
//! That code gives each pointer on the way from the allocation a *shadow* of two integers: the size
//! of its object, and its offset in it. A shadow is computed next to its pointer, so a `select`
//! gets two selects and a phi gets two phis. A load that may read one of several stores gets phis
//! where the paths from those stores meet.
//!
//! Needs: an [`ObjectSize`], and the graph that it was found with. The function may since have lost
//! edges, but not gained any. Changes no edge. Cost: linear in the pointers and blocks that the
//! analysis has visited, which are capped.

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
        // The operands are the callee, the pointer, `min`, `nullunknown` and `dynamic`.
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
        cfg: &Cfg,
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
        let mut shadows = ShadowBuilder {
            func,
            cx,
            cfg,
            size,
            ty,
            made: FxHashMap::default(),
            unfinished: Vec::new(),
        };
        let Shadow { size, offset } = shadows.shadow_of(self.pointer);
        shadows.finish();
        let mut builder = Builder::before(func, cx, self.call);
        if builder.func.as_int(offset) == Some(0) {
            return Some(size);
        }
        // As an unsigned number, a negative offset is past the end too.
        let is_outside = builder.icmp(IntPredicate::Ult, size, offset);
        let zero = builder.int(ty, 0);
        let remaining = builder.binary(BinOp::Sub, Flags::NONE, size, offset);
        Some(builder.select(is_outside, zero, remaining))
    }

    /// The best answer that can be given now.
    pub fn final_answer(
        self,
        func: &mut Function,
        cx: &Context,
        cfg: &Cfg,
        size: Option<&ObjectSize>,
    ) -> Value {
        match self.exact_answer(func, cx, cfg, size) {
            Some(exact) => exact,
            None => self.bounded_answer(func, cx, size),
        }
    }

    /// The best answer that is a constant.
    pub fn bounded_answer(
        self,
        func: &mut Function,
        cx: &Context,
        size: Option<&ObjectSize>,
    ) -> Value {
        if let Some(size) = size
            && let Some(bytes) = size.bytes_after(func, cx, self.bound)
            && let Some(answer) = self.constant(func, cx, bytes)
        {
            return answer;
        }
        let unknown = if self.bound == Bound::Upper { -1 } else { 0 };
        func.constant(cx.int(func.ty(self.call), unknown))
    }

    /// `bytes` as a result of the call; `None` if the result's type is too narrow.
    fn constant(self, func: &mut Function, cx: &Context, bytes: u64) -> Option<Value> {
        let ty = func.ty(self.call);
        let bytes = i64::try_from(bytes).ok()?;
        if bytes.unbounded_shr(ty.int_bits()?) != 0 {
            return None;
        }
        Some(func.constant(cx.int(ty, bytes)))
    }
}

/// The size of the object that a pointer points into, and the pointer's offset in it.
#[derive(Clone, Copy)]
struct Shadow {
    size: Value,
    offset: Value,
}

struct ShadowBuilder<'a> {
    func: &'a mut Function,
    cx: &'a Context,
    cfg: &'a Cfg,
    size: &'a ObjectSize,
    /// The type of sizes and offsets.
    ty: Type,
    made: FxHashMap<Value, Shadow>,
    /// The phis and loads whose shadows still lack their operands.
    unfinished: Vec<Value>,
}

impl ShadowBuilder<'_> {
    fn shadow_of(&mut self, pointer: Value) -> Shadow {
        if let Some(&shadow) = self.made.get(&pointer) {
            return shadow;
        }
        // This placeholder is read only in unreachable code, where a pointer can be derived from
        // itself without a phi in between.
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
                let Shadow { size, offset } = self.shadow_of(*from);
                let bytes = self.int(*bytes);
                let mut offset = self.sum(pointer, offset, bytes);
                for index in indices {
                    let scale = self.int(index.scale);
                    let bytes = self.scaled(pointer, CastOp::SExt, index.value, scale);
                    offset = self.sum(pointer, offset, bytes);
                }
                Shadow { size, offset }
            }
            Derivation::Choice(choices) if self.func.op(pointer) == Op::Select => {
                let if_true = self.shadow_of(choices[0]);
                let if_false = self.shadow_of(choices[1]);
                Shadow {
                    size: self.select_like(pointer, if_true.size, if_false.size),
                    offset: self.select_like(pointer, if_true.offset, if_false.offset),
                }
            }
            Derivation::Choice(_) => {
                self.unfinished.push(pointer);
                let mut builder = Builder::before(self.func, self.cx, pointer);
                Shadow { size: builder.phi(self.ty, &[]), offset: builder.phi(self.ty, &[]) }
            }
            // The stored pointer may be derived from this very load. So two `freeze`s stand for the
            // shadow, and `finish_load` gives them their operands.
            Derivation::Stored { .. } => {
                self.unfinished.push(pointer);
                let mut builder = Builder::before(self.func, self.cx, pointer);
                Shadow {
                    size: builder.inst(Op::Freeze, self.ty, Flags::NONE, &[poison]),
                    offset: builder.inst(Op::Freeze, self.ty, Flags::NONE, &[poison]),
                }
            }
        };
        self.made.insert(pointer, shadow);
        shadow
    }

    fn finish(&mut self) {
        while let Some(pointer) = self.unfinished.pop() {
            match self.size.derivation(pointer) {
                Derivation::Stored { writers, pointers } => {
                    self.finish_load(pointer, writers, pointers);
                }
                _ => self.finish_phi(pointer),
            }
        }
    }

    fn finish_phi(&mut self, phi: Value) {
        let shadow = self.made[&phi];
        for index in 0..self.func.operand_count(phi) {
            let incoming = self.shadow_of(self.func.operand(phi, index));
            let source = self.func.incoming_block(phi, index);
            self.func.add_incoming(shadow.size, incoming.size, source);
            self.func.add_incoming(shadow.offset, incoming.offset, source);
        }
    }

    fn finish_load(&mut self, load: Value, writers: &[Value], pointers: &[Value]) {
        let mut size = SsaRepair::new(self.ty);
        let mut offset = SsaRepair::new(self.ty);
        for (&writer, &pointer) in writers.iter().zip(pointers) {
            let stored = self.shadow_of(pointer);
            let block = self.func.block_of(writer).expect("the search found it in a block");
            size.define(block, stored.size);
            offset.define(block, stored.offset);
        }
        let shadow = self.made[&load];
        for (mut repair, placeholder) in [(size, shadow.size), (offset, shadow.offset)] {
            repair.rewrite_use(self.func, self.cfg, placeholder, 0);
            repair.forget_removed_edges(self.func, self.cfg);
        }
    }

    /// Chooses between two values by the condition of `select`.
    fn select_like(&mut self, select: Value, if_true: Value, if_false: Value) -> Value {
        if if_true == if_false {
            return if_true;
        }
        let condition = self.func.operand(select, 0);
        Builder::before(self.func, self.cx, select).select(condition, if_true, if_false)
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
