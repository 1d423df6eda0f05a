//! Grows an address mode greedily, one instruction at a time, like LLVM's `AddressingModeMatcher`.
//!
//! Folding an instruction that has other users duplicates it, and keeps its operands live up to the
//! access. So that is done only if it does not raise register pressure.

use cranelift_entity::SecondaryMap;
use gepard_analysis::Uses;
use gepard_edit::Eagerness;
use gepard_ir::{BinOp, CastOp, Context, Function, Op, Target, Value};
use smallvec::SmallVec;

use super::folded::FoldedAddress;
use crate::access::{AccessInst, constant_offset, data_operand};

/// How many instructions are folded behind the base, and how many behind the indices. It keeps the
/// work per access constant.
pub(super) const MAX_DEPTH: usize = 5;
/// How many direct and indirect users of a shared instruction are examined, for the same reason.
const MAX_USERS_EXAMINED: usize = 100;
/// A value with more users than this is assumed to be live everywhere, which saves searching them.
const MANY_USERS: usize = 16;

/// The best address mode that has been found.
#[derive(Clone, Copy)]
pub(super) struct AddressMatch {
    pub folded: FoldedAddress,
    /// Whether every folded instruction is in the block of the access.
    pub is_local: bool,
}

/// Matches addresses on behalf of one access.
pub(super) struct Matcher<'a> {
    pub func: &'a Function,
    pub cx: &'a Context,
    pub target: &'a dyn Target,
    pub eagerness: Eagerness,
    pub access: AccessInst,
    pub uses: &'a Uses,
    pub folded_by_all_users: &'a mut SecondaryMap<Value, Option<bool>>,
}

