//! Calls that must not stay calls, and calls that return twice without saying so.

use gepard_testkit::Random;

/// Code that would keep a function from being inlined by choice.
const HINDRANCES: &[&str] = &[
    "",
    // A dynamic alloca.
    "%array = alloca i8, i64 %n\n\
     call void @escape(ptr %array)",
    // `asm goto`
    "callbr void asm sideeffect \"\", \"!i\"() to label %on [label %aside]\n\
     aside:\n\
     br label %on\n\
     on:",
    // A call that returns twice.
    "%buffer = alloca [32 x i64], align 16\n\
     %again = call i32 @_setjmp(ptr %buffer) returns_twice",
    // A loop that is not known to end.
    "br label %spin\n\
     spin:\n\
     %more = call i64 @unknown(i64 0)\n\
     %stay = icmp ne i64 %more, 0\n\
     br i1 %stay, label %spin, label %on\n\
     on:",
    // Recursion through the caller.
    "%never = icmp eq i64 %n, 0\n\
     br i1 %never, label %back, label %on\n\
     back:\n\
     call void @scenario.$()\n\
     br label %on\n\
     on:",
];

const LINKAGES: &[&str] =
    &["internal", "internal", "available_externally", "linkonce_odr", "weak", ""];

/// Attributes in which a caller and its callee may differ.
const ATTRIBUTES: &[&str] = &[
    "",
    "",
    "mustprogress",
    "ssp",
    "sspstrong",
    "null_pointer_is_valid",
    "noimplicitfloat",
    "\"no-builtins\"",
    "\"probe-stack\"=\"inline-asm\"",
    "\"target-features\"=\"+popcnt\"",
];

/// A nest of `alwaysinline` functions must see the return address of the function around it.
pub fn forced_inlining(random: &mut Random) -> String {
    let mut text = String::new();
    let mut innermost = "call ptr @llvm.returnaddress(i32 0)".to_owned();
    for level in 0..random.pick(&[1, 1, 2, 3, 15, 30]) {
        let linkage = random.pick(LINKAGES);
        let attributes = random.pick(ATTRIBUTES);
        let hindrance = random.pick(HINDRANCES);
        text += &format!(
            "define {linkage} ptr @level.$.{level}(i64 %n) alwaysinline {attributes} {{
               {hindrance}
               %address = {innermost}
               ret ptr %address
             }}\n"
        );
        innermost = format!("{} call ptr @level.$.{level}(i64 %n)", random.maybe(20, "musttail"));
    }
    let attributes = random.pick(ATTRIBUTES);
    format!(
        "{text}define weak ptr @host.$(i64 %n) {attributes} {{
           %own = call ptr @llvm.returnaddress(i32 0)
           store ptr %own, ptr @own.$
           %address = {innermost}
           ret ptr %address
         }}
         @own.$ = global ptr null
         define void @scenario.$() {{
           %inner = call ptr @host.$(i64 24)
           %outer = load ptr, ptr @own.$
           %same = icmp eq ptr %inner, %outer
           call void @expect(i1 %same)
           ret void
         }}"
    )
}

