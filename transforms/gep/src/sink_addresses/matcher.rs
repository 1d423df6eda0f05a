//! Grows an address mode one instruction at a time, while the target allows it and it pays.

use cranelift_entity::SecondaryMap;
use gepard_analysis::Uses;
use gepard_edit::Eagerness;
use gepard_ir::{BinOp, CastOp, Context, Function, Op, Target, Value};
use smallvec::SmallVec;

use super::mode::Mode;
use crate::emit::{MemoryAccess, constant_step};

/// How many instructions behind the base, and how many behind an index, are absorbed.
pub(super) const MAX_DEPTH: usize = 5;
/// How many users of a shared instruction are examined.
const MAX_USERS: usize = 100;
/// A value with more uses than this is taken to be alive everywhere.
const MANY_USES: usize = 16;

/// The best mode for an address.
#[derive(Clone, Copy)]
pub(super) struct Match {
    pub mode: Mode,
    /// Whether all that it absorbed is in the block of the access.
    pub is_local: bool,
}

/// A search on behalf of one access.
pub(super) struct Matcher<'a> {
    pub func: &'a Function,
    pub cx: &'a Context,
    pub target: &'a dyn Target,
    pub eagerness: Eagerness,
    pub access: MemoryAccess,
    pub uses: &'a Uses,
    pub folded_everywhere: &'a mut SecondaryMap<Value, Option<bool>>,
}

impl Matcher<'_> {
    pub fn run(&mut self, pointer: Value) -> Match {
        let mut best = Match { mode: Mode::at(self.func, self.cx, pointer), is_local: true };
        for _ in 0..MAX_DEPTH {
            let Some(deeper) = self.absorb_base(&best) else { break };
            best = deeper;
        }
        for _ in 0..MAX_DEPTH {
            let mut positions = 0..best.mode.address.indices().len();
            let Some(deeper) = positions.find_map(|position| self.absorb_index(&best, position))
            else {
                break;
            };
            best = deeper;
        }
        best
    }

    fn absorb_base(&mut self, from: &Match) -> Option<Match> {
        let mode =
            from.mode.absorb_base(self.func, self.cx).filter(|mode| !self.needs_extension(mode))?;
        self.approve(from, from.mode.base()?, mode)
    }

    fn absorb_index(&mut self, from: &Match, position: usize) -> Option<Match> {
        let (inst, mode) = (
            from.mode.address.indices()[position].value,
            from.mode.absorb_index(self.func, position)?,
        );
        let deeper = self.approve(from, inst, mode)?;
        if !matches!(self.func.op(inst), Op::Cast(_)) {
            return Some(deeper).filter(|_| !self.needs_extension(&mode) || self.dies(inst));
        }
        // An extension is repeated at the access, which only pays if that ends it and some
        // arithmetic beneath it.
        let (source, last) =
            (self.func.operand(inst, 0), mode.address.indices().len().checked_sub(1)?);
        let beneath = mode
            .absorb_index(self.func, last)
            .filter(|_| mode.address.indices()[last].value == source)?;
        self.approve(&deeper, source, beneath).filter(|_| self.dies(inst) && self.dies(source))
    }

    fn needs_extension(&self, mode: &Mode) -> bool {
        mode.address
            .indices()
            .iter()
            .any(|index| index.is_narrow(self.func, mode.address.index_bits))
    }

    fn dies(&self, inst: Value) -> bool {
        self.uses.users(inst).len() <= 1
    }

    /// `mode`, which is `from` with `inst` absorbed, if it is legal and pays.
    fn approve(&mut self, from: &Match, inst: Value, mode: Mode) -> Option<Match> {
        let is_legal = mode.is_legal(self.func, self.cx, self.target, self.access);
        let is_local =
            from.is_local && self.func.block_of(inst) == self.func.block_of(self.access.inst);
        (is_legal && self.pays(&from.mode, inst, &mode)).then_some(Match { mode, is_local })
    }

    /// Absorbing pays if the instruction goes away, or if it keeps no more registers alive than
    /// before.
    fn pays(&mut self, before: &Mode, inst: Value, after: &Mode) -> bool {
        self.eagerness == Eagerness::Force
            || self.dies(inst)
            || after.registers().all(|register| {
                before.registers().any(|old| old == register) || self.is_alive_anyway(register)
            })
            || self.is_folded_everywhere(inst)
    }

    fn is_alive_anyway(&self, value: Value) -> bool {
        let (func, users, here) =
            (self.func, self.uses.users(value), self.func.block_of(self.access.inst));
        func.is_constant(value)
            || func.static_alloca_size(self.cx, value).is_some()
            || users.len() > MANY_USES
            || users.iter().any(|&user| func.block_of(user) == here)
    }

    /// Whether `inst` only ever flows into the addresses of accesses, through arithmetic that an
    /// address mode can hold.
    pub fn is_folded_everywhere(&mut self, inst: Value) -> bool {
        let known = self.folded_everywhere[inst];
        *self.folded_everywhere[inst].insert(
            known.unwrap_or_else(|| only_forms_addresses(self.func, self.cx, self.uses, inst)),
        )
    }
}

fn only_forms_addresses(func: &Function, cx: &Context, uses: &Uses, inst: Value) -> bool {
    let adds_register =
        |gep| matches!(func.op(gep), Op::Gep(_)) && constant_step(func, cx, gep).is_none();
    let (mut pending, mut examined) = (SmallVec::<[(Value, bool); 8]>::new(), 0);
    pending.push((inst, adds_register(inst)));
    while let Some((value, has_index)) = pending.pop() {
        examined += uses.users(value).len();
        if examined > MAX_USERS {
            return false;
        }
        for &user in uses.users(value) {
            match func.op(user) {
                Op::Gep(_) if !(has_index && adds_register(user)) => {
                    pending.push((user, has_index || adds_register(user)))
                }
                Op::Binary(BinOp::Add | BinOp::Shl) if func.is_constant(func.operand(user, 1)) => {
                    pending.push((user, has_index))
                }
                Op::Cast(CastOp::IntToPtr) => pending.push((user, has_index)),
                Op::Load(_) => {}
                op if op
                    .access()
                    .is_some_and(|(_, address)| func.operand(user, 1 - address) != value) => {}
                _ => return false,
            }
        }
    }
    true
}
