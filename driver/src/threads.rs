//! Work on many functions at once, with results in order and state for each thread.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;

use crate::Error;

/// A pool of threads, or just the calling thread.
pub(crate) struct Threads(Option<rayon::ThreadPool>);

impl Threads {
    pub fn new(count: usize) -> Result<Self, Error> {
        Ok(Self((count > 1).then(|| rayon::ThreadPoolBuilder::new().num_threads(count).build()).transpose()?))
    }

    /// Runs `work` on a thread of the pool, which makes the many small [`Self::map`]s inside it cheap.
    pub fn enter<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        match &self.0 {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }

    /// The results of `work` in the order of `items`, or the first error in that order.
    pub fn map<T: Send, R: Send>(
        &self,
        items: Vec<T>,
        work: impl Fn(T) -> Result<R, Error> + Sync,
    ) -> Result<Vec<R>, Error> {
        match &self.0 {
            // Functions differ in size a thousandfold, so each may be stolen alone.
            Some(pool) if items.len() > 1 => {
                let results: Vec<_> = pool.install(|| items.into_par_iter().with_max_len(1).map(&work).collect());
                results.into_iter().collect()
            }
            _ => items.into_iter().map(work).collect(),
        }
    }

    /// One `T` for each thread.
    pub fn each<T>(&self, make: impl FnMut() -> T) -> PerThread<T> {
        let count = self.0.as_ref().map_or(1, rayon::ThreadPool::current_num_threads);
        PerThread(std::iter::repeat_with(make).take(count).map(Mutex::new).collect())
    }
}

/// State of which each thread has its own.
pub(crate) struct PerThread<T>(Vec<Mutex<T>>);

impl<T> PerThread<T> {
    /// This thread's state. The lock is never contended.
    pub fn get(&self) -> MutexGuard<'_, T> {
        self.0[rayon::current_thread_index().unwrap_or(0) % self.0.len()].lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn into_iter(self) -> impl Iterator<Item = T> {
        self.0.into_iter().map(|state| state.into_inner().unwrap_or_else(PoisonError::into_inner))
    }
}
