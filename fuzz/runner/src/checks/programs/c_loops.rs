//! Generates the projects of the property `c-loops`: kernels over three arrays, as the loop passes
//! and both vectorizers meet them behind clang's front end.
//!
//! A kernel is `kernel(a, b, c, n, x)`. Its loop counts with `i`, perhaps inside one that counts
//! with `j`. Integers are computed in unsigned types and no float becomes an integer, so nothing is
//! undefined. `loops.h` has the code that places, fills and hashes the arrays.

use gepard_testkit::Random;

use super::writer::{File, Template, Writer, any_feature_flags};

/// Each template, and how often a project has it.
const TEMPLATES: &[(Template, usize)] = &[(loop_kernel, 24), (straight_line_kernel, 8)];

/// The type of an array's elements.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Element {
    name: &'static str,
    is_float: bool,
}

const fn integer(name: &'static str) -> Element {
    Element { name, is_float: false }
}

const ELEMENTS: [Element; 10] = [
    integer("unsigned char"),
    integer("signed char"),
    integer("unsigned short"),
    integer("short"),
    integer("unsigned"),
    integer("int"),
    integer("unsigned long"),
    integer("long"),
    Element { name: "float", is_float: true },
    Element { name: "double", is_float: true },
];

const ARRAY_NAMES: [&str; 3] = ["a", "b", "c"];
/// Stands for a lane's number in a statement that is written out once for each lane.
const LANE: &str = "@";
/// How often the outer loop of a nest runs.
const OUTER_COUNT: u32 = 3;
/// No array is shorter, so subscripts below this need not follow `i`.
const MIN_LENGTH: u32 = 8;

#[derive(Clone, Copy)]
struct Array {
    element: Element,
    /// How many elements it moves on in each iteration.
    stride: u32,
    /// The most that a subscript adds to `stride * i`.
    max_offset: u32,
}

/// What is known about a kernel while its statements are written.
struct Kernel<'a> {
    random: &'a mut Random,
    arrays: [Array; 3],
    is_nest: bool,
    /// For how many lanes the present statement will be written out.
    lanes: u32,
}

pub fn generate(random: &mut Random) -> String {
    let mut writer = Writer::new(random);
    let features = any_feature_flags(writer.random);
    let flags = [
        "-O2 -ffp-contract=off -fno-math-errno -w -DC_LOOPS",
        writer.random.maybe(25, "-fno-strict-aliasing"),
        &features,
    ];
    writer.add_file(File { name: "a.c", ..File::default() }, &flags);
    writer.add_link(&["-pie"]);
    writer.finish(TEMPLATES)
}

fn loop_kernel(writer: &mut Writer<'_>) {
    const HEADS: [&str; 7] = [
        "i = 0; i < n; i++",
        "i = 0; i < n; i++",
        "i = 0; i != n; i++",
        "i = 1; i < n; i++",
        "i = 0; i < n; i += 2",
        "i = n; i-- > 0;",
        "i = x & 3; i + 1 <= n; i++",
    ];
    let mut kernel = Kernel::new(writer.random, &[1, 1, 1, 1, 1, 1, 2, 3, 4]);
    kernel.is_nest = kernel.random.chance(20);
    let mut statements = String::new();
    for _ in 0..kernel.random.pick(&[1, 1, 1, 2, 2, 3]) {
        statements += &kernel.statement();
    }
    let mut body = format!("for ({}) {{ {statements}}} ", kernel.random.pick(&HEADS));
    if kernel.is_nest {
        body = format!("for (int j = 0; j < {OUTER_COUNT}; j++) {body}");
    }
    let count = kernel.random.pick(&["", "", "", "", "", "4", "16", "35", "64"]);
    let arrays = kernel.arrays;
    add_kernel(writer, &arrays, count, &body);
}

fn straight_line_kernel(writer: &mut Writer<'_>) {
    let mut kernel = Kernel::new(writer.random, &[2, 3, 4, 4, 8]);
    let mut body = String::new();
    for _ in 0..kernel.random.pick(&[1, 1, 2]) {
        body += &kernel.lane_statements();
    }
    let arrays = kernel.arrays;
    add_kernel(writer, &arrays, "1", &body);
}

