//! Masks for `shufflevector`.
//!
//! A uniformly random mask almost never has the shape of an instruction. So a mask is made of a
//! pattern that machines have, applied to lanes of some width within groups of some size, and then
//! perhaps disturbed a little.

use crate::Random;

#[derive(Clone, Copy)]
enum Pattern {
    Broadcast,
    /// The end of the first source, followed by the start of the second.
    Slide,
    Rotate,
    Reverse,
    Interleave,
    Deinterleave,
    Blend,
    /// One lane from anywhere, and the others in place.
    Insert,
    /// The first lanes, each followed by some from the second source.
    Extend,
    /// The low half from the first source, and the high half from the second.
    HalfAndHalf,
    OneSource,
    TwoSources,
}

const PATTERNS: &[Pattern] = {
    use Pattern::*;
    &[
        Broadcast,
        Slide,
        Rotate,
        Reverse,
        Interleave,
        Deinterleave,
        Blend,
        Insert,
        Extend,
        HalfAndHalf,
        OneSource,
        TwoSources,
    ]
};

/// `length` indices into two vectors of `count` lanes each.
pub fn shuffle_mask(random: &mut Random, count: u32, length: u32) -> Vec<u32> {
    let mut mask = patterned(random, count, length);
    match random.below(8) {
        0 => {
            let lane = random.below(length.into()) as usize;
            mask[lane] = random.below((2 * count).into()) as u32;
        }
        1 | 2 => {
            let order = patterned(random, length, length);
            mask = order.iter().map(|&lane| mask[(lane % length) as usize]).collect();
        }
        _ => {}
    }
    if random.chance(20) {
        for lane in &mut mask {
            *lane = (*lane + count) % (2 * count);
        }
    }
    mask
}

fn patterned(random: &mut Random, count: u32, length: u32) -> Vec<u32> {
    let mut power_of_two_up_to = |bound: u32| 1 << random.below((bound.ilog2() + 1).into());
    // So many neighbours move together, and stay within groups of so many.
    let width = power_of_two_up_to((count / 2).max(1));
    let units = (count / power_of_two_up_to(4) / power_of_two_up_to(2) / width).max(2);
    let group = units * width;

    let pattern = random.pick(PATTERNS);
    let repeats = random.chance(75);
    let mut choices = one_group(random, pattern, units);
    let mut mask = Vec::new();
    for lane in 0..length {
        if lane % group == 0 && !repeats {
            choices = one_group(random, pattern, units);
        }
        let choice = choices[(lane % group / width) as usize];
        let within = lane / group * group + choice % units * width + lane % width;
        mask.push(choice / units % 2 * count + within % count);
    }
    mask
}

/// A mask of `count` lanes for two vectors of as many.
fn one_group(random: &mut Random, pattern: Pattern, count: u32) -> Vec<u32> {
    let start = random.below(count.into()) as u32;
    // The low or the high half; the even or the odd lanes.
    let half = start % 2;
    let stretch = random.pick(&[2, 4, 8]);
    let mut mask = Vec::new();
    for lane in 0..count {
        let any = random.below((2 * count).into()) as u32;
        mask.push(match pattern {
            Pattern::Broadcast => start * half,
            Pattern::Slide => start + lane,
            Pattern::Rotate => (start + lane) % count,
            Pattern::Reverse => count - 1 - lane,
            Pattern::Interleave => lane / 2 + lane % 2 * count + half * count / 2,
            Pattern::Deinterleave => 2 * lane + half,
            Pattern::Blend => lane + any % 2 * count,
            Pattern::Insert if lane != start => lane,
            Pattern::Extend if lane % stretch == 0 => lane / stretch,
            Pattern::Extend => count + lane,
            Pattern::HalfAndHalf => any % count + 2 * lane / count * count,
            Pattern::OneSource => any % count,
            Pattern::Insert | Pattern::TwoSources => any,
        });
    }
    mask
}
