//! Generated signatures call and are called by C, compiled with `cc`, or with clang for types that
//! only it has.
//!
//! The IR is what a front end makes of each type, so this tests the back end's half of the calling
//! convention.

use std::fmt::Write;

use gepard_ir::Module;
use gepard_testkit::{Feature, Random};

use super::with_c::{Compiler, RESULT_SEED, Subject};
use crate::Failure;

/// A C type and what a front end makes of it.
struct Shape {
    name: &'static str,
    c: &'static str,
    ir: &'static str,
    /// What follows the IR type of a parameter.
    attrs: &'static str,
    /// How many bytes of a value are not padding.
    bytes: u32,
    usable: Usable,
    compiler: Compiler,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Usable {
    Anywhere,
    /// C would promote it among variadic arguments.
    Fixed,
    ParameterOnly,
    ResultOnly,
}

const fn shape(
    name: &'static str,
    c: &'static str,
    (ir, attrs): (&'static str, &'static str),
    bytes: u32,
    usable: Usable,
) -> Shape {
    Shape { name, c, ir, attrs, bytes, usable, compiler: Compiler::System }
}

const SHAPES: &[Shape] = &[
    shape("int", "int", ("i32", ""), 4, Usable::Anywhere),
    shape("long", "long", ("i64", ""), 8, Usable::Anywhere),
    shape("pointer", "void *", ("ptr", ""), 8, Usable::Anywhere),
    shape("double", "double", ("double", ""), 8, Usable::Anywhere),
    shape("int128", "__int128", ("i128", ""), 16, Usable::Anywhere),
    shape("long-double", "long double", ("x86_fp80", ""), 10, Usable::Anywhere),
    shape("float128", "__float128", ("fp128", ""), 16, Usable::Anywhere),
    shape("vector", "four_ints", ("<4 x i32>", ""), 16, Usable::Anywhere),
    shape("float", "float", ("float", ""), 4, Usable::Fixed),
    shape("char", "signed char", ("i8", "signext"), 1, Usable::Fixed),
    shape("byte", "unsigned char", ("i8", "zeroext"), 1, Usable::Fixed),
    shape("short", "short", ("i16", "signext"), 2, Usable::Fixed),
    shape("word", "unsigned short", ("i16", "zeroext"), 2, Usable::Fixed),
    shape(
        "struct-20",
        "struct b20",
        ("ptr", "byval([5 x i32]) align 8"),
        20,
        Usable::ParameterOnly,
    ),
    shape(
        "struct-160",
        "struct b160",
        ("ptr", "byval([20 x i64]) align 8"),
        160,
        Usable::ParameterOnly,
    ),
    shape(
        "struct-aligned",
        "struct a32",
        ("ptr", "byval([2 x i128]) align 16"),
        32,
        Usable::ParameterOnly,
    ),
    shape("two-longs", "struct ll", ("{ i64, i64 }", ""), 16, Usable::ResultOnly),
    shape("two-doubles", "struct dd", ("{ double, double }", ""), 16, Usable::ResultOnly),
    shape("double-long", "struct dl", ("{ double, i64 }", ""), 16, Usable::ResultOnly),
    shape(
        "in-memory",
        "struct b160",
        ("void", "sret([20 x i64]) align 8"),
        160,
        Usable::ResultOnly,
    ),
    shape("two-floats", "struct ff", ("<2 x float>", ""), 8, Usable::ResultOnly),
    shape(
        "struct-of-three-floats",
        "struct fff",
        ("{ <2 x float>, float }", ""),
        12,
        Usable::ResultOnly,
    ),
    shape("half", "_Float16", ("half", ""), 2, Usable::Fixed).only(Compiler::Clang),
    shape("three-floats", "three_floats", ("<3 x float>", ""), 12, Usable::Anywhere)
        .only(Compiler::Clang),
    shape("three-ints", "three_ints", ("<3 x i32>", ""), 12, Usable::Anywhere)
        .only(Compiler::Clang),
    // Without AVX these come back lane by lane, and the last in memory.
    shape("three-doubles", "three_doubles", ("<3 x double>", ""), 24, Usable::ResultOnly)
        .only(Compiler::Clang),
    shape("three-longs", "three_longs", ("<3 x i64>", ""), 24, Usable::ResultOnly)
        .only(Compiler::Clang),
    shape("five-floats", "five_floats", ("<5 x float>", ""), 20, Usable::ResultOnly)
        .only(Compiler::Clang),
    shape("ymm", "four_doubles", ("<4 x double>", ""), 32, Usable::Anywhere)
        .only(Compiler::ClangWithAvx),
    shape("part-of-ymm", "three_longs", ("<3 x i64>", ""), 24, Usable::Anywhere)
        .only(Compiler::ClangWithAvx),
];

const DECLARATIONS: &str = r#"
typedef int four_ints __attribute__((vector_size(16)));
typedef double four_doubles __attribute__((vector_size(32)));
#ifdef __clang__
#define LANES(count) __attribute__((ext_vector_type(count)))
typedef float three_floats LANES(3), five_floats LANES(5);
typedef int three_ints LANES(3); typedef double three_doubles LANES(3); typedef long three_longs LANES(3);
#endif
struct ff { float a, b; }; struct fff { float a, b, c; };
struct b20 { int a[5]; }; struct b160 { long a[20]; }; struct a32 { __int128 a[2]; };
struct ll { long a, b; }; struct dd { double a, b; }; struct dl { double a; long b; };
static void expect(void *value, int size, int seed) {
  char wanted[160];
  fill(wanted, size, seed);
  if (memcmp(value, wanted, size)) wrong(seed);
}
#define NARROW(type, wide, seed) do { type v; fill(&v, sizeof v, seed); if (wide != (type)(v * 3)) wrong(seed); } while (0)
"#;

pub struct Signature {
    result: &'static Shape,
    params: Vec<&'static Shape>,
    /// How many parameters come before the variadic ones.
    fixed: Option<usize>,
}

pub fn generate(random: &mut Random, features: &[Feature]) -> String {
    // Many of the first, plain shapes use up the registers, so that the others meet the last of
    // them.
    let favourites = [4, 4, 8, SHAPES.len() as u64].map(|bound| random.below(bound));
    let count = random.pick(&[2, 5, 8, 12, 20]);
    let fixed = random.chance(30).then(|| random.between(2, count));
    let wanted =
        random.pick(&[Compiler::System, Compiler::System, Compiler::Clang, Compiler::ClangWithAvx]);
    let compiler = if wanted.is_available() { wanted } else { Compiler::System };
    let mut line = |index: i64| loop {
        let number = if random.chance(75) {
            random.pick(&favourites)
        } else {
            random.below(SHAPES.len() as u64)
        };
        let shape = &SHAPES[number as usize];
        match shape.usable {
            _ if shape.ir.contains('<') && !features.contains(&Feature::Vectors) => {}
            _ if shape.compiler > compiler => {}
            Usable::ParameterOnly if index == 0 => {}
            Usable::ResultOnly if index > 0 => {}
            Usable::Fixed if fixed.is_some_and(|fixed| index >= fixed - 1) => {}
            _ => {
                break format!(
                    "{}{}\n",
                    if fixed == Some(index) { "...\n" } else { "" },
                    shape.name
                );
            }
        }
    };
    (0..=count).map(&mut line).collect()
}

impl Subject for Signature {
    const DECLARATIONS: &str = DECLARATIONS;

