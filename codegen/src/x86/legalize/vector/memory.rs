//! Loads and stores. None touches a byte beyond its vector.

use gepard_ir::{Access, Align, CastOp, Flags, Intrinsic, Ordering, Type, Value};

use crate::x86::legalize::Outcome::{Kept, Removed, Replaced};
use crate::x86::legalize::build::Values;
use crate::x86::legalize::{Legalizer, Outcome};
use crate::x86::vector_layout::{VectorLayout, element_bits, lane_count, vector_of};

pub(super) fn is_masked(which: Intrinsic) -> bool {
    matches!(
        which,
        Intrinsic::MaskedLoad
            | Intrinsic::MaskedStore
            | Intrinsic::MaskedGather
            | Intrinsic::MaskedScatter
    )
}

/// How a vector gets to and from memory.
enum Route {
    OneMove,
    /// As a shorter vector for each register.
    ByRegister(VectorLayout),
    /// As an integer of the same bits.
    AsInteger(Type),
}

impl Legalizer<'_> {
    fn route(&self, ty: Type, access: Access) -> Route {
        // Other atomic accesses become those of an integer, which may come back here in this form.
        if ty.scalar() == Type::I64
            && self.has_atomic_move(ty, access)
            && access.ordering != Some(Ordering::SeqCst)
        {
            return Route::OneMove;
        }
        match VectorLayout::of(ty, self.shapes.processor)
            .filter(|shape| shape.is_packed && access.ordering.is_none())
        {
            Some(shape) if shape.part_count() > 1 => Route::ByRegister(shape),
            Some(shape) if matches!(shape.bytes(), 4 | 8 | 16 | 32) => Route::OneMove,
            _ => Route::AsInteger(Type::int(lane_count(ty) * element_bits(ty))),
        }
    }

    /// The type and offset of the lanes in one register of a vector.
    fn stretch(ty: Type, shape: VectorLayout, index: u32) -> (Type, u64) {
        let start = index * shape.size.bytes();
        (
            vector_of(
                ty.scalar(),
                (shape.bytes() - start).min(shape.size.bytes()) / shape.lane_bytes(),
            ),
            start.into(),
        )
    }

    pub(super) fn load_vector(&mut self, inst: Value, access: Access) -> Outcome {
        let (ty, pointer) = (self.ty(inst), self.b.func.operand(inst, 0));
        Replaced(match self.route(ty, access) {
            Route::OneMove => return Kept,
            Route::AsInteger(integer) => {
                let bits = self.load_at(integer, pointer, 0, access);
                self.b.cast(CastOp::BitCast, bits, ty)
            }
            Route::ByRegister(shape) => self.assemble(ty, |this, index| {
                let (piece, offset) = Self::stretch(ty, shape, index);
                let loaded = this.load_at(piece, pointer, offset, access);
                if this.size_of(loaded) == shape.size {
                    loaded
                } else {
                    this.both_halves(loaded, loaded)
                }
            }),
        })
    }

    pub(super) fn store_vector(&mut self, inst: Value, access: Access) -> Outcome {
        let [vector, pointer] = self.b.func.unpack(inst);
        let ty = self.ty(vector);
        match self.route(ty, access) {
            Route::OneMove => return Kept,
            Route::AsInteger(integer) => {
                let bits = self.b.cast(CastOp::BitCast, vector, integer);
                self.store_at(bits, pointer, 0, access);
            }
            Route::ByRegister(shape) => (0..shape.part_count()).for_each(|index| {
                let ((piece, offset), register) =
                    (Self::stretch(ty, shape, index), self.register(vector, index));
                let register = if self.shape(piece).size == shape.size {
                    register
                } else {
                    self.half(register, 0)
                };
                let lanes = self.join(piece, &[register]);
                self.store_at(lanes, pointer, offset, access);
            }),
        }
        Removed
    }

    /// Every lane makes its access, without a branch: one that is switched off goes to a place in
    /// the frame instead.
    pub(super) fn masked_access(&mut self, inst: Value, which: Intrinsic) -> Outcome {
        let is_load = matches!(which, Intrinsic::MaskedLoad | Intrinsic::MaskedGather);
        let [pointers, mask, values] = match self.b.func.unpack(inst) {
            [_, pointers, mask, others] if is_load => [pointers, mask, others],
            [_, values, pointers, mask] => [pointers, mask, values],
        };
        let (ty, element) = (self.ty(values), self.ty(values).scalar());
        let (dump, stride) = (self.temporary(element), self.shapes.cx.store_size(element));
        let access = |index: u32| {
            let wanted = match self.ty(pointers).is_vector() {
                true => self.lane(pointers, index),
                false => self.b.offset(Flags::NONE, pointers, (stride * u64::from(index)) as i64),
            };
            let (is_on, value) = (self.lane(mask, index), self.lane(values, index));
            let address = self.b.select(is_on, wanted, dump);
            if !is_load {
                return self.b.store(value, address, Align::ONE);
            }
            let loaded = self.b.load(element, address, Align::ONE);
            self.b.select(is_on, loaded, value)
        };
        let lanes: Values = (0..lane_count(ty)).map(access).collect();
        if is_load { Replaced(self.with_lanes(ty, &lanes)) } else { Removed }
    }
}
