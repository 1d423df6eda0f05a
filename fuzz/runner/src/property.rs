//! The table of properties. Those of the passes follow Gepard's own table, so a new pass joins by
//! itself.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use gepard::{Level, PASSES, Pass, Pipeline};
use gepard_ir::DataLayout;
use gepard_testkit::{Feature, Profile, Random, debug_info, generate};

use crate::checks::{abi, expectations, front_end, programs, text};
use crate::{Bench, Case, Check, Failure, Kind, tools};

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
    passes: Passes,
}

/// Which passes a property's cases run.
#[derive(Clone, Copy)]
enum Passes {
    None,
    /// This one: alone, or after those that precede it at -O2.
    One(&'static Pass),
    AnyOrder,
    /// -O2 half of the time.
    LevelOrAnyOrder,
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
        let new = |name, kind, weight, batch, passes| Self {
            name,
            kind,
            weight,
            batch,
            features: Feature::ALL.into(),
            passes,
        };
        let levels = Passes::OneOf(&["O0", "O1", "O2"]);
        let mut all = vec![
            new("round-trip", Kind::RoundTrip, 1, 8, levels),
            new("reader", Kind::Reader, 1, 32, Passes::None),
            new("analyses", Kind::Analyses, 4, 4, Passes::OneOf(&["O0", "O0", "O1", "O2"])),
            new("pass-orders", Kind::Refine, 10, 4, Passes::AnyOrder),
            new("pipelines", Kind::Refine, 10, 4, Passes::OneOf(&["O1", "O2", "O2", "O2"])),
            new("native", Kind::Native, 30, 24, Passes::None),
            new("expectations", Kind::Expectations, 3, 1, Passes::OneOf(expectations::PIPELINES)),
            new("assembly", Kind::Assembly, 2, 4, Passes::OneOf(&["O0", "O2", "verify"])),
            new(
                "debug-info",
                Kind::DebugInfo,
                3,
                4,
                Passes::OneOf(&["O0", "O1", "O2", "O2", "O2"]),
            ),
            new("llvm-verifier", Kind::LlvmVerifier, 2, 4, Passes::LevelOrAnyOrder),
            new("abi", Kind::Abi, 3, 24, Passes::None),
            new("structs", Kind::Structs, 3, 24, Passes::None),
            new("lli", Kind::Lli, 2, 12, Passes::None),
            // These wait for clang, so their shares are what gives each 15 to 20 cases in a minute.
            new("linking", Kind::Linking, 24, 1, Passes::None),
            new("inline-assembly", Kind::InlineAssembly, 8, 1, Passes::None),
        ];
        all.extend(PASSES.iter().map(|pass| new(pass.name, Kind::Refine, 1, 4, Passes::One(pass))));
        all
    }

