//! The generator's state: which templates it uses, and the text of the module and of the function
//! being written.

use std::collections::BTreeSet;
use std::iter::repeat_n;
use std::ops::{Deref, DerefMut};

use gepard_ir::{Context, DataLayout};

use super::flow::BlockText;
use super::memory::{Region, Variable};
use super::syntax::{I8, I64, Label, Symbol, Ty, Val, list};
use super::templates::{self, ESSENTIAL_WEIGHT, Template};
use super::{Feature, Profile};
use crate::Random;
use crate::program::{ENTRY, INPUTS, OBSERVE, RAISE, SHARED, SHARED_BYTES};

/// Once a function is expected to run this many instructions, it gets no more templates. That
/// keeps runs well within the interpreter's fuel.
const MAX_COST: u64 = 2500;
/// How deep templates nest, across functions, so that one does not use up the whole budget.
const MAX_DEPTH: u32 = 4;
/// How many templates a program may have. Small programs run fast; large ones mix more.
const BUDGETS: &[u32] = &[3, 5, 8, 12, 18, 30];
/// What share of the templates that are not essential a program may keep, in percent.
const KEPT_TEMPLATE_PERCENTS: &[u64] = &[15, 40, 100];
/// How many programs in a hundred use a feature that their profile allows.
const FEATURE_PERCENT: u64 = 35;
/// The same for a feature that a template of the pass in focus needs.
const FOCUSED_FEATURE_PERCENT: u64 = 80;
/// How many templates in a hundred are drawn from those of the pass in focus.
const FOCUS_PERCENT: u64 = 50;
/// The alignment of [`SHARED`] in bytes: enough for any vector or atomic access.
const SHARED_ALIGN: u64 = 32;

/// Writes one program. It dereferences to its source of random choices.
pub struct Generator {
    random: Random,
    features: Vec<Feature>,
    /// The templates in use, each as often as its weight says.
    templates: Vec<&'static Template>,
    /// Likewise those of the pass in focus.
    focused: Vec<&'static Template>,
    /// How many more templates to write.
    budget: u32,
    /// How many templates are being written, one within the other.
    depth: u32,
    /// The last number that went into a name.
    last_number: u32,
    /// Holds the data layout.
    pub cx: Context,
    definitions: String,
    declarations: BTreeSet<String>,
    /// Memory that every function can reach.
    pub globals: Vec<Region>,
    /// The finished functions that any template may call.
    pub callees: Vec<Callee>,
    pub body: Body,
}

/// What a call must know of a function.
#[derive(Clone)]
pub struct Callee {
    pub symbol: Symbol,
    pub convention: &'static str,
    pub result: Ty,
    pub params: Vec<Param>,
    /// About how many instructions a call runs; zero until the function is defined.
    pub cost: u64,
}

#[derive(Clone)]
pub struct Param {
    pub ty: Ty,
    /// The attributes, which a call must repeat.
    pub attrs: String,
}

/// The function being written.
pub struct Body {
    pub symbol: Symbol,
    pub result: Ty,
    /// Indexed by [`Label`].
    pub blocks: Vec<BlockText>,
    /// The blocks in the order of the text.
    pub order: Vec<Label>,
    pub current: Label,
    /// The lines that open the entry block.
    pub allocas: String,
    /// What follows the attributes in the function's header, such as its personality.
    pub trailer: &'static str,
    /// The checksum so far, an `i64`.
    pub checksum: Val,
    pub scope: Scope,
    /// How often the current block may run in one run of the program.
    pub repeats: u64,
    /// The instructions so far, each counted as often as it may run.
    pub cost: u64,
}

/// What the current block may use: all of it dominates the block.
#[derive(Clone, Default)]
pub struct Scope {
    pub values: Vec<Offered>,
    pub regions: Vec<Region>,
    pub variables: Vec<Variable>,
    pub expressions: Vec<Expression>,
}

/// A value that templates may take as an operand.
#[derive(Clone, Copy)]
pub struct Offered {
    pub value: Val,
    /// One that is still unused at the end of its scope goes into the checksum.
    pub is_used: bool,
}

/// A computation that may be written again.
#[derive(Clone)]
pub struct Expression {
    pub ty: Ty,
    pub text: String,
}

impl Callee {
    fn new(symbol: Symbol, result: Ty, types: &[Ty]) -> Self {
        let params = types.iter().map(|&ty| Param { ty, attrs: String::new() }).collect();
        Self { symbol, convention: "", result, params, cost: 0 }
    }

