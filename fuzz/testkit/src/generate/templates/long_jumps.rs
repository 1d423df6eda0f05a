//! `setjmp` and `longjmp`: edges that the control flow graph does not show.
//!
//! A local that is written between the two is indeterminate afterwards. So the code in between sees
//! only the locals that are made for it, and the handler assigns those again before anything reads
//! them.

use super::{Template, template};
use crate::generate::memory::Region;
use crate::generate::syntax::{I1, I8, I32, I64, PTR, VOID, Val};
use crate::generate::writer::Generator;

pub const TEMPLATES: &[Template] =
    &[template(protected_call, 2, &["memcpy", "gvn", "dse", "sroa", "simplify", "sink"])];

/// The size of the C library's `jmp_buf`, in words.
const BUFFER_WORDS: u64 = 25;
/// How much of its caller's memory the function gets.
const OUTER_BYTES: u64 = 16;

/// Gets the memory that the helper works on, and a way to write its conditional jump.
type HelperBody = fn(&mut Generator, Region, &dyn Fn(&mut Generator));

#[derive(Clone, Copy)]
enum Flavor {
    /// The names of the two functions.
    Library(&'static str, &'static str),
    /// `sigsetjmp`, which has a second parameter.
    Signals,
    /// `__builtin_setjmp`.
    Builtin,
}

impl Flavor {
    fn set_jump(self, g: &mut Generator, buffer: Val) -> Val {
        match self {
            Self::Library(name, _) => {
                g.declare(format!("declare i32 @{name}(ptr) nounwind returns_twice"));
                inst!(g, I32, "call i32 @{name}({buffer:#}) {}", g.maybe(80, "returns_twice"))
            }
            Self::Signals => {
                g.declare("declare i32 @__sigsetjmp(ptr, i32) nounwind returns_twice".into());
                inst!(g, I32, "call i32 @__sigsetjmp({buffer:#}, i32 {}) returns_twice", g.below(2))
            }
            Self::Builtin => {
                let frame = g.intrinsic(PTR, "frameaddress", &[PTR], &[Val::int(I32, 0)]);
                emit!(g, "store {frame:#}, {buffer:#}");
                let stack = g.intrinsic(PTR, "stacksave", &[PTR], &[]);
                emit!(
                    g,
                    "store {stack:#}, {:#}",
                    inst!(g, PTR, "getelementptr inbounds ptr, {buffer:#}, i32 2")
                );
                g.declare("declare i32 @llvm.eh.sjlj.setjmp(ptr) nounwind".into());
                inst!(g, I32, "call i32 @llvm.eh.sjlj.setjmp({buffer:#})")
            }
        }
    }

