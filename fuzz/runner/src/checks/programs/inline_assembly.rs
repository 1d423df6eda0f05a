//! Generates the projects of the property `inline-assembly`: statements whose results show how
//! their operands were placed, in both syntaxes, in files that Gepard assembles itself and in files
//! that go through GNU as.

use gepard_testkit::Random;

use super::objects::NOTICE;
use super::writer::{File, Template, Writer, asm_string};

/// Each template, and how often a project has it.
const TEMPLATES: &[(Template, usize)] = &[
    (immediate_or_register, 12),
    (crowded_operands, 5),
    (alternatives, 2),
    (padding, 2),
    (syntax_switch, 1),
    (x87_arithmetic, 4),
    (x87_stack_effect, 3),
    (literal, 6),
    (partial_register, 2),
    (flag_output, 2),
    (vector_operands, 1),
    (jump, 2),
    (directives, 2),
    (warning, 1),
];

/// Those that assembly may clobber in any function: all but the stack and frame pointers.
const REGISTERS: [&str; 14] = [
    "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
];

pub fn generate(random: &mut Random) -> String {
    let mut writer = Writer::new(random);
    let is_pie = writer.random.chance(60);
    for name in ["a.c", "b.c"] {
        let random = &mut *writer.random;
        let has_intel_syntax = name == "b.c" && random.chance(70);
        let file =
            File { name, has_intel_syntax, may_need_as: random.chance(40), ..File::default() };
        let flags = [
            random.pick(&["-O0", "-O2"]),
            if is_pie { random.pick(&["-fPIE", "-fPIC"]) } else { "-fno-pic" },
            if has_intel_syntax { "-masm=intel" } else { "" },
            random.maybe(20, "-fno-omit-frame-pointer"),
        ];
        writer.add_file(file, &flags);
    }
    writer.add_link(&[if is_pie { "-pie" } else { "-no-pie" }]);
    writer.finish(TEMPLATES)
}

impl File {
    /// An instruction with two operands, in the file's syntax.
    fn binary(self, mnemonic: &str, destination: &str, source: &str) -> String {
        if self.has_intel_syntax {
            format!("{mnemonic} {destination}, {source}")
        } else {
            format!("{mnemonic} {source}, {destination}")
        }
    }

    fn register(self, name: &str) -> String {
        if self.has_intel_syntax { name.into() } else { format!("%%{name}") }
    }

    fn immediate(self, value: impl std::fmt::Display) -> String {
        if self.has_intel_syntax { value.to_string() } else { format!("${value}") }
    }
}

fn att_file(writer: &mut Writer<'_>) -> File {
    writer.pick_file(|file| !file.has_intel_syntax).expect("the first file is in AT&T syntax")
}

/// Runs a block where it stands, or in a function of its own, whose frame holds nothing else.
fn run_anywhere(writer: &mut Writer<'_>, file: File, block: &str) {
    if writer.random.chance(60) {
        writer.run(file, block);
        return;
    }
    let name = writer.name("alone");
    writer.declare(file, format!("__attribute__((noinline)) void {name}(void) {{ {block} }}"));
    writer.run(file, format!("{name}();"));
}

/// Runs a statement that changes the variable `x`, and prints that.
fn run_on_x(writer: &mut Writer<'_>, file: File, statement: &str) {
    writer.run(file, format!("long x = OPAQUE(7); {statement} SEE(x);"));
}

