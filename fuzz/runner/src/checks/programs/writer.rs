//! Writes the text of a [project](super::project), for the generators.

use gepard_testkit::Random;

use crate::host;

/// A source file, and what its flags allow the code in it to do.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct File {
    pub name: &'static str,
    /// Whether clang compiles it in both builds.
    pub is_foreign: bool,
    /// Whether it may hold assembly that sends the whole module through GNU as.
    pub may_need_as: bool,
    /// Whether exceptions may pass through its functions.
    pub has_exceptions: bool,
    /// Whether another module may replace its functions even if they are not weak.
    pub is_interposable: bool,
    /// Whether it is compiled for the kernel's code model, which knows of no shared library.
    pub is_kernel: bool,
    pub has_intel_syntax: bool,
}

impl File {
    pub fn is_cxx(self) -> bool {
        self.name.ends_with(".cpp")
    }

    pub fn is_in_library(self) -> bool {
        self.name.starts_with("lib")
    }

    /// Whether both are linked into the program, or both into the library.
    pub fn shares_module_with(self, other: Self) -> bool {
        self.is_in_library() == other.is_in_library()
    }
}

/// Writes one paragraph: one use of some feature, and code that prints what came of it.
pub type Template = fn(&mut Writer<'_>);

pub struct Writer<'a> {
    pub random: &'a mut Random,
    files: Vec<File>,
    text: String,
    /// How many names and priorities have been made.
    names: u32,
}

impl<'a> Writer<'a> {
    pub fn new(random: &'a mut Random) -> Self {
        Self { random, files: Vec::new(), text: String::new(), names: 0 }
    }

    pub fn add_file(&mut self, file: File, flags: &[&str]) {
        let verb = if file.is_foreign { "foreign" } else { "compile" };
        self.files.push(file);
        self.text += &format!("{verb} {} {}\n", file.name, join_words(flags));
    }

    pub fn add_link(&mut self, flags: &[&str]) {
        self.text += &format!("link {}\n", join_words(flags));
    }

    /// Writes each template the given number of times, in any order, and returns the whole text.
    pub fn finish(mut self, templates: &[(Template, usize)]) -> String {
        let mut paragraphs = Vec::new();
        for &(template, count) in templates {
            paragraphs.extend(std::iter::repeat_n(template, count));
        }
        self.random.shuffle(&mut paragraphs);
        for template in paragraphs {
            if !self.text.ends_with("\n\n") {
                self.text.push('\n');
            }
            template(&mut self);
        }
        self.text
    }

    /// Adds a line at the top level of a file.
    pub fn declare(&mut self, file: File, line: impl AsRef<str>) {
        self.text += &format!("{}: {}\n", file.name, line.as_ref().trim());
    }

    /// Adds a block that `main` runs.
    pub fn run(&mut self, file: File, block: impl AsRef<str>) {
        self.text += &format!("{}> {}\n", file.name, block.as_ref().trim());
    }

    /// Adds a block that runs on a thread of its own, before and after it runs on the main one.
    pub fn run_on_threads(&mut self, file: File, block: &str) {
        let name = self.name("on_thread");
        self.declare(file, format!("static void *{name}(void *unused) {{ {block} return 0; }}"));
        self.run(file, format!("ON_THREAD({name}); {name}(0); ON_THREAD({name});"));
    }

    /// An identifier that is new to the whole project.
    pub fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    /// A priority for a constructor that no other has, since linkers leave the order of equal ones
    /// to chance.
    pub fn priority(&mut self) -> u32 {
        self.names += 1;
        // These sort otherwise as text than as numbers.
        self.random.pick(&[100, 2000, 10_000, 60_000]) + self.names
    }

    /// A number that tells one definition from another.
    pub fn number(&mut self) -> i64 {
        self.random.between(1, 9999)
    }

    pub fn all_files(&self) -> Vec<File> {
        self.files.clone()
    }

    pub fn files(&self, is_wanted: impl Fn(File) -> bool) -> Vec<File> {
        self.files.iter().copied().filter(|&file| is_wanted(file)).collect()
    }

    pub fn pick_file(&mut self, is_wanted: impl Fn(File) -> bool) -> Option<File> {
        let files = self.files(is_wanted);
        if files.is_empty() { None } else { Some(self.random.pick(&files)) }
    }

    pub fn any_file(&mut self) -> File {
        self.random.pick(&self.files)
    }

    /// The body of a function from `int x` to `int`. Most need data beside their code, which must
    /// stay with them.
    pub fn function_body(&mut self) -> String {
        let number = self.number();
        match self.random.below(10) {
            0 => {
                let mut cases = String::new();
                for (value, operator) in ["+", "*", "^", "-", "|", "&"].into_iter().enumerate() {
                    cases += &format!("case {value}: return OPAQUE(x) {operator} {number}; ");
                }
                format!("{{ switch (x) {{ {cases}}} return 0; }}")
            }
            1 => format!("{{ return \"a string of {number}\"[x + 7] + L\"wide {number}\"[x]; }}"),
            2 => format!("{{ return x * {number}.25 + 0.5f; }}"),
            3 => format!("{{ static int calls = {number}; return calls += x; }}"),
            _ => format!("{{ return x + {number}; }}"),
        }
    }

    /// An argument for such a function.
    pub fn argument(&mut self) -> String {
        let value = self.random.below(6);
        if self.random.chance(50) { format!("OPAQUE({value})") } else { value.to_string() }
    }
}

/// `__attribute__((...))` with those of `attributes` that are not empty, or nothing.
pub fn attributes(attributes: &[&str]) -> String {
    let present: Vec<_> =
        attributes.iter().copied().filter(|attribute| !attribute.is_empty()).collect();
    if present.is_empty() {
        String::new()
    } else {
        format!("__attribute__(({}))", present.join(", "))
    }
}

/// clang's flags for some set of processor features whose code can run here.
pub fn any_feature_flags(random: &mut Random) -> String {
    let features = random.pick(&host::target_features()).split_terminator(',');
    features.map(|feature| format!("-Xclang=-target-feature -Xclang={feature} ")).collect()
}

/// Those of `words` that are not empty, between spaces.
pub fn join_words(words: &[&str]) -> String {
    words.iter().copied().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// A C string literal of lines of assembly.
pub fn asm_string(lines: &[impl AsRef<str>]) -> String {
    let present: Vec<_> = lines.iter().map(AsRef::as_ref).filter(|line| !line.is_empty()).collect();
    format!("{:?}", present.join("\n"))
}
