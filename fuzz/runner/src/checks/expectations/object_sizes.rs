//! `llvm.objectsize` of pointers whose true sizes the program works out beside them.

use gepard_testkit::Random;

/// How many offsets and choices may lie between a pointer and its allocations.
const MAX_DEPTH: u32 = 3;
/// Every object has room for the offsets on the longest way from it.
const SIZES: std::ops::RangeInclusive<i64> = 64..=200;
/// The most bytes that one step adds.
const MAX_STEP: i64 = 16;

/// The size at run time must be exact, and the bounds must hold. An upper bound must be known if
/// all sizes are constants.
pub fn measurement(random: &mut Random) -> String {
    let mut writer = PointerWriter {
        random,
        globals: String::new(),
        code: String::new(),
        names: 0,
        has_variable_size: false,
    };
    let Pointer { value, bytes_after } = writer.pointer(MAX_DEPTH);
    let PointerWriter { globals, code, has_variable_size, .. } = writer;
    // An unknown upper bound is -1, the greatest unsigned number.
    let limit = if has_variable_size { -1 } else { *SIZES.end() };
    // The flags are `min`, `nullunknown` and `dynamic`.
    let size = |flags: &str| format!("call i64 @llvm.objectsize.i64.p0(ptr {value}, {flags})");
    format!(
        "{globals}define void @scenario.$() {{
           %slot = alloca ptr
           call void @escape(ptr %slot)
           {code}%exact = {}
           %upper = {}
           %lower = {}
           %is_exact = icmp eq i64 %exact, {bytes_after}
           %is_above = icmp uge i64 %upper, {bytes_after}
           %is_below = icmp ule i64 %lower, {bytes_after}
           %is_known = icmp ule i64 %upper, {limit}
           call void @expect(i1 %is_exact)
           call void @expect(i1 %is_above)
           call void @expect(i1 %is_below)
           call void @expect(i1 %is_known)
           ret void
         }}",
        size("i1 false, i1 true, i1 true"),
        size("i1 false, i1 true, i1 false"),
        size("i1 true, i1 true, i1 false"),
    )
}

/// Two operands: a pointer, and how many bytes of its object lie after it.
struct Pointer {
    value: String,
    bytes_after: String,
}

/// Writes code that computes a [`Pointer`].
struct PointerWriter<'a> {
    random: &'a mut Random,
    globals: String,
    code: String,
    /// How many names have been made.
    names: u32,
    has_variable_size: bool,
}

