//! Dependences in a nest of two loops: some by example, and any against an enumeration.

use gepard_analysis::dependence::{Dependence, Direction};
use gepard_analysis::scev::{Evolution, Expr, ExprKind, Scev};
use gepard_analysis::{Aliases, Analyses};
use gepard_ir::{EntityRef, Locals, Op, SlotTracker};
use proptest::prelude::*;

/// An access at byte `row * m + column` of an array, where both are `[i, j, 1]` times these factors.
#[derive(Clone, Copy, Debug)]
struct Access {
    array: &'static str,
    row: [i64; 3],
    column: [i64; 3],
    size: i64,
}

/// A doubleword of `%a`, at subscripts that count doublewords.
fn word(row: [i64; 3], column: [i64; 3]) -> Access {
    let [row, column] = [row, column].map(|factors| factors.map(|factor| 4 * factor));
    Access { array: "%a", row, column, size: 4 }
}

impl Access {
    fn address(self, i: i64, j: i64, m: i64) -> i64 {
        let value = |[of_i, of_j, constant]: [i64; 3]| of_i * i + of_j * j + constant;
        value(self.row) * m + value(self.column)
    }

    /// Computes the address in `%NAME`.
    fn code(self, name: &str) -> String {
        let mut code = String::new();
        for (part, [of_i, of_j, constant]) in [("row", self.row), ("column", self.column)] {
            code += &format!(
                "%{name}.{part}.i = mul i64 %i, {of_i}
                 %{name}.{part}.j = mul i64 %j, {of_j}
                 %{name}.{part}.ij = add i64 %{name}.{part}.i, %{name}.{part}.j
                 %{name}.{part} = add i64 %{name}.{part}.ij, {constant}\n"
            );
        }
        code + &format!(
            "%{name}.rows = mul i64 %{name}.row, %m
             %{name}.offset = add i64 %{name}.rows, %{name}.column
             %{name} = getelementptr i8, ptr {}, i64 %{name}.offset",
            self.array
        )
    }
}

/// Analyzes the dependence from a store to a load, in loops with these trip counts.
fn analyze<T>(
    [store, load]: [Access; 2],
    [outer_count, inner_count]: [&str; 2],
    inspect: impl FnOnce(Option<Dependence>, &Evolution<'_>, Locals<'_, '_>) -> T,
) -> T {
    let module = gepard_ir::parse(format!(
        "define void @f(i64 %m, i64 %k, ptr %a, ptr %b, ptr noalias %own) {{
         entry:
           br label %outer
         outer:
           %i = phi i64 [ 0, %entry ], [ %i.next, %latch ]
           br label %inner
         inner:
           %j = phi i64 [ 0, %outer ], [ %j.next, %inner ]
           {}
           store i{} 0, ptr %to
           {}
           %x = load i{}, ptr %from
           %j.next = add i64 %j, 1
           %inner.ends = icmp eq i64 %j.next, {inner_count}
           br i1 %inner.ends, label %latch, label %inner
         latch:
           %i.next = add i64 %i, 1
           %outer.ends = icmp eq i64 %i.next, {outer_count}
           br i1 %outer.ends, label %exit, label %outer
         exit:
           ret void
         }}",
        store.code("to"),
        8 * store.size,
        load.code("from"),
        8 * load.size,
    ))
    .unwrap();
    let func = module.functions().next().unwrap();
    let (mut analyses, mut scev) = (Analyses::default(), Scev::default());
    let flow = analyses.loops(func);
    let nest = flow.loops.iter().find(|&id| flow.loops.depth(id) == 1).unwrap();
    let store = func.all_insts().find(|&inst| matches!(func.op(inst), Op::Store(_))).unwrap();
    let load = func.all_insts().find(|&inst| matches!(func.op(inst), Op::Load(_))).unwrap();
    let mut scev = scev.on(func, &module.cx, flow);
    let dependence = Dependence::between(&mut scev, &mut Aliases::default(), nest, store, load);
    inspect(dependence, &scev, SlotTracker::new(&module.cx).enter(func))
}

/// The direction vectors, the distances and the conditions.
fn described(accesses: [Access; 2], counts: [&str; 2]) -> String {
    analyze(accesses, counts, |dependence, scev, names| {
        let Some(dependence) = dependence else { return "unknown".into() };
        let mut words = Vec::new();
        for vector in &dependence.directions {
            words.push(vector.iter().map(|&it| ["<", "=", ">"][it as usize]).collect());
        }
        if dependence.is_independent() {
            words.push("independent".into());
        } else {
            let text = |distance: &Option<i64>| distance.map_or("*".into(), |it| it.to_string());
            let distances: Vec<String> = dependence.distances.iter().map(text).collect();
            words.push(format!("({})", distances.join(", ")));
        }
        for &condition in &dependence.conditions {
            words.push(format!("if {} >= 0", scev.display(condition, names)));
        }
        words.join(" ")
    })
}

const NO_ROW: [i64; 3] = [0; 3];

