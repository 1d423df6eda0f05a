//! Corrections to the data layouts of older bitcode. LLVM makes the same when it reads bitcode, and
//! none for text.

const MIXED_POINTERS: [&str; 3] = ["p270:32:32", "p271:32:32", "p272:64:64"];
const WIDE_INTEGERS: &str = "i128:128";

struct Entries<'a>(Vec<&'a str>);

/// The layout that today's LLVM has for what `layout` described.
pub(super) fn upgrade(layout: &str, triple: &str) -> String {
    let mut entries = Entries(layout.split('-').filter(|_| !layout.is_empty()).collect());
    let architecture = triple.split('-').next().unwrap_or_default();
    let is = |prefixes: &[&str]| prefixes.iter().any(|prefix| architecture.starts_with(prefix));
    if is(&["x86_64", "amd64", "i386", "i486", "i586", "i686"]) {
        entries.x86(triple, is(&["i"]));
    } else if is(&["aarch64", "arm64"]) && !layout.is_empty() {
        entries.supply("Fn32", "Fn32");
        entries.mixed_pointers();
    } else if is(&["sparc", "powerpc64", "ppc64", "wasm"]) || is(&["mips64"]) && !entries.has("m:m")
    {
        let after = entries.0.iter().position(|entry| entry.starts_with("i64:64"));
        entries.wide_integers(after.map(|position| position + 1));
    } else if is(&["riscv64", "loongarch64"]) {
        entries.replace("n64", "n32:64");
    } else if is(&["amdgcn", "r600"]) {
        entries.amd_gpu(is(&["amdgcn"]));
    } else if is(&["spirv32", "spirv64", "spir64"]) || architecture == "spir" {
        entries.supply("G", "G1");
    }
    entries.0.join("-")
}

impl<'a> Entries<'a> {
    fn has(&self, prefix: &str) -> bool {
        self.0.iter().any(|entry| entry.starts_with(prefix))
    }

    fn supply(&mut self, prefix: &str, entry: &'a str) {
        if !self.has(prefix) {
            self.0.push(entry);
        }
    }

    fn replace(&mut self, old: &str, new: &'a str) {
        self.0.iter_mut().filter(|entry| **entry == old).for_each(|entry| *entry = new);
    }

    fn wide_integers(&mut self, position: Option<usize>) {
        if let Some(position) = position.filter(|_| !self.has(WIDE_INTEGERS)) {
            self.0.insert(position, WIDE_INTEGERS);
        }
    }

    fn mixed_pointers(&mut self) {
        if let ["e" | "E", mangling, next, ..] = self.0[..]
            && mangling.starts_with("m:")
            && !self.has(MIXED_POINTERS[0])
        {
            let position = if next == "p:32:32" { 3 } else { 2 };
            self.0.splice(position..position, MIXED_POINTERS);
        }
    }

    fn x86(&mut self, triple: &str, is_32_bit: bool) {
        self.mixed_pointers();
        if self.0.first() == Some(&"e") && !triple.contains("iamcu") {
            let is_early = |entry: &&str| entry.starts_with(['m', 'p', 'i']);
            let position = 1 + self.0[1..].iter().take_while(|entry| is_early(entry)).count();
            self.wide_integers(
                Some(position).filter(|&position| !self.0[position..].iter().any(is_early)),
            );
        }
        let is_windows = triple.contains("-win")
            && !["gnu", "cygnus", "itanium"].iter().any(|other| triple.contains(other));
        if is_32_bit && is_windows {
            self.replace("f80:32", "f80:128");
        }
    }

    fn amd_gpu(&mut self, has_buffers: bool) {
        self.supply("G", "G1");
        if has_buffers {
            self.supply("ni", "ni:7:8:9");
            self.replace("ni:7", "ni:7:8:9");
            self.replace("ni:7:8", "ni:7:8:9");
            self.supply("p7", "p7:160:256:256:32");
            self.supply("p8", "p8:128:128:128:48");
            self.replace("p8:128:128", "p8:128:128:128:48");
            self.supply("p9", "p9:192:256:256:32");
        }
        if !self.has("m:e") {
            self.0.insert(0, "m:e");
        }
    }
}
