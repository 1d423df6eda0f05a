//! Debug information for any module, as a front end would write it, and its removal.
//!
//! Most functions get a subprogram with nested blocks, one of them inlined already. Their
//! instructions get locations, and their loops name their place in the source. Each `alloca` is a
//! variable. A few further variables of each size are assigned again and again, as in real code.

use std::collections::HashMap;

use gepard_ir::debug::Expression;
use gepard_ir::{
    Attachments, Block, Cfg, Context, DebugArg, DebugKind, DebugRecord, Field, Function, Intrinsic,
    KnownMd, Location, Md, MdKind, Metadata, Module, Op, SpecialNode, Type, Value,
};

use crate::Random;
use crate::program::ENTRY;

const DBG: MdKind = MdKind::Known(KnownMd::Dbg);
const LOOP: MdKind = MdKind::Known(KnownMd::Loop);
const UNITS: &str = "llvm.dbg.cu";
/// Lines and columns are below these, as in a small source file.
const LINES: u64 = 200;
const COLUMNS: u64 = 80;
/// How many functions in a hundred get a subprogram, apart from a program's entry. Inlining must
/// cope with a caller or a callee that has none.
const SUBPROGRAM_PERCENT: u64 = 85;
/// How many instructions in a hundred get a location, apart from calls. No pass may count on one.
const LOCATION_PERCENT: u64 = 90;
/// What share of a function's values may get a debug record, in percent.
const RECORD_PERCENTS: &[u64] = &[10, 40, 100];
/// How many records in a hundred are of a label, which is rare in real code too.
const LABEL_PERCENT: u64 = 3;
/// How many records of integers in a hundred take their value from a `DIArgList`.
const ARG_LIST_PERCENT: u64 = 15;
/// How many variables of each size a function has, apart from those in memory.
const VARIABLES_PER_SIZE: u64 = 4;
/// How many blocks in a hundred start by assigning a constant, which may be all that they do.
const CONSTANT_PERCENT: u64 = 30;

/// Gives random debug information to a module that has none.
pub fn add(module: &mut Module, random: &mut Random) {
    let unit = Unit::new(&module.cx);
    let mut subprograms = Vec::new();
    let (functions, cx) = module.functions_mut();
    for func in functions {
        if cx.display_name(func.symbol()) == ENTRY || random.chance(SUBPROGRAM_PERCENT) {
            let subprogram = unit.subprogram(cx, &cx.display_name(func.symbol()));
            Describer::new(cx, &unit, subprogram, random).describe(func);
            subprograms.push((func.symbol(), subprogram));
        }
    }
    let cx = &mut module.cx;
    for (symbol, subprogram) in subprograms {
        cx.global_mut(symbol).attachments =
            with(cx, cx.global(symbol).attachments, DBG, subprogram);
    }
    cx.named_metadata.push((cx.name(UNITS), vec![unit.node]));
    cx.set_module_flag("Debug Info Version", 3);
}

/// Removes what [`add`] adds, apart from the module's flag.
pub fn strip(module: &mut Module) {
    let (functions, cx) = module.functions_mut();
    for func in functions {
        for inst in func.all_insts().collect::<Vec<_>>() {
            func.set_location(inst, None);
            func.take_debug_records(inst);
            let loop_id = cx.attached(func.attachments(inst), KnownMd::Loop);
            if loop_id.is_some_and(|id| has_only_locations(cx, id)) {
                func.set_attachments(inst, without(cx, func.attachments(inst), LOOP));
            }
        }
    }
    let cx = &mut module.cx;
    for id in cx.globals() {
        cx.global_mut(id).attachments = without(cx, cx.global(id).attachments, DBG);
    }
    let units = cx.name(UNITS);
    cx.named_metadata.retain(|(name, _)| *name != units);
}

/// Whether a loop's node, whose first operand is itself, holds no hints.
fn has_only_locations(cx: &Context, id: Md) -> bool {
    cx.tuple(id)
        .iter()
        .skip(1)
        .flatten()
        .all(|&operand| matches!(cx.metadata(operand), Metadata::Location(_)))
}

/// Whether a variable can hold a value of this type.
fn is_describable(cx: &Context, ty: Type) -> bool {
    let scalar = ty.scalar();
    (scalar.is_int() || scalar.is_float() || scalar.is_pointer()) && cx.has_fixed_size(ty)
}

fn with(cx: &Context, attachments: Attachments, kind: MdKind, node: Md) -> Attachments {
    cx.intern_attachments(&[cx.attachments(attachments), &[(kind, node)]].concat())
}

fn without(cx: &Context, attachments: Attachments, kind: MdKind) -> Attachments {
    let kept: Vec<_> =
        cx.attachments(attachments).iter().copied().filter(|entry| entry.0 != kind).collect();
    cx.intern_attachments(&kept)
}

fn special(cx: &Context, kind: &str, fields: &[(&str, Field)]) -> Metadata {
    let fields = fields.iter().map(|(label, field)| (cx.name(label), field.clone())).collect();
    Metadata::Special(SpecialNode { kind: cx.name(kind), fields })
}

