//! Code in the memory of the test's own process.

#![allow(
    unsafe_code,
    clippy::undocumented_unsafe_blocks,
    reason = "each module stands beside the types it is called with"
)]

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Barrier, Mutex};
use std::{fs, panic, thread};

use gepard::jit::{Code, Error, Jit};
use gepard::{Level, Options};
use gepard_testkit::has_tool;

use crate::folder::{Folder, own_process_args};

fn jit(level: Level, symbols: &[(&str, *const ())]) -> Jit {
    let mut jit = Jit::new(Options::new(level));
    for &(name, address) in symbols {
        jit.define(name, address);
    }
    jit
}

fn load(jit: &Jit, ir: &str) -> Code {
    unsafe { jit.load(ir) }.unwrap_or_else(|error| panic!("{error}"))
}

fn call(code: &Code, name: &str, x: i64) -> i64 {
    unsafe { code.function::<extern "C-unwind" fn(i64) -> i64>(name) }.unwrap()(x)
}

/// The range and permissions of each mapping of this process.
fn mappings() -> Vec<(std::ops::Range<usize>, String)> {
    let parse = |line: &str| {
        let (start, rest) = line.split_once('-')?;
        let (end, rest) = rest.split_once(' ')?;
        Some((
            usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?,
            rest[..3].into(),
        ))
    };
    fs::read_to_string("/proc/self/maps").unwrap().lines().filter_map(parse).collect()
}

fn permissions(address: *const ()) -> Option<String> {
    mappings().into_iter().find(|(range, _)| range.contains(&(address as usize))).map(|(_, it)| it)
}

#[test]
fn imports_are_reached_at_any_distance_whatever_the_module_promises() {
    static COUNTER: AtomicI64 = AtomicI64::new(0);
    extern "C" fn twice(x: i64) -> i64 {
        2 * x
    }
    let ir = r#"
        @counter = external hidden global i64
        @table = constant [2 x ptr] [ptr @twice, ptr @absent]
        declare dso_local i64 @twice(i64)
        declare extern_weak void @absent()
        declare i64 @llabs(i64) nobuiltin
        declare double @cbrt(double)
        define i64 @f(i64 %x) {
          %a = call i64 @twice(i64 %x)
          store i64 %a, ptr @counter
          %b = sitofp i64 %a to double
          %c = call double @cbrt(double %b)
          %d = fptosi double %c to i64
          %e = tail call i64 @llabs(i64 %d)
          ret i64 %e
        }"#;
    for level in [Level::O0, Level::O2] {
        let code =
            load(&jit(level, &[("twice", twice as _), ("counter", COUNTER.as_ptr() as _)]), ir);
        assert!(
            (code.address("f").unwrap() as usize).abs_diff(COUNTER.as_ptr() as usize) > 1 << 32
        );
        assert_eq!((call(&code, "f", -32), COUNTER.swap(0, Relaxed)), (4, -64));
        assert_eq!(
            unsafe { *code.address("table").unwrap().cast::<[usize; 2]>() },
            [twice as *const () as usize, 0]
        );
    }
}

#[test]
fn later_modules_use_earlier_ones_and_each_instance_has_its_own_data() {
    let counter = "@n = global i64 10
        define i64 @add(i64 %x) {
          %old = atomicrmw add ptr @n, i64 %x seq_cst
          ret i64 %old
        }";
    let mut jit = jit(Level::O2, &[]);
    let compiled =
        thread::scope(|scope| scope.spawn(|| jit.compile(counter).unwrap()).join().unwrap());
    let [first, second] = [(); 2].map(|()| unsafe { jit.link(&compiled) }.unwrap());
    for (name, address) in first.exports() {
        jit.define(name, address);
    }
    let user = load(
        &jit,
        "declare i64 @add(i64)\ndefine i64 @f(i64 %x) {\n%y = call i64 @add(i64 %x)\nret i64 %y\n}",
    );
    assert_eq!(
        [call(&user, "f", 5), call(&first, "add", 0), call(&second, "add", 0)],
        [10, 15, 10]
    );
    assert!(matches!(
        unsafe { first.function::<extern "C" fn()>("n") },
        Err(Error::NoSuchFunction(_))
    ));
}

#[test]
fn what_cannot_be_linked_is_named() {
    let error = |ir: &str| unsafe { jit(Level::O2, &[]).load(ir) }.unwrap_err().to_string();
    let missing = "@b = external global i8
        declare void @a()
        declare void @unused()
        @p = global [3 x ptr] [ptr @b, ptr @a, ptr @b]";
    assert_eq!(error(missing), "nothing defines `a`, `b`");
    let mixed =
        "@v = global i8 1, section \"both\"\ndefine void @f() section \"both\" {\nret void\n}";
    assert_eq!(error(mixed), "the writable code in `both` is not supported in memory");
    let narrow = "@v = global i32 ptrtoint (ptr @v to i32)";
    assert_eq!(error(narrow), "a 32-bit address of `v` is not supported in memory");
    let library = unsafe { jit(Level::O2, &[]).add_library("libnothing.so") }.unwrap_err();
    assert!(library.to_string().contains("libnothing.so"), "{library}");
}

