//! Generates the projects of the property `strict-floats`: functions that compute on edge values in
//! each rounding mode, and print their results and the exceptions that they raised.
//!
//! `floats.h` has the code that makes and prints the values.

use gepard_testkit::Random;

use super::writer::{File, Template, Writer, any_feature_flags};

/// Each template, and how often a project has it.
const TEMPLATES: &[(Template, usize)] = &[
    (arithmetic, 10),
    (conversion, 14),
    (comparison, 8),
    (vector_comparison, 3),
    (library_function, 2),
    (unused_result, 3),
    (across_the_environment, 4),
    (guarded_loop, 2),
    (literals, 3),
];

/// A C type of numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Scalar {
    name: &'static str,
    bits: u32,
    class: Class,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    /// With the suffix of its builtin functions.
    Float(&'static str),
    Signed,
    Unsigned,
}

const HALF: Scalar = Scalar { name: "_Float16", bits: 16, class: Class::Float("f16") };
const FLOAT: Scalar = Scalar { name: "float", bits: 32, class: Class::Float("f") };
const DOUBLE: Scalar = Scalar { name: "double", bits: 64, class: Class::Float("") };
const EXTENDED: Scalar = Scalar { name: "long double", bits: 80, class: Class::Float("l") };
const QUAD: Scalar = Scalar { name: "__float128", bits: 128, class: Class::Float("f128") };
/// One that is repeated is likelier.
const FLOATS: [Scalar; 7] = [HALF, FLOAT, FLOAT, DOUBLE, DOUBLE, EXTENDED, QUAD];

const fn integer(name: &'static str, bits: u32, class: Class) -> Scalar {
    Scalar { name, bits, class }
}

const INT: Scalar = integer("int", 32, Class::Signed);
const LONG: Scalar = integer("long", 64, Class::Signed);
const INTEGERS: [Scalar; 9] = [
    integer("signed char", 8, Class::Signed),
    integer("unsigned short", 16, Class::Unsigned),
    INT,
    integer("unsigned", 32, Class::Unsigned),
    LONG,
    integer("unsigned long", 64, Class::Unsigned),
    integer("unsigned long", 64, Class::Unsigned),
    integer("__int128", 128, Class::Signed),
    integer("unsigned __int128", 128, Class::Unsigned),
];

const OPERATORS: [&str; 4] = ["+", "-", "*", "/"];
const RELATIONS: [&str; 6] = ["<", "<=", ">", ">=", "==", "!="];
/// The limit with which `fill_floats` makes any float at all.
const ANY_FLOAT: &str = "-ANY_SIZE";

/// A scalar if it has one lane, and otherwise a vector.
#[derive(Clone, Copy)]
struct Shape {
    scalar: Scalar,
    lanes: u32,
}

impl Scalar {
    fn alone(self) -> Shape {
        Shape { scalar: self, lanes: 1 }
    }

    fn is_float(self) -> bool {
        matches!(self.class, Class::Float(_))
    }

    /// The builtin form of a function of the C library, for this float.
    fn builtin(self, function: &str) -> String {
        let suffix = if let Class::Float(suffix) = self.class { suffix } else { "" };
        format!("__builtin_{function}{suffix}")
    }
}

impl Shape {
    fn name(self) -> String {
        match self.lanes {
            1 => self.scalar.name.into(),
            lanes => format!("VECTOR({}, {lanes})", self.scalar.name),
        }
    }

    /// Declares variables with random contents. `limit` is for `fill_floats`.
    fn declare(self, variables: &[&str], limit: &str) -> String {
        let (name, lanes, bits) = (self.name(), self.lanes, self.scalar.bits);
        let fill = if self.scalar.is_float() {
            format!("fill_floats(&it, {lanes}, {bits}, {limit})")
        } else {
            format!("fill_integers(&it, {lanes}, {bits})")
        };
        let mut text = String::new();
        for variable in variables {
            text += &format!("{name} {variable} = ({{ {name} it; {fill}; it; }}); ");
        }
        text
    }

