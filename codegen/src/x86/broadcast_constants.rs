//! Replaces a wide constant that repeats itself by a broadcast of its first bytes, like LLVM's
//! `X86FixupVectorConstants`.
//!
//! ```text
//! vpaddd .LC0(%rip), %zmm0, %zmm0          vpaddd .LC0(%rip){1to16}, %zmm0, %zmm0
//! vmovups .LC0(%rip), %zmm1                vbroadcastsd .LC0(%rip), %zmm1
//! .LC0: 64 bytes                           .LC0: 8 bytes
//! ```
//!
//! It runs after allocation, which has decided by then where a constant is loaded into a register and
//! where it is an operand in memory.
//!
//! Needs: AVX-512. Cost: two passes over the instructions.
//! Gives up on: a constant that some instruction can only read whole, as one on bytes must.

use cranelift_entity::SecondaryMap;
use gepard_ir::Features;

use crate::mir::{MachineFunction, PoolConstant, RelocTarget};
use crate::x86::{Form, Inst, Op, Props, Size};

/// What is kept of a constant. It serves instructions with elements of 4 bytes and of 8.
const KEPT_BYTES: u8 = 8;

pub(crate) fn run(func: &mut MachineFunction) {
    let features = func.features;
    if !features.contains(Features::AVX512F) {
        return;
    }
    let mut periods = SecondaryMap::<PoolConstant, Option<u8>>::new();
    for constant in func.constants.keys() {
        periods[constant] = period(func.constant(constant));
    }
    for inst in &func.insts {
        if let Some(RelocTarget::Constant(constant)) = inst.reloc_target() {
            periods[constant] =
                periods[constant].filter(|&period| as_broadcast(inst, period, features).is_some());
        }
    }
    for inst in &mut func.insts {
        if let Some(RelocTarget::Constant(constant)) = inst.reloc_target()
            && let Some(period) = periods[constant]
        {
            *inst = as_broadcast(inst, period, features).expect("every user has such a form");
        }
    }
    for (constant, period) in periods.iter() {
        if period.is_some() {
            func.truncate_constant(constant, KEPT_BYTES.into());
        }
    }
}

/// After how many bytes, 4 or 8, a constant of 256 bits or more repeats itself.
fn period(bytes: &[u8]) -> Option<u8> {
    if bytes.len() < Size::S256.bytes() as usize {
        return None;
    }
    [4, KEPT_BYTES].into_iter().find(|&period| bytes.starts_with(&bytes[period.into()..]))
}

/// `inst` reading only the first element of a constant with this `period`.
fn as_broadcast(inst: &Inst, period: u8, features: Features) -> Option<Inst> {
    if inst.form() != Form::Mem || inst.disp != 0 || inst.size < Size::S256 || inst.is_broadcast() {
        return None;
    }
    let mut changed = *inst;
    if inst.is_plain_move() && !inst.has(Props::ONLY_128) {
        changed.op = Op::Vbroadcastsd;
        return Some(changed);
    }
    let mut sizes = [4, KEPT_BYTES].into_iter().filter(|&bytes| bytes >= period);
    changed.op = sizes.find_map(|bytes| inst.op.broadcasting(bytes))?;
    features.contains(changed.op.evex_features(inst.size)?).then(|| changed.broadcast())
}
