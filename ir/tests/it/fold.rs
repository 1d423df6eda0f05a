//! Constant folding, from the text of an instruction to the text of its result.

use gepard_ir::fold::{fold, load};
use gepard_ir::{Constant, Op};

const SYMBOLS: &str = r#"
    @a = global [4 x i32] zeroinitializer, align 16
    @b = global i32 0
    @weak = extern_weak global i32
    @table = constant { i8, i32, [2 x i16], ptr }
        { i8 1, i32 33752069, [2 x i16] [i16 -1, i16 1543], ptr @b }
    @overridable = weak constant i32 1"#;

/// Checks lines of the form `INSTRUCTION => RESULT`, where `-` means that nothing is folded.
#[track_caller]
fn check(layout: &str, table: &str) {
    for (inst, expected) in table.lines().filter_map(|line| line.split_once("=>")) {
        let text = format!(
            "target datalayout = \"{layout}\" {SYMBOLS} define void @f() {{ %r = {inst} ret void }}"
        );
        let module = gepard_ir::parse(text).unwrap_or_else(|error| panic!("{inst}: {error}"));
        let cx = &module.cx;
        let func = module.functions().next().unwrap();
        let value = func.all_insts().next().unwrap();
        let operands: Vec<Constant> =
            func.operands(value).map(|operand| func.as_constant(operand).unwrap()).collect();
        let folded = match func.op(value) {
            Op::Load(_) => load(cx, operands[0], func.ty(value)),
            op => fold(cx, op, func.ty(value), func.flags(value), &operands),
        };
        assert_eq!(
            folded.map_or("-".into(), |constant| cx.show_constant(constant).to_string()),
            expected.trim(),
            "{inst}"
        );
    }
}

#[test]
fn integers() {
    check(
        "e",
        "add i8 127, 1 => i8 -128
         add nsw i8 127, 1 => i8 poison
         shl i8 1, 8 => i8 poison
         udiv i32 1, 0 => -
         sdiv i8 -128, -1 => -
         srem i200 -7, 2 => i200 -1
         mul i130 18446744073709551616, 18446744073709551616 \
             => i130 340282366920938463463374607431768211456
         trunc nuw i16 256 to i8 => i8 poison
         icmp samesign ult i8 1, -1 => i1 poison
         call i8 @llvm.fshl.i8(i8 1, i8 -128, i8 9) => i8 3
         call i13 @llvm.bitreverse.i13(i13 2) => i13 2048
         call i8 @llvm.ssub.sat.i8(i8 0, i8 -128) => i8 127
         call { i8, i1 } @llvm.umul.with.overflow.i8(i8 16, i8 17) \
             => { i8, i1 } { i8 16, i1 true }",
    );
}

#[test]
fn undef_becomes_one_of_the_possible_results() {
    check(
        "e",
        "add i8 undef, 1 => i8 undef
         and i8 undef, 6 => i8 0
         or i8 undef, 6 => i8 -1
         zext i8 undef to i16 => i16 0
         icmp ult i8 undef, 0 => i1 false
         udiv i8 1, undef => -
         sdiv i8 poison, 0 => -
         select i1 true, i8 1, i8 poison => i8 1
         freeze <2 x i8> <i8 poison, i8 3> => <2 x i8> <i8 0, i8 3>",
    );
}

#[test]
fn floats() {
    check(
        "e",
        "fadd double 0.1, 0.2 => double 0x3FD3333333333334
         fdiv ninf double 1.0, 0.0 => double poison
         fcmp ult double 0x7FF8000000000000, 0.0 => i1 true
         fptoui double -0.5 to i8 => i8 0
         fptosi double 128.0 to i8 => i8 poison
         fptosi double 0x4810000000000000 to i132 => i132 1361129467683753853853498429727072845824
         sitofp i200 -16777217 to float => float 0xC170000000000000
         fptrunc double 65520.0 to half => half 0xH7C00
         call i8 @llvm.fptoui.sat.i8.f32(float 300.0) => i8 -1
         call double @llvm.roundeven.f64(double 2.5) => double 2.000000e+00
         call double @llvm.sin.f64(double 1.0) => -",
    );
}

#[test]
fn vectors_and_aggregates() {
    let common = "udiv <2 x i8> <i8 4, i8 4>, <i8 2, i8 0> => -
         shl <2 x i8> <i8 1, i8 1>, <i8 2, i8 8> => <2 x i8> <i8 4, i8 poison>
         extractelement <2 x i8> <i8 1, i8 2>, i32 2 => i8 poison
         shufflevector <2 x i8> <i8 1, i8 2>, <2 x i8> <i8 3, i8 4>, <2 x i32> <i32 3, i32 0> \
             => <2 x i8> <i8 4, i8 1>
         call i8 @llvm.vector.reduce.smin.v2i8(<2 x i8> <i8 1, i8 -2>) => i8 -2
         insertvalue { i8, [1 x i16] } undef, i16 5, 1, 0 \
             => { i8, [1 x i16] } { i8 undef, [1 x i16] [i16 5] }";
    check("e", &format!("{common}\nbitcast <2 x i8> <i8 1, i8 2> to i16 => i16 513"));
    check("E", &format!("{common}\nbitcast <2 x i8> <i8 1, i8 2> to i16 => i16 258"));
}

#[test]
fn addresses() {
    check(
        "e",
        "getelementptr inbounds [4 x i32], ptr @a, i32 0, i32 2 \
             => ptr getelementptr inbounds (i8, ptr @a, i64 8)
         getelementptr i32, ptr getelementptr (i8, ptr @a, i64 4), i8 -1 => ptr @a
         icmp eq ptr @a, @b => i1 false
         icmp eq ptr getelementptr (i8, ptr @a, i64 16), @b => -
         icmp ult ptr @a, getelementptr (i8, ptr @a, i64 16) => i1 true
         icmp ne ptr @a, null => i1 true
         icmp ne ptr @weak, null => -
         ptrtoint ptr getelementptr (i32, ptr null, i32 3) to i32 => i32 12
         and i64 ptrtoint (ptr getelementptr (i8, ptr @a, i64 4) to i64), 15 => i64 4",
    );
}

#[test]
fn loads_in_either_byte_order() {
    let common = "load ptr, ptr getelementptr (i8, ptr @table, i64 16) => ptr @b
         load i32, ptr getelementptr (i8, ptr @table, i64 16) => -
         load i64, ptr getelementptr (i8, ptr @table, i64 20) => -
         load i32, ptr @overridable => -
         load i32, ptr @b => -";
    let across_members = "load i16, ptr getelementptr (i8, ptr @table, i64 7)";
    check("e", &format!("{common}\n{across_members} => i16 -254"));
    check("E", &format!("{common}\n{across_members} => i16 1535"));
}

#[test]
fn a_constant_that_another_library_may_define_is_not_read() {
    let text = r#"@open = constant i8 1 @own = dso_local constant i8 1
        @other_name = alias i8, ptr @own
        !llvm.module.flags = !{!0} !0 = !{i32 1, !"SemanticInterposition", i32 1}"#;
    let cx = gepard_ir::parse(text).unwrap().cx;
    let folds =
        |name| load(&cx, cx.address_of(cx.lookup(name).unwrap()), gepard_ir::Type::I8).is_some();
    assert_eq!(["open", "own", "other_name"].map(folds), [false, true, false]);
}
