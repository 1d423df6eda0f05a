//! `gepard cc` and `gepard c++`, alone and under the tools that run compilers.

use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use gepard_testkit::has_tool;

use crate::folder::Folder;

const MAIN: &str =
    "#include <stdio.h>\n#include \"twice.h\"\nint main(void) { printf(\"%d\\n\", twice(21)); }\n";

/// A small program, if there is a clang and each of `tools`.
fn project(tools: &[&str]) -> Option<Folder> {
    let folder = Folder::new();
    folder.add("main.c", MAIN);
    folder.add("twice.h", "int twice(int);\n");
    folder.add("twice.c", "int twice(int x) { return x + x; }\n");
    ["clang-22"].iter().chain(tools).all(|tool| has_tool(tool)).then_some(folder)
}

/// LLVM's objects have a table of the symbols whose address matters, and its assembly has a
/// directive for that.
fn assert_ours(folder: &Folder, name: &str) {
    let has = |text: &[u8]| folder.read(name).windows(text.len()).any(|window| window == text);
    assert!(has(b".text") && !has(b"addrsig"), "{name}");
}

#[test]
fn the_manual_is_true() {
    let Some(folder) = project(&["make", "cmake", "ccache"]) else { return };
    assert_eq!(folder.follow("c-and-cpp.md").matches("Hello from Gepard").count(), 3);
}

#[test]
fn every_stage_and_kind_of_input_works() {
    let Some(folder) = project(&[]) else { return };
    folder.add("list", "-O2 -flto -c 'twice.c' -o \"odd \\\"$name\\\".o\"");
    folder.add("byhand.S", "#define NAME twice\n.globl NAME\nNAME: lea (%rdi,%rdi), %eax\nret\n");
    let printed = folder.shell(
        r#"gepard-cc -O2 -g -march=x86-64-v2 -c main.c twice.c
           gepard-cc main.o twice.o; ./a.out
           gepard-cc -E twice.c -o twice.i; gepard-cc -O1 -g -S twice.i
           gepard-cc main.o twice.s; ./a.out
           gepard-cc -Wa,--noexecstack main.c byhand.S; ./a.out
           gepard-cc @list; gepard-cc -flto main.o odd*; ./a.out
           gepard-cc -Os -fPIC -shared -x c - -o libtwice.so < twice.c
           gepard-cc main.o -L. -ltwice -Wl,-rpath,'$ORIGIN'; ./a.out
           gepard-cc -O2 -c -emit-llvm twice.c
           gepard-cc -save-temps -no-pie main.c twice.bc; ./a.out"#,
    );
    assert_eq!(printed, "42\n".repeat(6));
    for name in ["main.o", "twice.s", "odd \"$name\".o"] {
        assert_ours(&folder, name);
    }
    assert!(!folder.shell("gepard-cc -O2 -S -emit-llvm twice.c -o -").contains("alloca"));
    assert!(folder.shell("gepard-cc -ffunction-sections -S twice.c -o -").contains(".text.twice"));
}

#[test]
fn cxx_throws_and_always_inlines_without_optimization() {
    let Some(folder) = project(&[]) else { return };
    folder.add(
        "throw.cc",
        "extern inline __attribute__((gnu_inline, always_inline)) int nowhere() { return 7; }
         int main() { try { throw nowhere(); } catch (int caught) { return caught; } }",
    );
    let script = "ln -s $(command -v gepard) gepard-c++
        ./gepard-c++ throw.cc; ./a.out || echo $?; gepard-cxx -O2 throw.cc; ./a.out || echo $?";
    assert_eq!(folder.shell(script), "7\n7\n");
}

#[test]
fn dependencies_name_the_real_target() {
    let Some(folder) = project(&[]) else { return };
    assert_eq!(
        folder.shell("mkdir out; gepard-cc -MMD -c main.c -o out/x.o; cat out/x.d"),
        "out/x.o: main.c twice.h\n"
    );
    assert_eq!(folder.shell("gepard-cc -MMD -MT named -MF - -c main.c"), "named: main.c twice.h\n");
    assert_eq!(folder.shell("gepard-cc -MM main.c"), "main.o: main.c twice.h\n");
}

