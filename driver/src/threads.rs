//! Work on many functions at once, with results in order and state for each thread.

use std::cell::Cell;
use std::cmp::Reverse;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::Error;

/// An item is started ahead of the others if it is more than one part in this many of a thread's
/// share. Lighter ones keep their order, which keeps the input's pages in cache.
const HEAVY_FRACTION: usize = 32;

thread_local! {
    /// Which state of a [`PerThread`] belongs to this thread. The first is the caller's.
    static THREAD_INDEX: Cell<usize> = const { Cell::new(0) };
}

/// The calling thread, and a pool that helps it.
pub(crate) struct Threads(Option<rayon::ThreadPool>);

impl Threads {
    pub fn new(count: usize) -> Result<Self, Error> {
        if count <= 1 {
            return Ok(Self(None));
        }
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(count - 1)
            .start_handler(|index| THREAD_INDEX.set(index + 1))
            .build()?;
        Ok(Self(Some(pool)))
    }

    fn count(&self) -> usize {
        1 + self.0.as_ref().map_or(0, rayon::ThreadPool::current_num_threads)
    }

    /// The results of `work` in the order of `items`, or the first error in that order.
    ///
    /// Functions differ in size a thousandfold, so those of great `weight` are started first.
    pub fn map<T: Send, R: Send>(
        &self,
        items: Vec<T>,
        weight: impl Fn(&T) -> usize,
        work: impl Fn(T) -> Result<R, Error> + Sync,
    ) -> Result<Vec<R>, Error> {
        let Some(pool) = self.0.as_ref().filter(|_| items.len() > 1) else {
            return items.into_iter().map(work).collect();
        };
        let total_weight: usize = items.iter().map(&weight).sum();
        let heavy_weight = 1 + total_weight / (HEAVY_FRACTION * self.count());
        let mut results: Vec<_> = items.iter().map(|_| None).collect();
        let mut jobs: Vec<_> = items.into_iter().zip(&mut results).collect();
        jobs.sort_by_cached_key(|(item, _)| Reverse(weight(item) / heavy_weight));

        let helpers = self.count().min(jobs.len()) - 1;
        let queue = Mutex::new(jobs.into_iter());
        // A function of its own, so that the lock is released before the work begins.
        let next_job = || lock(&queue).next();
        let drain = || {
            while let Some((item, result)) = next_job() {
                *result = Some(work(item));
            }
        };
        pool.in_place_scope(|scope| {
            for _ in 0..helpers {
                scope.spawn(|_| drain());
            }
            drain();
        });
        drop(queue);
        results.into_iter().flatten().collect()
    }

    /// One `T` for each thread.
    pub fn per_thread<T>(&self, make: impl FnMut() -> T) -> PerThread<T> {
        PerThread(std::iter::repeat_with(make).take(self.count()).map(Mutex::new).collect())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// State of which each thread has its own.
pub(crate) struct PerThread<T>(Vec<Mutex<T>>);

impl<T> PerThread<T> {
    /// This thread's state. The lock is never contended.
    pub fn get(&self) -> MutexGuard<'_, T> {
        lock(&self.0[THREAD_INDEX.get() % self.0.len()])
    }

    pub fn into_iter(self) -> impl Iterator<Item = T> {
        self.0.into_iter().map(|state| state.into_inner().unwrap_or_else(PoisonError::into_inner))
    }
}
