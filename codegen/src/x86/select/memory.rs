//! Loads, stores, copies of small blocks, and memory on the stack.

use gepard_ir::{Access, Align, BinOp, Constant, Intrinsic, KnownMd, Op, Ordering, Type, Value};
use smallvec::SmallVec;

use super::Selection;
use super::integer::alu_op;
use super::values::Source;
use crate::mir::Frame;
use crate::x86::stack_layout::{ALLOCA_STEP, alloca_padding};
use crate::x86::value_registers::{exact_size, width};
use crate::x86::{Address, Inst, Op as X86, Reg, RegClass, Size};

/// The most moves that stand in for a call of `memcpy` or `memset`.
const MAX_MOVES: u64 = 16;
/// The most that stand in for `memmove`, which holds them all in registers.
const MAX_OVERLAPPING_MOVES: u64 = 8;
/// The most bytes that unoptimized code copies a word at a time.
const SMALL_STRUCT: u64 = 64;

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
        let (address, result) = (self.address(pointer), self.new_reg(ty));
        self.push(Inst::load(self.memory_size(ty), result, address));
        result
    }

    pub(super) fn store(&mut self, inst: Value, access: Access) {
        let [value, pointer] = self.func.unpack(inst);
        let (ty, size) = (self.func.ty(value), self.memory_size(self.func.ty(value)));
        if access.ordering == Some(Ordering::SeqCst) {
            let (value, address) = (self.reg(value), self.address(pointer));
            self.op(Inst::new(X86::Xchg, size).a(value).to_mem(address));
        } else if let Some(op) = self.streaming_store(inst, access, size) {
            let (value, address) = (self.reg(value), self.address(pointer));
            self.push(Inst::new(op, size).a(value).to_mem(address));
        } else if !(self.optimize && access.is_plain() && self.update_in_place(value, pointer)) {
            // Other code may read the whole byte of an `i1`.
            let has_padding = !width(ty).is_multiple_of(8);
            let source = if has_padding && !self.func.is_constant(value) {
                Source::Reg(self.zero_extended(value))
            } else {
                self.stored(value)
            };
            let address = self.address(pointer);
            self.store_source(size, source, address);
        }
    }

    /// The instruction that bypasses the cache, if `store` is marked `!nontemporal` and there is
    /// one for its type.
    #[inline]
    fn streaming_store(&self, store: Value, access: Access, size: Size) -> Option<X86> {
        self.cx.attached(self.func.attachments(store), KnownMd::NonTemporal)?;
        match self.func.ty(self.func.operand(store, 0)) {
            _ if access.ordering.is_some() => None,
            Type::I32 | Type::I64 | Type::PTR => Some(X86::Movnti),
            _ if size >= Size::S128 && access.align.bytes() >= size.bytes().into() => {
                Some(X86::Movntps)
            }
            _ => None,
        }
    }

    /// A value of one part as an immediate with the same bits, or else in a register.
    #[inline]
    pub(super) fn stored(&mut self, value: Value) -> Source {
        let imm = match self.func.as_constant(value) {
            Some(Constant::Int(ty, bits)) if exact_size(ty).is_none() => i32::try_from(bits).ok(),
            Some(Constant::Float(Type::F32, bits)) => Some(bits as i32),
            Some(Constant::Float(Type::F64, bits)) => i32::try_from(bits).ok(),
            Some(_) => self.immediate(value),
            None => None,
        };
        imm.map_or_else(|| Source::Reg(self.reg(value)), Source::Imm)
    }

    #[inline]
    pub(super) fn store_source(&mut self, size: Size, source: Source, address: Address) {
        self.push(match source {
            Source::Imm(imm) => Inst::new(X86::Mov, size).imm_to_mem(imm, address),
            Source::Reg(reg) => Inst::store(size, reg, address),
            Source::Mem(_) => unreachable!("no instruction moves from memory to memory"),
        });
    }

    /// `*pointer = *pointer op x` as one instruction. Returns whether `value` had that form.
    fn update_in_place(&mut self, value: Value, pointer: Value) -> bool {
        let (Op::Binary(op), Some(size)) = (self.func.op(value), exact_size(self.func.ty(value)))
        else {
            return false;
        };
        let [a, b] = self.func.unpack(value);
        let is_old =
            |operand| self.foldable_load(operand) == Some(pointer) && self.is_private(value);
        let other = match (is_old(a), op.is_commutative() && is_old(b)) {
            (true, _) => b,
            (_, true) => a,
            _ => return false,
        };
        let (op, imm) = match (op, self.immediate(other)) {
            (BinOp::Shl, imm @ Some(0..64)) => (X86::Shl, imm),
            (BinOp::LShr, imm @ Some(0..64)) => (X86::Shr, imm),
            (BinOp::AShr, imm @ Some(0..64)) => (X86::Sar, imm),
            (_, imm) if let Some(op) = alu_op(op) => (op, imm),
            _ => return false,
        };
        let (update, address) = (Inst::new(op, size), self.address(pointer));
        let update = imm.map_or_else(
            || update.a(self.reg(other)).to_mem(address),
            |imm| update.imm_to_mem(imm, address),
        );
        self.push(update);
        true
    }

    /// The widest move for a block of memory.
    fn widest_move(&self, bytes: u64) -> Size {
        // Unoptimized code copies small structs just after storing their fields, and a load of two
        // stores stalls.
        let is_fresh = !self.optimize && bytes <= SMALL_STRUCT;
        if is_fresh || !self.shapes.processor.allows_implicit_vectors() {
            Size::S64
        } else {
            Size::S128
        }
    }

    /// Moves that cover `bytes`; the last may overlap the one before.
    fn moves(&self, bytes: u64) -> SmallVec<[(Size, i32); 8]> {
        let (mut moves, mut done) = (SmallVec::new(), 0);
        while done < bytes as u32 {
            let left = bytes as u32 - done;
            let covering = Size::holding(left.min(self.widest_move(bytes).bytes()));
            let size = if u64::from(covering.bytes()) <= bytes {
                covering
            } else {
                Size::holding(1 << left.ilog2())
            };
            moves.push((size, done.min(bytes as u32 - size.bytes()) as i32));
            done += size.bytes();
        }
        moves
    }

    fn fits_moves(&self, bytes: u64, count: u64) -> bool {
        let count = if self.machine.optimize_size { count / 4 } else { count };
        bytes <= count * u64::from(self.widest_move(bytes).bytes())
    }

    pub(super) fn load_piece(&mut self, size: Size, address: Address) -> Reg {
        let piece = self
            .machine
            .new_reg(if size > Size::S64 { RegClass::Vector } else { RegClass::General }, size);
        self.push(Inst::load(size, piece, address));
        piece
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
                self.copy_pieces(to, from, pair);
            }
        } else {
            let (to, from, bytes) =
                (self.address_value(to), self.address_value(from), self.number_reg(bytes as i64));
            self.push(Inst::new(X86::RepMovsb, Size::S64).a(to).b(from).rm(bytes));
        }
    }

    /// Loads all the pieces, then stores them.
    fn copy_pieces(&mut self, to: Address, from: Address, moves: &[(Size, i32)]) {
        let pieces: SmallVec<[Reg; 8]> =
            moves.iter().map(|&(size, at)| self.load_piece(size, from.offset(at))).collect();
        moves
            .iter()
            .zip(pieces)
            .for_each(|(&(size, at), piece)| self.push(Inst::store(size, piece, to.offset(at))));
    }

    /// `memcpy`, `memmove`, `memset` and their inline versions.
    pub(super) fn block_operation(&mut self, inst: Value, which: Intrinsic) {
        let [_, to, source, length] = self.func.unpack(inst);
        let limit = if which == Intrinsic::MemMove { MAX_OVERLAPPING_MOVES } else { MAX_MOVES };
        let Some(bytes) = self.func.as_int(length).filter(|&bytes| self.fits_moves(bytes, limit))
        else {
            let (to, source, length) = (self.reg(to), self.reg(source), self.zero_extended(length));
            let string = |op| Inst::new(op, Size::S64).a(to).b(source).rm(length);
            return match which {
                Intrinsic::MemCpyInline => self.push(string(X86::RepMovsb)),
                Intrinsic::MemSetInline => self.push(string(X86::RepStosb)),
                _ => self.call_runtime(which.keyword(), &[to, source, length]),
            };
        };
        let to = self.address(to);
        if matches!(which, Intrinsic::MemSet | Intrinsic::MemSetInline) {
            return self.fill_block(to, source, bytes);
        }
        let from = self.address(source);
        if which == Intrinsic::MemMove {
            self.copy_pieces(to, from, &self.moves(bytes))
        } else {
            self.copy_block(to, from, bytes)
        }
    }

    fn fill_block(&mut self, to: Address, byte: Value, bytes: u64) {
        const EVERY_BYTE: i64 = 0x0101_0101_0101_0101;
        let constant = self.func.as_int(byte).map(|byte| (byte as i64).wrapping_mul(EVERY_BYTE));
        let word = match constant {
            Some(word) => self.number_reg(word),
            None => {
                let byte = self.zero_extended(byte);
                self.multiply_by(Size::S64, byte, EVERY_BYTE)
            }
        };
        let vector = (bytes >= 16 && self.widest_move(bytes) > Size::S64).then(|| match constant {
            Some(0) => self.vector_zero(Size::S128),
            _ => {
                let half = self.change_file(word, Size::S64);
                self.vector_op(Inst::new(X86::Pshufd, Size::S128).rm(half).with_imm(0b01_00_01_00))
            }
        });
        for (size, at) in self.moves(bytes) {
            let source = match (vector, constant) {
                (Some(vector), _) if size > Size::S64 => Source::Reg(vector),
                (_, Some(word)) if size < Size::S64 || matches!(word, 0 | -1) => {
                    Source::Imm(word as i32 >> (32 - 8 * size.bytes().min(4)))
                }
                _ => Source::Reg(word),
            };
            self.store_source(size, source, to.offset(at));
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
        let padded = self.op_imm(X86::Add, Size::S64, bytes, padding + STEP - 1);
        let rounded = self.op_imm(X86::And, Size::S64, padded, -STEP);
        self.machine.frame.moves_stack_pointer = true;
        self.push(Inst::new(X86::Sub, Size::S64).dst(Reg::RSP).a(Reg::RSP).rm(rounded));
        let start = self.op(Inst::new(X86::Lea, Size::S64)
            .mem(Address::slot(Frame::above_outgoing()).offset(padding)));
        let start = if padding == 0 {
            start
        } else {
            self.op_imm(X86::And, Size::S64, start, -(padding + 16))
        };
        if !self.optimize {
            self.keep_pointer(inst, start);
        }
        start
    }
}
