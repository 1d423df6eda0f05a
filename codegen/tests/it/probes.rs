//! A probed function never steps over the guard page, wherever in its frame that lies.

use std::fmt::Write;

use crate::native::check_with_c;

/// Runs each function on stacks that end in a guard page, with more and more room above it.
/// `reached` notes a call from beyond the guard. Prints the functions that got there, or that never
/// met the guard.
const HARNESS: &str = r#"
    #include <setjmp.h>
    #include <signal.h>
    #include <sys/mman.h>
    #include <ucontext.h>
    enum { PAGE = 4096, DEPTH = 64 * PAGE };
    extern void (*const functions[])(long);
    extern const int function_count;
    static char *guard, signal_stack[1 << 16];
    static sigjmp_buf back;
    static int current, has_skipped;
    void reached(void) { has_skipped |= (char *)__builtin_frame_address(0) < guard; }
    static void on_fault(int signal) { siglongjmp(back, 1); }
    static void run(void) { functions[current](2 * PAGE + 100); }
    static int faults(int room) {
        static ucontext_t outer, inner;
        getcontext(&inner);
        inner.uc_stack = (stack_t){ .ss_sp = guard + PAGE, .ss_size = room };
        inner.uc_link = &outer;
        makecontext(&inner, run, 0);
        if (sigsetjmp(back, 1)) return 1;
        swapcontext(&outer, &inner);
        return 0;
    }
    int main(void) {
        char *memory = mmap(0, 3 * DEPTH, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        sigaltstack(&(stack_t){ .ss_sp = signal_stack, .ss_size = sizeof signal_stack }, 0);
        sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = on_fault, .sa_flags = SA_ONSTACK }, 0);
        for (current = 0; current < function_count; current++) {
            int fault_count = has_skipped = 0;
            // Where the guard lies decides how far an aligned frame drops.
            for (int page = 0; page < 4; page++) {
                guard = memory + DEPTH + page * PAGE;
                mprotect(guard, PAGE, PROT_NONE);
                for (int room = 256; room < 10 * PAGE; room += 496) fault_count += faults(room);
                mprotect(guard, PAGE, PROT_READ | PROT_WRITE);
            }
            if (has_skipped || !fault_count) printf("f%d ", current);
        }
        printf("done");
    }"#;

/// The `alloca`s of each function, of which `%n` bytes are over two pages.
const FRAMES: [&[&str]; 12] = [
    &["[4088 x i8]"],
    &["[9000 x i8]"],
    &["[30000 x i8]"],
    &["[4000 x i8], align 2048"],
    &["[100 x i8], align 16384"],
    &["i8, i64 %n"],
    &["[3500 x i8]", "i8, i64 %n"],
    &["i8, i64 %n", "[3500 x i8]", "[9000 x i8]"],
    &["i8, i64 %n, align 4096"],
    &["i8, i64 %n, align 16384"],
    &["[4000 x i8], align 1024", "i8, i64 %n, align 8192"],
    &["i8, i64 %n", "i16, i64 %n"],
];

#[test]
fn no_frame_steps_over_the_guard_page() {
    let mut bodies = Vec::new();
    for frame in FRAMES {
        let mut body = String::new();
        for (index, alloca) in frame.iter().enumerate() {
            writeln!(body, "%a{index} = alloca {alloca}").unwrap();
        }
        let args: Vec<_> = (0..frame.len()).map(|index| format!("ptr %a{index}")).collect();
        bodies.push(format!("{body} call void (...) @reached({})", args.join(", ")));
    }
    // Large stack arguments, for a call and for a tail call that moves the return address.
    bodies.push("call void @wide(ptr byval([9000 x i8]) @zeros)".into());
    bodies.push("call tailcc void @grows()".into());
    bodies.push("%a = alloca i8, i64 %n\n call void (...) @reached(ptr %a, ptr byval(i8) align 16384 @zeros)".into());

    let mut ir = String::from(
        r#"declare void @reached(...)
        @zeros = global [9000 x i8] zeroinitializer, align 16384
        define void @wide(ptr byval([9000 x i8])) {
          call void (...) @reached()
          ret void
        }
        define tailcc void @grown([1100 x i64]) {
          call void (...) @reached()
          ret void
        }
        define tailcc void @grows() #0 {
          call void (...) @reached()
          tail call tailcc void @grown([1100 x i64] zeroinitializer)
          ret void
        }
        attributes #0 = { "probe-stack"="inline-asm" }
        "#,
    );
    for (index, body) in bodies.iter().enumerate() {
        writeln!(ir, "define void @f{index}(i64 %n) #0 {{\n{body}\n ret void\n}}").unwrap();
    }
    let (count, list): (_, Vec<_>) =
        (bodies.len(), (0..bodies.len()).map(|index| format!("ptr @f{index}")).collect());
    writeln!(ir, "@functions = constant [{count} x ptr] [{}]", list.join(", ")).unwrap();
    writeln!(ir, "@function_count = constant i32 {count}").unwrap();
    check_with_c(&ir, HARNESS, "done");
}

#[test]
fn probes_are_no_further_apart_than_the_stated_size() {
    for (size, step) in [(1024, 1024), (1000, 960), (0, 64), (8192, 8192)] {
        let ir = format!(
            r#"declare void @use(ptr)
            define void @f() "probe-stack"="inline-asm" "stack-probe-size"="{size}" {{
              %a = alloca [50000 x i8]
              call void @use(ptr %a)
              ret void
            }}"#
        );
        let text = crate::protection::outcome(&ir, r#"!"wchar_size", i32 4"#, Default::default());
        assert!(text.contains(&format!("subq ${step},%rsp\n\torq $0,(%rsp)")), "{text}");
    }
}
