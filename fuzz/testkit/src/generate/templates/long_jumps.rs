//! `setjmp` and `longjmp`: edges that the control flow graph does not show.
//!
//! A local that is written between the two is indeterminate afterwards. So the code in between sees
//! only the locals that are made for it, and the handler assigns those again before anything reads
//! them.

use super::{Template, template};
use crate::generate::flow::Arm;
use crate::generate::memory::Region;
use crate::generate::syntax::{I1, I8, I32, I64, PTR, VOID, Val};
use crate::generate::writer::Generator;

pub const TEMPLATES: &[Template] =
    &[template(protected_call, 2, &["memcpy", "gvn", "dse", "sroa", "simplify", "sink"])];

/// The size of the C library's `jmp_buf`, in words.
const BUFFER_WORDS: u64 = 25;
/// How much of its caller's memory the function gets.
const OUTER_BYTES: u64 = 16;

/// What a function does to the memory that it is given, around its conditional jump.
#[derive(Clone, Copy)]
enum Helper {
    /// Changes it, and then may jump.
    Update,
    /// Fills it, may jump, and then finishes it.
    Construct,
}

/// Which pair of functions sets the jump point and jumps to it.
#[derive(Clone, Copy)]
enum Flavor {
    Library {
        set: &'static str,
        jump: &'static str,
    },
    /// `sigsetjmp`, which has a second parameter.
    Signals,
    /// `__builtin_setjmp`.
    Builtin,
}

impl Flavor {
    fn set_jump(self, g: &mut Generator, buffer: Val) -> Val {
        match self {
            Self::Library { set: name, .. } => {
                g.declare(format!("declare i32 @{name}(ptr) nounwind returns_twice"));
                inst!(g, I32, "call i32 @{name}({buffer:#}) {}", g.maybe(80, "returns_twice"))
            }
            Self::Signals => {
                g.declare("declare i32 @__sigsetjmp(ptr, i32) nounwind returns_twice");
                inst!(g, I32, "call i32 @__sigsetjmp({buffer:#}, i32 {}) returns_twice", g.below(2))
            }
            Self::Builtin => {
                let frame = g.intrinsic(PTR, "frameaddress", &[PTR], &[Val::int(I32, 0)]);
                emit!(g, "store {frame:#}, {buffer:#}");
                let stack = g.intrinsic(PTR, "stacksave", &[PTR], &[]);
                let third_word = inst!(g, PTR, "getelementptr inbounds ptr, {buffer:#}, i32 2");
                emit!(g, "store {stack:#}, {third_word:#}");
                g.declare("declare i32 @llvm.eh.sjlj.setjmp(ptr) nounwind");
                inst!(g, I32, "call i32 @llvm.eh.sjlj.setjmp({buffer:#})")
            }
        }
    }

    fn long_jump_if(self, g: &mut Generator, condition: Val, buffer: Val) {
        let jumps = g.block(&[]);
        g.leave_if(condition, jumps, &[]);
        g.aside(jumps, |g| {
            let name = match self {
                Self::Library { jump, .. } => jump,
                Self::Signals => "siglongjmp",
                Self::Builtin => "llvm.eh.sjlj.longjmp",
            };
            if let Self::Builtin = self {
                g.declare(format!("declare void @{name}(ptr) noreturn nounwind"));
                emit!(g, "call void @{name}({buffer:#})");
            } else {
                g.declare(format!("declare void @{name}(ptr, i32) noreturn nounwind"));
                emit!(g, "call void @{name}({buffer:#}, i32 {})", g.pick(&[0, 1, 1, 2, -7]));
            }
            g.line("unreachable");
        });
    }
}

/// The state of the function that calls `setjmp`.
struct Protected {
    flavor: Flavor,
    buffer: Val,
    /// A local that changes before the jump.
    working: Region,
    /// What its first word holds at first.
    initial: Val,
    /// A local that keeps its value, because it changes only once no jump can follow.
    kept: Region,
}

