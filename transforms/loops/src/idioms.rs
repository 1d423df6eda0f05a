//! Loop idiom recognition, like LLVM's `LoopIdiomRecognize`: a store that fills or copies an array
//! becomes `memset`, `memcpy` or `memmove`.
//!
//! ```text
//! for i in 0..n: a[i] = 0        =>     memset(a, 0, n * size)
//! for i in 0..n: a[i] = b[i]     =>     memcpy(a, b, n * size)
//! ```
//!
//! The call goes in the preheader. [`delete`](crate::delete) removes the loop if nothing else is
//! left in it.
//!
//! Needs: loops, scalar evolution and alias analysis. Changes no edge.
//! Cost: quadratic in the accesses of a loop, which are capped.
//! Gives up on: strided stores, other address spaces, and loops that exit anywhere but the latch.

use gepard_analysis::scev::{Affine, Expr, Sign};
use gepard_analysis::{Aliases, Analyses, LibraryFunction, Location, Loop, Uses};
use gepard_edit::expand::Expander;
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{Constant, Context, Function, Intrinsic, ModRef, Type, Value};
use smallvec::SmallVec;

use crate::Scratch;
use crate::canonicalize::prepare_loops;
use crate::queries::{is_inside, is_plain_load, is_plain_store, loop_insts};

/// The most instructions that touch memory in a loop that is considered. Each store is compared
/// with all of them, so this bounds compile time.
const MAX_ACCESSES: usize = 16;
/// A loop that cannot take its back edge this often is assumed to be cheaper than a call.
const MIN_BACKEDGE_TAKEN_COUNT: u64 = 4;

/// A store that writes one element after another, without gaps, in every iteration.
#[derive(Clone, Copy)]
struct ConsecutiveStore {
    inst: Value,
    address: Affine,
    /// In bytes: the size of the element, or its negation.
    stride: i64,
    value: StoredValue,
}

#[derive(Clone, Copy)]
enum StoredValue {
    /// This `i8`, in every byte.
    Splat(Value),
    /// The result of a load whose address is a recurrence of the same loop.
    Loaded { load: Value, address: Affine },
}

/// A call that does all the work of a store.
struct Idiom {
    store: ConsecutiveStore,
    intrinsic: Intrinsic,
    /// The lowest address that is written.
    destination: Expr,
    /// The number of bytes.
    length: Expr,
    /// The lowest address that is read; `None` for `memset`.
    source: Option<Expr>,
}

/// Replaces the stores that fill or copy an array.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
    eagerness: Eagerness,
) -> Changed {
    prepare_loops(func, cx, analyses);
    let flow = analyses.loops(func);
    scratch.aliases.begin_editing(func);
    let mut recognizer = Recognizer {
        expander: Expander::new(func, cx, flow, &mut scratch.scev),
        aliases: &mut scratch.aliases,
        uses: None,
        eagerness,
    };
    let mut changed = Changed::NO;
    for id in flow.loops.iter().filter(|&id| flow.loops.is_innermost(id)) {
        changed += recognizer.replace_stores(id);
    }
    scratch.clean_up_if_forced(func, cx, eagerness, changed)
}

struct Recognizer<'a> {
    expander: Expander<'a>,
    aliases: &'a mut Aliases,
    /// Computed when first needed, which is only for `memmove`.
    uses: Option<Uses>,
    eagerness: Eagerness,
}

