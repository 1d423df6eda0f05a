//! Keeps the worked example in `docs/backend.md` true, and tests that checking reaches the phases.

use gepard_ir::{Builder, Flags, Module, Op, Type};
use object::{Object, ObjectSection};

use super::{Compiler, Format, Options, compile_module};
use crate::x86::value_registers::ValueRegisters;
use crate::{Cause, Error, FinishOptions};

/// The first block of code under a heading of the page.
fn listing(heading: &str) -> String {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/backend.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (_, section) = page.split_once(&format!("### {heading}\n")).unwrap();
    let fenced = section.split("```").nth(1).unwrap();
    let (_language, code) = fenced.split_once('\n').unwrap();
    code.into()
}

/// The lines of a listing without indentation, and without the four digits of a machine operation
/// that change with each new row of the opcode table.
fn normalized(text: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for line in text.trim().lines() {
        let mut line = line.trim().to_string();
        if line.contains(" = machine ") {
            let end = line.find('(').unwrap();
            line.replace_range(end - 4..end, "");
        }
        lines.push(line);
    }
    lines
}

#[track_caller]
fn assert_shown(heading: &str, actual: &str) {
    let is_shown = normalized(actual) == normalized(&listing(heading));
    assert!(is_shown, "docs/backend.md must show this under `{heading}`:\n{actual}");
}

fn example() -> Module {
    gepard_ir::parse(listing("The input")).unwrap()
}

fn compiled_example(format: Format) -> Vec<u8> {
    let options = Options { optimize: true, check: true, format, ..Options::default() };
    compile_module(example(), &options).unwrap()
}

#[test]
fn the_manual_shows_the_legalized_ir_and_the_selected_instructions() {
    let mut module = example();
    let (mut functions, cx) = module.functions_mut();
    let func = functions.pop().unwrap();
    let regs = ValueRegisters { cx, processor: cx.function_attrs(func.symbol()).processor(cx) };
    let mut compiler = Compiler::new(Options::default());
    let options = FinishOptions { optimize: true, check: true };
    compiler.legalize_and_select(func, regs, options).unwrap();
    compiler.machine.end_block();
    assert_shown("1. Legalize", &func.to_text(cx));
    assert_shown("2. Select", &format!("{:?}", compiler.machine));
}

#[test]
fn the_manual_shows_the_assembly() {
    let file = String::from_utf8(compiled_example(Format::Assembly)).unwrap();
    let function = &file[file.find("first_total:").unwrap()..file.find(".size").unwrap()];
    assert_shown("3. Finish", function);
}

#[test]
fn the_manual_shows_the_bytes() {
    let mut shown = Vec::new();
    for line in listing("4. Emit").lines() {
        // A line has an offset, the bytes, and then text, which begins with no hexadecimal byte.
        let words = line.split_whitespace().skip(1);
        shown.extend(words.map_while(|word| u8::from_str_radix(word, 16).ok()));
    }
    let object = compiled_example(Format::Object);
    let file = object::File::parse(&*object).unwrap();
    assert_eq!(shown, file.section_by_name(".text").unwrap().data().unwrap());
}

#[test]
fn wrong_legalized_ir_is_reported_when_checking_is_on() {
    let compile = |options| {
        // Legalization passes this `extractvalue` on, and selection ignores it, as it has no user.
        let mut module = gepard_ir::parse("define void @f(i128 %wide) { ret void }").unwrap();
        let (mut functions, cx) = module.functions_mut();
        let func = functions.pop().unwrap();
        let operands = [func.param(0), func.int(Type::I32, 0)];
        let ret = func.terminator(func.entry());
        Builder::before(func, cx, ret).inst(Op::ExtractValue, Type::I8, Flags::NONE, &operands);
        Compiler::new(options).compile(func, cx).err()
    };
    assert!(compile(Options::default()).is_none());
    let error = compile(Options { check: true, ..Options::default() });
    assert!(
        matches!(error, Some(Error::Function { cause: Cause::Legalization(_), .. })),
        "{error:?}"
    );
}
