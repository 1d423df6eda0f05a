//! Runs every vector operation on many types, with each generation of the instruction set, and
//! compares the result with constant folding.

use std::fmt::{self, Write};
use std::sync::LazyLock;

use gepard_codegen::{Format, Options};
use gepard_ir::{CastOp, Constant, Flags, FloatPredicate, Op, Type, fold};

use crate::native::{Folder, check_with_c, compile};

const INTEGER_VECTORS: [Shape; 20] = [
    // One `xmm` register.
    Shape::vector(16, "i8"),
    Shape::vector(8, "i16"),
    Shape::vector(4, "i32"),
    Shape::vector(2, "i64"),
    // One `ymm` register.
    Shape::vector(32, "i8"),
    Shape::vector(16, "i16"),
    Shape::vector(8, "i32"),
    Shape::vector(4, "i64"),
    // A last register that is not full.
    Shape::vector(3, "i8"),
    Shape::vector(1, "i32"),
    Shape::vector(7, "i16"),
    Shape::vector(11, "i32"),
    Shape::vector(5, "i64"),
    // Masks.
    Shape::vector(2, "i1"),
    Shape::vector(8, "i1"),
    Shape::vector(19, "i1"),
    Shape::vector(32, "i1"),
    // Lanes of a width that the processor lacks.
    Shape::vector(4, "i5"),
    Shape::vector(3, "i24"),
    Shape::vector(2, "i128"),
];

const FLOAT_VECTORS: [Shape; 6] = [
    Shape::vector(4, "float"),
    Shape::vector(2, "double"),
    Shape::vector(8, "float"),
    Shape::vector(4, "double"),
    Shape::vector(3, "float"),
    Shape::vector(7, "double"),
];

/// These are tested only with AVX-512, in the place of the two lists above.
const AVX512_VECTORS: [Shape; 14] = [
    Shape::vector(64, "i8"),
    Shape::vector(32, "i16"),
    Shape::vector(16, "i32"),
    Shape::vector(8, "i64"),
    Shape::vector(16, "float"),
    Shape::vector(8, "double"),
    // Smaller registers, and more than one.
    Shape::vector(7, "i16"),
    Shape::vector(2, "i64"),
    Shape::vector(19, "i32"),
    Shape::vector(3, "float"),
    Shape::vector(11, "double"),
    // Masks.
    Shape::vector(4, "i1"),
    Shape::vector(19, "i1"),
    Shape::vector(70, "i1"),
];

/// A scalar type, or a vector of one.
#[derive(Clone, Copy)]
struct Shape {
    /// `None` for a scalar.
    vector_lanes: Option<u32>,
    element: &'static str,
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.vector_lanes {
            Some(lanes) => write!(f, "<{lanes} x {}>", self.element),
            None => f.write_str(self.element),
        }
    }
}

impl Shape {
    const fn vector(lanes: u32, element: &'static str) -> Self {
        Self { vector_lanes: Some(lanes), element }
    }

    fn scalar(element: &'static str) -> Self {
        Self { vector_lanes: None, element }
    }

    fn with_element(self, element: &'static str) -> Self {
        Self { element, ..self }
    }

    fn lanes(self) -> u32 {
        self.vector_lanes.unwrap_or(1)
    }

    fn is_float(self) -> bool {
        matches!(self.element, "float" | "double")
    }

    fn element_bits(self) -> u32 {
        match self.element {
            "float" => 32,
            "double" => 64,
            integer => integer.trim_start_matches('i').parse().unwrap(),
        }
    }

    fn total_bits(self) -> u32 {
        self.lanes() * self.element_bits()
    }

    /// A vector as the name of an intrinsic spells it, such as `v4f32`.
    fn mangled(self) -> String {
        let kind = if self.is_float() { 'f' } else { 'i' };
        format!("v{}{kind}{}", self.lanes(), self.element_bits())
    }

    /// The constant whose lanes `lane_text` gives, from their indices.
    fn constant(self, mut lane_text: impl FnMut(u32) -> String) -> Input {
        let Some(count) = self.vector_lanes else {
            return Input { shape: self, text: lane_text(0) };
        };
        let mut lanes = Vec::new();
        for index in 0..count {
            lanes.push(format!("{} {}", self.element, lane_text(index)));
        }
        Input { shape: self, text: format!("<{}>", lanes.join(", ")) }
    }
}

/// A constant operand.
struct Input {
    shape: Shape,
    text: String,
}

