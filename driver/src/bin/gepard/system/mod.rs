//! What the commands need of the operating system.

pub mod files;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub mod heap;
pub mod jobs;
pub mod programs;
pub mod response;
pub mod temporary;
pub mod words;
