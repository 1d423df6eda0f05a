//! IR in, IR out. Every result is also verified, and interpreted beside its input.

mod generated;
mod load_combine;
mod nary_reassociate;
mod rebasing;
mod sink_addresses;

/// Asserts that the output holds each of `present`, in this order, and none of `absent`.
#[track_caller]
fn expect(output: &str, present: &[&str], absent: &[&str]) {
    present.iter().fold(output, |rest, text| {
        rest.split_once(text).unwrap_or_else(|| panic!("no `{text}` in\n{output}")).1
    });
    absent.iter().for_each(|text| assert!(!output.contains(text), "`{text}` in\n{output}"));
}