    fn parse(result: &str, params: &[&str], fixed: Option<usize>) -> Option<Self> {
        let find = |name: &&str| SHAPES.iter().find(|shape| shape.name == *name);
        let (result, params) =
            (find(&result)?, params.iter().map(find).collect::<Option<Vec<_>>>()?);
        let is_valid = result.usable != Usable::ParameterOnly
            && params.iter().all(|param| param.usable != Usable::ResultOnly)
            && fixed.is_none_or(|fixed| {
                params[fixed - 1..].iter().all(|param| param.usable != Usable::Fixed)
            });
        is_valid.then_some(Self { result, params, fixed })
    }

    fn compiler(&self) -> Compiler {
        self.params.iter().map(|param| param.compiler).fold(self.result.compiler, Compiler::max)
    }

    fn module(functions: &[(String, &Self)]) -> Result<Module, Failure> {
        let ir: String = functions.iter().map(|(name, signature)| signature.ir(name)).collect();
        gepard_ir::parse(ir + "declare void @llvm.va_start.p0(ptr)\n")
            .map_err(|error| Failure::new("error", error))
    }

    fn c(&self, name: &str) -> Result<String, std::fmt::Error> {
        self.callees(name).and_then(|callees| Ok(callees + &self.caller(name)?))
    }
}

impl Signature {
    fn fixed_params(&self) -> impl DoubleEndedIterator<Item = (usize, &'static Shape)> + '_ {
        self.params.iter().copied().enumerate().take(self.fixed.unwrap_or(usize::MAX))
    }

    /// `NAME` passes its fixed parameters to `back_NAME`, which is variadic with all but the first
    /// if `NAME` is. Its own variadic arguments go to `rest_NAME` as a `va_list`.
    fn ir(&self, name: &str) -> String {
        let (result, mut body) = (self.result, String::new());
        let hidden = (result.ir == "void").then(|| format!("ptr {} %result", result.attrs));
        let argument = |index: usize, shape: &Shape, letter: char| {
            format!("{} {} %{letter}{index}", shape.ir, shape.attrs)
        };
        let mut params: Vec<_> = hidden
            .iter()
            .cloned()
            .chain(self.fixed_params().map(|(i, shape)| argument(i, shape, 'p')))
            .collect();
        let mut args: Vec<_> = hidden.iter().cloned().chain(["i32 7".into()]).collect();
        for (index, shape) in self.fixed_params().rev() {
            // The product has bits beyond its type, which the extension must clear.
            if shape.is_narrow() {
                body += &format!("%q{index} = mul {} %p{index}, 3\n", shape.ir);
            }
            args.push(argument(index, shape, if shape.is_narrow() { 'q' } else { 'p' }));
        }
        let mut callee = format!("{} @back_{name}", result.ir);
        if self.fixed.is_some() {
            params.push("...".into());
            body += &format!(
                "%list = alloca [3 x i64], align 8\ncall void @llvm.va_start.p0(ptr %list)\ncall void @rest_{name}(ptr %list)\n"
            );
        }
        if self.passes_variadic() {
            callee = format!(
                "{} ({}i32, ...) @back_{name}",
                result.ir,
                if hidden.is_some() { "ptr, " } else { "" }
            );
        }
        let (assign, value) = if hidden.is_some() { ("", "") } else { ("%r = ", "%r") };
        let features = if self.compiler() == Compiler::ClangWithAvx {
            r#""target-features"="+avx""#
        } else {
            ""
        };
        // It changes how variadic arguments are saved, but must not change where anything is
        // passed.
        let restriction = if self.params.len().is_multiple_of(3) { "noimplicitfloat" } else { "" };
        format!(
            "declare void @back_{name}()\ndeclare void @rest_{name}(ptr)\n\
             define {0} @{name}({1}) {restriction} {features} {{\n{body}{assign}call {callee}({2})\nret {0} {value}\n}}\n",
            result.ir,
            params.join(", "),
            args.join(", ")
        )
    }

    fn passes_variadic(&self) -> bool {
        self.fixed.is_some() && self.fixed_params().all(|(_, shape)| shape.usable != Usable::Fixed)
    }

    /// `back_NAME` and `rest_NAME`.
    fn callees(&self, name: &str) -> Result<String, std::fmt::Error> {
        let (mut c, Shape { c: result, bytes, .. }) = (String::new(), self.result);
        let take = |(index, shape): (usize, &Shape)| {
            format!("{0} p{index} = va_arg(list, {0}); ", shape.c)
        };
        let check = |(index, shape): (usize, &Shape)| match shape.is_narrow() {
            true => format!("NARROW({}, p{index}, {index}); ", shape.c),
            false => format!("expect(&p{index}, {}, {index}); ", shape.bytes),
        };
        if self.passes_variadic() {
            let taken: String = self.fixed_params().rev().map(take).collect();
            write!(
                c,
                "{result} back_{name}(int first, ...) {{ va_list list; va_start(list, first); {taken}"
            )?;
        } else {
            let declare = |(index, shape): (usize, &Shape)| {
                format!(", {} p{index}", if shape.is_narrow() { "int" } else { shape.c })
            };
            write!(
                c,
                "{result} back_{name}(int first{}) {{ ",
                self.fixed_params().rev().map(declare).collect::<String>()
            )?;
        }
        let checks: String = self.fixed_params().map(check).collect();
        writeln!(c, "{checks}{result} r; fill(&r, {bytes}, {RESULT_SEED}); return r; }}")?;
        let rest = self.params.iter().copied().enumerate().skip(self.fixed.unwrap_or(usize::MAX));
        writeln!(
            c,
            "void rest_{name}(va_list list) {{ {}}}",
            rest.map(|param| take(param) + &check(param)).collect::<String>()
        )?;
        Ok(c)
    }

    /// `test_NAME`
    fn caller(&self, name: &str) -> Result<String, std::fmt::Error> {
        let (mut c, Shape { c: result, bytes, .. }) = (String::new(), self.result);
        let mut types: Vec<_> = self.fixed_params().map(|(_, shape)| shape.c).collect();
        types.extend(self.fixed.map(|_| "..."));
        write!(c, "{result} {name}({});\nvoid test_{name}(void) {{ ", types.join(", "))?;
        for (index, shape) in self.params.iter().enumerate() {
            write!(c, "{} p{index}; fill(&p{index}, {}, {index}); ", shape.c, shape.bytes)?;
        }
        let args: Vec<_> = (0..self.params.len()).map(|index| format!("p{index}")).collect();
        writeln!(
            c,
            "{result} r = {name}({}); expect(&r, {bytes}, {RESULT_SEED}); }}",
            args.join(", ")
        )?;
        Ok(c)
    }
}

impl Shape {
    const fn only(self, compiler: Compiler) -> Self {
        Self { compiler, ..self }
    }

    fn is_narrow(&self) -> bool {
        matches!(self.ir, "i8" | "i16")
    }
}
