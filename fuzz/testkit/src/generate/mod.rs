//! A template-based generator of programs that have no undefined behaviour.
//!
//! A program is written as text, one [`Template`](templates::Template) after another. Each takes
//! its operands from the values and memory in scope, and offers its results to later templates.
//! What nobody uses goes into a checksum, which `@test` returns:
//!
//! ```text
//! define i64 @test(i64 %a, i64 %b, i64 %c) {
//!   %x = xor i64 %a, %c      ; the template `binary` offers %x
//!   %y = lshr i64 %x, 3      ; `shift` takes %x and offers %y
//!   %z = mul i64 %b, 7       ; `binary` again
//!   %sum = add i64 %y, %z    ; the checksum of the unused %y and %z
//!   ret i64 %sum
//! }
//! ```
//!
//! Templates avoid undefined behaviour by construction, so nearly every run can be judged.
//! Afterwards [`annotate`] runs the program and adds the poison flags and metadata that hold in
//! those runs.
//!
//! | Module | Gives templates |
//! |---|---|
//! | [`writer`] | The generator itself: instructions, declarations and functions |
//! | [`syntax`] | Types, operands and labels |
//! | [`operands`] | Random types and values, and the checksum |
//! | [`memory`] | Initialized memory, and accesses that stay within it |
//! | [`flow`] | Blocks, conditionals and loops |
//!
//! All choices come from one stream, so to add, drop or move a single draw changes the program of
//! nearly every seed. The arguments of `inst!` and `emit!` are evaluated from left to right.

/// Adds an instruction with a result of this type: `inst!(g, ty, "add {a:#}, {b}")`. `{:#}` prints
/// a value's type too.
macro_rules! inst {
    ($g:ident, $ty:expr, $($format:tt)*) => {{
        let ty = $ty;
let text = format!($($format)*);
        $g.inst(ty, &text)
    }};
}

/// Adds an instruction without a result.
macro_rules! emit {
    ($g:ident, $($format:tt)*) => {{
        let text = format!($($format)*);
        $g.line(&text)
    }};
}

mod annotate;
mod flow;
mod memory;
mod operands;
mod syntax;
mod templates;
mod writer;

use gepard_ir::{DataLayout, Module};

use self::writer::Generator;
use crate::{Random, debug_info};

/// How many programs in a hundred get debug information.
const DEBUG_INFO_PERCENT: u64 = 12;

/// A part of the IR that a consumer may not support.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// `float` and `double`.
    Floats,
    /// `half`, `x86_fp80` and `fp128`.
    RareFloats,
    /// Integers such as `i13` and `i48`.
    OddIntegers,
    /// Integers of more than 64 bits.
    WideIntegers,
    /// Fixed vectors.
    Vectors,
    /// Structs and arrays as values.
    Aggregates,
    /// `invoke`, `landingpad` and `resume`.
    Exceptions,
    /// Statepoints of a moving garbage collector.
    Statepoints,
    /// Atomic accesses, fences and [another thread](crate::program::OTHER_THREAD).
    Atomics,
    /// Locations, scopes and debug records.
    DebugInfo,
}

impl Feature {
    /// Every feature.
    pub const ALL: &[Self] = &[
        Self::Floats,
        Self::RareFloats,
        Self::OddIntegers,
        Self::WideIntegers,
        Self::Vectors,
        Self::Aggregates,
        Self::Exceptions,
        Self::Statepoints,
        Self::Atomics,
        Self::DebugInfo,
    ];

    /// Its name on a command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Floats => "floats",
            Self::RareFloats => "rare-floats",
            Self::OddIntegers => "odd-integers",
            Self::WideIntegers => "wide-integers",
            Self::Vectors => "vectors",
            Self::Aggregates => "aggregates",
            Self::Exceptions => "exceptions",
            Self::Statepoints => "statepoints",
            Self::Atomics => "atomics",
            Self::DebugInfo => "debug-info",
        }
    }
}

/// What kind of programs to generate.
#[derive(Clone, Debug)]
pub struct Profile {
    /// The name of a pass whose templates make up half of the program.
    pub focus: Option<String>,
    /// What programs may use. Each uses a random part of it.
    pub features: Vec<Feature>,
    /// The data layouts to choose from.
    pub layouts: Vec<&'static str>,
    /// The values of the `target-features` attribute to choose from.
    pub target_features: Vec<&'static str>,
    /// The lists of further function attributes to choose from, such as those that ask for a
    /// defence.
    pub function_attrs: Vec<&'static str>,
}

impl Default for Profile {
    /// Everything, in both byte orders and with both 64- and 32-bit pointers.
    fn default() -> Self {
        Self {
            focus: None,
            features: Feature::ALL.to_vec(),
            layouts: vec![
                DataLayout::X86_64,
                DataLayout::X86_64,
                "E-i64:64-n32:64",
                "e-p:32:32-n8:16:32",
            ],
            target_features: vec![""],
            function_attrs: vec![""],
        }
    }
}

impl Profile {
    /// The default, biased to what the pass of this name looks for.
    pub fn for_pass(name: &str) -> Self {
        Self { focus: Some(name.into()), ..Self::default() }
    }
}

/// The valid module that `seed` stands for. Its entry point is [`ENTRY`](crate::program::ENTRY).
pub fn generate(profile: &Profile, seed: u64) -> Module {
    let mut random = Random::new(seed);
    let text = Generator::write_program(profile, Random::new(random.word()));
    let mut module = gepard_ir::parse(&text)
        .unwrap_or_else(|error| panic!("a template wrote invalid IR: {error}\n{text}"));
    annotate::add_flags_and_metadata(&mut module, &mut random);
    if profile.features.contains(&Feature::DebugInfo) && random.chance(DEBUG_INFO_PERCENT) {
        debug_info::add(&mut module, &mut random);
    }
    module
}
