//! Shuffles: `shufflevector`, and the moves within other operations on lanes.
//!
//! Whatever the element type, each register of the result is first restated as a [`Pick`] for each
//! byte: some byte of some register, zero, or anything. The [planner](plan) then looks for one
//! instruction that does those picks. Failing that, it tries several ways to split them into
//! simpler shuffles, plans those in turn, and keeps the cheapest.
//!
//! | File | Its job |
//! |---|---|
//! | `picks`, `plan` | the description of a shuffle, and the search |
//! | `patterns`, `avx512` | the shuffles that one instruction does |
//! | `loads` | those that a load does |
//! | `within`, `sse2` | splitting those that stay within their chunks |
//! | `across` | splitting those that do not |
//!
//! A shuffle of the results of other shuffles is also planned on their sources, and done that way
//! if it costs no more.
//!
//! Cost: constant for each register, since the search has a bounded depth.

mod across;
mod avx512;
mod loads;
mod patterns;
mod picks;
mod plan;
mod sse2;
mod within;

use gepard_ir::{Constant, EntityRef, Op, Position, Type, Value};
use smallvec::SmallVec;

use self::picks::{CHUNK, Node, Picks, vector_size};
use self::plan::{Input, Planner, Step};
use super::byte_picks::{BytePicks, Domain, Pick, pad};
use crate::x86::legalize::legalizer::{Legalizer, Values};
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::table::RmSize;
use crate::x86::vector_layout::{is_mask, lane_count, register_type};
use crate::x86::{Op as X86, Props, Size, Slot};

/// How many nested searches compare their options, with optimization. One more finds little, and
/// takes ten times as long for the worst masks.
const SEARCH_DEPTH: u32 = 3;

