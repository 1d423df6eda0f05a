//! Arithmetic on several words: its results, and that its carries stay in the flags.

use gepard_codegen::Options;
use insta::assert_snapshot;

use crate::native::{Folder, check_against_clang, has_tool};
use crate::selection::assembly;

const PROGRAM: &str = include_str!("programs/carries.c");

#[test]
fn every_spelling_computes_what_clangs_code_does() {
    check_against_clang("carries.c", PROGRAM, "");
    if !has_tool("clang-22") || !has_tool("opt-22") {
        return;
    }
    // LLVM's other passes rewrite some of the spellings that Gepard's leave.
    let bmi = if is_x86_feature_detected!("bmi2") { "-mbmi2" } else { "" };
    let folder = Folder::new();
    let raw =
        folder.clang("carries.c", PROGRAM, &format!("{bmi} -O1 -Xclang -disable-llvm-passes"));
    let expected = folder.run("clang-22 carries.c && ./a.out");
    let ir =
        folder.write("raw.ll", raw).run("opt-22 -S -passes='cgscc(inline),sroa,early-cse' raw.ll");
    let options = Options { optimize: true, check: true, ..Options::default() };
    assert_eq!(folder.object("module", &ir, &options).run("cc module.o && ./a.out"), expected);
}

/// A function that computes three words in memory. In `step`, `%a#` and `%b#` are the terms of word
/// `#`, and `%r#` its result. `%in#` is the carry from the word before, and `%out#` that to the next.
fn three_words(name: &str, carry_type: &str, step: &str) -> String {
    let mut body = String::new();
    for word in 0..3 {
        let carry_in = if word == 0 { "0".into() } else { format!("%out{}", word - 1) };
        let text = format!(
            "%pa# = getelementptr i64, ptr %a, i64 #
             %pb# = getelementptr i64, ptr %b, i64 #
             %a# = load i64, ptr %pa#
             %b# = load i64, ptr %pb#
             {step}
             store i64 %r#, ptr %pa#\n"
        );
        body += &text.replace("%in#", &carry_in).replace('#', &word.to_string());
    }
    format!("define {carry_type} @{name}(ptr %a, ptr %b) {{ {body} ret {carry_type} %out2 }}\n")
}

