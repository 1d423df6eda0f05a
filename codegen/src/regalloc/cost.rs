//! The units in which the allocator compares its options.
//!
//! A *frequency* is the estimated number of times that something runs for each call of the
//! function. A *cost* is `(frequency + CODE_SIZE_FREQUENCY) * price`, where a load or a store has
//! the price 1. The prices are judgments, not latencies. Those that only one step uses are defined
//! in that step.

/// The price of a copy between registers. It is well below that of a load, because processors
/// remove most copies when they rename registers.
pub(super) const COPY_PRICE: f32 = 0.4;

/// What an instruction costs by taking up space, expressed as a frequency. Without it, any amount
/// of spill code would be free in a cold block.
pub(super) const CODE_SIZE_FREQUENCY: f32 = 0.02;

/// The cost of one load or store at a place that runs this often.
#[inline]
pub(super) fn memory_access(frequency: f32) -> f32 {
    frequency + CODE_SIZE_FREQUENCY
}

/// The cost of one copy between registers at a place that runs this often.
#[inline]
pub(super) fn copy(frequency: f32) -> f32 {
    (frequency + CODE_SIZE_FREQUENCY) * COPY_PRICE
}