/// A function that sets a jump point, runs code that may jump back to it, and then recovers or
/// tries again.
///
/// It is a function of its own, since one that calls `setjmp` cannot be `alwaysinline`.
fn protected_call(g: &mut Generator) {
    let callee = g.signature(I64, &[I64, I32, PTR]);
    let linkage = g.pick(&["internal", ""]);
    let callee = g.define(callee, linkage, "", |g, params| {
        g.scoped(|g| {
            g.offer(params[0]);
            g.offer(params[1]);
            let outer = Region::unaligned(params[2], OUTER_BYTES);
            g.offer_region(outer);
            g.any_templates(1);
            Protected::new(g).write(g, outer);
            g.any_templates(1);
        });
        g.body.checksum
    });
    let args = [g.value(I64), g.value(I32), g.writable_place(OUTER_BYTES).base];
    let result = g.call(&callee, &args);
    g.offer(result);
}

impl Protected {
    fn new(g: &mut Generator) -> Self {
        const PLAIN: Flavor = Flavor::Library { set: "_setjmp", jump: "_longjmp" };
        const STANDARD: Flavor = Flavor::Library { set: "setjmp", jump: "longjmp" };
        let flavor = g.pick(&[PLAIN, PLAIN, STANDARD, Flavor::Signals, Flavor::Builtin]);
        let buffer_type = format!("[{BUFFER_WORDS} x i64]");
        let buffer = if g.chance(50) {
            g.alloca(&buffer_type, 16)
        } else {
            let symbol = g.fresh_symbol();
            g.declare(format!(
                "{symbol} = internal global {buffer_type} zeroinitializer, align 16"
            ));
            symbol.address()
        };
        let size = g.pick(&[8, 16, 24, 64]);
        let working = g.uninitialized_region(size);
        let kept = g.uninitialized_region(size);
        let initial = g.value(I64);
        let state = Self { flavor, buffer, working, initial, kept };
        g.initialize(working);
        g.store(initial, working);
        if g.chance(40) {
            let never = Val::int(I1, 0);
            state.update(g, working, never);
        }
        if g.chance(60) {
            copy(g, kept, working);
        } else {
            g.initialize(kept);
        }
        state
    }

    fn write(&self, g: &mut Generator, outer: Region) {
        let attempts = g.alloca(&I32, 4);
        emit!(g, "store volatile i32 0, {attempts:#}");
        let code = self.flavor.set_jump(g, self.buffer);
        let has_jumped = inst!(g, I1, "icmp ne {code:#}, 0");
        if g.chance(50) {
            g.diamond(has_jumped, &[], |g, arm| {
                match arm {
                    Arm::Then => self.recover(g, code),
                    Arm::Else => self.attempt(g, attempts, outer),
                }
                Vec::new()
            });
        } else {
            g.if_then(has_jumped, |g| self.recover(g, code));
            g.repeated(g.affordable(2), |g| self.attempt(g, attempts, outer));
        }
        let count = inst!(g, I32, "load volatile i32, {attempts:#}");
        g.add_to_checksum(count);
        inspect(g, self.kept);
        inspect(g, self.working);
    }

    /// The code that may jump, though only the first time that it runs.
    fn attempt(&self, g: &mut Generator, attempts: Val, outer: Region) {
        let earlier = inst!(g, I32, "load volatile i32, {attempts:#}");
        let now = inst!(g, I32, "add {earlier:#}, 1");
        emit!(g, "store volatile {now:#}, {attempts:#}");
        let is_first = inst!(g, I1, "icmp eq {earlier:#}, 0");
        let may_fail = |g: &mut Generator| {
            if g.chance(40) {
                is_first
            } else {
                inst!(g, I1, "and {is_first:#}, {}", g.condition())
            }
        };
        g.body.scope.regions = vec![outer];
        g.body.scope.variables.clear();
        for _ in 0..g.between(1, 3) {
            let fails = may_fail(g);
            match g.below(5) {
                0 => g.any_templates(2),
                1 => {
                    increment(g, self.working);
                    self.flavor.long_jump_if(g, fails, self.buffer);
                }
                2 => self.assign_result(g, self.working, fails),
                _ => self.update(g, self.working, fails),
            }
        }
        if g.chance(50) {
            let fails = may_fail(g);
            self.assign_result(g, self.kept, fails);
        }
    }

