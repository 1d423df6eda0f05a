//! A phi or select among addresses that differ in at most one part becomes one address with a
//! choice of that part.
//!
//! A part that all inputs share is read by each of them, so it dominates the choice and has the
//! same value there.

use gepard_analysis::{Address, Base, Index};
use gepard_edit::Eagerness;
use gepard_ir::{Block, Builder, Flags, Op, Type, Value};
use smallvec::SmallVec;

use super::Sinker;
use super::mode::Mode;
use crate::emit::MemoryAccess;

/// The most inputs of a phi that are matched.
const MAX_INPUTS: usize = 8;

type Modes = SmallVec<[Mode; 2]>;

/// The part in which the inputs differ.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Difference {
    Nothing,
    Base,
    Index,
    Offset,
}

impl Sinker<'_> {
    /// Rewrites the address of an access, for all its users, if it is such a phi or select.
    pub fn merge_choices(&mut self, access: MemoryAccess) {
        let choice = access.address(self.func);
        let Some((modes, place)) = self.match_inputs(access, choice) else { return };
        let Some(difference) =
            self.difference(&modes).filter(|&difference| self.pays(access, choice, difference))
        else {
            return;
        };
        let Some(merged) = self.merge(access, choice, &modes, difference) else { return };
        let address = merged.emit(&mut Builder::before(self.func, self.cx, place));

        self.func.replace(choice, address);
        self.changed.bump();
    }

    fn inputs(&self, choice: Value) -> impl Iterator<Item = Value> + '_ {
        self.func.operands(choice).skip(usize::from(self.func.op(choice) == Op::Select))
    }

    /// The mode of each input, and where the merged address would go.
    fn match_inputs(&mut self, access: MemoryAccess, choice: Value) -> Option<(Modes, Value)> {
        let place = match self.func.op(choice) {
            Op::Select => choice,
            Op::Phi if self.func.operand_count(choice) <= MAX_INPUTS => self.phi_place(choice)?,
            _ => return None,
        };
        let inputs: SmallVec<[Value; MAX_INPUTS]> = self.inputs(choice).collect();
        if !inputs.iter().any(|&input| matches!(self.func.op(input), Op::Gep(_))) {
            return None;
        }
        let modes: Modes =
            inputs.iter().map(|&input| self.matcher(access).run(input).mode).collect();
        let is_mergeable = |mode: &Mode| {
            mode.from_integer.is_none() && mode.registers().all(|register| register != choice)
        };
        let absorbs = modes
            .iter()
            .zip(&inputs)
            .any(|(mode, &input)| mode.base().is_some_and(|base| base != input));
        (absorbs && modes.iter().all(is_mergeable)).then_some((modes, place))
    }

    fn phi_place(&self, phi: Value) -> Option<Value> {
        let block = self.func.block_of(phi)?;
        let is_reachable =
            |(_, source): (Value, Block)| self.dom.dominates(self.func.entry(), source);
        self.func.insertion_point(block).filter(|_| self.func.incoming(phi).all(is_reachable))
    }

    fn difference(&self, modes: &[Mode]) -> Option<Difference> {
        let (first, func) = (&modes[0].address, &*self.func);
        let shape = |address: &Address| {
            address
                .indices()
                .first()
                .map(|index| (func.ty(index.value), index.unsigned, index.scale))
        };
        let mut found = Difference::Nothing;
        for other in modes[1..].iter().map(|mode| &mode.address) {
            let parts = [
                (Difference::Base, other.base != first.base),
                (Difference::Index, other.indices() != first.indices()),
                (Difference::Offset, other.offset != first.offset),
            ];
            for (part, _) in parts.into_iter().filter(|&(_, differs)| differs) {
                if found != Difference::Nothing && found != part || shape(other) != shape(first) {
                    return None;
                }
                found = part;
            }
        }
        Some(found)
    }

    /// A new choice pays if the old one and its inputs go away, and their common part folds into
    /// every user.
    fn pays(&mut self, access: MemoryAccess, choice: Value, difference: Difference) -> bool {
        let dies = |input| {
            !matches!(self.func.op(input), Op::Gep(_)) || self.scratch.uses.users(input).len() <= 1
        };
        difference == Difference::Nothing
            || self.eagerness == Eagerness::Force
            || self.inputs(choice).all(dies) && self.matcher(access).is_folded_everywhere(choice)
    }

    fn merge(
        &mut self,
        access: MemoryAccess,
        choice: Value,
        modes: &[Mode],
        difference: Difference,
    ) -> Option<Mode> {
        let (cx, mut merged) = (self.cx, modes[0]);
        merged.address.flags = Flags::NONE;
        match difference {
            Difference::Nothing => Some(merged),
            Difference::Base => {
                // A symbol may have allowed a displacement that a register does not.
                merged.address.base = Base::Value(choice);
                if !merged.is_legal(self.func, cx, self.target, access) {
                    return None;
                }
                let bases: SmallVec<[Value; 4]> =
                    modes.iter().map(|mode| mode.address.base.to_value(self.func, cx)).collect();
                merged.address.base = Base::Value(self.choose(choice, &bases));
                Some(merged)
            }
            Difference::Index => {
                let values: SmallVec<[Value; 4]> =
                    modes.iter().map(|mode| mode.address.indices()[0].value).collect();
                let index =
                    Index { value: self.choose(choice, &values), ..merged.address.remove_index(0) };
                merged.with_terms(&[index], 0)
            }
            Difference::Offset => {
                let (ty, bytes) =
                    (Type::int(merged.address.index_bits), merged.address.offset.wrapping_neg());
                let indexed = |index| merged.with_terms(&[Index::signed(index, 1)], bytes);
                indexed(choice).filter(|mode| mode.is_legal(self.func, cx, self.target, access))?;
                let offsets: SmallVec<[Value; 4]> = modes
                    .iter()
                    .map(|mode| self.func.constant(cx.int(ty, mode.address.offset)))
                    .collect();
                indexed(self.choose(choice, &offsets))
            }
        }
    }

    /// A phi or select like `choice`, but among other values.
    fn choose(&mut self, choice: Value, values: &[Value]) -> Value {
        let (ty, func) = (self.func.ty(values[0]), &mut *self.func);
        if func.op(choice) == Op::Select {
            let condition = func.operand(choice, 0);
            return Builder::before(func, self.cx, choice).select(condition, values[0], values[1]);
        }
        let incoming: SmallVec<[(Value, Block); 4]> = func
            .incoming(choice)
            .zip(values)
            .map(|((_, source), &value)| (value, source))
            .collect();
        Builder::before(func, self.cx, choice).phi(ty, &incoming)
    }
}