/// Makes inputs with a linear congruential generator (Knuth's MMIX), the same on every run.
#[derive(Default)]
struct Random {
    state: u64,
}

impl Random {
    fn below(&mut self, bound: u32) -> u32 {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.state >> 33) as u32 % bound
    }

    fn choose<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }

    fn input(&mut self, shape: Shape) -> Input {
        if shape.is_float() {
            // These are exact, not zero, and fit every integer type that they are converted to.
            shape.constant(|_| format!("{:.2}", f64::from(self.below(400)) / 4.0 + 0.25))
        } else {
            shape.constant(|_| self.integer(shape.element_bits()).to_string())
        }
    }

    /// An integer that is often small, or at an end of its range.
    fn integer(&mut self, bits: u32) -> i128 {
        let mut noise = 0;
        for _ in 0..5 {
            noise = noise << 30 | i128::from(self.below(1 << 30));
        }
        let number = self.choose(&[0, 1, -1, i128::MAX, i128::MIN, noise, noise, noise]);
        if matches!(number, -1..=1) && bits > 1 { number } else { number >> (128 - bits) }
    }

    fn input_below(&mut self, shape: Shape, bound: u32) -> Input {
        shape.constant(|_| self.below(bound).to_string())
    }

    /// Floats that are often equal or NaN.
    fn special_floats(&mut self, shape: Shape) -> Input {
        shape.constant(|_| self.choose(&["1.0", "-2.0", "0x7FF8000000000000"]).into())
    }
}

/// A module of test cases. Each is a function that loads its inputs as `%0`, `%1` and so on, runs
/// one instruction on them, and returns whether the result is right.
#[derive(Default)]
struct Cases {
    ir: String,
    /// The instruction of each case, with its inputs written in.
    instructions: Vec<String>,
    random: Random,
}

impl Cases {
    fn on(shapes: impl IntoIterator<Item = Shape>) -> Self {
        let mut cases = Self::default();
        for shape in shapes {
            if shape.is_float() {
                cases.float_operations(shape);
                cases.float_casts(shape);
            } else {
                cases.integer_operations(shape);
                cases.shifts(shape);
                cases.integer_casts(shape);
            }
            cases.lane_operations(shape);
            cases.shuffles(shape);
        }
        cases
    }

