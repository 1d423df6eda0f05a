//! Combines the addresses that a phi or select chooses between, like LLVM's
//! `AddressingModeCombiner`. If they differ in at most one field, only that field is chosen:
//!
//! ```text
//! select %c, (gep %p, 4), (gep %q, 4)     =>     gep (select %c, %p, %q), 4
//! select %c, (gep %p, 4), (gep %p, 6)     =>     gep %p, (select %c, 4, 6)
//! ```
//!
//! Below, the phi or select is called the *choice*. A field that all its inputs share is read by
//! each of them, so it dominates the choice and has the same value there.

use gepard_analysis::{Address, Base, Index};
use gepard_edit::Eagerness;
use gepard_ir::{Block, Builder, Flags, Op, Type, Value};
use smallvec::SmallVec;

use super::AddressSinker;
use super::folded::FoldedAddress;
use crate::access::AccessInst;

/// The most inputs of a phi that is considered. Each is matched, so this bounds compile time.
const MAX_INPUTS: usize = 8;

/// The field in which the inputs differ.
#[derive(Clone, Copy, PartialEq, Eq)]
enum DifferingField {
    None,
    Base,
    Index,
    Offset,
}

impl AddressSinker<'_> {
    /// If the address of `access` is such a choice, replaces it for all its users.
    pub fn combine_phi_or_select(&mut self, access: AccessInst) {
        let choice = access.address(self.func);
        let Some(at) = self.position_of_replacement(choice) else { return };
        let Some(inputs) = self.match_inputs(access, choice) else { return };
        let Some(field) = self.differing_field(&inputs) else { return };
        if !self.is_worth_combining(access, choice, field) {
            return;
        }
        let Some(combined) = self.combine(access, choice, &inputs, field) else { return };
        let address = combined.emit(&mut Builder::before(self.func, self.cx, at));
        self.func.replace(choice, address);
        self.changed.bump();
    }

    /// The instruction before which the combined address would go; `None` unless `choice` is a
    /// select, or a phi that is small enough and has only reachable predecessors.
    fn position_of_replacement(&self, choice: Value) -> Option<Value> {
        let func = &*self.func;
        match func.op(choice) {
            Op::Select => Some(choice),
            Op::Phi if func.operand_count(choice) <= MAX_INPUTS => {
                let is_reachable = |block| self.dom.dominates(func.entry(), block);
                if !func.incoming(choice).all(|(_, predecessor)| is_reachable(predecessor)) {
                    return None;
                }
                func.insertion_point(func.block_of(choice)?)
            }
            _ => None,
        }
    }

    /// The addresses that `choice` chooses between.
    fn inputs(&self, choice: Value) -> SmallVec<[Value; MAX_INPUTS]> {
        let first = if self.func.op(choice) == Op::Select { 1 } else { 0 };
        self.func.operands(choice).skip(first).collect()
    }

    /// Matches each input; `None` if nothing folds, or some input cannot be combined.
    fn match_inputs(
        &mut self,
        access: AccessInst,
        choice: Value,
    ) -> Option<SmallVec<[FoldedAddress; 2]>> {
        let inputs = self.inputs(choice);
        if !inputs.iter().any(|&input| matches!(self.func.op(input), Op::Gep(_))) {
            return None;
        }
        let mut matched = SmallVec::new();
        let mut has_folded_anything = false;
        for input in inputs {
            let folded = self.matcher(access).match_address(input).folded;
            // In a loop, an input may be computed from the phi itself.
            let reads_choice = folded.registers().any(|register| register == choice);
            if folded.from_integer.is_some() || reads_choice {
                return None;
            }
            has_folded_anything |= folded.base().is_some_and(|base| base != input);
            matched.push(folded);
        }
        has_folded_anything.then_some(matched)
    }

    /// `None` if the inputs differ in several fields, or in the type or scale of their index.
    fn differing_field(&self, inputs: &[FoldedAddress]) -> Option<DifferingField> {
        let index_shape = |address: &Address| {
            let index = address.indices().first()?;
            Some((self.func.ty(index.value), index.unsigned, index.scale))
        };
        let first = &inputs[0].address;
        let mut bases_differ = false;
        let mut indices_differ = false;
        let mut offsets_differ = false;
        for FoldedAddress { address: other, .. } in &inputs[1..] {
            if index_shape(other) != index_shape(first) {
                return None;
            }
            bases_differ |= other.base != first.base;
            indices_differ |= other.indices() != first.indices();
            offsets_differ |= other.offset != first.offset;
        }
        match (bases_differ, indices_differ, offsets_differ) {
            (false, false, false) => Some(DifferingField::None),
            (true, false, false) => Some(DifferingField::Base),
            (false, true, false) => Some(DifferingField::Index),
            (false, false, true) => Some(DifferingField::Offset),
            _ => None,
        }
    }

    /// A new choice is profitable if the old one's inputs die, and what they have in common folds
    /// into every user.
    fn is_worth_combining(
        &mut self,
        access: AccessInst,
        choice: Value,
        field: DifferingField,
    ) -> bool {
        if field == DifferingField::None || self.eagerness == Eagerness::Force {
            return true;
        }
        let is_shared_gep = |&input: &Value| {
            matches!(self.func.op(input), Op::Gep(_)) && self.scratch.uses.users(input).len() > 1
        };
        !self.inputs(choice).iter().any(is_shared_gep)
            && self.matcher(access).is_folded_by_all_users(choice)
    }

    /// Emits the choice of the differing field, and returns the address that uses it. Legality is
    /// checked before anything is emitted, with the old choice standing in for the new register.
    fn combine(
        &mut self,
        access: AccessInst,
        choice: Value,
        inputs: &[FoldedAddress],
        field: DifferingField,
    ) -> Option<FoldedAddress> {
        let cx = self.cx;
        let mut combined = inputs[0];
        combined.address.flags = Flags::NONE;
        let mut values: SmallVec<[Value; 4]> = SmallVec::new();
        match field {
            DifferingField::None => Some(combined),
            DifferingField::Base => {
                // A symbol may have allowed a mode that a register does not.
                combined.address.base = Base::Value(choice);
                if !combined.is_legal(self.func, cx, self.target, access) {
                    return None;
                }
                for input in inputs {
                    values.push(input.address.base.to_value(self.func, cx));
                }
                combined.address.base = Base::Value(self.choose_like(choice, &values));
                Some(combined)
            }
            DifferingField::Index => {
                values.extend(inputs.iter().map(|input| input.address.indices()[0].value));
                let value = self.choose_like(choice, &values);
                let old_index = combined.address.remove_index(0);
                combined.plus(&[Index { value, ..old_index }], 0)
            }
            DifferingField::Offset => {
                // The offset is no longer a constant, so it becomes an unscaled index.
                combined.address.offset = 0;
                let with_index = |index| combined.plus(&[Index::signed(index, 1)], 0);
                if !with_index(choice)?.is_legal(self.func, cx, self.target, access) {
                    return None;
                }
                let ty = Type::int(combined.address.index_bits);
                for input in inputs {
                    values.push(self.func.constant(cx.int(ty, input.address.offset)));
                }
                with_index(self.choose_like(choice, &values))
            }
        }
    }

    /// Emits a phi or select like `choice`, but of `values`.
    fn choose_like(&mut self, choice: Value, values: &[Value]) -> Value {
        let func = &mut *self.func;
        if func.op(choice) == Op::Select {
            let condition = func.operand(choice, 0);
            return Builder::before(func, self.cx, choice).select(condition, values[0], values[1]);
        }
        let ty = func.ty(values[0]);
        let predecessors = func.incoming(choice).map(|(_, predecessor)| predecessor);
        let incoming: SmallVec<[(Value, Block); 4]> =
            values.iter().copied().zip(predecessors).collect();
        Builder::before(func, self.cx, choice).phi(ty, &incoming)
    }
}
