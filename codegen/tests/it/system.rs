//! The intrinsics for scalar and system instructions.

use std::collections::{BTreeMap, BTreeSet};

use gepard_codegen::Options;
use insta::assert_snapshot;

use crate::native::{Folder, check_against_clang, compile, has_tool};
use crate::selection::assembly;

/// The beginnings of the mnemonics among which compilers may choose differently.
const ORDINARY: &str = "adc add and bl bs bt cmov cmpb dec inc. j lea movaps movb movl movq movsb \
    movsw movsl movups movw movz mul neg nop not or pop push ret rol ror sbb set. shl shr sub t1mskc test. tz xor";

/// The mnemonics in each function of an object.
fn mnemonics(folder: &Folder, object: &str) -> BTreeMap<String, BTreeSet<String>> {
    let listing = folder.run(&format!("llvm-objdump-22 -d --no-show-raw-insn {object}"));
    let mut functions = BTreeMap::new();
    for function in listing.split("\n\n") {
        let Some((head, body)) = function.split_once(">:\n") else { continue };
        let mnemonics = body.lines().filter_map(|line| line.split_whitespace().nth(1));
        let (_, name) = head.split_once('<').unwrap();
        functions.insert(name.to_owned(), mnemonics.map(str::to_owned).collect());
    }
    functions
}

/// A dot in [`ORDINARY`] stands for a size or a condition of up to two letters.
fn is_ordinary(mnemonic: &str) -> bool {
    ORDINARY.split_whitespace().any(|start| match start.strip_suffix('.') {
        Some(stem) => {
            mnemonic.strip_prefix(stem).is_some_and(|rest| rest.len() <= 2 && rest != "ui")
        }
        None => mnemonic.starts_with(start),
    })
}

#[test]
fn every_function_of_the_headers_gets_llvms_instructions_without_an_assembler() {
    if !has_tool("clang-22") || !has_tool("llvm-objdump-22") {
        return;
    }
    let folder = Folder::new();
    let ir = folder.clang("all.c", include_str!("programs/system_headers.c"), "-O1");
    folder.write("llvm.ll", &ir).run("clang-22 -O1 -c llvm.ll");
    let mut theirs = mnemonics(&folder, "llvm.o");
    // Unless these are inlined, their address is in a register, and processors ignore them.
    theirs.retain(|function, _| !function.starts_with("_m_prefetchit"));
    assert!(theirs.len() > 200, "{}", theirs.len());
    for optimize in [false, true] {
        let object =
            compile(&ir, &Options { optimize, check: true, ..Options::default() }).unwrap();
        // GNU as starts every object with this section, whether it needs it or not.
        assert!(!object.windows(6).any(|name| name == b"\0.bss\0"));
        let ours = mnemonics(folder.write("ours.o", object), "ours.o");
        let mut missing = Vec::new();
        for (function, mnemonics) in &theirs {
            let lacking = mnemonics.difference(&ours[function]).filter(|it| !is_ordinary(it));
            missing.extend(lacking.map(|mnemonic| format!("{mnemonic} in {function}")));
        }
        assert!(missing.is_empty(), "{missing:#?}");
    }
}

#[test]
fn what_a_program_may_run_works_as_with_clang() {
    check_against_clang("system.c", include_str!("programs/system.c"), "");
}

