//! What the interpreter says of poison, choices and undefined behaviour. The fuzzer compares
//! defined runs with `lli`.

use gepard_ir::interpret::{Interpreter, Options};

const PRELUDE: &str = "
    @g = global [2 x i16] [i16 258, i16 772], align 2
    @h = global i32 0
    @fixed = constant i8 1
    define ptr @dangling() { %p = alloca i8  ret ptr %p }
    define i8 @strict(i8 noundef %x) { ret i8 %x }
    define void @pure() memory(none) { store i32 1, ptr @h  ret void }
    @stash = global ptr null
    @buffer = global [25 x i64] zeroinitializer
    @twin = unnamed_addr constant i8 1
    define i8 @exclusive(ptr noalias %p, ptr %q) { store i8 1, ptr %p  %v = load i8, ptr %q  ret i8 %v }
    define i8 @reading(ptr noalias %p, ptr noalias %q) { %u = load i8, ptr %p  %v = load i8, ptr %q  ret i8 %v }
    define i8 @lending(ptr noalias %p) {
      call void @keep(ptr %p)  %q = load ptr, ptr @stash  store i8 3, ptr %q  %v = load i8, ptr %p  ret i8 %v
    }
    define void @keep(ptr %p) { store ptr %p, ptr @stash  ret void }
    define i1 @same(ptr captures(none) %p, ptr %q) { %c = icmp eq ptr %p, %q  ret i1 %c }
    define void @jump(i32 %code) { call void @longjmp(ptr @buffer, i32 %code)  unreachable }
    define void @mark() { call i32 @setjmp(ptr @buffer)  ret void }
    define void @spin() { br label %a  a: br label %a }
    define void @stuck() mustprogress { br label %a  a: br label %a }
    define void @busy() mustprogress { br label %a  a: store volatile i32 1, ptr @h  br label %a }
    define void @waiting() mustprogress { call void @spin()  ret void }
    declare i32 @setjmp(ptr) returns_twice
    declare void @longjmp(ptr, i32) noreturn
    declare i32 @llvm.eh.sjlj.setjmp(ptr)
    declare void @llvm.eh.sjlj.longjmp(ptr)
    !0 = !{!\"char\", !{!\"root\"}, i64 0}
    !1 = !{!\"flag\", !0, i64 0}
    !2 = !{!\"digit\", !0, i64 0}
    !3 = !{!\"pair\", !1, i64 0, !1, i64 1}
    !10 = !{!0, !0, i64 0}
    !11 = !{!1, !1, i64 0}
    !12 = !{!2, !2, i64 0}
    !13 = !{!3, !1, i64 0}
    !14 = !{!3, !1, i64 1}
    !20 = distinct !{!20, !{!\"llvm.loop.mustprogress\"}}";

/// Checks lines of the form `BODY => OUTCOME`. The body defines an `i8` called `%r`.
#[track_caller]
fn check(layout: &str, table: &str) {
    check_with(&Options { fuel: 2000, ..Options::default() }, layout, table);
}

#[track_caller]
fn check_with(options: &Options, layout: &str, table: &str) {
    for (body, expected) in table.lines().filter_map(|line| line.split_once("=>")) {
        let text = format!(
            "target datalayout = \"{layout}\" {PRELUDE} define i8 @f() {{ {body} ret i8 %r }}"
        );
        let module = gepard_ir::parse(text).unwrap_or_else(|error| panic!("{body}: {error}"));
        let outcome = match Interpreter::new(&module, options.clone(), &mut ())
            .run(module.cx.lookup("f").unwrap(), vec![])
            .result
        {
            Ok(datum) if datum.to_string().contains("chosen") => {
                format!("certain of {}", datum.scalars()[0].certain())
            }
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
         %u = urem i8 undef, 10  %r = add i8 %u, 32 => certain of -16
         %r = mul i8 undef, 12 => certain of 3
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
fn a_masked_access_touches_only_the_lanes_that_are_selected() {
    let load = |mask: &str| {
        format!(
            "%v = call <2 x i8> @llvm.masked.load.v2i8.p0(ptr @fixed, <2 x i1> {mask}, \
             <2 x i8> splat (i8 7))  %r = call i8 @llvm.vector.reduce.add.v2i8(<2 x i8> %v)"
        )
    };
    check("e", &format!("{} => i8 8", load("<i1 true, i1 false>")));
    check("e", &format!("{} => out of bounds", load("splat (i1 true)")));
    check("e", &format!("{} => a mask is poison", load("poison")));
}

#[test]
fn the_data_layout_decides_byte_order_and_pointer_width() {
    let wrapped = "%r = load i8, ptr getelementptr (i8, ptr @g, i64 4294967296)";
    check("e", &format!("%r = load i8, ptr @g => i8 2\n{wrapped} => out of bounds"));
    check("E-p:32:32", &format!("%r = load i8, ptr @g => i8 1\n{wrapped} => i8 1"));
}

#[test]
fn a_noalias_pointer_shares_no_byte_that_changes() {
    check(
        "e",
        "%r = call i8 @exclusive(ptr @g, ptr @g) => `noalias`
         %r = call i8 @exclusive(ptr @g, ptr getelementptr (i8, ptr @g, i64 2)) => i8 4
         %r = call i8 @reading(ptr @g, ptr @g) => i8 2
         %r = call i8 @lending(ptr @g) => i8 3
         call i8 @lending(ptr @g)  %p = load ptr, ptr @stash  store i8 5, ptr @g  %r = load i8, ptr %p => i8 5",
    );
}

#[test]
fn a_call_keeps_no_more_of_a_pointer_than_captures_allows() {
    let kept = |components: &str| {
        format!("call void @keep(ptr captures({components}) @g)  %p = load ptr, ptr @stash")
    };
    let read = "%r = load i8, ptr %p";
    let write = "store i8 9, ptr %p  %r = load i8, ptr @g";
    let compare = "%c = icmp eq ptr %p, @g  %r = zext i1 %c to i8";
    for (components, usage, outcome) in [
        ("none", read, "`captures`"),
        ("address", read, "`captures`"),
        ("read_provenance", read, "i8 2"),
        ("read_provenance", write, "`captures`"),
        ("provenance", write, "i8 9"),
        ("provenance", compare, "certain of -2"),
        ("address", compare, "i8 1"),
    ] {
        check("e", &format!("{}  {usage} => {outcome}", kept(components)));
    }
    check("e", "%c = call i1 @same(ptr @g, ptr @g)  %r = zext i1 %c to i8 => certain of -2");
}

#[test]
fn a_store_sets_the_effective_type_and_a_load_must_fit_it() {
    let typed = "store i8 7, ptr @h, !tbaa !13";
    let copy = "call void @llvm.memcpy.p0.p0.i64(ptr @g, ptr @h, i64 1, i1 false)";
    let table = format!(
        "{typed}  %r = load i8, ptr @h, !tbaa !12 => effective type
         {typed}  %r = load i8, ptr @h, !tbaa !14 => effective type
         {typed}  %r = load i8, ptr @h, !tbaa !11 => i8 7
         {typed}  %r = load i8, ptr @h, !tbaa !10 => i8 7
         {typed}  %r = load i8, ptr @h => i8 7
         {typed}  store i8 8, ptr @h, !tbaa !12  %r = load i8, ptr @h, !tbaa !12 => i8 8
         {typed}  store i8 8, ptr @h  %r = load i8, ptr @h, !tbaa !12 => i8 8
         {typed}  {copy}  %r = load i8, ptr @g, !tbaa !12 => i8 7"
    );
    check("e", &table);
    let speculative = Options { speculative_loads: true, ..Options::default() };
    check_with(&speculative, "e", &format!("{typed}  %r = load i8, ptr @h, !tbaa !12 => poison"));
}

#[test]
fn longjmp_returns_to_setjmp_and_spoils_the_locals_written_since() {
    let program = |set: &str, attempt: &str, handler: &str| {
        format!(
            "%p = alloca i8  store i8 1, ptr %p  %code = call i32 @{set}(ptr @buffer)  %first = icmp eq i32 %code, 0  \
             br i1 %first, label %try, label %catch  try: {attempt}  unreachable  catch: {handler}"
        )
    };
    let jump = "call void @jump(i32 5)";
    let local = "%r = load i8, ptr %p";
    let code = "%r = trunc i32 %code to i8";
    let builtin_jump = "store i8 2, ptr %p  call void @llvm.eh.sjlj.longjmp(ptr @buffer)";
    for (body, outcome) in [
        (program("setjmp", jump, code), "i8 5"),
        (program("setjmp", "call void @jump(i32 0)", code), "i8 1"),
        (program("setjmp", jump, local), "i8 1"),
        (program("setjmp", &format!("store i8 2, ptr %p  {jump}"), local), "undef"),
        (program("setjmp", &format!("store volatile i8 2, ptr %p  {jump}"), local), "i8 2"),
        (program("setjmp", &format!("store i8 2, ptr @h  {jump}"), "%r = load i8, ptr @h"), "i8 2"),
        (program("llvm.eh.sjlj.setjmp", builtin_jump, local), "i8 2"),
        (format!("call void @mark()  {jump}  %r = add i8 0, 0"), "no `setjmp` of a running call"),
    ] {
        check("e", &format!("{body} => {outcome}"));
    }
}

#[test]
fn objects_that_were_live_together_have_different_addresses() {
    let marker =
        |which: &str, name: &str| format!("call void @llvm.lifetime.{which}.p0(ptr %{name})");
    let [start_p, end_p, start_q] =
        [marker("start", "p"), marker("end", "p"), marker("start", "q")];
    let both = "%p = alloca i8  %q = alloca i8";
    let result = "%r = zext i1 %c to i8";
    let table = format!(
        "{both}  {start_p}  {start_q}  {end_p}  %c = icmp eq ptr %p, %q  {result} => i8 0
         {both}  {start_p}  {end_p}  {start_q}  %c = icmp eq ptr %p, %q  {result} => certain of -2
         {both}  {start_p}  %c = icmp eq ptr %p, %q  {start_q}  {result} => certain of -2
         {both}  %e = getelementptr i8, ptr %p, i64 1  %c = icmp eq ptr %e, %q  {result} => certain of -2
         %p = alloca i8  %q = call ptr @dangling()  %c = icmp eq ptr %p, %q  {result} => i8 0
         %p = call ptr @dangling()  %q = call ptr @dangling()  %c = icmp eq ptr %p, %q  {result} => certain of -2
         %c = icmp eq ptr @fixed, @h  {result} => i8 0
         %c = icmp eq ptr @fixed, @twin  {result} => certain of -2"
    );
    check("e", &table);
}

#[test]
fn a_run_that_repeats_its_state_is_endless_where_that_is_allowed() {
    let end = "z: %r = add i8 0, 0";
    let count =
        |ty: &str| format!("%n = load {ty}, ptr @h  %m = add {ty} %n, 16  store {ty} %m, ptr @h");
    let short_count = count("i8");
    let long_count = count("i32");
    let table = format!(
        "br label %a  a: br label %a  {end} => the run is endless
         br label %a  a: {short_count}  call i8 @strict(i8 1)  br label %a  {end} => the run is endless
         br label %a  a: {long_count}  br label %a  {end} => the fuel runs out
         br label %a  a: br label %a, !llvm.loop !20  {end} => without progress
         br label %a  a: br label %b  b: br i1 true, label %b, label %a, !llvm.loop !20  {end} => without progress
         br label %a  a: br label %b  b: br i1 false, label %b, label %a, !llvm.loop !20  {end} => the run is endless
         call void @stuck()  %r = add i8 0, 0 => without progress
         call void @busy()  %r = add i8 0, 0 => the run is endless
         call void @waiting()  %r = add i8 0, 0 => the run is endless
         call void @spin() willreturn  %r = add i8 0, 0 => `willreturn`"
    );
    check("e", &table);
}

#[test]
fn each_use_of_undef_is_a_choice_of_its_own_until_it_is_frozen() {
    let cancels = "%d = sub i64 %u, %u  %c = icmp eq i64 %d, 0  %f = freeze i1 %c  \
        br i1 %f, label %a, label %b  b: ret i8 0  a: %r = add i8 1, 0";
    let table = format!(
        "%u = add i64 undef, 1  {cancels} => i8 0
         %u = and i64 undef, 4294967295  {cancels} => i8 0
         %p = alloca i64  store i8 1, ptr %p  %u = load i64, ptr %p  {cancels} => i8 0
         %v = and i64 undef, 4294967295  %u = freeze i64 %v  {cancels} => i8 1"
    );
    check_with(&Options { follow_choices: true, ..Options::default() }, "e", &table);
}
