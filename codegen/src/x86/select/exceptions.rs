//! `invoke`, `landingpad` and `resume`, for the Itanium C++ ABI's table-driven unwinding.
//!
//! An `invoke` is a call that also has an edge to its landing pad. No instruction takes that edge:
//! the unwinder does, after it has looked up the call in the function's exception table.

use gepard_ir::{Block, Constant, Intrinsic, Op, Value};

use super::Selection;
use super::call::CallOperands;
use crate::Cause;
use crate::mir::{Clause, Handler, Operand, Reg, RegSet, Symbol, Unwind, Weight};
use crate::x86::legalize::constants::without_casts;
use crate::x86::value_registers::is_word;
use crate::x86::{Address, Inst, Op as X86, Size};

/// The weight of the edge to a landing pad, against 1 for the normal return.
const UNWIND_WEIGHT: f32 = 1e-6;

/// Where the unwinder leaves the exception and the selector.
const LANDING_PAD_REGISTERS: [Reg; 2] = [Reg::RAX, Reg::RDX];

pub(super) fn funclets_unsupported() -> Cause {
    Cause::unsupported("exception handling with funclets")
}

impl Selection<'_> {
    pub(super) fn invoke(&mut self, inst: Value) -> Result<(), Cause> {
        let call = self.call_site(inst);
        let &[normal, pad] = self.func.successors(self.block) else {
            unreachable!("an invoke has two successors")
        };
        if self.inline_assembly(&call).is_some() {
            return Err(Cause::unsupported("`invoke` of inline assembly"));
        }
        match call.target().and_then(|id| self.cx.function(id).intrinsic) {
            Some(Intrinsic::DoNothing) => {
                self.jump(normal.into(), Weight::EVEN);
                return Ok(());
            }
            Some(_) => return Err(self.unknown_intrinsic(inst)),
            None => {}
        }
        // The edges come first, since the successor's phis may be the only users of the result.
        let returning = self.edge(normal.into(), Weight::Known(1.0));
        let unwinding = self.edge(pad.into(), Weight::Known(UNWIND_WEIGHT));
        if let Some(slot) = self.abi.saved_stack_pointer {
            self.emit(Inst::store(Size::S64, Reg::RSP, Address::slot(slot)));
        }
        let emitted = self.emit_call(inst, &call)?;
        let unwind = Unwind { pad: unwinding.to, handler: self.handler(pad)? };
        self.machine.operand_lists[emitted.operands].unwind = Some(unwind);
        self.code.edges.push(unwinding);
        if emitted.has_results_to_fetch() {
            let fetching = self.machine.new_block();
            self.fill_new_block(fetching, |this| {
                this.fetch_results(inst, &emitted);
                this.jump_along(returning);
            });
            self.jump(fetching.into(), returning.weight);
        } else {
            self.jump_along(returning);
        }
        Ok(())
    }

    /// The description of an exception's type; `None` for any type.
    pub(super) fn caught_type(&self, description: Constant) -> Result<Option<Symbol>, Cause> {
        match without_casts(self.cx, description) {
            Constant::Global(_, id) => Ok(Some(id.into())),
            Constant::Zero(_) => Ok(None),
            _ => Err(Cause::unsupported("an exception type that is not a symbol")),
        }
    }

    /// The clauses of the landing pad that starts `pad`.
    fn handler(&mut self, pad: Block) -> Result<Handler, Cause> {
        if let Some(&known) = self.info.handlers.get(&pad) {
            return Ok(known);
        }
        let func = self.func;
        let inst = func.first_non_phi(pad);
        let Op::LandingPad { cleanup } = func.op(inst) else { return Err(funclets_unsupported()) };
        let mut clauses = Vec::new();
        for clause in func.operands(inst).filter_map(|operand| func.as_constant(operand)) {
            clauses.push(self.clause(clause)?);
        }
        if cleanup {
            clauses.push(Clause::Cleanup);
        }
        let handler = self.machine.handlers.push(clauses);
        self.info.handlers.insert(pad, handler);
        Ok(handler)
    }

    /// A `filter` is an array of types, and a `catch` is one type.
    fn clause(&self, clause: Constant) -> Result<Clause, Cause> {
        if !clause.ty().is_array() {
            return Ok(Clause::Catch(self.caught_type(clause)?));
        }
        let members = (0..).map_while(|index| self.cx.member_of(clause, index));
        let allowed = members.map(|member| self.caught_type(member)).collect::<Result<_, _>>()?;
        Ok(Clause::Filter(allowed))
    }

    pub(super) fn landing_pad(&mut self, inst: Value) -> Result<(), Cause> {
        let parts = self.value_regs.parts(self.func.ty(inst));
        if parts.len() > LANDING_PAD_REGISTERS.len() || !parts.iter().all(|&part| is_word(part)) {
            return Err(Cause::unsupported(
                "a landing pad whose type is not a pointer and a selector",
            ));
        }
        let mut operands = CallOperands::new();
        for (index, &reg) in LANDING_PAD_REGISTERS[..parts.len()].iter().enumerate() {
            let used = self.used_part(inst, index as u32);
            if used != Reg::NONE {
                operands.push(Operand::fixed_def(used, reg));
            }
        }
        self.emit_with_operands(Inst::new(X86::Receive, Size::S64), &operands, RegSet::EMPTY);
        if let Some(slot) = self.abi.saved_stack_pointer {
            self.emit(Inst::load(Size::S64, Reg::RSP, Address::slot(slot)));
        }
        Ok(())
    }

    pub(super) fn resume(&mut self, inst: Value) {
        let exception = self.part_reg(self.func.operand(inst, 0), 0);
        self.check_canary_then(|this| {
            this.call_runtime("_Unwind_Resume", &[exception]);
            this.emit(Inst::new(X86::Ud2, Size::S64));
        });
    }
}
