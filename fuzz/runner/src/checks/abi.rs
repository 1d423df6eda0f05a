//! Generated signatures call and are called by C, compiled with `cc`, or with clang for types that
//! only it has.
//!
//! The IR is what a front end makes of each type, so this tests the back end's half of the calling
//! convention. A last line `ms_abi` gives the functions Microsoft's convention.

use gepard_ir::Module;
use gepard_testkit::{Feature, Random};

use self::Usable::{Anywhere, NotVariadic, ParameterOnly, ResultOnly};
use super::with_c::Compiler::{self, Clang, ClangWithAvx, System};
use super::with_c::{ELLIPSIS, RESULT_SEED, SignatureText, TestedSignature};
use crate::Failure;

/// The last line of a case whose functions have Microsoft's convention.
const MS_ABI: &str = "ms_abi";

/// A C type and what a front end makes of it.
struct LoweredType {
    /// How a case spells it.
    name: &'static str,
    c: &'static str,
    ir: &'static str,
    /// What follows the IR type of a parameter.
    attrs: &'static str,
    /// How many bytes of a value are not padding.
    bytes: u32,
    usable: Usable,
    /// The first compiler that has it.
    compiler: Compiler,
}

/// Where in a signature a type is lowered as its row says.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Usable {
    Anywhere,
    /// C would promote it among variadic arguments, and as the parameter just before them.
    NotVariadic,
    ParameterOnly,
    ResultOnly,
}

const fn row(
    name: &'static str,
    c: &'static str,
    ir: &'static str,
    bytes: u32,
    usable: Usable,
) -> LoweredType {
    LoweredType { name, c, ir, attrs: "", bytes, usable, compiler: System }
}

impl LoweredType {
    const fn with(self, attrs: &'static str) -> Self {
        Self { attrs, ..self }
    }

    const fn only(self, compiler: Compiler) -> Self {
        Self { compiler, ..self }
    }

    fn named(name: &str) -> Option<&'static Self> {
        TYPES.iter().find(|ty| ty.name == name)
    }

    /// Whether the caller extends it to 32 bits.
    fn is_narrow(&self) -> bool {
        matches!(self.ir, "i8" | "i16")
    }

    fn has_vector(&self) -> bool {
        self.ir.contains('<')
    }

    /// Whether both compilers lower it as its row says under `ms_abi` too, as the result (line 0)
    /// or as a parameter.
    fn suits_ms_abi(&self, line: usize) -> bool {
        match self.name {
            "long-double" | "float128" => line > 0,
            "in-memory" => true,
            "int128" => false,
            _ => self.usable != ResultOnly,
        }
    }
}

/// The plainest come first, as [`generate`] favours them.
const TYPES: &[LoweredType] = &[
    row("int", "int", "i32", 4, Anywhere),
    row("long", "long", "i64", 8, Anywhere),
    row("pointer", "void *", "ptr", 8, Anywhere),
    row("double", "double", "double", 8, Anywhere),
    row("int128", "__int128", "i128", 16, Anywhere),
    row("long-double", "long double", "x86_fp80", 10, Anywhere),
    row("float128", "__float128", "fp128", 16, Anywhere),
    row("vector", "four_ints", "<4 x i32>", 16, Anywhere),
    row("float", "float", "float", 4, NotVariadic),
    row("char", "signed char", "i8", 1, NotVariadic).with("signext"),
    row("byte", "unsigned char", "i8", 1, NotVariadic).with("zeroext"),
    row("short", "short", "i16", 2, NotVariadic).with("signext"),
    row("word", "unsigned short", "i16", 2, NotVariadic).with("zeroext"),
    row("struct-20", "struct b20", "ptr", 20, ParameterOnly).with("byval([5 x i32]) align 8"),
    row("struct-160", "struct b160", "ptr", 160, ParameterOnly).with("byval([20 x i64]) align 8"),
    row("struct-aligned", "struct a32", "ptr", 32, ParameterOnly)
        .with("byval([2 x i128]) align 16"),
    row("two-longs", "struct ll", "{ i64, i64 }", 16, ResultOnly),
    row("two-doubles", "struct dd", "{ double, double }", 16, ResultOnly),
    row("double-long", "struct dl", "{ double, i64 }", 16, ResultOnly),
    row("in-memory", "struct b160", "void", 160, ResultOnly).with("sret([20 x i64]) align 8"),
    row("two-floats", "struct ff", "<2 x float>", 8, ResultOnly),
    row("struct-of-three-floats", "struct fff", "{ <2 x float>, float }", 12, ResultOnly),
    row("half", "_Float16", "half", 2, NotVariadic).only(Clang),
    row("three-floats", "three_floats", "<3 x float>", 12, Anywhere).only(Clang),
    row("three-ints", "three_ints", "<3 x i32>", 12, Anywhere).only(Clang),
    // Without AVX these come back lane by lane, and the last in memory.
    row("three-doubles", "three_doubles", "<3 x double>", 24, ResultOnly).only(Clang),
    row("three-longs", "three_longs", "<3 x i64>", 24, ResultOnly).only(Clang),
    row("five-floats", "five_floats", "<5 x float>", 20, ResultOnly).only(Clang),
    row("ymm", "four_doubles", "<4 x double>", 32, Anywhere).only(ClangWithAvx),
    row("part-of-ymm", "three_longs", "<3 x i64>", 24, Anywhere).only(ClangWithAvx),
];