fn node(cx: &Context, kind: &str, fields: &[(&str, Field)]) -> Md {
    cx.intern_metadata(special(cx, kind, fields))
}

fn distinct(cx: &Context, content: Metadata) -> Md {
    let node = cx.reserve_metadata(true);
    cx.define_metadata(node, content);
    node
}

fn string(cx: &Context, text: &str) -> Field {
    Field::String(cx.name(text))
}

fn keyword(cx: &Context, text: &str) -> Field {
    Field::Words(cx.name(text))
}

/// The nodes that all functions share.
struct Unit {
    node: Md,
    file: Md,
    signature: Md,
}

impl Unit {
    fn new(cx: &Context) -> Self {
        let file = node(
            cx,
            "DIFile",
            &[("filename", string(cx, "program.c")), ("directory", string(cx, "."))],
        );
        let unit = [
            ("language", keyword(cx, "DW_LANG_C99")),
            ("file", Field::Node(file)),
            ("emissionKind", keyword(cx, "FullDebug")),
        ];
        let no_types = cx.intern_metadata(Metadata::Tuple([None].into()));
        Self {
            node: distinct(cx, special(cx, "DICompileUnit", &unit)),
            file,
            signature: node(cx, "DISubroutineType", &[("types", Field::Node(no_types))]),
        }
    }

    fn subprogram(&self, cx: &Context, name: &str) -> Md {
        let fields = [
            ("name", string(cx, name)),
            ("scope", Field::Node(self.file)),
            ("file", Field::Node(self.file)),
            ("line", Field::Int(1)),
            ("type", Field::Node(self.signature)),
            ("spFlags", keyword(cx, "DISPFlagDefinition")),
            ("unit", Field::Node(self.node)),
        ];
        distinct(cx, special(cx, "DISubprogram", &fields))
    }

    fn block(&self, cx: &Context, parent: Md) -> Md {
        let fields = [
            ("scope", Field::Node(parent)),
            ("file", Field::Node(self.file)),
            ("line", Field::Int(2)),
        ];
        distinct(cx, special(cx, "DILexicalBlock", &fields))
    }
}

#[derive(Clone, Copy)]
struct Scope {
    node: Md,
    inlined_at: Option<Md>,
}

impl Scope {
    fn location(self, line: u32, column: u32) -> Metadata {
        let Self { node: scope, inlined_at } = self;
        let at = Location {
            line,
            column,
            scope,
            inlined_at,
            implicit_code: false,
            atom_group: 0,
            atom_rank: 0,
        };
        Metadata::Location(at)
    }
}

/// Describes one function.
struct Describer<'a> {
    cx: &'a Context,
    unit: &'a Unit,
    random: &'a mut Random,
    /// The function itself, two nested blocks, and a function that is inlined in the outer one.
    scopes: [Scope; 4],
    /// How many variables and labels there are so far.
    /// Whether the current function has a jump buffer, whose bytes then depend on its `alloca`s.
    stores_stack_pointer: bool,
    names: u32,
    /// The variables that values are assigned to, by size in bytes and number.
    variables: HashMap<(u64, u64), Variable>,
}

#[derive(Clone, Copy)]
struct Variable {
    node: Md,
    location: Md,
}

impl<'a> Describer<'a> {
    fn new(cx: &'a Context, unit: &'a Unit, subprogram: Md, random: &'a mut Random) -> Self {
        let outer = unit.block(cx, subprogram);
        let [top, outer, inner] =
            [subprogram, outer, unit.block(cx, outer)].map(|node| Scope { node, inlined_at: None });
        let call = distinct(cx, outer.location(3, 1));
        let inlined = Scope { node: unit.subprogram(cx, "inlined"), inlined_at: Some(call) };
        Self {
            cx,
            unit,
            random,
            scopes: [top, outer, inner, inlined],
            names: 0,
            stores_stack_pointer: false,
            variables: HashMap::new(),
        }
    }

    fn describe(&mut self, func: &mut Function) {
        let record_percent = self.random.pick(RECORD_PERCENTS);
        let cfg = Cfg::new(func);
        self.stores_stack_pointer = func.calls_builtin_setjmp(self.cx);
        for block in func.blocks().collect::<Vec<_>>() {
            self.describe_block(func, block, record_percent);
            let is_latch = cfg.is_reachable(block)
                && func.successors(block).iter().any(|&to| cfg.is_retreating(block, to));
            if is_latch {
                self.describe_loop(func, func.terminator(block));
            }
        }
    }

