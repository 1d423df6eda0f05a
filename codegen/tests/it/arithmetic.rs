//! Runs every scalar operation at many widths on boundary values, and compares the result with
//! constant folding.

use std::fmt::Write;

use gepard_codegen::Format;
use gepard_ir::{ApInt, CastOp, Constant, Context, Flags, Function, Op, Type, fold};

use crate::native::{Folder, configurations};

const WIDTHS: [u32; 13] = [1, 5, 8, 16, 24, 32, 33, 63, 64, 65, 128, 192, 200];

/// From the narrowest to the widest.
const FLOATS: [FloatType; 5] = [
    FloatType { name: "half", mangled: "f16" },
    FloatType { name: "float", mangled: "f32" },
    FloatType { name: "double", mangled: "f64" },
    FloatType { name: "x86_fp80", mangled: "f80" },
    FloatType { name: "fp128", mangled: "f128" },
];

#[derive(Clone, Copy)]
struct FloatType {
    name: &'static str,
    /// As the name of an intrinsic spells it.
    mangled: &'static str,
}

/// One instruction on `%a`, `%b` and `%c`.
struct Case {
    operand_type: String,
    inst: String,
}

#[derive(Default)]
struct Cases {
    list: Vec<Case>,
}

/// In a template, `OP` stands for each of the words in `ops` in turn, and `T` for the operands'
/// type.
impl Cases {
    fn add(&mut self, operand_type: &str, ops: &str, template: &str) {
        for op in ops.split(' ') {
            let inst = template.replace("OP", op).replace('T', operand_type);
            self.list.push(Case { operand_type: operand_type.into(), inst });
        }
    }

    fn integers(&mut self, widths: &[u32], ops: &str, template: &str) {
        for bits in widths {
            self.add(&format!("i{bits}"), ops, template);
        }
    }

    /// Binary operations whose second operand is each of the words in `constants`.
    fn with_constants(&mut self, widths: &[u32], ops: &str, constants: &str) {
        for constant in constants.split(' ') {
            self.integers(widths, ops, &format!("OP T %a, {constant}"));
        }
    }

    fn floats(&mut self, ops: &str, template: &str) {
        for FloatType { name, mangled } in FLOATS {
            self.add(name, ops, &template.replace(".T(", &format!(".{mangled}(")));
        }
    }

    fn bit_intrinsics(&mut self, widths: &[u32]) {
        self.integers(widths, "abs ctlz cttz", "call T @llvm.OP.T(T %a, i1 false)");
        self.integers(widths, "fshl fshr", "call T @llvm.OP.T(T %a, T %b, T %c)");
        self.integers(widths, "fshl fshr", "call T @llvm.OP.T(T %a, T %a, T %b)");
        self.integers(widths, "ctpop bitreverse", "call T @llvm.OP.T(T %a)");
    }

    /// Compiles each case as a function with `attributes`, and runs it on its table.
    fn check(&self, attributes: &str) {
        let mut ir = String::from("declare void @report(i1 zeroext, ptr, i32)\n");
        let mut calls = String::new();
        for (index, case) in self.list.iter().enumerate() {
            ir += &runner(index, case, attributes);
            writeln!(calls, "call void @run{index}()").unwrap();
        }
        writeln!(ir, "define i32 @main() {{\n{calls}ret i32 0\n}}").unwrap();

        let report = r#"#include <stdio.h>
            void report(_Bool wrong, char *name, int row) {
              if (wrong) printf("%s: row %d\n", name, row);
            }"#;
        let folder = Folder::new();
        folder.write("report.c", report).run("cc -c report.c");
        for options in configurations() {
            if options.format == Format::Object {
                folder.object("module", &ir, &options);
                let printed = folder.run("cc report.o module.o -lm && ./a.out");
                let first_few: Vec<&str> = printed.lines().take(30).collect();
                assert!(printed.is_empty(), "{options:?}: {first_few:#?}");
            }
        }
    }
}

fn float_samples(cx: &Context, ty: Type) -> Vec<Constant> {
    let small = [0.0, -0.0, 1.0, -2.5, 0.1, 255.5];
    let beyond_integers = [3e9, -9.3e18, 1.5e19];
    let beyond_float = [1e-40, 7e45, f64::INFINITY, f64::NAN];
    let is_narrower = ty.float_kind().unwrap().bits() < 64;
    let convert = Op::Cast(if is_narrower { CastOp::FpTrunc } else { CastOp::FpExt });
    let mut samples = Vec::new();
    for number in [&small[..], &beyond_integers, &beyond_float].concat() {
        let double = Constant::Float(Type::F64, f64::to_bits(number));
        samples.push(match ty {
            Type::F64 => double,
            _ => fold::fold(cx, convert, ty, Flags::NONE, &[double]).unwrap(),
        });
    }
    samples
}

