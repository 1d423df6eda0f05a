//! One test for all rules, by exhaustive enumeration.
//!
//! Each pattern in `patterns.txt` stands for every choice among its `{a|b}` alternatives. An
//! instance that the rules change is evaluated before and after on every combination of its narrow
//! arguments, poison included. One with wider arguments, such as addresses and floats, runs in the
//! interpreter instead. The test also fails if some rule never fires.

use std::cell::RefCell;
use std::collections::BTreeMap;

use gepard_ir::{Attr, Constant, Context, EntityRef, Function, Op, Value, fold};

use super::Rewriter;
use crate::Changed;

/// The widest argument, in bits, whose values are all tried.
const MAX_ENUMERATED_BITS: u32 = 4;

/// Names for alternatives that many patterns use. They are replaced in this order, so one may
/// mention those below it, and `$cmp` must precede its prefix `$c`.
const ABBREVIATIONS: &[(&str, &str)] = &[
    ("$any", "{$sum|$product|$shift|$logic|udiv|sdiv|urem|srem|udiv exact|sdiv exact}"),
    ("$sum", "{add|add nsw|add nuw|sub|sub nsw|sub nuw}"),
    ("$product", "{mul|mul nsw|mul nuw}"),
    ("$shift", "{shl|shl nsw|shl nuw|lshr|lshr exact|ashr|ashr exact}"),
    ("$logic", "{and|or|or disjoint|xor}"),
    ("$cmp", "icmp {eq|ne|ult|ule|ugt|uge|slt|sle|sgt|sge}"),
    ("$strict", "icmp {eq|ne|ult|sgt}"),
    ("$ext", "{zext|zext nneg|sext}"),
    ("$trunc", "{trunc|trunc nuw|trunc nsw}"),
    ("$gep", "getelementptr {|inbounds|nuw|nusw|inbounds nuw}"),
    ("$c", "{0|1|2|3|-4|-3|-2|-1}"),
    ("$few", "{0|1|-4|-2}"),
    ("$n", "{0|1|2|3}"),
    ("$v", "{%x|%y}"),
];

/// The parameters that patterns may use. An instance gets those that it mentions.
const PARAMS: &[&str] = &[
    "i1 %b",
    "i1 %d",
    "i1 noundef %e",
    "i2 %s",
    "i2 %t",
    "i3 %x",
    "i3 %y",
    "i3 %z",
    "i4 %w",
    "i4 %k",
    "i64 %i",
    "i16 %h",
    "i16 %j",
    "ptr %p",
    "ptr nonnull %q",
    "double %f",
    "double %g",
];

thread_local! {
    /// Whether each rule that was tried has ever fired.
    static HAS_FIRED: RefCell<BTreeMap<&'static str, bool>> = RefCell::default();
}

/// Records that a rule was tried, and what it returned.
pub(super) fn record(rule: &'static str, result: Option<Value>) {
    HAS_FIRED.with_borrow_mut(|rules| *rules.entry(rule).or_default() |= result.is_some());
}

#[test]
fn every_rule_fires_and_refines() {
    for paragraph in include_str!("patterns.txt").split("\n\n") {
        let lines: Vec<&str> = paragraph.lines().filter(|line| !line.starts_with(';')).collect();
        if !lines.is_empty() {
            check_pattern(&lines.join("\n"));
        }
    }
    let rules = HAS_FIRED.take();
    assert!(!rules.is_empty(), "no rule was tried");
    let idle: Vec<&str> = rules.keys().copied().filter(|rule| !rules[rule]).collect();
    assert!(idle.is_empty(), "no pattern exercises {idle:?}");
}

fn check_pattern(pattern: &str) {
    let mut texts = Vec::new();
    for (number, body) in instances(pattern).iter().enumerate() {
        texts.push(function_text(number, body));
    }
    let module =
        gepard_ir::parse(texts.concat()).unwrap_or_else(|error| panic!("{pattern}: {error}"));
    for (func, text) in module.functions().zip(&texts) {
        check_instance(func, &module.cx, text);
    }
}

/// Checks that simplifying `before`, whose source is `text`, keeps every defined result.
fn check_instance(before: &Function, cx: &Context, text: &str) {
    let mut after = before.clone();
    if !simplify(&mut after, cx).any() {
        return;
    }
    let Some(argument_lists) = all_argument_lists(before, cx) else {
        gepard_testkit::check(|func, cx| _ = simplify(func, cx), text);
        return;
    };
    gepard_ir::verify_function(&after, cx).unwrap_or_else(|error| panic!("{text}{error}"));
    for arguments in argument_lists {
        if let Some(expected) = evaluate(before, cx, &arguments)
            && !expected.is_undefined()
        {
            let found = evaluate(&after, cx, &arguments);
            assert_eq!(found, Some(expected), "{arguments:?}\n{text}{}", after.to_text(cx));
        }
    }
}