/// After a jump back to a `setjmp` without attributes, a variable must hold what it was last given.
pub fn hidden_jump(random: &mut Random) -> String {
    let first = random.below(100);
    let second = 100 + random.below(100);
    let is_builtin = random.chance(50);
    let (set, jump) = if is_builtin {
        let set = "%frame = call ptr @llvm.frameaddress.p0(i32 0)
                   store ptr %frame, ptr @buffer.$
                   %stack = call ptr @llvm.stacksave.p0()
                   store ptr %stack, ptr getelementptr (ptr, ptr @buffer.$, i64 2)
                   %again = call i32 @llvm.eh.sjlj.setjmp(ptr @buffer.$)";
        (set, "call void @llvm.eh.sjlj.longjmp(ptr @buffer.$)")
    } else {
        ("%again = call i32 @_setjmp(ptr @buffer.$)", "call void @longjmp(ptr @buffer.$, i32 1)")
    };
    // C lets `setjmp` forget a change, unless the variable is assigned afresh.
    let keeps_change = is_builtin && random.chance(60);
    let (reset, wanted) = if keeps_change {
        (String::new(), second)
    } else {
        (format!("store i64 {first}, ptr %variable"), first)
    };
    let (change, read) = if keeps_change && random.chance(50) {
        (format!("store i64 {second}, ptr %variable"), "load i64, ptr %variable")
    } else {
        (
            format!("call void @set.$(ptr captures(none) %variable, i64 {second})"),
            "call i64 @get.$(ptr captures(none) %variable)",
        )
    };
    format!(
        "@buffer.$ = global [32 x i64] zeroinitializer, align 16
         define weak void @set.$(ptr %p, i64 %x) {{
           store i64 %x, ptr %p
           ret void
         }}
         define weak i64 @get.$(ptr %p) {{
           %x = load i64, ptr %p
           ret i64 %x
         }}
         define weak void @jump.$() {{
           {jump}
           unreachable
         }}
         define void @scenario.$() {{
           %variable = alloca i64
           store i64 {first}, ptr %variable
           {set}
           %is_first = icmp eq i32 %again, 0
           br i1 %is_first, label %first, label %second
         first:
           {change}
           call void @jump.$()
           unreachable
         second: {reset}
           %got = {read}
           %same = icmp eq i64 %got, {wanted}
           call void @expect(i1 %same)
           ret void
         }}"
    )
}

/// Copies that a loop made before `setjmp` must keep their values while the loop goes on changing
/// the originals.
pub fn jump_into_earlier_iteration(random: &mut Random) -> String {
    /// What follows `invoke`, up to the block in which it returns.
    const INVOKE_EDGES: &str = "to label %marked unwind label %pad\n\
                                pad:\n\
                                landingpad { ptr, i32 } cleanup\n\
                                unreachable\n\
                                marked:";
    let count = random.between(1, 12);
    let last_round = random.between(1, 3);
    let (call, edges) = random.pick(&[("call", ""), ("invoke", INVOKE_EDGES)]);

    let per_variable =
        |code: &dyn Fn(i64) -> String| (0..count).map(code).collect::<Vec<_>>().join("\n");
    let starts = per_variable(&|i| format!("%start{i} = call i64 @unknown(i64 {i})"));
    let phis =
        per_variable(&|i| format!("%x{i} = phi i64 [ %start{i}, %entry ], [ %next{i}, %work ]"));
    let steps = per_variable(&|i| {
        format!("%sum{i} = add i64 %x{i}, 100\n%next{i} = call i64 @unknown(i64 %sum{i})")
    });
    let checks = per_variable(&|i| {
        format!("%same{i} = icmp eq i64 %x{i}, {i}\ncall void @expect(i1 %same{i})")
    });
    format!(
        "@buffer.$ = global [32 x i64] zeroinitializer, align 16
         define weak void @leave_at.$(i64 %round) {{
           %is_last = icmp eq i64 %round, {last_round}
           br i1 %is_last, label %leave, label %stay
         leave:
           call void @longjmp(ptr @buffer.$, i32 1)
           unreachable
         stay:
           ret void
         }}
         define void @scenario.$() personality ptr @__gcc_personality_v0 {{
         entry:
           {starts}
           br label %loop
         loop:
           %round = phi i64 [ 0, %entry ], [ %next_round, %work ]
           {phis}
           %hidden = call i64 @unknown(i64 %round)
           %is_first = icmp eq i64 %hidden, 0
           br i1 %is_first, label %mark, label %work
         mark:
           %again = {call} i32 @_setjmp(ptr @buffer.$) returns_twice {edges}
           %has_jumped = icmp ne i32 %again, 0
           br i1 %has_jumped, label %back, label %work
         work:
           call void @leave_at.$(i64 %round)
           {steps}
           %next_round = add i64 %round, 1
           br label %loop
         back:
           {checks}
           ret void
         }}"
    )
}