    /// Prints the exceptions so far, and the value of an expression.
    fn show(self, expression: &str) -> String {
        let (name, lanes, bits) = (self.name(), self.lanes, self.scalar.bits);
        let is_float = u8::from(self.scalar.is_float());
        format!("{{ {name} it = {expression}; show(&it, {lanes}, {bits}, {is_float}); }} ")
    }
}

pub fn generate(random: &mut Random) -> String {
    let mut writer = Writer::new(random);
    let random = &mut *writer.random;
    let mut flags = vec![
        random.pick(&["-O0", "-O2", "-O2"]),
        random.pick(&["-ffp-model=strict", "-frounding-math -ftrapping-math"]),
        random.maybe(50, "-Xclang=-ffloat16-excess-precision=none"),
        "-fno-math-errno -w -DSTRICT_FLOATS",
    ];
    let features = any_feature_flags(random);
    flags.push(&features);
    writer.add_file(File { name: "a.c", ..File::default() }, &flags);
    writer.add_link(&["-pie"]);
    writer.finish(TEMPLATES)
}

/// Adds a function with this body, and runs it on some samples in each rounding mode.
fn add_test(writer: &mut Writer<'_>, body: &str) {
    let (file, name, seed) = (writer.any_file(), writer.name("test"), writer.number());
    writer.declare(file, format!("static void {name}(void) {{ {body} }}"));
    writer.run(file, format!("try_test({name}, \"{name}\", {seed});"));
}

/// One lane, or several if each of `scalars` fits the lane of a vector register.
fn any_lanes(random: &mut Random, scalars: &[Scalar]) -> u32 {
    let fits = scalars.iter().all(|scalar| scalar.bits <= 64);
    if fits && random.chance(50) { random.pick(&[2, 3, 4, 4, 8, 16]) } else { 1 }
}

fn any_float_shape(random: &mut Random) -> Shape {
    let scalar = random.pick(&FLOATS);
    Shape { scalar, lanes: any_lanes(random, &[scalar]) }
}

/// An expression of `a`, `b` and `c` with at most `depth` operations on each path.
fn expression(random: &mut Random, depth: u32) -> String {
    const FUNCTIONS: [&str; 9] =
        ["sqrt", "sqrt", "floor", "ceil", "trunc", "rint", "nearbyint", "round", "roundeven"];
    if depth == 0 {
        return random.pick(&["a", "b", "c"]).into();
    }
    let [x, y] = [(); 2].map(|()| expression(random, depth - 1));
    match random.below(10) {
        0..3 => format!("__builtin_elementwise_{}({x})", random.pick(&FUNCTIONS)),
        3 => format!("__builtin_elementwise_fma({x}, {y}, -c)"),
        _ => format!("({x} {} {}{y})", random.pick(&OPERATORS), random.maybe(20, "-")),
    }
}

fn arithmetic(writer: &mut Writer<'_>) {
    let shape = any_float_shape(writer.random);
    let depth = writer.random.pick(&[1, 1, 2]);
    let result = expression(writer.random, depth);
    add_test(writer, &(shape.declare(&["a", "b", "c"], ANY_FLOAT) + &shape.show(&result)));
}

fn conversion(writer: &mut Writer<'_>) {
    let random = &mut *writer.random;
    let float = random.pick(&FLOATS);
    let [from, to] = match random.below(5) {
        0 => [float, random.pick(&FLOATS)],
        1 | 2 => [float, random.pick(&INTEGERS)],
        _ => [random.pick(&INTEGERS), float],
    };
    // LLVM has other routines for these, and C leaves open whether they raise "inexact".
    let to = if from == HALF && !to.is_float() && to.bits > 64 { LONG } else { to };
    // Beyond the range of the other integers, compilers differ in whether "invalid" is raised.
    let limit = match to.class {
        Class::Signed if to != INT && to != LONG => format!("-{}", to.bits - 1),
        Class::Unsigned => to.bits.to_string(),
        _ => ANY_FLOAT.into(),
    };
    let lanes = any_lanes(random, &[from, to]);
    let [from, to] = [from, to].map(|scalar| Shape { scalar, lanes });
    let converted = format!("__builtin_convertvector(a, {})", to.name());
    let result = match from.scalar.class {
        _ if lanes == 1 => "a".into(),
        // When rounding down, LLVM converts a lane of zero to `-0.0`.
        Class::Unsigned => format!("__builtin_elementwise_abs(OPAQUE({converted}))"),
        _ => converted,
    };
    add_test(writer, &(from.declare(&["a"], &limit) + &to.show(&result)));
}

