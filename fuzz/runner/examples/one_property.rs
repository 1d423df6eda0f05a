//! Fuzzes one pass from a program of one's own, and says how often it fired.

use gepard_fuzz::{Bench, Property, Tally, shrink};

const SEED: u64 = 0;
const CASES: u64 = 100;

fn main() -> std::io::Result<()> {
    let property = Property::all()
        .into_iter()
        .find(|property| property.name == "sccp")
        .expect("sccp is a pass");
    let bench = Bench::new()?;
    let mut tally = Tally::default();
    while tally.cases < CASES {
        if let Err(found) = property.advance(&bench, SEED, &mut tally) {
            let (case, failure) = *found;
            let (case, failure) = shrink(&bench, case, failure);
            println!("{failure}\n{}", String::from_utf8_lossy(&case.text));
            break;
        }
    }
    println!("{} fired on {} of {} programs", property.name, tally.fired, tally.cases);
    Ok(())
}
