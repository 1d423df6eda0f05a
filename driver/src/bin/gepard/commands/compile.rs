//! `gepard compile`: from IR to an object or assembly file.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use gepard::{Format, Level};

use super::common::CommonArgs;
use crate::failure::Failure;
use crate::system::files;

#[derive(Args)]
pub struct Compile {
    #[command(flatten)]
    common: CommonArgs,
    /// The output: assembly if its name ends in .s or is -, otherwise an ELF object
    #[arg(short, value_name = "OUT")]
    output: PathBuf,
    /// The kind of output, whatever its name
    #[arg(long, value_name = "KIND")]
    emit: Option<Emit>,
    /// Give each function a section of its own
    #[arg(long)]
    function_sections: bool,
    /// Give each variable a section of its own
    #[arg(long)]
    data_sections: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Emit {
    /// GNU assembly
    Asm,
    /// An ELF object
    Obj,
}

impl Compile {
    pub fn run(&self) -> Result<(), Failure> {
        self.common.reproducer("compile", Level::O2).register();
        let mut options = self.common.options(Level::O2);
        options.codegen.format = self.format();
        options.codegen.function_sections = self.function_sections;
        options.codegen.data_sections = self.data_sections;
        let code = self
            .common
            .process(&options, |input, options| gepard::compile_sparsely(input, options))?;
        files::write(&self.output, |sink| code.write_to(sink))
    }

    fn format(&self) -> Format {
        let is_text =
            files::is_standard_stream(&self.output) || files::has_extension(&self.output, "s");
        match self.emit {
            Some(Emit::Asm) => Format::Assembly,
            None if is_text => Format::Assembly,
            Some(Emit::Obj) | None => Format::Object,
        }
    }
}
