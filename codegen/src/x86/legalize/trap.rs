//! `llvm.trap`, `llvm.ubsantrap` and `llvm.debugtrap`, and the function that `-ftrap-function` puts
//! in their place.

use gepard_edit::cfg::end_with_unreachable;
use gepard_ir::{Attr, Attribute, Intrinsic, Op, Signature, Tail, Type, Value};

use super::{Kept, Legalizer, Outcome, Removed};

impl Legalizer<'_> {
    pub(super) fn trap(&mut self, inst: Value, which: Intrinsic) -> Outcome {
        if which != Intrinsic::DebugTrap {
            let next = self.b.func.next_inst(inst).expect("a call is no terminator");
            end_with_unreachable(self.b.func, next);
            // The `unreachable` becomes the instruction that traps.
            let block = self.b.func.block_of(inst).expect("the call is in a block");
            self.b.func.set_location(self.b.func.terminator(block), self.b.location);
        }
        let cx = self.shapes.cx;
        let sig = self.b.func.op(inst).sig().expect("an intrinsic is a call");
        match cx.attrs(cx.signature(sig).function).string(cx, "trap-func-name") {
            None | Some([]) => Kept,
            Some(name) => {
                self.call_trap_function(inst, &String::from_utf8_lossy(name));
                Removed
            }
        }
    }

    /// The function gets the kind of check that failed, if `trap` has one, and a return address
    /// that tells where.
    fn call_trap_function(&mut self, trap: Value, name: &str) {
        let cx = self.shapes.cx;
        let kind = self.args(trap).first().map(|&kind| self.resize(kind, Type::I32, false));
        let ty = cx.function_type(Type::VOID, kind.map(|_| Type::I32).as_slice(), false);
        let callee = cx
            .lookup(name)
            .unwrap_or_else(|| cx.declare_function(name, cx.sig(Signature::new(ty))));
        let callee = self.b.constant(cx.address_of(callee));
        let sig = cx.sig(Signature {
            function: cx.attr_set(&[Attribute::Flag(Attr::NoMerge)]),
            ..Signature::new(ty)
        });
        let call = self.b.call_value(sig, callee, kind.as_slice());
        self.b.func.set_op(call, Op::Call(sig, Tail::Forbidden));
    }
}
