//! Seeded random choices.

use gepard_ir::ApInt;

/// A stream of choices that its seed decides, the same on every machine and in every version
/// (SplitMix64).
#[derive(Clone, Debug)]
pub struct Random(u64);

impl Random {
    /// The stream of a seed.
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// Any 64 bits.
    pub fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits = self.0;
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ (bits >> 31)
    }

    /// A number from 0 up to but excluding `bound`.
    pub fn below(&mut self, bound: u64) -> u64 {
        self.word() % bound
    }

    /// A number from `low` to `high`, both included.
    pub fn between(&mut self, low: i64, high: i64) -> i64 {
        low + self.below((high - low + 1) as u64) as i64
    }

    /// `true` so many times in a hundred.
    pub fn chance(&mut self, percent: u64) -> bool {
        self.below(100) < percent
    }

    /// One of `items`.
    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u64) as usize].clone()
    }

    /// `text` so many times in a hundred, and otherwise nothing.
    pub fn maybe<'a>(&mut self, percent: u64, text: &'a str) -> &'a str {
        if self.chance(percent) { text } else { "" }
    }

    /// Puts `items` in any order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in 1..items.len() {
            items.swap(last, self.below(last as u64 + 1) as usize);
        }
    }

    /// An integer, most often a small one or one near where arithmetic changes its behaviour.
    pub fn integer(&mut self, bits: u32) -> ApInt {
        /// The powers of two at which the usual signed and unsigned types wrap.
        const WRAP_EXPONENTS: &[u32] = &[7, 8, 15, 16, 31, 32, 63, 64];
        let power = ApInt::one(bits).shl(self.below(bits.into()) as u32);
        let nudge = ApInt::from_signed(bits, self.pick(&[-2, -1, -1, 0, 0, 0, 1]));
        match self.below(16) {
            0..5 => ApInt::from_signed(bits, self.between(-2, 9).into()),
            // A little more than the signed and unsigned bytes.
            5..7 => ApInt::from_signed(bits, self.between(-130, 260).into()),
            7..9 => power.add(&nudge),
            9 => power.neg().add(&nudge),
            10 => ApInt::signed_min(bits).add(&nudge),
            11 => ApInt::one(bits).shl(self.pick(WRAP_EXPONENTS) % bits).add(&nudge),
            // Often a run of ones, as in the mask of a bit-field.
            12 => power.add(&nudge).shl(self.below(bits.into()) as u32),
            13 => ApInt::from_signed(bits, (self.word() as i32).into()),
            _ => {
                let mut words = Vec::new();
                for _ in 0..bits.div_ceil(u64::BITS) {
                    words.push(self.word());
                }
                ApInt::from_words(bits, &words)
            }
        }
    }

    /// A float, most often a simple or a special one.
    pub fn real(&mut self) -> f64 {
        const SPECIAL: [f64; 10] = [
            0.0,
            0.0,
            1.0,
            0.5,
            f64::INFINITY,
            f64::NAN,
            // Where conversions to integers go out of range.
            (1u64 << 31) as f64,
            (1u64 << 32) as f64,
            (1u64 << 63) as f64,
            // Subnormal as a `float`.
            1e-40,
        ];
        let magnitude = match self.below(4) {
            0 => self.pick(&SPECIAL),
            1 => self.below(1 << 40) as f64 / 1000.0,
            _ => self.below(40) as f64 / 4.0,
        };
        if self.chance(30) { -magnitude } else { magnitude }
    }
}