const DECLARATIONS: &str = r#"
typedef int four_ints __attribute__((vector_size(16)));
typedef double four_doubles __attribute__((vector_size(32)));
#ifdef __clang__
#define LANES(count) __attribute__((ext_vector_type(count)))
typedef float three_floats LANES(3), five_floats LANES(5);
typedef int three_ints LANES(3); typedef double three_doubles LANES(3);
typedef long three_longs LANES(3);
#endif
struct ff { float a, b; }; struct fff { float a, b, c; };
struct b20 { int a[5]; }; struct b160 { long a[20]; }; struct a32 { __int128 a[2]; };
struct ll { long a, b; }; struct dd { double a, b; }; struct dl { double a; long b; };
static void expect(void *value, int size, int seed) {
  char wanted[160];
  fill(wanted, size, seed);
  if (memcmp(value, wanted, size)) wrong(seed);
}
#define MS_ABI __attribute__((ms_abi))
/* gcc's own `va_arg` forgets that wide values are passed by reference. */
#define MS_VA_ARG(list, type) \
  (list += 8, sizeof(type) > 8 ? **(type **)(list - 8) : *(type *)(list - 8))
/* Checks that a narrow value was tripled, and then extended to an int. */
#define NARROW(type, wide, seed) \
  do { type v; fill(&v, sizeof v, seed); if (wide != (type)(v * 3)) wrong(seed); } while (0)
"#;

/// A result and up to 20 parameters. Line 0 is the result.
pub fn generate(random: &mut Random, features: &[Feature]) -> String {
    // Many of the first, plain types use up the registers, so that the others meet the last of
    // them.
    let all = TYPES.len() as u64;
    let favourites = [random.below(4), random.below(4), random.below(8), random.below(all)];
    let param_count = random.pick(&[2, 5, 8, 12, 20]);
    let first_variadic =
        if random.chance(30) { Some(random.between(2, param_count)) } else { None };
    let wanted = random.pick(&[System, System, Clang, ClangWithAvx]);
    let compiler = if wanted.is_available() { wanted } else { System };

    let is_ms_abi = random.chance(30);

    let fits = |ty: &LoweredType, line: i64| {
        let fits_place = match ty.usable {
            Anywhere => true,
            NotVariadic => first_variadic.is_none_or(|first| line + 1 < first),
            ParameterOnly => line > 0,
            ResultOnly => line == 0,
        };
        let is_left_out = ty.has_vector() && !features.contains(&Feature::Vectors);
        let fits_convention = !is_ms_abi || ty.suits_ms_abi(line as usize);
        fits_place && fits_convention && !is_left_out && ty.compiler <= compiler
    };
    let mut text = String::new();
    for line in 0..=param_count {
        let ty = loop {
            let index =
                if random.chance(75) { random.pick(&favourites) } else { random.below(all) };
            let ty = &TYPES[index as usize];
            if fits(ty, line) {
                break ty;
            }
        };
        if first_variadic == Some(line) {
            text += &format!("{ELLIPSIS}\n");
        }
        text += &format!("{}\n", ty.name);
    }
    if is_ms_abi {
        text += &format!("{MS_ABI}\n");
    }
    text
}

/// How a convention is written.
#[derive(PartialEq, Eq)]
struct Convention {
    ir: &'static str,
    c: &'static str,
    va_list: &'static str,
    va_start: &'static str,
    va_arg: &'static str,
}

