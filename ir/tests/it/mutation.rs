//! Damaged input is refused or read, never a panic, and what is read prints as text that reads
//! back.

use gepard_ir::parse;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::bitcode::{OLD_BITCODE, OLD_TEXT, TOUR_BITCODE};
use crate::text::{TOUR, padded};

/// The printed module, or the rendered error.
fn outcome(input: &[u8]) -> Result<String, String> {
    parse(input).map(|module| module.to_string()).map_err(|error| error.render("input"))
}

/// Words and single other characters.
fn tokens(text: &str) -> Vec<&[u8]> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"%@!._".contains(byte);
    text.as_bytes().chunk_by(|a, b| is_word(a) && is_word(b)).collect()
}

fn damaged_text(text: &str, edits: &[(Index, Index, u8)]) -> String {
    let mut tokens = tokens(text);
    for &(place, source, kind) in edits {
        let (place, source) = (place.index(tokens.len()), *source.get(&tokens));
        let alike = tokens
            .iter()
            .cycle()
            .skip(place + 1 + usize::from(kind) * 20)
            .find(|other| other[0] == tokens[place][0]);
        match kind % 4 {
            0 => tokens.insert(place, source),
            1 => tokens[place] = source,
            2 => tokens[place] = b" ",
            _ => tokens[place] = alike.expect("the cycle comes back"),
        }
    }
    String::from_utf8_lossy(&tokens.concat()).into_owned()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn damaged_text_is_survived(old: bool, edits in prop::collection::vec(any::<(Index, Index, u8)>(), 1..3)) {
        let text = damaged_text(if old { OLD_TEXT } else { TOUR }, &edits);
        let read = outcome(padded(&text).as_bytes()).ok();
        // With a tab after each comma, few lines are usual. Strings may hold commas too.
        let general = outcome(text.replace(", ", ",\t").as_bytes()).ok();
        prop_assert_eq!(&read, &general.map(|text| text.replace(",\t", ", ").replace(",\\09", ", ")));
        if let Some(printed) = read {
            prop_assert_eq!(outcome(printed.as_bytes()).err(), None);
        }
    }

    #[test]
    fn damaged_bitcode_is_survived(old: bool, edits in prop::collection::vec((any::<Index>(), 0..8u8), 1..4)) {
        let mut bytes = if old { OLD_BITCODE } else { TOUR_BITCODE }.to_vec();
        edits.iter().for_each(|(place, bit)| *place.get_mut(&mut bytes) ^= 1 << bit);
        match parse(&bytes) {
            Ok(module) => prop_assert_eq!(outcome(module.to_string().as_bytes()).err(), None),
            Err(error) => prop_assert!(error.render("input").starts_with("error: ")),
        }
    }
}
