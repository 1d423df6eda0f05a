//! Allocations that are written by hand and wrong in one way each, for every kind of [`Violation`].

use cranelift_entity::EntityRef;

use super::{Checker, Violation};
use crate::mir::{
    Clause, Label, MachineFunction, Operand, Reg, RegClass, RegSet, Role, Span, StackSlot,
    StackSlotData, Symbol, Unwind, Weight,
};
use crate::x86::{Address, Inst, Op, Size};

const CALL_CLOBBERS: RegSet = RegSet(RegSet::ALL.0 & !RegSet::C_CALLEE_SAVED.0);

/// An instruction of a hand-written allocation.
#[derive(Clone, Copy)]
enum Line {
    /// The selected instruction with this index, unchanged.
    Keep(usize),
    /// What the next selected instruction has become.
    Allocated(Inst),
    Inserted(Inst),
}
use Line::{Allocated, Inserted, Keep};

/// Builds a selected function that receives `a` in `rdi` and `b` in `rsi`, as its instruction 0.
struct Selected {
    func: MachineFunction,
    a: Reg,
    b: Reg,
}

impl Selected {
    fn new() -> Selected {
        let mut func = MachineFunction::default();
        let entry = func.new_block();
        func.start_block(entry);
        let a = func.new_reg(RegClass::General, Size::S64);
        let b = func.new_reg(RegClass::General, Size::S64);
        let arguments = [Operand::fixed_def(a, Reg::RDI), Operand::fixed_def(b, Reg::RSI)];
        func.push_with_operands(op(Op::Receive), arguments, RegSet::EMPTY);
        Selected { func, a, b }
    }

    fn value(&mut self) -> Reg {
        self.func.new_reg(RegClass::General, Size::S64)
    }

    fn ret(&mut self, value: Reg) {
        let result = [Operand::fixed_use(value, Reg::RAX)];
        self.func.push_with_operands(op(Op::Ret), result, RegSet::EMPTY);
    }

    fn trap(&mut self) {
        self.func.push(op(Op::Ud2));
    }

    fn spill_slot(&mut self) -> StackSlot {
        let data = StackSlotData { size: 8, align: 8, is_spill: true, ..StackSlotData::default() };
        self.func.frame.slots.push(data)
    }

    /// Checks the allocation with these blocks. Operands in lists get their fixed registers, or
    /// else the next of `open_operands`.
    fn check_with(&self, blocks: &[&[Line]], open_operands: &[Reg]) -> Result<(), Violation> {
        let mut allocated = self.func.clone();
        allocated.end_block();
        let mut checker = Checker::new(&allocated);
        let mut open_operands = open_operands.iter().copied();
        for operand in &mut allocated.operands {
            operand.reg = operand.fixed().unwrap_or_else(|| open_operands.next().unwrap());
        }
        allocated.insts.clear();
        for (index, lines) in blocks.iter().enumerate() {
            let start = allocated.insts.len();
            for &line in *lines {
                allocated.insts.push(match line {
                    Keep(index) => self.func.insts[index],
                    Allocated(inst) | Inserted(inst) => inst,
                });
                checker.is_inserted.push(matches!(line, Inserted(_)));
            }
            if index == allocated.blocks.len() {
                // The first new block stands for the edge to the landing pad, if there is one.
                let block = allocated.new_block();
                for unwind in allocated.operand_lists.values_mut().flat_map(|it| &mut it.unwind) {
                    unwind.pad = block;
                }
            }
            allocated.blocks[Label::new(index)].insts = Span::new(start, allocated.insts.len());
        }
        checker.find_counterexample(&allocated).map_err(|error| error.violation)
    }

    fn check(&self, blocks: &[&[Line]]) -> Result<(), Violation> {
        self.check_with(blocks, &[])
    }
}

fn op(op: Op) -> Inst {
    Inst::new(op, Size::S64)
}

fn copy(to: Reg, from: Reg) -> Line {
    Inserted(Inst::copy(Size::S64, to, from))
}

fn store(slot: StackSlot, from: Reg) -> Line {
    Inserted(Inst::store(Size::S64, from, Address::slot(slot)))
}

fn load(to: Reg, slot: StackSlot) -> Line {
    Inserted(Inst::load(Size::S64, to, Address::slot(slot)))
}

/// Asserts that a check found a violation that matches a pattern.
macro_rules! assert_rejected {
    ($outcome:expr, $violation:pat) => {
        let outcome = $outcome;
        assert!(matches!(outcome, Err($violation)), "{outcome:?}");
    };
}