const SYSTEM_V: Convention =
    Convention { ir: "", c: "", va_list: "va_list", va_start: "va_start", va_arg: "va_arg" };
const MICROSOFT: Convention = Convention {
    ir: "win64cc",
    c: "MS_ABI",
    va_list: "__builtin_ms_va_list",
    va_start: "__builtin_ms_va_start",
    va_arg: "MS_VA_ARG",
};

pub struct LoweredSignature {
    convention: &'static Convention,
    result: &'static LoweredType,
    fixed_params: Vec<Param>,
    /// `None` if the function is not variadic.
    variadic_params: Option<Vec<Param>>,
}

/// The parameter `pINDEX`. Its index is also the seed of its value.
#[derive(Clone, Copy)]
struct Param {
    index: usize,
    ty: &'static LoweredType,
}

impl Param {
    /// C that declares it, and takes it from `list`.
    fn take(self, Convention { va_arg, .. }: &Convention) -> String {
        let Self { index, ty: LoweredType { c, .. } } = self;
        format!("{c} p{index} = {va_arg}(list, {c}); ")
    }

    /// C that checks its value.
    fn check(self) -> String {
        let Self { index, ty } = self;
        if ty.is_narrow() {
            format!("NARROW({}, p{index}, {index}); ", ty.c)
        } else {
            format!("expect(&p{index}, {}, {index}); ", ty.bytes)
        }
    }
}

impl TestedSignature for LoweredSignature {
    const DECLARATIONS: &str = DECLARATIONS;

    fn parse(text: &SignatureText<'_>) -> Option<Self> {
        let result = LoweredType::named(text.result)?;
        if result.usable == ParameterOnly {
            return None;
        }
        let (convention, names) = match text.params.strip_suffix(&[MS_ABI]) {
            Some(names) => (&MICROSOFT, names),
            None => (&SYSTEM_V, &text.params[..]),
        };
        let suits = |ty: &LoweredType, line| *convention == SYSTEM_V || ty.suits_ms_abi(line);
        if !suits(result, 0) {
            return None;
        }
        let mut params = Vec::new();
        for (index, name) in names.iter().enumerate() {
            let ty = LoweredType::named(name)?;
            let is_promoted = text.fixed.is_some_and(|fixed| index + 1 >= fixed);
            if ty.usable == ResultOnly
                || (ty.usable == NotVariadic && is_promoted)
                || !suits(ty, index + 1)
            {
                return None;
            }
            params.push(Param { index, ty });
        }
        let (fixed_params, variadic_params) = match text.fixed {
            Some(fixed) => (params.get(..fixed)?.to_vec(), Some(params[fixed..].to_vec())),
            None => (params, None),
        };
        Some(Self { convention, result, fixed_params, variadic_params })
    }

    fn compiler(&self) -> Compiler {
        self.params().map(|param| param.ty.compiler).fold(self.result.compiler, Compiler::max)
    }

    fn gepard_side(functions: &[(String, &Self)]) -> Result<Module, Failure> {
        let ir: String = functions.iter().map(|(name, signature)| signature.ir(name)).collect();
        gepard_ir::parse(ir + "declare void @llvm.va_start.p0(ptr)\n").map_err(Failure::from_gepard)
    }

    fn c_side(&self, name: &str) -> String {
        self.c_callees(name) + &self.c_caller(name)
    }
}

impl LoweredSignature {
    fn params(&self) -> impl Iterator<Item = &Param> {
        self.fixed_params.iter().chain(self.variadic_params.iter().flatten())
    }

    fn is_variadic(&self) -> bool {
        self.variadic_params.is_some()
    }

    /// Whether `back_NAME` takes the fixed parameters of `NAME` as variadic arguments.
    fn calls_back_variadic(&self) -> bool {
        self.is_variadic() && self.fixed_params.iter().all(|param| param.ty.usable != NotVariadic)
    }

