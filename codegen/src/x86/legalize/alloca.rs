//! Dynamic `alloca`s: keeps the stack aligned for calls, and probes the pages that they reserve.
//! The prologue probes the fixed part of the frame.

use gepard_ir::{
    Access, Align, BinOp, Context, Flags, Function, IntPredicate, Intrinsic, Op, Type, TypeAttr,
    Value,
};

use super::legalizer::Outcome::Kept;
use super::legalizer::{Legalizer, Outcome};
use super::types::check_fixed_size;
use crate::Cause;
use crate::x86::stack_layout::{ALLOCA_STEP, alloca_padding, byval_align};

impl Legalizer<'_> {
    pub(super) fn alloca(
        &mut self,
        inst: Value,
        mut element: Type,
        align: Align,
    ) -> Result<Outcome, Cause> {
        let cx = self.cx();
        if self.func().static_alloca_size(cx, inst).is_some() {
            return Ok(Kept);
        }
        check_fixed_size(cx, element)?;
        self.narrow_operand(inst, 0);
        // The probing loop has an `alloca` of its own, which needs nothing more.
        if inst >= self.first_added {
            return Ok(Kept);
        }

        // Calls put their `byval` arguments at fixed offsets from the stack pointer, so it must
        // stay aligned for all of them.
        let step = *self.byval_align.get_or_insert_with(|| largest_byval_align(self.b.func, cx));
        if step > ALLOCA_STEP {
            let bytes = self.rounded_bytes(inst, element, align, step);
            element = Type::I8;
            self.b.func.set_op(inst, Op::alloca(element, align));
            self.b.func.set_operand(inst, 0, bytes);
        }
        if let Some(page_bytes) = self.options.probe_size {
            let bytes = self.padded_bytes(inst, element, align);
            self.probe_stack(inst, bytes, page_bytes);
        }
        Ok(Kept)
    }

    /// How much stack `alloca` needs to find an aligned place for its object.
    fn padded_bytes(&mut self, alloca: Value, element: Type, align: Align) -> Value {
        let count = self.zext_or_trunc(self.func().operand(alloca, 0), Type::I64);
        let bytes = self.binary_imm(BinOp::Mul, count, self.cx().size_of(element) as i64);
        self.binary_imm(BinOp::Add, bytes, alloca_padding(align).into())
    }

    /// The size that `alloca` must ask for, so that with its padding it takes a multiple of `step`.
    fn rounded_bytes(&mut self, alloca: Value, element: Type, align: Align, step: u32) -> Value {
        let step = i64::from(step);
        let padded = self.padded_bytes(alloca, element, align);
        let enough = self.binary_imm(BinOp::Add, padded, step - 1);
        let rounded = self.binary_imm(BinOp::And, enough, -step);
        self.binary_imm(BinOp::Sub, rounded, alloca_padding(align).into())
    }

    /// Touches each page of the `bytes` that `alloca` is about to reserve, from the top down, and
    /// then restores the stack pointer.
    ///
    /// `page_bytes` is a multiple of [`ALLOCA_STEP`], so the last probe is exactly where the stack
    /// pointer will be.
    fn probe_stack(&mut self, alloca: Value, bytes: Value, page_bytes: u32) {
        // The prologue may have left almost a page untouched, which must not add to the first step.
        let top = self.touch_top_of_stack();

        let pages = self.open_loop(alloca);
        let remaining = self.loop_variable(pages, bytes);
        let page = self.int(Type::I64, page_bytes.into());
        let step = self.intrinsic(Intrinsic::UMin, Type::I64, &[remaining, page]);
        self.b.inst(Op::alloca(Type::I8, Align::ONE), Type::PTR, Flags::NONE, &[step]);
        self.touch_top_of_stack();
        let rest = self.binary(BinOp::Sub, remaining, step);
        self.set_next(pages, remaining, rest);
        let done = self.icmp_imm(IntPredicate::Eq, rest, 0);
        self.close_loop(pages, done);

        self.intrinsic(Intrinsic::StackRestore, Type::VOID, &[top]);
    }

    /// Reads the byte at the stack pointer, and returns its address.
    fn touch_top_of_stack(&mut self) -> Value {
        let top = self.intrinsic(Intrinsic::StackSave, Type::PTR, &[]);
        self.load_at(Type::I8, top, 0, Access { volatile: true, ..Access::plain(Align::ONE) });
        top
    }
}

/// The largest alignment in bytes of any `byval` argument that `func` passes.
fn largest_byval_align(func: &Function, cx: &Context) -> u32 {
    let mut largest = 1;
    for inst in func.all_insts() {
        let Some(call) = func.call_site(cx, inst) else { continue };
        for index in 0..call.args().len() {
            if let Some(ty) = call.arg_type_of(index, TypeAttr::ByVal) {
                largest = largest.max(byval_align(cx, ty, call.arg_attrs(index)));
            }
        }
    }
    largest
}
