//! The way into a function and out of it: parameters, variadic arguments and `ret`.

use gepard_ir::{AttrSet, Op, Processor, Type, TypeAttr, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Selection;
use super::abi::{Arguments, Convention, Passing, Place, Results, VECTOR_ARGUMENTS};
use super::attributes::Demands;
use super::repack::Regs;
use super::values::Source;
use super::variables::may_point_to_variable;
use crate::Cause;
use crate::mir::{Frame, Operand, Weight};
use crate::x86::stack_layout::{SAVE_AREA_BYTES, SAVED_GENERAL_BYTES};
use crate::x86::value_registers::is_word;
use crate::x86::{Address, Cond, Inst, Label, Op as X86, Reg, RegClass, RegSet, Size, StackSlot};

/// What the body of a function needs to know of how it was called.
#[derive(Default)]
pub(super) struct Entry {
    pub convention: Convention,
    pub results: Results,
    /// The address that the function returns in `rax`: that of its result, or its `sret` parameter.
    pub result_address: Option<Reg>,
    /// The bytes of incoming stack arguments that a tail call may overwrite.
    pub tail_call_area: u32,
    /// How many bytes of arguments the function pops.
    pub popped: i32,
    /// Where `rsp` is kept for landing pads, if a callee that pops may leave it anywhere when it
    /// throws.
    pub stack_pointer: Option<StackSlot>,
    /// Whether a call in tail position may become a jump without being asked to.
    pub allows_sibling_calls: bool,
    /// Whether a parameter is `byval`.
    pub has_copies: bool,
    /// The unnamed arguments that a variadic `musttail` call passes on, and the registers that they
    /// came in.
    pub forwarded: Vec<(Reg, Reg)>,
    /// The slot through which values reach the x87 stack.
    pub scratch: Option<StackSlot>,
    /// Attributes of pointer arguments that were found to change nothing.
    pub ordinary_attrs: [AttrSet; 8],
    /// For debuggers: where the memory behind some pointers is, or if the flag is set, where a copy
    /// of the pointer is.
    pub homes: FxHashMap<Value, (Address, bool)>,
    hidden_pointer: Option<Place>,
    params: SmallVec<[Passing; 6]>,
    /// What the named parameters leave to the variadic ones.
    rest: Arguments,
    save_area: Option<StackSlot>,
}

impl Selection<'_> {
    pub(super) fn plan_entry(&mut self, demands: &Demands) -> Result<(), Cause> {
        let (cx, signature) = (self.cx, self.cx.signature_of(self.func.symbol()));
        let (convention, types) = (Convention::of(cx, signature)?, signature.types(cx));
        let (mut rest, results) =
            (Arguments::new(convention, types), Results::of(self.shapes, types.result));
        crate::x86::zmm::check_definition(cx, self.func.symbol())?;
        if results.in_memory {
            Results::check_layout(self.shapes, types.result)?;
            self.entry.hidden_pointer = Some(rest.place_part(self.shapes, Type::PTR));
            self.entry.result_address = Some(self.new_reg(Type::PTR));
        }
        for (index, param) in self.func.params().enumerate() {
            let attrs = cx.attrs(signature.param(index));
            let passing = rest.place(
                self.shapes,
                self.func.ty(param),
                [attrs, cx.attrs(Default::default())],
            )?;
            self.entry.has_copies |= matches!(passing, Passing::Copy { .. });
            self.entry.params.push(passing);
            if index < 2
                && types.result == Type::VOID
                && attrs.type_of(TypeAttr::StructRet).is_some()
            {
                self.entry.result_address = Some(self.reg(param));
            }
        }
        rest.check_size()?;
        if self.survey.has_va_start {
            self.entry.save_area = Some(self.machine.frame.add_slot(SAVE_AREA_BYTES.into(), 16));
        }
        if types.variadic && self.survey.has_musttail {
            for reg in unnamed_registers(&rest, self.shapes.processor).chain([Reg::RAX]) {
                let size = if reg.class() == RegClass::General { Size::S64 } else { Size::S128 };
                self.entry.forwarded.push((self.machine.new_reg(reg.class(), size), reg));
            }
        }
        self.add_canary();
        let returns_address =
            self.entry.result_address.map_or(RegSet::EMPTY, |_| RegSet::of(&[Reg::RAX]));
        self.machine.frame.callee_saved =
            convention.callee_saved() - results.registers() - returns_address;
        self.entry.popped = convention.popped(rest.stack)?;
        if convention == Convention::Tail || self.survey.has_musttail {
            self.entry.tail_call_area = rest.stack;
        }
        if self.survey.invokes_tailcc {
            self.entry.stack_pointer = Some(self.machine.frame.add_slot(8, 8));
            self.machine.frame.moves_stack_pointer = true;
        }
        self.entry.allows_sibling_calls = self.optimize
            && demands.allows_tail_calls
            && !self.survey.has_musttail
            && self.entry.result_address.is_none()
            && self.machine.frame.canary.is_none()
            && !self.calls_returns_twice();
        (self.entry.convention, self.entry.results, self.entry.rest) = (convention, results, rest);
        Ok(())
    }

    fn calls_returns_twice(&self) -> bool {
        let returns_twice = |&call: &Value| {
            self.func.call_site(self.cx, call).is_some_and(|call| call.returns_twice())
        };
        self.survey.calls.iter().any(returns_twice)
    }

    /// Defines the parameters that were demanded, at the start of the entry block.
    pub(super) fn receive_params(&mut self) {
        let mut operands: SmallVec<[Operand; 8]> = SmallVec::new();
        let body = self.saves_vectors_only_if_passed().then(|| self.machine.new_block());
        if let Some(body) = body {
            self.code.flush_block(body, self.machine, self.optimize);
        }
        self.code.begin_group(None);
        if let (Some(Place::Reg(reg)), Some(address)) =
            (self.entry.hidden_pointer, self.entry.result_address)
        {
            operands.push(Operand::fixed_def(address, reg));
        }
        let signature = self.cx.signature_of(self.func.symbol());
        for (index, (param, passing)) in
            self.func.params().zip(std::mem::take(&mut self.entry.params)).enumerate()
        {
            let is_kept = !self.optimize
                && !self.machine.frame.naked
                && self.func.ty(param) == Type::PTR
                && matches!(passing, Passing::Single(_))
                && may_point_to_variable(self.cx.attrs(signature.param(index)));
            let kept = is_kept.then(|| self.reg(param));
            let mut receive = |this: &mut Self, demanded, part, place| match (demanded, place) {
                (Reg::NONE, _) => {}
                (demanded, Place::Reg(reg)) => operands.push(Operand::fixed_def(demanded, reg)),
                (demanded, Place::Memory(offset)) => {
                    this.receive_from_stack(demanded, part, offset)
                }
                _ => unreachable!("arguments are in registers or on the stack"),
            };
            match passing {
                Passing::Single(place) => {
                    receive(self, self.demanded_part(param, 0), self.func.ty(param), place)
                }
                Passing::Parts(places) => {
                    let pieces = self.pieces_to_receive(param);
                    for ((part, place), &piece) in places.into_iter().zip(&pieces) {
                        receive(self, piece, part, place);
                    }
                    self.unpack_pieces(param, &pieces);
                }
                Passing::Copy { offset, .. } => {
                    let address = self.fixed_address(incoming(offset));
                    self.define(param, address);
                    self.entry.homes.insert(param, (incoming(offset), false));
                }
            }
            kept.into_iter().for_each(|reg| self.keep_pointer(param, reg));
        }
        operands.extend(
            self.entry.forwarded.iter().map(|&(saved, reg)| Operand::fixed_def(saved, reg)),
        );
        self.save_unnamed_arguments(&mut operands);
        self.set_canary();
        if let Some(body) = body {
            self.save_vectors_if_passed(body, &mut operands);
        }
        self.code.begin_group(None);
        self.push_with_operands(Inst::new(X86::Receive, Size::S64), &operands, RegSet::EMPTY);
    }

    /// Where a `byval` parameter lies.
    pub(super) fn copied_param_address(&self, param: Value) -> Option<Address> {
        let Op::Param(index) = self.func.op(param) else { return None };
        if let Passing::Copy { offset, .. } = self.entry.params[index as usize] {
            Some(incoming(offset))
        } else {
            None
        }
    }

    fn receive_from_stack(&mut self, demanded: Reg, part: Type, offset: u32) {
        let (class, size) = (demanded.class(), self.shapes.register(part).1);
        let load = Inst::load(size, demanded, incoming(offset));
        if self.entry.tail_call_area == 0
            && self.machine.regs[demanded.virtual_index()].size == size
        {
            let reloaded = self.machine.remat(class, size, load.dst(Reg::NONE));
            self.machine.alias(demanded, reloaded);
        } else {
            self.push(load);
        }
    }

    fn save_unnamed_arguments(&mut self, operands: &mut SmallVec<[Operand; 8]>) {
        let Some(area) = self.entry.save_area.map(Address::slot) else { return };
        let (mut general, mut vector) = self.first_unnamed();
        for reg in unnamed_registers(&self.entry.rest, self.shapes.processor) {
            let (size, offset) = if reg.class() == RegClass::General {
                (Size::S64, &mut general)
            } else {
                (Size::S128, &mut vector)
            };
            if reg.class() == RegClass::Vector && self.saves_vectors_only_if_passed() {
                break;
            }
            let forwarded =
                self.entry.forwarded.iter().find(|pair| pair.1 == reg).map(|pair| pair.0);
            let argument = forwarded.unwrap_or_else(|| self.machine.new_reg(reg.class(), size));
            operands.extend(forwarded.is_none().then_some(Operand::fixed_def(argument, reg)));
            self.push(Inst::store(size, argument, area.offset(*offset as i32)));
            *offset += size.bytes();
        }
    }

    /// Whether `noimplicitfloat` lets this variadic function touch vector registers only if its
    /// caller has.
    fn saves_vectors_only_if_passed(&self) -> bool {
        let processor = self.shapes.processor;
        self.entry.save_area.is_some()
            && processor.has_vector_registers()
            && !processor.allows_implicit_vectors()
            && self.entry.forwarded.is_empty()
            && self
                .func
                .params()
                .all(|param| self.shapes.parts(self.func.ty(param)).into_iter().all(is_word))
    }

    /// Ends the entry block with a test of `al`, which counts the vector arguments, and goes on to
    /// `body`.
    ///
    /// The stores name the hardware's registers, since the allocator might spill virtual ones
    /// before the test. No parameter needs a vector register, so nothing has changed them.
    fn save_vectors_if_passed(&mut self, body: Label, operands: &mut SmallVec<[Operand; 8]>) {
        let area = Address::slot(self.entry.save_area.expect("the function is variadic"));
        let (count, saving) = (self.new_reg(Type::I8), self.machine.new_block());
        operands.push(Operand::fixed_def(count, Reg::RAX));
        self.push(Inst::new(X86::Test, Size::S8).a(count).rm(count));
        self.branch_if(Cond::Ne, saving.into(), Weight::EVEN);
        self.jump(body.into(), Weight::EVEN);
        self.side_block(saving, |this| {
            for number in 0..VECTOR_ARGUMENTS {
                let offset = SAVED_GENERAL_BYTES + 16 * number as u32;
                this.push(Inst::store(Size::S128, Reg::xmm(number), area.offset(offset as i32)));
            }
            this.jump(body.into(), Weight::EVEN);
        });
    }

    /// The offsets in the save area of the first unnamed general and vector arguments.
    fn first_unnamed(&self) -> (u32, u32) {
        let rest = &self.entry.rest;
        (
            SAVED_GENERAL_BYTES - 8 * rest.general.len().min(6) as u32,
            SAVED_GENERAL_BYTES + 16 * rest.vectors as u32,
        )
    }

    pub(super) fn va_start(&mut self, list: Value) -> Result<(), Cause> {
        let Some(area) =
            self.entry.save_area.filter(|_| self.entry.convention != Convention::PreserveNone)
        else {
            return Err(Cause::unsupported("`va_start` in a `preserve_nonecc` function"));
        };
        let (list, (general, vector)) = (self.address(list), self.first_unnamed());
        let (on_stack, area) = (
            self.fixed_address(incoming(self.entry.rest.stack)),
            self.fixed_address(Address::slot(area)),
        );
        self.store_source(Size::S32, Source::Imm(general as i32), list);
        self.store_source(Size::S32, Source::Imm(vector as i32), list.offset(4));
        self.store_source(Size::S64, Source::Reg(on_stack), list.offset(8));
        self.store_source(Size::S64, Source::Reg(area), list.offset(16));
        Ok(())
    }

    pub(super) fn ret(&mut self, value: Option<Value>) {
        let mut operands: SmallVec<[Operand; 4]> = SmallVec::new();
        let regs = value.map_or_else(Regs::new, |value| self.result_regs(value));
        // Backwards, so that the first float for the x87 stack ends on top of it.
        for index in (0..regs.len()).rev() {
            let (part, place) = self.entry.results.places[index];
            match (place, self.entry.result_address) {
                (Place::Reg(reg), _) => operands.push(Operand::fixed_use(regs[index], reg)),
                (Place::Memory(offset), Some(address)) => {
                    self.store_part(part, regs[index], Address::new(address, offset as i32));
                }
                (Place::X87, _) => self.x87_push_parts(part, &regs[index..]),
                _ => {}
            }
        }
        operands
            .extend(self.entry.result_address.map(|address| Operand::fixed_use(address, Reg::RAX)));
        let mut ret = Inst::new(X86::Ret, Size::S64);
        ret.disp = self.entry.popped;
        self.leave(|this| {
            this.push_with_operands(ret, &operands, RegSet::EMPTY);
        });
    }

    /// What goes in each place of the function's result.
    #[inline]
    fn result_regs(&mut self, value: Value) -> Regs {
        if self.entry.results.is_repacked {
            self.pieces_to_pass(value)
        } else if self.shapes.is_single(self.func.ty(value)) {
            let attrs = self.cx.attrs(self.cx.signature_of(self.func.symbol()).result);
            Regs::from_slice(&[self.as_promised(value, [attrs; 2])])
        } else {
            (0..self.entry.results.places.len() as u32)
                .map(|index| self.part_reg(value, index))
                .collect()
        }
    }

    /// The size of a part in memory where it has its padding to itself.
    fn padded_size(&self, part: Type) -> Size {
        Size::holding(self.cx.size_of(part) as u32)
    }

    pub(super) fn store_part(&mut self, part: Type, reg: Reg, address: Address) {
        let size = self.padded_size(part);
        let reg = if size < Size::S32 && reg.class() == RegClass::Vector {
            self.change_file(reg, Size::S32)
        } else {
            reg
        };
        self.push(Inst::store(size, reg, address));
    }

    /// Reads what [`Self::store_part`] wrote.
    pub(super) fn load_part(&mut self, part: Type, demanded: Reg, address: Address) {
        let size = self.padded_size(part);
        if size < Size::S32 && demanded.class() == RegClass::Vector {
            let bits = self.op(Inst::load(size, Reg::RAX, address));
            let moved = self.change_file(bits, Size::S32);
            return self.machine.alias(demanded, moved);
        }
        self.push(Inst::load(size, demanded, address));
    }
}

fn incoming(offset: u32) -> Address {
    Address::slot(Frame::incoming()).offset(offset as i32)
}

/// The registers that variadic arguments may have come in.
fn unnamed_registers(rest: &Arguments, processor: &Processor) -> impl Iterator<Item = Reg> + use<> {
    let vectors = if processor.has_vector_registers() { VECTOR_ARGUMENTS } else { 0 };
    rest.general.iter().copied().chain((rest.vectors..vectors).map(Reg::xmm))
}
