//! The operands of inline assembly that lie on the x87 stack.
//!
//! The stack is empty between IR instructions, so the inputs are pushed just before the assembly:
//! those of a fixed depth on top, and those that may be anywhere (`f`) below. The assembly pops
//! each fixed input whose register is also an output or clobbered, and then pushes its outputs. The
//! inputs that it leaves are below those.

use gepard_ir::Value;

use super::assembly::malformed;
use super::constraints::{Constraint, ConstraintKind, X87_REGISTERS, X87Place};
use crate::Cause;

#[derive(Default)]
pub(super) struct X87Operands {
    /// The inputs, from the top of the stack down. The fixed ones are `None` until they are added.
    inputs: Vec<Option<Value>>,
    popped: usize,
}

impl X87Operands {
    pub fn new(constraints: &[Constraint<'_>]) -> Result<Self, Cause> {
        // Sets of depths, with a bit for each.
        let mut inputs = 0u32;
        let mut outputs = 0;
        let mut clobbers = 0;
        for constraint in constraints {
            let source =
                constraint.tied.and_then(|output| constraints.get(output)).unwrap_or(constraint);
            match (constraint.kind, source.x87_place()) {
                (ConstraintKind::Output, Some(X87Place::Anywhere)) => {
                    return Err(malformed("an output on the x87 stack must name its register"));
                }
                (ConstraintKind::Input, Some(X87Place::Depth(depth))) => inputs |= 1 << depth,
                (ConstraintKind::Output, Some(X87Place::Depth(depth))) => outputs |= 1 << depth,
                (ConstraintKind::Clobber, Some(X87Place::Depth(depth))) => clobbers |= 1 << depth,
                _ => {}
            }
        }
        let popped = inputs & (outputs | clobbers);
        for (depths, what) in [(inputs, "inputs"), (outputs, "outputs"), (popped, "popped inputs")]
        {
            if depths.count_ones() != depths.trailing_ones() {
                return Err(Cause::Assembly(format!(
                    "the {what} on the x87 stack do not lie together on its top"
                )));
            }
        }
        Ok(Self {
            inputs: vec![None; inputs.count_ones() as usize],
            popped: popped.count_ones() as usize,
        })
    }

    /// Returns the input's depth when the assembly starts.
    pub fn add_input(&mut self, place: X87Place, value: Value) -> Result<u8, Cause> {
        match place {
            X87Place::Depth(depth) if self.inputs[usize::from(depth)].is_some() => {
                Err(malformed("two inputs ask for the same x87 register"))
            }
            X87Place::Depth(depth) => {
                self.inputs[usize::from(depth)] = Some(value);
                Ok(depth)
            }
            X87Place::Anywhere if self.inputs.len() == usize::from(X87_REGISTERS) => {
                Err(malformed("there are more inputs than x87 registers"))
            }
            X87Place::Anywhere => {
                self.inputs.push(Some(value));
                Ok(self.inputs.len() as u8 - 1)
            }
        }
    }

    /// The inputs in the order in which to push them.
    pub fn pushed(&self) -> impl Iterator<Item = Value> {
        self.inputs.iter().rev().flatten().copied()
    }

    /// How many inputs are still there once the outputs have been popped.
    pub fn left_over(&self) -> usize {
        self.inputs.len() - self.popped
    }
}
