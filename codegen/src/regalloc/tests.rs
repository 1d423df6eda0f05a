//! Random machine functions, through both allocators and the checker.
//!
//! Selection never produces most of these shapes: irreducible graphs, blocks with dozens of
//! parameters, and every kind of edge under high register pressure.

use cranelift_entity::EntityRef;
use gepard_analysis::{Cfg, DomTree};
use gepard_ir::{Block, Features};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::mir::RegClass::{General, Mask, Vector};
use crate::mir::{
    Clause, Label, MachineFunction, Operand, Reg, RegClass, RegSet, RelocTarget, Role, Span,
    Symbol, Unwind, Weight,
};
use crate::x86::{Address, Cond, Inst, Masking, Op, Props, Size};
use crate::{FinishOptions, Finisher};

const SEEDS: u64 = 150;
const MAX_BLOCKS: usize = 25;
const MAX_BLOCK_INSTS: usize = 11;

/// Every block whose index is one short of a multiple of this is a landing pad.
const LANDING_PAD_PERIOD: usize = 5;

/// The least of AVX-512, and what processors have in practice.
const FOUNDATION: Features = Features::empty().enable(Features::AVX512F);
const SERVER: Features = FOUNDATION.enable(Features::AVX512VL.union(Features::AVX512BW));

const ARGUMENTS: [Reg; 6] = [Reg::RDI, Reg::RSI, Reg::RDX, Reg::RCX, Reg::R8, Reg::R9];
const RESULTS: [Reg; 3] = [Reg::RAX, Reg::XMM0, Reg::RDX];

#[test]
fn random_functions_satisfy_the_checker() {
    // The buffers are reused, so that state left over from one function shows in the next.
    let mut func = MachineFunction::default();
    let mut finisher = Finisher::default();
    for seed in 0..SEEDS {
        for optimize in [true, false] {
            generate(seed, &mut func);
            let outcome = finisher.finish(&mut func, FinishOptions { optimize, check: true }, None);
            if let Err(error) = outcome {
                panic!("seed {seed}, optimize {optimize}: {error}");
            }
            for inst in func.insts.iter().filter(|_| func.features != Features::empty()) {
                assert!(can_run(inst, func.features), "seed {seed}, optimize {optimize}: {inst:?}");
            }
        }
    }
}

/// Whether a processor with AVX-512 has an allocated instruction.
fn can_run(inst: &Inst, features: Features) -> bool {
    let result = inst.regs[0];
    let op = match inst.op {
        Op::Copy if result.class() == Mask => return inst.size == Size::S16 || features == SERVER,
        Op::Copy if result.class() == Vector => Op::Movaps,
        op if inst.has(Props::VECTOR) => op,
        _ => return true,
    };
    let needed = if inst.needs_evex() {
        op.evex_features(inst.size)
    } else {
        Some(op.required_features(inst.size))
    };
    needed.is_some_and(|needed| features.contains(needed)) && !inst.regs.contains(&Reg::mask(0))
}

fn generate(seed: u64, func: &mut MachineFunction) {
    let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed.to_le_bytes(); 4].concat());
    func.clear();
    func.vex = seed.is_multiple_of(3);
    if func.vex {
        func.features = [Features::empty(), FOUNDATION, SERVER][rng.next_u32() as usize % 3];
    }
    func.frame.frame_pointer = seed.is_multiple_of(4);
    func.frame.calls_returns_twice = seed.is_multiple_of(11);
    let window = 2 + rng.next_u32() as usize % 30;
    let has_assembly = seed.is_multiple_of(2);
    MachineGenerator { rng, func, values: Vec::new(), window, has_assembly }.function();
    // Now uses are filled before their definitions, which takes the fast allocator a second round.
    if seed.is_multiple_of(5) {
        func.filled.reverse();
    }
}

fn is_landing_pad(index: usize) -> bool {
    (index + 1).is_multiple_of(LANDING_PAD_PERIOD)
}

#[derive(Clone, Copy, PartialEq)]
enum TerminatorKind {
    Branch,
    JumpTable,
    ComputedJump,
    Invoke,
    AsmGoto,
}

/// How a block ends. Without successors, it returns.
#[derive(Clone)]
struct Terminator {
    kind: TerminatorKind,
    successors: Vec<Label>,
}

