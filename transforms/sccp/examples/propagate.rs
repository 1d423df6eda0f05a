//! Propagates constants through a module and prints the result.

const IR: &str = "
define internal i32 @scale(i32 %x, i1 %twice) {
  %factor = select i1 %twice, i32 2, i32 1
  %r = mul i32 %x, %factor
  ret i32 %r
}

define i32 @answer() {
  %r = call i32 @scale(i32 21, i1 true)
  ret i32 %r
}";

fn main() -> Result<(), gepard_ir::ReadError> {
    let mut module = gepard_ir::parse(IR)?;
    gepard_sccp::ipsccp::run(&mut module);
    gepard_sccp::dead_arguments::run(&mut module);
    print!("{module}");
    Ok(())
}