    fn add(&mut self, result: Shape, instruction: &str, inputs: &[Input]) {
        let case = self.instructions.len();
        let mut on_constants = instruction.to_string();
        let mut loads = String::new();
        for (index, Input { shape, text }) in inputs.iter().enumerate() {
            on_constants = on_constants.replace(&format!("%{index}"), text);
            writeln!(self.ir, "@in.{case}.{index} = global {shape} {text}").unwrap();
            writeln!(loads, "%{index} = load {shape}, ptr @in.{case}.{index}").unwrap();
        }
        let bits = result.total_bits();
        let expected = folded(&on_constants, bits);
        writeln!(
            self.ir,
            "define i1 @case.{case}(ptr %buffer) #0 {{
             entry:
               {loads} %result = {instruction}
               store {result} %result, ptr %buffer, align 1
               %bits = load volatile i{bits}, ptr %buffer, align 1
               %right = icmp eq {expected}, %bits
               ret i1 %right
             }}"
        )
        .unwrap();
        self.instructions.push(on_constants);
    }

    /// Adds a call of an intrinsic that is overloaded on the type of the first input.
    fn add_call(&mut self, result: Shape, name: &str, args: &str, inputs: &[Input]) {
        let suffix = inputs[0].shape.mangled();
        self.add(result, &format!("call {result} @llvm.{name}.{suffix}({args})"), inputs);
    }

    fn add_cast(&mut self, op: &str, input: &[Input; 1], element: &'static str) {
        let from = input[0].shape;
        let to = from.with_element(element);
        self.add(to, &format!("{op} {from} %0 to {to}"), input);
    }

    fn integer_operations(&mut self, v: Shape) {
        let two = [self.random.input(v), self.random.input(v)];
        let one = &two[..1];
        for op in ["add", "sub", "mul", "and", "or", "xor"] {
            self.add(v, &format!("{op} {v} %0, %1"), &two);
        }
        if v.element_bits() > 3 {
            for factor in ["3", "7"] {
                let factors = v.constant(|_| factor.into()).text;
                self.add(v, &format!("mul {v} %0, {factors}"), one);
            }
        }
        for predicate in ["eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"] {
            self.add(v.with_element("i1"), &format!("icmp {predicate} {v} %0, %1"), &two);
        }
        for name in ["smax", "smin", "umax", "umin", "sadd.sat", "usub.sat"] {
            self.add_call(v, name, &format!("{v} %0, {v} %1"), &two);
        }
        for op in ["add", "mul", "and", "or", "xor", "smax", "umin"] {
            let name = format!("vector.reduce.{op}");
            self.add_call(Shape::scalar(v.element), &name, &format!("{v} %0"), one);
        }
        self.add_call(v, "abs", &format!("{v} %0, i1 false"), one);
        self.add_call(v, "ctpop", &format!("{v} %0"), one);
        if v.element_bits().is_multiple_of(16) {
            self.add_call(v, "bswap", &format!("{v} %0"), one);
        }
    }

    fn shifts(&mut self, v: Shape) {
        let inputs = [self.random.input(v), self.random.input_below(v, v.element_bits())];
        let uniform = format!("splat ({} {})", v.element, v.element_bits() / 3);
        for counts in ["%1", &inputs[1].text, &uniform] {
            for op in ["shl", "lshr", "ashr"] {
                self.add(v, &format!("{op} {v} %0, {counts}"), &inputs);
            }
            self.add_call(v, "fshr", &format!("{v} %0, {v} %1, {v} {counts}"), &inputs);
        }
    }

    fn integer_casts(&mut self, v: Shape) {
        let input = [self.random.input(v)];
        for element in ["i1", "i5", "i8", "i16", "i32", "i64"] {
            let bits = Shape::scalar(element).element_bits();
            if bits < v.element_bits() {
                self.add_cast("trunc", &input, element);
            } else if bits > v.element_bits() {
                self.add_cast("zext", &input, element);
                self.add_cast("sext", &input, element);
            }
        }
        for element in ["float", "double"] {
            self.add_cast("sitofp", &input, element);
            self.add_cast("uitofp", &input, element);
        }
    }

    fn float_operations(&mut self, v: Shape) {
        let three = [self.random.input(v), self.random.input(v), self.random.input(v)];
        let two = &three[..2];
        let one = &three[..1];
        for op in ["fadd", "fsub", "fmul", "fdiv", "frem"] {
            self.add(v, &format!("{op} {v} %0, %1"), two);
        }
        for predicate in FloatPredicate::ALL {
            let inputs = [self.random.special_floats(v), self.random.special_floats(v)];
            let instruction = format!("fcmp {} {v} %0, %1", predicate.keyword());
            self.add(v.with_element("i1"), &instruction, &inputs);
        }
        for name in ["minnum", "maxnum", "copysign"] {
            let inputs = [self.random.special_floats(v), self.random.input(v)];
            self.add_call(v, name, &format!("{v} %0, {v} %1"), &inputs);
            self.add_call(v, name, &format!("{v} %1, {v} %0"), &inputs);
        }
        for name in ["fabs", "floor", "ceil", "round"] {
            self.add_call(v, name, &format!("{v} %0"), one);
        }
        self.add(v, &format!("fneg {v} %0"), one);
        self.add_call(v, "fma", &format!("{v} %0, {v} %1, {v} %2"), &three);
        let scalar = Shape::scalar(v.element);
        self.add_call(scalar, "vector.reduce.fadd", &format!("{scalar} 0.5, {v} %0"), one);
    }

    fn float_casts(&mut self, v: Shape) {
        let input = [self.random.input(v)];
        if v.element == "float" {
            self.add_cast("fpext", &input, "double");
        } else {
            self.add_cast("fptrunc", &input, "float");
        }
        for element in ["i8", "i32", "i64"] {
            self.add_cast("fptosi", &input, element);
        }
        for element in ["i16", "i32"] {
            self.add_cast("fptoui", &input, element);
        }
    }

    fn lane_operations(&mut self, v: Shape) {
        let lanes = v.lanes();
        let scalar = Shape::scalar(v.element);
        let inputs = [
            self.random.input(v),
            self.random.input(scalar),
            self.random.input_below(Shape::scalar("i32"), lanes),
        ];
        let known = [0, lanes - 1, lanes / 2, self.random.below(lanes)].map(|it| it.to_string());
        for index in known.iter().map(String::as_str).chain(["%2"]) {
            self.add(scalar, &format!("extractelement {v} %0, i32 {index}"), &inputs);
            self.add(v, &format!("insertelement {v} %0, {scalar} %1, i32 {index}"), &inputs);
        }
        for condition in [v.with_element("i1"), Shape::scalar("i1")] {
            let inputs = [self.random.input(condition), self.random.input(v), self.random.input(v)];
            self.add(v, &format!("select {condition} %0, {v} %1, {v} %2"), &inputs);
        }
        if v.total_bits().is_multiple_of(8) && v.element != "i8" {
            let bytes = Shape::vector(v.total_bits() / 8, "i8");
            let inputs = [self.random.input(v), self.random.input(bytes)];
            self.add(bytes, &format!("bitcast {v} %0 to {bytes}"), &inputs);
            self.add(v, &format!("bitcast {bytes} %1 to {v}"), &inputs);
        }
    }

    fn shuffles(&mut self, v: Shape) {
        let inputs = [self.random.input(v), self.random.input(v)];
        let n = v.lanes();
        let per_chunk = (128 / v.element_bits()).max(1);
        // For each lane of the result, its source. Those of the second input count from `n`.
        let patterns: [&dyn Fn(u32) -> u32; 9] = [
            &|_| n / 2,                                                     // broadcast
            &|i| 2 * n - 1 - i,                                             // reverse
            &|i| i / 2 + i % 2 * n,                                         // interleave
            &|i| i / per_chunk * per_chunk + i % per_chunk / 2 + i % 2 * n, // likewise in chunks
            &|i| i + 1,                                                     // shift in one lane
            &|i| (i + 3) % n,                                               // rotate
            &|i| 2 * i,                                                     // even lanes
            &|i| i ^ 1,                                                     // swap neighbours
            &|i| i + i % 2 * n,                                             // blend
        ];
        for pattern in patterns {
            let mask = v.with_element("i32").constant(|lane| (pattern(lane) % (2 * n)).to_string());
            self.add_shuffle(&inputs, &mask);
        }
        for (length, sources) in [(n, 1), (n, 1), (n, 2), (n, 2), (2 * n, 2), (n.div_ceil(2), 2)] {
            let mask = self.random.input_below(Shape::vector(length, "i32"), sources * n);
            self.add_shuffle(&inputs, &mask);
        }
    }

    fn add_shuffle(&mut self, inputs: &[Input; 2], mask: &Input) {
        let v = inputs[0].shape;
        let instruction = format!("shufflevector {v} %0, {v} %1, {} {}", mask.shape, mask.text);
        self.add(mask.shape.with_element(v.element), &instruction, inputs);
    }
}

