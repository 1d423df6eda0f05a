//! The vector intrinsics of x86 outside AVX-512, as machine operations.
//!
//! Most are one instruction whose mnemonic is the intrinsic's name without its family, width and
//! dots: `llvm.x86.ssse3.pmadd.ub.sw.128` is `pmaddubsw`. Those come straight from the opcode
//! table. The verifier does not know their signatures, so a false declaration is caught here.
//!
//! Gives up on: the comparisons of scalars and of strings, which selection takes, and those
//! whose instruction the function may not use.

use gepard_ir::{Type, Value};

use crate::x86::legalize::legalizer::Outcome::{Removed, Replaced};
use crate::x86::legalize::legalizer::{Legalizer, Outcome, Values};
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::table::RegField;
use crate::x86::value_registers::working_size;
use crate::x86::{Cond, Form, Op as X86, Props, Size, Slot};

const FAMILIES: [&str; 10] =
    ["sse", "sse2", "sse3", "ssse3", "sse41", "sse4a", "avx", "avx2", "fma", "aesni"];

/// The words of a name after `llvm.x86` as one, without its family, its width and a leading `v`.
fn stem(words: &[&str]) -> String {
    let words = match words {
        [family, rest @ ..] if FAMILIES.contains(family) => rest,
        _ => words,
    };
    let joined = words.concat();
    let unsized_name = ["128", "256"].iter().find_map(|width| joined.strip_suffix(width));
    let name = unsized_name.unwrap_or(&joined);
    name.strip_prefix('v').unwrap_or(name).into()
}

