//! The threads that make's or cargo's jobserver allows.
//!
//! A compilation is short, so it takes the tokens that are free when it starts and never waits for
//! more.

use std::num::NonZeroUsize;

use jobserver::{Acquired, Client, FromEnvErrorKind};

/// The right to run threads, which goes back to the jobserver when this is dropped.
pub struct JobTokens {
    pub threads: NonZeroUsize,
    _tokens: Vec<Acquired>,
}

impl JobTokens {
    /// As many threads as are free, up to `wanted`. Without a jobserver, all are.
    #[allow(unsafe_code)]
    pub fn up_to(wanted: NonZeroUsize) -> Self {
        const CHECK_PIPES: bool = true;
        // SAFETY: the descriptors that the environment names may have been closed and their numbers
        // reused. They are accepted only if both are pipes, and this process holds no pipe of its
        // own while it compiles.
        let server = match unsafe { Client::from_env_ext(CHECK_PIPES) }.client {
            Ok(server) => server,
            Err(error) => {
                let threads = match error.kind() {
                    FromEnvErrorKind::NoEnvVar | FromEnvErrorKind::NoJobserver => wanted,
                    // A parallel make that hides its jobserver counts this recipe as one job.
                    _ => NonZeroUsize::MIN,
                };
                return Self { threads, _tokens: Vec::new() };
            }
        };
        // The first thread needs no token.
        let mut tokens = Vec::new();
        for _ in 1..wanted.get() {
            let Ok(Some(token)) = server.try_acquire() else { break };
            tokens.push(token);
        }
        Self { threads: NonZeroUsize::MIN.saturating_add(tokens.len()), _tokens: tokens }
    }

    /// Up to a thread for each core.
    pub fn available() -> Self {
        Self::up_to(cores())
    }
}

pub fn cores() -> NonZeroUsize {
    std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
}
