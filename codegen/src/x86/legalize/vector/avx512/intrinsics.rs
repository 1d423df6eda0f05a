//! The `llvm.x86.*` intrinsics of AVX-512 and AVX10.
//!
//! Nearly each is the one instruction that its [name](super::names) spells. The row of that
//! instruction tells how many of the first arguments are sources, and whether it has an immediate.
//! The types of the other arguments tell what they are:
//!
//! ```text
//! llvm.x86.avx512.mask.range.ps.512(<16 x float>, <16 x float>, i32, <16 x float>, i16, i32)
//!                                   source        source        imm  pass-through  mask rounding
//! ```
//!
//! The verifier does not know these intrinsics, so a declaration may have any type. A call whose
//! operands do not fit its instruction is left as it is, and selection refuses it.

use gepard_ir::{Align, BinOp, CastOp, IntPredicate, Op, Type, Value};

use super::casts::conversion;
use super::emit::WriteMask;
use super::masks::for_width;
use super::memory::{COMPRESS, EXPAND};
use super::names::{IntrinsicName, evex_instruction, float_suffix};
use crate::x86::inst::EvexFields;
use crate::x86::legalize::legalizer::Outcome::{Removed, Replaced};
use crate::x86::legalize::legalizer::{Legalizer, Outcome, Values};
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::table::EvexOptions;
use crate::x86::value_registers::working_size;
use crate::x86::vector_layout::{
    element_bits, is_mask, lane_count, mask_register_lanes, mask_register_type,
};
use crate::x86::{Form, Masking, Op as X86, Props, RegClass, Rounding, Size, Slot};

// The rounding argument.
const CURRENT_DIRECTION: u64 = 4;
const NO_EXCEPTIONS: u64 = 8;

/// One instruction, with the arguments of an intrinsic that are its operands.
struct Call {
    op: X86,
    slots: SourceSlots,
    /// In the order of `slots`.
    sources: Values,
    imm: u8,
    mask: Option<Value>,
    /// Where there is a mask and no pass-through, whether the other lanes are cleared.
    zeroes: bool,
    pass_through: Option<Value>,
    rounding: Rounding,
}

/// The slots of the sources of `op`, when none is in memory.
fn source_slots(op: X86) -> Option<SourceSlots> {
    let operands = op.row().encoding(Form::Reg)?.operands;
    let has = |wanted| operands.iter().any(|&(_, slot)| slot == wanted);
    Some(match (has(Slot::A), has(Slot::Rm)) {
        _ if op.row().accumulates() => SourceSlots::ARmB,
        (true, true) => SourceSlots::ARm,
        (true, false) => SourceSlots::A,
        (false, _) => SourceSlots::Rm,
    })
}

/// The class of register that `op` needs in `slot`.
fn class_in_slot(op: X86, slot: Slot) -> RegClass {
    let operands = op.row().encoding(Form::Reg).map_or(&[][..], |encoding| encoding.operands);
    match operands.iter().find(|&&(_, named)| named == slot) {
        Some(&(field, _)) => op.row().class_of(field, slot),
        None => RegClass::Vector,
    }
}

/// What a rounding argument asks of `op`.
fn rounding_for(op: X86, size: Size, argument: u64) -> Option<Rounding> {
    use Rounding::*;
    let options = op.row().evex.options;
    let is_exact = options.contains(EvexOptions::EXACT_AT_32_BITS) && size == Size::S32;
    if argument == CURRENT_DIRECTION || is_exact {
        Some(Current)
    } else if options.contains(EvexOptions::ROUNDING) {
        [Nearest, Down, Up, TowardZero].get(argument.checked_sub(NO_EXCEPTIONS)? as usize).copied()
    } else if options.contains(EvexOptions::NO_EXCEPTIONS) {
        (argument & !CURRENT_DIRECTION == NO_EXCEPTIONS).then_some(NoExceptions)
    } else {
        // The instruction has no choice to make.
        Some(Current)
    }
}

