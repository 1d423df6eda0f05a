//! What is computed once for each function that might be inlined, and shared by all its calls.

use gepard_edit::cfg::never_returns;
use gepard_edit::size::inst_size;
use gepard_ir::{
    Attr, Block, Cfg, Context, DomTree, EntityRef, Function, Intrinsic, Op, Tail, Type, Value,
};

use crate::obstacle::Obstacle;

/// The prefixes of the intrinsics that depend on the frame or the result of the function that calls
/// them, and so cannot be moved into another.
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

/// The widest vector, in bits, that is passed in the same registers whatever the target features.
const MAX_NARROW_VECTOR_BITS: u64 = 128;

/// Facts about a finished body.
#[derive(Clone)]
pub(crate) struct CalleeSummary {
    /// The estimated number of machine instructions.
    pub size: u32,
    /// The bytes of its static allocas.
    pub frame_bytes: u64,
    /// The static allocas without lifetime markers, in ascending order.
    pub unmarked_allocas: Vec<Value>,
    pub has_landing_pads: bool,
    /// Whether it has an alloca of variable size, or outside the entry block.
    pub has_dynamic_allocas: bool,
    pub has_indirect_calls: bool,
    /// Whether it calls itself directly.
    pub is_recursive: bool,
    /// Whether inlining could change what it means, or hinder the optimization of the caller. Then
    /// only `alwaysinline` gets it inlined.
    pub is_inlined_only_on_request: bool,
    /// Whether it has no loop, and makes no call except in cold blocks.
    pub is_leaf: bool,
    /// Whether one of its calls passes or returns a vector of over 128 bits.
    pub passes_wide_vectors: bool,
    /// The reachable blocks in reverse postorder.
    pub rpo: Vec<Block>,
    /// For each block, whether it is the target of a retreating edge.
    pub is_cycle_header: Vec<bool>,
    pub is_reducible: bool,
}