/// `call f; ret a`.
fn across_call() -> Selected {
    let mut selected = Selected::new();
    selected.func.push_with_operands(Inst::call(Op::Call, Symbol::new(0)), [], CALL_CLOBBERS);
    selected.ret(selected.a);
    selected
}

#[test]
fn a_value_must_survive_a_call_whole() {
    let selected = across_call();
    let check = |save, restore| selected.check(&[&[Keep(0), save, Keep(1), restore, Keep(2)]]);
    check(copy(Reg::RBX, Reg::RDI), copy(Reg::RAX, Reg::RBX)).unwrap();

    let clobbered = check(copy(Reg::RCX, Reg::RDI), copy(Reg::RAX, Reg::RCX));
    assert_rejected!(clobbered, Violation::WrongValue { reg: Reg::RAX, .. });
    let low_half = Inserted(Inst::copy(Size::S32, Reg::RAX, Reg::RBX));
    assert_rejected!(check(copy(Reg::RBX, Reg::RDI), low_half), Violation::WrongValue { .. });
    let another = check(copy(Reg::RBX, Reg::RSI), copy(Reg::RAX, Reg::RBX));
    assert_rejected!(another, Violation::WrongValue { .. });
}

#[test]
fn a_reload_needs_a_store_that_nothing_overwrote() {
    let mut selected = across_call();
    let [own, other, shared] = [(); 3].map(|()| selected.spill_slot());
    selected.func.frame.slots[shared].shares = Some(own);
    let check = |a_in, b_in| {
        let stores = [store(a_in, Reg::RDI), store(b_in, Reg::RSI)];
        selected.check(&[&[Keep(0), stores[0], stores[1], Keep(1), load(Reg::RAX, own), Keep(2)]])
    };
    check(own, other).unwrap();
    assert_rejected!(check(other, other), Violation::WrongValue { .. });
    assert_rejected!(check(own, shared), Violation::WrongValue { .. });
}

#[test]
fn only_moves_may_be_inserted() {
    let mut selected = across_call();
    let variable = selected.func.frame.add_slot(8, 8);
    let changes_flags = Inserted(Inst::new(Op::Zero, Size::S32).dst(Reg::RBX));
    for line in [changes_flags, store(variable, Reg::RDI)] {
        assert_rejected!(selected.check(&[&[Keep(0), line]]), Violation::NotAMove(_));
    }
}

#[test]
fn the_selected_instructions_must_stay_as_they_are() {
    let mut selected = Selected::new();
    selected.trap();
    selected.check(&[&[Keep(0), Keep(1)]]).unwrap();
    assert_rejected!(selected.check(&[&[Keep(0)]]), Violation::MissingInstruction);
    assert_rejected!(selected.check(&[&[Keep(0), Keep(1), Keep(1)]]), Violation::ExtraInstruction);
    let changed = selected.check(&[&[Keep(0), Allocated(op(Op::Nop))]]);
    assert_rejected!(changed, Violation::ChangedInstruction);
}

#[test]
fn a_two_address_result_must_overwrite_its_source() {
    let mut selected = Selected::new();
    let difference = selected.value();
    selected.func.push(op(Op::Sub).dst(difference).a(selected.a).rm(selected.b));
    let check =
        |dst, a, rm| selected.check(&[&[Keep(0), Allocated(op(Op::Sub).dst(dst).a(a).rm(rm))]]);
    check(Reg::RDI, Reg::RDI, Reg::RSI).unwrap();
    assert_rejected!(check(Reg::RAX, Reg::RDI, Reg::RSI), Violation::UntiedResult);
    // A subtraction does not commute.
    assert_rejected!(check(Reg::RSI, Reg::RSI, Reg::RDI), Violation::WrongValue { .. });
    for reg in [Reg::RSP, Reg::XMM0] {
        assert_rejected!(check(reg, Reg::RDI, Reg::RSI), Violation::ForbiddenRegister { .. });
    }
}

#[test]
fn a_division_has_fixed_registers_and_an_early_clobber() {
    let mut selected = Selected::new();
    let quotient = selected.value();
    selected.func.push(op(Op::Udiv).dst(quotient).a(selected.a).rm(selected.b));
    let check = |dividend, divisor| {
        let divide = Allocated(op(Op::Udiv).dst(Reg::RAX).a(dividend).rm(divisor));
        selected.check(&[&[Keep(0), copy(dividend, Reg::RDI), copy(divisor, Reg::RSI), divide]])
    };
    check(Reg::RAX, Reg::RCX).unwrap();
    assert_rejected!(check(Reg::RBX, Reg::RCX), Violation::ForbiddenRegister { reg: Reg::RBX, .. });
    assert_rejected!(check(Reg::RAX, Reg::RDX), Violation::OverwrittenSource(Reg::RDX));
}

