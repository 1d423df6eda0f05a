//! Constants.

use std::io::Write;

use num_bigint::{BigInt, BigUint};

use super::{Printer, names};
use crate::spelling::{FLAGS, as_double};
use crate::{
    Compound, Constant, ConstantExpr, Flags, FloatKind, GlobalId, InlineAsm, Label, Op, Type,
};

impl Printer<'_> {
    pub fn typed_constant(&mut self, constant: Constant) {
        self.ty(constant.ty());
        self.put(" ");
        self.constant(constant);
    }

    /// An integer where LLVM takes only digits, and so no `true` or `false`.
    pub fn integer(&mut self, constant: Constant) {
        match constant.as_signed() {
            Some(number) => self.number(number),
            None => self.constant(constant),
        }
    }

    pub fn constant(&mut self, constant: Constant) {
        match constant {
            Constant::Int(Type::I1, bit) => self.put(if bit == 0 { "false" } else { "true" }),
            Constant::Int(..) => self.number(constant.as_signed().expect("it is an integer")),
            Constant::Float(ty, bits) => self.float(ty, bits, 0),
            Constant::Zero(Type::TOKEN) => self.put("none"),
            Constant::Zero(ty) => {
                self.put(if ty.is_pointer() { "null" } else { "zeroinitializer" });
            }
            Constant::Undef(_) => self.put("undef"),
            Constant::Poison(_) => self.put("poison"),
            Constant::Global(_, id) => self.symbol(id),
            Constant::Compound(_, id) => self.compound(constant, self.cx.compound(id)),
        }
    }

    fn format(&mut self, text: std::fmt::Arguments<'_>) {
        self.out.write_fmt(text).expect("a vector takes any bytes");
    }

    /// `low` and `high` are the two words of the encoding.
    fn float(&mut self, ty: Type, low: u64, high: u64) {
        match ty.float_kind().expect("it is a float") {
            FloatKind::Half => self.format(format_args!("0xH{low:04X}")),
            FloatKind::BFloat => self.format(format_args!("0xR{low:04X}")),
            FloatKind::Float => self.double(as_double::widen(low as u32)),
            FloatKind::Double => self.double(low),
            FloatKind::X86Fp80 => self.format(format_args!("0xK{high:04X}{low:016X}")),
            FloatKind::Fp128 => self.format(format_args!("0xL{low:016X}{high:016X}")),
            FloatKind::PpcFp128 => self.format(format_args!("0xM{low:016X}{high:016X}")),
        }
    }

    /// Seven digits where they are exact, otherwise the encoding.
    fn double(&mut self, bits: u64) {
        let decimal = format!("{:.6e}", f64::from_bits(bits));
        let is_exact = decimal.parse().map(f64::to_bits) == Ok(bits);
        match decimal.split_once('e') {
            Some((digits, exponent)) if is_exact => {
                let exponent: i32 = exponent.parse().expect("an exponent is a number");
                self.format(format_args!("{digits}e{exponent:+03}"));
            }
            _ => self.format(format_args!("0x{bits:016X}")),
        }
    }

    /// An integer or float of more than one word.
    fn wide(&mut self, ty: Type, words: &[u64]) {
        let word = |index: usize| words.get(index).copied().unwrap_or(0);
        let Some(bits) = ty.int_bits() else { return self.float(ty, word(0), word(1)) };
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let mut value = BigInt::from(BigUint::from_bytes_le(&bytes));
        if value.bit((bits - 1).into()) {
            value -= BigInt::from(1) << bits;
        }
        self.format(format_args!("{value}"));
    }

    fn compound(&mut self, constant: Constant, content: &Compound) {
        let (cx, ty) = (self.cx, constant.ty());
        match *content {
            Compound::Wide(ref words) => self.wide(ty, words),
            Compound::Data(ref bytes) if cx.member_type(ty, 0) == Some(Type::I8) => {
                self.put("c");
                names::quote(&mut self.out, bytes);
            }
            Compound::Data(_) => {
                self.enclosed("[", (0..).map_while(|index| cx.member_of(constant, index)), "]");
            }
            Compound::Aggregate(ref members) => match cx.struct_body(ty) {
                Some(body) => self.braces(body, members, Self::typed_constant),
                None if ty.is_array() => self.enclosed("[", members.iter().copied(), "]"),
                None => match cx.as_splat(constant).filter(|&lane| cx.is_number(lane)) {
                    Some(lane) => self.enclosed("splat (", [lane], ")"),
                    None => self.enclosed("<", members.iter().copied(), ">"),
                },
            },
            Compound::Splat(lane) => self.enclosed("splat (", [lane], ")"),
            Compound::Expr(ref expr) => self.expression(ty, expr),
            Compound::BlockAddress(function, label) => self.block_address(ty, function, label),
            Compound::DsoLocalEquivalent(id) => {
                self.word("dso_local_equivalent");
                self.symbol(id);
            }
            Compound::NoCfi(id) => {
                self.word("no_cfi");
                self.symbol(id);
            }
            Compound::PtrAuth(ref operands) => {
                self.enclosed("ptrauth (", operands.iter().copied(), ")");
            }
            Compound::Asm(ref asm) => self.inline_asm(asm),
            Compound::Metadata(md) => self.metadata(md),
        }
    }

    fn enclosed(&mut self, open: &str, members: impl IntoIterator<Item = Constant>, close: &str) {
        self.put(open);
        self.list(members, Self::typed_constant);
        self.put(close);
    }

    fn block_address(&mut self, ty: Type, function: GlobalId, label: Label) {
        let block = match self.labels.get(&(function, label)) {
            Some(name) => name.clone(),
            // A lone function knows nothing of the blocks of others.
            None if self.is_present.is_none() => [b"%", self.cx.bytes(label.0)].concat(),
            // The block was removed, and LLVM too leaves this in the place of its address.
            None => {
                self.put("inttoptr (i32 1 to ");
                self.ty(ty);
                self.put(")");
                return;
            }
        };
        self.put("blockaddress(");
        self.symbol(function);
        self.put(", ");
        self.out.extend_from_slice(&block);
        self.put(")");
    }

    /// The keyword of an operation, its flags and its predicate, each with a space after it.
    #[inline]
    pub fn operation(&mut self, op: Op, mut flags: Flags) {
        self.word(op.keyword());
        for (flag, word) in FLAGS {
            if flags.is_empty() {
                break;
            }
            if flags.contains(flag) {
                self.word(word);
                flags -= flag;
            }
        }
        match op {
            Op::ICmp(predicate) => self.word(predicate.keyword()),
            Op::FCmp(predicate) => self.word(predicate.keyword()),
            _ => {}
        }
    }

    fn expression(&mut self, ty: Type, expr: &ConstantExpr) {
        self.operation(expr.op, expr.flags);
        if let Some((low, high)) = expr.in_range {
            self.format(format_args!("inrange({low}, {high}) "));
        }
        self.put("(");
        if let Op::Gep(element) = expr.op {
            self.ty(element);
            self.put(", ");
        }
        self.list(expr.operands.iter().copied(), Self::typed_constant);
        if let Op::Cast(_) = expr.op {
            self.put(" to ");
            self.ty(ty);
        }
        self.put(")");
    }

    fn inline_asm(&mut self, asm: &InlineAsm) {
        self.put("asm ");
        if asm.side_effects {
            self.put("sideeffect ");
        }
        if asm.align_stack {
            self.put("alignstack ");
        }
        if asm.intel_dialect {
            self.put("inteldialect ");
        }
        if asm.unwinds {
            self.put("unwind ");
        }
        self.list([asm.template, asm.constraints], Self::string);
    }
}
