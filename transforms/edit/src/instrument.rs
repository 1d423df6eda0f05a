//! Calls a profiler's hooks on entry to a function and before each return, like LLVM's
//! `EntryExitInstrumenter`. Attributes name the hooks: `-finstrument-functions` and `-pg` add them.
//!
//! ```text
//! define void @f() "instrument-function-entry"="__cyg_profile_func_enter" {
//!   %caller = call ptr @llvm.returnaddress(i32 0)                  added
//!   call void @__cyg_profile_func_enter(ptr @f, ptr %caller)       added
//! ```
//!
//! Cost: one look at each block. As in LLVM, no hook runs when an exception leaves the function.

use gepard_ir::{
    Attr, Attribute, Block, Builder, Context, Function, GlobalId, Intrinsic, Linkage, Module, Op,
    Signature, Tail, Type, Value,
};

use crate::Changed;

/// The hooks that are passed the function and its return address. Others, such as `mcount`, find
/// those on the stack.
const HOOKS_WITH_ARGUMENTS: [&[u8]; 2] = [b"__cyg_profile_func_enter", b"__cyg_profile_func_exit"];

/// The attributes that name a pair of hooks.
#[derive(Clone, Copy)]
pub struct HookAttributes {
    entry: &'static str,
    exit: &'static str,
}

impl HookAttributes {
    /// Hooks that run for every function of the source, even where it is inlined.
    pub const BEFORE_INLINING: Self =
        Self { entry: "instrument-function-entry", exit: "instrument-function-exit" };
    /// Hooks that run for the functions that are left after inlining.
    pub const AFTER_INLINING: Self = Self {
        entry: "instrument-function-entry-inlined",
        exit: "instrument-function-exit-inlined",
    };

    /// Whether any function of the module may have one of these attributes.
    pub fn are_mentioned(self, cx: &Context) -> bool {
        cx.mentions_string(self.entry) || cx.mentions_string(self.exit)
    }
}

/// Adds the hooks that must be there before inlining, and removes the attributes that ask for them.
pub fn run(module: &mut Module) -> Changed {
    let hooks = HookAttributes::BEFORE_INLINING;
    let mut instrumented = Vec::new();
    let (functions, cx) = module.functions_mut();
    for func in functions {
        if add_hooks(func, cx, hooks).any() {
            instrumented.push(func.symbol());
        }
    }
    for &function in &instrumented {
        remove_attributes(&mut module.cx, function, hooks);
    }
    Changed(instrumented.len() as u32)
}

fn remove_attributes(cx: &mut Context, function: GlobalId, hooks: HookAttributes) {
    cx.edit_signature(function, |cx, signature| {
        let keys = [cx.name(hooks.entry), cx.name(hooks.exit)];
        let names_hook =
            |attribute: &Attribute| matches!(attribute, Attribute::String(key, _) if keys.contains(key));
        signature.function =
            cx.edit_attrs(signature.function, |list| list.retain(|it| !names_hook(it)));
    });
}

/// Adds calls of the hooks that `func` names in these attributes, which stay.
pub fn add_hooks(func: &mut Function, cx: &Context, hooks: HookAttributes) -> Changed {
    let attrs = cx.function_attrs(func.symbol());
    // A hook is passed the function's address, and one that is only there to be inlined may have
    // none.
    if attrs.has(Attr::Naked) || cx.global(func.symbol()).linkage == Linkage::AvailableExternally {
        return Changed::NO;
    }
    let hook_named_by = |key| attrs.string(cx, key).filter(|name| !name.is_empty());
    let mut changed = Changed::NO;
    if let Some(hook) = hook_named_by(hooks.exit) {
        let exits: Vec<Value> = func.blocks().filter_map(|block| exit_in(func, block)).collect();
        for exit in exits {
            call_hook(func, cx, hook, exit, Tail::Unmarked);
            changed.bump();
        }
    }
    if let Some(hook) = hook_named_by(hooks.entry) {
        let is_alloca = |&inst: &Value| func.static_alloca_size(cx, inst).is_some();
        let first = func.insts(func.entry()).find(|inst| !is_alloca(inst));
        // `mcount` looks for the function in its own return address.
        call_hook(func, cx, hook, first.expect("a block has a terminator"), Tail::Forbidden);
        changed.bump();
    }
    changed
}

/// The `ret` of a block, or the `musttail` call before it.
fn exit_in(func: &Function, block: Block) -> Option<Value> {
    let ret = func.terminator(block);
    if func.op(ret) != Op::Ret {
        return None;
    }
    // A `bitcast` may lie between the two.
    let mut last_insts = func.insts_reversed(block).take(3);
    Some(
        last_insts
            .find(|&inst| matches!(func.op(inst), Op::Call(_, Tail::Required)))
            .unwrap_or(ret),
    )
}

fn call_hook(func: &mut Function, cx: &Context, hook: &[u8], before: Value, tail: Tail) {
    let function = cx.address_of(func.symbol());
    let mut builder = Builder::before(func, cx, before);
    let mut args = Vec::new();
    if HOOKS_WITH_ARGUMENTS.contains(&hook) {
        let own_frame = builder.int(Type::I32, 0);
        args.push(builder.constant(function));
        args.push(builder.intrinsic(Intrinsic::ReturnAddress, Type::PTR, &[own_frame]));
    }
    let types: Vec<Type> = args.iter().map(|&arg| builder.func.ty(arg)).collect();
    let sig = cx.sig(Signature::new(cx.function_type(Type::VOID, &types, false)));
    let callee = cx.declare_function(&String::from_utf8_lossy(hook), sig);
    let callee = builder.constant(cx.address_of(callee));
    let call = builder.call_value(sig, callee, &args);
    func.set_op(call, Op::Call(sig, tail));
}
