//! Intrinsics that the IR knows only by name. Selection refuses those that it does not know either.

use gepard_ir::{
    Align, Attr, Attribute, BinOp, CastOp, Compound, Flags, FloatPredicate, InlineAsm,
    IntPredicate, Intrinsic, Metadata, Op, Signature, Type, Value,
};

use super::build::Values;
use super::{Kept, Legalizer, Outcome, Removed, Replaced};
use crate::Cause;

/// `__builtin_setjmp`. The front end has put the frame and stack pointers in words 0 and 2 of the
/// buffer.
const SET_JUMP: &str = "leaq 1f(%rip), %rax\nmovq %rax, 8(%rdi)\nxorl %eax, %eax\njmp 2f\n1: endbr64\nmovl $$1, %eax\n2:";
const LONG_JUMP: &str = "movq (%rdi), %rbp\nmovq 8(%rdi), %rax\nmovq 16(%rdi), %rsp\njmp *%rax";

impl Legalizer<'_> {
    pub(super) fn named_intrinsic(&mut self, inst: Value) -> Result<Outcome, Cause> {
        let (cx, ty, args) = (self.shapes.cx, self.ty(inst), self.args(inst));
        let name =
            self.b.func.as_global(self.b.func.operand(inst, 0)).map(|id| cx.display_name(id));
        let words: Vec<&str> = name.iter().flat_map(|name| name.split('.')).skip(1).collect();
        Ok(match words[..] {
            ["annotation", ..]
            | ["ptr", "annotation", ..]
            | ["ssa", "copy", ..]
            | ["arithmetic", "fence", ..]
                if !args.is_empty() =>
            {
                Replaced(args[0])
            }
            ["var" | "codeview", "annotation", ..]
            | ["fake", "use"]
            | ["clear_cache" | "pseudoprobe" | "dbg", ..] => Removed,
            ["allow", "runtime" | "ubsan", "check"] if ty.is_int() => Replaced(self.int(ty, 1)),
            ["get", "dynamic", "area", "offset", ..] | ["readsteadycounter"] if ty.is_int() => {
                Replaced(self.int(ty, 0))
            }
            ["get", "rounding"] | ["flt", "rounds"] if ty == Type::I32 => {
                Replaced(self.rounding_direction())
            }
            ["read_register" | "read_volatile_register", "i64"]
                if self.string_argument(&args, 0) == Some(b"rsp") =>
            {
                let pointer = self.apply(Intrinsic::StackSave, Type::PTR, &[]);
                Replaced(self.bits_of(pointer))
            }
            // A jump would leave the shadow stack behind.
            ["eh", "sjlj", ..] if cx.module_flag("cf-protection-return") != 0 => Kept,
            ["eh", "sjlj", "setjmp"] => {
                let general =
                    "bx cx dx si di r8 r9 r10 r11 r12 r13 r14 r15".split(' ').map(String::from);
                let all = general.chain((0..16).map(|number| format!("xmm{number}")));
                let constraints =
                    all.fold(String::from("={ax},{di}"), |list, reg| format!("{list},~{{{reg}}}"));
                let own_frame = self.int(Type::I32, 0);
                self.apply(Intrinsic::FrameAddress, Type::PTR, &[own_frame]);
                Replaced(self.assembly(SET_JUMP, &constraints, ty, &args, Attr::ReturnsTwice))
            }
            ["eh", "sjlj", "longjmp"] => {
                self.assembly(LONG_JUMP, "{di}", ty, &args, Attr::NoReturn);
                Removed
            }
            ["experimental", "cttz", "elts", ..]
                if let Some(lanes) = args.first().and_then(|&arg| self.ty(arg).lanes()) =>
            {
                let (is_set, no) =
                    (self.compare_imm(IntPredicate::Ne, args[0], 0), self.int(Type::I1, 0));
                let bits = self.b.cast(CastOp::BitCast, is_set, Type::int(lanes));
                let first = self.apply(Intrinsic::Cttz, Type::int(lanes), &[bits, no]);
                Replaced(self.resize(first, ty, false))
            }
            ["x86", ..] => self.avx512(inst, &words[1..].join(".")).map_or(Kept, Replaced),
            ["experimental", "constrained", operation, ..] => {
                self.constrained(operation, ty, &args)?
            }
            _ => Kept,
        })
    }

    /// A call of inline assembly.
    fn assembly(
        &mut self,
        template: &str,
        constraints: &str,
        result: Type,
        args: &[Value],
        attr: Attr,
    ) -> Value {
        let cx = self.shapes.cx;
        let (template, constraints) = (cx.name(template), cx.name(constraints));
        let source = InlineAsm {
            template,
            constraints,
            side_effects: true,
            align_stack: false,
            intel_dialect: false,
            unwinds: false,
        };
        let ty = cx.function_type(
            result,
            &args.iter().map(|&arg| self.ty(arg)).collect::<Vec<_>>(),
            false,
        );
        let sig = cx.sig(Signature {
            function: cx.attr_set(&[Attribute::Flag(attr)]),
            ..Signature::new(ty)
        });
        let callee = self.b.constant(cx.compound_constant(Type::PTR, Compound::Asm(source)));
        self.b.call_value(sig, callee, args)
    }

    /// C's `FLT_ROUNDS`, from the two bits of the x87's control word that number the directions
    /// differently.
    fn rounding_direction(&mut self) -> Value {
        let slot = self.temporary(Type::I32);
        self.assembly("fnstcw $0", "=*m", Type::VOID, &[slot], Attr::NoUnwind);
        let control = self.b.load(Type::I32, slot, Align::ONE);
        let (shifted, table) =
            (self.op_imm(BinOp::LShr, control, 9), self.int(Type::I32, 0b00_10_11_01));
        let position = self.op_imm(BinOp::And, shifted, 6);
        let entry = self.op(BinOp::LShr, table, position);
        self.op_imm(BinOp::And, entry, 3)
    }

    /// The string that is a metadata argument, or the first operand of one.
    fn string_argument(&self, args: &[Value], index: usize) -> Option<&[u8]> {
        let cx = self.shapes.cx;
        let &Compound::Metadata(md) =
            cx.as_compound(self.b.func.as_constant(*args.get(index)?)?)?
        else {
            return None;
        };
        if let Metadata::String(text) = *cx.metadata(md) {
            Some(cx.bytes(text))
        } else {
            cx.tuple_string(md, 0)
        }
    }

    /// An operation under a changing rounding mode. From here on nothing folds arithmetic or moves
    /// it past a call.
    fn constrained(&mut self, operation: &str, ty: Type, args: &[Value]) -> Result<Outcome, Cause> {
        if self.string_argument(args, args.len().wrapping_sub(1)) == Some(b"fpexcept.strict") {
            return Err(Cause::unsupported(
                "floating point with exact exception flags (`fpexcept.strict`)",
            ));
        }
        let operands: Values =
            args.iter().copied().filter(|&arg| self.ty(arg) != Type::METADATA).collect();
        let (keyword, predicate) = (
            operation.as_bytes(),
            self.string_argument(args, 2).and_then(FloatPredicate::from_keyword),
        );
        let op = match operands.len() {
            2 => predicate.map(Op::FCmp).or(BinOp::from_keyword(keyword).map(Op::Binary)),
            1 => CastOp::from_keyword(keyword).map(Op::Cast),
            _ => None,
        };
        Ok(match (op, Intrinsic::from_keyword(keyword)) {
            (Some(op), _) => Replaced(self.b.inst(op, ty, Flags::NONE, &operands)),
            (_, Some(which)) => Replaced(self.apply(which, ty, &operands)),
            _ => Kept,
        })
    }
}
