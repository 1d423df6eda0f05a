//! The vectorizer, on bodies that are more than a map over consecutive elements.

use insta::assert_snapshot;

use crate::Pass::Vectorize;
use crate::counted;

/// The first block of `text` that has vectors and ends a loop.
fn vector_body(text: &str) -> String {
    let is_vector_loop = |block: &&str| block.contains(" x ") && block.contains("!llvm.loop");
    let block = text.split("\n\n").find(is_vector_loop).unwrap_or_else(|| panic!("{text}"));
    block.lines().skip(1).map(str::trim).collect::<Vec<_>>().join("\n")
}

/// `v = own[i]; before; if (v > 9) { conditional }`, where `%at` is `&own[i]` and `%other` is `&p[i]`.
fn conditional(before: &str, conditional: &str) -> String {
    counted(&format!(
        "%at = getelementptr i32, ptr %own, i64 %i
         %other = getelementptr i32, ptr %p, i64 %i
         %v = load i32, ptr %at, align 1
         {before}
         %big = icmp sgt i32 %v, 9
         br i1 %big, label %then, label %latch
         then:
         {conditional}
         br label %latch
         latch:"
    ))
}

#[test]
fn a_conditional_store_is_masked() {
    let text = Vectorize.fires(&conditional("", "store i32 9, ptr %at, align 1"));
    assert!(text.contains("call void @llvm.masked.store"), "{text}");
}