impl Legalizer<'_> {
    /// Lowers a call of the intrinsic that has these words after `llvm.x86` in its name.
    pub(in crate::x86::legalize) fn avx512_intrinsic(
        &mut self,
        inst: Value,
        words: &[&str],
    ) -> Option<Outcome> {
        let name = IntrinsicName::parse(words)?;
        let ty = self.ty(inst);
        let args = self.args(inst);
        self.begin_vector_rewrite();
        let stem = name.stem.as_str();
        let result = match (stem, &args[..]) {
            (_, &[old, base, indices, mask, scale]) if stem.starts_with("gather") => {
                let access = self.indexed_access([old, base, indices, mask, scale])?;
                if ty != self.ty(old) {
                    return None;
                }
                self.emit_gather(access, ty)?
            }
            (_, &[base, mask, indices, data, scale]) if stem.starts_with("scatter") => {
                let access = self.indexed_access([data, base, indices, mask, scale])?;
                return if ty == Type::VOID { self.emit_scatter(access) } else { None };
            }
            (_, &[pointer, vector, mask]) if name.stores && ty == Type::VOID => {
                return self.truncating_store(name.instruction()?, pointer, vector, mask);
            }
            // That other cores will read the line too is only a hint.
            ("movrsb" | "movrsw" | "movrsd" | "movrsq", &[pointer])
                if ty.is_vector() && self.ty(pointer) == Type::PTR =>
            {
                self.b.load(ty, pointer, Align::ONE)
            }
            ("kaddb" | "kaddw" | "kaddd" | "kaddq", &[a, b]) => self.add_masks(ty, a, b)?,
            (_, &[a, b]) if stem.starts_with("ktest") => self.test_masks(stem, ty, a, b)?,
            ("p2intersectd" | "p2intersectq", _) => {
                self.intersect(name.instruction()?, ty, &args)?
            }
            (_, &[vector, count]) if let Some(op) = shift_by_number(stem) => {
                self.shift_by_number(op, ty, vector, count)?
            }
            ("fmaddps" | "fmaddpd" | "fmaddph" | "fmaddf16" | "fmaddf32" | "fmaddf64", _) => {
                self.rounding_multiply_add(["fmadd", "fmsub", "fnmadd", "fnmsub"], ty, args)?
            }
            ("fmaddsubps" | "fmaddsubpd" | "fmaddsubph", _) => {
                self.rounding_multiply_add(["fmaddsub", "fmsubadd"], ty, args)?
            }
            _ => {
                let (op, args) = self.instruction_and_arguments(&name, ty, args)?;
                let call = self.bind(op, name.masking, ty, &args)?;
                self.emit_call(call, ty)?
            }
        };
        Some(Replaced(result))
    }

    /// The instruction for an intrinsic, and its arguments with the sources in the manuals' order.
    fn instruction_and_arguments(
        &self,
        name: &IntrinsicName,
        ty: Type,
        mut args: Values,
    ) -> Option<(X86, Values)> {
        let source = self.ty(*args.first()?).scalar();
        let stem = name.stem.as_str();
        let op = match stem {
            "compress" => self.packed_layout(ty)?.pick(COMPRESS),
            "expand" => self.packed_layout(ty)?.pick(EXPAND),
            "sitofp" => conversion(CastOp::SiToFp, source, ty.scalar())?,
            "uitofp" => conversion(CastOp::UiToFp, source, ty.scalar())?,
            _ if let Some(suffix) = stem.strip_prefix("comi") => {
                evex_instruction(&format!("cmp{suffix}"))?
            }
            _ => name.instruction()?,
        };
        if stem.starts_with("permvar") {
            // The indices come first.
            args.get_mut(..2)?.reverse();
        } else if stem.starts_with("fmaddc") || stem.starts_with("fcmaddc") {
            // The addend comes first.
            args.get_mut(..3)?.rotate_right(1);
        }
        Some((self.or_vex_twin(op, self.operand_size(op, ty, &args)), args))
    }

    /// The same intrinsics serve for AVX-VNNI, AVX-IFMA and AVX-NE-CONVERT.
    fn or_vex_twin(&self, op: X86, size: Size) -> X86 {
        use X86::*;
        match op {
            _ if self.supports_evex(op, size) => op,
            Vpdpbusd => VpdpbusdVex,
            Vpdpbusds => VpdpbusdsVex,
            Vpdpwssd => VpdpwssdVex,
            Vpdpwssds => VpdpwssdsVex,
            Vpmadd52luq => Vpmadd52luqVex,
            Vpmadd52huq => Vpmadd52huqVex,
            Vcvtneps2bf16 => Vcvtneps2bf16Vex,
            _ => op,
        }
    }

    /// Tells what each argument is for.
    fn bind(&self, op: X86, masking: Masking, ty: Type, args: &[Value]) -> Option<Call> {
        let func = self.func();
        let slots = source_slots(op)?;
        let (sources, rest) = args.split_at_checked(slots.slots().len())?;
        let mut sources = Values::from_slice(sources);
        if slots == SourceSlots::ARmB {
            sources.swap(1, 2);
        }
        let mut rest = Values::from_slice(rest);
        let mut take_first = |is_wanted: &dyn Fn(Type) -> bool| {
            let position = rest.iter().position(|&arg| is_wanted(func.ty(arg)))?;
            Some(rest.remove(position))
        };

        let pass_through = take_first(&|ty| ty.is_vector() && !is_mask(ty));
        let is_masked = masking != Masking::None || pass_through.is_some();
        let mut imm = 0;
        if op.row().always_has_immediate() {
            // Scalar intrinsics may have their mask, an `i8`, before the immediate.
            imm = func.as_int(take_first(&|ty| ty == Type::I32 || !is_masked)?)? as u8;
        }
        let mask = if is_masked { Some(take_first(&|_| true)?) } else { None };
        let rounding = match rest[..] {
            [] => Rounding::Current,
            [last] => rounding_for(op, self.operand_size(op, ty, &sources), func.as_int(last)?)?,
            _ => return None,
        };
        let zeroes = masking == Masking::Zero;
        Some(Call { op, slots, sources, imm, mask, zeroes, pass_through, rounding })
    }

    /// The size of the integer for a conversion of a scalar, and else that of the widest vector.
    fn operand_size(&self, op: X86, result: Type, sources: &[Value]) -> Size {
        let mut types = sources.iter().map(|&source| self.ty(source)).chain([result]);
        if op.row().has(Props::SIZED) {
            return types.find(|ty| ty.is_int()).map_or(Size::S32, working_size);
        }
        let sizes = types.filter_map(|ty| self.packed_layout(ty)).map(|layout| layout.size);
        sizes.max().unwrap_or(Size::S128)
    }

    fn emit_call(&mut self, call: Call, ty: Type) -> Option<Value> {
        let Call { op, slots, imm, rounding, .. } = call;
        let size = self.operand_size(op, ty, &call.sources);
        let mut sources = Values::new();
        for (&slot, &source) in slots.slots().iter().zip(&call.sources) {
            sources.push(self.argument_in(class_in_slot(op, slot), source)?);
        }
        let write_mask = self.write_mask_of(&call, ty)?;
        let machine = MachineOp { op, size, sources: slots, imm };
        if !self.can_emit_evex(machine, write_mask, rounding) {
            return None;
        }

        let class = class_in_slot(op, Slot::Dst);
        if class != RegClass::Mask {
            let fits = self.is_register_of(class, ty);
            return fits.then(|| self.emit_evex(machine, ty, &sources, write_mask, rounding));
        }
        // The result is one bit for each lane, or one bit in an integer.
        let lanes = if is_mask(ty) && self.regs.is_single(ty) { lane_count(ty) } else { 1 };
        let mask =
            self.emit_evex(machine, mask_register_type(lanes), &sources, write_mask, rounding);
        if ty == Type::I8 || ty == Type::I32 {
            return Some(self.mask_register_to_integer(mask, ty));
        }
        let fits = ty.lanes() == Some(lanes) && self.ty(call.sources[0]).lanes() == Some(lanes);
        self.with_mask_length(mask, lanes);
        (fits && is_mask(ty)).then(|| self.join_registers(ty, &[mask]))
    }

    fn write_mask_of(&mut self, call: &Call, ty: Type) -> Option<WriteMask> {
        let Some(mask) = call.mask else { return Some(WriteMask::None) };
        if self.func().as_signed(mask) == Some(-1) || self.is_all_true(mask) {
            return Some(WriteMask::None);
        }
        let mask = self.mask_argument(mask)?;
        match (call.pass_through, call.op.row().merges_into_pass_through(Form::Reg)) {
            (Some(pass_through), true) if self.ty(pass_through) == ty => {
                let pass_through = self.argument_in(RegClass::Vector, pass_through)?;
                Some(self.merge_or_zero(mask, pass_through))
            }
            (None, false) if call.zeroes => Some(WriteMask::Zero(mask)),
            (None, false) => Some(WriteMask::Implied(mask)),
            _ => None,
        }
    }

    /// Whether the function may use this instruction with this write mask and rounding.
    pub(super) fn can_emit_evex(
        &self,
        machine: MachineOp,
        write_mask: WriteMask,
        rounding: Rounding,
    ) -> bool {
        let MachineOp { op, size, sources, .. } = machine;
        let is_masked = !matches!(write_mask, WriteMask::None);
        let exists = op.row().effective_size(size) == size;
        if !op.row().has_evex_form() {
            return exists
                && !is_masked
                && rounding == Rounding::Current
                && self.supports_at(op, size);
        }
        let mut fields = EvexFields::NONE;
        fields.mask_number = is_masked.into();
        fields.zeroes = matches!(write_mask, WriteMask::Zero(_));
        fields.rounding = rounding;
        exists && self.supports_evex(op, size) && op.row().allows_evex(sources.form(), size, fields)
    }

    /// Whether a value of type `ty` is one whole register of a class other than that of masks.
    fn is_register_of(&self, class: RegClass, ty: Type) -> bool {
        match class {
            RegClass::General => ty == Type::I32 || ty == Type::I64,
            _ if ty.is_vector() => self
                .packed_layout(ty)
                .is_some_and(|layout| layout.part_count() == 1 && layout.fills_registers()),
            _ => float_suffix(ty).is_some(),
        }
    }

    /// `argument` as a register of `class`, if its type allows that.
    fn argument_in(&mut self, class: RegClass, argument: Value) -> Option<Value> {
        let ty = self.ty(argument);
        match class {
            RegClass::Mask => self.mask_argument(argument),
            _ if !self.is_register_of(class, ty) => None,
            _ if ty.is_vector() => Some(self.register(argument, 0)),
            _ => Some(argument),
        }
    }

    /// The mask register for an argument that is an integer or a vector of `i1`.
    pub(super) fn mask_argument(&mut self, argument: Value) -> Option<Value> {
        let ty = self.ty(argument);
        let bits = if is_mask(ty) { lane_count(ty) } else { ty.int_bits()? };
        if !self.has_avx512() || bits > mask_register_lanes(self.regs.processor) {
            return None;
        }
        Some(if is_mask(ty) {
            self.register(argument, 0)
        } else {
            self.integer_to_mask_register(argument)
        })
    }
}

