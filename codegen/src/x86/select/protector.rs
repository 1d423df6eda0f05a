//! The stack protector: a canary between the local variables and the saved registers, checked on
//! each way out.
//!
//! Before legalization, [`Protector::plan`] ranks each `alloca` by its [`Hazard`], which decides
//! whether the function needs a canary and how near to it the slot goes. The canary is checked
//! before each return, tail call and `resume`, and before each call that can only end by throwing,
//! since the unwinder trusts the saved registers too.
//!
//! Cost: one sweep, in functions that ask for a protector. Gives up on: following an address
//! through a phi or a `select`, which counts as taking it.

use gepard_analysis::visit_gep;
use gepard_edit::cfg::split_block;
use gepard_ir::{Attr, Context, Function, Intrinsic, Op, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Selection;
use super::attributes::parse_number;
use crate::Cause;
use crate::mir::{Access, Hazard, Reg, RelocTarget, StackSlot, Weight};
use crate::x86::code_model::{CodeModel, is_static_kernel};
use crate::x86::stack_layout::WORD_BYTES;
use crate::x86::{Address, Cond, Inst, Op as X86, Segment, Size};

/// The size from which an array is large, unless `"stack-protector-buffer-size"` gives another.
const DEFAULT_BUFFER_SIZE: u64 = 8;
/// Where the C library keeps the secret in a thread's control block.
const DEFAULT_GUARD_OFFSET: i32 = 0x28;
/// An address that takes more `getelementptr` instructions than this to derive counts as taken.
const MAX_GEP_DEPTH: usize = 8;

/// What the protection of one function needs.
pub(super) struct Protector {
    guard: Guard,
    /// The `alloca`s that are not [`Hazard::None`].
    hazards: FxHashMap<Value, Hazard>,
    /// The jumps that lead to a call that can only end by throwing.
    checked_jumps: FxHashSet<Value>,
}

impl Protector {
    /// `None` if the function needs no canary. Otherwise each call that needs a check now starts a
    /// block.
    pub fn plan(func: &mut Function, cx: &Context) -> Result<Option<Self>, Cause> {
        let attrs = cx.function_attrs(func.symbol());
        let strongest =
            [Attr::SspReq, Attr::SspStrong, Attr::Ssp].into_iter().find(|&level| attrs.has(level));
        let Some(level) = strongest.filter(|_| !attrs.has(Attr::Naked)) else { return Ok(None) };

        let locals = Locals::collect(func, cx);
        let is_needed = match level {
            Attr::SspReq => true,
            Attr::SspStrong => {
                locals.buffers.iter().chain(&locals.taken).any(|&local| !opts_out(func, cx, local))
            }
            _ => locals.buffers.iter().any(|&local| !opts_out(func, cx, local)),
        };
        if !is_needed {
            return Ok(None);
        }

        let stated_size = attrs.string(cx, "stack-protector-buffer-size").and_then(parse_number);
        let mut arrays = Arrays {
            cx,
            large: stated_size.unwrap_or(DEFAULT_BUFFER_SIZE),
            known: FxHashMap::default(),
        };
        let mut hazards: FxHashMap<_, _> =
            locals.taken.iter().map(|&local| (local, Hazard::AddressTaken)).collect();
        for &buffer in &locals.buffers {
            let hazard = hazards.entry(buffer).or_default();
            *hazard = arrays.in_alloca(func, buffer).max(*hazard);
        }

        let mut checked_jumps = FxHashSet::default();
        for &throw in locals.throws.iter().rev() {
            let block = func.block_of(throw).expect("the call is in a block");
            split_block(func, throw);
            checked_jumps.insert(func.terminator(block));
        }
        Ok(Some(Self { guard: Guard::of_module(cx)?, hazards, checked_jumps }))
    }
}

/// Whether an `alloca` is marked `!stack-protector !{i32 0}`, and so is no reason for a canary.
fn opts_out(func: &Function, cx: &Context, alloca: Value) -> bool {
    let node = cx.attached_by_name(func.attachments(alloca), "stack-protector");
    node.and_then(|node| cx.tuple_constant(node, 0)).is_some_and(|wanted| cx.is_zero(wanted))
}

/// What one sweep finds out about a function's locals.
#[derive(Default)]
struct Locals {
    /// The `alloca`s of an aggregate or of several elements. A union or a cast can hide an array in
    /// any struct.
    buffers: Vec<Value>,
    /// The `alloca`s whose address is used for more than accesses within their bounds; with
    /// repeats.
    taken: Vec<Value>,
    /// The calls that can only end by throwing.
    throws: Vec<Value>,
}

impl Locals {
    fn collect(func: &Function, cx: &Context) -> Self {
        let mut locals = Self::default();
        for inst in func.all_insts() {
            match func.op(inst) {
                Op::Alloca { element, .. } => {
                    if element.is_aggregate() || func.as_int(func.operand(inst, 0)) != Some(1) {
                        locals.buffers.push(inst);
                    }
                }
                Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, ..) => {}
                // Its users are judged in its place.
                Op::Gep(_) if place_in_local(func, cx, inst).is_some() => {}
                _ => locals.visit_operands(func, cx, inst),
            }
            if let Some(call) = func.call_site(cx, inst)
                && call.has(Attr::NoReturn)
                && call.may_unwind()
            {
                locals.throws.push(inst);
            }
        }
        locals
    }

    fn visit_operands(&mut self, func: &Function, cx: &Context, inst: Value) {
        for (position, operand) in func.operands(inst).enumerate() {
            let Some((local, offset)) = place_in_local(func, cx, operand) else { continue };
            let accessed = match (func.op(inst), position) {
                (Op::Load(_), 0) => Some(func.ty(inst)),
                (Op::Store(_), 1) => Some(func.ty(func.operand(inst, 0))),
                (Op::AtomicRmw(..) | Op::CmpXchg { .. }, 0) => Some(func.ty(func.operand(inst, 1))),
                _ => None,
            };
            if !accessed.is_some_and(|ty| is_within(func, cx, local, offset, ty)) {
                self.taken.push(local);
            }
        }
    }
}

