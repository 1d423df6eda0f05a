//! Outputs that are not plain files, temporary files, and response files.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use gepard_testkit::has_tool;

use crate::folder::Folder;

const ONE: &str = "define i32 @one() { ret i32 1 }";
const MAIN: &str = "int main(void) { return 0; }";

#[test]
fn an_output_that_is_a_link_is_replaced() {
    let script = "echo precious > other; ln -s other soft.o; ln other hard.o
         ln -s nowhere dangling.o; ln -s loop.o loop.o
        gepard compile in.ll -o plain.o
        for name in soft hard dangling loop; do
            gepard compile in.ll -o $name.o; test ! -L $name.o; cmp $name.o plain.o
        done
        test ! -e nowhere; cat other";
    assert_eq!(Folder::with(ONE).shell(script), "precious\n");
}

#[test]
fn a_descriptor_or_pipe_is_written_through_and_loses_nothing() {
    Folder::with(ONE).shell(
        "gepard opt in.ll -o plain; { echo first; cat plain; echo last; } > expected
        ln -s /dev/fd/3 link; ln -s /dev/fd folder
        for name in /dev/fd/3 /proc/self/fd/3 link folder/3; do
            { echo first >&3; gepard opt in.ll -o $name; echo last >&3; } 3> log; cmp log expected
            echo first > log; { gepard opt in.ll -o $name; echo last >&3; } 3>> log
            cmp log expected
        done
        if gepard opt in.ll -o link 3>&-; then exit 1; fi; test -L link
        mkfifo pipe; ln -s pipe to-pipe
        for name in pipe to-pipe; do
            cat pipe > log & gepard opt in.ll -o $name; wait; cmp log plain
        done
        test -p pipe; test -L to-pipe",
    );
}

#[test]
fn text_is_not_passed_off_as_bitcode() {
    let folder = Folder::with(ONE);
    assert!(
        folder.expect(1, "opt in.ll -o out.bc").contains("out.bc: Gepard cannot write bitcode")
    );
    assert_eq!(folder.shell("ls"), "in.ll\n");
    folder.expect(0, "opt -S in.ll -o out.bc");
}

#[test]
fn a_signal_while_writing_leaves_no_draft() {
    let folder = Folder::with(format!("@text = constant [9000 x i8] c\"{}\"", "x".repeat(9000)));
    let script =
        "ulimit -c 0; (ulimit -f 1; exec gepard compile in.ll -o out.o) || kill -l $?; ls -A";
    assert_eq!(folder.shell(script), "XFSZ\nin.ll\n");
}

#[test]
fn a_signal_while_linking_leaves_no_temporary_folder() {
    if !has_tool("clang-22") {
        return;
    }
    let folder = Folder::new();
    folder.add("main.c", MAIN);
    folder.add("ld", "#!/bin/sh\nkill -$SIGNAL $PPID");
    folder.shell("chmod +x ld; mkdir temporary");
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGALRM, libc::SIGUSR2] {
        let mut cc = folder.command("env", "--default-signal gepard-cc --ld-path=./ld main.c");
        cc.env("TMPDIR", "temporary").env("SIGNAL", signal.to_string());
        assert_eq!(cc.status().unwrap().signal(), Some(signal));
        assert_eq!(fs::read_dir(folder.0.path().join("temporary")).unwrap().count(), 0);
    }
    folder.shell("trap '' HUP; SIGNAL=HUP gepard-cc --ld-path=./ld main.c");
}

#[test]
fn the_temporary_folder_may_have_any_name_or_be_missing() {
    if !has_tool("clang-22") {
        return;
    }
    let folder = Folder::new();
    folder.add("main.c", format!("__asm__(\".set unused, 1\"); {MAIN}"));
    folder.shell(
        r#"odd=$(printf '$x "y\\\n error: \377'); mkdir "$odd"
        for name in "$PWD/$odd" "$odd" missing main.c ''; do
            TMPDIR=$name gepard-cc main.c; ./a.out; rm a.out
        done
        rmdir "$odd""#,
    );
}

#[test]
fn response_files_nest_and_hide_nothing() {
    if !has_tool("clang-22") {
        return;
    }
    let folder = Folder::new();
    folder.add("main.c", MAIN);
    folder.add("outer", "\u{feff}-O2\t@inner\r\n-o 'a b'");
    folder.add("inner", "-flto -v main.c");
    assert!(folder.expect(0, "cc @outer").contains("-cc1"));
    folder.shell("'./a b'; clang-22 -flto -c main.c -o 'bit code.o'");
    folder.add("objects", "\"bit code.o\"");
    assert!(folder.expect(1, "cc -Wl,@objects").contains("bit code.o: holds bitcode"));
    folder.add("database", "-MJ entry -c main.c");
    assert!(folder.expect(1, "cc @database").contains("-MJ is not supported"));
    folder.add("cycle", "@cycle @cycle");
    assert!(folder.expect(1, "cc @cycle").contains("cycle"));
    // One word of this length is more than Linux lets a command have.
    folder.add("long", format!("-DLONG={} -c main.c", "x".repeat(200_000)));
    folder.expect(0, "cc @long");
}

#[test]
fn the_output_is_relative_to_clangs_working_directory() {
    if has_tool("clang-22") {
        let folder = Folder::new();
        folder.add("inner/main.c", MAIN);
        assert_eq!(
            folder.shell("gepard-cc -working-directory $PWD/inner -c main.c; find -name '*.o'"),
            "./inner/main.o\n"
        );
    }
}