    /// The pass whose firing is counted, if the property is about one.
    pub fn pass(&self) -> Option<&'static Pass> {
        if let Passes::One(pass) = self.passes { Some(pass) } else { None }
    }

    /// The program that the property needs and that is not installed. Every other one comes with
    /// `cc`.
    pub fn missing_tool(&self) -> Option<&'static str> {
        let needed: &[&str] = match self.kind {
            Kind::Lli => &["lli-22"],
            Kind::LlvmVerifier => &["opt-22"],
            Kind::Linking => &programs::TOOLS,
            Kind::InlineAssembly => &[programs::CLANG],
            _ => &[],
        };
        needed.iter().copied().find(|tool| !tools::is_installed(tool))
    }

    /// The case with this number among those that `seed` stands for.
    pub fn case(&self, seed: u64, number: u64) -> Case {
        let mut hasher = DefaultHasher::new();
        (self.name, seed, number).hash(&mut hasher);
        let random = &mut Random::new(hasher.finish());
        let passes = self.choose_passes(random);
        let focus = match passes.split(',').filter_map(Pass::named).collect::<Vec<_>>()[..] {
            _ if self.pass().is_some() => Some(self.name),
            [] => Some(random.pick(&PASSES.iter().collect::<Vec<_>>()).name)
                .filter(|_| random.chance(50)),
            ref listed => Some(random.pick(listed).name),
        };
        let profile = Profile { focus: focus.map(String::from), ..self.profile() };
        let program =
            |random: &mut Random| generate(&profile, random.word()).to_string().into_bytes();
        let text = match self.kind {
            Kind::Abi => abi::generate(random, &self.features).into_bytes(),
            Kind::Expectations => expectations::generate(random, &passes).into_bytes(),
            Kind::Structs => front_end::generate(random).into_bytes(),
            Kind::Linking => programs::linking::generate(random).into_bytes(),
            Kind::InlineAssembly => programs::inline_assembly::generate(random).into_bytes(),
            Kind::Reader => text::mutate(program(random), random),
            Kind::DebugInfo | Kind::LlvmVerifier => {
                let mut module = generate(&profile, random.word());
                debug_info::add(&mut module, random);
                module.to_string().into_bytes()
            }
            _ => program(random),
        };
        Case {
            check: Check {
                kind: self.kind,
                passes,
                is_narrow: self.kind == Kind::Refine && random.chance(35),
            },
            text,
        }
    }

    fn choose_passes(&self, random: &mut Random) -> String {
        let mut names: Vec<_> = match self.passes {
            Passes::None => Vec::new(),
            Passes::One(pass) if random.chance(50) => vec![pass.name],
            Passes::One(pass) => {
                let pipeline = Pipeline::for_level(Level::O2);
                let earlier = pipeline
                    .passes()
                    .map(|earlier| earlier.name)
                    .take_while(|&name| name != pass.name);
                earlier.chain([pass.name]).collect()
            }
            Passes::LevelOrAnyOrder if random.chance(50) => vec!["O2"],
            Passes::AnyOrder | Passes::LevelOrAnyOrder => (0..random.between(2, 9))
                .map(|_| PASSES[random.below(PASSES.len() as u64) as usize].name)
                .collect(),
            Passes::OneOf(choices) => vec![random.pick(choices)],
        };
        // Thresholds choose between paths through a pass, so each setting reaches code that the
        // other does not.
        if matches!(self.passes, Passes::One(_) | Passes::AnyOrder) && random.chance(50) {
            names.insert(0, "thresholds");
        }
        names.join(",")
    }

    fn profile(&self) -> Profile {
        let mut profile = Profile { features: self.features.clone(), ..Profile::default() };
        if matches!(self.kind, Kind::Native | Kind::Assembly | Kind::Lli | Kind::DebugInfo) {
            profile.layouts = vec![DataLayout::X86_64];
            profile.features.retain(|&feature| feature != Feature::Statepoints);
            profile.target_features = target_features();
            profile.function_attrs = FRAME_DEFENCES.to_vec();
        }
        // These add it to every program.
        if matches!(self.kind, Kind::DebugInfo | Kind::LlvmVerifier) {
            profile.features.retain(|&feature| feature != Feature::DebugInfo);
        }
        profile
    }

    /// Checks the next batch of cases, and returns the first that fails.
    pub fn advance(
        &self,
        bench: &Bench,
        seed: u64,
        tally: &mut Tally,
    ) -> Result<(), Box<(Case, Failure)>> {
        let start = Instant::now();
        let cases: Vec<_> =
            (tally.cases..tally.cases + self.batch).map(|number| self.case(seed, number)).collect();
        let outcomes = bench.check_all(&cases);
        tally.time += start.elapsed();
        tally.cases += self.batch;
        for (case, outcome) in cases.into_iter().zip(outcomes) {
            let passed = outcome.map_err(|failure| (case, failure))?;
            tally.judged += u64::from(passed.is_judged);
            tally.fired +=
                u64::from(self.pass().is_some_and(|pass| passed.report.fired(pass.name) > 0));
        }
        Ok(())
    }
}

/// Attributes that change a function's frame. Most programs have none. The short interval makes
/// small frames probe.
const FRAME_DEFENCES: [&str; 8] = [
    "",
    "",
    "",
    "",
    "sspstrong",
    "sspreq",
    r#""probe-stack"="inline-asm" "stack-probe-size"="64""#,
    r#"sspstrong "probe-stack"="inline-asm""#,
];

/// The baseline, and the extensions that this machine can run.
fn target_features() -> Vec<&'static str> {
    const V2: &str = "+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+cx16";
    const V3: &str =
        "+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+cx16,+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe";
    #[cfg(target_arch = "x86_64")]
    let (has_v2, has_v3) = (
        is_x86_feature_detected!("sse4.2"),
        is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2"),
    );
    #[cfg(not(target_arch = "x86_64"))]
    let (has_v2, has_v3) = (false, false);
    [Some(""), Some(""), has_v2.then_some(V2), has_v3.then_some(V3)].into_iter().flatten().collect()
}
