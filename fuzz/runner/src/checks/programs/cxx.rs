//! What C++ asks of linking: comdats, the initializers that go with them, type identity, and
//! exceptions across files.

use super::writer::{File, Writer, attributes};

fn any_cxx_file(writer: &mut Writer<'_>) -> File {
    writer.pick_file(File::is_cxx).expect("a project has a file of C++")
}

/// Puts a line in every file of C++, as a header would.
fn include(writer: &mut Writer<'_>, line: &str) {
    for file in writer.files(File::is_cxx) {
        writer.declare(file, line);
    }
}

/// An inline function or a template, of which the linker keeps one copy, with its tables and static
/// locals.
pub fn inline_function(writer: &mut Writer<'_>) {
    let name = writer.name("inline");
    let is_template = writer.random.chance(50);
    let (prefix, arguments) =
        if is_template { ("template <class T>", "<long>") } else { ("inline", "") };
    let inlining = writer.random.maybe(50, "noinline");
    let visibility = writer.random.maybe(25, "visibility(\"hidden\")");
    let number = writer.number();
    let body = match writer.random.below(5) {
        0 => format!("{{ static int once = SEE({number}); return once += x; }}"),
        1 => format!("{{ static thread_local int calls = {number}; return calls += x; }}"),
        2 => format!(
            "{{ try {{ if (x & 1) throw x; }} \
             catch (int caught) {{ return caught; }} return {number}; }}"
        ),
        _ => writer.function_body(),
    };
    let attributes = attributes(&[inlining, visibility]);
    include(writer, &format!("{prefix} {attributes} int {name}(int x) {body}"));

    for file in writer.files(File::is_cxx) {
        let argument = writer.argument();
        let callee = format!("{name}{arguments}");
        writer.run(file, format!("SEE({callee}({argument})); SEE(OPAQUE(&{callee})({argument}));"));
    }
}

/// A variable that all files share, and that is initialized once, or once on each thread.
pub fn shared_variable(writer: &mut Writer<'_>) {
    let name = writer.name("shared");
    let storage = writer.random.maybe(40, "thread_local");
    let number = writer.number();
    // The order of these initializers is not defined, so they print nothing.
    let initializer = if writer.random.chance(70) {
        format!("[] {{ return OPAQUE({number}); }}()")
    } else {
        number.to_string()
    };
    let mut variable = name.clone();
    match writer.random.below(3) {
        0 => include(writer, &format!("inline {storage} int {name} = {initializer};")),
        1 => {
            let class = format!("struct {name} {{ static {storage} int member; }};");
            let member = format!("{storage} int {name}<T>::member = {initializer};");
            include(writer, &format!("template <class T> {class}"));
            include(writer, &format!("template <class T> {member}"));
            variable += "<char>::member";
        }
        _ => {
            include(writer, &format!("extern {storage} int {name};"));
            let home = any_cxx_file(writer);
            writer.declare(home, format!("{storage} int {name} = {initializer};"));
        }
    }
    for file in writer.files(File::is_cxx) {
        writer.run_on_threads(file, &format!("SEE(++{variable});"));
    }
}

/// An object that is constructed before `main` and destroyed after it.
pub fn global_object(writer: &mut Writer<'_>) {
    let class = writer.name("Global");
    let members =
        format!("int id; {class}(int id) : id(id) {{ SEE(id); }} ~{class}() {{ SEE(-id); }}");
    include(writer, &format!("struct {class} {{ {members} }};"));
    for file in writer.files(File::is_cxx) {
        let priority = format!("init_priority({})", writer.priority());
        let priority = attributes(&[writer.random.maybe(60, &priority)]);
        let object = writer.name("object");
        let id = writer.number();
        writer.declare(file, format!("static {class} {object} {priority} ({id});"));
    }
}

