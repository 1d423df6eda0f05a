//! What the interpreter says of poison, choices and undefined behaviour. The fuzzer compares defined runs with `lli`.

use gepard_ir::interpret::{Interpreter, Options};

const PRELUDE: &str = "
    @g = global [2 x i16] [i16 258, i16 772], align 2
    @h = global i32 0
    @fixed = constant i8 1
    define ptr @dangling() { %p = alloca i8  ret ptr %p }
    define i8 @strict(i8 noundef %x) { ret i8 %x }
    define void @pure() memory(none) { store i32 1, ptr @h  ret void }";

/// Checks lines of the form `BODY => OUTCOME`. The body defines an `i8` called `%r`.
#[track_caller]
fn check(layout: &str, table: &str) {
    for (body, expected) in table.lines().filter_map(|line| line.split_once("=>")) {
        let text = format!("target datalayout = \"{layout}\" {PRELUDE} define i8 @f() {{ {body} ret i8 %r }}");
        let module = gepard_ir::parse(text).unwrap_or_else(|error| panic!("{body}: {error}"));
        let options = Options { fuel: 100, ..Options::default() };
        let outcome = match Interpreter::new(&module, options, &mut ())
            .run(module.cx.lookup("f").unwrap(), vec![])
            .result
        {
            Ok(datum) if datum.to_string().contains("chosen") => format!("certain of {}", datum.scalars()[0].certain()),
            Ok(datum) => datum.to_string(),
            Err(stop) => stop.to_string(),
        };
        assert!(outcome.contains(expected.trim()), "{body}: {outcome}");
    }
}

#[test]
fn poison_is_harmless_until_it_decides_something() {
    check(
        "e",
        "%r = add nuw i8 255, 1 => poison
         %r = select i1 false, i8 poison, i8 4 => i8 4
         %r = udiv i8 1, poison => a division by poison
         %r = call i8 @strict(i8 poison) => `noundef`
         %r = load i8, ptr @fixed, !range !{i8 2, i8 9} => poison
         br i1 poison, label %a, label %a  a: %r = add i8 0, 0 => a branch on poison",
    );
}

#[test]
fn only_the_bits_that_depend_on_a_choice_are_uncertain() {
    check(
        "e",
        "%r = and i8 undef, 15 => certain of -16
         %u = and i8 undef, 15  %r = lshr i8 %u, 4 => i8 0
         %r = freeze i8 poison => certain of 0
         %p = alloca i16  store i8 7, ptr %p  %w = load i16, ptr %p  %r = trunc i16 %w to i8 => i8 7
         %r = ptrtoint ptr @g to i8 => certain of 1
         %n = fdiv float 0.0, 0.0  %c = fcmp uno float %n, %n  %r = zext i1 %c to i8 => i8 1
         %c = freeze i1 undef  br i1 %c, label %a, label %a  a: %r = add i8 0, 0 => a free choice",
    );
}

#[test]
fn accesses_need_bounds_provenance_alignment_and_permission() {
    check(
        "e",
        "%r = load i8, ptr getelementptr (i8, ptr @g, i64 4) => out of bounds
         %p = getelementptr inbounds i8, ptr @g, i64 5  %r = ptrtoint ptr %p to i8 => poison
         %p = getelementptr i8, ptr @g, i64 50  %q = getelementptr i8, ptr %p, i64 -48  %r = load i8, ptr %q => i8 4
         %r = load i8, ptr null => outside every object
         %r = load i8, ptr @g, align 4 => misaligned
         %p = call ptr @dangling()  %r = load i8, ptr %p => freed memory
         store i8 0, ptr @fixed  %r = add i8 0, 0 => a store to a constant
         call void @pure()  %r = add i8 0, 0 => a memory attribute",
    );
}

#[test]
fn the_data_layout_decides_byte_order_and_pointer_width() {
    let wrapped = "%r = load i8, ptr getelementptr (i8, ptr @g, i64 4294967296)";
    check("e", &format!("%r = load i8, ptr @g => i8 2\n{wrapped} => out of bounds"));
    check("E-p:32:32", &format!("%r = load i8, ptr @g => i8 1\n{wrapped} => i8 1"));
}

#[test]
fn an_endless_loop_runs_out_of_fuel() {
    check("e", "br label %a  a: br label %a  b: %r = add i8 0, 0 => the fuel runs out");
}