impl Legalizer<'_> {
    pub(super) fn shuffle_vector(&mut self, inst: Value) -> Value {
        let ty = self.ty(inst);
        let [a, b, _] = self.func().unpack(inst);
        let mask = self.shuffle_mask(inst);
        if is_mask(ty) {
            if let Some(result) = self.shuffle_mask_registers(ty, [a, b], &mask) {
                return result;
            }
            let [a, b] = self.matching_wide_masks([a, b]);
            let wide = self.b.shuffle(a, b, &mask);
            return self.narrow_mask(wide);
        }
        let Some(layout) = self.try_layout(ty) else {
            return self.shuffle_scalars(ty, a, b, &mask);
        };
        let input_lanes = lane_count(self.ty(a));
        let [of_a, of_b] = [a, b].map(|vector| self.registers(vector));
        let mut registers = Values::new();
        for lanes in mask.chunks((layout.size.bytes() / layout.lane_bytes()) as usize) {
            let mut picks = BytePicks::new();
            for &from in lanes {
                match from {
                    Some(from) if from < input_lanes => self.pick_lane(&mut picks, a, &of_a, from),
                    Some(from) => self.pick_lane(&mut picks, b, &of_b, from - input_lanes),
                    None => pad(&mut picks, layout, Pick::Any),
                }
            }
            registers.push(self.shuffle_bytes(picks, layout.size, Domain::of(ty)));
        }
        let result = self.join_registers(ty, &registers);
        if mask.iter().all(|&from| from.is_some() && from == mask[0]) {
            self.vectors.splats.insert(result);
        }
        result
    }

    /// The lane that each lane of a `shufflevector` comes from, or `None` if it is poison. If both
    /// operands are the same, only the first is named.
    pub(super) fn shuffle_mask(&self, inst: Value) -> Vec<Option<u32>> {
        let func = self.func();
        let [a, b, mask] = func.unpack(inst);
        let input_lanes = lane_count(func.ty(a));
        let source_lane = |lane: u32| {
            let from = self.cx().member_of(func.as_constant(mask)?, lane.into())?.as_int()? as u32;
            let source = if from < input_lanes { a } else { b };
            if let Some(Constant::Poison(_)) = func.as_constant(source) {
                return None;
            }
            Some(if a == b { from % input_lanes } else { from })
        };
        (0..lane_count(func.ty(inst))).map(source_lane).collect()
    }

    /// Lanes of over 64 bits are in registers of their own, so they are simply picked.
    fn shuffle_scalars(&mut self, ty: Type, a: Value, b: Value, mask: &[Option<u32>]) -> Value {
        let input_lanes = lane_count(self.ty(a));
        let mut lanes = Values::new();
        for from in mask {
            let from = from.unwrap_or(0);
            let source = if from < input_lanes { a } else { b };
            lanes.push(self.lane(source, from % input_lanes));
        }
        self.build_vector(ty, &lanes)
    }

    /// Appends the picks for the bytes of one lane of `vector`, which is in `registers`.
    pub(super) fn pick_lane(
        &self,
        picks: &mut BytePicks,
        vector: Value,
        registers: &[Value],
        lane: u32,
    ) {
        let layout = self.layout(self.ty(vector));
        if let Some(constant) = self.func().as_constant(vector)
            && let Some(known) = self.cx().member_of(constant, lane.into())
        {
            if known.is_undefined() {
                return pad(picks, layout, Pick::Any);
            }
            if self.cx().is_zero(known) {
                return pad(picks, layout, Pick::Zero);
            }
        }
        let offset = lane * layout.lane_bytes();
        let register = registers[(offset / layout.size.bytes()) as usize];
        let first = offset % layout.size.bytes();
        for byte in first..first + layout.lane_bytes() {
            picks.push(Pick::of(register, byte as usize));
        }
    }

    /// A register of `size` that begins with these bytes.
    pub(super) fn shuffle_bytes(&mut self, picks: BytePicks, size: Size, domain: Domain) -> Value {
        let depth = if self.options.optimize { SEARCH_DEPTH } else { 0 };
        let composed = self.compose(&picks);
        if self.options.optimize
            && let Some(loaded) = self.shuffle_by_loading(composed.as_ref().unwrap_or(&picks), size)
        {
            return loaded;
        }
        let mut planner = Planner::new(self.regs.processor, domain, depth);
        let mut options = SmallVec::<[Picks; 2]>::new();
        for option in composed.iter().chain([&picks]) {
            options.push(self.add_inputs(&mut planner, option));
        }
        let root = planner.cheapest(options, |planner, picks| Some(planner.lower(&picks)));

        let first_added = self.func().value_bound();
        let result = self.emit_plan(&planner.steps, root.expect("every shuffle has a plan"), size);
        if self.options.optimize && result.index() >= first_added {
            self.vectors.shuffles.insert(result, composed.unwrap_or(picks));
        }
        result
    }

    /// The same picks from the sources of earlier shuffles, if any reads the result of one in this
    /// block. One in another block may have been hoisted there.
    fn compose(&self, picks: &BytePicks) -> Option<BytePicks> {
        let mut composed = picks.clone();
        for pick in &mut composed {
            if let Pick::From(source, from) = *pick
                && let Some(earlier) = self.vectors.shuffles.get(&source)
                && self.func().block_of(source) == Some(self.b.block())
            {
                *pick = match earlier.get(usize::from(from)) {
                    Some(&Pick::From(source, from)) => {
                        Pick::From(self.func().resolve(source), from)
                    }
                    Some(&other) => other,
                    None => Pick::Any,
                };
            }
        }
        (composed != *picks).then_some(composed)
    }

    /// Restates `picks` in terms of the steps of a plan, for the smallest register that has them.
    fn add_inputs(&self, planner: &mut Planner<'_>, picks: &BytePicks) -> Picks {
        let mut latest = None;
        Picks::from_fn(vector_size(picks.len()).bytes() as usize, |to| match picks.get(to) {
            None | Some(Pick::Any) => Pick::Any,
            Some(Pick::Zero) => Pick::Zero,
            Some(&Pick::From(value, from)) => {
                let node = match latest {
                    Some((known, node)) if known == value => node,
                    _ => planner.add(self.input_step(value)),
                };
                latest = Some((value, node));
                Pick::From(node, from)
            }
        })
    }

    fn input_step(&self, register: Value) -> Step {
        if let Some(bytes) = self.constant_bytes(register) {
            return Step::Constant(bytes);
        }
        let zero_from = MachineOp::of(self.func(), register).map_or(CHUNK, written_bytes);
        Step::Input(Input { value: register, zero_from })
    }

    /// Emits the steps that `node` needs, and returns it in a register of `size`.
    fn emit_plan(&mut self, steps: &[Step], node: Node, size: Size) -> Value {
        self.emit_step(steps, &mut vec![None; steps.len()], node, size)
    }

    fn emit_step(
        &mut self,
        steps: &[Step],
        emitted: &mut [Option<Value>],
        node: Node,
        size: Size,
    ) -> Value {
        let value = match (&steps[node.index()], emitted[node.index()]) {
            (_, Some(value)) => value,
            (Step::Zero, _) => return self.constant_register(size, &[0]),
            (Step::Constant(bytes), _) => return self.constant_register(size, bytes),
            (Step::Input(input), _) => input.value,
            (Step::Instruction { machine, result, operands }, _) => {
                let mut sources = Values::new();
                for (&operand, &slot) in operands.iter().zip(machine.sources.slots()) {
                    let size = match slot {
                        Slot::Rm => vector_size(machine.op.row().rm_bytes(machine.size) as usize),
                        _ => machine.size,
                    };
                    sources.push(self.emit_step(steps, emitted, operand, size));
                }
                let ty = register_type(*result);
                let broadcast = self.broadcast_from_origin(*machine, ty, &sources);
                broadcast.unwrap_or_else(|| self.emit(*machine, ty, &sources))
            }
        };
        emitted[node.index()] = Some(value);
        self.resize_register(value, size)
    }

    /// If `machine` fills a register from a source that was just loaded or moved from a general
    /// register, does it by the instruction that can start there.
    fn broadcast_from_origin(
        &mut self,
        machine: MachineOp,
        ty: Type,
        sources: &[Value],
    ) -> Option<Value> {
        use X86::*;
        let from_general = match machine.op {
            Vpbroadcastb => VpbroadcastbGeneral,
            Vpbroadcastw => VpbroadcastwGeneral,
            Vpbroadcastd => VpbroadcastdGeneral,
            Vpbroadcastq => VpbroadcastqGeneral,
            Vinsertf128 if machine.size == Size::S256 => return self.broadcast_chunk(ty, sources),
            Vshufi64x2 | Vshuff64x2 if machine.imm == 0 => {
                return self.broadcast_chunk(ty, sources);
            }
            _ => return None,
        };
        let moved = MachineOp::of(self.func(), sources[0])?.op;
        let wanted = if machine.op == Vpbroadcastq { MovqToVector } else { MovdToVector };
        if moved != wanted || !self.supports_at(from_general, machine.size) {
            return None;
        }
        // Selection folds a load into the other form.
        let scalar = self.func().operand(sources[0], 0);
        let is_load = matches!(self.func().op(scalar), Op::Load(_));
        (!is_load).then(|| self.emit_conversion(from_general, machine.size, ty, scalar))
    }

    /// `vbroadcastf128`, which exists only as a load, in the place of the load that both `sources`
    /// begin with.
    fn broadcast_chunk(&mut self, ty: Type, sources: &[Value]) -> Option<Value> {
        let [load, other] = [0, 1].map(|at| self.resize_register(sources[at], Size::S128));
        let func = self.func();
        let is_plain = matches!(func.op(load), Op::Load(access) if access.is_plain());
        if load != other || !is_plain || self.cx().store_size(func.ty(load)) != CHUNK as u64 {
            return None;
        }
        let size = self.layout(ty).size;
        let machine =
            MachineOp { op: X86::Vbroadcastf128, size, sources: SourceSlots::Load, imm: 0 };
        let pointer = func.operand(load, 0);
        let position = std::mem::replace(&mut self.b.position, Position::Before(load));
        let broadcast = self.emit(machine, ty, &[pointer]);
        self.b.position = position;
        Some(broadcast)
    }
}

/// How many bytes of the first chunk of its result an instruction computes. It clears the others.
fn written_bytes(MachineOp { op, size, sources, .. }: MachineOp) -> usize {
    let row = op.row();
    let bytes = match op {
        X86::MovdToVector | X86::MovqToVector | X86::Movq => row.rm_bytes(size),
        // The truncations of AVX-512 and `vcvtps2ph`, whose `rm` is their result.
        _ if sources == SourceSlots::A && matches!(row.rm_size, RmSize::Fraction(_)) => {
            row.rm_bytes(size)
        }
        _ if row.has(Props::NARROWS_TWICE) => size.bytes() / 4,
        _ if row.has(Props::NARROWS) => size.bytes() / 2,
        _ => size.bytes().max(CHUNK as u32),
    };
    CHUNK.min(bytes as usize)
}