    /// The text between the parentheses of a call or of the definition.
    fn arguments(&self, args: &[Val]) -> String {
        let pairs = self.params.iter().zip(args);
        list(pairs.map(|(Param { ty, attrs }, arg)| format!("{ty} {attrs} {arg}")))
    }
}

impl Body {
    fn new(symbol: Symbol, result: Ty) -> Self {
        Self {
            symbol,
            result,
            blocks: vec![BlockText::default()],
            order: vec![Label::ENTRY],
            current: Label::ENTRY,
            allocas: String::new(),
            trailer: "",
            checksum: Val::int(I64, 0),
            scope: Scope::default(),
            repeats: 1,
            cost: 0,
        }
    }

    /// The text between the function's braces.
    fn text(&self) -> String {
        let mut text = String::new();
        for &label in &self.order {
            text += &format!("b{}:\n", label.0);
            if label == Label::ENTRY {
                text += &self.allocas;
            }
            text += &self.blocks[label.0].to_string();
        }
        text
    }
}

impl Deref for Generator {
    type Target = Random;

    fn deref(&self) -> &Random {
        &self.random
    }
}

impl DerefMut for Generator {
    fn deref_mut(&mut self) -> &mut Random {
        &mut self.random
    }
}

fn is_in_focus(profile: &Profile, template: &Template) -> bool {
    profile.focus.as_deref().is_some_and(|pass| template.passes.contains(&pass))
}

/// A random part of the profile's features.
fn choose_features(profile: &Profile, random: &mut Random) -> Vec<Feature> {
    let mut features = Vec::new();
    for &feature in &profile.features {
        let is_needed = templates::all()
            .any(|template| is_in_focus(profile, template) && template.needs == Some(feature));
        let percent = if is_needed { FOCUSED_FEATURE_PERCENT } else { FEATURE_PERCENT };
        if random.chance(percent) {
            features.push(feature);
        }
    }
    features
}

