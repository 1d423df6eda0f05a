//! The passes that move loads and stores.

use crate::Pass::*;
use crate::{block, counted};

/// `code` under a condition that changes from one iteration to the next.
fn sometimes(code: &str) -> String {
    counted(&format!(
        "%odd = trunc i64 %i to i1
         br i1 %odd, label %then, label %latch
         then:
         {code}
         br label %latch
         latch:"
    ))
}

#[test]
fn a_load_leaves_only_if_nothing_writes_it() {
    let ir = |target| {
        counted(&format!(
            "%v = load i32, ptr %p\n%s.next = add i32 %s, %v\nstore volatile i64 %i, ptr {target}"
        ))
    };
    assert!(block(&Licm.fires(&ir("%own")), "entry").contains("load"));
    Licm.holds_back(&ir("%q").replace("%s.next = add i32 %s, %v", "%s.next = xor i32 %s, %v"));
}

#[test]
fn what_may_trap_leaves_only_if_it_is_guaranteed_to_execute() {
    Licm.fires(&counted("%d = udiv i32 7, %x\n%s.next = add i32 %s, %d"));
    Licm.holds_back(&counted("call void @opaque()\n%d = udiv i32 7, %x\n%s.next = add i32 %s, %d"));
    Licm.holds_back(&sometimes("%v = load i32, ptr %p\nstore volatile i32 %v, ptr %own"));
}

#[test]
fn a_speculated_load_loses_its_metadata() {
    let ir = sometimes("%v = load i8, ptr %p, !noundef !{}\nstore volatile i8 %v, ptr %own");
    let text = Licm.fires(&ir.replace("@f(ptr %p", "@f(ptr dereferenceable(1) %p"));
    assert!(block(&text, "entry").contains("load") && !text.contains("!noundef"), "{text}");
}

#[test]
fn an_offset_that_folds_into_its_access_stays() {
    assert!(!Licm.pays(&counted(
        "%field = getelementptr i8, ptr %p, i64 8\nstore volatile i64 %i, ptr %field"
    )));
}

const BUMP: &str = "%old = load i32, ptr %own\n%new = add i32 %old, %s\nstore i32 %new, ptr %own";

#[test]
fn a_promoted_location_lives_in_a_register() {
    let text = Licm.fires(&counted(BUMP));
    assert!(
        block(&text, "entry").contains("load") && block(&text, "exit").contains("store"),
        "{text}"
    );
    assert!(!block(&text, "loop").contains("ptr"), "{text}");
}

#[test]
fn a_store_stays_if_the_loop_can_end_without_it() {
    let text = Licm.fires(
        &counted(&format!("{BUMP}\ncall void @opaque()"))
            .replace("noalias", "noalias dereferenceable(4) align 4"),
    );
    assert!(
        block(&text, "loop").contains("store") && !block(&text, "loop").contains("load"),
        "{text}"
    );
    Licm.holds_back(&sometimes("store i64 %i, ptr %own"));
}

fn copy(from: &str, to: &str, shift: i32) -> String {
    counted(&format!(
        "%j = add i64 %i, {shift}
         %from = getelementptr i16, ptr {from}, i64 %j
         %v = load i16, ptr %from, align 1
         %to = getelementptr i16, ptr {to}, i64 %i
         store i16 %v, ptr %to, align 1"
    ))
}

#[test]
fn a_fill_needs_one_repeated_byte_and_no_gaps() {
    let fill = |element, value| {
        counted(&format!(
            "%to = getelementptr {element}, ptr %p, i64 %i\nstore i16 {value}, ptr %to, align 1"
        ))
    };
    assert!(Idioms.fires(&fill("i16", 257)).contains("llvm.memset"));
    Idioms.holds_back(&fill("i16", 1));
    Idioms.holds_back(&fill("i32", 0));
    Idioms.holds_back(&fill("i16", 0).replace("@f(", "@memset("));
}

#[test]
fn a_copy_must_not_read_what_it_wrote() {
    assert!(Idioms.fires(&copy("%p", "%own", 0)).contains("llvm.memcpy"));
    assert!(Idioms.fires(&copy("%p", "%p", 1)).contains("llvm.memmove"));
    Idioms.holds_back(&copy("%p", "%p", -1));
    Idioms.holds_back(&copy("%p", "%q", 0));
}

