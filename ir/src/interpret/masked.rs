//! `llvm.masked.*`: one access for each lane that the mask selects, from the first to the last.

use super::address::advanced;
use super::{Datum, Interpreter, Scalar, Stop};
use crate::{Access, Align, Type};

const ANY_ADDRESS: Access = Access::plain(Align::ONE);

struct SelectedLane {
    lane: usize,
    pointer: Scalar,
}

impl Interpreter<'_> {
    /// `llvm.masked.load` or `llvm.masked.gather`.
    pub(super) fn masked_load(
        &mut self,
        vector: Type,
        pointers: &Datum,
        mask: &Datum,
        pass_through: &Datum,
    ) -> Result<Datum, Stop> {
        let mut lanes = pass_through.members().to_vec();
        for SelectedLane { lane, pointer } in self.selected_lanes(vector, pointers, mask)? {
            lanes[lane] = self.load(vector.scalar(), &pointer, ANY_ADDRESS)?;
        }
        Ok(lanes.into_iter().collect())
    }

    /// `llvm.masked.store` or `llvm.masked.scatter`.
    pub(super) fn masked_store(
        &mut self,
        vector: Type,
        value: &Datum,
        pointers: &Datum,
        mask: &Datum,
    ) -> Result<(), Stop> {
        for SelectedLane { lane, pointer } in self.selected_lanes(vector, pointers, mask)? {
            self.store(vector.scalar(), &value.members()[lane], &pointer, ANY_ADDRESS)?;
        }
        Ok(())
    }

    /// The index and address of each lane that `mask` selects. `pointers` has the address of each
    /// lane, or only that of the first.
    fn selected_lanes(
        &self,
        vector: Type,
        pointers: &Datum,
        mask: &Datum,
    ) -> Result<Vec<SelectedLane>, Stop> {
        let lane_bytes = self.fixed_size(vector.scalar())?;
        if u64::from(self.width_of(vector.scalar())) != 8 * lane_bytes {
            return Err(Stop::Unsupported("a masked access of lanes that are not whole bytes"));
        }
        let mut selected = Vec::new();
        for (lane, bit) in mask.members().iter().enumerate() {
            if self.decide_number(bit.scalar(), "a mask is poison or undef")?.is_zero() {
                continue;
            }
            let pointer = match pointers.as_scalar() {
                Some(first) => advanced(first, lane as u64 * lane_bytes),
                None => pointers.lane(lane).clone(),
            };
            selected.push(SelectedLane { lane, pointer });
        }
        Ok(selected)
    }
}
