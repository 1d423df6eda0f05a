//! `llvm.trap`, `llvm.ubsantrap` and `llvm.debugtrap`, and the function that `-ftrap-function` puts
//! in their place.

use gepard_edit::cfg::end_with_unreachable;
use gepard_ir::{Attr, Attribute, Intrinsic, Op, Signature, Tail, Type, Value};

use super::legalizer::Outcome::{Kept, Removed};
use super::legalizer::{Legalizer, Outcome, Values};

impl Legalizer<'_> {
    pub(super) fn trap(&mut self, inst: Value, which: Intrinsic) -> Outcome {
        // Only `debugtrap` returns. After the others the block ends with `unreachable`, which
        // selection turns into the instruction that traps.
        if which != Intrinsic::DebugTrap {
            let next = self.func().next_inst(inst).expect("a call is no terminator");
            end_with_unreachable(self.b.func, next);
            let unreachable = self.func().terminator(self.b.block());
            self.b.func.set_location(unreachable, self.b.location);
        }
        let cx = self.cx();
        let sig = self.func().op(inst).sig().expect("an intrinsic is a call");
        match cx.attrs(cx.signature(sig).function).string(cx, "trap-func-name") {
            None | Some([]) => Kept,
            Some(name) => {
                self.call_trap_function(inst, &String::from_utf8_lossy(name));
                Removed
            }
        }
    }

    /// Calls `name` with the kind of check that failed, if `trap` has one.
    fn call_trap_function(&mut self, trap: Value, name: &str) {
        let cx = self.cx();
        let mut args = Values::new();
        if let Some(&kind) = self.args(trap).first() {
            args.push(self.zext_or_trunc(kind, Type::I32));
        }
        let plain = Signature::new(self.function_type(Type::VOID, &args));
        let callee = cx.declare_function(name, cx.sig(plain.clone()));
        let callee = self.b.constant(cx.address_of(callee));

        // The return address tells which trap it was, so the call must not be merged with another,
        // nor become a jump.
        let no_merge = cx.attr_set(&[Attribute::Flag(Attr::NoMerge)]);
        let sig = cx.sig(Signature { function: no_merge, ..plain });
        let call = self.b.call_value(sig, callee, &args);
        self.b.func.set_op(call, Op::Call(sig, Tail::Forbidden));
    }
}
