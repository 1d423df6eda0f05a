//! One harness for all rules.
//!
//! Each pattern stands for every choice among its `{a|b}` alternatives. An instance that the rules
//! change is evaluated before and after on every combination of its narrow arguments, poison
//! included. Patterns over addresses and floats run in the interpreter instead. The test fails if
//! some rule never fires.

use std::cell::RefCell;
use std::collections::BTreeMap;

use gepard_ir::{Constant, Context, EntityRef, Function, Op, Value, fold};

use super::Rewriter;

thread_local! {
    /// Whether each rule that was tried has ever fired.
    static RULES: RefCell<BTreeMap<&'static str, bool>> = RefCell::default();
}

pub(super) fn note(rule: &'static str, has_fired: bool) {
    RULES.with_borrow_mut(|rules| *rules.entry(rule).or_default() |= has_fired);
}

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

/// The type of `%r`, and the instructions that compute it.
const PATTERNS: &[(&str, &str)] = &[
    ("i3", "%r = $any i3 {%x|$c|poison}, {%x|$c|poison}"),
    ("i3", "%1 = $sum i3 {%x, $c|$c, %x}; %r = $sum i3 {%1, $few|$few, %1}"),
    ("i3", "%1 = $sum i3 {%x|0}, %y; %r = {add|sub} i3 {%1, $v|$v, %1}"),
    ("i3", "%1 = add i3 %x, %y; %2 = add i3 {%x, %z|%z, %y}; %r = sub i3 %1, %2"),
    (
        "i3",
        "%1 = {$product|$shift|udiv exact|sdiv exact} i3 %x, $c; %r = {mul|udiv|sdiv|urem|srem} i3 %1, $c",
    ),
    ("i4", "%1 = {$shift|mul} i4 %w, $n; %r = $shift i4 %1, $n"),
    ("i3", "%1 = shl i3 1, %y; %r = {udiv|udiv exact|urem} i3 %x, %1"),
    ("i3", "%1 = $logic i3 %x, $c; %r = {$logic|lshr|lshr exact} i3 %1, $c"),
    ("i3", "%1 = $logic i3 %x, {%y|-1}; %r = $logic i3 {%1, $v|$v, %1}"),
    ("i3", "%1 = and i3 %x, $c; %2 = and i3 %x, $c; %r = $logic i3 %1, %2"),
    ("i4", "%1 = lshr i4 %w, $n; %2 = and i4 %1, $n; %r = {shl|shl nuw} i4 %2, $n"),
    (
        "i4",
        "%1 = shl i4 %w, {$n|%k}; %2 = sub i4 4, %k; %3 = lshr i4 %w, {$n|%2}; %r = $logic i4 %1, %3",
    ),
    (
        "i4",
        "%1 = sub i4 {0|4}, %k; %2 = and i4 %1, 3; %3 = and i4 %k, 3; %4 = {shl|lshr} i4 %w, {%k|%3}; \
            %5 = {shl|lshr} i4 %w, %2; %r = $logic i4 %4, %5",
    ),
    ("i3", "%1 = zext i1 %b to i3; %2 = zext i1 %d to i3; %r = $logic i3 %1, {%2|$c}"),
    ("i4", "%1 = $ext i2 %s to i3; %r = $ext i3 %1 to i4"),
    ("i4", "%1 = $trunc {i3 %x|i4 %w} to i2; %r = $ext i2 %1 to i4"),
    ("i2", "%1 = {$ext i1 %b|$ext i2 %s|$trunc i4 %w} to i3; %r = $trunc i3 %1 to i2"),
    (
        "i2",
        "%1 = $ext i2 %s to i3; %2 = $ext i2 %t to i3; %3 = $any i3 %1, {%2|-4|3}; %r = {trunc|trunc nuw} i3 %3 to i2",
    ),
    ("i1", "%r = $trunc i3 %x to i1"),
    ("i1", "%r = $cmp {i3 {%x|$c}, {%x|$c}|i1 %b, {0|1}}"),
    ("i1", "%1 = $cmp i3 %x, %y; %r = xor i1 %1, true"),
    ("i1", "%1 = $ext i2 %s to i3; %2 = $ext i2 %t to i3; %r = $cmp i3 %1, {%2|$c}"),
    (
        "i1",
        "%1 = {add|add nsw|add nuw|xor|and} i3 %x, $c; %r = icmp {eq|ult|ugt|slt|sgt} i3 %1, $c",
    ),
    ("i1", "%1 = $any i3 {%x, %y|%x, 3|2, %x}; %r = icmp {eq|ne} i3 %1, {0|1}"),
    ("i1", "%1 = $any i3 %x, %y; %r = $cmp i3 {%1, %x|%y, %1}"),
    ("i1", "%1 = call i3 @llvm.{umin|umax|smin|smax}.i3(i3 %x, i3 %y); %r = $cmp i3 %1, %x"),
    ("i1", "%1 = call i3 @llvm.{ucmp|scmp}.i3.i2(i2 %s, i2 %t); %r = $cmp i3 %1, $c"),
    (
        "i1",
        "%1 = $strict i3 %x, $few; %2 = $strict i3 %x, $c; %r = {and i1 %1, %2|select i1 %1, i1 true, i1 %2}",
    ),
    (
        "i1",
        "%1 = $strict i3 %x, $few; %2 = add nsw i3 %x, 2; %3 = icmp ult i3 %2, $n; %r = select i1 %1, i1 %3, i1 {0|1}",
    ),
    ("i1", "%1 = icmp ult i2 %s, %t; %r = select i1 {%b|%1}, i1 {0|1|%b|%d|%e}, i1 {0|1|%b|%d|%e}"),
    (
        "i3",
        "%1 = xor i1 %b, true; %r = select i1 {%b|%1|0|1|poison}, i3 {%x|0|1|-1|poison}, i3 {%x|%y|0|1|-1}",
    ),
    ("i3", "%1 = select i1 %b, i3 %x, i3 %y; %r = select i1 {%b|%d}, {i3 %1, i3 2|i3 2, i3 %1}"),
    ("i3", "%1 = select i1 %b, i3 $few, i3 3; %r = $any i3 {%1, 2|3, %1}"),
    ("i3", "%1 = $cmp i3 %x, {%y|$c}; %r = select i1 %1, {i3 %x, i3 {%y|$c}|i3 {%y|$few}, i3 %x}"),
    (
        "i3",
        "%1 = $cmp i3 %x, {-1|0|1}; %2 = {sub|sub nsw} i3 0, %x; %r = select i1 %1, {i3 %x, i3 %2|i3 %2, i3 %x}",
    ),
    ("i1", "%1 = {xor i1 %e, true|add nsw i1 %e, true|and i1 %e, %b}; %r = freeze i1 %1"),
    (
        "i3",
        "%1 = and i3 %x, $c; %r = call i3 @llvm.{umin|umax|smin|smax|uadd.sat|ssub.sat}.i3(i3 %1, i3 {%1|$c})",
    ),
    ("i3", "%1 = call i3 @llvm.bitreverse.i3(i3 %x); %r = call i3 @llvm.bitreverse.i3(i3 %1)"),
    ("i3", "%r = call i3 @llvm.{fshl|fshr}.i3(i3 %x, i3 %y, i3 $c)"),
    (
        "i1",
        "%1 = call %checked @llvm.{sadd|usub|ssub|smul|umul}.with.overflow.i3({i3 %x, i3 $c|i3 $c, i3 %x}); \
            %r = extractvalue %checked %1, 1",
    ),
    (
        "i3",
        "%1 = insertvalue [2 x i3] poison, i3 %x, {0|1}; %2 = insertvalue [2 x i3] %1, i3 %y, {0|1}; \
            %r = extractvalue [2 x i3] %2, {0|1}",
    ),
    (
        "%checked",
        "%1 = call %checked @llvm.uadd.with.overflow.i3(i3 %x, i3 %y); %2 = extractvalue %checked %1, 0; \
            %3 = extractvalue %checked %1, 1; %4 = insertvalue %checked poison, i3 {%2|%x}, 0; \
            %r = insertvalue %checked %4, i1 %3, 1",
    ),
    (
        "i3",
        "%1 = insertelement <2 x i3> <i3 1, i3 2>, i3 %x, i32 {0|1}; \
            %2 = shufflevector <2 x i3> %1, <2 x i3> <i3 3, i3 4>, <2 x i32> <i32 $n, i32 0>; \
            %r = extractelement <2 x i3> {%1|%2}, i32 {0|1}",
    ),
    (
        "i3",
        "%1 = insertelement <2 x i3> poison, i3 %x, i32 {0|1}; %2 = insertelement <2 x i3> %1, i3 $v, i32 {0|1}; %r = extractelement <2 x i3> %2, i1 %b",
    ),
    ("i4", "%1 = {and|lshr|urem} i3 %x, $c; %r = sext i3 %1 to i4"),
    ("i4", "%1 = $ext i3 %x to i4; %r = {ashr|ashr exact|sdiv|sdiv exact|srem} i4 %1, $c"),
    ("i2", "%1 = and i3 %x, $n; %2 = icmp {eq|ne} i3 %1, {0|1}; %r = zext i1 %2 to i2"),
    ("i1", "%1 = and i4 %w, {1|3|7}; %2 = $trunc i4 %1 to i2; %r = $strict i2 %2, {0|1|-1}"),
    ("i1", "%1 = {sub|sub nsw} i3 %x, %y; %r = icmp {slt|sgt} i3 %1, {-1|0|1}"),
    ("i1", "%1 = call i3 @llvm.ctpop.i3(i3 %x); %r = $strict i3 %1, {0|1}"),
    (
        "i1",
        "%1 = $cmp i3 %x, %y; %2 = $cmp i3 {%x, %y|%y, %x}; %r = {and i1 %1, %2|select i1 %1, i1 true, i1 %2}",
    ),
    (
        "i1",
        "%1 = select i1 %b, i3 {-1|%x}, i3 1; %2 = or i3 %x, 1; %3 = select i1 %d, i3 0, i3 {%1|%2}; %r = $cmp i3 %3, {0|1}",
    ),
    ("i3", "%1 = $sum i3 %x, {1|-1}; %r = select i1 %b, {i3 %1, i3 %x|i3 %x, i3 %1}"),
    ("i4", "%1 = bitcast i4 %w to <2 x i2>; %r = bitcast <2 x i2> %1 to i4"),
    (
        "i1",
        "%1 = call i16 @llvm.bswap.i16(i16 %h); %2 = call i16 @llvm.bswap.i16(i16 %j); %r = $strict i16 %1, {%2|256}",
    ),
    ("ptr", "%1 = $gep i8, ptr %p, i64 {0|4}; %r = $gep {i8|i16}, ptr %1, {i64 -4|i64 2|i3 %x}"),
    ("ptr", "%r = $gep [2 x [2 x i16]], ptr %p, i64 {0|1}, i2 {1|%s}, i3 {1|%x}"),
    ("ptr", "%1 = {ashr|lshr|ashr exact|lshr exact} i64 %i, 1; %r = $gep i16, ptr %p, i64 %1"),
    (
        "i64",
        "%1 = $gep i16, ptr %p, i64 {2|%i}; %2 = ptrtoint ptr %1 to i64; %3 = ptrtoint ptr %p to i64; \
            %r = sub i64 {%2, %3|%3, %2}",
    ),
    ("i1", "%1 = $gep i16, ptr {%p|%q}, i64 {2|%i}; %r = icmp {eq|ne} ptr %1, {%p|null}"),
    (
        "i1",
        "%1 = ptrtoint ptr %p to i64; %2 = inttoptr i64 {%1|%i} to ptr; %r = icmp eq {i64 %1, 0|ptr %2, null}",
    ),
    (
        "double",
        "%1 = fneg double %g; %r = {fadd|fsub|fmul|fdiv} double {%f, {0.0|-0.0|1.0|4.0|3.0|%1}|2.0, %f}",
    ),
    (
        "double",
        "%1 = fneg double %f; %2 = fpext double %f to fp128; %r = {fneg double %1|fptrunc fp128 %2 to double}",
    ),
    (
        "i1",
        "%1 = call double @llvm.fabs.f64(double %f); %r = fcmp {olt|ole|uge|une} double %1, {0.0|-0.0|0x7FF8000000000000}",
    ),
];

