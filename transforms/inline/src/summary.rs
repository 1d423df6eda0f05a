//! What is worked out once for each function that might be inlined.

use gepard_edit::size::inst_size;
use gepard_ir::{
    Attr, Block, Cfg, Context, DomTree, EntityRef, Function, Intrinsic, Op, Tail, Type, Value,
};

use crate::obstacle::Obstacle;

/// How the names of the intrinsics start that depend on the frame or the result of the function
/// that calls them.
const TIED_INTRINSICS: [&str; 8] = [
    "llvm.localescape",
    "llvm.icall.",
    "llvm.coro.",
    "llvm.gcroot",
    "llvm.sponentry",
    "llvm.experimental.deoptimize",
    "llvm.experimental.convergence.",
    "llvm.experimental.guard",
];

/// Facts about a frozen body.
#[derive(Clone)]
pub(crate) struct Summary {
    pub size: u32,
    /// The bytes of its allocas.
    pub frame_bytes: u64,
    /// The allocas without lifetime markers, in ascending order.
    pub unmarked_allocas: Vec<Value>,
    pub has_landing_pads: bool,
    /// Whether it allocates stack space of a size or in a place that is not fixed.
    pub has_dynamic_allocas: bool,
    /// Whether it calls itself.
    pub is_recursive: bool,
    /// Whether inlining changes what it means or hinders its new host, so that this is done only on
    /// demand.
    pub is_only_for_demands: bool,
    /// Whether it has no loop and calls nothing, except on the way to a panic, an abort or an
    /// exception.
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
    /// Fails if the body cannot live inside another function.
    pub fn of(func: &Function, cx: &Context) -> Result<Self, Obstacle> {
        let attrs = cx.function_attrs(func.symbol());
        if attrs.has(Attr::Naked) || attrs.has(Attr::PresplitCoroutine) {
            return Err(Obstacle::SpecialFrame);
        }
        if func.has_labels() {
            return Err(Obstacle::BlockAddress);
        }
        let mut summary = Self {
            size: 0,
            frame_bytes: 0,
            unmarked_allocas: Vec::new(),
            has_landing_pads: false,
            has_dynamic_allocas: false,
            is_recursive: false,
            is_only_for_demands: attrs.has(Attr::ReturnsTwice) || cx.is_interposable(func.symbol()),
            is_leaf: true,
            passes_wide_vectors: false,
            order: vec![func.entry()],
            heads_cycle: vec![false; func.block_bound()],
            is_reducible: true,
        };
        let mut marked = Vec::new();
        for inst in func.all_insts() {
            summary.size += inst_size(func, inst);
            match func.op(inst) {
                Op::Alloca { swift_error, .. } => match func.static_alloca_size(cx, inst) {
                    Some(bytes) => {
                        summary.frame_bytes = summary.frame_bytes.saturating_add(bytes);
                        if !swift_error {
                            summary.unmarked_allocas.push(inst);
                        }
                    }
                    None => summary.has_dynamic_allocas = true,
                },
                Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, ..) => {
                    marked.push(func.operand(inst, 1))
                }
                Op::LandingPad { .. } | Op::Resume => summary.has_landing_pads = true,
                Op::IndirectBr => return Err(Obstacle::BlockAddress),
                op if op.is_pad() => return Err(Obstacle::Funclets),
                op if op.sig().is_some() => summary.add_call(func, cx, inst)?,
                _ => {}
            }
        }
        summary.is_only_for_demands |= summary.has_dynamic_allocas || summary.is_recursive;
        marked.sort_unstable();
        summary.unmarked_allocas.retain(|alloca| marked.binary_search(alloca).is_err());
        summary.unmarked_allocas.sort_unstable();
        if !func.successors(func.entry()).is_empty() {
            summary.trace_flow(&Cfg::new(func));
        }
        Ok(summary)
    }

    fn add_call(&mut self, func: &Function, cx: &Context, call: Value) -> Result<(), Obstacle> {
        let site = func.call_site(cx, call).expect("it has a signature");
        match func.op(call) {
            Op::Intrinsic(Intrinsic::VaStart, ..) => return Err(Obstacle::VariableArguments),
            Op::Call(_, Tail::Required) | Op::Intrinsic(_, _, Tail::Required) => {
                if site.signature.types(cx).variadic {
                    return Err(Obstacle::VariableArguments);
                }
                self.is_only_for_demands = true;
            }
            Op::Intrinsic(Intrinsic::ReturnAddress | Intrinsic::AddressOfReturnAddress, ..)
            | Op::CallBr(_) => {
                self.is_only_for_demands = true;
            }
            Op::Intrinsic(Intrinsic::Other, ..) => {
                let name =
                    cx.bytes(cx.global(site.target().ok_or(Obstacle::TiedIntrinsic)?).name());
                if TIED_INTRINSICS.iter().any(|prefix| name.starts_with(prefix.as_bytes())) {
                    return Err(Obstacle::TiedIntrinsic);
                }
                self.is_only_for_demands |= name.starts_with(b"llvm.eh.");
            }
            _ => {}
        }
        if matches!(func.op(call), Op::Call(..) | Op::Invoke(_)) {
            self.is_recursive |= site.target() == Some(func.symbol());
            self.is_only_for_demands |= site.returns_twice() || site.has(Attr::NoDuplicate);
            self.is_leaf &= func.block_of(call).is_some_and(|block| is_doomed(func, block));
            self.passes_wide_vectors |= func
                .operands(call)
                .chain([call])
                .any(|value| holds_wide_vector(cx, func.ty(value)));
        }
        Ok(())
    }

    fn trace_flow(&mut self, cfg: &Cfg) {
        let closes_cycle =
            |to| cfg.predecessors(to).iter().any(|&from| cfg.is_retreating(from, to));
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
    let throws =
        matches!(func.op(func.terminator(block)), Op::Invoke(_)) && ends(func.successors(block)[0]);
    ends(block) || throws || func.op(func.first_non_phi(block)).is_pad()
}

/// The reader limits how deep types nest.
fn holds_wide_vector(cx: &Context, ty: Type) -> bool {
    match cx.struct_body(ty) {
        Some(body) => body.fields.iter().any(|&field| holds_wide_vector(cx, field)),
        None if ty.is_array() => {
            cx.member_type(ty, 0).is_some_and(|element| holds_wide_vector(cx, element))
        }
        // A lane takes at least a byte, and odd lanes and counts are rounded up.
        None => ty.lanes().is_some_and(|lanes| {
            u64::from(lanes).next_power_of_two()
                * cx.layout().bits(ty.scalar()).max(8).next_power_of_two()
                > 128
        }),
    }
}

fn is_reducible(cfg: &Cfg) -> bool {
    let dom = DomTree::new(cfg);
    let is_regular = |from, to| !cfg.is_retreating(from, to) || dom.dominates(to, from);
    cfg.rpo().iter().all(|&from| cfg.successors(from).iter().all(|&to| is_regular(from, to)))
}