impl Generator {
    /// The text of a whole module.
    pub fn write_program(profile: &Profile, random: Random) -> String {
        let mut g = Self::new(profile, random);
        g.define_shared();
        g.define_entry();
        let target_features = g.pick(&profile.target_features);
        let mut attrs = format!("uwtable {}", g.pick(&profile.function_attrs));
        if !target_features.is_empty() {
            attrs += &format!(r#" "target-features"="{target_features}""#);
        }
        // That preference counts only in a function that requires no wider registers.
        if target_features.contains("+prefer-256-bit") {
            attrs += r#" "min-legal-vector-width"="256""#;
        }
        let layout = g.cx.layout().text().unwrap_or_default();
        let mut text = format!("target datalayout = \"{layout}\"\n");
        for line in &g.declarations {
            text += line;
            text.push('\n');
        }
        text += &g.definitions;
        text += &format!("attributes #0 = {{ {attrs} }}\n");
        text
    }

    /// Swarm testing: each program leaves out a random part of the templates and features, so that
    /// the rest meet more often.
    fn new(profile: &Profile, mut random: Random) -> Self {
        let features = choose_features(profile, &mut random);
        let kept_percent = random.pick(KEPT_TEMPLATE_PERCENTS);
        let layout = random.pick(&profile.layouts);
        let mut cx = Context::default();
        cx.set_layout(DataLayout::parse(layout).expect("the profile's layouts are valid"));
        let mut kept = Vec::new();
        let mut focused = Vec::new();
        for template in templates::all() {
            if template.needs.is_some_and(|feature| !features.contains(&feature)) {
                continue;
            }
            if template.weight >= ESSENTIAL_WEIGHT || random.chance(kept_percent) {
                kept.extend(repeat_n(template, template.weight));
            }
            if is_in_focus(profile, template) {
                focused.extend(repeat_n(template, template.weight));
            }
        }
        let budget = random.pick(BUDGETS);
        Self {
            random,
            features,
            templates: kept,
            focused,
            budget,
            depth: 0,
            last_number: 0,
            cx,
            definitions: String::new(),
            declarations: BTreeSet::new(),
            globals: Vec::new(),
            callees: Vec::new(),
            body: Body::new(Symbol::Named(ENTRY), I64),
        }
    }

    fn define_shared(&mut self) {
        let content = self.constant(Ty::Array(SHARED_BYTES as u32 / 8, &I64));
        self.declare(format!("@{SHARED} = global {content:#}, align {SHARED_ALIGN}"));
        self.globals.push(self.shared_region());
    }

    /// The variable [`SHARED`], which every program has.
    pub fn shared_region(&self) -> Region {
        let base = Symbol::Named(SHARED).address();
        Region { base, size: SHARED_BYTES, align: SHARED_ALIGN, writable: true }
    }

    fn define_entry(&mut self) {
        let entry = Callee::new(Symbol::Named(ENTRY), I64, &INPUTS[0].map(|_| I64));
        self.define(entry, "", "", |g, params| {
            g.offer_all_as_used(params);
            g.scoped(|g| {
                while g.has_room() {
                    g.write_template();
                }
            });
            g.body.checksum
        });
    }

    /// Whether this program uses a feature.
    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    /// Whether another template may go here.
    fn has_room(&self) -> bool {
        self.budget > 0 && self.depth < MAX_DEPTH && self.body.cost < MAX_COST
    }

    fn write_template(&mut self) {
        self.budget -= 1;
        let is_focused = !self.focused.is_empty() && self.chance(FOCUS_PERCENT);
        let table = if is_focused { &self.focused } else { &self.templates };
        let template = self.random.pick(table);
        self.depth += 1;
        (template.write)(self);
        self.depth -= 1;
    }

    /// Writes up to `most` templates of any kind.
    pub fn any_templates(&mut self, most: u64) {
        for _ in 0..self.below(most + 1) {
            if self.has_room() {
                self.write_template();
            }
        }
    }

    /// A number that no name has yet.
    pub fn fresh_number(&mut self) -> u32 {
        self.last_number += 1;
        self.last_number
    }

    /// A local name that is not defined yet.
    pub fn fresh(&mut self, ty: Ty) -> Val {
        Val::local(ty, self.fresh_number())
    }

    /// A global name that is not defined yet.
    pub fn fresh_symbol(&mut self) -> Symbol {
        Symbol::Numbered(self.fresh_number())
    }

    /// Adds a line to the current block.
    pub fn line(&mut self, text: &str) {
        self.body.cost += self.body.repeats;
        self.body.blocks[self.body.current.0].text.extend(["  ", text, "\n"]);
    }

    /// Adds an instruction with a result of this type.
    pub fn inst(&mut self, ty: Ty, text: &str) -> Val {
        let result = self.fresh(ty);
        self.line(&format!("{result} = {text}"));
        result
    }

    /// Adds a line outside all functions, unless it is there already.
    pub fn declare(&mut self, line: impl Into<String>) {
        self.declarations.insert(line.into());
    }

    /// Calls `llvm.NAME`, with the suffixes of `overloads`.
    pub fn intrinsic(&mut self, result: Ty, name: &str, overloads: &[Ty], args: &[Val]) -> Val {
        let call = self.intrinsic_call(&result.to_string(), name, overloads, args);
        self.inst(result, &call)
    }

    /// Likewise, for an intrinsic without a result.
    pub fn void_intrinsic(&mut self, name: &str, overloads: &[Ty], args: &[Val]) {
        let call = self.intrinsic_call("void", name, overloads, args);
        self.line(&call);
    }

    /// Declares `llvm.NAME`, and returns the text of a call of it.
    pub fn intrinsic_call(
        &mut self,
        result: &str,
        name: &str,
        overloads: &[Ty],
        args: &[Val],
    ) -> String {
        let suffixes: String = overloads.iter().map(|ty| format!(".{}", ty.mangled())).collect();
        self.library_call(result, &format!("llvm.{name}{suffixes}"), args)
    }

    /// Declares a function without attributes, and returns the text of a call of it.
    pub fn library_call(&mut self, result: &str, name: &str, args: &[Val]) -> String {
        let types = list(args.iter().map(|arg| arg.ty));
        self.declare(format!("declare {result} @{name}({types})"));
        format!("call {result} @{name}({})", list(args))
    }

    /// Shows an `i64` to the world outside.
    pub fn observe(&mut self, value: Val) {
        let attrs = "nounwind willreturn memory(inaccessiblemem: readwrite)";
        self.declare(format!("declare void @{OBSERVE}(i64) {attrs}"));
        emit!(self, "call void @{OBSERVE}({value:#})");
    }

    /// Shows an integer of any width to the world outside.
    pub fn observe_integer(&mut self, value: Val) {
        let wide = self.convert(value, I64);
        self.observe(wide);
    }

    /// Ends the block by throwing an exception.
    pub fn raise(&mut self) {
        let attrs = "noreturn memory(inaccessiblemem: readwrite)";
        self.declare(format!("declare void @{RAISE}() {attrs}"));
        emit!(self, "call void @{RAISE}()");
        self.line("unreachable");
    }

    /// A function that is yet to be defined, with no attributes.
    pub fn signature(&mut self, result: Ty, params: &[Ty]) -> Callee {
        Callee::new(self.fresh_symbol(), result, params)
    }

    /// Writes a function. `write` gets its parameters and gives its result. Returns `callee` with
    /// its cost.
    pub fn define(
        &mut self,
        callee: Callee,
        linkage: &str,
        attrs: &str,
        write: impl FnOnce(&mut Self, &[Val]) -> Val,
    ) -> Callee {
        let Callee { symbol, convention, result, .. } = callee;
        let body = Body { repeats: self.body.repeats, ..Body::new(symbol, result) };
        let caller = std::mem::replace(&mut self.body, body);
        let types: Vec<Ty> = callee.params.iter().map(|param| param.ty).collect();
        let params = self.draw_each(&types, Self::fresh);
        let returned = write(self, &params);
        emit!(self, "ret {returned:#}");
        let body = std::mem::replace(&mut self.body, caller);

        let text = body.text();
        let mut attrs = attrs.to_owned();
        if text.contains("indirectbr") {
            // To demand what cannot be inlined is an error.
            attrs = attrs.replace("alwaysinline", "");
        }
        let params = callee.arguments(&params);
        let header = format!("define {linkage} {convention} {result} {symbol}({params})");
        self.definitions += &format!("{header} {attrs} #0 {} {{\n{text}}}\n", body.trailer);
        Callee { cost: body.cost / self.body.repeats, ..callee }
    }

    /// The text of a call of `target`, without the word `call`. Counts the cost of `callee`.
    pub fn call_text(&mut self, callee: &Callee, target: Val, args: &[Val]) -> String {
        self.body.cost += callee.cost * self.body.repeats;
        format!("{} {} {target}({})", callee.convention, callee.result, callee.arguments(args))
    }

    pub fn call(&mut self, callee: &Callee, args: &[Val]) -> Val {
        self.call_indirect(callee, callee.symbol.address(), args)
    }

    /// Calls `target`, which points to a function like `callee`.
    pub fn call_indirect(&mut self, callee: &Callee, target: Val, args: &[Val]) -> Val {
        let call = self.call_text(callee, target, args);
        inst!(self, callee.result, "call {call}")
    }

    /// `value`, by a way that no pass sees through: a function that the linker may replace.
    pub fn opaque(&mut self, value: Val) -> Val {
        let ty = value.ty;
        let name = format!("@same.{}", ty.mangled());
        let header = format!("define weak {ty} {name}({ty} %x) nounwind willreturn memory(none)");
        self.declare(format!("{header} #0 {{\n  ret {ty} %x\n}}"));
        inst!(self, ty, "call {ty} {name}({value:#})")
    }

    /// `value`, made [opaque](Self::opaque) so many times in a hundred.
    pub fn maybe_opaque(&mut self, percent: u64, value: Val) -> Val {
        if self.chance(percent) { self.opaque(value) } else { value }
    }

    /// `base` plus so many bytes.
    pub fn offset(&mut self, flags: &str, base: Val, bytes: i64) -> Val {
        inst!(self, base.ty, "getelementptr {flags} {I8}, {base:#}, i64 {bytes}")
    }

    /// The results of `count` calls of `draw`.
    pub fn draw_many<T>(&mut self, count: usize, mut draw: impl FnMut(&mut Self) -> T) -> Vec<T> {
        let mut results = Vec::new();
        for _ in 0..count {
            results.push(draw(self));
        }
        results
    }

    /// The results of `draw` for each item, in order.
    pub fn draw_each<I: Copy, T>(
        &mut self,
        items: &[I],
        mut draw: impl FnMut(&mut Self, I) -> T,
    ) -> Vec<T> {
        let mut results = Vec::new();
        for &item in items {
            results.push(draw(self, item));
        }
        results
    }

    /// A count from `least` to `most`, both included.
    pub fn count_between(&mut self, least: usize, most: usize) -> usize {
        least + self.index_below(most - least + 1)
    }

    /// An index into a list of this length.
    pub fn index_below(&mut self, length: usize) -> usize {
        self.below(length as u64) as usize
    }
}