/// The `alloca` that `pointer` is a constant offset from, and that offset.
fn place_in_local(func: &Function, cx: &Context, mut pointer: Value) -> Option<(Value, i64)> {
    let mut offset = 0i64;
    for _ in 0..=MAX_GEP_DEPTH {
        match func.op(pointer) {
            Op::Alloca { .. } => return Some((pointer, offset)),
            Op::Gep(_) => {
                let mut is_variable = false;
                let step = visit_gep(func, cx, pointer, |_| is_variable = true)?;
                if is_variable {
                    return None;
                }
                offset = offset.wrapping_add(step);
                pointer = func.operand(pointer, 0);
            }
            _ => return None,
        }
    }
    None
}

/// Whether an access of type `ty` at `offset` stays within the first element of `alloca`.
fn is_within(func: &Function, cx: &Context, alloca: Value, offset: i64, ty: Type) -> bool {
    let (Op::Alloca { element, .. }, Ok(offset)) = (func.op(alloca), u64::try_from(offset)) else {
        return false;
    };
    cx.has_fixed_size(element)
        && cx.has_fixed_size(ty)
        && offset.saturating_add(cx.store_size(ty)) <= cx.size_of(element)
}

/// Ranks types by the arrays in them.
struct Arrays<'a> {
    cx: &'a Context,
    /// The size from which an array is large.
    large: u64,
    /// The structs ranked so far. Without it, structs that repeat a member would take exponential
    /// time.
    known: FxHashMap<Type, Hazard>,
}

impl Arrays<'_> {
    fn in_alloca(&mut self, func: &Function, alloca: Value) -> Hazard {
        let Op::Alloca { element, .. } = func.op(alloca) else {
            unreachable!("a buffer is an `alloca`")
        };
        match func.as_int(func.operand(alloca, 0)) {
            // Legalization refuses it.
            _ if !self.cx.has_fixed_size(element) => Hazard::None,
            Some(1) => self.in_type(element),
            count => self.in_array(element, count.unwrap_or(u64::MAX)),
        }
    }

    fn in_type(&mut self, ty: Type) -> Hazard {
        if let Some((element, length)) = self.cx.as_sequence(ty).filter(|_| ty.is_array()) {
            return self.in_array(element, length);
        }
        let Some(body) = self.cx.struct_body(ty) else { return Hazard::None };
        if let Some(&hazard) = self.known.get(&ty) {
            return hazard;
        }
        let hazard = body.fields.iter().map(|&field| self.in_type(field)).max().unwrap_or_default();
        self.known.insert(ty, hazard);
        hazard
    }

    fn in_array(&mut self, element: Type, length: u64) -> Hazard {
        if self.cx.size_of(element).saturating_mul(length) < self.large {
            Hazard::SmallArray
        } else if element == Type::I8 {
            Hazard::LargeCharacterArray
        } else {
            self.in_type(element).max(Hazard::LargeArray)
        }
    }
}

