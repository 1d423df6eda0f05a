//! The table of properties. Those of the passes follow Gepard's own table, so a new pass joins by
//! itself.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use gepard::{Level, PASSES, Pass, Pipeline};
use gepard_ir::DataLayout;
use gepard_testkit::{Feature, Profile, Random, debug_info, generate};

use crate::checks::{abi, expectations, front_end, programs, stepping, text};
use crate::{Bench, Case, Check, Counterexample, Kind, host};

/// How often a refinement case is optimized for the narrow target, in percent.
const NARROW_PERCENT: u64 = 35;

/// A source of cases of one kind.
#[derive(Clone)]
pub struct Property {
    /// Its name in reports; for a pass, that of the pass.
    pub name: &'static str,
    /// What its cases check.
    pub kind: Kind,
    /// Its share of a run's time.
    pub weight: u32,
    /// How many cases it checks at once.
    pub batch: u64,
    /// What its programs may use.
    pub features: Vec<Feature>,
    passes: PassChoice,
}

/// Which passes a property's cases run.
#[derive(Clone, Copy)]
enum PassChoice {
    None,
    /// This one: alone, or after those that precede it at -O2.
    One(&'static Pass),
    /// Two to nine passes, drawn from all.
    AnyOrder,
    /// -O2 half of the time.
    LevelOrAnyOrder,
    /// One of these levels or lists. One that is repeated is likelier.
    OneOf(&'static [&'static str]),
}

/// What a property has done so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// How many cases it has checked.
    pub cases: u64,
    /// How many of them could have failed.
    pub judged: u64,
    /// On how many its pass changed something.
    pub fired: u64,
    /// How long that took.
    pub time: Duration,
}

impl Property {
    /// Every property.
    pub fn all() -> Vec<Self> {
        use PassChoice::{AnyOrder, LevelOrAnyOrder, One, OneOf};

        let new = |name, kind, weight, batch, passes| {
            let features = Feature::ALL.into();
            Self { name, kind, weight, batch, features, passes }
        };
        // The columns are name, kind, weight, batch and passes. A batch is large where its cases
        // share one run of the linker.
        let mut all = vec![
            new("round-trip", Kind::RoundTrip, 1, 8, OneOf(&["O0", "O1", "O2"])),
            new("reader", Kind::Reader, 1, 32, PassChoice::None),
            new("analyses", Kind::Analyses, 4, 4, OneOf(&["O0", "O0", "O1", "O2"])),
            new("pass-orders", Kind::Refine, 10, 4, AnyOrder),
            new("pipelines", Kind::Refine, 10, 4, OneOf(&["O1", "O2", "O2", "O2"])),
            new("native", Kind::Native, 30, 24, PassChoice::None),
            new("expectations", Kind::Expectations, 3, 1, OneOf(expectations::PIPELINES)),
            new("assembly", Kind::Assembly, 2, 4, OneOf(&["O0", "O2", "verify"])),
            new("debug-info", Kind::DebugInfo, 3, 4, OneOf(&["O0", "O1", "O2", "O2", "O2"])),
            new("variables", Kind::Variables, 6, 4, LevelOrAnyOrder),
            new("llvm-verifier", Kind::LlvmVerifier, 2, 4, LevelOrAnyOrder),
            new("abi", Kind::Abi, 3, 24, PassChoice::None),
            new("structs", Kind::Structs, 3, 24, PassChoice::None),
            new("lli", Kind::Lli, 2, 12, PassChoice::None),
            // These wait for clang, so their shares are what gives each 15 to 20 cases in a minute.
            new("linking", Kind::Linking, 24, 1, PassChoice::None),
            new("stepping", Kind::Stepping, 6, 1, OneOf(&["O2", "O2", "O2", "O1"])),
            new("inline-assembly", Kind::InlineAssembly, 8, 1, PassChoice::None),
            new("strict-floats", Kind::StrictFloats, 8, 1, PassChoice::None),
            new("c-loops", Kind::CLoops, 10, 1, PassChoice::None),
        ];
        for pass in PASSES.iter() {
            all.push(new(pass.name, Kind::Refine, 1, 4, One(pass)));
        }
        all
    }

