//! Starts cargo with Gepard as its wrapper and its rustdoc, and with a target folder of its own.
//!
//! Where it can, it passes these three settings with `--config`, which the programs that cargo runs
//! do not inherit.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::cache;
use super::config::Config;
use super::role::{RUSTDOC, Role, WRAPPER};
use super::tools::{Displaced, Tools};
use crate::failure::Failure;
use crate::system::{programs, words};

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
const BUILDING: [&str; 12] = [
    "bench", "build", "check", "doc", "fix", "install", "package", "publish", "run", "rustc",
    "rustdoc", "test",
];
/// cargo's own aliases for some of those, which the user's overrule.
const ABBREVIATIONS: [&str; 5] = ["b", "c", "d", "r", "t"];
/// The options of cargo itself and of `run` whose value may be the next word.
const OPTIONS_WITH_VALUES: &[&str] = &[
    "bin",
    "color",
    "config",
    "example",
    "explain",
    "features",
    "jobs",
    "lockfile-path",
    "manifest-path",
    "message-format",
    "package",
    "profile",
    "target",
    "target-dir",
    "C",
    "F",
    "Z",
    "j",
    "p",
];
/// A longer chain of aliases is taken for a cycle.
const MAX_ALIASES: usize = 16;

pub fn run(args: &[OsString]) -> Result<(), Failure> {
    if let Some(outer) = Tools::inherited() {
        return start_afresh(&outer, args);
    }
    let own_args = without_programs_args(args);
    let config_options = words::values_of(own_args, "--config");
    let config = Config::load(&config_options, config_root(own_args).as_deref());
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

    let our_settings = [
        (WRAPPER_SETTING, tools.path(Role::Rustc)),
        (RUSTDOC_SETTING, tools.path(Role::Rustdoc)),
        (TARGET_SETTING, target),
    ];
    let mut cargo = Command::new("cargo");
    let Some(place) = place else {
        for (setting, path) in our_settings {
            cargo.env(setting.variable, path);
        }
        return programs::hand_over(cargo.args(args));
    };
    cargo.args(&args[..place]);
    for (Setting { variable, key }, path) in our_settings {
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
    gepard.env_remove(WRAPPER);
    outer.displaced()?.for_compilers.apply_to(&mut gepard);
    programs::hand_over(gepard.arg("cargo").args(args))
}

/// The words that cargo reads itself: those before `--`, and for `run` before the first that is not
/// an option.
fn without_programs_args(args: &[OsString]) -> &[OsString] {
    let args = args.split(|arg| arg == "--").next().unwrap_or_default();
    if let Some(subcommand) = first_operand(args)
        && (args[subcommand] == "run" || args[subcommand] == "r")
        && let Some(options) = first_operand(&args[subcommand + 1..])
    {
        return &args[..subcommand + 1 + options];
    }
    args
}

/// Where among `args` Gepard's `--config` options go, unless it takes variables to have its way:
/// another program's subcommand, such as `clippy`, does not get any options, and those that an
/// alias brings may overrule Gepard's.
fn place_for_options(args: &[OsString], config: &Config) -> Option<usize> {
    let position = first_operand(args)?;
    let mut name = args[position].to_str()?.to_owned();
    if BUILDING.contains(&&*name) {
        // The last option wins, and cargo forgets those before its own subcommand if there are
        // others after it.
        return Some(end_of_config_options(args).unwrap_or(position + 1));
    }
    if SETTINGS.iter().any(|setting| config.is_on_command_line(setting.key)) {
        return None;
    }
    for _ in 0..MAX_ALIASES {
        let Some(expansion) = config.alias(&name) else {
            return ABBREVIATIONS.contains(&&*name).then_some(position);
        };
        if end_of_config_options(&expansion).is_some() {
            return None;
        }
        name = expansion[first_operand(&expansion)?].to_str()?.to_owned();
        if BUILDING.contains(&&*name) {
            return Some(position);
        }
    }
    None
}

/// The position after the last `--config` and its value.
fn end_of_config_options(args: &[OsString]) -> Option<usize> {
    let last =
        (0..args.len()).rfind(|&start| !words::values_of(&args[start..], "--config").is_empty())?;
    Some(if args[last] == "--config" { last + 2 } else { last + 1 })
}

/// The position of the first word that is neither an option nor an option's value, such as a
/// subcommand.
fn first_operand(args: &[OsString]) -> Option<usize> {
    let mut position = 0;
    while let [b'-' | b'+', ..] = args.get(position)?.as_bytes() {
        position += if takes_next_word(&args[position].to_string_lossy()) { 2 } else { 1 };
    }
    Some(position)
}

fn takes_next_word(option: &str) -> bool {
    // Short options can be joined, as in `-rp`.
    let name = option.trim_start_matches('-');
    let name =
        if option.starts_with("--") { name } else { name.trim_start_matches(['q', 'r', 'v']) };
    OPTIONS_WITH_VALUES.contains(&name)
}

/// The folder from which cargo looks for its configuration. `install` ignores the current one.
fn config_root(args: &[OsString]) -> Option<PathBuf> {
    if first_operand(args).is_some_and(|position| args[position] == "install") {
        return Path::new(words::last_value_of(args, "--path")?).canonicalize().ok();
    }
    env::current_dir().ok()
}

fn config_option(key: &str, value: &OsStr) -> Result<String, Failure> {
    let text = value
        .to_str()
        .ok_or_else(|| Failure::about(value.as_ref(), "cargo needs this name to be UTF-8"))?;
    // A JSON string is also one of TOML.
    Ok(format!("--config={key}={}", serde_json::Value::from(text)))
}

/// The folder of `--target-dir`, or else `gepard` inside cargo's own.
fn target_folder(args: &[OsString]) -> Result<PathBuf, Failure> {
    if let Some(folder) = words::last_value_of(args, "--target-dir") {
        return std::path::absolute(folder)
            .map_err(|error| Failure::unwritable(folder.as_ref(), error));
    }
    let mut cargo = Command::new("cargo");
    if let Some(toolchain) = args.first()
        && words::starts_with(toolchain, "+")
    {
        cargo.arg(toolchain);
    }
    cargo.args(["metadata", "--no-deps", "--format-version=1"]).stderr(Stdio::null());
    for flag in ["--manifest-path", "--config"] {
        for value in words::values_of(args, flag) {
            cargo.arg(flag).arg(value);
        }
    }
    let answer = cargo.output().map_err(|error| programs::cannot_run(&cargo, error))?;
    let metadata: serde_json::Value = serde_json::from_slice(&answer.stdout).unwrap_or_default();
    let cargo_target = match metadata["target_directory"].as_str() {
        Some(folder) => PathBuf::from(folder),
        // `install` needs no workspace. A command that does will say what is wrong with it.
        None => env::home_dir().unwrap_or_else(env::temp_dir).join(".cache"),
    };
    Ok(cargo_target.join("gepard"))
}
