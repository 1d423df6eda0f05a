//! Every vector operation on many shapes and with each generation of the instruction set, against
//! constant folding.

use std::fmt::Write;
use std::sync::LazyLock;

use gepard_codegen::Options;
use gepard_ir::{CastOp, Constant, Flags, Op, Type, fold};

use crate::native::{Folder, check_with_c, compile};

const INTEGERS: &[(u32, &str)] = &[
    (16, "i8"),
    (8, "i16"),
    (4, "i32"),
    (2, "i64"),
    (32, "i8"),
    (16, "i16"),
    (8, "i32"),
    (4, "i64"),
    (3, "i8"),
    (1, "i32"),
    (7, "i16"),
    (11, "i32"),
    (5, "i64"),
    (2, "i1"),
    (8, "i1"),
    (19, "i1"),
    (32, "i1"),
    (4, "i5"),
    (3, "i24"),
    (2, "i128"),
];
const FLOATS: &[(u32, &str)] =
    &[(4, "float"), (2, "double"), (8, "float"), (4, "double"), (3, "float"), (7, "double")];

/// A scalar type, or a vector of one.
#[derive(Clone, Copy)]
struct Shape(Option<u32>, &'static str);

impl std::fmt::Display for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0 {
            Some(lanes) => write!(f, "<{lanes} x {}>", self.1),
            None => f.write_str(self.1),
        }
    }
}

impl Shape {
    fn of(self, element: &'static str) -> Self {
        Self(self.0, element)
    }

    fn scalar(self) -> Self {
        Self(None, self.1)
    }

    fn bits(self) -> u32 {
        self.1[1..].parse().unwrap_or(if self.1 == "float" { 32 } else { 64 })
    }

    /// The element as the name of an intrinsic has it.
    fn suffix(self) -> String {
        format!("{}{}", if self.1.starts_with('i') { 'i' } else { 'f' }, self.bits())
    }

    fn lanes(self) -> u32 {
        self.0.unwrap_or(1)
    }

    fn constant(self, mut lane: impl FnMut(u32) -> String) -> String {
        let typed = |index| format!("{} {}", self.1, lane(index));
        match self.0 {
            Some(lanes) => format!("<{}>", (0..lanes).map(typed).collect::<Vec<_>>().join(", ")),
            None => lane(0),
        }
    }
}

/// One module of cases. Each is an instruction on `%0`, `%1` and so on, which it loads, and a check
/// of the result.
#[derive(Default)]
struct Cases {
    ir: String,
    instructions: Vec<String>,
    seed: u64,
}