/// A constant at or just beyond the range of a constraint, with a register as the alternative.
fn immediate_or_register(writer: &mut Writer<'_>) {
    /// Each letter, and the ends of what it admits.
    const RANGES: [(char, &[i64]); 9] = [
        ('I', &[0, 31]),
        ('J', &[0, 63]),
        ('K', &[-128, 127]),
        ('L', &[0xff, 0xffff, 0xffff_ffff]),
        ('M', &[0, 3]),
        ('N', &[0, 255]),
        ('O', &[0, 127]),
        ('e', &[-0x8000_0000, 0x7fff_ffff]),
        ('Z', &[0, 0xffff_ffff]),
    ];
    /// The letters that each stand for one register.
    const NAMED: [(char, &str); 5] =
        [('b', "rbx"), ('c', "rcx"), ('d', "rdx"), ('S', "rsi"), ('D', "rdi")];

    let file = writer.any_file();
    let random = &mut *writer.random;
    let (letter, ends) = random.pick(&RANGES);
    let value = random.pick(ends) + random.pick(&[-1, 0, 0, 1, 1, 1000, 1 << 40]);
    let is_int = (0..=i32::MAX.into()).contains(&value) && random.chance(50);
    let ty = if is_int { "int" } else { "long" };
    let statement = if random.chance(70) {
        // The operand is read while the register is inverted, so the result tells which of the two
        // it was.
        let (alternative, register) = random.pick(&NAMED);
        let invert = format!("not {}", file.register(register));
        let text = asm_string(&[&invert, &file.binary("mov", "%0", "%1"), &invert]);
        let constraint =
            random.pick(&[format!("{letter}{alternative}"), format!("{alternative}{letter}")]);
        format!("__asm__({text} : \"=&a\"(result) : \"{constraint}\"(({ty}){value}));")
    } else {
        // Only `mov` takes an immediate beyond 32 bits with a sign.
        let mnemonic =
            if "LZ".contains(letter) { "mov" } else { random.pick(&["add", "xor", "and"]) };
        let text = asm_string(&[file.binary(mnemonic, "%0", "%1")]);
        format!("__asm__({text} : \"+r\"(result) : \"{letter}r\"(({ty}){value}) : \"cc\");")
    };
    writer.run(file, format!("{ty} result = OPAQUE(12345); {statement} SEE(result);"));
}

/// Constraints with several alternatives, of which the operands allow only some.
fn alternatives(writer: &mut Writer<'_>) {
    let file = writer.any_file();
    let (output, input) =
        writer.random.pick(&[("r,m", "i,r"), ("m,r", "r,i"), ("r,r", "I,r"), ("m,r", "r,m")]);
    let number = writer.random.word() >> writer.random.pick(&[1, 40, 60]);
    let value =
        if writer.random.chance(50) { format!("OPAQUE({number}l)") } else { format!("{number}l") };
    let text = asm_string(&[file.binary("mov", "%0", "%1")]);
    let statement = format!("__asm__({text} : \"={output}\"(x) : \"{input}\"({value}));");
    writer.run(file, format!("long x; {statement} SEE(x);"));
}

/// An instruction that is written for its length, which the addresses of the labels around it show.
fn padding(writer: &mut Writer<'_>) {
    let file = att_file(writer);
    let filler =
        writer.random.pick(&["xchg %%ax, %%ax", "xchg %%ax, %%ax", "nop", "pause", "nopl (%%rax)"]);
    let text = asm_string(&["lea 1f(%%rip), %0", "lea 2f(%%rip), %1", "1:", filler, "2:"]);
    let statement = format!("__asm__({text} : \"=r\"(start), \"=r\"(end));");
    // In a function of its own, which no other statement can send to GNU as.
    let name = writer.name("padding");
    let body = format!("char *start, *end; {statement} return end - start;");
    writer.declare(file, format!("__attribute__((noinline)) long {name}(void) {{ {body} }}"));
    writer.run(file, format!("SEE({name}());"));
}

/// A statement that changes to Intel syntax and does not change back, as clang allows.
fn syntax_switch(writer: &mut Writer<'_>) {
    for file in writer.files(|file| file.may_need_as && !file.has_intel_syntax) {
        let add = format!("add rax, {}", writer.number());
        let text = asm_string(&[".intel_syntax noprefix", &add]);
        run_on_x(writer, file, &format!("__asm__({text} : \"+a\"(x) : : \"cc\");"));
    }
}