impl Matcher<'_> {
    /// Folds what is behind the base, and then what is behind the indices.
    pub fn match_address(&mut self, pointer: Value) -> AddressMatch {
        let folded = FoldedAddress::new(self.func, self.cx, pointer);
        let mut best = AddressMatch { folded, is_local: true };
        for _ in 0..MAX_DEPTH {
            let Some(deeper) = self.fold_base(&best) else { break };
            best = deeper;
        }
        for _ in 0..MAX_DEPTH {
            let mut positions = 0..best.folded.address.indices().len();
            let Some(deeper) = positions.find_map(|position| self.fold_index(&best, position))
            else {
                break;
            };
            best = deeper;
        }
        best
    }

    fn fold_base(&mut self, current: &AddressMatch) -> Option<AddressMatch> {
        let folded = current.folded.fold_base(self.func, self.cx)?;
        if self.needs_extension(&folded) {
            return None;
        }
        self.accept(current, current.folded.base()?, folded)
    }

    fn fold_index(&mut self, current: &AddressMatch, position: usize) -> Option<AddressMatch> {
        let inst = current.folded.address.indices()[position].value;
        let folded = current.folded.fold_index(self.func, position)?;
        let deeper = self.accept(current, inst, folded)?;
        if matches!(self.func.op(inst), Op::Cast(_)) {
            return self.fold_beneath_extension(&deeper, inst);
        }
        // The extension would be repeated at the access, which is a loss unless `inst` dies.
        if self.needs_extension(&folded) && !self.has_one_user(inst) {
            return None;
        }
        Some(deeper)
    }

    /// An extension cannot be folded away: it is repeated at the access. So looking through it pays
    /// only if the arithmetic beneath it folds too, as in `sext(i + 1)`, and both die.
    fn fold_beneath_extension(
        &mut self,
        current: &AddressMatch,
        extension: Value,
    ) -> Option<AddressMatch> {
        let source = self.func.operand(extension, 0);
        let indices = current.folded.address.indices();
        if indices.last()?.value != source {
            return None;
        }
        let folded = current.folded.fold_index(self.func, indices.len() - 1)?;
        let deeper = self.accept(current, source, folded)?;
        (self.has_one_user(extension) && self.has_one_user(source)).then_some(deeper)
    }

    /// Whether an index is narrower than the address.
    fn needs_extension(&self, FoldedAddress { address, .. }: &FoldedAddress) -> bool {
        address.indices().iter().any(|index| index.is_narrow(self.func, address.index_bits))
    }

    /// Whether `inst` dies once it is folded.
    fn has_one_user(&self, inst: Value) -> bool {
        self.uses.users(inst).len() <= 1
    }

    /// Accepts `folded`, which is `current` with `inst` folded in, if it is legal and profitable.
    fn accept(
        &mut self,
        current: &AddressMatch,
        inst: Value,
        folded: FoldedAddress,
    ) -> Option<AddressMatch> {
        if !folded.is_legal(self.func, self.cx, self.target, self.access)
            || !self.is_profitable(&current.folded, inst, &folded)
        {
            return None;
        }
        let is_in_same_block = self.func.block_of(inst) == self.func.block_of(self.access.inst);
        Some(AddressMatch { folded, is_local: current.is_local && is_in_same_block })
    }

    /// Folding `inst` is profitable if it dies, now or once all its users have folded it, or if no
    /// value has to stay live for longer.
    fn is_profitable(
        &mut self,
        before: &FoldedAddress,
        inst: Value,
        after: &FoldedAddress,
    ) -> bool {
        if self.eagerness == Eagerness::Force || self.has_one_user(inst) {
            return true;
        }
        let was_needed = |register| before.registers().any(|old| old == register);
        if after.registers().all(|register| was_needed(register) || self.is_live_anyway(register)) {
            return true;
        }
        self.is_folded_by_all_users(inst)
    }

    /// Whether `value` needs no register, or is probably in one at the access in any case.
    fn is_live_anyway(&self, value: Value) -> bool {
        let func = self.func;
        let users = self.uses.users(value);
        let access_block = func.block_of(self.access.inst);
        func.is_constant(value)
            || func.static_alloca_size(self.cx, value).is_some()
            || users.len() > MANY_USERS
            || users.iter().any(|&user| func.block_of(user) == access_block)
    }

    /// Whether `inst` flows only into the addresses of accesses, through arithmetic that an address
    /// mode can hold.
    pub fn is_folded_by_all_users(&mut self, inst: Value) -> bool {
        if let Some(known) = self.folded_by_all_users[inst] {
            return known;
        }
        let answer = only_forms_addresses(self.func, self.cx, self.uses, inst);
        self.folded_by_all_users[inst] = Some(answer);
        answer
    }
}

fn only_forms_addresses(func: &Function, cx: &Context, uses: &Uses, inst: Value) -> bool {
    let has_variable_index =
        |gep| matches!(func.op(gep), Op::Gep(_)) && constant_offset(func, cx, gep).is_none();
    // Each value comes with whether the way to it has already taken up the mode's only index.
    let mut pending: SmallVec<[(Value, bool); 8]> = SmallVec::new();
    pending.push((inst, has_variable_index(inst)));
    let mut examined = 0;
    while let Some((value, is_index_taken)) = pending.pop() {
        examined += uses.users(value).len();
        if examined > MAX_USERS_EXAMINED {
            return false;
        }
        for &user in uses.users(value) {
            match func.op(user) {
                Op::Gep(_) => {
                    let needs_index = has_variable_index(user);
                    if is_index_taken && needs_index {
                        return false;
                    }
                    pending.push((user, is_index_taken || needs_index));
                }
                Op::Binary(BinOp::Add | BinOp::Shl) if func.is_constant(func.operand(user, 1)) => {
                    pending.push((user, is_index_taken));
                }
                Op::Cast(CastOp::IntToPtr) => pending.push((user, is_index_taken)),
                // An access that reads the value as its address, and not as its data.
                op if op.access().is_some() && data_operand(func, user) != Some(value) => {}
                _ => return false,
            }
        }
    }
    true
}
