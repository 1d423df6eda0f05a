//! Fuses bitwise instructions on at most three registers into one `vpternlog`.
//!
//! Its immediate is a truth table. To compute that, the instructions are run on three bytes that
//! hold all eight combinations of three bits.

use gepard_ir::Value;

use super::combine::Combiner;
use crate::x86::Op as X86;
use crate::x86::legalize::legalizer::Values;
use crate::x86::machine_op::{MachineOp, SourceSlots};

/// The truth tables of the three inputs of `vpternlog`: `a`, `b` and `rm`.
const INPUT_TABLES: [u8; 3] = [0xf0, 0xcc, 0xaa];
/// The same in the order of a machine operation's operands: `a`, `rm` and `b`.
const OPERAND_TABLES: [u8; 3] = [INPUT_TABLES[0], INPUT_TABLES[2], INPUT_TABLES[1]];

/// The truth table of a bitwise instruction, over [`OPERAND_TABLES`].
fn truth_table(machine: MachineOp) -> Option<u8> {
    use X86::*;
    let [a, b, _] = OPERAND_TABLES;
    match machine.op {
        Pand | Andps | Andpd => Some(a & b),
        Pandn | Andnps | Andnpd => Some(!a & b),
        Por | Orps | Orpd => Some(a | b),
        Pxor | Xorps | Xorpd => Some(a ^ b),
        Vpternlogd | Vpternlogq => Some(machine.imm),
        _ => None,
    }
}

/// Applies a truth table to each bit of its operands.
fn apply(table: u8, [a, rm, b]: [u8; 3]) -> u8 {
    let mut result = 0;
    for bit in 0..8 {
        let row = (a >> bit & 1) << 2 | (b >> bit & 1) << 1 | rm >> bit & 1;
        result |= (table >> row & 1) << bit;
    }
    result
}

impl Combiner<'_, '_> {
    /// Takes into the bitwise instruction `inst` those that only it uses.
    pub(super) fn fuse_logic(&mut self, inst: Value, machine: MachineOp) -> Option<Value> {
        truth_table(machine)?;
        if !self.legalizer.supports_evex(X86::Vpternlogd, machine.size) {
            return None;
        }
        let mut fused = Values::from_slice(&[inst]);
        for operand in self.func().operands(inst) {
            let Some(inner) = self.plain_if_only_for(inst, operand) else { continue };
            if inner.size == machine.size && truth_table(inner).is_some() {
                fused.push(operand);
                if self.inputs(&fused).len() > INPUT_TABLES.len() {
                    fused.pop();
                }
            }
        }
        let mut inputs = self.inputs(&fused);
        if fused.len() == 1 || inputs.is_empty() {
            return None;
        }

        // The first input is overwritten, and only the last can stay in memory.
        inputs.sort_by_key(|&input| (self.legalizer.may_stay_in_memory(input), self.uses(input)));
        while inputs.len() < INPUT_TABLES.len() {
            inputs.insert(0, inputs[0]);
        }
        let imm = self.evaluate(inst, &fused, &inputs);
        let ternary = MachineOp { op: X86::Vpternlogd, sources: SourceSlots::ARmB, imm, ..machine };
        self.absorbed.extend_from_slice(&fused[1..]);
        let ty = self.func().ty(inst);
        Some(self.legalizer.emit(ternary, ty, &[inputs[0], inputs[2], inputs[1]]))
    }

    /// The registers that the `fused` instructions read.
    fn inputs(&self, fused: &[Value]) -> Values {
        let mut inputs = Values::new();
        for operand in fused.iter().flat_map(|&inst| self.func().operands(inst)) {
            let is_all_ones = self.legalizer.is_filled_with(operand, &[0xff]);
            if !fused.contains(&operand) && !inputs.contains(&operand) && !is_all_ones {
                inputs.push(operand);
            }
        }
        inputs
    }

    /// The truth table of `value` over `inputs`.
    fn evaluate(&self, value: Value, fused: &[Value], inputs: &[Value]) -> u8 {
        if !fused.contains(&value) {
            // What is no input is all ones.
            let position = inputs.iter().position(|&input| input == value);
            return position.map_or(0xff, |position| INPUT_TABLES[position]);
        }
        let mut operands = [0; 3];
        for (table, operand) in operands.iter_mut().zip(self.func().operands(value)) {
            *table = self.evaluate(operand, fused, inputs);
        }
        let table = MachineOp::of(self.func(), value).and_then(truth_table);
        apply(table.expect("only logic is fused"), operands)
    }
}
