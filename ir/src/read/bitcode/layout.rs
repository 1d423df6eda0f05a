//! Corrections to the data layouts of older bitcode. LLVM makes the same when it reads bitcode, and
//! none for text.

/// The address spaces of Microsoft's `__ptr32` and `__ptr64`.
const MIXED_POINTERS: [&str; 3] = ["p270:32:32", "p271:32:32", "p272:64:64"];
const WIDE_INTEGERS: &str = "i128:128";

/// The parts of a layout between its dashes.
struct LayoutEntries<'a>(Vec<&'a str>);

/// The layout that today's LLVM has for what `layout` described.
pub(super) fn upgrade(layout: &str, triple: &str) -> String {
    let mut entries = LayoutEntries(Vec::new());
    if !layout.is_empty() {
        entries.0.extend(layout.split('-'));
    }
    let architecture = triple.split('-').next().unwrap_or_default();
    let is = |prefixes: &[&str]| prefixes.iter().any(|prefix| architecture.starts_with(prefix));
    let is_mips_n_abi = is(&["mips64"]) && !entries.has("m:m");
    if is(&["x86_64", "amd64"]) {
        entries.upgrade_x86(triple);
    } else if is(&["i386", "i486", "i586", "i686"]) {
        entries.upgrade_x86(triple);
        if is_msvc(triple) {
            entries.replace("f80:32", "f80:128");
        }
    } else if is(&["aarch64", "arm64"]) && !layout.is_empty() {
        entries.push_if_missing("Fn32", "Fn32");
        entries.insert_mixed_pointers();
    } else if is(&["sparc", "powerpc64", "ppc64", "wasm"]) || is_mips_n_abi {
        if let Some(position) = entries.0.iter().position(|entry| entry.starts_with("i64:64")) {
            entries.insert_if_missing(position + 1, WIDE_INTEGERS);
        }
    } else if is(&["riscv64", "loongarch64"]) {
        entries.replace("n64", "n32:64");
    } else if is(&["amdgcn", "r600"]) {
        entries.push_if_missing("G", "G1");
        if is(&["amdgcn"]) {
            entries.add_amdgcn_buffer_pointers();
        }
        entries.insert_if_missing(0, "m:e");
    } else if is(&["spirv32", "spirv64", "spir64"]) || architecture == "spir" {
        entries.push_if_missing("G", "G1");
    }
    entries.0.join("-")
}

fn is_msvc(triple: &str) -> bool {
    let other_environments = ["gnu", "cygnus", "itanium"];
    triple.contains("-win") && !other_environments.iter().any(|other| triple.contains(other))
}

impl<'a> LayoutEntries<'a> {
    fn has(&self, prefix: &str) -> bool {
        self.0.iter().any(|entry| entry.starts_with(prefix))
    }

    fn push_if_missing(&mut self, prefix: &str, entry: &'a str) {
        if !self.has(prefix) {
            self.0.push(entry);
        }
    }

    fn replace(&mut self, old: &str, new: &'a str) {
        for entry in &mut self.0 {
            if *entry == old {
                *entry = new;
            }
        }
    }

    fn insert_if_missing(&mut self, position: usize, entry: &'a str) {
        if !self.has(entry) {
            self.0.insert(position, entry);
        }
    }

    /// They follow the byte order, the mangling and the entry for plain pointers, if there is one.
    fn insert_mixed_pointers(&mut self) {
        if let ["e" | "E", mangling, next, ..] = self.0[..]
            && mangling.starts_with("m:")
            && !self.has(MIXED_POINTERS[0])
        {
            let position = if next == "p:32:32" { 3 } else { 2 };
            self.0.splice(position..position, MIXED_POINTERS);
        }
    }

    fn upgrade_x86(&mut self, triple: &str) {
        self.insert_mixed_pointers();
        if self.0.first() != Some(&"e") || triple.contains("iamcu") {
            return;
        }
        // `i128` goes after the mangling, pointers and integers, if those come before all others.
        let is_early = |entry: &&str| entry.starts_with(['m', 'p', 'i']);
        let position = 1 + self.0[1..].iter().take_while(|entry| is_early(entry)).count();
        if !self.0[position..].iter().any(is_early) {
            self.insert_if_missing(position, WIDE_INTEGERS);
        }
    }

    fn add_amdgcn_buffer_pointers(&mut self) {
        self.push_if_missing("ni", "ni:7:8:9");
        self.replace("ni:7", "ni:7:8:9");
        self.replace("ni:7:8", "ni:7:8:9");
        self.push_if_missing("p7", "p7:160:256:256:32");
        self.push_if_missing("p8", "p8:128:128:128:48");
        self.replace("p8:128:128", "p8:128:128:128:48");
        self.push_if_missing("p9", "p9:192:256:256:32");
    }
}
