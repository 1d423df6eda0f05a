//! Runs every scalar operation at many widths on boundary values, and compares with constant
//! folding.

use std::fmt::Write;

use gepard_ir::{Constant, Context, Flags, Function, Type, fold};

use crate::native::{Folder, configurations};

const WIDTHS: [u32; 13] = [1, 5, 8, 16, 24, 32, 33, 63, 64, 65, 128, 192, 200];
const FLOATS: [&str; 5] = ["half", "float", "double", "x86_fp80", "fp128"];
const EXTENSIONS: &str = r#""target-features"="+sse4.2,+popcnt,+lzcnt,+bmi,+bmi2""#;

/// One instruction on `%a`, `%b` and `%c`, which have the type `operand`.
struct Case {
    operand: String,
    inst: String,
}

fn cases(types: impl IntoIterator<Item = String>, templates: &[impl AsRef<str>]) -> Vec<Case> {
    let of_type = |ty: String| {
        templates.iter().map(move |template| Case {
            inst: template.as_ref().replace('T', &ty),
            operand: ty.clone(),
        })
    };
    types.into_iter().flat_map(of_type).collect()
}

fn integers(widths: &[u32]) -> Vec<String> {
    widths.iter().map(|bits| format!("i{bits}")).collect()
}

fn each(names: &str, template: &str) -> Vec<String> {
    names.split(' ').map(|name| template.replace("OP", name)).collect()
}

fn samples(cx: &Context, ty: Type) -> Vec<Constant> {
    if ty.is_float() {
        let numbers = [
            0.0,
            -0.0,
            1.0,
            -2.5,
            0.1,
            255.5,
            3e9,
            -9.3e18,
            1.5e19,
            1e-40,
            7e45,
            f64::INFINITY,
            f64::NAN,
        ];
        let op = if ty.float_kind().unwrap().bits() < 64 {
            gepard_ir::CastOp::FpTrunc
        } else {
            gepard_ir::CastOp::FpExt
        };
        let convert = |double: Constant| match ty {
            Type::F64 => double,
            _ => fold::fold(cx, gepard_ir::Op::Cast(op), ty, Flags::NONE, &[double]).unwrap(),
        };
        return numbers.map(|number| convert(Constant::Float(Type::F64, number.to_bits()))).into();
    }
    let bits = ty.int_bits().unwrap();
    let sign = gepard_ir::ApInt::new(bits, 1).shl(bits - 1);
    let small = [0, 1, 3, 64, 100, i64::from(bits) - 1, -1, -7].map(|number| cx.int(ty, number));
    let mixed = [0x9e37_79b9_7f4a_7c15, 0x0123_4567_89ab_cdef]
        .map(|word: u64| cx.number(ty, &[word, !word, word, 77]));
    let extremes = [cx.apint(ty, &sign), cx.apint(ty, &sign.sub(&gepard_ir::ApInt::new(bits, 1)))];
    [&small[..], &mixed, &extremes].concat()
}

/// The rows `{ a, b, c, expected }` for which folding gives a definite answer.
fn table(func: &Function, cx: &Context) -> Vec<String> {
    let inst = func.first_inst(func.entry()).unwrap();
    let values = samples(cx, func.ty(func.param(0)));
    let is_binary = func.operands(inst).any(|operand| operand == func.param(1));
    let pairs = (0..values.len())
        .flat_map(|a| (0..if is_binary { values.len() } else { 1 }).map(move |b| (a, b)));
    let row = |(a, b): (usize, usize)| {
        let args = [a, b, (a + 5 * b) % values.len()].map(|index| values[index]);
        let operand = |value| {
            func.as_constant(value)
                .unwrap_or_else(|| args[func.params().position(|p| p == value).unwrap()])
        };
        let result = fold::fold(
            cx,
            func.op(inst),
            func.ty(inst),
            func.flags(inst),
            &func.operands(inst).map(operand).collect::<Vec<_>>(),
        )?;
        let fields = [args[0], args[1], args[2], result].map(|constant| cx.show_constant(constant));
        (!result.is_undefined()).then(|| format!("{{ {} }}", fields.join(", ")))
    };
    pairs.filter_map(row).collect()
}