#[test]
fn constant_rows_give_distances() {
    let store = word(NO_ROW, [100, 1, 0]);
    let load = word(NO_ROW, [100, 1, -99]);
    assert_eq!(described([store, load], ["50", "50"]), "<> (1, -1)");
    assert_eq!(described([store, store], ["%k", "100"]), "== (0, 0)");
    // With longer rows than the array has, one runs into the next.
    assert_eq!(described([store, store], ["50", "101"]), "<> == >< (*, *)");
}

#[test]
fn bounds_and_divisors_refute_a_dependence() {
    let even = word(NO_ROW, [2, 4, 0]);
    assert_eq!(described([even, word(NO_ROW, [6, 2, 1])], ["%k", "%k"]), "independent");
    assert_eq!(described([even, word(NO_ROW, [2, 4, 56])], ["10", "10"]), "independent");
}

#[test]
fn rows_of_a_variable_length_are_delinearized() {
    let store = word([1, 0, 0], [0, 1, 0]);
    assert_eq!(described([store, word([1, 0, -1], [0, 1, 0])], ["%k", "%m"]), "<= (1, 0)");
    let [even, odd] = [0, 1].map(|first| word([2, 0, first], [0, 1, 0]));
    assert_eq!(described([even, odd], ["%k", "%m"]), "independent");
}

#[test]
fn a_row_that_may_overflow_is_checked_at_run_time() {
    let store = word([1, 0, 0], [0, 1, 0]);
    assert_eq!(described([store, store], ["10", "%k"]), "== (0, 0) if 4 * %m - 4 * %k >= 0");
    assert_eq!(described([store, word([1, 0, 0], [0, 1, 1])], ["10", "%m"]), "unknown");
}

#[test]
fn other_arrays_are_left_to_alias_analysis() {
    let store = word(NO_ROW, [0, 1, 0]);
    assert_eq!(described([store, Access { array: "%own", ..store }], ["5", "5"]), "independent");
    assert_eq!(described([store, Access { array: "%b", ..store }], ["5", "5"]), "unknown");
}

#[test]
fn the_first_loop_that_differs_carries_a_dependence() {
    let store = word(NO_ROW, [0, 1, 0]);
    analyze([store, store], ["5", "5"], |dependence, _, _| {
        let dependence = dependence.unwrap();
        assert!(dependence.is_carried_by(dependence.loops[0]));
        assert!(!dependence.is_carried_by(dependence.loops[1]));
    });
}

/// The value of an expression in the function's first two parameters.
fn evaluate(scev: &Evolution<'_>, expr: Expr, params: [i64; 2]) -> i64 {
    let of = |operand| evaluate(scev, operand, params);
    match scev.kind(expr) {
        &ExprKind::Constant(number) => number,
        ExprKind::Opaque(param) => params[param.index()],
        ExprKind::Sum(constant, terms) => {
            constant + terms.iter().map(|term| term.factor * of(term.expr)).sum::<i64>()
        }
        ExprKind::Product(factors) => factors.iter().map(|&factor| of(factor)).product(),
        other => panic!("{other:?} in a condition"),
    }
}

fn any_access() -> impl Strategy<Value = Access> {
    let row = prop_oneof![Just(NO_ROW), [-1..=2i64, -1..=1i64, -1..=1i64]];
    let column = [-9..=9i64, -4..=4i64, -9..=9i64];
    (row, column, 0..3i64).prop_map(|(row, column, log_size)| Access {
        array: "%a",
        row,
        column,
        size: 1 << log_size,
    })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(3000))]

    #[test]
    fn every_overlap_is_reported(
        store in any_access(),
        mut load in any_access(),
        has_same_strides: bool,
        counts in [2..5i64, 2..5i64],
        is_inner_count_known: bool,
        m in -20..60i64,
    ) {
        if has_same_strides {
            load.row[..2].copy_from_slice(&store.row[..2]);
            load.column[..2].copy_from_slice(&store.column[..2]);
        }
        let inner_count = if is_inner_count_known { counts[1].to_string() } else { "%k".into() };
        let texts = [&*counts[0].to_string(), &inner_count];
        let dependence = analyze([store, load], texts, |dependence, scev, _| {
            let holds = |&condition: &Expr| evaluate(scev, condition, [m, counts[1]]) >= 0;
            dependence.filter(|dependence| dependence.conditions.iter().all(holds))
        });
        let Some(dependence) = dependence else { return Ok(()) };

        let iterations = || (0..counts[0]).flat_map(|i| (0..counts[1]).map(move |j| [i, j]));
        for (from, to) in iterations().flat_map(|from| iterations().map(move |to| (from, to))) {
            let gap = load.address(to[0], to[1], m) - store.address(from[0], from[1], m);
            if gap <= -load.size || gap >= store.size {
                continue;
            }
            let distances = [to[0] - from[0], to[1] - from[1]];
            let vector = distances.map(|distance| match distance {
                1.. => Direction::Before,
                0 => Direction::Same,
                _ => Direction::After,
            });
            prop_assert!(dependence.directions.iter().any(|reported| **reported == vector));
            for (reported, distance) in dependence.distances.iter().zip(distances) {
                prop_assert!(reported.is_none_or(|reported| reported == distance));
            }
        }
    }
}
