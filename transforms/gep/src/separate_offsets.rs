//! Pulls constants out of indices, so that neighbouring accesses share a base, like LLVM's
//! `SeparateConstOffsetFromGEP`.
//!
//! ```text
//!                                    %shared = gep i32, %p, %i
//! %a = gep i32, %p, %i + 1    =>     %a = gep i8, %shared, 4
//! %b = gep i32, %p, %i - 1           %b = gep i8, %shared, -4
//! ```
//!
//! Each `getelementptr` with a variable index is taken apart into a *variable part* and a constant
//! offset. The walk goes down the dominator tree. The first address with some variable part is only
//! remembered. When a second one that it dominates has the same variable part and another offset,
//! that part is computed once, before the first, and both are rewritten.
//!
//! An index narrower than the pointer is taken apart only where it cannot wrap. The shared base may
//! lie outside the object, so nothing new has flags.
//!
//! Needs: dominators. Changes no edge. Cost: linear.
//! Gives up on: more than four variable terms, and neighbours of which neither dominates the other.

use gepard_analysis::{Address, Analyses, Base, Index};
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{AddressMode, Builder, Context, Flags, Function, Op, Target, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::emit::{add_indices, clean_up_if_changed, rewrite_as_offset};

/// How many sums of two variables are taken apart in one address, in search of constants. Each adds
/// a term, and so an instruction, to the variable part.
const MAX_SPLIT_SUMS: usize = 2;

/// An address without its constant offset.
#[derive(PartialEq, Eq, Hash)]
struct VariablePart {
    base: Base,
    /// Sorted, so that equal parts compare equal.
    indices: SmallVec<[Index; 2]>,
}

/// A `getelementptr` as `variable + offset`.
struct SeparatedGep {
    variable: VariablePart,
    offset: i64,
    /// Whether some of the offset came out of a variable index, as in `p[i + 1]`.
    has_offset_in_index: bool,
}

/// The address that later ones with the same variable part can share it with, if it dominates them.
#[derive(Clone, Copy)]
enum Leader {
    /// It has not been rewritten, for want of a partner.
    Unsplit { gep: Value, offset: i64 },
    /// It has been, and this is the value of its variable part.
    Split(Value),
}

/// Splits the constant offsets from those addresses that then share a base. With
/// [`Eagerness::Force`], an address with a constant inside an index needs no partner.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    target: &dyn Target,
    eagerness: Eagerness,
) -> Changed {
    let (_, dom) = analyses.dominators(func);
    let mut leaders: FxHashMap<VariablePart, Leader> = FxHashMap::default();
    let mut changed = Changed::NO;
    for &block in dom.preorder() {
        let mut walk = func.walk(block);
        while let Some(gep) = walk.next(func) {
            let Some(separated) = separate(func, cx, target, gep) else { continue };
            let SeparatedGep { variable, offset, has_offset_in_index } = separated;
            let dominates_gep = |leader: &Leader| {
                let (Leader::Unsplit { gep: value, .. } | Leader::Split(value)) = *leader;
                func.block_of(value).is_some_and(|above| dom.dominates(above, block))
            };
            let shared = match leaders.get(&variable).copied().filter(dominates_gep) {
                Some(Leader::Split(shared)) => shared,
                // The two are simply equal, which is a matter for value numbering.
                Some(Leader::Unsplit { offset: first_offset, .. }) if first_offset == offset => {
                    continue;
                }
                Some(Leader::Unsplit { gep: first, offset: first_offset }) => {
                    let shared = emit_variable_part(func, cx, &variable, first);
                    rebase(func, cx, first, shared, first_offset);
                    changed.bump();
                    shared
                }
                None if has_offset_in_index && eagerness == Eagerness::Force => {
                    emit_variable_part(func, cx, &variable, gep)
                }
                None => {
                    leaders.insert(variable, Leader::Unsplit { gep, offset });
                    continue;
                }
            };
            rebase(func, cx, gep, shared, offset);
            changed.bump();
            leaders.insert(variable, Leader::Split(shared));
        }
    }
    clean_up_if_changed(func, cx, changed)
}

/// Takes apart a `getelementptr` with a variable index, if its offset fits a displacement.
fn separate(
    func: &Function,
    cx: &Context,
    target: &dyn Target,
    gep: Value,
) -> Option<SeparatedGep> {
    let Op::Gep(_) = func.op(gep) else { return None };
    let own_terms = Address::at(func, cx, gep).step(func, cx)?;
    if own_terms.indices().is_empty() {
        return None;
    }
    // The constant offsets of the GEPs beneath this one join its own. If its base is a constant
    // expression, both `address` and `own_terms` include that one's offset.
    let base = func.operand(gep, 0);
    let mut address = Address::with_constant_offset(func, cx, base);
    let own_offset = own_terms.offset.wrapping_sub(Address::at(func, cx, base).offset);

    let bits = own_terms.index_bits;
    let mut pending: SmallVec<[Index; 8]> = SmallVec::from(own_terms.indices());
    let mut split_sums = 0;
    let mut offset_in_indices = 0i64;
    while let Some(index) = pending.pop() {
        let (index, bytes) = index.peel_all(func, bits);
        offset_in_indices = offset_in_indices.wrapping_add(bytes);
        // A sum in another block may be outside a loop that the address is in.
        if split_sums < MAX_SPLIT_SUMS
            && func.block_of(index.value) == func.block_of(gep)
            && let Some(summands) = index.summands(func, bits)
        {
            split_sums += 1;
            pending.extend(summands);
            continue;
        }
        let had_room = address.add_index(index);
        if !had_room {
            return None;
        }
    }
    address.add_offset(own_offset.wrapping_add(offset_in_indices));

    let mut indices: SmallVec<[Index; 2]> = SmallVec::from(address.indices());
    indices.sort_unstable_by_key(|index| (index.value, index.unsigned));
    let address_space = func.ty(gep).address_space()?;
    let fits =
        target.is_legal_address(AddressMode::offset(address.offset), Type::I8, address_space);
    // The indices may have cancelled.
    if !fits || indices.is_empty() {
        return None;
    }
    Some(SeparatedGep {
        variable: VariablePart { base: address.base, indices },
        offset: address.offset,
        has_offset_in_index: offset_in_indices != 0,
    })
}

fn emit_variable_part(func: &mut Function, cx: &Context, part: &VariablePart, at: Value) -> Value {
    let base = part.base.to_value(func, cx);
    add_indices(&mut Builder::before(func, cx, at), Flags::NONE, base, &part.indices)
}

/// Makes `gep` a constant offset from `shared`.
fn rebase(func: &mut Function, cx: &Context, gep: Value, shared: Value, offset: i64) {
    if offset == 0 {
        func.replace(gep, shared);
    } else {
        rewrite_as_offset(func, cx, gep, shared, offset);
    }
}
