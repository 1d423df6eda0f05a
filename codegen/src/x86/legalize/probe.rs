//! Stack probes for dynamic `alloca`s. The prologue probes the fixed part of the frame.

use gepard_ir::{Access, Align, BinOp, Flags, IntPredicate, Intrinsic, Op, Type, Value};

use super::Legalizer;

impl Legalizer<'_> {
    /// Touches each page that `alloca` is about to reserve, from the top down.
    ///
    /// `page` is a multiple of the step in which `alloca` moves the stack pointer, so the last
    /// probe is exactly where the stack pointer will be.
    pub(super) fn probe_stack(&mut self, alloca: Value, element: Type, align: Align, page: u32) {
        let padded = self.padded_bytes(alloca, element, align);
        // The prologue may have left almost a page untouched, which must not add to the first step.
        let top = self.touch_top_of_stack();

        let blocks = self.open_loop(alloca);
        let left = self.b.phi(Type::I64, &[(padded, blocks[0])]);
        let page = self.int(Type::I64, page.into());
        let step = self.apply(Intrinsic::UMin, Type::I64, &[left, page]);
        self.b.inst(Op::alloca(Type::I8, Align::ONE), Type::PTR, Flags::NONE, &[step]);
        self.touch_top_of_stack();
        let rest = self.op(BinOp::Sub, left, step);
        self.b.func.add_incoming(left, rest, blocks[1]);
        let done = self.compare_imm(IntPredicate::Eq, rest, 0);
        self.close_loop(alloca, done, blocks);

        self.apply(Intrinsic::StackRestore, Type::VOID, &[top]);
    }

    /// Reads the byte at the stack pointer, and returns its address.
    fn touch_top_of_stack(&mut self) -> Value {
        let top = self.apply(Intrinsic::StackSave, Type::PTR, &[]);
        self.load_at(Type::I8, top, 0, Access { volatile: true, ..Access::plain(Align::ONE) });
        top
    }
}