const LIFECYCLE: &str = r#"
    @llvm.global_ctors = appending global [2 x {i32, ptr, ptr}]
        [{i32, ptr, ptr} {i32 65535, ptr @late, ptr null},
        {i32, ptr, ptr} {i32 200, ptr @early, ptr null}]
    @llvm.global_dtors = appending global [1 x {i32, ptr, ptr}]
    [{i32, ptr, ptr} {i32 65535, ptr @last, ptr null}]
    @text = constant [5000 x i8] zeroinitializer
    @aligned = global i64 1, align 65536
    @own = thread_local global [1000 x i64] zeroinitializer
    @chosen = ifunc void (i64), ptr @choose
    declare void @note(i64)
    declare i32 @atexit(ptr)
    define internal ptr @choose() {
      call void @note(i64 0)
      ret ptr @note
    }
    define internal void @early() {
      store volatile i64 1, ptr @own
      call void @chosen(i64 1)
      ret void
    }
    define internal void @late() {
      call i32 @atexit(ptr @handler)
      call void @note(i64 2)
      ret void
    }
    define void @handler() {
      call void @note(i64 3)
      ret void
    }
    define internal void @last() {
      call void @note(i64 4)
      ret void
    }"#;

#[test]
fn constructors_and_destructors_run_in_order_and_no_page_is_ever_writable_code() {
    static NOTES: Mutex<Vec<i64>> = Mutex::new(Vec::new());
    extern "C" fn note(number: i64) {
        assert!(mappings().iter().all(|(_, permissions)| !permissions.ends_with("wx")));
        NOTES.lock().unwrap().push(number);
    }
    let code = load(&jit(Level::O2, &[("note", note as _)]), LIFECYCLE);
    assert_eq!(*NOTES.lock().unwrap(), [0, 1, 2]);
    let found = ["handler", "text", "aligned"]
        .map(|name| permissions(code.address(name).unwrap()).unwrap());
    assert_eq!(found, ["r-x", "r--", "rw-"]);
    assert_eq!(code.address("aligned").unwrap() as usize % 65536, 0);
    drop(code);
    assert_eq!(*NOTES.lock().unwrap(), [0, 1, 2, 3, 4]);
}

#[test]
fn dropped_code_leaves_no_mapping_no_memory_and_no_unwind_table() {
    extern "C" fn note(_: i64) {}
    unsafe extern "C" {
        fn _Unwind_Find_FDE(address: usize, bases: &mut [usize; 3]) -> usize;
    }
    if own_process_args().is_none() {
        let folder = Folder::new();
        folder.add_script_for_this_test("alone");
        // Freed blocks that wait in a thread's cache would count as in use.
        return assert!(
            folder
                .shell("GLIBC_TUNABLES=glibc.malloc.tcache_count=0 sh alone")
                .contains("1 passed")
        );
    }
    let has_unwind_table =
        |address: *const ()| unsafe { _Unwind_Find_FDE(address as usize, &mut [0; 3]) } != 0;
    let (compiled, _) = gepard::jit::compile(LIFECYCLE, &Options::new(Level::O0)).unwrap();
    let jit = jit(Level::O0, &[("note", note as _)]);
    let usage_after = |rounds| {
        for _ in 0..rounds {
            let code = unsafe { jit.link(&compiled) }.unwrap();
            let address = code.address("handler").unwrap();
            assert!(has_unwind_table(address));
            drop(code);
            assert!(!has_unwind_table(address));
        }
        let heap = unsafe { libc::mallinfo2() }.uordblks;
        (mappings().into_iter().map(|(range, _)| range.len()).sum::<usize>(), heap)
    };
    let (before, after) = ([100, 100].map(usage_after)[1], usage_after(2000));
    assert!(after.0 == before.0 && after.1 < before.1 + 2000, "{before:?} became {after:?}");
}

