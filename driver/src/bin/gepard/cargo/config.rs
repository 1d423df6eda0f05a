//! The few settings of cargo's configuration that Gepard must know, since it takes their place.
//!
//! Stable cargo has no command that prints them. What is wrong with a file is left for cargo to
//! report.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use toml::de::{DeTable, DeValue};

/// Deeper chains of `include` are taken for a cycle.
const MAX_INCLUDE_DEPTH: usize = 8;

/// Each list begins with the setting that wins.
pub(super) struct Config {
    command_line: Vec<ConfigEntry>,
    files: Vec<ConfigEntry>,
}

/// An entry of `[build]` or `[alias]`.
struct ConfigEntry {
    /// Such as `build.rustdoc`.
    key: String,
    /// A string, or a list of strings with spaces between them.
    value: String,
    /// Where a relative path starts.
    base: PathBuf,
}

impl Config {
    /// `options` are the values of `--config`. Files are sought from `start` upwards, and then in
    /// cargo's home.
    pub fn load(options: &[&OsStr], start: Option<&Path>) -> Self {
        let mut command_line = Vec::new();
        for option in options.iter().rev() {
            if Path::new(option).is_file() {
                read_file(option.as_ref(), 0, &mut command_line);
            } else if let Ok(table) = DeTable::parse(&option.to_string_lossy()) {
                add_settings(table.get_ref(), Path::new(""), &mut command_line);
            }
        }
        let home = env::var_os("CARGO_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".cargo")));
        let mut files = Vec::new();
        let ancestors = start.into_iter().flat_map(Path::ancestors);
        for folder in ancestors.map(|folder| folder.join(".cargo")).chain(home) {
            // Where both exist, cargo reads only the one with the older name.
            let old_name = folder.join("config");
            let file = if old_name.exists() { old_name } else { folder.join("config.toml") };
            read_file(&file, 0, &mut files);
        }
        Self { command_line, files }
    }

    pub fn is_on_command_line(&self, key: &str) -> bool {
        self.command_line.iter().any(|setting| setting.key == key)
    }

    /// The program that `variable` names, or else `key`. An empty name means none.
    pub fn program(&self, variable: Option<OsString>, key: &str) -> Option<OsString> {
        let (name, base) = match variable {
            Some(name) => (name, Path::new("")),
            None => self.get(key)?,
        };
        if name.as_bytes().contains(&b'/') {
            return std::path::absolute(base.join(name)).ok().map(OsString::from);
        }
        if name.is_empty() { None } else { Some(name) }
    }

    /// The words that an alias stands for.
    pub fn alias(&self, name: &str) -> Option<Vec<OsString>> {
        let (words, _) = self.get(&format!("alias.{name}"))?;
        Some(words.to_str()?.split_whitespace().map(OsString::from).collect())
    }

    /// A value, and where it starts if it is a relative path.
    fn get(&self, key: &str) -> Option<(OsString, &Path)> {
        fn find<'a>(settings: &'a [ConfigEntry], key: &str) -> Option<(OsString, &'a Path)> {
            let setting = settings.iter().find(|setting| setting.key == key)?;
            Some((setting.value.clone().into(), &setting.base))
        }
        let variable = format!("CARGO_{}", key.to_uppercase().replace(['.', '-'], "_"));
        find(&self.command_line, key)
            .or_else(|| Some((env::var_os(variable)?, Path::new(""))))
            .or_else(|| find(&self.files, key))
    }
}

fn read_file(path: &Path, depth: usize, settings: &mut Vec<ConfigEntry>) {
    let Ok(text) = fs::read_to_string(path) else { return };
    let Ok(table) = DeTable::parse(&text) else { return };
    let Ok(path) = std::path::absolute(path) else { return };
    let Some(folder) = path.parent() else { return };
    // A relative path starts beside the `.cargo` folder.
    add_settings(table.get_ref(), folder.parent().unwrap_or(folder), settings);

    let includes = table.get_ref().get("include").and_then(|value| value.get_ref().as_array());
    if depth < MAX_INCLUDE_DEPTH
        && let Some(includes) = includes
    {
        for include in includes.iter().rev() {
            // Each is a name, or a table with the name under `path`.
            let name = include.get_ref().get("path").unwrap_or(include);
            if let Some(name) = name.get_ref().as_str() {
                read_file(&folder.join(name), depth + 1, settings);
            }
        }
    }
}

fn add_settings(table: &DeTable<'_>, base: &Path, settings: &mut Vec<ConfigEntry>) {
    for section in ["build", "alias"] {
        let Some(entries) = table.get(section).and_then(|entries| entries.get_ref().as_table())
        else {
            continue;
        };
        for (name, value) in entries {
            let value = match value.get_ref() {
                DeValue::String(text) => text.to_string(),
                DeValue::Array(words) => words
                    .iter()
                    .filter_map(|word| word.get_ref().as_str())
                    .collect::<Vec<_>>()
                    .join(" "),
                _ => continue,
            };
            settings.push(ConfigEntry {
                key: format!("{section}.{}", name.get_ref()),
                value,
                base: base.into(),
            });
        }
    }
}