/// Many operands, with just enough registers left for those that need one, and a value that lives
/// across them.
fn crowded_operands(writer: &mut Writer<'_>) {
    let file = writer.any_file();
    let mut clobbered = REGISTERS.to_vec();
    writer.random.shuffle(&mut clobbered);
    let mut free_registers = writer.random.pick(&[0, 0, 1, 2, 4, 9]);
    clobbered.truncate(REGISTERS.len() - free_registers);

    let sum = file.register(clobbered[0]);
    let mut lines: Vec<_> = clobbered
        .iter()
        .map(|name| file.binary("mov", &file.register(name), &file.immediate(1)))
        .collect();
    let mut locals = String::new();
    let mut inputs = Vec::new();
    for index in 1..=writer.random.between(3, 12) {
        let value = writer.number();
        let local = format!("in{index}");
        let input = if free_registers > 0 && writer.random.chance(50) {
            free_registers -= 1;
            locals += &format!("long {local}[] = {{0, OPAQUE({value})}}; ");
            let (constraint, subscript) =
                writer.random.pick(&[("r", "1"), ("rm", "1"), ("g", "1"), ("m", "1"), ("m", "0")]);
            format!("\"{constraint}\"({local}[{subscript}])")
        } else if writer.random.chance(15) {
            format!("\"i\"({value})")
        } else {
            locals += &format!("{}long {local} = {value}; ", writer.random.maybe(20, "static "));
            format!("\"m\"({local})")
        };
        inputs.push(input);
        let mnemonic = writer.random.pick(&["add", "sub", "xor"]);
        lines.push(file.binary(mnemonic, &sum, &format!("%{index}")));
    }
    lines.push(file.binary("mov", "%0", &sum));

    let output = if free_registers > 0 { writer.random.pick(&["=m", "=r", "=&r"]) } else { "=m" };
    let clobbers: Vec<_> =
        clobbered.iter().chain(&["cc"]).map(|name| format!("\"{name}\"")).collect();
    let operands = format!("\"{output}\"(out) : {} : {}", inputs.join(", "), clobbers.join(", "));
    let statement = format!("__asm__({} : {operands});", asm_string(&lines));
    let block = format!("{locals}long out, live = OPAQUE(77); {statement} SEE(out); SEE(live);");
    run_anywhere(writer, file, &block);
}

/// Declares variables with different values, each of any floating-point type.
fn x87_variables(writer: &mut Writer<'_>, names: &[&str]) -> String {
    let mut declarations = String::new();
    for name in names {
        let ty = writer.random.pick(&["long double", "long double", "double", "float"]);
        declarations += &format!("{ty} {name} = OPAQUE({}.5); ", writer.number());
    }
    declarations
}

/// Arithmetic on the top of the x87 stack, with further operands anywhere below it, listed in any
/// order.
fn x87_arithmetic(writer: &mut Writer<'_>) {
    let file = att_file(writer);
    let others = &["b", "c", "d"][..writer.random.between(1, 3) as usize];
    let declarations = x87_variables(writer, &[&["a"], others].concat());
    // clang cannot mix `u` with `f`.
    let constraint = if others.len() == 1 { writer.random.pick(&["f", "f", "u"]) } else { "f" };
    let mut inputs = Vec::new();
    let mut lines = Vec::new();
    for name in others {
        inputs.push(format!("[{name}] \"{constraint}\"({name})"));
        let mnemonic = writer.random.pick(&["fadd", "fsub", "fsubr", "fmul"]);
        lines.push(format!("{mnemonic} %[{name}], %0"));
    }
    let is_tied_by_number = writer.random.chance(50);
    if is_tied_by_number {
        inputs.push("\"0\"(a)".into());
    }
    writer.random.shuffle(&mut inputs);
    let output = if is_tied_by_number { "=&t" } else { "+&t" };
    let statement =
        format!("__asm__({} : \"{output}\"(a) : {});", asm_string(&lines), inputs.join(", "));
    run_anywhere(writer, file, &format!("{declarations}{statement} SEE(a * 16); SEE(b * 2);"));
}