/// A comparison of two variables of type `scalar`, quiet or signalling.
fn relation(random: &mut Random, scalar: Scalar, a: &str, b: &str) -> String {
    const QUIET: [&str; 4] = ["isless", "isgreaterequal", "islessgreater", "isunordered"];
    // LLVM's quiet comparisons of `fp128` do signal.
    if scalar != QUAD && random.chance(30) {
        return format!("__builtin_{}({a}, {b})", random.pick(&QUIET));
    }
    format!("{}({a} {} {b})", random.maybe(20, "!"), random.pick(&RELATIONS))
}

/// Uses a comparison in each way that selection has a pattern for, directly or after the exceptions
/// have been cleared.
fn comparison(writer: &mut Writer<'_>) {
    let random = &mut *writer.random;
    let scalar = random.pick(&FLOATS);
    let shape = scalar.alone();
    let mut body = shape.declare(&["a", "b", "c"], ANY_FLOAT) + "int n = below(3); ";
    body += &format!("_Bool holds = {}; ", relation(random, scalar, "a", "b"));
    body += random.maybe(30, "show_exceptions(); ");
    let other = relation(random, scalar, "c", "b");
    let condition =
        random.pick(&["holds", "holds", "!holds", "(n > 0) & holds", "(n > 0) | holds"]);
    body += &match random.below(6) {
        0 => shape.show(&format!("({condition}) ? a : b")),
        1 => shape.show(&format!("({condition}) ? c : a")),
        2 => format!("if ({condition}) SEE(n); "),
        3 => format!("if (holds {} {other}) SEE(n); ", random.pick(&["&", "|", "&&"])),
        4 => "if (n) { show_exceptions(); SEE(holds ? n : 7); } ".into(),
        _ => format!("SEE({condition}); "),
    };
    add_test(writer, &(body + "show_exceptions();"));
}

fn vector_comparison(writer: &mut Writer<'_>) {
    let random = &mut *writer.random;
    let scalar = random.pick(&[HALF, FLOAT, FLOAT, DOUBLE, DOUBLE]);
    let shape = Shape { scalar, lanes: random.pick(&[2, 3, 4, 8, 16]) };
    let choice = format!("a {} b ? a : {}", random.pick(&RELATIONS), random.pick(&["b", "c"]));
    add_test(writer, &(shape.declare(&["a", "b", "c"], ANY_FLOAT) + &shape.show(&choice)));
}

fn library_function(writer: &mut Writer<'_>) {
    let random = &mut *writer.random;
    let scalar = random.pick(&[FLOAT, DOUBLE, EXTENDED, QUAD]);
    let shape = scalar.alone();
    let mut call = |functions: &[&str], args: &str| {
        format!("{}({args})", scalar.builtin(random.pick(functions)))
    };
    let statements = [
        shape.show(&call(&["sin", "exp", "log"], "a")),
        shape.show(&call(&["pow", "fmod"], "a, b")),
        // Either of two zeros may be the lesser.
        shape.show(&format!("__builtin_elementwise_abs({})", call(&["fmin", "fmax"], "a, b"))),
        shape.show(&call(&["ldexp"], "a, below(99) - 49")),
        LONG.alone().show(&call(&["lrint", "lround", "llrint"], "a")),
        "SEE(__builtin_isfpclass(a, 0x265) + 2 * __builtin_isnan(b)); show_exceptions();".into(),
    ];
    add_test(writer, &(shape.declare(&["a", "b"], ANY_FLOAT) + &statements.concat()));
}