fn integer_samples(cx: &Context, ty: Type) -> Vec<Constant> {
    let bits = ty.int_bits().unwrap();
    let small = [0, 1, 3, 64, 100, i64::from(bits) - 1, -1, -7].map(|number| cx.int(ty, number));
    let mixed = [0x9e37_79b9_7f4a_7c15, 0x0123_4567_89ab_cdef]
        .map(|word: u64| cx.number(ty, &[word, !word, word, 77]));
    let one = ApInt::new(bits, 1);
    let minimum = one.shl(bits - 1);
    let extremes = [cx.apint(ty, &minimum), cx.apint(ty, &minimum.sub(&one))];
    [&small[..], &mixed, &extremes].concat()
}

/// The rows `{ a, b, c, expected }` for which folding the first instruction of `func` gives a
/// definite answer.
fn table(func: &Function, cx: &Context) -> Vec<String> {
    let inst = func.first_inst(func.entry()).unwrap();
    let ty = func.ty(func.param(0));
    let samples = if ty.is_float() { float_samples(cx, ty) } else { integer_samples(cx, ty) };
    let uses_b = func.operands(inst).any(|operand| operand == func.param(1));
    let choices_of_b = if uses_b { samples.len() } else { 1 };

    let mut rows = Vec::new();
    for a in 0..samples.len() {
        for b in 0..choices_of_b {
            // Trying every triple would take too long.
            let c = (a + 5 * b) % samples.len();
            let args = [samples[a], samples[b], samples[c]];
            let mut operands = Vec::new();
            for operand in func.operands(inst) {
                operands.push(match func.params().position(|param| param == operand) {
                    Some(index) => args[index],
                    None => func.as_constant(operand).unwrap(),
                });
            }
            let result = fold::fold(cx, func.op(inst), func.ty(inst), func.flags(inst), &operands);
            if let Some(result) = result
                && !result.is_undefined()
            {
                let fields = [args[0], args[1], args[2], result].map(|it| cx.show_constant(it));
                rows.push(format!("{{ {} }}", fields.join(", ")));
            }
        }
    }
    rows
}

/// Code that sets `%wrong` from `%got` and `%expected`. Any NaN will do for another.
fn comparison(cx: &Context, ty: Type) -> String {
    let name = cx.show(ty);
    if let Some(body) = cx.struct_body(ty) {
        let number = cx.show(body.fields[0]);
        return format!(
            "%got.number = extractvalue {name} %got, 0
             %got.overflow = extractvalue {name} %got, 1
             %expected.number = extractvalue {name} %expected, 0
             %expected.overflow = extractvalue {name} %expected, 1
             %wrong.number = icmp ne {number} %got.number, %expected.number
             %wrong.overflow = xor i1 %got.overflow, %expected.overflow
             %wrong = or i1 %wrong.number, %wrong.overflow"
        );
    }
    let Some(bits) = ty.float_kind().map(|kind| kind.bits()) else {
        return format!("%wrong = icmp ne {name} %got, %expected");
    };
    format!(
        "%ours = bitcast {name} %got to i{bits}
         %theirs = bitcast {name} %expected to i{bits}
         %differs = icmp ne i{bits} %ours, %theirs
         %is.nan = fcmp uno {name} %got, %got
         %wants.nan = fcmp uno {name} %expected, %expected
         %excused = and i1 %is.nan, %wants.nan
         %wrong = select i1 %excused, i1 false, i1 %differs"
    )
}

/// A function that runs one case on its table, and reports the rows that come out wrong.
fn runner(index: usize, case: &Case, attributes: &str) -> String {
    let Case { operand_type: t, inst } = case;
    let alone = format!("define void @f({t} %a, {t} %b, {t} %c) {{\n%r = {inst}\nret void\n}}");
    let module = gepard_ir::parse(alone).unwrap_or_else(|error| panic!("{inst}: {error}"));
    let cx = &module.cx;
    let func = module.functions().next().unwrap();
    let result_type = func.ty(func.first_inst(func.entry()).unwrap());
    let r = cx.show(result_type);
    let comparison = comparison(cx, result_type);

    let rows = table(func, cx);
    assert!(!rows.is_empty(), "`{inst}` never folds");
    let count = rows.len();
    let row = format!("{{ {t}, {t}, {t}, {r} }}");
    let rows = rows.iter().map(|fields| format!("{row} {fields}")).collect::<Vec<_>>().join(",\n");
    let name_bytes = inst.len() + 1;
    format!(
        r#"@table{index} = constant [{count} x {row}] [{rows}]
        @name{index} = constant [{name_bytes} x i8] c"{inst}\00"
        define {r} @case{index}({t} %a, {t} %b, {t} %c) {attributes} {{
          %r = {inst}
          ret {r} %r
        }}
        define void @run{index}() {{
        entry:
          br label %loop
        loop:
          %i = phi i32 [0, %entry], [%next, %loop]
          %at = getelementptr {row}, ptr @table{index}, i32 %i
          %row = load {row}, ptr %at
          %a = extractvalue {row} %row, 0
          %b = extractvalue {row} %row, 1
          %c = extractvalue {row} %row, 2
          %expected = extractvalue {row} %row, 3
          %got = call {r} @case{index}({t} %a, {t} %b, {t} %c)
          {comparison}
          call void @report(i1 zeroext %wrong, ptr @name{index}, i32 %i)
          %next = add i32 %i, 1
          %done = icmp eq i32 %next, {count}
          br i1 %done, label %exit, label %loop
        exit:
          ret void
        }}
        "#
    )
}