impl Cases {
    fn below(&mut self, bound: u32) -> u32 {
        self.seed = self.seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.seed >> 33) as u32 % bound
    }

    /// Lanes that are often equal, or at the ends of their range.
    fn any(&mut self, shape: Shape) -> (Shape, String) {
        let lane = |_| {
            let noise = (0..5).fold(0i128, |bits, _| bits << 30 | i128::from(self.below(1 << 30)));
            let number =
                [0, 1, -1, i128::MAX, i128::MIN, noise, noise, noise][self.below(8) as usize];
            match shape.1 {
                "float" | "double" => format!("{:.2}", f64::from(self.below(400)) / 4.0 + 0.25),
                _ if matches!(number, -1..=1) && shape.bits() > 1 => number.to_string(),
                _ => (number >> (128 - shape.bits())).to_string(),
            }
        };
        (shape, shape.constant(lane))
    }

    fn small(&mut self, shape: Shape, start: u32, end: u32) -> (Shape, String) {
        (shape, shape.constant(|_| (start + self.below(end - start)).to_string()))
    }

    fn add(&mut self, result: Shape, instruction: &str, inputs: &[(Shape, String)]) {
        let (case, bits) = (self.instructions.len(), result.lanes() * result.bits());
        let mangled = |(name, rest)| {
            format!("{name}.v{}{}({rest}", inputs[0].0.lanes(), inputs[0].0.suffix())
        };
        let instruction = instruction
            .split_once('(')
            .filter(|_| instruction.starts_with("call"))
            .map_or(instruction.into(), mangled);
        let (mut known, mut loads) = (instruction.clone(), String::new());
        for (index, (shape, constant)) in inputs.iter().enumerate() {
            known = known.replace(&format!("%{index}"), constant);
            writeln!(self.ir, "@in.{case}.{index} = global {shape} {constant}").unwrap();
            writeln!(loads, "%{index} = load {shape}, ptr @in.{case}.{index}").unwrap();
        }
        let expected = folded(&known, bits);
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
        self.instructions.push(known);
    }

    fn integer_operations(&mut self, v: Shape) {
        let pair = [self.any(v), self.any(v)];
        for op in ["add", "sub", "mul", "and", "or", "xor"] {
            self.add(v, &format!("{op} {v} %0, %1"), &pair);
        }
        for factor in [3, 7].into_iter().filter(|_| v.bits() > 3) {
            self.add(v, &format!("mul {v} %0, {}", v.constant(|_| factor.to_string())), &pair[..1]);
        }
        for predicate in ["eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"] {
            self.add(v.of("i1"), &format!("icmp {predicate} {v} %0, %1"), &pair);
        }
        for name in ["smax", "smin", "umax", "umin", "sadd.sat", "usub.sat"] {
            self.add(v, &format!("call {v} @llvm.{name}({v} %0, {v} %1)"), &pair);
        }
        for name in ["add", "mul", "and", "or", "xor", "smax", "umin"] {
            self.add(
                v.scalar(),
                &format!("call {} @llvm.vector.reduce.{name}({v} %0)", v.1),
                &pair[..1],
            );
        }
        self.add(v, &format!("call {v} @llvm.abs({v} %0, i1 false)"), &pair[..1]);
        self.add(v, &format!("call {v} @llvm.ctpop({v} %0)"), &pair[..1]);
        if v.bits().is_multiple_of(16) {
            self.add(v, &format!("call {v} @llvm.bswap({v} %0)"), &pair[..1]);
        }
        let inputs = [self.any(v), self.small(v, 0, v.bits())];
        let uniform = format!("splat ({} {})", v.1, v.bits() / 3);
        for counts in ["%1", &inputs[1].1, &uniform] {
            ["shl", "lshr", "ashr"]
                .iter()
                .for_each(|op| self.add(v, &format!("{op} {v} %0, {counts}"), &inputs));
            self.add(v, &format!("call {v} @llvm.fshr({v} %0, {v} %1, {v} {counts})"), &inputs);
        }
        for to in ["i1", "i5", "i8", "i16", "i32", "i64"]
            .map(|to| v.of(to))
            .into_iter()
            .filter(|to| to.1 != v.1)
        {
            for op in if to.bits() < v.bits() { &["trunc"][..] } else { &["zext", "sext"] } {
                self.add(to, &format!("{op} {v} %0 to {to}"), &pair[..1]);
            }
        }
        for (op, to) in
            [("sitofp", "float"), ("uitofp", "float"), ("sitofp", "double"), ("uitofp", "double")]
        {
            self.add(v.of(to), &format!("{op} {v} %0 to {}", v.of(to)), &pair[..1]);
        }
    }

    fn float_operations(&mut self, v: Shape) {
        let inputs = [self.any(v), self.any(v), self.any(v)];
        for op in ["fadd", "fsub", "fmul", "fdiv", "frem"] {
            self.add(v, &format!("{op} {v} %0, %1"), &inputs[..2]);
        }
        let specials = |cases: &mut Self| {
            (
                v,
                v.constant(|_| {
                    ["1.0", "-2.0", "0x7FF8000000000000"][cases.below(3) as usize].into()
                }),
            )
        };
        for predicate in gepard_ir::FloatPredicate::ALL {
            let pair = [specials(self), specials(self)];
            self.add(v.of("i1"), &format!("fcmp {} {v} %0, %1", predicate.keyword()), &pair);
        }
        for name in ["minnum", "maxnum", "copysign"] {
            let pair = [specials(self), self.any(v)];
            self.add(v, &format!("call {v} @llvm.{name}({v} %0, {v} %1)"), &pair);
            self.add(v, &format!("call {v} @llvm.{name}({v} %1, {v} %0)"), &pair);
        }
        for name in ["fabs", "floor", "ceil", "round"] {
            self.add(v, &format!("call {v} @llvm.{name}({v} %0)"), &inputs[..1]);
        }
        self.add(v, &format!("fneg {v} %0"), &inputs[..1]);
        self.add(v, &format!("call {v} @llvm.fma({v} %0, {v} %1, {v} %2)"), &inputs);
        self.add(
            v.scalar(),
            &format!("call {0} @llvm.vector.reduce.fadd({0} 0.5, {v} %0)", v.1),
            &inputs[..1],
        );
        let resize = if v.1 == "float" { ("fpext", "double") } else { ("fptrunc", "float") };
        for (op, to) in [
            resize,
            ("fptosi", "i32"),
            ("fptoui", "i32"),
            ("fptosi", "i8"),
            ("fptoui", "i16"),
            ("fptosi", "i64"),
        ] {
            self.add(v.of(to), &format!("{op} {v} %0 to {}", v.of(to)), &inputs[..1]);
        }
    }

    fn lane_operations(&mut self, v: Shape) {
        let (lanes, index) = (v.lanes(), Shape(None, "i32"));
        let inputs = [self.any(v), self.any(v.scalar()), self.small(index, 0, lanes)];
        for position in [
            "0".into(),
            (lanes - 1).to_string(),
            (lanes / 2).to_string(),
            self.below(lanes).to_string(),
            "%2".into(),
        ] {
            self.add(v.scalar(), &format!("extractelement {v} %0, i32 {position}"), &inputs);
            self.add(v, &format!("insertelement {v} %0, {} %1, i32 {position}", v.1), &inputs);
        }
        for condition in [v.of("i1"), Shape(None, "i1")] {
            let inputs = [self.any(condition), self.any(v), self.any(v)];
            self.add(v, &format!("select {condition} %0, {v} %1, {v} %2"), &inputs);
        }
        let bytes = Shape(Some(lanes * v.bits() / 8), "i8");
        if (lanes * v.bits()).is_multiple_of(8) && v.1 != "i8" {
            let inputs = [self.any(v), self.any(bytes)];
            self.add(bytes, &format!("bitcast {v} %0 to {bytes}"), &inputs);
            self.add(v, &format!("bitcast {bytes} %1 to {v}"), &inputs);
        }
    }

    fn shuffles(&mut self, v: Shape) {
        let (n, pair, per_chunk) = (v.lanes(), [self.any(v), self.any(v)], (128 / v.bits()).max(1));
        let patterns: [&dyn Fn(u32) -> u32; 9] = [
            &|_| n / 2,
            &|i| 2 * n - 1 - i,
            &|i| i / 2 + i % 2 * n,
            &|i| i / per_chunk * per_chunk + i % per_chunk / 2 + i % 2 * n,
            &|i| i + 1,
            &|i| (i + 3) % n,
            &|i| 2 * i,
            &|i| i ^ 1,
            &|i| i + i % 2 * n,
        ];
        let mut masks: Vec<Vec<u32>> =
            patterns.iter().map(|pattern| (0..n).map(pattern).collect()).collect();
        for (length, sources) in [(n, 1), (n, 1), (n, 2), (n, 2), (2 * n, 2), (n.div_ceil(2), 2)] {
            masks.push((0..length).map(|_| self.below(sources * n)).collect());
        }
        for mask in masks {
            let result = Shape(Some(mask.len() as u32), v.1);
            let lanes =
                result.of("i32").constant(|lane| (mask[lane as usize] % (2 * n)).to_string());
            self.add(
                result,
                &format!("shufflevector {v} %0, {v} %1, {} {lanes}", result.of("i32")),
                &pair,
            );
        }
    }

    fn all() -> Self {
        let (mut cases, shapes) =
            (Self::default(), |list: &'static [_]| list.iter().map(|&(n, ty)| Shape(Some(n), ty)));
        shapes(INTEGERS).for_each(|shape| cases.integer_operations(shape));
        shapes(FLOATS).for_each(|shape| cases.float_operations(shape));
        for shape in shapes(INTEGERS).chain(shapes(FLOATS)) {
            cases.lane_operations(shape);
            cases.shuffles(shape);
        }
        cases
    }
}

