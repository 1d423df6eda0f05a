//! `gepard opt`: from IR to optimized IR.

use std::mem::ManuallyDrop;
use std::path::PathBuf;

use clap::Args;
use gepard::Level;

use super::common::CommonArgs;
use crate::failure::Failure;
use crate::system::files;

#[derive(Args)]
pub struct Opt {
    #[command(flatten)]
    common: CommonArgs,
    /// The output, or - for standard output
    #[arg(short, value_name = "OUT", default_value = "-")]
    output: PathBuf,
    /// Write text even if OUT ends in .bc
    #[arg(short = 'S')]
    text: bool,
}

impl Opt {
    pub fn run(&self) -> Result<(), Failure> {
        // Whoever names a `.bc` file expects bitcode, as from LLVM's `opt`.
        if !self.text && files::has_extension(&self.output, "bc") {
            let cause = "Gepard cannot write bitcode: name a .ll file, which llvm-as can convert, \
                         or add -S for text";
            return Err(Failure::about(&self.output, cause));
        }
        self.common.reproducer("opt", Level::O0).register();
        let options = self.common.options(Level::O0);
        let module =
            self.common.process(&options, |input, options| gepard::optimize(input, options))?;
        // The process ends sooner than the module could be freed.
        let module = ManuallyDrop::new(module);
        files::write(&self.output, |sink| module.write_text(sink))
    }
}