impl PointerWriter<'_> {
    fn name(&mut self) -> String {
        self.names += 1;
        format!("n{}", self.names)
    }

    /// Adds an instruction, and returns its value.
    fn define(&mut self, operation: String) -> String {
        let name = self.name();
        self.code += &format!("%{name} = {operation}\n");
        format!("%{name}")
    }

    /// A number in this range that the optimizer does not know.
    fn unknown(&mut self, low: i64, high: i64) -> String {
        let number = self.random.between(low, high);
        self.define(format!("call i64 @unknown(i64 {number})"))
    }

    fn condition(&mut self) -> String {
        let bit = self.unknown(0, 1);
        self.define(format!("icmp ne i64 {bit}, 0"))
    }

    /// Ends the current block with a jump to a new one, and returns its label.
    fn next_block(&mut self) -> String {
        let label = self.name();
        self.code += &format!("br label %{label}\n{label}:\n");
        label
    }

    fn pointer(&mut self, depth: u32) -> Pointer {
        if depth == 0 {
            return self.allocation();
        }
        match self.random.below(7) {
            0 | 1 => self.offset(depth),
            2 => self.select(depth),
            3 => self.diamond(depth),
            4 => self.walk(depth),
            5 => self.through_memory(depth),
            _ => self.allocation(),
        }
    }

    fn select(&mut self, depth: u32) -> Pointer {
        let yes = self.pointer(depth - 1);
        let no = self.pointer(depth - 1);
        let condition = self.condition();
        let select = |ty, yes, no| format!("select i1 {condition}, {ty} {yes}, {ty} {no}");
        let value = self.define(select("ptr", yes.value, no.value));
        let bytes_after = self.define(select("i64", yes.bytes_after, no.bytes_after));
        Pointer { value, bytes_after }
    }

    fn through_memory(&mut self, depth: u32) -> Pointer {
        let Pointer { value, bytes_after } = self.pointer(depth - 1);
        self.code += &format!("store ptr {value}, ptr %slot\n");
        Pointer { value: self.define("load ptr, ptr %slot".into()), bytes_after }
    }

    fn allocation(&mut self) -> Pointer {
        let fixed = self.random.between(*SIZES.start(), *SIZES.end());
        if self.random.chance(15) {
            let name = self.name();
            let linkage = self.random.pick(&["", "internal", "linkonce_odr", "thread_local"]);
            self.globals +=
                &format!("@{name}.$ = {linkage} global [{fixed} x i8] zeroinitializer\n");
            return Pointer { value: format!("@{name}.$"), bytes_after: fixed.to_string() };
        }
        let is_variable = self.random.chance(25);
        self.has_variable_size |= is_variable;
        let count =
            if is_variable { self.unknown(fixed / 4, fixed / 4) } else { (fixed / 4).to_string() };
        let bytes = self.define(format!("mul i64 {count}, 4"));
        let value = match self.random.below(6) {
            0 => self.define(format!("alloca i32, i64 {count}")),
            1 => self.define(format!("call ptr @malloc(i64 {bytes})")),
            2 => self.define(format!("call ptr @calloc(i64 {count}, i64 4)")),
            3 => self.define(format!("call ptr @realloc(ptr null, i64 {bytes})")),
            4 => self.define(format!("call ptr @allocate(i32 9, i64 4, i64 {count})")),
            _ => self.posix_memalign(&bytes),
        };
        Pointer { value, bytes_after: bytes }
    }

    fn posix_memalign(&mut self, bytes: &str) -> String {
        let status =
            self.define(format!("call i32 @posix_memalign(ptr %slot, i64 16, i64 {bytes})"));
        let failed = self.define(format!("icmp ne i32 {status}, 0"));
        let bad = self.name();
        let good = self.name();
        self.code += &format!("br i1 {failed}, label %{bad}, label %{good}\n");
        self.code += &format!("{bad}:\ncall void @abort()\nunreachable\n{good}:\n");
        self.define("load ptr, ptr %slot".into())
    }

    fn offset(&mut self, depth: u32) -> Pointer {
        let from = self.pointer(depth - 1);
        let (ty, stride) = self.random.pick(&[("i8", 1), ("i32", 4), ("i48", 8)]);
        let most = MAX_STEP / stride;
        let index = if self.random.chance(50) {
            self.unknown(0, most)
        } else {
            self.random.between(0, most).to_string()
        };
        let bytes = self.define(format!("mul i64 {index}, {stride}"));
        let step = if self.random.chance(20) {
            format!("call ptr @mempcpy(ptr {}, ptr @zeros, i64 {bytes})", from.value)
        } else {
            format!("getelementptr inbounds {ty}, ptr {}, i64 {index}", from.value)
        };
        Pointer {
            value: self.define(step),
            bytes_after: self.define(format!("sub i64 {}, {bytes}", from.bytes_after)),
        }
    }

    /// Two pointers on the two sides of a branch, which meet in a phi or in memory.
    fn diamond(&mut self, depth: u32) -> Pointer {
        let condition = self.condition();
        let yes = self.name();
        let no = self.name();
        let join = self.name();
        self.code += &format!("br i1 {condition}, label %{yes}, label %{no}\n");
        let meets_in_memory = self.random.chance(30);
        let mut values = Vec::new();
        let mut sizes = Vec::new();
        for start in [yes, no] {
            self.code += &format!("{start}:\n");
            let side = self.pointer(depth - 1);
            let end = self.next_block();
            if meets_in_memory {
                self.code += &format!("store ptr {}, ptr %slot\n", side.value);
            }
            self.code += &format!("br label %{join}\n");
            values.push(format!("[ {}, %{end} ]", side.value));
            sizes.push(format!("[ {}, %{end} ]", side.bytes_after));
        }
        self.code += &format!("{join}:\n");
        let bytes_after = self.define(format!("phi i64 {}", sizes.join(", ")));
        let merge = if meets_in_memory {
            "load ptr, ptr %slot".into()
        } else {
            format!("phi ptr {}", values.join(", "))
        };
        Pointer { value: self.define(merge), bytes_after }
    }

    /// A loop that steps through the object.
    fn walk(&mut self, depth: u32) -> Pointer {
        let from = self.pointer(depth - 1);
        let count = self.unknown(1, MAX_STEP);
        let before = self.next_block();
        let body = self.next_block();
        let after = self.name();
        self.code += &format!(
            "%{body}.i = phi i64 [ 0, %{before} ], [ %{body}.next, %{body} ]
             %{body}.p = phi ptr [ {}, %{before} ], [ %{body}.q, %{body} ]
             store i8 0, ptr %{body}.p
             %{body}.q = getelementptr inbounds i8, ptr %{body}.p, i64 1
             %{body}.next = add i64 %{body}.i, 1
             %{body}.more = icmp ult i64 %{body}.next, {count}
             br i1 %{body}.more, label %{body}, label %{after}
             {after}:\n",
            from.value
        );
        Pointer {
            value: format!("%{body}.q"),
            bytes_after: self.define(format!("sub i64 {}, {count}", from.bytes_after)),
        }
    }
}
