//! Side tables: plain vectors, indexed by a value or block, that are reused between functions.

/// Makes a side table hold `count` copies of `item`, reusing its memory.
///
/// ```
/// let mut use_counts = vec![3, 1];
/// gepard_ir::refill(&mut use_counts, 3, 0)[2] += 1;
/// assert_eq!(use_counts, [0, 0, 1]);
/// ```
pub fn refill<T: Clone>(table: &mut Vec<T>, count: usize, item: T) -> &mut [T] {
    table.clear();
    table.resize(count, item);
    table
}
