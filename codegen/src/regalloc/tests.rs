//! Random machine functions through the allocator and the checker, and wrong allocations through
//! the checker alone.

use cranelift_entity::EntityRef;
use gepard_analysis::{Cfg, DomTree};
use gepard_ir::Block;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::checker;
use crate::mir::{Clause, MachineFunction, Operand, Role, Span, Unwind, Weight};
use crate::x86::{
    Address, Cond, Inst, Label, Op, Reg, RegClass, RegSet, RelocTarget, Size, Symbol,
};
use crate::{FinishOptions, Finisher};

const ARGUMENTS: [Reg; 6] = [Reg::RDI, Reg::RSI, Reg::RDX, Reg::RCX, Reg::R8, Reg::R9];

/// How a block ends.
#[derive(Clone, Copy, PartialEq)]
enum Exit {
    Branch,
    Table,
    Computed,
    Invoke,
    Assembly,
}

struct Generator<'a> {
    rng: TestRng,
    func: &'a mut MachineFunction,
    /// The values that dominate the current point.
    values: Vec<Reg>,
    /// How many of the latest values operands are drawn from, which sets the pressure.
    window: usize,
    has_assembly: bool,
}

impl Generator<'_> {
    fn below(&mut self, bound: usize) -> usize {
        self.rng.next_u32() as usize % bound
    }

    fn new_value(&mut self, class: RegClass) -> Reg {
        let sizes = if class == RegClass::General {
            [Size::S32, Size::S64]
        } else {
            [Size::S64, Size::S128]
        };
        let size = sizes[self.below(2)];
        self.func.new_reg(class, size)
    }

    fn define(&mut self, class: RegClass) -> Reg {
        let value = self.new_value(class);
        self.values.push(value);
        value
    }

    fn source(&mut self, class: RegClass) -> Reg {
        let (pick, number) = (self.below(self.window), self.below(8));
        let known =
            self.values.iter().rev().filter(|value| value.class() == class).nth(pick).copied();
        known.unwrap_or_else(|| match class {
            _ if number == 0 => self.func.undefined(class),
            RegClass::General => {
                self.func.remat(class, Size::S64, Inst::constant(Reg::NONE, number as i64 - 3))
            }
            RegClass::Vector => {
                let address = Address::new(
                    RelocTarget::Constant(self.func.add_constant(&[number as u8; 16], 16)),
                    0,
                );
                self.func.remat(class, Size::S128, Inst::new(Op::Movups, Size::S128).mem(address))
            }
        })
    }

    fn instruction(&mut self) {
        use RegClass::{General, Vector};
        let [a, b, c] = [(); 3].map(|()| self.source(General));
        let [x, y] = [(); 2].map(|()| self.source(Vector));
        let inst = |op| Inst::new(op, Size::S32);
        let inst = match self.below(16) {
            0..3 => inst(Op::Add).a(a).rm(b).dst(self.define(General)),
            3 | 4 => inst(Op::Sub).a(a).rm(b).dst(self.define(General)),
            5 => inst(Op::Xor).a(a).imm(7).dst(self.define(General)),
            6 => inst(Op::Shl).a(a).b(b).dst(self.define(General)),
            7 => inst(Op::Udiv).a(a).rm(b).dst(self.define(General)).b(self.define(General)),
            8 | 9 => inst(Op::Mov).mem(Address::new(a, 0).indexed(b, 2)).dst(self.define(General)),
            10 => inst(Op::Mov).a(c).to_mem(Address::new(a, 0).indexed(b, 2)),
            11 => inst(Op::Cmp).a(a).rm(b),
            12 => Inst::new(Op::Addsd, Size::S64).a(x).rm(y).dst(self.define(Vector)),
            13 => Inst::new(Op::Psubd, Size::S128).a(x).rm(y).dst(self.define(Vector)),
            14 if self.has_assembly && self.below(4) == 0 => return self.assembly(Span::default()),
            14 if self.below(3) == 0 => {
                inst(Op::Mulx).a(a).rm(b).dst(self.define(General)).b(self.define(General))
            }
            14 => inst(Op::Shld).a(a).b(b).rm(c).dst(self.define(General)),
            _ => return self.call(None),
        };
        self.func.push(inst);
    }

    fn call(&mut self, unwind: Option<Unwind>) {
        let (general, vector) = (self.below(7), self.below(4));
        let registers = ARGUMENTS[..general].iter().copied().chain((0..vector).map(Reg::xmm));
        let mut operands: Vec<_> =
            registers.map(|reg| Operand::fixed_use(self.source(reg.class()), reg)).collect();
        let direct = Inst::call(Op::Call, Symbol::new(0));
        let inst = if self.below(3) == 0 {
            Inst::new(Op::Call, Size::S64).rm(self.source(RegClass::General))
        } else {
            direct
        };
        for reg in [Reg::RAX, Reg::XMM0, Reg::RDX].into_iter().take(self.below(4)) {
            let result = self.new_value(reg.class());
            operands.push(Operand::fixed_def(result, reg));
            self.values.extend(unwind.is_none().then_some(result));
        }
        let site = self.func.push_with_operands(
            inst,
            operands,
            (RegSet::GENERAL | RegSet::VECTOR) - RegSet::C_CALLEE_SAVED,
        );
        self.func.operand_lists[site].unwind = unwind;
    }

    fn assembly(&mut self, labels: Span) {
        let mut operands: Vec<_> = (0..=self.below(4))
            .map(|_| Operand::any(self.source(RegClass::General), Role::Use))
            .collect();
        operands.push(Operand::fixed_use(self.source(RegClass::General), Reg::RBX));
        for role in [Role::TiedDef(0), Role::EarlyDef, Role::Def].into_iter().skip(self.below(3)) {
            operands.push(Operand::any(self.define(RegClass::General), role));
        }
        let site = self.func.push_with_operands(
            Inst::new(Op::InlineAsm, Size::S64),
            operands,
            RegSet::of(&[Reg::RCX, Reg::R12]),
        );
        self.func.operand_lists[site].labels = labels;
    }

    fn receive(&mut self, registers: &[Reg]) {
        let operands: Vec<_> = registers
            .iter()
            .map(|&reg| Operand::fixed_def(self.define(reg.class()), reg))
            .collect();
        self.func.push_with_operands(Inst::new(Op::Receive, Size::S64), operands, RegSet::EMPTY);
    }

    fn terminate(&mut self, exit: Exit, targets: &[Label]) {
        let value = self.source(RegClass::General);
        let Some((&last, others)) = targets.split_last() else {
            self.func.push_with_operands(
                Inst::new(Op::Ret, Size::S64),
                [Operand::fixed_use(value, Reg::RAX)],
                RegSet::EMPTY,
            );
            return;
        };
        match exit {
            Exit::Branch => {
                others.iter().for_each(|&target| self.func.push(Inst::branch(Cond::L, target)))
            }
            Exit::Table => {
                let table = self.func.add_jump_table(targets.iter().copied());
                self.func.push(
                    Inst::new(Op::JmpTable, Size::S64).rm(value).with_imm(table.index() as i32),
                );
            }
            Exit::Computed => {
                targets.iter().for_each(|&target| {
                    self.func.blocks[target].address_of = Some(target.as_u32())
                });
                self.func.push(Inst::new(Op::Jmp, Size::S64).rm(value));
            }
            Exit::Invoke => {
                let handler = self.func.handlers.push(vec![Clause::Cleanup]);
                self.call(Some(Unwind { pad: others[0], handler }));
            }
            Exit::Assembly => {
                let labels = Span::append(&mut self.func.labels, others.iter().copied());
                self.assembly(labels);
            }
        }
        if !matches!(exit, Exit::Table | Exit::Computed) {
            self.func.push(Inst::jump(last));
        }
        for &target in targets {
            let params = self.func.params(target).to_vec();
            let args: Vec<Reg> = params.iter().map(|param| self.source(param.class())).collect();
            let weight = Weight::Guessed(1.0 + self.below(50) as f32);
            self.func.add_edge(target, weight, args);
        }
    }

    /// Any graph, irreducible or not. Every fifth block is a landing pad.
    fn graph(&mut self) -> Vec<(Exit, Vec<Label>)> {
        let count = 2 + self.below(24);
        let is_pad = |index: usize| index % 5 == 4;
        let block = |index: usize| {
            let mut targets: Vec<usize> =
                (0..self.below(3)).map(|_| 1 + self.below(count - 1)).collect();
            targets.extend(
                (index + 1..count).find(|&next| !is_pad(next)).filter(|_| self.below(10) > 0),
            );
            targets.retain(|&target| !is_pad(target));
            targets.sort_unstable();
            targets.dedup();
            let exit = match self.below(12) {
                0 => Exit::Table,
                1 => Exit::Computed,
                2 if self.has_assembly => Exit::Assembly,
                3 | 4 if count >= 5 && !targets.is_empty() => {
                    targets = vec![5 * self.below(count / 5) + 4, targets[0]];
                    Exit::Invoke
                }
                _ => Exit::Branch,
            };
            (exit, targets.into_iter().map(Label::new).collect())
        };
        let mut graph: Vec<(Exit, Vec<Label>)> = (0..count).map(block).collect();
        // Some computed jumps have the same targets, as in an interpreter.
        if let Some(dispatch) = graph.iter().find(|(exit, _)| *exit == Exit::Computed).cloned() {
            graph[self.below(count)] = dispatch;
        }
        graph
    }

    fn function(&mut self) {
        let graph = self.graph();
        let mut cfg = Cfg::default();
        cfg.compute_graph(graph.len(), Block::new(0), |block, targets| {
            targets.extend(graph[block.index()].1.iter().map(|target| Block::new(target.index())));
        });
        let dominators = DomTree::new(&cfg);
        for index in 0..graph.len() {
            let count = if index > 0 && self.below(2) == 0 { self.below(self.window) } else { 0 };
            let classes: Vec<_> = (0..count)
                .map(|_| [RegClass::General, RegClass::Vector][self.below(3) / 2])
                .collect();
            let params: Vec<_> = classes.into_iter().map(|class| self.new_value(class)).collect();
            let block = self.func.new_block();
            self.func.set_params(block, params);
        }
        let mut at_end = vec![Vec::new(); graph.len()];
        for &block in cfg.rpo() {
            let label = Label::new(block.index());
            self.values = dominators
                .idom(block)
                .map(|above| Vec::clone(&at_end[above.index()]))
                .unwrap_or_default();
            self.values.extend(self.func.params(label));
            self.func.start_block(label);
            match block.index() {
                0 => self.receive(&ARGUMENTS),
                index if index % 5 == 4 => self.receive(&[Reg::RAX, Reg::RDX]),
                _ => {}
            }
            (0..self.below(12)).for_each(|_| self.instruction());
            self.terminate(graph[block.index()].0, &graph[block.index()].1);
            at_end[block.index()] = std::mem::take(&mut self.values);
        }
    }
}