/// Adds a function with this body, and runs it on many placements of its arrays. `count` is the
/// value of `n`, or empty if it varies.
fn add_kernel(writer: &mut Writer<'_>, arrays: &[Array; 3], count: &str, body: &str) {
    let (file, name, seed) = (writer.any_file(), writer.name("kernel"), writer.number());
    let restrict = writer.random.maybe(40, "restrict");
    let index = writer.random.pick(&["int", "int", "long", "unsigned", "unsigned long"]);

    let [mut parameters, mut fills, mut arguments, mut hashes] = [const { String::new() }; 4];
    for (pool, array) in arrays.iter().enumerate() {
        let Array { element, stride, max_offset } = *array;
        let size = format!("sizeof({})", element.name);
        let contents = format!("{pool}, {size}, {}", u8::from(element.is_float));
        let shared_pool = match arrays.iter().position(|other| other.element == element) {
            Some(first) if restrict.is_empty() => first,
            _ => pool,
        };
        let length = format!("(n ? n - 1 : 0) * {stride} + {max_offset} + 1");
        let length = format!("__builtin_elementwise_max({length}, {MIN_LENGTH})");
        parameters += &format!("{} *{restrict} {}, ", element.name, ARRAY_NAMES[pool]);
        fills += &format!("fill_pool({contents}); ");
        arguments += &format!("place(below(3) ? {shared_pool} : {pool}, {size}, {length}), ");
        hashes += &format!("SEE(hash_pool({contents})); ");
    }

    let (fixed_count, count) = match count {
        "" => (String::new(), "below(2) ? below(MAX_COUNT) : below(20)"),
        count => (format!("n = {count}; "), count),
    };
    let locals = "unsigned r32 = x, last = 7; unsigned long r64 = 1; int best = x; \
        unsigned char r8 = x; double sum = 0;";
    let result = "r32 ^ last * 3 ^ r64 * 5 ^ best * 7ul ^ r8 * 9 ^ i * 11ul ^ float_bits(sum)";
    writer.declare(
        file,
        format!(
            "__attribute__((noinline)) unsigned long {name}({parameters}{index} n, unsigned x) \
            {{ {fixed_count}{index} i = 0; {locals} {body}return {result}; }}"
        ),
    );
    writer.run(
        file,
        format!(
            "state = {seed}; for (int run = 0; run < RUNS; run++) {{ {fills}int n = {count}; \
            unsigned long {name}_result = {name}({arguments}n, below(9)); \
            SEE({name}_result); {hashes}}}"
        ),
    );
}

impl<'a> Kernel<'a> {
    /// The arrays mostly agree in their type and their stride.
    fn new(random: &'a mut Random, strides: &[u32]) -> Self {
        let usual =
            Array { element: random.pick(&ELEMENTS), stride: random.pick(strides), max_offset: 0 };
        let mut arrays = [usual; 3];
        for array in &mut arrays {
            if random.chance(25) {
                array.element = random.pick(&ELEMENTS);
            }
            if random.chance(20) {
                array.stride = random.pick(strides);
            }
        }
        Self { random, arrays, is_nest: false, lanes: 1 }
    }

    fn statement(&mut self) -> String {
        match self.random.below(16) {
            0..4 => self.store(),
            4 | 5 => format!("if ({}) {}", self.condition(), self.store()),
            6 => format!("if ({}) {}else {}", self.condition(), self.store(), self.store()),
            7..10 => self.lane_statements(),
            10..13 => self.reduction(),
            13 => format!("if ({}) {}", self.condition(), self.reduction()),
            14 => format!("{}last = {}; ", self.store_of("last"), self.integer(1)),
            _ => format!("if ({} == 2) break; ", self.integer(0)),
        }
    }

    /// One statement for each element that an iteration has of `a`, mostly in order.
    fn lane_statements(&mut self) -> String {
        self.lanes = self.arrays[0].stride;
        let statement = if self.random.chance(80) { self.store() } else { self.reduction() };
        let mut lanes: Vec<u32> = (0..self.lanes).collect();
        self.lanes = 1;
        if self.random.chance(20) {
            self.random.shuffle(&mut lanes);
        }
        if self.random.chance(10) && lanes.len() > 1 {
            lanes.pop();
        }
        let mut statements: Vec<String> =
            lanes.iter().map(|lane| statement.replace(LANE, &lane.to_string())).collect();
        // Lanes that are alike but for one operation must not be taken for the same.
        if self.random.chance(15) {
            let (old, new) =
                self.random.pick(&[(" >> ", " >> 1 >> "), (" & ", " | "), (" < ", " > ")]);
            statements[0] = statements[0].replacen(old, new, 1);
        }
        statements.concat()
    }

    fn store(&mut self) -> String {
        let array = self.random.pick(&[0, 0, 0, 1]);
        let depth = self.random.pick(&[0, 1, 1, 2, 2, 3]);
        let is_float = self.arrays[array].element.is_float;
        let value = if is_float { self.float(depth) } else { self.integer(depth) };
        format!("{} = {value}; ", self.access(array))
    }

    /// Stores a value that the iteration before left in a variable.
    fn store_of(&mut self, variable: &str) -> String {
        format!("{} = {variable} + (unsigned){}; ", self.access(0), self.integer(1))
    }