#[test]
fn results_of_assembly_avoid_its_clobbers_and_sources() {
    let mut selected = Selected::new();
    let result = selected.value();
    let operands = [Operand::any(selected.a, Role::Use), Operand::any(result, Role::EarlyDef)];
    selected.func.push_with_operands(op(Op::InlineAsm), operands, RegSet::of(&[Reg::RCX]));
    let check = |result| selected.check_with(&[&[Keep(0), Keep(1)]], &[Reg::RDI, result]);
    check(Reg::RAX).unwrap();
    assert_rejected!(check(Reg::RCX), Violation::ForbiddenRegister { reg: Reg::RCX, .. });
    assert_rejected!(check(Reg::RDI), Violation::ForbiddenRegister { reg: Reg::RDI, .. });
}

/// `jump b1(a)` and `b1(p): ret p`, with the edge declared by `declare`.
fn with_edge(declare: impl Fn(&mut Selected, Label)) -> Selected {
    let mut selected = Selected::new();
    let successor = selected.func.new_block();
    let param = selected.value();
    selected.func.set_params(successor, [param]);
    selected.func.push(Inst::jump(successor));
    declare(&mut selected, successor);
    selected.func.start_block(successor);
    selected.ret(param);
    selected
}

#[test]
fn a_block_on_an_edge_must_pass_the_arguments_and_lead_on() {
    let selected = with_edge(|it, to| it.func.add_edge(to, Weight::EVEN, [it.a]));
    let check = |from, onward| {
        let entry = [Keep(0), Allocated(Inst::jump(Label::new(2)))];
        let edge = [copy(Reg::RAX, from), Inserted(Inst::jump(Label::new(onward)))];
        selected.check(&[&entry, &[Keep(2)], &edge])
    };
    check(Reg::RDI, 1).unwrap();
    assert_rejected!(check(Reg::RSI, 1), Violation::WrongValue { .. });
    assert_rejected!(check(Reg::RDI, 0), Violation::WrongEdgeBlock { .. });
}

#[test]
fn edges_must_be_declared_with_their_arguments() {
    let blocks: [&[Line]; 2] = [&[Keep(0), copy(Reg::RAX, Reg::RDI), Keep(1)], &[Keep(2)]];
    assert_rejected!(with_edge(|_, _| {}).check(&blocks), Violation::UndeclaredEdge(_));
    let without_argument = with_edge(|it, to| it.func.add_edge(to, Weight::EVEN, []));
    assert_rejected!(without_argument.check(&blocks), Violation::WrongArgumentCount(_));
}

#[test]
fn a_value_must_be_in_place_on_the_back_edge_too() {
    let mut selected = Selected::new();
    let header = selected.func.new_block();
    selected.func.jump(header, Weight::EVEN, []);
    selected.func.start_block(header);
    selected.func.push(op(Op::Cmp).a(selected.a).imm(0));
    selected.func.jump(header, Weight::EVEN, []);
    let check = |overwritten| {
        let body =
            [Allocated(op(Op::Cmp).a(Reg::RDI).imm(0)), copy(overwritten, Reg::RSI), Keep(3)];
        selected.check(&[&[Keep(0), Keep(1)], &body])
    };
    check(Reg::RAX).unwrap();
    assert_rejected!(check(Reg::RDI), Violation::WrongValue { reg: Reg::RDI, .. });
}

#[test]
fn the_edge_to_a_landing_pad_must_leave_the_exception_alone() {
    let mut selected = Selected::new();
    let pad = selected.func.new_block();
    let handler = selected.func.handlers.push(vec![Clause::Cleanup]);
    let call = Inst::call(Op::Call, Symbol::new(0));
    let list = selected.func.push_with_operands(call, [], CALL_CLOBBERS);
    selected.func.operand_lists[list].unwind = Some(Unwind { pad, handler });
    selected.func.add_edge(pad, Weight::EVEN, []);
    selected.func.start_block(pad);
    selected.trap();
    let check = |to| {
        let edge = [copy(to, Reg::RBX), Inserted(Inst::jump(pad))];
        selected.check(&[&[Keep(0), Keep(1)], &[Keep(2)], &edge])
    };
    check(Reg::RCX).unwrap();
    assert_rejected!(check(Reg::RAX), Violation::TouchesException(_));
}
