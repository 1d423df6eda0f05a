//! `shufflevector` of masks in `k` registers.
//!
//! Headers use it to take part of a mask, to pad one with zeros, to shift one and to join two. All
//! of these move at most two runs of adjacent bits. Each run is shifted into place, by way of the
//! register's ends where the bits around it must go.
//!
//! Gives up on: any other shuffle, and masks of several registers.

use gepard_ir::{BinOp, Features, Type, Value};
use smallvec::SmallVec;

use crate::x86::legalize::legalizer::Legalizer;
use crate::x86::vector_layout::lane_count;

/// With more runs than this, a shuffle of wide masks is shorter.
const MAX_RUNS: usize = 2;

/// Adjacent bits of one register that stay adjacent.
#[derive(Clone, Copy)]
struct Run {
    source: Value,
    from: u32,
    to: u32,
    count: u32,
}

impl Legalizer<'_> {
    /// Lane `i` of the result is lane `lanes[i]` of the two `inputs`, or poison.
    pub(in crate::x86::legalize) fn shuffle_mask_registers(
        &mut self,
        ty: Type,
        inputs: [Value; 2],
        lanes: &[Option<u32>],
    ) -> Option<Value> {
        let input_type = self.ty(inputs[0]);
        if !inputs.iter().any(|&input| self.is_in_mask_registers(input))
            || !self.regs.is_single(ty)
            || !self.regs.is_single(input_type)
        {
            return None;
        }
        let input_lanes = lane_count(input_type);
        let registers = inputs.map(|input| self.register(input, 0));
        let runs = self.runs(registers, input_lanes, lanes)?;
        let first_defined = lanes.iter().position(Option::is_some)? as u32;
        let last_defined = lanes.iter().rposition(Option::is_some)? as u32;

        let narrowest = if self.has(Features::AVX512DQ) { 8 } else { 16 };
        let width = input_lanes.max(lane_count(ty)).next_power_of_two().max(narrowest);
        let result = match runs[..] {
            [low, high] if is_concatenation(low, high, last_defined) => {
                self.concatenate_masks(low.source, high.source, low.count)
            }
            [only] => self.place_run(only, width, first_defined, last_defined),
            [low, high] => {
                let low = self.place_run(low, width, first_defined, last_defined);
                let high = self.place_run(high, width, first_defined, last_defined);
                self.emit_mask_logic(BinOp::Or, width, low, high)
            }
            _ => return None,
        };
        let result = self.with_mask_width(result, lane_count(ty));
        Some(self.join_registers(ty, &[result]))
    }

    /// The runs that make up the lanes of the result which are neither poison nor known to be zero.
    fn runs(
        &self,
        registers: [Value; 2],
        input_lanes: u32,
        lanes: &[Option<u32>],
    ) -> Option<SmallVec<[Run; MAX_RUNS]>> {
        let mut runs = SmallVec::<[Run; MAX_RUNS]>::new();
        for (to, &lane) in (0..).zip(lanes) {
            let Some(lane) = lane else { continue };
            let source = registers[(lane / input_lanes) as usize];
            let from = lane % input_lanes;
            if self.may_be_zero(source) {
                continue;
            }
            if let Some(run) = runs.last_mut()
                && run.source == source
                && (run.from + run.count, run.to + run.count) == (from, to)
            {
                run.count += 1;
            } else if runs.len() < MAX_RUNS {
                runs.push(Run { source, from, to, count: 1 });
            } else {
                return None;
            }
        }
        Some(runs)
    }

    /// A register that has `run` in its place, and zeros in the other lanes from `first` to `last`.
    fn place_run(&mut self, run: Run, width: u32, first: u32, last: u32) -> Value {
        let mut register = run.source;
        let mut position = run.from as i32;
        let has_bits_above = self.mask_length(register).min(width) > run.from + run.count;
        if has_bits_above && run.to + run.count <= last {
            let top = (width - run.count) as i32;
            register = self.emit_mask_shift(width, register, top - position);
            position = top;
        }
        if run.from > 0 && run.to > first {
            register = self.emit_mask_shift(width, register, -position);
            position = 0;
        }
        self.emit_mask_shift(width, register, run.to as i32 - position)
    }
}

/// Whether two runs are the low ends of their sources, laid end to end up to lane `last`.
fn is_concatenation(low: Run, high: Run, last: u32) -> bool {
    (low.from, low.to, high.from, high.to) == (0, 0, 0, low.count)
        && low.count.is_power_of_two()
        && high.count == low.count
        && last < 2 * low.count
}