/// Few processors run these, or only in the kernel.
#[test]
fn arguments_go_where_the_manuals_say() {
    let calls = [
        ("void", "xsaves", "ptr %p, i32 1, i32 2"),
        ("void", "xsetbv", "i32 1, i32 2, i32 3"),
        ("i64", "rdpmc", "i32 1"),
        ("i32", "rdpkru", ""),
        ("void", "wrpkru", "i32 1"),
        ("void", "uwrmsr", "i64 1, i64 2"),
        ("void", "invpcid", "i32 1, ptr %p"),
        ("void", "movdir64b", "ptr %p, ptr %q"),
        ("i8", "enqcmd", "ptr %p, ptr %q"),
        ("void", "sse3.monitor", "ptr %p, i32 1, i32 2"),
        ("void", "mwaitx", "i32 1, i32 2, i32 3"),
        ("i8", "umwait", "i32 1, i32 2, i32 3"),
        ("i32", "xbegin", ""),
        ("i32", "xtest", ""),
        ("i32", "cmpccxadd32", "ptr %p, i32 1, i32 2, i32 7"),
        ("i8", "lwpins64", "i64 1, i32 2, i32 3"),
        ("void", "loadiwkey", "<2 x i64> %x, <2 x i64> %y, <2 x i64> %z, i32 1"),
    ];
    let mut ir = String::new();
    for (ty, name, arguments) in calls {
        let (result, value) = if ty == "void" { ("", "") } else { ("%r =", "%r") };
        ir += &format!(
            "define {ty} @{name}(ptr %p, ptr %q, <2 x i64> %x, <2 x i64> %y, <2 x i64> %z) {{
               {result} call {ty} @llvm.x86.{name}({arguments})
               ret {ty} {value}
             }}\n"
        );
    }
    assert_snapshot!(assembly(&ir), @r"
    xsaves: movl $1,%edx; movl $2,%eax; xsaves (%rdi); ret;
    xsetbv: movl $1,%ecx; movl $2,%edx; movl $3,%eax; xsetbv; ret;
    rdpmc: movl $1,%ecx; rdpmc; shlq $32,%rdx; orq %rdx,%rax; ret;
    rdpkru: xorl %ecx,%ecx; rdpkru; ret;
    wrpkru: movl $1,%eax; xorl %ecx,%ecx; xorl %edx,%edx; wrpkru; ret;
    uwrmsr: movl $1,%eax; movl $2,%ecx; uwrmsr %rcx,%rax; ret;
    invpcid: movl $1,%eax; invpcid (%rdi),%rax; ret;
    movdir64b: movdir64b (%rsi),%rdi; ret;
    enqcmd: enqcmd (%rsi),%rdi; movl $0,%eax; sete %al; ret;
    sse3.monitor: movq %rdi,%rax; movl $1,%ecx; movl $2,%edx; monitor; ret;
    mwaitx: pushq %rbx; movl $1,%ecx; movl $2,%eax; movl $3,%ebx; mwaitx; popq %rbx; ret;
    umwait: movl $2,%edx; movl $3,%eax; movl $1,%ecx; umwait %ecx; movl $0,%eax; setb %al; ret;
    xbegin: pushq %rax; movl $-1, %eax; .byte 0xc7, 0xf8, 0, 0, 0, 0; addq $8,%rsp; ret;
    xtest: xtest; movl $0,%eax; setne %al; ret;
    cmpccxadd32: movl $1,%eax; movl $2,%ecx; cmpnbexadd %ecx,%eax,(%rdi); ret;
    lwpins64: movl $1,%ecx; movl $2,%edx; lwpins $3,%edx,%rcx; movl $0,%eax; setb %al; ret;
    loadiwkey: movl $1,%eax; loadiwkey %xmm2,%xmm1; ret;
    ");
}

#[test]
fn a_false_declaration_is_refused() {
    for call in [
        "void @llvm.x86.xsave(i32 1, i32 2, i32 3)",
        "void @llvm.x86.xsave(ptr null, i32 2)",
        "void @llvm.x86.wrpkru(float 1.0)",
        "double @llvm.x86.rdtsc()",
        "double @llvm.x86.rdpkru()",
        "float @llvm.x86.xtest()",
        "i32 @llvm.x86.cmpccxadd32(ptr null, i32 1, i32 2, i32 16)",
        "{ i8, i64 } @llvm.x86.addcarry.32(i8 0, i32 1, i32 2)",
    ] {
        let ir = format!("define void @f() {{ call {call} ret void }}");
        let error = compile(&ir, &Options::default()).unwrap_err().to_string();
        assert!(error.contains("the intrinsic `llvm.x86."), "{error}");
    }
}
