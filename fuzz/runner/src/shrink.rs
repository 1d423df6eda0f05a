//! Makes a failing case small.

use gepard_testkit::reduce;

use crate::{Bench, Case, Failure, Kind};

/// A small case that fails in the same class as `case` does with `failure`, and how it fails.
pub fn shrink(bench: &Bench, mut case: Case, mut failure: Failure) -> (Case, Failure) {
    let mut fails = |candidate: &Case| match bench.check(candidate) {
        Err(new) if new.class == failure.class => {
            failure = new;
            true
        }
        _ => false,
    };
    // A scenario means nothing with fewer lines, nor with fewer passes.
    if case.check.kind == Kind::Expectations {
        let text = String::from_utf8_lossy(&case.text).into_owned();
        let with_scenarios =
            |list: &[&str]| Case { check: case.check.clone(), text: list.join("\n\n").into() };
        let needed = shrink_list(text.split("\n\n").collect(), |list| fails(&with_scenarios(list)));
        return (with_scenarios(&needed), failure);
    }
    let passes = |list: &[&str]| list.join(",");
    let with_passes = |case: &Case, passes| Case {
        check: crate::Check { passes, ..case.check.clone() },
        ..case.clone()
    };
    let needed = shrink_list(case.check.passes.split(',').collect(), |list| {
        fails(&with_passes(&case, passes(list)))
    });
    case = with_passes(&case, passes(&needed));
    let with_text = |text| Case { check: case.check.clone(), text };
    let text = match (case.check.kind, case.module()) {
        (Kind::Linking | Kind::InlineAssembly, _) => {
            let text = String::from_utf8_lossy(&case.text);
            let paragraphs = text.split_inclusive("\n\n").collect();
            let needed =
                shrink_list(paragraphs, |paragraphs| fails(&with_text(paragraphs.concat().into())));
            shrink_lines(needed.concat().as_bytes(), |text| fails(&with_text(text)))
        }
        (Kind::Reader | Kind::Abi | Kind::Structs, _) | (_, Err(_)) => {
            shrink_lines(&case.text, |text| fails(&with_text(text)))
        }
        (_, Ok(module)) => {
            reduce(module, |module| fails(&with_text(module.to_string().into()))).to_string().into()
        }
    };
    (with_text(text), failure)
}

fn shrink_lines(text: &[u8], mut fails: impl FnMut(Vec<u8>) -> bool) -> Vec<u8> {
    let lines = text.split_inclusive(|&byte| byte == b'\n').collect();
    shrink_list(lines, |lines| fails(lines.concat())).concat()
}

/// Drops ever shorter runs of items while `fails` holds.
fn shrink_list<T: Copy>(mut items: Vec<T>, mut fails: impl FnMut(&[T]) -> bool) -> Vec<T> {
    let mut length = items.len() / 2;
    while length > 0 {
        for start in (0..items.len()).step_by(length).rev() {
            let rest = [&items[..start], items.get(start + length..).unwrap_or_default()].concat();
            if fails(&rest) {
                items = rest;
            }
        }
        length /= 2;
    }
    items
}
