//! The reader and the printer: round trips, and mutation fuzzing of the reader.

use gepard_testkit::Random;

use crate::{Case, Failure, Outcome, Passed};

/// Words at the edges of what the reader accepts, and punctuation.
#[rustfmt::skip]
const AWKWARD_WORDS: &[&str] = &[
    "0 ", "-1 ", "4294967296 ", "99999999999999999999999 ", "0x ", "0xK1 ", "1e999 ",
    "i0 ", "i8388609 ", "void ", "label ", "token ", "metadata ", "ptr addrspace(7) ",
    "<0 x i8> ", "<vscale x 2 x i32> ", "[0 x {}] ",
    "undef ", "%0 ", "@0 ", "!0 ", "#9 ", "!{", "c\"\\", "\"",
    "(", ")", "{", "}", "[", "]", "<", ">", ",", "=", ":", "*", ";", "...",
    "\n", "\r", "\0", "\u{feff}",
];
/// So many opening brackets in a row overflow the stack of a reader that has no limit on nesting.
const MANY_REPEATS: usize = 20_000;

/// Both the case and what the passes make of it read back as they were printed.
pub fn round_trip(case: &Case) -> Outcome {
    let module = case.module()?;
    reads_back(&module.to_string())?;
    let (optimized, _) = case.check.optimize(module)?;
    reads_back(&optimized.to_string())
}

/// Any text gives an error that can be shown, or a module that reads back.
pub fn read(case: &Case) -> Outcome {
    match gepard_ir::parse(&case.text) {
        Ok(module) => reads_back(&module.to_string()),
        Err(error) if error.render("case.ll").is_empty() => Ok(Passed::not_judged()),
        Err(_) => Ok(Passed::judged()),
    }
}

fn reads_back(text: &str) -> Outcome {
    let module =
        gepard_ir::parse(text).map_err(|error| Failure::new("printed text is refused", error))?;
    let again = module.to_string();
    if again == text {
        return Ok(Passed::judged());
    }
    let (before, after) =
        text.lines().zip(again.lines()).find(|(before, after)| before != after).unwrap_or_default();
    Err(Failure::new("text changes", format!("`{before}` becomes `{after}`")))
}

/// Damages a text in a few places. Most changes move whole words, which gets them past the first
/// checks.
pub fn mutate(text: &[u8], random: &mut Random) -> Vec<u8> {
    let ends_word = |byte: &u8| b" ,()[]\n".contains(byte);
    let mut words: Vec<Vec<u8>> = text.split_inclusive(ends_word).map(Vec::from).collect();
    for _ in 0..random.pick(&[1, 1, 1, 2, 5]) {
        let at = random.below(words.len() as u64) as usize;
        let other = random.below(words.len() as u64) as usize;
        match random.below(10) {
            0 => words[at].clear(),
            1 => words.truncate(at + 1),
            2 => words[at].insert(0, random.word() as u8),
            3 => {
                let word = random.pick(AWKWARD_WORDS);
                words[at] = word.repeat(random.pick(&[1, 1, 1, MANY_REPEATS])).into();
            }
            4 => words[at] = random.pick(AWKWARD_WORDS).into(),
            5 => words.swap(at, other),
            _ => {
                let alike: Vec<_> =
                    words.iter().filter(|word| is_alike(word, &words[at])).collect();
                words[at] = random.pick(&alike).clone();
            }
        }
    }
    words.concat()
}

/// Whether two words seem to be of one sort, such as two values or two types.
fn is_alike(a: &[u8], b: &[u8]) -> bool {
    a.first() == b.first() && a.last() == b.last()
}
