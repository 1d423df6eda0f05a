//! Reciprocals in fixed point, which turn a division by a constant into a multiplication (Granlund
//! and Montgomery, "Division by Invariant Integers using Multiplication", 1994).

/// `x / divisor` is `x * factor >> shift`.
pub(crate) struct Reciprocal {
    pub factor: u128,
    pub shift: u32,
}

impl Reciprocal {
    /// The smallest that is exact for magnitudes up to `2^bits`, with a shift of at least
    /// `min_shift`.
    ///
    /// The divisor is below `2^63` and no power of two.
    pub fn new(divisor: u64, bits: u32, min_shift: u32) -> Self {
        let divisor = u128::from(divisor);
        for shift in min_shift..u128::BITS {
            let one = 1 << shift;
            let factor = one / divisor + 1;
            // Rounding the factor up must not carry the largest dividend over to the next quotient.
            let error = factor * divisor - one;
            if (error << bits) < one {
                return Self { factor, shift };
            }
        }
        unreachable!("a shift of `bits` plus the divisor's length is enough")
    }
}