/// An operation must raise its exceptions even if nothing, or only one lane, uses its result.
fn unused_result(writer: &mut Writer<'_>) {
    let random = &mut *writer.random;
    let shape = any_float_shape(random);
    let statement = match random.below(4) {
        0 => "(void)(a < b);".into(),
        1 if shape.lanes == 1 => "(void)(long)a;".into(),
        1 => shape.scalar.alone().show("(a / b)[0]"),
        _ => format!("(void){};", expression(random, 1)),
    };
    let variables = shape.declare(&["a", "b", "c"], ANY_FLOAT);
    add_test(writer, &format!("{variables}{statement} show_exceptions();"));
}

/// The same expression before and after a change of the environment.
fn across_the_environment(writer: &mut Writer<'_>) {
    const CHANGES: [&str; 5] = [
        "fesetround(below(4) << 10);",
        "feclearexcept(ALL_EXCEPTIONS);",
        "__builtin_set_flt_rounds(n);",
        "__builtin_ia32_ldmxcsr(0x1f80 | n << 13);",
        "modes += __builtin_ia32_stmxcsr() & 0x603d;",
    ];
    let random = &mut *writer.random;
    let shape = any_float_shape(random);
    let value = if random.chance(25) { "a < b ? a : c".into() } else { expression(random, 1) };
    let (name, change) = (shape.name(), random.pick(&CHANGES));
    let body = [
        shape.declare(&["a", "b", "c"], ANY_FLOAT),
        "int n = below(4), modes = __builtin_flt_rounds(); ".into(),
        format!("{name} before = {value}; {change} {name} after = {value}; "),
        "modes = modes << 2 | __builtin_flt_rounds(); ".into(),
        shape.show("after"),
        shape.show("before"),
        "SEE(modes);".into(),
    ];
    add_test(writer, &body.concat());
}

/// An invariant operation that a loop may never reach.
fn guarded_loop(writer: &mut Writer<'_>) {
    let random = &mut *writer.random;
    let shape = any_float_shape(random);
    let (name, value) = (shape.name(), expression(random, 1));
    let change = random.maybe(40, "__builtin_set_flt_rounds(i & 3); ");
    let step = random.pick(&["sum +=", "sum ="]);
    let body = [
        shape.declare(&["a", "b", "c"], ANY_FLOAT),
        format!("{name} sum = c; int count = below(6), mask = below(16) & below(16); "),
        format!(
            "for (int i = 0; i < count; i++) {{ {change}if (mask >> i & 1) {step} {value}; }} "
        ),
        shape.show("sum"),
    ];
    add_test(writer, &body.concat());
}

/// Operations on constants, which may be folded only if they are exact.
fn literals(writer: &mut Writer<'_>) {
    const NUMBERS: [&str; 12] = [
        "0",
        "1",
        "-1",
        "3",
        "16777217",
        "~0ul",
        "0.0",
        "0.1",
        "2.5",
        "1e300",
        "1e-310",
        "0x1p-149f",
    ];
    let random = &mut *writer.random;
    let shape = random.pick(&FLOATS).alone();
    let name = shape.name();
    let mut body = String::new();
    for _ in 0..4 {
        let [a, b] = [(); 2].map(|()| random.pick(&NUMBERS));
        let operator = random.pick(&OPERATORS);
        body += &format!("{{ {name} a = LATE_CONSTANT({a}), b = LATE_CONSTANT({b}); ");
        // LLVM folds `x - x` to `+0.0`, which is wrong when rounding down.
        body += &shape.show(&format!("__builtin_elementwise_abs(OPAQUE(a {operator} b))"));
        body += &INT.alone().show("a > -9 && a < 9 ? a : 0");
        body += "} ";
    }
    add_test(writer, &body);
}