/// The bits of what an instruction on constants gives, as a typed integer.
fn folded(instruction: &str, bits: u32) -> String {
    let module =
        gepard_ir::parse(format!("define void @f() {{\n{instruction}\nret void\n}}")).unwrap();
    let (cx, func) = (&module.cx, module.functions().next().unwrap());
    let inst = func.first_inst(func.entry()).unwrap();
    let operands: Vec<Constant> =
        func.operands(inst).map(|operand| func.as_constant(operand).unwrap()).collect();
    let result = fold::fold(cx, func.op(inst), func.ty(inst), Flags::NONE, &operands);
    let integer = result.and_then(|result| {
        fold::fold(cx, Op::Cast(CastOp::BitCast), Type::int(bits), Flags::NONE, &[result])
    });
    cx.show_constant(
        integer
            .filter(|bits| !bits.is_undefined())
            .unwrap_or_else(|| panic!("`{instruction}` has no value")),
    )
}

fn check(features: &str, is_available: bool) {
    static CASES: LazyLock<Cases> = LazyLock::new(Cases::all);
    let (mut ir, instructions) = (CASES.ir.clone(), &CASES.instructions);
    let (count, pointers) =
        (instructions.len(), (0..instructions.len()).map(|case| format!("ptr @case.{case}")));
    writeln!(ir, "@cases = constant [{count} x ptr] [{}]", pointers.collect::<Vec<_>>().join(", "))
        .unwrap();
    writeln!(ir, "attributes #0 = {{ \"target-features\"=\"{features}\" }}").unwrap();
    let main = format!(
        "#include <stdio.h>
         extern char (*const cases[])(char *);
         int main(void) {{ char buffer[512]; for (int i = 0; i < {count}; i++) if (!(cases[i](buffer) & 1)) printf(\"%d\\n\", i); }}"
    );
    let folder = Folder::new();
    folder.write("main.c", main).object(
        "cases",
        &ir,
        &Options { optimize: true, check: true, ..Options::default() },
    );
    if is_available {
        let printed = folder.run("cc main.c cases.o -lm && ./a.out");
        let wrong: Vec<_> =
            printed.lines().map(|case| &instructions[case.parse::<usize>().unwrap()]).collect();
        assert!(
            wrong.is_empty(),
            "{} of {count} are wrong: {:#?}",
            wrong.len(),
            &wrong[..wrong.len().min(12)]
        );
    } else {
        eprintln!("skipped running the code: this processor lacks {features}");
    }
}

#[test]
fn with_sse2() {
    check("+sse2", true);
}

#[test]
fn with_sse4() {
    check("+sse4.2", is_x86_feature_detected!("sse4.2"));
}

#[test]
fn with_avx() {
    check("+avx", is_x86_feature_detected!("avx"));
}

#[test]
fn with_avx2() {
    check("+avx2,+fma", is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"));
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
    let options =
        Options { optimize: true, format: gepard_codegen::Format::Assembly, ..Options::default() };
    let text = String::from_utf8(compile(ir, &options).unwrap()).unwrap();
    let mnemonics =
        text.lines().filter_map(|line| line.strip_prefix('\t')?.split_whitespace().next());
    let vector: Vec<_> = mnemonics.filter(|mnemonic| mnemonic.starts_with('p')).collect();
    assert_eq!(vector, ["punpcklbw", "punpcklwd", "pshufd", "pcmpeqb", "pmovmskb"]);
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
          %chosen = select <4 x i1> %mask, <4 x i32> <i32 100, i32 200, i32 400, i32 800>, <4 x i32> zeroinitializer
          %r = call i32 @llvm.vector.reduce.add.v4i32(<4 x i32> %chosen)
          ret i32 %r
        }";
    let c = r#"typedef int Lanes __attribute__((vector_size(16)));
        int from_parameter(Lanes), from_result(void);
        Lanes make(void) { return (Lanes){1, -2, 7, 0}; }
        int main(void) { printf("%d %d", from_parameter(make()), from_result()); }"#;
    check_with_c(ir, c, "5 500");
}
