//! Work on many functions at once, with results in order and state for each thread.

use std::cell::Cell;
use std::cmp::Reverse;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::Error;

/// An item goes ahead of the others if it is more than this fraction of one thread's share.
const HEAVY: usize = 32;

thread_local! {
    /// Which state of a [`PerThread`] belongs to this thread. The first is the caller's.
    static SEAT: Cell<usize> = const { Cell::new(0) };
}

/// The calling thread, and a pool that helps it.
pub(crate) struct Threads(Option<rayon::ThreadPool>);

impl Threads {
    pub fn new(count: usize) -> Result<Self, Error> {
        let pool = || {
            rayon::ThreadPoolBuilder::new()
                .num_threads(count - 1)
                .start_handler(|index| SEAT.set(index + 1))
        };
        Ok(Self((count > 1).then(|| pool().build()).transpose()?))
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
        let unit = 1 + items.iter().map(&weight).sum::<usize>() / (HEAVY * self.count());
        let mut results: Vec<_> = items.iter().map(|_| None).collect();
        let mut jobs: Vec<_> = items.into_iter().zip(&mut results).collect();
        jobs.sort_by_cached_key(|job| Reverse(weight(&job.0) / unit));

        let (helpers, queue) = (self.count().min(jobs.len()) - 1, Mutex::new(jobs.into_iter()));
        let drain = || {
            std::iter::from_fn(|| lock(&queue).next())
                .for_each(|(item, result)| *result = Some(work(item)))
        };
        pool.in_place_scope(|scope| {
            (0..helpers).for_each(|_| scope.spawn(|_| drain()));
            drain();
        });
        drop(queue);
        results.into_iter().flatten().collect()
    }

    /// One `T` for each thread.
    pub fn each<T>(&self, make: impl FnMut() -> T) -> PerThread<T> {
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
        lock(&self.0[SEAT.get() % self.0.len()])
    }

    pub fn into_iter(self) -> impl Iterator<Item = T> {
        self.0.into_iter().map(|state| state.into_inner().unwrap_or_else(PoisonError::into_inner))
    }
}
