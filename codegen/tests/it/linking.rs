//! What linkers make of objects, whether Gepard wrote them or GNU as did.

use gepard_codegen::{Format, Options};

use crate::native::{Folder, check_with_c, compile, configurations, has_tool};

/// Sends a module through GNU as.
const NEEDS_AS: &str = "module asm \".text\"\n";

/// Module flags that each hold a number.
fn module_flags(flags: &[(&str, u32)]) -> String {
    let nodes: Vec<_> = (0..flags.len()).map(|index| format!("!{index}")).collect();
    let mut text = format!("\n!llvm.module.flags = !{{{}}}\n", nodes.join(", "));
    for (node, (name, value)) in nodes.iter().zip(flags) {
        text += &format!("{node} = !{{i32 1, !\"{name}\", i32 {value}}}\n");
    }
    text
}

/// What `command` prints of the module's object, in every configuration and on both ways to an
/// object.
fn outputs(ir: &str, command: &str) -> Vec<String> {
    let folder = Folder::new();
    let mut outputs =
        vec![folder.object("module", &format!("{NEEDS_AS}{ir}"), &Options::default()).run(command)];
    for options in configurations() {
        outputs.push(folder.object("module", ir, &options).run(command));
    }
    outputs
}

#[test]
fn every_linker_links_every_kind_of_code() {
    if !has_tool("clang-22") {
        return;
    }
    let folder = Folder::new();
    let source = include_str!("programs/linked.cpp");
    let expected = folder.write("linked.cpp", source).run(
        "clang-22 -c linked.cpp -o other.o && clang++-22 -DMAIN linked.cpp other.o && ./a.out",
    );
    let linkers: Vec<_> = ["bfd", "gold", "lld", "mold"]
        .into_iter()
        .filter(|name| has_tool(&format!("ld.{name}")))
        .collect();
    let as_library = "$LINK -shared other.o -o libother.so && $LINK main.o ./libother.so";
    // The flags for the main program and for the other module, and the command that links them.
    let builds = [
        ("-O2 -fPIE", "-O2 -fPIC", as_library),
        ("-g -fno-pic -DNEEDS_AS", "-g -fPIC -fno-plt -DNEEDS_AS", "$LINK -no-pie main.o other.o"),
    ];
    for (main_flags, other_flags, link) in builds {
        let sections = main_flags.contains("-O2");
        let options =
            Options { function_sections: sections, data_sections: sections, ..Options::default() };
        folder.object(
            "main",
            &folder.clang("linked.cpp", source, &format!("-DMAIN {main_flags}")),
            &options,
        );
        folder.object("other", &folder.clang("linked.cpp", source, other_flags), &options);
        for linker in &linkers {
            let command =
                format!("LINK='clang++-22 -fuse-ld={linker} -Wl,--gc-sections'; {link} && ./a.out");
            assert_eq!(folder.run(&command), expected, "{command}");
        }
    }
}

#[test]
fn the_linker_chooses_the_addresses_of_weak_functions() {
    let ir = r#"
        define internal i32 @fallback() { ret i32 1 }
        @by_alias = weak dso_local alias i32 (), ptr @fallback
        define weak dso_local i32 @by_body() { ret i32 1 }
        define ptr @first() { ret ptr @by_alias }
        define ptr @second() { ret ptr @by_body }"#;
    let c = r#"int by_alias(void) { return 2; } int by_body(void) { return 3; }
        int (*first(void))(void), (*second(void))(void);
        int main(void) { printf("%d %d", first()(), second()()); }"#;
    check_with_c(&format!("{NEEDS_AS}{ir}"), c, "2 3");
}

#[test]
fn code_reaches_local_labels_of_assembly_and_local_ifuncs() {
    let ir = r#"
        module asm "five: movl $5, %eax; ret"
        declare i32 @five()
        define internal i32 @seven() { ret i32 7 }
        define internal ptr @resolve() { ret ptr @seven }
        @indirect = internal ifunc i32 (), ptr @resolve
        @"odd name" = internal ifunc i32 (), ptr @resolve
        define i32 @jump() {
          %r = tail call i32 @five()
          ret i32 %r
        }
        define i32 @calls() {
          %a = call i32 @five()
          %b = call i32 @indirect()
          %c = call i32 @"odd name"()
          %ab = add i32 %a, %b
          %abc = add i32 %ab, %c
          ret i32 %abc
        }
        define ptr @address() { ret ptr @indirect }"#;
    let c = r#"int jump(void), calls(void), (*address(void))(void);
        int main(void) { printf("%d %d %d", jump(), calls(), address()()); }"#;
    check_with_c(ir, c, "5 19 7");
}

#[test]
fn code_for_a_fixed_address_names_the_globals_that_it_uses() {
    let ir = "@count = dso_local global i32 1
        define dso_local i32 @real() { ret i32 1 }
        define dso_local i32 @user() {
          store i32 2, ptr @count
          %r = call i32 @real()
          ret i32 %r
        }";
    for relocations in
        outputs(&format!("{ir}{}", module_flags(&[("wchar_size", 4)])), "readelf -rW module.o")
    {
        assert!(
            relocations.contains(" real - 4") && relocations.contains(" count - 8"),
            "{relocations}"
        );
    }
}

