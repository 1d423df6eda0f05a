//! Accesses of odd sizes, atomics without an instruction, `va_arg` and `alloca`.

use gepard_edit::cfg::split_block_cheaply;
use gepard_ir::{
    Access, Align, BinOp, Block, CastOp, Context, Flags, FloatKind, Function, IntPredicate,
    Intrinsic, Op, Ordering, Position, RmwOp, SyncScope, Type, TypeAttr, Value,
};

use super::{Kept, Legalizer, Outcome, Removed, Replaced};
use crate::Cause;
use crate::x86::features::Features;
use crate::x86::stack_layout::{
    ALLOCA_STEP, SAVE_AREA_BYTES, SAVED_GENERAL_BYTES, alloca_padding, byval_align,
};
use crate::x86::value_registers::{FP128, is_wide, is_word};

/// `__ATOMIC_SEQ_CST`, which the library's atomics are always asked for.
const SEQ_CST: i64 = 5;

fn two_words() -> Type {
    Type::vector(Type::I64, 2).expect("it is short")
}

fn largest_byval_align(func: &Function, cx: &Context) -> u32 {
    let mut largest = 1;
    for call in func.all_insts().filter_map(|inst| func.call_site(cx, inst)) {
        for index in 0..call.args().count() {
            if let Some(ty) = call.arg_type_of(index, TypeAttr::ByVal) {
                largest = largest.max(byval_align(cx, ty, call.arg_attrs(index)));
            }
        }
    }
    largest
}