/// Where the secret is.
enum Guard {
    /// At an offset into a segment.
    Offset(Segment, i32),
    /// At the address of a symbol, which may be an offset into a segment too.
    Symbol(Segment, String),
}

impl Guard {
    /// Where the C library keeps it, unless the module's flags say otherwise.
    fn of_module(cx: &Context) -> Result<Self, Cause> {
        let text = |name| cx.tuple_string(cx.module_flag_entry(name)?, 2);
        let segment = match (text("stack-protector-guard"), text("stack-protector-guard-reg")) {
            (Some(b"global"), _) => {
                return Ok(Self::Symbol(Segment::None, "__stack_chk_guard".into()));
            }
            (None | Some(b"tls"), None) if CodeModel::of(cx) == CodeModel::Kernel => Segment::Gs,
            (None | Some(b"tls"), None | Some(b"fs")) => Segment::Fs,
            (None | Some(b"tls"), Some(b"gs")) => Segment::Gs,
            _ => {
                return Err(Cause::unsupported(
                    "a `stack-protector-guard` that is not global or in `fs` or `gs`",
                ));
            }
        };
        if let Some(name) = text("stack-protector-guard-symbol") {
            return Ok(Self::Symbol(segment, String::from_utf8_lossy(name).into()));
        }
        let flag = cx.module_flag_entry("stack-protector-guard-offset");
        let offset = flag.and_then(|flag| cx.tuple_constant(flag, 2)?.as_int());
        Ok(Self::Offset(segment, offset.map_or(DEFAULT_GUARD_OFFSET, |offset| offset as i32)))
    }
}

impl<'a> Selection<'a> {
    /// Adds the canary to the frame, and tells the other slots how near to it they go.
    pub(super) fn add_canary(&mut self) {
        let Some(protector) = self.protector else { return };
        let frame = &mut self.machine.frame;
        let canary = frame.add_slot(WORD_BYTES.into(), WORD_BYTES);
        frame.slots[canary].hazard = Hazard::Canary;
        frame.canary = Some(canary);
        for (&local, &hazard) in &protector.hazards {
            if let Some(slot) = self.info[local].slot.expand() {
                frame.slots[slot].hazard = hazard;
            }
        }
    }

    /// Copies the secret into the canary, if there is one.
    pub(super) fn set_canary(&mut self) {
        if let Some((canary, guard)) = self.canary() {
            let secret = self.load_secret(guard);
            self.emit(Inst::store(Size::S64, secret, Address::slot(canary)));
        }
    }

    /// Whether the canary must be checked before `jump` is taken.
    pub(super) fn leads_to_throw(&self, jump: Value) -> bool {
        self.protector.is_some_and(|protector| protector.checked_jumps.contains(&jump))
    }

    /// Checks the canary, if there is one, and then lets `exit` end the block.
    pub(super) fn check_canary_then(&mut self, exit: impl FnOnce(&mut Self)) {
        let Some((canary, guard)) = self.canary() else { return exit(self) };
        let intact = self.machine.new_block();
        let smashed = self.machine.new_block();
        let secret = self.load_secret(guard);
        self.emit(Inst::new(X86::Cmp, Size::S64).a(secret).mem(Address::slot(canary)));
        self.branch_if(Cond::Ne, smashed.into(), Weight::Known(0.0));
        self.jump(intact.into(), Weight::Known(1.0));
        self.fill_new_block(intact, exit);
        self.fill_new_block(smashed, |this| {
            this.call_runtime("__stack_chk_fail", &[]);
            this.emit(Inst::new(X86::Ud2, Size::S64));
        });
    }

    fn canary(&self) -> Option<(StackSlot, &'a Guard)> {
        Some((self.machine.frame.canary?, &self.protector?.guard))
    }

    /// The secret is read anew for each use, so that no copy of it is spilled where an overflow can
    /// reach.
    fn load_secret(&mut self, guard: &Guard) -> Reg {
        let address = match *guard {
            Guard::Offset(segment, offset) => {
                Address { segment, ..Address::new(Reg::NONE, offset) }
            }
            Guard::Symbol(segment, ref name) => {
                let symbol = self.runtime_symbol(name);
                // A kernel has no global offset table, even for a symbol that nothing declares as
                // `dso_local`.
                let base = if is_static_kernel(self.cx) {
                    RelocTarget::Symbol(symbol, Access::Direct).into()
                } else {
                    self.symbol_reg(symbol.into(), 0)
                };
                Address { segment, ..Address::new(base, 0) }
            }
        };
        self.load_word(address)
    }
}
