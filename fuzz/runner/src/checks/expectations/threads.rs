//! Addresses that depend on the thread: those of thread-local variables, and those behind a segment
//! register.

use gepard_testkit::Random;

/// One thread publishes something made from the address of its own variable. Another must not find
/// its own there.
pub fn published_address(random: &mut Random) -> String {
    let address =
        random.pick(&["@own.$", "getelementptr (i8, ptr @own.$, i64 8)", "@other_name.$"]);
    let number = format!("ptrtoint (ptr {address} to i64)");
    let (ty, constant) = match random.below(5) {
        0 => ("ptr", address.to_owned()),
        1 => ("i64", number),
        2 => ("i64", format!("add (i64 {number}, i64 {})", random.between(1, 99))),
        3 => ("<2 x i64>", format!("<i64 {number}, i64 1>")),
        _ => ("{ ptr, i64 }", format!("{{ ptr {address}, i64 1 }}")),
    };
    let publish = match random.below(3) {
        0 => format!("store {ty} {constant}, ptr @published.$"),
        1 => format!("call void @publish.$({ty} {constant})"),
        _ => format!("%made = call {ty} @make.$()\nstore {ty} %made, ptr @published.$"),
    };
    format!(
        "@own.$ = thread_local global [2 x i64] zeroinitializer
         @other_name.$ = thread_local alias i64, ptr @own.$
         @published.$ = internal global {ty} undef
         define internal {ty} @make.$() {{ ret {ty} {constant} }}
         define internal void @publish.$({ty} %value) {{
           store {ty} %value, ptr @published.$
           ret void
         }}
         define internal ptr @child.$(ptr %unused) {{
           {publish}
           ret ptr null
         }}
         define void @scenario.$() {{
           %id = alloca i64
           %copies = alloca [2 x [2 x i64]], align 16
           %second = getelementptr i8, ptr %copies, i64 16
           call i32 @pthread_create(ptr %id, ptr null, ptr @child.$, ptr null)
           %thread = load i64, ptr %id
           call i32 @pthread_join(i64 %thread, ptr null)
           %theirs = load {ty}, ptr @published.$
           store {ty} %theirs, ptr %copies
           store {ty} {constant}, ptr %second
           call void @escape(ptr %copies)
           %a = load i64, ptr %copies
           %b = load i64, ptr %second
           %differ = icmp ne i64 %a, %b
           call void @expect(i1 %differ)
           ret void
         }}"
    )
}

/// The address space of a pointer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Space {
    Plain,
    /// Relative to the `fs` segment register.
    Segment,
}

impl Space {
    fn pointer_type(self) -> &'static str {
        match self {
            Self::Plain => "ptr",
            Self::Segment => "ptr addrspace(257)",
        }
    }

    /// How the name of an intrinsic spells the pointer type.
    fn suffix(self) -> &'static str {
        match self {
            Self::Plain => "p0",
            Self::Segment => "p257",
        }
    }

    /// Defines `%NAME` as a pointer in this space to `@NAME.$`.
    fn define_pointer(self, name: &str) -> String {
        let base = if self == Self::Segment { "%base" } else { "0" };
        format!(
            "%{name}.address = ptrtoint ptr @{name}.$ to i64
             %{name}.offset = sub i64 %{name}.address, {base}
             %{name} = inttoptr i64 %{name}.offset to {}",
            self.pointer_type()
        )
    }
}

/// A loop or an intrinsic fills or copies an array through `fs`, whose base is the thread's own and
/// is stored at its start.
pub fn segment_loop(random: &mut Random) -> String {
    use Space::{Plain, Segment};
    /// The most elements that are written. Each array has one more, which must stay as it is.
    const MAX_COUNT: i64 = 32;

    let ty = random.pick(&["i8", "i32", "i64"]);
    let [to_space, from_space] =
        random.pick(&[[Segment, Plain], [Plain, Segment], [Segment, Segment]]);
    let is_fill = random.pick(&[true, false]);
    let count = random.between(1, MAX_COUNT);

    let (stored, wanted) = if is_fill { ("0", 0) } else { ("%loaded", 7) };
    let to = to_space.pointer_type();
    let from = from_space.pointer_type();
    let casts = [to_space.define_pointer("to"), from_space.define_pointer("from")].join("\n");
    let bytes = format!("i64 ptrtoint (ptr getelementptr ({ty}, ptr null, i64 {count}) to i64)");
    let write = if random.chance(70) {
        format!("call void @loop.$({to} %to, {from} %from, i64 {count})")
    } else if is_fill {
        format!(
            "call void @llvm.memset.{}.i64({to} %to, i8 0, {bytes}, i1 false)",
            to_space.suffix()
        )
    } else {
        let spaces = format!("{}.{}", to_space.suffix(), from_space.suffix());
        format!("call void @llvm.memcpy.{spaces}.i64({to} %to, {from} %from, {bytes}, i1 false)")
    };
    let length = MAX_COUNT as usize + 1;
    format!(
        "@to.$ = global [{length} x {ty}] [{ones}]
         @from.$ = global [{length} x {ty}] [{sevens}]
         define weak void @loop.$({to} noalias %to, {from} noalias %from, i64 %count) {{
         entry:
           br label %loop
         loop:
           %i = phi i64 [ 0, %entry ], [ %next, %loop ]
           %source = getelementptr inbounds {ty}, {from} %from, i64 %i
           %loaded = load {ty}, {from} %source
           %target = getelementptr inbounds {ty}, {to} %to, i64 %i
           store {ty} {stored}, {to} %target
           %next = add nuw nsw i64 %i, 1
           %more = icmp ult i64 %next, %count
           br i1 %more, label %loop, label %done
         done:
           ret void
         }}
         define void @scenario.$() {{
           %base = load i64, {segment} null
           {casts}
           {write}
           %last = load {ty}, ptr getelementptr ({ty}, ptr @to.$, i64 {last})
           %past = load {ty}, ptr getelementptr ({ty}, ptr @to.$, i64 {count})
           %is_written = icmp eq {ty} %last, {wanted}
           %is_kept = icmp eq {ty} %past, 1
           call void @expect(i1 %is_written)
           call void @expect(i1 %is_kept)
           ret void
         }}",
        ones = vec![format!("{ty} 1"); length].join(", "),
        sevens = vec![format!("{ty} 7"); length].join(", "),
        segment = Segment.pointer_type(),
        last = count - 1,
    )
}