/// Every text that `pattern` stands for.
fn instances(pattern: &str) -> Vec<String> {
    let (mut pending, mut done) = (vec![pattern.to_string()], Vec::new());
    while let Some(text) = pending.pop() {
        let Some(open) = text.find('{') else {
            done.push(text);
            continue;
        };
        let (mut depth, mut ends) = (0, vec![open]);
        for (position, byte) in text.bytes().enumerate().skip(open) {
            depth += i32::from(byte == b'{') - i32::from(byte == b'}');
            ends.extend((depth == 0 || depth == 1 && byte == b'|').then_some(position));
            if depth == 0 {
                break;
            }
        }
        let (head, tail) = (&text[..open], &text[ends[ends.len() - 1] + 1..]);
        pending.extend(ends.windows(2).map(|end| [head, &text[end[0] + 1..end[1]], tail].concat()));
    }
    done
}

fn function(name: usize, result: &str, body: &str) -> String {
    let is_used = |param: &&str| {
        body.split([' ', ',', ';', ')']).any(|word| param.rsplit(' ').next() == Some(word))
    };
    let params: Vec<&str> = PARAMS.iter().copied().filter(is_used).collect();
    let text = format!(
        "define {result} @f{name}({}) {{\n{body}\nret {result} %r\n}}\n",
        params.join(", ")
    );
    text.replace(';', "\n").replace("%checked", "{ i3, i1 }")
}

