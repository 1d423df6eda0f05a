//! Constants and the addresses of symbols, which the allocator computes again wherever it needs
//! them.

use gepard_ir::fold::symbol_offset;
use gepard_ir::{
    Compound, ConstKind, Constant, GlobalId, Linkage, Op, Signature, TlsModel, Type, Value,
    Visibility,
};

use super::Selection;
use super::abi::Convention;
use crate::mir::Operand;
use crate::x86::legalize::constants::without_casts;
use crate::x86::value_registers::word_of;
use crate::x86::vector_constants;
use crate::x86::{
    Access, Address, Inst, Op as X86, Reg, RegClass, RelocTarget, Segment, Size, Symbol,
};

impl Selection<'_> {
    /// A constant of one part. Integers are zero-extended, and `undef` is zero so that all its uses
    /// agree.
    pub(super) fn constant_reg(&mut self, constant: Constant) -> Reg {
        let (class, size) = self.shapes.register(constant.ty());
        if class == RegClass::Vector {
            return match self.pool_address(constant) {
                Some(address) => self.machine.remat(
                    class,
                    size,
                    Inst::load(size, Reg::XMM0, address).dst(Reg::NONE),
                ),
                None => self.vector_zero(size),
            };
        }
        match without_casts(self.cx, constant) {
            Constant::Int(_, number) => self.number_reg(number as i64),
            Constant::Zero(_) | Constant::Undef(_) | Constant::Poison(_) => self.number_reg(0),
            pointer => match (symbol_offset(self.cx, pointer), self.cx.as_compound(pointer)) {
                (Some((id, offset)), _) => self.symbol_reg(id, offset as i32),
                (_, Some(&Compound::BlockAddress(_, label))) => self.block_address(label),
                _ => unreachable!("legalization expands other constants"),
            },
        }
    }

    /// A general register that holds `number`.
    #[inline]
    pub(super) fn number_reg(&mut self, number: i64) -> Reg {
        let size = if u32::try_from(number).is_ok() { Size::S32 } else { Size::S64 };
        self.machine.remat(RegClass::General, size, Inst::constant(Reg::NONE, number))
    }

    pub(super) fn vector_zero(&mut self, size: Size) -> Reg {
        self.machine.remat(RegClass::Vector, size, Inst::new(X86::VectorZero, Size::S128))
    }

    /// A value of one part for a use that only passes it on, and so can do without any particular
    /// `undef`.
    #[inline]
    pub(super) fn reg_or_undefined(&mut self, value: Value) -> Reg {
        match self.func.op(value) {
            Op::Const(ConstKind::Undef | ConstKind::Poison) => {
                self.machine.undefined(self.shapes.register(self.func.ty(value)).0)
            }
            _ => self.reg(value),
        }
    }

    /// The place of a float or vector in the constant pool, padded to its register; `None` if it is
    /// zero or undefined.
    pub(super) fn pool_address(&mut self, constant: Constant) -> Option<Address> {
        let (ty, mut bytes) = (constant.ty(), [0; 32]);
        if ty.is_vector() {
            bytes = vector_constants::register_image(self.shapes, constant, 0);
        } else {
            bytes[..16].copy_from_slice(
                [0, 1].map(|word| word_of(self.cx, constant, word).to_le_bytes()).as_flattened(),
            );
        }
        let size = self.shapes.register(ty).1.bytes();
        (bytes != [0; 32]).then(|| self.pooled(&bytes[..size as usize]))
    }

    /// The place of these bytes in the constant pool, aligned to their number.
    pub(super) fn pooled(&mut self, bytes: &[u8]) -> Address {
        Address::new(RelocTarget::Constant(self.machine.add_constant(bytes, bytes.len() as u32)), 0)
    }

    /// One part of a constant that has several.
    pub(super) fn constant_part(&self, mut whole: Constant, mut index: u32) -> Constant {
        while whole.ty().is_aggregate() {
            let parts_in = |member: &Constant| self.shapes.count(member.ty()) as u32;
            let mut members = (0..).map_while(|position| self.cx.member_of(whole, position));
            let holder = members.find(|member| {
                index.checked_sub(parts_in(member)).map(|rest| index = rest).is_none()
            });
            whole = holder.expect("the part exists");
        }
        match whole.ty() {
            ty if self.shapes.is_single(ty) => whole,
            ty if ty.is_vector() => vector_constants::constant_part(self.shapes, whole, index),
            _ => Constant::Int(Type::I64, word_of(self.cx, whole, index)),
        }
    }

    /// A register that holds an address without registers in it.
    pub(super) fn fixed_address(&mut self, address: Address) -> Reg {
        self.machine.remat(
            RegClass::General,
            Size::S64,
            Inst::new(X86::Lea, Size::S64).mem(address),
        )
    }

    /// A register that holds what the linker or loader put at `anchor`.
    fn table_entry(&mut self, id: GlobalId, access: Access) -> Reg {
        let entry = Address::new(RelocTarget::Symbol(id.into(), access), 0);
        self.machine.remat(RegClass::General, Size::S64, Inst::new(X86::Mov, Size::S64).mem(entry))
    }

    pub(super) fn symbol_reg(&mut self, id: GlobalId, offset: i32) -> Reg {
        if crate::x86::legalize::constants::is_direct(self.cx, id) {
            self.fixed_address(Address::new(RelocTarget::Symbol(id.into(), Access::Direct), offset))
        } else {
            debug_assert_eq!(offset, 0, "legalization splits offsets from symbols in the GOT");
            self.table_entry(id, Access::Got)
        }
    }

    fn block_address(&mut self, label: gepard_ir::Label) -> Reg {
        match self
            .survey
            .labelled
            .get(&label)
            .and_then(|&block| self.survey.label_if_reachable(block))
        {
            Some(block) => self.fixed_address(Address::new(RelocTarget::Label(block), 0)),
            // Nothing can jump there, but the address still differs from null.
            None => self.number_reg(1),
        }
    }

    /// A function of the C library or the compiler's runtime.
    pub(super) fn runtime_function(&self, name: &str) -> Symbol {
        let untyped = || self.cx.sig(Signature::new(self.cx.function_type(Type::VOID, &[], true)));
        self.cx.lookup(name).unwrap_or_else(|| self.cx.declare_function(name, untyped())).into()
    }

    /// The most specific model that the variable asks for or the module's kind of code allows.
    fn tls_model(&self, id: GlobalId) -> TlsModel {
        let global = self.cx.global(id);
        let is_local = global.linkage != Linkage::ExternWeak
            && (global.dso_local
                || global.linkage.is_local()
                || global.visibility != Visibility::Default);
        let allowed =
            match (self.cx.module_flag("PIE Level") != 0, self.cx.module_flag("PIC Level") != 0) {
                (true, _) if is_local => TlsModel::LocalExec,
                // gold mixes up the GOT entries of local symbols if some are general dynamic and
                // others initial exec.
                (false, true)
                    if is_local
                        && (global.linkage.is_local()
                            || global.visibility != Visibility::Default) =>
                {
                    TlsModel::LocalDynamic
                }
                (false, true) => TlsModel::GeneralDynamic,
                _ => TlsModel::InitialExec,
            };
        global.thread_local.filter(|&asked| asked as u8 > allowed as u8).unwrap_or(allowed)
    }

    /// The address of this thread's copy of a variable, relative to `fs`, if no call is needed to
    /// find it.
    pub(super) fn thread_relative(&mut self, id: GlobalId) -> Option<Address> {
        let base = match self.tls_model(id) {
            TlsModel::LocalExec => RelocTarget::Symbol(id.into(), Access::TpOff).into(),
            TlsModel::InitialExec => self.table_entry(id, Access::GotTpOff),
            TlsModel::GeneralDynamic | TlsModel::LocalDynamic => return None,
        };
        Some(Address { segment: Segment::Fs, ..Address::new(base, 0) })
    }

    /// `llvm.threadlocal.address`
    pub(super) fn thread_local_address(&mut self, variable: Value) -> Reg {
        let Some(id) =
            self.func.as_global(variable).filter(|&id| self.cx.global(id).thread_local.is_some())
        else {
            return self.reg(variable);
        };
        if self.tls_model(id) as u8 >= TlsModel::InitialExec as u8 {
            let thread = self.thread_pointer();
            let offset = self.table_entry(id, Access::GotTpOff);
            return self.op_regs(X86::Add, Size::S64, thread, offset);
        }
        let address = self.new_reg(Type::PTR);
        let is_local = self.tls_model(id) == TlsModel::LocalDynamic;
        let access = if is_local { Access::TlsLd } else { Access::TlsGd };
        let call =
            Inst::new(X86::CallTls, Size::S64).target(RelocTarget::Symbol(id.into(), access));
        self.push_with_operands(
            call,
            &[Operand::fixed_def(address, Reg::RAX)],
            Convention::C.clobbers(),
        );
        if !is_local {
            return address;
        }
        // The call has found the start of this module's variables.
        let offset = Address::new(RelocTarget::Symbol(id.into(), Access::DtpOff), 0);
        self.op(Inst::new(X86::Lea, Size::S64).mem(offset.indexed(address, 0)))
    }

    pub(super) fn thread_pointer(&mut self) -> Reg {
        self.op(Inst::new(X86::Mov, Size::S64)
            .mem(Address { segment: Segment::Fs, ..Address::new(Reg::NONE, 0) }))
    }
}