/// Every text that `pattern` stands for.
fn instances(pattern: &str) -> Vec<String> {
    let mut spelled_out = pattern.to_string();
    for (name, alternatives) in ABBREVIATIONS {
        spelled_out = spelled_out.replace(name, alternatives);
    }
    let mut pending = vec![spelled_out];
    let mut done = Vec::new();
    while let Some(text) = pending.pop() {
        let Some((head, group)) = text.split_once('{') else {
            done.push(text);
            continue;
        };
        let (alternatives, tail) = split_alternatives(group);
        for alternative in alternatives {
            pending.push(format!("{head}{alternative}{tail}"));
        }
    }
    done
}

/// Splits what follows an opening brace, such as `a|{b|c}} tail`, into the alternatives `a` and
/// `{b|c}`, and the tail.
fn split_alternatives(text: &str) -> (Vec<&str>, &str) {
    let mut alternatives = Vec::new();
    let mut start = 0;
    let mut depth = 0;
    for (position, character) in text.char_indices() {
        match character {
            '{' => depth += 1,
            '}' if depth > 0 => depth -= 1,
            '|' if depth == 0 => {
                alternatives.push(&text[start..position]);
                start = position + 1;
            }
            '}' => {
                alternatives.push(&text[start..position]);
                return (alternatives, &text[position + 1..]);
            }
            _ => {}
        }
    }
    panic!("a brace is not closed: {text}")
}

/// A function around `body`, which ends with `ret TYPE %r`.
fn function_text(number: usize, body: &str) -> String {
    let words: Vec<&str> = body.split([' ', ',', '\n', ')']).collect();
    let [.., "ret", result_type, "%r"] = words[..] else { panic!("no `ret` ends {body}") };
    let mut params = Vec::new();
    for &param in PARAMS {
        let (_, name) = param.rsplit_once(' ').expect("a parameter has a type and a name");
        if words.contains(&name) {
            params.push(param);
        }
    }
    let params = params.join(", ");
    let text = format!("define {result_type} @f{number}({params}) {{\n{body}\n}}\n");
    text.replace("%checked", "{ i3, i1 }")
}

fn simplify(func: &mut Function, cx: &Context) -> Changed {
    let mut walk = func.walk(func.entry());
    let mut rw = Rewriter::new(func, cx);
    while let Some(inst) = walk.next(rw.func) {
        rw.simplify(inst);
    }
    rw.changed
}

/// The result for these arguments; `None` for undefined behaviour and where it is not one value.
fn evaluate(func: &Function, cx: &Context, arguments: &[Constant]) -> Option<Constant> {
    // The parameters are a function's first values.
    let mut values = arguments.to_vec();
    values.resize(func.value_bound(), Constant::bool(false));
    for inst in func.insts(func.entry()) {
        let read = |operand: Value| func.as_constant(operand).unwrap_or(values[operand.index()]);
        let operands: Vec<Constant> = func.operands(inst).map(read).collect();
        if func.op(inst) == Op::Ret {
            return Some(operands[0]);
        }
        values[inst.index()] =
            fold::fold(cx, func.op(inst), func.ty(inst), func.flags(inst), &operands)?;
    }
    None
}

/// Every list of arguments; `None` if a parameter is not a narrow integer.
fn all_argument_lists(func: &Function, cx: &Context) -> Option<Vec<Vec<Constant>>> {
    let mut lists = vec![Vec::new()];
    for param in func.params() {
        let mut longer_lists = Vec::new();
        for argument in all_arguments(func, cx, param)? {
            for list in &lists {
                longer_lists.push([list.as_slice(), &[argument]].concat());
            }
        }
        lists = longer_lists;
    }
    Some(lists)
}

/// Every value that `param` can have; `None` if it is not a narrow integer.
fn all_arguments(func: &Function, cx: &Context, param: Value) -> Option<Vec<Constant>> {
    let ty = func.ty(param);
    let bits = ty.int_bits().filter(|&bits| bits <= MAX_ENUMERATED_BITS)?;
    let mut arguments: Vec<Constant> = (0..1 << bits).map(|n| Constant::int(ty, n)).collect();
    let attributes = cx.attrs(cx.signature_of(func.symbol()).param(param.index()));
    if !attributes.has(Attr::NoUndef) {
        arguments.push(Constant::Poison(ty));
    }
    Some(arguments)
}
