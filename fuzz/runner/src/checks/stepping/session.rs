//! Steps through a program in gdb, and reads what it prints.

use crate::Failure;
use crate::host::GDB;
use crate::scratch::ScratchFolder;

/// At each stop: the number of ticks, and the variables of every frame. It ends with an error when
/// the program has exited.
const COMMANDS: &str = r#"
set width unlimited
set print address off
set print repeats unlimited
set print frame-arguments none
break main
run
while 1
  printf "stop %d ", ticks
  info symbol $pc
  frame apply all info args
  frame apply all info locals
  echo end\n
  step
end
"#;

/// What gdb shows at one stop.
pub struct Stop {
    pub ticks: u64,
    /// The symbol and offset of the instruction.
    pub place: String,
    pub variables: Vec<ShownVariable>,
}

pub struct ShownVariable {
    pub name: String,
    /// The line that its frame is at.
    pub line: usize,
    /// Its scalars in order; `None` for one that is optimized out.
    pub members: Vec<Option<String>>,
}

pub fn step_through(folder: &ScratchFolder, program: &str) -> Result<Vec<Stop>, Failure> {
    folder.write("commands", COMMANDS)?;
    let args = ["-iex", "set debuginfod enabled off", "-x", "commands", program];
    let output = folder.output(&format!("timeout 300 {GDB} -nx -batch --readnow"), &args)?;
    let printed = String::from_utf8_lossy(&output.stdout);
    if !printed.contains("exited normally") {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(Failure::new("gdb does not get to the end", format!("{program}: {complaint}")));
    }
    Ok(printed.split("\nstop ").skip(1).filter_map(parse_stop).collect())
}

fn parse_stop(text: &str) -> Option<Stop> {
    let (text, _) = text.split_once("\nend")?;
    let mut lines = text.lines();
    let (ticks, place) = lines.next()?.split_once(' ')?;
    let (place, _) = place.split_once(" in section")?;
    let mut variables = Vec::new();
    let mut frame_line = None;
    for line in lines {
        if line.starts_with('#') {
            frame_line = line.rsplit_once("program.c:").and_then(|(_, number)| number.parse().ok());
        } else if let (Some(frame_line), Some((name, value))) = (frame_line, line.split_once(" = "))
        {
            variables.push(ShownVariable {
                name: name.into(),
                line: frame_line,
                members: scalars(value),
            });
        }
    }
    Some(Stop { ticks: ticks.parse().ok()?, place: place.into(), variables })
}

/// The scalars in `{a = 1, b = {2, <optimized out>}, c = 44 ','}`.
fn scalars(value: &str) -> Vec<Option<String>> {
    let scalar = |member: &str| {
        // A character is shown as a number and then between quotes.
        let (member, _) = member.split_once(" '").unwrap_or((member, ""));
        let (_, value) = member.rsplit_once(" = ").unwrap_or(("", member));
        let value = value.trim_matches(['{', '}']);
        (value != "<optimized out>").then(|| value.to_owned())
    };
    value.split(", ").map(scalar).collect()
}
