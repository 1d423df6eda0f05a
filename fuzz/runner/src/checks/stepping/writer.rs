//! Writes C programs to step through: one statement on each line, no undefined behaviour, no
//! recursion, and a name of its own for each variable.

use std::fmt::Write;

use gepard_testkit::Random;

const PRELUDE: &str = "\
#define OUTSIDE __attribute__((nodebug, noinline))
struct pair { int first; short second; };
struct mixed { long whole; double real; };
struct large { long one, two; unsigned char three; };
void _exit(int);
volatile int ticks;
volatile unsigned long sink = 3;
unsigned table[64];
struct large rows[64];
OUTSIDE void tick(unsigned long seen) { ticks++; sink = seen; }
OUTSIDE void touch(int *place) { ticks++; *place ^= 5; sink = (unsigned long)place & 0; }
";

const INTEGERS: &[&str] = &[
    "int",
    "int",
    "unsigned",
    "long",
    "unsigned long",
    "short",
    "unsigned short",
    "signed char",
    "unsigned char",
    "_Bool",
    "__int128",
];
const FLOATS: &[&str] = &["float", "double", "double", "long double"];
/// The kinds and names of a struct's members.
type Members = &'static [(Kind, &'static str)];
const STRUCTS: &[(&str, Members)] = &[
    ("struct pair", &[(Kind::Integer, "first"), (Kind::Integer, "second")]),
    ("struct mixed", &[(Kind::Integer, "whole"), (Kind::Float, "real")]),
    ("struct large", &[(Kind::Integer, "one"), (Kind::Integer, "two"), (Kind::Integer, "three")]),
];
/// About how many lines one call of a function may run. Each is a stop in gdb.
const FUNCTION_BUDGET: u64 = 70;
const MAX_DEPTH: usize = 3;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Integer,
    Float,
}

/// A scalar that is in scope: a variable, a member or an element.
#[derive(Clone)]
struct Scalar {
    kind: Kind,
    text: String,
    is_assignable: bool,
}

#[derive(Clone)]
struct Callee {
    name: String,
    result: &'static str,
    params: Vec<&'static str>,
    cost: u64,
}

struct Writer<'a> {
    random: &'a mut Random,
    text: String,
    names: u32,
    scope: Vec<Scalar>,
    callees: Vec<Callee>,
    depth: usize,
    /// How often the current line may run in one call, and how many lines may have so far.
    repeats: u64,
    cost: u64,
}

pub fn generate(random: &mut Random) -> String {
    let mut writer = Writer {
        random,
        text: PRELUDE.into(),
        names: 0,
        scope: Vec::new(),
        callees: Vec::new(),
        depth: 0,
        repeats: 1,
        cost: 0,
    };
    for budget in [FUNCTION_BUDGET / 8, FUNCTION_BUDGET / 4, FUNCTION_BUDGET, FUNCTION_BUDGET] {
        writer.function(budget);
    }
    writer.main();
    writer.text
}

fn members_of(ty: &str) -> Option<Members> {
    STRUCTS.iter().find(|(name, _)| *name == ty).map(|&(_, members)| members)
}

