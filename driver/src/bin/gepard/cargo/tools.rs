//! The folder through which cargo finds Gepard, and Gepard the programs whose place it has taken.

use std::ffi::OsString;
use std::hash::Hash;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use xxhash_rust::xxh3::Xxh3;

use super::cache::Cache;
use super::environment::Environment;
use super::role::{Role, WRAPPER};
use crate::failure::Failure;
use crate::system::programs;
use crate::system::temporary::TempFolder;

/// The file of [`Displaced::for_compilers`].
const FOR_COMPILERS: &str = "compilers.env";
/// The file of [`Displaced::for_build_scripts`], where `restore_environment.ll` looks for it.
const FOR_BUILD_SCRIPTS: &str = "gepard-rustc.env";

/// What plain cargo would have put in the environment of its children, where that differs under
/// Gepard.
#[derive(Default, Hash)]
pub(super) struct Displaced {
    pub for_compilers: Environment,
    /// It always names the user's wrapper and rustdoc, wherever they were chosen.
    pub for_build_scripts: Environment,
}

/// A folder with a link to one build of Gepard for each role, and with one set of [`Displaced`]
/// settings. The cache is beside it.
pub(super) struct Tools(pub PathBuf);

impl Tools {
    pub fn install(target: &Path, displaced: &Displaced) -> Result<Self, Failure> {
        let mut settings = Xxh3::new();
        displaced.hash(&mut settings);
        let name = format!("{}-{:x}", programs::build_id()?, settings.digest());
        let tools = Self(target.join(".gepard").join(name));
        let unwritable = |error: io::Error| Failure::unwritable(&tools.0, error);
        let is_new = !target.exists();
        fs::create_dir_all(&tools.0).map_err(unwritable)?;
        // Backups skip a folder with this mark. Like cargo, put it only on a folder that held
        // nothing before.
        if is_new {
            fs::write(target.join("CACHEDIR.TAG"), "Signature: 8a477f597d28d172789f06886806bc55\n")
                .map_err(unwritable)?;
        }
        displaced.for_compilers.write(&tools.0.join(FOR_COMPILERS))?;
        displaced.for_build_scripts.write(&tools.0.join(FOR_BUILD_SCRIPTS))?;
        // Each link is renamed into place, since another build may be using the one before it.
        let gepard = env::current_exe().map_err(unwritable)?;
        let drafts = TempFolder::inside(&tools.0)?;
        for role in Role::ALL {
            let draft = drafts.path().join(role.name());
            symlink(&gepard, &draft).map_err(unwritable)?;
            fs::rename(draft, tools.path(role)).map_err(unwritable)?;
        }
        Ok(tools)
    }

    /// The folder that holds the link `program`.
    pub fn of(program: &Path) -> Self {
        Self(program.parent().unwrap_or(program).into())
    }

    /// Those of another `gepard cargo` whose variables this process has inherited.
    pub fn inherited() -> Option<Self> {
        let wrapper: OsString = env::var_os(WRAPPER)?;
        Role::of(wrapper.as_ref()).map(|_| Self::of(wrapper.as_ref()))
    }

    pub fn displaced(&self) -> Result<Displaced, Failure> {
        Ok(Displaced {
            for_compilers: Environment::read(&self.0.join(FOR_COMPILERS))?,
            for_build_scripts: Environment::read(&self.0.join(FOR_BUILD_SCRIPTS))?,
        })
    }

    pub fn path(&self, role: Role) -> PathBuf {
        self.0.join(role.name())
    }

    pub fn cache(&self) -> Cache {
        Cache(self.0.with_file_name("objects"))
    }
}