#[test]
fn carries_stay_in_the_flags() {
    let intel = "%pair# = call { i8, i64 } @llvm.x86.subborrow.64(i8 %in#, i64 %a#, i64 %b#)
        %out# = extractvalue { i8, i64 } %pair#, 0
        %r# = extractvalue { i8, i64 } %pair#, 1";
    let builtin = "%first# = call { i64, i1 } @llvm.uadd.with.overflow.i64(i64 %a#, i64 %b#)
        %partial# = extractvalue { i64, i1 } %first#, 0
        %x# = extractvalue { i64, i1 } %first#, 1
        %second# = call { i64, i1 } @llvm.uadd.with.overflow.i64(i64 %partial#, i64 %in#)
        %r# = extractvalue { i64, i1 } %second#, 0
        %y# = extractvalue { i64, i1 } %second#, 1
        %either# = or i1 %x#, %y#
        %out# = zext i1 %either# to i64";
    let compared = "%partial# = sub i64 %a#, %b#
        %x# = icmp ult i64 %a#, %b#
        %y# = icmp ult i64 %partial#, %in#
        %r# = sub i64 %partial#, %in#
        %either# = select i1 %x#, i1 true, i1 %y#
        %out# = zext i1 %either# to i64";
    let wide = "%x# = zext i64 %a# to i128
        %y# = zext i64 %b# to i128
        %two# = add i128 %x#, %y#
        %three# = add i128 %two#, %in#
        %r# = trunc i128 %three# to i64
        %out# = lshr i128 %three#, 64";
    let ir = [
        ("intel", "i8", intel),
        ("builtin", "i64", builtin),
        ("compared", "i64", compared),
        ("wide", "i128", wide),
    ]
    .map(|(name, carry_type, step)| three_words(name, carry_type, step));
    assert_snapshot!(assembly(&ir.concat()), @r"
    intel: movq (%rdi),%rax; subq (%rsi),%rax; movq %rax,(%rdi); movq 8(%rdi),%rax; sbbq 8(%rsi),%rax; movq %rax,8(%rdi); movq 16(%rdi),%rax; sbbq 16(%rsi),%rax; movl $0,%ecx; setb %cl; movq %rax,16(%rdi); movl %ecx,%eax; ret;
    builtin: movq (%rdi),%rax; addq (%rsi),%rax; movq %rax,(%rdi); movq 8(%rdi),%rax; adcq 8(%rsi),%rax; movq %rax,8(%rdi); movq 16(%rdi),%rax; adcq 16(%rsi),%rax; movl $0,%ecx; setb %cl; movq %rax,16(%rdi); movl %ecx,%eax; ret;
    compared: movq (%rdi),%rax; subq (%rsi),%rax; movq %rax,(%rdi); movq 8(%rdi),%rax; sbbq 8(%rsi),%rax; movq %rax,8(%rdi); movq 16(%rdi),%rax; sbbq 16(%rsi),%rax; movl $0,%ecx; setb %cl; movq %rax,16(%rdi); movl %ecx,%eax; ret;
    wide: movq (%rdi),%rax; addq (%rsi),%rax; movq %rax,(%rdi); movq 8(%rdi),%rax; adcq 8(%rsi),%rax; movq %rax,8(%rdi); movq 16(%rdi),%rax; adcq 16(%rsi),%rax; movl $0,%ecx; setb %cl; movq %rax,16(%rdi); movl %ecx,%eax; xorl %edx,%edx; ret;
    ");
}

#[test]
fn a_carry_is_saved_only_across_what_changes_the_flags() {
    assert_snapshot!(assembly("
        define i64 @chosen(i64 %a, i64 %b, i8 %in, i64 %other) {
          %pair = call { i8, i64 } @llvm.x86.addcarry.64(i8 %in, i64 %a, i64 %b)
          %byte = extractvalue { i8, i64 } %pair, 0
          %sum = extractvalue { i8, i64 } %pair, 1
          %none = icmp eq i8 %byte, 0
          %result = select i1 %none, i64 %sum, i64 %other
          ret i64 %result
        }
        define i64 @interrupted(i64 %a, i64 %b, i64 %c) {
          %pair = call { i8, i64 } @llvm.x86.addcarry.64(i8 0, i64 %a, i64 %b)
          %byte = extractvalue { i8, i64 } %pair, 0
          %sum = extractvalue { i8, i64 } %pair, 1
          %mixed = xor i64 %sum, %c
          %carry = zext i8 %byte to i64
          %result = add i64 %mixed, %carry
          ret i64 %result
        }"), @r"
    chosen: addb $-1,%dl; adcq %rsi,%rdi; cmovaeq %rdi,%rcx; movq %rcx,%rax; ret;
    interrupted: movq %rdi,%rax; xorl %ecx,%ecx; addq %rsi,%rax; setb %cl; xorq %rdx,%rax; btl $0,%ecx; adcq $0,%rax; ret;
    ");
}

#[test]
fn two_words_take_two_instructions() {
    assert_snapshot!(assembly(r#"
        define i64 @by_hand(i64 %a0, i64 %a1, i64 %b0, i64 %b1, ptr %out) {
          %low = add i64 %a0, %b0
          store i64 %low, ptr %out
          %wrapped = icmp ult i64 %low, %a0
          %carry = zext i1 %wrapped to i64
          %partial = add i64 %a1, %b1
          %high = add i64 %partial, %carry
          ret i64 %high
        }
        define i128 @from_memory(i128 %a, ptr %p) {
          %b = load i128, ptr %p
          %difference = sub i128 %a, %b
          ret i128 %difference
        }
        define i128 @product(ptr %p, i64 %unused, i64 %b) "target-features"="+bmi2" {
          %a = load i64, ptr %p
          %x = zext i64 %a to i128
          %y = zext i64 %b to i128
          %product = mul i128 %x, %y
          ret i128 %product
        }"#), @r"
    by_hand: addq %rdx,%rdi; movq %rdi,(%r8); adcq %rcx,%rsi; movq %rsi,%rax; ret;
    from_memory: subq (%rdx),%rdi; sbbq 8(%rdx),%rsi; movq %rdi,%rax; movq %rsi,%rdx; ret;
    product: mulxq (%rdi),%rax,%rdx; ret;
    ");
}