impl CalleeSummary {
    /// Fails if the body cannot be part of another function, like LLVM's `isInlineViable`.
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
            has_indirect_calls: false,
            is_recursive: false,
            is_inlined_only_on_request: attrs.has(Attr::ReturnsTwice)
                || cx.is_interposable(func.symbol()),
            is_leaf: true,
            passes_wide_vectors: false,
            rpo: vec![func.entry()],
            is_cycle_header: vec![false; func.block_bound()],
            is_reducible: true,
        };
        let mut marked_allocas = Vec::new();
        for inst in func.all_insts() {
            summary.size += inst_size(func, inst);
            match func.op(inst) {
                Op::Alloca { swift_error, .. } => match func.static_alloca_size(cx, inst) {
                    Some(bytes) => {
                        summary.frame_bytes = summary.frame_bytes.saturating_add(bytes);
                        // A `swifterror` alloca may not be given markers.
                        if !swift_error {
                            summary.unmarked_allocas.push(inst);
                        }
                    }
                    None => summary.has_dynamic_allocas = true,
                },
                Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, ..) => {
                    marked_allocas.push(func.operand(inst, 1));
                }
                Op::LandingPad { .. } | Op::Resume => summary.has_landing_pads = true,
                Op::IndirectBr => return Err(Obstacle::BlockAddress),
                op if op.is_pad() => return Err(Obstacle::Funclets),
                op if op.sig().is_some() => summary.add_call(func, cx, inst)?,
                _ => {}
            }
        }
        if summary.has_dynamic_allocas || summary.is_recursive {
            summary.is_inlined_only_on_request = true;
        }
        marked_allocas.sort_unstable();
        summary.unmarked_allocas.retain(|alloca| marked_allocas.binary_search(alloca).is_err());
        summary.unmarked_allocas.sort_unstable();
        // Most callees are one block, and need no graph.
        if !func.successors(func.entry()).is_empty() {
            summary.add_control_flow(&Cfg::new(func));
        }
        Ok(summary)
    }

    fn add_call(&mut self, func: &Function, cx: &Context, call: Value) -> Result<(), Obstacle> {
        let site = func.call_site(cx, call).expect("it has a signature");
        match func.op(call) {
            Op::Intrinsic(Intrinsic::VaStart, ..) => return Err(Obstacle::VariableArguments),
            Op::Call(_, Tail::Required) | Op::Intrinsic(_, _, Tail::Required) => {
                // A `musttail` call forwards the variable arguments.
                if site.signature.types(cx).variadic {
                    return Err(Obstacle::VariableArguments);
                }
                self.is_inlined_only_on_request = true;
            }
            Op::Intrinsic(Intrinsic::ReturnAddress | Intrinsic::AddressOfReturnAddress, ..)
            | Op::CallBr(_) => {
                self.is_inlined_only_on_request = true;
            }
            Op::Intrinsic(Intrinsic::Other, ..) => {
                let intrinsic = site.target().ok_or(Obstacle::TiedIntrinsic)?;
                let name = cx.bytes(cx.global(intrinsic).name());
                if TIED_INTRINSICS.iter().any(|prefix| name.starts_with(prefix.as_bytes())) {
                    return Err(Obstacle::TiedIntrinsic);
                }
                self.is_inlined_only_on_request |= name.starts_with(b"llvm.eh.");
            }
            _ => {}
        }
        if matches!(func.op(call), Op::Call(..) | Op::Invoke(_)) {
            let is_wide = |value| contains_wide_vector(cx, func.ty(value));
            self.has_indirect_calls |= is_indirect_call(func, call);
            self.is_recursive |= site.target() == Some(func.symbol());
            self.is_inlined_only_on_request |= site.returns_twice() || site.has(Attr::NoDuplicate);
            self.is_leaf &= func.block_of(call).is_some_and(|block| is_cold_block(func, block));
            self.passes_wide_vectors |= is_wide(call) || func.operands(call).any(is_wide);
        }
        Ok(())
    }

    fn add_control_flow(&mut self, cfg: &Cfg) {
        self.rpo = cfg.rpo().to_vec();
        for &block in cfg.rpo() {
            self.is_cycle_header[block.index()] =
                cfg.predecessors(block).iter().any(|&from| cfg.is_retreating(from, block));
        }
        if self.has_cycle() {
            self.is_leaf = false;
            self.is_reducible = is_reducible(cfg);
        }
    }

    pub fn has_cycle(&self) -> bool {
        self.is_cycle_header.contains(&true)
    }

    /// Whether the body is one block that returns, so that it fits in the place of a call.
    pub fn is_single_block(&self, func: &Function) -> bool {
        matches!(self.rpo[..], [only] if func.op(func.terminator(only)) == Op::Ret)
    }
}

/// Whether `inst` calls a computed address.
pub(crate) fn is_indirect_call(func: &Function, inst: Value) -> bool {
    matches!(func.op(inst), Op::Call(..) | Op::Invoke(_))
        && !func.is_constant(func.operand(inst, 0))
}

/// Whether a block runs only on the way to a panic, an abort or an exception.
pub(crate) fn is_cold_block(func: &Function, block: Block) -> bool {
    never_returns(func, block) || func.op(func.first_non_phi(block)).is_pad()
}

/// The recursion is bounded, because the reader limits how deeply types nest.
fn contains_wide_vector(cx: &Context, ty: Type) -> bool {
    if let Some(body) = cx.struct_body(ty) {
        return body.fields.iter().any(|&field| contains_wide_vector(cx, field));
    }
    if ty.is_array() {
        return cx.member_type(ty, 0).is_some_and(|element| contains_wide_vector(cx, element));
    }
    let Some(lanes) = ty.lanes() else { return false };
    // In a register a lane takes at least a byte, and odd widths and counts are rounded up.
    let lane_bits = cx.layout().bits(ty.scalar()).max(8).next_power_of_two();
    u64::from(lanes).next_power_of_two() * lane_bits > MAX_NARROW_VECTOR_BITS
}

/// Whether the target of every retreating edge dominates its source.
fn is_reducible(cfg: &Cfg) -> bool {
    let dom = DomTree::new(cfg);
    for &from in cfg.rpo() {
        for &to in cfg.successors(from) {
            if cfg.is_retreating(from, to) && !dom.dominates(to, from) {
                return false;
            }
        }
    }
    true
}