impl Recognizer<'_> {
    fn replace_stores(&mut self, id: Loop) -> Changed {
        let Expander { cx, flow, .. } = self.expander;
        let Some((preheader, latch)) = self.expander.preheader_and_latch(id) else {
            return Changed::NO;
        };
        // Then whatever dominates the latch runs exactly once in every iteration.
        if !flow.loops.exit_edges(flow.cfg, id).all(|(from, _)| from == latch) {
            return Changed::NO;
        }
        let func = &*self.expander.func;
        let touches_memory = |&inst: &Value| !func.memory_access(cx, inst).is_empty();
        let accesses: SmallVec<[Value; MAX_ACCESSES]> =
            loop_insts(func, flow, id).filter(touches_memory).take(MAX_ACCESSES + 1).collect();
        if accesses.len() > MAX_ACCESSES {
            return Changed::NO;
        }
        let mut changed = Changed::NO;
        for &inst in &accesses {
            let func = &*self.expander.func;
            let block = func.block_of(inst);
            let always_runs = block.is_some_and(|block| flow.dom.dominates(block, latch));
            if !always_runs || !is_plain_store(func, inst) {
                continue;
            }
            if let Some(idiom) = self.recognize(id, inst, &accesses) {
                self.emit(&idiom, self.expander.func.terminator(preheader));
                changed.bump();
            }
        }
        changed
    }

    /// `accesses` are all the instructions of the loop that touch memory.
    fn recognize(&mut self, id: Loop, store: Value, accesses: &[Value]) -> Option<Idiom> {
        let store = self.as_consecutive_store(id, store)?;
        let count = self.expander.scev().count(id);
        let is_short = count.max? < MIN_BACKEDGE_TAKEN_COUNT;
        if is_short && self.eagerness == Eagerness::Profitable {
            return None;
        }
        if !self.expander.scev().always_continues(id) {
            return None;
        }
        let intrinsic = self.choose_intrinsic(store, accesses)?;
        if !self.may_call_library(store, intrinsic) {
            return None;
        }

        let mut scev = self.expander.scev();
        let bits = scev.bits(store.address.step);
        let backedges = scev.extend_on_entry(Sign::Unsigned, count.exact?, bits, id);
        let trip_count = scev.offset(backedges, 1);
        // In a loop that runs downwards, the lowest address is the last one.
        let to_lowest = scev.scale(backedges, store.stride.min(0));
        let destination = scev.add(store.address.start, to_lowest);
        let length = scev.scale(trip_count, store.stride.abs());
        let source = match store.value {
            StoredValue::Splat(_) => None,
            StoredValue::Loaded { address, .. } => Some(scev.add(address.start, to_lowest)),
        };
        let can_expand = |expr| self.expander.cost(expr).is_some();
        if !can_expand(destination) || !can_expand(length) || !source.is_none_or(can_expand) {
            return None;
        }
        Some(Idiom { store, intrinsic, destination, length, source })
    }

    /// Puts the call before `at`, and removes the store.
    fn emit(&mut self, idiom: &Idiom, at: Value) {
        let expander = &mut self.expander;
        let destination = expander.expand(idiom.destination, at);
        let length = expander.expand(idiom.length, at);
        let byte_or_source = match idiom.store.value {
            StoredValue::Splat(byte) => byte,
            StoredValue::Loaded { .. } => {
                expander.expand(idiom.source.expect("a copy has a source"), at)
            }
        };
        let is_volatile = expander.func.constant(Constant::bool(false));
        let arguments = [destination, byte_or_source, length, is_volatile];
        let call = expander.before(at).intrinsic(idiom.intrinsic, Type::VOID, &arguments);
        expander.func.set_location(call, expander.func.location(idiom.store.inst));
        expander.func.remove(idiom.store.inst);
        // The load has no user left. It would now read other bytes than its metadata describes.
        if idiom.intrinsic == Intrinsic::MemMove
            && let StoredValue::Loaded { load, .. } = idiom.store.value
        {
            expander.func.remove(load);
        }
    }

    fn as_consecutive_store(&mut self, id: Loop, inst: Value) -> Option<ConsecutiveStore> {
        let [stored, pointer] = self.expander.func.unpack(inst);
        let value = self.classify_stored_value(id, stored)?;
        let address = self.expander.scev().affine(pointer, id)?;
        let stride = self.expander.exprs().as_signed(address.step)?;
        let element_bits = self.expander.cx.layout().bits(self.expander.func.ty(stored));
        if stride.unsigned_abs().checked_mul(8) != Some(element_bits) {
            return None;
        }
        Some(ConsecutiveStore { inst, address, stride, value })
    }

    fn classify_stored_value(&mut self, id: Loop, value: Value) -> Option<StoredValue> {
        let expander = &mut self.expander;
        let ty = expander.func.ty(value);
        if ty.is_aggregate() || !expander.cx.has_fixed_size(ty) {
            return None;
        }
        if !is_inside(expander.func, expander.flow, id, value) {
            if ty == Type::I8 {
                return Some(StoredValue::Splat(value));
            }
            let byte = repeated_byte(expander.cx, expander.func.as_constant(value)?)?;
            return Some(StoredValue::Splat(expander.func.int(Type::I8, byte.into())));
        }
        if !is_plain_load(expander.func, value) {
            return None;
        }
        let pointer = expander.func.operand(value, 0);
        let address = expander.scev().affine(pointer, id)?;
        Some(StoredValue::Loaded { load: value, address })
    }

    /// The intrinsic that does all the work of `store` at once, if nothing else in the loop could
    /// tell the difference.
    fn choose_intrinsic(
        &mut self,
        store: ConsecutiveStore,
        accesses: &[Value],
    ) -> Option<Intrinsic> {
        // Earlier idioms may have removed some of the accesses.
        let func = &*self.expander.func;
        let others: SmallVec<[Value; MAX_ACCESSES]> = accesses
            .iter()
            .copied()
            .filter(|&other| other != store.inst && func.block_of(other).is_some())
            .collect();
        let StoredValue::Loaded { load, address: source } = store.value else {
            let is_observed = self.may_access(others, store.inst, ModRef::all());
            return (!is_observed).then_some(Intrinsic::MemSet);
        };

        // Only the load may see the destination, and only the store may change the source.
        let without_load = others.iter().copied().filter(|&other| other != load);
        if source.step != store.address.step
            || self.may_access(without_load, store.inst, ModRef::all())
            || self.may_access(others.iter().copied(), load, ModRef::WRITE)
        {
            return None;
        }
        if !self.may_access([load], store.inst, ModRef::READ) {
            return Some(Intrinsic::MemCpy);
        }

        // The two overlap. If the load stays ahead of the store it reads only old bytes, as
        // `memmove` does. But once that has run, those bytes are gone for any other user.
        let distance = self.expander.exprs().offset_between(source.start, store.address.start)?;
        if distance.signum() != store.stride.signum() {
            return None;
        }
        let uses = self.uses.get_or_insert_with(|| Uses::new(self.expander.func));
        (uses.only_user(load) == Some(store.inst)).then_some(Intrinsic::MemMove)
    }

    /// Whether any of `insts` may access, in one of the given ways, the memory that the load or
    /// store `target` touches in any iteration.
    fn may_access(
        &mut self,
        insts: impl IntoIterator<Item = Value>,
        target: Value,
        ways: ModRef,
    ) -> bool {
        let func = &*self.expander.func;
        let cx = self.expander.cx;
        let Some(location) = Location::of(func, cx, target) else { return true };
        let location = location.in_any_iteration();
        insts
            .into_iter()
            .any(|inst| self.aliases.access(func, cx, inst, &location).intersects(ways))
    }

    /// Whether the intrinsic may become a call of the C library here.
    fn may_call_library(&self, store: ConsecutiveStore, intrinsic: Intrinsic) -> bool {
        let func = &*self.expander.func;
        let cx = self.expander.cx;
        // The library knows nothing of other address spaces, such as those of segment registers.
        let is_in_default_space = |access: Value| {
            Location::of(func, cx, access).is_some_and(|at| func.ty(at.pointer) == Type::PTR)
        };
        if !is_in_default_space(store.inst) {
            return false;
        }
        if let StoredValue::Loaded { load, .. } = store.value
            && !is_in_default_space(load)
        {
            return false;
        }
        // An implementation of one of these must not come to call itself.
        use LibraryFunction::{Memcpy, Memmove, Memset};
        let caller = LibraryFunction::from_name(cx.bytes(cx.global(func.symbol()).name()));
        let callee = LibraryFunction::from_name(intrinsic.keyword().as_bytes());
        !matches!(caller, Some(Memset | Memcpy | Memmove))
            && callee.is_some_and(|callee| !callee.is_disabled_in(cx, func.symbol()))
    }
}

/// The byte that a constant consists of, like LLVM's `isBytewiseValue`.
fn repeated_byte(cx: &Context, constant: Constant) -> Option<u8> {
    if let Constant::Int(ty, bits) | Constant::Float(ty, bits) = constant {
        let bytes = &bits.to_le_bytes()[..cx.store_size(ty) as usize];
        return bytes.iter().all(|&byte| byte == bytes[0]).then_some(bytes[0]);
    }
    // In another address space, null need not be all zero bits.
    let is_in_default_space = constant.ty().scalar().address_space().is_none_or(|space| space == 0);
    (cx.is_zero(constant) && is_in_default_space).then_some(0)
}
