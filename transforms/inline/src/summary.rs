//! What is worked out once for each function that might be inlined.

use gepard_edit::size::inst_size;
use gepard_ir::{Attr, Block, Cfg, Context, DomTree, EntityRef, Function, Intrinsic, Op, Tail, Type, Value};

/// Facts about a frozen body.
#[derive(Clone)]
pub(crate) struct Summary {
    pub size: u32,
    /// The bytes of its allocas.
    pub frame_bytes: u64,
    /// The allocas without lifetime markers, in ascending order.
    pub unmarked_allocas: Vec<Value>,
    pub has_landing_pads: bool,
    /// Whether it has no loop and calls nothing, except on the way to a panic, an abort or an exception.
    pub is_leaf: bool,
    /// Whether one of its calls passes or returns a vector of over 128 bits.
    pub passes_wide_vectors: bool,
    /// The reachable blocks in reverse postorder.
    pub order: Vec<Block>,
    /// For each block, whether an edge reaches it from itself or from later in `order`.
    pub heads_cycle: Vec<bool>,
    pub is_reducible: bool,
}

impl Summary {
    /// `None` if the body cannot live inside another function.
    pub fn of(func: &Function, cx: &Context) -> Option<Self> {
        let attrs = cx.function_attrs(func.symbol());
        let is_special = [Attr::Naked, Attr::PresplitCoroutine, Attr::ReturnsTwice].iter().any(|&attr| attrs.has(attr));
        if is_special || func.has_labels() || cx.is_interposable(func.symbol()) {
            return None;
        }
        let (mut size, mut frame_bytes, mut has_landing_pads) = (0, 0u64, false);
        let (mut unmarked_allocas, mut marked) = (Vec::new(), Vec::new());
        let (mut passes_wide_vectors, mut is_leaf) = (false, true);
        for inst in func.all_insts() {
            size += inst_size(func, inst);
            match func.op(inst) {
                Op::Alloca { swift_error, .. } => {
                    frame_bytes = frame_bytes.saturating_add(func.static_alloca_size(cx, inst)?);
                    unmarked_allocas.extend((!swift_error).then_some(inst));
                }
                Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, ..) => {
                    marked.push(func.operand(inst, 1))
                }
                Op::LandingPad { .. } | Op::Resume => has_landing_pads = true,
                op if op.is_pad() || matches!(op, Op::IndirectBr | Op::CallBr(_)) => return None,
                op if op.sig().is_some() && is_tied_to_its_function(func, cx, inst) => return None,
                Op::Call(..) | Op::Invoke(_) => {
                    is_leaf &= func.block_of(inst).is_some_and(|block| is_doomed(func, block));
                    passes_wide_vectors |=
                        func.operands(inst).chain([inst]).any(|value| holds_wide_vector(cx, func.ty(value)));
                }
                _ => {}
            }
        }
        marked.sort_unstable();
        unmarked_allocas.retain(|alloca| marked.binary_search(alloca).is_err());
        unmarked_allocas.sort_unstable();

        let mut summary = Self {
            size,
            frame_bytes,
            unmarked_allocas,
            has_landing_pads,
            is_leaf,
            passes_wide_vectors,
            order: vec![func.entry()],
            heads_cycle: vec![false; func.block_bound()],
            is_reducible: true,
        };
        if !func.successors(func.entry()).is_empty() {
            summary.trace_flow(&Cfg::new(func));
        }
        Some(summary)
    }

    fn trace_flow(&mut self, cfg: &Cfg) {
        let closes_cycle = |to| cfg.predecessors(to).iter().any(|&from| cfg.is_retreating(from, to));
        self.order = cfg.rpo().to_vec();
        cfg.rpo().iter().for_each(|&block| self.heads_cycle[block.index()] = closes_cycle(block));
        let has_cycle = self.heads_cycle.contains(&true);
        self.is_leaf &= !has_cycle;
        self.is_reducible = !has_cycle || is_reducible(cfg);
    }

    /// Whether the body is one block that returns, so that it fits in the place of a call.
    pub fn is_straight(&self, func: &Function) -> bool {
        matches!(self.order[..], [only] if func.op(func.terminator(only)) == Op::Ret)
    }
}

/// Whether a block only runs on the way to a panic, an abort or an exception.
pub(crate) fn is_doomed(func: &Function, block: Block) -> bool {
    let ends = |block| matches!(func.op(func.terminator(block)), Op::Unreachable | Op::Resume);
    let throws = matches!(func.op(func.terminator(block)), Op::Invoke(_)) && ends(func.successors(block)[0]);
    ends(block) || throws || func.op(func.first_non_phi(block)).is_pad()
}

/// The reader limits how deep types nest.
fn holds_wide_vector(cx: &Context, ty: Type) -> bool {
    match cx.struct_body(ty) {
        Some(body) => body.fields.iter().any(|&field| holds_wide_vector(cx, field)),
        None if ty.is_array() => cx.member_type(ty, 0).is_some_and(|element| holds_wide_vector(cx, element)),
        None => ty.is_vector() && cx.layout().bits(ty) > 128,
    }
}

fn is_reducible(cfg: &Cfg) -> bool {
    let dom = DomTree::new(cfg);
    let is_regular = |from, to| !cfg.is_retreating(from, to) || dom.dominates(to, from);
    cfg.rpo().iter().all(|&from| cfg.successors(from).iter().all(|&to| is_regular(from, to)))
}

/// Whether a call would mean something else in another function, or would make inlining endless.
fn is_tied_to_its_function(func: &Function, cx: &Context, call: Value) -> bool {
    use Intrinsic::{AddressOfReturnAddress, Other, ReturnAddress, VaStart};
    let site = func.call_site(cx, call).expect("it has a signature");
    match func.op(call) {
        Op::Call(_, Tail::Required) | Op::Intrinsic(_, _, Tail::Required) => true,
        Op::Intrinsic(VaStart | ReturnAddress | AddressOfReturnAddress, ..) => true,
        Op::Intrinsic(Other, ..) => {
            !site.target().is_some_and(|id| is_portable_intrinsic(cx.bytes(cx.global(id).name())))
        }
        Op::Intrinsic(..) => false,
        _ => site.target() == Some(func.symbol()) || site.returns_twice() || site.has(Attr::NoDuplicate),
    }
}

/// Whether an intrinsic that the IR crate does not model is independent of the frame and result of its caller.
fn is_portable_intrinsic(name: &[u8]) -> bool {
    const TIED: [&str; 9] = [
        "llvm.localescape",
        "llvm.icall.",
        "llvm.coro.",
        "llvm.eh.",
        "llvm.gcroot",
        "llvm.sponentry",
        "llvm.experimental.deoptimize",
        "llvm.experimental.convergence.",
        "llvm.experimental.guard",
    ];
    !TIED.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
}