    /// `NAME` passes its fixed parameters to `back_NAME`. Its variadic arguments go to `rest_NAME`
    /// as a `va_list`.
    fn ir(&self, name: &str) -> String {
        let result = self.result.ir;
        let convention = self.convention.ir;
        let has_sret = result == "void";
        let mut params = Vec::new();
        if has_sret {
            params.push(format!("ptr {} %result", self.result.attrs));
        }
        let mut args = params.clone();
        args.push("i32 7".into());

        for Param { index, ty } in &self.fixed_params {
            // Microsoft's callers do not extend narrow values.
            let attrs = if ty.is_narrow() && *self.convention == MICROSOFT { "" } else { ty.attrs };
            params.push(format!("{} {attrs} %p{index}", ty.ir));
        }
        let mut body = String::new();
        for Param { index, ty } in self.fixed_params.iter().rev() {
            if ty.is_narrow() {
                // The product has bits beyond its type, which the extension must clear.
                body += &format!("%q{index} = mul {} %p{index}, 3\n", ty.ir);
                args.push(format!("{} {} %q{index}", ty.ir, ty.attrs));
            } else {
                args.push(format!("{} {} %p{index}", ty.ir, ty.attrs));
            }
        }
        if self.is_variadic() {
            params.push("...".into());
            body += "%list = alloca [3 x i64], align 8\n";
            body += "call void @llvm.va_start.p0(ptr %list)\n";
            // Microsoft's `va_list` is a pointer, and that of System V an array.
            let mut list = "%list";
            if *self.convention == MICROSOFT {
                body += "%next = load ptr, ptr %list\n";
                list = "%next";
            }
            body += &format!("call void @rest_{name}(ptr {list})\n");
        }

        let callee_params = match (self.calls_back_variadic(), has_sret) {
            (true, true) => "(ptr, i32, ...)",
            (true, false) => "(i32, ...)",
            (false, _) => "",
        };
        let call =
            format!("call {convention} {result} {callee_params} @back_{name}({})", args.join(", "));
        if has_sret {
            body += &format!("{call}\nret void\n");
        } else {
            body += &format!("%r = {call}\nret {result} %r\n");
        }
        let params = params.join(", ");
        let attributes = self.function_attributes();
        format!(
            "declare void @back_{name}()
             declare void @rest_{name}(ptr)
             define {convention} {result} @{name}({params}) {attributes} {{\n{body}}}\n"
        )
    }

    fn function_attributes(&self) -> String {
        let mut attributes = Vec::new();
        // For some signatures. It changes how variadic arguments are saved, but must not change
        // where anything is passed.
        if self.params().count().is_multiple_of(3) {
            attributes.push("noimplicitfloat");
        }
        if self.compiler() == ClangWithAvx {
            attributes.push(r#""target-features"="+avx""#);
        }
        attributes.join(" ")
    }

    /// `back_NAME` and `rest_NAME`.
    fn c_callees(&self, name: &str) -> String {
        let LoweredType { c: result, bytes, .. } = self.result;
        let Convention { c: attribute, va_list, va_start, .. } = self.convention;
        let mut c = format!("{attribute} {result} back_{name}(int first");
        if self.calls_back_variadic() {
            c += &format!(", ...) {{ {va_list} list; {va_start}(list, first); ");
            for param in self.fixed_params.iter().rev() {
                c += &param.take(self.convention);
            }
        } else {
            for Param { index, ty } in self.fixed_params.iter().rev() {
                // As an `int`, a narrow value shows whether it was extended.
                let declared = if ty.is_narrow() { "int" } else { ty.c };
                c += &format!(", {declared} p{index}");
            }
            c += ") { ";
        }
        for param in &self.fixed_params {
            c += &param.check();
        }
        c += &format!("{result} r; fill(&r, {bytes}, {RESULT_SEED}); return r; }}\n");

        c += &format!("void rest_{name}({va_list} list) {{ ");
        for param in self.variadic_params.iter().flatten() {
            c += &param.take(self.convention);
            c += &param.check();
        }
        c + "}\n"
    }

    /// `test_NAME`
    fn c_caller(&self, name: &str) -> String {
        let LoweredType { c: result, bytes, .. } = self.result;
        let mut types: Vec<_> = self.fixed_params.iter().map(|param| param.ty.c).collect();
        if self.is_variadic() {
            types.push("...");
        }
        let attribute = self.convention.c;
        let mut c = format!(
            "{attribute} {result} {name}({});\nvoid test_{name}(void) {{ ",
            types.join(", ")
        );
        let mut args = Vec::new();
        for Param { index, ty } in self.params() {
            c += &format!("{} p{index}; fill(&p{index}, {}, {index}); ", ty.c, ty.bytes);
            args.push(format!("p{index}"));
        }
        let args = args.join(", ");
        c + &format!("{result} r = {name}({args}); expect(&r, {bytes}, {RESULT_SEED}); }}\n")
    }
}