/// The instruction for an intrinsic such as `pslli.d`, whose count is a number.
fn shift_by_number(stem: &str) -> Option<X86> {
    match stem.split_once('i')? {
        (shift @ ("psll" | "psrl" | "psra"), lanes @ ("w" | "d" | "q")) => {
            evex_instruction(&format!("{shift}{lanes}"))
        }
        _ => None,
    }
}

/// The intrinsics that are not simply one instruction.
impl Legalizer<'_> {
    fn shift_by_number(&mut self, op: X86, ty: Type, vector: Value, count: Value) -> Option<Value> {
        let register = self.argument_in(RegClass::Vector, vector)?;
        let fits = ty.is_vector() && self.ty(vector) == ty && self.ty(count) == Type::I32;
        if !fits || !self.supports_evex(op, self.register_size(register)) {
            return None;
        }
        let shifted = match self.func().as_int(count) {
            Some(count) => self.emit_shift(op, register, count.min(u8::MAX.into()) as u32),
            None => {
                let count = self.scalar_to_register(count);
                self.emit_binary(op, register, count)
            }
        };
        Some(self.join_registers(ty, &[shifted]))
    }

    /// `kinds` are the starts of the mnemonics for each set of negations: none, that of the addend,
    /// and if there are such instructions, that of the product and both.
    fn rounding_multiply_add<const N: usize>(
        &mut self,
        kinds: [&str; N],
        ty: Type,
        mut args: Values,
    ) -> Option<Value> {
        const NEGATES_ADDEND: usize = 1;
        const NEGATES_PRODUCT: usize = 2;
        let mut kind = 0;
        for (arg, negation) in
            args.iter_mut().zip([NEGATES_PRODUCT, NEGATES_PRODUCT, NEGATES_ADDEND])
        {
            if negation < N
                && self.ty(*arg) == ty
                && let Some(positive) = self.without_negation(*arg)
            {
                *arg = positive;
                kind ^= negation;
            }
        }
        let op = evex_instruction(&format!("{}213{}", kinds[kind], float_suffix(ty)?))?;
        let call = self.bind(op, Masking::None, ty, &args)?;
        self.emit_call(call, ty)
    }

    /// What `value` is the negation of.
    fn without_negation(&mut self, value: Value) -> Option<Value> {
        let ty = self.ty(value);
        if !ty.is_vector() {
            let func = self.func();
            return (func.op(value) == Op::FNeg).then(|| func.operand(value, 0));
        }
        let register = self.argument_in(RegClass::Vector, value)?;
        self.before_negation(register, element_bits(ty))
    }

    fn truncating_store(
        &mut self,
        op: X86,
        pointer: Value,
        vector: Value,
        mask: Value,
    ) -> Option<Outcome> {
        let register = self.argument_in(RegClass::Vector, vector)?;
        let write_mask = WriteMask::Implied(self.mask_argument(mask)?);
        let size = self.register_size(register);
        let machine = MachineOp { op, size, sources: SourceSlots::Store, imm: 0 };
        let fits = self.ty(pointer) == Type::PTR && source_slots(op) == Some(SourceSlots::A);
        if !fits || !self.can_emit_evex(machine, write_mask, Rounding::Current) {
            return None;
        }
        self.emit_masked(machine, Type::VOID, &[register, pointer], write_mask);
        Some(Removed)
    }

    /// The registers of two masks of one type, and their width.
    fn two_masks(&mut self, a: Value, b: Value) -> Option<([Value; 2], u32)> {
        let ty = self.ty(a);
        if !is_mask(ty) || self.ty(b) != ty || !matches!(lane_count(ty), 8 | 16 | 32 | 64) {
            return None;
        }
        Some(([self.mask_argument(a)?, self.mask_argument(b)?], lane_count(ty)))
    }

    fn add_masks(&mut self, ty: Type, a: Value, b: Value) -> Option<Value> {
        let (registers, width) = self.two_masks(a, b)?;
        let op = for_width([X86::Kaddb, X86::Kaddw, X86::Kaddd, X86::Kaddq], width);
        if ty != self.ty(a) || !self.supports(op) {
            return None;
        }
        let sum = self.emit_mask_op(op, width, &registers, 0);
        Some(self.join_registers(ty, &[sum]))
    }

    /// `ktestz` tells whether `a & b` is zero, and `ktestc` whether `!a & b` is.
    fn test_masks(&mut self, stem: &str, ty: Type, a: Value, b: Value) -> Option<Value> {
        let (_, lanes) = self.two_masks(a, b)?;
        let a = if stem.starts_with("ktestc") { self.binary_imm(BinOp::Xor, a, -1) } else { a };
        let common = self.binary(BinOp::And, a, b);
        let bits = self.b.cast(CastOp::BitCast, common, Type::int(lanes));
        let is_zero = self.icmp_imm(IntPredicate::Eq, bits, 0);
        ty.is_int().then(|| self.zext_or_trunc(is_zero, ty))
    }

    /// `vp2intersect`, whose immediate says which of its two masks is the result.
    fn intersect(&mut self, op: X86, ty: Type, args: &[Value]) -> Option<Value> {
        let &[first, second] = &self.cx().struct_body(ty)?.fields[..] else { return None };
        let mut masks = Values::new();
        for (imm, field) in [(0, first), (1, second)] {
            let call = Call { imm, ..self.bind(op, Masking::None, field, args)? };
            masks.push(self.emit_call(call, field)?);
        }
        Some(self.join(ty, &masks))
    }
}
