//! Loads, stores, inline expansions of `memcpy` and `memset`, and dynamic `alloca`s.

use gepard_ir::{
    Access, Align, BinOp, Constant, Features, Intrinsic, KnownMd, Op, Ordering, Type, Value,
};
use smallvec::SmallVec;

use super::Selection;
use super::integer::alu_op;
use super::values::Source;
use crate::mir::{Frame, Reg, RegClass};
use crate::x86::stack_layout::{ALLOCA_STEP, STACK_ALIGN, alloca_padding};
use crate::x86::value_registers::{exact_size, width};
use crate::x86::{Address, Inst, Op as X86, Size};

/// The most moves that stand in for a call of `memcpy` or `memset`. Past this, the call's overhead
/// is small beside the copy.
const MAX_MOVES: u64 = 16;
/// The most moves that stand in for `memmove`, which needs a register for each.
const MAX_OVERLAPPING_MOVES: u64 = 8;
/// When optimizing for size, the limits on moves are divided by this, to about the size of a call.
const SIZE_DIVISOR: u64 = 4;
/// The most bytes that unoptimized code copies a word at a time. It copies small structs just after
/// storing their fields, and a load that spans two stores cannot be forwarded from them.
const SMALL_STRUCT_BYTES: u64 = 64;

/// The immediate of `pshufd` that copies the low 64 bits to the high ones.
const DUPLICATE_LOW_HALF: i32 = 0b01_00_01_00;

/// One load or store of a block of memory.
#[derive(Clone, Copy)]
struct BlockMove {
    size: Size,
    offset: i32,
}

