//! Generates the projects of the property `linking`: four files with flags of their own, and a link
//! by each linker.

use gepard_testkit::Random;

use super::writer::{File, Template, Writer, attributes};
use super::{cxx, symbols};
use crate::host::CLANG;

/// What a case needs besides `cc`.
pub const TOOLS: [&str; 5] = [CLANG, "ld.bfd", "ld.gold", "ld.lld", "ld.mold"];
const LINKERS: [&str; 4] = ["-fuse-ld=bfd", "-fuse-ld=gold", "-fuse-ld=lld", "-fuse-ld=mold"];

/// The names that each of the four files may have, which decide its language and its module.
const FILE_NAMES: [&[&str]; 4] = [
    &["a.c"],
    &["b.cpp"],
    &["c.c", "libc.c"],
    &["d.c", "d.cpp", "d.cpp", "libd.c", "libd.cpp", "libd.cpp"],
];
/// Gepard compiles at least this many of the first files: one in each language.
const MIN_GEPARD_FILES: usize = 2;

/// Each template, and how often a project has it.
const TEMPLATES: &[(Template, usize)] = &[
    (symbols::symbol, 36),
    (private_thread_locals, 1),
    (constructor, 4),
    (linker_set, 1),
    (runtime_calls, 2),
    (bystanding_assembly, 1),
    (cxx::inline_function, 2),
    (cxx::shared_variable, 2),
    (cxx::global_object, 1),
    (cxx::virtual_class, 1),
    (cxx::exception, 2),
];

pub fn generate(random: &mut Random) -> String {
    let mut writer = Writer::new(random);
    // A program at a fixed address takes code of every kind, so it is the more common.
    let is_pie = writer.random.chance(35);
    let program_models: &[&str] =
        if is_pie { &["-fPIE", "-fPIE", "-fPIC"] } else { &["-fno-pic", "-fPIE", "-fPIC"] };
    for (index, names) in FILE_NAMES.into_iter().enumerate() {
        let mut file = File { name: writer.random.pick(names), ..File::default() };
        let model = if file.is_in_library() {
            "-fPIC"
        } else if writer.random.chance(60) {
            program_models[0]
        } else {
            writer.random.pick(program_models)
        };
        file.is_foreign = index >= MIN_GEPARD_FILES && writer.random.chance(20);
        add_file(&mut writer, file, model);
    }

    let mut linkers = LINKERS;
    writer.random.shuffle(&mut linkers);
    for linker in linkers {
        let collection = writer.random.maybe(60, "-Wl,--gc-sections");
        let binding = writer.random.maybe(20, "-Wl,-z,now");
        writer.add_link(&[linker, if is_pie { "-pie" } else { "-no-pie" }, collection, binding]);
    }
    writer.finish(TEMPLATES)
}

