//! The templates that programs are made of, one file per family.
//!
//! To fuzz a new pass, write a function that emits what the pass looks for, with near misses on
//! which it must not fire, and list it in its family's table under the pass's name. A template must
//! keep the program well defined:
//!
//! - it takes operands from `value`, `variable`, `condition` and `bounded`, and memory from
//!   `region` and `place`;
//! - it hands its results to `offer` or `check`;
//! - it may call `any_templates` wherever other code could get in the way.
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
pub struct Template {
    pub write: fn(&mut Generator),
    /// How often it is chosen, against the others. From 20 on, no program leaves it out.
    pub weight: usize,
    /// The passes that look for it.
    pub passes: &'static [&'static str],
    pub needs: Option<Feature>,
}

const fn template(
    write: fn(&mut Generator),
    weight: usize,
    passes: &'static [&'static str],
) -> Template {
    Template { write, weight, passes, needs: None }
}

impl Template {
    const fn needing(self, feature: Feature) -> Self {
        Self { needs: Some(feature), ..self }
    }
}

pub fn all() -> impl Iterator<Item = &'static Template> {
    const FAMILIES: &[&[Template]] = &[
        addresses::TEMPLATES,
        arithmetic::TEMPLATES,
        atomics::TEMPLATES,
        calls::TEMPLATES,
        constants::TEMPLATES,
        control::TEMPLATES,
        effective_types::TEMPLATES,
        fast_math::TEMPLATES,
        floats::TEMPLATES,
        geps::TEMPLATES,
        library::TEMPLATES,
        long_jumps::TEMPLATES,
        loops::TEMPLATES,
        memory::TEMPLATES,
        pointers::TEMPLATES,
        progress::TEMPLATES,
        scalar::TEMPLATES,
        undef::TEMPLATES,
        vectors::TEMPLATES,
    ];
    FAMILIES.iter().copied().flatten()
}
