//! Variables in optimized code, as gdb sees them at every instruction.

use std::collections::BTreeSet;

use gepard_codegen::{Format, Options};

use crate::native::{Folder, has_tool};

const PROGRAM: &str = include_str!("programs/residues.c");
const MODULUS: i128 = 251;

/// The functions that the program calls. They have no debug information.
const SUPPORT: &str = r#"
    static unsigned long state = 1;
    long run(long);
    __attribute__((noinline)) void use(long value) {
      __asm__ volatile("mov $-1,%%rdi; mov $-1,%%rsi; mov $-1,%%rdx; mov $-1,%%rcx; xorps %%xmm0,%%xmm0"
                       ::: "rdi", "rsi", "rdx", "rcx", "xmm0");
    }
    long fresh(int remainder) {
      state = state * 6364136223846793005 + 1442695040888963407;
      return (state >> 28) * 251 + remainder;
    }
    int main(void) { return run(fresh(25)) == 0; }"#;

/// Shows all frames at each instruction, until `run` returns.
const STEP_THROUGH: &str = "
    set print frame-arguments all
    set print frame-info short-location
    break *run
    run
    set $top = $sp
    while $sp <= $top
      backtrace -full
      stepi
    end";

fn has_tools() -> bool {
    has_tool("clang-22") && has_tool("gdb") && has_tool("llvm-dwarfdump-22")
}

/// Leaves the program in `module.o`, and what it calls in `support.o`.
fn build(version: u32, format: Format) -> Folder {
    let folder = Folder::new();
    let ir = folder.clang("residues.c", PROGRAM, &format!("-O2 -gdwarf-{version}"));
    let options = Options { optimize: true, check: true, format, ..Options::default() };
    folder.object("module", &ir, &options).write("support.c", SUPPORT).run("cc -O2 -c support.c");
    folder
}

/// Checks each number that gdb has shown for a variable `rN`, and returns those variables' `N`.
fn check_remainders(session: &str) -> BTreeSet<i128> {
    let mut shown = BTreeSet::new();
    for line in session.lines() {
        let text = line.replace(" = ", "=").replace("@entry", "");
        for assignments in text.split([' ', ',', '(', ')', '{', '}']) {
            let Some((name, _)) = assignments.split_once('=') else { continue };
            let Some(Ok(remainder)) = name.strip_prefix('r').map(str::parse::<i128>) else {
                continue;
            };
            let value = assignments.rsplit('=').next().unwrap();
            if value == "<optimized" {
                continue;
            }
            let value: i128 = value.parse().unwrap_or_else(|_| panic!("no number in `{line}`"));
            assert_eq!(value.rem_euclid(MODULUS), remainder, "`{name}` is wrong in `{line}`");
            shown.insert(remainder);
        }
    }
    shown
}

#[test]
fn a_value_that_is_shown_is_right_at_every_instruction() {
    if !has_tools() {
        return;
    }
    for (version, format) in [(5, Format::Object), (4, Format::Assembly)] {
        let folder = build(version, format);
        folder.write("commands", STEP_THROUGH);
        let session = folder.run("cc module.o support.o && gdb -nx -batch -x commands a.out 2>&1");
        let shown = check_remainders(&session);
        for remainder in (1..=15).chain(21..=25) {
            assert!(shown.contains(&remainder), "DWARF {version}: `r{remainder}` is never shown");
        }
    }
}

#[test]
fn each_form_is_valid_and_gives_entry_values_with_each_linker() {
    if !has_tools() {
        return;
    }
    let mut linkers = ["bfd", "gold", "lld", "mold"].into_iter();
    for version in [4, 5] {
        for format in [Format::Object, Format::Assembly] {
            let folder = build(version, format);
            let headers = folder.run("llvm-dwarfdump-22 --debug-info --debug-line module.o");
            assert!(headers.contains(&format!("version = 0x000{version}")), "{headers}");
            // GNU as builds a line table of version 3 unless the text needs 5.
            let lines = if version == 4 && format == Format::Assembly { 3 } else { version };
            assert!(headers.contains(&format!("version: {lines}")), "{headers}");

            let linker = linkers.next().filter(|name| has_tool(&format!("ld.{name}")));
            folder.run(&format!("cc -fuse-ld={} module.o support.o", linker.unwrap_or("bfd")));
            folder.run("llvm-dwarfdump-22 --verify --quiet module.o a.out");
            let session = folder
                .run("gdb -nx -batch -ex 'break use' -ex run -ex continue -ex 'frame 1' a.out");
            let frame = session.lines().find(|line| line.contains("forgetful")).unwrap();
            assert_eq!(check_remainders(frame), BTreeSet::from([25]), "{frame}");
        }
    }
}
