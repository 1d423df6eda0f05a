//! `gepard cargo`, on a workspace with each kind of crate.

use crate::folder::Folder;

const LIBRARY: &str = r#"
/// ```
/// assert_eq!(numbers::twice(2), 4);
/// ```
#[unsafe(no_mangle)]
pub extern "C" fn twice(x: i32) -> i32 { parts::sum(x, x) }
mod parts { pub fn sum(x: i32, y: i32) -> i32 { x + y } }
#[test]
#[should_panic]
fn unwinds() { None::<i32>.unwrap(); }
"#;

/// A program that uses a build script, a procedural macro and a library.
fn workspace() -> Folder {
    let folder = Folder::new();
    let package =
        |name: &str, rest: &str| format!("[package]\nname = '{name}'\nedition = '2024'\n{rest}");
    let dependencies =
        "[workspace]\n[dependencies]\nnumbers.path = 'numbers'\nmacros.path = 'macros'";
    folder.add("Cargo.toml", package("app", dependencies));
    folder.add("build.rs", r#"fn main() { println!("cargo::rustc-env=WORD=answer") }"#);
    folder.add(
        "src/main.rs",
        r#"fn main() { println!("{} {}", env!("WORD"), numbers::twice(macros::same!(21))) }"#,
    );
    folder.add(
        "macros/Cargo.toml",
        package("macros", "[lib]\nproc-macro = true\ntest = false\ndoctest = false"),
    );
    folder.add(
        "macros/src/lib.rs",
        "use proc_macro::*; #[proc_macro] pub fn same(x: TokenStream) -> TokenStream { x }",
    );
    folder.add("numbers/Cargo.toml", package("numbers", ""));
    folder.add("numbers/src/lib.rs", LIBRARY);
    folder.add("main.c", "int twice(int); int main(void) { return twice(21) != 42; }");
    folder
}

#[test]
fn the_manual_is_true() {
    let printed = Folder::new().follow("rust.md");
    assert!(printed.contains("Hello, world!") && printed.contains("test result: ok"), "{printed}");
}

#[test]
fn a_workspace_builds_and_tests_and_an_edit_compiles_little() {
    let folder = workspace();
    assert_eq!(folder.shell("gepard cargo run; ls target"), "answer 42\ngepard\n");
    let count = || folder.shell("ls target/gepard/.gepard/objects").lines().count();
    let before = count();
    assert_eq!(
        folder.shell("sed -i 's/x + y/x * y/' numbers/src/lib.rs; gepard cargo run"),
        "answer 441\n"
    );
    assert_eq!(count(), before + 1);
    assert_eq!(folder.shell("cd numbers; gepard cargo test").matches("ok. 1 passed").count(), 2);
}

#[test]
fn inlining_crosses_units_and_under_lto_crates() {
    let folder = workspace();
    folder.add(".cargo/config.toml", "build.rustflags = ['-Ccodegen-units=8', '-Zunknown']");
    assert!(folder.expect(101, "cargo build").contains("the option `Z`"));
    folder.add(".cargo/config.toml", "build.rustflags = ['-Ccodegen-units=8']");
    let symbols = folder.shell(
        "gepard cargo build --release; objdump -d target/gepard/release/app --disassemble=twice",
    );
    assert!(
        symbols.contains("<twice>:") && !symbols.contains("call") && !symbols.contains("jmp"),
        "{symbols}"
    );
    let script = "CARGO_PROFILE_RELEASE_LTO=true gepard cargo run --release
        objdump -d target/gepard/release/app";
    let printed = folder.shell(script);
    assert!(printed.starts_with("answer 42\n") && !printed.contains("<twice>\n"));
}

#[test]
fn libraries_for_c_hold_machine_code() {
    workspace().shell(
        "gepard cargo rustc --release -p numbers --crate-type staticlib,cdylib --target-dir out
         cc main.c out/release/libnumbers.a -fno-use-linker-plugin; ./a.out
         cc main.c $PWD/out/release/libnumbers.so; ./a.out",
    );
}

#[test]
fn only_a_new_folder_is_marked_as_a_cache() {
    let script = "mkdir mine
        gepard cargo fetch --target-dir mine ||
        gepard cargo fetch --target-dir new || ls */*.TAG";
    assert_eq!(Folder::new().shell(script), "new/CACHEDIR.TAG\n");
}

#[test]
fn what_needs_llvm_is_refused_by_name() {
    let folder = workspace();
    for flag in ["-Cinstrument-coverage", "-Cprofile-generate", "--emit=asm"] {
        assert!(
            folder
                .expect(101, &format!("cargo rustc -p numbers -- {flag}"))
                .contains(&format!("{flag} is not"))
        );
    }
}

/// A package of one program.
fn program(main: &str) -> Folder {
    let folder = Folder::new();
    folder.add("Cargo.toml", "[package]\nname = 'app'\nedition = '2024'\n[workspace]\n");
    folder.add("src/main.rs", main);
    folder
}

#[test]
fn options_for_llvm_are_refused_unless_they_are_known_to_be_harmless() {
    let folder = program("fn main() {}");
    let hardening = "-Cllvm-args=-x86-speculative-load-hardening";
    let message =
        folder.expect(101, &format!("cargo rustc -- {hardening} -Cllvm-args=--inline-threshold=9"));
    assert!(message.contains(&format!("{hardening} is not supported")), "{message}");
    folder.expect(0, "cargo rustc -- -C llvm-args=--inline-threshold=9");
}

#[test]
fn the_programs_that_cargo_is_told_to_use_are_run() {
    let folder = program(
        "fn main() { println!(\"{:?}\", [cfg!(outer), cfg!(inner), cfg!(compiler), cfg!(other)]) }",
    );
    for name in ["outer", "inner", "other"] {
        folder
            .add(&format!("bin/{name}"), format!("#!/bin/sh\nexec \"$@\" --cfg {name} -Awarnings"));
    }
    folder.add("bin/compiler", "#!/bin/sh\nexec rustc \"$@\" --cfg compiler");
    folder.add("bin/linker", "#!/bin/sh\ntouch linked; exec cc \"$@\"");
    folder.add(
        ".cargo/config.toml",
        "build = { rustc-wrapper = 'bin/outer', \
         rustc-workspace-wrapper = 'bin/inner', rustc = 'bin/compiler' }
         target.x86_64-unknown-linux-gnu = { linker = 'bin/linker', runner = 'timeout -v 600' }",
    );
    let script = "chmod +x bin/*; cd src; gepard cargo run
        ls ../linked ../target/gepard/.gepard/objects > /dev/null
        touch main.rs; RUSTC_WRAPPER=../bin/other gepard cargo run
        touch main.rs; gepard cargo run --config 'build.rustc-wrapper=\"\"'";
    let expected =
        "[true, true, true, false]\n[false, true, true, true]\n[false, true, true, false]\n";
    assert_eq!(folder.shell(script), expected);
}

#[test]
fn what_cargo_runs_sees_the_users_variables_and_none_of_gepards() {
    const SHOW: &str = r#"fn show() -> String {
        let is_shown = |name: &str| {
            name.starts_with("GEPARD_") || ["RUSTC_WRAPPER", "CARGO_TARGET_DIR"].contains(&name)
        };
        let mut all: Vec<_> = std::env::vars().collect();
        all.retain(|(name, value)| is_shown(name) || value.contains(".gepard/"));
        all.sort();
        all.into_iter().map(|(name, value)| format!("{name}={value};")).collect()
    }"#;
    let folder = workspace();
    folder.add(
        "build.rs",
        format!(r#"{SHOW} fn main() {{ println!("cargo::rustc-env=SEEN={{}}", show()) }}"#),
    );
    let show_as_macro = r#"use proc_macro::*; #[proc_macro]
        pub fn seen(_: TokenStream) -> TokenStream {
            TokenTree::from(Literal::string(&show())).into()
        }"#;
    folder.add("macros/src/lib.rs", format!("{SHOW} {show_as_macro}"));
    let main = r#"fn main() { println!("[{}] [{}] [{}]", env!("SEEN"), macros::seen!(), show()) }"#;
    folder.add("src/main.rs", format!("{SHOW} {main}"));
    folder.add(".cargo/config.toml", "alias.go = ['r', '-q']");
    folder.add("cargo-foreign", "#!/bin/sh\nexec cargo build");
    let script = "unset RUSTC_WRAPPER $(env | grep -o '^GEPARD_[A-Z_]*'); chmod +x cargo-foreign
        gepard cargo go
        touch build.rs; PATH=$PATH:$PWD gepard cargo foreign; target/gepard/debug/app
        touch build.rs
        RUSTC_WRAPPER=env CARGO_TARGET_DIR=target gepard cargo run --config build.jobs=1
        ls target";
    let own = "[CARGO_TARGET_DIR=target;RUSTC_WRAPPER=env;]";
    assert_eq!(folder.shell(script), format!("[] [] []\n[] [] []\n{own} {own} {own}\ngepard\n"));
}

#[test]
fn gepards_settings_stand_after_the_users_and_before_the_programs_arguments() {
    let main = r#"fn main() {
        let args: Vec<_> = std::env::args().collect();
        println!("{:?} {args:?}", std::env::var_os("CARGO_TARGET_DIR"))
    }"#;
    let script = "gepard cargo run -qj 1 --config 'build.target-dir=\"out\"' \
        first --config x --target-dir y";
    let expected =
        r#"None ["out/gepard/debug/app", "first", "--config", "x", "--target-dir", "y"]"#;
    assert_eq!(program(main).shell(script).trim_end(), expected);
}

#[test]
fn response_files_are_read_as_rustc_and_the_linker_read_them() {
    let folder = program("fn main() {}");
    folder.add("for rustc", "-C\r\nlink-arg=@outer\r\n");
    folder.add("outer", "-Wl,-z,nodelete\t@inner");
    folder.add("inner", "'-Wl,-rpath,/a b' \"-Wl,-rpath,/c\"");
    let printed =
        folder.shell("gepard cargo rustc -- '@for rustc'; readelf -d target/gepard/debug/app");
    assert!(printed.contains("[/a b:/c]") && printed.contains("NODELETE"), "{printed}");
}

#[test]
fn a_crates_definition_comes_before_a_weak_one_that_it_bundles() {
    let folder = program("");
    folder.add("src/lib.rs", "#[unsafe(no_mangle)] extern \"C\" fn hook() -> i32 { 0 }");
    folder.add("weak.c", "__attribute__((weak)) int hook(void) { return 1; }");
    folder.add("main.c", "int hook(void); int main(void) { return hook(); }");
    folder.shell(
        "cc -c weak.c; ar rcs libweak.a weak.o
         gepard cargo rustc --lib --crate-type staticlib -- -L. -lstatic=weak
         cc main.c target/gepard/debug/libapp.a; ./a.out",
    );
}