/// `own[i + distance] = own[i] + x`, and then something else.
fn recurrence(distance: i64, after: &str) -> String {
    counted(&format!(
        "%from = getelementptr i32, ptr %own, i64 %i
         %last = load i32, ptr %from
         %s.next = add i32 %last, %x
         %to = getelementptr i8, ptr %from, i64 {distance}
         store i32 %s.next, ptr %to, align 1
         {after}"
    ))
}

#[test]
fn what_the_last_iteration_stored_is_not_loaded() {
    let text = Forward.fires(&recurrence(4, "store i32 0, ptr %p"));
    assert!(!block(&text, "loop").contains("load"), "{text}");
}

#[test]
fn a_load_stays_unless_one_store_is_exactly_a_step_ahead() {
    for distance in [0, 2, 8, -4] {
        Forward.holds_back(&recurrence(distance, ""));
    }
    Forward.holds_back(&recurrence(4, "store i32 0, ptr %own"));
}

/// A counted loop whose accesses may carry `!tbaa !3` and `!tbaa !4`, the tags of unrelated types.
fn with_tbaa(body: &str) -> String {
    let tags = r#"!0 = !{!"root"}
                  !1 = !{!"one", !0, i64 0}
                  !2 = !{!"other", !0, i64 0}
                  !3 = !{!1, !1, i64 0}
                  !4 = !{!2, !2, i64 0}"#;
    format!("{}\n{tags}", counted(body))
}

#[test]
fn tbaa_does_not_move_a_fill_above_a_read() {
    Idioms.holds_back(&with_tbaa(
        "%from = getelementptr i32, ptr %p, i64 %i
         %v = load i32, ptr %from, !tbaa !3
         %s.next = add i32 %s, %v
         %to = getelementptr i32, ptr %q, i64 %i
         store i32 0, ptr %to, !tbaa !4",
    ));
}

#[test]
fn a_store_sinks_only_if_it_follows_the_writes_of_other_types() {
    let own = "store i32 %s, ptr %p, !tbaa !3";
    let other = "%to = getelementptr i32, ptr %q, i64 %i
                 store i32 0, ptr %to, !tbaa !4";
    assert!(block(&Licm.fires(&with_tbaa(&format!("{other}\n{own}"))), "exit").contains("store"));
    Licm.holds_back(&with_tbaa(&format!("{own}\n{other}")));
}

#[test]
fn a_fill_of_another_address_space_stays_a_loop() {
    let ir = counted(
        "%to = getelementptr i32, ptr addrspace(256) null, i64 %i
         store i32 0, ptr addrspace(256) %to",
    );
    Idioms.holds_back(&format!("; unjudged: the interpreter has no segments\n{ir}"));
}

#[test]
fn stores_of_two_types_that_both_sink_keep_their_order() {
    let body = "store i32 1, ptr %p, !tbaa !3
                store i32 2, ptr %q, !tbaa !4
                store i32 3, ptr %p, !tbaa !3";
    let text = Licm.fires(&with_tbaa(body));
    let exit = block(&text, "exit");
    assert!(exit.find("store i32 2").unwrap() < exit.find("store i32 3").unwrap(), "{text}");
}

#[test]
fn a_load_does_not_outlive_the_memmove_that_changes_its_bytes() {
    let text = Idioms.fires(&counted(
        "%to = getelementptr i8, ptr %p, i64 %i
         %from = getelementptr i8, ptr %to, i64 1
         %v = load i8, ptr %from, !noundef !{}
         store i8 %v, ptr %to",
    ));
    assert!(text.contains("memmove") && !text.contains("load"), "{text}");
}

#[test]
fn a_call_that_may_not_return_leaves_only_a_loop_that_writes_nothing() {
    let calling = |before: &str| {
        let body = format!("{before}\n%k = call i32 @same(i32 %x)\n%s.next = add i32 %s, %k");
        counted(&body) + "\ndefine i32 @same(i32 %x) nounwind memory(none) { ret i32 %x }"
    };
    assert!(block(&Licm.fires(&calling("")), "entry").contains("call i32 @same"));
    Licm.holds_back(&calling("store volatile i32 0, ptr %p, align 1"));
}

#[test]
fn a_store_far_along_the_same_array_does_not_prevent_forwarding() {
    let with_store_at = |element: i32| {
        counted(&format!(
            "%from = getelementptr i8, ptr %own, i64 %i
             %far = getelementptr i8, ptr %from, i64 {element}
             %to = getelementptr i8, ptr %from, i64 1
             %v = load i8, ptr %from
             store i8 %v, ptr %to
             store i8 0, ptr %far"
        ))
    };
    Forward.fires(&with_store_at(2));
    Forward.holds_back(&with_store_at(1));
}