impl Selection<'_> {
    /// How much memory a legal load or store of `ty` touches.
    #[inline]
    pub(super) fn memory_size(&self, ty: Type) -> Size {
        Size::holding(match ty.int_bits() {
            Some(bits) => bits.div_ceil(8),
            None if ty.is_pointer() => 8,
            None => self.cx.store_size(ty) as u32,
        })
    }

    #[inline]
    pub(super) fn load(&mut self, ty: Type, pointer: Value) -> Reg {
        let address = self.address(pointer);
        let result = self.new_reg(ty);
        self.emit(Inst::load(self.memory_size(ty), result, address));
        result
    }

    pub(super) fn load_word(&mut self, address: Address) -> Reg {
        self.emit_gpr(Inst::new(X86::Mov, Size::S64).mem(address))
    }

    pub(super) fn store(&mut self, inst: Value, access: Access) {
        let [value, pointer] = self.func.unpack(inst);
        let ty = self.func.ty(value);
        let size = self.memory_size(ty);
        if access.ordering == Some(Ordering::SeqCst) {
            // `xchg` is a store and a full fence in one.
            let exchange =
                Inst::new(X86::Xchg, size).a(self.reg(value)).to_mem(self.address(pointer));
            self.emit_gpr(exchange);
            return;
        }
        if let Some(op) = self.nontemporal_store(inst, access, size) {
            let store = Inst::new(op, size).a(self.reg(value)).to_mem(self.address(pointer));
            return self.emit(store);
        }
        if self.optimize
            && access.is_plain()
            && let Some(folded) = self
                .as_read_modify_write(value, pointer)
                .or_else(|| self.as_extracting_store(value, pointer))
        {
            return self.emit(folded);
        }
        // Other code may read the whole byte of an `i1`.
        let has_padding = !width(ty).is_multiple_of(8);
        let source = if has_padding && !self.func.is_constant(value) {
            Source::Reg(self.zero_extended(value))
        } else {
            self.store_operand(value)
        };
        let address = self.address(pointer);
        self.store_source(size, source, address);
    }

    /// The instruction that bypasses the cache, if `store` is marked `!nontemporal` and there is
    /// one for its type.
    #[inline]
    fn nontemporal_store(&self, store: Value, access: Access, size: Size) -> Option<X86> {
        self.cx.attached(self.func.attachments(store), KnownMd::NonTemporal)?;
        match self.func.ty(self.func.operand(store, 0)) {
            _ if access.ordering.is_some() => None,
            Type::I32 | Type::I64 | Type::PTR => Some(X86::Movnti),
            Type::F32 if self.has(Features::SSE4A) => Some(X86::Movntss),
            Type::F64 if self.has(Features::SSE4A) => Some(X86::Movntsd),
            _ if size >= Size::S128 && access.align.bytes() >= size.bytes().into() => {
                Some(X86::Movntps)
            }
            _ => None,
        }
    }

    /// A value of one part as an immediate with the same bits, or else in a register.
    #[inline]
    pub(super) fn store_operand(&mut self, value: Value) -> Source {
        let imm = match self.func.as_constant(value) {
            Some(Constant::Int(ty, bits)) if exact_size(ty).is_none() => i32::try_from(bits).ok(),
            Some(Constant::Float(Type::F32, bits)) => Some(bits as i32),
            Some(Constant::Float(Type::F64, bits)) => i32::try_from(bits).ok(),
            Some(_) => self.immediate(value),
            None => None,
        };
        match imm {
            Some(imm) => Source::Imm(imm),
            None => Source::Reg(self.reg(value)),
        }
    }

    #[inline]
    pub(super) fn store_source(&mut self, size: Size, source: Source, address: Address) {
        self.emit(match source {
            Source::Imm(imm) => Inst::new(X86::Mov, size).imm_to_mem(imm, address),
            Source::Reg(reg) => Inst::store(size, reg, address),
            Source::Mem(_) => unreachable!("no instruction moves from memory to memory"),
        });
    }

    /// The one instruction that stores `value`, if that is `*pointer op x`.
    fn as_read_modify_write(&mut self, value: Value, pointer: Value) -> Option<Inst> {
        let Op::Binary(op) = self.func.op(value) else { return None };
        let size = exact_size(self.func.ty(value))?;
        if !self.is_single_use(value) {
            return None;
        }
        let [a, b] = self.func.unpack(value);
        let other = if self.foldable_load(a) == Some(pointer) {
            b
        } else if op.is_commutative() && self.foldable_load(b) == Some(pointer) {
            a
        } else {
            return None;
        };
        let imm = self.immediate(other);
        let op = match (op, imm) {
            (BinOp::Shl, Some(0..64)) => X86::Shl,
            (BinOp::LShr, Some(0..64)) => X86::Shr,
            (BinOp::AShr, Some(0..64)) => X86::Sar,
            _ => alu_op(op)?,
        };
        let address = self.address(pointer);
        Some(self.update_memory(op, size, address, other))
    }

    /// The instruction for `*address op= operand`.
    pub(super) fn update_memory(
        &mut self,
        op: X86,
        size: Size,
        address: Address,
        operand: Value,
    ) -> Inst {
        match self.immediate(operand) {
            Some(imm) => Inst::new(op, size).imm_to_mem(imm, address),
            None => Inst::new(op, size).a(self.reg(operand)).to_mem(address),
        }
    }

    /// The widest move for a block of this many bytes.
    fn widest_move(&self, bytes: u64) -> Size {
        let may_stall = !self.optimize && bytes <= SMALL_STRUCT_BYTES;
        if may_stall || !self.value_regs.processor.allows_implicit_vectors() {
            Size::S64
        } else {
            Size::S128
        }
    }

    /// The moves that cover a block. The last may overlap the one before: 23 bytes are 16 at offset
    /// 0 and 8 at offset 15.
    fn moves(&self, bytes: u64) -> SmallVec<[BlockMove; 8]> {
        let widest = self.widest_move(bytes).bytes();
        let total = bytes as u32;
        let mut moves = SmallVec::new();
        let mut done = 0;
        while done < total {
            let left = total - done;
            let mut size = Size::holding(left.min(widest));
            if size.bytes() > total {
                size = Size::holding(1 << left.ilog2());
            }
            moves.push(BlockMove { size, offset: done.min(total - size.bytes()) as i32 });
            done += size.bytes();
        }
        moves
    }

    fn fits_moves(&self, bytes: u64, max_moves: u64) -> bool {
        let limit = if self.machine.optimize_size { max_moves / SIZE_DIVISOR } else { max_moves };
        bytes <= limit * u64::from(self.widest_move(bytes).bytes())
    }

    /// Loads untyped bits into a register of whichever class has room for them.
    pub(super) fn load_bits(&mut self, size: Size, address: Address) -> Reg {
        let class = if size > Size::S64 { RegClass::Vector } else { RegClass::General };
        let bits = self.machine.new_reg(class, size);
        self.emit(Inst::load(size, bits, address));
        bits
    }

    /// Copies a `byval` argument.
    pub(super) fn copy_argument(&mut self, to: Address, pointer: Value, bytes: u64) {
        // A string copy needs the whole address in a register, even that of a thread-local
        // variable.
        let from = if self.fits_moves(bytes, MAX_MOVES) {
            self.address(pointer)
        } else {
            Address::new(self.reg(pointer), 0)
        };
        self.copy_block(to, from, bytes);
    }

    /// Copies between blocks that do not overlap, without a call.
    pub(super) fn copy_block(&mut self, to: Address, from: Address, bytes: u64) {
        if self.fits_moves(bytes, MAX_MOVES) {
            // Loads go in pairs, which keeps them ahead of stores that might alias them.
            for pair in self.moves(bytes).chunks(2) {
                self.load_all_then_store(to, from, pair);
            }
        } else {
            let to = self.address_as_value(to);
            let from = self.address_as_value(from);
            let bytes = self.int_reg(bytes as i64);
            self.emit(Inst::new(X86::RepMovsb, Size::S64).a(to).b(from).rm(bytes));
        }
    }

    fn load_all_then_store(&mut self, to: Address, from: Address, moves: &[BlockMove]) {
        let mut loaded = SmallVec::<[Reg; 8]>::new();
        for &BlockMove { size, offset } in moves {
            loaded.push(self.load_bits(size, from.offset(offset)));
        }
        for (&BlockMove { size, offset }, bits) in moves.iter().zip(loaded) {
            self.emit(Inst::store(size, bits, to.offset(offset)));
        }
    }

    /// `memcpy`, `memmove`, `memset` and their inline versions.
    pub(super) fn memory_intrinsic(&mut self, inst: Value, which: Intrinsic) {
        if let Some(bytes) = self.length_if_expanded(inst, which) {
            let [_, to, source] = self.func.unpack(inst);
            let to = self.address(to);
            if matches!(which, Intrinsic::MemSet | Intrinsic::MemSetInline) {
                return self.fill_block(to, source, bytes);
            }
            let from = self.address(source);
            if which == Intrinsic::MemMove {
                return self.load_all_then_store(to, from, &self.moves(bytes));
            }
            return self.copy_block(to, from, bytes);
        }
        let [to, source, length] = self.memory_intrinsic_arguments(inst);
        let string_inst = |op| Inst::new(op, Size::S64).a(to).b(source).rm(length);
        match which {
            Intrinsic::MemCpyInline => self.emit(string_inst(X86::RepMovsb)),
            Intrinsic::MemSetInline => self.emit(string_inst(X86::RepStosb)),
            _ => self.call_runtime(which.keyword(), &[to, source, length]),
        }
    }

    /// The length of a memory intrinsic that is short enough to become moves.
    pub(super) fn length_if_expanded(&self, inst: Value, which: Intrinsic) -> Option<u64> {
        let [_, _, _, length] = self.func.unpack(inst);
        let max_moves = if which == Intrinsic::MemMove { MAX_OVERLAPPING_MOVES } else { MAX_MOVES };
        self.func.as_int(length).filter(|&bytes| self.fits_moves(bytes, max_moves))
    }

    /// The destination, the source or byte, and the length.
    pub(super) fn memory_intrinsic_arguments(&mut self, inst: Value) -> [Reg; 3] {
        let [_, to, source, length] = self.func.unpack(inst);
        [self.reg(to), self.reg(source), self.zero_extended(length)]
    }

    fn fill_block(&mut self, to: Address, byte: Value, bytes: u64) {
        const EVERY_BYTE: i64 = 0x0101_0101_0101_0101;
        let pattern = self.func.as_int(byte).map(|byte| (byte as i64).wrapping_mul(EVERY_BYTE));
        let word = match pattern {
            Some(pattern) => self.int_reg(pattern),
            None => {
                let byte = self.zero_extended(byte);
                self.multiply_by(Size::S64, byte, EVERY_BYTE)
            }
        };
        let needs_vector =
            bytes >= Size::S128.bytes().into() && self.widest_move(bytes) > Size::S64;
        let vector = if !needs_vector {
            Reg::NONE
        } else if pattern == Some(0) {
            self.vector_zero(Size::S128)
        } else {
            let half = self.move_to_other_class(word, Size::S64);
            self.emit_vector(
                Inst::new(X86::Pshufd, Size::S128).rm(half).with_imm(DUPLICATE_LOW_HALF),
            )
        };
        for BlockMove { size, offset } in self.moves(bytes) {
            let source = match (size, pattern) {
                (Size::S128, _) => Source::Reg(vector),
                (Size::S8, Some(pattern)) => Source::Imm((pattern as i8).into()),
                (Size::S16, Some(pattern)) => Source::Imm((pattern as i16).into()),
                // No other pattern of 64 bits is a sign-extended immediate.
                (Size::S32, Some(pattern)) | (_, Some(pattern @ (0 | -1))) => {
                    Source::Imm(pattern as i32)
                }
                _ => Source::Reg(word),
            };
            self.store_source(size, source, to.offset(offset));
        }
    }

    /// An `alloca` whose size is not known, or that may run more than once.
    pub(super) fn dynamic_alloca(&mut self, inst: Value, element: Type, align: Align) -> Reg {
        const STEP: i32 = ALLOCA_STEP as i32;
        let padding = alloca_padding(align);
        let count = self.zero_extended(self.func.operand(inst, 0));
        let bytes = match self.cx.size_of(element) {
            1 => count,
            size => self.multiply_by(Size::S64, count, size as i64),
        };
        let padded = self.emit_ri(X86::Add, Size::S64, bytes, padding + STEP - 1);
        let rounded = self.emit_ri(X86::And, Size::S64, padded, -STEP);
        self.machine.frame.moves_stack_pointer = true;
        self.emit(Inst::new(X86::Sub, Size::S64).dst(Reg::RSP).a(Reg::RSP).rm(rounded));
        // The arguments of calls stay at the bottom of the stack, so the object goes above them.
        let above_arguments = Address::slot(Frame::above_outgoing());
        let mut start = self.emit_lea(Size::S64, above_arguments.offset(padding));
        if padding != 0 {
            let align = padding + STACK_ALIGN as i32;
            start = self.emit_ri(X86::And, Size::S64, start, -align);
        }
        if !self.optimize {
            self.keep_pointer(inst, start);
        }
        start
    }
}
