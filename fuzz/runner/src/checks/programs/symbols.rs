//! A symbol of C: defined in one of the ways that ELF has, perhaps overridden, and used by every
//! file that can see it.
//!
//! What ELF leaves to the compiler is avoided, since clang's choice is no more right than another:
//! replacing a function that may have been inlined, and anything that a copy relocation or a PLT
//! entry would split in two.

use super::writer::{File, Writer, asm_string, attributes, join_words};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Entity {
    /// From `int` to `int`. The others are arrays of `int`.
    Function,
    Variable,
    Constant,
    ThreadLocal,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Definition {
    Plain,
    Alias,
    Ifunc,
    Common,
    Assembly,
    /// There is none, and all references are weak.
    Absent,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Visibility {
    Local,
    Hidden,
    Protected,
    Default,
}

impl Visibility {
    fn attribute(self) -> &'static str {
        match self {
            Self::Hidden => "visibility(\"hidden\")",
            Self::Protected => "visibility(\"protected\")",
            Self::Local | Self::Default => "",
        }
    }
}

#[derive(Clone)]
struct Symbol {
    name: String,
    entity: Entity,
    /// How many elements an array has.
    length: u64,
    definition: Definition,
    visibility: Visibility,
    is_weak: bool,
    /// The file that defines it.
    home: File,
    /// A file with a second, plain definition. Only this one may be in C++.
    rival: Option<File>,
}

/// Defines a symbol, uses it from each file, and checks that all see one address.
pub fn symbol(writer: &mut Writer<'_>) {
    let symbol = Symbol::choose(writer);
    symbol.define(writer);
    if let Some(rival) = symbol.rival {
        let definition = if symbol.definition == Definition::Common {
            Definition::Common
        } else {
            Definition::Plain
        };
        let is_weak = symbol.is_weak && writer.random.chance(20);
        let second =
            Symbol { home: rival, rival: Some(symbol.home), definition, is_weak, ..symbol.clone() };
        second.define(writer);
    }

    let users = writer.files(|file| !file.is_cxx() && symbol.is_usable_in(file));
    let mut addresses = Vec::new();
    for user in users {
        let name = symbol.declare(writer, user);
        symbol.use_as(writer, user, &name);
        if symbol.has_true_address_in(user) && writer.random.chance(40) {
            let getter = writer.name("address");
            writer.declare(user, format!("const void *{getter}(void) {{ return {name}; }}"));
            if let Some(earlier) = addresses.last() {
                let block = format!("const void *{earlier}(void); SEE({earlier}() == {getter}());");
                writer.run(user, block);
            }
            addresses.push(getter);
        }
    }
}

impl Symbol {
    fn choose(writer: &mut Writer<'_>) -> Self {
        use Definition::{Absent, Alias, Assembly, Common, Ifunc, Plain};
        use Entity::{Constant, Function, ThreadLocal, Variable};
        use Visibility::{Default, Hidden, Local, Protected};

        let home = writer.pick_file(|file| !file.is_cxx()).expect("a project has a file of C");
        let random = &mut *writer.random;
        let entity = random.pick(&[
            Function,
            Function,
            Function,
            Function,
            Variable,
            Variable,
            Constant,
            ThreadLocal,
        ]);
        let definition = match entity {
            _ if home.may_need_as && random.chance(35) => Assembly,
            Function => random.pick(&[Plain, Plain, Plain, Alias, Alias, Ifunc, Ifunc, Absent]),
            Variable => random.pick(&[Plain, Plain, Alias, Common, Absent]),
            Constant => random.pick(&[Plain, Plain, Alias]),
            ThreadLocal => Plain,
        };
        let visibility = match definition {
            // Some linkers give a hidden symbol an address even if nothing defines it.
            Absent => Default,
            Common => random.pick(&[Hidden, Default, Default]),
            Assembly => random.pick(&[Local, Local, Local, Hidden, Default, Default]),
            _ => {
                random.pick(&[Local, Local, Hidden, Protected, Default, Default, Default, Default])
            }
        };
        let is_replaceable =
            visibility != Local && entity != Constant && matches!(definition, Plain | Alias);
        let is_weak = is_replaceable && random.chance(50);
        let length = random.pick(&[1, 3, 4, 40]);
        let name = writer.name(if entity == Function { "function" } else { "data" });
        let mut symbol =
            Self { name, entity, length, definition, visibility, is_weak, home, rival: None };

        let is_preemptible = home.is_in_library()
            && visibility == Default
            && definition == Plain
            && is_replaceable
            && (is_weak || entity != Function || home.is_interposable);
        let allows_rival = |file: File| {
            if file.shares_module_with(home) {
                is_weak || (definition == Common && !file.is_cxx())
            } else {
                is_preemptible
            }
        };
        if writer.random.chance(85) {
            symbol.rival = writer.pick_file(|file| file != home && allows_rival(file));
        }
        symbol
    }

    fn is_usable_in(&self, file: File) -> bool {
        match (self.visibility, self.definition) {
            (Visibility::Local, _) => file == self.home,
            _ if file.shares_module_with(self.home) => true,
            (Visibility::Hidden | Visibility::Protected, _) => false,
            // The loader relocates the library before the program's resolvers can run.
            (Visibility::Default, Definition::Ifunc) => self.home.is_in_library(),
            (Visibility::Default, Definition::Alias) => self.entity == Entity::Function,
            (Visibility::Default, _) => true,
        }
    }

    /// Whether `file` must see the address that other files see, and not that of some PLT entry.
    fn has_true_address_in(&self, file: File) -> bool {
        self.definition != Definition::Ifunc && !(file.is_kernel && self.home.is_in_library())
    }

    /// The C that gives `name` this symbol's type.
    fn declarator(&self, name: &str) -> String {
        match self.entity {
            Entity::Function => format!("int {name}(int x)"),
            Entity::Variable => format!("int {name}[{}]", self.length),
            Entity::Constant => format!("const int {name}[{}]", self.length),
            Entity::ThreadLocal => format!("__thread int {name}[{}]", self.length),
        }
    }

    /// An attribute with any model of thread-local storage by which `file` can reach the symbol.
    fn tls_model(&self, writer: &mut Writer<'_>, file: File) -> String {
        if self.entity != Entity::ThreadLocal || writer.random.chance(30) {
            return String::new();
        }
        let mut models = vec!["global-dynamic", "initial-exec"];
        if !file.is_in_library() && !self.home.is_in_library() {
            models.extend(["local-dynamic", "local-exec"]);
        } else if self.visibility != Visibility::Default {
            models.push("local-dynamic");
        }
        format!("tls_model(\"{}\")", writer.random.pick(&models))
    }

    fn define(&self, writer: &mut Writer<'_>) {
        let is_local = self.visibility == Visibility::Local;
        let linkage = [self.visibility.attribute(), if self.is_weak { "weak" } else { "" }];
        // All that precedes the body or the initializer.
        let head = |storage: &str, more: &[&str]| {
            let attributes = attributes(&[&linkage, more].concat());
            let storage = if is_local { "static" } else { storage };
            join_words(&[&attributes, storage, &self.declarator(&self.name)])
        };
        let line = match self.definition {
            Definition::Absent => return,
            Definition::Assembly => return self.define_in_assembly(writer),
            Definition::Common => format!("{};", head("", &["common"])),
            Definition::Plain => {
                let model = self.tls_model(writer, self.home);
                let placement = self.placement(writer);
                format!("{} {}", head("", &[&model, &placement]), self.contents(writer))
            }
            Definition::Alias => {
                let target = self.define_target(writer);
                format!("{};", head("extern", &[&format!("alias(\"{target}\")")]))
            }
            Definition::Ifunc if is_local && writer.random.chance(30) => {
                let head = head("", &[r#"target_clones("avx2", "default")"#]);
                format!("{head} {{ return x + {}; }}", writer.number())
            }
            Definition::Ifunc => {
                let target = self.define_target(writer);
                let resolver = writer.name("resolver");
                // The loader may call it before the program has a canary.
                let resolve = format!("static void *{resolver}(void) {{ return {target}; }}");
                writer.declare(self.home, format!("__attribute__((no_stack_protector)) {resolve}"));
                format!("{};", head("", &[&format!("ifunc(\"{resolver}\")")]))
            }
        };
        let line = if self.home.is_cxx() { format!("EXTERN_C {line}") } else { line };
        writer.declare(self.home, line);
    }

    /// Defines a local symbol of the same type for this one to stand for, and returns its name.
    fn define_target(&self, writer: &mut Writer<'_>) -> String {
        let target = writer.name("target");
        let kept =
            if self.definition == Definition::Assembly { "__attribute__((used))" } else { "" };
        let contents = self.contents(writer);
        writer.declare(self.home, format!("{kept} static {} {contents}", self.declarator(&target)));
        target
    }

    /// An attribute that bears on where a definition goes.
    fn placement(&self, writer: &mut Writer<'_>) -> String {
        match (self.entity, writer.random.below(8)) {
            (_, 0) => format!("aligned({})", writer.random.pick(&[32, 64, 256])),
            (Entity::Function, 1) => {
                format!("section(\"{}\")", writer.random.pick(&["code", ".text.mine"]))
            }
            (Entity::Variable, 1) => {
                format!("section(\"{}\")", writer.random.pick(&["variables", ".data.mine"]))
            }
            (Entity::Constant, 1) => {
                format!("section(\"{}\")", writer.random.pick(&["constants", ".rodata.mine"]))
            }
            (Entity::Function, 2) => "cold".into(),
            (Entity::Function, 3..6) => "noinline".into(),
            _ => String::new(),
        }
    }

    /// A body or an initializer.
    fn contents(&self, writer: &mut Writer<'_>) -> String {
        if self.entity == Entity::Function && writer.random.chance(10) {
            let labels = "static void *const labels[] = {&&even, &&odd};";
            let targets = format!("even: return {}; odd: return x;", writer.number());
            return format!("{{ {labels} goto *labels[x & 1]; {targets} }}");
        }
        if self.entity == Entity::Function {
            return writer.function_body();
        }
        if writer.random.chance(25) {
            return "= {0};".into();
        }
        let elements: Vec<_> =
            (0..self.length.min(4)).map(|_| writer.number().to_string()).collect();
        format!("= {{{}}};", elements.join(", "))
    }

    fn define_in_assembly(&self, writer: &mut Writer<'_>) {
        let name = &self.name;
        let mut lines = Vec::new();
        if self.visibility != Visibility::Local {
            lines.push(format!("{} {name}", writer.random.pick(&[".globl", ".globl", ".weak"])));
        }
        if self.visibility == Visibility::Hidden {
            lines.push(format!(".hidden {name}"));
        }
        let number = writer.number();
        if self.entity == Entity::Function && writer.random.chance(25) {
            lines.push(format!(".set {name}, {}", self.define_target(writer)));
        } else if self.entity == Entity::Function {
            let section = writer.random.pick(&[".text.assembly", "assembly"]);
            lines.push(format!(".pushsection {section},\"ax\""));
            if self.visibility != Visibility::Local || writer.random.chance(50) {
                lines.push(format!(".type {name},@function"));
            }
            lines.push(format!("ud2\n{name}: leal {number}(%rdi), %eax\nret\n.popsection"));
        } else {
            let section = match self.entity {
                Entity::ThreadLocal => ".tdata,\"awT\",@progbits",
                Entity::Constant => ".rodata",
                _ => ".data",
            };
            // C may take an array of 16 bytes or more to be aligned to 16.
            lines.push(format!(".pushsection {section}\n.long -1\n.balign 16"));
            lines.push(format!(".type {name},@object"));
            lines.push(format!("{name}: .fill {}, 4, {number}", self.length));
            lines.push(format!(".size {name}, .-{name}\n.popsection"));
        }

        let statement = format!("__asm__({});", asm_string(&lines));
        if writer.random.chance(30) {
            let holder = writer.name("holder");
            let function = format!("static void {holder}(void) {{ {statement} }}");
            writer.declare(self.home, format!("__attribute__((used)) {function}"));
        } else {
            writer.declare(self.home, statement);
        }
    }

    /// Declares the symbol in a file that needs that, and returns the name by which the file knows
    /// it.
    fn declare(&self, writer: &mut Writer<'_>, file: File) -> String {
        let is_defined_in_c = !matches!(self.definition, Definition::Assembly | Definition::Absent);
        if is_defined_in_c && (file == self.home || Some(file) == self.rival) {
            return self.name.clone();
        }
        let may_be_weak = file != self.home && self.entity != Entity::ThreadLocal;
        let is_weak =
            self.definition == Definition::Absent || (may_be_weak && writer.random.chance(20));
        if is_weak && writer.random.chance(40) {
            let reference = writer.name("reference");
            let attribute = format!("__attribute__((weakref(\"{}\")))", self.name);
            writer.declare(file, format!("{attribute} static {};", self.declarator(&reference)));
            return reference;
        }
        // Otherwise it would be general dynamic. gold mixes that up with initial exec if the symbols
        // are local, in clang's objects too.
        let must_be_hidden =
            self.visibility == Visibility::Local && self.entity == Entity::ThreadLocal;
        let is_hidden = matches!(self.visibility, Visibility::Local | Visibility::Hidden)
            && (must_be_hidden || writer.random.chance(50));
        let visibility = if is_hidden { Visibility::Hidden } else { Visibility::Default };
        let model = self.tls_model(writer, file);
        let attributes =
            attributes(&[visibility.attribute(), if is_weak { "weak" } else { "" }, &model]);
        writer.declare(file, format!("{attributes} extern {};", self.declarator(&self.name)));
        self.name.clone()
    }

    /// Reaches the symbol from code and from data.
    fn use_as(&self, writer: &mut Writer<'_>, file: File, name: &str) {
        let index = writer.random.below(self.length);
        let argument = writer.argument();
        let is_function = self.entity == Entity::Function;
        let access = |base: &str| {
            if is_function { format!("{base}({argument})") } else { format!("{base}[{index}]") }
        };
        let pointer = if is_function { format!("&{name}") } else { format!("&{name}[0]") };

        let mut values = vec![access(name), access(&format!("OPAQUE({pointer})"))];
        if is_function && writer.random.chance(30) {
            let caller = writer.name("tail_call");
            let function = format!("int {caller}(int x) {{ return {name}(x); }}");
            writer.declare(file, format!("__attribute__((noinline)) {function}"));
            values.push(access(&caller));
        }
        if !is_function {
            values.push(format!("{name}[OPAQUE({index})]"));
        }
        if matches!(self.entity, Entity::Variable | Entity::ThreadLocal) {
            values.push(format!("{name}[{index}] += {}", writer.number()));
        }
        if self.entity != Entity::ThreadLocal && writer.random.chance(50) {
            let table = writer.name("table");
            let qualifier = writer.random.maybe(60, "const");
            let entry = if is_function { pointer.clone() } else { format!("&{name}[{index}]") };
            let ty = format!("__typeof__({pointer}) {qualifier}");
            writer.declare(file, format!("{ty} {table}[] = {{0, {entry}}};"));
            let loaded = format!("{table}[OPAQUE(1)]");
            values.push(if is_function { access(&loaded) } else { format!("*{loaded}") });
        }

        writer.random.shuffle(&mut values);
        let block =
            values.iter().map(|value| format!("SEE({value});")).collect::<Vec<_>>().join(" ");
        if self.definition == Definition::Absent {
            writer.run(file, format!("SEE(!OPAQUE({pointer})); if ({name}) {{ {block} }}"));
        } else if self.entity == Entity::ThreadLocal {
            writer.run_on_threads(file, &block);
        } else {
            writer.run(file, block);
        }
    }
}
