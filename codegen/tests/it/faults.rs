//! Code must not fault, or raise floating-point exceptions, where the program does not.

use crate::native::{Folder, check_against_clang, configurations, has_tool};

#[test]
fn wide_atomic_loads_do_not_write() {
    let source = r#"
        #include <sys/mman.h>
        int printf(const char *, ...);
        int main(void) {
          __int128 *p = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
          __float128 half = 0.5;
          __atomic_store_n(p, (__int128)1 << 64 | 2, __ATOMIC_SEQ_CST);
          __atomic_store_n(p + 1, (__int128)3 << 64 | 4, __ATOMIC_RELAXED);
          __atomic_store((__float128 *)p + 2, &half, __ATOMIC_RELEASE);
          mprotect(p, 4096, PROT_READ);
          __int128 a = __atomic_load_n(p, __ATOMIC_SEQ_CST);
          __int128 b = __atomic_load_n((volatile __int128 *)p + 1, __ATOMIC_RELAXED);
          __atomic_load((__float128 *)p + 2, &half, __ATOMIC_ACQUIRE);
          printf("%d %d %d %d %g\n", (int)(a >> 64), (int)a, (int)(b >> 64), (int)b, (double)half);
        }"#;
    if is_x86_feature_detected!("avx") {
        check_against_clang("main.c", source, "-mavx -mcx16");
    }
}

#[test]
fn exact_operations_raise_no_exception_under_maytrap() {
    if !has_tool("clang-22") {
        return;
    }
    let folder = Folder::new();
    let processors = if is_x86_feature_detected!("avx2") { &["", "-mavx2"][..] } else { &[""] };
    for processor in processors {
        let flags = format!("-O1 -ffp-exception-behavior=maytrap -fno-math-errno {processor}");
        let ir = folder.clang("main.c", include_str!("programs/exact.c"), &flags);
        for options in configurations() {
            let printed = folder.object("module", &ir, &options).run("cc module.o -lm && ./a.out");
            assert_eq!(printed, "", "{options:?}");
        }
    }
}