fn simplify(func: &mut Function, cx: &Context) -> bool {
    let (mut walk, mut rw) = (func.walk(func.entry()), Rewriter::new(func, cx));
    while let Some(inst) = walk.next(rw.func) {
        rw.simplify(inst);
    }
    rw.changed.any()
}

/// The result for these arguments; `None` for undefined behaviour and where it is not one value.
fn evaluate(func: &Function, cx: &Context, arguments: &[Constant]) -> Option<Constant> {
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

/// Every list of arguments; `None` if there are too many.
fn all_arguments(func: &Function, cx: &Context) -> Option<Vec<Vec<Constant>>> {
    func.params().try_fold(vec![Vec::new()], |lists, param| {
        let (ty, attrs) =
            (func.ty(param), cx.attrs(cx.signature_of(func.symbol()).param(param.index())));
        let numbers = (0..1 << ty.int_bits().filter(|&bits| bits <= 4)?)
            .map(|number| Constant::int(ty, number));
        let choices =
            numbers.chain((!attrs.has(gepard_ir::Attr::NoUndef)).then_some(Constant::Poison(ty)));
        Some(
            choices
                .flat_map(|last| lists.iter().map(move |list| [&list[..], &[last]].concat()))
                .collect(),
        )
    })
}

fn check(result: &str, pattern: &str) {
    let pattern = ABBREVIATIONS
        .iter()
        .fold(pattern.to_string(), |text, (short, long)| text.replace(short, long));
    let texts: Vec<String> =
        (0..).zip(instances(&pattern)).map(|(name, body)| function(name, result, &body)).collect();
    let module =
        gepard_ir::parse(texts.concat()).unwrap_or_else(|error| panic!("{pattern}: {error}"));
    for (before, text) in module.functions().zip(&texts) {
        let (cx, mut after) = (&module.cx, before.clone());
        if !simplify(&mut after, cx) {
            continue;
        }
        let Some(lists) = all_arguments(before, cx) else {
            gepard_testkit::check(|func, cx| _ = simplify(func, cx), text);
            continue;
        };
        gepard_ir::verify_function(&after, cx).unwrap_or_else(|error| panic!("{text}{error}"));
        for arguments in lists {
            let Some(old) = evaluate(before, cx, &arguments).filter(|old| !old.is_undefined())
            else {
                continue;
            };
            assert_eq!(
                evaluate(&after, cx, &arguments),
                Some(old),
                "{arguments:?}\n{text}{}",
                after.to_text(cx)
            );
        }
    }
}

#[test]
fn every_rule_fires_and_refines() {
    PATTERNS.iter().for_each(|(result, pattern)| check(result, pattern));
    let idle: Vec<&str> = RULES
        .take()
        .into_iter()
        .filter(|(_, has_fired)| !has_fired)
        .map(|(rule, _)| rule)
        .collect();
    assert!(idle.is_empty(), "no pattern exercises {idle:?}");
}