#[test]
fn kernel_code_needs_no_dynamic_linker() {
    let ir = r#"
        declare dso_local void @handler()
        declare extern_weak dso_local void @optional()
        @table = dso_local constant ptr @handler
        @entry = dso_local constant ptr @handler, section "entries"
        define ptr @first() { ret ptr @handler }
        define ptr @second() { ret ptr @optional }
        declare dso_local i32 @__gcc_personality_v0(...)
        define void @third() personality ptr @__gcc_personality_v0 {
          invoke void @handler() to label %done unwind label %pad
        pad:
          %exception = landingpad { ptr, i32 } catch ptr @table
          call void @optional()
          resume { ptr, i32 } %exception
        done:
          ret void
        }"#;
    for shown in
        outputs(&format!("{ir}{}", module_flags(&[("Code Model", 2)])), "readelf -rSW module.o")
    {
        let entries = shown.lines().find(|line| line.contains("] entries")).unwrap();
        assert!(
            !shown.contains("GOTPCREL")
                && !shown.contains(".data.rel.ro")
                && !entries.contains("WA"),
            "{shown}"
        );
    }
}

#[test]
fn a_kernel_reads_the_secret_of_its_canaries_directly() {
    let ir = r#"define void @f() sspreq { ret void }
        !llvm.module.flags = !{!0, !1}
        !0 = !{i32 1, !"Code Model", i32 2}
        !1 = !{i32 1, !"stack-protector-guard-symbol", !"secret"}"#;
    for shown in outputs(ir, "objdump -dr module.o") {
        assert!(
            shown.contains("%gs:0x0(%rip)") && shown.contains("R_X86_64_PC32\tsecret"),
            "{shown}"
        );
    }
}

#[test]
fn no_call_goes_through_the_plt_if_the_module_says_so() {
    let ir = "@variable = thread_local global i128 1
        define void @f(ptr %to, ptr %from, i64 %length) sspreq {
          call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 %length, i1 false)
          %divisor = load i128, ptr @variable
          %quotient = udiv i128 1000, %divisor
          store i128 %quotient, ptr %to
          ret void
        }
        declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)";
    for shown in outputs(
        &format!("{ir}{}", module_flags(&[("PIC Level", 2), ("RtLibUseGOT", 1)])),
        "readelf -rW module.o",
    ) {
        let callees = ["memcpy", "__udivti3", "__tls_get_addr", "__stack_chk_fail"];
        assert!(
            callees.iter().all(|callee| shown.contains(callee)) && !shown.contains("PLT32"),
            "{shown}"
        );
    }
}

#[test]
fn only_functions_that_may_be_unwound_get_unwind_tables() {
    for (attributes, is_needed) in [
        ("nounwind", false),
        ("", true),
        ("nounwind uwtable", true),
        ("nounwind uwtable(sync)", true),
    ] {
        let ir = format!(
            "declare void @g()\ndefine void @f() {attributes} {{\ncall void @g()\nret void\n}}"
        );
        let object = compile(&ir, &Options::default()).unwrap();
        assert_eq!(object.windows(9).any(|name| name == b".eh_frame"), is_needed, "{attributes}");
        let text =
            compile(&ir, &Options { format: Format::Assembly, ..Options::default() }).unwrap();
        assert_eq!(String::from_utf8(text).unwrap().contains(".cfi_"), is_needed, "{attributes}");
    }
}

#[test]
fn debuggers_get_a_frame_table_that_is_not_loaded() {
    if !has_tool("clang-22") {
        return;
    }
    let source = "int other(int); int twice(int x) { return other(x) * 2; }";
    let ir = Folder::new().clang(
        "twice.c",
        source,
        "-g -fno-unwind-tables -fno-asynchronous-unwind-tables",
    );
    for frames in outputs(&ir, "readelf --debug-dump=frames module.o") {
        let is_described = frames.contains(" FDE ") && frames.contains("DW_CFA_def_cfa_register");
        assert!(
            is_described && frames.contains(".debug_frame") && !frames.contains(".eh_frame"),
            "{frames}"
        );
    }
}

#[test]
fn local_thread_locals_of_two_models_stay_apart_in_a_library() {
    let ir = "
        @first = thread_local global [3 x i32] [i32 9, i32 9, i32 9]
        @initial = internal thread_local(initialexec) global [4 x i32] [i32 1, i32 2, i32 3, i32 4]
        @dynamic = internal thread_local global i32 50
        define i32 @sum() {
          %a = load volatile i32, ptr @dynamic
          %b = load volatile i32, ptr getelementptr (i32, ptr @initial, i64 3)
          %sum = add i32 %a, %b
          ret i32 %sum
        }";
    let folder = Folder::new();
    folder.write(
        "main.c",
        "#include <stdio.h>\nint sum(void);\nint main(void) { printf(\"%d\", sum()); }",
    );
    folder.object(
        "module",
        &(ir.to_owned() + &module_flags(&[("PIC Level", 2)])),
        &Options::default(),
    );
    for linker in ["bfd", "gold"].into_iter().filter(|name| has_tool(&format!("ld.{name}"))) {
        let link = format!(
            "cc -fuse-ld={linker} -shared module.o -o libmodule.so && cc main.c ./libmodule.so"
        );
        assert_eq!(folder.run(&format!("{link} && ./a.out")), "54", "{linker}");
    }
}
