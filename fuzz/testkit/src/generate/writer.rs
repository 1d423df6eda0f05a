//! The text of the module and of the function being written.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::{Deref, DerefMut};

use gepard_ir::{Context, DataLayout};

use super::flow::BlockText;
use super::memory::{Region, Variable};
use super::syntax::{Form, I8, I64, Label, Symbol, Ty, Val, list};
use super::templates::{self, Template};
use super::{Feature, Profile};
use crate::Random;
use crate::program::{ENTRY, INPUTS, OBSERVE, RAISE, SHARED, SHARED_BYTES};

/// Once a function is expected to run this many instructions, it gets no more templates.
const MAX_COST: u64 = 2500;
/// How deep templates nest, across functions.
const MAX_DEPTH: u32 = 4;

/// Writes one program. It dereferences to its source of random choices.
pub struct Generator {
    random: Random,
    features: Vec<Feature>,
    /// The templates in use, each as often as its weight says, and those of the pass in focus.
    templates: Vec<&'static Template>,
    focused: Vec<&'static Template>,
    /// How many more templates to write.
    budget: u32,
    depth: u32,
    names: u32,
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

/// A finished function.
#[derive(Clone)]
pub struct Callee {
    pub symbol: Symbol,
    pub convention: &'static str,
    pub result: Ty,
    /// Each with the attributes that a call must repeat.
    pub params: Vec<(Ty, String)>,
    /// About how many instructions a call runs.
    pub cost: u64,
}

/// The function being written.
pub struct Body {
    pub symbol: Symbol,
    pub result: Ty,
    pub blocks: Vec<BlockText>,
    /// The blocks in the order of the text.
    pub order: Vec<Label>,
    pub current: Label,
    pub allocas: String,
    /// What follows the attributes in the function's header, such as its personality.
    pub trailer: &'static str,
    /// The checksum so far.
    pub sum: Val,
    pub scope: Scope,
    /// How often the current block may run in one call.
    pub repeats: u64,
    pub cost: u64,
}

/// What the current block may use.
#[derive(Clone, Default)]
pub struct Scope {
    /// Each with whether a template has used it.
    pub values: Vec<(Val, bool)>,
    pub regions: Vec<Region>,
    pub variables: Vec<Variable>,
    /// Computations that may be written again.
    pub expressions: Vec<(Ty, String)>,
}

impl Body {
    fn new(symbol: Symbol, result: Ty) -> Self {
        Self {
            symbol,
            result,
            blocks: vec![BlockText::default()],
            order: vec![Label(0)],
            current: Label(0),
            allocas: String::new(),
            trailer: "",
            sum: Val::int(I64, 0),
            scope: Scope::default(),
            repeats: 1,
            cost: 0,
        }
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

impl Generator {
    pub fn write_program(profile: &Profile, random: Random) -> String {
        let mut g = Self::new(profile, random);
        let shared = Symbol::Named(SHARED);
        let bytes =
            Val { ty: Ty::Array(SHARED_BYTES as u32 / 8, &I64), form: Form::Random(g.word()) };
        g.declare(format!("{shared} = global {bytes:#}, align 32"));
        g.globals.push(Region {
            base: shared.address(),
            size: SHARED_BYTES,
            align: 32,
            writable: true,
        });
        let params = INPUTS[0].map(|_| (I64, String::new()));
        let entry = Callee {
            symbol: Symbol::Named(ENTRY),
            convention: "",
            result: I64,
            params: params.into(),
            cost: 0,
        };
        g.define(entry, "", "", &mut |g, params| {
            params.iter().for_each(|&param| g.body.scope.values.push((param, true)));
            g.scoped(|g| {
                while g.budget > 0 && g.body.cost < MAX_COST {
                    g.template();
                }
            });
            g.body.sum
        });
        let layout = g.cx.layout().text().unwrap_or_default().to_owned();
        let declarations: String = g.declarations.iter().flat_map(|line| [line, "\n"]).collect();
        let features = g.random.pick(&profile.target_features);
        let mut attrs = format!("uwtable {}", g.random.pick(&profile.function_attrs));
        if !features.is_empty() {
            write!(attrs, r#" "target-features"="{features}""#).expect("a string has room");
        }
        format!(
            "target datalayout = \"{layout}\"\n{declarations}{}attributes #0 = {{ {attrs} }}\n",
            g.definitions
        )
    }

    /// Each program leaves out a random part of the templates and features, so that the rest meet more
    /// often.
    fn new(profile: &Profile, mut random: Random) -> Self {
        let is_allowed = |template: &Template, features: &[Feature]| {
            template.needs.is_none_or(|need| features.contains(&need))
        };
        let in_focus = |template: &Template| {
            profile.focus.as_deref().is_some_and(|pass| template.passes.contains(&pass))
        };
        let is_wanted = |feature| {
            templates::all().any(|template| in_focus(template) && template.needs == Some(feature))
        };
        let mut features = profile.features.clone();
        features.retain(|&feature| random.chance(if is_wanted(feature) { 80 } else { 35 }));
        let weighted = |template: &'static Template| std::iter::repeat_n(template, template.weight);
        let allowed = || templates::all().filter(|template| is_allowed(template, &features));
        let density = random.pick(&[15, 40, 100]);
        let mut cx = Context::default();
        cx.set_layout(
            DataLayout::parse(random.pick(&profile.layouts))
                .expect("the profile's layouts are valid"),
        );
        Self {
            templates: allowed()
                .filter(|template| template.weight >= 20 || random.chance(density))
                .flat_map(weighted)
                .collect(),
            focused: allowed().filter(|template| in_focus(template)).flat_map(weighted).collect(),
            budget: random.pick(&[3, 5, 8, 12, 18, 30]),
            features,
            random,
            depth: 0,
            names: 0,
            cx,
            definitions: String::new(),
            declarations: BTreeSet::new(),
            globals: Vec::new(),
            callees: Vec::new(),
            body: Body::new(Symbol::Named(ENTRY), I64),
        }
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    fn template(&mut self) {
        self.budget -= 1;
        let table = if !self.focused.is_empty() && self.random.chance(50) {
            &self.focused
        } else {
            &self.templates
        };
        let template = self.random.pick(table);
        self.depth += 1;
        (template.write)(self);
        self.depth -= 1;
    }

    /// Up to `most` templates of any kind.
    pub fn any_templates(&mut self, most: u64) {
        for _ in 0..self.below(most + 1) {
            if self.budget > 0 && self.depth < MAX_DEPTH && self.body.cost < MAX_COST {
                self.template();
            }
        }
    }

    /// A number that no name has yet.
    pub fn fresh_number(&mut self) -> u32 {
        self.names += 1;
        self.names
    }

    /// A name that is not defined yet.
    pub fn fresh(&mut self, ty: Ty) -> Val {
        Val { ty, form: Form::Local(self.fresh_number()) }
    }

    pub fn fresh_symbol(&mut self) -> Symbol {
        Symbol::Numbered(self.fresh_number())
    }

    /// Adds a line to the current block.
    pub fn line(&mut self, text: &str) {
        self.body.cost += self.body.repeats;
        self.body.blocks[self.body.current.0].text.extend(["  ", text, "\n"]);
    }

    pub fn inst(&mut self, ty: Ty, text: &str) -> Val {
        let result = self.fresh(ty);
        self.line(&format!("{result} = {text}"));
        result
    }

    /// Adds a line outside all functions, unless it is there already.
    pub fn declare(&mut self, line: String) {
        self.declarations.insert(line);
    }

    /// Calls `llvm.NAME`, with the suffixes of `overloads`.
    pub fn intrinsic(&mut self, result: Ty, name: &str, overloads: &[Ty], args: &[Val]) -> Val {
        let call = self.intrinsic_call(&result.to_string(), name, overloads, args);
        self.inst(result, &call)
    }

    /// The text of a call of `llvm.NAME`.
    pub fn intrinsic_call(
        &mut self,
        result: &str,
        name: &str,
        overloads: &[Ty],
        args: &[Val],
    ) -> String {
        let suffixes: String = overloads.iter().map(|ty| format!(".{}", ty.mangled())).collect();
        self.declare(format!(
            "declare {result} @llvm.{name}{suffixes}({})",
            list(args.iter().map(|arg| arg.ty))
        ));
        format!("call {result} @llvm.{name}{suffixes}({})", list(args))
    }

    /// Shows an `i64` to the world outside.
    pub fn observe(&mut self, value: Val) {
        self.declare(format!(
            "declare void @{OBSERVE}(i64) nounwind willreturn memory(inaccessiblemem: readwrite)"
        ));
        emit!(self, "call void @{OBSERVE}({value:#})");
    }

    /// Ends the block by throwing an exception.
    pub fn raise(&mut self) {
        self.declare(format!(
            "declare void @{RAISE}() noreturn memory(inaccessiblemem: readwrite)"
        ));
        emit!(self, "call void @{RAISE}()");
        self.line("unreachable");
    }

    /// Writes a function. `write` gets its parameters and gives its result. Returns `callee` with
    /// its cost.
    pub fn define(
        &mut self,
        callee: Callee,
        linkage: &str,
        attrs: &str,
        write: &mut dyn FnMut(&mut Self, &[Val]) -> Val,
    ) -> Callee {
        let mut body = Body::new(callee.symbol, callee.result);
        body.repeats = self.body.repeats;
        let outer = std::mem::replace(&mut self.body, body);
        let params: Vec<_> = callee.params.iter().map(|&(ty, _)| self.fresh(ty)).collect();
        let result = write(self, &params);
        emit!(self, "ret {result:#}");
        let body = std::mem::replace(&mut self.body, outer);
        let Callee { symbol, convention, result, .. } = callee;
        let params = callee.arguments(&params);
        // To demand what cannot be inlined is an error.
        let has_labels = body.blocks.iter().any(|block| block.text.contains("indirectbr"));
        let attrs = if has_labels { attrs.replace("alwaysinline", "") } else { attrs.to_owned() };
        let mut text = format!(
            "define {linkage} {convention} {result} {symbol}({params}) {attrs} #0 {} {{\n",
            body.trailer
        );
        for &label in &body.order {
            let allocas = if label == Label(0) { &body.allocas[..] } else { "" };
            write!(text, "b{}:\n{allocas}{}", label.0, body.blocks[label.0])
                .expect("a string has room");
        }
        self.definitions.extend([&text, "}\n"]);
        Callee { cost: body.cost / self.body.repeats, ..callee }
    }

    /// The text of a call, without the word `call`.
    pub fn call_text(&mut self, callee: &Callee, target: Val, args: &[Val]) -> String {
        self.body.cost += callee.cost * self.body.repeats;
        format!("{} {} {target}({})", callee.convention, callee.result, callee.arguments(args))
    }

    pub fn call(&mut self, callee: &Callee, args: &[Val]) -> Val {
        inst!(self, callee.result, "call {}", self.call_text(callee, callee.symbol.address(), args))
    }

    /// A function that is yet to be defined, with no attributes.
    pub fn signature(&mut self, result: Ty, params: &[Ty]) -> Callee {
        let params = params.iter().map(|&ty| (ty, String::new())).collect();
        Callee { symbol: self.fresh_symbol(), convention: "", result, params, cost: 0 }
    }

    /// `value`, by a way that no pass sees through: a function that the linker may replace.
    pub fn opaque(&mut self, value: Val) -> Val {
        let ty = value.ty;
        let name = format!("@same.{}", ty.mangled());
        self.declare(format!(
            "define weak {ty} {name}({ty} %x) nounwind willreturn memory(none) #0 {{\n  ret {ty} %x\n}}"
        ));
        inst!(self, ty, "call {ty} {name}({value:#})")
    }

    /// `base` plus so many bytes.
    pub fn offset(&mut self, flags: &str, base: Val, bytes: i64) -> Val {
        inst!(self, base.ty, "getelementptr {flags} {I8}, {base:#}, i64 {bytes}")
    }
}

impl Callee {
    fn arguments(&self, args: &[Val]) -> String {
        list(self.params.iter().zip(args).map(|((ty, attrs), arg)| format!("{ty} {attrs} {arg}")))
    }
}
