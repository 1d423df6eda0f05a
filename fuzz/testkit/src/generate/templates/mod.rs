//! The templates that programs are made of, one file per family.
//!
//! To fuzz a new pass, write a function that emits what the pass looks for, with near misses on
//! which it must not fire, and list it in its family's table under the pass's name. A template
//! must keep the program well defined:
//!
//! - it takes operands from `value`, `variable`, `condition` and `bounded`, and memory from
//!   `readable_place` and `writable_place`;
//! - it hands its results to `offer` or `add_to_checksum`;
//! - it may call `any_templates` wherever other code could get in the way.
//!
//! Integer arithmetic needs no flags, since those that hold are added afterwards.
//!
//! The odds within a template are written where they are drawn. `g.chance(30)` holds 30 times in a
//! hundred, a list for `g.pick` repeats its likelier items, and an arm of `match g.below(n)` is as
//! likely as its range is wide. They only set how often a variant appears: no template needs them
//! to stay well defined.

mod addresses;
mod arithmetic;
mod atomics;
mod calls;
mod carries;
mod constants;
mod control;
mod effective_types;
mod fast_math;
mod floats;
mod geps;
mod kernels;
mod library;
mod long_jumps;
mod loops;
mod masks;
mod memory;
mod pointers;
mod progress;
mod scalar;
mod undef;
mod vectors;

use super::Feature;
use super::writer::Generator;

/// No program leaves out a template of this weight or more, so that none runs out of templates.
pub const ESSENTIAL_WEIGHT: usize = 20;

/// A function that writes one kind of code, and when to call it.
pub struct Template {
    pub write: fn(&mut Generator),
    /// How often it is chosen, against the others. See also [`ESSENTIAL_WEIGHT`].
    pub weight: usize,
    /// The passes that look for it.
    pub passes: &'static [&'static str],
    /// The feature without which a program never has it.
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

/// Every template, in a fixed order.
pub fn all() -> impl Iterator<Item = &'static Template> {
    const FAMILIES: &[&[Template]] = &[
        addresses::TEMPLATES,
        arithmetic::TEMPLATES,
        atomics::TEMPLATES,
        calls::TEMPLATES,
        carries::TEMPLATES,
        constants::TEMPLATES,
        control::TEMPLATES,
        effective_types::TEMPLATES,
        fast_math::TEMPLATES,
        floats::TEMPLATES,
        geps::TEMPLATES,
        kernels::TEMPLATES,
        library::TEMPLATES,
        long_jumps::TEMPLATES,
        loops::TEMPLATES,
        masks::TEMPLATES,
        memory::TEMPLATES,
        pointers::TEMPLATES,
        progress::TEMPLATES,
        scalar::TEMPLATES,
        undef::TEMPLATES,
        vectors::TEMPLATES,
    ];
    FAMILIES.iter().copied().flatten()
}
