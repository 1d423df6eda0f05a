//! The names under which cargo and rustc run Gepard.

use std::path::Path;

/// The variable that names the program which cargo puts in front of rustc.
pub(super) const WRAPPER: &str = "RUSTC_WRAPPER";
/// The variable that names cargo's rustdoc.
pub(super) const RUSTDOC: &str = "RUSTDOC";

/// A part that Gepard plays in a build.
#[derive(Clone, Copy)]
pub enum Role {
    Rustc,
    Rustdoc,
    Linker,
}

impl Role {
    pub(super) const ALL: [Self; 3] = [Self::Rustc, Self::Rustdoc, Self::Linker];

    /// The name of the link through which Gepard is run in this role.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Rustc => "gepard-rustc",
            Self::Rustdoc => "gepard-rustdoc",
            Self::Linker => "gepard-linker",
        }
    }

    /// The role of a link that `gepard cargo` has made.
    pub fn of(program: &Path) -> Option<Self> {
        Self::ALL.into_iter().find(|role| program.ends_with(role.name()))
    }
}
