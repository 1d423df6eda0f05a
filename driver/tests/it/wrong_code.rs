//! Ordinary source at the corners of the optimizer: hidden edges, reused storage, forced inlining,
//! fortified copies.

use std::fs;
use std::path::Path;

use gepard_testkit::has_tool;

use crate::folder::Folder;

#[test]
fn programs_that_check_themselves_pass_at_every_level() {
    if !has_tool("clang-22") {
        return;
    }
    let folder = Folder::new();
    for entry in
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/wrong_code")).unwrap()
    {
        let source = entry.unwrap().path();
        for flags in ["-O0", "-O2", "-O2 -fno-builtin -fexceptions"] {
            folder.shell(&format!(
                "gepard cc -w {flags} '{}' -o program; ./program",
                source.display()
            ));
        }
    }
}

#[test]
fn fortified_copies_stop_at_the_end_of_any_known_object() {
    if !has_tool("clang-22") {
        return;
    }
    let folder = Folder::new();
    folder.add(
        "main.c",
        "#include <stdlib.h>
         #include <string.h>
         #include <stdio.h>
         static char small[8], large[16];
         int main(int count, char **args) {
           char *to = TARGET;
           strcpy(to, args[1]);
           return puts(to) < 0;
         }",
    );
    for (level, target) in [
        (2, "malloc(16)"),
        (2, "count > 5 ? small : large"),
        (3, "(char *)calloc(count, 9) + count"),
        (3, "__builtin_alloca(count * 8)"),
    ] {
        folder.shell(&format!(
            "gepard cc -O2 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE={level} '-DTARGET={target}' \
             main.c -o program
             ./program 0123456789abcde
             ./program 0123456789abcdef 2>&1 | grep 'buffer overflow detected'"
        ));
    }
}

#[test]
fn an_alwaysinline_that_cannot_be_obeyed_stops_the_compilation() {
    let folder = Folder::with(
        "define internal void @log(...) alwaysinline {
           %list = alloca [3 x i64]
           call void @llvm.va_start.p0(ptr %list)
           ret void
         }
         define void @f() {
           call void (...) @log()
           ret void
         }",
    );
    for level in ["-O0", "-O2"] {
        let message = folder.expect(1, &format!("compile {level} in.ll -o out.o"));
        let expected =
            "in function `f`: cannot inline the always_inline function `log`: it uses its variable";
        assert!(message.contains(expected), "{message}");
    }
    folder.expect(0, "opt -O2 in.ll -o out.ll");
}

#[test]
fn two_variables_whose_addresses_are_compared_stay_two() {
    let merges = |sees_address: &str| {
        let folder = Folder::with(format!(
            "declare ptr @fill(ptr)
             declare void @read(ptr captures(none))
             define i1 @f() {{
               %inner = alloca [64 x i8]
               %outer = alloca [64 x i8]
               call void @llvm.lifetime.start.p0(ptr %inner)
               %seen = call ptr @fill(ptr %inner)
               call void @llvm.memcpy.p0.p0.i64(ptr %outer, ptr %inner, i64 64, i1 false)
               call void @llvm.lifetime.end.p0(ptr %inner)
               call void @read(ptr %outer)
               %same = icmp eq ptr %seen, {sees_address}
               ret i1 %same
             }}"
        ));
        folder.shell("gepard opt -passes=memcpy in.ll").matches("alloca").count() == 1
    };
    assert!(merges("null") && !merges("%outer"));
}
