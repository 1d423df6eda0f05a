//! `gepard run`, with the JIT and with the interpreter.

use gepard_testkit::has_tool;

use crate::folder::Folder;

/// A folder in which `in.ll` is what clang makes of a source file.
fn compiled(name: &str, source: &str) -> Option<Folder> {
    let folder = has_tool("clang-22").then(Folder::new)?;
    folder.add(name, source);
    folder.shell(&format!(
        "clang-22 -w -g -O2 -Xclang -disable-llvm-passes -S -emit-llvm {name} -o in.ll"
    ));
    Some(folder)
}

#[test]
fn a_c_program_behaves_as_when_it_is_linked() {
    let Some(folder) = compiled("main.c", include_str!("library_calls.c")) else { return };
    let run = |program: &str| {
        folder.shell(&format!("printf 'line\\nX' | {program} -stats '' --help || echo status $?"))
    };
    folder.shell("cc -w main.c -o main -lm");
    let expected = run("./main");
    assert!(
        expected.contains("[-stats] [] [--help]") && expected.ends_with("status 4\n"),
        "{expected}"
    );
    for options in ["", "-O0", "--interpret", "--interpret -O2"] {
        assert_eq!(run(&format!("gepard run {options} in.ll")), expected, "{options}");
    }
}

#[test]
fn a_cxx_program_reaches_its_standard_library() {
    let source = r#"
        #include <iostream>
        #include <mutex>
        #include <thread>
        struct Noisy { const char *name; ~Noisy() { std::cout << name; } };
        Noisy global{" global"};
        thread_local Noisy local{" local"};
        int main() {
          static std::once_flag once;
          if (!__builtin_cpu_supports("sse2")) return 1;
          std::thread([] { std::call_once(once, [] { local.name = "thread "; }); }).join();
          try { std::stoi(local.name); }
          catch (const std::exception &error) { std::cout << error.what(); }
        }"#;
    let Some(folder) = compiled("main.cpp", source) else { return };
    assert_eq!(folder.shell("gepard run -O0 in.ll"), "thread stoi local global");
}

#[test]
fn a_forced_inline_needs_no_definition_elsewhere_at_any_level() {
    let folder = Folder::with(
        "define available_externally i32 @status() alwaysinline {\nret i32 5\n}
         define i32 @main() {\n%s = call i32 @status()\nret i32 %s\n}",
    );
    for options in ["-O0", "-O2", "-passes=verify"] {
        folder.expect(5, &format!("run {options} in.ll"));
    }
}

#[test]
fn other_modules_and_libraries_are_added_by_options() {
    let folder = Folder::with(
        "declare i32 @status()\ndefine i32 @main() {\n%s = call i32 @status()\nret i32 %s\n}",
    );
    folder.add("status.ll", "define i32 @status() {\nret i32 5\n}");
    folder.shell("gepard compile status.ll -o status.o; cc -shared status.o -o status.so");
    assert_eq!(folder.expect(1, "run in.ll"), "error: in.ll: nothing defines `status`\n");
    assert!(folder.expect(1, "run --interpret in.ll").contains("does not define `status`"));
    for options in ["--link status.ll", "--load ./status.so", "--interpret --link status.ll"] {
        folder.expect(5, &format!("run {options} in.ll"));
    }
    assert!(folder.expect(1, "run status.ll").contains("`main`"));
    assert!(folder.expect(1, "run --load ./none.so in.ll").contains("none.so"));
    folder.expect(2, "run");
}

#[test]
fn the_interpreter_says_where_behaviour_is_undefined() {
    let source = "#include <stdlib.h>
        int peek(int *p) { return *p; }
        int main(int argc, char **argv) { int *p = malloc(4); free(p);
        return argc > 1 ? (abort(), 0) : peek(p); }";
    let Some(folder) = compiled("main.c", source) else { return };
    let message = folder.expect(1, "run --interpret in.ll");
    let lines: Vec<_> = message.lines().map(|line| line.split(", at").next().unwrap()).collect();
    let cause = "error: in.ll: undefined behaviour: an access to freed memory";
    assert_eq!(lines, [cause, "  in `@peek` (main.c:2:35)", "  in `@main` (main.c:4:42)"]);
    assert!(folder.expect(134, "run --interpret in.ll abort").contains("the program aborts"));
}

/// An allocator whose blocks no other can free, and which traps on those of another.
const ALLOCATOR: &str = "#include <stddef.h>
    #include <string.h>
    static _Alignas(16) char pool[1 << 28];
    static size_t used;
    void *malloc(size_t n) {
      char *block = pool + __atomic_fetch_add(&used, (n + 31) & ~15ul, __ATOMIC_RELAXED);
      *(size_t *)block = n;
      return block + 16;
    }
    void free(void *p) { if (p && (size_t)((char *)p - pool) >= sizeof pool) __builtin_trap(); }
    void *calloc(size_t a, size_t b) { return malloc(a * b); }
    int posix_memalign(void **p, size_t align, size_t n) {
      *p = (void *)(((size_t)malloc(n + align) + align - 1) & -align);
      ((size_t *)*p)[-2] = n;
      return 0;
    }
    void *realloc(void *p, size_t n) {
      size_t old = p ? ((size_t *)p)[-2] : 0;
      return memcpy(malloc(n), p ? p : pool, old < n ? old : n);
    }";

#[test]
fn a_program_and_the_c_library_agree_on_the_allocator() {
    let source = "#include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        int main(int argc, char **argv) { char *copy = strdup(argv[1]); puts(copy); free(copy); }";
    let Some(folder) = compiled("main.c", source) else { return };
    folder.add("pool.c", ALLOCATOR);
    let script = "cc -fno-builtin -shared -fPIC pool.c -o libpool.so
        clang-22 -fno-builtin -S -emit-llvm pool.c
        LD_PRELOAD=./libpool.so gepard run --load libm.so.6 in.ll preloaded
        gepard run --load ./libpool.so in.ll loaded
        LD_LIBRARY_PATH=. gepard run --load libpool.so in.ll named
        mkdir temporary; TMPDIR=temporary gepard run --link pool.ll in.ll defined; rmdir temporary";
    assert_eq!(folder.shell(script), "preloaded\nloaded\nnamed\ndefined\n");
}

#[test]
fn the_cxx_library_uses_the_programs_operator_new() {
    let source = "#include <cstdlib>
        #include <stdexcept>
        static int count;
        void *operator new(std::size_t n) { count++; return (char *)std::malloc(n + 16) + 16; }
        void operator delete(void *p) noexcept { if (p) std::free((char *)p - 16); }
        int main() { std::runtime_error error(\"allocated by the library\"); return 40 + count; }";
    let Some(folder) = compiled("main.cpp", source) else { return };
    folder.expect(41, "run in.ll");
}

#[test]
fn the_processors_features_are_those_that_a_linked_program_sees() {
    let names = "avx2 gfni vaes adx cx16 f16c lzcnt movbe rdrnd rdseed sha xsave clwb \
                 avx512vnni avx512bf16 avxvnni amx-tile x86-64 x86-64-v2 x86-64-v3 x86-64-v4";
    let show = |name| format!("printf(\"{name} %d\\n\", !!__builtin_cpu_supports(\"{name}\"));");
    let body: String = names.split(' ').map(show).collect();
    let Some(folder) =
        compiled("main.c", &format!("#include <stdio.h>\nint main(void) {{ {body} }}"))
    else {
        return;
    };
    assert_eq!(
        folder.shell("gepard run in.ll"),
        folder.shell("clang-22 --rtlib=compiler-rt main.c; ./a.out")
    );
}