/// Code that sets `%wrong` from `%got` and `%expected`. Any NaN will do for another.
fn comparison(cx: &Context, ty: Type) -> String {
    let name = cx.show(ty);
    if let Some(body) = cx.struct_body(ty) {
        let number = cx.show(body.fields[0]);
        let members = ["got", "expected"].map(|it| {
            format!(
                "%{it}.0 = extractvalue {name} %{it}, 0\n%{it}.1 = extractvalue {name} %{it}, 1"
            )
        });
        return format!(
            "{}\n%first = icmp ne {number} %got.0, %expected.0\n%second = xor i1 %got.1, %expected.1\n%wrong = or i1 %first, %second",
            members.join("\n")
        );
    }
    let Some(bits) = ty.float_kind().map(|kind| kind.bits()) else {
        return format!("%wrong = icmp ne {name} %got, %expected");
    };
    format!(
        "%ours = bitcast {name} %got to i{bits}\n%theirs = bitcast {name} %expected to i{bits}
         %differs = icmp ne i{bits} %ours, %theirs\n%is.nan = fcmp uno {name} %got, %got
         %wants.nan = fcmp uno {name} %expected, %expected\n%excused = and i1 %is.nan, %wants.nan
         %wrong = select i1 %excused, i1 false, i1 %differs"
    )
}

/// A function that runs one case on its table, and prints the rows that come out wrong.
fn runner(index: usize, case: &Case, attributes: &str) -> String {
    let Case { operand: t, inst } = case;
    let probe = gepard_ir::parse(format!(
        "define void @f({t} %a, {t} %b, {t} %c) {{\n%r = {inst}\nret void\n}}"
    ));
    let probe = probe.unwrap_or_else(|error| panic!("{inst}: {error}"));
    let (func, cx) = (probe.functions().next().unwrap(), &probe.cx);
    let (rows, result) = (table(func, cx), func.ty(func.first_inst(func.entry()).unwrap()));
    assert!(!rows.is_empty(), "`{inst}` never folds");
    let (r, count, comparison) = (cx.show(result), rows.len(), comparison(cx, result));
    let row = format!("{{ {t}, {t}, {t}, {r} }}");
    let rows = rows.iter().map(|fields| format!("{row} {fields}")).collect::<Vec<_>>().join(",\n");
    format!(
        r#"@table{index} = constant [{count} x {row}] [{rows}]
        @name{index} = constant [{} x i8] c"{inst}\00"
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
        "#,
        inst.len() + 1
    )
}

fn check(cases: &[Case], attributes: &str) {
    let mut ir: String =
        cases.iter().enumerate().map(|(index, case)| runner(index, case, attributes)).collect();
    ir.push_str("declare void @report(i1 zeroext, ptr, i32)\ndefine i32 @main() {\n");
    (0..cases.len()).for_each(|index| writeln!(ir, "call void @run{index}()").unwrap());
    ir.push_str("ret i32 0\n}");
    let report = r#"#include <stdio.h>
        void report(_Bool wrong, char *name, int row) { if (wrong) printf("%s: row %d\n", name, row); }"#;
    let folder = Folder::new();
    folder.write("report.c", report).run("cc -c report.c");
    for options in configurations()
        .into_iter()
        .filter(|options| options.format == gepard_codegen::Format::Object)
    {
        let wrong =
            folder.object("module", &ir, &options).run("cc report.o module.o -lm && ./a.out");
        assert!(
            wrong.is_empty(),
            "{options:?}:\n{}",
            wrong.lines().take(30).collect::<Vec<_>>().join("\n")
        );
    }
}

#[test]
fn integer_operations() {
    let binary = each("add sub mul udiv sdiv urem srem shl lshr ashr and or xor", "OP T %a, %b");
    check(
        &cases(
            integers(&WIDTHS),
            &[binary, each("eq ugt ule slt sge", "icmp OP T %a, %b")].concat(),
        ),
        "",
    );
}

#[test]
fn operations_with_constants() {
    let with = |names, constants: &str| {
        constants.split(' ').flat_map(|n| each(names, &format!("OP T %a, {n}"))).collect::<Vec<_>>()
    };
    let narrow = [
        with("udiv sdiv urem srem", "2 3 7 14 64 -2 -7 127"),
        with("mul", "-1 6 11 17 31 45 100"),
        with("shl lshr ashr", "1 7"),
    ];
    check(&cases(integers(&[8, 16, 32, 33, 64]), &narrow.concat()), "");
    let large = with(
        "udiv sdiv urem srem and mul",
        "255 641 65535 1000000007 2147483647 -2147483648 4294967295",
    );
    let widest = with(
        "udiv sdiv urem srem and",
        "4294967296 1000000000000000000 9223372036854775807 -9223372036854775808",
    );
    let shifts = with("shl lshr ashr", "1 63 64 65 100");
    check(
        &[(&[32, 64][..], large), (&[64], widest), (&[128, 200], shifts)]
            .into_iter()
            .flat_map(|(widths, insts)| cases(integers(widths), &insts))
            .collect::<Vec<_>>(),
        "",
    );
}

