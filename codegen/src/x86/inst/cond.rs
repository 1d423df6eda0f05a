//! The conditions of `jcc`, `setcc` and `cmovcc`.

/// A condition on the flags, in encoding order. The names are those of the processor manuals: `B`
/// and `A` are unsigned below and above, and `L` and `G` signed less and greater.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Cond {
    O,
    No,
    B,
    Ae,
    E,
    Ne,
    Be,
    A,
    S,
    Ns,
    P,
    Np,
    L,
    Ge,
    Le,
    G,
}

impl Cond {
    /// Every condition, in encoding order.
    pub const ALL: [Cond; 16] = {
        use Cond::*;
        [O, No, B, Ae, E, Ne, Be, A, S, Ns, P, Np, L, Ge, Le, G]
    };

    /// The condition that holds exactly when this one does not.
    #[inline]
    pub const fn inverted(self) -> Cond {
        // The low bit of the encoding negates a condition.
        Cond::ALL[self as usize ^ 1]
    }

    /// The suffix of `j`, `set` and `cmov`.
    pub const fn name(self) -> &'static str {
        const NAMES: [&str; Cond::ALL.len()] = [
            "o", "no", "b", "ae", "e", "ne", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g",
        ];
        NAMES[self as usize]
    }
}
