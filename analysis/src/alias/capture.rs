//! Capture tracking: whether a copy of a pointer may outlive the instruction that it is given to.
//!
//! One sweep finds every capture (a store of the pointer, a call that may keep it, a `ptrtoint`)
//! and marks the pointers that the captured one is derived from. It is flow-insensitive: a pointer
//! that is captured anywhere counts as captured everywhere.

use gepard_ir::{Captures, Context, EntityRef, Function, Intrinsic, ModRef, Op, Value, refill};

#[derive(Default)]
pub(super) struct CaptureTracker {
    /// What may be done through captured copies of each value. Empty until first needed.
    access: Vec<ModRef>,
    worklist: Vec<Value>,
}

impl CaptureTracker {
    pub fn clear(&mut self) {
        self.access.clear();
    }

    /// What may be done through captured copies of `pointer`.
    pub fn access(&mut self, func: &Function, cx: &Context, pointer: Value) -> ModRef {
        if self.access.is_empty() {
            self.compute(func, cx);
        }
        // Nothing is known of a value that was added after the sweep.
        self.access.get(pointer.index()).copied().unwrap_or(ModRef::all())
    }

    pub fn mark_captured(&mut self, pointer: Value) {
        if let Some(access) = self.access.get_mut(pointer.index()) {
            *access = ModRef::all();
        }
    }

    fn compute(&mut self, func: &Function, cx: &Context) {
        refill(&mut self.access, func.value_bound(), ModRef::empty());
        for inst in func.all_insts() {
            match func.op(inst) {
                Op::Load(_) | Op::ICmp(_) | Op::Binary(_) | Op::Jump | Op::Branch => {}
                // These capture their operands only if their result is captured.
                Op::Gep(_) | Op::Phi | Op::Select => {}
                Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, ..) => {}
                Op::Store(access) if !access.volatile => {
                    self.capture(func, func.operand(inst, 0), ModRef::all());
                }
                // After a `setjmp` any call may jump back, and so run code of this function that
                // reads and writes every object.
                _ if func.call_site(cx, inst).is_some_and(|call| call.returns_twice()) => {
                    self.access.fill(ModRef::all());
                    return;
                }
                _ => self.capture_operands(func, cx, inst),
            }
        }
    }

    /// Captures the pointer operands of `inst`, as far as the attributes of a call allow.
    fn capture_operands(&mut self, func: &Function, cx: &Context, inst: Value) {
        for (index, operand) in func.operands(inst).enumerate() {
            // Loaded and constant pointers point to what is visible elsewhere anyway.
            if !func.ty(operand).scalar().is_pointer()
                || self.access[operand.index()].is_all()
                || matches!(func.op(operand), Op::Load(_) | Op::Const(_))
            {
                continue;
            }
            let captures = match func.call_site(cx, inst) {
                // Operand 0 is the callee, and bundle operands follow the arguments.
                Some(call) if (1..=call.args().len()).contains(&index) => {
                    call.arg_captures(index - 1)
                }
                _ => Captures::all(),
            };
            if captures.contains(Captures::PROVENANCE) {
                self.capture(func, operand, ModRef::all());
            } else if captures.contains(Captures::READ_PROVENANCE) {
                self.capture(func, operand, ModRef::READ);
            }
        }
    }

    /// Marks `value` and every pointer that it is derived from.
    fn capture(&mut self, func: &Function, value: Value, access: ModRef) {
        if !func.ty(value).scalar().is_pointer() {
            return;
        }
        self.worklist.push(value);
        while let Some(pointer) = self.worklist.pop() {
            if self.access[pointer.index()].contains(access) {
                continue;
            }
            self.access[pointer.index()] |= access;
            match func.op(pointer) {
                Op::Gep(_) => self.worklist.push(func.operand(pointer, 0)),
                Op::Phi | Op::Select => self.worklist.extend(func.operands(pointer)),
                _ => {}
            }
        }
    }
}