    fn describe_block(&mut self, func: &mut Function, block: Block, record_percent: u64) {
        // The values that may get a record before the next instruction that allows one.
        let mut waiting: Vec<Value> = Vec::new();
        if block == func.entry() {
            waiting.extend(func.params().filter(|&param| is_describable(self.cx, func.ty(param))));
        }
        if self.random.chance(CONSTANT_PERCENT) {
            let ty = self.random.pick(&[Type::I8, Type::I32, Type::I64]);
            waiting.push(func.int(ty, self.random.below(100)));
        }
        for inst in func.insts(block).collect::<Vec<_>>() {
            // A call needs a location, for inlined code to refer to.
            if func.call_site(self.cx, inst).is_some() || self.random.chance(LOCATION_PERCENT) {
                let scope = self.random.pick(&self.scopes);
                func.set_location(inst, Some(self.location(scope)));
            }
            if func.op(inst) != Op::Phi && !func.op(inst).is_pad() {
                for value in waiting.drain(..) {
                    let size = func.static_alloca_size(self.cx, value).filter(|&size| size > 0);
                    if let Some(size) = size.filter(|_| !self.stores_stack_pointer) {
                        let record = self.declaration(value, size);
                        func.add_debug_record(inst, record);
                    } else if self.random.chance(record_percent) {
                        let record = self.record(func, value);
                        func.add_debug_record(inst, record);
                    }
                }
            }
            // The interpreter's stack pointer counts `alloca`s, of which passes may remove some.
            let is_stack_pointer = matches!(func.op(inst), Op::Intrinsic(Intrinsic::StackSave, ..));
            if is_describable(self.cx, func.ty(inst)) && !is_stack_pointer {
                waiting.push(inst);
            }
        }
    }

    /// Line 0 stands for no place in the source.
    fn location(&mut self, scope: Scope) -> Md {
        let line = self.random.below(LINES);
        let column = self.random.below(COLUMNS);
        self.cx.intern_metadata(scope.location(line as u32, column as u32))
    }

    fn describe_loop(&mut self, func: &mut Function, back_edge: Value) {
        if self.cx.attached(func.attachments(back_edge), KnownMd::Loop).is_some() {
            return;
        }
        let id = self.cx.reserve_metadata(true);
        let start = self.location(self.scopes[0]);
        let end = self.location(self.scopes[0]);
        self.cx.define_metadata(id, Metadata::Tuple([id, start, end].map(Some).into()));
        func.set_attachments(back_edge, with(self.cx, func.attachments(back_edge), LOOP, id));
    }

    /// A new variable or label, with these further fields.
    fn named(&mut self, kind: &str, more: &[(&str, Field)]) -> Variable {
        let scope = self.random.pick(&self.scopes);
        self.names += 1;
        let mut fields = vec![
            ("scope", Field::Node(scope.node)),
            ("name", string(self.cx, &format!("name{}", self.names))),
            ("file", Field::Node(self.unit.file)),
            ("line", Field::Int(2)),
        ];
        fields.extend_from_slice(more);
        Variable { node: node(self.cx, kind, &fields), location: self.location(scope) }
    }

    fn new_variable(&mut self, bytes: u64) -> Variable {
        let ty = [
            ("name", string(self.cx, &format!("bytes{bytes}"))),
            ("size", Field::Int(8 * i128::from(bytes))),
            ("encoding", keyword(self.cx, "DW_ATE_unsigned")),
        ];
        self.named("DILocalVariable", &[("type", Field::Node(node(self.cx, "DIBasicType", &ty)))])
    }

    /// The record of a new variable that lives in `alloca`.
    fn declaration(&mut self, alloca: Value, bytes: u64) -> DebugRecord {
        let Variable { node: variable, location } = self.new_variable(bytes);
        let expression = Expression::default().intern(self.cx);
        let record = DebugRecord::of_value(alloca, variable, expression, location);
        DebugRecord { kind: DebugKind::Declare, ..record }
    }

    /// A record that assigns `value` to some variable, or now and then that of a label.
    fn record(&mut self, func: &Function, value: Value) -> DebugRecord {
        let cx = self.cx;
        if self.random.chance(LABEL_PERCENT) {
            let Variable { node, location } = self.named("DILabel", &[]);
            return DebugRecord::from_args(cx, DebugKind::Label, &[DebugArg::Node(node)], location)
                .expect("a label has one argument");
        }
        let bytes = cx.store_size(func.ty(value));
        let key = (bytes, self.random.below(VARIABLES_PER_SIZE));
        if !self.variables.contains_key(&key) {
            let variable = self.new_variable(bytes);
            self.variables.insert(key, variable);
        }
        let Variable { node: variable, location } = self.variables[&key];
        let mut expression = Expression::default();
        let mut operand = DebugArg::Value(value);
        let is_word = func.ty(value).int_bits().is_some_and(|bits| bits <= u64::BITS);
        if is_word && self.random.chance(ARG_LIST_PERCENT) {
            expression.push(cx, "DW_OP_LLVM_arg", &[0]);
            expression.push(cx, "DW_OP_stack_value", &[]);
            operand = DebugArg::List([value].into());
        }
        let record = DebugRecord::of_value(value, variable, expression.intern(cx), location);
        DebugRecord { value: operand, ..record }
    }
}