/// Functions and statements.
impl Writer<'_> {
    fn line(&mut self, text: &str) {
        self.cost += self.repeats;
        writeln!(self.text, "{}{text}", "  ".repeat(self.depth)).expect("a string takes any text");
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn main(&mut self) {
        self.scope =
            vec![Scalar { kind: Kind::Integer, text: "sink".into(), is_assignable: false }];
        self.line("int main(void) {");
        self.depth = 1;
        for callee in self.callees.clone() {
            self.call(&callee);
            self.tick();
        }
        self.line("_exit(0);\n}");
    }

    fn function(&mut self, budget: u64) {
        let name = self.name("f");
        let result = self.any_type();
        let mut params = vec![self.random.pick(INTEGERS)];
        for _ in 0..self.random.pick(&[0, 1, 2, 3, 8]) {
            params.push(self.any_type());
        }
        self.scope.clear();
        let mut declared = Vec::new();
        for ty in &params {
            let param = self.name("p");
            self.bring_into_scope(ty, &param);
            declared.push(format!("{ty} {param}"));
        }
        let inlining = self.random.pick(&["always_inline", "noinline", "noinline"]);
        let linkage = self.random.maybe(50, "static ");
        self.cost = 0;
        let declared = declared.join(", ");
        self.line(&format!("{linkage}__attribute__(({inlining})) {result} {name}({declared}) {{"));
        self.depth = 1;
        while self.cost < budget {
            self.statement(budget);
        }
        // Using many variables this late keeps them live, so that some are spilled.
        let live = self.random.pick(&[1, 4, 16]);
        let sum: Vec<String> = (0..live).map(|_| self.operand(Kind::Integer)).collect();
        self.line(&format!("tick(0ul + {});", sum.join(" + ")));
        let value = self.value_of(result);
        self.line(&format!("return {value};\n}}\n"));
        self.depth = 0;
        self.callees.push(Callee { name, result, params, cost: self.cost });
    }

    fn statement(&mut self, budget: u64) {
        let room = budget.saturating_sub(self.cost) / self.repeats;
        let can_nest = self.depth < MAX_DEPTH && room > 4;
        match self.random.below(16) {
            0..=2 => {
                let ty = self.any_type();
                let value = self.value_of(ty);
                self.declare(ty, &value);
            }
            3 | 4 => self.tick(),
            5 | 6 if can_nest => self.conditional(budget),
            7 | 8 if can_nest => self.counted_loop(budget),
            9 if room > 30 => self.array_loop(),
            10 if can_nest => self.switch(),
            11 => self.variable_in_memory(),
            12 | 13 if !self.callees.is_empty() => {
                let callee = self.random.pick(&self.callees);
                if callee.cost <= room {
                    self.call(&callee);
                }
            }
            _ => self.assign(),
        }
    }

    fn tick(&mut self) {
        let value = self.expression(Kind::Integer);
        self.line(&format!("tick({value});"));
    }

    fn declare(&mut self, ty: &str, value: &str) -> String {
        let name = self.name("v");
        self.line(&format!("{ty} {name} = {value};"));
        self.bring_into_scope(ty, &name);
        name
    }

    fn assign(&mut self) {
        let Scalar { kind, text, is_assignable } = self.random.pick(&self.scope);
        if is_assignable {
            let value = self.expression(kind);
            self.line(&format!("{text} = {value};"));
        }
    }

    fn call(&mut self, callee: &Callee) {
        let args: Vec<String> = callee.params.iter().map(|ty| self.value_of(ty)).collect();
        self.cost += self.repeats * callee.cost;
        self.declare(callee.result, &format!("{}({})", callee.name, args.join(", ")));
    }

    /// A few statements in a scope of their own.
    fn block(&mut self, budget: u64) {
        let outer_scope = self.scope.len();
        self.depth += 1;
        for _ in 0..self.random.between(1, 4) {
            self.statement(budget);
        }
        self.depth -= 1;
        self.scope.truncate(outer_scope);
    }

    fn conditional(&mut self, budget: u64) {
        let condition = self.condition();
        self.line(&format!("if ({condition}) {{"));
        self.block(budget);
        if self.random.chance(50) {
            self.line("} else {");
            self.block(budget);
        }
        self.line("}");
    }

    fn switch(&mut self) {
        let selector = self.operand(Kind::Integer);
        let result = self.declare("int", "1");
        self.line(&format!("switch ({selector} & 3) {{"));
        for case in 0..4 {
            let value = self.random.below(50);
            self.line(&format!("case {case}: {result} = {value}; break;"));
        }
        self.line("}");
    }

    fn counted_loop(&mut self, budget: u64) {
        let (index, ty) = (self.name("i"), self.random.pick(&["int", "long", "unsigned char"]));
        let limit = self.operand(Kind::Integer);
        let limit = if self.random.chance(40) { "3".into() } else { format!("(int)({limit} & 3)") };
        self.line(&format!("for ({ty} {index} = 0; {index} < {limit}; {index}++) {{"));
        self.scope.push(Scalar { kind: Kind::Integer, text: index, is_assignable: false });
        self.repeats *= 3;
        self.block(budget);
        if self.random.chance(25) {
            let condition = self.condition();
            self.line(&format!("  if ({condition}) break;"));
        }
        self.repeats /= 3;
        self.scope.pop();
        self.line("}");
    }

    /// A loop to vectorize, to reduce in strength or to replace by a call.
    fn array_loop(&mut self) {
        let length = self.operand(Kind::Integer);
        let length = self.declare("const int", &format!("9 + ({length} & 7)"));
        self.scope.pop();
        let (sum, index) = (self.declare("unsigned", "0"), self.name("i"));
        let body = match self.random.below(4) {
            0 => format!("{sum} += table[{index}] ^ 3;"),
            1 => format!("table[{index}] = {sum} += {index};"),
            2 => format!("{sum} = {sum} * 3 + rows[{index}].three++;"),
            _ => format!("table[{index}] = 0;"),
        };
        self.line(&format!("for (int {index} = 0; {index} < {length}; {index}++)"));
        self.line(&format!("  {body}"));
        self.cost += 26 * self.repeats;
    }

    fn variable_in_memory(&mut self) {
        let value = self.expression(Kind::Integer);
        let name = self.name("v");
        let text = match self.random.below(3) {
            0 => {
                self.line(&format!("int {name} = {value};"));
                self.line(&format!("touch(&{name});"));
                name
            }
            1 => {
                self.line(&format!("int {name}[2] = {{ {value}, 7 }};"));
                format!("{name}[{}]", self.random.pick(&["0", "1", "sink & 1"]))
            }
            _ => {
                self.line(&format!("unsigned *{name} = &table[{value} & 31];"));
                format!("{name}[1]")
            }
        };
        self.scope.push(Scalar { kind: Kind::Integer, text, is_assignable: true });
    }
}