    /// The pass whose firing is counted, if the property is about one.
    pub fn pass(&self) -> Option<&'static Pass> {
        match self.passes {
            PassChoice::One(pass) => Some(pass),
            _ => None,
        }
    }

    /// A program that the property needs and that is not installed. `cc`, and the tools that come
    /// with it, are taken for granted.
    pub fn missing_tool(&self) -> Option<&'static str> {
        let needed: &[&str] = match self.kind {
            Kind::Lli => &[host::LLI],
            Kind::LlvmVerifier => &[host::OPT],
            Kind::Linking => &programs::linking::TOOLS,
            Kind::Stepping => &stepping::TOOLS,
            Kind::InlineAssembly | Kind::StrictFloats | Kind::CLoops => &[host::CLANG],
            _ => &[],
        };
        needed.iter().copied().find(|tool| !host::is_installed(tool))
    }

    /// Checks the next batch of cases, and returns the first that fails.
    pub fn advance(
        &self,
        bench: &Bench,
        seed: u64,
        tally: &mut Tally,
    ) -> Result<(), Box<Counterexample>> {
        let start = Instant::now();
        let numbers = tally.cases..tally.cases + self.batch;
        let cases: Vec<Case> = numbers.map(|number| self.case(seed, number)).collect();
        let outcomes = bench.check_all(&cases);
        tally.time += start.elapsed();
        tally.cases += self.batch;

        for (case, outcome) in cases.into_iter().zip(outcomes) {
            let passed = outcome.map_err(|failure| (case, failure))?;
            if passed.is_judged {
                tally.judged += 1;
            }
            if self.pass().is_some_and(|pass| passed.report.fired(pass.name) > 0) {
                tally.fired += 1;
            }
        }
        Ok(())
    }

    /// The case with this number among those that `seed` stands for.
    pub fn case(&self, seed: u64, number: u64) -> Case {
        let mut hasher = DefaultHasher::new();
        (self.name, seed, number).hash(&mut hasher);
        let random = &mut Random::new(hasher.finish());

        let passes = self.choose_passes(random);
        let focus = self.choose_focus(random, &passes);
        let profile = Profile { focus: focus.map(String::from), ..self.profile() };
        let text = self.generate_text(random, &profile, &passes);
        let is_narrow = self.kind == Kind::Refine && random.chance(NARROW_PERCENT);
        Case { check: Check { kind: self.kind, passes, is_narrow }, text }
    }

    fn choose_passes(&self, random: &mut Random) -> String {
        let mut names = match self.passes {
            PassChoice::None => Vec::new(),
            PassChoice::One(pass) => {
                let mut names = if random.chance(50) { Vec::new() } else { passes_before(pass) };
                names.push(pass.name);
                names
            }
            PassChoice::AnyOrder => any_passes(random),
            PassChoice::LevelOrAnyOrder => {
                if random.chance(50) {
                    vec!["O2"]
                } else {
                    any_passes(random)
                }
            }
            PassChoice::OneOf(choices) => vec![random.pick(choices)],
        };
        // Thresholds choose between paths through a pass, so each setting reaches code that the
        // other does not.
        if matches!(self.passes, PassChoice::One(_) | PassChoice::AnyOrder) && random.chance(50) {
            names.insert(0, "thresholds");
        }
        names.join(",")
    }

    /// The pass that the generator should write code for: one of `passes`, if that names any.
    fn choose_focus(&self, random: &mut Random, passes: &str) -> Option<&'static str> {
        if let Some(pass) = self.pass() {
            return Some(pass.name);
        }
        let listed: Vec<_> = passes.split(',').filter_map(Pass::named).collect();
        if !listed.is_empty() {
            return Some(random.pick(&listed).name);
        }
        let pass = any_pass(random);
        if random.chance(50) { Some(pass) } else { None }
    }

    fn profile(&self) -> Profile {
        let mut profile = Profile { features: self.features.clone(), ..Profile::default() };
        let reaches_back_end =
            matches!(self.kind, Kind::Native | Kind::Assembly | Kind::Lli | Kind::DebugInfo);
        if reaches_back_end {
            profile.layouts = vec![DataLayout::X86_64];
            profile.features.retain(|&feature| feature != Feature::Statepoints);
            profile.target_features = host::target_features();
            profile.function_attrs = FRAME_DEFENCES.to_vec();
        }
        // LLVM 22 loses a result on the x87 stack when it clears those registers. And it
        // may misalign a frame whose alignment is as large as the interval of its probes.
        if self.kind == Kind::Lli {
            let faulty = ["zero-call-used-regs", "stack-probe-size"];
            profile.function_attrs.retain(|attrs| !faulty.iter().any(|name| attrs.contains(name)));
        }
        // Debuggers are told only of little-endian processors with 64-bit registers.
        if self.kind == Kind::Variables {
            profile.layouts = vec![DataLayout::X86_64];
        }
        // These add debug information to every program themselves.
        if matches!(self.kind, Kind::DebugInfo | Kind::Variables | Kind::LlvmVerifier) {
            profile.features.retain(|&feature| feature != Feature::DebugInfo);
        }
        profile
    }

    fn generate_text(&self, random: &mut Random, profile: &Profile, passes: &str) -> Vec<u8> {
        let text = match self.kind {
            Kind::Abi => abi::generate(random, &self.features),
            Kind::Expectations => expectations::generate(random, passes),
            Kind::Structs => front_end::generate(random),
            Kind::Linking => programs::linking::generate(random),
            Kind::InlineAssembly => programs::inline_assembly::generate(random),
            Kind::Stepping => stepping::generate(random),
            Kind::StrictFloats => programs::strict_floats::generate(random),
            Kind::CLoops => programs::c_loops::generate(random),
            Kind::Reader => {
                let sound = generate(profile, random.word()).to_string();
                return text::mutate(sound.as_bytes(), random);
            }
            Kind::DebugInfo | Kind::Variables | Kind::LlvmVerifier => {
                let mut module = generate(profile, random.word());
                debug_info::add(&mut module, random);
                module.to_string()
            }
            _ => generate(profile, random.word()).to_string(),
        };
        text.into_bytes()
    }
}

/// The passes of -O2 that run before `pass` first does.
fn passes_before(pass: &Pass) -> Vec<&'static str> {
    let pipeline = Pipeline::for_level(Level::O2);
    pipeline.passes().map(|earlier| earlier.name).take_while(|&name| name != pass.name).collect()
}

fn any_pass(random: &mut Random) -> &'static str {
    PASSES[random.below(PASSES.len() as u64) as usize].name
}

fn any_passes(random: &mut Random) -> Vec<&'static str> {
    let count = random.between(2, 9);
    (0..count).map(|_| any_pass(random)).collect()
}

/// Attributes that change a function's frame. Most programs have none. The short interval makes
/// small frames probe.
const FRAME_DEFENCES: [&str; 10] = [
    "",
    "",
    "",
    "",
    "",
    "sspstrong",
    "sspreq",
    r#""probe-stack"="inline-asm" "stack-probe-size"="64""#,
    r#"sspstrong "probe-stack"="inline-asm""#,
    r#""zero-call-used-regs"="all""#,
];
