//! The intrinsics that have no variant in [`Intrinsic`], and are recognized by their names.
//!
//! One that is not recognized here is kept. Selection knows some more, and refuses the rest.

use gepard_ir::{
    Attr, Attribute, CastOp, Compound, InlineAsm, IntPredicate, Intrinsic, Metadata, Signature,
    Type, Value,
};

use super::legalizer::Outcome::{Kept, Removed, Replaced};
use super::legalizer::{Legalizer, Outcome};
use crate::Cause;

/// `__builtin_setjmp`. The front end has put the frame pointer in word 0 of the buffer and the
/// stack pointer in word 2. This puts the address at which to resume in word 1.
const SETJMP: &str = "\
    leaq 1f(%rip), %rax\n\
    movq %rax, 8(%rdi)\n\
    xorl %eax, %eax\n\
    jmp 2f\n\
    1: endbr64\n\
    movl $$1, %eax\n\
    2:";

/// The second return restores only `rbp` and `rsp`, so every other register is clobbered.
const SETJMP_CONSTRAINTS: &str = "={ax},{di},\
    ~{bx},~{cx},~{dx},~{si},~{di},~{r8},~{r9},~{r10},~{r11},~{r12},~{r13},~{r14},~{r15},\
    ~{xmm0},~{xmm1},~{xmm2},~{xmm3},~{xmm4},~{xmm5},~{xmm6},~{xmm7},\
    ~{xmm8},~{xmm9},~{xmm10},~{xmm11},~{xmm12},~{xmm13},~{xmm14},~{xmm15},\
    ~{xmm16},~{xmm17},~{xmm18},~{xmm19},~{xmm20},~{xmm21},~{xmm22},~{xmm23},\
    ~{xmm24},~{xmm25},~{xmm26},~{xmm27},~{xmm28},~{xmm29},~{xmm30},~{xmm31},\
    ~{k0},~{k1},~{k2},~{k3},~{k4},~{k5},~{k6},~{k7}";

/// `__builtin_longjmp`.
const LONGJMP: &str = "\
    movq (%rdi), %rbp\n\
    movq 8(%rdi), %rax\n\
    movq 16(%rdi), %rsp\n\
    jmp *%rax";

impl Legalizer<'_> {
    pub(super) fn named_intrinsic(&mut self, inst: Value) -> Result<Outcome, Cause> {
        let cx = self.cx();
        let Some(callee) = self.func().as_global(self.func().operand(inst, 0)) else {
            return Ok(Kept);
        };
        let name = cx.display_name(callee);
        let words_after_llvm: Vec<&str> = name.split('.').skip(1).collect();
        // The verifier does not know the types of these intrinsics, so the guards check them.
        let ty = self.ty(inst);
        let args = self.args(inst);
        let outcome = match words_after_llvm[..] {
            ["annotation", ..]
            | ["ptr", "annotation", ..]
            | ["ssa", "copy", ..]
            | ["arithmetic", "fence", ..]
                if !args.is_empty() =>
            {
                Replaced(args[0])
            }
            ["var" | "codeview", "annotation", ..]
            | ["clear_cache" | "pseudoprobe" | "dbg", ..] => Removed,
            ["allow", "runtime" | "ubsan", "check"] if ty.is_int() => Replaced(self.int(ty, 1)),
            ["get", "dynamic", "area", "offset", ..] | ["readsteadycounter"] if ty.is_int() => {
                Replaced(self.int(ty, 0))
            }
            [verb @ ("get" | "set" | "reset"), subject @ ("rounding" | "fpmode" | "fpenv"), ..] => {
                self.environment_intrinsic(inst, verb, subject)
            }
            ["flt", "rounds"] => self.environment_intrinsic(inst, "get", "rounding"),
            ["read_register" | "read_volatile_register", "i64"]
                if self.string_argument(args.first()) == Some(b"rsp") =>
            {
                let pointer = self.intrinsic(Intrinsic::StackSave, Type::PTR, &[]);
                Replaced(self.bitcast_to_integer(pointer))
            }
            // The jump would not unwind the shadow stack, so selection is left to refuse it.
            ["eh", "sjlj", ..] if cx.module_flag("cf-protection-return") != 0 => Kept,
            ["eh", "sjlj", "setjmp"] => {
                // Asking for the frame's address gives the function a frame pointer.
                let own_frame = self.int(Type::I32, 0);
                self.intrinsic(Intrinsic::FrameAddress, Type::PTR, &[own_frame]);
                Replaced(self.inline_asm(SETJMP, SETJMP_CONSTRAINTS, ty, &args, Attr::ReturnsTwice))
            }
            ["eh", "sjlj", "longjmp"] => {
                self.inline_asm(LONGJMP, "{di}", ty, &args, Attr::NoReturn);
                Removed
            }
            ["experimental", "cttz", "elts", ..]
                if let Some(lanes) = args.first().and_then(|&arg| self.ty(arg).lanes()) =>
            {
                Replaced(self.first_nonzero_lane(args[0], lanes, ty))
            }
            ["experimental", "constrained", ..] => self.constrained_float(inst),
            ["masked", "expandload", ..] => self.expanding_load(inst).map_or(Kept, Replaced),
            ["masked", "compressstore", ..] => self.compressing_store(inst).unwrap_or(Kept),
            ["x86", "addcarry" | "subborrow", _] => {
                self.x86_carry_intrinsic(inst).map_or(Kept, Replaced)
            }
            ["x86", ref rest @ ..] => {
                let outcome = self.avx512_intrinsic(inst, rest);
                outcome.or_else(|| self.x86_vector_intrinsic(inst, rest)).unwrap_or(Kept)
            }
            _ => Kept,
        };
        Ok(outcome)
    }

    /// A call of inline assembly that has side effects, and the attribute `attr`.
    pub(super) fn inline_asm(
        &mut self,
        template: &str,
        constraints: &str,
        result: Type,
        args: &[Value],
        attr: Attr,
    ) -> Value {
        let cx = self.cx();
        let asm = InlineAsm {
            template: cx.name(template),
            constraints: cx.name(constraints),
            side_effects: true,
            align_stack: false,
            intel_dialect: false,
            unwinds: false,
        };
        let callee = self.b.constant(cx.compound_constant(Type::PTR, Compound::Asm(asm)));
        let sig = cx.sig(Signature {
            function: cx.attr_set(&[Attribute::Flag(attr)]),
            ..Signature::new(self.function_type(result, args))
        });
        self.b.call_value(sig, callee, args)
    }

    /// `llvm.experimental.cttz.elts`.
    fn first_nonzero_lane(&mut self, vector: Value, lanes: u32, result: Type) -> Value {
        let is_nonzero = self.icmp_imm(IntPredicate::Ne, vector, 0);
        let bits = self.b.cast(CastOp::BitCast, is_nonzero, Type::int(lanes));
        let zero_is_poison = self.bool(false);
        let first = self.intrinsic(Intrinsic::Cttz, Type::int(lanes), &[bits, zero_is_poison]);
        self.zext_or_trunc(first, result)
    }

    /// The string that a metadata argument is, or that is its first operand.
    fn string_argument(&self, arg: Option<&Value>) -> Option<&[u8]> {
        let cx = self.cx();
        let constant = self.func().as_constant(*arg?)?;
        let &Compound::Metadata(md) = cx.as_compound(constant)? else { return None };
        match *cx.metadata(md) {
            Metadata::String(text) => Some(cx.bytes(text)),
            _ => cx.tuple_string(md, 0),
        }
    }
}
