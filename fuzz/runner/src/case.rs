//! A text, what must hold of it, and what came of checking that.

use std::fmt;
use std::str::FromStr;

use gepard::{Level, Options, Pipeline, Report};
use gepard_ir::{Module, NarrowTarget};

/// What must hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Printing and then reading is the identity.
    RoundTrip,
    /// The reader answers any text with a module or an error.
    Reader,
    /// What the passes make is valid and refines the input.
    Refine,
    /// What the analyses claim holds in execution.
    Analyses,
    /// Native code at every level does what the interpreter does.
    Native,
    /// Programs that check themselves find what users count on: forced inlining, object sizes,
    /// forgiven old code.
    Expectations,
    /// Assembly and object output hold the same instructions.
    Assembly,
    /// A signature calls and is called by C.
    Abi,
    /// So does one with structs and unions that the front-end builder lowers.
    Structs,
    /// The interpreter does what `lli-22` does.
    Lli,
    /// Debug information changes no instruction.
    DebugInfo,
    /// What debug records show after the passes is what the variables really hold.
    Variables,
    /// So is what gdb shows while it steps through an optimized C program.
    Stepping,
    /// LLVM's verifier accepts what the passes make.
    LlvmVerifier,
    /// A program of several C and C++ files behaves as clang's build does, with every linker.
    Linking,
    /// So does one that is full of inline assembly.
    InlineAssembly,
    /// So does one that prints its floating-point results and exceptions in each rounding mode.
    StrictFloats,
    /// So does one of loops and straight-line code over arrays.
    CLoops,
}

/// How each kind is written in a [`Check`].
const KIND_NAMES: [(Kind, &str); 18] = [
    (Kind::RoundTrip, "round-trip"),
    (Kind::Reader, "reader"),
    (Kind::Refine, "refine"),
    (Kind::Analyses, "analyses"),
    (Kind::Native, "native"),
    (Kind::Expectations, "expectations"),
    (Kind::Assembly, "assembly"),
    (Kind::Abi, "abi"),
    (Kind::Structs, "structs"),
    (Kind::Lli, "lli"),
    (Kind::DebugInfo, "debug-info"),
    (Kind::Variables, "variables"),
    (Kind::Stepping, "stepping"),
    (Kind::LlvmVerifier, "llvm-verifier"),
    (Kind::Linking, "linking"),
    (Kind::InlineAssembly, "inline-assembly"),
    (Kind::StrictFloats, "strict-floats"),
    (Kind::CLoops, "c-loops"),
];

impl Kind {
    fn named(name: &str) -> Result<Self, String> {
        for (kind, known) in KIND_NAMES {
            if known == name {
                return Ok(kind);
            }
        }
        let known = KIND_NAMES.map(|(_, name)| name).join(", ");
        Err(format!("there is no check `{name}`; choose from {known}"))
    }

    /// Whether the text of its cases is IR, sound or damaged.
    pub fn takes_ir(self) -> bool {
        !matches!(
            self,
            Self::Abi
                | Self::Stepping
                | Self::Structs
                | Self::Linking
                | Self::InlineAssembly
                | Self::StrictFloats
                | Self::CLoops
        )
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (_, name) = KIND_NAMES.iter().find(|(kind, _)| kind == self).ok_or(fmt::Error)?;
        f.write_str(name)
    }
}

/// A [`Kind`] with its settings. It is written `KIND[:PASSES[:narrow]]`, such as `refine:sroa,sccp`
/// or `refine:O2`.
#[derive(Clone, Debug)]
pub struct Check {
    /// What must hold.
    pub kind: Kind,
    /// A level or a list of passes to run first.
    pub passes: String,
    /// Whether the passes optimize for [`NarrowTarget`].
    pub is_narrow: bool,
}

impl Check {
    pub(crate) fn options(&self) -> Result<Options, Failure> {
        let mut options = options_for(&self.passes)?;
        if self.is_narrow {
            options.target = Some(&NarrowTarget);
        }
        Ok(options)
    }