#[test]
fn a_conditional_store_is_blended_if_its_address_is_written_anyway() {
    let ir = conditional("store i32 %v, ptr %other, align 1", "store i32 9, ptr %other, align 1");
    assert_snapshot!(vector_body(&Vectorize.fires(&ir)), @r"
    %7 = phi i64 [ 0, %5 ], [ %14, %6 ]
    %8 = getelementptr [4 x i8], ptr %own, i64 %7
    %9 = load <4 x i32>, ptr %8, align 1
    %10 = getelementptr [4 x i8], ptr %p, i64 %7
    store <4 x i32> %9, ptr %10, align 1
    %11 = icmp sgt <4 x i32> %9, splat (i32 9)
    %12 = load <4 x i32>, ptr %10, align 1
    %13 = select <4 x i1> %11, <4 x i32> splat (i32 9), <4 x i32> %12
    store <4 x i32> %13, ptr %10, align 1
    %14 = add nuw i64 %7, 4
    %15 = icmp ne i64 %14, %3
    br i1 %15, label %6, label %16, !llvm.loop !0
    ");
}

#[test]
fn a_conditional_load_is_masked_unless_it_cannot_fault() {
    let body = "%w = load i32, ptr %other, align 1\nstore i32 %w, ptr %at, align 1";
    assert!(Vectorize.fires(&conditional("", body)).contains("masked.load"));
    let sized = |bytes: u32| {
        let pointer = format!("ptr dereferenceable({bytes}) %p, ptr %q");
        Vectorize.fires(&conditional("", body).replace("ptr %p, ptr %q", &pointer))
    };
    assert!(!sized(64).contains("masked.load"));
    assert!(sized(60).contains("masked.load"));
}

#[test]
fn a_conditional_division_may_trap() {
    Vectorize.holds_back(&conditional("", "%w = udiv i32 100, %v\nstore i32 %w, ptr %at, align 1"));
}

#[test]
fn a_phi_in_the_body_becomes_a_select() {
    let ir = conditional("", "%sum = add i32 %s, %v")
        .replace("latch:", "latch:\n%s.next = phi i32 [ %sum, %then ], [ %s, %loop ]")
        .replace("%s.next = add i32 %s, 1", "");
    assert_snapshot!(vector_body(&Vectorize.fires(&ir)), @r"
    %7 = phi i64 [ 0, %5 ], [ %14, %6 ]
    %8 = phi <4 x i32> [ zeroinitializer, %5 ], [ %13, %6 ]
    %9 = getelementptr [4 x i8], ptr %own, i64 %7
    %10 = load <4 x i32>, ptr %9, align 1
    %11 = icmp sgt <4 x i32> %10, splat (i32 9)
    %12 = add <4 x i32> %8, %10
    %13 = select <4 x i1> %11, <4 x i32> %12, <4 x i32> %8
    %14 = add nuw i64 %7, 4
    %15 = icmp ne i64 %14, %3
    br i1 %15, label %6, label %16, !llvm.loop !0
    ");
}

/// `%a` and `%b` are the addresses of the first two of `factor` doublewords in `%own`.
fn interleaved(factor: u32, body: &str) -> String {
    counted(&format!(
        "%a = getelementptr [{factor} x i32], ptr %own, i64 %i
         %b = getelementptr i8, ptr %a, i64 4
         {body}"
    ))
    .replace("%m, 15", "%m, 7")
}

#[test]
fn an_interleave_group_shares_its_accesses() {
    let swap = "%first = load i32, ptr %a, align 1
                %second = load i32, ptr %b, align 1
                store i32 %second, ptr %a, align 1
                store i32 %first, ptr %b, align 1";
    assert_snapshot!(vector_body(&Vectorize.fires(&interleaved(2, swap))), @r"
    %7 = phi i64 [ 0, %5 ], [ %17, %6 ]
    %8 = getelementptr [8 x i8], ptr %own, i64 %7
    %9 = load <4 x i32>, ptr %8, align 1
    %10 = getelementptr i8, ptr %8, i64 16
    %11 = load <4 x i32>, ptr %10, align 1
    %12 = shufflevector <4 x i32> %9, <4 x i32> %11, <8 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7>
    %13 = shufflevector <8 x i32> %12, <8 x i32> poison, <4 x i32> <i32 0, i32 2, i32 4, i32 6>
    %14 = shufflevector <8 x i32> %12, <8 x i32> poison, <4 x i32> <i32 1, i32 3, i32 5, i32 7>
    %15 = shufflevector <4 x i32> %14, <4 x i32> %13, <8 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7>
    %16 = shufflevector <8 x i32> %15, <8 x i32> poison, <8 x i32> <i32 0, i32 4, i32 1, i32 5, i32 2, i32 6, i32 3, i32 7>
    store <8 x i32> %16, ptr %8, align 1
    %17 = add nuw i64 %7, 4
    %18 = icmp ne i64 %17, %3
    br i1 %18, label %6, label %19, !llvm.loop !0
    ");
}

#[test]
fn a_wide_vector_loop_gets_a_narrower_epilogue() {
    let body = "%at = getelementptr i8, ptr %own, i64 %i
                %old = load i8, ptr %at
                %new = xor i8 %old, 32
                store i8 %new, ptr %at";
    let text = Vectorize.fires(&counted(body).replace("%m, 15", "%m, 31"));
    let stores = text.lines().filter_map(|line| line.trim().strip_prefix("store "));
    let types: Vec<&str> = stores.filter_map(|rest| rest.split(" %").next()).collect();
    assert_eq!(types, ["<16 x i8>", "<4 x i8>", "i8"]);
}

/// Does the operations to the two members of a group, in place.
fn on_each_member(first: &str, second: &str) -> String {
    let body = format!(
        "%first = load i32, ptr %a, align 1
         %second = load i32, ptr %b, align 1
         %new.first = {first}
         %new.second = {second}
         store i32 %new.first, ptr %a, align 1
         store i32 %new.second, ptr %b, align 1"
    );
    vector_body(&Vectorize.fires(&interleaved(2, &body)))
}

#[test]
fn members_that_are_treated_alike_stay_in_memory_order() {
    assert_snapshot!(on_each_member("xor i32 %first, %x", "xor i32 %second, %x"), @r"
    %9 = phi i64 [ 0, %5 ], [ %17, %8 ]
    %10 = getelementptr [8 x i8], ptr %own, i64 %9
    %11 = load <4 x i32>, ptr %10, align 1
    %12 = getelementptr i8, ptr %10, i64 16
    %13 = load <4 x i32>, ptr %12, align 1
    %14 = xor <4 x i32> %11, %7
    %15 = xor <4 x i32> %13, %7
    store <4 x i32> %14, ptr %10, align 1
    %16 = getelementptr i8, ptr %10, i64 16
    store <4 x i32> %15, ptr %16, align 1
    %17 = add nuw i64 %9, 4
    %18 = icmp ne i64 %17, %3
    br i1 %18, label %8, label %19, !llvm.loop !0
    ");
}

#[test]
fn members_that_differ_in_anything_are_separated() {
    for second in [
        "sub i32 %second, %x",
        "add i32 %second, 1",
        "add nsw i32 %second, %x",
        "add i32 %first, %x",
    ] {
        assert!(on_each_member("add i32 %first, %x", second).contains("shufflevector"), "{second}");
    }
}

#[test]
fn a_group_does_not_read_its_last_gaps() {
    let sum = "%v = load i32, ptr %a, align 1\n%s.next = add i32 %s, %v";
    assert_snapshot!(vector_body(&Vectorize.fires(&interleaved(3, sum))), @r"
    %7 = phi i64 [ 0, %5 ], [ %20, %6 ]
    %8 = phi <4 x i32> [ zeroinitializer, %5 ], [ %19, %6 ]
    %9 = getelementptr [12 x i8], ptr %own, i64 %7
    %10 = load <4 x i32>, ptr %9, align 1
    %11 = getelementptr i8, ptr %9, i64 16
    %12 = load <4 x i32>, ptr %11, align 1
    %13 = getelementptr i8, ptr %9, i64 24
    %14 = load <4 x i32>, ptr %13, align 1
    %15 = shufflevector <4 x i32> %10, <4 x i32> %12, <8 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7>
    %16 = shufflevector <4 x i32> %14, <4 x i32> poison, <8 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7>
    %17 = shufflevector <8 x i32> %15, <8 x i32> %16, <16 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15>
    %18 = shufflevector <16 x i32> %17, <16 x i32> poison, <4 x i32> <i32 0, i32 3, i32 6, i32 11>
    %19 = add <4 x i32> %8, %18
    %20 = add nuw i64 %7, 4
    %21 = icmp ne i64 %20, %3
    br i1 %21, label %6, label %22, !llvm.loop !0
    ");
}

#[test]
fn a_store_with_gaps_goes_lane_by_lane() {
    let text = Vectorize.fires(&interleaved(2, "store i32 %x, ptr %a, align 1"));
    assert_eq!(vector_body(&text).matches("store i32").count(), 4);
}

#[test]
fn a_group_does_not_move_a_load_above_the_store_that_it_reads() {
    Vectorize.holds_back(&interleaved(
        2,
        "%first = load i32, ptr %a, align 1
         store i32 %first, ptr %b, align 1
         %second = load i32, ptr %b, align 1
         %s.next = add i32 %s, %second",
    ));
}

fn with_element(body: &str) -> String {
    counted(&format!(
        "%at = getelementptr i32, ptr %own, i64 %i\n%v = load i32, ptr %at, align 1\n{body}"
    ))
}

#[test]
fn a_recurrence_is_spliced_from_two_vectors() {
    let body = "%difference = sub i32 %v, %s
                store i32 %difference, ptr %at, align 1
                %s.next = mul i32 %v, 3";
    assert_snapshot!(vector_body(&Vectorize.fires(&with_element(body))), @r"
    %9 = phi i64 [ 0, %5 ], [ %16, %8 ]
    %10 = phi <4 x i32> [ %7, %5 ], [ %13, %8 ]
    %11 = getelementptr [4 x i8], ptr %own, i64 %9
    %12 = load <4 x i32>, ptr %11, align 1
    %13 = mul <4 x i32> %12, splat (i32 3)
    %14 = shufflevector <4 x i32> %10, <4 x i32> %13, <4 x i32> <i32 3, i32 4, i32 5, i32 6>
    %15 = sub <4 x i32> %12, %14
    store <4 x i32> %15, ptr %11, align 1
    %16 = add nuw i64 %9, 4
    %17 = icmp ne i64 %16, %3
    br i1 %17, label %8, label %18, !llvm.loop !0
    ");
}

#[test]
fn a_selection_is_a_reduction_if_it_is_invariant_or_rises() {
    let selecting = |value: &str| {
        with_element(&format!(
            "%index = trunc i64 %i to i32
             %falling = sub i32 0, %index
             %odd = trunc i32 %v to i1
             %s.next = select i1 %odd, i32 {value}, i32 %s"
        ))
    };
    assert!(Vectorize.fires(&selecting("7")).contains("or <4 x i32>"));
    assert!(Vectorize.fires(&selecting("%index")).contains("llvm.smax.v4i32"));
    Vectorize.holds_back(&selecting("%falling"));
    Vectorize.holds_back(&selecting("%v"));
}

#[test]
fn a_selected_value_may_be_its_own_condition() {
    let ir = counted("%flag.next = select i1 %c, i1 %c, i1 %flag")
        .replace("%s = phi", "%flag = phi i1 [ true, %entry ], [ %flag.next, %latch ]\n%s = phi")
        .replace("ret i32 %s.next", "%result = zext i1 %flag.next to i32\nret i32 %result");
    let body = vector_body(&Vectorize.fires(&ir));
    assert!(body.contains("freeze <16 x i1> %"), "{body}");
}

/// Bytes that are promoted to `%wide`, and whose `%result` is stored as a byte.
fn promoted(body: &str) -> String {
    counted(&format!(
        "%at = getelementptr i8, ptr %own, i64 %i
         %byte = load i8, ptr %at
         %wide = zext i8 %byte to i32
         {body}
         %low = trunc i32 %result to i8
         store i8 %low, ptr %at"
    ))
}

#[test]
fn promoted_integers_get_lanes_that_are_just_wide_enough() {
    let body = |ir: &str| vector_body(&Vectorize.fires(&promoted(ir)));
    assert!(body("%result = add nsw i32 %wide, %x").contains("add <16 x i8>"));
    let average = body("%sum = add i32 %wide, 200\n%result = lshr i32 %sum, 1");
    assert!(average.contains("lshr <16 x i16>"), "{average}");
    let high_bits = body("%product = mul i32 %wide, %x\n%result = lshr i32 %product, 9");
    assert!(high_bits.contains("lshr <16 x i32>"), "{high_bits}");
}

fn search(object: &str, side_effect: &str) -> String {
    let body = format!(
        "%at = getelementptr i32, ptr {object}, i64 %i
         %v = load i32, ptr %at, align 1
         {side_effect}
         %is.found = icmp eq i32 %v, %x
         br i1 %is.found, label %found, label %latch
         found:
         ret i32 %s
         latch:"
    );
    let table = (0..12).map(|number| format!("i32 {number}")).collect::<Vec<_>>().join(", ");
    format!("@table = global [12 x i32] [{table}]\n{}", counted(&body))
}

#[test]
fn a_search_reads_ahead_only_within_a_known_object() {
    assert_snapshot!(vector_body(&Vectorize.fires(&search("@table", ""))), @r"
    %9 = phi i64 [ 0, %5 ], [ %15, %8 ]
    %10 = getelementptr [4 x i8], ptr @table, i64 %9
    %11 = load <4 x i32>, ptr %10, align 1
    %12 = icmp eq <4 x i32> %11, %7
    %13 = freeze <4 x i1> %12
    %14 = call i1 @llvm.vector.reduce.or.v4i1(<4 x i1> %13)
    %15 = add nuw i64 %9, 4
    %16 = icmp ne i64 %15, %3
    %17 = select i1 %14, i1 false, i1 %16
    br i1 %17, label %8, label %18, !llvm.loop !0
    ");
    Vectorize.holds_back(&search("%p", ""));
    Vectorize.holds_back(&search("@table", "store i32 0, ptr %at, align 1"));
}

#[test]
fn neighbours_share_a_run_time_check() {
    let text = Vectorize.fires(&counted(
        "%left = getelementptr i32, ptr %p, i64 %i
         %right = getelementptr i8, ptr %left, i64 4
         %a = load i32, ptr %left, align 1
         %b = load i32, ptr %right, align 1
         %sum = add i32 %a, %b
         %to = getelementptr i32, ptr %q, i64 %i
         store i32 %sum, ptr %to, align 1",
    ));
    assert_eq!(text.matches("icmp uge").count(), 1, "{text}");
}