/// The bits of what an instruction on constants gives, as a typed integer.
fn folded(instruction: &str, bits: u32) -> String {
    let ir = format!("define void @f() {{\n{instruction}\nret void\n}}");
    let module = gepard_ir::parse(ir).unwrap();
    let cx = &module.cx;
    let func = module.functions().next().unwrap();
    let inst = func.first_inst(func.entry()).unwrap();
    let operands: Vec<Constant> =
        func.operands(inst).map(|operand| func.as_constant(operand).unwrap()).collect();
    let bitcast = Op::Cast(CastOp::BitCast);
    if let Some(result) = fold::fold(cx, func.op(inst), func.ty(inst), Flags::NONE, &operands)
        && let Some(integer) = fold::fold(cx, bitcast, Type::int(bits), Flags::NONE, &[result])
        && !integer.is_undefined()
    {
        return cx.show_constant(integer);
    }
    panic!("`{instruction}` has no value")
}

pub fn host_has(feature: &str) -> bool {
    match feature {
        "+sse2" => true,
        "+ssse3" => is_x86_feature_detected!("ssse3"),
        "+sse4.2" => is_x86_feature_detected!("sse4.2"),
        "+avx" => is_x86_feature_detected!("avx"),
        "+avx2" => is_x86_feature_detected!("avx2"),
        "+fma" => is_x86_feature_detected!("fma"),
        "+avx512f" => is_x86_feature_detected!("avx512f"),
        "+avx512vl" => is_x86_feature_detected!("avx512vl"),
        "+avx512bw" => is_x86_feature_detected!("avx512bw"),
        "+avx512dq" => is_x86_feature_detected!("avx512dq"),
        "+avx512vbmi" => is_x86_feature_detected!("avx512vbmi"),
        "+avx512vbmi2" => is_x86_feature_detected!("avx512vbmi2"),
        "+avx512bitalg" => is_x86_feature_detected!("avx512bitalg"),
        "+avx512vpopcntdq" => is_x86_feature_detected!("avx512vpopcntdq"),
        _ => panic!("unknown feature {feature}"),
    }
}