/// Chooses the other flags of a file whose relocation model is `model`.
fn add_file(writer: &mut Writer<'_>, mut file: File, model: &str) {
    let random = &mut *writer.random;
    let mut flags = vec![random.pick(&["-O0", "-O0", "-O0", "-O2", "-O2", "-Os"]), model];
    if model == "-fno-pic" && random.chance(45) {
        // It runs in a program too, since that lies in the lowest 2 GiB. Only the stack protector
        // would not.
        file.is_kernel = true;
        flags.push("-mcmodel=kernel");
    } else {
        flags.push(random.maybe(30, "-fno-plt"));
        flags.push(random.maybe(15, "-fstack-protector-all"));
    }
    if model == "-fPIE" {
        flags.push(random.maybe(25, "-fdirect-access-external-data"));
    }
    if file.is_in_library() && random.chance(40) {
        file.is_interposable = true;
        flags.push("-fsemantic-interposition");
    }
    if file.is_cxx() {
        file.has_exceptions = true;
        flags.push(random.maybe(20, "-fvisibility-inlines-hidden"));
    } else if random.chance(40) {
        flags.extend(["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]);
    } else if random.chance(70) {
        file.has_exceptions = true;
        flags.push("-fexceptions");
    }
    flags.push(random.maybe(30, "-ffunction-sections"));
    flags.push(random.maybe(40, "-fdata-sections"));
    flags.push(random.maybe(10, "-fcf-protection"));
    flags.push(random.maybe(10, "-g"));
    file.may_need_as = random.chance(if file.is_cxx() { 25 } else { 65 });
    writer.add_file(file, &flags);
}

/// In each file, a static thread-local variable of each model that any code may use.
fn private_thread_locals(writer: &mut Writer<'_>) {
    for file in writer.all_files() {
        let mut models = ["global-dynamic", "local-dynamic", "initial-exec"];
        writer.random.shuffle(&mut models);
        for model in models {
            let name = writer.name("private");
            let value = writer.number();
            let attribute = attributes(&[&format!("tls_model(\"{model}\")")]);
            writer.declare(file, format!("{attribute} static __thread int {name} = {value};"));
            writer.run(file, format!("SEE({name} += OPAQUE(1));"));
        }
    }
}

/// A function that runs before or after `main`, in the order of its priority.
fn constructor(writer: &mut Writer<'_>) {
    let file = writer.any_file();
    let kind = writer.random.pick(&["constructor", "destructor"]);
    let priority =
        if writer.random.chance(80) { format!("({})", writer.priority()) } else { String::new() };
    let name = writer.name(kind);
    let attribute = attributes(&[&format!("{kind}{priority}")]);
    writer.declare(file, format!("{attribute} static void {name}(void) {{ SEE(!{name}); }}"));
}

/// Entries that nothing names, which the linker gathers from all files into one section.
fn linker_set(writer: &mut Writer<'_>) {
    let reader = writer.any_file();
    let section = writer.name("set");
    let placement = attributes(&["used", "retain", &format!("section(\"{section}\")")]);
    let qualifier = writer.random.maybe(50, "const");
    for file in writer.files(|file| file.shares_module_with(reader)) {
        for _ in 0..writer.random.between(1, 2) {
            let entry = writer.name("entry");
            let value = writer.number();
            writer.declare(file, format!("{placement} static {qualifier} int {entry} = {value};"));
        }
    }
    let bounds = format!("extern {qualifier} int __start_{section}[], __stop_{section}[];");
    writer.declare(reader, bounds);
    let each_entry =
        format!("for (const int *at = __start_{section}; at < OPAQUE(&__stop_{section}[0]); at++)");
    writer.run(reader, format!("int sum = 0; {each_entry} sum += *at; SEE(sum);"));
}

/// Operations for which the back end calls a library, in every file.
fn runtime_calls(writer: &mut Writer<'_>) {
    for file in writer.all_files() {
        let number = writer.number();
        let block = match writer.random.below(7) {
            0 => format!(
                "char to[16]; __builtin_memcpy(to, \"{number} bytes\", OPAQUE(5)); SEE(to[1]);"
            ),
            1 => format!(
                "char to[] = \"{number} bytes\"; \
                 __builtin_memmove(to + 1, to, OPAQUE(4)); SEE(to[2]);"
            ),
            2 => format!(
                "char to[64]; __builtin_memset(to, {number}, OPAQUE(40)); SEE(to[OPAQUE(7)]);"
            ),
            3 => {
                let operator = writer.random.pick(&["/", "%"]);
                format!("SEE(((__int128)OPAQUE({number}) << 70) {operator} OPAQUE(77));")
            }
            4 => format!("SEE(OPAQUE((__float128){number}) * OPAQUE(3));"),
            5 => format!("SEE(__builtin_powi(OPAQUE({number}.0), OPAQUE(2)));"),
            _ => format!("SEE(__builtin_floor(OPAQUE({number}.5)));"),
        };
        writer.run(file, block);
    }
}

/// Assembly that does nothing, but decides how the rest of its file is assembled.
fn bystanding_assembly(writer: &mut Writer<'_>) {
    const REPETITION: &str = r#"__asm__ volatile(".rept 2\nnop\n.endr");"#;
    const COMMENT: &str =
        r#"__asm__(".pushsection .comment\n.string \"generated\"\n.popsection");"#;
    for file in writer.all_files() {
        // GNU as gets the function that holds such a statement as text, and the other functions as
        // bytes.
        match writer.random.below(8) {
            _ if !file.may_need_as => writer.run(file, r#"__asm__ volatile("pause");"#),
            0 => writer.run(file, REPETITION),
            1..4 => {
                let name = writer.name("bystander");
                writer.declare(file, format!("void {name}(void) {{ {REPETITION} }}"));
            }
            4..6 => writer.declare(file, r#"__asm__(".text");"#),
            _ => writer.declare(file, COMMENT),
        }
    }
}