/// Types and expressions.
impl Writer<'_> {
    fn any_type(&mut self) -> &'static str {
        match self.random.below(5) {
            0 => self.random.pick(FLOATS),
            1 => self.random.pick(STRUCTS).0,
            _ => self.random.pick(INTEGERS),
        }
    }

    fn bring_into_scope(&mut self, ty: &str, name: &str) {
        let mut add = |kind, text| self.scope.push(Scalar { kind, text, is_assignable: true });
        match members_of(ty) {
            Some(members) => {
                for &(kind, member) in members {
                    add(kind, format!("{name}.{member}"));
                }
            }
            None if FLOATS.contains(&ty) => add(Kind::Float, name.into()),
            None => add(Kind::Integer, name.into()),
        }
    }

    fn value_of(&mut self, ty: &str) -> String {
        let Some(members) = members_of(ty) else {
            return self.expression(if FLOATS.contains(&ty) { Kind::Float } else { Kind::Integer });
        };
        let values: Vec<String> = members.iter().map(|&(kind, _)| self.expression(kind)).collect();
        format!("({ty}){{ {} }}", values.join(", "))
    }

    /// A scalar in scope. An integer is converted so that arithmetic on it wraps around.
    fn operand(&mut self, kind: Kind) -> String {
        let suitable: Vec<&Scalar> = self.scope.iter().filter(|it| it.kind == kind).collect();
        if suitable.is_empty() {
            return format!("(float)({} & 255)", self.operand(Kind::Integer));
        }
        let text = &self.random.pick(&suitable).text;
        match kind {
            Kind::Integer => {
                format!("({}){text}", self.random.pick(&["unsigned", "unsigned long"]))
            }
            Kind::Float => text.clone(),
        }
    }

    fn expression(&mut self, kind: Kind) -> String {
        let (left, right) = (self.operand(kind), self.operand(kind));
        let constant = self.random.between(-9, 30);
        match (kind, self.random.below(8)) {
            (_, 0) => format!("({constant})"),
            (_, 1) => left,
            (Kind::Float, 2..=4) => format!("({left} + {right}) / 2"),
            (Kind::Float, _) => format!("({left} * 0.5f + {constant})"),
            (Kind::Integer, 2 | 3) => {
                format!("({left} {} {constant})", self.random.pick(&["+", "*", "^", "|"]))
            }
            (Kind::Integer, 4) => format!("({left} {} 3)", self.random.pick(&[">>", "<<", "/"])),
            (Kind::Integer, 5) => format!("((int){left} < {constant})"),
            (Kind::Integer, _) => {
                format!("({left} {} {right})", self.random.pick(&["+", "-", "*", "^"]))
            }
        }
    }

    fn condition(&mut self) -> String {
        if self.random.chance(20) {
            return format!("{} < 8", self.operand(Kind::Float));
        }
        format!("{} & {}", self.operand(Kind::Integer), self.random.pick(&[1, 2, 4]))
    }
}