/// An instruction that pushes or pops. It is repeated, so that a stack left out of balance
/// overflows.
fn x87_stack_effect(writer: &mut Writer<'_>) {
    const STATEMENTS: [&str; 9] = [
        r#""fldpi" : "=t"(a)"#,
        r#""fld1\nfldl2t" : "=t"(a), "=u"(b)"#,
        r#""fsqrt" : "+t"(a)"#,
        r#""fxtract" : "=t"(a), "=u"(b) : "0"(a)"#,
        r#""fxch" : "+t"(a), "+u"(b)"#,
        r#""faddp" : "=t"(a) : "0"(a), "u"(b) : "st(1)""#,
        r#""fyl2x" : "=t"(a) : "u"(b), "0"(a) : "st(1)""#,
        r#""fistpl %0" : "=m"(whole) : "t"(a) : "st""#,
        r#""fistl %0" : "=m"(whole) : "t"(b)"#,
    ];
    let file = att_file(writer);
    let declarations = x87_variables(writer, &["a", "b"]);
    let statement = format!("__asm__ volatile({});", writer.random.pick(&STATEMENTS));
    let step = format!("int whole = 0; {declarations}{statement} sum += a * 3 + b + whole;");
    // The stack has eight registers.
    let repeated = format!("for (int i = OPAQUE(9); i; i--) {{ {step} }}");
    run_anywhere(writer, file, &format!("long double sum = 0; {repeated} SEE(sum * 16);"));
}

/// A number in any notation of the file's syntax, as an immediate or a displacement.
fn literal(writer: &mut Writer<'_>) {
    let file = writer.any_file();
    let value = writer.number();
    let mut notations = vec![format!("{value}"), format!("{value:#x}"), format!("0{value:o}")];
    if file.has_intel_syntax {
        notations.extend([
            format!("0{value:x}h"),
            format!("0{value:X}H"),
            format!("{value}h"),
            format!("{value:b}b"),
        ]);
    } else {
        notations.push(format!("{value:#b}"));
    }
    let mut number = writer.random.pick(&notations);
    number += writer.random.pick(&["", "", "+3", "*2", "-1"]);
    let line = match writer.random.below(3) {
        0 if file.has_intel_syntax => format!("lea %0, [%0 + {number}]"),
        0 => format!("lea {number}(%0), %0"),
        _ => file.binary(writer.random.pick(&["mov", "add", "xor"]), "%0", &file.immediate(number)),
    };
    let text = asm_string(&[line]);
    run_on_x(writer, file, &format!("__asm__({text} : \"+r\"(x) : : \"cc\");"));
}

/// A modifier that names a part of a register, perhaps of one that a register variable chooses.
fn partial_register(writer: &mut Writer<'_>) {
    let file = writer.any_file();
    let size = writer.random.pick(&['b', 'h', 'w', 'k', 'q']);
    let mnemonic = writer.random.pick(&["add", "sub", "xor", "mov"]);
    let text = asm_string(&[file.binary(mnemonic, &format!("%{size}0"), &format!("%{size}1"))]);
    let constraint = if size == 'h' { "Q" } else { writer.random.pick(&["r", "q", "R"]) };
    let x = match constraint {
        "r" => format!("register long x __asm__(\"{}\")", writer.random.pick(&REGISTERS)),
        _ => "long x".into(),
    };
    let first = writer.random.word() >> 1;
    let second = writer.random.word() >> 1;
    let statement =
        format!("__asm__({text} : \"+{constraint}\"(x) : \"{constraint}\"(y) : \"cc\");");
    let variables = format!("long y = OPAQUE({first}); {x} = OPAQUE({second});");
    writer.run(file, format!("{variables} {statement} y = x; SEE(y);"));
}

/// Condition codes, as they end `jcc` and the constraint `=@cc`.
const CONDITIONS: [&str; 14] =
    ["a", "ae", "b", "be", "c", "e", "g", "ge", "l", "le", "ne", "ns", "o", "z"];

/// Two inputs for a comparison.
fn compared_inputs(writer: &mut Writer<'_>) -> String {
    const VALUES: [i64; 4] = [0, 1, -1, i64::MAX];
    let left = writer.random.pick(&VALUES);
    let right = writer.random.pick(&VALUES);
    format!("[left] \"r\"(OPAQUE({left}l)), [right] \"r\"(OPAQUE({right}l))")
}