    fn long_jump_if(self, g: &mut Generator, condition: Val, buffer: Val) {
        let jumps = g.block(&[]);
        g.leave_if(condition, true, (jumps, &[]));
        g.aside(jumps, |g| {
            let name = match self {
                Self::Library(_, name) => name,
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
    let (callee, linkage) = (g.signature(I64, &[I64, I32, PTR]), g.pick(&["internal", ""]));
    let callee = g.define(callee, linkage, "", &mut |g, params| {
        g.scoped(|g| {
            g.offer(params[0]);
            g.offer(params[1]);
            let outer = Region { base: params[2], size: OUTER_BYTES, align: 1, writable: true };
            g.body.scope.regions.push(outer);
            g.any_templates(1);
            Protected::new(g).write(g, outer);
            g.any_templates(1);
        });
        g.body.sum
    });
    let args = [g.value(I64), g.value(I32), g.place(OUTER_BYTES, true).base];
    let result = g.call(&callee, &args);
    g.offer(result);
}

impl Protected {
    fn new(g: &mut Generator) -> Self {
        let plain = Flavor::Library("_setjmp", "_longjmp");
        let flavor = g.pick(&[
            plain,
            plain,
            Flavor::Library("setjmp", "longjmp"),
            Flavor::Signals,
            Flavor::Builtin,
        ]);
        let buffer = if g.chance(50) {
            g.alloca(&format!("[{BUFFER_WORDS} x i64]"), 16)
        } else {
            let symbol = g.fresh_symbol();
            g.declare(format!(
                "{symbol} = internal global [{BUFFER_WORDS} x i64] zeroinitializer, align 16"
            ));
            symbol.address()
        };
        let size = g.pick(&[8, 16, 24, 64]);
        let (working, kept, initial) =
            (uninitialized(g, size), uninitialized(g, size), g.value(I64));
        g.initialize(working);
        g.store(initial, working);
        if g.chance(40) {
            let never = Val::int(I1, 0);
            Self { flavor, buffer, working, initial, kept }.update(g, working, never);
        }
        if g.chance(60) {
            copy(g, kept, working);
        } else {
            g.initialize(kept);
        }
        Self { flavor, buffer, working, initial, kept }
    }

    fn write(&self, g: &mut Generator, outer: Region) {
        let attempts = g.alloca(&I32, 4);
        emit!(g, "store volatile i32 0, {attempts:#}");
        let code = self.flavor.set_jump(g, self.buffer);
        let has_jumped = inst!(g, I1, "icmp ne {code:#}, 0");
        let recover = |g: &mut Generator| {
            g.offer(code);
            self.recover(g);
            Vec::new()
        };
        if g.chance(50) {
            g.diamond(has_jumped, &[], &mut |g, is_handler| {
                if is_handler {
                    return recover(g);
                }
                self.attempt(g, attempts, outer);
                Vec::new()
            });
        } else {
            g.triangle(has_jumped, &[], &mut { recover });
            g.repeated(g.affordable(2), |g| self.attempt(g, attempts, outer));
        }
        let count = inst!(g, I32, "load volatile i32, {attempts:#}");
        g.check(count);
        inspect(g, self.kept);
        inspect(g, self.working);
    }

    /// The code that may jump, though only the first time that it runs.
    fn attempt(&self, g: &mut Generator, attempts: Val, outer: Region) {
        let earlier = inst!(g, I32, "load volatile i32, {attempts:#}");
        emit!(g, "store volatile {:#}, {attempts:#}", inst!(g, I32, "add {earlier:#}, 1"));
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
    fn recover(&self, g: &mut Generator) {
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
                let rest = self.working.at(g.offset("inbounds", self.working.base, 8), 8);
                g.memset(rest, Val::int(I8, 0), Val::int(I64, rest.size as i64));
            }
        }
        g.any_templates(1);
    }

    /// Calls a function that changes a local and then may jump.
    fn update(&self, g: &mut Generator, local: Region, fails: Val) {
        let attrs = g.pick(&["captures(none)", "captures(none)", "noalias captures(none)", ""]);
        self.call_helper(g, attrs, local, fails, |g, local, may_jump| {
            increment(g, local);
            may_jump(g);
        });
    }

    /// `local = helper()`, through a temporary that the helper may leave half filled.
    fn assign_result(&self, g: &mut Generator, local: Region, fails: Val) {
        let temporary = uninitialized(g, local.size);
        g.lifetime("start", temporary.base);
        let attrs = format!("noalias sret([{} x i8]) align 8 captures(none)", local.size);
        self.call_helper(g, &attrs, temporary, fails, |g, result, may_jump| {
            let byte = g.constant(I8);
            g.memset(result, byte, Val::int(I64, result.size as i64));
            may_jump(g);
            increment(g, result);
        });
        copy(g, local, temporary);
        g.lifetime("end", temporary.base);
    }

    /// Defines and calls a function of a pointer with these attributes. `body` says where it jumps
    /// if it `fails`.
    fn call_helper(
        &self,
        g: &mut Generator,
        attrs: &str,
        local: Region,
        fails: Val,
        body: HelperBody,
    ) {
        let (mut helper, linkage) =
            (g.signature(VOID, &[PTR, I1, PTR]), g.pick(&["internal", "weak", "weak"]));
        helper.params[0].1 = attrs.into();
        let helper = g.define(helper, linkage, "", &mut |g, params| {
            body(g, Region { base: params[0], ..local }, &|g| {
                self.flavor.long_jump_if(g, params[1], params[2])
            });
            Val::word(VOID, "")
        });
        emit!(
            g,
            "call {}",
            g.call_text(&helper, helper.symbol.address(), &[local.base, fails, self.buffer])
        );
    }
}

fn uninitialized(g: &mut Generator, size: u64) -> Region {
    Region { base: g.alloca(&format!("[{size} x i8]"), 8), size, align: 8, writable: true }
}

fn copy(g: &mut Generator, to: Region, from: Region) {
    g.transfer("memcpy", to, from, Val::int(I64, to.size as i64));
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
    g.check(word);
}
