//! The shapes that programs are made of, one file per family.
//!
//! To fuzz a new pass, write a function that emits what the pass looks for, with near misses on
//! which it must not fire, and list it in its family's table under the pass's name. A shape must
//! keep the program well defined:
//!
//! - it takes operands from `value`, `variable`, `condition` and `bounded`, and memory from
//!   `region` and `place`;
//! - it hands its results to `offer` or `check`;
//! - it may call `shapes` wherever other code could get in the way.
//!
//! Integer arithmetic needs no flags, since those that hold are added afterwards.

mod addresses;
mod arithmetic;
mod atomics;
mod calls;
mod constants;
mod control;
mod effective_types;
mod fast_math;
mod floats;
mod geps;
mod library;
mod long_jumps;
mod loops;
mod memory;
mod pointers;
mod progress;
mod scalar;
mod undef;
mod vectors;

use super::Feature;
use super::writer::Generator;

/// A kind of code.
pub struct Shape {
    pub write: fn(&mut Generator),
    /// How often it is chosen, against the others. From 20 on, no program leaves it out.
    pub weight: usize,
    /// The passes that look for it.
    pub passes: &'static [&'static str],
    pub needs: Option<Feature>,
}

const fn shape(write: fn(&mut Generator), weight: usize, passes: &'static [&'static str]) -> Shape {
    Shape { write, weight, passes, needs: None }
}

impl Shape {
    const fn needing(self, feature: Feature) -> Self {
        Self { needs: Some(feature), ..self }
    }
}

pub fn all() -> impl Iterator<Item = &'static Shape> {
    const FAMILIES: &[&[Shape]] = &[
        addresses::SHAPES,
        arithmetic::SHAPES,
        atomics::SHAPES,
        calls::SHAPES,
        constants::SHAPES,
        control::SHAPES,
        effective_types::SHAPES,
        fast_math::SHAPES,
        floats::SHAPES,
        geps::SHAPES,
        library::SHAPES,
        long_jumps::SHAPES,
        loops::SHAPES,
        memory::SHAPES,
        pointers::SHAPES,
        progress::SHAPES,
        scalar::SHAPES,
        undef::SHAPES,
        vectors::SHAPES,
    ];
    FAMILIES.iter().copied().flatten()
}
