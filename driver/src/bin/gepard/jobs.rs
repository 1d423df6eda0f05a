//! The threads that make's or cargo's jobserver allows.
//!
//! A compilation is short, so it takes the tokens that are free when it starts and never waits for
//! more.

use std::num::NonZeroUsize;

use jobserver::{Acquired, Client, FromEnvErrorKind};

/// The right to run threads, which goes back to the jobserver when this is dropped.
pub struct Jobs {
    pub threads: NonZeroUsize,
    _tokens: Vec<Acquired>,
}

impl Jobs {
    /// As many threads as are free, up to `wanted`. Without a jobserver, all are.
    #[allow(unsafe_code)]
    pub fn up_to(wanted: NonZeroUsize) -> Self {
        // SAFETY: the descriptors that the environment names may have been closed and their numbers
        // reused. They are accepted only if both are pipes, and this process holds no pipe of its
        // own while it compiles.
        let tokens: Vec<_> = match unsafe { Client::from_env_ext(true) }.client {
            Ok(server) => {
                (1..wanted.get()).map_while(|_| server.try_acquire().ok().flatten()).collect()
            }
            Err(error)
                if matches!(
                    error.kind(),
                    FromEnvErrorKind::NoEnvVar | FromEnvErrorKind::NoJobserver
                ) =>
            {
                return Self { threads: wanted, _tokens: Vec::new() };
            }
            // A parallel make that keeps its jobserver from this recipe counts it as one job.
            Err(_) => Vec::new(),
        };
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