fn generate(seed: u64, func: &mut MachineFunction) {
    let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed.to_le_bytes(); 4].concat());
    func.clear();
    (func.vex, func.frame.frame_pointer, func.frame.calls_returns_twice) =
        (seed.is_multiple_of(3), seed.is_multiple_of(4), seed.is_multiple_of(11));
    let window = 2 + rng.next_u32() as usize % 30;
    Generator { rng, func, values: Vec::new(), window, has_assembly: seed.is_multiple_of(2) }
        .function();
    if seed.is_multiple_of(5) {
        func.filled.reverse();
    }
}

#[test]
fn random_functions_satisfy_the_checker() {
    let (mut func, mut finisher) = (MachineFunction::default(), Finisher::default());
    for seed in 0..150 {
        for optimize in [true, false] {
            generate(seed, &mut func);
            if let Err(error) = finisher.finish(&mut func, FinishOptions { optimize, check: true })
            {
                panic!("seed {seed}, optimize {optimize}: {error}");
            }
        }
    }
}

/// Checks `entry(x); call; ret x`, with `x` received in `rdi` and the given moves around the call.
fn check_around_call(before_call: Inst, after_call: Inst) -> Result<(), String> {
    let mut selected = MachineFunction::default();
    let (entry, x) = (selected.new_block(), selected.new_reg(RegClass::General, Size::S64));
    selected.start_block(entry);
    selected.push_with_operands(
        Inst::new(Op::Receive, Size::S64),
        [Operand::fixed_def(x, Reg::RDI)],
        RegSet::EMPTY,
    );
    selected.push_with_operands(
        Inst::call(Op::Call, Symbol::new(0)),
        [],
        RegSet::GENERAL - RegSet::C_CALLEE_SAVED,
    );
    selected.push_with_operands(
        Inst::new(Op::Ret, Size::S64),
        [Operand::fixed_use(x, Reg::RAX)],
        RegSet::EMPTY,
    );
    selected.end_block();
    let mut allocated = selected.clone();
    (allocated.operands[0].reg, allocated.operands[1].reg) = (Reg::RDI, Reg::RAX);
    allocated.insts =
        vec![selected.insts[0], before_call, selected.insts[1], after_call, selected.insts[2]];
    allocated.blocks[entry].insts = Span::new(0, 5);
    checker::check(&selected, &allocated, &[false, true, false, true, false])
}

#[test]
fn the_checker_tells_right_from_wrong() {
    let copy = |to, from| Inst::copy(Size::S64, to, from);
    assert_eq!(check_around_call(copy(Reg::RBX, Reg::RDI), copy(Reg::RAX, Reg::RBX)), Ok(()));
    let clobbered = check_around_call(copy(Reg::RSI, Reg::RDI), copy(Reg::RAX, Reg::RSI));
    let truncated =
        check_around_call(copy(Reg::RBX, Reg::RDI), Inst::copy(Size::S32, Reg::RAX, Reg::RBX));
    for outcome in [clobbered, truncated] {
        assert!(outcome.unwrap_err().contains("rax does not hold v0"));
    }
    let changes_flags =
        check_around_call(Inst::new(Op::Zero, Size::S32).dst(Reg::RBX), copy(Reg::RAX, Reg::RBX));
    assert!(changes_flags.unwrap_err().contains("is no move"));
}