/// Outputs that are left in the flags.
fn flag_output(writer: &mut Writer<'_>) {
    let file = writer.any_file();
    let ty = writer.random.pick(&["_Bool", "char", "int", "long"]);
    let first = writer.random.pick(&CONDITIONS);
    let second = writer.random.pick(&CONDITIONS);
    let inputs = compared_inputs(writer);
    let text = asm_string(&[file.binary("cmp", "%[left]", "%[right]")]);
    let statement =
        format!("__asm__({text} : \"=@cc{first}\"(x), \"=@cc{second}\"(y) : {inputs});");
    // No call comes before the last use, since clang then reads flags that the call has changed.
    writer.run(file, format!("{ty} x, y; {statement} SEE(y ? OPAQUE(2) + x : x);"));
}

/// Operands in vector registers, beside one that is clobbered.
fn vector_operands(writer: &mut Writer<'_>) {
    let file = writer.any_file();
    let (ty, mnemonic) =
        writer.random.pick(&[("float", "subss"), ("double", "mulsd"), ("double", "maxsd")]);
    let scratch = format!("xmm{}", writer.random.below(16));
    let register = file.register(&scratch);
    let text = asm_string(&[
        file.binary("xorps", &register, &register),
        file.binary(mnemonic, "%0", "%1"),
    ]);
    let constraint = writer.random.pick(&["x", "xm", "m"]);
    let statement = format!("__asm__({text} : \"+x\"(x) : \"{constraint}\"(y) : \"{scratch}\");");
    let x = writer.number();
    let y = writer.number();
    let block = format!("{ty} x = OPAQUE({x}), y = OPAQUE({y}); {statement} SEE(x); SEE(y);");
    run_anywhere(writer, file, &block);
}

/// A branch to a label of C, or to one in the statement itself, which inlining duplicates.
fn jump(writer: &mut Writer<'_>) {
    let file = writer.any_file();
    let name = writer.name("jump");
    let condition = writer.random.pick(&CONDITIONS);
    let inputs = compared_inputs(writer);
    let compare = file.binary("cmp", "%[left]", "%[right]");
    let add = file.binary("add", "%0", &file.immediate(writer.number()));
    let body = if writer.random.chance(50) {
        let text = asm_string(&[add, compare, format!("j{condition} %l[taken]")]);
        let statement = format!("__asm__ goto({text} : \"+&r\"(x) : {inputs} : \"cc\" : taken);");
        format!("{statement} return x; taken: return -x;")
    } else {
        let (reference, label) = writer.random.pick(&[("2f", "2:"), (".Lskip%=", ".Lskip%=:")]);
        let text = asm_string(&[compare, format!("j{condition} {reference}"), add, label.into()]);
        format!("__asm__({text} : \"+r\"(x) : {inputs} : \"cc\"); return x;")
    };
    writer.declare(file, format!("static inline long {name}(long x) {{ {body} }}"));
    writer.run(file, format!("SEE({name}(1)); SEE({name}(OPAQUE(2)));"));
}

/// What only a full assembler understands.
fn directives(writer: &mut Writer<'_>) {
    for file in writer.files(|file| file.may_need_as) {
        let add = file.binary("add", "%0", "%1");
        let lines = match writer.random.below(2) {
            0 => [".rept 3".into(), add, ".endr".into()],
            _ => [".if %c1 > 5000".into(), add, ".endif".into()],
        };
        let text = asm_string(&lines);
        let number = writer.number();
        let statement = format!("__asm__({text} : \"+r\"(x) : \"i\"({number}) : \"cc\");");
        run_on_x(writer, file, &statement);
    }
}

/// A warning from the assembler.
fn warning(writer: &mut Writer<'_>) {
    for file in writer.files(|file| file.may_need_as) {
        let directive = format!(".warning \"{}\"", writer.name(NOTICE));
        let statement = format!("__asm__({});", asm_string(&[directive]));
        if writer.random.chance(30) && !file.has_intel_syntax {
            writer.declare(file, statement);
        } else {
            writer.run(file, statement);
        }
    }
}