#[test]
fn integer_operations() {
    let mut cases = Cases::default();
    cases.integers(&WIDTHS, "add sub mul udiv sdiv urem srem", "OP T %a, %b");
    cases.integers(&WIDTHS, "shl lshr ashr and or xor", "OP T %a, %b");
    cases.integers(&WIDTHS, "eq ugt ule slt sge", "icmp OP T %a, %b");
    cases.check("");
}

#[test]
fn operations_with_constants() {
    let mut cases = Cases::default();
    let widths = [8, 16, 32, 33, 64];
    cases.with_constants(&widths, "udiv sdiv urem srem", "2 3 7 14 64 -2 -7 127");
    cases.with_constants(&widths, "mul", "-1 6 11 17 31 45 100");
    cases.with_constants(&widths, "shl lshr ashr", "1 7");
    let large = "255 641 65535 1000000007 2147483647 -2147483648 4294967295";
    cases.with_constants(&[32, 64], "udiv sdiv urem srem and mul", large);
    let largest = "4294967296 1000000000000000000 9223372036854775807 -9223372036854775808";
    cases.with_constants(&[64], "udiv sdiv urem srem and", largest);
    cases.with_constants(&[128, 200], "shl lshr ashr", "1 63 64 65 100");
    cases.check("");
}

#[test]
fn integer_intrinsics() {
    let mut cases = Cases::default();
    let widths = [1, 8, 16, 24, 32, 33, 64, 65, 128];
    let binary = "smax umin sadd.sat uadd.sat ssub.sat usub.sat sshl.sat ushl.sat";
    cases.integers(&widths, binary, "call T @llvm.OP.T(T %a, T %b)");
    let checked = "sadd uadd ssub usub smul umul";
    cases.integers(&widths, checked, "call { T, i1 } @llvm.OP.with.overflow.T(T %a, T %b)");
    cases.integers(&widths, "scmp ucmp", "call i8 @llvm.OP.i8.T(T %a, T %b)");
    cases.bit_intrinsics(&widths);
    cases.integers(&[16, 32, 48, 64, 80, 128], "bswap", "call T @llvm.OP.T(T %a)");
    cases.check("");
}

#[test]
fn bit_manipulation_extensions() {
    if is_x86_feature_detected!("bmi2") && is_x86_feature_detected!("lzcnt") {
        let mut cases = Cases::default();
        let widths = [8, 32, 64, 128];
        cases.bit_intrinsics(&widths);
        cases.integers(&widths, "shl lshr ashr", "OP T %a, %b");
        cases.check(r#""target-features"="+sse4.2,+popcnt,+lzcnt,+bmi,+bmi2""#);
    }
}

#[test]
fn float_operations() {
    let mut cases = Cases::default();
    cases.floats("fadd fsub fmul fdiv", "OP T %a, %b");
    cases.floats("oeq ogt oge olt ole one ord uno ueq ugt uge ult ule une", "fcmp OP T %a, %b");
    let binary = "copysign minimum maximum minimumnum maximumnum";
    cases.floats(binary, "call T @llvm.OP.T(T %a, T %b)");
    cases.floats("3 264 504 96 612 144", "call i1 @llvm.is.fpclass.T(T %a, i32 OP)");
    cases.floats("fabs floor", "call T @llvm.OP.T(T %a)");
    cases.floats("fneg", "OP T %a");
    cases.check("");
}

#[test]
fn conversions() {
    let mut cases = Cases::default();
    for bits in [8, 32, 33, 64, 100, 128, 200] {
        for float in FLOATS {
            cases.integers(&[bits], "sitofp uitofp", &format!("OP T %a to {}", float.name));
        }
        cases.floats("fptosi fptoui", &format!("OP T %a to i{bits}"));
        cases.floats("fptosi fptoui", &format!("call i{bits} @llvm.OP.sat.i{bits}.T(T %a)"));
    }
    for (position, narrow) in FLOATS.into_iter().enumerate() {
        for wide in &FLOATS[position + 1..] {
            cases.add(narrow.name, "fpext", &format!("OP T %a to {}", wide.name));
            cases.add(wide.name, "fptrunc", &format!("OP T %a to {}", narrow.name));
        }
    }
    for (position, narrow) in WIDTHS.into_iter().enumerate() {
        for &wide in WIDTHS[position + 1..].iter().step_by(2) {
            cases.integers(&[narrow], "zext sext", &format!("OP T %a to i{wide}"));
            cases.integers(&[wide], "trunc", &format!("OP T %a to i{narrow}"));
        }
    }
    cases.check("");
}
