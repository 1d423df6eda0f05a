//! What GNU as makes of Gepard's assembly decodes to the same instructions as Gepard's own object.

use gepard::Format;

use super::listing::Listing;
use crate::case::compile;
use crate::scratch::ScratchFolder;
use crate::{Case, Failure, Outcome, Passed};

pub fn check(folder: &ScratchFolder, case: &Case) -> Outcome {
    let mut options = case.check.options()?;
    options.codegen.format = Format::Assembly;
    folder.write("case.s", compile(&case.text[..], &options)?)?;
    folder.run("as -o assembled.o", &["case.s"])?;
    let assembled = Listing::of_object(&folder.read("assembled.o")?)?;

    options.codegen.format = Format::Object;
    let encoded = Listing::of_object(&compile(&case.text[..], &options)?)?;
    if let Some((from_assembly, in_object)) = assembled.first_difference(&encoded) {
        let detail = format!("`{from_assembly}` from assembly, `{in_object}` in the object");
        return Err(Failure::new("instructions differ", detail));
    }
    Ok(Passed { is_judged: !encoded.is_empty(), ..Passed::default() })
}