struct MachineGenerator<'a> {
    rng: TestRng,
    func: &'a mut MachineFunction,
    /// The values whose definitions dominate the current point.
    values: Vec<Reg>,
    /// How many of the latest values operands are drawn from, which sets the register pressure.
    window: usize,
    has_assembly: bool,
}

impl MachineGenerator<'_> {
    fn below(&mut self, bound: usize) -> usize {
        self.rng.next_u32() as usize % bound
    }

    fn one_in(&mut self, cases: usize) -> bool {
        self.below(cases) == 0
    }

    fn function(&mut self) {
        let graph = self.graph();
        let mut cfg = Cfg::default();
        cfg.compute_graph(graph.len(), Block::new(0), |block, successors| {
            let labels = &graph[block.index()].successors;
            successors.extend(labels.iter().map(|label| Block::new(label.index())));
        });
        let dominators = DomTree::new(&cfg);
        for index in 0..graph.len() {
            let block = self.func.new_block();
            if index > 0 && self.one_in(2) {
                self.add_params(block);
            }
        }

        let mut values_at_end: Vec<Vec<Reg>> = vec![Vec::new(); graph.len()];
        for &block in cfg.rpo() {
            let label = Label::new(block.index());
            if let Some(dominator) = dominators.idom(block) {
                self.values = values_at_end[dominator.index()].clone();
            }
            self.values.extend(self.func.params(label));
            self.func.start_block(label);
            if label == self.func.entry() {
                self.receive(&ARGUMENTS);
            } else if is_landing_pad(block.index()) {
                self.receive(&[Reg::RAX, Reg::RDX]);
            }
            for _ in 0..self.below(MAX_BLOCK_INSTS + 1) {
                self.instruction();
            }
            self.terminate(&graph[block.index()]);
            values_at_end[block.index()] = std::mem::take(&mut self.values);
        }
    }

    /// Any graph, reducible or not.
    fn graph(&mut self) -> Vec<Terminator> {
        let count = 2 + self.below(MAX_BLOCKS - 1);
        let mut graph = Vec::new();
        for index in 0..count {
            graph.push(self.terminator(index, count));
        }
        // Some computed jumps have the same targets, as in an interpreter.
        let dispatch = graph.iter().find(|it| it.kind == TerminatorKind::ComputedJump).cloned();
        if let Some(dispatch) = dispatch {
            let index = self.below(count);
            graph[index] = dispatch;
        }
        graph
    }

    fn terminator(&mut self, index: usize, block_count: usize) -> Terminator {
        let mut successors = Vec::new();
        for _ in 0..self.below(3) {
            successors.push(1 + self.below(block_count - 1));
        }
        // Most blocks also lead to the next, so that most are reachable.
        if !self.one_in(10) {
            successors.extend((index + 1..block_count).find(|&next| !is_landing_pad(next)));
        }
        successors.retain(|&successor| !is_landing_pad(successor));
        successors.sort_unstable();
        successors.dedup();

        let pads = block_count / LANDING_PAD_PERIOD;
        let kind = match self.below(12) {
            0 => TerminatorKind::JumpTable,
            1 => TerminatorKind::ComputedJump,
            2 if self.has_assembly => TerminatorKind::AsmGoto,
            3 | 4 if pads > 0 && !successors.is_empty() => {
                let pad = (self.below(pads) + 1) * LANDING_PAD_PERIOD - 1;
                successors = vec![pad, successors[0]];
                TerminatorKind::Invoke
            }
            _ => TerminatorKind::Branch,
        };
        Terminator { kind, successors: successors.into_iter().map(Label::new).collect() }
    }

    fn add_params(&mut self, block: Label) {
        let mut params = Vec::new();
        for _ in 0..self.below(self.window) {
            let class = match self.below(6) {
                0 | 1 => Vector,
                2 | 3 if self.has_avx512() => Vector,
                4 if self.has_avx512() => Mask,
                _ => General,
            };
            params.push(self.new_value(class));
        }
        self.func.set_params(block, params);
    }

    fn new_value(&mut self, class: RegClass) -> Reg {
        let size = match (class, self.one_in(2)) {
            (General, true) | (Mask, _) => Size::S32,
            (Vector, false) if self.has_avx512() => Size::S512,
            (Vector, true) => Size::S128,
            (_, false) => Size::S64,
        };
        self.func.new_reg(class, size)
    }

    /// A new value that later instructions may use.
    fn define(&mut self, class: RegClass) -> Reg {
        let value = self.new_value(class);
        self.values.push(value);
        value
    }

    /// One of the latest values, or a rematerialized one if there are too few.
    fn source(&mut self, class: RegClass) -> Reg {
        let age = self.below(self.window);
        if let Some(&value) = self.values.iter().rev().filter(|it| it.class() == class).nth(age) {
            return value;
        }
        let number = self.below(8);
        if number == 0 {
            return self.func.undefined(class);
        }
        if class == General {
            return self.func.remat(class, Size::S64, Inst::constant(Reg::NONE, number as i64 - 3));
        }
        if class == Mask {
            return self.func.remat(class, Size::S32, Inst::new(Op::MaskZero, Size::S32));
        }
        if number == 1 {
            return self.func.remat(class, Size::S128, Inst::new(Op::VectorZero, Size::S128));
        }
        let constant = self.func.add_constant(&[number as u8; 16], 16);
        let address = Address::new(RelocTarget::Constant(constant), 0);
        self.func.remat(class, Size::S128, Inst::new(Op::Movups, Size::S128).mem(address))
    }

    fn has_avx512(&self) -> bool {
        self.func.features.contains(Features::AVX512F)
    }

    fn avx512_instruction(&mut self) {
        let [x, y, z] = [(); 3].map(|()| self.source(Vector));
        let [k, l] = [(); 2].map(|()| self.source(Mask));
        let address = Address::new(self.source(General), 0);
        let op = |op| Inst::new(op, Size::S512);
        let merge =
            |inst: Inst, pass_through| inst.with_write_mask(Masking::Merge, k, pass_through);
        let (class, inst) = match self.below(8) {
            0 => (Vector, op(Op::Paddd).a(x).rm(y).with_write_mask(Masking::Zero, k, Reg::NONE)),
            1 => (Vector, merge(op(Op::Paddd).a(x).rm(y), z)),
            2 => (Vector, merge(op(Op::Movups).mem(address), z)),
            3 => (Vector, merge(op(Op::Vpternlogd).a(x).b(y).rm(z), Reg::NONE)),
            4 => (Vector, merge(op(Op::VpgatherddEvex).a(x).mem(address.indexed(y, 2)), Reg::NONE)),
            5 => (Vector, Inst::new(Op::Vpblendvb, Size::S128).a(x).rm(y).b(z)),
            6 => (Mask, merge(op(Op::Vpcmpeqd).a(x).rm(y), Reg::NONE)),
            _ => (Mask, Inst::new(Op::Kandw, Size::S128).a(k).rm(l)),
        };
        let result = self.define(class);
        self.func.push(inst.dst(result));
    }

    fn instruction(&mut self) {
        if self.has_avx512() && !self.one_in(3) {
            return self.avx512_instruction();
        }
        let a = self.source(General);
        let b = self.source(General);
        let c = self.source(General);
        let x = self.source(Vector);
        let y = self.source(Vector);
        let op = |op| Inst::new(op, Size::S32);
        let address = Address::new(a, 0).indexed(b, 2);
        let inst = match self.below(48) {
            0..9 => op(Op::Add).a(a).rm(b).dst(self.define(General)),
            9..15 => op(Op::Sub).a(a).rm(b).dst(self.define(General)),
            15..18 => op(Op::Xor).a(a).imm(7).dst(self.define(General)),
            18..21 => op(Op::Shl).a(a).b(b).dst(self.define(General)),
            21..24 => op(Op::Udiv).a(a).rm(b).dst(self.define(General)).b(self.define(General)),
            24..29 => op(Op::Mov).mem(address).dst(self.define(General)),
            29..32 => op(Op::Mov).a(c).to_mem(address),
            32..35 => op(Op::Cmp).a(a).rm(b),
            35..38 => Inst::new(Op::Addsd, Size::S64).a(x).rm(y).dst(self.define(Vector)),
            38..41 => Inst::new(Op::Psubd, Size::S128).a(x).rm(y).dst(self.define(Vector)),
            41 if self.has_assembly => return self.assembly(Span::default()),
            42 => op(Op::Mulx).a(a).rm(b).dst(self.define(General)).b(self.define(General)),
            41..45 => op(Op::Shld).a(a).b(b).rm(c).dst(self.define(General)),
            _ => return self.call(None),
        };
        self.func.push(inst);
    }

    fn call(&mut self, unwind: Option<Unwind>) {
        let mut registers = ARGUMENTS[..self.below(ARGUMENTS.len() + 1)].to_vec();
        registers.extend((0..self.below(4)).map(Reg::xmm));
        let mut operands = Vec::new();
        for reg in registers {
            operands.push(Operand::fixed_use(self.source(reg.class()), reg));
        }
        let mut inst = Inst::call(Op::Call, Symbol::new(0));
        if self.one_in(3) {
            inst = Inst::new(Op::Call, Size::S64).rm(self.source(General));
        }
        for &reg in &RESULTS[..self.below(RESULTS.len() + 1)] {
            let result = self.new_value(reg.class());
            operands.push(Operand::fixed_def(result, reg));
            // The results of an `invoke` do not exist in its landing pad.
            if unwind.is_none() {
                self.values.push(result);
            }
        }
        let clobbers = RegSet::ALL - RegSet::C_CALLEE_SAVED;
        let list = self.func.push_with_operands(inst, operands, clobbers);
        self.func.operand_lists[list].unwind = unwind;
    }

    fn assembly(&mut self, labels: Span) {
        let mut operands = Vec::new();
        for _ in 0..=self.below(4) {
            operands.push(Operand::any(self.source(General), Role::Use));
        }
        operands.push(Operand::fixed_use(self.source(General), Reg::RBX));
        for &role in &[Role::TiedDef(0), Role::EarlyDef, Role::Def][self.below(3)..] {
            operands.push(Operand::any(self.define(General), role));
        }
        let inst = Inst::new(Op::InlineAsm, Size::S64);
        let list = self.func.push_with_operands(inst, operands, RegSet::of(&[Reg::RCX, Reg::R12]));
        self.func.operand_lists[list].labels = labels;
    }

    fn receive(&mut self, registers: &[Reg]) {
        let mut operands = Vec::new();
        for &reg in registers {
            operands.push(Operand::fixed_def(self.define(reg.class()), reg));
        }
        self.func.push_with_operands(Inst::new(Op::Receive, Size::S64), operands, RegSet::EMPTY);
    }

    fn terminate(&mut self, Terminator { kind, successors }: &Terminator) {
        let value = self.source(General);
        let Some((&last, others)) = successors.split_last() else {
            let result = [Operand::fixed_use(value, Reg::RAX)];
            self.func.push_with_operands(Inst::new(Op::Ret, Size::S64), result, RegSet::EMPTY);
            return;
        };
        let final_jump = match kind {
            TerminatorKind::Branch => {
                for &successor in others {
                    self.func.push(Inst::branch(Cond::L, successor));
                }
                Inst::jump(last)
            }
            TerminatorKind::JumpTable => {
                let table = self.func.add_jump_table(successors.iter().copied());
                Inst::new(Op::JmpTable, Size::S64).rm(value).with_imm(table.index() as i32)
            }
            TerminatorKind::ComputedJump => {
                for &successor in successors {
                    self.func.blocks[successor].address_of = Some(successor.as_u32());
                }
                Inst::new(Op::Jmp, Size::S64).rm(value)
            }
            TerminatorKind::Invoke => {
                let handler = self.func.handlers.push(vec![Clause::Cleanup]);
                self.call(Some(Unwind { pad: others[0], handler }));
                Inst::jump(last)
            }
            TerminatorKind::AsmGoto => {
                let labels = Span::append(&mut self.func.labels, others.iter().copied());
                self.assembly(labels);
                Inst::jump(last)
            }
        };
        self.func.push(final_jump);
        for &successor in successors {
            let mut args = self.func.params(successor).to_vec();
            for arg in &mut args {
                *arg = self.source(arg.class());
            }
            let weight = Weight::Guessed(1.0 + self.below(50) as f32);
            self.func.add_edge(successor, weight, args);
        }
    }
}