    /// Gives the working local a value again: a new one, its first one, or that of the other.
    ///
    /// Only `__builtin_setjmp` lets it keep the last one.
    fn recover(&self, g: &mut Generator, code: Val) {
        g.offer(code);
        if g.chance(70) {
            inspect(g, self.kept);
        }
        if matches!(self.flavor, Flavor::Builtin) && g.chance(50) {
            inspect(g, self.working);
        } else if g.chance(30) {
            copy(g, self.working, self.kept);
        } else {
            let first = if g.chance(70) { self.initial } else { g.value(I64) };
            g.store(first, self.working);
            if self.working.size > 8 {
                let rest = g.subregion(self.working, 8);
                g.memset(rest, Val::int(I8, 0), Val::int(I64, rest.size as i64));
            }
        }
        g.any_templates(1);
    }

    /// Calls a function that changes a local and then may jump.
    fn update(&self, g: &mut Generator, local: Region, fails: Val) {
        let attrs = g.pick(&["captures(none)", "captures(none)", "noalias captures(none)", ""]);
        self.call_helper(g, Helper::Update, attrs, local, fails);
    }

    /// `local = helper()`, through a temporary that the helper may leave half filled.
    fn assign_result(&self, g: &mut Generator, local: Region, fails: Val) {
        let temporary = g.uninitialized_region(local.size);
        g.lifetime_start(temporary.base);
        let attrs = format!("noalias sret([{} x i8]) align 8 captures(none)", local.size);
        self.call_helper(g, Helper::Construct, &attrs, temporary, fails);
        copy(g, local, temporary);
        g.lifetime_end(temporary.base);
    }

    /// Defines and calls a function of a pointer with these attributes, which jumps if it `fails`.
    fn call_helper(
        &self,
        g: &mut Generator,
        helper: Helper,
        attrs: &str,
        local: Region,
        fails: Val,
    ) {
        let mut callee = g.signature(VOID, &[PTR, I1, PTR]);
        callee.params[0].attrs = attrs.into();
        let linkage = g.pick(&["internal", "weak", "weak"]);
        let callee = g.define(callee, linkage, "", |g, params| {
            let memory = Region { base: params[0], ..local };
            let fails = params[1];
            let buffer = params[2];
            match helper {
                Helper::Update => {
                    increment(g, memory);
                    self.flavor.long_jump_if(g, fails, buffer);
                }
                Helper::Construct => {
                    let byte = g.constant(I8);
                    g.memset(memory, byte, Val::int(I64, memory.size as i64));
                    self.flavor.long_jump_if(g, fails, buffer);
                    increment(g, memory);
                }
            }
            Val::literal(VOID, "")
        });
        let call = g.call_text(&callee, callee.symbol.address(), &[local.base, fails, self.buffer]);
        emit!(g, "call {call}");
    }
}

fn copy(g: &mut Generator, to: Region, from: Region) {
    g.memcpy(to, from, Val::int(I64, to.size as i64));
}

fn increment(g: &mut Generator, local: Region) {
    let changed = inst!(g, I64, "add {:#}, {}", g.load(I64, local), g.between(1, 9));
    g.store(changed, local);
}

/// Adds the first word of a local to the checksum, at times by a call that keeps the local in
/// memory.
fn inspect(g: &mut Generator, local: Region) {
    let word = if g.chance(50) {
        g.load(I64, local)
    } else {
        let header =
            "define weak i64 @first_word(ptr readonly captures(none) %p) nounwind willreturn #0";
        g.declare(format!("{header} {{\n  %word = load i64, ptr %p, align 1\n  ret i64 %word\n}}"));
        inst!(g, I64, "call i64 @first_word({:#})", local.base)
    };
    g.add_to_checksum(word);
}
