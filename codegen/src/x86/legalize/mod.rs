//! Legalization: rewrites each operation that x86-64 has no instruction for as simpler IR, as
//! [machine operations](crate::x86::machine_op), or as a call of the runtime library. It does the
//! work of LLVM's type and operation legalizers, but on the IR itself.
//!
//! ```text
//! %r = xor i128 %a, %b        =>   %a0 = extractvalue i128 %a, 0      ; likewise %a1, %b0, %b1
//!                                  %r0 = xor i64 %a0, %b0
//!                                  %r1 = xor i64 %a1, %b1
//!                                  %t  = insertvalue i128 poison, i64 %r0, 0
//!                                  %r  = insertvalue i128 %t, i64 %r1, 1
//! ```
//!
//! A value keeps its type, however wide, so phis, calls and returns need no rewriting. Instead,
//! `extractvalue` and `insertvalue` also reach the [register parts](crate::x86::value_registers) of
//! a value. [`mod@verify`] states exactly what legalized IR may contain.
//!
//! A rewrite may produce operations that are illegal themselves, as long as they are simpler. Those
//! are rewritten in turn.
//!
//! Needs: verified IR. Cost: one sweep that tests each value with a few comparisons, plus the size
//! of the code that it adds. Gives up on: the types that [`types::check_type`] refuses.
//!
//! Each module uses only those in rows below it:
//!
//! | Modules | Job |
//! |---|---|
//! | `returns_twice`, `no_sse`, `verify` | the steps before and after the sweep |
//! | `dispatch` | chooses the rewrite for an instruction |
//! | `named_intrinsics`, `carry`, `constrained`, `environment`, `vector` | rewrites that build on the scalar ones |
//! | `integer`, `wide`, `float*`, `memory`, `atomic`, `alloca` and others | one family each |
//! | `build`, `loops` | shorthand for adding instructions |
//! | `legalizer`, `operations`, `types` | shared state, and facts about operations and types |

mod alloca;
mod atomic;
mod build;
mod carry;
pub(crate) mod constants;
mod constrained;
mod dispatch;
mod environment;
mod float;
mod float_casts;
mod float_class;
mod float_format;
mod integer;
mod legalizer;
mod library;
mod loops;
mod memory;
mod named_intrinsics;
mod no_sse;
mod operations;
mod returns_twice;
mod segment;
mod trap;
mod types;
mod va_arg;
mod vector;
mod verify;
mod wide;

use gepard_ir::{EntityRef, Function, Value};

use self::dispatch::is_obviously_legal;
pub(crate) use self::legalizer::LegalizeOptions;
use self::legalizer::Legalizer;
pub(crate) use self::operations::{asks_for_order, is_overflow, rounding_mode};
pub(crate) use self::verify::verify;
use crate::Cause;
use crate::x86::value_registers::ValueRegisters;

/// The most values that one instruction may expand to. It bounds time and memory, since an
/// operation on a huge vector of huge integers grows with the product of both sizes.
const MAX_EXPANSION: usize = 2_000_000;

/// Makes every instruction of `func` one that selection has code for.
pub(crate) fn run(
    func: &mut Function,
    regs: ValueRegisters<'_>,
    options: LegalizeOptions,
) -> Result<(), Cause> {
    let cx = regs.cx;
    returns_twice::save_live_values(func, cx);
    let mut legalizer = Legalizer::new(func, regs, options);
    if !regs.processor.has_vector_registers() {
        legalizer.move_floats_as_integers()?;
    }

    legalizer.combine_carry_chains();
    let is_vector_code = legalizer.combine_vector_idioms();
    let func = legalizer.func();
    let values = (0..func.value_bound()).map(Value::new);
    let has_complex_constants = if is_vector_code {
        // Vector rewrites look at what their operands have become, so those must come first.
        let leaves = values.filter(|&value| func.block_of(value).is_none());
        let in_order: Vec<Value> = leaves.chain(func.all_insts()).collect();
        sweep(&mut legalizer, in_order)?
    } else {
        sweep(&mut legalizer, values)?
    };
    if is_vector_code {
        legalizer.tidy_vector_code();
        if legalizer.has_avx512() {
            legalizer.combine_for_avx512();
        }
    }

    // This needs a second sweep, to find the users of the constants.
    if has_complex_constants {
        let first_added = legalizer.func().value_bound();
        legalizer.expand_constants()?;
        legalizer.legalize_added(first_added, usize::MAX)?;
    }
    Ok(())
}

/// Legalizes `values`. Tells whether any is a constant that selection has no code for.
fn sweep(
    legalizer: &mut Legalizer<'_>,
    values: impl IntoIterator<Item = Value>,
) -> Result<bool, Cause> {
    let (regs, cx) = (legalizer.regs, legalizer.cx());
    let mut has_complex_constants = false;
    for value in values {
        let func = legalizer.func();
        if is_obviously_legal(func, cx, value) {
            continue;
        }
        if let Some(constant) = func.as_constant(value) {
            has_complex_constants |= !constants::is_selectable(func, regs, constant);
            continue;
        }
        let first_added = func.value_bound();
        legalizer.legalize(value)?;
        legalizer.legalize_added(first_added, MAX_EXPANSION)?;
    }
    Ok(has_complex_constants)
}
