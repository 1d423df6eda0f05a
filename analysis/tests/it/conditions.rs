//! What conditions imply, and above all what they do not.

use gepard_analysis::conditions::{ConditionsAt, implies};
use gepard_analysis::{Analyses, Range};
use gepard_ir::{IntPredicate, Value};

/// Asks about the value called `%r`, just before the terminator of its block.
fn ask<T>(body: &str, question: impl Fn(&ConditionsAt<'_>, Value) -> T) -> T {
    let parameters = "i8 %x, i8 %y, i8 %z, i1 %flag, ptr %p, double %d, double %e";
    let module = gepard_ir::parse(format!("define void @f({parameters}) {{\n{body}\n}}")).unwrap();
    let func = module.functions().next().unwrap();
    let subject = func.all_insts().find(|&inst| func.value_name(inst) == Some(b"r")).unwrap();
    let place = func.terminator(func.block_of(subject).unwrap());
    question(&ConditionsAt::before(func, &module.cx, &mut Analyses::default(), place), subject)
}

fn decide(body: &str) -> Option<bool> {
    ask(body, |here, condition| here.decide(condition))
}

/// A function body in which `inner` runs only if `%c`, which `outer` defines, is true.
fn where_true(outer: &str, inner: &str) -> String {
    format!(
        "{outer} \n br i1 %c, label %in, label %out \n in: {inner} \n ret void \n out: ret void"
    )
}

fn if_true(outer: &str, question: &str) -> Option<bool> {
    decide(&where_true(outer, &format!("%r = {question}")))
}

fn if_false(outer: &str, question: &str) -> Option<bool> {
    decide(&format!(
        "{outer} \n br i1 %c, label %out, label %in \n in: %r = {question} \n ret void
         out: ret void"
    ))
}

/// The range of `%x` where `%c` is true.
fn range_of_x(outer: &str) -> Range {
    ask(&where_true(outer, "%r = add i8 %x, 0"), |here, value| here.range(value)).unwrap()
}

const X_AND_Y_SMALL: &str = "%a = icmp ult i8 %x, 10 \n %b = icmp ult i8 %y, 10 \n";

#[test]
fn a_conjunction_gives_both_facts_and_a_disjunction_neither() {
    for question in ["icmp ult i8 %x, 10", "icmp ult i8 %y, 10"] {
        for and in ["and i1 %a, %b", "select i1 %a, i1 %b, i1 false"] {
            let outer = format!("{X_AND_Y_SMALL} %c = {and}");
            assert_eq!(if_true(&outer, question), Some(true), "{and}");
            assert_eq!(if_false(&outer, question), None, "{and}");
        }
        for or in ["or i1 %a, %b", "select i1 %a, i1 true, i1 %b"] {
            let outer = format!("{X_AND_Y_SMALL} %c = {or}");
            assert_eq!(if_true(&outer, question), None, "{or}");
            assert_eq!(if_false(&outer, question), Some(false), "{or}");
        }
    }
}

#[test]
fn a_select_may_negate_its_condition() {
    let outer = format!("{X_AND_Y_SMALL} %c = select i1 %a, i1 false, i1 %b");
    assert_eq!(if_true(&outer, "icmp ult i8 %x, 10"), Some(false));
    assert_eq!(if_true(&outer, "icmp ult i8 %y, 10"), Some(true));
    assert_eq!(if_false(&outer, "icmp ult i8 %x, 10"), None);
}

#[test]
fn negation_and_expect_are_seen_through_but_freeze_is_not() {
    let through = |op| if_true(&format!("{X_AND_Y_SMALL} %c = {op}"), "icmp ult i8 %x, 10");
    assert_eq!(through("xor i1 %a, true"), Some(false));
    assert_eq!(through("xor i1 %a, %flag"), None);
    assert_eq!(through("call i1 @llvm.expect.i1(i1 %a, i1 false)"), Some(true));
    assert_eq!(through("freeze i1 %a"), None);
}

#[test]
fn a_truncation_tells_the_whole_value_only_with_nuw() {
    assert_eq!(range_of_x("%c = trunc nuw i8 %x to i1"), Range::single(8, 1));
    assert_eq!(range_of_x("%c = trunc i8 %x to i1"), Range::inclusive(8, 1, 255));
    assert_eq!(if_false("%c = trunc nuw i8 %x to i1", "icmp eq i8 %x, 0"), Some(true));
    assert_eq!(if_false("%c = trunc i8 %x to i1", "icmp eq i8 %x, 0"), None);
    // A wide `and` is no conjunction.
    assert!(range_of_x("%both = and i8 %x, %y \n %c = trunc nuw i8 %both to i1").contains(3));
}

#[test]
fn a_bound_reaches_back_through_an_offset_or_an_extension() {
    let digit = "%n = add i8 %x, -48 \n %c = icmp ult i8 %n, 10";
    assert_eq!(range_of_x(digit), Range::inclusive(8, 48, 57));
    let zext = "%w = zext i8 %x to i32 \n %c = icmp sgt i32 %w, 200";
    assert_eq!(range_of_x(zext), Range::inclusive(8, 201, 255));
    let sext = "%w = sext i8 %x to i32 \n %c = icmp sgt i32 -100, %w";
    assert_eq!(range_of_x(sext), Range::wrapping(8, -128, -101));
    assert!(range_of_x("%n = add i8 %x, %y \n %c = icmp ult i8 %n, 10").is_full());
}

#[test]
fn a_failed_float_comparison_leaves_room_for_nan() {
    let less = "%c = fcmp olt double %d, %e";
    assert_eq!(if_true(less, "fcmp ogt double %e, %d"), Some(true));
    assert_eq!(if_true(less, "fcmp uno double %d, %e"), Some(false));
    assert_eq!(if_false(less, "fcmp uge double %d, %e"), Some(true));
    assert_eq!(if_false(less, "fcmp oge double %d, %e"), None);
}

#[test]
fn unsigned_orders_are_transitive() {
    let chain = "%a = icmp ult i8 %x, %y \n %b = icmp ule i8 %y, %z \n %c = and i1 %a, %b";
    assert_eq!(if_true(chain, "icmp ult i8 %x, %z"), Some(true));
    assert_eq!(if_true(chain, "icmp ule i8 %z, %x"), Some(false));
    assert_eq!(if_true(chain, "icmp ult i8 %y, %z"), None);
    assert_eq!(if_true(chain, "icmp slt i8 %x, %z"), None);
}

#[test]
fn a_switch_tells_its_selector_unless_edges_share_a_target() {
    let is_one_in = |targets: [&str; 3]| {
        let [default, one, two] = targets;
        decide(&format!(
            "switch i8 %x, label %{default} [ i8 1, label %{one}  i8 2, label %{two} ]
             in: %r = icmp eq i8 %x, 1 \n ret void \n out: ret void"
        ))
    };
    assert_eq!(is_one_in(["out", "in", "out"]), Some(true));
    assert_eq!(is_one_in(["out", "out", "in"]), Some(false));
    assert_eq!(is_one_in(["in", "out", "out"]), Some(false));
    assert_eq!(is_one_in(["out", "in", "in"]), None);
    assert_eq!(is_one_in(["in", "in", "out"]), None);
}

#[test]
fn an_edge_counts_only_if_it_dominates() {
    let test = "%c = icmp ult i8 %x, 10";
    let question = "in: %r = icmp ult i8 %x, 20";
    let join = format!("{test} br i1 %c, label %in, label %out out: br label %in {question}");
    assert_eq!(decide(&format!("{join} ret void")), None);
    assert_eq!(decide(&format!("{test} br i1 %c, label %in, label %in {question} ret void")), None);
    let header = format!("{test} br i1 %c, label %in, label %out out: ret void {question}");
    assert_eq!(decide(&format!("{header} br label %in")), Some(true));
}

#[test]
fn an_assumption_holds_after_its_call() {
    let question = "%r = icmp eq ptr %p, null";
    let assume = r#"call void @llvm.assume(i1 true) [ "nonnull"(ptr %p) ]"#;
    assert_eq!(decide(&format!("{assume} \n {question} \n ret void")), Some(false));
    assert_eq!(decide(&format!("{assume} br label %next next: {question} ret void")), Some(false));
    assert_eq!(decide(&format!("{question} br label %next next: {assume} ret void")), None);
}

#[test]
fn implication_between_predicates_is_exact() {
    use IntPredicate::*;
    let predicates = [Eq, Ne, Ult, Ule, Ugt, Uge, Slt, Sle, Sgt, Sge];
    let holds = |predicate, x, y| Range::single(2, x).compare(predicate, Range::single(2, y));
    for known in predicates {
        for asked in predicates {
            let pairs = (0..4).flat_map(|x| (0..4).map(move |y| (x, y)));
            let mut results: Vec<Option<bool>> = pairs
                .filter(|&(x, y)| holds(known, x, y) == Some(true))
                .map(|(x, y)| holds(asked, x, y))
                .collect();
            results.dedup();
            let expected = if results.len() == 1 { results[0] } else { None };
            assert_eq!(implies(known, asked), expected, "{known:?} and {asked:?}");
        }
    }
}