fn bit_intrinsics() -> Vec<String> {
    let counts = each("abs ctlz cttz", "call T @llvm.OP.T(T %a, i1 false)");
    let funnels = [
        each("fshl fshr", "call T @llvm.OP.T(T %a, T %b, T %c)"),
        each("fshl fshr", "call T @llvm.OP.T(T %a, T %a, T %b)"),
    ];
    [counts, funnels.concat(), each("ctpop bitreverse", "call T @llvm.OP.T(T %a)")].concat()
}

#[test]
fn integer_intrinsics() {
    let binary = each(
        "smax umin sadd.sat uadd.sat ssub.sat usub.sat sshl.sat ushl.sat",
        "call T @llvm.OP.T(T %a, T %b)",
    );
    let checked = each(
        "sadd uadd ssub usub smul umul",
        "call { T, i1 } @llvm.OP.with.overflow.T(T %a, T %b)",
    );
    let orders = each("scmp ucmp", "call i8 @llvm.OP.i8.T(T %a, T %b)");
    let mut all = cases(
        integers(&[1, 8, 16, 24, 32, 33, 64, 65, 128]),
        &[binary, checked, orders, bit_intrinsics()].concat(),
    );
    all.extend(cases(integers(&[16, 32, 48, 64, 80, 128]), &["call T @llvm.bswap.T(T %a)"]));
    check(&all, "");
}

#[test]
fn bit_manipulation_extensions() {
    if is_x86_feature_detected!("bmi2") && is_x86_feature_detected!("lzcnt") {
        let shifts = each("shl lshr ashr", "OP T %a, %b");
        check(
            &cases(integers(&[8, 32, 64, 128]), &[bit_intrinsics(), shifts].concat()),
            EXTENSIONS,
        );
    }
}

#[test]
fn float_operations() {
    let comparisons =
        each("oeq ogt oge olt ole one ord uno ueq ugt uge ult ule une", "fcmp OP T %a, %b");
    let binary =
        each("copysign minimum maximum minimumnum maximumnum", "call T @llvm.OP.T(T %a, T %b)");
    let classes = each("3 264 504 96 612 144", "call i1 @llvm.is.fpclass.T(T %a, i32 OP)");
    let unary = [each("fabs floor", "call T @llvm.OP.T(T %a)"), vec!["fneg T %a".into()]].concat();
    let all =
        [each("fadd fsub fmul fdiv", "OP T %a, %b"), comparisons, binary, classes, unary].concat();
    let mut all = cases(FLOATS.map(String::from), &all);
    for case in &mut all {
        for (name, suffix) in FLOATS.into_iter().zip(["f16", "f32", "f64", "f80", "f128"]) {
            case.inst = case.inst.replace(&format!(".{name}("), &format!(".{suffix}("));
        }
    }
    check(&all, "");
}

#[test]
fn conversions() {
    let mut all = Vec::new();
    for (float, suffix) in FLOATS.into_iter().zip(["f16", "f32", "f64", "f80", "f128"]) {
        let widths = integers(&[8, 32, 33, 64, 100, 128, 200]);
        all.extend(cases(widths.clone(), &each("sitofp uitofp", &format!("OP T %a to {float}"))));
        for integer in widths {
            let saturating = each(
                "fptosi fptoui",
                &format!("call {integer} @llvm.OP.sat.{integer}.{suffix}(T %a)"),
            );
            all.extend(cases(
                [float.into()],
                &[each("fptosi fptoui", &format!("OP T %a to {integer}")), saturating].concat(),
            ));
        }
        for wider in FLOATS.into_iter().skip_while(|&other| other != float).skip(1) {
            all.extend(cases([float.into()], &[format!("fpext T %a to {wider}")]));
            all.extend(cases([wider.into()], &[format!("fptrunc T %a to {float}")]));
        }
    }
    for (position, narrow) in WIDTHS.into_iter().enumerate() {
        for wide in WIDTHS[position + 1..].iter().step_by(2) {
            all.extend(cases(
                integers(&[narrow]),
                &each("zext sext", &format!("OP T %a to i{wide}")),
            ));
            all.extend(cases(integers(&[*wide]), &[format!("trunc T %a to i{narrow}")]));
        }
    }
    check(&all, "");
}
