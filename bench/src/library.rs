//! Times the calls that take IR in and out of the library.

use gepard::ir::{parse, verify};
use gepard_bench::{FrontEnd, Result};

use crate::sample::{Form, Sample, on_both};
use crate::table::{self, Race};
use crate::timing::{self, PARSING, PASSES};

pub fn compare(samples: &[Sample; 2]) -> Result<()> {
    println!(
        "\n### Library\n\nFrom here on, Gepard's time is the fastest of several calls in one \
         process. LLVM's is what `opt -time-passes` reports\nfor the passes named, in a \
         fresh process each time, which weighs on the small input."
    );
    table::start_races("Call", &[]);
    let readable = [
        ("Read and verify text", Form::TEXT),
        ("Read and verify bitcode", Form::Bitcode),
        ("Read and verify text with `-g`", Form::Emitted(FrontEnd::WithDebugInformation)),
    ];
    for (name, form) in readable {
        let races = on_both(samples, |sample| {
            let bytes = sample.read(form)?;
            let theirs = timing::of_llvm(&sample.path(form)?, "verify", &[PARSING, PASSES])?;
            Ok(Race { ours: timing::of_call(|| Ok(parse(&bytes)?))?, theirs: Some(theirs) })
        })?;
        table::races(name, Some("verify"), races, &[]);
    }
    let modules = on_both(samples, |sample| {
        Ok((parse(sample.read(Form::TEXT)?)?, sample.path(Form::TEXT)?))
    })?;
    let verifying = on_both(&modules, |(module, path)| {
        let theirs = timing::of_llvm(path, "verify", &[PASSES])?;
        Ok(Race { ours: timing::of_call(|| Ok(verify(module)?))?, theirs: Some(theirs) })
    })?;
    table::races("Verify", Some("verify"), verifying, &[]);
    let printing = on_both(&modules, |(module, _)| {
        Ok(Race {
            ours: timing::of_call(|| Ok(module.write_text(&mut std::io::sink())?))?,
            theirs: None,
        })
    })?;
    table::races("Print", None, printing, &[]);
    Ok(())
}
