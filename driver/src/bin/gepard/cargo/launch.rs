//! Starts cargo with Gepard as its wrapper and its rustdoc, and with a target folder of its own.
//!
//! Where it can, it passes these three settings with `--config`, which the programs that cargo runs do not inherit.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::config::Config;
use super::tools::{Displaced, Tools};
use super::{RUSTDOC, Role, WRAPPER, cache, values};
use crate::{Failure, programs};

const TARGET_FOLDER: &str = "CARGO_TARGET_DIR";

/// A setting that Gepard takes over. The variable overrules the key.
struct Setting {
    variable: &'static str,
    key: &'static str,
}

const WRAPPER_SETTING: Setting = Setting { variable: WRAPPER, key: "build.rustc-wrapper" };
const RUSTDOC_SETTING: Setting = Setting { variable: RUSTDOC, key: "build.rustdoc" };
const TARGET_SETTING: Setting = Setting { variable: TARGET_FOLDER, key: "build.target-dir" };
const SETTINGS: [Setting; 3] = [WRAPPER_SETTING, RUSTDOC_SETTING, TARGET_SETTING];

/// cargo's own subcommands that run what they build, or build scripts.
const BUILDING: [&str; 12] =
    ["bench", "build", "check", "doc", "fix", "install", "package", "publish", "run", "rustc", "rustdoc", "test"];
/// cargo's own aliases for some of those, which the user's overrule.
const ABBREVIATIONS: [&str; 5] = ["b", "c", "d", "r", "t"];
/// The options before a subcommand whose value may be the next word.
const OPTIONS_WITH_VALUES: [&str; 5] = ["--color", "--config", "--explain", "-C", "-Z"];
/// A longer chain of aliases is taken for a cycle.
const MAX_ALIASES: usize = 16;

pub fn run(args: &[OsString]) -> Result<(), Failure> {
    if let Some(outer) = Tools::inherited() {
        return start_afresh(&outer, args);
    }
    let own_args = args.split(|arg| arg == "--").next().unwrap_or_default();
    let config = Config::load(values(own_args, "--config"), config_root(own_args).as_deref());
    let place = place_for_options(own_args, &config);
    let target = target_folder(own_args)?;

    let mut displaced = Displaced::default();
    let program = |setting: Setting| config.program(env::var_os(setting.variable), setting.key);
    displaced.for_build_scripts.set(WRAPPER, program(WRAPPER_SETTING));
    displaced.for_build_scripts.set(RUSTDOC, program(RUSTDOC_SETTING).or(Some("rustdoc".into())));
    if place.is_none() {
        displaced.for_build_scripts.set(TARGET_FOLDER, env::var_os(TARGET_FOLDER));
        for Setting { variable, .. } in SETTINGS {
            displaced.for_compilers.set(variable, env::var_os(variable));
        }
    }
    let tools = Tools::install(&target, &displaced)?;
    tools.cache().trim(cache::CAPACITY);

    let ours = SETTINGS.into_iter().zip([tools.path(Role::Rustc), tools.path(Role::Rustdoc), target]);
    let mut cargo = Command::new("cargo");
    let Some(place) = place else {
        return programs::hand_over(cargo.envs(ours.map(|(setting, path)| (setting.variable, path))).args(args));
    };
    cargo.args(&args[..place]);
    for (Setting { variable, key }, path) in ours {
        cargo.arg(config_option(key, path.as_ref())?);
        // cargo must not see the user's variable, but its children must.
        if let Some(value) = env::var_os(variable) {
            cargo.env_remove(variable).arg(config_option(&format!("env.{variable}"), &value)?);
        }
    }
    programs::hand_over(cargo.args(&args[place..]))
}

/// Runs this command again, without the variables of an outer `gepard cargo`.
fn start_afresh(outer: &Tools, args: &[OsString]) -> Result<(), Failure> {
    let mut gepard = Command::new(env::current_exe().map_err(Failure::new)?);
    outer.displaced()?.for_compilers.apply_to(gepard.env_remove(WRAPPER));
    programs::hand_over(gepard.arg("cargo").args(args))
}

/// Where among `args` Gepard's `--config` options go, unless it takes variables to have its way: the user's options
/// would overrule Gepard's, and another program's subcommand, such as `clippy`, does not get any.
fn place_for_options(args: &[OsString], config: &Config) -> Option<usize> {
    let position = subcommand_position(args)?;
    if SETTINGS.iter().any(|setting| config.is_on_command_line(setting.key)) {
        return None;
    }
    let mut name = args[position].to_str()?.to_owned();
    if BUILDING.contains(&&*name) {
        // cargo forgets the `--config` options before its own subcommand if there are others after it.
        let has_later_options = values(&args[position..], "--config").next().is_some();
        return Some(position + usize::from(has_later_options));
    }
    for _ in 0..MAX_ALIASES {
        let Some(words) = config.alias(&name) else { return ABBREVIATIONS.contains(&&*name).then_some(position) };
        name = words[subcommand_position(&words)?].to_str()?.to_owned();
        if BUILDING.contains(&&*name) {
            return Some(position);
        }
    }
    None
}

fn subcommand_position(args: &[OsString]) -> Option<usize> {
    let mut position = 0;
    while let [b'-' | b'+', ..] = args.get(position)?.as_bytes() {
        let has_value = OPTIONS_WITH_VALUES.iter().any(|&option| args[position] == option);
        position += 1 + usize::from(has_value);
    }
    Some(position)
}

/// The folder from which cargo looks for its configuration. `install` ignores the current one.
fn config_root(args: &[OsString]) -> Option<PathBuf> {
    if subcommand_position(args).is_some_and(|position| args[position] == "install") {
        return Path::new(values(args, "--path").last()?).canonicalize().ok();
    }
    env::current_dir().ok()
}

fn config_option(key: &str, value: &OsStr) -> Result<String, Failure> {
    let text = value.to_str().ok_or_else(|| Failure::about(value.as_ref(), "cargo needs this name to be UTF-8"))?;
    // A JSON string is also one of TOML.
    Ok(format!("--config={key}={}", serde_json::Value::from(text)))
}

/// The folder of `--target-dir`, or else `gepard` inside cargo's own.
fn target_folder(args: &[OsString]) -> Result<PathBuf, Failure> {
    if let Some(folder) = values(args, "--target-dir").last() {
        return std::path::absolute(folder).map_err(|error| Failure::unwritable(folder.as_ref(), error));
    }
    let mut cargo = Command::new("cargo");
    cargo.args(args.first().filter(|first| programs::after("+", first).is_some()));
    cargo.args(["metadata", "--no-deps", "--format-version=1"]).stderr(Stdio::null());
    for flag in ["--manifest-path", "--config"] {
        cargo.args(values(args, flag).flat_map(|value| [flag.as_ref(), value]));
    }
    let answer = cargo.output().map_err(|error| programs::cannot_run(&cargo, error))?;
    let metadata: serde_json::Value = serde_json::from_slice(&answer.stdout).unwrap_or_default();
    // `install` needs no workspace. A command that does will say what is wrong with it.
    let elsewhere = || env::home_dir().unwrap_or_else(env::temp_dir).join(".cache");
    Ok(metadata["target_directory"].as_str().map_or_else(elsewhere, PathBuf::from).join("gepard"))
}