#[test]
fn questions_are_answered() {
    let Some(folder) = project(&[]) else { return };
    let version = folder.shell("gepard-cc --version");
    assert!(version.contains("clang version") && version.contains("\nGepard "), "{version}");
    assert!(folder.shell("gepard cc -dumpmachine").starts_with("x86_64"));
    assert!(folder.expect(0, "cc -v main.c twice.c").contains(" -lc "));
    assert!(folder.expect(0, "cc -c twice.c -lm").contains("warning: -lm"));
}

#[test]
fn errors_leave_nothing_behind() {
    let Some(folder) = project(&[]) else { return };
    folder.add("wrong.c", "int f(void) { return nothing; }");
    assert!(folder.expect(1, "cc wrong.c main.c").contains("wrong.c:1:22"));
    assert!(folder.expect(1, "cc -c absent.c").contains("absent.c"));
    assert!(folder.expect(1, "cc -m32 -c twice.c").contains("twice.c: the target `i386"));
    let script =
        "mkdir temporary; TMPDIR=temporary gepard-cc main.c || find temporary -mindepth 1; ls";
    assert_eq!(folder.shell(script), "main.c\ntemporary\ntwice.c\ntwice.h\nwrong.c\n");
}

#[test]
fn what_needs_llvm_works_or_is_refused_by_name() {
    let Some(folder) = project(&[]) else { return };
    let flags = "-fsanitize=address -fsanitize=local-bounds -fsanitize-coverage=trace-pc \
                 --coverage -fprofile-arcs -fprofile-generate -fprofile-instr-generate";
    for flag in flags.split(' ') {
        let message = folder.expect(1, &format!("cc -O2 {flag} -c twice.c"));
        assert!(message.contains(flag.trim_end_matches("=trace-pc")), "{flag}: {message}");
    }
    assert!(folder.expect(1, "cc -mstack-alignment=64 -c twice.c").contains("-mstack-alignment"));
    folder.shell("gepard-cc -mstack-alignment=16 -c twice.c");
    folder.shell(
        "clang-22 -flto -c twice.c; ar rcS libtwice.a twice.o
    ar rcST thin.a twice.o; cp twice.o twice.lo",
    );
    for input in ["libtwice.a", "thin.a", "twice.lo", "-L. -ltwice", "-L . -l:thin.a"] {
        assert!(
            folder.expect(1, &format!("cc main.c {input}")).contains(": holds bitcode"),
            "{input}"
        );
    }
    folder.shell("gepard-cc -shared twice.c -o libtwice.so; gepard-cc main.c -L. -ltwice");

    folder.add("overflow.c", "int main(int count, char **words) { return count + 0x7fffffff; }");
    let script =
        "gepard-cc -O2 -fsanitize=undefined -fsanitize-trap=all overflow.c; ./a.out || kill -l $?";
    assert_eq!(folder.shell(script), "ILL\n");
}

#[test]
fn options_for_llvm_are_refused_unless_they_are_known_to_be_harmless() {
    let Some(folder) = project(&[]) else { return };
    for flags in [
        "-mllvm -x86-speculative-load-hardening",
        "-fstack-size-section",
        "-fbasic-block-sections=all",
    ] {
        let message = folder.expect(1, &format!("cc -O2 {flags} -c twice.c"));
        assert!(
            message.contains(&format!("{} is not supported", flags.trim_end_matches("=all"))),
            "{message}"
        );
    }
    // The driver turns all but the first of these into `-mllvm`.
    folder.shell(
        "gepard-cc -O2 -g -c twice.c -mllvm -inline-threshold=500 -gdwarf-aranges \
         -fdebug-types-section -masm=intel -mbranches-within-32B-boundaries -malign-branch=jcc \
         -fcrash-diagnostics-dir=. -fno-global-isel -fenable-matrix",
    );
}

#[test]
fn flags_for_sections_are_obeyed() {
    let Some(folder) = project(&[]) else { return };
    folder.add(
        "order.c",
        r#"int puts(const char *), zero = 0;
        #define SAY(name, when) __attribute__((when)) static void name(void) { puts(#name); }
        SAY(b, constructor) SAY(c, constructor) SAY(a, constructor(200))
        SAY(f, destructor(200)) SAY(e, destructor) SAY(d, destructor)
        int main(void) { return zero; }"#,
    );
    let script = "gepard-cc -fno-use-init-array -fno-zero-initialized-in-bss -c order.c
        nm order.o | grep -q 'D zero'
        if readelf -SW order.o | grep _array; then exit 1; fi; gepard-cc order.o; ./a.out";
    assert_eq!(folder.shell(script), "a\nb\nc\nd\ne\nf\n");
}

