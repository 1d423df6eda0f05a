//! What `noalias` and `captures` promise of a pointer parameter.
//!
//! A call with such a parameter takes the pointer on *loan*. Every pointer that is based on the
//! parameter carries the loan with it, through arithmetic, integers and memory, so each access can
//! be held against the promises.

use std::cell::RefCell;
use std::num::NonZeroU32;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Object, Scalar, Stop};
use crate::{Captures, ModRef};

/// One parameter of one call. Later loans are greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Loan(NonZeroU32);

/// What a parameter promises.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub is_noalias: bool,
    pub captures: Captures,
}

struct Record {
    /// The innermost loan of the argument that was open when this one began.
    parent: Option<Loan>,
    /// The innermost loan, from this one outwards, that keeps the address secret.
    hides_address: Option<Loan>,
    /// What the pointer allows while the call runs, and what it allows afterwards.
    rights: ModRef,
    kept_rights: ModRef,
    is_open: bool,
}

/// How a byte has been accessed during a call with a `noalias` parameter.
#[derive(Clone, Copy)]
struct Accesses {
    through_parameter: ModRef,
    otherwise: ModRef,
}

/// A `noalias` parameter of a running call.
struct Exclusive {
    loan: Loan,
    object: Object,
    /// By address. Reads add to it too, and they borrow the interpreter's memory.
    bytes: RefCell<FxHashMap<u64, Accesses>>,
}

#[derive(Default)]
pub(super) struct Loans {
    records: Vec<Record>,
    /// Those of the running calls, outermost first.
    open: Vec<Loan>,
    exclusive: Vec<Exclusive>,
}

impl Loans {
    fn record(&self, loan: Loan) -> &Record {
        &self.records[loan.0.get() as usize - 1]
    }

    /// The pointer as the parameter that it is passed for.
    pub fn lend(&mut self, pointer: &Scalar, terms: Terms) -> Result<Scalar, Stop> {
        let Some(object) = pointer.origin else { return Ok(pointer.clone()) };
        let number = u32::try_from(self.records.len() + 1).ok().and_then(NonZeroU32::new);
        let loan = Loan(number.ok_or(Stop::Unsupported("a run with this many calls"))?);
        let (parent, rights) = self.standing(pointer.loan);
        let mut kept_rights = rights;
        if !terms.captures.contains(Captures::PROVENANCE) {
            kept_rights -= ModRef::WRITE;
        }
        if !terms.captures.contains(Captures::READ_PROVENANCE) {
            kept_rights -= ModRef::READ;
        }
        let hides_address = if terms.captures.contains(Captures::ADDRESS) {
            self.hiding_address(pointer)
        } else {
            Some(loan)
        };
        self.records.push(Record { parent, hides_address, rights, kept_rights, is_open: true });
        self.open.push(loan);
        if terms.is_noalias {
            self.exclusive.push(Exclusive { loan, object, bytes: RefCell::default() });
        }
        Ok(Scalar { loan: Some(loan), ..pointer.clone() })
    }

    pub fn open_count(&self) -> usize {
        self.open.len()
    }

    /// Ends all but the `kept` outermost loans.
    pub fn close(&mut self, kept: usize) {
        for loan in self.open.drain(kept..).rev() {
            self.records[loan.0.get() as usize - 1].is_open = false;
            self.exclusive.pop_if(|exclusive| exclusive.loan == loan);
        }
    }

    /// Only pointers that agree in this may learn anything from comparing their addresses.
    pub fn hiding_address(&self, pointer: &Scalar) -> Option<Loan> {
        self.record(pointer.loan?).hides_address
    }

    /// The innermost open loan from `loan` outwards, and the rights that the closed ones have left.
    fn standing(&self, mut loan: Option<Loan>) -> (Option<Loan>, ModRef) {
        let mut rights = ModRef::all();
        while let Some(record) = loan.map(|loan| self.record(loan)) {
            if record.is_open {
                return (loan, rights & record.rights);
            }
            rights &= record.kept_rights;
            loan = record.parent;
        }
        (None, rights)
    }

    /// Notes an access to these addresses, and fails if it breaks a promise.
    pub fn access(
        &self,
        pointer: &Scalar,
        addresses: Range<u64>,
        kind: ModRef,
    ) -> Result<(), Stop> {
        let (mut based_on, rights) = self.standing(pointer.loan);
        if !rights.contains(kind) {
            return Err(Stop::Undefined(
                "an access through a pointer that `captures` did not let a call keep",
            ));
        }
        for exclusive in
            self.exclusive.iter().rev().filter(|exclusive| Some(exclusive.object) == pointer.origin)
        {
            while let Some(inner) = based_on.filter(|&loan| loan > exclusive.loan) {
                based_on = self.record(inner).parent;
            }
            let mut bytes = exclusive.bytes.borrow_mut();
            for address in addresses.clone() {
                let untouched =
                    Accesses { through_parameter: ModRef::empty(), otherwise: ModRef::empty() };
                let seen = bytes.entry(address).or_insert(untouched);
                if based_on == Some(exclusive.loan) {
                    seen.through_parameter |= kind;
                } else {
                    seen.otherwise |= kind;
                }
                let is_shared = !seen.through_parameter.is_empty() && !seen.otherwise.is_empty();
                if is_shared && (seen.through_parameter | seen.otherwise).contains(ModRef::WRITE) {
                    return Err(Stop::Undefined(
                        "memory that changes is reached both by a `noalias` pointer and not",
                    ));
                }
            }
        }
        Ok(())
    }
}