    fn reduction(&mut self) -> String {
        let value = self.integer(1);
        let variable = self.random.pick(&["r32", "r32", "r64", "r8"]);
        let term = format!("(unsigned{}){value}", if variable == "r64" { " long" } else { "" });
        match self.random.below(10) {
            0..3 => format!("{variable} += {term}; "),
            3 => format!("{variable} {}= {term}; ", self.random.pick(&["^", "|", "&", "-", "*"])),
            4 => format!("best = (int){value} > best ? (int){value} : best; "),
            5 => format!("r32 = {value} < r32 ? {value} : r32; "),
            6 => format!("best = {} ? i : best; ", self.condition()),
            7 => format!("{variable} = {} ? 3 : {variable}; ", self.condition()),
            8 => format!("{variable} += {}; ", self.condition()),
            _ => format!("sum += {}; ", self.float(1)),
        }
    }

    /// An element of an array.
    fn access(&mut self, number: usize) -> String {
        let (random, array) = (&mut *self.random, &mut self.arrays[number]);
        let (name, stride) = (ARRAY_NAMES[number], array.stride);
        let iteration = match random.below(30) {
            0 => return format!("{name}[x % {MIN_LENGTH}]"),
            1 => return format!("{name}[(i ^ x) % {MIN_LENGTH}]"),
            2 | 3 if self.is_nest => return format!("{name}[j]"),
            4 => "(n - 1 - i)",
            _ => "i",
        };
        let mut offset = if random.chance(75) { 0 } else { random.pick(&[1, 1, 2, 3, 4, 8]) };
        let mut subscript = format!("{stride} * {iteration} + {offset}");
        if self.lanes > 1 {
            let last_lane = self.lanes - 1;
            let lane =
                if random.chance(90) { LANE.into() } else { format!("{last_lane} - {LANE}") };
            subscript += &format!(" + {lane}");
            offset += last_lane;
        }
        if self.is_nest && random.chance(50) {
            subscript += " + j";
            offset += OUTER_COUNT - 1;
        }
        array.max_offset = array.max_offset.max(offset);
        format!("{name}[{subscript}]")
    }

    /// An element of any array, and whether it is a float.
    fn load(&mut self) -> (String, bool) {
        let number = self.random.pick(&[0, 1, 1, 2, 2]);
        (self.access(number), self.arrays[number].element.is_float)
    }

    fn condition(&mut self) -> String {
        let relation = self.random.pick(&["<", "<=", ">", ">=", "==", "!="]);
        let (left, _) = self.load();
        let right = match self.random.below(4) {
            0 => self.load().0,
            1 => "(int)x".into(),
            _ => self.random.pick(&["0", "0", "1", "100"]).into(),
        };
        format!("({left} {relation} {right})")
    }

    /// An expression of an integer type with at most `depth` operations on each path.
    fn integer(&mut self, depth: u32) -> String {
        if depth == 0 {
            return match (self.random.below(10), self.load()) {
                (0, _) => self.random.pick(&["x", "i", "1", "77", "255", "-3"]).into(),
                (_, (_, true)) => self.condition(),
                (_, (element, false)) => element,
            };
        }
        let (left, right) = (self.integer(depth - 1), self.integer(depth - 1));
        let (signed, unsigned) = match self.random.chance(85) {
            true => ("(int)", "(unsigned)"),
            false => ("(long)", "(unsigned long)"),
        };
        let cast = self.random.pick(&[signed, unsigned]);
        let shift = self.random.pick(&["1", "2", "7", "8", "15", "16", "x"]);
        match self.random.below(14) {
            0 => format!("({cast}{left} >> {shift})"),
            1 => format!("({unsigned}{left} << {shift})"),
            2 => format!("({cast}{left} {})", self.random.pick(&["/ 3", "/ 4", "/ 255", "% 7"])),
            3 => format!("({} ? {left} : {right})", self.condition()),
            4 => format!("({cast}{left} < {cast}{right} ? {left} : {right})"),
            5 => format!("({signed}{left} < 0 ? 0 : {signed}{left} > 255 ? 255 : {left})"),
            6 => format!("__builtin_abs((short){left} - (short){right})"),
            7 => format!("({cast}{right} > 0 ? {cast}{left} / {cast}{right} : 0)"),
            _ => {
                let operator = self.random.pick(&["+", "+", "-", "*", "*", "&", "|", "^"]);
                format!("({unsigned}{left} {operator} {unsigned}{right})")
            }
        }
    }

    /// The same for floats. Loads keep their own types, so conversions come of themselves.
    fn float(&mut self, depth: u32) -> String {
        if depth == 0 {
            return match (self.random.below(10), self.load()) {
                (0, _) => self.random.pick(&["(float)x", "(float)i", "0.5f", "3.0"]).into(),
                (_, (element, true)) => element,
                (_, (element, false)) => format!("(float){element}"),
            };
        }
        let (left, right) = (self.float(depth - 1), self.float(depth - 1));
        match self.random.below(10) {
            0 => format!("({} ? {left} : {right})", self.condition()),
            1 => format!("({left} < {right} ? {left} : {right})"),
            2 => format!("__builtin_elementwise_{}({left})", self.random.pick(&["abs", "sqrt"])),
            _ => {
                format!("({left} {} {right})", self.random.pick(&["+", "-", "*", "*", "/", "+ -"]))
            }
        }
    }
}