impl Legalizer<'_> {
    pub(super) fn integer_like(&self, ty: Type) -> Type {
        Type::int(self.shapes.cx.layout().bits(ty) as u32)
    }

    /// The bits of a scalar as an integer.
    pub(super) fn bits_of(&mut self, value: Value) -> Value {
        let op = if self.ty(value).is_pointer() { CastOp::PtrToInt } else { CastOp::BitCast };
        self.b.cast(op, value, self.integer_like(self.ty(value)))
    }

    pub(super) fn of_bits(&mut self, bits: Value, ty: Type) -> Value {
        self.b.cast(if ty.is_pointer() { CastOp::IntToPtr } else { CastOp::BitCast }, bits, ty)
    }

    pub(super) fn load_at(
        &mut self,
        ty: Type,
        pointer: Value,
        offset: u64,
        access: Access,
    ) -> Value {
        let (pointer, align) =
            (self.b.offset(Flags::NONE, pointer, offset as i64), access.align.at_offset(offset));
        self.b.inst(Op::Load(Access { align, ..access }), ty, Flags::NONE, &[pointer])
    }

    pub(super) fn store_at(&mut self, value: Value, pointer: Value, offset: u64, access: Access) {
        let (pointer, align) =
            (self.b.offset(Flags::NONE, pointer, offset as i64), access.align.at_offset(offset));
        self.b.inst(
            Op::Store(Access { align, ..access }),
            Type::VOID,
            Flags::NONE,
            &[value, pointer],
        );
    }

    /// The type in memory and the offset of a member of an aggregate, or of a word of a wide
    /// integer.
    fn piece(&self, ty: Type, index: u32) -> (Type, u64) {
        match ty.int_bits() {
            Some(bits) => (Type::int((bits - 64 * index).min(64)), 8 * u64::from(index)),
            None => self.shapes.cx.member(ty, index.into()).expect("the member exists"),
        }
    }

    /// Whether one move does this access of a scalar.
    fn is_one_move(&self, ty: Type, access: Access) -> bool {
        let is_whole = self.shapes.cx.store_size(ty).is_power_of_two();
        (ty.is_pointer() || is_word(ty) && is_whole)
            || (access.ordering.is_none() && (ty == FP128 || ty == Type::F64 || ty == Type::F32))
    }

    pub(super) fn load(&mut self, inst: Value, access: Access) -> Outcome {
        let (ty, pointer) = (self.ty(inst), self.b.func.operand(inst, 0));
        Replaced(if !ty.is_aggregate() && self.is_one_move(ty, access) {
            return Kept;
        } else if ty.is_float() {
            let bits = self.load_at(self.integer_like(ty), pointer, 0, access);
            self.of_bits(bits, ty)
        } else if access.ordering.is_some() {
            self.wide_atomic_load(ty, pointer, access)
        } else if is_word(ty) {
            let low_bytes = 1 << self.shapes.cx.store_size(ty).ilog2();
            let rest = Type::int(self.bits(inst) - 8 * low_bytes);
            let low = self.load_at(Type::int(8 * low_bytes), pointer, 0, access);
            let high = self.load_at(rest, pointer, low_bytes.into(), access);
            let (low, high) = (self.resize(low, ty, false), self.resize(high, ty, false));
            let high = self.op_imm(BinOp::Shl, high, (8 * low_bytes).into());
            self.op(BinOp::Or, low, high)
        } else {
            self.assemble(ty, |this, index| {
                let (piece, offset) = this.piece(ty, index);
                let loaded = this.load_at(piece, pointer, offset, access);
                if ty.is_int() { this.resize(loaded, Type::I64, false) } else { loaded }
            })
        })
    }

    pub(super) fn store(&mut self, inst: Value, access: Access) -> Outcome {
        let [value, pointer] = self.b.func.unpack(inst);
        let ty = self.ty(value);
        if !ty.is_aggregate() && self.is_one_move(ty, access) {
            return Kept;
        } else if ty.is_float() {
            let bits = self.bits_of(value);
            self.store_at(bits, pointer, 0, access);
        } else if self.has_atomic_move(ty, access) {
            self.wide_atomic_store(value, pointer, access);
        } else if access.ordering.is_some() {
            self.b.inst(Op::AtomicRmw(RmwOp::Xchg, access), ty, Flags::NONE, &[pointer, value]);
        } else if is_word(ty) {
            let low_bytes = 1 << self.shapes.cx.store_size(ty).ilog2();
            let high = self.op_imm(BinOp::LShr, value, (8 * low_bytes).into());
            let high = self.resize(high, Type::int(self.bits(value) - 8 * low_bytes), false);
            let low = self.resize(value, Type::int(8 * low_bytes), false);
            self.store_at(low, pointer, 0, access);
            self.store_at(high, pointer, low_bytes.into(), access);
        } else {
            for index in 0..self.member_count(ty) {
                let ((piece, offset), member) = (self.piece(ty, index), self.member(value, index));
                let member = if ty.is_int() { self.resize(member, piece, false) } else { member };
                self.store_at(member, pointer, offset, access);
            }
        }
        Removed
    }

    /// Whether `cmpxchg16b` will do.
    fn has_wide_exchange(&self, ty: Type, access: Access) -> bool {
        ty == Type::I128 && access.align.bytes() >= 16 && self.shapes.processor.has(Features::CX16)
    }

    /// Whether a vector move will do for an atomic access of 16 bytes: Intel and AMD promise that
    /// an aligned one is atomic wherever there is AVX. Unlike `cmpxchg16b`, it can load from
    /// read-only memory.
    pub(super) fn has_atomic_move(&self, ty: Type, access: Access) -> bool {
        let processor = self.shapes.processor;
        access.ordering.is_some()
            && self.shapes.cx.layout().bits(ty) == 128
            && self.has_wide_exchange(Type::I128, access)
            && processor.has(Features::AVX)
            && processor.allows_implicit_vectors()
    }

    fn wide_atomic_store(&mut self, value: Value, pointer: Value, access: Access) {
        let halves = self.b.cast(CastOp::BitCast, value, two_words());
        self.store_at(halves, pointer, 0, Access { ordering: Some(Ordering::Release), ..access });
        if access.ordering == Some(Ordering::SeqCst) {
            self.b.inst(
                Op::Fence(Ordering::SeqCst, SyncScope::SYSTEM),
                Type::VOID,
                Flags::NONE,
                &[],
            );
        }
    }

    fn wide_atomic_load(&mut self, ty: Type, pointer: Value, access: Access) -> Value {
        if self.has_atomic_move(ty, access) {
            // Stores bear the cost of sequential consistency.
            let halves = self.load_at(
                two_words(),
                pointer,
                0,
                Access { ordering: Some(Ordering::Acquire), ..access },
            );
            return self.b.cast(CastOp::BitCast, halves, ty);
        }
        if self.has_wide_exchange(ty, access) {
            let zero = self.int(ty, 0);
            return self.exchange(pointer, zero, zero, access).0;
        }
        let (size, order) = (
            self.int(Type::I64, self.shapes.cx.store_size(ty) as i64),
            self.int(Type::I32, SEQ_CST),
        );
        let result = self.temporary(ty);
        self.call("__atomic_load", Type::VOID, &[size, pointer, result, order]);
        self.b.load(ty, result, Align::ONE)
    }

    /// `cmpxchg`: the old value, and whether it was the expected one.
    fn exchange(
        &mut self,
        pointer: Value,
        expected: Value,
        replacement: Value,
        access: Access,
    ) -> (Value, Value) {
        let ty = self.shapes.cx.struct_type(&[self.ty(expected), Type::I1]);
        let op = Op::CmpXchg { access, failure: Ordering::Monotonic, weak: false };
        let pair = self.b.inst(op, ty, Flags::NONE, &[pointer, expected, replacement]);
        (self.member(pair, 0), self.member(pair, 1))
    }

    pub(super) fn compare_exchange(&mut self, inst: Value) -> Outcome {
        let ([pointer, expected, replacement], access) =
            (self.b.func.unpack(inst), self.b.func.op(inst).access());
        let ty = self.ty(expected);
        if !is_wide(ty) || access.is_some_and(|(access, _)| self.has_wide_exchange(ty, access)) {
            return Kept;
        }
        let (size, order) = (
            self.int(Type::I64, self.shapes.cx.store_size(ty) as i64),
            self.int(Type::I32, SEQ_CST),
        );
        let [old, new] = [expected, replacement].map(|value| {
            let slot = self.temporary(ty);
            self.b.store(value, slot, Align::ONE);
            slot
        });
        let succeeded = self.call(
            "__atomic_compare_exchange",
            Type::I1,
            &[size, pointer, old, new, order, order],
        );
        let old = self.b.load(ty, old, Align::ONE);
        Replaced(self.join(self.ty(inst), &[old, succeeded]))
    }

    /// Puts an empty block before `inst`, and builds in it. Returns the blocks before it, itself
    /// and after it.
    pub(super) fn open_loop(&mut self, inst: Value) -> [Block; 3] {
        let before = self.b.block();
        if before == self.b.func.entry() {
            self.hoist_static_allocas(inst);
        }
        let after = split_block_cheaply(self.b.func, inst);
        let body = self.b.func.add_block_after(before);
        self.b.func.set_successors(before, &[body]);
        self.b.position = Position::End(body);
        [before, body, after]
    }

    /// Moves the static `alloca`s after `inst` in front of it. Behind a split they would be
    /// dynamic, and neither probed nor next to the canary.
    fn hoist_static_allocas(&mut self, inst: Value) {
        let mut next = self.b.func.next_inst(inst);
        while let Some(later) = next {
            next = self.b.func.next_inst(later);
            if self.b.func.static_alloca_size(self.shapes.cx, later).is_some() {
                self.b.func.move_before(inst, later);
            }
        }
    }

    /// Ends the block of [`Self::open_loop`], which repeats until `done`, and builds before `inst`
    /// again.
    pub(super) fn close_loop(&mut self, inst: Value, done: Value, [_, body, after]: [Block; 3]) {
        self.b.branch(done, after, body);
        self.b.position = Position::Before(inst);
    }

    pub(super) fn atomic_update(&mut self, inst: Value, op: RmwOp, access: Access) -> Outcome {
        let (ty, [pointer, value]) = (self.ty(inst), self.b.func.unpack(inst));
        match op {
            _ if !is_word(ty) && !ty.is_pointer() => {}
            RmwOp::Xchg | RmwOp::Add | RmwOp::Sub => return Kept,
            RmwOp::And | RmwOp::Or | RmwOp::Xor if self.users(inst).is_empty() => return Kept,
            _ => {}
        }
        // A torn first guess only costs one more round.
        let integer = self.integer_like(ty);
        let guess =
            self.load_at(integer, pointer, 0, Access { ordering: None, volatile: true, ..access });
        let blocks = self.open_loop(inst);
        let expected = self.b.phi(integer, &[(guess, blocks[0])]);
        let old = self.of_bits(expected, ty);
        let new = self.updated(op, old, value);
        let new = self.bits_of(new);
        let (found, succeeded) = self.exchange(pointer, expected, new, access);
        self.b.func.add_incoming(expected, found, blocks[1]);
        self.close_loop(inst, succeeded, blocks);
        Replaced(old)
    }

    /// What `atomicrmw` leaves in memory.
    fn updated(&mut self, op: RmwOp, old: Value, value: Value) -> Value {
        let ty = self.ty(old);
        let intrinsic = match op {
            RmwOp::Max => Intrinsic::SMax,
            RmwOp::Min => Intrinsic::SMin,
            RmwOp::UMax => Intrinsic::UMax,
            RmwOp::UMin => Intrinsic::UMin,
            RmwOp::FMax => Intrinsic::MaxNum,
            RmwOp::FMin => Intrinsic::MinNum,
            RmwOp::FMaximum => Intrinsic::Maximum,
            RmwOp::FMinimum => Intrinsic::Minimum,
            RmwOp::USubSat => Intrinsic::USubSat,
            RmwOp::Xchg => return value,
            RmwOp::Nand => {
                let both = self.op(BinOp::And, old, value);
                return self.op_imm(BinOp::Xor, both, -1);
            }
            RmwOp::UIncWrap => {
                let (wraps, zero) = (self.b.icmp(IntPredicate::Uge, old, value), self.int(ty, 0));
                let next = self.op_imm(BinOp::Add, old, 1);
                return self.b.select(wraps, zero, next);
            }
            RmwOp::UDecWrap => {
                // Zero becomes the largest number, so it is above `value` too.
                let previous = self.op_imm(BinOp::Add, old, -1);
                return self.apply(Intrinsic::UMin, ty, &[previous, value]);
            }
            RmwOp::USubCond => {
                let (fits, less) =
                    (self.b.icmp(IntPredicate::Uge, old, value), self.op(BinOp::Sub, old, value));
                return self.b.select(fits, less, old);
            }
            _ => {
                return self.op(
                    BinOp::from_keyword(op.keyword().as_bytes())
                        .expect("the others are named alike"),
                    old,
                    value,
                );
            }
        };
        self.apply(intrinsic, ty, &[old, value])
    }

    /// `va_arg` of a scalar, as the psABI's section 3.5.7 has it, with selects for its branches.
    pub(super) fn next_argument(&mut self, inst: Value) -> Result<Value, Cause> {
        let (cx, ty, list) = (self.shapes.cx, self.ty(inst), self.b.func.operand(inst, 0));
        let (access, size) = (Access::plain(Align::ONE), cx.size_of(ty).next_multiple_of(8) as i64);
        if ty.is_aggregate() || size > 16 {
            return Err(Cause::unsupported(format!("`va_arg` of type `{}`", cx.show(ty))));
        }
        let stack = self.load_at(Type::I64, list, 8, access);
        let padded = self.op_imm(BinOp::Add, stack, size - 1);
        let mut address = self.op_imm(BinOp::And, padded, -size);
        let mut next_stack = self.op_imm(BinOp::Add, address, size);
        if ty.float_kind() != Some(FloatKind::X86Fp80) {
            let is_general = ty.is_int() || ty.is_pointer();
            let (field, step, end) =
                if is_general { (0, size, SAVED_GENERAL_BYTES) } else { (4, 16, SAVE_AREA_BYTES) };
            let (offset, area) = (
                self.load_at(Type::I32, list, field, access),
                self.load_at(Type::I64, list, 16, access),
            );
            let fits = self.compare_imm(IntPredicate::Ule, offset, i64::from(end) - step);
            let (wide_offset, next_offset) =
                (self.resize(offset, Type::I64, false), self.op_imm(BinOp::Add, offset, step));
            let saved = self.op(BinOp::Add, area, wide_offset);
            let next_offset = self.b.select(fits, next_offset, offset);
            self.store_at(next_offset, list, field, access);
            (address, next_stack) =
                (self.b.select(fits, saved, address), self.b.select(fits, stack, next_stack));
        }
        self.store_at(next_stack, list, 8, access);
        let address = self.of_bits(address, Type::PTR);
        Ok(self.load_at(ty, address, 0, access))
    }

    /// Narrows the operands from `first` on to a word, as address arithmetic does.
    fn narrow_operands(&mut self, inst: Value, first: usize) {
        for index in first..self.b.func.operand_count(inst) {
            let operand = self.b.func.operand(inst, index);
            if is_wide(self.ty(operand)) {
                let word = self.member(operand, 0);
                self.b.func.set_operand(inst, index, word);
            }
        }
    }

    pub(super) fn pointer_sum(&mut self, inst: Value, element: Type) -> Result<Outcome, Cause> {
        self.check_size(element)?;
        self.narrow_operands(inst, 1);
        Ok(Kept)
    }

    pub(super) fn block_operation(
        &mut self,
        inst: Value,
        which: Intrinsic,
    ) -> Result<Outcome, Cause> {
        self.narrow_operands(inst, 3);
        if self
            .b
            .func
            .operands(inst)
            .any(|operand| matches!(self.ty(operand).address_space(), Some(256..)))
        {
            return self.segment_block_operation(inst, which);
        }
        Ok(Kept)
    }

    fn check_size(&self, ty: Type) -> Result<(), Cause> {
        let cx = self.shapes.cx;
        if cx.has_fixed_size(ty) {
            Ok(())
        } else {
            Err(Cause::unsupported(format!("the type `{}`", cx.show(ty))))
        }
    }

    pub(super) fn alloca(
        &mut self,
        inst: Value,
        element: Type,
        align: Align,
    ) -> Result<Outcome, Cause> {
        if self.b.func.static_alloca_size(self.shapes.cx, inst).is_some() {
            return Ok(Kept);
        }
        self.check_size(element)?;
        self.narrow_operands(inst, 0);
        // The loop of probes has an `alloca` of its own, which needs nothing more.
        if inst >= self.first_added {
            return Ok(Kept);
        }
        let element = self.keep_calls_aligned(inst, element, align);
        if let Some(page) = self.options.probe_size {
            self.probe_stack(inst, element, align, page);
        }
        Ok(Kept)
    }

    /// Rounds up the size of `alloca`, so that the stack stays aligned for `byval` arguments.
    /// Returns its element type.
    fn keep_calls_aligned(&mut self, alloca: Value, element: Type, align: Align) -> Type {
        let step = *self
            .argument_align
            .get_or_insert_with(|| largest_byval_align(self.b.func, self.shapes.cx));
        if step <= ALLOCA_STEP {
            return element;
        }
        let (step, padding) = (i64::from(step), i64::from(alloca_padding(align)));
        let padded = self.padded_bytes(alloca, element, align);
        let enough = self.op_imm(BinOp::Add, padded, step - 1);
        let rounded = self.op_imm(BinOp::And, enough, -step);
        let bytes = self.op_imm(BinOp::Sub, rounded, padding);
        self.b.func.set_op(alloca, Op::alloca(Type::I8, align));
        self.b.func.set_operand(alloca, 0, bytes);
        Type::I8
    }

    /// How much stack a dynamic `alloca` needs to find an aligned place.
    pub(super) fn padded_bytes(&mut self, alloca: Value, element: Type, align: Align) -> Value {
        let count = self.resize(self.b.func.operand(alloca, 0), Type::I64, false);
        let bytes = self.op_imm(BinOp::Mul, count, self.shapes.cx.size_of(element) as i64);
        self.op_imm(BinOp::Add, bytes, alloca_padding(align).into())
    }
}