#[test]
fn intel_syntax_reaches_assembly_outside_functions() {
    let Some(folder) = project(&[]) else { return };
    folder.add("intel.c", r#"__asm__(".text\n.globl twice\ntwice: imul eax, edi, 2\nret");"#);
    let script = "gepard-cc -masm=intel main.c intel.c; ./a.out
        gepard-cc -masm=intel -save-temps main.c twice.c; ./a.out";
    assert_eq!(folder.shell(script), "42\n42\n");
}

#[test]
fn assembly_finds_files_in_the_include_folders() {
    let Some(folder) = project(&[]) else { return };
    folder.add("a b/code.s", ".text\n.globl twice\ntwice: .incbin \"bytes\"\n");
    // lea (%rdi,%rdi), %eax; ret
    folder.add("a b/bytes", b"\x8d\x04\x3f\xc3");
    folder.add("included.c", r#"__asm__(".include \"code.s\"");"#);
    let script = "gepard-cc -c main.c
        for flag in -I -iquote -isystem -Wa,-I -Wa,-I,; do
            gepard-cc \"${flag}a b\" main.o included.c; ./a.out
        done";
    assert_eq!(folder.shell(script), "42\n".repeat(5));
    folder.add("absent.c", r#"__asm__(".incbin \"absent\"");"#);
    assert!(folder.expect(1, "cc -c absent.c").contains("file not found: absent"));
    // Standard input cannot be read again, and must not be taken for an empty source.
    folder.shell("if gepard-cc '-Ia b' -c -xc - < included.c; then exit 1; fi");
}

#[test]
fn without_clang_it_says_what_to_install() {
    let mut command = Folder::new().command(env!("CARGO_BIN_EXE_gepard-cc"), "--version");
    let output = command
        .current_dir("/")
        .env("PATH", "/nowhere")
        .env_remove("GEPARD_CLANG")
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stderr).unwrap().contains("apt install clang"));
}

#[test]
fn ccache_reuses_its_objects() {
    let Some(folder) = project(&["ccache"]) else { return };
    let script = "export CCACHE_DIR=$PWD/cache
        ccache gepard-cc -O2 -MD -c main.c; mv main.o first.o
        ccache gepard-cc -O2 -MD -c main.c; cmp first.o main.o
        ccache --print-stats | grep 'cache_hit.1'";
    folder.shell(script);
    assert_ours(&folder, "main.o");
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        // Unlike `Child::kill`, this signal lets it end its own children.
        Command::new("sh").arg("-c").arg(format!("kill {}", self.0.id())).status().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
fn distcc_compiles_on_a_server() {
    let Some(folder) = project(&["distccd"]) else { return };
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    // Started by root, the server changes to another user, who must be able to run the compiler.
    folder.shell(
        "chmod 755 .; mkdir bin; cp $(command -v gepard) bin/gepard-cc
         echo $PWD/bin/gepard-cc > compilers
         chmod -R a+rX bin compilers",
    );
    let options = "--daemon --no-detach --log-stderr --jobs 1 --listen 127.0.0.1 --allow 127.0.0.1";
    let mut distccd = folder.command("distccd", &format!("{options} --port {}", address.port()));
    distccd.env("DISTCC_CMDLIST", folder.0.path().join("compilers")).stderr(Stdio::null());
    distccd.process_group(0);
    let mut server = Server(distccd.spawn().unwrap());
    while TcpStream::connect(address).is_err() {
        assert!(server.0.try_wait().unwrap().is_none(), "the server did not start");
        std::thread::sleep(Duration::from_millis(20));
    }
    let script = format!(
        "export DISTCC_HOSTS={address} DISTCC_FALLBACK=0 DISTCC_DIR=$PWD
         distcc gepard-cc -O2 -g -c main.c; gepard-cc main.o twice.c; ./a.out"
    );
    assert_eq!(folder.shell(&script), "42\n");
    assert_ours(&folder, "main.o");
}
