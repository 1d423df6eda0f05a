//! Constants and the addresses of symbols, with thread-local variables.
//!
//! These emit no instruction where they are used. They are
//! [rematerialized](crate::mir::MachineFunction::remat) registers, which the allocator computes
//! wherever it needs them.

use gepard_ir::fold::symbol_offset;
use gepard_ir::{
    Compound, ConstKind, Constant, GlobalId, Linkage, Op, Signature, TlsModel, Type, Value,
    Visibility,
};

use super::Selection;
use super::convention::C_CLOBBERS;
use crate::mir::{Access, Operand, Reg, RegClass, RelocTarget, Symbol};
use crate::x86::legalize::constants::{is_direct, without_casts};
use crate::x86::value_registers::{RegType, word_of};
use crate::x86::{Address, Inst, Op as X86, Segment, Size, vector_constants};

impl Selection<'_> {
    /// A constant of one part. Integers are zero-extended, and `undef` is zero so that all its uses
    /// agree.
    pub(super) fn constant_reg(&mut self, constant: Constant) -> Reg {
        let RegType { class, size } = self.value_regs.register(constant.ty());
        if class == RegClass::Vector {
            return match self.pool_address(constant) {
                Some(address) => self.pooled_vector(size, address),
                None => self.vector_zero(size),
            };
        }
        if class == RegClass::Mask {
            return self.mask_constant(constant);
        }
        match without_casts(self.cx, constant) {
            Constant::Int(_, number) => self.int_reg(number as i64),
            Constant::Zero(_) | Constant::Undef(_) | Constant::Poison(_) => self.int_reg(0),
            pointer => match (symbol_offset(self.cx, pointer), self.cx.as_compound(pointer)) {
                (Some((id, offset)), _) => self.symbol_reg(id, offset as i32),
                (_, Some(&Compound::BlockAddress(_, label))) => self.block_address(label),
                _ => unreachable!("legalization expands other constants"),
            },
        }
    }

    /// A general register that holds `number`.
    #[inline]
    pub(super) fn int_reg(&mut self, number: i64) -> Reg {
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
                self.machine.undefined(self.value_regs.register(self.func.ty(value)).class)
            }
            _ => self.reg(value),
        }
    }

    /// A vector register that holds the entry of the constant pool at `address`.
    pub(super) fn pooled_vector(&mut self, size: Size, address: Address) -> Reg {
        // `xmm0` only tells `load` which class to load into.
        let load = Inst::load(size, Reg::XMM0, address).dst(Reg::NONE);
        self.machine.remat(RegClass::Vector, size, load)
    }

    /// The address of a float or vector in the constant pool, padded to its register. `None` if it
    /// is zero or undefined.
    pub(super) fn pool_address(&mut self, constant: Constant) -> Option<Address> {
        let ty = constant.ty();
        let mut bytes = [0; 64];
        if ty.is_vector() {
            bytes = vector_constants::register_image(self.value_regs, constant, 0);
        } else {
            bytes[..8].copy_from_slice(&word_of(self.cx, constant, 0).to_le_bytes());
            bytes[8..16].copy_from_slice(&word_of(self.cx, constant, 1).to_le_bytes());
        }
        if bytes == [0; 64] {
            return None;
        }
        Some(self.pool_bytes(&bytes[..self.reg_size(ty).bytes() as usize]))
    }

    /// The address of these bytes in the constant pool, aligned to their length.
    pub(super) fn pool_bytes(&mut self, bytes: &[u8]) -> Address {
        Address::new(RelocTarget::Constant(self.machine.add_constant(bytes, bytes.len() as u32)), 0)
    }

    /// One part of a constant that has several.
    pub(super) fn constant_part(&self, mut whole: Constant, mut index: u32) -> Constant {
        while whole.ty().is_aggregate() {
            for position in 0.. {
                let member = self.cx.member_of(whole, position).expect("the part exists");
                let part_count = self.value_regs.count(member.ty()) as u32;
                if index < part_count {
                    whole = member;
                    break;
                }
                index -= part_count;
            }
        }
        match whole.ty() {
            ty if self.value_regs.is_single(ty) => whole,
            ty if ty.is_vector() => vector_constants::constant_part(self.value_regs, whole, index),
            _ => Constant::Int(Type::I64, word_of(self.cx, whole, index)),
        }
    }

    /// A register that holds an address without registers in it.
    pub(super) fn fixed_address(&mut self, address: Address) -> Reg {
        let lea = Inst::new(X86::Lea, Size::S64).mem(address);
        self.machine.remat(RegClass::General, Size::S64, lea)
    }

    /// A register that holds an entry of the global offset table.
    fn got_entry(&mut self, id: GlobalId, access: Access) -> Reg {
        let entry = Address::new(RelocTarget::Symbol(id.into(), access), 0);
        self.machine.remat(RegClass::General, Size::S64, Inst::new(X86::Mov, Size::S64).mem(entry))
    }

    pub(super) fn symbol_reg(&mut self, id: GlobalId, offset: i32) -> Reg {
        if is_direct(self.cx, id) {
            self.fixed_address(Address::new(RelocTarget::Symbol(id.into(), Access::Direct), offset))
        } else {
            debug_assert_eq!(offset, 0, "legalization splits offsets from symbols in the GOT");
            self.got_entry(id, Access::Got)
        }
    }

    fn block_address(&mut self, label: gepard_ir::Label) -> Reg {
        let block = self.info.address_taken_blocks.get(&label);
        match block.and_then(|&block| self.info.label_if_reachable(block)) {
            Some(block) => self.fixed_address(Address::new(RelocTarget::Label(block), 0)),
            // Nothing can jump there, but the address still differs from null.
            None => self.int_reg(1),
        }
    }

    /// A symbol of the C library or the compiler's runtime. It is declared if the module lacks it.
    pub(super) fn runtime_symbol(&self, name: &str) -> Symbol {
        if let Some(id) = self.cx.lookup(name) {
            return id.into();
        }
        let untyped = Signature::new(self.cx.function_type(Type::VOID, &[], true));
        self.cx.declare_function(name, self.cx.sig(untyped)).into()
    }

    /// The faster of the model that the variable asks for and the one that the module allows. See
    /// Drepper, "ELF Handling For Thread-Local Storage".
    fn tls_model(&self, id: GlobalId) -> TlsModel {
        let global = self.cx.global(id);
        let is_hidden = global.linkage.is_local() || global.visibility != Visibility::Default;
        let is_local = global.linkage != Linkage::ExternWeak && (global.dso_local || is_hidden);
        let allowed = if self.cx.module_flag("PIE Level") != 0 {
            if is_local { TlsModel::LocalExec } else { TlsModel::InitialExec }
        } else if self.cx.module_flag("PIC Level") == 0 {
            TlsModel::InitialExec
        } else if is_local && is_hidden {
            // gold mixes up the GOT entries of local symbols if some are general dynamic and others
            // initial exec.
            TlsModel::LocalDynamic
        } else {
            TlsModel::GeneralDynamic
        };
        match global.thread_local {
            Some(asked) if speed_rank(asked) > speed_rank(allowed) => asked,
            _ => allowed,
        }
    }

    /// The address of this thread's copy of a variable, relative to `fs`, if no call is needed to
    /// find it.
    pub(super) fn thread_relative(&mut self, id: GlobalId) -> Option<Address> {
        let base = match self.tls_model(id) {
            TlsModel::LocalExec => RelocTarget::Symbol(id.into(), Access::TpOff).into(),
            TlsModel::InitialExec => self.got_entry(id, Access::GotTpOff),
            TlsModel::GeneralDynamic | TlsModel::LocalDynamic => return None,
        };
        Some(Address { segment: Segment::Fs, ..Address::new(base, 0) })
    }

    /// `llvm.threadlocal.address`
    pub(super) fn thread_local_address(&mut self, variable: Value) -> Reg {
        let id = match self.func.as_global(variable) {
            Some(id) if self.cx.global(id).thread_local.is_some() => id,
            _ => return self.reg(variable),
        };
        match self.tls_model(id) {
            TlsModel::InitialExec | TlsModel::LocalExec => {
                let thread = self.thread_pointer();
                let offset = self.got_entry(id, Access::GotTpOff);
                self.emit_rr(X86::Add, Size::S64, thread, offset)
            }
            TlsModel::LocalDynamic => {
                let module_start = self.call_tls_get_addr(id, Access::TlsLd);
                let offset = Address::new(RelocTarget::Symbol(id.into(), Access::DtpOff), 0);
                self.emit_lea(Size::S64, offset.indexed(module_start, 0))
            }
            TlsModel::GeneralDynamic => self.call_tls_get_addr(id, Access::TlsGd),
        }
    }

    fn call_tls_get_addr(&mut self, id: GlobalId, access: Access) -> Reg {
        let address = self.new_reg(Type::PTR);
        let call =
            Inst::new(X86::CallTls, Size::S64).target(RelocTarget::Symbol(id.into(), access));
        let result = Operand::fixed_def(address, Reg::RAX);
        self.emit_with_operands(call, &[result], C_CLOBBERS);
        address
    }

    /// The first word of a thread's control block, at `fs:0`, holds the block's own address.
    pub(super) fn thread_pointer(&mut self) -> Reg {
        self.load_word(Address { segment: Segment::Fs, ..Address::new(Reg::NONE, 0) })
    }
}

/// Each model is faster, and less general, than those of a lower rank.
fn speed_rank(model: TlsModel) -> u8 {
    match model {
        TlsModel::GeneralDynamic => 0,
        TlsModel::LocalDynamic => 1,
        TlsModel::InitialExec => 2,
        TlsModel::LocalExec => 3,
    }
}
