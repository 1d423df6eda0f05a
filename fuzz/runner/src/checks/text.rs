//! The reader and the printer.

use gepard_testkit::Random;

use crate::{Case, Failure, Outcome, Passed};

/// Both the case and what the passes make of it read back as they were printed.
pub fn round_trip(case: &Case) -> Outcome {
    let module = case.module()?;
    reads_back(&module.to_string())?;
    reads_back(&case.check.optimize(module)?.0.to_string())
}

fn reads_back(text: &str) -> Outcome {
    let again = gepard_ir::parse(text)
        .map_err(|error| Failure::new("printed text is refused", error))?
        .to_string();
    if again == text {
        return Ok(Passed::judged(true));
    }
    let (before, after) =
        text.lines().zip(again.lines()).find(|(before, after)| before != after).unwrap_or_default();
    Err(Failure::new("text changes", format!("`{before}` becomes `{after}`")))
}

/// Any text gives an error that can be shown, or a module that reads back.
pub fn read(case: &Case) -> Outcome {
    match gepard_ir::parse(&case.text) {
        Ok(module) => reads_back(&module.to_string()),
        Err(error) => Ok(Passed::judged(!error.render("case.ll").is_empty())),
    }
}

/// Damages a text in a few places. Most changes move whole words, which gets them past the first
/// checks.
pub fn mutate(text: Vec<u8>, random: &mut Random) -> Vec<u8> {
    const WORDS: &[&str] = &[
        "0 ",
        "-1 ",
        "4294967296 ",
        "99999999999999999999999 ",
        "0x ",
        "0xK1 ",
        "1e999 ",
        "i0 ",
        "i8388609 ",
        "void ",
        "label ",
        "token ",
        "metadata ",
        "ptr addrspace(7) ",
        "<0 x i8> ",
        "<vscale x 2 x i32> ",
        "[0 x {}] ",
        "undef ",
        "%0 ",
        "@0 ",
        "!0 ",
        "#9 ",
        "!{",
        "c\"\\",
        "\"",
        "(",
        ")",
        "{",
        "}",
        "[",
        "]",
        "<",
        ">",
        ",",
        "=",
        ":",
        "*",
        ";",
        "...",
        "\n",
        "\r",
        "\0",
        "\u{feff}",
    ];
    let is_end = |byte: &u8| b" ,()[]\n".contains(byte);
    let mut words: Vec<Vec<u8>> = text.split_inclusive(is_end).map(Vec::from).collect();
    for _ in 0..random.pick(&[1, 1, 1, 2, 5]) {
        let [at, other] = [0; 2].map(|_| random.below(words.len() as u64) as usize);
        match random.below(10) {
            0 => words[at].clear(),
            1 => words.truncate(at + 1),
            2 => words[at].insert(0, random.word() as u8),
            3 => words[at] = random.pick(WORDS).repeat(random.pick(&[1, 1, 1, 20_000])).into(),
            4 => words[at] = random.pick(WORDS).into(),
            5 => words.swap(at, other),
            _ => {
                // Another word of the same sort: a value for a value, a type for a type.
                let alike: Vec<_> = words
                    .iter()
                    .filter(|word| {
                        word.first() == words[at].first() && word.last() == words[at].last()
                    })
                    .collect();
                words[at] = random.pick(&alike).clone();
            }
        }
    }
    words.concat()
}