    /// Runs the passes, with the verifier after each.
    pub(crate) fn optimize(&self, module: Module) -> Result<(Module, Report), Failure> {
        gepard::optimize(module, &self.options()?).map_err(Failure::from_gepard)
    }
}

/// The options for a level, or for a list of passes before the optimizing back end, with every
/// self-check on.
pub(crate) fn options_for(passes: &str) -> Result<Options, Failure> {
    let options = match passes {
        "O0" => Options::new(Level::O0),
        "O1" => Options::new(Level::O1),
        "O2" => Options::new(Level::O2),
        list => {
            let pipeline = Pipeline::parse(list).map_err(|error| Failure::new("usage", error))?;
            Options { pipeline, ..Options::new(Level::O2) }
        }
    };
    Ok(Options { verify_each: true, ..options })
}

/// Compiles text, bitcode or a module, and returns the object or assembly.
pub(crate) fn compile<'a>(
    input: impl Into<gepard::Input<'a>>,
    options: &Options,
) -> Result<Vec<u8>, Failure> {
    let (output, _) = gepard::compile(input, options).map_err(Failure::from_gepard)?;
    Ok(output)
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, passes, is_narrow } = self;
        if *is_narrow {
            write!(f, "{kind}:{passes}:narrow")
        } else if passes.is_empty() {
            write!(f, "{kind}")
        } else {
            write!(f, "{kind}:{passes}")
        }
    }
}

impl FromStr for Check {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = text.split(':');
        let kind = Kind::named(parts.next().unwrap_or_default())?;
        let passes = parts.next().unwrap_or_default().to_owned();
        options_for(&passes).map_err(|failure| failure.detail)?;
        match parts.collect::<Vec<_>>()[..] {
            [] => Ok(Self { kind, passes, is_narrow: false }),
            ["narrow"] => Ok(Self { kind, passes, is_narrow: true }),
            _ => Err("only `:narrow` may follow the passes".into()),
        }
    }
}

/// One thing to check.
#[derive(Clone, Debug)]
pub struct Case {
    /// What must hold.
    pub check: Check,
    /// IR; for [`Kind::Reader`] any bytes, for [`Kind::Abi`] and [`Kind::Structs`] a signature, and
    /// for the kinds that clang builds too, source files with their flags.
    pub text: Vec<u8>,
}

impl Case {
    /// The case in a saved file, without the comments above it, which C would not accept.
    pub fn from_saved(check: Check, file: &[u8]) -> Self {
        let lines = file.split_inclusive(|&byte| byte == b'\n');
        let text = lines.skip_while(|line| line.starts_with(b"; ")).flatten().copied().collect();
        Self { check, text }
    }

    pub(crate) fn module(&self) -> Result<Module, Failure> {
        gepard_ir::parse(&self.text).map_err(|error| Failure::new("unreadable", error))
    }
}

/// What came of a case.
pub type Outcome = Result<Passed, Failure>;

/// A case that fails, and how it does.
pub type Counterexample = (Case, Failure);

/// A case that did not fail.
#[derive(Clone, Debug, Default)]
pub struct Passed {
    /// Whether it could have failed: a program that is undefined on every input proves nothing.
    pub is_judged: bool,
    /// What the passes did.
    pub report: Report,
}

impl Passed {
    pub(crate) fn judged() -> Self {
        Self { is_judged: true, ..Self::default() }
    }

    pub(crate) fn not_judged() -> Self {
        Self::default()
    }
}

/// How a case failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{class}: {detail}")]
pub struct Failure {
    /// The sort of failure, which shrinking keeps.
    pub class: String,
    /// What was found.
    pub detail: String,
}

impl Failure {
    pub(crate) fn new(class: impl Into<String>, detail: impl fmt::Display) -> Self {
        Self { class: class.into(), detail: detail.to_string() }
    }

    /// Gepard has returned an error for input that it should accept.
    pub(crate) fn from_gepard(error: impl fmt::Display) -> Self {
        Self::new("error", error)
    }

    pub(crate) fn unreadable_object(error: object::Error) -> Self {
        Self::new("unreadable object", error)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::new("system", error)
    }
}
