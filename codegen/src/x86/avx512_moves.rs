//! Lets the allocator use `xmm16` to `xmm31` and the mask registers on a processor that has only
//! part of AVX-512.
//!
//! The allocator copies, spills and rematerializes at the size of the value. Some of those moves
//! need an extension, and are replaced after allocation where it is missing:
//!
//! | Missing | Move | Becomes |
//! |---|---|---|
//! | AVX512VL | a copy to or from `xmm16`, or clearing it | the same on `zmm16` |
//! | AVX512VL | a load of `xmm16`, a store of `ymm16` | `vbroadcastf32x4`, `vextractf64x4` |
//! | AVX512BW | `kmovd` | `kmovw`, since masks then have 16 bits |
//!
//! Cost: one pass over the instructions, and nothing in a function without AVX-512.

use gepard_ir::Features;

use crate::mir::{MachineFunction, Reg, RegClass, RegSet};
use crate::x86::target::Subtarget;
use crate::x86::{Form, Inst, Op, Props, Size, Slot};

/// The vector and mask registers that the allocator must leave alone in `func`.
pub(crate) fn unusable_registers(func: &MachineFunction) -> RegSet {
    // Its number means "no write mask". Leaving it out lets any mask be one.
    let k0 = RegSet::EMPTY.with(Reg::mask(0));
    if uses_high_vectors(func) { k0 } else { k0 | RegSet::HIGH_VECTOR }
}

fn uses_high_vectors(func: &MachineFunction) -> bool {
    if !func.features.contains(Features::AVX512F) {
        return false;
    }
    // Without AVX512VL, hardly anything but an instruction on `zmm` registers reaches them.
    let is_worthwhile = func.features.contains(Features::AVX512VL)
        || func.regs.iter().any(|reg| reg.size == Size::S512)
        || func.operands.iter().any(|it| it.fixed().is_some_and(Reg::is_high_vector));
    // A value may be rematerialized into any register.
    let subtarget = Subtarget::of(func);
    let reaches_them =
        |remat| subtarget.unencodable(remat).is_empty() || on_whole_register(remat).is_some();
    is_worthwhile && func.remats.values().all(reaches_them)
}

/// Replaces the moves in an allocated function that its processor lacks.
pub(crate) fn adapt_to_processor(func: &mut MachineFunction) {
    let features = func.features;
    if !features.contains(Features::AVX512F)
        || features.contains(Features::AVX512VL | Features::AVX512BW)
    {
        return;
    }
    for inst in &mut func.insts {
        if !features.contains(Features::AVX512BW) {
            if inst.op == Op::Kmovd {
                inst.op = Op::Kmovw;
            } else if inst.op == Op::Copy && inst.reg(Slot::Dst).class() == RegClass::Mask {
                inst.size = Size::S16;
            }
        }
        if !features.contains(Features::AVX512VL)
            && inst.size != Size::S512
            && inst.regs.iter().any(|reg| reg.is_high_vector())
            && let Some(wide) = on_whole_register(inst)
        {
            *inst = wide;
        }
    }
}

/// An instruction on `zmm` registers that does the work of this move of 128 or 256 bits.
fn on_whole_register(inst: &Inst) -> Option<Inst> {
    let is_vector_move =
        inst.is_plain_move() && inst.has(Props::VECTOR) && !inst.has(Props::ONLY_128);
    let result = inst.reg(Slot::Dst);
    let mut wide = *inst;
    wide.op = match (inst.op, inst.form(), inst.size) {
        (Op::VectorZero, ..) => {
            wide = wide.a(result).rm(result);
            Op::Vpxord
        }
        (Op::Copy | Op::VectorOnes, ..) => inst.op,
        (_, Form::Mem, Size::S256) if is_vector_move => Op::Vbroadcastf64x4,
        (_, Form::Mem, _) if is_vector_move => Op::Vbroadcastf32x4,
        (_, Form::MemReg, Size::S256) if is_vector_move => Op::Vextractf64x4,
        (_, Form::MemReg, _) if is_vector_move => Op::Vextractf32x4,
        _ => return None,
    };
    wide.size = Size::S512;
    Some(wide)
}
