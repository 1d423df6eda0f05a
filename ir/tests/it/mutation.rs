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

/// A change to the token at one place.
#[derive(Clone, Copy, Debug)]
enum Damage {
    /// Puts a copy of this other token before it.
    Insert(Index),
    /// Replaces it by this other token.
    Replace(Index),
    Delete,
    /// Replaces it by a token that starts alike and lies at least this many tokens on.
    Resemble(usize),
}

/// One or two changes, each with its place.
fn damages() -> impl Strategy<Value = Vec<(Index, Damage)>> {
    let damage = prop_oneof![
        any::<Index>().prop_map(Damage::Insert),
        any::<Index>().prop_map(Damage::Replace),
        Just(Damage::Delete),
        (1..5000usize).prop_map(Damage::Resemble),
    ];
    prop::collection::vec((any::<Index>(), damage), 1..3)
}

fn damaged_text(text: &str, damages: &[(Index, Damage)]) -> String {
    let mut tokens = tokens(text);
    for &(place, damage) in damages {
        let place = place.index(tokens.len());
        match damage {
            Damage::Insert(source) => tokens.insert(place, tokens[source.index(tokens.len())]),
            Damage::Replace(source) => tokens[place] = tokens[source.index(tokens.len())],
            Damage::Delete => tokens[place] = b" ",
            Damage::Resemble(distance) => {
                let mut later = tokens.iter().cycle().skip(place + distance);
                let alike = later.find(|other| other[0] == tokens[place][0]);
                tokens[place] = alike.expect("the cycle comes back");
            }
        }
    }
    String::from_utf8_lossy(&tokens.concat()).into_owned()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn damaged_text_is_survived(old: bool, damages in damages()) {
        let text = damaged_text(if old { OLD_TEXT } else { TOUR }, &damages);
        let read = outcome(padded(&text).as_bytes()).ok();
        // The general parser must agree. A tab after each comma keeps most lines off the fast path;
        // in strings, it has to be taken out again.
        let general = outcome(text.replace(", ", ",\t").as_bytes()).ok();
        let general = general.map(|text| text.replace(",\t", ", ").replace(",\\09", ", "));
        prop_assert_eq!(&read, &general);
        if let Some(printed) = read {
            prop_assert_eq!(outcome(printed.as_bytes()).err(), None);
        }
    }

    #[test]
    fn damaged_bitcode_is_survived(
        old: bool,
        flips in prop::collection::vec((any::<Index>(), 0..8u8), 1..4),
    ) {
        let mut bytes = if old { OLD_BITCODE } else { TOUR_BITCODE }.to_vec();
        for (place, bit) in flips {
            *place.get_mut(&mut bytes) ^= 1 << bit;
        }
        match parse(&bytes) {
            Ok(module) => prop_assert_eq!(outcome(module.to_string().as_bytes()).err(), None),
            Err(error) => prop_assert!(error.render("input").starts_with("error: ")),
        }
    }
}
