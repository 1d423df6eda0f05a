//! Fuzzes one pass from a program of one's own, and says how often it fired.

use gepard_fuzz::{Bench, Property, Tally, shrink};

fn main() -> std::io::Result<()> {
    let property = Property::all()
        .into_iter()
        .find(|property| property.name == "sccp")
        .expect("sccp is a pass");
    let (bench, mut tally) = (Bench::new()?, Tally::default());
    while tally.cases < 100 {
        if let Err(found) = property.advance(&bench, 0, &mut tally) {
            let (case, failure) = shrink(&bench, found.0, found.1);
            println!("{failure}\n{}", String::from_utf8_lossy(&case.text));
            break;
        }
    }
    println!("{} fired on {} of {} programs", property.name, tally.fired, tally.cases);
    Ok(())
}
