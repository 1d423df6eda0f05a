use crate::{assert_counts, check};

fn split(ir: &str) -> String {
    check(gepard_scalar::sroa::run, ir)
}

#[test]
fn a_variable_gets_phis_only_where_it_is_read() {
    let text = split(
        "define i32 @f(i8 %n) {
         entry:
           %i = alloca i8
           %scratch = alloca i32
           store i8 0, ptr %i
           br label %loop
         loop:
           %old = load i8, ptr %i
           %wide = zext i8 %old to i32
           store i32 %wide, ptr %scratch
           %new = add i8 %old, 1
           store i8 %new, ptr %i
           %more = icmp ult i8 %new, %n
           br i1 %more, label %loop, label %done
         done:
           %last = load i32, ptr %scratch
           ret i32 %last
         }",
    );
    assert_counts(&text, &[("alloca", 0), ("phi", 1), ("ret i32 %wide", 1)]);
}

#[test]
fn fields_travel_along_a_chain_of_copies() {
    let text = split(
        "define ptr @f(ptr %p, double %x) {
           %a = alloca [16 x i8], align 8
           %b = alloca [16 x i8], align 8
           %c = alloca [24 x i8], align 8
           store double %x, ptr %a
           %a.8 = getelementptr i8, ptr %a, i64 8
           store ptr %p, ptr %a.8
           %c.8 = getelementptr i8, ptr %c, i64 8
           call void @llvm.memcpy.p0.p0.i64(ptr %b, ptr %a, i64 16, i1 false)
           call void @llvm.memcpy.p0.p0.i64(ptr %c.8, ptr %b, i64 16, i1 false)
           %c.16 = getelementptr i8, ptr %c, i64 16
           %r = load ptr, ptr %c.16
           ret ptr %r
         }",
    );
    assert_counts(&text, &[("\n  ", 1), ("ret ptr %p", 1)]);
}

#[test]
fn overlapping_accesses_agree_with_memory_in_both_byte_orders() {
    let accesses = [
        ("i8", 3),
        ("i16", 2),
        ("i32", 4),
        ("float", 0),
        ("i64", 0),
        ("double", 0),
        ("<2 x i32>", 0),
    ];
    for (order, (stored, at), (loaded, from)) in ["e", "E"]
        .into_iter()
        .flat_map(|o| accesses.into_iter().flat_map(move |s| accesses.map(|l| (o, s, l))))
    {
        let text = split(&format!(
            "target datalayout = \"{order}\"
             define {loaded} @f(i8 %byte, {stored} %x) {{
               %a = alloca i64
               call void @llvm.memset.p0.i64(ptr %a, i8 %byte, i64 8, i1 false)
               %to = getelementptr i8, ptr %a, i64 {at}
               store {stored} %x, ptr %to, align 1
               %from = getelementptr i8, ptr %a, i64 {from}
               %r = load {loaded}, ptr %from, align 1
               ret {loaded} %r
             }}"
        ));
        assert_counts(&text, &[("alloca", 0)]);
    }
}

#[test]
fn a_long_array_beside_a_scalar_stays_in_memory() {
    let text = split(
        "define i32 @f(ptr noalias dereferenceable(68) %p) {
           %a = alloca { i32, [64 x i8] }
           call void @llvm.memcpy.p0.p0.i64(ptr %a, ptr %p, i64 68, i1 false)
           %old = load i32, ptr %a
           store i32 7, ptr %a
           call void @llvm.memcpy.p0.p0.i64(ptr %p, ptr %a, i64 68, i1 false)
           ret i32 %old
         }",
    );
    assert_counts(&text, &[("alloca", 1), ("i64 64, i1 false", 2), ("store i32 7, ptr %p", 1)]);
}

#[test]
fn an_address_in_a_variable_or_a_select_is_freed() {
    let text = split(
        "define i32 @f(i32 %x, i32 %y, i1 %c) {
           %a = alloca i32
           %b = alloca i32
           %reference = alloca ptr
           store i32 %x, ptr %a
           store i32 %y, ptr %b
           store ptr %a, ptr %reference
           %p = load ptr, ptr %reference
           %chosen = select i1 %c, ptr %p, ptr %b
           %r = load i32, ptr %chosen
           ret i32 %r
         }",
    );
    assert_counts(&text, &[("alloca", 0), ("select i1 %c, i32 %x, i32 %y", 1)]);
}

#[test]
fn a_call_that_only_reads_keeps_the_stores_and_one_that_writes_keeps_all() {
    for (attributes, loads) in
        [("readonly captures(none)", 0), ("captures(none)", 1), ("readonly", 1)]
    {
        let text = split(&format!(
            "declare void @use(ptr {attributes})
             define i32 @f(i32 noundef %x) {{
               %a = alloca i32
               store i32 %x, ptr %a
               call void @use(ptr %a)
               %r = load i32, ptr %a
               ret i32 %r
             }}"
        ));
        assert_counts(&text, &[("store", 1), ("load", loads)]);
    }
}

#[test]
fn a_copy_keeps_the_bits_that_a_narrow_type_leaves_over() {
    let text = split(
        "define i1 @f(ptr %from, ptr %to, i1 %is_flag) {
           %a = alloca i8
           call void @llvm.memcpy.p0.p0.i64(ptr %a, ptr %from, i64 1, i1 false)
           call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %a, i64 1, i1 false)
           br i1 %is_flag, label %flag, label %other
         flag:
           %v = load i1, ptr %a
           ret i1 %v
         other:
           ret i1 false
         }",
    );
    assert_counts(&text, &[("alloca", 0), ("%1 = load i8", 1), ("store i8 %1,", 1)]);
}
