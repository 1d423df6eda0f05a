//! The text of a case: source files, their flags, and the ways to link them.
//!
//! ```text
//! compile a.c -O2 -fno-pic
//! foreign libb.c -O0 -fPIC
//! link -fuse-ld=gold -no-pie
//!
//! libb.c: int five(void) { return 5; }
//! a.c: int five(void);
//! a.c> SEE(five());
//! ```
//!
//! A `foreign` file is compiled by clang in both builds. Files whose names begin with `lib` form a
//! shared library. A line after `FILE:` stands at the top level of that file, and one after `FILE>`
//! is a block that `main` runs. No paragraph depends on another, so that shrinking can drop any.

const PRELUDE: &str = concat!(
    include_str!("prelude.h"),
    include_str!("samples.h"),
    include_str!("floats.h"),
    include_str!("loops.h")
);

pub struct Project<'a> {
    pub units: Vec<Unit<'a>>,
    pub links: Vec<Link<'a>>,
    text: &'a str,
}

/// A translation unit.
pub struct Unit<'a> {
    pub name: &'a str,
    pub flags: Vec<&'a str>,
    pub is_foreign: bool,
}

/// One way to link, as flags for `cc`.
pub struct Link<'a> {
    pub flags: Vec<&'a str>,
}

impl<'a> Project<'a> {
    pub fn parse(text: &'a str) -> Self {
        let mut project = Self { units: Vec::new(), links: Vec::new(), text };
        for line in text.lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [verb @ ("compile" | "foreign"), name, ref flags @ ..] => {
                    project.units.push(Unit {
                        name,
                        flags: flags.into(),
                        is_foreign: verb == "foreign",
                    });
                }
                ["link", ref flags @ ..] => project.links.push(Link { flags: flags.into() }),
                _ => {}
            }
        }
        project
    }

    /// A unit's lines, a function that runs its blocks, and in the first unit `main`.
    pub fn source(&self, unit: &Unit<'_>) -> String {
        let mut source = String::from(PRELUDE);
        let mut blocks = String::new();
        for line in self.text.lines().filter_map(|line| line.strip_prefix(unit.name)) {
            if let Some(declaration) = line.strip_prefix(": ") {
                source += &format!("{declaration}\n");
            } else if let Some(block) = line.strip_prefix("> ") {
                blocks += &format!("  {{ {block} }}\n");
            }
        }
        source += &format!("EXTERN_C void {}(void) {{\n{blocks}}}\n", unit.entry());

        if unit.name == self.units[0].name {
            let mut calls = String::new();
            for entry in self.units.iter().map(Unit::entry) {
                source += &format!("EXTERN_C void {entry}(void);\n");
                calls += &format!("{entry}(); ");
            }
            source += &format!("int main(void) {{ {calls}}}\n");
        }
        source
    }
}

impl Unit<'_> {
    pub fn has(&self, flag: &str) -> bool {
        self.flags.contains(&flag)
    }

    pub fn is_in_library(&self) -> bool {
        self.name.starts_with("lib")
    }

    /// The level at which Gepard compiles it.
    pub fn level(&self) -> &'static str {
        if self.has("-O0") { "O0" } else { "O2" }
    }

    /// The name of a file that is made from it.
    pub fn file(&self, extension: &str) -> String {
        format!("{}.{extension}", self.name)
    }

    fn entry(&self) -> String {
        format!("run_{}", self.name.replace('.', "_"))
    }
}