#[test]
fn each_thread_has_its_own_variables_and_their_destructors_outlive_the_code() {
    static DESTROYED: AtomicI64 = AtomicI64::new(0);
    let ir = r#"
        @n = dso_local thread_local(localexec) global i64 7, align 64
        @destroyed = external global i64
        declare i32 @__cxa_thread_atexit(ptr, ptr, ptr)
        define internal void @destroy(ptr %p) {
          %n = load i64, ptr %p
          atomicrmw add ptr @destroyed, i64 %n seq_cst
          ret void
        }
        define i64 @add(i64 %x) {
          %p = call ptr @llvm.threadlocal.address.p0(ptr @n)
          call i32 @__cxa_thread_atexit(ptr @destroy, ptr %p, ptr null)
          %old = atomicrmw add ptr %p, i64 %x monotonic
          ret i64 %old
        }
        !llvm.module.flags = !{!0}
        !0 = !{i32 7, !"PIE Level", i32 2}"#;
    let code =
        Mutex::new(Some(load(&jit(Level::O2, &[("destroyed", DESTROYED.as_ptr() as _)]), ir)));
    let barrier = Barrier::new(3);
    thread::scope(|scope| {
        let work = |x| {
            let olds = [x, 0].map(|x| call(code.lock().unwrap().as_ref().unwrap(), "add", x));
            barrier.wait();
            barrier.wait();
            olds
        };
        let threads = [100, 200].map(|x| scope.spawn(move || work(x)));
        barrier.wait();
        drop(code.lock().unwrap().take());
        barrier.wait();
        assert_eq!(threads.map(|thread| thread.join().unwrap()), [[7, 107], [7, 207]]);
    });
    assert_eq!(DESTROYED.load(Relaxed), 2 * (107 + 207));
}

#[test]
fn a_rust_panic_unwinds_through_the_code_and_runs_its_cleanups() {
    extern "C-unwind" fn fail(x: i64) {
        panic::resume_unwind(Box::new(x));
    }
    let ir = "@cleaned = global i64 0
        declare void @fail(i64)
        declare i32 @__gcc_personality_v0(...)
        define i64 @f(i64 %x) personality ptr @__gcc_personality_v0 {
          invoke void @fail(i64 %x) to label %done unwind label %clean
        done:
          ret i64 0
        clean:
          %exception = landingpad { ptr, i32 } cleanup
          store i64 %x, ptr @cleaned
          resume { ptr, i32 } %exception
        }";
    for level in [Level::O0, Level::O2] {
        let code = load(&jit(level, &[("fail", fail as _)]), ir);
        let payload =
            panic::catch_unwind(panic::AssertUnwindSafe(|| call(&code, "f", 42))).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&42i64));
        assert_eq!(unsafe { *code.address("cleaned").unwrap().cast::<i64>() }, 42);
    }
}

#[test]
fn cxx_exceptions_pass_between_the_code_and_a_library() {
    if !has_tool("clang++-22") {
        return;
    }
    let folder = Folder::new();
    folder.add(
        "library.cpp",
        "long guard(long (*f)(long), long x) { try { return f(x); } catch (long n) { return -n; } }
                               void fail(int x) { throw x; }",
    );
    folder.add(
        "in.cpp",
        "long guard(long (*)(long), long); void fail(int);
         static long inner(long x) { try { fail(x); } catch (int n) { throw n + 1L; } return 0; }
         extern \"C\" long f(long x) { return guard(inner, x); }",
    );
    folder.shell(
        "clang++-22 -shared -fPIC library.cpp -o library.so; clang++-22 -S -emit-llvm in.cpp",
    );
    let mut jit = jit(Level::O2, &[]);
    unsafe { jit.add_library(folder.0.path().join("library.so")) }.unwrap();
    assert_eq!(call(&load(&jit, &String::from_utf8(folder.read("in.ll")).unwrap()), "f", 41), -42);
}

#[test]
fn static_variables_are_destroyed_after_the_thread_local_ones_of_every_thread() {
    static NOTES: Mutex<Vec<i64>> = Mutex::new(Vec::new());
    extern "C" fn note(number: i64) {
        NOTES.lock().unwrap().push(number);
    }
    let ir = "@llvm.global_dtors = appending global [1 x {i32, ptr, ptr}]
         [{i32, ptr, ptr} {i32 65535, ptr @last, ptr null}]
        declare void @note(i64)
        declare i32 @__cxa_thread_atexit(ptr, ptr, ptr)
        define internal void @last() {
          call void @note(i64 0)
          ret void
        }
        define i64 @use(i64 %x) {
          %object = inttoptr i64 %x to ptr
          call i32 @__cxa_thread_atexit(ptr @note, ptr %object, ptr null)
          ret i64 0
        }";
    let jit = jit(Level::O2, &[("note", note as _)]);
    let take_notes = || std::mem::take(&mut *NOTES.lock().unwrap());

    let alone = load(&jit, ir);
    call(&alone, "use", 1);
    call(&alone, "use", 2);
    drop(alone);
    assert_eq!(take_notes(), [2, 1, 0]);

    let (shared, barrier) = (Mutex::new(Some(load(&jit, ir))), Barrier::new(2));
    thread::scope(|scope| {
        let thread = scope.spawn(|| {
            call(shared.lock().unwrap().as_ref().unwrap(), "use", 3);
            barrier.wait();
            barrier.wait();
        });
        barrier.wait();
        drop(shared.lock().unwrap().take());
        barrier.wait();
        thread.join().unwrap();
    });
    assert_eq!(take_notes(), [3, 0]);
}