/// Compiles all cases with these `target-features`, and runs them if this processor can.
fn check(features: &str) {
    static CASES: LazyLock<Cases> =
        LazyLock::new(|| Cases::on(INTEGER_VECTORS.into_iter().chain(FLOAT_VECTORS)));
    static AVX512_CASES: LazyLock<Cases> = LazyLock::new(|| Cases::on(AVX512_VECTORS));
    let cases = if features.contains("avx512") { &AVX512_CASES } else { &CASES };
    let count = cases.instructions.len();
    let pointers: Vec<String> = (0..count).map(|case| format!("ptr @case.{case}")).collect();
    let ir = format!(
        r#"{}
        @cases = constant [{count} x ptr] [{}]
        attributes #0 = {{ "target-features"="{features}" }}"#,
        cases.ir,
        pointers.join(", ")
    );
    let main = format!(
        r#"#include <stdio.h>
        extern char (*const cases[])(char *);
        int main(void) {{
          char buffer[1024];
          for (int i = 0; i < {count}; i++)
            if (!(cases[i](buffer) & 1)) printf("%d\n", i);
        }}"#
    );
    let folder = Folder::new();
    let options = Options { optimize: true, check: true, ..Options::default() };
    folder.write("main.c", main).object("cases", &ir, &options);
    if !features.split(',').all(host_has) {
        eprintln!("skipped running the code: this processor lacks {features}");
        return;
    }

    let mut wrong = Vec::new();
    for case in folder.run("cc main.c cases.o -lm && ./a.out").lines() {
        wrong.push(&cases.instructions[case.parse::<usize>().unwrap()]);
    }
    let first_few = &wrong[..wrong.len().min(12)];
    assert!(wrong.is_empty(), "{} of {count} are wrong: {first_few:#?}", wrong.len());
}

#[test]
fn with_sse2() {
    check("+sse2");
}

#[test]
fn with_sse4() {
    check("+sse4.2");
}

#[test]
fn with_avx() {
    check("+avx");
}

#[test]
fn with_avx2() {
    check("+avx2,+fma");
}

#[test]
fn with_avx512f() {
    check("+avx512f");
}

#[test]
fn with_the_later_parts_of_avx512() {
    check("+avx512vl,+avx512dq,+avx512vbmi,+avx512vbmi2,+avx512bitalg,+avx512vpopcntdq");
}

#[test]
fn a_byte_search_stays_in_vector_registers() {
    let ir = "define i16 @matches(ptr %text, i8 %byte) {
                %bytes = load <16 x i8>, ptr %text, align 1
                %first = insertelement <16 x i8> poison, i8 %byte, i64 0
                %all = shufflevector <16 x i8> %first, <16 x i8> poison, <16 x i32> zeroinitializer
                %equal = icmp eq <16 x i8> %bytes, %all
                %bits = bitcast <16 x i1> %equal to i16
                ret i16 %bits
              }";
    let options = Options { optimize: true, format: Format::Assembly, ..Options::default() };
    let text = String::from_utf8(compile(ir, &options).unwrap()).unwrap();
    let mnemonics =
        text.lines().filter_map(|line| line.strip_prefix('\t')?.split_whitespace().next());
    let vector: Vec<_> = mnemonics.filter(|mnemonic| mnemonic.starts_with('p')).collect();
    assert_eq!(vector, ["punpcklbw", "pshuflw", "pshufd", "pcmpeqb", "pmovmskb"]);
}

#[test]
fn only_the_lowest_bit_of_a_received_mask_counts() {
    let ir = "declare { <4 x i1>, i32 } @make()
        define i32 @from_parameter(<4 x i1> %mask) {
          %bits = bitcast <4 x i1> %mask to i4
          %r = zext i4 %bits to i32
          ret i32 %r
        }
        define i32 @from_result() {
          %pair = call { <4 x i1>, i32 } @make()
          %mask = extractvalue { <4 x i1>, i32 } %pair, 0
          %chosen = select <4 x i1> %mask,
            <4 x i32> <i32 100, i32 200, i32 400, i32 800>, <4 x i32> zeroinitializer
          %r = call i32 @llvm.vector.reduce.add.v4i32(<4 x i32> %chosen)
          ret i32 %r
        }";
    let c = r#"typedef int Lanes __attribute__((vector_size(16)));
        int from_parameter(Lanes), from_result(void);
        Lanes make(void) { return (Lanes){1, -2, 7, 0}; }
        int main(void) { printf("%d %d", from_parameter(make()), from_result()); }"#;
    check_with_c(ir, c, "5 500");
}