impl Legalizer<'_> {
    /// Rewrites a call of the intrinsic that has these words after `llvm.x86`.
    pub(in crate::x86::legalize) fn x86_vector_intrinsic(
        &mut self,
        inst: Value,
        words: &[&str],
    ) -> Option<Outcome> {
        self.begin_vector_rewrite();
        let (ty, args) = (self.ty(inst), self.args(inst));
        if let Some(outcome) = self.mmx_intrinsic(words, ty, &args) {
            return Some(outcome);
        }
        if !args.iter().chain([&inst]).any(|&value| self.is_whole_register(self.ty(value))) {
            return None;
        }
        let stem = stem(words);
        match self.accessing_intrinsic(&stem, ty, &args) {
            Some(_) if ty == Type::VOID => Some(Removed),
            Some(result) => Some(Replaced(result)),
            None => self.computing_intrinsic(&stem, ty, &args).map(Replaced),
        }
    }

    /// Whether `ty` is a vector that fills exactly one register.
    fn is_whole_register(&self, ty: Type) -> bool {
        self.packed_layout(ty).is_some_and(|layout| layout.bytes() == layout.size.bytes())
    }

    /// The size of the widest of a result and its sources, if all fill their registers.
    fn vector_size_of(&self, result: Type, sources: &[Value]) -> Option<Size> {
        let mut size = Size::S128;
        for ty in sources.iter().map(|&source| self.ty(source)).chain([result]) {
            if !self.is_whole_register(ty) {
                return None;
            }
            size = size.max(self.layout(ty).size);
        }
        Some(size)
    }

    /// The intrinsics that only compute, given the [`stem`] of their name.
    pub(super) fn computing_intrinsic(
        &mut self,
        stem: &str,
        ty: Type,
        args: &[Value],
    ) -> Option<Value> {
        use X86::*;
        let either = |with_vex, legacy| if self.supports(with_vex) { with_vex } else { legacy };
        let (op, args) = match (stem, args) {
            ("pblendvb", _) => (either(Vpblendvb, Pblendvb), args),
            ("blendvps", _) => (either(Vblendvps, Blendvps), args),
            ("blendvpd", _) => (either(Vblendvpd, Blendvpd), args),
            ("permd", &[table, indices]) => (Vpermd, &[indices, table][..]),
            ("permps", &[table, indices]) => (Vpermps, &[indices, table][..]),
            ("permilvarps", _) => (VpermilpsVar, args),
            ("permilvarpd", _) => (VpermilpdVar, args),
            ("rcpss", &[lanes]) => (Rcpss, &[lanes, lanes][..]),
            ("rsqrtss", &[lanes]) => (Rsqrtss, &[lanes, lanes][..]),
            ("fmaddsubps" | "fmaddsubpd", &[a, b, addend]) => {
                return self.alternating_multiply_add(stem, ty, [a, b, addend]);
            }
            ("extrqi" | "insertqi", [lanes @ .., length, start]) => {
                return self.bit_field(ty, lanes, [*length, *start]);
            }
            (_, &[a, b]) if stem.contains("test") => return self.test_intrinsic(stem, ty, [a, b]),
            (_, &[lanes, count]) if self.ty(count) == Type::I32 && stem.starts_with("ps") => {
                return self.shift_by_scalar(stem, ty, lanes, count);
            }
            _ => {
                // `cvtsd2si64` is `cvtsd2si` with a 64-bit result.
                let mnemonic = stem.strip_suffix("64").unwrap_or(stem);
                return X86::named(mnemonic).iter().find_map(|&op| self.instruction(op, ty, args));
            }
        };
        self.instruction(op, ty, args)
    }

    /// `op` on arguments in the order of Intel's manuals, if they fit it. Its immediate comes last.
    fn instruction(&mut self, op: X86, ty: Type, mut args: &[Value]) -> Option<Value> {
        let row = op.row();
        let left_to_selection = Props::EFFECT | Props::WRITES_FLAGS | Props::GENERAL_RM;
        if !row.has(Props::VECTOR) || row.has(left_to_selection | Props::MASK_REG | Props::MASK_RM)
        {
            return None;
        }
        let mut imm = 0;
        if row.always_has_immediate() {
            imm = self.func().as_int(*args.split_off_last()?)? as u8;
        }
        let layout = row.encoding(Form::Reg)?.operands;
        let field_of =
            |wanted| layout.iter().find(|&&(_, slot)| slot == wanted).map(|&(field, _)| field);
        let (slots, order): (_, &[usize]) = match (field_of(Slot::Rm), field_of(Slot::B)) {
            (None, _) if row.has(Props::TIED) => return None,
            (None, _) => (SourceSlots::A, &[0]),
            (_, Some(RegField::Vvvv)) => (SourceSlots::ARmB, &[0, 2, 1]),
            (_, Some(_)) => (SourceSlots::ARmB, &[0, 1, 2]),
            _ if row.has_source_a() => (SourceSlots::ARm, &[0, 1]),
            _ => (SourceSlots::Rm, &[0]),
        };
        if args.len() != order.len() {
            return None;
        }
        let size = if !row.has(Props::GENERAL_REG) {
            self.vector_size_of(ty, args)?
        } else if !matches!(ty, Type::I32 | Type::I64) {
            return None;
        } else if row.has(Props::SIZED) {
            self.vector_size_of(self.ty(args[0]), &[]).filter(|&size| size == Size::S128)?;
            working_size(ty)
        } else {
            self.vector_size_of(self.ty(args[0]), &[])?
        };
        if !self.may_use(op, size) {
            return None;
        }
        let mut sources = Values::new();
        for &position in order {
            sources.push(self.register(args[position], 0));
        }
        Some(self.emit(MachineOp { op, size, sources: slots, imm }, ty, &sources))
    }

    /// `ptestz` is the zero flag after `ptest`, and `vtestc.ps` the carry flag after `vtestps`.
    fn test_intrinsic(&mut self, stem: &str, ty: Type, args: [Value; 2]) -> Option<Value> {
        let (op, flag) = match stem.split_once("test")? {
            ("p", flag) => (X86::Ptest, flag),
            ("", rest) if let Some(flag) = rest.strip_suffix("ps") => (X86::Vtestps, flag),
            ("", rest) => (X86::Vtestpd, rest.strip_suffix("pd")?),
            _ => return None,
        };
        let cond = match flag {
            "z" => Cond::E,
            "c" => Cond::B,
            "nzc" => Cond::A,
            _ => return None,
        };
        let size = self.vector_size_of(self.ty(args[0]), &args)?;
        if ty != Type::I32 || !self.may_use(op, size) {
            return None;
        }
        let [a, b] = args.map(|arg| self.register(arg, 0));
        Some(self.emit_test(op, cond, a, b))
    }

    /// `pslli.d` is `pslld` with a scalar count, and so on.
    fn shift_by_scalar(
        &mut self,
        stem: &str,
        ty: Type,
        lanes: Value,
        count: Value,
    ) -> Option<Value> {
        let (shift, lane) = stem.split_once('i')?;
        let op = *X86::named(&[shift, lane].concat()).first()?;
        let size = self.vector_size_of(ty, &[lanes])?;
        if op.row().encoding(Form::Imm).is_none()
            || op.row().encoding(Form::Reg).is_none()
            || self.ty(lanes) != ty
            || !self.may_use(op, size)
        {
            return None;
        }
        let register = self.register(lanes, 0);
        let shifted = match self.func().as_int(count) {
            Some(0) => return Some(lanes),
            // Every count from the width of a lane up has the same effect.
            Some(count) => self.emit_shift(op, register, count.min(u8::MAX.into()) as u32),
            None => {
                let count = self.scalar_to_register(count);
                self.emit_binary(op, register, count)
            }
        };
        Some(self.join_registers(ty, &[shifted]))
    }

    /// `vfmaddsub`, which is `vfmsubadd` if its addend is negated.
    fn alternating_multiply_add(
        &mut self,
        stem: &str,
        ty: Type,
        args: [Value; 3],
    ) -> Option<Value> {
        use X86::*;
        let [a, b, addend] = args;
        self.vector_size_of(ty, &args)?;
        let [plain, negating] = if stem.ends_with("ps") {
            [Vfmaddsub213ps, Vfmsubadd213ps]
        } else {
            [Vfmaddsub213pd, Vfmsubadd213pd]
        };
        let addend = self.register(addend, 0);
        let bits = if plain == Vfmaddsub213ps { 32 } else { 64 };
        match self.before_negation(addend, bits) {
            Some(negated) => self.instruction(negating, ty, &[a, b, negated]),
            None => self.instruction(plain, ty, &[a, b, addend]),
        }
    }

    /// `extrq` or `insertq` of a known field, by the forms that take it from a register.
    fn bit_field(&mut self, ty: Type, lanes: &[Value], field: [Value; 2]) -> Option<Value> {
        let [length, start] = [self.func().as_int(field[0])?, self.func().as_int(field[1])?];
        self.vector_size_of(ty, lanes).filter(|&size| size == Size::S128)?;
        let field = self.constant_register(Size::S128, &[length as u8, start as u8]);
        match *lanes {
            [source] => self.instruction(X86::Extrq, ty, &[source, field]),
            [target, source] => {
                let source = self.register(source, 0);
                let described = self.emit_binary(X86::Punpcklqdq, source, field);
                self.instruction(X86::Insertq, ty, &[target, described])
            }
            _ => None,
        }
    }

    /// The intrinsics that take a pointer.
    fn accessing_intrinsic(&mut self, stem: &str, ty: Type, args: &[Value]) -> Option<Value> {
        let position = args.iter().position(|&arg| self.ty(arg) == Type::PTR)?;
        let masked_move = |prefix| {
            // `maskload.d` is `vpmaskmovd`, and `maskload.ps` is `vmaskmovps`.
            let lane: &str = stem.strip_prefix(prefix)?;
            Some([if lane.len() == 1 { "pmaskmov" } else { "maskmov" }, lane].concat())
        };
        let mut imm = 0;
        let (mnemonic, slots, operands) = match (position, args) {
            (0, &[pointer]) => {
                let mnemonic = if stem == "ldudq" { "lddqu" } else { stem };
                (mnemonic.into(), SourceSlots::Load, vec![pointer])
            }
            (0, &[pointer, mask]) => {
                (masked_move("maskload")?, SourceSlots::MaskedLoad, vec![pointer, mask])
            }
            (0, &[pointer, mask, lanes]) if ty == Type::VOID => {
                (masked_move("maskstore")?, SourceSlots::MaskedStore, vec![lanes, pointer, mask])
            }
            (1, &[old, base, indices, mask, scale]) => {
                let lanes = stem.strip_prefix("gather")?;
                imm =
                    self.func().as_int(scale).filter(|scale| matches!(scale, 1 | 2 | 4 | 8))? as u8;
                let mnemonic =
                    [if lanes.len() == 2 { "pgather" } else { "gather" }, lanes].concat();
                (mnemonic, SourceSlots::Gather, vec![old, base, indices, mask])
            }
            _ => return None,
        };
        let vectors: Values = operands.iter().copied().filter(|&it| it != args[position]).collect();
        let data = if slots == SourceSlots::MaskedStore { self.ty(operands[0]) } else { ty };
        let size = self.vector_size_of(data, &vectors)?;
        let op = *X86::named(&mnemonic).iter().find(|op| !op.row().has(Props::EVEX))?;
        let is_only_a_load = op.row().encoding(Form::Reg).is_none()
            && op.row().encoding(Form::Mem).is_some_and(|form| form.operands.len() == 2)
            && op.row().has(Props::VECTOR)
            && !op.row().has(Props::VECTOR_INDEX);
        if vectors.len() + 1 != operands.len()
            || (slots == SourceSlots::Load && !is_only_a_load)
            || !self.may_use(op, size)
        {
            return None;
        }
        let mut sources = Values::new();
        for operand in operands {
            let is_vector = self.ty(operand).is_vector();
            sources.push(if is_vector { self.register(operand, 0) } else { operand });
        }
        Some(self.emit(MachineOp { op, size, sources: slots, imm }, ty, &sources))
    }
}