/// A class whose virtual table and type information lie with its key function, or else in comdats.
pub fn virtual_class(writer: &mut Writer<'_>) {
    let base = writer.name("Base");
    let derived = writer.name("Derived");
    let maker = writer.name("make");
    let home = any_cxx_file(writer);
    let inheritance = writer.random.maybe(30, "virtual");
    let body = writer.function_body();
    let has_key_function = writer.random.chance(50);
    let method = if has_key_function { ";" } else { &body };
    let destructor = format!("virtual ~{base}() {{ SEE(sizeof({base})); }}");
    include(writer, &format!("struct {base} {{ virtual int get(int x) = 0; {destructor} }};"));
    let class = format!("struct {derived} : {inheritance} {base} {{ int get(int x) {method} }};");
    include(writer, &format!("{class} {base} *{maker}();"));
    if has_key_function {
        writer.declare(home, format!("int {derived}::get(int x) {body}"));
    }
    writer.declare(home, format!("{base} *{maker}() {{ return new {derived}; }}"));

    for file in writer.files(File::is_cxx) {
        let argument = writer.argument();
        let uses =
            format!("SEE(object->get({argument})); SEE(!dynamic_cast<{derived} *>(object));");
        writer.run(file, format!("{base} *object = OPAQUE({maker}()); {uses} delete object;"));
    }
}

/// An exception that passes through functions in any files, some of which clean up or throw it
/// again.
pub fn exception(writer: &mut Writer<'_>) {
    let base = writer.name("Error");
    let derived = writer.name("Error");
    let guard = writer.name("Guard");
    include(writer, &format!("struct {base} {{ int code; }}; struct {derived} : {base} {{}};"));
    include(writer, &format!("struct {guard} {{ int id; ~{guard}() {{ SEE(id); }} }};"));

    let thrown = match writer.random.below(4) {
        0 => "x".into(),
        1 => "\"text\"".into(),
        2 => format!("{base}{{x}}"),
        _ => format!("{derived}{{{{x}}}}"),
    };
    let mut callee = writer.name("thrower");
    let thrower = any_cxx_file(writer);
    let body = format!("if (x) throw {thrown}; return 0;");
    writer.declare(thrower, format!("EXTERN_C int {callee}(int x) {{ {body} }}"));

    for _ in 0..writer.random.below(4) {
        let file = writer.pick_file(|file| file.has_exceptions).expect("C++ has exceptions");
        let id = writer.number();
        let call = format!("return {callee}(x) + 1;");
        let body = match writer.random.below(4) {
            0 => call,
            _ if !file.is_cxx() => {
                let cleanup = writer.name("cleanup");
                writer.declare(file, format!("static void {cleanup}(int *id) {{ SEE(*id); }}"));
                format!("__attribute__((cleanup({cleanup}))) int id = {id}; {call}")
            }
            1 => format!("{guard} guard{{{id}}}; {call}"),
            2 => format!("try {{ {call} }} catch (...) {{ SEE({id}); throw; }}"),
            _ => {
                format!("try {{ {call} }} catch ({derived} &error) {{ throw error.code + {id}; }}")
            }
        };
        let caller = writer.name("frame");
        let definition = format!("EXTERN_C int {caller}(int x) {{ {body} }}");
        writer.declare(file, format!("EXTERN_C int {callee}(int); {definition}"));
        callee = caller;
    }

    let mut handlers = [
        "catch (int code) { SEE(code); }".into(),
        "catch (const char *text) { SEE(text[1]); }".into(),
        format!("catch ({base} &error) {{ SEE(error.code); }}"),
    ];
    writer.random.shuffle(&mut handlers);
    let catcher = any_cxx_file(writer);
    let code = writer.number();
    writer.declare(catcher, format!("EXTERN_C int {callee}(int);"));
    let calls = format!("SEE({callee}(0)); {callee}(OPAQUE({code}));");
    writer.run(catcher, format!("try {{ {calls} }} {}", handlers.join(" ")));
}
