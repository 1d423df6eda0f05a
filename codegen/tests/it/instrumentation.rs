//! Hooks for profilers, and room for tracers' patches.

use crate::native::{Folder, check_with_c, configurations};

#[test]
fn hooks_run_on_entry_and_on_each_way_out() {
    let ir = r#"
        declare i32 @putchar(i32)
        define i32 @traced(i32 %c) "instrument-function-entry"="__cyg_profile_func_enter"
                                   "instrument-function-exit-inlined"="__cyg_profile_func_exit" {
          %is_zero = icmp eq i32 %c, 0
          br i1 %is_zero, label %stop, label %on
        stop:
          ret i32 0
        on:
          %r = musttail call i32 @putchar(i32 %c)
          ret i32 %r
        }
        define void @counted() "instrument-function-entry-inlined"="mcount" { ret void }
        define i32 @early(i32 %x) "fentry-call"="true" "frame-pointer"="all" { ret i32 %x }"#;
    // `__fentry__` runs before the prologue, so the return address of `early` lies above its own.
    let c = r#"int traced(int), early(int), main(void); void counted(void);
        char *fentry_caller;
        __asm__(".text; .globl __fentry__; __fentry__: mov 8(%rsp), %r11; mov %r11, fentry_caller(%rip); ret");
        static int is_in(void *function, char *address) { return address - (char *)function < 200ul; }
        void __cyg_profile_func_enter(void *f, void *from) { printf("(%d%d", f == traced, is_in(main, from)); }
        void __cyg_profile_func_exit(void *f, void *from) { printf("%d%d)", f == traced, is_in(main, from)); }
        void mcount(void) { printf(" %d", is_in(counted, __builtin_return_address(0))); }
        int main(void) {
          traced(0); traced('x'); counted();
          printf(" %d", early(5));
          printf(" %d", is_in(main, fentry_caller));
        }"#;
    check_with_c(ir, c, "(1111)(1111)x 1 5 1");
}

#[test]
fn patch_sites_are_listed_and_dropped_with_their_functions() {
    let ir = r#"
        $shared = comdat any
        define i32 @plain() "patchable-function-entry"="5" { ret i32 1 }
        define linkonce_odr i32 @shared() "patchable-function-entry"="1" "patchable-function-prefix"="3" comdat { ret i32 2 }
        define i32 @unused() "patchable-function-entry"="5" { ret i32 3 }
        define void @hot() "patchable-function"="prologue-short-redirect" { ret void }
        !llvm.module.flags = !{!0}
        !0 = !{i32 8, !"cf-protection-branch", i32 1}"#;
    let c = r#"#include <stdio.h>
        extern unsigned char *__start___patchable_function_entries[], *__stop___patchable_function_entries[];
        extern unsigned char plain[], shared[], hot[];
        int main(void) {
          unsigned char **sites = __start___patchable_function_entries;
          printf("%td sites at %td and %td: ", __stop___patchable_function_entries - sites, sites[0] - plain, sites[1] - shared);
          printf("%x%x %x %x%x", sites[0][0], sites[0][1], sites[1][2], hot[4], hot[5]);
        }"#;
    let folder = Folder::new();
    folder.write("main.c", c).run("cc -c main.c");
    for mut options in configurations() {
        options.function_sections = true;
        let printed = folder
            .object("a", ir, &options)
            .run("cc main.o a.o -Wl,--gc-sections,-z,start-stop-gc && ./a.out");
        assert_eq!(printed, "2 sites at 4 and -3: f1f 90 6690", "{options:?}");
    }
}
